//! A debugger library that is missing or of an unknown version is named with its cure, and host
//! debugging goes on.

#[allow(dead_code)]
mod support;

use std::path::Path;
use std::process::Command;
use support::compile::compile;

/// A ROCm installation whose debugger library tells its version and does nothing else.
fn rocm_with_library(minor: u32) -> tempfile::TempDir {
    let rocm = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let source = format!(
        "void amd_dbgapi_get_version(int *a, int *b, int *c) {{ *a = *c = 0; *b = {minor}; }}"
    );
    std::fs::create_dir(rocm.path().join("lib")).unwrap();
    std::fs::write(rocm.path().join("version.c"), source).unwrap();
    let flags = ["-shared", "-fPIC", "version.c", "-o", "lib/librocm-dbgapi.so.0"];
    assert!(Command::new("gcc").current_dir(&rocm).args(flags).status().unwrap().success());
    rocm
}

fn output(rocm: &Path, arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_wavebreak"))
        .env("ROCM_PATH", rocm)
        .args(arguments)
        .output()
        .unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_library_of_another_version_is_refused_by_name() {
    let program = compile("gpu/waves.hip", &[]);
    for (minor, complaint) in [
        (68, "is version 0.68, not one of 0.70 to 0.84; install that of ROCm 5.7 or later"),
        (85, "is version 0.85, not one of 0.70 to 0.84; look for a newer wavebreak"),
        (77, "is not as expected"),
    ] {
        let rocm = rocm_with_library(minor);
        assert!(output(rocm.path(), &["doctor"]).contains(complaint));
        let commands = [
            "-nx",
            "-batch",
            "--gpu=amd-on-sim",
            "-ex",
            "break main",
            "-ex",
            "run 1",
            "-ex",
            "print argc",
        ];
        let session = output(rocm.path(), &[&commands[..], &[program.to_str().unwrap()]].concat());
        assert!(session.contains(complaint) && session.contains("$1 = 2"), "{session}");
    }
}

#[test]
fn a_library_that_does_not_load_is_explained_in_the_linkers_words() {
    let rocm = rocm_with_library(77);
    std::fs::write(rocm.path().join("lib/librocm-dbgapi.so.0"), "").unwrap();
    let report = output(rocm.path(), &["doctor"]);
    assert!(report.contains("librocm-dbgapi.so.0: file too short"), "{report}");
}

/// The debugger itself runs on the simulated driver, and takes that for a Ryzen laptop's.
#[test]
fn a_gpu_that_cannot_be_debugged_leaves_the_program_to_the_simulator() {
    let on_laptop = |arguments: &[&str]| {
        let laptop =
            ["run", "--gpu=amd-on-sim:gfx1035", env!("CARGO_BIN_EXE_wavebreak"), "--gpu=auto"];
        output(Path::new("/nonexistent"), &[&laptop, arguments].concat())
    };
    let report = on_laptop(&["doctor"]);
    let verdict = "on the simulator, because this machine's gfx1035 is not supported by AMD's";
    assert!(report.contains(verdict), "{report}");
    let program = compile("gpu/waves.hip", &[]);
    let commands = ["-nx", "-batch", "-ex", "tbreak walk", "-ex", "run 1", "-ex", "continue"];
    let session = on_laptop(&[&commands[..], &[program.to_str().unwrap()]].concat());
    for expected in [
        "[Simulating gfx90a, because the program has no code for this machine's gfx1035.",
        "hit Temporary breakpoint 1",
        "552 steps in each group",
    ] {
        assert!(session.contains(expected), "{session}");
    }
}

/// The debugger's process group then has no id.
#[test]
fn a_program_runs_in_a_pid_namespace_that_was_entered_from_outside() {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]);
    command.args([env!("CARGO_BIN_EXE_wavebreak"), "-nx", "-batch", "-ex", "run"]);
    let output = command.args(["--args", "/bin/echo", "inside"]).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(text.contains("inside\n") && text.contains("exited normally"), "{text}");
}
