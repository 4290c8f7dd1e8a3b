//! gfortran's array descriptors, for where its debug information does not describe them.
//!
//! From libgfortran.h, in 8-byte words: the data, an offset, the element's size, the rank and type,
//! the span, and for each dimension a stride in spans and two bounds.

use wb_symbols::{Absence, Location, Step, Type, TypeKind};
use wb_target::Address;

use super::arrays::{extents, steps_in_memory};
use super::types::Intrinsic;
use crate::call::memory_address;
use crate::language::dimensions;
use crate::{Builtin, Context, Result, Value};

const HEADER_WORDS: usize = 5;
const MAX_RANK: usize = 15;
const CHARACTER: i64 = 6;
/// No array spans more bytes than a process can address.
const MAX_SPAN: u64 = 1 << 48;

fn stored(words: &[i64], cx: &dyn Context) -> Result<Address> {
    let ty = Builtin::Long.ty().array(Some(words.len() as u64));
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    memory_address(&Value::from_bytes(ty, bytes), cx)
}

/// Makes one in the program for an array that is not allocated.
pub(super) fn unallocated(cx: &dyn Context) -> Result<Address> {
    stored(&[0; HEADER_WORDS + 3 * MAX_RANK], cx)
}

/// Makes one in the program for `array`, which is in memory. `None` if its strides do not allow it.
pub(super) fn describing(array: &Value, cx: &dyn Context) -> Result<Option<Address>> {
    extents(array)?;
    let element = dimensions(array.ty()).1;
    let size = element.size().max(1) as i64;
    let start = array.location().and_then(|location| location.address_of_byte(0));
    let (Some(start), Some(steps)) = (start, steps_in_memory(array)) else { return Ok(None) };
    if steps.iter().any(|step| step.stride % size != 0) {
        return Ok(None);
    }
    let type_code = match element.bare_kind() {
        TypeKind::Integer { .. } => 1,
        TypeKind::Bool => 2,
        TypeKind::Float(_) => 3,
        TypeKind::Complex(_) => 4,
        TypeKind::Record(_) => 5,
        _ => CHARACTER,
    };
    let rank = steps.len() as i64;
    let offset: i64 = steps.iter().map(|step| -step.stride / size).sum();
    let mut words = vec![start.offset as i64, offset, size, rank << 32 | type_code << 40, size];
    words.extend(steps.iter().flat_map(|step| [step.stride / size, 1, step.count as i64]));
    stored(&words, cx).map(Some)
}

fn word(descriptor: Address, index: usize, cx: &dyn Context) -> Result<i64> {
    Ok(cx.machine().read_u64(descriptor.plus(8 * index as u64))? as i64)
}

/// The array of `element`s that the one at `descriptor` describes.
pub(super) fn read(
    descriptor: Address,
    element: &Type,
    rank: usize,
    cx: &dyn Context,
) -> Result<Value> {
    let word = |index| word(descriptor, index, cx);
    let data = word(0)? as u64;
    let size = element.size() as i64;
    let span = word(4)?.max(size);
    let mut ty = element.clone();
    let mut steps = Vec::new();
    for at in (HEADER_WORDS..).step_by(3).take(rank) {
        let first = word(at + 1)?;
        let count = word(at + 2)?.saturating_sub(first).saturating_add(1).max(0) as u64;
        steps.push(Step { count, stride: word(at)?.wrapping_mul(span) });
        ty = ty.array_from(first, count);
    }
    Ok(match data {
        0 => Value::absent(ty, Absence::NotAllocated),
        _ if ty.size() > MAX_SPAN => {
            Value::absent(ty, Absence::because("its descriptor is corrupt or was never set"))
        }
        _ => {
            let start = Address::new(descriptor.space, data);
            Value::located(ty, Location::strided(start, element.size(), &steps))
        }
    })
}

/// gfortran describes an array of strings whose length is not constant as a struct with no name and
/// no contents. Any other value is given back as it is.
pub(crate) fn array_of_strings(value: Value, cx: &dyn Context) -> Result<Value> {
    let is_undescribed = value.ty().is_incomplete() && value.ty().bare().name().is_none();
    let (Some(descriptor), true) = (value.address(), is_undescribed) else { return Ok(value) };
    let character = Intrinsic::Character.default_type();
    if word(descriptor, 0, cx)? == 0 {
        return Ok(Value::absent(
            Type::string(&character, None).array(None),
            Absence::NotAllocated,
        ));
    }
    let form = word(descriptor, 3, cx)?;
    let rank = usize::from((form >> 32) as u8);
    if form >> 40 & 0xff != CHARACTER || !(1..=MAX_RANK).contains(&rank) {
        return Ok(value);
    }
    let length = word(descriptor, 2, cx)? as u64;
    read(descriptor, &Type::string(&character, Some(length)), rank, cx)
}
