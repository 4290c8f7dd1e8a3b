//! A breakpoint's condition as machine code, so that warps which cannot match need not stop.
//!
//! It only filters: a part that cannot be tested here is taken to hold. It reads nothing that could
//! fault, and leaves every register as it was. Meanwhile it keeps them below the stack pointer.

use std::ops::Range;

use wb_target::nvidia::{self, Register, STACK_POINTER, WARP_SIZE};
use wb_target::{AddressSpace, BinaryOp, Builtin, Condition, RegisterId, UnaryOp};

use crate::assemble::{self as asm, RZ, Relation};
use crate::{Instruction, SIZE};

/// How many bytes below the stack pointer it writes.
pub const STACK_NEEDED: u32 = 56;

/// The pairs that hold operands. Every kernel has at least R0 to R13, and R1 is the stack pointer.
const PAIRS: Range<u32> = 2..14;
const SAVED_R0: i32 = -(STACK_NEEDED as i32);
const SAVED_PREDICATES: i32 = SAVED_R0 + 4;

/// A predicate that is used within one operation.
const TEST: u32 = 2;
/// The predicate that is set in a lane whose result cannot be trusted.
const IS_IN_DOUBT: u32 = 3;

const SR_LANEID: u32 = 0;
const SR_TID: u32 = 0x21;
const SR_CTAID: u32 = 0x25;

/// Where a register's own value is kept: an offset from the stack pointer, and the bit of a
/// predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavedAt {
    pub offset: i32,
    pub bit: Option<u32>,
}

fn saved_at(register: RegisterId) -> Option<SavedAt> {
    match nvidia::classify(register) {
        Register::General(number) if number == 0 || PAIRS.contains(&number) => {
            Some(SavedAt { offset: SAVED_R0 + 4 * number as i32, bit: None })
        }
        Register::Predicate(number) => {
            Some(SavedAt { offset: SAVED_PREDICATES, bit: Some(number) })
        }
        _ => None,
    }
}

/// Code that can be put at any address. It jumps if the condition may hold in an active lane, and
/// otherwise runs off its end.
pub struct Filter {
    pub code: Vec<Instruction>,
    /// The index of that jump.
    pub jump: usize,
    /// The instruction by which the general registers have been saved.
    registers_saved: usize,
    /// Those during which the registers hold the filter's own values, and nothing is put back.
    body: Range<usize>,
}

impl Filter {
    /// `None` if no part of the condition can be tested. `frame` is how much of the stack the
    /// function has taken.
    pub fn compile(condition: &Condition, frame: u32, if_true: u64) -> Option<Self> {
        let test = testable_part(condition, frame, PAIRS.start)?;
        let pairs = || PAIRS.step_by(2).map(|pair| (pair, SAVED_R0 + 4 * pair as i32));
        let mut code = vec![asm::store_on_stack(SAVED_R0, 0, 4)];
        code.extend(pairs().map(|(pair, offset)| asm::store_on_stack(offset, pair, 8)));
        let registers_saved = code.len();
        code.extend([asm::save_predicates(0), asm::store_on_stack(SAVED_PREDICATES, 0, 4)]);

        let mut restore = vec![
            asm::load_from_stack(0, SAVED_PREDICATES, 4),
            asm::restore_predicates(0),
            asm::load_from_stack(0, SAVED_R0, 4),
        ];
        restore.extend(pairs().map(|(pair, offset)| asm::load_from_stack(pair, offset, 8)));

        let body_start = code.len();
        code.extend(test);
        code.extend(asm::compare(0, (PAIRS.start, Relation::NotEqual, RZ), false));
        // A branch that only some lanes took would leave the warp split.
        code.push(asm::vote_any());
        code.push(asm::branch(distance(restore.len() + 2)).only_if(0, false));
        let body = body_start..code.len();
        code.extend(&restore);
        let jump = code.len();
        code.push(asm::jump(if_true));
        code.extend(restore);
        Some(Self { code, jump, registers_saved, body })
    }

    /// Where a register is to be read from, for a lane that is about to execute instruction
    /// `index`.
    pub fn saved_register(&self, index: usize, register: RegisterId) -> Option<SavedAt> {
        saved_at(register).filter(|place| {
            let first = if place.bit.is_some() { self.body.start } else { self.registers_saved };
            (first..self.code.len()).contains(&index)
        })
    }

    /// Where a change to a register must be made too, since it may be put back from there.
    pub fn copy_of_register(&self, register: RegisterId) -> Option<SavedAt> {
        saved_at(register)
    }

    /// Whether the saved registers are in use for something else at this instruction.
    pub fn is_computing(&self, index: usize) -> bool {
        self.body.contains(&index)
    }
}

/// Sets [`IS_IN_DOUBT`] in the lanes in which [`TEST`] holds.
fn raise_doubt() -> [Instruction; 2] {
    asm::compare(IS_IN_DOUBT, (RZ, Relation::Equal, RZ), false).map(|half| half.only_if(TEST, true))
}

fn true_if_in_doubt(test: Vec<Instruction>, pair: u32) -> Vec<Instruction> {
    if !test.contains(&raise_doubt()[0]) {
        return test;
    }
    let no_doubt = asm::compare(IS_IN_DOUBT, (RZ, Relation::NotEqual, RZ), false);
    [&no_doubt[..], &test, &[asm::constant(pair, 1).only_if(IS_IN_DOUBT, true)]].concat()
}

fn distance(instructions: usize) -> i64 {
    instructions as i64 * SIZE as i64
}

/// Code that leaves zero in `pair` only if the condition is false.
fn testable_part(condition: &Condition, frame: u32, pair: u32) -> Option<Vec<Instruction>> {
    use Condition::{Binary, Constant, Select};
    let both = |op, a: Vec<Instruction>, b: Vec<Instruction>| {
        [a, b, vec![asm::bitwise(op, pair, pair, pair + 2)]].concat()
    };
    match condition {
        Binary(BinaryOp::NotEqual, inner, zero)
            if **zero == Constant(0) && matches!(**inner, Select { .. }) =>
        {
            testable_part(inner, frame, pair)
        }
        Select { test, then, otherwise } if **otherwise == Constant(0) => {
            match (testable_part(test, frame, pair), testable_part(then, frame, pair + 2)) {
                (Some(a), Some(b)) => Some(both(BinaryOp::And, a, b)),
                (Some(only), None) => Some(only),
                (None, _) => testable_part(then, frame, pair),
            }
        }
        Select { test, then, otherwise } if **then == Constant(1) => {
            let a = testable_part(test, frame, pair)?;
            let b = testable_part(otherwise, frame, pair + 2)?;
            Some(both(BinaryOp::Or, a, b))
        }
        _ => {
            let mut code = value(condition, frame, pair)?;
            code.extend(asm::compare(0, (pair, Relation::NotEqual, RZ), false));
            code.extend(from_predicate(pair));
            Some(true_if_in_doubt(code, pair))
        }
    }
}

/// 1 or 0, as P0 is.
fn from_predicate(pair: u32) -> [Instruction; 3] {
    [asm::constant(pair, 0), asm::constant(pair + 1, 0), asm::constant(pair, 1).only_if(0, true)]
}

fn constant(pair: u32, value: u64) -> [Instruction; 2] {
    [asm::constant(pair, value as u32), asm::constant(pair + 1, (value >> 32) as u32)]
}

/// Code that leaves a node's 64 bits in `pair`, and keeps the pairs below.
fn value(node: &Condition, frame: u32, pair: u32) -> Option<Vec<Instruction>> {
    if !PAIRS.contains(&pair) {
        return None;
    }
    let word = |load: Instruction| Some(vec![load, asm::constant(pair + 1, 0)]);
    match *node {
        Condition::Constant(number) => Some(constant(pair, number).into()),
        Condition::WaveSize => Some(constant(pair, WARP_SIZE.into()).into()),
        Condition::Lane => word(asm::special_register(pair, SR_LANEID)),
        Condition::Builtin(builtin, axis @ 0..3) => {
            let axis = u32::from(axis);
            word(match builtin {
                Builtin::ThreadIndex => asm::special_register(pair, SR_TID + axis),
                Builtin::BlockIndex => asm::special_register(pair, SR_CTAID + axis),
                Builtin::BlockSize => asm::load_constant(pair, 4 * axis, 4),
                Builtin::GridSize => asm::load_constant(pair, 12 + 4 * axis, 4),
            })
        }
        Condition::Register(id) => register(id, pair),
        Condition::Load { space, size, ref address } => {
            match load(space, size, address, frame, pair)? {
                whole if size == 8 => Some(vec![whole]),
                part => word(part),
            }
        }
        Condition::Unary(op, ref operand) => {
            Some([value(operand, frame, pair)?, unary(op, pair)?].concat())
        }
        Condition::Binary(op, ref a, ref b) => {
            Some([value(a, frame, pair)?, binary(op, pair, b, frame)?].concat())
        }
        Condition::Select { ref test, ref then, ref otherwise } => {
            let mut code = [
                value(test, frame, pair)?,
                value(then, frame, pair + 2)?,
                value(otherwise, frame, pair + 4)?,
            ]
            .concat();
            code.extend(asm::compare(0, (pair, Relation::NotEqual, RZ), false));
            for half in [pair, pair + 1] {
                code.push(asm::copy(half, half + 2).only_if(0, true));
                code.push(asm::copy(half, half + 4).only_if(0, false));
            }
            Some(code)
        }
        Condition::Builtin(..) | Condition::LaneRegister(_) => None,
    }
}

fn register(id: RegisterId, pair: u32) -> Option<Vec<Instruction>> {
    let mut code = vec![asm::constant(pair + 1, 0)];
    match (saved_at(id), nvidia::classify(id)) {
        (Some(SavedAt { offset, bit }), _) => {
            code.push(asm::load_from_stack(pair, offset, 4));
            if let Some(bit) = bit {
                code.extend(asm::shift_left(pair, 63 - bit));
                code.extend(asm::shift_right(pair, 63, false));
            }
        }
        (None, Register::General(number)) => code.push(asm::copy(pair, number)),
        _ => return None,
    }
    Some(code)
}

/// Only a variable on the stack and a kernel's argument are sure to be there.
fn load(
    space: AddressSpace,
    size: u8,
    address: &Condition,
    frame: u32,
    pair: u32,
) -> Option<Instruction> {
    const MOST_ARGUMENT_BYTES: u64 = 0x1000;
    /// The driver starts the stack pointer at least this far below the top.
    const ABOVE_FIRST_FRAME: u64 = 512;
    let offset = match (space, address) {
        (AddressSpace::Parameter, &Condition::Constant(offset)) => offset,
        (AddressSpace::PrivateLane, _) => above_stack_pointer(address)?,
        _ => return None,
    };
    if !size.is_power_of_two() || !offset.is_multiple_of(size.into()) {
        return None;
    }
    match space {
        AddressSpace::Parameter => {
            (offset < MOST_ARGUMENT_BYTES).then(|| asm::load_constant(pair, offset as u32, size))
        }
        // Farther than this, an index could reach past the top of the stack.
        _ => (offset < u64::from(frame) + ABOVE_FIRST_FRAME)
            .then(|| asm::load_from_stack(pair, offset as i32, size)),
    }
}

fn above_stack_pointer(address: &Condition) -> Option<u64> {
    match address {
        Condition::Register(STACK_POINTER) => Some(0),
        Condition::Unary(UnaryOp::ZeroExtend(32..), inner) => above_stack_pointer(inner),
        Condition::Binary(BinaryOp::Add, base, offset) => match **offset {
            Condition::Constant(offset) => Some(above_stack_pointer(base)?.wrapping_add(offset)),
            _ => None,
        },
        _ => None,
    }
}

fn unary(op: UnaryOp, pair: u32) -> Option<Vec<Instruction>> {
    let extend = |bits: u8, is_signed| {
        let unused = 64u32.checked_sub(bits.into()).filter(|&unused| unused < 64)?;
        Some([asm::shift_left(pair, unused), asm::shift_right(pair, unused, is_signed)].concat())
    };
    match op {
        UnaryOp::ZeroExtend(bits) => extend(bits, false),
        UnaryOp::SignExtend(bits) => extend(bits, true),
        UnaryOp::SignedToFloat => Some(vec![asm::integer_to_float(pair, true)]),
        UnaryOp::UnsignedToFloat => Some(vec![asm::integer_to_float(pair, false)]),
        UnaryOp::WidenSingle => Some(vec![asm::widen_single(pair)]),
        UnaryOp::RoundToSingle => Some(vec![asm::narrow_to_single(pair), asm::widen_single(pair)]),
        // The card makes another number of a NaN.
        UnaryOp::FloatToSigned => None,
    }
}

/// Code that combines the value in `a` with `operand`.
fn binary(op: BinaryOp, a: u32, operand: &Condition, frame: u32) -> Option<Vec<Instruction>> {
    use BinaryOp::*;
    let b = a + 2;
    // Any other count could leave the result undefined, which must be reported.
    let count = || match *operand {
        Condition::Constant(count @ 0..64) => Some(count as u32),
        _ => None,
    };
    let integers = |relation, is_signed| {
        [&asm::compare(0, (a, relation, b), is_signed)[..], &from_predicate(a)].concat()
    };
    let floats =
        |relation| [&[asm::compare_floats(a, relation, b)][..], &from_predicate(a)].concat();
    let code = match op {
        ShiftLeft => return Some(asm::shift_left(a, count()?).into()),
        SignedShiftRight => return Some(asm::shift_right(a, count()?, true).into()),
        UnsignedShiftRight => return Some(asm::shift_right(a, count()?, false).into()),
        Add | Subtract => asm::add(a, a, b, op == Subtract).into(),
        Multiply => asm::multiply(a, b).into(),
        SignedDivide | UnsignedDivide | SignedRemainder | UnsignedRemainder => {
            let mut code = Vec::new();
            if !matches!(*operand, Condition::Constant(1..0x8000_0000_0000_0000)) {
                code.extend(asm::compare(TEST, (b, Relation::LessOrEqual, RZ), true));
                code.extend(raise_doubt());
            }
            [code, divide(op, a)?].concat()
        }
        And | Or | Xor => vec![asm::bitwise(op, a, a, b), asm::bitwise(op, a + 1, a + 1, b + 1)],
        Equal => integers(Relation::Equal, false),
        NotEqual => integers(Relation::NotEqual, false),
        SignedLess | UnsignedLess => integers(Relation::Less, op == SignedLess),
        SignedLessOrEqual | UnsignedLessOrEqual => {
            integers(Relation::LessOrEqual, op == SignedLessOrEqual)
        }
        FloatAdd | FloatSubtract => vec![asm::add_floats(a, b, op == FloatSubtract)],
        FloatMultiply => vec![asm::multiply_floats(a, b)],
        FloatEqual => floats(Relation::Equal),
        FloatNotEqual => floats(Relation::NotEqualOrUnordered),
        FloatLess => floats(Relation::Less),
        FloatLessOrEqual => floats(Relation::LessOrEqual),
        FloatDivide => return None,
    };
    Some([value(operand, frame, b)?, code].concat())
}

/// Long division of `a` by the positive number in the next pair. Every lane goes round 64 times.
fn divide(op: BinaryOp, a: u32) -> Option<Vec<Instruction>> {
    const IS_NEGATIVE: u32 = 1;
    let divisor = a + 2;
    let remainder = a + 4;
    let rounds = a + 6;
    if !PAIRS.contains(&rounds) {
        return None;
    }
    let is_signed = matches!(op, BinaryOp::SignedDivide | BinaryOp::SignedRemainder);
    let negate = asm::add(a, RZ, a, true).map(|half| half.only_if(IS_NEGATIVE, true));
    let set_lowest_bit = |pair| asm::bitwise(BinaryOp::Or, pair, pair, 0).only_if(TEST, true);

    // No unsigned number is less than zero.
    let mut code = asm::compare(IS_NEGATIVE, (a, Relation::Less, RZ), is_signed).to_vec();
    code.extend(negate);
    code.extend(constant(remainder, 0));
    code.extend(constant(rounds, 1));
    code.push(asm::constant(0, 1));
    let start = code.len();
    code.extend(asm::shift_left(remainder, 1));
    code.extend(asm::compare(TEST, (a, Relation::Less, RZ), true));
    code.push(set_lowest_bit(remainder));
    code.extend(asm::shift_left(a, 1));
    code.extend(asm::compare(TEST, (divisor, Relation::LessOrEqual, remainder), false));
    code.extend(asm::add(remainder, remainder, divisor, true).map(|it| it.only_if(TEST, true)));
    code.push(set_lowest_bit(a));
    code.extend(asm::shift_left(rounds, 1));
    code.extend(asm::compare(TEST, (rounds, Relation::NotEqual, RZ), false));
    code.push(asm::branch(-distance(code.len() - start)).only_if(TEST, true));

    if matches!(op, BinaryOp::SignedRemainder | BinaryOp::UnsignedRemainder) {
        code.extend([asm::copy(a, remainder), asm::copy(a + 1, remainder + 1)]);
    }
    code.extend(negate);
    Some(code)
}
