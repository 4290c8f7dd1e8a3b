//! The simulator's speed, and what observing it costs. The program times itself, so start-up is
//! left out.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{Bench, STAMP, best_in_turns, report, report_figure, stages, timed};
use crate::shell::{Result, workspace};

pub const SOURCE: &str = "benchmarks/kernels.hip";
pub const KERNELS: [&str; 5] = ["arithmetic", "stencil", "gather", "reduction", "product"];
const HOST_LOOP: &str = "a host loop";

/// The time of one launch and of the host's loop.
pub fn measure(
    mut command: Command,
    program: &Path,
    arguments: &[&str],
) -> Result<(Duration, Duration)> {
    let (_, output) = timed(command.arg(program).args(arguments), "device ")?;
    let line = output.lines().find_map(|line| line.strip_prefix("device ")?.split_once(" host "));
    let (device, host) = line.ok_or(format!("no times in {output}"))?;
    Ok((Duration::from_secs_f64(device.parse()?), Duration::from_secs_f64(host.trim().parse()?)))
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64)
}

pub fn report_mean(ratios: &[f64]) {
    report_figure("geometric mean", format!("{:>8.2} x", geometric_mean(ratios)));
}

/// `wavebreak run`, on these cores only.
pub fn on_cores(bench: &Bench, cores: &str) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", cores]).arg(&bench.wavebreak).arg("run");
    command
}

/// The debugger with these commands. Add the program and its arguments.
fn debugging(bench: &Bench, commands: &[&str]) -> Command {
    let mut debugger = bench.debugger(commands);
    debugger.arg("--args");
    debugger
}

fn line_of(marker: &str) -> Result<usize> {
    let source = std::fs::read_to_string(workspace().join(SOURCE))?;
    Ok(source.lines().position(|line| line.ends_with(marker)).ok_or("no marker")? + 1)
}

pub fn speed(bench: &Bench) -> Result {
    let program = bench.program(SOURCE, "-O2")?;
    let mut against_host = Vec::new();
    let mut scaling = Vec::new();
    for kernel in KERNELS {
        let (device, host) = measure(on_cores(bench, "0,1"), &program, &[kernel])?;
        report(&format!("{kernel}, a million work-items on 2 cores"), device, HOST_LOOP, host);
        against_host.push(device.div_duration_f64(host));
        scaling
            .push(measure(on_cores(bench, "0"), &program, &[kernel])?.0.div_duration_f64(device));
    }
    report_figure(
        "geometric mean against the host",
        format!("{:>8.2} x", geometric_mean(&against_host)),
    );
    report_figure(
        "speed on 2 cores against 1, geometric mean",
        format!("{:>8.2} x", geometric_mean(&scaling)),
    );

    let (device, host) = measure(on_cores(bench, "0,1"), &program, &["matrix"])?;
    report("1024-cubed product of halves, with matrix instructions", device, HOST_LOOP, host);
    let usual = measure(on_cores(bench, "0,1"), &program, &["stencil"])?.0;
    let large = measure(on_cores(bench, "0,1"), &program, &["stencil", "10"])?.0;
    report("stencil, ten times the work-items", large, "the usual size", usual);
    Ok(())
}

pub fn observers(bench: &Bench) -> Result {
    let program = bench.program(SOURCE, "-O2")?;
    let condition = format!(
        "break kernels.hip:{} if blockIdx.x * 256 + threadIdx.x == 3000000",
        line_of("// @store")?
    );
    let allocated = format!("tbreak kernels.hip:{}", line_of("// @allocated")?);
    let cases: [(&str, &[&str]); 2] = [
        (
            "a condition that holds in one work-item of 4 million",
            &[&condition, "ignore 1 1000000", "run"],
        ),
        (
            "a watchpoint that does not fire",
            &[&allocated, "run", "watch -l device_from[0]", "continue"],
        ),
    ];
    let time = |command| Ok(measure(command, &program, &["stencil", "4"])?.0);
    for (work, commands) in cases {
        let (observed, plain) =
            best_in_turns(|| time(debugging(bench, commands)), || time(bench.without_debugger()))?;
        report(work, observed, "the run with no debugger", plain);
    }
    Ok(())
}

pub fn checks(bench: &Bench) -> Result {
    for optimisation in ["-O2", "-O0"] {
        let program = bench.program(SOURCE, optimisation)?;
        let mut ratios = Vec::new();
        for kernel in KERNELS {
            let mut check = Command::new(&bench.wavebreak);
            check.arg("check");
            let checked = measure(check, &program, &[kernel])?.0;
            let plain = measure(bench.without_debugger(), &program, &[kernel])?.0;
            report(&format!("{kernel} {optimisation}, checked"), checked, "the run without", plain);
            ratios.push(checked.div_duration_f64(plain));
        }
        report_mean(&ratios);
    }
    Ok(())
}

pub fn reverse(bench: &Bench) -> Result {
    let program = bench.program(SOURCE, "-O2")?;
    let mut ratios = Vec::new();
    for kernel in KERNELS {
        let time = |command| Ok(measure(command, &program, &[kernel])?.0);
        let (recorded, plain) = best_in_turns(
            || time(debugging(bench, &["break main", "run", "record", "continue"])),
            || time(on_cores(bench, "0")),
        )?;
        report(&format!("{kernel}, recorded"), recorded, "a run on one core", plain);
        ratios.push(recorded.div_duration_f64(plain));
    }
    report_mean(&ratios);

    const STEPS: u32 = 2;
    let last_group = format!("break kernels.hip:{} if blockIdx.x == 4095", line_of("// @store")?);
    let back = format!("reverse-next {STEPS}");
    let start = ["break main", "run", "record", &last_group, "continue", "delete"];
    let mut debugger = debugging(
        bench,
        &[&start[..], &[STAMP, &back, STAMP, "record goto begin", STAMP]].concat(),
    );
    let (_, output) =
        timed(debugger.arg(bench.program(SOURCE, "-O0")?).arg("stencil"), "hit Breakpoint 2")?;
    let (steps, all) = stages(&output)?;
    report_figure(
        "a step back, after a million work-items at -O0",
        format!("{:>8.3} s", (steps / STEPS).as_secs_f64()),
    );
    report_figure("going from there to the start", format!("{:>8.3} s", all.as_secs_f64()));
    Ok(())
}
