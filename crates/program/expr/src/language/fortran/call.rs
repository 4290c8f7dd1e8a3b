//! Calls of Fortran procedures. Arguments go by reference, an assumed-shape array goes as a
//! descriptor, and the lengths of strings follow the rest.

use wb_symbols::{Function, Signature, Type, TypeKind, Variable};
use wb_target::Address;

use super::arrays::{self, has_rank, require_present};
use super::components::target;
use super::types::declare;
use super::{classes, descriptor};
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

/// Flang leaves out some arguments, and the hidden one for a result that is an array or a string.
/// It describes a `class` as a pointer, though that takes a descriptor.
fn require_described(function: &Function) -> Result<()> {
    if function.is_from_gcc() {
        return Ok(());
    }
    let parameters = function.parameters();
    let is_plain = |ty: Type| !ty.is_void() && !ty.is_array() && !ty.is_record();
    let is_described = function.fortran_heading().is_some_and(|heading| {
        heading.arguments.len() == parameters.len()
            && (heading.is_subroutine || function.return_type().is_some_and(is_plain))
    });
    if !is_described || parameters.iter().any(|it| it.ty().is_pointer() || it.ty().is_string()) {
        bail!(
            "Cannot call {}: how it takes its arguments is not fully described.",
            function.name()
        );
    }
    Ok(())
}

/// Where a function leaves a result that it does not return in registers.
enum Buffer {
    String(Value),
    /// The descriptor of an allocatable array of this type.
    Array(Address, Type),
}

impl Buffer {
    /// Makes the one that `parameters` start with, if they do. They are then dropped, and `passed`
    /// gets what stands for them.
    fn prepare(
        parameters: &mut Vec<Variable>,
        passed: &mut Vec<Value>,
        cx: &dyn Context,
    ) -> Result<Option<Self>> {
        let names: Vec<String> = parameters.iter().map(Variable::name).collect();
        if names.first().is_none_or(|name| name != STRING_RESULT[0]) {
            return Ok(None);
        }
        let ty = parameters.remove(0).ty().referent().clone();
        if names.get(1).is_some_and(|name| name == STRING_RESULT[1]) {
            parameters.remove(0);
            if !ty.is_string() || ty.array_length().is_none() {
                bail!("The length of the result is not known.");
            }
            let buffer = memory_address(&Value::from_bytes(ty.clone(), Vec::new()), cx)?;
            passed.extend([Value::pointer(&ty, buffer), length(&ty)]);
            return Ok(Some(Self::String(Value::at(ty, buffer))));
        }
        if !ty.is_allocatable() {
            bail!("The function returns an array whose shape is not recorded.");
        }
        let descriptor = descriptor::unallocated(cx)?;
        passed.push(Value::pointer(&Type::void(), descriptor));
        Ok(Some(Self::Array(descriptor, ty)))
    }

    fn result(self, cx: &dyn Context) -> Result<Value> {
        match self {
            Self::String(string) => string.detached(cx),
            Self::Array(at, ty) => {
                let (bounds, element) = dimensions(&ty);
                descriptor::read(at, element, bounds.len(), cx)
            }
        }
    }
}

/// An argument that has been evaluated.
struct Argument<'a> {
    value: Value,
    /// If that is all that it is.
    variable: Option<&'a Variable>,
}

/// `object` is the `x` of `x%procedure(...)`.
pub(super) fn call(
    procedure: &Value,
    object: Option<Value>,
    nodes: &[&Node],
    cx: &dyn Context,
) -> Result<Value> {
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
    require_described(&function)?;
    let chain = static_chain(&function, cx)?;
    let mut parameters = function.parameters();
    let mut arguments = Vec::new();
    // A `nopass` procedure does not take the object.
    let takes = |object: &Value| {
        let first = parameters.iter().find(|it| !STRING_RESULT.contains(&&*it.name()));
        first.is_some_and(|it| classes::accepts(&it.ty(), object.ty()))
    };
    arguments.extend(object.filter(takes).map(|value| Argument { value, variable: None }));
    for node in nodes {
        let variable = if let Node::Variable(variable) = node { Some(variable) } else { None };
        arguments.push(Argument { value: evaluate(node, cx)?, variable });
    }
    let mut passed = Vec::new();
    // The buffer can also be given outright, as can the hidden lengths.
    let is_all_given = arguments.len() >= parameters.len();
    let result =
        if is_all_given { None } else { Buffer::prepare(&mut parameters, &mut passed, cx)? };
    if arguments.len() > parameters.len() {
        bail!("Too many arguments in function call.");
    }
    let mut lengths = Vec::new();
    for (argument, parameter) in arguments.iter().zip(&parameters) {
        let (value, actual_type) = pass(argument, parameter, cx)?;
        if dimensions(&actual_type).1.is_string() && !STRING_RESULT.contains(&&*parameter.name()) {
            lengths.push(length(&actual_type));
        }
        passed.push(value);
    }
    for omitted in parameters[arguments.len()..].iter().filter(|it| !is_hidden_length(it)) {
        if !is_optional(omitted, &function) {
            bail!("Too few arguments in function call.");
        }
        passed.push(Value::pointer(&Type::void(), Address::global(0)));
        if dimensions(&omitted.ty()).1.is_string() {
            lengths.push(Value::from_integer(Builtin::Long.ty(), 0));
        }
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
    result.map_or(Ok(returned), |buffer| buffer.result(cx))
}

/// One that goes by value has a hidden flag too, which is not made.
fn is_optional(parameter: &Variable, function: &Function) -> bool {
    let arguments = function.fortran_heading().map(|heading| heading.arguments).unwrap_or_default();
    arguments.contains(&(parameter.name(), true)) && !parameter.is_passed_by_value()
}

/// What a contained procedure needs to reach the variables of its host's latest call.
fn static_chain(procedure: &Function, cx: &dyn Context) -> Result<Option<u64>> {
    let Some(host) = procedure.host() else { return Ok(None) };
    let mut frames = std::iter::successors(cx.frame(), |it| it.caller(cx.machine()).ok().flatten());
    let frame = frames.find(|frame| frame.function() == Some(&host));
    Ok(procedure.static_chain(frame.as_ref(), cx.machine())?)
}

/// What is passed for an argument, and the argument's own type.
fn pass(argument: &Argument, parameter: &Variable, cx: &dyn Context) -> Result<(Value, Type)> {
    let wanted = parameter.ty();
    let value = argument.value.clone();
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
        let Some(variable) = argument.variable else { return Err(mismatch(&value)) };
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
    if let Some(container) = classes::contained(&value, &wanted, cx)? {
        return by_address(container, value.ty());
    }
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

fn descriptor(array: &Value, parameter: &Variable, cx: &dyn Context) -> Result<Address> {
    let is_stored = array.location().is_some_and(|it| it.address_of_byte(0).is_some());
    let stored = if is_stored {
        array.clone()
    } else {
        Value::at(array.ty().clone(), in_memory(array, cx)?)
    };
    let is_gfortrans = parameter.producer().is_some_and(|it| it.starts_with("GNU Fortran"));
    let made = if is_gfortrans { descriptor::describing(&stored, cx)? } else { None };
    made.ok_or_else(|| error!("Cannot make a descriptor for the argument {}.", parameter.name()))
}
