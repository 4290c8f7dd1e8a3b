//! The built-in operators on numbers, pointers, vectors and complex numbers.

use std::cmp::Ordering;

use wb_symbols::{Type, TypeKind};

use super::convert::{cast, convert, decay};
use super::equality::are_equal;
use super::members::base_path;
use crate::builtin::{Classify, complex_of};
use crate::language::dimensions;
use crate::syntax::{BinaryOp, UnaryOp};
use crate::{Builtin, Context, Result, Value};

pub(crate) fn truth(holds: bool, cx: &dyn Context) -> Value {
    Value::from_integer(crate::language::rules(cx.language()).truth_type(), holds.into())
}

/// In C++ an enum whose values all fit becomes an `int`, even when it is stored as unsigned.
fn promotes_to_int(ty: &Type) -> bool {
    let TypeKind::Enum(enumeration) = ty.bare_kind() else { return false };
    let fits = enumeration.enumerators.iter().all(|&(_, value)| i32::try_from(value).is_ok());
    fits && ty.size() <= 4 && ty.bare().language().is_some_and(|language| language.is_cpp())
}

/// A bit-field whose values all fit is an `int` in arithmetic, whatever it was declared as.
pub(crate) fn promoted_field(declared: &Type, bits: Option<u32>) -> Type {
    match bits {
        Some(bits @ ..=32) if declared.is_integral() => {
            Builtin::promoted(4, bits < 32 || declared.is_signed()).ty()
        }
        _ => declared.clone(),
    }
}

pub(crate) fn operand_type(value: &Value) -> Type {
    promoted_field(value.ty(), value.bits)
}

/// The type that C does arithmetic on two numbers in.
pub(crate) fn common_type(a: &Type, b: &Type) -> Type {
    use wb_symbols::FloatFormat::Small;
    match (a.float_format(), b.float_format()) {
        (Some(Small(_)), _) => common_type(&Builtin::Float.ty(), b),
        (_, Some(Small(_))) => common_type(a, &Builtin::Float.ty()),
        (Some(_), Some(_)) => if b.size() > a.size() { b } else { a }.bare().clone(),
        (Some(_), None) => a.bare().clone(),
        (None, Some(_)) => b.bare().clone(),
        (None, None) => {
            let size = a.size().max(b.size()).max(4);
            Builtin::promoted(
                size,
                [a, b].iter().all(|ty| ty.is_signed() || ty.size() < size || promotes_to_int(ty)),
            )
            .ty()
        }
    }
}

pub(crate) fn holds(op: BinaryOp, order: Option<Ordering>) -> bool {
    order.map_or(op == BinaryOp::NotEqual, |order| match op {
        BinaryOp::Equal => order.is_eq(),
        BinaryOp::NotEqual => order.is_ne(),
        BinaryOp::Less => order.is_lt(),
        BinaryOp::LessOrEqual => order.is_le(),
        BinaryOp::Greater => order.is_gt(),
        _ => order.is_ge(),
    })
}

pub(crate) fn binary(op: BinaryOp, a: &Value, b: &Value, cx: &dyn Context) -> Result<Value> {
    let a = a.referent(cx)?;
    let b = b.referent(cx)?;
    let left = a.ty();
    let right = b.ty();
    if left.is_vector() || right.is_vector() {
        return elementwise(op, &a, &b, cx);
    }
    if left.is_complex() || right.is_complex() {
        return complex(op, &a, &b, cx);
    }
    if left.is_number() && right.is_number() {
        return numeric(op, &a, &b, cx);
    }
    if [left, right].iter().any(|ty| matches!(ty.bare_kind(), TypeKind::Decimal)) {
        if !op.is_comparison() {
            bail!(
                "Arithmetic on decimal floating-point numbers is not supported; cast them to \
                 double."
            );
        }
        return Ok(truth(holds(op, a.to_float(cx)?.partial_cmp(&b.to_float(cx)?)), cx));
    }
    let by_contents = |value: &Value| match value.ty().bare_kind() {
        TypeKind::Array { .. } => a.address().is_none() || b.address().is_none(),
        TypeKind::Record(_) | TypeKind::MemberPointer { .. } => true,
        _ => false,
    };
    if matches!(op, BinaryOp::Equal | BinaryOp::NotEqual) && by_contents(&a) && by_contents(&b) {
        return Ok(truth(are_equal(&a, &b, cx)? == (op == BinaryOp::Equal), cx));
    }
    if left.is_record() || right.is_record() {
        bail!("Structure has no component named operator{}.", op.text());
    }
    with_pointer(op, &decay(&a, cx)?, &decay(&b, cx)?, cx)
}

/// The size of what a pointer steps over.
pub(crate) fn stride(pointer: &Type, cx: &dyn Context) -> Result<u64> {
    let target = pointer.target().cloned().unwrap_or_else(Type::void);
    target.complete_from(cx.program());
    match target.size() {
        0 if target.is_incomplete() => bail!(
            "Cannot perform pointer math on incomplete type \"{}\", try casting to a known type, \
             or void *.",
            target.bare().name().unwrap_or_default()
        ),
        0 if dimensions(&target).0.iter().any(|it| it.length.is_none()) => bail!(
            "The length of the array that is pointed to is not known here. Cast the pointer, as in \
             (double (*)[8])."
        ),
        size => Ok(size.max(1)),
    }
}

/// The classes that two pointers lead to, if they are not the same.
pub(crate) fn different_classes<'a>(a: &'a Type, b: &'a Type) -> Option<(&'a Type, &'a Type)> {
    let class = |ty: &'a Type| ty.target().filter(|it| it.is_record()).map(Type::bare);
    class(a).zip(class(b)).filter(|(a, b)| !a.is_same(b))
}

/// `pointer` as it is compared with an `other`, which may point to one of its bases.
fn as_pointer_to_base(pointer: &Value, other: &Type, cx: &dyn Context) -> Result<Value> {
    if let Some((derived, base)) = different_classes(pointer.ty(), other) {
        derived.complete_from(cx.program());
        if base_path(derived, base).is_some() {
            return cast(pointer, other, cx);
        }
    }
    Ok(pointer.clone())
}

fn with_pointer(op: BinaryOp, a: &Value, b: &Value, cx: &dyn Context) -> Result<Value> {
    let is_word = |value: &Value| {
        value.ty().is_pointer()
            || value.ty().is_integral()
            || matches!(value.ty().bare_kind(), TypeKind::MemberPointer { .. })
    };
    let is_narrow =
        |value: &Value| value.ty().pointer_space().is_some_and(|space| space.address_bits() == 32);
    let flat = |value: &Value| convert(value, &Builtin::UnsignedLong.ty(), cx)?.to_integer(cx);
    match op {
        BinaryOp::Equal | BinaryOp::NotEqual if !is_word(a) || !is_word(b) => {
            bail!("Invalid type combination in equality test.")
        }
        _ if op.is_comparison() && (!is_word(a) || !is_word(b)) => {
            bail!("Invalid type combination in ordering comparison.")
        }
        BinaryOp::Equal | BinaryOp::NotEqual if is_narrow(a) && b.is_null_constant(cx) => {
            Ok(truth(a.is_true(cx)? == (op == BinaryOp::NotEqual), cx))
        }
        BinaryOp::Equal | BinaryOp::NotEqual if is_narrow(b) && a.is_null_constant(cx) => {
            with_pointer(op, b, a, cx)
        }
        _ if op.is_comparison() => {
            let left = flat(&as_pointer_to_base(a, b.ty(), cx)?)?;
            let right = flat(&as_pointer_to_base(b, a.ty(), cx)?)?;
            Ok(truth(holds(op, Some(left.cmp(&right))), cx))
        }
        BinaryOp::Add if a.ty().is_integral() && b.ty().is_pointer() => with_pointer(op, b, a, cx),
        BinaryOp::Add | BinaryOp::Subtract if a.ty().is_pointer() && b.ty().is_integral() => {
            let distance = (b.to_integer(cx)? as u64).wrapping_mul(stride(a.ty(), cx)?);
            let moved = a.stored_address(cx)?.plus(if op == BinaryOp::Add {
                distance
            } else {
                distance.wrapping_neg()
            });
            Ok(Value::from_integer(a.ty().clone(), moved.offset.into()))
        }
        BinaryOp::Subtract if a.ty().is_pointer() && b.ty().is_pointer() => {
            let size = stride(a.ty(), cx)?;
            if size != stride(b.ty(), cx)? {
                bail!(
                    "First argument of `-' is a pointer and second argument is neither\nan \
                     integer nor a pointer of the same type."
                );
            }
            Ok(Value::from_integer(
                Builtin::Long.ty(),
                i128::from((flat(a)? - flat(b)?) as i64) / i128::from(size),
            ))
        }
        _ => bail!("Argument to arithmetic operation not a number or boolean."),
    }
}

fn numeric(op: BinaryOp, a: &Value, b: &Value, cx: &dyn Context) -> Result<Value> {
    let is_shift = matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight) && b.ty().is_integral();
    let ty = common_type(&operand_type(a), &operand_type(if is_shift { a } else { b }));
    let left = convert(a, &ty, cx)?;
    let right = if is_shift { b.clone() } else { convert(b, &ty, cx)? };
    if let Some(format) = ty.float_format() {
        let x = left.to_float(cx)?;
        let y = right.to_float(cx)?;
        if op.is_comparison() {
            return Ok(truth(holds(op, x.partial_cmp(&y)), cx));
        }
        let result = x
            .apply(op, y, format)
            .ok_or_else(|| error!("Integer-only operation {}.", op.text()))?;
        return Ok(Value::from_float(ty, result));
    }
    let x = left.to_integer(cx)?;
    let y = right.to_integer(cx)?;
    let signed = ty.is_signed();
    let result = match op {
        BinaryOp::Add => x.wrapping_add(y),
        BinaryOp::Subtract => x.wrapping_sub(y),
        BinaryOp::Multiply => x.wrapping_mul(y),
        BinaryOp::Divide | BinaryOp::Remainder if y == 0 && cx.is_dry_run() => 0,
        BinaryOp::Divide | BinaryOp::Remainder if y == 0 => bail!("Division by zero"),
        BinaryOp::Divide if signed => x.wrapping_div(y),
        BinaryOp::Divide => (x as u128 / y as u128) as i128,
        BinaryOp::Remainder if signed => x.wrapping_rem(y),
        BinaryOp::Remainder => (x as u128 % y as u128) as i128,
        BinaryOp::BitAnd => x & y,
        BinaryOp::BitOr => x | y,
        BinaryOp::BitXor => x ^ y,
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight
            if !(0..i128::from(ty.size()) * 8).contains(&y) =>
        {
            let direction = if op == BinaryOp::ShiftLeft { "left" } else { "right" };
            cx.warn(&format!(
                "{direction} shift count {}",
                if y < 0 { "is negative" } else { ">= width of type" }
            ));
            if op == BinaryOp::ShiftRight && x < 0 { -1 } else { 0 }
        }
        BinaryOp::ShiftLeft => x << y,
        BinaryOp::ShiftRight if signed => x >> y,
        BinaryOp::ShiftRight => (x as u128 >> y) as i128,
        _ => {
            return Ok(truth(
                holds(op, Some(if signed { x.cmp(&y) } else { (x as u128).cmp(&(y as u128)) })),
                cx,
            ));
        }
    };
    Ok(Value::from_integer(ty, result))
}

/// Builds an array or vector from its elements.
fn assemble(
    ty: &Type,
    element: impl Fn(&Type, u64) -> Result<Value>,
    cx: &dyn Context,
) -> Result<Value> {
    let mut bytes = Vec::new();
    let part = ty.target().cloned().unwrap_or_else(Type::void);
    for index in 0..ty.array_length().unwrap_or(0) {
        bytes.extend(convert(&element(&part, index)?, &part, cx)?.bytes(cx)?);
    }
    Ok(Value::from_bytes(ty.clone(), bytes))
}

fn elementwise(op: BinaryOp, a: &Value, b: &Value, cx: &dyn Context) -> Result<Value> {
    let ty = if a.ty().is_vector() { a.ty() } else { b.ty() };
    let matches = |other: &Type| {
        !other.is_vector()
            || other.is_same(ty)
            || other.size() == ty.size()
                && other
                    .target()
                    .zip(ty.target())
                    .is_some_and(|(x, y)| x.size() == y.size() && x.is_signed() == y.is_signed())
    };
    if !matches(b.ty()) {
        bail!("Cannot perform operation on vectors with different types");
    }
    if matches!(op, BinaryOp::Equal | BinaryOp::NotEqual)
        && b.ty().is_vector()
        && a.ty().is_vector()
    {
        return Ok(truth(are_equal(a, b, cx)? == (op == BinaryOp::Equal), cx));
    }
    let operand = |value: &Value, part: &Type, index| match value.ty().target() {
        Some(own) if value.ty().is_vector() => Ok(value.element(own, index)),
        _ => convert(value, part, cx),
    };
    assemble(
        ty,
        |part, index| binary(op, &operand(a, part, index)?, &operand(b, part, index)?, cx),
        cx,
    )
}

pub(crate) fn complex_parts(value: &Value) -> [Value; 2] {
    match value.ty().bare_kind() {
        TypeKind::Complex(part) => [value.element(part, 0), value.element(part, 1)],
        _ => [value.clone(), Value::from_integer(value.ty().clone(), 0)],
    }
}

pub(crate) fn make_complex(real: &Value, imaginary: &Value, cx: &dyn Context) -> Result<Value> {
    let part = common_type(real.ty(), imaginary.ty());
    let bytes =
        [convert(real, &part, cx)?.bytes(cx)?, convert(imaginary, &part, cx)?.bytes(cx)?].concat();
    Ok(Value::from_bytes(complex_of(&part), bytes))
}

fn complex(op: BinaryOp, x: &Value, y: &Value, cx: &dyn Context) -> Result<Value> {
    use BinaryOp::*;
    let ([a, b], [c, d]) = (complex_parts(x), complex_parts(y));
    let apply = |op, x: &Value, y: &Value| binary(op, x, y, cx);
    let products =
        |op, [a, b, c, d]: [&Value; 4]| apply(op, &apply(Multiply, a, b)?, &apply(Multiply, c, d)?);
    match op {
        Add | Subtract => make_complex(&apply(op, &a, &c)?, &apply(op, &b, &d)?, cx),
        Multiply => make_complex(
            &products(Subtract, [&a, &c, &b, &d])?,
            &products(Add, [&a, &d, &b, &c])?,
            cx,
        ),
        Divide => {
            let norm = products(Add, [&c, &c, &d, &d])?;
            let real = products(Add, [&a, &c, &b, &d])?;
            let imaginary = products(Subtract, [&b, &c, &a, &d])?;
            make_complex(&apply(Divide, &real, &norm)?, &apply(Divide, &imaginary, &norm)?, cx)
        }
        Equal | NotEqual => {
            let equal = apply(Equal, &a, &c)?.is_true(cx)? && apply(Equal, &b, &d)?.is_true(cx)?;
            Ok(truth(equal == (op == Equal), cx))
        }
        _ => bail!("Invalid binary operation on numbers."),
    }
}

/// Minus, plus or complement.
pub(crate) fn unary(op: UnaryOp, value: &Value, cx: &dyn Context) -> Result<Value> {
    let value = value.referent(cx)?;
    let ty = &operand_type(&value);
    match (op, ty.bare_kind()) {
        (_, TypeKind::Array { vector: true, .. }) => {
            assemble(ty, |part, index| unary(op, &value.element(part, index), cx), cx)
        }
        (_, TypeKind::Complex(_)) => {
            // The complement of a complex number is its conjugate.
            let [real, imaginary] = complex_parts(&value);
            let real = if op == UnaryOp::Negate { unary(op, &real, cx)? } else { real };
            make_complex(
                &real,
                &unary(if op == UnaryOp::Plus { op } else { UnaryOp::Negate }, &imaginary, cx)?,
                cx,
            )
        }
        (UnaryOp::Negate, _) if let Some(decimal) = value.to_decimal(cx)? => {
            Ok(Value::from_decimal(ty.clone(), decimal.negated()))
        }
        (UnaryOp::Plus, _) if ty.is_number() => convert(&value, &common_type(ty, ty), cx),
        (UnaryOp::Negate, TypeKind::Float(_)) => {
            Ok(Value::from_float(ty.clone(), value.to_float(cx)?.negated()))
        }
        (UnaryOp::Negate, _) if ty.is_integral() => {
            Ok(Value::from_integer(common_type(ty, ty), value.to_integer(cx)?.wrapping_neg()))
        }
        (_, _) if ty.is_integral() => {
            Ok(Value::from_integer(common_type(ty, ty), !value.to_integer(cx)?))
        }
        (UnaryOp::Plus, _) => bail!("Argument to positive operation not a number."),
        (UnaryOp::Negate, _) => bail!("Argument to negate operation not a number."),
        _ => bail!("Argument to complement operation not an integer, boolean."),
    }
}
