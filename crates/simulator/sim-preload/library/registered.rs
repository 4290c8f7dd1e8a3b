//! Moves the pages that the program registers into the memory that the device shares, and back.
//! The device says which; until they have moved, it reaches them by system calls.

use core::ffi::{c_int, c_long, c_uint, c_void};
use core::ptr::{from_mut, from_ref, null_mut};

use crate::c::{self, Hidden, Lock};
use crate::device::{self, Descriptor};
use crate::protocol::{
    FORK_BEGINS, FORK_ENDED, MOVE_IOCTL, NOT_SHARED, RANGE_MOVED, RANGE_NOT_MOVED,
    RANGE_REGISTERED, RANGE_UNREGISTERED, SharedRange, own_request,
};
#[cfg(checks)]
use crate::{calls::about, checks::tell_of_registered};

const SUCCESS: c_int = 0;

/// Held through a series of moves, and through a fork.
static MOVING: Lock = Lock::new();

/// # Safety
/// As for `hipHostRegister`.
pub unsafe extern "C" fn hip_host_register(
    start: *mut c_void,
    size: usize,
    flags: c_uint,
) -> c_int {
    static HIDDEN: Hidden = Hidden::new(c"hipHostRegister");
    // SAFETY: this is the hidden function's type.
    let status = unsafe {
        HIDDEN.get::<unsafe extern "C" fn(*mut c_void, usize, c_uint) -> c_int>()(
            start, size, flags,
        )
    };
    if status == SUCCESS {
        MOVING.hold(|| tell_and_move(RANGE_REGISTERED, start as u64, size as u64));
        #[cfg(checks)]
        tell_of_registered(about::REGISTERED, start as u64, size as u64);
    }
    status
}

/// # Safety
/// As for `hipHostUnregister`.
pub unsafe extern "C" fn hip_host_unregister(start: *mut c_void) -> c_int {
    static HIDDEN: Hidden = Hidden::new(c"hipHostUnregister");
    #[cfg(checks)]
    tell_of_registered(about::UNREGISTERING, start as u64, 0);
    // SAFETY: this is the hidden function's type.
    let status = unsafe { HIDDEN.get::<unsafe extern "C" fn(*mut c_void) -> c_int>()(start) };
    if status == SUCCESS {
        MOVING.hold(|| tell_and_move(RANGE_UNREGISTERED, start as u64, 0));
    }
    status
}

/// A child must get copies of the pages.
pub extern "C" fn before_fork() {
    #[cfg(checks)]
    tell_of_registered(about::FORKING, 0, 0);
    MOVING.take();
    tell_and_move(FORK_BEGINS, 0, 0);
}

pub extern "C" fn after_fork() {
    tell_and_move(FORK_ENDED, 0, 0);
    MOVING.release();
}

fn tell_and_move(mut number: u8, address: u64, size: u64) {
    let Some(device) = device::running() else { return };
    let mut range = SharedRange { address, size, file_offset: 0 };
    loop {
        let request = own_request::<SharedRange>(MOVE_IOCTL, number);
        // SAFETY: the request encodes the range's size.
        let answer = unsafe { device.forward(request, from_mut(&mut range).cast()) };
        if answer.is_err() || range.size == 0 {
            return;
        }
        let moved = !is_used_by_this_thread(&range)
            && c::without_signals(|| replace(&range, device.memory_file)).is_some();
        number = if moved { RANGE_MOVED } else { RANGE_NOT_MOVED };
    }
}

/// This thread would wait for itself if it wrote to the range during the move.
fn is_used_by_this_thread(range: &SharedRange) -> bool {
    const MARGIN: u64 = 8192;
    let near = range.address.saturating_sub(MARGIN)..range.address + range.size + MARGIN;
    near.contains(&(from_ref(range) as u64)) || near.contains(&(c::__errno_location() as u64))
}

/// Puts other pages with the same contents in a range's place.
fn replace(range: &SharedRange, file: c_int) -> Option<()> {
    const SYS_MREMAP: c_long = 25;
    const MOVE_TO_FIXED: c_int = 3;
    let size = range.size as usize;
    let (flags, file, offset) = match range.file_offset {
        NOT_SHARED => (c::MAP_PRIVATE_ANONYMOUS, -1, 0),
        offset => (c::MAP_SHARED, file, offset),
    };
    let _writers_wait = hold_writers(range)?;
    // SAFETY: the range is mapped, nothing changes it until `_writers_wait` is closed, and by then
    // it holds the same bytes again.
    unsafe {
        let fresh = c::mmap(null_mut(), size, c::READ_WRITE, flags, file, offset);
        if fresh == c::MAP_FAILED {
            return None;
        }
        fresh.copy_from_nonoverlapping(range.address as *const c_void, size);
        if c::syscall(SYS_MREMAP, fresh, size, size, MOVE_TO_FIXED, range.address) == -1 {
            c::munmap(fresh, size);
            return None;
        }
    }
    Some(())
}

/// Makes threads that write to the range wait until the result is dropped. It needs Linux 6.4.
fn hold_writers(range: &SharedRange) -> Option<Descriptor> {
    const SYS_IOCTL: c_long = 16;
    const SYS_USERFAULTFD: c_long = 323;
    const USER_MODE_ONLY: c_int = 1;
    const PROTECTS_SHARED_AND_UNTOUCHED: u64 = 3 << 12;
    let steps: [(u64, [u64; 4]); 3] = [
        // UFFDIO_API, UFFDIO_REGISTER for write protection, and UFFDIO_WRITEPROTECT.
        (0xc018_aa3f, [0xaa, PROTECTS_SHARED_AND_UNTOUCHED, 0, 0]),
        (0xc020_aa00, [range.address, range.size, 2, 0]),
        (0xc018_aa06, [range.address, range.size, 1, 0]),
    ];
    // Where it is allowed, system calls that write there wait too.
    let open = |flags: c_int| {
        // SAFETY: it takes only flags.
        Descriptor::new(unsafe { c::syscall(SYS_USERFAULTFD, c::CLOEXEC | flags) } as c_int)
    };
    let faults = open(0).or_else(|| open(USER_MODE_ONLY))?;
    for (request, mut argument) in steps {
        // SAFETY: each argument is at least as large as its request says.
        if unsafe { c::syscall(SYS_IOCTL, faults.0, request, argument.as_mut_ptr()) } != 0 {
            return None;
        }
    }
    Some(faults)
}
