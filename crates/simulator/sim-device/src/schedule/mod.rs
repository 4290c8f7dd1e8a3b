//! Decides what the workers run. All of it is behind one lock, which a worker takes only between
//! turns.

mod blit;
mod comparison;
mod packets;
mod patterns;
mod run;
mod shuffle;
mod worker;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::thread::futex;
use wb_sim::{Observers, WorkGroup};
use wb_target::{Address, AddressSpace, Watch};

use crate::Device;
use crate::card::{MAX_CARDS, RESIDENT_WAVES};
use crate::debug::DebugServer;
use crate::memory::Memory;
use crate::queue::{Queue, QueueKind};
pub use run::{Run, number_waves};
use run::{Task, Work};
pub use worker::{is_running_a_group, start_workers};

/// The doorbells of a card fill two pages.
const MAX_QUEUES: u32 = 1024;

#[derive(Default)]
pub struct Scheduler {
    state: Mutex<State>,
    /// How many threads are waiting for every worker to put its work down.
    interrupts: AtomicUsize,
    work_put_down: Condvar,
    work_offered: Condvar,
}

/// Which groups may run. Without a debugger that is always all of them.
#[derive(Default)]
pub enum Phase {
    #[default]
    Free,
    /// A wave has stopped. Before the debugger hears of it, each group of its dispatch below
    /// `horizon` has a turn, so that the first stop reported is the same on every run, and the
    /// waves beside it are there to be looked at.
    Gathering { queue: u32, horizon: u64, served: BTreeSet<u64>, instructions_left: i64 },
    /// The debugger is about to pause the device, or is stepping a wave. Only followed waves'
    /// groups run meanwhile.
    Yielding { until: Instant },
}

#[derive(Default)]
pub struct State {
    pub queues: BTreeMap<u32, Queue>,
    /// The address of the runtime's `r_debug`, while it is running.
    pub loader_state: u64,
    /// The runtime has asked that every wave be told its dispatch and work-group.
    pub records_origins: bool,
    /// The addresses that the runtime has set aside for each card's scratch.
    pub scratch_apertures: HashMap<usize, u64>,
    pub observers: Arc<Observers>,
    pub debugger: Option<DebugServer>,
    pub phase: Phase,
    /// No packet is served and no group starts. The waves that were running have been halted.
    pub paused: bool,
    pub code_version: u64,
    /// How many dispatches of the program's own have started.
    launches: u64,
    pub fault_reporting: crate::notices::FaultReporting,
    /// Whether the kernel with this descriptor is the runtime's own.
    internal_kernels: HashMap<u64, bool>,
    /// Those of them that have seemed to copy or fill much.
    signatures: HashMap<u64, Option<blit::Signature>>,
    busy_workers: usize,
    worker_count: usize,
    /// The queue that was last given a turn.
    last_served: u32,
}

/// The state, while no worker holds any group.
pub struct Halted<'a> {
    device: &'a Device,
    state: MutexGuard<'a, State>,
}

impl Deref for Halted<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Halted<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for Halted<'_> {
    fn drop(&mut self) {
        self.device.scheduler.interrupts.fetch_sub(1, SeqCst);
        if !self.state.paused || self.state.runs().any(|run| !run.ready.is_empty()) {
            self.device.wake_poller();
        }
    }
}

impl Device {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.scheduler.state.lock()
    }

    pub fn halted(&self) -> Halted<'_> {
        self.scheduler.interrupts.fetch_add(1, SeqCst);
        let mut state = self.lock();
        self.scheduler.work_put_down.wait_while(&mut state, |state| state.busy_workers > 0);
        Halted { device: self, state }
    }

    fn is_interrupted(&self) -> bool {
        self.scheduler.interrupts.load(SeqCst) > 0
    }

    fn wake_poller(&self) {
        let asleep = &self.memory.control().device_asleep;
        if asleep.swap(0, SeqCst) != 0 {
            let _ = futex::wake(asleep, futex::Flags::empty(), 1);
        }
    }
}

impl State {
    pub fn add_queue(&mut self, mut queue: Queue) -> Option<u32> {
        let id = (0..MAX_QUEUES).find(|id| !self.queues.contains_key(id))?;
        self.debugger.iter().for_each(|debugger| debugger.number_queue(&mut queue));
        self.queues.insert(id, queue);
        Some(id)
    }

    pub fn remove_queue(&mut self, id: u32) {
        self.forget_history_of_queue(id);
        if let Some(run) = self.queues.remove(&id).and_then(|queue| queue.run) {
            self.report_lost_waves(&run);
        }
    }

    pub fn enable_queue(&mut self, id: u32, enabled: bool) {
        self.queues.entry(id).and_modify(|queue| queue.enabled = enabled);
    }

    /// Leaves only the checks, if they are on.
    pub fn reset_observers(&mut self, device: &Device) {
        let mut observers = Observers::default();
        observers.set_checker(device.checks.as_ref().map(|checks| Arc::clone(&checks.checker)));
        self.observers = Arc::new(observers);
    }

    pub fn code_changed(&mut self) {
        self.code_version += 1;
        self.internal_kernels.clear();
        self.signatures.clear();
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.queues.values().filter_map(|queue| queue.run.as_ref())
    }

    /// Whether all that the runtime has asked for is done.
    pub fn is_idle(&self, memory: &Memory) -> bool {
        self.queues.values().all(|queue| {
            let written = memory.load_u64(queue.ring.write_pointer).unwrap_or(0);
            queue.failed || queue.run.is_none() && written <= queue.ring.position
        })
    }

    /// The index of the next packet that the runtime will write to each queue of launches.
    pub fn write_positions(&self, memory: &Memory) -> HashMap<u32, u64> {
        let computing = self.queues.iter().filter(|(_, queue)| queue.kind == QueueKind::Compute);
        computing
            .filter_map(|(&id, it)| Some((id, memory.load_u64(it.ring.write_pointer).ok()?)))
            .collect()
    }

    pub fn runs_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        self.queues.values_mut().filter_map(|queue| queue.run.as_mut())
    }

    /// With each watchpoint on the host's memory also wherever the runtime has pinned that. A real
    /// card's registers know only the one address.
    pub fn observers_in(&self, memory: &Memory) -> Arc<Observers> {
        let mut observers = Arc::clone(&self.observers);
        if self.debugger.as_ref().is_some_and(DebugServer::is_library) {
            return observers;
        }
        let watches = self.observers.watchpoints().iter();
        for (id, watch) in watches.filter(|(_, it)| it.address.space == AddressSpace::Global) {
            let start = watch.address.offset;
            for alias in memory.aliases_of(start..start.saturating_add(watch.length)) {
                let address = Address::new(AddressSpace::Global, alias.start);
                let watch = Watch { address, length: alias.end - alias.start, ..watch.clone() };
                Arc::make_mut(&mut observers).extend_watchpoint(*id, watch);
            }
        }
        observers
    }

    /// The debugger reads a watched value after it hears of an access, so no other access may come
    /// between. One thing at a time runs while global memory is watched, and nothing after a hit.
    fn waits_for_watchpoints(&self) -> bool {
        let mut watches = self.observers.watchpoints().iter();
        self.debugger.as_ref().is_some_and(|debugger| debugger.owes_acknowledgement)
            || self.busy_workers > 0
                && watches.any(|(_, watch)| watch.address.space == AddressSpace::Global)
    }

    /// The next piece of work, from the queues in turn.
    fn take_work(&mut self) -> Option<(u32, Task)> {
        if self.is_in_the_past() || self.waits_for_watchpoints() {
            return None;
        }
        let mut resident = [0; MAX_CARDS];
        for queue in self.queues.values() {
            resident[queue.card] += queue.run.as_ref().map_or(0, Run::resident_waves);
        }
        let last = self.last_served;
        let workers = self.worker_count;
        let saves_waves = self.session().is_some();
        let launches =
            !self.paused && !self.session().is_some_and(|session| session.holds_launches);
        let awaits_debugger = self.debugger.as_ref().is_some_and(DebugServer::is_awaited);
        for later_first in [true, false] {
            for (&id, queue) in
                self.queues.iter_mut().filter(|(id, _)| (**id > last) == later_first)
            {
                let active = queue.is_active();
                let card = queue.card;
                let (Some(run), true) = (&mut queue.run, active) else { continue };
                let is_held = self.debugger.as_ref().is_some_and(|debugger| debugger.holds(run));
                if is_held || run.workers > 0 && !run.is_shared() {
                    continue;
                }
                // Watchpoints see the kernel itself, which does again whatever has been done.
                run.blit.take_if(|_| !self.observers.watchpoints().is_empty());
                // A dispatch always gets one group, so that a full card cannot keep it from ever
                // starting.
                let fits = !saves_waves
                    || run.resident_waves() + run.dispatch.waves_per_group()
                        <= queue.context.capacity(run);
                let has_room = launches
                    && (resident[card] < RESIDENT_WAVES && fits || run.resident_waves() == 0);
                let work = match &self.phase {
                    _ if run.blit.is_some() => None,
                    _ if run.shuffle.is_some() => run.take_shuffled(has_room, awaits_debugger),
                    Phase::Free => run.take_next(has_room, workers),
                    Phase::Yielding { .. } => run.take_ready(is_followed),
                    Phase::Gathering { queue, .. } if *queue != id => None,
                    Phase::Gathering { horizon, served, .. } => run
                        .take_ready(|group| {
                            group.index() < *horizon && !served.contains(&group.index())
                        })
                        .or_else(|| has_room.then(|| run.take_fresh(*horizon, workers)).flatten()),
                };
                let is_free = launches && matches!(self.phase, Phase::Free);
                let piece = run.blit.as_mut().filter(|_| is_free).and_then(blit::Blit::take_piece);
                if let Some(task) = work.map(Task::Groups).or(piece.map(Task::Piece)) {
                    run.workers += 1;
                    self.busy_workers += 1;
                    self.last_served = id;
                    return Some((id, task));
                }
            }
        }
        None
    }
}

/// Whether the debugger is waiting for one of the group's waves.
pub fn is_followed(group: &WorkGroup) -> bool {
    group.waves().iter().any(|wave| wave.followed && !wave.is_halted() && !wave.has_ended())
}
