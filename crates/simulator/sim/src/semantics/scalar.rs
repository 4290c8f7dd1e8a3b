//! Scalar ALU instructions. A `bool` is SCC. One with an operand more than it prints reads its
//! destination.

use super::float::{F16, pick};
use super::formula::{Word, formula};
use super::integer::{first_one_from_bottom, first_one_from_top};
use super::split::{Split, add_with_carry, subtract_with_borrow};
use crate::exec::lanewise::{Function, plain, scalar};

#[inline(always)]
fn nonzero<T: Copy + Default + PartialEq>(value: T) -> (T, bool) {
    (value, value != T::default())
}

/// One bit for each group of four, set if any of the four is.
fn quad_mask(mask: u64) -> u64 {
    (0..16).fold(0, |result, quad| result | u64::from(mask >> (4 * quad) & 15 != 0) << quad)
}

fn whole_quads(mask: u64) -> u64 {
    ((mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111) * 15
}

fn shift_and_add<const DISTANCE: u32>(a: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << DISTANCE) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

/// A formula that also says whether its result is nonzero.
macro_rules! tested {
    (|$($argument:ident: $kind:ty),*| $body:expr) => {
        formula!(scalar, |$($argument: $kind),*| {
            let result = $body;
            (result, result.is_nonzero())
        })
    };
}

/// The sign of a word, as a flag.
#[inline(always)]
fn is_negative<W: Word>(value: W) -> W::Flag {
    value.is_less_signed(0.into())
}

/// The instructions that exist for both widths, by their names without the type.
macro_rules! bit_instructions {
    ($name:expr, $word:ty, $unsigned:ty, $signed:ty, $is_signed:expr) => {{
        const BITS: u32 = <$unsigned>::BITS;
        /// How far left a field must go to end at the top, and then right to start at the bottom.
        fn field_shifts(control: u32) -> Option<(u32, u32)> {
            let low = control % BITS;
            let width = control >> 16 & 0x7f;
            let width = width.min(BITS - low);
            (width > 0).then(|| (BITS - low - width, BITS - width))
        }
        match $name {
            "mov" => formula!(scalar, |a: $word| a),
            "cmov" => formula!(scalar, |a: $word, old: $word, scc: bool| old.unless(scc, a)),
            "cselect" => formula!(scalar, |a: $word, b: $word, scc: bool| b.unless(scc, a)),
            "not" => tested!(|a: $word| !a),
            "and" => tested!(|a: $word, b: $word| a & b),
            "or" => tested!(|a: $word, b: $word| a | b),
            "xor" => tested!(|a: $word, b: $word| a ^ b),
            "nand" => tested!(|a: $word, b: $word| !(a & b)),
            "nor" => tested!(|a: $word, b: $word| !(a | b)),
            "xnor" => tested!(|a: $word, b: $word| !(a ^ b)),
            "andn1" => tested!(|a: $word, b: $word| !a & b),
            "andn2" => tested!(|a: $word, b: $word| a & !b),
            "orn1" => tested!(|a: $word, b: $word| !a | b),
            "orn2" => tested!(|a: $word, b: $word| a | !b),
            "lshl" => tested!(|a: $word, by: u32| a.shifted_left(by)),
            "lshr" => tested!(|a: $word, by: u32| a.shifted_right(by)),
            "ashr" if BITS == 32 => tested!(|a: u32, by: u32| a.shifted_right_signed(by)),
            "ashr" => scalar(|a: $signed, by: u32| nonzero(a.wrapping_shr(by))),
            "bfm" => scalar(|width: u32, low: u32| {
                ((1 as $unsigned).wrapping_shl(width) - 1).wrapping_shl(low)
            }),
            "bfe" if $is_signed => scalar(|a: $signed, control: u32| {
                nonzero(field_shifts(control).map_or(0, |(left, right)| a << left >> right))
            }),
            "bfe" => scalar(|a: $unsigned, control: u32| {
                nonzero(field_shifts(control).map_or(0, |(left, right)| a << left >> right))
            }),
            "brev" => scalar(<$unsigned>::reverse_bits),
            "bitset0" => scalar(|bit: u32, old: $unsigned| old & !(1 << (bit % BITS))),
            "bitset1" => scalar(|bit: u32, old: $unsigned| old | 1 << (bit % BITS)),
            "bitcmp0" => scalar(|a: $unsigned, bit: u32| a.wrapping_shr(bit) & 1 == 0),
            "bitcmp1" => scalar(|a: $unsigned, bit: u32| a.wrapping_shr(bit) & 1 != 0),
            "bcnt0_i32" => scalar(|a: $unsigned| nonzero(a.count_zeros())),
            "bcnt1_i32" => scalar(|a: $unsigned| nonzero(a.count_ones())),
            "ff0_i32" => scalar(|a: $unsigned| pick(!a == 0, u32::MAX, a.trailing_ones())),
            "wqm" => scalar(|a: $unsigned| nonzero(whole_quads(a.into()) as $unsigned)),
            "quadmask" => scalar(|a: $unsigned| nonzero(quad_mask(a.into()) as $unsigned)),
            _ => return None,
        }
    }};
}

fn bits(name: &str) -> Option<Function> {
    let (stem, kind) = name.rsplit_once('_')?;
    Some(match kind {
        "b32" | "u32" | "i32" => bit_instructions!(stem, u32, u32, i32, kind == "i32"),
        "b64" | "u64" | "i64" => bit_instructions!(stem, Split, u64, i64, kind == "i64"),
        _ => return None,
    })
}

pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "add_u32" | "add_co_u32" => {
            formula!(scalar, |a: u32, b: u32| (a.plus(b), a.plus(b).is_below(a)))
        }
        "sub_u32" | "sub_co_u32" => formula!(scalar, |a: u32, b: u32| (a.minus(b), a.is_below(b))),
        "add_i32" | "add_co_i32" | "addk_i32" | "addk_co_i32" => {
            formula!(scalar, |a: u32, b: u32| {
                (a.plus(b), is_negative((a.plus(b) ^ a) & (a.plus(b) ^ b)))
            })
        }
        "sub_i32" | "sub_co_i32" => formula!(scalar, |a: u32, b: u32| {
            (a.minus(b), is_negative((a ^ b) & (a.minus(b) ^ a)))
        }),
        "addc_u32" | "addc_co_u32" => {
            formula!(scalar, |a: u32, b: u32, carry: bool| add_with_carry(a, b, carry))
        }
        "subb_u32" | "subb_co_u32" => {
            formula!(scalar, |a: u32, b: u32, borrow: bool| subtract_with_borrow(a, b, borrow))
        }
        "add_u64" => formula!(scalar, |a: Split, b: Split| a.plus_with_carry(b).0),
        "sub_u64" => scalar(u64::wrapping_sub),
        "mul_u64" => scalar(u64::wrapping_mul),
        "mul_i32" | "mulk_i32" => formula!(scalar, |a: u32, b: u32| a.times(b)),
        "mul_hi_u32" => formula!(scalar, |a: u32, b: u32| a.times_high(b)),
        "mul_hi_i32" => scalar(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "min_i32" => formula!(scalar, |a: u32, b: u32| (
            b.unless(a.is_less_signed(b), a),
            a.is_less_signed(b)
        )),
        "min_u32" => formula!(scalar, |a: u32, b: u32| (b.unless(a.is_below(b), a), a.is_below(b))),
        "max_i32" => formula!(scalar, |a: u32, b: u32| (
            a.unless(a.is_less_signed(b), b),
            !a.is_less_signed(b)
        )),
        "max_u32" => {
            formula!(scalar, |a: u32, b: u32| (a.unless(a.is_below(b), b), !a.is_below(b)))
        }
        "abs_i32" => scalar(|a: i32| nonzero(a.wrapping_abs())),
        "absdiff_i32" => scalar(|a: i32, b: i32| nonzero(a.wrapping_sub(b).wrapping_abs())),
        "lshl1_add_u32" => scalar(shift_and_add::<1>),
        "lshl2_add_u32" => scalar(shift_and_add::<2>),
        "lshl3_add_u32" => scalar(shift_and_add::<3>),
        "lshl4_add_u32" => scalar(shift_and_add::<4>),
        "movk_i32" => return bits("mov_b32"),
        "cmovk_i32" => return bits("cmov_b32"),
        "sext_i32_i8" => scalar(|a: i32| i32::from(a as i8)),
        "sext_i32_i16" => scalar(|a: i32| i32::from(a as i16)),
        "pack_ll_b32_b16" => scalar(|a: u32, b: u32| a & 0xffff | b << 16),
        "pack_lh_b32_b16" => scalar(|a: u32, b: u32| a & 0xffff | b & 0xffff_0000),
        "pack_hl_b32_b16" => scalar(|a: u32, b: u32| a >> 16 | b << 16),
        "pack_hh_b32_b16" => scalar(|a: u32, b: u32| a >> 16 | b & 0xffff_0000),
        "ff1_i32_b32" | "ctz_i32_b32" => scalar(first_one_from_bottom),
        "ff1_i32_b64" | "ctz_i32_b64" => {
            scalar(|a: u64| pick(a == 0, u32::MAX, a.trailing_zeros()))
        }
        "flbit_i32_b32" | "clz_i32_u32" => scalar(first_one_from_top),
        "flbit_i32_b64" | "clz_i32_u64" => {
            scalar(|a: u64| pick(a == 0, u32::MAX, a.leading_zeros()))
        }
        "flbit_i32" | "cls_i32" => scalar(|a: i32| first_one_from_top((a ^ a >> 31) as u32)),
        "flbit_i32_i64" | "cls_i32_i64" => {
            scalar(|a: i64| pick(a == a >> 63, u32::MAX, (a ^ a >> 63).leading_zeros()))
        }
        "bitreplicate_b64_b32" => scalar(|a: u32| {
            (0..32).fold(0u64, |all, bit| all | (u64::from(a >> bit & 1) * 3) << (2 * bit))
        }),
        "cvt_hi_f32_f16" => {
            plain(|a: u32| F16::from_bits((a >> 16) as u16).0 as f32).on_scalar_unit()
        }
        _ => return bits(name).or_else(|| super::real::find(name).map(Function::on_scalar_unit)),
    })
}
