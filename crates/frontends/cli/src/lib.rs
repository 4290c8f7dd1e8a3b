//! The command line: options, start-up, and the consoles for terminals and pipes.

mod editor;
mod keys;
mod options;
mod plain;
mod progress;

mod screen;
mod startup;

pub use options::{Options, Request, USAGE, parse_options};

pub use startup::{can_edit, console_for, prepare, run};
