//! How each family of AMD GPUs lays out the waves of a suspended queue in its save area.
//!
//! The area starts with a header of four words: the offset and size of the control stack, and the
//! end and size of the waves' records. The control stack has two words of no interest, then a
//! [`Shape`] wherever that changes, and a [`WaveWord`] for each wave. The records go downwards in
//! the same order.
//!
//! The simulated driver writes this layout and core files are read by it. AMD's library reads what
//! that driver writes, which is the check on it.

mod control_stack;
mod shape;
mod trailer;

pub use control_stack::{ScratchRing, WaveWord, engine_count, waves_in};
pub use shape::Shape;
pub use trailer::{Causes, Origin, Trailer};

fn field(word: u32, shift: u32, bits: u32) -> u32 {
    word >> shift & ((1 << bits) - 1)
}
