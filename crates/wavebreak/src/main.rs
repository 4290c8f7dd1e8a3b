//! The one binary: the debugger, `run`, `check`, `doctor`, and the simulated device that programs
//! start for themselves.

mod check;
mod debug;
mod doctor;
mod fault_report;
mod gpu_choice;
mod run;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use wb_sim_preload::protocol::DEVICE_ARGUMENT;

fn main() -> ExitCode {
    let mut arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    // These may stand before a subcommand as well as after it.
    let mut position = 0;
    while let Some(option) = arguments.get(position).map(|argument| argument.as_bytes()) {
        position += match option {
            b"--seed" => 2,
            _ if option.starts_with(b"--gpu=") || option.starts_with(b"--seed=") => 1,
            _ => break,
        };
    }
    let subcommand = match arguments.get(position).map(|argument| argument.as_bytes()) {
        Some(b"run") => run::main,
        Some(b"check") => check::main,
        Some(b"doctor") => doctor::main,
        Some(argument) if argument == wb_sim_device::REPORT_ARGUMENT.as_bytes() => {
            fault_report::main
        }
        Some(argument) if argument == DEVICE_ARGUMENT.to_bytes() => return wb_sim_device::main(),
        _ => return debug::main(arguments),
    };
    arguments.remove(position);
    subcommand(&arguments)
}
