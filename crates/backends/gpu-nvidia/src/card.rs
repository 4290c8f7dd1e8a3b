//! The devices of a process that is being debugged: their events, and stopping and starting them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use wb_sass::{Flow, Instruction};
use wb_target::nvidia::WARP_SIZE;
use wb_target::{
    Agent, Apertures, Arch, GpuEvent, TargetError, TargetResult, ThreadId, WavePlace, lanes_of,
};

use crate::api::{Api, Event, Failure, GridInfo, WarpSlot, u32_at};
use crate::asserts::FailedAssert;
use crate::driver::{Call, Notifier, Status};
use crate::hits::Hits;
use crate::hooks::Hooks;
use crate::images::{Images, restore_section_addresses};
use crate::inspect::Cache;
use crate::sites::Sites;
use crate::walk::Walk;
use crate::warps::{DeviceState, Warp};

pub struct Device {
    pub agent: Agent,
    pub sm: u16,
    pub uniform_registers: u32,
    contexts: u32,
    record_sizes: [u8; 532],
    buffer: Vec<u8>,
    pub state: DeviceState,
}

pub struct Grid {
    pub info: GridInfo,
    pub dispatch: u64,
    first_warp: u64,
    /// Its last block has been seen.
    pub has_started_whole: bool,
    /// A block's bytes of shared memory, and a thread's registers.
    pub resources: std::cell::OnceCell<(u32, u32)>,
    pub apertures: std::cell::OnceCell<Apertures>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The program has yet to make a context.
    Starting,
    Attaching,
    Live,
    Detached,
    /// There is only a dump.
    Saved,
}

pub struct Card {
    pub api: Rc<Api>,
    pub notifier: Notifier,
    pub pid: u32,
    pub phase: Phase,
    pub devices: Vec<Device>,
    pub images: Images,
    calls: RefCell<HashMap<u64, Option<Instruction>>>,
    /// By device and the driver's number.
    pub grids: HashMap<(u32, u64), Grid>,
    last_dispatch: u64,
    last_warp: u64,
    /// The warps of the program's own kernels, while the devices are suspended.
    pub slots: BTreeMap<ThreadId, WarpSlot>,
    pub cache: RefCell<Cache>,
    pub suspended: bool,
    /// The engine wants it to stay so.
    pub paused: bool,
    must_acknowledge: bool,
    /// The driver hangs if a device is suspended while its context is being destroyed.
    pub looks_to_skip: u32,
    /// Why the devices' warps are not known, although they should be suspended.
    pub blindness: Option<Failure>,
    pub sites: Sites,
    pub hooks: Hooks,
    pub failed_assert: Option<FailedAssert>,
    pub hits: Hits,
    pub walk: Option<Walk>,
    pub events: Vec<GpuEvent>,
}

impl Device {
    fn describe(api: &Api, device: u32) -> crate::api::Result<Self> {
        let count = |call| api.count(call, &[device.into()]);
        let sm = api
            .name(Call::GetSmType, device)?
            .trim_matches(|c: char| !c.is_ascii_digit())
            .parse()
            .unwrap_or(0);
        let agent = Agent {
            id: u64::from(device) + 1,
            gpu_id: device.into(),
            arch: Arch::Nvidia(sm),
            name: api.name(Call::GetDeviceName, device)?,
            debuggable: true,
            cores: count(Call::GetNumSms)?,
            waves_per_core: count(Call::GetNumWarps)?,
            location: api.pci_location(device)?,
        };
        let record_sizes = api.record_sizes(device)?;
        let buffer = vec![0; u32_at(&record_sizes, 0) as usize];
        let uniform_registers = count(Call::GetNumUniformRegisters)?;
        Ok(Self { sm, uniform_registers, record_sizes, buffer, ..Self::of(agent) })
    }

    fn of(agent: Agent) -> Self {
        Self {
            agent,
            sm: 0,
            uniform_registers: 0,
            contexts: 0,
            record_sizes: [0; 532],
            buffer: Vec::new(),
            state: DeviceState::default(),
        }
    }

    /// One card that cannot be debugged must not hide the others.
    fn refused(device: u32, Failure(_, status): Failure) -> Self {
        Self::of(Agent {
            id: u64::from(device) + 1,
            gpu_id: device.into(),
            arch: Arch::Nvidia(0),
            name: format!("unknown: {status}"),
            debuggable: false,
            cores: 0,
            waves_per_core: 0,
            location: String::new(),
        })
    }
}

impl Grid {
    /// The warp's place, and its rank among all those of the grid.
    pub fn place(&self, warp: &Warp) -> (WavePlace, u64) {
        let ([x, y, z], size, blocks) = (warp.first_thread, self.info.block_size, self.info.blocks);
        let place = WavePlace {
            dispatch: self.dispatch,
            kernel_entry: self.info.entry,
            kernel_arguments: 0,
            grid_size: [0, 1, 2].map(|axis| blocks[axis].saturating_mul(size[axis])),
            group_size: size,
            group: warp.block,
            index_in_group: ((z * size[1] + y) * size[0] + x) / WARP_SIZE,
        };
        let ([across, down, _], [x, y, z]) = (blocks.map(u64::from), warp.block.map(u64::from));
        let block = (z * down + y) * across + x;
        (
            place,
            block.wrapping_mul(self.warps_per_block()).wrapping_add(place.index_in_group.into()),
        )
    }

    /// The cluster of a warp's block, and the block's rank in it.
    pub fn place_in_cluster(&self, warp: &Warp) -> ([u32; 3], u64) {
        let size = self.info.cluster_size;
        let [x, y, z] = [0, 1, 2].map(|axis| warp.block[axis] % size[axis]);
        (
            [0, 1, 2].map(|axis| warp.block[axis] / size[axis]),
            ((z * size[1] + y) * size[0] + x).into(),
        )
    }

    pub fn warp_count(&self) -> u64 {
        let blocks = self.info.blocks.iter();
        blocks.fold(self.warps_per_block(), |all, &count| all.wrapping_mul(count.into()))
    }

    pub fn warps_per_block(&self) -> u64 {
        self.info.block_size.iter().product::<u32>().div_ceil(WARP_SIZE).into()
    }
}

impl Card {
    pub fn new(api: Rc<Api>, notifier: Notifier, pid: u32, phase: Phase) -> Self {
        Self {
            api,
            notifier,
            pid,
            phase,
            devices: Vec::new(),
            images: Images::default(),
            calls: RefCell::default(),
            grids: HashMap::new(),
            last_dispatch: 0,
            last_warp: 0,
            slots: BTreeMap::new(),
            cache: RefCell::default(),
            suspended: false,
            paused: false,
            must_acknowledge: false,
            looks_to_skip: 0,
            blindness: None,
            sites: Sites::default(),
            hooks: Hooks::default(),
            failed_assert: None,
            hits: Hits::default(),
            walk: None,
            events: Vec::new(),
        }
    }

    pub fn warp(&self, id: ThreadId) -> TargetResult<(WarpSlot, &Warp)> {
        let slot = *self.slots.get(&id).ok_or(if self.suspended {
            TargetError::Exited
        } else {
            TargetError::Running
        })?;
        let kept =
            self.failed_assert.as_ref().filter(|failed| failed.id == id).map(|failed| &failed.warp);
        let warp = kept
            .or_else(|| self.devices[slot.device as usize].state.warps.get(&(slot.sm, slot.warp)));
        Ok((slot, warp.ok_or(TargetError::Exited)?))
    }

    pub fn grid_of(&self, slot: WarpSlot, warp: &Warp) -> &Grid {
        &self.grids[&(slot.device, warp.grid)]
    }

    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        let instruction = self.images.instruction_at(address)?;
        if !matches!(instruction.flow(address), Flow::Call(Some(_))) || self.phase == Phase::Saved {
            return Some(instruction);
        }
        let (device, _) = self.images.code_at(address)?;
        let sm = self.devices.get(device as usize)?.sm;
        // The driver fills in the targets of calls properly only on the device.
        let read = || {
            let mut bytes = [0; wb_sass::SIZE as usize];
            self.api
                .read_code(device, address, &mut bytes)
                .ok()
                .and_then(|()| Instruction::decode(sm, &bytes))
        };
        *self.calls.borrow_mut().entry(address).or_insert_with(read)
    }

    pub fn devices_in_use(&self) -> Vec<u32> {
        let is_used = |device: &Device| device.contexts > 0 && device.agent.debuggable;
        (0..).zip(&self.devices).filter(|(_, it)| is_used(it)).map(|(index, _)| index).collect()
    }

    fn context_count(&self) -> u32 {
        self.devices.iter().map(|device| device.contexts).sum()
    }

    /// The real pc of each lane that is in code of ours.
    pub fn displaced_pcs(&self) -> BTreeSet<u64> {
        let mut found = BTreeSet::new();
        let warps = self.devices.iter().flat_map(|device| device.state.warps.values());
        for warp in warps.filter(|warp| warp.pcs != warp.real_pcs) {
            found.extend(lanes_of(warp.live).map(|lane| warp.real_pcs[lane as usize]));
        }
        found
    }

    pub fn read_events(&mut self) -> TargetResult<()> {
        self.notifier.clear();
        let mut must_suspend = false;
        let mut code_changed = false;
        let guards = self.sites.guards.len();
        for queue in [0, 1] {
            while let Some(event) = self.api.next_event(queue)? {
                self.must_acknowledge |= queue == 0;
                // A stop's event may be stale, from one that was found by suspending, so the device
                // is made sure of.
                must_suspend |= matches!(event, Event::Suspended);
                if matches!(event, Event::TimeToLook) {
                    must_suspend |= self.looks_to_skip == 0;
                    self.looks_to_skip = self.looks_to_skip.saturating_sub(1);
                }
                code_changed |= self.take_in(event)?;
            }
        }
        if code_changed && self.phase == Phase::Live {
            self.events.push(GpuEvent::CodeObjectsChanged);
        }
        must_suspend |= self.sites.guards.len() > guards;
        if must_suspend && self.phase == Phase::Live { self.suspend() } else { Ok(()) }
    }

    /// Finds a fault that the driver has not announced, before what is left of it goes.
    pub fn look_for_fault(&mut self) -> TargetResult<()> {
        if self.suspended || self.phase != Phase::Live {
            return Ok(());
        }
        self.suspend()?;
        // Before the host goes on: once it is destroying the context, a resume does nothing.
        self.advance()
    }

    fn note_context(&mut self, device: u32) -> TargetResult<()> {
        if self.devices.is_empty() {
            // Otherwise every launch waits for the debugger.
            const DEFER: u64 = 1;
            self.api.command(Call::SetKernelLaunchNotificationMode, &[DEFER])?;
            let describe = |index| {
                Device::describe(&self.api, index).unwrap_or_else(|it| Device::refused(index, it))
            };
            self.devices = (0..self.api.count(Call::GetNumDevices, &[])?).map(describe).collect();
        }
        if let Some(Device { agent, contexts, .. }) = self.devices.get_mut(device as usize) {
            *contexts += 1;
            if !agent.debuggable {
                let warning = format!("Kernels on GPU {device} ({}) are not shown.", agent.name);
                self.events.push(GpuEvent::Warning(warning));
            }
        }
        if self.context_count() > 1 {
            self.hooks.restore_copies(&self.api);
        }
        if self.phase == Phase::Starting {
            self.go_live();
        }
        Ok(())
    }

    /// Says whether the program's code has changed.
    fn take_in(&mut self, event: Event) -> TargetResult<bool> {
        match event {
            Event::ContextCreated { device } => self.note_context(device)?,
            Event::ContextDestroyed { device } => {
                if let Some(device) = self.devices.get_mut(device as usize) {
                    device.contexts = device.contexts.saturating_sub(1);
                }
            }
            Event::ImageLoaded { device, handle, size, is_drivers: false } => {
                return self.fetch_image(device, handle, size);
            }
            Event::FunctionsLoaded { handle }
                if let Some((device, size)) = self.images.device_and_size(handle) =>
            {
                return self.fetch_image(device, handle, size);
            }
            Event::ImageUnloaded { handle } if self.images.bytes(handle).is_some() => {
                self.images.remove(handle);
                self.hooks.forget_image(&self.api, handle);
                self.sites.retain(|address| self.images.code_at(address).is_some());
                return Ok(true);
            }
            Event::AttachComplete => {
                // A fault that is found at once is described by the code.
                self.events.push(GpuEvent::CodeObjectsChanged);
                self.go_live();
            }
            Event::DetachComplete => self.phase = Phase::Detached,
            Event::InternalError(status) => {
                return Err(TargetError::Failed(format!("The CUDA driver reports {status}.")));
            }
            _ => {}
        }
        Ok(false)
    }

    fn fetch_image(&mut self, device: u32, handle: u64, size: u64) -> TargetResult<bool> {
        self.calls.take();
        let sm = self.devices.get(device as usize).map_or(0, |device| device.sm);
        let mut bytes = self.api.image(device, handle, size)?;
        restore_section_addresses(&mut bytes);
        if self.images.bytes(handle).is_none() && sm == wb_sass::assemble::SM {
            match self.phase {
                Phase::Attaching => self.hooks.adopt(&self.api, device, handle, &bytes),
                Phase::Live if self.hooks.device == Some(device) && self.context_count() == 1 => {
                    self.hooks.patch(&self.api, handle, &bytes);
                }
                _ => {}
            }
        }
        self.hooks.note_loaded(&self.api, handle, &mut bytes)?;
        self.sites.guards.extend(self.images.put((device, sm), handle, bytes));
        Ok(true)
    }

    pub fn go_live(&mut self) {
        self.phase = Phase::Live;
        self.events.push(GpuEvent::RuntimeStarted);
    }

    pub fn acknowledge(&mut self) -> TargetResult<()> {
        if std::mem::take(&mut self.must_acknowledge) {
            self.api.command(Call::AcknowledgeSyncEvents, &[])?;
        }
        Ok(())
    }

    /// Stops the devices if they have not stopped by themselves, and finds out what their warps
    /// have come to.
    pub fn suspend(&mut self) -> TargetResult<()> {
        if std::mem::replace(&mut self.suspended, true) {
            return Ok(());
        }
        // Each is stopped before any is read, so that none runs on meanwhile.
        for device in self.devices_in_use() {
            match self.api.command(Call::SuspendDevice, &[device.into()]) {
                Ok(()) | Err(Failure(_, Status::ALREADY_SUSPENDED)) => {}
                Err(failure @ Failure(_, Status::DID_NOT_STOP)) => {
                    self.blindness = Some(failure);
                    self.events.push(GpuEvent::Warning(TargetError::from(failure).to_string()));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        self.devices_in_use().into_iter().try_for_each(|device| self.refresh(device))?;
        let resident: BTreeSet<_> = (0..)
            .zip(&self.devices)
            .flat_map(|(index, it)| it.state.warps.values().map(move |warp| (index, warp.grid)))
            .collect();
        self.grids.retain(|key, _| resident.contains(key));
        let noted = self.note_hits();
        self.sites.fences.clear();
        self.hooks.open_pads(&self.api)?;
        noted
    }

    /// Lets the devices run, with `walker` to stop at the `fences`. Gives false if it has had to
    /// move some warps first, and must be called again once they have been looked at.
    pub fn resume(&mut self, walker: Option<ThreadId>, fences: Vec<u64>) -> TargetResult<bool> {
        self.sites.fences = fences.into_iter().collect();
        self.plan_run(walker)?;
        if self.escort_some()? {
            self.notifier.notify();
            return Ok(false);
        }
        if self.may_any_block_wait() {
            self.hooks.close_pads(&self.api, &self.displaced_pcs())?;
        }
        self.plant_plan()?;
        for device in self.devices_in_use() {
            match self.api.command(Call::ResumeDevice, &[device.into()]) {
                Ok(()) | Err(Failure(_, Status::RUNNING)) => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        self.suspended = false;
        self.blindness = None;
        self.failed_assert = None;
        self.hits.note_resumed();
        self.slots.clear();
        self.cache.take();
        Ok(true)
    }

    /// Reads a device's warps again, after some of them have moved.
    pub fn refresh(&mut self, index: u32) -> TargetResult<()> {
        self.cache.take();
        let device = &mut self.devices[index as usize];
        self.slots.retain(|_, slot| slot.device != index);
        if let Some(saved) = self.api.saved_state(index) {
            device.state = saved;
        } else {
            let length = self.api.device_state(index, &mut device.buffer)?;
            let records = &device.buffer[..length];
            device.state.update(&device.record_sizes, device.agent.cores, records).ok_or_else(
                || {
                    TargetError::Failed(
                        "The CUDA driver describes its warps in an unknown way.".into(),
                    )
                },
            )?;
        }
        device.state.place_lanes(|pc| self.hooks.shown_pc(pc));
        for (&(sm, place), warp) in device.state.warps.iter().filter(|(_, warp)| warp.live != 0) {
            let grid = match self.grids.entry((index, warp.grid)) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(new) => {
                    let info = self.api.grid(index, device.sm, warp.grid)?;
                    self.last_dispatch += u64::from(!info.is_drivers);
                    let dispatch = self.last_dispatch;
                    let first_warp = self.last_warp + 1;
                    let grid = new.insert(Grid {
                        info,
                        dispatch,
                        first_warp,
                        has_started_whole: false,
                        resources: Default::default(),
                        apertures: Default::default(),
                    });
                    if !info.is_drivers {
                        self.last_warp = self.last_warp.wrapping_add(grid.warp_count());
                    }
                    grid
                }
            };
            if !grid.info.is_drivers {
                let (_, rank) = grid.place(warp);
                grid.has_started_whole |=
                    rank.saturating_add(grid.warps_per_block()) >= grid.warp_count();
                let id = ThreadId(grid.first_warp.wrapping_add(rank));
                self.slots.insert(id, WarpSlot { device: index, sm, warp: place });
            }
        }
        Ok(())
    }

    /// Has the devices' next run leave nothing of the debugger's in the program's way.
    pub fn release_all(&mut self) {
        self.hits = Hits::default();
        self.sites.breakpoints.clear();
        self.sites.checked.clear();
        self.sites.guards.clear();
        self.hooks.unpatch(&self.api);
    }
}
