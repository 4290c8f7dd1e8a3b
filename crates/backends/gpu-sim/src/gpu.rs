//! The GPU side of one process.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use wb_sim_device::debug::protocol::{MAX_TRANSFER, Request, Snapshot, is_watched_access};
use wb_sim_device::loader::Loader;
use wb_sim_device::{APERTURES, Card, like_hardware};
use wb_target::{
    Address, AddressSpace, Agent, Arch, Arrival, CallProgress, Caller, Capabilities, CodeObject,
    DeviceCall, Dispatch, Executed, Gpu, GpuEvent, HostAccess, HostSignal, Lane, Moment, Queue,
    Recorder, Recording, RegisterId, RegisterInfo, Resume, Seek, StopReason, Target, TargetError,
    TargetResult, ThreadId, Trigger, Watch, WatchId, WatchKind, Watchpoints, Wave, amdgpu,
};

use crate::NoCard;
use crate::cache::Cache;
use crate::connection::{Connection, Peers};

/// A card has four watch registers, and each covers an aligned doubleword here.
const HARDWARE_WATCH_REGISTERS: u64 = 4;

/// A runtime that has started.
struct Runtime {
    connection: Connection,
    loader: Loader,
    cards: Vec<Card>,
}

pub struct SimGpu {
    /// The preload library's function that is called when the runtime starts or ends.
    hook: u64,
    peers: Rc<RefCell<Peers>>,
    announce: Option<NoCard>,
    like_hardware: bool,
    runtime: Option<Runtime>,
    events: Vec<GpuEvent>,
    paused: bool,
    owes_acknowledgement: bool,
    watches: BTreeMap<WatchId, Watch>,
    /// The limit on a history's bytes, while recording.
    recording: Option<u64>,
    cache: RefCell<Cache>,
}

impl SimGpu {
    pub fn new(
        host: &mut dyn HostAccess,
        hook: u64,
        peers: Rc<RefCell<Peers>>,
        announce: Option<NoCard>,
    ) -> TargetResult<Self> {
        let mut gpu = Self {
            hook,
            peers,
            announce: None,
            like_hardware: like_hardware(),
            runtime: None,
            events: Vec::new(),
            paused: false,
            owes_acknowledgement: false,
            watches: BTreeMap::new(),
            recording: None,
            cache: RefCell::default(),
        };
        // A process that we attach to may have its device already.
        gpu.connect(host)?;
        gpu.announce = announce;
        host.add_breakpoint(hook)?;
        Ok(gpu)
    }

    fn connect(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        let opened = Connection::open(host.pid(), &mut self.peers.borrow_mut())?;
        let Some((connection, greeting)) =
            opened.filter(|(_, greeting)| greeting.loader_state != 0)
        else {
            return Ok(());
        };
        let cards: Vec<Card> =
            greeting.cards.iter().filter_map(|target| Card::for_target(target)).collect();
        if self.like_hardware
            && connection.has_peers()
            && !cards.iter().all(Card::debugs_several_processes)
        {
            let warnings = [
                "amd-dbgapi: At least one agent is busy (debugging may be enabled by another \
                 process)",
                "amd-dbgapi: unable to enable GPU debugging due to a restriction error",
            ];
            self.events.extend(warnings.map(|warning| GpuEvent::Warning(warning.into())));
            return Ok(());
        }
        if let Some(no_card) = &self.announce {
            let cards = greeting.cards.join(", ");
            self.events.push(GpuEvent::Notice(match no_card {
                NoCard::Absent => format!("[No usable GPU found: simulating {cards}]"),
                NoCard::Unsuitable(reason) => {
                    format!(
                        "[Simulating {cards}, because {reason}. --gpu=amd runs the program on the \
                         card]"
                    )
                }
            }));
        }
        let loader = Loader::at(&|at, buffer| host.read(at, buffer), greeting.loader_state)?;
        for address in [self.hook, loader.breakpoint] {
            let mut original = [0];
            host.read(address, &mut original)?;
            connection.ask::<()>(&Request::RestoreOnLoss(address, original[0]))?;
        }
        host.add_breakpoint(loader.breakpoint)?;
        self.runtime = Some(Runtime { connection, loader, cards });
        self.events.extend([GpuEvent::RuntimeStarted, GpuEvent::CodeObjectsChanged]);
        if self.paused {
            self.tell(&Request::Pause)?;
        }
        if self.recording.is_some() {
            self.tell(&Request::Record(self.recording))?;
        }
        self.watches.iter().try_for_each(|(&id, watch)| {
            self.tell(&Request::SetWatchpoint(id, Some(watch.clone())))
        })
    }

    fn disconnect(&mut self, host: &mut dyn HostAccess) {
        if let Some(runtime) = self.runtime.take() {
            // Either fails only if the process has gone, and what it had with it.
            let _ = runtime.connection.ask::<()>(&Request::Detach);
            let _ = host.remove_breakpoint(runtime.loader.breakpoint);
            self.cache.take();
            self.events.extend([GpuEvent::CodeObjectsChanged, GpuEvent::RuntimeEnded]);
        }
    }

    /// `None` if there is no device, or no longer.
    fn ask<T: DeserializeOwned>(&self, request: &Request) -> TargetResult<Option<T>> {
        self.runtime.as_ref().map_or(Ok(None), |runtime| runtime.connection.ask(request))
    }

    fn tell(&self, request: &Request) -> TargetResult<()> {
        self.ask::<()>(request).map(drop)
    }

    fn list<T: DeserializeOwned>(&self, request: &Request) -> TargetResult<Vec<T>> {
        self.ask(request).map(Option::unwrap_or_default)
    }

    fn change(&self, request: &Request) -> TargetResult<()> {
        self.cache.take();
        self.tell(request)
    }

    /// Caches the waves that are not yet cached with these registers. Gives the first error, having
    /// cached the others.
    fn fetch(&self, waves: &[ThreadId], vectors: &[RegisterId]) -> TargetResult<()> {
        let mut cache = self.cache.borrow_mut();
        let waves: Vec<ThreadId> =
            waves.iter().copied().filter(|&wave| !cache.has(wave, vectors)).collect();
        if waves.is_empty() {
            return Ok(());
        }
        let request = Request::Snapshots { waves: waves.clone(), vectors: vectors.into() };
        let snapshots: Vec<TargetResult<Snapshot>> =
            self.ask(&request)?.ok_or(TargetError::Exited)?;
        let mut result = Ok(());
        for (wave, snapshot) in waves.into_iter().zip(snapshots) {
            result = result.and(snapshot.map(|snapshot| drop(cache.waves.insert(wave, snapshot))));
        }
        result
    }

    /// A card learns of a bad access only once the instruction has been issued, so at best it stops
    /// at the next one.
    fn delay_fault_like_hardware(&self, event: &mut GpuEvent) {
        const SIGSEGV: i32 = 11;
        let GpuEvent::WaveStopped(wave, stop) = event else { return };
        let (true, Arch::Amdgpu(gfx), StopReason::Signal { signal: SIGSEGV, .. }) =
            (self.like_hardware, wave.arch, &stop.reason)
        else {
            return;
        };
        let mut code = [0; wb_amdgpu_isa::MAX_INSTRUCTION_SIZE];
        let arch = wb_amdgpu_isa::Arch::from_name(&format!("gfx{gfx:x}"));
        if self.read_memory(None, Address::global(stop.pc), &mut code).is_err() {
            return;
        }
        let Some(Ok(instruction)) =
            arch.map(|arch| wb_amdgpu_isa::decode(arch, arch.default_wave_size(), &code))
        else {
            return;
        };
        let next = stop.pc + u64::from(instruction.size);
        if self.write_register(wave.id, amdgpu::PC, &next.to_le_bytes()).is_ok() {
            stop.pc = next;
        }
    }

    fn check_hardware_limits(&self, id: WatchId, watch: &Watch) -> TargetResult<()> {
        let registers = |watch: &Watch| (watch.address.offset % 8 + watch.length).div_ceil(8);
        let others = self
            .watches
            .iter()
            .filter(|(other, _)| **other != id)
            .map(|(_, watch)| registers(watch));
        let refusal = if watch.kind != WatchKind::Write {
            "An AMD GPU can watch only for writes."
        } else if watch.address.space == AddressSpace::Local {
            "An AMD GPU cannot watch local memory."
        } else if others.sum::<u64>() + registers(watch) > HARDWARE_WATCH_REGISTERS {
            "An AMD GPU has only four watch registers."
        } else {
            return Ok(());
        };
        Err(TargetError::Unsupported(refusal.into()))
    }
}

/// A device ends by itself only after its program has exited or become another.
fn is_device_mapped(pid: u32) -> bool {
    let mappings = wb_sys::maps::read(pid).unwrap_or_default();
    mappings.iter().any(|mapping| mapping.name.as_os_str() == "/memfd:wavebreak-gpu")
}

impl Target for SimGpu {
    fn read_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        let resolved = APERTURES.resolve(address);
        if let (Some(lane), AddressSpace::PrivateLane) = (lane, resolved.space)
            && self.cache.borrow().read_stack(lane, resolved.offset, buffer).is_some()
        {
            return Ok(());
        }
        for (index, part) in buffer.chunks_mut(MAX_TRANSFER).enumerate() {
            let address = address.plus((index * MAX_TRANSFER) as u64);
            let bytes: Option<Vec<u8>> =
                self.ask(&Request::ReadMemory { lane, address, size: part.len() as u32 })?;
            part.copy_from_slice(&bytes.ok_or(TargetError::Memory(address))?);
        }
        Ok(())
    }

    fn write_memory(&self, lane: Option<Lane>, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.cache.take();
        bytes.chunks(MAX_TRANSFER).enumerate().try_for_each(|(index, part)| {
            let address = address.plus((index * MAX_TRANSFER) as u64);
            self.ask(&Request::WriteMemory { lane, address, bytes: part.into() })?
                .ok_or(TargetError::Memory(address))
        })
    }

    fn registers(&self, thread: ThreadId) -> Vec<RegisterInfo> {
        let _ = self.fetch(&[thread], &[]);
        self.cache.borrow().waves.get(&thread).map_or_else(Vec::new, |wave| {
            amdgpu::registers(
                wave.wave_size,
                wave.sgprs.len() as u32,
                wave.vgpr_count,
                wave.agpr_count,
            )
        })
    }

    fn read_register(&self, thread: ThreadId, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.fetch(&[thread], &[])?;
        if let Some(bytes) = self.cache.borrow().register(thread, register) {
            return Ok(bytes);
        }
        let bytes: Vec<u8> =
            self.ask(&Request::ReadRegister(thread, register))?.ok_or(TargetError::Exited)?;
        if let Some(wave) = self.cache.borrow_mut().waves.get_mut(&thread) {
            wave.others.push((register, bytes.clone()));
        }
        Ok(bytes)
    }

    fn write_register(
        &self,
        thread: ThreadId,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()> {
        self.change(&Request::WriteRegister(thread, register, bytes.into()))
    }

    fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()> {
        self.tell(&Request::SetBreakpoint(address, triggers.into()))
    }

    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.tell(&Request::SetBreakpoint(address, Vec::new()))
    }

    fn set_watchpoint(&mut self, id: WatchId, watch: &Watch) -> TargetResult<()> {
        if self.like_hardware && self.runtime.is_some() {
            self.check_hardware_limits(id, watch)?;
        }
        self.tell(&Request::SetWatchpoint(id, Some(watch.clone())))?;
        self.watches.insert(id, watch.clone());
        Ok(())
    }

    fn remove_watchpoint(&mut self, id: WatchId) -> TargetResult<()> {
        self.watches.remove(&id);
        self.tell(&Request::SetWatchpoint(id, None))
    }

    fn resume(&mut self, threads: &[Resume]) -> TargetResult<()> {
        if threads.is_empty() { Ok(()) } else { self.change(&Request::Resume(threads.into())) }
    }

    fn stop(&mut self, threads: &[ThreadId]) -> TargetResult<()> {
        self.tell(&Request::Stop(threads.into()))
    }
}

impl Gpu for SimGpu {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            stops_single_waves: true,
            always_exact: !self.like_hardware,
            watchpoints: if self.like_hardware { Watchpoints::Writes } else { Watchpoints::All },
            is_selected_by_interrupts: false,
            checks_accesses: false,
        }
    }

    fn version(&self) -> String {
        format!("wavebreak simulator {}", env!("CARGO_PKG_VERSION"))
    }

    fn notifier(&self) -> Option<BorrowedFd<'_>> {
        self.runtime.as_ref().map(|runtime| runtime.connection.notifier())
    }

    fn take_events(&mut self, host: &mut dyn HostAccess) -> TargetResult<Vec<GpuEvent>> {
        if self.runtime.as_ref().is_some_and(|runtime| runtime.connection.take_notification()) {
            match self.ask::<Vec<GpuEvent>>(&Request::TakeEvents)? {
                Some(mut events) => {
                    events.iter_mut().for_each(|event| self.delay_fault_like_hardware(event));
                    self.events.extend(events);
                }
                None => {
                    self.disconnect(host);
                    if is_device_mapped(host.pid()) {
                        let reason =
                            "The simulated GPU's process has died, and the GPU's work with it.";
                        return Err(TargetError::Failed(reason.into()));
                    }
                }
            }
        }
        self.owes_acknowledgement |= self.events.iter().any(is_watched_access);
        Ok(std::mem::take(&mut self.events))
    }

    fn acknowledge_events(&mut self) -> TargetResult<()> {
        if std::mem::take(&mut self.owes_acknowledgement) {
            self.tell(&Request::Acknowledge)
        } else {
            Ok(())
        }
    }

    fn host_breakpoint_hit(&mut self, address: u64, host: &mut dyn HostAccess) -> TargetResult<()> {
        match &self.runtime {
            None if address == self.hook => self.connect(host)?,
            Some(_) if address == self.hook => self.disconnect(host),
            Some(runtime)
                if runtime.loader.is_consistent(&|at, buffer| host.read(at, buffer))? =>
            {
                self.events.push(GpuEvent::CodeObjectsChanged)
            }
            _ => {}
        }
        Ok(())
    }

    fn examine_host_signal(&self, thread: ThreadId, address: Option<u64>) -> HostSignal {
        let answer = self.ask(&Request::ExamineSignal(thread, address));
        answer.ok().flatten().unwrap_or(HostSignal::Foreign)
    }

    fn pause(&mut self) -> TargetResult<()> {
        self.paused = true;
        self.tell(&Request::Pause)
    }

    fn unpause(&mut self) -> TargetResult<()> {
        self.paused = false;
        self.change(&Request::Unpause)
    }

    fn resume_and_unpause(&mut self, waves: &[Resume]) -> TargetResult<()> {
        self.paused = false;
        self.change(&Request::ResumeAndUnpause(waves.into()))
    }

    fn code_objects(&self, host: &dyn HostAccess) -> TargetResult<Vec<CodeObject>> {
        self.runtime.as_ref().map_or(Ok(Vec::new()), |runtime| {
            runtime.loader.code_objects(&|at, buffer| host.read(at, buffer))
        })
    }

    fn agents(&self) -> TargetResult<Vec<Agent>> {
        self.list(&Request::Agents)
    }

    fn queues(&self) -> TargetResult<Vec<Queue>> {
        self.list(&Request::Queues)
    }

    fn dispatches(&self) -> TargetResult<Vec<Dispatch>> {
        self.list(&Request::Dispatches)
    }

    fn waves(&self) -> TargetResult<Vec<Wave>> {
        self.list(&Request::Waves)
    }

    fn unstarted_groups(&self, dispatch: u64) -> Option<Vec<std::ops::Range<u64>>> {
        self.list(&Request::UnstartedGroups(dispatch)).ok()
    }

    fn touched_scratch(&self, wave: ThreadId) -> Option<(Vec<u8>, u64)> {
        self.ask(&Request::Scratch(wave)).ok()?
    }

    fn prefetch(&self, waves: &[ThreadId], registers: &[RegisterId]) {
        // A wave that cannot be read says so when it is.
        let _ = self.fetch(waves, registers);
    }

    fn recorder(&mut self) -> Option<&mut dyn Recorder> {
        if self.like_hardware { None } else { Some(self) }
    }

    fn caller(&mut self) -> Option<&mut dyn Caller> {
        if self.like_hardware { None } else { Some(self) }
    }

    fn set_precise_memory(&mut self, on: bool) -> TargetResult<()> {
        let cards = self.runtime.iter().flat_map(|runtime| &runtime.cards);
        match cards.into_iter().find(|card| !card.has_precise_memory()) {
            Some(card) if on && self.like_hardware => Err(TargetError::Unsupported(format!(
                "A {} cannot report memory accesses precisely.",
                card.processor
            ))),
            _ => Ok(()),
        }
    }

    fn set_precise_alu_exceptions(&mut self, on: bool) -> TargetResult<()> {
        self.tell(&Request::PreciseExceptions(on))
    }

    fn detach(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        self.disconnect(host);
        self.events.clear();
        host.remove_breakpoint(self.hook)
    }
}

impl Recorder for SimGpu {
    fn record(&mut self, limit: Option<u64>) -> TargetResult<()> {
        self.recording = limit;
        self.change(&Request::Record(limit))
    }

    fn recording(&self, wave: Option<ThreadId>) -> TargetResult<Option<Recording>> {
        self.ask(&Request::Recording(wave)).map(Option::flatten)
    }

    fn trace(&self, wave: ThreadId, before: Option<Moment>) -> TargetResult<Vec<Executed>> {
        self.list(&Request::Trace(wave, before))
    }

    fn travel(&mut self, seek: &Seek) -> TargetResult<Arrival> {
        self.cache.take();
        self.ask(&Request::Travel(seek.clone()))?.ok_or(TargetError::Exited)
    }
}

impl Caller for SimGpu {
    fn call_area(&self, wave: ThreadId) -> TargetResult<u64> {
        self.ask(&Request::CallArea(wave))?.ok_or(TargetError::Exited)
    }

    fn begin_call(&mut self, lane: Lane, call: &DeviceCall) -> TargetResult<CallProgress> {
        self.cache.take();
        self.ask(&Request::BeginCall(lane, call.clone()))?.ok_or(TargetError::Exited)
    }

    fn continue_call(&mut self) -> TargetResult<CallProgress> {
        self.cache.take();
        self.ask(&Request::ContinueCall)?.ok_or(TargetError::Exited)
    }
}
