//! Listings, and the registers and memory of waves that stand still.

use std::os::unix::fs::FileExt;

use wb_sim::{APERTURES, MemoryMap, WorkGroup};
use wb_target::amdgpu::{self, Register};
use wb_target::{
    Address, AddressSpace, Agent, Arch, Dispatch, GpuEvent, Lane, RegisterId, Stop, StopReason,
    TargetError, TargetResult, ThreadId, Wave, WavePlace, little_endian,
};

use super::protocol::{MAX_TRANSFER, STACK_LINE, Snapshot};
use crate::Device;
use crate::card::WAVES_PER_COMPUTE_UNIT;
use crate::memory::Unmapped;
use crate::queue::{Queue, QueueKind};
use crate::schedule::State;

const SPECIAL_REGISTERS: [RegisterId; 2] = [amdgpu::PC, amdgpu::EXEC];
const FRAME_POINTER: RegisterId = amdgpu::sgpr(33);

pub fn describe_wave(
    device: &Device,
    state: &State,
    queue: &Queue,
    group: &WorkGroup,
    index: usize,
) -> Wave {
    let wave = &group.waves()[index];
    let dispatch = queue.run.as_ref().map_or(0, |run| run.debug_id);
    Wave {
        id: wave.id,
        arch: Arch::Amdgpu(device.cards[queue.card].number()),
        agent: state.agent_of(queue.card),
        queue: queue.debug_id,
        size: wave.size().lanes() as u32,
        apertures: APERTURES,
        place: Some(WavePlace { dispatch, ..group.place(index) }),
        position: wave.is_halted().then(|| (wave.pc(), wave.active_lanes())),
    }
}

pub fn stop_event(
    device: &Device,
    state: &State,
    queue: &Queue,
    group: &WorkGroup,
    index: usize,
    reason: StopReason,
) -> GpuEvent {
    let wave = &group.waves()[index];
    let stop = Stop { thread: wave.id, pc: wave.pc(), active_lanes: wave.active_lanes(), reason };
    GpuEvent::WaveStopped(Box::new(describe_wave(device, state, queue, group, index)), stop)
}

impl State {
    fn agent_of(&self, card: usize) -> u64 {
        self.debugger.as_ref().map_or(0, |debugger| debugger.first_agent + card as u64)
    }

    pub(super) fn agents(&self, device: &Device) -> Vec<Agent> {
        let agents = device.cards.iter().map(|card| Agent {
            id: self.agent_of(card.index as usize),
            gpu_id: card.gpu_id().into(),
            arch: Arch::Amdgpu(card.number()),
            name: format!("Simulated {}", card.processor),
            debuggable: true,
            cores: card.simd_count(),
            waves_per_core: WAVES_PER_COMPUTE_UNIT / card.simds_per_compute_unit(),
            location: format!("0000:{:02x}:00.0", card.pci_location() >> 8),
        });
        agents.collect()
    }

    pub(super) fn list_queues(&self, device: &Device) -> Vec<wb_target::Queue> {
        let describe = |(&os_id, queue): (&u32, &Queue)| {
            let compute = queue.kind == QueueKind::Compute;
            let written =
                if compute { device.memory.load_u64(queue.ring.write_pointer).ok() } else { None };
            wb_target::Queue {
                id: queue.debug_id,
                agent: self.agent_of(queue.card),
                os_id: os_id.into(),
                kind: if compute { "HSA" } else { "DMA" }.into(),
                indices: written.map(|written| (queue.ring.position, written)),
                size: queue.ring.size,
                address: queue.ring.address,
            }
        };
        let mut queues: Vec<_> = self.queues.iter().map(describe).collect();
        queues.sort_by_key(|queue| queue.id);
        queues
    }

    pub(super) fn dispatches(&self) -> Vec<Dispatch> {
        let describe = |queue: &Queue| {
            let run = queue.run.as_ref().filter(|run| !run.internal && !run.groups.is_empty())?;
            let packet = &run.packet;
            Some(Dispatch {
                id: run.debug_id,
                agent: self.agent_of(queue.card),
                queue: queue.debug_id,
                packet_id: packet.index,
                dimensions: packet.dimensions,
                grid_size: packet.grid_size,
                group_size: packet.group_size,
                barrier: packet.header >> 8 & 1 != 0,
                acquire_scope: (packet.header >> 9 & 3) as u8,
                release_scope: (packet.header >> 11 & 3) as u8,
                local_size: packet.local_size,
                private_size: packet.private_size,
                kernel_descriptor: packet.kernel_descriptor,
                kernel_arguments: packet.arguments,
                completion_signal: packet.completion_signal,
                kernel_entry: run.dispatch.kernel_address(),
            })
        };
        let mut dispatches: Vec<Dispatch> = self.queues.values().filter_map(describe).collect();
        dispatches.sort_by_key(|dispatch| dispatch.id);
        dispatches
    }

    pub(super) fn waves(&self, device: &Device) -> Vec<Wave> {
        let mut waves = Vec::new();
        for queue in self.queues.values() {
            for group in
                queue.run.iter().filter(|run| !run.internal).flat_map(|run| run.groups.values())
            {
                let living =
                    (0..group.waves().len()).filter(|&index| !group.waves()[index].has_ended());
                waves.extend(living.map(|index| describe_wave(device, self, queue, group, index)));
            }
        }
        waves.sort_by_key(|wave| wave.id);
        waves
    }

    /// A wave that is stopped or paused, as its queue, its group and its place in that.
    pub(super) fn standing(&self, id: ThreadId) -> TargetResult<(&Queue, &WorkGroup, usize)> {
        let (queue, group, index) = self.find(id).ok_or(TargetError::Exited)?;
        let queue = &self.queues[&queue];
        let group =
            queue.run.as_ref().and_then(|run| run.groups.get(&group)).ok_or(TargetError::Exited)?;
        if group.waves()[index].is_halted() {
            Ok((queue, group, index))
        } else {
            Err(TargetError::Running)
        }
    }

    pub(super) fn snapshot(&self, id: ThreadId, vectors: &[RegisterId]) -> TargetResult<Snapshot> {
        let (_, group, index) = self.standing(id)?;
        let wave = &group.waves()[index];
        let (sgpr_count, vgpr_count, agpr_count) = group.dispatch().register_counts();
        let scalar =
            |register| wave.read_register(register).map_or(0, |bytes| little_endian(&bytes));
        let wanted = vectors
            .iter()
            .filter(|&&register| !matches!(amdgpu::classify(register), Register::Scalar(_)));
        let others = SPECIAL_REGISTERS
            .iter()
            .chain(wanted)
            .filter(|&&register| is_allocated(group, register));

        let wave_size = wave.size().lanes() as u32;
        let unit =
            if group.dispatch().arch().has_architected_scratch() { 1 } else { wave_size.into() };
        let first_line = scalar(FRAME_POINTER) / unit / STACK_LINE * STACK_LINE;
        let lane = wave.exec().trailing_zeros() % wave_size;
        let line = |start: u64| {
            let mut bytes = vec![0; STACK_LINE as usize];
            let address = Address::new(AddressSpace::PrivateLane, start);
            // The last line of a small stack is sent as far as it goes.
            while group
                .read_memory(&MemoryMap::default(), (index, lane), address, &mut bytes)
                .is_none()
            {
                bytes.truncate(bytes.len().checked_sub(16)?);
            }
            Some((lane, start, bytes))
        };
        Ok(Snapshot {
            wave_size,
            vgpr_count,
            agpr_count,
            sgprs: (0..sgpr_count).map(|n| scalar(amdgpu::sgpr(n)) as u32).collect(),
            others: others
                .filter_map(|&register| Some((register, wave.read_register(register)?)))
                .collect(),
            stack: [first_line, first_line + STACK_LINE].into_iter().filter_map(line).collect(),
        })
    }

    pub(super) fn scratch(&self, id: ThreadId) -> TargetResult<(Vec<u8>, u64)> {
        let (_, group, index) = self.standing(id)?;
        Ok(group.waves()[index].touched_scratch())
    }

    pub(super) fn read_register(
        &self,
        id: ThreadId,
        register: RegisterId,
    ) -> TargetResult<Vec<u8>> {
        let (_, group, index) = self.standing(id)?;
        if !is_allocated(group, register) {
            return Err(TargetError::NoSuchRegister);
        }
        group.waves()[index].read_register(register).ok_or(TargetError::NoSuchRegister)
    }

    pub(super) fn write_register(
        &mut self,
        id: ThreadId,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()> {
        self.read_register(id, register)?;
        self.require_present()?;
        let (group, index) = self.group_mut(id).ok_or(TargetError::Exited)?;
        group.note_change();
        group.waves_mut()[index].write_register(register, bytes).ok_or(TargetError::NoSuchRegister)
    }
}

fn is_allocated(group: &WorkGroup, register: RegisterId) -> bool {
    let (sgprs, vgprs, agprs) = group.dispatch().register_counts();
    match amdgpu::classify(register) {
        Register::Scalar(n) => n < sgprs,
        Register::Vector(n) => n < vgprs,
        Register::Accumulation(n) => n < agprs,
        Register::Special(_) => true,
    }
}

/// Moves global memory, as the GPU maps it and elsewhere as the program does, one stretch at a
/// time.
fn transfer_global(
    address: Address,
    size: usize,
    mut on_device: impl FnMut(u64, usize) -> Result<(), Unmapped>,
    mut in_program: impl FnMut(u64, usize) -> usize,
) -> TargetResult<()> {
    let mut done = 0;
    while let Err(Unmapped(first)) = on_device(address.offset.wrapping_add(done as u64), done) {
        done = first.wrapping_sub(address.offset) as usize;
        match in_program(first, done) {
            0 => return Err(TargetError::Memory(address.plus(done as u64))),
            count => done = size.min(done + count),
        }
    }
    Ok(())
}

/// The error for a range of local or private memory, which is readable up to some point.
fn first_unreachable(
    group: &WorkGroup,
    lane: (usize, u32),
    address: Address,
    size: usize,
) -> TargetError {
    let reachable = |&offset: &u64| {
        group.read_memory(&MemoryMap::default(), lane, address.plus(offset), &mut [0]).is_some()
    };
    TargetError::Memory(address.plus((0..size as u64).take_while(reachable).count() as u64))
}

pub fn read_memory(
    device: &Device,
    lane: Option<Lane>,
    address: Address,
    size: usize,
) -> TargetResult<Vec<u8>> {
    let mut bytes = vec![0; size.min(MAX_TRANSFER)];
    if APERTURES.resolve(address).space == AddressSpace::Global {
        let bytes = std::cell::RefCell::new(bytes);
        let on_device = |at, done: usize| device.memory.read(at, &mut bytes.borrow_mut()[done..]);
        let in_program = |at, done: usize| {
            device.memory.program().read_at(&mut bytes.borrow_mut()[done..], at).unwrap_or(0)
        };
        transfer_global(address, size.min(MAX_TRANSFER), on_device, in_program)?;
        return Ok(bytes.into_inner());
    }
    let lane = lane.ok_or(TargetError::Memory(address))?;
    let state = device.halted();
    let (_, group, index) = state.standing(lane.thread)?;
    match group.read_memory(&MemoryMap::default(), (index, lane.index), address, &mut bytes) {
        Some(()) => Ok(bytes),
        None => Err(first_unreachable(group, (index, lane.index), address, size)),
    }
}

pub fn write_memory(
    device: &Device,
    lane: Option<Lane>,
    address: Address,
    bytes: &[u8],
) -> TargetResult<()> {
    let mut state = device.halted();
    state.require_present()?;
    if APERTURES.resolve(address).space == AddressSpace::Global {
        state.code_changed();
        for history in state.runs_mut().filter_map(|run| run.history.as_mut()) {
            history.note_write(&device.memory.snapshot(), address.offset, bytes.len());
        }
        let on_device = |at, done: usize| device.memory.write(at, &bytes[done..]);
        let in_program =
            |at, done: usize| device.memory.program().write_at(&bytes[done..], at).unwrap_or(0);
        return transfer_global(address, bytes.len(), on_device, in_program);
    }
    let lane = lane.ok_or(TargetError::Memory(address))?;
    state.standing(lane.thread)?;
    let (group, index) = state.group_mut(lane.thread).ok_or(TargetError::Exited)?;
    group.note_change();
    group
        .write_memory(&MemoryMap::default(), (index, lane.index), address, bytes)
        .ok_or_else(|| first_unreachable(group, (index, lane.index), address, bytes.len()))
}
