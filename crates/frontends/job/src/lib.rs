//! Debugging every rank of a job from one prompt.
//!
//! ```text
//! front end ── a link for each node ──▶ relay ── a link for each rank ──▶ agent ──▶ rank
//! ```
//!
//! The front end (`front`) is an ordinary debugger with no process, whose commands are sent on. An
//! agent is another, with no terminal. `net` has the links between them.

#[macro_use]
extern crate wb_commands;

mod agent;
mod front;
mod merged;
pub mod net;
mod parts;
mod placement;
mod pmix;
mod processes;
pub mod protocol;
mod ranks;
mod saved_breakpoints;
mod saved_values;

pub use front::{Group, JobHandle, Plan, lead};
pub use parts::{ARGUMENT, main};
pub use placement::Placement;
pub use ranks::RankSet;
