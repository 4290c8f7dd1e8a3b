//! Writes types in C's declarator syntax.

use super::{Length, Qualifiers, RecordKeyword, Signature, Type, TypeKind};

pub type Rename<'a> = &'a dyn Fn(&Type) -> Option<String>;

/// How types are written: in C a class needs its keyword.
#[derive(Clone, Copy)]
pub struct Spelling<'a> {
    pub cpp: bool,
    /// Replaces the names of some types, such as a template's arguments by its parameters.
    pub rename: Option<Rename<'a>>,
}

impl RecordKeyword {
    pub fn text(self) -> &'static str {
        match self {
            Self::Struct => "struct",
            Self::Class => "class",
            Self::Union => "union",
        }
    }
}

impl Qualifiers {
    /// The keywords, separated by spaces.
    pub fn text(self, cpp: bool) -> String {
        let restrict = if cpp { "__restrict__" } else { "restrict" };
        let words = [
            (self.constant, "const"),
            (self.volatile, "volatile"),
            (self.restrict, restrict),
            (self.atomic, "_Atomic"),
        ];
        words
            .iter()
            .filter(|(present, _)| *present)
            .map(|(_, word)| *word)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn join(left: &str, right: &str) -> String {
    if left.is_empty() || right.is_empty() {
        format!("{left}{right}")
    } else {
        format!("{left} {right}")
    }
}

impl Signature {
    /// The qualifiers of a method: those of the object that `this` points to.
    pub fn object_qualifiers(&self) -> Qualifiers {
        let this = if self.artificial > 0 { self.parameters.first() } else { None };
        this.and_then(Type::target).map(Type::qualifiers).unwrap_or_default()
    }

    /// `(int, char) const`, as in a C++ function's name: without `this` and top-level qualifiers.
    pub fn written_parameters(&self) -> String {
        let written = self.parameters[self.artificial..]
            .iter()
            .map(|ty| Spelling::new(true).name(ty.unqualified()));
        let list: Vec<String> = written.chain(self.variadic.then(|| "...".to_owned())).collect();
        join(&format!("({})", list.join(", ")), &self.object_qualifiers().text(true))
    }
}

impl Spelling<'_> {
    pub fn new(cpp: bool) -> Self {
        Self { cpp, rename: None }
    }

    pub fn name(&self, ty: &Type) -> String {
        self.declare(ty, "")
    }

    /// The declaration of `name` as a `ty`.
    pub fn declare(&self, ty: &Type, name: &str) -> String {
        self.declare_with(ty, name, false, &mut |base| self.base_name(base))
    }

    /// The same, with `write_base` writing the type that the declarators lead to. With `unroll`,
    /// typedefs on the way there are replaced by what they stand for.
    pub fn declare_with(
        &self,
        ty: &Type,
        name: &str,
        unroll: bool,
        write_base: &mut dyn FnMut(&Type) -> String,
    ) -> String {
        let mut ty = ty;
        let mut declarator = name.to_owned();
        let mut qualifiers = Qualifiers::default();
        let mut after_pointer = false;
        let mut attribute = String::new();
        loop {
            let mut point = |sigil: &str, declarator: &str| {
                after_pointer = true;
                match std::mem::take(&mut qualifiers).text(self.cpp) {
                    words if words.is_empty() => format!("{sigil}{declarator}"),
                    words => join(&format!("{sigil} {words}"), declarator),
                }
            };
            (ty, declarator) = match ty.kind() {
                TypeKind::Qualified(more, inner) => {
                    qualifiers = qualifiers.union(*more);
                    (inner, declarator)
                }
                _ if !unroll && self.rename.is_some_and(|rename| rename(ty).is_some()) => break,
                TypeKind::Typedef(inner) if unroll => (inner, declarator),
                _ if ty.name().is_some() => break,
                TypeKind::Pointer { target, .. } => (target, point("*", &declarator)),
                TypeKind::Reference { target, rvalue, .. } => {
                    (target, point(if *rvalue { "&&" } else { "&" }, &declarator))
                }
                TypeKind::MemberPointer { class, target } => (
                    target,
                    point(&format!("{}::*", class.bare().name().unwrap_or("?")), &declarator),
                ),
                TypeKind::Array {
                    element, length: Length::Fixed(length), vector: true, ..
                } => {
                    attribute = format!("__attribute__ ((vector_size({length})))");
                    (element, declarator)
                }
                TypeKind::Array { element, length, first, .. } => {
                    let length = match length {
                        Length::Fixed(length) if *first != 0 => {
                            format!("{first}:{}", i128::from(*first) + i128::from(*length) - 1)
                        }
                        Length::Fixed(length) => length.to_string(),
                        Length::Unknown => String::new(),
                        Length::Dynamic(_) => "variable length".to_owned(),
                    };
                    (element, format!("{}[{length}]", enclose(declarator, &mut after_pointer)))
                }
                TypeKind::Function(signature) => {
                    let parameters = self.parameters(signature, 0);
                    (
                        &signature.result,
                        format!("{}({parameters})", enclose(declarator, &mut after_pointer)),
                    )
                }
                _ => break,
            };
        }
        join(&join(&join(&qualifiers.text(self.cpp), &write_base(ty)), &declarator), &attribute)
    }

    /// The parameters from number `first` on, without the parentheses.
    pub fn parameters(&self, signature: &Signature, first: usize) -> String {
        let mut list: Vec<String> =
            signature.parameters.iter().skip(first).map(|ty| self.name(ty)).collect();
        if signature.variadic && signature.prototyped {
            list.push("...".to_owned());
        }
        if list.is_empty() && signature.prototyped { "void".to_owned() } else { list.join(", ") }
    }

    /// The name of a type that is not made of declarators.
    pub fn base_name(&self, ty: &Type) -> String {
        if let Some(name) = self.rename.and_then(|rename| rename(ty)) {
            return name;
        }
        let keyword = match ty.kind() {
            TypeKind::Record(record) => record.keyword.text(),
            TypeKind::Enum(_) => "enum",
            _ => return ty.name().unwrap_or("<unnamed type>").to_owned(),
        };
        match ty.name() {
            Some(name) if self.cpp => name.to_owned(),
            name => format!("{keyword} {}", name.unwrap_or("{...}")),
        }
    }
}

fn enclose(declarator: String, after_pointer: &mut bool) -> String {
    if std::mem::take(after_pointer) { format!("({declarator})") } else { declarator }
}
