//! What a debugger and a device say to each other. Each request gets one answer.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wb_target::{
    Address, DeviceCall, GpuEvent, Lane, Moment, RegisterId, Resume, Seek, StopReason, ThreadId,
    Trigger, Watch, WatchId,
};

/// Changes with the layout of any message, since a program may outlive the version that started it.
pub const VERSION: u32 = 7;
pub const MAX_TRANSFER: usize = 16 << 20;
/// Private memory is sent ahead of need in lines of this many bytes.
pub const STACK_LINE: u64 = 256;

pub fn is_watched_access(event: &GpuEvent) -> bool {
    match event {
        GpuEvent::WaveStopped(_, stop) => matches!(stop.reason, StopReason::Watchpoints { .. }),
        GpuEvent::WatchedByCopy(_) => true,
        _ => false,
    }
}

/// Each variant names the type of its answer, which is sent inside a `TargetResult`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// [`Greeting`]. Comes first, and stays the first variant.
    Attach {
        version: u32,
    },
    /// `Vec<GpuEvent>`
    TakeEvents,
    /// `Vec<Agent>`
    Agents,
    /// `Vec<Queue>`
    Queues,
    /// `Vec<Dispatch>`
    Dispatches,
    /// `Vec<Wave>`
    Waves,
    /// `Vec<u8>`
    ReadMemory {
        lane: Option<Lane>,
        address: Address,
        size: u32,
    },
    /// `Vec<TargetResult<Snapshot>>`, with these vector registers.
    Snapshots {
        waves: Vec<ThreadId>,
        vectors: Vec<RegisterId>,
    },
    /// `Vec<u8>`
    ReadRegister(ThreadId, RegisterId),
    /// [`DriverAnswer`]
    Driver(DriverCall),
    /// `Option<Recording>`
    Recording(Option<ThreadId>),
    /// `Vec<Executed>`
    Trace(ThreadId, Option<Moment>),
    /// `Arrival`
    Travel(Seek),
    /// `u64`
    CallArea(ThreadId),
    /// `CallProgress`, as is the next.
    BeginCall(Lane, DeviceCall),
    ContinueCall,
    // The others are answered with `()`.
    Record(Option<u64>),
    WriteRegister(ThreadId, RegisterId, Vec<u8>),
    WriteMemory {
        lane: Option<Lane>,
        address: Address,
        bytes: Vec<u8>,
    },
    /// With no triggers, removes it.
    SetBreakpoint(u64, Vec<Trigger>),
    SetWatchpoint(WatchId, Option<Watch>),
    Resume(Vec<Resume>),
    Stop(Vec<ThreadId>),
    Pause,
    Unpause,
    ResumeAndUnpause(Vec<Resume>),
    /// The byte of the program that a hidden breakpoint replaces, to be put back if the debugger is
    /// killed.
    RestoreOnLoss(u64, u8),
    /// Lets the device go on, which does nothing after an event that [`is_watched_access`].
    Acknowledge,
    Detach,
    /// `Vec<Range<u64>>`: the groups of this dispatch that are yet to start.
    UnstartedGroups(u64),
    /// `(Vec<u8>, u64)`: a wave's scratch as far as it has been touched, and its whole size.
    Scratch(ThreadId),
    /// `()`: whether every wave is to record its arithmetic exceptions.
    PreciseExceptions(bool),
    /// `HostSignal`, for a host thread and the address of its `SIGSEGV`, or for its `SIGTRAP`.
    ExamineSignal(ThreadId, Option<u64>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// The address of the runtime's `r_debug`, or 0 if it has not started.
    pub loader_state: u64,
    /// The cards' target ids.
    pub cards: Vec<String>,
}

/// One operation of Linux's debugger interface, which AMD's library has asked of the driver.
#[derive(Debug, Serialize, Deserialize)]
pub struct DriverCall {
    pub operation: u32,
    pub arguments: [u8; 24],
    /// What the arguments point to, if the operation reads that.
    pub buffer: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DriverAnswer {
    /// A count, or a negated `errno`.
    pub result: i32,
    pub arguments: [u8; 24],
    pub buffer: Vec<u8>,
}

/// What a debugger reads of nearly every wave that it looks at.
#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub wave_size: u32,
    pub vgpr_count: u32,
    pub agpr_count: u32,
    pub sgprs: Vec<u32>,
    /// The special registers, and the vector registers that were asked for.
    pub others: Vec<(RegisterId, Vec<u8>)>,
    /// Lines of private memory at the current frame, by lane and address.
    pub stack: Vec<(u32, u64, Vec<u8>)>,
}

/// The name under which the device of a process listens. It is abstract, so it leaves no file
/// behind.
pub fn socket_address(pid: u32) -> io::Result<SocketAddr> {
    let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |found| found.ino());
    socket_address_in(namespace, pid)
}

/// The same, for the process that has this id in the PID namespace with this inode.
pub fn socket_address_in(namespace: u64, pid: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("wavebreak-gpu/{namespace}/{pid}"))
}

/// Where a debugger waits for a device that has not started yet. The device calls there before it
/// serves the program.
pub fn waiting_address(pid: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(
        [socket_address(pid)?.as_abstract_name().unwrap_or_default(), b"/debugger"].concat(),
    )
}

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    stream.write_all(&frame)
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_le_bytes(length) as usize];
    stream.read_exact(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}

/// A debugger opens with the socket on which it wants to be notified, and the file of its
/// [`super::ids::Ids`].
pub fn send_descriptors<const N: usize>(
    stream: &UnixStream,
    descriptors: [BorrowedFd; N],
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(crate) fn receive_descriptors<const N: usize>(socket: impl AsFd) -> io::Result<[OwnedFd; N]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    let descriptors: Vec<OwnedFd> = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    descriptors.try_into().map_err(|_| io::Error::other(format!("{N} descriptors were expected")))
}
