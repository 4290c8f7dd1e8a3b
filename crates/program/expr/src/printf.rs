//! The `printf` command's formats.

use crate::builtin::Classify;
use crate::evaluate::convert::convert;
use crate::parse::literal::{Unit, encode, escape, quoted};
use crate::print::text::{decode, read_string};
use crate::value::extend;
use crate::{Builtin, Context, Expression, Result, Value, format_value};

/// Widths and precisions are refused past this.
const MAX_WIDTH: usize = 1 << 20;

#[derive(Default)]
struct Conversion {
    flags: String,
    width: usize,
    precision: Option<usize>,
    length: String,
    letter: char,
}

enum Part {
    Text(String),
    Conversion(Conversion),
    /// `%V`, with the options between its brackets.
    Value(String),
}

/// Replaces C's backslash escapes, as `echo` does.
pub fn parse_escapes(mut text: &str) -> Result<String> {
    let mut units = Vec::new();
    while let Some(next) = text.chars().next() {
        text = &text[next.len_utf8()..];
        match next {
            '\\' if text.is_empty() => {}
            '\\' => units.push(escape(&mut text)?),
            _ => units.push(Unit::Character(next)),
        }
    }
    let bytes = encode(&units, 1);
    let stray = |chunk: std::str::Utf8Chunk| {
        chunk.valid().to_owned() + &wb_sys::text::from_bytes(chunk.invalid())
    };
    Ok(bytes.utf8_chunks().map(stray).collect())
}

fn take<'t>(rest: &mut &'t str, wanted: impl Fn(char) -> bool) -> &'t str {
    let (taken, tail) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = tail;
    taken
}

fn parse_conversion(rest: &mut &str) -> Result<Part> {
    let number = |rest: &mut &str| match take(rest, |c| c.is_ascii_digit()) {
        "" => Ok(0),
        digits => digits
            .parse()
            .ok()
            .filter(|&width| width <= MAX_WIDTH)
            .ok_or_else(|| error!("Field width is more than {MAX_WIDTH}.")),
    };
    let mut conversion = Conversion {
        flags: take(rest, |c| "-+ #0'".contains(c)).to_owned(),
        ..Conversion::default()
    };
    conversion.width = number(rest)?;
    if !take(rest, |c| c == '.').is_empty() {
        conversion.precision = Some(number(rest)?);
    }
    conversion.length = take(rest, |c| "hlLzjtHD".contains(c)).to_owned();
    let Some(letter) = rest.chars().next() else {
        bail!("Incomplete format specifier at end of format string")
    };
    conversion.letter = letter;
    *rest = &rest[letter.len_utf8()..];
    let plain = conversion.flags.chars().all(|flag| flag == '-');
    let appropriate = match letter {
        '%' => return Ok(Part::Text("%".to_owned())),
        'V' => {
            let Some(inside) = rest.strip_prefix('[') else {
                return Ok(Part::Value(String::new()));
            };
            let (options, tail) =
                inside.split_once(']').ok_or_else(|| error!("Missing ']' in format string"))?;
            *rest = tail;
            return Ok(Part::Value(options.to_owned()));
        }
        'd' | 'i' | 'u' | 'o' | 'x' | 'X' => !conversion.length.contains(['H', 'D']),
        'c' | 's' => plain && matches!(&*conversion.length, "" | "l"),
        'p' => plain && conversion.length.is_empty() && conversion.precision.is_none(),
        'e' | 'f' | 'g' | 'a' | 'E' | 'F' | 'G' | 'A' => {
            matches!(&*conversion.length, "" | "l" | "L" | "H" | "D" | "DD")
        }
        'n' => bail!("Format specifier `n' not supported in printf"),
        '*' => bail!("`*' not supported for precision or width in printf"),
        _ => bail!("Unrecognized format specifier '{letter}' in printf"),
    };
    if !appropriate {
        bail!("Inappropriate modifiers to format specifier '{letter}' in printf");
    }
    Ok(Part::Conversion(conversion))
}

/// The bytes of a string value, or of the one that a pointer leads to, without the terminator.
pub(crate) fn string_bytes(value: &Value, width: usize, cx: &dyn Context) -> Result<Vec<u8>> {
    let value = value.referent(cx)?;
    if let Some(text) = crate::library::text_of(&value, cx) {
        return text;
    }
    if value.ty().is_string() || value.ty().is_array() && value.address().is_none() {
        return Ok(value
            .bytes(cx)?
            .chunks(width)
            .take_while(|unit| unit.iter().any(|&byte| byte != 0))
            .flatten()
            .copied()
            .collect());
    }
    let string = read_string(value.to_address(cx)?, width, usize::MAX, cx);
    match (string.error, cx.options().max_value_size) {
        (Some(error), _) => Err(error),
        (None, Some(limit)) if string.bytes.len() >= limit => {
            bail!(
                "printed string requires {} bytes, which is more than max-value-size",
                string.bytes.len() + width
            )
        }
        _ => Ok(string.bytes),
    }
}

impl Conversion {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn sign(&self, negative: bool) -> &'static str {
        [(negative, "-"), (self.has('+'), "+"), (self.has(' '), " ")]
            .iter()
            .find(|(wanted, _)| *wanted)
            .map_or("", |(_, sign)| sign)
    }

    fn pad(&self, prefix: &str, body: &str, zeros: bool) -> String {
        let missing = self.width.saturating_sub(prefix.len() + body.chars().count());
        let text = match (self.has('-'), zeros && self.has('0')) {
            (true, _) => format!("{prefix}{body}{}", " ".repeat(missing)),
            (false, true) => format!("{prefix}{}{body}", "0".repeat(missing)),
            (false, false) => format!("{}{prefix}{body}", " ".repeat(missing)),
        };
        if self.letter.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text }
    }

    fn integer(&self, value: i128) -> String {
        let bits = match &*self.length {
            "hh" => 8,
            "h" => 16,
            "" => 32,
            _ => 64,
        };
        let signed = matches!(self.letter, 'd' | 'i');
        let value = extend(value as u128, bits, signed);
        let (prefix, digits) = match self.letter {
            'o' => ("", format!("{}{value:o}", if self.has('#') && value != 0 { "0" } else { "" })),
            'x' | 'X' => {
                (if self.has('#') && value != 0 { "0x" } else { "" }, format!("{value:x}"))
            }
            _ => (if signed { self.sign(value < 0) } else { "" }, value.unsigned_abs().to_string()),
        };
        let digits = if value == 0 && self.precision == Some(0) { "" } else { &digits };
        let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
        self.pad(prefix, &(zeros + digits), self.precision.is_none())
    }

    fn string(&self, value: &Value, cx: &dyn Context) -> Result<String> {
        let width = if self.length.is_empty() { 1 } else { 4 };
        let is_null = !value.ty().referent().is_array()
            && !value.ty().referent().is_record()
            && value.to_address(cx)?.offset == 0;
        let bytes = if is_null {
            encode(&"(null)".chars().map(Unit::Character).collect::<Vec<_>>(), width)
        } else {
            string_bytes(value, width, cx)?
        };
        let characters = decode(&bytes, width, true)
            .into_iter()
            .map(|unit| unit.character.unwrap_or(char::REPLACEMENT_CHARACTER));
        Ok(characters.take(self.precision.unwrap_or(usize::MAX)).collect())
    }

    fn apply(&self, value: &Value, cx: &dyn Context) -> Result<String> {
        Ok(match self.letter {
            's' => self.pad("", &self.string(value, cx)?, false),
            'c' => {
                let code = value.to_integer(cx)? as u32
                    & if self.length.is_empty() { 0xff } else { u32::MAX };
                self.pad(
                    "",
                    &char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER).to_string(),
                    false,
                )
            }
            'p' => match convert(value, &Builtin::UnsignedLong.ty(), cx)?.to_integer(cx)? {
                0 => self.pad("", "(nil)", false),
                address => self.pad("", &format!("{address:#x}"), false),
            },
            'd' | 'i' | 'u' | 'o' | 'x' | 'X' => self.integer(value.to_integer(cx)?),
            _ if self.length.contains(['H', 'D'])
                && let Some(decimal) = value.to_decimal(cx)? =>
            {
                self.pad("", &decimal.to_string(), false)
            }
            letter => {
                let number = crate::gpu_types::unwrapped(value.referent(cx)?, cx)?.to_float(cx)?;
                let body = number.format_magnitude(
                    letter.to_ascii_lowercase(),
                    self.precision,
                    self.has('#'),
                );
                self.pad(
                    self.sign(number.is_negative()),
                    &body,
                    body.starts_with(|c: char| c.is_ascii_digit()),
                )
            }
        })
    }
}

/// The output of `printf` for its arguments: a quoted format, then expressions after commas.
pub fn format_printf(arguments: &str, cx: &dyn Context) -> Result<String> {
    if arguments.trim().is_empty() {
        bail!("Argument required (format-control string and values to print).");
    }
    let mut rest = arguments
        .trim_start()
        .strip_prefix('"')
        .ok_or_else(|| error!("Bad format string, missing '\"'."))?;
    let written = rest;
    let format =
        quoted(&mut rest, '"')?.ok_or_else(|| error!("Bad format string, non-terminated '\"'"))?;
    for escaped in written[..written.len() - rest.len()].replace("\\\\", "").split('\\').skip(1) {
        if let Some(letter) =
            escaped.chars().next().filter(|c| c.is_alphabetic() && !"abefnrtvxuU".contains(*c))
        {
            bail!("Unrecognized escape character \\{letter} in format string.");
        }
    }
    let format = String::from_utf8_lossy(&encode(&format, 1)).into_owned();
    let mut format = format.as_str();
    let mut parts = Vec::new();
    while let Some((text, tail)) = format.split_once('%') {
        format = tail;
        parts.extend([Part::Text(text.to_owned()), parse_conversion(&mut format)?]);
    }
    parts.push(Part::Text(format.to_owned()));

    let mut values = Vec::new();
    while !rest.trim().is_empty() {
        let next =
            rest.trim_start().strip_prefix(',').ok_or_else(|| error!("Invalid argument syntax"))?;
        let expression;
        (expression, rest) = Expression::parse_argument(next, cx)?;
        values.push(expression.evaluate(cx)?);
    }
    if values.len() != parts.iter().filter(|part| !matches!(part, Part::Text(_))).count() {
        bail!("Wrong number of arguments for specified format-string");
    }
    let mut values = values.iter();
    let mut render = |part: &Part| match part {
        Part::Text(text) => Ok(text.clone()),
        Part::Conversion(conversion) => {
            values.next().map_or(Ok(String::new()), |value| conversion.apply(value, cx))
        }
        Part::Value(flags) => {
            let mut options = cx.options().clone();
            let flags = format!("{flags} --");
            let unused = if flags.starts_with('-') {
                options.apply_flags(&flags)?
            } else {
                flags.trim_end_matches('-').trim()
            };
            if !unused.is_empty() {
                bail!("unexpected content in print options: {unused}");
            }
            values.next().map_or(Ok(String::new()), |value| {
                format_value(value, &crate::Overlay::with_options(cx, &options))
            })
        }
    };
    parts.iter().map(&mut render).collect()
}
