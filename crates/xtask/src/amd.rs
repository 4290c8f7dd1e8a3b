//! Plays the transcripts through AMD's debugger library, on a card or on the simulated driver.

use std::process::{Command, Stdio};

use crate::roots;
use crate::shell::{Result, cargo, run};

/// The transcripts that are left out, by a part of their names, and why.
const SKIPPED: &[(&str, &str)] = &[
    ("host-", "it uses no GPU"),
    ("scripts", "it uses no GPU"),
    ("gfx1030", "it needs another processor than gfx90a"),
    ("busy-device", "it needs a simulated gfx908"),
    ("two-inferiors", "it asks for two simulated cards by name"),
    ("watch-global-and-shared", "a card watches neither reads, nor local memory, nor the copy engine"),
    ("divergence", "it expects the order of branches that Debian 12's compiler gives"),
    ("hip-errors", "it expects the error codes of Debian 12's runtime"),
];

fn transcript_player() -> Result<String> {
    let mut build = cargo();
    build.args(["test", "--no-run", "--package", "wavebreak", "--test", "transcripts", "--message-format=json"]);
    let messages = String::from_utf8(build.stderr(Stdio::inherit()).output()?.stdout)?;
    let mut executables = messages.split("\"executable\":\"").skip(1).filter_map(|rest| rest.split('"').next());
    Ok(executables.find(|path| path.contains("/transcripts-")).ok_or("the transcript player did not build")?.into())
}

pub fn conformance(choice: &str, filters: &[&String]) -> Result {
    let player = transcript_player()?;
    // Debian 12 has no such library, and the library refuses its runtime.
    let mut command = if choice == "amd" { Command::new("env") } else { roots::enter(&roots::prepare("sid")?)? };
    command.args([&format!("WAVEBREAK_GPU={choice}"), &player]).args(filters);
    if choice == "amd" {
        command.arg("--test-threads=1");
    }
    for (name, reason) in SKIPPED {
        println!("skipping {name}: {reason}");
        command.args(["--skip", name]);
    }
    run(&mut command)
}
