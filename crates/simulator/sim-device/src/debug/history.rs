//! Recording dispatches, and showing the debugger one of them as it was.

use wb_sim::{Environment, Found, History};
use wb_target::{
    Arrival, Executed, Moment, Recording, Seek, Stop, TargetError, TargetResult, ThreadId,
};

use super::inspect::describe_wave;
use crate::Device;
use crate::schedule::{Run, State};

#[derive(Default)]
pub struct Recorder {
    /// The most bytes that a history may take, while recording.
    limit: Option<u64>,
    /// The dispatch that finished last, with the debugger's id for its queue. It is kept until
    /// another starts.
    finished: Option<(u64, Run)>,
    visit: Option<Visit>,
}

/// A queue whose dispatch is being shown in the past.
struct Visit {
    queue: u32,
    /// What the queue really has, if the dispatch has finished and only been put back there.
    displaced: Option<Option<Run>>,
}

fn no_history() -> TargetError {
    TargetError::Failed("No more reverse-execution history.".into())
}

impl State {
    fn recorder(&mut self) -> Option<&mut Recorder> {
        self.debugger.as_mut().map(|debugger| &mut debugger.recorder)
    }

    pub(super) fn record(&mut self, device: &Device, limit: Option<u64>) {
        if limit.is_none() {
            self.return_to_present(device);
        }
        let Some(recorder) = self.recorder() else { return };
        recorder.limit = limit;
        if limit.is_none() {
            recorder.finished = None;
        }
        for run in self.runs_mut().filter(|run| !run.internal) {
            run.is_recorded = limit.is_some();
            run.history = limit.map(|limit| {
                let mut history =
                    run.history.take().unwrap_or_else(|| History::new(&run.dispatch, limit, None));
                history.set_limit(limit);
                history
            });
        }
    }

    pub fn begin_history(&mut self, run: &mut Run) {
        if let Some(Recorder { limit: Some(limit), finished, .. }) = self.recorder() {
            let former = finished.take().and_then(|(_, run)| run.history);
            run.is_recorded = true;
            run.history = Some(History::new(&run.dispatch, *limit, former));
        }
    }

    pub fn keep_history(&mut self, queue: u64, run: Run) {
        if run.is_recorded
            && let Some(recorder) = self.recorder()
        {
            recorder.finished = Some((queue, run));
        }
    }

    pub fn forget_history_of_queue(&mut self, id: u32) {
        let queue = self.queues.get(&id).map(|queue| queue.debug_id);
        self.recorder()
            .and_then(|recorder| recorder.finished.take_if(|(own, _)| Some(*own) == queue));
    }

    pub fn is_in_the_past(&self) -> bool {
        self.debugger.as_ref().is_some_and(|debugger| debugger.recorder.visit.is_some())
    }

    pub(super) fn require_present(&self) -> TargetResult<()> {
        let refusal = "The past cannot be changed. Use \"record goto end\" first.";
        if self.is_in_the_past() { Err(TargetError::Failed(refusal.into())) } else { Ok(()) }
    }

    pub(super) fn return_to_present(&mut self, device: &Device) {
        let Some(Visit { queue, displaced }) =
            self.recorder().and_then(|recorder| recorder.visit.take())
        else {
            return;
        };
        let Some(queue) = self.queues.get_mut(&queue) else { return };
        if let Some(Run { history: Some(history), groups, .. }) = &mut queue.run {
            history.go_to_present(groups, &device.memory.snapshot());
        }
        if let Some(run) = displaced.and_then(|own| std::mem::replace(&mut queue.run, own)) {
            let id = queue.debug_id;
            self.keep_history(id, run);
        }
    }

    /// The dispatch whose history concerns a wave, or the program as a whole, and the debugger's id
    /// for its queue.
    fn recorded_run(&self, wave: Option<ThreadId>) -> Option<(u64, &Run)> {
        let recorder = &self.debugger.as_ref()?.recorder;
        let is_visited = |id: u32| recorder.visit.as_ref().is_none_or(|visit| visit.queue == id);
        let queues = self.queues.iter().filter(|(id, _)| is_visited(**id)).map(|(_, queue)| queue);
        let running = queues.filter_map(|queue| Some((queue.debug_id, queue.run.as_ref()?)));
        let finished = if recorder.visit.is_none() { recorder.finished.as_ref() } else { None };
        let finished = finished.map(|(queue, run)| (*queue, run));
        running
            .chain(finished)
            .filter(|(_, run)| run.history.as_ref().is_some_and(|history| !history.is_empty()))
            .filter(|(_, run)| wave.is_none_or(|wave| run.locate(wave).is_some()))
            .max_by_key(|(_, run)| run.launch_number)
    }

    pub(super) fn recording(&self, wave: Option<ThreadId>) -> Option<Recording> {
        let (_, run) = self.recorded_run(wave)?;
        Some(Recording { dispatch: run.debug_id, ..run.history.as_ref()?.summary() })
    }

    /// Puts the dispatch that concerns a wave where it can be moved through its history.
    fn visit(&mut self, wave: Option<ThreadId>) -> TargetResult<&mut Run> {
        let (debug_id, run) = self.recorded_run(wave).ok_or_else(no_history)?;
        let number = run.launch_number;
        let found = self.queues.iter_mut().find(|(_, queue)| queue.debug_id == debug_id);
        let (Some((&id, queue)), Some(debugger), true) = (found, &mut self.debugger, self.paused)
        else {
            return Err(TargetError::Running);
        };
        let Recorder { finished, visit, .. } = &mut debugger.recorder;
        visit.get_or_insert_with(|| {
            let finished = finished.take_if(|(_, run)| run.launch_number == number);
            Visit { queue: id, displaced: finished.map(|(_, run)| queue.run.replace(run)) }
        });
        queue.run.as_mut().ok_or_else(no_history)
    }

    pub(super) fn trace(
        &mut self,
        device: &Device,
        wave: ThreadId,
        before: Option<Moment>,
    ) -> TargetResult<Vec<Executed>> {
        let code_version = self.code_version;
        let memory = device.memory.snapshot();
        let run =
            self.runs_mut().find(|run| run.locate(wave).is_some()).ok_or(TargetError::Exited)?;
        let history = run.history.as_mut().ok_or_else(no_history)?;
        Ok(history.trace(wave, before.unwrap_or(history.now()), &memory, code_version))
    }

    pub(super) fn travel(&mut self, device: &Device, seek: &Seek) -> TargetResult<Arrival> {
        let observers = self.observers_in(&device.memory);
        let memory = device.memory.snapshot();
        let environment =
            Environment { memory: &memory, observers: &observers, code_version: self.code_version };
        let Run { history: Some(history), groups, .. } = self.visit(seek.wave)? else {
            return Err(no_history());
        };
        let found = history.travel(seek, groups, &environment);
        let now = history.now();
        if !history.is_in_the_past() {
            self.return_to_present(device);
        }
        let describe = |id: ThreadId| {
            let (queue, group, index) = self.standing(id)?;
            TargetResult::Ok(Box::new(describe_wave(device, self, queue, group, index)))
        };
        Ok(match found {
            Found::Stop(thread, reason) => {
                let wave = describe(thread)?;
                let (pc, active_lanes) = wave.position.unwrap_or_default();
                Arrival::Stopped(wave, Stop { thread, pc, active_lanes, reason }, now)
            }
            Found::Start(thread) => Arrival::Start(describe(thread)?),
            Found::WaveEnded => Arrival::WaveEnded,
            Found::Present { moved } => Arrival::Present { moved },
            Found::Underway(searched) => Arrival::Underway(searched),
        })
    }
}
