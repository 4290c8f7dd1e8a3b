//! Compiles `library/` into the three shared objects that `src/lib.rs` embeds.

use std::hash::{DefaultHasher, Hasher};
use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=library");
    for shared in [
        "src/protocol.rs",
        "src/calls.rs",
        "../../base/launch-notes/src/format.rs",
        "../../program/cpython/src/layout.rs",
        "../../program/cpython/src/lines.rs",
    ] {
        println!("cargo::rerun-if-changed={shared}");
    }
    println!("cargo::rustc-check-cfg=cfg(checks, driver, preloaded)");
    build("CARD", &[]);
    build("PLAIN", &["--cfg=driver"]);
    build("CHECKING", &["--cfg=driver", "--cfg=checks"]);
}

fn build(variant: &str, options: &[&str]) {
    let variable = |name: &str| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let output = PathBuf::from(variable("OUT_DIR")).join(format!("{variant}.so"));
    let object = output.with_extension("o");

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
            "--crate-type=staticlib",
            "--crate-name=wavebreak_sim",
        ])
        .args(["-Cpanic=abort", "-Copt-level=2", "-Clto", "-Ccodegen-units=1", "--target"])
        .arg(variable("TARGET"))
        // It is built with no other crate, so the files that it shares derive less there.
        .arg("--cfg=preloaded")
        .args(options)
        // Only the object is wanted, but it holds all that it needs only if the archive is made.
        .arg(format!("--emit=obj={0},link={0}.a", object.display()));
    assert!(rustc.status().expect("rustc runs").success(), "the preload library did not compile");
    // rustc would link with a version script of its own, beside which no other is allowed.
    let mut linker = Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()));
    linker
        .args(["-shared", "-s", "-Wl,--gc-sections,-z,now,-z,defs"])
        .arg("-Wl,--version-script=library/versions.map")
        .arg(&object)
        .args(["-ldl", "-o"])
        .arg(&output);
    assert!(linker.status().expect("cc runs").success(), "the preload library did not link");

    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(&output).expect("rustc wrote the library"));
    println!("cargo::rustc-env={variant}_HASH={:016x}", hasher.finish());
}
