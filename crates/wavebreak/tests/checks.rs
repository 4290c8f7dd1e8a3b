//! `wavebreak check` finds every planted bug, and nothing in their mended twins.

#[allow(dead_code)]
mod support;

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;
use support::compile::{compile, source_path};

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
    let output = command
        .arg(compile(program, &["-w", optimisation, "-ldl", "-pthread"]))
        .arg(which)
        .output()
        .unwrap();
    assert!(output.stdout.ends_with(b"finished\n"), "{output:?}");
    (output.status.code(), serde_json::from_reader(report).unwrap())
}

/// Each bug's kind, and the lines at which it may be reported.
fn planted(program: &str, optimisation: &str) -> Vec<(String, Vec<u64>)> {
    let mut bugs: BTreeMap<(String, String), Vec<u64>> = BTreeMap::new();
    let source = std::fs::read_to_string(source_path(program)).unwrap();
    for (line, number) in source.lines().zip(1u64..) {
        let Some((_, marker)) = line.split_once(" // @") else { continue };
        let name = match marker.split_once(' ') {
            Some((_, only @ ("at-O0" | "at-O2"))) if !only.ends_with(optimisation) => continue,
            None | Some((_, "at-O0" | "at-O2")) => number.to_string(),
            Some((_, name)) => name.into(),
        };
        let kind = marker.split(' ').next().unwrap();
        bugs.entry((kind.into(), name)).or_default().push(number);
    }
    bugs.into_iter().map(|((kind, _), lines)| (kind, lines)).collect()
}

/// Gives the faults that were found at -O2.
fn finds_the_bugs_and_no_others(name: &str, options: &[&str], count: usize) -> Vec<Value> {
    let program = format!("checks/{name}.hip");
    let run = |optimisation, format, which| {
        check_with(&program, optimisation, &[options, &[format]].concat(), which)
    };
    assert_eq!(planted(&program, "-O2").len(), count);
    let mut faults = Vec::new();
    let mut complaints = String::new();
    for optimisation in ["-O0", "-O2"] {
        let (status, report) = run(optimisation, "--format=json", "planted");
        faults =
            ["faults", "warnings"].map(|list| report[list].as_array().unwrap().clone()).concat();
        let bugs = planted(&program, optimisation);
        let is = |fault: &Value, (kind, lines): &(String, Vec<u64>)| {
            fault["kind"] == **kind && lines.iter().any(|&line| fault["line"] == line)
        };
        for bug in bugs.iter().filter(|bug| !faults.iter().any(|fault| is(fault, bug))) {
            complaints += &format!("{optimisation}: missed {bug:?}\n");
        }
        for fault in faults.iter().filter(|fault| !bugs.iter().any(|bug| is(fault, bug))) {
            let [line, kind, message] = ["line", "kind", "message"].map(|field| &fault[field]);
            complaints += &format!("{optimisation}: unexpected at {line}: {kind} {message}\n");
        }
        assert_eq!(status, Some(1), "{complaints}");

        let (status, report) = run(optimisation, "--format=sarif", "mended");
        for result in report["runs"][0]["results"].as_array().unwrap() {
            let line = &result["locations"][0]["physicalLocation"]["region"];
            complaints += &format!("{optimisation}: in a twin, at {line}: {}\n", result["message"]);
        }
        assert_eq!(status, Some(0), "{complaints}");
    }
    assert!(complaints.is_empty(), "{complaints}");
    faults
}

fn first<'a>(faults: &'a [Value], kind: &str) -> &'a Value {
    faults.iter().find(|fault| fault["kind"] == kind).unwrap()
}

/// What each related place is, given that it has a line.
fn related(fault: &Value) -> Vec<&str> {
    let places = fault["related"].as_array().unwrap().iter();
    places.filter(|it| it["line"].is_u64()).map(|it| it["what"].as_str().unwrap()).collect()
}

#[test]
fn within_a_launch() {
    let faults = finds_the_bugs_and_no_others("bugs", &[], 42);
    let peek = "races with a load by block (0,0,0), thread (13,0,0)";
    assert!(faults.iter().any(|it| it["message"].as_str().unwrap().contains(peek)), "{faults:#?}");
    let freed = first(&faults, "use-after-free");
    assert_eq!(related(freed), ["the block was allocated", "the block was freed"]);
    assert_eq!(freed["launch"][0]["function"], "run<true>");
}

#[test]
fn within_a_wave() {
    let faults = finds_the_bugs_and_no_others("waves", &[], 43);
    let says = |text: &str| faults.iter().any(|it| it["message"].as_str().unwrap().contains(text));
    assert!(says("load from b[8][0], 0 bytes after b") && says("store to y[-1]"), "{faults:#?}");
}

#[test]
fn of_every_allocator() {
    finds_the_bugs_and_no_others("allocators", &[], 44);
}

#[test]
fn of_the_devices_heap() {
    finds_the_bugs_and_no_others("heap", &[], 4);
}

#[test]
fn between_streams_and_with_the_host() {
    let faults = finds_the_bugs_and_no_others("streams", &[], 31);
    assert_eq!(
        related(first(&faults, "host-race")),
        ["the other access is", "the other work was enqueued", "the block was allocated"]
    );
}

#[test]
fn that_are_asked_for() {
    finds_the_bugs_and_no_others("optional", &["--enable=all"], 7);
    assert_eq!(check_with("checks/optional.hip", "-O2", &["--format=json"], "planted").0, Some(0));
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
    ["-O0", "-O2"].into_iter().for_each(order_is_the_seeds);
}

fn order_is_the_seeds(level: &str) {
    let program = compile("gpu/order.hip", &[level]);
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
    let script = "set breakpoint pending on;break order.hip:9;ignore 1 20;run;record;watch -l \
                  *next;continue;delete;next;reverse-next;continue;continue";
    let commands = script.split(';').flat_map(|command| ["-ex", command]);
    assert_eq!(
        first,
        order(&["-nx", "-batch", "--seed", "1"].into_iter().chain(commands).collect::<Vec<_>>())
    );
}
