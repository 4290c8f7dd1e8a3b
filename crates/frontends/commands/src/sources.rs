//! Where source files are looked for, and showing one of their lines.

use crate::arguments::{expand_home, quoted_words};
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::path::{Path, PathBuf};
use wb_symbols::SourcePosition;

pub fn register(table: &mut Table) {
    table.class = Class::Files;
    table
        .add(
            "directory",
            directory,
            "Look for sources in these directories first, or with none forget them.\nUsage: \
             directory [DIRECTORY...]",
        )
        .alias(&["dir"])
        .complete(Complete::File)
        .once();
    table.add(
        "set directories",
        set_directories,
        "Replace the list of source directories.\nUsage: set directories DIRECTORY[:DIRECTORY...]",
    );
    table.add(
        "show directories",
        |debugger, _| show_directories(debugger),
        "Show where sources are looked for.",
    );
    table
        .add(
            "set substitute-path",
            substitute,
            "Look for sources under TO that were compiled under FROM.\nUsage: set substitute-path \
             FROM TO",
        )
        .complete(Complete::File);
    table.add(
        "unset substitute-path",
        unsubstitute,
        "Drop a substitution, or all of them.\nUsage: unset substitute-path [FROM]",
    );
    table.add(
        "show substitute-path",
        show_substitutions,
        "List the substitutions in source paths.",
    );
}

impl Debugger {
    /// As `12<TAB>text`, or what is wrong in place of the text.
    pub fn source_line(&self, position: &SourcePosition) -> String {
        let number = position.line;
        let name = Style::File.of(position.file.name());
        match self.session.sources().text(&position.file) {
            Ok(text) => match text.lines.get((number as usize).wrapping_sub(1)) {
                Some(line) => format!("{number}\t{}", Style::Plain.of(line)),
                None => format!(
                    "Line number {number} out of range; \"{name}\" has {} lines.",
                    text.lines.len()
                ),
            },
            Err(error) => match self.missing_source_text(position, &error) {
                (text, true) => format!("warning: {text}"),
                (text, false) => text,
            },
        }
    }

    /// With whether that is news: a file is said to be missing once, not at each step in it.
    pub(crate) fn missing_source_text(
        &self,
        position: &SourcePosition,
        error: &std::io::Error,
    ) -> (String, bool) {
        let number = position.line;
        let name = Style::File.of(position.file.name());
        if self.missing_source.replace(Some(position.file.clone())).as_ref() == Some(&position.file)
        {
            return (format!("{number}\tin {name}"), false);
        }
        (format!("{number}\t{name}: {}", wb_sys::describe(error)), true)
    }
}

fn show_directories(debugger: &Debugger) -> Result {
    say!(debugger, "Source directories searched: {}", debugger.session.sources().search_path());
    Ok(())
}

fn add_directories(debugger: &mut Debugger, text: &str) -> Result {
    let words =
        if expand_home(text).is_dir() { vec![text.to_owned()] } else { quoted_words(text)? };
    for name in words
        .iter()
        .flat_map(|word| word.split(':'))
        .filter(|name| !matches!(*name, "" | "$cdir" | "$cwd"))
        .rev()
    {
        let path: PathBuf = std::path::absolute(expand_home(name))?.components().collect();
        if !path.is_dir() {
            complain!(debugger, "Warning: {}: No such file or directory.", path.display());
        }
        debugger.session.sources_mut().add_directory(path);
    }

    Ok(())
}

fn directory(debugger: &mut Debugger, text: &str) -> Result {
    let clears = text.is_empty()
        && (!debugger.is_typed() || debugger.confirm("Reinitialize source path to empty? ")?);
    change_directories(debugger, clears, text)?;
    if debugger.is_typed() { show_directories(debugger) } else { Ok(()) }
}

fn set_directories(debugger: &mut Debugger, text: &str) -> Result {
    change_directories(debugger, true, text)
}

pub fn change_directories(debugger: &mut Debugger, clears: bool, added: &str) -> Result {
    let change = |it: &mut Debugger| {
        if clears {
            it.session.sources_mut().clear_directories();
        }
        add_directories(it, added)
    };
    debugger.changing_setting("directories", |it| it.session.sources().search_path(), change)
}

fn substitute(debugger: &mut Debugger, text: &str) -> Result {
    let words = quoted_words(text)?;
    let [from, to] = &words[..] else {
        bail!(
            "Incorrect usage, too {} arguments in command",
            if words.len() > 2 { "many" } else { "few" }
        )
    };
    if from.is_empty() {
        bail!("First argument must be at least one character long");
    }
    debugger.session.sources_mut().add_substitution(Path::new(from), &expand_home(to));
    Ok(())
}

fn unsubstitute(debugger: &mut Debugger, text: &str) -> Result {
    match quoted_words(text)?.first() {
        Some(_) if quoted_words(text)?.len() > 1 => {
            bail!("Incorrect usage, too many arguments in command")
        }
        Some(from)
            if debugger
                .session
                .sources()
                .substitutions()
                .iter()
                .all(|(old, _)| old != Path::new(from)) =>
        {
            bail!("No substitution rule defined for `{from}'")
        }
        Some(from) => debugger.session.sources_mut().remove_substitutions(Some(Path::new(from))),
        None if debugger.confirm("Delete all source path substitution rules? ")? => {
            debugger.session.sources_mut().remove_substitutions(None)
        }
        None => bail!("Canceled"),
    }

    Ok(())
}

fn show_substitutions(debugger: &mut Debugger, text: &str) -> Result {
    let words = quoted_words(text)?;
    match &words[..] {
        [] => say!(debugger, "List of all source path substitution rules:"),
        [path] => say!(debugger, "Source path substitution rule matching `{path}':"),
        _ => bail!("Too many arguments in command"),
    }
    debugger
        .session
        .sources()
        .substitutions()
        .iter()
        .filter(|(from, _)| words.iter().all(|path| Path::new(path).starts_with(from)))
        .for_each(|(from, to)| say!(debugger, "  `{}' -> `{}'.", from.display(), to.display()));
    Ok(())
}
