//! Convenience variables, displays and hit counts between two runs of a job. The agents that had
//! them are gone then.

use super::live::Live;
use super::wording::ranks_text;
use crate::RankSet;
use crate::merged::ByRank;
use crate::protocol::{Leftovers, Outcome, Request, SavedDisplay, SavedVariable};
use crate::saved_values;
use std::collections::{BTreeMap, BTreeSet};
use wb_commands::Debugger;
use wb_commands::style::plain;
use wb_session::BreakpointChange;

#[derive(Default)]
pub struct KeptValues {
    /// The variables that differ between ranks, and so are void in the front end.
    differing: BTreeMap<String, ByRank<SavedVariable>>,
    displays: ByRank<Vec<SavedDisplay>>,
    /// The front end's own, before the user has changed them.
    own_displays: Vec<SavedDisplay>,
}

/// From those ranks that can still answer.
pub fn collect(debugger: &mut Debugger, live: &mut Live) -> Vec<(RankSet, Leftovers)> {
    let all = live.job.members.clone();
    let answers = live.ask(debugger, &all, Request::Leftovers).unwrap_or_default().into_iter();
    answers
        .filter_map(|(ranks, answer)| match answer.outcome {
            Outcome::Leftovers(leftovers) => Some((ranks, *leftovers)),
            _ => None,
        })
        .collect()
}

/// Gives each of the front end's breakpoints the hits of all ranks together.
pub fn add_up_hits(debugger: &mut Debugger, left: &[(RankSet, Leftovers)]) {
    let mut totals: BTreeMap<u32, u64> = BTreeMap::new();
    for (ranks, leftovers) in left {
        for (number, hits) in &leftovers.hits {
            *totals.entry(*number).or_default() += hits * ranks.len() as u64;
        }
    }
    for (number, total) in totals {
        // One that could not be set again has been reported.
        _ = debugger.session.change_breakpoint(number, BreakpointChange::Hits(total));
    }
}

fn variants_text(debugger: &mut Debugger, name: &str, variants: &ByRank<SavedVariable>) -> String {
    const MOST_SHOWN: usize = 8;
    const LONGEST: usize = 40;
    let mut shown = Vec::new();
    for (ranks, saved) in variants.iter().take(MOST_SHOWN) {
        let (text, result) = debugger.capture(|it| {
            saved_values::restore_variable(it, saved)?;
            it.execute(&format!("output ${name}"))
        });
        let text = if result.is_ok() { plain(&text).to_string() } else { "?".into() };
        match text.char_indices().nth(LONGEST) {
            Some((end, _)) => shown.push(format!("{ranks} = {}...", &text[..end])),
            None => shown.push(format!("{ranks} = {text}")),
        }
    }
    if variants.iter().count() > MOST_SHOWN {
        shown.push("...".into());
    }
    shown.join(", ")
}

impl KeptValues {
    /// Replaces the front end's variables and displays by those that the ranks last had.
    pub fn take_over(
        debugger: &mut Debugger,
        all: &RankSet,
        left: &[(RankSet, Leftovers)],
    ) -> Self {
        let mut kept = Self::default();
        let mut variables: BTreeMap<String, ByRank<SavedVariable>> = BTreeMap::new();
        for (ranks, leftovers) in left {
            kept.displays.set(ranks, leftovers.displays.clone());
            for saved in &leftovers.variables {
                variables.entry(saved.name.clone()).or_default().set(ranks, saved.clone());
            }
        }
        let answered: RankSet = left.iter().map(|(ranks, _)| ranks).collect();
        let own: BTreeSet<_> =
            saved_values::variables(debugger).into_iter().map(|it| it.name).collect();
        let has_any = !own.is_empty()
            || !variables.is_empty()
            || left.iter().any(|(_, leftovers)| !leftovers.hits.is_empty());
        if has_any && answered != *all {
            let missing = ranks_text(&all.without(&answered));
            warning!(debugger, "The convenience variables and hit counts of {missing} are lost.");
        }
        if let Some((_, first)) = left.first() {
            saved_values::restore_displays(debugger, &first.displays);
            own.iter().for_each(|name| debugger.session.set_integer(name, None));
        }
        kept.own_displays = saved_values::displays(debugger);
        for (name, variants) in variables {
            let common = variants.iter().find(|(ranks, _)| *ranks == answered).cloned();
            if let Some((_, saved)) = common {
                if let Err(error) = saved_values::restore_variable(debugger, &saved) {
                    warning!(debugger, "{error}");
                }
                continue;
            }
            let values = variants_text(debugger, &name, &variants);
            debugger.session.set_integer(&name, None);
            say!(debugger, "${name} is void between runs, as the ranks differ: {values}.");
            kept.differing.insert(name, variants);
        }
        kept
    }

    /// What to give the ranks of a new run.
    pub fn for_ranks(&self, debugger: &mut Debugger, all: &RankSet) -> Vec<(RankSet, Request)> {
        let mut requests = Vec::new();
        for (ranks, saved) in self.differing.values().flat_map(ByRank::iter) {
            requests.push((ranks.within(all), Request::RestoreVariable(saved.clone())));
        }
        // These come later, so that what the user has set since holds for every rank.
        for saved in saved_values::variables(debugger) {
            requests.push((all.clone(), Request::RestoreVariable(saved)));
        }
        let own = saved_values::displays(debugger);
        let is_unchanged = own == self.own_displays;
        requests.push((all.clone(), Request::RestoreDisplays(own)));
        if is_unchanged {
            for (ranks, saved) in self.displays.among(all) {
                requests.push((ranks, Request::RestoreDisplays(saved.clone())));
            }
        }
        requests
    }
}
