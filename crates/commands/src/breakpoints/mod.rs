//! Breakpoints, watchpoints and catchpoints.

mod catch;
mod create;
mod list;
mod manage;
mod watch;

pub use create::DprintfOptions;
pub use list::{location_text, type_name};

use crate::table::{Class, Table};

pub fn register(table: &mut Table) {
    table.class = Class::Breakpoints;
    for register in [create::register, watch::register, catch::register, manage::register, list::register] {
        register(table);
    }
}
