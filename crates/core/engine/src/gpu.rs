//! A process's GPU side: attaching when the runtime shows up, and keeping waves among the threads.

use crate::inferior::Process;
use crate::thread::Pending;
use crate::{Engine, Error, InferiorId, Result, Thread, ThreadKey};
use std::collections::{BTreeSet, HashMap, HashSet};
use wb_arch::Precision;
use wb_target::{
    Address, Gpu, GpuEvent, Host, HostAccess, Machine, RegisterId, RegisterInfo, Resume,
    TargetError, TargetResult, ThreadId, Wave,
};

pub(crate) fn is_in_runtime(frame: &wb_symbols::Frame) -> bool {
    frame.module().is_some_and(|it| wb_arch::is_runtime_library(it.module.name()))
}

pub(crate) fn is_system_library(path: &str) -> bool {
    const SYSTEM: [&str; 5] = ["libc.so", "libpthread", "libstdc++", "libwavebreak-", "linux-vdso"];
    SYSTEM.iter().any(|name| path.contains(name))
}

fn is_in_system_library(frame: &wb_symbols::Frame) -> bool {
    frame.module().is_some_and(|it| is_system_library(it.module.name()))
}

pub(crate) struct GpuSide {
    pub device: Box<dyn Gpu>,
    pub waves: HashMap<ThreadId, ThreadKey>,
    /// The back end's own breakpoints in host code.
    pub hooks: BTreeSet<u64>,
    pub started: bool,
    /// No wave runs but those that were resumed by name.
    paused: bool,
    /// Not even those.
    quiet: bool,
    /// A watchpoint has fired, and the device waits until that stop has been examined.
    keeps_watched_values: bool,
    /// The first thread numbers of each dispatch, in the inferior and globally. A dispatch takes a
    /// number for each of its waves when it is first seen, so that a wave's number does not depend
    /// on which others have been.
    numbers: HashMap<u64, (u64, u64)>,
    /// Where a wave faulted that had ended by the time that this was seen.
    pub ended_fault_pc: Option<u64>,
    pub is_recording: bool,
    pub present: Option<crate::reverse::Present>,
    pub precise_memory: bool,
    pub precise_alu_exceptions: bool,
}

impl GpuSide {
    pub fn new(device: Box<dyn Gpu>, hooks: BTreeSet<u64>) -> Self {
        let waves = HashMap::new();
        let numbers = HashMap::new();
        Self {
            device,
            waves,
            hooks,
            started: false,
            paused: false,
            quiet: false,
            keeps_watched_values: false,
            numbers,
            ended_fault_pc: None,
            is_recording: false,
            present: None,
            precise_memory: false,
            precise_alu_exceptions: false,
        }
    }

    /// With `all`, a paused device goes on too.
    pub fn resume(&mut self, waves: &[Resume], all: bool) -> TargetResult<()> {
        self.quiet = false;
        if all && std::mem::take(&mut self.paused) {
            self.device.resume_and_unpause(waves)
        } else {
            self.device.resume(waves)
        }
    }
}

/// The host side as a GPU back end may use it.
pub(crate) struct Access<'a> {
    host: &'a dyn Host,
    loader: &'a crate::loader::Loader,
    hooks: &'a mut BTreeSet<u64>,
    stopped: Option<ThreadId>,
}

impl HostAccess for Access<'_> {
    fn pid(&self) -> u32 {
        self.host.pid()
    }

    fn has_library(&self, prefix: &str) -> bool {
        self.loader.named(prefix).next().is_some()
    }

    fn has_section(&self, name: &str) -> bool {
        self.loader.has_section(name)
    }

    fn symbol(&self, library: &str, name: &str) -> Option<u64> {
        self.loader.named(library).find_map(|library| library.symbol(name))
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> TargetResult<()> {
        self.host.read_memory(None, Address::global(address), buffer)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> TargetResult<()> {
        self.host.write_memory(None, Address::global(address), bytes)
    }

    fn stopped_thread(&self) -> Option<Box<dyn Machine + '_>> {
        Some(Box::new(HostThread(self.host, self.stopped?)))
    }

    fn has_shadow_stack(&self) -> bool {
        self.stopped.is_some_and(|thread| self.host.has_shadow_stack(thread))
    }

    fn add_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.read(address, &mut [0]).map(|()| _ = self.hooks.insert(address))
    }

    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.hooks.remove(&address);
        Ok(())
    }
}

struct HostThread<'a>(&'a dyn Host, ThreadId);

impl Machine for HostThread<'_> {
    fn arch(&self) -> wb_target::Arch {
        wb_arch::HOST.arch()
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        self.0.read_memory(None, address, buffer)
    }

    fn write_memory(&self, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.0.write_memory(None, address, bytes)
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.0.read_register(self.1, register)
    }

    fn write_register(&self, register: RegisterId, bytes: &[u8]) -> TargetResult<()> {
        self.0.write_register(self.1, register, bytes)
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        self.0.registers(self.1)
    }
}

impl Process {
    pub(crate) fn with_gpu<T>(
        &mut self,
        stopped: Option<ThreadId>,
        work: impl FnOnce(&mut dyn Gpu, &mut Access) -> TargetResult<T>,
    ) -> TargetResult<T> {
        let gpu = self.gpu.as_mut().ok_or(TargetError::Exited)?;
        work(
            &mut *gpu.device,
            &mut Access { host: &*self.host, loader: &self.loader, hooks: &mut gpu.hooks, stopped },
        )
    }
}

impl Engine {
    pub(crate) fn gpu_mut(&mut self, id: InferiorId) -> Option<&mut GpuSide> {
        self.process_mut(id).ok()?.gpu.as_mut()
    }

    /// Asks the back ends whether this process has come to need one of them.
    pub(crate) fn probe_gpu(&mut self, id: InferiorId, stopped: Option<ThreadId>) {
        let Some(process) =
            self.inferiors.get_mut(&id).and_then(|inferior| inferior.process.as_mut())
        else {
            return;
        };
        if process.gpu.is_some()
            || process.gpu_refused
            || process.vfork.is_some()
            || !process.host.is_local()
        {
            return;
        }
        let mut hooks = BTreeSet::new();
        let mut access =
            Access { host: &*process.host, loader: &process.loader, hooks: &mut hooks, stopped };
        match self
            .gpu_backends
            .iter_mut()
            .find_map(|backend| backend.probe(&mut access).transpose())
        {
            None => {}
            Some(Ok(device)) => {
                process.gpu = Some(GpuSide::new(device, hooks));
                self.take_gpu_events(id);
                self.refresh_sites(id);
            }
            Some(Err(error)) => {
                process.gpu_refused = true;
                self.warn(error);
            }
        }
    }

    pub(crate) fn on_gpu_hook(&mut self, key: ThreadKey, address: u64) {
        let thread = self.threads.get(&key).map(|thread| thread.id);
        let Ok(process) = self.process_mut(key.inferior) else { return };
        let result = process.with_gpu(thread, |gpu, host| gpu.host_breakpoint_hit(address, host));
        result.unwrap_or_else(|error| self.warn(error));
        self.take_gpu_events(key.inferior);
        self.refresh_sites(key.inferior);
    }

    pub(crate) fn take_gpu_events(&mut self, id: InferiorId) {
        let Some(process) = self.process_mut(id).ok().filter(|process| process.gpu.is_some())
        else {
            return;
        };
        let hooks_before = process.gpu.as_ref().map(|gpu| gpu.hooks.clone());
        let events = match process.with_gpu(None, |gpu, host| gpu.take_events(host)) {
            Ok(events) => events,
            Err(error) => {
                process.gpu_refused = true;
                self.warn(format!(
                    "{error}\nGPU debugging has ended for this process; host debugging goes on."
                ));
                self.drop_gpu(id);
                self.refresh_sites(id);
                // The program may be waiting for the GPU, and the user for the program.
                let first = self.threads_of(id).find(|it| it.is_running() && !it.is_wave());
                if let Some(key) = first.map(|it| it.key)
                    && !self.halting.is_underway()
                {
                    self.request_stop(key);
                }
                return;
            }
        };
        // A new hook must be in place before the runtime is let go, or its code is never seen.
        if process.gpu.as_ref().map(|gpu| &gpu.hooks) != hooks_before.as_ref() {
            self.refresh_sites(id);
        }
        if events.is_empty() {
            return;
        }
        let is_watch_stop = |event: &GpuEvent| match event {
            GpuEvent::WaveStopped(_, stop) => {
                matches!(stop.reason, wb_target::StopReason::Watchpoints { .. })
            }
            _ => false,
        };
        if events.iter().any(is_watch_stop)
            && let Some(gpu) = self.gpu_mut(id)
        {
            gpu.keeps_watched_values |= gpu.device.capabilities().always_exact;
        }
        for event in events {
            self.on_gpu_event(id, event);
        }
        if let Some(gpu) = self.gpu_mut(id).filter(|gpu| !gpu.keeps_watched_values) {
            gpu.device.acknowledge_events().unwrap_or_else(|error| self.warn(error));
        }
    }

    /// Lets the GPUs change watched memory again, once the stops that are due have been examined.
    pub(crate) fn acknowledge_watch_stops(&mut self) {
        for id in self.inferior_ids() {
            let is_kept = self.gpu_mut(id).is_some_and(|gpu| gpu.keeps_watched_values);
            if !is_kept || self.halting.is_underway() || self.next_stop().is_some() {
                continue;
            }
            if let Some(gpu) = self.gpu_mut(id) {
                gpu.keeps_watched_values = false;
                gpu.device.acknowledge_events().unwrap_or_else(|error| self.warn(error));
            }
        }
    }

    fn on_gpu_event(&mut self, id: InferiorId, event: GpuEvent) {
        match event {
            GpuEvent::RuntimeStarted => self.on_runtime_started(id),
            GpuEvent::RuntimeEnded => {
                self.forget_waves(id);
                self.replace_code_objects(id, Vec::new());
                self.gpu_mut(id).into_iter().for_each(|gpu| gpu.started = false);
            }
            GpuEvent::CodeObjectsChanged => {
                let Ok(process) = self.process_mut(id) else { return };
                match process.with_gpu(None, |gpu, host| gpu.code_objects(host)) {
                    Ok(objects) => self.replace_code_objects(id, objects),
                    Err(error) => self.warn(error),
                }
            }
            GpuEvent::WaveStopped(mut wave, stop) => {
                wave.position = Some((stop.pc, stop.active_lanes));
                let key = self.note_wave(id, *wave);
                self.file_stop(key, Pending::Stop(stop));
            }
            GpuEvent::WaveExited(wave) => {
                if let Some(&key) = self.gpu_mut(id).and_then(|gpu| gpu.waves.get(&wave)) {
                    self.on_thread_ended(key, false);
                }
            }
            GpuEvent::WaveBlocked(wave) => self.on_wave_blocked(id, wave),
            GpuEvent::WatchedByCopy(watches) => self.on_watched_copy(id, &watches),
            GpuEvent::Notice(text) => self.notice(text),
            GpuEvent::Warning(text) => self.warn(text),
            GpuEvent::MemoryOmitted(kinds) => self.tell(crate::Change::MemoryOmitted(kinds)),
            GpuEvent::FaultOfEndedWave { signal, pc, description } => {
                self.on_fault_of_ended_wave(id, signal, pc, &description)
            }
        }
    }

    fn on_runtime_started(&mut self, id: InferiorId) {
        let must_pause = !self.non_stop && !self.scheduler.is_free(id);
        let Some(gpu) = self.gpu_mut(id) else { return };
        gpu.started = true;
        gpu.paused = false;
        gpu.quiet = false;
        gpu.precise_memory = false;
        gpu.precise_alu_exceptions = false;
        if !gpu.device.capabilities().stops_single_waves && std::mem::take(&mut self.non_stop) {
            self.warn("This GPU stops only as a whole, so non-stop mode has been turned off.");
        }
        self.apply_gpu_settings(id);
        self.install_watchpoints_on_gpu(id);
        if must_pause {
            self.pause_gpu(id);
        }
    }

    /// With no wave to show, the stop is a host thread's.
    fn on_fault_of_ended_wave(
        &mut self,
        id: InferiorId,
        signal: wb_target::Signal,
        pc: Option<u64>,
        what: &str,
    ) {
        if let Some(gpu) = self.gpu_mut(id) {
            gpu.ended_fault_pc = pc;
        }
        let Ok(inferior) = self.inferior(id) else { return };
        let function = pc.and_then(|pc| inferior.code_name(pc)).map(|name| format!(" in {name}"));
        let line = pc
            .and_then(|pc| inferior.program.line_at(pc))
            .map(|it| format!(" at {}:{}", it.file.name(), it.line));
        let functions = pc.map(|pc| inferior.program.functions_at(pc)).unwrap_or_default();
        let outermost_call = functions.iter().rev().find_map(|function| function.call_site());
        let call = outermost_call.map(|it| format!(", inlined at {}:{}", it.file.name(), it.line));
        let place: String = function.into_iter().chain(line).chain(call).collect();
        let description = format!("{what}{place}, by a wave that has since ended");
        let Some(thread) = self.threads_of(id).next() else {
            return self.notice(description + ".");
        };
        let fault = Some(wb_target::Fault::new(
            0,
            None,
            wb_target::Problem::OfEndedWave { description, pc },
        ));
        self.report(crate::StopReport::new(thread.key, crate::Cause::Signal { signal, fault }));
    }

    /// A followed wave waits at a barrier for waves that cannot come, so whatever holds them must
    /// be shown.
    fn on_wave_blocked(&mut self, id: InferiorId, wave: ThreadId) {
        let Some(&key) = self.gpu_mut(id).and_then(|gpu| gpu.waves.get(&wave)) else { return };
        if self.scheduler.has_command(key) {
            self.held_hits.end_step();
        }
        let alone = !self.non_stop && !self.halting.is_underway() && !self.scheduler.is_free(id);
        if alone && self.thread(key).is_ok_and(|thread| thread.is_running()) {
            let reason = "The wave is waiting at a barrier for the rest of its work-group, which \
                          scheduler-locking holds.";
            self.report(crate::StopReport::new(key, crate::Cause::Failed(Error::new(reason))));
        }
    }

    /// Marks the runtime's own threads, which serve a wave's `printf` and `malloc`. One that has yet
    /// to reach the runtime's code is looked at again next time.
    pub(crate) fn find_service_threads(&mut self, id: InferiorId) {
        let serves = |&key: &ThreadKey| {
            let frames: Vec<_> = self.frames_from(self.selection_of(key)).take(64).collect();
            frames.iter().any(is_in_runtime)
                && frames.iter().all(|it| is_in_runtime(it) || is_in_system_library(it))
        };
        let unmarked = self.threads_of(id).filter(|it| !it.is_wave() && !it.serves_gpu);
        let found: Vec<ThreadKey> = unmarked.map(|it| it.key).filter(serves).collect();
        for key in found {
            self.threads.entry(key).and_modify(|thread| thread.serves_gpu = true);
        }
    }

    /// A wave that runs alone still needs them.
    pub(crate) fn release_service_threads(&mut self, id: InferiorId) {
        self.find_service_threads(id);
        let ready = self.threads_of(id).filter(|it| it.serves_gpu && it.pending.is_none());
        for key in ready.map(|it| it.key).collect::<Vec<_>>() {
            self.scheduler.add_serving(key);
            self.mark_running(key);
        }
    }

    /// Passes the precision settings to a device that is in use, and warns of one that it cannot
    /// honour.
    pub fn apply_gpu_settings(&mut self, id: InferiorId) {
        let Ok(inferior) = self.inferior(id) else { return };
        let memory = inferior.setup.precise_memory;
        let alu = inferior.setup.precise_alu_exceptions;
        let has_autostep = self.has_autostep();
        let Some(gpu) = self.gpu_mut(id).filter(|gpu| gpu.started) else { return };
        let memory = memory || has_autostep && !gpu.device.capabilities().checks_accesses;
        if memory != gpu.precise_memory && gpu.device.set_precise_memory(memory).is_ok() {
            gpu.precise_memory = memory;
        }
        if alu != gpu.precise_alu_exceptions && gpu.device.set_precise_alu_exceptions(alu).is_ok() {
            gpu.precise_alu_exceptions = alu;
        }
        let refused = [
            (memory && !gpu.precise_memory, Precision::Memory),
            (alu && !gpu.precise_alu_exceptions, Precision::Arithmetic),
        ];
        for (_, what) in refused.into_iter().filter(|(refused, _)| *refused) {
            self.warn(format!("{} could not be enabled.", what.title()));
        }
    }

    /// Whether the device now reports memory accesses, and arithmetic exceptions, precisely.
    pub fn gpu_precision(&self, id: InferiorId) -> (bool, bool) {
        let Some(inferior) = self.inferior(id).ok().filter(|inferior| inferior.is_live()) else {
            return (false, false);
        };
        // Until its runtime starts, a process has no device that could refuse.
        let wanted = (inferior.setup.precise_memory, inferior.setup.precise_alu_exceptions);
        let gpu = inferior
            .process
            .as_ref()
            .and_then(|process| process.gpu.as_ref())
            .filter(|gpu| gpu.started);
        gpu.map_or(wanted, |gpu| (gpu.precise_memory, gpu.precise_alu_exceptions))
    }

    /// Makes a wave a thread, or brings its thread up to date.
    pub(crate) fn note_wave(&mut self, id: InferiorId, wave: Wave) -> ThreadKey {
        let known = self.gpu_mut(id).and_then(|gpu| gpu.waves.get(&wave.id).copied());
        if let Some(thread) = known.and_then(|key| self.threads.get_mut(&key)) {
            thread.wave = Some(Box::new(wave));
            return thread.key;
        }
        let (number, global) = match wave.place {
            None => self.reserve_thread_numbers(id, 1),
            Some(place) => {
                let (rank, count) = place.rank(wave.size);
                let known =
                    self.gpu_mut(id).and_then(|gpu| gpu.numbers.get(&place.dispatch).copied());
                let first = known.unwrap_or_else(|| self.reserve_thread_numbers(id, count));
                self.gpu_mut(id).and_then(|gpu| gpu.numbers.insert(place.dispatch, first));
                (first.0 + rank, first.1 + rank)
            }
        };
        let key = ThreadKey { inferior: id, number };
        self.gpu_mut(id).and_then(|gpu| gpu.waves.insert(wave.id, key));
        let mut thread = Thread::new(key, global, wave.id, Some(Box::new(wave)));
        let is_live = self.inferior(id).is_ok_and(|it| it.is_live());
        thread.state.set_running(is_live && (self.non_stop || self.new_threads_run(id)));
        self.threads.insert(key, thread);
        key
    }

    /// Lists every resident wave as a thread, and drops those that have ended.
    pub fn refresh_waves(&mut self) -> Result {
        self.inferior_ids().into_iter().try_for_each(|id| self.refresh_waves_of(id))
    }

    pub(crate) fn refresh_waves_of(&mut self, id: InferiorId) -> Result {
        let Some(gpu) = self.gpu_mut(id).filter(|gpu| gpu.started) else { return Ok(()) };
        let waves = gpu.device.waves().map_err(Error::from)?;
        let resident: HashSet<ThreadId> = waves.iter().map(|wave| wave.id).collect();
        let ended: Vec<ThreadKey> = gpu
            .waves
            .iter()
            .filter(|(id, _)| !resident.contains(id))
            .map(|(_, key)| *key)
            .collect();
        // A wave with a command is followed, and its end will come as an event.
        for key in ended.into_iter().filter(|key| !self.has_command(*key)).collect::<Vec<_>>() {
            self.remove_thread(key, false);
        }
        for wave in waves {
            self.note_wave(id, wave);
        }
        Ok(())
    }

    /// Turns the waves of a paused device into stopped ones, which stay stopped when the device
    /// goes on.
    pub(crate) fn hold_paused_waves(&mut self, id: InferiorId, report: bool) {
        self.refresh_waves_of(id).unwrap_or_else(|error| self.warn(error));
        let mut paused = Vec::new();
        for key in self.keys_of(id) {
            let Some(thread) = self.threads.get_mut(&key).filter(|thread| thread.is_wave()) else {
                continue;
            };
            if report {
                thread.state.ask_to_stop();
            } else {
                thread.state.set_running(false);
            }
            paused.extend((!thread.state.is_held()).then_some(thread.id));
        }
        if !paused.is_empty()
            && let Some(gpu) = self.gpu_mut(id)
        {
            gpu.device.stop(&paused).unwrap_or_else(|error| self.warn(error));
        }
    }

    pub(crate) fn pause_gpu(&mut self, id: InferiorId) {
        let Some(gpu) = self.gpu_mut(id).filter(|gpu| gpu.started && !gpu.quiet) else { return };
        gpu.paused = true;
        gpu.quiet = true;
        let result = gpu.device.pause();
        self.take_gpu_events(id);
        // A device that has gone has been warned of just now.
        if let (Err(error), Some(_)) = (result, self.gpu_mut(id)) {
            self.warn(error);
        }
        if self
            .threads_of(id)
            .any(|thread| thread.is_wave() && !thread.state.is_held() && thread.noticed)
        {
            _ = self.refresh_waves_of(id);
        }
    }

    pub(crate) fn unpause_gpu(&mut self, id: InferiorId) {
        if let Some(gpu) = self.gpu_mut(id).filter(|gpu| gpu.paused) {
            gpu.paused = false;
            gpu.quiet = false;
            gpu.device.unpause().unwrap_or_else(|error| self.warn(error));
        }
    }

    fn forget_waves(&mut self, id: InferiorId) {
        let waves: Vec<ThreadKey> =
            self.threads_of(id).filter(|it| it.is_wave()).map(|it| it.key).collect();
        waves.into_iter().for_each(|key| self.on_thread_ended(key, false));
    }

    pub(crate) fn drop_gpu(&mut self, id: InferiorId) {
        self.forget_waves(id);
        if let Ok(process) = self.process_mut(id) {
            process.gpu = None;
            process.sites.forget_gpu();
        }
        self.replace_code_objects(id, Vec::new());
    }
}
