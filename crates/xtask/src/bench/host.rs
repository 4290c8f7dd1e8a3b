//! The host side, beside gdb and lldb on the same work.

use super::{Bench, median, report, timed};
use crate::packages;
use crate::shell::{self, Result, run};
use std::process::Command;

/// Without the Python scripts that libraries ask it to load, which would only slow it down.
pub fn gdb(commands: &[&str]) -> Command {
    let mut command = Command::new("gdb");
    command
        .args(["-q", "-nx", "-batch", "-iex", "set auto-load off"])
        .env_remove("DEBUGINFOD_URLS");
    command.args(commands.iter().flat_map(|line| ["-ex", line]));
    command
}

pub fn lldb(commands: &[&str]) -> Command {
    let mut command = Command::new("lldb-19");
    command
        .args(["-x", "-b"])
        .args(commands.iter().flat_map(|line| ["-o", line]))
        .env_remove("DEBUGINFOD_URLS");
    command
}

/// Commands, and something that they must print.
type Script<'a> = (&'a [&'a str], &'a str);

pub fn run_all(bench: &Bench) -> Result {
    packages::require(&[("lldb-19", "lldb-19")])?;
    let program = shell::target_directory().join("host-benchmark");
    let source = shell::workspace().join("crates/xtask/programs/host.c");
    run(Command::new("gcc").args(["-g", "-O0", "-pthread"]).arg(source).arg("-o").arg(&program))?;
    let lldb_steps =
        [&["b count", "run count"][..], &["next"; 1000], &["frame variable n"]].concat();
    let cases: [(&str, Script, Script); 4] = [
        (
            "a condition that is false 30,000 times",
            (&["break visit if n == 30000", "run count"], "visit (n=30000)"),
            (&["breakpoint set -n visit -c 'n == 30000'", "run count"], "visit(n=30000)"),
        ),
        (
            "1,000 next",
            (&["break count", "run count", "next 1000", "print n"], "$1 = 499"),
            (&lldb_steps, "n = 499"),
        ),
        (
            "bt of 10,000 frames",
            (&["break bottom", "run deep", "bt"], "#10001"),
            (&["b bottom", "run deep", "bt"], "#10001"),
        ),
        (
            "thread apply all bt of 1,000 threads",
            (&["break bottom", "run threads", "thread apply all bt"], "Thread 1001 "),
            (&["b bottom", "run threads", "bt all"], "thread #1001"),
        ),
    ];
    let time = |runs, mut command: Command, expected| {
        command.arg(&program);
        median(runs, || Ok(timed(&mut command, expected)?.0))
    };
    for (work, (commands, expected), (lldb_commands, lldb_expected)) in cases {
        let ours = time(5, bench.debugger(commands), expected)?;
        report(work, ours, "gdb", time(5, gdb(commands), expected)?);
        report(work, ours, "lldb", time(1, lldb(lldb_commands), lldb_expected)?);
    }
    Ok(())
}
