//! Signals' names, and what to do when the program gets one.

use wb_target::Signal;

pub const SIGHUP: Signal = 1;
pub const SIGINT: Signal = 2;
pub const SIGQUIT: Signal = 3;
pub const SIGTRAP: Signal = 5;
pub const SIGFPE: Signal = 8;
pub const SIGSEGV: Signal = 11;
pub const SIGTERM: Signal = 15;
pub const SIGXFSZ: Signal = 25;
pub const LAST: Signal = 64;

/// Linux's signals 1 to 31.
const CLASSIC: [(&str, &str); 31] = [
    ("SIGHUP", "Hangup"),
    ("SIGINT", "Interrupt"),
    ("SIGQUIT", "Quit"),
    ("SIGILL", "Illegal instruction"),
    ("SIGTRAP", "Trace/breakpoint trap"),
    ("SIGABRT", "Aborted"),
    ("SIGBUS", "Bus error"),
    ("SIGFPE", "Arithmetic exception"),
    ("SIGKILL", "Killed"),
    ("SIGUSR1", "User defined signal 1"),
    ("SIGSEGV", "Segmentation fault"),
    ("SIGUSR2", "User defined signal 2"),
    ("SIGPIPE", "Broken pipe"),
    ("SIGALRM", "Alarm clock"),
    ("SIGTERM", "Terminated"),
    ("SIGSTKFLT", "Stack fault"),
    ("SIGCHLD", "Child status changed"),
    ("SIGCONT", "Continued"),
    ("SIGSTOP", "Stopped (signal)"),
    ("SIGTSTP", "Stopped (user)"),
    ("SIGTTIN", "Stopped (tty input)"),
    ("SIGTTOU", "Stopped (tty output)"),
    ("SIGURG", "Urgent I/O condition"),
    ("SIGXCPU", "CPU time limit exceeded"),
    ("SIGXFSZ", "File size limit exceeded"),
    ("SIGVTALRM", "Virtual timer expired"),
    ("SIGPROF", "Profiling timer expired"),
    ("SIGWINCH", "Window size changed"),
    ("SIGIO", "I/O possible"),
    ("SIGPWR", "Power fail/restart"),
    ("SIGSYS", "Bad system call"),
];

/// Signals that programs use in their ordinary work. The threads library owns 32 and 33.
const ROUTINE: [&str; 9] =
    ["SIGALRM", "SIGURG", "SIGIO", "SIGVTALRM", "SIGPROF", "SIGCHLD", "SIGWINCH", "SIG32", "SIG33"];

fn classic(signal: Signal) -> Option<(&'static str, &'static str)> {
    CLASSIC.get(usize::try_from(signal).ok()?.checked_sub(1)?).copied()
}

pub fn name(signal: Signal) -> String {
    classic(signal).map_or_else(|| format!("SIG{signal}"), |(name, _)| name.into())
}

pub fn description(signal: Signal) -> String {
    classic(signal)
        .map_or_else(|| format!("Real-time event {signal}"), |(_, description)| description.into())
}

pub fn from_name(wanted: &str) -> Option<Signal> {
    let synonyms = [("SIGPOLL", "SIGIO"), ("SIGIOT", "SIGABRT"), ("SIGCLD", "SIGCHLD")];
    let wanted = synonyms.iter().find(|(other, _)| *other == wanted).map_or(wanted, |(_, own)| own);
    (1..=LAST).find(|&signal| name(signal) == wanted)
}

/// Whether the debugger itself relies on the signal.
pub fn is_ours(signal: Signal) -> bool {
    signal == SIGINT || signal == SIGTRAP
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handling {
    pub stop: bool,
    pub print: bool,
    pub pass: bool,
}

pub struct SignalTable([Handling; LAST as usize + 1]);

impl Default for SignalTable {
    fn default() -> Self {
        Self(std::array::from_fn(|number| {
            let signal = number as Signal;
            let notable = !ROUTINE.contains(&name(signal).as_str());
            Handling { stop: notable, print: notable, pass: !is_ours(signal) }
        }))
    }
}

impl std::ops::Index<Signal> for SignalTable {
    type Output = Handling;

    fn index(&self, signal: Signal) -> &Handling {
        &self.0[signal.clamp(0, LAST) as usize]
    }
}

impl std::ops::IndexMut<Signal> for SignalTable {
    fn index_mut(&mut self, signal: Signal) -> &mut Handling {
        &mut self.0[signal.clamp(0, LAST) as usize]
    }
}
