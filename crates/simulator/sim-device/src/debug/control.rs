//! Stopping and resuming waves, and planting what stops them. No worker holds a group during any of
//! it.

use std::sync::Arc;

use wb_sim::{Event, Wave, WorkGroup};
use wb_target::{GpuEvent, Resume, ResumeMode, StopReason, ThreadId, Trigger, amdgpu};

use super::Halt;
use super::inspect::stop_event;
use super::protocol::{Request, is_watched_access};
use crate::Device;
use crate::schedule::{Phase, Run, State, is_followed};

const DEBUG_TRAP: u8 = 3;

impl State {
    pub(super) fn control(&mut self, device: &Device, request: Request) {
        match request {
            Request::SetBreakpoint(address, triggers) => self.set_breakpoint(address, &triggers),
            Request::SetWatchpoint(id, Some(watch)) => {
                Arc::make_mut(&mut self.observers).set_watchpoint(id, &watch)
            }
            Request::SetWatchpoint(id, None) => {
                Arc::make_mut(&mut self.observers).remove_watchpoint(id)
            }
            Request::Resume(waves) => {
                self.return_to_present(device);
                waves.into_iter().for_each(|resume| self.resume(device, resume));
                self.let_go();
            }
            Request::Stop(waves) => {
                self.end_gathering();
                waves.into_iter().for_each(|wave| self.stop(device, wave));
                self.runs_mut().for_each(Run::refresh);
            }
            Request::Pause => self.pause(),
            Request::Unpause => {
                self.return_to_present(device);
                self.unpause();
            }
            Request::ResumeAndUnpause(waves) => {
                self.control(device, Request::Resume(waves));
                self.unpause();
            }
            Request::PreciseExceptions(on) => self.set_precise_exceptions(on),
            Request::Acknowledge => self.acknowledge(),
            _ => {}
        }
    }

    fn acknowledge(&mut self) {
        let Some(debugger) = &mut self.debugger else { return };
        // An access that the debugger has yet to hear of gets an acknowledgement of its own.
        if !debugger.events.iter().any(is_watched_access) {
            debugger.owes_acknowledgement = false;
            self.queues.values_mut().for_each(|queue| queue.held = false);
        }
    }

    fn set_precise_exceptions(&mut self, on: bool) {
        self.debugger.iter_mut().for_each(|debugger| debugger.precise_exceptions = on);
        if on {
            for group in self.runs_mut().flat_map(|run| run.groups.values_mut()) {
                group.note_change();
                group.waves_mut().iter_mut().for_each(Wave::record_exceptions);
            }
        }
    }

    fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) {
        let observers = Arc::make_mut(&mut self.observers);
        if triggers.is_empty() {
            observers.remove_breakpoint(address);
        } else {
            observers.set_breakpoint(address, triggers);
        }
        let Some(debugger) = &mut self.debugger else { return };
        if triggers.iter().any(|trigger| trigger.holds_dispatch) {
            debugger.holding.insert(address);
        } else {
            debugger.holding.remove(&address);
        }
        if triggers.iter().any(|trigger| trigger.thread.is_none() && trigger.condition.is_none()) {
            debugger.unconditional.insert(address);
        } else {
            debugger.unconditional.remove(&address);
        }
    }

    /// The queue, the group and the place in it of a wave that has not ended.
    pub(super) fn find(&self, id: ThreadId) -> Option<(u32, u64, usize)> {
        self.queues.iter().find_map(|(&queue_id, queue)| {
            let run = queue.run.as_ref()?;
            let (group, index) = run.locate(id)?;
            (!run.groups.get(&group)?.waves().get(index)?.has_ended())
                .then_some((queue_id, group, index))
        })
    }

    pub(super) fn group_mut(&mut self, id: ThreadId) -> Option<(&mut WorkGroup, usize)> {
        let (queue, group, index) = self.find(id)?;
        Some((self.queues.get_mut(&queue)?.run.as_mut()?.groups.get_mut(&group)?, index))
    }

    pub(super) fn wave_mut(&mut self, id: ThreadId) -> Option<&mut Wave> {
        self.group_mut(id).map(|(group, index)| &mut group.waves_mut()[index])
    }

    fn resume(&mut self, device: &Device, resume: Resume) {
        let halt =
            self.debugger.as_mut().and_then(|debugger| debugger.stopped.remove(&resume.thread));
        let (Some((queue, ..)), Some(wave)) =
            (self.find(resume.thread), self.wave_mut(resume.thread))
        else {
            if resume.followed {
                self.report(GpuEvent::WaveExited(resume.thread));
            }
            return;
        };
        wave.followed = resume.followed;
        match halt {
            Some(Halt { event: Some(event @ (Event::Fault(_) | Event::Trap(_))), .. })
                if resume.signal.is_some() =>
            {
                wave.resume(ResumeMode::Continue, true);
                self.queues.entry(queue).and_modify(|queue| queue.fail_for_wave(device, &event));
            }
            // Without its signal, a trap is passed over. A fault happens again, unless its cause
            // has been mended.
            Some(Halt { event: Some(Event::Trap(id)), pc })
                if id != DEBUG_TRAP && pc == wave.pc() =>
            {
                wave.write_register(amdgpu::PC, &(pc + 4).to_le_bytes());
                wave.resume(resume.mode, false);
            }
            _ => wave.resume(resume.mode, resume.step_over),
        }
    }

    /// After waves were resumed: the others wait a little if the debugger is following one, and not
    /// otherwise.
    pub(super) fn let_go(&mut self) {
        self.debugger.iter_mut().for_each(|debugger| debugger.awaited_since = None);
        self.runs_mut().for_each(Run::refresh);
        let ready = |run: &Run| run.ready.iter().any(|index| is_followed(&run.groups[index]));
        if self.runs().any(ready) { self.start_yielding() } else { self.stop_yielding() }
    }

    fn stop(&mut self, device: &Device, id: ThreadId) {
        let Some(wave) = self.wave_mut(id) else { return self.report(GpuEvent::WaveExited(id)) };
        wave.halt();
        let halt = Halt { event: None, pc: wave.pc() };
        let Some(debugger) =
            self.debugger.as_mut().filter(|debugger| !debugger.stopped.contains_key(&id))
        else {
            return;
        };
        debugger.stopped.insert(id, halt);
        if let Ok((queue, group, index)) = self.standing(id) {
            self.report(stop_event(device, self, queue, group, index, StopReason::Requested));
        }
    }

    pub(crate) fn pause(&mut self) {
        self.end_gathering();
        self.paused = true;
        self.phase = Phase::Free;
        for run in self.runs_mut() {
            run.groups.values_mut().flat_map(|group| group.waves_mut()).for_each(Wave::halt);
            run.refresh();
        }
    }

    pub(crate) fn unpause(&mut self) {
        self.paused = false;
        let is_stopped = |id: ThreadId| {
            self.debugger.as_ref().is_some_and(|debugger| debugger.stopped.contains_key(&id))
        };
        let groups = self
            .queues
            .values_mut()
            .filter_map(|queue| queue.run.as_mut())
            .flat_map(|run| run.groups.values_mut());
        for wave in groups
            .flat_map(|group| group.waves_mut())
            .filter(|wave| wave.is_halted() && !is_stopped(wave.id))
        {
            wave.followed = false;
            wave.resume(ResumeMode::Continue, false);
        }
        self.let_go();
    }

    pub(super) fn detach(&mut self, device: &Device) {
        self.record(device, None);
        self.end_session(device);
        self.debugger = None;
        self.reset_observers(device);
        self.pause();
        self.queues.values_mut().for_each(|queue| queue.held = false);
        self.unpause();
    }
}
