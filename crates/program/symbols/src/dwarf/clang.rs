//! What is particular to the entries that Clang writes.

use gimli::constants::*;

use super::Die;

pub(crate) fn llvm_version(die: &Die) -> Option<u32> {
    let producer = die.root().string(DW_AT_producer)?;
    producer.split_once("clang version ")?.1.split('.').next()?.parse().ok()
}

/// Clang does not put an inlined function's static variables under its abstract entry, but under
/// its copy out of line or, if there is none, under an entry with no name, which only its place in
/// the source ties to the function.
pub(crate) fn holders_of_statics(inlined: &Die) -> Vec<Die> {
    let is_inlined = inlined.tag() == DW_TAG_inlined_subroutine && inlined.unit.is_from_clang();
    if !is_inlined {
        return Vec::new();
    }
    let Some(origin) = inlined.reference(DW_AT_abstract_origin) else {
        return Vec::new();
    };
    let root = origin.root();
    let functions = || root.children_tagged(|tag| tag == DW_TAG_subprogram);
    let holders = functions().filter(|entry| {
        entry.children().next().is_some_and(|first| first.tag() == DW_TAG_variable)
    });
    let is_ours = |holder: &Die| {
        if holder.name().is_some() {
            return holder.reference(DW_AT_abstract_origin).as_ref() == Some(&origin);
        }
        let (Some(variable), Some(function)) =
            (holder.children().next().and_then(|first| first.declared_at()), origin.declared_at())
        else {
            return false;
        };
        let lies_between = |other: Die| {
            other.declared_at().is_some_and(|at| {
                at.file == function.file && (function.line + 1..=variable.line).contains(&at.line)
            })
        };
        variable.file == function.file
            && function.line <= variable.line
            && !functions().any(lies_between)
    };
    holders.filter(is_ours).collect()
}
