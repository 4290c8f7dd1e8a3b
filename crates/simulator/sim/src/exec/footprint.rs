//! The addresses of all the lanes of an access at once, for what observes it.

use std::ops::Range;

use wb_target::{Address, AddressSpace};

use super::access::{Space, access_of, resolve_generic};
use super::{Context, Op};
use crate::registers::Registers;

/// An access whose active lanes lie in one space, and within 2 GiB of each other.
pub struct Footprint {
    pub space: AddressSpace,
    /// The lowest address, and how far above it each lane's is. An inactive lane has 0.
    pub base: u64,
    pub offsets: [u32; 64],
    pub highest_offset: u32,
    pub lanes: u64,
    pub bytes: u32,
    /// The active lanes are neighbours, and each one's bytes follow those of the one before.
    pub is_dense: bool,
}

impl Footprint {
    /// `None` for anything unusual, and for buffers and scalar accesses.
    #[inline(always)]
    pub fn of(registers: &Registers, op: &Op, context: &Context<'_>) -> Option<Footprint> {
        context.level.vectorise(
            #[inline(always)]
            || Self::measure(registers, op),
        )
    }

    /// The same, for a caller that is vectorised already.
    #[inline(always)]
    pub fn measure(registers: &Registers, op: &Op) -> Option<Footprint> {
        let space = access_of(op).space;
        if matches!(space, Space::Buffer(_) | Space::Texel) {
            return None;
        }
        Self::gather(registers, op, space, registers.get_pair(op.sources[2], op.sources[3]))
    }

    /// The same for a buffer access, if it is of private memory.
    #[inline(always)]
    pub fn of_stack_buffer(registers: &Registers, op: &Op, lanes: usize) -> Option<Footprint> {
        let base = super::buffer::scratch_offset(registers, op)? >> lanes.trailing_zeros();
        Self::gather(registers, op, Space::Private, base.into())
    }

    #[inline(always)]
    fn gather(registers: &Registers, op: &Op, space: Space, scalar_part: u64) -> Option<Footprint> {
        let access = access_of(op);
        let lanes = registers.exec();
        if access.is_scalar || lanes == 0 {
            return None;
        }
        let first = lanes.trailing_zeros() as usize & 63;
        let bytes = u32::from(access.bytes);
        let mut lows = registers.all_lanes(op.sources[0]);
        let highs = registers.all_lanes(op.sources[1]);
        let mut common = scalar_part.wrapping_add(op.immediate);
        // These addresses have 32 bits, so a lane's own part may be negative.
        if matches!(space, Space::Local | Space::Private) {
            lows.iter_mut().for_each(|low| *low = low.wrapping_add(common as u32));
            common = 0;
        }
        let active = lane_masks(lanes);
        let mut lowest = u32::MAX;
        let mut highest = 0;
        let mut other_high = 0;
        let mut astray = 0;
        for lane in 0..64 {
            lowest = lowest.min(lows[lane] | !active[lane]);
            highest = highest.max(lows[lane] & active[lane]);
            other_high |= (highs[lane] ^ highs[first]) & active[lane];
            let expected = lows[first]
                .wrapping_add((lane as u32).wrapping_sub(first as u32).wrapping_mul(bytes));
            astray |= (lows[lane] ^ expected) & active[lane];
        }
        let vector = u64::from(lowest) | u64::from(highs[first]) << 32;
        let sum = vector.wrapping_add(common);
        let Address { space, offset: base } = match space {
            Space::Local => Address::new(AddressSpace::Local, sum & 0xffff_ffff),
            Space::Private => Address::new(AddressSpace::PrivateLane, sum & 0xffff_ffff),
            Space::Generic => resolve_generic(sum),
            _ => Address::global(sum),
        };
        let highest_offset = highest - lowest;
        let is_usual = other_high == 0 && highest_offset < 1 << 31 && base < 1 << 47;
        is_usual.then_some(Footprint {
            space,
            base,
            offsets: std::array::from_fn(|lane| lows[lane].wrapping_sub(lowest) & active[lane]),
            highest_offset,
            lanes,
            bytes,
            is_dense: astray == 0 && highest_offset == (lanes.count_ones() - 1) * bytes,
        })
    }

    /// One access of global memory for the whole wave.
    #[inline(always)]
    pub fn of_scalar(base: u64, bytes: u32, lane: usize) -> Option<Footprint> {
        let space = AddressSpace::Global;
        (base < 1 << 47).then_some(Footprint {
            space,
            base,
            offsets: [0; 64],
            highest_offset: 0,
            lanes: 1 << lane,
            bytes,
            is_dense: true,
        })
    }

    /// From the lowest byte to the highest.
    #[inline(always)]
    pub fn span(&self) -> Range<u64> {
        self.base..self.base + u64::from(self.highest_offset + self.bytes)
    }

    /// Whether each lane's address is a multiple of the size, if that is a power of two.
    pub fn is_aligned(&self) -> bool {
        let all = self.offsets.iter().fold(self.base as u32, |all, offset| all | offset);
        !self.bytes.is_power_of_two() || all.is_multiple_of(self.bytes)
    }

    pub fn dense_span(&self) -> Option<Range<u64>> {
        self.is_dense.then(|| self.span())
    }
}

/// All ones for each lane in the mask.
#[inline(always)]
pub fn lane_masks(lanes: u64) -> [u32; 64] {
    let mut masks = [0; 64];
    for (half, masks) in masks.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        for lane in 0..32 {
            masks[lane] = if (lanes >> (32 * half)) as u32 & 1 << lane != 0 { u32::MAX } else { 0 };
        }
    }
    masks
}
