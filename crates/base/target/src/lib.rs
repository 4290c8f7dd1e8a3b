//! The vocabulary shared by the engine and its back ends.
//!
//! A host thread is a wave of one lane, so [`Target`] holds everything that the two have in common.
//! [`Host`] and [`Gpu`] add what only one of them has.

mod address;
pub mod amdgpu;
mod condition;
mod control;
mod error;
mod fault;
mod finding;
mod gpu;
mod history;
mod host;
mod machine;
pub mod nvidia;
pub mod x86;

pub use address::*;
pub use condition::*;
pub use control::*;
pub use error::*;
pub use fault::*;
pub use finding::*;
pub use gpu::*;
pub use history::*;
pub use host::*;
pub use machine::*;
