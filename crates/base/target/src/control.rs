//! What host threads and waves have in common: memory, registers, breakpoints, resuming and
//! stopping.

use crate::{Address, Condition, Fault, RegisterId, RegisterInfo, TargetResult};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A host thread's tid, or a wave's id. Wave ids count up from 1 and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ThreadId(pub u64);

/// One lane of one wave, through which local and private addresses are read. A host thread has lane
/// 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lane {
    pub thread: ThreadId,
    pub index: u32,
}

/// One bit for each lane, lane 0 lowest.
pub type LaneMask = u64;

/// The numbers of the lanes in a mask, lowest first.
#[inline(always)]
pub fn lanes_of(mask: impl Into<LaneMask>) -> impl Iterator<Item = u32> {
    let mut mask = mask.into();
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() & 63);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// A Linux signal number.
pub type Signal = i32;

/// One reason to stop at a breakpoint's address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    /// Only this thread stops.
    pub thread: Option<ThreadId>,
    /// A wave stops if this may hold in one of its active lanes.
    pub condition: Option<Condition>,
    /// Stop even if no lane is active. Without it such a wave passes by.
    pub without_lanes: bool,
    /// When a dispatch's first wave stops here, its others are to go no further until the debugger
    /// has acted, if the back end can hold them.
    pub holds_dispatch: bool,
    /// No wave stops at the address itself. One stops, with a fault, before any load or store from
    /// there up to this address that would fail. Only for a GPU that `checks_accesses`.
    pub checks_accesses_until: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WatchId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WatchKind {
    Write,
    Read,
    Access,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    /// Never generic. An access through a generic pointer fires it all the same.
    pub address: Address,
    pub length: u64,
    pub kind: WatchKind,
    /// The lane whose private memory, or whose work-group's local memory, is meant.
    pub owner: Option<Lane>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResumeMode {
    Continue,
    /// Execute one instruction and stop with [`StopReason::Stepped`].
    Step,
    /// Like `Step`, but go on while the pc is in `range` or `lane` is inactive. Breakpoints and
    /// watchpoints apply on the way. This only saves round trips: a back end may stop after any
    /// instruction.
    StepWhile {
        range: Range<u64>,
        lane: Option<u32>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resume {
    pub thread: ThreadId,
    pub mode: ResumeMode,
    /// The signal to deliver. For a wave, only the one it stopped with, which passes the fault to
    /// the runtime.
    pub signal: Option<Signal>,
    /// A breakpoint at the current pc has been seen: execute that instruction without stopping for
    /// it again.
    pub step_over: bool,
    /// Report this wave's end with [`crate::GpuEvent::WaveExited`]. Other waves end silently.
    pub followed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    /// The debugger asked for it.
    Requested,
    /// At a breakpoint, before its instruction.
    Breakpoint,
    /// A step ended. There may be a breakpoint at the new pc: it has not been reported, and its
    /// triggers not tested.
    Stepped,
    /// After the instruction that made the access. This ends a step too.
    Watchpoints { hits: Vec<WatchId>, lanes: LaneMask },
    /// A wave's fault leaves the pc on the faulting instruction where the back end is exact.
    Signal { signal: Signal, fault: Option<Fault> },
    /// A host thread enters or leaves a system call that is being caught.
    Syscall { number: u64, entering: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub thread: ThreadId,
    pub pc: u64,
    /// The exec mask; 1 for a host thread.
    pub active_lanes: LaneMask,
    pub reason: StopReason,
}

/// A process's host side, or its GPU side. Reads take `&self`, so a back end caches behind a
/// `RefCell`.
pub trait Target {
    /// Breakpoints never show in what is read. `lane` is needed for every space but the global one.
    fn read_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()>;
    fn write_memory(&self, lane: Option<Lane>, address: Address, bytes: &[u8]) -> TargetResult<()>;

    fn registers(&self, thread: ThreadId) -> Vec<RegisterInfo>;
    fn read_register(&self, thread: ThreadId, register: RegisterId) -> TargetResult<Vec<u8>>;
    fn write_register(
        &self,
        thread: ThreadId,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()>;

    /// A register as one lane sees it, on a device where each lane has registers and a pc of its
    /// own.
    fn read_lane_register(&self, lane: Lane, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.read_register(lane.thread, register)
    }

    fn write_lane_register(
        &self,
        lane: Lane,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()> {
        self.write_register(lane.thread, register, bytes)
    }

    /// Plants a breakpoint or replaces its triggers, also while threads run. A thread stops if any
    /// trigger admits it. Back ends step over their own breakpoints, without letting another thread
    /// miss one.
    fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()>;
    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()>;

    fn set_watchpoint(&mut self, id: WatchId, watch: &Watch) -> TargetResult<()>;
    fn remove_watchpoint(&mut self, id: WatchId) -> TargetResult<()>;

    /// Lets stopped threads go. Each stays running until an event says otherwise.
    fn resume(&mut self, threads: &[Resume]) -> TargetResult<()>;
    /// Asks running threads to stop. Each then reports exactly one stop, for this or any other
    /// reason, or its exit.
    fn stop(&mut self, threads: &[ThreadId]) -> TargetResult<()>;
}
