//! Numbers and strings.

use wb_symbols::Type;

use super::syntax::FortranNode;
use super::types::Intrinsic;
use crate::builtin::Classify;
use crate::float::Float;
use crate::syntax::Node;
use crate::{Result, Value};

pub(super) fn string_value(bytes: Vec<u8>) -> Value {
    let character = Intrinsic::Character.default_type();
    Value::from_bytes(Type::string(&character, Some(bytes.len() as u64)), bytes)
}

/// The string that `text` starts with, and what follows. A quote inside it is written twice.
pub(super) fn string(text: &str) -> Result<Option<(String, &str)>> {
    let Some(quote) = text.chars().next().filter(|c| matches!(c, '\'' | '"')) else {
        return Ok(None);
    };
    let mut contents = String::new();
    let mut rest = &text[1..];
    loop {
        let (piece, after) = rest
            .split_once(quote)
            .ok_or_else(|| malformed!("Unterminated string in expression."))?;
        contents += piece;
        let Some(more) = after.strip_prefix(quote) else { return Ok(Some((contents, after))) };
        contents.push(quote);
        rest = more;
    }
}

/// `z'ff'`, `o'17'` or `b'101'`.
pub(super) fn based_integer(text: &str) -> Result<Option<(Value, &str)>> {
    let prefix = match text.as_bytes() {
        [b'z' | b'Z', b'\'' | b'"', ..] => "0x",
        [b'o' | b'O', b'\'' | b'"', ..] => "0",
        [b'b' | b'B', b'\'' | b'"', ..] => "0b",
        _ => return Ok(None),
    };
    let Some((digits, rest)) = string(&text[1..])? else { return Ok(None) };
    let value = crate::parse::literal::integer(&format!("{prefix}{}", digits.to_lowercase()), 10)?;
    Ok(Some((value.ok_or_else(|| malformed!("Invalid number \"{digits}\"."))?, rest)))
}

/// Whether `text` starts with such as `.eq.`, whose dot is no decimal point.
fn starts_with_operator(text: &str) -> bool {
    let after_word = text[1..].trim_start_matches(|c: char| c.is_ascii_alphabetic());
    after_word.starts_with('.') && text.len() - after_word.len() > 2
}

/// The number that `text` starts with, without its `_kind`, and what follows.
pub(super) fn split_number(text: &str, radix: u32) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    if !matches!(bytes, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) {
        return None;
    }
    let is_hexadecimal = matches!(bytes, [b'0', b'x' | b'X', ..]) || radix > 10;
    let continues = |&at: &usize| match bytes[at] {
        b'+' | b'-' => !is_hexadecimal && b"edq".contains(&bytes[at - 1].to_ascii_lowercase()),
        b'.' => !starts_with_operator(&text[at..]),
        byte => byte.is_ascii_alphanumeric(),
    };
    Some(text.split_at((1..bytes.len()).take_while(continues).count() + 1))
}

pub(super) fn number(written: &str, kind: Option<i128>, radix: u32) -> Result<Node> {
    let invalid = || malformed!("Invalid number \"{written}\".");
    let text = written.to_ascii_lowercase();
    let is_based = text.starts_with("0x") || radix > 10;
    if !text.contains('.') && (is_based || !text.contains(['e', 'd', 'q'])) {
        // A leading zero does not mean octal.
        let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit());
        let significant = text.trim_start_matches('0');
        let digits = if is_decimal && !significant.is_empty() { significant } else { &text };
        let value = crate::parse::literal::integer(digits, radix)?.ok_or_else(invalid)?;
        return Ok(match kind {
            Some(kind) => {
                let ty = Intrinsic::Integer.of_kind(kind)?;
                Node::Cast(crate::syntax::CastKind::Plain, ty, Node::Literal(value).into())
            }
            None => Node::Literal(value),
        });
    }
    let kind = kind.or(text.contains('d').then_some(8)).or(text.contains('q').then_some(16));
    let ty = Intrinsic::Real.of_kind(kind.unwrap_or(8))?;
    let digits = text.replace(['d', 'q'], "e");
    if !digits.ends_with(|c: char| c.is_ascii_digit() || c == '.') {
        return Err(invalid());
    }
    let parsed = ty.float_format().and_then(|format| Float::parse(&digits, format));
    let value = Value::from_float(ty, parsed.ok_or_else(invalid)?);
    Ok(if kind.is_some() { Node::Literal(value) } else { FortranNode::Real(value).into() })
}
