//! Running the program, and telling the user what it did.

mod environment;
mod motion;
mod proc;
mod process;
mod report;
mod reverse;
mod signals;
mod skip;

pub use process::Mismatch;
pub use report::lane_ranges;

use crate::table::{Class, Table};
use crate::{Debugger, Error, Result};
use wb_engine::{Cause, Event, InferiorId, Motion, StepKind, ThreadKey};

/// The full-screen interface would flicker if it showed every step as running.
const SHORTEST_SHOWN_RUN: std::time::Duration = std::time::Duration::from_millis(250);

#[derive(Clone, Copy)]
struct Steps {
    kind: StepKind,
    is_reversed: bool,
    count: i64,
}

#[derive(Default)]
pub struct RunState {
    /// The thread whose stop a foreground command is waiting for, in its inferior.
    awaited: Option<(InferiorId, Option<ThreadKey>)>,
    /// The last stop ended a step and nothing more, so a count of steps may go on.
    pub step_completed: bool,
    /// Every thread was resumed, so the first to stop ends the wait.
    any_stop_will_do: bool,
    /// Commands that move a thread go back through the recording.
    pub is_reversed: bool,
    /// More steps follow this one.
    pub mid_count: bool,
    /// The threads that make a count of steps in the background, and how many are still to come.
    steps_left: std::collections::BTreeMap<ThreadKey, Steps>,
    /// The thread that an attach in non-stop mode has shown, until the others have been too.
    attached: Option<ThreadKey>,
    /// Why the program last stopped, for `info program`, and the breakpoints that it stopped at.
    last_reason: Vec<String>,
    last_hits: Vec<u32>,
    /// The history number and the text of the value that the last `finish` returned.
    pub returned: Option<(usize, String)>,
    /// The lane that the user last saw, so that a stop in another is announced.
    last_shown: Option<(ThreadKey, u32)>,
}

pub fn register(table: &mut Table) {
    table.class = Class::Running;
    for register in [
        proc::register,
        process::register,
        motion::register,
        reverse::register,
        environment::register,
        signals::register,
        skip::register,
    ] {
        register(table);
    }
}

/// Takes off the `&` that sends a command to the background.
fn split_background(arguments: &str) -> (&str, bool) {
    arguments.strip_suffix('&').map_or((arguments, false), |rest| (rest.trim_end(), true))
}

impl Debugger {
    pub fn move_thread(&mut self, motion: Motion, background: bool) -> Result {
        self.show_events();
        if self.run.is_reversed {
            self.engine.resume_backward(self.scope, motion)?;
        } else {
            self.engine.resume(self.scope, motion)?;
        }
        self.after_resume(background)
    }

    /// Starts `count` steps. Each stop sets off the next, so the prompt is back at once.
    fn step_in_background(&mut self, kind: StepKind, count: i64) -> Result {
        self.show_events();
        let key = self.engine.stopped_thread(self.scope)?;
        self.move_thread(Motion::Step(kind), true)?;
        if count > 1 {
            self.run
                .steps_left
                .insert(key, Steps { kind, is_reversed: self.run.is_reversed, count: count - 1 });
        }
        Ok(())
    }

    /// The step that is to follow an event, if that ends one of a count in the background.
    fn take_next_step(&mut self, event: &Event) -> Option<(ThreadKey, Steps)> {
        let Event::Stopped(report) = event else { return None };
        let own = report.thread.and_then(|key| self.run.steps_left.remove_entry(&key));
        let stops_all = !self.engine.is_non_stop();
        self.run.steps_left.retain(|&key, _| !stops_all && self.engine.thread(key).is_ok());
        let (key, steps) = own?;
        let is_plain = matches!(report.causes[..], [Cause::Stepped { .. }]);
        if !is_plain || stops_all && self.engine.is_stop_due() {
            return None;
        }
        if steps.count > 1 {
            self.run.steps_left.insert(key, Steps { count: steps.count - 1, ..steps });
        }
        Some((key, steps))
    }

    fn step_on(&mut self, key: ThreadKey, Steps { kind, is_reversed, .. }: Steps) {
        let scope = self.engine.scope_of(key);
        let resumed = if is_reversed {
            self.engine.resume_backward(scope, Motion::Step(kind))
        } else {
            self.engine.resume(scope, Motion::Step(kind))
        };
        if let Err(error) = resumed {
            self.run.steps_left.remove(&key);
            complain!(self, "{error}");
        }
    }

    /// As in GDB, the other threads' stops follow the prompt, or else come before the next command.
    pub(crate) fn report_attached_threads(&mut self) {
        if let Some(shown) = self.run.attached.take() {
            self.engine.report_other_stopped_threads(shown);
            self.show_events();
        }
    }

    /// In non-stop mode the selected thread may have ended, and the wait must end all the same.
    fn interrupt_wait(&mut self) -> Result {
        if self.engine.is_non_stop()
            && !self.engine.is_stop_due()
            && !self.thread().is_some_and(|thread| thread.is_running())
        {
            self.run.awaited = None;
            self.terminal.take_back();
            return Err(Error::Interrupted);
        }
        self.engine.interrupt(self.scope, false);
        Ok(())
    }

    /// Waits for the stop that ends a command, unless that is in the background.
    fn after_resume(&mut self, background: bool) -> Result {
        self.scripts.resumptions += 1;
        self.run.last_shown = self.scope.thread.map(|key| (key, self.scope.lane));
        self.run.step_completed = false;
        self.scope.frame = 0;
        if background {
            self.engine.turn(None, true);
            return Ok(());
        }
        self.run.awaited = Some((self.scope.inferior, self.scope.thread));
        let mut paint_at =
            self.screen.enabled.then(|| std::time::Instant::now() + SHORTEST_SHOWN_RUN);
        while self.run.awaited.is_some() {
            if paint_at.take_if(|at| *at <= std::time::Instant::now()).is_some() {
                self.paint();
                paint_at = Some(std::time::Instant::now() + 4 * SHORTEST_SHOWN_RUN);
            }
            self.output.console().flush();
            // The first interface goes on reading its terminal while a guest waits for the program.
            match self
                .engine
                .terminal_owner(self.scope.inferior)
                .filter(|_| self.interfaces.serving.is_none())
            {
                Some(pid) => self.terminal.give_to(pid),
                None => self.terminal.take_back(),
            }
            let wake = self.wait(false, true, paint_at.map(|_| SHORTEST_SHOWN_RUN))?;
            if wake.interrupt {
                self.interrupt_wait()?;
            }
            self.show_events();
            if wake.terminate {
                return Err(Error::Exit(0));
            }
            if self.engine.is_non_stop()
                && self.run.awaited.is_some()
                && !self.scripts.due.is_empty()
            {
                let awaited = self.run.awaited.take();
                self.run_due_commands_or_complain()?;
                self.run.awaited = awaited;
            }
        }
        self.terminal.take_back();
        Ok(())
    }
}
