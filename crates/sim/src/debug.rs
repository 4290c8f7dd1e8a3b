//! Breakpoints and watchpoints.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use wb_target::{Trigger, Watch, WatchId};

/// Everything that observes execution. To change it while waves run, clone it and give the executors the new one.
#[derive(Clone, Default)]
pub struct Observers {
    pub(crate) breakpoints: BTreeMap<u64, Vec<Trigger>>,
    /// Differs between any two different sets of breakpoints, so that executors know when to decode again.
    pub(crate) breakpoints_version: u64,
    pub(crate) watches: Vec<(WatchId, Watch)>,
}

impl Observers {
    /// Plants a breakpoint or replaces its triggers.
    pub fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) {
        self.breakpoints.insert(address, triggers.to_vec());
        self.breakpoints_changed();
    }

    pub fn remove_breakpoint(&mut self, address: u64) {
        if self.breakpoints.remove(&address).is_some() {
            self.breakpoints_changed();
        }
    }

    fn breakpoints_changed(&mut self) {
        static NEXT_VERSION: AtomicU64 = AtomicU64::new(1);
        self.breakpoints_version = NEXT_VERSION.fetch_add(1, Ordering::Relaxed);
    }

    /// A watch with an owner needs that wave's [`crate::Wave::id`] to be set.
    pub fn set_watchpoint(&mut self, id: WatchId, watch: &Watch) {
        self.remove_watchpoint(id);
        self.watches.push((id, watch.clone()));
    }

    pub fn remove_watchpoint(&mut self, id: WatchId) {
        self.watches.retain(|watch| watch.0 != id);
    }

    pub fn watchpoints(&self) -> &[(WatchId, Watch)] {
        &self.watches
    }
}
