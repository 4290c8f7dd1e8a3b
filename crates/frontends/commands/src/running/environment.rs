//! What a program is started with.

use crate::settings::Field;
use crate::style::Style;
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use std::ffi::{OsStr, OsString};
use wb_sys::text;

pub fn register(table: &mut Table) {
    table.setting(
        "args",
        Field::Text(|it| &mut it.session.setup_mut().arguments),
        "Argument list to give program being debugged when it is started is \"{}\".",
        "the program's arguments, as the shell would take them.",
    );
    table.setting(
        "cwd",
        Field::Text(|it| &mut it.session.setup_mut().directory),
        "Current working directory that will be used when starting the inferior is \"{}\".",
        "the directory that the program starts in.",
    );
    table.setting(
        "inferior-tty",
        Field::Text(|it| &mut it.session.setup_mut().terminal),
        "Terminal for future runs of program being debugged is \"{}\".",
        "the terminal that the program is given.",
    );
    table
        .add(
            "tty",
            |it, name| it.set_setting("inferior-tty", name),
            "The same as \"set inferior-tty\".",
        )
        .complete(Complete::File);
    table.setting(
        "exec-wrapper",
        Field::Text(|it| &mut it.session.settings_mut().exec_wrapper),
        "The wrapper for running programs is \"{}\".",
        "a command, such as \"env A=1\" or \"taskset 1\", that is given the program and execs it.",
    );
    table.add(
        "unset exec-wrapper",
        |it, _| {
            it.session.settings_mut().exec_wrapper.clear();
            Ok(())
        },
        "Start programs directly again.",
    );
    table.setting(
        "startup-with-shell",
        Field::Flag(|it| &mut it.session.settings_mut().startup_with_shell),
        "Use of shell to start subprocesses is {}.",
        "whether the shell expands the program's arguments.",
    );
    table.setting(
        "disable-randomization",
        Field::Flag(|it| &mut it.session.settings_mut().disable_randomization),
        "Disabling randomization of debuggee's virtual address space is {}.",
        "whether the program gets the same addresses on every run.",
    );
    table
        .add(
            "path",
            add_to_path,
            "Put directories at the front of the program's PATH.\nUsage: path DIRECTORY...",
        )
        .complete(Complete::File);
    table.add("show paths", |debugger, _| show_path(debugger), "Show the program's PATH.");
    table.add(
        "set environment",
        set,
        "Give the program an environment variable.\nUsage: set environment NAME [=] VALUE",
    );
    table.add(
        "unset environment",
        unset,
        "Take a variable, or all of them, from the program's environment.\nUsage: unset \
         environment [NAME]",
    );
    table.add(
        "show environment",
        show,
        "Show the program's environment.\nUsage: show environment [NAME]",
    );
}

impl Debugger {
    /// Takes words that a shell has already split, so they are quoted against the next one. If that
    /// is to `expand` them, only those are that it would split.
    pub fn set_program_arguments(&mut self, words: &[OsString], expand: bool) {
        let quoted = |word: &OsString| {
            let word = text::from_os(word);
            let stays_whole = !word.is_empty() && !word.contains([' ', '\t', '\n', '\'', '"']);
            if expand && stays_whole {
                word
            } else {
                shlex::try_quote(&word).unwrap_or_default().into_owned()
            }
        };
        if !words.is_empty() {
            self.session.setup_mut().arguments =
                words.iter().map(quoted).collect::<Vec<_>>().join(" ");
        }
    }
}

fn set(debugger: &mut Debugger, text: &str) -> Result {
    let (name, rest) = text.split_at(text.find([' ', '\t', '=']).unwrap_or(text.len()));
    if name.is_empty() {
        bail!(
            "Argument required (environment variable {}).",
            if text.is_empty() { "and value" } else { "to set" }
        );
    }
    let value = rest.trim_start().strip_prefix('=').unwrap_or(rest).trim_start();
    if value.is_empty() {
        say!(debugger, "Setting environment variable \"{name}\" to null value.");
    }
    debugger.session.setup_mut().environment.insert(text::to_os(name), text::to_os(value));
    Ok(())
}

fn add_to_path(debugger: &mut Debugger, text: &str) -> Result {
    let added =
        text.split([' ', ':']).filter(|name| !name.is_empty()).map(crate::arguments::expand_home);
    debugger.session.prepend_to_path(&added.collect::<Vec<_>>())?;
    if debugger.is_typed() { show_path(debugger) } else { Ok(()) }
}

fn show_path(debugger: &Debugger) -> Result {
    let path =
        debugger.inferior().setup.environment.get(OsStr::new("PATH")).cloned().unwrap_or_default();
    say!(debugger, "Executable and object file path: {}", Style::Plain.of(path.display()));
    Ok(())
}

fn unset(debugger: &mut Debugger, name: &str) -> Result {
    if !name.is_empty() {
        debugger.session.setup_mut().environment.remove(&text::to_os(name));
    } else if !debugger.is_typed() || debugger.confirm("Delete all environment variables? ")? {
        debugger.session.setup_mut().environment.clear();
    }
    Ok(())
}

fn show(debugger: &mut Debugger, name: &str) -> Result {
    let environment = &debugger.inferior().setup.environment;
    match environment.get(&text::to_os(name)) {
        Some(value) => say!(debugger, "{name} = {}", Style::Plain.of(text::from_os(value))),
        None if name.is_empty() => {
            environment.iter().for_each(|(name, value)| {
                say!(
                    debugger,
                    "{}",
                    Style::Plain.of(format!("{}={}", name.display(), value.display()))
                )
            });
        }
        None => say!(debugger, "Environment variable \"{name}\" not defined."),
    }
    Ok(())
}
