//! Telling the user of the engine's events.

use crate::breakpoints::{caught_details, caught_summary, watch_title};
use crate::style::Style;
use crate::{Debugger, Result};
use std::fmt::Write;
use wb_engine::breakpoint::WatchReport;
use wb_engine::{Cause, Change, Event, Scope, StopReport, ThreadKey, signals};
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
        while let Some(event) = self.engine.next_event() {
            if self.is_no_news(&event) {
                continue;
            }
            let next_step = self.take_next_step(&event);
            let was_mid_count = self.run.mid_count;
            self.run.mid_count |= next_step.is_some();
            let observers = self.interfaces.observers.clone();
            observers.iter().for_each(|observer| observer.before(self, &event));
            let was_for_all = self.output.is_for_all.replace(true);
            self.show_event(&event);
            self.output.is_for_all.set(was_for_all);
            observers.iter().for_each(|observer| observer.after(self, &event));
            self.run.mid_count = was_mid_count;
            if let Some((key, steps)) = next_step {
                self.step_on(key, steps);
            }
        }
        // The report of a process's end waits for the other processes to stop, and then selects its
        // inferior.
        if self.scripts.due.is_empty() && !self.engine.is_stop_due() {
            self.engine
                .prune_inferiors(&[&self.saved_inferiors[..], &[self.scope.inferior]].concat());
        }
        for warning in self.program().take_warnings() {
            warning!(self, "{warning}");
        }
    }

    /// In non-stop mode, that nothing runs any more matters only to a command that is waiting.
    fn is_no_news(&self, event: &Event) -> bool {
        let Event::Stopped(report) = event else { return false };
        matches!(report.causes[..], [Cause::NothingLeftRunning])
            && self.engine.is_non_stop()
            && self.run.awaited.is_none()
    }

    fn show_event(&mut self, event: &Event) {
        match event {
            Event::Stopped(report) => self.on_stop(report),
            Event::Changed(Change::ThreadCreated { label, announce: true, .. })
                if self.options.thread_events =>
            {
                say!(self, "[New {label}]")
            }
            Event::Changed(Change::ThreadExited { label, announce: true, .. })
                if self.options.thread_events =>
            {
                say!(self, "[{label} exited]")
            }
            &Event::Changed(Change::ProcessEnded { inferior, exit }) => {
                if self.scope.inferior == inferior {
                    (self.scope, self.run.is_reversed) = (Scope::of_inferior(inferior), false);
                }
                if exit.is_none() && !self.engine.is_anything_running() {
                    self.run.awaited = None;
                }
            }
            &Event::Changed(Change::Followed(key))
                if self.run.awaited.is_some() || !self.engine.is_non_stop() =>
            {
                self.scope = Scope::of_lane(key, 0);
                self.run.awaited = self.run.awaited.map(|_| (key.inferior, Some(key)));
            }
            &Event::Changed(Change::SignalPassed { thread, signal }) => {
                say!(self, "\n{} received signal {}.", self.subject(thread), signal_text(signal))
            }
            Event::Changed(Change::LibraryChanged { name, loaded: true, .. })
                if self.options.verbose =>
            {
                say!(self, "Loaded {}", Style::File.of(name))
            }
            Event::Changed(Change::Printed(text)) => out!(self, "{text}"),
            Event::Changed(Change::Notice(text)) => {
                text.lines().for_each(|line| say!(self, "{}", Style::Plain.of(line)))
            }
            Event::Changed(Change::Warning(text)) => warning!(self, "{text}"),
            _ => {}
        }
    }

    /// `Program`, or `Thread 2 "name"` once there has been more than one.
    fn subject(&self, key: ThreadKey) -> String {
        if !self.engine.has_had_several_threads() {
            return "Program".into();
        }
        let name = self.engine.thread(key).ok().and_then(|thread| self.engine.thread_name(thread));
        let name = name.map(|name| format!(" \"{}\"", Style::Plain.of(name))).unwrap_or_default();
        format!("Thread {}{name}", self.engine.thread_id_text(key))
    }

    fn hit_by(&self, key: ThreadKey) -> String {
        if self.engine.has_had_several_threads() {
            format!("{} hit ", self.subject(key))
        } else {
            String::new()
        }
    }

    fn on_stop(&mut self, report: &StopReport) {
        let thread = report.thread.filter(|&key| self.engine.thread(key).is_ok());
        // In non-stop mode another thread's stop also ends a `continue`, which is likely waiting
        // for that thread.
        let ends_wait = |&(inferior, awaited): &(_, Option<ThreadKey>)| {
            let is_stepping = awaited.is_some_and(|key| self.engine.has_command(key));
            let concerns = thread == awaited
                || !is_stepping && (inferior == report.inferior || thread.is_some());
            !self.engine.is_non_stop() || self.run.any_stop_will_do || concerns
        };
        let in_foreground = self.run.awaited.as_ref().is_some_and(ends_wait);
        self.run.awaited.take_if(|_| in_foreground);
        let is_plain_step = matches!(report.causes[..], [Cause::Stepped { .. }]);
        if in_foreground || self.run.mid_count {
            self.run.step_completed = is_plain_step;
        }
        if in_foreground {
            self.terminal.take_back();
        }
        let takes_focus = in_foreground
            || !self.engine.is_non_stop()
            || self.scope.thread.is_none_or(|key| Some(key) == thread);
        let result = match thread.map(|key| self.engine.scope_of(key)) {
            Some(scope) if takes_focus => {
                self.scope = scope;
                self.show_stop(report, scope, !self.run.mid_count || !is_plain_step)
            }
            Some(scope) => {
                self.with_scope(scope, |debugger| debugger.show_stop(report, scope, true))
            }
            None => Ok(self.show_ending(report)),
        };
        result.unwrap_or_else(|error| complain!(self, "{error}"));
        if self.options.exec_done_display && !in_foreground && !self.run.mid_count {
            say!(self, "completed.");
        }
        let scope = thread.filter(|_| !takes_focus).map(|key| self.engine.scope_of(key));
        self.scripts.due.extend(report.commands.iter().map(|commands| (scope, commands.clone())));
    }

    fn show_ending(&mut self, report: &StopReport) {
        for cause in &report.causes {
            match *cause {
                Cause::Exited { pid, exit: Exit::Code(code) } => {
                    let how =
                        if code == 0 { "normally".into() } else { format!("with code {code:02o}") };
                    say!(self, "[Inferior {} (process {pid}) exited {how}]", report.inferior);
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
        if !self.engine.is_non_stop() && report.inferior != self.scope.inferior {
            self.scope = Scope::of_inferior(report.inferior);
        }
        self.run_stop_hook();
    }

    pub(super) fn run_stop_hook(&mut self) {
        if let Some(Err(error)) =
            self.table.exactly("stop").map(|stop| self.run_hook(stop, "hook-"))
        {
            complain!(self, "Error while running hook_stop:\n{error}");
        }
    }

    fn show_stop(&mut self, report: &StopReport, scope: Scope, is_final: bool) -> Result {
        let Some(key) = scope.thread else { return Ok(()) };
        (self.run.last_hits, self.run.last_reason, self.run.returned) =
            (Vec::new(), Vec::new(), None);
        for cause in &report.causes {
            self.announce_signal(key, cause);
        }
        let moved = self.run.last_shown.replace((key, scope.lane)) != Some((key, scope.lane));
        let thread = self.engine.thread(key)?;
        match () {
            () if !moved || self.engine.is_non_stop() => {}
            () if thread.is_wave() => {
                say!(self, "[Switching to {}]", self.selection_text(thread, scope.lane))
            }
            () => say!(self, "[Switching to {}]", thread.label()),
        }
        if is_final {
            self.run_stop_hook();
        }
        if report.causes.is_empty() || self.scope != scope {
            return Ok(());
        }
        let mut heading = String::new();
        for cause in &report.causes {
            self.add_heading(key, cause, &mut heading);
        }
        out!(self, "{heading}");
        let same_frame =
            matches!(report.causes[..], [Cause::Stepped { same_frame: true }]) && !moved;
        // nvcc's wrappers for `assert` and `__trap` have no lines, so a fault in one is shown at
        // its call.
        let faulted =
            report.causes.iter().any(|cause| matches!(cause, Cause::Signal { fault: Some(_), .. }));
        let caller =
            || self.engine.backtrace(scope).take(2).position(|frame| frame.position().is_some());
        if faulted && self.engine.thread(key)?.has_own_lanes() && caller() == Some(1) {
            self.scope.frame = 1;
            return self.show_frame(true);
        }
        self.show_stop_place(!same_frame)?;
        for cause in &report.causes {
            match cause {
                Cause::Finished(function) => {
                    function.iter().try_for_each(|function| self.show_returned_value(function))?;
                    self.engine.leave_finished_call(key)?;
                }
                Cause::ConditionAbandoned(message) => complain!(self, "{message}"),
                Cause::Watchpoint(WatchReport { imprecise: true, .. }) => say!(
                    self,
                    "Warning: precise memory signal reporting is not enabled, watchpoint stop\n\
                     location may not be accurate.  See \"show amdgpu precise-memory\"."
                ),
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

    fn announce_signal(&mut self, key: ThreadKey, cause: &Cause) {
        match cause {
            Cause::Signal { signal, fault } => {
                say!(self, "\n{} received signal {}.", self.subject(key), signal_text(*signal));
                let scope = self.engine.scope_of(key);
                if let Some(fault) = fault.as_ref().filter(|it| it.problem != Problem::Unexplained)
                {
                    let text = crate::check::Explanation::new(fault, &self.engine, scope);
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
                    crate::check::describe_stray_address(&self.engine, scope, *signal, fault)
                }) {
                    say!(self, "{}", Style::Plain.of(text));
                }
                if fault.as_ref().is_some_and(|fault| !fault.exact) {
                    self.warn_imprecise(*signal);
                }
                self.run
                    .last_reason
                    .push(format!("It stopped at signal {}.", signal_text(*signal)));
            }
            Cause::Interrupted => say!(self, "\n{} stopped.", self.subject(key)),
            Cause::NoHistory => say!(self, "\nNo more reverse-execution history."),
            Cause::Failed(reason) => complain!(self, "{reason}"),
            Cause::Stepped { .. } => {
                self.run.last_reason.push("It stopped after being stepped.".into())
            }
            Cause::Breakpoint { number, .. } | Cause::Watchpoint(WatchReport { number, .. }) => {
                self.run.last_hits.push(*number)
            }
            _ => {}
        }
    }

    fn warn_imprecise(&self, signal: Signal) {
        match signal {
            signals::SIGSEGV => say!(
                self,
                "Warning: precise memory violation signal reporting is not enabled, reported\n\
                 location may not be accurate.  See \"show amdgpu precise-memory\"."
            ),
            signals::SIGFPE => say!(
                self,
                "Warning: precise ALU exception reporting is not enabled, reported location\n\
                 may not be accurate.  See \"show amdgpu precise-alu-exceptions\"."
            ),
            _ => {}
        }
    }

    /// Only the first breakpoint or catchpoint is named, as its words run on into the frame's.
    fn add_heading(&self, key: ThreadKey, cause: &Cause, heading: &mut String) {
        let (hit_by, is_named) = (self.hit_by(key), heading.ends_with(", "));
        let is_wave = self.engine.thread(key).is_ok_and(|thread| thread.is_wave());
        _ = match cause {
            Cause::Breakpoint { number, location, temporary, lanes } if !is_named => {
                let kind = if *temporary { "Temporary breakpoint" } else { "Breakpoint" };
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
                let rest = caught_details(caught, &self.engine).map_or(", ".into(), |detail| {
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
                "\nWatchpoint {number} deleted because the program has left the block in\nwhich its expression is valid.\n"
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
