//! The test that drives VS Code, which needs more than the others do.

use std::env;

use crate::packages::{self, find_on_path};
use crate::shell::{Result, cargo, run};

pub fn test() -> Result {
    packages::require(packages::TESTS)?;
    packages::require(&[("chromium", "chromium")])?;
    let mut directories: Vec<_> =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    if find_on_path("code-server").is_none() {
        let server = packages::from_conda("editors", "code-server", "code-server")?;
        directories.splice(..0, server.parent().map(Into::into));
    }
    run(cargo()
        .args(["test", "--test=clients", "--", "--ignored", "vscode"])
        .env("PATH", env::join_paths(directories)?)
        .env("CHROMIUM", find_on_path("chromium").ok_or("chromium is not on the PATH")?)
        .env("EXTENSION", crate::package::vsix()?))
}
