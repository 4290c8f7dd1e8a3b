//! The connection to this process's device.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::ptr::{from_mut, null_mut};
use core::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use crate::c::{Lock, MAP_FAILED, MAP_SHARED, READ_WRITE};
use crate::protocol::{
    Control, IoctlMessage, LIKE_LINUX_VARIABLE, MAX_IOCTL_BYTES, MAX_PATH_BYTES, MEMORY_FILE_SIZE,
    NOT_DUMPED, NOT_SHARED, SharedRange,
};
use crate::{c, registered, spawn};

const MAP_FIXED: c_int = 0x10;
const MADV_DONTFORK: c_int = 10;
const MADV_DONTDUMP: c_int = 16;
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
    /// It covers starting the device, and each exchange with it.
    lock: Lock,
    started: AtomicBool,
    /// Set when the device refused to start, so that its reason is given once.
    refused: AtomicBool,
    watches_forks: AtomicBool,
    device: UnsafeCell<core::mem::MaybeUninit<Device>>,
}

// SAFETY: `device` is written once under `lock`, and read only after `started` is set.
unsafe impl Sync for Connection {}

static CONNECTION: Connection = Connection {
    lock: Lock::new(),
    started: AtomicBool::new(false),
    refused: AtomicBool::new(false),
    watches_forks: AtomicBool::new(false),
    device: UnsafeCell::new(core::mem::MaybeUninit::uninit()),
};

/// The descriptor of a file that stands for `/proc/self/maps` the next time that is opened, or -1.
pub static NEXT_MAPS: AtomicI32 = AtomicI32::new(-1);

pub fn running() -> Option<&'static Device> {
    // SAFETY: `started` says that the device has been written.
    CONNECTION.started.load(SeqCst).then(|| unsafe { (*CONNECTION.device.get()).assume_init_ref() })
}

pub fn started() -> Option<&'static Device> {
    running().or_else(|| {
        CONNECTION.lock.hold(|| {
            if running().is_none() && !CONNECTION.refused.load(SeqCst) {
                match Device::start() {
                    Some(device) => {
                        // SAFETY: we hold the lock, and nothing reads the device before `started`
                        // is set.
                        unsafe { (*CONNECTION.device.get()).write(device) };
                        CONNECTION.started.store(true, SeqCst);
                        if !CONNECTION.watches_forks.swap(true, SeqCst) {
                            c::__register_atfork(
                                registered::before_fork,
                                registered::after_fork,
                                forget_in_child,
                                0,
                            );
                        }
                        drop_processor_overrides();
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
    CONNECTION.lock.release();
    registered::after_fork();
}

/// With these the runtime would load code for another processor than the one that is simulated.
fn drop_processor_overrides() {
    let mut per_node = *b"HSA_OVERRIDE_GFX_VERSION_0\0";
    // SAFETY: the names are C strings.
    unsafe {
        if !c::getenv(LIKE_LINUX_VARIABLE.as_ptr()).is_null() {
            return;
        }
        c::unsetenv(c"HSA_OVERRIDE_GFX_VERSION".as_ptr());
        for digit in b'0'..=b'9' {
            per_node[per_node.len() - 2] = digit;
            c::unsetenv(per_node.as_ptr().cast());
        }
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn wavebreak_runtime_changed() {
    // SAFETY: an empty statement, which keeps the call from being optimised away.
    unsafe { core::arch::asm!("") };
}

/// Owns a descriptor until it is taken.
pub struct Descriptor(pub c_int);

impl Descriptor {
    /// Moves a fresh descriptor clear of the standard three, which a program may have closed.
    pub fn new(fd: c_int) -> Option<Self> {
        let original = (fd >= 0).then(|| Self(fd))?;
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
        const SYS_OPEN: i64 = 2;
        const MFD_CLOEXEC: u32 = 1;
        let mut ends = [-1; 2];
        // SAFETY: `ends` has room for two descriptors, and both names are C strings.
        let (memory_file, own_memory) = unsafe {
            c::socketpair(UNIX, SEQPACKET | c::CLOEXEC, 0, &mut ends);
            // Handed over open, because Yama would not let the device open it.
            let own_memory =
                c::syscall(SYS_OPEN, c"/proc/thread-self/mem".as_ptr(), O_RDWR | c::CLOEXEC)
                    as c_int;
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
        const DEBUG_TRAP: [u8; 2] = [0x26, b'K'];
        let size = (request >> 16 & 0x3fff) as usize;
        if size > MAX_IOCTL_BYTES || argument.is_null() {
            return Err(c::EINVAL);
        }
        let mut message = IoctlMessage { request, ..IoctlMessage::EMPTY };
        // SAFETY: the caller vouches for `argument`, and `size` fits the message.
        unsafe { argument.copy_to_nonoverlapping(message.argument.as_mut_ptr(), size) };
        let carried = DescriptorField::of(request);
        if let Some(DescriptorField::Given(offset)) = carried {
            let fd =
                message.argument[offset..].first_chunk().map_or(-1, |it| c_int::from_ne_bytes(*it));
            let name = &mut message.buffer_name;
            // SAFETY: the pointer and length are those of the name. A failure leaves one that the
            // device refuses.
            unsafe { c::pread(fd, name.as_mut_ptr().cast(), size_of_val(name), 0) };
        }
        let mut received = CONNECTION.lock.hold(|| self.exchange(&mut message))?;
        if let Some(DescriptorField::Returned(offset)) = carried
            && let Some(descriptor) = received.take()
        {
            message.argument[offset..][..4].copy_from_slice(&descriptor.take().to_ne_bytes());
        }
        if (request as u16).to_le_bytes() == DEBUG_TRAP
            && let Some(listing) = received.take()
        {
            NEXT_MAPS.store(listing.take(), SeqCst);
        }
        if request & COPIES_OUT != 0 {
            // SAFETY: as for the copy above.
            unsafe { argument.copy_from_nonoverlapping(message.argument.as_ptr(), size) };
        }
        if message.announce != 0 {
            wavebreak_runtime_changed();
        }
        if message.error != 0 {
            return Err(message.error);
        }
        share(&message.share, received.as_ref().map_or(self.memory_file, |file| file.0))
    }

    /// Replaces a message with its answer, and gives any descriptor that came with that.
    fn exchange(&self, message: &mut IoctlMessage) -> Result<Option<Descriptor>, c_int> {
        const MSG_CMSG_CLOEXEC: c_int = 0x4000_0000;
        let mut rights = Rights::of([-1; 2]);
        let data = [from_mut(message) as usize, size_of::<IoctlMessage>()];
        let mut header = message_header(&data, &mut rights);
        // SAFETY: the pointers and lengths are those of the message, for which any bytes are valid.
        let answered = unsafe {
            retrying(|| c::send(self.socket, data[0] as *const c_void, data[1], MSG_NOSIGNAL)) > 0
                && retrying(|| {
                    c::recvmsg(self.socket, header.as_mut_ptr().cast(), MSG_CMSG_CLOEXEC)
                }) > 0
        };
        if answered { Ok(Descriptor::new(rights.descriptors[0])) } else { Err(c::EIO) }
    }
}

/// Where an ioctl's argument holds the descriptor of an exported buffer.
#[derive(Clone, Copy)]
enum DescriptorField {
    Given(usize),
    Returned(usize),
}

impl DescriptorField {
    fn of(request: u32) -> Option<Self> {
        const GET_DMABUF_INFO: [u8; 2] = [0x1c, b'K'];
        const IMPORT_DMABUF: [u8; 2] = [0x1d, b'K'];
        const EXPORT_DMABUF: [u8; 2] = [0x24, b'K'];
        const PRIME_HANDLE_TO_FD: [u8; 2] = [0x2d, b'd'];
        const PRIME_FD_TO_HANDLE: [u8; 2] = [0x2e, b'd'];
        match (request as u16).to_le_bytes() {
            GET_DMABUF_INFO => Some(Self::Given(28)),
            IMPORT_DMABUF => Some(Self::Given(20)),
            PRIME_FD_TO_HANDLE => Some(Self::Given(8)),
            EXPORT_DMABUF => Some(Self::Returned(12)),
            PRIME_HANDLE_TO_FD => Some(Self::Returned(8)),
            _ => None,
        }
    }
}

fn share(range: &SharedRange, file: c_int) -> Result<(), c_int> {
    const MAP_NORESERVE: c_int = 0x4000;
    if range.size == 0 {
        return Ok(());
    }
    let address = range.address as *mut c_void;
    let size = range.size as usize;
    if range.file_offset == NOT_DUMPED {
        // SAFETY: this advice changes nothing that the program can see.
        unsafe { c::madvise(address, size, MADV_DONTDUMP) };
        return Ok(());
    }
    let (protection, flags, file, offset) = match range.file_offset {
        NOT_SHARED => (0, c::MAP_PRIVATE_ANONYMOUS | MAP_NORESERVE, -1, 0),
        offset => (READ_WRITE, MAP_SHARED, file, offset),
    };
    // SAFETY: the device asks this only for addresses that the runtime has set aside for the GPU,
    // and that hold nothing else.
    unsafe {
        if c::mmap(address, size, protection, flags | MAP_FIXED, file, offset) == MAP_FAILED {
            return Err(c::ENOMEM);
        }
        c::madvise(address, size, MADV_DONTFORK);
    }
    Ok(())
}

/// A control message with up to two descriptors.
#[repr(C)]
struct Rights {
    length: usize,
    level: c_int,
    kind: c_int,
    descriptors: [c_int; 2],
}

impl Rights {
    fn of(descriptors: [c_int; 2]) -> Self {
        const SOL_SOCKET: c_int = 1;
        const SCM_RIGHTS: c_int = 1;
        Self { length: size_of::<Self>(), level: SOL_SOCKET, kind: SCM_RIGHTS, descriptors }
    }
}

/// A `struct msghdr`, for the address and length of some data.
fn message_header(data: &[usize; 2], rights: &mut Rights) -> [usize; 7] {
    [0, 0, data.as_ptr() as usize, 1, from_mut(rights) as usize, size_of::<Rights>(), 0]
}

fn send_descriptors(socket: c_int, descriptors: [c_int; 2]) -> bool {
    let data = [c"".as_ptr() as usize, 1];
    let mut rights = Rights::of(descriptors);
    let header = message_header(&data, &mut rights);
    // SAFETY: the header names one byte of data and one control message.
    unsafe { c::sendmsg(socket, header.as_ptr().cast(), MSG_NOSIGNAL) == 1 }
}
