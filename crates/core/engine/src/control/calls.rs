//! The calls of the program's functions that the debugger has made, and that have not returned.

use crate::call::SavedState;
use crate::{Cause, InferiorId, StopReport, ThreadKey};

struct ActiveCall {
    thread: ThreadKey,
    /// It has taken so long that the other threads run, and their stops are looked at.
    is_shared: bool,
}

#[derive(Default)]
pub(crate) struct Calls {
    /// Those that an expression is waiting for, innermost last, and how the innermost ended.
    active: Vec<ActiveCall>,
    outcome: Option<StopReport>,
    /// Those that stopped before they returned, innermost last.
    abandoned: Vec<SavedState>,
    /// Why a call that a condition made has stopped, which is reported in place of the breakpoint.
    broken_condition: Option<Vec<Cause>>,
}

impl Calls {
    pub fn begin(&mut self, thread: ThreadKey) {
        self.active.push(ActiveCall { thread, is_shared: false });
    }

    pub fn end(&mut self) {
        self.active.pop();
    }

    /// The thread of the innermost active call.
    pub fn caller(&self) -> Option<ThreadKey> {
        self.active.last().map(|call| call.thread)
    }

    pub fn is_active(&self) -> bool {
        !self.active.is_empty()
    }

    pub fn is_active_in(&self, key: ThreadKey) -> bool {
        self.active.iter().any(|call| call.thread == key)
    }

    pub fn is_shared(&self) -> bool {
        self.active.last().is_some_and(|call| call.is_shared)
    }

    pub fn set_shared(&mut self, is_shared: bool) {
        if let Some(call) = self.active.last_mut() {
            call.is_shared = is_shared;
        }
    }

    /// Whether this stop is the innermost call's to deal with, rather than the user's.
    pub fn is_ended_by(&self, report: &StopReport, non_stop: bool) -> bool {
        let Some(call) = self.active.last() else { return false };
        match report.thread {
            Some(key) => key == call.thread || call.is_shared && !non_stop,
            None => report.inferior == call.thread.inferior,
        }
    }

    pub fn set_outcome(&mut self, report: StopReport) {
        self.outcome = Some(report);
    }

    pub fn has_outcome(&self) -> bool {
        self.outcome.is_some()
    }

    pub fn take_outcome(&mut self) -> Option<StopReport> {
        self.outcome.take()
    }

    pub fn abandon(&mut self, saved: SavedState) {
        self.abandoned.push(saved);
    }

    /// Innermost first.
    pub fn abandoned(&self) -> impl Iterator<Item = &SavedState> {
        self.abandoned.iter().rev()
    }

    pub fn abandoned_in(&self, key: ThreadKey) -> impl Iterator<Item = &SavedState> {
        self.abandoned().filter(move |call| call.thread == key)
    }

    pub fn take_innermost_abandoned(&mut self, key: ThreadKey) -> Option<SavedState> {
        let index = self.abandoned.iter().rposition(|call| call.thread == key)?;
        Some(self.abandoned.remove(index))
    }

    pub fn take_abandoned_of(&mut self, id: InferiorId) -> Vec<SavedState> {
        self.abandoned.extract_if(.., |call| call.thread.inferior == id).collect()
    }

    pub fn break_condition(&mut self, causes: Vec<Cause>) {
        self.broken_condition = Some(causes);
    }

    pub fn broken_condition(&mut self) -> Option<&mut Vec<Cause>> {
        self.broken_condition.as_mut()
    }

    pub fn take_broken_condition(&mut self) -> Option<Vec<Cause>> {
        self.broken_condition.take()
    }
}
