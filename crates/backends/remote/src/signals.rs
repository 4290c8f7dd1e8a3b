//! The protocol numbers signals in its own way.

use wb_target::Signal;

pub const INTERRUPT: u8 = 2;
pub const TRAP: u8 = 5;

/// Linux's signals for the protocol's numbers from 1 on, with 0 where Linux has none.
const CLASSIC: [Signal; 33] = {
    use libc::*;
    [
        SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, 0, SIGFPE, SIGKILL, SIGBUS, SIGSEGV,
        SIGSYS, SIGPIPE, SIGALRM, SIGTERM, SIGURG, SIGSTOP, SIGTSTP, SIGCONT, SIGCHLD, SIGTTIN,
        SIGTTOU, SIGIO, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH, 0, SIGUSR1, SIGUSR2,
        SIGPWR, SIGPOLL,
    ]
};

pub fn from_wire(number: u8) -> Option<Signal> {
    match number {
        1..=33 => Some(CLASSIC[usize::from(number) - 1]).filter(|&signal| signal != 0),
        45..=75 => Some(Signal::from(number) - 12),
        77 => Some(32),
        78 => Some(64),
        _ => None,
    }
}

pub fn to_wire(signal: Signal) -> Option<u8> {
    (1..=78).find(|&number| from_wire(number) == Some(signal))
}
