//! Finds bugs as waves run: accesses outside their block, races, use of unwritten memory, and partial barriers.

mod accesses;
mod allocations;
mod finite;
mod races;
mod undefined;

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use wb_target::{Address, LaneMask};

use crate::exec::control::handlers;
use crate::exec::{Context, Cursor, Exit, Reason};
use crate::registers::{Registers, slot};
use crate::{Event, MemoryMap, WorkGroup};
pub(crate) use accesses::{check_access, note_fence};
pub use allocations::Allocation;
use allocations::Allocations;
use finite::Specials;
pub(crate) use finite::note_specials;
use races::{Cell, Clock, GlobalCells};
use undefined::Shadow;
pub(crate) use undefined::{follow_function, forget_results};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FindingKind {
    OutOfBounds,
    UseAfterFree,
    Race,
    Uninitialised,
    PartialBarrier,
    NotFinite,
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        match self {
            FindingKind::OutOfBounds => "out-of-bounds",
            FindingKind::UseAfterFree => "use-after-free",
            FindingKind::Race => "race",
            FindingKind::Uninitialised => "uninitialised",
            FindingKind::PartialBarrier => "partial-barrier",
            FindingKind::NotFinite => "not-finite",
        }
    }
}

/// The first access of a race, the load that brought unwritten memory into a register, or the making of a NaN.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EarlierAccess {
    pub pc: u64,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub writes: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: FindingKind,
    pub pc: u64,
    /// The first lane that was found to do it, or the lanes at a barrier.
    pub lanes: LaneMask,
    pub address: Option<Address>,
    /// Such as "4-byte store to 0x7f0000001000, 0 bytes after a block of 4096 bytes".
    pub description: String,
    /// The [`Allocation::id`] of the block that the address is in or near.
    pub allocation: Option<u64>,
    pub earlier: Option<EarlierAccess>,
}

/// What the checks know of global memory and have reported. While it is in use, executors take turns, so that every
/// access has its place in one order.
#[derive(Default)]
pub struct Checker {
    knowledge: Mutex<Knowledge>,
    /// Whether NaNs and infinities are looked for too.
    pub(crate) finds_specials: bool,
}

#[derive(Default)]
pub(crate) struct Knowledge {
    allocations: Allocations,
    cells: GlobalCells,
    /// Counts memory instructions.
    time: u64,
    dispatches: u16,
    /// Each kind of finding is reported once for an instruction, and a race once for a pair of them.
    reported: HashSet<(FindingKind, u64, u64)>,
    /// The finding of the instruction that is running.
    pending: Option<Box<Finding>>,
}

impl Checker {
    pub fn new(finds_specials: bool) -> Checker {
        Checker { knowledge: Mutex::default(), finds_specials }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Knowledge> {
        self.knowledge.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a block. A `fresh` one is filled with a pattern, by which its bytes are known to be unwritten until
    /// anything at all, the host included, writes them.
    pub fn allocate(&self, memory: &MemoryMap, allocation: Allocation, fresh: bool) {
        let mut knowledge = self.lock();
        knowledge.cells.forget(allocation.reserved.clone());
        knowledge.allocations.add(memory, allocation, fresh);
    }

    /// From now on any access to the block at `start` is a finding. Its memory should stay mapped and unused.
    pub fn free(&self, start: u64) {
        self.lock().allocations.free(start);
    }

    /// The block's memory may now be used for something else.
    pub fn forget(&self, start: u64) {
        let mut knowledge = self.lock();
        if let Some(reserved) = knowledge.allocations.remove(start) {
            knowledge.cells.forget(reserved);
        }
    }
}

impl Knowledge {
    /// Keeps a finding for the end of its instruction, unless it is an old one or the instruction already has one.
    fn report(&mut self, kind: FindingKind, pcs: (u64, u64), finding: impl FnOnce() -> Finding) {
        if self.pending.is_none() && self.reported.insert((kind, pcs.0.min(pcs.1), pcs.0.max(pcs.1))) {
            self.pending = Some(Box::new(finding()));
        }
    }

    /// Drops the finding of an instruction that then faulted.
    pub(crate) fn abandon_instruction(&mut self) {
        self.pending = None;
    }
}

#[derive(Default)]
pub(crate) struct GroupChecks {
    /// Whether the fields describe the group that is running.
    is_current: bool,
    dispatch: u16,
    local: Vec<Cell>,
    /// When its waves last left a barrier.
    barrier_time: u64,
}

#[derive(Default)]
pub(crate) struct WaveChecks {
    clock: Clock,
    /// Made when the wave first loads something unwritten.
    shadow: Option<Box<Shadow>>,
    /// Made when the wave first makes a NaN or an infinity.
    specials: Option<Box<Specials>>,
}

/// The checks' state as one running wave sees it.
pub(crate) struct Checking<'a> {
    pub knowledge: &'a mut Knowledge,
    pub group: &'a mut GroupChecks,
    pub wave: &'a mut WaveChecks,
    pub group_index: u64,
}

impl GroupChecks {
    /// Called when the group runs unchecked or becomes another one.
    pub(crate) fn invalidate(&mut self) {
        self.is_current = false;
    }
}

/// Readies a group to run with checks. If it has already run without, all that it holds counts as written.
pub(crate) fn begin(group: &mut WorkGroup, knowledge: &mut Knowledge) {
    if std::mem::replace(&mut group.checks.is_current, true) {
        return;
    }
    let (serial, started) = *group.dispatch.checked.get_or_init(|| {
        knowledge.dispatches = knowledge.dispatches.wrapping_add(1);
        (knowledge.dispatches, knowledge.time)
    });
    (group.checks.dispatch, group.checks.barrier_time) = (serial, knowledge.time);
    group.checks.local.clear();
    group.checks.local.resize(group.local.len() / 4, Cell::new(group.has_run));
    for wave in group.waves_mut() {
        wave.checks = WaveChecks { clock: Clock::starting_at(started), shadow: None, specials: None };
        wave.registers.scalars[slot::HOLDS_UNDEFINED] = 0;
    }
}

/// Looks at a barrier that is about to open. A finding comes with the wave to show it in.
pub(crate) fn pass_barrier(group: &mut WorkGroup, knowledge: &mut Knowledge) -> Option<(usize, Box<Finding>)> {
    knowledge.time += 1;
    group.checks.barrier_time = knowledge.time;
    let clock = group.waves().iter().fold(Clock::default(), |clock, wave| clock.joined(wave.checks.clock));
    group.waves_mut().iter_mut().for_each(|wave| wave.checks.clock = clock);

    let is_present = |wave: &&crate::Wave| wave.is_at_barrier() && wave.exec() != 0;
    let index = group.waves().iter().position(|wave| is_present(&wave))?;
    let first = &group.waves[index];
    let here = group.waves().iter().filter(is_present).filter(|wave| wave.pc == first.pc);
    let arrived: u32 = here.map(|wave| wave.exec().count_ones()).sum();
    let all: u32 = group.dispatch.clipped_size(group.position).iter().product();
    if arrived < all {
        let pc = first.pc - 4;
        knowledge.report(FindingKind::PartialBarrier, (pc, pc), || Finding {
            kind: FindingKind::PartialBarrier,
            pc,
            lanes: first.exec(),
            address: None,
            description: format!("only {arrived} of the work-group's {all} work-items reached this barrier"),
            allocation: None,
            earlier: None,
        });
    }
    knowledge.pending.take().map(|finding| (index, finding))
}

handlers! {
    /// Ends every instruction that is checked. The immediate is what the block was lowered for in
    /// [`slot::HOLDS_UNDEFINED`].
    pub(crate) fn stop_if_found(registers, op, context) {
        if context.checking.as_ref().is_some_and(|checking| checking.knowledge.pending.is_some()) {
            take_finding(context);
            op.exit(Reason::Finding)
        } else if u64::from(registers.scalars[slot::HOLDS_UNDEFINED]) != op.immediate {
            context.target = op.next_pc();
            op.exit(Reason::Jump)
        } else {
            op.proceed(registers, context)
        }
    }
}

#[cold]
fn take_finding(context: &mut Context<'_>) {
    let finding = context.checking.as_mut().and_then(|checking| checking.knowledge.pending.take());
    context.event = finding.map(|finding| Box::new(Event::Finding(finding)));
}
