//! `wavebreak run` on an NVIDIA card. When a kernel faults, the driver writes a dump, and pipes it
//! to this, which says where the fault was.

use crate::rank_cores;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::process::ExitCode;

use rustix::process::{Pid, Signal, kill_process};
use wb_commands::{Debugger, Error, Result};
use wb_engine::{Change, LaunchedKernel};
use wb_session::{Attached, Event, OpenedCore};
use wb_sys::files::{NewFile, Readers};

use crate::fault_report::CORE_VARIABLE;

pub const ARGUMENT: &str = "--report-gpu-dump";
const ENABLE: &str = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";
const UNDUMPED: &str = "a kernel has faulted, but NVIDIA's driver has left no whole dump. A run without \
                        --core asks less of it, and `wavebreak --args PROGRAM...` needs no dump.";

/// Has the driver call us, unless the user has asked it for dumps of their own.
pub fn arrange(environment: &mut BTreeMap<OsString, OsString>) -> std::io::Result<()> {
    if environment.contains_key(std::ffi::OsStr::new(ENABLE)) {
        return Ok(());
    }
    let program = std::env::current_exe()?;
    let quoted = shlex::bytes::try_quote(program.as_os_str().as_bytes());
    let command =
        [b"|", &*quoted.map_err(std::io::Error::other)?, b" ", ARGUMENT.as_bytes(), b" %p"];
    // The driver then aborts the program. Told not to, it would report the kernel a success.
    // With the banks of constants, it gives up part-way through the dump of some of PyTorch's kernels.
    let mut flags = String::from("skip_nonrelocated_elf_images,skip_constbank_memory");
    if !environment.contains_key(std::ffi::OsStr::new(CORE_VARIABLE)) {
        flags += ",skip_global_memory";
    }
    let variables = [
        (ENABLE, "1".into()),
        ("CUDA_COREDUMP_FILE", OsString::from_vec(command.concat())),
        ("CUDA_COREDUMP_GENERATION_FLAGS", flags.into()),
        ("CUDA_COREDUMP_SHOW_PROGRESS", "0".into()),
        ("WAVEBREAK_AWAIT_DUMPS", "1".into()),
    ];
    environment.extend(variables.map(|(name, value)| (name.into(), value)));
    Ok(())
}

fn readers_address(pid: u32) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{}{pid}", wb_launch_notes::format::DUMP_READER))
}

/// Whether a dump of the process's is being read.
pub fn is_in_progress(pid: u32) -> bool {
    readers_address(pid).and_then(|address| UnixStream::connect_addr(&address)).is_ok()
}

pub fn main(arguments: &[OsString]) -> ExitCode {
    let pid = arguments.first().and_then(|word| word.to_str()?.parse().ok());
    // A program that is about to end waits while this is open.
    let _reading = pid.map(|pid| UnixListener::bind_addr(&readers_address(pid)?));
    crate::fault_report::with_quiet_debugger("nvidia", move |debugger| {
        let rank = pid.and_then(rank_cores::rank_of);
        let _saving = rank_cores::Saving::begin(rank);
        let mut dump = tempfile::NamedTempFile::new()?;
        std::io::copy(&mut std::io::stdin(), &mut dump)?;
        let kernel = report(debugger, dump.path(), rank).inspect_err(|_| {
            complain!("{UNDUMPED}");
            // The driver does so only after a whole dump.
            let program = pid.and_then(|pid: u32| Pid::from_raw(pid.cast_signed()));
            _ = program.map(|program| kill_process(program, Signal::ABORT));
        })?;
        if let (Some(pid), Some(kernel)) = (pid, kernel)
            && let Err(error) = report_launch(pid, kernel)
        {
            complain!("cannot show where the kernel was launched: {error}");
        }
        if let Some(path) = rank_cores::core_path(rank) {
            let mut core = NewFile::create(&path, Readers::Owner)?;
            std::io::copy(&mut dump.reopen()?, &mut core.file)?;
            core.finish()?;
            complain!("saved {}.", path.display());
        }
        Ok(())
    })
}

/// Gives the kernel that faulted.
fn report(
    debugger: &mut Debugger,
    dump: &Path,
    rank: Option<u32>,
) -> Result<Option<LaunchedKernel>> {
    let file = debugger.session.read_core(dump)?;
    let opened = debugger.session.open_core(file)?;
    let (mut text, _) = debugger.capture(|debugger| {
        while let Some(event) = debugger.session.next_event() {
            // What the dump lacks is what we have asked the driver to leave out.
            if !matches!(event, Event::Changed(Change::MemoryOmitted(_))) {
                debugger.show_event(&event);
            }
        }
        Ok(())
    });
    if let Some(rank) = rank {
        text.insert_str(0, &format!("In rank {rank}:\n"));
    }
    // Otherwise the wave has ended, and the selected one has no part in it.
    let has_wave = matches!(opened, OpenedCore::Dump(Attached::Faulted));
    if has_wave {
        text += &debugger.capture(Debugger::show_whole_backtrace).0;
    }
    _ = std::io::stderr().write_all(wb_commands::style::plain(&text).as_bytes());
    let engine = debugger.session.engine();
    Ok(match debugger.thread().filter(|_| has_wave) {
        Some(wave) => engine.launched_kernel(wave.key),
        None => engine.kernel_of_ended_fault(debugger.session.selection().inferior),
    })
}

/// A dump has nothing of the host, so this looks in the program, which waits for us to end.
fn report_launch(pid: u32, kernel: LaunchedKernel) -> Result {
    let mut session = crate::debug::session(Some("none")).map_err(Error::new)?;
    session.attach(pid)?;
    let id = session.selection().inferior;
    let origins = session.engine().launch_origins_in(id, kernel);
    let text = crate::fault_report::launch_text(&origins, session.engine());
    session.detach(id)?;
    _ = std::io::stderr().write_all(wb_commands::style::plain(&text).as_bytes());
    Ok(())
}
