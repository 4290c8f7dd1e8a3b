//! Starting and ending processes, and the inferiors that hold them.

use crate::waiting::RecordAt;
use crate::{Error, Movement, NewBreakpoint, Result, Resume, Session, Trigger, Wait};
use serde::{Deserialize, Serialize};
use wb_engine::breakpoint::Disposition;
use wb_engine::location::{SourceSpec, Spec};
use wb_engine::{InferiorId, Selection};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Start {
    pub stop_at: Option<StopAt>,
    /// Record the kernels, from `main` on.
    pub record: bool,
    pub wait: Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopAt {
    FirstInstruction,
    Main,
}

/// The last process is gone, and the program has been read afresh if need be.
#[must_use]
pub struct PreparedStart {
    request: Start,
    main_breakpoint: Option<u32>,
}

impl PreparedStart {
    pub fn main_breakpoint(&self) -> Option<u32> {
        self.main_breakpoint
    }
}

/// What an attach has selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attached {
    HostThread,
    Wave,
    /// Nothing yet: a fault that came before the debugger is among the events.
    Faulted,
}

impl Session {
    pub fn prepare_start(&mut self, request: Start) -> Result<PreparedStart> {
        self.engine.check_can_start()?;
        let id = self.selection.inferior;
        let needs_main = request.stop_at == Some(StopAt::Main) || request.record;
        if needs_main && self.program().modules().is_empty() {
            bail!("No symbol table loaded.  Use the \"file\" command.");
        }
        self.give_up_process()?;
        self.engine.reload_executable_if_changed(id)?;
        let main_breakpoint = if needs_main { Some(self.break_in_main()?) } else { None };
        Ok(PreparedStart { request, main_breakpoint })
    }

    fn break_in_main(&mut self) -> Result<u32> {
        let program = self.program().main_function().filter(|it| it.is_main_program());
        let name = program.map_or_else(|| "main".to_owned(), |program| program.name());
        let main = SourceSpec { function: Some(name), qualified: true, ..SourceSpec::default() };
        let request = NewBreakpoint {
            disposition: Disposition::Delete,
            inferior: self.engine.has_several_inferiors().then_some(self.selection.inferior),
            ..NewBreakpoint::new(Trigger::Code { spec: Spec::Source(main), hardware: false })
        };
        let draft = self.draft_breakpoint(self.selection, request)?;
        if let Some(error) = draft.not_found() {
            self.warn(error);
        }
        self.add_drafted(draft)
    }

    pub fn start(&mut self, PreparedStart { request, main_breakpoint }: PreparedStart) -> Result {
        self.selection = Selection::of_lane(self.engine.launch(self.selection.inferior)?, 0);
        if let (true, Some(breakpoint)) = (request.record, main_breakpoint) {
            self.waiting.record_at =
                Some(RecordAt { breakpoint, stops: request.stop_at == Some(StopAt::Main) });
        }
        if request.stop_at == Some(StopAt::FirstInstruction) {
            return Ok(());
        }
        self.resume(Resume::new(Movement::ContinueProcess, request.wait))
    }

    /// Stops a running process and takes it on, in place of the selected inferior's.
    pub fn attach(&mut self, pid: u32) -> Result<Attached> {
        self.engine.check_can_start()?;
        self.give_up_process()?;
        let id = self.selection.inferior;
        let first = self.engine.attach(id, pid)?;
        if self.engine.is_stop_due() {
            return Ok(Attached::Faulted);
        }
        if let Some(wave) = self.engine.running_wave(id) {
            self.selection = self.engine.selection_of(wave);
            return Ok(Attached::Wave);
        }
        self.selection = Selection::of_lane(first, 0);
        self.waiting.attached = self.engine.is_non_stop().then_some(first);
        Ok(Attached::HostThread)
    }

    /// Connects to a stub, in place of the selected inferior's process. Says whether the stub has one.
    pub fn connect(&mut self, address: &str, is_extended: bool) -> Result<bool> {
        self.give_up_process()?;
        let first = self.engine.connect(self.selection.inferior, address, is_extended)?;
        self.selection = first.map_or(self.selection, |key| Selection::of_lane(key, 0));
        Ok(first.is_some())
    }

    pub fn disconnect(&mut self) {
        self.engine.disconnect();
        self.forget_process(self.selection.inferior);
    }

    pub fn monitor(&mut self, command: &str) -> Result<String> {
        self.engine.monitor(command)
    }

    /// In non-stop mode an attach is news of each thread. This adds the events of the others, once,
    /// unless the process has been let run since. Says whether it has.
    pub fn report_attached_threads(&mut self) -> bool {
        let is_stopped = |key: &_| self.engine.thread(*key).is_ok_and(|it| !it.is_running());
        let shown = self.waiting.attached.take().filter(is_stopped);
        if let Some(shown) = shown {
            self.engine.report_other_stopped_threads(shown);
        }
        shown.is_some()
    }

    /// Kills the selected inferior's process, or closes its core file, if it has either.
    pub fn give_up_process(&mut self) -> Result {
        if self.inferior().host().is_some() {
            self.kill(self.selection.inferior)?;
        }
        Ok(())
    }

    /// These two give the process's id.
    pub fn kill(&mut self, id: InferiorId) -> Result<u32> {
        let pid = self.engine.inferior(id)?.pid().ok_or_else(Error::not_running)?;
        self.engine.kill(id)?;
        self.forget_process(id);
        Ok(pid)
    }

    pub fn detach(&mut self, id: InferiorId) -> Result<u32> {
        let inferior = self.engine.inferior(id)?;
        let (Some(pid), true) = (inferior.pid(), inferior.is_live()) else { return self.kill(id) };
        if let Some(reason) = inferior.obstacle_to_detach() {
            bail!("The program can be killed, but not detached: {reason}.");
        }
        self.engine.detach(id)?;
        self.forget_process(id);
        Ok(pid)
    }

    pub fn add_inferior(&mut self) -> InferiorId {
        self.engine.add_inferior()
    }

    pub fn clone_inferior(&mut self, original: InferiorId) -> Result<InferiorId> {
        self.engine.clone_inferior(original)
    }

    /// If it is selected, another is instead.
    pub fn remove_inferior(&mut self, id: InferiorId) -> Result {
        let Some(other) = self.engine.inferiors().map(|it| it.id).find(|&other| other != id) else {
            bail!("Cannot remove last inferior")
        };
        self.engine.remove_inferior(id)?;
        if self.selection.inferior == id {
            self.selection = Selection::of_inferior(other);
        }
        Ok(())
    }

    /// Debugs the selected inferior's GPUs, and lets go of another's where only one can be served.
    pub fn claim_gpu(&mut self) -> Result {
        self.engine.claim_gpu(self.selection.inferior)
    }
}
