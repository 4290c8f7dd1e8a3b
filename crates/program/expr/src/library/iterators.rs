//! The iterators that wrap another, and those that are at their container's end.

use wb_symbols::Absence;

use super::containers::{self, MAX_LINKS, MAX_TREE_HEIGHT, Tree, link};
use super::{Contents, find, find_any, libcxx, number, template_name};
use crate::builtin::Classify;
use crate::{Context, Value};

/// In a list of either library, what follows the two links: an element, or in the head the size.
const LIST_HEADER: u64 = 16;

/// How an iterator gets from one element to another.
enum Walk {
    Array,
    Deque,
    List { node: u64, previous: u64 },
    Tree { node: u64, shape: Tree },
    Other,
}

/// The element that `*` gives, which is absent at the end. `None` for other types.
pub(super) fn element(name: &str, iterator: &Value, cx: &dyn Context) -> Option<Value> {
    if !name.contains("_iter") {
        return None;
    }
    let base = || find_any(iterator, &["current", "_M_current", "__current_"], cx);
    match name {
        "reverse_iterator" => before(&base()?, cx),
        "move_iterator" => at(&base()?, cx),
        _ => {
            let element = unchecked(iterator, cx)?;
            Some(unless_end(element, &walk(iterator, cx)?, cx))
        }
    }
}

fn at(iterator: &Value, cx: &dyn Context) -> Option<Value> {
    match template_name(iterator.ty()) {
        Some(name) => element(name, iterator, cx),
        None => unchecked(iterator, cx),
    }
}

/// What is where an iterator or pointer leads, be it an element or not.
fn unchecked(iterator: &Value, cx: &dyn Context) -> Option<Value> {
    if iterator.ty().is_pointer() {
        iterator.is_true(cx).ok()?.then_some(())?;
        return iterator.follow(iterator.ty().target()?, cx).ok();
    }
    let name = template_name(iterator.ty())?;
    let library =
        if libcxx::is_from_libcxx(iterator.ty()) { libcxx::contents } else { containers::contents };
    match library(name, iterator, cx)? {
        Contents::Alias(element) => Some(element),
        _ => None,
    }
}

fn walk(iterator: &Value, cx: &dyn Context) -> Option<Walk> {
    if iterator.ty().is_pointer() {
        return Some(Walk::Array);
    }
    let node = || libcxx::word(iterator, 0, cx);
    Some(match template_name(iterator.ty())? {
        "__normal_iterator" | "__wrap_iter" => Walk::Array,
        "_Deque_iterator" | "__deque_iterator" => Walk::Deque,
        "_List_iterator" | "_List_const_iterator" => Walk::List { node: node()?, previous: 8 },
        "__list_iterator" | "__list_const_iterator" => Walk::List { node: node()?, previous: 0 },
        name if name.starts_with("_Rb_tree") => {
            Walk::Tree { node: node()?, shape: containers::TREE }
        }
        name if name.starts_with("__tree") || name.starts_with("__map") => {
            Walk::Tree { node: node()?, shape: libcxx::TREE }
        }
        _ => Walk::Other,
    })
}

fn unless_end(element: Value, walk: &Walk, cx: &dyn Context) -> Value {
    let is_end = match *walk {
        Walk::List { node, previous } => is_list_head(node, previous, cx) == Some(true),
        Walk::Tree { node, shape } => is_tree_head(node, shape, cx),
        _ => false,
    };
    if is_end { end(&element) } else { element }
}

fn end(element: &Value) -> Value {
    Value::absent(element.ty().clone(), Absence::because("the iterator is at the end"))
}

/// The head holds the list's size, so it is known if no other node holds that number.
fn is_list_head(head: u64, previous: u64, cx: &dyn Context) -> Option<bool> {
    let size = link(head, LIST_HEADER, cx).ok().filter(|&size| size < MAX_LINKS as u64)?;
    let mut node = link(head, previous, cx).ok()?;
    for _ in 0..size {
        if node == head || link(node, LIST_HEADER, cx).ok()? == size {
            return Some(false);
        }
        node = link(node, previous, cx).ok()?;
    }
    Some(node == head)
}

fn is_tree_head(node: u64, shape: Tree, cx: &dyn Context) -> bool {
    let parent = link(node, shape.parent, cx).unwrap_or(0);
    let is_child = [shape.left, shape.right].iter().any(|&side| link(parent, side, cx) == Ok(node));
    // libstdc++'s head and root are each other's parents, and the head is the red one.
    let is_in_circle = link(parent, shape.parent, cx) == Ok(node);
    if shape.parent == containers::TREE.parent {
        return parent == 0 || is_in_circle && link(node, 0, cx).is_ok_and(|it| it as u32 == 0);
    }
    !is_child
}

/// The element before the one that an iterator is at.
fn before(iterator: &Value, cx: &dyn Context) -> Option<Value> {
    let element = unchecked(iterator, cx)?;
    element.ty().complete_from(cx.program());
    let address = element.address()?;
    let moved = |bytes: u64| Value::at(element.ty().clone(), address.plus(bytes));
    match walk(iterator, cx)? {
        Walk::Array => Some(moved(element.ty().size().wrapping_neg())),
        Walk::Deque => {
            let previous = before_in_deque(iterator, address.offset, element.ty().size(), cx)?;
            Some(moved(previous.wrapping_sub(address.offset)))
        }
        Walk::List { node, previous } => {
            let other = link(node, previous, cx).ok()?;
            let walk = Walk::List { node: other, previous };
            Some(unless_end(moved(other.wrapping_sub(node)), &walk, cx))
        }
        Walk::Tree { node, shape } => Some(match before_in_tree(node, shape, cx)? {
            Some(other) => moved(other.wrapping_sub(node)),
            None => end(&element),
        }),
        Walk::Other => None,
    }
}

fn before_in_deque(iterator: &Value, address: u64, size: u64, cx: &dyn Context) -> Option<u64> {
    (size > 0).then_some(())?;
    let (slot, per_block) = match find(iterator, "_M_node", cx) {
        Some(_) => (number(iterator, "_M_node", cx)?, (512 / size).max(1)),
        None => (libcxx::word(iterator, 0, cx)?, (4096 / size).max(16)),
    };
    if link(slot, 0, cx).ok()? != address {
        return Some(address.wrapping_sub(size));
    }
    Some(link(slot.wrapping_sub(8), 0, cx).ok()?.wrapping_add((per_block - 1).wrapping_mul(size)))
}

/// `Some(None)` if the node is the first.
fn before_in_tree(start: u64, shape: Tree, cx: &dyn Context) -> Option<Option<u64>> {
    let follow = |node, offset| link(node, offset, cx).ok();
    let is_gnu_head = shape.parent == containers::TREE.parent && is_tree_head(start, shape, cx);
    let mut node = follow(start, if is_gnu_head { shape.parent } else { shape.left })?;
    if node != 0 {
        for _ in 0..MAX_TREE_HEIGHT {
            match follow(node, shape.right)? {
                0 => return Some(Some(node)),
                right => node = right,
            }
        }
        return None;
    }
    node = start;
    for _ in 0..MAX_TREE_HEIGHT {
        if is_tree_head(node, shape, cx) {
            return Some(None);
        }
        let parent = follow(node, shape.parent)?;
        if !is_tree_head(parent, shape, cx) && follow(parent, shape.right)? == node {
            return Some(Some(parent));
        }
        node = parent;
    }
    None
}
