//! The waves of one queue, from its save area.

use std::collections::BTreeMap;

use wb_amdgpu_isa::Arch;
use wb_amdgpu_saved::{ScratchRing, Shape, Trailer, WaveWord, waves_in};
use wb_target::{Dispatch, Queue, Signal, ThreadId, Wave, WavePlace, amdgpu, little_endian};

use super::note::{Card, QueueEntry, u32_at, u64_at};
use crate::memory::SavedMemory;
use crate::snapshot::{SavedWave, Snapshot, Span};

const SIGILL: Signal = 4;
const SIGTRAP: Signal = 5;
const SIGABRT: Signal = 6;
pub const SIGBUS: Signal = 7;
const SIGFPE: Signal = 8;
pub const SIGSEGV: Signal = 11;

const COMPUTE_QUEUE: u32 = 2;
const PACKET_SIZE: u64 = 64;
const ASSERT_TRAP: u8 = 2;
/// Cards have some tens of kilobytes.
const LARGEST_CONTROL_STACK: u32 = 1 << 20;

pub struct Reader<'a> {
    pub memory: &'a SavedMemory,
    pub card: &'a Card,
    pub agent: u64,
    pub arch: Arch,
    pub entry: &'a QueueEntry,
    pub records_origins: bool,
}

/// Where one wave has been saved.
struct Record {
    shape: Shape,
    word: WaveWord,
    address: u64,
    die: u32,
    /// The address and size of its group's local memory.
    local: (u64, u64),
}

pub fn first_lane(saved: &SavedWave) -> u32 {
    saved.wave.position.map_or(0, |(_, active)| active.trailing_zeros() % saved.wave.size)
}

fn signal_of(trailer: &Trailer) -> Option<Signal> {
    let (id, causes) = trailer.trap()?;
    let signals = [
        (causes.bad_address, SIGBUS),
        (causes.page_fault, SIGSEGV),
        (causes.illegal_instruction, SIGILL),
        (trailer.has_arithmetic_trap(), SIGFPE),
        (id == ASSERT_TRAP, SIGABRT),
        (id != 0, SIGTRAP),
    ];
    signals.into_iter().find(|(applies, _)| *applies).map(|(_, signal)| signal)
}

impl Reader<'_> {
    fn number(&self, address: u64, size: usize) -> Option<u64> {
        self.memory.bytes(address, size).map(|bytes| little_endian(&bytes))
    }

    /// `None` if some of its waves cannot be read. The others are added all the same.
    pub fn add_to(&self, snapshot: &mut Snapshot) -> Option<()> {
        let entry = self.entry;
        let indices = self.number(entry.read_pointer, 8).zip(self.number(entry.write_pointer, 8));
        let is_compute = entry.kind == COMPUTE_QUEUE;
        let queue = Queue {
            id: snapshot.queues.len() as u64 + 1,
            agent: self.agent,
            os_id: entry.id.into(),
            kind: ["PM4", "DMA", "HSA", "XGMI"]
                .get(entry.kind as usize)
                .unwrap_or(&"Unknown")
                .to_string(),
            indices: if is_compute { indices } else { None },
            size: entry.ring_size,
            address: entry.ring,
        };
        snapshot.queues.push(queue.clone());
        if !is_compute {
            return Some(());
        }
        let mut dispatches = BTreeMap::new();
        let mut is_whole = true;
        for die in 0..self.card.dies {
            let records = self.records(die);
            is_whole &= records.is_some();
            for record in records.unwrap_or_default() {
                is_whole &= self.add_wave(snapshot, &queue, &mut dispatches, &record).is_some();
            }
        }
        is_whole.then_some(())
    }

    fn records(&self, die: u32) -> Option<Vec<Record>> {
        let area = self.entry.save_area.checked_add(u64::from(die) * self.entry.save_area_size)?;
        let header = self.memory.bytes(area, 16)?;
        let [stack, stack_size, end, size] = [0, 4, 8, 12].map(|offset| u32_at(&header, offset));
        if stack_size > LARGEST_CONTROL_STACK
            || stack.checked_add(stack_size)? != end.checked_sub(size)?
        {
            return None;
        }
        let stack = self.memory.bytes(area.checked_add(stack.into())?, stack_size as usize)?;
        let words: Vec<u32> = stack.chunks_exact(4).map(|word| u32_at(word, 0)).collect();
        let waves = waves_in(self.arch, &words);
        if waves.last().map_or(0, |(.., depth)| *depth) != u64::from(size) {
            return None;
        }
        let end = area.checked_add(end.into())?;
        let mut local = (0, 0);
        let locate = |(shape, word, depth): (Shape, WaveWord, u64)| {
            let address = end - depth;
            if word.is_first {
                local = (address + shape.record_size() as u64, shape.local_size.into());
            }
            Record { shape, word, address, die, local }
        };
        Some(waves.into_iter().map(locate).collect())
    }

    fn dispatch(&self, queue: &Queue, slot: u32, id: u64) -> Option<Dispatch> {
        let slot = u64::from(slot);
        let slots = self.entry.ring_size / PACKET_SIZE;
        if slot >= slots {
            return None;
        }
        let (read_index, _) = queue.indices?;
        let packet = self.memory.bytes(self.entry.ring.checked_add(slot * PACKET_SIZE)?, 64)?;
        let header = u32_at(&packet, 0);
        let descriptor = u64_at(&packet, 32);
        let dispatch = Dispatch {
            id,
            agent: self.agent,
            queue: queue.id,
            packet_id: read_index.wrapping_add((slot + slots - read_index % slots) % slots),
            dimensions: (header >> 16 & 3) as u8,
            grid_size: [12, 16, 20].map(|offset| u32_at(&packet, offset)),
            group_size: [4, 6, 8].map(|offset| u32_at(&packet, offset) & 0xffff),
            barrier: header >> 8 & 1 != 0,
            acquire_scope: (header >> 9 & 3) as u8,
            release_scope: (header >> 11 & 3) as u8,
            private_size: u32_at(&packet, 24),
            local_size: u32_at(&packet, 28),
            kernel_descriptor: descriptor,
            kernel_arguments: u64_at(&packet, 40),
            completion_signal: u64_at(&packet, 56),
            kernel_entry: descriptor.wrapping_add(self.number(descriptor.checked_add(16)?, 8)?),
        };
        let items: u64 = dispatch.group_size.iter().map(|&side| u64::from(side)).product();
        (1..=1024).contains(&items).then_some(dispatch)
    }

    /// The address and size of a wave's scratch, by the queue's descriptor.
    fn scratch(&self, record: &Record, base_register: u64) -> Option<(u64, u64)> {
        let field =
            |offset: u64, size| self.number(self.entry.read_pointer.checked_add(offset)?, size);
        let ring = ScratchRing::decode(self.arch, field(12, 4)? as u32, self.card.engines_per_die);
        let offset = ring.offset_of(record.word.scratch?);
        if self.arch.has_architected_scratch() {
            return Some((base_register, ring.wave_size));
        }
        let of_die = field(40, 8)?.checked_mul(record.die.into())?;
        Some((field(32, 8)?.checked_add(of_die)?.checked_add(offset)?, ring.wave_size))
    }

    /// `dispatches` has each of the queue's by its slot, with whether it is the runtime's own.
    fn add_wave(
        &self,
        snapshot: &mut Snapshot,
        queue: &Queue,
        dispatches: &mut BTreeMap<u32, Option<(Dispatch, bool)>>,
        record: &Record,
    ) -> Option<()> {
        let shape = &record.shape;
        let trailer =
            self.memory.bytes(record.address + shape.trailer_offset() as u64, Trailer::SIZE)?;
        let trailer = Trailer::from_bytes(self.arch, trailer.first_chunk()?);
        let signal = signal_of(&trailer);
        let mut place = None;
        if self.records_origins
            && let Some(origin) = trailer.origin()
        {
            let dispatch = dispatches.entry(origin.packet).or_insert_with(|| {
                let dispatch =
                    self.dispatch(queue, origin.packet, snapshot.dispatches.len() as u64 + 1)?;
                let read = |address, buffer: &mut [u8]| self.memory.read(address, buffer).is_ok();
                let is_internal = amdgpu::is_runtime_kernel(dispatch.kernel_descriptor, read);
                snapshot.dispatches.push(dispatch.clone());
                Some((dispatch, is_internal))
            });
            match dispatch {
                // A copy that faults is shown, since it is all that there is to see.
                Some((_, true)) if signal.is_none() => return Some(()),
                Some((dispatch, _)) => {
                    place = Some(WavePlace {
                        dispatch: dispatch.id,
                        kernel_entry: dispatch.kernel_entry,
                        kernel_arguments: dispatch.kernel_arguments,
                        grid_size: dispatch.grid_size,
                        group_size: dispatch.group_size,
                        group: origin.group,
                        index_in_group: origin.index_in_group,
                    })
                }
                None => {}
            }
        }
        let is_in_grid = |place: &WavePlace| {
            place.group.into_iter().zip(place.groups_in_grid()).all(|(at, count)| at < count)
                && place.index_in_group * shape.lanes < place.group_size.iter().product()
        };

        let mut registers: Vec<(u32, Span)> = Vec::new();
        let mut exec = 0;
        let mut scratch_base = 0;
        for (id, range) in shape.registers() {
            let address = record.address + range.start as u64;
            match id {
                amdgpu::EXEC => exec = self.number(address, range.len())?,
                amdgpu::FLAT_SCRATCH => scratch_base = self.number(address, range.len())?,
                _ => {}
            }
            registers.push((id.0, Span::in_memory(address, range.len() as u64)));
        }
        // The handler leaves the pc past the trap, which may be outside the function.
        let pc = trailer.pc().wrapping_sub(if signal == Some(SIGABRT) { 4 } else { 0 });
        registers.push((amdgpu::PC.0, snapshot.keep(&pc.to_le_bytes())));
        for (id, value) in trailer.status_registers() {
            registers.push((id.0, snapshot.keep(&value.to_le_bytes())));
        }
        let space = |(address, size): (u64, u64)| (Span::in_memory(address, size), size);
        let saved = SavedWave {
            wave: Wave {
                id: ThreadId(snapshot.waves.len() as u64 + 1),
                arch: self.card.arch(),
                agent: self.agent,
                queue: queue.id,
                size: shape.lanes,
                apertures: self.card.apertures,
                place: place.filter(is_in_grid),
                position: Some((pc, exec)),
            },
            registers,
            private: space(self.scratch(record, scratch_base).unwrap_or_default()),
            local: space(record.local),
        };
        // A fault matters more than a breakpoint at which a debugger had stopped other waves.
        let rank = |signal: Option<Signal>| signal.map(|signal| signal != SIGTRAP);
        if rank(signal) > rank(snapshot.selected.and_then(|(.., signal)| signal)) {
            snapshot.selected = Some((saved.wave.id, first_lane(&saved), signal));
        }
        snapshot.waves.push(saved);
        Some(())
    }
}
