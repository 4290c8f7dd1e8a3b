//! The session's events as the protocol's.

use crate::bodies::{self, Exception, Stopped};
use crate::breakpoints;
use crate::wire::event;
use wb_commands::Debugger;
use wb_commands::breakpoints::{caught_details, caught_summary};
use wb_engine::{Cause, Change, signals};
use wb_faults::Explanation;
use wb_session::{Event, Stop};
use wb_target::Exit;

pub fn stopped(debugger: &Debugger, reason: &'static str) -> Stopped {
    Stopped {
        reason,
        thread_id: debugger.thread().map(|thread| thread.global),
        all_threads_stopped: !debugger.session.engine().is_non_stop(),
        ..Stopped::default()
    }
}

pub struct Events {
    pub relay: wb_stdio::Relay,
    pub exception: std::rc::Rc<std::cell::RefCell<Option<Exception>>>,
}

impl wb_commands::interfaces::Observer for Events {
    fn before(&self, _: &mut Debugger, happened: &Event) {
        if matches!(happened, Event::Stopped(_)) {
            self.relay.drain();
        }
    }

    fn after(&self, debugger: &mut Debugger, happened: &Event) {
        debugger.output.console().flush();
        match happened {
            Event::Stopped(stop) if stop.is_final && !is_passed_over(debugger, stop) => {
                self.exception
                    .replace(stop.causes.iter().find_map(|cause| exception(debugger, cause)));
                on_stop(debugger, stop);
            }
            Event::Changed(change) => on_change(debugger, change),
            _ => {}
        }
    }
}

/// A silent breakpoint whose commands resume the program is no stop to the user.
fn is_passed_over(debugger: &Debugger, stop: &Stop) -> bool {
    let resumes = |line: &String| {
        debugger.table.resolve(line).is_ok_and(|(id, _)| debugger.table[id].name == "continue")
    };
    stop.causes.is_empty() && stop.commands.iter().any(|lines| lines.last().is_some_and(resumes))
}

fn on_change(debugger: &Debugger, change: &Change) {
    match change {
        Change::ThreadCreated { global, .. } => {
            event(bodies::Event::Thread { reason: "started", thread_id: *global })
        }
        Change::ThreadExited { global, .. } => {
            event(bodies::Event::Thread { reason: "exited", thread_id: *global })
        }
        Change::ProcessStarted { inferior, pid } => {
            let name = debugger
                .session
                .engine()
                .inferior(*inferior)
                .ok()
                .and_then(|it| it.executable.clone())
                .unwrap_or_default();
            event(bodies::Event::Process {
                name: name.display().to_string(),
                system_process_id: *pid,
                is_local_process: true,
            });
        }
        Change::BreakpointChanged(number)
            if debugger.session.engine().breakpoint(*number).is_ok() =>
        {
            let breakpoint = breakpoints::describe(debugger, *number);
            event(bodies::Event::Breakpoint { reason: "changed", breakpoint });
        }
        _ => {}
    }
}

/// The answer to `exceptionInfo`.
fn exception(debugger: &Debugger, cause: &Cause) -> Option<Exception> {
    let (exception_id, description) = match cause {
        Cause::Signal { signal, fault } => {
            let fault =
                fault.as_ref().filter(|fault| fault.problem != wb_target::Problem::Unexplained);
            let detail = fault.map(|it| {
                format!(
                    ": {}",
                    Explanation::new(it, debugger.session.engine(), debugger.session.selection())
                )
            });
            (signals::name(*signal), signals::description(*signal) + &detail.unwrap_or_default())
        }
        Cause::Catchpoint { caught, .. } => {
            let summary = caught_summary(caught).unwrap_or_default();
            (summary.clone(), caught_details(caught, debugger.session.engine()).unwrap_or(summary))
        }
        _ => return None,
    };
    Some(Exception { exception_id, description, break_mode: "always" })
}

fn on_stop(debugger: &mut Debugger, stop: &Stop) {
    let mut reason = "step";
    let mut description = None;
    let mut hits = Vec::new();
    for cause in &stop.causes {
        reason = match cause {
            Cause::Exited { exit, .. } => {
                let exit_code = match *exit {
                    Exit::Code(code) => code,
                    Exit::Signal(signal) => 128 + signal,
                };
                event(bodies::Event::Exited { exit_code });
                if !debugger.session.engine().inferiors().any(|inferior| inferior.is_live()) {
                    return event(bodies::Event::Terminated {});
                }
                "pause"
            }
            Cause::Breakpoint { temporary: true, .. } => "entry",
            Cause::Breakpoint { number, .. } => {
                hits.push(*number);
                "breakpoint"
            }
            Cause::Watchpoint(watch) => {
                hits.push(watch.number);
                "data breakpoint"
            }
            Cause::Signal { signal: signals::SIGINT, .. } | Cause::Interrupted => "pause",
            _ if let Some(exception) = exception(debugger, cause) => {
                description = Some(exception.description);
                "exception"
            }
            _ => reason,
        };
    }
    // A stop must name a thread, also when the one that was being stepped has ended.
    let first = debugger.session.engine().threads().next().map(|thread| thread.key);
    if let (None, Some(key)) = (debugger.thread(), first) {
        debugger.session.select(debugger.session.engine().selection_of(key));
    }
    event(bodies::Event::Stopped(Stopped {
        text: description.clone(),
        description,
        hit_breakpoint_ids: Some(hits),
        ..stopped(debugger, reason)
    }));
}
