//! x86-64 instructions: their text, and what it takes to execute one away from its place.

mod disassemble;
mod displace;
mod emulate;
pub mod registers;
pub mod trampoline;

pub use disassemble::{Disassembled, Syntax, disassemble};
pub use displace::{Displaced, displace};
pub use emulate::{Effect, emulate};

/// No instruction is longer.
pub const MAX_LENGTH: usize = 15;
