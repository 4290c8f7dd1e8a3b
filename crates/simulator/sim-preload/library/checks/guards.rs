//! Protects the pages that the device names, so that the host cannot touch them unseen.
//!
//! A debugger looks at the signal first. The handler then has the guard lifted, and the access is
//! made again.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{exchange, message, message_with_callers, tell};
use crate::c::{self, Hidden, Lock};
use crate::calls::about;

const SIGSEGV: c_int = 11;

/// A `struct sigaction`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Action {
    handler: usize,
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

const NO_ACTION: Action = Action { handler: 0, mask: [0; _], flags: 0, restorer: 0 };

unsafe extern "C" {
    fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int;
    fn mprotect(address: u64, size: u64, protection: c_int) -> c_int;
    safe fn raise(signal: c_int) -> c_int;
}

struct Guards {
    lock: Lock,
    /// The program's own action, while ours stands in for it.
    displaced: UnsafeCell<Action>,
    /// Every guard lies between these.
    start: AtomicU64,
    end: AtomicU64,
}

// SAFETY: `displaced` is used only under `lock`.
unsafe impl Sync for Guards {}

static GUARDS: Guards = Guards {
    lock: Lock::new(),
    displaced: UnsafeCell::new(NO_ACTION),
    start: AtomicU64::new(0),
    end: AtomicU64::new(0),
};

/// The program may have set a handler of its own at any time.
///
/// # Safety
/// The lock must be held.
unsafe fn install_handler() {
    const WITH_INFORMATION_ON_OWN_STACK: c_int = 4 | 0x0800_0000;
    let handler = on_signal as *const () as usize;
    let ours = Action { handler, flags: WITH_INFORMATION_ON_OWN_STACK, ..NO_ACTION };
    let mut former = NO_ACTION;
    // SAFETY: both are actions, and the caller holds the lock.
    unsafe {
        sigaction(SIGSEGV, &ours, &mut former);
        if former.handler != handler {
            *GUARDS.displaced.get() = former;
        }
    }
}

/// Makes the changes that the device has waiting.
pub fn update() {
    let apply_all = || loop {
        let mut change = message(&[]);
        exchange(about::NEXT_GUARD, &mut change);
        let [address, size, protection, end, ..] = change.arguments;
        if size == 0 {
            GUARDS.start.store(address, Relaxed);
            GUARDS.end.store(end, Relaxed);
            return;
        }
        // SAFETY: we hold the lock. The pages are the runtime's, and whatever touches them is made
        // to try again.
        unsafe {
            if protection as c_int != c::READ_WRITE {
                install_handler();
            }
            mprotect(address, size, protection as c_int);
        }
    };
    c::without_signals(|| GUARDS.lock.hold(apply_all));
}

/// # Safety
/// As for any handler: `information` is a `siginfo_t`.
unsafe extern "C" fn on_signal(_: c_int, information: *const [u64; 3], _: *mut c_void) {
    // SAFETY: the code and the address are within the first three words.
    let [_, code, address] = unsafe { *information };
    let errno = c::errno();
    let mut hit = message(&[address]);
    exchange(about::GUARD_HIT, &mut hit);
    if hit.status != 0 {
        update();
    } else {
        // It is the program's own. Its action comes back, and the fault happens again.
        // SAFETY: we hold the lock, and that is an action.
        GUARDS
            .lock
            .hold(|| unsafe { sigaction(SIGSEGV, GUARDS.displaced.get(), core::ptr::null_mut()) });
        let was_sent = code as c_int <= 0;
        if was_sent {
            raise(SIGSEGV);
        }
    }
    c::fail(errno);
}

/// A system call gets no signal from a guarded page, but fails.
#[inline(never)]
fn announce(buffer: usize, size: usize, is_written: bool) {
    tell(
        about::SYSTEM_CALL,
        &mut message_with_callers(&[buffer as u64, size as u64, is_written.into()]),
    );
}

macro_rules! buffer_hooks {
    ($($name:ident($($argument:ident),*): $buffer:expr, $size:expr, $is_written:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: usize),*) -> isize {
            static HIDDEN: Hidden = Hidden::named(concat!(stringify!($name), "\0"));
            if ($buffer as u64) < GUARDS.end.load(Relaxed) && $buffer.saturating_add($size) as u64 > GUARDS.start.load(Relaxed) {
                announce($buffer, $size, $is_written);
            }
            // SAFETY: all its arguments are integers or pointers, and they are the caller's.
            unsafe { HIDDEN.get::<unsafe extern "C" fn($($argument: usize),*) -> isize>()($($argument),*) }
        }
    )*};
}

buffer_hooks! {
    read(file, buffer, size): buffer, size, true;
    write(file, buffer, size): buffer, size, false;
    pread(file, buffer, size, offset): buffer, size, true;
    pwrite(file, buffer, size, offset): buffer, size, false;
    pread64(file, buffer, size, offset): buffer, size, true;
    pwrite64(file, buffer, size, offset): buffer, size, false;
    recv(socket, buffer, size, flags): buffer, size, true;
    send(socket, buffer, size, flags): buffer, size, false;
    fread(buffer, size, count, file): buffer, size.saturating_mul(count), true;
    fwrite(buffer, size, count, file): buffer, size.saturating_mul(count), false;
}
