//! Floating-point numbers of every format. They are held as binary128, which holds each of the
//! others exactly.

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float as _, FloatConvert};
use wb_symbols::FloatFormat;

use crate::small_floats;
use crate::syntax::BinaryOp;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Float(Quad);

/// Evaluates `$body` with `$F` naming the type of a format.
macro_rules! in_format {
    ($format:expr, $F:ident => $body:expr) => {
        match $format {
            FloatFormat::Half => {
                type $F = Half;
                $body
            }
            FloatFormat::Brain => {
                type $F = BFloat;
                $body
            }
            // Arithmetic on a small float is done in single precision.
            FloatFormat::Single | FloatFormat::Small(_) => {
                type $F = Single;
                $body
            }
            FloatFormat::Double => {
                type $F = Double;
                $body
            }
            FloatFormat::Extended => {
                type $F = X87DoubleExtended;
                $body
            }
            FloatFormat::Quad => {
                type $F = Quad;
                $body
            }
        }
    };
}

fn convert<From: FloatConvert<To>, To: rustc_apfloat::Float>(value: From) -> To {
    value.convert(&mut false).value
}

impl Float {
    pub fn from_bits(bits: u128, format: FloatFormat) -> Self {
        if let FloatFormat::Small(small) = format {
            let exact = small_floats::decode(bits as u8, small);
            return Self::from_bits(exact.to_bits().into(), FloatFormat::Double);
        }
        in_format!(format, F => Self(convert(F::from_bits(bits & u128::MAX >> (128 - F::BITS)))))
    }

    pub fn to_bits(self, format: FloatFormat) -> u128 {
        if let FloatFormat::Small(small) = format {
            let number = f64::from_bits(self.to_bits(FloatFormat::Double) as u64);
            return small_floats::encode(number, small).into();
        }
        in_format!(format, F => convert::<Quad, F>(self.0).to_bits())
    }

    pub fn from_integer(value: i128, signed: bool) -> Self {
        Self(if signed {
            Quad::from_i128(value).value
        } else {
            Quad::from_u128(value as u128).value
        })
    }

    pub fn parse(text: &str, format: FloatFormat) -> Option<Self> {
        in_format!(format, F => text.parse::<F>().ok().map(|value| Self(convert(value))))
    }

    /// Truncated towards zero.
    pub fn to_integer(self) -> i128 {
        self.0.to_i128(128).value
    }

    pub fn is_zero(self) -> bool {
        self.0.is_zero()
    }

    pub fn is_negative(self) -> bool {
        self.0.is_negative()
    }

    pub fn negated(self) -> Self {
        Self(-self.0)
    }

    /// One of the four operations, rounded as `format` rounds it.
    pub fn apply(self, op: BinaryOp, other: Self, format: FloatFormat) -> Option<Self> {
        in_format!(format, F => {
            let (a, b): (F, F) = (convert(self.0), convert(other.0));
            let result = match op {
                BinaryOp::Add => a + b,
                BinaryOp::Subtract => a - b,
                BinaryOp::Multiply => a * b,
                BinaryOp::Divide => a / b,
                _ => return None,
            };
            Some(Self(convert(result.value)))
        })
    }

    /// The magnitude as `mantissa * 2^exponent`.
    fn parts(self) -> (u128, i32) {
        let bits = self.0.to_bits();
        let fraction = bits & ((1 << 112) - 1);
        let biased = (bits >> 112 & 0x7fff) as i32;
        let mantissa = if biased == 0 { fraction } else { fraction | 1 << 112 };
        let zeros = if mantissa == 0 { return (0, 0) } else { mantissa.trailing_zeros() };
        (mantissa >> zeros, biased.max(1) - 16383 - 112 + zeros as i32)
    }

    /// The magnitude as C's `printf` writes it for `e`, `f`, `g` or `a`, in lower case.
    pub fn format_magnitude(
        self,
        conversion: char,
        precision: Option<usize>,
        alternate: bool,
    ) -> String {
        if !self.0.is_finite() {
            return if self.0.is_nan() { "nan" } else { "inf" }.to_owned();
        }
        if conversion == 'a' {
            return self.hexadecimal(precision);
        }
        let mut digits = Digits::of(self.parts());
        let precision = precision.unwrap_or(6);
        match conversion {
            'e' => digits.scientific(precision, alternate),
            'f' => digits.fixed(precision, alternate),
            _ => {
                let significant = precision.max(1);
                digits.round(significant as i64);
                let shown = if alternate { significant } else { digits.digits.len().max(1) };
                match digits.point - 1 {
                    exponent if exponent < -4 || exponent >= significant as i64 => {
                        digits.scientific(shown - 1, alternate)
                    }
                    exponent => {
                        digits.fixed((shown as i64 - 1 - exponent).max(0) as usize, alternate)
                    }
                }
            }
        }
    }

    fn hexadecimal(self, precision: Option<usize>) -> String {
        let (mantissa, exponent) = self.parts();
        let width = 127 - mantissa.max(1).leading_zeros();
        let mut normal = mantissa << (112 - width);
        if let Some(dropped) =
            precision.filter(|&digits| digits < 28).map(|digits| 112 - 4 * digits)
        {
            normal =
                (normal + (1 << (dropped - 1)) - 1 + (normal >> dropped & 1)) >> dropped << dropped;
        }
        let fraction = format!("{:028x}", normal & ((1 << 112) - 1));
        let fraction = format!("{:0<1$}", fraction.trim_end_matches('0'), precision.unwrap_or(0));
        let point = if fraction.is_empty() { "" } else { "." };
        format!("0x{}{point}{fraction}p{:+}", normal >> 112, exponent + width as i32)
    }
}

/// With as many digits as tell the numbers of the format apart.
pub(crate) fn format_float(bits: u128, format: FloatFormat) -> String {
    let (precision, fraction_bits) = match format {
        FloatFormat::Half => (5, 10),
        FloatFormat::Brain => (4, 7),
        FloatFormat::Single => (9, 23),
        FloatFormat::Double => (17, 52),
        FloatFormat::Extended => (21, 64),
        FloatFormat::Quad => (36, 112),
        FloatFormat::Small(small) => (9, small.fraction_bits),
    };
    let value = Float::from_bits(bits, format);
    let sign = if value.is_negative() { "-" } else { "" };
    if value.0.is_nan() {
        return format!("{sign}nan({:#x})", bits & ((1 << fraction_bits) - 1));
    }
    format!("{sign}{}", value.format_magnitude('g', Some(precision), false))
}

/// An exact decimal expansion: `0.digits * 10^point`, with no trailing zeros.
struct Digits {
    digits: Vec<u8>,
    point: i64,
}

impl Digits {
    fn of((mut mantissa, exponent): (u128, i32)) -> Self {
        const BASE: u64 = 1_000_000_000;
        let mut limbs = Vec::new();
        while mantissa > 0 {
            limbs.push((mantissa % u128::from(BASE)) as u64);
            mantissa /= u128::from(BASE);
        }
        // Halving is multiplying by five and moving the point.
        let (factor, mut left): (u64, u32) =
            (if exponent < 0 { 5 } else { 2 }, exponent.unsigned_abs());
        while left > 0 {
            let multiplier = factor.pow(left.min(12));
            let mut carry = 0;
            for limb in &mut limbs {
                let product = *limb * multiplier + carry;
                *limb = product % BASE;
                carry = product / BASE;
            }
            limbs.extend((carry > 0).then_some(carry));
            left = left.saturating_sub(12);
        }
        let text: String = limbs.iter().rev().map(|limb| format!("{limb:09}")).collect();
        let text = text.trim_start_matches('0');
        let point =
            if text.is_empty() { 1 } else { text.len() as i64 + i64::from(exponent.min(0)) };
        Self {
            digits: text.trim_end_matches('0').bytes().map(|digit| digit - b'0').collect(),
            point,
        }
    }

    /// To `count` digits, ties to even.
    fn round(&mut self, count: i64) {
        let Ok(count) = usize::try_from(count) else { return self.digits.clear() };
        let Some(&next) = self.digits.get(count) else { return };
        let odd = count > 0 && self.digits[count - 1] % 2 == 1;
        let up = next > 5 || next == 5 && (self.digits.len() > count + 1 || odd);
        self.digits.truncate(count);
        while self.digits.last() == Some(if up { &9 } else { &0 }) {
            self.digits.pop();
        }
        match self.digits.last_mut() {
            Some(last) => *last += u8::from(up),
            None if up => (self.digits, self.point) = (vec![1], self.point + 1),
            None => {}
        }
    }

    fn text(&self, positions: std::ops::Range<i64>) -> String {
        let digit =
            |at| usize::try_from(at).ok().and_then(|at| self.digits.get(at)).copied().unwrap_or(0);
        positions.map(|at| char::from(b'0' + digit(at))).collect()
    }

    fn fixed(mut self, precision: usize, alternate: bool) -> String {
        self.round(self.point + precision as i64);
        let point = if precision > 0 || alternate { "." } else { "" };
        let whole = self.text((self.point - 1).min(0)..self.point);
        format!("{whole}{point}{}", self.text(self.point..self.point + precision as i64))
    }

    fn scientific(mut self, precision: usize, alternate: bool) -> String {
        self.round(precision as i64 + 1);
        let point = if precision > 0 || alternate { "." } else { "" };
        format!(
            "{}{point}{}e{:+03}",
            self.text(0..1),
            self.text(1..precision as i64 + 1),
            self.point - 1
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn double(value: f64) -> Float {
        Float::from_bits(value.to_bits().into(), FloatFormat::Double)
    }

    #[test]
    fn formats_as_c_does() {
        let shown = |value: f64| format_float(value.to_bits().into(), FloatFormat::Double);
        assert_eq!(
            [shown(0.1), shown(1e17), shown(-0.0), shown(1e-5)],
            ["0.10000000000000001", "1e+17", "-0", "1.0000000000000001e-05"]
        );
        assert_eq!(shown(f64::NAN), "nan(0x8000000000000)");
        assert_eq!(double(1.5).format_magnitude('a', None, false), "0x1.8p+0");
    }

    #[test]
    fn fixed_notation_agrees_with_the_standard_library() {
        let mut seed = 0x9e37_79b9_7f4a_7c15_u64;
        for round in 0..3000 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let value = if round % 2 == 0 {
                f64::from_bits((seed >> 1) % (0x7ff << 52))
            } else {
                (seed >> 50) as f64 / 1024.0
            };
            let precision = round % 9;
            assert_eq!(
                double(value).format_magnitude('f', Some(precision), false),
                format!("{value:.precision$}")
            );
        }
    }
}
