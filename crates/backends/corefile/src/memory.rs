//! The memory of a core file: what it holds, what the files that were mapped hold, and zeros.

use crate::layout::PAGE;
use crate::regions::is_device_memory;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const ELF_HEADER_SIZE: usize = 64;
/// The type and the owner of the note that holds a build id.
const BUILD_ID_NOTE: &[u8] = b"\x03\0\0\0GNU\0";

/// Ranges that do not overlap, by their starts.
struct Ranges<T>(BTreeMap<u64, (u64, T)>);

impl<T> Ranges<T> {
    fn insert(&mut self, range: Range<u64>, value: T) {
        if !range.is_empty() {
            self.0.insert(range.start, (range.end, value));
        }
    }

    fn get(&self, address: u64) -> Option<(Range<u64>, &T)> {
        let (&start, (end, value)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, value))
    }
}

pub struct SavedMemory {
    core: File,
    /// With their offsets in the core.
    saved: Ranges<u64>,
    /// A second core file with the GPU's memory, which the first lacks.
    device: Option<Box<SavedMemory>>,
    /// With the file and the offset in it.
    files: Ranges<(PathBuf, u64)>,
    /// With whether the program could write to them.
    zeros: Ranges<bool>,
    /// Whether each file is still the one that was mapped.
    is_unchanged: HashMap<PathBuf, bool>,
}

impl SavedMemory {
    pub fn new(core: File) -> Self {
        Self {
            core,
            device: None,
            saved: Ranges(BTreeMap::new()),
            files: Ranges(BTreeMap::new()),
            zeros: Ranges(BTreeMap::new()),
            is_unchanged: HashMap::new(),
        }
    }

    pub fn add_segment(
        &mut self,
        address: u64,
        offset: u64,
        saved: u64,
        size: u64,
        writable: bool,
    ) {
        let end = |length: u64| address.saturating_add(length);
        self.saved.insert(address..end(saved), offset);
        self.zeros.insert(end(saved)..end(size), writable);
    }

    pub fn add_device(&mut self, device: SavedMemory) {
        self.device = Some(Box::new(device));
    }

    /// Those of the file with the GPU's memory, if that is a second one.
    pub fn saved_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let saved = &self.device.as_deref().unwrap_or(self).saved;
        saved.0.iter().map(|(&start, (end, _))| start..*end)
    }

    /// Whether the file was to hold this address, but ends too early.
    pub fn is_cut_off(&self, address: u64) -> bool {
        self.saved.get(address).is_some() && self.read_saved(address, &mut [0]).is_none()
    }

    /// Fails with the first address that cannot be read.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), u64> {
        let mut done = 0;
        while done < buffer.len() {
            let at = address.wrapping_add(done as u64);
            done += self.read_some(at, &mut buffer[done..]).ok_or(at)?;
        }
        Ok(())
    }

    pub fn bytes(&self, address: u64, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.read(address, &mut bytes).ok().map(|()| bytes)
    }

    pub fn add_file(&mut self, range: Range<u64>, path: PathBuf, offset: u64) {
        self.files.insert(range, (path, offset));
    }

    pub fn file_at(&self, address: u64) -> Option<&Path> {
        self.files.get(address).map(|(_, (path, _))| &**path)
    }

    /// The kernel leaves out memory that was never touched just as it does memory that the program
    /// kept from it. Only what is read-only, or follows a file as its zeroed variables do, is taken
    /// to be the first kind.
    pub fn doubt_zeros(&mut self) {
        self.zeros.0.retain(|&start, (_, writable)| {
            !*writable || self.files.get(start.wrapping_sub(1)).is_some()
        });
    }

    /// Finds out which files can be read in the core's place, and gives warnings. Programs and
    /// libraries that are missing or differ are warned of when their symbols are looked for.
    pub fn check_files(&mut self) -> Vec<String> {
        let written = self.core.metadata().and_then(|core| core.modified()).ok();
        let mut warnings = Vec::new();
        for (&start, (_, (path, offset))) in &self.files.0 {
            if self.is_unchanged.contains_key(path) {
                continue;
            }
            let mut then = [0; PAGE as usize];
            let mut now = [0; PAGE as usize];
            let is_elf = *offset == 0
                && self.read_saved(start, &mut then).is_some()
                && then.starts_with(b"\x7fELF");
            let name = path.display();
            let Some(file) = path.metadata().ok().filter(|file| file.is_file()) else {
                if !is_elf
                    && self.saved.get(start).is_none()
                    && !path.starts_with("/dev")
                    && !is_device_memory(path)
                {
                    warnings.push(format!(
                        "Can't open file {name} during file-backed mapping note processing"
                    ));
                }
                self.is_unchanged.insert(path.clone(), false);
                continue;
            };
            _ = File::open(path).and_then(|file| file.read_at(&mut now, 0));
            // `strip` changes the header, and nothing else that is loaded.
            let differs = is_elf && then[ELF_HEADER_SIZE..] != now[ELF_HEADER_SIZE..];
            let has_id = is_elf && then.windows(BUILD_ID_NOTE.len()).any(|it| it == BUILD_ID_NOTE);
            let is_doubtful = !differs && !has_id && file.modified().ok() > written;
            // The runtime's shared memory is there, and every process that uses a GPU writes to it.
            if is_doubtful && !path.starts_with("/dev") {
                warnings.push(format!(
                    "{name} is newer than the core file, and may have changed since."
                ));
            }
            self.is_unchanged.insert(path.clone(), !differs && !is_doubtful);
        }
        warnings
    }

    fn read_saved(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let (range, offset) = self.saved.get(address)?;
        read_within(&self.core, &range, *offset, address, buffer)
    }

    /// Reads some of the start of `buffer`, and says how much.
    pub fn read_some(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        if let Some(device) = self.device.as_ref().filter(|it| it.saved.get(address).is_some()) {
            return device.read_saved(address, buffer);
        }
        if self.saved.get(address).is_some() {
            return self.read_saved(address, buffer);
        }
        // The next page may be one that is saved.
        let length = buffer.len().min((PAGE - address % PAGE) as usize);
        let buffer = &mut buffer[..length];
        if let Some((range, (path, offset))) = self.files.get(address) {
            self.is_unchanged.get(path).filter(|&&is_unchanged| is_unchanged)?;
            return read_within(&File::open(path).ok()?, &range, *offset, address, buffer);
        }
        let (range, _) = self.zeros.get(address)?;
        let length = (length as u64).min(range.end - address) as usize;
        buffer[..length].fill(0);
        Some(length)
    }
}

fn read_within(
    file: &File,
    range: &Range<u64>,
    offset: u64,
    address: u64,
    buffer: &mut [u8],
) -> Option<usize> {
    let length = (buffer.len() as u64).min(range.end - address) as usize;
    let count = file.read_at(&mut buffer[..length], offset.checked_add(address - range.start)?);
    count.ok().filter(|&count| count > 0)
}
