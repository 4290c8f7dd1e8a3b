//! What happens to waves, and when the debugger or the runtime hears of it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use wb_sim::{Event, WorkGroup};
use wb_target::{GpuEvent, StopReason};

use super::inspect::stop_event;
use super::protocol::is_watched_access;
use super::{BREAKPOINT_TRAP, Halt};
use crate::card::RESIDENT_WAVES;
use crate::notices::{FaultReport, FaultReporting};
use crate::schedule::{Phase, Run, State, is_followed};
use crate::{Device, say};

/// Gathering ends once this many wave instructions have run with no stop. A time would depend on
/// the machine's load.
const GATHERING_INSTRUCTIONS: i64 = 2_000_000;
/// How long other waves wait for a debugger to pause the device, or to finish a step.
const YIELDING_TIME: Duration = Duration::from_millis(50);

impl State {
    /// Takes in what happened to a group's waves during a turn.
    pub fn note_turn(
        &mut self,
        device: &Device,
        queue: u32,
        group: &WorkGroup,
        events: Vec<(usize, Event)>,
    ) {
        for (wave, event) in events {
            let seen = self.debugger.is_some()
                && self.queues[&queue].run.as_ref().is_some_and(|run| !run.internal);
            match event {
                Event::Ended => self.report(GpuEvent::WaveExited(group.waves()[wave].id)),
                _ if seen => self.note_stop(device, queue, group, wave, event),
                _ => self.pass_to_runtime(device, queue, group, wave, &event),
            }
        }
        if !group.can_run() && is_followed(group) {
            let waiting = group
                .waves()
                .iter()
                .filter(|wave| wave.followed && wave.is_at_barrier() && !wave.is_halted());
            waiting.for_each(|wave| self.report(GpuEvent::WaveBlocked(wave.id)));
        }
        if let Phase::Gathering { served, .. } = &mut self.phase {
            served.insert(group.index());
        }
    }

    fn pass_to_runtime(
        &mut self,
        device: &Device,
        queue: u32,
        group: &WorkGroup,
        wave: usize,
        event: &Event,
    ) {
        let Some(queue) = self.queues.get_mut(&queue).filter(|queue| !queue.failed) else { return };
        let (signal, culprits, what) = match (event, event.stop_reason()) {
            (Event::Fault(fault), Some(StopReason::Signal { signal, .. })) => {
                (signal, fault.lanes, fault.problem.to_string())
            }
            (_, Some(StopReason::Signal { signal, .. })) => {
                (signal, group.waves()[wave].exec(), "the kernel trapped".into())
            }
            _ => return queue.fail_for_wave(device, event),
        };
        if self.fault_reporting == FaultReporting::NotNeeded {
            let lanes = group.waves()[wave].size().lanes() as u32;
            let item = group.place(wave).work_item(lanes, culprits.trailing_zeros() % lanes);
            let triple = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
            let block = item.block_index;
            let thread = item.thread_index;
            let pc = group.waves()[wave].pc();
            say(&format!(
                "GPU fault at {pc:#x} in block {}, thread {}: {what}.",
                triple(block),
                triple(thread)
            ));
            let can_be_seen =
                self.debugger.is_none() && queue.run.as_ref().is_some_and(|run| !run.internal);
            if can_be_seen
                && device.fault_reports.send(FaultReport { signal, block, thread }).is_ok()
            {
                self.fault_reporting = FaultReporting::InProgress;
            }
        }
        if self.fault_reporting == FaultReporting::InProgress {
            return;
        }
        queue.context.note_fatal(&device.memory, group, wave, event);
        queue.fail_for_wave(device, event);
    }

    fn note_stop(
        &mut self,
        device: &Device,
        queue: u32,
        group: &WorkGroup,
        index: usize,
        event: Event,
    ) {
        let wave = &group.waves()[index];
        let groups_that_fit = RESIDENT_WAVES.div_ceil(group.dispatch().waves_per_group()) as u64;
        match event {
            // Letting other waves run on would change the order that the seed gives.
            _ if wave.followed || device.seed.is_some() => self.end_gathering(),
            Event::Breakpoint if self.stops_every_wave(wave.pc()) => {
                self.gather(queue, group.index() + groups_that_fit)
            }
            Event::Trap(BREAKPOINT_TRAP) => self.gather(queue, group.index() + groups_that_fit),
            Event::Breakpoint | Event::Fault(_) | Event::Trap(_) => {
                self.gather(queue, group.index())
            }
            _ => self.end_gathering(),
        }
        let (Some(debugger), Some(reason)) = (&mut self.debugger, event.stop_reason()) else {
            return;
        };
        debugger.awaited_since = Some(Instant::now());
        debugger.stopped.insert(wave.id, Halt { event: Some(event), pc: wave.pc() });
        self.report(stop_event(device, self, &self.queues[&queue], group, index, reason));
    }

    fn stops_every_wave(&self, pc: u64) -> bool {
        self.debugger.as_ref().is_some_and(|debugger| debugger.unconditional.contains(&pc))
    }

    /// Whether wavebreak is the debugger, rather than AMD's library or none.
    pub fn has_own_debugger(&self) -> bool {
        self.debugger.as_ref().is_some_and(|debugger| !debugger.is_library())
    }

    pub fn report(&mut self, event: GpuEvent) {
        let Some(debugger) = &mut self.debugger else { return };
        debugger.owes_acknowledgement |= is_watched_access(&event) && !debugger.is_library();
        debugger.events.push(event);
        if !matches!(self.phase, Phase::Gathering { .. }) {
            self.notify();
        }
    }

    /// The waves of a queue that the runtime has destroyed.
    pub fn report_lost_waves(&mut self, run: &Run) {
        for wave in
            run.groups.values().flat_map(|group| group.waves()).filter(|wave| !wave.has_ended())
        {
            let was_stopped = self
                .debugger
                .as_mut()
                .and_then(|debugger| debugger.stopped.remove(&wave.id))
                .is_some();
            if wave.followed || was_stopped {
                self.report(GpuEvent::WaveExited(wave.id));
            }
        }
    }

    fn notify(&mut self) {
        let Some(debugger) = self.debugger.as_mut().filter(|debugger| !debugger.events.is_empty())
        else {
            return;
        };
        debugger.notify();
        self.start_yielding();
    }

    pub(super) fn take_events(&mut self) -> Vec<GpuEvent> {
        self.end_gathering();
        let Some(debugger) = &mut self.debugger else { return Vec::new() };
        debugger.notified = false;
        std::mem::take(&mut debugger.events)
    }

    fn gather(&mut self, queue: u32, horizon: u64) {
        match &mut self.phase {
            Phase::Gathering { instructions_left, .. } => {
                *instructions_left = GATHERING_INSTRUCTIONS
            }
            Phase::Free if !self.paused => {
                self.phase = Phase::Gathering {
                    queue,
                    horizon,
                    served: BTreeSet::new(),
                    instructions_left: GATHERING_INSTRUCTIONS,
                };
            }
            _ => {}
        }
    }

    /// Reports the stops that were gathered, in the order of their waves.
    pub fn end_gathering(&mut self) {
        if matches!(self.phase, Phase::Gathering { .. }) {
            self.phase = Phase::Free;
            let wave_of = |event: &GpuEvent| {
                if let GpuEvent::WaveStopped(wave, _) = event { wave.id.0 } else { 0 }
            };
            self.debugger.iter_mut().for_each(|debugger| debugger.events.sort_by_key(wave_of));
            self.notify();
        }
    }

    pub(super) fn start_yielding(&mut self) {
        if matches!(self.phase, Phase::Free) && !self.paused {
            self.phase = Phase::Yielding { until: Instant::now() + YIELDING_TIME };
        }
    }

    pub fn stop_yielding(&mut self) {
        if matches!(self.phase, Phase::Yielding { .. }) {
            self.phase = Phase::Free;
        }
    }

    pub fn end_expired_phase(&mut self) {
        match self.phase {
            Phase::Gathering { instructions_left: ..=0, .. } => self.end_gathering(),
            Phase::Yielding { until } if Instant::now() > until => self.stop_yielding(),
            _ => {}
        }
    }
}
