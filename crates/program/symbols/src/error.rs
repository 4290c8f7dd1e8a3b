//! Errors, and the reasons why a value may not exist.

use std::fmt;
use std::sync::Arc;

use wb_target::TargetError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A file that cannot be used at all.
    #[error("{0}")]
    File(String),
    #[error("broken debug information: {0}")]
    Malformed(String),
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("{}", .0.sentence())]
    Absent(Absence),
    #[error("No frame selected.")]
    NoFrame,
    /// Why a backtrace ends before the outermost frame, in the words that follow `Backtrace
    /// stopped: `.
    #[error("{0}")]
    Unwind(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn malformed(what: impl Into<String>) -> Self {
        Self::Malformed(what.into())
    }
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Why there is no value to show. It displays as it stands in for one, such as `<optimized out>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absence {
    OptimizedOut,
    /// The parameter of this name is optimised out, but what it was called with is known.
    KnownOnEntry(Arc<str>),
    /// A register that a called function may have overwritten.
    NotSaved,
    /// A pointer that exists only in the debug information.
    SyntheticPointer,
    /// Fortran's allocatable, pointer and optional objects, when there is nothing behind them.
    NotAllocated,
    NotAssociated,
    NotPresent,
    /// The value exists, but cannot be found for the reason given, which may be empty.
    Unavailable(Arc<str>),
}

impl Absence {
    pub fn because(reason: &str) -> Self {
        Self::Unavailable(reason.into())
    }

    fn sentence(&self) -> String {
        match self {
            Self::OptimizedOut => "value has been optimized out".to_owned(),
            Self::KnownOnEntry(name) => {
                format!("value has been optimized out; {name}@entry is what was passed")
            }
            Self::NotSaved => "register has not been saved in frame".to_owned(),
            Self::SyntheticPointer => "value is a synthetic pointer".to_owned(),
            Self::NotAllocated => "value is not allocated".to_owned(),
            Self::NotAssociated => "pointer is not associated".to_owned(),
            Self::NotPresent => "optional argument is not present".to_owned(),
            Self::Unavailable(reason) if reason.is_empty() => "value is not available".to_owned(),
            Self::Unavailable(reason) => format!("value is not available: {reason}"),
        }
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OptimizedOut | Self::KnownOnEntry(_) => f.write_str("<optimized out>"),
            Self::NotSaved => f.write_str("<not saved>"),
            Self::SyntheticPointer => f.write_str("<synthetic pointer>"),
            Self::NotAllocated => f.write_str("<not allocated>"),
            Self::NotAssociated => f.write_str("<not associated>"),
            Self::NotPresent => f.write_str("<not present>"),
            Self::Unavailable(reason) if reason.is_empty() => f.write_str("<unavailable>"),
            Self::Unavailable(reason) => write!(f, "<unavailable: {reason}>"),
        }
    }
}
