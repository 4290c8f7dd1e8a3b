//! ELF core files: the kernel's own, ours, which add the GPU's state in a note, and AMD's.
//! docs/core-files.md has the format.

mod amd;
mod companion;
mod gpu;
mod host;
mod layout;
mod memory;
mod regions;
mod snapshot;
mod write;

pub use companion::{Surroundings, open};
pub use host::{Core, no_host};
pub use write::{LaneInDump, OpeningThread, write};
