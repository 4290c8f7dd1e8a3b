//! Running commands, adding them, and the console.

use crate::datum::{Datum, FromDatum, IntoDatum};
use crate::extension::MACHINE_COMMANDS;
use crate::host::Host;
use crate::runtime;
use std::rc::Rc;
use wb_commands::console::Stream;
use wb_commands::extension::{ErrorDetail, Tree};
use wb_commands::look::Aspect;
use wb_commands::settings::Field;
use wb_commands::table::{Action, Class, Complete, Table};
use wb_commands::{Debugger, Error, Result, style};

requests![
    execute,
    execute_machine,
    parse_commands,
    parse_escapes,
    has_colour,
    write,
    flush,
    read_line,
    take_interrupt,
    error_detail,
    split_arguments,
    dont_repeat,
    add_command,
    add_setting,
    find_setting,
    add_function,
    install_machine_command,
    notify_editors,
    about,
];

fn run(debugger: &mut Debugger, text: &str, is_typed: bool) -> Result {
    let lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let was_unattended = std::mem::replace(&mut debugger.extensions.is_unattended, !is_typed);
    let result = match &lines[..] {
        [line] if is_typed => debugger.check_interrupt().and_then(|()| debugger.execute(line)),
        _ => debugger.run_lines(lines).map_err(|(_, error)| error),
    };
    debugger.extensions.is_unattended = was_unattended;
    debugger.show_events();
    match result {
        Ok(()) | Err(Error::Resumed) => debugger.run_due_commands(),
        Err(error) => Err(error),
    }
}

fn execute(
    host: &mut Host,
    text: String,
    is_typed: bool,
    captures: bool,
    is_styled: bool,
) -> Result<Option<String>> {
    let debugger = host.debugger()?;
    runtime::unlocked(|| {
        if !captures {
            return run(debugger, &text, is_typed).map(|()| None);
        }
        let (output, result) = debugger.capture(|it| run(it, &text, is_typed));
        let is_coloured = is_styled && debugger.output.console().has_colour();
        result.map(|()| {
            Some(if is_coloured { style::coloured(&output) } else { style::plain(&output) })
        })
    })
}

/// The records that one MI command gives.
fn execute_machine(host: &mut Host, line: String) -> Result<String> {
    let debugger = host.debugger()?;
    let Some(machine) = debugger.interfaces.machine.clone() else {
        bail!("MI cannot be used in this mode.")
    };
    let (records, result) =
        runtime::unlocked(|| debugger.capture(|it| machine.execute(it, "mi", &line)));
    result.map(|()| records)
}

/// The lines as a breakpoint keeps them.
fn parse_commands(host: &mut Host, text: String) -> Result<Vec<String>> {
    host.debugger()?.block_of(&text)
}

fn parse_escapes(_: &mut Host, text: String) -> Result<String> {
    Ok(wb_expr::parse_escapes(&text)?)
}

fn has_colour(host: &mut Host) -> Result<bool> {
    Ok(host.debugger().is_ok_and(|it| it.output.console().has_colour()))
}

fn write(host: &mut Host, text: String, is_error: bool) -> Result {
    host.write(if is_error { Stream::Error } else { Stream::Output }, &text);
    Ok(())
}

fn flush(host: &mut Host) -> Result {
    if let Ok(debugger) = host.debugger() {
        debugger.output.console().flush();
    }
    Ok(())
}

/// `None` at the end of the input.
fn read_line(host: &mut Host, prompt: String) -> Result<Option<String>> {
    let debugger = host.debugger()?;
    runtime::unlocked(|| debugger.reading_text(|it| it.read_line(&prompt, false)))
}

/// The script has had the Ctrl-C, so the debugger is not to act on it too.
fn take_interrupt(host: &mut Host) -> Result<bool> {
    Ok(host.engine().take_interrupt())
}

fn error_detail(host: &mut Host) -> Result<&'static str> {
    Ok(match host.debugger().map_or(ErrorDetail::Message, |it| it.extensions.errors) {
        ErrorDetail::None => "none",
        ErrorDetail::Message => "message",
        ErrorDetail::Full => "full",
    })
}

fn split_arguments(_: &mut Host, text: String) -> Result<Vec<String>> {
    wb_commands::arguments::quoted_words(&text)
}

fn dont_repeat(host: &mut Host) -> Result {
    host.debugger()?.dont_repeat();
    Ok(())
}

/// As in the name of a `COMMAND_` constant.
fn class_named(name: &str) -> Class {
    match name {
        "RUNNING" => Class::Running,
        "DATA" => Class::Data,
        "STACK" => Class::Stack,
        "FILES" => Class::Files,
        "STATUS" => Class::Status,
        "BREAKPOINTS" | "TRACEPOINTS" => Class::Breakpoints,
        "USER" => Class::UserDefined,
        _ => Class::Support,
    }
}

/// As in the name of a `COMPLETE_` constant.
pub fn completion_kind(name: &str) -> Complete {
    match name {
        "FILENAME" => Complete::File,
        "LOCATION" => Complete::Location,
        "COMMAND" => Complete::Command,
        "SYMBOL" | "EXPRESSION" => Complete::Expression,
        _ => Complete::Nothing,
    }
}

/// With its prefix spelled out. `None` if that is no prefix of other commands.
fn full_name(table: &Table, name: &str) -> Option<String> {
    let Some((prefix, word)) = name.rsplit_once(' ') else { return Some(name.to_owned()) };
    let (parent, rest) = table.resolve(prefix).ok()?;
    (table[parent].is_prefix && rest.is_empty()).then(|| format!("{} {word}", table[parent].name))
}

/// False if the name's prefix is not found. `form` is `command`, `prefix`, or for a prefix that only
/// lists what it holds, `group`.
fn add_command(
    host: &mut Host,
    id: u32,
    name: String,
    class: String,
    help: String,
    form: String,
) -> Result<bool> {
    let table = &mut host.debugger()?.table;
    let Some(name) = full_name(table, &name) else { return Ok(false) };
    let invoke = move |debugger: &mut Debugger, arguments: &str| {
        let is_typed = debugger.is_typed();
        runtime::call(&mut Host::of(debugger), "invoke", (id, arguments, is_typed))
    };
    let action = if form == "group" { Action::Group } else { Action::Run(Rc::new(invoke)) };
    table.class = class_named(&class);
    table.define(&name, action, help.into()).complete(Complete::Scripted(id));
    let command = table.declare(&name);
    table[command].is_prefix |= form != "command";
    Ok(true)
}

fn add_setting(
    host: &mut Host,
    id: u32,
    name: String,
    class: String,
    set_help: String,
    show_help: String,
) -> Result<bool> {
    let table = &mut host.debugger()?.table;
    let names = ["set", "show"].map(|verb| full_name(table, &format!("{verb} {name}")));
    let [Some(set), Some(show)] = names else { return Ok(false) };
    table.class = class_named(&class);
    table.setting(&set["set ".len()..], Field::Scripted(id), "", "");
    for (name, help) in [(set, set_help), (show, show_help)] {
        let command = table.declare(&name);
        table[command].help = help.into();
    }
    Ok(true)
}

/// The setting's full name, its form, and its value as text or, for a script's own, its number. The
/// form is `ambiguous` or `unknown` if there is no one setting of that name.
fn find_setting(host: &mut Host, name: String) -> Result<(String, &'static str, Datum)> {
    if host.debugger().is_err()
        && let Some((form, text)) = super::printing::print_setting(host, &name)
    {
        return Ok((name, form, text.into_datum()));
    }
    let debugger = host.debugger()?;
    if name == "directories" {
        return Ok((name, "text", debugger.session.sources().search_path().into_datum()));
    }
    let found = debugger.table.resolve(&format!("set {name}"));
    let Ok((id, rest)) = found else { return Ok((name, "ambiguous", Datum::None)) };
    let command = debugger.table[id].clone();
    let (Action::Set(setting), "") = (command.action, rest.as_str()) else {
        return Ok((name, "unknown", Datum::None));
    };
    let name = command.name["set ".len()..].to_owned();
    let form = match setting.field {
        Field::Scripted(id) => return Ok((name, "scripted", id.into_datum())),
        Field::Flag(_) => "flag",
        Field::Limit(_) => "limit",
        Field::Text(_) => "text",
        Field::Choice { words, .. } if words.len() <= 3 && words.contains(&"on") => "flag",
        Field::Look(look) if look.aspect != Aspect::Intensity => "colour",
        Field::Choice { .. } | Field::Look(_) => "text",
        Field::Idle(_) | Field::Custom { .. } => "other",
    };
    Ok((name, form, setting.value(debugger).into_datum()))
}

fn add_function(host: &mut Host, name: String) -> Result {
    host.engine().values.store.add_function(&name);
    Ok(())
}

/// False if the name is that of a built-in command.
fn install_machine_command(host: &mut Host, name: String, is_installed: bool) -> Result<bool> {
    if host.debugger()?.interfaces.machine.as_ref().is_some_and(|it| it.has_command(&name)) {
        return Ok(false);
    }
    MACHINE_COMMANDS.with_borrow_mut(|names| {
        if is_installed { names.insert(name) } else { names.remove(&name) }
    });
    Ok(true)
}

/// A string, or a pair of `list` or `fields` and the items.
fn tree(datum: Datum) -> Result<Tree> {
    if let Datum::Text(text) = datum {
        return Ok(Tree::Text(text));
    }
    let (form, items): (String, Datum) = FromDatum::from_datum(datum)?;
    if form == "fields" {
        return tree_fields(items).map(Tree::Fields);
    }
    Vec::<Datum>::from_datum(items)?.into_iter().map(tree).collect::<Result<_>>().map(Tree::List)
}

pub fn tree_fields(datum: Datum) -> Result<Vec<(String, Tree)>> {
    let fields: Vec<(String, Datum)> = FromDatum::from_datum(datum)?;
    fields.into_iter().map(|(name, value)| Ok((name, tree(value)?))).collect()
}

fn notify_editors(host: &mut Host, name: String, results: Datum) -> Result {
    let results = tree_fields(results)?;
    for observer in &host.debugger()?.interfaces.observers {
        observer.notify(&name, &results);
    }
    Ok(())
}

fn about(_: &mut Host) -> Result<Datum> {
    Ok(record! {
        "gdb_version": wb_commands::GDB_LEVEL,
        "version": env!("CARGO_PKG_VERSION"),
        "triple": format!("{}-pc-linux-gnu", std::env::consts::ARCH),
    })
}
