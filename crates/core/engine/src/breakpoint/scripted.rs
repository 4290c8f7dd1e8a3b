//! Breakpoints whose scripts say whether they stop, and conditions and `dprintf`s that call a
//! script's function.
//!
//! A script may run commands, which only a front end can. So the stop is set aside, half examined,
//! until the front end lends itself to [`answer_question`]. Where no front end can be reached, which
//! is during a call, in a recording, and for what a GPU reports with no thread stopped, the engine
//! runs the script by itself.

use super::Hits;
use super::arrival::{Arrival, Decider, Purpose};
use crate::{Change, Engine, EngineOwner, ThreadKey};

#[derive(Default)]
pub(crate) struct Question {
    /// No other stop is examined meanwhile.
    thread: Option<ThreadKey>,
    /// Taken while the scripts run.
    hits: Option<Hits>,
}

impl Question {
    pub fn is_open(&self) -> bool {
        self.thread.is_some()
    }

    pub fn is_about(&self, key: ThreadKey) -> bool {
        self.thread == Some(key)
    }
}

/// Runs the scripts that a [`Change::Question`] is for, with all of `owner` at their service.
pub fn answer_question(owner: &mut dyn EngineOwner) {
    let question = &mut owner.owned_engine_mut().question;
    let (Some(key), Some(mut hits)) = (question.thread, question.hits.take()) else { return };
    for arrival in std::mem::take(&mut hits.undecided) {
        Decider::new(owner, key).decide(arrival, &mut hits);
    }
    let engine = owner.owned_engine_mut();
    engine.question.thread = None;
    engine.work_left = true;
    engine.finish_examining(key, hits);
}

impl Engine {
    /// Decides on an arrival, or leaves that for the front end. Those after it then wait too, to
    /// keep their order.
    pub(super) fn arrive(&mut self, key: ThreadKey, arrival: Arrival, hits: &mut Hits) {
        let Ok(breakpoint) = self.breakpoint(arrival.number) else { return };
        if breakpoint.thread.is_some_and(|only| only != key) || !breakpoint.applies_to(key.inferior)
        {
            return;
        }
        let needs_script = breakpoint.asks_script
            || breakpoint.condition.as_ref().is_some_and(|text| self.may_call_script(text))
            || matches!(&arrival.purpose, Purpose::Print(text) if self.may_call_script(text));
        if hits.may_ask() && (needs_script || hits.is_undecided()) {
            hits.undecided.push(arrival);
        } else {
            Decider::new(self, key).decide(arrival, hits);
        }
    }

    /// A wrong yes only has the front end evaluate what the engine could have.
    fn may_call_script(&self, expression: &str) -> bool {
        expression.split('$').skip(1).any(|rest| {
            self.values.store.functions().iter().any(|name| rest.starts_with(name.as_str()))
        })
    }

    pub(crate) fn put_question(&mut self, key: ThreadKey, hits: Hits) {
        self.question = Question { thread: Some(key), hits: Some(hits) };
        self.tell(Change::Question);
    }
}
