//! Values as plain numbers, for the views that compare many of them.

use serde::{Deserialize, Serialize};
use wb_expr::{Context, Value};
use wb_symbols::{FloatFormat, SmallFloat, Type, TypeKind};

/// How a number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Numeric {
    Bool,
    Integer { size: usize, signed: bool },
    Small(SmallFloat),
    Half,
    Brain,
    Single,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    pub fn of(value: &Value, context: &dyn Context) -> Option<Self> {
        let value = value.referent(context).ok()?;
        match Numeric::of(value.ty())? {
            // A bit-field's bytes are not its value.
            Numeric::Bool | Numeric::Integer { .. } => {
                value.to_integer(context).ok().map(Self::Integer)
            }
            _ if value.absence(context).ok()?.is_some() => None,
            numeric => Some(numeric.decode(value.bytes(context).ok()?)),
        }
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Real(real) => real,
        }
    }
}

fn half(bits: u16) -> f64 {
    let exponent = i32::from(bits >> 10 & 0x1f);
    let fraction = f64::from(bits & 0x3ff);
    let magnitude = match exponent {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * 2f64.powi(exponent - 25),
    };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}

impl Numeric {
    pub fn of(ty: &Type) -> Option<Self> {
        let size = ty.size() as usize;
        Some(match ty.bare_kind() {
            TypeKind::Bool if size == 1 => Self::Bool,
            TypeKind::Bool if matches!(size, 2 | 4 | 8) => Self::Integer { size, signed: false },
            &(TypeKind::Integer { signed } | TypeKind::Character { signed })
                if matches!(size, 1 | 2 | 4 | 8) =>
            {
                Self::Integer { size, signed }
            }
            TypeKind::Pointer { .. } => Self::Integer { size, signed: false },
            &TypeKind::Float(FloatFormat::Small(format)) => Self::Small(format),
            TypeKind::Float(FloatFormat::Half) => Self::Half,
            TypeKind::Float(FloatFormat::Brain) => Self::Brain,
            TypeKind::Float(FloatFormat::Single) => Self::Single,
            TypeKind::Float(FloatFormat::Double) => Self::Double,
            _ => return Self::of(&wb_expr::gpu_types::small_float(ty)?),
        })
    }

    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::Small(_) => 1,
            Self::Integer { size, .. } => size,
            Self::Half | Self::Brain => 2,
            Self::Single => 4,
            Self::Double => 8,
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Number {
        let bits = wb_target::little_endian(bytes);
        let unused = 64 - 8 * self.size();
        match self {
            Self::Integer { signed: true, .. } => {
                Number::Integer(((bits << unused) as i64 >> unused).into())
            }
            Self::Bool | Self::Integer { .. } => Number::Integer(bits.into()),
            Self::Small(format) => Number::Real(wb_expr::small_floats::decode(bits as u8, format)),
            Self::Half => Number::Real(half(bits as u16)),
            Self::Brain => Number::Real(f32::from_bits((bits as u32) << 16).into()),
            Self::Single => Number::Real(f32::from_bits(bits as u32).into()),
            Self::Double => Number::Real(f64::from_bits(bits)),
        }
    }

    /// With no more digits than tell it from its neighbours.
    pub fn text(self, number: Number) -> String {
        match number {
            Number::Integer(integer) => integer.to_string(),
            Number::Real(real) if self == Self::Double => {
                format!("{real:?}").trim_end_matches(".0").into()
            }
            Number::Real(real) => format!("{:?}", real as f32).trim_end_matches(".0").into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_floats_and_signed_integers_are_decoded() {
        let real = |numeric: Numeric, bits: u16| numeric.decode(&bits.to_le_bytes()).real();
        assert_eq!(
            [0x3c00, 0xc100, 1, 0x7c00].map(|it| real(Numeric::Half, it)),
            [1.0, -2.5, 2f64.powi(-24), 1.0 / 0.0]
        );
        assert!(real(Numeric::Half, 0x7e00).is_nan());
        assert_eq!(real(Numeric::Brain, 0x4049), 3.140625);
        assert_eq!(real(Numeric::Integer { size: 2, signed: true }, 0xfffe), -2.0);
    }
}
