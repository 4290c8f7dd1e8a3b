//! Which code objects the process had loaded, and where.

use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use wb_target::{CodeObject, CodeSource};

use super::note::{Note, u64_at};
use crate::layout::PAGE;
use crate::memory::SavedMemory;

const MOST_OBJECTS: usize = 100_000;
const LONGEST_URI: usize = 16 << 10;
/// A larger allocation is the program's data.
pub const LARGEST_WITH_CODE: u64 = 256 << 20;

/// Whether what is loaded at `bias` is this code object.
fn is_loaded_at(image: &[u8], memory: &SavedMemory, bias: u64) -> bool {
    let endian = Endianness::Little;
    let header = FileHeader64::<Endianness>::parse(image);
    let Ok(segments) = header.and_then(|header| header.program_headers(endian, image)) else {
        return false;
    };
    let is_code = |segment: &&elf::ProgramHeader64<Endianness>| {
        segment.p_type(endian) == elf::PT_LOAD && segment.p_flags(endian).0 & elf::PF_X.0 != 0
    };
    let is_there = |bytes: &[u8], address: u64| {
        memory.bytes(bias.wrapping_add(address), bytes.len()).is_some_and(|found| found == bytes)
    };
    // The header has the size of all the rest, the debug information included.
    is_there(&image[..size_of::<FileHeader64<Endianness>>()], 0)
        && segments.iter().filter(is_code).all(|segment| {
            segment.data(endian, image).is_ok_and(|code| is_there(code, segment.p_vaddr(endian)))
        })
}

fn text_at(memory: &SavedMemory, address: u64) -> Option<String> {
    let mut text = Vec::new();
    while text.len() < LONGEST_URI {
        let mut piece = [0; 256];
        let count = memory.read_some(address.checked_add(text.len() as u64)?, &mut piece)?;
        text.extend(piece[..count].iter().take_while(|&&byte| byte != 0));
        if piece[..count].contains(&0) {
            return Some(String::from_utf8_lossy(&text).into());
        }
    }
    None
}

/// The runtime's own list, of addresses and names.
fn listed(note: &Note, memory: &SavedMemory) -> Vec<(u64, Option<String>)> {
    let mut all = Vec::new();
    let mut next = memory.bytes(note.loader_state, 16).map_or(0, |state| u64_at(&state, 8));
    while all.len() < MOST_OBJECTS
        && let Some(entry) = memory.bytes(next, 32)
    {
        all.push((u64_at(&entry, 0), text_at(memory, u64_at(&entry, 8))));
        next = u64_at(&entry, 24);
    }
    all
}

/// That list is in host memory. Without it, each page is looked at for an ELF header.
fn found(memory: &SavedMemory) -> Vec<(u64, Option<String>)> {
    let small = memory.saved_ranges().filter(|range| range.end - range.start <= LARGEST_WITH_CODE);
    let pages = small.flat_map(|range| range.step_by(PAGE as usize));
    let has_header = |page: &u64| memory.bytes(*page, 4).is_some_and(|start| start == elf::ELFMAG);
    pages.filter(has_header).map(|page| (page, None)).collect()
}

/// With whether any is the program's, if that has some. The program's own file is preferred to a
/// path, which may be another machine's.
pub fn objects(
    note: &Note,
    memory: &SavedMemory,
    program_code: &[&[u8]],
) -> (Vec<CodeObject>, bool) {
    let places = if note.is_of(memory) { listed(note, memory) } else { found(memory) };
    let mut objects = Vec::new();
    let mut is_of_program = program_code.is_empty();
    for (load_bias, uri) in places {
        let own = program_code.iter().find(|image| is_loaded_at(image, memory, load_bias));
        is_of_program |= own.is_some();
        let (uri, source) = match (own, uri) {
            (Some(image), uri) => {
                let in_memory = format!("memory://0#offset={load_bias:#x}&size={}", image.len());
                (uri.unwrap_or(in_memory), CodeSource::Bytes(image.to_vec()))
            }
            (None, Some(uri)) if let Some(source) = CodeSource::from_uri(&uri) => (uri, source),
            (None, _) => continue,
        };
        objects.push(CodeObject { uri, load_bias, source });
    }
    (objects, is_of_program)
}
