//! The GPU back end for NVIDIA cards. It drives the driver's debugger API, loaded when a program
//! starts CUDA.
//!
//! The device stops and runs only as a whole. While it is stopped, the warps of one multiprocessor
//! can be moved.

mod api;
mod asserts;
mod card;
mod driver;
mod faults;
mod gpu;
mod hits;
mod images;
mod inspect;
mod library;
mod process;
mod recording;
mod route;
mod walk;
mod warps;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

pub use library::{describe_cards, describe_library};
pub use wb_sass::find_disassembler;
use wb_target::{Gpu, GpuBackend, HostAccess, TargetError, TargetResult};

/// Where the API's answers come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Card,
    /// The card, with every call and answer written to a file.
    Record(PathBuf),
    /// Such a file, in place of the card.
    Replay(PathBuf),
}

/// No call of the API names a process, so it serves one at a time.
struct Turns {
    source: Source,
    served: Cell<Option<u32>>,
    /// Names the connection, which must be new for each process: a child may have inherited the
    /// last one.
    session: Cell<u32>,
}

pub struct NvidiaBackend(Rc<Turns>);

impl NvidiaBackend {
    pub fn new(source: Source) -> Self {
        Self(Rc::new(Turns { source, served: Cell::new(None), session: Cell::new(0) }))
    }
}

impl GpuBackend for NvidiaBackend {
    fn prepare_launch(&mut self, _: &mut BTreeMap<OsString, OsString>) -> TargetResult<()> {
        Ok(())
    }

    fn probe(&mut self, host: &mut dyn HostAccess) -> TargetResult<Option<Box<dyn Gpu>>> {
        if host.has_library(process::LIBRARY) {
            return Ok(Some(Box::new(gpu::NvidiaGpu::new(Rc::clone(&self.0), host)?)));
        }
        // With no driver installed, a CUDA program never gets as far as loading it.
        if host.has_section(".nv_fatbin")
            && !matches!(self.0.source, Source::Replay(_))
            && !library::has_kernel_driver()
        {
            return Err(refusal(library::NO_DRIVER));
        }
        Ok(None)
    }
}

fn refusal(reason: impl std::fmt::Display) -> TargetError {
    TargetError::Failed(format!(
        "The program's CUDA kernels cannot be debugged: {reason}. Host debugging goes on."
    ))
}
