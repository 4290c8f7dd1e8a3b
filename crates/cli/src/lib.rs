//! The command line: options, start-up, and the consoles for terminals and pipes.

mod editor;
mod options;
mod plain;
mod screen;
mod startup;

pub use options::{Options, Request, USAGE, parse_options};
pub use startup::{console_for, prepare, run};
