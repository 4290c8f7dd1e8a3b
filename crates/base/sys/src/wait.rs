//! Wait statuses, decoded once.

use crate::Pid;
use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(i32),
    Killed(i32),
    /// About to receive this signal.
    Signal(i32),
    Syscall,
    /// Stopped by an interrupt, by job control, or at birth.
    Paused,
    Clone,
    Fork,
    Vfork,
    VforkDone,
    Exec,
    Exiting,
}

impl Status {
    fn decode(status: i32) -> Self {
        if libc::WIFEXITED(status) {
            return Self::Exited(libc::WEXITSTATUS(status));
        }
        if libc::WIFSIGNALED(status) {
            return Self::Killed(libc::WTERMSIG(status));
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::Syscall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_CLONE, _) => Self::Clone,
            (libc::PTRACE_EVENT_FORK, _) => Self::Fork,
            (libc::PTRACE_EVENT_VFORK, _) => Self::Vfork,
            (libc::PTRACE_EVENT_VFORK_DONE, _) => Self::VforkDone,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Self::Exiting,
            _ => Self::Paused,
        }
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Exited(_) | Self::Killed(_))
    }
}

fn wait(pid: Pid, flags: i32) -> io::Result<Option<(Pid, Status)>> {
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. __WNOTHREAD leaves the children of other threads to
        // them.
        let found = unsafe {
            libc::waitpid(pid, &raw mut status, flags | libc::__WALL | libc::__WNOTHREAD)
        };
        if found == 0 {
            return Ok(None);
        }
        if found > 0 {
            let status = Status::decode(status);
            tracing::debug!("thread {found}: {status:?}");
            return Ok(Some((found, status)));
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

/// A status that is ready now.
pub fn poll_any() -> Option<(Pid, Status)> {
    wait(-1, libc::WNOHANG).ok().flatten()
}

/// Blocks until some traced thread has a status. `None` when there is none to wait for.
pub fn wait_any() -> Option<(Pid, Status)> {
    wait(-1, 0).ok().flatten()
}

/// Blocks until this thread has a status. Unlike the others, it takes no longer when there are many
/// threads.
pub fn wait_for(tid: Pid) -> Option<Status> {
    wait(tid, 0).ok().flatten().map(|(_, status)| status)
}
