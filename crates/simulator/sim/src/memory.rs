//! What the GPU's global addresses stand for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Memory that has no mapping in this process. Its addresses are its own, and each call may be a
/// system call.
pub trait IndirectMemory: Send + Sync {
    /// Returns whether every byte was read.
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool;
    fn write(&self, address: u64, bytes: &[u8]) -> bool;
    /// An atomic operation is about to be done as a read and a write.
    fn note_atomic(&self, _address: u64) {}
}

#[derive(Clone)]
pub enum Backing {
    /// Where the region's first byte is mapped in this process.
    Direct(*mut u8),
    /// The region's first byte is at `address` of `memory`.
    Indirect { memory: Arc<dyn IndirectMemory>, address: u64 },
}

#[derive(Clone)]
pub struct Region {
    pub start: u64,
    pub length: u64,
    pub backing: Backing,
    pub writable: bool,
}

// SAFETY: `MemoryMap::insert` requires that any thread may use the pointer.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    fn end(&self) -> u64 {
        self.start.saturating_add(self.length)
    }

    /// The part from `start` to `end`, if any of it is in this region.
    fn clipped(&self, start: u64, end: u64) -> Option<Region> {
        let start = start.max(self.start);
        let end = end.min(self.end());
        let skipped = start - self.start;
        let backing = match &self.backing {
            Backing::Direct(pointer) => Backing::Direct(pointer.wrapping_add(skipped as usize)),
            Backing::Indirect { memory, address } => {
                Backing::Indirect { memory: memory.clone(), address: address.wrapping_add(skipped) }
            }
        };
        (start < end).then(|| Region {
            start,
            length: end - start,
            backing,
            writable: self.writable,
        })
    }
}

/// The regions that kernels may touch; any other address faults. To change it while waves run,
/// clone it and give the executors the new one.
#[derive(Clone, Default)]
pub struct MemoryMap {
    /// Sorted and disjoint.
    regions: Vec<Region>,
    /// Maps with the same version have the same regions.
    pub(crate) version: u64,
}

impl MemoryMap {
    /// Adds a region, in place of whatever it overlaps.
    ///
    /// # Safety
    ///
    /// A direct region's bytes must stay mapped, readable and, if it says so, writable, from any
    /// thread, for as long as this map or a clone holds any part of it. Nothing may hold a Rust
    /// reference to them meanwhile.
    pub unsafe fn insert(&mut self, region: Region) {
        self.remove(region.start, region.length);
        if region.length > 0 {
            let position = self.regions.partition_point(|other| other.start < region.start);
            self.regions.insert(position, region);
        }
    }

    /// Unmaps a range, splitting regions where it has to.
    pub fn remove(&mut self, start: u64, length: u64) {
        static NEXT_VERSION: AtomicU64 = AtomicU64::new(1);
        self.version = NEXT_VERSION.fetch_add(1, Ordering::Relaxed);
        let end = start.saturating_add(length);
        let first = self.regions.partition_point(|region| region.end() <= start);
        let last = self.regions.partition_point(|region| region.start < end).max(first);
        let outside = |region: &Region| [region.clipped(0, start), region.clipped(end, u64::MAX)];
        let kept: Vec<Region> =
            self.regions[first..last].iter().flat_map(outside).flatten().collect();
        self.regions.splice(first..last, kept);
    }

    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    pub(crate) fn index_of(&self, address: u64) -> Option<usize> {
        let index =
            self.regions.partition_point(|region| region.start <= address).checked_sub(1)?;
        self.regions[index].contains(address).then_some(index)
    }

    pub fn region(&self, address: u64) -> Option<&Region> {
        self.index_of(address).map(|index| &self.regions[index])
    }

    /// Calls `visit` with each region that a range crosses, the offset in it, and the part of the
    /// range that it holds. Fails with the first address that is unmapped or that `visit` refuses.
    fn walk(
        &self,
        address: u64,
        length: usize,
        mut visit: impl FnMut(&Region, u64, std::ops::Range<usize>) -> bool,
    ) -> Result<(), u64> {
        let mut done = 0;
        while done < length {
            let at = address.wrapping_add(done as u64);
            let region = self.region(at).ok_or(at)?;
            let offset = at - region.start;
            let count = (region.length - offset).min((length - done) as u64) as usize;
            if !visit(region, offset, done..done + count) {
                return Err(at);
            }
            done += count;
        }
        Ok(())
    }

    /// Fails with the first address of the range that may not be read, or written.
    pub fn check(&self, address: u64, length: usize, write: bool) -> Result<(), u64> {
        self.walk(address, length, |region, _, _| region.writable || !write)
    }

    /// Fails with the first address that cannot be read.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), u64> {
        self.walk(address, buffer.len(), |region, offset, part| match &region.backing {
            Backing::Direct(pointer) => {
                let part = &mut buffer[part];
                // SAFETY: `walk` keeps the part within the region, which `insert` requires to be
                // readable.
                unsafe {
                    pointer
                        .add(offset as usize)
                        .copy_to_nonoverlapping(part.as_mut_ptr(), part.len())
                };
                true
            }
            Backing::Indirect { memory, address } => {
                memory.read(address.wrapping_add(offset), &mut buffer[part])
            }
        })
    }

    /// Fails with the first address that cannot be written.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), u64> {
        self.walk(address, bytes.len(), |region, offset, part| match &region.backing {
            _ if !region.writable => false,
            Backing::Direct(pointer) => {
                let part = &bytes[part];
                // SAFETY: `walk` keeps the part within the region, which is writable.
                unsafe {
                    pointer.add(offset as usize).copy_from_nonoverlapping(part.as_ptr(), part.len())
                };
                true
            }
            Backing::Indirect { memory, address } => {
                memory.write(address.wrapping_add(offset), &bytes[part])
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_the_middle_of_a_region_keeps_both_ends() {
        let mut bytes: Vec<u8> = (0..16).collect();
        let mut map = MemoryMap::default();
        let backing = Backing::Direct(bytes.as_mut_ptr());
        // SAFETY: `bytes` outlives the map and is not touched again.
        unsafe { map.insert(Region { start: 0x100, length: 16, backing, writable: false }) };
        map.remove(0x104, 4);

        let mut buffer = [0; 4];
        assert_eq!(map.read(0x10a, &mut buffer), Ok(()));
        assert_eq!(buffer, [10, 11, 12, 13]);
        assert_eq!(map.read(0x102, &mut buffer), Err(0x104));
        assert_eq!(map.read(0x10e, &mut buffer), Err(0x110));
        assert_eq!(map.write(0x100, &buffer), Err(0x100));
    }
}
