//! Settings, files, the environment, and what the client may ask about the debugger itself.

use crate::record::{list, quoted};
use crate::{Handler, Reply, Request, Session, Tuple};
use wb_commands::Error;
use wb_commands::arguments::next_word;
use wb_commands::console::Stream;

pub const COMMANDS: &[(&str, Handler)] = &[
    ("gdb-exit", |_, _| Err(Error::Exit(0))),
    ("gdb-set", set),
    ("gdb-show", show),
    ("gdb-version", version),
    ("interpreter-exec", interpreter_exec),
    ("list-features", |_, _| Ok(tuple! { "features" => list(FEATURES) })),
    ("list-target-features", |it, _| Ok(tuple! { "features" => list(it.asynchronous.get().then_some("async")) })),
    ("info-gdb-mi-command", command_exists),
    ("complete", complete),
    // Standard containers print as their contents already, and there are no frame filters to turn on.
    ("enable-pretty-printing", |_, _| Ok(Tuple::default())),
    ("enable-frame-filters", |_, _| Ok(Tuple::default())),
    ("file-exec-and-symbols", load),
    ("file-exec-file", load),
    ("file-symbol-file", load),
    ("file-list-exec-source-file", current_source),
    ("file-list-exec-source-files", all_sources),
    ("file-list-shared-libraries", libraries),
    ("environment-cd", |it, request| it.quietly(&format!("cd {}", request.raw))),
    ("environment-pwd", |_, _| Ok(tuple! { "cwd" => std::env::current_dir()?.display().to_string() })),
    ("environment-directory", source_path),
    ("environment-path", program_path),
    ("inferior-tty-set", |it, request| it.quietly(&format!("set inferior-tty {}", request.arguments.join(" ")))),
    ("inferior-tty-show", |it, _| {
        Ok(
            tuple! { "inferior_tty_terminal" => Some(&it.debugger.inferior().setup.terminal).filter(|it| !it.is_empty()) },
        )
    }),
];

const FEATURES: [&str; 10] = [
    "frozen-varobjs",
    "pending-breakpoints",
    "thread-info",
    "data-read-memory-bytes",
    "breakpoint-notifications",
    "language-option",
    "info-gdb-mi-command",
    "undefined-command-error-code",
    "exec-run-start-option",
    "data-disassemble-a-option",
];

/// `mi-async` belongs to this front end, so its `set` and `show` are answered here.
pub fn mi_setting(session: &mut Session, line: &str) -> Option<Reply> {
    let (verb, (name, value)) = (next_word(line).0, next_word(next_word(line).1));
    match (verb, name) {
        ("set", "mi-async" | "target-async") => session.asynchronous.set(matches!(value, "" | "on" | "1")),
        ("show", "mi-async" | "target-async") => {
            let state = if session.asynchronous.get() { "on" } else { "off" };
            session.debugger.output.write(Stream::Output, &format!("Whether MI is in asynchronous mode is {state}.\n"));
        }
        _ => return None,
    }
    Some(Ok(Tuple::default()))
}

/// Clients read the level of the interface from this line, in which the parentheses are the vendor's.
fn version(session: &mut Session, _: &Request) -> Reply {
    session.debugger.output.write(Stream::Output, &format!("GNU gdb ({}, compatible) 18.1\n", wb_commands::VERSION));
    Ok(Tuple::default())
}

fn set(session: &mut Session, request: &Request) -> Reply {
    let line = format!("set {}", request.raw);
    mi_setting(session, &line).unwrap_or_else(|| session.quietly(&line))
}

fn show(session: &mut Session, request: &Request) -> Reply {
    if matches!(request.raw.as_str(), "mi-async" | "target-async") {
        return Ok(tuple! { "value" => if session.asynchronous.get() { "on" } else { "off" } });
    }
    match session.debugger.setting_named_by(&format!("set {}", request.raw)) {
        Some((_, value)) => Ok(tuple! { "value" => value }),
        None => session.console_command(&format!("show {}", request.raw)),
    }
}

fn interpreter_exec(session: &mut Session, request: &Request) -> Reply {
    let [interpreter, first, more @ ..] = &request.arguments[..] else {
        return request.usage("-interpreter-exec interp command");
    };
    if interpreter != "console" {
        bail!("-interpreter-exec: could not find interpreter \"{interpreter}\"");
    }
    for line in [first].into_iter().chain(more) {
        session
            .console_command(line)
            .inspect_err(|error| session.wire.send(&format!("&{}\n", quoted(&format!("{error}\n")))))?;
    }
    Ok(Tuple::default())
}

fn command_exists(_: &mut Session, request: &Request) -> Reply {
    let [name] = &request.arguments[..] else { return request.usage("MI_COMMAND_NAME") };
    Ok(tuple! { "command" => tuple! { "exists" => crate::handler(name.trim_start_matches('-')).is_some() } })
}

fn complete(session: &mut Session, request: &Request) -> Reply {
    let [line] = &request.arguments[..] else { return request.usage("-complete COMMAND") };
    let completions = session.debugger.complete(line);
    let matches: Vec<String> =
        completions.candidates.iter().map(|candidate| format!("{}{candidate}", &line[..completions.start])).collect();
    let common = matches
        .first()
        .zip(matches.last())
        .map(|(a, b)| a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c).collect::<String>());
    let reached = Some(matches.len()) == session.debugger.options.max_completions;
    Ok(tuple! { "completion" => common, "matches" => list(matches), "max_completions_reached" => u32::from(reached) })
}

fn load(session: &mut Session, request: &Request) -> Reply {
    session.quietly(&format!("file {}", request.raw))
}

fn current_source(session: &mut Session, _: &Request) -> Reply {
    let Some(position) = session.debugger.current_position() else { bail!("-file-list-exec-source-file: No symtab") };
    let full_name = session.debugger.sources.find(&position.file).display().to_string();
    Ok(tuple! { "line" => position.line, "file" => position.file.name(), "fullname" => full_name, "macro-info" => "0" })
}

fn all_sources(session: &mut Session, _: &Request) -> Reply {
    let files = session.debugger.program().executable().map(|main| main.source_files()).unwrap_or_default();
    let rows = files.iter().map(|file| tuple! { "file" => file.name(), "fullname" => file.path().display().to_string(), "debug-fully-read" => true });
    Ok(tuple! { "files" => list(rows) })
}

fn libraries(session: &mut Session, request: &Request) -> Reply {
    let (debugger, pattern) = (&session.debugger, wb_commands::arguments::basic_regex(&request.arguments.join(" "))?);
    let matching = debugger.inferior().libraries().filter(|library| pattern.is_match(&library.name));
    Ok(
        tuple! { "shared-libraries" => list(matching.map(|it| crate::events::library(debugger, debugger.scope.inferior, &it.name))) },
    )
}

fn source_path(session: &mut Session, request: &Request) -> Reply {
    let options = request.options(&["-r"], &[])?;
    if options.has("-r") {
        session.quietly("directory")?;
    }
    if !options.rest.is_empty() {
        session.quietly(&format!("directory {}", quoted(&options.rest.join(":"))))?;
    }
    Ok(tuple! { "source-path" => session.debugger.sources.search_path() })
}

fn program_path(session: &mut Session, request: &Request) -> Reply {
    let options = request.options(&["-r"], &[])?;
    let path = session.debugger.inferior_mut().setup.environment.entry("PATH".into()).or_default();
    let before = if options.has("-r") { std::env::var_os("PATH").unwrap_or_default() } else { path.clone() };
    let kept =
        std::env::split_paths(&before).filter(|old| options.rest.iter().all(|new| old.as_os_str() != new.as_str()));
    *path = std::env::join_paths(options.rest.iter().map(Into::into).chain(kept))?;
    Ok(tuple! { "path" => path.display().to_string() })
}
