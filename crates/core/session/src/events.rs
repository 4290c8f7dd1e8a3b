//! What the programs do, as front ends hear of it.

use crate::{Direction, Error, Result, Session};
use serde::{Deserialize, Serialize};
use std::os::fd::BorrowedFd;
use std::time::Duration;
use wb_engine::breakpoint::WatchReport;
use wb_engine::{Cause, Change, InferiorId, Selection, StopReport, ThreadKey, Wake};
use wb_expr::Context;
use wb_symbols::{Function, TypeKind};
use wb_target::Signal;

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// Pass it to [`Session::go_on_after`] once it has been shown.
    Stopped(Box<Stop>),
    Changed(Change),
    /// A step goes on until this function, which has no lines, returns.
    SteppingOut(String),
}

/// The session has acted on it already: the selection has moved, and the wait has ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stop {
    pub inferior: InferiorId,
    /// The thread, lane and frame to show. `None` when the thread or its process has ended.
    pub place: Option<Selection>,
    /// Empty when only silent breakpoints were hit.
    pub causes: Vec<Cause>,
    /// The command lists of the breakpoints that were hit.
    pub commands: Vec<Vec<String>>,
    /// The numbers of those breakpoints, the silent ones too.
    pub breakpoints: Vec<u32>,
    /// A request in the foreground was waiting for it.
    pub was_awaited: bool,
    /// False in non-stop mode, when the user is busy with another thread.
    pub is_selected: bool,
    /// It is in another thread or lane than the one that the user last saw.
    pub has_switched: bool,
    /// False when another step of a count follows.
    pub is_final: bool,
    pub returned: Option<Result<Returned>>,
    /// `finish` has ended a call that the debugger made, and the thread is as it was before that.
    pub left_call: bool,
}

/// The result of the function that `finish` has left.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Returned {
    Value {
        history_number: usize,
        text: String,
        /// What to beware of.
        note: Option<String>,
    },
    /// Where it is cannot be told.
    Unknown { type_name: String },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LastStop {
    /// The thread and lane that the user last saw, at a stop or by resuming it.
    pub shown: Option<(ThreadKey, u32)>,
    pub breakpoints: Vec<u32>,
    pub signal: Option<Signal>,
    pub was_stepped: bool,
}

impl LastStop {
    fn of(causes: &[Cause], key: ThreadKey, lane: u32) -> Self {
        let mut last = Self { shown: Some((key, lane)), ..Self::default() };
        for cause in causes {
            match cause {
                Cause::Breakpoint { number, .. }
                | Cause::Watchpoint(WatchReport { number, .. }) => last.breakpoints.push(*number),
                Cause::Signal { signal, .. } => last.signal = Some(*signal),
                Cause::Stepped { .. } => last.was_stepped = true,
                _ => {}
            }
        }
        last
    }
}

impl Session {
    /// Serves the programs until something happens, an input is readable, or `patience` runs out.
    pub fn turn(&mut self, inputs: &[BorrowedFd<'_>], patience: Option<Duration>) -> Wake {
        let patience = patience.into_iter().chain(self.waiting.time_left()).min();
        let wake = self.engine.turn(inputs, patience);
        self.end_overdue_wait();
        wake
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty() || self.engine.peek_event().is_some()
    }

    pub fn last_stop(&self) -> &LastStop {
        &self.last_stop
    }

    pub fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Some(event);
            }
            match self.engine.next_event()? {
                wb_engine::Event::Changed(change) => {
                    self.follow_change(&change);
                    return Some(Event::Changed(change));
                }
                wb_engine::Event::Stopped(report) => {
                    if !self.is_no_news(&report) && !self.start_recording_at(&report) {
                        return Some(Event::Stopped(Box::new(self.follow_stop(*report))));
                    }
                }
            }
        }
    }

    /// Removes the inferiors that a fork added and whose processes are gone. The report of a
    /// process's end waits for the other processes to stop, and needs its inferior.
    pub fn prune_inferiors(&mut self) {
        if !self.engine.is_stop_due() {
            self.engine
                .prune_inferiors(&[&self.saved_inferiors[..], &[self.selection.inferior]].concat());
        }
    }

    pub(crate) fn warn(&mut self, message: impl ToString) {
        self.events.push_back(Event::Changed(Change::Warning(message.to_string())));
    }

    fn follow_change(&mut self, change: &Change) {
        match *change {
            Change::ProcessEnded { inferior, exit } => {
                self.forget_process(inferior);
                if exit.is_none() && !self.engine.is_anything_running() {
                    self.end_wait();
                }
            }
            Change::Followed(key) if self.is_waiting() || !self.engine.is_non_stop() => {
                self.selection = Selection::of_lane(key, 0);
                self.waiting.follow(key);
            }
            _ => {}
        }
    }

    /// The inferior may have been given another process before its last one's end is heard of.
    pub(crate) fn forget_process(&mut self, id: InferiorId) {
        if self.selection.inferior == id && self.inferior().host().is_none() {
            self.selection = Selection::of_inferior(id);
            self.direction = Direction::Forward;
        }
    }

    /// In non-stop mode, that nothing runs any more matters only to a request that is waiting.
    fn is_no_news(&self, report: &StopReport) -> bool {
        matches!(report.causes[..], [Cause::NothingLeftRunning])
            && self.engine.is_non_stop()
            && !self.is_waiting()
    }

    /// Says whether the stop was for that alone, and the program has gone on.
    fn start_recording_at(&mut self, report: &StopReport) -> bool {
        let is_hit = |wanted: u32| {
            report
                .causes
                .iter()
                .any(|it| matches!(it, Cause::Breakpoint { number, .. } if *number == wanted))
        };
        let Some(record_at) = self.waiting.record_at.take_if(|it| is_hit(it.breakpoint)) else {
            return false;
        };
        let mut result = self.engine.set_recording(report.inferior, true);
        let goes_on = !record_at.stops && report.causes.len() == 1;
        if goes_on {
            result = result.and_then(|()| self.engine.resume_process(report.inferior));
        }
        result.inspect_err(|error| self.warn(error)).is_ok() && goes_on
    }

    fn follow_stop(&mut self, report: StopReport) -> Stop {
        let thread = report.thread.filter(|&key| self.engine.thread(key).is_ok());
        let was_awaited = self.waiting.is_for(&report, thread, &self.engine);
        let is_final = !self.waiting.has_next_step(&report, &self.engine);
        if was_awaited && is_final {
            self.end_wait();
        } else if !was_awaited && thread.is_some() {
            self.waiting.note_other_stop();
        }
        let is_all_stop = !self.engine.is_non_stop();
        let StopReport { inferior, causes, commands, breakpoints, .. } = report;
        let mut stop = Stop {
            inferior,
            place: None,
            causes,
            commands,
            breakpoints,
            was_awaited,
            is_selected: was_awaited
                || is_all_stop
                || self.selection.thread.is_none_or(|key| Some(key) == thread),
            has_switched: false,
            is_final,
            returned: None,
            left_call: false,
        };
        match thread {
            Some(key) => self.follow_thread(key, &mut stop),
            None if is_all_stop && inferior != self.selection.inferior => {
                self.selection = Selection::of_inferior(inferior)
            }
            None => {}
        }
        stop
    }

    fn follow_thread(&mut self, key: ThreadKey, stop: &mut Stop) {
        let mut place = self.engine.selection_of(key);
        stop.has_switched = self.last_stop.shown != Some((key, place.lane));
        self.last_stop = LastStop::of(&stop.causes, key, place.lane);
        for cause in &stop.causes {
            match cause {
                Cause::Signal { fault: Some(_), .. } if self.is_in_wrapper(place) => {
                    place.frame = 1
                }
                Cause::Finished(function) => {
                    stop.returned =
                        function.as_ref().and_then(|it| self.returned_value(place, it).transpose());
                    stop.left_call =
                        self.engine.leave_finished_call(key).inspect_err(|error| self.warn(error))
                            == Ok(true);
                }
                _ => {}
            }
        }
        stop.place = Some(place);
        if stop.is_selected {
            self.selection = place;
            if !stop.causes.is_empty() {
                self.look_at_frame();
            }
        }
    }

    /// Some compilers' wrappers for `assert` and traps have no lines, so a fault in one is shown at
    /// its call.
    fn is_in_wrapper(&self, place: Selection) -> bool {
        let first_with_line =
            || self.engine.backtrace(place).take(2).position(|frame| frame.position().is_some());
        self.engine.view(place).is_ok_and(|view| view.thread.is_some_and(|it| it.has_own_lanes()))
            && first_with_line() == Some(1)
    }

    fn returned_value(
        &mut self,
        place: Selection,
        function: &Function,
    ) -> std::result::Result<Option<Returned>, Error> {
        let Some(ty) =
            function.return_type().filter(|ty| !matches!(ty.bare_kind(), TypeKind::Void))
        else {
            return Ok(None);
        };
        let context = self.engine.evaluation(place);
        let value = if function.returns_by_convention() {
            wb_expr::return_value(&ty, &context)?
        } else {
            None
        };
        let Some(value) = value else {
            return Ok(Some(Returned::Unknown { type_name: wb_expr::type_name(&ty, &context) }));
        };
        Ok(Some(Returned::Value {
            note: context.frame().and_then(|frame| wb_expr::inactive_lane_note(&frame, &context)),
            history_number: context.store().record(&value, &context)?,
            text: wb_expr::format_value(&value, &context)?,
        }))
    }
}
