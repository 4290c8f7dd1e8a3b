//! `backtrace -merged`: one tree for the stacks of every rank's threads and waves.

use super::Front;
use super::wording::{place_text, ranks_text};
use crate::RankSet;
use crate::protocol::{Outcome, Place, Request, Stack};
use wb_commands::{Debugger, Result};

struct Branch {
    place: Place,
    ranks: RankSet,
    waves: u64,
    callees: Vec<Branch>,
}

fn add_stack(mut branches: &mut Vec<Branch>, ranks: &RankSet, stack: &Stack) {
    for place in &stack.frames {
        let is_same = |it: &Branch| it.place == *place && (it.waves > 0) == (stack.waves > 0);
        let index = branches.iter().position(is_same).unwrap_or_else(|| {
            let ranks = RankSet::default();
            branches.push(Branch { place: place.clone(), ranks, waves: 0, callees: Vec::new() });
            branches.len() - 1
        });
        let branch = &mut branches[index];
        branch.ranks.add(ranks);
        branch.waves += u64::from(stack.waves) * u64::from(ranks.len());
        branches = &mut branch.callees;
    }
}

fn show_branches(debugger: &Debugger, branches: &mut [Branch], indent: usize) {
    branches.sort_by_key(|branch| (branch.waves > 0, branch.ranks.first()));
    for Branch { place, ranks, waves, callees } in branches {
        let waves = match waves {
            0 => String::new(),
            1 => "1 wave of ".into(),
            _ => format!("{waves} waves of "),
        };
        say!(debugger, "{:indent$}{}: {waves}{}", "", place_text(place), ranks_text(ranks));
        show_branches(debugger, callees, indent + 2);
    }
}

impl Front {
    pub(super) fn show_merged_stacks(&self, debugger: &mut Debugger, whole: bool) -> Result {
        let mut live = self.live()?;
        let mut roots = Vec::new();
        let answers = live.ask_stopped(debugger, Request::Stacks { whole })?;
        for (ranks, answer) in &answers {
            if let Outcome::Stacks(stacks) = &answer.outcome {
                stacks.iter().for_each(|stack| add_stack(&mut roots, ranks, stack));
            }
        }
        show_branches(debugger, &mut roots, 0);
        live.account_for_the_rest(debugger, answers)
    }
}
