//! A dispatch's work-groups: how far each has come, and going to one by its coordinates.

use crate::table::Table;
use crate::{Debugger, Result};
use std::collections::BTreeMap;
use std::ops::Range;
use wb_engine::{InferiorId, Scope, Thread, ThreadKey};
use wb_target::WavePlace;

pub fn register(table: &mut Table) {
    table.add(
        "focus",
        focus,
        "Select a work-item by its coordinates, running until it has started if need be.\n\
         Usage: focus [block X[,Y[,Z]]] [thread X[,Y[,Z]]]\n\
         What is left out stays as it is. With the name of a window, it is \"tui focus\".",
    );
}

/// In the order of how much each matters to someone looking for trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

fn placed(thread: &Thread) -> Option<(u32, WavePlace)> {
    thread.wave.as_ref().and_then(|wave| Some((wave.size, wave.place?)))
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

impl Debugger {
    /// Of the selected wave's dispatch, or else of the first that has waves.
    pub fn group_map(&mut self) -> Result<Option<GroupMap>> {
        self.engine.refresh_waves()?;
        let (inferior, selected) =
            (self.scope.inferior, self.thread().filter(|thread| thread.is_wave()));
        let first = || self.engine.threads_of(inferior).find_map(placed);
        let Some((wave_size, place)) = selected.and_then(placed).or_else(first) else {
            return Ok(None);
        };
        let pc_of = |thread: &Thread| Some(thread.wave.as_ref()?.position?.0);
        let waves: Vec<(&Thread, WavePlace)> = (self.engine.threads_of(inferior))
            .filter_map(|thread| Some((thread, placed(thread)?.1)))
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
            let state = match () {
                () if Some(thread.key) == self.scope.thread => GroupState::Selected,
                () if thread.is_running() => GroupState::Running,
                () if at_barrier.contains_key(&thread.key) => GroupState::AtBarrier,
                () if selected.is_some_and(|it| pc_of(it) == pc_of(thread)) => GroupState::Here,
                () => GroupState::Resident,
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

    /// Under a listing of what is resident, says how much of each dispatch is still to come.
    pub fn show_unstarted_groups(&self) {
        let mut last_resident = BTreeMap::new();
        for thread in self.engine.threads() {
            let Some((size, place)) = placed(thread) else { continue };
            let per_group = place.group_size.iter().product::<u32>().div_ceil(size).max(1);
            let (rank, count) = place.rank(size);
            let (group, groups) = (rank / u64::from(per_group), count / u64::from(per_group));
            let known = last_resident.entry((thread.key.inferior, place.dispatch));
            known.and_modify(|(last, _)| *last = group.max(*last)).or_insert((group, groups));
        }
        for ((inferior, dispatch), (last, groups)) in last_resident {
            let gpu = self.engine.inferior(inferior).ok().and_then(|inferior| inferior.gpu());
            let (standing, count) = match gpu.and_then(|gpu| gpu.unstarted_groups(dispatch)) {
                Some(ranges) => ("Not started", ranges.iter().map(|it| it.end - it.start).sum()),
                // A card does not say, but it starts groups in order.
                None => ("Not started, or ended", groups.saturating_sub(last + 1)),
            };
            if count > 0 {
                let waiting = super::crowds::counted(count as usize, "work-group");
                say!(self, "{standing}: {waiting} of the {groups} in dispatch {dispatch}.");
            }
        }
    }

    fn find_work_item(
        &self,
        map: &GroupMap,
        block: [u32; 3],
        item: [u32; 3],
    ) -> Option<(ThreadKey, u32)> {
        self.engine.threads_of(map.inferior).find_map(|thread| {
            let (size, place) = placed(thread)
                .filter(|(_, it)| it.dispatch == map.place.dispatch && it.group == block)?;
            let lane = (0..thread.used_lanes())
                .find(|&lane| place.work_item(size, lane).thread_index == item)?;
            Some((thread.key, lane))
        })
    }
}

fn coordinates(text: &str) -> Result<[u32; 3]> {
    let numbers: Option<Vec<u32>> = text
        .trim_matches(['(', ')', '[', ']'])
        .split(',')
        .map(|number| number.parse().ok())
        .collect();
    let numbers = numbers
        .filter(|numbers| numbers.len() <= 3)
        .ok_or_else(|| error!("Invalid coordinates \"{text}\": give X, X,Y or X,Y,Z."))?;
    Ok(std::array::from_fn(|axis| numbers.get(axis).copied().unwrap_or(0)))
}

pub(super) fn focus(debugger: &mut Debugger, arguments: &str) -> Result {
    if crate::screen::names_window(arguments) {
        return crate::screen::focus(debugger, arguments);
    }
    let (mut block, mut item) = (None, None);
    for pair in arguments.replace(", ", ",").split_whitespace().collect::<Vec<_>>().chunks(2) {
        match pair {
            ["block", position] => block = Some(coordinates(position)?),
            ["thread", position] => item = Some(coordinates(position)?),
            _ => bail!("Usage: focus [block X,Y,Z] [thread X,Y,Z]"),
        }
    }
    let Some(map) = debugger.group_map()? else {
        bail!("No kernel is running. \"catch launch\" stops when one starts.")
    };
    let is_selected = debugger.thread().and_then(placed).is_some();
    let current =
        map.place.work_item(map.wave_size, if is_selected { debugger.scope.lane } else { 0 });
    let (block, item) =
        (block.unwrap_or(current.block_index), item.unwrap_or(current.thread_index));
    let is_outside = |axis: usize| {
        let position =
            u64::from(block[axis]) * u64::from(current.block_size[axis]) + u64::from(item[axis]);
        item[axis] >= current.block_size[axis] || position >= map.place.grid_size[axis].into()
    };
    if (0..3).any(is_outside) {
        bail!(
            "The launch has {:?} blocks of {:?} threads, so there is no such work-item.",
            current.grid_size,
            current.block_size
        );
    }
    if let Some((key, lane)) = debugger.find_work_item(&map, block, item) {
        return debugger.switch_to(Scope::of_lane(key, lane));
    }
    let number = map.number_of(block);
    if map.state_of(number..number + 1) != GroupState::NotStarted {
        bail!("That work-item has ended.");
    }
    let standing =
        if map.is_inferred { "has not started, or has ended" } else { "has not started" };
    run_to_work_item(debugger, map.place.kernel_entry, (block, item), standing)
}

/// The user's breakpoints are set aside meanwhile, since every wave on the way would hit them.
fn run_to_work_item(
    debugger: &mut Debugger,
    entry: u64,
    (block, item): ([u32; 3], [u32; 3]),
    standing: &str,
) -> Result {
    let axes = |name: &str, position: [u32; 3]| {
        ["x", "y", "z"]
            .iter()
            .zip(position)
            .map(|(axis, at)| format!("{name}.{axis} == {at}"))
            .collect::<Vec<_>>()
    };
    let condition = [axes("blockIdx", block), axes("threadIdx", item)].concat().join(" && ");
    let start =
        debugger.program().outer_function_at(entry).map_or(entry, |kernel| kernel.after_prologue());
    let stops_waves = |it: &&wb_engine::breakpoint::Breakpoint| {
        let is_code = matches!(it.kind, wb_engine::breakpoint::Kind::Code { .. });
        it.enabled && is_code && it.locations.iter().any(|site| site.place.on_gpu)
    };
    let in_the_way: Vec<u32> =
        debugger.engine.breakpoints().filter(stops_waves).map(|it| it.number).collect();
    let passing = if in_the_way.is_empty() { "" } else { ", past other waves' breakpoint hits" };
    say!(debugger, "That work-item {standing}; running until it starts{passing}.");
    debugger
        .capture(|debugger| {
            debugger.set_temporary_breakpoint(&format!("*{start:#x} if {condition}"))
        })
        .1?;
    let own = debugger.engine.last_breakpoint_number();
    let enable = |debugger: &mut Debugger, enabled: bool| {
        in_the_way.iter().for_each(|&number| {
            _ = debugger.engine.edit_breakpoint(number, |it| it.enabled = enabled)
        });
    };
    enable(debugger, false);
    let result = debugger.move_thread(wb_engine::Motion::Continue, false);
    enable(debugger, true);
    // It is still there if something else stopped the program first.
    _ = debugger.engine.delete_breakpoint(own);
    result
}
