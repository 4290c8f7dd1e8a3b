//! The few SIMD steps that plain loops do not compile to, for each kind of processor.
//!
//! Everything works on 32 lanes, which is a wave32 or half a wave64.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Context, Cursor, Exit, Handler};
use crate::registers::{Registers, lanes_of};

pub type Lanes = [u32; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Features {
    Portable,
    Avx2,
    Avx512,
}

/// A set of SIMD features that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level(Features);

impl Level {
    /// Every level that this processor can run, the fastest last.
    pub fn available() -> Vec<Level> {
        use std::arch::is_x86_feature_detected as has;
        let avx2 = has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
        let avx512 =
            avx2 && has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl") && has!("avx512cd");
        let levels = [(Features::Portable, true), (Features::Avx2, avx2), (Features::Avx512, avx512)];
        levels.into_iter().filter(|level| level.1).map(|level| Level(level.0)).collect()
    }

    pub fn best() -> Level {
        Level::available().pop().unwrap_or(Level(Features::Portable))
    }

    pub(crate) fn handler<K: Kernel>(self) -> Handler {
        self.vector_handler::<K>().unwrap_or(portable::<K>)
    }

    /// Like `handler`, without compiling the kernel for processors that lack AVX2.
    pub(crate) fn vector_handler<K: Kernel>(self) -> Option<Handler> {
        match self.0 {
            Features::Portable => None,
            Features::Avx2 => Some(avx2::<K>),
            Features::Avx512 => Some(avx512::<K>),
        }
    }

    /// Runs a closure, which must be marked `#[inline(always)]`, compiled for this level.
    #[inline(always)]
    pub(crate) fn vectorise<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,avx512cd,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        match self.0 {
            Features::Portable => work(),
            // SAFETY: a level exists only for features that the processor has.
            Features::Avx2 => unsafe { with_avx2(work) },
            // SAFETY: as above.
            Features::Avx512 => unsafe { with_avx512(work) },
        }
    }
}

/// A handler that is compiled once for each level.
pub trait Kernel {
    /// Must be `#[inline(always)]`, to take on its caller's features.
    fn run<'a>(simd: impl Simd, registers: &mut Registers, op: Cursor<'a>, context: &mut Context<'_>) -> Exit<'a>;
}

fn portable<'a, K: Kernel>(registers: &mut Registers, op: Cursor<'a>, context: &mut Context<'_>) -> Exit<'a> {
    K::run(Portable, registers, op, context)
}

#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
fn avx2<'a, K: Kernel>(registers: &mut Registers, op: Cursor<'a>, context: &mut Context<'_>) -> Exit<'a> {
    K::run(Avx2, registers, op, context)
}

#[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,avx512cd,fma,bmi1,bmi2,lzcnt,popcnt")]
fn avx512<'a, K: Kernel>(registers: &mut Registers, op: Cursor<'a>, context: &mut Context<'_>) -> Exit<'a> {
    K::run(Avx512, registers, op, context)
}

/// A value of an implementing type is proof that the processor has its features.
pub trait Simd: Copy {
    /// Each lane from `chosen` where the mask has its bit, and from `other` where not.
    fn select(self, mask: u32, chosen: Lanes, other: Lanes) -> Lanes;

    /// The top bit of each lane.
    fn mask_of(self, lanes: Lanes) -> u32;

    /// Each lane less `origin`, and the mask of those that are then above `limit`.
    fn rebase(self, lanes: Lanes, origin: u32, limit: u32) -> (Lanes, u32);

    /// Replaces each lane in the mask with the dword at `base` plus its offset.
    ///
    /// # Safety
    ///
    /// Those offsets must be at most `limit`, which is below 2^31, and `limit + 4` bytes readable at `base`.
    unsafe fn gather(self, base: *const u8, limit: u32, offsets: Lanes, mask: u32, old: Lanes) -> Lanes;

    /// Writes the lanes in the mask, lowest first.
    ///
    /// # Safety
    ///
    /// Four bytes must be writable at `base` plus each of their offsets, which are below 2^31.
    unsafe fn scatter(self, base: *mut u8, offsets: Lanes, mask: u32, values: Lanes);
}

#[derive(Clone, Copy)]
struct Portable;

impl Simd for Portable {
    #[inline(always)]
    fn rebase(self, lanes: Lanes, origin: u32, limit: u32) -> (Lanes, u32) {
        let offsets = lanes.map(|lane| lane.wrapping_sub(origin));
        (offsets, (0..32).fold(0, |mask, lane| mask | u32::from(offsets[lane] > limit) << lane))
    }

    #[inline(always)]
    fn select(self, mask: u32, chosen: Lanes, other: Lanes) -> Lanes {
        std::array::from_fn(|lane| if mask & 1 << lane != 0 { chosen[lane] } else { other[lane] })
    }

    #[inline(always)]
    fn mask_of(self, lanes: Lanes) -> u32 {
        (0..32).fold(0, |mask, lane| mask | lanes[lane] >> 31 << lane)
    }

    #[inline(always)]
    unsafe fn gather(self, base: *const u8, _limit: u32, offsets: Lanes, mask: u32, mut old: Lanes) -> Lanes {
        for lane in lanes_of(mask.into()) {
            // SAFETY: the caller vouches for this offset.
            old[lane % 32] = unsafe { base.add(offsets[lane % 32] as usize).cast::<u32>().read_unaligned() };
        }
        old
    }

    #[inline(always)]
    unsafe fn scatter(self, base: *mut u8, offsets: Lanes, mask: u32, values: Lanes) {
        for lane in lanes_of(mask.into()) {
            // SAFETY: the caller vouches for this offset.
            unsafe { base.add(offsets[lane % 32] as usize).cast::<u32>().write_unaligned(values[lane % 32]) };
        }
    }
}

#[derive(Clone, Copy)]
struct Avx2;

impl Avx2 {
    #[inline(always)]
    fn split(lanes: Lanes) -> [__m256i; 4] {
        // SAFETY: the sizes agree, and any bits are valid.
        unsafe { transmute(lanes) }
    }

    #[inline(always)]
    fn join(parts: [__m256i; 4]) -> Lanes {
        // SAFETY: as above.
        unsafe { transmute(parts) }
    }

    /// The mask's bits for one part, each in its lane's top bit.
    #[inline(always)]
    fn spread(self, mask: u32, part: usize) -> __m256i {
        let top = 31 - 8 * part as i32;
        // SAFETY: `self` proves the features.
        unsafe {
            let shifts = _mm256_sub_epi32(_mm256_set1_epi32(top), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
            _mm256_sllv_epi32(_mm256_set1_epi32(mask as i32), shifts)
        }
    }

    #[inline(always)]
    fn blend(self, mask: __m256i, chosen: __m256i, other: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe {
            let (chosen, other) = (_mm256_castsi256_ps(chosen), _mm256_castsi256_ps(other));
            _mm256_castps_si256(_mm256_blendv_ps(other, chosen, _mm256_castsi256_ps(mask)))
        }
    }
}

impl Simd for Avx2 {
    #[inline(always)]
    fn rebase(self, lanes: Lanes, origin: u32, limit: u32) -> (Lanes, u32) {
        let (mut offsets, mut within) = (Self::split(lanes), Self::split(lanes));
        for part in 0..4 {
            // SAFETY: `self` proves the features.
            unsafe {
                offsets[part] = _mm256_sub_epi32(offsets[part], _mm256_set1_epi32(origin as i32));
                within[part] =
                    _mm256_cmpeq_epi32(_mm256_min_epu32(offsets[part], _mm256_set1_epi32(limit as i32)), offsets[part]);
            }
        }
        (Self::join(offsets), !self.mask_of(Self::join(within)))
    }

    #[inline(always)]
    fn select(self, mask: u32, chosen: Lanes, other: Lanes) -> Lanes {
        let (chosen, mut result) = (Self::split(chosen), Self::split(other));
        for part in 0..4 {
            result[part] = self.blend(self.spread(mask, part), chosen[part], result[part]);
        }
        Self::join(result)
    }

    #[inline(always)]
    fn mask_of(self, lanes: Lanes) -> u32 {
        let mut mask = 0;
        for (part, lanes) in Self::split(lanes).into_iter().enumerate() {
            // SAFETY: `self` proves the features.
            mask |= (unsafe { _mm256_movemask_ps(_mm256_castsi256_ps(lanes)) } as u32) << (8 * part);
        }
        mask
    }

    #[inline(always)]
    unsafe fn gather(self, base: *const u8, limit: u32, offsets: Lanes, mask: u32, old: Lanes) -> Lanes {
        let (parts, mut result) = (Self::split(offsets), Self::split(old));
        for part in 0..4 {
            let (active, first) = (self.spread(mask, part), offsets[part * 8]);
            // SAFETY: `self` proves the features. The plain load is within `limit + 4` bytes by the test before it,
            // and the caller vouches for the gathered offsets.
            result[part] = unsafe {
                let distance = _mm256_sub_epi32(parts[part], _mm256_set1_epi32(first as i32));
                let far = _mm256_and_si256(distance, _mm256_set1_epi32(!28));
                if _mm256_testz_si256(far, _mm256_srai_epi32::<31>(active)) != 0
                    && u64::from(first) + 28 <= limit.into()
                {
                    let near = _mm256_loadu_si256(base.add(first as usize).cast());
                    self.blend(
                        active,
                        _mm256_permutevar8x32_epi32(near, _mm256_srli_epi32::<2>(distance)),
                        result[part],
                    )
                } else {
                    _mm256_mask_i32gather_epi32::<1>(result[part], base.cast(), parts[part], active)
                }
            };
        }
        Self::join(result)
    }

    #[inline(always)]
    unsafe fn scatter(self, base: *mut u8, offsets: Lanes, mask: u32, values: Lanes) {
        for part in 0..4 {
            let (active, first) = (self.spread(mask, part), offsets[part * 8]);
            // SAFETY: `self` proves the features, and only dwords that the caller vouches for are written.
            unsafe {
                let steps = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
                let expected = _mm256_add_epi32(_mm256_set1_epi32(first as i32), steps);
                let astray = _mm256_xor_si256(expected, Self::split(offsets)[part]);
                if _mm256_testz_si256(astray, _mm256_srai_epi32::<31>(active)) != 0 {
                    let start = base.wrapping_offset(first as i32 as isize);
                    _mm256_maskstore_epi32(start.cast(), active, Self::split(values)[part]);
                } else {
                    Portable.scatter(base, offsets, mask & 0xff << (8 * part), values);
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Avx512;

impl Avx512 {
    #[inline(always)]
    fn split(lanes: Lanes) -> [__m512i; 2] {
        // SAFETY: the sizes agree, and any bits are valid.
        unsafe { transmute(lanes) }
    }

    #[inline(always)]
    fn join(parts: [__m512i; 2]) -> Lanes {
        // SAFETY: as above.
        unsafe { transmute(parts) }
    }
}

impl Simd for Avx512 {
    #[inline(always)]
    fn rebase(self, lanes: Lanes, origin: u32, limit: u32) -> (Lanes, u32) {
        let (mut offsets, mut above) = (Self::split(lanes), 0);
        for part in 0..2 {
            // SAFETY: `self` proves the features.
            unsafe {
                offsets[part] = _mm512_sub_epi32(offsets[part], _mm512_set1_epi32(origin as i32));
                above |=
                    u32::from(_mm512_cmpgt_epu32_mask(offsets[part], _mm512_set1_epi32(limit as i32))) << (16 * part);
            }
        }
        (Self::join(offsets), above)
    }

    #[inline(always)]
    fn select(self, mask: u32, chosen: Lanes, other: Lanes) -> Lanes {
        let (chosen, mut result) = (Self::split(chosen), Self::split(other));
        for part in 0..2 {
            // SAFETY: `self` proves the features.
            result[part] = unsafe { _mm512_mask_blend_epi32((mask >> (16 * part)) as u16, result[part], chosen[part]) };
        }
        Self::join(result)
    }

    #[inline(always)]
    fn mask_of(self, lanes: Lanes) -> u32 {
        let [low, high] = Self::split(lanes);
        // SAFETY: `self` proves the features.
        unsafe { u32::from(_mm512_movepi32_mask(low)) | u32::from(_mm512_movepi32_mask(high)) << 16 }
    }

    #[inline(always)]
    unsafe fn gather(self, base: *const u8, limit: u32, offsets: Lanes, mask: u32, old: Lanes) -> Lanes {
        let (parts, mut result) = (Self::split(offsets), Self::split(old));
        for part in 0..2 {
            let active = (mask >> (16 * part)) as u16;
            // SAFETY: `self` proves the features. The plain load is within `limit + 4` bytes by the test before it,
            // and the caller vouches for the gathered offsets.
            result[part] = unsafe {
                // Neighbouring lanes mostly read neighbouring dwords, or the same one, and a gather is slow.
                let first = _mm512_cvtsi512_si32(parts[part]);
                let distance = _mm512_sub_epi32(parts[part], _mm512_set1_epi32(first));
                let far = _mm512_mask_test_epi32_mask(active, distance, _mm512_set1_epi32(!60));
                if far == 0 && u64::from(first as u32) + 60 <= limit.into() {
                    let near = _mm512_loadu_si512(base.add(first as usize).cast());
                    _mm512_mask_permutexvar_epi32(result[part], active, _mm512_srli_epi32::<2>(distance), near)
                } else {
                    _mm512_mask_i32gather_epi32::<1>(result[part], active, parts[part], base.cast())
                }
            };
        }
        Self::join(result)
    }

    #[inline(always)]
    unsafe fn scatter(self, base: *mut u8, offsets: Lanes, mask: u32, values: Lanes) {
        let (offsets, values) = (Self::split(offsets), Self::split(values));
        for part in 0..2 {
            let active = (mask >> (16 * part)) as u16;
            // SAFETY: `self` proves the features, and only dwords that the caller vouches for are written.
            unsafe {
                let first = _mm512_cvtsi512_si32(offsets[part]);
                let steps = _mm512_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60);
                let expected = _mm512_add_epi32(_mm512_set1_epi32(first), steps);
                if _mm512_mask_cmpneq_epi32_mask(active, expected, offsets[part]) != 0 {
                    _mm512_mask_i32scatter_epi32::<1>(base.cast(), active, offsets[part], values[part]);
                } else if active != 0 {
                    _mm512_mask_storeu_epi32(base.wrapping_offset(first as isize).cast(), active, values[part]);
                }
            }
        }
    }
}
