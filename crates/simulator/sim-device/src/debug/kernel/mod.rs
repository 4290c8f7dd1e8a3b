//! Linux's debugger interface for AMD GPUs, on which AMD's own debugger library can run. None of
//! this is active unless that library enables it.

mod arguments;
mod context;
mod own_process;
mod trap;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use context::Context;
use rustix::io::Errno;
use wb_amdgpu_isa::{Arch, Generation};
use wb_sim::{APERTURES, Event};
use wb_target::{Address, AddressSpace, Lane, ThreadId, Watch, WatchId, WatchKind};

use super::protocol::{DriverAnswer, DriverCall};
use crate::card::WAVES_PER_COMPUTE_UNIT;
use crate::layout::{read, view};
use crate::memory::Unmapped;
use crate::queue::{Queue, QueueKind};
use crate::schedule::{Phase, State};
use crate::{Card, Device, say};

pub mod operation {
    pub const ENABLE: u32 = 0;
    pub const DISABLE: u32 = 1;
    pub const SEND_RUNTIME_EVENT: u32 = 2;
    pub const SET_EXCEPTIONS: u32 = 3;
    pub const SET_LAUNCH_OVERRIDE: u32 = 4;
    pub const SET_LAUNCH_MODE: u32 = 5;
    pub const SUSPEND_QUEUES: u32 = 6;
    pub const RESUME_QUEUES: u32 = 7;
    pub const SET_WATCH: u32 = 8;
    pub const CLEAR_WATCH: u32 = 9;
    pub const SET_FLAGS: u32 = 10;
    pub const QUERY_EVENT: u32 = 11;
    pub const QUERY_EXCEPTION: u32 = 12;
    pub const QUEUE_SNAPSHOT: u32 = 13;
    pub const DEVICE_SNAPSHOT: u32 = 14;
}

const WAVE_MEMORY_VIOLATION: u64 = 1 << 4;
const WAVE_EXCEPTIONS: u64 = 0x3f;
const QUEUE_NEW: u64 = 1 << 30;
const DEVICE_MEMORY_VIOLATION: u64 = 1 << 32;
const PROCESS_RUNTIME: u64 = 1 << 47;

const PRECISE_MEMORY: u32 = 1;
const PRECISE_ARITHMETIC: u32 = 2;

const QUEUE_ERROR: u32 = 1 << 30;
const QUEUE_INVALID: u32 = 1 << 31;
const WATCH_REGISTERS: usize = 4;
pub const DEVICE_ENTRY_SIZE: usize = 120;
const QUEUE_ENTRY_SIZE: usize = 64;
pub const RUNTIME_INFO_SIZE: usize = 16;

/// What the driver keeps for a process while debugging is enabled.
#[derive(Default)]
pub(crate) struct DebugState {
    enabled_exceptions: u64,
    /// The runtime has started or ended, and the debugger has not asked about it yet.
    runtime_changed: bool,
    /// The runtime's thread waits in the driver until the debugger has answered.
    runtime_waits: bool,
    /// The card with a page fault to report.
    faulted_card: Option<usize>,
    last_fault: Option<Event>,
    /// Each card's registers, which all hold the same ranges.
    watches: [[bool; WATCH_REGISTERS]; crate::card::MAX_CARDS],
    pub holds_launches: bool,
    flags: u32,
    /// Waves that run on after an access for which they will trap.
    late: HashMap<ThreadId, trap::Trap>,
}

/// The flags that a card takes.
fn flags_of(card: &Card) -> u32 {
    let memory = if card.has_precise_memory() { PRECISE_MEMORY } else { 0 };
    memory | if card.arch.generation() == Generation::Gfx12 { PRECISE_ARITHMETIC } else { 0 }
}

/// What debugging adds to a card's capabilities.
pub(crate) fn debug_capability(card: &Card) -> u32 {
    const DEBUGGING_WITH_FOUR_WATCHES: u32 = 0x3_8000 | 2 << 8 | 0x80;
    let has = |flag: u32| u32::from(flags_of(card) & flag != 0);
    DEBUGGING_WITH_FOUR_WATCHES | has(PRECISE_MEMORY) << 18 | has(PRECISE_ARITHMETIC) << 30
}

/// One card's entry in the device snapshot.
pub fn device_entry(card: &Card) -> Vec<u8> {
    const WATCH_MASK_BITS_7_TO_30: u32 = 30 << 4 | 7;
    const ALWAYS_RECORDS_ORIGINS: u32 = 0x400;
    let local = APERTURES.local_base;
    let private = APERTURES.private_base;
    let ranges = [
        0,
        local,
        local + APERTURES.size - 1,
        private,
        private + APERTURES.size - 1,
        0x1_0000,
        (1 << 47) - 1,
    ];
    // A gfx90a says which dispatch a wave is of only once a debugger or the runtime has asked.
    let origins = if card.arch == Arch::Gfx90a { 0 } else { ALWAYS_RECORDS_ORIGINS };
    let engines = wb_amdgpu_saved::engine_count(card.arch);
    let identity =
        [card.gpu_id(), card.pci_location(), 0x1002, 0, 0, 0, 0, 0, card.target_version()];
    let counts =
        [card.simd_count(), WAVES_PER_COMPUTE_UNIT / card.simds_per_compute_unit(), engines, 1, 1];
    let words = identity
        .into_iter()
        .chain(counts)
        .chain([card.capability() | debug_capability(card), WATCH_MASK_BITS_7_TO_30 | origins]);
    ranges.into_iter().flat_map(u64::to_le_bytes).chain(words.flat_map(u32::to_le_bytes)).collect()
}

/// As Linux does, keeps the runtime's thread in the driver until an attached debugger has taken the
/// news.
pub(crate) fn announce_runtime(device: &Device) {
    let mut state = device.lock();
    let Some(session) = state.session() else { return };
    session.runtime_changed = true;
    session.runtime_waits = true;
    state.debugger.iter_mut().for_each(super::DebugServer::notify);
    while state.session().is_some_and(|session| session.runtime_waits) && !super::program_has_gone()
    {
        parking_lot::MutexGuard::unlocked(&mut state, || {
            std::thread::sleep(Duration::from_millis(1))
        });
    }
}

impl State {
    pub(crate) fn session(&mut self) -> Option<&mut DebugState> {
        self.debugger.as_mut()?.session.as_mut()
    }

    fn runtime_info(&self) -> Vec<u8> {
        [
            self.loader_state,
            u64::from(self.loader_state != 0) | u64::from(self.records_origins) << 32,
        ]
        .map(u64::to_le_bytes)
        .concat()
    }

    pub(super) fn driver_call(&mut self, device: &Device, call: DriverCall) -> DriverAnswer {
        let DriverCall { operation, mut arguments, mut buffer } = call;
        if operation == operation::ENABLE {
            self.debugger
                .iter_mut()
                .for_each(|debugger| debugger.session = Some(DebugState::default()));
            self.queues.values_mut().for_each(|queue| queue.exceptions = QUEUE_NEW);
        }
        // Stops that are still being gathered are not news yet, unless the waves are about to be
        // saved.
        let is_saved = operation == operation::SUSPEND_QUEUES;
        if is_saved || !matches!(self.phase, Phase::Gathering { .. }) {
            self.raise_exceptions(device, is_saved);
        }
        let result = self.operate(device, operation, &mut arguments, &mut buffer);
        DriverAnswer {
            result: result.unwrap_or_else(|error| -error.raw_os_error()),
            arguments,
            buffer,
        }
    }

    fn operate(
        &mut self,
        device: &Device,
        number: u32,
        arguments: &mut [u8],
        buffer: &mut Vec<u8>,
    ) -> Result<i32, Errno> {
        use operation::*;
        let arguments::OfExceptions { mask } = read(arguments);
        let info = self.runtime_info();
        let card = |gpu_id: u32| {
            device.cards.iter().position(|card| card.gpu_id() == gpu_id).ok_or(Errno::NODEV)
        };
        if self.loader_state == 0 && (SET_LAUNCH_OVERRIDE..=SET_FLAGS).contains(&number) {
            return Err(Errno::ACCESS);
        }
        let session = self.session().ok_or(Errno::INVAL)?;
        match number {
            ENABLE => {
                session.enabled_exceptions = mask;
                *buffer = info;
            }
            SET_EXCEPTIONS => {
                session.enabled_exceptions = mask;
                // What was raised before it was asked for is news now.
                if self.queues.values().any(|queue| queue.exceptions & mask != 0) {
                    self.debugger.iter_mut().for_each(super::DebugServer::notify);
                }
            }
            SEND_RUNTIME_EVENT if mask & PROCESS_RUNTIME != 0 => session.runtime_waits = false,
            SEND_RUNTIME_EVENT => {
                let fault = if mask & DEVICE_MEMORY_VIOLATION != 0 {
                    session.last_fault.clone()
                } else {
                    None
                };
                match (
                    self.queues.get_mut(&{ read::<arguments::Event>(arguments).queue_id }),
                    fault,
                ) {
                    (Some(queue), Some(fault)) => queue.fail_for_wave(device, &fault),
                    (Some(queue), None) => queue.raise(device, mask & WAVE_EXCEPTIONS),
                    (None, _) => {}
                }
            }
            // Waves always trap on watched accesses here, and on nothing else that can be asked
            // for.
            SET_LAUNCH_OVERRIDE => {
                let request: &mut arguments::LaunchOverride = view(arguments);
                request.enabled = 0;
                request.supported = 0x180;
            }
            SET_LAUNCH_MODE => match read::<arguments::Setting>(arguments).value {
                mode @ (0 | 1 | 3) => session.holds_launches = mode == 1,
                _ => return Err(Errno::INVAL),
            },
            SET_FLAGS => {
                let flags: &mut arguments::Setting = view(arguments);
                if device.cards.iter().any(|it| flags.value & !flags_of(it) != 0) {
                    return Err(Errno::ACCESS);
                }
                flags.value = std::mem::replace(&mut session.flags, flags.value);
            }
            SUSPEND_QUEUES | RESUME_QUEUES => {
                return Ok(self.switch_queues(device, number == SUSPEND_QUEUES, mask, buffer));
            }
            SET_WATCH => {
                let watch: &mut arguments::SetWatch = view(arguments);
                let registers = &mut session.watches[card(watch.gpu_id)?];
                let id = registers.iter().position(|used| !used).ok_or(Errno::NOMEM)?;
                registers[id] = true;
                watch.id = id as u32;
                self.set_hardware_watch(WatchId(watch.id), watch.address, watch.mask, watch.mode);
            }
            CLEAR_WATCH => {
                let arguments::ClearWatch { gpu_id, id } = read(arguments);
                let register = session.watches[card(gpu_id)?].get_mut(id as usize);
                *register.filter(|used| **used).ok_or(Errno::INVAL)? = false;
                Arc::make_mut(&mut self.observers).remove_watchpoint(WatchId(id));
            }
            QUERY_EVENT => self.query_event(device, view(arguments))?,
            QUERY_EXCEPTION => {
                let query: arguments::QueryException = read(arguments);
                if 1 << (query.code.wrapping_sub(1) % 64) != PROCESS_RUNTIME {
                    return Err(Errno::INVAL);
                }
                if !session.runtime_changed {
                    return Err(Errno::NODATA);
                }
                session.runtime_changed = query.clears == 0;
                *buffer = info;
            }
            QUEUE_SNAPSHOT => *buffer = self.queue_snapshot(device, view(arguments)),
            _ => return Err(Errno::INVAL),
        }
        Ok(0)
    }

    fn query_event(&mut self, device: &Device, event: &mut arguments::Event) -> Result<(), Errno> {
        let cleared = event.mask;
        let session = self
            .debugger
            .as_mut()
            .and_then(|debugger| debugger.session.as_mut())
            .ok_or(Errno::INVAL)?;
        let enabled = session.enabled_exceptions;
        let (exceptions, card, id) = if let Some((&id, queue)) =
            self.queues.iter_mut().find(|(_, queue)| queue.exceptions & enabled != 0)
        {
            let raised = queue.exceptions;
            queue.exceptions &= !cleared;
            (raised, Some(queue.card), id)
        } else if enabled & DEVICE_MEMORY_VIOLATION != 0
            && let Some(card) = session.faulted_card
        {
            if cleared & DEVICE_MEMORY_VIOLATION != 0 {
                session.faulted_card = None;
            }
            (DEVICE_MEMORY_VIOLATION, Some(card), 0)
        } else if session.runtime_changed && enabled & PROCESS_RUNTIME != 0 {
            session.runtime_changed = cleared & PROCESS_RUNTIME == 0;
            (PROCESS_RUNTIME, None, 0)
        } else {
            return Err(Errno::AGAIN);
        };
        event.mask = exceptions;
        event.gpu_id = card.map_or(0, |card| device.cards[card].gpu_id());
        event.queue_id = id;
        Ok(())
    }

    fn queue_snapshot(&mut self, device: &Device, request: &mut arguments::Snapshot) -> Vec<u8> {
        let mut entries = Vec::new();
        for (&id, queue) in self.queues.iter_mut().take(request.count as usize) {
            let Queue { ring, context, .. } = &*queue;
            let kind = if queue.kind == QueueKind::Compute { 2 } else { 1 };
            let addresses = [
                queue.exceptions,
                ring.address,
                ring.write_pointer,
                ring.read_pointer,
                context.address,
            ];
            let numbers = [
                id,
                device.cards[queue.card].gpu_id(),
                ring.size as u32,
                kind,
                context.size as u32,
                0,
            ];
            entries.extend(
                addresses
                    .into_iter()
                    .flat_map(u64::to_le_bytes)
                    .chain(numbers.into_iter().flat_map(u32::to_le_bytes)),
            );
            queue.exceptions &= !request.mask;
        }
        request.count = self.queues.len() as u32;
        request.entry_size = QUEUE_ENTRY_SIZE as u32;
        entries
    }

    /// Suspends or resumes the queues whose ids are in `ids`, marks those that failed, and counts
    /// the others.
    fn switch_queues(
        &mut self,
        device: &Device,
        suspend: bool,
        cleared: u64,
        ids: &mut [u8],
    ) -> i32 {
        let mut switched = 0;
        for entry in ids.as_chunks_mut().0 {
            let id = u32::from_le_bytes(*entry);
            let flag = match self.queues.get(&id) {
                Some(queue) if queue.exceptions & QUEUE_NEW == 0 => {
                    let done = if suspend {
                        self.suspend(device, id, cleared)
                    } else {
                        self.resume_queue(device, id)
                    };
                    done.map_or(QUEUE_ERROR, |()| 0)
                }
                _ => QUEUE_INVALID,
            };
            *entry = (id | flag).to_le_bytes();
            switched += i32::from(flag == 0);
        }
        if !suspend {
            // Breakpoints and displaced instructions are written straight into memory.
            self.code_changed();
            self.let_go();
        }
        switched
    }

    fn suspend(&mut self, device: &Device, id: u32, cleared: u64) -> Option<()> {
        // The aperture has four, and the runtime sets some of the first aside for itself.
        const SLICES: std::ops::Range<u64> = 1..4;
        let card = self.queues.get(&id)?.card;
        let in_use = |start: u64| {
            self.queues
                .values()
                .any(|other| other.run.is_some() && other.context.scratch == Some(start))
        };
        let slices = self
            .scratch_apertures
            .get(&card)
            .into_iter()
            .flat_map(|base| SLICES.map(move |slice| base + slice * context::SCRATCH_SLICE));
        let free_slice = slices.into_iter().find(|&start| !in_use(start));
        for queue in self.queues.values_mut().filter(|queue| queue.run.is_none()) {
            queue.context.forget_waves();
        }
        let queue = self.queues.get_mut(&id)?;
        queue.exceptions &= !cleared;
        if std::mem::replace(&mut queue.suspended, true) || queue.kind != QueueKind::Compute {
            return Some(());
        }
        let run = queue.run.as_ref().filter(|run| !run.internal && !run.groups.is_empty());
        if run.is_some() {
            queue.context.scratch = queue.context.scratch.or(free_slice);
        }
        let saved = queue.context.save(&device.memory, &queue.ring, run);
        saved
            .map_err(|Unmapped(at)| {
                say(&format!("the waves of a queue cannot be saved at {at:#x}."))
            })
            .ok()
    }

    fn resume_queue(&mut self, device: &Device, id: u32) -> Option<()> {
        let queue = self.queues.get_mut(&id)?;
        match queue.run.as_mut().filter(|run| !run.internal) {
            Some(run) if std::mem::take(&mut queue.suspended) => {
                queue.context.restore(&device.memory, run).ok()
            }
            _ => {
                queue.suspended = false;
                Some(())
            }
        }
    }

    /// The simulator keeps scratch to itself, so a range of the saved copy stands for that wave's
    /// own.
    fn set_hardware_watch(&mut self, id: WatchId, address: u64, mask: u32, mode: u32) {
        let kind = match mode {
            0 => WatchKind::Read,
            3 => WatchKind::Access,
            _ => WatchKind::Write,
        };
        let in_scratch = self
            .queues
            .values()
            .find_map(|queue| queue.context.scratch_owner(queue.run.as_ref()?, address));
        let (address, owner) =
            in_scratch.map_or((Address::global(address), None), |(thread, offset)| {
                (Address::new(AddressSpace::PrivateWave, offset), Some(Lane { thread, index: 0 }))
            });
        Arc::make_mut(&mut self.observers)
            .set_watchpoint(id, &Watch { address, length: u64::from(!mask) + 1, kind, owner });
    }

    fn resume_all_queues(&mut self, device: &Device) {
        for id in self.queues.keys().copied().collect::<Vec<_>>() {
            self.resume_queue(device, id);
        }
        self.code_changed();
    }

    /// When the library goes, the queues that it left suspended run on. The waves that it left
    /// halted do not, and nor do those that it has yet to hear of.
    pub(super) fn end_session(&mut self, device: &Device) {
        if self.session().is_none() {
            return self.code_changed();
        }
        self.raise_exceptions(device, true);
        self.resume_all_queues(device);
        let trapped = self.queues.values_mut().flat_map(|queue| queue.context.traps.drain());
        for (id, _) in Vec::from_iter(trapped) {
            self.wave_mut(id).into_iter().for_each(context::set_halt_bit);
        }
    }
}

impl Queue {
    /// A debugger learns of a queue by this flag.
    pub(crate) const EXCEPTIONS_WHEN_NEW: u64 = QUEUE_NEW;
}
