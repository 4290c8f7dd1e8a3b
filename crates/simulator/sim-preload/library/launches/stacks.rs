//! Finds the calling thread's stack among those that have been noted, or else notes it.
//!
//! Unwinding costs many times what a launch does. So a stack is unwound once, and after that it is
//! recognised by its return addresses being where they were.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Notes, python};
use crate::c::{self, Once};
use crate::launch_format::{NATIVE_FRAMES, WORDS, item, mix};

const KNOWN: usize = 1 << 15;
/// How many stacks are tried before one is replaced.
const MOST_TRIES: usize = 24;

/// By a key's low bits: the position of a stack, or zero. The key is the word before the stack.
pub struct Known([AtomicU64; KNOWN]);

type Visit = unsafe extern "C" fn(context: *mut c_void, walk: &mut Walk) -> c_int;

struct Unwinder {
    backtrace: unsafe extern "C" fn(Visit, &mut Walk) -> c_int,
    pc: unsafe extern "C" fn(*mut c_void) -> u64,
    stack_pointer: unsafe extern "C" fn(*mut c_void) -> u64,
}

struct Walk {
    unwinder: &'static Unwinder,
    innermost: u64,
    frames: [[u64; 2]; NATIVE_FRAMES],
    count: usize,
}

fn unwinder() -> Option<&'static Unwinder> {
    static UNWINDER: Once<Unwinder> = Once::new();
    // SAFETY: these are the functions' types.
    UNWINDER.get(|| unsafe {
        let library = c::open_library(c"libgcc_s.so.1")?;
        Some(Unwinder {
            backtrace: c::find(library, c"_Unwind_Backtrace")?,
            pc: c::find(library, c"_Unwind_GetIP")?,
            stack_pointer: c::find(library, c"_Unwind_GetCFA")?,
        })
    })
}

unsafe extern "C" fn visit(context: *mut c_void, walk: &mut Walk) -> c_int {
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;
    // SAFETY: the unwinder has just read the word below the frame's stack pointer.
    unsafe {
        let pc = (walk.unwinder.pc)(context);
        let slot = (walk.unwinder.stack_pointer)(context) - 8;
        if slot < walk.innermost {
            return GO_ON;
        }
        // A frame that a signal has interrupted has no such slot.
        if pc == 0 || walk.count == NATIVE_FRAMES || *(slot as *const u64) != pc {
            return STOP;
        }
        walk.frames[walk.count] = [slot, pc];
    }
    walk.count += 1;
    GO_ON
}

enum Comparison {
    Same,
    /// With what the stack has where it first differs.
    Differs(u64),
    Forgotten,
}

impl Notes {
    fn word(&self, position: u64) -> &AtomicU64 {
        &self.words[(position % WORDS) as usize]
    }

    /// A stack that is still in use is noted again long before it is written over.
    fn is_recent(&self, position: u64) -> bool {
        self.words_written.load(Acquire) - position < WORDS / 2
    }

    fn compare(&self, position: u64) -> Comparison {
        let end = position + self.word(position).load(Acquire);
        for at in (position + 1..=end).step_by(3) {
            let [item, slot, noted] = [0, 1, 2].map(|it| self.word(at + it).load(Acquire));
            if !self.is_recent(position) {
                return Comparison::Forgotten;
            }
            if item != item::NATIVE {
                break;
            }
            // SAFETY: the stack starts where the noted one did and has had the same calls so far,
            // so this is a frame's return address now too.
            let present = unsafe { (slot as *const u64).read_volatile() };
            if present != noted {
                return Comparison::Differs(present);
            }
        }
        Comparison::Same
    }

    #[cold]
    fn add_stack(&self, key: u64, innermost: u64) -> u64 {
        let mut walk = unwinder().map(|unwinder| Walk {
            unwinder,
            innermost,
            frames: [[0; 2]; NATIVE_FRAMES],
            count: 0,
        });
        if let Some(walk) = &mut walk {
            // SAFETY: `visit` takes that argument.
            unsafe { (walk.unwinder.backtrace)(visit, walk) };
        }
        let frames = walk.as_ref().map_or(&[][..], |walk| &walk.frames[..walk.count]);
        let encode = |put: &mut dyn FnMut(u64)| {
            for &[slot, pc] in frames {
                [item::NATIVE, slot, pc].into_iter().for_each(&mut *put);
            }
            let has_python = python::encode(put);
            if frames.len() == NATIVE_FRAMES && !has_python {
                put(item::CUT);
            }
        };
        let mut length = 0;
        encode(&mut |_| length += 1);
        let mut at = self.words_written.fetch_add(2 + length, Relaxed);
        let position = at + 1;
        let mut put = |word| {
            self.word(at).store(word, Release);
            at += 1;
        };
        put(key);
        put(length);
        encode(&mut put);
        position
    }
}

/// Gives the stack's position among the words.
pub fn current(notes: &Notes, innermost: u64) -> u64 {
    let entry = |key: u64| &notes.known_stacks.0[key as usize % KNOWN];
    let mut key = mix(python::fingerprint(), innermost);
    for _ in 0..MOST_TRIES {
        let position = entry(key).load(Acquire);
        if position == 0 || !notes.is_recent(position) {
            break;
        }
        if notes.word(position - 1).load(Acquire) != key {
            key = mix(key, 0);
            continue;
        }
        match notes.compare(position) {
            Comparison::Same => return position,
            Comparison::Differs(present) => key = mix(key, present),
            Comparison::Forgotten => break,
        }
    }
    let position = notes.add_stack(key, innermost);
    entry(key).store(position, Release);
    position
}
