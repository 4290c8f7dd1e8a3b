//! Arrays: their bounds, and the order of their dimensions.

use gimli::constants::*;
use wb_target::Machine;

use super::{DynamicLength, Length, MAX_TYPE_DEPTH, Type, TypeKind};
use crate::dwarf::Die;
use crate::{Frame, Language};

/// The lower bound of a dimension that states none, from table 7.17 of DWARF 5.
fn default_first(range: &Die) -> i64 {
    let language = range.root().constant(DW_AT_language).map(|code| DwLang(code as u16));
    let counts_from_one = matches!(
        language,
        Some(
            DW_LANG_Ada83
                | DW_LANG_Ada95
                | DW_LANG_Cobol74
                | DW_LANG_Cobol85
                | DW_LANG_Julia
                | DW_LANG_Modula2
                | DW_LANG_Modula3
                | DW_LANG_Pascal83
                | DW_LANG_PLI
        )
    );
    (counts_from_one || range.language() == Language::Fortran).into()
}

/// The first index and the length of a dimension, if `bound` can give the attributes that it has.
fn extent(range: &Die, bound: impl Fn(DwAt) -> Option<u64>) -> Option<(i64, Option<u64>)> {
    let first = match range.has(DW_AT_lower_bound) {
        true => bound(DW_AT_lower_bound)? as i64,
        false => default_first(range),
    };
    let length = if range.has(DW_AT_count) {
        bound(DW_AT_count)? as i64
    } else if range.has(DW_AT_upper_bound) {
        (bound(DW_AT_upper_bound)? as i64).wrapping_sub(first).wrapping_add(1)
    } else {
        return Some((first, None));
    };
    Some((first, Some(length.max(0) as u64)))
}

/// Whether an array or a dimension leaves gaps between its elements, or packs them.
fn has_own_stride(die: &Die, element: &Type) -> bool {
    let differs = |name, natural| die.has(name) && die.constant(name) != Some(natural);
    differs(DW_AT_byte_stride, element.size())
        || differs(DW_AT_bit_stride, element.size().wrapping_mul(8))
}

fn is_column_major(array: &Die) -> bool {
    match array.constant(DW_AT_ordering) {
        Some(order) => order == u64::from(DW_ORD_col_major.0),
        None => array.language() == Language::Fortran,
    }
}

/// As an array of arrays, so that the last subscript is the one that varies fastest in memory.
pub(super) fn read(array: &Die, element: Type) -> Type {
    if [DW_AT_data_location, DW_AT_allocated, DW_AT_associated, DW_AT_rank]
        .into_iter()
        .any(|name| array.has(name))
    {
        return Type::not_understood("an array with a descriptor");
    }
    let is_other_index = |tag| matches!(tag, DW_TAG_enumeration_type | DW_TAG_generic_subrange);
    if array.children_tagged(is_other_index).next().is_some() {
        return Type::not_understood("an array whose index is no range of numbers");
    }
    if has_own_stride(array, &element) {
        return Type::not_understood("an array with a stride");
    }
    let mut ranges: Vec<Die> =
        array.children_tagged(|tag| tag == DW_TAG_subrange_type).take(MAX_TYPE_DEPTH).collect();
    if ranges.is_empty() {
        return element.array(None);
    }
    if !is_column_major(array) {
        ranges.reverse();
    }
    let vector = array.flag(DW_AT_GNU_vector);
    // A vector of three is stored as four.
    let size = array.constant(DW_AT_byte_size).filter(|_| vector).unwrap_or(0);
    let mut ty = match element.bare_kind() {
        &TypeKind::Character { signed } if vector => {
            Type::new(TypeKind::Integer { signed }, element.name(), element.size())
        }
        _ => element,
    };
    for range in ranges {
        if has_own_stride(&range, &ty) {
            return Type::not_understood("an array with a stride");
        }
        let (first, length) = match extent(&range, |name| range.constant(name)) {
            Some((first, Some(length))) => (first, Length::Fixed(length)),
            Some((first, None)) => (first, Length::Unknown),
            None => (0, Length::Dynamic(DynamicLength(range))),
        };
        ty = Type::new(TypeKind::Array { element: ty, length, first, vector }, None, size);
    }
    if size > 0 && ty.size() > size {
        return Type::not_understood("a vector of bits");
    }
    ty
}

/// Fortran's `character(len=N)`.
pub(super) fn read_string(string: &Die) -> Type {
    let is_plain = !string.has(DW_AT_string_length) && !string.has(DW_AT_type);
    let Some(length) = string.constant(DW_AT_byte_size).filter(|_| is_plain) else {
        return Type::not_understood("a string of varying length");
    };
    let character = Type::new(TypeKind::Character { signed: true }, Some("character"), 1);
    with_bounds(character, 1, Some(length))
}

pub(super) fn with_bounds(element: Type, first: i64, length: Option<u64>) -> Type {
    let length = length.map_or(Length::Unknown, Length::Fixed);
    Type::new(TypeKind::Array { element, length, first, vector: false }, None, 0)
}

/// A dimension whose bounds are computed, as it is in `frame`.
pub(super) fn resolved(element: Type, range: &Die, frame: &Frame, machine: &dyn Machine) -> Type {
    let bound = |name| frame.dynamic_attribute(range, name, machine).ok();
    match extent(range, bound) {
        Some((first, length)) => with_bounds(element, first, length),
        None => match range.has(DW_AT_lower_bound).then(|| bound(DW_AT_lower_bound)) {
            None => with_bounds(element, default_first(range), None),
            Some(Some(first)) => with_bounds(element, first as i64, None),
            Some(None) => Type::not_understood("an array whose bounds are optimized out"),
        },
    }
}
