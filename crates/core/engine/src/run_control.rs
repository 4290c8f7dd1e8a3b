//! Which threads run: letting them go, and halting them all for an all-stop report.

use crate::inferior::Vfork;
use crate::plan::{Activity, Plan};
use crate::{
    Cause, Change, Engine, Error, Event, InferiorId, Result, SchedulerLocking, Selection,
    StopReport, ThreadKey, signals,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wb_target::{Resume, ResumeMode, Signal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepKind {
    Into,
    Over,
    /// Like `Over`, but it does not go back to the top of a loop.
    Forward,
    Instruction,
    InstructionOver,
}

/// How a thread is to move.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motion {
    Continue,
    /// Continue from a pc that has just been set, where a breakpoint is hit at once.
    Jumped,
    Step(StepKind),
    /// Out of the selected frame.
    Finish,
    /// To one of these addresses or out of the frame. With `this_frame`, deeper calls do not count.
    /// Each comes with how many of the inlined calls that start there are to show as not yet
    /// entered.
    Reach {
        addresses: Vec<(u64, usize)>,
        this_frame: bool,
    },
}

impl Engine {
    pub fn is_non_stop(&self) -> bool {
        self.non_stop
    }

    /// Changing the mode stops whatever is running.
    pub fn set_non_stop(&mut self, on: bool) -> Result {
        if on == self.non_stop {
            return Ok(());
        }
        if on
            && self
                .inferiors()
                .filter_map(|it| it.gpu())
                .any(|gpu| !gpu.capabilities().stops_single_waves)
        {
            return Err(Error::new(
                "This GPU stops only as a whole, so non-stop mode is not available.",
            ));
        }
        if self.inferiors().any(|inferior| self.is_recording(inferior.id)) {
            return Err(Error::new("Recording needs all-stop mode: use \"record stop\" first."));
        }
        self.halt_now();
        self.non_stop = on;
        self.inferior_ids().into_iter().for_each(|id| self.refresh_all_sites(id));
        if on {
            self.inferior_ids().into_iter().for_each(|id| self.hold_paused_waves(id, false));
        }
        Ok(())
    }

    /// Whether the thread is in the middle of a step or the like.
    pub fn has_command(&self, key: ThreadKey) -> bool {
        self.scheduler.has_command(key)
    }

    fn runs_for_user(&self, thread: &crate::Thread) -> bool {
        thread.is_running() && !self.scheduler.is_serving(thread.key)
    }

    pub fn is_anything_running(&self) -> bool {
        self.halting.is_underway() || self.threads().any(|thread| self.runs_for_user(thread))
    }

    /// The process that should have the terminal: one whose host threads run, and so can take a
    /// Ctrl-C.
    pub fn terminal_owner(&self, preferred: InferiorId) -> Option<u32> {
        let runs = |id: &InferiorId| {
            self.threads_of(*id).any(|thread| self.runs_for_user(thread) && !thread.is_wave())
        };
        let shares_ours = |id: &InferiorId| {
            self.inferior(*id).is_ok_and(|it| !it.was_attached() && it.setup.terminal.is_empty())
        };
        let all = [preferred].into_iter().chain(self.inferiors.keys().copied());
        self.inferior(all.filter(shares_ours).find(runs)?).ok()?.live_pid()
    }

    pub(crate) fn new_threads_run(&self, id: InferiorId) -> bool {
        !self.halting.is_underway() && (self.non_stop || self.scheduler.is_free(id))
    }

    /// The selected thread, if it is there to be moved.
    pub fn stopped_thread(&self, selection: Selection) -> Result<ThreadKey> {
        if !self.inferior(selection.inferior)?.is_live() {
            return Err(Error::not_running());
        }
        let thread = selection.thread.and_then(|key| self.threads.get(&key));
        let thread = thread.ok_or_else(|| {
            Error::of_kind(
                crate::ErrorKind::NotRunning,
                "Cannot execute this command without a live selected thread.",
            )
        })?;
        if thread.is_running() {
            return Err(Error::of_kind(
                crate::ErrorKind::Running,
                "Cannot execute this command while the selected thread is running.",
            ));
        }
        Ok(thread.key)
    }

    /// Sets the selected thread moving, and in all-stop mode the others that the scheduler settings
    /// allow.
    pub fn resume(&mut self, selection: Selection, motion: Motion) -> Result {
        // With its thread gone, an all-stop program can still be continued.
        let orphaned = motion == Motion::Continue
            && !self.non_stop
            && selection.thread.is_none_or(|key| self.thread(key).is_err());
        let substitute =
            self.threads_of(selection.inferior).next().map(|thread| self.selection_of(thread.key));
        let selection = if orphaned { substitute.unwrap_or(selection) } else { selection };
        let key = self.stopped_thread(selection)?;
        let locked = match self.settings.scheduler_locking {
            SchedulerLocking::On => !orphaned,
            SchedulerLocking::Step => matches!(motion, Motion::Step(_)),
            SchedulerLocking::Off | SchedulerLocking::Replay => false,
        };
        if self.process(key.inferior)?.vfork == Some(Vfork::HeldParent)
            && !self.settings.schedule_multiple
        {
            return Err(Error::new(
                "Can not resume the parent process over vfork in the foreground while holding the \
                 child stopped.  Set \"detach-on-fork\" or \"schedule-multiple\".",
            ));
        }
        self.finish_abandoned_call(key, self.view(Selection { frame: 0, ..selection })?.pc()?)?;
        self.check_watchpoints_fit_gpu(key.inferior)?;
        self.update_sites(key.inferior)?;
        if motion == Motion::Step(StepKind::Into) && self.enter_inlined_call(selection)? {
            return Ok(());
        }
        if self.is_replaying(key.inferior) {
            return self.replay(selection, motion);
        }
        let jumped = motion == Motion::Jumped;
        let plan = Plan::for_motion(self, selection, motion)?;
        let gpu = self.inferior(key.inferior)?.gpu();
        let may_hold_host = gpu.is_some_and(|gpu| !gpu.capabilities().stops_single_waves);
        if may_hold_host && !locked && self.thread(key)?.is_wave() {
            self.find_service_threads(key.inferior);
        }
        self.start(selection, plan, !self.non_stop && !locked)?;
        if jumped && let Some(thread) = self.threads.get_mut(&key) {
            thread.seen_pc = None;
        }
        if locked && !self.non_stop && self.thread(key)?.is_wave() {
            self.release_service_threads(key.inferior);
        }
        Ok(())
    }

    pub fn queue_signal(&mut self, key: ThreadKey, signal: Option<Signal>) -> Result {
        let thread = self.thread_mut(key)?;
        if let Some(signal) =
            signal.filter(|&signal| thread.is_wave() && thread.signal != Some(signal))
        {
            let name = signals::name(signal);
            return Err(Error::new(format!(
                "Resuming with signal {name} is not supported by this agent."
            )));
        }
        thread.signal = signal;
        Ok(())
    }

    pub(crate) fn start(
        &mut self,
        selection: Selection,
        plan: Option<Plan>,
        with_others: bool,
    ) -> Result {
        let key = self.stopped_thread(selection)?;
        let pc = self.view(Selection { frame: 0, ..selection })?.pc()?;
        let activity = plan.map(|plan| Activity::begin(self, selection, plan)).transpose()?;
        let steps_wave = activity.is_some() && self.thread(key)?.is_wave();
        self.set_activity(key, activity)?;
        let non_stop = self.non_stop;
        let thread = self.thread_mut(key)?;
        thread.lane = selection.lane;
        // Where the user has been looking is no news, unless the pc has been moved since.
        if thread.pending.is_none() && thread.seen_pc.is_none() {
            thread.seen_pc = Some(pc);
        }
        // A wave that was only paused needs to be told how to move. In non-stop mode it has been
        // asked to stop instead, and is told when that is heard of.
        if !non_stop && (thread.activity.is_some() || !with_others) {
            thread.state.set_held(true);
        }
        if !self.calls.is_active() {
            self.tell(Change::Resumed(key));
        }
        self.mark_running(key);
        if with_others {
            let all = self.settings.schedule_multiple;
            self.inferior_ids()
                .into_iter()
                .filter(|&id| all || id == key.inferior)
                .for_each(|id| self.free_inferior(id));
        } else if self.non_stop && !self.calls.is_active() {
            self.scheduler.free(key.inferior);
        }
        if steps_wave && !self.non_stop {
            self.held_hits.hold_for_step();
        } else {
            self.held_hits.end_step();
        }
        self.work_left = true;
        Ok(())
    }

    /// Lets every stopped thread of every live inferior go on, as `continue -a` does.
    pub fn resume_all(&mut self) -> Result {
        for id in self.inferior_ids() {
            self.update_sites(id)?;
            if self.process(id).is_ok() {
                self.check_watchpoints_fit_gpu(id)?;
            }
        }
        let stopped: Vec<ThreadKey> =
            self.threads().filter(|thread| !thread.is_running()).map(|thread| thread.key).collect();
        for key in stopped {
            self.tell(Change::Resumed(key));
        }
        self.inferior_ids().into_iter().for_each(|id| self.free_inferior(id));
        self.work_left = true;
        Ok(())
    }

    /// Lets a process that has just been started or attached to run, whatever the scheduler
    /// settings.
    pub fn resume_process(&mut self, id: InferiorId) -> Result {
        self.update_sites(id)?;
        if let Some(&first) = self.keys_of(id).first() {
            self.tell(Change::Resumed(first));
        }
        let all = self.settings.schedule_multiple && !self.non_stop;
        self.inferior_ids()
            .into_iter()
            .filter(|&other| all || other == id)
            .for_each(|id| self.free_inferior(id));
        self.work_left = true;
        Ok(())
    }

    pub(crate) fn free_inferior(&mut self, id: InferiorId) {
        if self.inferior(id).is_ok_and(|inferior| inferior.is_live()) {
            self.leave_past(id);
            self.scheduler.free(id);
            self.keys_of(id).into_iter().for_each(|key| self.mark_running(key));
        }
    }

    pub(crate) fn mark_running(&mut self, key: ThreadKey) {
        if let Some(thread) = self.threads.get_mut(&key) {
            thread.state.set_running(true);
            thread.forget_frames();
            self.scheduler.queue(key);
        }
    }

    pub(crate) fn set_activity(&mut self, key: ThreadKey, activity: Option<Activity>) -> Result {
        let Some(thread) = self.threads.get_mut(&key) else { return Ok(()) };
        let has_waypoints = |activity: &Option<Activity>| {
            activity.as_ref().is_some_and(|it| !it.waypoints.is_empty())
        };
        let changes_sites = has_waypoints(&thread.activity) || has_waypoints(&activity);
        thread.activity = activity;
        self.scheduler.set_has_command(key, thread.activity.is_some());
        if changes_sites { self.update_sites(key.inferior) } else { Ok(()) }
    }

    /// Resumes, in one request to each back end, the threads that are meant to run and have nothing
    /// waiting.
    pub(crate) fn let_threads_go(&mut self) -> bool {
        if self.halting.is_underway() || self.next_stop().is_some() {
            return false;
        }
        if self.travel.is_some() {
            self.travel_on();
            return false;
        }
        let is_wave = |key: &ThreadKey| self.threads.get(key).is_some_and(|it| it.is_wave());
        let (waves, hosts): (Vec<_>, Vec<_>) =
            self.scheduler.take_queue().into_iter().partition(is_wave);
        // A device that must end the program does so before the host can run to its exit.
        let mut any = false;
        for (id, resumes) in self.release_all(waves) {
            tracing::debug!(inferior = id.0, count = resumes.len(), first = ?resumes[0], "waves go");
            let is_free = self.scheduler.is_free(id);
            let result = self.gpu_mut(id).map_or(Ok(()), |gpu| gpu.resume(&resumes, is_free));
            result.unwrap_or_else(|error| self.warn(error));
            any = true;
        }
        for id in self.scheduler.free_inferiors() {
            self.unpause_gpu(id);
        }
        let is_held = |key: &ThreadKey| {
            let gpu = self.inferior(key.inferior).ok().and_then(|inferior| inferior.gpu());
            gpu.is_some_and(|gpu| gpu.holds_host())
                && self.thread(*key).is_ok_and(|thread| !thread.serves_gpu)
        };
        let (held, hosts) = hosts.into_iter().partition(is_held);
        self.scheduler.queue_all(held);
        for (id, resumes) in self.release_all(hosts) {
            tracing::debug!(inferior = id.0, count = resumes.len(), first = ?resumes[0], "threads go");
            let result = self.process_mut(id).map_or(Ok(()), |it| it.host.resume(&resumes));
            result.unwrap_or_else(|error| self.warn(error));
            any = true;
        }
        any
    }

    fn release_all(&mut self, keys: Vec<ThreadKey>) -> BTreeMap<InferiorId, Vec<Resume>> {
        let mut batches: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for key in keys {
            if let Some(resume) = self.release(key) {
                batches.entry(key.inferior).or_default().push(resume);
            }
        }
        batches
    }

    fn release(&mut self, key: ThreadKey) -> Option<Resume> {
        let thread = self
            .threads
            .get(&key)
            .filter(|thread| thread.is_running() && thread.pending.is_none())?;
        if self.process(key.inferior).ok()?.vfork == Some(Vfork::HeldParent)
            || self.question.is_about(key) && !self.calls.is_active_in(key)
        {
            return None;
        }
        let resume = thread.state.is_held().then(|| {
            let pc = || self.view(self.selection_of(key)).and_then(|view| view.pc()).ok();
            let planned = thread
                .activity
                .as_ref()
                .map_or(ResumeMode::Continue, |activity| activity.mode.clone());
            Resume {
                thread: thread.id,
                mode: if self.needs_single_steps(thread) { ResumeMode::Step } else { planned },
                signal: thread.signal,
                step_over: thread.seen_pc.is_some_and(|seen| {
                    Some(seen)
                        == thread
                            .wave
                            .as_ref()
                            .and_then(|wave| wave.position)
                            .map(|(pc, _)| pc)
                            .or_else(pc)
                }),
                followed: thread.activity.is_some() || thread.noticed,
            }
        });
        let thread = self.threads.get_mut(&key)?;
        thread.state.set_held(false);
        thread.seen_pc = None;
        thread.signal = None;
        thread.unentered_calls = 0;
        thread.forget_frames();
        thread.wave.iter_mut().for_each(|wave| wave.position = None);
        if !thread.noticed {
            self.remove_thread(key, false);
        }
        resume
    }

    /// Gives a stop to the user: at once in non-stop mode, and otherwise when everything else has
    /// stopped too.
    pub(crate) fn report(&mut self, mut report: StopReport) {
        self.end_travel(report.thread);
        tracing::debug!(thread = ?report.thread, causes = ?report.causes, "reporting a stop");
        self.halting.merge_deferred(&mut report);
        if let Some(key) = report.thread {
            _ = self.set_activity(key, None);
            if let Ok(thread) = self.thread_mut(key) {
                thread.state.set_running(false);
            }
        }
        if self.calls.is_ended_by(&report, self.non_stop) {
            self.calls.set_outcome(report);
        } else if self.non_stop {
            self.events.push_back(Event::Stopped(Box::new(report)));
        } else {
            self.begin_halting();
            self.halting.add(report);
        }
    }

    pub(crate) fn begin_halting(&mut self) {
        if self.halting.is_underway() {
            return;
        }
        self.halting.begin();
        self.scheduler.restrain_all();
        self.held_hits.end_step();
        for id in self.inferior_ids() {
            let moving: Vec<_> = self
                .threads_of(id)
                .filter(|it| !it.state.is_held() && !it.is_wave())
                .map(|it| (it.key, it.id))
                .collect();
            for &(key, _) in &moving {
                self.halting.await_thread(key);
            }
            if let Ok(process) = self.process_mut(id) {
                _ = process.host.stop(&moving.into_iter().map(|(_, id)| id).collect::<Vec<_>>());
            }
            self.pause_gpu(id);
        }
    }

    pub(crate) fn finish_halting(&mut self) {
        let Some(mut reports) = self.halting.finish() else {
            return;
        };
        for thread in self.threads.values_mut() {
            thread.state.set_running(false);
        }
        for key in self.scheduler.commanded().collect::<Vec<_>>() {
            _ = self.set_activity(key, None);
        }
        self.scheduler.clear_queue();
        reports.iter_mut().for_each(|report| self.show_interrupt_in_wave(report));
        self.events.extend(reports.into_iter().map(|report| Event::Stopped(Box::new(report))));
    }

    /// Stops everything and reports nothing. Threads answer an interrupt at once, so this is the
    /// rare thing waited for.
    pub(crate) fn halt_now(&mut self) {
        self.begin_halting();
        self.finish_halting();
        while self.halting.is_underway() {
            self.turn(&[], None);
        }
    }

    /// Stops the selected thread, or with `all` or in all-stop mode, everything.
    pub fn interrupt(&mut self, selection: Selection, all: bool) {
        self.work_left = true;
        if !self.non_stop {
            let selected = selection.thread.and_then(|key| self.threads.get(&key));
            let is_host = |thread: &&crate::Thread| self.runs_for_user(thread) && !thread.is_wave();
            let stepped_wave =
                selected.filter(|thread| thread.is_running() && thread.activity.is_some());
            let victim =
                stepped_wave.or(selected.filter(is_host)).or_else(|| self.threads().find(is_host));
            if let Some(key) = victim
                .or_else(|| self.threads().find(|thread| self.runs_for_user(thread)))
                .map(|thread| thread.key)
            {
                self.report(StopReport::new(
                    key,
                    Cause::Signal { signal: signals::SIGINT, fault: None },
                ));
            }
            return;
        }
        let wanted = |thread: &&crate::Thread| {
            thread.is_running()
                && if all { !thread.is_wave() } else { Some(thread.key) == selection.thread }
        };
        for key in self.threads().filter(wanted).map(|thread| thread.key).collect::<Vec<_>>() {
            self.request_stop(key);
        }
        if !all {
            return;
        }
        for id in self.inferior_ids() {
            self.scheduler.restrain(id);
            self.pause_gpu(id);
            self.hold_paused_waves(id, true);
        }
    }

    pub(crate) fn request_stop(&mut self, key: ThreadKey) {
        let Ok(thread) = self.thread_mut(key) else { return };
        thread.state.ask_to_stop();
        let id = thread.id;
        let is_wave = thread.is_wave();
        if !thread.is_running() || thread.state.is_held() && thread.pending.is_none() {
            return self.report(StopReport::new(key, Cause::Interrupted));
        }
        if !thread.state.is_held()
            && let Ok(process) = self.process_mut(key.inferior)
        {
            let result = match &mut process.gpu {
                Some(gpu) if is_wave => gpu.device.stop(&[id]),
                _ => process.host.stop(&[id]),
            };
            result.unwrap_or_else(|error| self.warn(error));
        }
    }

    /// A thread has ended by itself.
    pub(crate) fn on_thread_ended(&mut self, key: ThreadKey, announce: bool) {
        let had_command = self.threads.get(&key).is_some_and(|thread| thread.activity.is_some());
        _ = self.set_activity(key, None);
        let Some(thread) = self.remove_thread(key, announce || had_command) else { return };
        // When a host thread ends because its whole process does, that is the news.
        let process_ends =
            !thread.is_wave() && self.process(key.inferior).is_ok_and(|it| it.host.is_exiting());
        if process_ends || self.halting.is_underway() {
            return;
        }
        if had_command {
            self.report(StopReport::without_thread(key.inferior, Cause::CommandAborted));
        } else if thread.is_running() && !self.is_anything_running() {
            self.report(StopReport::without_thread(key.inferior, Cause::NothingLeftRunning));
        }
    }
}
