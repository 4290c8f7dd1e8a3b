//! Making values, and operating on them.

use crate::datum::{Bytes, Datum};
use crate::host::{Held, Host};
use std::rc::Rc;
use wb_commands::Result;
use wb_engine::Selection;
use wb_expr::{Builtin, Context, Overlay, Value, operations};
use wb_symbols::{Absence, Type, TypeKind};
use wb_target::{Address, Machine};

requests![
    value_of_plain,
    value_of_bytes,
    absent_value,
    evaluate,
    value_type,
    value_is_unread,
    read_value,
    value_absence,
    value_bytes,
    value_integer,
    value_float,
    value_truth,
    unary,
    binary,
    member,
    value_is_of,
    value_field,
    value_base,
    cast,
    retype,
    referent,
    reference_to,
    dynamic_type,
    call,
    characters,
    history,
    history_length,
    add_history,
    convenience_variable,
    set_convenience_variable,
];

type Made = Result<Rc<Held>>;

fn value_of_plain(host: &mut Host, plain: Datum) -> Made {
    let value = match plain {
        Datum::Bool(truth) => {
            let is_cpp = host.evaluation(host.selection()).language().is_cpp();
            Value::from_integer(
                if is_cpp { Builtin::Bool } else { Builtin::Int }.ty(),
                truth.into(),
            )
        }
        Datum::Integer(number) if i64::try_from(number).is_ok() => {
            Value::from_integer(Builtin::Long.ty(), number)
        }
        Datum::Integer(number) => Value::from_integer(Builtin::UnsignedLong.ty(), number),
        Datum::Float(number) => {
            Value::from_bytes(Builtin::Double.ty(), number.to_le_bytes().into())
        }
        Datum::Text(text) => wb_expr::string_value(&text),
        _ => bail!("That cannot be made a value."),
    };
    host.hold(value)
}

fn value_of_bytes(host: &mut Host, ty: Rc<Type>, Bytes(bytes): Bytes) -> Made {
    host.hold(Value::from_bytes(Type::clone(&ty), bytes))
}

fn absent_value(host: &mut Host, ty: Rc<Type>) -> Made {
    host.hold(Value::absent(Type::clone(&ty), Absence::OptimizedOut))
}

/// With `is_global`, no function's or file's own names are seen.
fn evaluate(host: &mut Host, text: String, is_global: bool, place: Option<Selection>) -> Made {
    let place = place.unwrap_or(host.selection());
    host.make(place, |context| {
        let scope = is_global.then(|| context.scope().without_locals());
        let names = Overlay { scope, ..Overlay::new(context) };
        wb_expr::Expression::parse(&text, &names)?.evaluate(context)
    })
}

fn value_type(_: &mut Host, held: Rc<Held>) -> Result<Rc<Type>> {
    Ok(Rc::new(held.value.ty().clone()))
}

fn value_is_unread(_: &mut Host, held: Rc<Held>) -> Result<bool> {
    Ok(held.value.is_unread())
}

fn read_value(host: &mut Host, held: Rc<Held>) -> Result {
    Ok(held.value.read(&host.context_of(&held))?)
}

/// Why some of it does not exist.
fn value_absence(host: &mut Host, held: Rc<Held>) -> Result<Option<&'static str>> {
    let context = host.context_of(&held);
    // What is in memory is all there, so a large object need not be read.
    if held.value.is_unread() && held.value.address().is_some() {
        return Ok(None);
    }
    match held.value.bytes(&context) {
        Ok(_) => Ok(None),
        Err(wb_expr::Error::Absent(Absence::Unavailable(_))) => Ok(Some("unavailable")),
        Err(wb_expr::Error::Absent(_)) => Ok(Some("optimized out")),
        Err(error) => Err(error.into()),
    }
}

fn value_bytes(host: &mut Host, held: Rc<Held>) -> Result<Bytes> {
    Ok(Bytes(held.value.bytes(&host.context_of(&held))?.to_vec()))
}

fn value_integer(host: &mut Host, held: Rc<Held>) -> Result<Datum> {
    let context = host.context_of(&held);
    // As in a cast, a pointer gives its generic address, which can be made a pointer again.
    if matches!(held.value.ty().bare_kind(), TypeKind::Pointer { .. }) {
        let address = wb_expr::cast(&held.value, &Builtin::UnsignedLong.ty(), &context)?;
        return Ok(Datum::Integer(address.to_integer(&context)?));
    }
    let number = held.value.to_integer(&context)?;
    let is_wrapped =
        number < 0 && matches!(held.value.ty().bare_kind(), TypeKind::Integer { signed: false });
    Ok(if is_wrapped { Datum::Large(number as u128) } else { Datum::Integer(number) })
}

fn value_float(host: &mut Host, held: Rc<Held>) -> Result<f64> {
    Ok(operations::to_double(&held.value, &host.context_of(&held))?)
}

fn value_truth(host: &mut Host, held: Rc<Held>) -> Result<bool> {
    Ok(held.value.is_true(&host.context_of(&held))?)
}

fn unary(host: &mut Host, operator: String, held: Rc<Held>) -> Made {
    host.derive(&held, |value, context| operations::unary(&operator, value, context))
}

fn binary(host: &mut Host, operator: String, left: Rc<Held>, right: Rc<Held>) -> Made {
    let home = host.common_home(&left, &right);
    let left = host.release(&left, home)?;
    let right = host.release(&right, home)?;
    host.make(home, |context| operations::binary(&operator, &left, &right, context))
}

fn member(host: &mut Host, held: Rc<Held>, name: String) -> Made {
    host.derive(&held, |value, context| operations::member(value, &name, context))
}

/// What a pointer or a reference leads to; any other value as it is.
fn object_of(value: &Value, context: &dyn Context) -> wb_expr::Result<Value> {
    let object = value.referent(context)?;
    let is_pointer = matches!(object.ty().bare_kind(), TypeKind::Pointer { .. });
    if is_pointer { operations::unary("*", &object, context) } else { Ok(object) }
}

fn value_is_of(host: &mut Host, held: Rc<Held>, class: Rc<Type>) -> Result<bool> {
    Ok(object_of(&held.value, &host.context_of(&held))?.ty().is_same(&class))
}

fn value_field(host: &mut Host, held: Rc<Held>, class: Rc<Type>, index: usize) -> Made {
    let Some(field) = class.fields().get(index) else { bail!("The type has no such field.") };
    host.derive(&held, |value, context| {
        operations::field(&object_of(value, context)?, field, context)
    })
}

fn value_base(host: &mut Host, held: Rc<Held>, class: Rc<Type>, index: usize) -> Made {
    let Some(base) = class.bases().get(index) else { bail!("The type has no such base.") };
    host.derive(&held, |value, context| {
        operations::base(&object_of(value, context)?, base, context)
    })
}

fn cast(host: &mut Host, held: Rc<Held>, ty: Rc<Type>, kind: String) -> Made {
    host.derive(&held, |value, context| match kind.as_str() {
        "dynamic" => operations::dynamic_cast(value, &ty, context),
        "reinterpret" => operations::reinterpret_cast(value, &ty, context),
        _ => wb_expr::cast(value, &ty, context),
    })
}

fn retype(host: &mut Host, held: Rc<Held>, ty: Rc<Type>) -> Made {
    host.derive(&held, |value, _| Ok(value.with_type(Type::clone(&ty))))
}

fn referent(host: &mut Host, held: Rc<Held>) -> Made {
    host.derive(&held, |value, context| value.referent(context))
}

fn reference_to(host: &mut Host, held: Rc<Held>, is_rvalue: bool) -> Made {
    host.derive(&held, |value, context| {
        let value = value.referent(context)?;
        let space = value.address().map(|it| it.space).unwrap_or_default();
        wb_expr::converted(&value, &value.ty().reference_in(space, is_rvalue), context)
    })
}

fn dynamic_type(host: &mut Host, held: Rc<Held>) -> Result<Rc<Type>> {
    let context = &host.context_of(&held);
    let value = &held.value;
    let whole = |object: wb_expr::Result<Value>| {
        Some(wb_expr::dynamic_value(&object.ok()?, context)?.ty().clone())
    };
    let found = match *value.ty().bare_kind() {
        TypeKind::Pointer { space, .. } => {
            whole(operations::unary("*", value, context)).map(|it| it.pointer_in(space))
        }
        TypeKind::Reference { space, rvalue, .. } => {
            whole(value.referent(context)).map(|it| it.reference_in(space, rvalue))
        }
        _ => whole(Ok(value.clone())),
    };
    Ok(Rc::new(found.unwrap_or_else(|| value.ty().clone())))
}

fn call(host: &mut Host, function: Rc<Held>, arguments: Vec<Rc<Held>>) -> Made {
    let here = host.selection();
    let arguments: Vec<Value> =
        arguments.iter().map(|it| host.release(it, here)).collect::<Result<_>>()?;
    host.make(here, |context| operations::call(&function.value, &arguments, context))
}

/// The bytes that an array holds or a pointer leads to: `length` characters, or those before a NUL.
fn characters(host: &mut Host, held: Rc<Held>, length: Option<u64>) -> Result<Bytes> {
    const CHUNK: usize = 1 << 20;
    let context = host.context_of(&held);
    let value = held.value.referent(&context)?;
    let width = value.ty().target().map_or(1, Type::size).max(1) as usize;
    let bound = value.ty().array_length().filter(|&bound| bound > 0);
    let is_in_memory = value.is_unread() && value.address().is_some();
    if bound.is_some_and(|bound| !is_in_memory && length.is_none_or(|length| length <= bound)) {
        let bytes = value.bytes(&context)?;
        let units = length.map(|it| it as usize).or_else(|| bytes.chunks(width).position(is_nul));
        return Ok(Bytes(bytes[..units.map_or(bytes.len(), |units| units * width)].to_vec()));
    }
    let address: Address = match value.address() {
        _ if matches!(value.ty().bare_kind(), TypeKind::Pointer { .. }) => {
            value.to_address(&context)?
        }
        Some(address) => address,
        None => bail!("Attempt to take address of value not located in memory."),
    };
    let Some(length) = length else {
        let limit = bound.map_or(usize::MAX, |bound| bound as usize);
        return Ok(Bytes(operations::read_string(address, width, limit, &context)?));
    };
    // A length that makes no sense fails at the first hole, before much is allocated.
    let size = (length as usize).saturating_mul(width);
    let mut bytes = Vec::new();
    while bytes.len() < size {
        let start = bytes.len();
        bytes.resize(size.min(start + CHUNK), 0);
        context.read_memory(address.plus(start as u64), &mut bytes[start..])?;
    }
    Ok(Bytes(bytes))
}

fn is_nul(unit: &[u8]) -> bool {
    unit.iter().all(|&byte| byte == 0)
}

fn history(host: &mut Host, number: i64) -> Made {
    // An expression's `$` would be void.
    if number == 0 && history_length(host)? == 0 {
        bail!("The history is empty.");
    }
    host.make(host.selection(), |context| context.store().history(number))
}

fn history_length(host: &mut Host) -> Result<usize> {
    Ok(host.engine().values.store.history_length())
}

fn add_history(host: &mut Host, held: Rc<Held>) -> Result<usize> {
    let context = host.context_of(&held);
    Ok(context.store().record(&held.value, &context)?)
}

fn convenience_variable(host: &mut Host, name: String) -> Result<Option<Rc<Held>>> {
    let held =
        host.make(host.selection(), |context| operations::convenience_variable(&name, context))?;
    Ok(Some(held).filter(|it| !it.value.is_void()))
}

fn set_convenience_variable(host: &mut Host, name: String, held: Option<Rc<Held>>) -> Result {
    let value = held.map(|held| held.value.detached(&host.context_of(&held))).transpose()?;
    let store = &host.engine().values.store;
    match value {
        Some(value) => store.set_variable(&name, value),
        None => store.remove_variable(&name),
    }
    Ok(())
}
