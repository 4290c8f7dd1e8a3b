//! Before the whole device runs, moving warps away from where the driver could harm them, stop them
//! twice, or let them miss a breakpoint. [`crate::placement`] has the reason.

use std::collections::BTreeSet;

use wb_sass::{Flow, SIZE};
use wb_target::{GpuEvent, TargetResult, ThreadId};

use crate::api::WarpSlot;
use crate::card::Card;
use crate::placement::Placement;
use crate::room::count_unseen;
use crate::short_move::ShortMove;
use crate::sites::Site;
use crate::warps::Warp;

/// A warp that is still in the way after this many moves is left there.
const MOST_MOVES: u32 = 16;

/// The addresses that the plan for a run makes special.
#[derive(Default)]
struct Zones {
    /// A warp that has trapped here is on its way to a breakpoint.
    relays: BTreeSet<u64>,
    /// No warp may be here.
    forbidden: BTreeSet<u64>,
    /// Breakpoints on exits, while blocks wait: a step off one makes room.
    exits: BTreeSet<u64>,
}

impl Card {
    fn zones(&self) -> Zones {
        let mut zones = Zones::default();
        let has_waiting_blocks = self.may_any_block_wait();
        for (&address, site) in &self.sites.plan {
            match site {
                Site::Planted(Placement::Escorted | Placement::Risky) => {
                    zones.forbidden.insert(address + SIZE);
                }
                Site::Planted(Placement::Relayed { traps, way }) => {
                    zones.relays.extend(traps);
                    zones.forbidden.extend(way);
                }
                Site::Planted(Placement::Plain) if has_waiting_blocks => {
                    let flow = self.instruction_at(address).map(|it| it.flow(address));
                    zones.exits.extend((flow == Some(Flow::Exit)).then_some(address));
                }
                Site::Planted(Placement::Plain) | Site::Hooked { .. } => {}
            }
        }
        zones
    }

    fn is_in_the_way(&self, zones: &Zones, id: ThreadId, warp: &Warp) -> bool {
        let pc = warp.pc();
        let was_seen = self.hits.seen_at.get(&id) == Some(&pc);
        // The driver steps a warp off the breakpoint that it has trapped at.
        let is_left_to_driver =
            self.hits.trapped_at.get(&id) == Some(&warp.real_pc()) && !zones.exits.contains(&pc);
        let is_past_hook = warp.real_pc() != pc;
        let is_at_site = match self.sites.plan.get(&pc) {
            Some(Site::Planted(Placement::Plain)) => {
                was_seen && !is_left_to_driver && !is_past_hook
            }
            Some(Site::Planted(Placement::Escorted | Placement::Risky)) => was_seen || is_past_hook,
            // It is still at the pad only if the function has no other to go over to.
            Some(&Site::Hooked { pad }) => {
                let would_stop = warp.real_pc() == pad || self.hooks.is_before_pad(warp.real_pc());
                was_seen && would_stop
            }
            Some(Site::Planted(Placement::Relayed { .. })) | None => false,
        };
        let is_relayed = zones.relays.contains(&pc) && (was_seen || is_past_hook);
        (is_at_site || is_relayed || zones.forbidden.contains(&pc))
            && self.hits.escorts.get(&id).is_none_or(|&moves| moves < MOST_MOVES)
            && !self.needs_other_warps(id, warp)
    }

    /// Moves some of the warps that are in the way, and says whether there were any. One call moves
    /// only those of one multiprocessor.
    pub fn escort_some(&mut self) -> TargetResult<bool> {
        if self.sites.plan.is_empty() {
            return Ok(false);
        }
        let zones = self.zones();
        let warps = self.slots.keys().filter_map(|&id| Some((id, self.warp(id).ok()?)));
        let mut in_the_way = warps.filter(|&(id, (_, warp))| self.is_in_the_way(&zones, id, warp));
        let Some(first @ (_, (slot, warp))) = in_the_way.next() else {
            // Blocks wait at pads, but would get past the other breakpoints.
            let is_exposed = self.sites.has_unhooked_breakpoint() && !self.hits.seen_at.is_empty();
            return Ok(is_exposed && self.fill_room(None)?);
        };
        let pc = warp.pc();
        let is_alike = |(_, (other_slot, other)): &(ThreadId, (WarpSlot, &Warp))| {
            (other_slot.device, other_slot.sm, other.pc()) == (slot.device, slot.sm, pc)
        };
        let group = [first].into_iter().chain(in_the_way.filter(is_alike));
        let group: Vec<ThreadId> = group.map(|(id, _)| id).collect();
        if !self.fill_room(None)? {
            self.escort(group, &zones)?;
        }
        Ok(true)
    }

    /// Before any warp is taken off a breakpoint, has waiting blocks take what room there is. Says
    /// whether there was any. See [`crate::room`].
    pub fn fill_room(&mut self, walker: Option<ThreadId>) -> TargetResult<bool> {
        /// While blocks wait, few multiprocessors have room at a stop. Many do near a launch's end.
        const FEW: usize = 8;
        let to_fill = self.multiprocessors_to_fill();
        let Some(&(device, _)) = to_fill.first() else { return Ok(false) };
        if let Some(mover) = self.warp_to_fill_with(device, walker) {
            let before = self.resident_blocks();
            self.escort(vec![mover], &self.zones())?;
            // It was in nobody's way.
            self.hits.escorts.remove(&mover);
            if let count @ 1.. = count_unseen(&before, &self.resident_blocks()) {
                self.events.push(GpuEvent::Warning(format!(
                    "Up to {count} blocks may have passed breakpoints without stopping."
                )));
            }
        } else if self.hits.filled.is_empty() && to_fill.len() <= FEW {
            let warning = "If blocks of this launch have yet to start, some may now do so and \
                           pass breakpoints without stopping.";
            self.events.push(GpuEvent::Warning(warning.into()));
        }
        self.hits.filled = self.occupants();
        Ok(true)
    }

    /// Moves warps that are at one place of one multiprocessor to the next that is clear.
    fn escort(&mut self, group: Vec<ThreadId>, zones: &Zones) -> TargetResult<()> {
        let first_id = group[0];
        let pc = self.warp(first_id)?.1.pc();
        // One that is left just past a breakpoint may be moved back, and stop there again.
        let is_plain = self.sites.plan.get(&pc) == Some(&Site::Planted(Placement::Plain));
        let is_clear = |at| !(zones.forbidden.contains(&at) || is_plain && at == pc + SIZE);
        let is_goal = |at| self.sites.is_wanted(at) || is_clear(at);
        let ShortMove { ids, stops, must_step } = self.short_move(group, pc, &is_goal);

        let known: BTreeSet<ThreadId> = self.slots.keys().copied().collect();
        let fences = std::mem::take(&mut self.sites.fences);
        let could_move = if must_step {
            self.step(first_id).map(|()| true)?
        } else {
            self.run_warps(&ids, &stops)?
        };
        self.note_ends_and_faults()?;
        self.sites.fences = fences;
        self.warn_of_warps_past_entry(pc, &known);
        for id in ids {
            *self.hits.escorts.entry(id).or_default() += if could_move { 1 } else { MOST_MOVES };
        }
        Ok(())
    }

    /// New blocks are held at their kernel's entry, but not while warps are moved from there.
    fn warn_of_warps_past_entry(&mut self, moved_from: u64, known: &BTreeSet<ThreadId>) {
        let has_passed = |(slot, warp): (WarpSlot, &Warp)| {
            self.grid_of(slot, warp).info.entry == moved_from && warp.pc() != moved_from
        };
        let new = self.slots.keys().filter(|id| !known.contains(id));
        let count = new.filter(|&&id| self.warp(id).is_ok_and(has_passed)).count();
        if count > 0 && self.sites.is_breakpoint(moved_from) {
            self.events.push(GpuEvent::Warning(format!(
                "{count} warps have started without stopping at the kernel's very first \
                 instruction. A breakpoint on its name or on a line is safer."
            )));
        }
    }
}
