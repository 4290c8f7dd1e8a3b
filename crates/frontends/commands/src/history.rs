//! The settings of the history of typed commands, which the console keeps.

use crate::arguments::file_name;
use crate::settings::{Field, on_off, parse_flag};
use crate::table::{Class, Table};
use crate::{Debugger, Result};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    /// It is read at the next prompt, saved or not.
    pub file: Option<PathBuf>,
    pub save: bool,
    /// In lines; `None` is no limit.
    pub size: Option<usize>,
}

impl Default for History {
    fn default() -> Self {
        let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        Self { file: state.map(|it| it.join("wavebreak/history")), save: true, size: Some(10_000) }
    }
}

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table.group("set history", "Change how the history of commands is kept.");
    table.group("show history", "Show the settings of the history of commands.");
    table.setting(
        "history save",
        Field::Custom {
            get: |it| on_off(it.options.history.save).into(),
            set: |it, text| {
                it.options.history.save = parse_flag(text)?;
                it.pass_on_history_settings()
            },
        },
        "Saving of the history record is {}.",
        "whether typed commands are added to the history file.",
    );
    table.setting(
        "history filename",
        Field::Custom {
            get: |it| it.options.history.file.clone().unwrap_or_default().display().to_string(),
            set: |it, name| {
                let path = (!name.is_empty()).then(|| std::path::absolute(file_name(name)));
                it.options.history.file = path.transpose()?;
                it.pass_on_history_settings()
            },
        },
        "The filename in which to record the command history is \"{}\".",
        "the file that the history is read from and saved in. With no name there is none.",
    );
    table.setting(
        "history size",
        Field::Custom {
            get: |it| crate::data::limit_text(it.options.history.size),
            set: |it, text| {
                it.options.history.size = crate::data::parse_count(it, text)?;
                it.pass_on_history_settings()
            },
        },
        "The size of the command history is {}.",
        "how many commands the history keeps.",
    );
}

impl Debugger {
    fn pass_on_history_settings(&self) -> Result {
        self.output.console().set_history(&self.options.history);
        Ok(())
    }
}
