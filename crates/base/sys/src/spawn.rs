//! Starting a program that is traced from before its exec.

use crate::{Pid, ptrace, signals};
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

pub struct Spawn<'a> {
    /// The first is the file to run.
    pub arguments: &'a [OsString],
    /// Each `NAME=VALUE`.
    pub environment: &'a [OsString],
    pub directory: Option<OwnedFd>,
    /// Becomes the controlling terminal and the three standard streams.
    pub terminal: Option<OwnedFd>,
    pub disable_randomization: bool,
    pub ptrace_options: i32,
}

/// A child on its way to exec.
pub struct Child {
    pub pid: Pid,
    failure: io::PipeReader,
}

impl Child {
    /// Why exec failed. To be asked once the child has exited.
    pub fn exec_error(mut self) -> Option<io::Error> {
        let mut code = [0; 4];
        self.failure.read_exact(&mut code).ok()?;
        Some(io::Error::from_raw_os_error(i32::from_ne_bytes(code)))
    }
}

fn c_strings(strings: &[OsString]) -> io::Result<Vec<CString>> {
    strings.iter().map(|text| Ok(CString::new(OsStr::as_bytes(text))?)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*const libc::c_char> {
    strings.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect()
}

impl Spawn<'_> {
    /// `std::process::Command` will not do: it returns only after the exec, and a seize has to come
    /// before.
    pub fn start(self) -> io::Result<Child> {
        let arguments = c_strings(self.arguments)?;
        let environment = c_strings(self.environment)?;
        let argv = pointers(&arguments);
        let envp = pointers(&environment);
        let (go_reader, go_writer) = io::pipe()?;
        let (failure, failure_writer) = io::pipe()?;
        // SAFETY: the child makes only async-signal-safe calls, on data prepared above, and never
        // returns.
        let pid = unsafe {
            let pid = libc::fork();
            if pid == 0 {
                libc::close(go_writer.as_raw_fd());
                self.prepare_child();
                // End of file means that the debugger died before it could trace us.
                let mut go = 0u8;
                if libc::read(go_reader.as_raw_fd(), (&raw mut go).cast(), 1) == 1 {
                    libc::execve(argv[0], argv.as_ptr(), envp.as_ptr());
                    libc::write(failure_writer.as_raw_fd(), libc::__errno_location().cast(), 4);
                }
                libc::_exit(127);
            }
            pid
        };
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        if let Err(error) = ptrace::seize(pid, self.ptrace_options) {
            signals::send_to_process(pid, libc::SIGKILL);
            return Err(error);
        }
        io::Write::write_all(&mut &go_writer, &[1])?;
        Ok(Child { pid, failure })
    }

    /// # Safety
    /// Only for the child of a fork.
    unsafe fn prepare_child(&self) {
        // SAFETY: plain system calls on descriptors that we own.
        unsafe {
            // Rust's runtime ignores this one, and a program must not inherit that.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            if let Some(terminal) = &self.terminal {
                libc::setsid();
                libc::ioctl(terminal.as_raw_fd(), libc::TIOCSCTTY, 0);
                (0..3).for_each(|stream| _ = libc::dup2(terminal.as_raw_fd(), stream));
            } else {
                libc::setpgid(0, 0);
            }
            if let Some(directory) = &self.directory {
                libc::fchdir(directory.as_raw_fd());
            }
            if self.disable_randomization {
                libc::personality(
                    (libc::personality(0xffff_ffff) | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong,
                );
            }
        }
    }
}

/// Has the command sent SIGTERM when the thread that starts it ends, however that comes about.
pub fn end_with_this_thread(command: &mut std::process::Command) {
    use rustix::process::{Signal, set_parent_process_death_signal};
    use std::os::unix::process::CommandExt;
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
}
