//! Finds bugs as waves run: accesses outside their block, races, use of unwritten memory, and
//! partial barriers.

mod accesses;
mod allocations;
mod finite;
mod pages;
mod quick;
mod races;
mod undefined;

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wb_target::{Finding, FindingKind};

use crate::exec::control::handlers;
use crate::exec::{Context, Cursor, Exit, Reason};
use crate::registers::{Registers, slot};
use crate::{CheckFailure, Event, MemoryMap, WorkGroup};
pub(crate) use accesses::{check_access, note_fence};
pub use allocations::Allocation;
use allocations::{Allocations, Block};
use finite::Specials;
pub(crate) use finite::{note_call, note_loaded_specials, note_return, note_specials};
use pages::{PAGE_BYTES, Page};
pub(crate) use quick::CheckSharedLoad;
use quick::Reads;
use races::Clock;
use undefined::Shadow;
pub(crate) use undefined::{follow_function, forget_results};

/// The first access of a race, the load that brought unwritten memory into a register, or the
/// making of a NaN.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EarlierAccess {
    pub pc: u64,
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps what threads write often away from what they only read.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

/// What the checks know of global memory and have reported.
#[derive(Default)]
pub struct Checker {
    /// Whether NaNs and infinities are looked for too.
    pub(crate) finds_specials: bool,
    allocations: Mutex<Allocations>,
    /// Changes whenever a block goes away.
    version: AtomicU64,
    /// Moves on with everything that can order accesses.
    time: Apart<AtomicU64>,
    /// Held from the inspection of a global access until it has taken effect, so that a load is
    /// judged by the very store whose value it gets.
    order: Apart<Mutex<()>>,
    dispatches: AtomicU32,
    /// One list for each executor.
    reads: Mutex<Vec<Arc<Mutex<Reads>>>>,
    /// Each kind of finding is reported once for an instruction, and a race once for a pair of
    /// them.
    reported: Mutex<HashSet<(FindingKind, u64, u64)>>,
}

/// What one executor keeps for the checks.
pub(crate) struct Knowledge {
    pub checker: Arc<Checker>,
    /// The blocks that it has used lately, as of this version.
    blocks: Vec<Arc<Block>>,
    version: u64,
    reads: Arc<Mutex<Reads>>,
    /// The finding of the instruction that is running.
    pending: Option<Box<CheckFailure>>,
}

impl Checker {
    pub fn new(finds_specials: bool) -> Checker {
        Checker { finds_specials, ..Checker::default() }
    }

    /// A time after that of every access so far, and before that of every later one.
    pub(crate) fn tick(&self) -> u64 {
        self.time.0.fetch_add(2, SeqCst) + 2
    }

    /// A time for an access that orders nothing. Others may have the same.
    #[inline(always)]
    fn now(&self) -> u64 {
        self.time.0.load(SeqCst) + 1
    }

    /// Notes a block, whose id must not be 0. A `fresh` one is filled with a pattern, by which its
    /// bytes are known to be unwritten until anything at all, the host included, writes them.
    pub fn allocate(&self, memory: &MemoryMap, allocation: Allocation, fresh: bool) {
        lock(&self.allocations).add(memory, allocation, fresh);
        self.version.fetch_add(1, SeqCst);
    }

    /// Whether the byte before `start` can be reached with no finding, as the runtime's own memory
    /// can.
    pub fn follows_unchecked(&self, memory: &MemoryMap, start: u64) -> bool {
        let before = start.wrapping_sub(1);
        memory.region(before).is_some() && !lock(&self.allocations).is_reserved(before)
    }

    /// From now on any access to the block at `start` is a finding. Its memory should stay mapped
    /// and unused.
    pub fn free(&self, start: u64) {
        lock(&self.allocations).free(start);
        self.version.fetch_add(1, SeqCst);
    }

    /// The block's memory may now be used for something else.
    pub fn forget(&self, start: u64) {
        lock(&self.allocations).remove(start);
        self.version.fetch_add(1, SeqCst);
    }
}

impl Knowledge {
    pub fn new(checker: &Arc<Checker>) -> Knowledge {
        let reads = Arc::default();
        lock(&checker.reads).push(Arc::clone(&reads));
        Knowledge {
            checker: Arc::clone(checker),
            blocks: Vec::new(),
            version: 0,
            reads,
            pending: None,
        }
    }

    /// The index in `blocks` of the one that an address is in. `None` if it is unmapped.
    #[inline(always)]
    fn find_block(&mut self, address: u64, memory: &MemoryMap) -> Option<usize> {
        let known =
            self.blocks.iter().position(|block| block.allocation.reserved.contains(&address));
        known.or_else(|| self.look_up_block(address, memory))
    }

    #[cold]
    fn look_up_block(&mut self, address: u64, memory: &MemoryMap) -> Option<usize> {
        const REMEMBERED: usize = 16;
        self.blocks.insert(0, lock(&self.checker.allocations).at(address, memory)?);
        self.blocks.truncate(REMEMBERED);
        Some(0)
    }

    /// Keeps a finding for the end of its instruction, unless it is an old one or the instruction
    /// already has one.
    fn report(
        &mut self,
        kind: FindingKind,
        pcs: (u64, u64),
        finding: impl FnOnce() -> CheckFailure,
    ) {
        if self.pending.is_none()
            && lock(&self.checker.reported).insert((kind, pcs.0.min(pcs.1), pcs.0.max(pcs.1)))
        {
            self.pending = Some(Box::new(finding()));
        }
    }
}

#[derive(Default)]
pub(crate) struct GroupChecks {
    /// Whether the fields describe the group that is running.
    is_current: bool,
    dispatch: u32,
    local: Vec<Page>,
    /// When its waves last left a barrier, and how many they have passed.
    barrier_time: u64,
    phase: u32,
    /// Whether all of shared memory was known to be written by then.
    is_all_written: bool,
    /// Whether it has been written since, and if not, who has read it.
    is_being_written: bool,
    reads: Reads,
}

#[derive(Default)]
pub(crate) struct WaveChecks {
    clock: Clock,
    /// Made when the wave first loads something unwritten.
    shadow: Option<Box<Shadow>>,
    /// Made when the wave first makes a NaN or an infinity.
    specials: Option<Box<Specials>>,
    /// How many calls it is in, if those are looked for.
    depth: i32,
}

impl WaveChecks {
    /// The wave has passed a barrier of the whole grid, which opened at this time.
    pub(crate) fn catch_up_to(&mut self, time: u64) {
        self.clock = self.clock.joined(Clock::starting_at(time));
    }
}

/// The checks' state as one running wave sees it.
pub(crate) struct Checking<'a> {
    pub checker: &'a Checker,
    pub order: Option<MutexGuard<'a, ()>>,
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

    fn begin_phase(&mut self, time: u64, phase: u32, local_size: u32) {
        self.is_all_written =
            4 * self.local.iter().map(Page::dwords_tagged_as_written).sum::<usize>()
                >= local_size as usize;
        (self.barrier_time, self.phase, self.is_being_written) = (time, phase, false);
        self.reads.clear();
        self.local.iter_mut().for_each(Page::forget_accesses);
    }
}

/// Readies an executor and a group, which must have been checked from its start, to run.
pub(crate) fn begin(group: &mut WorkGroup, knowledge: &mut Knowledge) {
    // An instruction that faulted may have left a finding.
    knowledge.pending = None;
    let checker = &*knowledge.checker;
    let version = checker.version.load(SeqCst);
    if std::mem::replace(&mut knowledge.version, version) != version {
        knowledge.blocks.clear();
    }
    if std::mem::replace(&mut group.checks.is_current, true) {
        return;
    }
    let (serial, started) = *group
        .dispatch
        .checked
        .get_or_init(|| (checker.dispatches.fetch_add(1, SeqCst) + 1, checker.tick()));
    let (checks, size) = (&mut group.checks, group.dispatch.local_size() as usize);
    checks.dispatch = serial;
    checks.local.resize_with(size.div_ceil(PAGE_BYTES as usize), Page::new);
    checks
        .local
        .iter_mut()
        .zip((0..).step_by(PAGE_BYTES as usize))
        .for_each(|(page, start)| page.reset(size - start));
    checks.begin_phase(started, 0, size as u32);
    for wave in group.waves_mut() {
        wave.checks = WaveChecks { clock: Clock::starting_at(started), ..WaveChecks::default() };
        wave.registers.scalars[slot::HOLDS_UNDEFINED] = 0;
    }
}

/// Looks at a barrier that is about to open. A finding comes with the wave to show it in.
pub(crate) fn pass_barrier(
    group: &mut WorkGroup,
    knowledge: &mut Knowledge,
) -> Option<(usize, Box<CheckFailure>)> {
    group.checks.begin_phase(
        knowledge.checker.tick(),
        group.checks.phase.wrapping_add(1),
        group.dispatch.local_size(),
    );
    let clock =
        group.waves().iter().fold(Clock::default(), |clock, wave| clock.joined(wave.checks.clock));
    group.waves_mut().iter_mut().for_each(|wave| wave.checks.clock = clock);

    let is_present = |wave: &&crate::Wave| wave.is_at_barrier() && wave.exec() != 0;
    let index = group.waves().iter().position(|wave| is_present(&wave))?;
    let first = &group.waves[index];
    let here = group.waves().iter().filter(is_present).filter(|wave| wave.pc == first.pc);
    let arrived: u32 = here.map(|wave| wave.exec().count_ones()).sum();
    let all: u32 = group.dispatch.clipped_size(group.position).iter().product();
    if arrived < all {
        let pc = first.pc - 4;
        knowledge.report(FindingKind::PartialBarrier, (pc, pc), || {
            CheckFailure::new(pc, first.exec(), None, Finding::PartialBarrier { arrived, all })
        });
    }
    knowledge.pending.take().map(|finding| (index, finding))
}

handlers! {
    /// Ends every instruction that is checked. The immediate is what the block was lowered for in
    /// [`slot::HOLDS_UNDEFINED`].
    pub(crate) fn stop_if_found(registers, op, context) {
        let is_unusual = |checking: &Checking<'_>| checking.knowledge.pending.is_some() || checking.order.is_some();
        if context.checking.as_ref().is_some_and(is_unusual) && take_finding(context) {
            op.exit(Reason::Finding)
        } else if u64::from(registers.scalars[slot::HOLDS_UNDEFINED]) != op.immediate {
            context.target = op.next_pc();
            op.exit(Reason::Jump)
        } else {
            op.proceed(registers, context)
        }
    }
}

/// Ends the instruction, and says whether it had a finding.
#[inline(never)]
fn take_finding(context: &mut Context<'_>) -> bool {
    let Some(checking) = &mut context.checking else { return false };
    checking.order = None;
    context.event =
        checking.knowledge.pending.take().map(|finding| Box::new(Event::Finding(finding)));
    context.event.is_some()
}
