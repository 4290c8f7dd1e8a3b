//! A refusal or a failure: its kind for code, and its words for the user.

use serde::{Deserialize, Serialize};
use wb_target::TargetError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// There is no process, thread or frame to do it with.
    NotRunning,
    /// It needs a thread that is stopped.
    Running,
    Memory,
    Syntax,
    /// A name, a location or a number that means nothing here, though it may elsewhere or later.
    NotFound,
    /// The compiler has not kept the value.
    Unavailable,
    Unsupported,
    Interrupted,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Other, message)
    }

    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn not_running() -> Self {
        Self::of_kind(ErrorKind::NotRunning, "The program is not being run.")
    }

    pub fn interrupted() -> Self {
        Self::of_kind(ErrorKind::Interrupted, "Quit")
    }

    /// The usual words for a file that cannot be used.
    pub fn of_file(path: &std::path::Path, error: &std::io::Error) -> Self {
        Self::new(format!("{}: {}.", path.display(), wb_sys::describe(error)))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

fn kind_of(error: &TargetError) -> ErrorKind {
    match error {
        TargetError::Memory(_) => ErrorKind::Memory,
        TargetError::NoRegisters | TargetError::Exited => ErrorKind::NotRunning,
        TargetError::NoSuchRegister => ErrorKind::Unavailable,
        TargetError::Running => ErrorKind::Running,
        TargetError::Unsupported(_) => ErrorKind::Unsupported,
        TargetError::Failed(_) => ErrorKind::Other,
    }
}

impl From<TargetError> for Error {
    fn from(error: TargetError) -> Self {
        Self::of_kind(kind_of(&error), error.to_string())
    }
}

impl From<wb_symbols::Error> for Error {
    fn from(error: wb_symbols::Error) -> Self {
        let kind = match &error {
            wb_symbols::Error::Target(error) => kind_of(error),
            wb_symbols::Error::Absent(_) => ErrorKind::Unavailable,
            wb_symbols::Error::NoFrame => ErrorKind::NotRunning,
            wb_symbols::Error::Unsupported(_) => ErrorKind::Unsupported,
            _ => ErrorKind::Other,
        };
        Self::of_kind(kind, error.to_string())
    }
}

impl From<wb_expr::Error> for Error {
    fn from(error: wb_expr::Error) -> Self {
        let kind = match &error {
            wb_expr::Error::Syntax(_) => ErrorKind::Syntax,
            wb_expr::Error::UnknownName(_) => ErrorKind::NotFound,
            wb_expr::Error::Target(error) => kind_of(error),
            wb_expr::Error::Absent(_) => ErrorKind::Unavailable,
            wb_expr::Error::Interrupted => ErrorKind::Interrupted,
            _ => ErrorKind::Other,
        };
        Self::of_kind(kind, error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error.to_string())
    }
}

impl From<std::num::ParseIntError> for Error {
    fn from(error: std::num::ParseIntError) -> Self {
        Self::of_kind(ErrorKind::Syntax, error.to_string())
    }
}

impl From<std::num::TryFromIntError> for Error {
    fn from(error: std::num::TryFromIntError) -> Self {
        Self::new(error.to_string())
    }
}
