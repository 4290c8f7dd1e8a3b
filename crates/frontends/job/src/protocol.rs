//! What the front end and the agents tell each other. Relays pass orders down, and merge equal
//! reports on the way up, so a report holds nothing that is needlessly one rank's own.

use crate::RankSet;
use serde::{Deserialize, Serialize};
use wb_symbols::{SourceFile, SourcePosition};
use wb_target::Signal;

/// Both ends of a link must have the same. Count up the last number when a type here changes.
pub const VERSION: &str = concat!("wavebreak ", env!("CARGO_PKG_VERSION"), " (job protocol 6)");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub id: u64,
    pub ranks: RankSet,
    pub request: Request,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Lines of the command language.
    Commands {
        lines: Vec<String>,
        detail: Detail,
        /// New breakpoints get numbers above this, so that a number means one thing in the job.
        last_breakpoint: u32,
    },
    Load {
        program: String,
        arguments: String,
    },
    Restore(SavedBreakpoint),
    RestoreVariable(SavedVariable),
    RestoreDisplays(Vec<SavedDisplay>),
    Leftovers,
    /// Attach to the process, or open the core file, that the agent was started for.
    Open,
    Truth(String),
    Pid,
    Stacks {
        whole: bool,
    },
    Standing,
    /// Those of the selected thread or lane.
    Frames,
    Inspect {
        frame: usize,
        what: Inspection,
    },
    Interrupt,
    /// The reply to [`News::WantsSource`].
    Source(SourceFile, Option<Vec<u8>>),
}

impl Request {
    pub fn is_answered(&self) -> bool {
        !matches!(self, Self::Interrupt | Self::Source(..))
    }
}

/// How stops are to be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    /// As a [`Stop`], which other ranks' can equal.
    Brief,
    /// As the text that one program's debugger prints.
    Full,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub ranks: RankSet,
    pub news: News,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum News {
    Joined {
        size: u32,
        host: String,
    },
    /// Each rank gives one for each order that is answered.
    Answer(u64, Answer),
    State(State),
    Stop(Stop),
    /// The line of the selected frame, while that is not the one that stopped.
    Selected(Option<SourcePosition>),
    /// What the agent has printed outside an answer.
    Text(Vec<Text>),
    /// A command has failed after it answered [`Outcome::Resumed`].
    Failed(String),
    /// Some lines of the program's, or the start of one.
    Output(Text),
    /// All of them, whenever one has changed.
    Breakpoints(Vec<SavedBreakpoint>),
    WantsSource(SourceFile),
    // The rest come from the relay or front end that the ranks are linked to.
    Silent,
    HeardAgain,
    Lost,
    /// An agent could not join. The report has no ranks.
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Refusal {
    Version(Identity),
    SecondAgent(RankSet),
}

/// The first thing that each end of a link says. Every version must be able to read it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub version: String,
    pub host: String,
}

impl Identity {
    pub fn own() -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { version: VERSION.into(), host }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Text {
    pub is_error: bool,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Answer {
    pub printed: Vec<Text>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    /// The command waits for the program to stop, which [`News::State`] will tell.
    Resumed,
    Failed(String),
    Truth(bool),
    Pid(Option<u32>),
    Stacks(Vec<Stack>),
    Standing(Box<Standing>),
    /// Innermost first, each with its level.
    Frames(Vec<(usize, Place)>),
    Variables(Vec<Variable>),
    Leftovers(Box<Leftovers>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SavedBreakpoint {
    pub number: u32,
    /// The commands that make it.
    pub script: String,
    pub watched: Option<Watched>,
}

/// What a watchpoint is about, where its expression would mean something else in another run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Watched {
    Memory {
        text: String,
        address: u64,
        ty: SavedType,
    },
    /// A call's or a wave's own, which ends with the run.
    Local,
}

/// What must outlast an agent, besides its breakpoints.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Leftovers {
    pub variables: Vec<SavedVariable>,
    pub displays: Vec<SavedDisplay>,
    /// By the breakpoint's number, for those that have been hit.
    pub hits: Vec<(u32, u64)>,
}

/// A convenience variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SavedVariable {
    pub name: String,
    pub ty: SavedType,
    pub bytes: Vec<u8>,
}

/// The usual numbers need no name, which would depend on the language.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SavedType {
    Int,
    Long,
    Float,
    Double,
    Named(String),
}

/// A [`wb_commands::Display`], with its format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SavedDisplay {
    pub number: u32,
    pub enabled: bool,
    pub text: String,
    pub function: Option<String>,
    pub count: Option<i64>,
    pub letter: Option<char>,
    pub size: Option<char>,
    pub raw: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    /// Not started yet, or killed, or let go.
    NoProcess,
    Running,
    Stopped(Stop),
    Ended(Ending),
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ending {
    Code(i32),
    Signal(Signal),
    /// The launcher has ended the job, since this rank has aborted it.
    Aborted {
        by: u32,
        reason: AbortReason,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AbortReason {
    /// The program has called `MPI_Abort`.
    Call,
    /// MPI has found an error that it treats as fatal.
    FatalError,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stop {
    pub cause: Cause,
    pub whereabouts: Whereabouts,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    Breakpoint {
        number: u32,
        temporary: bool,
    },
    Catchpoint {
        number: u32,
        caught: Option<String>,
    },
    Watchpoint {
        number: u32,
        expression: String,
    },
    Signal(Signal),
    /// About to have the launcher end the job.
    Abort {
        reason: AbortReason,
        code: Option<i32>,
    },
    /// By a step, an interrupt or an attach.
    Plain,
    Ended(Ending),
}

impl Cause {
    /// Whether the program has gone wrong, rather than been stopped for the user.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Signal(_) | Self::Abort { .. })
    }
}

/// A frame, with no address, since those differ between ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub function: Option<String>,
    pub position: Option<SourcePosition>,
    /// Given where there is no position.
    pub library: Option<String>,
}

/// Where a thread or wave is, in the user's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Whereabouts {
    /// The library's function that `place` has called.
    pub inside: Option<String>,
    /// The innermost of the user's own frames, if there is one.
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// How many waves have it. With none, it is a host thread's.
    pub waves: u32,
    /// Outermost first.
    pub frames: Vec<Place>,
}

/// What a stopped rank is waiting for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Standing {
    /// Its threads that are in calls of MPI, RCCL, NCCL or `torch.distributed`.
    pub calls: Vec<Whereabouts>,
    /// Whether one of them is of the last kind.
    pub is_in_torch: bool,
    /// The unfinished kernels of RCCL or NCCL.
    pub kernels: Vec<CollectiveKernel>,
    pub first_thread: Whereabouts,
    /// What `explain` says of its waves, unless all are of those kernels.
    pub waves: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CollectiveKernel {
    pub name: String,
    /// One kernel serves many collectives. This is its function for the present one.
    pub work: Option<String>,
    /// Known only if the program has noted its launches.
    pub launch: Option<Whereabouts>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Inspection {
    Locals,
    Value(String),
    /// Of an array or a container, only those in `range`.
    Children {
        expression: String,
        range: std::ops::Range<u64>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub expression: String,
    pub text: String,
    pub type_name: String,
    /// Of an array or a container.
    pub length: Option<u64>,
    pub has_children: bool,
}
