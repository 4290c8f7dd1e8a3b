//! The test that drives VS Code, which needs more than the others do.

use std::env;
use std::process::Command;

use crate::packages::{self, find_on_path};
use crate::shell::{Result, cargo, run};

pub fn test() -> Result {
    packages::require(packages::TESTS)?;
    packages::require(&[("chromium", "chromium")])?;
    let prefix = crate::roots::user_cache()?.join("wavebreak/editors");
    let mut directories: Vec<_> =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    if find_on_path("code-server").is_none() {
        if !prefix.join("bin/code-server").exists() {
            let micromamba = find_on_path("micromamba")
                .ok_or("Please install code-server, or micromamba to install it with.")?;
            let options = ["create", "--yes", "--quiet", "--channel=conda-forge", "--prefix"];
            run(Command::new(micromamba).args(options).arg(&prefix).arg("code-server"))?;
        }
        directories.insert(0, prefix.join("bin"));
    }
    run(cargo()
        .args(["test", "--test=clients", "--", "--ignored", "vscode"])
        .env("PATH", env::join_paths(directories)?)
        .env("CHROMIUM", find_on_path("chromium").ok_or("chromium is not on the PATH")?)
        .env("EXTENSION", crate::package::vsix()?))
}
