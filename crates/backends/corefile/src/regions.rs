//! Which of a live process's memory belongs in its core file.

use crate::layout::PAGE;
use rustix::fs::SeekFrom;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use wb_sys::maps::Mapping;

pub struct Region {
    pub mapping: Mapping,
    /// The process has pages of its own in it.
    changed: bool,
    /// The program has asked, with `MADV_DONTDUMP`, for it to be left out.
    excluded: bool,
}

/// Whether this is the name of a GPU's memory, real or simulated. Its driver, not the program, has
/// marked that as not to be dumped, and it may be readable only by a debugger.
pub fn is_device_memory(name: &Path) -> bool {
    let name = wb_sys::maps::without_deleted_mark(name).as_os_str().as_encoded_bytes();
    name.starts_with(b"/dev/dri/renderD") || name == b"/memfd:wavebreak-gpu"
}

pub fn read(pid: u32) -> io::Result<Vec<Region>> {
    Ok(parse(&std::fs::read(format!("/proc/{pid}/smaps"))?))
}

fn parse(listing: &[u8]) -> Vec<Region> {
    let mut all: Vec<Region> = Vec::new();
    for line in listing.split(|&byte| byte == b'\n') {
        match (Mapping::parse(line), all.last_mut()) {
            (Some(mapping), _) => all.push(Region { mapping, changed: false, excluded: false }),
            (None, Some(last)) if line.starts_with(b"Anonymous:") || line.starts_with(b"Swap:") => {
                last.changed |= !line.ends_with(b" 0 kB")
            }
            (None, Some(last)) if line.starts_with(b"VmFlags:") => {
                last.excluded = line.split(|&byte| byte == b' ').any(|flag| flag == b"dd")
                    && !is_device_memory(&last.mapping.name)
            }
            _ => {}
        }
    }
    all.retain(|region| !region.excluded && region.mapping.name.as_os_str() != "[vsyscall]");
    all
}

impl Region {
    /// Whether a reader can get what is not saved of it from a file.
    pub fn is_file(&self) -> bool {
        let Mapping { name, deleted, .. } = &self.mapping;
        name.is_absolute() && !deleted && !is_device_memory(name)
    }

    /// As ELF has them: 1 execute, 2 write, 4 read.
    pub fn flags(&self) -> u32 {
        let Mapping { executable, writable, readable, .. } = self.mapping;
        u32::from(executable) | u32::from(writable) << 1 | u32::from(readable) << 2
    }

    /// How much of it must be saved: what no file holds, and the first page of each file, which
    /// identifies it.
    pub fn saved_size(&self) -> u64 {
        let Mapping { range, name, deleted, shared, file_offset, .. } = &self.mapping;
        let is_only_copy = !self.is_file() && (*shared || *deleted && self.flags() != 0);
        if self.changed || is_only_copy || name.as_os_str() == "[vdso]" {
            range.end - range.start
        } else if self.is_file() && *file_offset == 0 && self.flags() != 0 {
            PAGE
        } else {
            0
        }
    }

    /// Of its segment, which is zeros past what is saved. Reserved address space has none.
    pub fn size(&self) -> u64 {
        if self.is_file() || self.flags() == 0 {
            return self.saved_size();
        }
        self.mapping.range.end - self.mapping.range.start
    }
}

/// Finds the pages that have been written. Reading any other would make the kernel commit it, or
/// its page table, on the program's account.
pub struct Touched {
    pid: u32,
    page_map: Option<File>,
    /// The process's descriptors for regular files, by inode.
    open_files: HashMap<u64, PathBuf>,
}

impl Touched {
    pub fn of(pid: u32) -> Self {
        let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten();
        let open_files = descriptors.flatten().filter_map(|descriptor| {
            let file = descriptor.path().metadata().ok().filter(|file| file.is_file())?;
            Some((file.ino(), descriptor.path()))
        });
        let page_map = File::open(format!("/proc/{pid}/pagemap")).ok();
        Self { pid, page_map, open_files: open_files.collect() }
    }

    /// Those of the addresses that are saved of a region, in order.
    pub fn parts(&self, region: &Region) -> Vec<Range<u64>> {
        let mapping = &region.mapping;
        let saved = mapping.range.start..mapping.range.start + region.saved_size();
        let parts = if saved.is_empty() || region.is_file() {
            None
        } else if mapping.shared {
            self.data_in_file(mapping)
        } else if region.changed && mapping.inode == 0 {
            self.pages_in_use(&saved)
        } else {
            None
        };
        parts.unwrap_or_else(|| vec![saved])
    }

    /// Another process may have written to shared memory, so only its file knows.
    fn data_in_file(&self, mapping: &Mapping) -> Option<Vec<Range<u64>>> {
        let is_same = |link: &&PathBuf| {
            link.read_link()
                .is_ok_and(|name| wb_sys::maps::without_deleted_mark(&name) == mapping.name)
        };
        let path = self.open_files.get(&mapping.inode).filter(is_same).cloned();
        let path = path.unwrap_or_else(|| mapping.file_link(self.pid));
        path.metadata().ok().filter(|file| file.is_file())?;
        let file = File::open(path).ok()?;
        let first = mapping.file_offset;
        let start = mapping.range.start;
        let end = first + (mapping.range.end - start);
        let mut parts = Vec::new();
        let mut at = first;
        while at < end {
            let from = match rustix::fs::seek(&file, SeekFrom::Data(at)) {
                Ok(from) if from < end => from / PAGE * PAGE,
                Ok(_) | Err(rustix::io::Errno::NXIO) => break,
                Err(_) => return None,
            };
            let hole = rustix::fs::seek(&file, SeekFrom::Hole(from)).ok()?;
            at = hole.max(from + 1).next_multiple_of(PAGE).min(end);
            parts.push(start + (from - first)..start + (at - first));
        }
        Some(parts)
    }

    fn pages_in_use(&self, range: &Range<u64>) -> Option<Vec<Range<u64>>> {
        const PAGES_AT_ONCE: u64 = 4096;
        const PRESENT_OR_SWAPPED: u8 = 0xc0;
        static UNUSED: [u8; 8 * PAGES_AT_ONCE as usize] = [0; _];
        let mut parts: Vec<Range<u64>> = Vec::new();
        for start in range.clone().step_by((PAGES_AT_ONCE * PAGE) as usize) {
            let mut entries = vec![0; 8 * PAGES_AT_ONCE.min((range.end - start) / PAGE) as usize];
            self.page_map.as_ref()?.read_exact_at(&mut entries, start / PAGE * 8).ok()?;
            if entries == UNUSED {
                continue;
            }
            let pages = (start..).step_by(PAGE as usize).zip(entries.chunks(8));
            for (page, _) in pages.filter(|(_, entry)| entry[7] & PRESENT_OR_SWAPPED != 0) {
                match parts.last_mut() {
                    Some(last) if last.end == page => last.end += PAGE,
                    _ => parts.push(page..page + PAGE),
                }
            }
        }
        Some(parts)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cards_memory_is_saved_and_its_doorbells_are_not() {
        let listing = "\
7f0000000000-7f0000200000 ---s 100003000 00:05 512 /dev/dri/renderD128
VmFlags: sh mr mw me ms pf io dc de dd
7f0000400000-7f0000402000 rw-s c000000000000000 00:05 498 /dev/kfd
VmFlags: rd wr sh mr mw me ms pf io dc de dd
";
        let [memory] = &super::parse(listing.as_bytes())[..] else { panic!("not just one") };
        assert_eq!((memory.saved_size(), memory.size()), (0x20_0000, 0x20_0000));
        assert!(!memory.is_file());
    }
}
