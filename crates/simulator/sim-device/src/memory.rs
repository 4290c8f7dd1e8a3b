//! The GPU's view of memory: ranges of a file that the program maps too, and ranges of the
//! program's own memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Once};

use parking_lot::{Mutex, RwLock};
use rustix::fs::FallocateFlags;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::Pid;
use wb_sim::{IndirectMemory, MemoryMap, Region};
use wb_sim_preload::protocol::{Control, MEMORY_FILE_SIZE};

use crate::bulk::{self, Direction};

pub const PAGE_SIZE: u64 = 4096;
/// Where the doorbells lie in the file. The runtime wants the page's offset in the upper 32 bits
/// alone.
pub const DOORBELL_OFFSET: u64 = 1 << 32;
const FIRST_ALLOCATION_OFFSET: u64 = 2 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    Shared {
        file_offset: u64,
    },
    /// Memory that the program had before it told the driver. Each access is a system call.
    Program {
        address: u64,
    },
}

impl Backing {
    fn plus(self, offset: u64) -> Self {
        match self {
            Self::Shared { file_offset } => Self::Shared { file_offset: file_offset + offset },
            Self::Program { address } => Self::Program { address: address + offset },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub size: u64,
    pub backing: Backing,
    pub writable: bool,
}

/// The first address of an access that is not mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unmapped(pub u64);

/// The program's open `/proc/self/mem`.
struct ProgramMemory(File);

impl IndirectMemory for ProgramMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.0.read_exact_at(buffer, address).is_ok()
    }

    fn write(&self, address: u64, bytes: &[u8]) -> bool {
        // Pages that are being moved can be read but not written, for the time of a copy.
        for _ in 0..1000 {
            if self.0.write_all_at(bytes, address).is_ok() {
                return true;
            }
            if !self.read(address, &mut vec![0; bytes.len()]) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        false
    }

    fn note_atomic(&self, address: u64) {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            crate::say(&format!(
                "warning: the host memory at {address:#x} could not be shared with the simulated \
                 GPU, so a kernel's atomic operations on it are not atomic against the host's."
            ))
        });
    }
}

pub struct Memory {
    file: OwnedFd,
    /// The whole file, mapped once and for ever, so that a stale pointer into it is still a valid
    /// one.
    window: *mut u8,
    program: Arc<ProgramMemory>,
    process: Pid,
    map: RwLock<Arc<MemoryMap>>,
    /// Free parts of the file, as offset and size.
    free: Mutex<BTreeMap<u64, u64>>,
    /// Parts of the window that show another process's file instead, likewise.
    borrowed: Mutex<BTreeMap<u64, u64>>,
    /// The program's memory that the GPU knows by another address: by that, the program's range.
    aliases: Mutex<BTreeMap<u64, Range<u64>>>,
}

// SAFETY: the window is memory that other processes share anyway; we reach it only by raw copies
// and atomics.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// `program` is the program's open `/proc/self/mem`.
    pub fn new(file: OwnedFd, program: File, process: Pid) -> io::Result<Self> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::SHARED | MapFlags::NORESERVE;
        // SAFETY: a fresh mapping disturbs nothing.
        let window = unsafe {
            rustix::mm::mmap(
                std::ptr::null_mut(),
                MEMORY_FILE_SIZE as usize,
                protection,
                flags,
                &file,
                0,
            )?
        };
        Ok(Self {
            file,
            window: window.cast(),
            program: Arc::new(ProgramMemory(program)),
            process,
            map: RwLock::default(),
            borrowed: Mutex::default(),
            aliases: Mutex::default(),
            free: Mutex::new(
                [(FIRST_ALLOCATION_OFFSET, MEMORY_FILE_SIZE - FIRST_ALLOCATION_OFFSET)].into(),
            ),
        })
    }

    pub fn control(&self) -> &Control {
        // SAFETY: the window starts with the control block, which is all atomics.
        unsafe { &*self.window.cast() }
    }

    pub fn program(&self) -> &File {
        &self.program.0
    }

    /// The mappings as they are now.
    pub fn snapshot(&self) -> Arc<MemoryMap> {
        Arc::clone(&self.map.read())
    }

    fn pointer(&self, file_offset: u64) -> *mut u8 {
        self.window.wrapping_add(file_offset as usize)
    }

    /// Takes zeroed pages of the file.
    pub fn reserve(&self, size: u64) -> Option<u64> {
        let size = size.checked_next_multiple_of(PAGE_SIZE)?;
        let mut free = self.free.lock();
        let (&offset, &room) = free.iter().find(|&(_, &room)| room >= size)?;
        free.remove(&offset);
        if room > size {
            free.insert(offset + size, room - size);
        }
        Some(offset)
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Makes a reserved part of the window show another process's memory, until it is released.
    pub fn borrow(&self, offset: u64, size: u64, file: BorrowedFd, from: u64) -> io::Result<()> {
        self.borrowed.lock().insert(offset, size);
        self.show(offset, size, file, from)
    }

    fn show(&self, offset: u64, size: u64, file: BorrowedFd, from: u64) -> io::Result<()> {
        let flags = MapFlags::SHARED | MapFlags::NORESERVE | MapFlags::FIXED;
        let start = self.pointer(offset).cast();
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the range lies in the window, which stays readable and writable.
        unsafe { rustix::mm::mmap(start, size as usize, protection, flags, file, from)? };
        Ok(())
    }

    fn is_borrowed(&self, offset: u64) -> bool {
        let borrowed = self.borrowed.lock();
        borrowed.range(..=offset).next_back().is_some_and(|(start, size)| offset - start < *size)
    }

    /// Gives back what [`Memory::reserve`] took.
    pub fn release(&self, mut offset: u64, size: u64) {
        let mut size = size.next_multiple_of(PAGE_SIZE);
        let was_borrowed = self.borrowed.lock().remove(&offset).is_some();
        if was_borrowed && self.show(offset, size, self.file(), offset).is_err() {
            return;
        }
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if rustix::fs::fallocate(&self.file, punch, offset, size).is_err() {
            return;
        }
        let mut free = self.free.lock();
        size += free.remove(&(offset + size)).unwrap_or(0);
        if let Some((&before, &room)) =
            free.range(..offset).next_back().filter(|&(at, room)| at + room == offset)
        {
            offset = before;
            size += room;
        }
        free.insert(offset, size);
    }

    pub fn map(&self, mapping: Mapping) {
        let backing = match mapping.backing {
            Backing::Shared { file_offset } => wb_sim::Backing::Direct(self.pointer(file_offset)),
            Backing::Program { address } => {
                wb_sim::Backing::Indirect { memory: self.program.clone(), address }
            }
        };
        let region = Region {
            start: mapping.start,
            length: mapping.size,
            backing,
            writable: mapping.writable,
        };
        // SAFETY: the window is never unmapped, and only atomics are ever borrowed from it.
        unsafe { Arc::make_mut(&mut self.map.write()).insert(region) };
    }

    pub fn note_alias(&self, start: u64, in_program: Range<u64>) {
        self.aliases.lock().insert(start, in_program);
    }

    /// The other addresses at which the GPU reaches any of a range of the program's.
    pub fn aliases_of(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let part = |(&start, whole): (&u64, &Range<u64>)| {
            let first = range.start.max(whole.start);
            let end = range.end.min(whole.end);
            (first < end).then(|| start + (first - whole.start)..start + (end - whole.start))
        };
        self.aliases.lock().iter().filter_map(part).collect()
    }

    pub fn unmap(&self, start: u64, size: u64) {
        self.aliases.lock().remove(&start);
        Arc::make_mut(&mut self.map.write()).remove(start, size);
    }

    /// Wherever the GPU reaches `size` bytes of one backing, it is to reach the other's instead.
    pub fn redirect(&self, from: Backing, to: Backing, size: u64) {
        for region in self.snapshot().regions() {
            let (region_start, wanted) = match (self.backing_of(region), from) {
                (Backing::Shared { file_offset: a }, Backing::Shared { file_offset: b }) => (a, b),
                (Backing::Program { address: a }, Backing::Program { address: b }) => (a, b),
                _ => continue,
            };
            let first = wanted.max(region_start);
            let end = (wanted + size).min(region_start + region.length);
            if first < end {
                self.map(Mapping {
                    start: region.start + (first - region_start),
                    size: end - first,
                    backing: to.plus(first - wanted),
                    writable: region.writable,
                });
            }
        }
    }

    fn backing_of(&self, region: &Region) -> Backing {
        match region.backing {
            wb_sim::Backing::Direct(first) => {
                Backing::Shared { file_offset: first as u64 - self.window as u64 }
            }
            wb_sim::Backing::Indirect { address, .. } => Backing::Program { address },
        }
    }

    /// Lets the GPU reach a range of the program at the same addresses, around any allocations that
    /// lie in it.
    pub fn map_shared_virtual(&self, mut start: u64, end: u64) {
        let map = self.snapshot();
        let taken = map.regions().iter().map(|region| (region.start, region.start + region.length));
        for (from, to) in taken.filter(|&(from, _)| from < end).chain([(end, end)]) {
            if start < from {
                let backing = Backing::Program { address: start };
                self.map(Mapping { start, size: from - start, backing, writable: true });
            }
            start = start.max(to);
        }
    }

    /// What backs the byte at `address`, and how many bytes from there on it backs.
    fn locate(&self, address: u64) -> Result<(Backing, u64), Unmapped> {
        let map = self.map.read();
        let region = map.region(address).ok_or(Unmapped(address))?;
        let offset = address - region.start;
        Ok((self.backing_of(region).plus(offset), region.length - offset))
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Unmapped> {
        self.map.read().read(address, buffer).map_err(Unmapped)
    }

    /// Writes even what kernels may only read.
    pub fn write(&self, mut address: u64, mut bytes: &[u8]) -> Result<(), Unmapped> {
        while !bytes.is_empty() {
            let (backing, room) = self.locate(address)?;
            let (part, rest) = bytes.split_at(bytes.len().min(room as usize));
            match backing {
                // SAFETY: a mapping lies inside the window.
                Backing::Shared { file_offset } => unsafe {
                    self.pointer(file_offset).copy_from(part.as_ptr(), part.len());
                },
                Backing::Program { address: at } => {
                    self.program().write_all_at(part, at).or(Err(Unmapped(address)))?
                }
            }
            address += part.len() as u64;
            bytes = rest;
        }
        Ok(())
    }

    /// Writes part of one page, unless anything has ever touched that page.
    pub fn fill_if_untouched(&self, address: u64, bytes: impl FnOnce() -> Vec<u8>) {
        let Ok((Backing::Shared { file_offset }, _)) = self.locate(address) else { return };
        let next_data = rustix::fs::seek(&self.file, rustix::fs::SeekFrom::Data(file_offset));
        let is_hole = match next_data {
            Ok(offset) => offset > file_offset,
            Err(error) => error == rustix::io::Errno::NXIO,
        };
        if is_hole && !self.is_borrowed(file_offset) {
            _ = rustix::io::pwrite(&self.file, &bytes(), file_offset);
        }
    }

    /// Copies between the program's own memory and the file with nothing in between, if Linux
    /// allows it. Otherwise any part of the target may have been written.
    fn copy_in_bulk(&self, source: Backing, target: Backing, length: u64) -> bool {
        let (direction, address, offset) = match (source, target) {
            (Backing::Program { address }, Backing::Shared { file_offset }) => {
                (Direction::FromProgram, address, file_offset)
            }
            (Backing::Shared { file_offset }, Backing::Program { address }) => {
                (Direction::ToProgram, address, file_offset)
            }
            _ => return false,
        };
        // The open file reads nothing once the process has ended or become another program.
        length >= bulk::LEAST
            && self.program.read(address, &mut [0])
            // SAFETY: a mapping lies inside the window.
            && unsafe { bulk::copy(self.process, direction, address, self.pointer(offset), length as usize) }
    }

    pub fn copy(&self, mut from: u64, mut to: u64, mut size: u64) -> Result<(), Unmapped> {
        const CHUNK: u64 = 256 << 10;
        let mut buffer = Vec::new();
        let mut is_refused = false;
        while size > 0 {
            let ((source, source_room), (target, target_room)) =
                (self.locate(from)?, self.locate(to)?);
            let mut length = size.min(source_room).min(target_room);
            if let (
                Backing::Shared { file_offset: source },
                Backing::Shared { file_offset: target },
            ) = (source, target)
            {
                // SAFETY: both ranges lie inside the window, and may overlap.
                unsafe { self.pointer(source).copy_to(self.pointer(target), length as usize) };
            } else if is_refused || !self.copy_in_bulk(source, target, length) {
                is_refused = true;
                length = length.min(CHUNK);
                buffer.resize(length as usize, 0);
                self.read(from, &mut buffer)?;
                match target {
                    // Writing the file spares a fault and a clearing for each fresh page.
                    Backing::Shared { file_offset }
                        if !self.is_borrowed(file_offset)
                            && rustix::io::pwrite(&self.file, &buffer, file_offset)
                                == Ok(buffer.len()) => {}
                    _ => self.write(to, &buffer)?,
                }
            }
            from += length;
            to += length;
            size -= length;
        }
        Ok(())
    }

    pub fn read_array<const N: usize>(&self, address: u64) -> Result<[u8; N], Unmapped> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes)?;
        Ok(bytes)
    }

    /// An aligned word of shared memory. The program may be using it at the same time.
    fn shared_word<T>(&self, address: u64) -> Result<Option<&T>, Unmapped> {
        Ok(match self.locate(address)? {
            (Backing::Shared { file_offset }, _)
                if file_offset.is_multiple_of(size_of::<T>() as u64) =>
            {
                // SAFETY: the word is aligned and inside the window, and `T` is only ever an atomic
                // integer.
                Some(unsafe { &*self.pointer(file_offset).cast() })
            }
            _ => None,
        })
    }

    pub fn load_u32(&self, address: u64) -> Result<u32, Unmapped> {
        match self.shared_word::<AtomicU32>(address)? {
            Some(word) => Ok(word.load(Ordering::Acquire)),
            None => self.read_array(address).map(u32::from_le_bytes),
        }
    }

    pub fn load_u64(&self, address: u64) -> Result<u64, Unmapped> {
        match self.shared_word::<AtomicU64>(address)? {
            Some(word) => Ok(word.load(Ordering::Acquire)),
            None => self.read_array(address).map(u64::from_le_bytes),
        }
    }

    pub fn store_u32(&self, address: u64, value: u32) -> Result<(), Unmapped> {
        let stored = self
            .shared_word::<AtomicU32>(address)?
            .map(|word| word.store(value, Ordering::Release));
        stored.map_or_else(|| self.write(address, &value.to_le_bytes()), Ok)
    }

    pub fn store_u64(&self, address: u64, value: u64) -> Result<(), Unmapped> {
        let stored = self
            .shared_word::<AtomicU64>(address)?
            .map(|word| word.store(value, Ordering::Release));
        stored.map_or_else(|| self.write(address, &value.to_le_bytes()), Ok)
    }

    pub fn add_u64(&self, address: u64, amount: u64) -> Result<(), Unmapped> {
        match self.shared_word::<AtomicU64>(address)? {
            Some(word) => _ = word.fetch_add(amount, Ordering::SeqCst),
            None => self.store_u64(address, self.load_u64(address)?.wrapping_add(amount))?,
        }
        Ok(())
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Memory whose "program" is the test itself.
    pub fn memory() -> Memory {
        let file = rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
        rustix::fs::ftruncate(&file, MEMORY_FILE_SIZE).unwrap();
        Memory::new(
            file,
            File::options().read(true).write(true).open("/proc/self/mem").unwrap(),
            rustix::process::getpid(),
        )
        .unwrap()
    }

    pub fn allocate(memory: &Memory, start: u64, size: u64) -> Mapping {
        let backing = Backing::Shared { file_offset: memory.reserve(size).unwrap() };
        let mapping = Mapping { start, size, backing, writable: true };
        memory.map(mapping);
        mapping
    }

    #[test]
    fn an_access_crosses_neighbours_and_names_the_first_unmapped_byte() {
        let memory = memory();
        allocate(&memory, 0x2000, 0x1000);
        allocate(&memory, 0x1000, 0x1000);
        memory.write(0x1ffe, b"abcd").unwrap();
        assert_eq!(memory.read_array(0x2000), Ok(*b"cd"));
        assert_eq!(memory.read_array::<4>(0x2ffe), Err(Unmapped(0x3000)));
    }

    #[test]
    fn freed_pages_are_merged_and_come_back_zeroed() {
        let memory = memory();
        let blocks = [0x1000, 0x2000, 0x3000].map(|start| allocate(&memory, start, 0x1000));
        memory.write(0x2000, b"old").unwrap();
        for block in [0, 2, 1].map(|index| blocks[index]) {
            let Backing::Shared { file_offset } = block.backing else { panic!() };
            memory.release(file_offset, block.size);
        }
        assert_eq!(memory.free.lock().len(), 1);
        allocate(&memory, 0x1000, 0x3000);
        assert_eq!(memory.read_array(0x2000), Ok([0; 3]));
    }

    #[test]
    fn shared_virtual_memory_yields_to_allocations_inside_it() {
        let memory = memory();
        allocate(&memory, 0x4000, 0x1000);
        memory.map_shared_virtual(0x1000, 0x8000);
        assert_eq!(memory.locate(0x2000), Ok((Backing::Program { address: 0x2000 }, 0x2000)));
        assert!(matches!(memory.locate(0x4000), Ok((Backing::Shared { .. }, 0x1000))));
        assert_eq!(memory.locate(0x6000), Ok((Backing::Program { address: 0x6000 }, 0x2000)));
        assert_eq!(memory.locate(0x8000), Err(Unmapped(0x8000)));
    }

    #[test]
    fn a_long_copy_goes_there_and_back_and_stops_where_the_program_has_no_memory() {
        const SIZE: u64 = (3 << 20) + 5;
        let memory = memory();
        let source: Vec<u8> = (0..SIZE).map(|index| (index % 251) as u8).collect();
        let mut target = vec![0u8; SIZE as usize + 1];
        let places = [source.as_ptr() as u64, target.as_mut_ptr() as u64, PAGE_SIZE];
        for (index, address) in (1..).zip(places) {
            let backing = Backing::Program { address };
            memory.map(Mapping { start: index << 32, size: SIZE, backing, writable: true });
        }
        allocate(&memory, 0x1000, 4 << 20);
        memory.copy(1 << 32, 0x1003, SIZE).unwrap();
        memory.copy(0x1003, 2 << 32, SIZE).unwrap();
        assert!(target.pop() == Some(0) && target == source);
        assert_eq!(memory.copy(3 << 32, 0x1000, SIZE), Err(Unmapped(3 << 32)));
    }

    #[test]
    fn a_copy_reaches_the_programs_own_memory() {
        let memory = memory();
        let source = *b"from the heap";
        let backing = Backing::Program { address: source.as_ptr() as u64 };
        memory.map(Mapping { start: 0x9000, size: 13, backing, writable: true });
        allocate(&memory, 0x1000, 0x1000);
        memory.copy(0x9000, 0x1000, 13).unwrap();
        assert_eq!(memory.read_array(0x1000), Ok(source));
    }
}
