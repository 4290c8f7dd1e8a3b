//! ELF symbol tables. Look-ups by name scan the file in place, so nothing is built for a library
//! until an address inside it needs a name.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use object::{LittleEndian as LE, elf};

use super::{Elf, Section};
use crate::bytes::{Bytes, little_endian, string_at, text};
use crate::names::{NamePattern, demangle};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    /// A GNU indirect function: the address is that of its resolver.
    Indirect,
    /// A stub in the procedure linkage table, named `function@plt`.
    PltStub,
    Data,
    /// The address is an offset in the module's thread-local block.
    ThreadLocal,
}

/// An ELF symbol. A `Module` gives file addresses, a `Program` run-time ones.
#[derive(Clone, Debug)]
pub struct Symbol {
    pub linkage_name: String,
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    pub global: bool,
}

impl Symbol {
    /// The demangled name, with parameters.
    pub fn name(&self) -> String {
        demangle(&self.linkage_name).unwrap_or_else(|| self.linkage_name.clone())
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, SymbolKind::Function | SymbolKind::Indirect | SymbolKind::PltStub)
    }
}

#[derive(Default)]
struct Table {
    entries: Bytes,
    strings: Bytes,
    /// Per section: whether it is code, or `None` if it is not loaded.
    code_sections: Vec<Option<bool>>,
    /// Per entry of a dynamic table: its version, whose top bit marks a superseded one.
    versions: Bytes,
}

impl Table {
    fn load(file: &Elf, kind: elf::SectionType) -> Option<Self> {
        let section = file.sections.iter().find(|section| section.kind == kind)?;
        let versions = if kind == elf::SHT_DYNSYM { file.section(".gnu.version") } else { None };
        Some(Self {
            entries: file.raw(section)?,
            strings: file.raw(file.sections.get(section.link as usize)?)?,
            code_sections: file
                .sections
                .iter()
                .map(|s| s.allocated.then_some(s.executable))
                .collect(),
            versions: versions.and_then(|section| file.raw(section)).unwrap_or_default(),
        })
    }

    fn entries(&self) -> &[elf::Sym64<LE>] {
        let count = self.entries.len() / size_of::<elf::Sym64<LE>>();
        object::pod::slice_from_bytes(&self.entries, count).map_or(&[], |(entries, _)| entries)
    }

    fn kind(&self, entry: &elf::Sym64<LE>) -> Option<SymbolKind> {
        let code = (*self.code_sections.get(usize::from(entry.st_shndx.get(LE).0))?)?;
        match entry.st_type() {
            _ if entry.st_name.get(LE) == 0 => None,
            elf::STT_SECTION | elf::STT_FILE => None,
            elf::STT_TLS => Some(SymbolKind::ThreadLocal),
            elf::STT_GNU_IFUNC => Some(SymbolKind::Indirect),
            elf::STT_OBJECT => Some(SymbolKind::Data),
            _ if code => Some(SymbolKind::Function),
            _ => Some(SymbolKind::Data),
        }
    }

    fn name(&self, entry: &elf::Sym64<LE>) -> &[u8] {
        string_at(&self.strings, entry.st_name.get(LE).into()).unwrap_or_default()
    }

    fn is_superseded(&self, index: usize) -> bool {
        self.versions.get(2 * index + 1).is_some_and(|high| high & 0x80 != 0)
    }

    fn symbol(&self, entry: &elf::Sym64<LE>) -> Option<Symbol> {
        let name = self.name(entry);
        // ptxas calls a function that it has put inside a kernel `$kernel$function`.
        let name = match name {
            [b'$', rest @ ..] if entry.st_type() == elf::STT_FUNC => {
                rest.rsplit(|&byte| byte == b'$').next()?
            }
            _ => name,
        };
        let unversioned = memchr::memmem::find(name, b"@@").map_or(name, |at| &name[..at]);
        Some(Symbol {
            kind: self.kind(entry)?,
            linkage_name: text(unversioned),
            address: entry.st_value.get(LE),
            size: entry.st_size.get(LE),
            global: entry.st_bind() != elf::STB_LOCAL,
        })
    }

    fn named(&self, name: &str) -> Vec<Symbol> {
        let mut found = self.containing(&endings(name));
        found.retain(|symbol| symbol.linkage_name == name);
        found
    }

    /// The symbols whose names contain one of `needles`, found by passes over the string table.
    fn containing(&self, needles: &[String]) -> Vec<Symbol> {
        let strings = &*self.strings;
        let mut hits: Vec<(usize, usize)> = needles
            .iter()
            .flat_map(|needle| memchr::memmem::find_iter(strings, needle))
            .map(|hit| (memchr::memrchr(0, &strings[..hit]).map_or(0, |end| end + 1), hit))
            .collect();
        if hits.is_empty() {
            return Vec::new();
        }
        hits.sort_unstable();
        // Names may share their tails, so one can start anywhere between a string's start and the
        // hit.
        let is_hit = |entry: &elf::Sym64<LE>| {
            let name = entry.st_name.get(LE) as usize;
            hits.get(hits.partition_point(|&(_, hit)| hit < name))
                .is_some_and(|&(start, _)| start <= name)
        };
        let mut found: Vec<_> =
            self.entries().iter().enumerate().filter(|(_, entry)| is_hit(entry)).collect();
        found.sort_by_key(|&(index, _)| self.is_superseded(index));
        found.into_iter().filter_map(|(_, entry)| self.symbol(entry)).collect()
    }
}

/// What a string table holds where a symbol's name ends with `name`: a version may follow.
fn endings(name: &str) -> [String; 2] {
    [format!("{name}\0"), format!("{name}@")]
}

#[derive(Default)]
pub(crate) struct Symbols {
    table: Table,
    stubs: OnceLock<Vec<Symbol>>,
    /// Addresses and indices of entries, with the preferred name of an address last.
    by_address: OnceLock<Vec<(u64, u32)>>,
    /// The names that have been asked for.
    by_name: Mutex<HashMap<String, Option<Symbol>>>,
}

impl Symbols {
    pub fn new(file: &Elf, debug_file: Option<&Elf>) -> Self {
        let table = Table::load(file, elf::SHT_SYMTAB)
            .or_else(|| Table::load(debug_file?, elf::SHT_SYMTAB))
            .or_else(|| Table::load(file, elf::SHT_DYNSYM));
        let (stubs, by_address, by_name) = Default::default();
        Self { table: table.unwrap_or_default(), stubs, by_address, by_name }
    }

    pub fn is_empty(&self) -> bool {
        self.table.entries().is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol> {
        self.table.entries().iter().filter_map(|entry| self.table.symbol(entry))
    }

    pub fn by_linkage_name(&self, name: &str) -> Option<Symbol> {
        crate::dwarf::cached(&self.by_name, name.to_owned(), || {
            self.table.named(name).into_iter().min_by_key(|symbol| !symbol.global)
        })
    }

    /// In the order of the table, where each file's local symbols stand together.
    pub fn all_named(&self, name: &str) -> Vec<Symbol> {
        self.table.named(name)
    }

    pub fn matching(&self, pattern: &NamePattern) -> Vec<Symbol> {
        let fragment = pattern.linkage_fragment();
        // A short identifier is a part of most names, but a mangled one has its length before it.
        let mut needles = endings(fragment).to_vec();
        needles.push(format!("{}{fragment}", fragment.len()));
        if fragment.starts_with("_Z") || fragment.contains('@') {
            needles = vec![fragment.to_owned()];
        }
        let mut found = self.table.containing(&needles);
        found.retain(|symbol| pattern.matches_linkage_name(&symbol.linkage_name));
        found
    }

    pub fn stubs(&self, file: &Elf) -> &[Symbol] {
        self.stubs.get_or_init(|| plt_stubs(file).unwrap_or_default())
    }

    /// The symbol that covers `address`, which lies in `section`.
    pub fn at(&self, file: &Elf, section: &Section, address: u64) -> Option<Symbol> {
        if section.name.starts_with(".plt") {
            return self
                .stubs(file)
                .iter()
                .find(|stub| address.wrapping_sub(stub.address) < stub.size)
                .cloned();
        }
        let entries = self.table.entries();
        let sorted = self.by_address.get_or_init(|| self.sort_by_address(file));
        let before = &sorted[..sorted.partition_point(|&(start, _)| start <= address)];
        // A symbol with a size says exactly what it covers; a bare label only counts when none
        // does.
        let mut label = None;
        for &(start, index) in
            before.iter().rev().take_while(|&&(start, _)| start >= section.address)
        {
            let entry = &entries[index as usize];
            match entry.st_size.get(LE) {
                0 => label = label.or(Some(entry)),
                size if address - start < size => return self.table.symbol(entry),
                _ => break,
            }
        }
        self.table.symbol(label?)
    }

    fn sort_by_address(&self, file: &Elf) -> Vec<(u64, u32)> {
        let entries = self.table.entries();
        let addressed = |entry: &elf::Sym64<LE>| {
            // The branch targets of a hand-written kernel would hide its name.
            let is_kernel_label = file.machine == elf::EM_AMDGPU
                && entry.st_type() == elf::STT_NOTYPE
                && entry.st_bind() == elf::STB_LOCAL;
            !is_kernel_label && self.table.kind(entry).is_some_and(|k| k != SymbolKind::ThreadLocal)
        };
        let kept = entries.iter().zip(0..).filter(|(entry, _)| addressed(entry));
        let mut sorted: Vec<(u64, u32)> =
            kept.map(|(entry, index)| (entry.st_value.get(LE), index)).collect();
        sorted.sort_unstable();
        for aliases in sorted.chunk_by_mut(|a, b| a.0 == b.0).filter(|aliases| aliases.len() > 1) {
            aliases.sort_by_key(|&(_, index)| {
                let entry = &entries[index as usize];
                let name = self.table.name(entry);
                (
                    entry.st_size.get(LE) > 0,
                    entry.st_bind() != elf::STB_LOCAL,
                    !name.starts_with(b"_"),
                )
            });
        }
        sorted
    }
}

pub(crate) fn exported(file: &Elf, name: &str) -> Option<Symbol> {
    Table::load(file, elf::SHT_DYNSYM)?.named(name).into_iter().next()
}

/// The slots through which an x86-64 file reaches its own exported variables, by their addresses.
pub(crate) fn variable_slots(file: &Elf) -> Option<HashMap<u64, u64>> {
    let dynamic = Table::load(file, elf::SHT_DYNSYM)?;
    let mut slots = HashMap::new();
    for section in file.sections.iter().filter(|it| it.kind == elf::SHT_RELA && it.allocated) {
        for relocation in file.raw(section)?.chunks_exact(24) {
            if little_endian(&relocation[8..12]) as u32 == elf::R_X86_64_GLOB_DAT.0 {
                let entry = dynamic.entries().get(little_endian(&relocation[12..16]) as usize)?;
                // A marker such as `_end` may share its address with a variable.
                if dynamic.kind(entry) == Some(SymbolKind::Data) && entry.st_size.get(LE) > 0 {
                    slots.insert(entry.st_value.get(LE), little_endian(&relocation[..8]));
                }
            }
        }
    }
    Some(slots)
}

/// Names each x86-64 stub after the relocation of the slot that it jumps through.
fn plt_stubs(file: &Elf) -> Option<Vec<Symbol>> {
    const JUMP_THROUGH_SLOT: [u8; 2] = [0xff, 0x25];
    let dynamic = Table::load(file, elf::SHT_DYNSYM)?;
    let mut slots = HashMap::new();
    for section in
        file.sections.iter().filter(|section| section.kind == elf::SHT_RELA && section.allocated)
    {
        for relocation in file.raw(section)?.chunks_exact(24) {
            let kind = little_endian(&relocation[8..12]) as u32;
            let symbol = little_endian(&relocation[12..16]);
            if [elf::R_X86_64_JUMP_SLOT.0, elf::R_X86_64_GLOB_DAT.0, elf::R_X86_64_IRELATIVE.0]
                .contains(&kind)
            {
                slots.insert(
                    little_endian(relocation),
                    (symbol as usize, little_endian(&relocation[16..])),
                );
            }
        }
    }
    let mut stubs = Vec::new();
    for section in file.sections.iter().filter(|section| section.name.starts_with(".plt")) {
        let code = file.raw(section)?;
        let size =
            if section.name == ".plt.got" && code.starts_with(&JUMP_THROUGH_SLOT) { 8 } else { 16 };
        for (index, stub) in code.chunks_exact(size).enumerate() {
            let address = section.address.wrapping_add((index * size) as u64);
            let Some(jump) = memchr::memmem::find(&stub[..size.min(7)], &JUMP_THROUGH_SLOT) else {
                continue;
            };
            let Some(displacement) = stub.get(jump + 2..jump + 6) else { continue };
            let slot = address.wrapping_add_signed(
                jump as i64 + 6 + i64::from(little_endian(displacement) as i32),
            );
            let linkage_name = match slots.get(&slot) {
                Some(&(0, resolver)) => format!("*ABS*+{resolver:#x}@plt"),
                Some(&(symbol, _)) => {
                    format!("{}@plt", text(dynamic.name(dynamic.entries().get(symbol)?)))
                }
                None => continue,
            };
            stubs.push(Symbol {
                linkage_name,
                address,
                size: size as u64,
                kind: SymbolKind::PltStub,
                global: false,
            });
        }
    }
    Some(stubs)
}
