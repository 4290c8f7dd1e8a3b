//! What a front end gives the commands: somewhere to write, and lines to read.

use std::os::fd::BorrowedFd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Output,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Line(String),
    /// The user asks how this start of a line could go on, and waits for [`Console::offer`].
    Complete(String),
    Key(Key),
    Interrupted,
    End,
}

/// A key of the full-screen interface, pressed while a line is being typed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Toggle,
    FirstLayout,
    NextLayout,
    NextWindow,
    Redraw,
    Lines(i64),
    Pages(i64),
    Lanes(i32),
}

/// Which keys belong to the full-screen interface. Each mode takes those of the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScreenMode {
    #[default]
    Off,
    On,
    ArrowsScroll,
}

/// Lets the whole terminal scroll again, and goes back from its alternate screen.
pub const LEAVE_FULL_SCREEN: &str = "\x1b[r\x1b[?1049l";

/// Ways to finish a line: each candidate would replace what follows `start`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Completions {
    pub start: usize,
    pub candidates: Vec<String>,
}

/// Reading never blocks, so that the program's events are served while the user types.
pub trait Console {
    /// The text may hold the marks of [`crate::style`].
    fn write(&mut self, stream: Stream, text: &str);
    fn flush(&mut self);
    /// Whether whoever read the output has gone.
    fn is_closed(&self) -> bool {
        false
    }
    fn set_colour(&mut self, _on: bool) {}
    fn set_history(&mut self, _settings: &crate::history::History) {}
    fn has_colour(&self) -> bool {
        false
    }
    /// MI's records, which need no wrapping where MI is spoken already.
    fn write_records(&mut self, records: &str) {
        self.write(Stream::Output, records);
    }
    /// Whether it logs what it sends, in place of the text that it is given.
    fn keeps_own_log(&self) -> bool {
        false
    }
    /// Where it does not, each question has its default answer, unseen.
    fn asks_questions(&self) -> bool {
        true
    }
    /// False where the client asked for the stop, and hears of it in its own way.
    fn shows_stop(&self, _stop: &wb_session::Stop) -> bool {
        true
    }
    fn set_screen_mode(&mut self, _mode: ScreenMode) {}
    /// Shows the last few lines again, and the one that is being typed, after the terminal has been
    /// wiped.
    fn repeat_recent(&mut self, _lines: usize) {}

    /// Whether a person may be there to answer a question.
    fn is_interactive(&self) -> bool;
    /// Shows the prompt and starts on a line. Only commands, not answers, are kept in the history.
    fn start_line(&mut self, prompt: &str, is_command: bool);
    /// Readable when there is something for `take_input`.
    fn input(&self) -> BorrowedFd<'_>;
    fn take_input(&mut self) -> Option<Input>;
    /// Drops the line that is being typed, after Ctrl-C. False if the console deals with that by
    /// itself.
    fn abandon_line(&mut self) -> bool;
    fn offer(&mut self, completions: Completions);
}
