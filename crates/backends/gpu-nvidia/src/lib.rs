//! The GPU back end for NVIDIA cards. It drives the driver's debugger API, loaded when a program
//! starts CUDA.
//!
//! The device stops and runs only as a whole. While it is stopped, the warps of one multiprocessor
//! can be moved.

mod api;
mod asserts;
mod bad_loads;
mod card;
mod connection;
mod detour;
mod driver;
mod dump;
mod escort;
mod faults;
mod gpu;
mod hits;
mod hooks;
mod images;
mod inspect;
mod launches;
mod library;
mod look_timer;
mod placement;
mod process;
mod recording;
mod room;
mod route;
mod short_move;
mod sites;
mod turns;
mod walk;
mod warps;
mod watchdog;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use connection::Connection;
use gpu::NvidiaGpu;
pub use library::{describe_cards, describe_library, has_device};
use turns::Turns;
pub use wb_sass::find_disassembler;
use wb_target::{Gpu, GpuBackend, Host, HostAccess, TargetError, TargetResult};

/// Where the API's answers come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Card,
    /// The card, with every call and answer written to a file.
    Record(PathBuf),
    /// Such a file, in place of the card.
    Replay(PathBuf),
}

pub struct NvidiaBackend(Rc<Turns>);

impl NvidiaBackend {
    pub fn new(source: Source) -> Self {
        Self(Rc::new(Turns::new(source)))
    }
}

impl GpuBackend for NvidiaBackend {
    fn prepare_launch(
        &mut self,
        _: &std::path::Path,
        environment: &mut BTreeMap<OsString, OsString>,
    ) -> TargetResult<()> {
        Ok(wb_sim_preload::note_launches(environment)?)
    }

    fn probe(&mut self, host: &mut dyn HostAccess) -> TargetResult<Option<Box<dyn Gpu>>> {
        if host.has_library(process::LIBRARY) {
            let connection = Connection::new(Rc::clone(&self.0), host)?;
            return Ok(Some(Box::new(NvidiaGpu(connection))));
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

    fn reserve_for(&mut self, pid: u32) -> Option<u32> {
        self.0.reserve_for(pid)
    }

    fn open_dump(
        &self,
        path: &Path,
        core: Option<&dyn Host>,
    ) -> Option<TargetResult<Box<dyn Gpu>>> {
        let connection = |card| Connection::of_dump(Rc::clone(&self.0), card);
        Some(dump::open(path, core)?.map(|card| Box::new(NvidiaGpu(connection(card))) as _))
    }
}

fn refusal(reason: impl std::fmt::Display) -> TargetError {
    TargetError::Failed(format!(
        "The program's CUDA kernels cannot be debugged: {reason}. Host debugging goes on."
    ))
}
