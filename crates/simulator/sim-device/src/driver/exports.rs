//! Lends buffers to the devices of other processes, and borrows theirs.
//!
//! A buffer's name says which device to ask. An interprocess handle is just that name, and a
//! descriptor for a buffer is a file that begins with it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::fs::MemfdFlags;
use rustix::io::Errno;
use wb_sim_preload::protocol::BufferName;

use super::buffer::{Buffer, Description, Loan};
use crate::debug::{is_trusted, protocol};
use crate::memory::Memory;
use crate::say;

type Named = Mutex<HashMap<u64, Weak<Buffer>>>;

pub struct Exports {
    memory: &'static Memory,
    /// Names this device's socket, once it has exported anything.
    key: Option<u64>,
    named: Arc<Named>,
    last_number: u64,
    /// Each descriptor that was handed out holds a lock on its file, and so keeps its buffer.
    descriptors: Vec<(File, Arc<Buffer>)>,
}

fn address(key: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("wavebreak-memory/{key:016x}"))
}

/// Keeps the buffer that the other end names until that end closes.
fn lend(named: &Named, mut stream: &UnixStream) -> io::Result<()> {
    let number: u64 = protocol::receive(&mut stream)?;
    let buffer =
        named.lock().get(&number).and_then(Weak::upgrade).ok_or(io::ErrorKind::NotFound)?;
    let (file, file_offset) = buffer.source();
    protocol::send_descriptors(stream, [file])?;
    let description = buffer.description.lock().clone();
    protocol::send(&mut stream, &(description, file_offset))?;
    stream.read(&mut [0]).map(drop)
}

fn borrow(memory: &'static Memory, [key, number]: BufferName) -> io::Result<Arc<Buffer>> {
    let stream = Some(UnixStream::connect_addr(&address(key)?)?).filter(is_trusted);
    let stream = stream.ok_or(io::ErrorKind::PermissionDenied)?;
    protocol::send(&mut &stream, &number)?;
    let [file] = protocol::receive_descriptors(&stream)?;
    let (description, file_offset): (Description, u64) = protocol::receive(&mut &stream)?;
    Buffer::borrowed(memory, description, Loan { file, file_offset, _connection: stream })
}

fn refusal(error: io::Error) -> Errno {
    say(&format!("the simulated GPU cannot export a buffer: {error}."));
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

impl Exports {
    pub fn new(memory: &'static Memory) -> Self {
        Self { memory, key: None, named: Arc::default(), last_number: 0, descriptors: Vec::new() }
    }

    fn listen(&self) -> io::Result<u64> {
        let mut key = [0; 8];
        File::open("/dev/urandom")?.read_exact(&mut key)?;
        let key = u64::from_le_bytes(key);
        let listener = UnixListener::bind_addr(&address(key)?)?;
        let named = Arc::clone(&self.named);
        std::thread::Builder::new().name("gpu-lender".into()).spawn(move || {
            for stream in listener.incoming().flatten().filter(is_trusted) {
                let named = Arc::clone(&named);
                let _ = std::thread::Builder::new()
                    .name("gpu-loan".into())
                    .spawn(move || lend(&named, &stream));
            }
        })?;
        Ok(key)
    }

    /// A name that is good for as long as anything holds the buffer.
    pub fn name(&mut self, buffer: &Arc<Buffer>) -> Result<BufferName, Errno> {
        let key = self.key.map_or_else(|| self.listen(), Ok).map_err(refusal)?;
        self.key = Some(key);
        let mut named = self.named.lock();
        let number = *buffer.export_number.get_or_init(|| {
            self.last_number += 1;
            self.last_number
        });
        if number.is_power_of_two() {
            named.retain(|_, buffer| buffer.strong_count() > 0);
        }
        named.insert(number, Arc::downgrade(buffer));
        Ok([key, number])
    }

    /// A file of the buffer's size, as libdrm expects.
    pub fn descriptor(&mut self, buffer: &Arc<Buffer>) -> Result<OwnedFd, Errno> {
        self.forget_closed_descriptors();
        let name = self.name(buffer)?.map(u64::to_ne_bytes).concat();
        let ours = File::from(rustix::fs::memfd_create("wavebreak-buffer", MemfdFlags::CLOEXEC)?);
        let make = || {
            ours.set_len(buffer.size)?;
            ours.write_all_at(&name, 0)?;
            let theirs = File::open(format!("/proc/self/fd/{}", ours.as_raw_fd()))?;
            theirs.lock().map(|()| theirs)
        };
        let theirs = make().map_err(refusal)?;
        self.descriptors.push((ours, Arc::clone(buffer)));
        Ok(theirs.into())
    }

    pub fn forget_closed_descriptors(&mut self) {
        self.descriptors.retain(|(file, _)| file.try_lock().is_err());
    }

    pub fn import(&self, name: BufferName) -> Result<Arc<Buffer>, Errno> {
        let found = match name {
            [key, number] if Some(key) == self.key => {
                self.named.lock().get(&number).and_then(Weak::upgrade)
            }
            _ => borrow(self.memory, name).ok(),
        };
        found.ok_or_else(|| {
            say("a buffer cannot be imported: it has been freed, or it is not from a simulated \
                 GPU of this user that is still running.");
            Errno::INVAL
        })
    }
}
