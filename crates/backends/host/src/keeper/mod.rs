//! A small process that traces an attached program on the debugger's behalf.
//!
//! The kernel lets a program run on the moment that its tracer dies, into whatever traps it holds.
//! The keeper outlives the debugger, and detaches properly when its socket closes.

mod client;
mod protocol;
mod server;

pub(crate) use client::attach;
pub use server::main;

/// The first argument that makes the executable a keeper.
pub const ARGUMENT: &str = "--keep-process";
/// Not the debugger's name, so that a signal which is sent to that by name passes it by.
const NAME: &std::ffi::CStr = c"wb-keeper";
