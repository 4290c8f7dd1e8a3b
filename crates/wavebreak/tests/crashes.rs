//! `wavebreak run --core`, when host code crashes or only seems to.

#[allow(dead_code)]
mod support;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use support::compile::{compile, marked_line};
use support::debugger;

struct Run {
    output: Output,
    errors: String,
    core: PathBuf,
    _scratch: tempfile::TempDir,
}

/// Binding a function at its first call takes kilobytes of a handler's stack.
fn crashes() -> PathBuf {
    compile("crashes.c", &["-Wl,-z,now"])
}

fn run(program: &Path, arguments: &[&str]) -> Run {
    let scratch = tempfile::tempdir().unwrap();
    let core = scratch.path().join("saved");
    let mut command = Command::new(debugger());
    command.arg("run").arg(format!("--core={}", core.display())).arg(program).args(arguments);
    let output = command.current_dir(&scratch).output().unwrap();
    Run { errors: String::from_utf8_lossy(&output.stderr).into(), output, core, _scratch: scratch }
}

/// It must print and end as it does without us.
fn run_as_alone(program: &Path, arguments: &[&str]) -> Run {
    let scratch = tempfile::tempdir().unwrap();
    let alone = Command::new(program).args(arguments).current_dir(&scratch).output().unwrap();
    let run = run(program, arguments);
    let ending = |it: &Output| (it.status.code(), it.status.signal(), it.stdout.clone());
    assert_eq!(ending(&run.output), ending(&alone), "{arguments:?}: {}", run.errors);
    run
}

fn ask_core(program: &Path, core: &Path, commands: &[&str]) -> String {
    let mut command = Command::new(debugger());
    command.args(["-nx", "-batch"]).args(commands.iter().flat_map(|it| ["-ex", it]));
    String::from_utf8(command.args([program, core]).output().unwrap().stdout).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

#[test]
fn a_crash_is_reported_and_leaves_a_core_of_its_line() {
    let program = crashes();
    for (how, signal, marker) in [
        ("store", "SIGSEGV", "store"),
        ("store,raising-again", "SIGSEGV", "store"),
        ("store,handled-once", "SIGSEGV", "store"),
        ("store,no-files", "SIGSEGV", "store"),
        ("store,no-memory", "SIGSEGV", "store"),
        ("child", "SIGSEGV", "store"),
        ("divide", "SIGFPE", "divide"),
        ("truncated", "SIGBUS", "truncated"),
        ("assert", "SIGABRT", "assert"),
        ("assert,noted", "SIGABRT", "assert"),
        ("overflow,exiting", "SIGSEGV", "recurse"),
        ("overflow,small-stack", "SIGABRT", "recurse"),
        ("overflow,stackless", "SIGSEGV", "recurse"),
        ("deep-c11", "SIGSEGV", "recurse"),
        ("deep-thread", "SIGSEGV", "recurse"),
    ] {
        let run = run_as_alone(&program, &[how]);
        let line = marked_line("crashes.c", marker).unwrap();
        let report = format!("has received {signal}, ");
        assert_has(&run.errors, &[&report, &format!("in host code:\n{line}\t"), "saved /"]);
        let shown = ask_core(&program, &run.core, &["backtrace 12", "print answer"]);
        assert_has(&shown, &[signal, &format!("crashes.c:{line}\n"), "$1 = 42"]);
        assert_eq!(shown.contains("signal handler called"), how.contains("small-stack"), "{shown}");
    }
}

#[test]
fn a_signal_that_the_program_deals_with_is_no_crash() {
    let program = crashes();
    for (how, status) in [
        ("recover", 0),
        ("signalled,noted", 0),
        ("assert,escaping", 0),
        ("store,exiting", 7),
        ("like-go", 0),
    ] {
        let run = run_as_alone(&program, &[how]);
        assert_eq!(run.output.status.code(), Some(status));
        assert!(!run.core.exists() && !run.errors.contains("wavebreak:"), "{how}: {}", run.errors);
    }
}

#[test]
fn another_thread_cannot_end_a_crashed_program_well() {
    let run = run(&crashes(), &["race"]);
    assert_eq!(run.output.status.signal(), Some(libc::SIGSEGV), "{}", run.errors);
    assert!(run.core.exists());
}

#[test]
fn pythons_fault_handler_has_its_say_first() {
    let scratch = tempfile::tempdir().unwrap();
    let script = scratch.path().join("stray.py");
    std::fs::write(&script, "import ctypes\nctypes.string_at(8)\n").unwrap();
    let python = Path::new("/usr/bin/python3");
    let run = run_as_alone(python, &["-X", "faulthandler", script.to_str().unwrap()]);
    let parts = ["Fatal Python error: Segmentation fault", "host code:\n2\tctypes.string_at(8)"];
    assert_has(&run.errors, &parts);
    assert_has(&ask_core(python, &run.core, &["backtrace"]), &["stray.py:2"]);
}

#[test]
fn the_first_and_last_cores_of_a_run_are_kept_and_an_older_one_is_replaced() {
    let program = crashes();
    let script = "touch -d yesterday saved; \"$0\" divide; \"$0\" assert; \"$0\" store; exit 3";
    let run = run(Path::new("sh"), &["-c", script, program.to_str().unwrap()]);
    assert_eq!(run.output.status.code(), Some(3));
    assert_has(&run.errors, &["// @divide", "// @assert", "// @store"]);
    assert_has(&ask_core(&program, &run.core.with_file_name("saved-last"), &[]), &["SIGSEGV"]);
    assert_has(&ask_core(&program, &run.core, &[]), &["SIGFPE"]);
}

#[test]
fn without_a_core_file_nothing_is_added() {
    let output = Command::new(debugger()).args(["run", "cat", "/proc/self/maps"]).output().unwrap();
    let maps = String::from_utf8(output.stdout).unwrap();
    assert!(maps.contains("libwavebreak-") && !maps.contains("libwavebreak-crash"), "{maps}");
}
