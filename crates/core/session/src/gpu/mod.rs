//! What can be learnt from many waves and lanes at once.

mod arrays;
mod crowds;
mod groups;
mod hangs;
mod lanes;
mod tiles;

pub use arrays::{ArrayContents, ArraySummary, HeatMap, Tally};
pub use crowds::{Branch, Crowd, WavePosition};
pub use groups::{GroupMap, GroupState, Unstarted, UnstartedWorkItem, WorkItemSearch};
pub use hangs::{
    BarrierWait, HangReport, HostWait, PolledPlace, SimulateSpin, SpinningWaves, WavesAtWork,
};
pub use lanes::{LaneState, LaneValue};
pub use tiles::Tile;

use crate::{Result, Session};
use wb_engine::Inferior;
use wb_target::{Dispatch, Gpu, TargetResult};

pub fn kernel_name(inferior: &Inferior, dispatch: &Dispatch) -> String {
    inferior
        .code_name(dispatch.kernel_entry)
        .unwrap_or_else(|| format!("{:#x}", dispatch.kernel_entry))
}

impl Session {
    /// The agents, queues or dispatches of every inferior.
    pub fn gpu_items<T>(
        &self,
        fetch: fn(&dyn Gpu) -> TargetResult<Vec<T>>,
    ) -> Result<Vec<(&Inferior, T)>> {
        let mut all = Vec::new();
        for inferior in self.engine.inferiors() {
            let Some(gpu) = inferior.gpu() else { continue };
            all.extend(fetch(gpu)?.into_iter().map(|item| (inferior, item)));
        }
        Ok(all)
    }
}
