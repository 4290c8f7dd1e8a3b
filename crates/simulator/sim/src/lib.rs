//! Executes the waves of AMD GPU kernels. It knows no driver and no debugger, and starts no thread.
//!
//! A caller describes memory in a [`MemoryMap`] and a launch in a [`Dispatch`]. Each of its threads
//! owns an [`Executor`], which starts [`WorkGroup`]s and runs them for a budget at a time. A
//! work-group may move between threads whenever it is not running.

// Simulated memory is shared with the program, and lanes run as SIMD chosen at run time.
#![allow(unsafe_code)]
// Lane loops index several arrays at once, in the form that the vectoriser knows best.
#![allow(clippy::needless_range_loop)]

mod call;
mod check;
mod code_cache;
mod condition;
mod debug;
mod dispatch;
mod event;
mod exec;
mod executor;
mod global_barrier;
mod group;
mod history;
mod lower;
mod memory;
mod native;
mod registers;
mod scratch;
mod semantics;
mod shuffle;
mod site;
mod snapshot;
mod wave;

pub use call::Call;
pub use check::{
    Allocation, Block, Checker, Contents, LaunchFacts, Operation, Owner, Rival, Rows, SourceLookup,
    Subscript, Use, WaveAt, poison_for,
};
pub use debug::Observers;
pub use dispatch::{APERTURES, Dispatch, Launch, LaunchError};
pub use event::{CheckFailure, Event, Fault, FaultKind, Outcome};
pub use exec::simd::Level as SimdLevel;
pub use executor::{Environment, Executor};
pub use group::WorkGroup;
pub use history::{Found, Groups, History};
pub use lower::is_implemented;
pub use memory::{Backing, IndirectMemory, MemoryMap, Region};
pub use native::Translation;
pub use shuffle::Random;
pub use wave::Wave;
pub use wb_amdgpu_isa::{Arch, WaveSize};
