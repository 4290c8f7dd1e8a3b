//! What the devices of a checked job have run. Each appends to one file as it goes, so the count
//! outlives a process that is killed.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wb_target::Omission;

/// Names the file, which must exist.
pub const VARIABLE: &str = "WAVEBREAK_SIM_JOURNAL";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Entry {
    Launch {
        blocks: u64,
    },
    /// A launch has run to its end.
    End,
    /// The device could not start.
    Failure,
    Omitted(Omission),
}

pub struct Journal {
    file: File,
    /// The program's.
    pid: u32,
}

impl Journal {
    pub fn from_environment(pid: u32) -> Option<Self> {
        let file = File::options().append(true).open(std::env::var_os(VARIABLE)?).ok()?;
        Some(Self { file, pid })
    }

    pub fn add(&self, entry: Entry) {
        // One write, so that the entries of several devices do not mix.
        if let Ok(bytes) = postcard::to_stdvec(&(self.pid, entry)) {
            _ = (&self.file).write_all(&bytes);
        }
    }
}

/// Each entry, with its program's process id.
pub fn read(path: &Path) -> std::io::Result<Vec<(u32, Entry)>> {
    let bytes = std::fs::read(path)?;
    let mut rest = &bytes[..];
    let mut entries = Vec::new();
    while let Ok((entry, after)) = postcard::take_from_bytes(rest) {
        entries.push(entry);
        rest = after;
    }
    Ok(entries)
}
