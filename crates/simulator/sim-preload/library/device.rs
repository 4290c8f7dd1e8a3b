//! The connection to this process's device.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::ptr::{from_mut, from_ref, null_mut};
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use crate::protocol::{
    Control, IoctlMessage, MAX_IOCTL_BYTES, MAX_PATH_BYTES, MEMORY_FILE_SIZE, SharedRange,
};
use crate::{c, spawn};

const READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
const MAP_FIXED: c_int = 0x10;
const MAP_FAILED: *mut c_void = usize::MAX as *mut c_void;
const MADV_DONTFORK: c_int = 10;
const MSG_NOSIGNAL: c_int = 0x4000;

pub struct Device {
    socket: c_int,
    /// Stands in for `/dev/kfd` and the render nodes, and holds all shared memory.
    pub memory_file: c_int,
    identity: [u64; 2],
    pub control: &'static Control,
    topology: [u8; MAX_PATH_BYTES],
    topology_length: usize,
}

struct Connection {
    /// A futex: 0 free, 1 held, 2 held with waiters. It covers starting the device, and each
    /// exchange with it.
    lock: AtomicU32,
    started: AtomicBool,
    /// Set when the device refused to start, so that its reason is given once.
    refused: AtomicBool,
    device: UnsafeCell<core::mem::MaybeUninit<Device>>,
}

// SAFETY: `device` is written once under `lock`, and read only after `started` is set.
unsafe impl Sync for Connection {}

static CONNECTION: Connection = Connection {
    lock: AtomicU32::new(0),
    started: AtomicBool::new(false),
    refused: AtomicBool::new(false),
    device: UnsafeCell::new(core::mem::MaybeUninit::uninit()),
};

fn locked<T>(work: impl FnOnce() -> T) -> T {
    let lock = &CONNECTION.lock;
    if lock.compare_exchange(0, 1, SeqCst, SeqCst).is_err() {
        while lock.swap(2, SeqCst) != 0 {
            c::futex_wait(lock, 2, u32::MAX, None);
        }
    }
    let result = work();
    if lock.swap(0, SeqCst) == 2 {
        c::futex_wake(lock, u32::MAX);
    }
    result
}

pub fn running() -> Option<&'static Device> {
    // SAFETY: `started` says that the device has been written.
    CONNECTION.started.load(SeqCst).then(|| unsafe { (*CONNECTION.device.get()).assume_init_ref() })
}

pub fn started() -> Option<&'static Device> {
    running().or_else(|| {
        locked(|| {
            if running().is_none() && !CONNECTION.refused.load(SeqCst) {
                match Device::start() {
                    Some(device) => {
                        // SAFETY: we hold the lock, and nothing reads the device before `started`
                        // is set.
                        unsafe { (*CONNECTION.device.get()).write(device) };
                        CONNECTION.started.store(true, SeqCst);
                        c::__register_atfork(0, 0, forget_in_child, 0);
                    }
                    None => CONNECTION.refused.store(true, SeqCst),
                }
            }
            running()
        })
    })
}

/// A forked child has no part in its parent's device, and must not keep it alive.
extern "C" fn forget_in_child() {
    if let Some(device) = running() {
        c::close(device.socket);
        c::close(device.memory_file);
    }
    CONNECTION.started.store(false, SeqCst);
    CONNECTION.lock.store(0, SeqCst);
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn wavebreak_runtime_changed() {
    // SAFETY: an empty statement, which keeps the call from being optimised away.
    unsafe { core::arch::asm!("") };
}

/// Owns a descriptor until it is taken.
struct Descriptor(c_int);

impl Descriptor {
    /// Moves a fresh descriptor clear of the standard three, which a program may have closed.
    fn new(fd: c_int) -> Option<Self> {
        let original = (fd >= 0).then_some(Self(fd))?;
        if fd > 2 { Some(original) } else { Self::new(c::duplicate(fd)) }
    }

    fn take(self) -> c_int {
        core::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        c::close(self.0);
    }
}

fn retrying(mut call: impl FnMut() -> isize) -> isize {
    loop {
        let result = call();
        if result >= 0 || c::errno() != c::EINTR {
            return result;
        }
    }
}

impl Device {
    /// The device answers our two descriptors with the topology's path, or with an empty one after
    /// saying why not.
    fn start() -> Option<Self> {
        let Some((socket, memory_file)) = Self::launch() else {
            c::complain(b"wavebreak: the simulated GPU could not be started\n");
            return None;
        };
        let mut topology = [0; MAX_PATH_BYTES];
        // SAFETY: the pointer and length are those of an array.
        let length = retrying(|| unsafe {
            c::recv(socket.0, topology.as_mut_ptr().cast(), MAX_PATH_BYTES, 0)
        });
        if length <= 0 {
            c::complain(b"wavebreak: the simulated GPU could not be started; was wavebreak moved or removed?\n");
        }
        if topology[0] == 0 {
            return None;
        }
        // SAFETY: a fresh mapping disturbs nothing. It is never unmapped, and any bytes are a valid
        // `Control`.
        let control = unsafe {
            let mapping =
                c::mmap(null_mut(), size_of::<Control>(), READ_WRITE, MAP_SHARED, memory_file.0, 0);
            (mapping != MAP_FAILED).then(|| &*mapping.cast::<Control>())?
        };
        Some(Self {
            identity: c::file_identity(memory_file.0)?,
            socket: socket.take(),
            memory_file: memory_file.take(),
            control,
            topology,
            topology_length: length as usize,
        })
    }

    fn launch() -> Option<(Descriptor, Descriptor)> {
        const UNIX: c_int = 1;
        const SEQPACKET: c_int = 5;
        const O_RDWR: c_int = 2;
        const MFD_CLOEXEC: u32 = 1;
        let mut ends = [-1; 2];
        // SAFETY: `ends` has room for two descriptors, and both names are C strings.
        let (memory_file, own_memory) = unsafe {
            c::socketpair(UNIX, SEQPACKET | c::CLOEXEC, 0, &mut ends);
            // Handed over open, because Yama would not let the device open it.
            let own_memory = c::openat(0, c"/proc/thread-self/mem".as_ptr(), O_RDWR | c::CLOEXEC);
            (c::memfd_create(c"wavebreak-gpu".as_ptr(), MFD_CLOEXEC), own_memory)
        };
        let [Some(ours), Some(theirs), Some(memory_file), Some(own_memory)] =
            [ends[0], ends[1], memory_file, own_memory].map(Descriptor::new)
        else {
            return None;
        };
        let launched = c::ftruncate(memory_file.0, MEMORY_FILE_SIZE) == 0
            && send_descriptors(ours.0, [memory_file.0, own_memory.0])
            && spawn::start_device(theirs.0);
        launched.then_some((ours, memory_file))
    }

    pub fn topology(&self) -> &[u8] {
        &self.topology[..self.topology_length]
    }

    pub fn owns(&self, fd: c_int) -> bool {
        c::file_identity(fd) == Some(self.identity)
    }

    /// Nothing that the program waits for can happen any more if the device process has died.
    pub fn abort_if_gone(&self) {
        const PEEK_WITHOUT_WAITING: c_int = 0x2 | 0x40;
        let mut byte = 0u8;
        // SAFETY: the pointer and length are those of `byte`.
        let read =
            unsafe { c::recv(self.socket, from_mut(&mut byte).cast(), 1, PEEK_WITHOUT_WAITING) };
        if read == 0 && self.owns(self.memory_file) {
            c::complain(
                b"wavebreak: the simulated GPU's process has died; the program cannot go on\n",
            );
            c::abort();
        }
    }

    /// Makes the device look at the doorbells now, since the program is about to wait for it.
    pub fn wake(&self) {
        if self.control.device_asleep.swap(0, SeqCst) != 0 {
            c::futex_wake(&self.control.device_asleep, u32::MAX);
        }
    }

    /// # Safety
    /// `argument` must point to as many bytes as `request` encodes.
    pub unsafe fn forward(&self, request: u32, argument: *mut u8) -> Result<(), c_int> {
        const COPIES_OUT: u32 = 1 << 31;
        let size = (request >> 16 & 0x3fff) as usize;
        if size > MAX_IOCTL_BYTES || argument.is_null() {
            return Err(c::EINVAL);
        }
        let mut message = IoctlMessage { request, ..IoctlMessage::EMPTY };
        // SAFETY: the caller vouches for `argument`, and `size` fits the message.
        unsafe { argument.copy_to_nonoverlapping(message.argument.as_mut_ptr(), size) };
        let length = size_of::<IoctlMessage>();
        // SAFETY: the pointers and length are those of the message, for which any bytes are valid.
        let answered = locked(|| unsafe {
            retrying(|| c::send(self.socket, from_ref(&message).cast(), length, MSG_NOSIGNAL)) > 0
                && retrying(|| c::recv(self.socket, from_mut(&mut message).cast(), length, 0)) > 0
        });
        if !answered {
            return Err(c::EIO);
        }
        if request & COPIES_OUT != 0 {
            // SAFETY: as for the copy above.
            unsafe { argument.copy_from_nonoverlapping(message.argument.as_ptr(), size) };
        }
        if message.announce != 0 {
            wavebreak_runtime_changed();
        }
        if message.error != 0 { Err(message.error) } else { self.share(&message.share) }
    }

    fn share(&self, range: &SharedRange) -> Result<(), c_int> {
        let (address, size) = (range.address as *mut c_void, range.size as usize);
        if size != 0 {
            // SAFETY: the device asks this only for memory that the runtime has just mapped and not
            // yet used.
            unsafe {
                let flags = MAP_SHARED | MAP_FIXED;
                if c::mmap(address, size, READ_WRITE, flags, self.memory_file, range.file_offset)
                    == MAP_FAILED
                {
                    return Err(c::ENOMEM);
                }
                c::madvise(address, size, MADV_DONTFORK);
            }
        }
        Ok(())
    }
}

fn send_descriptors(socket: c_int, descriptors: [c_int; 2]) -> bool {
    #[repr(C)]
    struct Rights {
        length: usize,
        level: c_int,
        kind: c_int,
        descriptors: [c_int; 2],
    }
    const SOL_SOCKET: c_int = 1;
    const SCM_RIGHTS: c_int = 1;
    let rights =
        Rights { length: size_of::<Rights>(), level: SOL_SOCKET, kind: SCM_RIGHTS, descriptors };
    let data = [c"".as_ptr() as usize, 1];
    let header =
        [0, 0, data.as_ptr() as usize, 1, from_ref(&rights) as usize, size_of::<Rights>(), 0];
    // SAFETY: `header` is a `struct msghdr` with one byte of data and one control message.
    unsafe { c::sendmsg(socket, header.as_ptr().cast(), MSG_NOSIGNAL) == 1 }
}
