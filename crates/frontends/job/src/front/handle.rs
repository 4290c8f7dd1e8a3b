//! A job as an editor sees it: typed, and one rank at a time.

use super::Front;
use super::wording::state_text;
use crate::RankSet;
use crate::protocol::{Inspection, Outcome, Place, Request, State, Variable};
use crate::saved_breakpoints;
use std::rc::Rc;
use wb_commands::jobs::{RankGroup, RankMap, RankState};
use wb_commands::style::plain;
use wb_commands::{Debugger, Result};

pub struct JobHandle(pub(super) Rc<Front>);

/// Ranks that are in the same state.
#[derive(Clone, PartialEq, Eq)]
pub struct Group {
    pub ranks: RankSet,
    /// Those that are silent count as lost.
    pub state: State,
    pub description: String,
}

impl Front {
    fn groups(&self) -> Option<Vec<Group>> {
        let live = self.live().ok()?;
        let job = &live.job;
        let heard = job.members.without(&job.silent);
        let group = |(ranks, state): (RankSet, &State)| Group {
            ranks,
            state: state.clone(),
            description: plain(&state_text(state)),
        };
        let mut groups: Vec<Group> = job.states.among(&heard).map(group).collect();
        if !job.silent.is_empty() {
            groups.push(Group {
                ranks: job.silent.clone(),
                state: State::Lost,
                description: "silent".into(),
            });
        }
        Some(groups)
    }

    pub(super) fn map(&self) -> Option<RankMap> {
        use crate::protocol::Ending;
        let groups = self.groups()?;
        let live = self.live().ok()?;
        let acting = live.acting();
        let position = groups.iter().find_map(|group| {
            let State::Stopped(stop) = &group.state else { return None };
            let first = RankSet::one(group.ranks.within(&acting).first()?);
            let selected = live.job.selected.among(&first).find_map(|(_, line)| line.clone());
            selected.or_else(|| stop.whereabouts.place.position.clone())
        });
        let group = |Group { ranks, state, description }| {
            let state = match state {
                State::Running => RankState::Running,
                State::Stopped(stop) if stop.cause.is_failure() => RankState::Failed,
                State::Stopped(_) => RankState::Stopped,
                State::NoProcess | State::Ended(Ending::Code(0)) => RankState::Ended,
                State::Ended(_) | State::Lost => RankState::Failed,
            };
            RankGroup { runs: ranks.runs().collect(), label: ranks.to_string(), state, description }
        };
        Some(RankMap {
            groups: groups.into_iter().map(group).collect(),
            chosen: super::wording::ranks_text(&acting),
            position,
        })
    }
}

impl JobHandle {
    /// `None` while there is no job.
    pub fn groups(&self) -> Option<Vec<Group>> {
        self.0.groups()
    }

    fn ask(&self, debugger: &mut Debugger, rank: u32, request: Request) -> Result<Outcome> {
        match self
            .0
            .live()?
            .ask(debugger, &RankSet::one(rank), request)?
            .pop()
            .map(|it| it.1.outcome)
        {
            Some(Outcome::Failed(error)) => bail!("{error}"),
            Some(outcome) => Ok(outcome),
            None => bail!("Rank {rank} has not answered."),
        }
    }

    /// Those of the rank's selected thread or lane, innermost first, each with its level.
    pub fn frames(&self, debugger: &mut Debugger, rank: u32) -> Result<Vec<(usize, Place)>> {
        match self.ask(debugger, rank, Request::Frames)? {
            Outcome::Frames(frames) => Ok(frames),
            _ => Ok(Vec::new()),
        }
    }

    pub fn inspect(
        &self,
        debugger: &mut Debugger,
        rank: u32,
        frame: usize,
        what: Inspection,
    ) -> Result<Vec<Variable>> {
        match self.ask(debugger, rank, Request::Inspect { frame, what })? {
            Outcome::Variables(variables) => Ok(variables),
            _ => Ok(Vec::new()),
        }
    }

    /// Gives every rank a breakpoint that has just been made in the front end's own session.
    pub fn share_breakpoint(&self, debugger: &mut Debugger, number: u32) -> Result {
        let saved = saved_breakpoints::all(debugger).into_iter().find(|it| it.number == number);
        let (Ok(mut live), Some(saved)) = (self.0.live(), saved) else { return Ok(()) };
        let all = live.job.members.clone();
        live.ask_quietly(debugger, &all, Request::Restore(saved))
    }
}
