//! The barriers that the work-groups of a cooperative launch share.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

#[derive(Default)]
struct Barrier {
    arrived: u32,
    round: u32,
}

#[derive(Default)]
pub struct GlobalBarriers(Mutex<HashMap<usize, Barrier>>);

impl GlobalBarriers {
    /// Whether a wave may pass barrier `id`, at which it waits for so many others. It asks again until it may.
    /// Its `ticket` is zero when it arrives and when it leaves.
    #[inline(never)]
    pub fn pass(&self, id: usize, others: u32, ticket: &mut u32) -> bool {
        let mut barriers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let barrier = barriers.entry(id).or_default();
        if *ticket == 0 {
            *ticket = barrier.round + 1;
            barrier.arrived += 1;
            if barrier.arrived > others {
                *barrier = Barrier { arrived: 0, round: (barrier.round + 1) % (u32::MAX - 1) };
            }
        }
        let is_over = *ticket != barrier.round + 1;
        if is_over {
            *ticket = 0;
        }
        is_over
    }
}
