//! The threads that serve the queues and run work-groups.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use rustix::thread::futex;
use wb_sim::{
    Dispatch, Environment, Event, Executor, Fault, FaultKind, History, MemoryMap, Observers,
    Outcome, SimdLevel, WorkGroup,
};
use wb_target::{ResumeMode, WatchId};

use super::shuffle::Shuffle;
use super::{Phase, State, Task, Work, is_followed, number_waves};
use crate::debug::BREAKPOINT_TRAP;
use crate::{Device, signal};

/// Wave instructions in a turn, when few groups take turns, and when very many do.
const LONG_TURN: i64 = 200_000;
const SHORT_TURN: i64 = 4_000;
/// Wave instructions between looks at whether another thread wants the workers to stop.
const STRIDE: i64 = 20_000;
/// What starting a group counts as.
const START_COST: i64 = 20;
/// A dispatch is shared among the workers once it has taken this many wave instructions.
const SHARING_THRESHOLD: i64 = 50_000;

/// Ringing a doorbell is a plain store, so the queues are polled: at first without a pause, then
/// less and less often.
const SPIN_TIME: Duration = Duration::from_micros(100);
const LONGEST_SLEEP: Duration = Duration::from_millis(8);
/// After this many turns in a row that only waited, the host thread that they wait for may want the
/// core.
const SLEEPS_BEFORE_RESTING: usize = 200;
const SLEEPS_BETWEEN_RESTS: usize = 1_000;

thread_local! {
    static RUNNING_A_GROUP: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread will be caught, and become a fault of the wave.
pub fn is_running_a_group() -> bool {
    RUNNING_A_GROUP.get()
}

pub fn start_workers(device: &'static Device) -> io::Result<()> {
    let count = std::thread::available_parallelism().map_or(1, usize::from);
    device.lock().worker_count = count;
    for index in 0..count {
        let work = move || {
            Worker { device, executor: new_executor(), spare: None, polls: index == 0 }.serve()
        };
        let thread = std::thread::Builder::new().name(format!("gpu-worker-{index}"));
        thread.stack_size(wb_sim::Translation::STACK_SIZE).spawn(work)?;
    }
    Ok(())
}

fn new_executor() -> Executor {
    Executor::with_translation(SimdLevel::best(), crate::settings::translation())
}

/// What a turn needs of the state, so that it runs without the lock.
struct Turn {
    dispatch: Arc<Dispatch>,
    first_wave: u64,
    internal: bool,
    debugged: bool,
    records_exceptions: bool,
    /// A breakpoint that the first wave hits may be one that holds up the others.
    may_be_held: bool,
    memory: Arc<MemoryMap>,
    /// Pages that `memory` may point into.
    _patterns: Vec<Vec<u8>>,
    observers: Arc<Observers>,
    code_version: u64,
    budget: i64,
    history: Option<Box<History>>,
    shuffle: Option<Shuffle>,
    /// What happened to the waves of the last group, by their places in it.
    events: Vec<(usize, Event)>,
    /// The watchpoints that the runtime's own kernel touched.
    watched: Vec<WatchId>,
    messaged: bool,
}

/// How a turn ended.
struct Ending {
    /// The last group, unless it finished with nothing to report.
    group: Option<Box<WorkGroup>>,
    outcome: Outcome,
    any_finished: bool,
    unstarted: Range<u64>,
}

struct Worker {
    device: &'static Device,
    executor: Executor,
    spare: Option<Box<WorkGroup>>,
    /// One worker watches the queues while all are idle; the others wait to be offered work.
    polls: bool,
}

impl Worker {
    fn serve(mut self) {
        let device = self.device;
        let asleep = &device.memory.control().device_asleep;
        let mut state = device.lock();
        let mut last_activity = Instant::now();
        loop {
            let idle = last_activity.elapsed();
            if self.polls && idle > SPIN_TIME {
                // Set before looking, so that work which arrives after the look ends the sleep.
                asleep.store(1, SeqCst);
            }
            if !device.is_interrupted() && self.work_once(&mut state) {
                last_activity = Instant::now();
            } else if !self.polls {
                device.scheduler.work_offered.wait(&mut state);
            } else if idle <= SPIN_TIME {
                MutexGuard::unlocked_fair(&mut state, std::thread::yield_now);
            } else {
                let timeout = futex::Timespec {
                    tv_sec: 0,
                    tv_nsec: LONGEST_SLEEP.min(idle / 4).as_nanos() as _,
                };
                let _ = MutexGuard::unlocked(&mut state, || {
                    futex::wait(asleep, futex::Flags::empty(), 1, Some(&timeout))
                });
            }
        }
    }

    /// Whether there was anything to do.
    fn work_once(&mut self, state: &mut MutexGuard<State>) -> bool {
        let device = self.device;
        state.end_expired_phase();
        let served =
            !state.paused && matches!(state.phase, Phase::Free) && state.serve_queues(device);
        let Some((queue, task)) = state.take_work() else {
            if state.busy_workers == 0 {
                state.end_gathering();
            }
            MutexGuard::bump(state);
            return served;
        };
        if self.polls {
            device.memory.control().device_asleep.store(0, SeqCst);
        }
        if state.runs().any(|run| run.has_work() && (run.workers == 0 || run.is_shared())) {
            device.scheduler.work_offered.notify_one();
            device.wake_poller();
        }
        match task {
            Task::Groups(work) => self.take_turn(state, queue, work),
            Task::Piece(piece) => {
                let outcome = MutexGuard::unlocked(state, || piece.carry_out(&device.memory));
                let run = state.queues.get_mut(&queue).and_then(|queue| queue.run.as_mut());
                run.into_iter().for_each(|run| run.note_piece(outcome.is_err()));
            }
        }
        state.busy_workers -= 1;
        if state.busy_workers == 0 && device.is_interrupted() {
            device.scheduler.work_put_down.notify_all();
        }
        true
    }

    fn take_turn(&mut self, state: &mut MutexGuard<State>, queue: u32, work: Work) {
        let (mut turn, rests) = Turn::new(self.device, state, queue);
        let allowed = turn.budget;
        let ending = MutexGuard::unlocked(state, || {
            if rests {
                std::thread::sleep(Duration::from_micros(100));
            }
            self.run(work, &mut turn)
        });
        self.put_down(state, queue, allowed, turn, ending);
    }

    fn run(&mut self, work: Work, turn: &mut Turn) -> Ending {
        let (mut group, mut unstarted) = match work {
            Work::Resident(group) => (group, 0..0),
            Work::Fresh(groups) => {
                let reused = self.spare.take().map(|mut group| {
                    group.reset(&turn.dispatch, groups.start);
                    group
                });
                let mut group = reused
                    .unwrap_or_else(|| Box::new(WorkGroup::new(&turn.dispatch, groups.start)));
                turn.prepare(&mut group);
                turn.shuffle.iter().for_each(|shuffle| shuffle.apply(&mut group));
                (group, groups.start + 1..groups.end)
            }
        };
        let mut any_finished = false;
        loop {
            let outcome = self.run_group(&mut group, turn);
            any_finished |= outcome == Outcome::Finished;
            if outcome != Outcome::Finished || !turn.events.is_empty() {
                return Ending { group: Some(group), outcome, any_finished, unstarted };
            }
            turn.budget -= START_COST;
            let Some(next) = (turn.budget > 0 && !self.device.is_interrupted())
                .then(|| unstarted.next())
                .flatten()
            else {
                self.spare = Some(group);
                return Ending { group: None, outcome, any_finished, unstarted };
            };
            group.reset(&turn.dispatch, next);
            turn.prepare(&mut group);
        }
    }

    /// Gives `Preempted` also when an event must be reported before anything else runs.
    fn run_group(&mut self, group: &mut WorkGroup, turn: &mut Turn) -> Outcome {
        let mut steps: Vec<(usize, ResumeMode)> = Vec::new();
        for (index, wave) in group.waves().iter().enumerate() {
            if wave.followed {
                steps.extend(wave.mode().map(|mode| (index, mode.clone())));
            }
        }
        loop {
            let (wave, event) = match self.stride(group, turn) {
                Outcome::Event { wave, event } => (wave, event),
                Outcome::Preempted if turn.budget > 0 && !self.device.is_interrupted() => continue,
                outcome => return outcome,
            };
            match event {
                Event::Message(message) => {
                    turn.messaged = true;
                    signal::interrupt(&self.device.memory, message);
                }
                Event::Fault(fault)
                    if fault.kind != FaultKind::Arithmetic && turn.refresh_memory(self.device) =>
                {
                    let step = steps.iter().find(|(index, _)| *index == wave);
                    group.waves_mut()[wave]
                        .resume(step.map_or(ResumeMode::Continue, |(_, mode)| mode.clone()), true);
                }
                Event::Watchpoint { hits, .. } if turn.internal => {
                    turn.watched.extend(hits);
                    turn.watched.dedup();
                    group.waves_mut()[wave].resume(ResumeMode::Continue, false);
                }
                Event::Finding(_) if turn.internal => {
                    group.waves_mut()[wave].resume(ResumeMode::Continue, false)
                }
                Event::Finding(finding) => {
                    if turn.debugged {
                        turn.events.push((wave, Event::Finding(finding)));
                        return Outcome::Preempted;
                    }
                    crate::say(&format!(
                        "GPU fault at {:#x}: {}.",
                        finding.pc, finding.fault.problem
                    ));
                    group.waves_mut()[wave].resume(ResumeMode::Continue, false);
                }
                Event::Trap(3) if !turn.debugged => {
                    group.waves_mut()[wave].resume(ResumeMode::Continue, false)
                }
                // The group's other waves go on, most often to the same breakpoint.
                Event::Breakpoint | Event::Trap(BREAKPOINT_TRAP)
                    if !turn.internal
                        && steps.is_empty()
                        && turn.shuffle.is_none()
                        && !(turn.may_be_held && wave == 0 && group.index() == 0) =>
                {
                    turn.events.push((wave, event))
                }
                Event::Breakpoint if turn.internal => {
                    group.waves_mut()[wave].resume(ResumeMode::Continue, true)
                }
                _ => {
                    turn.events.push((wave, event));
                    return if group.is_finished() {
                        Outcome::Finished
                    } else {
                        Outcome::Preempted
                    };
                }
            }
        }
    }

    fn stride(&mut self, group: &mut WorkGroup, turn: &mut Turn) -> Outcome {
        let environment = Environment {
            memory: &turn.memory,
            observers: &turn.observers,
            code_version: turn.code_version,
        };
        let allowed = turn.budget.clamp(1, STRIDE);
        let mut left = allowed;
        RUNNING_A_GROUP.set(true);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            self.executor.run_recording(group, &environment, turn.history.as_deref_mut(), &mut left)
        }));
        RUNNING_A_GROUP.set(false);
        turn.budget -= allowed - left;
        outcome.unwrap_or_else(|_| {
            self.executor = new_executor();
            internal_error(group)
        })
    }

    fn put_down(&mut self, state: &mut State, id: u32, allowed: i64, turn: Turn, ending: Ending) {
        let Some(queue) = state.queues.get_mut(&id) else { return };
        let Some(run) = &mut queue.run else { return };
        queue.watched.extend(turn.watched);
        run.workers -= 1;
        run.history = turn.history;
        run.instructions += allowed - turn.budget;
        if let Phase::Gathering { instructions_left, .. } = &mut state.phase {
            *instructions_left -= allowed - turn.budget;
        }
        run.parallel = run.instructions >= SHARING_THRESHOLD;
        if ending.any_finished {
            run.note_finished(
                ending.group.is_none() && ending.unstarted.is_empty() && turn.budget > allowed / 2,
            );
        }
        run.give_back(ending.unstarted);
        let slept = ending.outcome == Outcome::Sleeping;
        if turn.messaged {
            run.sleeps = run.sleeps.min(run.ready.len());
        }
        // A followed wave that takes a whole turn, or sleeps, may be waiting for the others.
        if ending.group.as_deref().is_some_and(is_followed) && (turn.budget <= 0 || slept) {
            state.stop_yielding();
        }
        if let Some(group) = &ending.group {
            state.note_turn(self.device, id, group, turn.events);
        }
        let run = state.queues.get_mut(&id).and_then(|queue| queue.run.as_mut());
        if let (Some(run), Some(group)) = (run, ending.group.filter(|group| !group.is_finished())) {
            run.park(group, slept);
        }
    }
}

impl Turn {
    /// Also says whether the worker should rest first.
    fn new(device: &Device, state: &mut State, queue: u32) -> (Self, bool) {
        let observers = state.observers_in(&device.memory);
        let run = state
            .queues
            .get_mut(&queue)
            .and_then(|queue| queue.run.as_mut())
            .expect("work was just taken from it");
        let crowded = (LONG_TURN / (run.ready.len() as i64 + 1)).max(SHORT_TURN);
        let mut memory = device.memory.snapshot();
        let is_long_blit = run.internal && run.parallel && run.dispatch.group_count() > 1;
        let patterns = if is_long_blit && device.checks.is_none() {
            // SAFETY: the turn keeps both, and lends the map to nothing that outlives it.
            unsafe { super::patterns::copy_into(&mut memory, &run.dispatch) }
        } else {
            Vec::new()
        };
        let turn = Self {
            dispatch: Arc::clone(&run.dispatch),
            first_wave: run.first_wave,
            internal: run.internal,
            debugged: state.debugger.is_some(),
            records_exceptions: state
                .debugger
                .as_ref()
                .is_some_and(|it| it.wants_exceptions_of(run)),
            may_be_held: state.debugger.as_ref().is_some_and(|it| it.may_hold_dispatches()),
            memory,
            _patterns: patterns,
            observers,
            code_version: state.code_version,
            budget: match state.phase {
                Phase::Free if !run.parallel => SHARING_THRESHOLD,
                Phase::Free => crowded,
                _ => LONG_TURN,
            },
            history: run.history.take(),
            shuffle: run.shuffle,
            events: Vec::new(),
            watched: Vec::new(),
            messaged: false,
        };
        let waits = run.sleeps.saturating_sub(SLEEPS_BEFORE_RESTING + 4 * run.ready.len());
        (turn, waits % SLEEPS_BETWEEN_RESTS == 1)
    }

    /// Readies a group that has just been made.
    fn prepare(&self, group: &mut WorkGroup) {
        number_waves(group, self.first_wave);
        if self.records_exceptions {
            group.waves_mut().iter_mut().for_each(wb_sim::Wave::record_exceptions);
        }
    }

    /// Whether memory was mapped since the turn began, as it is when a kernel calls `malloc`.
    fn refresh_memory(&mut self, device: &Device) -> bool {
        let former = std::mem::replace(&mut self.memory, device.memory.snapshot());
        !Arc::ptr_eq(&former, &self.memory)
    }
}

/// Turns a bug of the simulator's into a fault, so that the program can still be looked at.
fn internal_error(group: &mut WorkGroup) -> Outcome {
    let running =
        |wave: &wb_sim::Wave| !wave.has_ended() && !wave.is_halted() && !wave.is_at_barrier();
    let index = group.waves().iter().position(running).unwrap_or(0);
    let wave = &mut group.waves_mut()[index];
    wave.halt();
    let fault = Fault {
        kind: FaultKind::Unimplemented,
        pc: wave.pc(),
        lanes: wave.exec(),
        address: None,
        problem: wb_target::Problem::Internal,
    };
    Outcome::Event { wave: index, event: Event::Fault(Box::new(fault)) }
}
