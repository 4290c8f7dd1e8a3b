//! Settings, files, the environment, and what the client may ask about the debugger itself.

use crate::record::{list, quoted};
use crate::{Exchange, Handler, Reply, Request, Tuple, done};
use wb_commands::arguments::file_name;
use wb_commands::console::Stream;
use wb_commands::{Error, GDB_LEVEL};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("gdb-exit", |_, _| Err(Error::Exit(0))),
    ("gdb-set", set),
    ("gdb-show", show),
    ("gdb-version", version),
    ("interpreter-exec", interpreter_exec),
    ("list-features", features),
    ("list-target-features", target_features),
    ("info-gdb-mi-command", command_exists),
    ("complete", complete),
    ("enable-pretty-printing", |it, _| {
        it.variables.shows_contents = true;
        Ok(Tuple::default())
    }),
    ("enable-frame-filters", |it, _| {
        it.debugger.extensions.filters_machine_frames = true;
        done()
    }),
    ("file-exec-and-symbols", load),
    ("file-exec-file", |it, request| {
        it.debugger.session.load_code(named_file(request).as_deref())?;
        done()
    }),
    ("file-symbol-file", |it, request| {
        it.debugger.session.load_symbols(named_file(request).as_deref())?;
        done()
    }),
    ("file-list-shared-libraries", libraries),
    ("environment-cd", change_directory),
    ("environment-pwd", |_, _| Ok(tuple!["cwd" = wb_sys::text::from_os(std::env::current_dir()?)])),
    ("environment-directory", source_path),
    ("environment-path", program_path),
    ("inferior-tty-set", |it, request| {
        it.debugger.set_setting("inferior-tty", &request.arguments.join(" ")).and(done())
    }),
    ("inferior-tty-show", |it, _| {
        Ok(tuple![
            "inferior_tty_terminal" =
                Some(&it.debugger.inferior().setup.terminal).filter(|it| !it.is_empty())
        ])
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

fn features(exchange: &mut Exchange, _: &Request) -> Reply {
    let has_python = exchange.debugger.table.can_start_extension.is_some_and(|can| can());
    let python = has_python.then_some("python");
    Ok(tuple!["features" = list(FEATURES.into_iter().chain(python))])
}

fn target_features(exchange: &mut Exchange, _: &Request) -> Reply {
    let debugger = &exchange.debugger;
    let reverse = debugger
        .session
        .engine()
        .is_recording(debugger.session.selection().inferior)
        .then_some("reverse");
    Ok(tuple!["features" = list([debugger.interfaces.asynchronous.then_some("async"), reverse])])
}

/// Clients read the level of the interface from this line, in which the parentheses are the
/// vendor's.
fn version(exchange: &mut Exchange, _: &Request) -> Reply {
    exchange.debugger.output.write(
        Stream::Output,
        &format!("GNU gdb ({}, compatible) {GDB_LEVEL}\n", wb_commands::VERSION),
    );
    Ok(Tuple::default())
}

fn show(exchange: &mut Exchange, request: &Request) -> Reply {
    match exchange.debugger.setting_named_by(&format!("set {}", request.raw)) {
        Some((_, value)) => Ok(tuple!["value" = value]),
        None if request.raw == "version" => version(exchange, request),
        None => exchange.console_command(&format!("show {}", request.raw)),
    }
}

fn interpreter_exec(exchange: &mut Exchange, request: &Request) -> Reply {
    let [interpreter, first, more @ ..] = &request.arguments[..] else {
        return request.usage("-interpreter-exec interp command");
    };
    if !matches!(interpreter.as_str(), "console" | "mi" | "mi2" | "mi3" | "mi4") {
        bail!("-interpreter-exec: could not find interpreter \"{interpreter}\"");
    }
    for line in [first].into_iter().chain(more) {
        let wrapped = format!("interpreter-exec {interpreter} {}", quoted(line));
        exchange.console_command(if interpreter == "console" { line } else { &wrapped })?;
    }
    Ok(Tuple::default())
}

fn command_exists(exchange: &mut Exchange, request: &Request) -> Reply {
    let [name] = &request.arguments[..] else { return request.usage("MI_COMMAND_NAME") };
    Ok(tuple![
        "command" = tuple!["exists" = exchange.handler(name.trim_start_matches('-')).is_some()]
    ])
}

fn complete(exchange: &mut Exchange, request: &Request) -> Reply {
    let [line] = &request.arguments[..] else { return request.usage("-complete COMMAND") };
    let completions = exchange.debugger.complete(line);
    let matches: Vec<String> = completions
        .candidates
        .iter()
        .map(|candidate| format!("{}{candidate}", &line[..completions.start]))
        .collect();
    let common = matches.first().zip(matches.last()).map(|(a, b)| {
        a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c).collect::<String>()
    });
    let reached = Some(matches.len()) == exchange.debugger.options.max_completions;
    Ok(tuple![
        "completion" = common,
        "matches" = list(matches),
        "max_completions_reached" = u32::from(reached)
    ])
}

/// Its arguments are those of the user's own `set` command.
fn set(exchange: &mut Exchange, request: &Request) -> Reply {
    let line = format!("set {}", request.raw);
    exchange.quietly(|debugger| debugger.run_lines(vec![line]).map_err(|(_, error)| error))
}

fn named_file(request: &Request) -> Option<std::path::PathBuf> {
    let (_, name) = wb_commands::arguments::take_flags(&request.raw, &["-readnow"]);
    (!name.is_empty()).then(|| file_name(name))
}

fn load(exchange: &mut Exchange, request: &Request) -> Reply {
    exchange.debugger.session.load_program(named_file(request).as_deref())?;
    done()
}

fn change_directory(_: &mut Exchange, request: &Request) -> Reply {
    let path = named_file(request).unwrap_or_else(|| file_name("~"));
    std::env::set_current_dir(&path).map_err(|error| wb_commands::file_error(&path, &error))?;
    done()
}

fn libraries(exchange: &mut Exchange, request: &Request) -> Reply {
    let debugger = &*exchange.debugger;
    let pattern = wb_commands::arguments::basic_regex(&request.arguments.join(" "))?;
    let matching =
        debugger.inferior().libraries().filter(|library| pattern.is_match(&library.name));
    Ok(tuple![
        "shared-libraries" = list(matching.map(|it| crate::events::library(
            debugger,
            debugger.session.selection().inferior,
            &it.name,
            true
        )))
    ])
}

fn source_path(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&["-r"], &[])?;
    wb_commands::change_directories(
        exchange.debugger,
        options.has("-r"),
        &quoted(&options.rest.join(":")),
    )?;
    Ok(tuple!["source-path" = exchange.debugger.session.sources().search_path()])
}

fn program_path(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&["-r"], &[])?;
    if options.has("-r") {
        let own = std::env::var_os("PATH").unwrap_or_default();
        exchange.debugger.session.setup_mut().environment.insert("PATH".into(), own);
    }
    let path = exchange
        .debugger
        .session
        .prepend_to_path(&options.rest.iter().map(Into::into).collect::<Vec<_>>())?;
    Ok(tuple!["path" = wb_sys::text::from_os(path)])
}
