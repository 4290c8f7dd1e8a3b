//! Reading a file in place, though someone may shorten it meanwhile.
//!
//! Touching a page past a file's new end raises SIGBUS. Here such pages become zeros instead.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const PAGE: usize = 4096;

/// The addresses of one mapping. A signal's handler can take no lock, so these are in a plain
/// table.
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
}

static SLOTS: [Slot; 16384] =
    [const { Slot { start: AtomicUsize::new(0), end: AtomicUsize::new(0) } }; _];
static FORMER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

extern "C" fn on_bus_error(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a whole `siginfo_t`. Only pages of a `MappedFile` are replaced, by
    // pages that are just as readable. Both calls may be made in a handler.
    unsafe {
        let address = (*info).si_addr() as usize;
        let ours =
            |slot: &Slot| (slot.start.load(SeqCst)..slot.end.load(SeqCst)).contains(&address);
        if let Some(slot) = SLOTS.iter().find(|slot| ours(slot)) {
            let page = address / PAGE * PAGE;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            let length = slot.end.load(SeqCst) - page;
            if libc::mmap(page as _, length, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED {
                return;
            }
        }
        // The access is made again, and meets whatever was there before us.
        let default = std::mem::zeroed();
        libc::sigaction(signal, FORMER_ACTION.get().unwrap_or(&default), null_mut());
    }
}

fn install_handler() -> libc::sigaction {
    // SAFETY: an all-zero `sigaction` is valid, and the handler has the type that SA_SIGINFO means.
    unsafe {
        let (mut action, mut former): (libc::sigaction, _) = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &raw const action, &raw mut former);
        former
    }
}

pub struct MappedFile {
    start: usize,
    length: usize,
    slot: &'static Slot,
}

impl MappedFile {
    pub fn new(file: &File, length: usize) -> io::Result<Self> {
        FORMER_ACTION.get_or_init(install_handler);
        // SAFETY: a fresh mapping disturbs nothing.
        let mapping = unsafe {
            libc::mmap(null_mut(), length, libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = mapping as usize;
        let claim = |slot: &&Slot| slot.start.compare_exchange(0, start, SeqCst, SeqCst).is_ok();
        let Some(slot) = SLOTS.iter().find(claim) else {
            // SAFETY: nothing refers to the mapping yet.
            unsafe { libc::munmap(mapping, length) };
            return Err(io::Error::other("too many large files are open"));
        };
        slot.end.store(start + length, SeqCst);
        Ok(Self { start, length, slot })
    }
}

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the pages stay readable for as long as `self` lives. Their bytes change if the
        // file is overwritten, which their readers take as they would any damaged file.
        unsafe { std::slice::from_raw_parts(self.start as *const u8, self.length) }
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        self.slot.end.store(0, SeqCst);
        self.slot.start.store(0, SeqCst);
        // SAFETY: every borrow of the bytes has ended.
        unsafe { libc::munmap(self.start as _, self.length) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn what_is_cut_off_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 3 * PAGE]).unwrap();
        let mapped = MappedFile::new(&file, 3 * PAGE).unwrap();
        file.set_len(PAGE as u64).unwrap();
        assert_eq!((mapped.as_ref()[0], mapped.as_ref()[2 * PAGE]), (7, 0));
    }
}
