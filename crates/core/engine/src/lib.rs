//! The debugger without a user: inferiors, threads, breakpoints and run control, over the seams of
//! `wb-target`.
//!
//! Requests return at once, and [`Engine::turn`] produces [`Event`]s. Nothing here prints, and
//! nothing is "current": every request names its [`Selection`]. Non-stop is the native mode;
//! all-stop is a policy on top of it.

pub mod breakpoint;
mod call;
mod control;
mod device_call;
mod driver_calls;
mod error;
mod evaluate;
mod event;
mod event_loop;
mod forks;
mod frames;
mod gpu;
mod gpu_focus;
mod indirect;
mod inferior;
mod launch_origins;
mod lifecycle;
mod link_map;
mod loader;
pub mod location;
mod plan;
mod process_files;
mod python_frames;
mod remote;
mod reverse;
mod run_control;
mod runtime_compilers;
mod settings;
pub mod signals;
pub mod skip;
mod stops;
mod symbol_file;
mod thread;
mod thread_state;
mod view;

pub use error::{Error, ErrorKind, Result};
pub use evaluate::{EngineOwner, Evaluation, ForcedReturn};
pub use event::{Cause, Change, Event, StopReport};
pub use event_loop::{QueuedInterrupts, Wake};
pub use frames::CodePosition;
pub use inferior::{Inferior, InferiorId, Setup};
pub use launch_origins::{LaunchOrigin, LaunchOrigins, LaunchThread, LaunchedKernel};
pub use loader::{Library, is_ours};
pub use run_control::{Motion, StepKind};
pub use settings::{SchedulerLocking, Settings};
pub use thread::{Thread, ThreadKey};
pub use view::{Selection, View};

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use wb_sys::signals::SignalPipe;
use wb_target::{GpuBackend, HostBackend};

pub struct Engine {
    pub settings: Settings,
    pub signals: signals::SignalTable,
    pub skips: skip::Skips,
    pub values: evaluate::Values,
    non_stop: bool,
    inferiors: BTreeMap<InferiorId, Inferior>,
    threads: BTreeMap<ThreadKey, Thread>,
    exited_labels: BTreeMap<ThreadKey, String>,
    breakpoints: breakpoint::Breakpoints,
    modules: process_files::ModuleCache,
    scheduler: control::Scheduler,
    halting: control::Halting,
    held_hits: control::HeldHits,
    calls: control::Calls,
    question: breakpoint::Question,
    /// The command that is moving through a recording.
    travel: Option<reverse::Travel>,
    /// The next turn must not wait.
    work_left: bool,
    /// Threads with a stop that has not been looked at.
    waiting: BTreeSet<ThreadKey>,
    events: VecDeque<Event>,
    last_inferior: u32,
    last_global_thread: u64,
    last_exit: Option<wb_target::Exit>,
    host_backend: Box<dyn HostBackend>,
    gpu_backends: Vec<Box<dyn GpuBackend>>,
    interrupts: SignalPipe,
    queued_interrupts: QueuedInterrupts,
    terminations: SignalPipe,
}

impl Engine {
    pub fn new(
        host_backend: Box<dyn HostBackend>,
        gpu_backends: Vec<Box<dyn GpuBackend>>,
    ) -> std::io::Result<Self> {
        // Neither Ctrl-\ nor a file that outgrows its limit may cost the user the program.
        wb_sys::signals::survive(signals::SIGQUIT)?;
        wb_sys::signals::survive(signals::SIGXFSZ)?;
        let mut engine = Self {
            settings: Settings::default(),
            signals: signals::SignalTable::default(),
            skips: skip::Skips::default(),
            values: evaluate::Values::default(),

            non_stop: false,
            inferiors: BTreeMap::new(),
            threads: BTreeMap::new(),
            exited_labels: BTreeMap::new(),
            breakpoints: breakpoint::Breakpoints::default(),
            modules: process_files::ModuleCache::default(),
            scheduler: Default::default(),
            halting: Default::default(),
            held_hits: Default::default(),
            calls: Default::default(),
            question: Default::default(),
            travel: None,
            work_left: false,
            waiting: BTreeSet::new(),
            events: VecDeque::new(),
            last_inferior: 0,
            last_global_thread: 0,
            last_exit: None,
            host_backend,
            gpu_backends,
            interrupts: SignalPipe::new(&[signals::SIGINT])?,
            queued_interrupts: QueuedInterrupts::default(),
            terminations: SignalPipe::new(&[signals::SIGTERM, signals::SIGHUP])?,
        };
        engine.add_inferior();
        Ok(engine)
    }

    /// Hands the settings, and the way signals are handled, down to the back ends.
    pub fn settings_changed(&mut self) {
        self.forget_frames();
        for id in self.inferior_ids() {
            self.apply_host_settings(id);
            if self.is_recording(id) {
                _ = self.set_recording(id, true);
            }
            self.refresh_all_sites(id);
        }
    }

    /// Passes on the output of a script that the engine has called.
    pub fn print(&mut self, text: String) {
        self.tell(Change::Printed(text));
    }

    fn tell(&mut self, change: Change) {
        self.events.push_back(Event::Changed(change));
    }

    fn warn(&mut self, message: impl ToString) {
        self.tell(Change::Warning(message.to_string()));
    }

    fn notice(&mut self, message: impl Into<String>) {
        self.tell(Change::Notice(message.into()));
    }
}
