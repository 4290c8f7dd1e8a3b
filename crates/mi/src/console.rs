//! The command line's text as stream records, and the client's lines as its input.

use crate::record::quoted;
use std::cell::{Cell, RefCell};
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use wb_commands::console::{Completions, Console, Input, Stream};

/// What the console, the commands and the event observer share.
#[derive(Default)]
pub struct Wire {
    /// The token of the command in progress, until its result has been sent.
    pub unanswered: RefCell<Option<String>>,
    /// Console text is dropped, as a record says the same.
    pub muted: Cell<bool>,
    /// The command in progress, or the last that resumed the program, came from the command line.
    pub from_console: Cell<bool>,
    pub resumed_from_console: Cell<bool>,
    /// `^running` has been sent, and the prompt follows the last `*running`.
    pub prompt_due: Cell<bool>,
    /// Console text that has not reached the end of its line. It goes out before any other record.
    pub partial_line: RefCell<String>,
    pub version: u8,
    /// Each breakpoint as the client last heard of it.
    pub breakpoints: RefCell<std::collections::BTreeMap<u32, crate::Tuple>>,
}

impl Wire {
    pub fn send(&self, text: &str) {
        let before =
            Some(self.partial_line.take()).filter(|line| !line.is_empty()).map(|line| format!("~{}\n", quoted(&line)));
        let (mut output, text) = (std::io::stdout().lock(), before.unwrap_or_default() + text);
        // A client that has gone closes our input too.
        _ = output.write_all(text.as_bytes()).and_then(|()| output.flush());
    }

    pub fn prompt(&self) {
        self.send("(gdb) \n");
    }
}

pub struct MiConsole {
    pub wire: Rc<Wire>,
    pub line: Vec<u8>,
}

impl Console for MiConsole {
    fn write(&mut self, stream: Stream, text: &str) {
        match stream {
            Stream::Output if self.wire.muted.get() || text.is_empty() => {}
            Stream::Output => {
                self.wire.partial_line.borrow_mut().push_str(text);
                if text.ends_with('\n') {
                    self.flush();
                }
            }
            Stream::Error => self.wire.send(&format!("&{}\n", quoted(text))),
        }
    }

    fn flush(&mut self) {
        self.wire.send("");
    }

    fn is_interactive(&self) -> bool {
        false
    }

    fn start_line(&mut self, prompt: &str, is_command: bool) {
        if !is_command {
            self.write(Stream::Output, prompt);
        }
    }

    fn input(&self) -> BorrowedFd<'_> {
        rustix::stdio::stdin()
    }

    fn take_input(&mut self) -> Option<Input> {
        loop {
            let mut byte = [0];
            match rustix::io::read(self.input(), &mut byte) {
                Ok(1) if byte == *b"\n" => {
                    return Some(Input::Line(String::from_utf8_lossy(&std::mem::take(&mut self.line)).into()));
                }
                Ok(1) => self.line.push(byte[0]),
                Err(rustix::io::Errno::INTR | rustix::io::Errno::AGAIN) => return None,
                _ => return Some(Input::End),
            }
            if rustix::io::ioctl_fionread(self.input()).unwrap_or(0) == 0 {
                return None;
            }
        }
    }

    fn abandon_line(&mut self) -> bool {
        true
    }

    fn offer(&mut self, _: Completions) {}
}
