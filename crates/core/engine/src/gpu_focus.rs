//! Which process's GPUs are debugged, and which wave is shown when nothing has hit a breakpoint.

use crate::inferior::Process;
use crate::thread::Pending;
use crate::{Cause, Change, Engine, Error, InferiorId, Result, StopReport, ThreadKey, signals};
use std::path::Path;
use wb_target::{Gpu, Host, Stop, StopReason};

impl Engine {
    /// The first wave of the oldest dispatch, on a device that wants one selected.
    pub fn running_wave(&mut self, id: InferiorId) -> Option<ThreadKey> {
        let gpu = self.gpu_mut(id).filter(|gpu| gpu.started)?;
        if !gpu.device.capabilities().is_selected_by_interrupts {
            return None;
        }
        let wave = gpu.device.waves().ok()?.into_iter().next()?;
        let lane = wave.position.map_or(0, |(_, active)| active.trailing_zeros() % wave.size);
        let key = self.note_wave(id, wave);
        self.thread_mut(key).ok()?.lane = lane;
        Some(key)
    }

    /// Ctrl-C reaches a host thread, which is most likely waiting for the kernel.
    pub(crate) fn show_interrupt_in_wave(&mut self, report: &mut StopReport) {
        let is_interrupt =
            matches!(report.causes[..], [Cause::Signal { signal: signals::SIGINT, fault: None }]);
        let is_host =
            report.thread.is_some_and(|key| self.thread(key).is_ok_and(|it| !it.is_wave()));
        if is_interrupt && is_host {
            report.thread = self.running_wave(report.inferior).or(report.thread);
        }
    }

    /// Reports a fault that happened before the debugger came.
    pub(crate) fn report_earlier_fault(&mut self, id: InferiorId) {
        for key in self.keys_of(id) {
            let is_fault = |pending: &Pending| {
                matches!(pending, Pending::Stop(Stop { reason: StopReason::Signal { .. }, .. }))
            };
            if let Ok(thread) = self.thread_mut(key)
                && thread.is_wave()
                && thread.pending.as_ref().is_some_and(is_fault)
            {
                thread.state.set_running(true);
                self.act_on_stops();
                break;
            }
        }
        self.finish_halting();
    }

    /// Debugs this inferior's GPUs, and lets go of another's where only one can be served.
    pub fn claim_gpu(&mut self, id: InferiorId) -> Result {
        let inferior = self.inferior(id)?;
        let pid = inferior.live_pid().ok_or_else(Error::not_running)?;
        if self.is_anything_running() {
            return Err(Error::of_kind(
                crate::ErrorKind::Running,
                "Some threads are running; stop them all first.",
            ));
        }
        let holders: Vec<u32> =
            self.gpu_backends.iter_mut().filter_map(|it| it.reserve_for(pid)).collect();
        for other in self.inferior_ids() {
            if self.inferior(other)?.pid().is_some_and(|pid| holders.contains(&pid)) {
                self.run_for_driver(other, true);
                let left = self.process_mut(other)?.with_gpu(None, |gpu, host| gpu.detach(host));
                self.drop_gpu(other);
                self.refresh_sites(other);
                left?;
            }
        }
        self.process_mut(id)?.gpu_refused = false;
        self.probe_gpu(id, None);
        self.run_for_driver(id, false);
        self.pause_gpu(id);
        self.report_earlier_fault(id);
        Ok(())
    }

    /// `None` if the file is not a GPU's own dump. It is checked against the inferior's core file,
    /// if `with_core` says that it belongs to that.
    pub fn open_gpu_dump(
        &self,
        id: InferiorId,
        path: &Path,
        with_core: bool,
    ) -> Option<Result<Box<dyn Gpu>>> {
        let host = if with_core { self.inferior(id).ok()?.host() } else { None };
        let opened = self.gpu_backends.iter().find_map(|backend| backend.open_dump(path, host))?;
        Some(opened.map_err(Error::from))
    }

    /// Adds a dump to the inferior's core file. If it has none, `no_host` takes that place, and
    /// nothing of the program's host code is shown, since its addresses are not known.
    pub fn adopt_gpu_dump(
        &mut self,
        id: InferiorId,
        gpu: Box<dyn Gpu>,
        no_host: Box<dyn Host>,
    ) -> Result {
        let inferior = self.inferior_mut(id)?;
        if inferior.process.is_none() {
            let pid = no_host.pid();
            inferior.last_thread = 0;
            inferior.process = Some(Process::new(no_host, true));
            self.tell(Change::ProcessStarted { inferior: id, pid });
            self.rebuild_program(id);
        }
        self.process_mut(id)?.gpu = Some(crate::gpu::GpuSide::new(gpu, Default::default()));
        self.take_gpu_events(id);
        self.pause_gpu(id);
        self.refresh_waves()?;
        self.report_earlier_fault(id);
        Ok(())
    }
}
