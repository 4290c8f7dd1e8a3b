use crate::Address;
use serde::{Deserialize, Serialize};

/// Why a back end could not do something, in the words the user will see.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum TargetError {
    /// Names the first byte that could not be reached.
    #[error("Cannot access memory at address {0}")]
    Memory(Address),
    #[error("No registers.")]
    NoRegisters,
    #[error("The register is not available in this thread.")]
    NoSuchRegister,
    #[error("Selected thread is running.")]
    Running,
    #[error("The thread has exited.")]
    Exited,
    /// A whole sentence that names what this back end cannot do.
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Failed(String),
}

impl From<std::io::Error> for TargetError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

pub type TargetResult<T> = Result<T, TargetError>;
