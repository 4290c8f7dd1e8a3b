//! The GPU back end for AMD cards. It drives `librocm-dbgapi`, which is loaded only when a program
//! loads the runtime.

// It calls a C library, and is called back by it.
#![allow(unsafe_code)]

mod api;
mod cards;
mod client;
mod control;
mod gpu;
mod inspect;
mod library;
mod redirect;
mod search;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::rc::{Rc, Weak};

pub use cards::{InstalledCard, installed_cards};
use library::{InitializedLibrary, Library};
pub use redirect::Driver;
use wb_target::{Gpu, GpuBackend, HostAccess, TargetError, TargetResult};

pub struct AmdBackend {
    driver: Option<Driver>,
    /// Ends with the last process, so that the library's ids start again from 1.
    session: Weak<InitializedLibrary>,
}

impl AmdBackend {
    /// With a `driver`, the library calls that in place of the kernel's.
    pub fn new(driver: Option<Driver>) -> Self {
        Self { driver, session: Weak::new() }
    }

    fn session(&mut self, pid: u32) -> Result<Rc<InitializedLibrary>, String> {
        if let Some(session) = self.session.upgrade() {
            return Ok(session);
        }
        if self.driver.is_none() {
            check_driver()?;
        }
        let beside = search::runtime_directory(pid);
        let library = Rc::new(Library::load(self.driver.as_ref(), beside.as_deref())?);
        let session =
            Rc::new(InitializedLibrary::begin(library).map_err(|error| error.to_string())?);
        self.session = Rc::downgrade(&session);
        Ok(session)
    }
}

impl GpuBackend for AmdBackend {
    fn prepare_launch(
        &mut self,
        _: &Path,
        environment: &mut BTreeMap<OsString, OsString>,
    ) -> TargetResult<()> {
        Ok(wb_sim_preload::note_launches(environment)?)
    }

    fn probe(&mut self, host: &mut dyn HostAccess) -> TargetResult<Option<Box<dyn Gpu>>> {
        let is_simulated = self.driver.is_none() && host.has_library("libwavebreak-sim");
        if !host.has_library("libhsa-runtime64") || is_simulated {
            return Ok(None);
        }
        let refuse =
            |reason: String| TargetError::Failed(format!("The GPU cannot be debugged: {reason}."));
        let session = self.session(host.pid()).map_err(refuse)?;
        Ok(Some(Box::new(gpu::AmdGpu::attach(session, host.pid()).map_err(refuse)?)))
    }
}

/// The library's path and version, or why it cannot be used and the cure.
pub fn describe_library() -> Result<String, String> {
    Library::load(None, None).map(|library| library.describe())
}

/// The version of the kernel driver's interface, or why it cannot be used for debugging and the
/// cure.
pub fn check_driver() -> Result<String, String> {
    const GET_VERSION: libc::c_ulong = 0x8008_4b01;
    let driver = std::fs::File::options()
        .read(true)
        .write(true)
        .open("/dev/kfd")
        .map_err(explain_open_failure)?;
    let mut version = [0u32; 2];
    // SAFETY: this request writes two 32-bit numbers.
    unsafe {
        libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(&driver), GET_VERSION, version.as_mut_ptr())
    };
    judge_driver(version)
}

fn explain_open_failure(error: std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::NotFound => {
            "there is no /dev/kfd, so no AMD card; --gpu=sim simulates one".to_owned()
        }
        std::io::ErrorKind::PermissionDenied => "you may not open /dev/kfd; run `sudo usermod -aG \
                                                 render,video $USER`, then log in again"
            .to_owned(),
        _ => format!(
            "/dev/kfd: {error}; `sudo dmesg | grep amdgpu` may say what is wrong with the driver"
        ),
    }
}

fn judge_driver(version: [u32; 2]) -> Result<String, String> {
    match version {
        [1, minor] if minor >= 13 => Ok(format!("1.{minor}")),
        [major, minor] => Err(format!(
            "the kernel driver's interface is version {major}.{minor}, and debugging needs 1.13 \
             or a later 1.x; use Linux 6.5 or later, or AMD's amdgpu-dkms"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unusable_driver_is_explained_with_its_cure() {
        assert!(
            explain_open_failure(std::io::ErrorKind::PermissionDenied.into())
                .contains("usermod -aG render")
        );
        assert!(
            judge_driver([1, 11]).unwrap_err().contains("version 1.11, and debugging needs 1.13")
        );
        assert!(judge_driver([2, 0]).is_err());
        assert_eq!(judge_driver([1, 13]), Ok("1.13".into()));
    }
}
