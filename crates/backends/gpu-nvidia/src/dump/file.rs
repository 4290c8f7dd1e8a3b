//! The ELF container. Its sections form a tree: each belongs to one row of a table in another.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::LittleEndian as LE;
use object::elf::{ET_CORE, FileHeader64, SHT_STRTAB, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

const MACHINE: u16 = 190;
const FIRST_KIND: u32 = 0x8000_0000;
const HEADER_SIZE: u64 = 64;

#[derive(Clone, Copy)]
pub enum Kind {
    ManagedMemory = 1,
    GlobalMemory = 2,
    LocalMemory = 3,
    SharedMemory = 4,
    Registers = 5,
    Image = 7,
    Backtrace = 8,
    Devices = 9,
    Contexts = 10,
    Multiprocessors = 11,
    Grids = 12,
    Blocks = 13,
    Warps = 14,
    Lanes = 15,
    Modules = 16,
    Predicates = 17,
    Parameters = 18,
    UniformRegisters = 19,
    UniformPredicates = 20,
    ConstantBanks = 21,
}

/// One that lies wholly in the file.
#[derive(Clone, Copy)]
pub struct Section {
    /// The table that it belongs to, the row there, and its own kind.
    key: (u32, u32, u32),
    index: u32,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    row_size: u64,
}

impl Section {
    pub fn offset_of_row(&self, row: u32) -> u64 {
        self.offset + u64::from(row) * self.row_size
    }
}

pub struct DumpFile {
    file: File,
    /// In the order of their keys.
    sections: Vec<Section>,
    pub is_cut_short: bool,
}

impl DumpFile {
    /// `None` if it is some other kind of file.
    pub fn open(file: File) -> Option<Result<Self, String>> {
        let mut start = [0; HEADER_SIZE as usize];
        file.read_exact_at(&mut start, 0).ok()?;
        let header = FileHeader64::<LE>::parse(&start[..]).ok()?;
        let is_dump = header.e_type(LE) == ET_CORE && header.e_machine(LE).0 == MACHINE;
        is_dump.then(|| Self::read_index(file, header))
    }

    fn read_index(file: File, header: &FileHeader64<LE>) -> Result<Self, String> {
        let length = file.metadata().map_err(|error| error.to_string())?.len();
        let start = header.e_shoff(LE);
        let room = length.saturating_sub(start) / HEADER_SIZE;
        if start == 0 || room == 0 {
            return Err(format!(
                "the dump is truncated: it ends after {length} bytes, before the index that says \
                 what they are"
            ));
        }
        let mut bytes = vec![0; (room * HEADER_SIZE) as usize];
        file.read_exact_at(&mut bytes, start).map_err(|error| error.to_string())?;
        let headers: &[SectionHeader64<LE>] =
            object::pod::slice_from_all_bytes(&bytes).map_err(|()| "the index is damaged")?;
        // A count that is too large for the file's header is in the first section's.
        let count = match header.e_shnum(LE) {
            0 => headers[0].sh_size(LE),
            count => count.into(),
        };
        let described = (0..).zip(headers.iter().take(count as usize)).map(|(index, it)| Section {
            key: (it.sh_link(LE), it.sh_info(LE), it.sh_type(LE).0),
            index,
            address: it.sh_addr(LE),
            offset: it.sh_offset(LE),
            size: it.sh_size(LE),
            row_size: it.sh_entsize(LE),
        });
        let mut sections: Vec<Section> =
            described.filter(|it| it.offset.saturating_add(it.size) <= length).collect();
        sections.sort_by_key(|section| section.key);
        Ok(Self { file, is_cut_short: (sections.len() as u64) < count, sections })
    }

    fn with_key(&self, key: (u32, u32, u32)) -> impl Iterator<Item = Section> {
        let first = self.sections.partition_point(|section| section.key < key);
        self.sections[first..].iter().copied().take_while(move |section| section.key == key)
    }

    /// Those of a kind that belong to no table.
    pub fn roots(&self, kind: Kind) -> impl Iterator<Item = Section> {
        self.with_key((0, 0, FIRST_KIND + kind as u32))
    }

    pub fn child(&self, table: Section, row: u32, kind: Kind) -> Option<Section> {
        self.with_key((table.index, row, FIRST_KIND + kind as u32)).next()
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.sections.iter().any(|section| section.key.2 == FIRST_KIND + kind as u32)
    }

    pub fn read(&self, section: Section, offset: u64, buffer: &mut [u8]) -> Option<()> {
        let end = offset.checked_add(buffer.len() as u64)?;
        (end <= section.size)
            .then(|| self.file.read_exact_at(buffer, section.offset + offset))?
            .ok()
    }

    /// A table's rows with their numbers, up to `most`. Those of older drivers are shorter.
    pub fn rows(&self, table: Section, most: u64) -> Vec<(u32, Vec<u8>)> {
        const ROW_SIZES: std::ops::Range<u64> = 8..4096;
        if !ROW_SIZES.contains(&table.row_size) {
            return Vec::new();
        }
        let mut bytes = vec![0; table.size.min(most * table.row_size) as usize];
        let bytes = self.read(table, 0, &mut bytes).map_or(&[][..], |()| &bytes);
        (0..).zip(bytes.chunks_exact(table.row_size as usize).map(<[u8]>::to_vec)).collect()
    }

    pub fn string(&self, offset: u64) -> Option<String> {
        let strings = self.with_key((0, 0, SHT_STRTAB.0)).next()?;
        let mut bytes = vec![0; strings.size.checked_sub(offset)?.min(256) as usize];
        self.read(strings, offset, &mut bytes).map(|()| crate::api::text(&bytes))
    }
}
