//! Writing a file that the user has named, so that a failure leaves the older one as it was.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// Those of the older file, or those that the umask allows.
    Usual,
    Owner,
}

/// Takes the place of the older file at [`NewFile::finish`], and is removed if dropped before.
/// Links are followed, and a device or a pipe is written to directly.
pub struct NewFile {
    pub file: File,
    /// Where it is for now, and where it goes.
    names: Option<(PathBuf, PathBuf)>,
}

/// Where a chain of links ends, whether or not there is a file. `None` for a name such as
/// `/dev/stdout`, which stands for an open descriptor.
fn destination(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        let directory = path.parent().unwrap_or(&path).canonicalize()?;
        if directory.starts_with("/proc") {
            return Ok(None);
        }
        path = directory.join(target);
    }
    Ok(Some(path))
}

impl NewFile {
    pub fn create(path: &Path, readers: Readers) -> io::Result<Self> {
        // A file that may not be written may not be replaced either.
        let older = match File::options().write(true).open(path) {
            Ok(file) => Some((file.metadata()?, file)),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let is_special = older.as_ref().is_some_and(|(metadata, _)| !metadata.is_file());
        let (metadata, older) = older.unzip();
        let beside = match destination(path)? {
            Some(destination) if !is_special => Self::beside(destination, readers, &metadata),
            _ => Err(ErrorKind::PermissionDenied.into()),
        };
        match (beside, older) {
            (Err(error), Some(file)) if error.kind() == ErrorKind::PermissionDenied => {
                if !is_special {
                    file.set_len(0)?;
                }
                Ok(Self { file, names: None })
            }
            (beside, _) => beside,
        }
    }

    fn beside(path: PathBuf, readers: Readers, older: &Option<Metadata>) -> io::Result<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let unfinished = path.with_file_name(format!("{}-{now}.unfinished", std::process::id()));
        let mode = if readers == Readers::Owner || older.is_some() { 0o600 } else { 0o666 };
        let file =
            File::options().read(true).write(true).create_new(true).mode(mode).open(&unfinished)?;
        if readers == Readers::Usual
            && let Some(older) = &older
        {
            // Only root may give a file away, and not every file system has modes.
            _ = std::os::unix::fs::fchown(&file, Some(older.uid()), Some(older.gid()));
            _ = file.set_permissions(Permissions::from_mode(older.mode() & 0o777));
        }
        Ok(Self { file, names: Some((unfinished, path)) })
    }

    pub fn finish(mut self) -> io::Result<()> {
        let Some((unfinished, path)) = &self.names else { return Ok(()) };
        self.file.sync_all()?;
        let has_other_names = fs::metadata(path).is_ok_and(|older| older.nlink() > 1);
        if !has_other_names {
            match fs::rename(unfinished, path) {
                // A file that is a mount point of its own, as in a container, cannot be replaced.
                Err(error) if error.kind() == ErrorKind::ResourceBusy => {}
                result => return result,
            }
        }
        // The room is claimed before a byte of the older file changes.
        let mut older = File::options().write(true).open(path)?;
        let length = self.file.metadata()?.len();
        let claim = rustix::fs::fallocate(&older, rustix::fs::FallocateFlags::KEEP_SIZE, 0, length);
        if claim == Err(rustix::io::Errno::NOSPC) {
            return Err(rustix::io::Errno::NOSPC.into());
        }
        self.file.rewind()?;
        io::copy(&mut self.file, &mut older)?;
        older.set_len(length)
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if let Some((unfinished, _)) = &self.names {
            _ = fs::remove_file(unfinished);
        }
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut new = NewFile::create(path, Readers::Usual)?;
    new.file.write_all(bytes)?;
    new.finish()
}

/// Adds all of `bytes` to the file, or none.
pub fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    let length = file.metadata()?.len();
    file.write_all(bytes).inspect_err(|_| _ = file.set_len(length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_of_both_kinds_and_the_mode_are_kept() {
        let directory = tempfile::tempdir().unwrap();
        let [real, soft, hard] = ["real", "soft", "hard"].map(|name| directory.path().join(name));
        std::os::unix::fs::symlink("real", &soft).unwrap();
        write(&soft, b"through a dangling link").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
        write(&soft, b"second").unwrap();
        assert_eq!(fs::read(&real).unwrap(), b"second");
        assert_eq!(fs::metadata(&real).unwrap().mode() & 0o777, 0o640);
        fs::hard_link(&real, &hard).unwrap();
        write(&hard, b"3rd").unwrap();
        assert_eq!(fs::read(&soft).unwrap(), b"3rd");
        assert!(soft.is_symlink());
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 3);
    }

    #[test]
    fn an_unfinished_file_leaves_the_older_one() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("kept");
        write(&path, b"old").unwrap();
        NewFile::create(&path, Readers::Usual).unwrap().file.write_all(b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    }
}
