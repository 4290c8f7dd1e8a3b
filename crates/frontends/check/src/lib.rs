//! `wavebreak check`: runs a program to its end under the simulator's checks, and reports what they
//! find.

mod coverage;
mod formats;
mod job;
mod options;
mod report;
mod suppressions;

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use coverage::Gap;
use formats::Format;
use job::{Job, Outcome};
pub use options::CTEST_OPTION;
use options::{Options, USAGE, parse};
use report::{Process, Report};
use suppressions::Suppressions;
use wb_session::{Session, Start, StopAt, Wait, find_program};
use wb_target::{Exit, FindingKind, FindingKinds, Severity};

const FOUND: u8 = 1;
const FAILED: u8 = 2;

/// Writes a line to standard error. There is nowhere to say that this has failed.
fn complain(message: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "wavebreak: {message}");
}

/// Makes a session for the value of `--gpu`.
type OpenSession = fn(&str) -> Result<Session, String>;

pub fn main(arguments: &[OsString], open: OpenSession) -> ExitCode {
    let outcome = parse(arguments).map_err(Box::from).and_then(|options| match options {
        Some(options) => check(&options, open),
        None => Ok(writeln!(std::io::stdout(), "{USAGE}").map(|()| 0)?),
    });
    ExitCode::from(outcome.unwrap_or_else(|reason| {
        complain(reason);
        FAILED
    }))
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && &start == b"#!"
}

/// Leaves the program before its first instruction.
fn start(
    session: &mut Session,
    options: &Options<'_>,
    journal: &Path,
) -> Result<(), Box<dyn Error>> {
    session.settings_mut().detach_on_fork = false;
    session.settings_mut().schedule_multiple = true;
    session.settings_changed();
    let mut program = find_program(Path::new(&options.command[0]));
    let mut arguments: Vec<OsString> = Vec::new();
    if is_script(&program) {
        let script = std::path::absolute(std::mem::replace(&mut program, "/bin/sh".into()))?;
        arguments.extend(["-c".into(), r#"exec "$0" "$@""#.into(), script.into()]);
    }
    arguments.extend_from_slice(&options.command[1..]);
    session.load_program(Some(&program))?;
    let setup = session.setup_mut();
    setup.environment.insert(FindingKinds::VARIABLE.into(), options.kinds.list().into());
    if let Some(seed) = options.seed {
        setup.environment.insert(wb_simulated::SEED_VARIABLE.into(), seed.to_string().into());
    }
    setup.environment.insert(wb_simulated::journal::VARIABLE.into(), journal.into());
    let quoted = shlex::bytes::try_join(arguments.iter().map(|argument| argument.as_bytes()))?;
    setup.arguments = wb_sys::text::from_bytes(&quoted);
    let request =
        Start { stop_at: Some(StopAt::FirstInstruction), record: false, wait: Wait::Background };
    let prepared = session.prepare_start(request)?;
    Ok(session.start(prepared)?)
}

fn create(path: &str) -> Result<std::fs::File, String> {
    std::fs::File::create(path).map_err(|error| format!("{path}: {error}."))
}

/// A process with no rank counts as rank 0.
fn file_for(pattern: &str, pid: u32, rank: Option<u32>) -> String {
    let fill = |part: &str| {
        part.replace("%p", &pid.to_string()).replace("%r", &rank.unwrap_or(0).to_string())
    };
    pattern.split("%%").map(fill).collect::<Vec<_>>().join("%")
}

fn is_new(report: &Report, earlier: &[Report]) -> bool {
    !earlier.iter().any(|old| old.is_same_fault(report))
}

/// Each fault once, whichever processes it was found in.
fn distinct<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Vec<Report> {
    let mut kept = Vec::new();
    for report in reports {
        if is_new(report, &kept) {
            kept.push(report.clone());
        }
    }
    kept
}

fn write_each(pattern: &str, format: Format, outcome: &Outcome) -> Result<(), Box<dyn Error>> {
    let file = |process: &Process| file_for(pattern, process.pid, process.rank);
    let has_launched = |process: &&Process| outcome.coverage.processes.contains(&process.pid);
    let mut files: BTreeMap<String, Vec<&Report>> =
        outcome.processes.iter().filter(has_launched).map(|it| (file(it), Vec::new())).collect();
    for report in &outcome.findings {
        files.entry(file(&report.process)).or_default().push(report);
    }
    if files.is_empty() {
        files.extend(outcome.processes.first().map(|first| (file(first), Vec::new())));
    }
    for (path, reports) in files {
        create(&path)?
            .write_all(format.document(&distinct(reports), 0, &outcome.coverage).as_bytes())?;
    }
    Ok(())
}

/// Leaves out what is suppressed, and the warning of a barrier that turned out to be a fault.
fn sift(outcome: &mut Outcome, suppressions: &Suppressions) {
    let all = std::mem::take(&mut outcome.findings);
    let is_superseded = |report: &&Report| {
        report.is(FindingKind::EarlyExit)
            && all
                .iter()
                .any(|it| it.is(FindingKind::PartialBarrier) && it.is_at_same_place(report))
    };
    let (suppressed, kept): (Vec<&Report>, Vec<&Report>) =
        all.iter().filter(|it| !is_superseded(it)).partition(|it| suppressions.matches(it));
    outcome.coverage.suppressed = distinct(suppressed).len();
    outcome.findings = kept.into_iter().cloned().collect();
}

fn check(options: &Options<'_>, open: OpenSession) -> Result<u8, Box<dyn Error>> {
    let mut suppressions = Suppressions::default();
    options.suppressions.iter().try_for_each(|path| suppressions.read(path))?;
    let pattern = options.output.filter(|it| file_for(it, 0, None) != file_for(it, 1, Some(1)));
    let mut output: Option<Box<dyn Write>> = match (options.output, options.format) {
        _ if pattern.is_some() => None,
        (Some(path), _) => Some(Box::new(create(&file_for(path, 0, None))?)),
        (None, Format::Text | Format::CTest) => Some(Box::new(std::io::stderr())),
        (None, Format::Json | Format::Sarif) => Some(Box::new(std::io::stdout())),
    };
    let journal = tempfile::NamedTempFile::new()?;
    let mut session = open(options.gpu)?;
    start(&mut session, options, journal.path())?;
    let mut shown = Vec::new();
    let mut show = |report: &Report| {
        let is_due = report.severity == Severity::Error
            && !suppressions.matches(report)
            && is_new(report, &shown);
        if let (Some(output), Format::Text, true) = (&mut output, options.format, is_due) {
            writeln!(output, "{report}")?;
            shown.push(report.clone());
        }
        Ok(())
    };
    let mut outcome = Job::new(session, journal.path()).run(&mut show)?;
    if let Some(path) = options.new_suppressions {
        create(path)?.write_all(suppressions::text_for(&outcome.findings).as_bytes())?;
    }
    sift(&mut outcome, &suppressions);
    let coverage = &mut outcome.coverage;
    if coverage.launches == 0 && coverage.gaps.is_empty() && !options.allows_no_kernels {
        coverage.gaps.push(Gap::NoKernel);
    }
    let disabled = FindingKind::all().filter(|&it| it.is_default() && !options.kinds.contains(it));
    coverage.disabled = disabled.map(FindingKind::name).collect();
    if let Some(output) = &mut output {
        let text = options.format.document(&distinct(&outcome.findings), shown.len(), coverage);
        output.write_all(text.as_bytes())?;
    } else if let Some(pattern) = pattern {
        write_each(pattern, options.format, &outcome)?;
    }
    Ok(match outcome.exit {
        _ if outcome.findings.iter().any(|it| it.severity == Severity::Error) => FOUND,
        _ if !outcome.coverage.gaps.is_empty() => FAILED,
        Exit::Code(code) => code as u8,
        Exit::Signal(signal) => 128 + signal as u8,
    })
}
