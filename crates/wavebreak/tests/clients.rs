//! Other people's clients of MI and DAP. The tests themselves are in tests/clients, in those
//! clients' languages.

// The terminal is for the other tests.
#[allow(dead_code)]
mod support;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use support::compile::{compile, marked_line, source_path};

fn run(command: &mut Command) {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}; `cargo xtask test` installs it"));
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}\n{stdout}{stderr}");
}

/// A copy of tests/clients, with the clients installed in it.
static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("clients");
    fs::create_dir_all(&directory).unwrap();
    let lock = fs::File::create(directory.join("lock")).unwrap();
    lock.lock().unwrap();
    for file in
        fs::read_dir(support::repository().join("tests/clients")).unwrap().map(Result::unwrap)
    {
        fs::copy(file.path(), directory.join(file.file_name())).unwrap();
    }
    let wanted = ["package.json", "requirements.txt"]
        .map(|name| fs::read(directory.join(name)).unwrap())
        .concat();
    if fs::read(directory.join("installed")).ok().as_ref() != Some(&wanted) {
        run(Command::new("npm").current_dir(&directory).args([
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
        ]));
        let options = [
            "install",
            "--upgrade",
            "--no-deps",
            "--no-compile",
            "--target=python",
            "-r",
            "requirements.txt",
        ];
        run(Command::new("pip3").current_dir(&directory).args(options));
        fs::write(directory.join("installed"), wanted).unwrap();
    }
    directory
});

fn run_client(program: &str, arguments: &[&str]) {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = Command::new(program);
    command
        .current_dir(&*DIRECTORY)
        .args(arguments)
        .env("PYTHONPATH", "python")
        .env_remove("DEBUGINFOD_URLS");
    command
        .env("WAVEBREAK", env!("CARGO_BIN_EXE_wavebreak"))
        .env("SOURCES", source_path(""))
        .env("SCRATCH", scratch.path())
        .env("STORE_LINE", marked_line("gpu/blur.hip", "store").unwrap().to_string())
        .env("PROGRAM_copies", compile("gpu/copies.hip", &["copies-other.hip"]));
    for source in [
        "fortran/shapes.f90",
        "gpu/blur.hip",
        "gpu/compiled-late.hip",
        "gpu/plate.hip",
        "gpu/trouble.hip",
        "host/growing.cc",
    ] {
        let path = compile(source, &[]);
        let name = path.file_name().unwrap().display().to_string();
        command.env(format!("PROGRAM_{}", name.replace('-', "_")), path);
    }
    run(&mut command);
}

#[test]
fn pygdbmi() {
    run_client("timeout", &["600", "python3", "with_pygdbmi.py"]);
}

#[test]
fn cdt_gdb_adapter() {
    run_client("node", &["cdt.test.js"]);
}

#[test]
fn debug_adapter_test_support_with_the_schema() {
    run_client("node", &["dap.test.js"]);
}

#[test]
fn emacs() {
    run_client("emacs", &["--batch", "--quick", "--load=emacs.el"]);
}

#[test]
fn neovim() {
    run_client("nvim", &["--clean", "--headless", "-c", "luafile neovim.lua"]);
}

#[test]
#[ignore = "`cargo xtask vscode-test` installs what it needs, and runs it"]
fn vscode() {
    run_client("node", &["vscode.test.js"]);
}

/// Here rather than in .ci/run, since the linters need what the clients' installation brings.
#[test]
fn the_tests_pass_their_linters() {
    let lint = |program: &str, arguments: &[&str]| {
        run(Command::new(program).current_dir(&*DIRECTORY).args(arguments))
    };
    lint("node", &["node_modules/eslint/bin/eslint.js", "--ignore-pattern=python", "."]);
    lint("luacheck", &["neovim.lua", "--globals=vim"]);
    lint(
        "emacs",
        &[
            "--batch",
            "--quick",
            "--eval=(setq byte-compile-error-on-warn t)",
            "--funcall=batch-byte-compile",
            "emacs.el",
        ],
    );
    lint("pyflakes3", &["with_pygdbmi.py"]);
    lint(
        "mypy",
        &[
            "--disallow-untyped-defs",
            "--ignore-missing-imports",
            "--cache-dir=/dev/null",
            "with_pygdbmi.py",
        ],
    );
}
