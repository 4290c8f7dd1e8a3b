//! Evaluates the nodes that only Fortran has.

use super::arrays::{self, EvaluatedSubscript, assemble, elements, elementwise, extents, has_rank};
use super::components::{component, owns_allocations, polymorphic_data, target};
use super::syntax::{FortranNode, Operator, Subscript, is_default_real};
use super::{call, intrinsics, operators};
use crate::builtin::Classify;
use crate::evaluate::arithmetic::{self, truth};
use crate::evaluate::convert::assign;
use crate::evaluate::{dereference, evaluate as evaluate_node};
use crate::language::dimensions;
use crate::syntax::{BinaryOp, Node, UnaryOp};
use crate::{Builtin, Context, Result, Value};

pub(crate) fn evaluate(node: &FortranNode, cx: &dyn Context) -> Result<Value> {
    let each = |operand: &Node, apply: &dyn Fn(&Value) -> Result<Value>| {
        elementwise(&[evaluate_node(operand, cx)?], &|scalars| apply(&scalars[0]), cx)
    };
    match node {
        FortranNode::Real(value) => Ok(value.clone()),
        FortranNode::Target(pointer) => target(evaluate_node(pointer, cx)?, cx),
        FortranNode::Dereference(pointer) => {
            let pointer = polymorphic_data(evaluate_node(pointer, cx)?, cx)?;
            if pointer.ty().is_array() { Ok(pointer) } else { dereference(&pointer, cx) }
        }
        FortranNode::Temporary(literal) => {
            let value = evaluate_node(literal, cx)?;
            Ok(Value::pointer(value.ty(), crate::call::memory_address(&value, cx)?))
        }
        FortranNode::Negate(operand) => {
            each(operand, &|value| arithmetic::unary(UnaryOp::Negate, value, cx))
        }
        FortranNode::Not(operand) => each(operand, &|value| Ok(truth(!value.is_true(cx)?, cx))),
        FortranNode::Binary(operator, left, right) => binary(*operator, left, right, cx),
        FortranNode::Assign(left, right) => {
            assignment(&evaluate_node(left, cx)?, &evaluate_node(right, cx)?, cx)
        }
        FortranNode::Component(object, name) => component(evaluate_node(object, cx)?, name, cx),
        FortranNode::Apply(subject, subscripts) => apply(subject, subscripts, cx),
        FortranNode::Intrinsic(function, arguments) => intrinsics::call(*function, arguments, cx),
        FortranNode::Constructor(items) => constructor(items, cx),
    }
}

/// See [`FortranNode::Real`].
pub(super) fn beside(node: &Node, value: Value, other: &Value, cx: &dyn Context) -> Result<Value> {
    let element = dimensions(other.ty()).1;
    let is_single = element.float_format().is_some() && element.size() == 4
        || element.is_complex() && element.size() == 8;
    if is_default_real(node) && is_single {
        return crate::converted(&value, &Builtin::Float.ty(), cx);
    }
    Ok(value)
}

fn binary(operator: Operator, left: &Node, right: &Node, cx: &dyn Context) -> Result<Value> {
    let a = evaluate_node(left, cx)?;
    if let Operator::Common(op @ (BinaryOp::And | BinaryOp::Or)) = operator
        && !a.ty().is_array()
        && a.is_true(cx)? == (op == BinaryOp::Or)
    {
        return Ok(truth(op == BinaryOp::Or, cx));
    }
    let b = beside(right, evaluate_node(right, cx)?, &a, cx)?;
    let a = beside(left, a, &b, cx)?;
    elementwise(&[a, b], &|scalars| operators::apply(operator, &scalars[0], &scalars[1], cx), cx)
}

fn assignment(left: &Value, right: &Value, cx: &dyn Context) -> Result<Value> {
    arrays::require_present(left)?;
    arrays::require_small(left.ty(), cx)?;
    if owns_allocations(left.ty(), 0) {
        bail!("That has allocatable components, so assign to them one by one.");
    }
    if !has_rank(left.ty()) {
        if has_rank(right.ty()) {
            bail!("Cannot assign an array to a scalar.");
        }
        return assign(left, &arrays::converted(right, left.ty(), cx)?, cx);
    }
    let shape = extents(left)?;
    let count = shape.iter().copied().fold(1, u64::saturating_mul);
    let mut values = elements(right, cx)?;
    if !has_rank(right.ty()) {
        arrays::require_small(&Builtin::Char.ty().array(Some(count)), cx)?;
        values = vec![right.clone(); count as usize];
    } else if values.len() as u64 != count {
        bail!("Cannot assign {} elements to {count}.", values.len());
    }
    assign(left, &assemble(&shape, dimensions(left.ty()).1, &values, cx)?, cx)
}

fn constructor(items: &[Node], cx: &dyn Context) -> Result<Value> {
    let mut values = Vec::new();
    for item in items {
        values.extend(elements(&evaluate_node(item, cx)?, cx)?);
    }
    // The widest, so that nothing is lost from `[1, 2.5]` or `['a', 'bc']`.
    let widest = values
        .iter()
        .map(Value::ty)
        .max_by_key(|ty| (ty.is_complex(), ty.float_format().is_some(), ty.size()));
    let element = widest.ok_or_else(|| error!("An array constructor needs an element."))?;
    assemble(&[values.len() as u64], element, &values, cx)
}

fn index(node: &Node, cx: &dyn Context) -> Result<i128> {
    let value = target(evaluate_node(node, cx)?, cx)?;
    if !value.ty().is_integral() {
        bail!("A subscript must be an integer.");
    }
    Ok(value.to_integer(cx)?.clamp(i64::MIN.into(), i64::MAX.into()))
}

fn selection(subscript: &Subscript, cx: &dyn Context) -> Result<EvaluatedSubscript> {
    let optional = |node: &Option<Node>| node.as_ref().map(|node| index(node, cx)).transpose();
    Ok(match subscript {
        Subscript::Index(node) => EvaluatedSubscript::Index(index(node, cx)?),
        Subscript::Range(parts) => {
            let [first, last, step] = &**parts;
            EvaluatedSubscript::Range {
                first: optional(first)?,
                last: optional(last)?,
                step: optional(step)?.unwrap_or(1),
            }
        }
    })
}

fn apply(subject: &Node, subscripts: &[Subscript], cx: &dyn Context) -> Result<Value> {
    let value = target(evaluate_node(subject, cx)?, cx)?;
    if value.ty().is_array() {
        let selections = subscripts.iter().map(|it| selection(it, cx)).collect::<Result<Vec<_>>>();
        return arrays::select(&value, &selections?, cx);
    }
    if value.ty().signature().is_none() && !value.ty().is_pointer() {
        bail!("Cannot perform substring on this type");
    }
    let mut arguments = Vec::new();
    for subscript in subscripts {
        let Subscript::Index(argument) = subscript else { bail!("An argument cannot be a range.") };
        arguments.push(argument);
    }
    call::call(&value, &arguments, cx)
}
