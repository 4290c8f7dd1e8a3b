//! The dynamic linker's list of libraries, read from the process's memory.

use crate::Result;
use crate::process_files::auxiliary_value;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use wb_target::{Address, Host, little_endian};

const AT_PHDR: u64 = 3;
const AT_PHNUM: u64 = 5;
const PT_DYNAMIC: u32 = 2;
const PT_PHDR: u32 = 6;
const DT_DEBUG: u64 = 21;
const RT_CONSISTENT: u32 = 0;
const RT_ADD: u32 = 1;
/// A list that the program has corrupted may have no end.
const MAX_ENTRIES: usize = 1 << 17;
const WINDOW: u64 = 1 << 15;
/// glibc has 16 namespaces.
const MAX_NAMESPACES: usize = 64;

pub(crate) fn read_bytes(host: &dyn Host, address: u64, length: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    host.read_memory(None, Address::global(address), &mut bytes)?;
    Ok(bytes)
}

pub(crate) fn read_words<const N: usize>(host: &dyn Host, address: u64) -> Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    host.read_memory(None, Address::global(address), words.as_flattened_mut())?;
    Ok(words.map(u64::from_le_bytes))
}

/// One `link_map`.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub address: u64,
    pub bias: u64,
    name: u64,
    /// Where the library's dynamic section is.
    pub dynamic: u64,
}

impl Entry {
    pub fn path(&self, host: &dyn Host) -> PathBuf {
        let mut bytes = vec![0; 4096];
        // A read that runs off the mapping has still filled in the start.
        _ = host.read_memory(None, Address::global(self.name), &mut bytes);
        bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(0));
        OsString::from_vec(bytes).into()
    }
}

pub(crate) enum Listing {
    /// The program comes first.
    Whole(Vec<Entry>),
    /// These have joined those of the last listing.
    Added(Vec<Entry>),
    /// The entries at these addresses have left it.
    Removed(Vec<u64>),
}

/// The linker's `r_debug`, and what has been seen of it.
#[derive(Clone)]
pub(crate) struct Rendezvous {
    address: u64,
    /// The addresses of the entries, as last listed.
    known: Vec<u64>,
    /// The states that it has been seen in since.
    has_added: bool,
    has_removed: bool,
}

impl Rendezvous {
    pub fn at(address: u64) -> Self {
        Self { address, known: Vec::new(), has_added: false, has_removed: false }
    }

    /// Finds it through the program's own dynamic section, for when the linker's file is missing.
    pub fn find(host: &dyn Host) -> Option<Self> {
        let table = auxiliary_value(host, AT_PHDR)?;
        let count = auxiliary_value(host, AT_PHNUM)?;
        let headers = read_bytes(host, table, 56 * count.min(u16::MAX.into())).ok()?;
        let address_of = |kind: u32| {
            let header = headers.chunks(56).find(|header| header[..4] == kind.to_le_bytes())?;
            Some(little_endian(&header[16..24]))
        };
        let dynamic =
            address_of(PT_DYNAMIC)?.wrapping_add(table.wrapping_sub(address_of(PT_PHDR)?));
        let tags =
            (0..4096).map_while(|index| read_words(host, dynamic.wrapping_add(16 * index)).ok());
        let [_, address] =
            tags.take_while(|[tag, _]| *tag != 0).find(|[tag, _]| *tag == DT_DEBUG)?;
        (address != 0).then(|| Self::at(address))
    }

    /// The function that the linker calls around each change, once it has started.
    pub fn hook(&self, host: &dyn Host) -> Option<u64> {
        read_words(host, self.address + 16).ok().map(|[hook]| hook).filter(|&hook| hook != 0)
    }

    /// `None` in the middle of a change.
    pub fn read(&mut self, host: &dyn Host) -> Option<Listing> {
        let mut firsts = Vec::new();
        let mut namespace = self.address;
        while namespace != 0 && firsts.len() < MAX_NAMESPACES {
            let [version, first, _, state] = read_words(host, namespace).ok()?;
            if state as u32 != RT_CONSISTENT {
                self.has_added |= state as u32 == RT_ADD;
                self.has_removed |= state as u32 != RT_ADD;
                return None;
            }
            firsts.push(first);
            // From version 2 on, each `dlmopen` namespace has one of its own.
            let following = (version as u32 >= 2).then(|| read_words(host, namespace + 40).ok());
            namespace = following.flatten().map_or(0, |[following]| following);
        }
        let states = (std::mem::take(&mut self.has_added), std::mem::take(&mut self.has_removed));
        let mut entries = Vec::new();
        if let ((true, false), Some(&last), [_]) = (states, self.known.last(), &firsts[..]) {
            walk(host, last, &mut entries);
            let added = entries.get(1..)?.to_vec();
            self.known.extend(added.iter().map(|entry| entry.address));
            return Some(Listing::Added(added));
        }
        firsts.iter().for_each(|&first| walk(host, first, &mut entries));
        let before =
            std::mem::replace(&mut self.known, entries.iter().map(|it| it.address).collect());
        let mut remaining = self.known.iter().peekable();
        let removed =
            before.into_iter().filter(|old| remaining.next_if_eq(&old).is_none()).collect();
        if states == (false, true) && firsts.len() == 1 && remaining.next().is_none() {
            return Some(Listing::Removed(removed));
        }
        (!entries.is_empty()).then_some(Listing::Whole(entries))
    }
}

fn walk(host: &dyn Host, mut address: u64, entries: &mut Vec<Entry>) {
    // Entries lie close together on the heap, so one read serves many.
    let mut start = 0;
    let mut window = Vec::new();
    while address != 0 && entries.len() < MAX_ENTRIES {
        if address < start || address - start >= window.len().saturating_sub(31) as u64 {
            let Ok(bytes) =
                read_bytes(host, address, WINDOW).or_else(|_| read_bytes(host, address, 32))
            else {
                return;
            };
            start = address;
            window = bytes;
        }
        let words = window[(address - start) as usize..].as_chunks().0;
        let word = |index: usize| u64::from_le_bytes(words[index]);
        entries.push(Entry { address, bias: word(0), name: word(1), dynamic: word(2) });
        address = word(3);
    }
}
