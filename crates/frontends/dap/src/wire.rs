//! The protocol's framing, and the console as output events.

use crate::Json;
use serde_json::json;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, PoisonError};
use wb_commands::console::{Completions, Console, Input, Stream};
use wb_commands::style::Style;

const MAX_MESSAGE: usize = 64 << 20;

/// The stream to the client, and how many messages it has had. The program's output is sent from
/// another thread.
static OUTPUT: Mutex<Option<(File, u64)>> = Mutex::new(None);

/// The fields that the client counts from 0. Everywhere else they count from 1.
static COUNTED_FROM_ZERO: Mutex<Vec<&str>> = Mutex::new(Vec::new());

pub fn set_origins(initialize: &Json) {
    let origins = [("linesStartAt1", "line"), ("columnsStartAt1", "column")];
    let from_zero = origins.into_iter().filter(|(option, _)| initialize[option] == false);
    *COUNTED_FROM_ZERO.lock().unwrap_or_else(PoisonError::into_inner) =
        from_zero.map(|(_, field)| field).collect();
}

/// Adds `amount` to each line and column that the client counts from 0.
pub fn shift_positions(value: &mut Json, amount: i64) {
    match value {
        Json::Object(fields) => {
            for (name, field) in fields {
                let shifted = COUNTED_FROM_ZERO
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .contains(&name.as_str());
                match field.as_u64().filter(|_| shifted) {
                    Some(position) => *field = position.saturating_add_signed(amount).into(),
                    None => shift_positions(field, amount),
                }
            }
        }
        Json::Array(items) => items.iter_mut().for_each(|item| shift_positions(item, amount)),
        _ => {}
    }
}

/// What is absent is left out. Only `dataId` is required and may be null.
fn without_nulls(value: &mut Json) {
    match value {
        Json::Object(fields) => {
            fields.retain(|name, field| !field.is_null() || name == "dataId");
            fields.values_mut().for_each(without_nulls);
        }
        Json::Array(items) => items.iter_mut().for_each(without_nulls),
        _ => {}
    }
}

pub fn open(output: File) {
    *OUTPUT.lock().unwrap_or_else(PoisonError::into_inner) = Some((output, 0));
}

pub fn send(mut message: Json) {
    let Some((output, count)) = &mut *OUTPUT.lock().unwrap_or_else(PoisonError::into_inner) else {
        return;
    };
    *count += 1;
    message["seq"] = (*count).into();
    without_nulls(&mut message);
    shift_positions(&mut message, -1);
    let body = message.to_string();
    // A client that has gone closes our input too.
    _ = output.write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
}

pub fn event(name: &str, body: Json) {
    send(json!({ "type": "event", "event": name, "body": body }));
}

/// Editors act on the terminal's control sequences, so those are spelled out.
pub fn output(category: &str, text: &str) {
    let spelled = |line: &str| {
        wb_commands::style::plain(&Style::Plain.of(line.trim_end_matches('\r')).to_string())
    };
    let lines: Vec<String> = text.split('\n').map(spelled).collect();
    if !text.is_empty() {
        event("output", json!({ "category": category, "output": lines.join("\n") }));
    }
}

/// Each message comes to the session as one line of input.
pub struct DapConsole {
    input: File,
    received: Vec<u8>,
    /// The length of the body being read, once its header has been.
    length: Option<usize>,
}

impl DapConsole {
    pub fn new(input: File) -> Self {
        Self { input, received: Vec::new(), length: None }
    }
}

impl Console for DapConsole {
    fn write(&mut self, stream: Stream, text: &str) {
        output(
            if stream == Stream::Error { "stderr" } else { "console" },
            &wb_commands::style::plain(text),
        );
    }

    fn flush(&mut self) {}

    fn is_interactive(&self) -> bool {
        false
    }

    fn start_line(&mut self, _: &str, _: bool) {}

    fn input(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }

    /// Reads no further than the message's end, so that the next one still shows as input that is
    /// waiting.
    fn take_input(&mut self) -> Option<Input> {
        let mut buffer = vec![0; self.length.map_or(1, |length| length - self.received.len())];
        match rustix::io::read(self.input(), &mut buffer[..]) {
            Ok(count @ 1..) => self.received.extend(&buffer[..count]),
            Err(rustix::io::Errno::INTR | rustix::io::Errno::AGAIN) => return None,
            _ => return Some(Input::End),
        }
        let has_header = self.length.is_none()
            && (self.received.ends_with(b"\r\n\r\n") || self.received.len() > 4096);
        if !has_header && self.length != Some(self.received.len()) {
            return None;
        }
        let text = String::from_utf8_lossy(&std::mem::take(&mut self.received)).into_owned();
        let length = text
            .to_ascii_lowercase()
            .rsplit_once("content-length:")
            .and_then(|(_, rest)| rest.lines().next()?.trim().parse().ok());
        self.length = length.filter(|length| has_header && (1..=MAX_MESSAGE).contains(length));
        // A header that gives no usable length goes on as a message, and is answered as a malformed
        // one.
        self.length.is_none().then_some(Input::Line(text))
    }

    fn abandon_line(&mut self) -> bool {
        false
    }

    fn offer(&mut self, _: Completions) {}
}
