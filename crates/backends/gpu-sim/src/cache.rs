//! What has been read of waves that stand still. It is dropped whenever anything is written or let
//! go.

use std::collections::HashMap;

use wb_sim_device::debug::protocol::{STACK_LINE, Snapshot};
use wb_target::amdgpu::{self, Register};
use wb_target::{Lane, RegisterId, ThreadId};

#[derive(Default)]
pub struct Cache {
    pub waves: HashMap<ThreadId, Snapshot>,
}

impl Cache {
    pub fn has(&self, wave: ThreadId, registers: &[RegisterId]) -> bool {
        self.waves.contains_key(&wave)
            && registers.iter().all(|&register| self.register(wave, register).is_some())
    }

    pub fn register(&self, wave: ThreadId, register: RegisterId) -> Option<Vec<u8>> {
        let snapshot = self.waves.get(&wave)?;
        match amdgpu::classify(register) {
            Register::Scalar(n) => {
                snapshot.sgprs.get(n as usize).map(|value| value.to_le_bytes().to_vec())
            }
            _ => snapshot
                .others
                .iter()
                .find(|(id, _)| *id == register)
                .map(|(_, bytes)| bytes.clone()),
        }
    }

    /// Fills `buffer` from a lane's private memory, if all of it is here.
    pub fn read_stack(&self, lane: Lane, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        let lines = &self.waves.get(&lane.thread)?.stack;
        while !buffer.is_empty() {
            let start = address - address % STACK_LINE;
            let within = (address % STACK_LINE) as usize;
            let (_, _, line) =
                lines.iter().find(|&&(index, at, _)| (index, at) == (lane.index, start))?;
            let (part, rest) = buffer.split_at_mut(buffer.len().min(STACK_LINE as usize - within));
            part.copy_from_slice(line.get(within..within + part.len())?);
            address += part.len() as u64;
            buffer = rest;
        }
        Some(())
    }
}
