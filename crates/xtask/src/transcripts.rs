//! Picks the HIP transcripts that suit a GPU other than the usual one.

use std::process::Command;

use crate::shell::{Result, test_program, workspace};

fn uses_hip(test: &str) -> bool {
    let transcript = test.split(' ').next().unwrap_or_default();
    let text =
        std::fs::read_to_string(workspace().join(format!("tests/transcripts/{transcript}.txt")));
    text.is_ok_and(|text| text.contains(".hip"))
}

/// Adds the player to `command`, for the tests whose names contain a filter. Says which it leaves
/// out, and why.
pub fn player(
    mut command: Command,
    filters: &[&String],
    reason_to_skip: impl Fn(&str) -> Option<&'static str>,
) -> Result<Command> {
    let player = test_program("transcripts")?;
    command.args([&player, "--exact"]);
    let listing = String::from_utf8(
        Command::new(&player).args(["--list", "--format=terse"]).output()?.stdout,
    )?;
    for test in listing.lines().filter_map(|line| line.strip_suffix(": test")) {
        if uses_hip(test)
            && (filters.is_empty() || filters.iter().any(|filter| test.contains(*filter)))
        {
            let Some(reason) = reason_to_skip(test) else { continue };
            println!("skipping {test}: {reason}");
        }
        command.args(["--skip", test]);
    }
    Ok(command)
}
