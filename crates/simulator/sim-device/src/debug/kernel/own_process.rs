//! The operations that a process may ask about itself. The runtime does so to write a core file.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;

use super::arguments::Snapshot;
use super::{DEVICE_ENTRY_SIZE, device_entry, operation};
use crate::Device;
use crate::driver::kfd::DebugTrap;
use crate::layout::view;
use crate::schedule::State;

impl State {
    pub(crate) fn own_driver_call(
        &mut self,
        device: &Device,
        call: &mut DebugTrap,
    ) -> Result<(), Errno> {
        let arguments: &mut Snapshot = view(&mut call.arguments);
        let address = arguments.buffer;
        let count = arguments.count as usize;
        if self.debugger.is_some() {
            return Err(Errno::ALREADY);
        }
        let program = device.memory.program();
        let answer = match call.operation {
            operation::ENABLE => self.runtime_info(),
            operation::DEVICE_SNAPSHOT => {
                arguments.count = device.cards.len() as u32;
                arguments.entry_size = DEVICE_ENTRY_SIZE as u32;
                device.cards.iter().take(count).flat_map(device_entry).collect()
            }
            operation::QUEUE_SNAPSHOT => self.queue_snapshot(device, arguments),
            operation::SUSPEND_QUEUES if count <= self.queues.len() => {
                let mut ids = vec![0; 4 * count];
                program.read_exact_at(&mut ids, address).or(Err(Errno::FAULT))?;
                self.switch_queues(device, true, arguments.mask, &mut ids);
                ids
            }
            operation::DISABLE => {
                self.resume_all_queues(device);
                Vec::new()
            }
            _ => return Err(Errno::INVAL),
        };
        program.write_all_at(&answer, address).or(Err(Errno::FAULT))
    }

    /// Where the saved waves' scratch is, which on a card is device memory.
    pub(crate) fn saved_scratch(&self) -> impl Iterator<Item = Range<u64>> {
        self.queues.values().filter_map(|queue| queue.context.scratch_in_use(queue.run.as_ref()?))
    }
}
