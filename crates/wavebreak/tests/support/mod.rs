//! Compiling test programs, and talking to the debugger through a real terminal.

pub mod compile;
pub mod terminal;

use std::path::{Path, PathBuf};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}
