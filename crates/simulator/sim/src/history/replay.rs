//! Runs episodes again, and with that moves the work-groups and memory to another moment.

use std::collections::{BTreeMap, BTreeSet};

use wb_target::{Moment, ThreadId};

use super::tape::Tape;
use super::{Groups, History, NONE, clear_undefined_registers, moment, slice_and_step};
use crate::wave::Progress;
use crate::{Environment, Executor, MemoryMap, Observers, Wave, WorkGroup};

#[derive(Default)]
pub struct Past {
    /// `None` in the present.
    now: Option<Moment>,
    /// The groups whose places others have taken, as they are in the present. `None` for one that
    /// has finished.
    present: BTreeMap<u64, Option<Box<WorkGroup>>>,
    /// Instructions ahead before which the user has already seen their wave.
    pub seen: BTreeSet<Moment>,
    /// Memory less what the history has stored to, which is therefore the same at every moment.
    pub constant_memory: Option<MemoryMap>,
    /// One executor for searching and one for moving, since their breakpoints differ.
    pub searcher: Option<Executor>,
    mover: Option<Executor>,
    #[allow(clippy::vec_box)]
    pub spare: Vec<Box<WorkGroup>>,
}

impl History {
    pub fn now(&self) -> Moment {
        self.past.now.unwrap_or(self.present())
    }

    pub fn is_in_the_past(&self) -> bool {
        self.past.now.is_some()
    }

    /// The group of an episode, as that began.
    fn group_at_start_of(&mut self, episode: u64) -> Box<WorkGroup> {
        let index = self.episode(episode).group;
        let reused = self.past.spare.pop().map(|mut group| {
            group.reset(&self.dispatch, index);
            group
        });
        let mut group = reused.unwrap_or_else(|| Box::new(WorkGroup::new(&self.dispatch, index)));
        let episode = self.episode(episode);
        (episode.first_wave.0..)
            .zip(group.waves_mut())
            .for_each(|(id, wave)| wave.id = ThreadId(id));
        match &episode.snapshot {
            Some(snapshot) => snapshot.restore(&mut group),
            None => clear_undefined_registers(&mut group),
        }
        group
    }

    /// Runs the part of an episode that lies before `end`. `execute` must run one instruction of a
    /// wave.
    pub(super) fn replay(
        &mut self,
        episode: u64,
        end: Moment,
        mut execute: impl FnMut(&mut WorkGroup, usize, Moment, &mut Tape),
    ) -> Box<WorkGroup> {
        let mut group = self.group_at_start_of(episode);
        let mut index = self.episode(episode).first_slice;
        while index != NONE && moment(index, 0) <= end && self.slices[index].episode == episode {
            let slice = self.slices[index];
            if group.waves[slice.wave as usize].is_at_barrier() {
                group.open_barrier();
            }
            let wave = &mut group.waves[slice.wave as usize];
            wave.pc = slice.pc;
            wave.progress = Progress::Ready;
            self.tape.cursor = Some(slice.loaded);
            for at in (0..slice.length).map(|step| moment(index, step)).take_while(|&at| at < end) {
                execute(&mut group, slice.wave as usize, at, &mut self.tape);
            }
            index = slice.next;
        }
        group
    }

    /// How many stores come before a moment.
    fn stores_before(&self, moment: Moment) -> u64 {
        let (slice, step) = slice_and_step(moment);
        let first_of = |slice: u64| {
            if slice < self.slices.end() {
                self.slices[slice].stores
            } else {
                self.tape.stores.end()
            }
        };
        let own = first_of(slice)..first_of(slice + 1);
        own.start + own.take_while(|&index| self.tape.stores[index].step < step).count() as u64
    }

    /// Makes `groups` and global memory what they were at a moment.
    pub fn go_to(
        &mut self,
        target: Moment,
        groups: &mut Groups,
        memory: &MemoryMap,
        code_version: u64,
    ) {
        let from = self.stores_before(self.now());
        let to = self.stores_before(target);
        (to..from).rev().chain(from..to).for_each(|index| self.tape.exchange(memory, index));
        if target == self.present() {
            for (index, group) in std::mem::take(&mut self.past).present {
                groups.remove(&index);
                groups.extend(group.map(|group| (index, group)));
            }
            return;
        }
        let left = slice_and_step(self.now()).0;
        let reached = slice_and_step(target).0;
        self.past.now = Some(target);
        let observers = Observers::default();
        let mut executor = self.past.mover.take().unwrap_or_default();
        let environment = Environment { memory, observers: &observers, code_version };
        for index in left.min(reached)..=left.max(reached).min(self.slices.end() - 1) {
            let slice = self.slices[index];
            // Each group that has moved is seen once: at its first slice from the target on, or its
            // last one before.
            let next = match index.cmp(&reached) {
                std::cmp::Ordering::Less if slice.next > reached => slice.next,
                std::cmp::Ordering::Equal => index,
                std::cmp::Ordering::Greater
                    if slice.previous == NONE || slice.previous < reached =>
                {
                    index
                }
                _ => continue,
            };
            let number = self.episode(slice.episode).group;
            let shown = groups.remove(&number);
            match self.past.present.entry(number) {
                std::collections::btree_map::Entry::Vacant(entry) => _ = entry.insert(shown),
                std::collections::btree_map::Entry::Occupied(_) => self.past.spare.extend(shown),
            }
            let group = match next {
                NONE => self.past.present.remove(&number).flatten(),
                _ if next > reached && self.is_launch(next) => None,
                _ => {
                    Some(self.replay(self.slices[next].episode, target, |group, wave, _, tape| {
                        executor.replay_instruction(group, wave, &environment, memory, tape);
                    }))
                }
            };
            if let Some(mut group) = group {
                group.waves_mut().iter_mut().for_each(Wave::halt);
                groups.insert(number, group);
            }
        }
        self.past.mover = Some(executor);
    }

    pub fn go_to_present(&mut self, groups: &mut Groups, memory: &MemoryMap) {
        self.go_to(self.present(), groups, memory, 0);
    }

    /// Whether a slice is the first that its group ever ran.
    fn is_launch(&self, slice: u64) -> bool {
        let episode = self.episode(self.slices[slice].episode);
        episode.snapshot.is_none() && episode.first_slice == slice
    }
}
