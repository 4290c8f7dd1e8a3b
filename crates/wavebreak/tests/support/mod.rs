//! Compiling test programs, and talking to the debugger through a real terminal.

pub mod compile;
pub mod nvcc;
pub mod terminal;

use std::path::{Path, PathBuf};

/// The directory of a test program that has been packed with the debugger and `tests`, to run on
/// another machine.
pub fn bundle() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.parent()?.to_owned())
        .filter(|directory| directory.join("tests").is_dir())
}

pub fn repository() -> PathBuf {
    bundle().unwrap_or_else(|| {
        Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
    })
}

pub fn debugger() -> PathBuf {
    bundle().map_or(env!("CARGO_BIN_EXE_wavebreak").into(), |directory| directory.join("wavebreak"))
}

pub fn scratch() -> PathBuf {
    bundle().unwrap_or(env!("CARGO_TARGET_TMPDIR").into())
}
