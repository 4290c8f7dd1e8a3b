//! The strings and containers of LLVM's libc++. Their members' names change between its releases
//! but their layout does not, so they are read as words. That holds with the standard allocator,
//! which takes no room.

use wb_symbols::Type;
use wb_target::Address;

use super::containers::{Tree, bits, blocks, counted, element_type, in_node, link, linked, tree};
use super::{Contents, Labels, array_at, elements, find, number, type_argument};
use crate::evaluate::members::class_name;
use crate::{Builtin, Context, Value};

/// An element follows its node's colour directly, with no padding between.
pub(super) const TREE: Tree = Tree { left: 0, right: 8, parent: 16, header: 25 };

pub(super) fn is_from_libcxx(ty: &Type) -> bool {
    class_name(ty).starts_with("std::__1::")
}

pub(super) fn word(value: &Value, index: u64, cx: &dyn Context) -> Option<u64> {
    Some(value.part(Builtin::UnsignedLong.ty(), 64 * index, None).to_integer(cx).ok()? as u64)
}

/// A short string is held in place, and the lowest bit says which kind this is.
fn string(value: &Value, cx: &dyn Context) -> Option<Value> {
    // Clang describes the class only in the library's own debug information, so its name must tell
    // the character.
    let character = match class_name(value.ty()).split(['<', ',', '>']).nth(1)? {
        "wchar_t" => Builtin::WideChar,
        "char16_t" => Builtin::Char16,
        "char32_t" => Builtin::Char32,
        _ => Builtin::Char,
    }
    .ty();
    Some(match word(value, 0, cx)? {
        first if first & 1 == 0 => {
            value.part(character.array(Some((first & 0xff) >> 1)), 8 * character.size(), None)
        }
        _ => Value::at(
            character.array(Some(word(value, 1, cx)?)),
            Address::global(word(value, 2, cx)?),
        ),
    })
}

/// A vector's length and capacity.
pub(super) fn vector_sizes(vector: &Value, cx: &dyn Context) -> Option<(i64, i64)> {
    let size = type_argument(vector.ty(), 0, cx)?.size() as i64;
    let count =
        |end| (word(vector, end, cx)?.wrapping_sub(word(vector, 0, cx)?) as i64).checked_div(size);
    count(1).zip(count(2))
}

pub(super) fn contents<'a>(name: &str, value: &Value, cx: &'a dyn Context) -> Option<Contents<'a>> {
    let container = |summary, labels, length, items| {
        Some(Contents::Container { summary, labels, length, items })
    };
    let labels = if name.ends_with("map") { Labels::Keys } else { Labels::Indices };
    let word = |index| word(value, index, cx);
    let element = || element_type(value.ty(), labels, cx);
    match name {
        _ if class_name(value.ty()).contains("polymorphic_allocator") => None,
        "basic_string" => string(value, cx).map(Contents::Text),
        "basic_string_view" => {
            array_at(&find(value, "__data_", cx)?, word(1)?, cx).map(Contents::Text)
        }
        "path" => string(&find(value, "__pn_", cx)?, cx).map(Contents::Text),
        "array" => find(value, "__elems_", cx).map(Contents::Alias),
        "vector" if class_name(value.ty()).starts_with("std::__1::vector<bool,") => {
            Some(bits(word(0)?, word(1)?, word(2)?.wrapping_mul(64)))
        }
        "vector" if value.ty().size() == 24 => {
            let (length, capacity) = vector_sizes(value, cx)?;
            let items =
                elements(array_at(&find(value, "__begin_", cx)?, length.max(0) as u64, cx)?);
            container(
                format!("std::vector of length {length}, capacity {capacity}"),
                Labels::None,
                Some(length.max(0) as u64),
                items,
            )
        }
        "span" => {
            let fixed = || {
                Some(wb_target::little_endian(
                    value.ty().template_arguments().get(1)?.value.as_ref()?,
                ))
            };
            let length = number(value, "__size_", cx).or_else(fixed)?;
            let items = elements(array_at(&find(value, "__data_", cx)?, length, cx)?);
            container(format!("std::span of length {length}"), Labels::None, Some(length), items)
        }
        "deque" if value.ty().size() == 48 => {
            let element = element().filter(|element| element.size() > 0)?;
            let per_block = if element.size() < 256 { 4096 / element.size() } else { 16 };
            Some(blocks(
                word(1)?,
                per_block,
                word(4)?..word(4)?.wrapping_add(word(5)?),
                element,
                cx,
            ))
        }
        "list" if value.ty().size() == 24 => {
            let items = linked(word(1)?, value.address()?.offset, (8, 16), element()?, cx);
            container(
                format!("{}std::list", if word(2)? == 0 { "empty " } else { "" }),
                labels,
                word(2),
                items,
            )
        }
        "forward_list" => {
            let summary = format!("{}std::forward_list", if word(0)? == 0 { "empty " } else { "" });
            container(summary, labels, None, linked(word(0)?, 0, (0, 8), element()?, cx))
        }
        "map" | "multimap" | "set" | "multiset" if value.ty().size() == 24 => container(
            counted(name, word(2)?),
            labels,
            word(2),
            tree(TREE, word(0)?, word(2)?, element()?, cx),
        ),
        "unordered_map" | "unordered_multimap" | "unordered_set" | "unordered_multiset"
            if value.ty().size() == 40 =>
        {
            container(
                counted(name, word(3)?),
                labels,
                word(3),
                linked(word(2)?, 0, (0, 16), element()?, cx),
            )
        }
        "stack" | "queue" | "priority_queue" => super::containers::contents(name, value, cx),
        _ => pointee(name, value, cx).map(Contents::Alias),
    }
}

/// What an iterator is at.
fn pointee(name: &str, iterator: &Value, cx: &dyn Context) -> Option<Value> {
    if !name.contains("_iter") {
        return None;
    }
    let argument = type_argument(iterator.ty(), 0, cx)?;
    let node = word(iterator, 0, cx).filter(|&node| node != 0)?;
    let nested = |wanted: &str| {
        Some(iterator.ty().nested_types(|own| own == wanted).pop()?.ty.bare().clone())
    };
    let element = || nested("reference").and_then(|reference| reference.target().cloned());
    match name {
        "__wrap_iter" => Some(in_node(node, 0, argument.target()?, cx)),
        "__deque_iterator" => Some(in_node(word(iterator, 1, cx)?, 0, &argument, cx)),
        "__list_iterator" | "__list_const_iterator" => {
            link(node, 0, cx).ok().map(|_| in_node(node, 16, &argument, cx))
        }
        "__tree_iterator" | "__tree_const_iterator" => {
            Some(in_node(node, TREE.header, &argument, cx))
        }
        "__map_iterator" | "__map_const_iterator" => {
            Some(in_node(node, TREE.header, &element()?, cx))
        }
        _ if name.starts_with("__hash") => Some(in_node(node, 16, &element()?, cx)),
        _ => None,
    }
}
