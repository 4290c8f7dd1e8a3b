//! Files that the debugger writes, and names that are awkward.

use crate::support::compile::{compile, marked_line, source_path};
use crate::{assert_has, debugger, output_of, support};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::process::{Command, Stdio};
use tempfile::TempDir;

#[test]
fn a_core_holds_what_was_touched_and_no_secret_and_commits_nothing() {
    let program = compile("host/sparse.c", &[]);
    let directory = TempDir::new().unwrap();
    let commands = ["break ready", "run", "gcore core", "continue"];
    assert_has(
        &output_of(debugger(&commands).current_dir(&directory).arg(&program)),
        "committed little",
    );
    let core = directory.path().join("core");
    assert!(core.metadata().unwrap().blocks() * 512 < 64 << 20);
    let reads = [
        "printf \"%s %s %s %d\\n\", shared + (5L << 30), private + (6L << 30), orphan, shared[9]",
        "print *secret",
        "print *closed",
    ];
    let said = output_of(debugger(&reads).arg(&program).arg(core));
    assert_has(&said, "shared private orphan 0\n");
    assert_eq!(said.matches("Cannot access memory").count(), 2, "{said}");
}

const WRITES: [&str; 5] = [
    "gcore NAME",
    "dump memory NAME $sp-9000 $sp",
    "dump value NAME *(char *)$sp@2000",
    "dump npy NAME *((char *)$sp-9000)@9000",
    "save breakpoints NAME",
];

fn write_with(mut debugger: Command, directory: &TempDir, line: &str) -> String {
    let long = format!("condition 1 {}", ["count"; 300].join(" + "));
    debugger.args([
        "-ex",
        "break main",
        "-ex",
        "run",
        "-ex",
        &long,
        "-ex",
        line,
        "-ex",
        "print 42",
    ]);
    output_of(debugger.current_dir(directory).arg(compile("host/arguments.c", &[])))
}

#[test]
fn a_link_or_a_pipe_is_written_through() {
    for line in WRITES {
        let directory = TempDir::new().unwrap();
        let [link, real, pipe] = ["link", "real", "pipe"].map(|name| directory.path().join(name));
        std::os::unix::fs::symlink("real", &link).unwrap();
        write_with(debugger(&[]), &directory, &line.replace("NAME", "link"));
        assert!(link.is_symlink(), "{line}");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let reader = std::thread::spawn({
            let pipe = pipe.clone();
            || fs::read(pipe).unwrap()
        });
        write_with(debugger(&[]), &directory, &line.replace("NAME", "pipe"));
        assert!(pipe.metadata().unwrap().file_type().is_fifo(), "{line}");
        assert_eq!(reader.join().unwrap().len() as u64, real.metadata().unwrap().len(), "{line}");
    }
}

#[test]
fn a_write_that_fails_keeps_the_older_file_and_the_program() {
    for line in WRITES.into_iter().chain(["append memory NAME $sp-9000 $sp"]) {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("older"), "kept").unwrap();
        let mut limited = Command::new("prlimit");
        limited.arg("--fsize=1000").arg(support::debugger()).args(["--gpu=none", "-nx", "-batch"]);
        let said = write_with(limited, &directory, &line.replace("NAME", "older"));
        assert_has(&said, "older: File too large.");
        assert_has(&said, "$1 = 42");
        assert_eq!(fs::read(directory.path().join("older")).unwrap(), b"kept", "{line}");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1, "{line}");
    }
}

#[test]
fn a_full_output_is_a_failure_and_no_panic() {
    for words in
        [&["doctor"][..], &["--help"], &["run", "--help"], &["check", "--help"], &["check", "none"]]
    {
        let full = || File::create("/dev/full").unwrap();
        let mut command = Command::new(support::debugger());
        let status = command.args(words).stdout(full()).stderr(full()).status().unwrap();
        assert!(matches!(status.code(), Some(1 | 2)), "{words:?}: {status}");
    }
}

#[test]
fn awkward_paths_work_in_breakpoints_and_their_saved_scripts() {
    let line = marked_line("host/arguments.c", "show").unwrap();
    for name in [&b"bob's and ann's"[..], b"the users' files", b"caf\xe9"] {
        let top = TempDir::new_in(support::scratch()).unwrap();
        let directory = top.path().join(OsStr::from_bytes(name));
        fs::create_dir(&directory).unwrap();
        let source = directory.join("a.c");
        let program = directory.join("a.out");
        fs::copy(source_path("host/arguments.c"), &source).unwrap();
        assert!(
            Command::new("gcc")
                .args(["-g", "a.c"])
                .current_dir(&directory)
                .status()
                .unwrap()
                .success()
        );
        let [source, saved] = [source, directory.join("saved")].map(wb_sys::text::from_os);
        let hit = "while (text && *text)";

        let save = wb_sys::text::to_os(&format!("save breakpoints {saved}"));
        output_of(debugger(&[&format!("break {line}")]).arg("-ex").arg(save).arg(&program));
        let mut restored = debugger(&[]);
        restored.arg("-x").arg(directory.join("saved")).args(["-ex", "run"]);
        assert_has(&output_of(restored.arg(&program)), hit);

        let mut editor = Command::new(support::debugger());
        editor
            .args(["-nx", "-q", "-i=mi"])
            .arg(&program)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut editor = editor.spawn().unwrap();
        let requests = format!(
            "-break-insert \"{source}:{line}\"\n-break-insert --source \"{source}\" --line \
             {line}\n"
        );
        editor.stdin.take().unwrap().write_all(&wb_sys::text::to_bytes(&requests)).unwrap();
        let said = String::from_utf8(editor.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(said.matches("^done,bkpt=").count(), 2, "{said}");
        assert_has(&said, &format!("fullname=\"{}\"", source.replace('\u{10fee9}', "\\351")));
    }
}

#[test]
fn arguments_and_variables_that_are_not_utf8_arrive_as_they_are() {
    let program = compile("host/arguments.c", &[]);
    let bytes = |text: &'static [u8]| OsStr::from_bytes(text);
    let mut command = debugger(&[]);
    command.arg("-ex").arg(bytes(b"set environment WORD=\xff")).args(["-ex", "run", "-ex"]);
    command.arg(bytes(b"run \xfe 'x\xfd'")).arg("--args").arg(&program).arg(bytes(b"\xe9 '"));
    let said = output_of(&mut command);
    assert_has(&said, "e92027;ff;\n");
    assert_has(&said, "fe;78fd;ff;\n");
    let mut check = Command::new(support::debugger());
    assert_has(&output_of(check.arg("check").arg(&program).arg(bytes(b"\xe9"))), "e9;;\n");
}
