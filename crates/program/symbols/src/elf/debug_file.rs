//! Finding debug information that is kept apart from its program.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::RwLock;

use super::Elf;
use crate::bytes::Cursor;

static DIRECTORIES: RwLock<Option<Vec<PathBuf>>> = RwLock::new(None);

/// Where separate debug files are looked for (`debug-file-directory`).
pub fn debug_file_directories() -> Vec<PathBuf> {
    DIRECTORIES
        .read()
        .ok()
        .and_then(|set| set.clone())
        .unwrap_or_else(|| vec!["/usr/lib/debug".into()])
}

/// Applies to modules whose debug information has not been looked for yet.
pub fn set_debug_file_directories(directories: Vec<PathBuf>) {
    if let Ok(mut current) = DIRECTORIES.write() {
        *current = Some(directories);
    }
}

pub(crate) struct DebugFile {
    pub path: PathBuf,
    pub elf: Elf,
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn with_build_id(path: PathBuf, id: &[u8]) -> Option<DebugFile> {
    let elf = Elf::open(&path).filter(|elf| elf.build_id() == Some(id))?;
    Some(DebugFile { path, elf })
}

fn by_build_id(id: &[u8]) -> Option<DebugFile> {
    let (first, rest) = id.split_first()?;
    let relative = format!(".build-id/{first:02x}/{}.debug", hex(rest));
    debug_file_directories()
        .iter()
        .find_map(|directory| with_build_id(directory.join(&relative), id))
}

fn downloaded(id: &[u8], warn: &dyn Fn(String)) -> Option<DebugFile> {
    with_build_id(super::debuginfod::Debuginfod::current().debug_file(id, warn)?, id)
}

fn by_debug_link(elf: &Elf, path: &Path, warn: &dyn Fn(String)) -> Option<DebugFile> {
    let link = elf.contents(".gnu_debuglink").ok()?;
    let mut link = Cursor::new(&link);
    let name = Path::new(OsStr::from_bytes(link.string().ok()?));
    link.position = link.position.next_multiple_of(4);
    let checksum = link.unsigned(4).ok()?;

    let path = path.canonicalize().ok()?;
    let home = path.parent()?;
    let mut directories = vec![home.to_owned(), home.join(".debug")];
    directories.extend(
        debug_file_directories()
            .iter()
            .map(|root| root.join(home.strip_prefix("/").unwrap_or(home))),
    );
    directories.iter().map(|directory| directory.join(name)).filter(|found| *found != path).find_map(|found| {
        let debug = Elf::open(&found)?;
        let matches = match (elf.build_id(), debug.build_id()) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => {
                let mut crc = flate2::Crc::new();
                crc.update(&debug.data);
                u64::from(crc.sum()) == checksum
            }
        };
        if !matches {
            let (found, path) = (found.display(), path.display());
            warn(format!("the debug information found in \"{found}\" does not match \"{path}\" (CRC mismatch)."));
        }
        matches.then_some(DebugFile { path: found, elf: debug })
    })
}

/// The separate debug file of `elf`, by build id, debug link or debuginfod.
pub(crate) fn find(elf: &Elf, path: Option<&Path>, warn: &dyn Fn(String)) -> Option<DebugFile> {
    elf.build_id()
        .and_then(by_build_id)
        .or_else(|| by_debug_link(elf, path?, warn))
        .or_else(|| downloaded(path.and(elf.build_id())?, warn))
}

/// The file that `dwz` moved shared entries to.
pub(crate) fn find_supplement(elf: &Elf, path: Option<&Path>) -> Option<DebugFile> {
    let home = path
        .and_then(|path| Some(path.canonicalize().ok()?.parent()?.to_owned()))
        .unwrap_or_default();
    let link = elf.contents(".gnu_debugaltlink").ok()?;
    if link.is_empty() {
        let link = elf.contents(".debug_sup").ok()?;
        let path = home.join(OsStr::from_bytes(Cursor::at(&link, 3).string().ok()?));
        return Some(DebugFile { elf: Elf::open(&path)?, path });
    }
    let mut link = Cursor::new(&link);
    let named = home.join(OsStr::from_bytes(link.string().ok()?));
    with_build_id(named, link.rest())
        .or_else(|| by_build_id(link.rest()))
        .or_else(|| downloaded(link.rest(), &drop))
}
