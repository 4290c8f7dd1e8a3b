//! While the checks are on, tells the device the exact bounds and the lifetime of each block from
//! `hipMalloc`.

use core::ffi::{c_int, c_void};
use core::ptr::from_mut;

use crate::c::{self, Hidden};
use crate::device;
use crate::protocol::{
    BLOCK_ALLOCATED, BLOCK_FREED, BLOCK_IOCTL, BLOCK_OFFERED, BlockMessage, CHECK_VARIABLE,
    own_request, reserved_size,
};

const SUCCESS: c_int = 0;
const INVALID_VALUE: c_int = 1;

static MALLOC: Hidden = Hidden::new(c"hipMalloc");
static FREE: Hidden = Hidden::new(c"hipFree");

type Malloc = unsafe extern "C" fn(*mut *mut c_void, usize) -> c_int;
type Free = unsafe extern "C" fn(*mut c_void) -> c_int;

unsafe extern "C" {
    fn backtrace(addresses: *mut u64, capacity: c_int) -> c_int;
}

#[inline(never)]
fn is_checking() -> bool {
    // SAFETY: the name is a C string.
    !unsafe { c::getenv(CHECK_VARIABLE.as_ptr()) }.is_null()
}

/// Sends a block and the stack that deals with it, and returns the device's answer.
fn tell_device(number: u8, address: u64, size: u64) -> Option<BlockMessage> {
    let mut message = BlockMessage { address, size, callers: [0; _] };
    // SAFETY: the capacity is the array's, and the request encodes the message's size.
    unsafe {
        backtrace(message.callers.as_mut_ptr(), message.callers.len() as c_int);
        device::running()?
            .forward(
                own_request::<BlockMessage>(BLOCK_IOCTL, number),
                from_mut(&mut message).cast(),
            )
            .ok()?;
    }
    Some(message)
}

/// # Safety
/// As for `hipMalloc`.
pub unsafe extern "C" fn hip_malloc(result: *mut *mut c_void, size: usize) -> c_int {
    // SAFETY: this is the hidden function's type, and the caller vouches for the pointer.
    unsafe {
        if is_checking() && size > 0 {
            allocate(result, size)
        } else {
            MALLOC.get::<Malloc>()(result, size)
        }
    }
}

/// # Safety
/// As for `hipMalloc`.
#[inline(never)]
unsafe fn allocate(result: *mut *mut c_void, size: usize) -> c_int {
    let mut status = SUCCESS;
    for number in [BLOCK_OFFERED, BLOCK_OFFERED, BLOCK_ALLOCATED] {
        // SAFETY: this is the hidden function's type, and on success it has written the pointer.
        let answer = unsafe {
            status = MALLOC.get::<Malloc>()(result, reserved_size(size as u64) as usize);
            if status == SUCCESS {
                tell_device(number, result.read() as u64, size as u64)
            } else {
                None
            }
        };
        if answer.is_none_or(|answer| answer.address != 0) {
            break;
        }
    }
    status
}

/// # Safety
/// As for `hipFree`.
pub unsafe extern "C" fn hip_free(block: *mut c_void) -> c_int {
    // SAFETY: this is the hidden function's type, and it validates its argument.
    unsafe {
        if is_checking() && !block.is_null() { free(block) } else { FREE.get::<Free>()(block) }
    }
}

/// The device keeps a freed block out of use for a while, and may name an older one to release
/// instead.
#[inline(never)]
fn free(block: *mut c_void) -> c_int {
    static SYNCHRONISE: Hidden = Hidden::new(c"hipDeviceSynchronize");
    // SAFETY: these are the hidden functions' types, and `hipFree` validates its argument.
    unsafe {
        // Like `hipFree`, wait for the kernels that may still use the block.
        SYNCHRONISE.get::<unsafe extern "C" fn() -> c_int>()();
        match tell_device(BLOCK_FREED, block as u64, 0) {
            Some(BlockMessage { size: 1.., .. }) => INVALID_VALUE,
            Some(BlockMessage { address: 0, .. }) => SUCCESS,
            Some(BlockMessage { address, .. }) => FREE.get::<Free>()(address as *mut c_void),
            None => FREE.get::<Free>()(block),
        }
    }
}
