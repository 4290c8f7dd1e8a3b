//! The few SIMD steps that plain loops do not compile to, for each kind of processor.
//!
//! Everything works on 32 lanes, which is a wave32 or half a wave64.

mod avx2;
mod avx512;

use super::{Context, Cursor, Exit, Handler};
use crate::registers::{Registers, lanes_of};
use avx2::Avx2;
use avx512::Avx512;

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
        let avx2 = has!("avx2")
            && has!("fma")
            && has!("bmi1")
            && has!("bmi2")
            && has!("lzcnt")
            && has!("popcnt");
        let avx512 = avx2
            && has!("avx512f")
            && has!("avx512dq")
            && has!("avx512bw")
            && has!("avx512vl")
            && has!("avx512cd");
        let levels =
            [(Features::Portable, true), (Features::Avx2, avx2), (Features::Avx512, avx512)];
        levels.into_iter().filter(|level| level.1).map(|level| Level(level.0)).collect()
    }

    pub fn best() -> Level {
        Level::available().pop().unwrap_or(Level(Features::Portable))
    }

    pub(crate) fn has_avx2(self) -> bool {
        self.0 != Features::Portable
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
        #[target_feature(
            enable = "avx512f,avx512dq,avx512bw,avx512vl,avx512cd,fma,bmi1,bmi2,lzcnt,popcnt"
        )]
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
    fn run<'a>(
        simd: impl Simd,
        registers: &mut Registers,
        op: Cursor<'a>,
        context: &mut Context<'_>,
    ) -> Exit<'a>;
}

fn portable<'a, K: Kernel>(
    registers: &mut Registers,
    op: Cursor<'a>,
    context: &mut Context<'_>,
) -> Exit<'a> {
    K::run(Portable, registers, op, context)
}

#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
fn avx2<'a, K: Kernel>(
    registers: &mut Registers,
    op: Cursor<'a>,
    context: &mut Context<'_>,
) -> Exit<'a> {
    K::run(Avx2, registers, op, context)
}

#[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,avx512cd,fma,bmi1,bmi2,lzcnt,popcnt")]
fn avx512<'a, K: Kernel>(
    registers: &mut Registers,
    op: Cursor<'a>,
    context: &mut Context<'_>,
) -> Exit<'a> {
    K::run(Avx512, registers, op, context)
}

/// A value of an implementing type is proof that the processor has its features.
pub trait Simd: Copy {
    /// Each lane from `chosen` where the mask has its bit, and from `other` where not.
    fn select(self, mask: u32, chosen: Lanes, other: Lanes) -> Lanes;

    /// Replaces the lanes in the mask.
    #[inline(always)]
    fn update(self, lanes: &mut Lanes, mask: u32, new: Lanes) {
        *lanes = self.select(mask, new, *lanes);
    }

    /// The top bit of each lane.
    fn mask_of(self, lanes: Lanes) -> u32;

    /// Each lane less `origin`, and the mask of those that are then above `limit`.
    fn rebase(self, lanes: Lanes, origin: u32, limit: u32) -> (Lanes, u32);

    /// Replaces each lane in the mask with the dword at `base` plus its offset.
    ///
    /// # Safety
    ///
    /// Those offsets must be at most `limit`, which is below 2^31, and `limit + 4` bytes readable
    /// at `base`.
    unsafe fn gather(
        self,
        base: *const u8,
        limit: u32,
        offsets: &Lanes,
        mask: u32,
        lanes: &mut Lanes,
    );

    /// Writes the lanes in the mask, lowest first.
    ///
    /// # Safety
    ///
    /// Four bytes must be writable at `base` plus each of their offsets, which are below 2^31.
    unsafe fn scatter(self, base: *mut u8, offsets: &Lanes, mask: u32, values: Lanes);

    /// Reads `N` dwords, which is 2 or 4, for every lane.
    ///
    /// # Safety
    ///
    /// They must be readable at `base` plus each offset.
    #[inline(always)]
    unsafe fn gather_wide<const N: usize>(self, base: *const u8, offsets: &Lanes) -> [Lanes; N] {
        // SAFETY: the caller vouches for the offsets.
        let items = offsets
            .map(|offset| unsafe { base.add(offset as usize).cast::<[u32; N]>().read_unaligned() });
        std::array::from_fn(|dword| items.map(|item| item[dword]))
    }

    /// Writes `N` dwords, which is 2 or 4, for each lane in the mask, lowest first.
    ///
    /// # Safety
    ///
    /// They must be writable at `base` plus each of those lanes' offsets.
    #[inline(always)]
    unsafe fn scatter_wide<const N: usize>(
        self,
        base: *mut u8,
        offsets: &Lanes,
        mask: u32,
        values: [Lanes; N],
    ) {
        for lane in lanes_of(mask.into()) {
            let item: [u32; N] = std::array::from_fn(|dword| values[dword][lane % 32]);
            // SAFETY: the caller vouches for this offset.
            unsafe {
                base.add(offsets[lane % 32] as usize).cast::<[u32; N]>().write_unaligned(item)
            };
        }
    }
}

/// Calls `work` for each lane in the mask, lowest first. A full mask needs no search for the next.
#[inline(always)]
pub fn for_lanes(mask: u32, mut work: impl FnMut(usize)) {
    if mask == u32::MAX {
        for lane in 0..32 {
            work(lane);
        }
    } else {
        for lane in lanes_of(mask.into()) {
            work(lane % 32);
        }
    }
}

/// The same reference, of which the optimiser knows nothing. `black_box` would send it through
/// memory.
#[inline(always)]
pub fn opaque<T>(value: &T) -> &T {
    let mut address = std::ptr::from_ref(value).expose_provenance();
    // SAFETY: there is no instruction, so the address is still the reference's.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags));
        &*std::ptr::with_exposed_provenance(address)
    }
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
    unsafe fn gather(
        self,
        base: *const u8,
        _limit: u32,
        offsets: &Lanes,
        mask: u32,
        lanes: &mut Lanes,
    ) {
        for lane in lanes_of(mask.into()) {
            // SAFETY: the caller vouches for this offset.
            lanes[lane % 32] =
                unsafe { base.add(offsets[lane % 32] as usize).cast::<u32>().read_unaligned() };
        }
    }

    #[inline(always)]
    unsafe fn scatter(self, base: *mut u8, offsets: &Lanes, mask: u32, values: Lanes) {
        // SAFETY: the caller vouches for these offsets.
        for_lanes(mask, |lane| unsafe {
            base.add(offsets[lane] as usize).cast::<u32>().write_unaligned(values[lane])
        });
    }
}
