//! The GPU side of one process on an AMD card.
//!
//! Suspending a queue is what costs on a card, so every operation here suspends each at most once:
//! it tells the library that no progress is needed, deals with all the waves, and only then lets
//! the queues go.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use rustix::event::epoll;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use wb_target::{
    Address, AddressSpace, Agent, Arch, Capabilities, CodeObject, Dispatch, Gpu, GpuEvent,
    HostAccess, Lane, Queue, RegisterId, RegisterInfo, Resume, Target, TargetError, TargetResult,
    ThreadId, Trigger, Watch, WatchId, WatchKind, Wave,
};

use crate::api::{self, Handle, event, status};
use crate::client;
use crate::control::Control;
use crate::inspect::{GENERIC_OR_UNKNOWN, Process};
use crate::library::{InitializedLibrary, LibraryAddress};

/// How often to look whether a followed wave has ended or waits at a barrier, of which a card says
/// nothing.
const POLL_NANOSECONDS: i64 = 50_000_000;

pub struct AmdGpu {
    process: Process,
    control: Control,
    /// Watches the library's notifier and `timer`.
    poller: OwnedFd,
    timer: OwnedFd,
    notifier: OwnedFd,
    host_breakpoints: HashMap<Handle, u64>,
    /// Events that hold the runtime until the engine has acted on them.
    unacknowledged: Vec<Handle>,
    runtime_loaded: bool,
    paused: bool,
}

impl AmdGpu {
    pub fn attach(session: Rc<InitializedLibrary>, pid: u32) -> Result<Self, String> {
        let process = Process::attach(session, pid)
            .map_err(|reason| [client::take_messages(), vec![reason]].concat().join("; "))?;
        for agent in process.agents().unwrap_or_default().iter().filter(|it| it.debuggable) {
            if let Arch::Amdgpu(number) = agent.arch
                && wb_amdgpu_isa::Arch::from_name(&format!("gfx{number:x}")).is_none()
            {
                return Err(format!("gfx{number:x} is not known to this wavebreak"));
            }
        }
        let notifier = process
            .session
            .info(process.handle, api::PROCESS_NOTIFIER)
            .map_err(|error| error.to_string())?;
        let descriptors = || -> std::io::Result<_> {
            // SAFETY: the library keeps it open until the process is detached, and it is only
            // borrowed to be copied.
            let notifier = unsafe { BorrowedFd::borrow_raw(notifier) }.try_clone_to_owned()?;
            let timer = rustix::time::timerfd_create(
                TimerfdClockId::Monotonic,
                TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK,
            )?;
            let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            for source in [&notifier, &timer] {
                epoll::add(&poller, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
            }
            Ok((notifier, timer, poller))
        };
        let (notifier, timer, poller) = descriptors().map_err(|error| error.to_string())?;
        Ok(Self {
            process,
            control: Control::default(),
            poller,
            timer,
            notifier,
            host_breakpoints: HashMap::new(),
            unacknowledged: Vec::new(),
            runtime_loaded: false,
            paused: false,
        })
    }

    /// Does some work with the queues kept suspended once they are, and takes in the events that
    /// follow from it.
    fn batch(&mut self, work: impl FnOnce(&mut Self) -> TargetResult<()>) -> TargetResult<()> {
        self.process.session.need_progress(self.process.handle, false)?;
        let result = work(self).and_then(|()| self.drain());
        self.control.pausing = false;
        self.restore_progress()?;
        let waits = Timespec {
            tv_sec: 0,
            tv_nsec: if self.control.follows_a_running_wave() { POLL_NANOSECONDS } else { 0 },
        };
        // Events that were taken in on the way must wake the engine too.
        let first =
            if self.control.events.is_empty() { waits } else { Timespec { tv_sec: 0, tv_nsec: 1 } };
        let _ = rustix::time::timerfd_settime(
            &self.timer,
            TimerfdTimerFlags::empty(),
            &Itimerspec { it_interval: waits, it_value: first },
        );
        result
    }

    /// While the device is paused its queues stay suspended, which makes reading waves cheap.
    fn restore_progress(&self) -> TargetResult<()> {
        Ok(self
            .process
            .session
            .need_progress(self.process.handle, !self.paused || self.control.any_resumed())?)
    }

    fn listing<T>(
        &self,
        list: impl FnOnce(&Process) -> crate::library::Result<Vec<T>>,
    ) -> TargetResult<Vec<T>> {
        self.process.session.need_progress(self.process.handle, false)?;
        let listed = list(&self.process);
        self.restore_progress()?;
        Ok(listed?)
    }

    fn drain(&mut self) -> TargetResult<()> {
        let session = Rc::clone(&self.process.session);
        while rustix::io::read(&self.notifier, &mut [0; 256]).is_ok_and(|count| count > 0) {}
        while let Some((handle, kind)) = session.next_event(self.process.handle)? {
            match kind {
                event::WAVE_STOP | event::WAVE_COMMAND_TERMINATED => {
                    let wave = session.info(handle, api::EVENT_WAVE)?;
                    // A wave cannot be resumed while its event is open.
                    session.event_processed(handle)?;
                    let result = self.control.wave_event(&self.process, wave);
                    self.control.contain(&self.process, wave, result);
                    continue;
                }
                event::CODE_OBJECTS_UPDATED => {
                    self.control.events.push(GpuEvent::CodeObjectsChanged)
                }
                event::RUNTIME => {
                    let state = session.info(handle, api::EVENT_RUNTIME_STATE)?;
                    // The engine never heard of this runtime, so it would acknowledge nothing.
                    if state == event::RUNTIME_UNLOADED && !self.runtime_loaded {
                        session.event_processed(handle)?;
                        continue;
                    }
                    self.runtime_changed(state)
                }
                event::QUEUE_ERROR => {
                    self.control.events.push(GpuEvent::Warning("A GPU queue has failed.".into()))
                }
                _ => {
                    session.event_processed(handle)?;
                    continue;
                }
            }
            self.unacknowledged.push(handle);
        }
        self.control.retry_displaced_steps(&self.process);
        Ok(())
    }

    fn runtime_changed(&mut self, state: u32) {
        self.runtime_loaded = state == event::RUNTIME_LOADED;
        // The driver clears the watch registers as a runtime ends, and refuses to be asked to.
        self.control.watches.clear();
        self.control.events.extend(client::take_messages().into_iter().map(GpuEvent::Warning));
        self.control.events.extend(match state {
            event::RUNTIME_LOADED => vec![GpuEvent::RuntimeStarted, GpuEvent::CodeObjectsChanged],
            event::RUNTIME_UNLOADED => vec![GpuEvent::CodeObjectsChanged, GpuEvent::RuntimeEnded],
            _ => {
                const CURE: &str = "Only host code can be debugged in this process. If the GPU is \
                                    busy, end the other debugging session; otherwise install the \
                                    librocm-dbgapi of the same ROCm release as the runtime.";
                let refusal =
                    "amd-dbgapi: unable to enable GPU debugging due to a restriction error";
                [refusal, CURE].map(|text| GpuEvent::Warning(text.into())).into()
            }
        });
        if self.runtime_loaded {
            let undebuggable = self
                .process
                .agents()
                .unwrap_or_default()
                .into_iter()
                .filter(|agent| !agent.debuggable);
            let warn = |agent: Agent| {
                if agent.arch == GENERIC_OR_UNKNOWN {
                    return format!(
                        "The GPU at {} is not supported by AMD's debugger library, so breakpoints \
                         in its kernels will not be hit; --gpu=sim simulates one.",
                        agent.location
                    );
                }
                format!(
                    "{} ({}) cannot be debugged with this driver and firmware; update them and \
                     ROCm, or use --gpu=sim.",
                    agent.name, agent.arch
                )
            };
            self.control.events.extend(undebuggable.map(warn).map(GpuEvent::Warning));
        }
    }

    fn update_host_breakpoints(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        for (breakpoint, address) in self.process.client.breakpoint_changes.take() {
            if let Some(address) = address {
                host.add_breakpoint(address)?;
                self.host_breakpoints.insert(breakpoint, address);
            } else if let Some(address) = self.host_breakpoints.remove(&breakpoint) {
                // It fails only if the runtime has been unmapped, and the breakpoint with it.
                let _ = host.remove_breakpoint(address);
            }
        }
        Ok(())
    }

    fn stop_everything(&mut self) -> TargetResult<()> {
        self.control.pausing = true;
        self.process.session.allow_new_waves(self.process.handle, false)?;
        let waves = self.process.wave_handles()?;
        self.drain()?;
        self.control.reap(&waves);
        for wave in waves {
            if !self.control.is_standing(wave) {
                self.control.interrupt(&self.process, wave);
            }
        }
        Ok(())
    }

    /// The global range that a watch stands for. A lane's private bytes are spread among those of
    /// the other lanes.
    fn global_range(&self, watch: &Watch) -> TargetResult<(u64, u64)> {
        let global = |address: Address| -> TargetResult<u64> {
            let at: LibraryAddress = self.process.place(watch.owner, address)?;
            if at.space == api::GLOBAL_SPACE {
                Ok(at.address)
            } else {
                Ok(self.process.session.convert_address(
                    self.process.handle,
                    at,
                    api::GLOBAL_SPACE,
                )?)
            }
        };
        let first = global(watch.address)?;
        let last = global(watch.address.plus(watch.length.max(1) - 1))?;
        Ok((first, last.saturating_sub(first) + 1))
    }

    /// The driver flushes them only as it suspends and resumes a queue, so a wave in a loop would
    /// never see a new breakpoint. That is about to happen anyway if the device is paused, or an
    /// event holds the runtime.
    fn flush_instruction_caches(&mut self) -> TargetResult<()> {
        if self.paused || !self.unacknowledged.is_empty() {
            return Ok(());
        }
        self.batch(Self::suspend_queues)
    }

    /// Until the end of the batch. Every stop that has happened so far is taken in.
    fn suspend_queues(&mut self) -> TargetResult<()> {
        self.process.wave_handles()?;
        self.drain()
    }

    fn covers(&self, watchpoint: Handle, (address, size): (u64, u64)) -> bool {
        let info = |query| self.process.session.info(watchpoint, query).unwrap_or(0);
        let start = info(api::WATCHPOINT_ADDRESS);
        start <= address && address + size <= start + info(api::WATCHPOINT_SIZE)
    }
}

impl Target for AmdGpu {
    fn read_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        self.process.read_memory(lane, address, buffer)
    }

    fn write_memory(&self, lane: Option<Lane>, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.process.write_memory(lane, address, bytes)
    }

    fn registers(&self, thread: ThreadId) -> Vec<RegisterInfo> {
        self.process.registers(thread.0).unwrap_or_default()
    }

    fn read_register(&self, thread: ThreadId, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.process.read_register(thread.0, register)
    }

    fn write_register(
        &self,
        thread: ThreadId,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()> {
        self.process.write_register(thread.0, register, bytes)
    }

    fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()> {
        if !self.process.replaced.contains_key(&address) {
            let instruction = self.process.breakpoint_instruction(address)?;
            let mut original = vec![0; instruction.len()];
            self.process.read_memory(None, Address::global(address), &mut original)?;
            self.process.write_memory(None, Address::global(address), &instruction)?;
            self.process.replaced.insert(address, original);
            self.flush_instruction_caches()?;
        }
        self.control.triggers.insert(address, triggers.into());
        Ok(())
    }

    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.control.triggers.remove(&address);
        if let Some(original) = self.process.replaced.remove(&address) {
            // If the code has been unloaded, the memory may be something else's by now.
            let mut present = vec![0; original.len()];
            let is_planted =
                self.process.client.memory.read_exact_at(&mut present, address).is_ok();
            if is_planted
                && self
                    .process
                    .breakpoint_instruction(address)
                    .is_ok_and(|instruction| instruction == present)
            {
                self.process.write_memory(None, Address::global(address), &original)?;
            }
        }
        Ok(())
    }

    fn set_watchpoint(&mut self, id: WatchId, watch: &Watch) -> TargetResult<()> {
        let refuse = |reason: &str| Err(TargetError::Unsupported(reason.into()));
        self.remove_watchpoint(id)?;
        match watch {
            _ if !self.runtime_loaded => return Ok(()),
            Watch { kind: WatchKind::Read | WatchKind::Access, .. } => {
                return refuse("An AMD GPU can watch only for writes.");
            }
            _ if watch.address.space == AddressSpace::Local => {
                return refuse("An AMD GPU cannot watch local memory.");
            }
            _ => {}
        }
        // It would write to that GPU's table of watchpoints, which it has not made.
        if self.process.agents()?.iter().any(|agent| agent.arch == GENERIC_OR_UNKNOWN) {
            return refuse(
                "AMD's debugger library cannot watch GPU memory on a machine that has a GPU which \
                 it does not support. Disable that GPU, or use a container without its render \
                 node.",
            );
        }
        let range = self.global_range(watch)?;
        self.batch(|gpu| {
            let shared =
                gpu.control.watches.values().copied().find(|&other| gpu.covers(other, range));
            let watchpoint = match shared.map_or_else(
                || gpu.process.session.watch_writes(gpu.process.handle, range.0, range.1),
                Ok,
            ) {
                Err(error) if error.status == status::NO_WATCHPOINT_AVAILABLE => {
                    return refuse("The GPU has no watch register left.");
                }
                Err(error) if error.status == status::NOT_SUPPORTED => {
                    return refuse("This GPU has no watch registers.");
                }
                set => set?,
            };
            if !gpu.covers(watchpoint, range) {
                gpu.process.session.remove_watchpoint(watchpoint)?;
                return refuse("The GPU cannot watch a range this large.");
            }
            gpu.control.watches.insert(id, watchpoint);
            Ok(())
        })
    }

    fn remove_watchpoint(&mut self, id: WatchId) -> TargetResult<()> {
        let Some(watchpoint) = self.control.watches.remove(&id) else { return Ok(()) };
        if self.control.watches.values().any(|&other| other == watchpoint) {
            return Ok(());
        }
        self.batch(|gpu| {
            // The library cannot be asked about a hit once its watchpoint has gone.
            gpu.suspend_queues()?;
            Ok(gpu.process.session.remove_watchpoint(watchpoint)?)
        })
    }

    fn resume(&mut self, threads: &[Resume]) -> TargetResult<()> {
        self.batch(|gpu| {
            for resume in threads {
                let result = gpu.control.resume(&gpu.process, resume);
                gpu.control.contain(&gpu.process, resume.thread.0, result);
            }
            Ok(())
        })
    }

    fn stop(&mut self, threads: &[ThreadId]) -> TargetResult<()> {
        self.batch(|gpu| threads.iter().try_for_each(|wave| gpu.control.stop(&gpu.process, wave.0)))
    }
}

impl Gpu for AmdGpu {
    fn capabilities(&self) -> Capabilities {
        Capabilities { stops_single_waves: true, ..Capabilities::default() }
    }

    fn version(&self) -> String {
        self.process.session.describe()
    }

    fn notifier(&self) -> Option<BorrowedFd<'_>> {
        Some(self.poller.as_fd())
    }

    fn take_events(&mut self, host: &mut dyn HostAccess) -> TargetResult<Vec<GpuEvent>> {
        let ticked = rustix::io::read(&self.timer, &mut [0; 8]).is_ok();
        let mut events = Vec::new();
        self.batch(|gpu| {
            gpu.drain()?;
            if ticked && gpu.control.events.is_empty() {
                if gpu.control.awaits_an_end() {
                    gpu.control.reap(&gpu.process.wave_handles()?);
                }
                gpu.control.probe_for_barriers(&gpu.process);
            }
            events = std::mem::take(&mut gpu.control.events);
            Ok(())
        })?;
        self.update_host_breakpoints(host)?;
        events.append(&mut self.control.events);
        events.extend(client::take_messages().into_iter().map(GpuEvent::Warning));
        Ok(events)
    }

    fn acknowledge_events(&mut self) -> TargetResult<()> {
        if self.unacknowledged.is_empty() && !self.control.holds_copies() {
            return Ok(());
        }
        self.batch(|gpu| {
            std::mem::take(&mut gpu.unacknowledged)
                .into_iter()
                .try_for_each(|event| gpu.process.session.event_processed(event))?;
            gpu.control.release_copies(&gpu.process, gpu.paused)
        })
    }

    fn host_breakpoint_hit(&mut self, address: u64, _: &mut dyn HostAccess) -> TargetResult<()> {
        let hit = self
            .host_breakpoints
            .iter()
            .filter(|&(_, &at)| at == address)
            .map(|(&breakpoint, _)| breakpoint);
        Ok(hit
            .into_iter()
            .try_for_each(|breakpoint| self.process.session.report_breakpoint_hit(breakpoint))?)
    }

    fn pause(&mut self) -> TargetResult<()> {
        self.paused = true;
        self.batch(Self::stop_everything)
    }

    fn unpause(&mut self) -> TargetResult<()> {
        self.paused = false;
        self.batch(|gpu| {
            gpu.process.session.allow_new_waves(gpu.process.handle, true)?;
            gpu.control.unpause(&gpu.process);
            Ok(())
        })
    }

    fn code_objects(&self, _: &dyn HostAccess) -> TargetResult<Vec<CodeObject>> {
        Ok(self.process.code_objects()?)
    }

    fn agents(&self) -> TargetResult<Vec<Agent>> {
        Ok(self.process.agents()?)
    }

    fn queues(&self) -> TargetResult<Vec<Queue>> {
        self.listing(Process::queues)
    }

    fn dispatches(&self) -> TargetResult<Vec<Dispatch>> {
        self.listing(Process::dispatches)
    }

    fn waves(&self) -> TargetResult<Vec<Wave>> {
        let mut waves = self.listing(|process| {
            let mut waves = Vec::new();
            for wave in process.wave_handles()? {
                let facts = process.facts(wave)?;
                let position =
                    self.control.is_standing(wave).then(|| process.position(wave)).transpose()?;
                waves.extend(
                    (!facts.internal).then(|| Wave { position, ..facts.description.clone() }),
                );
            }
            Ok(waves)
        })?;
        waves.sort_by_key(|wave| wave.place.map(|place| (place.dispatch, place.rank(wave.size).0)));
        Ok(waves)
    }

    fn set_precise_memory(&mut self, on: bool) -> TargetResult<()> {
        self.process.session.set_precise_memory(self.process.handle, on).map_err(|error| {
            match error.status {
                status::NOT_SUPPORTED => TargetError::Unsupported(
                    "This GPU cannot report memory accesses precisely.".into(),
                ),
                _ => error.into(),
            }
        })?;
        self.control.precise_memory = on;
        Ok(())
    }

    fn set_precise_alu_exceptions(&mut self, on: bool) -> TargetResult<()> {
        match self.process.session.set_precise_alu_exceptions(self.process.handle, on) {
            None if on => Err(TargetError::Unsupported(
                "This needs the debugger library of ROCm 6.3 or later.".into(),
            )),
            Some(Err(error)) if error.status == status::NOT_SUPPORTED => Err(
                TargetError::Unsupported("This GPU cannot report ALU exceptions precisely.".into()),
            ),
            set => Ok(set.unwrap_or(Ok(()))?),
        }
    }

    fn detach(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        let released = self.release();
        let detached = self.process.detach();
        self.host_breakpoints.drain().for_each(|(_, address)| _ = host.remove_breakpoint(address));
        // With no runtime there is no wave to be left halted.
        if self.runtime_loaded { released.and(detached.map_err(Into::into)) } else { Ok(()) }
    }
}

impl AmdGpu {
    /// Stops every wave first, so that none is left just past a breakpoint's trap. The library
    /// resumes them as it detaches, but for those that have faulted.
    fn release(&mut self) -> TargetResult<()> {
        self.pause()?;
        self.acknowledge_events()?;
        self.control.pass_on_faults(&self.process);
        self.process
            .replaced
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|address| self.remove_breakpoint(address))
    }
}

impl Drop for AmdGpu {
    fn drop(&mut self) {
        // It fails if the process has gone, and then there is nothing to release.
        if self.process.is_attached() {
            let _ = self.release();
        }
    }
}
