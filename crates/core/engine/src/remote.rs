//! Connecting to a stub of GDB's remote protocol.

use crate::{Engine, Error, InferiorId, Result, ThreadKey};
use wb_target::{Connection, Host};

impl Engine {
    pub fn connection(&self) -> Option<Connection> {
        self.host_backend.connection()
    }

    /// Gives the first thread of the stub's process, if it has one.
    pub fn connect(
        &mut self,
        id: InferiorId,
        address: &str,
        is_extended: bool,
    ) -> Result<Option<ThreadKey>> {
        self.disconnect();
        let Some(host) = self.host_backend.connect(address, is_extended)? else { return Ok(None) };
        let was_attached = !host.was_started_by_stub();
        let first = self.adopt_with_program(id, host)?;
        self.process_mut(id)?.attached = was_attached;
        Ok(Some(first))
    }

    /// The stub's processes stay as they are, stopped.
    pub fn disconnect(&mut self) {
        self.host_backend.disconnect();
        let is_remote = |host: &dyn Host| host.is_live() && !host.is_local();
        for id in self.inferior_ids() {
            if self.inferior(id).is_ok_and(|inferior| inferior.host().is_some_and(is_remote)) {
                self.mourn(id, None);
            }
        }
    }

    pub fn monitor(&mut self, command: &str) -> Result<String> {
        Ok(self.host_backend.monitor(command)?)
    }

    /// Whether another process can be started or attached to.
    pub fn check_can_start(&self) -> Result {
        match self.connection() {
            Some(Connection { is_extended: false, .. }) => Err(Error::new(
                "The \"remote\" target has only its one process.  Try \"continue\", or \"target extended-remote\".",
            )),
            _ => Ok(()),
        }
    }
}
