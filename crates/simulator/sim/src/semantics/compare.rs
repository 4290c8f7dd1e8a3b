//! Comparisons, for the vector and the scalar unit. A few tests, swapped or inverted, make all of
//! them.

use super::float::{F16, F16Bits, Real, class, pick};
use super::formula::{Single, Word, formula};
use super::split::Split;
use crate::exec::lanewise::{Function, plain, scalar, simd};

pub struct Comparison {
    pub function: Function,
    pub swapped: bool,
    pub inverted: bool,
}

#[derive(Clone, Copy)]
enum Test {
    Never,
    Less,
    LessOrEqual,
    Equal,
    LessOrGreater,
    Ordered,
}

/// The test, and whether it is swapped and inverted.
fn reduce(relation: &str, is_float: bool) -> Option<(Test, bool, bool)> {
    Some(match relation {
        "f" => (Test::Never, false, false),
        "t" | "tru" => (Test::Never, false, true),
        "lt" => (Test::Less, false, false),
        "gt" => (Test::Less, true, false),
        "eq" => (Test::Equal, false, false),
        "le" | "ge" if is_float => (Test::LessOrEqual, relation == "ge", false),
        "le" | "ge" => (Test::Less, relation == "le", true),
        "lg" if is_float => (Test::LessOrGreater, false, false),
        "lg" | "ne" => (Test::Equal, false, true),
        "o" | "u" => (Test::Ordered, false, relation == "u"),
        _ => reduce(relation.strip_prefix('n')?, is_float)
            .map(|(test, swapped, _)| (test, swapped, true))?,
    })
}

macro_rules! integer_tests {
    ($unit:ident, $test:expr, $type:ty, $unsigned:ty) => {
        match $test {
            Test::Less => $unit(|a: $type, b: $type| a < b),
            _ => $unit(|a: $unsigned, b: $unsigned| a == b),
        }
    };
}

macro_rules! word_tests {
    ($unit:ident, $test:expr, $kind:expr) => {
        match ($test, $kind) {
            (Test::Less, "i32") => formula!($unit, |a: u32, b: u32| a.is_less_signed(b)),
            (Test::Less, "u32") => formula!($unit, |a: u32, b: u32| a.is_below(b)),
            (Test::Less, _) => formula!($unit, |a: Split, b: Split| a.is_below(b)),
            (_, "u64") => formula!($unit, |a: Split, b: Split| a.equals(b)),
            _ => formula!($unit, |a: u32, b: u32| a.equals(b)),
        }
    };
}

fn single_test(test: Test) -> Function {
    match test {
        Test::Less => formula!(simd, |a: f32, b: f32| a.is_less(b)),
        Test::LessOrEqual => formula!(simd, |a: f32, b: f32| a.is_at_most(b)),
        Test::Equal => formula!(simd, |a: f32, b: f32| a.is_same(b)),
        Test::LessOrGreater => formula!(simd, |a: f32, b: f32| a.is_less(b) | b.is_less(a)),
        _ => formula!(simd, |a: f32, b: f32| a.is_same(a) & b.is_same(b)),
    }
}

macro_rules! float_tests {
    ($unit:ident, $test:expr, $type:ty $(, $field:tt)?) => {
        match $test {
            Test::Less => $unit(|a: $type, b: $type| a$(.$field)? < b$(.$field)?),
            Test::LessOrEqual => $unit(|a: $type, b: $type| a$(.$field)? <= b$(.$field)?),
            Test::Equal => $unit(|a: $type, b: $type| a$(.$field)? == b$(.$field)?),
            Test::LessOrGreater => $unit(|a: $type, b: $type| (a$(.$field)? < b$(.$field)?) | (a$(.$field)? > b$(.$field)?)),
            _ => $unit(|a: $type, b: $type| !(a$(.$field)?.is_nan() | b$(.$field)?.is_nan())),
        }
    };
}

#[inline(always)]
fn has_class(class: u32, wanted: u32) -> bool {
    wanted >> class & 1 != 0
}

fn half_class(bits: u16) -> u32 {
    let sign = u32::from(bits >> 15) << 31;
    let exponent = bits >> 10 & 31;
    let mantissa = u32::from(bits & 0x3ff) << 13;
    let single = f32::from_bits(sign | pick(exponent == 31, 255, exponent.into()) << 23 | mantissa);
    class(single, exponent == 0 && mantissa != 0)
}

/// `name` is the relation and the type, such as `lt_f32`.
pub fn vector(name: &str) -> Option<Comparison> {
    let (relation, kind) = name.split_once('_')?;
    if relation == "class" {
        let function = match kind {
            "f16" => plain(|a: F16Bits, wanted: u16| has_class(half_class(a.0), wanted.into())),
            "f32" => simd(|a: f32, wanted: u32| {
                has_class(class(a, (a.exponent() == 0) & (a.to_bits() << 1 != 0)), wanted)
            }),
            _ => simd(|a: f64, wanted: u32| {
                has_class(class(a, (a.exponent() == 0) & (a.to_bits() << 1 != 0)), wanted)
            }),
        };
        return Some(Comparison { function, swapped: false, inverted: false });
    }
    let (test, swapped, inverted) = reduce(relation, kind.starts_with('f'))?;
    let function = match kind {
        _ if matches!(test, Test::Never) => plain(|_: u32, _: u32| false),
        "i16" => integer_tests!(simd, test, i16, u16),
        "u16" => integer_tests!(simd, test, u16, u16),
        "i32" | "u32" | "u64" => word_tests!(simd, test, kind),
        "i64" => integer_tests!(simd, test, i64, i64),
        "f16" => float_tests!(simd, test, F16, 0),
        "f32" => single_test(test),
        "f64" => float_tests!(simd, test, f64),
        _ => return None,
    };
    Some(Comparison { function, swapped, inverted })
}

pub fn on_scalar_unit(name: &str) -> Option<Comparison> {
    let (relation, kind) = name.split_once('_')?;
    if kind.starts_with('f') {
        return vector(name)
            .map(|found| Comparison { function: found.function.on_scalar_unit(), ..found });
    }
    let (test, swapped, inverted) = reduce(relation, false)?;
    let function = match kind {
        "i32" | "u32" | "u64" => word_tests!(scalar, test, kind),
        _ => return None,
    };
    Some(Comparison { function, swapped, inverted })
}
