//! Where a buffer access goes, and how much of it is in range. Hand-written kernels leave the
//! edges of their matrices to this check.

use wb_amdgpu_isa::Generation;
use wb_target::{Address, AddressSpace};

use super::access::{Target, access_of};
use super::{Context, Op};
use crate::registers::Registers;
use crate::scratch::SCRATCH_BASE;

/// How an instruction uses its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addressing {
    /// A register gives the record's index.
    pub indexed: bool,
    /// The element's format comes from the descriptor.
    pub formatted: bool,
}

/// What is compared with the descriptor's number of records.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RangeCheck {
    IndexAndOffset,
    Index,
    NotEmpty,
    /// The last byte, counting the scalar offset.
    Bytes,
    Nothing,
}

/// The four scalar registers that describe a buffer.
struct Descriptor {
    words: [u32; 4],
    generation: Generation,
}

impl Descriptor {
    #[inline(always)]
    fn of(registers: &Registers, op: &Op, context: &Context<'_>) -> Descriptor {
        let first = op.sources[2].index() & 127;
        Descriptor {
            words: std::array::from_fn(|word| registers.scalars[first + word]),
            generation: context.dispatch.arch().generation(),
        }
    }

    fn base(&self) -> u64 {
        u64::from(self.words[0]) | u64::from(self.words[1] & 0xffff) << 32
    }

    fn stride(&self) -> u64 {
        (self.words[1] >> 16 & 0x3fff).into()
    }

    fn records(&self) -> u64 {
        self.words[2].into()
    }

    fn adds_lane(&self) -> bool {
        self.words[3] >> 23 & 1 != 0
    }

    fn format(&self) -> u32 {
        match self.generation {
            Generation::Gfx9 => self.words[3] >> 15 & 0xf,
            Generation::Gfx10 => self.words[3] >> 12 & 0x7f,
            _ => self.words[3] >> 12 & 0x3f,
        }
    }

    /// With no format it is bound to nothing, except that gfx9 may use those bits for the stride.
    fn is_bound(&self) -> bool {
        self.format() != 0 || self.generation == Generation::Gfx9 && self.adds_lane()
    }

    /// The size of the pieces in which neighbouring records are interleaved, if they are.
    fn swizzled_element(&self, addressing: Addressing) -> Option<u64> {
        let code = self.words[1] >> 30;
        match self.generation {
            Generation::Gfx9 | Generation::Gfx10 => (code >= 2).then_some(4),
            _ if code == 0 || !(addressing.indexed || self.adds_lane()) => None,
            _ if code == 3 => Some(16),
            _ => Some(4),
        }
    }

    fn range_check(&self, addressing: Addressing) -> RangeCheck {
        if self.generation == Generation::Gfx9 {
            return match addressing.indexed {
                true if self.stride() != 0 => RangeCheck::Index,
                false if self.adds_lane() => RangeCheck::Nothing,
                _ => RangeCheck::Bytes,
            };
        }
        match self.words[3] >> 28 & 3 {
            0 if self.generation == Generation::Gfx10 && self.stride() == 0 => RangeCheck::Bytes,
            0 => RangeCheck::IndexAndOffset,
            1 => RangeCheck::Index,
            2 => RangeCheck::NotEmpty,
            _ if self.stride() != 0 && self.swizzled_element(addressing).is_some() => {
                RangeCheck::IndexAndOffset
            }
            _ => RangeCheck::Bytes,
        }
    }
}

/// How far the descriptor and the scalar offset of a buffer access lie into the wave's scratch, if
/// they do.
#[inline(always)]
pub fn scratch_offset(registers: &Registers, op: &Op) -> Option<u32> {
    let base = registers.pair(op.sources[2].index() & 127) & 0xffff_ffff_ffff;
    u32::try_from(base.wrapping_sub(SCRATCH_BASE))
        .ok()
        .map(|base| base.wrapping_add(registers.get(op.sources[3])))
}

/// For a buffer that is only a range of bytes: the address and the size of what lies beyond the
/// scalar offset.
#[inline(always)]
pub fn raw_range(
    registers: &Registers,
    op: &Op,
    context: &Context<'_>,
    addressing: Addressing,
) -> Option<(u64, u64)> {
    let buffer = Descriptor::of(registers, op, context);
    let skipped = u64::from(registers.get(op.sources[3]));
    let is_raw = !addressing.indexed
        && !buffer.adds_lane()
        && buffer.is_bound()
        && buffer.swizzled_element(addressing).is_none()
        && buffer.range_check(addressing) == RangeCheck::Bytes;
    is_raw.then(|| (buffer.base() + skipped, buffer.records().saturating_sub(skipped)))
}

pub fn target(
    registers: &Registers,
    op: &Op,
    context: &Context<'_>,
    lane: usize,
    addressing: Addressing,
) -> Target {
    let access = access_of(op);
    let length = u64::from(access.bytes);
    let offset = registers.lane(op.sources[0], lane).wrapping_add(op.immediate as u32);
    if let Some(wave_offset) = scratch_offset(registers, op) {
        let address = offset.wrapping_add(wave_offset / context.lanes as u32);
        let address = Address::new(AddressSpace::PrivateLane, address.into());
        return Target { address, length: length as usize };
    }
    let buffer = Descriptor::of(registers, op, context);
    let (position, room) = if access.is_scalar {
        let size = buffer.records() * buffer.stride().max(1);
        (offset.into(), size.saturating_sub(offset.into()))
    } else {
        let index = registers.lane(op.sources[1], lane);
        let scalar_offset = registers.get(op.sources[3]);
        locate(&buffer, addressing, lane, [index, offset, scalar_offset].map(u64::from))
    };
    // Each dword of a plain access is checked alone.
    let unit = if addressing.formatted { length } else { length.min(4) };
    let address = Address::global(buffer.base().wrapping_add(position));
    Target { address, length: (room.min(length) / unit * unit) as usize }
}

/// How far from the base a lane's access starts, and how many bytes from there are in range.
fn locate(
    buffer: &Descriptor,
    addressing: Addressing,
    lane: usize,
    [mut index, offset, scalar_offset]: [u64; 3],
) -> (u64, u64) {
    let mut stride = buffer.stride();
    if buffer.adds_lane() && !(addressing.indexed && buffer.generation >= Generation::Gfx11) {
        index += lane as u64;
        if buffer.generation == Generation::Gfx9 && !addressing.formatted {
            stride |= u64::from(buffer.format()) << 14;
        }
    }
    let position = match buffer.swizzled_element(addressing) {
        Some(element) => {
            let group = 8 << (buffer.words[3] >> 21 & 3);
            (index / group * stride + offset / element * element) * group
                + index % group * element
                + offset % element
        }
        None => index * stride + offset,
    };
    let records = buffer.records();
    let room = match buffer.range_check(addressing) {
        _ if !buffer.is_bound() => 0,
        RangeCheck::IndexAndOffset if index < records => stride.saturating_sub(offset),
        RangeCheck::Index if index < records => u64::MAX,
        RangeCheck::NotEmpty if records != 0 => u64::MAX,
        RangeCheck::Bytes => records.saturating_sub(offset + scalar_offset),
        RangeCheck::Nothing => u64::MAX,
        _ => 0,
    };
    (position + scalar_offset, room)
}
