//! The host side, beside gdb on the same commands.

use super::{Bench, median_time, report};
use crate::shell::{self, Result, run};
use std::path::Path;
use std::process::Command;

fn gdb(commands: &[&str]) -> Command {
    let mut command = Command::new("gdb");
    command
        .args(["-q", "-nx", "-batch"])
        .args(commands.iter().flat_map(|line| ["-ex", line]))
        .env_remove("DEBUGINFOD_URLS");
    command
}

fn compare(bench: &Bench, work: &str, program: &Path, commands: &[&str], expected: &str) -> Result {
    let ours = median_time(bench.debugger(commands).arg(program), expected)?;
    report(work, ours, "gdb", median_time(gdb(commands).arg(program), expected)?);
    Ok(())
}

pub fn run_all(bench: &Bench) -> Result {
    let program = shell::target_directory().join("host-benchmark");
    let source = shell::workspace().join("crates/xtask/programs/host.c");
    run(Command::new("gcc").args(["-g", "-O0", "-pthread"]).arg(source).arg("-o").arg(&program))?;
    let cases: [(&str, &[&str], &str); 4] = [
        ("a condition that is false 30,000 times", &["break visit if n == 30000", "run count"], "visit (n=30000)"),
        ("1,000 next", &["break count", "run count", "next 1000", "print n"], "$1 = 499"),
        ("bt of 10,000 frames", &["break bottom", "run deep", "bt"], "#10001"),
        (
            "thread apply all bt of 1,000 threads",
            &["break bottom", "run threads", "thread apply all bt"],
            "Thread 1001 ",
        ),
    ];
    for (work, commands, expected) in cases {
        compare(bench, work, &program, commands, expected)?;
    }
    Ok(())
}
