//! Adds the turns of a group's waves to its episode.

use super::log::Log;
use super::tape::Tape;
use super::{Episode, History, NONE, Slice};
use crate::WorkGroup;

pub struct Turns<'a> {
    slices: &'a mut Log<Slice>,
    first_kept: u64,
    episode: &'a mut Episode,
    /// That of the current turn, or of the next.
    slice: Slice,
}

impl History {
    /// For a group that has been entered. [`Turns::leave`] must follow.
    #[inline(always)]
    pub(crate) fn turns_of(&mut self, group: &WorkGroup) -> (Turns<'_>, &mut Tape) {
        let link = group.link.and_then(|link| Some((link.episode?, link.last_slice)));
        let (number, previous) = link.expect("the group has been entered");
        let slice = Slice {
            episode: number,
            previous,
            next: NONE,
            pc: 0,
            loaded: 0,
            stores: 0,
            length: 0,
            wave: 0,
        };
        let first_kept = self.kept().slices;
        let episode = &mut self.episodes[(number - self.dropped_episodes) as usize];
        self.tape.cursor = None;
        (Turns { slices: &mut self.slices, first_kept, episode, slice }, &mut self.tape)
    }
}

impl Turns<'_> {
    #[inline(always)]
    pub fn begin(&mut self, tape: &mut Tape, wave: usize, pc: u64) {
        self.slice.wave = wave as u32;
        self.slice.pc = pc;
        self.slice.loaded = tape.loaded.end();
        self.slice.stores = tape.stores.end();
        tape.executed = 0;
    }

    #[inline(always)]
    pub fn end(&mut self, tape: &Tape) {
        if tape.executed == 0 {
            return;
        }
        let index = self.slices.push(Slice { length: tape.executed, ..self.slice });
        let previous = std::mem::replace(&mut self.slice.previous, index);
        if previous != NONE && previous >= self.first_kept {
            self.slices[previous].next = index;
        }
        self.episode.first_slice = self.episode.first_slice.min(index);
        self.episode.last_slice = index;
        self.episode.instructions += u64::from(tape.executed);
    }

    #[inline(always)]
    pub fn leave(self, group: &mut WorkGroup) {
        group.link.iter_mut().for_each(|link| link.last_slice = self.slice.previous);
    }
}
