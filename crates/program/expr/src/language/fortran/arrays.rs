//! Elements, sections and substrings, and arrays as lists of their elements.

use wb_symbols::{Absence, Location, Step, Storage, Type};
use wb_target::Address;

use crate::builtin::Classify;
use crate::evaluate::convert::assignable;
use crate::language::{Dimension, dimensions};
use crate::{Context, Error, Result, Value};

/// A subscript, evaluated.
#[derive(Clone)]
pub(crate) enum EvaluatedSubscript {
    Index(i128),
    Vector(Vec<i128>),
    Range { first: Option<i128>, last: Option<i128>, step: i128 },
}

/// An array, which a string is not.
pub(super) fn has_rank(ty: &Type) -> bool {
    ty.is_array() && !ty.is_string()
}

/// Why there is nothing at a value's location, known without reading it.
pub(super) fn absence(value: &Value) -> Option<&Absence> {
    match &value.location()?.storage {
        Storage::Absent(why) => Some(why),
        _ => None,
    }
}

pub(super) fn require_present(value: &Value) -> Result<()> {
    absence(value).map_or(Ok(()), |why| Err(Error::Absent(why.clone())))
}

impl Dimension {
    pub(super) fn last(self) -> Option<i128> {
        Some(i128::from(self.first) + i128::from(self.length?) - 1)
    }

    fn holds(self, index: i128) -> bool {
        index >= self.first.into() && self.last().is_none_or(|last| index <= last)
    }

    /// The first index that a range picks, and how many it does.
    fn span(self, first: Option<i128>, last: Option<i128>, step: i128) -> Result<(i128, u64)> {
        if step == 0 {
            bail!("stride must not be 0");
        }
        if self.length == Some(0) && first.is_none() && last.is_none() {
            return Ok((self.first.into(), 0));
        }
        let first = first.unwrap_or(self.first.into());
        let last = last
            .or(self.last())
            .ok_or_else(|| error!("The array's size is assumed, so the range needs an end."))?;
        if (last - first).signum() == -step.signum() {
            bail!("incorrect stride and boundary combination");
        }
        let steps = (last - first) / step;
        if !self.holds(first) || !self.holds(first + steps * step) {
            bail!("array subscript out of bounds");
        }
        Ok((first, u64::try_from(steps + 1).map_err(|_| too_far())?))
    }
}

fn too_far() -> Error {
    error!("array subscript out of bounds")
}

/// The same as in the standard's `array(subscripts)` or `string(first:last)`.
pub(crate) fn select(
    array: &Value,
    selections: &[EvaluatedSubscript],
    cx: &dyn Context,
) -> Result<Value> {
    let (mut bounds, mut element) = dimensions(array.ty());
    let is_substring = bounds.is_empty();
    if is_substring {
        bounds.push(Dimension { first: 1, length: array.ty().array_length() });
        element = array.ty().target().unwrap_or(element);
    }
    let is_section = selections.iter().any(|it| matches!(it, EvaluatedSubscript::Range { .. }));
    match (absence(array), is_section) {
        (Some(Absence::NotAllocated), true) => bail!("array not allocated"),
        (Some(Absence::NotAssociated), true) => bail!("array not associated"),
        (Some(Absence::NotAllocated), _) => bail!("no such vector element (vector not allocated)"),
        (Some(Absence::NotAssociated), _) => {
            bail!("no such vector element (vector not associated)")
        }
        (Some(why), false) => return Ok(Value::absent(element.clone(), why.clone())),
        _ => require_present(array)?,
    }
    if selections.len() != bounds.len() {
        bail!("Wrong number of subscripts");
    }
    let mut offset: u64 = 0;
    let mut steps = Vec::new();
    let mut stride = if element.is_string() && element.array_length().is_none() {
        None
    } else {
        Some(element.size())
    };
    for (dimension, selection) in bounds.iter().zip(selections) {
        let bytes = stride.ok_or_else(|| error!("The array's extents are not known here."))?;
        let index = match *selection {
            EvaluatedSubscript::Index(index) if dimension.holds(index) => index,
            EvaluatedSubscript::Index(_) => bail!("no such vector element"),
            EvaluatedSubscript::Vector(_) if is_substring => {
                bail!("A subscript must be an integer.")
            }
            EvaluatedSubscript::Vector(_) => return gather(array, selections, cx),
            EvaluatedSubscript::Range { first, last, step } => {
                let (first, count) = dimension.span(first, last, step)?;
                steps.push(Step { count, stride: (bytes as i64).wrapping_mul(step as i64) });
                first
            }
        };
        let distance = u64::try_from(index - i128::from(dimension.first)).ok();
        offset = distance
            .and_then(|distance| distance.checked_mul(bytes)?.checked_add(offset))
            .filter(|&offset| offset < 1 << 56)
            .ok_or_else(too_far)?;
        stride = dimension.length.map(|length| bytes.saturating_mul(length));
    }
    if is_substring {
        let length = steps.first().map_or(1, |step| step.count);
        return Ok(section(array, element, offset, &steps, cx)?
            .retyped(Type::string(element, Some(length))));
    }
    section(array, element, offset, &steps, cx)
}

/// A copy of the elements that subscripts pick, of which some are vectors.
fn gather(array: &Value, selections: &[EvaluatedSubscript], cx: &dyn Context) -> Result<Value> {
    let (bounds, element) = dimensions(array.ty());
    let mut lists: Vec<Vec<i128>> = Vec::new();
    let mut shape = Vec::new();
    for (dimension, selection) in bounds.iter().zip(selections) {
        let list = match *selection {
            EvaluatedSubscript::Index(index) => {
                lists.push(vec![index]);
                continue;
            }
            EvaluatedSubscript::Vector(ref list) => list.clone(),
            EvaluatedSubscript::Range { first, last, step } => {
                let (first, count) = dimension.span(first, last, step)?;
                require_small(&element.array(Some(count)), cx)?;
                (0..count).map(|position| first + i128::from(position) * step).collect()
            }
        };
        shape.push(list.len() as u64);
        lists.push(list);
    }
    let count = shape.iter().copied().fold(1, u64::saturating_mul);
    require_small(&element.array(Some(count)), cx)?;
    let mut picked = Vec::new();
    for mut position in 0..count as usize {
        let mut indices = Vec::new();
        for list in &lists {
            indices.push(EvaluatedSubscript::Index(list[position % list.len()]));
            position /= list.len();
        }
        picked.push(select(array, &indices, cx)?);
    }
    assemble(&shape, element, &picked, cx)
}

/// The `element`s that `steps` lead to from `offset`, both in the bytes of the packed array.
pub(super) fn section(
    array: &Value,
    element: &Type,
    offset: u64,
    steps: &[Step],
    cx: &dyn Context,
) -> Result<Value> {
    if steps.is_empty() {
        return Ok(array.part(element.clone(), offset * 8, None));
    }
    let ty = steps.iter().fold(element.clone(), |inner, step| inner.array_from(1, step.count));
    let address_at = |offset: u64| array.location()?.address_of_byte(offset);
    // A value in the history keeps what it held then.
    if let (Some(start), false) = (address_at(offset), array.read_only) {
        let in_memory = |step: &Step| {
            let next = address_at(offset.wrapping_add_signed(step.stride)).unwrap_or(start);
            Step { count: step.count, stride: next.offset.wrapping_sub(start.offset) as i64 }
        };
        let steps: Vec<Step> = steps.iter().map(in_memory).collect();
        return Ok(Value::located(ty, Location::strided(start, element.size(), &steps)));
    }
    require_small(&ty, cx)?;
    let mut bytes = Vec::new();
    for mut index in 0..ty.size().checked_div(element.size()).unwrap_or(0) {
        let mut at = offset;
        for step in steps {
            at = at.wrapping_add((index % step.count).wrapping_mul(step.stride as u64));
            index /= step.count;
        }
        bytes.extend(array.part(element.clone(), at * 8, None).bytes(cx)?);
    }
    Ok(Value::from_bytes(ty, bytes))
}

/// The distance in memory from one element to the next, along each dimension.
pub(super) fn steps_in_memory(array: &Value) -> Option<Vec<Step>> {
    let (bounds, element) = dimensions(array.ty());
    let location = array.location()?;
    let start = location.address_of_byte(0)?;
    let mut packed = element.size();
    let mut steps = Vec::new();
    for dimension in bounds {
        let count = dimension.length.unwrap_or(1);
        let stride = match location.address_of_byte(packed) {
            Some(next) if count > 1 => next.offset.wrapping_sub(start.offset),
            _ => packed,
        };
        steps.push(Step { count, stride: stride as i64 });
        packed = packed.saturating_mul(count);
    }
    Some(steps)
}

/// An array of `element`s at `start`, with the bounds and strides of `model`.
pub(crate) fn laid_out_like(model: &Value, element: &Type, start: Address) -> Option<Value> {
    let steps = steps_in_memory(model)?;
    let mut ty = element.clone();
    for dimension in dimensions(model.ty()).0 {
        ty = ty.array_with_bounds(dimension.first, dimension.length);
    }
    Some(Value::located(ty, Location::strided(start, element.size(), &steps)))
}

pub(super) fn require_small(ty: &Type, cx: &dyn Context) -> Result<()> {
    if cx.options().max_value_size.is_some_and(|limit| ty.size() > limit as u64) {
        bail!("value requires {} bytes, which is more than max-value-size", ty.size());
    }
    Ok(())
}

/// The length of each dimension, the fastest first.
pub(super) fn extents(value: &Value) -> Result<Vec<u64>> {
    require_present(value)?;
    let lengths = dimensions(value.ty()).0.into_iter().map(|dimension| dimension.length);
    lengths
        .collect::<Option<_>>()
        .ok_or_else(|| error!("The array's size is assumed. Give a range, as in (1:10)."))
}

/// In the order of memory. A scalar is its own only element.
pub(super) fn elements(value: &Value, cx: &dyn Context) -> Result<Vec<Value>> {
    if !has_rank(value.ty()) {
        return Ok(vec![value.clone()]);
    }
    let count = extents(value)?.into_iter().fold(1, u64::saturating_mul);
    let element = dimensions(value.ty()).1;
    require_small(value.ty(), cx)?;
    require_small(&crate::Builtin::Char.ty().array(Some(count)), cx)?;
    value.read(cx)?;
    Ok((0..count).map(|index| value.element(element, index)).collect())
}

/// Reads an array a piece at a time, so it may be far larger than `max-value-size`.
pub(super) fn visit_elements(
    array: &Value,
    cx: &dyn Context,
    mut visit: impl FnMut(u64, Value) -> Result<()>,
) -> Result<()> {
    const PIECE_BYTES: u64 = 1 << 14;
    let count = extents(array)?.into_iter().fold(1, u64::saturating_mul);
    let element = dimensions(array.ty()).1;
    let room = cx.options().max_value_size.map_or(PIECE_BYTES, |it| PIECE_BYTES.min(it as u64));
    let per_piece = (room / element.size().max(1)).max(1);
    for first in (0..count).step_by(per_piece as usize) {
        if first > 0 && cx.is_interrupted() {
            bail!("Quit");
        }
        let length = per_piece.min(count - first);
        let bit_offset = first.wrapping_mul(element.size()).wrapping_mul(8);
        let piece = array.part(element.array(Some(length)), bit_offset, None);
        piece.read(cx)?;
        for index in 0..length {
            visit(first + index, piece.element(element, index))?;
        }
    }
    Ok(())
}

/// An array of these extents, whose elements are converted to the type `element`.
pub(super) fn assemble(
    extents: &[u64],
    element: &Type,
    elements: &[Value],
    cx: &dyn Context,
) -> Result<Value> {
    let mut bytes = Vec::new();
    for value in elements {
        bytes.extend(converted(value, element, cx)?.bytes(cx)?);
    }
    let ty = extents.iter().fold(element.clone(), |inner, &length| inner.array_from(1, length));
    Ok(Value::from_bytes(ty, bytes))
}

/// A scalar as assignment converts it: a string is cut, or padded with blanks.
pub(super) fn converted(value: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    if ty.is_string() != value.ty().is_string() && !ty.is_pointer() {
        bail!("Cannot convert between a string and another type.");
    }
    if !ty.is_string() {
        return assignable(value, ty, cx);
    }
    let width = ty.target().map_or(1, Type::size) as usize;
    let blanks = std::iter::repeat(u32::from(b' '));
    let padded = characters(value, cx)?.into_iter().chain(blanks);
    let bytes = padded.flat_map(|code| code.to_le_bytes().into_iter().take(width));
    Ok(Value::from_bytes(ty.clone(), bytes.take(ty.size() as usize).collect()))
}

pub(super) fn characters(string: &Value, cx: &dyn Context) -> Result<Vec<u32>> {
    require_present(string)?;
    if string.ty().array_length().is_none() {
        bail!("The string's length is not known here.");
    }
    let width = string.ty().target().map_or(1, Type::size).max(1) as usize;
    Ok(string.bytes(cx)?.chunks(width).map(|unit| wb_target::little_endian(unit) as u32).collect())
}

/// Applies a function of scalars to each element. The arrays must have one shape, and a scalar
/// goes with every element.
pub(super) fn elementwise(
    operands: &[Value],
    apply: &dyn Fn(&[Value]) -> Result<Value>,
    cx: &dyn Context,
) -> Result<Value> {
    let arrays = || operands.iter().filter(|operand| has_rank(operand.ty()));
    let Some(first) = arrays().next() else { return apply(operands) };
    let shape = extents(first)?;
    for other in arrays() {
        if extents(other)? != shape {
            bail!("The arrays' shapes differ: {shape:?} and {:?}.", extents(other)?);
        }
    }
    let lists = operands.iter().map(|it| elements(it, cx)).collect::<Result<Vec<_>>>()?;
    let at = |index: u64| -> Vec<Value> {
        lists.iter().map(|list| list[index as usize % list.len()].clone()).collect()
    };
    let count = shape.iter().copied().fold(1, u64::saturating_mul);
    let results = (0..count).map(|index| apply(&at(index))).collect::<Result<Vec<_>>>()?;
    let element = results.first().map_or(dimensions(first.ty()).1, Value::ty);
    assemble(&shape, element, &results, cx)
}
