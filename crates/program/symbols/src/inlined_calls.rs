//! Lines whose only code is that of a function inlined there, such as `__syncthreads();`. Clang
//! and nvcc give them no row in the line table: only the call's own entry names them.

use gimli::constants::*;

use crate::dwarf::Die;
use crate::dwarf::lines::Row;
use crate::{Function, LoadedModule};

/// The row that each inlined call of a unit would have, if `is_wanted` accepts it, and the call.
pub(crate) fn rows_of_calls(
    module: &LoadedModule,
    unit: &Die,
    is_wanted: impl Fn(&Row) -> bool,
) -> Vec<(Row, Die)> {
    let is_from_llvm =
        unit.unit.is_from_clang() || module.module.arch().is_gpu() && !unit.unit.is_from_gcc();
    if !is_from_llvm {
        return Vec::new();
    }
    let row_of = |call: Die| {
        let mut row = Row {
            address: 0,
            file: call.constant(DW_AT_call_file)? as u32,
            line: call.constant(DW_AT_call_line)? as u32,
            is_statement: true,
            prologue_end: false,
        };
        is_wanted(&row).then_some(())?;
        call.ranges().first()?;
        row.address = module.to_file(Function::described(module, call.clone()).entry());
        Some((row, call))
    };
    let calls = unit.tree().nodes.iter().filter(|node| node.tag == DW_TAG_inlined_subroutine);
    let mut rows: Vec<_> = calls.filter_map(|node| row_of(unit.at(node.offset))).collect();
    rows.sort_by_key(|(row, _)| row.address);
    rows
}
