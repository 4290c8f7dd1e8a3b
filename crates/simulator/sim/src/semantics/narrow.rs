//! Floating-point formats narrower than a half, and bfloat16.

use super::float::{F16, power_of_two};

#[inline(always)]
pub fn from_bfloat(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline(always)]
pub fn to_bfloat(value: f32) -> u16 {
    let bits = value.to_bits();
    if value.is_nan() {
        (bits >> 16) as u16 | 0x40
    } else {
        ((bits + 0x7fff + (bits >> 16 & 1)) >> 16) as u16
    }
}

/// An eight-bit format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fp8 {
    /// 3 for `fp8`, 2 for `bf8`.
    mantissa_bits: u32,
    /// gfx942's kind: a bias larger by one, no infinity, and the one NaN in place of minus zero.
    unsigned_zero: bool,
}

impl Fp8 {
    pub fn new(wide_range: bool, unsigned_zero: bool) -> Fp8 {
        Fp8 { mantissa_bits: if wide_range { 2 } else { 3 }, unsigned_zero }
    }

    /// As a constant operand of a lane function.
    pub fn code(self) -> u32 {
        self.mantissa_bits << 1 | u32::from(self.unsigned_zero)
    }

    pub fn from_code(code: u32) -> Fp8 {
        Fp8::new(code >> 1 == 2, code & 1 != 0)
    }

    /// The exponent of the smallest normal number.
    fn lowest_exponent(self) -> i32 {
        2 - (1 << (6 - self.mantissa_bits)) - i32::from(self.unsigned_zero)
    }

    fn largest(self) -> u8 {
        match self {
            Fp8 { unsigned_zero: true, .. } => 0x7f,
            Fp8 { mantissa_bits: 3, .. } => 0x7e,
            _ => 0x7b,
        }
    }

    pub fn decode(self, bits: u8) -> f32 {
        let exponent = i32::from(bits & 0x7f) >> self.mantissa_bits;
        let mantissa = bits & ((1 << self.mantissa_bits) - 1);
        let magnitude = match bits & 0x7f {
            _ if self.unsigned_zero && bits == 0x80 => f64::NAN,
            0x7c if self.largest() == 0x7b => f64::INFINITY,
            magnitude if magnitude > self.largest() => f64::NAN,
            _ => {
                let significand = mantissa | u8::from(exponent > 0) << self.mantissa_bits;
                let scale =
                    exponent.max(1) - 1 + self.lowest_exponent() - self.mantissa_bits as i32;
                f64::from(significand) * power_of_two(scale)
            }
        };
        (if bits & 0x80 != 0 { -magnitude } else { magnitude }) as f32
    }

    /// Rounds to nearest; or, given random bits, up with the probability of the part that is cut
    /// off. With `saturate`, a finite value that is too large becomes the largest one.
    pub fn encode(self, value: f32, random: Option<u32>, saturate: bool) -> u8 {
        let magnitude = round_magnitude(value, self.mantissa_bits, self.lowest_exponent(), random);
        let sign = if value.is_sign_negative() { 0x80 } else { 0 };
        match magnitude {
            0 if self.unsigned_zero && !value.is_nan() => 0,
            _ if magnitude <= self.largest().into() && value.is_finite() => sign | magnitude as u8,
            _ if saturate && value.is_finite() => sign | self.largest(),
            _ if self.unsigned_zero => 0x80,
            _ if value.is_nan() => sign | 0x7f,
            _ => sign | (self.largest() + 1),
        }
    }
}

/// The power of two that a block of narrow floats is scaled by.
pub fn scale_factor(exponent: u8) -> f32 {
    if exponent == u8::MAX { f32::NAN } else { power_of_two(i32::from(exponent) - 127) as f32 }
}

/// Any format that a scaled conversion reads or writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Single,
    Half,
    Bfloat,
    Eight(Fp8),
    /// Of four or six bits, with no infinity and no NaN.
    Tiny {
        exponent_bits: u32,
        mantissa_bits: u32,
    },
}

impl Format {
    pub fn named(name: &str) -> Option<Format> {
        Some(match name {
            "f32" => Format::Single,
            "f16" => Format::Half,
            "bf16" => Format::Bfloat,
            "fp8" | "bf8" => Format::Eight(Fp8::new(name == "bf8", false)),
            "fp6" => Format::Tiny { exponent_bits: 2, mantissa_bits: 3 },
            "bf6" => Format::Tiny { exponent_bits: 3, mantissa_bits: 2 },
            "fp4" => Format::Tiny { exponent_bits: 2, mantissa_bits: 1 },
            _ => return None,
        })
    }

    pub fn bits(self) -> usize {
        match self {
            Format::Single => 32,
            Format::Half | Format::Bfloat => 16,
            Format::Eight(_) => 8,
            Format::Tiny { exponent_bits, mantissa_bits } => {
                (1 + exponent_bits + mantissa_bits) as usize
            }
        }
    }

    /// Bits beyond the format's are ignored.
    pub fn decode(self, bits: u32) -> f32 {
        match self {
            Format::Single => f32::from_bits(bits),
            Format::Half => F16::from_bits(bits as u16).0 as f32,
            Format::Bfloat => from_bfloat(bits as u16),
            Format::Eight(format) => format.decode(bits as u8),
            Format::Tiny { exponent_bits, mantissa_bits } => {
                let exponent = bits >> mantissa_bits & ((1 << exponent_bits) - 1);
                let significand =
                    bits & ((1 << mantissa_bits) - 1) | u32::from(exponent > 0) << mantissa_bits;
                let scale =
                    exponent.max(1) as i32 + 1 - (1 << (exponent_bits - 1)) - mantissa_bits as i32;
                let magnitude = (f64::from(significand) * power_of_two(scale)) as f32;
                if bits >> (exponent_bits + mantissa_bits) & 1 != 0 {
                    -magnitude
                } else {
                    magnitude
                }
            }
        }
    }

    /// As [`Fp8::encode`], but the tiny formats always saturate, and give zero for a NaN.
    pub fn encode(self, value: f32, random: Option<u32>, saturate: bool) -> u32 {
        match self {
            Format::Single => value.to_bits(),
            Format::Half => F16(value.into()).to_bits().into(),
            Format::Bfloat => to_bfloat(value).into(),
            Format::Eight(format) => format.encode(value, random, saturate).into(),
            Format::Tiny { .. } if value.is_nan() => 0,
            Format::Tiny { exponent_bits, mantissa_bits } => {
                let sign = 1 << (exponent_bits + mantissa_bits);
                let magnitude =
                    round_magnitude(value, mantissa_bits, 2 - (1 << (exponent_bits - 1)), random);
                magnitude.min(sign - 1) | if value.is_sign_negative() { sign } else { 0 }
            }
        }
    }
}

/// The exponent and mantissa fields for a value, in a format that has no largest number.
fn round_magnitude(
    value: f32,
    mantissa_bits: u32,
    lowest_exponent: i32,
    random: Option<u32>,
) -> u32 {
    let exponent = ((value.to_bits() >> 23 & 0xff) as i32 - 127).max(lowest_exponent);
    let steps = f64::from(value.abs()) * power_of_two(mantissa_bits as i32 - exponent);
    let steps = random.map_or(steps.round_ties_even(), |bits| {
        (steps + f64::from(bits) * power_of_two(-32)).floor()
    });
    (((exponent - lowest_exponent) as u32) << mantissa_bits).saturating_add(steps as u32)
}
