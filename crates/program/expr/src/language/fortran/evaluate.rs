//! Evaluates the nodes that only Fortran has.

use wb_symbols::{Field, RecordKeyword, Type, Variable};
use wb_target::Address;

use super::arrays::{self, EvaluatedSubscript, assemble, elements, elementwise, extents, has_rank};
use super::classes::polymorphic_data;
use super::components::{component, owns_allocations, part_of_each, target};
use super::syntax::{FortranNode, Operator, Subscript, is_default_real};
use super::{call, classes, intrinsics, operators};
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
        FortranNode::Namelist(name, variables) => namelist(name, variables, cx),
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

fn index(value: &Value, cx: &dyn Context) -> Result<i128> {
    if !value.ty().is_integral() {
        bail!("A subscript must be an integer.");
    }
    Ok(value.to_integer(cx)?.clamp(i64::MIN.into(), i64::MAX.into()))
}

fn selection(subscript: &Subscript, cx: &dyn Context) -> Result<EvaluatedSubscript> {
    let value_of = |node: &Node| target(evaluate_node(node, cx)?, cx);
    let optional =
        |node: &Option<Node>| node.as_ref().map(|node| index(&value_of(node)?, cx)).transpose();
    Ok(match subscript {
        Subscript::Index(node) => match value_of(node)? {
            vector if dimensions(vector.ty()).0.len() == 1 => {
                let items = elements(&vector, cx)?;
                EvaluatedSubscript::Vector(
                    items.iter().map(|it| index(it, cx)).collect::<Result<_>>()?,
                )
            }
            scalar => EvaluatedSubscript::Index(index(&scalar, cx)?),
        },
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
    if matches!(subject, Node::Convenience(name) if cx.store().has_function(name)) {
        let arguments = arguments(subscripts)?.into_iter().cloned().collect();
        return crate::evaluate::evaluate(&Node::Call(Box::new(subject.clone()), arguments), cx);
    }
    let inner = if let Node::Fortran(inner) = subject { Some(&**inner) } else { None };
    let value = match inner {
        Some(FortranNode::Component(object, name)) => {
            let object = evaluate_node(object, cx)?;
            match component(object.clone(), name, cx) {
                Ok(value) => value,
                Err(error) => {
                    let object = target(object, cx)?;
                    let procedure = classes::bound_procedure(&object, name, cx).ok_or(error)?;
                    return call::call(&procedure, Some(object), &arguments(subscripts)?, cx);
                }
            }
        }
        _ => evaluate_node(subject, cx)?,
    };
    let value = target(value, cx)?;
    let is_section = matches!(inner, Some(FortranNode::Apply(..))) && has_rank(value.ty());
    if let (true, [range @ Subscript::Range(_)]) = (is_section, subscripts)
        && dimensions(value.ty()).1.is_string()
    {
        return substrings(&value, selection(range, cx)?, cx);
    }
    if value.ty().is_array() {
        let selections = subscripts.iter().map(|it| selection(it, cx)).collect::<Result<Vec<_>>>();
        return arrays::select(&value, &selections?, cx);
    }
    if value.ty().signature().is_none() && !value.ty().is_pointer() {
        bail!("Cannot perform substring on this type");
    }
    call::call(&value, None, &arguments(subscripts)?, cx)
}

/// `words(:)(2:3)`: that part of each string.
fn substrings(array: &Value, range: EvaluatedSubscript, cx: &dyn Context) -> Result<Value> {
    // Where the part lies in a string that starts at 0.
    let model = Value::at(dimensions(array.ty()).1.clone(), Address::global(0));
    let part = arrays::select(&model, &[range], cx)?;
    let offset = part.address().ok_or_else(|| error!("A substring cannot have a stride."))?.offset;
    part_of_each(array, part.ty(), offset, cx)
}

/// A copy of a namelist's variables, as the components of one value.
fn namelist(name: &str, variables: &[Variable], cx: &dyn Context) -> Result<Value> {
    let mut fields = Vec::new();
    let mut bytes = Vec::new();
    for variable in variables {
        let value = target(crate::variable_value(variable, cx)?, cx)?;
        fields.push(Field::new(&variable.name(), value.ty().clone(), bytes.len() as u64));
        bytes.extend(value.bytes(cx)?);
    }
    let ty = Type::record(RecordKeyword::Struct, Some(name), bytes.len() as u64, fields);
    Ok(Value::from_bytes(ty, bytes))
}

fn arguments(subscripts: &[Subscript]) -> Result<Vec<&Node>> {
    let mut arguments = Vec::new();
    for subscript in subscripts {
        let Subscript::Index(argument) = subscript else { bail!("An argument cannot be a range.") };
        arguments.push(argument);
    }
    Ok(arguments)
}
