//! The functions that this library defines in place of the C library's and the runtime's.
//!
//! `open` and `ioctl` are variadic in C. On x86-64 their third argument is in the same register
//! either way.

use core::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use core::ptr::null_mut;

use crate::c::{self, Hidden};
use crate::protocol::MAX_PATH_BYTES;
use crate::{device, events};

const KFD_IOCTL: u8 = b'K';
const DRM_IOCTL: u8 = b'd';

/// What a path means to the simulated driver.
#[derive(Clone, Copy)]
enum Special<'a> {
    Driver,
    RenderNode,
    /// A file of the topology, by its path below the directory that the device wrote.
    Description(&'a [u8]),
}

/// # Safety
/// `path` must be null or a C string.
unsafe fn classify<'a>(path: *const c_char) -> Option<Special<'a>> {
    // SAFETY: the caller vouches for the string.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_bytes();
    let topology = || {
        path.strip_prefix(b"/sys/devices/virtual/kfd/kfd/topology")
            .or_else(|| path.strip_prefix(b"/sys/class/kfd/kfd/topology"))
    };
    match path {
        b"/dev/kfd" => Some(Special::Driver),
        b"/sys/module/amdgpu/initstate" => Some(Special::Description(b"/initstate")),
        // Until the runtime starts, a render node is some other library's business.
        _ if path.starts_with(b"/dev/dri/renderD") => {
            device::running().and(Some(Special::RenderNode))
        }
        _ => topology().map(Special::Description),
    }
}

/// Calls `open` with the path of the device's own copy of a description.
#[inline(never)]
fn redirected<T>(below: &[u8], failure: T, open: impl FnOnce(*const c_char) -> T) -> T {
    let mut path = [0u8; MAX_PATH_BYTES];
    match device::started().map(device::Device::topology) {
        Some(root) if root.len() + below.len() < path.len() => {
            path[..root.len()].copy_from_slice(root);
            path[root.len()..][..below.len()].copy_from_slice(below);
            open(path.as_ptr().cast())
        }
        _ => {
            c::fail(c::ENOENT);
            failure
        }
    }
}

macro_rules! open_hook {
    ($name:ident, $symbol:literal) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
            static HIDDEN: Hidden = Hidden::new($symbol);
            // SAFETY: this is the hidden function's type, and it gets the caller's arguments or a C
            // string of ours.
            unsafe {
                let hidden: unsafe extern "C" fn(*const c_char, c_int, c_uint) -> c_int =
                    HIDDEN.get();
                match classify(path) {
                    None => hidden(path, flags, mode),
                    Some(Special::Description(below)) => {
                        redirected(below, -1, move |path| hidden(path, flags, mode))
                    }
                    Some(Special::Driver | Special::RenderNode) => open_driver(),
                }
            }
        }
    };
}

macro_rules! stream_hook {
    ($name:ident, $symbol:literal $(, $mode:ident)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(path: *const c_char $(, $mode: *const c_char)?) -> *mut c_void {
            static HIDDEN: Hidden = Hidden::new($symbol);
            // SAFETY: this is the hidden function's type, and it gets the caller's arguments or a C
            // string of ours.
            unsafe {
                let hidden: unsafe extern "C" fn(*const c_char $(, $mode: *const c_char)?) -> *mut c_void = HIDDEN.get();
                match classify(path) {
                    Some(Special::Description(below)) => {
                        redirected(below, null_mut(), move |path| hidden(path $(, $mode)?))
                    }
                    _ => hidden(path $(, $mode)?),
                }
            }
        }
    };
}

open_hook!(open, c"open");
open_hook!(open64, c"open64");
stream_hook!(fopen, c"fopen", mode);
stream_hook!(fopen64, c"fopen64", mode);
stream_hook!(opendir, c"opendir");

#[inline(never)]
fn open_driver() -> c_int {
    device::started().map_or_else(|| c::fail(c::ENODEV), |device| c::duplicate(device.memory_file))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut u8) -> c_int {
    static HIDDEN: Hidden = Hidden::new(c"ioctl");
    // SAFETY: the caller vouches for the argument, and this is the hidden function's type.
    unsafe {
        match serve_ioctl(fd, request as u32, argument) {
            Some(result) => result.map_or_else(c::fail, |()| 0),
            None => HIDDEN.get::<unsafe extern "C" fn(c_int, c_ulong, *mut u8) -> c_int>()(
                fd, request, argument,
            ),
        }
    }
}

/// # Safety
/// `argument` must be the structure of that request.
#[inline(never)]
unsafe fn serve_ioctl(fd: c_int, request: u32, argument: *mut u8) -> Option<Result<(), c_int>> {
    let [number, family, ..] = request.to_le_bytes();
    let device = device::running()
        .filter(|device| matches!(family, KFD_IOCTL | DRM_IOCTL) && device.owns(fd))?;
    // SAFETY: the caller vouches for the argument.
    unsafe {
        let event =
            if family == KFD_IOCTL { events::serve(device, number, argument) } else { None };
        Some(event.unwrap_or_else(|| device.forward(request, argument)))
    }
}

/// HIP waits for a kernel by spinning, which would take a core from the simulator, so ask the
/// runtime to block.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_signal_wait_scacquire(
    signal: u64,
    test: u32,
    value: i64,
    timeout: u64,
    hint: u32,
) -> i64 {
    static HIDDEN: Hidden = Hidden::new(c"hsa_signal_wait_scacquire");
    const BLOCKED: u32 = 0;
    let hint = device::running().map_or(hint, |device| {
        device.wake();
        BLOCKED
    });
    // SAFETY: this is the hidden function's type, and the hint is only a hint.
    unsafe {
        HIDDEN.get::<unsafe extern "C" fn(u64, u32, i64, u64, u32) -> i64>()(
            signal, test, value, timeout, hint,
        )
    }
}

/// Old versions of `rocminfo` ask `lsmod` whether the driver is loaded.
#[unsafe(no_mangle)]
unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut c_void {
    static HIDDEN: Hidden = Hidden::new(c"popen");
    // SAFETY: the caller vouches for the strings, and this is the hidden function's type.
    unsafe {
        let asks_for_driver = CStr::from_ptr(command) == c"lsmod | grep amdgpu";
        let command = if asks_for_driver { c"echo amdgpu".as_ptr() } else { command };
        HIDDEN.get::<unsafe extern "C" fn(*const c_char, *const c_char) -> *mut c_void>()(
            command, mode,
        )
    }
}

/// AddressSanitizer refuses to start behind any preloaded library unless told that this is
/// harmless.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
