//! The GPU seam, over one process's connection to the driver.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use wb_target::{
    Address, Agent, Capabilities, CodeObject, Dispatch, DriverCall, Gpu, GpuEvent, HostAccess,
    Lane, Queue, RegisterId, RegisterInfo, Resume, StopReason, Target, TargetError, TargetResult,
    ThreadId, Trigger, Watch, WatchId, Watchpoints, Wave,
};

use crate::card::{Card, Phase};
use crate::connection::Connection;
use crate::process;

pub struct NvidiaGpu(pub Connection);

fn unsupported<T>(what: &str) -> TargetResult<T> {
    Err(TargetError::Unsupported(format!("NVIDIA's debugger API has no {what}.")))
}

impl NvidiaGpu {
    fn card(&self) -> TargetResult<&Card> {
        self.0.card.as_ref().ok_or(TargetError::Exited)
    }

    fn card_mut(&mut self) -> TargetResult<&mut Card> {
        self.0.card.as_mut().ok_or(TargetError::Exited)
    }

    /// Reads need a lane, and for what the lanes share any live one will do.
    fn some_lane(&self, thread: ThreadId) -> TargetResult<Lane> {
        Ok(Lane { thread, index: self.card()?.warp(thread)?.1.first_active() })
    }
}

impl Target for NvidiaGpu {
    fn read_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        self.0.card.as_ref().ok_or(TargetError::Memory(address))?.read_memory(lane, address, buffer)
    }

    fn write_memory(&self, lane: Option<Lane>, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.0.card.as_ref().ok_or(TargetError::Memory(address))?.write_memory(lane, address, bytes)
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
        if self.0.is_leaving() {
            Ok(())
        } else {
            self.card_mut()?.set_breakpoint(address, triggers)
        }
    }

    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.card_mut()?.sites.remove(address);
        Ok(())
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
        card.notifier.notify();
        Ok(())
    }
}

impl Gpu for NvidiaGpu {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            stops_single_waves: false,
            always_exact: true,
            watchpoints: Watchpoints::None(
                "NVIDIA's debugger API has no watchpoints on the device; use a conditional \
                 breakpoint.",
            ),
            is_selected_by_interrupts: true,
            checks_accesses: true,
        }
    }

    fn version(&self) -> String {
        crate::describe_library().unwrap_or_else(|_| "a recording of the CUDA debugger API".into())
    }

    fn notifier(&self) -> Option<BorrowedFd<'_>> {
        self.0.card.as_ref().map(|card| card.notifier.as_fd())
    }

    fn take_events(&mut self, host: &mut dyn HostAccess) -> TargetResult<Vec<GpuEvent>> {
        self.0.take_events(host)
    }

    fn acknowledge_events(&mut self) -> TargetResult<()> {
        self.0.card.as_mut().map_or(Ok(()), Card::acknowledge)
    }

    fn host_breakpoint_hit(&mut self, address: u64, host: &mut dyn HostAccess) -> TargetResult<()> {
        self.0.on_host_breakpoint(address, host)
    }

    fn argument_bytes(&self, wave: ThreadId, most: usize) -> Vec<u8> {
        self.0.card.as_ref().and_then(|card| card.argument_bytes(wave, most)).unwrap_or_default()
    }

    fn later_launches(&self, wave: ThreadId) -> Option<usize> {
        self.0.card.as_ref()?.later_launches(wave)
    }

    fn holds_host(&self) -> bool {
        self.0.card.as_ref().is_some_and(Card::is_walking_alone)
    }

    fn pause(&mut self) -> TargetResult<()> {
        let is_ready = |card: &&mut Card| matches!(card.phase, Phase::Live | Phase::Saved);
        self.0.card.as_mut().filter(is_ready).map_or(Ok(()), Card::pause)
    }

    fn unpause(&mut self) -> TargetResult<()> {
        if let Some(card) = &mut self.0.card {
            card.unpause();
        }
        Ok(())
    }

    fn code_objects(&self, _: &dyn HostAccess) -> TargetResult<Vec<CodeObject>> {
        Ok(self.0.card.iter().flat_map(|card| card.images.code_objects(card.pid)).collect())
    }

    fn agents(&self) -> TargetResult<Vec<Agent>> {
        Ok(self
            .0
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
        self.0.card.as_ref().map_or(Ok(Vec::new()), Card::dispatches)
    }

    fn waves(&self) -> TargetResult<Vec<Wave>> {
        self.0.card.iter().flat_map(|card| card.slots.keys().map(|&id| card.wave(id))).collect()
    }

    fn unstarted_groups(&self, dispatch: u64) -> Option<Vec<std::ops::Range<u64>>> {
        self.card().ok()?.has_started_all_blocks(dispatch).then(Vec::new)
    }

    fn set_precise_memory(&mut self, _: bool) -> TargetResult<()> {
        unsupported("precise reporting of memory accesses")
    }

    fn set_precise_alu_exceptions(&mut self, _: bool) -> TargetResult<()> {
        unsupported("arithmetic exceptions")
    }

    fn is_device_memory(&self, address: u64) -> bool {
        self.0.card.as_ref().is_some_and(|card| match card.phase {
            Phase::Saved => card.read_memory(None, Address::global(address), &mut [0]).is_ok(),
            _ => !process::is_readable(card.pid, address),
        })
    }

    fn hardware_slot(&self, wave: ThreadId) -> Option<(u32, u32)> {
        self.card().ok()?.slots.get(&wave).map(|slot| (slot.sm, slot.warp))
    }

    fn write_dump(&self, path: &Path) -> Option<TargetResult<()>> {
        let card = self.card().ok().filter(|card| card.phase == Phase::Live)?;
        Some(crate::dump::write(card, path))
    }

    fn next_driver_call(
        &mut self,
        leaving: bool,
        host: &mut dyn HostAccess,
    ) -> TargetResult<Option<DriverCall>> {
        if leaving { self.0.detach_call(host) } else { self.0.attach_call(host) }
    }

    fn obstacle_to_detach(&self) -> Option<&'static str> {
        let card = self.card().ok().filter(|card| card.phase != Phase::Saved)?;
        card.has_faulted().then(|| card.why_doomed())
    }

    fn detach(&mut self, host: &mut dyn HostAccess) -> TargetResult<()> {
        self.0.detach(host)
    }
}
