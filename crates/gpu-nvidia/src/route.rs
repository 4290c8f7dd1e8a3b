//! Where to put breakpoints so that lanes which are let run are sure to stop.
//!
//! The call that runs single warps returns only when they stop, and cannot be interrupted. So every path from where
//! the lanes are must come to a breakpoint, or to the kernel's end, without going round a loop.

use std::collections::HashMap;

use wb_sass::{Flow, Instruction, SIZE};

/// Beyond this many instructions, the paths are cut off.
const LONGEST_SEARCH: usize = 20_000;

/// Where the lanes of a warp are: a pc, and the addresses that their calls return to, innermost first.
pub type Start = (u64, Vec<u64>);

pub struct Route<'a> {
    code: &'a dyn Fn(u64) -> Option<Instruction>,
    /// Whether only single warps run. Otherwise they can be interrupted, so loops and barriers do no harm.
    alone: bool,
    /// In the order in which they were found, which starts with the likeliest.
    pub stops: Vec<u64>,
    searched: usize,
}

/// A pc, and a call stack as an index of [`Stacks`].
type Place = (u64, usize);

/// Call stacks, each as its return address and the stack outside. The first is empty.
struct Stacks(Vec<(u64, usize)>);

impl Stacks {
    fn push(&mut self, outer: usize, return_address: u64) -> usize {
        self.0.iter().position(|&known| known == (return_address, outer)).unwrap_or_else(|| {
            self.0.push((return_address, outer));
            self.0.len() - 1
        })
    }

    fn holds(&self, stack: usize, return_address: u64) -> bool {
        let frames = std::iter::successors(Some(stack), |&at| (at != 0).then(|| self.0[at].1));
        frames.take_while(|&at| at != 0).any(|at| self.0[at].0 == return_address)
    }
}

impl<'a> Route<'a> {
    pub fn new(code: &'a dyn Fn(u64) -> Option<Instruction>, alone: bool) -> Self {
        Self { code, alone, stops: Vec::new(), searched: 0 }
    }

    pub fn stop_at(&mut self, pc: u64) {
        if !self.stops.contains(&pc) {
            self.stops.push(pc);
        }
    }

    /// The likeliest first, or `None` if a lane must stop here for that to be found out.
    fn successors(&self, (pc, stack): Place, stacks: &mut Stacks) -> Option<Vec<Place>> {
        let (instruction, next) = ((self.code)(pc)?, (pc + SIZE, stack));
        let mut places = match instruction.flow(pc) {
            Flow::Barrier if self.alone => return None,
            Flow::Next | Flow::Barrier => return Some(vec![next]),
            Flow::Jump(target) => return Some(vec![(target, stack)]),
            Flow::Branch(target) if target <= pc => return Some(vec![(target, stack), next]),
            Flow::Branch(target) => return Some(vec![next, (target, stack)]),
            // The driver's routines, such as `printf`, come back by themselves.
            Flow::Call(Some(target)) if (self.code)(target).is_none() => return Some(vec![next]),
            Flow::Call(Some(target)) if !stacks.holds(stack, next.0) => vec![(target, stacks.push(stack, next.0))],
            Flow::Return if stack != 0 => vec![stacks.0[stack]],
            Flow::Exit | Flow::Trap => Vec::new(),
            Flow::Call(_) | Flow::Return | Flow::Indirect => return None,
        };
        places.extend(instruction.may_be_skipped().then_some(next));
        Some(places)
    }

    /// Adds the stops for some lanes. `is_goal` says where they are wanted; it is not asked of their own pc.
    pub fn add(&mut self, (start, callers): &Start, is_goal: &dyn Fn(u64) -> bool) {
        let mut stacks = Stacks(vec![(0, 0)]);
        let stack = callers.iter().rev().fold(0, |outer, &address| stacks.push(outer, address));
        // True while a place is on the path being searched.
        let mut seen: HashMap<Place, bool> = HashMap::new();
        let mut path: Vec<(Place, std::vec::IntoIter<Place>)> = Vec::new();
        let mut entering = Some((*start, stack));
        loop {
            if let Some(place @ (pc, _)) = entering.take() {
                self.searched += 1;
                let goes_on = path.is_empty() || !is_goal(pc) && self.searched < LONGEST_SEARCH;
                let successors = goes_on.then(|| self.successors(place, &mut stacks)).flatten();
                seen.insert(place, successors.is_some());
                match successors {
                    Some(successors) => path.push((place, successors.into_iter())),
                    None => self.stop_at(pc),
                }
            }
            let Some((place, successors)) = path.last_mut() else { return };
            match successors.next().map(|next| (next, seen.get(&next))) {
                Some((next, None)) => entering = Some(next),
                Some((_, Some(true))) if self.alone => self.stop_at(place.0),
                Some(_) => {}
                None => _ = path.pop().and_then(|(place, _)| seen.insert(place, false)),
            }
        }
    }
}
