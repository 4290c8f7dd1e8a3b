//! Breakpoints whose scripts say whether they stop, and conditions that call a script's function.
//!
//! A script may run commands, which only a front end can. So the stop is set aside while the front
//! end asks, and examined once it has answered. Where no front end can be reached, which is during
//! a call and for a watchpoint that steps or that a copy has fired, the engine asks by itself.

use super::Kind;
use super::watch::WatchReports;
use crate::thread::Pending;
use crate::{Change, Engine, Result, Selection, ThreadKey};
use std::collections::BTreeMap;
use wb_expr::{Context, Expression};
use wb_target::{LaneMask, Stop, StopReason, lanes_of};

/// What a front end has found out for a [`Change::Question`].
#[derive(Default)]
pub struct Answers {
    /// For each breakpoint, the lanes that its script wants to stop.
    pub stops: Vec<(u32, LaneMask)>,
    /// By breakpoint and lane, whether the condition holds.
    pub verdicts: BTreeMap<(u32, u32), Result<bool>>,
}

#[derive(Default)]
pub(crate) struct Questions {
    /// No other stop is examined meanwhile.
    open: Option<(ThreadKey, Stop)>,
    answers: BTreeMap<ThreadKey, Answers>,
    watch_reports: BTreeMap<ThreadKey, WatchReports>,
}

impl Questions {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn forget_answers(&mut self, key: ThreadKey) {
        self.answers.remove(&key);
        self.watch_reports.remove(&key);
    }

    pub(super) fn take_verdict(
        &mut self,
        key: ThreadKey,
        number: u32,
        lane: u32,
    ) -> Option<Result<bool>> {
        self.answers.get_mut(&key)?.verdicts.remove(&(number, lane))
    }

    pub(super) fn take_watch_reports(&mut self, key: ThreadKey) -> WatchReports {
        self.watch_reports.remove(&key).unwrap_or_default()
    }
}

/// The lanes for which a breakpoint's script wants to stop.
pub fn ask_script(lanes: LaneMask, mut ask: impl FnMut(u32) -> bool) -> LaneMask {
    lanes_of(lanes).filter(|&lane| ask(lane)).fold(0, |all, lane| all | 1 << lane)
}

/// What a breakpoint's script says of one thread or lane.
pub fn script_stops(number: u32, context: &dyn Context) -> bool {
    context.store().extension().is_none_or(|scripts| scripts.should_stop(number, context))
}

impl Engine {
    /// Gives the stop back, unless the front end must first ask some scripts about it.
    pub(crate) fn put_question(&mut self, key: ThreadKey, pending: Pending) -> Option<Pending> {
        let Pending::Stop(stop) = pending else { return Some(pending) };
        let is_at_place = matches!(
            stop.reason,
            StopReason::Breakpoint | StopReason::Stepped | StopReason::Watchpoints { .. }
        );
        if !is_at_place || self.calls.is_active() || self.questions.answers.contains_key(&key) {
            return Some(Pending::Stop(stop));
        }
        let here = self.breakpoints.at(key.inferior, stop.pc).filter(|it| {
            it.thread.is_none_or(|only| only == key)
                && it.applies_to(key.inferior)
                && it.armed(key.inferior).any(|(_, site)| site.place.address == stop.pc)
        });
        let is_wave = self.threads.get(&key).is_some_and(|thread| thread.is_wave());
        let mut breakpoints = Vec::new();
        let mut conditions = Vec::new();
        for breakpoint in here {
            let lanes = match breakpoint.lane {
                Some(lane) if is_wave => stop.active_lanes & 1 << (lane % 64),
                _ => stop.active_lanes,
            };
            if breakpoint.asks_script && matches!(breakpoint.kind, Kind::Code { .. }) {
                breakpoints.push((breakpoint.number, lanes));
            }
            if matches!(breakpoint.kind, Kind::Code { .. } | Kind::Print { .. })
                && breakpoint.condition.as_ref().is_some_and(|text| self.may_call_script(text))
            {
                conditions.push((breakpoint.number, lanes));
            }
        }
        if let StopReason::Watchpoints { hits: fired, lanes } = &stop.reason {
            let (reports, lane) = self.look_at_scripted_watchpoints(key, fired, *lanes);
            let counted = reports.iter().filter(|(_, report)| report.is_some());
            breakpoints.splice(..0, counted.map(|(number, _)| (*number, 1 << lane)));
            self.questions.watch_reports.insert(key, reports);
        }
        if breakpoints.is_empty() && conditions.is_empty() {
            return Some(Pending::Stop(stop));
        }
        self.questions.open = Some((key, stop));
        self.tell(Change::Question { thread: key, breakpoints, conditions });
        None
    }

    /// A wrong yes only has the front end evaluate what the engine could have.
    fn may_call_script(&self, condition: &str) -> bool {
        condition.split('$').skip(1).any(|rest| {
            self.values.store.functions().iter().any(|name| rest.starts_with(name.as_str()))
        })
    }

    /// A breakpoint's condition, as it is understood where the thread of the open question is.
    pub fn questioned_condition(&self, number: u32) -> Option<Expression> {
        let (key, stop) = self.questions.open.as_ref()?;
        let mut sites = self.breakpoint(number).ok()?.armed(key.inferior);
        let (_, site) = sites.find(|(_, site)| site.place.address == stop.pc)?;
        Some(site.test.as_ref()?.expression.clone())
    }

    pub fn answer_question(&mut self, answers: Answers) {
        let Some((key, stop)) = self.questions.open.take() else { return };
        self.work_left = true;
        // A function that the script called has stopped, and the thread is there now.
        if let Some(causes) = self.calls.take_broken_condition() {
            return self.conclude(key, super::Hits { stop: true, causes, ..Default::default() });
        }
        if self.threads.contains_key(&key) {
            self.questions.answers.insert(key, answers);
            self.file_stop(key, Pending::Stop(stop));
        }
    }

    pub(super) fn lanes_by_script(
        &mut self,
        key: ThreadKey,
        number: u32,
        candidates: LaneMask,
    ) -> LaneMask {
        let mut answers = self.questions.answers.get(&key).into_iter().flat_map(|it| &it.stops);
        if let Some((_, lanes)) = answers.find(|(own, _)| *own == number) {
            return candidates & lanes;
        }
        ask_script(candidates, |lane| {
            script_stops(number, &self.evaluation(Selection::of_lane(key, lane)))
        })
    }
}
