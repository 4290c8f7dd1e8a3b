//! What atomic instructions compute, in every address space.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::semantics::float::{self, F16};
use crate::semantics::narrow;
use crate::{Backing, MemoryMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Swap,
    CompareSwap,
    Add,
    Subtract,
    ReverseSubtract,
    /// Stops at zero.
    SubtractClamped,
    /// Leaves the value alone if it is too small.
    SubtractIfEnough,
    /// Adds the second operand if the value is too small.
    SubtractOrWrap,
    Increment,
    Decrement,
    SignedMin,
    SignedMax,
    UnsignedMin,
    UnsignedMax,
    And,
    Or,
    Xor,
    MaskOr,
    FloatAdd,
    /// Of singles, in which a denormal operand or sum counts as zero.
    FlushingAdd,
    FloatMin,
    FloatMax,
    FloatCompareSwap,
    PackedHalfAdd,
    PackedBfloatAdd,
}

impl Atomic {
    /// The new value, in the low `bytes`. A comparison is with `second`.
    #[inline]
    pub fn apply(self, bytes: usize, old: u64, data: u64, second: u64) -> u64 {
        let wide = bytes == 8;
        let signed = |value: u64| if wide { value as i64 } else { i64::from(value as i32) };
        let real = |value: u64| {
            if wide { f64::from_bits(value) } else { f32::from_bits(value as u32).into() }
        };
        let encode =
            |value: f64| if wide { value.to_bits() } else { (value as f32).to_bits().into() };
        let packed = |add: fn(u16, u16) -> u16| {
            u64::from(add(old as u16, data as u16))
                | u64::from(add((old >> 16) as u16, (data >> 16) as u16)) << 16
        };
        match self {
            Atomic::Swap => data,
            Atomic::CompareSwap if old == second => data,
            Atomic::FloatCompareSwap if real(old) == real(second) => data,
            Atomic::CompareSwap | Atomic::FloatCompareSwap => old,
            Atomic::Add => old.wrapping_add(data),
            Atomic::Subtract => old.wrapping_sub(data),
            Atomic::ReverseSubtract => data.wrapping_sub(old),
            Atomic::SubtractClamped => old.saturating_sub(data),
            Atomic::SubtractIfEnough => old.checked_sub(data).unwrap_or(old),
            Atomic::SubtractOrWrap => old.checked_sub(data).unwrap_or(old.wrapping_add(second)),
            Atomic::Increment if old >= data => 0,
            Atomic::Increment => old + 1,
            Atomic::Decrement if old == 0 || old > data => data,
            Atomic::Decrement => old - 1,
            Atomic::SignedMin => signed(old).min(signed(data)) as u64,
            Atomic::SignedMax => signed(old).max(signed(data)) as u64,
            Atomic::UnsignedMin => old.min(data),
            Atomic::UnsignedMax => old.max(data),
            Atomic::And => old & data,
            Atomic::Or => old | data,
            Atomic::Xor => old ^ data,
            Atomic::MaskOr => old & !data | second,
            Atomic::FloatAdd => encode(real(old) + real(data)),
            Atomic::FlushingAdd => {
                let single = |value: u64| float::flush(f32::from_bits(value as u32));
                float::flush(single(old) + single(data)).to_bits().into()
            }
            Atomic::FloatMin => encode(float::min(real(old), real(data))),
            Atomic::FloatMax => encode(float::max(real(old), real(data))),
            Atomic::PackedHalfAdd => {
                packed(|a, b| F16(F16::from_bits(a).0 + F16::from_bits(b).0).to_bits())
            }
            Atomic::PackedBfloatAdd => {
                packed(|a, b| narrow::to_bfloat(narrow::from_bfloat(a) + narrow::from_bfloat(b)))
            }
        }
    }
}

/// Replaces 4 or 8 bytes and returns what was there; atomically if they are `shared` with other
/// threads.
///
/// # Safety
///
/// They must be aligned and writable.
#[inline(always)]
pub unsafe fn update(
    pointer: *mut u8,
    bytes: usize,
    shared: bool,
    change: impl Fn(u64) -> u64,
) -> u64 {
    macro_rules! update {
        ($atomic:ty, $integer:ty) => {{
            // SAFETY: the caller vouches for the bytes.
            let cell = unsafe { <$atomic>::from_ptr(pointer.cast()) };
            let change = |old: $integer| change(old.into()) as $integer;
            if shared {
                cell.update(Ordering::SeqCst, Ordering::SeqCst, change).into()
            } else {
                let old = cell.load(Ordering::Relaxed);
                cell.store(change(old), Ordering::Relaxed);
                old.into()
            }
        }};
    }
    if bytes == 8 { update!(AtomicU64, u64) } else { update!(AtomicU32, u32) }
}

/// The commonest atomic, which counters and histograms use.
///
/// # Safety
///
/// As for [`update`].
#[inline(always)]
pub unsafe fn add(pointer: *mut u8, amount: u32, shared: bool) -> u32 {
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        if shared {
            AtomicU32::from_ptr(pointer.cast()).fetch_add(amount, Ordering::SeqCst)
        } else {
            update(pointer, 4, false, |old| old + u64::from(amount)) as u32
        }
    }
}

/// Replaces 4 or 8 bytes of global memory, and returns what was there. `None` if they cannot be
/// reached.
pub fn update_global(
    memory: &MemoryMap,
    address: u64,
    bytes: usize,
    change: impl Fn(u64) -> u64,
) -> Option<u64> {
    let region = memory.region(address).filter(|region| region.writable)?;
    if let Backing::Direct(base) = region.backing
        && region.contains(address.wrapping_add(bytes as u64 - 1))
        && let pointer = base.wrapping_add((address - region.start) as usize)
        && pointer.addr().is_multiple_of(bytes)
    {
        // SAFETY: the bytes are aligned and lie in a writable region.
        return Some(unsafe { update(pointer, bytes, true, change) });
    }
    if let Backing::Indirect { memory, .. } = &region.backing {
        memory.note_atomic(address);
    }
    // This is atomic between waves, though not against the host.
    static INDIRECT: Mutex<()> = Mutex::new(());
    let _guard = INDIRECT.lock();
    let mut buffer = [0; 8];
    memory.read(address, &mut buffer[..bytes]).ok()?;
    let old = u64::from_le_bytes(buffer);
    let new = change(old);
    if new != old {
        memory.write(address, &new.to_le_bytes()[..bytes]).ok()?;
    }
    Some(old)
}
