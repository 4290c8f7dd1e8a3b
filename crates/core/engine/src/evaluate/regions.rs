//! Finds the frames of other threads that an OpenMP region's variables are in.

use crate::breakpoint::is_launcher;
use crate::{Engine, Selection};
use wb_symbols::{Frame, Function};
use wb_target::WavePlace;

/// A thread that waits for a region is never deeper than this in the runtime.
const MOST_FRAMES: usize = 64;

/// A host region's thread may have jumped on from where it entered the runtime.
fn waits_for(region: &Function, frame: &Frame) -> bool {
    if region.module().module.arch().is_gpu() {
        return is_launcher(frame);
    }
    frame.module().is_some_and(|loaded| wb_arch::is_api_library(loaded.module.name()))
}

impl Engine {
    /// The kernel's frame in the first wave of the same work-group.
    pub(super) fn kernel_of_team(&self, kernel: &Function, within: Selection) -> Option<Selection> {
        let own = self.thread(within.thread?).ok()?.wave.as_ref()?.place?;
        let is_first = |place: WavePlace| {
            place.dispatch == own.dispatch && place.group == own.group && place.index_in_group == 0
        };
        let first = self.threads_of(within.inferior).find(|thread| {
            thread.wave.as_ref().and_then(|wave| wave.place).is_some_and(is_first)
        })?;
        let innermost = Selection::of_lane(first.key, 0);
        let frame = self.backtrace(innermost).position(|it| it.function() == Some(kernel))?;
        Some(Selection { frame, ..innermost })
    }

    /// `None` unless exactly one thread is in such a call.
    pub(super) fn routine_of(&mut self, region: &Function, within: Selection) -> Option<Selection> {
        // They run while a condition is tested.
        self.hold_host_threads(within.inferior);
        let hosts = self.threads_of(within.inferior).filter(|thread| !thread.is_wave());
        let mut calls = hosts.filter_map(|thread| {
            let innermost = Selection::of_lane(thread.key, 0);
            let frames: Vec<Frame> = self.backtrace(innermost).take(MOST_FRAMES).collect();
            let is_call = |pair: &[Frame]| {
                waits_for(region, &pair[0])
                    && pair[1].function().is_some_and(|routine| region.is_outlined_from(routine))
            };
            Some(Selection { frame: frames.windows(2).position(is_call)? + 1, ..innermost })
        });
        match (calls.next(), calls.next()) {
            (only, None) => only,
            _ => None,
        }
    }
}
