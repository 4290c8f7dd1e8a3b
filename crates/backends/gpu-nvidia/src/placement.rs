//! Where the driver's breakpoints can be put with no harm to the program.
//!
//! A warp that traps stops just past the breakpoint, and the driver moves it back. But whenever the
//! device stops, the driver moves back *every* warp that it finds there: also one that has already
//! executed the instruction, or that came by a jump. That cannot be seen or undone afterwards. So
//! no warp may be just past a breakpoint while the device runs, unless a repeat does no harm.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use wb_sass::{Flow, Instruction, SIZE};

/// How far back a safe place is looked for, in instructions.
const LONGEST_WAY: usize = 32;

/// How warps are stopped at one address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// By a breakpoint there, off which the driver may step them.
    Plain,
    /// By a breakpoint there, but we move each warp well past it before the device runs.
    Escorted,
    /// Warps can be just past it without having stopped. So they are stopped at `traps`, and moved
    /// from there along the `way`.
    Relayed { traps: BTreeSet<u64>, way: BTreeSet<u64> },
    /// It should be relayed, but there is no safe place from which all lanes come to it.
    Risky,
}

/// The jumps of one function.
pub struct ControlFlow<'a> {
    code: &'a dyn Fn(u64) -> Option<Instruction>,
    entry: u64,
    /// For each address, the instructions that jump or return to it.
    sources: HashMap<u64, Vec<u64>>,
    has_indirect_jump: bool,
}

impl<'a> ControlFlow<'a> {
    pub fn new(code: &'a dyn Fn(u64) -> Option<Instruction>, function: Range<u64>) -> Self {
        let mut flow =
            Self { code, entry: function.start, sources: HashMap::new(), has_indirect_jump: false };
        for at in function.step_by(SIZE as usize) {
            let mut add = |target: u64| flow.sources.entry(target).or_default().push(at);
            match code(at).map(|instruction| instruction.flow(at)) {
                // The jump to itself that ends every function is never reached.
                Some(Flow::Jump(target) | Flow::Branch(target)) if target != at => add(target),
                Some(Flow::Call(target)) => target.into_iter().chain([at + SIZE]).for_each(add),
                Some(Flow::Indirect) => flow.has_indirect_jump = true,
                _ => {}
            }
        }
        flow
    }

    fn falls_through(&self, at: u64) -> bool {
        (self.code)(at).is_some_and(|instruction| match instruction.flow(at) {
            Flow::Next | Flow::Barrier | Flow::Branch(_) | Flow::Trap => true,
            Flow::Call(_) => false,
            _ => instruction.may_be_skipped(),
        })
    }

    /// Whether lanes can come to an address other than by running into it.
    pub fn is_label(&self, at: u64) -> bool {
        self.sources.contains_key(&at) || self.has_indirect_jump && !self.falls_through(at - SIZE)
    }

    fn waits(&self, at: u64) -> bool {
        (self.code)(at).is_some_and(Instruction::waits_for_other_warps)
    }

    /// `None` if warps can be just past the address without having been there.
    fn direct(&self, at: u64) -> Option<Placement> {
        let instruction = (self.code)(at)?;
        if instruction.is_nop() || instruction.flow(at) == Flow::Jump(at + SIZE) {
            Some(Placement::Plain)
        } else if self.is_label(at + SIZE) || self.waits(at) {
            None
        } else if instruction.is_repeatable() || !self.falls_through(at) {
            Some(Placement::Plain)
        } else if self.waits(at + SIZE) {
            None
        } else {
            Some(Placement::Escorted)
        }
    }

    fn predecessors(&self, at: u64) -> Option<Vec<u64>> {
        let mut all = self.sources.get(&at).cloned().unwrap_or_default();
        let is_run_into = at > self.entry && self.falls_through(at - SIZE);
        if is_run_into {
            all.push(at - SIZE);
        }
        let is_whole = at > self.entry && (is_run_into || !self.has_indirect_jump);
        (is_whole && !all.is_empty()).then_some(all)
    }

    fn relay(&self, goal: u64) -> Option<Placement> {
        let mut traps = BTreeSet::new();
        let mut way = BTreeSet::new();
        let mut waiting = self.predecessors(goal)?;
        while let Some(at) = waiting.pop() {
            let instruction = (self.code)(at)?;
            let goes_one_way = matches!(instruction.flow(at), Flow::Next | Flow::Jump(_))
                && !instruction.joins_lanes()
                && !instruction.waits_for_other_warps();
            if !goes_one_way || at == goal || way.len() > LONGEST_WAY {
                return None;
            }
            // No warp is left on the way when the device runs, so none can be moved back from it.
            let is_safe = match self.direct(at) {
                Some(Placement::Plain) => true,
                Some(_) => way.contains(&(at + SIZE)),
                None => false,
            };
            if is_safe {
                traps.insert(at);
            } else if way.insert(at) {
                waiting.extend(self.predecessors(at)?);
            }
        }
        Some(Placement::Relayed { traps, way })
    }

    pub fn placement(&self, address: u64) -> Placement {
        self.direct(address).or_else(|| self.relay(address)).unwrap_or(Placement::Risky)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wb_sass::assemble::{SM, branch};

    /// `MOV R2, R4`, `IMAD R5, R4, R5, RZ`, `BAR.SYNC 0` and `EXIT`.
    const COPY: u128 = 0x0f00 << 64 | 0x0000_0004_0002_7202;
    const MULTIPLY: u128 = 0x078e_02ff << 64 | 0x0000_0005_0405_7224;
    const BARRIER: u128 = 0x1_0000 << 64 | 0x7b1d;
    const EXIT: u128 = 0x0380_0000 << 64 | 0x794d;

    fn jump(count: i64) -> u128 {
        u128::from_le_bytes(branch(count * SIZE as i64).bytes())
    }

    fn jump_if_p0(count: i64) -> u128 {
        jump(count) & !0x7000
    }

    fn placement(code: &[u128], index: u64) -> Placement {
        let at = |pc: u64| Instruction::decode(SM, &code.get((pc / SIZE) as usize)?.to_le_bytes());
        ControlFlow::new(&at, 0..code.len() as u64 * SIZE).placement(index * SIZE)
    }

    fn relayed(traps: &[u64], way: &[u64]) -> Placement {
        let addresses = |indices: &[u64]| indices.iter().map(|index| index * SIZE).collect();
        Placement::Relayed { traps: addresses(traps), way: addresses(way) }
    }

    #[test]
    fn warps_are_escorted_past_an_instruction_that_must_not_run_twice() {
        let code = [COPY, MULTIPLY, COPY, EXIT, jump(0)];
        assert_eq!(placement(&code, 0), Placement::Plain);
        assert_eq!(placement(&code, 1), Placement::Escorted);
        assert_eq!(placement(&code, 3), Placement::Plain);
    }

    #[test]
    fn no_breakpoint_goes_just_before_a_label() {
        // `if (...) break;` as -G compiles it.
        let code = [jump_if_p0(3), jump(1), jump(2), COPY, EXIT];
        assert_eq!(placement(&code, 1), Placement::Plain);
        assert_eq!(placement(&code, 2), relayed(&[1], &[]));
        // The last instruction before a loop.
        let code = [COPY, MULTIPLY, MULTIPLY, COPY, COPY, jump_if_p0(-1), EXIT];
        assert_eq!(placement(&code, 3), relayed(&[1], &[2]));
        assert_eq!(placement(&[jump_if_p0(2), COPY, EXIT], 1), Placement::Risky);
    }

    #[test]
    fn no_breakpoint_goes_where_warps_wait_just_past_it() {
        let code = [COPY, MULTIPLY, BARRIER, EXIT];
        assert_eq!(placement(&code, 1), relayed(&[0], &[]));
        assert_eq!(placement(&code, 2), relayed(&[0], &[1]));
    }
}
