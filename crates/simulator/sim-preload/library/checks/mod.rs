//! The part that only a checked program gets: it tells the device of the runtime's calls, and keeps
//! the host out of memory that the GPU is using.

mod gcc_maps;
mod graphs;
mod guards;
mod interception;

pub use interception::stub_for;

use core::ffi::c_int;
use core::ptr::from_mut;

use crate::calls::{CHECK_IOCTL, CallMessage, about, next};
use crate::protocol::own_request;
use crate::{c, device};

unsafe extern "C" {
    fn backtrace(addresses: *mut u64, capacity: c_int) -> c_int;
    safe fn usleep(microseconds: u32) -> c_int;
}

fn message(arguments: &[u64]) -> CallMessage {
    let mut message = CallMessage { thread: c::thread_id(), ..CallMessage::default() };
    message.arguments.iter_mut().zip(arguments).for_each(|(to, from)| *to = *from);
    message
}

#[inline(always)]
fn message_with_callers(arguments: &[u64]) -> CallMessage {
    let mut message = message(arguments);
    // SAFETY: the capacity is the array's.
    unsafe { backtrace(message.callers.as_mut_ptr(), message.callers.len() as c_int) };
    message
}

/// Replaces a message with its answer. With no device it stays as it is.
fn exchange(number: u8, message: &mut CallMessage) {
    message.next = next::GO_ON;
    message.findings = 0;
    message.guards_changed = 0;
    if let Some(device) = device::running() {
        let request = own_request::<CallMessage>(CHECK_IOCTL, number);
        // SAFETY: the request encodes the message's size.
        _ = unsafe { device.forward(request, from_mut(message).cast()) };
    }
}

/// The same, and does what the answer asks for.
fn tell(number: u8, message: &mut CallMessage) {
    let errno = c::errno();
    let mut pause = 20;
    let mut slept = 0u64;
    message.waited = 0;
    loop {
        exchange(number, message);
        if message.guards_changed != 0 {
            guards::update();
        }
        for _ in 0..message.findings {
            // SAFETY: the device counts findings only for a debugger, which takes the signal.
            unsafe { core::arch::asm!("int3") };
        }
        if message.next != next::WAIT {
            c::fail(errno);
            return;
        }
        device::running().inspect(|device| device.wake());
        usleep(pause);
        slept += u64::from(pause);
        message.waited = (slept / 1000) as u32;
        pause = (pause + pause / 2).min(5000);
    }
}

/// Tells of something that has to do with registered memory.
pub fn tell_of_registered(number: u8, start: u64, size: u64) {
    if device::running().is_some() {
        tell(number, &mut message_with_callers(&[start, size]));
    }
}

extern "C" fn at_exit() {
    tell(about::EXIT, &mut message(&[]));
}

/// It runs after the program's own destructors.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

/// The functions of `wavebreak.h`.
macro_rules! pool_functions {
    ($($name:ident => $number:path,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(start: u64, size: u64) {
            tell($number, &mut message_with_callers(&[start, size]));
        }
    )*};
}

pool_functions! {
    wavebreak_check_pool_begin => about::POOL_BEGINS,
    wavebreak_check_pool_end => about::POOL_ENDS,
    wavebreak_check_pool_allocate => about::PIECE_ALLOCATED,
    wavebreak_check_pool_free => about::PIECE_FREED,
}
