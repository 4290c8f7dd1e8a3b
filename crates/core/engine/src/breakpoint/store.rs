//! All the breakpoints, indexed so that a stop or a change costs no more when there are many.

use super::{Breakpoint, Kind, Site};
use crate::{InferiorId, ThreadKey};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct Breakpoints {
    all: BTreeMap<u32, Breakpoint>,
    /// Each location, armed or not, with its breakpoint's number.
    places: BTreeSet<(InferiorId, u64, u32)>,
    watchpoints: BTreeSet<u32>,
    catchpoints: BTreeSet<u32>,
    of_threads: BTreeSet<(ThreadKey, u32)>,
    /// The addresses at which something may have to be planted or lifted.
    unsettled: BTreeMap<InferiorId, BTreeSet<u64>>,
    /// Each number that there has been, by when it last changed, and the other way round.
    changes: BTreeMap<u64, u32>,
    last_changes: BTreeMap<u32, u64>,
    pub(super) last_number: u32,
    pub(super) internal_count: u32,
    pub(super) last_watch_id: u32,
}

impl Breakpoints {
    pub(super) fn all(&self) -> impl Iterator<Item = &Breakpoint> {
        self.all.values()
    }

    pub(super) fn numbers(&self) -> Vec<u32> {
        self.all.keys().copied().collect()
    }

    pub(super) fn get(&self, number: u32) -> Option<&Breakpoint> {
        self.all.get(&number)
    }

    /// Only for what has no bearing on where and whom it stops, such as its counts.
    pub(super) fn get_mut(&mut self, number: u32) -> Option<&mut Breakpoint> {
        self.note_change(number);
        self.all.get_mut(&number)
    }

    pub(super) fn at(&self, id: InferiorId, address: u64) -> impl Iterator<Item = &Breakpoint> {
        let here = self.places.range((id, address, 0)..=(id, address, u32::MAX));
        here.map(|(.., number)| &self.all[number])
    }

    pub(super) fn addresses(&self, id: InferiorId) -> impl Iterator<Item = u64> {
        self.places.range((id, 0, 0)..=(id, u64::MAX, u32::MAX)).map(|&(_, address, _)| address)
    }

    pub(super) fn watchpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.watchpoints.iter().map(|number| &self.all[number])
    }

    pub(super) fn catchpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.catchpoints.iter().map(|number| &self.all[number])
    }

    pub(super) fn of_thread(&self, thread: ThreadKey) -> Vec<u32> {
        self.of_threads.range((thread, 0)..=(thread, u32::MAX)).map(|&(_, number)| number).collect()
    }

    pub(super) fn insert(&mut self, breakpoint: Breakpoint) {
        let number = breakpoint.number;
        for site in &breakpoint.locations {
            self.places.insert((site.inferior, site.place.address, number));
            self.unsettled.entry(site.inferior).or_default().insert(site.place.address);
        }
        match breakpoint.kind {
            Kind::Watch(_) => _ = self.watchpoints.insert(number),
            Kind::Catch(_) => _ = self.catchpoints.insert(number),
            Kind::Code { .. } | Kind::Print { .. } | Kind::Autostep { .. } => {}
        }
        self.of_threads.extend(breakpoint.thread.map(|thread| (thread, number)));
        self.all.insert(number, breakpoint);
        self.note_change(number);
    }

    pub(super) fn add_locations(&mut self, number: u32, sites: Vec<Site>) {
        let Some(Breakpoint { locations, .. }) = self.all.get_mut(&number) else { return };
        for site in sites {
            let id = site.inferior;
            let address = site.place.address;
            self.places.insert((id, address, number));
            self.unsettled.entry(id).or_default().insert(address);
            let index =
                locations.partition_point(|it| (it.inferior, it.place.address) <= (id, address));
            locations.insert(index, site);
        }
        self.note_change(number);
    }

    pub(super) fn remove(&mut self, number: u32) -> Option<Breakpoint> {
        let breakpoint = self.all.remove(&number)?;
        for site in &breakpoint.locations {
            self.places.remove(&(site.inferior, site.place.address, number));
            self.unsettled.entry(site.inferior).or_default().insert(site.place.address);
        }
        self.watchpoints.remove(&number);
        self.catchpoints.remove(&number);
        if let Some(thread) = breakpoint.thread {
            self.of_threads.remove(&(thread, number));
        }
        self.note_change(number);
        Some(breakpoint)
    }

    pub(super) fn take_unsettled(&mut self, id: InferiorId) -> BTreeSet<u64> {
        self.unsettled.remove(&id).unwrap_or_default()
    }

    fn note_change(&mut self, number: u32) {
        let now = self.revision() + 1;
        if let Some(before) = self.last_changes.insert(number, now) {
            self.changes.remove(&before);
        }
        self.changes.insert(now, number);
    }

    pub(super) fn revision(&self) -> u64 {
        self.changes.last_key_value().map_or(0, |(&revision, _)| revision)
    }

    pub(super) fn changed_since(&self, revision: u64) -> BTreeSet<u32> {
        self.changes.range(revision + 1..).map(|(_, &number)| number).collect()
    }
}
