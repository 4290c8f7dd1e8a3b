//! The engine's events as the protocol's.

use crate::wire::event;
use crate::{Json, breakpoints};
use serde_json::json;
use wb_commands::Debugger;
use wb_commands::breakpoints::{caught_details, caught_summary};
use wb_commands::check::Explanation;
use wb_engine::{Cause, Change, Event, StopReport, signals};
use wb_target::Exit;

pub fn stopped(debugger: &Debugger, reason: &str) -> Json {
    json!({ "reason": reason, "threadId": debugger.thread().map(|thread| thread.global), "allThreadsStopped": !debugger.engine.is_non_stop() })
}

pub struct Events {
    pub relay: wb_cli::Relay,
    pub exception: std::rc::Rc<std::cell::RefCell<Json>>,
}

impl wb_commands::interfaces::Observer for Events {
    fn before(&self, debugger: &mut Debugger, happened: &Event) {
        if matches!(happened, Event::Stopped(_)) {
            self.relay.drain();
            debugger.output.start_capture();
        }
    }

    fn after(&self, debugger: &mut Debugger, happened: &Event) {
        if let Event::Stopped(report) = happened {
            self.exception
                .replace(report.causes.iter().find_map(|cause| exception(debugger, cause)).into());
        }
        observe(debugger, happened);
    }
}

fn observe(debugger: &mut Debugger, happened: &Event) {
    match happened {
        Event::Stopped(report) => {
            // The editor shows the place itself. The text matters where it has more to say.
            let text = debugger.output.end_capture();
            if report.causes.iter().any(|cause| !matches!(cause, Cause::Stepped { .. })) {
                crate::wire::output("console", &wb_commands::style::plain(&text));
            }
            // A silent breakpoint whose commands resume the program is no stop to the user.
            let goes_on = report
                .commands
                .iter()
                .any(|lines| lines.last().is_some_and(|it| it.starts_with("cont")));
            if !goes_on || !report.causes.is_empty() {
                on_stop(debugger, report);
            }
        }
        Event::Changed(Change::ThreadCreated { global, .. }) => {
            event("thread", json!({ "reason": "started", "threadId": global }))
        }
        Event::Changed(Change::ThreadExited { global, .. }) => {
            event("thread", json!({ "reason": "exited", "threadId": global }))
        }
        Event::Changed(Change::ProcessStarted { inferior, pid }) => {
            let name = debugger
                .engine
                .inferior(*inferior)
                .ok()
                .and_then(|it| it.executable.clone())
                .unwrap_or_default();
            event(
                "process",
                json!({ "name": name.display().to_string(), "systemProcessId": pid, "isLocalProcess": true }),
            );
        }
        Event::Changed(Change::BreakpointChanged(number))
            if debugger.engine.breakpoint(*number).is_ok() =>
        {
            event(
                "breakpoint",
                json!({ "reason": "changed", "breakpoint": breakpoints::describe(debugger, *number) }),
            );
        }
        _ => {}
    }
}

/// The answer to `exceptionInfo`.
fn exception(debugger: &Debugger, cause: &Cause) -> Option<Json> {
    let (id, description) = match cause {
        Cause::Signal { signal, fault } => {
            let fault =
                fault.as_ref().filter(|fault| fault.problem != wb_target::Problem::Unexplained);
            let detail = fault
                .map(|it| format!(": {}", Explanation::new(it, &debugger.engine, debugger.scope)));
            (signals::name(*signal), signals::description(*signal) + &detail.unwrap_or_default())
        }
        Cause::Catchpoint { caught, .. } => {
            let summary = caught_summary(caught).unwrap_or_default();
            (summary.clone(), caught_details(caught, &debugger.engine).unwrap_or(summary))
        }
        _ => return None,
    };
    Some(json!({ "exceptionId": id, "description": description, "breakMode": "always" }))
}

fn on_stop(debugger: &mut Debugger, report: &StopReport) {
    let (mut reason, mut description, mut hits) = ("step", None, Vec::new());
    for cause in &report.causes {
        reason = match cause {
            Cause::Exited { exit, .. } => {
                let (Exit::Code(code) | Exit::Signal(code)) = exit;
                event(
                    "exited",
                    json!({ "exitCode": if matches!(exit, Exit::Signal(_)) { 128 + code } else { *code } }),
                );
                if !debugger.engine.inferiors().any(|inferior| inferior.is_live()) {
                    return event("terminated", json!({}));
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
            _ if let Some(mut exception) = exception(debugger, cause) => {
                description = Some(exception["description"].take());
                "exception"
            }
            _ => reason,
        };
    }
    // A stop must name a thread, also when the one that was being stepped has ended.
    if let Some(key) = debugger
        .engine
        .threads()
        .next()
        .map(|thread| thread.key)
        .filter(|_| debugger.thread().is_none())
    {
        debugger.scope = debugger.engine.scope_of(key);
    }
    let mut body = stopped(debugger, reason);
    (body["text"], body["description"]) = (description.clone().into(), description.into());
    body["hitBreakpointIds"] = hits.into();
    event("stopped", body);
}
