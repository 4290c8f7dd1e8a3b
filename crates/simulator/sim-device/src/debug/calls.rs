//! Calls of device functions that the debugger makes.

use wb_sim::{Call, MemoryMap, Region};
use wb_target::{CallProgress, DeviceCall, Lane, TargetError, TargetResult, ThreadId};

use crate::schedule::State;
use crate::{Device, signal};

/// Wave instructions between answers, so that the user can interrupt a call.
const BUDGET: i64 = 500_000;

pub struct Calling {
    wave: ThreadId,
    call: Box<Call>,
}

fn read_only(memory: &MemoryMap) -> MemoryMap {
    let mut copy = MemoryMap::default();
    for region in memory.regions() {
        // SAFETY: the region was fit for the map that it comes from.
        unsafe { copy.insert(Region { writable: false, ..region.clone() }) };
    }
    copy
}

impl State {
    pub(super) fn call_area(&self, wave: ThreadId) -> TargetResult<u64> {
        self.standing(wave).map(|(_, group, index)| group.waves()[index].call_area())
    }

    pub(super) fn begin_call(
        &mut self,
        device: &Device,
        lane: Lane,
        call: &DeviceCall,
    ) -> TargetResult<CallProgress> {
        let (_, group, index) = self.standing(lane.thread)?;
        let call = Box::new(Call::new(group, (index, lane.index), call, &device.memory.snapshot()));
        self.debugger.as_mut().ok_or(TargetError::Exited)?.call =
            Some(Calling { wave: lane.thread, call });
        self.continue_call(device)
    }

    /// In the past, a call may write nothing that outlasts it.
    pub(super) fn continue_call(&mut self, device: &Device) -> TargetResult<CallProgress> {
        let calling = self.debugger.as_mut().and_then(|debugger| debugger.call.take());
        let mut calling = calling.ok_or(TargetError::Exited)?;
        let is_past = self.is_in_the_past();
        let memory = if is_past {
            read_only(&device.memory.snapshot()).into()
        } else {
            device.memory.snapshot()
        };
        let progress =
            calling.call.run(&memory, BUDGET, |message| signal::interrupt(&device.memory, message));
        match (&progress, self.group_mut(calling.wave)) {
            (CallProgress::Returned { .. }, Some((group, index))) if !is_past => {
                calling.call.keep_effects(group, index)
            }
            (CallProgress::Running { .. }, _) => {
                self.debugger.as_mut().ok_or(TargetError::Exited)?.call = Some(calling)
            }
            _ => {}
        }
        Ok(progress)
    }
}
