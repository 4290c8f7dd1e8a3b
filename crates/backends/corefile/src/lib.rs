//! ELF core files: the kernel's own, and ours, which add the GPU's state in a note.
//! docs/core-files.md has the format.

mod gpu;
mod host;
mod layout;
mod memory;
mod regions;
mod snapshot;
mod write;

pub use host::{Core, no_host, open};
pub use write::{Selection, write};
