//! The state that commands share, and the wait for the user's next line.

use crate::console::{Completions, Console, Input};
use crate::interpreter::Scripts;
use crate::output::Output;
use crate::table::Table;
use crate::{Error, Result};
use wb_engine::{Inferior, Selection, Thread};
use wb_session::Session;
use wb_sys::terminal::Terminal;

/// The settings of the command layer. The session has its own.
pub struct Options {
    pub prompt: String,
    /// Replaces the prompt, with its escapes worked out each time.
    pub extended_prompt: String,
    pub history: crate::history::History,

    pub batch: bool,
    pub confirm: bool,
    /// Whether to ask questions, where that is not left to the kind of input.
    pub interactive: Option<bool>,
    pub colour: bool,
    pub verbose: bool,
    pub height: Option<usize>,
    pub width: Option<usize>,
    pub pagination: bool,
    pub trace_commands: bool,
    pub max_call_depth: Option<usize>,
    pub max_completions: Option<usize>,

    pub log_file: String,
    pub log_overwrite: bool,
    pub log_redirect: bool,
    pub log_debug_redirect: bool,
    pub exec_done_display: bool,
    pub ambiguity: crate::breakpoints::Ambiguity,
    /// The values of the settings that have no effect.
    pub idle: std::collections::HashMap<&'static str, String>,
    /// Whether a location that is not found makes a pending breakpoint; `None` asks.
    pub pending_breakpoints: Option<bool>,
    pub always_inserted: bool,
    pub dprintf: crate::breakpoints::DprintfOptions,
    pub thread_events: bool,
    pub frames: crate::stack::FrameOptions,

    /// Whether stops show the next line's instructions; `None` means only where there is no source.
    pub disassemble_next_line: Option<bool>,
    pub mismatch: crate::running::Mismatch,
    /// Leaves out what differs needlessly between ranks: history numbers, and breakpoints' addresses.
    pub is_for_merging: bool,
    pub parallel: crate::jobs::JobOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            prompt: "(gdb) ".into(),
            extended_prompt: String::new(),
            history: Default::default(),

            batch: false,
            confirm: true,
            interactive: None,
            colour: true,
            verbose: false,
            height: None,
            width: None,
            pagination: false,
            trace_commands: false,
            max_call_depth: Some(1024),
            max_completions: Some(200),

            log_file: "gdb.txt".into(),
            log_overwrite: false,
            log_redirect: false,
            log_debug_redirect: false,
            exec_done_display: false,
            ambiguity: Default::default(),
            idle: Default::default(),
            pending_breakpoints: None,
            always_inserted: true,
            dprintf: Default::default(),
            thread_events: true,
            frames: Default::default(),

            disassemble_next_line: Some(false),
            mismatch: Default::default(),
            is_for_merging: false,
            parallel: Default::default(),
        }
    }
}

pub struct Debugger {
    pub session: Session,
    pub interfaces: crate::interfaces::Interfaces,
    pub output: Output,
    pub table: Table,
    pub options: Options,
    pub screen: crate::screen::Screen,
    pub extensions: crate::extension::Extensions,
    pub auto_load: crate::auto_load::AutoLoad,
    pub(crate) scripts: Scripts,
    pub(crate) data: crate::data::State,
    /// The breakpoints that the last command to make several made, for `commands` with no number.
    pub(crate) last_breakpoints: Vec<u32>,
    /// The file that was last said to be missing, which is not said again at each step in it.
    pub(crate) missing_source: std::cell::RefCell<Option<wb_symbols::SourceFile>>,
    /// The same for why Python's frames cannot be read.
    pub(crate) python_warning: Option<String>,
    /// Why a count of steps in the foreground could not go on.
    pub(crate) step_failure: Option<Error>,
    pub(crate) terminal: Terminal,
}

impl AsMut<Debugger> for Debugger {
    fn as_mut(&mut self) -> &mut Debugger {
        self
    }
}

impl Debugger {
    pub fn new(session: Session, table: Table, console: Box<dyn Console>) -> Self {
        Self {
            session,
            interfaces: Default::default(),
            output: Output::new(console),
            table,
            options: Options::default(),
            screen: Default::default(),
            extensions: Default::default(),
            auto_load: Default::default(),
            scripts: Scripts::default(),
            data: Default::default(),
            last_breakpoints: Vec::new(),
            missing_source: Default::default(),
            python_warning: None,
            step_failure: None,
            terminal: Terminal::default(),
        }
    }

    pub fn inferior(&self) -> &Inferior {
        self.session.inferior()
    }

    pub fn program(&self) -> &wb_symbols::Program {
        self.session.program()
    }

    pub fn thread(&self) -> Option<&Thread> {
        self.session.thread()
    }

    /// Runs `work` with another selection, and goes back to this one.
    pub fn with_selection<T>(
        &mut self,
        selection: Selection,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let saved = self.session.select_for_now(selection);
        let result = work(self);
        self.session.restore_selection(saved);
        result
    }

    pub fn report_error(&mut self, error: &Error) {
        self.show_events();
        complain!(self, "{error}");
    }

    /// For loops that can take long, so that Ctrl-C, SIGTERM or a closed pipe ends them.
    pub fn check_interrupt(&self) -> Result {
        self.check_told_to_end()?;
        if self.session.engine().take_interrupt() { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub fn check_told_to_end(&self) -> Result {
        if let Some(status) = self.extensions.exit_status {
            return Err(Error::Exit(status));
        }
        if self.session.engine().is_told_to_end() {
            return Err(Error::Exit(0));
        }
        if self.output.console().is_closed() {
            return Err(Error::Exit(1));
        }
        Ok(())
    }

    /// Runs `work`, and gives what it printed in place of showing it.
    pub fn capture(&mut self, work: impl FnOnce(&mut Self) -> Result) -> (String, Result) {
        self.output.start_capture();
        let result = crate::guarded(self, work);
        (self.output.end_capture(), result)
    }

    /// The user's next line, or `None` at the end of the input. The programs' events are served
    /// meanwhile.
    pub fn read_line(&mut self, prompt: &str, is_command: bool) -> Result<Option<String>> {
        self.paint();
        self.output.console().start_line(prompt, is_command);
        self.report_attached_threads();
        loop {
            if let Some(status) = self.extensions.exit_status {
                return Err(Error::Exit(status));
            }
            self.output.console().flush();
            // A question is about things as they were, so news waits until it has been answered.
            let wake = self.wait(true, is_command, None)?;
            if is_command {
                let has_news = self.session.has_events();
                self.show_events();
                self.run_due_commands_or_complain()?;
                if has_news {
                    self.paint();
                }
            }
            if wake.terminate {
                return Err(Error::Exit(0));
            }
            if wake.interrupt && self.output.console().abandon_line() {
                return Err(Error::Interrupted);
            }
            let input = if wake.input { self.output.console().take_input() } else { None };
            match input {
                Some(Input::Line(line)) => return Ok(Some(line)),
                Some(Input::End) => return Ok(None),
                Some(Input::Interrupted) => return Err(Error::Interrupted),
                Some(other) => self.act_on(other),
                None => {}
            }
        }
    }

    /// For input that leaves the line unfinished.
    pub(crate) fn act_on(&mut self, input: Input) {
        match input {
            Input::Complete(start) if self.extensions.is_reading_text => {
                let tab = Completions { start: start.len(), candidates: vec!["\t".into()] };
                self.output.console().offer(tab);
            }
            Input::Complete(start) => {
                let completions = self.complete(&start);
                self.output.console().offer(completions);
            }
            Input::Key(key) => {
                self.press(key);
                self.paint();
            }
            Input::Line(_) | Input::Interrupted | Input::End => {}
        }
    }

    /// Asks before something that cannot be undone. With nobody to ask, it goes ahead.
    pub fn confirm(&mut self, question: &str) -> Result<bool> {
        if self.options.batch { Ok(true) } else { self.ask(question, None) }
    }

    /// With a `default`, an empty answer will do.
    pub fn ask(&mut self, question: &str, default: Option<bool>) -> Result<bool> {
        let assumed = default.unwrap_or(true);
        if !self.options.confirm
            || self.extensions.is_unattended
            || !self.output.console().asks_questions()
        {
            return Ok(assumed);
        }
        let (yes, no) = match default {
            None => ("y", "n"),
            Some(true) => ("[y]", "n"),
            Some(false) => ("y", "[n]"),
        };
        let (preamble, last_line) = question.split_at(question.rfind('\n').map_or(0, |at| at + 1));
        let prompt = format!("{last_line}({yes} or {no}) ");
        let letter = if assumed { 'Y' } else { 'N' };
        let someone_there = self
            .options
            .interactive
            .unwrap_or_else(|| self.output.console().is_interactive() && !self.in_script());
        if self.options.batch || !someone_there {
            say!(self, "{preamble}{prompt}[answered {letter}; input not from terminal]");
            return Ok(assumed);
        }
        loop {
            out!(self, "{preamble}");
            let Some(answer) = self.read_line(&prompt, false)? else {
                say!(self, "EOF [answered {letter}; input not from terminal]");
                return Ok(assumed);
            };
            match (answer.trim().chars().next(), default) {
                (Some('y' | 'Y'), _) => return Ok(true),
                (Some('n' | 'N'), _) => return Ok(false),
                (None, Some(default)) => return Ok(default),
                _ => say!(self, "Please answer {yes} or {no}."),
            }
        }
    }
}
