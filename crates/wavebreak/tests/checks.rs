//! `wavebreak check` finds every planted bug, and nothing in their mended twins.

#[allow(dead_code)]
mod support;

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;
use support::compile::{compile, source_path};

const PROGRAM: &str = "checks/bugs.hip";

fn check(optimisation: &str, format: &str, which: &str) -> (Option<i32>, Value) {
    check_with(PROGRAM, optimisation, &[&format!("--format={format}")], which)
}

/// The exit status and the report.
fn check_with(
    program: &str,
    optimisation: &str,
    options: &[&str],
    which: &str,
) -> (Option<i32>, Value) {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavebreak"));
    command.arg("check").args(options).arg(format!("--output={}", report.path().display()));
    let output = command.arg(compile(program, &["-w", optimisation])).arg(which).output().unwrap();
    assert!(output.stdout.ends_with(b"finished\n"), "{output:?}");
    (output.status.code(), serde_json::from_reader(report).unwrap())
}

/// Each bug's kind, and the lines at which it may be reported.
fn planted() -> Vec<(String, Vec<u64>)> {
    let mut bugs: BTreeMap<(String, String), Vec<u64>> = BTreeMap::new();
    for (line, number) in std::fs::read_to_string(source_path(PROGRAM)).unwrap().lines().zip(1u64..)
    {
        if let Some((_, marker)) = line.split_once("; // @") {
            let (kind, name) = marker
                .split_once(' ')
                .map_or((marker, number.to_string()), |(kind, name)| (kind, name.into()));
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
    let missed: Vec<_> =
        bugs.iter().filter(|bug| !faults.iter().any(|fault| is(fault, bug))).collect();
    let unexpected: Vec<_> =
        faults.iter().filter(|fault| !bugs.iter().any(|bug| is(fault, bug))).collect();
    assert!(
        missed.is_empty() && unexpected.is_empty(),
        "missed {missed:?}\nunexpected {unexpected:#?}"
    );
    assert!(bugs.len() >= 30 && status == Some(1));

    let freed = faults.iter().find(|fault| fault["kind"] == "use-after-free").unwrap();
    let history: Vec<_> = freed["related"]
        .as_array()
        .unwrap()
        .iter()
        .map(|place| (place["what"].as_str(), place["line"].is_u64()))
        .collect();
    assert_eq!(
        history,
        [(Some("the block was allocated"), true), (Some("the block was freed"), true)]
    );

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

#[test]
fn nans_and_infinities_are_found_once_they_are_stored() {
    const SPECIALS: &str = "checks/specials.hip";
    let source = std::fs::read_to_string(source_path(SPECIALS)).unwrap();
    let marked: Vec<u64> = source
        .lines()
        .zip(1..)
        .filter(|it| it.0.ends_with("// @not-finite"))
        .map(|it| it.1)
        .collect();
    for optimisation in ["-O0", "-O2"] {
        let (_, report) = check_with(SPECIALS, optimisation, &["--nan", "--format=json"], "");
        let mut lines: Vec<_> = report["faults"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it["line"].as_u64())
            .collect();
        lines.sort();
        assert_eq!(lines, marked, "{optimisation}: {report:#}");
    }
    assert_eq!(check_with(SPECIALS, "-O2", &["--format=json"], "").0, Some(0));
}

#[test]
fn a_seed_gives_one_order_however_the_waves_are_observed() {
    let program = compile("gpu/order.hip", &[]);
    let order = |options: &[&str]| {
        let output = Command::new(env!("CARGO_BIN_EXE_wavebreak"))
            .args(options)
            .arg(&program)
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        text.lines().find_map(|line| line.strip_prefix("sum 2256 order ")).expect(&text).to_owned()
    };
    let first = order(&["run", "--seed", "1"]);
    assert_ne!(first, order(&["run"]));
    assert_ne!(first, order(&["run", "--seed=2"]));
    assert_eq!(first, order(&["check", "--seed=1"]));
    let script = "set breakpoint pending on;break order.hip:9;ignore 1 20;run;record;watch -l *next;continue;delete;\
        next;reverse-next;continue;continue";
    let commands = script.split(';').flat_map(|command| ["-ex", command]);
    assert_eq!(
        first,
        order(&["-nx", "-batch", "--seed", "1"].into_iter().chain(commands).collect::<Vec<_>>())
    );
}
