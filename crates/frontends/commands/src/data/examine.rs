//! `x`: memory in a format of the user's choice.

use crate::style::{Style, plain};
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use wb_expr::{
    Builtin, Context, Value, evaluate, format_scalar, format_string_at, format_symbolic,
};
use wb_symbols::{Signature, Type};
use wb_target::Address;

/// How far back the start of a string is looked for.
const MAX_BACKWARD_SEARCH: u64 = 1 << 20;

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table
        .add(
            "x",
            examine,
            "Show memory.\nUsage: x[/COUNT FORMAT SIZE] [ADDRESS]\nFORMAT is one of `print`'s \
             letters, or i for instructions. SIZE is b, h, w or g: 1, 2, 4 or 8 bytes.\nA \
             negative COUNT goes backwards. What is left out stays as it was, and the address \
             goes on.",
        )
        .complete(Complete::Expression);
}

/// What follows a slash, as in `x/4xw`.
#[derive(Clone, Copy, Default)]
pub struct Format {
    pub count: Option<i64>,
    pub letter: Option<char>,
    pub size: Option<char>,
    pub raw: bool,
}

impl Format {
    pub fn parse(text: &str) -> Result<(Self, &str)> {
        let Some(rest) = text.strip_prefix('/') else { return Ok((Self::default(), text)) };
        let sign = usize::from(rest.starts_with('-'));
        let (count, rest) = rest.split_at(
            rest[sign..].find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len() - sign) + sign,
        );
        let (letters, rest) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(rest.len()));
        let count = match count {
            "" => None,
            "-" => Some(-1),
            digits => Some(
                digits.parse::<i32>().map_err(|_| error!("Numeric constant too large."))?.into(),
            ),
        };
        let mut format = Self { count, ..Self::default() };
        for letter in letters.chars() {
            match letter {
                'b' | 'h' | 'w' | 'g' => format.size = Some(letter),
                'r' => format.raw = true,
                'x' | 'z' | 'o' | 't' | 'd' | 'u' | 'c' | 'a' | 'f' | 's' | 'i' => {
                    format.letter = Some(letter)
                }
                _ => bail!("Undefined output format \"{letter}\"."),
            }
        }
        Ok((format, rest.trim_start()))
    }
}

/// Where the last `x` left off, and in what format.
#[derive(Default)]
pub struct Examined {
    pub next: Option<Address>,
    last: Format,
}

fn bytes_in(size: char) -> u64 {
    "bhwg".find(size).map_or(4, |power| 1 << power)
}

impl Examined {
    /// The letter and size that `format` comes to, with what it leaves out filled in.
    pub fn complete(&self, format: Format) -> (char, char) {
        let letter = format.letter.or(self.last.letter).unwrap_or('x');
        let usual = match (letter, self.last.size) {
            ('a', _) => 'g',
            ('c' | 's' | 'i', _) => 'b',
            ('f', size) => size.filter(|&size| size == 'w').unwrap_or('g'),
            (_, size) => size.unwrap_or('w'),
        };
        (letter, format.size.unwrap_or(usual))
    }
}

fn examine(debugger: &mut Debugger, text: &str) -> Result {
    let (format, expression) = Format::parse(text)?;
    let start = match expression {
        "" => debugger
            .data
            .examined
            .next
            .ok_or_else(|| error!("Argument required (starting display address)."))?,
        _ => debugger.evaluating(|context| evaluate(expression, context)?.to_address(context))?,
    };
    let (letter, size) = debugger.data.examined.complete(format);
    let repeated = if text.is_empty() { debugger.data.examined.last.count } else { None };
    let count = format.count.or(repeated).unwrap_or(1);
    let kept_size = if matches!(letter, 's' | 'i') && format.size.is_none() {
        debugger.data.examined.last.size
    } else {
        Some(size)
    };
    debugger.data.examined.last =
        Format { count: Some(count), letter: Some(letter), size: kept_size, raw: false };
    if debugger.is_typed() {
        debugger.scripts.repeat = format!("x/{count}{letter}{size}");
    }
    debugger.examine(start, count, letter, size)
}

impl Debugger {
    pub(super) fn examine(
        &mut self,
        mut address: Address,
        count: i64,
        letter: char,
        size: char,
    ) -> Result {
        let mut left = count.unsigned_abs();
        let mut width = bytes_in(size);
        if letter == 's' && width == 8 {
            warning!(self, "Unable to display strings with size 'g', using 'b' instead.");
            width = 1;
        }
        if count < 0 {
            (address, left) = match letter {
                's' => self.strings_before(address, left, width)?,
                'i' => self.instructions_before(address, left)?,
                _ => (address.plus(left.wrapping_mul(width).wrapping_neg()), left),
            };
        }
        let first = address;
        let per_line = match (letter, width) {
            ('s' | 'i', _) => 1,
            (_, 8) => 2,
            (_, 4) => 4,
            _ => 8,
        };
        self.data.examined.next = Some(address);
        while left > 0 {
            self.check_interrupt()?;
            let items = left.min(per_line);
            address = self.examine_line(address, items, letter, width)?;
            self.data.examined.next = Some(if count < 0 { first } else { address });
            left -= items;
        }
        Ok(())
    }

    /// Returns the address after the line.
    fn examine_line(
        &mut self,
        mut address: Address,
        items: u64,
        letter: char,
        width: u64,
    ) -> Result<Address> {
        let ty = match (letter, width) {
            ('f', 2) => Builtin::Half.ty(),
            ('f', 4) => Builtin::Float.ty(),
            ('f', 8) => Builtin::Double.ty(),
            ('i', _) => Type::function(Signature {
                result: Type::void(),
                parameters: Vec::new(),
                artificial: 0,
                variadic: false,
                prototyped: false,
            }),
            _ => Type::integer(&format!("int{}_t", 8 * width), width, true),
        };
        let store = self.session.engine().values.store.clone();
        store.set_variable("_", Value::pointer(&ty, address));
        if letter == 'i' {
            let (line, length) = self
                .instruction_line(address.offset)
                .inspect_err(|_| out!(self, "   {address}:\t"))?;
            say!(self, "{line}");
            return Ok(address.plus(length));
        }
        let symbol = self.evaluating(|context| Ok(format_symbolic(address, context)))?;
        out!(
            self,
            "{}{}:",
            Style::Address.of(address),
            symbol.map(|symbol| format!(" {}", Style::Plain.of(symbol))).unwrap_or_default()
        );
        for _ in 0..items {
            out!(self, "\t");
            let (text, length) = self.evaluating(|context| {
                if letter == 's' {
                    return Ok(format_string_at(address, width as usize, context));
                }
                let value = Value::at(ty.clone(), address).detached(context)?;
                store.set_variable("_", Value::pointer(&ty, address));
                store.set_variable("__", value.clone());
                Ok((format_scalar(&value, letter, true, context)?, width))
            })?;
            out!(self, "{}", plain(&text));
            address = address.plus(length);
        }
        say!(self, "");
        Ok(address)
    }

    /// The start of the last `count` strings before `end`, and how many there are. One that is
    /// longer than the limit on characters counts as several.
    fn strings_before(&mut self, end: Address, count: u64, width: u64) -> Result<(Address, u64)> {
        let options = &self.session.engine().values.options;
        let limit = options
            .characters
            .unwrap_or(options.elements)
            .map_or(MAX_BACKWARD_SEARCH, |limit| limit as u64);
        let (start, found, failure) = self.evaluating(|context| {
            let mut start = end;
            let mut found = 0;
            let mut length = 0;
            while found < count {
                let before = start.plus(width.wrapping_neg());
                let mut unit = [0; 8];
                if let Err(error) =
                    context.machine().read_memory(before, &mut unit[..width as usize])
                {
                    return Ok((start, found + u64::from(length > 0), Some(error)));
                }
                match length > 0 && unit == [0; 8] || length >= limit + u64::from(found == 0) {
                    true => (found, length) = (found + 1, 0),
                    false => (start, length) = (before, length + 1),
                }
            }
            Ok((start, found, None))
        })?;
        failure.inspect(|error| say!(self, "{error}"));
        Ok((start, found))
    }

    fn instructions_before(&mut self, end: Address, count: u64) -> Result<(Address, u64)> {
        let found = self.session.preceding_instructions(end.offset, count as usize);
        let start = found.first().copied().unwrap_or(end.offset);
        if (found.len() as u64) < count {
            say!(
                self,
                "No line number information available for address {:#x}",
                start.wrapping_sub(1)
            );
        }
        Ok((Address::global(start), found.len() as u64))
    }
}
