//! Running the program, and telling the user what it did.

mod environment;
mod motion;
mod proc;
mod process;
mod report;
mod reverse;
mod signals;
mod skip;

pub use process::{Mismatch, parse_pid};
pub use report::lane_ranges;

use crate::table::{Class, Table};
use crate::{Debugger, Result};
use wb_session::{Movement, Resume, Wait};

/// The full-screen interface would flicker if it showed every step as running.
const SHORTEST_SHOWN_RUN: std::time::Duration = std::time::Duration::from_millis(250);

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
fn split_background(arguments: &str) -> (&str, Wait) {
    match arguments.strip_suffix('&') {
        Some(rest) => (rest.trim_end(), Wait::Background),
        None => (arguments, Wait::Foreground),
    }
}

impl Debugger {
    pub fn resume(&mut self, request: Resume) -> Result {
        if self.is_lent() {
            return Err(crate::extension::lent_error("Running the program"));
        }
        self.show_events();
        self.session.resume(request)?;
        self.wait_for_stop()
    }

    fn move_on(&mut self, movement: Movement, wait: Wait) -> Result {
        self.resume(Resume::new(movement, wait))
    }

    /// As in GDB, the other threads' stops follow the prompt, or else come before the next command.
    pub fn report_attached_threads(&mut self) {
        if self.session.report_attached_threads() {
            self.show_events();
        }
    }

    /// Lets a program that has been resumed start moving, and serves it and the other interfaces
    /// for as long as the session waits.
    pub fn wait_for_stop(&mut self) -> Result {
        let is_in_background = !self.session.is_waiting();
        self.show_events();
        if is_in_background {
            self.session.turn(&[], Some(std::time::Duration::ZERO));
            return Ok(());
        }
        let mut paint_at =
            self.screen.enabled.then(|| std::time::Instant::now() + SHORTEST_SHOWN_RUN);
        while self.session.is_waiting() {
            if paint_at.take_if(|at| *at <= std::time::Instant::now()).is_some() {
                self.paint();
                paint_at = Some(std::time::Instant::now() + 4 * SHORTEST_SHOWN_RUN);
            }
            self.output.console().flush();
            // The first interface goes on reading its terminal while a guest waits for the program.
            match self.session.engine().terminal_owner(self.session.selection().inferior) {
                Some(pid) if self.interfaces.serving.is_none() => self.terminal.give_to(pid),
                _ => self.terminal.take_back(),
            }
            if let Err(error) = self.serve_once(paint_at.map(|_| SHORTEST_SHOWN_RUN)) {
                self.session.end_wait();
                self.terminal.take_back();
                return Err(error);
            }
        }
        self.terminal.take_back();
        self.step_failure.take().map_or(Ok(()), Err)
    }

    fn serve_once(&mut self, patience: Option<std::time::Duration>) -> Result {
        let wake = self.wait(false, true, patience)?;
        if wake.interrupt {
            self.session.interrupt_wait()?;
        }
        self.show_events();
        self.check_told_to_end()?;
        if self.session.engine().is_non_stop()
            && self.session.is_waiting()
            && !self.scripts.due.is_empty()
        {
            let wait = self.session.suspend_wait();
            self.run_due_commands_or_complain()?;
            self.session.resume_wait(wait);
        }
        Ok(())
    }
}
