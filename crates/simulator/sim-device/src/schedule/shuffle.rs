//! Chooses by a seed which work-group has the next turn. No clock takes part, so the order is the
//! same on every run.

use wb_sim::{Random, WorkGroup};

use super::is_followed;
use super::run::{Run, Work};

/// Groups start in any order within each stretch of this many. A card starts them roughly in order,
/// and programs in which a group waits for an earlier one rely on that.
const WINDOW: u64 = 64;
const USUAL_WIDTH: usize = 8;
/// For each of this many turns in which no group has finished, one more takes part.
const TURNS_PER_GROUP: usize = 256;

#[derive(Clone, Copy)]
pub struct Shuffle {
    seed: u64,
    random: Random,
    /// The group of a wave whose turn is not over.
    unfinished: Option<u64>,
    /// Whole turns since a group last finished.
    pub turns: usize,
}

impl Shuffle {
    pub fn new(seed: u64, launch_number: u64) -> Self {
        let seed = Random(Random(seed).next_number() ^ launch_number).next_number();
        Self { seed, random: Random(seed), unfinished: None, turns: 0 }
    }

    pub fn apply(&self, group: &mut WorkGroup) {
        group.shuffle(Random(Random(self.seed ^ (group.index() + 1)).next_number()));
    }

    pub fn note_turn(&mut self, group: &WorkGroup) {
        self.unfinished = group.unfinished_turn().map(|_| group.index());
        self.turns += usize::from(self.unfinished.is_none());
    }
}

impl Run {
    /// Nothing runs in the place of a wave that has stopped, as long as the debugger may soon let
    /// that go on.
    pub(super) fn take_shuffled(&mut self, has_room: bool, awaits_debugger: bool) -> Option<Work> {
        let mut shuffle = self.shuffle?;
        if let Some(group) = shuffle.unfinished.and_then(|index| self.groups.get(&index)) {
            let index = group.index();
            if !group.unfinished_turn().is_some_and(|wave| wave.is_halted() && !wave.has_ended()) {
                // Its last wave may have ended, or reached a barrier, with an event.
                self.ready.retain(|&ready| ready != index);
                return self.groups.remove(&index).map(Work::Resident);
            }
            if awaits_debugger {
                return None;
            }
            if let Some(work) = self.take_ready(is_followed) {
                return Some(work);
            }
        }
        let width = USUAL_WIDTH + shuffle.turns / TURNS_PER_GROUP;
        let work = if has_room && self.ready.len() < width && !self.unstarted.is_empty() {
            let window_end = (self.unstarted.first_key_value()?.0 / WINDOW + 1) * WINDOW;
            let window = self
                .unstarted
                .range(..window_end)
                .flat_map(|(&start, &end)| start..end.min(window_end));
            let chosen = shuffle.random.pick(window)?;
            let (&start, &end) = self.unstarted.range(..=chosen).next_back()?;
            self.unstarted.remove(&start);
            self.give_back(start..chosen);
            self.give_back(chosen + 1..end);
            Work::Fresh(chosen..chosen + 1)
        } else {
            self.ready.make_contiguous().sort_unstable();
            let chosen = *shuffle.random.pick(self.ready.iter())?;
            self.take_ready(|group| group.index() == chosen)?
        };
        self.shuffle = Some(shuffle);
        Some(work)
    }
}
