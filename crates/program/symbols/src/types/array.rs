//! Arrays: their bounds, and the order of their dimensions.

use std::sync::Arc;

use gimli::constants::*;

use super::descriptor::Attributes;
use super::{DynamicLength, Length, MAX_TYPE_DEPTH, RunTime, Type, TypeData, TypeKind};
use crate::dwarf::Die;
use crate::{Absence, Error, Language, Result};

/// What Fortran says of an array beyond its elements and bounds. The outermost dimension has it.
#[derive(Clone, Copy, Default)]
pub(super) struct ArrayForm {
    /// `character(len=N)`, which is a scalar to the language.
    pub is_string: bool,
    pub is_allocatable: bool,
    /// The object is a descriptor that has not been read, so the bounds are not known.
    pub has_descriptor: bool,
}

impl Type {
    /// Fortran's `character(len=N)`.
    pub fn string(character: &Self, length: Option<u64>) -> Self {
        let form = ArrayForm { is_string: true, ..ArrayForm::default() };
        with_bounds(character.clone(), 1, length).in_form(form, None)
    }

    /// An array whose first index is `first`.
    #[must_use]
    pub fn array_from(&self, first: i64, length: u64) -> Self {
        with_bounds(self.clone(), first, Some(length))
    }

    /// The same, or one of assumed size.
    #[must_use]
    pub fn array_with_bounds(&self, first: i64, length: Option<u64>) -> Self {
        with_bounds(self.clone(), first, length)
    }

    pub fn is_string(&self) -> bool {
        self.bare().0.form.is_string
    }

    pub fn is_allocatable(&self) -> bool {
        self.bare().0.form.is_allocatable
    }

    /// Whether this is an array or string whose length is still to be read from the program.
    pub fn has_dynamic_length(&self) -> bool {
        matches!(self.bare_kind(), TypeKind::Array { length: Length::Dynamic(_), .. })
    }

    /// The same array in another form.
    pub(super) fn in_form(&self, form: ArrayForm, die: Option<Die>) -> Self {
        let TypeKind::Array { element, length, first, vector } = self.kind() else {
            return self.clone();
        };
        let kind = TypeKind::Array {
            element: element.clone(),
            length: length.clone(),
            first: *first,
            vector: *vector,
        };
        Self(Arc::new(TypeData { kind, size: self.0.size, name: None.into(), die, form }))
    }
}

/// The lower bound of a dimension that states none, from table 7.17 of DWARF 5.
pub(crate) fn default_first(range: &Die) -> i64 {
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

/// The first index and the length of a dimension, given how to get the attributes that it has.
pub(super) fn extent(
    range: &Die,
    bound: impl Fn(DwAt) -> Result<u64>,
) -> Result<(i64, Option<u64>)> {
    let first = match range.has(DW_AT_lower_bound) {
        true => bound(DW_AT_lower_bound)? as i64,
        false => default_first(range),
    };
    let length = if range.has(DW_AT_count) {
        bound(DW_AT_count)? as i64
    } else if range.has(DW_AT_upper_bound) {
        (bound(DW_AT_upper_bound)? as i64).wrapping_sub(first).wrapping_add(1)
    } else {
        return Ok((first, None));
    };
    Ok((first, Some(length.max(0) as u64)))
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

/// The entries of an array's dimensions, the one that varies fastest in memory first.
pub(crate) fn ranges(array: &Die) -> Vec<Die> {
    let mut ranges: Vec<Die> =
        array.children_tagged(|tag| tag == DW_TAG_subrange_type).take(MAX_TYPE_DEPTH).collect();
    if !is_column_major(array) {
        ranges.reverse();
    }
    ranges
}

/// An array that is found through a descriptor. Only its rank is known, if that.
fn read_described(array: &Die, element: Type) -> Type {
    let rank = ranges(array).len().max(1);
    let form = ArrayForm {
        is_string: false,
        is_allocatable: array.has(DW_AT_allocated),
        has_descriptor: true,
    };
    (0..rank)
        .fold(element, |inner, _| with_bounds(inner, 1, None))
        .in_form(form, Some(array.clone()))
}

/// As an array of arrays, so that the last subscript is the one that varies fastest in memory.
pub(super) fn read(array: &Die, element: Type) -> Type {
    if [DW_AT_data_location, DW_AT_allocated, DW_AT_associated, DW_AT_rank]
        .into_iter()
        .any(|name| array.has(name))
    {
        return read_described(array, element);
    }
    let is_other_index = |tag| matches!(tag, DW_TAG_enumeration_type | DW_TAG_generic_subrange);
    if array.children_tagged(is_other_index).next().is_some() {
        return Type::not_understood("an array whose index is no range of numbers");
    }
    if has_own_stride(array, &element) {
        return Type::not_understood("an array with a stride");
    }
    let ranges = ranges(array);
    if ranges.is_empty() {
        return element.array(None);
    }
    // gfortran has no other way to describe a string of wide characters.
    let is_string = array.language() == Language::Fortran
        && ranges.len() == 1
        && matches!(element.bare_kind(), TypeKind::Character { .. })
        && element.size() > 1;
    let vector = array.flag(DW_AT_GNU_vector);
    // A vector of three is stored as four.
    let size = if vector { array.constant(DW_AT_byte_size).unwrap_or(0) } else { 0 };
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
        let constant = |name| range.constant(name).ok_or(Error::Absent(Absence::OptimizedOut));
        let (first, length) = match extent(&range, constant) {
            Ok((first, Some(length))) => (first, Length::Fixed(length)),
            Ok((first, None)) => (first, Length::Unknown),
            Err(_) => (0, Length::Dynamic(DynamicLength(range))),
        };
        ty = Type::new(TypeKind::Array { element: ty, length, first, vector }, None, size);
    }
    if size > 0 && ty.size() > size {
        return Type::not_understood("a vector of bits");
    }
    ty.in_form(ArrayForm { is_string, ..ArrayForm::default() }, None)
}

/// The string that an entry describes, given its length.
pub(super) fn string(entry: &Die, length: Option<u64>) -> Type {
    let stated = entry.reference(DW_AT_type).filter(|it| it.tag() == DW_TAG_base_type);
    let wide = entry.constant(DW_AT_encoding) == Some(DW_ATE_UCS.0.into());
    let size =
        stated.and_then(|it| it.constant(DW_AT_byte_size)).unwrap_or(if wide { 4 } else { 1 });
    let character = Type::new(TypeKind::Character { signed: true }, Some("character"), size.max(1));
    Type::string(&character, length)
}

pub(super) fn read_string(entry: &Die) -> Type {
    let unknown = string(entry, None);
    let form = unknown.0.form;
    let character = unknown.target().cloned().unwrap_or_else(Type::void);
    if entry.has(DW_AT_data_location) {
        return unknown.in_form(ArrayForm { has_descriptor: true, ..form }, Some(entry.clone()));
    }
    if entry.has(DW_AT_string_length) {
        let length = Length::Dynamic(DynamicLength(entry.clone()));
        let kind = TypeKind::Array { element: character, length, first: 1, vector: false };
        return Type::new(kind, None, 0).in_form(form, None);
    }
    string(entry, entry.constant(DW_AT_byte_size).map(|size| size / character.size()))
}

pub(super) fn with_bounds(element: Type, first: i64, length: Option<u64>) -> Type {
    let length = length.map_or(Length::Unknown, Length::Fixed);
    Type::new(TypeKind::Array { element, length, first, vector: false }, None, 0)
}

/// A dimension whose bounds are computed, or a string whose length is, as it is now.
pub(super) fn resolved(element: Type, range: &Die, at: RunTime) -> Type {
    let attributes = Attributes { at, descriptor: None };
    if range.tag() == DW_TAG_string_type {
        return string(range, attributes.string_length(range).ok());
    }
    let bound = |name| attributes.number(range, name, None);
    match extent(range, bound) {
        Ok((first, length)) => with_bounds(element, first, length),
        Err(_) if !range.has(DW_AT_lower_bound) => with_bounds(element, default_first(range), None),
        Err(_) => match bound(DW_AT_lower_bound) {
            Ok(first) => with_bounds(element, first as i64, None),
            Err(_) => Type::not_understood("an array whose bounds are optimized out"),
        },
    }
}
