//! One process that has the driver's library: taking it on, letting it go, and the seam in between.

use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use wb_target::{
    Address, Agent, Capabilities, CodeObject, Dispatch, Errand, Gpu, GpuEvent, HostAccess, Lane,
    Queue, RegisterId, RegisterInfo, Resume, StopReason, Target, TargetError, TargetResult,
    ThreadId, Trigger, Watch, WatchId, Wave,
};

use crate::api::Api;
use crate::card::{Card, Phase};
use crate::driver::{Bell, Call, Status};
use crate::{Turns, process, refusal};

/// How long the program is given to take the debugger on, or to let it go.
const PATIENCE: Duration = Duration::from_secs(10);
const MOMENT: Duration = Duration::from_millis(10);
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// What the program was last asked to do, and until when.
#[derive(Clone, Copy)]
enum Chore {
    None,
    BeginAttach(Option<Instant>),
    CalledAttach(Instant),
    Attaching(Instant),
    Released,
    CalledDetach,
    Detaching(Instant),
    Left,
}

pub struct NvidiaGpu {
    turns: Rc<Turns>,
    pid: u32,
    /// From when the program starts CUDA.
    card: Option<Card>,
    chore: Chore,
    warning: Option<TargetError>,
}

fn unsupported<T>(what: &str) -> TargetResult<T> {
    Err(TargetError::Unsupported(format!("NVIDIA's debugger API has no {what}.")))
}

impl NvidiaGpu {
    pub fn new(turns: Rc<Turns>, host: &mut dyn HostAccess) -> TargetResult<Self> {
        // A child that was forked after CUDA had started has the files, but cannot use them.
        let is_inherited = process::get(host, "cudbgApiClientPid")? == std::process::id();
        let is_running = process::has_started_cuda(host.pid()) && !is_inherited;
        if !is_running {
            host.add_breakpoint(process::export(host, "cuInit")?)?;
        }
        let chore = if is_running { Chore::BeginAttach(None) } else { Chore::None };
        Ok(Self { turns, pid: host.pid(), card: None, chore, warning: None })
    }

    fn check_turn(&self) -> TargetResult<()> {
        self.turns.served.get().map_or(Ok(()), |other| {
            Err(refusal(format!(
                "NVIDIA's debugger API serves one process at a time, and process {other} has it; to debug those of \
                 process {}, attach a second wavebreak to it",
                self.pid
            )))
        })
    }

    fn start(&mut self, phase: Phase) -> TargetResult<()> {
        let bell = Bell::new()?;
        // A program that is attached to has set its copy of the library up already.
        let in_background = matches!(self.chore, Chore::None);
        let api = Api::start(&self.turns.source, &bell, self.turns.session.get(), in_background)
            .map_err(refusal)?;
        self.turns.served.set(Some(self.pid));
        self.card = Some(Card::new(api, bell, self.pid, phase));
        Ok(())
    }

    fn end(&mut self) {
        if self.card.take().is_some() {
            self.turns.served.set(None);
            self.turns.session.update(|number| number + 1);
        }
    }

    fn card(&self) -> TargetResult<&Card> {
        self.card.as_ref().ok_or(TargetError::Exited)
    }

    fn card_mut(&mut self) -> TargetResult<&mut Card> {
        self.card.as_mut().ok_or(TargetError::Exited)
    }

    fn attach_errand(&mut self, host: &dyn HostAccess) -> TargetResult<Option<Errand>> {
        let errand;
        (self.chore, errand) = match self.chore {
            Chore::BeginAttach(deadline) => {
                self.check_turn()?;
                process::introduce_debugger(host, self.turns.session.get())?;
                let call = Errand::Call(process::export(host, "cudbgApiAttach")?);
                (Chore::CalledAttach(deadline.unwrap_or(Instant::now() + PATIENCE)), Some(call))
            }
            Chore::CalledAttach(deadline) => {
                match Status(process::get(host, "cudbgReportedDriverInternalErrorCode")?) {
                    // The thread that made the call holds one of the driver's locks.
                    Status::ATTACH_NOT_POSSIBLE if Instant::now() < deadline => {
                        process::set(host, "cudbgReportedDriverInternalErrorCode", 0)?;
                        (Chore::BeginAttach(Some(deadline)), Some(Errand::Run(RETRY_AFTER)))
                    }
                    Status::SUCCESS => {
                        let must_run = process::get(host, "cudbgResumeForAttachDetach")? != 0;
                        self.start(if must_run { Phase::Attaching } else { Phase::Starting })?;
                        self.chore = Chore::Attaching(Instant::now() + PATIENCE);
                        return self.attach_errand(host);
                    }
                    status => return Err(refusal(status)),
                }
            }
            Chore::Attaching(deadline) if self.card()?.phase == Phase::Attaching => {
                match Instant::now() < deadline {
                    true => (self.chore, Some(Errand::Run(MOMENT))),
                    false => return Err(refusal("the driver did not finish attaching")),
                }
            }
            Chore::Attaching(_) => {
                (Chore::None, process::set(host, "cudbgIpcFlag", 1).map(|()| None)?)
            }
            other => (other, None),
        };
        Ok(errand)
    }

    fn detach_errand(&mut self, host: &dyn HostAccess) -> TargetResult<Option<Errand>> {
        let Some(card) = self.card.as_mut().filter(|card| !card.has_faulted()) else {
            return Ok(None);
        };
        let errand;
        (self.chore, errand) = match self.chore {
            Chore::CalledDetach => match process::get(host, "cudbgResumeForAttachDetach")? {
                0 => (Chore::Left, None),
                flag => {
                    card.api.command(Call::RequestCleanupOnDetach, &[flag.into()])?;
                    (Chore::Detaching(Instant::now() + PATIENCE), Some(Errand::Run(MOMENT)))
                }
            },
            Chore::Detaching(deadline)
                if card.phase != Phase::Detached && Instant::now() < deadline =>
            {
                (self.chore, Some(Errand::Run(MOMENT)))
            }
            Chore::Detaching(_) | Chore::Left => (Chore::Left, None),
            Chore::Released => {
                (Chore::CalledDetach, Some(Errand::Call(process::export(host, "cudbgApiDetach")?)))
            }
            // A thread that is in the middle of a fork could make no call.
            _ => (Chore::Released, card.release_all().map(|()| Some(Errand::Run(MOMENT)))?),
        };
        Ok(errand)
    }

    /// Reads need a lane, and for what the lanes share any live one will do.
    fn some_lane(&self, thread: ThreadId) -> TargetResult<Lane> {
        Ok(Lane { thread, index: self.card()?.warp(thread)?.1.first_active() })
    }
}

impl Drop for NvidiaGpu {
    fn drop(&mut self) {
        self.end();
    }
}

impl Target for NvidiaGpu {
    fn read_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        self.card.as_ref().ok_or(TargetError::Memory(address))?.read_memory(lane, address, buffer)
    }

    fn write_memory(&self, lane: Option<Lane>, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.card.as_ref().ok_or(TargetError::Memory(address))?.write_memory(lane, address, bytes)
    }

    fn registers(&self, thread: ThreadId) -> Vec<RegisterInfo> {
        self.card().map(|card| card.registers(thread)).unwrap_or_default()
    }

    fn read_register(&self, thread: ThreadId, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.read_lane_register(self.some_lane(thread)?, register)
    }

    fn write_register(
        &self,
        thread: ThreadId,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()> {
        self.write_lane_register(self.some_lane(thread)?, register, bytes)
    }

    fn read_lane_register(&self, lane: Lane, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.card()?.read_register(lane, register)
    }

    fn write_lane_register(
        &self,
        lane: Lane,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()> {
        self.card()?.write_register(lane, register, bytes)
    }

    fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()> {
        let is_leaving = matches!(
            self.chore,
            Chore::Released | Chore::CalledDetach | Chore::Detaching(_) | Chore::Left
        );
        if is_leaving { Ok(()) } else { self.card_mut()?.set_breakpoint(address, triggers) }
    }

    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.card_mut()?.remove_breakpoint(address)
    }

    fn set_watchpoint(&mut self, _: WatchId, _: &Watch) -> TargetResult<()> {
        unsupported("watchpoints on the device")
    }

    fn remove_watchpoint(&mut self, _: WatchId) -> TargetResult<()> {
        Ok(())
    }

    fn resume(&mut self, threads: &[Resume]) -> TargetResult<()> {
        self.card_mut().map(|card| threads.iter().for_each(|resume| card.let_go(resume)))
    }

    fn stop(&mut self, threads: &[ThreadId]) -> TargetResult<()> {
        let card = self.card_mut()?;
        card.suspend()?;
        card.walk.take_if(|walk| threads.contains(&walk.warp));
        for &id in threads {
            if !card.hits.held.contains(&id) && card.report(id, StopReason::Requested).is_err() {
                card.events.push(GpuEvent::WaveExited(id));
            }
        }
        card.bell.ring();
        Ok(())
    }
}

impl Gpu for NvidiaGpu {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            stops_single_waves: false,
            always_exact: true,
            read_watchpoints: false,
            version: crate::describe_library()
                .unwrap_or_else(|_| "a recording of the CUDA debugger API".into()),
        }
    }

    fn notifier(&self) -> Option<BorrowedFd<'_>> {
        self.card.as_ref().map(|card| card.bell.as_fd())
    }

    fn take_events(&mut self, host: &mut dyn HostAccess) -> TargetResult<Vec<GpuEvent>> {
        match self.card.as_ref().map(|card| card.api.start_outcome()) {
            Some(None) => return Ok(Vec::new()),
            None | Some(Some(Status::SUCCESS)) => {}
            Some(Some(failure)) => {
                self.end();
                self.warning = process::forget_debugger(host).err().or(Some(refusal(failure)));
            }
        }
        let mut events: Vec<_> =
            self.warning.take().map(|it| GpuEvent::Warning(it.to_string())).into_iter().collect();
        let Some(card) = self.card.as_mut().filter(|card| card.phase != Phase::Detached) else {
            return Ok(events);
        };
        card.read_events()?;
        if card.events.is_empty() {
            card.acknowledge()?;
            card.advance()?;
        } else {
            card.bell.ring();
        }
        events.append(&mut card.events);
        Ok(events)
    }

    fn acknowledge_events(&mut self) -> TargetResult<()> {
        self.card.as_mut().map_or(Ok(()), Card::acknowledge)
    }

    fn host_breakpoint_hit(&mut self, address: u64, host: &mut dyn HostAccess) -> TargetResult<()> {
        host.remove_breakpoint(address)?;
        // Two threads may come to it together.
        if self.card.is_none() {
            let started = self
                .check_turn()
                .and_then(|()| process::introduce_debugger(host, self.turns.session.get()))
                .and_then(|()| self.start(Phase::Starting));
            match started {
                Ok(()) => process::set(host, "cudbgIpcFlag", 1)?,
                Err(error) => self.warning = process::forget_debugger(host).err().or(Some(error)),
            }
        }
        Ok(())
    }

    fn pause(&mut self) -> TargetResult<()> {
        self.card.as_mut().filter(|card| card.phase == Phase::Live).map_or(Ok(()), Card::pause)
    }

    fn unpause(&mut self) -> TargetResult<()> {
        if let Some(card) = &mut self.card {
            card.paused = false;
            card.bell.ring();
        }
        Ok(())
    }

    fn code_objects(&self, _: &dyn HostAccess) -> TargetResult<Vec<CodeObject>> {
        Ok(self.card.iter().flat_map(|card| card.images.code_objects(self.pid)).collect())
    }

    fn agents(&self) -> TargetResult<Vec<Agent>> {
        Ok(self
            .card
            .iter()
            .flat_map(|card| &card.devices)
            .map(|device| device.agent.clone())
            .collect())
    }

    /// The API does not show streams.
    fn queues(&self) -> TargetResult<Vec<Queue>> {
        Ok(Vec::new())
    }

    fn dispatches(&self) -> TargetResult<Vec<Dispatch>> {
        self.card.as_ref().map_or(Ok(Vec::new()), Card::dispatches)
    }

    fn waves(&self) -> TargetResult<Vec<Wave>> {
        self.card.iter().flat_map(|card| card.seats.keys().map(|&id| card.wave(id))).collect()
    }

    fn set_precise_memory(&mut self, _: bool) -> TargetResult<()> {
        unsupported("precise reporting of memory accesses")
    }

    fn set_precise_alu_exceptions(&mut self, _: bool) -> TargetResult<()> {
        unsupported("arithmetic exceptions")
    }

    fn is_device_memory(&self, address: u64) -> bool {
        self.card.is_some() && !process::is_readable(self.pid, address)
    }

    fn has_watchpoints(&self) -> bool {
        false
    }

    fn next_errand(
        &mut self,
        leaving: bool,
        host: &mut dyn HostAccess,
    ) -> TargetResult<Option<Errand>> {
        if leaving {
            return self.detach_errand(host);
        }
        self.attach_errand(host).inspect_err(|_| {
            self.chore = Chore::None;
            self.end();
        })
    }

    fn detach(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        let Some(card) = &mut self.card else { return Ok(()) };
        if card.has_faulted() {
            card.end_program();
            return Err(TargetError::Failed(crate::hits::ENDED.into()));
        }
        let released = match card.phase {
            Phase::Live if card.suspended => {
                card.release_all().and_then(|()| card.resume(Default::default()))
            }
            _ => Ok(()),
        };
        self.end();
        process::forget_debugger(host).and(released)
    }
}
