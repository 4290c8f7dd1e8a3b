//! Ctrl-C while a script runs. The debugger keeps its own handlers, and passes the signal on.

use super::library::api;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

const SIGNALS: [i32; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

static IS_IN_SCRIPT: AtomicBool = AtomicBool::new(false);
static DEBUGGERS_THREAD: AtomicUsize = AtomicUsize::new(0);

fn own_thread() -> usize {
    // SAFETY: it has no preconditions, and may be called in a signal handler.
    unsafe { libc::pthread_self() as usize }
}

pub fn is_debuggers_thread() -> bool {
    DEBUGGERS_THREAD.load(Ordering::Relaxed) == own_thread()
}

pub fn is_in_script() -> bool {
    IS_IN_SCRIPT.load(Ordering::Relaxed)
}

/// On the debugger's thread, once.
pub fn install() -> std::io::Result<()> {
    DEBUGGERS_THREAD.store(own_thread(), Ordering::Relaxed);
    let interrupt = api().PyErr_SetInterrupt;
    for signal in SIGNALS {
        let pass_on = move || {
            if !is_in_script() {
                return;
            }
            // SAFETY: both may be called in a signal handler, and that thread outlives scripts.
            unsafe {
                if is_debuggers_thread() {
                    interrupt();
                } else {
                    // Only a signal to the script's own thread ends a `sleep`.
                    libc::pthread_kill(DEBUGGERS_THREAD.load(Ordering::Relaxed) as _, signal);
                }
            }
        };
        // SAFETY: the action uses only atomics and the calls above.
        unsafe { signal_hook::low_level::register(signal, pass_on) }?;
    }
    Ok(())
}

/// Says whether Ctrl-C is the script's, for the length of `work`.
pub fn directed<T>(to_script: bool, work: impl FnOnce() -> T) -> T {
    let before = IS_IN_SCRIPT.swap(to_script, Ordering::Relaxed);
    let result = work();
    IS_IN_SCRIPT.store(before, Ordering::Relaxed);
    result
}

/// Undoes what starting or ending Python does to the handling of signals. Programs would inherit
/// those that it ignores.
pub fn keeping_handlers<T>(work: impl FnOnce() -> T) -> T {
    let kept = [libc::SIGINT, libc::SIGPIPE, libc::SIGXFSZ].map(|signal| {
        // SAFETY: an all-zero action is valid, and this call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action);
            (signal, action)
        }
    });
    let result = work();
    for (signal, action) in kept {
        // SAFETY: the action is the one that was in force.
        unsafe { libc::sigaction(signal, &raw const action, std::ptr::null_mut()) };
    }
    result
}
