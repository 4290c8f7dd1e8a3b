//! Under `wavebreak run`, keeps a CUDA program from ending before its last kernel's fault is seen.
//!
//! If the faulting warp has ended, the kernel counts as finished, and only a little later does a
//! thread of the driver's start on the dump.

use core::arch::naked_asm;
use core::ffi::{c_int, c_void};
use core::fmt::Write;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use crate::c::{self, Hidden};
use crate::launch_format::DUMP_READER;

const MICROSECONDS_TO_START: u32 = 200_000;
const MICROSECONDS_TO_ABORT: u32 = 2_000_000;
const AF_UNIX: u16 = 1;
const SOCK_STREAM: c_int = 1;

unsafe extern "C" {
    safe fn getpid() -> c_int;
    safe fn usleep(microseconds: u32) -> c_int;
    safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    fn connect(fd: c_int, address: &SocketAddress, size: u32) -> c_int;
    safe fn __cxa_atexit(call: extern "C" fn(usize), argument: usize, owner: usize) -> c_int;
}

/// The process that has launched a kernel since the last wait. A child that it forks has not.
static LAUNCHER: AtomicI32 = AtomicI32::new(0);

/// A `sockaddr_un` with an abstract name, and how much of that is written.
#[repr(C)]
struct SocketAddress {
    family: u16,
    name: [u8; 108],
    length: usize,
}

impl Write for SocketAddress {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        let room = self.name.iter_mut().skip(self.length);
        room.zip(text.bytes()).for_each(|(place, byte)| *place = byte);
        self.length += text.len();
        Ok(())
    }
}

pub fn note_launch() {
    static IS_ARRANGED: c::Once<bool> = c::Once::new();
    extern "C" fn at_exit(_: usize) {
        wait();
    }
    // It is registered after the runtime's own, and so runs before that.
    let arrange = || {
        // SAFETY: the name is a C string.
        let is_wanted = !unsafe { c::getenv(c"WAVEBREAK_AWAIT_DUMPS".as_ptr()) }.is_null();
        Some(is_wanted && __cxa_atexit(at_exit, 0, 0) == 0)
    };
    if matches!(IS_ARRANGED.get(arrange), Some(true)) && LAUNCHER.load(Relaxed) == 0 {
        LAUNCHER.store(getpid(), Relaxed);
    }
}

/// Defines functions that wait, and then go on to the C library's.
macro_rules! wait_before {
    ($($name:ident)*) => {
        $(#[allow(non_snake_case)] mod $name {
            use super::{Hidden, naked_asm, wait_and_jump};

            pub static HIDDEN: Hidden = Hidden::named(concat!(stringify!($name), "\0"));

            // SAFETY: r11 holds no argument, and the rest are left as they came.
            #[unsafe(naked)]
            #[unsafe(export_name = stringify!($name))]
            extern "C" fn enter() {
                naked_asm!("lea r11, [rip + {}]", "jmp {}", sym HIDDEN, sym wait_and_jump)
            }
        })*

        /// Signal handlers call them, and there a lookup could wait for a lock for ever.
        #[used]
        #[unsafe(link_section = ".init_array")]
        static FIND_ALL: extern "C" fn() = {
            extern "C" fn find() {
                $(_ = address_of(&$name::HIDDEN);)*
            }
            find
        };
    };
}

// These call no handlers. Python's `multiprocessing` ends a forked child with the first.
wait_before!(_exit _Exit execl execle execlp execv execve execvp execvpe fexecve);

fn address_of(function: &Hidden) -> *const c_void {
    // SAFETY: it is not called as any type.
    unsafe { function.get() }
}

/// To the hidden function in r11. Some take any number of arguments, which only a jump passes on.
// SAFETY: the arguments' registers are kept, and seven of them align the stack.
#[unsafe(naked)]
extern "C" fn wait_and_jump() {
    extern "C" fn wait_and_find(function: &Hidden) -> *const c_void {
        wait();
        address_of(function)
    }
    naked_asm!(
        ".cfi_startproc",
        "push rax; push r9; push r8; push rcx; push rdx; push rsi; push rdi",
        ".cfi_adjust_cfa_offset 56",
        "mov rdi, r11",
        "call {}",
        "mov r11, rax",
        "pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9; pop rax",
        ".cfi_adjust_cfa_offset -56",
        "jmp r11",
        ".cfi_endproc",
        sym wait_and_find,
    )
}

pub fn wait() {
    // A child of `vfork` must leave its parent's note alone.
    let pid = LAUNCHER.load(Relaxed);
    if pid == 0 || pid != getpid() {
        return;
    }
    LAUNCHER.store(0, Relaxed);
    usleep(MICROSECONDS_TO_START);
    let mut address = SocketAddress { family: AF_UNIX, name: [0; 108], length: 1 };
    _ = write!(address, "{DUMP_READER}{pid}");
    let fd = socket(AF_UNIX.into(), SOCK_STREAM | c::CLOEXEC, 0);
    // SAFETY: the size is within the address, and one byte is read into one.
    if unsafe { connect(fd, &address, (size_of::<u16>() + address.length) as u32) } == 0 {
        let mut byte = 0u8;
        // Nothing is sent: this returns when the reader has ended.
        // SAFETY: as above.
        while unsafe { c::recv(fd, (&raw mut byte).cast::<c_void>(), 1, 0) } < 0
            && c::errno() == c::EINTR
        {}
        usleep(MICROSECONDS_TO_ABORT);
    }
    c::close(fd);
}
