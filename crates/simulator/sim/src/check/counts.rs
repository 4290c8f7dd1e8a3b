//! Atomic operations on shared memory whose results nobody takes, as in a histogram.
//!
//! They cannot race with each other. So while nothing else has touched shared memory since the last
//! barrier they are only listed, and the pages hear of them when another access comes.

use super::GroupChecks;
use super::pages::{PAGE_BYTES, Page};
use super::races::Stamp;
use crate::exec::footprint::lane_masks;
use crate::registers::lanes_of;

const MOST_LISTED: usize = 4096;

/// One instruction, in which each lane changes a dword.
pub struct Count {
    pub stamp: Stamp,
    pub lanes: u64,
    pub addresses: [u32; 64],
}

impl GroupChecks {
    /// Whether it is no fault, in shared memory of this size, and has been listed.
    #[inline(always)]
    pub(super) fn list_count(&mut self, count: Count, size: u32) -> bool {
        let active = lane_masks(count.lanes);
        let mut strays = 0;
        for lane in 0..64 {
            let address = count.addresses[lane];
            strays |= ((address % 4) | u32::from(address >= size & !3)) & active[lane];
        }
        let is_first = !self.is_being_written && self.reads.is_empty();
        let may_list = strays == 0
            && self.is_all_written
            && (is_first || (1..MOST_LISTED).contains(&self.counts.len()))
            && !self.local.iter().any(Page::has_cells);
        if may_list {
            self.is_being_written = true;
            self.counts.push(count);
        }
        may_list
    }

    /// To be called before any other access of shared memory is judged.
    #[inline(always)]
    pub(super) fn settle_counts(&mut self) {
        if !self.counts.is_empty() {
            self.hand_counts_to_pages();
        }
    }

    #[cold]
    fn hand_counts_to_pages(&mut self) {
        for Count { stamp, lanes, addresses } in self.counts.drain(..) {
            for lane in lanes_of(lanes) {
                let address = u64::from(addresses[lane]);
                let cells = self.local[(address / PAGE_BYTES) as usize].cells(true);
                cells[(address % PAGE_BYTES / 4) as usize]
                    .note_write(Stamp { lane: lane as u8, ..stamp });
            }
        }
    }
}
