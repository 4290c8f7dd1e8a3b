//! The language's operators on values that are at hand, for scripts.

use wb_symbols::{Base, Field, Type};
use wb_target::Address;

use crate::builtin::Classify;
use crate::evaluate::{evaluate, members};
use crate::syntax::{BINARY_OPERATORS, CastKind, MemberName, Node, UnaryOp};
use crate::{Context, Result, Value};

fn literal(value: &Value) -> Box<Node> {
    Box::new(Node::Literal(value.clone()))
}

/// `operator` is as C writes it.
pub fn unary(operator: &str, operand: &Value, cx: &dyn Context) -> Result<Value> {
    let Some(op) = UnaryOp::ALL.into_iter().find(|op| op.text() == operator) else {
        bail!("There is no operator {operator}.")
    };
    evaluate(&Node::Unary(op, literal(operand)), cx)
}

/// `operator` is as C writes it; `=` and `[]` are among them.
pub fn binary(operator: &str, left: &Value, right: &Value, cx: &dyn Context) -> Result<Value> {
    let node = match BINARY_OPERATORS.iter().find(|(text, ..)| *text == operator) {
        Some(&(_, op, _)) => Node::Binary(op, literal(left), literal(right)),
        None if operator == "=" => Node::Assign(None, literal(left), literal(right)),
        None if operator == "[]" => Node::Index(literal(left), literal(right)),
        None => bail!("There is no operator {operator}."),
    };
    evaluate(&node, cx)
}

/// As `.` finds it, through pointers too.
pub fn member(object: &Value, name: &str, cx: &dyn Context) -> Result<Value> {
    let member = MemberName { class: None, name: name.to_owned(), parameters: None };
    evaluate(&Node::Member { object: literal(object), member, arrow: false }, cx)
}

pub fn field(object: &Value, field: &Field, cx: &dyn Context) -> Result<Value> {
    members::field_value(object, field, cx)
}

pub fn base(object: &Value, base: &Base, cx: &dyn Context) -> Result<Value> {
    members::base_value(object, base, cx)
}

pub fn reinterpret_cast(value: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    evaluate(&Node::Cast(CastKind::Reinterpret, ty.clone(), literal(value)), cx)
}

pub fn dynamic_cast(value: &Value, ty: &Type, cx: &dyn Context) -> Result<Value> {
    evaluate(&Node::Cast(CastKind::Dynamic, ty.clone(), literal(value)), cx)
}

/// Calls a function of the program, or a convenience function.
pub fn call(function: &Value, arguments: &[Value], cx: &dyn Context) -> Result<Value> {
    let callee = match crate::extension::function_name(function.ty()) {
        Some(name) => Box::new(Node::Convenience(name.to_owned())),
        None => literal(function),
    };
    evaluate(&Node::Call(callee, arguments.iter().cloned().map(Node::Literal).collect()), cx)
}

/// `name` is without its `$`.
pub fn convenience_variable(name: &str, cx: &dyn Context) -> Result<Value> {
    evaluate(&Node::Convenience(name.to_owned()), cx)
}

/// In the selected frame. `None` if the thread has none of that name.
pub fn register(name: &str, cx: &dyn Context) -> Option<Result<Value>> {
    crate::registers::find_register(name, cx.machine().arch(), cx)?;
    Some(crate::registers::named_register_value(name, cx))
}

/// `None` also for a part of one.
pub fn whole_register(name: &str, cx: &dyn Context) -> Option<wb_target::RegisterInfo> {
    let (register, part) = crate::registers::find_register(name, cx.machine().arch(), cx)?;
    part.is_none().then_some(register)
}

/// `None` if the argument is a type.
pub fn template_value(
    argument: &wb_symbols::TemplateArgument,
    cx: &dyn Context,
) -> Option<Result<Value>> {
    let ty = argument.ty.clone();
    Some(match (argument.value.clone()?, argument.address(cx.program())) {
        (_, Some(variable)) => crate::variable_value(&variable, cx),
        (bytes, None) if bytes.is_empty() => {
            Ok(Value::absent(ty, wb_symbols::Absence::OptimizedOut))
        }
        (bytes, None) => Ok(Value::from_bytes(ty, bytes)),
    })
}

pub fn function(function: &wb_symbols::Function) -> Value {
    crate::evaluate::overload::function_value(function)
}

/// A number of any type, to the nearest `double`.
pub fn to_double(value: &Value, cx: &dyn Context) -> Result<f64> {
    let value = crate::gpu_types::unwrapped(value.referent(cx)?, cx)?;
    let double = crate::converted(&value, &crate::Builtin::Double.ty(), cx)?;
    Ok(f64::from_bits(double.raw_number(cx)? as u64))
}

pub fn is_signed(ty: &Type) -> bool {
    ty.is_signed()
}

/// The characters at an address, each `width` bytes long, up to a NUL or to `limit` of them.
pub fn read_string(
    address: Address,
    width: usize,
    limit: usize,
    cx: &dyn Context,
) -> Result<Vec<u8>> {
    let string = crate::print::text::read_string(address, width.max(1), limit, cx);
    string.error.map_or(Ok(string.bytes), Err)
}
