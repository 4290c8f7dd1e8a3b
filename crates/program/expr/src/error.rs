//! Errors, in the words that the user sees.

use wb_symbols::Absence;
use wb_target::TargetError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("A syntax error in expression, near `{0}'.")]
    Syntax(String),
    /// A name that means nothing here, though it may elsewhere or once a library has loaded.
    #[error("{0}")]
    UnknownName(String),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("{}", wb_symbols::Error::Absent(.0.clone()))]
    Absent(Absence),
    #[error("{0}")]
    Other(String),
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

macro_rules! bail {
    ($($message:tt)*) => { return Err(error!($($message)*)) };
}
