//! The components of derived types, with what each compiler leaves unsaid about them.

use wb_symbols::{Absence, Field, RecordKeyword, Step, Type, TypeKind};

use super::arrays::{extents, has_rank, require_present, section};
use super::classes::{is_container, polymorphic_data};
use super::descriptor::array_of_strings;
use super::types::is_fortran_record;
use crate::builtin::Classify;
use crate::evaluate::members::{base_value, field_value};
use crate::language::dimensions;
use crate::{Context, Result, Value};

/// How to get a component from its object.
pub(crate) enum Source<'a> {
    Parent(&'a wb_symbols::Base),
    Field(&'a Field),
}

/// gfortran keeps the length of a `character(:)` component in another, and does not say so.
fn hidden_length<'a>(record: &'a Type, string: &Field) -> Option<&'a Field> {
    if !string.ty.is_pointer() || !string.ty.target()?.is_string() {
        return None;
    }
    let name = format!("_{}_length", string.name);
    record.fields().iter().find(|field| field.name == name)
}

/// The components that the source declares: the parent type's first, as one.
pub(crate) fn listed(record: &Type) -> Vec<(String, Type, Source<'_>)> {
    let hidden: Vec<&Field> =
        record.fields().iter().filter_map(|field| hidden_length(record, field)).collect();
    let parents = record.bases().iter().map(|base| {
        (base.ty.name().unwrap_or_default().to_owned(), base.ty.clone(), Source::Parent(base))
    });
    let fields = record.fields().iter().filter(|it| hidden.iter().all(|own| own.name != it.name));
    parents.chain(fields.map(|it| (it.name.clone(), it.ty.clone(), Source::Field(it)))).collect()
}

pub(crate) fn value_of(object: &Value, source: &Source, cx: &dyn Context) -> Result<Value> {
    let field = match source {
        Source::Parent(base) => return base_value(object, base, cx),
        Source::Field(field) => field,
    };
    let value = field_value(object, field, cx)?;
    let (Some(length), Some(string)) = (hidden_length(object.ty(), field), field.ty.target())
    else {
        return array_of_strings(value, cx);
    };
    let length = field_value(object, length, cx)?.to_integer(cx)?;
    let character = string.target().unwrap_or(string);
    allocated_string(&value, &Type::string(character, u64::try_from(length).ok()), cx)
}

/// The string that gfortran describes a `character(:)` as a pointer to.
pub(crate) fn allocated_string(pointer: &Value, string: &Type, cx: &dyn Context) -> Result<Value> {
    if let Some(why) = pointer.absence(cx)? {
        return Ok(Value::absent(string.clone(), why));
    }
    if pointer.is_true(cx)? {
        return pointer.follow(string, cx);
    }
    let unknown = Type::string(string.target().unwrap_or(string), None);
    Ok(Value::absent(unknown, Absence::NotAllocated))
}

/// What a pointer is associated with. An address of code, or a `c_ptr`, stands for itself.
pub(super) fn target(value: Value, cx: &dyn Context) -> Result<Value> {
    let value = value.referent(cx)?;
    let mut value = polymorphic_data(value, cx)?;
    while let Some(pointee) = value.ty().target()
        && value.ty().is_pointer()
        && !pointee.is_void()
        && pointee.signature().is_none()
    {
        value = value.follow(pointee, cx)?;
    }
    Ok(value)
}

/// A type's parent is its first component, and has the parent's name.
pub(super) fn is_parent(name: &str, ty: &Type, index: usize) -> bool {
    index == 0 && is_fortran_record(ty) && ty.bare().name() == Some(name)
}

fn find(object: &Value, name: &str, depth: usize, cx: &dyn Context) -> Result<Option<Value>> {
    object.ty().complete_from(cx.program());
    let components = listed(object.ty());
    let exact = components.iter().find(|(own, ..)| own == name);
    let named = exact.or_else(|| components.iter().find(|it| it.0.eq_ignore_ascii_case(name)));
    if let Some((.., source)) = named {
        return value_of(object, source, cx).map(Some);
    }
    for (index, (own, ty, source)) in components.iter().enumerate() {
        let is_inherited = is_parent(own, ty, index) || matches!(source, Source::Parent(_));
        if is_inherited
            && depth < wb_symbols::MAX_TYPE_DEPTH
            && let Some(found) = find(&value_of(object, source, cx)?, name, depth + 1, cx)?
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// The offset and type of a component that lies in its object, inherited or not.
pub(super) fn fixed_component(record: &Type, name: &str) -> Option<(u64, Type)> {
    let mut record = record;
    let mut offset = 0;
    for _ in 0..wb_symbols::MAX_TYPE_DEPTH {
        let fields = record.fields();
        if let Some(field) = fields.iter().find(|field| field.name.eq_ignore_ascii_case(name)) {
            let is_plain = field.bit_size.is_none() && hidden_length(record, field).is_none();
            return is_plain.then(|| (offset + field.bit_offset / 8, field.ty.clone()));
        }
        let parent = fields.first().filter(|it| is_parent(&it.name, &it.ty, 0))?;
        offset += parent.bit_offset / 8;
        record = &parent.ty;
    }
    None
}

fn no_member(name: &str) -> crate::Error {
    error!("There is no member named {name}.")
}

/// `array%name`: that component of every element.
fn of_each(array: &Value, name: &str, cx: &dyn Context) -> Result<Value> {
    let element = dimensions(array.ty()).1;
    let found = match element.bare_kind() {
        TypeKind::Complex(part) => {
            complex_part(name).map(|index| (index as u64 * part.size(), part.clone()))
        }
        _ => fixed_component(element, name),
    };
    let (offset, ty) = found.ok_or_else(|| no_member(name))?;
    if ty.has_descriptor() || ty.is_pointer() {
        bail!("Each element has a {name} of its own, so pick one element.");
    }
    part_of_each(array, &ty, offset, cx)
}

/// The `ty` at `offset` in every element.
pub(super) fn part_of_each(
    array: &Value,
    ty: &Type,
    offset: u64,
    cx: &dyn Context,
) -> Result<Value> {
    let element = dimensions(array.ty()).1;
    let mut stride = element.size();
    let mut steps = Vec::new();
    for count in extents(array)? {
        steps.push(Step { count, stride: stride as i64 });
        stride = stride.saturating_mul(count);
    }
    section(array, ty, offset, &steps, cx)
}

/// `object%name`.
pub(super) fn component(object: Value, name: &str, cx: &dyn Context) -> Result<Value> {
    let mut object = object.referent(cx)?;
    if name == "_data" && is_container(object.ty()) {
        return polymorphic_data(object, cx);
    }
    if name.starts_with('_') && object.ty().is_record() {
        return crate::member(&object, name, cx);
    }
    object = target(object, cx)?;
    if let (Some(part), true) = (complex_part(name), object.ty().is_complex()) {
        return Ok(crate::evaluate::arithmetic::complex_parts(&object)[part].clone());
    }
    let element = dimensions(object.ty()).1;
    if has_rank(object.ty()) && (element.is_record() || element.is_complex()) {
        return of_each(&object, name, cx);
    }
    if !object.ty().is_record() {
        require_present(&object)?;
        bail!("Attempt to extract a component of a value that is not a structure.");
    }
    find(&object, name, 0, cx)?.ok_or_else(|| no_member(name))
}

fn complex_part(name: &str) -> Option<usize> {
    ["re", "im"].iter().position(|part| part.eq_ignore_ascii_case(name))
}

/// Whether copying an object's bytes would leave two owners of one allocation.
pub(super) fn owns_allocations(ty: &Type, depth: usize) -> bool {
    let record = dimensions(ty).1;
    let owns = |field: &Field| {
        field.ty.is_allocatable()
            || field.ty.has_descriptor() && field.ty.is_string()
            || hidden_length(record, field).is_some()
            || !field.ty.has_descriptor() && owns_allocations(&field.ty, depth + 1)
    };
    depth < 16 && record.fields().iter().any(owns)
}

/// A value's type, with the bounds that its components have now.
pub(super) fn with_current_bounds(value: &Value, cx: &dyn Context) -> Type {
    let ty = value.ty();
    if let (Some(space), Some(pointee)) = (ty.pointer_space(), ty.target())
        && pointee.is_record()
        && let Ok(object) = value.follow(pointee, cx)
    {
        return with_current_bounds(&object, cx).pointer_in(space);
    }
    if !ty.bases().is_empty() || !ty.fields().iter().any(|field| field.ty.has_descriptor()) {
        return ty.clone();
    }
    let current = |field: &Field| match field_value(value, field, cx) {
        Ok(part) => Field { ty: part.ty().clone(), ..field.clone() },
        Err(_) => field.clone(),
    };
    let fields = ty.fields().iter().map(current).collect();
    Type::record(RecordKeyword::Struct, ty.bare().name(), ty.size(), fields)
}
