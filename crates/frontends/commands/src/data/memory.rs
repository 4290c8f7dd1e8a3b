//! Searching memory, and copying it to and from files.

use super::examine::Format;
use super::hex_files::{self, Encoding};
use crate::arguments::{expand_home, next_file_name, next_word};
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result, file_error};

use wb_expr::{Context, Expression, Value, evaluate, format_address};
use wb_symbols::Type;
use wb_target::{Address, Machine};

const CHUNK: u64 = 1 << 16;

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table
        .add(
            "find",
            find,
            "Search memory for a sequence of values.\nUsage: find [/SIZE] [/COUNT] START, \
             END|+LENGTH, VALUE...\nSIZE (b, h, w or g) is that of each value. $_ becomes the \
             last match and $numfound their number.",
        )
        .complete(Complete::Expression);
    table.group("dump", "Write memory or a value to a file, as raw bytes.");
    table.group("append", "Add memory or a value to the end of a file, as raw bytes.");
    let memory =
        "Write a range of memory to a file.\nUsage: dump|append [binary] memory FILE START END";
    let value =
        "Write the bytes of a value to a file.\nUsage: dump|append [binary] value FILE EXPRESSION";
    table
        .add(
            "dump memory",
            |debugger, text| save_memory(debugger, text, false, Encoding::Binary),
            memory,
        )
        .alias(&["dump binary memory"]);
    table
        .add(
            "dump value",
            |debugger, text| save_value(debugger, text, false, Encoding::Binary),
            value,
        )
        .alias(&["dump binary value"]);
    table
        .add(
            "append memory",
            |debugger, text| save_memory(debugger, text, true, Encoding::Binary),
            memory,
        )
        .alias(&["append binary memory"]);
    table
        .add(
            "append value",
            |debugger, text| save_value(debugger, text, true, Encoding::Binary),
            value,
        )
        .alias(&["append binary value"]);
    table.group("dump ihex", "Write memory or a value to a file, in Intel's hex format.");
    table.add(
        "dump ihex memory",
        |it, text| save_memory(it, text, false, Encoding::Intel),
        "Like \"dump memory\".",
    );
    table.add(
        "dump ihex value",
        |it, text| save_value(it, text, false, Encoding::Intel),
        "Like \"dump value\".",
    );
    table.group("dump srec", "Write memory or a value to a file, as S-records.");
    table.add(
        "dump srec memory",
        |it, text| save_memory(it, text, false, Encoding::Motorola),
        "Like \"dump memory\".",
    );
    table.add(
        "dump srec value",
        |it, text| save_value(it, text, false, Encoding::Motorola),
        "Like \"dump value\".",
    );
    table
        .add(
            "restore",
            restore,
            "Copy a file's bytes, or some of them, into memory.\nUsage: restore FILE [binary] \
             [OFFSET [START [END]]]\nA file of hex records has addresses of its own, and those of \
             a binary one count from 0.\nSTART and END are such addresses, and OFFSET is added to \
             them.",
        )
        .complete(Complete::File);
}

impl Debugger {
    fn address_of(&mut self, text: &str) -> Result<Address> {
        self.evaluating(|context| evaluate(text, context)?.to_address(context))
    }

    fn read_bytes(&mut self, address: Address, length: u64) -> Result<Vec<u8>> {
        self.check_interrupt()?;
        let mut bytes = vec![0; length as usize];
        self.session.engine().view(self.session.selection())?.read_memory(address, &mut bytes)?;
        Ok(bytes)
    }

    /// Takes an expression and the comma after it off `text`.
    fn next_value(&mut self, text: &mut &str) -> Result<Value> {
        let (expression, rest) =
            self.evaluating(|context| Expression::parse_argument(text, context))?;
        *text = rest.strip_prefix(',').unwrap_or(rest).trim_start();
        self.evaluating(|context| expression.evaluate(context))
    }
}

fn find(debugger: &mut Debugger, mut text: &str) -> Result {
    let mut options = Format::default();
    while let Some((flags, rest)) = text.strip_prefix('/').map(next_word) {
        let digits: String = flags.chars().filter(char::is_ascii_digit).collect();
        if flags.contains(|c: char| !c.is_ascii_digit() && !"bhwg/".contains(c)) {
            bail!("Invalid size granularity.");
        }
        options = Format {
            count: digits.parse().ok().or(options.count),
            size: flags.chars().rfind(char::is_ascii_lowercase).or(options.size),
            ..options
        };
        text = rest;
    }
    if text.is_empty() {
        bail!("Missing search parameters.");
    }
    let start = debugger.next_value(&mut text)?;
    let is_length = text.starts_with('+');
    let end = debugger.next_value(&mut text)?;
    let (start, end) = debugger
        .evaluating(|context| Ok((start.to_address(context)?, end.to_address(context)?.offset)))?;
    let length = if is_length {
        Some(end)
    } else {
        end.checked_sub(start.offset).map(|last| last.wrapping_add(1))
    };
    let length = match length.ok_or_else(|| error!("Invalid search space, end precedes start."))? {
        0 if is_length => {
            say!(debugger, "Empty search range.");
            return Ok(());
        }
        length if (length as i64) < 0 && is_length => bail!("Invalid length."),
        0 => bail!("Overflow in address range computation, choose smaller range."),
        length => length,
    };
    let mut pattern = Vec::new();
    while !text.is_empty() {
        let value = debugger.next_value(&mut text)?;
        pattern.extend(debugger.evaluating(|context| {
            match options.size.and_then(|size| "bhwg".find(size)) {
                Some(power) => Ok(value.to_integer(context)?.to_le_bytes()[..1 << power].to_vec()),
                None => Ok(value.bytes(context)?.to_vec()),
            }
        })?);
    }
    if pattern.is_empty() {
        bail!("Missing search pattern.");
    }
    if length < pattern.len() as u64 {
        bail!("Search space too small to contain pattern.");
    }
    let found = search(debugger, start, length, &pattern, options.count.unwrap_or(i64::MAX))?;
    debugger.session.set_integer("numfound", Some(found));
    match found {
        0 => say!(debugger, "Pattern not found."),
        _ => say!(debugger, "{found} pattern{} found.", if found > 1 { "s" } else { "" }),
    }
    Ok(())
}

fn search(
    debugger: &mut Debugger,
    start: Address,
    length: u64,
    pattern: &[u8],
    most: i64,
) -> Result<i64> {
    let mut found = 0;
    for offset in (0..length).step_by(CHUNK as usize) {
        let at = start.plus(offset);
        let size = (length - offset).min(CHUNK + pattern.len() as u64 - 1);
        debugger.check_interrupt()?;
        let Ok(bytes) = debugger.read_bytes(at, size) else {
            warning!(
                debugger,
                "Unable to access {size} bytes of target memory at {at}, halting search."
            );
            break;
        };
        for (index, _) in
            bytes.windows(pattern.len()).enumerate().filter(|(_, window)| *window == pattern)
        {
            let address = at.plus(index as u64);
            let shown = debugger.evaluating(|context| Ok(format_address(address, context)))?;
            say!(debugger, "{shown}");
            debugger
                .session
                .engine()
                .values
                .store
                .set_variable("_", Value::pointer(&Type::void(), address));
            found += 1;
            if found >= most {
                return Ok(found);
            }
        }
    }
    Ok(found)
}

/// The bytes are gathered first, so that a failure leaves the file as it was.
fn save(name: &str, bytes: &[u8], append: bool) -> Result {
    let path = expand_home(name);
    let write = if append { wb_sys::files::append } else { wb_sys::files::write };
    write(&path, bytes).map_err(|error| file_error(&path, &error))
}

fn save_memory(debugger: &mut Debugger, text: &str, append: bool, encoding: Encoding) -> Result {
    let (name, range) = next_file_name(text);
    let name = name.as_str();
    let (start, end) = next_word(range);
    if let Some((_, missing)) =
        [(name, "filename"), (start, "start address"), (end, "stop address")]
            .iter()
            .find(|(word, _)| word.is_empty())
    {
        bail!("Missing {missing}.");
    }
    let start = debugger.address_of(start)?;
    let end = debugger.address_of(end)?;
    let length = end
        .offset
        .checked_sub(start.offset)
        .ok_or_else(|| error!("Invalid memory address range (start >= end)."))?;
    let mut bytes = Vec::new();
    for offset in (0..length).step_by(CHUNK as usize) {
        bytes.extend(debugger.read_bytes(start.plus(offset), (length - offset).min(CHUNK))?);
    }
    save(name, &hex_files::encode(encoding, start.offset, bytes)?, append)
}

fn save_value(debugger: &mut Debugger, text: &str, append: bool, encoding: Encoding) -> Result {
    let (name, expression) = next_file_name(text);
    let name = name.as_str();
    if name.is_empty() {
        bail!("Missing filename.");
    }
    if expression.is_empty() {
        bail!("No value to {}.", if append { "append" } else { "dump" });
    }
    let value = debugger.evaluating(|context| evaluate(expression, context))?;
    let bytes = debugger.evaluating(|context| Ok(value.bytes(context)?.to_vec()))?;
    save(
        name,
        &hex_files::encode(encoding, value.address().unwrap_or_default().offset, bytes)?,
        append,
    )
}

fn restore(debugger: &mut Debugger, text: &str) -> Result {
    let (name, rest) = next_file_name(text);
    let name = name.as_str();
    let (is_binary, numbers) =
        rest.strip_prefix("binary").map_or((false, rest), |numbers| (true, numbers));
    let path = expand_home(name);
    let bytes = std::fs::read(&path)
        .map_err(|error| error!("Failed to open {}", file_error(&path, &error)))?;
    let runs = if is_binary {
        Some(vec![(0, bytes)])
    } else {
        hex_files::decode(&String::from_utf8_lossy(&bytes))
    };
    let runs = runs.ok_or_else(|| {
        error!("{name} is not a sound file of hex records; for raw bytes, add \"binary\".")
    })?;
    let numbers = numbers
        .split_whitespace()
        .map(|number| debugger.address_of(number))
        .collect::<Result<Vec<_>>>()?;
    let start = numbers.get(1).map_or(0, |it| it.offset);
    let end = numbers.get(2).map_or(u64::MAX, |it| it.offset);
    if start >= end {
        bail!("Start must be less than end.");
    }
    for (from, bytes) in runs {
        let [first, last] =
            [start, end].map(|bound| bound.saturating_sub(from).min(bytes.len() as u64));
        let address = numbers.first().copied().unwrap_or_default().plus(from + first);
        let part = &bytes[first as usize..last as usize];
        if !part.is_empty() {
            let what = if is_binary { "binary file" } else { "a section of" };
            say!(
                debugger,
                "Restoring {what} {name} into memory ({address} to {})",
                address.plus(part.len() as u64)
            );
            debugger.evaluating(|context| Ok(context.machine().write_memory(address, part)?))?;
        }
    }
    Ok(())
}
