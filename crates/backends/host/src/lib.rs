//! The host back end: live Linux processes on x86-64, through ptrace.

mod backend;
mod debug_registers;
mod events;
mod guests;
mod in_process;
pub mod keeper;
mod leaving;
mod mailbox;
mod memory;
mod process;
mod step_over;
mod thread;

pub use backend::{PtraceBackend, Tracer};

use wb_sys::Pid;
use wb_target::ThreadId;

fn thread_id(tid: Pid) -> ThreadId {
    ThreadId(tid as u64)
}

fn tid_of(thread: ThreadId) -> Pid {
    thread.0 as Pid
}
