//! The SIMD steps with AVX2: four vectors of eight lanes. Masked stores and gathers are slow, on
//! AMD's processors above all, so both are the last resort.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Lanes, Portable, Simd, for_lanes, opaque};

#[derive(Clone, Copy)]
pub(super) struct Avx2;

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
            let shifts =
                _mm256_sub_epi32(_mm256_set1_epi32(top), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
            _mm256_sllv_epi32(_mm256_set1_epi32(mask as i32), shifts)
        }
    }

    #[inline(always)]
    fn blend(self, mask: __m256i, chosen: __m256i, other: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe {
            let chosen = _mm256_castsi256_ps(chosen);
            let other = _mm256_castsi256_ps(other);
            _mm256_castps_si256(_mm256_blendv_ps(other, chosen, _mm256_castsi256_ps(mask)))
        }
    }

    /// Whether the lanes in the mask are all zero.
    #[inline(always)]
    fn are_zero(self, mask: u32, mut parts: [__m256i; 4]) -> bool {
        // SAFETY: `self` proves the features.
        unsafe {
            if mask != u32::MAX {
                for (part, lanes) in parts.iter_mut().enumerate() {
                    *lanes =
                        _mm256_and_si256(*lanes, _mm256_srai_epi32::<31>(self.spread(mask, part)));
                }
            }
            let any = _mm256_or_si256(
                _mm256_or_si256(parts[0], parts[1]),
                _mm256_or_si256(parts[2], parts[3]),
            );
            _mm256_movemask_epi8(_mm256_cmpeq_epi32(any, _mm256_setzero_si256())) == -1
        }
    }

    /// Whether the lanes in the mask are dwords in a row, counting from lane 0.
    #[inline(always)]
    fn is_in_order(self, offsets: &Lanes, mask: u32) -> bool {
        const STEPS: Lanes = {
            let mut steps = [0; 32];
            let mut lane = 0;
            while lane < 32 {
                steps[lane] = 4 * lane as u32;
                lane += 1;
            }
            steps
        };
        let mut astray = Self::split(*offsets);
        let steps = Self::split(STEPS);
        for part in 0..4 {
            // SAFETY: `self` proves the features.
            astray[part] = unsafe {
                let first = _mm256_set1_epi32(opaque(offsets)[0] as i32);
                _mm256_xor_si256(_mm256_sub_epi32(astray[part], steps[part]), first)
            };
        }
        self.are_zero(mask, astray)
    }

    /// Loads, if the lanes of each part that are in the mask all lie in eight dwords from its first
    /// lane's on.
    ///
    /// # Safety
    ///
    /// `limit + 4` bytes must be readable at `base`.
    #[inline(always)]
    unsafe fn gather_near(
        self,
        base: *const u8,
        limit: u32,
        offsets: &Lanes,
        mask: u32,
    ) -> Option<Lanes> {
        let last = limit.checked_sub(28)?;
        let mut starts = [0; 4];
        let mut distances = Self::split(*offsets);
        let mut far = distances;
        // SAFETY: `self` proves the features, and no start is above `last`.
        unsafe {
            for part in 0..4 {
                starts[part] = opaque(offsets)[8 * part].min(last);
                distances[part] =
                    _mm256_sub_epi32(distances[part], _mm256_set1_epi32(starts[part] as i32));
                far[part] = _mm256_and_si256(distances[part], _mm256_set1_epi32(!28));
            }
            if !self.are_zero(mask, far) {
                return None;
            }
            for part in 0..4 {
                let near = _mm256_loadu_si256(base.add(starts[part] as usize).cast());
                distances[part] =
                    _mm256_permutevar8x32_epi32(near, _mm256_srli_epi32::<2>(distances[part]));
            }
        }
        Some(Self::join(distances))
    }

    /// Swaps rows and columns in the low halves of four vectors, and likewise in the high halves.
    #[inline(always)]
    fn transpose(self, [a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
        // SAFETY: `self` proves the features.
        unsafe {
            let low = [_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d)];
            let high = [_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)];
            [
                _mm256_unpacklo_epi64(low[0], low[1]),
                _mm256_unpackhi_epi64(low[0], low[1]),
                _mm256_unpacklo_epi64(high[0], high[1]),
                _mm256_unpackhi_epi64(high[0], high[1]),
            ]
        }
    }
}

impl Simd for Avx2 {
    #[inline(always)]
    fn rebase(self, lanes: Lanes, origin: u32, limit: u32) -> (Lanes, u32) {
        let mut offsets = Self::split(lanes);
        let mut within = Self::split(lanes);
        for part in 0..4 {
            // SAFETY: `self` proves the features.
            unsafe {
                offsets[part] = _mm256_sub_epi32(offsets[part], _mm256_set1_epi32(origin as i32));
                within[part] = _mm256_cmpeq_epi32(
                    _mm256_min_epu32(offsets[part], _mm256_set1_epi32(limit as i32)),
                    offsets[part],
                );
            }
        }
        (Self::join(offsets), !self.mask_of(Self::join(within)))
    }

    #[inline(always)]
    fn select(self, mask: u32, chosen: Lanes, other: Lanes) -> Lanes {
        let chosen = Self::split(chosen);
        let mut result = Self::split(other);
        for part in 0..4 {
            result[part] = self.blend(self.spread(mask, part), chosen[part], result[part]);
        }
        Self::join(result)
    }

    #[inline(always)]
    fn update(self, lanes: &mut Lanes, mask: u32, new: Lanes) {
        if mask == u32::MAX {
            return *lanes = new;
        }
        // The compiler would make this a masked store, which takes several times as long.
        let old = *opaque(lanes);
        *lanes = self.select(mask, new, old);
    }

    #[inline(always)]
    fn mask_of(self, lanes: Lanes) -> u32 {
        let [a, b, c, d] = Self::split(lanes);
        // SAFETY: `self` proves the features.
        unsafe {
            let bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
            _mm256_movemask_epi8(_mm256_permutevar8x32_epi32(
                bytes,
                _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7),
            )) as u32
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
        // SAFETY: the caller vouches for the limit.
        let new = match unsafe { self.gather_near(base, limit, offsets, mask) } {
            Some(near) => near,
            None => {
                let safe =
                    if mask == u32::MAX { *offsets } else { self.select(mask, *offsets, [0; 32]) };
                let safe = opaque(&safe);
                let mut parts = Self::split([0; 32]);
                for (part, at) in safe.as_chunks::<8>().0.iter().enumerate() {
                    // SAFETY: `self` proves the features. Offset 0 is within the limit, and the
                    // caller vouches for the rest.
                    parts[part] = unsafe {
                        let read = |lane: usize| {
                            base.add(at[lane] as usize).cast::<i32>().read_unaligned()
                        };
                        _mm256_setr_epi32(
                            read(0),
                            read(1),
                            read(2),
                            read(3),
                            read(4),
                            read(5),
                            read(6),
                            read(7),
                        )
                    };
                }
                Self::join(parts)
            }
        };
        self.update(lanes, mask, new);
    }

    #[inline(always)]
    unsafe fn scatter(self, base: *mut u8, offsets: &Lanes, mask: u32, values: Lanes) {
        if !self.is_in_order(offsets, mask) {
            // SAFETY: the caller vouches for the offsets.
            return unsafe { Portable.scatter(base, opaque(offsets), mask, *opaque(&values)) };
        }
        let start = base.wrapping_offset(offsets[0] as i32 as isize).cast::<__m256i>();
        for (part, values) in Self::split(values).into_iter().enumerate() {
            // SAFETY: `self` proves the features, and only dwords that the caller vouches for are
            // written.
            unsafe {
                match (mask >> (8 * part)) as u8 {
                    0 => {}
                    u8::MAX => start.wrapping_add(part).write_unaligned(values),
                    _ => _mm256_maskstore_epi32(
                        start.wrapping_add(part).cast(),
                        self.spread(mask, part),
                        values,
                    ),
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn gather_wide<const N: usize>(self, base: *const u8, offsets: &Lanes) -> [Lanes; N] {
        let mut rows = [Self::split([0; 32]); N];
        for (part, at) in opaque(offsets).as_chunks::<8>().0.iter().enumerate() {
            let mut items = Self::split([0; 32]);
            for lane in 0..4 {
                // SAFETY: `self` proves the features, and the caller vouches for `N` dwords at each
                // offset.
                items[lane] = unsafe {
                    let low = base.add(at[lane] as usize).cast();
                    let high = base.add(at[lane + 4] as usize).cast();
                    if N == 4 {
                        _mm256_loadu2_m128i(high, low)
                    } else {
                        _mm256_set_m128i(_mm_loadl_epi64(high), _mm_loadl_epi64(low))
                    }
                };
            }
            let columns = self.transpose(items);
            for dword in 0..N {
                rows[dword][part] = columns[dword];
            }
        }
        rows.map(Self::join)
    }

    #[inline(always)]
    unsafe fn scatter_wide<const N: usize>(
        self,
        base: *mut u8,
        offsets: &Lanes,
        mask: u32,
        values: [Lanes; N],
    ) {
        // Lane `8 * part + 4 * high + low` is at `[part][low][high]`.
        let mut items = [[[[0u32; 4]; 2]; 4]; 4];
        for (part, items) in items.iter_mut().enumerate() {
            let row = |dword: usize| Self::split(values[dword % N])[part];
            // SAFETY: the sizes agree, and any bits are valid.
            *items = unsafe {
                transmute::<[__m256i; 4], [[[u32; 4]; 2]; 4]>(self.transpose([
                    row(0),
                    row(1),
                    row(2),
                    row(3),
                ]))
            };
        }
        let items = opaque(&items);
        let offsets = opaque(offsets);
        for_lanes(mask, |lane| {
            let item = items[lane / 8][lane % 4][lane / 4 % 2].as_ptr().cast::<[u32; N]>();
            // SAFETY: an item has at least `N` dwords, and the caller vouches for the offset.
            unsafe {
                base.add(offsets[lane] as usize).cast::<[u32; N]>().write_unaligned(item.read())
            };
        });
    }
}
