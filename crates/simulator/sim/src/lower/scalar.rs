//! Scalar ALU and program control instructions.

use wb_amdgpu_isa::{ControlFlow, Encoding, Generation, Instruction, Role, Value};

use super::builder::{Builder, M0, MODE, NOWHERE, Pair, SCC, constant, narrow};
use super::mode;
use crate::APERTURES;
use crate::exec::lanewise::{Function, Type, scalar};
use crate::exec::{self, Handler, Op, OperandWord, control};
use crate::registers::{EXEC, VCC, slot};
use crate::semantics::formula::{Word, formula};
use crate::semantics::split::Split;
use crate::semantics::{self, canonical, compare};

const WHOLE_WAVE: OperandWord = OperandWord::scalar(slot::WHOLE_WAVE);
const EXTRA_MODE: OperandWord = OperandWord::scalar(slot::EXTRA_MODE);

/// The hardware register in which gfx12 enables arithmetic traps.
const TRAP_CONTROL: u32 = 19;
const EXCEPTION_KINDS: u32 = mode::TRAPS.count_ones();

/// Nanoseconds in a tick of the constant-rate clock, which runs at 100 MHz, and of the shader
/// clock.
pub const REAL_TIME_TICK: u64 = 10;
pub const SHADER_TICK: u64 = 1;

/// Waits, hints and tracing, which mean nothing where every instruction completes at once.
fn has_no_effect(name: &str) -> bool {
    const NAMES: &[&str] = &[
        "nop",
        "clause",
        "delay_alu",
        "setprio",
        "wakeup",
        "version",
        "icache_inv",
        "inst_prefetch",
        "set_inst_prefetch_distance",
        "incperflevel",
        "decperflevel",
        "ttracedata",
        "ttracedata_imm",
        "barrier_signal",
    ];
    // The debug branches are taken only when a hardware debugger asks for it.
    NAMES.contains(&name) || name.starts_with("wait") || name.starts_with("cbranch_cdbg")
}

fn jump_through(address: Pair) -> Op {
    Op::new(control::jump_indirect).reading(&address).with_role(exec::Role::IndirectJump)
}

impl Builder {
    pub fn scalar(&mut self, instruction: &Instruction, pc: u64) -> Option<()> {
        let name = &*canonical(instruction);
        let immediate = instruction.immediate();
        match name {
            _ if has_no_effect(name) => {}
            _ if instruction.control_flow(pc) != ControlFlow::Next => {
                self.control_flow(instruction, name, pc)?
            }
            "barrier" | "barrier_wait" => self.leave(control::barrier),
            "sleep" | "sleep_var" => self.leave(control::sleep),
            "sethalt" => {
                self.copy(OperandWord::constant(immediate & 1), OperandWord::scalar(slot::HALT));
                self.leave(control::end_turn);
            }
            "sendmsg" => self.send_message(immediate)?,
            "sendmsg_rtn_b32" | "sendmsg_rtn_b64" => self.message_with_reply(instruction)?,
            "getpc_b64" => {
                self.copy_scalars(constant(self.next_pc), self.target(instruction.destination()?)?)
            }
            "getreg_b32" => {
                self.get_register(immediate, self.target(instruction.destination()?)?[0])?
            }
            "setreg_b32" | "setreg_imm32_b32" => {
                let value = self.source(instruction.source(1)?, Type::U32)?[0];
                self.set_register(immediate, value)?;
            }
            "round_mode" => self.set_mode(OperandWord::constant(immediate), 0, 4),
            "denorm_mode" => self.set_mode(OperandWord::constant(immediate), 4, 4),
            _ if name.starts_with("set_gpr_idx") => self.register_indexing(instruction, name)?,
            _ if name.starts_with("movrel") => self.scalar_relative_move(instruction, name)?,
            _ if name.contains("exec_b") => self.update_exec(instruction, name)?,
            _ if name.starts_with("cmp") => self.scalar_comparison(instruction, name)?,
            _ => {
                let function = self
                    .number_first(name)
                    .map(Function::on_scalar_unit)
                    .or_else(|| semantics::scalar::find(name))?;
                self.scalar_function(instruction, semantics::classify(name, function))?
            }
        }
        Some(())
    }

    fn leave(&mut self, handler: Handler) {
        self.push(Op::new(handler));
        self.ends_block = true;
    }

    fn control_flow(&mut self, instruction: &Instruction, name: &str, pc: u64) -> Option<()> {
        let op = match instruction.control_flow(pc) {
            ControlFlow::Jump { target } => Op::jump(target),
            ControlFlow::ConditionalJump { target } => {
                let (if_zero, tested) = match name {
                    "cbranch_scc0" => (true, narrow(SCC)),
                    "cbranch_scc1" => (false, narrow(SCC)),
                    "cbranch_vccz" => (true, self.mask(VCC)),
                    "cbranch_vccnz" => (false, self.mask(VCC)),
                    "cbranch_execz" => (true, self.mask(EXEC)),
                    "cbranch_execnz" => (false, self.mask(EXEC)),
                    _ => return None,
                };
                let handler: Handler =
                    if if_zero { control::jump_if_zero } else { control::jump_unless_zero };
                Op::new(handler)
                    .reading(&tested)
                    .with_immediate(target)
                    .with_role(exec::Role::Branch { if_zero })
            }
            ControlFlow::Call { target, .. } => {
                self.copy_scalars(constant(self.next_pc), self.target(instruction.destination()?)?);
                Op::jump(target)
            }
            ControlFlow::IndirectCall { .. } => {
                let callee = self.source(instruction.source(0)?, Type::U64)?;
                let saved = [self.temporary_scalar(), self.temporary_scalar()];
                self.copy_scalars(callee, saved);
                self.copy_scalars(constant(self.next_pc), self.target(instruction.destination()?)?);
                jump_through(saved)
            }
            _ if name == "setpc_b64" => {
                jump_through(self.source(instruction.source(0)?, Type::U64)?)
            }
            ControlFlow::Trap { id } => Op::new(control::trap).with_immediate(id.into()),
            ControlFlow::End => Op::new(control::end).with_role(exec::Role::End),
            _ => return None,
        };
        self.follow_calls(instruction.control_flow(pc), &op);
        self.push(op);
        Some(())
    }

    /// The explicit operands, in the order that functions take them.
    fn scalar_arguments(
        &mut self,
        instruction: &Instruction,
        function: &Function,
        signed: bool,
    ) -> Option<Vec<Pair>> {
        let mut sources =
            instruction.operands.iter().filter(|operand| matches!(operand.role, Role::Source(_)));
        let kinds = function.arguments.iter().take_while(|&&kind| kind != Type::None);
        let mut arguments = Vec::new();
        for &kind in kinds {
            arguments.push(match kind {
                Type::Flag => narrow(SCC),
                _ => self.source(sources.next().or(instruction.destination())?, kind)?,
            });
        }
        if instruction.encoding == Encoding::Sopk && signed {
            arguments[0] = constant((instruction.immediate() as i16 as u32).into());
        }
        Some(arguments)
    }

    fn scalar_function(&mut self, instruction: &Instruction, function: Function) -> Option<()> {
        let arguments = self.scalar_arguments(instruction, &function, true)?;
        let result =
            instruction.destination().map_or(Some(NOWHERE), |operand| self.target(operand))?;
        self.apply_with_flag(function, &arguments, result, [SCC, OperandWord::DISCARD], false);
        if instruction.name.starts_with("s_mov_")
            && result[0] == OperandWord::scalar(EXEC)
            && arguments[0][0].as_constant().is_none()
        {
            self.copy(OperandWord::ZERO, WHOLE_WAVE);
        }
        Some(())
    }

    fn scalar_comparison(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let comparison = compare::on_scalar_unit(name.split_once('_')?.1)?;
        let mut arguments =
            self.scalar_arguments(instruction, &comparison.function, name.ends_with("i32"))?;
        // With a constant, the register comes first.
        if comparison.swapped != (instruction.encoding == Encoding::Sopk) {
            arguments.swap(0, 1);
        }
        self.apply_with_flag(
            comparison.function.computing(),
            &arguments,
            NOWHERE,
            [SCC, OperandWord::DISCARD],
            comparison.inverted,
        );
        Some(())
    }

    /// `saveexec` keeps the old exec in its destination, and `wrexec` the new one.
    fn update_exec(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let function =
            semantics::scalar::find(&name.replace("_saveexec", "").replace("_wrexec", ""))?;
        let mut source = self.source(instruction.source(0)?, function.arguments[0])?;
        let destination = self.target(instruction.destination()?)?;
        if name.starts_with("and_saveexec") {
            let op = Op::new(control::narrow_exec).with_role(exec::Role::NarrowExec);
            self.push(op.reading(&source).writing(&destination));
            return Some(());
        }
        if (name.starts_with("or_save") || name.starts_with("xor_save"))
            && instruction.source(0)?.value == Value::Integer(-1)
        {
            let saved = [1, 2].map(|offset| OperandWord::scalar(slot::WHOLE_WAVE + offset));
            self.apply_with_flag(
                formula!(scalar, |exec: Split| (exec, exec.equals(exec))),
                &[self.mask(EXEC)],
                saved,
                [WHOLE_WAVE, OperandWord::DISCARD],
                false,
            );
        }
        if name.contains("saveexec") {
            if source.iter().any(|place| destination.contains(place)) {
                let saved = [self.temporary_scalar(), self.temporary_scalar()];
                self.copy_scalars(source, saved);
                source = saved;
            }
            self.copy_scalars(self.mask(EXEC), destination);
        }
        self.apply_with_flag(
            function,
            &[source, self.mask(EXEC)],
            self.mask_target(EXEC),
            [SCC, OperandWord::DISCARD],
            false,
        );
        if name.contains("wrexec") {
            self.copy_scalars(self.mask(EXEC), destination);
        }
        Some(())
    }

    /// `width` bits of a scalar, from bit `low`.
    pub fn scalar_field(&mut self, value: OperandWord, low: u32, width: u32) -> OperandWord {
        let extract =
            formula!(scalar, |value: u32, low: u32, mask: u32| value.shifted_right(low) & mask);
        self.compute(
            extract,
            &[value, OperandWord::constant(low), OperandWord::constant(u32::MAX >> (32 - width))],
        )
    }

    fn set_scalar_field(&mut self, target: OperandWord, value: OperandWord, low: u32, width: u32) {
        let insert = scalar(|old: u32, new: u32, low: u32, mask: u32| {
            old & !mask | new.wrapping_shl(low) & mask
        });
        let mask = OperandWord::constant((u32::MAX >> (32 - width)) << low);
        self.compute_into(insert, &[target, value, OperandWord::constant(low), mask], target);
    }

    pub fn clear_exceptions(&mut self) {
        self.set_scalar_field(
            OperandWord::scalar(slot::TRAPSTS),
            OperandWord::ZERO,
            0,
            EXCEPTION_KINDS,
        );
    }

    fn set_mode(&mut self, value: OperandWord, low: u32, width: u32) {
        self.set_scalar_field(MODE, value, low, width);
        self.ends_block = true;
    }

    /// Where a hardware register that keeps what is written to it is held.
    fn stored_register(&self, id: u32) -> Option<OperandWord> {
        match (id, self.generation()) {
            (1, _) => Some(MODE),
            (3, _) | (18, Generation::Gfx12) => Some(OperandWord::scalar(slot::TRAPSTS)),
            (20 | 21, Generation::Gfx10 | Generation::Gfx11 | Generation::Gfx12) => {
                Some(OperandWord::scalar(slot::FLAT_SCRATCH + id as usize - 20))
            }
            _ => None,
        }
    }

    fn get_register(&mut self, field: u32, result: OperandWord) -> Option<()> {
        let id = field & 63;
        let low = field >> 6 & 31;
        let width = (field >> 11 & 31) + 1;
        let mut value = self.temporary_scalar();
        match id {
            _ if let Some(stored) = self.stored_register(id) => value = stored,
            TRAP_CONTROL if self.generation() == Generation::Gfx12 => {
                value = self.scalar_field(EXTRA_MODE, mode::TRAPS.trailing_zeros(), EXCEPTION_KINDS)
            }
            2 => self.push(Op::new(control::read_status).writing(&[value])),
            15 => {
                value = OperandWord::constant(
                    (APERTURES.local_base >> 32 | APERTURES.private_base >> 48) as u32,
                )
            }
            29 => self.read_clock(&[value], SHADER_TICK),
            30 => self.read_clock(&[OperandWord::DISCARD, value], SHADER_TICK),
            // Where the wave runs and what it has pending: the first slot of the first unit, and
            // nothing.
            4..=7 | 20 | 23 | 24 => value = OperandWord::ZERO,
            _ => return None,
        }
        let value = self.scalar_field(value, low, width);
        self.copy(value, result);
        Some(())
    }

    fn set_register(&mut self, field: u32, value: OperandWord) -> Option<()> {
        let id = field & 63;
        let low = field >> 6 & 31;
        let width = (field >> 11 & 31) + 1;
        if id != TRAP_CONTROL || self.generation() != Generation::Gfx12 {
            self.set_scalar_field(self.stored_register(id)?, value, low, width);
        } else if low < EXCEPTION_KINDS {
            let width = width.min(EXCEPTION_KINDS - low);
            self.set_scalar_field(EXTRA_MODE, value, mode::TRAPS.trailing_zeros() + low, width);
        }
        self.ends_block = true;
        Some(())
    }

    /// gfx9 keeps the index in the low byte of m0, and which operands it applies to in bits 12 to
    /// 15.
    fn register_indexing(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        if name.ends_with("_on") || name.ends_with("_idx") {
            let index = self.source(instruction.source(0)?, Type::U32)?[0];
            self.set_scalar_field(M0, index, 0, 8);
        }
        if name.ends_with("_on") || name.ends_with("_mode") {
            self.set_scalar_field(M0, OperandWord::constant(instruction.immediate()), 12, 4);
        }
        if name.ends_with("_on") || name.ends_with("_off") {
            self.set_mode(
                OperandWord::constant(name.ends_with("_on").into()),
                mode::INDEX_REGISTERS.ilog2(),
                1,
            );
        }
        Some(())
    }

    /// How far beyond its source and its destination a `movrel` instruction reaches.
    pub fn relative_distances(&mut self, name: &str) -> (OperandWord, OperandWord) {
        match name {
            _ if name.contains("_2_") || name.starts_with("swaprel") => {
                (self.scalar_field(M0, 0, 10), self.scalar_field(M0, 16, 10))
            }
            _ if name.starts_with("movrelsd") => (M0, M0),
            _ if name.starts_with("movrels") => (M0, OperandWord::ZERO),
            _ => (OperandWord::ZERO, M0),
        }
    }

    fn scalar_relative_move(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let (from, to) = self.relative_distances(name);
        let destination = instruction.destination()?;
        let dwords = usize::from(destination.dwords);
        let mut values =
            self.source(instruction.source(0)?, if dwords == 2 { Type::U64 } else { Type::U32 })?;
        if from != OperandWord::ZERO {
            for value in &mut values[..dwords] {
                let read = Op::new(control::read_scalar_relative)
                    .reading(&[from])
                    .with_immediate(value.index() as u64);
                *value = self.temporary_scalar();
                self.push(read.writing(&[*value]));
            }
        }
        for (&value, target) in values.iter().zip(self.target(destination)?).take(dwords) {
            if to == OperandWord::ZERO {
                self.copy(value, target);
            } else {
                self.push(
                    Op::new(control::write_scalar_relative)
                        .reading(&[to, value])
                        .with_immediate(target.index() as u64),
                );
            }
        }
        Some(())
    }

    fn send_message(&mut self, message: u32) -> Option<()> {
        const INTERRUPT: u32 = 1;
        const RELEASE_VGPRS: u32 = 3;
        match message & 0xf {
            INTERRUPT => self.leave(control::interrupt),
            RELEASE_VGPRS if self.generation() >= Generation::Gfx11 => {}
            _ => return None,
        }
        Some(())
    }

    fn message_with_reply(&mut self, instruction: &Instruction) -> Option<()> {
        const GET_DOORBELL: u32 = 128;
        const GET_REAL_TIME: u32 = 131;
        let result = self.target(instruction.destination()?)?;
        match instruction.immediate() {
            GET_DOORBELL => self.copy_scalars(constant(0), result),
            GET_REAL_TIME => self.read_clock(&result, REAL_TIME_TICK),
            _ => return None,
        }
        Some(())
    }
}
