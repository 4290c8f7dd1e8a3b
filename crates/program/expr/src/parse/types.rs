//! The names of types: specifiers, then an abstract declarator.

use wb_symbols::{Domain, Qualifiers, RecordKeyword, Signature, Type, TypeKind};
use wb_target::AddressSpace;

use super::Parser;
use crate::builtin::{Classify, complex_of};
use crate::syntax::{Node, Parameters};
use crate::{Builtin, Error, Result};

/// One part of a declarator, applied to the type built so far.
enum Derivation {
    Pointer,
    Reference { rvalue: bool },
    MemberPointer(Type),
    Qualify(Qualifiers),
    Array(Option<u64>),
    Function(Vec<Type>, bool),
}

const SPECIFIERS: [&str; 13] = [
    "void",
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "signed",
    "unsigned",
    "__int128",
    "_Complex",
    "__complex__",
    "__signed__",
];

fn specified_type(words: &[&str]) -> Option<Type> {
    use Builtin::*;
    let count = |word| words.iter().filter(|&&own| own == word).count();
    let unsigned = count("unsigned") > 0;
    let signed = count("signed") + count("__signed__") > 0;
    let pick = |plain, without_sign| if unsigned { without_sign } else { plain };
    let is_base =
        |word: &&str| matches!(*word, "void" | "char" | "int" | "float" | "double" | "__int128");
    let bases: Vec<&str> = words.iter().copied().filter(is_base).collect();
    let builtin = match (&bases[..], count("short"), count("long")) {
        _ if signed && unsigned => return None,
        (["void"], ..) if words.len() == 1 => return Some(Type::void()),
        (["char"], 0, 0) => pick(if signed { SignedChar } else { Char }, UnsignedChar),
        ([] | ["int"], 0, 0) => pick(Int, UnsignedInt),
        ([] | ["int"], 1, 0) => pick(Short, UnsignedShort),
        ([] | ["int"], 0, 1) => pick(Long, UnsignedLong),
        ([] | ["int"], 0, 2) => pick(LongLong, UnsignedLongLong),
        (["__int128"], 0, 0) => pick(Int128, UnsignedInt128),
        _ if signed || unsigned => return None,
        (["float"], 0, 0) => Float,
        (["double"], 0, 0) => Double,
        (["double"], 0, 1) => LongDouble,
        _ => return None,
    };
    Some(if count("_Complex") + count("__complex__") > 0 {
        complex_of(&builtin.ty())
    } else {
        builtin.ty()
    })
}

impl Parser<'_, '_> {
    pub(super) fn required_type(&mut self) -> Result<Type> {
        match self.type_name()? {
            Some(ty) => Ok(ty),
            None => self.named().and_then(|_| Err(self.syntax_error())),
        }
    }

    /// Reads nothing, and returns `None`, if no type starts here.
    pub(super) fn type_name(&mut self) -> Result<Option<Type>> {
        self.attempt(|parser| {
            parser.deepen()?;
            let mut space = parser.storage_qualifier();
            let Some(mut ty) = parser.specifiers()? else { return Ok(None) };
            space = space.or_else(|| parser.storage_qualifier());
            for derivation in parser.declarator()? {
                ty = match (derivation, space) {
                    (Derivation::Pointer, Some(_)) => {
                        ty.pointer_in(space.take().unwrap_or_default())
                    }
                    (derivation, _) => derive(ty, derivation)?,
                };
            }
            Ok(Some(ty))
        })
    }

    /// What a pointer points into: OpenCL's `(__local int *) 0x400`, or `(@shared int *) 0x400`.
    fn storage_qualifier(&mut self) -> Option<AddressSpace> {
        let in_opencl = match self.peek().trim_start_matches("__") {
            "global" | "constant" => Some(AddressSpace::Global),
            "generic" => Some(AddressSpace::Generic),
            "local" => Some(AddressSpace::Local),
            "private" => Some(AddressSpace::PrivateLane),
            _ => None,
        };
        if in_opencl.is_some() && self.is_opencl() {
            self.advance();
            return in_opencl;
        }
        let rest = self.rest.trim_start().strip_prefix('@')?;
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let space = match &rest[..end] {
            "global" | "managed_global" | "constant" => AddressSpace::Global,
            "generic" => AddressSpace::Generic,
            "shared" => AddressSpace::Local,
            "local" => AddressSpace::PrivateLane,
            "parameter" => AddressSpace::Parameter,
            _ => return None,
        };
        self.rest = rest[end..].trim_start();
        Some(space)
    }

    pub(super) fn qualifiers(&mut self) -> Qualifiers {
        let mut qualifiers = Qualifiers::default();
        loop {
            match self.peek() {
                "const" => qualifiers.constant = true,
                "volatile" => qualifiers.volatile = true,
                "__restrict" | "__restrict__" => qualifiers.restrict = true,
                "restrict" if !self.cpp => qualifiers.restrict = true,
                "_Atomic" => qualifiers.atomic = true,
                _ => return qualifiers,
            }
            self.advance();
        }
    }

    pub(super) fn specifiers(&mut self) -> Result<Option<Type>> {
        let start = self.rest;
        let mut qualifiers = self.qualifiers();
        let mut words = Vec::new();
        while SPECIFIERS.contains(&self.peek()) {
            words.push(self.advance());
            qualifiers = qualifiers.union(self.qualifiers());
        }
        let ty = match words.is_empty() {
            true => self.named_type()?,
            false => Some(specified_type(&words).ok_or_else(|| Error::Syntax(start.to_owned()))?),
        };
        Ok(ty.map(|ty| ty.qualified(qualifiers.union(self.qualifiers()))))
    }

    fn named_type(&mut self) -> Result<Option<Type>> {
        match self.peek() {
            "struct" | "union" | "enum" => self.tagged_type().map(Some),
            "class" if self.cpp => self.tagged_type().map(Some),
            word @ ("typeof" | "__typeof" | "__typeof__" | "decltype" | "__decltype") => {
                self.advance();
                self.expect("(")?;
                let parenthesised = self.peek() == "(" && word.ends_with("decltype");
                let operand = self.whole(true)?;
                self.expect(")")?;
                let ty = crate::evaluate::type_of(&operand, self.cx)?;
                let is_object =
                    matches!(operand, Node::Variable(_) | Node::Member { .. } | Node::Index(..))
                        && !ty.is_reference();
                let is_indirect = word.ends_with("decltype")
                    && !ty.is_reference()
                    && matches!(
                        operand,
                        Node::Index(..) | Node::Unary(crate::syntax::UnaryOp::Dereference, _)
                    );
                Ok(Some(if parenthesised && is_object || is_indirect {
                    ty.reference_in(AddressSpace::Global, false)
                } else {
                    ty
                }))
            }
            _ => Ok(self.type_by_name(Domain::Ordinary)),
        }
    }

    fn tagged_type(&mut self) -> Result<Type> {
        let keyword = self.advance();
        let name = self.peek();
        if !self.at_name() {
            return Err(self.syntax_error());
        }
        let Some(ty) = self.type_by_name(Domain::Tag) else {
            return Err(Error::UnknownName(format!("No {keyword} type named {name}.")));
        };
        let found = match ty.bare_kind() {
            TypeKind::Record(record) if record.keyword == RecordKeyword::Union => "union",
            TypeKind::Record(_) => "struct",
            _ => "enum",
        };
        match keyword {
            _ if keyword == found || (keyword, found) == ("class", "struct") => Ok(ty),
            "union" => bail!("This context has class, struct or enum {name}, not a union."),
            "enum" => bail!("This context has class, struct or union {name}, not an enum."),
            _ => bail!("This context has class, union or enum {name}, not a struct."),
        }
    }

    fn declarator(&mut self) -> Result<Vec<Derivation>> {
        let mut derivations = Vec::new();
        while let Some(pointer) = self.attempt(Self::pointer)? {
            self.deepen()?;
            derivations.extend([pointer, Derivation::Qualify(self.qualifiers())]);
        }
        let inner = self.attempt(|parser| {
            parser.deepen()?;
            let inner = if parser.eat("(") { parser.declarator()? } else { Vec::new() };
            Ok((!inner.is_empty() && parser.eat(")")).then_some(inner))
        })?;
        let mut suffixes = Vec::new();
        while let Some(suffix) = self.attempt(Self::suffix)? {
            self.deepen()?;
            suffixes.push(suffix);
        }
        // GDB also takes `int[10] *` for a pointer to that array, and scripts use it.
        let may_point = inner.is_none() && !suffixes.is_empty();
        derivations.extend(suffixes.into_iter().rev().chain(inner.unwrap_or_default()));
        if may_point
            && self
                .rest()
                .trim_start()
                .strip_prefix('*')
                .is_some_and(|it| it.trim_start().starts_with(')'))
        {
            derivations.extend(self.attempt(Self::pointer)?);
        }
        Ok(derivations)
    }

    fn pointer(&mut self) -> Result<Option<Derivation>> {
        if self.cpp && self.at_name() {
            if let Some(class) = self.type_by_name(Domain::Qualifier)
                && self.eat("::")
                && self.eat("*")
            {
                return Ok(Some(Derivation::MemberPointer(class)));
            }
            return Ok(None);
        }
        Ok(match self.advance() {
            "*" => Some(Derivation::Pointer),
            "&" => Some(Derivation::Reference { rvalue: false }),
            "&&" => Some(Derivation::Reference { rvalue: true }),
            _ => None,
        })
    }

    fn suffix(&mut self) -> Result<Option<Derivation>> {
        if self.eat("[") {
            let length = self.number()?.map(|length| length.to_integer(self.cx)).transpose()?;
            return Ok(self
                .eat("]")
                .then_some(Derivation::Array(length.map(|length| length as u64))));
        }
        Ok(self.parameter_types()?.map(|(types, variadic)| Derivation::Function(types, variadic)))
    }

    /// A list of types in parentheses, and whether it ends in `...`.
    fn parameter_types(&mut self) -> Result<Option<(Vec<Type>, bool)>> {
        let mut types = Vec::new();
        let mut variadic = false;
        if !self.eat("(") {
            return Ok(None);
        }
        while !self.eat(")") {
            if variadic || !types.is_empty() && !self.eat(",") {
                return Ok(None);
            }
            variadic = self.eat("...");
            if !variadic {
                let Some(ty) = self.type_name()? else { return Ok(None) };
                types.push(ty);
            }
        }
        match types.iter().position(Classify::is_void) {
            Some(0) if types.len() > 1 => bail!("parameter types following 'void'"),
            Some(1..) => bail!("'void' invalid as parameter type"),
            _ => Ok(Some((types, variadic))),
        }
    }

    /// The parameter types and qualifiers that pick an overload, as in `f(int) const`. A bare `()`
    /// is a call.
    pub(super) fn overload_selector(&mut self) -> Result<Option<Parameters>> {
        self.attempt(|parser| {
            let Some((mut types, _)) = parser.parameter_types()? else { return Ok(None) };
            let qualifiers = parser.qualifiers();
            let is_call =
                types.is_empty() && qualifiers == Qualifiers::default() && parser.peek() != "::";
            types.retain(|ty| !ty.is_void());
            Ok((!is_call).then_some(Parameters { types, qualifiers }))
        })
    }
}

fn derive(ty: Type, derivation: Derivation) -> Result<Type> {
    Ok(match derivation {
        Derivation::Pointer => ty.pointer(),
        Derivation::Reference { .. } if ty.is_reference() => {
            bail!("cannot create a reference to a reference")
        }
        Derivation::Reference { rvalue } => ty.reference_in(AddressSpace::Global, rvalue),
        Derivation::MemberPointer(class) => ty.member_pointer(&class),
        Derivation::Qualify(qualifiers) => ty.qualified(qualifiers),
        Derivation::Array(length) => ty.array(length),
        Derivation::Function(mut parameters, variadic) => {
            let prototyped = !parameters.is_empty() || variadic;
            parameters.retain(|parameter| !parameter.is_void());
            Type::function(Signature {
                result: ty,
                parameters,
                artificial: 0,
                variadic,
                prototyped,
            })
        }
    })
}
