//! Where things are: `info line`, `info symbol`, `info address` and `info scope`.

use crate::disassembly::symbolic;
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use wb_expr::Context;
use wb_symbols::{Domain, Entity, LineInfo, SourcePosition, SymbolKind};
use wb_target::Address;

pub fn register(table: &mut Table) {
    table.class = Class::Status;
    table
        .add(
            "info line",
            line,
            "Show the addresses of a source line's code.\nUsage: info line [LOCATION]",
        )
        .complete(Complete::Location);
    table
        .add(
            "info symbol",
            symbol,
            "Name the symbol that an address is in.\nUsage: info symbol ADDRESS",
        )
        .complete(Complete::Expression);
    table
        .add(
            "info address",
            address,
            "Say where a variable or function is kept.\nUsage: info address NAME",
        )
        .complete(Complete::Expression);
    table
        .add(
            "info scope",
            scope,
            "List the local variables at a location, and where each is kept.\nUsage: info scope \
             LOCATION",
        )
        .complete(Complete::Location);
    table.class = Class::Support;
    table.add(
        "maintenance info line-table",
        line_table,
        "List the line tables of the files whose names match.\nUsage: maintenance info line-table \
         [REGEXP]",
    );
    table.add(
        "demangle",
        demangle,
        "Turn a mangled C++ name into the one in the source.\nUsage: demangle NAME",
    );
}

impl Debugger {
    fn code_address(&self, address: u64) -> String {
        format!(
            "{}{}",
            Style::Address.of(format!("{address:#x}")),
            symbolic(self.program(), address)
        )
    }

    fn describe_line(&mut self, asked: u32, info: &LineInfo) {
        let name = format!("Line {asked} of \"{}\"", Style::File.of(info.file.name()));
        let start = self.code_address(info.range.start);
        let end = self.code_address(info.range.end);
        match asked == info.line {
            true => say!(self, "{name} starts at address {start} and ends at {end}."),
            false => say!(self, "{name} is at address {start} but contains no code."),
        }
        self.data.examined.next = Some(Address::global(info.range.start));
        self.session
            .engine()
            .values
            .store
            .set_variable("_", wb_expr::code_pointer(info.range.start));
    }
}

fn line(debugger: &mut Debugger, text: &str) -> Result {
    if let Some(expression) = text.strip_prefix('*') {
        let address = debugger.session.evaluate_address(expression)?;
        match debugger.program().line_at(address) {
            Some(info) => debugger.describe_line(info.line, &info),
            None => {
                say!(
                    debugger,
                    "No line number information available for address {}",
                    debugger.code_address(address)
                )
            }
        }
        return Ok(());
    }
    let targets = debugger.source_targets(if text.is_empty() { "+0" } else { text }, None)?;
    for target in targets {
        let lines: Vec<LineInfo> = match (target.entry, &target.position) {
            (Some(entry), _) => debugger.program().line_at(entry).into_iter().collect(),
            (None, Some(position)) => debugger
                .program()
                .code_of_line(position)
                .into_iter()
                .map(|(_, info)| info)
                .collect(),
            (None, None) => Vec::new(),
        };
        let asked = if target.entry.is_none() {
            target.position.as_ref().map(|position| position.line)
        } else {
            None
        };
        lines.iter().for_each(|info| debugger.describe_line(asked.unwrap_or(info.line), info));
        match (&target.position, target.entry) {
            _ if !lines.is_empty() => {}
            (Some(SourcePosition { file, line }), _) => {
                say!(
                    debugger,
                    "Line number {line} is out of range for \"{}\".",
                    Style::File.of(file.name())
                )
            }
            (None, entry) => say!(
                debugger,
                "No line number information available for address {}",
                debugger.code_address(entry.unwrap_or(0))
            ),
        }
        if let Some(SourcePosition { file, line }) = target.position
            && debugger.is_typed()
        {
            debugger.scripts.repeat = format!("info line '{}':{}", file.path().display(), line + 1);
        }
    }
    Ok(())
}

fn line_table(debugger: &mut Debugger, text: &str) -> Result {
    let pattern = crate::arguments::basic_regex(text)?;
    for module in debugger.program().modules() {
        for (file, rows) in module.line_tables(|file| pattern.is_match(file.name())) {
            say!(
                debugger,
                "objfile: {}\nsymtab: {}",
                module.module.name(),
                Style::File.of(file.name())
            );
            say!(debugger, "INDEX  LINE   REL-ADDRESS        UNREL-ADDRESS      IS-STMT");
            for (index, row) in rows.iter().filter(|row| row.file == file).enumerate() {
                let line = if row.line == 0 { "END".to_owned() } else { row.line.to_string() };
                let address = row.range.start;
                let flag = if row.is_statement { "Y" } else { "" };
                say!(
                    debugger,
                    "{index:<6} {line:<6} {address:#018x} {:#018x} {flag}",
                    module.to_file(address)
                );
            }
        }
    }
    Ok(())
}

fn symbol(debugger: &mut Debugger, text: &str) -> Result {
    if text.is_empty() {
        bail!("Argument required (address).");
    }
    let address = debugger.session.evaluate_address(text)?;
    let program = debugger.program();
    let Some(symbol) = program.symbol_at(address) else {
        say!(debugger, "No symbol matches {text}.");
        return Ok(());
    };
    let offset = if address == symbol.address {
        String::new()
    } else {
        format!(" + {}", address - symbol.address)
    };
    let place = match program.section_at(address) {
        Some((module, section)) if Some(module) == program.executable() => {
            format!("section {}", section.name)
        }
        Some((module, section)) => {
            format!("section {} of {}", section.name, Style::File.of(module.module.name()))
        }
        // A GPU's driver may place each variable by itself.
        None => "device memory".into(),
    };
    say!(debugger, "{}{offset} in {place}", Style::Function.of(symbol.name()));
    Ok(())
}

fn address(debugger: &mut Debugger, name: &str) -> Result {
    if name.is_empty() {
        bail!("Argument required.");
    }
    let context = debugger.session.evaluation(debugger.session.selection());
    let scope = context.scope();
    let name = name.trim_matches('\'');
    let local = scope.local(name, Domain::Ordinary);
    let is_member = scope.class().is_some_and(|class| {
        class.fields().iter().any(|field| field.name == name && !field.is_static)
    });
    let said = match local
        .clone()
        .or_else(|| scope.global(name, Domain::Ordinary))
        .or_else(|| scope.symbol(name))
    {
        _ if local.is_none() && is_member => {
            "a field of the local class variable `this'".to_owned()
        }
        Some(Entity::Variable(variable)) if variable.is_copied_per_gpu() => {
            match wb_expr::variable_value(&variable, &context)?.address() {
                Some(address) => format!("static storage at address {address}"),
                None => "static storage in GPU code, of which this thread has no copy".to_owned(),
            }
        }
        Some(Entity::Variable(variable)) => variable.describe_location(context.program()),
        Some(Entity::Functions(functions)) => {
            format!("a function at address {:#x}", functions[0].entry())
        }
        Some(Entity::Constant(..)) => "constant".to_owned(),
        Some(Entity::Ambiguous(names)) => format!("ambiguous between {}", names.join(" and ")),
        Some(Entity::Type(_) | Entity::Namespace(_) | Entity::FortranModule(_)) => {
            "a typedef".to_owned()
        }
        Some(Entity::Symbol(module, symbol)) if symbol.kind == SymbolKind::ThreadLocal => {
            format!(
                "a thread-local variable at offset {:#x} in the thread-local storage for `{}'",
                symbol.address,
                module.module.name()
            )
        }
        Some(Entity::Symbol(_, symbol)) => {
            format!("at {:#x} in a file compiled without debugging", symbol.address)
        }
        None => bail!("No symbol \"{name}\" in current context."),
    };
    drop(context);
    say!(debugger, "Symbol \"{}\" is {said}.", Style::Plain.of(name));
    Ok(())
}

fn scope(debugger: &mut Debugger, text: &str) -> Result {
    if text.is_empty() {
        bail!("requires an argument (function, line or *addr) to define a scope");
    }
    let (spec, _) = debugger.session.parse_location(text)?;
    let found = debugger.session.resolve_location(&spec)?;
    let program = debugger.program();
    let variables =
        found.first().map(|found| program.scope_at(found.address).variables()).unwrap_or_default();
    if variables.is_empty() {
        say!(debugger, "Scope for {text}:\ncontains no locals.");
        return Ok(());
    }
    say!(debugger, "Scope for {text}:");
    for variable in variables {
        say!(
            debugger,
            "Symbol {} is {}, length {}.",
            Style::Variable.of(variable.name()),
            variable.describe_location(program),
            variable.ty().size()
        );
    }
    Ok(())
}

fn demangle(debugger: &mut Debugger, text: &str) -> Result {
    let name = text
        .split_whitespace()
        .last()
        .ok_or_else(|| error!("Usage: demangle [-l LANGUAGE] [--] NAME"))?;
    say!(
        debugger,
        "{}",
        wb_symbols::names::demangle(name).ok_or_else(|| error!("Can't demangle \"{name}\""))?
    );
    Ok(())
}
