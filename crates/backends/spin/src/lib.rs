//! Finds what a stopped AMD wave waits for, by running a copy of it on the simulator while all else
//! stands still. The program is only read, so this works alike on the simulator, on a card and in a
//! core file.

// Adding a region to simulated memory is unsafe for the sake of direct ones, which are not used
// here.
#![allow(unsafe_code)]

mod lock;
mod memory;

use memory::CopiedMemory;
use std::collections::BTreeSet;
use std::sync::Arc;
use wb_sim::{
    Backing, Environment, Event, Executor, Launch, MemoryMap, Observers, Outcome, Region, WorkGroup,
};
use wb_target::{
    Address, AddressSpace, Arch, Dispatch, Lane, LaneMask, Machine, Polling, ResumeMode, Trigger,
};
use wb_target::{Watch, WatchId, WatchKind, WavePlace};

/// Wave instructions in which to settle into a loop, and again in which to come round it.
const LAP: i64 = 20_000;
/// Few kernels are given more arguments than this, and reading them is no waiting.
const ARGUMENTS_SIZE: u64 = 256;

struct WaveCopy<'a> {
    machine: &'a dyn Machine,
    memory: Arc<CopiedMemory>,
    map: MemoryMap,
    executor: Executor,
    group: WorkGroup,
    index: usize,
}

/// Also gives the lanes that have got out of a loop in which the others try to take a lock. `None`
/// if the wave gets on by itself, or cannot be copied.
pub fn find_spin(
    machine: &dyn Machine,
    dispatch: &Dispatch,
    place: WavePlace,
    is_code: &dyn Fn(u64) -> bool,
) -> Option<(Polling, LaneMask)> {
    let mut copy = WaveCopy::new(machine, dispatch, place)?;
    let stopped_at = copy.pc();
    copy.run(&Observers::default(), |_, _| false)?;
    copy.memory.take_traffic();

    let mut observers = Observers::default();
    let wave = &copy.group.waves()[copy.index];
    let lap_start = wave.pc();
    let always = [Trigger { without_lanes: true, ..Trigger::default() }];
    [lap_start, stopped_at].into_iter().for_each(|pc| observers.set_breakpoint(pc, &always));
    let owner = Some(Lane { thread: wave.id, index: 0 });
    let local = |offset: u32, length: u32| Watch {
        address: Address::new(AddressSpace::Local, offset.into()),
        length: length.into(),
        kind: WatchKind::Read,
        owner,
    };
    // One watchpoint for each word tells which are read. Most loops read none, so ask that first.
    let local_size = copy.group.dispatch().local_size();
    observers.set_watchpoint(WatchId(0), &local(0, local_size.max(1)));
    let mut reads_local = false;
    let mut has_begun = false;
    let mut laps = 0;
    let start = copy.state();
    let repeats_exactly = copy.run(&observers, |copy, event| {
        reads_local |= matches!(event, Event::Watchpoint { .. });
        let is_at = |pc: u64| *event == Event::Breakpoint && copy.pc() == pc;
        has_begun |= is_at(stopped_at);
        laps += usize::from(is_at(lap_start));
        is_at(lap_start) && copy.state() == start
    })?;
    let traffic = copy.memory.take_traffic();
    if traffic.changed || laps == 0 || copy.state().local != start.local {
        return None;
    }
    let is_argument =
        |address: u64| address.wrapping_sub(dispatch.kernel_arguments) < ARGUMENTS_SIZE;
    let global = traffic
        .reads
        .into_iter()
        .filter(|(address, _)| !is_argument(*address) && !is_code(*address));
    let mut reads: Vec<(Address, usize)> =
        global.map(|(address, size)| (Address::global(address), size)).collect();
    if reads_local {
        let mut words = BTreeSet::new();
        (0..local_size.div_ceil(4))
            .for_each(|word| observers.set_watchpoint(WatchId(word), &local(4 * word, 4)));
        let mut laps_left = 2 * laps.min(32);
        copy.run(&observers, |_, event| {
            match event {
                Event::Watchpoint { hits, .. } => {
                    words.extend(hits.iter().map(|word| u64::from(word.0)))
                }
                _ => laps_left -= 1,
            }
            laps_left == 0
        })?;
        reads
            .extend(words.into_iter().map(|word| (Address::new(AddressSpace::Local, 4 * word), 4)));
    }
    // A loop that works through an array reads something new each time round.
    if !repeats_exactly && !(1..laps / 4).contains(&reads.len()) {
        return None;
    }
    let past_lock = copy.lanes_past_lock().unwrap_or(0);
    Some((Polling { reads, repeats_exactly, has_begun }, past_lock))
}

/// All that a wave has of its own, and its group's local memory.
#[derive(PartialEq)]
struct State {
    registers: Vec<Option<Vec<u8>>>,
    scratch: Vec<u8>,
    local: Vec<u8>,
}

impl<'a> WaveCopy<'a> {
    fn new(machine: &'a dyn Machine, dispatch: &Dispatch, place: WavePlace) -> Option<Self> {
        let Arch::Amdgpu(gfx) = machine.arch() else { return None };
        let arch = wb_sim::Arch::from_name(&format!("gfx{gfx:x}"))?;
        let memory = Arc::new(CopiedMemory::default());
        let mut map = MemoryMap::default();
        let backing = Backing::Indirect { memory: memory.clone(), address: 0 };
        // SAFETY: the region is not a direct one.
        unsafe { map.insert(Region { start: 0, length: 1 << 47, backing, writable: true }) };
        let launch = Launch {
            kernel_object: dispatch.kernel_descriptor,
            kernel_arguments: dispatch.kernel_arguments,
            grid_size: dispatch.grid_size,
            group_size: dispatch.group_size,
            local_size: dispatch.local_size,
            private_size: dispatch.private_size,
            ..Launch::default()
        };
        let simulated = loop {
            match wb_sim::Dispatch::new(arch, &map, launch.clone()) {
                Ok(simulated) => break simulated,
                Err(_) if memory.fetch(machine) => {}
                Err(_) => return None,
            }
        };
        let index = place.index_in_group as usize;
        let group_number = place.rank(machine.wave_size()).0 / simulated.waves_per_group() as u64;
        let mut group = WorkGroup::new(&simulated, group_number);
        group.waves_mut().iter_mut().for_each(wb_sim::Wave::halt);
        let wave = group.waves_mut().get_mut(index)?;
        for register in machine.registers() {
            // The simulator leaves out a few of a card's status registers.
            _ = wave.write_register(register.id, &machine.read_register(register.id).ok()?);
        }
        if let Ok(state) = machine.read_register_u64(wb_target::amdgpu::STATE_PRIV) {
            let status = wb_target::amdgpu::status_with(0, state as u32);
            wave.write_register(wb_target::amdgpu::STATUS, &status.to_le_bytes());
        }
        wave.resume(ResumeMode::Continue, true);
        let private_size = dispatch.private_size as usize * machine.wave_size() as usize;
        for (space, size) in [
            (AddressSpace::Local, dispatch.local_size as usize),
            (AddressSpace::PrivateWave, private_size),
        ] {
            let start = Address::new(space, 0);
            let mut bytes = vec![0; size];
            if size > 0 {
                machine.read_memory(start, &mut bytes).ok()?;
                let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                group.write_memory(&map, (index, 0), start, &bytes[..used])?;
            }
        }
        Some(Self { machine, memory, map, executor: Executor::default(), group, index })
    }

    fn pc(&self) -> u64 {
        self.group.waves()[self.index].pc()
    }

    fn state(&self) -> State {
        let wave = &self.group.waves()[self.index];
        let mut local = vec![0; self.group.dispatch().local_size() as usize];
        _ = self.group.read_memory(
            &self.map,
            (self.index, 0),
            Address::new(AddressSpace::Local, 0),
            &mut local,
        );
        let registers =
            self.group.registers().iter().map(|register| wave.read_register(register.id)).collect();
        State { registers, scratch: wave.scratch_bytes(), local }
    }

    /// Runs for a lap, or until `is_done` says so of a breakpoint or watchpoint, and tells which it
    /// was. `None` if the wave ends, faults or comes to a barrier.
    fn run(
        &mut self,
        observers: &Observers,
        mut is_done: impl FnMut(&Self, &Event) -> bool,
    ) -> Option<bool> {
        let mut budget = LAP;
        self.group.waves_mut()[self.index].resume(ResumeMode::Continue, true);
        while budget > 0 {
            let environment = Environment { memory: &self.map, observers, code_version: 0 };
            let passes_breakpoint =
                match self.executor.run(&mut self.group, &environment, &mut budget) {
                    Outcome::Preempted
                    | Outcome::Sleeping
                    | Outcome::Event { event: Event::Message(_), .. } => continue,
                    Outcome::Event { event: Event::Fault(_), .. }
                        if self.memory.fetch(self.machine) =>
                    {
                        // It remembers code that could not be read as a fault.
                        self.executor = Executor::default();
                        true
                    }
                    Outcome::Event {
                        event: event @ (Event::Breakpoint | Event::Watchpoint { .. }),
                        ..
                    } => {
                        if is_done(self, &event) {
                            return Some(true);
                        }
                        event == Event::Breakpoint
                    }
                    _ => return None,
                };
            self.group.waves_mut()[self.index].resume(ResumeMode::Continue, passes_breakpoint);
        }
        Some(false)
    }
}
