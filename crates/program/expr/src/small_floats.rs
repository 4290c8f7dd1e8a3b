//! Floats of eight bits or fewer. They have so few codes that a number is encoded by trying each.

use wb_symbols::{SmallFloat, Specials};

/// E8M0 is a bare exponent, with neither a sign nor a zero.
fn is_scale(format: SmallFloat) -> bool {
    format.fraction_bits == 0
}

pub fn width(format: SmallFloat) -> u32 {
    u32::from(format.exponent_bits + format.fraction_bits) + u32::from(!is_scale(format))
}

/// Exactly. Bits above the format's own are ignored.
pub fn decode(code: u8, format: SmallFloat) -> f64 {
    let SmallFloat { exponent_bits, fraction_bits, specials } = format;
    let code = i32::from(code);
    let ones = |bits: u8| (1 << bits) - 1;
    let exponent = code >> fraction_bits & ones(exponent_bits);
    let fraction = code & ones(fraction_bits);
    let is_negative = code >> (exponent_bits + fraction_bits) & 1 == 1;
    let bias = ones(exponent_bits - 1) + i32::from(specials == Specials::NanForMinusZero);
    let is_top = exponent == ones(exponent_bits);
    let share = f64::from(fraction) / f64::from(1 << fraction_bits);
    let magnitude = match specials {
        Specials::Ieee if is_top && fraction == 0 => f64::INFINITY,
        Specials::Ieee if is_top => f64::NAN,
        Specials::OneNan if is_top && fraction == ones(fraction_bits) => f64::NAN,
        Specials::NanForMinusZero if is_negative && exponent == 0 && fraction == 0 => {
            return f64::NAN;
        }
        _ if exponent == 0 && !is_scale(format) => share * 2f64.powi(1 - bias),
        _ => (1.0 + share) * 2f64.powi(exponent - bias),
    };
    if is_negative { -magnitude } else { magnitude }
}

/// To the nearest, with ties to the even code. What is too large becomes the largest finite
/// number, as in the toolkits' constructors.
pub(crate) fn encode(number: f64, format: SmallFloat) -> u8 {
    let codes = || (0..1u16 << width(format)).map(|code| (code as u8, decode(code as u8, format)));
    let is_same =
        |value: f64| value.to_bits() == number.to_bits() || value.is_nan() && number.is_nan();
    if let Some((code, _)) = codes().find(|&(_, value)| is_same(value)) {
        return code;
    }
    let finite = || codes().filter(|(_, value)| value.is_finite());
    let largest = finite().map(|(_, value)| value).fold(0.0, f64::max);
    let number = if number.is_nan() { largest } else { number.clamp(-largest, largest) };
    let badness = |&(code, value): &(u8, f64)| {
        let is_other_sign = value.is_sign_negative() != number.is_sign_negative();
        ((value - number).abs().to_bits(), code % 2, is_other_sign)
    };
    finite().min_by_key(badness).map_or(0, |(code, _)| code)
}
