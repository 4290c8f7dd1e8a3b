//! Searching memory, and copying it to and from files.

use super::examine::Format;
use crate::arguments::{expand_home, next_word};
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result, file_error};
use std::io::Write;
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
            "Search memory for a sequence of values.\n\
             Usage: find [/SIZE] [/COUNT] START, END|+LENGTH, VALUE...\n\
             SIZE (b, h, w or g) is that of each value. $_ becomes the last match and $numfound their number.",
        )
        .complete(Complete::Expression);
    table.group("dump", "Write memory or a value to a file, as raw bytes.");
    table.group("append", "Add memory or a value to the end of a file, as raw bytes.");
    let memory = "Write a range of memory to a file.\nUsage: dump|append [binary] memory FILE START END";
    let value = "Write the bytes of a value to a file.\nUsage: dump|append [binary] value FILE EXPRESSION";
    table
        .add("dump memory", |debugger, text| save_memory(debugger, text, false), memory)
        .alias(&["dump binary memory"]);
    table.add("dump value", |debugger, text| save_value(debugger, text, false), value).alias(&["dump binary value"]);
    table
        .add("append memory", |debugger, text| save_memory(debugger, text, true), memory)
        .alias(&["append binary memory"]);
    table.add("append value", |debugger, text| save_value(debugger, text, true), value).alias(&["append binary value"]);
    table
        .add(
            "restore",
            restore,
            "Copy a file's bytes, or some of them, into memory.\nUsage: restore FILE binary [ADDRESS [START [END]]]",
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
        self.engine.view(self.scope)?.read_memory(address, &mut bytes)?;
        Ok(bytes)
    }

    /// Takes an expression and the comma after it off `text`.
    fn next_value(&mut self, text: &mut &str) -> Result<Value> {
        let (expression, rest) = self.evaluating(|context| Expression::parse_argument(text, context))?;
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
    let (start, end) =
        debugger.evaluating(|context| Ok((start.to_address(context)?, end.to_address(context)?.offset)))?;
    let length = if is_length { Some(end) } else { end.checked_sub(start.offset).map(|last| last.wrapping_add(1)) };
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
        pattern.extend(debugger.evaluating(|context| match options.size.and_then(|size| "bhwg".find(size)) {
            Some(power) => Ok(value.to_integer(context)?.to_le_bytes()[..1 << power].to_vec()),
            None => Ok(value.bytes(context)?.to_vec()),
        })?);
    }
    if pattern.is_empty() {
        bail!("Missing search pattern.");
    }
    if length < pattern.len() as u64 {
        bail!("Search space too small to contain pattern.");
    }
    let found = search(debugger, start, length, &pattern, options.count.unwrap_or(i64::MAX))?;
    debugger.engine.set_integer("numfound", Some(found));
    match found {
        0 => say!(debugger, "Pattern not found."),
        _ => say!(debugger, "{found} pattern{} found.", if found > 1 { "s" } else { "" }),
    }
    Ok(())
}

fn search(debugger: &mut Debugger, start: Address, length: u64, pattern: &[u8], most: i64) -> Result<i64> {
    let mut found = 0;
    for offset in (0..length).step_by(CHUNK as usize) {
        let (at, size) = (start.plus(offset), (length - offset).min(CHUNK + pattern.len() as u64 - 1));
        debugger.check_interrupt()?;
        let Ok(bytes) = debugger.read_bytes(at, size) else {
            warning!(debugger, "Unable to access {size} bytes of target memory at {at}, halting search.");
            break;
        };
        for (index, _) in bytes.windows(pattern.len()).enumerate().filter(|(_, window)| *window == pattern) {
            let address = at.plus(index as u64);
            let shown = debugger.evaluating(|context| Ok(format_address(address, context)))?;
            say!(debugger, "{shown}");
            debugger.engine.values.store.set_variable("_", Value::pointer(&Type::void(), address));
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
    let file = std::fs::File::options().create(true).write(true).append(append).truncate(!append).open(&path);
    file.and_then(|mut file| file.write_all(bytes)).map_err(|error| file_error(&path, &error))
}

fn save_memory(debugger: &mut Debugger, text: &str, append: bool) -> Result {
    let (name, range) = next_word(text);
    let (start, end) = next_word(range);
    if let Some((_, missing)) =
        [(name, "filename"), (start, "start address"), (end, "stop address")].iter().find(|(word, _)| word.is_empty())
    {
        bail!("Missing {missing}.");
    }
    let (start, end) = (debugger.address_of(start)?, debugger.address_of(end)?);
    let length =
        end.offset.checked_sub(start.offset).ok_or_else(|| error!("Invalid memory address range (start >= end)."))?;
    let mut bytes = Vec::new();
    for offset in (0..length).step_by(CHUNK as usize) {
        bytes.extend(debugger.read_bytes(start.plus(offset), (length - offset).min(CHUNK))?);
    }
    save(name, &bytes, append)
}

fn save_value(debugger: &mut Debugger, text: &str, append: bool) -> Result {
    let (name, expression) = next_word(text);
    if name.is_empty() {
        bail!("Missing filename.");
    }
    if expression.is_empty() {
        bail!("No value to {}.", if append { "append" } else { "dump" });
    }
    save(name, &debugger.evaluating(|context| Ok(evaluate(expression, context)?.bytes(context)?.to_vec()))?, append)
}

fn restore(debugger: &mut Debugger, text: &str) -> Result {
    let [name, "binary", numbers @ ..] = &text.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("Only raw files can be restored: restore FILE binary [ADDRESS [START [END]]]")
    };
    let path = expand_home(name);
    let bytes = std::fs::read(&path).map_err(|error| file_error(&path, &error))?;
    let numbers = numbers.iter().map(|number| debugger.address_of(number)).collect::<Result<Vec<_>>>()?;
    let position = |index: usize| numbers.get(index).map(|number| (number.offset as usize).min(bytes.len()));
    let (start, end) = (position(1).unwrap_or(0), position(2).unwrap_or(bytes.len()));
    let part =
        bytes.get(start..end).filter(|part| !part.is_empty()).ok_or_else(|| error!("Start must be less than end."))?;
    let address = numbers.first().copied().unwrap_or_default().plus(start as u64);
    say!(debugger, "Restoring binary file {name} into memory ({address} to {})", address.plus(part.len() as u64));
    debugger.evaluating(|context| Ok(context.machine().write_memory(address, part)?))
}
