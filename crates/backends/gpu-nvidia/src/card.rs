//! The devices of a process that is being debugged: their events, and stopping and starting them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use wb_sass::{Flow, Instruction};
use wb_target::nvidia::WARP_SIZE;
use wb_target::{
    Agent, Apertures, Arch, GpuEvent, TargetError, TargetResult, ThreadId, Trigger, WavePlace,
};

use crate::api::{Api, Event, Failure, GridInfo, Seat, u32_at};
use crate::asserts::FailedAssert;
use crate::driver::{Bell, Call, Status};
use crate::hits::Hits;
use crate::images::Images;
use crate::inspect::Cache;
use crate::walk::Walk;
use crate::warps::{DeviceState, Warp};

pub struct Device {
    pub agent: Agent,
    pub sm: u16,
    contexts: u32,
    record_sizes: [u8; 532],
    buffer: Vec<u8>,
    pub state: DeviceState,
}

pub struct Grid {
    pub info: GridInfo,
    pub dispatch: u64,
    first_warp: u64,
    pub apertures: std::cell::OnceCell<Apertures>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The program has yet to make a context.
    Starting,
    Attaching,
    Live,
    Detached,
}

pub struct Card {
    pub api: Api,
    pub bell: Bell,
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
    pub seats: BTreeMap<ThreadId, Seat>,
    pub cache: RefCell<Cache>,
    pub suspended: bool,
    /// The engine wants it to stay so.
    pub paused: bool,
    must_acknowledge: bool,
    pub breakpoints: BTreeMap<u64, Vec<Trigger>>,
    /// Breakpoints where assertions fail.
    pub guards: BTreeSet<u64>,
    pub failed_assert: Option<FailedAssert>,
    /// Breakpoints that only bound a warp's way.
    fences: BTreeSet<u64>,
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
        Ok(Self { agent, sm, contexts: 0, record_sizes, buffer, state: DeviceState::default() })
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

    fn warps_per_block(&self) -> u64 {
        self.info.block_size.iter().product::<u32>().div_ceil(WARP_SIZE).into()
    }
}

impl Card {
    pub fn new(api: Api, bell: Bell, pid: u32, phase: Phase) -> Self {
        Self {
            api,
            bell,
            pid,
            phase,
            devices: Vec::new(),
            images: Images::default(),
            calls: RefCell::default(),
            grids: HashMap::new(),
            last_dispatch: 0,
            last_warp: 0,
            seats: BTreeMap::new(),
            cache: RefCell::default(),
            suspended: false,
            paused: false,
            must_acknowledge: false,
            breakpoints: BTreeMap::new(),
            guards: BTreeSet::new(),
            failed_assert: None,
            fences: BTreeSet::new(),
            hits: Hits::default(),
            walk: None,
            events: Vec::new(),
        }
    }

    pub fn warp(&self, id: ThreadId) -> TargetResult<(Seat, &Warp)> {
        let seat = *self.seats.get(&id).ok_or(if self.suspended {
            TargetError::Exited
        } else {
            TargetError::Running
        })?;
        let kept =
            self.failed_assert.as_ref().filter(|failed| failed.id == id).map(|failed| &failed.warp);
        let warp = kept
            .or_else(|| self.devices[seat.device as usize].state.warps.get(&(seat.sm, seat.warp)));
        Ok((seat, warp.ok_or(TargetError::Exited)?))
    }

    pub fn grid_of(&self, seat: Seat, warp: &Warp) -> &Grid {
        &self.grids[&(seat.device, warp.grid)]
    }

    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        let (device, bytes) = self.images.code_at(address)?;
        let sm = self.devices.get(device as usize)?.sm;
        let instruction = Instruction::decode(sm, bytes)?;
        if !matches!(instruction.flow(address), Flow::Call(Some(_))) {
            return Some(instruction);
        }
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

    fn devices_in_use(&self) -> impl Iterator<Item = u32> + use<> {
        let in_use = (0..).zip(&self.devices).filter(|(_, device)| device.contexts > 0);
        in_use.map(|(index, _)| index).collect::<Vec<_>>().into_iter()
    }

    pub fn read_events(&mut self) -> TargetResult<()> {
        self.bell.silence();
        let (mut has_stopped, mut code_changed) = (false, false);
        for queue in [0, 1] {
            while let Some(event) = self.api.next_event(queue)? {
                self.must_acknowledge |= queue == 0;
                has_stopped |= matches!(event, Event::Suspended);
                code_changed |= self.take_in(event)?;
            }
        }
        if code_changed && self.phase == Phase::Live {
            self.events.push(GpuEvent::CodeObjectsChanged);
        }
        // The event may be stale, from a stop that was found by suspending, so the device is made
        // sure of.
        if has_stopped && self.phase == Phase::Live { self.suspend() } else { Ok(()) }
    }

    /// Says whether the program's code has changed.
    fn take_in(&mut self, event: Event) -> TargetResult<bool> {
        match event {
            Event::ContextCreated { device } => {
                if self.devices.is_empty() {
                    // Otherwise every launch waits for the debugger.
                    const DEFER: u64 = 1;
                    self.api.command(Call::SetKernelLaunchNotificationMode, &[DEFER])?;
                    let all = 0..self.api.count(Call::GetNumDevices, &[])?;
                    self.devices = all
                        .map(|index| Device::describe(&self.api, index))
                        .collect::<Result<_, _>>()?;
                }
                self.devices
                    .get_mut(device as usize)
                    .into_iter()
                    .for_each(|device| device.contexts += 1);
                if self.phase == Phase::Starting {
                    self.go_live();
                }
            }
            Event::ContextDestroyed { device } => {
                self.devices
                    .get_mut(device as usize)
                    .into_iter()
                    .for_each(|it| it.contexts = it.contexts.saturating_sub(1));
            }
            Event::ImageLoaded { device, handle, size, is_drivers: false } => {
                return self.fetch_image(device, handle, size);
            }
            Event::FunctionsLoaded { handle }
                if let Some((device, size)) = self.images.device_and_size(handle) =>
            {
                return self.fetch_image(device, handle, size);
            }
            Event::ImageUnloaded { handle } => {
                self.images.remove(handle);
                self.breakpoints.retain(|&address, _| self.images.code_at(address).is_some());
                self.guards.retain(|&address| self.images.code_at(address).is_some());
                return Ok(true);
            }
            Event::AttachComplete => {
                self.go_live();
                return Ok(true);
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
        let assert_entry = self.images.put(device, handle, self.api.image(device, handle, size)?);
        if let Some(address) = assert_entry.filter(|&address| !self.is_planted(address)) {
            self.guards.extend(self.plant(Call::SetBreakpoint, address).map(|()| address));
        }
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
        for device in self.devices_in_use() {
            match self.api.command(Call::SuspendDevice, &[device.into()]) {
                Ok(()) | Err(Failure(_, Status::ALREADY_SUSPENDED)) => self.refresh(device)?,
                Err(failure) => return Err(failure.into()),
            }
        }
        let resident: BTreeSet<_> = (0..)
            .zip(&self.devices)
            .flat_map(|(index, it)| it.state.warps.values().map(move |warp| (index, warp.grid)))
            .collect();
        self.grids.retain(|key, _| resident.contains(key));
        self.note_hits()?;
        self.set_fences(BTreeSet::new()).map_err(TargetError::from)
    }

    /// `fences` are where the devices are to stop besides.
    pub fn resume(&mut self, fences: BTreeSet<u64>) -> TargetResult<()> {
        self.leave_breakpoint()?;
        self.set_fences(fences)?;
        for device in self.devices_in_use() {
            match self.api.command(Call::ResumeDevice, &[device.into()]) {
                Ok(()) | Err(Failure(_, Status::RUNNING)) => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        (self.suspended, self.failed_assert) = (false, None);
        self.seats.clear();
        self.cache.take();
        Ok(())
    }

    /// Reads a device's warps again, after some of them have moved.
    pub fn refresh(&mut self, index: u32) -> TargetResult<()> {
        self.cache.take();
        let device = &mut self.devices[index as usize];
        let length = self.api.device_state(index, &mut device.buffer)?;
        self.seats.retain(|_, seat| seat.device != index);
        let decoded =
            device.state.update(&device.record_sizes, device.agent.cores, &device.buffer[..length]);
        decoded.ok_or_else(|| {
            TargetError::Failed("The CUDA driver describes its warps in an unknown way.".into())
        })?;
        for (&(sm, place), warp) in device.state.warps.iter().filter(|(_, warp)| warp.live != 0) {
            let grid = match self.grids.entry((index, warp.grid)) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(new) => {
                    let info = self.api.grid(index, device.sm, warp.grid)?;
                    self.last_dispatch += u64::from(!info.is_drivers);
                    let (dispatch, first_warp) = (self.last_dispatch, self.last_warp + 1);
                    let grid = new.insert(Grid {
                        info,
                        dispatch,
                        first_warp,
                        apertures: Default::default(),
                    });
                    let count = info
                        .blocks
                        .iter()
                        .fold(grid.warps_per_block(), |all, &it| all.wrapping_mul(it.into()));
                    self.last_warp =
                        self.last_warp.wrapping_add(if info.is_drivers { 0 } else { count });
                    grid
                }
            };
            if !grid.info.is_drivers {
                let id = ThreadId(grid.first_warp.wrapping_add(grid.place(warp).1));
                self.seats.insert(id, Seat { device: index, sm, warp: place });
            }
        }
        Ok(())
    }

    pub fn plant(&self, call: Call, address: u64) -> crate::api::Result {
        self.images
            .code_at(address)
            .map_or(Ok(()), |(device, _)| self.api.command(call, &[device.into(), address]))
    }

    pub fn is_planted(&self, address: u64) -> bool {
        self.breakpoints.contains_key(&address)
            || self.fences.contains(&address)
            || self.guards.contains(&address)
    }

    pub fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()> {
        if self.images.code_at(address).is_none() || !address.is_multiple_of(wb_sass::SIZE) {
            return Err(TargetError::Failed(format!(
                "No instruction of the program's CUDA code starts at {address:#x}."
            )));
        }
        if !self.is_planted(address) {
            self.plant(Call::SetBreakpoint, address)?;
        }
        self.breakpoints.insert(address, triggers.to_vec());
        Ok(())
    }

    pub fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        if self.breakpoints.remove(&address).is_some() && !self.is_planted(address) {
            self.plant(Call::UnsetBreakpoint, address)?;
        }
        Ok(())
    }

    /// Leaves nothing of the debugger's on the devices.
    pub fn release_all(&mut self) -> TargetResult<()> {
        self.hits = Hits::default();
        let mut planted: BTreeSet<u64> =
            std::mem::take(&mut self.breakpoints).into_keys().collect();
        planted.append(&mut self.guards);
        Ok(planted
            .into_iter()
            .try_for_each(|address| self.plant(Call::UnsetBreakpoint, address))?)
    }

    pub fn set_fences(&mut self, wanted: BTreeSet<u64>) -> crate::api::Result {
        let changes = &self.fences ^ &wanted;
        self.fences = wanted;
        changes
            .into_iter()
            .filter(|at| !self.breakpoints.contains_key(at) && !self.guards.contains(at))
            .try_for_each(|address| {
                self.plant(
                    if self.fences.contains(&address) {
                        Call::SetBreakpoint
                    } else {
                        Call::UnsetBreakpoint
                    },
                    address,
                )
            })
    }
}
