//! Moving one warp for a command such as `next`.
//!
//! Each move costs as much as any other, about 15 ms, so the warp runs as far as it safely can in
//! each. It runs alone at first, which leaves the others where the user saw them. When that takes
//! many moves, the whole device runs.

use std::collections::BTreeSet;

use wb_sass::{Flow, SIZE};
use wb_target::{GpuEvent, ResumeMode, StopReason, TargetError, TargetResult, ThreadId, lanes_of};

use crate::api::{Failure, Seat};
use crate::card::Card;
use crate::driver::{Call, Status};
use crate::route::{Place, Route};
use crate::warps::Warp;

/// After this many moves, the whole device runs if it may.
const MOVES_ALONE: u32 = 12;

pub struct Walk {
    pub warp: ThreadId,
    mode: ResumeMode,
    moves: u32,
    /// The warp may have moved since it was last looked at.
    has_moved: bool,
    device_has_run: bool,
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
        let (waiting, passed) = (BTreeSet::new(), BTreeSet::new());
        Self {
            warp,
            mode,
            moves: 0,
            has_moved: false,
            device_has_run: false,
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
    fn is_barrier(&self, pc: u64) -> bool {
        self.instruction_at(pc).is_some_and(|instruction| instruction.flow(pc) == Flow::Barrier)
    }

    fn barrier_before(&self, pc: u64) -> Option<u64> {
        let mut earlier = (1..).map(|count| pc.wrapping_sub(count * SIZE));
        earlier
            .find(|&at| !self.instruction_at(at).is_some_and(|it| it.passes_barrier()))
            .filter(|&at| self.is_barrier(at))
    }

    /// A waiting warp's pc is a little past the barrier, as is that of one which has just got
    /// through.
    pub fn awaited_barrier(&self, id: ThreadId, warp: &Warp) -> Option<u64> {
        let got_through = warp.broken
            || self.hits.stepped_to.contains_key(&id)
            || self.hits.past_barrier.contains(&id);
        self.barrier_before(warp.pc()).filter(|_| !got_through)
    }

    /// False in a kernel that calls nothing of its own, which saves asking each lane for its
    /// callers.
    fn has_return_ahead(&self, pc: u64) -> bool {
        let mut ahead = (pc..self.images.end_of_function(pc)).step_by(SIZE as usize);
        ahead.any(|at| {
            self.instruction_at(at).is_some_and(|instruction| instruction.flow(at) == Flow::Return)
        })
    }

    /// Each group of lanes that are together, starting with `first`'s.
    fn starts(&self, seat: Seat, warp: &Warp, first: u32) -> Vec<Place> {
        let mut starts: Vec<Place> = Vec::new();
        for lane in std::iter::once(first).chain(lanes_of(warp.live)) {
            let pc = warp.pc_of(lane);
            if starts.iter().all(|(known, _)| *known != pc) {
                // Lanes at one pc may have come by different calls, so they stop at the return
                // unless they agree.
                let together = lanes_of(warp.live).filter(|&other| warp.pc_of(other) == pc);
                let may_return = self.has_return_ahead(pc);
                let mut stacks = together
                    .take_while(|_| may_return)
                    .map(|it| self.api.return_addresses(seat, it).ok());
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
        let ((seat, warp), code) = (self.warp(walk.warp)?, |pc| self.instruction_at(pc));
        let (lane, mut route) = (walk.lane(warp), Route::new(&code, alone));
        let is_breakpoint = |pc| self.breakpoints.contains_key(&pc);
        let starts = self.starts(seat, warp, lane);
        let is_active = warp.active >> lane & 1 == 1;
        if walk.is_goal(starts[0].0) && (walk.is_blocked || !is_active) {
            route.stop_at(starts[0].0);
        }
        if (is_active || !walk.is_goal(starts[0].0)) && (alone || walk.mode != ResumeMode::Continue)
        {
            route.add(&starts[0], &|pc| walk.is_goal(pc) || is_breakpoint(pc));
        }
        starts[1..].iter().filter(|_| alone).for_each(|start| route.add(start, &is_breakpoint));
        Ok(route.stops)
    }

    /// Runs warps of one multiprocessor to the first of `stops` that each comes to. Says whether
    /// they could run.
    pub fn run_warps(&mut self, seats: &[Seat], stops: &[u64]) -> TargetResult<bool> {
        let Seat { device, sm, .. } = seats[0];
        // Going on from the call's own stop costs one move, and from any other breakpoint two.
        let target = stops[0];
        self.set_fences(stops[1..].iter().copied().collect())?;
        let mask = seats.iter().map(|seat| 1 << seat.warp).sum();
        match self.api.command(Call::ResumeWarpsUntilPc, &[device.into(), sm.into(), mask, target])
        {
            Err(Failure(_, Status::CANNOT_RESUME_WARP)) => Ok(false),
            result => {
                result.map_err(TargetError::from).and_then(|()| self.refresh(device)).map(|()| true)
            }
        }
    }

    /// After a step, the driver takes lanes that are just past a breakpoint to have hit it, and
    /// moves them back to it, even if they came by a jump. So such breakpoints are lifted
    /// meanwhile.
    pub fn step(&mut self, id: ThreadId) -> TargetResult<()> {
        self.set_fences(BTreeSet::new())?;
        let (seat, warp) = self.warp(id)?;
        let (pc, mut arrivals) =
            (warp.pc(), lanes_of(warp.live).map(|lane| warp.pc_of(lane)).collect::<BTreeSet<_>>());
        let mut goes_anywhere = false;
        match self.instruction_at(pc).map(|instruction| instruction.flow(pc)) {
            Some(Flow::Jump(target) | Flow::Branch(target)) => _ = arrivals.insert(target),
            Some(Flow::Return | Flow::Indirect) => goes_anywhere = true,
            _ => {}
        }
        let is_in_the_way = |&at: &u64| {
            let is_before_label =
                || self.instruction_at(at).is_some_and(|it| it.flow(at) != Flow::Next);
            at != pc && (arrivals.contains(&(at + SIZE)) || goes_anywhere && is_before_label())
        };
        let lifted: Vec<u64> = self.breakpoints.keys().copied().filter(is_in_the_way).collect();
        lifted.iter().try_for_each(|&at| self.plant(Call::UnsetBreakpoint, at))?;
        let stepped = self.api.step(seat);
        lifted.iter().try_for_each(|&at| self.plant(Call::SetBreakpoint, at)).and(stepped)?;
        self.refresh(seat.device)
    }

    /// Whether the driver may be left to step a warp off its breakpoint, with all the others in
    /// place.
    fn goes_straight_on(&self, pc: u64) -> bool {
        self.instruction_at(pc).is_some_and(|it| it.flow(pc) == Flow::Next && !it.joins_lanes())
    }

    fn move_alone(&mut self, walk: &mut Walk) -> TargetResult<()> {
        let (seat, before) = self.warp(walk.warp).map(|(seat, warp)| (seat, warp.clone()))?;
        let pc = before.pc();
        if self.is_barrier(pc) {
            return self.cross_barrier(walk);
        }
        // A warp that was interrupted here may still be waiting, and a single step would then run
        // its whole block.
        let may_be_waiting = self.awaited_barrier(walk.warp, &before).is_some();
        let mut stops = self.stops(walk, true)?;
        let would_stop_at_once = stops.contains(&pc)
            || self.is_planted(pc) && !(before.broken && self.goes_straight_on(pc));
        let is_one_instruction =
            walk.is_goal(pc + SIZE) && walk.lane(&before) == before.first_active();
        if self.images.code_at(pc).is_none()
            || !may_be_waiting && (would_stop_at_once || is_one_instruction)
        {
            walk.has_moved = true;
            return self.step(walk.warp);
        }
        // With no stop, it is on its way to the kernel's end.
        stops.extend(stops.is_empty().then(|| self.images.end_of_function(pc) - SIZE));
        let could_run = self.run_warps(&[seat], &stops)?;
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
        let launch = |id| self.warp(id).map(|(seat, warp)| (seat.device, warp.grid));
        let is_familiar =
            self.hits.shown.contains(&self.warp(id)?.1.pc()) && launch(id)? == launch(walk.warp)?;
        match self.trigger_for(id) {
            None => {}
            Some(trigger) if self.paused || trigger.condition.is_none() && is_familiar => {
                _ = walk.passed.insert(id)
            }
            Some(_) => return self.report(id, StopReason::Breakpoint).map(|()| false),
        }
        Ok(true)
    }

    /// One move towards having the whole block past its barrier: first all come to it, then all go
    /// through.
    fn cross_barrier(&mut self, walk: &mut Walk) -> TargetResult<()> {
        let (seat, own) = self.warp(walk.warp).map(|(seat, warp)| (seat, warp.clone()))?;
        let is_mate = |id: &ThreadId| {
            self.warp(*id).is_ok_and(|(at, it)| {
                (at.device, it.grid, it.block) == (seat.device, own.grid, own.block)
            })
        };
        let near =
            ThreadId(walk.warp.0.saturating_sub(31))..=ThreadId(walk.warp.0.saturating_add(31));
        let block: Vec<ThreadId> =
            self.seats.range(near).map(|(&id, _)| id).filter(is_mate).collect();
        for &id in &block {
            if self.hits.held.contains(&id)
                || self.hits.untested.remove(&id) && !self.may_pass(walk, id)?
            {
                walk.is_blocked = true;
                return Ok(());
            }
        }
        let movable = block
            .iter()
            .filter(|id| !walk.waiting.contains(id))
            .filter_map(|&id| Some((id, self.warp(id).ok()?)));
        let movable: Vec<(ThreadId, Seat, Warp)> =
            movable.map(|(id, (seat, warp))| (id, seat, warp.clone())).collect();
        let late: Vec<_> =
            movable.iter().filter(|(.., warp)| !self.is_barrier(warp.pc())).collect();
        let (moving, code) =
            (if late.is_empty() { movable.iter().collect() } else { late.clone() }, |pc| {
                self.instruction_at(pc)
            });
        let mut route = Route::new(&code, true);
        route.stop_at(if late.is_empty() { own.pc() + SIZE } else { own.pc() });
        for (_, seat, warp) in &moving {
            for start in self.starts(*seat, warp, warp.first_active()) {
                match self.is_barrier(start.0) && late.is_empty() {
                    true => route.stop_at(start.0 + SIZE),
                    false => route.add(&start, &|_| false),
                }
            }
        }
        let (stops, seats) =
            (route.stops, moving.iter().map(|(_, seat, _)| *seat).collect::<Vec<_>>());
        let must_step = |warp: &Warp| {
            stops.contains(&warp.pc()) && !warp.broken
                || self.is_planted(warp.pc()) && !self.goes_straight_on(warp.pc())
        };
        let stuck = late.iter().find(|(.., warp)| must_step(warp));
        if let Some((id, ..)) = stuck {
            return self.step(*id);
        }
        if !self.run_warps(&seats, &stops)? {
            // Those that are just past a barrier's instruction were already waiting in it.
            let past = moving.iter().filter(|(.., warp)| self.barrier_before(warp.pc()).is_some());
            let known = walk.waiting.len();
            walk.waiting.extend(past.map(|(id, ..)| *id));
            walk.is_blocked = walk.waiting.len() == known;
            return Ok(());
        }
        let moved = |(id, _, before): &&(ThreadId, Seat, Warp)| {
            self.warp(*id).map_or(true, |(_, it)| it.pcs != before.pcs)
        };
        if let (false, Some((id, ..))) = (moving.iter().any(moved), late.first()) {
            return self.step(*id);
        }
        let at_breakpoint = |id: &ThreadId| {
            self.warp(*id).is_ok_and(|(_, it)| it.broken && self.breakpoints.contains_key(&it.pc()))
        };
        let hits: Vec<ThreadId> =
            moving.iter().filter(|it| moved(it)).map(|it| it.0).filter(at_breakpoint).collect();
        self.hits.untested.extend(hits.into_iter().filter(|&id| id != walk.warp));
        if late.is_empty() {
            walk.is_blocked = self.warp(walk.warp).is_ok_and(|(_, warp)| !warp.broken);
            walk.has_moved = !walk.is_blocked;
            walk.waiting.clear();
            self.hits.past_barrier.extend(block.iter().filter(|_| walk.has_moved));
        }
        Ok(())
    }

    /// Lets every warp run until the walking one stops. Says whether that could be done, or soon
    /// can.
    fn run_device(&mut self, walk: &mut Walk) -> TargetResult<bool> {
        if self.paused || !self.hits.held.is_empty() {
            return Ok(false);
        }
        while let Some(id) = self.next_hit() {
            if !self.may_pass(walk, id)? {
                return Ok(false);
            }
        }
        if !self.hits.untested.is_empty() {
            return Ok(true);
        }
        let (stops, warp) = (self.stops(walk, false)?, self.warp(walk.warp)?.1.clone());
        if stops.contains(&warp.pc()) && !walk.is_blocked {
            return Ok(false);
        }
        if walk.is_blocked || self.is_barrier(warp.pc()) {
            self.hits.stepped_to.remove(&walk.warp);
        }
        (walk.device_has_run, walk.is_blocked) = (true, false);
        self.resume(stops.into_iter().collect()).map(|()| true)
    }

    /// Says whether the walk is over.
    fn look_at_walker(&mut self, walk: &mut Walk) -> TargetResult<bool> {
        let warp = self.warp(walk.warp)?.1.clone();
        // After the whole device has run, the warp is where it is for a reason only if it has hit
        // something.
        let has_moved = match std::mem::take(&mut walk.device_has_run) {
            true => self.hits.untested.remove(&walk.warp),
            false => std::mem::take(&mut walk.has_moved),
        };
        if !has_moved && warp.is_live(walk.lane(&warp)) {
            return Ok(false);
        }
        self.hits.stepped_to.insert(walk.warp, warp.pc());
        let reason = match () {
            () if walk.has_arrived(&warp) => StopReason::Stepped,
            () if self.trigger_for(walk.warp).is_some() => StopReason::Breakpoint,
            () => return Ok(false),
        };
        self.hits.shown.insert(warp.pc());
        self.report(walk.warp, reason).map(|()| true)
    }

    /// Makes one move.
    pub fn walk_on(&mut self) -> TargetResult<()> {
        let Some(mut walk) = self.walk.take() else { return Ok(()) };
        let mut is_over = self.look_at_walker(&mut walk)?;
        if !is_over
            && !((walk.moves >= MOVES_ALONE || walk.is_blocked) && self.run_device(&mut walk)?)
        {
            if walk.is_blocked {
                let is_news = !std::mem::replace(&mut walk.told_of_block, true);
                self.events.extend(is_news.then_some(GpuEvent::WaveBlocked(walk.warp)));
                self.walk = Some(walk);
                return Ok(());
            }
            walk.moves += 1;
            self.move_alone(&mut walk)?;
            let was_faulted = self.has_faulted();
            self.note_ends_and_faults()?;
            is_over = self.warp(walk.warp).is_err()
                || self.has_faulted() && !was_faulted
                || self.look_at_walker(&mut walk)?;
        }
        if is_over {
            self.set_fences(BTreeSet::new())?;
            self.events.splice(..0, walk.notice());
        } else {
            self.walk = Some(walk);
        }
        self.bell.ring();
        Ok(())
    }
}
