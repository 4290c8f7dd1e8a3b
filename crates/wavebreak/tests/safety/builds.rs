//! Symbols come from the build that the memory came from, or from none.

use crate::support::compile::{compile, marked_line, source_path};
use crate::{Running, assert_has, debugger, output_of};
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const PRINTS: [&str; 3] = ["print in_program", "print in_library", "print/d far_constant[19999]"];
const RIGHT: &str = "$1 = 11\n$2 = 22\n$3 = 55\n";
const WITHOUT_ID: &str = "-Wl,--build-id=none";

fn shell(directory: &Path, script: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(directory).env("SOURCE", source_path("host/rebuilt.c"));
    assert!(shell.status().unwrap().success(), "{script}");
}

/// Makes `program` and `libown.so`.
fn build(directory: &Path, flags: &str) {
    shell(
        directory,
        &format!(
            "gcc -g {flags} -DLIBRARY -shared -fPIC \"$SOURCE\" -o libown.so
             gcc -g {flags} \"$SOURCE\" -L. -lown '-Wl,-rpath,$ORIGIN' -o program"
        ),
    );
}

fn built(flags: &str) -> TempDir {
    let directory = TempDir::new_in(crate::support::scratch()).unwrap();
    build(directory.path(), flags);
    directory
}

fn attach(program: &Running, file: Option<&Path>) -> String {
    output_of(debugger(&PRINTS).args(file).args(["-p", &program.pid().to_string()]))
}

/// Without privileges a deleted library cannot be opened, and then its symbols are refused.
fn assert_right_or_library_refused(said: &str) {
    if rustix::process::geteuid().is_root() {
        assert_has(said, RIGHT);
    } else {
        assert_has(said, "$1 = 11\n");
        assert!(!said.contains("$2 = ") || said.contains(RIGHT), "{said}");
    }
}

#[test]
fn an_attached_program_that_was_rebuilt_or_deleted_gives_its_own_values() {
    for flags in ["", WITHOUT_ID] {
        let directory = built(flags);
        let path = directory.path().join("program");
        let mut program = Running::start(&mut Command::new(&path));
        build(directory.path(), &format!("{flags} -DMOVED=100"));
        assert_right_or_library_refused(&attach(&program, None));
        assert_right_or_library_refused(&attach(&program, Some(&path)));
        drop(directory);
        assert_right_or_library_refused(&attach(&program, None));
        assert_eq!(program.finish(), "exit status: 0");
    }
}

#[test]
fn a_container_is_read_through_its_own_root() {
    let theirs = built("");
    let ours = built("-DMOVED=100");
    shell(
        theirs.path(),
        "objcopy --only-keep-debug libown.so libown.debug
                          objcopy -g --add-gnu-debuglink=libown.debug libown.so",
    );
    let mut command = Command::new("unshare");
    command.args(["-Urm", "sh", "-ec", "mount --bind \"$0\" \"$1\"; exec \"$1/program\""]);
    let mut program = Running::start(command.args([theirs.path(), ours.path()]));
    assert_has(&attach(&program, None), RIGHT);
    assert_has(&attach(&program, Some(&ours.path().join("program"))), RIGHT);
    assert_eq!(program.finish(), "exit status: 0");
}

fn with_core(flags: &str) -> TempDir {
    let directory = built(flags);
    let program = Running::start(&mut Command::new(directory.path().join("program")));
    output_of(
        debugger(&["gcore core"]).current_dir(&directory).args(["-p", &program.pid().to_string()]),
    );
    shell(directory.path(), "mkdir old; cp -p program libown.so old");
    directory
}

#[test]
fn a_core_takes_only_the_builds_that_it_was_made_from() {
    for flags in ["", WITHOUT_ID] {
        let directory = with_core(flags);
        let open =
            |options: &[&str]| output_of(debugger(&PRINTS).current_dir(&directory).args(options));
        assert_has(&open(&["program", "core"]), RIGHT);
        build(directory.path(), &format!("{flags} -DMOVED=100"));
        for options in [&["program", "core"], &["-c", "core"]] {
            let said = open(options);
            assert_has(&said, "program is not the build that the core file was made from");
            assert_has(&said, "libown.so is not the build that the core file was made from");
            assert!(!said.contains("$1 = "), "{said}");
        }
        assert_has(&open(&["-iex", "set solib-search-path old", "old/program", "core"]), RIGHT);
    }
}

#[test]
fn a_large_file_that_is_copied_over_is_read_again_or_dropped() {
    let directory = with_core("-DMOVED=1000000");
    shell(directory.path(), "mkdir small");
    build(&directory.path().join("small"), "");
    let copy = "shell cp small/program small/libown.so .";
    let run = |commands: &[&str], files: &[&str]| {
        shell(directory.path(), "cp old/* .");
        output_of(debugger(commands).current_dir(&directory).args(files))
    };
    let said = run(&[copy, "print sizeof padding", "break main", "run"], &["program"]);
    assert_has(&said, "No symbol \"padding\"");
    assert_has(&said, "Breakpoint 1, main ()");
    let said = run(&[copy, "print in_program", "print in_library"], &["program", "core"]);
    assert_has(&said, "is now another build");
    assert!(!said.contains("$1 = "), "{said}");
}

#[test]
fn gpu_code_is_read_from_the_file_that_the_process_has() {
    let directory = TempDir::new_in(crate::support::scratch()).unwrap();
    let path = directory.path().join("program");
    let other = compile("gpu/brief.hip", &[]);
    let own = compile("gpu/survivor.hip", &[]);
    // A process of its own writes it, as a child of another test could hold our descriptor open.
    let copy = |from: &Path| {
        shell(directory.path(), &format!("rm -f program; cp '{}' program", from.display()))
    };
    copy(&own);
    let mut program = Running::on_simulator(&path);
    copy(&other);
    let line = marked_line("gpu/survivor.hip", "grow").unwrap();
    let commands = [&*format!("break survivor.hip:{line} if item == 70"), "continue", "print item"];
    let said = output_of(debugger(&commands).args(["-p", &program.pid().to_string()]));
    assert_has(&said, "$1 = 70");
    assert_has(&program.finish(), "wrong 0");
}

#[test]
fn kernels_are_debugged_in_a_container() {
    let mut command = Command::new("unshare");
    command.args(["-Urp", "--kill-child", "--mount-proc"]);
    // Entering another network namespace takes privileges.
    command.args(rustix::process::geteuid().is_root().then_some("--net"));
    command.arg(crate::support::debugger()).arg("run").arg(compile("gpu/survivor.hip", &[]));
    let mut container = Running::start(&mut command);
    let program = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", container.pid()));
    let commands = ["break -qualified grow", "continue", "print blockDim.x"];
    assert_has(&output_of(debugger(&commands).args(["-p", program.unwrap().trim()])), "$1 = 64");
    assert_has(&container.finish(), "wrong 0");
}
