//! The library that hears of a crash in host code, and has it reported before the program ends.
//!
//! A signal is a crash only once the program has left it to the default action. So the library
//! stands in for that action, hides that it does, and runs the program's own handlers as the
//! kernel would. It starts no thread, opens no file and uses no heap.

#![no_std]
#![deny(clippy::undocumented_unsafe_blocks)]

mod actions;
mod c;
mod crash;
#[path = "../src/protocol.rs"]
mod protocol;
mod spare_stacks;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn start() {
        crash::prepare();
        spare_stacks::prepare();
        actions::prepare();
    }
    start
};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    c::abort()
}
