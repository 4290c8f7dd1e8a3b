//! The conversation: a line in, a result and a prompt out.

use crate::console::{MiConsole, Wire};
use crate::record::quoted;
use crate::{Reply, Request, Tuple, events, threads};
use std::rc::Rc;
use wb_commands::{Debugger, Error, Result};
use wb_engine::{Engine, InferiorId, Scope};

pub struct Session {
    pub debugger: Debugger,
    pub wire: Rc<Wire>,
    pub variables: crate::variables::Variables,
    /// Commands that resume the program return at once.
    pub asynchronous: Rc<std::cell::Cell<bool>>,
    /// The registers as `-data-list-changed-registers` last saw them.
    pub registers: Vec<Option<Vec<u8>>>,
}

/// Talks MI on the standard streams until told to exit, and gives the exit status.
pub fn run(engine: Engine, options: &wb_cli::Options, version: u8) -> i32 {
    let wire = Rc::new(Wire { version, ..Wire::default() });
    let mut debugger = Debugger::new(engine, Box::new(MiConsole { wire: Rc::clone(&wire), line: Vec::new() }));
    let observed = Rc::clone(&wire);
    debugger.observer = Some(Rc::new(move |debugger, event, show| events::observe(&observed, debugger, event, show)));
    wire.send("=thread-group-added,id=\"i1\"\n");
    let mut session =
        Session { debugger, wire, variables: Default::default(), asynchronous: Rc::default(), registers: Vec::new() };
    let status = match wb_cli::prepare(&mut session.debugger, options).and_then(|_| session.converse(options.batch)) {
        Err(Error::Exit(status)) => status,
        _ => 0,
    };
    session.debugger.shut_down();
    status
}

impl Session {
    fn converse(&mut self, batch: bool) -> Result {
        self.debugger.options.interactive = Some(false);
        events::announce_breakpoints(&self.wire, &self.debugger);
        self.wire.prompt();
        if batch {
            return Ok(());
        }
        loop {
            match self.debugger.read_line("", true) {
                Ok(Some(line)) => self.answer(line.trim_end_matches('\r'))?,
                Ok(None) => return Ok(()),
                Err(Error::Interrupted) => self.debugger.engine.interrupt(self.debugger.scope, true),
                Err(error) => return Err(error),
            }
        }
    }

    fn answer(&mut self, line: &str) -> Result {
        let line = line.trim_start();
        let (token, command) = line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(line.len()));
        self.wire.unanswered.replace(Some(token.to_owned()));
        self.wire.from_console.set(!command.starts_with('-'));
        let attempt = std::panic::AssertUnwindSafe(|| self.execute(command.trim_start()));
        let reply = std::panic::catch_unwind(attempt)
            .unwrap_or_else(|_| bail!("That was a bug in wavebreak; the program is kept."));
        self.wire.muted.set(false);
        self.debugger.show_events();
        let unanswered = self.wire.unanswered.take().is_some();
        match reply {
            Ok(results) if unanswered => self.wire.send(&results.record(&format!("{token}^done"))),
            // It resumed the program, and was answered then.
            Ok(_) if self.debugger.engine.is_anything_running() || self.asynchronous.get() => return Ok(()),
            Ok(_) => {}
            Err(Error::Exit(status)) => {
                self.wire.send(&format!("{token}^exit\n"));
                return Err(Error::Exit(status));
            }
            Err(error) => {
                let code = error.to_string().starts_with("Undefined MI command").then_some("undefined-command");
                self.wire
                    .send(&tuple! { "msg" => error.to_string(), "code" => code }.record(&format!("{token}^error")));
            }
        }
        self.wire.prompt();
        Ok(())
    }

    fn execute(&mut self, command: &str) -> Reply {
        if !command.starts_with('-') {
            self.wire.send(&format!("&{}\n", quoted(&format!("{command}\n"))));
            return self.console_command(command).inspect_err(|error| {
                if !matches!(error, Error::Exit(_)) {
                    self.wire.send(&format!("&{}\n", quoted(&format!("{error}\n"))));
                }
            });
        }
        let request = Request::parse(command)?;
        let Some(handler) = crate::handler(&request.name) else { bail!("Undefined MI command: {}", request.name) };
        let (before, scope) = (self.debugger.scope, self.scope_of(&request)?);
        self.debugger.scope = scope;
        let reply = handler(self, &request);
        // `--thread` and the like hold for one command, unless it has itself moved the selection.
        let selects = matches!(request.name.as_str(), "thread-select" | "stack-select-frame");
        if self.debugger.scope == scope && !selects && self.wire.unanswered.borrow().is_some() {
            self.debugger.scope = before;
        }
        reply
    }

    fn scope_of(&mut self, request: &Request) -> Result<Scope> {
        let mut scope = self.debugger.scope;
        if let Some(id) = request
            .group
            .as_deref()
            .map(|group| self.inferior_named(group))
            .transpose()?
            .filter(|&id| id != scope.inferior)
        {
            let engine = &self.debugger.engine;
            scope = engine.threads_of(id).next().map_or(Scope::of_inferior(id), |thread| engine.scope_of(thread.key));
        }
        if let Some(thread) = &request.thread {
            let key = threads::by_global_id(&mut self.debugger, thread)?;
            scope = if Some(key) == scope.thread {
                Scope { frame: 0, ..scope }
            } else {
                self.debugger.engine.scope_of(key)
            };
        }
        if let Some((lane, key)) = request.lane.as_deref().zip(scope.thread) {
            scope.lane = self.debugger.parse_lane(key, lane)?;
        }
        if let Some(frame) = &request.frame {
            let level = frame
                .parse()
                .ok()
                .filter(|&level| self.debugger.engine.frame_at(scope, level).is_ok_and(|it| it.is_some()));
            let Some(level) = level else { bail!("Invalid frame id: {frame}") };
            scope.frame = level;
        }
        Ok(scope)
    }

    pub fn inferior_named(&self, group: &str) -> Result<InferiorId> {
        let id = group.strip_prefix('i').and_then(|number| number.parse().ok()).map(InferiorId);
        match id.filter(|&id| self.debugger.engine.inferior(id).is_ok()) {
            Some(id) => Ok(id),
            None => bail!("Invalid thread group id '{group}'"),
        }
    }

    /// Runs a line as if it were typed, and tells the client what that has changed.
    pub fn console_command(&mut self, line: &str) -> Reply {
        self.wire.from_console.set(true);
        if let Some(result) = crate::support::mi_setting(self, line) {
            return result;
        }
        let (before, inferiors) =
            (self.debugger.scope, self.debugger.engine.inferiors().map(|it| it.id).collect::<Vec<_>>());
        let result = if line.trim().is_empty() { Ok(()) } else { self.debugger.execute_typed(line) };
        for inferior in self.debugger.engine.inferiors().filter(|inferior| !inferiors.contains(&inferior.id)) {
            self.wire.send(&tuple! { "id" => format!("i{}", inferior.id) }.record("=thread-group-added"));
        }
        events::announce_breakpoints(&self.wire, &self.debugger);
        if let Some((name, value)) = self.debugger.setting_named_by(line).filter(|_| result.is_ok()) {
            self.wire.send(&tuple! { "param" => name, "value" => value }.record("=cmd-param-changed"));
        }
        if self.debugger.scope != before
            && self.wire.unanswered.borrow().is_some()
            && let Some(thread) = self.debugger.thread()
        {
            let id = tuple! { "id" => thread.global };
            self.wire.send(&id.and(threads::selection(&mut self.debugger)).record("=thread-selected"));
        }
        result.map(|()| Tuple::default())
    }

    /// Runs a command-line command for its effect, with no questions and none of its text.
    pub fn quietly(&mut self, line: &str) -> Reply {
        self.debugger.capture(|debugger| debugger.run_lines(vec![line.to_owned()]).map_err(|(_, error)| error)).1?;
        Ok(Tuple::default())
    }
}
