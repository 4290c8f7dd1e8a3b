//! The simulator beside what does the same work on the host, and beside another build of itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::kernels::{KERNELS, SOURCE, measure, on_cores, report_mean};
use super::{Bench, best_in_turns, device, report, timed};
use crate::roots;
use crate::shell::{self, Result, run, workspace};

/// The released commit that `unoptimised` and `short` build, unless `BASELINE` names a binary.
const RELEASE: &str = "61464cf";

/// The lines of a program's output that are a name and then a number of seconds.
fn times(command: &mut Command, expected: &str) -> Result<BTreeMap<String, Duration>> {
    let (_, output) = timed(command, expected)?;
    if output.contains("WRONG") {
        return Err(format!("{command:?} gave wrong results:\n{output}").into());
    }
    let time = |line: &str| {
        let mut words = line.split_whitespace();
        Some((words.next()?.into(), Duration::try_from_secs_f64(words.next()?.parse().ok()?).ok()?))
    };
    Ok(output.lines().filter_map(time).collect())
}

fn program_path(name: &str) -> Result<PathBuf> {
    let directory = shell::target_directory().join("programs");
    std::fs::create_dir_all(&directory)?;
    Ok(directory.join(name))
}

/// A command in a root, on two cores.
fn in_root(root: &Path) -> Result<Command> {
    let mut command = roots::enter(root)?;
    command.args(["taskset", "--cpu-list", "0,1"]);
    Ok(command)
}

pub fn opencl(bench: &Bench) -> Result {
    crate::packages::require(&[("pocl-opencl-icd", ""), ("ocl-icd-opencl-dev", "")])?;
    let root = roots::prepare("sid")?;
    roots::install("sid", &root, "rocm-opencl-icd ocl-icd-opencl-dev")?;
    let program = program_path("peers")?;
    let source = workspace().join("benchmarks/peers.c");
    run(Command::new("cc")
        .arg("-O2")
        .arg(source)
        .arg("-o")
        .arg(&program)
        .args(["-lOpenCL", "-lm"]))?;

    let simulated = |how: &str, kernel: &str| {
        let mut command = in_root(&root)?;
        times(
            command.arg(&bench.wavebreak).arg(how).arg(&program).args(["AMD", "1", kernel]),
            " ok",
        )
    };
    let mut pocl = Command::new("taskset");
    let pocl = times(pocl.args(["--cpu-list", "0,1"]).arg(&program).arg("Portable"), "softmax")?;
    let ours = simulated("run", "all")?;
    let mut ratios = Vec::new();
    for (kernel, &theirs) in &pocl {
        let time = *ours.get(kernel).ok_or(format!("{kernel} did not run"))?;
        report(kernel, time, "PoCL", theirs);
        ratios.push(time.div_duration_f64(theirs));
    }
    report_mean(&ratios);
    let checked = simulated("check", "histogram")?["histogram"];
    report("histogram, checked", checked, "the run without", ours["histogram"]);
    Ok(())
}

pub fn copies(bench: &Bench) -> Result {
    let program = bench.program("benchmarks/copies.hip", "-O2")?;
    let times = times(on_cores(bench, "0,1").arg(program), "done")?;
    for (name, work) in [
        ("to", "1 GiB to the device"),
        ("from", "1 GiB from the device"),
        ("within", "1 GiB within the device"),
        ("fill", "a fill of 1 GiB"),
    ] {
        report(work, times[name], "memcpy", times["memcpy"]);
    }
    Ok(())
}

pub fn sgemm(bench: &Bench) -> Result {
    let root = roots::prepare("experimental")?;
    roots::install("experimental", &root, "librocblas-dev libopenblas-dev")?;
    let program = program_path("sgemm")?;
    run(roots::enter(&root)?
        .args(["g++", "-O2", "-w", "-D__HIP_PLATFORM_AMD__", "-o"])
        .args([&program, &workspace().join("benchmarks/sgemm.cpp")])
        .args(["-lrocblas", "-lopenblas", "-lamdhip64"]))?;
    let mut command = in_root(&root)?;
    command.arg(&bench.wavebreak).args(["run", "--gpu=sim:gfx90a"]);
    let (device, host) = measure(command, &program, &[])?;
    report("rocBLAS's sgemm of 512", device, "OpenBLAS", host);
    Ok(())
}

fn released_binary() -> Result<PathBuf> {
    if let Some(binary) = std::env::var_os("BASELINE") {
        return Ok(binary.into());
    }
    let directory = shell::target_directory().join(RELEASE);
    std::fs::create_dir_all(&directory)?;
    let archive = directory.with_extension("tar");
    run(Command::new("git")
        .current_dir(workspace())
        .args(["archive", RELEASE, "-o"])
        .arg(&archive))?;
    run(Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(&directory))?;
    let build = ["build", "--release", "--package", "wavebreak", "--target-dir", "target"];
    run(shell::cargo().current_dir(&directory).args(build))?;
    Ok(directory.join("target/release/wavebreak"))
}

pub fn unoptimised(bench: &Bench) -> Result {
    let released = Bench { wavebreak: released_binary()? };
    let program = bench.program(SOURCE, "-O0")?;
    let mut ratios = Vec::new();
    for kernel in KERNELS {
        let before = measure(on_cores(&released, "0,1"), &program, &[kernel])?.0;
        let now = measure(on_cores(bench, "0,1"), &program, &[kernel])?.0;
        report(&format!("{kernel} -O0"), now, "the release", before);
        ratios.push(now.div_duration_f64(before));
    }
    report_mean(&ratios);
    Ok(())
}

/// Kernels that end before native code can pay for its translation, or soon after.
pub fn short_kernels(bench: &Bench) -> Result {
    let released = Bench { wavebreak: released_binary()? };
    let program = bench.program(device::SOURCE, "-O2")?;
    for waves in ["1", "100", "150", "300", "1000", "4000"] {
        let time =
            |bench| device::inner_time(on_cores(bench, "0,1").arg(&program).args(["short", waves]));
        let work = format!("50 kernels of {waves} waves, each launched once");
        let (now, before) = best_in_turns(|| time(bench), || time(&released))?;
        report(&work, now, "the release", before);
    }
    Ok(())
}
