//! Recording GPU dispatches, and moving through their history in either direction.
//!
//! Nothing runs meanwhile. A back end is asked for one leg of a seek at a time, and each leg's
//! stop is examined as a live one would be, so conditions, ignore counts and the plans of forward
//! steps need to know nothing of it.

use crate::breakpoint::Hits;
use crate::plan::{Destination, Plan};
use crate::thread::Pending;
use crate::{
    Cause, Engine, Error, InferiorId, Motion, Result, SchedulerLocking, Selection, StopReport,
    ThreadKey,
};
use std::collections::HashMap;
use wb_target::{
    Arrival, Recorder, Recording, ResumeMode, Route, Seek, Signal, Stop, StopReason, ThreadId,
};

/// A wave's thread as it is in the present.
#[derive(Default)]
struct Parked {
    held: bool,
    pending: Option<Pending>,
    signal: Option<Signal>,
    seen_pc: Option<u64>,
    unentered_calls: usize,
}

/// What is set aside while a process is shown in the past.
pub(crate) struct Present {
    /// The thread that was selected.
    origin: ThreadKey,
    waves: HashMap<ThreadId, Parked>,
}

/// A command in progress.
pub(crate) struct Travel {
    key: ThreadKey,
    seek: Seek,
    /// What a command that goes back reports, if nothing stops it sooner.
    destination: Option<Destination>,
}

impl Engine {
    pub(crate) fn recorder(&mut self, id: InferiorId) -> Result<&mut dyn Recorder> {
        let gpu = self.process_mut(id)?.gpu.as_mut();
        let refusal = "Only kernels on the simulated GPU can be recorded, and this process does \
                       not use that.";
        gpu.and_then(|gpu| gpu.device.recorder()).ok_or_else(|| Error::new(refusal))
    }

    pub fn is_recording(&self, id: InferiorId) -> bool {
        self.process(id)
            .is_ok_and(|process| process.gpu.as_ref().is_some_and(|gpu| gpu.is_recording))
    }

    /// Whether the process is being shown in the past.
    pub fn is_replaying(&self, id: InferiorId) -> bool {
        self.process(id)
            .is_ok_and(|process| process.gpu.as_ref().is_some_and(|gpu| gpu.present.is_some()))
    }

    /// Starts recording, applies a new [`crate::Settings::record_limit`], or stops and returns to
    /// the present.
    pub fn set_recording(&mut self, id: InferiorId, on: bool) -> Result {
        if on && self.non_stop {
            return Err(Error::new("Recording needs all-stop mode: use \"set non-stop off\"."));
        }
        let limit = self
            .settings
            .record_limit
            .map_or(u64::MAX, |mebibytes| (mebibytes as u64).saturating_mul(1 << 20));
        self.recorder(id)?.record(on.then_some(limit))?;
        self.process_mut(id)?.gpu.iter_mut().for_each(|gpu| gpu.is_recording = on);
        if !on && self.is_replaying(id) {
            self.show_moment(id, None, true);
        }
        Ok(())
    }

    /// The history that the selected thread would move through.
    pub fn recording(&mut self, selection: Selection) -> Result<Option<Recording>> {
        let wave = selection.thread.and_then(|key| self.wave_id(key));
        Ok(self.recorder(selection.inferior)?.recording(wave)?)
    }

    fn wave_id(&self, key: ThreadKey) -> Option<ThreadId> {
        self.thread(key).ok().filter(|thread| thread.is_wave()).map(|thread| thread.id)
    }

    fn traveller(&mut self, selection: Selection, motion: &Motion) -> Result<ThreadKey> {
        let orphaned = *motion == Motion::Continue
            && selection.thread.is_none_or(|key| self.thread(key).is_err());
        let key = match self.keys_of(selection.inferior).first() {
            Some(&first) if orphaned => self.stopped_thread(self.selection_of(first))?,
            _ => self.stopped_thread(selection)?,
        };
        if !self.is_recording(key.inferior) {
            return Err(Error::new(
                "Target does not support this command without a recording: use \"record\".",
            ));
        }
        if self.non_stop || self.is_anything_running() {
            return Err(Error::new(
                "Reverse execution needs every thread to be stopped, in all-stop mode.",
            ));
        }
        if *motion != Motion::Continue && self.wave_id(key).is_none() {
            return Err(Error::new(
                "Host threads are not recorded. Select a wave, or use \"reverse-continue\" and \
                 \"continue\".",
            ));
        }
        self.update_sites(key.inferior).map(|()| key)
    }

    /// Like [`Engine::resume`], but back through the recording. It ends with [`Cause::NoHistory`]
    /// where that begins.
    pub fn resume_backward(&mut self, selection: Selection, motion: Motion) -> Result {
        let key = self.traveller(selection, &motion)?;
        let selection =
            if selection.thread == Some(key) { selection } else { self.selection_of(key) };
        let has_history = self.recording(selection)?.is_some_and(|recording| recording.behind > 0);
        let destination = match motion {
            _ if !has_history => Some(Destination::nowhere()),
            Motion::Continue => None,
            motion => Some(self.destination_of(selection, &motion)?),
        };
        let until = destination.as_ref().and_then(|destination| destination.moment);
        self.start(selection, None, false)?;
        self.set_out(key, Route::Back { until }, destination, false);
        Ok(())
    }

    /// Goes forward through the recording.
    pub(crate) fn replay(&mut self, selection: Selection, motion: Motion) -> Result {
        let key = self.traveller(selection, &motion)?;
        if self.recording(selection)?.is_none() {
            return Err(Error::new("This wave is not of the dispatch that is being replayed."));
        }
        let plan = Plan::for_motion(self, selection, motion)?;
        self.start(selection, plan, false)?;
        self.set_out(key, Route::Forward(ResumeMode::Continue), None, false);
        Ok(())
    }

    /// Goes straight to the start of the history or to its end.
    pub fn go_to_end_of_history(&mut self, selection: Selection, is_start: bool) -> Result {
        let key = self.traveller(selection, &Motion::Continue)?;
        let selection =
            if selection.thread == Some(key) { selection } else { self.selection_of(key) };
        let destination = self.recording(selection)?.is_none().then(Destination::nowhere);
        self.start(selection, None, false)?;
        let route = if is_start {
            Route::Back { until: None }
        } else {
            Route::Forward(ResumeMode::Continue)
        };
        self.set_out(key, route, destination, true);
        Ok(())
    }

    fn set_out(
        &mut self,
        key: ThreadKey,
        route: Route,
        destination: Option<Destination>,
        direct: bool,
    ) {
        let wave = self.wave_id(key);
        let is_locked = self.settings.scheduler_locking == SchedulerLocking::On && wave.is_some();
        let alone = is_locked || destination.is_some() || self.has_command(key);
        let seek = Seek { wave, route, alone, direct, step_over: true, searched: None };
        self.held_hits.end_step();
        self.scheduler.clear_queue();
        self.travel = Some(Travel { key, seek, destination });
        if !self.is_replaying(key.inferior) {
            self.park_waves(key);
        }
    }

    fn park_waves(&mut self, origin: ThreadKey) {
        let mut waves = HashMap::new();
        for thread in self
            .threads
            .values_mut()
            .filter(|it| it.key.inferior == origin.inferior && it.is_wave())
        {
            self.waiting.remove(&thread.key);
            let parked = Parked {
                held: thread.state.is_held(),
                pending: thread.pending.take(),
                signal: thread.signal.take(),
                seen_pc: thread.seen_pc,
                unentered_calls: thread.unentered_calls,
            };
            waves.insert(thread.id, parked);
        }
        if let Some(gpu) = self.gpu_mut(origin.inferior) {
            gpu.present = Some(Present { origin, waves });
        }
    }

    /// Brings the threads up to date after a move. The `shown` one keeps how it has just been
    /// examined.
    fn show_moment(&mut self, id: InferiorId, shown: Option<ThreadKey>, is_present: bool) {
        self.refresh_waves_of(id).unwrap_or_else(|error| self.warn(error));
        let present =
            if is_present { self.gpu_mut(id).and_then(|gpu| gpu.present.take()) } else { None };
        let mut parked = present.map(|present| present.waves).unwrap_or_default();
        for thread in self.threads.values_mut().filter(|it| it.key.inferior == id && it.is_wave()) {
            let is_shown = Some(thread.key) == shown;
            let Parked { held, pending, signal, seen_pc, unentered_calls } =
                parked.remove(&thread.id).unwrap_or_default();
            self.waiting.extend(pending.is_some().then_some(thread.key));
            thread.state.set_held(held || is_shown);
            thread.pending = pending;
            thread.signal = signal;
            if !is_shown {
                thread.seen_pc = seen_pc;
                thread.unentered_calls = unentered_calls;
            }
            thread.forget_frames();
        }
        self.refresh_watched_values(id);
    }

    /// Ends the command in progress, if there is one, for a report about this thread.
    pub(crate) fn end_travel(&mut self, shown: Option<ThreadKey>) {
        let Some(Travel { key, seek, .. }) = self.travel.take() else { return };
        _ = self.set_activity(key, None);
        let recording = self
            .recorder(key.inferior)
            .ok()
            .and_then(|recorder| recorder.recording(seek.wave).ok()?);
        self.show_moment(
            key.inferior,
            shown,
            recording.is_none_or(|recording| recording.ahead == 0),
        );
    }

    /// For a process that is to run although it is being shown in the past.
    pub(crate) fn leave_past(&mut self, id: InferiorId) {
        let route = Route::Forward(ResumeMode::Continue);
        let seek = Seek {
            wave: None,
            route,
            alone: false,
            direct: true,
            step_over: false,
            searched: None,
        };
        if self.is_replaying(id)
            && self.recorder(id).is_ok_and(|recorder| recorder.travel(&seek).is_ok())
        {
            self.show_moment(id, None, true);
        }
    }

    /// Makes one leg of the seek, and reports its end if the user is to hear of it.
    pub(crate) fn travel_on(&mut self) {
        let Some(mut travel) = self.travel.take() else { return };
        let mut hits = Hits::default();
        let key = self.make_leg(&mut travel, &mut hits).unwrap_or_else(|error| {
            hits.fail(error);
            travel.key
        });
        self.travel = Some(travel);
        self.work_left = true;
        match hits.stop {
            true if self.threads.contains_key(&key) => self.conclude(key, hits),
            true => self.report(StopReport {
                breakpoints: hits.breakpoints,
                inferior: key.inferior,
                thread: None,
                causes: hits.causes,
                commands: vec![],
            }),
            false => {}
        }
    }

    /// Gives the thread that has stopped.
    fn make_leg(&mut self, travel: &mut Travel, hits: &mut Hits) -> Result<ThreadKey> {
        let key = travel.key;
        let id = travel.key.inferior;
        if let (Route::Forward(mode), Ok(thread)) = (&mut travel.seek.route, self.thread(key)) {
            let planned = thread
                .activity
                .as_ref()
                .map_or(ResumeMode::Continue, |activity| activity.mode.clone());
            *mode = if self.needs_single_steps(thread) { ResumeMode::Step } else { planned };
        }
        if let Some(destination) =
            travel.destination.take_if(|destination| destination.moment.is_none())
        {
            hits.unentered_calls = Some(self.thread(key)?.unentered_calls);
            return Ok(finish(key, destination.cause, hits));
        }
        if let Some(standing) = self.go_back_to_standing_hit(travel, hits)? {
            return Ok(standing);
        }
        let mut seek = travel.seek.clone();
        self.prepare_single_step_back(key, &mut seek)?;
        let arrival = self.recorder(id)?.travel(&seek)?;
        travel.seek.step_over = false;
        travel.seek.searched = None;
        self.threads_of(id).for_each(crate::Thread::forget_frames);
        match arrival {
            Arrival::Underway(searched) => travel.seek.searched = Some(searched),
            Arrival::Stopped(wave, stop, moment) => {
                let stopped = self.note_wave(id, *wave);
                self.examine_in_history(stopped, stop, hits)?;
                let arrived =
                    travel.destination.take_if(|destination| destination.moment == Some(moment));
                if let Some(Destination { cause, unentered_calls, .. }) = arrived
                    && !hits.stop
                {
                    hits.unentered_calls = unentered_calls;
                    finish(stopped, cause, hits);
                }
                return Ok(stopped);
            }
            Arrival::WaveEnded => {
                let cause = if self.has_command(key) {
                    Cause::CommandAborted
                } else {
                    Cause::NothingLeftRunning
                };
                self.set_activity(key, None)?;
                self.remove_thread(key, true);
                return Ok(finish(key, cause, hits));
            }
            Arrival::Start(wave) => {
                self.refresh_waves_of(id)?;
                let first = self.note_wave(id, *wave);
                return Ok(finish(
                    self.wave_id(key).map_or(first, |_| key),
                    Cause::NoHistory,
                    hits,
                ));
            }
            Arrival::Present { moved } => return self.arrive_in_present(travel, moved, hits),
        }
        Ok(key)
    }

    /// Waves that stop together are reported in turn, and none has moved meanwhile. So the history
    /// lacks the earlier of those hits, which are gone back through first.
    fn go_back_to_standing_hit(
        &mut self,
        travel: &Travel,
        hits: &mut Hits,
    ) -> Result<Option<ThreadKey>> {
        let Seek { wave, route, alone, direct, .. } = &travel.seek;
        let id = travel.key.inferior;
        let is_leaving =
            matches!(route, Route::Back { .. }) && !alone && !direct && travel.seek.step_over;
        if !is_leaving || self.recorder(id)?.recording(*wave)?.is_none_or(|it| it.ahead > 0) {
            return Ok(None);
        }
        let standing = |key: ThreadKey| {
            let thread = self.thread(key).ok()?;
            let (pc, active_lanes) = thread.wave.as_ref()?.position?;
            let stop = Stop { thread: thread.id, pc, active_lanes, reason: StopReason::Breakpoint };
            (thread.seen_pc == Some(pc)).then_some((key, stop))
        };
        let own = standing(travel.key);
        let others: Vec<_> = self
            .keys_of(id)
            .into_iter()
            .rev()
            .filter(|&key| key != travel.key)
            .filter_map(standing)
            .collect();
        for (key, stop) in others {
            self.examine_in_history(key, stop, hits)?;
            if !hits.stop {
                continue;
            }
            // The hit that is left behind lies ahead again.
            let present = self.gpu_mut(id).and_then(|gpu| gpu.present.as_mut());
            if let (Some(present), Some((_, stop))) = (present, own)
                && let Some(parked) = present.waves.get_mut(&stop.thread)
            {
                parked.seen_pc = None;
                parked.pending = Some(Pending::Stop(stop));
            }
            return Ok(Some(key));
        }
        Ok(None)
    }

    /// A watchpoint on a register is looked at after each of its wave's instructions.
    fn prepare_single_step_back(&mut self, key: ThreadKey, seek: &mut Seek) -> Result {
        let single_steps =
            !seek.direct && self.thread(key).is_ok_and(|thread| self.needs_single_steps(thread));
        if let (Route::Back { until }, Some(wave), true) =
            (&mut seek.route, seek.wave, single_steps)
        {
            let last = self
                .recorder(key.inferior)?
                .trace(wave, None)?
                .first()
                .map(|executed| executed.moment);
            *until = last.max(*until);
        }
        Ok(())
    }

    fn examine_in_history(&mut self, key: ThreadKey, stop: Stop, hits: &mut Hits) -> Result {
        self.threads.entry(key).and_modify(|thread| thread.state.set_held(true));
        self.examine_stop(key, stop, hits)
    }

    /// A breakpoint that the thread stands at, or the end of its step, explains the stop better
    /// than the history's end.
    fn arrive_in_present(
        &mut self,
        travel: &Travel,
        moved: bool,
        hits: &mut Hits,
    ) -> Result<ThreadKey> {
        let id = travel.key.inferior;
        self.refresh_waves_of(id)?;
        let origin =
            self.gpu_mut(id).and_then(|gpu| gpu.present.as_ref()).map(|present| present.origin);
        let key = if travel.seek.alone { travel.key } else { origin.unwrap_or(travel.key) };
        let wave = self.thread(key).ok().and_then(|thread| thread.wave.as_ref());
        if let Some((thread, (pc, active_lanes))) =
            wave.and_then(|wave| Some((wave.id, wave.position?)))
            && !travel.seek.direct
            && (moved || key != travel.key)
        {
            self.examine_in_history(
                key,
                Stop { thread, pc, active_lanes, reason: StopReason::Stepped },
                hits,
            )?;
        }
        Ok(if hits.stop { key } else { finish(key, Cause::NoHistory, hits) })
    }
}

fn finish(key: ThreadKey, cause: Cause, hits: &mut Hits) -> ThreadKey {
    hits.causes.push(cause);
    hits.stop = true;
    key
}
