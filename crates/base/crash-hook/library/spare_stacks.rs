//! A stack for each thread's signals, so that an overflow of its own can be reported. The program
//! does not see it, and one of the program's own takes its place, unless that is small.

use core::ffi::{c_int, c_uint, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::c::{self, Context, Hidden, PAGE, SS_DISABLE, Stack};

/// The program's handlers run on it too, if they ask for a stack that they lack.
const SIZE: usize = 256 << 10;
/// A handler that aborts on a stack of these sizes may leave no room for a second signal, which
/// without us would have needed none. The kernel refuses a smaller one.
const SMALL_SIZES: core::ops::Range<usize> = 2 << 10..32 << 10;
/// A guard page, the stack, and a page for [`displaced`].
const MAPPED_SIZE: usize = PAGE + SIZE + PAGE;
const NO_STACK: Stack = Stack { start: 0, flags: SS_DISABLE, size: 0 };
const NO_KEY: c_uint = c_uint::MAX;

/// Has the start of each thread's stack.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);
static SIGALTSTACK: Hidden = Hidden::new(c"sigaltstack");

unsafe extern "C" {
    fn mmap(at: usize, size: usize, access: c_int, flags: c_int, fd: c_int, offset: u64) -> usize;
    fn mprotect(at: usize, size: usize, access: c_int) -> c_int;
    fn munmap(at: usize, size: usize) -> c_int;
    safe fn pthread_key_create(key: &mut c_uint, at_end: extern "C" fn(usize)) -> c_int;
    safe fn pthread_getspecific(key: c_uint) -> usize;
    safe fn pthread_setspecific(key: c_uint, value: usize) -> c_int;
}

fn own_stack() -> Option<Stack> {
    let key = Some(KEY.load(SeqCst)).filter(|&key| key != NO_KEY)?;
    let start = pthread_getspecific(key);
    (start != 0).then_some(Stack { start, flags: 0, size: SIZE })
}

/// The program's small stack that one of ours stands in for, or one of no size.
fn displaced(start: usize) -> *mut Stack {
    (start + SIZE) as *mut Stack
}

/// What the program takes the thread's signal stack to be.
fn as_the_program_knows(stack: Stack) -> Stack {
    let Some(own) = own_stack().filter(|own| own.start == stack.start) else { return stack };
    // SAFETY: it is mapped until the thread ends.
    let known = unsafe { *displaced(own.start) };
    if known.size == 0 { NO_STACK } else { Stack { flags: stack.flags, ..known } }
}

/// # Safety
/// As for `sigaltstack`.
unsafe fn exchange(new: *const Stack, old: *mut Stack) -> c_int {
    type Sigaltstack = unsafe extern "C" fn(*const Stack, *mut Stack) -> c_int;
    // SAFETY: that is its type.
    unsafe { SIGALTSTACK.get::<Sigaltstack>()(new, old) }
}

fn present_stack() -> Stack {
    let mut present = NO_STACK;
    // SAFETY: it only reads.
    unsafe { exchange(null(), &mut present) };
    present
}

fn allocate() -> Option<usize> {
    const READ_WRITE: c_int = 3;
    const PRIVATE_ANONYMOUS_STACK: c_int = 0x2_0022;
    if KEY.load(SeqCst) == NO_KEY {
        return None;
    }
    // SAFETY: the system chooses the place, and the page is the new mapping's.
    c::keeping_errno(|| unsafe {
        let guard = mmap(0, MAPPED_SIZE, READ_WRITE, PRIVATE_ANONYMOUS_STACK, -1, 0);
        (guard != usize::MAX).then(|| {
            mprotect(guard, PAGE, 0);
            guard + PAGE
        })
    })
}

fn adopt(start: usize) {
    pthread_setspecific(KEY.load(SeqCst), start);
    if present_stack().flags & SS_DISABLE != 0 {
        // SAFETY: it is mapped until the thread ends.
        unsafe { exchange(&Stack { start, flags: 0, size: SIZE }, null_mut()) };
    }
}

extern "C" fn release(start: usize) {
    // SAFETY: it came from `allocate`, and is unmapped only once the kernel has let go of it.
    unsafe {
        let next = Some(*displaced(start)).filter(|it| it.size > 0).unwrap_or(NO_STACK);
        if present_stack().start != start || exchange(&next, null_mut()) == 0 {
            munmap(start - PAGE, MAPPED_SIZE);
        }
    }
}

pub fn prepare() {
    let mut key = NO_KEY;
    pthread_key_create(&mut key, release);
    KEY.store(key, SeqCst);
    allocate().into_iter().for_each(adopt);
}

/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const Stack, old: *mut Stack) -> c_int {
    // SAFETY: the caller vouches for the pointers, and our stack is mapped until the thread ends.
    unsafe {
        let Some(own) = own_stack() else { return exchange(new, old) };
        let wanted = new.as_ref().copied();
        let small = wanted.filter(|it| it.flags == 0 && SMALL_SIZES.contains(&it.size));
        let is_replaced = small.is_some() || wanted.is_some_and(|it| it.flags == SS_DISABLE);
        let status = exchange(if is_replaced { &raw const own } else { new }, old);
        if let Some(old) = old.as_mut().filter(|_| status == 0) {
            *old = as_the_program_knows(*old);
        }
        if status == 0 && is_replaced {
            *displaced(own.start) = small.unwrap_or(NO_STACK);
        }
        status
    }
}

/// A new thread finds this at the start of its spare stack.
#[repr(C)]
struct Work {
    argument: usize,
    function: usize,
}

/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    function: usize,
    argument: usize,
) -> c_int {
    static HIDDEN: Hidden = Hidden::new(c"pthread_create");
    type Create = unsafe extern "C" fn(*mut c_void, *const c_void, usize, usize) -> c_int;
    // SAFETY: that is its type, and the caller vouches for the arguments.
    create_thread(Work { argument, function }, |work| unsafe {
        HIDDEN.get::<Create>()(thread, attributes, work.function, work.argument)
    })
}

/// It reaches the C library's own `pthread_create` directly.
///
/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(thread: *mut c_void, function: usize, argument: usize) -> c_int {
    static HIDDEN: Hidden = Hidden::new(c"thrd_create");
    type Create = unsafe extern "C" fn(*mut c_void, usize, usize) -> c_int;
    // SAFETY: that is its type, and the caller vouches for the arguments.
    create_thread(Work { argument, function }, |work| unsafe {
        HIDDEN.get::<Create>()(thread, work.function, work.argument)
    })
}

fn create_thread(work: Work, create: impl Fn(Work) -> c_int) -> c_int {
    let Some(stack) = allocate() else { return create(work) };
    // SAFETY: the new stack is not in use yet.
    unsafe { (stack as *mut Work).write(work) };
    let status = create(Work { argument: stack, function: start_thread as *const () as usize });
    if status != 0 {
        release(stack);
    }
    status
}

/// It jumps to the thread's own function, and so leaves no frame to be shown or unwound.
#[unsafe(naked)]
unsafe extern "C" fn start_thread(stack: *const Work) {
    unsafe extern "C" fn settle(stack: *const Work) -> Work {
        // SAFETY: `create_thread` has written it.
        let work = unsafe { stack.read() };
        adopt(stack as usize);
        work
    }
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {}",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rax",
        "jmp rdx",
        ".cfi_endproc",
        sym settle,
    )
}

pub enum Delivery {
    /// The signal's frame is where the program expects it.
    Here,
    /// It has been copied there. The distance wraps.
    Moved { by: usize },
    /// The stack has overflowed, so the kernel would have ended the program.
    NoRoom,
}

/// Puts a signal's frame on the stack that the program's handler expects.
///
/// # Safety
/// `context` must be that of the signal which is being handled.
pub unsafe fn deliver(context: *mut Context, wants_signal_stack: bool) -> Delivery {
    const RED_ZONE: usize = 128;
    const FLOAT_ALIGNMENT: usize = 64;
    // SAFETY: the caller vouches for it.
    let Some(&Context { signal_stack, stack_pointer, float_state, .. }) =
        (unsafe { context.as_ref() })
    else {
        return Delivery::Here;
    };
    let range = signal_stack.start..signal_stack.start + signal_stack.size;
    // The frame starts with the handler's return address.
    let frame = context as usize - size_of::<usize>();
    let has_switched = range.contains(&frame) && !range.contains(&stack_pointer);
    if !has_switched || wants_signal_stack && as_the_program_knows(signal_stack).size > 0 {
        return Delivery::Here;
    }
    // Go finds our stack by a raw system call and counts on it, as its goroutines' have no room.
    if wants_signal_stack {
        let has_overflowed = !c::can_read(stack_pointer.wrapping_sub(RED_ZONE));
        return if has_overflowed { Delivery::NoRoom } else { Delivery::Here };
    }
    let by = stack_pointer.wrapping_sub(RED_ZONE + range.end) & !(FLOAT_ALIGNMENT - 1);
    let mut words = (frame..range.end - 8).step_by(PAGE).chain([range.end - 8]);
    // SAFETY: the copy is below the red zone, and is made only if all its pages can be written.
    unsafe {
        if !words.all(|word| c::try_writing(word.wrapping_add(by))) {
            return Delivery::NoRoom;
        }
        core::ptr::copy(frame as *const u8, frame.wrapping_add(by) as *mut u8, range.end - frame);
        if float_state != 0 {
            (*context.wrapping_byte_add(by)).float_state = float_state.wrapping_add(by);
        }
    }
    Delivery::Moved { by }
}
