//! Where the commands' text goes: the console, a log file, or a command that captures it.

use crate::console::{Console, Stream};
use crate::style::plain;
use std::cell::{RefCell, RefMut};
use std::fs::File;
use std::io::Write;

pub struct Log {
    pub file: File,
    /// Only the file gets the output.
    pub redirect: bool,
}

/// Takes `&self` throughout, so that writing never conflicts with reading the debugger's state.
pub struct Output {
    console: RefCell<Box<dyn Console>>,
    captures: RefCell<Vec<String>>,
    pub log: Option<Log>,
}

impl Output {
    pub fn new(console: Box<dyn Console>) -> Self {
        Self { console: RefCell::new(console), captures: RefCell::default(), log: None }
    }

    pub fn console(&self) -> RefMut<'_, Box<dyn Console>> {
        self.console.borrow_mut()
    }

    pub fn write(&self, stream: Stream, text: &str) {
        if let (Stream::Output, Some(capture)) = (stream, self.captures.borrow_mut().last_mut()) {
            return capture.push_str(text);
        }
        if let Some(log) = &self.log {
            let logged = (&log.file).write_all(plain(text).as_bytes());
            if log.redirect && logged.is_ok() {
                return;
            }
        }
        self.console().write(stream, text);
    }

    pub fn start_capture(&self) {
        self.captures.borrow_mut().push(String::new());
    }

    pub fn end_capture(&self) -> String {
        self.captures.borrow_mut().pop().unwrap_or_default()
    }
}

/// Writes formatted text, with no line end.
macro_rules! out {
    ($debugger:expr, $($format:tt)*) => {
        $debugger.output.write($crate::console::Stream::Output, &format!($($format)*))
    };
}

/// Writes a formatted line.
macro_rules! say {
    ($debugger:expr, $($format:tt)*) => {
        $debugger.output.write($crate::console::Stream::Output, &(format!($($format)*) + "\n"))
    };
}

/// Writes a line to the error stream, without ending the command.
macro_rules! complain {
    ($debugger:expr, $($format:tt)*) => {
        $debugger.output.write($crate::console::Stream::Error, &(format!($($format)*) + "\n"))
    };
}

macro_rules! warning {
    ($debugger:expr, $($format:tt)*) => { complain!($debugger, "warning: {}", format!($($format)*)) };
}
