//! The classes in which the GPU toolkits wrap small floats and short vectors, as the plain types
//! that they stand for.

use wb_symbols::names::base_name;
use wb_symbols::{Field, RecordKeyword, Type};

use crate::builtin::Classify;
use crate::value::wide_number;
use crate::{Builtin, Context, Result, Value};

const AXES: [&str; 4] = ["x", "y", "z", "w"];

/// The number that a class such as `__half` holds.
pub fn small_float(ty: &Type) -> Option<Type> {
    match ty.bare().name().filter(|_| ty.is_record() && ty.size() == 2)? {
        "__half" | "c10::Half" => Some(Builtin::Half.ty()),
        "hip_bfloat16" | "__hip_bfloat16" | "__nv_bfloat16" | "c10::BFloat16" => {
            Some(Builtin::Brain.ty())
        }
        _ => None,
    }
}

/// The element and the length of a class such as `float4`.
pub fn short_vector(ty: &Type) -> Option<(Type, u64)> {
    let (element, length) = match base_name(ty.bare().name().filter(|_| ty.is_record())?) {
        "HIP_vector_type" => {
            let [element, length] = &ty.template_arguments()[..] else { return None };
            (element.ty.clone(), wide_number(length.value.as_ref()?) as u64)
        }
        "__half2" => (Builtin::Half.ty(), 2),
        _ => return None,
    };
    (length <= AXES.len() as u64 && length * element.size() <= ty.size())
        .then_some((element, length))
}

/// A small float as a number, and a short vector as a struct of its axes alone.
pub fn plain_type(ty: &Type) -> Option<Type> {
    small_float(ty).or_else(|| {
        let (element, length) = short_vector(ty)?;
        let axes = (0..length)
            .zip(AXES)
            .map(|(at, axis)| Field::new(axis, element.clone(), at * element.size()));
        Some(Type::record(RecordKeyword::Struct, None, ty.size(), axes.collect()))
    })
}

/// The number in a small float, or in one that is referred to. Any other value as it is.
pub(crate) fn unwrapped(value: Value, cx: &dyn Context) -> Result<Value> {
    match small_float(value.ty().referent()) {
        Some(number) => Ok(value.referent(cx)?.with_type(number)),
        None => Ok(value),
    }
}
