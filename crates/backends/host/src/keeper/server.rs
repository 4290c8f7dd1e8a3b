//! The keeper's own process.

use super::protocol::{Event, Request, receive, send};
use crate::{PtraceBackend, Tracer};
use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use wb_sys::Pid;
use wb_sys::signals::{self, SignalPipe};
use wb_target::{Host, HostBackend, HostEvent, TargetResult};

struct Keeper {
    backend: PtraceBackend,
    /// Oldest first.
    processes: Vec<Box<dyn Host>>,
    socket: UnixStream,
}

/// Serves the debugger at the other end of standard input, which is this process's parent.
pub fn main() -> ExitCode {
    // Out of reach of the terminal's signals, and of those sent to the debugger's group.
    _ = rustix::process::setsid();
    _ = rustix::thread::set_name(super::NAME);
    match Keeper::new().and_then(|mut keeper| keeper.serve()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

impl Keeper {
    fn new() -> io::Result<Self> {
        let socket = io::stdin().as_fd().try_clone_to_owned()?.into();
        Ok(Self { backend: PtraceBackend::new(Tracer::Debugger)?, processes: Vec::new(), socket })
    }

    fn serve(&mut self) -> io::Result<()> {
        let debugger = std::os::unix::process::parent_id() as Pid;
        let terminations = SignalPipe::new(&[libc::SIGTERM, libc::SIGHUP, libc::SIGINT])?;
        // The debugger waits for each answer, so no second request is ever left in the buffer.
        let mut reader = BufReader::new(self.socket.try_clone()?);
        while !terminations.has_arrived() {
            let mut watched = [self.socket.as_fd(), self.backend.notifier(), terminations.as_fd()]
                .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
            rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
            let [is_asked, has_news, _] = watched.map(|it| !it.revents().is_empty());
            if has_news {
                self.backend.collect();
                signals::send_to_process(debugger, libc::SIGCHLD);
            }
            if is_asked {
                let ((pid, request), bytes) = receive(&mut reader)?;
                self.answer(pid, request, &bytes)?;
            }
        }
        Ok(())
    }

    fn answer(&mut self, pid: u32, request: Request, bytes: &[u8]) -> io::Result<()> {
        let socket = &self.socket;
        if let Request::Attach = request {
            let attached = self.backend.seize(pid);
            return reply(socket, attached.map(|process| self.processes.push(Box::new(process))));
        }
        let index = self.processes.iter().rposition(|process| process.pid() == pid);
        let index = index.ok_or(io::ErrorKind::NotFound)?;
        let host = &mut *self.processes[index];
        let reply_bytes = |result: TargetResult<Vec<u8>>| {
            send(socket, &result.as_ref().map(drop), result.as_deref().unwrap_or_default())
        };
        match request {
            Request::ReadMemory(address, length) => {
                let mut buffer = vec![0; length];
                let result = host.read_memory(None, address, &mut buffer);
                send(socket, &result, &buffer)
            }
            Request::WriteMemory(address) => reply(socket, host.write_memory(None, address, bytes)),
            Request::ReadRegister(thread, id) => reply_bytes(host.read_register(thread, id)),
            Request::WriteRegister(thread, id) => {
                reply(socket, host.write_register(thread, id, bytes))
            }
            Request::SetBreakpoint(at, triggers) => {
                reply(socket, host.set_breakpoint(at, &triggers))
            }
            Request::RemoveBreakpoint(at) => reply(socket, host.remove_breakpoint(at)),
            Request::SetWatchpoint(id, watch) => reply(socket, host.set_watchpoint(id, &watch)),
            Request::RemoveWatchpoint(id) => reply(socket, host.remove_watchpoint(id)),
            Request::Resume(threads) => reply(socket, host.resume(&threads)),
            Request::Stop(threads) => reply(socket, host.stop(&threads)),
            Request::IsExiting => reply(socket, Ok(host.is_exiting())),
            Request::Executable => {
                reply_bytes(Ok(host.executable().unwrap_or_default().as_os_str().as_bytes().into()))
            }
            Request::AuxiliaryVector => reply(socket, Ok(host.auxiliary_vector())),
            Request::Threads => reply(socket, Ok(host.threads())),
            Request::ThreadName(thread) => reply(socket, Ok(host.thread_name(thread))),
            Request::SignalInfo(thread) => reply_bytes(host.signal_info(thread)),
            Request::SetSignalInfo(thread) => reply(socket, host.set_signal_info(thread, bytes)),
            Request::TakeEvents => {
                let events = host.take_events().into_iter();
                let events: Vec<Event> = events.map(|event| self.keep_child_of(event)).collect();
                reply(&self.socket, Ok(events))
            }
            Request::SaveRegisters(thread) => reply_bytes(host.save_registers(thread)),
            Request::RestoreRegisters(thread) => {
                reply(socket, host.restore_registers(thread, bytes))
            }
            Request::SetStateBeforeCall(thread) => {
                host.set_state_before_call(thread, Some(bytes).filter(|it| !it.is_empty()));
                reply(socket, Ok(()))
            }
            Request::HasShadowStack(thread) => reply(socket, Ok(host.has_shadow_stack(thread))),
            Request::SetHardwareBreakpoint(at, on) => {
                reply(socket, host.set_hardware_breakpoint(at, on))
            }
            Request::ForgetBreakpoint(at) => {
                host.forget_breakpoint(at);
                reply(socket, Ok(()))
            }
            Request::CatchSyscalls(on) => {
                host.catch_syscalls(on);
                reply(socket, Ok(()))
            }
            Request::PassSignals(signals) => {
                host.pass_signals(&signals);
                reply(socket, Ok(()))
            }
            Request::Detach(signals) => reply(socket, host.detach(&signals)),
            Request::Kill => {
                host.kill();
                reply(socket, Ok(()))
            }
            Request::Attach | Request::Drop => {
                self.processes.remove(index);
                reply(socket, Ok(()))
            }
        }
    }

    fn keep_child_of(&mut self, event: HostEvent) -> Event {
        match event {
            HostEvent::Stopped(stop) => Event::Stopped(stop),
            HostEvent::ThreadCreated(thread) => Event::ThreadCreated(thread),
            HostEvent::ThreadExited(thread) => Event::ThreadExited(thread),
            HostEvent::Forked { thread, child, vfork } => {
                let event = Event::Forked { thread, child: child.pid(), vfork };
                self.processes.push(child);
                event
            }
            HostEvent::VforkDone(thread) => Event::VforkDone(thread),
            HostEvent::Executed => Event::Executed,
            HostEvent::Exited(exit) => Event::Exited(exit),
            HostEvent::Lost(reason) => Event::Lost(reason),
        }
    }
}

fn reply<T: Serialize>(socket: &UnixStream, answer: TargetResult<T>) -> io::Result<()> {
    send(socket, &answer, &[])
}

impl Drop for Keeper {
    /// Each detaches as it is dropped. Children go first, as a parent in `vfork` waits for its own.
    fn drop(&mut self) {
        while self.processes.pop().is_some() {}
    }
}
