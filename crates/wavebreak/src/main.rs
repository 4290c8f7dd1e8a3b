//! The one binary: the debugger, `run`, `check`, `doctor`, and the simulated device that programs
//! start for themselves.

/// Writes a line to standard error. There is nowhere to say that this has failed.
macro_rules! complain {
    ($($format:tt)*) => {{
        use std::io::Write;
        _ = writeln!(std::io::stderr(), "wavebreak: {}", format_args!($($format)*));
    }};
}

mod crash_report;
mod debug;
mod doctor;
mod dump_report;
mod fault_report;
mod gpu_choice;
mod job;
mod rank_cores;
mod run;
mod self_test;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use wb_sim_preload::protocol::DEVICE_ARGUMENT;

/// Prints all that a subcommand has to say. It fails if that cannot be written.
fn print(text: &str) -> ExitCode {
    let mut output = std::io::stdout();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if error.kind() != std::io::ErrorKind::BrokenPipe {
                complain!("cannot write the output: {}.", wb_sys::describe(&error));
            }
            ExitCode::FAILURE
        }
    }
}

fn check(arguments: &[OsString]) -> ExitCode {
    wb_check::main(arguments, |gpu| debug::session_with(Some(gpu), wb_host::Tracer::Debugger))
}

fn main() -> ExitCode {
    let mut arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    // These may stand before a subcommand as well as after it.
    let mut position = 0;
    while let Some(option) = arguments.get(position).map(|argument| argument.as_bytes()) {
        position += match option {
            b"--seed" => 2,
            _ if option == wb_check::CTEST_OPTION.as_bytes() => 2,
            _ if option.starts_with(b"--gpu=") || option.starts_with(b"--seed=") => 1,
            _ => break,
        };
    }
    let subcommand = match arguments.get(position).map(|argument| argument.as_bytes()) {
        Some(b"run") => run::main,
        Some(b"check") => check,
        Some(b"doctor") => doctor::main,
        Some(argument) if argument == wb_job::ARGUMENT.as_bytes() => job::play_part,
        Some(argument) if argument == wb_sim_device::REPORT_ARGUMENT.as_bytes() => {
            fault_report::main
        }
        Some(argument) if argument == crash_report::ARGUMENT.as_bytes() => crash_report::main,
        Some(argument) if argument == dump_report::ARGUMENT.as_bytes() => dump_report::main,
        Some(argument) if argument == DEVICE_ARGUMENT.to_bytes() => return wb_sim_device::main(),
        Some(argument) if argument == wb_host::keeper::ARGUMENT.as_bytes() => {
            return wb_host::keeper::main();
        }
        _ => return debug::main(arguments),
    };
    arguments.remove(position);
    subcommand(&arguments)
}
