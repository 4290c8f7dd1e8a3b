//! Host code has crashed under `wavebreak run --core`. The library in the program starts this,
//! which attaches, says where the crash was, and writes the core file.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{SystemTime, UNIX_EPOCH};

use wb_commands::{Debugger, Error, Result};
use wb_crash_hook::protocol::{FATAL, REPORTER_VARIABLE};
use wb_engine::{Cause, SchedulerLocking, Selection, signals};
use wb_session::{Event, Movement, Resume, Session, Wait};
use wb_symbols::SourcePosition;
use wb_target::{Address, Signal};

use crate::fault_report::{CORE_VARIABLE, save_core, with_quiet_debugger};
use crate::rank_cores::{self, Saving};

pub use wb_crash_hook::protocol::REPORT_ARGUMENT as ARGUMENT;

/// When the run began, in nanoseconds, by the clock of the core file's file system.
const START_VARIABLE: &str = "WAVEBREAK_RUN_START";
/// A runaway recursion's backtrace is cut here.
const MOST_FRAMES: usize = 64;

struct Crash {
    pid: u32,
    thread: u64,
    signal: Signal,
    /// The byte that tells the thread that we are here.
    flag: Address,
    /// Otherwise it is so only if the thread is in `abort`.
    is_fatal: bool,
}

fn nanoseconds(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
}

/// Has the program call us, if a core file is wanted. It must come after the other libraries.
pub fn arrange(environment: &mut BTreeMap<OsString, OsString>) -> std::io::Result<()> {
    let Some(core) = environment.get(OsStr::new(CORE_VARIABLE)) else { return Ok(()) };
    // A file server's clock may differ from ours.
    let new_file = tempfile::tempfile_in(Path::new(core).parent().unwrap_or(Path::new("/")));
    let start = new_file.and_then(|it| it.metadata()?.modified()).unwrap_or(SystemTime::now());
    let library = wb_sim_preload::unpack("libwavebreak-crash-", wb_crash_hook::LIBRARY)?;
    environment.insert(REPORTER_VARIABLE.into(), std::env::current_exe()?.into());
    environment.insert(START_VARIABLE.into(), nanoseconds(start).to_string().into());
    let preloaded = environment.entry("LD_PRELOAD".into()).or_default();
    preloaded.extend([OsStr::new(":"), library.as_os_str()]);
    Ok(())
}

fn is_of_this_run(core: &Path) -> bool {
    let start = std::env::var(START_VARIABLE).ok().and_then(|text| text.parse::<u128>().ok());
    let written = core.metadata().ok().filter(Metadata::is_file).and_then(|it| it.modified().ok());
    written.zip(start).is_some_and(|(written, start)| nanoseconds(written) > start)
}

/// A GPU's dump does not say whose it is.
fn is_of_another_process(core: &Path, pid: u32) -> bool {
    wb_corefile::open(core, &Default::default()).is_ok_and(|it| ![0, pid].contains(&it.host.pid()))
}

pub fn main(arguments: &[OsString]) -> ExitCode {
    let numbers: Option<Vec<u64>> =
        arguments.iter().map(|word| word.to_str()?.parse().ok()).collect();
    let Some(&[pid, thread, signal, flag, fatality]) = numbers.as_deref() else {
        complain!("that is for the use of a program that has crashed.");
        return ExitCode::FAILURE;
    };
    let (pid, signal, flag) = (pid as u32, signal as Signal, Address::global(flag));
    let crash = Crash { pid, thread, signal, flag, is_fatal: fatality == FATAL };
    let rank = rank_cores::rank_of(pid);
    // After a kernel's fault the runtime aborts, and the kernel's file is the one that tells why.
    if crate::dump_report::is_in_progress(pid) {
        return ExitCode::SUCCESS;
    }
    let core = match rank_cores::core_path(rank) {
        Some(core) if is_of_this_run(&core) => {
            if !is_of_another_process(&core, pid) {
                let (name, core) = (signals::name(signal), core.display());
                complain!(
                    "process {pid} has received {name}; {core}, from earlier in this run, is kept."
                );
                return ExitCode::SUCCESS;
            }
            rank_cores::last_core_path(rank)
        }
        core => core,
    };
    // The terminal is the program's.
    _ = File::open("/dev/null").map(rustix::stdio::dup2_stdin);
    with_quiet_debugger("sim", move |debugger| report(debugger, &crash, rank, core))
}

fn report(
    debugger: &mut Debugger,
    crash: &Crash,
    rank: Option<u32>,
    core: Option<PathBuf>,
) -> Result {
    let saving = Saving::begin(rank.filter(|_| crash.is_fatal));
    debugger.session.attach(crash.pid)?;
    debugger.show_events();
    let engine = debugger.session.engine();
    let thread = engine.threads().find(|it| !it.is_wave() && it.id.0 == crash.thread);
    let thread = thread.ok_or_else(|| Error::new("the thread has ended."))?;
    let selection = Selection::of_lane(thread.key, 0);
    let is_in = |function: &str| {
        let mut names = engine.backtrace(selection).take(MOST_FRAMES).filter_map(|it| it.name());
        names.any(|name| name.trim_start_matches(['_', 'P']).trim_start_matches("GI_") == function)
    };
    // Some MPIs end a job by `abort`, as the program has asked.
    let is_abort = crash.signal == rustix::process::Signal::ABORT.as_raw();
    let is_asked_for = is_abort && is_in("MPI_Abort");
    if is_asked_for || !crash.is_fatal && !is_in("abort") {
        return Ok(());
    }
    let _saving = saving.or_else(|| Saving::begin(rank));
    debugger.session.select(selection);
    return_to_crash(&mut debugger.session, crash)?;
    let text = describe(debugger, crash, rank);
    _ = std::io::stderr().write_all(wb_commands::style::plain(&text).as_bytes());
    save_core(debugger, core, crash.signal);
    Ok(())
}

/// Lets the selected thread out of the library's handler, until it stops for its signal.
fn return_to_crash(session: &mut Session, crash: &Crash) -> Result {
    session.settings_mut().scheduler_locking = SchedulerLocking::On;
    session.write_memory(crash.flag, &[1])?;
    session.resume(Resume::new(Movement::Continue, Wait::Foreground))?;
    let is_crash =
        |it: &Cause| matches!(it, Cause::Signal { signal, .. } if *signal == crash.signal);
    while !session.engine().is_told_to_end() {
        match session.next_event() {
            Some(Event::Stopped(stop)) if stop.causes.iter().any(is_crash) => return Ok(()),
            Some(Event::Stopped(_)) => break,
            Some(_) => {}
            None => _ = session.turn(&[], None),
        }
    }
    Err(Error::new("the program was stopped or ended first."))
}

fn describe(debugger: &mut Debugger, crash: &Crash, rank: Option<u32>) -> String {
    let (engine, selection) = (debugger.session.engine(), debugger.session.selection());
    let who = rank.map_or(format!("process {}", crash.pid), |rank| format!("rank {rank}"));
    let (name, meaning) = (signals::name(crash.signal), signals::description(crash.signal));
    let mut text = format!("wavebreak: {who} has received {name}, {meaning}, in host code:\n");
    let frames = engine.backtrace(selection).skip(wb_faults::crashed_level(engine, selection));
    // The C library and Python may have lines too, but seldom their sources.
    let has_source = |line: &SourcePosition| debugger.session.sources().find(&line.file).is_file();
    let is_pythons =
        |line: &SourcePosition| line.file.path().to_string_lossy().contains("/lib/python3");
    let mut lines = frames.take(MOST_FRAMES).filter_map(|frame| frame.position());
    let own = lines
        .find(|line| !wb_faults::is_library_code(line) && !is_pythons(line) && has_source(line));
    drop(lines);
    text.extend(own.map(|line| debugger.source_line(&line) + "\n"));
    text + &debugger.capture(|debugger| debugger.execute(&format!("backtrace {MOST_FRAMES}"))).0
}
