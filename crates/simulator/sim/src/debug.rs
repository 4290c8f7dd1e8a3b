//! Breakpoints and watchpoints.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wb_target::{
    Address, AddressSpace, Lane, LaneMask, ThreadId, Trigger, Watch, WatchId, WatchKind,
};

use crate::exec::access::Access;
use crate::lower::watched;
use crate::scratch::unswizzle;
use crate::{Checker, Event, WorkGroup};

/// Everything that observes execution. To change it while waves run, clone it and give the
/// executors the new one.
#[derive(Clone, Default)]
pub struct Observers {
    pub(crate) breakpoints: BTreeMap<u64, Vec<Trigger>>,
    /// Differs between any two different sets of breakpoints, so that executors know when to decode
    /// again.
    pub(crate) breakpoints_version: u64,
    pub(crate) watches: Vec<(WatchId, Watch)>,
    pub(crate) checker: Option<Arc<Checker>>,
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

    /// Turns the checks on or off.
    pub fn set_checker(&mut self, checker: Option<Arc<Checker>>) {
        self.checker = checker;
    }

    /// Has a watchpoint that is set fire for another place too.
    pub fn extend_watchpoint(&mut self, id: WatchId, watch: Watch) {
        self.watches.push((id, watch));
    }

    pub fn watchpoints(&self) -> &[(WatchId, Watch)] {
        &self.watches
    }
}

/// The watchpoints that the running wave can set off, and those that its current instruction has.
#[derive(Default)]
pub struct Watching {
    watches: Vec<(WatchId, Watch)>,
    hits: Vec<WatchId>,
    lanes: LaneMask,
}

fn fires(watch: &Watch, reads: bool, writes: bool) -> bool {
    match watch.kind {
        WatchKind::Read => reads,
        WatchKind::Write => writes,
        WatchKind::Access => true,
    }
}

impl Watching {
    /// Picks the watchpoints for one wave's turn, and returns the kinds of access that they are
    /// after.
    #[inline(always)]
    pub fn prepare(&mut self, observers: &Observers, group: &WorkGroup, index: usize) -> u8 {
        if observers.watches.is_empty() && self.watches.is_empty() {
            0
        } else {
            self.choose(observers, group, index)
        }
    }

    fn choose(&mut self, observers: &Observers, group: &WorkGroup, index: usize) -> u8 {
        self.watches.clear();
        self.hits.clear();
        let mut kinds = 0;
        for (id, watch) in &observers.watches {
            let applies = match (watch.address.space, watch.owner) {
                (AddressSpace::Global, _) | (_, None) => true,
                (AddressSpace::Local, Some(owner)) => {
                    group.waves().iter().any(|wave| wave.id == owner.thread)
                }
                (_, Some(owner)) => group.waves[index].id == owner.thread,
            };
            if applies {
                self.add(*id, watch, group.waves[index].size.lanes());
                kinds |= u8::from(fires(watch, true, false)) * watched::READS;
                kinds |= u8::from(fires(watch, false, true)) * watched::WRITES;
            }
        }
        kinds
    }

    fn add(&mut self, id: WatchId, watch: &Watch, lanes: usize) {
        if watch.address.space != AddressSpace::PrivateWave {
            return self.watches.push((id, watch.clone()));
        }
        // The wave's scratch interleaves the lanes dword by dword.
        let mut at = watch.address.offset;
        let end = watch.address.offset.saturating_add(watch.length.min(1 << 16));
        while at < end {
            let ((lane, offset), length) = (unswizzle(at, lanes), (4 - at % 4).min(end - at));
            let owner = Some(Lane { thread: ThreadId(0), index: lane as u32 });
            let address = Address::new(AddressSpace::PrivateLane, offset);
            self.watches.push((id, Watch { address, length, kind: watch.kind, owner }));
            at += length;
        }
    }

    pub fn is_active(&self) -> bool {
        !self.watches.is_empty()
    }

    pub fn is_all_global(&self) -> bool {
        self.watches.iter().all(|(_, watch)| watch.address.space == AddressSpace::Global)
    }

    /// Narrows how far before and after `address` an access of `bytes` may start, so that it meets
    /// no watchpoint.
    #[inline(always)]
    pub fn clear_span(
        &self,
        space: AddressSpace,
        address: u64,
        bytes: u64,
        writes: bool,
        (mut before, mut after): (u64, u64),
    ) -> Option<(u64, u64)> {
        for (_, watch) in self
            .watches
            .iter()
            .filter(|(_, watch)| watch.address.space == space && fires(watch, !writes, writes))
        {
            match address.checked_sub(watch.address.offset.saturating_add(watch.length)) {
                Some(gap) => before = before.min(gap),
                None => after = after.min(watch.address.offset.checked_sub(address + bytes)?),
            }
        }
        Some((before, after))
    }

    /// Notes one lane's access, to be reported as made by the lanes in `reported`.
    pub fn observe(
        &mut self,
        access: Access,
        lane: usize,
        reported: LaneMask,
        address: Address,
        length: usize,
    ) {
        for (id, watch) in &self.watches {
            let start = watch.address.offset;
            let overlaps = address.offset.max(start)
                < (address.offset + length as u64).min(start.saturating_add(watch.length));
            let is_own = address.space != AddressSpace::PrivateLane
                || watch.owner.is_none_or(|owner| owner.index as usize == lane);
            if watch.address.space == address.space
                && overlaps
                && is_own
                && fires(watch, access.reads(), access.writes())
            {
                self.lanes = reported | if self.hits.is_empty() { 0 } else { self.lanes };
                if !self.hits.contains(id) {
                    self.hits.push(*id);
                }
            }
        }
    }

    #[inline(always)]
    pub fn has_hits(&self) -> bool {
        !self.hits.is_empty()
    }

    #[cold]
    pub fn take_hits(&mut self) -> Box<Event> {
        Box::new(Event::Watchpoint { hits: std::mem::take(&mut self.hits), lanes: self.lanes })
    }
}
