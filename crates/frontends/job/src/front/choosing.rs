//! Which ranks the commands act on, and the list of ranks.

use super::Front;
use super::live::Live;
use super::wording::{ranks_text, state_text};
use crate::RankSet;
use crate::protocol::{Outcome, Request, State};
use wb_commands::arguments::next_word;
use wb_commands::grid::{Grid, marker};
use wb_commands::style::Style;
use wb_commands::{Debugger, Result};

/// How many hosts a row of `info ranks` names.
const MOST_HOSTS: usize = 3;

/// Each overrides those before it.
#[derive(Default)]
pub struct Choice {
    /// By `ranks`.
    set: Option<RankSet>,
    /// By `rank N`.
    focus: Option<u32>,
    /// By the `rank apply` in progress.
    applied: Option<RankSet>,
}

impl Choice {
    pub fn is_on_one(&self) -> bool {
        self.applied.is_none() && self.focus.is_some()
    }
}

impl Live {
    /// The ranks that the views of the whole job show.
    pub fn chosen(&self) -> RankSet {
        let Choice { set, applied, .. } = &self.choice;
        applied.as_ref().or(set.as_ref()).unwrap_or(&self.job.members).clone()
    }

    /// The ranks that ordinary commands act on.
    pub fn acting(&self) -> RankSet {
        self.choice
            .focus
            .filter(|_| self.choice.is_on_one())
            .map_or_else(|| self.chosen(), RankSet::one)
    }

    fn change_choice(&mut self, change: impl FnOnce(&mut Choice)) {
        change(&mut self.choice);
        self.teller.focus = self.choice.focus.filter(|_| self.choice.is_on_one());
    }

    fn parse_ranks(&self, text: &str) -> Result<RankSet> {
        if text == "all" {
            return Ok(self.job.members.clone());
        }
        let ranks: RankSet = text.parse().map_err(|reason| error!("{reason}"))?;
        let unknown = ranks.without(&self.job.members);
        if !unknown.is_empty() {
            bail!(
                "There is no {}: the job has {}.",
                ranks_text(&unknown),
                ranks_text(&self.job.members)
            );
        }
        Ok(ranks)
    }

    fn hosts_text(&self, ranks: &RankSet) -> String {
        let hosts = self.job.hosts.iter().filter(|(_, own)| own.meets(ranks));
        let names: Vec<String> = hosts.map(|(name, _)| Style::Plain.of(name).to_string()).collect();
        match names.len().saturating_sub(MOST_HOSTS) {
            0 => names.join(" "),
            more => format!("{} and {more} more", names[..MOST_HOSTS].join(" ")),
        }
    }

    /// Each set of `ranks` in one state, with its words.
    pub fn state_rows(&self, ranks: &RankSet) -> Vec<(RankSet, String)> {
        let job = &self.job;
        let heard = ranks.without(&job.silent);
        let mut rows: Vec<_> =
            job.states.among(&heard).map(|(own, it)| (own, state_text(it))).collect();
        let silent = ranks.within(&job.silent);
        let last_states = job.states.among(&silent);
        rows.extend(last_states.map(|(own, it)| (own, format!("silent; last {}", state_text(it)))));
        rows.sort_by_key(|(own, _)| own.first());
        rows
    }
}

impl Front {
    pub(super) fn is_applying_to_one(&self) -> bool {
        self.live().is_ok_and(|live| live.choice.applied.as_ref().is_some_and(|it| it.len() == 1))
    }

    pub(super) fn choose_ranks(&self, debugger: &mut Debugger, text: &str) -> Result {
        let mut live = self.live()?;
        if !text.is_empty() {
            let ranks = live.parse_ranks(text)?;
            live.change_choice(|choice| {
                choice.set = Some(ranks);
                choice.focus = None;
            });
        }
        say!(debugger, "Commands act on {}.", ranks_text(&live.acting()));
        Ok(())
    }

    pub(super) fn select_rank(&self, debugger: &mut Debugger, text: &str) -> Result {
        if text.is_empty() || text == "all" {
            return self.choose_ranks(debugger, text);
        }
        let mut live = self.live()?;
        let ranks = live.parse_ranks(text)?;
        if ranks.len() > 1 {
            bail!("\"rank\" takes one rank; \"ranks\" chooses several.");
        }
        live.change_choice(|choice| choice.focus = ranks.first());
        say!(debugger, "[Switching to {}, on {}]", ranks_text(&ranks), live.hosts_text(&ranks));
        let stopped = live.job.states.ranks_where(|state| matches!(state, State::Stopped(_)));
        if !stopped.without(&live.job.silent).meets(&ranks) {
            live.state_rows(&ranks)
                .iter()
                .for_each(|(_, state)| say!(debugger, "{ranks} <{state}>"));
            return Ok(());
        }
        drop(live);
        debugger.execute("frame")
    }

    pub(super) fn apply_to_ranks(&self, debugger: &mut Debugger, text: &str) -> Result {
        let (list, command) = match next_word(text) {
            ("all", command) => ("all", command),
            _ => text.split_at(
                text.find(|c: char| !c.is_ascii_digit() && !"[], -".contains(c))
                    .unwrap_or(text.len()),
            ),
        };
        if list.is_empty() || command.is_empty() {
            bail!("Usage: rank apply RANKS | all COMMAND");
        }
        let mut live = self.live()?;
        let ranks = live.parse_ranks(list)?;
        let outer = live.choice.applied.clone();
        live.change_choice(|choice| choice.applied = Some(ranks));
        drop(live);
        let result = wb_commands::guarded(debugger, |debugger| debugger.execute(command));
        if let Ok(mut live) = self.live() {
            live.change_choice(|choice| choice.applied = outer);
        }
        result
    }

    pub(super) fn list_ranks(&self, debugger: &mut Debugger, text: &str) -> Result {
        let mut live = self.live()?;
        let acting = live.acting();
        if text.is_empty() {
            let mut grid = Grid::new(&[("", 1), ("Ranks", 5), ("Hosts", 5), ("State", 0)]);
            for (is_acting, ranks) in
                [(true, acting.clone()), (false, live.job.members.without(&acting))]
            {
                for (ranks, state) in live.state_rows(&ranks) {
                    grid.row(vec![
                        marker(is_acting),
                        ranks.to_string(),
                        live.hosts_text(&ranks),
                        state,
                    ]);
                }
            }
            out!(debugger, "{grid}");
            return Ok(());
        }
        let ranks = live.parse_ranks(text)?;
        let answers = live.ask(debugger, &ranks, Request::Pid)?;
        let mut grid = Grid::new(&[("", 1), ("Rank", 4), ("Host", 4), ("Pid", 3), ("State", 0)]);
        for rank in ranks.iter() {
            let one = RankSet::one(rank);
            let pid =
                match answers.iter().find(|(own, _)| own.contains(rank)).map(|it| &it.1.outcome) {
                    Some(Outcome::Pid(Some(pid))) => pid.to_string(),
                    _ => "-".into(),
                };
            let state = live.state_rows(&one).pop().map(|row| row.1).unwrap_or_default();
            grid.row(vec![
                marker(acting.contains(rank)),
                rank.to_string(),
                live.hosts_text(&one),
                pid,
                state,
            ]);
        }
        out!(debugger, "{grid}");
        Ok(())
    }
}
