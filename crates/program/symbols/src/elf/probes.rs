//! What the linker leaves for tools: SystemTap's probes, and the slots through which functions are
//! called.

use object::elf;
use wb_target::little_endian;

use crate::Module;
use crate::bytes::text;

/// A place that the program's author has marked for tracing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probe {
    pub provider: String,
    pub name: String,
    pub address: u64,
    /// The counter that tells the program whether anyone is listening.
    pub semaphore: Option<u64>,
}

impl Module {
    /// In the file's addresses.
    pub fn probes(&self) -> Vec<Probe> {
        let mut notes = self.section_bytes(".note.stapsdt").unwrap_or_default();
        let next = || {
            let size = |at: usize| {
                Some((little_endian(notes.get(at..at + 4)?) as usize).next_multiple_of(4))
            };
            let (note, rest) = notes.get(12 + size(0)?..)?.split_at_checked(size(4)?)?;
            notes = rest;
            let mut names = note.get(24..)?.split(|&byte| byte == 0).map(text);
            let semaphore = Some(little_endian(&note[16..24])).filter(|&address| address != 0);
            Some(Probe {
                provider: names.next()?,
                name: names.next()?,
                address: little_endian(note),
                semaphore,
            })
        };
        std::iter::from_fn(next).collect()
    }

    /// The slots that the dynamic linker fills with a function of this name, or with the answer of
    /// this module's own `resolver`.
    pub fn slots_for(&self, name: &str, resolver: Option<u64>) -> Vec<u64> {
        let [symbols, strings] =
            [".dynsym", ".dynstr"].map(|table| self.section_bytes(table).unwrap_or_default());
        let name_of = |index: usize| {
            let start = little_endian(symbols.get(24 * index..24 * index + 4)?) as usize;
            strings.get(start..)?.split(|&byte| byte == 0).next()
        };
        let is_wanted = |relocation: &&[u8]| match little_endian(&relocation[8..12]) as u32 {
            kind if kind == elf::R_X86_64_IRELATIVE.0 => {
                Some(little_endian(&relocation[16..])) == resolver
            }
            kind if kind == elf::R_X86_64_JUMP_SLOT.0 || kind == elf::R_X86_64_GLOB_DAT.0 => {
                name_of(little_endian(&relocation[12..16]) as usize) == Some(name.as_bytes())
            }
            _ => false,
        };
        let tables =
            [".rela.plt", ".rela.dyn"].into_iter().filter_map(|table| self.section_bytes(table));
        tables
            .flat_map(|table| table.chunks_exact(24))
            .filter(is_wanted)
            .map(little_endian)
            .collect()
    }

    fn section_bytes(&self, name: &str) -> Option<&[u8]> {
        let section = self.section(name)?;
        self.image().get(section.file_offset as usize..)?.get(..section.size as usize)
    }
}
