//! A live process's mappings, as `/proc` lists them.

use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    pub file_offset: u64,
    pub inode: u64,
    /// A path, a word such as `[heap]`, or nothing.
    pub name: PathBuf,
    /// The path no longer leads to the file.
    pub deleted: bool,
}

/// Takes off the mark that `/proc` puts on the path of a file which has been deleted or replaced.
pub fn without_deleted_mark(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

impl Mapping {
    /// `None` for the lines of details that `smaps` has between the mappings.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = next()?.split_once('-')?;
        let permissions = next()?;
        let offset = next()?;
        let _device = next()?;
        let inode = next()?;
        let marked = OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start());
        let name = without_deleted_mark(Path::new(marked));
        Some(Self {
            range: hex(start)?..hex(end)?,
            readable: permissions.contains('r'),
            writable: permissions.contains('w'),
            executable: permissions.contains('x'),
            shared: permissions.contains('s'),
            file_offset: hex(offset)?,
            inode: inode.parse().ok()?,
            name: name.to_owned(),
            deleted: name.as_os_str() != marked,
        })
    }

    /// Opens the very file that is mapped, whatever has become of its name. It takes privileges.
    pub fn file_link(&self, pid: u32) -> PathBuf {
        format!("/proc/{pid}/map_files/{:x}-{:x}", self.range.start, self.range.end).into()
    }
}

pub fn read(pid: u32) -> io::Result<Vec<Mapping>> {
    let listing = std::fs::read(format!("/proc/{pid}/maps"))?;
    Ok(listing.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_spaces_and_its_bytes() {
        let mapping = Mapping::parse(b"1000-3000 r-xp 00002000 08:01 42    /a b/\xe9 (deleted)");
        let mapping = mapping.unwrap();
        assert_eq!(mapping.name.as_os_str().as_bytes(), b"/a b/\xe9");
        assert!(mapping.deleted && mapping.executable && !mapping.shared);
        assert_eq!((mapping.range, mapping.file_offset), (0x1000..0x3000, 0x2000));
        assert_eq!(Mapping::parse(b"Anonymous:    0 kB"), None);
    }
}
