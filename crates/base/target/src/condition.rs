//! A breakpoint's condition, compiled for one location into a form that any back end can run.
//!
//! It only filters. Where it cannot be evaluated (a bad address, a division by zero) the back end
//! stops the thread, and the engine's full evaluator decides and explains.

use crate::{Address, AddressSpace, Machine, RegisterId, little_endian};
use serde::{Deserialize, Serialize};

/// Every node yields 64 bits: an integer extended to that width, or the bits of an `f64`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    Constant(u64),
    /// The low 64 bits of a register that all lanes share, zero-extended.
    Register(RegisterId),
    /// This lane's 32 bits of a vector register, zero-extended.
    LaneRegister(RegisterId),
    /// The number of the lane.
    Lane,
    WaveSize,
    /// One axis (0 to 2) of a built-in variable.
    Builtin(Builtin, u8),
    /// One to eight bytes, zero-extended.
    Load {
        space: AddressSpace,
        size: u8,
        address: Box<Condition>,
    },
    Unary(UnaryOp, Box<Condition>),
    Binary(BinaryOp, Box<Condition>, Box<Condition>),
    /// Evaluates only the arm that it picks, which also makes `&&` and `||`.
    Select {
        test: Box<Condition>,
        then: Box<Condition>,
        otherwise: Box<Condition>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Builtin {
    ThreadIndex,
    BlockIndex,
    BlockSize,
    GridSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnaryOp {
    /// Keeps this many low bits (1 to 64).
    ZeroExtend(u8),
    SignExtend(u8),
    SignedToFloat,
    UnsignedToFloat,
    FloatToSigned,
    /// Reads the low 32 bits as an `f32`.
    WidenSingle,
    /// Rounds to the nearest `f32`, so that `float` arithmetic gives what the program would get.
    RoundToSingle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    SignedDivide,
    UnsignedDivide,
    SignedRemainder,
    UnsignedRemainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    SignedShiftRight,
    UnsignedShiftRight,
    Equal,
    NotEqual,
    SignedLess,
    SignedLessOrEqual,
    UnsignedLess,
    UnsignedLessOrEqual,
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    FloatEqual,
    FloatNotEqual,
    FloatLess,
    FloatLessOrEqual,
}

impl UnaryOp {
    #[inline]
    pub fn apply(self, value: u64) -> u64 {
        match self {
            Self::ZeroExtend(bits) => {
                value & u64::MAX.wrapping_shr(64u32.wrapping_sub(bits.into()))
            }
            Self::SignExtend(bits) => {
                let unused = 64u32.wrapping_sub(bits.into());
                (value.wrapping_shl(unused) as i64).wrapping_shr(unused) as u64
            }
            Self::SignedToFloat => (value as i64 as f64).to_bits(),
            Self::UnsignedToFloat => (value as f64).to_bits(),
            Self::FloatToSigned => f64::from_bits(value) as i64 as u64,
            Self::WidenSingle => f64::from(f32::from_bits(value as u32)).to_bits(),
            Self::RoundToSingle => f64::from(f64::from_bits(value) as f32).to_bits(),
        }
    }
}

impl BinaryOp {
    /// `None` where C leaves the result undefined.
    #[inline]
    pub fn apply(self, a: u64, b: u64) -> Option<u64> {
        let signed_a = a as i64;
        let signed_b = b as i64;
        let float_a = f64::from_bits(a);
        let float_b = f64::from_bits(b);
        Some(match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::SignedDivide => signed_a.checked_div(signed_b)? as u64,
            Self::UnsignedDivide => a.checked_div(b)?,
            Self::SignedRemainder => signed_a.checked_rem(signed_b)? as u64,
            Self::UnsignedRemainder => a.checked_rem(b)?,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.checked_shl(b.try_into().ok()?)?,
            Self::SignedShiftRight => signed_a.checked_shr(b.try_into().ok()?)? as u64,
            Self::UnsignedShiftRight => a.checked_shr(b.try_into().ok()?)?,
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::SignedLess => (signed_a < signed_b).into(),
            Self::SignedLessOrEqual => (signed_a <= signed_b).into(),
            Self::UnsignedLess => (a < b).into(),
            Self::UnsignedLessOrEqual => (a <= b).into(),
            Self::FloatAdd => (float_a + float_b).to_bits(),
            Self::FloatSubtract => (float_a - float_b).to_bits(),
            Self::FloatMultiply => (float_a * float_b).to_bits(),
            Self::FloatDivide => (float_a / float_b).to_bits(),
            Self::FloatEqual => (float_a == float_b).into(),
            Self::FloatNotEqual => (float_a != float_b).into(),
            Self::FloatLess => (float_a < float_b).into(),
            Self::FloatLessOrEqual => (float_a <= float_b).into(),
        })
    }
}

impl Condition {
    /// The value for one lane. This is the reference: a back end's faster evaluator must agree with
    /// it.
    pub fn evaluate(&self, machine: &dyn Machine) -> Option<u64> {
        match self {
            Self::Constant(value) => Some(*value),
            Self::Register(register) => machine.read_register_u64(*register).ok(),
            Self::LaneRegister(register) => {
                let lanes = machine.read_register(*register).ok()?;
                lanes.chunks(4).nth(machine.lane() as usize).map(little_endian)
            }
            Self::Lane => Some(machine.lane().into()),
            Self::WaveSize => Some(machine.wave_size().into()),
            Self::Builtin(builtin, axis) => {
                let item = machine.work_item()?;
                let vector = match builtin {
                    Builtin::ThreadIndex => item.thread_index,
                    Builtin::BlockIndex => item.block_index,
                    Builtin::BlockSize => item.block_size,
                    Builtin::GridSize => item.grid_size,
                };
                vector.get(usize::from(*axis)).map(|&value| value.into())
            }
            Self::Load { space, size, address } => {
                let mut bytes = [0; 8];
                let address = Address::new(*space, address.evaluate(machine)?).plus(0);
                machine.read_memory(address, bytes.get_mut(..usize::from(*size))?).ok()?;
                Some(u64::from_le_bytes(bytes))
            }
            Self::Unary(op, operand) => Some(op.apply(operand.evaluate(machine)?)),
            Self::Binary(op, a, b) => op.apply(a.evaluate(machine)?, b.evaluate(machine)?),
            Self::Select { test, then, otherwise } => {
                if test.evaluate(machine)? != 0 { then } else { otherwise }.evaluate(machine)
            }
        }
    }

    /// False only when the condition is known not to hold.
    pub fn may_hold(&self, machine: &dyn Machine) -> bool {
        self.evaluate(machine) != Some(0)
    }
}
