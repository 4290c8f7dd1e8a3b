//! Tells the simulator's checks about the program's blocks, and tells their findings with the
//! blocks' histories.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
use wb_sim::{Allocation, CheckFailure, Checker, MemoryMap};
use wb_sim_preload::protocol::{
    BLOCK_ALLOCATED, BLOCK_CALLERS, BLOCK_FREED, BLOCK_OFFERED, reserved_size,
};
use wb_target::{FindingKind, FindingKinds, PlaceRole, RelatedPlace};

use crate::bytes::Fields;

/// Freed blocks are kept out of use until they add up to this many bytes.
const QUARANTINE_BYTES: u64 = 256 << 20;
/// The runtime packs blocks up to this size beside its own. A larger one is mapped alone.
const LARGEST_MARGIN: u64 = 2 << 20;

struct Block {
    size: u64,
    /// Return addresses, innermost first.
    allocated_by: Vec<u64>,
    freed_by: Option<Vec<u64>>,
}

#[derive(Default)]
struct Blocks {
    by_start: HashMap<u64, Block>,
    quarantine: VecDeque<u64>,
    quarantined_bytes: u64,
}

pub struct Checks {
    pub checker: Arc<Checker>,
    blocks: Mutex<Blocks>,
}

impl Checks {
    pub fn from_environment() -> Option<Checks> {
        let kinds = std::env::var(FindingKinds::VARIABLE).ok()?;
        let kinds = FindingKinds::from_list(&kinds).unwrap_or_default();
        let checker = Arc::new(Checker::new(kinds.contains(FindingKind::NotFinite)));
        Some(Checks { checker, blocks: Mutex::default() })
    }

    /// Answers a `BlockMessage`.
    pub fn serve(&self, memory: &MemoryMap, number: u8, message: &mut [u8]) -> Result<(), Errno> {
        let (start, size) = (message.u64_at(0), message.u64_at(8));
        let callers = (0..BLOCK_CALLERS)
            .map(|index| message.u64_at(16 + 8 * index))
            .take_while(|&at| at != 0)
            .collect();
        let blocks = &mut *self.blocks.lock();
        match number {
            BLOCK_ALLOCATED | BLOCK_OFFERED => {
                let reserved = start..start.checked_add(reserved_size(size)).ok_or(Errno::INVAL)?;
                if number == BLOCK_OFFERED
                    && size <= LARGEST_MARGIN
                    && self.checker.follows_unchecked(memory, start)
                {
                    self.checker.allocate(
                        memory,
                        Allocation { start, size: 0, reserved, id: start },
                        false,
                    );
                    message.set_u64(0, 0);
                } else {
                    self.checker.allocate(
                        memory,
                        Allocation { start, size, reserved, id: start },
                        true,
                    );
                    blocks
                        .by_start
                        .insert(start, Block { size, allocated_by: callers, freed_by: None });
                }
            }
            BLOCK_FREED => match blocks.by_start.get_mut(&start).ok_or(Errno::NOENT)? {
                Block { freed_by: Some(_), size, .. } => message.set_u64(8, *size),
                block => {
                    block.freed_by = Some(callers);
                    blocks.quarantined_bytes += reserved_size(block.size);
                    blocks.quarantine.push_back(start);
                    self.checker.free(start);
                    message.set_u64(0, self.release_oldest(blocks).unwrap_or(0));
                }
            },
            _ => return Err(Errno::NOTTY),
        }
        Ok(())
    }

    fn release_oldest(&self, blocks: &mut Blocks) -> Option<u64> {
        let is_full = blocks.quarantined_bytes > QUARANTINE_BYTES;
        let start = blocks.quarantine.pop_front_if(|_| is_full)?;
        // The address may have been handed out again, if the program reset the device.
        let block = blocks.by_start.get(&start).filter(|block| block.freed_by.is_some())?;
        blocks.quarantined_bytes =
            blocks.quarantined_bytes.saturating_sub(reserved_size(block.size));
        blocks.by_start.remove(&start);
        self.checker.forget(start);
        Some(start)
    }

    /// Adds the history of the block that a finding is about.
    pub fn complete(&self, failure: &mut CheckFailure) {
        let blocks = self.blocks.lock();
        let Some(block) = blocks.by_start.get(&failure.allocation.unwrap_or(0)) else { return };
        let history = [
            (PlaceRole::Allocated, Some(&block.allocated_by)),
            (PlaceRole::Freed, block.freed_by.as_ref()),
        ];
        for (role, callers) in history {
            if let Some(callers) = callers.filter(|callers| !callers.is_empty()) {
                let stack = callers.iter().map(|returns_to| returns_to - 1).collect();
                failure.fault.related.push(RelatedPlace { role, stack });
            }
        }
    }
}
