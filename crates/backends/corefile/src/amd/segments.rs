//! The segments of device memory. The runtime of ROCm 7.2 aligns their offsets in its headers but
//! not their bytes in the file, so each lies a few bytes before the place that is given for it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::code::LARGEST_WITH_CODE;
use crate::layout::PAGE;
use crate::memory::SavedMemory;

/// What the runtime writes in `p_align`, and no one else.
pub const SEGMENT_ALIGNMENT: u64 = 4;

#[derive(Clone, Copy)]
pub struct Segment {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
}

/// How early the bytes lie, going by the header of any loaded code object, which starts a page.
fn find_shift(file: &File, segments: &[Segment]) -> Option<u64> {
    const TYPE_MACHINE_AND_VERSION: &[u8] = b"\x03\0\xe0\0\x01\0\0\0";
    let mut small: Vec<&Segment> =
        segments.iter().filter(|it| it.size <= LARGEST_WITH_CODE).collect();
    small.sort_by_key(|segment| segment.size);
    let pages =
        |it: &Segment| (it.offset..it.offset.saturating_add(it.size)).step_by(PAGE as usize);
    small.into_iter().flat_map(pages).find_map(|page| {
        let mut start = [0; 24];
        file.read_exact_at(&mut start, page).ok()?;
        let shift = [0, 4, 8, 12]
            .into_iter()
            .find(|it| start[16 - it..].starts_with(TYPE_MACHINE_AND_VERSION));
        shift.map(|shift| shift as u64)
    })
}

/// Each copy ends with the first bytes of the segment that followed it in the runtime's file, which
/// is the next by address. `roccoremerge` writes the copies in another order.
fn add_copies(memory: &mut SavedMemory, segments: &[Segment], shift: u64) {
    let mut segments = segments.to_vec();
    segments.retain(|segment| segment.size > shift);
    segments.sort_by_key(|segment| segment.address);
    let mut first_bytes = None;
    for Segment { address, offset, size } in segments {
        if let Some(offset) = first_bytes {
            memory.add_segment(address, offset, shift, shift, true);
        }
        let rest = size - shift;
        memory.add_segment(address.saturating_add(shift), offset, rest, rest, true);
        first_bytes = offset.checked_add(rest);
    }
}

/// `is_original` unless the segments have been copied to another file. Gives whether their bytes are
/// known to be in the right place.
pub fn add_segments(
    memory: &mut SavedMemory,
    file: &File,
    segments: &[Segment],
    is_original: bool,
) -> bool {
    let found = find_shift(file, segments);
    let shift = found.unwrap_or(0);
    if is_original {
        for &Segment { address, offset, size } in segments {
            memory.add_segment(address, offset.saturating_sub(shift), size, size, true);
        }
    } else {
        add_copies(memory, segments, shift);
    }
    found.is_some() || segments.is_empty()
}
