//! The command table: a tree of words, looked up by any unambiguous abbreviation.

use crate::settings::Setting;
use crate::{Debugger, Result};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

pub type Handler = fn(&mut Debugger, &str) -> Result;
pub type SharedHandler = Rc<dyn Fn(&mut Debugger, &str) -> Result>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Running,
    Breakpoints,
    Stack,
    Data,
    Gpu,
    Files,
    Status,
    Support,
    UserDefined,
}

/// What a command's arguments are completed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Complete {
    Nothing,
    Expression,
    Location,
    /// A breakpoint's number, then an expression.
    Condition,
    Breakpoints,
    Skips,
    Syscalls,
    File,
    Command,
    Words(&'static [&'static str]),
    /// A script is asked, by this number.
    Scripted(u32),
}

#[derive(Clone)]
pub enum Action {
    Run(SharedHandler),
    /// It only holds subcommands.
    Group,
    Set(Rc<Setting>),
    Show(Rc<Setting>),
    Script(Rc<Vec<String>>),
}

#[derive(Clone)]
pub struct Command {
    /// All its words, as `info breakpoints`.
    pub name: String,
    /// A line that sums it up, then usage and details.
    pub help: Cow<'static, str>,
    pub class: Class,
    pub action: Action,
    pub complete: Complete,
    /// Whether an empty line runs it again.
    pub repeats: bool,
    pub aliases: Vec<String>,
    /// How those of its aliases that carry arguments were defined.
    pub presets: Vec<String>,
    /// It has, or may be given, subcommands.
    pub is_prefix: bool,
    words: BTreeMap<String, Entry>,
}

impl Command {
    pub fn summary(&self) -> &str {
        self.help.lines().next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommandId(usize);

pub const ROOT: CommandId = CommandId(0);

#[derive(Clone)]
struct Entry {
    command: CommandId,
    is_alias: bool,
    /// What an alias puts before the user's arguments.
    arguments: String,
}

pub struct Table {
    commands: Vec<Command>,
    /// The class given to the commands that are added next.
    pub class: Class,
    pub start_extension: Option<crate::extension::StartExtension>,
    /// Whether that would work, found without doing it.
    pub can_start_extension: Option<fn() -> bool>,
}

/// A command that has just been added, to be described further.
pub struct Added<'a>(&'a mut Table, CommandId);

impl Added<'_> {
    /// Each alias is a whole name, as `b` or `info b`.
    pub fn alias(self, aliases: &[&str]) -> Self {
        aliases.iter().for_each(|alias| self.0.add_alias(alias, self.1, ""));
        self
    }

    pub fn complete(self, complete: Complete) -> Self {
        self.0[self.1].complete = complete;
        self
    }

    /// An empty line does not run it again.
    pub fn once(self) -> Self {
        self.0[self.1].repeats = false;
        self
    }
}

impl std::ops::Index<CommandId> for Table {
    type Output = Command;

    fn index(&self, id: CommandId) -> &Command {
        &self.commands[id.0]
    }
}

impl std::ops::IndexMut<CommandId> for Table {
    fn index_mut(&mut self, id: CommandId) -> &mut Command {
        &mut self.commands[id.0]
    }
}

/// Splits off the word that would name a command.
pub fn split_word(line: &str) -> (&str, &str) {
    let line = line.trim_start();
    let is_word = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    let end = if line.starts_with(['!', '|']) {
        1
    } else {
        line.find(|c| !is_word(c)).unwrap_or(line.len())
    };
    line.split_at(end)
}

impl Table {
    pub fn empty() -> Self {
        let mut table = Self {
            commands: Vec::new(),
            class: Class::Support,
            start_extension: None,
            can_start_extension: None,
        };
        table.create("");
        table
    }

    fn create(&mut self, name: &str) -> CommandId {
        self.commands.push(Command {
            name: name.to_owned(),
            help: format!("The \"{name}\" commands.").into(),
            class: self.class,
            action: Action::Group,
            complete: Complete::Nothing,
            repeats: true,
            aliases: Vec::new(),
            presets: Vec::new(),
            is_prefix: false,
            words: BTreeMap::new(),
        });
        CommandId(self.commands.len() - 1)
    }

    /// The command of exactly this name, made if need be, with the groups that lead to it.
    pub fn declare(&mut self, name: &str) -> CommandId {
        let (parent, word) = self.parent_of(name);
        if let Some(entry) = self[parent].words.get(word).filter(|entry| !entry.is_alias) {
            return entry.command;
        }
        let command = self.create(name);
        self[parent]
            .words
            .insert(word.to_owned(), Entry { command, is_alias: false, arguments: String::new() });
        command
    }

    fn parent_of<'a>(&mut self, name: &'a str) -> (CommandId, &'a str) {
        let Some((prefix, word)) = name.rsplit_once(' ') else { return (ROOT, name) };
        let parent = self.exactly(prefix).unwrap_or_else(|| self.declare(prefix));
        self[parent].is_prefix = true;
        (parent, word)
    }

    pub fn define(&mut self, name: &str, action: Action, help: Cow<'static, str>) -> Added<'_> {
        let id = self.declare(name);
        self[id].action = action;
        self[id].help = help;
        self[id].class = self.class;
        Added(self, id)
    }

    pub fn add(&mut self, name: &str, handler: Handler, help: &'static str) -> Added<'_> {
        self.define(name, Action::Run(Rc::new(handler)), help.into())
    }

    pub fn group(&mut self, name: &str, help: &'static str) -> Added<'_> {
        self.define(name, Action::Group, help.into())
    }

    pub fn add_alias(&mut self, alias: &str, command: CommandId, arguments: &str) {
        let (parent, word) = self.parent_of(alias);
        self[parent].words.insert(
            word.to_owned(),
            Entry { command, is_alias: true, arguments: arguments.to_owned() },
        );
        self[command].aliases.push(alias.to_owned());
        if !arguments.is_empty() {
            let definition = format!("alias {alias} = {} {arguments}", self[command].name);
            self[command].presets.push(definition);
        }
    }

    /// By whole words, aliases included.
    pub fn exactly(&self, name: &str) -> Option<CommandId> {
        name.split_whitespace()
            .try_fold(ROOT, |parent, word| Some(self[parent].words.get(word)?.command))
    }

    pub fn subcommands(&self, parent: CommandId) -> impl Iterator<Item = CommandId> {
        self[parent].words.values().filter(|entry| !entry.is_alias).map(|entry| entry.command)
    }

    /// Every command below `parent`, each before its own subcommands.
    pub fn descendants(&self, parent: CommandId) -> Vec<CommandId> {
        self.subcommands(parent)
            .flat_map(|id| [id].into_iter().chain(self.descendants(id)))
            .collect()
    }

    /// The words under `parent` that start with `prefix`. An alias is left out where it adds
    /// nothing.
    pub fn words(&self, parent: CommandId, prefix: &str) -> Vec<String> {
        let abbreviates = |word: &str, entry: &Entry| {
            entry.is_alias
                && self[entry.command]
                    .name
                    .rsplit(' ')
                    .next()
                    .is_some_and(|name| name.starts_with(word))
        };
        let words = self[parent]
            .words
            .iter()
            .filter(|(word, entry)| word.starts_with(prefix) && !abbreviates(word, entry));
        words.map(|(word, _)| word.clone()).collect()
    }

    /// The command that a line names, and its arguments.
    pub fn resolve(&self, line: &str) -> Result<(CommandId, String)> {
        let mut command = ROOT;
        let mut rest = line;
        let mut preset = "";
        while !self[command].words.is_empty() {
            let (word, after) = split_word(rest);
            if command != ROOT && word.is_empty() {
                break;
            }
            let words = &self[command].words;
            let matches: Vec<&Entry> = match words.get(word) {
                Some(entry) => vec![entry],
                None => words
                    .iter()
                    .filter(|(name, _)| name.starts_with(word))
                    .map(|(_, entry)| entry)
                    .collect(),
            };
            let prefix =
                if command == ROOT { String::new() } else { format!("{} ", self[command].name) };
            let first = if word.is_empty() { None } else { matches.first() };
            match first {
                Some(first) if matches.iter().all(|other| other.command == first.command) => {
                    command = first.command;
                    rest = after;
                    preset = &first.arguments;
                }
                Some(_)
                    if matches!(self[command].action, Action::Group)
                        || self[command].name == "set" =>
                {
                    bail!(
                        "Ambiguous {prefix}command \"{}\": {}.",
                        rest.trim(),
                        self.words(command, word).join(", ")
                    );
                }
                None if matches!(self[command].action, Action::Group) => {
                    let word = if command == ROOT { word } else { rest.trim() };
                    bail!(
                        "Undefined {prefix}command: \"{word}\".  Try \"{}\".",
                        format!("help {prefix}").trim_end()
                    );
                }
                _ => break,
            }
        }
        Ok((command, [preset, rest.trim()].join(" ").trim().to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(line: &str) -> std::result::Result<(String, String), String> {
        let mut table = Table::empty();
        for name in [
            "step",
            "stepi",
            "start",
            "print",
            "info line",
            "info locals",
            "delete",
            "delete display",
        ] {
            table.add(name, |_, _| Ok(()), "");
        }
        table.add_alias("s", table.exactly("step").unwrap(), "");
        table
            .resolve(line)
            .map(|(id, arguments)| (table[id].name.clone(), arguments))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn abbreviations_and_aliases_name_commands() {
        assert_eq!(resolved("s 3"), Ok(("step".into(), "3".into())));
        assert_eq!(resolved("p/x i"), Ok(("print".into(), "/x i".into())));
        assert_eq!(resolved("i lo"), Ok(("info locals".into(), String::new())));
        assert_eq!(resolved("del 2"), Ok(("delete".into(), "2".into())));
    }

    #[test]
    fn a_word_that_names_several_or_none_is_refused() {
        assert_eq!(resolved("st"), Err("Ambiguous command \"st\": start, step, stepi.".into()));
        assert_eq!(
            resolved("info x"),
            Err("Undefined info command: \"x\".  Try \"help info\".".into())
        );
    }
}
