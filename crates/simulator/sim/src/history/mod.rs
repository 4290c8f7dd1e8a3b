//! Records a dispatch as one executor runs it, and puts its work-groups and memory as they were at
//! any moment.
//!
//! The history is a sequence of *slices*, in each of which one wave ran some instructions. The
//! slices of a group form *episodes*, each of which starts from a snapshot or from the group's
//! launch. With what its waves loaded from global memory, an episode can be run again on its own,
//! and then touches nothing outside its group: no signal is raised and nothing is printed twice.
//! Global memory moves apart from that, by a log of the stores.

mod log;
mod replay;
mod search;
pub(crate) mod tape;
pub(crate) mod turns;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wb_target::{Moment, Recording, ThreadId};

use crate::snapshot::{GroupSnapshot, allocated_rows};
use crate::{Dispatch, MemoryMap, WorkGroup};
use log::Log;
use replay::Past;
pub use search::Found;
use tape::{Store, Tape};

/// Resident work-groups, by their indices.
pub type Groups = BTreeMap<u64, Box<WorkGroup>>;

/// An episode lasts for as many instructions as half its snapshot has bytes, within these bounds.
/// The upper one limits the time that a step back takes.
const EPISODE_INSTRUCTIONS: (u64, u64) = (20_000, 100_000);
/// Stands for no slice, in a link.
const NONE: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct Slice {
    episode: u64,
    /// The slices of the same group that come before and after.
    previous: u64,
    next: u64,
    pc: u64,
    /// Where its entries begin on the tape.
    loaded: u64,
    stores: u64,
    length: u32,
    /// The wave's index in its group.
    wave: u32,
}

/// Where the logs ended at some time.
#[derive(Clone, Copy, Default)]
struct Extent {
    slices: u64,
    loaded: u64,
    stores: u64,
    displaced: u64,
    /// The bytes of all episodes so far, with their snapshots.
    episodes: u64,
}

impl Extent {
    fn bytes(self) -> u64 {
        let logs =
            self.slices * size_of::<Slice>() as u64 + self.stores * size_of::<Store>() as u64;
        logs + 4 * self.loaded + self.displaced + self.episodes
    }
}

struct Episode {
    group: u64,
    first_wave: ThreadId,
    /// `None` if it begins with the group's launch.
    snapshot: Option<GroupSnapshot>,
    began: Extent,
    first_slice: u64,
    last_slice: u64,
    instructions: u64,
}

/// A work-group's place in the history that is being recorded.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    history: u64,
    last_slice: u64,
    /// `None` once a debugger has changed the group, so that its episode no longer leads to its
    /// state.
    pub episode: Option<u64>,
}

pub struct History {
    /// No other history has had it.
    serial: u64,
    dispatch: Arc<Dispatch>,
    limit: u64,
    slices: Log<Slice>,
    episodes: VecDeque<Episode>,
    dropped_episodes: u64,
    episode_bytes: u64,
    /// The first slice that can be gone back to. Earlier ones are kept while an episode needs them.
    start: u64,
    pub(crate) tape: Tape,
    past: Past,
}

/// Turns are far shorter than this.
const STEP_BITS: u32 = 16;

fn moment(slice: u64, step: u32) -> Moment {
    Moment(slice << STEP_BITS | u64::from(step))
}

fn slice_and_step(moment: Moment) -> (u64, u32) {
    (moment.0 >> STEP_BITS, (moment.0 % (1 << STEP_BITS)) as u32)
}

/// Makes the registers that a launch leaves undefined the same in every replay.
fn clear_undefined_registers(group: &mut WorkGroup) {
    let [vectors, accumulators] = allocated_rows(&group.dispatch);
    let defined = group.dispatch.work_item_id_rows();
    for wave in group.waves_mut() {
        for rows in [(vectors.start + defined).min(vectors.end)..vectors.end, accumulators.clone()]
        {
            wave.registers.rows[rows].iter_mut().for_each(|row| row.0 = [0; 64]);
        }
    }
}

impl History {
    /// It takes over the memory of a `former` one.
    pub fn new(dispatch: &Arc<Dispatch>, limit: u64, former: Option<Box<History>>) -> Box<History> {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let (mut slices, mut tape) =
            former.map(|former| (former.slices, former.tape)).unwrap_or_default();
        slices.clear();
        tape.loaded.clear();
        tape.stores.clear();
        tape.displaced.clear();
        Box::new(History {
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            dispatch: Arc::clone(dispatch),
            limit,
            slices,
            episodes: VecDeque::new(),
            dropped_episodes: 0,
            episode_bytes: 0,
            start: 0,
            tape,
            past: Past::default(),
        })
    }

    pub fn set_limit(&mut self, limit: u64) {
        self.limit = limit;
    }

    fn extent(&self) -> Extent {
        let Tape { loaded, stores, displaced, .. } = &self.tape;
        let slices = self.slices.end();
        let episodes = self.episode_bytes;
        Extent {
            slices,
            loaded: loaded.end(),
            stores: stores.end(),
            displaced: displaced.end(),
            episodes,
        }
    }

    /// Where the part that is kept begins.
    fn kept(&self) -> Extent {
        self.episodes.front().map_or(self.extent(), |oldest| oldest.began)
    }

    fn episode(&self, number: u64) -> &Episode {
        &self.episodes[(number - self.dropped_episodes) as usize]
    }

    fn wave_of(&self, slice: &Slice) -> ThreadId {
        ThreadId(self.episode(slice.episode).first_wave.0 + u64::from(slice.wave))
    }

    fn present(&self) -> Moment {
        moment(self.slices.end(), 0)
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.slices.end()
    }

    pub fn summary(&self) -> Recording {
        let (slice, step) = slice_and_step(self.now());
        let count = |slices: std::ops::Range<u64>| {
            slices.map(|at| u64::from(self.slices[at].length)).sum::<u64>()
        };
        Recording {
            dispatch: 0,
            behind: count(self.start..slice) + u64::from(step),
            ahead: count(slice..self.slices.end()) - u64::from(step),
            bytes: self.extent().bytes() - self.kept().bytes(),
            is_cut: self.start > 0,
        }
    }

    /// To be called before a debugger writes to global memory, so that going back undoes that too.
    pub fn note_write(&mut self, memory: &MemoryMap, address: u64, length: usize) {
        self.tape.note_store(memory, address, length, u32::MAX);
    }

    /// Makes sure that a group which is about to run has an episode to go on with.
    pub(crate) fn enter(&mut self, group: &mut WorkGroup) {
        self.stay_within_limit();
        let link = group.link.filter(|link| link.history == self.serial);
        let began = self.extent();
        let snapshot_bytes = if group.has_run { GroupSnapshot::size_for(group) } else { 0 };
        // One that spans much of the history would take all that with it when it is dropped.
        let goes_on = |episode: &Episode| {
            episode.instructions
                < (snapshot_bytes / 2).clamp(EPISODE_INSTRUCTIONS.0, EPISODE_INSTRUCTIONS.1)
                && began.bytes() - episode.began.bytes() < self.limit / 4
        };
        let current =
            link.and_then(|link| link.episode).filter(|&number| number >= self.dropped_episodes);
        if current.is_some_and(|number| goes_on(self.episode(number))) {
            return;
        }
        if !group.has_run {
            clear_undefined_registers(group);
        }
        group.link = Some(Link {
            history: self.serial,
            last_slice: link.map_or(NONE, |link| link.last_slice),
            episode: Some(self.dropped_episodes + self.episodes.len() as u64),
        });
        self.episode_bytes += snapshot_bytes + size_of::<Episode>() as u64;
        self.episodes.push_back(Episode {
            group: group.index,
            first_wave: group.waves[0].id,
            snapshot: group.has_run.then(|| GroupSnapshot::of(group)),
            began,
            first_slice: NONE,
            last_slice: NONE,
            instructions: 0,
        });
    }

    fn stay_within_limit(&mut self) {
        while self.extent().bytes() - self.kept().bytes() > self.limit
            && let Some(oldest) = self.episodes.pop_front()
        {
            self.dropped_episodes += 1;
            self.start = self.start.max(oldest.last_slice.wrapping_add(1));
            let kept = self.kept();
            self.slices.drop_before(kept.slices);
            self.tape.loaded.drop_before(kept.loaded);
            self.tape.stores.drop_before(kept.stores);
            self.tape.displaced.drop_before(kept.displaced);
        }
    }
}
