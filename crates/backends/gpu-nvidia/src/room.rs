//! Whether blocks are waiting to start, and where there is room for one.
//!
//! To take a warp off a breakpoint, the driver lifts them all for a moment. If any multiprocessor has
//! room, a block starts meanwhile and runs past, and so do up to thousands after it. So a warp that
//! has not trapped is moved first, so that the blocks that start then can be held.

use std::collections::{BTreeMap, BTreeSet};

use wb_sass::Flow;
use wb_target::ThreadId;

use crate::api::WarpSlot;
use crate::card::{Card, Device, Grid};
use crate::warps::Warp;

/// A device, and a multiprocessor of it.
pub type Multiprocessor = (u32, u32);

pub type Occupants = BTreeMap<Multiprocessor, Vec<ThreadId>>;

/// How many warps of one kernel a multiprocessor has registers for.
fn warps_by_registers(per_thread: u32) -> u64 {
    const QUARTERS: u32 = 4;
    const PER_LANE: u32 = 512;
    const GRANULE: u32 = 8;
    (QUARTERS * (PER_LANE / per_thread.clamp(1, PER_LANE).next_multiple_of(GRANULE))).into()
}

/// No fewer than a multiprocessor of this compute capability can hold.
fn most_blocks(capability: u16, shared_bytes: u32) -> usize {
    let (blocks, kilobytes) = match capability {
        75 => (16, 64),
        80 | 87 => (32, 164),
        86 => (16, 100),
        89 | 120 | 121 => (32, 100),
        90 | 100 | 103 => (32, 228),
        _ => return usize::MAX,
    };
    blocks.min((kilobytes << 10) / shared_bytes.max(1)) as usize
}

/// A block's launch, and its rank in that.
pub type Block = (u64, u64);

/// How many blocks come before those that have just started, but after all that were there. They
/// had either ended already, or have run meanwhile.
pub fn count_unseen(before: &BTreeSet<Block>, after: &BTreeSet<Block>) -> u64 {
    let last = |blocks: &BTreeSet<Block>, launch| {
        blocks.range((launch, 0)..=(launch, u64::MAX)).next_back().map(|&(_, rank)| rank)
    };
    let launches: BTreeSet<u64> = before.iter().map(|&(launch, _)| launch).collect();
    let unseen_of = |launch| {
        let (old, new) = (last(before, launch)?, last(after, launch)?);
        Some(
            new.checked_sub(old)?
                - after.range((launch, old)..=(launch, new)).filter(|it| it.1 > old).count() as u64,
        )
    };
    launches.into_iter().filter_map(unseen_of).sum()
}

impl Card {
    pub fn resident_blocks(&self) -> BTreeSet<Block> {
        let block_of = |(slot, warp): (WarpSlot, &Warp)| {
            let grid = self.grid_of(slot, warp);
            (grid.dispatch, grid.place(warp).1 / grid.warps_per_block())
        };
        self.slots.keys().filter_map(|&id| self.warp(id).ok()).map(block_of).collect()
    }

    fn residents(&self) -> BTreeMap<Multiprocessor, Vec<(WarpSlot, &Warp)>> {
        let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (slot, warp) in self.slots.keys().filter_map(|&id| self.warp(id).ok()) {
            all.entry((slot.device, slot.sm)).or_default().push((slot, warp));
        }
        all
    }

    /// Each with its device and number. Blocks start in order, and at once where there is nothing
    /// else to run. Clusters can leave a few multiprocessors idle, but not most.
    fn grids_with_blocks_waiting(&self) -> impl Iterator<Item = (&(u32, u64), &Grid)> {
        let is_busy = |Device { state, agent, .. }: &Device| {
            let in_use: BTreeSet<u32> = state.warps.keys().map(|&(sm, _)| sm).collect();
            2 * in_use.len() > agent.cores as usize
        };
        self.grids.iter().filter(move |((device, _), grid)| {
            !grid.info.is_drivers
                && !grid.has_started_whole
                && is_busy(&self.devices[*device as usize])
        })
    }

    pub fn may_any_block_wait(&self) -> bool {
        self.grids_with_blocks_waiting().next().is_some()
    }

    pub fn has_started_all_blocks(&self, dispatch: u64) -> bool {
        self.suspended && self.grids_with_blocks_waiting().all(|it| it.1.dispatch != dispatch)
    }

    /// Those that may have room, and whose warps are not the ones that they had after a filling.
    pub fn multiprocessors_to_fill(&self) -> BTreeSet<Multiprocessor> {
        let mut with_room = self.multiprocessors_with_room();
        let now = std::cell::LazyCell::new(|| self.occupants());
        with_room.retain(|place| self.hits.filled.get(place) != now.get(place));
        with_room
    }

    pub fn occupants(&self) -> Occupants {
        let mut all = Occupants::new();
        for (&id, slot) in &self.slots {
            all.entry((slot.device, slot.sm)).or_default().push(id);
        }
        all
    }

    /// A warp that has not trapped and can go on by an instruction, on as full a multiprocessor as
    /// may be. Not a library's: the driver can hang in moving those.
    pub fn warp_to_fill_with(&self, device: u32, walker: Option<ThreadId>) -> Option<ThreadId> {
        let kernels = self.kernels_with_breakpoints();
        let is_free = |&id: &ThreadId| {
            let Ok((slot, warp)) = self.warp(id) else { return false };
            let pc = warp.pc();
            let is_plain = self.instruction_at(pc).is_some_and(|it| it.flow(pc) == Flow::Next);
            let is_special =
                warp.real_pc() != pc || self.sites.is_wanted(pc) || kernels.contains(&pc);
            slot.device == device
                && kernels.contains(&self.grid_of(slot, warp).info.entry)
                && is_plain
                && !is_special
                && !warp.broken
                && !self.hits.has_stopped(id)
                && !self.needs_other_warps(id, warp)
        };
        let mut fullest_first: Vec<_> = self.occupants().into_values().collect();
        fullest_first.sort_by_key(|warps| std::cmp::Reverse(warps.len()));
        fullest_first.into_iter().flatten().filter(|&id| Some(id) != walker).find(is_free)
    }

    /// Those with warps that are not sure to be too full for a block that could come to a
    /// breakpoint.
    fn multiprocessors_with_room(&self) -> BTreeSet<Multiprocessor> {
        let mut with_room = BTreeSet::new();
        let residents = std::cell::LazyCell::new(|| self.residents());
        let kernels = std::cell::LazyCell::new(|| self.kernels_with_breakpoints());
        let waiting = self.grids_with_blocks_waiting();
        for (&(index, number), grid) in waiting.filter(|it| kernels.contains(&it.1.info.entry)) {
            let device = &self.devices[index as usize];
            for (&place, warps) in residents.iter().filter(|it| it.0.0 == index) {
                let own: Vec<_> = warps.iter().filter(|it| it.1.grid == number).collect();
                let blocks: BTreeSet<[u32; 3]> = own.iter().map(|it| it.1.block).collect();
                let (shared_bytes, registers) = own.first().map_or((0, 0), |(slot, _)| {
                    *grid.resources.get_or_init(|| self.api.resources(*slot).unwrap_or_default())
                });
                let with_one_more = |warps: usize| warps as u64 + grid.warps_per_block();
                if with_one_more(warps.len()) <= device.agent.waves_per_core.into()
                    && with_one_more(own.len()) <= warps_by_registers(registers)
                    && blocks.len() < most_blocks(device.sm, shared_bytes)
                {
                    with_room.insert(place);
                }
            }
        }
        with_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_are_given_out_in_eights_by_each_quarter() {
        assert_eq!([32, 33, 72, 168, 255].map(warps_by_registers), [64, 48, 28, 12, 8]);
    }

    #[test]
    fn blocks_are_unseen_only_if_a_later_one_has_started() {
        let before = BTreeSet::from([(1, 3), (1, 7), (2, 0)]);
        let unseen = |after: &[Block]| count_unseen(&before, &after.iter().copied().collect());
        assert_eq!(unseen(&[(1, 3), (1, 7), (1, 8), (2, 0), (3, 5)]), 0);
        assert_eq!(unseen(&[(1, 3)]), 0);
        assert_eq!(unseen(&[(1, 3), (1, 96), (1, 98), (2, 2)]), 88 + 1 + 1);
    }

    #[test]
    fn shared_memory_limits_blocks_only_on_a_known_card() {
        assert_eq!([0, 48 << 10, 200 << 10].map(|bytes| most_blocks(90, bytes)), [32, 4, 1]);
        assert_eq!(most_blocks(130, 200 << 10), usize::MAX);
    }
}
