//! gfortran's polymorphic objects. A `class(...)` is a container of the data's address, and that of
//! a table which is named after the dynamic type and holds its bound procedures.

use wb_symbols::{Absence, Domain, Entity, Type};
use wb_target::Address;

use super::arrays::{has_rank, laid_out_like};
use super::components::is_parent;
use super::types::Intrinsic;
use crate::builtin::Classify;
use crate::call::memory_address;
use crate::{Context, Result, Value, member, variable_value};

const TABLE_MARK: &str = "__vtab_";

pub(super) fn is_container(ty: &Type) -> bool {
    ty.is_record() && ty.bare().name().is_some_and(|name| name.starts_with("__class_"))
}

/// Whether the container is a `pointer`'s.
pub(super) fn is_pointer(container: &Type) -> bool {
    container.bare().name().is_some_and(|name| name.ends_with('p'))
}

/// Whether the container is an `allocatable`'s.
fn is_allocatable(container: &Type) -> bool {
    container.bare().name().is_some_and(|name| name.ends_with('a'))
}

/// For a `class(*)`, from a table's name such as `REAL_8_` or `CHARACTER_0_1`.
fn intrinsic_type(table: &str, container: &Value, cx: &dyn Context) -> Option<Type> {
    let mut words = table.split(['_', '.']);
    match Intrinsic::named(&words.next()?.to_ascii_lowercase())? {
        Intrinsic::Character => {
            let character = Intrinsic::Character.of_kind(words.nth(1)?.parse().ok()?).ok()?;
            let length = member(container, "_len", cx).ok()?.to_integer(cx).ok()?;
            Some(Type::string(&character, Some(length.try_into().ok()?)))
        }
        intrinsic => intrinsic.of_kind(words.next()?.parse().ok()?).ok(),
    }
}

/// The type that the table is named after: `__m_MOD___vtab_m_Kid`.
fn dynamic_type(container: &Value, cx: &dyn Context) -> Option<Type> {
    let table = member(container, "_vptr", cx).ok()?.to_address(cx).ok()?;
    let symbol = cx.program().symbol_at(table.offset)?.linkage_name;
    let (_, qualified) = symbol.split_once(TABLE_MARK)?;
    let (module, name) = qualified.split_at(qualified.find(|c: char| c.is_ascii_uppercase())?);
    if module.is_empty() {
        return intrinsic_type(name, container, cx);
    }
    let name = name.to_ascii_lowercase();
    let scope = cx.scope();
    let in_module = scope.in_fortran_module(module.trim_end_matches('_'), &name);
    match in_module.or_else(|| scope.global(&name, Domain::Tag))? {
        Entity::Type(ty) => Some(ty),
        _ => None,
    }
}

/// What a container holds, as its dynamic type: an array, or a pointer to the object. Any other
/// value as it is.
pub(super) fn polymorphic_data(value: Value, cx: &dyn Context) -> Result<Value> {
    if !is_container(value.ty()) {
        return Ok(value);
    }
    let data = member(&value, "_data", cx)?;
    let Some(ty) = dynamic_type(&value, cx) else { return Ok(data) };
    if let Some(space) = data.ty().pointer_space() {
        return Ok(data.with_type(ty.pointer_in(space)));
    }
    let start = data.location().and_then(|location| location.address_of_byte(0));
    Ok(start.and_then(|start| laid_out_like(&data, &ty, start)).unwrap_or(data))
}

/// What is shown for a container. Only with `follows_pointer` is a `pointer`'s object, since those
/// may lead in a circle.
pub(super) fn shown(container: &Value, follows_pointer: bool, cx: &dyn Context) -> Result<Value> {
    let data = polymorphic_data(container.clone(), cx)?;
    let is_pointer = is_pointer(container.ty());
    let (Some(object), true) = (data.ty().target(), data.ty().is_pointer()) else {
        return Ok(data);
    };
    if !data.is_true(cx)? {
        let why = if is_pointer { Absence::NotAssociated } else { Absence::NotAllocated };
        return Ok(Value::absent(object.clone(), why));
    }
    if object.is_void() || is_pointer && !follows_pointer {
        return Ok(data);
    }
    data.follow(object, cx)
}

/// The table of a derived type.
fn table_of(ty: &Type, cx: &dyn Context) -> Option<Value> {
    let (initial, rest) = ty.bare().name()?.split_at_checked(1)?;
    let ending = format!("_{}{rest}", initial.to_ascii_uppercase());
    let symbols = cx.program().modules().iter().flat_map(|loaded| loaded.module.symbols());
    let mut names: Vec<String> = symbols
        .map(|symbol| symbol.linkage_name)
        .filter(|name| name.ends_with(&ending) && name.contains(TABLE_MARK))
        .collect();
    names.sort();
    names.dedup();
    let [only] = &names[..] else { return None };
    let (module, name) = only.strip_prefix("__")?.split_once("_MOD_")?;
    match cx.scope().in_fortran_module(module, name)? {
        Entity::Variable(table) => variable_value(&table, cx).ok(),
        _ => None,
    }
}

/// The procedure that `object`, which has its dynamic type, binds to `name`.
pub(super) fn bound_procedure(object: &Value, name: &str, cx: &dyn Context) -> Option<Value> {
    let table = table_of(object.ty(), cx)?;
    member(&table, &name.to_ascii_lowercase(), cx).ok().filter(|it| it.ty().is_pointer())
}

/// Whether a `class` argument of this container's type takes a `ty`.
pub(super) fn accepts(container: &Type, ty: &Type) -> bool {
    if !is_container(container) {
        return false;
    }
    let data = container.fields().first();
    let Some(declared) = data.filter(|it| it.ty.is_pointer()).and_then(|it| it.ty.target()) else {
        return false;
    };
    let parent = |ty: &&Type| -> Option<Type> {
        let first = ty.fields().first()?;
        is_parent(&first.name, &first.ty, 0).then(|| first.ty.clone())
    };
    let mut ancestors = std::iter::successors(Some(ty.clone()), |ty| parent(&ty));
    !has_rank(ty) && ancestors.any(|ty| ty.is_record() && ty.is_same(declared))
}

/// Makes a `container` in the program for `object`. `None` if it cannot stand for one.
pub(super) fn contained(
    object: &Value,
    container: &Type,
    cx: &dyn Context,
) -> Result<Option<Address>> {
    let may_be_changed = is_pointer(container) || is_allocatable(container);
    if may_be_changed || !accepts(container, object.ty()) {
        return Ok(None);
    }
    let Some(table) = table_of(object.ty(), cx).and_then(|table| table.address()) else {
        return Ok(None);
    };
    let words = [memory_address(object, cx)?, table].map(|address| address.offset.to_le_bytes());
    memory_address(&Value::from_bytes(container.clone(), words.concat()), cx).map(Some)
}
