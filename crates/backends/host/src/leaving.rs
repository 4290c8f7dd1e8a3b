//! Letting a process go on by itself, whether or not the debugger is there to say so.

use crate::process::Process;
use crate::{thread_id, tid_of};
use wb_sys::ptrace::{self, Restart};
use wb_sys::signals;
use wb_sys::wait::Status;
use wb_target::{Host, HostEvent, Signal, Target, ThreadId};

impl Process {
    /// Detaches from a process in any state: running, in a step or in a call.
    pub(crate) fn leave(&mut self) {
        self.halt();
        if self.gone {
            return;
        }
        let mut undelivered = Vec::new();
        for thread in self.threads.values_mut() {
            if let Some((registers, signal)) = thread.before_call.take() {
                _ = thread.restore_registers(&registers);
                thread.undelivered = signal;
            }
            undelivered.extend(thread.undelivered.map(|signal| (thread_id(thread.tid), signal)));
        }
        _ = self.detach(&undelivered);
    }

    fn halt(&mut self) {
        while !self.gone {
            _ = self.stop(&self.threads());
            for event in self.take_events() {
                if let HostEvent::Forked { mut child, .. } = event {
                    _ = child.detach(&[]);
                }
            }
            // A thread on its way out must be reaped, or one that is in `exec` waits for ever.
            let is_moving = |it: &crate::thread::Thread| it.resumed && !it.exiting;
            if !self.exiting && !self.threads.values().any(is_moving) || self.gone {
                return;
            }
            let ours = |tid| self.threads.contains_key(&tid) || self.has_guest_thread(tid);
            let Some((tid, status)) = self.mailbox.wait(ours) else { return };
            self.mailbox.put_back(tid, status);
        }
    }

    pub(crate) fn detach_threads(&mut self, pending: &[(ThreadId, Signal)]) {
        // The first thread's death is reported only after all the others'.
        let mut threads: Vec<_> = std::mem::take(&mut self.threads).into_values().collect();
        threads.sort_by_key(|thread| thread.tid == self.pid);
        for thread in threads.into_iter().filter(|it| !it.exiting || it.tid != self.pid) {
            let signal = pending
                .iter()
                .find(|(owner, _)| tid_of(*owner) == thread.tid)
                .map_or(0, |(_, signal)| *signal);
            if signal != 0 && !thread.takes_signal {
                signals::send_to_thread(self.pid, thread.tid, signal);
            }
            // A thread that has been let go may end the process. The others then stop on their way
            // out, and would keep it from ever ending.
            while ptrace::detach(thread.tid, if thread.takes_signal { signal } else { 0 }).is_err()
                && self.mailbox.wait_for_alone(thread.tid).is_some_and(|it| !it.is_final())
            {
            }
        }
        self.gone = true;
    }

    /// When its tracer dies, a process goes on as it is. So while all of an exposed one is stopped,
    /// it holds no trap, no debug register, no order to step and no call of ours.
    pub(crate) fn tidy_if_stopped(&mut self) {
        let is_moving = |it: &crate::thread::Thread| it.resumed && !it.exiting;
        if !self.is_exposed || self.threads.values().any(is_moving) {
            return;
        }
        self.memory.set_moving(false);
        for thread in self.threads.values_mut().filter(|thread| !thread.exiting) {
            if std::mem::take(&mut thread.debug_generation) != 0 {
                _ = crate::debug_registers::DebugRegisters::default().install(thread.tid);
            }
            if thread.was_stepped.get() && thread.takes_signal && thread.undelivered.is_none() {
                // With an interrupt pending it stops again before it executes anything.
                _ = ptrace::interrupt(thread.tid);
                thread.restart(Restart::Continue, 0);
                thread.takes_signal = false;
                match self.mailbox.wait_for(thread.tid) {
                    Some(Status::Paused) | None => {}
                    Some(status) => self.mailbox.put_back(thread.tid, status),
                }
            }
            thread.park();
        }
    }
}
