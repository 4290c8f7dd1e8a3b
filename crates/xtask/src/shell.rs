//! Running other programs, and building what the chores need.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate lies in crates/")
}

pub fn target_directory() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(workspace());
    command
}

/// A command that runs as root.
pub fn privileged(program: &str) -> Command {
    if rustix::process::geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("sudo");
    command.arg(program);
    command
}

pub fn run(command: &mut Command) -> Result {
    let status = command
        .status()
        .map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
    if status.success() {
        Ok(())
    } else {
        Err(format!("{:.200} failed: {status}", format!("{command:?}")).into())
    }
}

pub fn build_release() -> Result<PathBuf> {
    run(cargo().args(["build", "--release", "--package", "wavebreak"]))?;
    Ok(target_directory().join("release/wavebreak"))
}

/// Builds one of the binary's integration tests, and gives its path.
pub fn test_program(name: &str) -> Result<String> {
    let mut build = cargo();
    build.args([
        "test",
        "--no-run",
        "--package",
        "wavebreak",
        "--test",
        name,
        "--message-format=json",
    ]);
    let messages = String::from_utf8(build.stderr(Stdio::inherit()).output()?.stdout)?;
    let mut executables =
        messages.split("\"executable\":\"").skip(1).filter_map(|rest| rest.split('"').next());
    Ok(executables
        .find(|path| path.contains(&format!("/deps/{name}-")))
        .ok_or("the test did not build")?
        .into())
}

/// Compiles a HIP program for gfx90a with debug information, unless that has been done since it
/// last changed.
pub fn compile_hip(source: &Path, optimisation: &str) -> Result<PathBuf> {
    let directory = target_directory().join("programs").join(optimisation.trim_start_matches('-'));
    let program = directory.join(source.file_stem().ok_or("the source has no name")?);
    let changed = |path: &Path| fs::metadata(path).and_then(|found| found.modified());
    if changed(&program).ok() < Some(changed(source)?) {
        fs::create_dir_all(&directory)?;
        let flags = ["-g", optimisation, "--offload-arch=gfx90a"];
        eprintln!("hipcc {} {}", flags.join(" "), source.display());
        run(Command::new("hipcc").args(flags).arg(source).arg("-o").arg(&program))?;
    }
    Ok(program)
}
