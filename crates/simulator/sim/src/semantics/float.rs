//! Floating-point steps as the hardware defines them. They avoid branches and library calls, so
//! that they compile to SIMD and give the same bits on every machine.

use std::ops::{Add, Mul, Neg, Sub};

use crate::exec::lanewise::{Type, Value, values};

/// `2^exponent`, for the exponent of a normal number.
#[inline(always)]
pub const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A half-precision operand or result, held exactly as a double until it is written back.
#[derive(Clone, Copy)]
pub struct F16(pub f64);

/// A half-precision operand, as its bits.
#[derive(Clone, Copy)]
pub struct F16Bits(pub u16);

values! {
    F16: F16, |bits| F16::from_bits(bits[0] as u16), |value| [value.to_bits().into(), 0];
    F16Bits: F16, |bits| F16Bits(bits[0] as u16), |value| [value.0.into(), 0];
}

// Scaling by 2^1008 maps halves onto doubles denormal for denormal, so the processor's modes apply
// to both alike.
impl F16 {
    #[inline(always)]
    pub fn from_bits(bits: u16) -> F16 {
        let sign = u64::from(bits >> 15) << 63;
        let magnitude = u64::from(bits & 0x7fff) << 42;
        let finite = f64::from_bits(sign | magnitude) * power_of_two(1008);
        F16(if bits & 0x7c00 == 0x7c00 {
            f64::from_bits(sign | 0x7ff << 52 | magnitude)
        } else {
            finite
        })
    }

    /// Rounds in the processor's current mode.
    #[inline(always)]
    pub fn to_bits(self) -> u16 {
        let bits = self.0.to_bits();
        let exponent = (bits >> 52 & 0x7ff).clamp(1023 - 14, 1023 + 16);
        // Adding this leaves exactly a half's precision.
        let magic = f64::from_bits(bits & 1 << 63 | (exponent + 42) << 52);
        let rounded = (self.0 + magic) - magic;
        // The first product overflows just where a half would.
        let scaled = rounded * power_of_two(1008) * power_of_two(-1008) * power_of_two(-1008);
        let quiet = if self.0.is_nan() { 0x200 } else { 0 };
        let magnitude =
            if scaled.is_finite() { (scaled.to_bits() >> 42) as u16 & 0x7fff } else { 0x7c00 };
        (bits >> 48) as u16 & 0x8000 | magnitude | quiet
    }

    pub fn to_bits_towards_zero(self) -> u16 {
        let nearest = self.to_bits();
        nearest - u16::from(F16::from_bits(nearest).0.abs() > self.0.abs())
    }
}

/// What `f32` and `f64` have in common.
pub trait Real:
    Copy
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;
    const INFINITY: Self;
    const NAN: Self;
    const BELOW_ONE: Self;
    const MANTISSA_BITS: i32;
    const BIAS: i32;
    fn is_nan(self) -> bool;
    fn is_signalling(self) -> bool;
    fn quieted(self) -> Self;
    fn is_negative(self) -> bool;
    fn abs(self) -> Self;
    fn floor(self) -> Self;
    /// The biased exponent.
    fn exponent(self) -> i32;
    fn with_exponent(self, exponent: i32) -> Self;
}

macro_rules! real {
    ($float:ty, $bits:ty) => {
        impl Real for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const INFINITY: Self = <$float>::INFINITY;
            const NAN: Self = <$float>::NAN;
            const BELOW_ONE: Self = (1.0 as $float).next_down();
            const MANTISSA_BITS: i32 = <$float>::MANTISSA_DIGITS as i32 - 1;
            const BIAS: i32 = <$float>::MAX_EXP - 1;

            #[inline(always)]
            fn is_nan(self) -> bool {
                <$float>::is_nan(self)
            }

            #[inline(always)]
            fn is_signalling(self) -> bool {
                self.is_nan() & (self.to_bits() != self.quieted().to_bits())
            }

            #[inline(always)]
            fn quieted(self) -> Self {
                Self::from_bits(self.to_bits() | 1 << (Self::MANTISSA_BITS - 1))
            }

            #[inline(always)]
            fn is_negative(self) -> bool {
                self.is_sign_negative()
            }

            #[inline(always)]
            fn abs(self) -> Self {
                <$float>::abs(self)
            }

            #[inline(always)]
            fn floor(self) -> Self {
                <$float>::floor(self)
            }

            #[inline(always)]
            fn exponent(self) -> i32 {
                (self.abs().to_bits() >> Self::MANTISSA_BITS) as i32
            }

            #[inline(always)]
            fn with_exponent(self, exponent: i32) -> Self {
                Self::from_bits(
                    self.to_bits() & !Self::INFINITY.to_bits()
                        | (exponent as $bits) << Self::MANTISSA_BITS,
                )
            }
        }
    };
}
real!(f32, u32);
real!(f64, u64);

/// Both arms are evaluated, which is what lets the compiler blend lanes.
#[inline(always)]
pub fn pick<T>(condition: bool, then: T, otherwise: T) -> T {
    if condition { then } else { otherwise }
}

#[inline(always)]
fn two_to<T: Real>(exponent: i32) -> T {
    T::ONE.with_exponent(exponent + T::BIAS)
}

#[inline(always)]
fn is_special<T: Real>(value: T) -> bool {
    value.exponent() == 2 * T::BIAS + 1
}

#[inline(always)]
fn with_sign<T: Real>(magnitude: T, negative: bool) -> T {
    pick(negative, -magnitude, magnitude)
}

/// A quiet NaN loses to a number, and a signalling one wins.
#[inline(always)]
fn choose<T: Real>(a: T, b: T, first: bool) -> T {
    let number = pick(first | b.is_nan(), a, b);
    pick(a.is_signalling(), a.quieted(), pick(b.is_signalling(), b.quieted(), number))
}

#[inline(always)]
pub fn min<T: Real>(a: T, b: T) -> T {
    choose(a, b, (a < b) | (a == b) & a.is_negative())
}

#[inline(always)]
pub fn max<T: Real>(a: T, b: T) -> T {
    choose(a, b, (a > b) | (a == b) & b.is_negative())
}

/// IEEE 754's `minimum`, in which any NaN wins.
pub fn minimum<T: Real>(a: T, b: T) -> T {
    pick(a.is_nan(), a.quieted(), pick(b.is_nan(), b.quieted(), min(a, b)))
}

pub fn maximum<T: Real>(a: T, b: T) -> T {
    pick(a.is_nan(), a.quieted(), pick(b.is_nan(), b.quieted(), max(a, b)))
}

#[inline(always)]
pub fn median<T: Real>(a: T, b: T, c: T) -> T {
    pick(a.is_nan() | b.is_nan() | c.is_nan(), min(min(a, b), c), max(min(a, b), min(max(a, b), c)))
}

/// Limits to [0, 1], and turns NaN into zero.
#[inline(always)]
pub fn saturate<T: Real>(value: T) -> T {
    pick(value > T::ONE, T::ONE, pick(value > T::ZERO, value, T::ZERO))
}

#[inline(always)]
pub fn flush(value: f32) -> f32 {
    pick(value.exponent() == 0, 0f32.copysign(value), value)
}

/// The unfused multiply-add, which never keeps denormals.
#[inline(always)]
pub fn multiply_then_add(a: f32, b: f32, c: f32) -> f32 {
    flush(flush(flush(a) * flush(b)) + flush(c))
}

#[inline(always)]
pub fn fraction<T: Real>(value: T) -> T {
    let fraction = value - value.floor();
    pick(fraction > T::BELOW_ONE, T::BELOW_ONE, fraction)
}

/// The mantissa in [0.5, 1) and the exponent; zero, infinity and NaN give themselves and 0.
#[inline(always)]
pub fn frexp<T: Real>(value: T) -> (T, i32) {
    let lift = pick(value.exponent() == 0, 64, 0);
    let normal = value * two_to(lift);
    let unchanged = (value == T::ZERO) | is_special(value);
    (
        pick(unchanged, value, normal.with_exponent(T::BIAS - 1)),
        pick(unchanged, 0, normal.exponent() - T::BIAS + 1 - lift),
    )
}

#[inline(always)]
pub fn ldexp32(value: f32, exponent: i32) -> f32 {
    (f64::from(value) * power_of_two(exponent.clamp(-400, 400))) as f32
}

#[inline(always)]
pub fn ldexp64(value: f64, exponent: i32) -> f64 {
    let (mantissa, own) = frexp(value);
    // The first product is exact, so only the second rounds.
    let total = (own + exponent.clamp(-4000, 4000)).clamp(-1100, 1100);
    mantissa * power_of_two(total / 2) * power_of_two(total - total / 2)
}

/// The bit that `v_cmp_class` tests.
#[inline(always)]
pub fn class<T: Real>(value: T, is_denormal: bool) -> u32 {
    let size = pick(
        is_special(value),
        3,
        pick(value == T::ZERO && !is_denormal, 0, pick(is_denormal, 1, 2)),
    );
    pick(
        value.is_nan(),
        u32::from(!value.is_signalling()),
        pick(value.is_negative(), 5 - size, 6 + size),
    )
}

/// Scales `value`, which is the numerator or the denominator, so that a division by Newton's method
/// meets no denormal and no overflow. The flag says that the quotient is scaled too.
#[inline(always)]
pub fn divide_scale<T: Real>(
    value: T,
    denominator: T,
    numerator: T,
    limit: i32,
    step: i32,
) -> (T, bool) {
    let gap = numerator.exponent() - denominator.exponent();
    let huge_quotient = gap >= limit;
    let tiny_quotient = gap <= -limit;
    let huge_denominator = denominator.abs() > two_to(T::BIAS - 1);
    let only = |operand: T, step: i32| pick(value == operand, step, 0);
    let mut scale = pick(numerator.exponent() <= T::MANTISSA_BITS + 1, step, 0);
    scale = pick(tiny_quotient, only(numerator, step), scale);
    scale = pick(huge_denominator, pick(tiny_quotient, only(denominator, -step), -step), scale);
    scale = pick(denominator.exponent() == 0, step, scale);
    scale = pick(huge_quotient, only(denominator, step), scale);
    let has_zero = (numerator == T::ZERO) | (denominator == T::ZERO);
    (pick(has_zero, T::NAN, value * two_to(scale)), (huge_quotient | tiny_quotient) & !has_zero)
}

#[inline(always)]
pub fn divide_fma32(a: f32, b: f32, c: f32, scaled: bool) -> f32 {
    let scale = power_of_two(pick(c.exponent() > 127, 64, -64));
    pick(scaled, (f64::from(a).mul_add(b.into(), c.into()) * scale) as f32, a.mul_add(b, c))
}

#[inline(always)]
pub fn divide_fma64(a: f64, b: f64, c: f64, scaled: bool) -> f64 {
    let sum = a.mul_add(b, c);
    let scale = pick(scaled, pick(c.exponent() > 1023, 128, -128), 0);
    // A denormal result must round once. Where the sum lands on a tie, its own rounding error
    // breaks it.
    let result = sum * power_of_two(scale);
    let lost = sum - result * power_of_two(-scale);
    let error = a.mul_add(b, c - sum);
    let is_false_tie =
        (lost.abs() == power_of_two(128 - 1075)) & (error != 0.0) & ((error < 0.0) == (lost < 0.0));
    pick(is_false_tie, (sum + lost) * power_of_two(scale), result)
}

/// Gives a quotient its sign, and the special cases of division their results.
#[inline(always)]
pub fn divide_fixup<T: Real>(quotient: T, denominator: T, numerator: T) -> T {
    let top = numerator.abs();
    let bottom = denominator.abs();
    let underflows =
        numerator.exponent() - denominator.exponent() < -(T::BIAS + T::MANTISSA_BITS + 1);
    let mut magnitude =
        pick(underflows, T::ZERO, pick(quotient.is_nan(), T::INFINITY, quotient.abs()));
    magnitude = pick((bottom == T::INFINITY) | (top == T::ZERO), T::ZERO, magnitude);
    magnitude = pick((bottom == T::ZERO) | (top == T::INFINITY), T::INFINITY, magnitude);
    let mut result = with_sign(magnitude, numerator.is_negative() != denominator.is_negative());
    result = pick((top == bottom) & ((top == T::ZERO) | (top == T::INFINITY)), -T::NAN, result);
    pick(
        numerator.is_nan(),
        numerator.quieted(),
        pick(denominator.is_nan(), denominator.quieted(), result),
    )
}

/// Converts to an integer type as `as` does, in a form that compiles to SIMD. `$limit` is the first
/// value too large.
macro_rules! truncation {
    ($($name:ident: $float:ty => $integer:ty, $limit:expr;)*) => {$(
        #[inline(always)]
        pub fn $name(value: $float) -> $integer {
            let lowest = <$integer>::MIN as $float;
            let inside = pick((value > lowest) & (value < $limit), value, pick(value <= lowest, lowest, 0.0));
            // SAFETY: `inside` is finite and, once truncated, in range.
            pick(value >= $limit, <$integer>::MAX, unsafe { inside.to_int_unchecked() })
        }
    )*};
}

truncation! {
    f32_to_i32: f32 => i32, 2147483648.0;
    f32_to_u32: f32 => u32, 4294967296.0;
    f64_to_i32: f64 => i32, 2147483648.0;
    f64_to_u32: f64 => u32, 4294967296.0;
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, lowest_first: [f64; N]) -> f64 {
    let mut sum = lowest_first[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, lowest_first[index]);
    }
    sum
}

// The next three are good to about 2^-30, which makes them all but exact in single precision.

#[inline(always)]
pub fn exp2(value: f64) -> f64 {
    const SERIES: [f64; 9] = [
        1.0,
        1.0,
        1.0 / 2.0,
        1.0 / 6.0,
        1.0 / 24.0,
        1.0 / 120.0,
        1.0 / 720.0,
        1.0 / 5040.0,
        1.0 / 40320.0,
    ];
    let value = pick(value > 200.0, 200.0, pick(value < -200.0, -200.0, value));
    let whole = value.round_ties_even();
    // The low bits of this sum are the whole number.
    let scale = f64::from_bits((whole + (power_of_two(52) + 1023.0)).to_bits() << 52);
    pick(
        value.is_nan(),
        value,
        polynomial((value - whole) * std::f64::consts::LN_2, SERIES) * scale,
    )
}

/// For a value that is not a denormal double.
#[inline(always)]
pub fn log2(value: f64) -> f64 {
    const SERIES: [f64; 6] = [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0];
    let halved = value.with_exponent(1023) > std::f64::consts::SQRT_2;
    let mantissa = value.with_exponent(pick(halved, 1022, 1023));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let whole = f64::from(value.exponent() - pick(halved, 1022, 1023));
    let logarithm =
        (ratio * polynomial(ratio * ratio, SERIES)).mul_add(std::f64::consts::LOG2_E, whole);
    pick(
        value == 0.0,
        f64::NEG_INFINITY,
        pick(value < 0.0, -f64::NAN, pick(is_special(value), value, logarithm)),
    )
}

/// The sine of so many quarter turns from -1 to 1.
#[inline(always)]
fn sine_of_quarters(quarters: f64) -> f64 {
    const SERIES: [f64; 7] = [
        1.0,
        -1.0 / 6.0,
        1.0 / 120.0,
        -1.0 / 5040.0,
        1.0 / 362880.0,
        -1.0 / 39916800.0,
        1.0 / 6227020800.0,
    ];
    let angle = quarters * std::f64::consts::FRAC_PI_2;
    angle * polynomial(angle * angle, SERIES)
}

#[inline(always)]
pub fn sine_of_turns(turns: f64) -> f64 {
    let quarters = pick(turns == 0.0, turns, (turns - turns.round_ties_even()) * 4.0);
    sine_of_quarters(pick(quarters.abs() > 1.0, 2f64.copysign(quarters) - quarters, quarters))
}

#[inline(always)]
pub fn cosine_of_turns(turns: f64) -> f64 {
    sine_of_quarters(1.0 - (turns - turns.round_ties_even()).abs() * 4.0)
}

/// One 53-bit segment of 2/pi, starting at the first bits that matter for reducing `value`.
pub fn two_over_pi_segment(value: f64, segment: u32) -> f64 {
    /// The first 1201 bits after the point.
    const BITS: [u64; 20] = [
        0xa2f9836e4e441529,
        0xfc2757d1f534ddc0,
        0xdb6295993c439041,
        0xfe5163abdebbc561,
        0xb7246e3a424dd2e0,
        0x06492eea09d1921c,
        0xfe1deb1cb129a73e,
        0xe88235f52ebb4484,
        0xe99c7026b45f7e41,
        0x3991d639835339f4,
        0x9c845f8bbdf9283b,
        0x1ff897ffde05980f,
        0xef2f118b5a0a6d1f,
        0x6d367ecf27cb09b7,
        0x4f463f669e5fea2d,
        0x7527bac7ebe5f17b,
        0x3d0739f78a5292ea,
        0x6bfb5fb11f8d5d08,
        0x56033046fc7b0000,
        0x0000000000000000,
    ];
    let shift = (segment as i32 & 31) * 53 + (value.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(BITS.get(index as usize).copied().unwrap_or(0));
    let window = (word(shift / 64) << 64 | word(shift / 64 + 1)) << (shift % 64);
    ldexp64(
        (window >> 75) as u64 as f64,
        -53 - shift + if value.exponent() >= 1968 { 128 } else { 0 },
    )
}
