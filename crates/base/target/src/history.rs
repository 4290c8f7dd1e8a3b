//! What only a simulated GPU can do: going back and forth through a recording, and calling a
//! function in one lane.

use crate::{Lane, LaneMask, ResumeMode, Stop, TargetResult, ThreadId, Wave};
use serde::{Deserialize, Serialize};

/// A point in a recording, just before one instruction of one wave. Later ones are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flow {
    Plain,
    Call,
    Return,
}

/// One instruction that a wave executed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Executed {
    pub moment: Moment,
    pub pc: u64,
    pub active_lanes: LaneMask,
    pub flow: Flow,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// The mode is that of the seek's wave.
    Forward(ResumeMode),
    /// With no moment, to the start of the history.
    Back { until: Option<Moment> },
}

/// A move through the history of one dispatch, which breakpoints and watchpoints end early.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seek {
    /// With none, it is through the dispatch that started last.
    pub wave: Option<ThreadId>,
    pub route: Route,
    /// Other waves pass their breakpoints.
    pub alone: bool,
    /// Nothing ends it early.
    pub direct: bool,
    /// The user has seen the wave where it stands, so a breakpoint there does not count.
    pub step_over: bool,
    /// From [`Arrival::Underway`], to go on with the search.
    pub searched: Option<Moment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrival {
    /// Going back, a watchpoint stops a wave before the instruction that made the access.
    Stopped(Box<Wave>, Stop, Moment),
    /// The wave that was being stepped has ended.
    WaveEnded,
    /// At the start of the history, where this wave is the first to move.
    Start(Box<Wave>),
    /// Back in the present. Says whether the seek's wave has moved.
    Present { moved: bool },
    /// Nothing has moved, and no stop has been found up to here.
    Underway(Moment),
}

/// The history of one dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recording {
    pub dispatch: u64,
    /// Wave instructions that can be undone, and those that have been.
    pub behind: u64,
    pub ahead: u64,
    pub bytes: u64,
    /// Its oldest part has been dropped, to stay within the limit.
    pub is_cut: bool,
}

/// Moving needs a paused device. Until it is back in the present, nothing can be written; resuming
/// takes it there.
pub trait Recorder {
    /// Keeps up to so many bytes of history for each dispatch. `None` returns to the present and
    /// drops them all.
    fn record(&mut self, limit: Option<u64>) -> TargetResult<()>;
    /// The history that a seek for this wave would move through, if there is any.
    fn recording(&self, wave: Option<ThreadId>) -> TargetResult<Option<Recording>>;
    /// Some of what the wave executed before a moment, by default the current one, latest first.
    /// Empty at the start.
    fn trace(&self, wave: ThreadId, before: Option<Moment>) -> TargetResult<Vec<Executed>>;
    fn travel(&mut self, seek: &Seek) -> TargetResult<Arrival>;
}

/// A call whose arguments have been laid out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceCall {
    pub address: u64,
    /// The lane's dwords of the first vector registers.
    pub vectors: Vec<u32>,
    /// Goes to private memory at [`Caller::call_area`].
    pub memory: Vec<u8>,
    /// Where in `memory` the function's own stack begins.
    pub stack_offset: u64,
    /// How far into the kernel's arguments the hidden ones are, if it has any.
    pub hidden_arguments: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallProgress {
    /// The lane's dwords of the first 32 vector registers, and what has become of
    /// [`DeviceCall::memory`].
    Returned {
        vectors: Vec<u32>,
        memory: Vec<u8>,
    },
    /// It has not returned yet. One that is `waiting` may need the runtime's threads, as `printf`
    /// does.
    Running {
        waiting: bool,
    },
    Failed {
        pc: u64,
        reason: String,
    },
}

/// Calls run in a copy of a stopped wave, and pass all breakpoints. Only what they write to memory
/// stays.
pub trait Caller {
    /// A private address above everything that the wave uses.
    fn call_area(&self, wave: ThreadId) -> TargetResult<u64>;
    fn begin_call(&mut self, lane: Lane, call: &DeviceCall) -> TargetResult<CallProgress>;
    /// Runs the last call that was begun for a little longer.
    fn continue_call(&mut self) -> TargetResult<CallProgress>;
}
