//! A scripting language as the commands see it. It is started when it is first needed.

use crate::console::Completions;
use crate::settings::Field;
use crate::support::{AUTO_ON_OFF, auto_index, auto_value};
use crate::table::{Action, Class, CommandId, Complete, Table};
use crate::{Debugger, Result};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::rc::Rc;
use wb_engine::{Engine, EngineOwner, Evaluation, Selection};
use wb_expr::Value;
use wb_session::Event;
use wb_symbols::LoadedModule;

pub type StartExtension = fn(&mut Debugger) -> Result<Rc<dyn Extension>>;

pub trait Extension {
    /// `owner` is the file that the script came with.
    fn run(&self, debugger: &mut Debugger, script: Script, owner: Option<&LoadedModule>) -> Result;

    /// One of the commands that list, enable and disable what scripts have registered.
    fn manage(&self, debugger: &mut Debugger, command: &str, arguments: &str) -> Result;

    /// After the event has been shown.
    fn observe(&self, debugger: &mut Debugger, event: &Event);

    /// Tells scripts of the files, breakpoints and selection that have changed. It is called often.
    fn catch_up(&self, debugger: &mut Debugger);

    /// The next command is one that the user or an editor has given.
    fn begin_request(&self);

    fn before_prompt(&self, debugger: &mut Debugger);

    /// Readable when a script's thread has left work for [`Self::run_posted`].
    fn posted(&self) -> BorrowedFd<'_>;

    fn run_posted(&self, debugger: &mut Debugger) -> Result;

    /// For a command whose completion is [`Complete::Scripted`].
    fn complete(&self, debugger: &mut Debugger, id: u32, text: &str, word: &str) -> Completer;

    /// These three are for a setting whose field is [`crate::settings::Field::Scripted`].
    fn setting_value(&self, debugger: &mut Debugger, id: u32) -> Result<String>;

    fn change_setting(&self, debugger: &mut Debugger, id: u32, text: &str) -> Result;

    fn show_setting(&self, debugger: &mut Debugger, id: u32) -> Result<String>;

    /// The selected thread's frames from `levels.start` on, as the scripts' filters have them. The
    /// range counts what they give. `None` if there are no filters.
    fn filter_frames(
        &self,
        debugger: &mut Debugger,
        levels: Range<usize>,
        wanted: FrameParts,
    ) -> Result<Option<Vec<FilteredFrame>>>;

    /// `name` is without its dash.
    fn has_machine_command(&self, name: &str) -> bool;

    fn run_machine_command(
        &self,
        debugger: &mut Debugger,
        name: &str,
        arguments: &[String],
    ) -> Result<Vec<(String, Tree)>>;

    /// The programs are still there.
    fn before_exit(&self, debugger: &mut Debugger, status: i32);

    fn shut_down(&self, debugger: &mut Debugger);
}

pub enum Script<'a> {
    Text(&'a str),
    File(&'a Path),
    /// An expression whose value is shown, or if it is empty a conversation.
    Interactive(&'a str),
}

pub enum Completer {
    Words(Vec<String>),
    Like(Complete),
}

/// What a script gives to an editor.
#[derive(Clone, Debug)]
pub enum Tree {
    Text(String),
    List(Vec<Tree>),
    Fields(Vec<(String, Tree)>),
}

#[derive(Clone, Copy)]
pub struct FrameParts {
    pub arguments: bool,
    pub locals: bool,
}

pub struct FilteredFrame {
    /// That of the frame which it stands for.
    pub level: usize,
    pub address: Option<u64>,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub arguments: Vec<(String, wb_expr::Result<Value>)>,
    pub locals: Vec<(String, wb_expr::Result<Value>)>,
    /// The frames that it has taken the place of.
    pub elided: Vec<FilteredFrame>,
}

#[derive(Default)]
pub struct Extensions {
    started: Option<Rc<dyn Extension>>,
    /// How many scripts are running in the middle of an evaluation or of a stop.
    loans: usize,
    /// A script is running commands, so there is nobody to answer questions.
    pub is_unattended: bool,
    pub errors: ErrorDetail,
    pub start_options: StartOptions,
    /// The lines that are being typed are not commands, so Tab completes nothing.
    pub(crate) is_reading_text: bool,
    /// A script has asked to quit, with this status, where no command could pass that on.
    pub(crate) exit_status: Option<i32>,
    /// MI shows frames as the filters have them only once its client has asked.
    pub filters_machine_frames: bool,
}

/// The settings that are read only as Python starts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct StartOptions {
    pub ignores_environment: bool,
    /// `None` leaves it to the environment.
    pub writes_no_bytecode: Option<bool>,
}

/// How much is said of a script's uncaught error.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ErrorDetail {
    None,
    #[default]
    Message,
    Full,
}

const MANAGED: [(&str, &str, &str); 5] = [
    ("pretty-printer", "pretty-printers", "[OWNER-REGEXP [NAME-REGEXP[;PART-REGEXP]]]"),
    ("type-printer", "type printers", "NAME..."),
    ("xmethod", "xmethods", "[OWNER-REGEXP [MATCHER-REGEXP[;METHOD-REGEXP]]]"),
    ("frame-filter", "frame filters", "all | global NAME | progspace NAME | FILE NAME"),
    ("unwinder", "unwinders", "[OWNER-REGEXP [NAME-REGEXP]]"),
];

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table
        .add(
            "python",
            python,
            "Run Python: the rest of the line, or else the lines up to \"end\".\nUsage: python \
             [STATEMENT]",
        )
        .alias(&["py"]);
    table
        .add(
            "python-interactive",
            |it, text| it.start_extension()?.run(it, Script::Interactive(text), None),
            "Show the value of a Python expression, or with none start Python's own \
             prompt.\nUsage: python-interactive [EXPRESSION]\nCtrl-D leaves that prompt.",
        )
        .alias(&["pi"])
        .once();
    const DETAILS: [ErrorDetail; 3] = [ErrorDetail::None, ErrorDetail::Message, ErrorDetail::Full];
    table.setting(
        "python print-stack",
        Field::Choice {
            words: &["none", "message", "full"],
            get: |it| it.extensions.errors as usize,
            set: |it, index| {
                it.extensions.errors = DETAILS[index];
                Ok(())
            },
        },
        "The mode of Python stack printing on error is \"{}\".",
        "how much is said of a script's uncaught exception: none, message or full.",
    );
    table.setting(
        "python ignore-environment",
        Field::Choice {
            words: &["off", "on"],
            get: |it| it.extensions.start_options.ignores_environment.into(),
            set: |it, index| change_start(it, |options| options.ignores_environment = index == 1),
        },
        "Python's ignore-environment setting is {}.",
        "whether Python starts without regard to PYTHONHOME, PYTHONPATH and the like.",
    );
    table.setting(
        "python dont-write-bytecode",
        Field::Choice {
            words: AUTO_ON_OFF,
            get: |it| auto_index(it.extensions.start_options.writes_no_bytecode),
            set: |it, index| {
                change_start(it, |options| options.writes_no_bytecode = auto_value(index))
            },
        },
        "Python's dont-write-bytecode setting is {}.",
        "whether Python starts without writing .pyc files; auto follows PYTHONDONTWRITEBYTECODE.",
    );
    for (word, things, usage) in MANAGED {
        let listed = if word == "type-printer" { "type-printers" } else { word };
        let filter = if usage.starts_with('[') {
            format!("\nUsage: info {word} {usage}")
        } else {
            String::new()
        };
        let help = format!("List the {things} that scripts have registered.{filter}");
        add_managing(table, &format!("info {listed}"), help);
        for verb in ["Enable", "Disable"] {
            let name = format!("{} {word}", verb.to_lowercase());
            let help = format!("{verb} some of the scripts' {things}.\nUsage: {name} {usage}");
            add_managing(table, &name, help);
        }
    }
    add_managing(
        table,
        "set frame-filter priority",
        "Set a frame filter's priority; the highest runs first.\nUsage: set frame-filter priority \
         global | progspace | FILE NAME PRIORITY"
            .into(),
    );
    add_managing(
        table,
        "show frame-filter priority",
        "Show a frame filter's priority.\nUsage: show frame-filter priority global | progspace | \
         FILE NAME"
            .into(),
    );
}

fn change_start(debugger: &mut Debugger, change: impl FnOnce(&mut StartOptions)) -> Result {
    let mut options = debugger.extensions.start_options;
    change(&mut options);
    if debugger.extension().is_some() && options != debugger.extensions.start_options {
        warning!(debugger, "Python has started already, so this has no effect.");
    } else {
        debugger.extensions.start_options = options;
    }
    Ok(())
}

fn add_managing(table: &mut Table, name: &str, help: String) {
    let command = name.to_owned();
    let run = move |it: &mut Debugger, arguments: &str| {
        it.start_extension()?.manage(it, &command, arguments)
    };
    table.define(name, Action::Run(Rc::new(run)), help.into());
}

fn python(debugger: &mut Debugger, line: &str) -> Result {
    if line.is_empty() {
        debugger.dont_repeat();
    }
    let text = if line.is_empty() { debugger.read_text()?.join("\n") } else { line.to_owned() };
    debugger.start_extension()?.run(debugger, Script::Text(&text), None)
}

impl EngineOwner for Debugger {
    fn owned_engine(&self) -> &Engine {
        self.session.engine()
    }

    fn owned_engine_mut(&mut self) -> &mut Engine {
        self.session.owned_engine_mut()
    }
}

impl Debugger {
    /// Unlike the session's own, it lets a script that it calls run commands.
    pub fn evaluation(&mut self, selection: Selection) -> Evaluation<'_> {
        Evaluation::through(self, selection)
    }

    /// `None` until a script has been run.
    pub fn extension(&self) -> Option<Rc<dyn Extension>> {
        self.extensions.started.clone()
    }

    pub fn start_extension(&mut self) -> Result<Rc<dyn Extension>> {
        if let Some(started) = self.extension() {
            return Ok(started);
        }
        let Some(start) = self.table.start_extension else {
            bail!("Scripts cannot be run in this mode.")
        };
        let started = start(self)?;
        self.extensions.started = Some(Rc::clone(&started));
        Ok(started)
    }

    /// For a script that is called in the middle of an evaluation or of a stop. It may look and
    /// change, but the program must stay where it is.
    pub fn lend<T>(&mut self, selection: Selection, work: impl FnOnce(&mut Self) -> T) -> T {
        let saved = self.session.select_for_now(selection);
        self.extensions.loans += 1;
        let result = work(self);
        self.extensions.loans -= 1;
        self.session.restore_selection(saved);
        result
    }

    /// For reading what is typed to a script, or as one.
    pub fn reading_text<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.extensions.is_reading_text, true);
        let result = read(self);
        self.extensions.is_reading_text = before;
        result
    }

    pub fn is_lent(&self) -> bool {
        self.extensions.loans > 0
    }

    pub(crate) fn refuse_if_lent(&self, id: CommandId) -> Result {
        let command = &self.table[id];
        let only_looks = ["info ", "show ", "set "].iter().any(|it| command.name.starts_with(it));
        let moves = command.class == Class::Running
            && matches!(command.action, Action::Run(_))
            && !only_looks
            && !["thread", "handle", "skip"].iter().any(|it| command.name.starts_with(it))
            || matches!(command.name.as_str(), "file" | "exec-file" | "core-file");
        if self.is_lent() && moves {
            return Err(lent_error(&command.name));
        }
        Ok(())
    }

    pub(crate) fn catch_up(&mut self) {
        self.output.write_postponed();
        self.auto_load();
        if let Some(extension) = self.extension() {
            extension.catch_up(self);
        }
    }

    /// To be called before each request of the user's or of an editor's.
    pub(crate) fn begin_request(&mut self) {
        if let Some(extension) = self.extension().filter(|_| !self.is_lent()) {
            extension.begin_request();
        }
    }

    /// The next wait or command ends the debugger.
    pub fn exit_soon(&mut self, status: i32) {
        self.extensions.exit_status = Some(status);
    }

    pub fn before_prompt(&mut self) {
        if let Some(extension) = self.extension() {
            extension.before_prompt(self);
        }
    }

    pub(crate) fn answer_question(&mut self) {
        self.begin_request();
        wb_engine::breakpoint::answer_question(self);
        // What the script printed comes before what the program prints next.
        self.output.console().flush();
    }

    pub(crate) fn complete_by_script(&mut self, id: u32, line: &str, from: usize) -> Completions {
        let is_in_word = |c: char| c.is_alphanumeric() || "_-$".contains(c);
        let start = line.trim_end_matches(is_in_word).len().max(from);
        let word = &line[start..];
        match self.extension().map(|it| it.complete(self, id, &line[from..], word)) {
            Some(Completer::Like(kind)) => self.complete_argument(kind, line, from),
            Some(Completer::Words(candidates)) => Completions { start, candidates },
            None => Completions::default(),
        }
    }

    /// Ends the scripts, once the programs are gone.
    pub(crate) fn shut_down_extension(&mut self) {
        if let Some(extension) = self.extension() {
            self.show_events();
            extension.shut_down(self);
        }
    }
}

pub(crate) fn lent_error(what: &str) -> crate::Error {
    error!("\"{what}\" cannot be used by a script that is showing a value or deciding on a stop.")
}
