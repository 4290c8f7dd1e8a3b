//! The conversation: a line in, a result and a prompt out.

use crate::console::Wire;
use crate::{Reply, Request, Tuple, events, threads};
use std::rc::Rc;
use wb_commands::{Debugger, Error, Result};
use wb_engine::{InferiorId, Selection};

/// One client's use of the debugger, for the length of a command.
pub struct Exchange<'a> {
    pub debugger: &'a mut Debugger,
    pub wire: Rc<Wire>,
    pub variables: &'a mut crate::variables::Variables,
    /// The registers as `-data-list-changed-registers` last saw them.
    pub registers: &'a mut Vec<Option<Vec<u8>>>,
}

impl AsMut<Debugger> for Exchange<'_> {
    fn as_mut(&mut self) -> &mut Debugger {
        self.debugger
    }
}

impl Exchange<'_> {
    /// Fails only to say that the debugger is to exit.
    pub fn answer(&mut self, line: &str) -> Result {
        let line = line.trim_start();
        let (token, command) =
            line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(line.len()));
        let command = command.trim_start();
        let before = (self.debugger.session.selection(), self.debugger.session.resumptions());
        self.wire.unanswered.replace(Some(token.to_owned()));
        self.wire.in_mi_command.set(command.starts_with('-'));
        let writes = ["-data-write-memory", "-var-assign"].iter().any(|it| command.starts_with(it));
        self.wire.client_writes_memory.set(writes);
        let reply = wb_commands::guarded(self, |it| it.execute(command));
        self.debugger.show_events();
        self.wire.pass_on_program_output();
        if self.wire.in_mi_command.take() {
            self.wire.selection.set(Some(self.debugger.session.selection()));
            self.debugger.announce_changes("", before);
        }
        self.wire.log.replace(self.debugger.output.log.clone());
        let unanswered = self.wire.unanswered.take().is_some();
        match reply {
            Ok(results) if unanswered => {
                let class =
                    if command.starts_with("-target-select") { "connected" } else { "done" };
                self.wire.send(&results.record(&format!("{token}^{class}")));
            }
            // It resumed the program, and was answered then.
            Ok(_)
                if self.debugger.session.engine().is_anything_running()
                    || self.debugger.interfaces.asynchronous =>
            {
                return Ok(());
            }
            Ok(_) => {}
            Err(Error::Exit(status)) => {
                self.wire.send(&format!("{token}^exit\n"));
                return Err(Error::Exit(status));
            }
            Err(error) => {
                let name = wb_commands::arguments::next_word(command).0.strip_prefix('-');
                let code = name
                    .is_some_and(|name| self.handler(name).is_none())
                    .then_some("undefined-command");
                self.wire.send(
                    &tuple!["msg" = error.to_string(), "code" = code]
                        .record(&format!("{token}^error")),
                );
            }
        }
        self.wire.prompt();
        Ok(())
    }

    pub fn handler(&self, name: &str) -> Option<crate::Handler> {
        if crate::scripted::has_command(self.debugger, name) {
            return Some(crate::scripted::run_command);
        }
        crate::handler(name)
    }

    fn execute(&mut self, command: &str) -> Reply {
        if !command.starts_with('-') {
            self.wire.complain(&format!("{command}\n"));
            return self.console_command(command);
        }
        let request = Request::parse(command)?;
        let Some(handler) = self.handler(&request.name) else {
            bail!("Undefined MI command: {}", request.name)
        };
        let before = self.debugger.session.selection();
        let selection = self.selection_of(&request)?;
        let language =
            request.language.as_ref().map(|name| self.swap_language(name)).transpose()?;
        self.debugger.session.select(selection);
        let reply = handler(self, &request);
        // `--thread` and the like hold for one command, unless it has itself moved the selection.
        let selects = matches!(request.name.as_str(), "thread-select" | "stack-select-frame");
        if self.debugger.session.selection() == selection
            && !selects
            && self.wire.unanswered.borrow().is_some()
        {
            self.debugger.session.select(before);
        }
        if let Some(language) = language {
            self.debugger.setting("language")?.1.set(self.debugger, &language)?;
        }
        reply
    }

    /// Gives the one that was set. It is for one command, so nobody is told.
    fn swap_language(&mut self, name: &str) -> Result<String> {
        let (_, setting) = self.debugger.setting("language")?;
        let before = setting.value(self.debugger);
        if matches!(name, "auto" | "local" | "unknown") || setting.set(self.debugger, name).is_err()
        {
            bail!("Invalid --language argument: {name}");
        }
        Ok(before)
    }

    fn selection_of(&mut self, request: &Request) -> Result<Selection> {
        let mut selection = self.debugger.session.selection();
        if let Some(id) = request
            .group
            .as_deref()
            .map(|group| self.inferior_named(group))
            .transpose()?
            .filter(|&id| id != selection.inferior)
        {
            selection = self.debugger.session.selection_in(id);
        }
        if let Some(thread) = &request.thread {
            let key = threads::by_global_id(self.debugger, thread)?;
            selection = if Some(key) == selection.thread {
                Selection { frame: 0, ..selection }
            } else {
                self.debugger.session.engine().selection_of(key)
            };
        }
        if let Some((lane, key)) = request.lane.as_deref().zip(selection.thread) {
            selection.lane = self.debugger.session.evaluate_lane(key, lane)?;
        }
        if let Some(frame) = &request.frame {
            let level = frame.parse().ok().filter(|&level| {
                self.debugger
                    .session
                    .engine()
                    .frame_at(selection, level)
                    .is_ok_and(|it| it.is_some())
            });
            let Some(level) = level else { bail!("Invalid frame id: {frame}") };
            selection.frame = level;
        }
        Ok(selection)
    }

    pub fn inferior_named(&self, group: &str) -> Result<InferiorId> {
        let id = group.strip_prefix('i').and_then(|number| number.parse().ok()).map(InferiorId);
        match id.filter(|&id| self.debugger.session.engine().inferior(id).is_ok()) {
            Some(id) => Ok(id),
            None => bail!("Invalid thread group id '{group}'"),
        }
    }

    /// Runs a line as if it were typed. The observers tell the client what that has changed.
    pub fn console_command(&mut self, line: &str) -> Reply {
        let was_in_mi_command = self.wire.in_mi_command.take();
        // With `--thread`, the selection is not what the client last heard, and that is no news to
        // it.
        events::note_selection(&self.wire, self.debugger);
        let result =
            if line.trim().is_empty() { Ok(()) } else { self.debugger.execute_typed(line) };
        self.wire.in_mi_command.set(was_in_mi_command);
        if let Err(error) = &result
            && error.is_failure()
        {
            self.wire.complain(&format!("{error}\n"));
        }
        result.map(|()| Tuple::default())
    }

    /// For the few requests that only the command line's own code can serve: its text is dropped.
    pub fn quietly(&mut self, work: impl FnOnce(&mut Debugger) -> Result) -> Reply {
        self.debugger.capture(work).1?;
        done()
    }
}

/// The reply that has no results.
pub fn done() -> Reply {
    Ok(Tuple::default())
}
