//! One process that has the driver's library: taking it on, and letting it go.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use wb_target::x86::{RDI, RSI};
use wb_target::{DriverCall, GpuEvent, HostAccess, TargetError, TargetResult};

use crate::api::Api;
use crate::card::{Card, Phase};
use crate::detour::{Detour, Progress, Step};
use crate::driver::{Call, Notifier, Status};
use crate::turns::{Holder, Turns};
use crate::{Source, hooks, process, refusal};

/// How long the program is given to describe its devices, and to be ready for a call.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_FOR: Duration = Duration::from_secs(10);
const MOMENT: Duration = Duration::from_millis(10);
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// What the program was last asked to do, and until when.
#[derive(Clone, Copy)]
enum Handshake {
    None,
    BeginAttach(Option<Instant>),
    CalledAttach(Instant),
    Attaching(Instant),
    Released,
    CalledDetach,
    Detaching(Instant),
    Left,
}

/// What a call of one of the program's functions means.
#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Start,
    FirstUseOfDevice,
    LoadOfCode,
    ChangeOfLimit,
    UnloadOfCode,
    EndOfContext,
    Exec,
    Exit,
}

/// After these, a fault that the driver has not announced could no longer be found or placed.
const LAST_CHANCES: [Moment; 4] =
    [Moment::UnloadOfCode, Moment::EndOfContext, Moment::Exec, Moment::Exit];
const LOOKS_DURING_TEARDOWN: u32 = 8;

impl Moment {
    /// The library, and its functions.
    fn functions(self) -> (&'static str, &'static [&'static str]) {
        let names: &[&str] = match self {
            Self::Start => &["cuInit"],
            Self::FirstUseOfDevice => &[
                "cuDevicePrimaryCtxRetain",
                "cuCtxSetCurrent",
                "cuCtxCreate_v2",
                "cuCtxCreate_v3",
                "cuCtxCreate_v4",
                "cuMemAlloc_v2",
            ],
            Self::LoadOfCode => &[
                "cuLibraryLoadData",
                "cuLibraryLoadFromFile",
                "cuModuleLoad",
                "cuModuleLoadData",
                "cuModuleLoadDataEx",
                "cuModuleLoadFatBinary",
            ],
            Self::ChangeOfLimit => &["cuCtxSetLimit"],
            Self::UnloadOfCode => &["cuModuleUnload", "cuLibraryUnload"],
            Self::EndOfContext => &[
                "cuDevicePrimaryCtxReset",
                "cuDevicePrimaryCtxReset_v2",
                "cuDevicePrimaryCtxRelease",
                "cuDevicePrimaryCtxRelease_v2",
                "cuCtxDestroy_v2",
            ],
            Self::Exec => return ("libc.so", &["execve", "execveat", "fexecve"]),
            Self::Exit => return ("libc.so", &["exit", "_exit"]),
        };
        (process::LIBRARY, names)
    }
}

pub struct Connection {
    turns: Rc<Turns>,
    pid: u32,
    /// While the process has the API.
    pub card: Option<Card>,
    handshake: Handshake,
    /// Our breakpoints in the program.
    awaited: BTreeMap<u64, Moment>,
    detour: Option<(Moment, Detour)>,
    warning: Option<TargetError>,
}

impl Connection {
    fn idle(turns: Rc<Turns>, pid: u32) -> Self {
        let awaited = BTreeMap::new();
        Self {
            turns,
            pid,
            card: None,
            handshake: Handshake::None,
            awaited,
            detour: None,
            warning: None,
        }
    }

    pub fn new(turns: Rc<Turns>, host: &mut dyn HostAccess) -> TargetResult<Self> {
        let mut connection = Self::idle(turns, host.pid());
        // A child that was forked after CUDA had started has the files, but cannot use them.
        let is_inherited = process::get(host, "cudbgApiClientPid")? == std::process::id();
        if process::has_started_cuda(host.pid()) && !is_inherited {
            connection.handshake = Handshake::BeginAttach(None);
        } else {
            process::export(host, "cuInit")?;
            connection.wait_for(Moment::Start, host)?;
        }
        Ok(connection)
    }

    pub fn of_dump(turns: Rc<Turns>, card: Card) -> Self {
        let mut connection = Self::idle(turns, card.pid);
        connection.card = Some(card);
        connection
    }

    fn wait_for(&mut self, moment: Moment, host: &mut dyn HostAccess) -> TargetResult<()> {
        let (library, names) = moment.functions();
        for name in names {
            if let Some(address) = host.symbol(library, name) {
                host.add_breakpoint(address)?;
                self.awaited.insert(address, moment);
            }
        }
        Ok(())
    }

    fn stop_waiting_for(&mut self, moment: Moment, host: &mut dyn HostAccess) -> TargetResult<()> {
        let mut passed = self.awaited.extract_if(.., |_, awaited| *awaited == moment);
        passed.try_for_each(|(address, _)| host.remove_breakpoint(address))
    }

    /// Initialises the API. With `in_background`, the program has yet to set its copy up.
    fn start(
        &mut self,
        phase: Phase,
        in_background: bool,
        host: &mut dyn HostAccess,
    ) -> TargetResult<()> {
        let notifier = Notifier::new()?;
        let names = (self.pid, self.turns.session());
        let api =
            Api::start(&self.turns.source, &notifier, names, in_background).map_err(refusal)?;
        let api = Rc::new(api);
        self.turns.give_to(Holder {
            pid: self.pid,
            api: Rc::clone(&api),
            variables: process::signs_of_debugger(host)?,
            is_using_device: phase == Phase::Attaching,
        });
        let card = self.card.insert(Card::new(api, notifier, self.pid, phase));
        if matches!(self.turns.source, Source::Replay(_)) {
            card.hooks.device = Some(0);
        }
        // The size of the stacks of a context that was made before is not known.
        card.hooks.is_stack_small = phase == Phase::Attaching;
        let mut moments =
            [Moment::LoadOfCode, Moment::ChangeOfLimit].into_iter().chain(LAST_CHANCES);
        moments.try_for_each(|moment| self.wait_for(moment, host))
    }

    fn end(&mut self) {
        if let Some(mut card) = self.card.take().filter(|card| card.phase != Phase::Saved) {
            card.hooks.unpatch(&card.api);
            self.turns.give_up(self.pid);
        }
    }

    fn give_up(&mut self, error: TargetError, host: &dyn HostAccess) {
        self.end();
        self.warning = process::forget_debugger(host).err().or(Some(error));
    }

    pub fn take_events(&mut self, host: &mut dyn HostAccess) -> TargetResult<Vec<GpuEvent>> {
        // Another process has had more need of the API.
        self.card.take_if(|card| card.api.is_finalised());
        match self.card.as_ref().map(|card| card.api.start_outcome()) {
            Some(None) => return Ok(Vec::new()),
            None | Some(Some(Status::SUCCESS)) => {}
            Some(Some(failure)) => self.give_up(refusal(failure), host),
        }
        let mut events: Vec<_> =
            self.warning.take().map(|it| GpuEvent::Warning(it.to_string())).into_iter().collect();
        let Some(card) = self.card.as_mut().filter(|card| card.phase != Phase::Detached) else {
            return Ok(events);
        };
        card.read_events()?;
        if card.phase == Phase::Live {
            self.turns.note_use_of_device(self.pid);
        }
        if matches!(self.handshake, Handshake::Attaching(_)) && card.phase != Phase::Attaching {
            self.handshake = Handshake::None;
            process::set(host, "cudbgIpcFlag", 1)?;
        }
        if card.events.is_empty() {
            card.acknowledge()?;
            card.advance()?;
        } else {
            card.notifier.notify();
        }
        events.append(&mut card.events);
        Ok(events)
    }

    pub fn on_host_breakpoint(&mut self, at: u64, host: &mut dyn HostAccess) -> TargetResult<()> {
        self.card.take_if(|card| card.api.is_finalised());
        // Two threads may come to one together.
        let Some(&moment) = self.awaited.get(&at) else { return Ok(()) };
        let argument = |host: &dyn HostAccess, register| {
            host.stopped_thread().ok_or(TargetError::Running)?.read_register_u64(register)
        };
        match (moment, &mut self.card) {
            _ if self.detour.as_ref().is_some_and(|(purpose, _)| *purpose == moment) => {}
            (Moment::Start, _) => return self.on_start(host),
            // A null context only leaves one.
            (Moment::FirstUseOfDevice, _) if argument(host, RDI)? == 0 => {}
            (Moment::FirstUseOfDevice, Some(_)) => {
                self.turns.note_use_of_device(self.pid);
                self.stop_waiting_for(moment, host)?;
            }
            (Moment::FirstUseOfDevice, None) => self.begin_late_start(host)?,
            (Moment::LoadOfCode, Some(card)) => match card.devices_in_use()[..] {
                [] => {}
                [only] if card.devices[only as usize].sm == wb_sass::assemble::SM => {
                    self.detour = Some((moment, hooks::allocation(host)?));
                }
                _ => self.stop_waiting_for(moment, host)?,
            },
            (Moment::ChangeOfLimit, Some(card)) => {
                const STACK_SIZE: u32 = 0;
                let is_small = argument(host, RSI)? < hooks::USUAL_STACK.into();
                if argument(host, RDI)? as u32 == STACK_SIZE && is_small {
                    card.hooks.is_stack_small = true;
                    // The filters are taken out when the devices go on.
                    card.suspend()?;
                }
            }
            (Moment::UnloadOfCode | Moment::Exec, Some(card)) => card.look_for_fault()?,
            (Moment::EndOfContext, Some(card)) => {
                card.look_for_fault()?;
                card.looks_to_skip = LOOKS_DURING_TEARDOWN;
            }
            (Moment::Exit, Some(card)) => {
                card.look_for_fault()?;
                card.looks_to_skip = u32::MAX;
                LAST_CHANCES.into_iter().try_for_each(|it| self.stop_waiting_for(it, host))?;
            }
            (_, None) => {}
        }
        self.advance_detour(moment, at, host)
    }

    fn on_start(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        self.stop_waiting_for(Moment::Start, host)?;
        self.wait_for(Moment::FirstUseOfDevice, host)?;
        if self.turns.is_free_for(self.pid) {
            let started = process::introduce_debugger(host, self.turns.session())
                .and_then(|()| self.start(Phase::Starting, true, host));
            match started {
                Ok(()) => process::set(host, "cudbgIpcFlag", 1)?,
                Err(error) => {
                    self.give_up(error, host);
                    self.stop_waiting_for(Moment::FirstUseOfDevice, host)?;
                }
            }
        }
        Ok(())
    }

    /// Attaches to a process that did not get the API as it started CUDA, and now needs it.
    fn begin_late_start(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        if let Err(error) = self.turns.free_for(self.pid) {
            self.warning = Some(error);
            return self.stop_waiting_for(Moment::FirstUseOfDevice, host);
        }
        process::introduce_debugger(host, self.turns.session())?;
        let attach =
            Step { function: process::export(host, "cudbgApiAttach")?, parameters: vec![] };
        self.detour = Some((Moment::FirstUseOfDevice, Detour::new([attach].into(), Vec::new())));
        Ok(())
    }

    fn advance_detour(
        &mut self,
        moment: Moment,
        entry: u64,
        host: &mut dyn HostAccess,
    ) -> TargetResult<()> {
        let Some((_, detour)) = self.detour.as_mut().filter(|it| it.0 == moment) else {
            return Ok(());
        };
        let result = match detour.advance(entry, host) {
            Ok(Progress::UnderWay) => return Ok(()),
            Ok(Progress::Done(result)) => Ok(result),
            Err(error) => Err(error),
        };
        self.detour = None;
        self.stop_waiting_for(moment, host)?;
        if moment == Moment::FirstUseOfDevice {
            let attached = result.map_err(refusal).and_then(|_| self.finish_attach_call(host));
            self.turns.note_use_of_device(self.pid);
            attached.unwrap_or_else(|error| self.give_up(error, host));
        } else if let (Ok(0), Some(card)) = (result, &mut self.card) {
            card.hooks.device = card.devices_in_use().first().copied();
        }
        Ok(())
    }

    fn attach_status(host: &dyn HostAccess) -> TargetResult<Status> {
        process::get(host, "cudbgReportedDriverInternalErrorCode").map(Status)
    }

    fn finish_attach_call(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        match Self::attach_status(host)? {
            Status::SUCCESS => {}
            status => return Err(refusal(status)),
        }
        if process::get(host, "cudbgResumeForAttachDetach")? == 0 {
            self.handshake = Handshake::None;
            self.start(Phase::Starting, false, host)?;
            return process::set(host, "cudbgIpcFlag", 1);
        }
        self.handshake = Handshake::Attaching(Instant::now() + PATIENCE);
        self.start(Phase::Attaching, false, host)
    }

    pub fn attach_call(&mut self, host: &mut dyn HostAccess) -> TargetResult<Option<DriverCall>> {
        self.card.take_if(|card| card.api.is_finalised());
        let is_chosen = self.turns.is_reserved_for(self.pid) && self.card.is_none();
        if is_chosen
            && matches!(self.handshake, Handshake::None)
            && process::has_started_cuda(self.pid)
        {
            self.handshake = Handshake::BeginAttach(None);
        }
        self.next_attach_call(host).inspect_err(|_| {
            self.handshake = Handshake::None;
            self.end();
        })
    }

    fn next_attach_call(&mut self, host: &mut dyn HostAccess) -> TargetResult<Option<DriverCall>> {
        match self.handshake {
            Handshake::BeginAttach(deadline) => {
                self.turns.free_for(self.pid)?;
                process::introduce_debugger(host, self.turns.session())?;
                self.handshake =
                    Handshake::CalledAttach(deadline.unwrap_or(Instant::now() + RETRY_FOR));
                Ok(Some(DriverCall::Call(process::export(host, "cudbgApiAttach")?)))
            }
            // The thread that made the call holds one of the driver's locks.
            Handshake::CalledAttach(deadline)
                if Self::attach_status(host)? == Status::ATTACH_NOT_POSSIBLE
                    && Instant::now() < deadline =>
            {
                process::set(host, "cudbgReportedDriverInternalErrorCode", 0)?;
                self.handshake = Handshake::BeginAttach(Some(deadline));
                Ok(Some(DriverCall::Run(RETRY_AFTER)))
            }
            Handshake::CalledAttach(_) => {
                self.finish_attach_call(host)?;
                Ok(matches!(self.handshake, Handshake::Attaching(_))
                    .then_some(DriverCall::Run(MOMENT)))
            }
            Handshake::Attaching(deadline) if Instant::now() < deadline => {
                Ok(Some(DriverCall::Run(MOMENT)))
            }
            Handshake::Attaching(_) => Err(refusal("the driver did not finish attaching")),
            _ => Ok(None),
        }
    }

    pub fn is_leaving(&self) -> bool {
        use Handshake::{CalledDetach, Detaching, Left, Released};
        matches!(self.handshake, Released | CalledDetach | Detaching(_) | Left)
    }

    pub fn detach_call(&mut self, host: &dyn HostAccess) -> TargetResult<Option<DriverCall>> {
        // Its thread would return to a breakpoint that has gone.
        if self.detour.is_some() {
            return Ok(Some(DriverCall::Run(MOMENT)));
        }
        let is_served = |card: &&mut Card| card.phase != Phase::Saved && !card.api.is_finalised();
        let Some(card) = self.card.as_mut().filter(is_served).filter(|card| !card.has_faulted())
        else {
            return Ok(None);
        };
        let (handshake, call) = match self.handshake {
            Handshake::CalledDetach => match process::get(host, "cudbgResumeForAttachDetach")? {
                0 => (Handshake::Left, None),
                flag => {
                    card.api.command(Call::RequestCleanupOnDetach, &[flag.into()])?;
                    (
                        Handshake::Detaching(Instant::now() + RETRY_FOR),
                        Some(DriverCall::Run(MOMENT)),
                    )
                }
            },
            Handshake::Detaching(deadline)
                if card.phase != Phase::Detached && Instant::now() < deadline =>
            {
                (self.handshake, Some(DriverCall::Run(MOMENT)))
            }
            Handshake::Detaching(_) | Handshake::Left => (Handshake::Left, None),
            Handshake::Released => (
                Handshake::CalledDetach,
                Some(DriverCall::Call(process::export(host, "cudbgApiDetach")?)),
            ),
            // A thread that is in the middle of a fork could make no call.
            _ => {
                card.release_all();
                (Handshake::Released, Some(DriverCall::Run(MOMENT)))
            }
        };
        self.handshake = handshake;
        Ok(call)
    }

    pub fn detach(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        let Some(card) = self.card.as_mut().filter(|card| card.phase != Phase::Saved) else {
            return Ok(());
        };
        if card.has_faulted() {
            card.end_program();
            return Err(TargetError::Failed(card.why_ended()));
        }
        let released = match card.phase {
            Phase::Live if card.suspended => {
                card.release_all();
                card.resume(None, Vec::new()).map(drop)
            }
            _ => Ok(()),
        };
        self.end();
        process::forget_debugger(host).and(released)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.end();
    }
}
