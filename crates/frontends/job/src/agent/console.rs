//! The agent's console keeps what the commands print, and has nobody to ask.

use crate::protocol::{Detail, Text};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use wb_commands::console::{Completions, Console, Input, Stream};

#[derive(Clone, Default)]
pub struct Transcript {
    printed: Rc<RefCell<Vec<Text>>>,
    is_brief: Rc<Cell<bool>>,
}

impl Transcript {
    pub fn console(&self) -> std::io::Result<impl Console + use<>> {
        Ok(Recorder { transcript: self.clone(), nothing: File::open("/dev/null")? })
    }

    pub fn take(&self) -> Vec<Text> {
        self.printed.take()
    }

    pub fn keep_only_errors(&self) {
        self.printed.borrow_mut().retain(|text| text.is_error);
    }

    pub fn is_brief(&self) -> bool {
        self.is_brief.get()
    }

    pub fn set_detail(&self, detail: Detail) {
        self.is_brief.set(detail == Detail::Brief);
    }
}

struct Recorder {
    transcript: Transcript,
    nothing: File,
}

impl Console for Recorder {
    fn write(&mut self, stream: Stream, text: &str) {
        let is_error = stream == Stream::Error;
        let mut printed = self.transcript.printed.borrow_mut();
        match printed.last_mut() {
            Some(last) if last.is_error == is_error => last.text += text,
            _ if text.is_empty() => {}
            _ => printed.push(Text { is_error, text: text.into() }),
        }
    }

    fn flush(&mut self) {}

    fn asks_questions(&self) -> bool {
        false
    }

    fn shows_stop(&self, _: &wb_session::Stop) -> bool {
        !self.transcript.is_brief()
    }

    fn is_interactive(&self) -> bool {
        false
    }

    fn start_line(&mut self, _: &str, _: bool) {}

    fn input(&self) -> BorrowedFd<'_> {
        self.nothing.as_fd()
    }

    fn take_input(&mut self) -> Option<Input> {
        Some(Input::End)
    }

    fn abandon_line(&mut self) -> bool {
        true
    }

    fn offer(&mut self, _: Completions) {}
}
