//! The debugger without a user: inferiors, threads, breakpoints and run control, over the seams of
//! `wb-target`.
//!
//! Requests return at once, and [`Engine::turn`] produces [`Event`]s. Nothing here prints, and
//! nothing is "current": every request names its [`Scope`]. Non-stop is the native mode; all-stop
//! is a policy on top of it.

pub mod breakpoint;
mod call;
mod device_call;
mod errands;
mod evaluate;
mod event;
mod event_loop;
mod forks;
mod frames;
mod gpu;
mod gpu_focus;
mod indirect;
mod inferior;
mod lifecycle;
mod link_map;
mod loader;
pub mod location;
mod plan;
mod process_files;
mod reverse;
mod run_control;
mod runtime_compilers;
pub mod signals;
pub mod skip;
mod stops;
mod symbol_file;
mod thread;
mod view;

pub use evaluate::Evaluation;
pub use event::{Cause, Event, StopReport};
pub use event_loop::Wake;
pub use inferior::{Inferior, InferiorId, Setup};
pub use loader::Library;
pub use run_control::{Motion, StepKind};
pub use thread::{Thread, ThreadKey};
pub use view::{Scope, View};

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use wb_sys::signals::SignalPipe;
use wb_target::{Dispatch, GpuBackend, HostBackend, Machine, Polling, WavePlace};

/// A refusal or a failure, in the words the user will see.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub fn not_running() -> Self {
        Self::new("The program is not being run.")
    }
}

impl From<wb_target::TargetError> for Error {
    fn from(error: wb_target::TargetError) -> Self {
        Self(error.to_string())
    }
}

impl From<wb_symbols::Error> for Error {
    fn from(error: wb_symbols::Error) -> Self {
        Self(error.to_string())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SchedulerLocking {
    Off,
    On,
    /// Only while stepping.
    Step,
    /// Only while replaying a recording.
    #[default]
    Replay,
}

/// Call [`Engine::settings_changed`] after changing these.
#[derive(Clone, Debug)]
pub struct Settings {
    pub scheduler_locking: SchedulerLocking,
    pub schedule_multiple: bool,
    pub follow_child: bool,
    pub detach_on_fork: bool,
    pub new_inferior_on_exec: bool,
    /// Whether processes that come and go are announced.
    pub inferior_events: bool,
    pub startup_with_shell: bool,
    pub disable_randomization: bool,
    /// `step` stops in functions that have no line numbers.
    pub step_without_lines: bool,
    pub lane_divergence: bool,
    pub hardware_watchpoints: bool,
    pub backtrace_past_main: bool,
    pub backtrace_limit: Option<usize>,
    pub stop_on_library_events: bool,
    pub unwind_on_signal: bool,
    pub may_call_functions: bool,
    /// The mebibytes that a dispatch's history may take.
    pub record_limit: Option<usize>,
    pub unwind_on_terminate: bool,
    pub unwind_on_timeout: bool,
    /// In seconds, for a call that the user asks for, and for one that a breakpoint makes.
    pub direct_call_timeout: Option<usize>,
    pub indirect_call_timeout: Option<usize>,
    /// Whether the host back end is given conditions to test by itself, in the program if it can.
    pub conditions_in_target: bool,
    /// A command that starts the program.
    pub exec_wrapper: String,
    /// Where libraries are looked for before their own paths, and the directories to try after
    /// those.
    pub sysroot: String,
    pub library_path: String,
    /// The function of the program that `dprintf` calls, and its first argument; with none the
    /// debugger prints.
    pub dprintf_call: Option<(String, String)>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scheduler_locking: SchedulerLocking::default(),
            schedule_multiple: false,
            follow_child: false,
            detach_on_fork: true,
            new_inferior_on_exec: false,
            inferior_events: true,
            startup_with_shell: true,
            disable_randomization: true,
            step_without_lines: false,
            lane_divergence: true,
            hardware_watchpoints: true,
            backtrace_past_main: false,
            backtrace_limit: None,
            stop_on_library_events: false,
            unwind_on_signal: false,
            may_call_functions: true,
            record_limit: Some(1024),
            unwind_on_terminate: true,
            unwind_on_timeout: false,
            direct_call_timeout: None,
            indirect_call_timeout: Some(30),
            conditions_in_target: true,
            exec_wrapper: String::new(),
            sysroot: String::new(),
            library_path: String::new(),
            dprintf_call: None,
        }
    }
}

/// Its last argument says whether an address holds code.
pub type Rehearse = fn(
    &dyn Machine,
    &Dispatch,
    WavePlace,
    &dyn Fn(u64) -> bool,
) -> Option<(Polling, wb_target::LaneMask)>;

pub struct Engine {
    pub settings: Settings,
    pub signals: signals::SignalTable,
    pub skips: skip::Skips,
    pub values: evaluate::Values,
    /// Finds what a stopped wave waits for. Only the binary knows of the simulator that can.
    pub rehearse: Rehearse,
    non_stop: bool,
    inferiors: BTreeMap<InferiorId, Inferior>,
    threads: BTreeMap<ThreadKey, Thread>,
    exited_labels: BTreeMap<ThreadKey, String>,
    breakpoints: breakpoint::Breakpoints,
    modules: process_files::ModuleCache,
    control: run_control::Control,
    /// Threads with a stop that has not been looked at.
    waiting: BTreeSet<ThreadKey>,
    events: VecDeque<Event>,
    last_inferior: u32,
    last_global_thread: u64,
    last_exit: Option<wb_target::Exit>,
    host_backend: Box<dyn HostBackend>,
    gpu_backends: Vec<Box<dyn GpuBackend>>,
    interrupts: SignalPipe,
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
            rehearse: |_, _, _, _| None,
            non_stop: false,
            inferiors: BTreeMap::new(),
            threads: BTreeMap::new(),
            exited_labels: BTreeMap::new(),
            breakpoints: breakpoint::Breakpoints::default(),
            modules: process_files::ModuleCache::default(),
            control: run_control::Control::default(),
            waiting: BTreeSet::new(),
            events: VecDeque::new(),
            last_inferior: 0,
            last_global_thread: 0,
            last_exit: None,
            host_backend,
            gpu_backends,
            interrupts: SignalPipe::new(&[signals::SIGINT])?,
            terminations: SignalPipe::new(&[signals::SIGTERM, signals::SIGHUP])?,
        };
        engine.add_inferior();
        Ok(engine)
    }

    /// Hands the settings, and the way signals are handled, down to the back ends.
    pub fn settings_changed(&mut self) {
        self.threads.values().for_each(Thread::forget_frames);
        for id in self.inferior_ids() {
            self.apply_host_settings(id);
            if self.is_recording(id) {
                _ = self.set_recording(id, true);
            }
            self.refresh_all_sites(id);
        }
    }

    fn warn(&mut self, message: impl ToString) {
        self.events.push_back(Event::Warning(message.to_string()));
    }

    fn notice(&mut self, message: impl Into<String>) {
        self.events.push_back(Event::Notice(message.into()));
    }
}
