//! Reports that wait for threads to stop.

use crate::{Cause, InferiorId, StopReport, ThreadKey};
use std::collections::BTreeSet;

#[derive(Default)]
pub(crate) struct Halting {
    /// Set while everything is being stopped; they are given once it has.
    reports: Option<Vec<StopReport>>,
    awaited: BTreeSet<ThreadKey>,
    /// In non-stop mode, what has happened on the GPU waits for a thread to be shown with.
    deferred: Vec<StopReport>,
}

impl Halting {
    pub fn is_underway(&self) -> bool {
        self.reports.is_some()
    }

    pub fn begin(&mut self) {
        self.reports.get_or_insert_default();
    }

    pub fn add(&mut self, report: StopReport) {
        self.reports.get_or_insert_default().push(report);
    }

    pub fn drop_reports_of(&mut self, id: InferiorId) {
        if let Some(reports) = &mut self.reports {
            reports.retain(|report| report.inferior != id);
        }
    }

    pub fn await_thread(&mut self, key: ThreadKey) {
        self.awaited.insert(key);
    }

    /// The thread has stopped or ended.
    pub fn stop_awaiting(&mut self, key: ThreadKey) {
        self.awaited.remove(&key);
    }

    /// Gives the reports, once every thread has stopped.
    pub fn finish(&mut self) -> Option<Vec<StopReport>> {
        if self.awaited.is_empty() { self.reports.take() } else { None }
    }

    pub fn defer(&mut self, report: StopReport) {
        self.deferred.push(report);
    }

    /// What was deferred takes the place of the interrupt that it asked for.
    pub fn merge_deferred(&mut self, report: &mut StopReport) {
        for mut deferred in self.deferred.extract_if(.., |it| it.thread == report.thread) {
            report.causes.retain(|cause| !matches!(cause, Cause::Interrupted));
            report.causes.append(&mut deferred.causes);
            report.commands.append(&mut deferred.commands);
        }
    }
}
