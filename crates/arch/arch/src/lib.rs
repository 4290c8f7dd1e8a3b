//! What differs between processors and between GPU runtimes, behind three traits: [`Architecture`],
//! [`Abi`] and [`GpuRuntime`]. Run control and the front ends ask these, and name no vendor.

mod abi;
mod amdgpu;
mod architecture;
mod cuda;
mod hip;
mod nvidia;
mod opencl;
mod openmp;
mod precision;
mod runtime;
mod tiles;
mod x86;

pub use abi::{Abi, HOST};
pub use architecture::*;
pub use precision::Precision;
pub use runtime::*;
pub use tiles::{TileLayout, TileShape};
pub use wb_x86::Syntax;
