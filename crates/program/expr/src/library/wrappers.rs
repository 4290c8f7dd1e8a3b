//! Smart pointers, optionals, variants and tuples.

use wb_symbols::{Spelling, Type};

use super::{Contents, Labels, find, find_any, type_argument};
use crate::evaluate::members::{class_name, subobjects};
use crate::{Context, Value};

pub(super) fn contents<'a>(name: &str, value: &Value, cx: &'a dyn Context) -> Option<Contents<'a>> {
    let holding = |summary: String, labels, items: Vec<Value>| {
        Some(Contents::Container {
            summary,
            labels,
            length: Some(items.len() as u64),
            items: Box::new(items.into_iter().map(Ok)),
        })
    };
    let title = || {
        Some(format!(
            "std::{name}<{}>",
            Spelling::new(true).name(&type_argument(value.ty(), 0, cx)?)
        ))
    };
    match name {
        "unique_ptr" => {
            holding(title()?, Labels::Named("get()"), vec![owned_pointer(name, value, cx)?])
        }
        "shared_ptr" | "weak_ptr" => {
            let state = match reference_counts(value, cx)? {
                None => "empty".to_owned(),
                Some((0, weak)) => format!("expired, weak count {weak}"),
                Some((uses, weak)) => format!("use count {uses}, weak count {}", weak - 1),
            };
            holding(
                format!("{} ({state})", title()?),
                Labels::Named("get()"),
                vec![owned_pointer(name, value, cx)?],
            )
        }
        "optional" => match optional_value(value, cx)? {
            Some(held) => holding(title()?, Labels::Named("[contained value]"), vec![held]),
            None => holding(format!("{} [no contained value]", title()?), Labels::None, Vec::new()),
        },
        "variant" => {
            let index = variant_index(value, cx)?;
            let mut storage = find_any(value, &["_M_u", "__data", "__data_"], cx)?;
            let member = |outer: &Value, names: [&str; 3]| {
                names.iter().find_map(|name| crate::member(outer, name, cx).ok())
            };
            let title = class_name(value.ty()).replace("std::__1::", "std::");
            if index.bytes(cx).ok()?.iter().all(|&byte| byte == 0xff) {
                return holding(format!("{title} [no contained value]"), Labels::None, Vec::new());
            }
            let index = index.to_integer(cx).ok()?;
            for _ in 0..index {
                storage = member(&storage, ["_M_rest", "__tail", "__tail_"])?;
            }
            let slot = member(&storage, ["_M_first", "__head", "__head_"])?;
            let held = crate::member(&slot, "__value", cx).ok();
            holding(
                format!("{title} [index {index}]"),
                Labels::None,
                vec![held.or_else(|| Some(slot.part(type_argument(slot.ty(), 0, cx)?, 0, None)))?],
            )
        }
        "tuple" => match tuple_elements(value, cx)? {
            elements if elements.is_empty() => {
                holding("empty std::tuple".to_owned(), Labels::None, elements)
            }
            elements => holding("std::tuple containing".to_owned(), Labels::Indices, elements),
        },
        "atomic" => {
            let held = find_any(value, &["_M_i", "_M_p", "_M_fp", "__a_value"], cx)?;
            holding(class_name(value.ty()).to_owned(), Labels::None, vec![held])
        }
        "reference_wrapper" => {
            let pointer = find_any(value, &["_M_data", "__f_"], cx)?;
            pointer.follow(pointer.ty().target()?, cx).ok().map(Contents::Alias)
        }
        _ => None,
    }
}

pub(super) fn variant_index(value: &Value, cx: &dyn Context) -> Option<Value> {
    find_any(value, &["_M_index", "__index", "__index_"], cx)
}

pub(super) fn owned_pointer(name: &str, value: &Value, cx: &dyn Context) -> Option<Value> {
    match name {
        "device_ptr" | "pointer" | "normal_iterator" => {
            super::gpu_libraries::raw_pointer(value, cx)
        }
        "shared_ptr" | "weak_ptr" => find_any(value, &["_M_ptr", "__ptr_"], cx),
        // Before libc++ 20 it is the first of a pair.
        "unique_ptr" if let Some(pointer) = crate::member(value, "__ptr_", cx).ok() => {
            if pointer.ty().target().is_some() {
                Some(pointer)
            } else {
                find(&pointer, "__value_", cx)
            }
        }
        "unique_ptr" => {
            let holder = find(value, "_M_t", cx)?;
            tuple_elements(&find(&holder, "_M_t", cx).unwrap_or(holder), cx)?.into_iter().next()
        }
        _ => None,
    }
}

/// The strong and weak counts, unless the pointer is empty. They follow the control block's virtual
/// table.
pub(super) fn reference_counts(value: &Value, cx: &dyn Context) -> Option<Option<(i32, i32)>> {
    let block = find_any(value, &["_M_pi", "__cntrl_"], cx)?.to_address(cx).ok()?;
    if block.offset == 0 {
        return Some(None);
    }
    let counts = cx.machine().read_u64(block.plus(8)).ok()?;
    if super::libcxx::is_from_libcxx(value.ty()) {
        // There each is a word, and one less than the count.
        let weak = cx.machine().read_u64(block.plus(16)).ok()?;
        return Some(Some(((counts as i32).wrapping_add(1), (weak as i32).wrapping_add(1))));
    }
    Some(Some((counts as i32, (counts >> 32) as i32)))
}

pub(super) fn optional_value(value: &Value, cx: &dyn Context) -> Option<Option<Value>> {
    let engaged = find_any(value, &["_M_engaged", "__engaged_"], cx)?.is_true(cx).ok()?;
    Some(engaged.then_some(find_any(value, &["_M_value", "__val_"], cx)?))
}

fn tuple_elements(tuple: &Value, cx: &dyn Context) -> Option<Vec<Value>> {
    let tuple = &crate::member(tuple, "__base_", cx).unwrap_or_else(|_| tuple.clone());
    let position = |ty: &Type| -> Option<u32> {
        super::template_name(ty).filter(|name| matches!(*name, "_Head_base" | "__tuple_leaf"))?;
        let (_, arguments) = class_name(ty).split_once('<')?;
        arguments[..arguments.find(|c: char| !c.is_ascii_digit())?].parse().ok()
    };
    let mut heads = subobjects(tuple.ty(), &|ty| position(ty).is_some());
    // An empty tuple has no leaves, but neither has one whose layout is not known.
    if heads.is_empty() && tuple.ty().size() > 1 {
        return None;
    }
    heads.sort_by_key(|head| position(&head.ty));
    let element = |head: Value| {
        ["_M_head_impl", "__value_"]
            .iter()
            .find_map(|name| crate::member(&head, name, cx).ok())
            .or_else(|| Some(head.with_type(type_argument(head.ty(), 1, cx)?)))
    };
    heads.iter().map(|head| element(head.within(tuple, cx).ok()?)).collect()
}
