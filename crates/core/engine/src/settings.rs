//! The choices that bear on run control.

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
    /// The frames of Python's interpreter are listed beside the Python ones.
    pub backtrace_interpreter: bool,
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
    /// The program's path on a stub's machine, if it is not the same as here.
    pub remote_program: String,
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
            backtrace_interpreter: false,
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
            remote_program: String::new(),
            sysroot: String::new(),
            library_path: String::new(),
            dprintf_call: None,
        }
    }
}
