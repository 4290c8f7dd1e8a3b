//! Running lines: typed ones, and those of scripts, definitions and breakpoints.

use crate::extension::Script;
use crate::table::{Action, CommandId};
use crate::{Debugger, Error, Result, help};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

/// An editor that types into our terminal puts this first. Its line is neither remembered nor
/// repeated.
pub const SERVER_PREFIX: &str = "server ";

/// How deep scripts and definitions may call one another.
const MAX_DEPTH: usize = 1024;

/// Lines that are being run in place of the console's.
struct Source {
    lines: std::vec::IntoIter<String>,
    taken: usize,
}

#[derive(Default)]
pub struct Scripts {
    sources: Vec<Source>,
    /// The arguments of each user-defined command in progress.
    pub arguments: Vec<Vec<String>>,
    /// The files being read, innermost last.
    pub files: Vec<PathBuf>,
    /// The commands whose hooks are running, which must not run them again.
    hooked: Vec<CommandId>,
    /// What an empty line runs. A command may change it, as `x` and `list` do to go on from where
    /// they ended.
    pub repeat: String,
    pub previous_line: String,
    /// The commands typed in this session.
    pub typed: Vec<String>,
    /// The line being run, with the spaces at its end that its arguments have lost.
    pub current_line: String,
    /// Command lists of the breakpoints that were just hit, with the selection for each where that
    /// is not the selected one.
    pub due: Vec<(Option<wb_engine::Selection>, Vec<String>)>,
    pub in_breakpoint_commands: bool,
}

/// Runs one request of any front end. A bug of ours fails that request, and keeps the program.
pub fn guarded<C: AsMut<Debugger>, T>(
    client: &mut C,
    work: impl FnOnce(&mut C) -> Result<T>,
) -> Result<T> {
    let attempt = catch_unwind(AssertUnwindSafe(|| {
        client.as_mut().session.reopen_overwritten_files();
        client.as_mut().begin_request();
        work(client)
    }));
    attempt.unwrap_or_else(|_| {
        let debugger = client.as_mut();
        debugger.scripts = Scripts::default();
        debugger.output.address_all();
        debugger.session.end_wait();
        debugger.terminal.take_back();
        bail!(
            "That was a bug in wavebreak; please report it. The command failed, and the program \
             is kept."
        )
    })
}

impl Debugger {
    /// Whether the running command was typed, and so may ask questions and be talkative.
    pub fn is_typed(&self) -> bool {
        self.scripts.sources.is_empty() && !self.options.batch
    }

    pub fn in_script(&self) -> bool {
        !self.scripts.sources.is_empty()
    }

    /// An empty line will not run the current command again.
    pub fn dont_repeat(&mut self) {
        self.scripts.repeat.clear();
    }

    /// Runs a line that the user typed. An empty one repeats the last.
    pub fn execute_typed(&mut self, line: &str) -> Result {
        if let Some(command) = line.strip_prefix(SERVER_PREFIX) {
            return self.execute_top_level(command);
        }

        self.scripts.typed.extend((!line.trim().is_empty()).then(|| line.to_owned()));
        let line =
            if line.trim().is_empty() { self.scripts.repeat.clone() } else { line.to_owned() };
        let repeats = self.table.resolve(&line).is_ok_and(|(id, _)| self.table[id].repeats);
        self.scripts.repeat = if repeats { line.clone() } else { String::new() };
        let result = self.execute_top_level(&line);
        self.scripts.previous_line = line;
        result
    }

    /// Runs a line and what follows from it. A bug of ours fails the command and keeps the program.
    pub fn execute_top_level(&mut self, line: &str) -> Result {
        guarded(self, |debugger| {
            let before = (debugger.session.selection(), debugger.session.resumptions());
            let result = debugger.execute(line);
            debugger.show_events();
            debugger.announce_changes(if result.is_ok() { line } else { "" }, before);
            if result.is_err() {
                debugger.scripts.due.clear();
            }
            result.and_then(|()| debugger.run_due_commands())
        })
    }

    pub fn execute(&mut self, line: &str) -> Result {
        line.clone_into(&mut self.scripts.current_line);
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            return Ok(());
        }
        if self.session.engine().is_told_to_end() {
            return Err(Error::Exit(0));
        }
        if let Some(status) = self.extensions.exit_status {
            return Err(Error::Exit(status));
        }
        self.report_attached_threads();
        self.catch_up();
        if self.options.trace_commands {
            say!(self, "{}{line}", "+".repeat(self.scripts.sources.len() + 1));
        }
        let (id, arguments) = self.table.resolve(line)?;
        self.refuse_if_lent(id)?;
        self.publish_settings(line);
        self.run_hook(id, "hook-")?;
        match self.interfaces.companion.clone() {
            Some(companion) => companion.execute(self, id, &arguments)?,
            None => self.run_command(id, &arguments)?,
        }
        self.run_hook(id, "hookpost-")
    }

    /// Runs it in this debugger's own session, without its hooks.
    pub fn run_command(&mut self, id: CommandId, arguments: &str) -> Result {
        match self.table[id].action.clone() {
            Action::Run(handler) => handler(self, arguments)?,
            Action::Group if self.table[id].name.starts_with("show") => self.show_settings(id),
            Action::Group if self.table[id].class == crate::table::Class::UserDefined => {
                say!(
                    self,
                    "\"{}\" must be followed by the name of a subcommand.",
                    self.table[id].name
                );
                help::list_subcommands(self, id);
            }
            Action::Group => help::list_subcommands(self, id),
            Action::Set(setting) => self.change_setting(id, &setting, arguments)?,
            Action::Show(setting) => {
                let text = setting.show(self);
                say!(self, "{text}");
            }
            Action::Script(body) => self.call_definition(&body, arguments)?,
        }
        Ok(())
    }

    fn show_settings(&mut self, group: CommandId) {
        for id in self.table.descendants(group) {
            if let Action::Show(setting) = self.table[id].action.clone() {
                let text = setting.show(self);
                say!(self, "{}:  {text}", self.table[id].name.trim_start_matches("show "));
            }
        }
    }

    pub fn run_hook(&mut self, id: CommandId, kind: &str) -> Result {
        let name = &self.table[id].name;
        let (prefix, word) = name.split_at(name.rfind(' ').map_or(0, |space| space + 1));
        if self.scripts.hooked.contains(&id) {
            return Ok(());
        }
        let hook = self.table.exactly(&format!("{prefix}{kind}{word}"));
        let Some(Action::Script(body)) = hook.map(|hook| self.table[hook].action.clone()) else {
            return Ok(());
        };
        self.scripts.hooked.push(id);
        let result = self.call_definition(&body, "");
        self.scripts.hooked.pop();
        result
    }

    fn call_definition(&mut self, body: &[String], arguments: &str) -> Result {
        if self.scripts.arguments.len() >= self.options.max_call_depth.unwrap_or(MAX_DEPTH) {
            bail!("Max user call depth exceeded -- command aborted.");
        }
        self.scripts.arguments.push(split_arguments(arguments));
        let result = self.run_lines(body.to_vec()).map_err(|(_, error)| error);
        self.scripts.arguments.pop();
        result
    }

    /// On an error, also gives the number of the line that was being read.
    pub fn run_lines(&mut self, lines: Vec<String>) -> std::result::Result<(), (usize, Error)> {
        if self.scripts.sources.len() >= 4 * MAX_DEPTH {
            return Err((
                0,
                error!("Scripts nest more than {} deep -- command aborted.", 4 * MAX_DEPTH),
            ));
        }
        self.scripts.sources.push(Source { lines: lines.into_iter(), taken: 0 });
        let result = self.run_source();
        let taken = self.scripts.sources.pop().map_or(0, |source| source.taken);
        result.map_err(|error| (taken, error))
    }

    /// Reads a list of commands from a text, as [`Self::read_block`] does from a script.
    pub fn block_of(&mut self, text: &str) -> Result<Vec<String>> {
        let lines: Vec<String> = text.lines().map(str::to_owned).collect();
        self.scripts.sources.push(Source { lines: lines.into_iter(), taken: 0 });
        let block = self.read_block(0);
        self.scripts.sources.pop();
        block
    }

    fn run_source(&mut self) -> Result {
        while let Some(line) = self.next_script_line() {
            self.check_interrupt()?;
            let resumptions = self.session.resumptions();
            self.execute(&self.substitute_arguments(&line)?)?;
            self.show_events();
            if self.scripts.in_breakpoint_commands && self.session.resumptions() != resumptions {
                return Err(Error::Resumed);
            }
            self.run_due_commands()?;
        }
        Ok(())
    }

    pub fn next_script_line(&mut self) -> Option<String> {
        let source = self.scripts.sources.last_mut()?;
        let mut next = || source.lines.next().inspect(|_| source.taken += 1);
        let mut line = next()?;
        while line.ends_with('\\') {
            line.pop();
            line += &next().unwrap_or_default();
        }
        Some(line)
    }

    /// Runs the commands of the breakpoints that were hit, and of those that are hit when they
    /// resume the program.
    pub fn run_due_commands(&mut self) -> Result {
        if self.is_lent() || std::mem::replace(&mut self.scripts.in_breakpoint_commands, true) {
            return Ok(());
        }
        let mut result = Ok(());
        let was_for_all = self.output.is_for_all.replace(true);
        while result.is_ok() && !self.scripts.due.is_empty() {
            let (selection, commands) = self.scripts.due.remove(0);
            let arguments = std::mem::take(&mut self.scripts.arguments);
            let run = |it: &mut Self| {
                it.run_lines(commands)
                    .or_else(|(_, error)| if error == Error::Resumed { Ok(()) } else { Err(error) })
            };
            result = match selection {
                Some(selection) => self.with_selection(selection, run),
                None => run(self),
            };
            self.scripts.arguments = arguments;
        }
        self.scripts.due.clear();
        self.scripts.in_breakpoint_commands = false;
        self.output.is_for_all.set(was_for_all);
        result
    }

    /// For breakpoints that are hit in the background, whose failures are no command's.
    pub(crate) fn run_due_commands_or_complain(&mut self) -> Result {
        match self.run_due_commands() {
            Err(exit @ Error::Exit(_)) => return Err(exit),
            Err(error) => self.report_error(&error),
            Ok(()) => {}
        }
        Ok(())
    }

    pub fn substitute_arguments(&self, line: &str) -> Result<String> {
        let Some(arguments) = self.scripts.arguments.last() else { return Ok(line.to_owned()) };
        let mut result = String::new();
        let mut rest = line;
        while let Some((before, after)) = rest.split_once("$arg") {
            result += before;
            let digits = after.find(|c: char| !c.is_ascii_digit()).unwrap_or(after.len());
            rest = if let Some(after) = after.strip_prefix('c') {
                result += &arguments.len().to_string();
                after
            } else if let Ok(index) = after[..digits].parse::<usize>() {
                result += arguments
                    .get(index)
                    .ok_or_else(|| error!("Missing argument {index} in user function."))?;
                &after[digits..]
            } else {
                result += "$arg";
                after
            };
        }
        Ok(result + rest)
    }

    pub fn source_file(&mut self, path: &Path) -> Result {
        let bytes = std::fs::read(path).map_err(|error| crate::error::file_error(path, &error))?;
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("py") => return self.start_extension()?.run(self, Script::File(path), None),
            Some("scm") => {
                warning!(self, "{}: Guile scripts are not supported; skipped.", path.display());
                return Ok(());
            }
            _ => {}
        }
        let text = match encoding_rs::Encoding::for_bom(&bytes) {
            Some((encoding, _)) => encoding.decode(&bytes).0.into_owned(),
            None => wb_sys::text::from_bytes(&bytes),
        };
        self.scripts.files.push(path.to_owned());
        let result = self.run_lines(text.lines().map(str::to_owned).collect());
        self.scripts.files.pop();
        result.map_err(|(line, error)| match error {
            Error::Failed(error) => Error::FailedInFile { path: path.to_owned(), line, error },
            other => other,
        })
    }
}

/// Splits at spaces outside quotes and parentheses, and keeps the quotes.
fn split_arguments(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut quote = None;
    let mut escaped = false;
    let mut depth = 0usize;
    for c in text.chars() {
        match (c, quote) {
            _ if std::mem::take(&mut escaped) => {}
            ('\\', _) => escaped = true,
            (_, Some(open)) => quote = (c != open).then_some(open),
            ('"' | '\'', None) => quote = Some(c),
            ('(', None) => depth += 1,
            (')', None) => depth = depth.saturating_sub(1),
            (' ' | '\t', None) if depth == 0 => {
                words.push(String::new());
                continue;
            }
            _ => {}
        }
        words.last_mut().into_iter().for_each(|word| word.push(c));
    }
    words.retain(|word| !word.is_empty());
    words
}
