//! One stop of the device finds many warps at breakpoints. They are told of one at a time, and the
//! device stays suspended until none is left, so a warp that the engine has let go may not have
//! moved yet.

use std::collections::{BTreeMap, BTreeSet};

use rustix::process::{Pid, Signal, kill_process};
use wb_target::{
    GpuEvent, Lane, Resume, ResumeMode, Stop, StopReason, TargetResult, ThreadId, Trigger, lanes_of,
};

use crate::card::Card;
use crate::inspect::LaneView;
use crate::walk::Walk;

/// How many warps' conditions are tested before the engine gets a turn.
const WARPS_PER_TURN: usize = 128;

pub const ENDED: &str = "The program is being ended: if it went on, NVIDIA's driver would drop the fault and tell it \
                         that the kernel had succeeded.";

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
    /// Warps that were stepped to an address. The driver would stop them again at a breakpoint
    /// there.
    pub stepped_to: BTreeMap<ThreadId, u64>,
    /// Warps that were brought through a barrier for another's sake.
    pub past_barrier: BTreeSet<ThreadId>,
    /// The breakpoints that the selected warp has stopped at since the user last continued.
    pub shown: BTreeSet<u64>,
    /// The last warp to be continued, which runs alone if the device stays paused.
    continued: Option<ThreadId>,
    health: Health,
}

impl Card {
    /// Looks at the warps after the devices have run.
    pub fn note_hits(&mut self) -> TargetResult<()> {
        let broken =
            self.seats.keys().filter(|&&id| self.warp(id).is_ok_and(|(_, warp)| warp.broken));
        self.hits.untested = broken.copied().collect();
        self.note_ends_and_faults()
    }

    pub fn note_ends_and_faults(&mut self) -> TargetResult<()> {
        for id in self.hits.followed.extract_if(.., |id| !self.seats.contains_key(id)) {
            self.events
                .extend(self.walk.take_if(|walk| walk.warp == id).and_then(|walk| walk.notice()));
            self.events.push(GpuEvent::WaveExited(id));
        }
        if self.hits.health != Health::Good {
            return Ok(());
        }
        self.catch_assert()?;
        let warps = self.seats.keys().filter_map(|&id| Some((id, self.warp(id).ok()?.1)));
        let faulted = warps.filter(|(_, warp)| warp.exception.is_some() || self.has_trapped(warp));
        // A whole multiprocessor may be flagged for the fault of one warp.
        if let Some((id, warp)) = faulted.min_by_key(|(_, warp)| warp.error_pc.is_none()) {
            let (signal, fault) = self.describe_fault(id, warp);
            (self.hits.health, self.walk) = (Health::Faulted(id), None);
            self.report(id, StopReason::Signal { signal, fault: Some(fault) })?;
        } else if let Some(event) = self.fault_without_warp() {
            (self.hits.health, self.walk, self.paused) = (Health::Doomed, None, true);
            self.events.push(event);
        }
        Ok(())
    }

    pub fn report(&mut self, id: ThreadId, reason: StopReason) -> TargetResult<()> {
        let wave = self.wave(id)?;
        let (pc, active_lanes) = wave.position.unwrap_or_default();
        self.hits.untested.remove(&id);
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
        self.breakpoints.get(&warp.pc())?.iter().find(admits)
    }

    /// Takes warps off the list up to the first that is to stop, or until a turn's work is done.
    pub fn next_hit(&mut self) -> Option<ThreadId> {
        let (mut last, mut hit) = (None, None);
        self.api.batch(|| {
            let mut turn = self
                .hits
                .untested
                .iter()
                .copied()
                .take(WARPS_PER_TURN)
                .inspect(|&id| last = Some(id));
            hit = turn.find(|&id| self.trigger_for(id).is_some());
        });
        self.hits.untested.retain(|&id| Some(id) > last);
        hit
    }

    pub fn let_go(&mut self, resume: &Resume) {
        let id = resume.thread;
        self.hits.held.remove(&id);
        _ = if resume.followed {
            self.hits.followed.insert(id)
        } else {
            self.hits.followed.remove(&id)
        };
        if self.hits.health == Health::Faulted(id) && resume.signal.is_some() {
            self.hits.health = Health::Doomed;
        }
        let has_waypoint =
            self.breakpoints.values().flatten().any(|it| it.thread == Some(id) && it.without_lanes);
        if resume.mode != ResumeMode::Continue || has_waypoint {
            self.hits.shown.extend(self.warp(id).map(|(_, warp)| warp.pc()));
            self.hits.untested.remove(&id);
            self.walk = Some(Walk::new(id, resume.mode.clone()));
        } else {
            self.hits.continued = Some(id);
        }
        self.bell.ring();
    }

    pub fn pause(&mut self) -> TargetResult<()> {
        (self.paused, self.walk, self.hits.continued) = (true, None, None);
        self.suspend()?;
        Ok(self.set_fences(BTreeSet::new())?)
    }

    /// Does the next piece of what the engine has asked for, and rings the bell if there is more.
    pub fn advance(&mut self) -> TargetResult<()> {
        if let Some(id) = self.hits.continued.take().filter(|_| self.paused && self.walk.is_none())
        {
            self.walk = Some(Walk::new(id, ResumeMode::Continue));
        }
        if !self.suspended || self.paused && self.walk.is_none() {
            return Ok(());
        }
        match self.hits.health {
            Health::Doomed => self.end_program(),
            Health::Killed => {}
            Health::Faulted(id) if self.hits.held.contains(&id) => {
                self.events.extend(self.walk.take().map(|walk| GpuEvent::WaveBlocked(walk.warp)));
            }
            _ if self.walk.is_some() => self.walk_on()?,
            _ if !self.hits.held.is_empty() => {}
            _ => match self.next_hit() {
                Some(id) => self.report(id, StopReason::Breakpoint)?,
                None if self.hits.untested.is_empty() => {
                    self.hits.shown.clear();
                    self.resume(BTreeSet::new())?;
                }
                None => self.bell.ring(),
            },
        }
        Ok(())
    }

    /// Has the warps that were stepped to a breakpoint execute its instruction, and forgets a
    /// fault.
    pub fn leave_breakpoint(&mut self) -> TargetResult<()> {
        self.hits.health = Health::Good;
        self.hits.past_barrier.clear();
        for (id, pc) in std::mem::take(&mut self.hits.stepped_to) {
            if self.warp(id).is_ok_and(|(_, it)| it.pc() == pc && self.is_planted(pc)) {
                self.step(id)?;
            }
        }
        Ok(())
    }

    pub fn has_faulted(&self) -> bool {
        self.hits.health != Health::Good
    }

    pub fn end_program(&mut self) {
        self.hits.health = Health::Killed;
        self.events.push(GpuEvent::Warning(ENDED.into()));
        _ = Pid::from_raw(self.pid as i32).map(|pid| kill_process(pid, Signal::KILL));
    }
}
