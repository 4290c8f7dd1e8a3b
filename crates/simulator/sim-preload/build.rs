//! Compiles `library/` into the shared object that `src/lib.rs` embeds.

use std::hash::{DefaultHasher, Hasher};
use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=library");
    println!("cargo::rerun-if-changed=src/protocol.rs");
    let variable = |name: &str| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let output = PathBuf::from(variable("OUT_DIR")).join("preload.so");

    // Under `cargo clippy` the wrapper is the linter, so the library is linted like any other code.
    let mut rustc =
        match env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty()) {
            Some(wrapper) => {
                let mut command = Command::new(wrapper);
                command.arg(variable("RUSTC"));
                command
            }
            None => Command::new(variable("RUSTC")),
        };
    rustc
        .args([
            "library/lib.rs",
            "--edition=2024",
            "--crate-type=cdylib",
            "--crate-name=wavebreak_sim",
        ])
        .args(["-Cpanic=abort", "-Copt-level=2", "-Clto", "-Cstrip=symbols", "--target"])
        .arg(variable("TARGET"))
        .arg("-o")
        .arg(&output);
    assert!(rustc.status().expect("rustc runs").success(), "the preload library did not compile");

    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(&output).expect("rustc wrote the library"));
    println!("cargo::rustc-env=PRELOAD_HASH={:016x}", hasher.finish());
}
