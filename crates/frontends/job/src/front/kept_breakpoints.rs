//! Breakpoints between two runs of a job. They are the front end's own then, but remember which
//! ranks had them.

use super::job::Job;
use crate::RankSet;
use crate::protocol::SavedBreakpoint;
use crate::saved_breakpoints;
use std::collections::BTreeMap;
use wb_commands::Debugger;
use wb_session::BreakpointChange;

#[derive(Default)]
struct Kept {
    /// Ranks may have given one breakpoint different conditions or commands.
    variants: Vec<(RankSet, SavedBreakpoint)>,
    /// The front end's own, before the user has changed it.
    own: Option<SavedBreakpoint>,
}

#[derive(Default)]
pub struct KeptBreakpoints(BTreeMap<u32, Kept>);

impl KeptBreakpoints {
    /// Replaces the front end's breakpoints by those that the ranks last had.
    pub fn take_over(&mut self, debugger: &mut Debugger, job: &Job) {
        self.0.clear();
        for (ranks, all) in job.breakpoints.iter() {
            for saved in all {
                self.0
                    .entry(saved.number)
                    .or_default()
                    .variants
                    .push((ranks.clone(), saved.clone()));
            }
        }
        let last = debugger.session.engine().last_breakpoint_number();
        for stale in saved_breakpoints::all(debugger) {
            _ = debugger.session.change_breakpoint(stale.number, BreakpointChange::Delete);
        }
        for kept in self.0.values() {
            if let Err(error) = saved_breakpoints::restore(debugger, &kept.variants[0].1) {
                warning!(debugger, "{error}");
            }
        }
        debugger.session.set_last_breakpoint_number(last);
        for own in saved_breakpoints::all(debugger) {
            self.0.entry(own.number).and_modify(|kept| kept.own = Some(own));
        }
    }

    /// What to give the ranks of a new run.
    pub fn for_ranks(
        &self,
        debugger: &mut Debugger,
        all: &RankSet,
    ) -> Vec<(RankSet, SavedBreakpoint)> {
        let variants = |own: SavedBreakpoint| match self.0.get(&own.number) {
            Some(kept) if kept.own.as_ref() == Some(&own) => kept.variants.clone(),
            // Each rank keeps its own address for a watchpoint.
            Some(kept) => (kept.variants.iter().cloned())
                .map(|(ranks, SavedBreakpoint { watched, .. })| {
                    (ranks, SavedBreakpoint { watched, ..own.clone() })
                })
                .collect(),
            None => vec![(all.clone(), own)],
        };
        let wanted = saved_breakpoints::all(debugger).into_iter().flat_map(variants);
        wanted.map(|(ranks, saved)| (ranks.within(all), saved)).collect()
    }
}
