//! How a command ends, other than well.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    Message(String),
    /// Ctrl-C.
    Interrupted,
    /// `quit`, with the debugger's exit status.
    Exit(i32),
    LoopBreak,
    LoopContinue,
    /// One of a breakpoint's commands resumed the program, which ends that list.
    Resumed,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Message(message) => message,
            Self::Interrupted | Self::Exit(_) | Self::Resumed => "Quit",
            Self::LoopBreak => "\"loop_break\" is not inside a loop.",
            Self::LoopContinue => "\"loop_continue\" is not inside a loop.",
        })
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Message(error.to_string())
    }
}

/// An [`Error::Message`], formatted.
macro_rules! error {
    ($($format:tt)*) => { $crate::error::Error::Message(format!($($format)*)) };
}

/// Ends the command with a message.
macro_rules! bail {
    ($($format:tt)*) => { return Err(error!($($format)*)) };
}

/// The usual message for a file that cannot be used.
pub fn file_error(path: &std::path::Path, error: &std::io::Error) -> Error {
    error!("{}: {}.", path.display(), wb_sys::describe(error))
}
