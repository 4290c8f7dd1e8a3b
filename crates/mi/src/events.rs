//! The engine's events as asynchronous records.

use crate::console::Wire;
use crate::record::{address, list};
use crate::{Tuple, breakpoints, stack};
use wb_commands::Debugger;
use wb_engine::{Cause, Event, InferiorId, StopReport, signals};
use wb_target::{Exit, WatchKind};

fn group(id: InferiorId) -> String {
    format!("i{id}")
}

/// Sends a record for each breakpoint that is not as the client last heard.
pub fn announce_breakpoints(wire: &Wire, debugger: &Debugger) {
    let now = breakpoints::all(wire, debugger);
    let before = wire.breakpoints.replace(now.clone());
    for (number, record) in now.iter().filter(|(number, record)| before.get(number) != Some(record)) {
        wire.send(&record.record(if before.contains_key(number) {
            "=breakpoint-modified"
        } else {
            "=breakpoint-created"
        }));
    }
    for number in before.keys().filter(|number| !now.contains_key(number)) {
        wire.send(&tuple! { "id" => *number }.record("=breakpoint-deleted"));
    }
}

pub fn library(debugger: &Debugger, inferior: InferiorId, name: &str) -> Tuple {
    let found =
        debugger.engine.inferior(inferior).ok().and_then(|it| it.libraries().find(|library| library.name == name));
    let text = found
        .and_then(|library| Some(library.loaded.range_to_runtime(library.loaded.module.section(".text")?.range())));
    let ranges = text.map(|text| list([tuple! { "from" => address(text.start), "to" => address(text.end) }]));
    let loaded = found.map(|_| "0");
    tuple! { "id" => name, "target-name" => name, "host-name" => name, "symbols-loaded" => loaded, "thread-group" => group(inferior), "ranges" => ranges }
}

pub fn observe(wire: &Wire, debugger: &mut Debugger, event: &Event, show: fn(&mut Debugger, &Event)) {
    let (head, results) = match event {
        Event::Stopped(report) => return on_stop(wire, debugger, report, |debugger| show(debugger, event)),
        &Event::Resumed(key) => {
            if let Some(token) = wire.unanswered.take() {
                wire.prompt_due.set(true);
                wire.resumed_from_console.set(wire.from_console.get());
                wire.send(&format!("{token}^running\n"));
            }
            let alone = debugger.engine.is_non_stop() || debugger.engine.threads().any(|thread| !thread.is_running());
            let id = debugger
                .engine
                .thread(key)
                .ok()
                .filter(|_| alone)
                .map_or("all".into(), |thread| thread.global.to_string());
            wire.send(&tuple! { "thread-id" => id }.record("*running"));
            if !matches!(debugger.engine.peek_event(), Some(Event::Resumed(_))) && wire.prompt_due.take() {
                wire.prompt();
            }
            return;
        }
        Event::ThreadCreated { thread, global, .. } => {
            ("=thread-created", tuple! { "id" => *global, "group-id" => group(thread.inferior) })
        }
        Event::ThreadExited { thread, global, .. } => {
            ("=thread-exited", tuple! { "id" => *global, "group-id" => group(thread.inferior) })
        }
        Event::ProcessStarted { inferior, pid } => {
            ("=thread-group-started", tuple! { "id" => group(*inferior), "pid" => *pid })
        }
        Event::ProcessEnded { inferior, exit } => {
            let code = if let Some(Exit::Code(code)) = exit { Some(octal(*code)) } else { None };
            ("=thread-group-exited", tuple! { "id" => group(*inferior), "exit-code" => code })
        }
        Event::LibraryChanged { inferior, name, loaded } => {
            (if *loaded { "=library-loaded" } else { "=library-unloaded" }, library(debugger, *inferior, name))
        }
        // One that has deleted itself is announced after the stop that it caused.
        Event::BreakpointChanged(number) if debugger.engine.breakpoint(*number).is_ok() => {
            return announce_breakpoints(wire, debugger);
        }
        _ => return show(debugger, event),
    };
    show(debugger, event);
    wire.send(&results.record(head));
    if let Event::ThreadCreated { thread, global, announce: true, .. } = event
        && debugger.engine.thread(*thread).is_ok_and(|thread| thread.is_running())
    {
        wire.send(&tuple! { "thread-id" => *global }.record("*running"));
    }
}

fn octal(code: i32) -> String {
    if code == 0 { "0".into() } else { format!("0{code:o}") }
}

fn signal_fields(signal: i32) -> Tuple {
    tuple! { "signal-name" => signals::name(signal), "signal-meaning" => signals::description(signal) }
}

fn reason(cause: &Cause, is_wave: bool) -> Tuple {
    let because = |reason: &str| tuple! { "reason" => reason };
    let disposition = |temporary: bool| if temporary { "del" } else { "keep" };
    match cause {
        Cause::Breakpoint { number, location, temporary, lanes } => {
            let lanes: Vec<String> =
                (0..64).filter(|lane| lanes >> lane & 1 == 1).map(|lane| lane.to_string()).collect();
            let lanes = is_wave.then(|| lanes.join(" "));
            because("breakpoint-hit").and(tuple! { "disp" => disposition(*temporary), "bkptno" => *number, "locno" => *location, "hit-lanes" => lanes })
        }
        Cause::Watchpoint(report) => {
            let (why, name) = match report.kind {
                WatchKind::Write => ("watchpoint-trigger", "wpt"),
                WatchKind::Read => ("read-watchpoint-trigger", "hw-rwpt"),
                WatchKind::Access => ("access-watchpoint-trigger", "hw-awpt"),
            };
            let value = tuple! { "old" => report.old.as_ref() }
                .with(if report.kind == WatchKind::Read { "value" } else { "new" }, &report.new);
            because(why)
                .with(name, tuple! { "number" => report.number, "exp" => &report.expression })
                .with("value", value)
        }
        Cause::WatchpointLeftScope(number) => because("watchpoint-scope").with("wpnum", *number),
        Cause::Catchpoint { number, temporary, what, .. } => {
            let why = match what.split(' ').next().unwrap_or_default() {
                "forked" => "fork",
                "vforked" => "vfork",
                "exec'd" => "exec",
                "call" => "syscall-entry",
                "returned" => "syscall-return",
                "" => "solib-event",
                _ => "breakpoint-hit",
            };
            because(why).and(tuple! { "disp" => disposition(*temporary), "bkptno" => *number })
        }
        Cause::Signal { signal, .. } => because("signal-received").and(signal_fields(*signal)),
        Cause::Interrupted => {
            because("signal-received").and(tuple! { "signal-name" => "0", "signal-meaning" => "Signal 0" })
        }
        Cause::LibraryEvent => because("solib-event"),
        Cause::Stepped { .. } => because("end-stepping-range"),
        Cause::Finished(_) => because("function-finished"),
        Cause::Arrived => because("location-reached"),
        Cause::Exited { exit: Exit::Code(0), .. } => because("exited-normally"),
        Cause::Exited { exit: Exit::Code(code), .. } => because("exited").with("exit-code", octal(*code)),
        Cause::Exited { exit: Exit::Signal(signal), .. } => because("exited-signalled").and(signal_fields(*signal)),
        Cause::CommandAborted | Cause::NothingLeftRunning => because("no-resumed"),
        Cause::NoHistory => because("no-history"),
        Cause::CallReturned | Cause::Failed(_) | Cause::TimedOut | Cause::ConditionAbandoned(_) => Tuple::default(),
    }
}

fn on_stop(wire: &Wire, debugger: &mut Debugger, report: &StopReport, show: impl FnOnce(&mut Debugger)) {
    let was_asked_for = |cause: &Cause| matches!(cause, Cause::Stepped { .. } | Cause::Finished(_) | Cause::Arrived);
    let was_muted = wire.muted.replace(!wire.resumed_from_console.get() && report.causes.iter().all(was_asked_for));
    show(debugger);
    wire.muted.set(was_muted);
    if debugger.run.mid_count && debugger.run.step_completed {
        return;
    }
    let thread =
        report.thread.and_then(|key| debugger.engine.thread(key).ok()).map(|it| (it.key, it.global, it.is_wave()));
    let is_wave = thread.is_some_and(|(.., is_wave)| is_wave);
    // Of several breakpoints at one place, the first stands for all.
    let first_hit = report.causes.iter().position(|cause| matches!(cause, Cause::Breakpoint { .. }));
    let causes = report
        .causes
        .iter()
        .enumerate()
        .filter(|&(at, cause)| Some(at) == first_hit || !matches!(cause, Cause::Breakpoint { .. }));
    let mut results = causes.map(|(_, cause)| reason(cause, is_wave)).fold(Tuple::default(), Tuple::and);
    if let Some((key, global, _)) = thread {
        let scope = debugger.engine.scope_of(key);
        let returned = debugger
            .run
            .returned
            .clone()
            .map(|(number, text)| tuple! { "gdb-result-var" => format!("${number}"), "return-value" => text });
        let stopped =
            if debugger.engine.is_non_stop() { list([global]) } else { crate::record::Field::Text("all".into()) };
        results = results.with("frame", stack::frame(debugger, scope, false, true)).and(returned.unwrap_or_default());
        results = results.and(
            tuple! { "thread-id" => global, "lane-id" => is_wave.then_some(scope.lane), "stopped-threads" => stopped },
        );
    }
    wire.send(&results.record("*stopped"));
    announce_breakpoints(wire, debugger);
}
