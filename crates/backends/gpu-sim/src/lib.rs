//! The GPU back end for the simulator: a client of each process's device.

mod cache;
mod connection;
pub mod driver;
mod gpu;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::rc::Rc;

use wb_sim_device::Settings;
use wb_sim_preload::LIBRARY_PREFIX;
use wb_sim_preload::protocol::RUNTIME_HOOK;
use wb_target::{Gpu, GpuBackend, HostAccess, TargetResult};

/// When the back end puts the simulator under the programs that the debugger starts.
#[derive(Clone, Debug)]
pub enum Role {
    /// The user asked for it.
    Chosen(Settings),
    /// There is no card, which the user is told when a runtime starts.
    Fallback,
    /// There is a card: only programs from `wavebreak run` are served, on attaching.
    AttachOnly,
    /// Programs run on it, but AMD's library debugs them, through [`driver`].
    UnderLibrary(Settings),
}

pub struct SimBackend {
    role: Role,
    peers: Rc<RefCell<connection::Peers>>,
}

impl SimBackend {
    pub fn new(role: Role) -> Self {
        Self { role, peers: Rc::default() }
    }
}

impl GpuBackend for SimBackend {
    fn prepare_launch(
        &mut self,
        environment: &mut BTreeMap<OsString, OsString>,
    ) -> TargetResult<()> {
        match &self.role {
            Role::Chosen(settings) | Role::UnderLibrary(settings) => settings.apply(environment)?,
            Role::Fallback => Settings::default().apply(environment)?,
            Role::AttachOnly => {}
        }
        Ok(())
    }

    fn probe(&mut self, host: &mut dyn HostAccess) -> TargetResult<Option<Box<dyn Gpu>>> {
        if matches!(self.role, Role::UnderLibrary(_)) || !host.has_library("libhsa-runtime64") {
            return Ok(None);
        }
        let Some(hook) = host.symbol(LIBRARY_PREFIX, RUNTIME_HOOK) else { return Ok(None) };
        let announce = matches!(self.role, Role::Fallback);
        Ok(Some(Box::new(gpu::SimGpu::new(host, hook, Rc::clone(&self.peers), announce)?)))
    }
}
