//! The command language: one table of commands over the session, and the [`Debugger`] that runs
//! them for a console.

#[macro_use]
mod error;
#[macro_use]
mod output;

pub mod arguments;
pub mod auto_load;
pub mod breakpoints;
mod completion;
pub mod console;
pub mod cores;
mod data;
mod debugger;
pub mod disassembly;

pub mod extension;
mod files;
pub mod gpu;
pub mod grid;
pub mod help;
pub mod history;
pub mod idle_settings;
mod inferiors;

pub mod interfaces;
mod interpreter;
pub mod jobs;
mod logging;
pub mod look;
mod registers;
mod remote;
mod running;
pub mod scale;
pub mod screen;
mod scripting;
pub mod settings;
mod shell;
mod sources;
mod stack;
mod status;
pub mod style;
mod support;
mod symbol_file;
pub mod table;
mod threads;

pub use data::{Display, Format, declaration_text};
pub use debugger::{Debugger, Options};
pub use error::{Error, Result, file_error};
pub use gpu::check;
pub use interpreter::SERVER_PREFIX;
pub use interpreter::guarded;
pub use output::Log;
pub use output::write_later;
pub use running::{lane_ranges, parse_pid};
pub use sources::change_directories;
pub use stack::filtered_text;
pub use support::{GDB_LEVEL, VERSION};

/// The commands that name no vendor.
pub fn command_table() -> table::Table {
    let mut table = table::Table::empty();
    let modules = [
        support::register,
        help::register,
        settings::register,
        scripting::register,
        extension::register,
        auto_load::register,
        shell::register,
        screen::register,
        interfaces::register,
        completion::register,
        files::register,
        symbol_file::register,
        cores::register,
        remote::register,
        inferiors::register,
        running::register,
        breakpoints::register,
        threads::register,
        jobs::register,
        gpu::register,
        stack::register,
        registers::register,
        disassembly::register,
        sources::register,
        data::register,
        idle_settings::register,
        look::register,
        history::register,
        status::register,
        logging::register,
    ];
    modules.into_iter().for_each(|register: fn(&mut table::Table)| register(&mut table));
    table
}
