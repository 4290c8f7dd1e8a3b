//! The variables of OpenMP regions, as the source declares them.
//!
//! A region is compiled as a function of its own. It gets a shared variable by reference, and an
//! array as the address of its data. The array's bounds are described only in the routine that
//! holds the region, whose thread waits for it.

use wb_symbols::{Absence, Domain, Entity, Function, Language, Storage, Type, Variable};
use wb_target::{Address, AddressSpace};

use super::variable_value;
use super::variables::owning_frame;
use crate::builtin::Classify;
use crate::language::dimensions;
use crate::language::fortran::arrays::laid_out_like;
use crate::{Context, Result, Value};

/// The variable of this name, in the call of the routine that began `region`.
fn in_routine(name: &str, region: &Function, cx: &dyn Context) -> Option<Value> {
    let namesake = |routine: &dyn Context| match routine.scope().local(name, Domain::Ordinary)? {
        Entity::Variable(variable) => variable_value(&variable, routine).ok(),
        _ => None,
    };
    cx.in_routine_of(region, &namesake)
}

/// A variable of the routine, for a host thread that runs only one of its regions.
pub(super) fn of_another_thread(variable: &Variable, cx: &dyn Context) -> Option<Value> {
    let region = cx.frame()?.outer_function()?.clone();
    if cx.machine().arch().is_gpu() || !region.is_outlined_from(&variable.function()?) {
        return None;
    }
    let value = cx.in_routine_of(&region, &|routine| variable_value(variable, routine).ok())?;
    value.location()?.address_of_byte(0).map(|_| value)
}

/// A variable of the kernel's own frame, for a thread of GCC's that has only waited there for work.
pub(super) fn of_first_thread(variable: &Variable, cx: &dyn Context) -> Option<Value> {
    let kernel = variable.function().filter(|it| it.is_outlined() && it.is_kernel())?;
    if !owning_frame(variable, cx).ok()??.is_waiting_copy() {
        return None;
    }
    cx.in_kernel_of_team(&kernel, &|first| {
        let value = variable_value(variable, first).ok()?;
        let start = value.location().and_then(|location| location.address_of_byte(0));
        let is_shared = start.is_some_and(|start| start.space == AddressSpace::Global);
        if is_shared { Some(value) } else { value.detached(first).ok() }
    })
}

fn has_computed_bounds(ty: &Type) -> bool {
    std::iter::successors(Some(ty), |ty| if ty.is_array() { ty.target() } else { None })
        .any(|ty| ty.has_dynamic_length() && !ty.is_string())
}

/// `value` is what the debug information says of `variable`.
pub(super) fn as_declared(variable: &Variable, value: Value, cx: &dyn Context) -> Result<Value> {
    let Some(region) = variable.function().filter(Function::is_outlined) else { return Ok(value) };
    if variable.language() == Language::Fortran {
        return fortran_variable(variable, value, &region, cx);
    }
    let Some(space) = value.ty().pointer_space() else { return Ok(value) };
    let is_row = |ty: &Type| ty.is_array() && ty.size() == 0;
    // Clang describes a pointer to rows of variable length as one to their elements.
    let has_lengths = || region.parameters().iter().any(|parameter| parameter.name() == "vla");
    if !value.ty().target().is_some_and(is_row) && !has_lengths() {
        return Ok(value);
    }
    let original = in_routine(&variable.name(), &region, cx);
    Ok(match original.as_ref().and_then(|it| it.ty().target()) {
        Some(row) if row.is_array() => value.retyped(row.pointer_in(space)),
        _ => value,
    })
}

fn fortran_variable(
    variable: &Variable,
    value: Value,
    region: &Function,
    cx: &dyn Context,
) -> Result<Value> {
    if value.location().is_some_and(|it| matches!(it.storage, Storage::Absent(_))) {
        return Ok(value);
    }
    let mut declared = variable.ty().referent().clone();
    let mut value = value.referent(cx)?;
    // A pointer of the language's to an array would have a descriptor.
    if let (Some(array), Some(resolved)) = (declared.target().cloned(), value.ty().target())
        && declared.is_pointer()
        && array.is_array()
        && !array.has_descriptor()
        && !array.is_string()
    {
        value = value.follow(resolved, cx)?;
        declared = array;
    }
    let (Some(data), true) = (value.address(), has_computed_bounds(&declared)) else {
        return Ok(value);
    };
    let is_shape_known = dimensions(value.ty()).0.iter().all(|it| it.length.is_some());
    // An assumed-shape array's strides are not described at all.
    let may_have_gaps = variable.is_data_of_array();
    if is_shape_known && !may_have_gaps {
        return Ok(value);
    }
    if data.offset == 0 {
        return Ok(Value::absent(value.ty().clone(), Absence::NotPresent));
    }
    Ok(match shaped_as_original(&variable.name(), data, &value, region, cx) {
        Some(array) => array,
        None if may_have_gaps => Value::absent(
            value.ty().clone(),
            Absence::because("the thread that began the region is needed for its bounds"),
        ),
        None => value,
    })
}

fn shaped_as_original(
    name: &str,
    data: Address,
    value: &Value,
    region: &Function,
    cx: &dyn Context,
) -> Option<Value> {
    let original = in_routine(name, region, cx)?;
    let (bounds, element) = dimensions(value.ty());
    let (original_bounds, original_element) = dimensions(original.ty());
    let start = original.location()?.address_of_byte(0)?;
    let is_alike = bounds.len() == original_bounds.len()
        && element.size() == original_element.size()
        && (cx.machine().arch().is_gpu() || start.offset == data.offset);
    is_alike.then(|| laid_out_like(&original, element, data))?
}
