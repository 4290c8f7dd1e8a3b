//! What the library and the reporter of a crash agree on.
//!
//! The crashing thread starts the reporter, and waits. The reporter attaches, and sets a byte of
//! the library's. The thread then gets its signal again, with the registers that it had at the
//! crash and with no handler, so that it stops for the reporter as it would under a debugger.

/// Has the path of the reporter's executable.
pub const REPORTER_VARIABLE: &str = "WAVEBREAK_CRASH_REPORTER";

/// After it come, in decimal: the process, the thread, the signal, the address of the byte to set,
/// and whether the signal is [`FATAL`].
pub const REPORT_ARGUMENT: &str = "--report-crash";

pub const FATAL: u64 = 1;
/// The program's handler of `SIGABRT` has returned. Only the stack shows whether it was `abort`
/// that raised the signal, and so whether the program is about to end.
pub const FATAL_IN_ABORT: u64 = 0;
