//! The library that is preloaded into a program. It notes where kernels are launched from, and with
//! `driver` it stands in for AMD's kernel driver.
//!
//! That part is dormant until something opens `/dev/kfd`. Then it starts the device process,
//! redirects the topology to the files that the device names, forwards ioctls to it, and serves
//! events from shared memory. It starts no thread and allocates nothing. Calls that are not its
//! business are tail calls, so it stays out of backtraces.
//!
//! It is built three times. A program on a card gets the build without `driver`, and only one that
//! is checked gets the build with `checks`.

#![no_std]
#![deny(clippy::undocumented_unsafe_blocks)]

#[cfg_attr(not(driver), allow(dead_code, reason = "the driver uses the rest"))]
mod c;
#[cfg(checks)]
#[allow(dead_code, reason = "the device process uses the rest")]
#[path = "../src/calls.rs"]
mod calls;
#[cfg(checks)]
mod checks;
#[cfg(driver)]
mod device;
mod dlsym;
#[cfg(driver)]
mod events;
#[cfg(driver)]
mod hooks;
#[allow(dead_code, reason = "the debugger uses the rest")]
#[path = "../../../base/launch-notes/src/format.rs"]
mod launch_format;
mod launches;
#[cfg(driver)]
#[allow(dead_code, reason = "the device process uses the rest")]
#[path = "../src/protocol.rs"]
mod protocol;
#[allow(dead_code, reason = "the debugger uses the rest")]
#[path = "../../../program/cpython/src/layout.rs"]
mod python_layout;
#[path = "../../../program/cpython/src/lines.rs"]
mod python_lines;
#[cfg(driver)]
mod registered;
#[cfg(driver)]
mod runtime;
#[cfg(driver)]
mod spawn;

/// AddressSanitizer refuses to start behind any preloaded library unless told that this is
/// harmless.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    c::complain(b"wavebreak: internal error in the preloaded library\n");
    c::abort()
}
