//! The Debian package and the VS Code extension.

use crate::shell::{self, Result, run};
use std::fs;
use std::path::Path;
use std::process::Command;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each is a file of the workspace and its place in the package.
fn lay_out(root: &Path, files: &[(&str, &str)]) -> Result {
    if root.exists() {
        fs::remove_dir_all(root)?;
    }
    for (from, to) in files {
        let to = root.join(to);
        fs::create_dir_all(to.parent().unwrap_or(root))?;
        let text = fs::read_to_string(shell::workspace().join(from))?;
        fs::write(to, text.replace("@VERSION@", VERSION))?;
    }
    Ok(())
}

pub fn deb() -> Result {
    let (binary, root) = (shell::build_release()?, shell::target_directory().join("deb"));
    lay_out(
        &root,
        &[
            ("packaging/control", "DEBIAN/control"),
            ("packaging/wavebreak.1", "usr/share/man/man1/wavebreak.1"),
            ("packaging/wavebreak.bash", "usr/share/bash-completion/completions/wavebreak"),
            ("packaging/wavebreak.zsh", "usr/share/zsh/vendor-completions/_wavebreak"),
            ("LICENSE-MIT", "usr/share/doc/wavebreak/copyright"),
            ("docs/commands.md", "usr/share/doc/wavebreak/commands.md"),
        ],
    )?;
    run(Command::new("install").args(["-D", "-s"]).arg(binary).arg(root.join("usr/bin/wavebreak")))?;
    let package = shell::target_directory().join(format!("wavebreak_{VERSION}_amd64.deb"));
    run(Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).arg(root).arg(package))
}

pub fn vsix() -> Result {
    crate::packages::require(&[("zip", "zip")])?;
    let (root, package) = (shell::target_directory().join("vsix"), format!("../wavebreak-{VERSION}.vsix"));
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
    run(Command::new("zip").current_dir(&root).args(["--quiet", "--recurse-paths", "--filesync", &package, "."]))?;
    println!("{}", root.join(package).canonicalize()?.display());
    Ok(())
}
