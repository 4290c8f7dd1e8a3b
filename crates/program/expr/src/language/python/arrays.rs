//! Parts of an array or a tensor, as ordinary values.

use wb_cpython::{Array, Axis, Element};
use wb_symbols::{FloatFormat, Type, TypeKind};
use wb_target::Address;

use crate::builtin::complex_of;
use crate::{Builtin, Context, Result, Value};

/// Of the memory that elements which are not side by side are gathered from, and of those elements.
const MOST_GATHERED: u64 = 1 << 30;

pub(super) enum Cut {
    Index(i64),
    Slice([Option<i64>; 3]),
}

/// A negative index counts from the end.
pub(super) fn position(index: i64, length: u64) -> Result<u64> {
    let position = if index < 0 { length.checked_add_signed(index) } else { Some(index as u64) };
    position
        .filter(|&position| position < length)
        .ok_or_else(|| error!("Index {index} is out of range: the length is {length}."))
}

/// The first position, and the axis that is left.
fn slice(axis: Axis, [start, stop, step]: [Option<i64>; 3]) -> Result<(i64, Axis)> {
    let step = step.unwrap_or(1);
    if step == 0 {
        bail!("A slice's step cannot be zero.");
    }
    let length = axis.length as i64;
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let bound = |index: i64| (if index < 0 { index + length } else { index }).max(low).min(high);
    let start = start.map_or(if step > 0 { low } else { high }, bound);
    let stop = stop.map_or(if step > 0 { high } else { low }, bound);
    let span = ((stop - start) * step.signum()).max(0) as u64;
    let length = span.div_ceil(step.unsigned_abs());
    Ok((start, Axis { length, stride: axis.stride.wrapping_mul(step) }))
}

pub(super) fn cut(array: &Array, cuts: &[Cut]) -> Result<Array> {
    if cuts.len() > array.axes.len() {
        bail!("Too many subscripts: the array has {} dimensions.", array.axes.len());
    }
    let mut axes = Vec::new();
    let mut offset = 0i64;
    for (&axis, cut) in array.axes.iter().zip(cuts) {
        let first = match *cut {
            Cut::Index(index) => position(index, axis.length)? as i64,
            Cut::Slice(bounds) => {
                let (first, left) = slice(axis, bounds)?;
                axes.push(left);
                first
            }
        };
        offset = offset.wrapping_add(first.wrapping_mul(axis.stride));
    }
    axes.extend(&array.axes[cuts.len()..]);
    let data = array.data.map(|data| data.wrapping_add_signed(offset));
    Ok(Array { axes, data, ..array.clone() })
}

fn element_type(element: Element) -> Type {
    let float = |size| match size {
        2 => FloatFormat::Half,
        4 => FloatFormat::Single,
        _ => FloatFormat::Double,
    };
    let kind = match element {
        Element::Bool => TypeKind::Bool,
        Element::Signed(_) => TypeKind::Integer { signed: true },
        Element::Unsigned(_) => TypeKind::Integer { signed: false },
        Element::Float(size) => TypeKind::Float(float(size)),
        Element::Brain => TypeKind::Float(FloatFormat::Brain),
        Element::Small(format) => TypeKind::Float(FloatFormat::Small(format)),
        Element::Complex(8) => return complex_of(&Builtin::Float.ty()),
        Element::Complex(_) => return complex_of(&Builtin::Double.ty()),
    };
    Type::new(kind, Some(&element.name()), element.size())
}

/// An array in C's order, or with no axes its one element.
pub(super) fn value(array: &Array, cx: &dyn Context) -> Result<Value> {
    let Some(element) = array.element else { bail!("The array's elements are not plain numbers.") };
    if array.axes.iter().any(|axis| axis.length == 0) {
        bail!("The array is empty.");
    }
    let Some(data) = array.data else { bail!("The array's elements are not simply in memory.") };
    let mut ty = element_type(element);
    let mut size = element.size();
    let mut is_contiguous = true;
    for axis in array.axes.iter().rev() {
        is_contiguous &= axis.length == 1 || axis.stride == size as i64;
        size = size.checked_mul(axis.length).ok_or_else(|| error!("The array is too large."))?;
        ty = ty.array(Some(axis.length));
    }
    if is_contiguous {
        return Ok(Value::at(ty, Address::global(data)));
    }

    let reaches =
        || array.axes.iter().map(|axis| axis.stride.saturating_mul(axis.length as i64 - 1));
    let back = reaches().map(|reach| reach.min(0).unsigned_abs()).fold(0, u64::saturating_add);
    let span = reaches().map(i64::unsigned_abs).fold(element.size(), u64::saturating_add);
    if span.max(size) > MOST_GATHERED {
        bail!("The array is not contiguous, and covers more than 1 GiB. Take a part of it.");
    }
    let mut memory = vec![0; span as usize];
    cx.machine().read_memory(Address::global(data.wrapping_sub(back)), &mut memory)?;
    let mut bytes = Vec::with_capacity(size as usize);
    gather(&memory, back as i64, &array.axes, element.size() as usize, &mut bytes);
    Ok(Value::from_bytes(ty, bytes))
}

fn gather(memory: &[u8], offset: i64, axes: &[Axis], size: usize, out: &mut Vec<u8>) {
    let Some((axis, inner)) = axes.split_first() else {
        return out.extend(&memory[offset as usize..][..size]);
    };
    for index in 0..axis.length as i64 {
        gather(memory, offset + index * axis.stride, inner, size, out);
    }
}
