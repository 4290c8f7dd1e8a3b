//! Finding and reading source files, and the line that the user is looking at.

use crate::arguments::{expand_home, quoted_words};
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;
use wb_symbols::{SourceFile, SourcePosition};

pub struct SourceText {
    pub path: PathBuf,
    pub lines: Vec<String>,
    modified: Option<SystemTime>,
}

#[derive(Default)]
pub struct Sources {
    /// Searched before the compilation directory and the working one.
    directories: Vec<PathBuf>,
    substitutions: Vec<(PathBuf, PathBuf)>,
    texts: RefCell<HashMap<SourceFile, Rc<SourceText>>>,
    /// The line last shown, which bare line numbers refer to.
    pub position: Option<SourcePosition>,
    /// The first and last lines of the last listing, until a frame is shown.
    pub listed: Option<(u32, u32)>,
    /// The file that was last said to be missing, which is not said again at each step in it.
    missing: RefCell<Option<SourceFile>>,
}

pub fn register(table: &mut Table) {
    table.class = Class::Files;
    table
        .add(
            "directory",
            directory,
            "Look for sources in these directories first, or with none forget them.\nUsage: directory [DIRECTORY...]",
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
            "Look for sources under TO that were compiled under FROM.\nUsage: set substitute-path FROM TO",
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

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

impl Sources {
    pub fn forget_position(&mut self) {
        (self.position, self.listed) = (None, None);
    }

    pub fn forget_texts(&self) {
        self.texts.take();
    }

    pub fn search_path(&self) -> String {
        self.directories
            .iter()
            .map(|directory| format!("{}:", directory.display()))
            .collect::<String>()
            + "$cdir:$cwd"
    }

    /// Where a source file is now, or where it was if it cannot be found.
    pub fn find(&self, file: &SourceFile) -> PathBuf {
        let substituted = self
            .substitutions
            .iter()
            .find_map(|(from, to)| Some(to.join(file.path().strip_prefix(from).ok()?)));
        let recorded = substituted.unwrap_or_else(|| file.path().to_owned());
        let name = &*wb_sys::text::to_path(file.name());
        let tails = [
            name.strip_prefix("/").unwrap_or(name),
            recorded.strip_prefix("/").unwrap_or(&recorded),
            name.file_name().map_or(name, Path::new),
        ];
        let within = |directory: &Path| tails.map(|tail| directory.join(tail));
        let mut candidates: Vec<PathBuf> =
            self.directories.iter().flat_map(|directory| within(directory)).collect();
        candidates.insert(if name.is_absolute() { 0 } else { candidates.len() }, recorded.clone());
        candidates.extend(std::env::current_dir().iter().flat_map(|directory| within(directory)));
        candidates
            .into_iter()
            .find(|candidate| candidate.is_file())
            .or_else(|| file.download())
            .unwrap_or_else(|| recorded.clone())
    }

    pub fn find_script(&self, name: &Path) -> Option<PathBuf> {
        self.directories
            .iter()
            .map(|directory| directory.join(name))
            .find(|candidate| candidate.is_file())
    }

    pub fn text(&self, file: &SourceFile) -> std::io::Result<Rc<SourceText>> {
        if let Some(text) =
            self.texts.borrow().get(file).filter(|text| text.modified == modified(&text.path))
        {
            return Ok(Rc::clone(text));
        }
        let path = self.find(file);
        let bytes = std::fs::read(&path).or_else(|error| file.unsaved_text().ok_or(error))?;
        let lines = encoding_rs::UTF_8.decode(&bytes).0.lines().map(str::to_owned).collect();
        let text = Rc::new(SourceText { modified: modified(&path), path, lines });
        self.texts.borrow_mut().insert(file.clone(), Rc::clone(&text));
        Ok(text)
    }
}

impl Debugger {
    /// As `12<TAB>text`, or what is wrong in place of the text.
    pub fn source_line(&self, position: &SourcePosition) -> String {
        let (number, name) = (position.line, Style::File.of(position.file.name()));
        match self.sources.text(&position.file) {
            Ok(text) => match text.lines.get((number as usize).wrapping_sub(1)) {
                Some(line) => format!("{number}\t{}", Style::Plain.of(line)),
                None => format!(
                    "Line number {number} out of range; \"{name}\" has {} lines.",
                    text.lines.len()
                ),
            },
            Err(_)
                if self.sources.missing.replace(Some(position.file.clone())).as_ref()
                    == Some(&position.file) =>
            {
                format!("{number}\tin {name}")
            }
            Err(error) => format!("warning: {number}\t{name}: {}", wb_sys::describe(&error)),
        }
    }

    /// The line that the user is looking at: the last one shown, or else the start of `main`.
    pub fn current_position(&self) -> Option<SourcePosition> {
        self.sources
            .position
            .clone()
            .or_else(|| self.program().main_function()?.breakpoint_location().position)
    }
}

fn show_directories(debugger: &Debugger) -> Result {
    say!(debugger, "Source directories searched: {}", debugger.sources.search_path());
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
        debugger.sources.directories.retain(|other| *other != path);
        debugger.sources.directories.insert(0, path);
    }
    debugger.sources.texts.take();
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

fn change_directories(debugger: &mut Debugger, clears: bool, added: &str) -> Result {
    let change = |it: &mut Debugger| {
        it.sources.directories.retain(|_| !clears);
        add_directories(it, added)
    };
    debugger.changing_setting("directories", |it| it.sources.search_path(), change)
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
    debugger.sources.substitutions.retain(|(old, _)| old != Path::new(from));
    debugger
        .sources
        .substitutions
        .push((Path::new(from).components().collect(), expand_home(to).components().collect()));
    debugger.sources.texts.take();
    Ok(())
}

fn unsubstitute(debugger: &mut Debugger, text: &str) -> Result {
    match quoted_words(text)?.first() {
        Some(_) if quoted_words(text)?.len() > 1 => {
            bail!("Incorrect usage, too many arguments in command")
        }
        Some(from)
            if debugger.sources.substitutions.iter().all(|(old, _)| old != Path::new(from)) =>
        {
            bail!("No substitution rule defined for `{from}'")
        }
        Some(from) => debugger.sources.substitutions.retain(|(old, _)| old != Path::new(from)),
        None if debugger.confirm("Delete all source path substitution rules? ")? => {
            debugger.sources.substitutions.clear()
        }
        None => bail!("Canceled"),
    }
    debugger.sources.texts.take();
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
        .sources
        .substitutions
        .iter()
        .filter(|(from, _)| words.iter().all(|path| Path::new(path).starts_with(from)))
        .for_each(|(from, to)| say!(debugger, "  `{}' -> `{}'.", from.display(), to.display()));
    Ok(())
}
