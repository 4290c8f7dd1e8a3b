//! What the debugger asks of a keeper. Both are the same executable, so there are no versions.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};
use wb_target::{
    Address, Exit, RegisterId, Resume, Signal, Stop, ThreadId, Trigger, Watch, WatchId,
};

/// Each but the first and the last is a method of [`wb_target::Host`], and is sent with the pid.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Attach,
    ReadMemory(Address, usize),
    WriteMemory(Address),
    ReadRegister(ThreadId, RegisterId),
    WriteRegister(ThreadId, RegisterId),
    SetBreakpoint(u64, Vec<Trigger>),
    RemoveBreakpoint(u64),
    SetWatchpoint(WatchId, Watch),
    RemoveWatchpoint(WatchId),
    Resume(Vec<Resume>),
    Stop(Vec<ThreadId>),
    IsExiting,
    Executable,
    AuxiliaryVector,
    Threads,
    ThreadName(ThreadId),
    SignalInfo(ThreadId),
    SetSignalInfo(ThreadId),
    TakeEvents,
    SaveRegisters(ThreadId),
    RestoreRegisters(ThreadId),
    SetStateBeforeCall(ThreadId),
    HasShadowStack(ThreadId),
    SetHardwareBreakpoint(u64, bool),
    ForgetBreakpoint(u64),
    CatchSyscalls(bool),
    PassSignals(Vec<Signal>),
    Detach(Vec<(ThreadId, Signal)>),
    Kill,
    Drop,
}

/// A [`wb_target::HostEvent`], with a child as its pid.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Stopped(Stop),
    ThreadCreated(ThreadId),
    ThreadExited(ThreadId),
    Forked { thread: ThreadId, child: u32, vfork: bool },
    VforkDone(ThreadId),
    Executed,
    Exited(Exit),
    Lost(String),
}

/// Memory and registers follow the message as they are, which is far quicker than encoding them.
pub fn send(mut stream: impl Write, message: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
    let encoded = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let [first, second] = [encoded.len(), bytes.len()].map(usize::to_le_bytes);
    stream.write_all(&[&first[..], &second, &encoded, bytes].concat())
}

pub fn receive<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<(T, Vec<u8>)> {
    let mut lengths = [[0; size_of::<usize>()]; 2];
    stream.read_exact(lengths.as_flattened_mut())?;
    let [mut encoded, mut bytes] = lengths.map(|length| vec![0; usize::from_le_bytes(length)]);
    stream.read_exact(&mut encoded)?;
    stream.read_exact(&mut bytes)?;
    Ok((postcard::from_bytes(&encoded).map_err(io::Error::other)?, bytes))
}
