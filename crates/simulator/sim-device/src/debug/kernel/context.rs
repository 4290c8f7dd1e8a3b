//! Saves a suspended queue's waves in the hardware's layout, and restores them.
//!
//! While a wave's saved status says that it is halted, the saved copy is the truth and the
//! simulator's is not.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use wb_amdgpu_isa::Generation;
use wb_amdgpu_saved::{Origin, ScratchRing, Shape, Trailer, WaveWord, engine_count};
use wb_sim::{Event, MemoryMap, Wave, WorkGroup};
use wb_target::{Address, AddressSpace, RegisterId, ResumeMode, ThreadId, amdgpu, little_endian};

use super::trap::Trap;
use crate::memory::{Memory, Unmapped};
use crate::queue::{Ring, aql};
use crate::schedule::Run;

/// The share of the scratch aperture that one queue gets.
pub const SCRATCH_SLICE: u64 = 1 << 30;
const HEADER_SIZE: u64 = 64;
const PLAIN_STATE: [RegisterId; 3] = [amdgpu::STATUS, amdgpu::MODE, amdgpu::TRAPSTS];

/// A group's number and a wave's place in it. Unlike its id, this outlasts a debugger.
type WaveKey = (u64, usize);

struct SavedWave {
    id: ThreadId,
    /// As it was last saved or restored.
    trailer: Trailer,
    address: u64,
    /// It is halted, and has not run since it was saved.
    held: bool,
    /// Its saved pc is that of the barrier at which it waited. The simulator's is past that.
    shows_barrier: bool,
    scratch_slot: Option<u32>,
    scratch_length: usize,
}

/// Where a queue's waves are saved, and what was saved there.
#[derive(Default)]
pub(crate) struct Context {
    pub address: u64,
    pub size: u64,
    pub control_stack_size: u64,
    /// The start of its slice of the scratch aperture.
    pub scratch: Option<u64>,
    /// Waves that have entered the trap handler, and have not been saved since.
    pub(super) traps: HashMap<ThreadId, Trap>,
    /// The packet whose waves these are.
    packet: u64,
    waves: HashMap<WaveKey, SavedWave>,
    /// Where each group's local memory is.
    locals: HashMap<u64, u64>,
}

/// What is the same for all waves of a dispatch.
struct Layout {
    shape: Shape,
    registers: Vec<(RegisterId, Range<usize>)>,
    scratch: ScratchRing,
}

fn shape_of(run: &Run) -> Shape {
    let dispatch = &run.dispatch;
    let (_, vgprs, agprs) = dispatch.register_counts();
    let lanes = dispatch.wave_size().lanes() as u32;
    Shape::new(dispatch.arch(), lanes, vgprs, agprs, dispatch.local_size())
}

fn scratch_ring(run: &Run) -> ScratchRing {
    let per_lane = u64::from(run.packet.private_size.clamp(4 << 10, 64 << 10)).next_multiple_of(32);
    let lanes = run.dispatch.wave_size().lanes() as u64;
    ScratchRing::within(run.dispatch.arch(), SCRATCH_SLICE, per_lane * lanes)
}

fn scratch_slots(run: &Run) -> u32 {
    scratch_ring(run).slots_per_engine * engine_count(run.dispatch.arch())
}

impl Layout {
    fn of(run: &Run) -> Self {
        let shape = shape_of(run);
        Self { shape, registers: shape.registers(), scratch: scratch_ring(run) }
    }

    /// On these processors the hardware points it at the wave's scratch, and the library checks.
    fn is_scratch_base(&self, id: RegisterId) -> bool {
        id == amdgpu::FLAT_SCRATCH && self.shape.arch.has_architected_scratch()
    }
}

/// What is to be written once everything that moves has been read.
struct Output {
    end: u64,
    /// The control stack, last word first.
    words: Vec<u32>,
    writes: BTreeMap<u64, Vec<u8>>,
}

fn living(group: &WorkGroup) -> impl DoubleEndedIterator<Item = (usize, &Wave)> + Clone {
    group.waves().iter().enumerate().filter(|(_, wave)| !wave.has_ended())
}

fn register(wave: &Wave, id: RegisterId) -> u32 {
    wave.read_register(id).map_or(0, |bytes| little_endian(&bytes) as u32)
}

/// Only a write to its status lets it run again, whatever becomes of the debugger.
pub(super) fn set_halt_bit(wave: &mut Wave) {
    let status = register(wave, amdgpu::STATUS) | amdgpu::STATUS_HALT;
    wave.write_register(amdgpu::STATUS, &status.to_le_bytes());
    wave.halt();
}

impl SavedWave {
    fn at_launch(run: &Run, ring: &Ring, group: &WorkGroup, index: usize) -> Self {
        let origin = Origin {
            packet: (run.packet.index % (ring.size / aql::PACKET_SIZE)) as u32,
            group: group.place(index).group,
            index_in_group: index as u32,
        };
        Self {
            id: group.waves()[index].id,
            trailer: Trailer::at_launch(run.dispatch.arch(), origin),
            address: 0,
            held: false,
            shows_barrier: false,
            scratch_slot: None,
            scratch_length: 0,
        }
    }

    fn scratch_address(&self, base: Option<u64>, layout: &Layout) -> Option<u64> {
        Some(base? + u64::from(self.scratch_slot?) * layout.scratch.wave_size)
    }

    fn serialise(
        &mut self,
        layout: &Layout,
        wave: &Wave,
        trap: Option<Trap>,
        scratch: Option<u64>,
    ) -> Vec<u8> {
        let shape = &layout.shape;
        // gfx12 has no status bit for waiting: the wave executes its `s_barrier_wait` again.
        self.shows_barrier = wave.is_at_barrier() && shape.arch.generation() == Generation::Gfx12;
        self.trailer.set_pc(wave.pc() - 4 * u64::from(self.shows_barrier));
        self.trailer.set_plain_state(PLAIN_STATE.map(|id| register(wave, id)));
        if let Some(trap) = trap {
            self.trailer.enter_trap_handler(trap.pc, trap.id, trap.causes);
        }
        let mut record = vec![0; shape.trailer_offset()];
        record.extend(self.trailer.to_bytes());
        for (id, range) in &layout.registers {
            let bytes = if layout.is_scratch_base(*id) {
                scratch.unwrap_or(0).to_le_bytes().into()
            } else {
                wave.read_register(*id).unwrap_or_default()
            };
            record[range.clone()].copy_from_slice(&bytes[..range.len()]);
        }
        record
    }

    fn load(&self, layout: &Layout, wave: &mut Wave, record: &[u8]) {
        for (id, range) in layout.registers.iter().filter(|(id, _)| !layout.is_scratch_base(*id)) {
            wave.write_register(*id, &record[range.clone()]);
        }
        for (id, value) in PLAIN_STATE.into_iter().zip(self.trailer.plain_state()) {
            wave.write_register(id, &value.to_le_bytes());
        }
        let pc = self.trailer.pc() + 4 * u64::from(self.shows_barrier);
        wave.write_register(amdgpu::PC, &pc.to_le_bytes());
        wave.followed = self.trailer.is_single_stepping();
        // A step that waits at a barrier must not start afresh.
        let wanted = if wave.followed { ResumeMode::Step } else { ResumeMode::Continue };
        if wave.mode() != Some(&wanted) {
            wave.resume(wanted, false);
        }
    }

    fn load_scratch(
        &self,
        layout: &Layout,
        wave: &mut Wave,
        memory: &Memory,
        address: u64,
    ) -> Result<(), Unmapped> {
        let row = layout.shape.row();
        // The debugger may have written just past what the wave had touched.
        let length = (self.scratch_length + 16 * row).min(layout.scratch.wave_size as usize);
        let mut scratch = vec![0; length];
        memory.program().read_exact_at(&mut scratch, address).or(Err(Unmapped(address)))?;
        let written = scratch.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        scratch.truncate(written.max(self.scratch_length).next_multiple_of(row));
        if layout.shape.lanes == 32 {
            scratch =
                scratch.chunks(row).flat_map(|half| [half, &[0; 128]]).collect::<Vec<_>>().concat();
        }
        wave.set_scratch_bytes(&scratch);
        Ok(())
    }
}

impl Context {
    pub fn new(address: u64, size: u64, control_stack_size: u64) -> Self {
        Self { address, size, control_stack_size, ..Self::default() }
    }

    pub fn forget_waves(&mut self) {
        *self = Self::new(self.address, self.size, self.control_stack_size);
    }

    /// With no debugger, the wave that fails its queue stays in the trap handler too.
    pub fn note_fatal(&mut self, memory: &Memory, group: &WorkGroup, index: usize, event: &Event) {
        let wave = &group.waves()[index];
        self.traps.insert(wave.id, Trap::of(memory, group.dispatch().arch(), wave, Some(event)));
    }

    /// How many waves of a dispatch can be saved.
    pub fn capacity(&self, run: &Run) -> usize {
        let shape = shape_of(run);
        let local = (shape.local_size as usize).div_ceil(run.dispatch.waves_per_group());
        let room = self.size.saturating_sub(self.control_stack_size) as usize;
        (room / (shape.record_size() + shape.gap() + local)).min(scratch_slots(run) as usize)
    }

    /// The wave whose scratch lies at a global address, and the offset in it.
    pub fn scratch_owner(&self, run: &Run, address: u64) -> Option<(ThreadId, u64)> {
        let offset = address.checked_sub(self.scratch?)?;
        let size = scratch_ring(run).wave_size;
        let slot = u32::try_from(offset / size).ok()?;
        let owner = self.waves.values().find(|saved| saved.scratch_slot == Some(slot))?;
        Some((owner.id, offset % size))
    }

    /// The addresses of all the saved waves' scratch.
    pub fn scratch_in_use(&self, run: &Run) -> Option<Range<u64>> {
        let last = self.waves.values().filter_map(|saved| saved.scratch_slot).max()?;
        let start = self.scratch?;
        Some(start..start + u64::from(last + 1) * scratch_ring(run).wave_size)
    }

    /// Points the queue's descriptor at the copy of scratch, as the runtime would after growing it.
    fn describe_scratch(
        &self,
        memory: &Memory,
        ring: &Ring,
        layout: &Layout,
    ) -> Result<(), Unmapped> {
        let descriptor = ring.read_pointer - aql::READ_INDEX_OFFSET;
        memory.store_u32(descriptor + 140, layout.scratch.encode(layout.shape.arch))?;
        memory.store_u64(descriptor + 160, self.scratch.unwrap_or(0))?;
        memory.store_u64(descriptor + 168, SCRATCH_SLICE)
    }

    /// Gives every living wave a record and a scratch slot, and forgets those that have ended.
    fn enrol(&mut self, run: &Run, ring: &Ring) {
        let mut former = std::mem::take(&mut self.waves);
        if std::mem::replace(&mut self.packet, run.packet.index) != run.packet.index {
            former.clear();
        }
        for group in run.groups.values() {
            for (index, wave) in living(group) {
                let key = (group.index(), index);
                let saved = former.remove(&key);
                let saved = saved.unwrap_or_else(|| SavedWave::at_launch(run, ring, group, index));
                self.waves.insert(key, SavedWave { id: wave.id, ..saved });
            }
        }
        if self.scratch.is_none() {
            return;
        }
        let taken: BTreeSet<u32> =
            self.waves.values().filter_map(|saved| saved.scratch_slot).collect();
        let mut free = (0..scratch_slots(run)).filter(|slot| !taken.contains(slot));
        for saved in self.waves.values_mut().filter(|saved| saved.scratch_slot.is_none()) {
            saved.scratch_slot = free.next();
        }
    }

    pub fn save(
        &mut self,
        memory: &Memory,
        ring: &Ring,
        run: Option<&Run>,
    ) -> Result<(), Unmapped> {
        let records = self.address + self.control_stack_size;
        let mut output = Output { end: records, words: Vec::new(), writes: BTreeMap::new() };
        if let Some(run) = run {
            let layout = Layout::of(run);
            self.enrol(run, ring);
            self.describe_scratch(memory, ring, &layout)?;
            let former_locals = std::mem::take(&mut self.locals);
            for group in run.groups.values().rev() {
                let former_local = former_locals.get(&group.index()).copied();
                self.save_group(memory, &layout, group, former_local, &mut output)?;
            }
            output.words.extend(layout.shape.words().into_iter().rev().chain([0, 0]));
        }
        let Output { end, words, writes } = output;
        let control_stack: Vec<u8> = words.into_iter().rev().flat_map(u32::to_le_bytes).collect();
        let length = control_stack.len() as u64;
        if HEADER_SIZE + length > self.control_stack_size || end > self.address + self.size {
            return Err(Unmapped(end));
        }
        for (address, bytes) in writes {
            memory.write(address, &bytes)?;
        }
        memory.write(records - length, &control_stack)?;
        let header = [self.control_stack_size - length, length, end - self.address, end - records];
        memory.write(self.address, &header.map(|field| (field as u32).to_le_bytes()).concat())
    }

    fn save_group(
        &mut self,
        memory: &Memory,
        layout: &Layout,
        group: &WorkGroup,
        former_local: Option<u64>,
        output: &mut Output,
    ) -> Result<(), Unmapped> {
        let moved = |from: u64, size: usize| {
            let mut bytes = vec![0; size];
            memory.read(from, &mut bytes).map(|()| bytes)
        };
        let shape = &layout.shape;
        let waves = living(group);
        let first = waves.clone().next().map(|(index, _)| index);
        let last = waves.clone().next_back().map(|(index, _)| index);
        let all_held = waves.clone().all(|(index, _)| self.waves[&(group.index(), index)].held);
        for (index, wave) in waves.rev() {
            let Some(saved) = self.waves.get_mut(&(group.index(), index)) else { continue };
            if !saved.held {
                let address = saved.scratch_address(self.scratch, layout);
                let record = saved.serialise(layout, wave, self.traps.remove(&wave.id), address);
                output.writes.insert(output.end, record);
                if let Some(address) = address {
                    let (mut scratch, _) = wave.touched_scratch();
                    scratch.truncate(layout.scratch.wave_size as usize);
                    saved.scratch_length = scratch.len();
                    memory.program().write_all_at(&scratch, address).or(Err(Unmapped(address)))?;
                }
            } else if saved.address != output.end {
                output.writes.insert(output.end, moved(saved.address, shape.record_size())?);
            }
            saved.address = output.end;
            output.end += shape.record_size() as u64;
            if Some(index) == first {
                let size = shape.local_size as usize;
                match former_local {
                    Some(former) if all_held && former == output.end => {}
                    Some(former) if all_held => {
                        output.writes.insert(output.end, moved(former, size)?);
                    }
                    _ => {
                        let mut bytes = vec![0; size];
                        let used = &mut bytes[..group.dispatch().local_size() as usize];
                        let start = Address::new(AddressSpace::Local, 0);
                        group.read_memory(&MemoryMap::default(), (0, 0), start, used);
                        output.writes.insert(output.end, bytes);
                    }
                }
                self.locals.insert(group.index(), output.end);
                output.end += size as u64;
            }
            output.end += shape.gap() as u64;
            let per_engine = layout.scratch.slots_per_engine;
            let word = WaveWord {
                is_first: Some(index) == first,
                is_last: Some(index) == last,
                scratch: saved.scratch_slot.map(|slot| (slot / per_engine, slot % per_engine)),
            };
            output.words.push(word.encode(shape.arch));
        }
        Ok(())
    }

    pub fn restore(&mut self, memory: &Memory, run: &mut Run) -> Result<(), Unmapped> {
        let layout = Layout::of(run);
        let shape = &layout.shape;
        let mut record = vec![0; shape.record_size()];
        let mut trailer = [0; Trailer::SIZE];
        for group in run.groups.values_mut() {
            let number = group.index();
            let mut any_runs = false;
            for (index, wave) in group.waves_mut().iter_mut().enumerate() {
                let Some(saved) = self.waves.get_mut(&(number, index)) else { continue };
                memory.read(saved.address + shape.trailer_offset() as u64, &mut trailer)?;
                saved.trailer = Trailer::from_bytes(shape.arch, &trailer);
                saved.held = saved.trailer.is_halted();
                if saved.held {
                    set_halt_bit(wave);
                    continue;
                }
                any_runs = true;
                memory.read(saved.address, &mut record)?;
                saved.load(&layout, wave, &record);
                if let Some(address) = saved.scratch_address(self.scratch, &layout) {
                    saved.load_scratch(&layout, wave, memory, address)?;
                }
            }
            if any_runs && let Some(&address) = self.locals.get(&number) {
                let mut bytes = vec![0; group.dispatch().local_size() as usize];
                memory.read(address, &mut bytes)?;
                let start = Address::new(AddressSpace::Local, 0);
                group.write_memory(&MemoryMap::default(), (0, 0), start, &bytes);
            }
        }
        run.refresh();
        Ok(())
    }
}
