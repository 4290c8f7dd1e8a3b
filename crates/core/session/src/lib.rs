//! All that a front end may ask of the debugger. Requests and results are typed, and what the
//! program does comes as [`Event`]s. Nothing here prints or reads a command line.
//!
//! The policy that front ends share is here too: what is selected after a stop, when a wait ends,
//! and whether another step follows. The engine can be read through [`Session::engine`], and
//! changed only through the session.

/// Returns an error with a formatted message.
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::Error::new(format!($($format)*))) };
}

mod breakpoints;
mod cores;
mod disassembly;
mod events;
mod execution;
pub mod gpu;
pub mod numbers;
mod processes;
mod programs;
mod selection;
mod settings;
mod sources;
mod stack;
mod values;
pub mod variables;
mod waiting;

pub use breakpoints::{BreakpointChange, NewBreakpoint, Trigger};
pub use cores::{CoreFile, OpenedCore};
pub use disassembly::{CodeLabel, Decoder, Instruction};
pub use events::{Event, LastStop, Returned, Stop};
pub use execution::{Direction, JumpTarget, Movement, Resume, Wait};
pub use processes::{Attached, PreparedStart, Start, StopAt};
pub use programs::find_program;
pub use selection::SavedSelection;
pub use sources::{ReadSource, SourceText, Sources};
pub use stack::{FrameInfo, FrameRole};
pub use waiting::SuspendedWait;
pub use wb_engine::{Error, ErrorKind, Result};

use std::collections::VecDeque;
use wb_engine::{Engine, InferiorId, Selection};

pub struct Session {
    engine: Engine,
    selection: Selection,
    /// The inferiors that will be selected again.
    saved_inferiors: Vec<InferiorId>,
    waiting: waiting::Waiting,
    direction: Direction,
    resumptions: u64,
    last_stop: LastStop,
    /// Those of its own, which come before the engine's.
    events: VecDeque<Event>,
    sources: Sources,
    disassembler: wb_arch::Disassembler,
    simulate_spin: gpu::SimulateSpin,
    /// What the open core file says was selected in the dump that goes with it.
    lane_in_dump: Option<wb_corefile::LaneInDump>,
}

/// For evaluations, which lend their owner to scripts.
impl wb_engine::EngineOwner for Session {
    fn owned_engine(&self) -> &Engine {
        &self.engine
    }

    fn owned_engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }
}

impl Session {
    pub fn new(engine: Engine, simulate_spin: gpu::SimulateSpin) -> Self {
        Self {
            engine,
            selection: Selection::of_inferior(InferiorId(1)),
            saved_inferiors: Vec::new(),
            waiting: Default::default(),
            direction: Direction::Forward,
            resumptions: 0,
            last_stop: LastStop::default(),
            events: VecDeque::new(),
            sources: Sources::default(),
            disassembler: Default::default(),
            simulate_spin,
            lane_in_dump: None,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// For loops that can take long, so that Ctrl-C or SIGTERM ends them.
    fn check_interrupt(&self) -> Result {
        if self.engine.take_interrupt() { Err(Error::interrupted()) } else { Ok(()) }
    }
}
