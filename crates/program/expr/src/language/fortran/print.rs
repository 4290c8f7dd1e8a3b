//! Values as Fortran shows them.

use wb_symbols::{Type, TypeKind};

use super::{classes, components};
use crate::evaluate::arithmetic::complex_parts;
use crate::language::dimensions;
use crate::print::text::quote_between;
use crate::print::{MAX_OUTPUT_SIZE, Printer};
use crate::{Result, Value, format_plain};

pub(super) fn print(printer: &mut Printer, value: &Value, depth: usize) -> Result<bool> {
    let ty = value.ty();
    let cx = printer.cx;
    let is_formatted = printer.number_format().is_some();
    match ty.bare_kind() {
        TypeKind::Array { .. } if ty.is_string() && !is_formatted => string(printer, value)?,
        TypeKind::Array { .. } if ty.array_length().is_none() => {
            printer.out += "<assumed size: give a range, as in (1:10)>";
        }
        TypeKind::Record(_) if classes::is_container(ty) && !printer.options.raw_values => {
            printer.part(classes::shown(value, depth == 0, cx), depth);
        }
        TypeKind::Array { .. } | TypeKind::Record(_) if printer.exceeds_depth(depth) => {
            printer.out += "(...)";
        }
        TypeKind::Array { .. } => {
            let mut room = printer.options.elements.map_or(u64::MAX, |limit| limit as u64);
            array(printer, value, &mut room, depth);
        }
        TypeKind::Record(_) => derived(printer, value, depth),
        TypeKind::Complex(_) => {
            let [real, imaginary] = complex_parts(value);
            printer.out +=
                &format!("({},{})", format_plain(&real, cx)?, format_plain(&imaginary, cx)?);
        }
        TypeKind::Bool if !is_formatted => {
            printer.out += if value.is_true(cx)? { ".TRUE." } else { ".FALSE." };
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn string(printer: &mut Printer, value: &Value) -> Result<()> {
    let ty = value.ty();
    if ty.array_length().is_none() {
        printer.out += "<string of unknown length: give a range, as in (1:10)>";
        return Ok(());
    }
    let width = ty.target().map_or(1, Type::size) as usize;
    let prefix = if width == 1 { String::new() } else { format!("{width}_") };
    let bytes = value.leading_bytes(printer.cx)?;
    let is_cut = (bytes.len() as u64) < ty.size();
    printer.out += &quote_between('\'', bytes, (width, &prefix), is_cut, printer.options);
    Ok(())
}

/// One dimension. `room` is how many more elements may be shown, of all dimensions together.
fn array(printer: &mut Printer, value: &Value, room: &mut u64, depth: usize) {
    let Some(item_type) = value.ty().target() else { return };
    let length = value.ty().array_length().unwrap_or(0);
    let inner = dimensions(item_type).0;
    let has_rows = !inner.is_empty();
    let cost = inner.iter().map(|it| it.length.unwrap_or(0)).fold(1, u64::saturating_mul).max(1);
    let separator = if has_rows { " " } else { ", " };
    let threshold = printer.options.repeats.map_or(u64::MAX, |count| count as u64);
    printer.out += "(";
    let mut index = 0;
    while index < length {
        printer.out += if index > 0 { separator } else { "" };
        if *room == 0 || printer.out.len() > MAX_OUTPUT_SIZE {
            printer.out += "...";
            break;
        }
        if printer.options.array_indexes {
            printer.out +=
                &format!("({}) = ", i128::from(value.ty().first_index()) + i128::from(index));
        }
        let item = value.element(item_type, index);
        let end =
            if threshold == u64::MAX { 0 } else { length.min(index.saturating_add(*room / cost)) };
        let is_same = |next: &u64| value.element(item_type, *next).same_contents(&item);
        let run = 1 + (index + 1..end).take_while(is_same).count() as u64;
        let mut own_room = *room;
        if has_rows {
            array(printer, &item, &mut own_room, depth);
        } else {
            printer.part(Ok(item), depth + 1);
        }
        let shown = if run > threshold { run } else { 1 };
        if run > threshold {
            printer.out += &format!("{separator}<repeats {run} times>");
        }
        *room = room.saturating_sub(shown.saturating_mul(cost));
        index += shown;
    }
    printer.out += ")";
}

fn derived(printer: &mut Printer, value: &Value, depth: usize) {
    let is_pretty = printer.options.pretty;
    printer.out += if is_pretty { "(" } else { "( " };
    for (index, (name, _, source)) in components::listed(value.ty()).iter().enumerate() {
        printer.separate(index == 0, is_pretty, depth);
        printer.out += &format!("{name} = ");
        printer.part(components::value_of(value, source, printer.cx), depth + 1);
    }
    if is_pretty {
        printer.new_line(depth);
    }
    printer.out += if is_pretty { ")" } else { " )" };
}
