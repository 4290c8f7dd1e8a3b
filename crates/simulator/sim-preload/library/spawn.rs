//! Starts the device process so that neither the program nor a debugger can tell.

use core::ffi::{CStr, c_char, c_int, c_long};
use core::ptr::null;

use crate::c;
use crate::protocol::{DEVICE_ARGUMENT, DEVICE_PROGRAM_VARIABLE};

const SYS_WAIT4: c_long = 61;
const WAIT_FOR_ANY_KIND: c_int = 0x4000_0000;
/// `CLONE_VM | CLONE_VFORK | CLONE_UNTRACED`, with no signal on exit: a plain `wait` does not see
/// such a child.
const CLONE_FLAGS: u32 = 0x100 | 0x4000 | 0x80_0000;

/// Starts the device as an orphan in a session of its own, with `socket` as its standard input.
pub fn start_device(socket: c_int) -> bool {
    // SAFETY: the name is a C string.
    let program = unsafe { c::getenv(DEVICE_PROGRAM_VARIABLE.as_ptr()) };
    if program.is_null() {
        return false;
    }
    let arguments = [program, DEVICE_ARGUMENT.as_ptr(), null()];
    let environment = device_environment();
    // SAFETY: both lists end with null, and with all signals blocked no handler of the program's
    // can run in the children, which share our memory.
    c::without_signals(|| unsafe {
        let child = clone_twice_and_exec(socket, arguments.as_ptr(), environment.as_ptr());
        if child > 0 {
            c::syscall(SYS_WAIT4, child, 0usize, WAIT_FOR_ANY_KIND, 0usize);
        }
        child > 0
    })
}

/// The variables that the device reads. The program's others, `LD_PRELOAD` above all, are not meant
/// for it.
fn device_environment() -> [*const c_char; 32] {
    let mut kept = [null(); 32];
    let mut count = 0;
    // SAFETY: `environ` is null or a list of C strings that ends with null.
    unsafe {
        let mut entry = c::environ;
        while !entry.is_null() && !(*entry).is_null() && count + 1 < kept.len() {
            let text = CStr::from_ptr(*entry).to_bytes();
            if [
                &b"WAVEBREAK_"[..],
                b"HOME=",
                b"TERM=",
                b"XDG_CACHE_HOME=",
                b"HSA_OVERRIDE_GFX_VERSION=",
            ]
            .iter()
            .any(|prefix| text.starts_with(prefix))
            {
                kept[count] = *entry;
                count += 1;
            }
            entry = entry.add(1);
        }
    }
    kept
}

/// The children run these instructions alone: they touch no stack, and no breakpoint in the C
/// library can reach them.
///
/// # Safety
/// Both lists must end with null, and the first argument must be the program's path.
unsafe fn clone_twice_and_exec(
    socket: c_int,
    arguments: *const *const c_char,
    variables: *const *const c_char,
) -> i64 {
    let child: i64;
    // SAFETY: the children write no memory, and end in `execve` or `exit`.
    unsafe {
        core::arch::asm!(
            "mov eax, 56", "syscall", "test rax, rax", "jnz 3f", // clone; the parent goes on
            "mov eax, 56", "syscall", "test rax, rax", "jnz 2f", // clone; the child exits
            "mov eax, 112", "syscall", // setsid
            "mov eax, 33", "mov edi, r12d", "syscall", // dup2(socket, 0)
            "mov eax, 59", "mov rdi, [r13]", "mov rsi, r13", "mov rdx, r14", "syscall", // execve
            "2:", "mov eax, 60", "xor edi, edi", "syscall", // exit
            "3:",
            out("rax") child, in("rdi") u64::from(CLONE_FLAGS), in("rsi") 0usize,
            in("r12") socket, in("r13") arguments, in("r14") variables,
            out("rcx") _, out("r11") _, options(nostack),
        );
    }
    child
}
