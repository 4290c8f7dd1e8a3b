//! The simulated driver as AMD's debugger library sees it, in the debugger's own process: an `open`
//! and an `ioctl` to give that library in place of the C library's. The debugger operations go on
//! to each process's device.

// These functions are called from C, with pointers to the kernel's structures.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use serde::de::DeserializeOwned;
use wb_sim_device::Card;
use wb_sim_device::debug::ids;
use wb_sim_device::debug::kernel::{DEVICE_ENTRY_SIZE, RUNTIME_INFO_SIZE, device_entry, operation};
use wb_sim_device::debug::protocol::{self, DriverAnswer, DriverCall, Greeting, Request};
use wb_target::{TargetResult, little_endian};

use crate::connection::{NoSignal, check_owner};

const GET_VERSION: u8 = 0x01;
const DEBUG_TRAP: u8 = 0x26;

/// `kfd_ioctl_dbg_trap_args`.
#[repr(C)]
struct DebugTrap {
    pid: u32,
    operation: u32,
    arguments: [u8; 24],
}

/// A process for which debugging is enabled.
struct Debuggee {
    /// `None` until its device starts.
    stream: Option<UnixStream>,
    waiting: Option<Arc<UnixListener>>,
    cards: Vec<Card>,
}

/// C gives these functions nowhere else to keep anything.
static DEBUGGEES: Mutex<BTreeMap<u32, Debuggee>> = Mutex::new(BTreeMap::new());
static SUSPENSIONS: AtomicU64 = AtomicU64::new(0);
static CARDS: OnceLock<Vec<Card>> = OnceLock::new();

/// Names the cards that programs are going to start, about which the library asks before they have.
pub fn expect_cards(cards: Vec<Card>) {
    let _ = CARDS.set(cards);
}

pub fn suspensions() -> u64 {
    SUSPENSIONS.load(Ordering::Relaxed)
}

fn debuggees() -> MutexGuard<'static, BTreeMap<u32, Debuggee>> {
    DEBUGGEES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// As for the C library's function.
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the caller passes a C string, which goes on unchanged.
    unsafe {
        if CStr::from_ptr(path) != c"/dev/kfd" {
            return libc::open(path, flags, mode);
        }
    }
    std::fs::File::open("/dev/null").map_or(-1, IntoRawFd::into_raw_fd)
}

/// # Safety
/// As for the C library's function.
pub unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut u8) -> c_int {
    // SAFETY: the caller passes the structure that belongs to the request.
    unsafe {
        let result = match request.to_le_bytes() {
            [GET_VERSION, b'K', ..] => {
                *argument.cast() = [1u32, 17];
                0
            }
            [DEBUG_TRAP, b'K', ..] => debug_trap(&mut *argument.cast()),
            _ => return libc::ioctl(fd, request, argument),
        };
        if result < 0 {
            *libc::__errno_location() = -result;
        }
        result.max(-1)
    }
}

fn ask<T: DeserializeOwned>(mut stream: &UnixStream, request: &Request) -> Result<T, c_int> {
    protocol::send(&mut NoSignal(stream), request).or(Err(libc::ESRCH))?;
    protocol::receive::<TargetResult<T>>(&mut stream).or(Err(libc::ESRCH))?.or(Err(libc::EALREADY))
}

/// Gives the device's cards and what it says of its runtime.
fn enable(
    stream: &UnixStream,
    pid: u32,
    notifier: &OwnedFd,
    arguments: [u8; 24],
) -> Result<(Vec<Card>, Vec<u8>), c_int> {
    check_owner(stream, pid).or(Err(libc::EPERM))?;
    let sent = ids::create_file()
        .and_then(|ids| protocol::send_descriptors(stream, [notifier.as_fd(), ids.as_fd()]));
    sent.or(Err(libc::ESRCH))?;
    let greeting: Greeting = ask(stream, &Request::Attach { version: protocol::VERSION })?;
    let call = DriverCall { operation: operation::ENABLE, arguments, buffer: Vec::new() };
    let answer: DriverAnswer = ask(stream, &Request::Driver(call))?;
    let cards = (0..)
        .zip(&greeting.cards)
        .filter_map(|(index, target)| Some(Card { index, ..Card::for_target(target)? }));
    Ok((cards.collect(), answer.buffer))
}

fn await_device(pid: u32, notifier: OwnedFd, arguments: [u8; 24]) -> io::Result<Arc<UnixListener>> {
    let listener = Arc::new(UnixListener::bind_addr(&protocol::waiting_address(pid)?)?);
    let waiting = Arc::clone(&listener);
    std::thread::Builder::new().name("await-gpu".into()).spawn(move || {
        let Ok((stream, _)) = waiting.accept() else { return };
        // Held throughout, so that the library never finds the device enabled but not yet
        // connected.
        let mut debuggees = debuggees();
        if let (Some(debuggee), Ok((cards, _))) =
            (debuggees.get_mut(&pid), enable(&stream, pid, &notifier, arguments))
        {
            *debuggee = Debuggee { stream: Some(stream), waiting: None, cards };
        }
    })?;
    Ok(listener)
}

/// A card with one set of debug registers serves one process. Another's runtime is reported as
/// enabled but busy.
fn mark_if_busy(debuggees: &BTreeMap<u32, Debuggee>, pid: u32, cards: &[Card], runtime: &mut [u8]) {
    const ENABLED: u8 = 1;
    const BUSY: u8 = 2;
    let has_rival =
        debuggees.iter().any(|(&other, debuggee)| other != pid && debuggee.stream.is_some());
    if let Some(state @ &mut ENABLED) = runtime.get_mut(8)
        && has_rival
        && !cards.iter().all(Card::debugs_several_processes)
    {
        *state = BUSY;
    }
}

/// Linux serves only the very thread that traces the process.
fn check_tracer(pid: u32) -> Result<(), c_int> {
    let status = std::fs::read(format!("/proc/{pid}/status")).or(Err(libc::ESRCH))?;
    let status = String::from_utf8_lossy(&status);
    let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name));
    // A process on its way out has given up its memory.
    field("VmSize:").ok_or(libc::ESRCH)?;
    let tracer = field("TracerPid:").and_then(|text| text.trim().parse().ok());
    if tracer == Some(rustix::thread::gettid().as_raw_pid()) { Ok(()) } else { Err(libc::EPERM) }
}

/// Gives the runtime's state.
fn attach(pid: u32, notifier: OwnedFd, arguments: [u8; 24]) -> Result<Vec<u8>, c_int> {
    let mut debuggees = debuggees();
    if debuggees.contains_key(&pid) {
        return Err(libc::EALREADY);
    }
    let running =
        protocol::socket_address(pid).and_then(|address| UnixStream::connect_addr(&address));
    let (debuggee, runtime) = match running
        .or(Err(libc::ESRCH))
        .and_then(|stream| Ok((enable(&stream, pid, &notifier, arguments)?, stream)))
    {
        Ok(((cards, mut runtime), stream)) => {
            mark_if_busy(&debuggees, pid, &cards, &mut runtime);
            (Debuggee { stream: Some(stream), waiting: None, cards }, runtime)
        }
        Err(libc::ESRCH) => {
            let waiting = Some(await_device(pid, notifier, arguments).or(Err(libc::EALREADY))?);
            (
                Debuggee { stream: None, waiting, cards: CARDS.get().cloned().unwrap_or_default() },
                vec![0; RUNTIME_INFO_SIZE],
            )
        }
        Err(error) => return Err(error),
    };
    debuggees.insert(pid, debuggee);
    Ok(runtime)
}

fn detach(pid: u32) {
    let Some(debuggee) = debuggees().remove(&pid) else { return };
    debuggee.stream.iter().for_each(|stream| _ = ask::<()>(stream, &Request::Detach));
    debuggee
        .waiting
        .iter()
        .for_each(|listener| _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both));
}

/// Answers one operation, given what its pointer points to.
fn operate(pid: u32, mut call: DriverCall, room: usize) -> Result<DriverAnswer, c_int> {
    let debuggees = debuggees();
    let debuggee = debuggees.get(&pid).ok_or(libc::EINVAL)?;
    match (call.operation, &debuggee.stream) {
        (operation::DEVICE_SNAPSHOT, _) => {
            call.buffer = debuggee
                .cards
                .iter()
                .take(room / DEVICE_ENTRY_SIZE)
                .flat_map(device_entry)
                .collect();
            let counts =
                [debuggee.cards.len(), DEVICE_ENTRY_SIZE].map(|count| (count as u32).to_le_bytes());
            call.arguments[16..].copy_from_slice(&counts.concat());
        }
        (operation::QUERY_EXCEPTION, Some(stream)) => {
            let mut answer: DriverAnswer = ask(stream, &Request::Driver(call))?;
            mark_if_busy(&debuggees, pid, &debuggee.cards, &mut answer.buffer);
            return Ok(answer);
        }
        (_, Some(stream)) => return ask(stream, &Request::Driver(call)),
        (operation::QUERY_EVENT, None) => return Err(libc::EAGAIN),
        (operation::QUEUE_SNAPSHOT, None) => call.arguments[16..20].fill(0),
        (operation::SET_EXCEPTIONS, None) => {}
        (_, None) => return Err(libc::EACCES),
    }
    Ok(DriverAnswer { result: 0, arguments: call.arguments, buffer: call.buffer })
}

/// # Safety
/// The pointers, counts and descriptor in the arguments must be valid for the operation.
unsafe fn debug_trap(trap: &mut DebugTrap) -> c_int {
    let pid = trap.pid;
    let arguments = trap.arguments;
    if trap.operation != operation::DISABLE
        && let Err(error) = check_tracer(pid)
    {
        return -error;
    }
    let field =
        |offset: usize, size: usize| little_endian(&arguments[offset..offset + size]) as usize;
    let (address, size) = match trap.operation {
        operation::ENABLE => (field(8, 8), field(16, 4)),
        operation::SUSPEND_QUEUES => (field(8, 8), 4 * field(16, 4)),
        operation::RESUME_QUEUES => (field(0, 8), 4 * field(8, 4)),
        operation::QUERY_EXCEPTION => (field(0, 8), field(8, 4)),
        operation::QUEUE_SNAPSHOT | operation::DEVICE_SNAPSHOT => {
            (field(8, 8), field(16, 4) * field(20, 4))
        }
        _ => (0, 0),
    };
    let memory = match address {
        0 => &mut [],
        // SAFETY: the caller vouches for the range.
        _ => unsafe { std::slice::from_raw_parts_mut(address as *mut u8, size) },
    };
    SUSPENSIONS.fetch_add((trap.operation == operation::SUSPEND_QUEUES).into(), Ordering::Relaxed);
    let done = |buffer: Vec<u8>| DriverAnswer { result: 0, arguments, buffer };
    let answer = match trap.operation {
        operation::ENABLE => {
            // SAFETY: the caller vouches for the descriptor, which is only borrowed to be copied.
            let notifier =
                unsafe { BorrowedFd::borrow_raw(field(20, 4) as c_int) }.try_clone_to_owned();
            notifier
                .or(Err(libc::EBADF))
                .and_then(|notifier| attach(pid, notifier, arguments))
                .map(done)
        }
        operation::DISABLE => {
            detach(pid);
            Ok(done(Vec::new()))
        }
        number @ (operation::SUSPEND_QUEUES | operation::RESUME_QUEUES) => {
            operate(pid, DriverCall { operation: number, arguments, buffer: memory.to_vec() }, size)
        }
        number => {
            operate(pid, DriverCall { operation: number, arguments, buffer: Vec::new() }, size)
        }
    };
    answer.map_or_else(
        |error| -error,
        |answer| {
            memory.iter_mut().zip(answer.buffer).for_each(|(byte, answered)| *byte = answered);
            trap.arguments = answer.arguments;
            answer.result
        },
    )
}
