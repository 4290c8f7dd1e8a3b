//! Vector instructions on integers and bits.

use super::float::pick;
use super::formula::{Word, formula};
use super::split::{Split, add_with_carry, subtract_with_borrow};
use crate::exec::lanewise::{Function, Type, plain, simd};

/// `v_add_co_u32` and the `v_addc_co_u32` that takes its carry, as one.
pub fn add_with_both_carries() -> Function {
    formula!(simd, |a: Split, b: Split| a.plus_with_carry(b))
}

#[inline(always)]
fn signed24(value: i32) -> i32 {
    value << 8 >> 8
}

#[inline(always)]
fn unsigned24<W: Word>(value: W) -> W {
    value.masked(0xff_ffff)
}

#[inline(always)]
fn low_mask<W: Word>(width: W) -> W {
    W::from(1).shifted_left(width).minus(1.into())
}

#[inline(always)]
fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

/// The number of leading zeros, or all ones if there is no one.
#[inline(always)]
pub fn first_one_from_top(value: u32) -> u32 {
    pick(value == 0, u32::MAX, value.leading_zeros())
}

#[inline(always)]
pub fn first_one_from_bottom(value: u32) -> u32 {
    pick(value == 0, u32::MAX, value.trailing_zeros())
}

#[inline(always)]
fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let mut result = 0;
    for position in 0..4 {
        let selector = selectors >> (8 * position) & 0xff;
        let byte = pick(selector & 4 != 0, high, low) >> (selector % 4 * 8) & 0xff;
        let sign = pick(selector & 2 != 0, high, low) >> (selector % 2 * 16 + 15) & 1;
        let chosen = pick(
            selector < 8,
            byte,
            pick(selector < 12, sign * 0xff, pick(selector == 12, 0, 0xff)),
        );
        result |= chosen << (8 * position);
    }
    result
}

fn byte_differences(a: u32, b: u32, skip_zero_references: bool) -> u32 {
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    pairs
        .filter(|&(_, b)| b != 0 || !skip_zero_references)
        .map(|(a, b)| u32::from(a.abs_diff(b)))
        .sum()
}

/// Compares the reference with four windows of `bytes`, each adding to its own 16-bit sum.
fn quad_differences(bytes: u64, reference: u32, sums: u64, skip_zero_references: bool) -> u64 {
    (0..4).fold(0, |result, window| {
        let difference =
            byte_differences((bytes >> (8 * window)) as u32, reference, skip_zero_references);
        result
            | ((u64::from(difference) + (sums >> (16 * window) & 0xffff)) & 0xffff) << (16 * window)
    })
}

#[inline(always)]
fn truth_table(a: u32, b: u32, c: u32, table: u32) -> u32 {
    let mut result = 0;
    for case in 0..8 {
        let matches =
            pick(case & 4 != 0, a, !a) & pick(case & 2 != 0, b, !b) & pick(case & 1 != 0, c, !c);
        result |= matches & (table >> case & 1).wrapping_neg();
    }
    result
}

/// Bits of the last operand of [`dot`].
pub mod dot_option {
    pub const FIRST_SIGNED: u32 = 1;
    pub const SECOND_SIGNED: u32 = 2;
    pub const SUM_SIGNED: u32 = 4;
    pub const SATURATE: u32 = 8;
}

/// The dot product of the elements of `a` and `b`, which are `WIDTH` bits wide, plus `c`.
pub fn dot<const WIDTH: u32>(a: u32, b: u32, c: u32, options: u32) -> u32 {
    let element = |packed: u32, index: u32, option: u32| {
        let top = packed << (32 - WIDTH * (index + 1));
        if options & option != 0 {
            i64::from(top as i32 >> (32 - WIDTH))
        } else {
            i64::from(top >> (32 - WIDTH))
        }
    };
    let product = |index| {
        element(a, index, dot_option::FIRST_SIGNED) * element(b, index, dot_option::SECOND_SIGNED)
    };
    let (start, lowest, highest) = match options & dot_option::SUM_SIGNED {
        0 => (i64::from(c), 0, u32::MAX.into()),
        _ => (i64::from(c as i32), i32::MIN.into(), i32::MAX.into()),
    };
    let sum = start + (0..32 / WIDTH).map(product).sum::<i64>();
    (if options & dot_option::SATURATE != 0 { sum.clamp(lowest, highest) } else { sum }) as u32
}

pub fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

/// Steps that lowering also uses to carry out modifiers.
pub mod step {
    use super::{Function, Word, formula, pick, simd};

    pub fn copy() -> Function {
        formula!(simd, |a: u32| a)
    }

    pub fn and_xor() -> Function {
        formula!(simd, |a: u32, and: u32, xor: u32| a & and ^ xor)
    }

    /// Takes the distance first.
    pub fn shift_right() -> Function {
        formula!(simd, |distance: u32, a: u32| a.shifted_right(distance))
    }

    pub fn shift_left() -> Function {
        formula!(simd, |distance: u32, a: u32| a.shifted_left(distance))
    }

    pub fn extract_unsigned() -> Function {
        formula!(simd, |a: u32, low: u32, width: u32| a.shifted_right(low) & super::low_mask(width))
    }

    pub fn extract_signed() -> Function {
        simd(|a: i32, low: u32, width: u32| {
            let unused = 32u32.wrapping_sub(width);
            pick(width & 31 == 0, 0, a.wrapping_shr(low).wrapping_shl(unused).wrapping_shr(unused))
        })
    }

    /// Puts `new`, shifted left, into the bits of `old` that `mask` has.
    pub fn insert() -> Function {
        formula!(simd, |old: u32, new: u32, low: u32, mask: u32| {
            old & !mask | new.shifted_left(low) & mask
        })
    }

    pub fn pack() -> Function {
        simd(|low: u32, high: u32| low & 0xffff | high << 16)
    }
}

pub fn find(name: &str) -> Option<Function> {
    find_32(name).or_else(|| find_16(name)).or_else(|| find_64(name))
}

fn find_32(name: &str) -> Option<Function> {
    Some(match name {
        "mov_b32" | "accvgpr_mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" => step::copy(),
        "cndmask_b32" => {
            formula!(simd, |a: u32, b: u32, take_second: bool| a.unless(take_second, b))
        }
        "add_u32" | "add_i32" => formula!(simd, |a: u32, b: u32| a.plus(b)),
        "sub_u32" | "sub_i32" => formula!(simd, |a: u32, b: u32| a.minus(b)),
        "subrev_u32" => formula!(simd, |a: u32, b: u32| b.minus(a)),
        "add_co_u32" => formula!(simd, |a: u32, b: u32| (a.plus(b), a.plus(b).is_below(a))),
        "sub_co_u32" => formula!(simd, |a: u32, b: u32| (a.minus(b), a.is_below(b))),
        "subrev_co_u32" => formula!(simd, |a: u32, b: u32| (b.minus(a), b.is_below(a))),
        "addc_co_u32" => formula!(simd, |a: u32, b: u32, carry: bool| add_with_carry(a, b, carry)),
        "subb_co_u32" => {
            formula!(simd, |a: u32, b: u32, borrow: bool| subtract_with_borrow(a, b, borrow))
        }
        "subbrev_co_u32" => {
            formula!(simd, |a: u32, b: u32, borrow: bool| subtract_with_borrow(b, a, borrow))
        }
        "add3_u32" => formula!(simd, |a: u32, b: u32, c: u32| a.plus(b).plus(c)),
        "add_lshl_u32" => formula!(simd, |a: u32, b: u32, c: u32| a.plus(b).shifted_left(c)),
        "lshl_add_u32" => formula!(simd, |a: u32, b: u32, c: u32| a.shifted_left(b).plus(c)),
        "xad_u32" => formula!(simd, |a: u32, b: u32, c: u32| (a ^ b).plus(c)),

        "mul_lo_u32" | "mul_lo_i32" => formula!(simd, |a: u32, b: u32| a.times(b)),
        "mul_hi_u32" => formula!(simd, |a: u32, b: u32| a.times_high(b)),
        "mul_hi_i32" => simd(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => formula!(simd, |a: u32, b: u32| unsigned24(a).times(unsigned24(b))),
        "mul_i32_i24" => simd(|a: i32, b: i32| signed24(a).wrapping_mul(signed24(b))),
        "mul_hi_u32_u24" => simd(|a: u32, b: u32| {
            ((u64::from(unsigned24(a)) * u64::from(unsigned24(b))) >> 32) as u32
        }),
        "mul_hi_i32_i24" => {
            plain(|a: i32, b: i32| ((i64::from(signed24(a)) * i64::from(signed24(b))) >> 32) as i32)
        }
        "mad_u32_u24" => {
            formula!(simd, |a: u32, b: u32, c: u32| unsigned24(a).times(unsigned24(b)).plus(c))
        }
        "mad_i32_i24" => {
            simd(|a: i32, b: i32, c: i32| signed24(a).wrapping_mul(signed24(b)).wrapping_add(c))
        }
        "mad_u32_u16" => {
            simd(|a: u16, b: u16, c: u32| (u32::from(a) * u32::from(b)).wrapping_add(c))
        }
        "mad_i32_i16" => {
            plain(|a: i16, b: i16, c: i32| (i32::from(a) * i32::from(b)).wrapping_add(c))
        }

        "min_i32" => formula!(simd, |a: u32, b: u32| a.unless(b.is_less_signed(a), b)),
        "max_i32" => formula!(simd, |a: u32, b: u32| a.unless(a.is_less_signed(b), b)),
        "min_u32" => formula!(simd, |a: u32, b: u32| a.unless(b.is_below(a), b)),
        "max_u32" => formula!(simd, |a: u32, b: u32| a.unless(a.is_below(b), b)),
        "min3_i32" => simd(|a: i32, b: i32, c: i32| a.min(b).min(c)),
        "max3_i32" => simd(|a: i32, b: i32, c: i32| a.max(b).max(c)),
        "min3_u32" => simd(|a: u32, b: u32, c: u32| a.min(b).min(c)),
        "max3_u32" => simd(|a: u32, b: u32, c: u32| a.max(b).max(c)),
        "med3_i32" => simd(median::<i32>),
        "med3_u32" => simd(median::<u32>),
        "minmax_i32" => simd(|a: i32, b: i32, c: i32| a.min(b).max(c)),
        "maxmin_i32" => simd(|a: i32, b: i32, c: i32| a.max(b).min(c)),
        "minmax_u32" => simd(|a: u32, b: u32, c: u32| a.min(b).max(c)),
        "maxmin_u32" => simd(|a: u32, b: u32, c: u32| a.max(b).min(c)),

        "not_b32" => formula!(simd, |a: u32| !a),
        "and_b32" => formula!(simd, |a: u32, b: u32| a & b),
        "or_b32" => formula!(simd, |a: u32, b: u32| a | b),
        "xor_b32" => formula!(simd, |a: u32, b: u32| a ^ b),
        "xnor_b32" => formula!(simd, |a: u32, b: u32| !(a ^ b)),
        "or3_b32" => formula!(simd, |a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => formula!(simd, |a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => formula!(simd, |a: u32, b: u32, c: u32| a & b | c),
        "bitop3_b32" => simd(truth_table),
        "lshlrev_b32" => step::shift_left(),
        "lshrrev_b32" => step::shift_right(),
        "ashrrev_i32" => formula!(simd, |distance: u32, a: u32| a.shifted_right_signed(distance)),
        "lshl_or_b32" => formula!(simd, |a: u32, b: u32, c: u32| a.shifted_left(b) | c),
        "alignbit_b32" => formula!(simd, |high: u32, low: u32, by: u32| {
            Split { low, high }.shifted_right(by.masked(31)).low
        }),
        "alignbyte_b32" => simd(|high: u32, low: u32, by: u32| {
            ((u64::from(high) << 32 | u64::from(low)) >> (by % 4 * 8)) as u32
        }),
        "bfe_u32" => step::extract_unsigned(),
        "bfe_i32" => step::extract_signed(),
        "bfi_b32" => formula!(simd, |mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bfm_b32" => simd(|width: u32, low: u32| low_mask(width).wrapping_shl(low)),
        "bfrev_b32" => simd(u32::reverse_bits),
        "perm_b32" => simd(permute_bytes),
        "bcnt_u32_b32" => simd(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "mbcnt_lo_u32_b32" | "mbcnt_hi_u32_b32" => {
            simd(|a: u32, b: u32, below: u32| (a & below).count_ones().wrapping_add(b))
        }
        "ffbh_u32" | "clz_i32_u32" => simd(first_one_from_top),
        "ffbl_b32" | "ctz_i32_b32" => simd(first_one_from_bottom),
        "ffbh_i32" | "cls_i32" => simd(|a: i32| first_one_from_top((a ^ a >> 31) as u32)),
        "prng_b32" => plain(|a: u32| a << 1 ^ pick(a >> 31 != 0, 197, 0)),

        "sad_u8" => plain(|a: u32, b: u32, c: u32| byte_differences(a, b, false).wrapping_add(c)),
        "msad_u8" => plain(|a: u32, b: u32, c: u32| byte_differences(a, b, true).wrapping_add(c)),
        "sad_hi_u8" => {
            plain(|a: u32, b: u32, c: u32| (byte_differences(a, b, false) << 16).wrapping_add(c))
        }
        "sad_u16" => plain(|a: u32, b: u32, c: u32| {
            ((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)).wrapping_add(c)
        }),
        "sad_u32" => plain(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        "lerp_u8" => plain(|a: u32, b: u32, round: u32| {
            let average =
                |low: u32| ((a >> low & 0xff) + (b >> low & 0xff) + (round >> low & 1)) >> 1 << low;
            average(0) | average(8) | average(16) | average(24)
        }),
        "cvt_pk_u16_u32" => {
            plain(|a: u32, b: u32| pack(a.min(0xffff) as u16, b.min(0xffff) as u16))
        }
        "cvt_pk_i16_i32" => plain(|a: i32, b: i32| {
            pack(a.clamp(-32768, 32767) as u16, b.clamp(-32768, 32767) as u16)
        }),
        _ => return None,
    })
}

fn find_16(name: &str) -> Option<Function> {
    let two_bytes = |low: i32, high: i32| u16::from_le_bytes([low as u8, high as u8]);
    Some(match name {
        "mov_b16" => simd(|a: u16| a),
        "cndmask_b16" => simd(|a: u16, b: u16, take_second: bool| pick(take_second, b, a)),
        "add_u16" | "add_i16" => simd(u16::wrapping_add),
        "sub_u16" | "sub_i16" => simd(u16::wrapping_sub),
        "subrev_u16" => simd(|a: u16, b: u16| b.wrapping_sub(a)),
        "mul_lo_u16" => simd(u16::wrapping_mul),
        "mad_u16" | "mad_i16" | "mad_legacy_u16" | "mad_legacy_i16" => {
            simd(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c))
        }
        "min_i16" => simd(|a: i16, b: i16| a.min(b)),
        "max_i16" => simd(|a: i16, b: i16| a.max(b)),
        "min_u16" => simd(|a: u16, b: u16| a.min(b)),
        "max_u16" => simd(|a: u16, b: u16| a.max(b)),
        "min3_i16" => plain(|a: i16, b: i16, c: i16| a.min(b).min(c)),
        "max3_i16" => plain(|a: i16, b: i16, c: i16| a.max(b).max(c)),
        "min3_u16" => plain(|a: u16, b: u16, c: u16| a.min(b).min(c)),
        "max3_u16" => plain(|a: u16, b: u16, c: u16| a.max(b).max(c)),
        "med3_i16" => plain(median::<i16>),
        "med3_u16" => plain(median::<u16>),
        "not_b16" => simd(|a: u16| !a),
        "and_b16" => simd(|a: u16, b: u16| a & b),
        "or_b16" => simd(|a: u16, b: u16| a | b),
        "xor_b16" => simd(|a: u16, b: u16| a ^ b),
        "bitop3_b16" => plain(|a: u16, b: u16, c: u16, table: u32| {
            truth_table(a.into(), b.into(), c.into(), table) as u16
        }),
        "lshlrev_b16" => simd(|distance: u16, a: u16| (u32::from(a) << (distance & 15)) as u16),
        "lshrrev_b16" => simd(|distance: u16, a: u16| (u32::from(a) >> (distance & 15)) as u16),
        "ashrrev_i16" => simd(|distance: u16, a: i16| (i32::from(a) >> (distance & 15)) as i16),
        "cvt_i32_i16" => simd(|a: i16| i32::from(a)),
        "cvt_u32_u16" => simd(|a: u16| u32::from(a)),
        "sat_pk_u8_i16" => plain(move |a: i32| {
            two_bytes(i32::from(a as i16).clamp(0, 255), (a >> 16).clamp(0, 255))
        }),
        "ashr_pk_i8_i32" => plain(move |a: i32, b: i32, by: u32| {
            two_bytes(a.wrapping_shr(by).clamp(-128, 127), b.wrapping_shr(by).clamp(-128, 127))
        }),
        "ashr_pk_u8_i32" => plain(move |a: i32, b: i32, by: u32| {
            two_bytes(a.wrapping_shr(by).clamp(0, 255), b.wrapping_shr(by).clamp(0, 255))
        }),
        _ => return None,
    })
}

fn find_64(name: &str) -> Option<Function> {
    Some(match name {
        "mov_b64" => formula!(simd, |a: Split| a),
        "lshlrev_b64" => formula!(simd, |distance: u32, a: Split| a.shifted_left(distance)),
        "lshrrev_b64" => formula!(simd, |distance: u32, a: Split| a.shifted_right(distance)),
        "ashrrev_i64" => Function {
            arguments: [Type::U32, Type::I64, Type::None, Type::None],
            result: Type::I64,
            ..formula!(simd, |distance: u32, a: Split| a.shifted_right_signed(distance))
        },
        "lshl_add_u64" => formula!(simd, |a: Split, distance: u32, c: Split| {
            a.shifted_left(distance.masked(7)).plus_with_carry(c).0
        }),
        "mad_u64_u32" => {
            formula!(simd, |a: u32, b: u32, c: Split| Split::product(a, b).plus_with_carry(c))
        }
        // The flag is the 65th bit of the exact sum.
        "mad_i64_i32" => simd(|a: i32, b: i32, c: i64| {
            let product = i64::from(a) * i64::from(b);
            let sum = product.wrapping_add(c);
            (sum, (product & c | (product ^ c) & sum) < 0)
        }),
        "qsad_pk_u16_u8" => plain(|a: u64, b: u32, c: u64| quad_differences(a, b, c, false)),
        "mqsad_pk_u16_u8" => plain(|a: u64, b: u32, c: u64| quad_differences(a, b, c, true)),
        _ => return None,
    })
}

/// The form of an instruction that its `clamp` modifier selects.
pub fn saturating(name: &str) -> Option<Function> {
    let to_i32 = |exact: i64| exact.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    let to_u32 = |exact: u64| exact.min(u32::MAX.into()) as u32;
    let floor_at_zero = |(difference, borrow): (u32, bool)| (pick(borrow, 0, difference), borrow);
    let cap = |(sum, carry): (u32, bool)| (pick(carry, u32::MAX, sum), carry);
    Some(match name {
        "add_u32" => simd(u32::saturating_add),
        "sub_u32" => simd(u32::saturating_sub),
        "subrev_u32" => plain(|a: u32, b: u32| b.saturating_sub(a)),
        "add_i32" => plain(i32::saturating_add),
        "sub_i32" => plain(i32::saturating_sub),
        "add_co_u32" => plain(move |a: u32, b: u32| cap(a.overflowing_add(b))),
        "sub_co_u32" => plain(move |a: u32, b: u32| floor_at_zero(a.overflowing_sub(b))),
        "subrev_co_u32" => plain(move |a: u32, b: u32| floor_at_zero(b.overflowing_sub(a))),
        "addc_co_u32" => plain(move |a: u32, b: u32, carry: bool| cap(add_with_carry(a, b, carry))),
        "subb_co_u32" => plain(move |a: u32, b: u32, borrow: bool| {
            floor_at_zero(subtract_with_borrow(a, b, borrow))
        }),
        "subbrev_co_u32" => plain(move |a: u32, b: u32, borrow: bool| {
            floor_at_zero(subtract_with_borrow(b, a, borrow))
        }),
        "add_u16" => plain(u16::saturating_add),
        "sub_u16" => plain(u16::saturating_sub),
        "subrev_u16" => plain(|a: u16, b: u16| b.saturating_sub(a)),
        "add_i16" => plain(i16::saturating_add),
        "sub_i16" => plain(i16::saturating_sub),
        "mad_u16" | "mad_legacy_u16" => {
            plain(|a: u16, b: u16, c: u16| a.saturating_mul(b).saturating_add(c))
        }
        "mad_i16" | "mad_legacy_i16" => plain(|a: i16, b: i16, c: i16| {
            (i32::from(a) * i32::from(b) + i32::from(c)).clamp(-32768, 32767) as i16
        }),
        "mul_u32_u24" => plain(|a: u32, b: u32| unsigned24(a).saturating_mul(unsigned24(b))),
        "mul_i32_i24" => plain(|a: i32, b: i32| signed24(a).saturating_mul(signed24(b))),
        "mad_u32_u24" => plain(move |a: u32, b: u32, c: u32| {
            to_u32(u64::from(unsigned24(a)) * u64::from(unsigned24(b)) + u64::from(c))
        }),
        "mad_i32_i24" => plain(move |a: i32, b: i32, c: i32| {
            to_i32(i64::from(signed24(a)) * i64::from(signed24(b)) + i64::from(c))
        }),
        "mad_u32_u16" => {
            plain(|a: u16, b: u16, c: u32| (u32::from(a) * u32::from(b)).saturating_add(c))
        }
        "mad_i32_i16" => {
            plain(|a: i16, b: i16, c: i32| (i32::from(a) * i32::from(b)).saturating_add(c))
        }
        "sad_u8" => plain(|a: u32, b: u32, c: u32| byte_differences(a, b, false).saturating_add(c)),
        "msad_u8" => plain(|a: u32, b: u32, c: u32| byte_differences(a, b, true).saturating_add(c)),
        "sad_u32" => plain(|a: u32, b: u32, c: u32| a.abs_diff(b).saturating_add(c)),
        _ => return None,
    })
}
