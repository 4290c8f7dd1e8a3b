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

impl SourceFile {
    /// The text that was compiled as this file, if it was seen and no other could be meant.
    pub fn unsaved_text(&self) -> Option<Vec<u8>> {
        let sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
        let parts: Vec<_> = self.path().components().collect();
        let mut endings = (0..parts.len()).map(|start| parts[start..].iter().collect::<PathBuf>());
        endings.find_map(|ending| sources.texts.get(&ending))?.clone()
    }

    /// The text, from where it was when it was compiled.
    pub(crate) fn read(&self) -> Option<Vec<u8>> {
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
