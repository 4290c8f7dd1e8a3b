//! Runs the test programs that Debian 13 ships for rocRAND and rocPRIM on the simulator,
//! unmodified.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::roots;
use crate::shell::{self, Result, privileged};

const SUITES: [(&str, &str); 2] = [
    ("rocRAND", "/usr/libexec/rocm/librocrand1-tests"),
    ("rocPRIM", "/usr/libexec/rocm/librocprim-tests"),
];
/// Keeps the list of cases within the limit on the length of one argument.
const CASES_PER_RUN: usize = 400;

struct Options {
    gpu: String,
    /// At most this many cases of each program, evenly spaced.
    sample: usize,
    limit: Duration,
    wavebreak: Option<PathBuf>,
    /// Under `wavebreak check`, whose reports are printed.
    is_checked: bool,
    /// Only programs whose names contain one of these.
    names: Vec<String>,
    /// Only cases whose names contain one of these, and none of those.
    only: Vec<String>,
    except: Vec<String>,
}

#[derive(Default)]
struct Tally {
    total: usize,
    passed: usize,
    skipped: usize,
    failed: Vec<String>,
    unfinished: Vec<String>,
    reports: Vec<String>,
}

fn parse(arguments: &[String]) -> Result<Options> {
    let mut options = Options {
        gpu: "gfx90a".into(),
        sample: usize::MAX,
        limit: Duration::from_secs(60),
        wavebreak: None,
        is_checked: false,
        names: Vec::new(),
        only: Vec::new(),
        except: Vec::new(),
    };
    for argument in arguments {
        match argument.split_once('=') {
            Some(("--gpu", gpu)) => options.gpu = gpu.into(),
            Some(("--sample", count)) => options.sample = count.parse::<usize>()?.max(1),
            Some(("--seconds", seconds)) => options.limit = Duration::from_secs(seconds.parse()?),
            Some(("--only", part)) => options.only.push(part.into()),
            Some(("--except", part)) => options.except.push(part.into()),
            Some(("--wavebreak", path)) => options.wavebreak = Some(path.into()),
            _ if argument == "--check" => options.is_checked = true,
            _ if argument.starts_with('-') => {
                return Err(format!("unknown option {argument}").into());
            }
            _ => options.names.push(argument.clone()),
        }
    }
    Ok(options)
}

struct Runner {
    root: PathBuf,
    wavebreak: PathBuf,
    options: Options,
}

impl Runner {
    /// The shell first prints its pid, which the program then takes over.
    fn command(&self, program: &Path) -> Result<Command> {
        let mut command = roots::enter(&self.root)?;
        command.args(["sh", "-c", "echo $$; exec \"$@\" 2>&1", "sh"]).arg(&self.wavebreak);
        let subcommand = if self.options.is_checked { "check" } else { "run" };
        command
            .args([subcommand, &format!("--gpu=sim:{}", self.options.gpu)])
            .arg(program)
            .stdin(Stdio::null());
        Ok(command)
    }

    fn cases(&self, program: &Path) -> Result<Vec<String>> {
        let listing = self.command(program)?.arg("--gtest_list_tests").output()?.stdout;
        let mut suite = String::new();
        let mut cases = Vec::new();
        for line in String::from_utf8_lossy(&listing).lines() {
            let Some(word) = line.split_whitespace().next() else { continue };
            if !line.starts_with(' ') {
                suite = word.into();
            } else if !suite.contains("DISABLED_") && !word.contains("DISABLED_") {
                cases.push(format!("{suite}{word}"));
            }
        }
        Ok(cases)
    }

    /// Runs cases until one ends the program or takes too long, and takes those that it reached off
    /// the list.
    fn run_some(
        &self,
        program: &Path,
        waiting: &mut VecDeque<String>,
        tally: &mut Tally,
    ) -> Result {
        let batch: Vec<&str> = waiting.iter().take(CASES_PER_RUN).map(String::as_str).collect();
        let mut left = batch.len();
        let mut child = self
            .command(program)?
            .arg(format!("--gtest_filter={}", batch.join(":")))
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or("no output")?);
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output
                .split(b'\n')
                .map_while(std::io::Result::ok)
                .try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        let pid = lines.recv()?;
        let mut started = Instant::now();
        let mut said = Vec::new();
        let mut previous = String::new();
        while left > 0 {
            let received = lines.recv_timeout(self.options.limit.saturating_sub(started.elapsed()));
            let verdict = received.as_ref().map(|line| line.get(..12).unwrap_or(""));
            let failure = || format!("{}\n      {}", waiting[0], said.join("\n      "));
            match verdict {
                Ok("[       OK ]") => tally.passed += 1,
                Ok("[  SKIPPED ]") => tally.skipped += 1,
                Ok("[  FAILED  ]") | Err(RecvTimeoutError::Disconnected) => {
                    tally.failed.push(failure())
                }
                Err(RecvTimeoutError::Timeout) => {
                    tally.unfinished.push(waiting[0].clone());
                    privileged("sh").args(["-c", "kill -KILL \"$0\"", &pid]).status()?;
                }
                Ok("[ RUN      ]") => {
                    started = Instant::now();
                    said = Vec::new();
                    continue;
                }
                Ok(_) => {
                    let line = received.as_deref().unwrap_or_default();
                    if line.starts_with("    in block (") {
                        tally.reports.push(format!("{}\n      {previous}", waiting[0]));
                    }
                    previous = line.into();
                    if said.len() < 6 {
                        said.extend(received);
                    }
                    continue;
                }
            }
            waiting.pop_front();
            left = if received.is_ok() { left - 1 } else { 0 };
        }
        child.wait()?;
        Ok(())
    }

    fn run_program(&self, program: &Path) -> Result<Tally> {
        let mut cases = self.cases(program)?;
        let (total, Options { only, except, .. }) = (cases.len(), &self.options);
        let has_any = |case: &str, parts: &[String]| parts.iter().any(|part| case.contains(part));
        cases.retain(|case| (only.is_empty() || has_any(case, only)) && !has_any(case, except));
        let count = cases.len().min(self.options.sample);
        let mut waiting = (0..count)
            .map(|index| cases[(2 * index + 1) * cases.len() / (2 * count)].clone())
            .collect::<VecDeque<_>>();
        let mut tally = Tally { total, ..Tally::default() };
        while !waiting.is_empty() {
            self.run_some(program, &mut waiting, &mut tally)?;
        }
        Ok(tally)
    }
}

impl Tally {
    fn summary(&self) -> String {
        let Tally { total, passed, skipped, failed, unfinished, reports } = self;
        let tried = passed + skipped + failed.len() + unfinished.len();
        format!(
            "{tried} of {total} cases: {passed} passed, {skipped} skipped themselves, {} failed, \
             {} too slow{}",
            failed.len(),
            unfinished.len(),
            if reports.is_empty() { String::new() } else { format!("; {} reports", reports.len()) }
        )
    }
}

pub fn main(arguments: &[String]) -> Result {
    let mut options = parse(arguments)?;
    let wavebreak = options.wavebreak.take().map_or_else(shell::build_release, Ok)?;
    let runner = Runner { root: roots::prepare("trixie")?, wavebreak, options };
    let mut failures = 0;
    for (suite, directory) in SUITES {
        let entries = runner.root.join(directory.trim_start_matches('/')).read_dir()?;
        let mut names = entries
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<Result<Vec<_>>>()?;
        let wanted = &runner.options.names;
        names.retain(|name| {
            wanted.is_empty() || wanted.iter().any(|part| name.contains(part) || part == suite)
        });
        names.sort();
        let mut all = Tally::default();
        for name in names {
            let started = Instant::now();
            let tally = runner.run_program(&Path::new(directory).join(&name))?;
            println!("  {name:<42} {:>4} s  {}", started.elapsed().as_secs(), tally.summary());
            tally.failed.iter().for_each(|case| println!("    failed: {case}"));
            tally.unfinished.iter().for_each(|case| println!("    too slow: {case}"));
            tally.reports.iter().for_each(|report| println!("    reported in {report}"));
            all.reports.extend(tally.reports);
            all.total += tally.total;
            all.passed += tally.passed;
            all.skipped += tally.skipped;
            all.failed.extend(tally.failed);
            all.unfinished.extend(tally.unfinished);
        }
        println!("{suite} on {}: {}", runner.options.gpu, all.summary());
        failures += all.failed.len();
    }
    if failures == 0 { Ok(()) } else { Err(format!("{failures} cases failed").into()) }
}
