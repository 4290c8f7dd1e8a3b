//! The counters of OpenMP loops, as clang compiles them.
//!
//! When a loop's bounds are not constants, clang makes one copy of each counter to test whether the
//! loop runs at all, and another to run it. It describes only the first, which keeps its starting
//! value. Unoptimised frames hold their slots in the order that they were made, and the second
//! copies are made right after the loop's other variables.

use gimli::constants::*;

use crate::dwarf::Die;
use crate::location::operation::{Operation, decode};
use crate::{Type, TypeKind};

pub(crate) enum CounterSlot {
    /// From the frame's base.
    At(i64),
    /// The described copy is stale, and where the live one is cannot be told.
    Unknown,
}

fn slot(variable: &Die) -> Option<std::ops::Range<i64>> {
    let expression = variable.attribute(DW_AT_location)?.block()?;
    match decode(expression, variable.unit.header.encoding).ok()?[..] {
        [(_, Operation::FrameOffset(offset))] => {
            Some(offset..offset.checked_add_unsigned(Type::of_entry(variable).size())?)
        }
        _ => None,
    }
}

/// Other things bring temporaries that are not described.
fn is_plain(ty: &Type) -> bool {
    match ty.bare_kind() {
        TypeKind::Array { element, .. } => ty.array_length().is_some() && is_plain(element),
        TypeKind::Record(_) | TypeKind::Reference { .. } => false,
        _ => true,
    }
}

/// `None` if `variable` is not such a first copy.
pub(crate) fn counter_slot(variable: &Die) -> Option<CounterSlot> {
    if variable.tag() != DW_TAG_variable || !variable.flag(DW_AT_artificial) {
        return None;
    }
    let block = variable.parent()?;
    let siblings: Vec<Die> = block.children_tagged(|tag| tag == DW_TAG_variable).collect();
    let names: Vec<String> = siblings.iter().map(|it| it.name().unwrap_or_default()).collect();
    let own = siblings.iter().position(|sibling| sibling == variable)?;
    let is_internal = |name: &String| name.starts_with('.');
    let start = names[..own].iter().rposition(is_internal)? + 1;
    let end = own + names[own..].iter().position(is_internal)?;
    let is_shared_out = names[end..].iter().any(|name| name == ".omp.is_last");
    let follower = if is_shared_out { [".omp.lb", ".omp.comb.lb"] } else { [".omp.iv"; 2] };
    if end == own || names[start - 1] != ".capture_expr." || !follower.contains(&&*names[end]) {
        return None;
    }
    let later = &siblings[end..];
    let is_described_again = names[end..].contains(&names[own]);
    // A `distribute` only hands out ranges, and `simd` makes its private copies after the counters.
    let is_found = names[end] != ".omp.comb.lb"
        && (is_shared_out || later.len() == 1)
        && later.iter().all(|it| it.flag(DW_AT_artificial) && is_plain(&Type::of_entry(it)));
    if is_described_again {
        return None;
    }
    let found = is_found.then(|| after(later, &siblings[start..=own], &block)).flatten();
    Some(found.map_or(CounterSlot::Unknown, CounterSlot::At))
}

/// The slot of the last of `counters`, were they made after `earlier`.
fn after(earlier: &[Die], counters: &[Die], block: &Die) -> Option<i64> {
    let mut last = slot(earlier.last()?)?;
    let grows_down = last.start < 0;
    for counter in counters {
        let ty = Type::of_entry(counter);
        let size = i64::try_from(ty.size()).ok().filter(|size| (1..=8).contains(size))?;
        if !is_plain(&ty) {
            return None;
        }
        let edge = if grows_down {
            last.start.checked_sub(size)?
        } else {
            last.end.checked_add(size - 1)?
        };
        let start = edge - edge.rem_euclid(size);
        last = start..start + size;
    }
    let nodes = block.tree().descendants(block.offset).iter();
    let mut taken = nodes.filter_map(|node| slot(&block.at(node.offset)));
    (!taken.any(|other| other.start < last.end && last.start < other.end)).then_some(last.start)
}
