//! `wavebreak check`: runs a program to its end under the simulator's checks, and reports what they
//! find.

mod report;

use std::error::Error;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use report::{Format, Report};
use wb_commands::check::{Checks, set_checks, set_seed};
use wb_commands::find_program;
use wb_engine::{Cause, Engine, Event, InferiorId, StopReport};
use wb_target::Exit;

const USAGE: &str = "\
Usage: wavebreak check [--gpu=sim:ARCH] [--nan] [--seed N] [--format=text|json|sarif] [--output=FILE]
                       PROGRAM [ARGUMENT...]
Runs PROGRAM on a simulated AMD GPU, and reports stray accesses, races, use of unwritten memory and partial barriers.
--nan adds NaNs and infinities that arithmetic makes. A seed shuffles the order of the waves.
Text goes to standard error, and the other formats to standard output, unless FILE is given.
The exit status is 1 if anything was found, and otherwise the program's.";

const FOUND: u8 = 1;
const FAILED: u8 = 2;
const SIGINT: i32 = 2;
const SIGTRAP: i32 = 5;

struct Options<'a> {
    gpu: &'a str,
    checks: Checks,
    seed: Option<u64>,
    format: Format,
    output: Option<&'a str>,
    program: &'a OsString,
    arguments: &'a [OsString],
}

/// `None` asks for the usage.
fn parse(mut arguments: &[OsString]) -> Result<Option<Options<'_>>, String> {
    let (mut gpu, mut format, mut output) = ("sim", Format::Text, None);
    let (mut checks, mut seed) = (Checks::On, None);
    while let Some(argument) =
        arguments.first().and_then(|first| first.to_str()).filter(|text| text.starts_with('-'))
    {
        arguments = &arguments[1..];
        match argument.split_once('=').unwrap_or((argument, "")) {
            ("--gpu", choice) if choice.starts_with("sim") => gpu = choice,
            ("--gpu", _) => return Err("the checks run only on the simulator.".into()),
            ("--format", "text") => format = Format::Text,
            ("--format", "json") => format = Format::Json,
            ("--format", "sarif") => format = Format::Sarif,
            ("--output", path) if !path.is_empty() => output = Some(path),
            ("--nan", "") => checks = Checks::WithNan,
            _ if let Some(value) = crate::run::take_seed(argument, &mut arguments) => {
                seed = Some(value?)
            }
            ("--", "") => break,
            ("-h" | "--help", "") => return Ok(None),
            _ => return Err(format!("unrecognized option {argument:?}.\n{USAGE}")),
        }
    }
    let (program, arguments) = arguments.split_first().ok_or(format!("which program?\n{USAGE}"))?;
    Ok(Some(Options { gpu, checks, seed, format, output, program, arguments }))
}

pub fn main(arguments: &[OsString]) -> ExitCode {
    let outcome = parse(arguments).map_err(Box::from).and_then(|options| match options {
        Some(options) => check(&options),
        None => Ok(writeln!(std::io::stdout(), "{USAGE}").map(|()| 0)?),
    });
    ExitCode::from(outcome.unwrap_or_else(|reason| {
        complain!("{reason}");
        FAILED
    }))
}

fn start(options: &Options<'_>) -> Result<(Engine, InferiorId), Box<dyn Error>> {
    let gpus = crate::gpu_choice::backends(Some(options.gpu))?;
    let mut engine =
        Engine::new(Box::new(wb_host::PtraceBackend::new(wb_host::Tracer::Debugger)?), gpus)?;
    let id = engine.inferiors().next().ok_or("there is no inferior")?.id;
    engine.load_executable(id, Some(&find_program(Path::new(options.program))))?;
    let setup = &mut engine.inferior_mut(id)?.setup;
    set_checks(setup, options.checks);
    if options.seed.is_some() {
        set_seed(setup, options.seed);
    }
    let quoted =
        shlex::bytes::try_join(options.arguments.iter().map(|argument| argument.as_bytes()))?;
    setup.arguments = wb_sys::text::from_bytes(&quoted);
    engine.launch(id)?;
    engine.resume_process(id)?;
    Ok((engine, id))
}

fn check(options: &Options<'_>) -> Result<u8, Box<dyn Error>> {
    let mut output: Box<dyn Write> = match (options.output, options.format) {
        (Some(path), _) => {
            Box::new(std::fs::File::create(path).map_err(|error| format!("{path}: {error}."))?)
        }
        (None, Format::Text) => Box::new(std::io::stderr()),
        (None, _) => Box::new(std::io::stdout()),
    };
    let (mut engine, id) = start(options)?;
    let mut reports: Vec<Report> = Vec::new();
    let exit = loop {
        let stop = match engine.next_event() {
            Some(Event::Stopped(stop)) => stop,
            Some(Event::Warning(text)) => {
                complain!("warning: {text}");
                continue;
            }
            Some(_) => continue,
            None => {
                let wake = engine.turn(None, true);
                if wake.interrupt || wake.terminate {
                    engine.kill(id)?;
                    break Exit::Signal(SIGINT);
                }
                continue;
            }
        };
        if let Some(report) = Report::of_stop(&engine, &stop)
            .filter(|new| !reports.iter().any(|old| old.is_same_fault(new)))
        {
            if options.format == Format::Text {
                writeln!(output, "{report}")?;
            }
            reports.push(report);
        }
        if let Some(exit) = go_on(&mut engine, &stop)? {
            break exit;
        }
    };
    output.write_all(options.format.conclusion(&reports).as_bytes())?;
    Ok(match exit {
        _ if !reports.is_empty() => FOUND,
        Exit::Code(code) => code as u8,
        Exit::Signal(signal) => 128 + signal as u8,
    })
}

/// Resumes after a stop, unless the program has ended or a wave has met a fault that it cannot get
/// past.
fn go_on(engine: &mut Engine, stop: &StopReport) -> Result<Option<Exit>, Box<dyn Error>> {
    for cause in &stop.causes {
        match cause {
            Cause::Exited { exit, .. } => return Ok(Some(*exit)),
            Cause::Failed(reason) => return Err(reason.clone().into()),
            Cause::Signal { signal, fault }
                if fault.is_some() && *signal != SIGTRAP || *signal == SIGINT =>
            {
                engine.kill(stop.inferior)?;
                return Ok(Some(Exit::Signal(*signal)));
            }
            _ => {}
        }
    }
    let scope = stop
        .thread
        .map_or(wb_engine::Scope::of_inferior(stop.inferior), |thread| engine.scope_of(thread));
    engine.resume(scope, wb_engine::Motion::Continue)?;
    Ok(None)
}
