//! The classes in which the GPU toolkits wrap small floats and short vectors, as the plain types
//! that they stand for.

use wb_symbols::names::base_name;
use wb_symbols::{Field, FloatFormat, RecordKeyword, SmallFloat, Specials, Type, TypeKind};

use crate::builtin::Classify;
use crate::value::wide_number;
use crate::{Builtin, Context, Result, Value};

const AXES: [&str; 4] = ["x", "y", "z", "w"];

/// The format and the count of the numbers in a class such as `__hip_fp8x2_e4m3_fnuz`,
/// `__nv_fp4_e2m1` or `c10::Float8_e5m2`.
fn smallest_floats(ty: &Type) -> Option<(Type, SmallFloat, u64)> {
    if !ty.is_record() || ty.size() > 4 {
        return None;
    }
    let name = ty.bare().name()?;
    let starts = ["__hip_fp", "__nv_fp", "c10::Float", "torch::headeronly::Float"];
    let (width, kind) =
        starts.iter().find_map(|start| name.strip_prefix(start))?.split_once('_')?;
    let (width, count) = width.split_once('x').unwrap_or((width, "1"));
    let (exponent_bits, fraction_bits, specials) = match (width, kind) {
        ("8", "e4m3" | "e4m3fn") => (4, 3, Specials::OneNan),
        ("8", "e5m2") => (5, 2, Specials::Ieee),
        ("8", "e4m3_fnuz" | "e4m3fnuz") => (4, 3, Specials::NanForMinusZero),
        ("8", "e5m2_fnuz" | "e5m2fnuz") => (5, 2, Specials::NanForMinusZero),
        ("8", "e8m0" | "e8m0fnu") => (8, 0, Specials::OneNan),
        ("6", "e2m3") => (2, 3, Specials::None),
        ("6", "e3m2") => (3, 2, Specials::None),
        ("4", "e2m1") => (2, 1, Specials::None),
        _ => return None,
    };
    let format = SmallFloat { exponent_bits, fraction_bits, specials };
    let name = format!("fp{width}_{kind}");
    let number = Type::new(TypeKind::Float(FloatFormat::Small(format)), Some(&name), 1);
    Some((number, format, count.parse().ok()?))
}

/// The number that a class such as `__half` holds.
pub fn small_float(ty: &Type) -> Option<Type> {
    if ty.size() == 1
        && let Some((number, _, 1)) = smallest_floats(ty)
    {
        return Some(number);
    }
    if !ty.is_record() || ty.size() != 2 {
        return None;
    }
    match ty.bare().name()? {
        "__half" | "c10::Half" => Some(Builtin::Half.ty()),
        "hip_bfloat16" | "__hip_bfloat16" | "__nv_bfloat16" | "c10::BFloat16" => {
            Some(Builtin::Brain.ty())
        }
        _ => None,
    }
}

/// A class that holds two floats in each byte, as a struct of bit-fields.
fn nibbles(ty: &Type) -> Option<Type> {
    let (number, format, count) = smallest_floats(ty)?;
    let field = |(index, axis)| Field {
        bit_offset: 4 * index,
        bit_size: Some(4),
        ..Field::new(axis, number.clone(), 0)
    };
    let fields = (0..count).zip(AXES).map(field).collect();
    (crate::small_floats::width(format) == 4 && count == 2 * ty.size())
        .then(|| Type::record(RecordKeyword::Struct, None, ty.size(), fields))
}

/// The element and the length of a class such as `float4`.
pub fn short_vector(ty: &Type) -> Option<(Type, u64)> {
    if !ty.is_record() {
        return None;
    }
    let (element, length) = match base_name(ty.bare().name()?) {
        "HIP_vector_type" => {
            let [element, length] = &ty.template_arguments()[..] else { return None };
            (element.ty.clone(), wide_number(length.value.as_ref()?) as u64)
        }
        "__half2" => (Builtin::Half.ty(), 2),
        "__hip_bfloat162" | "__nv_bfloat162" => (Builtin::Brain.ty(), 2),
        _ => {
            let (number, format, count) = smallest_floats(ty)?;
            // The toolkits do not agree on how they pack floats of six bits.
            let is_whole_byte = crate::small_floats::width(format) == 8
                || ty.bare().name().is_some_and(|name| name.starts_with("__nv_fp6"));
            (is_whole_byte && count > 1).then_some((number, count))?
        }
    };
    (length <= AXES.len() as u64 && length * element.size() <= ty.size())
        .then_some((element, length))
}

/// A small float as a number, and a short vector as a struct of its axes alone.
pub fn plain_type(ty: &Type) -> Option<Type> {
    small_float(ty).or_else(|| nibbles(ty)).or_else(|| {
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
