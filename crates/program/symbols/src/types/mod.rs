//! Types, read from DWARF or made up by an expression.
//!
//! A class's members are read when first asked for, so a type that refers to itself unfolds as far
//! as it is followed and holds no cycle.

pub(crate) mod array;
mod descriptor;
mod read;
mod record;
mod spelling;
mod variants;

use std::sync::{Arc, OnceLock};

use array::ArrayForm;
pub use descriptor::RunTime;
pub use record::*;
pub use spelling::Spelling;
use wb_target::{AddressSpace, FlagField};

use crate::dwarf::Die;
use crate::{Language, SourcePosition};

/// Types nested deeper than this are cut off.
pub const MAX_TYPE_DEPTH: usize = 200;

#[derive(Clone)]
pub struct Type(Arc<TypeData>);

struct TypeData {
    kind: TypeKind,
    /// For kinds whose size does not follow from another type's.
    size: u64,
    name: OnceLock<Option<String>>,
    die: Option<Die>,
    form: ArrayForm,
}

pub enum TypeKind {
    Void,
    Bool,
    Integer {
        signed: bool,
    },
    /// `char` in its three forms, and the wide characters of C++.
    Character {
        signed: bool,
    },
    Float(FloatFormat),
    /// `_Decimal32` and its larger kin.
    Decimal,
    Complex(Type),
    Enum(Enumeration),
    Pointer {
        target: Type,
        space: AddressSpace,
    },
    Reference {
        target: Type,
        space: AddressSpace,
        rvalue: bool,
    },
    Array {
        element: Type,
        length: Length,
        /// The index of the first element.
        first: i64,
        vector: bool,
    },
    Record(Record),
    Function(Signature),
    /// A pointer to a data member, or to a method if `target` is a function.
    MemberPointer {
        class: Type,
        target: Type,
    },
    Typedef(Type),
    Qualified(Qualifiers, Type),
    /// A register made of named bits.
    Flags(&'static [FlagField]),
    Namespace,
    /// A symbol without debug information, or a type that could not be read. The name says which.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatFormat {
    Half,
    Brain,
    Single,
    Double,
    /// The x87's 80 bits.
    Extended,
    Quad,
    Small(SmallFloat),
}

/// A format of eight bits or fewer: OCP's FP8, FP6, FP4 and E8M0, and AMD's FNUZ forms of FP8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct SmallFloat {
    pub exponent_bits: u8,
    pub fraction_bits: u8,
    pub specials: Specials,
}

/// Which codes of a small float are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Specials {
    None,
    /// Infinities and NaNs, as in IEEE 754.
    Ieee,
    /// The code whose exponent and fraction are all ones.
    OneNan,
    /// The code of minus zero. The exponent's bias is one more than usual.
    NanForMinusZero,
}

#[derive(Clone)]
pub enum Length {
    Fixed(u64),
    Unknown,
    /// A variable-length array's, until [`Type::resolve_lengths`] finds it in a frame.
    Dynamic(DynamicLength),
}

#[derive(Clone)]
pub struct DynamicLength(pub(crate) Die);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Qualifiers {
    pub constant: bool,
    pub volatile: bool,
    pub restrict: bool,
    pub atomic: bool,
}

impl Qualifiers {
    pub const CONST: Self =
        Self { constant: true, volatile: false, restrict: false, atomic: false };

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            constant: self.constant || other.constant,
            volatile: self.volatile || other.volatile,
            restrict: self.restrict || other.restrict,
            atomic: self.atomic || other.atomic,
        }
    }
}

pub struct Enumeration {
    pub enumerators: Vec<(String, i128)>,
    pub signed: bool,
    /// An `enum class`.
    pub scoped: bool,
    pub underlying: Option<Type>,
    /// What stands before an enumerator's name when it is qualified.
    pub prefix: String,
}

#[derive(Clone)]
pub struct Signature {
    pub result: Type,
    pub parameters: Vec<Type>,
    /// One if the first parameter is `this`, and otherwise zero.
    pub artificial: usize,
    pub variadic: bool,
    /// False for C functions declared without parameter types, whose arguments are promoted.
    pub prototyped: bool,
}

impl Type {
    pub fn new(kind: TypeKind, name: Option<&str>, size: u64) -> Self {
        let name = name.map(str::to_owned).into();
        Self(Arc::new(TypeData { kind, size, name, die: None, form: ArrayForm::default() }))
    }

    /// Stands in for a type whose values would be shown wrongly if its description were read in
    /// part. `what` is such as "a big-endian number".
    fn not_understood(what: &str) -> Self {
        Self::new(TypeKind::Unknown, Some(&format!("<{what}, which is not understood>")), 0)
    }

    pub fn void() -> Self {
        Self::new(TypeKind::Void, Some("void"), 1)
    }

    pub fn integer(name: &str, size: u64, signed: bool) -> Self {
        Self::new(TypeKind::Integer { signed }, Some(name), size)
    }

    pub fn function(signature: Signature) -> Self {
        Self::new(TypeKind::Function(signature), None, 1)
    }

    #[must_use]
    pub fn pointer(&self) -> Self {
        self.pointer_in(AddressSpace::Global)
    }

    #[must_use]
    pub fn pointer_in(&self, space: AddressSpace) -> Self {
        Self::new(
            TypeKind::Pointer { target: self.clone(), space },
            None,
            (space.address_bits() / 8).into(),
        )
    }

    #[must_use]
    pub fn reference_in(&self, space: AddressSpace, rvalue: bool) -> Self {
        Self::new(
            TypeKind::Reference { target: self.clone(), space, rvalue },
            None,
            (space.address_bits() / 8).into(),
        )
    }

    #[must_use]
    pub fn array(&self, length: Option<u64>) -> Self {
        let length = length.map_or(Length::Unknown, Length::Fixed);
        Self::new(
            TypeKind::Array { element: self.clone(), length, first: 0, vector: false },
            None,
            0,
        )
    }

    #[must_use]
    pub fn vector(&self, length: u64) -> Self {
        Self::new(
            TypeKind::Array {
                element: self.clone(),
                length: Length::Fixed(length),
                first: 0,
                vector: true,
            },
            None,
            0,
        )
    }

    #[must_use]
    pub fn member_pointer(&self, class: &Self) -> Self {
        let size = if matches!(self.bare_kind(), TypeKind::Function(_)) { 16 } else { 8 };
        Self::new(
            TypeKind::MemberPointer { class: class.clone(), target: self.clone() },
            None,
            size,
        )
    }

    /// A qualified array is an array of qualified elements.
    #[must_use]
    pub fn qualified(&self, qualifiers: Qualifiers) -> Self {
        match self.kind() {
            _ if qualifiers == Qualifiers::default() => self.clone(),
            TypeKind::Qualified(already, inner) => inner.qualified(already.union(qualifiers)),
            TypeKind::Array { element, length, first, vector } => {
                let element = element.qualified(qualifiers);
                Self::new(
                    TypeKind::Array {
                        element,
                        length: length.clone(),
                        first: *first,
                        vector: *vector,
                    },
                    None,
                    self.0.size,
                )
                .in_form(self.0.form, self.0.die.clone())
            }
            _ => Self::new(TypeKind::Qualified(qualifiers, self.clone()), None, 0),
        }
    }

    pub(crate) fn die(&self) -> Option<&Die> {
        self.0.die.as_ref()
    }

    pub fn kind(&self) -> &TypeKind {
        &self.0.kind
    }

    /// The type behind typedefs and qualifiers, and the definition behind a declaration.
    pub fn bare(&self) -> &Self {
        let mut ty = self;
        loop {
            match ty.kind() {
                TypeKind::Typedef(inner) | TypeKind::Qualified(_, inner) => ty = inner,
                TypeKind::Record(record) => return record.definition(ty).unwrap_or(ty),
                _ => return ty,
            }
        }
    }

    /// The number in a null pointer of this type.
    pub fn null(&self) -> u64 {
        let TypeKind::Pointer { space, .. } = self.bare_kind() else { return 0 };
        if let Some(die) = &self.bare().0.die
            && crate::processor::of_file(&die.dwarf.sections.elf)
                .is_some_and(|it| it.has_zero_for_null(die))
        {
            return 0;
        }
        space.null()
    }

    pub fn bare_kind(&self) -> &TypeKind {
        self.bare().kind()
    }

    /// The qualifiers at the top of the type, through typedefs.
    pub fn qualifiers(&self) -> Qualifiers {
        match self.kind() {
            TypeKind::Qualified(qualifiers, inner) => qualifiers.union(inner.qualifiers()),
            TypeKind::Typedef(inner) => inner.qualifiers(),
            _ => Qualifiers::default(),
        }
    }

    pub fn unqualified(&self) -> &Self {
        if let TypeKind::Qualified(_, inner) = self.kind() { inner } else { self }
    }

    /// What a pointer or reference refers to, or an array holds.
    pub fn target(&self) -> Option<&Self> {
        match self.bare_kind() {
            TypeKind::Pointer { target, .. } | TypeKind::Reference { target, .. } => Some(target),
            TypeKind::Array { element, .. } => Some(element),
            _ => None,
        }
    }

    pub fn array_length(&self) -> Option<u64> {
        if let TypeKind::Array { length: Length::Fixed(length), .. } = self.bare_kind() {
            Some(*length)
        } else {
            None
        }
    }

    /// The index of an array's first element, which is 0 in C.
    pub fn first_index(&self) -> i64 {
        if let TypeKind::Array { first, .. } = self.bare_kind() { *first } else { 0 }
    }

    /// In bytes; 0 for what is incomplete.
    pub fn size(&self) -> u64 {
        let bare = self.bare();
        match bare.kind() {
            TypeKind::Array { element, length: Length::Fixed(length), .. } => {
                element.size().saturating_mul(*length).max(bare.0.size)
            }
            _ => bare.0.size,
        }
    }

    pub fn alignment(&self) -> u64 {
        self.alignment_within(MAX_TYPE_DEPTH)
    }

    fn alignment_within(&self, depth: usize) -> u64 {
        if let Some(stated) =
            self.0.die.as_ref().and_then(|die| die.constant(gimli::DW_AT_alignment))
        {
            return stated.max(1);
        }
        let Some(depth) = depth.checked_sub(1) else { return 1 };
        match self.kind() {
            TypeKind::Typedef(inner) | TypeKind::Qualified(_, inner) | TypeKind::Complex(inner) => {
                inner.alignment_within(depth)
            }
            TypeKind::Array { element, vector: false, .. } => element.alignment_within(depth),
            TypeKind::Record(_) => {
                let fields =
                    self.fields().iter().filter(|field| !field.is_static).map(|field| &field.ty);
                let parts = fields.chain(self.bases().iter().map(|base| &base.ty));
                parts.map(|part| part.alignment_within(depth)).max().unwrap_or(1)
            }
            TypeKind::MemberPointer { .. } => 8,
            _ => self.size().max(1),
        }
    }

    /// The qualified name of a base type, typedef, class or enum, without `struct` or the like.
    pub fn name(&self) -> Option<&str> {
        self.0.name.get_or_init(|| self.0.die.as_ref().and_then(read::type_name)).as_deref()
    }

    /// As its compiler spelled it. Other languages' names are tidied as if they were C++'s, which
    /// makes Rust's `&str` into `& str`.
    pub fn written_name(&self) -> Option<String> {
        match &self.0.die {
            Some(die) if die.language() == Language::Rust && self.name().is_some() => {
                Some(die.scope_prefix() + &die.name()?)
            }
            _ => self.name().map(str::to_owned),
        }
    }

    pub fn language(&self) -> Option<Language> {
        self.0.die.as_ref().map(Die::language)
    }

    /// The major version of the clang that described it.
    pub fn llvm_version(&self) -> Option<u32> {
        crate::dwarf::clang::llvm_version(self.bare().0.die.as_ref()?)
    }

    pub fn declared_at(&self) -> Option<SourcePosition> {
        self.0.die.as_ref()?.declared_at()
    }

    /// Whether the two are one type, typedefs and qualifiers aside, even when different units
    /// describe them.
    pub fn is_same(&self, other: &Self) -> bool {
        use TypeKind::*;
        let a = self.bare();
        let b = other.bare();
        match (a.kind(), b.kind()) {
            _ if Arc::ptr_eq(&a.0, &b.0) || a.0.die.is_some() && a.0.die == b.0.die => true,
            (Pointer { target: x, .. }, Pointer { target: y, .. })
            | (Reference { target: x, .. }, Reference { target: y, .. })
            | (Complex(x), Complex(y)) => x.is_same(y),
            (Array { element: x, .. }, Array { element: y, .. }) => {
                x.is_same(y) && a.array_length() == b.array_length()
            }
            (
                MemberPointer { class, target },
                MemberPointer { class: other_class, target: other_target },
            ) => class.is_same(other_class) && target.is_same(other_target),
            (Function(x), Function(y)) => {
                x.result.is_same(&y.result)
                    && x.parameters.len() == y.parameters.len()
                    && x.parameters.iter().zip(&y.parameters).all(|(x, y)| x.is_same(y))
            }
            (x, y) => {
                std::mem::discriminant(x) == std::mem::discriminant(y)
                    && a.name().is_some()
                    && a.name() == b.name()
            }
        }
    }
}

impl std::fmt::Debug for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&Spelling::new(true).name(self))
    }
}
