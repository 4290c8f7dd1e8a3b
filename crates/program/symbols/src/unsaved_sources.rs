//! Source text that has no file: what a program hands to a compiler while it runs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::SourceFile;

/// No more than this is kept, so that a program which compiles for ever does not fill the memory.
const MAX_TOTAL_SIZE: usize = 256 << 20;

#[derive(Default)]
struct Unsaved {
    /// `None` where different texts have had one name.
    texts: HashMap<PathBuf, Option<Vec<u8>>>,
    /// Those that were given no name, by their MD5 checksum.
    nameless: HashMap<[u8; 16], Vec<u8>>,
    total_size: usize,
}

static SOURCES: LazyLock<Mutex<Unsaved>> = LazyLock::new(Mutex::default);

/// Keeps text that has been compiled under this name, which may be only the end of its path.
pub fn remember_source(name: PathBuf, text: Vec<u8>) {
    let sources = &mut *SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = sources.texts.get_mut(&name) {
        known.take_if(|known| *known != text);
    } else if sources.total_size + text.len() <= MAX_TOTAL_SIZE {
        sources.total_size += text.len();
        sources.texts.insert(name, Some(text));
    }
}

/// What AMD's OpenCL calls the temporary file that it compiles.
pub(crate) const NAMELESS_FILE: &str = "CompileSource";

/// Keeps text whose name only the compiled code will tell, by giving its checksum.
pub fn remember_nameless_source(text: Vec<u8>) {
    let sources = &mut *SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
    if sources.total_size + text.len() <= MAX_TOTAL_SIZE {
        let size = text.len();
        if sources.nameless.insert(md5::compute(&text).0, text).is_none() {
            sources.total_size += size;
        }
    }
}

/// To be called for each file of that name in a line table.
pub(crate) fn name_source(file: &SourceFile, checksum: &[u8; 16]) {
    let sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
    let text = sources.nameless.get(checksum).cloned();
    drop(sources);
    if let Some(text) = text {
        remember_source(file.path().to_owned(), text);
    }
}

impl SourceFile {
    /// Whether this is nameless text that a program read from the file at `path`.
    pub(crate) fn was_read_from(&self, path: &std::path::Path) -> bool {
        if !self.path().ends_with(NAMELESS_FILE) {
            return false;
        }
        let Some(text) = self.unsaved_text() else { return false };
        let in_home = std::path::Path::new(self.compilation_directory()).join(path);
        [path, &in_home].into_iter().any(|path| {
            // A program may hand over the NUL that it put after the text.
            path.is_file()
                && std::fs::read(path)
                    .is_ok_and(|own| own == text.strip_suffix(&[0]).unwrap_or(&text))
        })
    }

    /// The text that was compiled as this file, if it was seen and no other could be meant.
    pub fn unsaved_text(&self) -> Option<Vec<u8>> {
        let sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
        let parts: Vec<_> = self.path().components().collect();
        let mut endings = (0..parts.len()).map(|start| parts[start..].iter().collect::<PathBuf>());
        endings.find_map(|ending| sources.texts.get(&ending))?.clone()
    }

    /// The text, from where it was when it was compiled.
    pub fn read(&self) -> Option<Vec<u8>> {
        std::fs::read(self.path()).ok().or_else(|| self.unsaved_text())
    }
}

impl crate::Module {
    /// The file that its first unit was compiled from.
    pub fn main_source(&self) -> Option<SourceFile> {
        let unit = self.dwarf()?.root(0)?.unit;
        Some(SourceFile::new(&unit.name, &unit.directory))
    }
}
