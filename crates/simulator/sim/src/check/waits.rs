//! Finds a register that is read before the wait for the load into it.
//!
//! A block runs from its start in a straight line, so this is seen when it is lowered, and costs
//! nothing while it runs.

use wb_amdgpu_isa::{Encoding, Generation, Instruction, Role, Value, scalar};
use wb_target::{Finding, PlaceRole};

use super::dataflow::{Home, registers_of};
use crate::CheckFailure;
use crate::exec::control::handlers;
use crate::exec::{Context, Cursor, Exit, Op, OperandWord};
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

#[derive(Clone, Default)]
pub(crate) struct PendingLoads(Vec<Load>);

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
        // Other lanes may use the same registers meanwhile.
        let changes_lanes = instruction.name.contains("exec_")
            || instruction.name.starts_with("v_cmpx")
            || instruction.destination().is_some_and(|it| it.value == Value::Scalar(scalar::EXEC));
        self.0.retain(|load| {
            !results.contains(&load.register)
                && early.as_ref().is_none_or(|early| early.pc != load.pc)
                && (!changes_lanes || matches!(load.register, Home::Scalar(_)))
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
        early.map(|load| {
            let place = match load.register {
                Home::Vector(number) => OperandWord::row(row::VECTOR + usize::from(number)),
                Home::Accumulation(number) => {
                    OperandWord::row(row::ACCUMULATION + usize::from(number))
                }
                Home::Scalar(number) => OperandWord::scalar(number.into()),
                Home::Spill(_) | Home::Variable => OperandWord::ZERO,
            };
            Op::new(report_missing_wait).reading(&[place]).with_immediate(load.pc)
        })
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
    checking.knowledge.report(finding.kind(), [load; 2], || {
        CheckFailure::new(op.pc, lanes, None, finding)
            .with_place(PlaceRole::Loaded, checker.backtrace(load))
    });
}

handlers! {
    /// The source is the register, and the immediate the load's address.
    fn report_missing_wait(registers, op, context) {
        report(registers, &op, context);
        op.proceed(registers, context)
    }
}
