//! Decides which pages of the program's registered memory move into shared memory, where kernels
//! reach them at full speed and with real atomics. The library in the program moves them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rustix::io::Errno;
use wb_sim_preload::protocol::{
    FORK_BEGINS, FORK_ENDED, NOT_SHARED, RANGE_MOVED, RANGE_NOT_MOVED, RANGE_REGISTERED,
    RANGE_UNREGISTERED, SharedRange,
};
use zerocopy::IntoBytes;

use super::buffer::{Buffer, Description};
use super::program_maps::ProgramMaps;
use crate::Device;
use crate::memory::{Backing, PAGE_SIZE};

/// The address and size of some whole pages.
type Pages = (u64, u64);

#[derive(Default)]
struct Piece {
    registrations: usize,
    /// Where it lies, if it has moved.
    buffer: Option<Arc<Buffer>>,
    is_unmovable: bool,
}

pub struct Registered {
    device: &'static Device,
    sizes: HashMap<u64, u64>,
    pieces: BTreeMap<Pages, Piece>,
    is_forking: bool,
    /// The pieces to look at before the library's series of moves ends.
    to_visit: Vec<Pages>,
    /// What the library is moving, and the buffer that it is moving into or out of.
    moving: Option<(Pages, Arc<Buffer>, Direction)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    ToShared,
    ToPrivate,
}

/// The first and the last page are pieces of their own, since a neighbour may be registered too.
fn pieces_of(start: u64, size: u64) -> Vec<Pages> {
    let first = start / PAGE_SIZE * PAGE_SIZE;
    let last = start.saturating_add(size.max(1) - 1) / PAGE_SIZE * PAGE_SIZE;
    let mut pieces = vec![(first, PAGE_SIZE)];
    if last > first + PAGE_SIZE {
        pieces.push((first + PAGE_SIZE, last - first - PAGE_SIZE));
    }
    if last > first {
        pieces.push((last, PAGE_SIZE));
    }
    pieces
}

impl Registered {
    pub fn new(device: &'static Device) -> Self {
        Self {
            device,
            sizes: Default::default(),
            pieces: Default::default(),
            is_forking: false,
            to_visit: Default::default(),
            moving: None,
        }
    }

    /// Answers a `SharedRange` with the next one to move.
    pub fn serve(&mut self, number: u8, range: &mut [u8]) -> Result<(), Errno> {
        let SharedRange { address: start, size, .. } = crate::layout::read(range);
        match number {
            RANGE_REGISTERED => {
                self.unregister(start);
                self.sizes.insert(start, size);
                for pages in pieces_of(start, size) {
                    self.pieces.entry(pages).or_default().registrations += 1;
                    self.to_visit.push(pages);
                }
            }
            RANGE_UNREGISTERED => self.unregister(start),
            FORK_BEGINS | FORK_ENDED => {
                self.is_forking = number == FORK_BEGINS;
                self.to_visit = self.pieces.keys().copied().collect();
            }
            RANGE_MOVED | RANGE_NOT_MOVED => self.end_move(number == RANGE_MOVED),
            _ => return Err(Errno::NOTTY),
        }
        range.fill(0);
        while let Some(pages) = self.to_visit.pop() {
            self.moving =
                self.begin_move(pages).map(|(buffer, direction)| (pages, buffer, direction));
            if let Some((_, buffer, direction)) = &self.moving {
                let file_offset =
                    if *direction == Direction::ToShared { buffer.offset } else { NOT_SHARED };
                let next = SharedRange { address: pages.0, size: pages.1, file_offset };
                next.write_to_prefix(range).or(Err(Errno::INVAL))?;
                break;
            }
        }
        Ok(())
    }

    fn unregister(&mut self, start: u64) {
        for pages in
            self.sizes.remove(&start).map(|size| pieces_of(start, size)).unwrap_or_default()
        {
            self.pieces.entry(pages).and_modify(|piece| piece.registrations -= 1);
            self.to_visit.push(pages);
        }
    }

    fn begin_move(&mut self, pages @ (address, size): Pages) -> Option<(Arc<Buffer>, Direction)> {
        let device = self.device;
        let piece = self.pieces.get_mut(&pages)?;
        let range = address..address + size;
        if piece.registrations > 0 && !self.is_forking {
            if piece.buffer.is_some()
                || piece.is_unmovable
                || !ProgramMaps::of(device.program)?.is_plain(&range)
            {
                return None;
            }
            let buffer =
                Buffer::new(&device.memory, Description { size, ..Description::default() });
            return Some((buffer.ok()?, Direction::ToShared));
        }
        let buffer = piece.buffer.take();
        if piece.registrations == 0 {
            self.pieces.remove(&pages);
        }
        let buffer = buffer?;
        device.memory.redirect(buffer.backing(), Backing::Program { address }, size);
        // No worker goes on with the former map.
        drop(device.halted());
        let is_gone =
            ProgramMaps::of(device.program).is_some_and(|maps| !maps.shows(&range, buffer.offset));
        (!is_gone).then_some((buffer, Direction::ToPrivate))
    }

    fn end_move(&mut self, has_moved: bool) {
        let Some((pages @ (address, size), buffer, direction)) = self.moving.take() else { return };
        // A buffer that the program still shows is kept, even if it is registered no more.
        if has_moved == (direction == Direction::ToShared) {
            self.device.memory.redirect(Backing::Program { address }, buffer.backing(), size);
            self.pieces.entry(pages).or_default().buffer = Some(buffer);
        } else if !has_moved {
            self.pieces.entry(pages).and_modify(|piece| piece.is_unmovable = true);
        }
    }
}
