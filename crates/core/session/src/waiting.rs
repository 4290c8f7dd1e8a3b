//! What a request to run is waiting for, and what is still to be done for it.

use crate::{Direction, Event, Session};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use wb_engine::{Cause, Change, Engine, InferiorId, Selection, StepKind, StopReport, ThreadKey};

/// How long a step is still waited for once another thread has stopped, in non-stop mode. It may
/// need that thread, which only the user can resume.
const STEP_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Awaited {
    inferior: InferiorId,
    thread: Option<ThreadKey>,
    /// Every thread was resumed, so the first to stop ends the wait.
    any_stop_will_do: bool,
    deadline: Option<Instant>,
}

#[derive(Clone, Copy)]
pub(crate) struct Steps {
    pub kind: StepKind,
    pub direction: Direction,
    pub left: u64,
}

/// Breakpoints that have been changed for one run.
pub(crate) struct Detour {
    pub added: u32,
    pub disabled: Vec<u32>,
}

/// The breakpoint at which recording starts, and whether the user is to see the stop there.
#[derive(Clone, Copy)]
pub(crate) struct RecordAt {
    pub breakpoint: u32,
    pub stops: bool,
}

#[derive(Default)]
pub(crate) struct Waiting {
    awaited: Option<Awaited>,
    /// The threads that make a count of steps.
    steps: BTreeMap<ThreadKey, Steps>,
    pub detour: Option<Detour>,
    pub record_at: Option<RecordAt>,
    /// The thread that an attach in non-stop mode has shown, until the others have been too.
    pub attached: Option<ThreadKey>,
}

#[must_use]
pub struct SuspendedWait(Option<Awaited>);

impl Waiting {
    pub fn begin(&mut self, selection: Selection, any_stop_will_do: bool) {
        self.awaited = Some(Awaited {
            inferior: selection.inferior,
            thread: selection.thread,
            any_stop_will_do,
            deadline: None,
        });
    }

    pub fn follow(&mut self, key: ThreadKey) {
        if let Some(awaited) = &mut self.awaited {
            awaited.inferior = key.inferior;
            awaited.thread = Some(key);
        }
    }

    /// In non-stop mode another thread's stop also ends a `continue`, which is likely waiting for
    /// that thread.
    pub fn is_for(&self, report: &StopReport, thread: Option<ThreadKey>, engine: &Engine) -> bool {
        let Some(awaited) = self.awaited else { return false };
        if !engine.is_non_stop() || awaited.any_stop_will_do || thread == awaited.thread {
            return true;
        }
        let is_stepping = awaited
            .thread
            .is_some_and(|key| engine.has_command(key) || self.steps.contains_key(&key));
        !is_stepping && (awaited.inferior == report.inferior || thread.is_some())
    }

    /// A thread has stopped that the wait is not for.
    pub fn note_other_stop(&mut self) {
        if let Some(awaited) = &mut self.awaited {
            awaited.deadline.get_or_insert_with(|| Instant::now() + STEP_PATIENCE);
        }
    }

    pub fn time_left(&self) -> Option<Duration> {
        Some(self.awaited?.deadline?.saturating_duration_since(Instant::now()))
    }

    pub fn plan_steps(&mut self, key: ThreadKey, steps: Steps) {
        if steps.left > 0 {
            self.steps.insert(key, steps);
        } else {
            self.steps.remove(&key);
        }
    }

    /// Anything but the plain end of a step ends a count.
    pub fn has_next_step(&mut self, report: &StopReport, engine: &Engine) -> bool {
        let stops_all = !engine.is_non_stop();
        let goes_on = matches!(report.causes[..], [Cause::Stepped { .. }])
            && !(stops_all && engine.is_stop_due());
        self.steps.retain(|&key, _| {
            if Some(key) == report.thread {
                goes_on
            } else {
                !stops_all && engine.thread(key).is_ok()
            }
        });
        report.thread.is_some_and(|key| self.steps.contains_key(&key))
    }

    pub fn take_steps(&mut self, key: ThreadKey) -> Option<Steps> {
        self.steps.remove(&key)
    }

    pub fn cancel_steps(&mut self) {
        self.steps.clear();
    }
}

impl Session {
    /// Whether a request that was made in the foreground has yet to see its stop.
    pub fn is_waiting(&self) -> bool {
        self.waiting.awaited.is_some()
    }

    /// The program may go on, as if in the background.
    pub fn end_wait(&mut self) {
        self.waiting.awaited = None;
        if let Some(Detour { added, disabled }) = self.waiting.detour.take() {
            for number in disabled {
                _ = self.engine.edit_breakpoint(number, |it| it.enabled = true);
            }
            // It is still there if something else stopped the program first.
            _ = self.engine.delete_breakpoint(added);
        }
    }

    /// Leaves a step to go on in the background, if it has outlasted another thread's stop.
    pub(crate) fn end_overdue_wait(&mut self) {
        if self.waiting.time_left() != Some(Duration::ZERO) || self.has_events() {
            return;
        }
        let Some(awaited) = &mut self.waiting.awaited else { return };
        awaited.deadline = None;
        if self.engine.threads().any(|thread| !thread.is_running()) {
            self.end_wait();
            let text =
                "[The step goes on in the background: it may be waiting for a stopped thread.]";
            self.events.push_back(Event::Changed(Change::Notice(text.into())));
        }
    }

    /// For the commands of another thread's breakpoint, which may wait for stops of their own.
    pub fn suspend_wait(&mut self) -> SuspendedWait {
        SuspendedWait(self.waiting.awaited.take())
    }

    /// Its stop may have come meanwhile.
    pub fn resume_wait(&mut self, SuspendedWait(awaited): SuspendedWait) {
        let is_running = match awaited.and_then(|it| it.thread) {
            Some(key) => self.engine.thread(key).is_ok_and(|thread| thread.is_running()),
            None => self.engine.is_anything_running(),
        };
        if is_running || self.engine.is_stop_due() {
            self.waiting.awaited = awaited;
        }
    }
}
