//! Vector instructions on floating-point numbers. One with an operand more than it prints reads its
//! destination.

use super::float::*;
use super::formula::formula;
use super::integer::pack;
use super::narrow::{from_bfloat, to_bfloat};
use crate::exec::lanewise::{Function, plain, simd};

pub fn find(name: &str) -> Option<Function> {
    single(name).or_else(|| double(name)).or_else(|| half(name)).or_else(|| conversion(name))
}

/// The minima and maxima in which even a signalling NaN loses to a number.
pub fn number_first(name: &str) -> Option<Function> {
    macro_rules! of_type {
        ($stem:expr, $kind:ty, $get:path, $put:path) => {
            match $stem {
                "min" => simd(|a: $kind, b: $kind| $put(min($get(a), $get(b)))),
                "max" => simd(|a: $kind, b: $kind| $put(max($get(a), $get(b)))),
                "min3" => {
                    plain(|a: $kind, b: $kind, c: $kind| $put(min(min($get(a), $get(b)), $get(c))))
                }
                "max3" => {
                    plain(|a: $kind, b: $kind, c: $kind| $put(max(max($get(a), $get(b)), $get(c))))
                }
                "minmax" => {
                    plain(|a: $kind, b: $kind, c: $kind| $put(max(min($get(a), $get(b)), $get(c))))
                }
                "maxmin" => {
                    plain(|a: $kind, b: $kind, c: $kind| $put(min(max($get(a), $get(b)), $get(c))))
                }
                "med3" => {
                    plain(|a: $kind, b: $kind, c: $kind| $put(median($get(a), $get(b), $get(c))))
                }
                _ => return None,
            }
        };
    }
    #[inline(always)]
    fn quiet<T: Real>(value: T) -> T {
        pick(value.is_nan(), value.quieted(), value)
    }
    #[inline(always)]
    fn quiet_half(value: F16) -> f64 {
        quiet(value.0)
    }
    Some(match name.split_once('_')? {
        (stem, "f16") => of_type!(stem, F16, quiet_half, F16),
        (stem, "f32") => of_type!(stem, f32, quiet, f32::from),
        ("min", "f64") => simd(|a: f64, b: f64| min(quiet(a), quiet(b))),
        ("max", "f64") => simd(|a: f64, b: f64| max(quiet(a), quiet(b))),
        _ => return None,
    })
}

/// Multiplication in which zero times anything is zero.
fn legacy_product(a: f32, b: f32) -> (f32, f32) {
    if a == 0.0 || b == 0.0 { (0.0, 0.0) } else { (a, b) }
}

/// The face of a cube map that a direction points at, its two coordinates there, and twice the
/// major axis.
fn cube(x: f32, y: f32, z: f32) -> [f32; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, 2.0 * z] } else { [4.0, x, -y, 2.0 * z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, 2.0 * y] } else { [2.0, x, z, 2.0 * y] }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}

fn half_dot(a: u32, b: u32, c: f64) -> f64 {
    let product =
        |low: u32| F16::from_bits((a >> low) as u16).0 * F16::from_bits((b >> low) as u16).0;
    product(0) + product(16) + c
}

fn bfloat_dot(a: u32, b: u32, c: f32) -> f32 {
    let product = |low: u32| {
        f64::from(from_bfloat((a >> low) as u16)) * f64::from(from_bfloat((b >> low) as u16))
    };
    (product(0) + product(16) + f64::from(c)) as f32
}

fn single(name: &str) -> Option<Function> {
    Some(match name {
        "add_f32" => formula!(simd, |a: f32, b: f32| a + b),
        "sub_f32" => formula!(simd, |a: f32, b: f32| a - b),
        "subrev_f32" => formula!(simd, |a: f32, b: f32| b - a),
        "mul_f32" => formula!(simd, |a: f32, b: f32| a * b),
        "fma_f32" | "fmac_f32" | "fmaak_f32" | "fmamk_f32" => {
            formula!(simd, |a: f32, b: f32, c: f32| a.mul_add(b, c))
        }
        "mad_f32" | "mac_f32" | "madak_f32" | "madmk_f32" => simd(multiply_then_add),
        "mul_legacy_f32" => plain(|a: f32, b: f32| legacy_product(a, b).0 * legacy_product(a, b).1),
        "fma_legacy_f32" | "fmac_legacy_f32" => plain(|a: f32, b: f32, c: f32| {
            let (a, b) = legacy_product(a, b);
            a.mul_add(b, c)
        }),
        "mad_legacy_f32" | "mac_legacy_f32" => plain(|a: f32, b: f32, c: f32| {
            let (a, b) = legacy_product(flush(a), flush(b));
            multiply_then_add(a, b, c)
        }),
        "min_f32" => simd(min::<f32>),
        "max_f32" => simd(max::<f32>),
        "min3_f32" => simd(|a: f32, b: f32, c: f32| min(min(a, b), c)),
        "max3_f32" => simd(|a: f32, b: f32, c: f32| max(max(a, b), c)),
        "med3_f32" => simd(median::<f32>),
        "minmax_f32" => simd(|a: f32, b: f32, c: f32| max(min(a, b), c)),
        "maxmin_f32" => simd(|a: f32, b: f32, c: f32| min(max(a, b), c)),
        "minimum_f32" => plain(minimum::<f32>),
        "maximum_f32" => plain(maximum::<f32>),
        "minimum3_f32" => plain(|a: f32, b: f32, c: f32| minimum(minimum(a, b), c)),
        "maximum3_f32" => plain(|a: f32, b: f32, c: f32| maximum(maximum(a, b), c)),
        "minimummaximum_f32" => plain(|a: f32, b: f32, c: f32| maximum(minimum(a, b), c)),
        "maximumminimum_f32" => plain(|a: f32, b: f32, c: f32| minimum(maximum(a, b), c)),
        "floor_f32" => simd(|a: f32| a.floor()),
        "ceil_f32" => simd(|a: f32| a.ceil()),
        "trunc_f32" => simd(|a: f32| a.trunc()),
        "rndne_f32" => simd(|a: f32| a.round_ties_even()),
        "fract_f32" => simd(fraction::<f32>),
        "frexp_mant_f32" => simd(|a: f32| frexp(a).0),
        "frexp_exp_i32_f32" => simd(|a: f32| frexp(a).1),
        "ldexp_f32" => simd(ldexp32),
        // These flush denormals in every mode.
        "rcp_f32" | "rcp_iflag_f32" => simd(|a: f32| flush(1.0 / flush(a))),
        "sqrt_f32" => simd(|a: f32| flush(a).sqrt()),
        "rsq_f32" => simd(|a: f32| (1.0 / f64::from(flush(a)).sqrt()) as f32),
        "exp_f32" | "exp_legacy_f32" => simd(
            #[inline(always)]
            |a: f32| flush(exp2(a.into()) as f32),
        ),
        "log_f32" | "log_legacy_f32" => simd(
            #[inline(always)]
            |a: f32| log2(flush(a).into()) as f32,
        ),
        "sin_f32" => simd(
            #[inline(always)]
            |a: f32| sine_of_turns(a.into()) as f32,
        ),
        "cos_f32" => simd(
            #[inline(always)]
            |a: f32| cosine_of_turns(a.into()) as f32,
        ),
        "div_scale_f32" => simd(
            #[inline(always)]
            |a: f32, b: f32, c: f32| divide_scale(a, b, c, 96, 64),
        ),
        "div_fmas_f32" => simd(divide_fma32),
        "div_fixup_f32" => simd(divide_fixup::<f32>),
        "cubeid_f32" => plain(|x: f32, y: f32, z: f32| cube(x, y, z)[0]),
        "cubesc_f32" => plain(|x: f32, y: f32, z: f32| cube(x, y, z)[1]),
        "cubetc_f32" => plain(|x: f32, y: f32, z: f32| cube(x, y, z)[2]),
        "cubema_f32" => plain(|x: f32, y: f32, z: f32| cube(x, y, z)[3]),
        "dot2_f32_f16" | "dot2c_f32_f16" => {
            simd(|a: u32, b: u32, c: f32| half_dot(a, b, c.into()) as f32)
        }
        "dot2_f32_bf16" | "dot2c_f32_bf16" => plain(bfloat_dot),
        _ => return None,
    })
}

fn double(name: &str) -> Option<Function> {
    Some(match name {
        "add_f64" => simd(|a: f64, b: f64| a + b),
        "mul_f64" => simd(|a: f64, b: f64| a * b),
        "fma_f64" | "fmac_f64" => simd(|a: f64, b: f64, c: f64| a.mul_add(b, c)),
        "min_f64" => simd(min::<f64>),
        "max_f64" => simd(max::<f64>),
        "minimum_f64" => plain(minimum::<f64>),
        "maximum_f64" => plain(maximum::<f64>),
        "floor_f64" => simd(|a: f64| a.floor()),
        "ceil_f64" => simd(|a: f64| a.ceil()),
        "trunc_f64" => simd(|a: f64| a.trunc()),
        "rndne_f64" => simd(|a: f64| a.round_ties_even()),
        "fract_f64" => simd(fraction::<f64>),
        "frexp_mant_f64" => simd(|a: f64| frexp(a).0),
        "frexp_exp_i32_f64" => simd(|a: f64| frexp(a).1),
        "ldexp_f64" => simd(ldexp64),
        "rcp_f64" => simd(|a: f64| 1.0 / a),
        "sqrt_f64" => simd(|a: f64| a.sqrt()),
        "rsq_f64" => simd(|a: f64| 1.0 / a.sqrt()),
        "div_scale_f64" => simd(
            #[inline(always)]
            |a: f64, b: f64, c: f64| divide_scale(a, b, c, 768, 128),
        ),
        "div_fmas_f64" => simd(divide_fma64),
        "div_fixup_f64" => simd(divide_fixup::<f64>),
        "trig_preop_f64" => plain(two_over_pi_segment),
        _ => return None,
    })
}

fn half(name: &str) -> Option<Function> {
    macro_rules! on_halves {
        (|$($operand:ident),*| $result:expr) => {
            plain(|$($operand: F16),*| {
                $(let $operand = $operand.0;)*
                F16($result)
            })
        };
    }
    Some(match name {
        "add_f16" => simd(|a: F16, b: F16| F16(a.0 + b.0)),
        "mul_f16" => simd(|a: F16, b: F16| F16(a.0 * b.0)),
        // A double holds the product exactly.
        "fma_f16" | "fma_legacy_f16" | "fmac_f16" | "fmaak_f16" | "fmamk_f16" => {
            simd(|a: F16, b: F16, c: F16| F16(a.0 * b.0 + c.0))
        }
        "mad_f16" | "mad_legacy_f16" | "mac_f16" | "madak_f16" | "madmk_f16" => {
            on_halves!(|a, b, c| F16::from_bits(F16(a * b).to_bits()).0 + c)
        }
        "sub_f16" => simd(|a: F16, b: F16| F16(a.0 - b.0)),
        "subrev_f16" => on_halves!(|a, b| b - a),
        "min_f16" => simd(|a: F16, b: F16| F16(min(a.0, b.0))),
        "max_f16" => simd(|a: F16, b: F16| F16(max(a.0, b.0))),
        "min3_f16" => on_halves!(|a, b, c| min(min(a, b), c)),
        "max3_f16" => on_halves!(|a, b, c| max(max(a, b), c)),
        "med3_f16" => on_halves!(|a, b, c| median(a, b, c)),
        "minmax_f16" => on_halves!(|a, b, c| max(min(a, b), c)),
        "maxmin_f16" => on_halves!(|a, b, c| min(max(a, b), c)),
        "minimum_f16" => on_halves!(|a, b| minimum(a, b)),
        "maximum_f16" => on_halves!(|a, b| maximum(a, b)),
        "minimum3_f16" => on_halves!(|a, b, c| minimum(minimum(a, b), c)),
        "maximum3_f16" => on_halves!(|a, b, c| maximum(maximum(a, b), c)),
        "minimummaximum_f16" => on_halves!(|a, b, c| maximum(minimum(a, b), c)),
        "maximumminimum_f16" => on_halves!(|a, b, c| minimum(maximum(a, b), c)),
        "floor_f16" => on_halves!(|a| a.floor()),
        "ceil_f16" => on_halves!(|a| a.ceil()),
        "trunc_f16" => on_halves!(|a| a.trunc()),
        "rndne_f16" => on_halves!(|a| a.round_ties_even()),
        "fract_f16" => {
            on_halves!(|a| pick(fraction(a) > 2047.0 / 2048.0, 2047.0 / 2048.0, fraction(a)))
        }
        "frexp_mant_f16" => on_halves!(|a| frexp(a).0),
        "frexp_exp_i16_f16" => plain(|a: F16| frexp(a.0).1 as i16),
        "ldexp_f16" => {
            plain(|a: F16, exponent: i16| F16(a.0 * power_of_two(exponent.clamp(-100, 100).into())))
        }
        "rcp_f16" => on_halves!(|a| 1.0 / a),
        "sqrt_f16" => on_halves!(|a| a.sqrt()),
        "rsq_f16" => on_halves!(|a| 1.0 / a.sqrt()),
        "exp_f16" => on_halves!(|a| exp2(a)),
        "log_f16" => on_halves!(|a| log2(a)),
        "sin_f16" => on_halves!(|a| sine_of_turns(a)),
        "cos_f16" => on_halves!(|a| cosine_of_turns(a)),
        "div_fixup_f16" | "div_fixup_legacy_f16" => on_halves!(|a, b, c| divide_fixup(a, b, c)),
        "pack_b32_f16" => simd(|a: F16Bits, b: F16Bits| pack(a.0, b.0)),
        "dot2_f16_f16" => plain(|a: u32, b: u32, c: F16| F16(half_dot(a, b, c.0))),
        "dot2_bf16_bf16" => {
            plain(|a: u32, b: u32, c: u16| to_bfloat(bfloat_dot(a, b, from_bfloat(c))))
        }
        _ => return None,
    })
}

fn signed_norm(value: f64) -> u16 {
    (value.clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16 as u16
}

fn unsigned_norm(value: f64) -> u16 {
    (value * 65535.0).round_ties_even() as u16
}

fn conversion(name: &str) -> Option<Function> {
    Some(match name.strip_prefix("cvt_")? {
        "f32_i32" => simd(|a: i32| a as f32),
        "f32_u32" => simd(|a: u32| a as f32),
        "i32_f32" => simd(f32_to_i32),
        "u32_f32" => simd(f32_to_u32),
        "f64_i32" => simd(|a: i32| f64::from(a)),
        "f64_u32" => simd(|a: u32| f64::from(a)),
        "i32_f64" => simd(f64_to_i32),
        "u32_f64" => simd(f64_to_u32),
        "f64_f32" => simd(|a: f32| f64::from(a)),
        "f32_f64" => simd(|a: f64| a as f32),
        "f32_f16" => simd(|a: F16| a.0 as f32),
        "f16_f32" => simd(|a: f32| F16(a.into())),
        "f16_i16" => simd(|a: i16| F16(a.into())),
        "f16_u16" => simd(|a: u16| F16(a.into())),
        "i16_f16" => plain(|a: F16| a.0 as i16),
        "u16_f16" => plain(|a: F16| a.0 as u16),
        "f32_bf16" => simd(from_bfloat),
        "f32_ubyte0" => simd(|a: u32| (a & 0xff) as i32 as f32),
        "f32_ubyte1" => simd(|a: u32| (a >> 8 & 0xff) as i32 as f32),
        "f32_ubyte2" => simd(|a: u32| (a >> 16 & 0xff) as i32 as f32),
        "f32_ubyte3" => simd(|a: u32| (a >> 24) as i32 as f32),
        "flr_i32_f32" | "floor_i32_f32" => plain(|a: f32| a.floor() as i32),
        "rpi_i32_f32" | "nearest_i32_f32" => plain(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        "off_f32_i4" => plain(|a: i32| (a << 28 >> 28) as f32 / 16.0),
        "norm_i16_f16" => plain(|a: F16| signed_norm(a.0)),
        "norm_u16_f16" => plain(|a: F16| unsigned_norm(a.0)),
        "pknorm_i16_f16" => plain(|a: F16, b: F16| pack(signed_norm(a.0), signed_norm(b.0))),
        "pknorm_u16_f16" => plain(|a: F16, b: F16| pack(unsigned_norm(a.0), unsigned_norm(b.0))),
        "pknorm_i16_f32" => {
            plain(|a: f32, b: f32| pack(signed_norm(a.into()), signed_norm(b.into())))
        }
        "pknorm_u16_f32" => {
            plain(|a: f32, b: f32| pack(unsigned_norm(a.into()), unsigned_norm(b.into())))
        }
        "pk_i16_f32" => plain(|a: f32, b: f32| pack(a as i16 as u16, b as i16 as u16)),
        "pk_u16_f32" => plain(|a: f32, b: f32| pack(a as u16, b as u16)),
        "pkrtz_f16_f32" => plain(|a: f32, b: f32| {
            pack(F16(a.into()).to_bits_towards_zero(), F16(b.into()).to_bits_towards_zero())
        }),
        "pk_f16_f32" => {
            simd(|a: f32, b: f32| pack(F16(a.into()).to_bits(), F16(b.into()).to_bits()))
        }
        "pk_bf16_f32" => simd(|a: f32, b: f32| pack(to_bfloat(a), to_bfloat(b))),
        "sr_f16_f32" => plain(|a: f32, random: u32| {
            let nudged =
                if a.is_finite() { f32::from_bits(a.to_bits() + (random & 0x1fff)) } else { a };
            F16Bits(if nudged.abs() >= 65536.0 {
                F16(nudged.into()).to_bits()
            } else {
                F16(nudged.into()).to_bits_towards_zero()
            })
        }),
        "sr_bf16_f32" => plain(|a: f32, random: u32| {
            if a.is_finite() {
                ((a.to_bits() + (random & 0xffff)) >> 16) as u16
            } else {
                to_bfloat(a)
            }
        }),
        "pk_u8_f32" | "pkaccum_u8_f32" => plain(|a: f32, byte: u32, old: u32| {
            let low = byte % 4 * 8;
            old & !(0xff << low) | u32::from(a.round_ties_even() as u8) << low
        }),
        _ => return None,
    })
}
