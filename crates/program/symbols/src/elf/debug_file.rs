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

/// The `/proc/PID/root` that a file is reached through, if it is in another container.
fn foreign_root(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|it| it.starts_with("/proc") && it.iter().count() == 4 && it.ends_with("root"))
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

/// Our own, and the same in the container of the file at `path`.
fn directories_for(path: Option<&Path>) -> Vec<PathBuf> {
    let mut directories = debug_file_directories();
    if let Some(root) = path.and_then(foreign_root) {
        directories.extend(debug_file_directories().iter().map(|it| root.join(relative(it))));
    }
    directories
}

/// Links in another container would be followed into our own files.
fn real_path(path: &Path) -> Option<PathBuf> {
    if foreign_root(path).is_some() { Some(path.to_owned()) } else { path.canonicalize().ok() }
}

fn by_build_id(id: &[u8], path: Option<&Path>) -> Option<DebugFile> {
    let (first, rest) = id.split_first()?;
    let relative = format!(".build-id/{first:02x}/{}.debug", hex(rest));
    directories_for(path).iter().find_map(|directory| with_build_id(directory.join(&relative), id))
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

    let path = real_path(path)?;
    let home = path.parent()?;
    let mut directories = vec![home.to_owned(), home.join(".debug")];
    let known_as = home.strip_prefix(foreign_root(home).unwrap_or("/".as_ref())).unwrap_or(home);
    directories.extend(directories_for(Some(&path)).iter().map(|root| root.join(known_as)));
    directories
        .iter()
        .map(|directory| directory.join(name))
        .filter(|found| *found != path)
        .find_map(|found| {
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
                let found = found.display();
                let path = path.display();
                warn(format!(
                    "the debug information found in \"{found}\" does not match \"{path}\" (CRC \
                     mismatch)."
                ));
            }
            matches.then_some(DebugFile { path: found, elf: debug })
        })
}

/// The separate debug file of `elf`, by build id, debug link or debuginfod.
pub(crate) fn find(elf: &Elf, path: Option<&Path>, warn: &dyn Fn(String)) -> Option<DebugFile> {
    elf.build_id()
        .and_then(|id| by_build_id(id, path))
        .or_else(|| by_debug_link(elf, path?, warn))
        .or_else(|| downloaded(path.and(elf.build_id())?, warn))
}

/// The name and the checksum in a `.debug_sup` section. Both files have one.
fn supplement_link(section: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut cursor = Cursor::at(section, 3);
    Some((cursor.string().ok()?, cursor.block().ok()?))
}

/// The file that `dwz` moved shared entries to.
pub(crate) fn find_supplement(elf: &Elf, path: Option<&Path>) -> Option<DebugFile> {
    let home =
        path.and_then(|path| Some(real_path(path)?.parent()?.to_owned())).unwrap_or_default();
    let link = elf.contents(".gnu_debugaltlink").ok()?;
    if link.is_empty() {
        let link = elf.contents(".debug_sup").ok()?;
        let (name, checksum) = supplement_link(&link)?;
        let path = home.join(OsStr::from_bytes(name));
        let elf = Elf::open(&path)?;
        let is_same = supplement_link(&elf.contents(".debug_sup").ok()?)?.1 == checksum;
        return is_same.then_some(DebugFile { elf, path });
    }
    let mut link = Cursor::new(&link);
    let named = home.join(OsStr::from_bytes(link.string().ok()?));
    with_build_id(named, link.rest())
        .or_else(|| by_build_id(link.rest(), path))
        .or_else(|| downloaded(link.rest(), &drop))
}
