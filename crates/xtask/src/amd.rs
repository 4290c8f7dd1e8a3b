//! Plays the transcripts through AMD's debugger library, on a card or on the simulated driver.

use std::process::Command;

use crate::shell::{Result, run};
use crate::{roots, transcripts};

/// The transcripts that are left out, by a part of their names, and why.
const SKIPPED: &[(&str, &str)] = &[
    ("gfx1030", "it needs another processor than gfx90a"),
    (
        "watch-global-and-shared",
        "a card watches neither reads, nor local memory, nor the copy engine",
    ),
    ("watch-concurrent-waves", "only the simulator keeps other waves from writing after a hit"),
    ("hand-written", "it is assembled by Debian 12's clang 19"),
    ("run-fault", "it is about `wavebreak run`, which always simulates"),
    ("reverse-", "only the simulator records"),
    ("divergence", "it expects the order of branches that Debian 12's compiler gives"),
    ("hip-errors", "it expects the error codes of Debian 12's runtime"),
];

/// Why the test of this name, a transcript's and perhaps a variant's, is not played.
fn reason_to_skip(test: &str, choice: &str) -> Option<&'static str> {
    if choice == "amd" && test == "busy-device" {
        return Some("it needs a simulated gfx908");
    }
    SKIPPED.iter().find(|(part, _)| test.contains(part)).map(|(_, reason)| *reason)
}

/// Without this, every transcript would wait for its first stop until it timed out.
fn require_card() -> Result {
    let device = std::fs::OpenOptions::new().read(true).write(true).open("/dev/kfd");
    device.map(drop).map_err(|error| {
        format!("No AMD card to test: /dev/kfd: {error}. See `wavebreak doctor`.").into()
    })
}

pub fn conformance(choice: &str, filters: &[&String]) -> Result {
    let mut command = if choice == "amd" {
        require_card()?;
        Command::new("env")
    } else {
        // Debian 12 has no such library, and the library refuses its runtime.
        roots::enter(&roots::prepare("sid")?)?
    };
    command.arg(format!("WAVEBREAK_GPU={choice}"));
    let mut command = transcripts::player(command, filters, |test| reason_to_skip(test, choice))?;
    run(command.args((choice == "amd").then_some("--test-threads=1")))
}
