//! Numbers, characters and strings.

use wb_symbols::{FloatFormat, Type};

use super::Parser;
use crate::builtin::{Classify, complex_of, decimal_type};
use crate::decimal::Decimal;
use crate::float::Float;
use crate::{Builtin, Result, Value};

/// One element of a quoted literal.
pub(crate) enum Unit {
    /// Encoded as the literal's kind says.
    Character(char),
    /// A numeric escape, which stands for itself.
    Code(u32),
}

/// Reads what follows a backslash.
pub(crate) fn escape(rest: &mut &str) -> Result<Unit> {
    let Some(first) = rest.chars().next() else {
        return Err(malformed!("Unterminated string in expression."));
    };
    let mut digits = |skip: usize, radix: u32, most: usize| {
        let tail = &rest[skip..];
        let length = tail.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        *rest = &tail[length..];
        u64::from_str_radix(&tail[..length], radix).ok().map(|code| code as u32)
    };
    Ok(match first {
        '0'..='7' => Unit::Code(digits(0, 8, 3).unwrap_or(0)),
        'x' => Unit::Code(
            digits(1, 16, 16)
                .ok_or_else(|| malformed!("\\x escape without a following hex digit"))?,
        ),
        'u' | 'U' => {
            let code = digits(1, 16, if first == 'u' { 4 } else { 8 }).and_then(char::from_u32);
            Unit::Character(
                code.ok_or_else(|| malformed!("\\u escape without a following hex digit"))?,
            )
        }
        _ => {
            *rest = &rest[first.len_utf8()..];
            let named = "abefnrtv"
                .find(first)
                .map(|index| char::from([7, 8, 27, 12, 10, 13, 9, 11][index]));
            Unit::Character(named.unwrap_or(first))
        }
    })
}

/// Reads up to and including the closing quote, or returns `None` if there is none.
pub(crate) fn quoted(rest: &mut &str, quote: char) -> Result<Option<Vec<Unit>>> {
    let mut units = Vec::new();
    while let Some(next) = rest.chars().next() {
        *rest = &rest[next.len_utf8()..];
        match next {
            _ if next == quote => return Ok(Some(units)),
            '\\' if !rest.is_empty() => units.push(escape(rest)?),
            _ => units.push(Unit::Character(next)),
        }
    }
    Ok(None)
}

/// As UTF-8, UTF-16 or UTF-32, by the width of an element.
pub(crate) fn encode(units: &[Unit], width: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    for unit in units {
        match (unit, width) {
            (Unit::Character(c), 1) => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
            (Unit::Character(c), 2) => {
                bytes.extend(c.encode_utf16(&mut [0; 2]).iter().flat_map(|half| half.to_le_bytes()))
            }
            (&Unit::Character(c), _) => bytes.extend(u32::from(c).to_le_bytes()),
            (Unit::Code(code), _) => bytes.extend(&code.to_le_bytes()[..width]),
        }
    }
    bytes
}

impl<'t> Parser<'t, '_> {
    /// The element type of the literal that starts here with `quote`, and the text after that
    /// quote.
    fn opening(&self, quote: char) -> Option<(Builtin, &'t str)> {
        let prefixes = [
            ("", Builtin::Char),
            ("u8", Builtin::Char),
            ("L", Builtin::WideChar),
            ("u", Builtin::Char16),
            ("U", Builtin::Char32),
        ];
        prefixes.iter().find_map(|&(prefix, kind)| {
            Some((kind, self.rest().strip_prefix(prefix)?.strip_prefix(quote)?))
        })
    }

    pub(super) fn string_literal(&mut self) -> Result<Option<Value>> {
        let mut element = None;
        let mut units = Vec::new();
        while let Some((kind, mut rest)) = self.opening('"') {
            element = match (element, kind) {
                (None | Some(Builtin::Char), _) => Some(kind),
                (Some(earlier), _) if kind == earlier || kind == Builtin::Char => element,
                _ => return Err(malformed!("Undefined string concatenation.")),
            };
            units.extend(
                quoted(&mut rest, '"')?
                    .ok_or_else(|| malformed!("Unterminated string in expression."))?,
            );
            self.continue_at(rest);
        }
        let Some(element) = element.map(Builtin::ty) else { return Ok(None) };
        units.push(Unit::Code(0));
        let bytes = encode(&units, element.size() as usize);
        Ok(Some(Value::from_bytes(element.array(Some(bytes.len() as u64 / element.size())), bytes)))
    }

    /// `None` also for several characters between single quotes, which are a name.
    pub(super) fn character_literal(&mut self) -> Result<Option<Value>> {
        let Some((kind, mut rest)) = self.opening('\'') else { return Ok(None) };
        let units =
            quoted(&mut rest, '\'')?.ok_or_else(|| malformed!("Unmatched single quote."))?;
        match units.len() {
            0 => return Err(malformed!("Empty character constant.")),
            1 => self.continue_at(rest),
            _ => return Ok(None),
        }
        Ok(Some(Value::from_bytes(kind.ty(), encode(&units, kind.ty().size() as usize))))
    }

    pub(super) fn number(&mut self) -> Result<Option<Value>> {
        let bytes = self.rest().as_bytes();
        if !matches!(bytes, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) {
            return Ok(None);
        }
        let radix = self.cx.options().input_radix;
        let hexadecimal = matches!(bytes, [b'0', b'x' | b'X', ..]) || radix > 10;
        let exponent = if hexadecimal { b'p' } else { b'e' };
        let continues = |&at: &usize| match bytes[at] {
            b'+' | b'-' => bytes[at - 1].to_ascii_lowercase() == exponent,
            b'\'' => self.cpp && bytes.get(at + 1).is_some_and(u8::is_ascii_hexdigit),
            byte => byte.is_ascii_alphanumeric() || byte == b'.',
        };
        let (written, rest) =
            self.rest().split_at((1..bytes.len()).take_while(continues).count() + 1);
        self.continue_at(rest);

        let text = written.to_ascii_lowercase().replace('\'', "");
        let (text, imaginary) = text.strip_suffix('i').map_or((&*text, false), |real| (real, true));
        let value = match text.contains(['.', char::from(exponent)]) {
            true => float(text),
            false => integer(text, radix)?,
        };
        let value = value.ok_or_else(|| malformed!("Invalid number \"{written}\"."))?;
        if !imaginary {
            return Ok(Some(value));
        }
        let part = value.bytes(self.cx)?;
        Ok(Some(Value::from_bytes(complex_of(value.ty()), [&vec![0; part.len()], part].concat())))
    }
}

fn float(text: &str) -> Option<Value> {
    if let Some((digits, size)) = [("df", 4), ("dd", 8), ("dl", 16)]
        .iter()
        .find_map(|&(suffix, size)| Some((text.strip_suffix(suffix)?, size)))
    {
        return Some(Value::from_decimal(decimal_type(size), Decimal::parse(digits)?));
    }
    let needs_exponent = text.starts_with("0x") && !text.contains('p');
    let (digits, kind) = match text.as_bytes().last()? {
        b'f' if !needs_exponent => (&text[..text.len() - 1], Builtin::Float),
        b'l' => (&text[..text.len() - 1], Builtin::LongDouble),
        _ => (text, Builtin::Double),
    };
    let digits = if needs_exponent { format!("{digits}p0") } else { digits.to_owned() };
    let ty: Type = kind.ty();
    let format = ty.float_format().unwrap_or(FloatFormat::Double);
    digits.ends_with(|c: char| c.is_ascii_digit() || c == '.').then_some(())?;
    Some(Value::from_float(ty, Float::parse(&digits, format)?))
}

pub(crate) fn integer(text: &str, default_radix: u32) -> Result<Option<Value>> {
    let digits = text.trim_end_matches(['u', 'l']);
    let suffix = &text[digits.len()..];
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x', ..] => (16, &digits[2..]),
        [b'0', b'b', ..] => (2, &digits[2..]),
        [b'0', b't' | b'd', ..] => (10, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (default_radix, digits),
    };
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) || suffix.len() > 3 {
        return Ok(None);
    }
    let too_large = || malformed!("Numeric constant too large.");
    let value = u128::from_str_radix(digits, radix).map_err(|_| too_large())?;
    use Builtin::*;
    let candidates =
        [Int, UnsignedInt, Long, UnsignedLong, LongLong, UnsignedLongLong, Int128, UnsignedInt128];
    let fits = |ty: &Type| {
        let allowed = if ty.is_signed() {
            !suffix.contains('u')
        } else {
            suffix.contains('u') || radix != 10 || ty.size() >= 8
        };
        allowed
            && u64::from(128 - value.leading_zeros()) <= ty.size() * 8 - u64::from(ty.is_signed())
    };
    let ty =
        candidates.into_iter().skip(2 * suffix.matches('l').count()).map(Builtin::ty).find(fits);
    Ok(Some(Value::from_integer(ty.ok_or_else(too_large)?, value as i128)))
}
