//! Running waves in an order that a seed decides.
//!
//! Waves can only tell their order through memory, so a turn lasts for some number of accesses.
//! That makes the order the same whatever breakpoints, watchpoints or checks do to the blocks of
//! code.

use crate::WorkGroup;
use crate::exec::control::handlers;
use crate::exec::{Context, Cursor, Exit, Reason};
use crate::registers::{Registers, slot};
use crate::wave::Progress;

/// A stream of random numbers that is the same in every version, since users keep seeds
/// (SplitMix64).
#[derive(Clone, Copy, Debug)]
pub struct Random(pub u64);

impl Random {
    pub fn next_number(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn pick<T>(&mut self, mut choices: impl Iterator<Item = T> + Clone) -> Option<T> {
        choices.nth(self.next_number().checked_rem(choices.clone().count() as u64)? as usize)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Shuffle {
    random: Random,
    /// The wave that is in the middle of its turn.
    pub turn: Option<usize>,
}

impl WorkGroup {
    /// Until it is reset, running it gives one turn to one wave.
    pub fn shuffle(&mut self, random: Random) {
        self.shuffle = Some(Shuffle { random, turn: None });
    }

    /// The wave of a shuffled group whose turn is not over.
    pub fn unfinished_turn(&self) -> Option<&crate::Wave> {
        self.waves().get(self.shuffle?.turn?)
    }

    /// The wave that is to run next. Another stands in for one that is halted.
    pub(crate) fn draw_wave(&mut self) -> Option<usize> {
        let shuffle = self.shuffle.as_mut()?;
        let waves = &mut self.waves[..self.wave_count];
        if let Some(index) =
            shuffle.turn.filter(|&index| !waves[index].is_halted() || waves[index].has_ended())
        {
            return Some(index);
        }
        let index =
            shuffle.random.pick((0..waves.len()).filter(|&index| waves[index].can_run()))?;
        // Turns of every scale, from one access to hundreds.
        let longest = 1 << (shuffle.random.next_number() % 9);
        waves[index].registers.scalars[slot::ACCESSES_LEFT] =
            1 + (shuffle.random.next_number() % longest) as u32;
        shuffle.turn = Some(index);
        shuffle.turn
    }

    pub(crate) fn has_used_its_turn(&self, index: usize) -> bool {
        let wave = &self.waves[index];
        wave.progress != Progress::Ready || wave.registers.scalars[slot::ACCESSES_LEFT] == 0
    }
}

handlers! {
    /// Follows an access that another wave could see. Private memory is counted too, if a pointer
    /// leads to it.
    pub(crate) fn count_access(registers, op, context) {
        registers.scalars[slot::ACCESSES_LEFT] = registers.scalars[slot::ACCESSES_LEFT].saturating_sub(1);
        op.proceed(registers, context)
    }

    /// Ends each instruction that is counted.
    pub(crate) fn yield_if_due(registers, op, context) {
        if registers.scalars[slot::ACCESSES_LEFT] == 0 { op.exit(Reason::Yield) } else { op.proceed(registers, context) }
    }
}
