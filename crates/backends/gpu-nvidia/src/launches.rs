//! What tells a grid's launch from the other launches of its kernel.

use wb_target::{Address, AddressSpace, Lane, ThreadId};

use crate::api::GridStatus;
use crate::card::Card;

/// Where a kernel's arguments start among its constants.
fn arguments_offset(sm: u16) -> u64 {
    match sm {
        ..90 => 0x160,
        90..100 => 0x210,
        100.. => 0x380,
    }
}

impl Card {
    pub fn argument_bytes(&self, id: ThreadId, most: usize) -> Option<Vec<u8>> {
        let (slot, warp) = self.warp(id).ok()?;
        let lane = Some(Lane { thread: id, index: warp.first_active() });
        let start = arguments_offset(self.devices[slot.device as usize].sm);
        let mut bytes = Vec::new();
        // Where they end is only learnt from a refusal.
        for size in [256, 64, 16, 4] {
            let mut piece = vec![0; size];
            let next = |done: usize| Address::new(AddressSpace::Parameter, start + done as u64);
            while bytes.len() + size <= most
                && self.read_memory(lane, next(bytes.len()), &mut piece).is_ok()
            {
                bytes.extend(&piece);
            }
        }
        Some(bytes)
    }

    /// Grids are numbered as they are launched, the driver's own among them.
    pub fn later_launches(&self, id: ThreadId) -> Option<usize> {
        const MOST_WAITING: u64 = 4096;
        let (slot, warp) = self.warp(id).ok()?;
        let own = &self.grid_of(slot, warp).info;
        let sm = self.devices[slot.device as usize].sm;
        let mut count = 0;
        for grid in warp.grid + 1..warp.grid + MOST_WAITING {
            match self.api.grid_status(slot.device, grid).ok()? {
                GridStatus::NotLaunched => return Some(count),
                GridStatus::Unfinished => {}
                GridStatus::Other => return None,
            }
            let other = self.api.grid(slot.device, sm, grid).ok()?;
            if (other.entry, other.blocks, other.block_size)
                == (own.entry, own.blocks, own.block_size)
            {
                count += 1;
            }
        }
        None
    }
}
