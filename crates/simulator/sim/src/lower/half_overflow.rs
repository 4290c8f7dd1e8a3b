//! The mode in which a half that overflows becomes the largest finite one. Kernels that convert to
//! eight-bit floats set it, since it saturates those too.

use super::builder::{Builder, Pair};
use super::mode;
use crate::exec::OperandWord;
use crate::exec::lanewise::{Function, Type, plain, simd};
use crate::semantics::classify;
use crate::semantics::float::{F16, pick};
use crate::semantics::integer::pack;

const INFINITY: u16 = 0x7c00;

/// What an operand holds, as two bits of the last argument of [`has_infinity`].
const OTHER: u32 = 0;
const HALF: u32 = 1;
const TWO_HALVES: u32 = 2;
const SINGLE: u32 = 3;

#[inline(always)]
fn is_infinite(half: u16) -> bool {
    half & 0x7fff == INFINITY
}

fn has_infinity(a: u32, b: u32, c: u32, contents: u32) -> u32 {
    let is_one = |(bits, shift): (u32, u32)| match contents >> shift & 3 {
        HALF => is_infinite(bits as u16),
        TWO_HALVES => is_infinite(bits as u16) || is_infinite((bits >> 16) as u16),
        SINGLE => f32::from_bits(bits).is_infinite(),
        _ => false,
    };
    [(a, 0), (b, 2), (c, 4)].into_iter().any(is_one).into()
}

/// An infinity that came from an operand stays one.
#[inline(always)]
fn limit(half: u16, came_from_infinity: u32) -> u16 {
    pick(is_infinite(half) & (came_from_infinity == 0), half.wrapping_sub(1), half)
}

#[inline(always)]
fn to_limited_half(value: f32) -> u16 {
    limit(F16(value.into()).to_bits(), value.is_infinite().into())
}

fn on_unit_of(function: &Function, step: Function) -> Function {
    if function.is_vector { step } else { step.on_scalar_unit() }
}

impl Builder {
    pub fn limits_halves(&self) -> bool {
        self.variant.mode & mode::SATURATE_NARROW_FLOATS != 0
    }

    /// Stands in for a function whose type does not show that it gives halves.
    pub fn limited_function(&self, name: &str) -> Option<Function> {
        (self.limits_halves() && name == "cvt_pk_f16_f32").then(|| {
            classify(name, simd(|a: f32, b: f32| pack(to_limited_half(a), to_limited_half(b))))
        })
    }

    /// Comes before a function that gives a half, whose result may replace an operand.
    pub fn note_infinities(&mut self, function: &Function, arguments: &[Pair], notes: OperandWord) {
        let is_dot_product = function.arguments[..3] == [Type::U32, Type::U32, Type::F16];
        let mut operands = [OperandWord::ZERO; 4];
        let mut contents = 0;
        for (index, argument) in arguments.iter().enumerate().take(3) {
            let content = match function.arguments[index] {
                Type::F16 => HALF,
                Type::U32 if is_dot_product => TWO_HALVES,
                Type::F32 => SINGLE,
                _ => OTHER,
            };
            operands[index] = argument[0];
            contents |= content << (2 * index);
        }
        operands[3] = OperandWord::constant(contents);
        self.compute_into(on_unit_of(function, plain(has_infinity)), &operands, notes);
    }

    /// Comes after it.
    pub fn limit_half(&mut self, function: &Function, result: OperandWord, notes: OperandWord) {
        self.compute_into(on_unit_of(function, plain(limit)), &[result, notes], result);
    }
}
