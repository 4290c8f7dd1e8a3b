//! Casts, implicit conversions and assignment.

use wb_symbols::{Absence, Length, Storage, Type, TypeKind, copy_bits};
use wb_target::{Address, AddressSpace};

use super::members::{self, base_path, unique_base};
use crate::builtin::Classify;
use crate::gpu_types::small_float;
use crate::value::{Home, resolve_generic};
use crate::{Builtin, Context, Result, Value, call};

pub(crate) fn address_of(value: &Value, cx: &dyn Context) -> Result<Value> {
    let value = value.referent(cx)?;
    match (value.address(), value.location().map(|location| &location.storage)) {
        (Some(address), _) if value.bits.is_none() => Ok(Value::pointer(value.ty(), address)),
        // A pointer to the whole would take it to have no gaps.
        (None, Some(Storage::Strided(_))) => {
            address_of(&value.element(crate::language::dimensions(value.ty()).1, 0), cx)
        }
        (_, Some(Storage::Absent(Absence::NotAllocated | Absence::NotAssociated))) => {
            Ok(Value::pointer(value.ty(), Address::global(0)))
        }
        (_, Some(Storage::Absent(why))) => Err(crate::Error::Absent(why.clone())),
        _ => bail!("Attempt to take address of value not located in memory."),
    }
}

/// Follows a reference, and turns an array or function into a pointer to it.
pub(crate) fn decay(value: &Value, cx: &dyn Context) -> Result<Value> {
    let value = value.referent(cx)?;
    match value.ty().bare_kind() {
        TypeKind::Array { element, vector: false, .. } => {
            Ok(Value::pointer(element, call::memory_address(&value, cx)?))
        }
        TypeKind::Function(_) => address_of(&value, cx),
        _ => Ok(value),
    }
}

/// The number that stands for `address` in a pointer into `space`.
fn address_in_space(address: Address, space: AddressSpace, cx: &dyn Context) -> Result<u64> {
    let is_flat = |space| matches!(space, AddressSpace::Global | AddressSpace::Generic);
    let converted = match address.space {
        from if from == space || is_flat(from) && is_flat(space) => Some(address.offset),
        from if address.offset == from.null() => Some(space.null()),
        _ if is_flat(space) => {
            cx.machine().apertures().and_then(|windows| windows.to_generic(address))
        }
        AddressSpace::Generic => Some(resolve_generic(address, cx))
            .filter(|real| real.space == space)
            .map(|real| real.offset),
        _ => None,
    };
    converted.ok_or_else(|| {
        error!(
            "Cannot convert pointer-to-'{}' to a pointer-to-'{}'",
            address.space.name(),
            space.name()
        )
    })
}

/// `object` as one of its bases, or as a class derived from it.
fn related_class(object: &Value, class: &Type, cx: &dyn Context) -> Result<Option<Value>> {
    class.complete_from(cx.program());
    if let Some(base) = unique_base(object.ty(), class)? {
        return Ok(Some(base.within(object, cx)?.with_type(class.clone())));
    }
    let (Some(address), Some(base)) = (object.address(), base_path(class, object.ty())) else {
        return Ok(None);
    };
    if let Some(whole) = members::dynamic_value(object, cx)
        && let Some(part) = base_path(whole.ty(), class)
    {
        return Ok(Some(part.within(&whole, cx)?.with_type(class.clone())));
    }
    Ok(base
        .fixed_offset()
        .map(|offset| Value::at(class.clone(), address.plus(offset.wrapping_neg()))))
}

/// The address in a pointer, moved if the classes on both sides are related.
fn adjusted_address(pointer: &Value, target: &Type, cx: &dyn Context) -> Result<Address> {
    let address = pointer.stored_address(cx)?;
    let Some(source) =
        pointer.ty().target().filter(|source| source.is_record() && target.is_record())
    else {
        return Ok(address);
    };
    if address.offset == address.space.null() {
        return Ok(address);
    }
    let object = pointer.follow(source, cx)?;
    let moved = related_class(&object, target, cx)?
        .and_then(|related| related.address())
        .zip(object.address());
    Ok(moved.map_or(address, |(to, from)| address.plus(to.offset.wrapping_sub(from.offset))))
}

fn reference_to(object: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    let address = address_of(object, cx)?.stored_address(cx)?;
    let ty = match ty.bare_kind() {
        TypeKind::Reference { target, space, rvalue } if *space != address.space => {
            target.reference_in(address.space, *rvalue)
        }
        _ => ty.clone(),
    };
    Ok(Value::from_integer(ty, address.offset.into()))
}

/// A cast as C writes it. A pointer keeps its address space.
pub fn cast(value: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    let TypeKind::Pointer { target, space } = ty.bare_kind() else { return convert(value, ty, cx) };
    let value =
        if value.ty().referent().is_record() { value.referent(cx)? } else { decay(value, cx)? };
    match value.ty().pointer_space() {
        Some(own) if own != *space => convert(&value, &target.pointer_in(own), cx),
        _ => convert(&value, ty, cx),
    }
}

/// Converts to exactly `ty`, as assignment does.
pub fn convert(value: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    use TypeKind::*;
    ty.complete_from(cx.program());
    if let Reference { target, .. } = ty.bare_kind() {
        let object = value.referent(cx)?;
        let related = if target.is_record() { related_class(&object, target, cx)? } else { None };
        return reference_to(&related.unwrap_or(object), ty, cx);
    }
    let mut value = value.referent(cx)?;
    match (small_float(ty), small_float(value.ty())) {
        (Some(number), _) if value.ty().is_number() => {
            return Ok(convert(&value, &number, cx)?.with_type(ty.clone()));
        }
        (_, Some(number)) if ty.is_number() => value = value.with_type(number),
        _ => {}
    }
    if !ty.is_array() && !ty.is_record() && !ty.is_void() && ty.signature().is_none() {
        value = decay(&value, cx)?;
    }
    let from = value.ty().clone();
    let same_size = ty.size() == value.ty().size();
    let is_scalar = from.is_number()
        || from.is_pointer()
        || matches!(from.bare_kind(), MemberPointer { .. } | Decimal);
    Ok(match (ty.bare_kind(), from.bare_kind()) {
        (Void, _) => Value::from_bytes(ty.clone(), Vec::new()),
        (Record(_), Record(_)) if let Some(related) = related_class(&value, ty, cx)? => related,
        (Bool, _) if is_scalar => Value::from_integer(ty.clone(), value.is_true(cx)?.into()),
        (Complex(part), _) if from.is_number() || from.is_complex() => {
            let parts = super::arithmetic::complex_parts(&value).map(|own| convert(&own, part, cx));
            let [real, imaginary] = parts;
            Value::from_bytes(ty.clone(), [real?.bytes(cx)?, imaginary?.bytes(cx)?].concat())
        }
        (_, Complex(part)) if ty.is_number() => return convert(&value.element(part, 0), ty, cx),
        (Decimal, _) if let Some(decimal) = value.to_decimal(cx)? => {
            Value::from_decimal(ty.clone(), decimal)
        }
        (Decimal, _) if is_scalar => {
            let number = value.to_float(cx)?;
            let decimal =
                crate::decimal::Decimal::parse(&number.format_magnitude('g', Some(34), false))
                    .ok_or_else(|| error!("Invalid cast."))?;
            Value::from_decimal(
                ty.clone(),
                if number.is_negative() { decimal.negated() } else { decimal },
            )
        }
        (Float(_), _) if is_scalar => Value::from_float(ty.clone(), value.to_float(cx)?),
        // Only for the program's own types: `local#0` is a place.
        (Pointer { .. }, _) if ty.llvm_version().is_some() && value.is_null_constant(cx) => {
            Value::from_integer(ty.clone(), ty.null().into())
        }
        (Pointer { target, space }, Pointer { .. }) => Value::from_integer(
            ty.clone(),
            address_in_space(adjusted_address(&value, target, cx)?, *space, cx)?.into(),
        ),
        (_, Pointer { .. }) if ty.is_integral() => {
            let address = value.stored_address(cx)?;
            Value::from_integer(
                ty.clone(),
                address_in_space(address, AddressSpace::Generic, cx)
                    .unwrap_or(address.offset)
                    .into(),
            )
        }
        // The null pointer to a data member is -1, since 0 is the first member.
        (MemberPointer { target, .. }, _)
            if from.is_integral() && target.signature().is_none() && !value.is_true(cx)? =>
        {
            Value::from_integer(ty.clone(), -1)
        }
        (Pointer { .. } | MemberPointer { .. }, _) if is_scalar => {
            Value::from_integer(ty.clone(), value.to_integer(cx)?)
        }
        _ if ty.is_integral() && is_scalar => {
            Value::from_integer(ty.clone(), value.to_integer(cx)?)
        }
        (Array { element, length: Length::Unknown, .. }, _) if element.size() > 0 => {
            if !from.size().is_multiple_of(element.size()) {
                cx.warn("array element type size does not divide object size in cast");
            }
            value.with_type(element.array(Some(from.size() / element.size())))
        }
        _ if same_size => value.with_type(ty.clone()),
        (Array { vector: true, .. }, _) | (_, Array { vector: true, .. }) => {
            match from.is_vector() && ty.is_vector() {
                true => bail!("Cannot convert between vector values of different sizes"),
                false => bail!("can only cast scalar to vector of same size"),
            }
        }
        _ => Value::at(ty.clone(), value.address().ok_or_else(|| error!("Invalid cast."))?),
    })
}

pub(crate) fn reinterpret_cast(value: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    if ty.is_reference() {
        return reference_to(value, ty, cx);
    }
    let value = decay(value, cx)?;
    let is_word = |ty: &Type| {
        ty.is_pointer()
            || ty.is_integral()
            || matches!(ty.bare_kind(), TypeKind::MemberPointer { .. })
    };
    if !is_word(ty) || !is_word(value.ty()) {
        bail!("Invalid reinterpret_cast");
    }
    let opaque = value
        .ty()
        .pointer_space()
        .map_or(value.clone(), |space| value.with_type(Type::void().pointer_in(space)));
    cast(&opaque, ty, cx)
}

pub(crate) fn dynamic_cast(value: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    let class = match ty.target() {
        Some(class) if !ty.is_array() => class,
        _ => bail!("Argument to dynamic_cast must be a pointer or reference type"),
    };
    if !class.is_record() && !class.is_void() {
        bail!("Argument to dynamic_cast must be pointer to class or `void *'");
    }
    let value = value.referent(cx)?;
    let null = Value::from_integer(ty.clone(), 0);
    let object = match value.ty().target() {
        _ if ty.is_reference() && value.ty().is_record() => value.clone(),
        _ if ty.is_reference() => bail!("Argument to dynamic_cast does not have class type"),
        None if value.ty().is_integral() && !value.is_true(cx)? => return Ok(null),
        None => bail!("Argument to dynamic_cast does not have pointer type"),
        Some(source) if !source.is_record() => {
            bail!("Argument to dynamic_cast does not have pointer to class type")
        }
        Some(_) if !value.is_true(cx)? => return Ok(null),
        Some(source) => value.follow(source, cx)?,
    };
    let found =
        match unique_base(object.ty(), class).map_err(|_| error!("Ambiguous dynamic_cast"))? {
            Some(base) => Some(base.within(&object, cx)?),
            None => {
                let whole = members::dynamic_value(&object, cx);
                let whole = whole.ok_or_else(|| {
                    error!("Couldn't determine value's most derived type for dynamic_cast")
                })?;
                let part = unique_base(whole.ty(), class)
                    .ok()
                    .flatten()
                    .map(|part| part.within(&whole, cx))
                    .transpose()?;
                part.or(class.is_void().then_some(whole))
            }
        };
    match found {
        Some(part) => {
            reinterpret_cast(&if ty.is_reference() { part } else { address_of(&part, cx)? }, ty, cx)
        }
        None if ty.is_reference() => bail!("dynamic_cast failed"),
        None => Ok(null),
    }
}

/// The bytes to store in an array: a shorter string or list is padded, and a list's elements are
/// converted.
fn array_contents(value: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    let (Some(from), Some(to), Some(count)) =
        (value.ty().target(), ty.target(), value.ty().array_length())
    else {
        return convert(value, ty, cx);
    };
    let terminator = u64::from(from.size() == 1 && value.bytes(cx)?.last() == Some(&0));
    if count - terminator > ty.array_length().unwrap_or(0) {
        bail!("Too many array elements");
    }
    let mut bytes = Vec::new();
    for index in 0..count {
        bytes.extend(assignable(&value.element(from, index), to, cx)?.bytes(cx)?);
    }
    Ok(Value::from_bytes(ty.clone(), bytes))
}

pub(crate) fn assignable(value: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    let value = value.referent(cx)?;
    if ty.is_array() {
        return array_contents(&value, ty, cx);
    }
    if ty.is_record()
        && small_float(ty).is_none()
        && value.ty().size() != ty.size()
        && base_path(value.ty(), ty).is_none()
    {
        bail!("Invalid cast.");
    }
    convert(&value, ty, cx)
}

pub(crate) fn assign(target: &Value, value: &Value, cx: &dyn Context) -> Result<Value> {
    if let Home::Variable(name, None) = &target.home {
        // A function is nothing without its address.
        let stored =
            if value.ty().signature().is_some() { value.clone() } else { value.detached(cx)? };
        if !cx.is_dry_run() {
            cx.store().set_variable(name, stored.clone());
        }
        return Ok(stored);
    }
    if target.read_only {
        bail!("Left operand of assignment is not a modifiable lvalue.");
    }
    let target = target.referent(cx)?;
    let converted = assignable(value, target.ty(), cx)?;
    let bytes = converted.bytes(cx)?;
    let size = target.ty().size() * 8;
    let bits = target.bits.map_or(size, |bits| size.min(bits.into()));
    if bits < size && !matches!(converted.to_integer(cx)? >> (bits - 1), -1..=1) {
        cx.warn(&format!("Value does not fit in {bits} bits."));
    }
    match &target.home {
        Home::Nowhere => bail!("Left operand of assignment is not an lvalue."),
        _ if cx.is_dry_run() => {}
        Home::Program(location) => {
            location.write_bits(cx.machine(), bits, bytes)?;
            cx.note(&|| super::variables::shared_register_note(location, bits, cx));
        }
        Home::Variable(name, offset) => {
            let whole = cx
                .computed_variable(name)
                .or_else(|| cx.store().variable(name))
                .unwrap_or_else(Value::void);
            let mut contents = whole.bytes(cx)?.to_vec();
            let offset = offset.unwrap_or(0);
            if offset.saturating_add(bits) > contents.len() as u64 * 8 {
                bail!("Left operand of assignment is not an lvalue.");
            }
            copy_bits(bytes, 0, &mut contents, offset, bits);
            match cx.set_computed_variable(name, &contents) {
                Some(outcome) => outcome?,
                None => {
                    cx.store().set_variable(name, Value::from_bytes(whole.ty().clone(), contents))
                }
            }
        }
    }
    let stored = Value::from_bytes(Builtin::Char.ty().array(Some(size / 8)), bytes.to_vec());
    let mut result = stored.part(target.ty().clone(), 0, target.bits);
    result.home = target.home.clone();
    Ok(result)
}
