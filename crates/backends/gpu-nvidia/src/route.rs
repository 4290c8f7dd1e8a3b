//! Where to put breakpoints so that lanes which are let run are sure to stop.
//!
//! The call that runs single warps returns only when they stop, and cannot be interrupted. So every
//! path from where the lanes are must come to a breakpoint, or to the kernel's end, without going
//! round a loop.

use std::collections::HashSet;

use wb_sass::{Flow, Instruction, SIZE};

/// Beyond this many instructions, the paths are cut off.
const LONGEST_SEARCH: usize = 20_000;

/// Where some lanes are: a pc, and the addresses that their calls return to, innermost first.
pub type CallPath = (u64, Vec<u64>);

pub struct Route<'a> {
    code: &'a dyn Fn(u64) -> Option<Instruction>,
    /// Whether only single warps run. Otherwise they can be interrupted, so loops and barriers do
    /// no harm.
    alone: bool,
    /// In the order in which they were found, which starts with the likeliest.
    pub stops: Vec<u64>,
    /// Everywhere that lanes start, pass or stop.
    reached: HashSet<u64>,
    searched: usize,
}

impl<'a> Route<'a> {
    pub fn new(code: &'a dyn Fn(u64) -> Option<Instruction>, alone: bool) -> Self {
        Self { code, alone, stops: Vec::new(), reached: HashSet::new(), searched: 0 }
    }

    /// The stops that a warp could be just past. A move of several warps ends when the first
    /// arrives, and the driver then puts back any that it finds there, as if it had trapped.
    pub fn exposed_stops(&self) -> Vec<u64> {
        let does_nothing = |pc| {
            (self.code)(pc).is_some_and(|it| it.is_nop() || it.flow(pc) == Flow::Jump(pc + SIZE))
        };
        let is_exposed = |&pc: &u64| self.reached.contains(&(pc + SIZE)) && !does_nothing(pc);
        self.stops.iter().copied().filter(is_exposed).collect()
    }

    pub fn stop_at(&mut self, pc: u64) {
        self.reached.insert(pc);
        if !self.stops.contains(&pc) {
            self.stops.push(pc);
        }
    }

    /// The likeliest last, and each with whether it may close a loop. `None` if a lane must stop
    /// here to find out.
    fn successors(&self, (pc, callers): &CallPath) -> Option<Vec<(CallPath, bool)>> {
        let instruction = (self.code)(*pc)?;
        let next = ((pc + SIZE, callers.clone()), false);
        let jump = |target: u64| ((target, callers.clone()), target <= *pc);
        let taken = match instruction.flow(*pc) {
            _ if self.alone && instruction.waits_for_other_warps() => return None,
            Flow::Next | Flow::Barrier => return Some(vec![next]),
            Flow::Jump(target) => return Some(vec![jump(target)]),
            Flow::Branch(target) if target <= *pc => return Some(vec![next, jump(target)]),
            Flow::Branch(target) => return Some(vec![jump(target), next]),
            // The driver's routines, such as `printf`, come back by themselves.
            Flow::Call(Some(target)) if (self.code)(target).is_none() => return Some(vec![next]),
            Flow::Call(Some(target)) if !callers.contains(&(pc + SIZE)) => {
                Some((target, [&[pc + SIZE], &callers[..]].concat()))
            }
            Flow::Return => Some((*callers.first()?, callers[1..].to_vec())),
            Flow::Exit | Flow::Trap => None,
            Flow::Call(_) | Flow::Indirect => return None,
        };
        Some(
            instruction
                .may_be_skipped()
                .then_some(next)
                .into_iter()
                .chain(taken.map(|place| (place, false)))
                .collect(),
        )
    }

    /// Adds the stops for some lanes. `is_goal` says where they are wanted; it is not asked of
    /// their own pc.
    pub fn add(&mut self, start: &CallPath, is_goal: &dyn Fn(u64) -> bool) {
        self.reached.insert(start.0);
        let Some(mut waiting) = self.successors(start) else { return self.stop_at(start.0) };
        let mut seen = HashSet::new();
        while let Some((place, closes_loop)) = waiting.pop() {
            self.searched += 1;
            self.reached.insert(place.0);
            if is_goal(place.0) || closes_loop && self.alone || self.searched > LONGEST_SEARCH {
                self.stop_at(place.0);
            } else if seen.insert(place.clone()) {
                match self.successors(&place) {
                    Some(successors) => waiting.extend(successors),
                    None => self.stop_at(place.0),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOP: u128 = 0x7918;
    const BARRIER: u128 = 0x7b1d;
    const RETURN: u128 = 0x7950 | 7 << 87;

    /// In the encoding of sm_80, by a count of instructions from the next. `guard` 7 is "always".
    fn relative(opcode: u128, guard: u128, count: i64) -> u128 {
        opcode | guard << 12 | u128::from((count * 4) as u64 & ((1 << 48) - 1)) << 34 | 7 << 87
    }

    fn stops(code: &[u128], alone: bool, goals: std::ops::Range<u64>) -> Vec<u64> {
        let at = |pc: u64| Instruction::decode(80, &code.get((pc / SIZE) as usize)?.to_le_bytes());
        let mut route = Route::new(&at, alone);
        route.add(&(0, Vec::new()), &|pc| goals.contains(&(pc / SIZE)));
        route.stops.iter().map(|pc| pc / SIZE).collect()
    }

    #[test]
    fn a_warp_that_runs_alone_stops_at_loops_and_barriers() {
        let code = [NOP, NOP, relative(0x947, 0, -2), BARRIER, NOP];
        assert_eq!(stops(&code, true, 4..5), [1, 3]);
        assert_eq!(stops(&code, false, 4..5), [4]);
    }

    #[test]
    fn a_stop_is_exposed_if_warps_start_or_jump_just_past_it() {
        let exposed = |code: &[u128], start: u64, goals: std::ops::Range<u64>| {
            let at = |pc| Instruction::decode(80, &code.get((pc / SIZE) as usize)?.to_le_bytes());
            let mut route = Route::new(&at, true);
            route.stop_at(0);
            route.add(&(start * SIZE, Vec::new()), &|pc| goals.contains(&(pc / SIZE)));
            route.exposed_stops().iter().map(|pc| pc / SIZE).collect::<Vec<_>>()
        };
        let code = [BARRIER, NOP, relative(0x947, 0, 1), relative(0x947, 7, 1), NOP, NOP];
        assert_eq!(exposed(&code, 1, 5..6), [0]);
        assert_eq!(exposed(&code, 2, 5..6), []);
        assert_eq!(exposed(&code, 2, 3..5), [3]);
    }

    #[test]
    fn calls_are_followed_but_not_recursion() {
        let call = relative(0x944, 7, 1);
        let recurse = relative(0x944, 0, -1);
        assert_eq!(stops(&[call, NOP, NOP, RETURN], true, 1..2), [1]);
        assert_eq!(stops(&[call, NOP, recurse, RETURN], true, 1..2), [2, 1]);
    }
}
