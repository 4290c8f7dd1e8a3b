//! The command line's text as stream records, and the client's lines as its input.

use crate::record::quoted;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};
use wb_commands::Log;
use wb_commands::console::{Completions, Console, Input, Stream};
use wb_engine::{Cause, Selection};
use wb_session::{Session, Stop};
use wb_stdio::Inbox;

/// What the console, the commands and the event observer of one client share.
#[derive(Default)]
pub struct Wire {
    /// Without one, the records gather in `gathered`.
    pub output: Option<File>,
    pub gathered: RefCell<String>,
    pub relay: Option<wb_stdio::Relay>,
    pub log: RefCell<Option<Rc<Log>>>,
    /// The token of the command in progress, until its result has been sent.
    pub unanswered: RefCell<Option<String>>,

    /// An MI command of this client is in progress, so it need not be told what that changes.
    pub in_mi_command: Cell<bool>,
    /// The command's whole purpose is a write, which the client need not be told of.
    pub client_writes_memory: Cell<bool>,
    pub resumed_by_mi_command: Cell<bool>,
    /// `^running` has been sent, and the prompt follows the last `*running`.
    pub prompt_due: Cell<bool>,
    /// Console text that has not reached the end of its line. It goes out before any other record.
    pub partial_line: RefCell<String>,
    /// Versions 3 and 4 each mended the form of a breakpoint, which a client of an earlier one can
    /// also ask for.
    pub nests_locations: Cell<bool>,
    pub lists_scripts: Cell<bool>,
    /// As the client last heard of them: each breakpoint, and the selection.
    pub breakpoints: RefCell<BTreeMap<u32, crate::Tuple>>,
    pub breakpoint_revision: Cell<u64>,

    pub selection: Cell<Option<Selection>>,
}

/// Whether the program has left a bare line unfinished. Its output is sent from another thread, so
/// this is a lock too.
static IN_BARE_LINE: Mutex<bool> = Mutex::new(false);

/// A client that has gone closes our input too, so a failure is no news.
fn send_records(mut output: &File, records: &str, in_bare_line: &mut bool) {
    let start = if std::mem::take(in_bare_line) { "\n" } else { "" };
    _ = output.write_all([start, records].concat().as_bytes());
}

/// As `@` records. A terminal gets a line as it is, as from GDB, if it cannot be taken for anything
/// else.
pub fn send_program_output(mut output: &File, text: &str) {
    let mut in_bare_line = IN_BARE_LINE.lock().unwrap_or_else(PoisonError::into_inner);
    let is_terminal = output.is_terminal();
    for line in text.split_inclusive('\n') {
        let is_harmless = (*in_bare_line || line.starts_with(char::is_alphabetic))
            && !line.contains(|c: char| c.is_control() && c != '\n' && c != '\t');
        if is_terminal && is_harmless {
            *in_bare_line = !line.ends_with('\n');
            _ = output.write_all(line.as_bytes());
        } else {
            send_records(output, &format!("@{}\n", quoted(line)), &mut in_bare_line);
        }
    }
}

impl Wire {
    pub fn pass_on_program_output(&self) {
        self.relay.iter().for_each(wb_stdio::Relay::drain);
    }

    /// `name` is `mi`, or that with a version.
    pub fn new(name: &str, output: Option<File>) -> Self {
        let version = name.trim_start_matches("mi").parse().unwrap_or(4);
        Self {
            output,
            nests_locations: (version >= 3).into(),
            lists_scripts: (version >= 4).into(),
            ..Self::default()
        }
    }

    pub fn send(&self, text: &str) {
        let before = self.partial_line.take();
        let mut all: String =
            before.split_inclusive('\n').map(|line| format!("~{}\n", quoted(line))).collect();
        all += text;
        let logged =
            self.log.borrow().clone().filter(|log| (&log.file).write_all(all.as_bytes()).is_ok());
        match self.output.as_ref() {
            _ if logged.is_some_and(|log| log.redirect) => {}
            _ if all.is_empty() => {}
            Some(output) if self.relay.is_none() => send_records(output, &all, &mut false),
            Some(output) => send_records(
                output,
                &all,
                &mut IN_BARE_LINE.lock().unwrap_or_else(PoisonError::into_inner),
            ),
            None => self.gathered.borrow_mut().push_str(&all),
        }
    }

    pub fn complain(&self, text: &str) {
        self.send(&format!("&{}\n", quoted(text)));
    }

    pub fn prompt(&self) {
        if self.output.is_some() {
            self.send("(gdb) \n");
        }
    }
}

pub struct MiConsole {
    wire: Rc<Wire>,
    input: Inbox,
}

/// A line that the input ends in the middle of is dropped.
fn read_line(input: &mut BufReader<File>) -> Option<String> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line).ok()?;
    Some(wb_sys::text::from_bytes(line.strip_suffix(b"\n")?).trim_end_matches('\r').into())
}

fn is_interrupt(line: &str) -> bool {
    line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).split_whitespace().next()
        == Some("-exec-interrupt")
}

impl MiConsole {
    pub fn new(wire: Rc<Wire>, input: File, session: &Session) -> std::io::Result<Self> {
        let interrupts = session.engine().queued_interrupts();
        Ok(Self { wire, input: Inbox::start(input, read_line, is_interrupt, interrupts)? })
    }
}

impl Console for MiConsole {
    fn write(&mut self, stream: Stream, text: &str) {
        match stream {
            Stream::Output if text.is_empty() => {}
            Stream::Output => {
                self.wire.partial_line.borrow_mut().push_str(text);
                if text.ends_with('\n') {
                    self.flush();
                }
            }
            Stream::Error => self.wire.complain(text),
        }
    }

    fn write_records(&mut self, records: &str) {
        self.wire.send(records);
    }

    fn is_closed(&self) -> bool {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let (Some(output), Some(_)) = (&self.wire.output, &self.wire.relay) else { return false };
        let mut watched = [PollFd::new(output, PollFlags::empty())];
        poll(&mut watched, Some(&Timespec::default())) == Ok(1)
    }

    fn shows_stop(&self, stop: &Stop) -> bool {
        let was_asked_for =
            |it: &Cause| matches!(it, Cause::Stepped { .. } | Cause::Finished(_) | Cause::Arrived);
        !self.wire.resumed_by_mi_command.get() || !stop.causes.iter().all(was_asked_for)
    }

    fn keeps_own_log(&self) -> bool {
        true
    }

    fn flush(&mut self) {
        self.wire.send("");
    }

    fn is_interactive(&self) -> bool {
        false
    }

    fn asks_questions(&self) -> bool {
        false
    }

    fn start_line(&mut self, prompt: &str, is_command: bool) {
        if !is_command {
            self.write(Stream::Output, prompt);
        }
    }

    fn input(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }

    fn take_input(&mut self) -> Option<Input> {
        Some(self.input.take().map_or(Input::End, Input::Line))
    }

    fn abandon_line(&mut self) -> bool {
        true
    }

    fn offer(&mut self, _: Completions) {}
}
