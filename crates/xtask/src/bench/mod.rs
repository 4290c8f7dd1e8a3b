//! The benchmarks. Each file adds one entry to [`BENCHMARKS`]; each figure stands beside a baseline
//! from the same run.

mod crowd;
mod device;
mod host;
mod jobs;
mod kernels;
mod launch;
mod peers;
mod scaling;
mod screen;
mod startup;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::packages;
use crate::shell::{self, Result};

type Benchmark = fn(&Bench) -> Result;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("launch", launch::run),
    ("crowd", crowd::run),
    ("screen", screen::run),
    ("device", device::run),
    ("notes", device::launch_notes),
    ("amd", device::through_library),
    ("host", host::run_all),
    ("startup", startup::run),
    ("scaling", scaling::run_all),
    ("jobs", jobs::run_all),
    ("kernels", kernels::speed),
    ("unoptimised", peers::unoptimised),
    ("short", peers::short_kernels),
    ("peers", peers::opencl),
    ("copies", peers::copies),
    ("sgemm", peers::sgemm),
    ("observers", kernels::observers),
    ("checks", kernels::checks),
    ("reverse", kernels::reverse),
];

pub struct Bench {
    /// The release build, or the one that `$WAVEBREAK` names.
    pub wavebreak: PathBuf,
}

pub fn main(names: &[String]) -> Result {
    if let Some(unknown) =
        names.iter().find(|name| BENCHMARKS.iter().all(|(known, _)| known != name))
    {
        let known: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
        return Err(
            format!("no benchmark is called {unknown}; there are: {}", known.join(", ")).into()
        );
    }
    packages::require(packages::TESTS)?;
    let named = std::env::var_os("WAVEBREAK").map(std::path::absolute).transpose()?;
    let bench = Bench { wavebreak: named.map_or_else(shell::build_release, Ok)? };
    for (name, run) in
        BENCHMARKS.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|n| n == name))
    {
        println!("{name}");
        run(&bench)?;
    }
    Ok(())
}

impl Bench {
    /// Compiles a HIP program, given by its path in the workspace.
    pub fn program(&self, source: &str, optimisation: &str) -> Result<PathBuf> {
        shell::compile_hip(&shell::workspace().join(source), optimisation)
    }

    /// The debugger in batch mode with these commands. Add the program.
    pub fn debugger(&self, commands: &[&str]) -> Command {
        let mut command = Command::new(&self.wavebreak);
        command.args(["-q", "-nx", "-batch", "-ex", "set breakpoint pending on"]);
        command.args(commands.iter().flat_map(|line| ["-ex", line]));
        command
    }

    /// `wavebreak run`. Add the program.
    pub fn without_debugger(&self) -> Command {
        let mut command = Command::new(&self.wavebreak);
        command.arg("run");
        command
    }
}

/// Runs a command, checks that it printed `expected`, and gives how long it took and all that it
/// printed.
pub fn timed(command: &mut Command, expected: &str) -> Result<(Duration, String)> {
    let started = Instant::now();
    let output = command.stdin(Stdio::null()).output()?;
    let elapsed = started.elapsed();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if !text.contains(expected) {
        return Err(format!("{command:?} did not print {expected:?}:\n{text}").into());
    }
    Ok((elapsed, text))
}

/// A debugger command that prints the time, for [`stages`].
pub const STAMP: &str = "shell date +stamp=%s%N";

/// The two spans between the three [`STAMP`]s in a run's output.
pub fn stages(output: &str) -> Result<(Duration, Duration)> {
    let stamps = output
        .lines()
        .filter_map(|line| line.strip_prefix("stamp=")?.parse().ok())
        .map(Duration::from_nanos);
    let [start, middle, end] = stamps.collect::<Vec<_>>()[..] else {
        return Err(format!("no time stamps in:\n{output}").into());
    };
    let spans = middle.checked_sub(start).zip(end.checked_sub(middle));
    Ok(spans.ok_or("a stamp is earlier than the one before it")?)
}

/// Runs a command that prints the `VmHWM` lines of some processes, and adds them up.
pub fn peak_megabytes(command: &mut Command) -> Result<u64> {
    let (_, output) = timed(command, "VmHWM")?;
    let peaks =
        output.lines().filter_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    let kilobytes = peaks.map(str::parse::<u64>).collect::<std::result::Result<Vec<_>, _>>()?;
    if kilobytes.is_empty() {
        return Err(format!("no peak size in:\n{output}").into());
    }
    Ok(kilobytes.iter().sum::<u64>() / 1024)
}

/// The median of several measurements.
pub fn median(runs: usize, mut measure: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let mut times = (0..runs).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[times.len() / 2])
}

/// The best times of two kinds of work, which take turns, so that both meet a shared machine's
/// quiet spells.
pub fn best_in_turns(
    mut work: impl FnMut() -> Result<Duration>,
    mut baseline: impl FnMut() -> Result<Duration>,
) -> Result<(Duration, Duration)> {
    const TURNS: usize = 5;
    (0..TURNS).try_fold((Duration::MAX, Duration::MAX), |best, _| {
        Ok((best.0.min(work()?), best.1.min(baseline()?)))
    })
}

/// The median time of three runs.
pub fn median_time(command: &mut Command, expected: &str) -> Result<Duration> {
    median(3, || Ok(timed(command, expected)?.0))
}

pub fn report(work: &str, time: Duration, baseline: &str, baseline_time: Duration) {
    let ours = time.as_secs_f64();
    let theirs = baseline_time.as_secs_f64();
    println!("  {work:<58} {ours:>8.3} s  {:>6.2} x {baseline} ({theirs:.3} s)", ours / theirs);
}

pub fn report_figure(work: &str, figure: impl std::fmt::Display) {
    println!("  {work:<58} {figure}");
}
