//! One stop of the device finds many warps at breakpoints. They are told of one at a time, and the
//! device stays suspended until none is left, so a warp that the engine has let go may not have
//! moved yet.

use std::collections::{BTreeMap, BTreeSet};

use rustix::process::{Pid, Signal, kill_process};
use wb_target::{
    Fault, GpuEvent, Lane, Resume, ResumeMode, Stop, StopReason, TargetError, TargetResult,
    ThreadId, Trigger, lanes_of,
};

use crate::card::{Card, Phase};
use crate::faults::Trap;
use crate::hooks::Obstacle;
use crate::inspect::LaneView;
use crate::placement::Placement;
use crate::room::Occupants;
use crate::sites::Site;
use crate::walk::Walk;
use crate::warps::Warp;

/// How many warps' conditions are tested before the engine gets a turn.
const WARPS_PER_TURN: usize = 128;

/// When this many warps have stopped for a condition that did not hold, or are going to, the user is
/// told why it is slow.
const SLOW_AFTER: u32 = 4096;

fn slowness(obstacle: Obstacle) -> GpuEvent {
    let limit = match obstacle {
        Obstacle::Function => "only in sm_90 code built with -G, and loaded under the debugger",
        Obstacle::Instruction => "only at the start of a line, and not of every line",
        Obstacle::Stack => "only where the stack has room to spare",
        Obstacle::Condition => {
            "only in simple arithmetic on coordinates, arguments and local variables"
        }
        Obstacle::Pads => "only at a few places in each function, and other breakpoints have those",
    };
    GpuEvent::Notice(format!(
        "[Each warp stops to have its condition tested, which is slow. The card tests one {limit}]"
    ))
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Health {
    #[default]
    Good,
    /// A fault has been reported, and the engine has yet to say what becomes of it.
    Faulted(ThreadId),
    /// The program must not go on.
    Doomed,
    Killed,
}

#[derive(Default)]
pub struct Hits {
    /// Warps at a breakpoint whose triggers have not been tested.
    pub untested: BTreeSet<ThreadId>,
    /// Warps that have been reported, and not resumed since.
    pub held: BTreeSet<ThreadId>,
    /// Warps whose end is to be reported.
    followed: BTreeSet<ThreadId>,
    /// Where each warp was when it last trapped or was moved. It is not to stop there again.
    pub seen_at: BTreeMap<ThreadId, u64>,
    /// The real pc of each warp that has trapped while the whole device ran, and that the driver may
    /// step off its breakpoint.
    pub trapped_at: BTreeMap<ThreadId, u64>,
    /// Warps that have trapped, and whose condition the card will test when they go on.
    pub left_to_filter: BTreeSet<ThreadId>,
    /// How often each warp has been moved out of the way of the next run.
    pub escorts: BTreeMap<ThreadId, u32>,
    /// Each multiprocessor's warps when waiting blocks last had their chance to start.
    pub filled: Occupants,
    /// Warps that have executed a `__brkpt()`, and have yet to be reported.
    own_breakpoints: BTreeSet<ThreadId>,
    /// How many warps have stopped in vain at each breakpoint.
    misses: BTreeMap<u64, u32>,
    /// The exceptions that multiprocessors may still hold, although the user has seen them.
    known_exceptions: Vec<(u32, Option<u64>)>,
    /// Warps that were brought through a barrier for another's sake.
    pub past_barrier: BTreeSet<ThreadId>,
    /// The breakpoints that the selected warp has stopped at since the user last continued.
    pub shown: BTreeSet<u64>,
    /// The last warp to be continued, which runs alone if the device stays paused.
    continued: Option<ThreadId>,
    health: Health,
}

impl Hits {
    /// Whether a warp is where it is for a reason, or the user has been shown it.
    pub fn has_stopped(&self, id: ThreadId) -> bool {
        self.seen_at.contains_key(&id) || self.held.contains(&id) || self.followed.contains(&id)
    }

    /// Forgets where the warps were, and a fault.
    pub fn note_resumed(&mut self) {
        self.health = Health::Good;
        self.past_barrier.clear();
        self.seen_at.clear();
        self.trapped_at.clear();
        self.left_to_filter.clear();
        self.escorts.clear();
        self.filled.clear();
        self.own_breakpoints.clear();
    }
}

impl Card {
    /// Looks at the warps after the devices have run.
    pub fn note_hits(&mut self) -> TargetResult<()> {
        let mut doubtful = 0;
        self.hits.untested.clear();
        for id in self.slots.keys().copied().collect::<Vec<_>>() {
            let (_, warp) = self.warp(id)?;
            let pc = warp.pc();
            let real_pc = warp.real_pc();
            // One that has come to a pad would trap there next, but the pad is about to be left.
            if warp.broken || self.sites.is_pad(real_pc) || self.hooks.is_in_closed_pad(real_pc) {
                self.hits.untested.insert(id);
                self.hits.seen_at.insert(id, pc);
                self.hits.trapped_at.insert(id, real_pc);
            } else if self.sites.plan.get(&real_pc) == Some(&Site::Planted(Placement::Risky)) {
                doubtful += 1;
            }
        }
        if doubtful > 0 {
            self.events.push(GpuEvent::Warning(format!(
                "The driver may have moved {doubtful} warps back to a breakpoint that they were \
                 past, which would change the program's results. Another line is safer."
            )));
        }
        self.note_ends_and_faults()?;
        if self.hits.health == Health::Good {
            self.note_fault_without_warp();
        }
        Ok(())
    }

    /// After warps have been moved: those that have come to a breakpoint are yet to be tested.
    pub fn note_moved(&mut self, ids: &[ThreadId], has_stopped: impl Fn(&Warp) -> bool) {
        // A block that has started meanwhile is held at its kernel's entry, where a breakpoint may
        // be.
        let is_newly_held = |id: &ThreadId| {
            !self.hits.seen_at.contains_key(id)
                && !self.hits.left_to_filter.contains(id)
                && !ids.contains(id)
                && self.warp(*id).is_ok_and(|(_, warp)| warp.broken)
        };
        let started: Vec<ThreadId> = self.slots.keys().copied().filter(is_newly_held).collect();
        for &id in ids.iter().chain(&started) {
            self.hits.trapped_at.remove(&id);
            self.hits.left_to_filter.remove(&id);
            let before = self.hits.seen_at.remove(&id);
            let Ok((_, warp)) = self.warp(id) else { continue };
            let pc = warp.pc();
            let has_stopped = has_stopped(warp);
            // A move ends when one warp arrives, and another may not have set out, or left our code.
            let may_lag = ids.len() > 1 || !has_stopped && warp.real_pc() != pc;
            if may_lag && before == Some(pc) {
                self.hits.seen_at.insert(id, pc);
                continue;
            }
            if !has_stopped {
                continue;
            }
            self.hits.seen_at.insert(id, pc);
            if self.sites.is_wanted(pc) {
                self.hits.untested.insert(id);
            }
        }
    }

    fn note_fault_without_warp(&mut self) {
        let mut held = self.held_exceptions().into_iter();
        if let Some(exception) = held.find(|it| !self.hits.known_exceptions.contains(it)) {
            self.hits.health = Health::Doomed;
            self.walk = None;
            self.paused = true;
            self.events.push(self.describe_fault_without_warp(exception));
        }
    }

    pub fn note_ends_and_faults(&mut self) -> TargetResult<()> {
        for id in self.hits.followed.extract_if(.., |id| !self.slots.contains_key(id)) {
            self.events
                .extend(self.walk.take_if(|walk| walk.warp == id).and_then(|walk| walk.notice()));
            self.events.push(GpuEvent::WaveExited(id));
        }
        if self.hits.health != Health::Good {
            return Ok(());
        }
        if self.phase != Phase::Saved {
            self.catch_assert()?;
        }
        let warps = self.slots.keys().filter_map(|&id| Some((id, self.warp(id).ok()?.1)));
        let mut faulted = Vec::new();
        let mut paused = Vec::new();
        let mut traps = BTreeMap::new();
        for (id, warp) in warps {
            let trap = self.trap_executed_by(warp);
            match trap.map(|at| *traps.entry(at).or_insert_with(|| self.kind_of_trap(at))) {
                Some(Trap::Breakpoint) if warp.exception.is_none() => paused.push(id),
                None if warp.exception.is_none() => {}
                _ => faulted.push((id, warp)),
            }
        }
        // A whole multiprocessor may be flagged for the fault of one warp.
        if let Some((id, warp)) = faulted.into_iter().min_by_key(|(_, it)| it.error_pc.is_none()) {
            let (signal, fault) = self.describe_fault(id, warp);
            self.hits.health = Health::Faulted(id);
            self.hits.known_exceptions = self.held_exceptions();
            self.walk = None;
            self.report(id, StopReason::Signal { signal, fault: Some(fault) })?;
        }
        self.hits.untested.extend(&paused);
        self.hits.own_breakpoints.extend(paused);
        Ok(())
    }

    /// Why a warp that is at a breakpoint, ours or the program's, is to stop.
    pub fn reason_to_stop(&self, id: ThreadId) -> Option<StopReason> {
        if let Some((signal, fault)) = self.coming_fault(id) {
            return Some(StopReason::Signal { signal, fault: Some(fault) });
        }
        if !self.hits.own_breakpoints.contains(&id) {
            return self.trigger_for(id).map(|_| StopReason::Breakpoint);
        }
        let lanes = self.warp(id).ok()?.1.active.into();
        let problem = wb_target::Problem::DeviceSpecific("breakpoint in the program".into());
        let fault = Fault::new(lanes, None, problem);
        Some(StopReason::Signal { signal: libc::SIGTRAP, fault: Some(fault) })
    }

    pub fn report(&mut self, id: ThreadId, reason: StopReason) -> TargetResult<()> {
        let wave = self.wave(id)?;
        let (pc, active_lanes) = wave.position.unwrap_or_default();
        self.hits.untested.remove(&id);
        self.hits.own_breakpoints.remove(&id);
        // The driver now and then fails to step a warp off its breakpoint. It then traps again,
        // which is harmless only if it was not reported.
        self.hits.trapped_at.remove(&id);
        self.hits.held.insert(id);
        self.events.push(GpuEvent::WaveStopped(
            Box::new(wave),
            Stop { thread: id, pc, active_lanes, reason },
        ));
        Ok(())
    }

    /// The first trigger at a warp's pc that it may stop for.
    pub fn trigger_for(&self, id: ThreadId) -> Option<&Trigger> {
        let (_, warp) = self.warp(id).ok()?;
        let admits = |trigger: &&Trigger| {
            let holds_in = |condition: &wb_target::Condition| {
                lanes_of(warp.active)
                    .any(|index| condition.may_hold(&LaneView(self, Lane { thread: id, index })))
            };
            trigger.thread.is_none_or(|only| only == id)
                && trigger.condition.as_ref().is_none_or(holds_in)
        };
        self.sites.breakpoints.get(&warp.pc())?.iter().find(admits)
    }

    /// Takes warps off the list up to the first that is to stop, or until a turn's work is done.
    pub fn next_hit(&mut self) -> Option<(ThreadId, StopReason)> {
        let mut missed = Vec::new();
        let mut hit = None;
        self.api.batch(|| {
            for &id in self.hits.untested.iter().take(WARPS_PER_TURN) {
                hit = self.reason_to_stop(id).map(|reason| (id, reason));
                if hit.is_some() {
                    break;
                }
                missed.push(id);
            }
        });
        missed.into_iter().for_each(|id| self.note_miss(id));
        hit.inspect(|(id, _)| _ = self.hits.untested.remove(id))
    }

    fn note_miss(&mut self, id: ThreadId) {
        self.hits.untested.remove(&id);
        let Ok((slot, warp)) = self.warp(id) else { return };
        let pc = warp.pc();
        let is_large = self.grid_of(slot, warp).warp_count() >= SLOW_AFTER.into();
        let mut triggers = self.sites.breakpoints.get(&pc).into_iter().flatten();
        if !triggers.any(|trigger| trigger.condition.is_some() && !trigger.holds_dispatch) {
            return;
        }
        let misses = self.hits.misses.entry(pc).or_default();
        *misses = misses.saturating_add(1);
        let obstacle = match *misses {
            1 if is_large => self.obstacle_at(pc),
            // Only a part of the condition may be tested.
            SLOW_AFTER => self.obstacle_at(pc).or(Some(Obstacle::Condition)),
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            self.hits.misses.insert(pc, SLOW_AFTER);
            self.events.push(slowness(obstacle));
        }
    }

    fn obstacle_at(&self, pc: u64) -> Option<Obstacle> {
        self.hooks.obstacle(pc, &self.condition_at(pc, None)?)
    }

    pub fn let_go(&mut self, resume: &Resume) {
        let id = resume.thread;
        self.hits.held.remove(&id);
        if resume.followed {
            self.hits.followed.insert(id);
        } else {
            self.hits.followed.remove(&id);
        }
        if self.hits.health == Health::Faulted(id) && resume.signal.is_some() {
            self.hits.health = Health::Doomed;
        }
        let has_waypoint = self
            .sites
            .breakpoints
            .values()
            .flatten()
            .any(|it| it.thread == Some(id) && it.without_lanes);
        if resume.mode != ResumeMode::Continue || has_waypoint {
            self.hits.shown.extend(self.warp(id).map(|(_, warp)| warp.pc()));
            self.hits.untested.remove(&id);
            self.walk = Some(Walk::new(id, resume.mode.clone()));
        } else {
            self.hits.continued = Some(id);
        }
        self.notifier.notify();
    }

    pub fn pause(&mut self) -> TargetResult<()> {
        self.paused = true;
        self.walk = None;
        self.hits.continued = None;
        self.suspend()
    }

    /// Does the next piece of what the engine has asked for, and notifies the engine if there is
    /// more.
    pub fn advance(&mut self) -> TargetResult<()> {
        if let Some(id) = self.hits.continued.take()
            && self.paused
            && self.walk.is_none()
        {
            self.walk = Some(Walk::new(id, ResumeMode::Continue));
        }
        if !self.suspended || self.paused && self.walk.is_none() || self.phase == Phase::Saved {
            return Ok(());
        }
        let walker = self.walk.as_ref().map(|walk| walk.warp);
        match self.do_next_piece() {
            Err(_) if self.api.has_hung() => self.report_hang(walker),
            result => result,
        }
    }

    /// The devices can never run again, but the host's threads are still there to be looked at.
    fn report_hang(&mut self, walker: Option<ThreadId>) -> TargetResult<()> {
        self.hits.health = Health::Doomed;
        self.walk = None;
        self.paused = true;
        let id = walker.or(self.slots.keys().next().copied()).ok_or(TargetError::Exited)?;
        let description = "NVIDIA's driver has hung in moving a warp, so the card can no longer \
                           be read or run"
            .into();
        let fault = Fault::new(0, None, wb_target::Problem::DeviceSpecific(description));
        self.report(id, StopReason::Signal { signal: libc::SIGABRT, fault: Some(fault) })
    }

    fn do_next_piece(&mut self) -> TargetResult<()> {
        match self.hits.health {
            Health::Doomed => self.end_program(),
            Health::Killed => {}
            Health::Faulted(id) if self.hits.held.contains(&id) => {
                self.events.extend(self.walk.take().map(|walk| GpuEvent::WaveBlocked(walk.warp)));
            }
            _ if self.walk.is_some() => self.walk_on()?,
            _ if !self.hits.held.is_empty() => {}
            _ => self.report_or_resume()?,
        }
        Ok(())
    }

    fn report_or_resume(&mut self) -> TargetResult<()> {
        self.refilter_hits()?;
        match self.next_hit() {
            Some((id, reason)) => self.report(id, reason)?,
            None if self.hits.untested.is_empty() => {
                self.hits.shown.clear();
                self.resume(None, Vec::new())?;
            }
            None => self.notifier.notify(),
        }
        Ok(())
    }

    pub fn unpause(&mut self) {
        self.paused = false;
        // The host's threads may be about to exit as if all were well.
        if self.hits.health == Health::Doomed {
            self.end_program();
        }
        self.notifier.notify();
    }

    pub fn has_faulted(&self) -> bool {
        self.hits.health != Health::Good
    }

    pub fn why_doomed(&self) -> &'static str {
        if self.api.has_hung() {
            "NVIDIA's driver has hung, so its kernels cannot go on"
        } else {
            "if it went on, NVIDIA's driver would drop the fault and tell it that the kernel had \
             succeeded"
        }
    }

    pub fn why_ended(&self) -> String {
        format!("The program is being ended: {}.", self.why_doomed())
    }

    pub fn end_program(&mut self) {
        self.hits.health = Health::Killed;
        self.events.push(GpuEvent::Warning(self.why_ended()));
        _ = Pid::from_raw(self.pid as i32).map(|pid| kill_process(pid, Signal::KILL));
    }
}
