//! The little of the C library that is needed, for x86-64 Linux.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};

pub const ENOENT: c_int = 2;
pub const EINTR: c_int = 4;
pub const EIO: c_int = 5;
pub const ENOMEM: c_int = 12;
pub const ENODEV: c_int = 19;
pub const EINVAL: c_int = 22;
pub const ETIMEDOUT: c_int = 110;

pub const CLOEXEC: c_int = 0o2_000_000;
pub const READ_WRITE: c_int = 3;
pub const MAP_SHARED: c_int = 1;
pub const MAP_PRIVATE_ANONYMOUS: c_int = 0x22;
pub const MAP_FAILED: *mut c_void = usize::MAX as *mut c_void;
const F_DUPFD_CLOEXEC: c_int = 1030;
const SYS_FSTAT: c_long = 5;
const SYS_SIGPROCMASK: c_long = 14;
const SYS_FUTEX: c_long = 202;
const FUTEX_WAIT_BITSET: c_int = 9;
const FUTEX_WAKE_BITSET: c_int = 10;

#[repr(C)]
pub struct Timespec {
    seconds: i64,
    nanoseconds: i64,
}

#[link(name = "c")]
#[link(name = "dl")]
unsafe extern "C" {
    pub static environ: *const *const c_char;
    pub safe fn abort() -> !;
    pub safe fn __errno_location() -> *mut c_int;
    pub safe fn close(fd: c_int) -> c_int;
    pub safe fn ftruncate(fd: c_int, size: u64) -> c_int;
    fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int;
    fn dladdr(address: u64, information: *mut [*const c_char; 4]) -> c_int;
    safe fn dlerror() -> *const c_char;
    pub safe fn pthread_self() -> u64;
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    fn write(fd: c_int, bytes: *const u8, size: usize) -> isize;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub fn unsetenv(name: *const c_char) -> c_int;
    pub fn pread(fd: c_int, bytes: *mut c_void, size: usize, offset: u64) -> isize;
    pub fn recvmsg(fd: c_int, message: *mut c_void, flags: c_int) -> isize;
    pub fn munmap(address: *mut c_void, size: usize) -> c_int;
    pub fn madvise(address: *mut c_void, size: usize, advice: c_int) -> c_int;
    pub fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
    pub fn mmap(
        at: *mut c_void,
        size: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: u64,
    ) -> *mut c_void;
    pub fn recv(fd: c_int, bytes: *mut c_void, size: usize, flags: c_int) -> isize;
    pub fn send(fd: c_int, bytes: *const c_void, size: usize, flags: c_int) -> isize;
    pub fn sendmsg(fd: c_int, message: *const c_void, flags: c_int) -> isize;
    pub fn socketpair(domain: c_int, kind: c_int, protocol: c_int, fds: &mut [c_int; 2]) -> c_int;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub safe fn __register_atfork(
        prepare: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        owner: usize,
    ) -> c_int;
}

pub fn errno() -> c_int {
    // SAFETY: the C library returns this thread's own variable.
    unsafe { *__errno_location() }
}

/// Sets `errno` and gives the usual -1.
pub fn fail(error: c_int) -> c_int {
    // SAFETY: as in `errno`.
    unsafe { *__errno_location() = error };
    -1
}

pub fn keeping_errno(work: impl FnOnce()) {
    let before = errno();
    work();
    fail(before);
}

pub fn thread_id() -> u32 {
    const SYS_GETTID: c_long = 186;
    // SAFETY: this call takes nothing.
    unsafe { syscall(SYS_GETTID) as u32 }
}

/// # Safety
/// It must be null, or a C string that outlives the result.
pub unsafe fn text<'a>(start: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller vouches for it.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) })
}

pub fn complain(message: &[u8]) {
    // SAFETY: the pointer and length are those of a slice.
    unsafe { write(2, message.as_ptr(), message.len()) };
}

/// A copy of a descriptor that is none of the standard three and does not survive `exec`.
pub fn duplicate(fd: c_int) -> c_int {
    // SAFETY: this command takes an integer.
    unsafe { fcntl(fd, F_DUPFD_CLOEXEC, 3) }
}

/// The device and inode numbers of an open file.
pub fn file_identity(fd: c_int) -> Option<[u64; 2]> {
    let mut status = [0u64; 18];
    // SAFETY: `status` has the size of the kernel's `struct stat`.
    (unsafe { syscall(SYS_FSTAT, fd, status.as_mut_ptr()) } == 0).then_some([status[0], status[1]])
}

pub fn deadline_after(milliseconds: u32) -> Timespec {
    let mut now = Timespec { seconds: 0, nanoseconds: 0 };
    // SAFETY: clock 1 is the monotonic clock, and `now` is a `struct timespec`.
    unsafe { clock_gettime(1, &mut now) };
    let nanoseconds = now.nanoseconds + i64::from(milliseconds) * 1_000_000;
    Timespec {
        seconds: now.seconds + nanoseconds / 1_000_000_000,
        nanoseconds: nanoseconds % 1_000_000_000,
    }
}

/// Sleeps while `word` holds `expected`. False once the deadline has passed.
pub fn futex_wait(word: &AtomicU32, expected: u32, bits: u32, deadline: Option<&Timespec>) -> bool {
    let deadline = deadline.map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: both pointers come from references, and a null deadline means none.
    let result = unsafe {
        syscall(SYS_FUTEX, word.as_ptr(), FUTEX_WAIT_BITSET, expected, deadline, 0usize, bits)
    };
    result == 0 || errno() != ETIMEDOUT
}

pub fn futex_wake(word: &AtomicU32, bits: u32) {
    // SAFETY: the pointer comes from a reference, and waking uses no other.
    unsafe {
        syscall(SYS_FUTEX, word.as_ptr(), FUTEX_WAKE_BITSET, c_int::MAX, 0usize, 0usize, bits)
    };
}

/// A futex: 0 free, 1 held, 2 held with waiters.
pub struct Lock(AtomicU32);

impl Lock {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn take(&self) {
        if self.0.compare_exchange(0, 1, SeqCst, SeqCst).is_err() {
            while self.0.swap(2, SeqCst) != 0 {
                futex_wait(&self.0, 2, u32::MAX, None);
            }
        }
    }

    pub fn release(&self) {
        if self.0.swap(0, SeqCst) == 2 {
            futex_wake(&self.0, u32::MAX);
        }
    }

    pub fn hold<T>(&self, work: impl FnOnce() -> T) -> T {
        self.take();
        let result = work();
        self.release();
        result
    }
}

/// What is looked for once, and may not be there.
pub struct Once<T> {
    state: AtomicU32,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: one thread writes the value, before any reads it.
unsafe impl<T: Sync> Sync for Once<T> {}

impl<T> Once<T> {
    const NEW: u32 = 0;
    const LOOKING: u32 = 1;
    const DONE: u32 = 2;

    pub const fn new() -> Self {
        Self { state: AtomicU32::new(Self::NEW), value: UnsafeCell::new(None) }
    }

    /// Waits a little for another thread that is looking, but not for one that a debugger holds.
    pub fn get(&self, find: impl FnOnce() -> Option<T>) -> Option<&T> {
        if self.state.load(SeqCst) != Self::DONE {
            if self.state.compare_exchange(Self::NEW, Self::LOOKING, SeqCst, SeqCst).is_ok() {
                // SAFETY: no other thread has got this far.
                unsafe { *self.value.get() = find() };
                self.state.store(Self::DONE, SeqCst);
                futex_wake(&self.state, u32::MAX);
            }
            futex_wait(&self.state, Self::LOOKING, u32::MAX, Some(&deadline_after(200)));
        }
        // SAFETY: it is not written again.
        (self.state.load(SeqCst) == Self::DONE).then(|| unsafe { (*self.value.get()).as_ref() })?
    }
}

/// No handler of the program's runs on this thread meanwhile.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    const SIG_SETMASK: c_int = 2;
    let all = u64::MAX;
    let mut former = 0u64;
    // SAFETY: the masks are 8 bytes.
    unsafe { syscall(SYS_SIGPROCMASK, SIG_SETMASK, &all, &mut former, 8usize) };
    let result = work();
    // SAFETY: as above.
    unsafe { syscall(SYS_SIGPROCMASK, SIG_SETMASK, &former, 0usize, 8usize) };
    result
}

pub const RTLD_DEFAULT: *mut c_void = core::ptr::null_mut();
pub const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// This library defines a `dlsym` of its own.
pub fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
    if ADDRESS.load(Relaxed).is_null() {
        // SAFETY: the names are C strings.
        let address = unsafe { dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) };
        assert!(!address.is_null());
        ADDRESS.store(address, Relaxed);
    }
    // SAFETY: that is its type.
    unsafe { core::mem::transmute::<*mut c_void, Dlsym>(ADDRESS.load(Relaxed)) }
}

/// A failure is not left for the program's `dlerror`.
fn found(address: *mut c_void) -> Option<*mut c_void> {
    if address.is_null() {
        dlerror();
        return None;
    }
    Some(address)
}

pub fn open_library(name: &CStr) -> Option<*mut c_void> {
    const LAZY: c_int = 1;
    // SAFETY: the name is a C string.
    found(unsafe { dlopen(name.as_ptr(), LAZY) })
}

/// # Safety
/// `library` must be a handle, and `T` a pointer of the symbol's type or a number of that size.
pub unsafe fn find<T: Copy>(library: *mut c_void, name: &CStr) -> Option<T> {
    // SAFETY: the caller vouches for both.
    unsafe { found(real_dlsym()(library, name.as_ptr())).map(|it| core::mem::transmute_copy(&it)) }
}

pub struct Place {
    #[cfg_attr(not(checks), allow(dead_code, reason = "only the checks ask"))]
    pub file: Option<&'static CStr>,
    pub symbol: Option<&'static CStr>,
}

/// The names last for as long as the library that has the address.
pub fn place_of(address: u64) -> Place {
    let mut information = [core::ptr::null(); 4];
    // SAFETY: the array has the layout of `Dl_info`, in which these two are names or null.
    unsafe {
        dladdr(address, &mut information);
        Place { file: text(information[0]), symbol: text(information[2]) }
    }
}

/// The definition of a function that ours hides, looked up on first use.
pub struct Hidden {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Hidden {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(core::ptr::null_mut()) }
    }

    /// `name` ends with a zero byte.
    pub const fn named(name: &'static str) -> Self {
        match CStr::from_bytes_with_nul(name.as_bytes()) {
            Ok(name) => Self::new(name),
            Err(_) => panic!(),
        }
    }

    /// # Safety
    /// `F` must be a function pointer of the hidden function's type.
    pub unsafe fn get<F: Copy>(&self) -> F {
        // SAFETY: the caller names the type.
        unsafe { self.try_get() }.expect("the program has called it")
    }

    /// For a function that an older runtime lacks.
    ///
    /// # Safety
    /// As for `get`.
    pub unsafe fn try_get<F: Copy>(&self) -> Option<F> {
        let known = Some(self.address.load(Relaxed)).filter(|address| !address.is_null());
        // SAFETY: the caller names the type.
        known.or_else(|| self.find()).map(|address| unsafe { core::mem::transmute_copy(&address) })
    }

    /// Whether this is the definition that is hidden, as it becomes if none has been looked up.
    pub fn adopt(&self, address: *mut c_void) -> bool {
        let former =
            self.address.compare_exchange(core::ptr::null_mut(), address, Relaxed, Relaxed);
        !address.is_null() && former.err().is_none_or(|known| known == address)
    }

    #[cold]
    fn find(&self) -> Option<*mut c_void> {
        let dlsym = real_dlsym();
        const LAZY_IF_LOADED: c_int = 5;
        // SAFETY: the names are C strings, and each handle is a pseudo-handle or one that `dlopen`
        // gave.
        let address = unsafe {
            let mut address = dlsym(RTLD_NEXT, self.name.as_ptr());
            if address.is_null() {
                // The C library keeps `__xstat` only for old programs.
                address = dlvsym(RTLD_NEXT, self.name.as_ptr(), c"GLIBC_2.2.5".as_ptr());
            }
            // Python loads the runtime with `RTLD_LOCAL`, where `RTLD_NEXT` does not look.
            let hip =
                [c"libamdhip64.so.7", c"libamdhip64.so.6", c"libamdhip64.so.5", c"libamdhip64.so"];
            let others = [
                c"libhsa-runtime64.so.1",
                c"libhsa-runtime64.so",
                c"libgomp.so.1",
                c"libcuda.so.1",
            ];
            for runtime in others.into_iter().chain(hip) {
                if address.is_null() {
                    let library = dlopen(runtime.as_ptr(), LAZY_IF_LOADED);
                    if !library.is_null() {
                        address = dlsym(library, self.name.as_ptr());
                    }
                }
            }
            address
        };
        self.address.store(address, Relaxed);
        found(address)
    }
}
