//! The memory that the runtime has asked the driver for, or has imported, by its handles.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use rustix::io::Errno;
use wb_sim_preload::protocol::{NOT_DUMPED, SharedRange};

use super::buffer::{Buffer, Description};
use super::{Reply, kfd};
use crate::memory::{Backing, Mapping, Memory};

const DEVICE_MEMORY: u32 = 1;
const DRIVERS_HOST_MEMORY: u32 = 2;
const USER_POINTER: u32 = 4;
const WRITABLE: u32 = 1 << 31;

struct Allocation {
    /// Zero for memory that is only a handle.
    start: u64,
    size: u64,
    /// `None` for the program's own data.
    buffer: Option<Arc<Buffer>>,
    /// The card whose own memory it counts against.
    on_card: Option<u32>,
    /// It was imported, and the program has yet to be given its pages.
    is_unseen: bool,
}

impl Allocation {
    /// Its addresses, if Linux would have it mapped from the render node.
    fn on_render_node(&self) -> Option<std::ops::Range<u64>> {
        let flags = self.buffer.as_ref()?.description.lock().flags;
        (self.start != 0 && flags & (DEVICE_MEMORY | DRIVERS_HOST_MEMORY) != 0)
            .then(|| self.start..self.start + self.size)
    }
}

pub struct Allocations {
    memory: &'static Memory,
    by_handle: HashMap<u64, Allocation>,
    used_by_card: HashMap<u32, u64>,
    last_handle: u64,
}

impl Allocations {
    pub fn new(memory: &'static Memory) -> Self {
        Self { memory, by_handle: HashMap::new(), used_by_card: HashMap::new(), last_handle: 0 }
    }

    pub fn available(&self, gpu_id: u32) -> u64 {
        super::device_memory_size()
            .saturating_sub(self.used_by_card.get(&gpu_id).copied().unwrap_or(0))
    }

    pub fn allocate(&mut self, request: &mut kfd::AllocateMemory) -> Result<Reply, Errno> {
        let kfd::AllocateMemory { address: start, size, gpu_id, flags, .. } = *request;
        let program_address = request.mapping_offset;
        let on_card = (flags & DEVICE_MEMORY != 0).then_some(gpu_id);
        if size == 0 || start.checked_add(size).is_none() {
            return Err(Errno::INVAL);
        }
        if on_card.is_some() && size > self.available(gpu_id) {
            return Err(Errno::NOMEM);
        }
        let mut buffer = None;
        let mut reply = Reply::default();
        let mut backing = Backing::Program { address: program_address };
        // A user pointer with two addresses is the program's own data. With one, the runtime has
        // just mapped it.
        if flags & USER_POINTER == 0 || program_address == start {
            let fresh = Buffer::new(
                self.memory,
                Description { size, gpu_id, flags, ..Description::default() },
            )?;
            if flags & USER_POINTER != 0 {
                reply = fresh.show_to_program(start, 0, size)?;
            }
            request.mapping_offset = fresh.offset;
            backing = fresh.backing();
            buffer = Some(fresh);
        }
        if buffer.is_none() {
            self.memory.note_alias(start, program_address..program_address.saturating_add(size));
        }
        on_card.inspect(|&card| *self.used_by_card.entry(card).or_default() += size);
        let allocation = Allocation { start, size, buffer, on_card, is_unseen: false };
        request.handle = self.insert(gpu_id, allocation, backing, flags);
        Ok(reply)
    }

    /// Gives the new handle.
    pub fn import(&mut self, buffer: Arc<Buffer>, start: u64, gpu_id: u32) -> u64 {
        let size = buffer.size;
        let backing = buffer.backing();
        let flags = buffer.description.lock().flags;
        let allocation =
            Allocation { start, size, buffer: Some(buffer), on_card: None, is_unseen: start != 0 };
        self.insert(gpu_id, allocation, backing, flags)
    }

    fn insert(&mut self, gpu_id: u32, allocation: Allocation, backing: Backing, flags: u32) -> u64 {
        let Allocation { start, size, .. } = allocation;
        if start != 0 {
            self.memory.map(Mapping { start, size, backing, writable: flags & WRITABLE != 0 });
        }
        self.last_handle += 1;
        let handle = u64::from(gpu_id) << 32 | self.last_handle;
        self.by_handle.insert(handle, allocation);
        handle
    }

    /// The GPU has had it all along. The runtime is now done with its own mapping of an imported
    /// buffer, which can be replaced with the right one.
    pub fn map(&mut self, handle: u64) -> Result<Reply, Errno> {
        match self.by_handle.get_mut(&handle) {
            Some(Allocation {
                start,
                size,
                buffer: Some(buffer),
                is_unseen: is_unseen @ true,
                ..
            }) => {
                *is_unseen = false;
                buffer.show_to_program(*start, 0, *size)
            }
            Some(own) if crate::settings::is_like_linux() && own.on_render_node().is_some() => {
                let range =
                    SharedRange { address: own.start, size: own.size, file_offset: NOT_DUMPED };
                Ok(Reply { share: Some(range), descriptor: None })
            }
            _ => Ok(Reply::default()),
        }
    }

    pub fn on_render_node(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        self.by_handle.values().filter_map(Allocation::on_render_node)
    }

    pub fn buffer(&self, handle: u64) -> Result<&Arc<Buffer>, Errno> {
        self.by_handle.get(&handle).and_then(|it| it.buffer.as_ref()).ok_or(Errno::INVAL)
    }

    /// Gives the addresses that it had.
    pub fn free(&mut self, handle: u64) -> Result<Option<Range<u64>>, Errno> {
        let allocation = self.by_handle.remove(&handle).ok_or(Errno::INVAL)?;
        allocation
            .on_card
            .inspect(|&card| *self.used_by_card.entry(card).or_default() -= allocation.size);
        if allocation.start == 0 {
            return Ok(None);
        }
        self.memory.unmap(allocation.start, allocation.size);
        Ok(Some(allocation.start..allocation.start + allocation.size))
    }
}
