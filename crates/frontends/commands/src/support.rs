//! Quitting, the version, and the settings of the command line itself.

use crate::settings::{Field, on_off, parse_flag};
use crate::style::Style;
use crate::table::{Class, Table};
use crate::{Debugger, Error, Result};

pub const VERSION: &str = concat!("wavebreak ", env!("CARGO_PKG_VERSION"));

/// The version of GDB whose commands and MI these are. Editors choose what to send by it.
pub const GDB_LEVEL: &str = "18.1";

/// The words of a setting that is on, off, or left to the debugger.
pub const AUTO_ON_OFF: &[&str] = &["auto", "on", "off"];

pub fn auto_index(value: Option<bool>) -> usize {
    value.map_or(0, |on| if on { 1 } else { 2 })
}

pub fn auto_value(index: usize) -> Option<bool> {
    (index != 0).then_some(index == 1)
}

pub fn register(table: &mut Table) {
    table.class = Class::Status;
    table.group("info", "List things about the program being debugged.").alias(&["i", "inf"]);
    table.group("show", "Show the debugger's settings.");
    table.add(
        "show version",
        |debugger, _| {
            say!(debugger, "{VERSION}");
            Ok(())
        },
        "Show the debugger's version.",
    );

    table.class = Class::Support;
    table.group("maintenance", "Look at, or change, the debugger's inner workings.").alias(&["mt"]);
    table.add(
        "maintenance flush register-cache",
        |it, _| {
            it.session.settings_changed();
            say!(it, "Register cache flushed.");
            Ok(())
        },
        "Work out frames afresh.",
    );
    table.add(
        "maintenance flush source-cache",
        |it, _| {
            it.session.sources().forget_texts();
            say!(it, "Source cache flushed.");
            Ok(())
        },
        "Read source files afresh.",
    );
    table.group("unset", "Undo a \"set\".");
    table
        .add(
            "quit",
            quit,
            "Exit. A program that was started is killed, one that was attached to is let \
             go.\nUsage: quit [STATUS]",
        )
        .alias(&["q", "exit"]);
    table.setting(
        "prompt",
        Field::Custom { get: |it| it.options.prompt.clone(), set: set_prompt },
        "Gdb's prompt is \"{}\".",
        "the prompt.",
    );
    table.setting(
        "confirm",
        Field::Flag(|it| &mut it.options.confirm),
        "Whether to confirm potentially dangerous operations is {}.",
        "whether to ask before something that cannot be undone.",
    );
    table.setting(
        "interactive-mode",
        Field::Choice {
            words: AUTO_ON_OFF,
            get: |it| auto_index(it.options.interactive),
            set: |it, index| {
                it.options.interactive = auto_value(index);
                Ok(())
            },
        },
        "Debugger's interactive mode is {}.",
        "whether someone is there to answer questions; auto means when the input is a terminal.",
    );
    table.setting(
        "style enabled",
        Field::Custom { get: |it| on_off(it.options.colour).into(), set: set_colour },
        "CLI output styling is {}.",
        "whether output to a terminal is coloured. NO_COLOR turns it off too.",
    );
    table.setting(
        "verbose",
        Field::Flag(|it| &mut it.options.verbose),
        "Verbosity is {}.",
        "whether libraries are named as they load.",
    );
    table.setting(
        "height",
        Field::Limit(|it| &mut it.options.height),
        "Number of lines gdb thinks are in a page is {}.",
        "the page's height. Output is never paged.",
    );
    table.setting(
        "width",
        Field::Limit(|it| &mut it.options.width),
        "Number of characters gdb thinks are in a line is {}.",
        "the line's width. Output is never wrapped.",
    );
    table.setting(
        "pagination",
        Field::Flag(|it| &mut it.options.pagination),
        "State of pagination is {}.",
        "pagination, for scripts that do. Output is never paged.",
    );
    table.setting(
        "trace-commands",
        Field::Flag(|it| &mut it.options.trace_commands),
        "State of GDB CLI command tracing is {}.",
        "whether each command is shown as it runs.",
    );
    table.setting(
        "max-user-call-depth",
        Field::Limit(|it| &mut it.options.max_call_depth),
        "The max call depth for user-defined commands is {}.",
        "how deep user-defined commands may call one another.",
    );
    table.add(
        "show editing",
        |it, _| {
            let state = on_off(it.output.console().is_interactive());
            say!(it, "Editing of command lines as they are typed is {state}.");
            Ok(())
        },
        "Show whether lines can be edited and completed as they are typed.",
    );
    table.setting(
        "extended-prompt",
        Field::Custom {
            get: |it| it.options.extended_prompt.clone(),
            set: |it, text| {
                let text = with_trailing_spaces(it, text);
                it.expand_prompt(&text)?;
                it.options.extended_prompt = text;
                Ok(())
            },
        },
        "The extended prompt is \"{}\".",
        "a prompt that is worked out each time: \\w is the working directory, \\f the \
         function,\n\\t the thread, \\v the version, and \\e, \\n, \\r and \\\\ are as in C.",
    );
}

fn with_trailing_spaces(debugger: &Debugger, text: &str) -> String {
    let line = &debugger.scripts.current_line;
    format!("{text}{}", &line[line.trim_end().len()..])
}

fn set_prompt(debugger: &mut Debugger, text: &str) -> Result {
    debugger.options.prompt = wb_expr::parse_escapes(&with_trailing_spaces(debugger, text))?;
    debugger.options.extended_prompt.clear();
    Ok(())
}

fn set_colour(debugger: &mut Debugger, text: &str) -> Result {
    debugger.set_colour(parse_flag(text)?);
    Ok(())
}

fn quit(debugger: &mut Debugger, status: &str) -> Result {
    let status =
        if status.is_empty() { 0 } else { debugger.session.evaluate_integer(status)? as i32 };
    let fates = debugger.session.engine().inferiors().filter(|inferior| inferior.is_live()).map(
        |inferior| {
            let fate = if inferior.outlives_debugger() { "detached" } else { "killed" };
            format!(
                "\tInferior {} [process {}] will be {fate}.\n",
                inferior.id,
                inferior.pid().unwrap_or(0)
            )
        },
    );
    let fates: String = fates.collect();
    if !fates.is_empty()
        && debugger.is_typed()
        && !debugger
            .confirm(&format!("A debugging session is active.\n\n{fates}\nQuit anyway? "))?
    {
        bail!("Not confirmed.");
    }
    Err(Error::Exit(status))
}

impl Debugger {
    pub fn set_colour(&mut self, on: bool) {
        self.options.colour = on;
        self.output.console().set_colour(on);
    }

    pub fn prompt(&self) -> String {
        let extended = Some(&self.options.extended_prompt).filter(|text| !text.is_empty());
        let expanded = extended.and_then(|text| self.expand_prompt(text).ok());
        expanded.unwrap_or_else(|| self.options.prompt.clone())
    }

    fn expand_prompt(&self, template: &str) -> Result<String> {
        let mut prompt = String::new();
        let mut letters = template.chars();
        while let Some(letter) = letters.next() {
            if letter != '\\' {
                prompt.push(letter);
                continue;
            }
            prompt += &match letters.next().unwrap_or('\\') {
                'w' => {
                    let directory = std::env::current_dir().unwrap_or_default();
                    Style::Plain.of(directory.display()).to_string()
                }
                'f' => {
                    let frame = self.session.engine().frame(self.session.selection()).ok();
                    let name = frame.and_then(|frame| Some(frame.function()?.name()));
                    Style::Plain.of(name.unwrap_or("<no frame>".into())).to_string()
                }
                't' => self.thread().map_or("<no thread>".into(), |it| it.key.number.to_string()),
                'v' => env!("CARGO_PKG_VERSION").into(),
                'e' => "\x1b".into(),
                'n' => "\n".into(),
                'r' => "\r".into(),
                '\\' => "\\".into(),
                // They tell GDB's line editor what takes no room, which ours works out.
                '[' | ']' => String::new(),
                other => {
                    bail!("\\{other} means nothing in a prompt. See \"help set extended-prompt\".")
                }
            };
        }
        Ok(crate::style::plain(&prompt))
    }

    pub fn greet(&self) {
        say!(
            self,
            "{VERSION}: CPU threads and GPU waves, with GDB's commands. Type \"help\" for a list."
        );
    }

    pub fn quit_at_end_of_input(&mut self) -> Result {
        say!(self, "quit");
        quit(self, "")
    }

    /// Kills the programs that were started, and lets go of those that were attached to.
    pub fn shut_down(mut self, status: i32) {
        self.terminal.take_back();
        if let Some(extension) = self.extension() {
            extension.before_exit(&mut self, status);
        }
        if let Some(companion) = self.interfaces.companion.take() {
            companion.shut_down(&mut self);
        }
        let live: Vec<_> = self
            .session
            .engine()
            .inferiors()
            .filter(|it| it.is_live())
            .map(|it| {
                (
                    it.id,
                    it.outlives_debugger(),
                    it.obstacle_to_detach().filter(|_| it.was_attached()),
                )
            })
            .collect();
        for (id, goes_on, obstacle) in live {
            if let Some(reason) = obstacle {
                warning!(self, "The program is being ended: {reason}.");
            }
            _ = if goes_on {
                self.detach(id)
            } else {
                self.session.kill(id).map(drop).map_err(Error::from)
            };
        }
        self.shut_down_extension();
        self.output.console().flush();
        // Freeing the symbols would only make the user wait.
        std::mem::forget(self.session);
    }
}
