//! Compiles `library/` into the shared object that `src/lib.rs` embeds.

use std::hash::{DefaultHasher, Hasher};
use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=library");
    println!("cargo::rerun-if-changed=src/protocol.rs");
    let variable = |name: &str| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let output = PathBuf::from(variable("OUT_DIR")).join("library.so");
    // Under `cargo clippy` the wrapper is the linter, so the library is linted like any other code.
    let wrapper = env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty());
    let words: Vec<_> = wrapper.into_iter().chain([variable("RUSTC")]).collect();
    let status = Command::new(&words[0])
        .args(&words[1..])
        .args([
            "library/lib.rs",
            "--edition=2024",
            "--crate-type=cdylib",
            "--crate-name=crash_hook",
        ])
        .args(["-Cpanic=abort", "-Copt-level=2", "-Clto", "-Cstrip=symbols"])
        .args(["-Cforce-unwind-tables", "-Cforce-frame-pointers"])
        .args(["-Clink-arg=-Wl,-z,now,-z,defs", "--target"])
        .arg(variable("TARGET"))
        .arg("-o")
        .arg(&output)
        .status();
    assert!(status.expect("rustc runs").success(), "the crash hook did not compile");

    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(&output).expect("rustc wrote the library"));
    println!("cargo::rustc-env=LIBRARY_HASH={:016x}", hasher.finish());
}
