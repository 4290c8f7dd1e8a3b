//! Plays the transcripts through AMD's debugger library, on a card or on the simulated driver.

use std::process::Command;

use crate::shell::{Result, run, test_program};
use crate::{roots, transcripts};

/// The transcripts that are left out, by a part of their names, and why.
const SKIPPED: &[(&str, &str)] = &[
    ("gfx1030", "it names its own processor"),
    (
        "watch-global-and-shared",
        "a card watches neither reads, nor local memory, nor the copy engine",
    ),
    ("watch-concurrent-waves", "only the simulator keeps other waves from writing after a hit"),
    ("watch-long-copies", "it is about the copies that the simulator does directly"),
    ("watch-pinned", "a card's watch registers know one address for each byte"),
    ("hand-written", "it is assembled by Debian 12's clang 19"),
    ("run-fault", "it is about `wavebreak run`, which always simulates"),
    ("reverse-", "only the simulator records"),
    ("divergence", "it expects the order of branches that Debian 12's compiler gives"),
    ("hip-errors", "it expects the error codes of Debian 12's runtime"),
];

/// Those that are left out too on another card than a gfx90a.
const SKIPPED_ELSEWHERE: &[(&str, &str)] = &[
    ("gfx", "it names its own processor"),
    ("two-inferiors", "it names its own processor"),
    ("copies", "it names its own processor"),
    ("matrix-tiles", "it names its own processor"),
    ("fork-", "what it tries is on the host"),
];

/// Debian 13's clang 17 reloads spilled registers before it restores `exec` at -O0, so these tests'
/// programs go wrong with no debugger too.
const MISCOMPILED_IN_TRIXIE: &[&str] = &[
    "arrays",
    "catch-launch",
    "core-file",
    "debug-log",
    "device-frames",
    "faults -O0",
    "halted-wave",
    "locked-at-barrier",
    "main-job --offload-arch=gfx90a",
    "matrix-tiles",
    "wave-state",
];

struct Setup<'a> {
    /// `None` for a real card.
    root: Option<&'a str>,
    processor: &'a str,
}

impl Setup<'_> {
    /// Why the test of this name, a transcript's and perhaps a variant's, is not played.
    fn reason_to_skip(&self, test: &str) -> Option<&'static str> {
        let elsewhere = if self.processor == "gfx90a" { &[] } else { SKIPPED_ELSEWHERE };
        let listed = SKIPPED.iter().chain(elsewhere).find(|(part, _)| test.contains(part));
        let is_trixie = self.root == Some("trixie");
        match test.split(' ').next() {
            _ if is_trixie && MISCOMPILED_IN_TRIXIE.contains(&test) => {
                Some("this root's compiler gets its program wrong")
            }
            Some("compiled-late") if is_trixie => Some("this root has no libhiprtc"),
            Some("busy-device") if self.root.is_none() => Some("it needs a simulated gfx908"),
            Some("faults") if self.root == Some("experimental") => {
                Some("it expects an abort, where this runtime returns an error")
            }
            Some("halted-wave") if self.processor.starts_with("gfx11") => {
                Some("the library lets no one clear the halt bit of a gfx11")
            }
            _ => listed.map(|(_, reason)| *reason),
        }
    }

    /// The parts of the names of the tests in `tests/amd` that are left out.
    fn skipped_tests(&self) -> Vec<&'static str> {
        let mut skipped = Vec::new();
        // These choose their own card, or need no more than one.
        if self.processor != "gfx90a" {
            skipped.push("anywhere_");
        }
        if self.processor.starts_with("gfx11") || self.root == Some("trixie") {
            println!("skipping AMD's core files: the runtime writes none here");
            skipped.push("cores::");
        }
        if self.root == Some("trixie") {
            println!("skipping the self-test: this root's compiler gets its assertion wrong");
            println!("skipping two tests of other versions: they need a newer library than 0.70");
            skipped.extend(["the_self_test", "a_newer_library", "cannot_be_debugged_can_end"]);
        }
        if self.root == Some("experimental") {
            println!("skipping a gpucore with waves: this runtime keeps them in host memory");
            skipped.push("opens_alone");
        }
        skipped
    }

    fn command(&self) -> Result<Command> {
        let (mut command, choice) = match self.root {
            None => (Command::new("env"), "amd".into()),
            Some(name) => {
                let root = roots::prepare(name)?;
                roots::install(name, &root, "librocm-dbgapi0")?;
                (roots::enter(&root)?, format!("amd-on-sim:{}", self.processor))
            }
        };
        command.arg(format!("WAVEBREAK_GPU={choice}"));
        command.arg(format!("TEST_HIP_TARGET=--offload-arch={}", self.processor));
        Ok(command)
    }
}

/// Without this, every transcript would wait for its first stop until it timed out.
fn require_card() -> Result {
    let device = std::fs::OpenOptions::new().read(true).write(true).open("/dev/kfd");
    device.map(drop).map_err(|error| {
        format!("No AMD card to test: /dev/kfd: {error}. See `wavebreak doctor`.").into()
    })
}

pub fn conformance(choice: &str, arguments: &[&String]) -> Result {
    let (roots, filters): (Vec<&String>, Vec<&String>) =
        arguments.iter().partition(|word| word.starts_with("--root="));
    let (kind, processor) = choice.split_once(':').unwrap_or((choice, "gfx90a"));
    if kind == "amd" {
        require_card()?;
        let setup = Setup { root: None, processor };
        let mut player =
            transcripts::player(setup.command()?, &filters, |it| setup.reason_to_skip(it))?;
        return run(player.arg("--test-threads=1"));
    }
    // Debian 12 has no such library, and the library refuses its runtime.
    let root = roots.last().and_then(|option| option.strip_prefix("--root=")).unwrap_or("sid");
    let setup = Setup { root: Some(root), processor };
    let played =
        run(&mut transcripts::player(setup.command()?, &filters, |it| setup.reason_to_skip(it))?);
    if !filters.is_empty() {
        return played;
    }
    let mut tests = setup.command()?;
    tests.args([&test_program("amd")?, "--ignored"]);
    played.and(run(tests.args(setup.skipped_tests().iter().flat_map(|part| ["--skip", part]))))
}
