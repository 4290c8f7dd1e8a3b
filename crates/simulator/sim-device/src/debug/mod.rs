//! Serves one debugger at a time. However it goes away, its breakpoints go too, and the waves that
//! it held run on.

mod calls;
mod control;
mod events;
mod history;
pub mod ids;
mod inspect;
pub mod kernel;
pub mod protocol;

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use wb_sim::Event;
use wb_target::{GpuEvent, TargetError, TargetResult, ThreadId};

use crate::queue::Queue;
use crate::schedule::{Run, number_waves};
use crate::{Card, Device};
use ids::{Ids, Kind};
use protocol::{Greeting, Request};

/// The trap that AMD's library plants as a breakpoint.
pub(crate) const BREAKPOINT_TRAP: u8 = 1;

/// Why a wave waits for the debugger, and where.
pub(crate) struct Halt {
    /// `None` if the debugger asked for it.
    event: Option<Event>,
    pc: u64,
}

pub(crate) struct DebugServer {
    notifications: OwnedFd,
    ids: Ids,
    first_agent: u64,
    events: Vec<GpuEvent>,
    /// The debugger has been told that there are events, and has not taken them yet.
    notified: bool,
    stopped: HashMap<ThreadId, Halt>,
    /// The breakpoints that stop any wave that comes by.
    unconditional: HashSet<u64>,
    /// The breakpoints at which a dispatch's first wave holds up all its others.
    holding: HashSet<u64>,
    /// When it was told of a stop, if it has let no wave go since.
    awaited_since: Option<Instant>,
    /// Watched memory has been accessed, and must stay as it is until the debugger has looked.
    pub owes_acknowledgement: bool,
    /// It has asked for the arithmetic exceptions of every wave.
    precise_exceptions: bool,
    recorder: history::Recorder,
    call: Option<calls::Calling>,
    /// Present when the debugger is AMD's library.
    session: Option<kernel::DebugState>,
}

impl DebugServer {
    fn notify(&mut self) {
        if !std::mem::replace(&mut self.notified, true) {
            let _ = rustix::io::write(&self.notifications, b"!");
        }
    }

    /// Whether it is AMD's library, which comes through the kernel's interface.
    pub fn is_library(&self) -> bool {
        self.session.is_some()
    }

    /// Whether it is about to act on a stop. In non-stop mode it may never do so.
    pub fn is_awaited(&self) -> bool {
        self.awaited_since.is_some_and(|since| since.elapsed() < Duration::from_secs(5))
    }

    /// Whether a dispatch's waves record arithmetic exceptions that do not trap. That is too slow
    /// to do unasked for a large one.
    pub fn wants_exceptions_of(&self, run: &Run) -> bool {
        const FEW_WAVES: u64 = 64;
        !run.internal && (self.precise_exceptions || run.wave_count() <= FEW_WAVES)
    }

    pub fn may_hold_dispatches(&self) -> bool {
        !self.holding.is_empty()
    }

    /// Whether the dispatch has been caught at its start, and the debugger has yet to act.
    pub fn holds(&self, run: &Run) -> bool {
        let first = self.stopped.get(&ThreadId(run.first_wave));
        first.is_some_and(|halt| self.holding.contains(&halt.pc)) && self.awaited_since.is_some()
    }

    pub fn number_queue(&self, queue: &mut Queue) {
        queue.debug_id = self.ids.take(Kind::Queue, 1);
    }

    pub fn number_run(&self, run: &mut Run) {
        // Above any id that a debugger is given, so that nothing which names a wave can mean one of
        // these.
        const UNSEEN_WAVES: u64 = 1 << 63;
        if run.internal {
            run.debug_id = 0;
            run.first_wave = UNSEEN_WAVES;
        } else {
            run.debug_id = self.ids.take(Kind::Dispatch, 1);
            run.first_wave = self.ids.take(Kind::Wave, run.wave_count());
        }
        run.groups.values_mut().for_each(|group| number_waves(group, run.first_wave));
    }
}

pub(crate) fn listen(device: &'static Device) -> io::Result<()> {
    let address = protocol::socket_address(device.program.as_raw_pid() as u32)?;
    // After an exec, the former program's device may take a moment to leave.
    let mut listener = UnixListener::bind_addr(&address);
    for _ in 0..200 {
        if listener.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse) {
            std::thread::sleep(Duration::from_millis(10));
            listener = UnixListener::bind_addr(&address);
        }
    }
    let listener = listener?;
    std::thread::Builder::new().name("gpu-listener".into()).spawn(move || {
        for stream in listener.incoming().flatten().filter(is_trusted) {
            let _ = std::thread::Builder::new()
                .name("gpu-debug".into())
                .spawn(move || serve(device, &stream));
        }
    })?;
    let waiting =
        UnixStream::connect_addr(&protocol::waiting_address(device.program.as_raw_pid() as u32)?);
    if let Some(stream) = waiting.ok().filter(is_trusted) {
        let server = std::thread::Builder::new()
            .name("gpu-debug".into())
            .spawn(move || serve(device, &stream))?;
        while !server.is_finished() && device.lock().session().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(())
}

/// A debugger outside our container has the pid 0 here, which rustix cannot represent.
pub(crate) fn is_trusted(stream: &UnixStream) -> bool {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    let socket = std::os::fd::AsRawFd::as_raw_fd(stream);
    let place = (&raw mut peer).cast();
    // SAFETY: the pointer and the size are those of `peer`.
    let result = unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &raw mut size)
    };
    result == 0 && (peer.uid == 0 || peer.uid == rustix::process::geteuid().as_raw())
}

fn program_has_gone() -> bool {
    let stdin = std::io::stdin();
    let mut socket = [PollFd::from_borrowed_fd(stdin.as_fd(), PollFlags::empty())];
    rustix::event::poll(&mut socket, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

fn serve(device: &Device, mut stream: &UnixStream) -> io::Result<()> {
    let [notifications, ids] = protocol::receive_descriptors(stream)?;
    let mut reader = BufReader::new(stream);
    let Request::Attach { version } = protocol::receive(&mut reader)? else { return Ok(()) };
    if program_has_gone() {
        return Ok(());
    }
    let greeting = attach(device, version, notifications, ids);
    let sent = protocol::send(&mut stream, &greeting);
    if greeting.is_err() {
        return sent;
    }
    let mut detaching = false;
    let mut replaced = Vec::new();
    while let Ok(request) = protocol::receive(&mut reader) {
        detaching = matches!(request, Request::Detach);
        if let Request::RestoreOnLoss(address, byte) = request {
            replaced.push((address, byte));
        }
        if detaching || answer(device, request, stream).is_err() {
            break;
        }
    }
    if !detaching {
        for (address, byte) in replaced {
            let _ = device.memory.program().write_at(&[byte], address);
        }
    }
    device.halted().detach(device);
    if detaching { protocol::send(&mut stream, &TargetResult::Ok(())) } else { Ok(()) }
}

fn attach(
    device: &Device,
    version: u32,
    notifications: OwnedFd,
    ids: OwnedFd,
) -> TargetResult<Greeting> {
    let refuse = |reason: &str| {
        Err(TargetError::Failed(format!("The simulated GPU of this process {reason}.")))
    };
    let mut state = device.halted();
    if version != protocol::VERSION {
        return refuse("was started by another version of wavebreak");
    }
    if state.debugger.is_some() {
        return refuse("is busy with another debugger");
    }
    let ids = Ids::map(ids)?;
    let first_agent = ids.take(Kind::Agent, device.cards.len() as u64);
    let debugger = DebugServer {
        notifications,
        ids,
        first_agent,
        events: Vec::new(),
        notified: false,
        stopped: HashMap::new(),
        unconditional: HashSet::new(),
        holding: HashSet::new(),
        awaited_since: None,
        owes_acknowledgement: false,
        precise_exceptions: false,
        recorder: history::Recorder::default(),
        call: None,
        session: None,
    };
    state.queues.values_mut().for_each(|queue| debugger.number_queue(queue));
    state.runs_mut().for_each(|run| debugger.number_run(run));
    state.debugger = Some(debugger);
    Ok(Greeting {
        loader_state: state.loader_state,
        cards: device.cards.iter().map(Card::target).collect(),
    })
}

fn answer(device: &Device, request: Request, mut stream: &UnixStream) -> io::Result<()> {
    // The answer is made first, so that a debugger that is slow to read does not hold the workers.
    let mut frame = Vec::new();
    let out = &mut frame;
    match request {
        Request::TakeEvents => protocol::send(out, &TargetResult::Ok(device.lock().take_events())),
        Request::Agents => protocol::send(out, &TargetResult::Ok(device.lock().agents(device))),
        Request::Queues => {
            protocol::send(out, &TargetResult::Ok(device.lock().list_queues(device)))
        }
        Request::Driver(call) => {
            protocol::send(out, &TargetResult::Ok(device.halted().driver_call(device, call)))
        }
        Request::Dispatches => protocol::send(out, &TargetResult::Ok(device.halted().dispatches())),
        Request::UnstartedGroups(dispatch) => {
            let state = device.halted();
            let groups =
                state.runs().filter(|run| run.debug_id == dispatch).flat_map(Run::unstarted_groups);
            protocol::send(out, &TargetResult::Ok(groups.collect::<Vec<_>>()))
        }
        Request::Waves => protocol::send(out, &TargetResult::Ok(device.halted().waves(device))),
        Request::ReadMemory { lane, address, size } => {
            protocol::send(out, &inspect::read_memory(device, lane, address, size as usize))
        }
        Request::Snapshots { waves, vectors } => {
            let state = device.halted();
            let snapshots: Vec<_> =
                waves.iter().map(|&wave| state.snapshot(wave, &vectors)).collect();
            protocol::send(out, &TargetResult::Ok(snapshots))
        }
        Request::ExamineSignal(thread, address) => {
            let verdict =
                device.checks.as_ref().map(|it| it.examine_signal(thread.0 as u32, address));
            protocol::send(
                out,
                &TargetResult::Ok(verdict.unwrap_or(wb_target::HostSignal::Foreign)),
            )
        }
        Request::Scratch(wave) => protocol::send(out, &device.halted().scratch(wave)),
        Request::ReadRegister(wave, register) => {
            protocol::send(out, &device.halted().read_register(wave, register))
        }
        Request::WriteRegister(wave, register, bytes) => {
            protocol::send(out, &device.halted().write_register(wave, register, &bytes))
        }
        Request::WriteMemory { lane, address, bytes } => {
            protocol::send(out, &inspect::write_memory(device, lane, address, &bytes))
        }
        Request::Record(limit) => {
            device.halted().record(device, limit);
            protocol::send(out, &TargetResult::Ok(()))
        }
        Request::Recording(wave) => {
            protocol::send(out, &TargetResult::Ok(device.halted().recording(wave)))
        }
        Request::Trace(wave, before) => {
            protocol::send(out, &device.halted().trace(device, wave, before))
        }
        Request::Travel(seek) => protocol::send(out, &device.halted().travel(device, &seek)),
        Request::CallArea(wave) => protocol::send(out, &device.halted().call_area(wave)),
        Request::BeginCall(lane, call) => {
            protocol::send(out, &device.halted().begin_call(device, lane, &call))
        }
        Request::ContinueCall => protocol::send(out, &device.halted().continue_call(device)),
        change => {
            device.halted().control(device, change);
            protocol::send(out, &TargetResult::Ok(()))
        }
    }?;
    io::Write::write_all(&mut stream, &frame)
}
