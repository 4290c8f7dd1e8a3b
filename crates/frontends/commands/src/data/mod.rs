//! Looking at values, types and symbols.

mod display;
mod examine;
mod fortran;
mod hex_files;
mod list;
mod listings;
mod macros;
mod memory;
mod print;
mod settings;
mod symbols;
mod types;

pub use display::Display;
pub use examine::Format;
pub(crate) use list::list as list_source;
pub use listings::declaration_text;

pub(crate) use settings::{limit_text, parse_count};

use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::Evaluation;

pub struct State {
    examined: examine::Examined,
    displays: Vec<display::Display>,
    last_display_number: u32,
    /// The letter that `print/r` goes on with.
    last_print_format: Option<char>,
    next_history_value: i64,
    list_size: Option<usize>,
    /// What `set language` was given, which may be a language that is read as C.
    language: &'static str,
    last_search: String,
}

impl Default for State {
    fn default() -> Self {
        Self {
            examined: examine::Examined::default(),
            displays: Vec::new(),
            last_display_number: 0,
            last_print_format: None,
            next_history_value: 1,
            list_size: Some(10),
            language: "auto",
            last_search: String::new(),
        }
    }
}

pub fn register(table: &mut Table) {
    let modules = [
        print::register,
        examine::register,
        display::register,
        memory::register,
        macros::register,
        types::register,
        symbols::register,
        listings::register,
        fortran::register,
        list::register,
        settings::register,
    ];
    modules.into_iter().for_each(|register: fn(&mut Table)| register(table));
}

impl Debugger {
    /// Runs `work` in the selected frame. Warnings, and what happened during a call, are shown
    /// before its result.
    fn evaluating<T>(
        &mut self,
        work: impl FnOnce(&mut Evaluation) -> wb_expr::Result<T>,
    ) -> Result<T> {
        let result = work(&mut self.evaluation(self.session.selection()));
        self.show_events();
        Ok(result?)
    }

    /// The same for a value that a person will read, who is also told what to beware of.
    fn evaluating_with_notes<T>(
        &mut self,
        work: impl FnOnce(&mut Evaluation) -> wb_expr::Result<T>,
    ) -> Result<T> {
        let mut notes = Vec::new();
        let result = self.evaluating(|context| {
            context.gather_notes();
            work(context).inspect(|_| notes = context.take_notes())
        });
        self.show_notes(notes);
        result
    }

    pub(crate) fn show_notes(&self, notes: Vec<String>) {
        for note in notes {
            complain!(self, "note: {}", crate::style::Style::Plain.of(note));
        }
    }
}
