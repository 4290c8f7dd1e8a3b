//! The ptrace requests. All of them must come from the thread that attached.

use crate::Pid;
use std::io;
use std::mem::{MaybeUninit, offset_of};

pub use libc::user_regs_struct as Registers;

/// The size of the kernel's `siginfo_t`.
const SIGINFO_SIZE: usize = 128;
const NT_X86_XSTATE: usize = 0x202;
const NT_X86_SHSTK: usize = 0x204;
/// Room for every extended state there is, AMX tiles included.
const XSTATE_CAPACITY: usize = 16 * 1024;

/// # Safety
/// `address` and `data` must be valid for whatever `request` reads or writes through them.
unsafe fn request(
    request: libc::c_uint,
    tid: Pid,
    address: usize,
    data: usize,
) -> io::Result<libc::c_long> {
    // SAFETY: the caller vouches for the pointers. The raw call has no ambiguous -1 for the PEEK
    // requests.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request, tid, address, data) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn control(kind: libc::c_uint, tid: Pid, data: i32) -> io::Result<()> {
    // SAFETY: every caller passes a request that takes a number, not a pointer.
    unsafe { request(kind, tid, 0, data as usize) }.map(drop)
}

pub fn seize(tid: Pid, options: i32) -> io::Result<()> {
    control(libc::PTRACE_SEIZE, tid, options)
}

pub fn set_options(tid: Pid, options: i32) -> io::Result<()> {
    control(libc::PTRACE_SETOPTIONS, tid, options)
}

pub fn interrupt(tid: Pid) -> io::Result<()> {
    control(libc::PTRACE_INTERRUPT, tid, 0)
}

pub fn detach(tid: Pid, signal: i32) -> io::Result<()> {
    control(libc::PTRACE_DETACH, tid, signal)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    Continue,
    Step,
    /// Until the next entry to, or return from, a system call.
    Syscall,
}

pub fn restart(tid: Pid, how: Restart, signal: i32) -> io::Result<()> {
    let kind = match how {
        Restart::Continue => libc::PTRACE_CONT,
        Restart::Step => libc::PTRACE_SINGLESTEP,
        Restart::Syscall => libc::PTRACE_SYSCALL,
    };
    control(kind, tid, signal)
}

pub fn registers(tid: Pid) -> io::Result<Registers> {
    let mut registers = MaybeUninit::<Registers>::uninit();
    // SAFETY: GETREGS fills one whole `user_regs_struct` when it succeeds.
    unsafe {
        request(libc::PTRACE_GETREGS, tid, 0, registers.as_mut_ptr() as usize)?;
        Ok(registers.assume_init())
    }
}

pub fn set_registers(tid: Pid, registers: &Registers) -> io::Result<()> {
    // SAFETY: SETREGS reads one `user_regs_struct`.
    unsafe { request(libc::PTRACE_SETREGS, tid, 0, std::ptr::from_ref(registers) as usize) }
        .map(drop)
}

pub const REGISTER_WORDS: usize = size_of::<Registers>() / 8;

pub fn registers_to_words(registers: Registers) -> [u64; REGISTER_WORDS] {
    // SAFETY: the structure is exactly this many u64 fields.
    unsafe { std::mem::transmute(registers) }
}

pub fn registers_from_words(words: [u64; REGISTER_WORDS]) -> Registers {
    // SAFETY: the structure is exactly this many u64 fields, and any bits are valid in each.
    unsafe { std::mem::transmute(words) }
}

/// The floating-point and vector registers, in the layout of XSAVE.
pub fn extended_state(tid: Pid) -> io::Result<Vec<u8>> {
    let mut state = vec![0u8; XSTATE_CAPACITY];
    let mut vector = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
    // SAFETY: GETREGSET writes at most `iov_len` bytes to the buffer, and the length used to
    // `vector`.
    unsafe { request(libc::PTRACE_GETREGSET, tid, NT_X86_XSTATE, &raw mut vector as usize) }?;
    state.truncate(vector.iov_len);
    Ok(state)
}

pub fn set_extended_state(tid: Pid, state: &[u8]) -> io::Result<()> {
    let mut vector =
        libc::iovec { iov_base: state.as_ptr().cast_mut().cast(), iov_len: state.len() };
    // SAFETY: SETREGSET only reads the buffer, and writes only the length in `vector`.
    unsafe { request(libc::PTRACE_SETREGSET, tid, NT_X86_XSTATE, &raw mut vector as usize) }
        .map(drop)
}

/// `None` unless the thread has a shadow stack.
pub fn shadow_stack_pointer(tid: Pid) -> Option<u64> {
    let mut pointer = 0u64;
    let mut vector = libc::iovec { iov_base: (&raw mut pointer).cast(), iov_len: 8 };
    // SAFETY: GETREGSET writes at most the eight bytes of `pointer`, and the length to `vector`.
    unsafe { request(libc::PTRACE_GETREGSET, tid, NT_X86_SHSTK, &raw mut vector as usize) }.ok()?;
    Some(pointer)
}

fn read_word(kind: libc::c_uint, tid: Pid, address: usize) -> io::Result<u64> {
    let mut word = 0u64;
    // SAFETY: both callers pass a request that stores one word through `data`.
    unsafe { request(kind, tid, address, &raw mut word as usize) }?;
    Ok(word)
}

/// The new thread or process of a clone or fork event.
pub fn event_message(tid: Pid) -> io::Result<u64> {
    read_word(libc::PTRACE_GETEVENTMSG, tid, 0)
}

fn debug_register_offset(index: usize) -> usize {
    offset_of!(libc::user, u_debugreg) + 8 * index
}

pub fn debug_register(tid: Pid, index: usize) -> io::Result<u64> {
    read_word(libc::PTRACE_PEEKUSER, tid, debug_register_offset(index))
}

pub fn set_debug_register(tid: Pid, index: usize, value: u64) -> io::Result<()> {
    // SAFETY: POKEUSER takes an offset and a value, not pointers.
    unsafe { request(libc::PTRACE_POKEUSER, tid, debug_register_offset(index), value as usize) }
        .map(drop)
}

#[derive(Clone, Copy)]
pub struct SignalInfo(pub [u8; SIGINFO_SIZE]);

impl SignalInfo {
    /// Whether the thread's own instruction raised the signal.
    pub fn is_synchronous(&self) -> bool {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        self.code() > 0
            && matches!(self.signal(), SIGTRAP | SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGSYS)
    }

    fn word(&self, index: usize) -> i32 {
        i32::from_ne_bytes(self.0.as_chunks().0[index])
    }

    pub fn signal(&self) -> i32 {
        self.word(0)
    }

    /// Positive when the kernel raised the signal for something the thread did.
    pub fn code(&self) -> i32 {
        self.word(2)
    }
}

pub fn signal_info(tid: Pid) -> io::Result<SignalInfo> {
    let mut info = SignalInfo([0; SIGINFO_SIZE]);
    // SAFETY: GETSIGINFO writes one `siginfo_t`.
    unsafe { request(libc::PTRACE_GETSIGINFO, tid, 0, info.0.as_mut_ptr() as usize) }?;
    Ok(info)
}

pub fn set_signal_info(tid: Pid, info: &SignalInfo) -> io::Result<()> {
    // SAFETY: SETSIGINFO reads one `siginfo_t`.
    unsafe { request(libc::PTRACE_SETSIGINFO, tid, 0, info.0.as_ptr() as usize) }.map(drop)
}

/// Whether a trap or a fault has been raised for this thread that it has not yet stopped for.
pub fn has_queued_trap(tid: Pid) -> bool {
    let mut queued = [[0u8; SIGINFO_SIZE]; 8];
    let arguments = libc::ptrace_peeksiginfo_args { off: 0, flags: 0, nr: queued.len() as i32 };
    // SAFETY: PEEKSIGINFO reads the arguments and writes at most `nr` structures.
    let count = unsafe {
        request(
            libc::PTRACE_PEEKSIGINFO,
            tid,
            &raw const arguments as usize,
            queued.as_mut_ptr() as usize,
        )
    };
    let mut queued = queued.into_iter().take(count.unwrap_or(0) as usize).map(SignalInfo);
    queued.any(|info| info.is_synchronous())
}

/// Fills `buffer` as the thread itself would: unlike /proc/PID/mem, this heeds the pages'
/// protection. It is quicker too.
pub fn read(tid: Pid, address: u64, buffer: &mut [u8]) -> bool {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: buffer.len() };
    // SAFETY: the call writes only to `buffer`; the other address is the traced process's.
    unsafe {
        libc::process_vm_readv(tid, &raw const local, 1, &raw const remote, 1, 0)
            == buffer.len() as isize
    }
}

/// [`read`]s up to eight bytes as a number.
pub fn load(tid: Pid, address: u64, size: usize) -> Option<u64> {
    let mut bytes = [0u8; 8];
    read(tid, address, &mut bytes[..size.min(8)]).then(|| u64::from_le_bytes(bytes))
}

/// Whether a system-call stop is the entry, not the return.
pub fn is_syscall_entry(tid: Pid) -> io::Result<bool> {
    let mut operation = 0u8;
    // SAFETY: GET_SYSCALL_INFO writes at most the one byte that it is told there is room for.
    unsafe { request(libc::PTRACE_GET_SYSCALL_INFO, tid, 1, &raw mut operation as usize) }?;
    Ok(operation == libc::PTRACE_SYSCALL_INFO_ENTRY)
}
