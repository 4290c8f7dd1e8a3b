//! An x86-64 object file that has not been linked. Every section is at address 0, and its debug
//! information has blanks for all names and addresses.

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, SymbolIndex, elf};

use super::Elf;
use crate::bytes::{Bytes, little_endian};

/// Where data are put. Only the place of the code can be given for a process, so a variable there
/// must fail to be read, and not be read from somewhere else.
const DATA_START: u64 = 1 << 60;

/// Lays the file out and fills in its blanks, or else leaves it without debug information.
pub(crate) fn link(file: &mut Elf) {
    match linked(file).and_then(|copy| Elf::parse(Bytes::new(copy)).ok()) {
        Some(linked) => *file = linked,
        None => {
            let debug = file.sections.iter_mut().filter(|it| it.name.contains("debug_"));
            debug.for_each(|section| section.has_contents = false);
        }
    }
}

fn section_addresses(file: &Elf) -> Option<Vec<u64>> {
    let (mut code, mut data) = (0, DATA_START);
    let mut addresses = Vec::new();
    for section in &file.sections {
        // The unwinding rules reach the code by 32-bit offsets.
        let next =
            if section.executable || section.name == ".eh_frame" { &mut code } else { &mut data };
        let is_placed = section.allocated && !section.thread_local;
        addresses.push(if is_placed { *next } else { 0 });
        if is_placed {
            *next = next.checked_add(section.size)?.checked_next_multiple_of(16)?;
        }
    }
    Some(addresses)
}

/// `None` if the file is damaged, or a section with blanks is compressed. The code's own are kept.
fn linked(file: &Elf) -> Option<Vec<u8>> {
    let data = &*file.data;
    let sections = elf::FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
    let symbols = sections.symbols(LE, data, elf::SHT_SYMTAB).ok()?;
    let addresses = section_addresses(file)?;
    let address_of = |symbol: &elf::Sym64<LE>| {
        let base = addresses.get(usize::from(symbol.st_shndx.get(LE).0)).copied();
        base.unwrap_or(0).wrapping_add(symbol.st_value.get(LE))
    };

    let mut copy = data.to_vec();
    let mut put = |at: u64, value: u64, width: usize| {
        let place = copy.get_mut(usize::try_from(at).ok()?..)?.get_mut(..width)?;
        place.copy_from_slice(&value.to_le_bytes()[..width]);
        Some(())
    };
    let offset_of = |field: *const u8| (field.addr() - data.as_ptr().addr()) as u64;
    for (section, &address) in sections.iter().zip(&addresses) {
        put(offset_of((&raw const section.sh_addr).cast()), address, 8)?;
    }
    for symbol in symbols.iter() {
        put(offset_of((&raw const symbol.st_value).cast()), address_of(symbol), 8)?;
    }
    for table in sections.iter().filter(|table| table.sh_type(LE) == elf::SHT_RELA) {
        let index = table.sh_info(LE) as usize;
        let target = file.sections.get(index)?;
        if target.compressed || target.name.starts_with(".zdebug") {
            return None;
        }
        for entry in table.data(LE, data).ok()?.chunks_exact(24).filter(|_| !target.executable) {
            let [offset, info, addend] = [0, 8, 16].map(|at| little_endian(&entry[at..at + 8]));
            let symbol = symbols.symbol(SymbolIndex((info >> 32) as usize)).ok();
            let value = symbol.map_or(0, address_of).wrapping_add(addend);
            let relative = value.wrapping_sub(addresses[index].wrapping_add(offset));
            let (value, width) = match elf::RelocationType(info as u32) {
                elf::R_X86_64_64 | elf::R_X86_64_DTPOFF64 => (value, 8),
                elf::R_X86_64_32 | elf::R_X86_64_DTPOFF32 => (value, 4),
                elf::R_X86_64_PC32 => (relative, 4),
                _ => continue,
            };
            put(target.file_offset.checked_add(offset)?, value, width)?;
        }
    }
    Some(copy)
}
