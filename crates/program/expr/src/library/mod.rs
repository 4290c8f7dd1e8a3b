//! The C++ standard library's types, understood from their layout in libstdc++ and libc++. Nothing
//! is called, so this works when the compiler inlined every method, and in core files and GPU code.

mod containers;
mod gpu_libraries;
mod iterators;
mod libcxx;
mod methods;
mod wrappers;

pub(crate) use methods::{call_method, operator, text_of};
use wb_symbols::Type;
use wb_symbols::names::{base_name, split_name};

use crate::builtin::Classify;
use crate::evaluate::members::{base_value, field_value};
use crate::{Context, Result, Value};

/// How the items of a container are labelled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Labels {
    None,
    Indices,
    /// Each item is a pair of a key and a value.
    Keys,
    /// The one item has this name.
    Named(&'static str),
}

pub type Items<'a> = Box<dyn Iterator<Item = Result<Value>> + 'a>;

/// What a standard type holds.
pub enum Contents<'a> {
    /// An array of characters with no terminator.
    Text(Value),
    /// It stands for another value, as an iterator does.
    Alias(Value),
    Container {
        summary: String,
        labels: Labels,
        /// The number of items, where that is recorded.
        length: Option<u64>,
        items: Items<'a>,
    },
}

/// The name of the standard template that `ty` is an instance of, such as `vector`.
pub(crate) fn template_name(ty: &Type) -> Option<&str> {
    if !ty.is_record() {
        return None;
    }
    let name = ty.bare().name()?;
    if !name.starts_with("std::") && !name.starts_with("__gnu_cxx::") {
        return gpu_libraries::template_name(name);
    }
    match split_name(name).components[..] {
        [_, last]
        | [_, "__cxx11" | "__detail" | "__cxx1998" | "__1", last]
        | [_, "__1", "__fs", "filesystem", last]
        | [_, "filesystem", "__cxx11", last] => Some(base_name(last)),
        _ => None,
    }
}

/// Whether a container's items lie side by side, as those of an array do.
pub fn is_contiguous(ty: &Type) -> bool {
    let is_bits = ty.bare().name().is_some_and(|name| name.contains("::vector<bool,"));
    !is_bits
        && template_name(ty).is_some_and(|name| {
            name.ends_with("vector") || matches!(name, "array" | "span" | "vector_base")
        })
}

/// `None` for other types, and for layouts that are not the known ones.
pub fn contents<'a>(value: &Value, cx: &'a dyn Context) -> Option<Contents<'a>> {
    let name = template_name(value.ty())?;
    if gpu_libraries::template_name(value.ty().bare().name()?).is_some() {
        return gpu_libraries::contents(name, value, cx);
    }
    if let Some(element) = iterators::element(name, value, cx) {
        return Some(Contents::Alias(element));
    }
    let library =
        if libcxx::is_from_libcxx(value.ty()) { libcxx::contents } else { containers::contents };
    library(name, value, cx).or_else(|| wrappers::contents(name, value, cx))
}

/// The nearest member of a name, through bases and members that are structs themselves.
fn find(value: &Value, name: &str, cx: &dyn Context) -> Option<Value> {
    let mut pending = std::collections::VecDeque::from([value.clone()]);
    for _ in 0..64 {
        let next = pending.pop_front()?;
        for field in next.ty().fields().iter().filter(|field| !field.is_static) {
            if field.name == name {
                return field_value(&next, field, cx).ok();
            }
            if field.ty.is_record() {
                pending.extend(field_value(&next, field, cx).ok());
            }
        }
        pending
            .extend(next.ty().bases().iter().filter_map(|base| base_value(&next, base, cx).ok()));
    }
    None
}

/// The same, by the names that the libraries have for it.
fn find_any(value: &Value, names: &[&str], cx: &dyn Context) -> Option<Value> {
    names.iter().find_map(|name| find(value, name, cx))
}

fn number(value: &Value, name: &str, cx: &dyn Context) -> Option<u64> {
    Some(find(value, name, cx)?.to_integer(cx).ok()? as u64)
}

fn type_argument(ty: &Type, index: usize, cx: &dyn Context) -> Option<Type> {
    let argument = ty.template_arguments().into_iter().nth(index)?.ty;
    argument.complete_from(cx.program());
    Some(argument)
}

/// The array of `length` elements that a pointer leads to.
fn array_at(pointer: &Value, length: u64, cx: &dyn Context) -> Option<Value> {
    let element = pointer.ty().target()?;
    element.complete_from(cx.program());
    Some(Value::at(element.array(Some(length)), pointer.to_address(cx).ok()?))
}

pub(crate) fn elements<'a>(array: Value) -> Items<'a> {
    let length = array.ty().array_length().unwrap_or(0);
    let element = array.ty().target().cloned().unwrap_or_else(Type::void);
    Box::new(Indexed { range: 0..length, get: move |index| Ok(array.element(&element, index)) })
}

/// Items that can be reached without going through the ones before.
struct Indexed<F> {
    range: std::ops::Range<u64>,
    get: F,
}

impl<F: Fn(u64) -> Result<Value>> Iterator for Indexed<F> {
    type Item = Result<Value>;

    fn next(&mut self) -> Option<Self::Item> {
        self.nth(0)
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        self.range.nth(skipped).map(&self.get)
    }
}
