//! How a command ends, other than well.

use std::fmt;
use std::path::PathBuf;
use wb_session::ErrorKind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    Failed(wb_session::Error),
    /// At this line of the innermost file that was being read.
    FailedInFile {
        path: PathBuf,
        line: usize,
        error: wb_session::Error,
    },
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

impl Error {
    pub fn new(message: impl ToString) -> Self {
        Self::Failed(wb_session::Error::new(message.to_string()))
    }

    /// Whether something went wrong, rather than that the user or a script asked to stop.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::FailedInFile { .. })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => error.fmt(f),
            Self::FailedInFile { path, line, error } => {
                write!(f, "{}:{line}: Error in sourced command file:\n{error}", path.display())
            }
            Self::Interrupted | Self::Exit(_) | Self::Resumed => f.write_str("Quit"),
            Self::LoopBreak => f.write_str("\"loop_break\" is not inside a loop."),
            Self::LoopContinue => f.write_str("\"loop_continue\" is not inside a loop."),
        }
    }
}

impl<E: Into<wb_session::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        if error.kind() == ErrorKind::Interrupted { Self::Interrupted } else { Self::Failed(error) }
    }
}

/// An [`Error::Failed`], formatted.
#[macro_export]
macro_rules! error {
    ($($format:tt)*) => { $crate::Error::new(format_args!($($format)*)) };
}

/// Ends the command with a message.
#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::error!($($format)*)) };
}

/// The usual message for a file that cannot be used.
pub fn file_error(path: &std::path::Path, error: &std::io::Error) -> Error {
    wb_session::Error::of_file(path, error).into()
}
