//! The session's events as asynchronous records.

use crate::console::Wire;
use crate::record::{address, list, named};
use crate::{Tuple, breakpoints, stack};
use wb_commands::Debugger;
use wb_commands::interfaces::Observer;
use wb_engine::breakpoint::{ApiError, Caught, syscall_name};
use wb_engine::{Cause, Change, InferiorId, Selection, ThreadKey, signals};
use wb_session::{Event, Returned, Stop};
use wb_target::{Address, AddressSpace, Exit, WatchKind};

fn group(id: InferiorId) -> String {
    format!("i{id}")
}

/// Sends a record for each breakpoint that is not as the client last heard.
pub fn announce_breakpoints(wire: &Wire, debugger: &Debugger) {
    for change in breakpoints::note_changes(wire, debugger) {
        wire.send(&match change {
            (_, None, Some(now)) => now.record("=breakpoint-created"),
            (_, Some(_), Some(now)) => now.record("=breakpoint-modified"),
            (number, _, None) => tuple!["id" = number].record("=breakpoint-deleted"),
        });
    }
}

pub fn library(debugger: &Debugger, inferior: InferiorId, name: &str, has_symbols: bool) -> Tuple {
    let found = debugger
        .session
        .engine()
        .inferior(inferior)
        .ok()
        .and_then(|it| it.libraries().rfind(|library| library.name == name));
    let text = found.and_then(|library| {
        Some(library.loaded.range_to_runtime(library.loaded.module.section(".text")?.range()))
    });
    let ranges =
        text.map(|text| list([tuple!["from" = address(text.start), "to" = address(text.end)]]));
    let loaded = found.map(|_| u32::from(has_symbols));
    tuple![
        "id" = name,
        "target-name" = name,
        "host-name" = name,
        "symbols-loaded" = loaded,
        "thread-group" = group(inferior),
        "ranges" = ranges
    ]
}

/// For a client that comes late.
pub fn announce_inferiors(wire: &Wire, debugger: &Debugger) {
    for inferior in debugger.session.engine().inferiors() {
        wire.send(&tuple!["id" = group(inferior.id)].record("=thread-group-added"));
    }
}

pub fn note_selection(wire: &Wire, debugger: &Debugger) {
    wire.selection.set(Some(debugger.session.selection()));
}

/// Takes it that the client knows how things stand.
pub fn note_state(wire: &Wire, debugger: &Debugger) {
    breakpoints::note_changes(wire, debugger);
    note_selection(wire, debugger);
}

fn on_resume(wire: &Wire, debugger: &Debugger, key: ThreadKey) {
    wire.resumed_by_mi_command.set(wire.in_mi_command.get());
    note_selection(wire, debugger);
    if let Some(token) = wire.unanswered.take() {
        wire.prompt_due.set(true);
        wire.send(&format!("{token}^running\n"));
    }
    let engine = debugger.session.engine();
    let alone = engine.is_non_stop() || engine.threads().any(|thread| !thread.is_running());
    let id = match engine.thread(key) {
        Ok(thread) if alone => thread.global.to_string(),
        _ => "all".into(),
    };
    wire.send(&tuple!["thread-id" = id].record("*running"));
    if !matches!(engine.peek_event(), Some(wb_engine::Event::Changed(Change::Resumed(_))))
        && wire.prompt_due.take()
    {
        wire.prompt();
    }
}

fn memory_change(
    debugger: &Debugger,
    selection: Selection,
    place: Address,
    length: usize,
) -> Tuple {
    let thread = selection.thread.and_then(|key| debugger.session.engine().thread(key).ok());
    let wave = thread.and_then(|thread| thread.wave.as_ref());
    let place = wave.map_or(place, |wave| wave.apertures.resolve(place));
    let id = thread.map(|thread| thread.global);
    let owner = match place.space {
        AddressSpace::PrivateLane => tuple!["thread-id" = id, "lane-id" = selection.lane],
        AddressSpace::PrivateWave => tuple!["thread-id" = id],
        _ => tuple!["thread-group" = group(selection.inferior)],
    };
    let section = if place.space == AddressSpace::Global {
        debugger.program().section_at(place.offset)
    } else {
        None
    };
    let kind = section.filter(|(_, section)| section.name.starts_with(".text")).map(|_| "code");
    owner.and(tuple![
        "addr" = crate::data::address_text(place),
        "len" = format!("{length:#x}"),
        "type" = kind
    ])
}

impl Observer for Wire {
    fn before(&self, _: &mut Debugger, event: &Event) {
        if matches!(
            event,
            Event::Stopped(_)
                | Event::Changed(Change::ThreadExited { .. })
                | Event::Changed(Change::ProcessEnded { .. })
        ) {
            self.pass_on_program_output();
        }
    }

    fn after(&self, debugger: &mut Debugger, event: &Event) {
        let change = match event {
            Event::Stopped(stop) => return on_stop(self, debugger, stop),
            Event::Changed(change) => change,
            Event::SteppingOut(_) => return,
        };
        let (head, results) = match change {
            Change::InferiorAdded(id) => ("=thread-group-added", tuple!["id" = group(*id)]),
            Change::InferiorRemoved(id) => ("=thread-group-removed", tuple!["id" = group(*id)]),
            &Change::Resumed(key) => return on_resume(self, debugger, key),
            Change::ThreadCreated { thread, global, .. } => {
                ("=thread-created", tuple!["id" = *global, "group-id" = group(thread.inferior)])
            }
            Change::ThreadExited { thread, global, .. } => {
                ("=thread-exited", tuple!["id" = *global, "group-id" = group(thread.inferior)])
            }
            Change::ProcessStarted { inferior, pid } => {
                ("=thread-group-started", tuple!["id" = group(*inferior), "pid" = *pid])
            }
            Change::ProcessEnded { inferior, exit } => {
                let code = if let Some(Exit::Code(code)) = exit { Some(*code) } else { None };

                (
                    "=thread-group-exited",
                    tuple!["id" = group(*inferior), "exit-code" = code.map(octal)],
                )
            }
            Change::LibraryChanged { inferior, name, loaded } => {
                let head = if *loaded { "=library-loaded" } else { "=library-unloaded" };
                (head, library(debugger, *inferior, name, false))
            }
            &Change::MemoryWritten { selection, address, length }
                if !self.client_writes_memory.get() =>
            {
                ("=memory-changed", memory_change(debugger, selection, address, length))
            }
            // One that has deleted itself is announced after the stop that it caused.
            Change::BreakpointChanged(number)
                if debugger.session.engine().breakpoint(*number).is_ok() =>
            {
                return announce_breakpoints(self, debugger);
            }
            Change::BreakpointChanged(_)
                if debugger.session.engine().is_anything_running()
                    && !debugger.session.engine().is_stop_due() =>
            {
                return announce_breakpoints(self, debugger);
            }
            _ => return,
        };
        self.send(&results.record(head));
        // Their hit counts start again.
        if matches!(change, Change::ProcessStarted { .. }) {
            announce_breakpoints(self, debugger);
        }
        if let Change::ThreadCreated { thread, global, announce: true, .. } = change
            && debugger.session.engine().thread(*thread).is_ok_and(|thread| thread.is_running())
        {
            self.send(&tuple!["thread-id" = *global].record("*running"));
        }
    }

    fn notify(&self, name: &str, results: &[(String, wb_commands::extension::Tree)]) {
        self.send(&crate::scripted::fields(results).record(&format!("={name}")));
    }

    fn setting_changed(&self, name: &str, value: &str) {
        if !self.in_mi_command.get() {
            self.send(&tuple!["param" = name, "value" = value].record("=cmd-param-changed"));
        }
    }

    fn command_ended(&self, debugger: &mut Debugger, chose_thread: bool) {
        announce_breakpoints(self, debugger);
        let has_moved = self.selection.replace(Some(debugger.session.selection()))
            != Some(debugger.session.selection());
        if let Some(id) = debugger.thread().map(|thread| thread.global)
            && (has_moved || chose_thread)
        {
            self.send(
                &tuple!["id" = id]
                    .and(crate::threads::selection(debugger))
                    .record("=thread-selected"),
            );
        }
    }
}

pub fn octal(code: i32) -> String {
    if code == 0 { "0".into() } else { format!("0{code:o}") }
}

fn signal_fields(signal: i32) -> Tuple {
    tuple!["signal-name" = signals::name(signal), "signal-meaning" = signals::description(signal)]
}

/// The reason, and the fields that follow the catchpoint's own.
fn caught_fields(caught: &Caught) -> (&'static str, Tuple) {
    match caught {
        Caught::Fork { pid, vfork } => {
            (if *vfork { "vfork" } else { "fork" }, tuple!["newpid" = *pid])
        }
        Caught::Exec { program } => ("exec", tuple!["new-exec" = program]),
        Caught::Syscall { number, entering } => (
            if *entering { "syscall-entry" } else { "syscall-return" },
            tuple!["syscall-number" = *number, "syscall-name" = syscall_name(*number)],
        ),
        Caught::Libraries { loaded, names } => {
            let field = if *loaded { "added" } else { "removed" };
            ("solib-event", Tuple::default().with(field, named("library", names)))
        }
        Caught::ApiError(ApiError { code, name, text, .. }) => (
            "breakpoint-hit",
            tuple!["hiperr-code" = *code, "hiperr-name" = name, "hiperr-str" = text],
        ),
        Caught::Signal(_) | Caught::Exception(_) | Caught::Launch(_) => {
            ("breakpoint-hit", Tuple::default())
        }
    }
}

fn reason(cause: &Cause, is_wave: bool) -> Tuple {
    let because = |reason: &str| tuple!["reason" = reason];
    let disposition = |temporary: bool| if temporary { "del" } else { "keep" };
    match cause {
        Cause::Breakpoint { number, location, temporary, lanes } => {
            let lanes: Vec<String> = (0..64)
                .filter(|lane| lanes >> lane & 1 == 1)
                .map(|lane| lane.to_string())
                .collect();
            let lanes = is_wave.then(|| lanes.join(" "));
            because("breakpoint-hit").and(tuple![
                "disp" = disposition(*temporary),
                "bkptno" = number.cast_signed(),
                "locno" = *location,
                "hit-lanes" = lanes
            ])
        }
        Cause::Watchpoint(report) => {
            let (why, name) = match report.kind {
                WatchKind::Write => ("watchpoint-trigger", "wpt"),
                WatchKind::Read => ("read-watchpoint-trigger", "hw-rwpt"),
                WatchKind::Access => ("access-watchpoint-trigger", "hw-awpt"),
            };
            let value = tuple!["old" = report.old.as_ref()]
                .with(if report.kind == WatchKind::Read { "value" } else { "new" }, &report.new);
            because(why)
                .with(name, tuple!["number" = report.number, "exp" = &report.expression])
                .with("value", value)
        }
        Cause::WatchpointLeftScope(number) => because("watchpoint-scope").with("wpnum", *number),
        Cause::Catchpoint { number, temporary, caught: Caught::Exception(_) } => {
            tuple![
                "bkptno" = *number,
                "reason" = "breakpoint-hit",
                "disp" = disposition(*temporary)
            ]
        }
        Cause::Catchpoint { number, temporary, caught } => {
            let (why, details) = caught_fields(caught);
            because(why).with("disp", disposition(*temporary)).with("bkptno", *number).and(details)
        }
        Cause::Signal { signal, .. } => because("signal-received").and(signal_fields(*signal)),
        Cause::Interrupted => because("signal-received")
            .and(tuple!["signal-name" = "0", "signal-meaning" = "Signal 0"]),
        Cause::LibraryEvent => because("solib-event"),
        Cause::Stepped { .. } => because("end-stepping-range"),
        Cause::Finished(_) => because("function-finished"),
        Cause::Arrived => because("location-reached"),
        Cause::Exited { exit: Exit::Code(0), .. } => because("exited-normally"),
        Cause::Exited { exit: Exit::Code(code), .. } => {
            because("exited").with("exit-code", octal(*code))
        }
        Cause::Exited { exit: Exit::Signal(signal), .. } => {
            because("exited-signalled").and(signal_fields(*signal))
        }
        Cause::CommandAborted | Cause::NothingLeftRunning => because("no-resumed"),
        Cause::NoHistory => because("no-history"),
        Cause::CallReturned | Cause::Failed(_) | Cause::TimedOut | Cause::ConditionAbandoned(_) => {
            Tuple::default()
        }
    }
}

fn on_stop(wire: &Wire, debugger: &mut Debugger, stop: &Stop) {
    note_selection(wire, debugger);
    if !stop.is_final {
        return;
    }
    let thread = stop
        .place
        .and_then(|place| debugger.session.engine().thread(place.thread?).ok())
        .map(|it| (it.key, it.global, it.is_wave()));
    let is_wave = thread.is_some_and(|(.., is_wave)| is_wave);
    // Of several breakpoints at one place, the first stands for all.
    let first_hit = stop.causes.iter().position(|cause| matches!(cause, Cause::Breakpoint { .. }));
    let causes =
        stop.causes.iter().enumerate().filter(|&(at, cause)| {
            Some(at) == first_hit || !matches!(cause, Cause::Breakpoint { .. })
        });
    let mut results =
        causes.map(|(_, cause)| reason(cause, is_wave)).fold(Tuple::default(), Tuple::and);
    // With no cause and no silent breakpoint, an abandoned call has returned, and things are as
    // they were before it.
    let is_at_breakpoint = |key: ThreadKey| {
        let pc =
            debugger.session.engine().frame(Selection::of_lane(key, 0)).map(|frame| frame.pc());
        pc.is_ok_and(|pc| {
            debugger.session.engine().breakpoints_at(key.inferior, pc).next().is_some()
        })
    };
    let is_news = |(key, ..): &(ThreadKey, u64, bool)| {
        !stop.causes.is_empty() || !stop.commands.is_empty() || is_at_breakpoint(*key)
    };
    if let Some((key, global, _)) = thread.filter(is_news) {
        let selection = debugger.session.engine().selection_of(key);
        let is_in_linker = matches!(stop.causes[..], [Cause::LibraryEvent]);
        let returned = match &stop.returned {
            Some(Ok(Returned::Value { history_number, text, .. })) => {
                tuple![
                    "gdb-result-var" = format!("${history_number}"),
                    "return-value" = debugger.returned_text(text)
                ]
            }
            _ => Tuple::default(),
        };
        let stopped = if debugger.session.engine().is_non_stop() {
            list([global])
        } else {
            crate::record::Field::Text("all".into())
        };
        let frame =
            if is_in_linker { None } else { stack::frame(debugger, selection, false, true) };
        results = results.with("frame", frame).and(returned);
        results = results.and(tuple![
            "thread-id" = global,
            "lane-id" = is_wave.then_some(selection.lane),
            "stopped-threads" = stopped
        ]);
    }
    wire.send(&results.record("*stopped"));
    announce_breakpoints(wire, debugger);
}
