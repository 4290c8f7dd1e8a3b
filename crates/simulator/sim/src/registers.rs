//! A wave's register file, laid out so that an operand is a byte offset into it.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use wb_amdgpu_isa::scalar;

/// One dword for each lane. Wave32 uses the first half.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Row(pub [u32; 64]);

/// Scalar slots beyond the 128 that instructions can name.
pub mod slot {
    /// Always zero.
    pub const ZERO: usize = 128;
    pub const SCC: usize = 129;
    pub const MODE: usize = 130;
    pub const TRAPSTS: usize = 131;
    /// Two slots, from gfx10 on.
    pub const FLAT_SCRATCH: usize = 132;
    /// Which round of a device-wide barrier the wave waits to see end, plus one.
    pub const BARRIER_TICKET: usize = 136;
    /// Set while code has switched lanes on only to save or restore whole registers. The next two
    /// hold the old exec.
    pub const WHOLE_WAVE: usize = 137;
    /// Set to `mode::HOLDS_UNDEFINED` once the checks have seen the wave load something that was
    /// never written.
    pub const HOLDS_UNDEFINED: usize = 140;
    /// How many more accesses a shuffled wave makes in this turn.
    pub const ACCESSES_LEFT: usize = 141;
    /// Bits of `mode` that are not in the hardware's mode register.
    pub const EXTRA_MODE: usize = 142;
    /// The halt bit of the status register.
    pub const HALT: usize = 143;
    /// Set from a barrier until the wave has let the group's other waves catch up.
    pub const MAY_BE_AHEAD: usize = 144;
    /// Where results that nobody wants go: sixteen slots.
    pub const DISCARD: usize = 148;
    /// Values that live for one instruction.
    pub const TEMPORARY: usize = 164;
    pub const COUNT: usize = 196;
}

pub mod row {
    /// Eight rows for scalar operands that have been copied to every lane.
    pub const BROADCAST: usize = 0;
    /// Each lane's number.
    pub const LANE: usize = 8;
    /// Two rows: for each lane, the mask of the lanes below it.
    pub const LANES_BELOW: usize = 9;
    /// Two rows for a result that only the checks look at.
    pub const TRIAL: usize = 11;
    /// Two rows: the exponents that scale A and B in the next matrix product.
    pub const SCALES: usize = 13;
    /// Values that live for one instruction.
    pub const TEMPORARY: usize = 15;
    pub const VECTOR: usize = 44;
    pub const ACCUMULATION: usize = VECTOR + 256;
    pub const COUNT: usize = ACCUMULATION + 256;
}

pub const STATUS_HALT_BIT: u32 = 13;

pub const EXEC: usize = scalar::EXEC as usize;
pub const VCC: usize = scalar::VCC as usize;
pub const M0: usize = scalar::M0 as usize;

/// In wave32 the high half of exec stays zero.
#[repr(C)]
pub struct Registers {
    pub scalars: [u32; slot::COUNT],
    pub rows: [Row; row::COUNT],
}

impl Registers {
    #[inline(always)]
    pub fn pair(&self, first: usize) -> u64 {
        u64::from(self.scalars[first]) | u64::from(self.scalars[first + 1]) << 32
    }

    pub fn set_pair(&mut self, first: usize, value: u64) {
        self.scalars[first] = value as u32;
        self.scalars[first + 1] = (value >> 32) as u32;
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.pair(EXEC)
    }

    /// Whether exec has been changed only to save or restore whole registers.
    pub fn is_spilling(&self, lanes: usize) -> bool {
        let exec = self.exec();
        let all = u64::MAX >> (64 - lanes);
        self.scalars[slot::WHOLE_WAVE] != 0
            && (exec == all || exec == all ^ self.pair(slot::WHOLE_WAVE + 1))
    }

    pub fn active_lanes(&self, lanes: usize) -> u64 {
        if self.is_spilling(lanes) { self.pair(slot::WHOLE_WAVE + 1) } else { self.exec() }
    }

    /// The status register of a wave of so many lanes.
    pub fn status(&self, lanes: usize) -> u32 {
        const TRAP_ENABLED_IN_GROUP_AND_VALID: u32 = 1 << 6 | 1 << 11 | 1 << 16;
        let vcc_is_zero = self.pair(VCC) << (64 - lanes) == 0;
        self.scalars[slot::SCC]
            | u32::from(self.exec() == 0) << 9
            | u32::from(vcc_is_zero) << 10
            | self.scalars[slot::HALT] << STATUS_HALT_BIT
            | TRAP_ENABLED_IN_GROUP_AND_VALID
    }
}

/// Plain numbers in a mapping of their own, of which only the pages that are touched take memory.
pub struct Mapped<T>(NonNull<T>);

/// Every wave has room for all that code can name, so that no operand needs checking as it runs.
pub type RegisterFile = Mapped<Registers>;

// SAFETY: the mapping is owned, like the contents of a `Box`.
unsafe impl<T> Send for Mapped<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Mapped<T> {}

impl<T> Mapped<T> {
    pub fn zeroed() -> Mapped<T> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a fresh anonymous mapping disturbs nothing.
        let mapping =
            unsafe { libc::mmap(std::ptr::null_mut(), size_of::<T>(), protection, flags, -1, 0) };
        match NonNull::new(mapping.cast()) {
            Some(contents) if mapping != libc::MAP_FAILED => Mapped(contents),
            _ => std::alloc::handle_alloc_error(std::alloc::Layout::new::<T>()),
        }
    }

    pub fn pointer(&mut self) -> *mut T {
        self.0.as_ptr()
    }
}

impl RegisterFile {
    /// Zero, but for the rows that describe the lanes.
    pub fn new() -> RegisterFile {
        let mut file = RegisterFile::zeroed();
        file.rows[row::LANE] = Row(std::array::from_fn(|lane| lane as u32));
        for half in 0..2 {
            let below = |lane: usize| (((1u64 << lane) - 1) >> (32 * half)) as u32;
            file.rows[row::LANES_BELOW + half] = Row(std::array::from_fn(below));
        }
        file
    }
}

impl Deref for RegisterFile {
    type Target = Registers;

    fn deref(&self) -> &Registers {
        // SAFETY: the mapping is ours, page-aligned and large enough, and any bits are valid
        // registers.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for RegisterFile {
    fn deref_mut(&mut self) -> &mut Registers {
        // SAFETY: as in `deref`.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Mapped<T> {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<T>()) };
    }
}

/// The lanes in a mask, as indices.
#[inline(always)]
pub fn lanes_of(mask: u64) -> impl Iterator<Item = usize> {
    wb_target::lanes_of(mask).map(|lane| lane as usize)
}
