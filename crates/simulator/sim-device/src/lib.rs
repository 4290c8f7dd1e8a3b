//! The device process: it plays AMD's kernel driver and cards for one process of a program, and
//! serves a debugger.
//!
//! The main thread answers ioctls, and the process ends when the program's end of that socket
//! closes. One worker for each core serves the queues and runs work-groups. A debugger gets a
//! thread while it is connected.

// The program's memory is shared with us, and messages from the preload library are plain C
// structures.
#![allow(unsafe_code)]

mod bulk;
mod card;
mod checks;
pub mod debug;
mod driver;
mod layout;
pub mod loader;
mod memory;
mod notices;
mod queue;
mod schedule;
mod selection;
mod settings;
mod signal;

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use rustix::net::SendFlags;
use rustix::process::Pid;

pub use card::{Card, simulated_architectures};
use checks::Checks;
use memory::Memory;
pub use notices::REPORT_ARGUMENT;
use schedule::Scheduler;
use selection::LoadedFiles;
pub use selection::{gpu_targets, processor_of_version};
pub use settings::{Settings, like_hardware, parse_cards};
pub use wb_sim::APERTURES;
use wb_simulated::journal;

struct Device {
    program: Pid,
    cards: Vec<Card>,
    memory: Memory,
    scheduler: Scheduler,
    checks: Option<Checks>,
    journal: Option<journal::Journal>,
    seed: Option<u64>,
    fault_reports: std::sync::mpsc::Sender<notices::FaultReport>,
}

/// Writes one line to the program's standard error, which may be closed.
fn say(message: &str) {
    let _ = std::io::stderr().write_all(format!("wavebreak: {message}\n").as_bytes());
}

/// Acts as the device of the program at the other end of standard input.
pub fn main() -> ExitCode {
    leave_the_program();
    let stdin = std::io::stdin();
    let socket = stdin.as_fd();
    match start(socket) {
        Ok((device, topology)) => {
            let _ = rustix::net::send(socket, topology.as_os_str().as_bytes(), SendFlags::NOSIGNAL);
            driver::serve(device, socket);
            ExitCode::SUCCESS
        }
        Err(reason) => {
            say(&format!("{reason}."));
            if let Ok(peer) = rustix::net::sockopt::socket_peercred(socket)
                && let Some(journal) =
                    journal::Journal::from_environment(peer.pid.as_raw_pid() as u32)
            {
                journal.add(journal::Entry::Failure);
            }
            let _ = rustix::net::send(socket, &[0], SendFlags::NOSIGNAL);
            ExitCode::FAILURE
        }
    }
}

/// Lets go of what we inherited: the program's descriptors, its directory, and the signals that it
/// blocked for us.
fn leave_the_program() {
    // SAFETY: nothing in this process owns a descriptor above 2 yet, and an all-zero set is an
    // empty one.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
    }
    if let Ok(null) = std::fs::File::create("/dev/null") {
        // SAFETY: both are open descriptors, and we never write to standard output.
        unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&null), 1) };
    }
    let _ = std::env::set_current_dir("/");
    let _ = rustix::thread::set_name(c"wavebreak-gpu");
}

fn start(socket: BorrowedFd) -> Result<(&'static Device, PathBuf), String> {
    let failed = |error: std::io::Error| format!("the simulated GPU could not be started: {error}");
    let program =
        rustix::net::sockopt::socket_peercred(socket).map_err(|error| failed(error.into()))?.pid;
    let [memory_file, program_memory] =
        debug::protocol::receive_descriptors(socket).map_err(failed)?;

    let Settings { mut cards, announce, seed, .. } = Settings::from_environment()?;
    let files = LoadedFiles::of(program.as_raw_pid());
    if cards.is_empty() {
        cards.push(files.pick_card()?);
    } else if let Some(mismatch) = files.mismatch(&cards) {
        say(&format!("warning: {mismatch}."));
    }
    if announce {
        say(&format!("simulating a {} GPU.", cards[0].target()));
    }
    let topology =
        driver::topology::write(&cards, files.need_shared_virtual_memory()).map_err(failed)?;
    let memory = Memory::new(memory_file, program_memory.into(), program).map_err(failed)?;
    let (fault_reports, to_report) = std::sync::mpsc::channel();
    let device = &*Box::leak(Box::new(Device {
        program,
        cards,
        memory,
        scheduler: Scheduler::default(),
        checks: Checks::from_environment()?,
        journal: journal::Journal::from_environment(program.as_raw_pid() as u32),
        seed,
        fault_reports,
    }));
    device.lock().reset_observers(device);

    // With a thread of ours gone, the program would wait for ever.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        if !schedule::is_running_a_group() {
            say("internal error in the simulated GPU; the program cannot go on.");
            let _ = rustix::process::kill_process(program, rustix::process::Signal::ABORT);
            std::process::exit(1);
        }
    }));
    schedule::start_workers(device).and_then(|()| debug::listen(device)).map_err(failed)?;
    notices::start(device, to_report).map_err(failed)?;
    Ok((device, topology))
}
