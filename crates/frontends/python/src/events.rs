//! What happens to the programs, as scripts are told of it.

use crate::datum::{Datum, IntoDatum};
use wb_commands::Debugger;
use wb_engine::breakpoint::Caught;
use wb_engine::{Cause, Change, InferiorId, Selection, signals};
use wb_session::{Event, Returned, Stop};
use wb_symbols::Program;
use wb_target::{Exit, WatchKind};

/// What scripts last heard of the things that change without an event.
#[derive(Default)]
pub struct News {
    programs: Vec<(InferiorId, Program)>,
    breakpoint_revision: u64,
    /// With the count of resumptions, since a stop's own choice of a thread is no news.
    selection: Option<(Selection, u64)>,
}

impl News {
    /// `None` if nothing has changed.
    pub fn take(&mut self, debugger: &Debugger) -> Option<Datum> {
        let engine = debugger.session.engine();
        let is_known = |(id, program): &(InferiorId, Program)| {
            engine.inferior(*id).is_ok_and(|it| it.program.is_same(program))
        };
        let has_new_files = engine.inferiors().count() != self.programs.len()
            || !self.programs.iter().all(is_known);
        if has_new_files {
            self.programs = engine.inferiors().map(|it| (it.id, it.program.clone())).collect();
        }
        // A temporary breakpoint lasts until its stop has been told.
        let mut breakpoints = Vec::new();
        if !engine.is_stop_due() {
            breakpoints.extend(engine.breakpoints_changed_since(self.breakpoint_revision));
            self.breakpoint_revision = engine.breakpoint_revision();
        }
        let mut has_moved = false;
        if !debugger.is_lent() && !debugger.session.is_waiting() {
            let now = (debugger.session.selection(), debugger.session.resumptions());
            has_moved =
                self.selection.replace(now).is_some_and(|old| old.0 != now.0 && old.1 == now.1);
        }
        let is_news = has_new_files || has_moved || !breakpoints.is_empty();
        is_news.then(
            || record! {"files": has_new_files, "breakpoints": breakpoints, "selection": has_moved},
        )
    }
}

/// The event's name in `gdb._observer`, and what it needs to know.
pub fn describe(debugger: &Debugger, event: &Event) -> Option<(&'static str, Datum)> {
    let engine = debugger.session.engine();
    let change = match event {
        Event::Stopped(stop) if stop.is_final => return stopped(stop, engine.is_non_stop()),
        Event::Changed(change) => change,
        _ => return None,
    };
    Some(match *change {
        Change::Resumed(thread) => {
            // All that one request resumes is one event.
            let next = engine.peek_event();
            if matches!(next, Some(wb_engine::Event::Changed(Change::Resumed(_)))) {
                return None;
            }
            ("resumed", record! {"thread": thread})
        }
        Change::ThreadCreated { thread, global, .. } => {
            ("thread_created", record! {"thread": thread, "number": global})
        }
        Change::ThreadExited { thread, global, ref label, .. } => {
            ("thread_exited", record! {"thread": thread, "number": global, "label": label.as_str()})
        }
        Change::InferiorAdded(id) => ("inferior_added", record! {"inferior": id}),
        Change::InferiorRemoved(id) => ("inferior_removed", record! {"inferior": id}),
        Change::ProcessStarted { inferior, pid } => {
            ("started", record! {"inferior": inferior, "pid": pid})
        }
        Change::ProcessEnded { inferior, exit } => {
            let code = if let Some(Exit::Code(code)) = exit { Some(i64::from(code)) } else { None };
            ("ended", record! {"inferior": inferior, "code": code})
        }
        Change::MemoryWritten { address, length, .. } => {
            ("memory_written", record! {"address": address.offset, "length": length})
        }
        _ => return None,
    })
}

fn stopped(stop: &Stop, is_non_stop: bool) -> Option<(&'static str, Datum)> {
    let thread = stop.place?.thread?;
    let signal = stop.causes.iter().find_map(|cause| match cause {
        Cause::Signal { signal, .. } => {
            Some((signals::name(*signal), signals::description(*signal)))
        }
        _ => None,
    });
    let returned = match &stop.returned {
        Some(Ok(Returned::Value { history_number, .. })) => Some(*history_number),
        _ => None,
    };
    let details = record! {
        "thread": thread,
        "is_non_stop": is_non_stop,
        "breakpoints": stop.breakpoints.clone(),
        "reason": stop.causes.iter().find_map(reason),
        "signal": signal,
        "returned": returned,
    };
    Some(("stopped", details.into_datum()))
}

/// In MI's words.
fn reason(cause: &Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::Breakpoint { .. } => "breakpoint-hit",
        Cause::Watchpoint(report) => match report.kind {
            WatchKind::Write => "watchpoint-trigger",
            WatchKind::Read => "read-watchpoint-trigger",
            WatchKind::Access => "access-watchpoint-trigger",
        },
        Cause::WatchpointLeftScope(_) => "watchpoint-scope",
        Cause::Catchpoint { caught, .. } => match caught {
            Caught::Fork { vfork: false, .. } => "fork",
            Caught::Fork { vfork: true, .. } => "vfork",
            Caught::Exec { .. } => "exec",
            Caught::Signal(_) => "signal-received",
            Caught::Syscall { entering: true, .. } => "syscall-entry",
            Caught::Syscall { entering: false, .. } => "syscall-return",
            Caught::Libraries { .. } => "solib-event",
            _ => "breakpoint-hit",
        },
        Cause::Signal { .. } | Cause::Interrupted => "signal-received",
        Cause::LibraryEvent => "solib-event",
        Cause::Stepped { .. } => "end-stepping-range",
        Cause::Finished(_) => "function-finished",
        Cause::Arrived => "location-reached",
        Cause::NoHistory => "no-history",
        _ => return None,
    })
}
