//! The command language: one table of commands over the engine, and the [`Debugger`] that runs them
//! for a console.

// A one-line handler is `Ok(effect)`.
#![allow(clippy::unit_arg)]

#[macro_use]
mod error;
#[macro_use]
mod output;

pub mod arguments;
pub mod breakpoints;
mod completion;
pub mod console;
mod cores;
mod data;
mod debugger;
pub mod disassembly;
mod evaluate;
mod files;
pub mod gpu;
mod grid;
pub mod help;
pub mod history;
mod idle_settings;
mod inferiors;
pub mod inspect;
pub mod interfaces;
mod interpreter;
pub mod numbers;
mod registers;
mod running;
pub mod screen;
mod scripting;
mod settings;
mod shell;
mod sources;
mod stack;
mod status;
pub mod style;
mod support;
mod symbol_file;
pub mod table;
mod threads;

pub use data::declaration_text;
pub use debugger::{Debugger, Options};
pub use error::{Error, Result, file_error};
pub use files::find_program;
pub use gpu::check;
pub use output::Log;
pub use running::lane_ranges;
pub use support::{CONFIGURATION, GDB_LEVEL, VERSION};

/// Every built-in command.
pub fn command_table() -> table::Table {
    let mut table = table::Table::empty();
    let modules = [
        support::register,
        help::register,
        settings::register,
        scripting::register,
        shell::register,
        screen::register,
        interfaces::register,
        completion::register,
        files::register,
        symbol_file::register,
        cores::register,
        inferiors::register,
        running::register,
        breakpoints::register,
        threads::register,
        gpu::register,
        stack::register,
        registers::register,
        disassembly::register,
        sources::register,
        data::register,
        idle_settings::register,
        history::register,
        status::register,
    ];
    modules.into_iter().for_each(|register: fn(&mut table::Table)| register(&mut table));
    table
}
