//! Errors, in the words that the user sees.

use wb_symbols::Absence;
use wb_target::TargetError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// With the text from where it stopped making sense.
    #[error("A syntax error in expression, near `{0}'.")]
    Syntax(String),
    /// Text that is no expression, for a reason that has words of its own.
    #[error("{0}")]
    Malformed(String),
    /// A name that means nothing here, though it may elsewhere or once a library has loaded.
    #[error("{0}")]
    UnknownName(String),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("{}", wb_symbols::Error::Absent(.0.clone()))]
    Absent(Absence),
    /// Ctrl-C has ended a script that the expression called.
    #[error("Quit")]
    Interrupted,
    #[error("{0}")]
    Other(String),
}

/// What a caller may act on. The message is only for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Syntax,
    NoSuchSymbol,
    /// An address could not be read or written.
    Memory,
    /// The value is optimised out, or cannot be found here for another reason.
    OptimizedOut,
    Other,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Syntax(_) | Self::Malformed(_) => ErrorKind::Syntax,
            Self::UnknownName(_) => ErrorKind::NoSuchSymbol,
            Self::Target(TargetError::Memory(_)) => ErrorKind::Memory,
            Self::Absent(_) => ErrorKind::OptimizedOut,
            Self::Target(_) | Self::Interrupted | Self::Other(_) => ErrorKind::Other,
        }
    }

    pub(crate) fn no_symbol(name: &str) -> Self {
        Self::UnknownName(format!("No symbol \"{name}\" in current context."))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<wb_symbols::Error> for Error {
    fn from(error: wb_symbols::Error) -> Self {
        match error {
            wb_symbols::Error::Target(error) => Self::Target(error),
            wb_symbols::Error::Absent(why) => Self::Absent(why),
            other => Self::Other(other.to_string()),
        }
    }
}

macro_rules! error {
    ($($message:tt)*) => { $crate::Error::Other(format!($($message)*)) };
}

macro_rules! malformed {
    ($($message:tt)*) => { $crate::Error::Malformed(format!($($message)*)) };
}

macro_rules! bail {
    ($($message:tt)*) => { return Err(error!($($message)*)) };
}
