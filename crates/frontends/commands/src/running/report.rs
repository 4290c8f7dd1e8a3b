//! Telling the user of the session's events.

use crate::breakpoints::{caught_details, caught_summary, watch_title};
use crate::style::Style;
use crate::{Debugger, Result};
use std::fmt::Write;
use wb_arch::Precision;
use wb_engine::breakpoint::WatchReport;
use wb_engine::{Cause, Change, Selection, ThreadKey, signals};
use wb_session::{Event, FrameRole, Stop};
use wb_target::{Exit, LaneMask, Problem, Signal, WatchKind};

/// As `1-10 13`.
pub fn lane_ranges(mut lanes: LaneMask) -> String {
    let mut runs = Vec::new();
    while lanes != 0 {
        let first = lanes.trailing_zeros();
        let last = first + (lanes >> first).trailing_ones() - 1;
        runs.push(if first == last { first.to_string() } else { format!("{first}-{last}") });
        lanes &= (LaneMask::MAX << last) << 1;
    }
    runs.join(" ")
}

fn lanes_phrase(lanes: LaneMask) -> String {
    if lanes.is_power_of_two() {
        format!("lane {}", lane_ranges(lanes))
    } else {
        format!("lanes [{}]", lane_ranges(lanes))
    }
}

fn signal_text(signal: Signal) -> String {
    format!("{}, {}", signals::name(signal), signals::description(signal))
}

impl Debugger {
    pub fn show_events(&mut self) {
        loop {
            while let Some(event) = self.session.next_event() {
                self.show_event(&event);
            }
            // The commands that are due may be for an inferior whose process has ended.
            if self.scripts.due.is_empty() {
                self.session.prune_inferiors();
            }
            if !self.session.has_events() {
                break;
            }
        }
        self.catch_up();
        for warning in self.program().take_warnings() {
            warning!(self, "{warning}");
        }
    }

    pub fn show_event(&mut self, event: &Event) {
        match event {
            Event::Changed(Change::Question) => return self.answer_question(),
            // The stop may be what Ctrl-C in a script has brought about, and printers are to show it.
            Event::Stopped(_) => self.begin_request(),
            // A library's printers are wanted for the stop that may be next.
            Event::Changed(Change::LibraryChanged { .. }) => self.catch_up(),
            _ => {}
        }
        let observers = self.interfaces.observers.clone();
        observers.iter().for_each(|observer| observer.before(self, event));
        let was_for_all = self.output.is_for_all.replace(true);
        match event {
            Event::Stopped(stop) => self.on_stop(stop),
            Event::Changed(change) => self.show_change(change),
            Event::SteppingOut(function) => {
                let name = Style::Function.of(function);
                say!(
                    self,
                    "Single stepping until exit from function {name},\nwhich has no line number \
                     information."
                );
            }
        }
        self.output.is_for_all.set(was_for_all);
        observers.iter().for_each(|observer| observer.after(self, event));
        if let Some(extension) = self.extension() {
            extension.observe(self, event);
        }
        if let Event::Stopped(stop) = event
            && let Err(error) = self.session.go_on_after(stop)
        {
            if stop.was_awaited {
                self.step_failure = Some(error.into());
            } else {
                complain!(self, "{error}");
            }
        }
    }

    fn show_change(&self, change: &Change) {
        match change {
            Change::ThreadCreated { label, announce: true, .. } if self.options.thread_events => {
                say!(self, "[New {label}]")
            }
            Change::ThreadExited { label, announce: true, .. } if self.options.thread_events => {
                say!(self, "[{label} exited]")
            }
            &Change::SignalPassed { thread, signal } => {
                say!(self, "\n{} received signal {}.", self.subject(thread), signal_text(signal))
            }
            Change::LibraryChanged { name, loaded: true, .. } if self.options.verbose => {
                say!(self, "Loaded {}", Style::File.of(name))
            }
            Change::Printed(text) => out!(self, "{text}"),
            Change::Notice(text) => {
                text.lines().for_each(|line| say!(self, "{}", Style::Plain.of(line)))
            }
            Change::MemoryOmitted(kinds) => {
                warning!(self, "The dump holds no {} memory.", kinds.join(" or "))
            }
            Change::Warning(text) => warning!(self, "{text}"),
            _ => {}
        }
    }

    fn on_stop(&mut self, stop: &Stop) {
        if stop.was_awaited {
            self.terminal.take_back();
        }
        let result = match stop.place {
            Some(place) if stop.is_selected => self.show_stop(stop, place),
            Some(place) => self.with_selection(place, |debugger| debugger.show_stop(stop, place)),
            None => {
                self.show_ending(stop);
                Ok(())
            }
        };
        self.output.address_all();
        result.unwrap_or_else(|error| complain!(self, "{error}"));
        if self.options.exec_done_display && !stop.was_awaited && stop.is_final {
            say!(self, "completed.");
        }
        let place = if stop.is_selected { None } else { stop.place };
        self.scripts.due.extend(stop.commands.iter().map(|commands| (place, commands.clone())));
    }

    /// `Program`, or `Thread 2 "name"` once there has been more than one.
    fn subject(&self, key: ThreadKey) -> String {
        if !self.session.engine().has_had_several_threads() {
            return "Program".into();
        }
        let name = self
            .session
            .engine()
            .thread(key)
            .ok()
            .and_then(|thread| self.session.engine().thread_name(thread));
        let name = name.map(|name| format!(" \"{}\"", Style::Plain.of(name))).unwrap_or_default();
        format!("Thread {}{name}", self.session.engine().thread_id_text(key))
    }

    fn hit_by(&self, key: ThreadKey) -> String {
        if self.session.engine().has_had_several_threads() {
            format!("{} hit ", self.subject(key))
        } else {
            String::new()
        }
    }

    fn show_ending(&mut self, stop: &Stop) {
        for cause in &stop.causes {
            match *cause {
                Cause::Exited { pid, exit: Exit::Code(code) } => {
                    let how =
                        if code == 0 { "normally".into() } else { format!("with code {code:02o}") };
                    say!(self, "[Inferior {} (process {pid}) exited {how}]", stop.inferior);
                }
                Cause::Exited { exit: Exit::Signal(signal), .. } => {
                    say!(
                        self,
                        "\nProgram terminated with signal {}.\nThe program no longer exists.",
                        signal_text(signal)
                    );
                }
                Cause::Failed(ref reason) => complain!(self, "{reason}"),
                Cause::CommandAborted => say!(self, "Command aborted, thread exited."),
                Cause::NoHistory => say!(self, "\nNo more reverse-execution history."),
                Cause::NothingLeftRunning => say!(self, "No unwaited-for children left."),
                _ => {}
            }
        }
        self.run_stop_hook();
    }

    pub fn run_stop_hook(&mut self) {
        if let Some(Err(error)) =
            self.table.exactly("stop").map(|stop| self.run_hook(stop, "hook-"))
        {
            complain!(self, "Error while running hook_stop:\n{error}");
        }
    }

    fn show_stop(&mut self, stop: &Stop, place: Selection) -> Result {
        let Some(key) = place.thread else { return Ok(()) };
        if self.output.address_stop(stop) {
            stop.causes.iter().for_each(|cause| self.announce_signal(key, cause));
            if stop.has_switched && !self.session.engine().is_non_stop() {
                let thread = self.session.engine().thread(key)?;
                let who = if thread.is_wave() {
                    format!("thread {}", self.thread_and_lane(thread, place.lane))
                } else {
                    thread.label()
                };
                say!(self, "[Switching to {who}]");
            }
        }
        if stop.is_final {
            self.run_stop_hook();
        }
        if stop.causes.is_empty()
            || self.session.selection() != place
            || !self.output.address_stop(stop)
        {
            return Ok(());
        }
        let mut heading = String::new();
        for cause in &stop.causes {
            self.add_heading(key, cause, &mut heading);
        }
        out!(self, "{heading}");
        if place.frame > 0 {
            return self.show_frame(true);
        }
        if let (true, Some(name)) = (stop.left_call, FrameRole::DebuggerCall.placeholder()) {
            say!(self, "{}", Style::Metadata.of(name));
        } else {
            let same_frame = matches!(stop.causes[..], [Cause::Stepped { same_frame: true }]);
            self.show_stop_place(!same_frame || stop.has_switched)?;
        }
        if let Some(returned) = stop.returned.clone() {
            self.show_returned(&returned?);
        }
        for cause in &stop.causes {
            match cause {
                Cause::ConditionAbandoned(message) => complain!(self, "{message}"),
                Cause::Watchpoint(WatchReport { imprecise: true, .. }) => {
                    say!(self, "{}", Precision::LATE_WATCHPOINT)
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The frame and its line, then the displays.
    pub fn show_stop_place(&mut self, with_location: bool) -> Result {
        if with_location {
            self.show_frame(false)?
        } else {
            self.show_frame_line()?
        }
        self.show_next_instructions()?;
        self.show_displays();
        Ok(())
    }

    fn announce_signal(&self, key: ThreadKey, cause: &Cause) {
        match cause {
            Cause::Signal { signal, fault } => {
                say!(self, "\n{} received signal {}.", self.subject(key), signal_text(*signal));
                let selection = self.session.engine().selection_of(key);
                if let Some(fault) = fault.as_ref().filter(|it| it.problem != Problem::Unexplained)
                {
                    let text = wb_faults::Explanation::new(fault, self.session.engine(), selection);
                    let lane = fault.lanes.trailing_zeros();
                    match fault.lanes & fault.lanes.wrapping_sub(1) {
                        _ if fault.lanes == 0 => say!(self, "{text}."),
                        0 => say!(self, "Lane {lane}: {text}."),
                        others => {
                            say!(self, "Lane {lane}: {text} (also {}).", lanes_phrase(others))
                        }
                    }
                }
                if let Some(text) = fault.as_ref().and_then(|fault| {
                    wb_faults::describe_stray_address(
                        self.session.engine(),
                        selection,
                        *signal,
                        fault,
                    )
                }) {
                    say!(self, "{}", Style::Plain.of(text));
                }
                // Ctrl-C says nothing against the kernel that it happens to stop.
                if *signal != signals::SIGINT {
                    let origins =
                        self.session.engine().launch_origins_of_signal(key, fault.as_ref());
                    self.show_launch_origins(&origins, wb_faults::Detail::Brief);
                }
                if fault.as_ref().is_some_and(|fault| !fault.exact) {
                    match *signal {
                        signals::SIGSEGV => {
                            say!(self, "{}", Precision::Memory.late_fault_warning())
                        }
                        signals::SIGFPE => {
                            say!(self, "{}", Precision::Arithmetic.late_fault_warning())
                        }
                        _ => {}
                    }
                }
            }
            Cause::Interrupted => say!(self, "\n{} stopped.", self.subject(key)),
            Cause::NoHistory => say!(self, "\nNo more reverse-execution history."),
            Cause::Failed(reason) => complain!(self, "{reason}"),
            _ => {}
        }
    }

    /// Only the first breakpoint or catchpoint is named, as its words run on into the frame's.
    fn add_heading(&self, key: ThreadKey, cause: &Cause, heading: &mut String) {
        let hit_by = self.hit_by(key);
        let is_named = heading.ends_with(", ");
        let is_wave = self.session.engine().thread(key).is_ok_and(|thread| thread.is_wave());
        _ = match cause {
            Cause::Breakpoint { number, location, temporary, lanes } if !is_named => {
                let kind = if *temporary { "Temporary breakpoint" } else { "Breakpoint" };
                let number = number.cast_signed();
                let location = location.map(|index| format!(".{index}")).unwrap_or_default();
                let lanes = if is_wave {
                    format!("with {}, ", lanes_phrase(*lanes))
                } else {
                    String::new()
                };
                write!(heading, "\n{hit_by}{kind} {number}{location}, {lanes}")
            }
            Cause::Catchpoint { number, temporary, caught } if !is_named => {
                let kind = if *temporary { "Temporary catchpoint" } else { "Catchpoint" };
                let what = caught_summary(caught)
                    .map(|what| format!(" ({})", Style::Plain.of(what)))
                    .unwrap_or_default();
                let rest =
                    caught_details(caught, self.session.engine()).map_or(", ".into(), |detail| {
                        detail
                            .lines()
                            .map(|line| format!("\n{}", Style::Plain.of(line)))
                            .collect::<String>()
                            + "\n"
                    });
                write!(heading, "\n{hit_by}{kind} {number}{what}{rest}")
            }
            Cause::Watchpoint(WatchReport {
                number,
                kind,
                single_steps,
                expression,
                old,
                new,
                by_copy,
                ..
            }) => {
                let title = watch_title(*kind, *single_steps);
                let number = number.cast_signed();
                _ = write!(heading, "\n{hit_by}{title} {number}: {expression}\n\n");
                _ = match (old, kind) {
                    (Some(old), _) => writeln!(heading, "Old value = {old}\nNew value = {new}"),
                    (None, WatchKind::Write) => writeln!(heading, "New value = {new}"),
                    (None, _) => writeln!(heading, "Value = {new}"),
                };
                heading.write_str(if *by_copy {
                    "The access was a copy or fill made by the GPU runtime.\n"
                } else {
                    ""
                })
            }
            Cause::WatchpointLeftScope(number) => write!(
                heading,
                "\nWatchpoint {number} deleted because the program has left the block in\nwhich \
                 its expression is valid.\n"
            ),
            Cause::LibraryEvent => heading.write_str("Stopped due to shared library event\n"),
            _ => Ok(()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_are_listed_as_runs() {
        assert_eq!(lanes_phrase(1 << 6), "lane 6");
        assert_eq!(lanes_phrase(0x27fe), "lanes [1-10 13]");
        assert_eq!(lanes_phrase(LaneMask::MAX), "lanes [0-63]");
    }
}
