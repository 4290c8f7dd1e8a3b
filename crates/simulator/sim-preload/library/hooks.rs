//! The functions that this library defines in place of the C library's.
//!
//! `open` and `ioctl` are variadic in C. On x86-64 their last argument is in the same register
//! either way.

use core::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;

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
    /// The process's mappings, when the runtime is about to write a core file.
    Maps,
    /// A file of the topology, by its path below the directory that the device wrote.
    Description(&'a [u8]),
}

/// # Safety
/// `path` must be null or a C string.
unsafe fn classify<'a>(path: *const c_char) -> Option<Special<'a>> {
    // SAFETY: the caller vouches for the string.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_bytes();
    let topology = || {
        let below = path
            .strip_prefix(b"/sys/devices/virtual/kfd")
            .or_else(|| path.strip_prefix(b"/sys/class/kfd"));
        below.filter(|below| matches!(below, [] | [b'/', ..]))
    };
    match path {
        b"/dev/kfd" => Some(Special::Driver),
        b"/proc/self/maps" if device::NEXT_MAPS.load(SeqCst) >= 0 => Some(Special::Maps),
        b"/sys/module/amdgpu" => Some(Special::Description(b"/kfd/module")),
        b"/sys/module/amdgpu/initstate" => Some(Special::Description(b"/kfd/module/initstate")),
        // Until the runtime starts, a render node is some other library's business.
        _ if path.starts_with(b"/dev/dri/renderD") => {
            device::running().and(Some(Special::RenderNode))
        }
        // Only a program that drives the card without AMD's runtime asks this.
        _ if path.ends_with(b"/device/ip_discovery/die/0") && device::running().is_some() => {
            c::complain(b"wavebreak: the simulated GPU does not provide ip_discovery; use it through HIP, HSA or OpenCL.\n");
            None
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

/// Calls `open` with a path to the device's listing of the process's mappings.
#[inline(never)]
fn with_devices_maps<T>(open: impl FnOnce(*const c_char) -> T) -> T {
    const DIRECTORY: &[u8] = b"/proc/self/fd/";
    let listing = device::Descriptor(device::NEXT_MAPS.swap(-1, SeqCst));
    let mut path = [0u8; 32];
    path[..DIRECTORY.len()].copy_from_slice(DIRECTORY);
    let mut number = listing.0.unsigned_abs();
    let digits = number.checked_ilog10().unwrap_or(0) as usize + 1;
    for digit in path.iter_mut().skip(DIRECTORY.len()).take(digits).rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
    open(path.as_ptr().cast())
}

/// Defines functions that take a path, between the arguments in brackets. For a device node they
/// give `$node`, which may call the hidden function with another path.
macro_rules! path_hooks {
    ($($name:ident $before:tt $after:tt,)* -> $result:ty = $failure:expr; $node:expr) => {
        $(path_hooks!($name $before $after $result, $failure, $node);)*
    };
    ($name:ident [$($before:ident),*] [$($after:ident),*] $result:ty, $failure:expr, $node:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($before: usize,)* path: *const c_char $(, $after: usize)*) -> $result {
            static HIDDEN: Hidden = Hidden::named(concat!(stringify!($name), "\0"));
            // SAFETY: all the hidden function's arguments are integers or pointers. It gets the
            // caller's, or a C string of ours.
            unsafe {
                let hidden: unsafe extern "C" fn($(path_hooks!(@word $before),)* *const c_char $(, path_hooks!(@word $after))*) -> $result = HIDDEN.get();
                let call = move |path: *const c_char| hidden($($before,)* path $(, $after)*);
                match classify(path) {
                    None => call(path),
                    Some(Special::Description(below)) => redirected(below, $failure, call),
                    Some(Special::Maps) => with_devices_maps(call),
                    Some(Special::Driver | Special::RenderNode) => $node(path, call),
                }
            }
        }
    };
    (@word $argument:ident) => { usize };
}

path_hooks! {
    open [] [flags, mode],
    open64 [] [flags, mode],
    __open_2 [] [flags],
    __open64_2 [] [flags],
    openat [directory] [flags, mode],
    openat64 [directory] [flags, mode],
    -> c_int = -1; |_, _| open_driver()
}

path_hooks! {
    fopen [] [mode],
    fopen64 [] [mode],
    opendir [] [],
    -> *mut c_void = null_mut(); as_it_is
}

path_hooks! {
    stat [] [status],
    stat64 [] [status],
    lstat [] [status],
    lstat64 [] [status],
    __xstat [version] [status],
    __xstat64 [version] [status],
    __lxstat [version] [status],
    __lxstat64 [version] [status],
    fstatat [directory] [status, flags],
    fstatat64 [directory] [status, flags],
    statx [directory] [flags, mask, status],
    access [] [mode],
    faccessat [directory] [mode, flags],
    scandir [] [entries, filter, order],
    scandir64 [] [entries, filter, order],
    -> c_int = -1; as_any_device
}

fn as_it_is<T>(path: *const c_char, call: impl FnOnce(*const c_char) -> T) -> T {
    call(path)
}

/// The driver's nodes look like a character device that anyone may use.
fn as_any_device<T>(_: *const c_char, call: impl FnOnce(*const c_char) -> T) -> T {
    call(c"/dev/null".as_ptr())
}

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
