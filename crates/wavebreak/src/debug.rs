//! The debugger proper.

use std::ffi::OsString;
use std::process::ExitCode;

pub fn main(_arguments: Vec<OsString>) -> ExitCode {
    if let Err(reason) = crate::gpu_choice::backends(None) {
        eprintln!("wavebreak: {reason}");
    }
    eprintln!("wavebreak: only `wavebreak run` and `wavebreak doctor` are built so far.");
    ExitCode::FAILURE
}
