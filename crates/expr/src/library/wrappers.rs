//! Smart pointers, optionals, variants and tuples.

use wb_symbols::{Spelling, Type};

use super::{Contents, Labels, find, number, type_argument};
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
    let title = || Some(format!("std::{name}<{}>", Spelling::new(true).name(&type_argument(value.ty(), 0, cx)?)));
    match name {
        "unique_ptr" => holding(title()?, Labels::Named("get()"), vec![owned_pointer(name, value, cx)?]),
        "shared_ptr" | "weak_ptr" => {
            let state = match reference_counts(value, cx)? {
                None => "empty".to_owned(),
                Some((0, weak)) => format!("expired, weak count {weak}"),
                Some((uses, weak)) => format!("use count {uses}, weak count {}", weak - 1),
            };
            holding(format!("{} ({state})", title()?), Labels::Named("get()"), vec![owned_pointer(name, value, cx)?])
        }
        "optional" => match optional_value(value, cx)? {
            Some(held) => holding(title()?, Labels::Named("[contained value]"), vec![held]),
            None => holding(format!("{} [no contained value]", title()?), Labels::None, Vec::new()),
        },
        "variant" => {
            let (index, mut storage) = (number(value, "_M_index", cx)?, find(value, "_M_u", cx)?);
            let title = class_name(value.ty());
            if find(value, "_M_index", cx)?.bytes(cx).ok()?.iter().all(|&byte| byte == 0xff) {
                return holding(format!("{title} [no contained value]"), Labels::None, Vec::new());
            }
            for _ in 0..index {
                storage = crate::member(&storage, "_M_rest", cx).ok()?;
            }
            let slot = crate::member(&storage, "_M_first", cx).ok()?;
            holding(
                format!("{title} [index {index}]"),
                Labels::None,
                vec![slot.part(type_argument(slot.ty(), 0, cx)?, 0, None)],
            )
        }
        "tuple" => match tuple_elements(value, cx)? {
            elements if elements.is_empty() => holding("empty std::tuple".to_owned(), Labels::None, elements),
            elements => holding("std::tuple containing".to_owned(), Labels::Indices, elements),
        },
        "atomic" => {
            let held = ["_M_i", "_M_p", "_M_fp"].iter().find_map(|name| find(value, name, cx))?;
            holding(class_name(value.ty()).to_owned(), Labels::None, vec![held])
        }
        "reference_wrapper" => {
            let pointer = find(value, "_M_data", cx)?;
            pointer.follow(pointer.ty().target()?, cx).ok().map(Contents::Alias)
        }
        _ => None,
    }
}

pub(super) fn owned_pointer(name: &str, value: &Value, cx: &dyn Context) -> Option<Value> {
    match name {
        "shared_ptr" | "weak_ptr" => find(value, "_M_ptr", cx),
        "unique_ptr" => {
            let holder = find(value, "_M_t", cx)?;
            tuple_elements(&find(&holder, "_M_t", cx).unwrap_or(holder), cx)?.into_iter().next()
        }
        _ => None,
    }
}

/// The strong and weak counts, unless the pointer is empty. They follow the control block's virtual table.
pub(super) fn reference_counts(value: &Value, cx: &dyn Context) -> Option<Option<(i32, i32)>> {
    let block = find(value, "_M_pi", cx)?.to_address(cx).ok()?;
    if block.offset == 0 {
        return Some(None);
    }
    let counts = cx.machine().read_u64(block.plus(8)).ok()?;
    Some(Some((counts as i32, (counts >> 32) as i32)))
}

pub(super) fn optional_value(value: &Value, cx: &dyn Context) -> Option<Option<Value>> {
    Some((number(value, "_M_engaged", cx)? != 0).then_some(find(value, "_M_value", cx)?))
}

fn tuple_elements(tuple: &Value, cx: &dyn Context) -> Option<Vec<Value>> {
    let position = |ty: &Type| -> Option<u32> {
        let arguments = class_name(ty).strip_prefix("std::_Head_base<")?;
        arguments[..arguments.find(|c: char| !c.is_ascii_digit())?].parse().ok()
    };
    let mut heads = subobjects(tuple.ty(), &|ty| position(ty).is_some());
    heads.sort_by_key(|head| position(&head.ty));
    let element = |head: Value| {
        crate::member(&head, "_M_head_impl", cx).ok().or_else(|| Some(head.with_type(type_argument(head.ty(), 1, cx)?)))
    };
    heads.iter().map(|head| element(head.within(tuple, cx).ok()?)).collect()
}
