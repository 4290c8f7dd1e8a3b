//! `wavebreak check` never passes what it did not check.

#[allow(dead_code)]
mod support;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use support::compile::{compile, marked_line};

const PROGRAM: &str = "checks/verdicts.hip";

struct Verdict {
    status: i32,
    printed: String,
    report: Value,
}

/// `$PROGRAM` is in the environment.
fn check(arguments: &[&str]) -> Verdict {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavebreak"));
    command.args(["check", "--format=json", &format!("--output={}", report.path().display())]);
    let output = command.args(arguments).env("PROGRAM", compile(PROGRAM, &[])).output().unwrap();
    Verdict {
        status: output.status.code().unwrap(),
        printed: String::from_utf8_lossy(&output.stdout).into(),
        report: serde_json::from_reader(report).unwrap_or_else(|_| panic!("{output:?}")),
    }
}

fn alone(way: &str) -> Verdict {
    check(&[compile(PROGRAM, &[]).to_str().unwrap(), way])
}

fn in_shell(script: &str) -> Verdict {
    check(&["sh", "-c", script])
}

impl Verdict {
    fn only_fault(&self, kind: &str, marker: &str) -> &Value {
        let [fault] = &self.report["faults"].as_array().unwrap()[..] else {
            panic!("{:#}", self.report)
        };
        let line = marked_line(PROGRAM, marker).unwrap();
        assert_eq!((self.status, &fault["kind"], &fault["line"]), (1, &json!(kind), &json!(line)));
        fault
    }

    fn assert_incomplete(&self, reason: &str) {
        let coverage = &self.report["coverage"];
        assert_eq!((self.status, &coverage["complete"]), (2, &json!(false)), "{coverage:#}");
        assert!(coverage["unchecked"][0].as_str().unwrap().contains(reason), "{coverage:#}");
    }
}

#[test]
fn a_clean_job_says_what_was_covered() {
    let verdict = in_shell("$PROGRAM clean & $PROGRAM clean; wait; yes | head -1");
    assert_eq!((verdict.status, &verdict.printed[..]), (0, "last 99\nlast 99\ny\n"));
    let counts = ["processes", "launches", "blocks"].map(|it| &verdict.report["coverage"][it]);
    assert_eq!(counts, [2, 2, 4]);
    assert_eq!(alone("failing").status, 7);
}

#[test]
fn faults_of_descendants_are_found() {
    let verdict = in_shell("RANK=3 timeout 600 $PROGRAM overrun; true");
    assert_eq!(verdict.only_fault("out-of-bounds", "store")["process"]["rank"], 3);
    assert_eq!(verdict.printed, "last 99\n");
    in_shell("$PROGRAM overrun &").only_fault("out-of-bounds", "store");

    let verdict = in_shell("$PROGRAM null; $PROGRAM clean");
    verdict.only_fault("fault", "store");
    assert_eq!(verdict.printed, "last 99\n");
}

#[test]
fn a_script_is_run_by_its_interpreter() {
    let directory = tempfile::tempdir().unwrap();
    let script = directory.path().join("it's a=script");
    std::fs::write(&script, "#!/bin/sh\n$PROGRAM \"$1\"\n").unwrap();
    std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
    check(&[script.to_str().unwrap(), "overrun"]).only_fault("out-of-bounds", "store");
}

#[test]
fn a_failed_assert_and_a_crash_are_findings() {
    alone("assert").only_fault("trap", "assert");
    alone("crash").only_fault("crash", "crash");
    in_shell("$PROGRAM crash; true").only_fault("crash", "crash");
}

#[test]
fn a_run_that_was_not_checked_does_not_pass() {
    alone("idle").assert_incomplete("no kernel ran");
    alone("killed").assert_incomplete("SIGKILL");
    in_shell("$PROGRAM killed; true").assert_incomplete("SIGKILL");
    let verdict = check(&["--allow-no-kernels", "sh", "-c", "$PROGRAM idle"]);
    assert_eq!((verdict.status, &verdict.printed[..]), (0, "last 0\n"));
}
