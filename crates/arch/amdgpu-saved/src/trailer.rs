//! The end of a wave's record: sixteen hardware registers, then the trap handler's sixteen
//! temporaries.

use wb_amdgpu_isa::{Arch, Generation};
use wb_target::RegisterId;
use wb_target::amdgpu;

use crate::field;

const PC: usize = 1;
/// `status`, or on gfx12 `state_priv`.
const STATE: usize = 5;
/// `trapsts`, or on gfx12 `excp_flag_priv`.
const FLAGS: usize = 6;
const GFX12_USER_FLAGS: usize = 11;
const GFX12_TRAP_CONTROL: usize = 12;
const GFX12_STATUS: usize = 13;

const fn ttmp(number: usize) -> usize {
    16 + number
}

const TTMP6_HAS_NO_ORIGIN: u32 = 1 << 31;
const TTMP6_STOPPED: u32 = 1 << 30;
const TTMP6_WAS_HALTED: u32 = 1 << 29;
const TTMP6_TRAP_ID: u32 = 25;
const GFX12_TTMP8_HAS_Y_AND_Z: u32 = 1 << 30;
/// The seven arithmetic exceptions, in the same order wherever they are.
const ARITHMETIC: u32 = 0x7f;
const MODE_TRAPS: u32 = 12;

/// Which packet launched a wave, and as which part of the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Its place in the queue's ring.
    pub packet: u32,
    pub group: [u32; 3],
    pub index_in_group: u32,
}

/// What sent a wave to the trap handler, besides an `s_trap`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Causes {
    /// A bit for each watch register.
    pub watches: u8,
    pub page_fault: bool,
    pub bad_address: bool,
    pub illegal_instruction: bool,
    pub single_step: bool,
}

/// The bits of [`FLAGS`].
struct FlagBits {
    watches: [u32; 4],
    violation: u32,
    page_fault: u32,
    illegal_instruction: u32,
    /// Older processors have none: that the pc has moved must do.
    single_step: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Trailer {
    arch: Arch,
    words: [u32; 32],
}

impl Trailer {
    pub const SIZE: usize = 128;

    /// That of a wave which has just started, and traps on watched accesses.
    pub fn at_launch(arch: Arch, origin: Origin) -> Self {
        let mut new = Self { arch, words: [0; 32] };
        let Origin { packet, group: [x, y, z], index_in_group } = origin;
        if new.is_gfx12() {
            new.words[ttmp(7)] = z << 16 | y & 0xffff;
            new.words[ttmp(8)] = GFX12_TTMP8_HAS_Y_AND_Z | index_in_group << 25 | packet;
            new.words[ttmp(9)] = x;
            new.words[GFX12_TRAP_CONTROL] = 1 << 7;
            return new;
        }
        new.words[ttmp(8)..ttmp(12)].copy_from_slice(&[x, y, z, index_in_group]);
        if arch.is_gfx94x() {
            new.words[ttmp(11)] |= packet << 6;
        } else {
            new.words[ttmp(6)] = packet;
        }
        new.words[new.mode()] = 1 << 19;
        new
    }

    pub fn from_bytes(arch: Arch, bytes: &[u8; Self::SIZE]) -> Self {
        let words = bytes.as_chunks().0;
        Self { arch, words: std::array::from_fn(|index| u32::from_le_bytes(words[index])) }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.words.map(u32::to_le_bytes).concat()
    }

    fn is_gfx12(&self) -> bool {
        self.arch.generation() == Generation::Gfx12
    }

    fn mode(&self) -> usize {
        if self.arch.generation() == Generation::Gfx9 { 9 } else { 8 }
    }

    fn halt_bit(&self) -> u32 {
        if self.is_gfx12() { amdgpu::STATE_PRIV_HALT } else { amdgpu::STATUS_HALT }
    }

    fn flag_bits(&self) -> FlagBits {
        if self.is_gfx12() {
            return FlagBits {
                watches: [0, 1, 2, 3],
                violation: 4,
                page_fault: 12,
                illegal_instruction: 6,
                single_step: Some(11),
            };
        }
        let single_step = match self.arch.generation() {
            Generation::Gfx11 => Some(20),
            _ if self.arch.is_gfx94x() => Some(25),
            _ => None,
        };
        FlagBits {
            watches: [7, 12, 13, 14],
            violation: 8,
            page_fault: 28,
            illegal_instruction: 11,
            single_step,
        }
    }

    /// Some processors cannot halt a wave just anywhere. It is sent elsewhere, with the low half of
    /// its real pc in this temporary, and the rest in the eleventh.
    fn parking_temporary(&self) -> Option<usize> {
        match self.arch {
            Arch::Gfx942 | Arch::Gfx950 | Arch::Gfx1030 => None,
            Arch::Gfx1201 => Some(ttmp(10)),
            _ => Some(ttmp(7)),
        }
    }

    fn change(&mut self, index: usize, clear: u32, set: u32) {
        self.words[index] = self.words[index] & !clear | set;
    }

    /// `None` if a debugger has marked it as not recorded. Whether the card records origins at all
    /// is for the driver to say.
    pub fn origin(&self) -> Option<Origin> {
        let word = |number: usize| self.words[ttmp(number)];
        if self.is_gfx12() {
            let others = if word(8) & GFX12_TTMP8_HAS_Y_AND_Z != 0 { word(7) } else { 0 };
            return Some(Origin {
                packet: field(word(8), 0, 25),
                group: [word(9), others & 0xffff, others >> 16],
                index_in_group: field(word(8), 25, 5),
            });
        }
        if self.has_handlers_marks() && word(6) & TTMP6_HAS_NO_ORIGIN != 0 {
            return None;
        }
        let packet =
            if self.arch.is_gfx94x() { field(word(11), 6, 25) } else { field(word(6), 0, 25) };
        let group = [word(8), word(9), word(10)];
        Some(Origin { packet, group, index_in_group: field(word(11), 0, 6) })
    }

    /// Newer processors leave the sixth temporary as they find it, until the trap handler or a
    /// debugger has cleared it and set this flag.
    fn marks_flag(&self) -> Option<usize> {
        match self.arch {
            Arch::Gfx942 | Arch::Gfx950 => Some(ttmp(11)),
            Arch::Gfx1201 => Some(ttmp(8)),
            _ => None,
        }
    }

    fn has_handlers_marks(&self) -> bool {
        self.marks_flag().is_none_or(|index| self.words[index] >> 31 != 0)
    }

    /// Whether the trap handler or a debugger has stopped it.
    pub fn is_stopped(&self) -> bool {
        self.has_handlers_marks() && self.words[ttmp(6)] & TTMP6_STOPPED != 0
    }

    pub fn is_halted(&self) -> bool {
        self.words[STATE] & self.halt_bit() != 0
    }

    pub fn is_single_stepping(&self) -> bool {
        if self.is_gfx12() {
            field(self.words[GFX12_TRAP_CONTROL], 9, 1) != 0
        } else {
            field(self.words[self.mode()], 11, 1) != 0
        }
    }

    pub fn pc(&self) -> u64 {
        let (low, high) = match self.parking_temporary() {
            Some(low) if self.is_stopped() => (self.words[low], self.words[ttmp(11)] >> 7),
            _ => (self.words[PC], self.words[PC + 1]),
        };
        u64::from(high & 0xffff) << 32 | u64::from(low)
    }

    pub fn set_pc(&mut self, pc: u64) {
        self.words[PC] = pc as u32;
        self.words[PC + 1] = (pc >> 32) as u32;
    }

    /// `status`, `mode` and the arithmetic part of `trapsts`, as processors before gfx12 have them.
    pub fn plain_state(&self) -> [u32; 3] {
        let [state, mode] = [STATE, self.mode()].map(|index| self.words[index]);
        if !self.is_gfx12() {
            return [state, mode & !(1 << 11 | 1 << 19), self.words[FLAGS] & ARITHMETIC];
        }
        [
            amdgpu::status_with(self.words[GFX12_STATUS], state),
            mode | (self.words[GFX12_TRAP_CONTROL] & ARITHMETIC) << MODE_TRAPS,
            self.words[GFX12_USER_FLAGS] & ARITHMETIC,
        ]
    }

    /// The inverse of [`Trailer::plain_state`]. What a debugger has asked for stays.
    pub fn set_plain_state(&mut self, [status, mode, raised]: [u32; 3]) {
        if !self.is_gfx12() {
            self.words[STATE] = status;
            self.change(self.mode(), !(1 << 11 | 1 << 19), mode);
            return self.change(FLAGS, ARITHMETIC, raised & ARITHMETIC);
        }
        let moved = [
            (status & amdgpu::STATUS_SCC != 0, amdgpu::STATE_PRIV_SCC),
            (status & amdgpu::STATUS_HALT != 0, amdgpu::STATE_PRIV_HALT),
            (status & amdgpu::STATUS_IN_BARRIER == 0, amdgpu::STATE_PRIV_BARRIER_COMPLETE),
        ];
        self.words[STATE] = moved.iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum();
        self.words[GFX12_STATUS] =
            status & !(amdgpu::STATUS_SCC | amdgpu::STATUS_HALT | amdgpu::STATUS_IN_BARRIER);
        self.words[self.mode()] = mode & !(ARITHMETIC << MODE_TRAPS);
        self.change(GFX12_TRAP_CONTROL, ARITHMETIC, mode >> MODE_TRAPS & ARITHMETIC);
        self.words[GFX12_USER_FLAGS] = raised & ARITHMETIC;
    }

    /// The status registers, as they were before the wave was stopped.
    pub fn status_registers(&self) -> Vec<(RegisterId, u32)> {
        let mut state = self.words[STATE];
        if self.is_stopped() && self.words[ttmp(6)] & TTMP6_WAS_HALTED == 0 {
            state &= !self.halt_bit();
        }
        let mode = (amdgpu::MODE, self.words[self.mode()]);
        if !self.is_gfx12() {
            return vec![mode, (amdgpu::STATUS, state), (amdgpu::TRAPSTS, self.words[FLAGS])];
        }
        vec![
            mode,
            (amdgpu::STATUS, self.words[GFX12_STATUS]),
            (amdgpu::STATE_PRIV, state),
            (amdgpu::EXCP_FLAG_PRIV, self.words[FLAGS]),
            (amdgpu::EXCP_FLAG_USER, self.words[GFX12_USER_FLAGS]),
            (amdgpu::TRAP_CTRL, self.words[GFX12_TRAP_CONTROL]),
        ]
    }

    /// Does what the runtime's trap handler does. `trap_id` is 0 unless an `s_trap` led there.
    pub fn enter_trap_handler(&mut self, pc: u64, trap_id: u8, causes: Causes) {
        let bits = self.flag_bits();
        let mut flags = u32::from(causes.page_fault || causes.bad_address) << bits.violation
            | u32::from(causes.page_fault) << bits.page_fault
            | u32::from(causes.illegal_instruction) << bits.illegal_instruction
            | bits.single_step.map_or(0, |bit| u32::from(causes.single_step) << bit);
        for (register, bit) in bits.watches.into_iter().enumerate() {
            flags |= u32::from(causes.watches >> register & 1) << bit;
        }
        self.change(FLAGS, 0, flags);
        self.change(STATE, 0, self.halt_bit());
        if let Some(index) = self.marks_flag() {
            self.change(index, 0, 1 << 31);
        }
        let trap_id = u32::from(trap_id.min(0xf)) << TTMP6_TRAP_ID;
        self.change(ttmp(6), 0xf << TTMP6_TRAP_ID, TTMP6_STOPPED | trap_id);
        self.set_pc(pc);
        if let Some(low) = self.parking_temporary() {
            self.words[low] = pc as u32;
            self.change(ttmp(11), 0xffff << 7, ((pc >> 32) as u32 & 0xffff) << 7);
        }
    }

    /// What [`Trailer::enter_trap_handler`] was given, if the wave has been there.
    pub fn trap(&self) -> Option<(u8, Causes)> {
        let bits = self.flag_bits();
        let is_set = |bit: u32| field(self.words[FLAGS], bit, 1) != 0;
        let watches =
            bits.watches.iter().rev().fold(0, |all, &bit| all << 1 | u8::from(is_set(bit)));
        let causes = Causes {
            watches,
            page_fault: is_set(bits.page_fault),
            bad_address: is_set(bits.violation) && !is_set(bits.page_fault),
            illegal_instruction: is_set(bits.illegal_instruction),
            single_step: bits.single_step.is_some_and(is_set),
        };
        self.is_stopped().then(|| (field(self.words[ttmp(6)], TTMP6_TRAP_ID, 4) as u8, causes))
    }

    /// Whether an arithmetic exception is both raised and enabled.
    pub fn has_arithmetic_trap(&self) -> bool {
        let [_, mode, raised] = self.plain_state();
        mode >> MODE_TRAPS & raised != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trap_keeps_the_waves_origin_and_state_on_every_processor() {
        let origin = Origin { packet: 4095, group: [70_000, 3, 9], index_in_group: 15 };
        let causes = Causes { watches: 0b1010, page_fault: true, ..Causes::default() };
        for arch in Arch::ALL {
            let mut trailer = Trailer::at_launch(arch, origin);
            let state = [amdgpu::STATUS_SCC | 1 << 9, 0xf0 | 4 << MODE_TRAPS, 4];
            trailer.set_plain_state(state);
            assert_eq!((trailer.plain_state(), trailer.trap()), (state, None), "{arch:?}");
            trailer.enter_trap_handler(0x7fff_1234_5678, 1, causes);
            assert_eq!((trailer.origin(), trailer.trap()), (Some(origin), Some((1, causes))));
            assert_eq!(trailer.pc(), 0x7fff_1234_5678);
            assert!(trailer.is_halted() && trailer.has_arithmetic_trap());
        }
    }
}
