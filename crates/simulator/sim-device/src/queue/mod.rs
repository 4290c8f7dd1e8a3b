//! The queues through which the runtime gives a card its work.

pub mod aql;
pub mod sdma;

use wb_sim::{APERTURES, Event, FaultKind, LaunchError};
use wb_target::WatchId;

use crate::debug::kernel::Context;
use crate::memory::{Memory, Unmapped};
use crate::schedule::Run;
use crate::{Device, say, signal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    Compute,
    Copy,
}

#[derive(Clone, Copy, Debug)]
pub struct Ring {
    pub address: u64,
    pub size: u64,
    pub write_pointer: u64,
    pub read_pointer: u64,
    /// The next packet's index, or for a copy queue the count of bytes served.
    pub position: u64,
}

pub struct Queue {
    pub kind: QueueKind,
    pub card: usize,
    pub ring: Ring,
    /// Where its waves are saved. That area's header also says how the runtime wants to hear of
    /// errors.
    pub context: Context,
    /// What AMD's debugger library has yet to hear of, as the driver's exception bits.
    pub exceptions: u64,
    /// That library has asked for its waves.
    pub suspended: bool,
    /// The number by which a debugger knows it.
    pub debug_id: u64,
    pub enabled: bool,
    /// It has reported an error, and does nothing more.
    pub failed: bool,
    /// The watchpoints that the runtime's current kernel has touched.
    pub watched: Vec<WatchId>,
    /// It waits until the debugger has seen that a copy touched watched memory.
    pub held: bool,
    pub run: Option<Run>,
}

#[derive(Debug)]
pub enum QueueError {
    Unmapped(u64),
    BadPacket(String),
    Launch(LaunchError),
}

impl From<Unmapped> for QueueError {
    fn from(Unmapped(address): Unmapped) -> Self {
        Self::Unmapped(address)
    }
}

/// The driver's exception codes, as the bits that the runtime reads.
pub mod exception {
    pub const WAVE_TRAP: u64 = 1 << 1;
    pub const WAVE_MATH_ERROR: u64 = 1 << 2;
    pub const WAVE_ILLEGAL_INSTRUCTION: u64 = 1 << 3;
    pub const WAVE_ADDRESS_ERROR: u64 = 1 << 5;
    pub const GRID_INVALID: u64 = 1 << 15;
    pub const LOCAL_SIZE_INVALID: u64 = 1 << 16;
    pub const PACKET_UNSUPPORTED: u64 = 1 << 19;
    pub const GROUP_SIZE_INVALID: u64 = 1 << 20;
}

impl Queue {
    pub fn new(kind: QueueKind, card: usize, ring: Ring, context: Context) -> Self {
        let enabled = true;
        let failed = false;
        let held = false;
        Self {
            kind,
            card,
            ring,
            context,
            exceptions: Self::EXCEPTIONS_WHEN_NEW,
            suspended: false,
            debug_id: 0,
            enabled,
            failed,
            watched: Vec::new(),
            held,
            run: None,
        }
    }

    pub fn is_active(&self) -> bool {
        self.enabled && !self.failed && !self.held && !self.suspended
    }

    pub fn fail(&mut self, device: &Device, error: QueueError) {
        let (reason, mask) = match error {
            QueueError::Unmapped(address) | QueueError::Launch(LaunchError::Unmapped(address)) => {
                return self.raise_memory_fault(device, address, false);
            }
            QueueError::BadPacket(reason) => (reason, exception::PACKET_UNSUPPORTED),
            QueueError::Launch(error) => match error {
                LaunchError::LocalSize { .. } => (error.to_string(), exception::LOCAL_SIZE_INVALID),
                LaunchError::GroupSize(_) => (error.to_string(), exception::GROUP_SIZE_INVALID),
                _ => (error.to_string(), exception::GRID_INVALID),
            },
        };
        say(&format!("the GPU refuses a request: {reason}."));
        self.raise(device, mask);
    }

    /// Passes what stopped one of its waves on to the runtime.
    pub fn fail_for_wave(&mut self, device: &Device, event: &Event) {
        let Event::Fault(fault) = event else { return self.raise(device, exception::WAVE_TRAP) };
        match fault.kind {
            FaultKind::Memory { write } => {
                let address =
                    fault.address.and_then(|address| APERTURES.to_generic(address)).unwrap_or(0);
                let read_only = write
                    && device
                        .memory
                        .snapshot()
                        .region(address)
                        .is_some_and(|found| !found.writable);
                self.raise_memory_fault(device, address, read_only);
            }
            FaultKind::Address => self.raise(device, exception::WAVE_ADDRESS_ERROR),
            FaultKind::Arithmetic => self.raise(device, exception::WAVE_MATH_ERROR),
            _ => self.raise(device, exception::WAVE_ILLEGAL_INSTRUCTION),
        }
    }

    pub fn raise_memory_fault(&mut self, device: &Device, address: u64, read_only: bool) {
        self.failed = true;
        signal::report_memory_fault(
            &device.memory,
            device.cards[self.card].gpu_id(),
            address,
            read_only,
        );
    }

    pub fn raise(&mut self, device: &Device, mask: u64) {
        self.failed = true;
        // A copy queue has no channel for errors, and silence would leave the program waiting for
        // ever.
        if self.kind == QueueKind::Copy || self.tell_runtime(&device.memory, mask).is_err() {
            self.raise_memory_fault(device, self.ring.address, false);
        }
    }

    fn tell_runtime(&self, memory: &Memory, mask: u64) -> Result<(), Unmapped> {
        const ERROR_POINTER: u64 = 24;
        const ERROR_EVENT: u64 = 32;
        memory.store_u64(memory.load_u64(self.context.address + ERROR_POINTER)?, mask)?;
        signal::set_event(memory, memory.load_u32(self.context.address + ERROR_EVENT)?);
        Ok(())
    }
}
