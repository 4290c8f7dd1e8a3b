//! Hands out our stubs for the runtimes' functions that a program looks up by name.

use core::arch::global_asm;
use core::ffi::{CStr, c_char, c_void};

use crate::{c, launches};

// `dlsym` goes by its caller's address, so the real one is reached by a jump.
global_asm!(
    ".globl dlsym",
    ".type dlsym, @function",
    "dlsym:",
    ".cfi_startproc",
    "push rdi; push rsi; push rsi",
    ".cfi_adjust_cfa_offset 24",
    "call {}",
    "pop rsi; pop rsi; pop rdi",
    ".cfi_adjust_cfa_offset -24",
    "test rax, rax",
    "jnz 2f",
    "jmp rdx",
    "2: ret",
    ".cfi_endproc",
    ".size dlsym, . - dlsym",
    sym look_up,
);

#[repr(C)]
struct Lookup {
    /// Null if the C library is to answer.
    stub: *mut c_void,
    dlsym: c::Dlsym,
}

/// # Safety
/// As for `dlsym`.
unsafe extern "C" fn look_up(handle: *mut c_void, name: *const c_char) -> Lookup {
    let dlsym = c::real_dlsym();
    let mut stub = None;
    if handle != c::RTLD_NEXT {
        // SAFETY: the caller vouches for both arguments.
        let (wanted, find) = unsafe { (CStr::from_ptr(name), || dlsym(handle, name)) };
        #[cfg(checks)]
        {
            stub = crate::checks::stub_for(wanted, find);
        }
        stub = stub.or_else(|| launches::stub_for(wanted, find));
    }
    Lookup { stub: stub.unwrap_or_default(), dlsym }
}
