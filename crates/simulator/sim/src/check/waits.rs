//! Finds a register that is read before the wait for the load into it.
//!
//! A block runs from its start in a straight line, so this is seen when it is lowered, and costs
//! nothing while it runs. Where the block is left by a jump or a barrier, the code that is then sure
//! to run is read ahead.

use wb_amdgpu_isa::{ControlFlow, Encoding, Generation, Instruction, Role, Value, scalar};
use wb_target::{Finding, PlaceRole};

use super::dataflow::{Home, registers_of};
use crate::CheckFailure;
use crate::exec::control::handlers;
use crate::exec::{Context, Cursor, Exit, Handler, Op, OperandWord};
use crate::registers::{Registers, row};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Counter {
    VectorMemory,
    /// Before gfx12, scalar loads count here too.
    Shared,
    ScalarMemory,
}

#[derive(Clone)]
struct Load {
    register: Home,
    pc: u64,
    /// `None` for a generic access, which may count on either.
    counter: Option<Counter>,
    /// How many accesses have followed it on that counter.
    later: u32,
}

impl Load {
    fn place(&self) -> OperandWord {
        match self.register {
            Home::Vector(number) => OperandWord::row(row::VECTOR + usize::from(number)),
            Home::Accumulation(number) => OperandWord::row(row::ACCUMULATION + usize::from(number)),
            Home::Scalar(number) => OperandWord::scalar(number.into()),
            Home::Spill(_) | Home::Variable => OperandWord::ZERO,
        }
    }

    /// The operation that reports a use of its register.
    fn report(&self, handler: Handler, use_pc: u64, tested: [OperandWord; 2]) -> Op {
        let [low, high] = [use_pc as u32, (use_pc >> 32) as u32].map(OperandWord::constant);
        let sources = [self.place(), OperandWord::ZERO, low, high, tested[0], tested[1]];
        Op::new(handler).reading(&sources).with_immediate(self.pc)
    }
}

#[derive(Clone, Default)]
pub(crate) struct PendingLoads(Vec<Load>);

/// Whether the lanes that are active after it may be others than those before. They may use the same
/// registers meanwhile.
fn swaps_lanes(instruction: &Instruction) -> bool {
    let name = instruction.name;
    let changes_lanes = name.contains("exec_")
        || instruction.destination().is_some_and(|it| it.value == Value::Scalar(scalar::EXEC));
    let only_narrows_or_widens =
        ["s_and_saveexec_", "s_and_b", "s_or_b", "v_cmpx"].iter().any(|it| name.starts_with(it));
    changes_lanes && !only_narrows_or_widens
}

/// How many accesses each counter may still have under way after a wait.
fn waits_of(instruction: &Instruction) -> Vec<(Counter, u32)> {
    use Counter::{ScalarMemory, Shared, VectorMemory};
    let field = |low: u32, width: u32| instruction.immediate() >> low & ((1 << width) - 1);
    match (instruction.name, instruction.arch.generation()) {
        ("s_waitcnt", Generation::Gfx9) => {
            vec![(VectorMemory, field(0, 4) | field(14, 2) << 4), (Shared, field(8, 4))]
        }
        ("s_waitcnt", Generation::Gfx10) => {
            vec![(VectorMemory, field(0, 4) | field(14, 2) << 4), (Shared, field(8, 6))]
        }
        ("s_waitcnt", Generation::Gfx11) => {
            vec![(VectorMemory, field(10, 6)), (Shared, field(4, 6))]
        }
        ("s_waitcnt" | "s_wait_idle", _) => vec![(VectorMemory, 0), (Shared, 0), (ScalarMemory, 0)],
        ("s_waitcnt_vmcnt" | "s_wait_loadcnt", _) => vec![(VectorMemory, field(0, 6))],
        ("s_waitcnt_lgkmcnt" | "s_wait_dscnt" | "s_wait_storecnt_dscnt", _) => {
            vec![(Shared, field(0, 6))]
        }
        ("s_wait_loadcnt_dscnt", _) => vec![(VectorMemory, field(8, 6)), (Shared, field(0, 6))],
        ("s_wait_kmcnt", _) => vec![(ScalarMemory, field(0, 5))],
        _ => Vec::new(),
    }
}

fn counters_of(instruction: &Instruction) -> &'static [Counter] {
    let generation = instruction.arch.generation();
    let has_own_counter = generation > Generation::Gfx9 && instruction.name.contains("_store");
    match instruction.encoding {
        Encoding::Smem if generation >= Generation::Gfx12 => &[Counter::ScalarMemory],
        Encoding::Smem | Encoding::Ds => &[Counter::Shared],
        Encoding::Flat => &[Counter::VectorMemory, Counter::Shared],
        Encoding::Mubuf | Encoding::Global | Encoding::Scratch if has_own_counter => &[],
        Encoding::Mubuf | Encoding::Global | Encoding::Scratch => &[Counter::VectorMemory],
        encoding if encoding.is_graphics() => &[Counter::VectorMemory],
        _ => &[],
    }
}

impl PendingLoads {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes in the next instruction. If that reads too early, gives the operation that reports it.
    pub fn step(&mut self, instruction: &Instruction, pc: u64) -> Option<Op> {
        let load = self.advance(instruction, pc)?;
        Some(load.report(report_if_zero, pc, [OperandWord::ZERO; 2]))
    }

    /// For an instruction that may leave the block: the operation that reports what is then read too
    /// early. It comes before the instruction. A conditional jump tests the pair `tested`.
    pub fn look_past(
        &self,
        instruction: &Instruction,
        pc: u64,
        tested: [OperandWord; 2],
        fetch: impl Fn(u64) -> Option<Instruction>,
    ) -> Option<Op> {
        const FURTHEST: usize = 128;
        let is_taken_if_zero = ["scc0", "vccz"].iter().any(|it| instruction.name.ends_with(it));
        let (mut pc, handler, tested): (u64, Handler, _) = match instruction.control_flow(pc) {
            ControlFlow::Jump { target } => (target, report_if_zero, [OperandWord::ZERO; 2]),
            ControlFlow::ConditionalJump { .. } if instruction.name.ends_with("execz") => {
                return None;
            }
            ControlFlow::ConditionalJump { target } if is_taken_if_zero => {
                (target, report_if_zero, tested)
            }
            ControlFlow::ConditionalJump { target } => (target, report_unless_zero, tested),
            _ if matches!(instruction.name, "s_barrier" | "s_barrier_wait") => {
                (pc + u64::from(instruction.size), report_if_zero, [OperandWord::ZERO; 2])
            }
            _ => return None,
        };
        let mut loads = self.clone();
        for _ in 0..FURTHEST {
            let next = fetch(pc)?;
            if let Some(load) = loads.advance(&next, pc) {
                return Some(load.report(handler, pc, tested));
            }
            pc = match next.control_flow(pc) {
                _ if loads.is_empty() => return None,
                ControlFlow::Jump { target } => target,
                ControlFlow::Next => pc + u64::from(next.size),
                // That only saves the time of running code for no lane.
                _ if next.name.ends_with("execz") => pc + u64::from(next.size),
                _ => return None,
            };
        }
        None
    }

    /// Gives the load whose register the instruction reads too early.
    fn advance(&mut self, instruction: &Instruction, pc: u64) -> Option<Load> {
        for (counter, allowed) in waits_of(instruction) {
            self.0.retain(|load| {
                load.counter.is_some_and(|own| own != counter || load.later < allowed)
            });
        }
        let parts = || [Some(instruction), instruction.dual.as_deref()].into_iter().flatten();
        let is_result = |role: Role| matches!(role, Role::Destination | Role::MaskDestination);
        let operands = || parts().flat_map(|part| &part.operands);
        // A packed operation may use one register of a pair alone.
        let width = if instruction.name.starts_with("v_pk_") { 1 } else { usize::MAX };
        let sources = operands().filter(|operand| !is_result(operand.role));
        let early = sources
            .flat_map(|operand| registers_of(operand).take(width))
            .find_map(|register| self.0.iter().find(|load| load.register == register).cloned());

        let results: Vec<Home> =
            operands().filter(|operand| is_result(operand.role)).flat_map(registers_of).collect();
        let swaps_lanes = swaps_lanes(instruction);
        self.0.retain(|load| {
            !results.contains(&load.register)
                && early.as_ref().is_none_or(|early| early.pc != load.pc)
                && (!swaps_lanes || matches!(load.register, Home::Scalar(_)))
        });
        let counters = counters_of(instruction);
        for load in &mut self.0 {
            load.later +=
                u32::from(load.counter.map_or(!counters.is_empty(), |own| counters.contains(&own)));
        }
        // A counter that is full holds up the next access.
        let is_gfx9 = instruction.arch.generation() == Generation::Gfx9;
        self.0.retain(|load| match load.counter {
            Some(Counter::Shared) | None if is_gfx9 => load.later < 15,
            Some(Counter::ScalarMemory) => load.later < 31,
            _ => load.later < 63,
        });
        // An instruction that loads half a register leaves the other half free to use.
        let is_followed = !instruction.encoding.is_graphics()
            && !instruction.name.contains("d16")
            && !instruction.modifiers.lds;
        if is_followed && !counters.is_empty() {
            let counter = if let [only] = counters { Some(*only) } else { None };
            let load = |&register| Load { register, pc, counter, later: 0 };
            self.0.extend(results.iter().map(load));
        }
        early
    }
}

#[cold]
fn report(registers: &Registers, op: &Op, context: &mut Context<'_>) {
    let (Some(checking), lanes @ 1..) = (&mut context.checking, registers.exec()) else { return };
    let register = match op.sources[0].index() {
        number if !op.sources[0].is_row() => format!("s{number}"),
        index @ row::ACCUMULATION.. => format!("a{}", index - row::ACCUMULATION),
        index => format!("v{}", index - row::VECTOR),
    };
    let finding = Finding::MissingWait { register };
    let load = checking.site(op.immediate);
    let checker = checking.checker;
    let used = checking.site(registers.get_pair(op.sources[2], op.sources[3]));
    checking.knowledge.report(finding.kind(), [load; 2], || {
        let ahead = if used.pc == op.pc { Vec::new() } else { checker.backtrace(used) };
        CheckFailure::new(op.pc, lanes, None, finding)
            .with_place(PlaceRole::Loaded, checker.backtrace(load))
            .with_place(PlaceRole::FirstUsed, ahead)
    });
}

handlers! {
    /// The sources are the register, the address of its use and a pair to test. The immediate is the
    /// load's address.
    fn report_if_zero(registers, op, context) {
        if registers.get_pair(op.sources[4], op.sources[5]) == 0 {
            report(registers, &op, context);
        }
        op.proceed(registers, context)
    }

    fn report_unless_zero(registers, op, context) {
        if registers.get_pair(op.sources[4], op.sources[5]) != 0 {
            report(registers, &op, context);
        }
        op.proceed(registers, context)
    }
}
