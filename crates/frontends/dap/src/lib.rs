//! The Debug Adapter Protocol, over the same session as the command line.

#[macro_use(bail)]
extern crate wb_commands;

mod adapter;
mod arguments;
mod bodies;
mod breakpoints;
mod events;
mod execution;
mod filters;
mod inspection;
mod job;
mod requests;
mod variables;
mod wire;

pub use adapter::run;

use adapter::Adapter;
