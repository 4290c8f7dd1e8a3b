//! The parts of a value that an editor shows under it, each with an expression of its own.

use std::ops::Range;

use wb_symbols::Type;

use super::arrays::{absence, has_rank};
use super::{classes, components};
use crate::Context;
use crate::builtin::Classify;
use crate::language::Part;

/// In parentheses, unless it is a name with subscripts and components.
fn operand(expression: &str) -> String {
    let mut depth = 0;
    let is_designator = expression.chars().all(|c| {
        match c {
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => return depth > 0 || c.is_ascii_alphanumeric() || "_%:$".contains(c),
        }
        true
    });
    if is_designator { expression.to_owned() } else { format!("({expression})") }
}

/// A section would count from 1, so a column is `u[3]`, which keeps its bounds. Its elements are
/// the language's own again: `u(2,3)`.
fn element(mut array: &str, index: i128) -> String {
    let mut subscripts = index.to_string();
    while let Some((outer, slower)) = array.strip_suffix(']').and_then(|it| it.rsplit_once('['))
        && !outer.is_empty()
        && slower.parse::<i64>().is_ok()
    {
        subscripts += &format!(",{slower}");
        array = outer;
    }
    format!("{array}({subscripts})")
}

pub(super) fn parts(
    expression: &str,
    ty: &Type,
    range: Range<u64>,
    cx: &dyn Context,
) -> Option<Vec<Part>> {
    let whole = operand(expression);
    let ty = ty.referent();
    if classes::is_container(ty) {
        let container = crate::evaluate(expression, cx).ok()?.referent(cx).ok()?;
        let object = classes::shown(&container, true, cx).ok()?;
        let held = if has_rank(object.ty()) { format!("{whole}%_data") } else { whole };
        let is_there = absence(&object).is_none();
        return is_there
            .then(|| parts(&held, object.ty(), range, cx))
            .flatten()
            .or(Some(Vec::new()));
    }
    if has_rank(ty) {
        let has_columns = ty.target().is_some_and(has_rank);
        let part = |position: u64| {
            let index = i128::from(ty.first_index()) + i128::from(position);
            let expression =
                if has_columns { format!("{whole}[{index}]") } else { element(&whole, index) };
            Part { label: index.to_string(), expression }
        };
        return Some(
            (range.start..range.end.min(ty.array_length().unwrap_or(0))).map(part).collect(),
        );
    }
    let record = if ty.is_pointer() { ty.target()? } else { ty };
    let part =
        |(name, ..): (String, _, _)| Part { expression: format!("{whole}%{name}"), label: name };
    record.is_record().then(|| components::listed(record).into_iter().map(part).collect())
}
