//! What a back end needs of a cubin's line tables, whether or not its functions are loaded. Places
//! in the code are offsets in the file.

use gimli::{EndianSlice, LittleEndian};
use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

fn section<'a>(image: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let sections = FileHeader64::<LE>::parse(image).ok()?.sections(LE, image).ok()?;
    sections.section_by_name(LE, name.as_bytes())?.1.data(LE, image).ok()
}

/// The offset in the file, and the line, of each row of a table.
fn rows(image: &[u8], table: &str) -> Option<Vec<(u64, u64)>> {
    let placed = super::with_all_code_placed(image);
    let image = placed.as_deref().unwrap_or(image);
    let sections = FileHeader64::<LE>::parse(image).ok()?.sections(LE, image).ok()?;
    let starts: std::collections::BTreeMap<u64, u64> = sections
        .iter()
        .filter(|it| it.sh_flags(LE).0 & object::elf::SHF_EXECINSTR.0 != 0)
        .map(|it| (it.sh_addr(LE), it.sh_offset(LE)))
        .collect();
    let data = section(image, table)?;
    let programs = gimli::DebugLine::from(EndianSlice::new(data, LittleEndian));
    let mut next = 0;
    let mut found = Vec::new();
    while let Ok(program) = programs.program(gimli::DebugLineOffset(next), 8, None, None) {
        let header = program.header();
        next += usize::from(header.format().initial_length_size()) + header.unit_length();
        let mut rows = program.rows();
        while let Ok(Some((_, row))) = rows.next_row() {
            let function = starts.range(..=row.address()).next_back();
            if let (Some((address, offset)), false) = (function, row.end_sequence()) {
                let line = row.line().map_or(0, u64::from);
                found.push((offset.wrapping_add(row.address() - address), line));
            }
        }
    }
    Some(found)
}

/// Where the code of each line begins, in a cubin that was built with `-G`.
pub fn cubin_line_starts(image: &[u8]) -> Vec<u64> {
    let is_for_debugging = section(image, super::register_map::SECTION).is_some();
    let rows = if is_for_debugging { rows(image, ".debug_line") } else { None };
    rows.unwrap_or_default().into_iter().map(|(offset, _)| offset).collect()
}

/// The PTX statement that an instruction was made from, if the cubin has lines.
pub fn cubin_ptx_statement(image: &[u8], offset: u64) -> Option<String> {
    let rows = rows(image, ".nv_debug_line_sass")?.into_iter();
    let (_, line) = rows.filter(|row| row.0 <= offset).max_by_key(|row| row.0)?;
    let mut lines = section(image, super::ptx::SECTION)?.split(|&byte| byte == 0);
    Some(crate::bytes::text(lines.nth(usize::try_from(line).ok()?.checked_sub(1)?)?))
}
