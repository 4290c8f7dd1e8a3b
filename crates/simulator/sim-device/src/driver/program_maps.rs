//! What the program has mapped where, as Linux tells it.

use std::fs::File;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;
use rustix::process::Pid;
use wb_sys::maps::Mapping;

use crate::memory::PAGE_SIZE;

pub struct ProgramMaps {
    program: Pid,
    areas: Vec<Mapping>,
}

/// A file that lists these ranges as Linux would if they were mapped from a render node. The
/// runtime finds by that name what belongs in its core file.
pub fn listing_of_render_node(ranges: impl Iterator<Item = Range<u64>>) -> Result<OwnedFd, Errno> {
    let mut ranges: Vec<Range<u64>> = ranges.collect();
    ranges.sort_by_key(|range| range.start);
    let line = |Range { start, end }: &Range<u64>| {
        format!("{start:x}-{end:x} rw-s 00000000 00:05 1 /dev/dri/renderD128\n")
    };
    let file = File::from(rustix::fs::memfd_create("maps", rustix::fs::MemfdFlags::CLOEXEC)?);
    let text: String = ranges.iter().map(line).collect();
    file.write_all_at(text.as_bytes(), 0).or(Err(Errno::NOMEM))?;
    Ok(file.into())
}

impl ProgramMaps {
    pub fn of(program: Pid) -> Option<Self> {
        let areas = wb_sys::maps::read(program.as_raw_pid().cast_unsigned()).ok()?;
        (!areas.is_empty()).then_some(Self { program, areas })
    }

    fn covers(&self, range: &Range<u64>, accepts: impl Fn(&Mapping) -> bool) -> bool {
        let first = self.areas.partition_point(|area| area.range.end <= range.start);
        let mut reached = range.start;
        for area in &self.areas[first..] {
            if reached >= range.end || area.range.start > reached || !accepts(area) {
                break;
            }
            reached = area.range.end;
        }
        reached >= range.end
    }

    /// Whether the range is ordinary memory, which nothing outside the program can see.
    pub fn is_plain(&self, range: &Range<u64>) -> bool {
        self.covers(range, |area| {
            let is_data = area.readable && area.writable && !area.executable;
            is_data && !area.shared && area.inode == 0 && area.name.as_os_str() != "[stack]"
        })
    }

    /// Whether it still shows the shared file from this offset.
    pub fn shows(&self, range: &Range<u64>, file_offset: u64) -> bool {
        let distance = file_offset.wrapping_sub(range.start);
        self.covers(range, |area| {
            area.name.as_os_str() == "/memfd:wavebreak-gpu"
                && area.file_offset == area.range.start.wrapping_add(distance)
        })
    }

    /// Whether no page of the range has been touched.
    pub fn is_fresh(&self, range: &Range<u64>) -> bool {
        const PRESENT_OR_SWAPPED: u8 = 0xc0;
        let mut entries = vec![[0; 8]; ((range.end - range.start) / PAGE_SIZE) as usize];
        let read =
            File::open(format!("/proc/{}/pagemap", self.program.as_raw_pid())).and_then(|file| {
                file.read_exact_at(entries.as_flattened_mut(), range.start / PAGE_SIZE * 8)
            });
        read.is_ok() && entries.iter().all(|entry| entry[7] & PRESENT_OR_SWAPPED == 0)
    }
}
