//! Characters and strings, quoted so that nothing in them can act on a terminal.

use std::fmt::Write;

use wb_symbols::{Type, TypeKind};
use wb_target::{Address, little_endian};

use crate::{Context, Error, PrintOptions};

/// A string with no limit and no terminator ends here.
const MAX_STRING_SIZE: usize = 64 << 20;

/// The width and the literal's prefix of a type whose arrays are text.
pub(crate) fn text_kind(element: &Type) -> Option<(usize, &'static str)> {
    let mut ty = element;
    loop {
        match (ty.name(), ty.kind()) {
            (Some("wchar_t"), _) => return Some((ty.size() as usize, "L")),
            (Some("char16_t"), _) => return Some((2, "u")),
            (Some("char32_t"), _) => return Some((4, "U")),
            (_, TypeKind::Typedef(inner) | TypeKind::Qualified(_, inner)) => ty = inner,
            (_, TypeKind::Character { .. }) if ty.size() == 1 => return Some((1, "")),
            _ => return None,
        }
    }
}

/// One character of a string, or one element that is no character.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Decoded<'a> {
    pub character: Option<char>,
    bytes: &'a [u8],
}

pub(crate) fn decode(mut bytes: &[u8], width: usize, utf8: bool) -> Vec<Decoded<'_>> {
    let mut decoded = Vec::new();
    while bytes.len() >= width.max(1) {
        let head = &bytes[..bytes.len().min(4)];
        let (character, length) = match width {
            ..=1 => {
                let character =
                    head.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
                let character = character.filter(|c| utf8 || c.is_ascii());
                (character, character.map_or(1, char::len_utf8))
            }
            2 => {
                let character =
                    char::decode_utf16(head.chunks_exact(2).map(|half| little_endian(half) as u16))
                        .next();
                let character = character.and_then(Result::ok);
                (character, character.map_or(2, |c| 2 * c.len_utf16()))
            }
            _ => (char::from_u32(little_endian(head) as u32), width),
        };
        decoded.push(Decoded { character, bytes: &bytes[..length] });
        bytes = &bytes[length..];
    }
    decoded
}

/// Characters that would change how the text around them is shown.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

fn write_character(
    out: &mut String,
    unit: Decoded,
    width: usize,
    quote: char,
    options: &PrintOptions,
) {
    let printable =
        |c: char| !is_invisible(c) && (c.is_ascii() || options.utf8 && !options.seven_bit_strings);
    // A digit straight after a hexadecimal escape would read as part of it.
    let ends_in_hex =
        width > 1 && out.trim_end_matches(|c: char| c.is_ascii_hexdigit()).ends_with("\\x");
    match unit.character {
        Some(c) if c == quote || c == '\\' => out.extend(['\\', c]),
        Some(c @ '\u{7}'..='\r') => out.extend(['\\', char::from(b"abtnvfr"[c as usize - 7])]),
        Some(c) if printable(c) && !(ends_in_hex && c.is_ascii_hexdigit()) => out.push(c),
        _ => {
            for code in unit.bytes.chunks(width.max(1)).map(little_endian) {
                let _ = if code > 0o777 {
                    write!(out, "\\x{code:x}")
                } else {
                    write!(out, "\\{code:03o}")
                };
            }
        }
    }
}

/// One character between single quotes.
pub(crate) fn quote_character(bytes: &[u8], prefix: &str, options: &PrintOptions) -> String {
    let mut out = format!("{prefix}'");
    for unit in decode(bytes, bytes.len(), options.utf8) {
        write_character(&mut out, unit, bytes.len(), '\'', options);
    }
    out + "'"
}

/// A string with its runs of one character folded, and `...` if it goes on.
pub(crate) fn quote_string(
    bytes: &[u8],
    kind: (usize, &str),
    more: bool,
    options: &PrintOptions,
) -> String {
    quote_between('"', bytes, kind, more, options)
}

pub(crate) fn quote_between(
    quote: char,
    bytes: &[u8],
    (width, prefix): (usize, &str),
    mut more: bool,
    options: &PrintOptions,
) -> String {
    let mut out = prefix.to_owned();
    let mut in_quotes = false;
    let mut shown = 0;
    let decoded = decode(bytes, width, options.utf8);
    for run in decoded.chunk_by(|a, b| a == b) {
        if shown >= options.character_limit() {
            more = true;
            break;
        }
        let folded = options.repeats.is_some_and(|threshold| run.len() > threshold);
        let room =
            if folded { run.len() } else { run.len().min(options.character_limit() - shown) };
        more |= room < run.len();
        let run = &run[..room];
        if folded || !in_quotes {
            out.extend(in_quotes.then_some(quote));
            out += if shown > 0 { ", " } else { "" };
            out.extend((!folded).then_some(quote));
        }
        in_quotes = !folded;
        if folded {
            let _ = write!(
                out,
                "{} <repeats {} times>",
                quote_character(run[0].bytes, "", options),
                run.len()
            );
        } else {
            run.iter().for_each(|&unit| write_character(&mut out, unit, width, quote, options));
        }
        shown += run.len();
    }
    if decoded.is_empty() {
        out.extend([quote, quote]);
    } else if in_quotes {
        out.push(quote);
    }
    out + if more { "..." } else { "" }
}

pub(crate) struct ReadString {
    /// Without the terminator.
    pub bytes: Vec<u8>,
    pub terminated: bool,
    pub error: Option<Error>,
}

/// Reads up to a terminator, or `limit` elements, or memory that cannot be read.
pub(crate) fn read_string(
    address: Address,
    width: usize,
    limit: usize,
    cx: &dyn Context,
) -> ReadString {
    let mut string = ReadString { bytes: Vec::new(), terminated: false, error: None };
    let limit = limit.saturating_mul(width).min(MAX_STRING_SIZE);
    let mut step = 256;
    while string.bytes.len() < limit {
        let mut chunk = vec![0; step.min(limit - string.bytes.len())];
        match cx.machine().read_memory(address.plus(string.bytes.len() as u64), &mut chunk) {
            Err(_) if step > width => step = width,
            Err(error) => return ReadString { error: Some(error.into()), ..string },
            Ok(()) => {
                let end = chunk.chunks(width).position(|unit| unit.iter().all(|&byte| byte == 0));
                string.bytes.extend(&chunk[..end.map_or(chunk.len(), |count| count * width)]);
                if end.is_some() {
                    return ReadString { terminated: true, ..string };
                }
            }
        }
    }
    string
}

/// The string at an address, quoted, and how many bytes were taken, the terminator included.
/// `width` is that of a character: 1, 2 or 4.
pub fn format_string_at(address: Address, width: usize, cx: &dyn Context) -> (String, u64) {
    string_at(address, (width, ["", "u", "U"][width.min(4) / 2]), cx)
}

pub(crate) fn string_at(address: Address, kind: (usize, &str), cx: &dyn Context) -> (String, u64) {
    let options = cx.options();
    let width = kind.0.max(1);
    let string = read_string(address, width, options.character_limit(), cx);
    let goes_on =
        || !read_string(address.plus(string.bytes.len() as u64), width, 1, cx).bytes.is_empty();
    let more = !string.terminated && string.error.is_none() && goes_on();
    let mut text = if string.bytes.is_empty() && string.error.is_some() {
        String::new()
    } else {
        quote_string(&string.bytes, kind, more, options)
    };
    if let Some(error) = string.error {
        let _ = write!(text, "<error: {error}>");
    }
    (text, (string.bytes.len() + if string.terminated { width } else { 0 }) as u64)
}
