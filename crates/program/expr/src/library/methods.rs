//! The methods and operators of standard types that only look.

use super::wrappers::{optional_value, owned_pointer, reference_counts, variant_index};
use super::{Contents, Items, Labels, contents, elements, find_any, template_name};
use crate::builtin::Classify;
use crate::evaluate::arithmetic::{binary, truth};
use crate::evaluate::convert::{address_of, convert, decay};
use crate::evaluate::dereference;
use crate::syntax::BinaryOp;
use crate::{Builtin, Context, Overlay, Result, Value, member};

fn size(count: u64) -> Value {
    Value::from_integer(Builtin::UnsignedLong.ty(), count.into())
}

/// The items of a string or container, how many there are, and whether they are keyed.
fn sequence<'a>(object: &Value, cx: &'a dyn Context) -> Option<(Items<'a>, u64, bool)> {
    match contents(object, cx)? {
        Contents::Text(array) | Contents::Alias(array) => {
            array.ty().array_length().map(|length| (elements(array), length, false))
        }
        Contents::Container { labels: Labels::Named(_), .. } => None,
        Contents::Container { labels, length: Some(length), items, .. } => {
            Some((items, length, labels == Labels::Keys))
        }
        Contents::Container { items, .. } => {
            let all: Vec<_> = items.collect();
            let length = all.len() as u64;
            Some((Box::new(all.into_iter()), length, false))
        }
    }
}

/// The characters of a standard string.
pub(crate) fn text_of(value: &Value, cx: &dyn Context) -> Option<Result<Vec<u8>>> {
    let Contents::Text(array) = contents(value, cx)? else { return None };
    Some(array.bytes(cx).map(<[u8]>::to_vec))
}

fn equal(a: &Value, b: &Value, cx: &dyn Context) -> Result<bool> {
    let a = a.referent(cx)?;
    let b = b.referent(cx)?;
    if [&a, &b].iter().any(|value| matches!(contents(value, cx), Some(Contents::Text(_)))) {
        return Ok(
            crate::printf::string_bytes(&a, 1, cx)? == crate::printf::string_bytes(&b, 1, cx)?
        );
    }
    binary(BinaryOp::Equal, &a, &b, cx)?.is_true(cx)
}

fn matching(items: Items, keyed: bool, key: &Value, cx: &dyn Context) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for item in items {
        let item = item?;
        let own = if keyed { member(&item, "first", cx)? } else { item.clone() };
        // The container's methods take a key of its own type.
        let is_number = own.ty().is_integral() || own.ty().float_format().is_some();
        let key = if is_number { convert(&key.referent(cx)?, own.ty(), cx)? } else { key.clone() };
        if equal(&own, &key, cx)? {
            found.push(item);
        }
    }
    Ok(found)
}

fn item(object: &Value, index: &Value, cx: &dyn Context) -> Option<Result<Value>> {
    let (mut items, length, keyed) = sequence(object, cx)?;
    Some(match keyed {
        true => matching(items, true, index, cx).and_then(|found| {
            member(found.first().ok_or_else(|| error!("The map has no such key."))?, "second", cx)
        }),
        false => index.to_integer(cx).and_then(|index| {
            let found = usize::try_from(index).ok().and_then(|index| items.nth(index));
            found.unwrap_or_else(|| {
                Err(error!("Index {index} is out of range: the size is {length}."))
            })
        }),
    })
}

/// What `*` gives, for a smart pointer, optional or iterator.
fn pointee(name: &str, object: &Value, cx: &dyn Context) -> Option<Result<Value>> {
    match name {
        "optional" => optional_value(object, cx)
            .map(|held| held.ok_or_else(|| error!("The optional holds no value."))),
        "unique_ptr" | "shared_ptr" | "device_ptr" | "pointer" | "normal_iterator" => {
            owned_pointer(name, object, cx).map(|pointer| dereference(&pointer, cx))
        }
        _ if name.contains("_iter")
            && let Some(Contents::Alias(element)) = contents(object, cx) =>
        {
            Some(Ok(element))
        }
        _ => None,
    }
}

/// Even the type of an element is found by looking at the container, so these read memory in a dry
/// run too.
fn reading<'a>(cx: &'a dyn Context) -> Overlay<'a> {
    Overlay { dry_run: false, ..Overlay::new(cx) }
}

pub(crate) fn operator(text: &str, operands: &[Value], cx: &dyn Context) -> Option<Result<Value>> {
    let cx = &reading(cx);
    let standard = operands
        .iter()
        .find(|operand| template_name(operand.ty().referent()).is_some())?
        .referent(cx)
        .ok()?;
    let name = template_name(standard.ty())?;
    let pointer = || owned_pointer(name, &standard, cx);
    let engaged = || {
        pointer()
            .map(|pointer| pointer.is_true(cx))
            .or_else(|| Some(Ok(optional_value(&standard, cx)?.is_some())))
    };
    match (text, operands) {
        ("*", [_]) => pointee(name, &standard, cx),
        ("->", [_]) => pointee(name, &standard, cx).map(|object| address_of(&object?, cx)),
        ("!", [_]) => engaged().map(|engaged| Ok(truth(!engaged?, cx))),
        ("[]", [_, index]) if let Some(pointer) = pointer() => {
            Some(binary(BinaryOp::Add, &pointer, index, cx).and_then(|at| dereference(&at, cx)))
        }
        ("[]", [object, index]) => item(&object.referent(cx).ok()?, index, cx),
        ("==" | "!=", [a, b]) => {
            let unwrap = |value: &Value| {
                let value = value.referent(cx).ok()?;
                Some(
                    template_name(value.ty())
                        .and_then(|name| owned_pointer(name, &value, cx))
                        .unwrap_or(value),
                )
            };
            (name.starts_with("basic_string") || pointer().is_some()).then_some(())?;
            Some(equal(&unwrap(a)?, &unwrap(b)?, cx).map(|same| truth(same == (text == "=="), cx)))
        }
        _ => None,
    }
}

pub(crate) fn call_method(
    object: &Value,
    method: &str,
    arguments: &[Value],
    cx: &dyn Context,
) -> Option<Result<Value>> {
    let name = template_name(object.ty())?;
    let cx = &reading(cx);
    let length = || sequence(object, cx).map(|(_, length, _)| length);
    let at = |index: u64| item(object, &size(index), cx);
    match (method, arguments) {
        ("size" | "length", []) => length().map(size).map(Ok),
        ("empty", []) => length().map(|length| Ok(truth(length == 0, cx))),
        ("capacity", []) if name == "vector" => {
            let count = super::containers::distance(object, "_M_end_of_storage", cx);
            count
                .or_else(|| Some(super::libcxx::vector_sizes(object, cx)?.1))
                .map(|count| Ok(size(count as u64)))
        }
        ("front" | "back" | "top", []) if length()? == 0 => {
            Some(Err(error!("The container is empty.")))
        }
        ("front", []) => at(0),
        ("top", []) if name == "priority_queue" => at(0),
        ("back" | "top", []) => at(length()? - 1),
        ("at", [index]) => item(object, index, cx),
        ("count" | "contains", [key]) if name.ends_with("map") || name.ends_with("set") => {
            let (items, _, keyed) = sequence(object, cx)?;
            Some(matching(items, keyed, key, cx).map(|found| {
                if method == "count" {
                    size(found.len() as u64)
                } else {
                    truth(!found.is_empty(), cx)
                }
            }))
        }
        ("data" | "c_str", []) if let Some(Contents::Text(characters)) = contents(object, cx) => {
            Some(decay(&characters, cx))
        }
        ("data", []) if let Some(start) = super::gpu_libraries::vector_start(object, cx) => {
            Some(Ok(start))
        }
        ("data", []) => {
            let start = find_any(
                object,
                &["_M_start", "_M_ptr", "_M_elems", "__begin_", "__data_", "__elems_"],
                cx,
            )?;
            (!start.ty().is_record()).then(|| decay(&start, cx))
        }
        ("get", []) => owned_pointer(name, object, cx).map(Ok),
        ("use_count", []) => reference_counts(object, cx).map(|counts| {
            Ok(Value::from_integer(Builtin::Long.ty(), counts.unwrap_or_default().0.into()))
        }),
        ("has_value", []) => optional_value(object, cx).map(|held| Ok(truth(held.is_some(), cx))),
        ("value", []) if name == "optional" => pointee(name, object, cx),
        ("index", []) if name == "variant" => {
            variant_index(object, cx).map(|index| Ok(size(index.to_integer(cx)? as u64)))
        }
        ("load", []) if name == "atomic" => at(0),
        _ => operator(
            method.strip_prefix("operator")?,
            &[std::slice::from_ref(object), arguments].concat(),
            cx,
        ),
    }
}
