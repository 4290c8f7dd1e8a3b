//! The protocol's framing, the console as output events, and the program's terminal.

use crate::Json;
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use serde_json::json;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use wb_commands::console::{Completions, Console, Input, Stream};

const MAX_MESSAGE: usize = 64 << 20;

static SEQUENCE: AtomicU64 = AtomicU64::new(1);

/// The schema has no nulls: what is absent is left out.
fn without_nulls(value: &mut Json) {
    match value {
        Json::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(without_nulls);
        }
        Json::Array(items) => items.iter_mut().for_each(without_nulls),
        _ => {}
    }
}

pub fn send(mut message: Json) {
    let mut output = io::stdout().lock();
    message["seq"] = SEQUENCE.fetch_add(1, Ordering::Relaxed).into();
    without_nulls(&mut message);
    let body = message.to_string();
    // A client that has gone closes our input too.
    _ = write!(output, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| output.flush());
}

pub fn event(name: &str, body: Json) {
    send(json!({ "type": "event", "event": name, "body": body }));
}

fn output(category: &str, text: &str) {
    event("output", json!({ "category": category, "output": text }));
}

/// Makes a terminal for the program, whose output becomes events, and gives its name.
pub fn open_program_terminal() -> io::Result<String> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&master)?;
    let name = ptsname(&master, Vec::new())?;
    // Held open so that reading does not end between runs.
    let side = rustix::fs::open(
        &name,
        rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC,
        rustix::fs::Mode::empty(),
    )?;
    let mut modes = rustix::termios::tcgetattr(&side)?;
    modes.output_modes -= rustix::termios::OutputModes::OPOST;
    rustix::termios::tcsetattr(&side, rustix::termios::OptionalActions::Now, &modes)?;
    std::thread::Builder::new().name("program output".into()).spawn(move || {
        let (_side, mut master, mut buffer) = (side, File::from(master), [0; 16384]);
        while let Ok(count @ 1..) = master.read(&mut buffer) {
            output("stdout", &String::from_utf8_lossy(&buffer[..count]));
        }
    })?;
    Ok(name.to_string_lossy().into_owned())
}

/// Each message comes to the session as one line of input.
#[derive(Default)]
pub struct DapConsole {
    received: Vec<u8>,
    /// The length of the body being read, once its header has been.
    length: Option<usize>,
}

impl Console for DapConsole {
    fn write(&mut self, stream: Stream, text: &str) {
        output(if stream == Stream::Error { "stderr" } else { "console" }, &wb_commands::style::plain(text));
    }

    fn flush(&mut self) {}

    fn is_interactive(&self) -> bool {
        false
    }

    fn start_line(&mut self, _: &str, _: bool) {}

    fn input(&self) -> BorrowedFd<'_> {
        rustix::stdio::stdin()
    }

    /// Reads no further than the message's end, so that the next one still shows as input that is waiting.
    fn take_input(&mut self) -> Option<Input> {
        let mut buffer = vec![0; self.length.map_or(1, |length| length - self.received.len())];
        match rustix::io::read(self.input(), &mut buffer[..]) {
            Ok(count @ 1..) => self.received.extend(&buffer[..count]),
            Err(rustix::io::Errno::INTR | rustix::io::Errno::AGAIN) => return None,
            _ => return Some(Input::End),
        }
        let has_header = self.length.is_none() && (self.received.ends_with(b"\r\n\r\n") || self.received.len() > 4096);
        if !has_header && self.length != Some(self.received.len()) {
            return None;
        }
        let text = String::from_utf8_lossy(&std::mem::take(&mut self.received)).into_owned();
        let length = text
            .to_ascii_lowercase()
            .rsplit_once("content-length:")
            .and_then(|(_, rest)| rest.lines().next()?.trim().parse().ok());
        self.length = length.filter(|length| has_header && (1..=MAX_MESSAGE).contains(length));
        // A header that gives no usable length goes on as a message, and is answered as a malformed one.
        self.length.is_none().then_some(Input::Line(text))
    }

    fn abandon_line(&mut self) -> bool {
        false
    }

    fn offer(&mut self, _: Completions) {}
}
