//! `wavebreak check`: runs a program to its end under the simulator's checks, and reports what they
//! find.

mod coverage;
mod job;
mod report;

use std::error::Error;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use coverage::Gap;
use job::{Job, Outcome};
use report::{Format, Report};
use wb_commands::check::{set_checks, set_seed};
use wb_engine::{Engine, InferiorId};
use wb_session::find_program;
use wb_target::{Exit, FindingKind, FindingKinds};

const USAGE: &str = "\
Usage: wavebreak check [--gpu=sim:ARCH] [--nan] [--seed N] [--format=text|json|sarif] [--output=FILE]
                       [--allow-no-kernels] PROGRAM [ARGUMENT...]
Runs PROGRAM and its children on a simulated AMD GPU, and reports stray accesses, races, use of unwritten memory and partial barriers.
--nan adds NaNs and infinities that arithmetic makes. A seed shuffles the order of the waves.
Text goes to standard error, and the other formats to standard output, unless FILE is given.
The exit status is 1 if anything was found, 2 if something could not be checked, and otherwise the program's.
--allow-no-kernels accepts a run in which no kernel was launched.";

const FOUND: u8 = 1;
const FAILED: u8 = 2;

struct Options<'a> {
    gpu: &'a str,
    checks: FindingKinds,
    seed: Option<u64>,
    allows_no_kernels: bool,
    format: Format,
    output: Option<&'a str>,
    program: &'a OsString,
    arguments: &'a [OsString],
}

/// `None` asks for the usage.
fn parse(mut arguments: &[OsString]) -> Result<Option<Options<'_>>, String> {
    let (mut gpu, mut format, mut output) = ("sim", Format::Text, None);
    let (mut checks, mut seed) = (FindingKinds::default(), None);
    let mut allows_no_kernels = false;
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
            ("--allow-no-kernels", "") => allows_no_kernels = true,
            ("--nan", "") => checks = checks.with(FindingKind::NotFinite),
            _ if let Some(value) = crate::run::take_seed(argument, &mut arguments) => {
                seed = Some(value?)
            }
            ("--", "") => break,
            ("-h" | "--help", "") => return Ok(None),
            _ => return Err(format!("unrecognized option {argument:?}.\n{USAGE}")),
        }
    }
    let (program, arguments) = arguments.split_first().ok_or(format!("which program?\n{USAGE}"))?;
    Ok(Some(Options { gpu, checks, seed, allows_no_kernels, format, output, program, arguments }))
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

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && &start == b"#!"
}

fn start(options: &Options<'_>, journal: &Path) -> Result<(Engine, InferiorId), Box<dyn Error>> {
    let gpus = crate::gpu_choice::backends(Some(options.gpu))?;
    let mut engine =
        Engine::new(Box::new(wb_host::PtraceBackend::new(wb_host::Tracer::Debugger)?), gpus)?;
    engine.settings.detach_on_fork = false;
    engine.settings.schedule_multiple = true;
    let id = engine.inferiors().next().ok_or("there is no inferior")?.id;
    let mut program = find_program(Path::new(options.program));
    let mut arguments: Vec<OsString> = Vec::new();
    if is_script(&program) {
        let script = std::path::absolute(std::mem::replace(&mut program, "/bin/sh".into()))?;
        arguments.extend(["-c".into(), r#"exec "$0" "$@""#.into(), script.into()]);
    }
    arguments.extend_from_slice(options.arguments);
    engine.load_executable(id, Some(&program))?;
    let setup = &mut engine.inferior_mut(id)?.setup;
    set_checks(setup, Some(options.checks));
    if options.seed.is_some() {
        set_seed(setup, options.seed);
    }
    setup.environment.insert(wb_sim_device::journal::VARIABLE.into(), journal.into());
    let quoted = shlex::bytes::try_join(arguments.iter().map(|argument| argument.as_bytes()))?;
    setup.arguments = wb_sys::text::from_bytes(&quoted);
    engine.launch(id)?;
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
    let journal = tempfile::NamedTempFile::new()?;
    let (engine, id) = start(options, journal.path())?;
    let mut show = |report: &Report| match options.format {
        Format::Text => writeln!(output, "{report}"),
        Format::Json | Format::Sarif => Ok(()),
    };
    let Outcome { exit, findings, mut coverage } =
        Job::new(engine, id, journal.path()).run(&mut show)?;
    if coverage.launches == 0 && coverage.gaps.is_empty() && !options.allows_no_kernels {
        coverage.gaps.push(Gap::NoKernel);
    }
    output.write_all(options.format.conclusion(&findings, &coverage).as_bytes())?;
    Ok(match exit {
        _ if !findings.is_empty() => FOUND,
        _ if !coverage.gaps.is_empty() => FAILED,
        Exit::Code(code) => code as u8,
        Exit::Signal(signal) => 128 + signal as u8,
    })
}
