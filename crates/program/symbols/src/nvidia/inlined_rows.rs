//! Where an inlined call starts, nvcc's rows of lines and its ranges of functions disagree.

use crate::{Function, LineInfo, LoadedModule, SourcePosition};

/// nvcc gives the line of an inlined call a row at an address of the callee. For such a row, this
/// is how many of the functions there lie inside the call.
pub(crate) fn callees_of_row(module: &LoadedModule, address: u64, row: &SourcePosition) -> usize {
    let is_called = |function: &Function| function.call_site().as_ref() == Some(row);
    module.functions_at(address).iter().rposition(is_called).map_or(0, |at| at + 1)
}

/// If an inlined function begins with an inlined call of its own, its first row comes before its
/// range. For such a row, this is the line that calls it.
pub(crate) fn call_of_early_row(module: &LoadedModule, row: &LineInfo) -> Option<SourcePosition> {
    let mut entered = module.functions_at(row.range.end);
    let caller = module.functions_at(row.range.start).into_iter().next()?;
    entered.truncate(entered.iter().position(|function| *function == caller)?);
    let (outermost, inner) = entered.split_last()?;
    let call = outermost.call_site().filter(|call| *call != row.position())?;
    inner.iter().any(|function| function.call_site() == Some(row.position())).then_some(call)
}
