//! The little of the C library that is needed, for x86-64 Linux.

use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub const SIGILL: c_int = 4;
pub const SIGABRT: c_int = 6;
pub const SIGBUS: c_int = 7;
pub const SIGFPE: c_int = 8;
pub const SIGSEGV: c_int = 11;

pub const SIG_DFL: usize = 0;
pub const SIG_IGN: usize = 1;
pub const SIG_ERR: usize = usize::MAX;

pub const SA_SIGINFO: c_uint = 4;
pub const SA_ONSTACK: c_uint = 0x0800_0000;
pub const SA_RESTART: c_uint = 0x1000_0000;
pub const SA_NODEFER: c_uint = 0x4000_0000;
pub const SA_RESETHAND: c_uint = 0x8000_0000;

pub const SS_DISABLE: c_int = 2;
pub const PAGE: usize = 4096;

const SYS_SIGPROCMASK: c_long = 14;
const SYS_SIGPENDING: c_long = 127;
const SYS_GETTID: c_long = 186;
const SIG_SETMASK: c_int = 2;

/// A `struct sigaction`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: usize,
    pub mask: [u64; 16],
    pub flags: c_uint,
    pub restorer: usize,
}

/// A `stack_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Stack {
    pub start: usize,
    pub flags: c_int,
    pub size: usize,
}

/// The kernel's `ucontext`.
#[repr(C)]
pub struct Context {
    flags_and_link: [usize; 2],
    pub signal_stack: Stack,
    earlier_registers: [usize; 15],
    pub stack_pointer: usize,
    later_registers: [usize; 7],
    pub float_state: usize,
    reserved: [usize; 8],
    pub mask: u64,
}

#[link(name = "c")]
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {
    pub static environ: *const *const c_char;
    pub safe fn abort() -> !;
    pub safe fn getpid() -> c_int;
    safe fn __errno_location() -> *mut c_int;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    pub fn syscall(number: c_long, ...) -> c_long;
    /// The C library's own `sigaction`, which no other library stands in front of.
    pub fn __sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int;
}

pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the C library gives this thread's own variable.
    unsafe {
        let before = *__errno_location();
        let result = work();
        *__errno_location() = before;
        result
    }
}

pub fn thread_id() -> c_int {
    // SAFETY: this call takes nothing.
    unsafe { syscall(SYS_GETTID) as c_int }
}

pub fn bit_of(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Gives the mask that the thread had.
pub fn set_signal_mask(mask: u64) -> u64 {
    let mut former = 0u64;
    // SAFETY: the masks are 8 bytes.
    unsafe { syscall(SYS_SIGPROCMASK, SIG_SETMASK, &mask, &mut former, 8usize) };
    former
}

pub fn is_pending(signal: c_int) -> bool {
    let mut pending = 0u64;
    // SAFETY: the mask is 8 bytes.
    unsafe { syscall(SYS_SIGPENDING, &mut pending, 8usize) };
    pending & bit_of(signal) != 0
}

/// Whether the kernel can write at an address, as it then has.
///
/// # Safety
/// The 8 bytes there must not be in use.
pub unsafe fn try_writing(address: usize) -> bool {
    // SAFETY: with no new mask, this only writes the present one.
    keeping_errno(|| unsafe { syscall(SYS_SIGPROCMASK, SIG_SETMASK, 0usize, address, 8usize) == 0 })
}

/// Whether the kernel can read 8 bytes at an address.
pub fn can_read(address: usize) -> bool {
    const EFAULT: c_int = 14;
    // SAFETY: the kernel reads the mask, and then refuses what it is asked to do with it.
    keeping_errno(|| unsafe {
        syscall(SYS_SIGPROCMASK, -1, address, 0usize, 8usize);
        *__errno_location() != EFAULT
    })
}

/// The definition of a function that ours hides, looked up on first use.
pub struct Hidden {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Hidden {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    pub fn address(&self) -> *mut c_void {
        const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
        if self.address.load(Relaxed).is_null() {
            // SAFETY: the name is a C string.
            self.address.store(unsafe { dlsym(RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
        }
        self.address.load(Relaxed)
    }

    /// # Safety
    /// `F` must be a function pointer of the hidden function's type.
    pub unsafe fn get<F: Copy>(&self) -> F {
        // SAFETY: the caller names the type, and the C library has the function.
        unsafe { core::mem::transmute_copy(&self.address()) }
    }
}
