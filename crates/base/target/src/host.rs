//! The host seam: a live process, or a core file.

use crate::{Signal, Stop, Target, TargetError, TargetResult, ThreadId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

/// How to start a program.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub program: PathBuf,
    /// As the user typed them: the shell expands and redirects.
    pub arguments: String,
    pub through_shell: bool,
    /// A command, such as `env A=1`, that the shell runs and that execs the program.
    pub wrapper: String,
    pub environment: BTreeMap<OsString, OsString>,
    pub directory: Option<PathBuf>,
    pub terminal: Option<PathBuf>,
    pub disable_randomization: bool,
}

/// Starts and attaches to processes, for the life of the debugger.
pub trait HostBackend {
    /// Returns the process stopped at its first instruction.
    fn launch(&mut self, launch: &Launch) -> TargetResult<Box<dyn Host>>;
    /// Returns the process with every thread stopped.
    fn attach(&mut self, pid: u32) -> TargetResult<Box<dyn Host>>;
    /// Readable when some process may have events.
    fn notifier(&self) -> BorrowedFd<'_>;
    /// Gathers what has happened, for each process's [`Host::take_events`]. Never blocks.
    fn collect(&mut self);

    /// Connects to a stub of GDB's remote protocol, and gives its process, stopped, if it has one.
    /// An extended connection also serves `launch` and `attach`.
    fn connect(
        &mut self,
        _address: &str,
        _is_extended: bool,
    ) -> TargetResult<Option<Box<dyn Host>>> {
        Err(TargetError::Unsupported("This back end cannot connect to a stub.".into()))
    }

    fn connection(&self) -> Option<Connection> {
        None
    }

    /// The stub's processes are left stopped, with nothing of ours in them.
    fn disconnect(&mut self) {}

    /// Has the stub run a command of its own, and gives what that prints.
    fn monitor(&mut self, _command: &str) -> TargetResult<String> {
        Err(TargetError::Unsupported("\"monitor\" command not supported by this target.".into()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    pub address: String,
    pub is_extended: bool,
}

/// The host side of one process. Dropping one that was launched kills it.
pub trait Host: Target {
    fn pid(&self) -> u32;
    /// False for a core file.
    fn is_live(&self) -> bool;

    /// Whether it is a process of this machine's, which its ids find under `/proc`.
    fn is_local(&self) -> bool {
        self.is_live()
    }

    /// For a stub's process: it is to be killed in the end, rather than let go.
    fn was_started_by_stub(&self) -> bool {
        false
    }
    /// The whole process is on its way out, so its threads' exits are no news of their own.
    fn is_exiting(&self) -> bool;
    fn executable(&self) -> Option<PathBuf>;
    fn auxiliary_vector(&self) -> Vec<(u64, u64)>;
    fn threads(&self) -> Vec<ThreadId>;
    fn thread_name(&self, thread: ThreadId) -> Option<String>;
    /// The kernel's `siginfo_t` for the thread's last stop.
    fn signal_info(&self, thread: ThreadId) -> TargetResult<Vec<u8>>;
    fn set_signal_info(&self, thread: ThreadId, info: &[u8]) -> TargetResult<()>;

    fn take_events(&mut self) -> Vec<HostEvent>;

    /// The whole register state, to be put back after a call.
    fn save_registers(&self, thread: ThreadId) -> TargetResult<Vec<u8>>;
    fn restore_registers(&self, thread: ThreadId, saved: &[u8]) -> TargetResult<()>;
    /// The registers that a thread goes on with if the debugger dies during a call in it. `None`
    /// once the call is over.
    fn set_state_before_call(&mut self, _thread: ThreadId, _saved: Option<&[u8]>) {}
    /// Whether the processor checks the thread's returns against a second stack.
    fn has_shadow_stack(&self, _thread: ThreadId) -> bool {
        false
    }

    /// A breakpoint in a debug register, which writes nothing to memory.
    fn set_hardware_breakpoint(&mut self, address: u64, on: bool) -> TargetResult<()>;
    /// Forgets breakpoints in memory that has been unmapped, without writing to it.
    fn forget_breakpoint(&mut self, address: u64);
    fn catch_syscalls(&mut self, on: bool);
    /// Signals that go straight to the thread, without an event. A step in progress runs the
    /// handler and goes on.
    fn pass_signals(&mut self, signals: &[Signal]);

    /// Needs every thread stopped. Removes all breakpoints, and delivers the signals given. A child
    /// that shares its parent's memory leaves the parent's in place, and is led past them.
    fn detach(&mut self, signals: &[(ThreadId, Signal)]) -> TargetResult<()>;
    fn kill(&mut self);
}

pub enum HostEvent {
    Stopped(Stop),
    /// The new thread is stopped.
    ThreadCreated(ThreadId),
    ThreadExited(ThreadId),
    /// The thread and the child are both stopped. The child has the parent's breakpoints.
    Forked {
        thread: ThreadId,
        child: Box<dyn Host>,
        vfork: bool,
    },
    /// The child of a vfork has let go of the shared memory; the thread is stopped.
    VforkDone(ThreadId),
    /// Only the first thread is left, stopped, with no breakpoints.
    Executed,
    Exited(Exit),
    /// The process can no longer be reached, for this reason. It may well live on.
    Lost(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(Signal),
}
