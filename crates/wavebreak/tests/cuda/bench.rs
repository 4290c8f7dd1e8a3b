//! Each piece of work is timed under both debuggers, one after the other, with the same commands.

use crate::support::compile::{compile, marked_line, source_path};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const STAMP: &str = "shell date +stamp=%s%N";

struct Work {
    name: &'static str,
    program: Vec<String>,
    /// With two [`STAMP`]s, only what lies between them is timed.
    commands: Vec<String>,
    /// What a run prints if it has done the work.
    expected: &'static str,
    runs: usize,
}

impl Work {
    fn seconds(&self, debugger: &Path) -> f64 {
        let mut command = Command::new(debugger);
        command
            .args(["-nx", "-q", "-batch"])
            .args(self.commands.iter().flat_map(|line| ["-ex", line]));
        let started = Instant::now();
        let output =
            command.arg("--args").args(&self.program).stdin(Stdio::null()).output().unwrap();
        let whole = started.elapsed();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(
            text.contains(self.expected),
            "{command:?} did not print {:?}:\n{text}",
            self.expected
        );
        let stamps: Vec<u128> =
            text.lines().filter_map(|line| line.strip_prefix("stamp=")?.parse().ok()).collect();
        if let [start, end] = stamps[..] { (end - start) as f64 / 1e9 } else { whole.as_secs_f64() }
    }

    /// A run with no debugger comes first, so that neither of them pays for a cold file cache. They
    /// then take turns.
    fn medians(&self, debuggers: [&Path; 2]) -> [f64; 2] {
        assert!(
            Command::new(&self.program[0])
                .args(&self.program[1..])
                .output()
                .unwrap()
                .status
                .success()
        );
        medians_of((0..self.runs).map(|_| debuggers.map(|it| self.seconds(it))).collect())
    }
}

fn medians_of(mut rounds: Vec<[f64; 2]>) -> [f64; 2] {
    [0, 1].map(|side| {
        rounds.sort_by(|a, b| a[side].total_cmp(&b[side]));
        rounds[rounds.len() / 2][side]
    })
}

/// 16.8 million threads, beside the same program with no debugger. `BASELINE` names an earlier
/// wavebreak, to show what hooks cost a program that has no condition.
fn conditions_on_the_card(program: &[String], at_store: &str) {
    let median = |run: &dyn Fn() -> f64| {
        let mut times: Vec<f64> = (0..5).map(|_| run()).collect();
        times.sort_by(f64::total_cmp);
        times[2]
    };
    let time = |debugger: &Path, commands: &[&str], expected| {
        let commands = commands.iter().map(|&line| line.into()).collect();
        let work = Work { name: "", program: program.into(), commands, expected, runs: 1 };
        median(&|| work.seconds(debugger))
    };
    let alone = median(&|| {
        let started = Instant::now();
        assert!(Command::new(&program[0]).args(&program[1..]).output().unwrap().status.success());
        started.elapsed().as_secs_f64()
    });
    let ours = crate::support::debugger();
    let test = "id == 16000000";
    let set = format!("{at_store} if {test}");
    let change = format!("condition 1 {test}");
    let before = time(&ours, &[&set, "run", "print id", "continue"], "$1 = 16000000");
    println!(
        "condition set before run: {before:.2} s, {:.2} x no debugger ({alone:.2} s)",
        before / alone
    );
    let commands = ["break crowd", "run", "delete", &set, STAMP, "continue", STAMP, "print id"];
    println!("condition set at a stop: {:.2} s", time(&ours, &commands, "$1 = 16000000"));
    let commands = [at_store, "run", &change, STAMP, "continue", STAMP, "print id"];
    println!("condition changed at a stop: {:.2} s", time(&ours, &commands, "$1 = 16000000"));
    if let Some(baseline) = std::env::var_os("BASELINE") {
        let commands = vec!["run".into()];
        let work =
            Work { name: "", program: program.into(), commands, expected: "status 0", runs: 11 };
        let [new, old] = work.medians([&ours, Path::new(&baseline)]);
        println!("no condition: {new:.3} s, {:.3} x the baseline ({old:.3} s)", new / old);
    }
}

/// By the program's own clock, so without its start.
fn launch_notes() {
    let library = compile("gpu/origins.hip", &["CC=nvcc", "-O2", "-shared", "-Xcompiler=-fPIC"]);
    let seconds = |is_noted: &str| -> f64 {
        let output = Command::new(crate::support::debugger())
            .args(["-nx", "-q", "-batch", "-ex", "run", "--args", "python3"])
            .args([&source_path("python/many_launches.py"), &library, Path::new("10000")])
            .env("WAVEBREAK_NOTE_LAUNCHES", is_noted)
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(text.contains("total is 0"), "{output:?}");
        text.lines().find_map(|line| line.strip_prefix("seconds ")?.parse().ok()).unwrap()
    };
    let rounds: Vec<[f64; 2]> = (0..3).map(|_| ["1", "0"].map(seconds)).collect();
    let [noted, plain] = medians_of(rounds);
    println!("10,000 launches from Python: {noted:.3} s, {:.2} x not noted", noted / plain);
}

pub fn main(filter: Option<&str>) {
    const SOURCE: &str = "cuda/bench.cu";
    let program = |flags: &[&str], what: &str| {
        vec![compile(SOURCE, flags).display().to_string(), what.into()]
    };
    let debug = |what| program(&["CC=nvcc"], what);
    let optimised = program(&["CC=nvcc", "-O2"], "launches");
    let at = |marker| format!("break bench.cu:{}", marked_line(SOURCE, marker).unwrap());
    let in_loop = at("loop");
    let condition = at("store") + " if id == 65000";
    let torch = vec!["python3".into(), source_path("cuda/product.py").display().to_string()];
    let work = |name, program, commands: &[&str], expected, runs| Work {
        name,
        program,
        commands: commands.iter().map(|&line| line.into()).collect(),
        expected,
        runs,
    };
    // cuda-gdb takes a condition only once the kernel is loaded.
    let one_of_many =
        ["break crowd", "run", "delete", &condition, STAMP, "continue", STAMP, "print id"];
    let all = [
        work("condition", debug("crowd"), &one_of_many, "$1 = 65000", 1),
        work(
            "100 next",
            debug("loop"),
            &[&in_loop, "run", "delete", STAMP, "next 100", STAMP, "print lap > 10"],
            "$1 = true",
            1,
        ),
        work(
            "200 stepi",
            debug("loop"),
            &[&in_loop, "run", "delete", STAMP, "stepi 200", STAMP, "print/d threadIdx.x"],
            "$1 = 0",
            1,
        ),
        work("PyTorch", torch, &["run"], "corner is 1024", 3),
        work("first stop", debug("loop"), &[&in_loop, "run", "print/d threadIdx.x"], "$1 = 0", 5),
        work("10,000 launches", optimised, &["run"], "status 0", 5),
    ];
    if filter.is_none_or(|filter| filter.contains("card")) {
        conditions_on_the_card(&debug("millions"), &at("store"));
    }
    if filter.is_none_or(|filter| filter.contains("notes")) {
        launch_notes();
    }
    println!("{:<18}{:>10}{:>10}{:>8}", "work", "wavebreak", "cuda-gdb", "speed");
    for work in all.iter().filter(|work| {
        filter.is_none_or(|filter| filter.split(',').any(|it| work.name.contains(it)))
    }) {
        let [ours, theirs] = work.medians([&crate::support::debugger(), Path::new("cuda-gdb")]);
        println!("{:<18}{ours:>8.2} s{theirs:>8.2} s{:>6.2} x", work.name, theirs / ours);
    }
}
