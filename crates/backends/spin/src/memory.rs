//! A copy of the program's memory, made a page at a time as the wave asks for it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use wb_sim::IndirectMemory;
use wb_target::{Address, Machine};

const PAGE: u64 = 4096;

#[derive(Default)]
pub struct Traffic {
    /// The address and size of each read.
    pub reads: BTreeSet<(u64, usize)>,
    /// Some write has made a difference.
    pub changed: bool,
}

#[derive(Default)]
struct Pages {
    copies: HashMap<u64, Vec<u8>>,
    missing: BTreeSet<u64>,
    traffic: Traffic,
}

/// An access to a page that has not been copied fails, and can be tried again after
/// [`CopiedMemory::fetch`].
#[derive(Default)]
pub struct CopiedMemory(Mutex<Pages>);

impl Pages {
    fn has_all(&mut self, address: u64, size: usize) -> bool {
        let pages = address / PAGE..=address.saturating_add(size.max(1) as u64 - 1) / PAGE;
        let absent: Vec<u64> = pages.filter(|page| !self.copies.contains_key(page)).collect();
        self.missing.extend(&absent);
        absent.is_empty()
    }

    fn byte(&mut self, address: u64) -> &mut u8 {
        &mut self.copies.get_mut(&(address / PAGE)).expect("it was looked for first")
            [(address % PAGE) as usize]
    }
}

impl CopiedMemory {
    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Copies the pages that were missed. Says whether that has added any.
    pub fn fetch(&self, machine: &dyn Machine) -> bool {
        let mut pages = self.pages();
        let before = pages.copies.len();
        for page in std::mem::take(&mut pages.missing) {
            let mut bytes = vec![0; PAGE as usize];
            if machine.read_memory(Address::global(page * PAGE), &mut bytes).is_ok() {
                pages.copies.insert(page, bytes);
            }
        }
        pages.copies.len() > before
    }

    /// What has been done since the last call.
    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.pages().traffic)
    }
}

impl IndirectMemory for CopiedMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let mut pages = self.pages();
        let is_there = pages.has_all(address, buffer.len());
        if is_there {
            pages.traffic.reads.insert((address, buffer.len()));
            buffer.iter_mut().zip(address..).for_each(|(byte, at)| *byte = *pages.byte(at));
        }
        is_there
    }

    fn write(&self, address: u64, bytes: &[u8]) -> bool {
        let mut pages = self.pages();
        if !pages.has_all(address, bytes.len()) {
            return false;
        }
        for (&byte, at) in bytes.iter().zip(address..) {
            let before = std::mem::replace(pages.byte(at), byte);
            pages.traffic.changed |= before != byte;
        }
        true
    }
}
