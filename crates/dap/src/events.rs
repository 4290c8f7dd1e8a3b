//! The engine's events as the protocol's.

use crate::wire::event;
use crate::{Json, breakpoints};
use serde_json::json;
use wb_commands::Debugger;
use wb_engine::{Cause, Event, StopReport, signals};
use wb_target::Exit;

pub fn stopped(debugger: &Debugger, reason: &str) -> Json {
    json!({ "reason": reason, "threadId": debugger.thread().map(|thread| thread.global), "allThreadsStopped": !debugger.engine.is_non_stop() })
}

pub fn observe(debugger: &mut Debugger, happened: &Event, show: fn(&mut Debugger, &Event)) {
    match happened {
        Event::Stopped(report) => {
            // The editor shows the place itself. The text matters where it has more to say.
            let (text, _) = debugger.capture(|debugger| {
                show(debugger, happened);
                Ok(())
            });
            if report.causes.iter().any(|cause| !matches!(cause, Cause::Stepped { .. })) {
                event("output", json!({ "category": "console", "output": wb_commands::style::plain(&text) }));
            }
            return on_stop(debugger, report);
        }
        Event::ThreadCreated { global, .. } => event("thread", json!({ "reason": "started", "threadId": global })),
        Event::ThreadExited { global, .. } => event("thread", json!({ "reason": "exited", "threadId": global })),
        Event::ProcessStarted { inferior, pid } => {
            let name =
                debugger.engine.inferior(*inferior).ok().and_then(|it| it.executable.clone()).unwrap_or_default();
            event(
                "process",
                json!({ "name": name.display().to_string(), "systemProcessId": pid, "isLocalProcess": true }),
            );
        }
        Event::BreakpointChanged(number) if debugger.engine.breakpoint(*number).is_ok() => {
            event("breakpoint", json!({ "reason": "changed", "breakpoint": breakpoints::describe(debugger, *number) }));
        }
        _ => {}
    }
    show(debugger, happened);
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
            Cause::Signal { signal, fault } => {
                let detail =
                    fault.as_ref().filter(|it| !it.description.is_empty()).map(|it| format!(": {}", it.description));
                description = Some(signals::description(*signal) + &detail.unwrap_or_default());
                "exception"
            }
            Cause::Catchpoint { what, detail, .. } => {
                description = Some(detail.clone().unwrap_or_else(|| what.clone()));
                "exception"
            }
            _ => reason,
        };
    }
    // A stop must name a thread, also when the one that was being stepped has ended.
    if let Some(key) = debugger.engine.threads().next().map(|thread| thread.key).filter(|_| debugger.thread().is_none())
    {
        debugger.scope = debugger.engine.scope_of(key);
    }
    let mut body = stopped(debugger, reason);
    (body["description"], body["hitBreakpointIds"]) = (description.into(), hits.into());
    event("stopped", body);
}
