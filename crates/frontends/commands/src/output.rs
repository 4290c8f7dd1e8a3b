//! Where the commands' text goes: the console, a log file, or a command that captures it.

use crate::console::{Console, Stream};
use crate::style::plain;
use std::cell::{Cell, RefCell, RefMut};
use std::fs::File;
use std::io::Write;
use std::rc::Rc;

pub struct Log {
    pub file: File,
    /// Only the file gets the output.
    pub redirect: bool,
}

/// Takes `&self` throughout, so that writing never conflicts with reading the debugger's state.
pub struct Output {
    console: RefCell<Box<dyn Console>>,
    captures: RefCell<Vec<String>>,
    pub log: Option<Rc<Log>>,
    /// The consoles of the interfaces that are not being served.
    pub(crate) others: RefCell<Vec<Box<dyn Console>>>,
    /// What is written is news of the program, which they get too.
    pub(crate) is_for_all: Cell<bool>,
}

impl Output {
    pub fn new(console: Box<dyn Console>) -> Self {
        let (captures, others, is_for_all) = Default::default();
        Self { console: RefCell::new(console), captures, log: None, others, is_for_all }
    }

    pub(crate) fn swap_console(&mut self, other: usize) {
        std::mem::swap(self.console.get_mut(), &mut self.others.get_mut()[other]);
    }

    pub fn write_records(&self, records: &str) {
        match self.captures.borrow_mut().last_mut() {
            Some(capture) => capture.push_str(records),
            None => self.console().write_records(records),
        }
    }

    pub fn console(&self) -> RefMut<'_, Box<dyn Console>> {
        self.console.borrow_mut()
    }

    pub fn write(&self, stream: Stream, text: &str) {
        if self.is_for_all.get() {
            self.others.borrow_mut().iter_mut().for_each(|console| console.write(stream, text));
        }
        if let (Stream::Output, Some(capture)) = (stream, self.captures.borrow_mut().last_mut()) {
            return capture.push_str(text);
        }
        if let Some(log) = self.log.as_ref().filter(|_| !self.console().keeps_own_log()) {
            let logged = (&log.file).write_all(&wb_sys::text::to_bytes(&plain(text)));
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
