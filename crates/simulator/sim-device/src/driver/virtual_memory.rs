//! The render node's handles for buffers, and the addresses that the virtual memory API gives them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustix::io::Errno;
use wb_sim_preload::protocol::{NOT_SHARED, SharedRange};

use super::buffer::Buffer;
use super::{Reply, drm};
use crate::memory::{Backing, Mapping, Memory};

const MAP: u32 = 1;
const UNMAP: u32 = 2;
const WRITABLE: u32 = 1 << 2;

struct Placement {
    size: u64,
    /// Each card that is given access maps it by a handle of its own.
    handles: Vec<u32>,
}

pub struct VirtualMemory {
    memory: &'static Memory,
    /// By handle, less one. libdrm has an array of these too, so the numbers are reused.
    buffers: Vec<Option<Arc<Buffer>>>,
    by_address: BTreeMap<u64, Placement>,
}

impl VirtualMemory {
    pub fn new(memory: &'static Memory) -> Self {
        Self { memory, buffers: Vec::new(), by_address: BTreeMap::new() }
    }

    pub fn open(&mut self, buffer: Arc<Buffer>) -> u32 {
        let index = self.buffers.iter().position(Option::is_none).unwrap_or_else(|| {
            self.buffers.push(None);
            self.buffers.len() - 1
        });
        self.buffers[index] = Some(buffer);
        index as u32 + 1
    }

    pub fn buffer(&self, handle: u32) -> Result<&Arc<Buffer>, Errno> {
        let slot = self.buffers.get((handle as usize).wrapping_sub(1));
        slot.and_then(Option::as_ref).ok_or(Errno::NOENT)
    }

    pub fn close(&mut self, handle: u32) -> Result<(), Errno> {
        self.buffer(handle)?;
        let mapped =
            self.by_address.iter().filter(|(_, placement)| placement.handles.contains(&handle));
        for address in mapped.map(|(&address, _)| address).collect::<Vec<_>>() {
            self.unmap(handle, address);
        }
        self.buffers[handle as usize - 1] = None;
        Ok(())
    }

    /// `None` for an operation that no runtime uses.
    pub fn change(&mut self, request: drm::ChangeMapping) -> Option<Result<Reply, Errno>> {
        let drm::ChangeMapping { handle, address, .. } = request;
        match request.operation {
            MAP => Some(self.map(request)),
            UNMAP => Some(Ok(Reply { share: self.unmap(handle, address), descriptor: None })),
            _ => None,
        }
    }

    /// The program sees it too, as it does all the card's memory.
    fn map(&mut self, request: drm::ChangeMapping) -> Result<Reply, Errno> {
        let drm::ChangeMapping { handle, address: start, offset: skipped, size, .. } = request;
        let buffer = Arc::clone(self.buffer(handle)?);
        let fits = skipped.checked_add(size).is_some_and(|end| end <= buffer.size);
        if !fits || size == 0 || start.checked_add(size).is_none() {
            return Err(Errno::INVAL);
        }
        let backing = Backing::Shared { file_offset: buffer.offset + skipped };
        let writable = request.flags & WRITABLE != 0;
        self.memory.map(Mapping { start, size, backing, writable });
        let placement =
            self.by_address.entry(start).or_insert(Placement { size, handles: Vec::new() });
        if !placement.handles.contains(&handle) {
            placement.handles.push(handle);
        }
        buffer.show_to_program(start, skipped, size)
    }

    /// Gives the range that the program is to lose, if this was its last mapping.
    fn unmap(&mut self, handle: u32, address: u64) -> Option<SharedRange> {
        let placement = self.by_address.get_mut(&address)?;
        placement.handles.retain(|&other| other != handle);
        if !placement.handles.is_empty() {
            return None;
        }
        let size = self.by_address.remove(&address)?.size;
        self.memory.unmap(address, size);
        Some(SharedRange { address, size, file_offset: NOT_SHARED })
    }
}
