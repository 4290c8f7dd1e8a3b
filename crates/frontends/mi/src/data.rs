//! `-data-*`: expressions, registers, memory and instructions.

use crate::record::{Field, address, list, named};
use crate::{Exchange, Handler, Reply, Request, Tuple};
use wb_commands::{Debugger, Result};
use wb_expr::{Context, Value};
use wb_symbols::Type;
use wb_target::{Address, AddressSpace, Machine, RegisterInfo};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("data-evaluate-expression", evaluate),
    ("data-list-register-names", register_names),
    ("data-list-register-values", register_values),
    ("data-list-changed-registers", changed_registers),
    ("data-write-register-values", write_registers),
    ("data-read-memory-bytes", read_bytes),
    ("data-read-memory", read_words),
    ("data-write-memory-bytes", write_bytes),
    ("data-write-memory", write_word),
    ("data-disassemble", disassemble),
];

/// The most that one command reads or writes.
const MAX_BYTES: u64 = 64 << 20;

fn evaluate(exchange: &mut Exchange, request: &Request) -> Reply {
    let [expression] = &request.arguments[..] else {
        return request.usage("-data-evaluate-expression expression");
    };
    let context = exchange.debugger.evaluation(exchange.debugger.session.selection());
    Ok(tuple![
        "value" = wb_expr::format_plain(&wb_expr::evaluate(expression, &context)?, &context)?
    ])
}

fn chosen_registers(debugger: &Debugger, numbers: &[String]) -> Result<Vec<(usize, RegisterInfo)>> {
    let all = debugger.session.engine().view(debugger.session.selection())?.registers();
    if numbers.is_empty() {
        return Ok(all.into_iter().enumerate().collect());
    }
    let pick = |text: &String| {
        text.parse().ok().and_then(|number: usize| Some((number, all.get(number)?.clone())))
    };
    match numbers.iter().map(pick).collect() {
        Some(registers) => Ok(registers),
        None => bail!("bad register number"),
    }
}

fn register_names(exchange: &mut Exchange, request: &Request) -> Reply {
    let registers = chosen_registers(exchange.debugger, &request.arguments)?;
    Ok(tuple!["register-names" = list(registers.into_iter().map(|(_, register)| register.name))])
}

fn register_values(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&["--skip-unavailable"], &[])?;
    let [format, numbers @ ..] = options.rest else {
        return request.usage(
            "-data-list-register-values [--skip-unavailable] <format> [<regnum1>...<regnumN>]",
        );
    };
    exchange.debugger.session.selected_frame("No registers.")?;
    let registers = chosen_registers(exchange.debugger, numbers)?;
    let mut context = exchange.debugger.evaluation(exchange.debugger.session.selection());
    context.options.format = format
        .chars()
        .next()
        .filter(|&letter| letter != 'N')
        .map(|letter| if letter == 'r' { 'z' } else { letter });
    let rows = registers.iter().filter_map(|(number, register)| {
        let text = wb_expr::register_value(register, &context)
            .and_then(|value| wb_expr::format_plain(&value, &context));
        let text = text.unwrap_or_else(|error| format!("<error: {error}>"));
        let is_wanted = !options.has("--skip-unavailable") || !text.starts_with('<');
        is_wanted.then(|| tuple!["number" = *number, "value" = text])
    });
    Ok(tuple!["register-values" = list(rows)])
}

fn changed_registers(exchange: &mut Exchange, _: &Request) -> Reply {
    let context = exchange.debugger.evaluation(exchange.debugger.session.selection());
    let read = |register: &RegisterInfo| {
        Some(wb_expr::register_value(register, &context).ok()?.bytes(&context).ok()?.to_vec())
    };
    let before =
        std::mem::replace(exchange.registers, context.registers().iter().map(read).collect());
    let changed = (0..exchange.registers.len())
        .filter(|&number| before.get(number) != exchange.registers.get(number));
    Ok(tuple!["changed-registers" = list(changed)])
}

fn write_registers(exchange: &mut Exchange, request: &Request) -> Reply {
    for pair in request.arguments.get(1..).unwrap_or_default().chunks(2) {
        let [_, value] = pair else {
            bail!("-data-write-register-values: Regs and vals are not in pairs.")
        };
        for (_, register) in chosen_registers(exchange.debugger, &pair[..1])? {
            let context = exchange.debugger.evaluation(exchange.debugger.session.selection());
            wb_expr::evaluate(&format!("${} = {value}", register.name), &context)?;
        }
    }
    Ok(Tuple::default())
}

pub fn address_text(place: Address) -> String {
    let space = if place.space == AddressSpace::Global {
        String::new()
    } else {
        format!("{}#", place.space.name())
    };
    space + &address(place.offset)
}

fn start_of(context: &dyn Context, expression: &str, offset: Option<&str>) -> Result<Address> {
    let offset: i64 = offset.map(str::parse).transpose()?.unwrap_or(0);
    Ok(wb_expr::evaluate(expression, context)?.to_address(context)?.plus(offset as u64))
}

fn read(debugger: &Debugger, start: Address, count: u64) -> Result<Vec<u8>> {
    if count > MAX_BYTES {
        bail!("At most {MAX_BYTES} bytes can be read at a time.");
    }
    match debugger.session.read_memory(start, count as usize) {
        Ok(bytes) => Ok(bytes),
        Err(_) => bail!("Unable to read memory."),
    }
}

fn hex(bytes: &[u8], separator: &str) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(separator)
}

fn read_bytes(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&[], &["-o"])?;
    let [expression, count] = options.rest else {
        return request.usage("[ -o OFFSET ] ADDR LENGTH.");
    };
    let context = exchange.debugger.evaluation(exchange.debugger.session.selection());
    let start = start_of(&context, expression, options.value("-o"))?;
    drop(context);
    let bytes = read(exchange.debugger, start, count.parse()?)?;
    let end = address_text(start.plus(bytes.len() as u64));
    Ok(tuple![
        "memory" = list([tuple![
            "begin" = address_text(start),
            "offset" = address(0),
            "end" = end,
            "contents" = hex(&bytes, "")
        ]])
    ])
}

fn read_words(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&[], &["-o"])?;
    let [expression, format, size, rows, columns, filler @ ..] = options.rest else {
        return request.usage("ADDR WORD-FORMAT WORD-SIZE NR-ROWS NR-COLS [ASCHAR].");
    };
    let (size, rows, columns): (u64, u64, u64) = (size.parse()?, rows.parse()?, columns.parse()?);
    if !matches!(size, 1 | 2 | 4 | 8) || rows == 0 || columns == 0 {
        bail!(
            "-data-read-memory: the word's size must be 1, 2, 4 or 8, and there must be rows and \
             columns."
        );
    }
    let selection = exchange.debugger.session.selection();
    let start =
        start_of(&exchange.debugger.evaluation(selection), expression, options.value("-o"))?;
    let row_size = size.saturating_mul(columns);
    let total = row_size.saturating_mul(rows);
    let bytes = read(exchange.debugger, start, total)?;
    let mut context = exchange.debugger.evaluation(selection);
    context.options.format =
        format.chars().next().map(|letter| if letter == 'x' { 'z' } else { letter });
    let word = |at: u64| {
        let value = bytes
            .get(at as usize..(at + size) as usize)
            .map(|bytes| Value::from_bytes(Type::integer("word", size, true), bytes.to_vec()));
        value.and_then(|value| wb_expr::format_plain(&value, &context).ok()).unwrap_or("N/A".into())
    };
    let table = (0..rows).map(|row| row * row_size).map(|at| {
        let letter = |at: u64, filler: &str| match bytes.get(at as usize) {
            Some(&byte @ 32..127) => char::from(byte),
            Some(_) => filler.chars().next().unwrap_or('.'),
            None => 'X',
        };
        let ascii = filler
            .first()
            .map(|filler| (at..at + row_size).map(|at| letter(at, filler)).collect::<String>());
        tuple![
            "addr" = address_text(start.plus(at)),
            "data" = list((0..columns).map(|column| word(at + column * size))),
            "ascii" = ascii
        ]
    });
    let [next_row, previous_row, next_page, previous_page] =
        [row_size, row_size.wrapping_neg(), total, total.wrapping_neg()]
            .map(|distance| address_text(start.plus(distance)));
    Ok(tuple![
        "addr" = address_text(start),
        "nr-bytes" = bytes.len(),
        "total-bytes" = total,
        "next-row" = next_row,
        "prev-row" = previous_row,
        "next-page" = next_page,
        "prev-page" = previous_page,
        "memory" = list(table)
    ])
}

fn write_bytes(exchange: &mut Exchange, request: &Request) -> Reply {
    let [expression, contents, count @ ..] = &request.arguments[..] else {
        bail!("Usage: ADDR DATA [COUNT].")
    };
    let pairs = contents.as_bytes().chunks(2).map(|pair| {
        u8::from_str_radix(str::from_utf8(pair).ok().filter(|it| it.len() == 2)?, 16).ok()
    });
    let Some(pattern) = pairs.collect::<Option<Vec<u8>>>() else {
        bail!("Hex-encoded '{contents}' must represent an integral number of bytes.")
    };
    let count = count
        .first()
        .map(|count| count.parse::<u64>())
        .transpose()?
        .unwrap_or(pattern.len() as u64)
        .min(MAX_BYTES);
    let context = exchange.debugger.evaluation(exchange.debugger.session.selection());
    context.write_memory(
        start_of(&context, expression, None)?,
        &pattern.into_iter().cycle().take(count as usize).collect::<Vec<_>>(),
    )?;
    Ok(Tuple::default())
}

fn write_word(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&[], &["-o"])?;
    let [expression, _, size, value] = options.rest else {
        return request.usage("[-o COLUMN_OFFSET] ADDR FORMAT WORD-SIZE VALUE.");
    };
    let (size, column): (usize, i64) =
        (size.parse()?, options.value("-o").map_or(Ok(0), str::parse)?);
    let context = exchange.debugger.evaluation(exchange.debugger.session.selection());
    let bytes = wb_expr::evaluate(value, &context)?.to_integer(&context)?.to_le_bytes();
    let Some(word) = bytes.get(..size) else {
        bail!("-data-write-memory: a word has at most 16 bytes.")
    };
    context.write_memory(
        start_of(&context, expression, None)?.plus(column.wrapping_mul(size as i64) as u64),
        word,
    )?;
    Ok(Tuple::default())
}

fn code_range(
    debugger: &mut Debugger,
    options: &crate::request::Options,
) -> Result<Option<std::ops::Range<u64>>> {
    let inside = match (
        options.value("-s").zip(options.value("-e")),
        options.value("-a"),
        options.value("-f").zip(options.value("-l")),
    ) {
        (Some((start, end)), None, None) => {
            return Ok(Some(
                debugger.session.evaluate_address(start)?
                    ..debugger.session.evaluate_address(end)?,
            ));
        }
        (None, Some(address), None) => debugger.session.evaluate_address(address)?,
        (None, None, Some((file, _))) if debugger.program().find_source_files(file).is_empty() => {
            bail!("-data-disassemble: Invalid filename.")
        }
        (None, None, Some((file, line))) => {
            match debugger.program().resolve_line(file, line.parse()?).locations.first() {
                Some(location) => location.address,
                None => bail!("-data-disassemble: Invalid line number"),
            }
        }
        _ => return Ok(None),
    };
    let function = debugger.program().outer_function_at(inside);
    match function
        .and_then(|function| function.ranges().into_iter().find(|range| range.contains(&inside)))
    {
        Some(range) => Ok(Some(range)),
        None => bail!("-data-disassemble: No function contains specified address"),
    }
}

fn disassemble(exchange: &mut Exchange, request: &Request) -> Reply {
    let options =
        request.options(&["--source"], &["-s", "-e", "-a", "-f", "-l", "-n", "--opcodes"])?;
    let debugger = &mut *exchange.debugger;
    let Some(mut range) = code_range(debugger, &options)? else {
        return request.usage(
            "( -f filename -l linenum [-n howmany] | -s startaddr -e endaddr | -a addr ) [ \
             --opcodes mode ] [ --source ] [ [--] mode ].",
        );
    };
    let mode = options.rest.first().map_or("0", String::as_str);
    if !matches!(mode, "0" | "1" | "2" | "3" | "4" | "5") {
        bail!("-data-disassemble: Mode argument must be in the range 0-5.");
    }
    if mode != "0" && (options.has("--source") || options.has("--opcodes")) {
        bail!("-data-disassemble: --opcodes and --source can only be used with mode 0");
    }
    let with_source = options.has("--source") || matches!(mode, "1" | "3" | "4" | "5");
    let with_bytes = options.value("--opcodes").is_some_and(|how| how != "none")
        || matches!(mode, "2" | "3" | "5");
    let mut lines: Vec<(Option<wb_symbols::SourcePosition>, Vec<Tuple>)> = Vec::new();
    // These two modes go by the source, and so give whole lines.
    if matches!(mode, "1" | "3") && !range.is_empty() {
        range.end =
            debugger.program().line_at(range.end - 1).map_or(range.end, |line| line.range.end);
        lines.extend(
            debugger.program().line_at(range.start).map(|line| (Some(line.position()), Vec::new())),
        );
    }
    for _ in 0..options.value("-n").and_then(|count| count.parse().ok()).unwrap_or(usize::MAX) {
        if range.is_empty() {
            break;
        }
        let instruction = debugger.session.instruction_at(range.start)?;
        let symbol = debugger.program().describe_address(range.start);
        let line = if with_source { debugger.program().line_at(range.start) } else { None };
        let position = line.map(|line| line.position());
        let (name, offset) = symbol.unzip();
        let bytes = with_bytes.then(|| hex(&instruction.bytes, " "));
        let row = tuple![
            "address" = address(range.start),
            "func-name" = name,
            "offset" = offset,
            "opcodes" = bytes,
            "inst" = wb_commands::disassembly::instruction_text(&instruction)
        ];
        match lines.last_mut().filter(|(last, _)| *last == position) {
            Some((_, rows)) => rows.push(row),
            None => lines.push((position, vec![row])),
        }
        range.start += instruction.bytes.len() as u64;
    }
    if lines.iter().all(|(position, _)| position.is_none()) {
        return Ok(tuple!["asm_insns" = list(lines.into_iter().flat_map(|(_, rows)| rows))]);
    }
    let source_line = |(position, rows): (Option<wb_symbols::SourcePosition>, Vec<Tuple>)| {
        let mut fields = crate::stack::source_fields(debugger, position.as_ref());
        fields.0.rotate_right(usize::from(position.is_some()));
        fields.with("line_asm_insn", list(rows))
    };
    let lines: Field = named("src_and_asm_line", lines.into_iter().map(source_line));
    Ok(tuple!["asm_insns" = lines])
}
