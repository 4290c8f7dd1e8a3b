//! Breakpoints, watchpoints and catchpoints.

mod autostep;
mod catch;
mod caught;
mod create;
mod list;
mod manage;
mod menu;
mod syscall_groups;
mod watch;
pub use menu::Ambiguity;
pub use syscall_groups::words as syscall_words;

pub use catch::{add_catchpoint, command_words, pattern};
pub use caught::{caught_details, caught_summary};
pub use create::DprintfOptions;
pub use list::{disposition_name, location_text, script_for, shown_sites, type_name, what};
pub use manage::ignore_text;
pub use watch::watch_title;

use crate::table::{Class, Table};

pub fn register(table: &mut Table) {
    table.class = Class::Breakpoints;
    for register in [
        create::register,
        autostep::register,
        watch::register,
        catch::register,
        manage::register,
        list::register,
    ] {
        register(table);
    }
}
