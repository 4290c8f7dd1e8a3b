//! The memory that the runtime has asked the driver for.

use std::collections::HashMap;

use rustix::io::Errno;
use wb_sim_preload::protocol::SharedRange;

use crate::bytes::Fields;
use crate::memory::{Backing, Mapping, Memory};

const DEVICE_MEMORY: u32 = 1;
const USER_POINTER: u32 = 4;
const WRITABLE: u32 = 1 << 31;

struct Allocation {
    mapping: Mapping,
    /// The card whose own memory it counts against.
    on_card: Option<u32>,
}

#[derive(Default)]
pub struct Allocations {
    by_handle: HashMap<u64, Allocation>,
    used_by_card: HashMap<u32, u64>,
    last_handle: u64,
}

impl Allocations {
    pub fn available(&self, gpu_id: u32) -> u64 {
        super::device_memory_size()
            .saturating_sub(self.used_by_card.get(&gpu_id).copied().unwrap_or(0))
    }

    pub fn allocate(
        &mut self,
        memory: &Memory,
        argument: &mut [u8],
        share: &mut SharedRange,
    ) -> Result<(), Errno> {
        let (start, size, program_address) =
            (argument.u64_at(0), argument.u64_at(8), argument.u64_at(24));
        let (gpu_id, flags) = (argument.u32_at(32), argument.u32_at(36));
        let on_card = (flags & DEVICE_MEMORY != 0).then_some(gpu_id);
        if size == 0 || start.checked_add(size).is_none() {
            return Err(Errno::INVAL);
        }
        if on_card.is_some() && size > self.available(gpu_id) {
            return Err(Errno::NOMEM);
        }
        // A user pointer with two addresses is the program's own data. With one, the runtime has
        // just mapped it.
        let backing = if flags & USER_POINTER != 0 && program_address != start {
            Backing::Program { address: program_address }
        } else {
            let file_offset = memory.reserve(size).ok_or(Errno::NOMEM)?;
            if flags & USER_POINTER != 0 {
                *share = SharedRange { address: start, size, file_offset };
            }
            argument.set_u64(24, file_offset);
            Backing::Shared { file_offset }
        };
        let mapping = Mapping { start, size, backing, writable: flags & WRITABLE != 0 };
        // Memory with no address is only a handle.
        if start != 0 {
            memory.map(mapping);
        }
        on_card.inspect(|&card| *self.used_by_card.entry(card).or_default() += size);
        self.last_handle += 1;
        let handle = u64::from(gpu_id) << 32 | self.last_handle;
        self.by_handle.insert(handle, Allocation { mapping, on_card });
        argument.set_u64(16, handle);
        Ok(())
    }

    pub fn free(&mut self, memory: &Memory, handle: u64) -> Result<(), Errno> {
        let Allocation { mapping, on_card } = self.by_handle.remove(&handle).ok_or(Errno::INVAL)?;
        on_card.inspect(|&card| *self.used_by_card.entry(card).or_default() -= mapping.size);
        memory.unmap(&mapping);
        Ok(())
    }
}
