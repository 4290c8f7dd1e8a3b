//! Encoding the few instructions that the debugger puts into a kernel. Only for sm_90.
//!
//! Each waits for all that went before it, and stalls for as long as it can, so that the code needs
//! no scheduling.

use wb_target::BinaryOp;

use crate::{Instruction, SIZE, ZERO};

/// The compute capability whose encoding this is.
pub const SM: u16 = 90;

/// The predicate that is always true.
const TRUE: u32 = 7;
const NO_SCOREBOARD: u32 = 7;

pub(crate) const RZ: u32 = ZERO;

/// An instruction with the opcode in bits 0 to 11, and its modifiers in bits 64 to 103.
fn new(opcode: u32, modifiers: u64) -> Instruction {
    let bits = u128::from(opcode) | u128::from(modifiers) << 64;
    Instruction { bits, sm: SM }
        .with(12, 4, TRUE)
        .with(105, 4, 15u32)
        .with(110, 3, NO_SCOREBOARD)
        .with(113, 3, NO_SCOREBOARD)
        .with(116, 6, 0x3fu32)
}

impl Instruction {
    fn with(self, first: u32, count: u32, value: impl Into<u64>) -> Self {
        let mask = ((1u128 << count) - 1) << first;
        Self { bits: self.bits & !mask | u128::from(value.into()) << first & mask, ..self }
    }

    fn registers(self, destination: u32, a: u32, b: u32) -> Self {
        self.with(16, 8, destination).with(24, 8, a).with(32, 8, b)
    }

    /// For one that takes no fixed time: the next waits until it has read its operands.
    fn reads_late(self) -> Self {
        self.with(113, 3, 1u32)
    }

    /// Likewise, and until it has written its result.
    fn writes_late(self) -> Self {
        self.reads_late().with(110, 3, 0u32)
    }

    fn target(self, bytes: u64) -> Self {
        let words = (bytes as i64 >> 2) as u64;
        self.with(16, 8, words).with(34, 48, words >> 8)
    }

    /// Only in the lanes in which the predicate has this value.
    pub(crate) fn only_if(self, predicate: u32, value: bool) -> Self {
        self.with(12, 3, predicate).with(15, 1, !value)
    }
}

pub fn nop() -> Instruction {
    new(0x918, 0)
}

pub fn jump(address: u64) -> Instruction {
    new(0x94a, 0x0380_0000).target(address)
}

/// The distance counts from this instruction.
pub fn branch(distance: i64) -> Instruction {
    new(0x947, 0x0380_0000).target((distance as u64).wrapping_sub(SIZE))
}

pub(crate) fn constant(to: u32, value: u32) -> Instruction {
    new(0x802, 0xf00).with(16, 8, to).with(32, 32, value)
}

pub(crate) fn copy(to: u32, from: u32) -> Instruction {
    new(0x202, 0xf00).registers(to, 0, from)
}

pub(crate) fn special_register(to: u32, number: u32) -> Instruction {
    new(0x919, 0).with(16, 8, to).with(72, 8, number).writes_late()
}

/// The field for an unsigned access of 1, 2, 4 or 8 bytes.
fn width(size: u8) -> u32 {
    match size {
        1 => 0,
        2 => 2,
        4 => 4,
        _ => 5,
    }
}

/// From bank 0, which has the launch's sizes and the kernel's arguments.
pub(crate) fn load_constant(to: u32, offset: u32, size: u8) -> Instruction {
    new(0xb82, 0).registers(to, RZ, 0).with(38, 16, offset).with(73, 3, width(size)).writes_late()
}

fn on_stack(opcode: u32, offset: i32, size: u8) -> Instruction {
    const STACK_POINTER: u32 = 1;
    new(opcode, 0x10_0000).with(24, 8, STACK_POINTER).with(40, 24, offset as u32).with(
        73,
        3,
        width(size),
    )
}

pub(crate) fn load_from_stack(to: u32, offset: i32, size: u8) -> Instruction {
    on_stack(0x983, offset, size).with(16, 8, to).writes_late()
}

pub(crate) fn store_on_stack(offset: i32, from: u32, size: u8) -> Instruction {
    on_stack(0x387, offset, size).with(32, 8, from).reads_late()
}

pub(crate) fn save_predicates(to: u32) -> Instruction {
    new(0x803, 0).registers(to, RZ, 0x7f)
}

pub(crate) fn restore_predicates(from: u32) -> Instruction {
    new(0x804, 0).registers(0, from, 0x7f)
}

/// P0 becomes true in every active lane if it is in any.
pub(crate) fn vote_any() -> Instruction {
    new(0x806, 0x100).with(16, 8, RZ)
}

// What follows works on 64 bits: `a` and `b` are even registers, each with the next. P0 is lost.

pub(crate) fn add(to: u32, a: u32, b: u32, subtracts: bool) -> [Instruction; 2] {
    [
        new(0x210, 0x07f1_e0ff).registers(to, a, b),
        new(0x210, 0x007f_e4ff).registers(to + 1, upper(a), upper(b)),
    ]
    .map(|half| half.with(63, 1, subtracts))
}

fn upper(pair: u32) -> u32 {
    if pair == RZ { RZ } else { pair + 1 }
}

/// `a *= b`. R0 is lost.
pub(crate) fn multiply(a: u32, b: u32) -> [Instruction; 4] {
    let sum = |to, x, y, plus| new(0x224, 0x078e_0200).registers(to, x, y).with(64, 8, plus);
    [
        sum(0, a, b + 1, RZ),
        sum(0, a + 1, b, 0),
        new(0x225, 0x078e_00ff).registers(a, a, b),
        new(0x210, 0x07ff_e0ff).registers(a + 1, a + 1, 0),
    ]
}

/// One half of `And`, `Or` or `Xor`.
pub(crate) fn bitwise(op: BinaryOp, to: u32, a: u32, b: u32) -> Instruction {
    let table: u32 = match op {
        BinaryOp::And => 0xc0,
        BinaryOp::Or => 0xfc,
        _ => 0x3c,
    };
    new(0x212, 0x078e_00ff).registers(to, a, b).with(72, 8, table)
}

/// A shift of the 64 bits in `high` and `low`, by a constant.
fn funnel(modifiers: u64, to: u32, (high, low): (u32, u32), count: u32) -> Instruction {
    new(0x819, modifiers).registers(to, low, count).with(64, 8, high)
}

pub(crate) fn shift_left(a: u32, count: u32) -> [Instruction; 2] {
    [funnel(0x1_0200, a + 1, (a + 1, a), count), funnel(0x600, a, (RZ, a), count)]
}

pub(crate) fn shift_right(a: u32, count: u32, is_signed: bool) -> [Instruction; 2] {
    let unsigned = if is_signed { 0 } else { 0x200 };
    [
        funnel(0x1000 | unsigned, a, (a + 1, a), count),
        funnel(0x1_1400 | unsigned, a + 1, (a + 1, RZ), count),
    ]
}

#[derive(Clone, Copy)]
pub(crate) enum Relation {
    Less = 1,
    Equal = 2,
    LessOrEqual = 3,
    NotEqual = 5,
    /// Of floats: true for a NaN too.
    NotEqualOrUnordered = 13,
}

pub(crate) fn compare(
    predicate: u32,
    (a, relation, b): (u32, Relation, u32),
    is_signed: bool,
) -> [Instruction; 2] {
    [
        new(0x20c, 0x03f0_0070).registers(0, a, b),
        new(0x20c, 0x03f0_0100)
            .registers(0, upper(a), upper(b))
            .with(68, 3, predicate)
            .with(73, 1, is_signed),
    ]
    .map(|half| half.with(76, 3, relation as u32).with(81, 3, predicate))
}

/// Into P0.
pub(crate) fn compare_floats(a: u32, relation: Relation, b: u32) -> Instruction {
    new(0x22a, 0x03f0_0000).registers(0, a, b).with(76, 4, relation as u32)
}

pub(crate) fn add_floats(a: u32, b: u32, subtracts: bool) -> Instruction {
    new(0x229, 0).registers(a, a, 0).with(64, 8, b).with(75, 1, subtracts)
}

pub(crate) fn multiply_floats(a: u32, b: u32) -> Instruction {
    new(0x228, 0).registers(a, a, b)
}

pub(crate) fn integer_to_float(a: u32, is_signed: bool) -> Instruction {
    new(0x312, 0x30_1800).registers(a, 0, a).with(74, 1, is_signed).writes_late()
}

pub(crate) fn widen_single(a: u32) -> Instruction {
    new(0x310, 0x20_1800).registers(a, 0, a).writes_late()
}

pub(crate) fn narrow_to_single(a: u32) -> Instruction {
    new(0x310, 0x30_1000).registers(a, 0, a).writes_late()
}
