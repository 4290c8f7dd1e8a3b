//! The library preloaded into a program in place of AMD's kernel driver.
//!
//! It is dormant until something opens `/dev/kfd`. Then it starts the device process, redirects the
//! topology to the files that the device names, forwards ioctls to it, and serves events from
//! shared memory. It starts no thread and allocates nothing. Calls that are not its business are
//! tail calls, so it stays out of backtraces.
//!
//! It is built twice. Only a program that is checked gets the build with `checks`.

#![no_std]
#![deny(clippy::undocumented_unsafe_blocks)]

mod c;
#[cfg(checks)]
#[allow(dead_code, reason = "the device process uses the rest")]
#[path = "../src/calls.rs"]
mod calls;
#[cfg(checks)]
mod checks;
mod device;
mod events;
mod hooks;
#[allow(dead_code, reason = "the device process uses the rest")]
#[path = "../src/protocol.rs"]
mod protocol;
mod registered;
mod runtime;
mod spawn;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    c::complain(b"wavebreak: internal error in the simulated driver\n");
    c::abort()
}
