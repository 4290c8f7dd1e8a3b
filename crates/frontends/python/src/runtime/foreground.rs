//! A program that runs in the foreground has the terminal, and so gets Ctrl-C. A script that is
//! called meanwhile borrows the terminal once it has taken so long that the user may want to end it.
//! Taking it sooner would stop the program's other threads whenever they read from it.

use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(300);

struct Call {
    began: Instant,
    /// The program's process group.
    group: libc::pid_t,
    has_terminal: bool,
}

static CALL: Mutex<Option<Call>> = Mutex::new(None);
static BEGUN: Condvar = Condvar::new();

/// False if `from` did not have it.
fn pass_terminal(from: libc::pid_t, to: libc::pid_t) -> bool {
    // SAFETY: neither call takes a pointer.
    wb_sys::signals::with_blocked(libc::SIGTTOU, || unsafe {
        libc::tcgetpgrp(libc::STDIN_FILENO) == from && libc::tcsetpgrp(libc::STDIN_FILENO, to) == 0
    })
}

fn own_group() -> libc::pid_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::getpgrp() }
}

fn watch() {
    loop {
        let call = CALL.lock().and_then(|call| BEGUN.wait_while(call, |call| call.is_none()));
        if let Some(call) = &mut *call.unwrap_or_else(PoisonError::into_inner)
            && !call.has_terminal
            && call.began.elapsed() > PATIENCE
            && super::interrupts::is_in_script()
        {
            call.has_terminal = pass_terminal(call.group, own_group());
        }
        std::thread::sleep(PATIENCE / 6);
    }
}

/// `program` is the process that may have the terminal.
pub fn interruptibly<T>(program: Option<u32>, script: impl FnOnce() -> T) -> T {
    static WATCHER: Once = Once::new();
    let lock = || CALL.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(pid) = program.filter(|_| lock().is_none()) else { return script() };
    WATCHER.call_once(|| drop(std::thread::Builder::new().name("scripts".into()).spawn(watch)));
    // SAFETY: it takes no pointer.
    let group = unsafe { libc::getpgid(pid.cast_signed()) };
    *lock() = Some(Call { began: Instant::now(), group, has_terminal: false });
    BEGUN.notify_one();
    let result = script();
    if lock().take().is_some_and(|call| call.has_terminal) {
        pass_terminal(own_group(), group);
    }
    result
}
