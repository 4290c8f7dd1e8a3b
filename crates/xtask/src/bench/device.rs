//! The simulated device's own costs: launches, idling, and thousands of stopped waves.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Bench, STAMP, median, report, report_figure, stages, timed};
use crate::roots;
use crate::shell::{self, Result};

pub const SOURCE: &str = "crates/xtask/programs/device.hip";

/// The time that the program measured itself.
pub fn inner_time(command: &mut Command) -> Result<Duration> {
    median(3, || {
        let (_, output) = timed(command, "seconds")?;
        let seconds =
            output.lines().find_map(|line| line.strip_prefix("seconds")?.trim().parse().ok());
        Ok(Duration::from_secs_f64(seconds.ok_or("the program printed no time")?))
    })
}

/// What it costs to note where each kernel is launched from.
pub fn launch_notes(bench: &Bench) -> Result {
    let programs = shell::workspace().join("tests/programs");
    let library = shell::target_directory().join("liborigins.so");
    shell::run(
        Command::new("hipcc")
            .args(["-O2", "--offload-arch=gfx90a", "-w", "-shared", "-fPIC", "-o"])
            .args([&library, &programs.join("gpu/origins.hip")]),
    )?;
    let command = |count: &str, is_noted: &str| {
        let mut command = bench.debugger(&["run"]);
        command.args(["--args", "/usr/bin/python3"]).arg(programs.join("python/many_launches.py"));
        command.arg(&library).arg(count).env("WAVEBREAK_NOTE_LAUNCHES", is_noted);
        command
    };
    let noted = median(5, || inner_time(&mut command("10000", "1")))?;
    let plain = median(5, || inner_time(&mut command("10000", "0")))?;
    report("10,000 launches from Python, under the debugger", noted, "not noted", plain);
    for count in ["100000", "1000000"] {
        let peak = super::peak_megabytes(&mut command(count, "1"))?;
        report_figure(&format!("the program's peak memory after {count}"), format!("{peak:>8} MB"));
    }
    Ok(())
}

pub fn run(bench: &Bench) -> Result {
    let program = bench.program(SOURCE, "-O2")?;
    for (load, work) in
        [("launches", "10,000 empty launches"), ("round-trips", "the same, waiting for each")]
    {
        let plain = inner_time(bench.without_debugger().arg(&program).arg(load))?;
        let debugged = inner_time(
            bench.debugger(&["break crowd", "run"]).arg("--args").arg(&program).arg(load),
        )?;
        report(&format!("{work}, under the debugger"), debugged, "no debugger", plain);
    }
    report_figure(
        "an idle program and its device",
        format!("{:>8.2} % of a core", 100.0 * idle_share(bench, &program)?),
    );

    let commands =
        ["break crowd", "run", STAMP, "info threads", STAMP, "delete", "continue", STAMP];
    let program = bench.program(SOURCE, "-O0")?;
    let (_, output) =
        timed(bench.debugger(&commands).arg("--args").arg(&program).arg("crowd"), "(1023,0,0)/3")?;
    let (listing, ending) = stages(&output)?;
    report_figure(
        "4,096 waves at a breakpoint: info threads",
        format!("{:>8.3} s", listing.as_secs_f64()),
    );
    report_figure(
        "4,096 waves at a breakpoint: delete, continue to the end",
        format!("{:>8.3} s", ending.as_secs_f64()),
    );
    Ok(())
}

/// What a breakpoint costs on a card is the suspension of its queues, so that must not grow with
/// the waves.
pub fn through_library(bench: &Bench) -> Result {
    let root = roots::prepare("sid")?;
    let program = shell::workspace().join("target/device-sid");
    let flags = ["hipcc", "-g", "-O0", "--offload-arch=gfx90a", "-o"];
    shell::run(
        roots::enter(&root)?.args(flags).arg(&program).arg(shell::workspace().join(SOURCE)),
    )?;
    for waves in [64, 256, 1024] {
        let debugger =
            bench.debugger(&["break crowd", "run", "info threads", "show amdgpu version"]);
        let mut command = roots::enter(&root)?;
        command
            .arg(debugger.get_program())
            .args(debugger.get_args())
            .args(["--gpu=amd-on-sim", "--args"]);
        let (_, output) = timed(
            command.arg(&program).args(["crowd", &waves.to_string()]),
            &format!("({},0,0)/3", waves / 4 - 1),
        )?;
        let costs = output.lines().find_map(|line| line.strip_prefix("On the simulated driver: "));
        report_figure(
            &format!("run to a breakpoint that {waves} waves hit, and list them"),
            costs.ok_or("no counts")?,
        );
    }
    Ok(())
}

/// The processor time of a process's threads so far.
fn busy_time(pid: &Path) -> Duration {
    let threads = fs::read_dir(pid.join("task")).into_iter().flatten().flatten();
    let nanoseconds = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse().ok()
    };
    threads.filter_map(nanoseconds).map(Duration::from_nanos).sum()
}

fn idle_share(bench: &Bench, program: &Path) -> Result<f64> {
    const MARK: &str = "WAVEBREAK_BENCH_IDLE";
    let mut command = bench.without_debugger();
    command.arg(program).arg("idle").env(MARK, std::process::id().to_string());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    BufReader::new(child.stdout.take().ok_or("no output")?).read_line(&mut String::new())?;
    // The device inherits the mark.
    let mark = format!("{MARK}={}\0", std::process::id());
    let is_marked = |pid: &Path| {
        fs::read(pid.join("environ")).is_ok_and(|all| String::from_utf8_lossy(&all).contains(&mark))
    };
    let processes: Vec<_> = fs::read_dir("/proc")?
        .flatten()
        .map(|entry| entry.path())
        .filter(|pid| is_marked(pid))
        .collect();
    let total = || processes.iter().map(|pid| busy_time(pid)).sum::<Duration>();
    std::thread::sleep(Duration::from_millis(200));
    let before = total();
    let started = Instant::now();
    std::thread::sleep(Duration::from_secs(3));
    let share = total().saturating_sub(before).div_duration_f64(started.elapsed());
    child.kill()?;
    child.wait()?;
    Ok(share)
}
