//! What many ranks cost the front end, and what an agent costs its rank.

use super::{Bench, STAMP, report, report_figure, stages, timed};
use crate::shell::{Result, cargo, run, target_directory, workspace};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const ROUNDS: u32 = 20;
/// The front end's processor time in nanoseconds, with that of its threads that have ended. The
/// clock's id is the one that `clock_getcpuclockid` gives.
const USED: &str =
    "shell python3 -c \"import time; print('stamp=%d' % time.clock_gettime_ns(~$PPID << 3 | 2))\"";
const COMMANDS: [&str; 2] = ["backtrace -merged", "print -ranks steps"];

struct Costs {
    /// The first use of each of [`COMMANDS`].
    first: [Duration; 2],
    /// The front end's processor time for one more of both.
    front_end: Duration,
}

fn measure(bench: &Bench, launcher: &str, program: &Path, expected: &str) -> Result<Costs> {
    let mut commands = vec!["set parallel patience unlimited", "break report", "run"];
    commands.extend([STAMP, COMMANDS[0], STAMP, COMMANDS[1], STAMP, "echo repeated\\n", USED]);
    commands.extend(COMMANDS.repeat(ROUNDS as usize));
    // The second span is the cost of measuring.
    commands.extend([USED, USED]);
    let (_, output) =
        timed(bench.debugger(&commands).args(["--launcher", launcher]).arg(program), expected)?;
    let (first, repeated) = output.split_once("repeated\n").ok_or("the run was cut short")?;
    let (used, overhead) = stages(repeated)?;
    Ok(Costs { first: stages(first)?.into(), front_end: used.saturating_sub(overhead) / ROUNDS })
}

fn show(kind: &str, (few, small): (u32, Costs), (many, large): (u32, Costs)) {
    let baseline = format!("{few} ranks");
    for (index, command) in COMMANDS.iter().enumerate() {
        report(
            &format!("{command}, {many} {kind} ranks"),
            large.first[index],
            &baseline,
            small.first[index],
        );
    }
    let [ours, theirs] = [large, small].map(|it| it.front_end.as_secs_f64() * 1e3);
    let figure = format!("{ours:.2} ms, {:.2} x {baseline} ({theirs:.2} ms)", ours / theirs);
    report_figure("the front end's processor time for both", figure);
}

fn compile(compiler: &str, name: &str, flags: &[&str]) -> Result<PathBuf> {
    let source = workspace().join("tests/programs/jobs").join(name);
    let program = target_directory().join(name).with_extension("");
    run(Command::new(compiler)
        .args(["-g", "-O0"])
        .arg(source)
        .args(flags)
        .arg("-o")
        .arg(&program))?;
    Ok(program)
}

/// Of the newest agent under this front end, with four ranks sharing their mapped files.
fn agent_memory(bench: &Bench, kind: &str, program: &Path, place: &str) -> Result {
    let agent = "$(pgrep -n -P $(pgrep -P $(pgrep -P $PPID hydra)))";
    let sizes = format!("shell grep -E '^(Rss|Pss|Anonymous):' /proc/{agent}/smaps_rollup");
    let stop = format!("break {place}");
    let commands =
        ["set parallel patience unlimited", &stop, "run", COMMANDS[0], "print -ranks rank", &sizes];
    let mut debugger = bench.debugger(&commands);
    debugger.env("HWLOC_COMPONENTS", "-opencl").env("UCX_TLS", "self,posix");
    let (_, output) =
        timed(debugger.arg("--launcher=mpiexec.hydra -iface lo -np 4").arg(program), "Anonymous:")?;
    let megabytes = |name: &str| {
        let size =
            output.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        size.and_then(|size| size.parse::<f64>().ok()).unwrap_or(f64::NAN) / 1024.0
    };
    let [own, share, all] = ["Anonymous:", "Pss:", "Rss:"].map(megabytes);
    let figure =
        format!("{own:.0} MB its own, {share:.0} with its share of files, {all:.0} resident");
    report_figure(&format!("an agent beside {kind}"), figure);
    Ok(())
}

pub fn run_all(bench: &Bench) -> Result {
    let tasks = compile("gcc", "tasks.c", &[])?;
    let real = |ranks: u32| {
        let launcher = format!("mpiexec.hydra -iface lo -np {ranks}");
        measure(bench, &launcher, &tasks, &format!("[0, 2-{}] = 40", ranks - 1))
            .map(|it| (ranks, it))
    };
    show("real", real(25)?, real(256)?);

    // Only the script is unoptimised: its relays are the executable that is being measured.
    run(cargo().args([
        "build",
        "--package=wavebreak",
        "--package=wb-job",
        "--example=scripted_ranks",
    ]))?;
    let script = target_directory().join("debug/examples/scripted_ranks");
    let scripted = |nodes: u32| {
        let launcher = format!("{} {nodes} 100", script.display());
        let expected = format!("[0-16, 18-{}] = 40", 100 * nodes - 1);
        measure(bench, &launcher, &tasks, &expected).map(|it| (100 * nodes, it))
    };
    show("scripted", scripted(10)?, scripted(100)?);

    agent_memory(bench, "an MPI rank", &compile("mpicc.mpich", "ring.c", &[])?, "gather")?;
    let flags = ["--offload-arch=gfx90a", "-I/usr/include/x86_64-linux-gnu/mpich", "-lmpich"];
    agent_memory(
        bench,
        "an MPI rank in a kernel",
        &compile("hipcc", "relax.hip", &flags)?,
        "relax.hip:13",
    )
}
