//! The Debian package and the VS Code extension.

use crate::shell::{self, Result, run};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn empty_directory(name: &str) -> Result<PathBuf> {
    let root = shell::target_directory().join(name);
    if root.exists() {
        fs::remove_dir_all(&root)?;
    }
    Ok(root)
}

/// Each is a file of the workspace and its place in the package. Their modes do not depend on the
/// builder's umask.
fn lay_out(root: &Path, files: &[(&str, &str)]) -> Result {
    let install = |(from, to): &(&str, &str)| {
        run(Command::new("install")
            .args(["-D", "--mode=644"])
            .arg(shell::workspace().join(from))
            .arg(root.join(to)))
    };
    files.iter().try_for_each(install)
}

fn fill_in(path: &Path, name: &str, value: &str) -> Result {
    Ok(fs::write(path, fs::read_to_string(path)?.replace(name, value))?)
}

pub fn deb(binary: &Path) -> Result<PathBuf> {
    let root = empty_directory("deb")?;
    lay_out(
        &root,
        &[
            ("packaging/control", "DEBIAN/control"),
            ("packaging/wavebreak.1", "usr/share/man/man1/wavebreak.1"),
            ("packaging/wavebreak.bash", "usr/share/bash-completion/completions/wavebreak"),
            ("packaging/wavebreak.fish", "usr/share/fish/vendor_completions.d/wavebreak.fish"),
            ("packaging/wavebreak.zsh", "usr/share/zsh/vendor-completions/_wavebreak"),
            ("packaging/wavebreak.h", "usr/include/wavebreak.h"),
            ("LICENSE-MIT", "usr/share/doc/wavebreak/copyright"),
            ("README.md", "usr/share/doc/wavebreak/README.md"),
        ],
    )?;
    for directory in ["docs", "docs/contributing", "examples"] {
        for entry in fs::read_dir(shell::workspace().join(directory))? {
            let entry = entry?;
            let name = format!("{directory}/{}", entry.file_name().display());
            if entry.path().is_file() {
                lay_out(&root, &[(&name, &format!("usr/share/doc/wavebreak/{name}"))])?;
            }
        }
    }
    // The binary needs a C library as new as the one that it was linked with.
    let library = Command::new("getconf").arg("GNU_LIBC_VERSION").output()?.stdout;
    fill_in(
        &root.join("DEBIAN/control"),
        "@GLIBC@",
        str::from_utf8(&library)?.trim_start_matches("glibc ").trim(),
    )?;
    fill_in(&root.join("DEBIAN/control"), "@VERSION@", VERSION)?;
    run(Command::new("gzip").arg("-9n").arg(root.join("usr/share/man/man1/wavebreak.1")))?;
    run(Command::new("install")
        .args(["-D", "--strip"])
        .arg(binary)
        .arg(root.join("usr/bin/wavebreak")))?;
    let package = shell::target_directory().join(format!("wavebreak_{VERSION}_amd64.deb"));
    run(Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).arg(root).arg(&package))?;
    Ok(package)
}

pub fn vsix() -> Result<PathBuf> {
    crate::packages::require(&[("zip", "zip")])?;
    let root = empty_directory("vsix")?;
    let package = format!("../wavebreak-{VERSION}.vsix");
    lay_out(
        &root,
        &[
            ("packaging/vscode/package.json", "extension/package.json"),
            ("packaging/vscode/adapter.sh", "extension/adapter.sh"),
            ("packaging/vscode/manifest.xml", "extension.vsixmanifest"),
            ("packaging/vscode/content-types.xml", "[Content_Types].xml"),
            ("LICENSE-MIT", "extension/LICENSE.txt"),
        ],
    )?;
    fill_in(&root.join("extension/package.json"), "@VERSION@", VERSION)?;
    fill_in(&root.join("extension.vsixmanifest"), "@VERSION@", VERSION)?;
    let options = ["--quiet", "--recurse-paths", "--no-dir-entries", "--filesync", &package, "."];
    run(Command::new("zip").current_dir(&root).args(options))?;
    let package = root.join(package).canonicalize()?;
    println!("{}", package.display());
    Ok(package)
}
