//! Children that are not debugged, but run in the memory of a process that is: those of `vfork`,
//! `system`, `popen` and `posix_spawn`.
//!
//! Taking the breakpoints out for such a child's sake would let the other threads run past them. So
//! they stay, and the child is traced and led past them until it has memory of its own.

use crate::process::Process;
use crate::tid_of;
use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::{Rc, Weak};
use wb_sys::{Pid, signals};
use wb_target::{
    Host, HostEvent, Resume, ResumeMode, Signal, Stop, StopReason, Target, TargetResult, ThreadId,
};

/// How many of a guest's stops are dealt with before the loop attends to other things.
const STOPS_PER_TURN: usize = 512;

pub type Guests = Rc<RefCell<Vec<Process>>>;
/// The guests of the process whose memory this one runs in.
pub type Lender = Weak<RefCell<Vec<Process>>>;

fn may_trace_privileged_programs() -> bool {
    let own = rustix::thread::capabilities(None);
    own.is_ok_and(|sets| sets.effective.contains(rustix::thread::CapabilitySet::SYS_PTRACE))
}

impl Process {
    /// Hands this process over to the one whose memory it runs in. False if there is none.
    pub(crate) fn become_guest(&mut self, pending: &[(ThreadId, Signal)]) -> TargetResult<bool> {
        if self.exiting {
            return Ok(false);
        }
        let Some(guests) = self.lender.upgrade() else {
            return Ok(false);
        };
        let mut guest = Self::new(self.pid, [], self.mailbox.clone(), false)?;
        guest.memory.inherit(&self.memory, true);
        guest.threads = std::mem::take(&mut self.threads);
        guest.is_guest = true;
        // Its system calls are watched only for the sake of `is_exec_privileged`.
        guest.catch_syscalls = !may_trace_privileged_programs();
        self.gone = true;
        for thread in guest.threads() {
            let signal = pending.iter().find(|(owner, _)| *owner == thread);
            guest.let_go(thread, signal.map(|&(_, signal)| signal));
        }
        guests.borrow_mut().push(guest);
        Ok(true)
    }

    fn let_go(&mut self, thread: ThreadId, signal: Option<Signal>) {
        let mode = ResumeMode::Continue;
        _ = self.resume(&[Resume { thread, mode, signal, step_over: false, followed: false }]);
    }

    /// A thread cannot be interrupted while it waits in `vfork`, so it is kept just short of that.
    /// Says whether this one is.
    pub(crate) fn defer_until_vfork_ends(
        &mut self,
        tid: Pid,
        signal: i32,
        step_over: bool,
    ) -> bool {
        let guests = self.guests.borrow();
        let Some(thread) = self.threads.get_mut(&tid) else { return false };
        if !guests.iter().any(|guest| Some(guest.pid) == thread.vfork_child) {
            return false;
        }
        thread.deferred_step_over = Some(step_over);
        if signal != 0 {
            signals::send_to_thread(self.pid, tid, signal);
            self.injected.push((tid, signal));
        }
        true
    }

    pub(crate) fn serve_guests(&mut self) {
        let mut guests = self.guests.borrow_mut();
        guests.iter_mut().for_each(Self::run_as_guest);
        let left: Vec<Pid> = guests.extract_if(.., |guest| guest.gone).map(|it| it.pid).collect();
        drop(guests);
        for child in left {
            let parent = self.threads.values_mut().find(|it| it.vfork_child == Some(child));
            if let Some(thread) = parent
                && let Some(step_over) = thread.deferred_step_over.take()
            {
                let tid = thread.tid;
                _ = self.go(tid, 0, step_over);
            }
        }
    }

    fn run_as_guest(&mut self) {
        for _ in 0..STOPS_PER_TURN {
            let events = self.take_events();
            if events.is_empty() {
                return;
            }
            events.into_iter().for_each(|event| self.answer_as_guest(event));
            self.expects_more = !self.gone;
        }
    }

    fn answer_as_guest(&mut self, event: HostEvent) {
        match event {
            HostEvent::Stopped(Stop { thread, reason, .. }) => match reason {
                StopReason::Signal { signal, .. } => self.let_go(thread, Some(signal)),
                StopReason::Syscall { number, entering: true }
                    if number == libc::SYS_execve as u64 && self.is_exec_privileged(thread) =>
                {
                    self.detach_threads(&[])
                }
                _ => self.let_go(thread, None),
            },
            HostEvent::Forked { thread, mut child, .. } => {
                _ = child.detach(&[]);
                self.let_go(thread, None);
            }
            HostEvent::ThreadCreated(thread) | HostEvent::VforkDone(thread) => {
                self.let_go(thread, None)
            }
            HostEvent::Executed
            | HostEvent::ThreadExited(_)
            | HostEvent::Exited(_)
            | HostEvent::Lost(_) => {}
        }
    }

    /// Whether the thread is about to run a file such as `sudo`, which gets no privileges if
    /// traced.
    fn is_exec_privileged(&self, thread: ThreadId) -> bool {
        let Some(Ok(general)) = self.threads.get(&tid_of(thread)).map(|it| it.general()) else {
            return false;
        };
        let mut name = [0; 4096];
        // A read that runs off the mapping has still filled in the start.
        _ = self.memory.read(general.rdi, &mut name);
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        let path = Path::new(&format!("/proc/{}/cwd", self.pid)).join(OsStr::from_bytes(name));
        path.metadata().is_ok_and(|file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0)
            || rustix::fs::getxattr(&path, "security.capability", &mut [0u8; 64]).is_ok()
    }

    /// For when this process no longer needs the breakpoints in the memory that they share.
    pub(crate) fn release_guests(&mut self) {
        // Children that are still being debugged now have no lender.
        let guests = std::mem::take(&mut self.guests);
        guests.borrow_mut().iter_mut().for_each(Self::leave);
    }

    pub(crate) fn has_guest_thread(&self, tid: Pid) -> bool {
        self.guests.borrow().iter().any(|guest| guest.threads.contains_key(&tid))
    }
}
