//! The formats of the elements of images and formatted buffers.

use wb_amdgpu_isa::Generation;

use crate::semantics::float::F16;

/// How a component's bits stand for a number, in the order of the hardware's codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    UnsignedNormalised,
    SignedNormalised,
    UnsignedScaled,
    SignedScaled,
    Unsigned,
    Signed,
    Float,
}

const NUMBERS: [Number; 7] = {
    use Number::*;
    [UnsignedNormalised, SignedNormalised, UnsignedScaled, SignedScaled, Unsigned, Signed, Float]
};

/// A format whose components all have the same width. Those with ten or eleven bits are for
/// graphics only.
#[derive(Clone, Copy)]
pub struct Format {
    pub bits: u32,
    pub components: usize,
    pub number: Number,
}

impl Format {
    pub fn decode(generation: Generation, code: u32) -> Option<Format> {
        /// Each layout's code on gfx9, its first code on gfx10 and on gfx11, its width and its
        /// components.
        const LAYOUTS: [(u32, u32, u32, u32, usize); 10] = [
            (1, 1, 1, 8, 1),
            (2, 7, 7, 16, 1),
            (3, 14, 14, 8, 2),
            (4, 20, 20, 32, 1),
            (5, 23, 23, 16, 2),
            (10, 56, 42, 8, 4),
            (11, 62, 48, 32, 2),
            (12, 65, 51, 16, 4),
            (13, 72, 58, 32, 3),
            (14, 75, 61, 32, 4),
        ];
        LAYOUTS.into_iter().find_map(|(gfx9, gfx10, gfx11, bits, components)| {
            let numbers =
                if bits == 32 { &NUMBERS[4..] } else { &NUMBERS[..5 + bits as usize / 8] };
            let number = match generation {
                Generation::Gfx9 if code >> 3 != gfx9 => return None,
                Generation::Gfx9 if code & 7 == 7 => &Number::Float,
                Generation::Gfx9 => NUMBERS[..6].get(code as usize & 7)?,
                Generation::Gfx10 => numbers.get(code.checked_sub(gfx10)? as usize)?,
                _ => numbers.get(code.checked_sub(gfx11)? as usize)?,
            };
            Some(Format { bits, components, number: *number })
        })
    }

    pub fn bytes(self) -> u32 {
        self.bits / 8 * self.components as u32
    }

    pub fn is_integer(self) -> bool {
        matches!(self.number, Number::Unsigned | Number::Signed)
    }

    /// The dword of an element that holds a component, and its lowest bit there.
    pub fn position(self, component: usize) -> (usize, u32) {
        let bit = component as u32 * self.bits;
        (bit as usize / 32, bit % 32)
    }

    /// What a descriptor's choice of three bits gives: zero, one, or a component.
    pub fn select(self, choice: u32, component: impl Fn(usize) -> u32) -> u32 {
        match choice as usize & 7 {
            choice @ 4.. if choice - 4 < self.components => component(choice - 4),
            1 | 7 if self.is_integer() => 1,
            1 | 7 => 1f32.to_bits(),
            _ => 0,
        }
    }

    fn largest(self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }

    /// The low bits of `stored`, as a register holds them.
    pub fn widen(self, stored: u32) -> u32 {
        let unsigned = stored & self.largest();
        let signed = (stored << (32 - self.bits)) as i32 >> (32 - self.bits);
        match self.number {
            Number::UnsignedNormalised => (unsigned as f32 / self.largest() as f32).to_bits(),
            Number::SignedNormalised => {
                (signed as f32 / (self.largest() / 2) as f32).max(-1.0).to_bits()
            }
            Number::UnsignedScaled => (unsigned as f32).to_bits(),
            Number::SignedScaled => (signed as f32).to_bits(),
            Number::Float if self.bits == 16 => (F16::from_bits(stored as u16).0 as f32).to_bits(),
            Number::Unsigned | Number::Float => unsigned,
            Number::Signed => signed as u32,
        }
    }

    /// A component that is given in half a register, as a whole one would hold it.
    pub fn widen_half(self, half: u16) -> u32 {
        match self.number {
            Number::Unsigned => half.into(),
            Number::Signed => half as i16 as u32,
            _ => (F16::from_bits(half).0 as f32).to_bits(),
        }
    }

    pub fn narrow(self, register: u32) -> u32 {
        let real = f32::from_bits(register);
        let largest = self.largest();
        let half = (self.largest() / 2) as i32;
        let signed = |value: i32| value.clamp(-half - 1, half) as u32 & largest;
        match self.number {
            Number::UnsignedNormalised => {
                ((real * largest as f32).round_ties_even() as u32).min(largest)
            }
            Number::SignedNormalised => {
                signed((real.max(-1.0) * half as f32).round_ties_even() as i32)
            }
            Number::UnsignedScaled => (real as u32).min(largest),
            Number::SignedScaled => signed(real as i32),
            Number::Float if self.bits == 16 => F16(real.into()).to_bits().into(),
            Number::Unsigned | Number::Float => register.min(largest),
            Number::Signed => signed(register as i32),
        }
    }
}
