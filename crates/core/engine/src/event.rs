//! What the engine tells its front end.

use crate::breakpoint::{Caught, WatchReport};
use crate::{Error, InferiorId, ThreadKey};
use serde::{Deserialize, Serialize};
use wb_symbols::Function;
use wb_target::{Exit, Fault, LaneMask, Signal};

pub enum Event {
    /// In all-stop mode everything has stopped; in non-stop mode, this thread has.
    Stopped(Box<StopReport>),
    Changed(Change),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Resumed(ThreadKey),
    /// Waves come and go without these two.
    ThreadCreated {
        thread: ThreadKey,
        global: u64,
        label: String,
        announce: bool,
    },
    ThreadExited {
        thread: ThreadKey,
        global: u64,
        label: String,
        announce: bool,
    },
    InferiorAdded(InferiorId),
    InferiorRemoved(InferiorId),
    ProcessStarted {
        inferior: InferiorId,
        pid: u32,
    },
    ProcessEnded {
        inferior: InferiorId,
        exit: Option<Exit>,
    },
    /// The program has gone on in this thread, after a fork or an exec.
    Followed(ThreadKey),
    /// A signal that is to be shown, but is no reason to stop.
    SignalPassed {
        thread: ThreadKey,
        signal: Signal,
    },
    LibraryChanged {
        inferior: InferiorId,
        name: String,
        loaded: bool,
    },
    /// Its locations or its hit count have changed, or it has deleted itself.
    BreakpointChanged(u32),
    /// A thread's stop needs scripts, and waits for [`crate::breakpoint::answer_question`].
    Question,
    /// An expression has been assigned to.
    MemoryWritten {
        selection: crate::Selection,
        address: wb_target::Address,
        length: usize,
    },
    /// The text of a `dprintf`.
    Printed(String),
    /// The kinds of a GPU's memory that a dump was written without.
    MemoryOmitted(Vec<String>),
    Notice(String),
    Warning(String),
}

pub struct StopReport {
    pub inferior: InferiorId,
    /// None when the thread or its process has ended.
    pub thread: Option<ThreadKey>,
    /// Empty when only silent breakpoints were hit.
    pub causes: Vec<Cause>,
    /// The command lists of the breakpoints that were hit.
    pub commands: Vec<Vec<String>>,
    /// The numbers of those breakpoints, the silent ones too.
    pub breakpoints: Vec<u32>,
}

impl StopReport {
    pub(crate) fn new(thread: ThreadKey, cause: Cause) -> Self {
        Self {
            inferior: thread.inferior,
            thread: Some(thread),
            causes: vec![cause],
            commands: Vec::new(),
            breakpoints: Vec::new(),
        }
    }

    pub(crate) fn without_thread(inferior: InferiorId, cause: Cause) -> Self {
        Self {
            inferior,
            thread: None,
            causes: vec![cause],
            commands: Vec::new(),
            breakpoints: Vec::new(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Cause {
    /// `location` counts from 1, and is given when the breakpoint has several.
    Breakpoint {
        number: u32,
        location: Option<usize>,
        temporary: bool,
        lanes: LaneMask,
    },
    Watchpoint(WatchReport),
    WatchpointLeftScope(u32),
    Catchpoint {
        number: u32,
        temporary: bool,
        caught: Caught,
    },
    Signal {
        signal: Signal,
        fault: Option<Fault>,
    },
    /// On request, or at the start of the program, or by an attach.
    Interrupted,
    LibraryEvent,
    /// A function that the debugger called has taken too long.
    TimedOut,
    /// `same_frame` is false when the step ended in another function, or another call of it.
    Stepped {
        same_frame: bool,
    },
    /// `finish` is done; the function is the one whose value can be fetched.
    Finished(#[serde(skip)] Option<Function>),
    /// `until` or `advance` is done.
    Arrived,
    /// A function that the debugger called has returned.
    CallReturned,
    Exited {
        pid: u32,
        exit: Exit,
    },
    /// A recording goes no further in this direction.
    NoHistory,
    /// The thread that was being stepped has ended.
    CommandAborted,
    /// The only threads that were let run have ended.
    NothingLeftRunning,
    /// A condition called a function that did not return; the other causes say where it is now.
    ConditionAbandoned(String),
    /// The command in progress cannot go on.
    Failed(Error),
}
