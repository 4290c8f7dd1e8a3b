//! Test programs are compiled once for each content and set of flags.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

pub fn source_path(name: &str) -> PathBuf {
    super::repository().join("tests/programs").join(name)
}

/// The flags that choose the AMD GPU, for a program that names none.
pub fn hip_target() -> String {
    std::env::var("TEST_HIP_TARGET").unwrap_or("--offload-arch=gfx90a".into())
}

/// A flag such as `CC=clang` picks another compiler.
pub fn compile(name: &str, flags: &[&str]) -> PathBuf {
    let source = source_path(name);
    let mut hasher = DefaultHasher::new();
    // The same tests also run in roots with other compilers and runtimes.
    std::fs::metadata("/usr/bin/hipcc")
        .and_then(|compiler| compiler.modified())
        .ok()
        .hash(&mut hasher);
    (std::fs::read(&source).unwrap_or_else(|error| panic!("{name}: {error}")), &source, flags)
        .hash(&mut hasher);
    let hip_target = hip_target();
    name.ends_with(".hip").then_some(&hip_target).hash(&mut hasher);
    let directory = super::scratch().join(format!("program-{:016x}", hasher.finish()));
    let program = directory.join(source.file_stem().unwrap());
    std::fs::create_dir_all(&directory).unwrap();
    let lock = std::fs::File::create(directory.join("lock")).unwrap();
    lock.lock().unwrap();
    if program.exists() {
        return program;
    }
    let (compiler, target): (&str, &[&str]) = match source.extension().unwrap().to_str().unwrap() {
        "hip" if flags.iter().any(|flag| flag.starts_with("--offload-arch")) => ("hipcc", &[]),
        "hip" => ("hipcc", &hip_target.split(' ').collect::<Vec<_>>()),
        "cc" => ("g++", &["-pthread"]),
        // Module files go where the program does.
        "f90" => ("gfortran", &["-J", directory.to_str().unwrap()]),
        _ => ("gcc", &["-pthread"]),
    };
    let compiler = flags.iter().find_map(|flag| flag.strip_prefix("CC=")).unwrap_or(compiler);
    let unfinished = directory.join("unfinished");
    let mut command =
        if compiler == "nvcc" { super::nvcc::command(flags) } else { Command::new(compiler) };
    match compiler {
        "nvcc" => {}
        "rustc" => _ = command.arg("-g"),
        _ => _ = command.args(["-g", "-O0"]).args(target),
    }
    let output = command
        .current_dir(source.parent().unwrap())
        .env("HIP_PLATFORM", "amd")
        .arg(source.file_name().unwrap())
        .args(flags.iter().filter(|flag| !flag.starts_with("CC=")))
        .arg("-o")
        .arg(&unfinished)
        .output()
        .unwrap_or_else(|error| panic!("{compiler}: {error}; `cargo xtask test` installs it"));
    assert!(
        output.status.success(),
        "{compiler} {name}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    std::fs::rename(unfinished, &program).unwrap();
    program
}

/// The number of the line whose comment is `// @marker`.
pub fn marked_line(name: &str, marker: &str) -> Option<usize> {
    let source = std::fs::read_to_string(source_path(name)).unwrap();
    source
        .lines()
        .position(|line| {
            ["//", "#", "!"].iter().any(|comment| line.ends_with(&format!("{comment} @{marker}")))
        })
        .map(|index| index + 1)
}
