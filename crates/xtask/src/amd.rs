//! Plays the transcripts through AMD's debugger library, on a card or on the simulated driver.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::roots;
use crate::shell::{Result, cargo, run, workspace};

/// The transcripts that are left out, by a part of their names, and why.
const SKIPPED: &[(&str, &str)] = &[
    ("gfx1030", "it needs another processor than gfx90a"),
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

fn uses_amd_gpu(transcript: &Path) -> bool {
    std::fs::read_to_string(transcript).is_ok_and(|text| text.contains(".hip"))
}

pub fn conformance(choice: &str, filters: &[&String]) -> Result {
    let player = transcript_player()?;
    // Debian 12 has no such library, and the library refuses its runtime.
    let mut command = if choice == "amd" { Command::new("env") } else { roots::enter(&roots::prepare("sid")?)? };
    command.args([&format!("WAVEBREAK_GPU={choice}"), &player]).args(filters);
    if choice == "amd" {
        println!("skipping busy-device: it needs a simulated gfx908");
        command.args(["--test-threads=1", "--skip", "busy-device"]);
    }
    for (name, reason) in SKIPPED {
        println!("skipping {name}: {reason}");
        command.args(["--skip", name]);
    }
    let transcripts = std::fs::read_dir(workspace().join("tests/transcripts"))?.collect::<std::io::Result<Vec<_>>>()?;
    for path in transcripts.iter().map(|entry| entry.path()) {
        if let Some(name) = path.file_stem().filter(|_| !uses_amd_gpu(&path)) {
            println!("skipping {}: it uses no AMD GPU", name.display());
            command.arg("--skip").arg(name);
        }
    }
    run(&mut command)
}
