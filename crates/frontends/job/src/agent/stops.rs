//! A rank's stops and state, in terms that other ranks' can equal.

use super::{Agent, places};
use crate::protocol::{Cause, Ending, News, State, Stop};
use wb_commands::Debugger;
use wb_commands::breakpoints::{caught_details, caught_summary};
use wb_commands::interfaces::Observer;
use wb_commands::style::Style;
use wb_engine::{Change, Selection, signals};
use wb_session::{Event, Returned};
use wb_target::{Exit, Problem};

fn ending(exit: Exit) -> Ending {
    match exit {
        Exit::Code(code) => Ending::Code(code),
        Exit::Signal(signal) => Ending::Signal(signal),
    }
}

pub fn state_without_process(debugger: &Debugger) -> Option<State> {
    let engine = debugger.session.engine();
    if engine.inferiors().any(|inferior| inferior.host().is_some()) {
        return None;
    }
    let exit = engine.inferiors().next()?.last_exit;
    Some(exit.map_or(State::NoProcess, |exit| State::Ended(ending(exit))))
}

fn cause_of(stop: &wb_session::Stop) -> Cause {
    use wb_engine::Cause::*;
    let named = stop.causes.iter().find_map(|cause| match cause {
        &Breakpoint { number, temporary, .. } => Some(Cause::Breakpoint { number, temporary }),
        Catchpoint { number, caught, .. } => {
            Some(Cause::Catchpoint { number: *number, caught: caught_summary(caught) })
        }
        Watchpoint(report) => {
            Some(Cause::Watchpoint { number: report.number, expression: report.expression.clone() })
        }
        &Signal { signal, .. } if signal != signals::SIGINT => Some(Cause::Signal(signal)),
        &Exited { exit, .. } => Some(Cause::Ended(ending(exit))),
        _ => None,
    });
    named.unwrap_or(Cause::Plain)
}

/// What may differ between ranks that have stopped for the same reason.
fn show_details(debugger: &mut Debugger, stop: &wb_session::Stop, place: Selection) {
    use wb_engine::Cause::*;
    let engine = debugger.session.engine();
    let mut lines = Vec::new();
    for cause in &stop.causes {
        match cause {
            Watchpoint(report) => lines.push(match &report.old {
                Some(old) => format!("Old value = {old}, new value = {}", report.new),
                None => format!("Value = {}", report.new),
            }),
            WatchpointLeftScope(number) => {
                lines.push(format!("Watchpoint {number} deleted: the program has left its block."))
            }
            Catchpoint { caught, .. } => lines.extend(caught_details(caught, engine)),
            Signal { signal, fault: Some(fault) } => {
                if fault.problem != Problem::Unexplained {
                    lines.push(format!("{}.", wb_faults::Explanation::new(fault, engine, place)));
                }
                lines.extend(wb_faults::describe_stray_address(engine, place, *signal, fault));
                if !fault.exact {
                    lines.push("The wave may have run on after the fault.".into());
                }
            }
            NoHistory => lines.push("No more reverse-execution history.".into()),
            ConditionAbandoned(message) => lines.push(message.clone()),
            Failed(error) => lines.push(error.to_string()),
            _ => {}
        }
    }
    lines.iter().flat_map(|it| it.lines()).for_each(|it| say!(debugger, "{}", Style::Plain.of(it)));
    match &stop.returned {
        Some(Ok(Returned::Value { text, .. })) => {
            say!(debugger, "Value returned is {}", debugger.returned_text(text))
        }
        Some(Ok(unknown)) => debugger.show_returned(unknown),
        Some(Err(error)) => complain!(debugger, "{error}"),
        None => {}
    }
    debugger.show_displays();
}

fn with_pc(debugger: &Debugger, selection: Selection) -> Option<(Selection, u64)> {
    let innermost = Selection { frame: 0, ..selection };
    Some((innermost, debugger.session.engine().frame(innermost).ok()?.pc()))
}

impl Agent {
    /// For [`News::Selected`].
    pub(super) fn selected_line(&self, debugger: &Debugger) -> Option<wb_symbols::SourcePosition> {
        let selection = debugger.session.selection();
        let is_stopped = matches!(*self.told_state.borrow(), State::Stopped(_));
        if !is_stopped || self.stopped_at.get().is_some_and(|(place, _)| place == selection) {
            return None;
        }
        debugger.session.engine().frame(selection).ok()?.position()
    }

    pub(super) fn state(&self, debugger: &Debugger) -> State {
        let session = &debugger.session;
        // Its stop must have been told before the front end stops waiting.
        let was_running = *self.told_state.borrow() == State::Running;
        if was_running && (session.engine().is_stop_due() || session.has_events()) {
            return State::Running;
        }
        let is_running = match session.thread() {
            Some(thread) if session.engine().is_non_stop() => thread.is_running(),
            _ => session.engine().is_anything_running(),
        };
        if is_running || session.is_waiting() {
            return State::Running;
        }
        state_without_process(debugger).unwrap_or_else(|| {
            let mut stop = self.stop.borrow_mut();
            // `return` and an assignment to `$pc` move a thread without a stop.
            if let Some((thread, pc)) = self.stopped_at.get()
                && with_pc(debugger, thread).is_some_and(|(_, now)| now != pc)
            {
                stop.take();
            }
            let stop = stop.get_or_insert_with(|| {
                self.stopped_at.set(with_pc(debugger, session.selection()));
                let whereabouts = places::whereabouts(debugger, session.selection());
                Stop { cause: Cause::Plain, whereabouts }
            });
            State::Stopped(stop.clone())
        })
    }
}

impl Observer for Agent {
    fn before(&self, _: &mut Debugger, event: &Event) {
        if matches!(event, Event::Stopped(_)) {
            self.orders.set_waiting(false);
            self.output.finish_lines();
            self.tell_text();
        }
    }

    fn after(&self, debugger: &mut Debugger, event: &Event) {
        match event {
            Event::Changed(Change::ProcessStarted { inferior, pid }) => {
                self.stop.take();
                if let Some(aborts) = self.abort_breakpoints {
                    aborts.reset(&mut debugger.session);
                }
                let inferior = debugger.session.engine().inferior(*inferior);
                if inferior.is_ok_and(|it| it.is_live() && !it.was_attached()) {
                    self.groups.add(*pid);
                }
            }
            Event::Changed(Change::ProcessEnded { .. })
                if state_without_process(debugger).is_some() =>
            {
                self.groups.forget_finished()
            }
            Event::Stopped(stop) => {
                let abort = self
                    .abort_breakpoints
                    .zip(stop.place)
                    .and_then(|(aborts, place)| aborts.cause(debugger, &stop.breakpoints, place));
                let is_abort = abort.is_some();
                let cause = abort.unwrap_or_else(|| cause_of(stop));
                let whereabouts = stop.place.map(|place| match cause {
                    Cause::Signal(_) => places::signalled_whereabouts(debugger, place),
                    _ => places::whereabouts(debugger, place),
                });
                let brief = Stop { cause, whereabouts: whereabouts.unwrap_or_default() };
                self.stop.replace(Some(brief.clone()));
                self.stopped_at.set(stop.place.and_then(|place| with_pc(debugger, place)));
                if let Some(place) = stop.place.filter(|_| is_abort && stop.is_selected) {
                    debugger.session.select_frame(places::own_level(debugger, place));
                }
                // The debugger itself says nothing of that breakpoint.
                if !self.transcript.is_brief() && !is_abort {
                    return;
                }
                self.transcript.keep_only_errors();
                if is_abort || stop.is_final && !stop.causes.is_empty() {
                    self.uplink.tell(News::Stop(brief));
                    stop.place.into_iter().for_each(|place| show_details(debugger, stop, place));
                }
            }
            _ => {}
        }
    }
}
