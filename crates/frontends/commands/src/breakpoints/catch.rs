//! `catch` and `tcatch`.

use crate::table::{Action, Complete, Table};
use crate::{Debugger, Result};
use wb_session::{NewBreakpoint, Trigger};

use wb_engine::breakpoint::{
    Catch, Disposition, ExceptionEvent, Pattern, syscall_name, syscall_number,
};
use wb_engine::signals;

type Parse = fn(&mut Debugger, &str) -> Result<Catch>;

/// Each word after `catch`, how its arguments are read, and its help.
const KINDS: [(&str, Parse, &str); 12] = [
    (
        "launch",
        |_, rest| Ok(Catch::Launch((!rest.is_empty()).then(|| rest.into()))),
        "Stop in the first work-item of a kernel, and show the host's stack that launched \
         it.\nUsage: catch launch [KERNEL]\nWith \"ignore\", it stops at a later launch.",
    ),
    ("fork", |_, rest| plain(rest, Catch::Fork), "Stop when the program forks."),
    ("vfork", |_, rest| plain(rest, Catch::Vfork), "Stop when the program calls vfork."),
    ("exec", |_, rest| plain(rest, Catch::Exec), "Stop when the program execs another."),
    (
        "hiperr",
        |_, rest| plain(rest, Catch::ApiError),
        "Stop when a call of the HIP runtime fails.\n$_hiperr holds the error.",
    ),
    ("signal", signal_list, "Stop at signals.\nUsage: catch signal [SIGNAL... | all]"),
    (
        "syscall",
        syscall_list,
        "Stop as system calls start and return.\nUsage: catch syscall [NAME | NUMBER | \
         group:GROUP]...\nThe groups are process, signal, memory, ipc, network, file and \
         descriptor.",
    ),
    (
        "load",
        |_, rest| library(rest, true),
        "Stop when a library is loaded.\nUsage: catch load [REGEXP]",
    ),
    (
        "unload",
        |_, rest| library(rest, false),
        "Stop when a library is unloaded.\nUsage: catch unload [REGEXP]",
    ),
    (
        "throw",
        |_, rest| exception(rest, ExceptionEvent::Throw),
        "Stop when a C++ exception is thrown.\nUsage: catch throw [TYPE-REGEXP]",
    ),
    (
        "rethrow",
        |_, rest| exception(rest, ExceptionEvent::Rethrow),
        "Stop when a C++ exception is thrown again.",
    ),
    (
        "catch",
        |_, rest| exception(rest, ExceptionEvent::Catch),
        "Stop when a C++ exception is caught.\nUsage: catch catch [TYPE-REGEXP]",
    ),
];

pub fn register(table: &mut Table) {
    table.group("catch", "Stop at an event. Each kind takes \"if CONDITION\" last.");
    table.add("tcatch", temporary, "Like \"catch\", but deleted when it is hit.");
    for (name, parse, help) in KINDS {
        let handler =
            move |it: &mut Debugger, text: &str| catch(it, text, parse, Disposition::Keep);
        table
            .define(&format!("catch {name}"), Action::Run(std::rc::Rc::new(handler)), help.into())
            .complete(if name == "syscall" { Complete::Syscalls } else { Complete::Nothing });
    }
}

fn plain(rest: &str, catch: Catch) -> Result<Catch> {
    if rest.is_empty() { Ok(catch) } else { bail!("Junk at end of arguments.") }
}

pub fn pattern(text: &str) -> Result<Option<Pattern>> {
    if text.is_empty() { Ok(None) } else { Ok(Some(text.to_owned().try_into()?)) }
}

fn library(text: &str, loaded: bool) -> Result<Catch> {
    Ok(Catch::Library { loaded, pattern: pattern(text)? })
}

fn exception(text: &str, event: ExceptionEvent) -> Result<Catch> {
    Ok(Catch::Exception { event, pattern: pattern(text)? })
}

fn signal_list(debugger: &mut Debugger, text: &str) -> Result<Catch> {
    let mut listed = Vec::new();
    if text == "all" {
        return Ok(Catch::Signals { listed, all: true });
    }
    for word in text.split_whitespace() {
        match word {
            "all" => bail!("'all' cannot be caught with other signals"),
            _ if signals::from_name(word).is_none() && word.parse::<i32>().is_err() => {
                bail!("Unknown signal name '{word}'.")
            }
            _ => listed.extend(debugger.parse_signal(word)?),
        }
    }
    Ok(Catch::Signals { listed, all: false })
}

fn syscall_list(_: &mut Debugger, text: &str) -> Result<Catch> {
    let mut numbers = Vec::new();
    for word in text.split_whitespace() {
        match (word.strip_prefix("g:").or(word.strip_prefix("group:")), word.parse::<i64>()) {
            (Some(group), _) => {
                let members = super::syscall_groups::members(group)
                    .ok_or_else(|| error!("Unknown syscall group '{group}'."))?;
                numbers.extend(members.filter_map(syscall_number));
            }
            (None, Ok(number)) => numbers.push(
                u64::try_from(number).map_err(|_| error!("Unknown syscall number '{number}'."))?,
            ),
            (None, Err(_)) => numbers.push(
                syscall_number(word).ok_or_else(|| error!("Unknown syscall name '{word}'."))?,
            ),
        }
    }
    Ok(Catch::Syscalls(numbers))
}

/// The words after `catch` that make this catchpoint.
pub fn command_words(catch: &Catch) -> String {
    let regex = |pattern: &Option<Pattern>| {
        pattern.as_ref().map(|pattern| pattern.as_str().to_owned()).into_iter().collect()
    };
    let (kind, arguments): (&str, Vec<String>) = match catch {
        Catch::Fork => ("fork", Vec::new()),
        Catch::Vfork => ("vfork", Vec::new()),
        Catch::Exec => ("exec", Vec::new()),
        Catch::ApiError => ("hiperr", Vec::new()),
        Catch::Launch(kernel) => ("launch", kernel.iter().cloned().collect()),
        Catch::Signals { all: true, .. } => ("signal all", Vec::new()),
        Catch::Signals { listed, .. } => {
            ("signal", listed.iter().map(|&signal| signals::name(signal)).collect())
        }
        Catch::Syscalls(listed) => {
            ("syscall", listed.iter().map(|&number| syscall_name(number)).collect())
        }
        Catch::Library { loaded, pattern } => {
            (if *loaded { "load" } else { "unload" }, regex(pattern))
        }
        Catch::Exception { event: ExceptionEvent::Throw, pattern } => ("throw", regex(pattern)),
        Catch::Exception { event: ExceptionEvent::Rethrow, pattern } => ("rethrow", regex(pattern)),
        Catch::Exception { event: ExceptionEvent::Catch, pattern } => ("catch", regex(pattern)),
    };
    [kind.to_owned()].into_iter().chain(arguments).collect::<Vec<_>>().join(" ")
}

fn announcement(catch: &Catch) -> String {
    let words = command_words(catch);
    match catch {
        Catch::ApiError => "HIP error".into(),
        Catch::Launch(kernel) => format!("launch of {}", kernel.as_deref().unwrap_or("any kernel")),
        Catch::Signals { all: true, .. } => "any signal".into(),
        Catch::Signals { listed, .. } if listed.is_empty() => "standard signals".into(),
        Catch::Signals { listed, .. } if listed.len() > 1 => words.replacen("signal", "signals", 1),
        Catch::Signals { .. } => words,
        Catch::Syscalls(listed) if listed.is_empty() => "any syscall".into(),
        Catch::Syscalls(listed) => {
            let calls: String = listed
                .iter()
                .map(|&number| format!(" '{}' [{number}]", syscall_name(number)))
                .collect();
            format!("syscall{}{calls}", if listed.len() > 1 { "s" } else { "" })
        }
        _ => words.split(' ').next().unwrap_or_default().to_owned(),
    }
}

pub fn add_catchpoint(
    debugger: &mut Debugger,
    catch: Catch,
    disposition: Disposition,
    condition: Option<&str>,
) -> Result {
    // GDB says "Temporary" only of the kinds that it catches with a breakpoint.
    let says_so = disposition == Disposition::Delete
        && matches!(catch, Catch::Exception { .. } | Catch::ApiError);
    let noun = if says_so { "Temporary catchpoint" } else { "Catchpoint" };
    let what = announcement(&catch);
    let request = NewBreakpoint {
        disposition,
        condition: condition.map(str::to_owned),
        ..NewBreakpoint::new(Trigger::Catch(catch))
    };
    let number = debugger.session.add_breakpoint(debugger.session.selection(), request)?;
    say!(debugger, "{noun} {number} ({what})");
    Ok(())
}

fn catch(
    debugger: &mut Debugger,
    arguments: &str,
    parse: Parse,
    disposition: Disposition,
) -> Result {
    let padded = format!(" {arguments}");
    let (rest, condition) = padded
        .split_once(" if ")
        .map_or((arguments, None), |(rest, condition)| (rest.trim(), Some(condition.trim())));
    let catch = parse(debugger, rest)?;
    add_catchpoint(debugger, catch, disposition, condition)
}

fn temporary(debugger: &mut Debugger, arguments: &str) -> Result {
    let (id, rest) = debugger.table.resolve(&format!("catch {arguments}"))?;
    match KINDS
        .iter()
        .find(|(name, ..)| debugger.table[id].name.strip_prefix("catch ") == Some(name))
    {
        Some(&(_, parse, _)) => catch(debugger, &rest, parse, Disposition::Delete),
        None => {
            crate::help::list_subcommands(debugger, id);
            Ok(())
        }
    }
}
