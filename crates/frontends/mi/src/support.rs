//! Settings, files, the environment, and what the client may ask about the debugger itself.

use crate::record::{list, quoted};
use crate::{Handler, Reply, Request, Session, Tuple};
use wb_commands::console::Stream;
use wb_commands::{Error, GDB_LEVEL};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("gdb-exit", |_, _| Err(Error::Exit(0))),
    ("gdb-set", |it, request| it.quietly(&format!("set {}", request.raw))),
    ("gdb-show", show),
    ("gdb-version", version),
    ("interpreter-exec", interpreter_exec),
    ("list-features", |_, _| Ok(tuple! { "features" => list(FEATURES) })),
    ("list-target-features", target_features),
    ("info-gdb-mi-command", command_exists),
    ("complete", complete),
    ("enable-pretty-printing", |it, _| {
        it.variables.shows_contents = true;
        Ok(Tuple::default())
    }),
    // There are none to turn on.
    ("enable-frame-filters", |_, _| Ok(Tuple::default())),
    ("file-exec-and-symbols", load),
    ("file-exec-file", |it, request| it.quietly(&format!("exec-file {}", request.raw))),
    ("file-symbol-file", |it, request| it.quietly(&format!("symbol-file {}", request.raw))),
    ("file-list-shared-libraries", libraries),
    ("environment-cd", |it, request| it.quietly(&format!("cd {}", request.raw))),
    ("environment-pwd", |_, _| {
        Ok(tuple! { "cwd" => wb_sys::text::from_os(std::env::current_dir()?) })
    }),
    ("environment-directory", source_path),
    ("environment-path", program_path),
    ("inferior-tty-set", |it, request| {
        it.quietly(&format!("set inferior-tty {}", request.arguments.join(" ")))
    }),
    ("inferior-tty-show", |it, _| {
        Ok(
            tuple! { "inferior_tty_terminal" => Some(&it.debugger.inferior().setup.terminal).filter(|it| !it.is_empty()) },
        )
    }),
];

const FEATURES: [&str; 11] = [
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
    "simple-values-ref-types",
];

fn target_features(session: &mut Session, _: &Request) -> Reply {
    let debugger = &session.debugger;
    let reverse = debugger.engine.is_recording(debugger.scope.inferior).then_some("reverse");
    Ok(
        tuple! { "features" => list([debugger.interfaces.asynchronous.then_some("async"), reverse]) },
    )
}

/// Clients read the level of the interface from this line, in which the parentheses are the
/// vendor's.
fn version(session: &mut Session, _: &Request) -> Reply {
    session.debugger.output.write(
        Stream::Output,
        &format!("GNU gdb ({}, compatible) {GDB_LEVEL}\n", wb_commands::VERSION),
    );
    Ok(Tuple::default())
}

fn show(session: &mut Session, request: &Request) -> Reply {
    match session.debugger.setting_named_by(&format!("set {}", request.raw)) {
        Some((_, value)) => Ok(tuple! { "value" => value }),
        None if request.raw == "version" => version(session, request),
        None => session.console_command(&format!("show {}", request.raw)),
    }
}

fn interpreter_exec(session: &mut Session, request: &Request) -> Reply {
    let [interpreter, first, more @ ..] = &request.arguments[..] else {
        return request.usage("-interpreter-exec interp command");
    };
    if !matches!(interpreter.as_str(), "console" | "mi" | "mi2" | "mi3" | "mi4") {
        bail!("-interpreter-exec: could not find interpreter \"{interpreter}\"");
    }
    for line in [first].into_iter().chain(more) {
        let wrapped = format!("interpreter-exec {interpreter} {}", quoted(line));
        session.console_command(if interpreter == "console" { line } else { &wrapped })?;
    }
    Ok(Tuple::default())
}

fn command_exists(_: &mut Session, request: &Request) -> Reply {
    let [name] = &request.arguments[..] else { return request.usage("MI_COMMAND_NAME") };
    Ok(
        tuple! { "command" => tuple! { "exists" => crate::handler(name.trim_start_matches('-')).is_some() } },
    )
}

fn complete(session: &mut Session, request: &Request) -> Reply {
    let [line] = &request.arguments[..] else { return request.usage("-complete COMMAND") };
    let completions = session.debugger.complete(line);
    let matches: Vec<String> = completions
        .candidates
        .iter()
        .map(|candidate| format!("{}{candidate}", &line[..completions.start]))
        .collect();
    let common = matches.first().zip(matches.last()).map(|(a, b)| {
        a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c).collect::<String>()
    });
    let reached = Some(matches.len()) == session.debugger.options.max_completions;
    Ok(
        tuple! { "completion" => common, "matches" => list(matches), "max_completions_reached" => u32::from(reached) },
    )
}

fn load(session: &mut Session, request: &Request) -> Reply {
    session.quietly(&format!("file {}", request.raw))
}

fn libraries(session: &mut Session, request: &Request) -> Reply {
    let (debugger, pattern) =
        (&*session.debugger, wb_commands::arguments::basic_regex(&request.arguments.join(" "))?);
    let matching =
        debugger.inferior().libraries().filter(|library| pattern.is_match(&library.name));
    Ok(
        tuple! { "shared-libraries" => list(matching.map(|it| crate::events::library(debugger, debugger.scope.inferior, &it.name, true))) },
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
    if options.has("-r") {
        let own = std::env::var_os("PATH").unwrap_or_default();
        session.debugger.inferior_mut().setup.environment.insert("PATH".into(), own);
    }
    let path = session
        .debugger
        .prepend_to_path(&options.rest.iter().map(Into::into).collect::<Vec<_>>())?;
    Ok(tuple! { "path" => wb_sys::text::from_os(path) })
}
