//! The intrinsic types, and how types are written.

use wb_symbols::{FloatFormat, Language, Signature, Type, TypeKind};

use crate::builtin::Classify;
use crate::language::{Dimension, dimensions};
use crate::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Intrinsic {
    Integer,
    Logical,
    Real,
    Complex,
    Character,
}

impl Intrinsic {
    const ALL: [Self; 5] =
        [Self::Integer, Self::Logical, Self::Real, Self::Complex, Self::Character];

    pub fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.keyword() == word)
    }

    fn keyword(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::Logical => "logical",
            Self::Real => "real",
            Self::Complex => "complex",
            Self::Character => "character",
        }
    }

    pub fn default_type(self) -> Type {
        self.of_kind(if self == Self::Character { 1 } else { 4 }).unwrap_or_else(|_| Type::void())
    }

    pub fn of_kind(self, kind: i128) -> Result<Type> {
        let real =
            |format| Type::new(TypeKind::Float(format), Some(&format!("real*{kind}")), kind as u64);
        let format = match kind {
            4 => Some(FloatFormat::Single),
            8 => Some(FloatFormat::Double),
            16 => Some(FloatFormat::Quad),
            _ => None,
        };
        let name = format!("{}*{kind}", self.keyword());
        let size = kind as u64;
        Ok(match (self, kind, format) {
            (Self::Integer, 1 | 2 | 4 | 8 | 16, _) => Type::integer(&name, size, true),
            (Self::Logical, 1 | 2 | 4 | 8, _) => Type::new(TypeKind::Bool, Some(&name), size),
            (Self::Real, _, Some(format)) => real(format),
            (Self::Complex, _, Some(format)) => {
                Type::new(TypeKind::Complex(real(format)), Some(&name), 2 * size)
            }
            (Self::Character, 1 | 4, _) => {
                Type::new(TypeKind::Character { signed: true }, Some("character"), size)
            }
            _ => bail!("unsupported kind {kind} for type {}", declare(&self.default_type(), "")),
        })
    }
}

/// The name of a type that is made of no other.
fn base_name(ty: &Type) -> String {
    // The evaluator makes up C's types for the results of arithmetic.
    let is_made_up = ty.language().is_none();
    match ty.kind() {
        TypeKind::Float(FloatFormat::Extended) if is_made_up => "real*10".to_owned(),
        TypeKind::Float(_) if is_made_up => format!("real*{}", ty.size()),
        TypeKind::Complex(part) if is_made_up => format!("complex*{}", part.size()),
        TypeKind::Record(_) => format!("Type {}", ty.name().unwrap_or_default()),
        TypeKind::Namespace => format!("module {}", ty.name().unwrap_or_default()),
        _ => ty.name().unwrap_or("<unnamed type>").to_owned(),
    }
}

fn string_name(ty: &Type) -> String {
    let kind = ty.target().map_or(1, Type::size);
    match (ty.array_length(), kind) {
        (Some(length), 1) => format!("character*{length}"),
        (Some(length), _) => format!("character(len={length},kind={kind})"),
        (None, _) => "character*(*)".to_owned(),
    }
}

/// Such as `(3,0:9,*)`.
fn shape(array: &Type) -> String {
    if array.is_assumed_rank() {
        return "(..)".to_owned();
    }
    let is_deferred = array.has_descriptor() || array.has_dynamic_length();
    let bounds = |dimension: &Dimension| match (dimension.first, dimension.length) {
        _ if is_deferred => ":".to_owned(),
        (1, Some(length)) => length.to_string(),
        (1, None) => "*".to_owned(),
        (first, Some(length)) => format!("{first}:{}", i128::from(first) + i128::from(length) - 1),
        (first, None) => format!("{first}:*"),
    };
    format!("({})", dimensions(array).0.iter().map(bounds).collect::<Vec<_>>().join(","))
}

fn parameters(signature: &Signature) -> String {
    let names: Vec<String> = signature.parameters.iter().map(|ty| declare(ty, "")).collect();
    if names.is_empty() && signature.prototyped && !signature.variadic {
        return "(void)".to_owned();
    }
    format!("({})", names.join(", "))
}

/// `label` stands between the type and its shape, and brings its own leading space.
fn spell(ty: &Type, label: &str, base: &dyn Fn(&Type) -> String) -> String {
    let gap = if label.is_empty() { " " } else { "" };
    match ty.kind() {
        TypeKind::Qualified(_, inner) => spell(inner, label, base),
        TypeKind::Pointer { target, .. } if let TypeKind::Function(signature) = target.kind() => {
            format!(
                "PTR TO -> ( {}{label} () {} )",
                spell(&signature.result, "", base),
                parameters(signature)
            )
        }
        TypeKind::Pointer { target, .. } => format!("PTR TO -> ( {} )", spell(target, label, base)),
        TypeKind::Reference { target, .. } => {
            format!("REF TO -> ( {} )", spell(target, label, base))
        }
        TypeKind::Array { .. } if ty.is_string() => format!("{}{label}", string_name(ty)),
        TypeKind::Array { .. } => {
            let attribute = if ty.is_allocatable() { ", allocatable" } else { "" };
            format!("{}{attribute}{label}{gap}{}", spell(dimensions(ty).1, "", base), shape(ty))
        }
        TypeKind::Function(signature) => {
            format!("{}{label}{gap}{}", spell(&signature.result, "", base), parameters(signature))
        }
        _ => format!("{}{label}", base(ty)),
    }
}

pub(super) fn declare(ty: &Type, name: &str) -> String {
    let label = if name.is_empty() { String::new() } else { format!(" {name}") };
    match ty.kind() {
        // Such as `<text variable, no debug info>`.
        TypeKind::Function(_) if let Some(own) = ty.name() => format!("{own}{label}"),
        _ => spell(ty, &label, &base_name),
    }
}

pub(super) fn describe(ty: &Type, cx: &dyn Context) -> String {
    let definition = |base: &Type| {
        base.complete_from(cx.program());
        let base = base.bare();
        if !base.is_record() {
            return spell(base, "", &base_name);
        }
        let name = base.name().unwrap_or_default();
        let mut text = match base.bases().first() {
            Some(parent) => {
                format!("Type, extends({}) :: {name}\n", parent.ty.name().unwrap_or_default())
            }
            None => format!("Type {name}\n"),
        };
        for (name, ty, _) in super::components::listed(base) {
            text += &format!("    {}\n", spell(&ty, &format!(" :: {name}"), &base_name));
        }
        text + "End Type " + name
    };
    spell(ty, "", &definition)
}

/// Whether a type was declared in Fortran, or made from one that was.
pub(super) fn is_fortran_record(ty: &Type) -> bool {
    ty.is_record() && ty.bare().language().is_none_or(|language| language == Language::Fortran)
}
