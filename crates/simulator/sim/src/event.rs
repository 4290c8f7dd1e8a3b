//! Why running a work-group came to a halt.

use wb_target::{Address, LaneMask, Problem, Signal, StopReason, WatchId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every wave has ended.
    Finished,
    /// The budget is spent.
    Preempted,
    /// Every wave that can run has executed `s_sleep`, so it waits for another group or for the
    /// host.
    Sleeping,
    /// A wave of a shuffled group has had its turn.
    Switched,
    /// Every wave that is left is halted, or at a barrier that waits for a halted one.
    Blocked,
    /// Something happened to the wave with this index. The group can be run again at once.
    Event { wave: usize, event: Event },
}

/// Every event but `Message` and `Ended` leaves its wave halted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Before the instruction at the pc, since a trigger admitted the wave.
    Breakpoint,
    Stepped,
    /// After the instruction that made the access.
    Watchpoint {
        hits: Vec<WatchId>,
        lanes: LaneMask,
    },
    /// The instruction at the pc has had no effect, unless the fault is arithmetic.
    Fault(Box<Fault>),
    /// A check has found a bug. The instruction at the pc has had its effect, and resuming goes on
    /// after it.
    Finding(Box<CheckFailure>),
    /// `s_trap`. After a debug trap (3) the pc has moved on; after any other it is still on the
    /// instruction.
    Trap(u8),
    /// `s_sendmsg` has raised an interrupt, with this in m0.
    Message(u32),
    /// A followed wave has ended.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The address is unmapped, read-only, or outside the wave's private or local memory.
    Memory {
        write: bool,
    },
    /// The address has more than 48 bits, or an atomic operation's is not a multiple of its size.
    Address,
    /// An exception that the mode register traps. The instruction has had its effect, and resuming
    /// goes on after it.
    Arithmetic,
    IllegalInstruction,
    /// A real instruction that the simulator does not execute.
    Unimplemented,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub pc: u64,
    /// The lanes at fault; all active lanes for a scalar instruction.
    pub lanes: LaneMask,
    /// What the first of those lanes tried to reach.
    pub address: Option<Address>,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckFailure {
    pub pc: u64,
    pub fault: wb_target::Fault,
}

impl CheckFailure {
    pub fn new(
        pc: u64,
        lanes: LaneMask,
        address: Option<Address>,
        finding: wb_target::Finding,
    ) -> CheckFailure {
        let fault = wb_target::Fault::new(lanes, address, Problem::Finding(finding));
        CheckFailure { pc, fault }
    }

    /// An empty stack adds nothing.
    #[must_use]
    pub fn with_place(mut self, role: wb_target::PlaceRole, stack: Vec<u64>) -> Self {
        if !stack.is_empty() {
            self.fault.related.push(wb_target::RelatedPlace { role, stack });
        }
        self
    }
}

impl Fault {
    pub fn signal(&self) -> Signal {
        match self.kind {
            FaultKind::Memory { .. } => libc::SIGSEGV,
            FaultKind::Address => libc::SIGBUS,
            FaultKind::Arithmetic => libc::SIGFPE,
            FaultKind::IllegalInstruction | FaultKind::Unimplemented => libc::SIGILL,
        }
    }
}

impl Event {
    /// What to tell a debugger, for an event that halts its wave.
    pub fn stop_reason(&self) -> Option<StopReason> {
        Some(match self {
            Event::Breakpoint => StopReason::Breakpoint,
            Event::Stepped => StopReason::Stepped,
            Event::Watchpoint { hits, lanes } => {
                StopReason::Watchpoints { hits: hits.clone(), lanes: *lanes }
            }
            Event::Fault(fault) => {
                let details =
                    wb_target::Fault::new(fault.lanes, fault.address, fault.problem.clone());
                StopReason::Signal { signal: fault.signal(), fault: Some(details) }
            }
            Event::Finding(failure) => {
                StopReason::Signal { signal: libc::SIGTRAP, fault: Some(failure.fault.clone()) }
            }
            Event::Trap(2) => StopReason::Signal { signal: libc::SIGABRT, fault: None },
            Event::Trap(_) => StopReason::Signal { signal: libc::SIGTRAP, fault: None },
            Event::Message(_) | Event::Ended => return None,
        })
    }
}
