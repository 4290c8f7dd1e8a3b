//! The strings, sequences, sets and maps of libstdc++, and the ways of walking them that libc++
//! shares.

use wb_symbols::{Field, RecordKeyword, Type};
use wb_target::Address;

use super::{Contents, Indexed, Items, Labels, array_at, elements, find, number, type_argument};
use crate::evaluate::arithmetic::stride;
use crate::value::resolve_generic;
use crate::{Builtin, Context, Result, Value};

/// A walk along links gives up after this many, since a corrupt list may be a circle.
pub(super) const MAX_LINKS: usize = 1 << 24;
pub(super) const MAX_TREE_HEIGHT: usize = 200;

/// The offsets in the nodes of a red-black tree.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    pub parent: u64,
    pub left: u64,
    pub right: u64,
    pub header: u64,
}

pub(super) const TREE: Tree = Tree { parent: 8, left: 16, right: 24, header: 32 };

pub(super) fn counted(name: &str, count: u64) -> String {
    format!("std::{name} with {count} element{}", if count == 1 { "" } else { "s" })
}

pub(super) fn contents<'a>(name: &str, value: &Value, cx: &'a dyn Context) -> Option<Contents<'a>> {
    let container = |summary, labels, length, items| {
        Some(Contents::Container { summary, labels, length, items })
    };
    let labels = if name.ends_with("map") { Labels::Keys } else { Labels::Indices };
    match name {
        "basic_string" => {
            // Clang may leave out the type of the member that holds the pointer, which is the
            // first.
            let first = || {
                Some(value.part(find(value, "_M_local_buf", cx)?.ty().target()?.pointer(), 0, None))
            };
            array_at(
                &find(value, "_M_p", cx).or_else(first)?,
                number(value, "_M_string_length", cx)?,
                cx,
            )
            .map(Contents::Text)
        }
        "pair" if !value.ty().bases().is_empty() => {
            let fields = value.ty().fields().to_vec();
            Some(Contents::Alias(value.with_type(Type::record(
                RecordKeyword::Struct,
                None,
                value.ty().size(),
                fields,
            ))))
        }
        "basic_string_view" => {
            array_at(&find(value, "_M_str", cx)?, number(value, "_M_len", cx)?, cx)
                .map(Contents::Text)
        }
        "path" => contents("basic_string", &find(value, "_M_pathname", cx)?, cx),
        "array" => find(value, "_M_elems", cx).map(Contents::Alias),
        "vector" if find(value, "_M_start", cx)?.ty().target().is_none() => bit_vector(value, cx),
        "vector" => {
            let start = find(value, "_M_start", cx)?;
            let length = distance(value, "_M_finish", cx)?;
            let summary = format!(
                "std::vector of length {length}, capacity {}",
                distance(value, "_M_end_of_storage", cx)?
            );
            container(
                summary,
                Labels::None,
                Some(length.max(0) as u64),
                elements(array_at(&start, length.max(0) as u64, cx)?),
            )
        }
        "span" | "initializer_list" => {
            let fixed = || {
                Some(wb_target::little_endian(
                    value.ty().template_arguments().get(1)?.value.as_ref()?,
                ))
            };
            let length = number(value, "_M_extent_value", cx)
                .or_else(|| number(value, "_M_len", cx))
                .or_else(|| number(value, "__size_", cx))
                .or_else(fixed)?;
            let start = super::find_any(value, &["_M_ptr", "_M_array", "__begin_"], cx)?;
            container(
                format!("std::{name} of length {length}"),
                Labels::None,
                Some(length),
                elements(array_at(&start, length, cx)?),
            )
        }
        "deque" => deque(value, cx),
        "list" | "forward_list" => {
            let (head, end, header) = match name {
                "list" => {
                    (find(value, "_M_node", cx)?, find(value, "_M_node", cx)?.address()?.offset, 16)
                }
                _ => (find(value, "_M_head", cx)?, 0, 8),
            };
            let first = number(&head, "_M_next", cx)?;
            let summary = format!(
                "{}std::{}{name}",
                if first == end { "empty " } else { "" },
                if name == "list" { "__cxx11::" } else { "" }
            );
            container(
                summary,
                labels,
                number(&head, "_M_size", cx),
                linked(first, end, (0, header), type_argument(value.ty(), 0, cx)?, cx),
            )
        }
        "map" | "multimap" | "set" | "multiset" => {
            let count = number(value, "_M_node_count", cx)?;
            let element = element_type(value.ty(), labels, cx)?;
            let first = number(&find(value, "_M_header", cx)?, "_M_left", cx)?;
            container(
                counted(name, count),
                labels,
                Some(count),
                tree(TREE, first, count, element, cx),
            )
        }
        "unordered_map" | "unordered_multimap" | "unordered_set" | "unordered_multiset" => {
            let count = number(value, "_M_element_count", cx)?;
            let first = number(value, "_M_nxt", cx)?;
            container(
                counted(name, count),
                labels,
                Some(count),
                linked(first, 0, (0, 8), element_type(value.ty(), labels, cx)?, cx),
            )
        }
        "stack" | "queue" | "priority_queue" => {
            match super::contents(&find(value, "c", cx)?, cx)? {
                Contents::Container { summary, labels, length, items } => {
                    container(format!("std::{name} wrapping: {summary}"), labels, length, items)
                }
                _ => None,
            }
        }
        "__normal_iterator" | "_Deque_iterator" => {
            let pointer = find(value, "_M_current", cx).or_else(|| find(value, "_M_cur", cx))?;
            pointer
                .is_true(cx)
                .ok()?
                .then(|| pointer.follow(pointer.ty().target()?, cx).ok().map(Contents::Alias))?
        }
        "_List_iterator"
        | "_List_const_iterator"
        | "_Rb_tree_iterator"
        | "_Rb_tree_const_iterator"
        | "_Node_iterator"
        | "_Node_const_iterator" => {
            let header = [("_List", 16), ("_Rb", TREE.header), ("_Node", 8)]
                .iter()
                .find(|(start, _)| name.starts_with(start))?
                .1;
            let node = number(value, "_M_node", cx)
                .or_else(|| number(value, "_M_cur", cx))
                .filter(|&node| node != 0)?;
            // GCC gives a list's iterator no template arguments.
            let element = type_argument(value.ty(), 0, cx).or_else(|| {
                let reference = value.ty().nested_types(|own| own == "reference").pop()?.ty;
                reference.target().cloned().inspect(|it| it.complete_from(cx.program()))
            })?;
            Some(Contents::Alias(in_node(node, header, &element, cx)))
        }
        _ => None,
    }
}

/// In elements, from a vector's start to another of its pointers.
pub(super) fn distance(vector: &Value, to: &str, cx: &dyn Context) -> Option<i64> {
    let bytes = number(vector, to, cx)?.wrapping_sub(number(vector, "_M_start", cx)?) as i64;
    bytes.checked_div(stride(find(vector, "_M_start", cx)?.ty(), cx).ok()? as i64)
}

pub(super) fn link(node: u64, offset: u64, cx: &dyn Context) -> Result<u64> {
    Ok(cx.machine().read_u64(resolve_generic(Address::global(node), cx).plus(offset))?)
}

/// The element that follows a node's links. Compilers often leave the node's own type out.
pub(super) fn in_node(node: u64, header: u64, element: &Type, cx: &dyn Context) -> Value {
    Value::at(
        element.clone(),
        resolve_generic(Address::global(node), cx)
            .plus(header.next_multiple_of(element.alignment())),
    )
}

/// Each node has its link at `next`, and its element after `header`.
pub(super) fn linked<'a>(
    first: u64,
    end: u64,
    (next, header): (u64, u64),
    element: Type,
    cx: &'a dyn Context,
) -> Items<'a> {
    let nodes = std::iter::successors(Some(Ok(first)), move |node: &Result<u64>| {
        Some(link(*node.as_ref().ok()?, next, cx))
    });
    Box::new(
        nodes
            .take_while(move |node| *node != Ok(end))
            .take(MAX_LINKS)
            .map(move |node| Ok(in_node(node?, header, &element, cx))),
    )
}

pub(super) fn tree<'a>(
    shape: Tree,
    first: u64,
    count: u64,
    element: Type,
    cx: &'a dyn Context,
) -> Items<'a> {
    let nodes = std::iter::successors(Some(Ok(first)), move |node: &Result<u64>| {
        Some(next_in_tree(shape, *node.as_ref().ok()?, cx))
    });
    Box::new(
        nodes
            .take((count as usize).min(MAX_LINKS))
            .map(move |node| Ok(in_node(node?, shape.header, &element, cx))),
    )
}

fn next_in_tree(shape: Tree, mut node: u64, cx: &dyn Context) -> Result<u64> {
    let right = link(node, shape.right, cx)?;
    node = if right == 0 { node } else { right };
    for _ in 0..MAX_TREE_HEIGHT {
        let next = link(node, if right == 0 { shape.parent } else { shape.left }, cx)?;
        match right {
            0 if link(next, shape.right, cx)? != node => return Ok(next),
            1.. if next == 0 => return Ok(node),
            _ => node = next,
        }
    }
    bail!("The tree's links are corrupt.")
}

pub(super) fn element_type(container: &Type, labels: Labels, cx: &dyn Context) -> Option<Type> {
    let key = type_argument(container, 0, cx)?;
    if labels != Labels::Keys {
        return Some(key);
    }
    let value = type_argument(container, 1, cx)?;
    let offset = key.size().checked_next_multiple_of(value.alignment())?;
    let size = offset.checked_add(value.size())?;
    Some(Type::record(
        RecordKeyword::Struct,
        None,
        size,
        vec![Field::new("first", key, 0), Field::new("second", value, offset)],
    ))
}

fn bit_vector<'a>(value: &Value, cx: &'a dyn Context) -> Option<Contents<'a>> {
    let start = number(&find(value, "_M_start", cx)?, "_M_p", cx)?;
    let finish = find(value, "_M_finish", cx)?;
    let bits_to = |end: u64| end.wrapping_sub(start).wrapping_mul(8);
    let length =
        bits_to(number(&finish, "_M_p", cx)?).wrapping_add(number(&finish, "_M_offset", cx)?);
    Some(bits(start, length, bits_to(number(value, "_M_end_of_storage", cx)?)))
}

pub(super) fn bits<'a>(start: u64, length: u64, capacity: u64) -> Contents<'a> {
    let summary = format!("std::vector<bool> of length {length}, capacity {capacity}");
    let storage = Value::at(Builtin::Bool.ty(), Address::global(start));
    let items = Box::new(Indexed {
        range: 0..length,
        get: move |index| Ok(storage.part(Builtin::Bool.ty(), index, Some(1))),
    });
    Contents::Container { summary, labels: Labels::None, length: Some(length), items }
}

fn deque<'a>(value: &Value, cx: &'a dyn Context) -> Option<Contents<'a>> {
    let element = type_argument(value.ty(), 0, cx).filter(|element| element.size() > 0)?;
    let per_block = (512 / element.size()).max(1);
    let place = |name| {
        let iterator = find(value, name, cx)?;
        let within = number(&iterator, "_M_cur", cx)?
            .wrapping_sub(number(&iterator, "_M_first", cx)?)
            / element.size();
        Some((number(&iterator, "_M_node", cx)?, within))
    };
    let ((table, skipped), (last_block, used)) = (place("_M_start")?, place("_M_finish")?);
    let end = (last_block.wrapping_sub(table) / 8).wrapping_mul(per_block).wrapping_add(used);
    Some(blocks(table, per_block, skipped..end, element, cx))
}

/// A deque: the `used` elements of the blocks that `table` points to.
pub(super) fn blocks<'a>(
    table: u64,
    per_block: u64,
    used: std::ops::Range<u64>,
    element: Type,
    cx: &'a dyn Context,
) -> Contents<'a> {
    let length = used.end.wrapping_sub(used.start);
    let get = move |index: u64| {
        let at = index.wrapping_add(used.start);
        let block = link(table, (at / per_block).wrapping_mul(8), cx)?;
        Ok(Value::at(element.clone(), Address::global(block).plus(at % per_block * element.size())))
    };
    let items = Box::new(Indexed { range: 0..length, get });
    Contents::Container {
        summary: counted("deque", length),
        labels: Labels::None,
        length: Some(length),
        items,
    }
}
