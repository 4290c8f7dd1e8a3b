//! Commands that reach outside the debugger: the shell, the working directory and the log file.

use crate::arguments::{file_name, next_word};
use crate::error::file_error;
use crate::output::Log;
use crate::settings::{Field, on_off, parse_flag};
use crate::style::{Style, plain};
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table
        .add(
            "shell",
            |debugger, command| run_shell(debugger, command, None),
            "Run a shell command, or with none a shell.\nUsage: shell [COMMAND]\n$_shell_exitcode \
             or $_shell_exitsignal says how it ended.",
        )
        .alias(&["!"])
        .complete(Complete::File);
    table.add(
        "make",
        |debugger, targets| run_shell(debugger, &format!("make {targets}"), None),
        "Run make.\nUsage: make [ARGUMENTS]",
    );
    table
        .add(
            "pipe",
            pipe,
            "Send a command's output to a shell command.\n\
             Usage: pipe [COMMAND] | SHELL-COMMAND\n       pipe -d DELIMITER COMMAND DELIMITER SHELL-COMMAND",
        )
        .alias(&["|"])
        .complete(Complete::Command);
    table.setting(
        "logging enabled",
        Field::Custom {
            get: |debugger| on_off(debugger.output.log.is_some()).into(),
            set: set_logging,
        },
        "Logging is {}.",
        "whether output is copied to the log file.",
    );
    table.add(
        "set logging on",
        |debugger, _| set_logging(debugger, "on"),
        "The same as \"set logging enabled on\".",
    );
    table.add(
        "set logging off",
        |debugger, _| set_logging(debugger, "off"),
        "The same as \"set logging enabled off\".",
    );
    table.setting(
        "logging file",
        Field::Custom {
            get: |it| it.options.log_file.clone(),
            set: |it, name| {
                next_log(it).log_file = name.into();
                Ok(())
            },
        },
        "The current logfile is \"{}\".",
        "the log file.",
    );
    table.setting(
        "logging overwrite",
        Field::Custom {
            get: |it| on_off(it.options.log_overwrite).into(),
            set: |it, text| {
                next_log(it).log_overwrite = parse_flag(text)?;
                Ok(())
            },
        },
        "Overwriting the log file is {}.",
        "whether logging empties the file first.",
    );
    table.setting(
        "logging redirect",
        Field::Custom {
            get: |it| on_off(it.options.log_redirect).into(),
            set: |it, text| {
                next_log(it).log_redirect = parse_flag(text)?;
                Ok(())
            },
        },
        "Sending output to the log file alone is {}.",
        "whether logged output is kept off the terminal.",
    );
    table.setting(
        "logging debugredirect",
        Field::Flag(|it| &mut it.options.log_debug_redirect),
        "Sending debug output to the log file alone is {}.",
        "the same for the debugger's own debug output, which always goes to standard error.",
    );
    table.class = Class::Files;
    table
        .add(
            "cd",
            change_directory,
            "Change the debugger's working directory.\nUsage: cd [DIRECTORY]",
        )
        .complete(Complete::File)
        .once();
    table.add("pwd", show_directory, "Show the debugger's working directory.");
}

pub(crate) fn run_shell(debugger: &mut Debugger, line: &str, input: Option<&str>) -> Result {
    let shell = std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into());
    let mut command = Command::new(&shell);
    if !line.is_empty() {
        command.arg("-c").arg(wb_sys::text::to_os(line));
    }
    if input.is_some() {
        command.stdin(Stdio::piped());
    }
    debugger.output.console().flush();
    // A program in the background must be served meanwhile. The shell is another thread's child, so
    // that the engine's waiting does not reap it.
    let (ended, running) = std::io::pipe()?;
    let input = input.map(wb_sys::text::to_bytes);
    let waiter = std::thread::Builder::new().name("shell".into()).spawn(move || {
        let _running = running;
        let mut child = command.spawn()?;
        if let Some((mut stdin, input)) = child.stdin.take().zip(input) {
            // A command such as `head` may stop reading early.
            _ = stdin.write_all(&input);
        }
        child.wait()
    })?;
    while !debugger.session.turn(&[ended.as_fd()], None).input {
        if debugger.session.engine().is_told_to_end() {
            return Err(crate::Error::Exit(0));
        }
    }
    let status = waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    let status = status.map_err(|error| file_error(shell.as_ref(), &error))?;
    debugger.session.engine().take_interrupt();
    debugger.session.reopen_overwritten_files();
    debugger.session.set_integer("_shell_exitcode", status.code().map(i64::from));
    debugger.session.set_integer("_shell_exitsignal", status.signal().map(i64::from));
    Ok(())
}

fn pipe(debugger: &mut Debugger, arguments: &str) -> Result {
    let (delimiter, rest) = match next_word(arguments) {
        ("", _) => bail!("Missing COMMAND"),
        ("-d", "") => bail!("-d requires an argument"),
        ("-d", rest) => next_word(rest),
        _ => ("|", arguments),
    };
    let Some((command, shell_command)) = rest.split_once(delimiter) else {
        bail!("Missing delimiter before SHELL_COMMAND")
    };
    if shell_command.trim().is_empty() {
        bail!("Missing SHELL_COMMAND");
    }
    let command = if command.trim().is_empty() {
        debugger.scripts.previous_line.clone()
    } else {
        command.to_owned()
    };
    let (text, result) = debugger.capture(|debugger| debugger.execute(&command));
    result?;
    run_shell(debugger, shell_command, Some(&plain(&text)))
}

/// The options, for a change that the log which is open will not follow.
fn next_log(debugger: &mut Debugger) -> &mut crate::Options {
    if debugger.output.log.is_some() {
        let name = &debugger.options.log_file;
        warning!(
            debugger,
            "Currently logging to {name}.  Turn the logging off and on to make the new setting \
             effective."
        );
    }
    &mut debugger.options
}

fn set_logging(debugger: &mut Debugger, text: &str) -> Result {
    let name = debugger.options.log_file.clone();
    if !parse_flag(text)? {
        if debugger.output.log.take().is_some() && debugger.is_typed() {
            say!(debugger, "Done logging to {name}.");
        }
    } else if debugger.output.log.is_some() {
        say!(debugger, "Already logging to {name}.");
    } else {
        let path = file_name(&name);
        let overwrite = debugger.options.log_overwrite;
        let redirect = debugger.options.log_redirect;
        let file = std::fs::File::options()
            .create(true)
            .write(true)
            .append(!overwrite)
            .truncate(overwrite)
            .open(&path);
        let file = file.map_err(|error| file_error(&path, &error))?;
        if debugger.is_typed() {
            for (kind, alone) in [("", redirect), ("debug ", debugger.options.log_debug_redirect)] {
                say!(
                    debugger,
                    "{} {kind}output to {name}.",
                    if alone { "Redirecting" } else { "Copying" }
                );
            }
        }
        debugger.output.log = Some(Log { file, redirect }.into());
    }
    Ok(())
}

fn change_directory(debugger: &mut Debugger, name: &str) -> Result {
    let path = file_name(if name.is_empty() { "~" } else { name });
    std::env::set_current_dir(&path).map_err(|error| file_error(&path, &error))?;
    if debugger.is_typed() { show_directory(debugger, "") } else { Ok(()) }
}

fn show_directory(debugger: &mut Debugger, arguments: &str) -> Result {
    if !arguments.is_empty() {
        bail!("The \"pwd\" command does not take an argument: {arguments}");
    }
    say!(debugger, "Working directory {}.", Style::File.of(std::env::current_dir()?.display()));
    Ok(())
}
