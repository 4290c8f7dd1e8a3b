//! A dispatch's work-groups: how far each has come, and going to one by its coordinates.

use crate::waiting::Detour;
use crate::{Movement, NewBreakpoint, Result, Resume, Session, Trigger, Wait};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use wb_engine::breakpoint::{Breakpoint, Disposition, Kind};
use wb_engine::location::Spec;
use wb_engine::{InferiorId, Selection, Thread};
use wb_target::WavePlace;

/// In the order of how much each matters to someone looking for trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GroupState {
    Done,
    NotStarted,
    Running,
    /// Stopped, with every wave somewhere else.
    Resident,
    /// A wave of it is at the selected wave's instruction.
    Here,
    /// A wave of it waits at a barrier.
    AtBarrier,
    Selected,
}

/// The work-groups of one dispatch. They are numbered with x changing fastest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupMap {
    pub inferior: InferiorId,
    /// Of the selected wave, or else of the first.
    pub place: WavePlace,
    pub wave_size: u32,
    pub waves: usize,
    pub resident: BTreeMap<u64, GroupState>,
    /// In order.
    pub unstarted: Vec<Range<u64>>,
    /// The GPU does not say which have started, so those in `unstarted` may also have ended.
    pub is_inferred: bool,
}

impl GroupMap {
    pub fn count(&self) -> u64 {
        self.place.groups_in_grid().into_iter().map(u64::from).product()
    }

    pub fn number_of(&self, group: [u32; 3]) -> u64 {
        let ([across, down, _], [x, y, z]) =
            (self.place.groups_in_grid().map(u64::from), group.map(u64::from));
        (z * down + y) * across + x
    }

    /// The state that matters most among some groups.
    pub fn state_of(&self, groups: Range<u64>) -> GroupState {
        let waits = self.unstarted.iter().any(|it| it.start < groups.end && groups.start < it.end);
        let absent = if waits { GroupState::NotStarted } else { GroupState::Done };
        self.resident.range(groups).map(|(_, state)| *state).max().unwrap_or(absent)
    }

    pub fn count_in(&self, state: GroupState) -> u64 {
        let unstarted = self.unstarted.iter().map(|groups| groups.end - groups.start).sum();
        match state {
            GroupState::NotStarted => unstarted,
            GroupState::Done => self.count().saturating_sub(unstarted + self.resident.len() as u64),
            _ => self.resident.values().filter(|other| **other == state).count() as u64,
        }
    }
}

/// How much of a dispatch is still to come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unstarted {
    pub dispatch: u64,
    pub count: u64,
    pub of_groups: u64,
    /// The GPU does not say which have started, so `count` includes those that have ended.
    pub is_inferred: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WorkItemSearch {
    Found(Selection),
    Unstarted(UnstartedWorkItem),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnstartedWorkItem {
    kernel_entry: u64,
    block: [u32; 3],
    item: [u32; 3],
    /// As in [`GroupMap`].
    pub is_inferred: bool,
    /// The user's breakpoints that every wave on the way would hit.
    pub in_the_way: Vec<u32>,
}

impl Session {
    /// Of the selected wave's dispatch, or else of the first that has waves.
    pub fn group_map(&mut self) -> Result<Option<GroupMap>> {
        self.engine.refresh_waves()?;
        let inferior = self.selection.inferior;
        let selected = self.thread().filter(|thread| thread.is_wave());
        let first = || self.engine.threads_of(inferior).find_map(Thread::placed);
        let Some((place, wave_size)) = selected.and_then(Thread::placed).or_else(first) else {
            return Ok(None);
        };
        let pc_of = |thread: &Thread| Some(thread.wave.as_ref()?.position?.0);
        let waves: Vec<(&Thread, WavePlace)> = (self.engine.threads_of(inferior))
            .filter_map(|thread| Some((thread, thread.placed()?.0)))
            .filter(|(_, other)| other.dispatch == place.dispatch)
            .collect();
        let at_barrier =
            self.waves_at_barriers(&waves.iter().map(|(thread, _)| thread.key).collect::<Vec<_>>());
        let (resident, unstarted) = Default::default();
        let mut map = GroupMap {
            inferior,
            place,
            wave_size,
            waves: waves.len(),
            resident,
            unstarted,
            is_inferred: false,
        };
        for (thread, WavePlace { group, .. }) in waves {
            let state = if Some(thread.key) == self.selection.thread {
                GroupState::Selected
            } else if thread.is_running() {
                GroupState::Running
            } else if at_barrier.contains_key(&thread.key) {
                GroupState::AtBarrier
            } else if selected.is_some_and(|it| pc_of(it) == pc_of(thread)) {
                GroupState::Here
            } else {
                GroupState::Resident
            };
            map.resident
                .entry(map.number_of(group))
                .and_modify(|it| *it = state.max(*it))
                .or_insert(state);
        }
        // A card does not say, but it starts groups in order.
        let after_last = map.resident.keys().next_back().map_or(0, |last| last + 1)..map.count();
        let known = self.inferior().gpu().and_then(|gpu| gpu.unstarted_groups(place.dispatch));
        map.is_inferred = known.is_none();
        map.unstarted = known.unwrap_or(vec![after_last]);
        Ok(Some(map))
    }

    /// Of each dispatch that has waves among the threads.
    pub fn unstarted_groups(&self) -> Vec<Unstarted> {
        let mut residents = BTreeMap::new();
        for thread in self.engine.threads() {
            let Some((place, size)) = thread.placed() else { continue };
            let per_group = place.group_size.iter().product::<u32>().div_ceil(size).max(1);
            let (rank, count) = place.rank(size);
            let group = rank / u64::from(per_group);
            let groups = count / u64::from(per_group);
            let known = residents.entry((thread.key.inferior, place.dispatch));
            known.or_insert((BTreeSet::new(), groups)).0.insert(group);
        }
        let all = residents.into_iter().map(|((inferior, dispatch), (resident, of_groups))| {
            let gpu = self.engine.inferior(inferior).ok().and_then(|inferior| inferior.gpu());
            let known = gpu.and_then(|gpu| gpu.unstarted_groups(dispatch));
            let count = match &known {
                Some(ranges) => ranges.iter().map(|it| it.end - it.start).sum(),
                // A card does not say, but it starts groups in order.
                None if resident.last() == Some(&of_groups.saturating_sub(1)) => 0,
                None => of_groups.saturating_sub(resident.len() as u64),
            };
            Unstarted { dispatch, count, of_groups, is_inferred: known.is_none() }
        });
        all.filter(|it| it.count > 0).collect()
    }

    /// In the dispatch of [`Self::group_map`]. A coordinate that is left out is the selected
    /// lane's.
    pub fn find_work_item(
        &mut self,
        block: Option<[u32; 3]>,
        item: Option<[u32; 3]>,
    ) -> Result<WorkItemSearch> {
        let Some(map) = self.group_map()? else {
            bail!("No kernel is running. \"catch launch\" stops when one starts.")
        };
        let lane =
            if self.thread().and_then(Thread::placed).is_some() { self.selection.lane } else { 0 };
        let current = map.place.work_item(map.wave_size, lane);
        let block = block.unwrap_or(current.block_index);
        let item = item.unwrap_or(current.thread_index);
        let is_outside = |axis: usize| {
            let position = u64::from(block[axis]) * u64::from(current.block_size[axis])
                + u64::from(item[axis]);
            item[axis] >= current.block_size[axis] || position >= map.place.grid_size[axis].into()
        };
        if (0..3).any(is_outside) {
            bail!(
                "The launch has {:?} blocks of {:?} threads, so there is no such work-item.",
                current.grid_size,
                current.block_size
            );
        }
        let resident = self.engine.threads_of(map.inferior).find_map(|thread| {
            let (place, size) = thread
                .placed()
                .filter(|(it, _)| it.dispatch == map.place.dispatch && it.group == block)?;
            let lane = (0..thread.used_lanes())
                .find(|&lane| place.work_item(size, lane).thread_index == item)?;
            Some(Selection::of_lane(thread.key, lane))
        });
        if let Some(selection) = resident {
            return Ok(WorkItemSearch::Found(selection));
        }
        let number = map.number_of(block);
        if map.state_of(number..number + 1) != GroupState::NotStarted {
            bail!("That work-item has ended.");
        }
        if !self.inferior().host().is_some_and(|host| host.is_live()) {
            bail!("That work-item is not in the core file: it had not started, or had ended.");
        }
        let stops_waves = |it: &&Breakpoint| {
            it.enabled
                && matches!(it.kind, Kind::Code { .. })
                && it.locations.iter().any(|site| site.place.on_gpu)
        };
        Ok(WorkItemSearch::Unstarted(UnstartedWorkItem {
            kernel_entry: map.place.kernel_entry,
            block,
            item,
            is_inferred: map.is_inferred,
            in_the_way: self.engine.breakpoints().filter(stops_waves).map(|it| it.number).collect(),
        }))
    }

    /// Runs in the foreground until it starts. The breakpoints in the way are set aside meanwhile.
    pub fn run_to_work_item(&mut self, wanted: UnstartedWorkItem) -> Result {
        let tests = [("blockIdx", wanted.block), ("threadIdx", wanted.item)].into_iter().flat_map(
            |(name, position)| {
                ["x", "y", "z"]
                    .into_iter()
                    .zip(position)
                    .map(move |(axis, at)| format!("{name}.{axis} == {at}"))
            },
        );
        let entry = wanted.kernel_entry;
        let start =
            self.program().outer_function_at(entry).map_or(entry, |kernel| kernel.after_prologue());
        let request = NewBreakpoint {
            disposition: Disposition::Delete,
            condition: Some(tests.collect::<Vec<_>>().join(" && ")),
            ..NewBreakpoint::new(Trigger::Code {
                spec: Spec::Address(format!("{start:#x}")),
                hardware: false,
            })
        };
        let added = self.add_breakpoint(self.selection, request)?;
        for &number in &wanted.in_the_way {
            _ = self.engine.edit_breakpoint(number, |it| it.enabled = false);
        }
        self.waiting.detour = Some(Detour { added, disabled: wanted.in_the_way });
        self.resume(Resume::new(Movement::Continue, Wait::Foreground))
            .inspect_err(|_| self.end_wait())
    }
}
