//! `explain` for a job: which ranks stand in which call, and what the others are doing.

use super::Front;
use super::live::{Answers, Live};
use super::wording::{ranks_that, stop_text, subject, whereabouts_text};
use crate::RankSet;
use crate::protocol::{CollectiveKernel, Outcome, Request, Standing, State, Whereabouts};
use wb_commands::style::Style;
use wb_commands::{Debugger, Result};

impl Live {
    /// Asks those of the chosen ranks that have stopped.
    pub fn ask_stopped(&mut self, debugger: &mut Debugger, request: Request) -> Result<Answers> {
        let stopped = self.job.states.ranks_where(|state| matches!(state, State::Stopped(_)));
        self.ask(debugger, &self.chosen().within(&stopped).without(&self.job.silent), request)
    }

    /// After a view of the whole job, names every chosen rank that it does not show.
    pub fn account_for_the_rest(&mut self, debugger: &mut Debugger, answers: Answers) -> Result {
        let answered: RankSet = answers.iter().map(|(ranks, _)| ranks).collect();
        let rest = self.chosen().without(&answered);
        for (ranks, state) in self.state_rows(&rest) {
            say!(debugger, "Not shown: {ranks} <{state}>");
        }
        let unknown = RankSet::below(self.job.size).without(&self.job.members);
        if !unknown.is_empty() {
            say!(debugger, "Not shown: {unknown} <not found>");
        }
        if rest.meets(&self.job.running().without(&self.job.silent)) {
            say!(debugger, "\"interrupt\" stops the ranks that are running.");
        }
        self.show_answers(debugger, answers).1
    }
}

/// The ranks for each distinct key, the biggest set first.
fn group<'a, K: PartialEq>(items: impl Iterator<Item = (&'a RankSet, K)>) -> Vec<(RankSet, K)> {
    let mut groups: Vec<(RankSet, K)> = Vec::new();
    for (ranks, key) in items {
        match groups.iter_mut().find(|(_, known)| *known == key) {
            Some((all, _)) => all.add(ranks),
            None => groups.push((ranks.clone(), key)),
        }
    }
    groups.sort_by_key(|(ranks, _)| (std::cmp::Reverse(ranks.len()), ranks.first()));
    groups
}

fn is_waiting(standing: &Standing) -> bool {
    !standing.calls.is_empty() || !standing.kernels.is_empty()
}

fn show_standings(debugger: &Debugger, all: &[(&RankSet, &Standing)]) {
    let show = |ranks: &RankSet, at: &Whereabouts| {
        say!(debugger, "{} in {}.", ranks_that(ranks, "is", "are"), whereabouts_text(at))
    };
    let calls = all.iter().flat_map(|(ranks, it)| it.calls.iter().map(move |call| (*ranks, call)));
    group(calls).iter().for_each(|(ranks, call)| show(ranks, call));

    let in_kernels = all.iter().filter(|(_, it)| !it.kernels.is_empty());
    for (ranks, (kernels, host)) in
        group(in_kernels.map(|(ranks, it)| (*ranks, (&it.kernels, &it.first_thread))))
    {
        let who = ranks_that(&ranks, "is", "are");
        let names: Vec<&str> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        let names = Style::Function.of(names.join(", "));
        say!(debugger, "{who} in the kernel {names}, with the host in {}.", whereabouts_text(host));
        for CollectiveKernel { name, work, launch } in kernels {
            let it = if kernels.len() == 1 { "It" } else { name };
            if let Some(work) = work {
                say!(debugger, "  {it} is running {}.", Style::Function.of(work));
            }
            if let Some(launch) = launch {
                say!(debugger, "  {it} was launched in {}.", whereabouts_text(launch));
            }
        }
    }

    let elsewhere = || all.iter().filter(|(_, it)| !is_waiting(it));
    let absent: RankSet = elsewhere().map(|(ranks, _)| *ranks).collect();
    let libraries = if all.iter().any(|(_, it)| it.is_in_torch) {
        "MPI, RCCL, NCCL or torch.distributed"
    } else {
        "MPI, RCCL or NCCL"
    };
    if absent.is_empty() {
        say!(debugger, "Every rank shown is in a call of {libraries}.");
    } else if all.iter().any(|(_, it)| is_waiting(it)) {
        say!(
            debugger,
            "{} not come to any call of {libraries}.",
            ranks_that(&absent, "has", "have")
        );
    } else {
        say!(debugger, "No rank shown is in a call of {libraries}.");
    }
    let places = group(elsewhere().map(|(ranks, it)| (*ranks, &it.first_thread)));
    places.iter().for_each(|(ranks, at)| show(ranks, at));

    let with_waves = all.iter().filter_map(|(ranks, it)| Some((*ranks, it.waves.as_ref()?)));
    for (ranks, text) in group(with_waves) {
        say!(debugger, "{}, on the GPU:", subject(&ranks));
        text.lines().for_each(|line| say!(debugger, "  {line}"));
    }
}

impl Front {
    pub(super) fn explain(&self, debugger: &mut Debugger) -> Result {
        let mut live = self.live()?;
        let answers = live.ask_stopped(debugger, Request::Standing)?;
        // A crash is the likeliest reason for the others' wait.
        for (ranks, state) in live.job.states.among(&live.chosen()) {
            if let State::Stopped(stop) = state
                && stop.cause.is_failure()
            {
                say!(debugger, "{}.", stop_text(&ranks, stop));
            }
        }
        let standings = answers.iter().filter_map(|(ranks, answer)| match &answer.outcome {
            Outcome::Standing(standing) => Some((ranks, &**standing)),
            _ => None,
        });
        let standings: Vec<_> = standings.collect();
        if !standings.is_empty() {
            show_standings(debugger, &standings);
        }
        live.account_for_the_rest(debugger, answers)
    }
}
