//! As much of NVIDIA's machine code (sm_70 and later) as a debugger must understand by itself. The
//! encoding is not published: it is taken from what `nvdisasm` makes of compiled code, and an
//! unknown opcode gets the cautious answer.

pub mod assemble;
pub mod filter;
mod spin;
mod text;

use std::ops::Range;

pub use spin::{Code, address_of_load, find_spin};
pub use text::{Listings, disassemble, disassembler, find_disassembler};

/// Of every instruction, in bytes.
pub const SIZE: u64 = 16;

/// The register number that reads as zero.
const ZERO: u32 = 255;

// Opcodes, without the three bits that say what kind the operands are.
const MOV: u32 = 0x002;
const NOP: u32 = 0x118;
const S2R: u32 = 0x119;
const BAR: u32 = 0x11d;
const CALL_ABS: u32 = 0x143;
const CALL_REL: u32 = 0x144;
const BRA: u32 = 0x147;
const EXIT: u32 = 0x14d;
const RET: u32 = 0x150;
const BPT: u32 = 0x15c;
/// `BRX`, `JMP`, `JMX`, `RTT`, `BRXU` and `JMXU`.
const INDIRECT: [u32; 6] = [0x149, 0x14a, 0x14c, 0x14f, 0x158, 0x159];
/// `LD`, `LDG`, `LDL` and `LDS`.
const LOADS: [u32; 4] = [0x180, 0x181, 0x183, 0x184];
/// `ST`, `STG`, `STL` and `STS`.
const STORES: [u32; 4] = [0x185, 0x186, 0x187, 0x188];
const LDC: u32 = 0x182;
const MEMBAR: u32 = 0x192;
/// `SEL`, `IADD3`, `LEA`, `LOP3`, `PRMT`, `SHF`, `FMUL`, `FADD`, `FFMA`, `IMAD` and `I2FP`.
const ARITHMETIC: [u32; 11] =
    [0x007, 0x010, 0x011, 0x012, 0x016, 0x019, 0x020, 0x021, 0x023, 0x024, 0x045];
const WITH_IMMEDIATE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    /// Each lane jumps or goes on.
    Branch(u64),
    /// To an address that may be in a register.
    Call(Option<u64>),
    Return,
    /// A jump whose target is not in the instruction.
    Indirect,
    Exit,
    /// `__syncthreads()` and its relatives.
    Barrier,
    Trap,
}

/// What a load or store reaches: the sum of a pair of registers and a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    pub is_store: bool,
    pub size: u32,
    pub low_register: u32,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    bits: u128,
    /// The compute capability.
    sm: u16,
}

impl Instruction {
    pub fn decode(sm: u16, bytes: &[u8]) -> Option<Self> {
        Some(Self { bits: u128::from_le_bytes(*bytes.first_chunk()?), sm })
    }

    pub fn bytes(self) -> [u8; SIZE as usize] {
        self.bits.to_le_bytes()
    }

    fn field(self, first: u32, count: u32) -> u32 {
        (self.bits >> first) as u32 & ((1 << count) - 1)
    }

    fn opcode(self) -> u32 {
        self.field(0, 9)
    }

    fn has_immediate(self) -> bool {
        self.field(9, 3) == WITH_IMMEDIATE
    }

    /// Whether a predicate decides which lanes execute it.
    pub fn is_guarded(self) -> bool {
        self.field(12, 4) != 7
    }

    /// The number of that predicate, and the value with which a lane executes it.
    pub fn guard(self) -> (u32, bool) {
        (self.field(12, 3), self.field(15, 1) == 0)
    }

    /// Whether some of the lanes that come to a jump, call, return or exit may go on to the next
    /// instruction.
    pub fn may_be_skipped(self) -> bool {
        self.is_guarded() || self.field(87, 4) != 7
    }

    /// Whether lanes that have diverged come together here: `BSYNC` and `WARPSYNC`.
    pub fn joins_lanes(self) -> bool {
        matches!(self.opcode(), 0x141 | 0x148)
    }

    /// Whether it is a plain `WARPSYNC.ALL`, which does nothing in a warp that is together.
    pub fn joins_all_lanes(self) -> bool {
        const WITHOUT_TIMING: u128 = (1 << 105) - 1;
        self.bits & WITHOUT_TIMING == 0x0380_0000 << 64 | 0x7948
    }

    /// Whether a warp may execute it while still waiting at a barrier: it goes on until it touches
    /// memory or jumps.
    pub fn passes_barrier(self) -> bool {
        matches!(self.opcode(), 0x000..=S2R | LDC)
    }

    /// Whether it may hold a warp until others have done something: barriers of a block or a
    /// cluster, a warp group's matrix instructions, and waits for registers or an earlier kernel.
    pub fn waits_for_other_warps(self) -> bool {
        const CLUSTER_WAIT: u32 = 0xdc7;
        let is_hoppers = matches!(self.opcode(), 0x02e | 0x1c5 | 0x1c8 | 0x1f0..=0x1f3)
            || self.field(0, 12) == CLUSTER_WAIT;
        self.opcode() == BAR || self.sm >= 90 && is_hoppers
    }

    /// Whether lanes that have just executed it can do so again with no harm.
    pub fn is_repeatable(self) -> bool {
        const WITH_CARRY: u32 = 74;
        const NO_PREDICATE: u32 = 7;
        // From sm_100 an operand may be a pair.
        let reach = if self.sm >= 100 { 1 } else { 0 };
        let overwrites = |source: u32| self.field(16, 8).abs_diff(self.field(source, 8)) <= reach;
        match self.opcode() {
            NOP | S2R | MEMBAR | MOV | BRA | EXIT => true,
            LDC => !self.written().1.contains(&self.field(24, 8)),
            opcode if ARITHMETIC.contains(&opcode) && !self.is_guarded() => {
                let takes_carry = matches!(opcode, 0x010 | 0x011 | 0x024)
                    && self.field(WITH_CARRY, 1) == 1
                    || opcode == 0x012 && self.field(81, 3) != NO_PREDICATE;
                let has_second_register = self.field(9, 3) == 1;
                !(takes_carry
                    || overwrites(24)
                    || overwrites(64)
                    || has_second_register && overwrites(32))
            }
            _ => false,
        }
    }

    /// Whether it does the same at any address, and cannot fault. Only unoptimised code qualifies,
    /// in which no instruction counts on the timing of its neighbours.
    pub fn is_movable(self) -> bool {
        const LONGEST_STALL: u32 = 15;
        let is_plain = matches!(self.opcode(), 0x000..=0x02a | 0x045 | NOP | S2R | LDC);
        let is_jump = matches!(self.flow(0), Flow::Jump(_));
        self.opcode() == MEMBAR || (is_plain || is_jump) && self.field(105, 4) == LONGEST_STALL
    }

    /// What it adds to the stack pointer, if it is `IADD3 R1, R1, NUMBER, RZ`.
    pub fn stack_change(self) -> Option<i32> {
        let is_addition = self.field(0, 16) == 0x7810 && self.field(64, 8) == ZERO;
        (is_addition && self.field(16, 16) == 0x0101).then_some((self.bits >> 32) as i32)
    }

    /// The target of a `JMP` to a constant address.
    pub fn absolute_jump(self) -> Option<u64> {
        (self.opcode() == INDIRECT[1] && self.has_immediate()).then(|| self.displacement())
    }

    pub fn is_nop(self) -> bool {
        self.opcode() == NOP
    }

    /// The constant of a jump or call, in bytes.
    fn displacement(self) -> u64 {
        let high = ((self.bits >> 34) as i64) << 16 >> 16;
        (if self.sm >= 90 { high << 8 | i64::from(self.field(16, 8)) } else { high } << 2) as u64
    }

    pub fn flow(self, address: u64) -> Flow {
        let relative = address.wrapping_add(SIZE).wrapping_add(self.displacement());
        match self.opcode() {
            // Bits 32 and 33 make it depend on whether the warp has diverged.
            BRA if self.may_be_skipped() || !self.has_immediate() || self.field(32, 2) != 0 => {
                Flow::Branch(relative)
            }
            BRA => Flow::Jump(relative),
            CALL_REL => Flow::Call(self.has_immediate().then_some(relative)),
            CALL_ABS => Flow::Call(self.has_immediate().then(|| self.displacement())),
            RET => Flow::Return,
            EXIT => Flow::Exit,
            BAR => Flow::Barrier,
            BPT => Flow::Trap,
            opcode if INDIRECT.contains(&opcode) => Flow::Indirect,
            _ => Flow::Next,
        }
    }

    fn access_size(self) -> u32 {
        [1, 1, 2, 2, 4, 8, 16, 32][self.field(73, 3) as usize]
    }

    /// The registers that it is known to write, and then those that it may.
    pub fn written(self) -> (Range<u32>, Range<u32>) {
        let first = self.field(16, 8);
        let (known, possible) = match self.opcode() {
            _ if first == ZERO => (0, 0),
            // Comparisons, stores, instructions for the uniform registers, and those that only
            // steer.
            0x00b
            | 0x00c
            | 0x01c
            | 0x02a
            | 0x080..=0x0ca
            | NOP
            | BAR
            | 0x141..=0x14d
            | RET
            | BPT
            | MEMBAR => (0, 0),
            opcode if STORES.contains(&opcode) => (0, 0),
            opcode if LOADS.contains(&opcode) || opcode == LDC => {
                (1, self.access_size().div_ceil(4))
            }
            // Common 32-bit arithmetic, of which sm_100 has 64-bit forms.
            MOV
            | 0x007
            | 0x008
            | 0x010..=0x013
            | 0x016
            | 0x017
            | 0x019
            | 0x020
            | 0x021
            | 0x023
            | 0x024
            | S2R => (1, if self.sm >= 100 { 2 } else { 1 }),
            0x000..=0x032 | 0x100..=0x113 => (0, 2),
            _ => (0, ZERO),
        };
        (first..first + known, first..first + possible)
    }

    /// The registers whose values it may change. Unoptimised code is full of copies in place.
    pub fn may_change(self) -> Range<u32> {
        if self.copy().is_some_and(|(to, from)| to == from) { 0..0 } else { self.written().1 }
    }

    /// The destination and the source, if it copies a register in every lane.
    pub fn copy(self) -> Option<(u32, u32)> {
        (self.opcode() == MOV && self.field(9, 3) == 1 && !self.is_guarded())
            .then(|| (self.field(16, 8), self.field(32, 8)))
    }

    /// For a generic or global load or store with a 64-bit address.
    pub fn memory_access(self) -> Option<MemoryAccess> {
        let (offset_at, is_store) = match self.opcode() {
            0x180 => (32, false),
            0x181 => (40, false),
            0x185 if self.sm < 80 => (32, true),
            0x185 | 0x186 => (40, true),
            _ => return None,
        };
        // Where the constant is differs between a family's forms, so only one that is plainly there
        // counts.
        let offset = if offset_at == 40 { i64::from(self.field(40, 24)) << 40 >> 40 } else { 0 };
        let is_plain =
            offset_at == 40 || self.field(40, 24) == 0 && (self.sm >= 80 || self.field(32, 8) == 0);
        let low_register = self.field(24, 8);
        let is_wide = self.field(72, 1) == 1 && self.field(90, 1) == 1;
        (is_plain && is_wide && low_register != ZERO).then_some(MemoryAccess {
            is_store,
            size: self.access_size(),
            low_register,
            offset,
        })
    }
}
