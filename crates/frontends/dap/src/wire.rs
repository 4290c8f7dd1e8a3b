//! The protocol's framing, and the console as output events.

use crate::arguments::Initialize;
use crate::bodies::Event;
use serde_json::{Value as Json, json};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, PoisonError};
use wb_commands::console::{Completions, Console, Input, Stream};
use wb_commands::style::Style;
use wb_stdio::Inbox;

const MAX_MESSAGE: usize = 64 << 20;

/// The stream to the client, and how many messages it has had. The program's output is sent from
/// another thread.
static OUTPUT: Mutex<Option<(File, u64)>> = Mutex::new(None);

/// The fields that the client counts from 0. Everywhere else they count from 1.
static COUNTED_FROM_ZERO: Mutex<Vec<&str>> = Mutex::new(Vec::new());

pub fn set_origins(initialize: &Initialize) {
    let origins = [(initialize.lines_start_at1, "line"), (initialize.columns_start_at1, "column")];
    let from_zero = origins.into_iter().filter(|(from_one, _)| *from_one == Some(false));
    *COUNTED_FROM_ZERO.lock().unwrap_or_else(PoisonError::into_inner) =
        from_zero.map(|(_, field)| field).collect();
}

/// Adds `amount` to each line and column that the client counts from 0.
fn shift_positions(value: &mut Json, amount: i64) {
    match value {
        Json::Object(fields) => {
            for (name, field) in fields {
                let shifted = COUNTED_FROM_ZERO
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .contains(&name.as_str());
                match field.as_u64() {
                    Some(position) if shifted => {
                        *field = position.saturating_add_signed(amount).into()
                    }
                    _ => shift_positions(field, amount),
                }
            }
        }
        Json::Array(items) => items.iter_mut().for_each(|item| shift_positions(item, amount)),
        _ => {}
    }
}

/// Null means absent, except for `dataId` and for the variables of an environment.
fn without_nulls(value: &mut Json) {
    match value {
        Json::Object(fields) => {
            fields.retain(|name, field| !field.is_null() || name == "dataId");
            let inner = fields.iter_mut().filter(|(name, _)| *name != "env");
            inner.for_each(|(_, field)| without_nulls(field));
        }
        Json::Array(items) => items.iter_mut().for_each(without_nulls),
        _ => {}
    }
}

pub fn parse_request(message: &str) -> serde_json::Result<Json> {
    let mut request: Json = serde_json::from_str(message)?;
    without_nulls(&mut request);
    shift_positions(&mut request, 1);
    if let Some(fields) = request.as_object_mut() {
        fields.entry("arguments").or_insert(json!({}));
    }
    Ok(request)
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

pub fn event(event: Event) {
    let mut message = json!(event);
    message["type"] = "event".into();
    send(message);
}

/// Editors act on the terminal's control sequences, so those are spelled out.
pub fn output(category: &'static str, text: &str) {
    let spelled = |line: &str| {
        wb_commands::style::plain(&Style::Plain.of(line.trim_end_matches('\r')).to_string())
    };
    let lines: Vec<String> = text.split('\n').map(spelled).collect();
    if !text.is_empty() {
        event(Event::Output { category, output: lines.join("\n") });
    }
}

/// A header that gives no usable length goes on as a message, and is answered as a malformed one.
fn read_message(input: &mut BufReader<File>) -> Option<String> {
    const MAX_HEADER: usize = 4096;
    let mut header = Vec::new();
    while !header.ends_with(b"\r\n\r\n") && header.len() < MAX_HEADER {
        if input.take(MAX_HEADER as u64).read_until(b'\n', &mut header).ok()? == 0 {
            return None;
        }
    }
    let header = String::from_utf8_lossy(&header).into_owned();
    let length = header
        .to_ascii_lowercase()
        .rsplit_once("content-length:")
        .and_then(|(_, rest)| rest.lines().next()?.trim().parse().ok());
    let Some(length @ 1..=MAX_MESSAGE) = length else { return Some(header) };
    let mut body = vec![0; length];
    input.read_exact(&mut body).ok()?;
    Some(String::from_utf8_lossy(&body).into_owned())
}

fn is_interrupt(message: &str) -> bool {
    let request: Json = serde_json::from_str(message).unwrap_or_default();
    matches!(request["command"].as_str(), Some("pause" | "terminate" | "disconnect"))
}

/// Each message comes to the adapter as one line of input.
pub struct DapConsole {
    input: Inbox,
    /// Text that is sent in one event at the next flush.
    unsent: String,
}

impl DapConsole {
    pub fn new(input: File, interrupts: wb_engine::QueuedInterrupts) -> std::io::Result<Self> {
        Ok(Self {
            input: Inbox::start(input, read_message, is_interrupt, interrupts)?,
            unsent: String::new(),
        })
    }
}

impl Console for DapConsole {
    fn write(&mut self, stream: Stream, text: &str) {
        let text = wb_commands::style::plain(text);
        match stream {
            Stream::Output => self.unsent += &text,
            Stream::Error => {
                self.flush();
                output("stderr", &text);
            }
        }
    }

    fn flush(&mut self) {
        output("console", &std::mem::take(&mut self.unsent));
    }

    /// The editor shows the place itself. The text matters where it has more to say.
    fn shows_stop(&self, stop: &wb_session::Stop) -> bool {
        stop.causes.iter().any(|cause| !matches!(cause, wb_engine::Cause::Stepped { .. }))
    }

    fn is_interactive(&self) -> bool {
        false
    }

    fn start_line(&mut self, _: &str, _: bool) {}

    fn input(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }

    fn take_input(&mut self) -> Option<Input> {
        Some(self.input.take().map_or(Input::End, Input::Line))
    }

    fn abandon_line(&mut self) -> bool {
        false
    }

    fn offer(&mut self, _: Completions) {}
}
