//! A variable's location at one pc as a formula over registers and memory, for conditions that back
//! ends evaluate themselves. It covers the common shapes; the interpreter covers the rest.

use gimli::constants::*;
use wb_target::{AddressSpace, Arch, BinaryOp, Condition, RegisterId, UnaryOp};

use super::operation::{Operation, decode};
use crate::dwarf::Die;
use crate::frame::cfi::CfaRule;
use crate::frame::register_id;
use crate::{LoadedModule, Program, Storage, Variable};

#[derive(Clone, Debug)]
pub enum Formula {
    /// The value is in memory at this address.
    Memory(AddressSpace, Condition),
    /// The value itself, of which this many low bits are good.
    Bits(Condition, u64),
}

enum Item {
    Number(Condition, AddressSpace),
    /// With whether the lane has been picked, in a vector register.
    Register(RegisterId, bool),
    Done(Formula),
}

struct Translator<'a> {
    module: &'a LoadedModule,
    entry: &'a Die,
    pc: u64,
    implicit: bool,
    /// The address of the descriptor, for the expressions in an array's type.
    object: Option<(AddressSpace, &'a Condition)>,
}

pub(super) fn binary(op: BinaryOp, a: Condition, b: Condition) -> Condition {
    Condition::Binary(op, a.into(), b.into())
}

fn plus(a: Condition, offset: u64) -> Condition {
    if offset == 0 { a } else { binary(BinaryOp::Add, a, Condition::Constant(offset)) }
}

impl Variable {
    /// Where the variable is whenever a thread is at `pc`, if that can be said simply.
    pub fn formula_at(&self, program: &Program, pc: u64) -> Option<Formula> {
        if let Some(slot) = self.binding_slot(program) {
            let space = AddressSpace::Global;
            let address = Condition::Constant(slot).into();
            return Some(Formula::Memory(space, Condition::Load { space, size: 8, address }));
        }
        if let Some(location) = self.linked_location(program) {
            let Storage::Memory(address) = location.storage else { return None };
            return Some(Formula::Memory(address.space, Condition::Constant(address.offset)));
        }
        program.modules().contains(self.module()).then_some(())?;
        // Which copy is meant, and where a pointer leads, are found out at each stop.
        let is_foreign_copy = self.is_copied_per_gpu() && !self.module().contains(pc);
        if is_foreign_copy && self.own_locations().is_none()
            || self.managed_pointer().is_some()
            || self.undescribed_twin(program).is_some()
            || self.is_stale_counter()
            || self.is_untracked()
            || self.is_yet_to_be_set(pc)
            || self.needs_own_instance()
            || self.second_definition().is_some()
        {
            return None;
        }
        if let Some(bytes) = self.constant() {
            return Some(Formula::Bits(Condition::Constant(wb_target::little_endian(&bytes)), 64));
        }
        if let Some(own) = self.own_locations() {
            return own.formula(self, pc);
        }
        let translated = self.with_expressions(|entry, expressions| {
            let (_, expression) = expressions.into_iter().find(|(range, _)| range.contains(&pc))?;
            let mut operations = decode(expression, entry.unit.header.encoding).ok()?;
            let processor = self.module().module.processor();
            if processor.claims_shared_memory(&operations) {
                return None;
            }
            let implicit = processor.rewrite(&mut operations, Some(self.object())).ok()?;
            let translator =
                Translator { module: self.module(), entry, pc, implicit, object: None };
            let mut operations: Vec<Operation> =
                operations.into_iter().map(|(_, operation)| operation).collect();
            operations
                .retain(|operation| !matches!(operation, Operation::Nop | Operation::PieceEnd));
            translator.pieces(&operations)
        });
        translated.ok()??
    }
}

/// The number that an expression in a type computes, with the space that it is an address in.
pub(super) fn attribute_formula(
    module: &LoadedModule,
    entry: &Die,
    expression: &[u8],
    pc: u64,
    object: (AddressSpace, &Condition),
) -> Option<(AddressSpace, Condition)> {
    let operations = decode(expression, entry.unit.header.encoding).ok()?;
    let operations: Vec<Operation> = operations.into_iter().map(|(_, it)| it).collect();
    let is_address =
        |it: &Operation| matches!(it, Operation::Address(_) | Operation::IndexedAddress(_));
    if !module.describes(entry) && operations.iter().any(is_address) {
        return None;
    }
    let implicit = module.module.arch().is_gpu();
    match (Translator { module, entry, pc, implicit, object: Some(object) }).run(&operations)? {
        Item::Number(number, space) => Some((space, number)),
        _ => None,
    }
}

impl Translator<'_> {
    fn arch(&self) -> Arch {
        self.module.module.arch()
    }

    fn pieces(&self, operations: &[Operation]) -> Option<Formula> {
        let is_piece = |operation: &Operation| matches!(operation, Operation::Piece { .. });
        if !operations.iter().any(is_piece) {
            return self.finish(self.run(operations)?);
        }
        let mut whole = Condition::Constant(0);
        let mut done = 0;
        for piece in operations.split_inclusive(is_piece) {
            let (&Operation::Piece { bits, offset: 0 }, operations) = piece.split_last()? else {
                return None;
            };
            let Formula::Bits(part, good) = self.finish(self.run(operations)?)? else {
                return None;
            };
            if bits == 0 || bits > good || done + bits > 64 {
                return None;
            }
            let part = Condition::Unary(UnaryOp::ZeroExtend(bits as u8), part.into());
            whole = binary(
                BinaryOp::Or,
                whole,
                binary(BinaryOp::ShiftLeft, part, Condition::Constant(done)),
            );
            done += bits;
        }
        Some(Formula::Bits(whole, done))
    }

    fn finish(&self, item: Item) -> Option<Formula> {
        Some(match item {
            Item::Number(address, space) => Formula::Memory(space, address),
            Item::Register(id, in_lane) => Formula::Bits(
                self.contents(id, in_lane)?,
                if self.arch().is_gpu() { 32 } else { 64 },
            ),
            Item::Done(formula) => formula,
        })
    }

    fn processor(&self) -> &'static dyn crate::processor::Processor {
        self.module.module.processor()
    }

    /// Whether this is the frame pointer, in a prologue or epilogue.
    fn holds_callers_frame(&self, id: RegisterId) -> bool {
        self.processor().frame_pointer().is_some_and(|(pointer, _)| pointer == id)
            && self.processor().has_callers_frame_pointer(
                self.module,
                self.pc,
                self.frame_register() == Some(id),
            )
    }

    fn frame_register(&self) -> Option<RegisterId> {
        let function = crate::function::blocks_at(self.module, self.pc).pop()?;
        match decode(function.attribute(DW_AT_frame_base)?.block()?, function.unit.header.encoding)
            .ok()?[..]
        {
            [(_, Operation::Register(number))] => Some(register_id(self.arch(), number)),
            _ => None,
        }
    }

    fn contents(&self, id: RegisterId, in_lane: bool) -> Option<Condition> {
        if self.holds_callers_frame(id) {
            None
        } else if self.processor().is_vector_register(id) {
            (in_lane || self.implicit).then_some(Condition::LaneRegister(id))
        } else {
            self.processor().register_in_condition(id)
        }
    }

    fn register_offset(&self, number: u32, offset: i64) -> Option<Item> {
        let id = register_id(self.arch(), number);
        let base = self.contents(id, false)?;
        if !self.arch().is_gpu() {
            return Some(Item::Number(plus(base, offset as u64), AddressSpace::Global));
        }
        let frame = match self.processor().counts_lane_bytes(self.arch(), id) {
            Some(true) if self.implicit => base,
            Some(false) if self.implicit => {
                binary(BinaryOp::UnsignedDivide, base, Condition::WaveSize)
            }
            _ => return None,
        };
        Some(Item::Number(plus(frame, offset as u64), AddressSpace::PrivateLane))
    }

    fn frame_offset(&self, offset: i64) -> Option<Item> {
        let function = crate::function::blocks_at(self.module, self.pc).pop()?;
        let expression = function.attribute(DW_AT_frame_base)?.block()?;
        let (register, base) = match decode(expression, function.unit.header.encoding).ok()?[..] {
            [(_, Operation::Register(register))] => (register, 0),
            [(_, Operation::RegisterOffset(register, base))] => (register, base),
            [(_, Operation::CallFrameAddress)] if !self.arch().is_gpu() => {
                let row = self
                    .module
                    .module
                    .call_frames()
                    .row_at(self.module.to_file(self.pc))
                    .ok()??;
                let CfaRule::Register { register, offset, .. } = row.cfa else { return None };
                (register, offset)
            }
            [(_, Operation::CallFrameAddress)] => {
                return Some(Item::Number(
                    plus(self.flat_frame_address()?, offset as u64),
                    AddressSpace::Global,
                ));
            }
            _ => return None,
        };
        self.register_offset(register, base.wrapping_add(offset))
    }

    /// GCC keeps a wave's stack in global memory, and its address in a pair of scalar registers.
    fn flat_frame_address(&self) -> Option<Condition> {
        use Operation::{Binary, Constant, RegisterOffset};
        let row = self.module.module.call_frames().row_at(self.module.to_file(self.pc)).ok()??;
        let CfaRule::Expression(expression) = &row.cfa else { return None };
        let operations = decode(expression, self.entry.unit.header.encoding).ok()?;
        let operations: Vec<Operation> = operations.into_iter().map(|(_, it)| it).collect();
        let [
            RegisterOffset(high, 0),
            Constant(32),
            Binary(DW_OP_shl),
            RegisterOffset(low, 0),
            Binary(DW_OP_plus),
            ref rest @ ..,
        ] = operations[..]
        else {
            return None;
        };
        let offset = match *rest {
            [] => 0,
            [Constant(size), Binary(DW_OP_minus)] => size.wrapping_neg(),
            _ => return None,
        };
        let [high, low] =
            [high, low].map(|number| Condition::Register(register_id(self.arch(), number)));
        let high = binary(BinaryOp::ShiftLeft, high, Condition::Constant(32));
        Some(plus(binary(BinaryOp::Add, high, low), offset))
    }

    fn run(&self, mut operations: &[Operation]) -> Option<Item> {
        use Operation::*;
        let mut stack: Vec<Item> = Vec::new();
        let number = |value: u64| Item::Number(Condition::Constant(value), AddressSpace::Global);
        while let Some((&operation, rest)) = operations.split_first() {
            operations = rest;
            let mut pop_number = || {
                if let Item::Number(value, space) = stack.pop()? {
                    Some((value, space))
                } else {
                    None
                }
            };
            let item = match (operation, rest) {
                (Register(id), [PushLane, Constant(4), Binary(DW_OP_mul), Offset, rest @ ..]) => {
                    operations = rest;
                    Item::Register(register_id(self.arch(), id), true)
                }
                (Register(id), _) => Item::Register(register_id(self.arch(), id), false),
                (Constant(space), [FormSpaceAddress, rest @ ..]) => {
                    operations = rest;
                    Item::Number(pop_number()?.0, self.processor().address_space(space).ok()?)
                }
                (Constant(value), _) => number(value),
                (ObjectAddress, _) => {
                    let (space, address) = self.object?;
                    Item::Number(address.clone(), space)
                }
                (Address(address @ 1..), _) => number(self.module.to_runtime(address)),
                (IndexedAddress(index), _) => {
                    number(self.module.to_runtime(self.entry.unit.indexed_address(index)?))
                }
                (RegisterOffset(id, offset), _) => self.register_offset(id, offset)?,
                (FrameOffset(offset), _) => self.frame_offset(offset)?,
                (PlusConstant(offset), _) => {
                    pop_number().map(|(base, space)| Item::Number(plus(base, offset), space))?
                }
                (Binary(op), _) => {
                    let op = match op {
                        DW_OP_plus => BinaryOp::Add,
                        DW_OP_minus => BinaryOp::Subtract,
                        DW_OP_mul => BinaryOp::Multiply,
                        DW_OP_and => BinaryOp::And,
                        DW_OP_shl => BinaryOp::ShiftLeft,
                        DW_OP_shr => BinaryOp::UnsignedShiftRight,
                        _ => return None,
                    };
                    let ((right, _), (left, space)) = (pop_number()?, pop_number()?);
                    Item::Number(binary(op, left, right), space)
                }
                (Load { size: size @ 1..=8, ty: 0 }, _) => {
                    let loaded = match self.finish(stack.pop()?)? {
                        Formula::Memory(space, address) => {
                            Condition::Load { space, size, address: address.into() }
                        }
                        Formula::Bits(bits, good) if u64::from(size) * 8 == good => bits,
                        Formula::Bits(..) => return None,
                    };
                    Item::Number(
                        loaded,
                        if self.implicit { AddressSpace::Generic } else { AddressSpace::Global },
                    )
                }
                (StackValue, _) => match pop_number()? {
                    (_, AddressSpace::PrivateLane) => return None,
                    (value, _) => Item::Done(Formula::Bits(value, 64)),
                },
                _ => return None,
            };
            stack.push(item);
        }
        stack.pop()
    }
}
