//! One ELF file: its headers, sections and segments.

pub(crate) mod bundle;
pub(crate) mod debug_file;
pub(crate) mod debuginfod;
pub(crate) mod object_file;
mod offload;
pub(crate) mod probes;
pub(crate) mod symbols;

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, elf};

use crate::bytes::{Bytes, Cursor, string_at, text};
use crate::{Error, Result};

/// The most that one compressed section or bundle may unpack to.
pub(crate) const MAX_UNPACKED_SIZE: u64 = 16 << 30;

/// A section, at its address in the file.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub file_offset: u64,
    pub allocated: bool,
    pub writable: bool,
    pub executable: bool,
    pub thread_local: bool,
    /// False for `.bss` and the like.
    pub has_contents: bool,
    pub(crate) kind: elf::SectionType,
    pub(crate) link: u32,
    pub(crate) compressed: bool,
}

impl Section {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    /// Whether the section takes up addresses of its own in a process.
    pub fn is_mapped(&self) -> bool {
        self.allocated && (self.has_contents || !self.thread_local)
    }
}

/// A program header, at its address in the file.
#[derive(Clone, Debug)]
pub struct Segment {
    pub kind: SegmentKind,
    pub address: u64,
    pub memory_size: u64,
    pub file_offset: u64,
    pub file_size: u64,
    pub alignment: u64,
    pub writable: bool,
    pub executable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentKind {
    Load,
    Dynamic,
    Interpreter,
    Note,
    ProgramHeaders,
    ThreadLocal,
    UnwindIndex,
    Other,
}

impl Segment {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.memory_size)
    }
}

pub(crate) struct Elf {
    pub data: Bytes,
    pub machine: elf::Machine,
    pub kind: elf::FileType,
    pub flags: u32,
    pub entry: u64,
    pub sections: Vec<Section>,
    pub segments: Vec<Segment>,
}

/// A smaller file is copied, so that it stays as it was whatever is written over it.
pub(crate) const SMALLEST_MAPPED: u64 = 1 << 20;

pub(crate) fn map_file(path: &Path) -> std::io::Result<Bytes> {
    if !std::fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("not a regular file"));
    }
    let mut file = std::fs::File::open(path)?;
    let size = file.metadata()?.len();
    if size >= SMALLEST_MAPPED {
        return Ok(Bytes::new(wb_sys::mapped::MappedFile::new(&file, size as usize)?));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Bytes::new(bytes))
}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        Self::parse(map_file(path).ok()?).ok()
    }

    /// On failure, says what the data is instead.
    pub fn parse(data: Bytes) -> std::result::Result<Self, &'static str> {
        if !data.starts_with(&elf::ELFMAG) {
            return Err("file format not recognized");
        }
        if data.get(4..6).is_some_and(|ident| ident != [2, 1]) {
            return Err("only 64-bit little-endian programs are supported");
        }
        let truncated = |_| "file truncated";
        let header = elf::FileHeader64::<LE>::parse(&*data).map_err(truncated)?;
        let segments =
            header.program_headers(LE, &*data).map_err(truncated)?.iter().map(segment).collect();
        let table = header.sections(LE, &*data).map_err(truncated)?;
        let sections = table
            .iter()
            .map(|raw| section(raw, table.section_name(LE, raw).unwrap_or_default()))
            .collect();
        let machine = header.e_machine(LE);
        let kind = header.e_type(LE);
        let entry = header.e_entry(LE);
        let flags = header.e_flags(LE).0;
        Ok(Self { data, machine, kind, flags, entry, sections, segments })
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name && section.has_contents)
    }

    pub fn raw(&self, section: &Section) -> Option<Bytes> {
        self.data.slice(section.file_offset, if section.has_contents { section.size } else { 0 })
    }

    /// A section's contents, unpacked; empty when there is no such section.
    pub fn contents(&self, name: &str) -> Result<Bytes> {
        let old_style = || self.section(&name.replacen(".debug", ".zdebug", 1));
        self.section(name)
            .or_else(old_style)
            .map_or(Ok(Bytes::default()), |section| self.unpack(section))
    }

    pub fn unpack(&self, section: &Section) -> Result<Bytes> {
        let cut =
            || Error::malformed(format!("section {} lies past the end of the file", section.name));
        let raw = self.raw(section).ok_or_else(cut)?;
        let mut header = Cursor::new(&raw);
        if section.compressed {
            let method = header.unsigned(8)? as u32;
            let size = header.unsigned(8)?;
            header.take(8)?;
            decompress(header.rest(), method == 2, size)
        } else if section.name.starts_with(".zdebug") && header.take(4)? == b"ZLIB" {
            let size = header.unsigned(8)?.swap_bytes();
            decompress(header.rest(), false, size)
        } else {
            Ok(raw)
        }
    }

    pub fn segment(&self, kind: SegmentKind) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    pub fn interpreter(&self) -> Option<&[u8]> {
        string_at(&self.data, self.segment(SegmentKind::Interpreter)?.file_offset)
    }

    /// The description of the first note with this owner and type.
    pub fn note(&self, owner: &[u8], kind: u32) -> Option<&[u8]> {
        self.notes(owner, kind).next()
    }

    /// A note that is in both a section and a segment comes twice.
    pub fn notes<'a>(&'a self, owner: &[u8], kind: u32) -> impl Iterator<Item = &'a [u8]> {
        let sections = self
            .sections
            .iter()
            .filter(|s| s.kind == elf::SHT_NOTE)
            .map(|s| (s.file_offset, s.size));
        let segments = self.segments.iter().filter(|s| s.kind == SegmentKind::Note);
        let areas = sections.chain(segments.map(|s| (s.file_offset, s.file_size)));
        areas.flat_map(move |(offset, size)| {
            let area = Cursor::at(&self.data, offset as usize).take(size);
            let mut notes = Cursor::new(area.unwrap_or_default());
            std::iter::from_fn(move || {
                loop {
                    let name_size = notes.unsigned(4).ok()?;
                    let size = notes.unsigned(4).ok()?;
                    let found = notes.unsigned(4);
                    let name = notes.take(name_size.next_multiple_of(4)).ok()?;
                    let description = notes.take(size).ok()?;
                    notes.position = notes.position.next_multiple_of(4);
                    if found.ok()? == u64::from(kind) && string_at(name, 0) == Some(owner) {
                        return Some(description);
                    }
                }
            })
        })
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.note(b"GNU", 3)
    }

    pub fn has_dwarf(&self) -> bool {
        [".debug_info", ".zdebug_info"]
            .iter()
            .any(|name| self.section(name).is_some_and(|s| s.size > 0))
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let holds = |s: &&Segment| {
            s.kind == SegmentKind::Load && address.wrapping_sub(s.address) < s.file_size
        };
        let segment = self.segments.iter().find(holds)?;
        let contents =
            Cursor::at(&self.data, segment.file_offset as usize).take(segment.file_size).ok()?;
        contents.get((address.wrapping_sub(segment.address)) as usize..)
    }
}

pub(crate) fn decompress(packed: &[u8], zstd: bool, size: u64) -> Result<Bytes> {
    let failed =
        |cause: &dyn std::fmt::Display| Error::malformed(format!("cannot decompress: {cause}"));
    // The most that zstd makes of one byte. Its decoder touches all the memory that a header
    // claims.
    const MAX_RATIO: u64 = 1 << 15;
    let mut unpacked = Vec::new();
    if size > MAX_UNPACKED_SIZE.min(packed.len() as u64 * MAX_RATIO)
        || unpacked.try_reserve_exact(size as usize).is_err()
    {
        return Err(failed(&"too large"));
    }
    if zstd {
        ruzstd::decoding::FrameDecoder::new()
            .decode_all_to_vec(packed, &mut unpacked)
            .map_err(|e| failed(&e))?;
    } else {
        flate2::bufread::ZlibDecoder::new(packed)
            .take(size)
            .read_to_end(&mut unpacked)
            .map_err(|e| failed(&e))?;
    }
    Ok(Bytes::new(unpacked))
}

fn section(raw: &elf::SectionHeader64<LE>, name: &[u8]) -> Section {
    let has = |flag: elf::SectionFlags| raw.sh_flags(LE).0 & flag.0 != 0;
    Section {
        name: text(name),
        address: raw.sh_addr(LE),
        size: raw.sh_size(LE),
        file_offset: raw.sh_offset(LE),
        allocated: has(elf::SHF_ALLOC),
        writable: has(elf::SHF_WRITE),
        executable: has(elf::SHF_EXECINSTR),
        thread_local: has(elf::SHF_TLS),
        has_contents: raw.sh_type(LE) != elf::SHT_NOBITS,
        kind: raw.sh_type(LE),
        link: raw.sh_link(LE),
        compressed: has(elf::SHF_COMPRESSED),
    }
}

fn segment(raw: &elf::ProgramHeader64<LE>) -> Segment {
    let kind = match raw.p_type(LE) {
        elf::PT_LOAD => SegmentKind::Load,
        elf::PT_DYNAMIC => SegmentKind::Dynamic,
        elf::PT_INTERP => SegmentKind::Interpreter,
        elf::PT_NOTE => SegmentKind::Note,
        elf::PT_PHDR => SegmentKind::ProgramHeaders,
        elf::PT_TLS => SegmentKind::ThreadLocal,
        elf::PT_GNU_EH_FRAME => SegmentKind::UnwindIndex,
        _ => SegmentKind::Other,
    };
    Segment {
        kind,
        address: raw.p_vaddr(LE),
        memory_size: raw.p_memsz(LE),
        file_offset: raw.p_offset(LE),
        file_size: raw.p_filesz(LE),
        alignment: raw.p_align(LE),
        writable: raw.p_flags(LE).0 & elf::PF_W.0 != 0,
        executable: raw.p_flags(LE).0 & elf::PF_X.0 != 0,
    }
}
