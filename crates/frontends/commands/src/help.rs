//! `help`, `apropos`, and the command reference, all drawn from the table.

use crate::style::Style;
use crate::table::{Action, Class, Command, CommandId, Complete, ROOT, Table};
use crate::{Debugger, Result};
use std::fmt::Write;

const CLASSES: [(Class, &str, &str); 9] = [
    (Class::Running, "running", "Starting, stepping and stopping the program"),
    (Class::Breakpoints, "breakpoints", "Stopping at places, accesses and events"),
    (Class::Stack, "stack", "Looking at call frames"),
    (Class::Data, "data", "Looking at values, types and memory"),
    (Class::Gpu, "gpu", "Waves, lanes and devices"),
    (Class::Files, "files", "Programs and their sources"),
    (Class::Status, "status", "Listings and the current settings"),
    (Class::Support, "support", "Scripts, help and the command line"),
    (Class::UserDefined, "user-defined", "Commands made with \"define\""),
];

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table
        .add(
            "help",
            help,
            "Describe a command, or list a class of commands.\nUsage: help [COMMAND | CLASS | all]",
        )
        .alias(&["h"])
        .complete(Complete::Command);
    table.add(
        "apropos",
        apropos,
        "List the commands whose name or help matches.\nUsage: apropos REGEXP",
    );
}

fn list(debugger: &Debugger, commands: impl IntoIterator<Item = CommandId>) {
    for id in commands {
        let command = &debugger.table[id];
        say!(debugger, "{} -- {}", Style::Title.of(names(command)), command.summary());
        command.presets.iter().for_each(|definition| say!(debugger, "  {definition}"));
    }
}

fn names(command: &Command) -> String {
    [&command.name]
        .into_iter()
        .chain(&command.aliases)
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn list_subcommands(debugger: &Debugger, id: CommandId) {
    let name = &debugger.table[id].name;
    say!(debugger, "List of \"{name}\" subcommands:\n");
    list(debugger, debugger.table.subcommands(id));
    say!(debugger, "\nType \"help {name}\" followed by subcommand name for full documentation.");
}

fn help(debugger: &mut Debugger, topic: &str) -> Result {
    let all = debugger.table.descendants(ROOT);
    if topic.is_empty() {
        say!(debugger, "List of classes of commands:\n");
        for (_, name, summary) in CLASSES {
            say!(debugger, "{} -- {summary}.", Style::Title.of(name));
        }
        say!(
            debugger,
            "\n\"help CLASS\" lists a class, \"help COMMAND\" describes a command, \"apropos \
             WORD\" searches."
        );
        say!(debugger, "Any unambiguous abbreviation of a command will do.");
    } else if topic == "aliases" {
        list(debugger, all.into_iter().filter(|&id| !debugger.table[id].presets.is_empty()));
    } else if topic == "all" {
        list(debugger, all);
    } else if let Some((class, _, summary)) = CLASSES.iter().find(|(_, name, _)| *name == topic) {
        say!(debugger, "{summary}.\n\nList of commands:\n");
        list(debugger, all.into_iter().filter(|&id| debugger.table[id].class == *class));
    } else {
        let (id, _) = debugger.table.resolve(topic)?;
        let command = &debugger.table[id];
        if !command.aliases.is_empty() {
            say!(debugger, "{}", Style::Title.of(names(command)));
        }
        command.presets.iter().for_each(|definition| say!(debugger, "  {definition}"));
        say!(debugger, "{}", command.help);
        if command.is_prefix {
            say!(debugger, "");
            list_subcommands(debugger, id);
        }
    }
    Ok(())
}

fn apropos(debugger: &mut Debugger, pattern: &str) -> Result {
    if pattern.is_empty() {
        bail!("REGEXP string is empty");
    }
    let pattern = regex_lite::RegexBuilder::new(pattern)
        .case_insensitive(true)
        .build()
        .map_err(crate::Error::new)?;
    let matches =
        |command: &Command| pattern.is_match(&command.name) || pattern.is_match(&command.help);
    list(
        debugger,
        debugger.table.descendants(ROOT).into_iter().filter(|&id| matches(&debugger.table[id])),
    );
    Ok(())
}

/// The text of docs/commands.md.
pub fn reference(table: &Table) -> String {
    let mut page = String::from(
        "# Command reference\n\nGenerated from the command table: `UPDATE_DOCS=1 cargo test -p \
         wb-dialects` rewrites it.\nAny unambiguous abbreviation of a command will do. Each `set` \
         has a matching `show`.\n",
    );
    for (class, _, summary) in CLASSES.iter().filter(|(class, ..)| *class != Class::UserDefined) {
        _ = write!(page, "\n## {summary}\n");
        for command in table.descendants(ROOT).into_iter().map(|id| &table[id]) {
            if command.class != *class || matches!(command.action, Action::Group | Action::Show(_))
            {
                continue;
            }
            _ = write!(page, "\n### {}\n\n{}\n", names(command), command.summary());
            let details: Vec<&str> = command.help.lines().skip(1).collect();
            if !details.is_empty() {
                _ = write!(page, "\n```text\n{}\n```\n", details.join("\n"));
            }
        }
    }
    page
}
