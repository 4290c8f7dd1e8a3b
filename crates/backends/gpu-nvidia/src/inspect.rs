//! Looking at and changing the warps of suspended devices.

use std::collections::HashMap;

use wb_sass::filter::{Filter, SavedAt};
use wb_target::nvidia::{self, Register, STACK_POINTER, WARP_SIZE, classify};
use wb_target::{
    Address, AddressSpace, Apertures, Arch, Dispatch, Lane, Machine, RegisterId, RegisterInfo,
    TargetError, TargetResult, ThreadId, Wave, WorkItem, little_endian,
};

use crate::api::{Failure, WarpSlot, u64_at};
use crate::card::{Card, Phase};
use crate::driver::Argument::{In, Out};
use crate::driver::{Argument, Status};
use crate::warps::Warp;

/// What has been read since a warp last moved or was written to.
#[derive(Default)]
pub struct Cache {
    registers: HashMap<(Lane, RegisterId), [u8; 4]>,
    /// By dispatch, offset and length.
    parameters: HashMap<(u64, u64, usize), Vec<u8>>,
}

const PAGE: u64 = 4096;

impl Card {
    /// The windows' addresses are among the constants that the driver gives a kernel, at places
    /// that the API does not tell. So they are believed only if memory can be read through them.
    fn find_apertures(&self, slot: WarpSlot, warp: &Warp) -> Option<Apertures> {
        const SIZE: u64 = 1 << 24;
        let offset = if self.devices[slot.device as usize].sm >= 100 { 0x2f0 } else { 0x18 };
        let bases: [u8; 16] = self.api.driver_constants(slot.device, warp.grid, offset)?;
        let local_base = u64_at(&bases, 0);
        let private_base = u64_at(&bases, 8);
        let is_window = |base: u64| {
            base != 0
                && base.is_multiple_of(SIZE)
                && self.api.global_memory(base, Out(&mut [0])).is_err()
        };
        (is_window(local_base) && is_window(private_base)).then_some(Apertures {
            local_base,
            private_base,
            size: SIZE,
        })
    }

    fn apertures(&self, slot: WarpSlot, warp: &Warp) -> Apertures {
        let unknown = Apertures { local_base: 0, private_base: 0, size: 0 };
        let grid = self.grid_of(slot, warp);
        let first =
            *grid.apertures.get_or_init(|| self.find_apertures(slot, warp).unwrap_or(unknown));
        // The windows on the shared memory of a cluster's blocks lie one after another.
        Apertures {
            local_base: first.local_base + first.size * grid.place_in_cluster(warp).1,
            ..first
        }
    }

    /// If a generic address is in the shared memory of another block of a warp's cluster: where it
    /// is for that block, and a lane of the block unless it has ended.
    fn in_cluster(
        &self,
        slot: WarpSlot,
        warp: &Warp,
        address: u64,
    ) -> Option<(Address, Option<Lane>)> {
        let grid = self.grid_of(slot, warp);
        let windows = self.apertures(slot, warp);
        let (cluster, own_rank) = grid.place_in_cluster(warp);
        let offset = address.checked_sub(windows.local_base - own_rank * windows.size)?;
        let blocks: u64 = grid.info.cluster_size.map(u64::from).iter().product();
        let rank =
            offset.checked_div(windows.size).filter(|&rank| rank < blocks && rank != own_rank)?;
        let owner = self.slots.keys().find_map(|&thread| {
            let (at, other) = self.warp(thread).ok()?;
            let is_owner = (at.device, other.grid) == (slot.device, warp.grid)
                && grid.place_in_cluster(other) == (cluster, rank);
            is_owner.then(|| Lane { thread, index: other.first_active() })
        });
        Some((Address::new(AddressSpace::Local, offset % windows.size), owner))
    }

    pub fn wave(&self, id: ThreadId) -> TargetResult<Wave> {
        let (slot, warp) = self.warp(id)?;
        let agent = &self.devices[slot.device as usize].agent;
        let grid = self.grid_of(slot, warp);
        let (place, _) = grid.place(warp);
        Ok(Wave {
            id,
            arch: agent.arch,
            agent: agent.id,
            queue: 0,
            size: WARP_SIZE,
            apertures: self.apertures(slot, warp),
            // A place cannot describe more than 2^32 threads along an axis.
            place: Some(place).filter(|place| !place.grid_size.contains(&u32::MAX)),
            position: Some((warp.shown_pc(warp.first_active()), warp.active.into())),
        })
    }

    pub fn dispatches(&self) -> TargetResult<Vec<Dispatch>> {
        self.blindness.map_or(Ok(()), Err)?;
        let mut all: Vec<Dispatch> = Vec::new();
        for &id in self.slots.keys() {
            let (slot, warp) = self.warp(id)?;
            let (place, _) = self.grid_of(slot, warp).place(warp);
            if all.last().is_some_and(|last| last.id == place.dispatch) {
                continue;
            }
            all.push(Dispatch {
                id: place.dispatch,
                agent: u64::from(slot.device) + 1,
                queue: 0,
                packet_id: warp.grid,
                dimensions: 3,
                grid_size: place.grid_size,
                group_size: place.group_size,
                barrier: false,
                acquire_scope: 0,
                release_scope: 0,
                local_size: self.api.resources(slot)?.0,
                private_size: 0,
                kernel_descriptor: 0,
                kernel_arguments: 0,
                completion_signal: 0,
                kernel_entry: place.kernel_entry,
            });
        }
        Ok(all)
    }

    fn transfer(
        &self,
        lane: Option<Lane>,
        address: Address,
        mut data: Argument,
    ) -> TargetResult<()> {
        let warp = lane.map(|lane| self.warp(lane.thread)).transpose()?;
        let address =
            warp.map_or(address, |(slot, warp)| self.apertures(slot, warp).resolve(address));
        if address.space == AddressSpace::Global
            && let Some((slot, warp)) = warp
            && let Some((there, owner)) = self.in_cluster(slot, warp, address.offset)
        {
            return self.transfer(Some(owner.ok_or(TargetError::Memory(address))?), there, data);
        }
        let through = lane.zip(warp).map(|(lane, (slot, warp))| match address.space {
            AddressSpace::PrivateLane => (slot, lane.index),
            _ => (slot, if warp.is_live(lane.index) { lane.index } else { warp.first_active() }),
        });
        // If the windows are not known, the driver resolves what is in them.
        let spaces = [address.space, AddressSpace::Generic];
        for &space in &spaces[..if address.space == AddressSpace::Global { 2 } else { 1 }] {
            let data = match &mut data {
                Out(bytes) => Out(bytes),
                In(bytes) => In(bytes),
                Argument::Number(_) => break,
            };
            match self.api.transfer(space, through, address.offset, data) {
                Some(Ok(())) => return Ok(()),
                Some(Err(
                    failure @ Failure(_, Status::RUNNING | Status::NOT_RECORDED | Status::NOT_LIVE),
                )) => {
                    return Err(failure.into());
                }
                _ => {}
            }
        }
        Err(TargetError::Memory(address))
    }

    pub fn read_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        let is_flat = matches!(address.space, AddressSpace::Global | AddressSpace::Generic);
        if is_flat && let Some((device, code)) = self.images.code_at(address.offset) {
            let count = code.len().min(buffer.len());
            if self.phase == Phase::Saved {
                buffer[..count].copy_from_slice(&code[..count]);
            } else {
                self.api.read_code(device, address.offset, &mut buffer[..count])?;
            }
            for (at, (byte, &compiled)) in (address.offset..).zip(buffer.iter_mut().zip(code)) {
                if self.hooks.has_replaced(at - at % wb_sass::SIZE) {
                    *byte = compiled;
                }
            }
            return if count < buffer.len() {
                Err(TargetError::Memory(address.plus(count as u64)))
            } else {
                Ok(())
            };
        }
        if let (AddressSpace::Parameter, Some(lane)) = (address.space, lane) {
            let (slot, warp) = self.warp(lane.thread)?;
            let key = (self.grid_of(slot, warp).dispatch, address.offset, buffer.len());
            if let Some(bytes) = self.cache.borrow().parameters.get(&key) {
                buffer.copy_from_slice(bytes);
                return Ok(());
            }
            self.transfer(Some(lane), address, Out(buffer))?;
            self.cache.borrow_mut().parameters.insert(key, buffer.to_vec());
            return Ok(());
        }
        if buffer.is_empty() || self.transfer(lane, address, Out(buffer)).is_ok() {
            return Ok(());
        }
        // The driver refuses a range as a whole, and the caller needs what comes before the first
        // bad byte.
        let mut done = 0;
        let mut step = PAGE;
        while done < buffer.len() {
            let at = address.plus(done as u64);
            let rest = &mut buffer[done..];
            let count = (step - at.offset % step).min(rest.len() as u64) as usize;
            match self.transfer(lane, at, Out(&mut rest[..count])) {
                Ok(()) => done += count,
                Err(TargetError::Memory(_)) if step > 1 => step /= 16,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn write_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        bytes: &[u8],
    ) -> TargetResult<()> {
        if address.space == AddressSpace::Parameter {
            let reason = "A kernel's argument cannot be changed where it was passed: threads have \
                          read it already.";
            return Err(TargetError::Unsupported(reason.into()));
        }
        self.cache.take();
        self.transfer(lane, address, In(bytes))
    }

    pub fn registers(&self, id: ThreadId) -> Vec<RegisterInfo> {
        let Ok((slot, _)) = self.warp(id) else { return nvidia::registers(0, 0) };
        let general = self.api.resources(slot).map_or(0, |(_, registers)| registers.min(255));
        nvidia::registers(general, self.devices[slot.device as usize].uniform_registers.min(255))
    }

    /// The filter that a lane is in, with the index of its next instruction.
    fn filter_of(&self, lane: Lane) -> Option<(&Filter, usize)> {
        let (_, warp) = self.warp(lane.thread).ok().filter(|it| it.1.is_live(lane.index))?;
        self.hooks.origin(warp.real_pcs[lane.index as usize])?.filter
    }

    /// Whether a register holds a filter's value just now, and the program's is on the stack.
    pub fn is_in_filters_use(&self, lane: Lane, id: RegisterId) -> bool {
        self.filter_of(lane).is_some_and(|(filter, at)| filter.saved_register(at, id).is_some())
    }

    /// The word on a lane's stack in which a filter keeps a register, and its address.
    fn saved_word(&self, lane: Lane, saved: SavedAt) -> TargetResult<(Address, u32)> {
        let top = little_endian(&self.read_register(lane, STACK_POINTER)?);
        let address =
            Address::new(AddressSpace::PrivateLane, top.wrapping_add_signed(saved.offset.into()));
        let mut word = [0; 4];
        self.read_memory(Some(lane), address, &mut word)?;
        Ok((address, u32::from_le_bytes(word)))
    }

    /// Changes the copy that a filter will put back. Says whether the register itself must be left.
    fn write_saved_register(&self, lane: Lane, id: RegisterId, value: u32) -> TargetResult<bool> {
        let Some((filter, index)) = self.filter_of(lane) else { return Ok(false) };
        if id == STACK_POINTER {
            let reason = "The lane is testing a condition on its stack; \"stepi\" takes it out.";
            return Err(TargetError::Unsupported(reason.into()));
        }
        let Some(saved) = filter.copy_of_register(id) else { return Ok(false) };
        let (address, old) = self.saved_word(lane, saved)?;
        let new = saved.bit.map_or(value, |bit| old & !(1 << bit) | u32::from(value != 0) << bit);
        self.write_memory(Some(lane), address, &new.to_le_bytes())?;
        Ok(filter.is_computing(index))
    }

    fn live_lane(&self, lane: Lane) -> TargetResult<WarpSlot> {
        let (slot, warp) = self.warp(lane.thread)?;
        match () {
            () if !warp.is_live(lane.index) => {
                Err(TargetError::Failed("this lane's thread has ended".into()))
            }
            () if warp.in_driver >> lane.index & 1 == 1 => Err(TargetError::Failed(
                "a routine of the driver is using this lane's registers".into(),
            )),
            () => Ok(slot),
        }
    }

    pub fn read_register(&self, lane: Lane, id: RegisterId) -> TargetResult<Vec<u8>> {
        if let Some(word) = self.cache.borrow().registers.get(&(lane, id)) {
            return Ok(word.to_vec());
        }
        if let Some(word) =
            self.failed_assert.as_ref().and_then(|failed| failed.registers.get(&(lane, id)))
        {
            return Ok(word.clone());
        }
        if let Some(saved) = self.filter_of(lane).and_then(|(it, at)| it.saved_register(at, id)) {
            let (_, word) = self.saved_word(lane, saved)?;
            return Ok(saved.bit.map_or(word, |bit| word >> bit & 1).to_le_bytes().to_vec());
        }
        let (slot, warp) = self.warp(lane.thread)?;
        let predicate = |lane, number: u32| {
            self.api.predicates(slot, lane).map(|all| all.as_chunks().0[number as usize])
        };
        let word = match classify(id) {
            Register::General(number) => {
                self.api.register(self.live_lane(lane)?, lane.index, number)?
            }
            Register::Predicate(number) => {
                self.live_lane(lane).map(|_| predicate(Some(lane.index), number))??
            }
            Register::Uniform(number) => self.api.uniform_register(slot, number)?,
            Register::UniformPredicate(number) => predicate(None, number)?,
            // The driver cannot unwind code of ours.
            Register::ReturnAddress(_)
                if warp.real_pcs[lane.index as usize % 32] != warp.pc_of(lane.index) =>
            {
                return Ok(vec![0; 8]);
            }
            Register::ReturnAddress(depth) => {
                let callers = self.api.return_addresses(slot, lane.index)?.into_iter();
                let mut own = callers.filter(|&address| self.images.code_at(address).is_some());
                return Ok(own.nth(depth as usize).unwrap_or(0).to_le_bytes().to_vec());
            }
            Register::ConstantBank(bank) => {
                return Ok(self
                    .api
                    .constant_bank(slot.device, warp.grid, bank)?
                    .to_le_bytes()
                    .to_vec());
            }
            Register::Special(nvidia::EXEC) => warp.active.to_le_bytes(),
            Register::Special(nvidia::BARRIER) => {
                return Ok(self
                    .awaited_barrier(lane.thread, warp)
                    .unwrap_or(0)
                    .to_le_bytes()
                    .to_vec());
            }
            Register::Special(nvidia::LIVE) => warp.live.to_le_bytes(),
            Register::Special(nvidia::PC) => {
                return Ok(warp.shown_pc(lane.index).to_le_bytes().to_vec());
            }
            Register::Special(nvidia::STOP_PC) => {
                return Ok(warp.pc_of(lane.index).to_le_bytes().to_vec());
            }
            Register::Special(_) => return Err(TargetError::NoSuchRegister),
        };
        self.cache.borrow_mut().registers.insert((lane, id), word);
        Ok(word.to_vec())
    }

    pub fn write_register(&self, lane: Lane, id: RegisterId, bytes: &[u8]) -> TargetResult<()> {
        let slot = self.live_lane(lane)?;
        let value = little_endian(bytes) as u32;
        if self.failed_assert.as_ref().is_some_and(|failed| failed.id == lane.thread) {
            return Err(TargetError::Unsupported(
                "The warp is shown as it was before its assertion failed.".into(),
            ));
        }
        if self.write_saved_register(lane, id, value)? {
            return Ok(());
        }
        let set_predicate = |lane, number: u32| {
            let mut all = self.api.predicates(slot, lane)?;
            all[4 * number as usize] = (value != 0).into();
            self.api.set_predicates(slot, lane, &all)
        };
        self.cache.take();
        Ok(match classify(id) {
            Register::General(number) => self.api.set_register(slot, lane.index, number, value),
            Register::Predicate(number) => set_predicate(Some(lane.index), number),
            Register::Uniform(number) => self.api.set_uniform_register(slot, number, value),
            Register::UniformPredicate(number) => set_predicate(None, number),
            Register::Special(_) | Register::ReturnAddress(_) | Register::ConstantBank(_) => {
                return Err(TargetError::Unsupported(
                    "NVIDIA's debugger API cannot change a warp's pc or lanes.".into(),
                ));
            }
        }?)
    }
}

/// One lane, for a condition to be tested in.
pub struct LaneView<'a>(pub &'a Card, pub Lane);

impl Machine for LaneView<'_> {
    fn arch(&self) -> Arch {
        Arch::Nvidia(
            self.0
                .warp(self.1.thread)
                .map_or(0, |(slot, _)| self.0.devices[slot.device as usize].sm),
        )
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        self.0.read_memory(Some(self.1), address, buffer)
    }

    fn write_memory(&self, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.0.write_memory(Some(self.1), address, bytes)
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.0.read_register(self.1, register)
    }

    fn write_register(&self, register: RegisterId, bytes: &[u8]) -> TargetResult<()> {
        self.0.write_register(self.1, register, bytes)
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        self.0.registers(self.1.thread)
    }

    fn lane(&self) -> u32 {
        self.1.index
    }

    fn wave_size(&self) -> u32 {
        WARP_SIZE
    }

    fn work_item(&self) -> Option<WorkItem> {
        Some(self.0.wave(self.1.thread).ok()?.place?.work_item(WARP_SIZE, self.1.index))
    }
}
