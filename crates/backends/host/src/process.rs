//! A traced process, as the engine sees it.

use crate::debug_registers::DebugRegisters;
use crate::guests::{Guests, Lender};
use crate::in_process::InProcess;
use crate::mailbox::Mailbox;
use crate::memory::Memory;
use crate::thread::Thread;
use crate::{thread_id, tid_of};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;
use wb_sys::ptrace::{self, Restart};
use wb_sys::{Pid, signals};
use wb_target::{
    Address, AddressSpace, Host, HostEvent, Lane, RegisterId, RegisterInfo, Resume, Signal, Target,
    TargetError, TargetResult, ThreadId, Trigger, Watch, WatchId, x86,
};

/// How many statuses one call handles, so that a busy breakpoint cannot keep the event loop from
/// its other work.
const STATUSES_PER_TURN: usize = 4096;

pub struct Process {
    pub(crate) pid: Pid,
    pub(crate) threads: BTreeMap<Pid, Thread>,
    pub(crate) memory: Memory,
    pub(crate) mailbox: Mailbox,
    pub(crate) auxiliary_vector: Vec<(u64, u64)>,
    pub(crate) triggers: HashMap<u64, Vec<Trigger>>,
    pub(crate) debug_registers: DebugRegisters,
    pub(crate) catch_syscalls: bool,
    pub(crate) passed_signals: Vec<Signal>,
    /// Signals that we sent on the engine's orders, and so deliver without asking it again.
    pub(crate) injected: Vec<(Pid, Signal)>,
    pub(crate) events: Vec<HostEvent>,
    /// Exited, killed or detached.
    pub(crate) gone: bool,
    pub(crate) exiting: bool,
    /// A thread has just passed a breakpoint without stopping, and is likely to be back at once.
    pub(crate) expects_more: bool,
    pub(crate) in_process: InProcess,
    pub(crate) launched: bool,
    /// It was attached to, and nobody would clean up in it if this process were killed.
    pub(crate) is_exposed: bool,
    pub(crate) is_guest: bool,
    pub(crate) guests: Guests,
    pub(crate) lender: Lender,
}

pub(crate) fn read_auxiliary_vector(pid: Pid) -> Vec<(u64, u64)> {
    let bytes = std::fs::read(format!("/proc/{pid}/auxv")).unwrap_or_default();
    let pairs = bytes.as_chunks::<8>().0.chunks_exact(2);
    pairs.map(|pair| (u64::from_ne_bytes(pair[0]), u64::from_ne_bytes(pair[1]))).collect()
}

/// Makes the notifier readable, for news that no thread's status will announce.
fn ask_for_another_turn() {
    signals::send_to_process(std::process::id() as Pid, libc::SIGCHLD);
}

fn global(address: Address) -> TargetResult<u64> {
    match address.space {
        AddressSpace::Global | AddressSpace::Generic => Ok(address.offset),
        _ => Err(TargetError::Memory(address)),
    }
}

impl Process {
    pub(crate) fn new(
        pid: Pid,
        tids: impl IntoIterator<Item = Pid>,
        mailbox: Mailbox,
        launched: bool,
    ) -> io::Result<Self> {
        Ok(Self {
            pid,
            threads: tids.into_iter().map(|tid| (tid, Thread::new(tid))).collect(),
            memory: Memory::open(pid)?,
            mailbox,
            auxiliary_vector: read_auxiliary_vector(pid),
            triggers: HashMap::new(),
            debug_registers: DebugRegisters::default(),
            catch_syscalls: false,
            passed_signals: Vec::new(),
            injected: Vec::new(),
            events: Vec::new(),
            gone: false,
            exiting: false,
            expects_more: false,
            in_process: InProcess::default(),
            launched,
            is_exposed: false,
            is_guest: false,
            guests: Guests::default(),
            lender: Lender::default(),
        })
    }

    pub(crate) fn forked(&self, pid: Pid, shares_memory: bool) -> io::Result<Self> {
        let mut child = Self::new(pid, [pid], self.mailbox.clone(), self.launched)?;
        child.memory.inherit(&self.memory, shares_memory);
        child.is_exposed = self.is_exposed;
        if shares_memory {
            child.lender = std::rc::Rc::downgrade(&self.guests);
        }
        child.passed_signals.clone_from(&self.passed_signals);
        child.tidy_if_stopped();
        Ok(child)
    }

    pub(crate) fn update_patch(&self, address: u64) -> TargetResult<()> {
        let wanted = self.triggers.contains_key(&address)
            || self
                .threads
                .values()
                .any(|thread| thread.detour.is_some_and(|place| place.pc == address));
        if wanted { self.memory.patch(address) } else { self.memory.unpatch(address) }
    }

    /// Removes the breakpoints that only a vfork child wanted, from the memory that it shared.
    pub(crate) fn update_all_patches(&self) {
        for address in self.memory.patched().into_iter().chain(self.triggers.keys().copied()) {
            _ = self.update_patch(address);
        }
    }

    fn stopped(&self, thread: ThreadId) -> TargetResult<&Thread> {
        match self.threads.get(&tid_of(thread)) {
            Some(thread) if thread.exiting => Err(TargetError::Exited),
            Some(thread) if thread.resumed => Err(TargetError::Running),
            Some(thread) => {
                if thread.unpark() {
                    // It is parked again before the debugger waits.
                    ask_for_another_turn();
                }
                Ok(thread)
            }
            None => Err(TargetError::Exited),
        }
    }

    /// A thread's debug registers and its way of restarting can only change while it is stopped.
    fn refresh_running_threads(&self) {
        self.memory.withdraw_jumps(0..u64::MAX);
        self.threads
            .values()
            .filter(|thread| thread.resumed)
            .for_each(|thread| _ = ptrace::interrupt(thread.tid));
    }
}

impl Target for Process {
    fn read_memory(
        &self,
        _: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        self.memory.read(global(address)?, buffer)
    }

    fn write_memory(&self, _: Option<Lane>, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.memory.write(global(address)?, bytes)
    }

    fn registers(&self, _: ThreadId) -> Vec<RegisterInfo> {
        x86::registers()
    }

    fn read_register(&self, thread: ThreadId, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.stopped(thread)?.read_register(register)
    }

    fn write_register(
        &self,
        thread: ThreadId,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()> {
        self.stopped(thread)?.write_register(register, bytes)
    }

    fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()> {
        self.memory.patch(address)?;
        self.memory.withdraw_jumps(address..address + 1);
        self.in_process.conditions_changed(address);
        self.triggers.insert(address, triggers.to_vec());
        Ok(())
    }

    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.in_process.conditions_changed(address);
        self.triggers.remove(&address);
        self.update_patch(address)
    }

    fn set_watchpoint(&mut self, id: WatchId, watch: &Watch) -> TargetResult<()> {
        global(watch.address)?;
        self.debug_registers.set_watch(id, Some(watch)).inspect(|()| self.refresh_running_threads())
    }

    fn remove_watchpoint(&mut self, id: WatchId) -> TargetResult<()> {
        self.debug_registers.set_watch(id, None).inspect(|()| self.refresh_running_threads())
    }

    fn resume(&mut self, threads: &[Resume]) -> TargetResult<()> {
        if self.is_exposed {
            self.memory.set_moving(true);
        }
        if self.threads.values().all(|thread| !thread.resumed) {
            self.in_process.drop_retired();
        }
        // Breakpoints are cheapest to step over while the other threads are still stopped.
        let (first, rest): (Vec<&Resume>, Vec<&Resume>) =
            threads.iter().partition(|resume| resume.step_over);
        for resume in first.into_iter().chain(rest) {
            let tid = tid_of(resume.thread);
            if let Some(thread) =
                self.threads.get_mut(&tid).filter(|thread| !thread.resumed && !thread.exiting)
            {
                thread.unpark();
                thread.resumed = true;
                thread.mode = resume.mode.clone();
                thread.undelivered = None;
                let signal = resume.signal.unwrap_or(0);
                if !self.defer_until_vfork_ends(tid, signal, resume.step_over) {
                    _ = self.go(tid, signal, resume.step_over);
                }
            }
        }
        Ok(())
    }

    fn stop(&mut self, threads: &[ThreadId]) -> TargetResult<()> {
        for &thread in threads {
            if let Some(thread) =
                self.threads.get_mut(&tid_of(thread)).filter(|it| it.resumed && !it.stop_requested)
            {
                thread.stop_requested = true;
                let tid = thread.tid;
                if thread.deferred_step_over.take().is_some() {
                    _ = self.report(tid, wb_target::StopReason::Requested);
                    ask_for_another_turn();
                } else {
                    _ = ptrace::interrupt(tid);
                }
            }
        }
        Ok(())
    }
}

impl Host for Process {
    fn pid(&self) -> u32 {
        self.pid as u32
    }

    fn is_live(&self) -> bool {
        true
    }

    fn is_exiting(&self) -> bool {
        self.exiting || self.gone
    }

    fn executable(&self) -> Option<PathBuf> {
        let link = std::fs::read_link(format!("/proc/{}/exe", self.pid)).ok()?;
        Some(wb_sys::maps::without_deleted_mark(&link).to_owned())
    }

    fn auxiliary_vector(&self) -> Vec<(u64, u64)> {
        self.auxiliary_vector.clone()
    }

    fn threads(&self) -> Vec<ThreadId> {
        let mut tids: Vec<Pid> =
            self.threads.values().filter(|it| !it.exiting).map(|it| it.tid).collect();
        tids.sort_by_key(|&tid| tid != self.pid);
        tids.into_iter().map(thread_id).collect()
    }

    fn thread_name(&self, thread: ThreadId) -> Option<String> {
        let name = std::fs::read(format!("/proc/{}/task/{}/comm", self.pid, thread.0)).ok()?;
        Some(String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned())
    }

    fn signal_info(&self, thread: ThreadId) -> TargetResult<Vec<u8>> {
        Ok(ptrace::signal_info(self.stopped(thread)?.tid)?.0.into())
    }

    fn set_signal_info(&self, thread: ThreadId, info: &[u8]) -> TargetResult<()> {
        let info = info
            .try_into()
            .map_err(|_| TargetError::Failed("That is not the size of a siginfo_t.".into()))?;
        Ok(ptrace::set_signal_info(self.stopped(thread)?.tid, &ptrace::SignalInfo(info))?)
    }

    fn take_events(&mut self) -> Vec<HostEvent> {
        self.serve_guests();
        for _ in 0..STATUSES_PER_TURN {
            let hurry = std::mem::take(&mut self.expects_more) && self.events.is_empty();
            let ours = |tid| self.threads.contains_key(&tid);
            let Some((tid, status)) =
                self.mailbox.take(ours).or_else(|| hurry.then(|| self.mailbox.take_soon(ours))?)
            else {
                self.tidy_if_stopped();
                return std::mem::take(&mut self.events);
            };
            // It fails only for a thread that has been killed meanwhile, and its death is the next
            // status.
            _ = self.handle(tid, status);
        }
        ask_for_another_turn();
        std::mem::take(&mut self.events)
    }

    fn save_registers(&self, thread: ThreadId) -> TargetResult<Vec<u8>> {
        self.stopped(thread)?.save_registers()
    }

    fn restore_registers(&self, thread: ThreadId, saved: &[u8]) -> TargetResult<()> {
        self.stopped(thread)?.restore_registers(saved)
    }

    fn set_state_before_call(&mut self, thread: ThreadId, saved: Option<&[u8]>) {
        let Some(thread) = self.threads.get_mut(&tid_of(thread)) else { return };
        thread.unpark();
        if let Some((_, signal)) = thread.before_call.take() {
            thread.undelivered = signal;
        }
        thread.before_call = saved.map(|saved| (saved.to_vec(), thread.undelivered));
    }

    fn has_shadow_stack(&self, thread: ThreadId) -> bool {
        ptrace::shadow_stack_pointer(tid_of(thread)).is_some()
    }

    fn set_hardware_breakpoint(&mut self, address: u64, on: bool) -> TargetResult<()> {
        self.debug_registers
            .set_breakpoint(address, on)
            .inspect(|()| self.refresh_running_threads())
    }

    fn forget_breakpoint(&mut self, address: u64) {
        self.in_process.conditions_changed(address);
        self.triggers.remove(&address);
        self.memory.forget(address);
    }

    fn catch_syscalls(&mut self, on: bool) {
        if std::mem::replace(&mut self.catch_syscalls, on) != on {
            self.refresh_running_threads();
        }
    }

    fn pass_signals(&mut self, signals: &[Signal]) {
        self.passed_signals = signals.to_vec();
    }

    fn detach(&mut self, pending: &[(ThreadId, Signal)]) -> TargetResult<()> {
        self.debug_registers.clear();
        for thread in self.threads.values().filter(|thread| thread.debug_generation != 0) {
            _ = self.debug_registers.install(thread.tid);
        }
        if !self.become_guest(pending)? {
            self.memory.unpatch_all();
            self.release_guests();
            self.detach_threads(pending);
        }
        Ok(())
    }

    fn kill(&mut self) {
        if std::mem::replace(&mut self.gone, true) {
            return;
        }
        self.release_guests();
        signals::send_to_process(self.pid, libc::SIGKILL);
        // The first thread dies last, once every other has been reaped, even one too young for us
        // to know.
        let belongs = |tid: Pid| {
            self.threads.contains_key(&tid)
                || std::fs::exists(format!("/proc/{}/task/{tid}", self.pid)).unwrap_or(false)
        };
        // SIGKILL does not move a thread that is already stopped on its way out.
        self.threads.keys().for_each(|&tid| _ = ptrace::restart(tid, Restart::Continue, 0));
        while let Some((tid, status)) = self.mailbox.wait(belongs) {
            if !status.is_final() {
                _ = ptrace::restart(tid, Restart::Continue, 0);
            } else if tid == self.pid {
                break;
            }
        }
        self.threads.clear();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.launched {
            self.kill();
        } else {
            self.leave();
        }
    }
}
