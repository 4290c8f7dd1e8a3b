//! Numbers, enumerators, flags and addresses.

use wb_symbols::{Enumeration, FloatFormat, Language, TypeKind};
use wb_target::{Address, AddressSpace, FlagField};

use super::text::{quote_character, text_kind};
use crate::builtin::Classify;
use crate::float::format_float;
use crate::value::extend;
use crate::{Context, Result, Value};

/// `<name+offset>` for an address inside a function or variable.
pub fn format_symbolic(address: Address, cx: &dyn Context) -> Option<String> {
    if !matches!(address.space, AddressSpace::Global | AddressSpace::Generic) {
        return None;
    }
    let (name, offset) = cx.program().describe_address(address.offset)?;
    if cx.options().max_symbolic_offset.is_some_and(|limit| offset > limit as u64) {
        return None;
    }
    let mangled = || Some(cx.program().symbol_at(address.offset)?.linkage_name);
    let name = if cx.options().demangle { name } else { mangled().unwrap_or(name) };
    let offset = if offset == 0 { String::new() } else { format!("{:+}", offset as i64) };
    let line = cx.options().symbol_filename.then(|| cx.program().line_at(address.offset)).flatten();
    Some(format!(
        "<{name}{offset}{}>",
        line.map(|line| format!(" at {}:{}", line.file.name(), line.line)).unwrap_or_default()
    ))
}

/// An address, and what it points into.
pub fn format_address(address: Address, cx: &dyn Context) -> String {
    match format_symbolic(address, cx) {
        Some(symbol) if cx.options().address => format!("{address} {symbol}"),
        Some(symbol) => symbol,
        None => address.to_string(),
    }
}

fn binary(bits: u128, width: usize, cx: &dyn Context) -> String {
    let digits = format!("{bits:0width$b}");
    if !cx.options().nibbles || digits == "0" {
        return digits;
    }
    let padded = format!("{digits:0>0$}", digits.len().next_multiple_of(4));
    let separator = match cx.language() {
        Language::Rust => "_",
        language if language.is_cpp() => "'",
        _ => " ",
    };
    (0..padded.len()).step_by(4).map(|at| &padded[at..at + 4]).collect::<Vec<_>>().join(separator)
}

fn float_of_size(size: usize) -> Option<FloatFormat> {
    [(2, FloatFormat::Half), (4, FloatFormat::Single), (8, FloatFormat::Double)]
        .into_iter()
        .find_map(|(own, format)| (own == size).then_some(format))
}

/// A scalar in the format of a letter. With `padded`, as `x` shows memory: with all its digits.
pub fn format_scalar(
    value: &Value,
    letter: char,
    padded: bool,
    cx: &dyn Context,
) -> Result<String> {
    let ty = value.ty();
    let bits = value.raw_number(cx)?;
    let size = ty.size().min(16) as usize;
    let width = |digits: usize| if padded || letter == 'z' { digits } else { 0 };
    let number = match letter {
        'x' | 'z' => format!("0x{:01$x}", bits, width(2 * size)),
        'o' if bits == 0 => "0".to_owned(),
        'o' => format!("0{bits:o}"),
        't' => binary(bits, width(8 * size), cx),
        'd' => extend(bits, 8 * size as u64, true).to_string(),
        'u' => bits.to_string(),
        'c' => {
            let code = extend(
                value.to_integer(cx)? as u128,
                8,
                ty.is_signed() || ty.float_format().is_some(),
            );
            return Ok(format!("{code} {}", quote_character(&[code as u8], "", cx.options())));
        }
        'a' => {
            return Ok(format_address(
                Address::new(ty.pointer_space().unwrap_or_default(), value.to_integer(cx)? as u64),
                cx,
            ));
        }
        'f' | 's' => match ty.float_format() {
            Some(format) => format_float(bits, format),
            None if letter == 'f'
                && let Some(format) = float_of_size(size) =>
            {
                format_float(bits, format)
            }
            None => extend(bits, 8 * size as u64, ty.is_signed()).to_string(),
        },
        _ => bail!("Undefined output format \"{letter}\"."),
    };
    Ok(match ty.pointer_space().filter(|&space| space != AddressSpace::Global) {
        Some(space) => format!("{}#{number}", space.name()),
        None => number,
    })
}

fn enumerator(enumeration: &Enumeration, value: i128) -> String {
    let name = |own: &String| format!("{}{own}", enumeration.prefix);
    if let Some((own, _)) = enumeration.enumerators.iter().find(|(_, own)| *own == value) {
        return name(own);
    }
    let are_flags = enumeration.enumerators.iter().all(|(_, flag)| flag.count_ones() <= 1);
    if !are_flags || value <= 0 || enumeration.enumerators.is_empty() {
        return value.to_string();
    }
    let mut left = value;
    let mut names = Vec::new();
    for (own, flag) in &enumeration.enumerators {
        names.extend((left & flag != 0).then(|| name(own)));
        left &= !flag;
    }
    names.extend((left != 0).then(|| format!("unknown: {left:#x}")));
    format!("({})", names.join(" | "))
}

fn flags(fields: &[FlagField], bits: u128) -> String {
    let shown = fields.iter().filter_map(|field| {
        match (field.bits, bits >> field.shift & ((1 << field.bits) - 1)) {
            (1, set) => (set == 1).then(|| format!("{} ", field.name)),
            (_, number) => Some(format!("{}={number} ", field.name)),
        }
    });
    format!("[ {}]", shown.collect::<String>())
}

/// A number, character or enumerator in its type's own format.
pub(super) fn natural(value: &Value, cx: &dyn Context) -> Result<String> {
    let ty = value.ty();
    let options = cx.options();
    let number = || match options.output_radix {
        16 => format_scalar(value, 'x', false, cx),
        8 => format_scalar(value, 'o', false, cx),
        _ => format_scalar(value, if ty.is_signed() { 'd' } else { 'u' }, false, cx),
    };
    Ok(match ty.bare_kind() {
        TypeKind::Float(format) => format_float(value.raw_number(cx)?, *format),
        _ if let Some(decimal) = value.to_decimal(cx)? => decimal.to_string(),
        TypeKind::Enum(enumeration) => enumerator(enumeration, value.to_integer(cx)?),
        TypeKind::Flags(fields) => flags(fields, value.raw_number(cx)?),
        TypeKind::Bool if options.output_radix == 10 && value.raw_number(cx)? < 2 => {
            value.is_true(cx)?.to_string()
        }
        _ if let Some((_, prefix)) = text_kind(ty) => {
            format!("{} {}", number()?, quote_character(value.bytes(cx)?, prefix, options))
        }
        _ => number()?,
    })
}
