//! The debugger's own signals, and sending them to programs.

use crate::Pid;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A descriptor that becomes readable when one of some signals arrives.
pub struct SignalPipe {
    reader: UnixStream,
    arrived: Arc<AtomicBool>,
    handlers: Vec<signal_hook::SigId>,
}

impl SignalPipe {
    pub fn new(signals: &[i32]) -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        let arrived = Arc::default();
        let mut handlers = Vec::new();
        for &signal in signals {
            handlers.push(signal_hook::flag::register(signal, Arc::clone(&arrived))?);
            handlers.push(signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?);
        }
        Ok(Self { reader, arrived, handlers })
    }

    /// Whether any has ever arrived.
    pub fn has_arrived(&self) -> bool {
        self.arrived.load(Ordering::Relaxed)
    }

    /// Whether any has arrived since the last call.
    pub fn take(&self) -> bool {
        (&self.reader).read(&mut [0; 4096]).is_ok_and(|count| count > 0)
    }
}

impl Drop for SignalPipe {
    fn drop(&mut self) {
        for &handler in &self.handlers {
            signal_hook::low_level::unregister(handler);
        }
    }
}

impl AsFd for SignalPipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

/// Keeps a signal from ending this process. Unlike ignoring it, this is not passed on to the
/// programs that we start.
pub fn survive(signal: i32) -> io::Result<()> {
    signal_hook::flag::register(signal, Arc::default()).map(drop)
}

/// Calls `act` in a thread of its own whenever one of the signals arrives.
pub fn on_each(signals: &[i32], act: impl Fn(i32) + Send + 'static) -> io::Result<()> {
    let mut arrivals = signal_hook::iterator::Signals::new(signals)?;
    std::thread::spawn(move || arrivals.forever().for_each(act));
    Ok(())
}

pub fn send_to_process(pid: Pid, signal: i32) {
    // SAFETY: no pointers are involved. The only failure that matters is a process that has gone,
    // which waiting reports.
    unsafe { libc::kill(pid, signal) };
}

pub fn send_to_thread(pid: Pid, tid: Pid, signal: i32) {
    // SAFETY: as above.
    unsafe { libc::tgkill(pid, tid, signal) };
}

/// Runs `work` with a signal held back from this thread.
pub fn with_blocked<T>(signal: i32, work: impl FnOnce() -> T) -> T {
    // SAFETY: an all-zero sigset_t is valid, and both sets outlive the calls that take them.
    unsafe {
        let mut blocked = std::mem::zeroed();
        let mut before = std::mem::zeroed();
        libc::sigaddset(&raw mut blocked, signal);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        result
    }
}
