//! Starting and attaching to processes.

use crate::keeper;
use crate::mailbox::Mailbox;
use crate::process::Process;
use rustix::fs::{Mode, OFlags};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use wb_sys::ptrace::{self, Restart};
use wb_sys::signals::SignalPipe;
use wb_sys::spawn::Spawn;
use wb_sys::wait::Status;
use wb_sys::{Pid, describe, text};
use wb_target::{Host, HostBackend, Launch, TargetError, TargetResult};

const TRACE_EVERYTHING: i32 = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEVFORKDONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT;

/// Which process traces the programs that are attached to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracer {
    /// The debugger. A program outlives its death only while all of it is stopped.
    Debugger,
    /// A [`keeper`]. This executable must act as one when it is given [`keeper::ARGUMENT`].
    Keeper,
}

pub struct PtraceBackend {
    tracer: Tracer,
    children: SignalPipe,
    mailbox: Mailbox,
}

impl PtraceBackend {
    pub fn new(tracer: Tracer) -> io::Result<Self> {
        Ok(Self {
            tracer,
            children: SignalPipe::new(&[libc::SIGCHLD])?,
            mailbox: Mailbox::default(),
        })
    }

    pub(crate) fn seize(&self, pid: u32) -> TargetResult<Process> {
        let threads = self.seize_threads(pid as Pid).map_err(|error| {
            let cause = (error.kind() == io::ErrorKind::PermissionDenied).then(|| why_refused(pid));
            let cause = cause.flatten().map(|cause| format!("\n{cause}")).unwrap_or_default();
            TargetError::Failed(format!("ptrace: {}.{cause}", describe(&error)))
        })?;
        Ok(Process::new(pid as Pid, threads, self.mailbox.clone(), false)?)
    }

    /// Threads may be born while we attach, so list them again until no new one shows.
    fn seize_threads(&self, pid: Pid) -> io::Result<BTreeSet<Pid>> {
        let mut stopped = BTreeSet::new();
        let mut tried = BTreeSet::new();
        let mut fresh = vec![pid];
        while !fresh.is_empty() {
            for &tid in &fresh {
                tried.insert(tid);
                match ptrace::seize(tid, 0).and_then(|()| ptrace::interrupt(tid)) {
                    Ok(()) if self.await_pause(tid) => _ = stopped.insert(tid),
                    Err(error) if tid == pid => return Err(error),
                    _ => {}
                }
            }
            let tasks = std::fs::read_dir(format!("/proc/{pid}/task"))?;
            let tids = tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok());
            fresh = tids.filter(|tid| !tried.contains(tid)).collect();
        }
        stopped.iter().try_for_each(|&tid| ptrace::set_options(tid, TRACE_EVERYTHING))?;
        Ok(stopped)
    }

    fn await_pause(&self, tid: Pid) -> bool {
        while let Some(status) = self.mailbox.wait_for(tid) {
            let Status::Signal(signal) = status else { return !status.is_final() };
            _ = ptrace::interrupt(tid)
                .and_then(|()| ptrace::restart(tid, Restart::Continue, signal));
        }
        false
    }
}

fn why_refused(pid: u32) -> Option<String> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name));
    if let Some(tracer) = field("TracerPid:\t").filter(|&tracer| tracer != "0") {
        return Some(format!("Process {pid} is already traced, by {tracer}."));
    }
    if field("State:\t")?.starts_with('Z') {
        return Some(format!("Process {pid} is a zombie: its first thread has ended."));
    }
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?;
    (scope.trim() != "0").then(|| {
        "The system limits attaching (kernel.yama.ptrace_scope): set that to 0, or run as root."
            .into()
    })
}

/// The command to run, and how many execs it takes to reach the program.
fn command_line(launch: &Launch) -> TargetResult<(Vec<OsString>, u32)> {
    let plain = |c: char| c.is_alphanumeric() || " -_./,:+=@%".contains(c);
    if !launch.through_shell || launch.wrapper.is_empty() && launch.arguments.chars().all(plain) {
        let words = shlex::split(&launch.arguments);
        let words = words.ok_or_else(|| {
            TargetError::Failed("The program's arguments have an unmatched quote.".into())
        })?;
        return Ok((
            [launch.program.clone().into()]
                .into_iter()
                .chain(words.into_iter().map(|word| text::to_os(&word)))
                .collect(),
            1,
        ));
    }
    let pieces: Vec<&[u8]> =
        launch.program.as_os_str().as_bytes().split(|&byte| byte == b'\'').collect();
    let script = [
        &b"exec "[..],
        &text::to_bytes(&launch.wrapper),
        b" '",
        &*pieces.join(&b"'\\''"[..]),
        b"' ",
        &text::to_bytes(&launch.arguments),
    ]
    .concat();
    let shell = std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into());
    Ok((
        vec![shell, "-c".into(), OsString::from_vec(script)],
        2 + u32::from(!launch.wrapper.is_empty()),
    ))
}

fn open(path: Option<&Path>, flags: OFlags) -> TargetResult<Option<OwnedFd>> {
    let Some(path) = path else { return Ok(None) };
    let opened = rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty());
    opened.map(Some).map_err(|error| {
        TargetError::Failed(format!("{}: {}.", path.display(), describe(&error.into())))
    })
}

impl HostBackend for PtraceBackend {
    fn launch(&mut self, launch: &Launch) -> TargetResult<Box<dyn Host>> {
        let (arguments, mut execs_left) = command_line(launch)?;
        let environment: Vec<OsString> = launch
            .environment
            .iter()
            .map(|(name, value)| [name.as_os_str(), value].join("=".as_ref()))
            .collect();
        let spawn = Spawn {
            arguments: &arguments,
            environment: &environment,
            directory: open(launch.directory.as_deref(), OFlags::DIRECTORY)?,
            terminal: open(launch.terminal.as_deref(), OFlags::RDWR | OFlags::NOCTTY)?,
            disable_randomization: launch.disable_randomization,
            ptrace_options: libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_EXITKILL,
        };
        let cannot_start = |error| {
            TargetError::Failed(format!(
                "Cannot exec {}: {}.",
                arguments[0].display(),
                describe(&error)
            ))
        };
        let child = spawn.start().map_err(cannot_start)?;
        let pid = child.pid;
        loop {
            let signal = match self.mailbox.wait_for(pid) {
                Some(Status::Exec) if execs_left == 1 => break,
                Some(Status::Exec) => {
                    execs_left -= 1;
                    0
                }
                Some(Status::Signal(signal)) => signal,
                Some(Status::Exited(code)) => {
                    let exited = TargetError::Failed(format!(
                        "During startup program exited with code {code}."
                    ));
                    return Err(child.exec_error().map_or(exited, cannot_start));
                }
                Some(Status::Killed(_)) | None => {
                    return Err(TargetError::Failed(
                        "During startup program terminated with a signal.".into(),
                    ));
                }
                Some(_) => 0,
            };
            ptrace::restart(pid, Restart::Continue, signal)?;
        }
        ptrace::set_options(pid, TRACE_EVERYTHING | libc::PTRACE_O_EXITKILL)?;
        let mut process = Process::new(pid, [pid], self.mailbox.clone(), true)?;
        process.finish_exec();
        Ok(Box::new(process))
    }

    fn attach(&mut self, pid: u32) -> TargetResult<Box<dyn Host>> {
        if self.tracer == Tracer::Keeper {
            return keeper::attach(pid);
        }
        let mut process = self.seize(pid)?;
        process.is_exposed = true;
        process.tidy_if_stopped();
        Ok(Box::new(process))
    }

    fn notifier(&self) -> BorrowedFd<'_> {
        self.children.as_fd()
    }

    fn collect(&mut self) {
        self.children.take();
        self.mailbox.collect();
    }
}
