//! Calls as C++ resolves them: overloads, methods, operators and the namespaces of arguments.

use wb_symbols::names::split_name;
use wb_symbols::{Function, Method, Signature, Type, TypeKind};
use wb_target::Address;

use super::convert::address_of;
use super::members::{self, base_path, class_name};
use crate::builtin::Classify;
use crate::syntax::MemberName;
use crate::{Context, Error, Result, Value, call_function};

/// How good a conversion is: lower is better. The second number orders conversions of one kind.
type Rank = (u8, usize);

const EXACT: u8 = 0;
const PROMOTION: u8 = 1;
const CONVERSION: u8 = 2;
const TO_BOOL: u8 = 3;
/// Not C++, but a debugger's user means it: an integer for a pointer, say.
const NONSTANDARD: u8 = 10;
const IMPOSSIBLE: u8 = 100;

fn rank_pointee(parameter: &Type, argument: &Type) -> Rank {
    let wanted = parameter.qualifiers();
    let given = argument.qualifiers();
    let path = if argument.is_record() { base_path(argument, parameter) } else { None };
    match path {
        _ if wanted.union(given) != wanted
            && (parameter.is_same(argument) || parameter.is_void()) =>
        {
            (NONSTANDARD, 0)
        }
        _ if parameter.is_same(argument) => (
            EXACT,
            usize::from(wanted.constant != given.constant)
                + usize::from(wanted.volatile != given.volatile),
        ),
        Some(base) => (CONVERSION, base.path.len()),
        None if parameter.is_void() => (CONVERSION, usize::MAX),
        None => (IMPOSSIBLE, 0),
    }
}

fn rank(parameter: &Type, value: &Value, cx: &dyn Context) -> Rank {
    use TypeKind::*;
    let argument = value.ty().referent();
    if let Reference { target, rvalue, .. } = parameter.bare_kind() {
        let is_temporary = matches!(value.ty().bare_kind(), Reference { rvalue: true, .. })
            || value.address().is_none() && !value.ty().is_reference();
        let (kind, order) = if argument.is_record() || target.is_same(argument) {
            rank_pointee(target, argument)
        } else {
            rank(target, value, cx)
        };
        return match (*rvalue, is_temporary) {
            (true, false) if kind == EXACT => (IMPOSSIBLE, 0),
            (false, true) if !target.qualifiers().constant => (IMPOSSIBLE, 0),
            (false, true) => (kind, order.saturating_add(1)),
            _ => (kind, order),
        };
    }
    let lenient = if cx.options().strict_types { IMPOSSIBLE } else { NONSTANDARD };
    let is_null = || value.location().is_none() && value.is_true(cx) == Ok(false);
    match (parameter.bare_kind(), argument.bare_kind()) {
        (Pointer { .. }, Pointer { .. })
            if is_null() && argument.target().is_some_and(Type::is_void) =>
        {
            (CONVERSION, 0)
        }
        (Pointer { target, .. }, Pointer { target: given, .. } | Array { element: given, .. }) => {
            rank_pointee(target, given)
        }
        (Pointer { target, .. }, Function(_)) => rank_pointee(target, argument),
        _ if parameter.is_same(argument) => (EXACT, 0),
        (Pointer { .. }, Integer { .. }) => (if is_null() { CONVERSION } else { lenient }, 0),
        (Integer { .. }, Pointer { .. }) => {
            (if parameter.size() >= argument.size() { NONSTANDARD } else { lenient }, 0)
        }
        (Record(_), Record(_)) => base_path(argument, parameter)
            .map_or((IMPOSSIBLE, 0), |base| (CONVERSION, base.path.len())),
        (_, Enum(enumeration)) if enumeration.scoped => (IMPOSSIBLE, 0),
        (Bool, Pointer { .. } | Array { .. } | MemberPointer { .. }) => (TO_BOOL, 0),
        (Bool, _) if argument.is_number() => (TO_BOOL, 0),
        (Enum(_), Enum(_)) => (IMPOSSIBLE, 0),
        (Enum(own), _) if argument.is_integral() => {
            (if own.scoped { lenient } else { NONSTANDARD }, 0)
        }
        (Integer { signed: true }, _)
            if parameter.size() == 4
                && argument.is_integral()
                && (argument.size() < 4 || matches!(argument.bare_kind(), Enum(_))) =>
        {
            (PROMOTION, 0)
        }
        (Float(_), Float(_)) if (parameter.size(), argument.size()) == (8, 4) => (PROMOTION, 0),
        // Among conversions, one that loses nothing is the likelier meaning.
        _ if parameter.is_number() && argument.is_number() => (
            CONVERSION,
            usize::from(parameter.size() < argument.size())
                + 2 * usize::from(parameter.is_integral() != argument.is_integral()),
        ),
        _ => (IMPOSSIBLE, 0),
    }
}

pub(super) fn ranks(
    signature: &Signature,
    arguments: &[Value],
    cx: &dyn Context,
) -> Option<Vec<Rank>> {
    let count = signature.parameters.len();
    let fits = arguments.len() == count
        || arguments.len() > count && (signature.variadic || !signature.prototyped);
    let of = |(index, value)| {
        signature
            .parameters
            .get(index)
            .map_or((TO_BOOL + 1, 0), |parameter| rank(parameter, value, cx))
    };
    fits.then(|| arguments.iter().enumerate().map(of).collect::<Vec<_>>())
        .filter(|ranks| ranks.iter().all(|rank| rank.0 < IMPOSSIBLE))
}

/// The candidate whose worst conversion is best, and so on down.
pub(super) fn best<T>(
    candidates: impl Iterator<Item = (T, Option<Vec<Rank>>)>,
) -> Option<(T, Vec<Rank>)> {
    let worst_first = |(candidate, ranks): (T, Option<Vec<Rank>>)| {
        let mut ranks = ranks?;
        ranks.sort_by(|a, b| b.cmp(a));
        Some((candidate, ranks))
    };
    candidates.filter_map(worst_first).min_by(|a, b| a.1.cmp(&b.1))
}

pub(crate) fn function_value(function: &Function) -> Value {
    let ty = function
        .ty()
        .unwrap_or_else(|| crate::builtin::undescribed_function("<text variable, no debug info>"));
    Value::at(ty, Address::global(function.entry()))
}

/// The functions of a name in the namespaces of the arguments' classes and their bases.
fn argument_dependent(name: &str, arguments: &[Value], cx: &dyn Context) -> Vec<Function> {
    let innermost =
        |value: &Value| std::iter::successors(Some(value.ty()), |ty| ty.target()).last().cloned();
    let mut types: Vec<Type> = arguments.iter().filter_map(innermost).collect();
    let mut namespaces = Vec::new();
    for _ in 0..256 {
        let Some(ty) = types.pop() else { break };
        let components = split_name(ty.bare().name().unwrap_or_default()).components;
        namespaces.extend((1..components.len()).map(|count| components[..count].join("::")));
        types.extend(ty.bases().iter().map(|base| base.ty.clone()));
    }
    namespaces.sort();
    namespaces.dedup();
    let scope = cx.scope();
    namespaces
        .iter()
        .flat_map(|namespace| scope.overloads(&format!("::{namespace}::{name}")))
        .collect()
}

fn best_function(
    name: &str,
    functions: &[Function],
    arguments: &[Value],
    cx: &dyn Context,
) -> (usize, Option<(Function, Vec<Rank>)>) {
    let ranked = |function: &Function| {
        (function.clone(), function.ty().and_then(|ty| ranks(ty.signature()?, arguments, cx)))
    };
    let mut candidates = functions.to_vec();
    if !name.contains("::") && !name.contains('(') {
        candidates.extend(argument_dependent(name, arguments, cx));
        // What the nearest scope hides is tried only when nothing there will do.
        if functions.is_empty() || best(candidates.iter().map(ranked)).is_none() {
            candidates.extend(cx.scope().overloads(name));
        }
    }
    (candidates.len(), best(candidates.iter().map(ranked)))
}

fn warn_if_nonstandard(ranks: &[Rank], what: &str, cx: &dyn Context) {
    if ranks.first().is_some_and(|worst| worst.0 >= NONSTANDARD) && cx.options().strict_types {
        cx.warn(&format!("Using non-standard conversion to match {what} to supplied arguments"));
    }
}

pub(crate) fn call_overloaded(
    name: &str,
    functions: &[Function],
    arguments: &[Value],
    result: Option<&Type>,
    cx: &dyn Context,
) -> Result<Value> {
    let resolves = cx.options().overload_resolution && cx.language().is_cpp();
    let function = match functions.first() {
        Some(only)
            if !resolves
                || functions.len() == 1
                    && only.language().is_none_or(|language| !language.is_cpp()) =>
        {
            only.clone()
        }
        _ => match best_function(name, functions, arguments, cx) {
            (0, _) => {
                return Err(Error::no_symbol(name));
            }
            (_, None) => bail!("Cannot resolve function {name} to any overloaded instance"),
            (_, Some((function, ranks))) => {
                warn_if_nonstandard(&ranks, &format!("function {name}"), cx);
                function
            }
        },
    };
    if !function.follows_calling_convention() {
        bail!(
            "Cannot call the function '{name}' which does not follow the target calling \
             convention."
        );
    }
    call_function(&function_value(&function), arguments, result, cx)
}

/// A method chosen for a call, and the part of the object that it works on.
struct Bound {
    class: Type,
    method: Method,
    this: Option<Value>,
}

impl Bound {
    fn arguments(&self, written: &[Value]) -> Vec<Value> {
        if self.method.is_static() {
            return written.to_vec();
        }
        self.this.iter().chain(written).cloned().collect()
    }

    fn call(&self, arguments: &[Value], dispatch: bool, cx: &dyn Context) -> Result<Value> {
        let address = match (self.method.virtual_slot, &self.this) {
            _ if cx.is_dry_run() => 0,
            (Some(slot), Some(this)) if dispatch => {
                let table = members::virtual_table(&this.follow(&self.class, cx)?, cx)?;
                cx.machine().read_u64(table.plus(8 * slot))?
            }
            _ => members::method_address(&self.class, &self.method, cx)
                .ok_or_else(|| error!("Cannot evaluate function -- may be inlined"))?,
        };
        let signature = self.method.signature.clone();
        call_function(
            &Value::at(Type::function(signature), Address::global(address)),
            &self.arguments(arguments),
            None,
            cx,
        )
    }
}

fn best_method(
    class: &Type,
    object: Option<&Value>,
    member: &MemberName,
    arguments: &[Value],
    cx: &dyn Context,
) -> Result<Option<(Bound, Vec<Rank>)>> {
    let mut candidates = Vec::new();
    for declarer in members::declarers(class, &member.name) {
        let methods = members::selected_methods(&declarer.ty, member);
        let this = match object {
            Some(object) if methods.iter().any(|method| !method.is_static()) => {
                let in_memory =
                    Value::at(object.ty().clone(), crate::call::memory_address(object, cx)?);
                let part = declarer.within(&in_memory, cx)?;
                Some(address_of(
                    &part.with_type(part.ty().qualified(object.ty().qualifiers())),
                    cx,
                )?)
            }
            _ => None,
        };
        candidates.extend(methods.into_iter().map(|method| Bound {
            class: declarer.ty.clone(),
            method,
            this: this.clone(),
        }));
    }
    let ranked = candidates.into_iter().map(|bound| {
        let ranks = ranks(&bound.method.signature, &bound.arguments(arguments), cx);
        (bound, ranks)
    });
    Ok(best(ranked))
}

/// Calls a method of `class` on `object`. With no object, it is static or takes `this` as an
/// argument.
pub(crate) fn call_method(
    class: &Type,
    object: Option<&Value>,
    member: &MemberName,
    arguments: &[Value],
    cx: &dyn Context,
) -> Result<Value> {
    let name = format!("{}::{}", class_name(class), member.name);
    match best_method(class, object, member, arguments, cx)? {
        Some((bound, ranks)) => {
            warn_if_nonstandard(&ranks, &format!("method {name}"), cx);
            bound.call(arguments, member.class.is_none(), cx)
        }
        None if members::has_member(class, &member.name) => {
            bail!("Cannot resolve method {name} to any overloaded instance")
        }
        None => bail!("Couldn't find method {name}"),
    }
}

/// Applies the program's own operator, if an operand is a class and there is one for it.
pub(crate) fn call_operator(
    operator: &str,
    operands: &[Value],
    cx: &dyn Context,
) -> Result<Option<Value>> {
    let is_class = |value: &Value| value.ty().referent().is_record();
    if !operands.iter().any(is_class) || !cx.language().is_cpp() {
        return Ok(None);
    }
    let name = format!("operator{operator}");
    let object = operands[0].referent(cx)?;
    let member = MemberName { class: None, name: name.clone(), parameters: None };
    let method = best_method(object.ty(), Some(&object), &member, &operands[1..], cx)?;
    let function = (!matches!(operator, "=" | "[]" | "()" | "->"))
        .then(|| best_function(&name, &[], operands, cx).1);
    match (method, function.flatten()) {
        (Some((bound, ranks)), function)
            if function.as_ref().is_none_or(|(_, other)| ranks <= *other) =>
        {
            // The copy that the compiler would write is done without it.
            (!bound.method.artificial || operator != "=")
                .then(|| bound.call(&operands[1..], true, cx))
                .transpose()
        }
        (_, Some((function, _))) => {
            call_function(&function_value(&function), operands, None, cx).map(Some)
        }
        _ => Ok(None),
    }
}
