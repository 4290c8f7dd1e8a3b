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
    assert_eq!(verdict.report["coverage"]["omitted"], json!([]));
    assert_eq!(alone("failing").status, 7);
}

#[test]
fn a_child_that_fails_to_exec_is_no_gap() {
    let library = compile("gpu/origins.hip", &["-shared", "-fPIC"]);
    let script = "import ctypes, subprocess, sys
library = ctypes.CDLL(sys.argv[1])
library.prepare()
library.launch(3)
try: subprocess.run('/no/such/program')
except OSError: print(library.finish())";
    let verdict = check(&["/usr/bin/python3", "-c", script, library.to_str().unwrap()]);
    assert_eq!((verdict.status, &verdict.printed[..]), (0, "3\n"), "{:#}", verdict.report);
}

#[test]
fn what_could_not_be_looked_for_is_named() {
    let omitted = |verdict: Verdict| {
        assert_eq!((verdict.status, &verdict.printed[..]), (0, "last 99\n"));
        verdict.report["coverage"]["omitted"].to_string()
    };
    assert!(omitted(alone("signalling")).contains("host races"));
    assert!(omitted(in_shell("AMD_DIRECT_DISPATCH=0 $PROGRAM clean")).contains("between launches"));
    let stripped = compile(PROGRAM, &["-g0"]);
    assert!(omitted(check(&[stripped.to_str().unwrap(), "clean"])).contains("no -g"));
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
    alone("refused").assert_incomplete("not simulated");
    in_shell("$PROGRAM clean; env -u LD_PRELOAD $PROGRAM idle; true")
        .assert_incomplete("did not start");
    alone("unawaited").only_fault("out-of-bounds", "late");
    alone("abandoned").assert_incomplete("ended before its kernels");
    alone("killed").assert_incomplete("SIGKILL");
    in_shell("$PROGRAM killed; true").assert_incomplete("SIGKILL");
    let verdict = check(&["--allow-no-kernels", "sh", "-c", "$PROGRAM idle"]);
    assert_eq!((verdict.status, &verdict.printed[..]), (0, "last 0\n"));
}

#[test]
fn kinds_can_be_switched_off_and_reports_suppressed() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("known").display().to_string();
    let overrun = |option: &str| check(&[option, "sh", "-c", "$PROGRAM overrun"]);
    let verdict = overrun("--disable=out-of-bounds,race");
    assert_eq!(verdict.status, 0);
    assert_eq!(verdict.report["coverage"]["disabled"], json!(["out-of-bounds", "race"]));

    overrun(&format!("--write-suppressions={file}")).only_fault("out-of-bounds", "store");
    let written = std::fs::read_to_string(&file).unwrap();
    assert_eq!(written, "out-of-bounds function=fill file=verdicts.hip\n");
    let cases = [
        (&written[..], 0),
        ("\u{feff}# All of it\r\n* file=checks/*.hip\r\n", 0),
        ("out-of-bounds library=verdicts", 0),
        ("race function=fill\nout-of-bounds function=fill file=other.hip", 1),
    ];
    for (text, status) in cases {
        std::fs::write(&file, text).unwrap();
        let verdict = overrun(&format!("--suppressions={file}"));
        assert_eq!(
            (verdict.status, &verdict.report["coverage"]["suppressed"]),
            (status, &json!(1 - status)),
            "{text}"
        );
    }
    std::fs::write(&file, "\nrace fuction=fill").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavebreak"));
    let output = command.args(["check", "--suppressions", &file, "true"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("known:2: \"fuction=fill\" is not"));
}

#[test]
fn each_rank_can_have_its_own_file_and_each_sarif_result_has_one() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavebreak"));
    command.args(["check", "--format=sarif", "--output=rank%r.sarif", "sh", "-c"]);
    command.arg("RANK=0 $PROGRAM clean; RANK=1 $PROGRAM overrun").current_dir(&directory);
    let output = command.env("PROGRAM", compile(PROGRAM, &["-g0"])).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let [clean, faulty] = [0, 1].map(|rank| {
        let text = std::fs::read(directory.path().join(format!("rank{rank}.sarif"))).unwrap();
        serde_json::from_slice::<Value>(&text).unwrap()["runs"][0]["results"].clone()
    });
    let file = &faulty[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert!(clean == json!([]) && file.as_str().unwrap().ends_with("/verdicts"), "{faulty:#}");
}

#[test]
fn ctest_can_be_checked_and_can_use_the_checks() {
    let directory = tempfile::tempdir().unwrap();
    let project = format!(
        "cmake_minimum_required(VERSION 3.19)\nproject(tests \
         NONE)\ninclude(CTest)\nadd_test(clean {0} clean)\nadd_test(overrun {0} overrun)\n",
        compile(PROGRAM, &[]).display()
    );
    std::fs::write(directory.path().join("CMakeLists.txt"), project).unwrap();
    let run = |program: &str, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).current_dir(&directory).output();
        let output = output.expect("`cargo xtask test` installs cmake");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let checker = format!("-DMEMORYCHECK_COMMAND={}", env!("CARGO_BIN_EXE_wavebreak"));
    run(
        "cmake",
        &[".", &checker, "-DMEMORYCHECK_TYPE=CudaSanitizer", "-DMEMORYCHECK_COMMAND_OPTIONS=check"],
    );
    let printed = run("ctest", &["-T", "memcheck"]);
    assert!(
        printed.contains("1 tests failed out of 2") && printed.contains("Out-of-bounds - 1"),
        "{printed}"
    );
    check(&["ctest", "--test-dir", directory.path().to_str().unwrap()])
        .only_fault("out-of-bounds", "store");
}
