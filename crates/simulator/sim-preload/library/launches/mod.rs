//! Notes where each kernel is launched from, for the debugger to read when it is asked.

mod hooks;
mod late_faults;
mod python;
mod requests;
mod stacks;

#[cfg(checks)]
pub use hooks::before_followed_call;
pub use hooks::stub_for;

use core::cell::UnsafeCell;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, fence};

use crate::c;
use crate::launch_format::{LAUNCHES, Launch, WORDS};

/// The format's header and rings, and then what only the library reads.
#[repr(C)]
struct Notes {
    launches_made: AtomicU64,
    words_written: AtomicU64,
    launches: UnsafeCell<[Launch; LAUNCHES as usize]>,
    words: [AtomicU64; WORDS as usize],
    known_stacks: stacks::Known,
}

#[unsafe(export_name = "wavebreak_launch_notes_1")]
static NOTES: AtomicPtr<Notes> = AtomicPtr::new(null_mut());

fn is_wanted() -> bool {
    static UNWANTED: c::Once<()> = c::Once::new();
    // SAFETY: the name is a C string, and so is the value.
    let value = || unsafe { c::text(c::getenv(c"WAVEBREAK_NOTE_LAUNCHES".as_ptr())) };
    UNWANTED.get(|| (value() == Some(c"0")).then_some(())).is_none()
}

fn notes() -> Option<&'static Notes> {
    if NOTES.load(Acquire).is_null() {
        let size = size_of::<Notes>();
        // SAFETY: the system chooses the place, and only a mapping that nobody has seen is removed.
        unsafe {
            let new = c::mmap(null_mut(), size, c::READ_WRITE, c::MAP_PRIVATE_ANONYMOUS, -1, 0);
            if new != c::MAP_FAILED
                && NOTES.compare_exchange(null_mut(), new.cast(), AcqRel, Acquire).is_err()
            {
                c::munmap(new, size);
            }
        }
    }
    // SAFETY: it is never unmapped, and zeros are valid notes.
    unsafe { NOTES.load(Acquire).as_ref() }
}

/// `innermost` is where the return address of the program's call is, if its stack is wanted.
fn note(launch: Launch, innermost: Option<*const u64>) {
    let Some(notes) = notes() else { return };
    let stack = innermost.map_or(0, |innermost| stacks::current(notes, innermost as u64));
    let index = notes.launches_made.fetch_add(1, Relaxed);
    let slot = notes.launches.get().cast::<Launch>().wrapping_add((index % LAUNCHES) as usize);
    // SAFETY: the slot is this thread's until the ring has gone round, and only a debugger reads it.
    unsafe {
        (&raw mut (*slot).number).write_volatile(0);
        fence(Release);
        slot.write(Launch { number: 0, stack, thread: c::thread_id(), ..launch });
        fence(Release);
        (&raw mut (*slot).number).write_volatile(index + 1);
    }
}
