//! What the library in the program and the device process share: two messages and one block of
//! memory.
//!
//! Both sides compile this file, so it uses only `core`.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

/// The environment variable that holds the path of the executable to start as the device.
pub const DEVICE_PROGRAM_VARIABLE: &core::ffi::CStr = c"WAVEBREAK_SIM_DEVICE";
/// The argument that makes that executable act as the device. Its standard input is the socket to
/// the program.
pub const DEVICE_ARGUMENT: &core::ffi::CStr = c"--simulated-device";
/// The empty function on which a debugger plants a breakpoint to learn that the runtime has started
/// or ended.
pub const RUNTIME_HOOK: &str = "wavebreak_runtime_changed";

/// The size of the sparse file behind all shared memory. [`Control`] lies at its start.
pub const MEMORY_FILE_SIZE: u64 = 1 << 42;
pub const EVENT_COUNT: usize = 4096;
pub const MAX_IOCTL_BYTES: usize = 512;
pub const MAX_PATH_BYTES: usize = 4096;

pub const EVENT_KIND_SIGNAL: u32 = 0;
pub const EVENT_KIND_MEMORY_FAULT: u32 = 8;

/// An ioctl on its way to the device, and the answer on its way back.
#[repr(C)]
#[cfg_attr(not(preloaded), derive(zerocopy::FromBytes, zerocopy::IntoBytes))]
pub struct IoctlMessage {
    pub request: u32,
    /// In the answer: zero, or an `errno` value.
    pub error: i32,
    /// In the answer: not zero if the runtime has started or ended, so that [`RUNTIME_HOOK`] is to
    /// be called.
    pub announce: u64,
    /// In the answer: a range of the program to replace with shared memory, unless its size is
    /// zero. That lies in the file that comes with the answer, if one does.
    pub share: SharedRange,
    /// For an ioctl that names an exported buffer by a descriptor: the start of that file.
    pub buffer_name: BufferName,
    pub argument: [u8; MAX_IOCTL_BYTES],
}

impl IoctlMessage {
    pub const EMPTY: Self = Self {
        request: 0,
        error: 0,
        announce: 0,
        share: SharedRange { address: 0, size: 0, file_offset: 0 },
        buffer_name: [0; 2],
        argument: [0; MAX_IOCTL_BYTES],
    };
}

/// The device that has exported a buffer, and its number there.
pub type BufferName = [u64; 2];

/// As the offset of a [`SharedRange`]: the range is to hold no shared memory any more.
pub const NOT_SHARED: u64 = u64::MAX;
/// The same, for a range that stays as it is, but is to be left out of the kernel's core files.
pub const NOT_DUMPED: u64 = u64::MAX - 1;
/// Set when the driver is to do as Linux's does even where that only harms.
pub const LIKE_LINUX_VARIABLE: &core::ffi::CStr = c"WAVEBREAK_SIM_LIKE_LINUX";

#[repr(C)]
#[cfg_attr(not(preloaded), derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct SharedRange {
    pub address: u64,
    pub size: u64,
    pub file_offset: u64,
}

/// The state that both sides reach without a message. All zeros is its initial value.
#[repr(C)]
pub struct Control {
    /// A futex: 1 while the device sleeps between looks at the doorbells.
    pub device_asleep: AtomicU32,
    /// A futex that changes whenever an event is set. Waiters use the bits of [`wake_bit`].
    pub event_changes: AtomicU32,
    /// Counts the settings of all events.
    pub event_clock: AtomicU64,
    pub fault: MemoryFault,
    pub events: [Event; EVENT_COUNT],
}

/// What a waiter on a memory fault event is told.
#[repr(C)]
pub struct MemoryFault {
    pub address: AtomicU64,
    pub gpu_id: AtomicU32,
    pub read_only: AtomicU32,
    /// Not zero until the runtime has been given it.
    pub is_unheard: AtomicU32,
}

#[repr(C)]
pub struct Event {
    pub in_use: AtomicU32,
    pub kind: AtomicU32,
    pub auto_reset: AtomicU32,
    pub signalled: AtomicU32,
    /// The event clock when it was last set, or zero.
    pub set_at: AtomicU64,
}

pub fn wake_bit(event_id: u32) -> u32 {
    1 << (event_id % 32)
}

impl Control {
    pub fn event(&self, id: u32) -> Option<&Event> {
        self.events.get(id as usize).filter(|event| event.in_use.load(SeqCst) != 0)
    }

    /// Sets an event, if it exists. The caller then wakes the waiters on `event_changes`.
    pub fn mark_event(&self, id: u32) -> bool {
        let Some(event) = self.event(id) else { return false };
        event.signalled.store(1, SeqCst);
        event.set_at.store(self.event_clock.fetch_add(1, SeqCst) + 1, SeqCst);
        self.event_changes.fetch_add(1, SeqCst);
        true
    }
}

/// The request of one of our own ioctls, which takes a `T`.
pub const fn own_request<T>(family: u8, number: u8) -> u32 {
    const IN_AND_OUT: u32 = 3 << 30;
    IN_AND_OUT | (size_of::<T>() as u32) << 16 | (family as u32) << 8 | number as u32
}

/// The family of our own ioctls about memory that the program has registered. Each takes a
/// [`SharedRange`], and is answered with the next range to move, or with an empty one.
pub const MOVE_IOCTL: u8 = b'M';
pub const RANGE_REGISTERED: u8 = 1;
pub const RANGE_UNREGISTERED: u8 = 2;
/// Everything is to be private for a fork, and then shared again.
pub const FORK_BEGINS: u8 = 3;
pub const FORK_ENDED: u8 = 4;
/// What became of the range in the last answer.
pub const RANGE_MOVED: u8 = 5;
pub const RANGE_NOT_MOVED: u8 = 6;
