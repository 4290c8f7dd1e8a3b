//! Which threads are meant to run.

use crate::{InferiorId, ThreadKey};
use std::collections::BTreeSet;

#[derive(Default)]
pub(crate) struct Scheduler {
    /// Inferiors whose threads all run, so that new threads and waves do too.
    free: BTreeSet<InferiorId>,
    /// Threads that may be held for no reason.
    to_resume: Vec<ThreadKey>,
    /// The runtime's threads that run only for the sake of a wave that runs alone.
    serving: BTreeSet<ThreadKey>,
    /// Threads with a command in progress.
    commanded: BTreeSet<ThreadKey>,
}

impl Scheduler {
    pub fn is_free(&self, id: InferiorId) -> bool {
        self.free.contains(&id)
    }

    pub fn free_inferiors(&self) -> Vec<InferiorId> {
        self.free.iter().copied().collect()
    }

    pub fn free(&mut self, id: InferiorId) {
        self.free.insert(id);
    }

    /// Says whether it was free.
    pub fn restrain(&mut self, id: InferiorId) -> bool {
        self.free.remove(&id)
    }

    pub fn restrain_all(&mut self) {
        self.free.clear();
        self.serving.clear();
    }

    pub fn queue(&mut self, key: ThreadKey) {
        self.to_resume.push(key);
    }

    pub fn queue_all(&mut self, keys: Vec<ThreadKey>) {
        self.to_resume.extend(keys);
    }

    /// In order.
    pub fn take_queue(&mut self) -> Vec<ThreadKey> {
        self.to_resume.sort_unstable();
        std::mem::take(&mut self.to_resume)
    }

    pub fn clear_queue(&mut self) {
        self.to_resume.clear();
    }

    pub fn add_serving(&mut self, key: ThreadKey) {
        self.serving.insert(key);
    }

    pub fn is_serving(&self, key: ThreadKey) -> bool {
        self.serving.contains(&key)
    }

    pub fn set_has_command(&mut self, key: ThreadKey, has_command: bool) {
        if has_command {
            self.commanded.insert(key);
        } else {
            self.commanded.remove(&key);
        }
    }

    pub fn has_command(&self, key: ThreadKey) -> bool {
        self.commanded.contains(&key)
    }

    pub fn commanded(&self) -> impl Iterator<Item = ThreadKey> {
        self.commanded.iter().copied()
    }
}
