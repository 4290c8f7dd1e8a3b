//! x86-64 Linux processes behind a stub of GDB's remote protocol: `gdbserver`, Valgrind or QEMU.
//!
//! The engine starts and stops threads one by one, but these stubs run or halt everything at once.
//! `remote` keeps which threads are meant to run, and makes the one look like the other.

mod backend;
mod host;
mod layout;
mod packets;
mod remote;
mod reply;
mod signals;
mod stub;

pub use backend::WithRemote;

use wb_target::TargetError;

fn failure(message: impl Into<String>) -> TargetError {
    TargetError::Failed(message.into())
}
