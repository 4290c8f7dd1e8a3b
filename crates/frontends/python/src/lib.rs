//! Python scripts. The `gdb` and `wavebreak` modules are the Python files under `modules`, which the
//! binary carries. They reach the debugger through the typed functions of [`requests`], and the
//! debugger reaches them through `gdb._hooks`. Only [`runtime`] knows CPython's C interface.

#[macro_use(bail, error, say, complain)]
extern crate wb_commands;

#[macro_use]
mod datum;

mod events;
mod expressions;
mod extension;
mod host;
mod modules;
mod requests;
mod runtime;

pub use runtime::describe_library;

/// Lets the table's commands start Python. Nothing is loaded until one does.
pub fn offer(table: &mut wb_commands::table::Table) {
    table.start_extension = Some(extension::start);
    table.can_start_extension = Some(|| describe_library().is_ok());
}
