//! The binary operators, on scalars.

use std::cmp::Ordering;

use wb_symbols::{FloatFormat, Type};

use super::arrays::characters;
use super::literal::string_value;
use super::syntax::Operator;
use crate::builtin::Classify;
use crate::evaluate::arithmetic::{self, common_type, holds, truth};
use crate::float::Float;
use crate::syntax::BinaryOp;
use crate::{Context, Result, Value};

pub(super) fn apply(operator: Operator, a: &Value, b: &Value, cx: &dyn Context) -> Result<Value> {
    let are_strings = a.ty().is_string() && b.ty().is_string();
    match operator {
        Operator::Concatenate if are_strings => {
            let codes = [characters(a, cx)?, characters(b, cx)?].concat();
            let bytes = codes.into_iter().map(u8::try_from).collect::<std::result::Result<_, _>>();
            Ok(string_value(bytes.map_err(|_| error!("Wide strings cannot be joined."))?))
        }
        Operator::Concatenate => bail!("Both operands of // must be strings."),
        Operator::Common(op) if are_strings && op.is_comparison() => {
            let order = compare_padded(&characters(a, cx)?, &characters(b, cx)?);
            Ok(truth(holds(op, Some(order)), cx))
        }
        _ if a.ty().is_string() || b.ty().is_string() => {
            bail!("A string can only be compared with another, or joined to one.")
        }
        Operator::Equivalent => Ok(truth(a.is_true(cx)? == b.is_true(cx)?, cx)),
        Operator::NotEquivalent => Ok(truth(a.is_true(cx)? != b.is_true(cx)?, cx)),
        Operator::Common(BinaryOp::And) => Ok(truth(a.is_true(cx)? && b.is_true(cx)?, cx)),
        Operator::Common(BinaryOp::Or) => Ok(truth(a.is_true(cx)? || b.is_true(cx)?, cx)),
        Operator::Power => power(a, b, cx),
        Operator::Common(op) => arithmetic::binary(op, a, b, cx),
    }
}

/// The shorter string is taken to go on with blanks.
fn compare_padded(a: &[u32], b: &[u32]) -> Ordering {
    let at = |string: &[u32], index: usize| string.get(index).copied().unwrap_or(b' '.into());
    let mut orders = (0..a.len().max(b.len())).map(|index| at(a, index).cmp(&at(b, index)));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// For what is worked out in double precision, which would not do for a wider real.
pub(super) fn to_double(value: &Value, cx: &dyn Context) -> Result<f64> {
    if !value.ty().is_number() {
        bail!("Argument to arithmetic operation not a number or boolean.");
    }
    if value.ty().float_format().is_some() && value.ty().size() > 8 {
        bail!("That cannot be worked out for reals wider than 8 bytes. Convert with dble().");
    }
    Ok(f64::from_bits(value.to_float(cx)?.to_bits(FloatFormat::Double) as u64))
}

pub(super) fn from_double(ty: &Type, number: f64) -> Value {
    Value::from_float(ty.clone(), Float::from_bits(number.to_bits().into(), FloatFormat::Double))
}

fn power(base: &Value, exponent: &Value, cx: &dyn Context) -> Result<Value> {
    if !exponent.ty().is_integral() {
        let result = to_double(base, cx)?.powf(to_double(exponent, cx)?);
        return Ok(from_double(&common_type(base.ty(), exponent.ty()), result));
    }
    let times = exponent.to_integer(cx)?;
    let multiply = |a: &Value, b: &Value| arithmetic::binary(BinaryOp::Multiply, a, b, cx);
    let one = crate::converted(&Value::integer(1), base.ty(), cx)?;
    let mut result = one.clone();
    for bit in (0..128 - times.unsigned_abs().leading_zeros()).rev() {
        result = multiply(&result, &result)?;
        if times.unsigned_abs() >> bit & 1 == 1 {
            result = multiply(&result, base)?;
        }
    }
    if times < 0 { arithmetic::binary(BinaryOp::Divide, &one, &result, cx) } else { Ok(result) }
}
