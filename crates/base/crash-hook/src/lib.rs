//! Carries the library that `wavebreak run --core` preloads, to hear of a crash in host code. Its
//! own source is in `library/`.

pub mod protocol;

// Never compiled from here: naming the library's source lets `cargo fmt` reach it.
#[cfg(any())]
#[path = "../library/lib.rs"]
mod library;

/// Its bytes, and their hash.
pub const LIBRARY: (&[u8], &str) =
    (include_bytes!(concat!(env!("OUT_DIR"), "/library.so")), env!("LIBRARY_HASH"));
