//! Turning wait statuses into events, and setting threads going again when there is nothing to
//! report.

use crate::memory::INT3;
use crate::process::Process;
use crate::thread::{Thread, ThreadView};
use crate::thread_id;
use wb_sys::ptrace::{self, Restart};
use wb_sys::wait::Status;
use wb_sys::{Pid, signals};
use wb_target::{Exit, HostEvent, ResumeMode, Stop, StopReason, TargetError, TargetResult};

/// EFLAGS.RF, which takes a thread past a hardware breakpoint at its pc.
const RESUME_FLAG: u64 = 1 << 16;

impl Process {
    fn thread_mut(&mut self, tid: Pid) -> TargetResult<&mut Thread> {
        self.threads.get_mut(&tid).ok_or(TargetError::Exited)
    }

    /// Sets a thread going in its mode. An error means that it has been killed, which waiting will
    /// report.
    pub(crate) fn go(&mut self, tid: Pid, signal: i32, step_over: bool) -> TargetResult<()> {
        let thread = self.threads.get_mut(&tid).ok_or(TargetError::Exited)?;
        if thread.debug_generation != self.debug_registers.generation {
            thread.debug_generation = self.debug_registers.generation;
            self.debug_registers.install(tid)?;
        }
        if thread.mode != ResumeMode::Continue {
            self.memory.withdraw_jumps(0..u64::MAX);
        }
        if step_over {
            let place = thread.place()?;
            if self.debug_registers.has_breakpoint(place.pc) {
                let general = thread.general()?;
                thread.set_general(ptrace::Registers {
                    eflags: general.eflags | RESUME_FLAG,
                    ..general
                })?;
            }
            if self.memory.original(place.pc) == Some(INT3) && signal == 0 {
                // The program's own trap is the breakpoint that has been seen.
                thread.set_general(ptrace::Registers { rip: place.pc + 1, ..thread.general()? })?;
                if thread.is_stepping() {
                    return self.report(tid, StopReason::Stepped);
                }
            } else if self.memory.is_patched(place.pc) && signal != 0 {
                thread.seen_breakpoint = Some(place);
            } else if self.memory.is_patched(place.pc) {
                let status = self.step_over(tid, place.pc)?;
                self.mailbox.put_back(tid, status);
                return Ok(());
            }
        }
        let how = match () {
            () if thread.is_stepping() => Restart::Step,
            () if self.catch_syscalls => Restart::Syscall,
            () => Restart::Continue,
        };
        if signal != 0 && !thread.takes_signal {
            signals::send_to_thread(self.pid, tid, signal);
            self.injected.push((tid, signal));
            thread.restart(how, 0);
        } else {
            thread.restart(how, signal);
        }
        Ok(())
    }

    /// Goes on after a stop that is nothing to the engine, unless it has asked for one.
    fn carry_on(&mut self, tid: Pid, step_over: bool) -> TargetResult<()> {
        if self.thread_mut(tid)?.stop_requested {
            self.report(tid, StopReason::Requested)
        } else {
            self.go(tid, 0, step_over)
        }
    }

    fn mark_stopped(&mut self, tid: Pid) -> TargetResult<()> {
        let thread = self.thread_mut(tid)?;
        thread.resumed = false;
        thread.stop_requested = false;
        self.end_detour(tid)
    }

    fn end_detour(&mut self, tid: Pid) -> TargetResult<()> {
        self.thread_mut(tid)?.detour.take().map_or(Ok(()), |place| self.update_patch(place.pc))
    }

    pub(crate) fn report(&mut self, tid: Pid, reason: StopReason) -> TargetResult<()> {
        let pc = self.thread_mut(tid)?.place()?.pc;
        self.mark_stopped(tid)?;
        self.events.push(HostEvent::Stopped(Stop {
            thread: thread_id(tid),
            pc,
            active_lanes: 1,
            reason,
        }));
        Ok(())
    }

    pub(crate) fn handle(&mut self, tid: Pid, status: Status) -> TargetResult<()> {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.takes_signal = matches!(status, Status::Signal(_));
        }
        // An interrupt overtakes a trap that has been raised, and would show the pc past a
        // breakpoint.
        if status == Status::Paused && ptrace::has_queued_trap(tid) {
            return self.go(tid, 0, false);
        }
        if matches!(status, Status::Signal(_) | Status::Paused)
            && let Some(site) = self.leave_trampoline(tid)?
            && status != Status::Paused
            && ptrace::signal_info(tid)?.is_synchronous()
        {
            // The condition may hold, or it or the covered instruction has faulted: this is left to
            // the usual way.
            if status != Status::Signal(libc::SIGTRAP) {
                self.memory.withdraw_jumps(site..site + 1);
            }
            return self.on_breakpoint(tid, true);
        }
        match status {
            Status::Exited(code) => self.on_death(tid, Exit::Code(code)),
            Status::Killed(signal) => self.on_death(tid, Exit::Signal(signal)),
            Status::Exiting => self.on_exiting(tid)?,
            // A real thread takes the first one's id when it execs.
            Status::Exec if tid != self.pid => {
                self.threads.remove(&tid);
                self.events.push(HostEvent::ThreadExited(thread_id(tid)));
                ptrace::detach(tid, 0)?;
            }
            Status::Exec if self.is_guest => self.detach_threads(&[]),
            Status::Exec => self.on_exec()?,
            Status::Clone | Status::Fork | Status::Vfork => self.on_birth(tid, status)?,
            Status::VforkDone => {
                self.update_all_patches();
                self.mark_stopped(tid)?;
                self.events.push(HostEvent::VforkDone(thread_id(tid)));
            }

            Status::Paused => self.carry_on(tid, false)?,
            Status::Syscall if self.catch_syscalls => {
                let number = self.thread_mut(tid)?.general()?.orig_rax;
                self.report(
                    tid,
                    StopReason::Syscall { number, entering: ptrace::is_syscall_entry(tid)? },
                )?;
            }
            Status::Syscall => self.carry_on(tid, false)?,
            Status::Signal(libc::SIGTRAP) => self.on_trap(tid)?,
            Status::Signal(signal) => self.on_signal(tid, signal)?,
        }
        Ok(())
    }

    fn on_death(&mut self, tid: Pid, exit: Exit) {
        let thread = self.threads.remove(&tid);
        if tid == self.pid {
            self.gone = true;
            self.release_guests();
            self.events.push(HostEvent::Exited(exit));
        } else if thread.is_some_and(|thread| !thread.exiting) {
            self.events.push(HostEvent::ThreadExited(thread_id(tid)));
        }
    }

    /// The first thread's death is not reported while others live, so this is the only word of it.
    fn on_exiting(&mut self, tid: Pid) -> TargetResult<()> {
        let others = self.threads.values().any(|other| other.tid != tid && !other.exiting);
        let first = tid == self.pid;
        let thread = self.thread_mut(tid)?;
        let only_this_thread = thread.is_own_process
            || thread.general().is_ok_and(|general| general.orig_rax == libc::SYS_exit as u64);
        thread.exiting = true;
        thread.restart(Restart::Continue, 0);
        self.exiting |= !only_this_thread || !others;
        if !first || others && only_this_thread {
            self.events.push(HostEvent::ThreadExited(thread_id(tid)));
        }
        Ok(())
    }

    fn on_exec(&mut self) -> TargetResult<()> {
        let memory = crate::memory::Memory::open(self.pid);
        self.release_guests();
        let Ok(memory) = memory else {
            // Its breakpoints have gone with its old memory.
            self.threads = [(self.pid, Thread::new(self.pid))].into();
            self.detach_threads(&[]);
            self.launched = false;
            let reason = "runs a program that we may not read, and goes on by itself";
            self.events.push(HostEvent::Lost(format!("Process {} {reason}.", self.pid)));
            return Ok(());
        };
        self.memory = memory;
        self.lender = Default::default();
        self.exiting = false;
        self.triggers.clear();
        self.in_process = Default::default();
        self.debug_registers.clear();
        self.threads = [(self.pid, Thread::new(self.pid))].into();
        self.finish_exec();
        self.events.push(HostEvent::Executed);
        Ok(())
    }

    /// Lets execve return, which runs none of the program, so that registers are settled and a step
    /// is a real one.
    pub(crate) fn finish_exec(&mut self) {
        self.auxiliary_vector = crate::process::read_auxiliary_vector(self.pid);
        loop {
            _ = ptrace::restart(self.pid, Restart::Syscall, 0);
            match self.mailbox.wait_for(self.pid) {
                Some(Status::Paused) => {}
                Some(Status::Syscall) | None => return,
                Some(status) => return self.mailbox.put_back(self.pid, status),
            }
        }
    }

    fn on_birth(&mut self, tid: Pid, status: Status) -> TargetResult<()> {
        let new = ptrace::event_message(tid)? as Pid;
        match self.mailbox.wait_for_alone(new) {
            Some(Status::Paused) => {}
            // It was killed at birth.
            Some(Status::Exiting) => {
                _ = ptrace::restart(new, Restart::Continue, 0);
                return self.carry_on(tid, false);
            }
            _ => return self.carry_on(tid, false),
        }
        let flags = self.clone_flags(tid)?;
        let has = |flag: i32| flags & flag as u64 != 0;
        if has(libc::CLONE_THREAD) || status == Status::Clone && has(libc::CLONE_VM) {
            let mut thread = Thread::new(new);
            thread.is_own_process = !has(libc::CLONE_THREAD);
            self.threads.insert(new, thread);
            self.events.push(HostEvent::ThreadCreated(thread_id(new)));
            return self.carry_on(tid, false);
        }
        let vfork = status == Status::Vfork;
        let child = Box::new(self.forked(new, has(libc::CLONE_VM))?);
        self.thread_mut(tid)?.vfork_child = vfork.then_some(new);
        self.mark_stopped(tid)?;
        self.events.push(HostEvent::Forked { thread: thread_id(tid), child, vfork });
        Ok(())
    }

    /// What the system call that a thread is in has asked its child to share. The kind of event
    /// does not tell: that only follows the signal that the child sends when it ends.
    fn clone_flags(&mut self, tid: Pid) -> TargetResult<u64> {
        let general = self.thread_mut(tid)?.general()?;
        Ok(match general.orig_rax as i64 {
            libc::SYS_clone => general.rdi,
            libc::SYS_clone3 => {
                let mut flags = [0; 8];
                self.memory.read(general.rdi, &mut flags)?;
                u64::from_le_bytes(flags)
            }
            libc::SYS_vfork => libc::CLONE_VM as u64,
            _ => 0,
        })
    }

    fn on_trap(&mut self, tid: Pid) -> TargetResult<()> {
        let code = ptrace::signal_info(tid)?.code();
        let thread = self.threads.get(&tid).ok_or(TargetError::Exited)?;
        let general = thread.general()?;
        if code == libc::SI_KERNEL && self.memory.trap_is_ours(general.rip.wrapping_sub(1)) {
            thread.set_general(ptrace::Registers { rip: general.rip - 1, ..general })?;
            return self.on_breakpoint(tid, false);
        }
        // A step that enters a signal's handler has the signal's own number as its code.
        if !matches!(code, libc::TRAP_BRKPT | libc::TRAP_TRACE | libc::TRAP_HWBKPT | libc::SIGTRAP)
        {
            return self.on_signal(tid, libc::SIGTRAP);
        }
        let hits = self.debug_registers.take_hits(tid);
        if !hits.is_empty() {
            return self.report(tid, StopReason::Watchpoints { hits, lanes: 1 });
        }
        if code == libc::TRAP_HWBKPT && self.debug_registers.has_breakpoint(general.rip) {
            return self.report(tid, StopReason::Breakpoint);
        }
        match &thread.mode {
            _ if !thread.is_stepping() => self.carry_on(tid, false),
            ResumeMode::StepWhile { range, .. }
                if range.contains(&general.rip) && !thread.stop_requested =>
            {
                self.go(tid, 0, false)
            }
            _ => self.report(tid, StopReason::Stepped),
        }
    }

    fn on_breakpoint(&mut self, tid: Pid, from_trampoline: bool) -> TargetResult<()> {
        let thread = self.thread_mut(tid)?;
        let place = thread.place()?;
        let seen = thread.seen_breakpoint.take_if(|seen| *seen == place).is_some();
        if thread.detour == Some(place) {
            self.end_detour(tid)?;
        }
        let view = ThreadView(&self.threads[&tid], &self.memory);
        let admitted = !seen
            && self.triggers.get(&place.pc).into_iter().flatten().any(|trigger| {
                trigger.thread.is_none_or(|only| only == thread_id(tid))
                    && trigger.condition.as_ref().is_none_or(|condition| condition.may_hold(&view))
            });
        if admitted {
            return self.report(tid, StopReason::Breakpoint);
        }
        self.expects_more = true;
        self.note_stop_in_vain(tid, place.pc);
        if !seen && !from_trampoline && self.memory.is_jump(place.pc) {
            return self.carry_on(tid, false);
        }
        let thread = self.thread_mut(tid)?;
        if seen && thread.stop_requested {
            thread.seen_breakpoint = Some(place);
        }
        if !thread.stop_requested && !thread.is_stepping() && self.emulate(tid)? {
            return self.go(tid, 0, false);
        }
        self.carry_on(tid, true)
    }

    fn on_signal(&mut self, tid: Pid, signal: i32) -> TargetResult<()> {
        let injected = self
            .injected
            .iter()
            .position(|&sent| sent == (tid, signal))
            .map(|at| self.injected.remove(at));
        let passed = self.passed_signals.contains(&signal);
        let thread = self.thread_mut(tid)?;
        if let Some(index) = thread.postponed.iter().position(|info| info.signal() == signal) {
            ptrace::set_signal_info(tid, &thread.postponed.remove(index))?;
        }
        if injected.is_none() && !passed {
            thread.undelivered =
                Some(signal).filter(|&it| it != libc::SIGTRAP && it != libc::SIGINT);
            return self.report(tid, StopReason::Signal { signal, fault: None });
        }
        if thread.stop_requested {
            // Any stop cancels an interrupt.
            ptrace::interrupt(tid)?;
        }
        if injected.is_none() && thread.is_stepping() {
            let place = thread.place()?;
            thread.detour = Some(place);
            self.update_patch(place.pc)?;
        }
        self.go(tid, signal, false)
    }
}
