//! Before the whole device runs, moving warps away from where the driver could harm them, stop them
//! twice, or let them miss a breakpoint. [`crate::placement`] has the reason.

use std::collections::BTreeSet;

use wb_sass::{Flow, SIZE};
use wb_target::{TargetResult, ThreadId};

use crate::api::WarpSlot;
use crate::card::Card;
use crate::placement::Placement;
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
    /// Breakpoints that the driver must not step warps off just now. It lifts them to do so, and a
    /// block that found room to start would run past.
    no_stepping: BTreeSet<u64>,
}

impl Card {
    fn zones(&self) -> Zones {
        let mut zones = Zones::default();
        let has_waiting_blocks = self.may_have_blocks_waiting();
        for (&address, site) in &self.sites.plan {
            match site {
                Site::Planted(Placement::Escorted | Placement::Risky) => {
                    zones.forbidden.insert(address + SIZE);
                }
                Site::Planted(Placement::Relayed { traps, way }) => {
                    zones.relays.extend(traps);
                    zones.forbidden.extend(way);
                }
                // An exit makes more room.
                Site::Planted(Placement::Plain) if has_waiting_blocks => {
                    let flow = self.instruction_at(address).map(|it| it.flow(address));
                    if !self.hits.is_room_taken || flow == Some(Flow::Exit) {
                        zones.no_stepping.insert(address);
                    }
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
        let is_left_to_driver = self.hits.trapped_at.get(&id) == Some(&warp.real_pc())
            && !zones.no_stepping.contains(&pc);
        let is_past_hook = warp.real_pc() != pc;
        let is_at_site = match self.sites.plan.get(&pc) {
            Some(Site::Planted(Placement::Plain)) => {
                was_seen && !is_left_to_driver && !is_past_hook
            }
            Some(Site::Planted(Placement::Escorted | Placement::Risky)) => was_seen || is_past_hook,
            Some(Site::Hooked { .. }) => was_seen && self.hooks.is_before_pad(warp.real_pc()),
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
        let mut in_the_way = warps.filter(|(id, (_, warp))| self.is_in_the_way(&zones, *id, warp));
        let Some(first @ (first_id, (slot, warp))) = in_the_way.next() else { return Ok(false) };
        let pc = warp.pc();
        let is_alike = |(_, (other_slot, other)): &(ThreadId, (WarpSlot, &Warp))| {
            (other_slot.device, other_slot.sm, other.pc()) == (slot.device, slot.sm, pc)
        };
        let group = [first].into_iter().chain(in_the_way.filter(is_alike));
        let group: Vec<ThreadId> = group.map(|(id, _)| id).collect();
        let is_goal = |pc| self.sites.plan.contains_key(&pc) || !zones.forbidden.contains(&pc);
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
        // A move ends when the first new block is held, which may be before the last has started.
        self.hits.is_room_taken = self.slots.keys().all(|id| known.contains(id));
        for id in ids {
            *self.hits.escorts.entry(id).or_default() += if could_move { 1 } else { MOST_MOVES };
        }
        Ok(true)
    }
}
