//! Rust's values. Its expressions and types are read and written as C++'s.

use wb_symbols::{Field, Language, Type, TypeKind};

use crate::builtin::Classify;
use crate::evaluate::members::field_value;
use crate::print::Printer;
use crate::print::text::quote_character;
use crate::{Result, Value};

fn is_rusts_record(ty: &Type) -> bool {
    ty.is_record() && ty.bare().language() == Some(Language::Rust) && !ty.has_variants()
}

/// False if the value has no form of its own in Rust.
pub(super) fn print(printer: &mut Printer, value: &Value, depth: usize) -> Result<bool> {
    let ty = value.ty().bare();
    let is_decimal = printer.number_format().is_none() && printer.options.output_radix == 10;
    match (ty.kind(), ty.fields()) {
        _ if ty.name() == Some("()") => printer.out += "()",
        (TypeKind::Array { .. }, _) if ty.array_length() == Some(0) => printer.out += "{}",
        (TypeKind::Character { .. }, _) if ty.size() == 4 && is_decimal => {
            let quoted = quote_character(value.bytes(printer.cx)?, "", printer.options);
            printer.out += &format!("{} {quoted}", value.to_integer(printer.cx)?);
        }
        _ if is_rusts_record(ty) => record(printer, value, " ", depth),
        // An enum whose variant has been chosen has that as its one member.
        (TypeKind::Record(_), [variant])
            if ty.language().is_none() && is_rusts_record(&variant.ty) =>
        {
            let variant = field_value(value, variant, printer.cx)?;
            record(printer, &variant, "", depth);
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// `gap` stands between the name and the members.
fn record(printer: &mut Printer, value: &Value, gap: &str, depth: usize) {
    let name = value.ty().bare().written_name().unwrap_or_default();
    let fields = value.ty().fields();
    let is_tuple = name.starts_with('(') && name.ends_with(')');
    if !is_tuple {
        printer.out += &name;
        if fields.is_empty() {
            return;
        }
        printer.out += gap;
    }
    let is_numbered = |(index, field): (usize, &Field)| field.name == format!("__{index}");
    let has_names = !fields.iter().enumerate().all(is_numbered);
    let [open, close] = if has_names { ["{", "}"] } else { ["(", ")"] };
    printer.out += open;
    if printer.exceeds_depth(depth) {
        printer.out += "...";
    } else {
        let on_own_lines = has_names && printer.options.pretty;
        for (index, field) in fields.iter().enumerate() {
            printer.separate(index == 0, on_own_lines, depth);
            if has_names {
                printer.out += &format!("{}: ", field.name);
            }
            printer.part(field_value(value, field, printer.cx), depth + 1);
        }
        if on_own_lines {
            printer.new_line(depth);
        }
    }
    printer.out += close;
}
