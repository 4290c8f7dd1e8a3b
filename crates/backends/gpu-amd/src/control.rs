//! Each wave's way through breakpoints, steps and stops. The library single-steps and reports; the
//! rest is done here.

use std::collections::{BTreeMap, HashMap};

use wb_target::{
    Fault, GpuEvent, Resume, ResumeMode, Signal, Stop, StopReason, TargetResult, ThreadId, Trigger,
    WatchId, Wave, amdgpu,
};

use crate::api::{self, Handle, status, stop_reason};
use crate::inspect::{LaneView, Process};

/// The library's stop reasons that are signals, most important first, each with the exception that
/// passes it on.
const SIGNALS: [(u32, Signal, u32); 7] = [
    (stop_reason::ADDRESS_ERROR, libc::SIGBUS, 1 << 5),
    (stop_reason::MEMORY_VIOLATION, libc::SIGSEGV, 1 << 4),
    (stop_reason::ILLEGAL_INSTRUCTION, libc::SIGILL, 1 << 3),
    (stop_reason::ARITHMETIC, libc::SIGFPE, 1 << 2),
    (stop_reason::HARDWARE_ERROR, libc::SIGABRT, 1),
    (stop_reason::ASSERT_TRAP, libc::SIGABRT, 1),
    (stop_reason::DEBUG_TRAP | stop_reason::TRAP, libc::SIGTRAP, 1 << 1),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Standing {
    #[default]
    Running,
    /// It has reported a stop.
    Stopped,
    /// It was stopped with the whole device, and reported nothing.
    Paused,
}

/// A wave that is not simply running.
#[derive(Default)]
struct Tracked {
    standing: Standing,
    step: Option<ResumeMode>,
    followed: bool,
    /// The pc of a breakpoint that it is to pass.
    passes: Option<u64>,
    displaced_step: Option<Handle>,
    stop_wanted: bool,
    /// It has been interrupted, only to see whether it waits at a barrier.
    is_probed: bool,
    /// It does, and that has been reported.
    is_blocked: bool,
    /// The exception that it stopped with, until it runs again.
    fault: u32,
    /// The watchpoints that fired in the same stop as that fault.
    unreported_hits: Vec<WatchId>,
}

#[derive(Default)]
pub struct Control {
    pub triggers: HashMap<u64, Vec<Trigger>>,
    /// The library's watchpoint for each of the engine's. Several may share one.
    pub watches: BTreeMap<WatchId, Handle>,
    pub precise_memory: bool,
    /// While set, a wave that would go on by itself is paused instead.
    pub pausing: bool,
    pub events: Vec<GpuEvent>,
    waves: HashMap<Handle, Tracked>,
    /// The runtime's own waves that wait until the engine has seen what they wrote.
    held_copies: Vec<Handle>,
    /// Waves that are to pass a breakpoint when the library has a buffer free for the displaced
    /// instruction.
    awaiting_buffer: Vec<Handle>,
}

impl Control {
    pub fn is_standing(&self, wave: Handle) -> bool {
        self.waves.get(&wave).is_some_and(|tracked| tracked.standing != Standing::Running)
    }

    pub fn any_resumed(&self) -> bool {
        self.waves.values().any(|tracked| tracked.standing == Standing::Running)
    }

    /// Whether a wave's end is awaited that the library will not report, since it is not
    /// single-stepping.
    pub fn awaits_an_end(&self) -> bool {
        self.waves.values().any(|tracked| {
            tracked.followed && tracked.standing == Standing::Running && tracked.step.is_none()
        })
    }

    /// Followed waves that run while another wave of their work-group stands, which may hold them
    /// up at a barrier.
    fn possibly_blocked(&self, process: &Process) -> Vec<Handle> {
        let followed =
            |tracked: &Tracked| tracked.followed && tracked.standing == Standing::Running;
        let waves =
            self.waves.iter().filter(|(_, tracked)| followed(tracked) && !tracked.is_blocked);
        waves
            .map(|(&wave, _)| wave)
            .filter(|&wave| self.standing_beside(process, wave).next().is_some())
            .collect()
    }

    fn standing_beside(&self, process: &Process, wave: Handle) -> impl Iterator<Item = Handle> {
        let group = |wave: Handle| {
            process.facts(wave).ok()?.description.place.map(|it| (it.dispatch, it.group))
        };
        let own = group(wave);
        let standing =
            self.waves.iter().filter(|(_, tracked)| tracked.standing != Standing::Running);
        standing
            .map(|(&other, _)| other)
            .filter(move |&other| other != wave && own.is_some() && group(other) == own)
    }

    pub fn follows_a_running_wave(&self) -> bool {
        self.waves.values().any(|tracked| tracked.followed && tracked.standing == Standing::Running)
    }

    /// A card does not say that a wave waits at a barrier, and only a stopped wave's status can be
    /// read.
    pub fn probe_for_barriers(&mut self, process: &Process) {
        for wave in self.possibly_blocked(process) {
            self.waves.entry(wave).or_default().is_probed = true;
            self.interrupt(process, wave);
        }
    }

    fn note_if_blocked(&mut self, process: &Process, wave: Handle) {
        let waits = |wave: Handle| {
            process.facts(wave).is_ok_and(|facts| {
                amdgpu::is_in_barrier(&LaneView { process, wave: &facts.description, lane: 0 })
            })
        };
        if waits(wave) && !self.standing_beside(process, wave).all(waits) {
            self.waves.entry(wave).or_default().is_blocked = true;
            self.events.push(GpuEvent::WaveBlocked(ThreadId(wave)));
        }
    }

    /// Forgets the waves that are not among `living`, which is sorted.
    pub fn reap(&mut self, living: &[Handle]) {
        let ended: Vec<Handle> =
            self.waves.keys().copied().filter(|wave| living.binary_search(wave).is_err()).collect();
        ended.into_iter().for_each(|wave| self.ended(wave));
    }

    fn ended(&mut self, wave: Handle) {
        if self.waves.remove(&wave).is_some_and(|tracked| tracked.followed || tracked.stop_wanted) {
            self.events.push(GpuEvent::WaveExited(ThreadId(wave)));
        }
    }

    /// Keeps one wave's failure from the others of its batch. The wave is reported, as stopped or
    /// as gone.
    pub fn contain(&mut self, process: &Process, wave: Handle, result: TargetResult<()>) {
        let Err(error) = result else { return };
        if self
            .report(process, wave, StopReason::Signal { signal: libc::SIGTRAP, fault: None })
            .is_ok()
        {
            self.events.push(GpuEvent::Warning(format!("A wave cannot go on: {error}")));
        } else {
            self.ended(wave);
        }
    }

    /// Tries again for the waves that found no buffer.
    pub fn retry_displaced_steps(&mut self, process: &Process) {
        for wave in std::mem::take(&mut self.awaiting_buffer) {
            let result = self.proceed(process, wave, 0);
            self.contain(process, wave, result);
        }
    }

    pub fn resume(&mut self, process: &Process, resume: &Resume) -> TargetResult<()> {
        let wave = resume.thread.0;
        let tracked = self.waves.entry(wave).or_default();
        tracked.followed = resume.followed;
        tracked.is_blocked = false;
        if tracked.standing == Standing::Running {
            return Ok(());
        }
        let hits = std::mem::take(&mut tracked.unreported_hits);
        if !hits.is_empty() && resume.signal.is_none() {
            return self.report(process, wave, StopReason::Watchpoints { hits, lanes: 0 });
        }
        tracked.step = Some(resume.mode.clone()).filter(|mode| *mode != ResumeMode::Continue);
        if resume.step_over {
            tracked.passes = Some(process.position(wave)?.0);
        }
        let signal = SIGNALS.iter().find(|(_, signal, _)| Some(*signal) == resume.signal);
        self.proceed(process, wave, signal.map_or(0, |&(.., exception)| exception))
    }

    fn proceed(&mut self, process: &Process, wave: Handle, exceptions: u32) -> TargetResult<()> {
        let tracked = self.waves.entry(wave).or_default();
        if tracked.stop_wanted && exceptions == 0 {
            return self.report(process, wave, StopReason::Requested);
        }
        // A wave that is given an exception halts itself.
        if self.pausing && exceptions == 0 {
            tracked.standing = Standing::Paused;
            tracked.step = None;
            return Ok(());
        }
        let replaced = match tracked.passes {
            Some(pc) if exceptions == 0 && process.position(wave)?.0 == pc => {
                process.replaced.get(&pc)
            }
            _ => None,
        };
        match replaced {
            Some(original) => match process.session.start_displaced_step(wave, original) {
                Err(error) if error.status == status::NO_DISPLACED_STEPPING_BUFFER => {
                    tracked.standing = Standing::Running;
                    self.awaiting_buffer.push(wave);
                    return Ok(());
                }
                Err(error) if error.status == status::ILLEGAL_INSTRUCTION => {
                    return self.report(
                        process,
                        wave,
                        StopReason::Signal { signal: libc::SIGILL, fault: None },
                    );
                }
                started => tracked.displaced_step = Some(started?),
            },
            None => tracked.passes = None,
        }
        tracked.standing = Standing::Running;
        tracked.fault = 0;
        process.forget_registers(wave);
        Ok(process.session.resume_wave(
            wave,
            tracked.step.is_some() || tracked.displaced_step.is_some(),
            exceptions,
        )?)
    }

    /// Asks a wave to stop and say so.
    pub fn stop(&mut self, process: &Process, wave: Handle) -> TargetResult<()> {
        let tracked = self.waves.entry(wave).or_default();
        match tracked.standing {
            Standing::Stopped => {}
            Standing::Paused => self.report(process, wave, StopReason::Requested)?,
            Standing::Running => {
                tracked.stop_wanted = true;
                self.interrupt(process, wave);
            }
        }
        Ok(())
    }

    /// Any other failure means that the wave has stopped already, and its event is on the way.
    pub fn interrupt(&mut self, process: &Process, wave: Handle) {
        if process.session.stop_wave(wave).is_err_and(|error| error.status == status::INVALID_WAVE)
        {
            self.ended(wave);
        }
    }

    pub fn unpause(&mut self, process: &Process) {
        let paused =
            self.waves.iter_mut().filter(|(_, tracked)| tracked.standing == Standing::Paused);
        let mut waves = Vec::new();
        for (&wave, tracked) in paused {
            tracked.followed = false;
            waves.push(wave);
        }
        for wave in waves {
            let result = self.proceed(process, wave, 0);
            self.contain(process, wave, result);
        }
    }

    pub fn release_copies(&mut self, process: &Process, paused: bool) -> TargetResult<()> {
        self.pausing = paused;
        let released = std::mem::take(&mut self.held_copies)
            .into_iter()
            .try_for_each(|wave| self.proceed(process, wave, 0));
        self.pausing = false;
        released
    }

    /// The library leaves a wave that has faulted halted as it detaches, and the program would wait
    /// for it for ever. With no debugger, the runtime would have heard of the fault.
    pub fn pass_on_faults(&mut self, process: &Process) {
        for (&wave, tracked) in self.waves.iter_mut().filter(|(_, tracked)| tracked.fault != 0) {
            let _ = process.session.resume_wave(wave, false, std::mem::take(&mut tracked.fault));
        }
    }

    pub fn holds_copies(&self) -> bool {
        !self.held_copies.is_empty()
    }

    fn report(&mut self, process: &Process, wave: Handle, reason: StopReason) -> TargetResult<()> {
        let tracked = self.waves.entry(wave).or_default();
        tracked.standing = Standing::Stopped;
        tracked.step = None;
        tracked.stop_wanted = false;
        let (pc, active_lanes) = process.position(wave)?;
        let description =
            Wave { position: Some((pc, active_lanes)), ..process.facts(wave)?.description.clone() };
        self.events.push(GpuEvent::WaveStopped(
            Box::new(description),
            Stop { thread: ThreadId(wave), pc, active_lanes, reason },
        ));
        Ok(())
    }

    /// The library says that a wave has stopped, or that its single step is over one way or
    /// another.
    pub fn wave_event(&mut self, process: &Process, wave: Handle) -> TargetResult<()> {
        match process.session.info(wave, api::WAVE_STATE) {
            Ok(api::WAVE_STATE_STOP) if !self.is_standing(wave) => self.stopped(process, wave),
            Ok(_) => Ok(()),
            Err(_) => {
                self.ended(wave);
                Ok(())
            }
        }
    }

    fn stopped(&mut self, process: &Process, wave: Handle) -> TargetResult<()> {
        let session = &process.session;
        let facts = process.facts(wave)?;
        let mut reasons = session.info(wave, api::WAVE_STOP_REASON)?;
        let tracked = self.waves.entry(wave).or_default();
        if let Some(step) = tracked.displaced_step.take() {
            session.complete_displaced_step(wave, step)?;
            if reasons != 0 {
                tracked.passes = None;
            }
        }
        let step = tracked.step.clone();
        let is_probed = std::mem::take(&mut tracked.is_probed);
        let (mut pc, lanes) = process.position(wave)?;

        // The reasons are a set: news of an access may come late, and together with a breakpoint.
        let mut is_at_breakpoint = false;
        if reasons & stop_reason::BREAKPOINT != 0 {
            let trap = pc - session.info(facts.architecture, api::BREAKPOINT_PC_ADJUST)?;
            if is_programs_own_trap(process, facts.architecture, trap)? {
                reasons |= stop_reason::TRAP;
            } else {
                process.write_register(wave, amdgpu::PC, &trap.to_le_bytes())?;
                pc = trap;
                is_at_breakpoint = true;
            }
        }
        let mut hits = Vec::new();
        if reasons & stop_reason::WATCHPOINT != 0 {
            let triggered = session.triggered_watchpoints(wave)?;
            let fired =
                self.watches.iter().filter(|(_, watchpoint)| triggered.contains(watchpoint));
            hits.extend(fired.map(|(&id, _)| id));
        }

        if let Some(&(_, signal, exception)) =
            SIGNALS.iter().find(|(causes, ..)| reasons & causes != 0)
        {
            if facts.internal {
                return self.proceed(process, wave, exception);
            }
            if reasons & stop_reason::ASSERT_TRAP != 0 {
                rewind_to_assert_trap(process, wave, facts.architecture, pc)?;
            }
            let tracked = self.waves.entry(wave).or_default();
            tracked.fault = if signal == libc::SIGTRAP { 0 } else { exception };
            tracked.unreported_hits = hits;
            let is_about_memory = matches!(signal, libc::SIGSEGV | libc::SIGBUS);
            let fault = Fault {
                lanes: 0,
                address: None,
                problem: wb_target::Problem::Unexplained,
                related: Vec::new(),
                exact: self.precise_memory,
            };
            return self.report(
                process,
                wave,
                StopReason::Signal { signal, fault: is_about_memory.then_some(fault) },
            );
        }
        if !hits.is_empty() {
            // The engine looks for a breakpoint at the pc too.
            if !facts.internal {
                return self.report(process, wave, StopReason::Watchpoints { hits, lanes: 0 });
            }
            self.waves.entry(wave).or_default().standing = Standing::Stopped;
            self.held_copies.push(wave);
            self.events.push(GpuEvent::WatchedByCopy(hits));
            return Ok(());
        } else if is_at_breakpoint {
            if !facts.internal && self.admits(process, &facts.description, pc, lanes) {
                return self.report(process, wave, StopReason::Breakpoint);
            }
            self.waves.entry(wave).or_default().passes = Some(pc);
        } else if reasons & stop_reason::SINGLE_STEP != 0
            && let Some(step) = step
        {
            let goes_on = match step {
                ResumeMode::StepWhile { range, lane } => {
                    range.contains(&pc) || lane.is_some_and(|lane| lanes >> lane & 1 == 0)
                }
                _ => false,
            };
            if !goes_on {
                return self.report(process, wave, StopReason::Stepped);
            }
        } else if is_probed {
            self.note_if_blocked(process, wave);
        }
        self.proceed(process, wave, 0)
    }

    fn admits(&self, process: &Process, wave: &Wave, pc: u64, lanes: u64) -> bool {
        let mut triggers = self
            .triggers
            .get(&pc)
            .into_iter()
            .flatten()
            .filter(|trigger| trigger.thread.is_none_or(|only| only == wave.id));
        triggers.any(|trigger| {
            let holds = |lane: u32| {
                trigger
                    .condition
                    .as_ref()
                    .is_none_or(|test| test.may_hold(&LaneView { process, wave, lane }))
            };
            lanes == 0 && trigger.without_lanes
                || (0..wave.size).filter(|lane| lanes >> lane & 1 != 0).any(holds)
        })
    }
}

/// Our own breakpoints do not show in what is read.
fn is_programs_own_trap(process: &Process, architecture: Handle, pc: u64) -> TargetResult<bool> {
    let trap = process.session.breakpoint_instruction(architecture)?;
    let mut found = vec![0; trap.len()];
    Ok(process.read_memory(None, wb_target::Address::global(pc), &mut found).is_ok()
        && found == trap)
}

/// The library promises a pc at the trap, but the runtime's handler leaves it past, which may be
/// outside the function.
fn rewind_to_assert_trap(
    process: &Process,
    wave: Handle,
    architecture: Handle,
    pc: u64,
) -> TargetResult<()> {
    const ASSERT_TRAP_ID: u8 = 2;
    let mut trap = process.session.breakpoint_instruction(architecture)?;
    trap[0] = ASSERT_TRAP_ID;
    let is_trap = |address: u64| {
        let mut found = vec![0; trap.len()];
        process.read_memory(None, wb_target::Address::global(address), &mut found).is_ok()
            && found == trap
    };
    let before = pc.wrapping_sub(trap.len() as u64);
    if is_trap(before) && !is_trap(pc) {
        process.write_register(wave, amdgpu::PC, &before.to_le_bytes())
    } else {
        Ok(())
    }
}
