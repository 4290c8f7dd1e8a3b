//! The counters behind the ids that the user sees. They lie in a file that a debugger shares with
//! the devices of all its processes, so that ids are unique among them and the same on every run.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags};

#[derive(Clone, Copy)]
pub enum Kind {
    Agent,
    Queue,
    Dispatch,
    Wave,
}

type Counters = [AtomicU64; 4];

pub fn create_file() -> io::Result<OwnedFd> {
    let file = rustix::fs::memfd_create("wavebreak-ids", rustix::fs::MemfdFlags::CLOEXEC)?;
    rustix::fs::ftruncate(&file, size_of::<Counters>() as u64)?;
    Ok(file)
}

pub struct Ids(&'static Counters);

impl Ids {
    pub fn map(file: impl AsFd) -> io::Result<Self> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a fresh mapping disturbs nothing, any bytes are valid counters, and it lasts
        // until we are dropped.
        Ok(Self(unsafe {
            &*rustix::mm::mmap(
                std::ptr::null_mut(),
                size_of::<Counters>(),
                protection,
                MapFlags::SHARED,
                file,
                0,
            )?
            .cast()
        }))
    }

    /// The first of `count` fresh ids.
    pub fn take(&self, kind: Kind, count: u64) -> u64 {
        self.0[kind as usize].fetch_add(count, Ordering::Relaxed).wrapping_add(1)
    }
}

impl Drop for Ids {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no reference to it has left this type.
        let _ =
            unsafe { rustix::mm::munmap(self.0.as_ptr().cast_mut().cast(), size_of::<Counters>()) };
    }
}
