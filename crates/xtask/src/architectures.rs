//! Tries the debugger's features on each family of simulated cards, in each wave size, with a
//! recent compiler.

use crate::shell::{Result, run, test_program};
use crate::{roots, transcripts};

const WAVE64: &[&str] = &["gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"];
const EITHER: &[&str] = &["gfx1030", "gfx1100", "gfx1201"];
/// HIP's header refuses wave64 from gfx10 on, unless it takes the processor for an older one.
const FORCE_WAVE64: &str = "-mwavefrontsize64 -D__GFX7__";

/// The transcripts that are left out, by a part of their names, and why.
const SKIPPED: &[(&str, &str)] = &[
    ("gfx", "it names its own processor"),
    ("busy-device", "it names its own processor"),
    ("two-inferiors", "it names its own processor"),
    ("compiled-late", "it links with Debian 12's runtime, which has hipRTC in it"),
    ("copies", "it names its own processor"),
    ("matrix-tiles", "it names its own processor"),
    ("early-line", "it expects the order in which Debian 12's compiler puts the code"),
    ("fork-", "what it tries is on the host"),
    ("hip-errors", "it expects the error codes of Debian 12's runtime"),
];
const SKIPPED_WITH_ROCM_7: &[(&str, &str)] = &[
    ("faults", "it expects an abort, where this runtime returns an error"),
    ("lambda-statics", "this compiler does not say which instance a variable is of"),
];

/// Each target's name, and the compiler's flags for it.
fn targets() -> Vec<(String, String)> {
    let plain = |name: &&str| (name.to_string(), format!("--offload-arch={name}"));
    let wide =
        |name: &&str| (format!("{name}-wave64"), format!("--offload-arch={name} {FORCE_WAVE64}"));
    WAVE64.iter().chain(EITHER).map(plain).chain(EITHER.iter().map(wide)).collect()
}

pub fn main(arguments: &[String]) -> Result {
    let chosen_root = arguments.iter().find_map(|argument| argument.strip_prefix("--root="));
    let names: Vec<&String> =
        arguments.iter().filter(|argument| !argument.starts_with("--root=")).collect();
    let mut targets = targets();
    if let Some(unknown) =
        names.iter().find(|name| targets.iter().all(|(known, _)| known != **name))
    {
        let known: Vec<&str> = targets.iter().map(|(name, _)| name.as_str()).collect();
        return Err(format!("{unknown} is not one of {}", known.join(", ")).into());
    }
    targets.retain(|(name, _)| names.is_empty() || names.contains(&name));
    let checks = test_program("checks")?;
    let mut failed = Vec::new();
    for (name, flags) in targets {
        println!("{name}");
        // The runtime of sid does not know gfx950.
        let suite = chosen_root.unwrap_or(if name == "gfx950" { "experimental" } else { "sid" });
        let root = roots::prepare(suite)?;
        let skipped =
            [SKIPPED, if suite == "experimental" { SKIPPED_WITH_ROCM_7 } else { &[] }].concat();
        let in_root = || {
            roots::enter(&root).map(|mut command| {
                command.args(["WAVEBREAK_GPU=sim", &format!("TEST_HIP_TARGET={flags}")]);
                command
            })
        };
        let reason_to_skip =
            |test: &str| skipped.iter().find(|(part, _)| test.contains(part)).map(|(_, why)| *why);
        let played = run(&mut transcripts::player(in_root()?, &[], reason_to_skip)?);
        // clang 21 crashes on a cooperative grid's barrier for gfx12 at -O0.
        let unbuildable: &[&str] =
            if name.starts_with("gfx12") { &["--skip", "within_a_launch"] } else { &[] };
        let checked = run(in_root()?.arg(&checks).args(unbuildable));
        failed.extend(played.and(checked).is_err().then_some(name));
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("failed on {}", failed.join(", ")).into()) }
}
