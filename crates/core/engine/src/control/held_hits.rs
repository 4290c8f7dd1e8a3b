//! When breakpoint hits wait, filed on their threads, in place of being reported.

use crate::InferiorId;
use std::time::{Duration, Instant};

/// How long a stepped wave is given before other waves' hits are reported after all: it may be
/// spinning on them.
const STEP_PRIORITY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
pub(crate) struct HeldHits {
    /// While a wave is being stepped, other waves' hits wait, so that the user is not thrown about.
    step_until: Option<Instant>,
    /// This program runs only for a GPU driver's sake.
    for_driver: Option<InferiorId>,
}

impl HeldHits {
    pub fn hold_for_step(&mut self) {
        self.step_until = Some(Instant::now() + STEP_PRIORITY);
    }

    pub fn end_step(&mut self) {
        self.step_until = None;
    }

    pub fn end_step_if_overdue(&mut self) {
        self.step_until.take_if(|deadline| *deadline <= Instant::now());
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.step_until.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub fn hold_for_driver(&mut self, id: Option<InferiorId>) {
        self.for_driver = id;
    }

    pub fn is_for_driver(&self) -> bool {
        self.for_driver.is_some()
    }

    /// Whether no stop at all of this inferior may be looked at.
    pub fn holds_inferior(&self, id: InferiorId) -> bool {
        self.for_driver.is_some_and(|own| own != id)
    }

    pub fn holds_hit(&self, is_wave: bool) -> bool {
        self.is_for_driver() || is_wave && self.step_until.is_some()
    }
}
