//! Finds bugs as waves run: accesses outside their block, races, use of unwritten memory, and
//! partial barriers.

mod accesses;
mod allocations;
mod barriers;
mod block;
mod calls;
mod counts;
mod dataflow;
mod finite;
mod heap;
mod inspection;
mod pages;
mod quick;
mod races;
mod stack;
mod streams;
mod undefined;
mod updates;
mod variables;
mod waits;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wb_target::{Access, AccessKind, FindingKind, FindingKinds, Omission};

use crate::exec::control::handlers;
use crate::exec::{Context, Cursor, Exit, Reason};
use crate::registers::{Registers, slot};
use crate::{CheckFailure, Event, MemoryMap, WorkGroup};
pub(crate) use accesses::{check_access, check_spill, note_fence, note_texture};
use allocations::Allocations;
pub use allocations::{Allocation, Owner};
use barriers::Shortfall;
pub(crate) use barriers::pass_barrier;
pub use block::{Block, Contents, poison_for};
use calls::{CallStack, CallTree, RecentCalls, Site};
pub(crate) use calls::{note_call, note_return};
use finite::Specials;
pub(crate) use finite::{note_loaded_specials, note_specials};
use pages::{PAGE_BYTES, Page};
pub(crate) use quick::CheckSharedLoad;
use quick::Reads;
use races::Clock;
pub(crate) use stack::may_be_spill;
use streams::OpenUse;
pub use streams::{Operation, Rival, Rows, Use};
use undefined::{Origin, Shadow};
pub(crate) use undefined::{follow_function, follow_shuffle, forget_results};
pub use variables::{SourceLookup, Subscript, WaveAt};
pub(crate) use waits::PendingLoads;

#[inline(always)]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps what threads write often away from what they only read.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

/// What the checks are told of a launch.
#[derive(Default)]
pub struct LaunchFacts {
    /// Without it, races with other launches are not looked for.
    pub operation: Option<Arc<Operation>>,
    /// Its runtime, such as OpenMP's, leaves work-items out of barriers on purpose.
    pub has_own_barrier_rules: bool,
    /// The addresses of the functions behind `malloc` and `free`.
    pub heap_functions: Option<[u64; 2]>,
    /// The code of a runtime whose accesses to its own data race with each other by design.
    pub runtime_code: Vec<std::ops::Range<u64>>,
}

/// What the checks know of global memory and have reported.
#[derive(Default)]
pub struct Checker {
    pub kinds: FindingKinds,
    source: Option<Arc<dyn SourceLookup>>,
    allocations: Mutex<Allocations>,
    /// Changes whenever a block comes or goes.
    version: AtomicU64,
    /// Moves on with everything that can order accesses.
    time: Apart<AtomicU64>,
    /// Held from the inspection of a global access until it has taken effect, so that a load is
    /// judged by the very store whose value it gets.
    order: Apart<Mutex<()>>,
    dispatches: AtomicU32,
    /// The host has waited for every operation up to this number.
    settled: AtomicU64,
    /// One list for each executor.
    reads: Mutex<Vec<Arc<Mutex<Reads>>>>,
    calls: Mutex<CallTree>,
    /// Each kind of finding is reported once for a site, and a race once for a pair of them.
    reported: Mutex<HashSet<(FindingKind, [Site; 2])>>,
    /// A bit for each [`Omission`].
    omissions: AtomicU32,
}

/// A block that an executor has used lately.
struct KnownBlock {
    block: Arc<Block>,
    open_use: Option<OpenUse>,
}

/// What one executor keeps for the checks.
pub(crate) struct Knowledge {
    pub checker: Arc<Checker>,
    /// As of this version.
    blocks: Vec<KnownBlock>,
    version: u64,
    reads: Arc<Mutex<Reads>>,
    recent_calls: RecentCalls,
    subscripts: variables::Subscripts,
    /// Pairs of a load and a store that have been looked at for a lost update.
    traced: HashSet<[Site; 2]>,
    /// The finding of the instruction that is running.
    pending: Option<Box<CheckFailure>>,
}

impl Checker {
    pub fn new(kinds: FindingKinds, source: Option<Arc<dyn SourceLookup>>) -> Checker {
        Checker { kinds, source, ..Checker::default() }
    }

    pub fn note_omission(&self, omission: Omission) {
        let kinds: &[FindingKind] = match omission {
            Omission::OrderOfLaunches | Omission::OrderOfOldWork | Omission::TransfersOfGraphs => {
                &[FindingKind::StreamRace]
            }
            Omission::RacesWithHost => &[FindingKind::HostRace],
            Omission::BoundsOfVariables => &[FindingKind::OutOfBounds],
            Omission::BlocksOfPools | Omission::Textures => {
                &[FindingKind::OutOfBounds, FindingKind::UseAfterFree]
            }
        };
        if !self.has_omitted(omission) && kinds.iter().any(|&kind| self.kinds.contains(kind)) {
            self.omissions.fetch_or(1 << omission as u32, SeqCst);
        }
    }

    pub fn has_omitted(&self, omission: Omission) -> bool {
        self.omissions.load(SeqCst) >> omission as u32 & 1 != 0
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

    fn change_blocks(&self, change: impl FnOnce(&mut Allocations)) {
        change(&mut lock(&self.allocations));
        self.version.fetch_add(1, SeqCst);
    }

    /// Notes a block, in place of whatever it overlaps.
    pub fn add(&self, allocation: Allocation, contents: Contents) {
        self.change_blocks(|all| all.add(allocation, contents));
    }

    /// From now on, only the blocks that are added within this range may be used.
    pub fn add_pool(&self, range: Range<u64>) {
        self.change_blocks(|all| all.add_pool(range));
    }

    pub fn pool_at(&self, address: u64) -> Option<Range<u64>> {
        lock(&self.allocations).pool_at(address)
    }

    /// The memory may now be used for something else.
    pub fn forget(&self, range: Range<u64>) {
        self.change_blocks(|all| all.remove(range));
    }

    /// The program's block, live or freed, that has this address in it or in its margins.
    pub fn block_at(&self, address: u64) -> Option<Arc<Block>> {
        lock(&self.allocations).reserving(address).filter(|it| it.allocation.is_programs()).cloned()
    }

    /// Whether the byte before `start` can be reached with no finding, as the runtime's own memory
    /// can.
    pub fn follows_unchecked(&self, memory: &MemoryMap, start: u64) -> bool {
        let before = start.wrapping_sub(1);
        memory.region(before).is_some()
            && self.block_at(before).is_none()
            && self.pool_at(before).is_none()
    }

    /// What is wrong with an access that is not within a live block.
    pub fn explain_stray(&self, address: u64, access: Access) -> Option<CheckFailure> {
        lock(&self.allocations).explain(address, access)
    }

    /// Notes that an operation copies, fills or frees part of a block, and gives what that races
    /// with.
    pub fn add_transfer(
        &self,
        operation: &Arc<Operation>,
        block: &Block,
        transfer: (Rows, AccessKind),
    ) -> Option<Rival> {
        let settled = self.settled.load(SeqCst);
        if block.uses.has_forgotten_rival_of(operation) {
            self.note_omission(Omission::OrderOfOldWork);
        }
        block.uses.add_transfer(operation, block.allocation.range(), transfer, settled)
    }

    /// The host has waited for all operations up to this one.
    pub fn settle(&self, number: u64) {
        self.settled.store(number, SeqCst);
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
            recent_calls: RecentCalls::default(),
            subscripts: variables::Subscripts::default(),
            traced: HashSet::new(),
            pending: None,
        }
    }

    /// Drops the blocks that it remembers if any has changed, and says whether one has.
    fn forget_blocks(&mut self) -> bool {
        let version = self.checker.version.load(SeqCst);
        let has_changed = std::mem::replace(&mut self.version, version) != version;
        if has_changed {
            self.blocks.clear();
        }
        has_changed
    }

    /// The index in `blocks` of the one that an address is in. `None` if it is unmapped.
    #[inline(always)]
    fn find_block(&mut self, address: u64, memory: &MemoryMap) -> Option<usize> {
        let holds = |known: &KnownBlock| known.block.allocation.reserved.contains(&address);
        self.blocks.iter().position(holds).or_else(|| self.look_up_block(address, memory))
    }

    #[cold]
    fn look_up_block(&mut self, address: u64, memory: &MemoryMap) -> Option<usize> {
        const REMEMBERED: usize = 24;
        let block = lock(&self.checker.allocations).at(address, memory)?;
        self.blocks.insert(0, KnownBlock { block, open_use: None });
        self.blocks.truncate(REMEMBERED);
        Some(0)
    }

    /// Notes a launch's access of the block with this index, and gives what it races with.
    #[inline(always)]
    fn note_use(
        &mut self,
        index: usize,
        operation: &Arc<Operation>,
        (range, kind): (Range<u64>, AccessKind),
        site: Site,
    ) -> Option<Rival> {
        let KnownBlock { block, open_use } = &mut self.blocks[index];
        if !matches!(block.allocation.owner, Owner::Device | Owner::Host | Owner::Variable) {
            return None;
        }
        if !open_use.as_ref().is_some_and(|open| open.is_of(operation)) {
            let settled = self.checker.settled.load(SeqCst);
            if block.uses.has_forgotten_rival_of(operation) {
                self.checker.note_omission(Omission::OrderOfOldWork);
            }
            *open_use = Some(block.uses.open(operation, block.allocation.range(), settled));
        }
        open_use.as_mut()?.touch(&block.uses, range, kind, site)
    }

    fn would_report(&self, kind: FindingKind, [one, other]: [Site; 2]) -> bool {
        self.pending.is_none()
            && self.checker.kinds.contains(kind)
            && !lock(&self.checker.reported).contains(&(kind, [one.min(other), one.max(other)]))
    }

    /// Keeps a finding for the end of its instruction, unless it is an old one or the instruction
    /// already has one.
    fn report(
        &mut self,
        kind: FindingKind,
        [one, other]: [Site; 2],
        failure: impl FnOnce() -> CheckFailure,
    ) {
        if self.pending.is_none()
            && self.checker.kinds.contains(kind)
            && lock(&self.checker.reported).insert((kind, [one.min(other), one.max(other)]))
        {
            self.pending = Some(Box::new(failure()));
        }
    }
}

#[derive(Default)]
pub(crate) struct GroupChecks {
    /// Whether the fields describe the group that is running.
    is_current: bool,
    dispatch: u32,
    kernel: u64,
    local: Vec<Page>,
    /// Where the undefined values that were stored in shared memory come from, by dword.
    origins: HashMap<u64, Origin>,
    /// When its waves last left a barrier, and how many they have passed.
    barrier_time: u64,
    phase: u32,
    /// Whether all of shared memory was known to be written by then.
    is_all_written: bool,
    /// Whether it has been written since, and if not, who has read it.
    is_being_written: bool,
    reads: Reads,
    counts: Vec<counts::Count>,
    shortfall: Option<Shortfall>,
}

#[derive(Default)]
pub(crate) struct WaveChecks {
    clock: Clock,
    /// Made when the wave first holds an undefined value.
    shadow: Option<Box<Shadow>>,
    /// Made when the wave first makes a NaN or an infinity.
    specials: Option<Box<Specials>>,
    calls: CallStack,
    heap_call: Option<Box<heap::HeapCall>>,
    stack: stack::Stack,
    /// The lanes that were inactive at the group's last partial barrier.
    absent: u64,
    /// Since the last barrier.
    last_store: Option<Site>,
}

impl WaveChecks {
    /// Keeps the room of its lists.
    fn reset(&mut self, time: u64) {
        self.clock = Clock::starting_at(time);
        self.shadow = None;
        self.specials = None;
        self.calls.clear();
        self.heap_call = None;
        self.stack.clear();
        self.absent = 0;
        self.last_store = None;
    }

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
        let written_dwords: usize = self.local.iter().map(Page::dwords_tagged_as_written).sum();
        self.is_all_written = 4 * written_dwords >= local_size as usize;
        self.barrier_time = time;
        self.phase = phase;
        self.is_being_written = false;
        self.reads.clear();
        self.counts.clear();
        self.local.iter_mut().for_each(Page::forget_accesses);
    }
}

/// Readies an executor and a group, which must have been checked from its start, to run.
pub(crate) fn begin(group: &mut WorkGroup, knowledge: &mut Knowledge) {
    // An instruction that faulted may have left a finding.
    knowledge.pending = None;
    knowledge.forget_blocks();
    let checker = &*knowledge.checker;
    if std::mem::replace(&mut group.checks.is_current, true) {
        return;
    }
    let (serial, started) = *group
        .dispatch
        .checked
        .get_or_init(|| (checker.dispatches.fetch_add(1, SeqCst) + 1, checker.tick()));
    let checks = &mut group.checks;
    let size = group.dispatch.local_size() as usize;
    checks.dispatch = serial;
    checks.kernel = group.dispatch.kernel_address();
    checks.shortfall = None;
    checks.origins.clear();
    checks.local.resize_with(size.div_ceil(PAGE_BYTES as usize), Page::new);
    for (page, start) in checks.local.iter_mut().zip((0..).step_by(PAGE_BYTES as usize)) {
        page.reset(size - start);
    }
    checks.begin_phase(started, 0, size as u32);
    for wave in group.waves_mut() {
        wave.checks.reset(started);
        wave.registers.scalars[slot::HOLDS_UNDEFINED] = 0;
    }
}

handlers! {
    /// Ends every instruction that is checked. The immediate is what the block was lowered for in
    /// [`slot::HOLDS_UNDEFINED`].
    pub(crate) fn stop_if_found(registers, op, context) {
        if has_finding(context) {
            op.exit(Reason::Finding)
        } else if u64::from(registers.scalars[slot::HOLDS_UNDEFINED]) != op.immediate {
            context.target = op.next_pc();
            op.exit(Reason::Jump)
        } else {
            op.proceed(registers, context)
        }
    }

    /// The same, but it stays in the block.
    pub(crate) fn stop_only_if_found(registers, op, context) {
        if has_finding(context) { op.exit(Reason::Finding) } else { op.proceed(registers, context) }
    }
}

#[inline(always)]
fn has_finding(context: &mut Context<'_>) -> bool {
    let is_unusual =
        |checking: &Checking<'_>| checking.knowledge.pending.is_some() || checking.order.is_some();
    context.checking.as_ref().is_some_and(is_unusual) && take_finding(context)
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
