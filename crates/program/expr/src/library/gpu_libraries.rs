//! The containers and pointers of Thrust, and of libcu++ (`cuda::std`) and its port to HIP.

use wb_symbols::names::{base_name, split_name};
use wb_symbols::{RecordKeyword, Type};

use super::{Contents, Labels, array_at, elements, find, find_any, number, type_argument};
use crate::builtin::Classify;
use crate::{Context, Value};

/// The library's own namespaces, and the inline ones that name its version.
fn is_own_namespace(name: &str) -> bool {
    let is_version = name.strip_prefix("__").is_some_and(|rest| rest.parse::<u32>().is_ok());
    is_version
        || name.starts_with("THRUST_")
        || name.starts_with("_V_")
        || matches!(name, "std" | "detail")
}

pub(super) fn template_name(class: &str) -> Option<&str> {
    if !["thrust::", "cuda::std::", "hip::std::"].iter().any(|start| class.starts_with(start)) {
        return None;
    }
    let components = split_name(class).components;
    let (last, namespaces) = components[1..].split_last()?;
    namespaces.iter().all(|it| is_own_namespace(it)).then(|| base_name(last))
}

/// The plain pointer that one of Thrust's pointers or iterators wraps, however deeply.
pub(super) fn raw_pointer(value: &Value, cx: &dyn Context) -> Option<Value> {
    let inner = |outer: &Value| find(outer, "m_iterator", cx);
    std::iter::successors(Some(value.clone()), inner).take(4).find(|it| it.ty().is_pointer())
}

/// The first element of one of Thrust's vectors.
pub(super) fn vector_start(vector: &Value, cx: &dyn Context) -> Option<Value> {
    raw_pointer(&find(&find(vector, "m_storage", cx)?, "m_begin", cx)?, cx)
}

fn sequence<'a>(
    summary: String,
    start: &Value,
    length: u64,
    cx: &dyn Context,
) -> Option<Contents<'a>> {
    let items = elements(array_at(start, length, cx)?);
    Some(Contents::Container { summary, labels: Labels::None, length: Some(length), items })
}

pub(super) fn contents<'a>(name: &str, value: &Value, cx: &'a dyn Context) -> Option<Contents<'a>> {
    let library =
        if value.ty().bare().name()?.starts_with("thrust") { "thrust" } else { "cuda::std" };
    match name {
        "device_vector" | "host_vector" | "vector_base" => {
            // The storage has a member of this name too, which is the capacity.
            let length = crate::member(value, "m_size", cx).ok()?.to_integer(cx).ok()? as u64;
            let capacity = number(&find(value, "m_storage", cx)?, "m_size", cx)?;
            let summary = format!("thrust::{name} of length {length}, capacity {capacity}");
            sequence(summary, &vector_start(value, cx)?, length, cx)
        }
        "device_ptr" | "pointer" | "normal_iterator" => raw_pointer(value, cx).map(Contents::Alias),
        "device_reference" | "reference" | "tagged_reference" => {
            let pointer = raw_pointer(&find_any(value, &["ptr", "m_ptr"], cx)?, cx)?;
            pointer.follow(pointer.ty().target()?, cx).ok().map(Contents::Alias)
        }
        "array" => find(value, "__elems_", cx).map(Contents::Alias),
        "span" => {
            let fixed = || {
                Some(wb_target::little_endian(
                    value.ty().template_arguments().get(1)?.value.as_ref()?,
                ))
            };
            let length = find_any(value, &["__size_", "__size"], cx)
                .and_then(|size| Some(size.to_integer(cx).ok()? as u64))
                .or_else(fixed)?;
            let start = find_any(value, &["__data_", "__data"], cx)?;
            sequence(format!("{library}::span of length {length}"), &start, length, cx)
        }
        "inplace_vector" => {
            let length = number(value, "__size_", cx)?;
            let array = type_argument(value.ty(), 0, cx)?.array(Some(length));
            let storage =
                find(value, "__elems_", cx).filter(|it| array.size() <= it.ty().size())?;
            Some(Contents::Container {
                summary: format!("{library}::inplace_vector of length {length}"),
                labels: Labels::None,
                length: Some(length),
                items: elements(storage.with_type(array)),
            })
        }
        "basic_string_view" => {
            let start = find(value, "__data_", cx)?;
            array_at(&start, number(value, "__size_", cx)?, cx).map(Contents::Text)
        }
        "pair" => {
            let base = value.ty().bases().first().filter(|base| base.offset == 0)?;
            let fields = base.ty.fields().to_vec();
            let plain = Type::record(RecordKeyword::Struct, None, value.ty().size(), fields);
            Some(Contents::Alias(value.with_type(plain)))
        }
        "optional" | "tuple" | "variant" | "atomic" => {
            let mut contents = super::wrappers::contents(name, value, cx)?;
            if let Contents::Container { summary, .. } = &mut contents
                && summary.starts_with("std::")
            {
                summary.replace_range(.."std".len(), library);
            }
            Some(contents)
        }
        _ => None,
    }
}
