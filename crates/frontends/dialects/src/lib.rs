//! The commands that are spelled with a vendor's or a processor's name, on top of those that are
//! not.

#[macro_use]
extern crate wb_commands;

mod cuda_gdb;
mod platform;
mod rocgdb;

pub use platform::CONFIGURATION;

use wb_commands::table::Table;

/// Every built-in command.
pub fn command_table() -> Table {
    let mut table = wb_commands::command_table();
    for register in [platform::register, rocgdb::register, cuda_gdb::register] {
        register(&mut table);
    }
    table
}
