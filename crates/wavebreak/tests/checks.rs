//! `wavebreak check` finds every planted bug, and nothing in their mended twins.

#[allow(dead_code)]
mod support;

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;
use support::compile::{compile, source_path};

const PROGRAM: &str = "checks/bugs.hip";

/// The exit status and the report.
fn check(optimisation: &str, format: &str, which: &str) -> (Option<i32>, Value) {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavebreak"));
    command.args(["check", &format!("--format={format}"), &format!("--output={}", report.path().display())]);
    let output = command.arg(compile(PROGRAM, &["-w", optimisation])).arg(which).output().unwrap();
    assert!(output.stdout.ends_with(b"finished\n"), "{output:?}");
    (output.status.code(), serde_json::from_reader(report).unwrap())
}

/// Each bug's kind, and the lines at which it may be reported.
fn planted() -> Vec<(String, Vec<u64>)> {
    let mut bugs: BTreeMap<(String, String), Vec<u64>> = BTreeMap::new();
    for (line, number) in std::fs::read_to_string(source_path(PROGRAM)).unwrap().lines().zip(1u64..) {
        if let Some((_, marker)) = line.split_once("; // @") {
            let (kind, name) =
                marker.split_once(' ').map_or((marker, number.to_string()), |(kind, name)| (kind, name.into()));
            bugs.entry((kind.into(), name)).or_default().push(number);
        }
    }
    bugs.into_iter().map(|((kind, _), lines)| (kind, lines)).collect()
}

fn finds_the_bugs_and_no_others(optimisation: &str) {
    let (status, report) = check(optimisation, "json", "planted");
    let (bugs, faults) = (planted(), report["faults"].as_array().unwrap());
    let is = |fault: &Value, (kind, lines): &(String, Vec<u64>)| {
        fault["kind"] == **kind && lines.iter().any(|&line| fault["line"] == line)
    };
    let missed: Vec<_> = bugs.iter().filter(|bug| !faults.iter().any(|fault| is(fault, bug))).collect();
    let unexpected: Vec<_> = faults.iter().filter(|fault| !bugs.iter().any(|bug| is(fault, bug))).collect();
    assert!(missed.is_empty() && unexpected.is_empty(), "missed {missed:?}\nunexpected {unexpected:#?}");
    assert!(bugs.len() >= 30 && status == Some(1));

    let freed = faults.iter().find(|fault| fault["kind"] == "use-after-free").unwrap();
    let history: Vec<_> = freed["related"]
        .as_array()
        .unwrap()
        .iter()
        .map(|place| (place["what"].as_str(), place["line"].is_u64()))
        .collect();
    assert_eq!(history, [(Some("the block was allocated"), true), (Some("the block was freed"), true)]);

    let (status, report) = check(optimisation, "sarif", "mended");
    assert_eq!((status, &report["runs"][0]["results"]), (Some(0), &Value::Array(Vec::new())));
}

#[test]
fn unoptimised() {
    finds_the_bugs_and_no_others("-O0");
}

#[test]
fn optimised() {
    finds_the_bugs_and_no_others("-O2");
}
