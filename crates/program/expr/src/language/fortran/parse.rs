//! A recursive-descent parser. Names are looked up as they are met, without regard to case.

use wb_symbols::{Domain, Entity, Language, LexicalScope, Type, Variable};

use super::intrinsics::Function;
use super::literal;
use super::syntax::{FortranNode, Operator, Subscript};
use super::types::Intrinsic;
use crate::builtin::Classify;
use crate::language::Parsed;
use crate::parse::{Uses, unknown_name};
use crate::syntax::{BinaryOp, CastKind, MemberName, Node, UnaryOp, WorkItemName};
use crate::{Context, Error, MAX_NESTING, Result, Value};

const NOT: u8 = 4;
const ADDITION: u8 = 8;
const POWER: u8 = 10;

/// Each operator's text and how tightly it binds. One that starts another comes after it.
const OPERATORS: [(&str, Operator, u8); 27] = {
    use BinaryOp::*;
    use Operator::Common;
    [
        (".eqv.", Operator::Equivalent, 1),
        (".neqv.", Operator::NotEquivalent, 1),
        (".xor.", Operator::NotEquivalent, 1),
        (".or.", Common(Or), 2),
        ("||", Common(Or), 2),
        (".and.", Common(And), 3),
        ("&&", Common(And), 3),
        (".eq.", Common(Equal), 5),
        ("==", Common(Equal), 5),
        (".ne.", Common(NotEqual), 5),
        ("/=", Common(NotEqual), 5),
        ("!=", Common(NotEqual), 5),
        (".le.", Common(LessOrEqual), 5),
        ("<=", Common(LessOrEqual), 5),
        (".lt.", Common(Less), 5),
        ("<", Common(Less), 5),
        (".ge.", Common(GreaterOrEqual), 5),
        (">=", Common(GreaterOrEqual), 5),
        (".gt.", Common(Greater), 5),
        (">", Common(Greater), 5),
        ("//", Operator::Concatenate, 6),
        ("@", Common(Repeat), 7),
        ("+", Common(Add), ADDITION),
        ("-", Common(Subtract), ADDITION),
        ("**", Operator::Power, POWER),
        ("*", Common(Multiply), 9),
        ("/", Common(Divide), 9),
    ]
};

struct Parser<'t, 'c> {
    rest: &'t str,
    cx: &'c dyn Context,
    scope: LexicalScope,
    depth: usize,
    uses: Uses,
}

pub(super) fn parse<'t>(text: &'t str, cx: &dyn Context) -> Result<Parsed<'t>> {
    let mut parser =
        Parser { rest: text.trim_start(), cx, scope: cx.scope(), depth: 0, uses: Uses::default() };
    let root = match parser.type_name()? {
        Some(ty) if parser.rest.is_empty() => Node::Type(ty),
        _ => {
            parser.rest = text.trim_start();
            parser.assignment()?
        }
    };
    Ok(Parsed { root, uses: parser.uses, rest: parser.rest })
}

/// What an operator sees of a node. A pointer that `&` or a cast makes stays an address.
fn operand(node: Node) -> Node {
    let may_be_pointer = match &node {
        Node::Variable(variable) => variable.language() == Language::Fortran,
        Node::Fortran(inner) => matches!(**inner, FortranNode::Component(..)),
        _ => false,
    };
    if may_be_pointer { FortranNode::Target(node).into() } else { node }
}

/// An argument for a function that is not Fortran's, to which a string has to end in a NUL.
fn c_argument(node: Node, cx: &dyn Context) -> Result<Node> {
    match node {
        Node::Literal(value) if value.ty().is_string() => {
            Ok(Node::Literal(crate::string_value(&value.to_text(cx)?)))
        }
        _ => Ok(node),
    }
}

fn is_fortran(entity: &Entity) -> bool {
    match entity {
        Entity::Variable(variable) => variable.language() == Language::Fortran,
        Entity::Functions(functions) => functions[0].language() == Some(Language::Fortran),
        _ => false,
    }
}

impl<'t> Parser<'t, '_> {
    fn continue_at(&mut self, rest: &'t str) {
        self.rest = rest.trim_start();
    }

    fn is_at(&self, token: &str) -> bool {
        self.rest.get(..token.len()).is_some_and(|start| start.eq_ignore_ascii_case(token))
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.is_at(token);
        if found {
            self.continue_at(&self.rest[token.len()..]);
        }
        found
    }

    fn syntax_error(&self) -> Error {
        Error::Syntax(self.rest.to_owned())
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.syntax_error()) }
    }

    /// Takes the name that comes next, as it was typed.
    fn word(&mut self) -> Option<&'t str> {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '$');
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        if word.is_empty() || word.starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        self.continue_at(rest);
        Some(word)
    }

    fn required_word(&mut self) -> Result<&'t str> {
        self.word().ok_or_else(|| self.syntax_error())
    }

    /// Counts one more level of the tree. Each takes about twice the stack that one of C does.
    fn deepen(&mut self) -> Result<()> {
        self.depth += 2;
        if self.depth > MAX_NESTING {
            bail!("Expression is nested more than {} deep.", MAX_NESTING / 2);
        }
        Ok(())
    }

    fn assignment(&mut self) -> Result<Node> {
        let left = self.binary(1)?;
        if !self.eat("=") {
            return Ok(left);
        }
        self.deepen()?;
        let right = self.assignment()?;
        Ok(match left {
            Node::Convenience(_) | Node::Register(_) => {
                Node::Assign(None, left.into(), right.into())
            }
            _ => FortranNode::Assign(operand(left), operand(right)).into(),
        })
    }

    fn binary(&mut self, weakest: u8) -> Result<Node> {
        let depth = self.depth;
        self.deepen()?;
        let mut node = self.prefixed()?;
        while let Some(&(text, operator, strength)) = OPERATORS.iter().find(|it| self.is_at(it.0)) {
            if strength < weakest || self.is_at("/)") || self.is_at("-force-condition") {
                break;
            }
            self.eat(text);
            self.deepen()?;
            let right = self.binary(if strength == POWER { POWER } else { strength + 1 })?;
            node = match operator {
                Operator::Common(op @ BinaryOp::Repeat) => {
                    Node::Binary(op, node.into(), right.into())
                }
                _ => FortranNode::Binary(operator, operand(node), operand(right)).into(),
            };
        }
        self.depth = depth;
        Ok(node)
    }

    fn prefixed(&mut self) -> Result<Node> {
        if self.eat(".not.") {
            return Ok(FortranNode::Not(operand(self.binary(NOT)?)).into());
        }
        if self.eat("-") {
            return Ok(FortranNode::Negate(operand(self.binary(POWER)?)).into());
        }
        if self.eat("+") {
            return Ok(operand(self.binary(POWER)?));
        }
        if self.eat("*") {
            self.uses.state = true;
            return Ok(FortranNode::Dereference(self.binary(POWER + 1)?).into());
        }
        if self.eat("&") {
            return Ok(match self.binary(POWER + 1)? {
                literal @ Node::Literal(_) => FortranNode::Temporary(literal).into(),
                object => Node::Unary(UnaryOp::AddressOf, object.into()),
            });
        }
        if let Some(ty) = self.cast()? {
            return Ok(Node::Cast(CastKind::Plain, ty, self.binary(POWER + 1)?.into()));
        }
        let primary = self.primary()?;
        self.postfix(primary)
    }

    /// `(integer*8)`, which is the debugger's and not the language's.
    fn cast(&mut self) -> Result<Option<Type>> {
        let start = self.rest;
        if self.eat("(")
            && let Some(ty) = self.type_name()?
            && self.eat(")")
        {
            return Ok(Some(ty));
        }
        self.rest = start;
        Ok(None)
    }

    /// May have read some of the text when it finds none.
    fn type_name(&mut self) -> Result<Option<Type>> {
        let Some(word) = self.word() else { return Ok(None) };
        let word = word.to_ascii_lowercase();
        let mut ty = match self.lookup(&word) {
            Some(Entity::Variable(_)) => return Ok(None),
            _ if let Some(ty) = self.intrinsic_type(&word)? => ty,
            Some(Entity::Type(ty)) => ty,
            _ => return Ok(None),
        };
        while self.eat("*") {
            self.deepen()?;
            ty = ty.pointer();
        }
        Ok(Some(ty))
    }

    fn kind_number(&mut self) -> Option<i128> {
        let end = self.rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(self.rest.len());
        let kind = self.rest[..end].parse().ok()?;
        self.continue_at(&self.rest[end..]);
        Some(kind)
    }

    fn intrinsic_type(&mut self, word: &str) -> Result<Option<Type>> {
        if word == "void" {
            return Ok(Some(Type::void()));
        }
        if let "double" | "single" = word {
            let kind = if word == "double" { 8 } else { 4 };
            return match self.word().map(str::to_ascii_lowercase).as_deref() {
                Some("precision") => Intrinsic::Real.of_kind(kind).map(Some),
                Some("complex") => Intrinsic::Complex.of_kind(kind).map(Some),
                _ => Ok(None),
            };
        }
        if let Some((keyword, kind)) = word.split_once('_')
            && let (Some(intrinsic), Ok(kind)) = (Intrinsic::named(keyword), kind.parse())
        {
            return intrinsic.of_kind(kind).map(Some);
        }
        let Some(intrinsic) = Intrinsic::named(word) else { return Ok(None) };
        let start = self.rest;
        if self.eat("*")
            && let Some(number) = self.kind_number()
        {
            return Ok(Some(match intrinsic {
                Intrinsic::Character if number != 1 => {
                    Type::string(&intrinsic.default_type(), Some(number as u64))
                }
                _ => intrinsic.of_kind(number)?,
            }));
        }
        self.rest = start;
        if self.eat("(") {
            let is_named = self.eat("kind") && self.eat("=");
            // Otherwise it may be a conversion, such as `real(3)`.
            if let Some(kind) = self.kind_number()
                && self.eat(")")
                && (is_named || matches!(kind, 4 | 8 | 16) || intrinsic != Intrinsic::Real)
            {
                return intrinsic.of_kind(kind).map(Some);
            }
        }
        self.rest = start;
        Ok(Some(intrinsic.default_type()))
    }

    /// Items up to `close`, with commas between.
    fn list<T>(&mut self, close: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn value(&mut self) -> Result<Node> {
        self.binary(1).map(operand)
    }

    fn subscript(&mut self) -> Result<Subscript> {
        let mut parts = [None, None, None];
        for index in 0..parts.len() {
            if !self.rest.starts_with([':', ',', ')']) {
                parts[index] = Some(self.binary(1)?);
            }
            if index + 1 < parts.len() && self.eat(":") {
                continue;
            }
            if index == 0 {
                return parts[0].take().map(Subscript::Index).ok_or_else(|| self.syntax_error());
            }
            break;
        }
        Ok(Subscript::Range(Box::new(parts)))
    }

    fn is_c_function(&self, callee: &Node) -> bool {
        match callee {
            Node::Symbol(..) => true,
            Node::Functions(_, functions) => functions[0].language() != Some(Language::Fortran),
            Node::Convenience(name) => {
                self.cx.store().variable(name).is_none() && name.starts_with('_')
            }
            _ => false,
        }
    }

    fn postfix(&mut self, mut node: Node) -> Result<Node> {
        loop {
            if self.eat("%") {
                node = FortranNode::Component(node, self.required_word()?.to_owned()).into();
            } else if self.eat("[") {
                // As in C: the slowest dimension alone.
                node = Node::Index(node.into(), self.value()?.into());
                self.expect("]")?;
            } else if !self.eat("(") {
                return Ok(node);
            } else if self.is_c_function(&node) {
                let arguments = self.list(")", |it| c_argument(it.binary(1)?, it.cx))?;
                node = Node::Call(node.into(), arguments);
            } else {
                node = FortranNode::Apply(node, self.list(")", Self::subscript)?).into();
            }
            self.uses.state = true;
            self.deepen()?;
        }
    }

    fn literal(&mut self) -> Result<Option<Node>> {
        for (text, truth) in [(".true.", 1), (".false.", 0)] {
            if self.eat(text) {
                let ty = Intrinsic::Logical.default_type();
                return Ok(Some(Node::Literal(Value::from_integer(ty, truth))));
            }
        }
        if let Some((text, rest)) = literal::string(self.rest)? {
            self.continue_at(rest);
            return Ok(Some(Node::Literal(literal::string_value(text.into_bytes()))));
        }
        if let Some((value, rest)) = literal::based_integer(self.rest)? {
            self.continue_at(rest);
            return Ok(Some(Node::Literal(value)));
        }
        let radix = self.cx.options().input_radix;
        let Some((digits, rest)) = literal::split_number(self.rest, radix) else { return Ok(None) };
        self.continue_at(rest);
        let kind = if rest.starts_with('_') { Some(self.kind_suffix()?) } else { None };
        literal::number(digits, kind, radix).map(Some)
    }

    /// The `_8` or `_dp` after a number.
    fn kind_suffix(&mut self) -> Result<i128> {
        self.expect("_")?;
        if let Some(kind) = self.kind_number() {
            return Ok(kind);
        }
        let name = self.required_word()?;
        match self.lookup(name) {
            Some(Entity::Variable(constant)) if constant.ty().is_integral() => {
                crate::variable_value(&constant, self.cx)?.to_integer(self.cx)
            }
            _ => Err(Error::no_symbol(name)),
        }
    }

    fn primary(&mut self) -> Result<Node> {
        if let Some(literal) = self.literal()? {
            return Ok(literal);
        }
        for (open, close) in [("(/", "/)"), ("[", "]")] {
            if self.eat(open) {
                return Ok(FortranNode::Constructor(self.list(close, Self::value)?).into());
            }
        }
        if self.eat("(") {
            let mut inner = self.assignment()?;
            if self.eat(",") {
                let parts = vec![Some(operand(inner)), Some(self.value()?)];
                inner = FortranNode::Intrinsic(Function::ComplexLiteral, parts).into();
            }
            self.expect(")")?;
            return Ok(inner);
        }
        let word = self.required_word()?;
        match word.strip_prefix('$') {
            Some(name) => Ok(self.uses.dollar(name, &self.scope, self.cx)),
            None => self.named(word),
        }
    }

    fn lookup(&self, name: &str) -> Option<Entity> {
        let global = |name: &str| self.scope.global(name, Domain::Ordinary);
        let local = self.scope.local(name, Domain::Ordinary);
        let lower = name.to_ascii_lowercase();
        // Only C's names have capitals.
        local.or_else(|| global(name)).or_else(|| if lower == name { None } else { global(&lower) })
    }

    /// `outer::name`, where `outer` is a module or a procedure.
    fn inside(&self, outer: &str, name: &str) -> Option<Entity> {
        if let found @ Some(_) = self.scope.in_fortran_module(outer, name) {
            return found;
        }
        let program = self.cx.program();
        let procedures = program.find_functions(outer, false);
        procedures.iter().find_map(|it| program.function_scope(it).local(name, Domain::Ordinary))
    }

    fn named(&mut self, word: &str) -> Result<Node> {
        let mut name = word.to_owned();
        let mut found = self.lookup(word);
        if self.is_at("(")
            && !found.as_ref().is_some_and(is_fortran)
            && let Some(function) = Function::named(&word.to_ascii_lowercase())
        {
            return self.intrinsic(function);
        }
        if !found.as_ref().is_some_and(is_fortran)
            && let Some(variables) = self.scope.namelist(word)
        {
            return self.namelist(word, variables);
        }
        let mut coordinates = crate::parse::name::WORK_ITEM_NAMES.iter();
        if !found.as_ref().is_some_and(is_fortran)
            && self.scope.module().is_some_and(|loaded| loaded.module.arch().is_gpu())
            && let Some(&(_, which)) = coordinates.find(|it| it.0.eq_ignore_ascii_case(word))
        {
            return self.work_item(which);
        }
        // In `a(n::2)` the colons are a range's.
        while self.is_at("::") && !self.is_range_from(found.as_ref()) {
            self.eat("::");
            let inner = self.required_word()?;
            found = self.inside(&name.to_ascii_lowercase(), inner);
            name = format!("{name}::{inner}");
        }
        let Some(entity) = found.or_else(|| self.scope.symbol(&name)) else {
            return Err(unknown_name(&name, self.cx));
        };
        self.uses.entity(name, entity)
    }

    fn namelist(&mut self, name: &str, variables: Vec<Variable>) -> Result<Node> {
        for variable in &variables {
            self.uses.entity(variable.name(), Entity::Variable(variable.clone()))?;
        }
        Ok(FortranNode::Namelist(name.to_ascii_lowercase(), variables).into())
    }

    /// `threadIdx%x`, which counts from 0 as the debugger's listings do.
    fn work_item(&mut self, which: WorkItemName) -> Result<Node> {
        self.uses.state = true;
        if which == WorkItemName::WarpSize || !(self.eat("%") || self.eat(".")) {
            return Ok(Node::WorkItem(which));
        }
        let name = self.required_word()?.to_ascii_lowercase();
        let member = MemberName { class: None, name, parameters: None };
        Ok(Node::Member { object: Node::WorkItem(which).into(), member, arrow: false })
    }

    fn is_range_from(&self, found: Option<&Entity>) -> bool {
        let after = self.rest[2..].trim_start();
        let names_follow = after.starts_with(|c: char| c.is_ascii_alphabetic());
        !names_follow || matches!(found, Some(Entity::Variable(it)) if it.ty().is_integral())
    }

    /// An argument, with its keyword if it has one.
    fn argument(&mut self) -> Result<(Option<String>, Node)> {
        let start = self.rest;
        let keyword = match self.word() {
            Some(word) if !self.is_at("==") && self.eat("=") => Some(word.to_ascii_lowercase()),
            _ => {
                self.rest = start;
                None
            }
        };
        let start = self.rest;
        if let Some(ty) = self.type_name()?
            && self.is_at(")")
            && !start.starts_with("real(")
        {
            return Ok((keyword, Node::Type(ty)));
        }
        self.rest = start;
        Ok((keyword, self.binary(1)?))
    }

    fn intrinsic(&mut self, function: Function) -> Result<Node> {
        self.expect("(")?;
        let mut arguments = function.in_order(self.list(")", Self::argument)?)?;
        if !function.asks_about_pointers() {
            arguments = arguments.into_iter().map(|argument| argument.map(operand)).collect();
        }
        Ok(FortranNode::Intrinsic(function, arguments).into())
    }
}
