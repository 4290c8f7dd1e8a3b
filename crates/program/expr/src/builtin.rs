//! The types that the language has without any debug information, and what kind of thing a type is.

use wb_symbols::{Field, FloatFormat, RecordKeyword, Signature, Type, TypeKind};
use wb_target::AddressSpace;

use crate::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Bool,
    Char,
    SignedChar,
    UnsignedChar,
    WideChar,
    Char16,
    Char32,
    Short,
    UnsignedShort,
    Int,
    UnsignedInt,
    Long,
    UnsignedLong,
    LongLong,
    UnsignedLongLong,
    Int128,
    UnsignedInt128,
    Half,
    Brain,
    Float,
    Double,
    LongDouble,
    Float128,
}

impl Builtin {
    pub fn ty(self) -> Type {
        use TypeKind::{Character, Float, Integer};
        let (kind, name, size) = match self {
            Self::Bool => (TypeKind::Bool, "bool", 1),
            Self::Char => (Character { signed: true }, "char", 1),
            Self::SignedChar => (Character { signed: true }, "signed char", 1),
            Self::UnsignedChar => (Character { signed: false }, "unsigned char", 1),
            Self::WideChar => (Character { signed: true }, "wchar_t", 4),
            Self::Char16 => (Character { signed: false }, "char16_t", 2),
            Self::Char32 => (Character { signed: false }, "char32_t", 4),
            Self::Short => (Integer { signed: true }, "short", 2),
            Self::UnsignedShort => (Integer { signed: false }, "unsigned short", 2),
            Self::Int => (Integer { signed: true }, "int", 4),
            Self::UnsignedInt => (Integer { signed: false }, "unsigned int", 4),
            Self::Long => (Integer { signed: true }, "long", 8),
            Self::UnsignedLong => (Integer { signed: false }, "unsigned long", 8),
            Self::LongLong => (Integer { signed: true }, "long long", 8),
            Self::UnsignedLongLong => (Integer { signed: false }, "unsigned long long", 8),
            Self::Int128 => (Integer { signed: true }, "__int128", 16),
            Self::UnsignedInt128 => (Integer { signed: false }, "unsigned __int128", 16),
            Self::Half => (Float(FloatFormat::Half), "half", 2),
            Self::Brain => (Float(FloatFormat::Brain), "bfloat16", 2),
            Self::Float => (Float(FloatFormat::Single), "float", 4),
            Self::Double => (Float(FloatFormat::Double), "double", 8),
            Self::LongDouble => (Float(FloatFormat::Extended), "long double", 16),
            Self::Float128 => (Float(FloatFormat::Quad), "_Float128", 16),
        };
        Type::new(kind, Some(name), size)
    }

    /// The integer type that arithmetic on operands of this size is done in.
    pub(crate) fn promoted(size: u64, signed: bool) -> Self {
        match (size, signed) {
            (..4, _) | (4, true) => Self::Int,
            (4, false) => Self::UnsignedInt,
            (..=8, true) => Self::Long,
            (..=8, false) => Self::UnsignedLong,
            (_, true) => Self::Int128,
            (_, false) => Self::UnsignedInt128,
        }
    }
}

/// A C string that is not in the program's memory.
pub fn string_value(text: &str) -> Value {
    Value::from_bytes(
        Builtin::Char.ty().array(Some(text.len() as u64 + 1)),
        [text.as_bytes(), &[0]].concat(),
    )
}

/// An address of code, as `$pc` has it.
pub fn code_pointer(address: u64) -> Value {
    let signature = Signature {
        result: Type::void(),
        parameters: Vec::new(),
        artificial: 0,
        variadic: false,
        prototyped: false,
    };
    Value::pointer(&Type::function(signature), wb_target::Address::global(address))
}

pub(crate) fn decimal_type(size: u64) -> Type {
    Type::new(TypeKind::Decimal, Some(&format!("_Decimal{}", size * 8)), size)
}

pub(crate) fn complex_of(part: &Type) -> Type {
    let name = format!("_Complex {}", part.name().unwrap_or_default());
    Type::new(TypeKind::Complex(part.clone()), Some(&name), 2 * part.size())
}

pub(crate) fn work_item_vector() -> Type {
    let component = Type::new(TypeKind::Typedef(Builtin::UnsignedInt.ty()), Some("uint32_t"), 0);
    let fields = ["x", "y", "z"]
        .iter()
        .zip(0..)
        .map(|(name, axis)| Field::new(name, component.clone(), 4 * axis));
    Type::record(RecordKeyword::Struct, Some("__gdb_hip_builtin_vec"), 12, fields.collect())
}

/// The type of a function that nothing describes.
pub(crate) fn undescribed_function(name: &str) -> Type {
    let result = Type::new(TypeKind::Unknown, Some("<unknown return type>"), 0);
    let signature = Signature {
        result,
        parameters: Vec::new(),
        artificial: 0,
        variadic: false,
        prototyped: false,
    };
    Type::new(TypeKind::Function(signature), Some(name), 1)
}

/// Questions about a type, asked through its typedefs.
pub(crate) trait Classify {
    fn is_integral(&self) -> bool;
    fn is_signed(&self) -> bool;
    fn float_format(&self) -> Option<FloatFormat>;
    fn pointer_space(&self) -> Option<AddressSpace>;
    fn is_record(&self) -> bool;
    fn is_array(&self) -> bool;
    fn is_vector(&self) -> bool;
    fn is_void(&self) -> bool;
    fn is_complex(&self) -> bool;
    fn is_reference(&self) -> bool;
    fn signature(&self) -> Option<&Signature>;
    /// What a reference refers to, or else the type itself.
    fn referent(&self) -> &Type;

    fn is_pointer(&self) -> bool {
        self.pointer_space().is_some()
    }

    fn is_number(&self) -> bool {
        self.is_integral() || self.float_format().is_some()
    }
}

impl Classify for Type {
    fn is_integral(&self) -> bool {
        use TypeKind::*;
        matches!(self.bare_kind(), Bool | Integer { .. } | Character { .. } | Enum(_) | Flags(_))
    }

    fn is_signed(&self) -> bool {
        match self.bare_kind() {
            TypeKind::Integer { signed } | TypeKind::Character { signed } => *signed,
            TypeKind::Enum(enumeration) => enumeration.signed,
            TypeKind::MemberPointer { .. } => true,
            _ => false,
        }
    }

    fn float_format(&self) -> Option<FloatFormat> {
        if let TypeKind::Float(format) = self.bare_kind() { Some(*format) } else { None }
    }

    fn pointer_space(&self) -> Option<AddressSpace> {
        if let TypeKind::Pointer { space, .. } = self.bare_kind() { Some(*space) } else { None }
    }

    fn is_record(&self) -> bool {
        matches!(self.bare_kind(), TypeKind::Record(_))
    }

    fn is_array(&self) -> bool {
        matches!(self.bare_kind(), TypeKind::Array { .. })
    }

    fn is_vector(&self) -> bool {
        matches!(self.bare_kind(), TypeKind::Array { vector: true, .. })
    }

    fn is_void(&self) -> bool {
        matches!(self.bare_kind(), TypeKind::Void)
    }

    fn is_complex(&self) -> bool {
        matches!(self.bare_kind(), TypeKind::Complex(_))
    }

    fn is_reference(&self) -> bool {
        matches!(self.bare_kind(), TypeKind::Reference { .. })
    }

    fn signature(&self) -> Option<&Signature> {
        if let TypeKind::Function(signature) = self.bare_kind() { Some(signature) } else { None }
    }

    fn referent(&self) -> &Type {
        if let TypeKind::Reference { target, .. } = self.bare_kind() { target } else { self }
    }
}
