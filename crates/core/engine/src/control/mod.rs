//! The state of run control, a type for each job.

mod calls;
mod halting;
mod held_hits;
mod scheduler;

pub(crate) use calls::Calls;
pub(crate) use halting::Halting;
pub(crate) use held_hits::HeldHits;
pub(crate) use scheduler::Scheduler;
