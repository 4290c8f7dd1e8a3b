//! Which warps wait at a barrier, and bringing a block through one for the sake of a walk.

use wb_sass::{Flow, SIZE};
use wb_target::{TargetResult, ThreadId};

use super::Walk;
use crate::api::WarpSlot;
use crate::card::Card;
use crate::route::Route;
use crate::warps::Warp;

impl Card {
    pub(super) fn is_barrier(&self, pc: u64) -> bool {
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
            || self.hits.seen_at.contains_key(&id)
            || self.hits.past_barrier.contains(&id);
        let barrier = self.barrier_before(warp.pc())?;
        (!got_through && !self.is_in_loop_after(barrier, id, warp.pc())).then_some(barrier)
    }

    /// Whether a warp is in a loop that follows a barrier, and another of its block is further on
    /// in it, and so through.
    fn is_in_loop_after(&self, barrier: u64, id: ThreadId, pc: u64) -> bool {
        const LONGEST_LOOP: usize = 256;
        let closes_loop = |&at: &u64| {
            let flow = self.instruction_at(at).map(|instruction| instruction.flow(at));
            matches!(flow, Some(Flow::Jump(to) | Flow::Branch(to)) if barrier < to && to <= pc)
        };
        let mut ahead = (pc..).step_by(SIZE as usize).take(LONGEST_LOOP);
        let Some(end) = ahead.find(closes_loop) else { return false };
        let mates = self.block_of(id).into_iter().filter_map(|mate| self.warp(mate).ok());
        let mut pcs = mates.map(|(_, warp)| warp.pc());
        pcs.any(|at| (pc..=end).contains(&at) && self.barrier_before(at).is_none())
    }

    /// The warps of one's block, itself included.
    fn block_of(&self, id: ThreadId) -> Vec<ThreadId> {
        let block = |id| self.warp(id).ok().map(|(slot, it)| (slot.device, it.grid, it.block));
        let near = ThreadId(id.0.saturating_sub(31))..=ThreadId(id.0.saturating_add(31));
        self.slots.range(near).map(|(&id, _)| id).filter(|&it| block(it) == block(id)).collect()
    }

    /// Whether a warp is at an instruction that waits for other warps, or may be waiting in one.
    pub fn needs_other_warps(&self, id: ThreadId, warp: &Warp) -> bool {
        let waits = |pc| self.instruction_at(pc).is_some_and(|it| it.waits_for_other_warps());
        let may_be_waiting = waits(warp.pc().wrapping_sub(SIZE))
            && !self.hits.seen_at.contains_key(&id)
            && !self.hits.past_barrier.contains(&id);
        waits(warp.pc()) || may_be_waiting || self.awaited_barrier(id, warp).is_some()
    }

    /// Only a block's barrier can be crossed by moving the warps of one multiprocessor. Moving a
    /// warp alone into any other wait would never return.
    pub(super) fn needs_whole_device(&self, id: ThreadId) -> bool {
        self.warp(id).is_ok_and(|(_, warp)| {
            self.needs_other_warps(id, warp)
                && !self.is_barrier(warp.pc())
                && self.barrier_before(warp.pc()).is_none()
        })
    }

    /// One move towards having the whole block past its barrier: first all come to it, then all go
    /// through.
    pub(super) fn cross_barrier(&mut self, walk: &mut Walk) -> TargetResult<()> {
        let own = self.warp(walk.warp)?.1.clone();
        let block = self.block_of(walk.warp);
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
        let movable: Vec<(ThreadId, WarpSlot, Warp)> =
            movable.map(|(id, (slot, warp))| (id, slot, warp.clone())).collect();
        let late: Vec<_> =
            movable.iter().filter(|(.., warp)| !self.is_barrier(warp.pc())).collect();
        let mut moving = if late.is_empty() { movable.iter().collect() } else { late.clone() };
        let code = |pc| self.instruction_at(pc);
        let mut route = Route::new(&code, true);
        route.stop_at(if late.is_empty() { own.pc() + SIZE } else { own.pc() });
        for (_, slot, warp) in &moving {
            for start in self.starts(*slot, warp, warp.first_active()) {
                match self.is_barrier(start.0) && late.is_empty() {
                    true => route.stop_at(start.0 + SIZE),
                    false => route.add(&start, &|pc| self.sites.is_breakpoint(pc)),
                }
            }
        }
        let exposed = route.exposed_stops();
        let mut stops = route.stops;
        let mut ids = moving.iter().map(|(id, ..)| *id).collect::<Vec<_>>();
        let stuck = late.iter().find(|(.., warp)| stops.contains(&warp.pc()));
        if let Some((id, ..)) = stuck {
            return self.step(*id);
        }
        if let (Some(&stop), [_, _, ..]) = (exposed.first(), &late[..]) {
            let past = late.iter().filter(|(.., warp)| warp.pc() == stop + SIZE);
            let past: Vec<ThreadId> = past.map(|(id, ..)| *id).collect();
            if past.is_empty() {
                ids.truncate(1);
            } else {
                let clear = self.short_move(past, stop + SIZE, &|_| true);
                if clear.must_step {
                    return self.step(clear.ids[0]);
                }
                ids = clear.ids;
                stops = clear.stops;
            }
            moving.retain(|(id, ..)| ids.contains(id));
        }
        if !self.run_warps(&ids, &stops)? {
            // Those that are just past a barrier's instruction were already waiting in it.
            let past = moving.iter().filter(|(.., warp)| self.barrier_before(warp.pc()).is_some());
            let known = walk.waiting.len();
            walk.waiting.extend(past.map(|(id, ..)| *id));
            walk.is_blocked = walk.waiting.len() == known;
            return Ok(());
        }
        let moved = |(id, _, before): &&(ThreadId, WarpSlot, Warp)| {
            self.warp(*id).map_or(true, |(_, it)| it.pcs != before.pcs)
        };
        if !late.is_empty() && !moving.iter().any(moved) {
            return self.step(ids[0]);
        }
        if late.is_empty() {
            walk.is_blocked = self.warp(walk.warp).is_ok_and(|(_, warp)| !warp.broken);
            walk.has_moved = !walk.is_blocked;
            walk.waiting.clear();
            if walk.has_moved {
                self.hits.past_barrier.extend(&block);
            }
        }
        Ok(())
    }
}
