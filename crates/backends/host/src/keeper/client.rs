//! The debugger's side: a process that is reached through its keeper.

use super::protocol::{Event, Request, receive, send};
use serde::de::DeserializeOwned;
use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::io::BufReader;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use wb_target::{
    Address, Host, HostEvent, Lane, RegisterId, RegisterInfo, Resume, Signal, Target, TargetError,
    TargetResult, ThreadId, Trigger, Watch, WatchId, x86,
};

/// Shared by the process that was attached to and its children.
struct Connection {
    stream: RefCell<BufReader<UnixStream>>,
    keeper: Child,
}

impl Drop for Connection {
    fn drop(&mut self) {
        _ = self.stream.get_mut().get_ref().shutdown(Shutdown::Both);
        _ = self.keeper.wait();
    }
}

struct KeptProcess {
    pid: u32,
    connection: Rc<Connection>,
}

pub fn attach(pid: u32) -> TargetResult<Box<dyn Host>> {
    let (ours, theirs) = UnixStream::pair()?;
    let keeper = Command::new("/proc/self/exe")
        .arg0(OsStr::from_bytes(super::NAME.to_bytes()))
        .arg(super::ARGUMENT)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let connection = Rc::new(Connection { stream: RefCell::new(BufReader::new(ours)), keeper });
    let process = KeptProcess { pid, connection };
    process.ask::<()>(Request::Attach)?;
    Ok(Box::new(process))
}

impl KeptProcess {
    /// The bytes of the answer come with an error too, as those of a partial read do.
    fn exchange<T: DeserializeOwned>(
        &self,
        request: Request,
        bytes: &[u8],
    ) -> (TargetResult<T>, Vec<u8>) {
        let stream = &mut *self.connection.stream.borrow_mut();
        let sent = send(stream.get_ref(), &(self.pid, request), bytes);
        sent.and_then(|()| receive(stream)).unwrap_or_else(|_| {
            let reason = format!("The helper that traced process {} has been ended.", self.pid);
            (Err(TargetError::Failed(reason)), Vec::new())
        })
    }

    fn ask<T: DeserializeOwned>(&self, request: Request) -> TargetResult<T> {
        self.exchange(request, &[]).0
    }

    /// The only failure is the keeper's end, which [`Host::take_events`] reports.
    fn tell(&self, request: Request) {
        _ = self.ask::<()>(request);
    }

    fn give(&self, request: Request, bytes: &[u8]) -> TargetResult<()> {
        self.exchange(request, bytes).0
    }

    fn fetch(&self, request: Request) -> TargetResult<Vec<u8>> {
        let (result, bytes) = self.exchange(request, &[]);
        result.map(|()| bytes)
    }

    fn host_event(&self, event: Event) -> HostEvent {
        match event {
            Event::Stopped(stop) => HostEvent::Stopped(stop),
            Event::ThreadCreated(thread) => HostEvent::ThreadCreated(thread),
            Event::ThreadExited(thread) => HostEvent::ThreadExited(thread),
            Event::Forked { thread, child, vfork } => {
                let child = Box::new(Self { pid: child, connection: Rc::clone(&self.connection) });
                HostEvent::Forked { thread, child, vfork }
            }
            Event::VforkDone(thread) => HostEvent::VforkDone(thread),
            Event::Executed => HostEvent::Executed,
            Event::Exited(exit) => HostEvent::Exited(exit),
            Event::Lost(reason) => HostEvent::Lost(reason),
        }
    }
}

impl Drop for KeptProcess {
    fn drop(&mut self) {
        self.tell(Request::Drop);
    }
}

impl Target for KeptProcess {
    fn read_memory(
        &self,
        _: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        let (result, bytes) = self.exchange(Request::ReadMemory(address, buffer.len()), &[]);
        buffer[..bytes.len()].copy_from_slice(&bytes);
        result
    }

    fn write_memory(&self, _: Option<Lane>, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.give(Request::WriteMemory(address), bytes)
    }

    fn registers(&self, _: ThreadId) -> Vec<RegisterInfo> {
        x86::registers()
    }

    fn read_register(&self, thread: ThreadId, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.fetch(Request::ReadRegister(thread, register))
    }

    fn write_register(
        &self,
        thread: ThreadId,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()> {
        self.give(Request::WriteRegister(thread, register), bytes)
    }

    fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()> {
        self.ask(Request::SetBreakpoint(address, triggers.into()))
    }

    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.ask(Request::RemoveBreakpoint(address))
    }

    fn set_watchpoint(&mut self, id: WatchId, watch: &Watch) -> TargetResult<()> {
        self.ask(Request::SetWatchpoint(id, watch.clone()))
    }

    fn remove_watchpoint(&mut self, id: WatchId) -> TargetResult<()> {
        self.ask(Request::RemoveWatchpoint(id))
    }

    fn resume(&mut self, threads: &[Resume]) -> TargetResult<()> {
        self.ask(Request::Resume(threads.into()))
    }

    fn stop(&mut self, threads: &[ThreadId]) -> TargetResult<()> {
        self.ask(Request::Stop(threads.into()))
    }
}

impl Host for KeptProcess {
    fn pid(&self) -> u32 {
        self.pid
    }

    fn is_live(&self) -> bool {
        true
    }

    fn is_exiting(&self) -> bool {
        self.ask(Request::IsExiting).unwrap_or(true)
    }

    fn executable(&self) -> Option<PathBuf> {
        let path = self.fetch(Request::Executable).ok().filter(|path| !path.is_empty())?;
        Some(OsString::from_vec(path).into())
    }

    fn auxiliary_vector(&self) -> Vec<(u64, u64)> {
        self.ask(Request::AuxiliaryVector).unwrap_or_default()
    }

    fn threads(&self) -> Vec<ThreadId> {
        self.ask(Request::Threads).unwrap_or_default()
    }

    fn thread_name(&self, thread: ThreadId) -> Option<String> {
        self.ask(Request::ThreadName(thread)).unwrap_or_default()
    }

    fn signal_info(&self, thread: ThreadId) -> TargetResult<Vec<u8>> {
        self.fetch(Request::SignalInfo(thread))
    }

    fn set_signal_info(&self, thread: ThreadId, info: &[u8]) -> TargetResult<()> {
        self.give(Request::SetSignalInfo(thread), info)
    }

    fn take_events(&mut self) -> Vec<HostEvent> {
        match self.ask::<Vec<Event>>(Request::TakeEvents) {
            Ok(events) => events.into_iter().map(|event| self.host_event(event)).collect(),
            Err(error) => vec![HostEvent::Lost(error.to_string())],
        }
    }

    fn save_registers(&self, thread: ThreadId) -> TargetResult<Vec<u8>> {
        self.fetch(Request::SaveRegisters(thread))
    }

    fn restore_registers(&self, thread: ThreadId, saved: &[u8]) -> TargetResult<()> {
        self.give(Request::RestoreRegisters(thread), saved)
    }

    fn set_state_before_call(&mut self, thread: ThreadId, saved: Option<&[u8]>) {
        _ = self.give(Request::SetStateBeforeCall(thread), saved.unwrap_or_default());
    }

    fn has_shadow_stack(&self, thread: ThreadId) -> bool {
        self.ask(Request::HasShadowStack(thread)).unwrap_or_default()
    }

    fn set_hardware_breakpoint(&mut self, address: u64, on: bool) -> TargetResult<()> {
        self.ask(Request::SetHardwareBreakpoint(address, on))
    }

    fn forget_breakpoint(&mut self, address: u64) {
        self.tell(Request::ForgetBreakpoint(address));
    }

    fn catch_syscalls(&mut self, on: bool) {
        self.tell(Request::CatchSyscalls(on));
    }

    fn pass_signals(&mut self, signals: &[Signal]) {
        self.tell(Request::PassSignals(signals.into()));
    }

    fn detach(&mut self, signals: &[(ThreadId, Signal)]) -> TargetResult<()> {
        self.ask(Request::Detach(signals.into()))
    }

    fn kill(&mut self) {
        self.tell(Request::Kill);
    }
}
