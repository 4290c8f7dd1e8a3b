//! The DWARF sections of one file. Compressed ones are unpacked when first used.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::bytes::Bytes;
use crate::elf::Elf;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Id {
    Info,
    Types,
    Abbrev,
    Str,
    LineStr,
    StrOffsets,
    Addr,
    Line,
    Aranges,
    Ranges,
    RngLists,
    Loc,
    LocLists,
    Macro,
}

const NAMES: [&str; 14] = [
    "info",
    "types",
    "abbrev",
    "str",
    "line_str",
    "str_offsets",
    "addr",
    "line",
    "aranges",
    "ranges",
    "rnglists",
    "loc",
    "loclists",
    "macro",
];

/// What went wrong while reading a module, kept until someone shows it.
#[derive(Clone, Default)]
pub(crate) struct Warnings(Arc<Mutex<WarningLog>>);

#[derive(Default)]
struct WarningLog {
    messages: Vec<String>,
    shown: usize,
}

/// How many warnings of all modules are still to be shown.
static UNSHOWN: AtomicUsize = AtomicUsize::new(0);

impl Drop for WarningLog {
    fn drop(&mut self) {
        UNSHOWN.fetch_sub(self.messages.len() - self.shown, Ordering::Relaxed);
    }
}

impl Warnings {
    pub fn are_all_shown() -> bool {
        UNSHOWN.load(Ordering::Relaxed) == 0
    }

    /// A broken file has many faults, and the first few tell the story.
    const MAX_PER_MODULE: usize = 3;

    pub fn add(&self, message: String) {
        if let Ok(mut log) = self.0.lock()
            && log.messages.len() < Self::MAX_PER_MODULE
            && !log.messages.contains(&message)
        {
            log.messages.push(message);
            UNSHOWN.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn take(&self) -> Vec<String> {
        let Ok(mut log) = self.0.lock() else { return Vec::new() };
        let new = log.messages[log.shown..].to_vec();
        log.shown = log.messages.len();
        UNSHOWN.fetch_sub(new.len(), Ordering::Relaxed);
        new
    }
}

pub(crate) struct Sections {
    pub elf: Arc<Elf>,
    /// Whether these are the `.dwo` sections of split DWARF.
    pub split: bool,
    loaded: [OnceLock<Bytes>; NAMES.len()],
    warnings: Warnings,
}

impl Sections {
    pub fn new(elf: Arc<Elf>, split: bool, warnings: Warnings) -> Self {
        Self { elf, split, loaded: Default::default(), warnings }
    }

    pub fn get(&self, id: Id) -> &Bytes {
        self.loaded[id as usize].get_or_init(|| {
            let name =
                format!(".debug_{}{}", NAMES[id as usize], if self.split { ".dwo" } else { "" });
            self.load(&name).unwrap_or_else(|error| {
                self.warnings.add(format!("cannot read {name}: {error}"));
                Bytes::default()
            })
        })
    }

    /// An unlinked file has a section of the same name for each type unit.
    fn load(&self, name: &str) -> crate::Result<Bytes> {
        let parts: Vec<_> =
            self.elf.sections.iter().filter(|section| section.name == name).collect();
        if parts.len() < 2 {
            return self.elf.contents(name);
        }
        let mut joined = Vec::new();
        for part in parts {
            joined.extend_from_slice(&self.elf.unpack(part)?);
        }
        Ok(Bytes::new(joined))
    }

    /// The same file, seen through one unit's contributions to a DWARF package.
    pub fn narrowed(&self, contributions: &[(Id, u64, u64)]) -> Self {
        let narrowed = Self::new(self.elf.clone(), true, self.warnings.clone());
        for &(id, offset, size) in contributions {
            narrowed.loaded[id as usize]
                .get_or_init(|| self.get(id).slice(offset, size).unwrap_or_default());
        }
        narrowed.loaded[Id::Str as usize].get_or_init(|| self.get(Id::Str).clone());
        narrowed
    }
}
