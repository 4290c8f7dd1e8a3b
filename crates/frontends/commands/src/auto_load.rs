//! The scripts that come with programs and libraries, and the directories that are trusted to hold
//! them.

use crate::arguments::{basic_regex, expand_home};
use crate::extension::Script;
use crate::grid::Grid;
use crate::settings::{Field, parse_flag};
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Error, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wb_engine::InferiorId;
use wb_symbols::{LoadedModule, Module, Program};

const USUAL_DIRECTORIES: &str = "$debugdir:$datadir/auto-load";

/// The files whose scripts do what wavebreak does by itself, with no interpreter to start.
const STANDARD: [&str; 4] = ["libstdc++.", "libc++.", "libpython3", "python3"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    Commands,
    Python,
}

struct Found {
    inferior: InferiorId,
    owner: Arc<Module>,
    language: Language,
    name: String,
    path: Option<PathBuf>,
    was_run: bool,
}

pub struct AutoLoad {
    pub runs_local_init_file: bool,
    runs_commands: bool,
    runs_python: bool,
    runs_standard: bool,
    safe_path: String,
    directories: String,
    data_directory: String,
    /// Each inferior's files, when they were last looked through.
    seen: BTreeMap<InferiorId, Program>,
    found: Vec<Found>,
}

impl Default for AutoLoad {
    fn default() -> Self {
        Self {
            runs_local_init_file: true,
            runs_commands: true,
            runs_python: true,
            runs_standard: false,
            safe_path: USUAL_DIRECTORIES.into(),
            directories: USUAL_DIRECTORIES.into(),
            data_directory: "/usr/share/gdb".into(),
            seen: BTreeMap::new(),
            found: Vec::new(),
        }
    }
}

impl AutoLoad {
    fn expand(&self, list: &str) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for entry in list.split(':').filter(|entry| !entry.is_empty()) {
            let entry = entry.replace("$datadir", &self.data_directory);
            if entry.contains("$debugdir") {
                let directories = wb_symbols::debug_file_directories().into_iter();
                let filled = |it| entry.replace("$debugdir", &wb_sys::text::from_os(it));
                paths.extend(directories.map(|it| expand_home(&filled(it))));
            } else {
                paths.push(expand_home(&entry));
            }
        }
        paths
    }

    /// It is where the file really is that counts, whatever links lead there.
    fn trusts(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else { return false };
        let mut trusted = self.expand(&self.safe_path).into_iter();
        trusted.any(|entry| entry.canonicalize().is_ok_and(|safe| path.starts_with(safe)))
    }

    /// `FILE-gdb.py` and the like: beside the file, or under its whole path in a directory of
    /// scripts.
    fn script_named_after(&self, file: &Path, suffix: &str) -> Option<PathBuf> {
        let mut name = file.canonicalize().ok()?.into_os_string();
        name.push(suffix);
        let beside = PathBuf::from(name);
        let relative = beside.strip_prefix("/").ok()?;
        let elsewhere = self.expand(&self.directories).into_iter().map(|it| it.join(relative));
        [beside.clone()].into_iter().chain(elsewhere).find(|path| path.is_file())
    }
}

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table
        .add(
            "add-auto-load-safe-path",
            |it, directory| append(&mut it.auto_load.safe_path, directory),
            "Trust the scripts and .gdbinit files in a directory.\nUsage: add-auto-load-safe-path \
             DIRECTORY",
        )
        .complete(Complete::File);
    table
        .add(
            "add-auto-load-scripts-directory",
            |it, directory| append(&mut it.auto_load.directories, directory),
            "Also look in a directory for the scripts of programs and libraries.\nUsage: \
             add-auto-load-scripts-directory DIRECTORY",
        )
        .complete(Complete::File);
    table.setting(
        "auto-load safe-path",
        Field::Text(|it| &mut it.auto_load.safe_path),
        "List of directories from which it is safe to auto-load files is {}.",
        "the directories, separated by colons, whose scripts and .gdbinit files are trusted.",
    );
    table.setting(
        "auto-load scripts-directory",
        Field::Text(|it| &mut it.auto_load.directories),
        "List of directories from which to load auto-loaded scripts is {}.",
        "the directories, separated by colons, that hold scripts under the paths of their programs \
         and libraries.",
    );
    table.setting(
        "auto-load local-gdbinit",
        Field::Flag(|it| &mut it.auto_load.runs_local_init_file),
        "Auto-loading of .gdbinit script from current directory is {}.",
        "whether a trusted .gdbinit in the working directory is run at start-up.",
    );
    table.setting(
        "auto-load gdb-scripts",
        Field::Flag(|it| &mut it.auto_load.runs_commands),
        "Auto-loading of canned sequences of commands scripts is {}.",
        "whether a trusted FILE-gdb.gdb is run when FILE is loaded.",
    );
    table.setting(
        "auto-load python-scripts",
        Field::Flag(|it| &mut it.auto_load.runs_python),
        "Auto-loading of Python scripts is {}.",
        "whether the trusted Python scripts of a program or library are run when it is loaded.",
    );
    table.setting(
        "auto-load standard-scripts",
        Field::Flag(|it| &mut it.auto_load.runs_standard),
        "Auto-loading of the scripts of the C++ library and of CPython is {}.",
        "whether the scripts of the C++ library and of CPython are run, in place of the built-in \
         printers and py- commands.",
    );
    table.setting(
        "data-directory",
        Field::Custom {
            get: |it| it.auto_load.data_directory.clone(),
            set: |it, text| {
                let path = std::path::absolute(expand_home(text))?;
                it.auto_load.data_directory = wb_sys::text::from_os(path.components().as_path());
                Ok(())
            },
        },
        "GDB's data directory is \"{}\".",
        "the directory that $datadir stands for in the auto-load settings.",
    );
    table.add(
        "set auto-load",
        |debugger, text| {
            if text.is_empty() || !matches!(parse_flag(text), Ok(false)) {
                bail!(
                    "Only \"off\" can be given for all of auto-load. Try \"help set auto-load\"."
                );
            }
            debugger.auto_load.runs_local_init_file = false;
            debugger.auto_load.runs_commands = false;
            debugger.auto_load.runs_python = false;
            Ok(())
        },
        "Run no file unasked.\nUsage: set auto-load off",
    );
    table.class = Class::Status;
    table.add(
        "info auto-load python-scripts",
        |it, pattern| list(it, Language::Python, pattern),
        "List the Python scripts of the program and its libraries.\nUsage: info auto-load \
         python-scripts [REGEXP]",
    );
    table.add(
        "info auto-load gdb-scripts",
        |it, pattern| list(it, Language::Commands, pattern),
        "List the command files of the program and its libraries.\nUsage: info auto-load \
         gdb-scripts [REGEXP]",
    );
}

fn append(list: &mut String, directory: &str) -> Result {
    if directory.is_empty() {
        bail!("Directory argument required.");
    }
    *list = [list, directory].join(":").trim_start_matches(':').to_owned();
    Ok(())
}

fn list(debugger: &mut Debugger, language: Language, pattern: &str) -> Result {
    let regex = basic_regex(pattern)?;
    let inferior = debugger.session.selection().inferior;
    let mut shown: Vec<&Found> = debugger.auto_load.found.iter().collect();
    shown.retain(|it| {
        it.inferior == inferior && it.language == language && regex.is_match(&it.name)
    });
    shown.sort_by_key(|it| &it.name);
    let mut grid = Grid::new(&[("Loaded", 7), ("Script", 0)]);
    for found in &shown {
        let mut name = Style::File.of(&found.name).to_string();
        if let Some(path) = found.path.as_ref().filter(|path| path.as_os_str() != &*found.name) {
            name += &format!("\n\tfull name: {}", Style::File.of(path.display()));
        }
        grid.row(vec![if found.was_run { "Yes" } else { "No" }.into(), name]);
    }
    match pattern {
        _ if !shown.is_empty() => out!(debugger, "{grid}"),
        "" => say!(debugger, "No auto-load scripts."),
        _ => say!(debugger, "No auto-load scripts matching {pattern}."),
    }
    Ok(())
}

/// The Python entries of `.debug_gdb_scripts`: a file's name, or a script's name and its text.
fn section_scripts(module: &Module) -> Vec<(String, Option<String>)> {
    const PYTHON_FILE: u8 = 1;
    const PYTHON_TEXT: u8 = 4;
    let Some(section) = module.section(".debug_gdb_scripts").filter(|it| it.has_contents) else {
        return Vec::new();
    };
    let rest = module.image().get(section.file_offset as usize..).unwrap_or_default();
    let entries = rest.get(..section.size as usize).unwrap_or_default().split(|&byte| byte == 0);
    let scripts = entries.filter_map(|entry| {
        let (&kind, text) = entry.split_first()?;
        let text = wb_sys::text::from_bytes(text);
        match (kind, text.split_once('\n')) {
            (PYTHON_FILE, _) => Some((text, None)),
            (PYTHON_TEXT, Some((name, body))) => Some((name.to_owned(), Some(body.to_owned()))),
            _ => None,
        }
    });
    scripts.collect()
}

impl Debugger {
    pub fn source_if_trusted(&mut self, path: &Path) -> Result {
        if self.is_trusted(path) { self.source_file(path) } else { Ok(()) }
    }

    /// Says so if it is not.
    fn is_trusted(&self, path: &Path) -> bool {
        let is_trusted = self.auto_load.trusts(path);
        if !is_trusted {
            let path = Style::File.of(path.display());
            warning!(
                self,
                "File \"{path}\" was not run, as it is not trusted. To trust it, add this line to \
                 ~/.gdbinit:\n\tadd-auto-load-safe-path {path}"
            );
        }
        is_trusted
    }

    /// Runs the scripts of the files that have been loaded since the last call.
    pub(crate) fn auto_load(&mut self) {
        let seen = &self.auto_load.seen;
        let inferiors = self.session.engine().inferiors();
        let changed =
            inferiors.filter(|it| !seen.get(&it.id).is_some_and(|old| old.is_same(&it.program)));
        let changed: Vec<_> = changed.map(|it| (it.id, it.program.clone())).collect();
        for (id, program) in changed {
            let has = |program: &Program, module: &Arc<Module>| {
                program.modules().iter().any(|it| Arc::ptr_eq(&it.module, module))
            };
            let old = self.auto_load.seen.insert(id, program.clone()).unwrap_or_default();
            self.auto_load.found.retain(|it| it.inferior != id || has(&program, &it.owner));
            for loaded in program.modules().iter().filter(|it| !has(&old, &it.module)) {
                self.load_scripts_of(id, loaded);
            }
        }
    }

    fn load_scripts_of(&mut self, inferior: InferiorId, loaded: &LoadedModule) {
        let Some(file) = loaded.module.path() else { return };
        let found = |language, name: String, path| {
            let owner = Arc::clone(&loaded.module);
            Found { inferior, owner, language, name, path, was_run: false }
        };
        for (language, suffix) in [(Language::Commands, "-gdb.gdb"), (Language::Python, "-gdb.py")]
        {
            if let Some(path) = self.auto_load.script_named_after(file, suffix) {
                self.load_script(
                    found(language, wb_sys::text::from_os(&path), Some(path)),
                    None,
                    loaded,
                );
            }
        }
        for (name, text) in section_scripts(&loaded.module) {
            let path = wb_sys::text::to_path(&name);
            let path = match text {
                Some(_) => None,
                None if path.is_file() => std::path::absolute(path).ok(),
                None => self.session.sources().find_script(&path),
            };
            self.load_script(found(Language::Python, name, path), text.as_deref(), loaded);
        }
    }

    /// With `text`, the script is inside the file that it comes with.
    fn load_script(&mut self, mut found: Found, text: Option<&str>, loaded: &LoadedModule) {
        let is_known = |it: &Found| {
            (it.inferior, it.language, &it.name) == (found.inferior, found.language, &found.name)
        };
        if self.auto_load.found.iter().any(is_known) {
            return;
        }
        let file = loaded.module.name().rsplit('/').next().unwrap_or_default();
        let is_wanted = match found.language {
            Language::Commands => self.auto_load.runs_commands,
            Language::Python if STANDARD.iter().any(|start| file.starts_with(start)) => {
                self.auto_load.runs_python && self.auto_load.runs_standard
            }
            Language::Python => self.auto_load.runs_python,
        };
        let holder = if text.is_some() { loaded.module.path() } else { found.path.as_deref() };
        if let Some(path) = holder.filter(|path| is_wanted && self.is_trusted(path)) {
            let selection = self.session.selection_in(found.inferior);
            let result = self.lend(selection, |it| match found.language {
                Language::Commands => it.source_file(path),
                Language::Python => {
                    let script = text.map_or(Script::File(path), Script::Text);
                    it.start_extension()?.run(it, script, Some(loaded))
                }
            });
            found.was_run = found.language == Language::Commands || self.extension().is_some();
            match result {
                Ok(()) | Err(Error::Exit(_)) => {}
                Err(error) => warning!(self, "{}: {error}", Style::File.of(&found.name)),
            }
        }
        self.auto_load.found.push(found);
    }
}
