//! Starts the reporter of a crash, and then lets the signal end the program.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::fmt::Write;
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::c::{self, Action, Context, Hidden};
use crate::protocol::{FATAL, REPORT_ARGUMENT, REPORTER_VARIABLE};

const SYS_CLOSE: c_long = 3;
const SYS_NANOSLEEP: c_long = 35;
const SYS_EXECVE: c_long = 59;
const SYS_WAIT4: c_long = 61;
const SYS_PRCTL: c_long = 157;
const SYS_TGKILL: c_long = 234;
const SYS_TGSIGQUEUEINFO: c_long = 297;

/// The variables that the reporter reads. The program's others are not meant for it.
const VARIABLES: [&str; 3] = ["WAVEBREAK_", "HOME=", "XDG_CACHE_HOME="];

unsafe extern "C" {
    fn __clone(
        function: unsafe extern "C" fn(*const *const c_char) -> c_int,
        stack_end: *mut u128,
        flags: c_int,
        argument: *const *const c_char,
    ) -> c_int;
}

/// Strings, and the list of them that `execve` takes. It must not be moved once it has one.
struct Strings<const BYTES: usize, const COUNT: usize> {
    bytes: [u8; BYTES],
    used: usize,
    list: [*const c_char; COUNT],
    count: usize,
}

impl<const BYTES: usize, const COUNT: usize> Strings<BYTES, COUNT> {
    const EMPTY: Self = Self { bytes: [0; _], used: 0, list: [null(); _], count: 0 };

    /// One that does not fit is left out.
    fn push(&mut self, text: &[u8]) -> Option<*const c_char> {
        let room = self.bytes.get_mut(self.used..self.used + text.len() + 1)?;
        let [entry, _null] = self.list.get_mut(self.count..)?.first_chunk_mut()?;
        room.iter_mut().zip(text).for_each(|(place, byte)| *place = *byte);
        *entry = room.as_ptr().cast();
        self.used += room.len();
        self.count += 1;
        Some(*entry)
    }
}

#[derive(Default)]
struct Digits {
    bytes: [u8; 20],
    count: usize,
}

impl Write for Digits {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        let room = self.bytes.iter_mut().skip(self.count);
        room.zip(text.bytes()).for_each(|(place, byte)| *place = byte);
        self.count += text.len();
        Ok(())
    }
}

/// It is copied at the start, since what crashes a program often ruins its stack or its heap.
struct Reporter {
    path: UnsafeCell<*const c_char>,
    environment: UnsafeCell<Strings<{ 32 << 10 }, 64>>,
}

// SAFETY: it is written only by `prepare`, while the program is loaded.
unsafe impl Sync for Reporter {}

static REPORTER: Reporter =
    Reporter { path: UnsafeCell::new(null()), environment: UnsafeCell::new(Strings::EMPTY) };
/// The process and the thread that is being reported. A child may have its parent's.
static CRASHING: AtomicU64 = AtomicU64::new(0);
/// The reporter sets it.
static IS_ATTACHED: AtomicBool = AtomicBool::new(false);
static EXIT: Hidden = Hidden::new(c"_exit");

pub fn prepare() {
    EXIT.address();
    // SAFETY: nothing else uses the reporter yet, and `environ` is null or ends with null.
    unsafe {
        let mut entry = c::environ;
        while !entry.is_null() && !(*entry).is_null() {
            let text = CStr::from_ptr(*entry).to_bytes();
            let value = text.strip_prefix(REPORTER_VARIABLE.as_bytes());
            if VARIABLES.iter().any(|prefix| text.starts_with(prefix.as_bytes()))
                && let Some(copy) = (*REPORTER.environment.get()).push(text)
                && value.is_some_and(|value| value.starts_with(b"="))
            {
                *REPORTER.path.get() = copy.add(REPORTER_VARIABLE.len() + 1);
            }
            entry = entry.add(1);
        }
    }
}

/// The C library's sleeps would let the thread be cancelled.
fn nap() {
    // SAFETY: that is a `struct timespec`.
    unsafe { c::syscall(SYS_NANOSLEEP, &[0i64, 2_000_000], 0usize) };
}

fn own_ids() -> u64 {
    (c::getpid() as u64) << 32 | c::thread_id() as u64
}

fn is_another_threads(crashing: u64) -> bool {
    crashing >> 32 == c::getpid() as u64 && crashing != own_ids()
}

/// Without us the crash would have ended the program already, with its own status.
extern "C" fn wait_for_crash() {
    while is_another_threads(CRASHING.load(SeqCst)) {
        nap();
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = wait_for_crash;

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    wait_for_crash();
    // SAFETY: that is its type.
    unsafe { EXIT.get::<extern "C" fn(c_int) -> !>()(status) }
}

/// # Safety
/// It is for a child that has not yet run a program. `arguments` must end with null.
unsafe extern "C" fn become_reporter(arguments: *const *const c_char) -> c_int {
    // A program that has used up its descriptors would leave none for the reporter.
    const FREED_FILES: core::ops::Range<c_int> = 3..1024;
    // SAFETY: the child has its own files and actions, and `prepare` is done with the reporter.
    unsafe {
        FREED_FILES.for_each(|file| _ = c::syscall(SYS_CLOSE, file));
        (1..=64).for_each(|signal| _ = c::__sigaction(signal, &Action::default(), null_mut()));
        c::set_signal_mask(0);
        let variables = (*REPORTER.environment.get()).list.as_ptr();
        c::syscall(SYS_EXECVE, *REPORTER.path.get(), arguments, variables) as c_int
    }
}

/// `posix_spawn` would need new memory, and a program often crashes for want of that.
fn start_reporter(signal: c_int, fatality: u64) -> Option<c_int> {
    const AS_VFORK: c_int = 0x4111;
    const PR_SET_PTRACER: c_int = 0x5961_6d61;
    let mut arguments = Strings::<128, 8>::EMPTY;
    arguments.push(b"wavebreak");
    arguments.push(REPORT_ARGUMENT.as_bytes());
    let [process, thread, signal] = [c::getpid(), c::thread_id(), signal].map(|it| it as u64);
    for number in [process, thread, signal, IS_ATTACHED.as_ptr() as u64, fatality] {
        let mut digits = Digits::default();
        _ = write!(digits, "{number}");
        arguments.push(digits.bytes.get(..digits.count)?);
    }
    let mut stack = [0u128; 128];
    let stack_end = stack.as_mut_ptr_range().end;
    // SAFETY: the list ends with null, and we wait for as long as the child uses our memory.
    let pid = unsafe {
        // Under Yama, this lets our descendants attach.
        c::syscall(SYS_PRCTL, PR_SET_PTRACER, process, 0usize, 0usize, 0usize);
        __clone(become_reporter, stack_end, AS_VFORK, arguments.list.as_ptr())
    };
    (pid > 0).then_some(pid)
}

/// Says whether it has attached, rather than ended.
fn await_reporter(pid: c_int) -> bool {
    const WNOHANG: c_int = 1;
    // SAFETY: nothing is written.
    let is_running = || unsafe { c::syscall(SYS_WAIT4, pid, 0usize, WNOHANG, 0usize) == 0 };
    while !IS_ATTACHED.load(SeqCst) && is_running() {
        nap();
    }
    IS_ATTACHED.swap(false, SeqCst)
}

/// If the signal is fatal, it ends the program as soon as its handler returns.
///
/// # Safety
/// The first three arguments must be a handler's.
pub unsafe fn report(
    signal: c_int,
    information: *mut c_void,
    context: *mut Context,
    fatality: u64,
) {
    let mask = c::set_signal_mask(!0);
    let claim = |crashing| (!is_another_threads(crashing)).then(own_ids);
    let before = loop {
        match CRASHING.fetch_update(SeqCst, SeqCst, claim) {
            Ok(before) => break before,
            Err(_) => nap(),
        }
    };
    // It comes again if another thread has set an action since the report.
    let is_reported = before == own_ids()
        || c::keeping_errno(|| start_reporter(signal, fatality).is_some_and(await_reporter));
    if !is_reported && fatality != FATAL {
        CRASHING.store(0, SeqCst);
        c::set_signal_mask(mask);
        return;
    }
    let (process, thread) = (c::getpid(), c::thread_id());
    // SAFETY: the caller vouches for the pointers, which a chaining handler may leave null.
    unsafe {
        c::__sigaction(signal, &Action::default(), null_mut());
        if c::syscall(SYS_TGSIGQUEUEINFO, process, thread, signal, information) != 0 {
            c::syscall(SYS_TGKILL, process, thread, signal);
        }
        match context.as_mut() {
            Some(context) => context.mask = !c::bit_of(signal),
            None => _ = c::set_signal_mask(!c::bit_of(signal)),
        }
    }
}
