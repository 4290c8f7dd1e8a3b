//! Carries the library that notes a program's launches and stands in for AMD's kernel driver, and
//! gives the environment that makes a program load it. The library's own source is in `library/`.

pub mod calls;
pub mod protocol;

// Never compiled from here: naming the library's source lets `cargo fmt` reach it.
#[cfg(any())]
#[path = "../library/lib.rs"]
mod library;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Each build's bytes, and their hash.
const CARD: (&[u8], &str) =
    (include_bytes!(concat!(env!("OUT_DIR"), "/CARD.so")), env!("CARD_HASH"));
const PLAIN: (&[u8], &str) =
    (include_bytes!(concat!(env!("OUT_DIR"), "/PLAIN.so")), env!("PLAIN_HASH"));
const CHECKING: (&[u8], &str) =
    (include_bytes!(concat!(env!("OUT_DIR"), "/CHECKING.so")), env!("CHECKING_HASH"));
const ANY_PREFIX: &str = "libwavebreak-";
/// Of the builds that have the simulated driver.
pub const LIBRARY_PREFIX: &str = "libwavebreak-sim-";

/// Whether a loaded library is this one, which a debugger keeps out of the user's sight.
pub fn is_library(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(ANY_PREFIX.as_bytes()))
}

/// The directory for the library and the simulated topologies: the user's cache, or a private
/// directory under the temporary one where that cannot be written or `LD_PRELOAD` could not name
/// it.
pub fn cache_directory() -> io::Result<PathBuf> {
    let absolute =
        |name: &str| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let user = rustix::process::geteuid().as_raw();
    let is_ours = |directory: &PathBuf| {
        !directory.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte))
            && fs::DirBuilder::new().recursive(true).mode(0o700).create(directory).is_ok()
            && fs::symlink_metadata(directory).is_ok_and(|found| found.uid() == user)
            && rustix::fs::access(directory, rustix::fs::Access::WRITE_OK).is_ok()
    };
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let candidates = [
        cache.map(|cache| cache.join("wavebreak")),
        Some(format!("/tmp/wavebreak-cache-{user}").into()),
    ];
    candidates.into_iter().flatten().find(is_ours).ok_or_else(|| {
        io::Error::other(
            "no directory can be written for the simulator's files; set XDG_CACHE_HOME to one",
        )
    })
}

pub fn install(with_checks: bool) -> io::Result<PathBuf> {
    unpack(LIBRARY_PREFIX, if with_checks { CHECKING } else { PLAIN })
}

/// Has a program on a card note its launches, unless another build does that already.
pub fn note_launches(environment: &mut BTreeMap<OsString, OsString>) -> io::Result<()> {
    let users = environment.get(OsStr::new("LD_PRELOAD")).map(OsString::as_os_str);
    if !entries(users).any(|entry| is_library(Path::new(entry))) {
        let list = preload_list(users, &unpack(&format!("{ANY_PREFIX}card-"), CARD)?);
        environment.insert("LD_PRELOAD".into(), list);
    }
    Ok(())
}

/// The name is made from the content, so that the file outlives this process and this version.
pub fn unpack(prefix: &str, (library, hash): (&[u8], &str)) -> io::Result<PathBuf> {
    let path = cache_directory()?.join(format!("{prefix}{hash}.so"));
    if !fs::read(&path).is_ok_and(|present| present == library) {
        let partial = path.with_extension(format!(
            "{}.{}",
            std::process::id(),
            rustix::thread::gettid().as_raw_pid()
        ));
        fs::write(&partial, library).and_then(|()| fs::rename(&partial, &path)).inspect_err(
            |_| {
                let _ = fs::remove_file(&partial);
            },
        )?;
    }
    Ok(path)
}

fn entries(list: Option<&OsStr>) -> impl Iterator<Item = &OsStr> {
    let all = list.unwrap_or_default().as_bytes().split(|byte| b" :".contains(byte));
    all.filter(|entry| !entry.is_empty()).map(OsStr::from_bytes)
}

/// The value of `LD_PRELOAD` that adds the library to the user's own, which stay in front.
pub fn preload_list(users: Option<&OsStr>, library: &Path) -> OsString {
    let mut kept: Vec<&OsStr> = entries(users).filter(|it| !is_library(Path::new(it))).collect();
    kept.push(library.as_os_str());
    kept.join(OsStr::new(":"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_libraries_stay_and_an_older_copy_of_ours_goes() {
        let ours = Path::new("/c/libwavebreak-sim-2.so");
        assert_eq!(preload_list(None, ours), "/c/libwavebreak-sim-2.so");
        let users = OsStr::new("a.so /c/libwavebreak-sim-1.so:/b.so");
        assert_eq!(preload_list(Some(users), ours), "a.so:/b.so:/c/libwavebreak-sim-2.so");
    }
}
