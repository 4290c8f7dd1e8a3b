//! Calling a device function in one lane. The back end runs it in a copy of the wave, so there is
//! nothing to put back.

use crate::{Engine, Error, Result, Selection};
use std::time::{Duration, Instant};
use wb_target::{CallProgress, Caller, DeviceCall, Lane};

impl Engine {
    fn caller(&mut self, selection: Selection) -> Result<(&mut dyn Caller, Lane)> {
        let thread = selection
            .thread
            .and_then(|key| self.threads.get(&key))
            .filter(|thread| thread.is_wave());
        let thread = thread.ok_or_else(|| {
            Error::new("A device function can be called only in a wave: select one.")
        })?;
        self.check_calls_are_allowed()?;
        let lane = Lane { thread: thread.id, index: selection.lane };
        let caller = self.gpu_mut(selection.inferior).and_then(|gpu| gpu.device.caller());
        Ok((
            caller.ok_or_else(|| {
                Error::of_kind(
                    crate::ErrorKind::Unsupported,
                    "This target does not support function calls.",
                )
            })?,
            lane,
        ))
    }

    pub(crate) fn device_call_area(&mut self, selection: Selection) -> Result<u64> {
        let (caller, lane) = self.caller(selection)?;
        Ok(caller.call_area(lane.thread)?)
    }

    /// Gives the lane's vector registers and the call's memory, as the function left them.
    pub(crate) fn call_device_function(
        &mut self,
        selection: Selection,
        call: &DeviceCall,
    ) -> Result<(Vec<u32>, Vec<u8>)> {
        let id = selection.inferior;
        let may_serve = !self.non_stop && !self.is_anything_running() && !self.is_replaying(id);
        let (caller, lane) = self.caller(selection)?;
        let mut progress = caller.begin_call(lane, call).map_err(Error::from);
        let mut is_served = false;
        let started = Instant::now();
        while let Ok(CallProgress::Running { waiting }) = progress {
            if waiting && may_serve && !std::mem::replace(&mut is_served, true) {
                self.release_service_threads(id);
                self.work_left = true;
            }
            let wake =
                is_served.then(|| self.turn(&[], Some(Duration::from_millis(waiting.into()))));
            let is_interrupted = wake.is_some_and(|wake| wake.interrupt)
                || self.take_interrupt()
                || self.should_give_up(started);
            progress = if is_interrupted {
                Err(Error::of_kind(
                    crate::ErrorKind::Interrupted,
                    "The call was interrupted, and has been abandoned.",
                ))
            } else if waiting && !may_serve && !self.non_stop {
                Err(Error::new(
                    "The function waits for the host or another wave, which cannot run now.",
                ))
            } else {
                self.caller(selection).and_then(|(caller, _)| Ok(caller.continue_call()?))
            };
        }
        if is_served {
            self.halt_now();
        }
        match progress? {
            CallProgress::Returned { vectors, memory } => Ok((vectors, memory)),
            CallProgress::Failed { pc, reason } => {
                let line = self.inferior(id)?.program.line_at(pc).filter(|row| row.line != 0);
                let place = line
                    .map_or(format!("{pc:#x}"), |row| format!("{}:{}", row.file.name(), row.line));
                Err(Error::new(format!(
                    "The called function failed at {place}: {reason}.\nThe wave is as it was."
                )))
            }
            CallProgress::Running { .. } => unreachable!("the loop has waited for its end"),
        }
    }
}
