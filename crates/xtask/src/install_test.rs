//! Installs wavebreak both ways, and debugs a kernel with each as an ordinary user, away from the
//! checkout.

use crate::shell::{self, Result, cargo, run};
use crate::{package, packages};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

const NOBODY: u32 = 65534;

pub fn main() -> Result {
    packages::require(packages::HIP)?;
    packages::require(&[("git", "git"), ("man-db", "man")])?;
    let place = std::env::temp_dir().join(format!("wavebreak-install-test-{}", std::process::id()));
    fs::create_dir(&place)?;
    let result = install_and_try(&place);
    fs::remove_dir_all(&place)?;
    result.and_then(|()| package::vsix().map(drop))
}

/// A repository of the working tree as it stands, committed or not.
fn snapshot(repository: &Path) -> Result {
    run(Command::new("git").args(["init", "--quiet", "--bare"]).arg(repository))?;
    let identity = [
        "-c",
        "user.name=install-test",
        "-c",
        "user.email=install-test@invalid",
        "-c",
        "commit.gpgSign=false",
    ];
    for action in [
        &["add", "--all"][..],
        &["commit", "--quiet", "--allow-empty", "--no-verify", "--message=Snapshot"],
    ] {
        let mut git = Command::new("git");
        git.current_dir(shell::workspace())
            .env("GIT_DIR", repository)
            .env("GIT_WORK_TREE", shell::workspace());
        run(git.args(identity).args(action))?;
    }
    Ok(())
}

fn install_and_try(place: &Path) -> Result {
    // Cargo keeps a clone for each address that it has installed from, so this one stays the same.
    let repository = shell::target_directory().join("install-test.git");
    let [by_cargo, by_package] = ["cargo", "package"].map(|name| place.join(name));
    snapshot(&repository)?;
    // The target directory is shared only so that the dependencies need not be built again. Cargo
    // would take an earlier build of our own crates for that of the snapshot.
    run(cargo().args(["clean", "--release", "--workspace"]))?;
    run(cargo()
        .current_dir(place)
        .args([
            "install",
            "--locked",
            "--git",
            &format!("file://{}", repository.display()),
            "wavebreak",
            "--root",
        ])
        .arg(&by_cargo)
        .arg("--target-dir")
        .arg(shell::target_directory()))?;
    let package = package::deb(&by_cargo.join("bin/wavebreak"))?;
    run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&by_package))?;
    run(Command::new("man")
        .args(["--where", "wavebreak"])
        .env("MANPATH", by_package.join("usr/share/man")))?;
    run(Command::new("chmod").args(["-R", "a+rX"]).arg(place))?;
    let examples = by_package.join("usr/share/doc/wavebreak/examples");
    for (installed, home) in
        [(by_cargo.join("bin"), "first-home"), (by_package.join("usr/bin"), "second-home")]
    {
        debug_the_example(&installed, &examples, &place.join(home))?;
        println!("{}/wavebreak works", installed.display());
    }
    Ok(())
}

fn debug_the_example(installed: &Path, examples: &Path, home: &Path) -> Result {
    fs::create_dir(home)?;
    fs::set_permissions(home, fs::Permissions::from_mode(0o700))?;
    let script = r#"cp "$1"/blur.* . && hipcc -g -O0 --offload-arch=gfx90a blur.hip -o blur &&
        wavebreak -batch -x blur.gdb ./blur; wavebreak run ./blur; echo "exit $? as user $(id -u)""#;
    let mut user = Command::new("sh");
    user.args(["-c", script, "sh"]).arg(examples).current_dir(home).env_clear().env("HOME", home);
    user.env("PATH", format!("{}:/usr/bin:/bin:/opt/rocm/bin", installed.display()))
        .env("WAVEBREAK_GPU", "sim");
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(home, Some(NOBODY), Some(NOBODY))?;
        user.uid(NOBODY).gid(NOBODY);
    }
    let output = user.output()?;
    let text = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .concat();
    // The stop, a lane's value, the effect of changing one, and the plain run.
    let expected = [
        "hit Breakpoint 1, with lane 63",
        "{x = 63, y = 0, z = 0}",
        "pixel 64 is",
        "pixel 63 is",
        "exit 1 as user",
    ];
    match expected.iter().find(|line| !text.contains(**line)) {
        Some(missing) => {
            Err(format!("{text}\n{}/wavebreak did not say \"{missing}\"", installed.display())
                .into())
        }
        None if text.contains("as user 0") => Err("the example ran as root".into()),
        None => Ok(()),
    }
}
