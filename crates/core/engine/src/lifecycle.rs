//! A process's beginning and end: run, attach, detach, kill and exit.

use crate::inferior::Process;
use crate::process_files;
use crate::thread::Pending;
use crate::{Cause, Change, Engine, Error, InferiorId, Result, StopReport, ThreadKey, signals};
use std::path::Path;

use wb_target::{Exit, Host, Launch, Stop, StopReason};

fn is_same_path(named: &Path, actual: Option<&Path>) -> bool {
    Some(named) == actual || named.canonicalize().is_ok_and(|real| Some(&*real) == actual)
}

impl Engine {
    /// Starts the program and leaves it stopped at its first instruction.
    pub fn launch(&mut self, id: InferiorId) -> Result<ThreadKey> {
        self.reload_executable_if_changed(id)?;
        let inferior = self.inferior(id)?;
        let no_file = || {
            Error::new("No executable file specified.\nUse the \"file\" or \"exec-file\" command.")
        };
        let path = |text: &str| {
            let text = wb_sys::text::to_path(text);
            let in_home = text.strip_prefix("~").ok().zip(std::env::home_dir());
            (!text.as_os_str().is_empty())
                .then(|| in_home.map_or_else(|| text.clone(), |(rest, home)| home.join(rest)))
        };
        let is_remote = self.connection().is_some();
        let remote_program =
            Some(&self.settings.remote_program).filter(|it| is_remote && !it.is_empty());
        let program =
            remote_program.map(|it| wb_sys::text::to_path(it)).or(inferior.executable.clone());
        let mut launch = Launch {
            program: program.ok_or_else(no_file)?,
            arguments: inferior.setup.arguments.clone(),
            through_shell: self.settings.startup_with_shell,
            wrapper: self.settings.exec_wrapper.clone(),
            environment: inferior.setup.environment.clone(),
            directory: path(&inferior.setup.directory),
            terminal: path(&inferior.setup.terminal),
            disable_randomization: self.settings.disable_randomization,
        };
        let gpu_count = if is_remote { 0 } else { self.gpu_backends.len() };
        for index in 0..gpu_count {
            let prepared =
                self.gpu_backends[index].prepare_launch(&launch.program, &mut launch.environment);
            prepared.unwrap_or_else(|error| self.warn(error));
        }
        let host = self.host_backend.launch(&launch)?;
        if !self.inferiors().any(|inferior| inferior.process.is_some()) {
            self.reset_hit_counts();
        }
        let first = self.adopt(id, host, false)?;
        if let Some((named, actual)) = self.inferior(id)?.mismatched_program() {
            let named = named.display();
            let actual = actual.display();
            self.warn(format!(
                "The process runs {actual}, not the build of {named} that was read."
            ));
        }
        Ok(first)
    }

    /// Stops a running process and takes it on. Its program is read if none has been named.
    pub fn attach(&mut self, id: InferiorId, pid: u32) -> Result<ThreadKey> {
        if pid == std::process::id() && self.connection().is_none() {
            return Err(Error::new("I refuse to debug myself!"));
        }
        if let Some(other) =
            self.inferiors().find(|inferior| inferior.is_live() && inferior.pid() == Some(pid))
        {
            return Err(Error::new(format!(
                "warning: process {pid} is already traced by process {}, as inferior {}.\nptrace: \
                 Operation not permitted.",
                std::process::id(),
                other.id
            )));
        }
        let host = self.host_backend.attach(pid)?;
        let first = self.adopt_with_program(id, host)?;
        self.report_earlier_fault(id);
        Ok(first)
    }

    /// In non-stop mode each thread has a state of its own, so an attach is news of each.
    pub fn report_other_stopped_threads(&mut self, shown: ThreadKey) {
        for key in self.keys_of(shown.inferior).into_iter().filter(|&key| key != shown) {
            self.report(StopReport::new(key, Cause::Interrupted));
        }
    }

    /// Takes on a core file, and gives its first thread.
    pub fn adopt_core(
        &mut self,
        id: InferiorId,
        host: Box<dyn Host>,
        gpu: Option<Box<dyn wb_target::Gpu>>,
    ) -> Result<ThreadKey> {
        let first = self.adopt_with_program(id, host)?;
        self.process_mut(id)?.gpu =
            gpu.map(|device| crate::gpu::GpuSide::new(device, Default::default()));
        self.take_gpu_events(id);
        self.refresh_waves().map(|()| first)
    }

    /// Takes on a process or a core file that was not started from the inferior's program.
    pub(crate) fn adopt_with_program(
        &mut self,
        id: InferiorId,
        host: Box<dyn Host>,
    ) -> Result<ThreadKey> {
        let inferior = self.inferior(id)?;
        match (inferior.main.as_ref().zip(inferior.executable.as_ref()), host.executable()) {
            (Some((main, _)), _) if process_files::runs(&*host, main) => {}
            // Whether to keep a file of another name is the user's choice.
            (Some((_, named)), actual)
                if host.is_live() && !is_same_path(named, actual.as_deref()) => {}
            (Some((_, named)), _) => {
                let warning = if host.is_live() {
                    format!(
                        "{} is not the build that the process runs, so its own file is read.",
                        named.display()
                    )
                } else {
                    format!(
                        "core file may not match specified executable file, so {} is set aside.",
                        named.display()
                    )
                };
                self.warn(warning);
                self.load_program_of(id, &*host);
            }
            (None, Some(actual)) => {
                self.notice(format!("Reading symbols from {}...", actual.display()));
                self.load_program_of(id, &*host);
            }
            (None, None) => {}
        }
        let key = self.adopt(id, host, true)?;
        self.run_for_driver(id, false);
        self.pause_gpu(id);
        self.catch_code_objects(id);
        if self.non_stop {
            self.hold_paused_waves(id, false);
        }
        Ok(key)
    }

    pub(crate) fn adopt(
        &mut self,
        id: InferiorId,
        host: Box<dyn Host>,
        attached: bool,
    ) -> Result<ThreadKey> {
        if !self.inferiors().any(|inferior| inferior.process.is_some()) {
            self.last_global_thread = 0;
        }
        let pid = host.pid();
        let threads = host.threads();
        let inferior = self.inferior_mut(id)?;
        inferior.last_thread = 0;
        inferior.last_exit = None;
        inferior.process = Some(Process::new(host, attached));
        self.tell(Change::ProcessStarted { inferior: id, pid });
        let keys: Vec<_> = threads
            .iter()
            .enumerate()
            .map(|(index, &it)| self.add_host_thread(id, it, index > 0))
            .collect();
        let first = *keys.first().ok_or_else(|| Error::new("The process has no threads."))?;
        self.apply_host_settings(id);
        self.map_program(first);
        Ok(first)
    }

    pub(crate) fn apply_host_settings(&mut self, id: InferiorId) {
        let unremarked = |&signal: &i32| {
            let handling = self.signals[signal];
            handling.pass && !handling.stop && !handling.print && !self.catches_signal(signal)
        };
        let passed: Vec<i32> = (1..=signals::LAST).filter(unremarked).collect();
        let syscalls = self.catches_syscalls();
        if let Ok(process) = self.process_mut(id) {
            process.host.pass_signals(&passed);
            process.host.catch_syscalls(syscalls);
        }
    }

    pub fn kill(&mut self, id: InferiorId) -> Result {
        self.process_mut(id)?.host.kill();
        self.mourn(id, None);
        Ok(())
    }

    /// Lets the process go on by itself, with nothing of ours left in it.
    pub fn detach(&mut self, id: InferiorId) -> Result {
        let was_running: Vec<ThreadKey> = self
            .threads()
            .filter(|it| it.is_running() && it.key.inferior != id)
            .map(|it| it.key)
            .collect();
        let were_free = self.scheduler.free_inferiors();
        if self.threads_of(id).any(|thread| !thread.state.is_held() && !thread.is_wave()) {
            self.halt_now();
            was_running.into_iter().for_each(|key| self.mark_running(key));
            were_free.into_iter().for_each(|id| self.scheduler.free(id));
            self.work_left = true;
        }
        self.unwind_calls(id);
        self.run_for_driver(id, true);
        self.process(id)
            .map_err(|_| Error::new("The program ended before it could be detached."))?;
        self.detach_stopped(id)
    }

    pub(crate) fn detach_stopped(&mut self, id: InferiorId) -> Result {
        self.unwind_calls(id);
        let mut undelivered = Vec::new();
        for key in self.keys_of(id) {
            let Some(thread) = self.threads.get_mut(&key).filter(|thread| !thread.is_wave()) else {
                continue;
            };
            let signal = match thread.pending.take() {
                Some(Pending::Stop(Stop { reason: StopReason::Signal { signal, .. }, .. })) => {
                    self.signals[signal].pass.then_some(signal)
                }
                Some(Pending::Fork { mut child, .. } | Pending::CaughtFork { mut child, .. }) => {
                    child.detach(&[]).ok().and(None)
                }
                _ => thread.signal,
            };
            undelivered.extend(signal.map(|signal| (thread.id, signal)));
        }
        let process = self.process_mut(id)?;
        let gpu_result = if process.gpu.is_some() {
            process.with_gpu(None, |gpu, host| gpu.detach(host))
        } else {
            Ok(())
        };
        let result = process.host.detach(&undelivered);
        gpu_result.unwrap_or_else(|error| self.warn(error));
        self.mourn(id, None);
        Ok(result?)
    }

    pub(crate) fn on_process_exit(&mut self, id: InferiorId, exit: Exit) {
        let Some(pid) = self.inferior(id).ok().and_then(|inferior| inferior.pid()) else { return };
        self.last_exit = Some(exit);
        let (code, signal) = match exit {
            Exit::Code(code) => (Some(code.into()), None),
            Exit::Signal(signal) => (None, Some(signal.into())),
        };
        self.set_integer("_exitcode", code);
        self.set_integer("_exitsignal", signal);
        self.mourn(id, Some(exit));
        // A stop that was about to be reported is of no use once its thread has gone.
        self.halting.drop_reports_of(id);
        self.report(StopReport::without_thread(id, Cause::Exited { pid, exit }));
    }

    pub(crate) fn on_process_lost(&mut self, id: InferiorId, reason: String) {
        self.mourn(id, None);
        self.report(StopReport::without_thread(id, Cause::Failed(Error::new(reason))));
    }

    /// Forgets a process that has ended or been let go.
    pub(crate) fn mourn(&mut self, id: InferiorId, exit: Option<Exit>) {
        self.end_vfork(id);
        self.scheduler.restrain(id);
        self.inferiors.entry(id).and_modify(|inferior| {
            inferior.core_file = None;
            inferior.last_exit = exit;
        });
        let process = self.inferiors.get_mut(&id).and_then(|inferior| inferior.process.take());
        for key in self.keys_of(id) {
            self.remove_thread(key, false);
        }
        self.exited_labels.retain(|key, _| key.inferior != id);
        drop(process);
        self.tell(Change::ProcessEnded { inferior: id, exit });
        self.on_process_gone(id);
    }

    /// The status of the last process that ended by itself, as a shell would give it.
    pub fn last_exit_status(&self) -> Option<i32> {
        self.last_exit.map(|exit| match exit {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
        })
    }
}
