//! Line rows that name a line long before its code starts.
//!
//! Clang 22, even at -O0, sets up a constant that several lines share once, within the first of
//! them, and marks that as a statement of the last. A breakpoint there would stop before the lines
//! between had run.

use std::collections::HashSet;

use wb_amdgpu_isa::{Arch, decode};

use super::code::is_move;
use crate::dwarf::lines::Row;
use crate::elf::Elf;

fn only_moves(arch: Arch, mut code: &[u8]) -> bool {
    while let Ok(instruction) = decode(arch, arch.default_wave_size(), code) {
        // These make a generic address of a shared array's.
        let converts = matches!(instruction.name, "s_cmp_lg_u32" | "s_cselect_b32");
        let spills = matches!(instruction.name, "v_writelane_b32" | "v_readlane_b32" | "s_nop");
        if !(is_move(&instruction) || converts || spills) {
            return false;
        }
        code = &code[instruction.size.into()..];
    }
    code.is_empty()
}

/// Gives such rows to the earlier line that follows them, if their own has a statement further on
/// in the function.
pub(crate) fn mend_stray_lines(elf: &Elf, rows: &mut [Row]) {
    let Some(arch) = Arch::from_elf_flags(elf.flags) else {
        return;
    };
    let mut later = HashSet::new();
    for next in (1..rows.len()).rev() {
        let row = rows[next - 1];
        let following = rows[next];
        if following.prologue_end || following.line == 0 {
            later.clear();
        } else if following.is_statement {
            later.insert((following.file, following.line));
        }
        let goes_back = row.file == following.file && row.line > following.line;
        let code = || {
            elf.bytes_from(row.address)?.get(..following.address.checked_sub(row.address)? as usize)
        };
        if goes_back
            && later.contains(&(row.file, row.line))
            && code().is_some_and(|code| !code.is_empty() && only_moves(arch, code))
        {
            rows[next - 1].line = following.line;
        }
    }
}
