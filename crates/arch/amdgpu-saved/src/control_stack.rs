//! The list of the saved waves, and where each has its scratch.

use wb_amdgpu_isa::{Arch, Generation};

use crate::shape::IS_SHAPE;
use crate::{Shape, field};

const IS_EVENT: u32 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaveWord {
    /// Among the saved waves of its work-group.
    pub is_first: bool,
    pub is_last: bool,
    /// Its shader engine, and its slot in that engine's share of the scratch.
    pub scratch: Option<(u32, u32)>,
}

/// Where a [`WaveWord`] has its fields.
struct Bits {
    slot_width: u32,
    engine: u32,
    engine_width: u32,
    has_scratch: u32,
    first: u32,
    last: u32,
}

impl Bits {
    fn of(arch: Arch) -> Self {
        let (engine, engine_width) = match arch {
            Arch::Gfx900 | Arch::Gfx906 => (11, 2),
            Arch::Gfx908 => (11, 3),
            Arch::Gfx90a => (9, 3),
            Arch::Gfx942 | Arch::Gfx950 => (9, 2),
            Arch::Gfx1010 | Arch::Gfx1030 => (24, 2),
            Arch::Gfx1100 | Arch::Gfx1150 | Arch::Gfx1201 => (24, 3),
        };
        if arch.generation() == Generation::Gfx9 {
            Self { slot_width: 9, engine, engine_width, has_scratch: 15, first: 17, last: 16 }
        } else {
            Self { slot_width: 10, engine, engine_width, has_scratch: 11, first: 12, last: 29 }
        }
    }
}

/// The most shader engines that a [`WaveWord`] can tell apart.
pub fn engine_count(arch: Arch) -> u32 {
    1 << Bits::of(arch).engine_width
}

impl WaveWord {
    pub fn encode(&self, arch: Arch) -> u32 {
        let bits = Bits::of(arch);
        let scratch = self
            .scratch
            .map_or(0, |(engine, slot)| 1 << bits.has_scratch | engine << bits.engine | slot);
        scratch | u32::from(self.is_first) << bits.first | u32::from(self.is_last) << bits.last
    }

    fn decode(arch: Arch, word: u32) -> Self {
        let bits = Bits::of(arch);
        let is_set = |bit: u32| field(word, bit, 1) != 0;
        let place = (field(word, bits.engine, bits.engine_width), field(word, 0, bits.slot_width));
        Self {
            is_first: is_set(bits.first),
            is_last: is_set(bits.last),
            scratch: is_set(bits.has_scratch).then_some(place),
        }
    }
}

/// Each wave of a control stack, with how far below the end of all records its own starts.
pub fn waves_in(arch: Arch, control_stack: &[u32]) -> Vec<(Shape, WaveWord, u64)> {
    let mut words = control_stack.iter().copied().skip(2);
    let mut waves = Vec::new();
    let mut shape = Shape::from_word(arch, 0);
    let mut depth = 0;
    while let Some(word) = words.next() {
        if word & IS_EVENT != 0 {
            continue;
        }
        if word & IS_SHAPE != 0 {
            shape = Shape::from_word(arch, word);
            if arch.generation() != Generation::Gfx9 {
                words.next();
            }
            continue;
        }
        let wave = WaveWord::decode(arch, word);
        let local = if wave.is_first { shape.local_size } else { 0 };
        depth += (shape.gap() + shape.record_size()) as u64 + u64::from(local);
        waves.push((shape, wave, depth));
    }
    waves
}

/// How a queue's scratch is divided: `compute_tmpring_size` in its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScratchRing {
    pub slots_per_engine: u32,
    /// In bytes.
    pub wave_size: u64,
}

impl ScratchRing {
    /// As many slots as `room` bytes hold and the hardware can count.
    pub fn within(arch: Arch, room: u64, wave_size: u64) -> Self {
        let slots = (room / wave_size).min(0xfff) as u32 / engine_count(arch);
        Self { slots_per_engine: slots.min(1 << Bits::of(arch).slot_width), wave_size }
    }

    pub fn encode(&self, arch: Arch) -> u32 {
        if arch.generation() >= Generation::Gfx11 {
            ((self.wave_size / 256) as u32) << 12 | self.slots_per_engine
        } else {
            ((self.wave_size / 1024) as u32) << 12 | (self.slots_per_engine * engine_count(arch))
        }
    }

    pub fn decode(arch: Arch, word: u32, engines: u32) -> Self {
        let slots = field(word, 0, 12);
        let (slots_per_engine, wave_size) = match arch.generation() {
            Generation::Gfx12 => (slots, field(word, 12, 18) * 256),
            Generation::Gfx11 => (slots, field(word, 12, 15) * 256),
            _ => (slots / engines.max(1), field(word, 12, 13) * 1024),
        };
        Self { slots_per_engine, wave_size: wave_size.into() }
    }

    pub fn offset_of(&self, (engine, slot): (u32, u32)) -> u64 {
        u64::from(engine * self.slots_per_engine + slot) * self.wave_size
    }
}
