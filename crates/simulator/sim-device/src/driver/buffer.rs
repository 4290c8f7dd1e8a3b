//! Memory with a life of its own: any number of handles, mappings and other processes may hold it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use wb_sim_preload::protocol::SharedRange;

use super::Reply;
use crate::memory::{Backing, Memory};

/// What a process is told of a buffer that it imports.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Description {
    pub size: u64,
    pub gpu_id: u32,
    /// As given when it was allocated.
    pub flags: u32,
    /// The runtime's own notes for those who import it.
    pub runtime_flags: u32,
    pub metadata: Vec<u8>,
}

/// Where a buffer of another process lies.
pub struct Loan {
    pub file: OwnedFd,
    pub file_offset: u64,
    /// The owner keeps the buffer while this is open.
    pub _connection: UnixStream,
}

pub struct Buffer {
    memory: &'static Memory,
    /// In this device's window.
    pub offset: u64,
    pub size: u64,
    pub description: Mutex<Description>,
    /// Its part of the name under which it is exported.
    pub export_number: OnceLock<u64>,
    loan: Option<Loan>,
}

impl Buffer {
    pub fn new(memory: &'static Memory, description: Description) -> Result<Arc<Self>, Errno> {
        Self::reserve(memory, description, None)
    }

    pub fn borrowed(
        memory: &'static Memory,
        description: Description,
        loan: Loan,
    ) -> io::Result<Arc<Self>> {
        let buffer = Self::reserve(memory, description, Some(loan))?;
        let (file, from) = buffer.source();
        memory.borrow(buffer.offset, buffer.size, file, from)?;
        Ok(buffer)
    }

    fn reserve(
        memory: &'static Memory,
        description: Description,
        loan: Option<Loan>,
    ) -> Result<Arc<Self>, Errno> {
        let size = description.size;
        let offset = memory.reserve(size).ok_or(Errno::NOMEM)?;
        Ok(Arc::new(Self {
            memory,
            offset,
            size,
            description: Mutex::new(description),
            export_number: OnceLock::new(),
            loan,
        }))
    }

    pub fn backing(&self) -> Backing {
        Backing::Shared { file_offset: self.offset }
    }

    /// The file that holds its pages, and where.
    pub fn source(&self) -> (BorrowedFd<'_>, u64) {
        match &self.loan {
            Some(loan) => (loan.file.as_fd(), loan.file_offset),
            None => (self.memory.file(), self.offset),
        }
    }

    /// Where the runtime is to map it from. Another process's pages are not in our file, so that is
    /// past its end, where an access faults, until [`Buffer::show_to_program`] replaces the
    /// mapping.
    pub fn mapping_offset(&self) -> u64 {
        if self.loan.is_some() { wb_sim_preload::protocol::MEMORY_FILE_SIZE } else { self.offset }
    }

    /// Makes the program map `size` bytes of it, from `skipped` on.
    pub fn show_to_program(&self, address: u64, skipped: u64, size: u64) -> Result<Reply, Errno> {
        let (file, from) = self.source();
        let descriptor =
            self.loan.as_ref().map(|_| rustix::io::fcntl_dupfd_cloexec(file, 0)).transpose()?;
        Ok(Reply {
            share: Some(SharedRange { address, size, file_offset: from + skipped }),
            descriptor,
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.memory.release(self.offset, self.size);
    }
}
