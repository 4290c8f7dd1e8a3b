//! The SIMD steps with AVX-512: two vectors of sixteen lanes.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Avx2, Lanes, Simd};

#[derive(Clone, Copy)]
pub(super) struct Avx512;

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
        let mut offsets = Self::split(lanes);
        let mut above = 0;
        for part in 0..2 {
            // SAFETY: `self` proves the features.
            unsafe {
                offsets[part] = _mm512_sub_epi32(offsets[part], _mm512_set1_epi32(origin as i32));
                above |= u32::from(_mm512_cmpgt_epu32_mask(
                    offsets[part],
                    _mm512_set1_epi32(limit as i32),
                )) << (16 * part);
            }
        }
        (Self::join(offsets), above)
    }

    #[inline(always)]
    fn select(self, mask: u32, chosen: Lanes, other: Lanes) -> Lanes {
        let chosen = Self::split(chosen);
        let mut result = Self::split(other);
        for part in 0..2 {
            // SAFETY: `self` proves the features.
            result[part] = unsafe {
                _mm512_mask_blend_epi32((mask >> (16 * part)) as u16, result[part], chosen[part])
            };
        }
        Self::join(result)
    }

    #[inline(always)]
    fn mask_of(self, lanes: Lanes) -> u32 {
        let [low, high] = Self::split(lanes);
        // SAFETY: `self` proves the features.
        unsafe {
            u32::from(_mm512_movepi32_mask(low)) | u32::from(_mm512_movepi32_mask(high)) << 16
        }
    }

    #[inline(always)]
    unsafe fn gather(
        self,
        base: *const u8,
        limit: u32,
        offsets: &Lanes,
        mask: u32,
        lanes: &mut Lanes,
    ) {
        let parts = Self::split(*offsets);
        let mut result = Self::split(*lanes);
        for part in 0..2 {
            let active = (mask >> (16 * part)) as u16;
            // SAFETY: `self` proves the features. The plain load is within `limit + 4` bytes by the
            // test before it, and the caller vouches for the gathered offsets.
            result[part] = unsafe {
                // Neighbouring lanes mostly read neighbouring dwords, or the same one, and a gather
                // is slow.
                let first = _mm512_cvtsi512_si32(parts[part]);
                let distance = _mm512_sub_epi32(parts[part], _mm512_set1_epi32(first));
                let far = _mm512_mask_test_epi32_mask(active, distance, _mm512_set1_epi32(!60));
                if far == 0 && u64::from(first as u32) + 60 <= limit.into() {
                    let near = _mm512_loadu_si512(base.add(first as usize).cast());
                    _mm512_mask_permutexvar_epi32(
                        result[part],
                        active,
                        _mm512_srli_epi32::<2>(distance),
                        near,
                    )
                } else {
                    _mm512_mask_i32gather_epi32::<1>(result[part], active, parts[part], base.cast())
                }
            };
        }
        *lanes = Self::join(result);
    }

    #[inline(always)]
    unsafe fn scatter(self, base: *mut u8, offsets: &Lanes, mask: u32, values: Lanes) {
        let offsets = Self::split(*offsets);
        let values = Self::split(values);
        for part in 0..2 {
            let active = (mask >> (16 * part)) as u16;
            // SAFETY: `self` proves the features, and only dwords that the caller vouches for are
            // written.
            unsafe {
                let first = _mm512_cvtsi512_si32(offsets[part]);
                let steps =
                    _mm512_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60);
                let expected = _mm512_add_epi32(_mm512_set1_epi32(first), steps);
                if _mm512_mask_cmpneq_epi32_mask(active, expected, offsets[part]) != 0 {
                    _mm512_mask_i32scatter_epi32::<1>(
                        base.cast(),
                        active,
                        offsets[part],
                        values[part],
                    );
                } else if active != 0 {
                    _mm512_mask_storeu_epi32(
                        base.wrapping_offset(first as isize).cast(),
                        active,
                        values[part],
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn gather_wide<const N: usize>(self, base: *const u8, offsets: &Lanes) -> [Lanes; N] {
        // SAFETY: AVX-512 includes AVX2, and the caller vouches for the rest.
        unsafe { Avx2.gather_wide(base, offsets) }
    }

    #[inline(always)]
    unsafe fn scatter_wide<const N: usize>(
        self,
        base: *mut u8,
        offsets: &Lanes,
        mask: u32,
        values: [Lanes; N],
    ) {
        // SAFETY: as above.
        unsafe { Avx2.scatter_wide(base, offsets, mask, values) }
    }
}
