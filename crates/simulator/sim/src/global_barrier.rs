//! The barriers that the work-groups of a cooperative launch share.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

#[derive(Default)]
struct Barrier {
    arrived: u32,
    round: u32,
    /// By the clock of the checks.
    opened: u64,
}

#[derive(Default)]
pub struct GlobalBarriers(Mutex<HashMap<usize, Barrier>>);

impl GlobalBarriers {
    /// When barrier `id` opened, if a wave that waits there for so many others may pass. It asks
    /// again until it may. Its `ticket` is zero when it arrives and when it leaves.
    #[inline(never)]
    pub fn pass(
        &self,
        id: usize,
        others: u32,
        ticket: &mut u32,
        now: impl FnOnce() -> u64,
    ) -> Option<u64> {
        let mut barriers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let barrier = barriers.entry(id).or_default();
        if *ticket == 0 {
            *ticket = barrier.round + 1;
            barrier.arrived += 1;
            if barrier.arrived > others {
                *barrier = Barrier {
                    arrived: 0,
                    round: (barrier.round + 1) % (u32::MAX - 1),
                    opened: now(),
                };
            }
        }
        let is_over = *ticket != barrier.round + 1;
        if is_over {
            *ticket = 0;
        }
        is_over.then_some(barrier.opened)
    }
}
