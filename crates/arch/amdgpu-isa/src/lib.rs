//! Decodes and prints AMD GPU machine code.
//!
//! Bit layouts are written by hand in [`format`]. Which opcodes exist, and their operands, are data
//! in `tables/`, which `cargo run -p wb-amdgpu-isa --example generate_tables` makes by asking
//! `llvm-mc`.

mod arch;
mod decode;
pub mod format;
mod instruction;
mod print;
mod symbolic;
pub mod table;

pub use arch::{Arch, Generation, WaveSize};
pub use decode::{DecodeError, MAX_INSTRUCTION_SIZE, decode};
pub use format::Encoding;
pub use instruction::{
    ControlFlow, Dpp, DppControl, Half, Image, ImageAction, ImageShape, InlineFloat, Instruction,
    Modifiers, Operand, Packing, Role, Sdwa, Select, Special, Value, scalar,
};
