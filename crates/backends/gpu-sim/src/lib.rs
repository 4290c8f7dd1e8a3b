//! The GPU back end for the simulator: a client of each process's device.

mod cache;
mod connection;
pub mod driver;
mod gpu;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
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
    /// For each program, unless a card will do. The function says why none will, which the user is
    /// told when a runtime starts. Programs from `wavebreak run` are served on attaching in any
    /// case.
    Fallback(fn(&Path, &BTreeMap<OsString, OsString>) -> Option<NoCard>),
    /// Programs run on it, but AMD's library debugs them, through [`driver`].
    UnderLibrary(Settings),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoCard {
    Absent,
    /// With the reason.
    Unsuitable(String),
}

pub struct SimBackend {
    role: Role,
    /// As found for the last program that was started.
    no_card: Option<NoCard>,
    peers: Rc<RefCell<connection::Peers>>,
}

impl SimBackend {
    pub fn new(role: Role) -> Self {
        Self { role, no_card: None, peers: Rc::default() }
    }
}

impl GpuBackend for SimBackend {
    fn prepare_launch(
        &mut self,
        program: &Path,
        environment: &mut BTreeMap<OsString, OsString>,
    ) -> TargetResult<()> {
        match &self.role {
            Role::Chosen(settings) | Role::UnderLibrary(settings) => settings.apply(environment)?,
            Role::Fallback(why) => {
                self.no_card = why(program, environment);
                if self.no_card.is_some() {
                    Settings::default().apply(environment)?;
                }
            }
        }
        Ok(())
    }

    fn probe(&mut self, host: &mut dyn HostAccess) -> TargetResult<Option<Box<dyn Gpu>>> {
        if matches!(self.role, Role::UnderLibrary(_)) || !host.has_library("libhsa-runtime64") {
            return Ok(None);
        }
        let Some(hook) = host.symbol(LIBRARY_PREFIX, RUNTIME_HOOK) else { return Ok(None) };
        let announce = self.no_card.clone();
        Ok(Some(Box::new(gpu::SimGpu::new(host, hook, Rc::clone(&self.peers), announce)?)))
    }
}
