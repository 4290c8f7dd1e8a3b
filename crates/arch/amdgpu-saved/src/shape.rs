//! The sizes that all waves of a dispatch share, and where each register lies in a wave's record.

use std::ops::Range;

use wb_amdgpu_isa::{Arch, Generation};
use wb_target::RegisterId;
use wb_target::amdgpu::{self, agpr, sgpr, vgpr};

use crate::{Trailer, field};

pub(crate) const IS_SHAPE: u32 = 1 << 31;
const IS_WAVE32: u32 = 1 << 24;
/// Scalar registers end here at the latest, with `vcc` as the last two.
const NAMED_SGPRS: u32 = 108;

/// A record holds the vector registers, the scalar ones and a [`Trailer`]. A group's first wave has
/// the local memory after that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub arch: Arch,
    pub lanes: u32,
    vgprs: u32,
    agprs: u32,
    /// Registers of 32 lanes that the halves of a wave64 share on gfx10.
    shared_vgprs: u32,
    sgprs: u32,
    pub local_size: u32,
}

fn local_granule(arch: Arch) -> u32 {
    if arch == Arch::Gfx950 { 1280 } else { 512 }
}

impl Shape {
    /// The counts are whole blocks, as a kernel's descriptor has them.
    pub fn new(arch: Arch, lanes: u32, vgprs: u32, mut agprs: u32, local_size: u32) -> Self {
        if arch.has_unified_registers() {
            agprs = (vgprs + agprs).next_multiple_of(8) - vgprs;
        }
        let sgprs = if arch.generation() == Generation::Gfx9 { 112 } else { 128 };
        let local_size = local_size.next_multiple_of(local_granule(arch));
        Self { arch, lanes, vgprs, agprs, shared_vgprs: 0, sgprs, local_size }
    }

    pub(crate) fn from_word(arch: Arch, word: u32) -> Self {
        let blocks = field(word, 0, 6) + 1;
        let mut shape = Self::new(arch, 64, blocks * 4, 0, 0);
        if arch.generation() != Generation::Gfx9 {
            if word & IS_WAVE32 != 0 {
                shape.lanes = 32;
                shape.vgprs = blocks * 8;
            }
            shape.shared_vgprs = field(word, 26, 4) * 8;
            shape.local_size = field(word, 10, 8) * local_granule(arch);
            return shape;
        }
        shape.sgprs = field(word, 6, 3) * 16;
        shape.local_size = field(word, 9, 9) * local_granule(arch);
        if arch.has_unified_registers() {
            shape.vgprs = (field(word, 24, 6) + 1) * 4;
            shape.agprs = (blocks * 8).saturating_sub(shape.vgprs);
            shape.local_size = field(word, 9, 8) * local_granule(arch);
        } else if arch.has_accumulation_registers() {
            shape.agprs = shape.vgprs;
        }
        shape
    }

    /// What stands for it in the control stack.
    pub fn words(&self) -> Vec<u32> {
        let local = self.local_size / local_granule(self.arch);
        if self.arch.generation() != Generation::Gfx9 {
            let (block, width) = if self.lanes == 32 { (8, IS_WAVE32) } else { (4, 0) };
            return vec![IS_SHAPE | width | local << 10 | (self.vgprs / block - 1), 0];
        }
        let vectors = if self.arch.has_unified_registers() {
            (self.vgprs / 4 - 1) << 24 | ((self.vgprs + self.agprs) / 8 - 1)
        } else {
            self.vgprs / 4 - 1
        };
        vec![IS_SHAPE | local << 9 | (self.sgprs / 16) << 6 | vectors]
    }

    /// The bytes of one vector register.
    pub fn row(&self) -> usize {
        4 * self.lanes as usize
    }

    fn first_scalar(&self) -> usize {
        (self.vgprs + self.agprs) as usize * self.row() + self.shared_vgprs as usize * 128
    }

    pub fn trailer_offset(&self) -> usize {
        self.first_scalar() + 4 * self.sgprs as usize
    }

    /// Without the local memory.
    pub fn record_size(&self) -> usize {
        self.trailer_offset() + Trailer::SIZE
    }

    /// The unused bytes above each record.
    pub fn gap(&self) -> usize {
        if self.arch.generation() == Generation::Gfx9 { 64 } else { 0 }
    }

    /// The registers that a record holds just as the wave has them, each with its bytes there.
    /// Those in which the trap handler leaves marks are the [`Trailer`]'s.
    pub fn registers(&self) -> Vec<(RegisterId, Range<usize>)> {
        let mut all = Vec::new();
        let mut add = |id, start: usize, size: usize| all.push((id, start..start + size));
        let row = self.row();
        let mask = self.lanes as usize / 8;
        for number in 0..self.vgprs.min(256) {
            add(vgpr(number), number as usize * row, row);
        }
        for number in 0..self.agprs.min(256) {
            add(agpr(number), (self.vgprs + number) as usize * row, row);
        }
        let scalar = |number: u32| self.first_scalar() + 4 * number as usize;
        let hardware = |number: usize| self.trailer_offset() + 4 * number;
        let end = self.sgprs.min(NAMED_SGPRS);
        let is_gfx9 = self.arch.generation() == Generation::Gfx9;
        let plain = end.saturating_sub(if is_gfx9 { 6 } else { 2 });
        for number in 0..plain {
            add(sgpr(number), scalar(number), 4);
        }
        add(amdgpu::VCC, scalar(end.saturating_sub(2)), mask);
        add(amdgpu::FLAT_SCRATCH, if is_gfx9 { scalar(plain) } else { hardware(9) }, 8);
        add(amdgpu::M0, hardware(0), 4);
        add(amdgpu::EXEC, hardware(3), mask);
        add(amdgpu::XNACK_MASK, hardware(7), mask.min(if is_gfx9 { 8 } else { 4 }));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_is_read_back_from_its_word_on_every_processor() {
        for arch in Arch::ALL {
            let agprs = if arch.has_accumulation_registers() { 40 } else { 0 };
            for lanes in [arch.default_wave_size().lanes() as u32, 64] {
                let shape = Shape::new(arch, lanes, 40, agprs, 65_000);
                assert_eq!(Shape::from_word(arch, shape.words()[0]), shape);
            }
        }
    }
}
