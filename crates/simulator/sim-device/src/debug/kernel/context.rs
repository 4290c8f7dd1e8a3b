//! Saves a suspended queue's waves in a gfx90a's layout and restores them, doing the trap handler's
//! work on the way.
//!
//! While a wave's saved status says that it is halted, the saved copy is the truth and the
//! simulator's is not.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::fs::FileExt;

use wb_amdgpu_isa::{Arch, MAX_INSTRUCTION_SIZE, WaveSize, decode};
use wb_sim::{Event, FaultKind, MemoryMap, Wave, WorkGroup};
use wb_target::amdgpu::{self, agpr, sgpr, vgpr};
use wb_target::{Address, AddressSpace, RegisterId, ResumeMode, ThreadId, little_endian};

use crate::bytes::Fields;
use crate::debug::Halt;
use crate::memory::{Memory, Unmapped};
use crate::queue::{Ring, aql};
use crate::schedule::Run;

const ROW: usize = 256;
const SAVED_SGPRS: usize = 112;
const GAP: u64 = 64;
const LOCAL_GRANULE: usize = 512;
const SHADER_ENGINES: u64 = 8;
/// The most waves that `compute_tmpring_size` can count, in equal shares for the shader engines.
const MAX_SCRATCH_SLOTS: u64 = 4088;
/// The share of the scratch aperture that one queue gets.
pub const SCRATCH_SLICE: u64 = 1 << 30;

/// Byte offsets in the hardware registers and the trap temporaries that follow them.
mod trailer {
    pub const M0: usize = 0;
    pub const PC: usize = 4;
    pub const EXEC: usize = 12;
    pub const STATUS: usize = 20;
    pub const TRAPSTS: usize = 24;
    pub const MODE: usize = 36;
    pub const SIZE: usize = 128;

    pub const fn ttmp(number: usize) -> usize {
        64 + 4 * number
    }
}

const STATUS_HALT: u32 = 1 << 13;
const MODE_SINGLE_STEP: u32 = 1 << 11;
const MODE_TRAP_ON_WATCH: u32 = 1 << 19;
const TTMP6_STOPPED: u32 = 1 << 30;
const TTMP6_TRAP_ID: u32 = 0xf << 25;
const TRAPSTS_ARITHMETIC: u32 = 0x7f;
const TRAPSTS_WATCH: [u32; 4] = [1 << 7, 1 << 12, 1 << 13, 1 << 14];
const TRAPSTS_MEMORY_VIOLATION: u32 = 1 << 8;
const TRAPSTS_ILLEGAL_INSTRUCTION: u32 = 1 << 11;
const TRAPSTS_PAGE_FAULT: u32 = 1 << 28;

struct SavedWave {
    /// As it was last saved or restored.
    trailer: [u8; trailer::SIZE],
    address: u64,
    /// It is halted, and has not run since it was saved.
    held: bool,
    scratch_slot: Option<u64>,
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
    waves: HashMap<ThreadId, SavedWave>,
    /// Each group's local memory, by the id of its wave 0.
    locals: HashMap<ThreadId, u64>,
}

/// The sizes that are the same for all waves of a dispatch.
struct Shape {
    vgprs: u32,
    agprs: u32,
    local: usize,
    /// Bytes of scratch for one wave.
    scratch: u64,
}

impl Shape {
    fn of(run: &Run) -> Self {
        let (_, vgprs, agprs) = run.dispatch.register_counts();
        Self {
            vgprs,
            agprs: (vgprs + agprs).next_multiple_of(8) - vgprs,
            local: (run.dispatch.local_size() as usize).next_multiple_of(LOCAL_GRANULE),
            scratch: u64::from(run.packet.private_size.clamp(4 << 10, 64 << 10))
                .next_multiple_of(16)
                * 64,
        }
    }

    fn vectors(&self) -> impl Iterator<Item = RegisterId> + use<> {
        (0..self.vgprs).map(vgpr).chain((0..self.agprs).map(agpr))
    }

    /// Where the trailer starts in a wave's record.
    fn trailer(&self) -> usize {
        (self.vgprs + self.agprs) as usize * ROW + 4 * SAVED_SGPRS
    }

    fn record(&self) -> usize {
        self.trailer() + trailer::SIZE
    }

    fn scratch_slots(&self) -> u64 {
        MAX_SCRATCH_SLOTS.min(SCRATCH_SLICE / self.scratch / SHADER_ENGINES * SHADER_ENGINES)
    }

    /// The registers of a record but for its trailer, each with its offset.
    fn registers(&self) -> impl Iterator<Item = (RegisterId, usize)> + use<> {
        let first_scalar = (self.vgprs + self.agprs) as usize * ROW;
        let scalars = (0..102)
            .map(|number| (sgpr(number), number as usize))
            .chain([(amdgpu::FLAT_SCRATCH, 102), (amdgpu::VCC, 106)]);
        self.vectors()
            .zip((0..).step_by(ROW))
            .chain(scalars.map(move |(id, slot)| (id, first_scalar + 4 * slot)))
    }

    /// The control stack's word for it.
    fn state_word(&self) -> u32 {
        let (all_vectors, local) =
            ((self.vgprs + self.agprs) / 8 - 1, (self.local / LOCAL_GRANULE) as u32);
        1 << 31
            | (self.vgprs / 4 - 1) << 24
            | local << 9
            | (SAVED_SGPRS as u32 / 16) << 6
            | all_vectors
    }
}

fn living(group: &WorkGroup) -> impl DoubleEndedIterator<Item = (usize, &Wave)> + Clone {
    group.waves().iter().enumerate().filter(|(_, wave)| !wave.has_ended())
}

fn register(wave: &Wave, id: RegisterId) -> u64 {
    wave.read_register(id).map_or(0, |bytes| little_endian(&bytes))
}

/// What the runtime's trap handler leaves behind when a wave enters it.
fn enter_trap_handler(memory: &Memory, saved: &mut [u8], event: &Event) {
    let (mut pc, mut trap_id, mut causes) = (saved.u64_at(trailer::PC), 0, 0);
    match event {
        Event::Trap(id) => {
            trap_id = u32::from(*id);
            // The simulator has moved past a debug trap already.
            pc += if *id == 3 { 0 } else { 4 };
        }
        Event::Watchpoint { hits, .. } => {
            causes = hits.iter().fold(0, |all, hit| all | TRAPSTS_WATCH[hit.0 as usize % 4])
        }
        Event::Fault(fault) => {
            // A card traps after the access, where the simulator stops before it.
            if (fault.address.is_some() || fault.kind == FaultKind::Arithmetic)
                && let Ok(code) = memory.read_array::<MAX_INSTRUCTION_SIZE>(pc)
                && let Ok(instruction) = decode(Arch::Gfx90a, WaveSize::Wave64, &code)
            {
                pc += u64::from(instruction.size);
            }
            causes = match fault.kind {
                FaultKind::Memory { .. } => TRAPSTS_MEMORY_VIOLATION | TRAPSTS_PAGE_FAULT,
                FaultKind::Address => TRAPSTS_MEMORY_VIOLATION,
                FaultKind::Arithmetic => 0,
                _ => TRAPSTS_ILLEGAL_INSTRUCTION,
            };
        }
        _ => {}
    }
    let mut change = |offset: usize, clear: u32, set: u32| {
        saved.set_u32(offset, saved.u32_at(offset) & !clear | set)
    };
    change(trailer::TRAPSTS, 0, causes);
    change(trailer::STATUS, 0, STATUS_HALT);
    change(trailer::ttmp(6), TTMP6_TRAP_ID, TTMP6_STOPPED | trap_id << 25 & TTMP6_TRAP_ID);
    // A halted wave is parked, with its real pc in two temporaries.
    change(trailer::ttmp(7), u32::MAX, pc as u32);
    change(trailer::ttmp(11), 0xffff << 7, ((pc >> 32) as u32 & 0xffff) << 7);
}

impl SavedWave {
    fn at_launch(run: &Run, ring: &Ring, group: &WorkGroup, index: usize) -> Self {
        let mut saved = [0; trailer::SIZE];
        let [x, y, z] = group.place(index).group;
        let packet = (run.packet.index % (ring.size / aql::PACKET_SIZE)) as u32;
        for (number, value) in [(6, packet), (8, x), (9, y), (10, z), (11, index as u32)] {
            saved.set_u32(trailer::ttmp(number), value);
        }
        saved.set_u32(trailer::MODE, MODE_TRAP_ON_WATCH);
        Self { trailer: saved, address: 0, held: false, scratch_slot: None, scratch_length: 0 }
    }

    fn serialise(
        &mut self,
        memory: &Memory,
        shape: &Shape,
        wave: &Wave,
        halt: Option<&Halt>,
    ) -> Vec<u8> {
        let saved = &mut self.trailer[..];
        let kept_mode = saved.u32_at(trailer::MODE) & (MODE_SINGLE_STEP | MODE_TRAP_ON_WATCH);
        saved.set_u32(trailer::M0, register(wave, amdgpu::M0) as u32);
        saved.set_u64(trailer::PC, wave.pc());
        saved.set_u64(trailer::EXEC, wave.exec());
        saved.set_u32(trailer::STATUS, register(wave, amdgpu::STATUS) as u32);
        saved.set_u32(trailer::MODE, register(wave, amdgpu::MODE) as u32 | kept_mode);
        let raised = register(wave, amdgpu::TRAPSTS) as u32 & TRAPSTS_ARITHMETIC;
        saved.set_u32(
            trailer::TRAPSTS,
            saved.u32_at(trailer::TRAPSTS) & !TRAPSTS_ARITHMETIC | raised,
        );
        halt.and_then(|halt| halt.event.as_ref())
            .into_iter()
            .for_each(|event| enter_trap_handler(memory, saved, event));

        let mut record = vec![0; shape.record()];
        for (id, offset) in shape.registers() {
            let bytes = wave.read_register(id).unwrap_or_default();
            record[offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        record[shape.trailer()..].copy_from_slice(saved);
        record
    }

    fn load(&self, shape: &Shape, wave: &mut Wave, record: &[u8]) {
        for (id, offset) in shape.registers() {
            let size = if offset < shape.trailer() - 4 * SAVED_SGPRS {
                ROW
            } else {
                4 + 4 * usize::from(id.0 == amdgpu::VCC.0 || id.0 == amdgpu::FLAT_SCRATCH.0)
            };
            wave.write_register(id, &record[offset..][..size]);
        }
        let saved = &self.trailer;
        let mode = saved.u32_at(trailer::MODE);
        wave.write_register(
            amdgpu::MODE,
            &(mode & !(MODE_SINGLE_STEP | MODE_TRAP_ON_WATCH)).to_le_bytes(),
        );
        for (id, offset, size) in [
            (amdgpu::M0, trailer::M0, 4),
            (amdgpu::PC, trailer::PC, 8),
            (amdgpu::EXEC, trailer::EXEC, 8),
            (amdgpu::STATUS, trailer::STATUS, 4),
        ] {
            wave.write_register(id, &saved[offset..][..size]);
        }
        let raised = saved.u32_at(trailer::TRAPSTS) & TRAPSTS_ARITHMETIC;
        wave.write_register(amdgpu::TRAPSTS, &raised.to_le_bytes());
        wave.followed = mode & MODE_SINGLE_STEP != 0;
        // A step that waits at a barrier must not start afresh.
        let wanted = if wave.followed { ResumeMode::Step } else { ResumeMode::Continue };
        if wave.mode() != Some(&wanted) {
            wave.resume(wanted, false);
        }
    }
}

impl Context {
    pub fn new(address: u64, size: u64, control_stack_size: u64) -> Self {
        Self { address, size, control_stack_size, ..Self::default() }
    }

    pub fn forget_waves(&mut self) {
        *self = Self::new(self.address, self.size, self.control_stack_size);
    }

    /// How many waves of a dispatch can be saved.
    pub fn capacity(&self, run: &Run) -> usize {
        let shape = Shape::of(run);
        let each =
            shape.record() + GAP as usize + shape.local.div_ceil(run.dispatch.waves_per_group());
        (self.size.saturating_sub(self.control_stack_size) as usize / each)
            .min(shape.scratch_slots() as usize)
    }

    /// The wave whose scratch lies at a global address, and the offset in it.
    pub fn scratch_owner(&self, run: &Run, address: u64) -> Option<(ThreadId, u64)> {
        let (offset, size) = (address.checked_sub(self.scratch?)?, Shape::of(run).scratch);
        let (&id, _) =
            self.waves.iter().find(|(_, saved)| saved.scratch_slot == Some(offset / size))?;
        Some((id, offset % size))
    }

    /// Points the queue's descriptor at the copy of scratch, as the runtime would after growing it.
    fn describe_scratch(
        &self,
        memory: &Memory,
        ring: &Ring,
        shape: &Shape,
    ) -> Result<(), Unmapped> {
        let descriptor = ring.read_pointer - aql::READ_INDEX_OFFSET;
        memory.store_u32(
            descriptor + 140,
            ((shape.scratch / 1024) << 12 | shape.scratch_slots()) as u32,
        )?;
        memory.store_u64(descriptor + 160, self.scratch.unwrap_or(0))?;
        memory.store_u64(descriptor + 168, SCRATCH_SLICE)
    }

    /// Gives every living wave a record and a scratch slot, and forgets those that have ended.
    fn enrol(&mut self, run: &Run, ring: &Ring, shape: &Shape) {
        let mut former = std::mem::take(&mut self.waves);
        for group in run.groups.values() {
            for (index, wave) in living(group) {
                self.waves.insert(
                    wave.id,
                    former
                        .remove(&wave.id)
                        .unwrap_or_else(|| SavedWave::at_launch(run, ring, group, index)),
                );
            }
        }
        let taken: BTreeSet<u64> =
            self.waves.values().filter_map(|saved| saved.scratch_slot).collect();
        let mut free = (0..shape.scratch_slots())
            .filter(|slot| !taken.contains(slot) && self.scratch.is_some());
        self.waves
            .values_mut()
            .filter(|saved| saved.scratch_slot.is_none())
            .for_each(|saved| saved.scratch_slot = free.next());
    }

    pub fn save(
        &mut self,
        memory: &Memory,
        ring: &Ring,
        run: Option<&Run>,
        stopped: &HashMap<ThreadId, Halt>,
    ) -> Result<(), Unmapped> {
        // Words for the control stack, last first, and bytes to write once everything that moves
        // has been read.
        let (mut words, mut writes) = (Vec::new(), BTreeMap::new());
        let mut end = self.address + self.control_stack_size;
        if let Some(run) = run {
            let shape = Shape::of(run);
            self.enrol(run, ring, &shape);
            self.describe_scratch(memory, ring, &shape)?;
            let former_locals = std::mem::take(&mut self.locals);
            for group in run.groups.values().rev() {
                self.save_group(
                    memory,
                    (&shape, group),
                    (stopped, &former_locals),
                    (&mut end, &mut words, &mut writes),
                )?;
            }
            words.extend([shape.state_word(), 0, 0]);
        }
        let control_stack: Vec<u8> = words.into_iter().rev().flat_map(u32::to_le_bytes).collect();
        let start = self
            .control_stack_size
            .checked_sub(control_stack.len() as u64)
            .filter(|&start| start >= GAP);
        if end > self.address + self.size {
            return Err(Unmapped(end));
        }
        let start = start.ok_or(Unmapped(end))?;
        writes
            .into_iter()
            .try_for_each(|(address, bytes): (u64, Vec<u8>)| memory.write(address, &bytes))?;
        memory.write(self.address + start, &control_stack)?;
        let header = [
            start,
            control_stack.len() as u64,
            end - self.address,
            end - self.address - self.control_stack_size,
        ];
        memory.write(self.address, &header.map(|field| (field as u32).to_le_bytes()).concat())
    }

    fn save_group(
        &mut self,
        memory: &Memory,
        (shape, group): (&Shape, &WorkGroup),
        (stopped, former_locals): (&HashMap<ThreadId, Halt>, &HashMap<ThreadId, u64>),
        (end, words, writes): (&mut u64, &mut Vec<u32>, &mut BTreeMap<u64, Vec<u8>>),
    ) -> Result<(), Unmapped> {
        let moved = |from: u64, size: usize| {
            let mut bytes = vec![0; size];
            memory.read(from, &mut bytes).map(|()| bytes)
        };
        let waves = living(group);
        let (first, last) = (
            waves.clone().next().map(|(index, _)| index),
            waves.clone().next_back().map(|(index, _)| index),
        );
        let all_held = waves.clone().all(|(_, wave)| self.waves[&wave.id].held);
        for (index, wave) in waves.rev() {
            let Some(saved) = self.waves.get_mut(&wave.id) else { continue };
            if !saved.held {
                writes.insert(*end, saved.serialise(memory, shape, wave, stopped.get(&wave.id)));
                if let Some((base, slot)) = self.scratch.zip(saved.scratch_slot) {
                    let mut scratch = wave.scratch_bytes();
                    scratch.truncate(shape.scratch as usize);
                    saved.scratch_length = scratch.len();
                    let address = base + slot * shape.scratch;
                    memory.program().write_all_at(&scratch, address).or(Err(Unmapped(address)))?;
                }
            } else if saved.address != *end {
                writes.insert(*end, moved(saved.address, shape.record())?);
            }
            saved.address = *end;
            *end += shape.record() as u64;
            if Some(index) == first {
                let key = group.waves()[0].id;
                match former_locals.get(&key) {
                    Some(&former) if all_held && former == *end => {}
                    Some(&former) if all_held => {
                        _ = writes.insert(*end, moved(former, shape.local)?)
                    }
                    _ => {
                        let mut bytes = vec![0; shape.local];
                        group.read_memory(
                            &MemoryMap::default(),
                            (0, 0),
                            Address::new(AddressSpace::Local, 0),
                            &mut bytes,
                        );
                        writes.insert(*end, bytes);
                    }
                }
                self.locals.insert(key, *end);
                *end += shape.local as u64;
            }
            *end += GAP;
            let per_engine = shape.scratch_slots() / SHADER_ENGINES;
            let scratch = saved
                .scratch_slot
                .map_or(0, |slot| 1 << 15 | (slot / per_engine) << 9 | (slot % per_engine));
            words.push(
                scratch as u32
                    | u32::from(Some(index) == last) << 16
                    | u32::from(Some(index) == first) << 17,
            );
        }
        Ok(())
    }

    pub fn restore(
        &mut self,
        memory: &Memory,
        run: &mut Run,
        stopped: &mut HashMap<ThreadId, Halt>,
    ) -> Result<(), Unmapped> {
        // The debugger may have written just past what the wave had touched.
        const MARGIN: usize = 16 * ROW;
        let shape = Shape::of(run);
        let mut record = vec![0; shape.record()];
        for group in run.groups.values_mut() {
            let mut any_runs = false;
            for wave in group.waves_mut().iter_mut().filter(|wave| !wave.has_ended()) {
                let Some(saved) = self.waves.get_mut(&wave.id) else { continue };
                stopped.remove(&wave.id);
                memory.read(saved.address + shape.trailer() as u64, &mut saved.trailer)?;
                saved.held = saved.trailer.u32_at(trailer::STATUS) & STATUS_HALT != 0;
                if saved.held {
                    wave.halt();
                    continue;
                }
                any_runs = true;
                memory.read(saved.address, &mut record)?;
                saved.load(&shape, wave, &record);
                if let Some((base, slot)) = self.scratch.zip(saved.scratch_slot) {
                    let mut scratch =
                        vec![0; (saved.scratch_length + MARGIN).min(shape.scratch as usize)];
                    let address = base + slot * shape.scratch;
                    memory
                        .program()
                        .read_exact_at(&mut scratch, address)
                        .or(Err(Unmapped(address)))?;
                    let used = scratch
                        .iter()
                        .rposition(|&byte| byte != 0)
                        .map_or(0, |last| last + 1)
                        .max(saved.scratch_length);
                    wave.set_scratch_bytes(&scratch[..used.next_multiple_of(ROW)]);
                }
            }
            if any_runs && let Some(&address) = self.locals.get(&group.waves()[0].id) {
                let mut bytes = vec![0; shape.local];
                memory.read(address, &mut bytes)?;
                group.write_memory(
                    &MemoryMap::default(),
                    (0, 0),
                    Address::new(AddressSpace::Local, 0),
                    &bytes,
                );
            }
        }
        run.refresh();
        Ok(())
    }
}
