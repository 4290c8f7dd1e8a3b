//! Names: qualified, templated and quoted ones, and what they refer to.

use wb_symbols::names::{canonical_name, operator_name_length, split_name};
use wb_symbols::{Domain, Entity, Function, Language, LexicalScope, Spelling, Type, Variable};

use super::uses::{has_symbols, unknown_name};
use super::{Parser, is_word_character};
use crate::builtin::Classify;
use crate::evaluate::members;
use crate::syntax::{CastKind, MemberName, Node, Parameters, WorkItemName};
use crate::{Builtin, Error, Result};

/// What the part of a name read so far means.
enum Meaning {
    Entity(Entity),
    Node(Node),
    File(LexicalScope),
}

pub(crate) const WORK_ITEM_NAMES: [(&str, WorkItemName); 5] = [
    ("threadIdx", WorkItemName::Vector(wb_target::Builtin::ThreadIndex)),
    ("blockIdx", WorkItemName::Vector(wb_target::Builtin::BlockIndex)),
    ("blockDim", WorkItemName::Vector(wb_target::Builtin::BlockSize)),
    ("gridDim", WorkItemName::Vector(wb_target::Builtin::GridSize)),
    ("warpSize", WorkItemName::WarpSize),
];

/// The length of the template argument list that `text` may start with.
fn template_arguments_length(text: &str) -> Option<usize> {
    let mut angles = 0;
    let mut parentheses = 0;
    for (at, c) in text.char_indices() {
        match c {
            '<' if parentheses == 0 => angles += 1,
            _ if angles == 0 => return None,
            '(' => parentheses += 1,
            ')' if parentheses == 0 => return None,
            ')' => parentheses -= 1,
            '>' if parentheses == 0 && angles == 1 => return Some(at + 1),
            '>' if parentheses == 0 => angles -= 1,
            '|' | '=' | '?' | '$' | '"' => return None,
            _ => {}
        }
    }
    None
}

pub(crate) fn has_parameters(signature: &wb_symbols::Signature, wanted: &Parameters) -> bool {
    let own = &signature.parameters[signature.artificial..];
    let same = |(a, b): (&Type, &Type)| {
        a.is_same(b) && a.target().map(Type::qualifiers) == b.target().map(Type::qualifiers)
    };
    own.len() == wanted.types.len()
        && own.iter().zip(&wanted.types).all(same)
        && signature.object_qualifiers() == wanted.qualifiers
}

impl<'t> Parser<'t, '_> {
    pub(super) fn at_name(&self) -> bool {
        let token = self.peek();
        let is_word =
            token.starts_with(|c: char| is_word_character(c) && !c.is_ascii_digit() && c != '$');
        (is_word && token != "if")
            || matches!(token, "::" | "'")
            || self.rest.starts_with(wb_symbols::names::ANONYMOUS_NAMESPACE)
    }

    /// One component of a name, without template arguments.
    fn component(&mut self) -> Result<String> {
        let anonymous = wb_symbols::names::ANONYMOUS_NAMESPACE;
        let operator = if self.cpp { operator_name_length(self.rest) } else { None };
        let length = match operator {
            Some(length) => length,
            None if self.rest.starts_with(anonymous) => anonymous.len(),
            None if self.eat("~") => return Ok(format!("~{}", self.advance())),
            None if let Some((name, rest)) =
                self.rest.strip_prefix('\'').and_then(|quoted| quoted.split_once('\'')) =>
            {
                self.continue_at(rest);
                return Ok(name.to_owned());
            }
            None if self.at_name() && self.peek().starts_with(is_word_character) => {
                self.peek().len()
            }
            None => return Err(self.syntax_error()),
        };
        let (name, rest) = self.rest.split_at(length);
        self.continue_at(rest);
        Ok(if name.starts_with("operator") { canonical_name(name) } else { name.to_owned() })
    }

    /// Looks up `name` with the template arguments that follow if that finds something, and else
    /// without.
    fn with_template_arguments(
        &mut self,
        name: &mut String,
        find: &dyn Fn(&Self, &str) -> Option<Meaning>,
    ) -> Option<Meaning> {
        if !self.cpp {
            return find(self, name);
        }
        let Some(length) = template_arguments_length(self.rest) else {
            return find(self, name);
        };
        let plain = find(self, name);
        if matches!(
            plain,
            Some(
                Meaning::Entity(Entity::Variable(_) | Entity::Constant(..))
                    | Meaning::Node(Node::Member { .. })
            )
        ) {
            return plain;
        }
        let (arguments, rest) = self.rest.split_at(length);
        let written = canonical_name(&format!("{name} {arguments}"));
        let found = find(self, &written).map(|meaning| (written.clone(), meaning)).or_else(|| {
            let resolved = canonical_name(&format!(
                "{name} <{}>",
                self.without_typedefs(&arguments[1..length - 1])?
            ));
            find(self, &resolved).map(|meaning| (resolved, meaning))
        });
        match found {
            Some((full, meaning)) => {
                *name = full;
                self.continue_at(rest);
                Some(meaning)
            }
            None => {
                *name = if plain.is_some() { name.clone() } else { written };
                plain
            }
        }
    }

    /// Template arguments as a compiler writes them: with typedefs replaced.
    fn without_typedefs(&self, arguments: &str) -> Option<String> {
        let mut parser = Parser { depth: self.depth + 8, ..Parser::new(arguments, self.cx) };
        let spelling = Spelling::new(true);
        let mut written = Vec::new();
        while written.is_empty() || parser.eat(",") {
            written.push(match parser.type_name().ok()? {
                Some(ty) => {
                    spelling.declare_with(&ty, "", true, &mut |base| spelling.base_name(base))
                }
                None => {
                    let value = crate::evaluate::evaluate(
                        &parser.binary(8).ok()?,
                        &crate::Overlay::dry(self.cx),
                    )
                    .ok()?;
                    value.to_integer(&crate::Overlay::dry(self.cx)).ok()?.to_string()
                }
            });
        }
        parser.rest.is_empty().then(|| written.join(", "))
    }

    fn this(&self) -> Option<Variable> {
        ["this", "__closure"].iter().find_map(|name| {
            match self.scope.local(name, Domain::Ordinary)? {
                Entity::Variable(variable) => Some(variable),
                _ => None,
            }
        })
    }

    /// A member of the object that the function works on. A lambda's captures are members of its
    /// closure.
    fn member_of_this(&self, name: &str) -> Option<Node> {
        let this = self.this()?;
        let member = |object: Node, name: &str| {
            let member = MemberName { class: None, name: name.to_owned(), parameters: None };
            Node::Member { object: object.into(), member, arrow: true }
        };
        let mut class = this.ty().target()?.clone();
        let mut object = Node::Variable(this);
        for _ in 0..8 {
            class.complete_from(self.cx.program());
            let is_closure = class.bare().name().is_none_or(|name| name.contains("<lambda"));
            let captured = is_closure.then(|| format!("__{name}"));
            let is_constructor = members::base_named(&class, name).is_some();
            if let Some(found) = [Some(name.to_owned()), captured]
                .iter()
                .flatten()
                .find(|name| members::has_member(&class, name))
            {
                return (!is_constructor).then(|| member(object, found));
            }
            let outer = class
                .fields()
                .iter()
                .find(|field| field.name == "this" || field.name == "__this")?
                .clone();
            class = outer.ty.target().unwrap_or(&outer.ty).clone();
            object = member(object, &outer.name);
        }
        None
    }

    fn unqualified(&self, name: &str, domain: Domain) -> Option<Meaning> {
        if let Some(entity) = self.scope.local(name, domain) {
            return Some(Meaning::Entity(entity));
        }
        let work_item = WORK_ITEM_NAMES
            .iter()
            .find(|(own, _)| *own == name)
            .map(|&(_, which)| Meaning::Node(Node::WorkItem(which)));
        if domain == Domain::Ordinary
            && self.cpp
            && let Some(member) = self.member_of_this(name)
        {
            return Some(Meaning::Node(member));
        }
        if work_item.is_some() && self.arch().is_gpu() {
            return work_item;
        }
        let classes = self.scope.classes().into_iter().filter(|class| {
            members::base_named(class, name).is_none() || !members::has_member(class, name)
        });
        if let Some(found) =
            classes.into_iter().find_map(|class| self.in_type(&class, name, domain))
        {
            return Some(found);
        }
        match self.scope.global(name, domain) {
            // The HIP headers declare these as empty objects.
            Some(Entity::Variable(stand_in))
                if work_item.is_some()
                    && stand_in.declared_at().is_some_and(|at| at.file.name().contains("hip")) =>
            {
                work_item
            }
            // What a library keeps to itself yields to the program's own symbol, even one with no
            // debug information.
            Some(entity)
                if self.is_private_to_a_library(&entity)
                    && domain == Domain::Ordinary
                    && let Some(own) = self.own_symbol(name) =>
            {
                Some(Meaning::Entity(own))
            }
            Some(entity) => Some(Meaning::Entity(entity)),
            None if domain != Domain::Ordinary => None,
            None if work_item.is_some() && self.cx.language() == Language::Hip => work_item,
            None => {
                let known =
                    self.predefined(name).map(Meaning::Entity).or_else(|| self.extern_shared(name));
                known.or_else(|| self.scope.symbol(name).map(Meaning::Entity))
            }
        }
    }

    fn is_private_to_a_library(&self, entity: &Entity) -> bool {
        match entity {
            Entity::Variable(variable) => {
                !variable.is_external() && Some(variable.module()) != self.scope.module()
            }
            Entity::Functions(functions) => functions.iter().all(|function| {
                !function.is_external() && Some(function.module()) != self.scope.module()
            }),
            _ => self.scope.language().is_none(),
        }
    }

    fn own_symbol(&self, name: &str) -> Option<Entity> {
        let module = self
            .scope
            .module()
            .filter(|own| !own.module.has_debug_info())
            .or(self.cx.program().executable())?;
        let symbol = module
            .symbol(name)
            .filter(|symbol| !symbol.is_code() || module.functions_at(symbol.address).is_empty())?;
        (symbol.global || !module.module.has_debug_info())
            .then(|| Entity::Symbol(module.clone(), symbol))
    }

    fn predefined(&self, name: &str) -> Option<Entity> {
        let builtin = match name {
            "_Decimal32" | "_Decimal64" | "_Decimal128" => {
                return Some(Entity::Type(crate::builtin::decimal_type(
                    name[8..].parse::<u64>().ok()? / 8,
                )));
            }
            "_Bool" => Builtin::Bool,
            "_Float16" => Builtin::Half,
            "_Float128" | "__float128" => Builtin::Float128,
            "uchar" if self.is_opencl() => Builtin::UnsignedChar,
            "ushort" if self.is_opencl() => Builtin::UnsignedShort,
            "uint" if self.is_opencl() => Builtin::UnsignedInt,
            "ulong" if self.is_opencl() => Builtin::UnsignedLong,
            "half" if self.is_opencl() => Builtin::Half,
            _ if !self.cpp => return None,
            "bool" => Builtin::Bool,
            "wchar_t" => Builtin::WideChar,
            "char16_t" => Builtin::Char16,
            "char32_t" => Builtin::Char32,
            _ => return None,
        };
        Some(Entity::Type(builtin.ty()))
    }

    fn extern_shared(&self, name: &str) -> Option<Meaning> {
        let spelling = self
            .scope
            .extern_shared_type(name)
            .filter(|spelling| spelling.split(' ').all(|word| word != name))?;
        let element =
            Parser { cpp: true, ..Parser::new(&spelling, self.cx) }.required_type().ok()?;
        Some(Meaning::Node(Node::ExternShared(element.array(None))))
    }

    fn in_type(&self, ty: &Type, name: &str, domain: Domain) -> Option<Meaning> {
        ty.complete_from(self.cx.program());
        if let Some(entity) = members::nested_entity(ty, name, self.cx.program())
            .filter(|found| domain == Domain::Ordinary || matches!(found, Entity::Type(_)))
        {
            return Some(Meaning::Entity(entity));
        }
        if domain != Domain::Ordinary || !members::has_member(ty, name) {
            return members::base_named(ty, name).map(|base| Meaning::Entity(Entity::Type(base)));
        }
        let member =
            MemberName { class: Some(ty.clone()), name: name.to_owned(), parameters: None };
        Some(Meaning::Node(Node::Scoped(
            member,
            self.this().map(|this| Node::Variable(this).into()),
        )))
    }

    fn inside(&self, outer: &Meaning, name: &str, domain: Domain) -> Option<Meaning> {
        let in_function = |function: &Function| {
            self.cx.program().function_scope(function).member_of_function(name, domain)
        };
        let entity = match outer {
            Meaning::Entity(Entity::Type(ty)) => return self.in_type(ty, name, domain),
            Meaning::Entity(Entity::Namespace(namespace)) => {
                let qualified = format!("{namespace}::{name}");
                self.scope
                    .global(&format!("::{qualified}"), domain)
                    .or_else(|| self.scope.symbol(&qualified))
            }
            Meaning::Entity(Entity::Functions(functions)) => functions.iter().find_map(in_function),
            Meaning::Node(Node::Functions(_, functions)) => functions.iter().find_map(in_function),
            Meaning::Node(Node::Scoped(member, _)) => {
                members::method_functions(member, self.cx).iter().find_map(in_function)
            }
            Meaning::Entity(Entity::FortranModule(module)) => {
                self.scope.in_fortran_module(module, name)
            }
            Meaning::File(scope) => scope.global(name, domain),
            _ => None,
        };
        entity.map(Meaning::Entity)
    }

    /// Whether `::` and another component follow.
    fn continues(&self) -> bool {
        self.rest.strip_prefix("::").is_some_and(|rest| !rest.trim_start().starts_with('*'))
    }

    fn first_component(&mut self, domain: Domain) -> Result<(String, Meaning)> {
        let global = self.eat("::");
        let quoted = self.peek() == "'";
        let mut name = self.component()?;
        let qualifies = |parser: &Self, name: &str| {
            let arguments =
                if name.ends_with('>') { template_arguments_length(parser.rest) } else { None };
            parser.rest[arguments.unwrap_or(0)..].trim_start().starts_with("::")
        };
        let find = |parser: &Self, name: &str| {
            let find_in = |domain| match global {
                true => parser.scope.global(&format!("::{name}"), domain).map(Meaning::Entity),
                false => parser.unqualified(name, domain),
            };
            if !qualifies(parser, name) {
                return find_in(domain);
            }
            let file = || parser.cx.program().file_scope(name).map(Meaning::File);
            quoted
                .then(file)
                .flatten()
                .or_else(|| find_in(Domain::Qualifier))
                .or_else(|| find_in(Domain::Ordinary))
                .or_else(file)
        };
        let found = self.with_template_arguments(&mut name, &find).or_else(|| {
            // A quoted name may be anything that could stand without quotes.
            let mut inner =
                Parser { depth: self.depth + 8, cpp: true, ..Parser::new(&name, self.cx) };
            let is_compound =
                quoted && split_name(&name).components.len() > 1 && !name.contains('\'');
            if is_compound
                && let Ok((_, found)) = inner.qualified_name(domain)
                && inner.rest.is_empty()
            {
                return Some(found);
            }
            None
        });
        match found {
            Some(meaning) => Ok((name, meaning)),
            // It may be found in the namespaces of its arguments.
            None if self.cpp && self.peek() == "(" && !global && has_symbols(self.cx) => {
                Ok((name.clone(), Meaning::Node(Node::Functions(name, Vec::new()))))
            }
            None => Err(unknown_name(&name, self.cx)),
        }
    }

    fn qualified_name(&mut self, domain: Domain) -> Result<(String, Meaning)> {
        self.deepen()?;
        let (mut outer_name, mut meaning) = self.first_component(domain)?;
        loop {
            meaning = self.select_overload(&outer_name, meaning)?;
            if !self.continues() {
                return Ok((outer_name, meaning));
            }
            self.advance();
            let mut name = self.component()?;
            let find = |parser: &Self, name: &str| {
                let qualifier = parser
                    .continues()
                    .then(|| parser.inside(&meaning, name, Domain::Qualifier))
                    .flatten();
                qualifier.or_else(|| parser.inside(&meaning, name, domain))
            };
            let Some(inner) = self.with_template_arguments(&mut name, &find) else {
                return Err(Error::UnknownName(match &meaning {
                    Meaning::Entity(Entity::Namespace(namespace)) if self.continues() => {
                        format!("No type \"{name}\" within class or namespace \"{namespace}\".")
                    }
                    Meaning::Entity(Entity::Namespace(namespace)) => {
                        format!("No symbol \"{name}\" in namespace \"{namespace}\".")
                    }
                    Meaning::Entity(Entity::Type(ty)) if ty.is_record() => {
                        format!("There is no field named {name}")
                    }
                    Meaning::Entity(Entity::Type(ty)) if ty.is_integral() => {
                        format!("No constant named \"{name}\" in enum \"{outer_name}\"")
                    }
                    Meaning::Entity(Entity::Type(_)) => {
                        format!("`{outer_name}' is not defined as an aggregate type.")
                    }
                    _ => format!("No symbol \"{name}\" in specified context."),
                }));
            };
            outer_name = format!("{outer_name}::{name}");
            meaning = inner;
        }
    }

    fn select_overload(&mut self, name: &str, meaning: Meaning) -> Result<Meaning> {
        Ok(match meaning {
            Meaning::Entity(Entity::Functions(mut functions))
                if let Some(wanted) = self.overload_selector()? =>
            {
                functions.retain(|function| {
                    function.ty().is_some_and(|ty| {
                        ty.signature().is_some_and(|own| has_parameters(own, &wanted))
                    })
                });
                if functions.is_empty() {
                    return Err(Error::UnknownName(format!(
                        "No overload of \"{name}\" takes those parameters."
                    )));
                }
                Meaning::Entity(Entity::Functions(functions))
            }
            Meaning::Node(Node::Scoped(member, this)) => Meaning::Node(Node::Scoped(
                MemberName { parameters: self.overload_selector()?, ..member },
                this,
            )),
            other => other,
        })
    }

    /// The type that the name here means. Reads nothing if it means something else.
    pub(super) fn type_by_name(&mut self, domain: Domain) -> Option<Type> {
        let by_name = |parser: &mut Self| {
            let is_literal =
                parser.rest.as_bytes().get(2) == Some(&b'\'') && parser.rest.starts_with('\'');
            let is_keyword = matches!(parser.peek(), "sizeof" | "true" | "false" | "nullptr")
                || parser.peek().ends_with("_cast");
            let names_space = parser.rest[parser.peek().len()..].starts_with('#');
            Ok(
                match (parser.at_name() && !is_literal && !is_keyword && !names_space)
                    .then(|| parser.qualified_name(domain))
                {
                    Some(Ok((_, Meaning::Entity(Entity::Type(ty))))) => Some(ty),
                    _ => None,
                },
            )
        };
        self.attempt(by_name).ok().flatten().inspect(|ty| ty.complete_from(self.cx.program()))
    }

    pub(super) fn named(&mut self) -> Result<Node> {
        let converted = |parser: &mut Self| {
            Ok(match parser.specifiers()? {
                Some(ty) if parser.eat("(") => Some(ty),
                _ => None,
            })
        };
        if self.cpp
            && let Some(ty) = self.attempt(converted)?
        {
            let operand = self.expression()?;
            return self.expect(")").map(|()| Node::Cast(CastKind::Plain, ty, operand.into()));
        }
        if self.cpp
            && self.peek() == "this"
            && self.scope.local("this", Domain::Ordinary).is_none()
            && self.member_of_this("this").is_none()
        {
            bail!("current stack frame does not contain a variable named `this'");
        }
        let lone_type = |parser: &mut Self| {
            Ok(match parser.specifiers()? {
                Some(ty) if !parser.continues() => Some(ty),
                _ => None,
            })
        };
        if self.attempt(lone_type)?.is_some() {
            return Err(self.syntax_error());
        }
        let (name, meaning) = self.nested(|parser| parser.qualified_name(Domain::Ordinary))?;
        match meaning {
            Meaning::Node(node) => {
                self.uses.note(&node);
                Ok(node)
            }
            Meaning::File(_) => Err(self.syntax_error()),
            Meaning::Entity(entity) => self.uses.entity(name, entity),
        }
    }

    /// What follows `.` or `->`.
    pub(super) fn member_name(&mut self) -> Result<MemberName> {
        let mut path = Vec::new();
        while path.is_empty() || self.eat("::") {
            let mut name = self.component()?;
            if self.cpp
                && let Some(length) = template_arguments_length(self.rest)
                && let (arguments, rest) = self.rest.split_at(length)
                && rest.trim_start().starts_with([':', '('])
            {
                name = canonical_name(&format!("{name} {arguments}"));
                self.continue_at(rest);
            }
            path.push(name);
        }
        let name = path.pop().unwrap_or_default();
        let mut class = None;
        if !path.is_empty() {
            let qualifier = path.join("::");
            class = Parser { depth: self.depth + 8, ..Parser::new(&qualifier, self.cx) }
                .type_by_name(Domain::Qualifier);
            class.as_ref().ok_or_else(|| Error::no_symbol(&qualifier))?;
        }
        Ok(MemberName {
            class,
            name,
            parameters: if self.cpp { self.overload_selector()? } else { None },
        })
    }
}
