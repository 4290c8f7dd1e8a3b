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

thread_local! {
    static POSTPONED: RefCell<Vec<(Stream, String)>> = RefCell::default();
}

/// For a script that has been called where the [`Output`] cannot be reached. The text comes before
/// whatever is written next.
pub fn write_later(stream: Stream, text: &str) {
    POSTPONED.with_borrow_mut(|all| all.push((stream, text.to_owned())));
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
    /// While a stop is shown: whether each console does without its text, this one's first.
    left_out: RefCell<Vec<bool>>,
}

impl Output {
    pub fn new(console: Box<dyn Console>) -> Self {
        let (captures, others, is_for_all, left_out) = Default::default();
        Self { console: RefCell::new(console), captures, log: None, others, is_for_all, left_out }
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

    pub(crate) fn write_postponed(&self) {
        POSTPONED.take().iter().for_each(|(stream, text)| self.write(*stream, text));
    }

    pub fn write(&self, stream: Stream, text: &str) {
        self.write_postponed();
        let is_left_out = |index: usize| {
            stream == Stream::Output && self.left_out.borrow().get(index) == Some(&true)
        };
        if self.is_for_all.get() {
            for (index, console) in (1..).zip(self.others.borrow_mut().iter_mut()) {
                if !is_left_out(index) {
                    console.write(stream, text);
                }
            }
        }
        if is_left_out(0) {
            return;
        }
        if let (Stream::Output, Some(capture)) = (stream, self.captures.borrow_mut().last_mut()) {
            return capture.push_str(text);
        }
        if let Some(log) = &self.log
            && !self.console().keeps_own_log()
        {
            let logged = (&log.file).write_all(&wb_sys::text::to_bytes(&plain(text)));
            if log.redirect && logged.is_ok() {
                return;
            }
        }
        self.console().write(stream, text);
    }

    /// Sends what follows only to the consoles that show this stop as text. Says whether any does.
    pub(crate) fn address_stop(&self, stop: &wb_session::Stop) -> bool {
        let mut left_out = vec![!self.console().shows_stop(stop)];
        left_out.extend(self.others.borrow().iter().map(|console| !console.shows_stop(stop)));
        let is_shown = left_out.contains(&false);
        self.left_out.replace(left_out);
        is_shown
    }

    pub(crate) fn address_all(&self) {
        self.left_out.take();
    }

    pub(crate) fn start_capture(&self) {
        self.captures.borrow_mut().push(String::new());
    }

    pub(crate) fn end_capture(&self) -> String {
        self.captures.borrow_mut().pop().unwrap_or_default()
    }
}

/// Writes formatted text, with no line end.
#[macro_export]
macro_rules! out {
    ($debugger:expr, $($format:tt)*) => {
        $debugger.output.write($crate::console::Stream::Output, &format!($($format)*))
    };
}

/// Writes a formatted line.
#[macro_export]
macro_rules! say {
    ($debugger:expr, $($format:tt)*) => {
        $debugger.output.write($crate::console::Stream::Output, &(format!($($format)*) + "\n"))
    };
}

/// Writes a line to the error stream, without ending the command.
#[macro_export]
macro_rules! complain {
    ($debugger:expr, $($format:tt)*) => {
        $debugger.output.write($crate::console::Stream::Error, &(format!($($format)*) + "\n"))
    };
}

#[macro_export]
macro_rules! warning {
    ($debugger:expr, $($format:tt)*) => { $crate::complain!($debugger, "warning: {}", format!($($format)*)) };
}
