//! From the options to the last prompt.

use crate::editor::EditorConsole;
use crate::options::{Options, Step};
use crate::plain::PlainConsole;
use crate::screen::{Screen, is_capable_terminal};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use wb_commands::console::Console;
use wb_commands::{Debugger, Error, Result};

/// Whether there is a person at a terminal that can move its cursor.
pub fn can_edit(options: &Options) -> bool {
    !options.batch && std::io::stdin().is_terminal() && is_capable_terminal()
}

pub fn console_for(options: &Options) -> Box<dyn Console> {
    let screen = || Screen::new(options.silent);
    if !options.silent {
        crate::progress::start();
    }
    match can_edit(options).then(|| EditorConsole::new(screen())) {
        Some(Ok(editor)) => Box::new(editor),
        _ => Box::new(PlainConsole::new(screen())),
    }
}

/// Reports a failure and goes on, unless it is the wish to quit. Says whether all went well.
fn attempt(debugger: &mut Debugger, work: impl FnOnce(&mut Debugger) -> Result) -> Result<bool> {
    match wb_commands::guarded(debugger, work) {
        Ok(()) => Ok(true),
        Err(Error::Exit(status)) => Err(Error::Exit(status)),
        Err(error) => {
            debugger.report_error(&error);
            Ok(false)
        }
    }
}

fn run_step(debugger: &mut Debugger, step: &Step) -> Result<bool> {
    attempt(debugger, |debugger| match step {
        Step::Command(line) => debugger.execute_top_level(line),
        // As a command, it reaches a job's ranks too.
        Step::File(path)
            if debugger.interfaces.companion.is_some()
                && path.extension().is_some_and(|it| it == "py") =>
        {
            debugger.execute(&format!("source {}", wb_sys::text::from_os(path)))
        }
        Step::File(path) => debugger.source_file(path),
    })
}

fn home_init_file() -> Option<PathBuf> {
    let home = std::env::home_dir()?;
    let config =
        std::env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    [config.join("gdb/gdbinit"), home.join(".gdbinit")].into_iter().find(|path| path.is_file())
}

/// Does all that the options ask for before the first prompt. Says whether the last thing went
/// well.
pub fn prepare(debugger: &mut Debugger, options: &Options) -> Result<bool> {
    debugger.options.batch = options.batch;
    if options.batch {
        debugger.set_colour(false);
    }
    if !options.quiet && !options.batch {
        debugger.greet();
    }
    let mut well = true;
    let home_file =
        if options.no_init_files || options.no_home_init_file { None } else { home_init_file() };
    for step in home_file.clone().map(Step::File).iter().chain(&options.early_steps) {
        well = run_step(debugger, step)?;
    }
    if let Some(directory) = &options.working_directory {
        let change = || {
            std::env::set_current_dir(directory)
                .map_err(|error| wb_commands::file_error(directory, &error))
        };
        well = attempt(debugger, |_| change())?;
    }
    for directory in &options.directories {
        well = attempt(debugger, |debugger| {
            wb_commands::change_directories(debugger, false, directory)
        })?;
    }
    if let Some(program) = &options.program {
        well = attempt(debugger, |debugger| debugger.load_program(program))?;
    }
    if let Some(symbols) = &options.symbols {
        well = attempt(debugger, |debugger| debugger.load_symbols(symbols))?;
    }
    debugger.set_program_arguments(&options.arguments, options.expands_arguments);
    if let Some(terminal) = &options.terminal {
        well = attempt(debugger, |debugger| debugger.set_setting("inferior-tty", terminal))?;
    }
    let second = options.core_or_pid.as_ref();
    let bare_pid = second.and_then(|word| word.to_str()).filter(|word| word.parse::<u32>().is_ok());
    if let Some(companion) = debugger.interfaces.companion.clone() {
        well &= attempt(debugger, |debugger| companion.start(debugger))?;
    } else if let Some(pid) = options.pid.as_deref().or(bare_pid) {
        well = run_step(debugger, &Step::Command(format!("attach {pid}")))?;
    } else if let Some(core) = options.core.as_deref().or(second.map(Path::new)) {
        well = attempt(debugger, |debugger| debugger.open_core(core))?;
    }
    let reads_local_file = !options.no_init_files && debugger.auto_load.runs_local_init_file;
    let local_file =
        if reads_local_file { Path::new(".gdbinit").canonicalize().ok() } else { None };
    if let Some(path) = local_file.filter(|path| {
        home_init_file().and_then(|home| home.canonicalize().ok()).as_ref() != Some(path)
    }) {
        well = attempt(debugger, |debugger| debugger.source_if_trusted(&path))?;
    }
    for step in &options.steps {
        well = run_step(debugger, step)?;
    }
    Ok(well)
}

fn converse(debugger: &mut Debugger, options: &Options) -> Result<i32> {
    let well = prepare(debugger, options)?;
    if options.batch {
        return Ok(i32::from(!well));
    }
    // Only a program that drives the debugger through a terminal says that someone is there, and it
    // cannot read a prompt that the line editor has painted.
    if debugger.options.interactive == Some(true) && can_edit(options) && !options.full_screen {
        debugger.output.console().flush();
        *debugger.output.console() = Box::new(PlainConsole::new(Screen::new(options.silent)));
        debugger.set_colour(debugger.options.colour);
        debugger.screen.painter = None;
    }
    if options.full_screen {
        attempt(debugger, Debugger::enable_screen)?;
    }
    let mut pending = String::new();
    loop {
        if pending.is_empty() {
            attempt(debugger, |debugger| {
                debugger.before_prompt();
                Ok(())
            })?;
        }
        let prompt = if pending.is_empty() { debugger.prompt() } else { String::new() };
        attempt(debugger, |debugger| {
            let start = std::mem::take(&mut pending);
            let Some(line) = debugger.read_line(&prompt, true)? else {
                return debugger.quit_at_end_of_input();
            };
            match line.strip_suffix('\\') {
                Some(part) => pending = start + part,
                None => debugger.execute_typed(&(start + &line))?,
            }
            Ok(())
        })?;
    }
}

/// Runs until the user quits, and gives the exit status.
pub fn run(mut debugger: Debugger, options: &Options) -> i32 {
    let status = match converse(&mut debugger, options) {
        Ok(status) | Err(Error::Exit(status)) => status,
        Err(_) => 1,
    };
    let job_status = debugger.interfaces.companion.as_ref().and_then(|job| job.exit_status());
    let child_status = job_status.or(debugger.session.engine().last_exit_status()).unwrap_or(-1);
    debugger.shut_down(status);
    if options.return_child_result { child_status } else { status }
}
