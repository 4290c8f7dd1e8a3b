//! GDB's own tests, against the debug build. `tools/gdb-suite/run` does the work.

use std::process::Command;

use crate::shell::{Result, cargo, run, target_directory, workspace};
use crate::{packages, roots};

pub fn main(arguments: &[String]) -> Result {
    packages::require(packages::TESTS)?;
    // The expected results were recorded with the C library's debug information.
    packages::require(&[("libc6-dbg", "")])?;
    // This builds the binary with the features that the tests give it, so nothing is compiled
    // twice.
    run(cargo().args(["test", "--no-run", "--package", "wavebreak", "--test", "transcripts"]))?;
    let (options, lists): (Vec<&String>, Vec<&String>) =
        arguments.iter().partition(|word| word.starts_with("--"));
    let choice = options.iter().find_map(|option| option.strip_prefix("--gpu=")).unwrap_or("sim");
    let mode =
        if options.iter().any(|option| *option == "--raise") { "--raise" } else { "--check" };
    let runner = workspace().join("tools/gdb-suite/run");
    let mut command = Command::new("env");
    if choice.starts_with("amd-on-sim") {
        run(Command::new(&runner).arg("--fetch"))?;
        command = roots::enter(&roots::prepare("sid")?)?;
        command.arg(format!("XDG_CACHE_HOME={}", roots::user_cache()?.display()));
    }
    command.args([&format!("WAVEBREAK_GPU={choice}"), "WAVEBREAK_SIM_LIKE_HARDWARE=1"]);
    // The debug build is several times slower than a release.
    command.arg("GDB_SUITE_TIMEOUT=30");
    command.args((choice == "amd").then_some("GDB_SUITE_JOBS=1"));
    run(command.arg(runner).arg(mode).arg(target_directory().join("debug/wavebreak")).args(lists))
}
