//! A dispatch in progress: which of its work-groups have started, and which should run next.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wb_sim::{Dispatch, Groups, History, WorkGroup};
use wb_target::ThreadId;

use super::blit::Blit;
use super::shuffle::Shuffle;
use crate::queue::aql::DispatchPacket;

/// When no group has finished for this long, those that run may be waiting for those that have not
/// started.
const PATIENCE: Duration = Duration::from_millis(100);
/// The same, when every wave that runs says that it is waiting.
const PATIENCE_WHILE_SLEEPING: Duration = Duration::from_millis(5);
const LARGEST_BATCH: u64 = 4096;

/// What a worker takes on.
pub enum Task {
    Groups(Work),
    Piece(Blit),
}

pub enum Work {
    Resident(Box<WorkGroup>),
    /// Groups to start one after another, for as long as each finishes.
    Fresh(Range<u64>),
}

pub struct Run {
    pub packet: DispatchPacket,
    pub dispatch: Arc<Dispatch>,
    /// By the device's clock.
    pub started: u64,
    /// It is one of the runtime's own kernels, which a debugger never sees.
    pub internal: bool,
    pub debug_id: u64,
    /// The id of wave 0 of group 0. The others follow in order.
    pub first_wave: u64,
    /// Resident groups that no worker holds.
    pub groups: Groups,
    /// Those of them that can run, in turn.
    pub ready: VecDeque<u64>,
    /// The ends of the ranges of groups that have not started, by their starts.
    pub(super) unstarted: BTreeMap<u64, u64>,
    /// How many workers hold some of its work.
    pub workers: usize,
    /// Wave instructions so far.
    pub instructions: i64,
    /// Short dispatches stay on one worker: that is quicker, and gives the same order on every run.
    pub parallel: bool,
    /// Counts the program's own dispatches, from 1.
    pub launch_number: u64,
    pub is_recorded: bool,
    /// A worker takes it for the length of its turn.
    pub history: Option<Box<History>>,
    pub(super) shuffle: Option<Shuffle>,
    /// What is left to hand out of a copy or a fill that is done in place of the groups.
    pub(super) blit: Option<Blit>,
    batch: u64,
    /// How many groups should take turns.
    width: usize,
    last_progress: Instant,
    /// Turns since then, and the latest of those that ended in `s_sleep`.
    turns: usize,
    pub sleeps: usize,
}

impl Run {
    pub fn new(packet: DispatchPacket, dispatch: Arc<Dispatch>, internal: bool) -> Self {
        Self {
            packet,
            started: crate::signal::now(),
            internal,
            debug_id: 0,
            first_wave: 0,
            groups: BTreeMap::new(),
            ready: VecDeque::new(),
            unstarted: Some((0, dispatch.group_count()))
                .filter(|&(_, end)| end > 0)
                .into_iter()
                .collect(),
            dispatch,
            workers: 0,
            instructions: 0,
            parallel: false,
            launch_number: 0,
            is_recorded: false,
            history: None,
            shuffle: None,
            blit: None,
            batch: 1,
            width: 1,
            last_progress: Instant::now(),
            turns: 0,
            sleeps: 0,
        }
    }

    pub fn wave_count(&self) -> u64 {
        self.dispatch.group_count() * self.dispatch.waves_per_group() as u64
    }

    pub fn is_finished(&self) -> bool {
        self.workers == 0 && self.groups.is_empty() && self.unstarted.is_empty()
    }

    /// Whether several workers may run it at once.
    pub fn is_shared(&self) -> bool {
        self.parallel && !self.is_recorded && self.shuffle.is_none()
    }

    pub fn unstarted_groups(&self) -> impl Iterator<Item = Range<u64>> {
        self.unstarted.iter().map(|(&start, &end)| start..end)
    }

    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() || !self.unstarted.is_empty()
    }

    pub fn resident_waves(&self) -> usize {
        (self.groups.len() + self.workers) * self.dispatch.waves_per_group()
    }

    /// The group and the place in it of a wave of this dispatch.
    pub fn locate(&self, wave: ThreadId) -> Option<(u64, usize)> {
        let rank = wave.0.checked_sub(self.first_wave).filter(|&rank| rank < self.wave_count())?;
        let per_group = self.dispatch.waves_per_group() as u64;
        Some((rank / per_group, (rank % per_group) as usize))
    }

    /// Brings the turns up to date after waves were halted or resumed.
    pub fn refresh(&mut self) {
        self.ready = self
            .groups
            .iter()
            .filter(|(_, group)| group.can_run())
            .map(|(&index, _)| index)
            .collect();
    }

    /// The first resident group in turn that `wanted` accepts.
    pub fn take_ready(&mut self, wanted: impl Fn(&WorkGroup) -> bool) -> Option<Work> {
        let position = self.ready.iter().position(|index| wanted(&self.groups[index]))?;
        self.groups.remove(&self.ready.remove(position)?).map(Work::Resident)
    }

    /// The lowest groups that have not started, from those below `horizon`.
    pub fn take_fresh(&mut self, horizon: u64, worker_count: usize) -> Option<Work> {
        let (start, end) =
            self.unstarted.first_entry().filter(|first| *first.key() < horizon)?.remove_entry();
        // Batches shrink towards the end of the grid, so that the workers finish together.
        let share = (self.dispatch.group_count() - start) / (2 * worker_count as u64);
        let split = end.min(horizon).min(start + self.batch.min(share).max(1));
        self.give_back(split..end);
        Some(Work::Fresh(start..split))
    }

    pub fn give_back(&mut self, groups: Range<u64>) {
        if !groups.is_empty() {
            let end = self.unstarted.remove(&groups.end).unwrap_or(groups.end);
            self.unstarted.insert(groups.start, end);
        }
    }

    /// Runs few groups at a time, which keeps their state in the caches, but doubles that while
    /// none finishes.
    pub fn take_next(&mut self, has_room: bool, worker_count: usize) -> Option<Work> {
        let taking_turns = self.ready.len() + self.workers;
        if !self.ready.is_empty() && self.turns >= taking_turns {
            let patience =
                if self.sleeps >= taking_turns { PATIENCE_WHILE_SLEEPING } else { PATIENCE };
            if self.last_progress.elapsed() > patience {
                self.width = 2 * taking_turns;
                self.last_progress = Instant::now();
                self.turns = 0;
            }
        }
        let starts_one = has_room && (self.ready.is_empty() || taking_turns < self.width);
        starts_one
            .then(|| self.take_fresh(u64::MAX, worker_count))
            .flatten()
            .or_else(|| self.take_ready(|_| true))
    }

    /// Some groups finished. With `quickly`, all that were taken did, well within the time allowed.
    pub fn note_finished(&mut self, quickly: bool) {
        self.batch =
            if quickly { LARGEST_BATCH.min(2 * self.batch) } else { self.batch.div_ceil(2) };
        self.width = 1;
        self.shuffle.iter_mut().for_each(|shuffle| shuffle.turns = 0);
        self.last_progress = Instant::now();
        self.turns = 0;
        self.sleeps = 0;
    }

    /// A worker has put down a piece of the blit. After a failure the groups run, and fault.
    pub fn note_piece(&mut self, has_failed: bool) {
        self.workers -= 1;
        self.blit.take_if(|_| has_failed);
        if self.workers == 0 && self.blit.take_if(|blit| blit.length() == 0).is_some() {
            self.unstarted.clear();
        }
    }

    pub fn park(&mut self, group: Box<WorkGroup>, slept: bool) {
        self.turns += 1;
        self.shuffle.iter_mut().for_each(|shuffle| shuffle.note_turn(&group));
        self.sleeps = if slept { self.sleeps + 1 } else { 0 };
        if group.can_run() {
            self.ready.push_back(group.index());
        }
        self.groups.insert(group.index(), group);
    }
}

/// Gives a group's waves their ids.
pub fn number_waves(group: &mut WorkGroup, first_wave: u64) {
    let first = first_wave + group.index() * group.dispatch().waves_per_group() as u64;
    (first..).zip(group.waves_mut()).for_each(|(id, wave)| wave.id = ThreadId(id));
}
