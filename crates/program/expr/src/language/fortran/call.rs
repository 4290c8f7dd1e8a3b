//! Calls of Fortran procedures. Arguments go by reference, an assumed-shape array goes as a
//! descriptor, and the lengths of strings follow the rest.

use wb_symbols::{Function, Signature, Type, TypeKind, Variable};
use wb_target::Address;

use super::arrays::{self, extents, has_rank, require_present};
use super::components::target;
use super::types::declare;
use crate::builtin::Classify;
use crate::call::{call_with_chain, memory_address};
use crate::evaluate::evaluate;
use crate::evaluate::variables::stored_value;
use crate::language::dimensions;
use crate::syntax::Node;
use crate::{Builtin, Context, Result, Value, call_function};

/// The names that gfortran gives the buffer for a string result, and its length.
const STRING_RESULT: [&str; 2] = ["__result", ".__result"];

fn is_hidden_length(parameter: &Variable) -> bool {
    parameter.is_artificial() && parameter.ty().is_integral() && parameter.name().starts_with('_')
}

fn length(string: &Type) -> Value {
    let length = dimensions(string).1.array_length().unwrap_or(0);
    Value::from_integer(Builtin::Long.ty(), length.into())
}

pub(super) fn call(procedure: &Value, arguments: &[&Node], cx: &dyn Context) -> Result<Value> {
    let ty =
        if procedure.ty().is_pointer() { procedure.ty().target() } else { Some(procedure.ty()) };
    let Some(signature) = ty.and_then(Type::signature) else {
        bail!("Invalid data type for function to be called.")
    };
    if cx.is_dry_run() || cx.frame().is_none() {
        return call_function(procedure, &[], None, cx);
    }
    let address = procedure.to_address(cx)?;
    let Some(function) =
        cx.program().outer_function_at(address.offset).filter(|it| it.has_debug_info())
    else {
        bail!("The procedure has no debug information, so how it takes its arguments is not known.")
    };
    let chain = static_chain(&function, cx)?;
    let mut parameters = function.parameters();
    let mut passed = Vec::new();
    let mut result = None;
    // They can also be given outright, as can the hidden lengths.
    if parameters.iter().map(Variable::name).take(2).eq(STRING_RESULT)
        && arguments.len() < parameters.len()
    {
        let string = parameters.drain(..2).next().map(|it| it.ty().referent().clone());
        let string = string.filter(|it| it.is_string() && it.array_length().is_some());
        let string = string.ok_or_else(|| error!("The length of the result is not known."))?;
        let buffer = memory_address(&Value::from_bytes(string.clone(), Vec::new()), cx)?;
        passed.extend([Value::pointer(&string, buffer), length(&string)]);
        result = Some(Value::at(string, buffer));
    }
    if arguments.len() > parameters.len() {
        bail!("Too many arguments in function call.");
    }
    if !parameters[arguments.len()..].iter().all(is_hidden_length) {
        bail!("Too few arguments in function call.");
    }
    let mut lengths = Vec::new();
    for (argument, parameter) in arguments.iter().zip(&parameters) {
        let (value, actual_type) = pass(argument, parameter, cx)?;
        if dimensions(&actual_type).1.is_string() && !STRING_RESULT.contains(&&*parameter.name()) {
            lengths.push(length(&actual_type));
        }
        passed.push(value);
    }
    let given = parameters[..arguments.len()].iter().filter(|it| is_hidden_length(it)).count();
    passed.extend(lengths.into_iter().skip(given));
    let exact = Signature {
        result: function.return_type().unwrap_or_else(|| signature.result.clone()),
        parameters: passed.iter().map(|value| value.ty().clone()).collect(),
        artificial: 0,
        variadic: false,
        prototyped: true,
    };
    let code = Value::at(Type::function(exact), address);
    let returned = call_with_chain(&code, &passed, None, chain, cx)?;
    result.map_or(Ok(returned), |string| string.detached(cx))
}

/// What a contained procedure needs to reach the variables of its host's latest call.
fn static_chain(procedure: &Function, cx: &dyn Context) -> Result<Option<u64>> {
    let Some(host) = procedure.host() else { return Ok(None) };
    let mut frames = std::iter::successors(cx.frame(), |it| it.caller(cx.machine()).ok().flatten());
    let frame = frames.find(|frame| frame.function() == Some(&host));
    Ok(procedure.static_chain(frame.as_ref(), cx.machine())?)
}

/// What is passed for an argument, and the argument's own type.
fn pass(argument: &Node, parameter: &Variable, cx: &dyn Context) -> Result<(Value, Type)> {
    let wanted = parameter.ty();
    let value = evaluate(argument, cx)?;
    let mismatch = |value: &Value| {
        let wanted = declare(&wanted, "");
        let given = declare(value.ty(), "");
        error!("The argument {} is {wanted}, not {given}.", parameter.name())
    };
    if parameter.is_passed_by_value() && !wanted.is_array() {
        let value = if wanted.is_pointer() { value } else { target(value, cx)? };
        return Ok((crate::converted(&value, &wanted, cx)?, wanted));
    }
    let by_address =
        |address: Address, ty: &Type| Ok((Value::pointer(&Type::void(), address), ty.clone()));
    // The procedure may allocate it, or point it elsewhere, so it gets the variable's own.
    if wanted.has_changing_descriptor() {
        let Node::Variable(variable) = argument else { return Err(mismatch(&value)) };
        let own = stored_value(variable, cx)?;
        let is_alike = own.ty().has_changing_descriptor() && own.ty().is_same(&wanted);
        return match own.address() {
            Some(descriptor) if is_alike => by_address(descriptor, value.ty()),
            _ => Err(mismatch(&value)),
        };
    }
    let takes_as_is = wanted.is_pointer() || wanted.is_record() && wanted.is_same(value.ty());
    let mut value = if takes_as_is { value } else { target(value, cx)? };
    require_present(&value)?;
    let element = dimensions(value.ty()).1.clone();
    let wanted_element = dimensions(&wanted).1;
    let is_alike = match (element.bare_kind(), wanted_element.bare_kind()) {
        (TypeKind::Record(_), _) => element.is_same(wanted_element),
        (TypeKind::Array { .. }, _) => wanted_element.is_string(),
        (given, wanted) => {
            std::mem::discriminant(given) == std::mem::discriminant(wanted)
                && element.size() == wanted_element.size()
        }
    };
    let is_number = |ty: &Type| ty.is_number() || ty.is_complex();
    if !is_alike && is_number(value.ty()) && is_number(&wanted) {
        value = crate::converted(&value.detached(cx)?, &wanted, cx)?;
    } else if !is_alike || has_rank(value.ty()) && !has_rank(&wanted) {
        return Err(mismatch(&value));
    }
    if wanted.has_descriptor() {
        let ranks = [value.ty(), &wanted].map(|ty| dimensions(ty).0.len());
        if ranks[0] != ranks[1] && !wanted.is_assumed_rank() {
            return Err(mismatch(&value));
        }
        return by_address(descriptor(&value, parameter, cx)?, value.ty());
    }
    if value.address().is_none()
        && value.is_assignable()
        && has_rank(value.ty())
        && value.location().is_some()
    {
        bail!("The argument {} must be contiguous.", parameter.name());
    }
    if wanted.is_string() && value.ty().size() < wanted.size() {
        value = arrays::converted(&value, &wanted, cx)?;
    }
    by_address(in_memory(&value, cx)?, value.ty())
}

/// The value's own address, or a copy's.
fn in_memory(value: &Value, cx: &dyn Context) -> Result<Address> {
    match value.location().and_then(|location| location.address_of_byte(0)) {
        Some(address) => Ok(address),
        None => memory_address(&value.detached(cx)?, cx),
    }
}

/// Builds a descriptor in the program, as the compiler of `parameter` lays one out.
fn descriptor(array: &Value, parameter: &Variable, cx: &dyn Context) -> Result<Address> {
    let element = dimensions(array.ty()).1;
    let size = element.size().max(1) as i64;
    let start = in_memory(array, cx)?;
    let mut packed = size;
    let mut steps = Vec::new();
    for length in extents(array)? {
        let next = array.location().and_then(|it| it.address_of_byte(packed as u64));
        let stride = match next {
            Some(next) if length > 1 => next.offset.wrapping_sub(start.offset) as i64,
            _ => packed,
        };
        steps.push((length as i64, stride));
        packed = packed.saturating_mul(length as i64);
    }
    let rank = steps.len() as i64;
    let producer = parameter.producer().unwrap_or_default();
    // From libgfortran.h: the data, an offset, the element's size, the rank and type, the span,
    // and for each dimension a stride in elements and two bounds.
    if !producer.starts_with("GNU Fortran") || steps.iter().any(|(_, stride)| stride % size != 0) {
        bail!("Cannot make a descriptor for the argument {}.", parameter.name());
    }
    let type_code = match element.bare_kind() {
        TypeKind::Integer { .. } => 1,
        TypeKind::Bool => 2,
        TypeKind::Float(_) => 3,
        TypeKind::Complex(_) => 4,
        TypeKind::Record(_) => 5,
        _ => 6,
    };
    let offset: i64 = steps.iter().map(|(_, stride)| -stride / size).sum();
    let mut words = vec![start.offset as i64, offset, size, rank << 32 | type_code << 40, size];
    words.extend(steps.iter().flat_map(|&(length, stride)| [stride / size, 1, length]));
    let ty = Builtin::Long.ty().array(Some(words.len() as u64));
    memory_address(
        &Value::from_bytes(ty, words.iter().flat_map(|it| it.to_le_bytes()).collect()),
        cx,
    )
}
