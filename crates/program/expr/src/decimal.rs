//! C's decimal floating-point types, in the binary-integer encoding. They can be written, shown and
//! converted to other numbers; there is no arithmetic on them.

use crate::float::Float;

/// The sizes of the three formats, each with its digits, its exponent's bits and that exponent's
/// bias.
const FORMATS: [(u64, u32, u32, i32); 3] = [(4, 7, 8, 101), (8, 16, 10, 398), (16, 34, 14, 6176)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Decimal {
    negative: bool,
    magnitude: Magnitude,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Magnitude {
    Finite { coefficient: u128, exponent: i32 },
    Infinite,
    NotANumber,
}

fn format(size: u64) -> (u32, u32, u32, i32) {
    let (size, digits, exponent_bits, bias) =
        FORMATS.into_iter().find(|format| format.0 == size).unwrap_or(FORMATS[2]);
    (size as u32 * 8, digits, exponent_bits, bias)
}

impl Decimal {
    pub fn from_bits(bits: u128, size: u64) -> Self {
        let (width, digits, exponent_bits, bias) = format(size);
        let field = |shift: u32, count: u32| bits >> shift & ((1 << count) - 1);
        // A coefficient too large for its field starts with an implied 100, after two set bits.
        let large = field(width - 3, 2) == 3;
        let coefficient_bits = width - 1 - exponent_bits - if large { 2 } else { 0 };
        let coefficient =
            field(0, coefficient_bits) | if large { 4 << coefficient_bits } else { 0 };
        let magnitude = match field(width - 6, 5) {
            0b11110 => Magnitude::Infinite,
            0b11111 => Magnitude::NotANumber,
            _ => Magnitude::Finite {
                coefficient: if coefficient < 10u128.pow(digits) { coefficient } else { 0 },
                exponent: field(coefficient_bits, exponent_bits) as i32 - bias,
            },
        };
        Self { negative: field(width - 1, 1) == 1, magnitude }
    }

    /// Rounded to the format's digits, ties to even.
    pub fn to_bits(self, size: u64) -> u128 {
        let (width, digits, exponent_bits, bias) = format(size);
        let sign = u128::from(self.negative) << (width - 1);
        let infinity = 0b11110 << (width - 6);
        let (mut coefficient, mut exponent) = match self.magnitude {
            Magnitude::Finite { coefficient, exponent } => {
                (coefficient, exponent.saturating_add(bias))
            }
            Magnitude::Infinite => return sign | infinity,
            Magnitude::NotANumber => return sign | 0b11111 << (width - 6),
        };
        let limit = 10u128.pow(digits);
        let highest = (3 << (exponent_bits - 2)) - 1;
        while coefficient >= limit || exponent < 0 {
            let excess = (coefficient.max(1).ilog10() as i32 + 1 - digits as i32)
                .max(exponent.saturating_neg());
            let divisor = 10u128.pow(excess.min(38) as u32);
            let kept = coefficient / divisor;
            let dropped = coefficient % divisor;
            coefficient = kept + u128::from(dropped + kept % 2 > divisor / 2);
            exponent += excess;
        }
        while exponent > highest && coefficient < limit / 10 {
            coefficient *= 10;
            exponent = if coefficient == 0 { highest } else { exponent - 1 };
        }
        let coefficient_bits = width - 1 - exponent_bits;
        match coefficient >> coefficient_bits {
            _ if exponent > highest => sign | infinity,
            0 => sign | (exponent as u128) << coefficient_bits | coefficient,
            _ => {
                sign | 3 << (width - 3)
                    | (exponent as u128) << (coefficient_bits - 2)
                    | coefficient & ((1 << (coefficient_bits - 2)) - 1)
            }
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (digits, exponent) =
            text.split_once('e').map_or(Some((text, 0)), |(digits, power)| {
                Some((digits, power.parse::<i16>().ok()?))
            })?;
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent = i32::from(exponent) - i32::try_from(fraction.len()).ok()?;
        Some(Self {
            negative: false,
            magnitude: Magnitude::Finite {
                coefficient: format!("{whole}{fraction}").parse().ok()?,
                exponent,
            },
        })
    }

    pub fn negated(self) -> Self {
        Self { negative: !self.negative, ..self }
    }

    pub fn to_float(self) -> Option<Float> {
        Float::parse(
            &self.to_string().to_ascii_lowercase().replace("infinity", "inf"),
            wb_symbols::FloatFormat::Quad,
        )
    }
}

impl std::fmt::Display for Decimal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.negative { "-" } else { "" })?;
        let (digits, exponent) = match self.magnitude {
            Magnitude::Finite { coefficient, exponent } => (coefficient.to_string(), exponent),
            Magnitude::Infinite => return f.write_str("Infinity"),
            Magnitude::NotANumber => return f.write_str("NaN"),
        };
        let scientific = exponent + digits.len() as i32 - 1;
        let plain = exponent <= 0 && scientific >= -6;
        let after_point = if plain { exponent.unsigned_abs() as usize } else { digits.len() - 1 };
        let digits = format!("{digits:0>0$}", after_point + 1);
        let (whole, fraction) = digits.split_at(digits.len() - after_point);
        write!(f, "{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })?;
        if plain { Ok(()) } else { write!(f, "E{scientific:+}") }
    }
}

#[cfg(test)]
mod tests {
    use super::Decimal;

    #[test]
    fn encodes_as_the_compiler_does() {
        for (written, size, bits, shown) in [
            ("1.5", 4, 0x3200_000f, "1.5"),
            ("9999999.", 4, 0x6cb8_967f, "9999999"),
            ("0.1", 8, 0x31a0_0000_0000_0001, "0.1"),
        ] {
            assert_eq!(Decimal::parse(written).unwrap().to_bits(size), bits);
            assert_eq!(Decimal::from_bits(bits, size).to_string(), shown);
        }
        let rounded =
            |text| Decimal::from_bits(Decimal::parse(text).unwrap().to_bits(4), 4).to_string();
        assert_eq!(
            [rounded("1.2345675"), rounded("2e90"), rounded("1e97")],
            ["1.234568", "2E+90", "Infinity"]
        );
    }
}
