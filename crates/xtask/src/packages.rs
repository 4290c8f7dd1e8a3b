//! The Debian packages that the chores need, and installing them.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::shell::{Result, privileged, run};

/// A Debian package, and a program that it provides.
pub type Package = (&'static str, &'static str);

const HIPCC: Package = ("hipcc", "hipcc");
const CXX: Package = ("g++", "g++");

pub const HIP: &[Package] = &[HIPCC, CXX];

pub const TESTS: &[Package] = &[
    HIPCC,
    CXX,
    ("rocminfo", "rocminfo"),
    ("llvm-19", "llvm-mc-19"),
    ("llvm-22", "llvm-mc-22"),
    ("clang-19", "clang++-19"),
    ("lld-19", "ld.lld-19"),
    ("clang-22", "clang++-22"),
    ("lld-22", "ld.lld-22"),
    ("libc++-19-dev", ""),
    ("libc++abi-19-dev", ""),
    ("cmake", "ctest"),
    ("curl", "curl"),
    ("dwz", "dwz"),
    ("emacs-nox", "emacs"),
    ("neovim", "nvim"),
    ("lua-check", "luacheck"),
    ("gdb", "gdb"),
    ("gfortran", "gfortran"),
    ("openmpi-bin", "mpirun.openmpi"),
    ("libopenmpi-dev", ""),
    ("mpich", "mpiexec.hydra"),
    ("libmpich-dev", ""),
    ("pkgconf", "pkg-config"),
    ("gdbserver", "gdbserver"),
    ("valgrind", "valgrind"),
    ("qemu-user", "qemu-x86_64"),
    ("mypy", "mypy"),
    ("pyflakes3", "pyflakes3"),
    ("dejagnu", "runtest"),
    ("npm", "npm"),
    ("libglib2.0-dev", ""),
    ("python3.11-dbg", "python3.11-dbg"),
    ("python3-numpy", ""),
    ("python3-pip", "pip3"),
    ("tmux", "tmux"),
    ("groff-base", "groff"),
    ("shellcheck", "shellcheck"),
    ("zsh", "zsh"),
];

pub fn find_on_path(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
}

/// Installs packages of conda-forge in a folder of the user's cache, and gives one's program.
pub fn from_conda(folder: &str, packages: &str, program: &str) -> Result<PathBuf> {
    let prefix = crate::roots::user_cache()?.join("wavebreak").join(folder);
    let path = prefix.join("bin").join(program);
    if !path.exists() {
        let missing = format!("Please install micromamba, which is to install {packages}.");
        let options = ["create", "--yes", "--quiet", "--channel=conda-forge", "--prefix"];
        let mut micromamba = Command::new(find_on_path("micromamba").ok_or(missing)?);
        run(micromamba.args(options).arg(&prefix).args(packages.split(' ')))?;
    }
    Ok(path)
}

fn is_installed(package: &str) -> bool {
    let status = Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status}", package])
        .output();
    status.is_ok_and(|status| status.stdout == b"installed")
}

fn is_debian_12() -> bool {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    ["ID=debian", "VERSION_ID=\"12\""]
        .iter()
        .all(|wanted| release.lines().any(|line| line == *wanted))
}

/// Installs what is missing on Debian 12, and names it elsewhere. A package with no program is
/// given with "".
pub fn require(packages: &[Package]) -> Result {
    let missing = packages
        .iter()
        .filter(|(package, program)| find_on_path(program).is_none() && !is_installed(package));
    let missing: Vec<&str> = missing.map(|(package, _)| *package).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let list = missing.join(" ");
    if !is_debian_12() {
        return Err(format!(
            "Please install these packages first (the names are Debian's): {list}"
        )
        .into());
    }
    eprintln!("Installing with apt-get, as root: {list}");
    run(privileged("apt-get").args(["update", "-qq"]))
        .and_then(|()| {
            run(privileged("env")
                .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq"])
                .args(&missing))
        })
        .map_err(|error| format!("{error}\nPlease run as root: apt-get install {list}").into())
}
