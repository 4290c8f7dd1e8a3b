//! A cubin has a section for each function, at address 0 until the driver loads that function.

use std::collections::HashSet;

use object::read::elf::{FileHeader, SectionHeader, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex, elf};

use crate::bytes::{Bytes, little_endian, text};
use crate::elf::Elf;
use crate::{Symbol, SymbolKind};

const IS_KERNEL: u8 = 0x10;
const ADDRESS_64: u32 = 2;
/// Where code is put that has no address. No process has anything there.
const UNLOADED_CODE: u64 = 1 << 60;

/// Makes a cubin like any other file: without the code that is not loaded, and with units if it has
/// only lines.
pub(crate) fn prepare(file: &mut Elf) {
    for section in file.sections.iter_mut().filter(|section| section.address == 0) {
        section.allocated = false;
        section.executable = false;
    }
    if file.section(super::register_map::SECTION).is_none() {
        super::line_units::add_to(file);
    }
}

fn symbol_table(data: &[u8]) -> SymbolTable<'_, elf::FileHeader64<LE>> {
    let read = || {
        elf::FileHeader64::<LE>::parse(data)?.sections(LE, data)?.symbols(LE, data, elf::SHT_SYMTAB)
    };
    read().unwrap_or_default()
}

/// 0 for a kernel that is not loaded.
pub fn cubin_kernel_entries(image: &[u8]) -> HashSet<u64> {
    let kernels = symbol_table(image).iter().filter(|symbol| symbol.st_other.0 & IS_KERNEL != 0);
    kernels.map(|symbol| symbol.st_value.get(LE)).collect()
}

/// The variables in global memory, by address. The driver gives each its own, and their sections
/// none.
pub(super) fn variables(file: &Elf) -> Vec<Symbol> {
    // Smaller values are offsets in shared memory or in a section.
    objects(file, |entry| entry.st_value.get(LE) >> 32 != 0)
}

/// Placed or not. The host's stand-in for a managed one is a true pointer to it.
pub(crate) fn unmanaged_variables(file: &Elf) -> Vec<Symbol> {
    const MANAGED: u8 = 4;
    objects(file, |entry| entry.st_other.0 & MANAGED == 0)
}

fn objects(file: &Elf, is_wanted: impl Fn(&elf::Sym64<LE>) -> bool) -> Vec<Symbol> {
    let table = symbol_table(&file.data);
    let describe = |entry: &elf::Sym64<LE>| {
        Some(Symbol {
            linkage_name: text(table.symbol_name(LE, entry).ok()?),
            address: entry.st_value.get(LE),
            size: entry.st_size.get(LE),
            kind: SymbolKind::Data,
            global: entry.st_bind() != elf::STB_LOCAL,
        })
    };
    let mut variables = table
        .iter()
        .filter(|entry| entry.st_type() == elf::STT_OBJECT && is_wanted(entry))
        .map(describe)
        .collect::<Option<Vec<_>>>()
        .unwrap_or_default();
    // String literals have names like `$str`.
    variables.retain(|variable| !variable.linkage_name.starts_with('$'));
    variables.sort_by_key(|variable| variable.address);
    variables
}

/// A copy in which the functions that are not loaded have addresses too, so that their lines and
/// variables can be looked up. `None` if there are no such functions, or the image is damaged.
pub(crate) fn with_all_code_placed(data: &[u8]) -> Option<Bytes> {
    let header = elf::FileHeader64::<LE>::parse(data).ok()?;
    let sections = header.sections(LE, data).ok()?;
    let symbols = sections.symbols(LE, data, elf::SHT_SYMTAB).ok()?;
    let mut copy = data.to_vec();
    let mut put = |at: u64, value: u64| {
        copy.get_mut(usize::try_from(at).ok()?..)?
            .first_chunk_mut()
            .map(|word| *word = value.to_le_bytes())
    };
    let offset_of = |field: *const u8| (field.addr() - data.as_ptr().addr()) as u64;

    let mut bases = Vec::new();
    for section in sections.iter() {
        let is_unloaded =
            section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 != 0 && section.sh_addr(LE) == 0;
        let base = is_unloaded.then(|| UNLOADED_CODE.wrapping_add(section.sh_offset(LE)));
        if let Some(base) = base {
            put(offset_of((&raw const section.sh_addr).cast()), base)?;
        }
        bases.push(base);
    }
    bases.iter().flatten().next()?;
    let placed = |symbol: &elf::Sym64<LE>| {
        Some(
            (*bases.get(usize::from(symbol.st_shndx.get(LE).0))?)?
                .wrapping_add(symbol.st_value.get(LE)),
        )
    };
    for (symbol, address) in symbols.iter().filter_map(|symbol| Some((symbol, placed(symbol)?))) {
        put(offset_of((&raw const symbol.st_value).cast()), address)?;
    }
    for table in
        sections.iter().filter(|table| matches!(table.sh_type(LE), elf::SHT_REL | elf::SHT_RELA))
    {
        let target = sections.iter().nth(table.sh_info(LE) as usize)?.sh_offset(LE);
        let width = if table.sh_type(LE) == elf::SHT_RELA { 24 } else { 16 };
        for entry in table.data(LE, data).ok()?.chunks_exact(width) {
            let at = target.checked_add(little_endian(entry))?;
            let info = little_endian(&entry[8..]);
            let symbol = symbols.symbol(SymbolIndex((info >> 32) as usize)).ok();
            if info as u32 == ADDRESS_64
                && let Some(address) = symbol.and_then(placed)
            {
                let addend = if width == 24 { &entry[16..] } else { data.get(at as usize..)? };
                put(at, address.wrapping_add(little_endian(addend)))?;
            }
        }
    }
    Some(Bytes::new(copy))
}
