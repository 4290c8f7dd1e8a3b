//! Debian roots that hold other versions of ROCm, built once and kept in the user's cache.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::packages;
use crate::shell::{Result, privileged, run, workspace};

struct Root {
    name: &'static str,
    /// The suite that `debootstrap` installs; the packages come from the suite called `name`.
    base: &'static str,
    packages: &'static str,
}

const ROOTS: &[Root] = &[
    Root { name: "trixie", base: "trixie", packages: "librocrand1-tests librocprim-tests" },
    Root {
        name: "sid",
        base: "sid",
        packages: "librocm-dbgapi0 amd-dbgapi-dev dejagnu gdb python3 procps",
    },
    Root { name: "experimental", base: "sid", packages: "gdb procps" },
];

const INSTALL: &str = r#"set -e
printf '%s' "$3" >/etc/apt/apt.conf.d/99host
if [ "$1" = experimental ]; then
    sed -n 's/^\(deb [^ ]*\) .*/\1 experimental main/p' /etc/apt/sources.list >/etc/apt/sources.list.d/experimental.list
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends -t "$1" \
    hipcc libamdhip64-dev rocminfo g++ $2
printf '%s' "$2" >/.complete"#;

/// Runs in a mount namespace of its own, so nothing stays mounted however it ends.
const ENTER: &str = r#"set -e
root=$1 workspace=$2 directory=$3 suite=$4
shift 4
for shared in /proc /sys /dev /tmp "$workspace" "$suite"; do
    [ -d "$shared" ] || continue
    mkdir -p "$root$shared"
    mount --rbind "$shared" "$root$shared"
done
[ -d "$root$directory" ] || directory=$workspace
exec chroot "$root" env -C "$directory" "$@""#;

pub fn main(name: &str, command: &[String]) -> Result {
    let root = prepare(name)?;
    if command.is_empty() {
        println!("{}", root.display());
        return Ok(());
    }
    run(enter(&root)?.args(command))
}

pub fn user_cache() -> Result<PathBuf> {
    let home_cache = || Some(PathBuf::from(env::var_os("HOME")?).join(".cache"));
    Ok(env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(home_cache)
        .ok_or("HOME is not set")?)
}

/// Builds the root if it is not in the cache with the packages that it should have.
pub fn prepare(name: &str) -> Result<PathBuf> {
    let root = ROOTS
        .iter()
        .find(|root| root.name == name)
        .ok_or("the roots are trixie, sid and experimental")?;
    let path = user_cache()?.join("wavebreak/roots").join(name);
    if !std::fs::read_to_string(path.join(".complete"))
        .is_ok_and(|installed| installed == root.packages)
    {
        packages::require(&[("debootstrap", "debootstrap")])?;
        eprintln!(
            "Building a Debian {name} root in {}, as root. It takes minutes and a few GB.",
            path.display()
        );
        if !path.join("etc/debian_version").exists() || path.join("debootstrap").exists() {
            std::fs::create_dir_all(&path)?;
            run(privileged("debootstrap").args(["--variant=minbase", root.base]).arg(&path))?;
        }
        // The root's packages come through the same mirror or cache as this machine's, so its rules
        // on dates apply.
        let rules = Command::new("apt-config")
            .args(["dump", "Acquire::Check-Valid-Until", "Acquire::Check-Date"])
            .output();
        let rules = String::from_utf8(rules.map(|output| output.stdout).unwrap_or_default())?;
        run(enter(&path)?.args(["sh", "-c", INSTALL, "sh", name, root.packages, &rules]))?;
    }
    Ok(path)
}

/// Adds packages to a root that has been prepared.
pub fn install(name: &str, root: &Path, packages: &str) -> Result {
    const SCRIPT: &str = "dpkg --status $2 >/dev/null 2>&1 || DEBIAN_FRONTEND=noninteractive \
                          apt-get install -y -qq --no-install-recommends -t \"$1\" $2";
    run(enter(root)?.args(["sh", "-c", SCRIPT, "sh", name, packages]))
}

/// A command that runs its arguments inside the root, where the workspace, `/tmp` and GDB's tests
/// are those outside.
pub fn enter(root: &Path) -> Result<Command> {
    let mut command = privileged("unshare");
    command
        .args(["--mount", "sh", "-c", ENTER, "sh"])
        .arg(root)
        .arg(workspace())
        .arg(env::current_dir()?);
    command.arg(user_cache()?.join("wavebreak/gdb-source-18"));
    Ok(command)
}
