//! The typed numbers on a DWARF expression's stack, and their arithmetic.

use gimli::constants::*;
use wb_target::AddressSpace;

use crate::{Absence, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// DWARF's address-sized type of no stated sign.
    Generic,
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NumberType {
    pub class: Class,
    pub size: u8,
}

pub(super) const GENERIC: NumberType = NumberType { class: Class::Generic, size: 8 };

/// What is known of a number besides its value, since most compilers leave address spaces unsaid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Provenance {
    Plain,
    Address(AddressSpace),
    /// Computed from one 32-bit GPU register, so too narrow for anything but a private address.
    NarrowRegister,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Number {
    pub bits: u128,
    pub ty: NumberType,
    pub provenance: Provenance,
}

fn unsupported_float() -> Error {
    Error::Absent(Absence::because(
        "its location computes with a floating-point format that is not supported",
    ))
}

impl Number {
    pub fn new(bits: u128, ty: NumberType) -> Self {
        Self {
            bits: bits & (u128::MAX >> (128 - 8 * u32::from(ty.size))),
            ty,
            provenance: Provenance::Plain,
        }
    }

    pub fn generic(value: u64) -> Self {
        Self::new(value.into(), GENERIC)
    }

    pub fn from_bytes(bytes: &[u8], ty: NumberType) -> Self {
        Self::new(
            bytes.iter().take(16).rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)),
            ty,
        )
    }

    pub fn with(self, provenance: Provenance) -> Self {
        Self { provenance, ..self }
    }

    fn signed(self) -> i128 {
        let unused = 128 - 8 * u32::from(self.ty.size);
        (self.bits << unused) as i128 >> unused
    }

    /// Extended as its type says.
    pub fn integer(self) -> i128 {
        if self.ty.class == Class::Signed { self.signed() } else { self.bits as i128 }
    }

    fn float(self) -> Result<f64> {
        match self.ty.size {
            4 => Ok(f32::from_bits(self.bits as u32).into()),
            8 => Ok(f64::from_bits(self.bits as u64)),
            _ => Err(unsupported_float()),
        }
    }

    fn from_float(value: f64, ty: NumberType) -> Result<Self> {
        match ty.size {
            4 => Ok(Self::new((value as f32).to_bits().into(), ty)),
            8 => Ok(Self::new(value.to_bits().into(), ty)),
            _ => Err(unsupported_float()),
        }
    }

    pub fn convert(self, ty: NumberType) -> Result<Self> {
        match (self.ty.class, ty.class) {
            _ if self.ty == ty => Ok(self),
            (Class::Float, Class::Float) => Self::from_float(self.float()?, ty),
            (Class::Float, _) => Ok(Self::new(self.float()? as i128 as u128, ty)),
            (_, Class::Float) => Self::from_float(self.integer() as f64, ty),
            _ => Ok(Self::new(self.integer() as u128, ty)),
        }
    }

    pub fn unary(self, op: DwOp) -> Result<Self> {
        let sign = 1 << (8 * u32::from(self.ty.size) - 1);
        let bits = match (op, self.ty.class) {
            (_, Class::Float) if self.ty.size > 8 => return Err(unsupported_float()),
            (DW_OP_neg, Class::Float) => self.bits ^ sign,
            (DW_OP_abs, Class::Float) => self.bits & !sign,
            (DW_OP_abs, Class::Unsigned) => self.bits,
            (DW_OP_abs, _) => self.signed().unsigned_abs(),
            (DW_OP_neg, _) => self.bits.wrapping_neg(),
            _ => !self.bits,
        };
        Ok(Self::new(bits, self.ty).with(self.provenance))
    }

    pub fn binary(self, op: DwOp, other: Self) -> Result<Self> {
        if self.ty.class == Class::Float {
            return self.float_binary(op, other);
        }
        let a = self.bits;
        let b = other.bits;
        let unsigned = self.ty.class == Class::Unsigned;
        let order = if unsigned { a.cmp(&b) } else { self.signed().cmp(&other.signed()) };
        let shift = b.min(127) as u32;
        let by_zero = || Error::Unsupported("Division by zero".to_owned());
        let bits = match op {
            DW_OP_plus => a.wrapping_add(b),
            DW_OP_minus => a.wrapping_sub(b),
            DW_OP_mul => a.wrapping_mul(b),
            DW_OP_div if unsigned => a.checked_div(b).ok_or_else(by_zero)?,
            DW_OP_div => self.signed().checked_div(other.signed()).ok_or_else(by_zero)? as u128,
            DW_OP_mod if self.ty.class != Class::Signed => a.checked_rem(b).ok_or_else(by_zero)?,
            DW_OP_mod => self.signed().checked_rem(other.signed()).ok_or_else(by_zero)? as u128,
            DW_OP_and => a & b,
            DW_OP_or => a | b,
            DW_OP_xor => a ^ b,
            DW_OP_shl => a << shift,
            DW_OP_shr => a >> shift,
            DW_OP_shra => (self.signed() >> shift) as u128,
            _ => return Ok(compare(op, Some(order))),
        };
        let provenance =
            if self.provenance == Provenance::Plain { other.provenance } else { self.provenance };
        Ok(Self::new(bits, self.ty).with(provenance))
    }

    fn float_binary(self, op: DwOp, other: Self) -> Result<Self> {
        let a = self.float()?;
        let b = other.float()?;
        match op {
            DW_OP_plus => Self::from_float(a + b, self.ty),
            DW_OP_minus => Self::from_float(a - b, self.ty),
            DW_OP_mul => Self::from_float(a * b, self.ty),
            DW_OP_div => Self::from_float(a / b, self.ty),
            DW_OP_eq | DW_OP_ne | DW_OP_lt | DW_OP_le | DW_OP_gt | DW_OP_ge => {
                Ok(compare(op, a.partial_cmp(&b)))
            }
            _ => Err(Error::malformed("an integer operation on a floating-point number")),
        }
    }
}

fn compare(op: DwOp, order: Option<std::cmp::Ordering>) -> Number {
    let holds = order.map_or(op == DW_OP_ne, |order| match op {
        DW_OP_eq => order.is_eq(),
        DW_OP_ne => order.is_ne(),
        DW_OP_lt => order.is_lt(),
        DW_OP_le => order.is_le(),
        DW_OP_gt => order.is_gt(),
        _ => order.is_ge(),
    });
    Number::generic(holds.into())
}
