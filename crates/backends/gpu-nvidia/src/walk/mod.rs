//! Moving one warp for a command such as `next`.
//!
//! Each move costs as much as any other, about 15 ms, so the warp runs as far as it safely can in
//! each. It runs alone at first, which leaves the others where the user saw them. When that takes
//! many moves, the whole device runs.

mod barrier;

use std::collections::BTreeSet;

use wb_sass::{Flow, SIZE};
use wb_target::nvidia::WARP_SIZE;
use wb_target::{GpuEvent, ResumeMode, StopReason, TargetError, TargetResult, ThreadId, lanes_of};

use crate::api::{Failure, WarpSlot};
use crate::card::Card;
use crate::driver::{Call, Status};
use crate::route::{CallPath, Route};
use crate::warps::Warp;

/// After this many moves, the whole device runs if it may.
const MOVES_ALONE: u32 = 12;

pub struct Walk {
    pub warp: ThreadId,
    mode: ResumeMode,
    moves: u32,
    /// The warp may have moved since it was last looked at.
    has_moved: bool,
    /// It waits for other warps, and cannot move alone.
    is_blocked: bool,
    told_of_block: bool,
    /// The warps of its block that are known to wait at a barrier.
    waiting: BTreeSet<ThreadId>,
    /// The other warps that have gone on from a breakpoint unreported.
    passed: BTreeSet<ThreadId>,
}

impl Walk {
    pub fn new(warp: ThreadId, mode: ResumeMode) -> Self {
        let waiting = BTreeSet::new();
        let passed = BTreeSet::new();
        Self {
            warp,
            mode,
            moves: 0,
            has_moved: false,
            is_blocked: false,
            told_of_block: false,
            waiting,
            passed,
        }
    }

    /// What is to be said when the walk is over.
    pub fn notice(&self) -> Option<GpuEvent> {
        let count = self.passed.len();
        let warps = if count == 1 { "warp has" } else { "warps have" };
        (count > 0).then(|| {
            GpuEvent::Notice(format!("[{count} other {warps} had to go on past a breakpoint]"))
        })
    }

    fn lane(&self, warp: &Warp) -> u32 {
        if let ResumeMode::StepWhile { lane: Some(lane), .. } = self.mode {
            lane
        } else {
            warp.first_active()
        }
    }

    fn is_goal(&self, pc: u64) -> bool {
        match &self.mode {
            ResumeMode::Continue => false,
            ResumeMode::Step => true,
            ResumeMode::StepWhile { range, .. } => !range.contains(&pc),
        }
    }

    fn has_arrived(&self, warp: &Warp) -> bool {
        let lane = self.lane(warp);
        !warp.is_live(lane) || warp.active >> lane & 1 == 1 && self.is_goal(warp.pc())
    }
}

impl Card {
    /// The driver can hang in moving a warp while the host's threads run.
    pub fn is_walking_alone(&self) -> bool {
        self.suspended && self.walk.as_ref().is_some_and(|walk| !walk.told_of_block)
    }

    /// False in a kernel that calls nothing of its own, which saves asking each lane for its
    /// callers.
    fn has_return_ahead(&self, pc: u64) -> bool {
        let mut ahead = (pc..self.images.function_at(pc).end).step_by(SIZE as usize);
        ahead.any(|at| {
            self.instruction_at(at).is_some_and(|instruction| instruction.flow(at) == Flow::Return)
        })
    }

    /// Each group of lanes that are together, starting with `first`'s.
    fn starts(&self, slot: WarpSlot, warp: &Warp, first: u32) -> Vec<CallPath> {
        let mut starts: Vec<CallPath> = Vec::new();
        for lane in std::iter::once(first).chain(lanes_of(warp.live)) {
            let pc = warp.pc_of(lane);
            if starts.iter().all(|(known, _)| *known != pc) {
                // Lanes at one pc may have come by different calls, so they stop at the return
                // unless they agree.
                let together =
                    (0..WARP_SIZE).filter(|&it| warp.is_live(it) && warp.pc_of(it) == pc);
                // The driver cannot unwind code of ours.
                let is_at_home = together.clone().all(|it| warp.real_pcs[it as usize] == pc);
                let may_return = is_at_home && self.has_return_ahead(pc);
                let mut stacks = together
                    .take_while(|_| may_return)
                    .map(|it| self.api.return_addresses(slot, it).ok());
                let callers = stacks
                    .next()
                    .flatten()
                    .filter(|own| stacks.all(|other| other.as_ref() == Some(own)));
                starts.push((pc, callers.unwrap_or_default()));
            }
        }
        starts
    }

    /// The stops for the walking warp, the likeliest first.
    fn stops(&self, walk: &Walk, alone: bool) -> TargetResult<Vec<u64>> {
        let ((slot, warp), code) = (self.warp(walk.warp)?, |pc| self.instruction_at(pc));
        let lane = walk.lane(warp);
        let mut route = Route::new(&code, alone);
        let is_breakpoint = |pc| self.sites.is_breakpoint(pc);
        let starts = self.starts(slot, warp, lane);
        let is_active = warp.active >> lane & 1 == 1;
        if walk.is_goal(starts[0].0) && (walk.is_blocked || !is_active) {
            route.stop_at(starts[0].0);
        }
        if (is_active || !walk.is_goal(starts[0].0)) && (alone || walk.mode != ResumeMode::Continue)
        {
            route.add(&starts[0], &|pc| walk.is_goal(pc) || is_breakpoint(pc));
        }
        if alone {
            for start in &starts[1..] {
                route.add(start, &is_breakpoint);
            }
        }
        Ok(route.stops)
    }

    /// Runs warps of one multiprocessor to the first of `stops` that each comes to. Says whether
    /// they could run.
    pub fn run_warps(&mut self, ids: &[ThreadId], stops: &[u64]) -> TargetResult<bool> {
        let slots: Vec<WarpSlot> =
            ids.iter().map(|&id| Ok(self.warp(id)?.0)).collect::<TargetResult<_>>()?;
        let WarpSlot { device, sm, .. } = slots[0];
        // Going on from the call's own stop costs one move, and from any other breakpoint two.
        // With no stop, they are on their way to the kernel's end.
        let unreachable =
            || self.warp(ids[0]).map(|it| self.images.function_at(it.1.pc()).end - SIZE);
        let target = stops.first().map_or_else(unreachable, |&first| Ok(first))?;
        self.sites.fences = stops.iter().copied().collect();
        self.plant_for_move(ids, stops.get(1..).unwrap_or_default())?;
        let mask = slots.iter().map(|slot| 1 << slot.warp).sum();
        match self.api.command(Call::ResumeWarpsUntilPc, &[device.into(), sm.into(), mask, target])
        {
            Err(Failure(_, Status::CANNOT_RESUME_WARP)) => return Ok(false),
            result => result.map_err(TargetError::from)?,
        }
        self.refresh(device)?;
        self.note_moved(ids, |warp| warp.broken);
        Ok(true)
    }

    /// One instruction of the program's, with no breakpoint for the driver to move lanes back to.
    pub fn step(&mut self, id: ThreadId) -> TargetResult<()> {
        let (_, warp) = self.warp(id)?;
        if self.hooks.is_returning(warp.real_pc()) {
            self.run_warps(&[id], &[warp.pc()])?;
        }
        let (slot, warp) = self.warp(id)?;
        // The driver cannot step in code of ours.
        if let Some(next) = self.hooks.successor(warp.pc()) {
            return self.run_warps(&[id], &[next]).map(drop);
        }
        self.sites.fences.clear();
        self.plant_for_move(&[id], &[])?;
        self.api.step(slot)?;
        self.refresh(slot.device)?;
        self.note_moved(&[id], |_| true);
        Ok(())
    }

    fn move_alone(&mut self, walk: &mut Walk) -> TargetResult<()> {
        let before = self.warp(walk.warp)?.1.clone();
        let pc = before.pc();
        if self.is_barrier(pc) {
            return self.cross_barrier(walk);
        }
        // A warp that was interrupted here may still be waiting, and a single step would then run
        // its whole block.
        let may_be_waiting = self.awaited_barrier(walk.warp, &before).is_some();
        let stops = self.stops(walk, true)?;
        let would_stop_at_once = stops.contains(&pc);
        let is_one_instruction =
            walk.is_goal(pc + SIZE) && walk.lane(&before) == before.first_active();
        if self.images.code_at(pc).is_none()
            || !may_be_waiting && (would_stop_at_once || is_one_instruction)
        {
            walk.has_moved = true;
            return self.step(walk.warp);
        }
        let could_run = self.run_warps(&[walk.warp], &stops)?;
        match self.warp(walk.warp) {
            Ok((_, after))
                if could_run
                    && (after.pcs, after.active) == (before.pcs, before.active)
                    && after.broken =>
            {
                self.step(walk.warp)?;
            }
            Ok((_, after)) => {
                walk.is_blocked = !could_run || !after.broken && after.exception.is_none()
            }
            Err(_) => {}
        }
        walk.has_moved = !walk.is_blocked;
        Ok(())
    }

    /// Another warp is at a breakpoint and in the way. It passes one that the walking warp has
    /// shown the user, as all of that launch would stop there. Any other hit is reported, and holds
    /// it.
    fn may_pass(&mut self, walk: &mut Walk, id: ThreadId) -> TargetResult<bool> {
        let launch = |id| self.warp(id).map(|(slot, warp)| (slot.device, warp.grid));
        let is_familiar =
            self.hits.shown.contains(&self.warp(id)?.1.pc()) && launch(id)? == launch(walk.warp)?;
        let Some(reason) = self.reason_to_stop(id) else { return Ok(true) };
        let is_plain = self.trigger_for(id).is_some_and(|trigger| trigger.condition.is_none());
        if self.paused || reason == StopReason::Breakpoint && is_plain && is_familiar {
            walk.passed.insert(id);
            return Ok(true);
        }
        self.report(id, reason).map(|()| false)
    }

    /// Lets every warp run until the walking one stops. Says whether that could be done, or soon
    /// can.
    fn run_device(&mut self, walk: &mut Walk) -> TargetResult<bool> {
        if self.paused || !self.hits.held.is_empty() {
            return Ok(false);
        }
        while let Some((id, _)) = self.next_hit() {
            if !self.may_pass(walk, id)? {
                return Ok(false);
            }
        }
        if !self.hits.untested.is_empty() {
            return Ok(true);
        }
        let stops = self.stops(walk, false)?;
        let warp = self.warp(walk.warp)?.1.clone();
        if stops.contains(&warp.pc()) && !walk.is_blocked {
            return Ok(false);
        }
        if walk.is_blocked {
            self.hits.seen_at.remove(&walk.warp);
        }
        if self.resume(Some(walk.warp), stops)? {
            walk.is_blocked = false;
        }
        Ok(true)
    }

    /// Says whether the walk is over.
    fn look_at_walker(&mut self, walk: &mut Walk) -> TargetResult<bool> {
        let warp = self.warp(walk.warp)?.1.clone();
        // After the whole device has run, the warp is where it is for a reason only if it has hit
        // something.
        let has_hit = self.hits.untested.remove(&walk.warp);
        let has_moved = std::mem::take(&mut walk.has_moved);
        if !has_hit && !has_moved && warp.is_live(walk.lane(&warp)) {
            return Ok(false);
        }
        self.hits.seen_at.insert(walk.warp, warp.pc());
        let reason = match self.reason_to_stop(walk.warp) {
            Some(signal @ StopReason::Signal { .. }) => signal,
            _ if walk.has_arrived(&warp) => StopReason::Stepped,
            Some(reason) => reason,
            None => return Ok(false),
        };
        self.hits.shown.insert(warp.pc());
        self.report(walk.warp, reason).map(|()| true)
    }

    fn is_cut_short(&self, walk: &Walk, was_faulted: bool) -> bool {
        self.warp(walk.warp).is_err() || self.has_faulted() && !was_faulted
    }

    /// Makes one move.
    pub fn walk_on(&mut self) -> TargetResult<()> {
        let Some(mut walk) = self.walk.take() else { return Ok(()) };
        if self.look_at_walker(&mut walk)? {
            self.events.splice(..0, walk.notice());
            self.notifier.notify();
            return Ok(());
        }
        let is_stuck = walk.is_blocked || self.needs_whole_device(walk.warp);
        let was_faulted = self.has_faulted();
        let is_over = if (walk.moves >= MOVES_ALONE || is_stuck) && self.run_device(&mut walk)? {
            // Making way for the run may have ended the warp, or found a fault.
            self.suspended && self.is_cut_short(&walk, was_faulted)
        } else if is_stuck {
            let is_news = !std::mem::replace(&mut walk.told_of_block, true);
            self.events.extend(is_news.then_some(GpuEvent::WaveBlocked(walk.warp)));
            self.walk = Some(walk);
            return Ok(());
        } else if self.fill_room(Some(walk.warp))? {
            self.is_cut_short(&walk, was_faulted)
        } else {
            walk.moves += 1;
            self.move_alone(&mut walk)?;
            self.note_ends_and_faults()?;
            self.is_cut_short(&walk, was_faulted) || self.look_at_walker(&mut walk)?
        };
        if is_over {
            self.events.splice(..0, walk.notice());
        } else {
            self.walk = Some(walk);
        }
        self.notifier.notify();
        Ok(())
    }
}
