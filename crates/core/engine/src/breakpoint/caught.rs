//! What a catchpoint has caught.

use super::ExceptionEvent;
use crate::LaunchOrigin;
use serde::{Deserialize, Serialize};
use wb_target::Signal;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Caught {
    Fork { pid: u32, vfork: bool },
    Exec { program: String },
    Signal(Signal),
    Syscall { number: u64, entering: bool },
    Libraries { loaded: bool, names: Vec<String> },
    Exception(ExceptionEvent),
    ApiError(ApiError),
    Launch(KernelLaunch),
}

/// A failed call of a GPU runtime.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiError {
    /// Known where the driver has told of the failure.
    pub function: Option<String>,
    pub code: u32,
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelLaunch {
    pub kernel: String,
    /// In work-groups.
    pub grid_size: [u32; 3],
    pub group_size: [u32; 3],
    /// `None` if the host's call came before the catchpoint.
    pub origin: Option<LaunchOrigin>,
}
