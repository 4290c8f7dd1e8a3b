//! Which registers hold a variable that is assigned in several places.
//!
//! nvcc's location lists follow the order of the code, not its flow: a range that starts in one arm
//! of an `if` runs on into the other, where it names the wrong value, and ends for good when its
//! register is used again. So only the start of each range is believed, as an assignment, and the
//! value is followed from there along every path.

use wb_sass::{Flow, Instruction, SIZE};

use super::register_map::RegisterMap;

/// A function's code. Addresses are offsets from its start.
pub(super) struct Body<'a> {
    pub code: Vec<Instruction>,
    pub map: &'a RegisterMap,
}

/// Before the instruction at `at`, the variable takes the value of a range of its list, which is in
/// `register`.
pub(super) struct Assignment {
    pub at: u64,
    pub range: usize,
    pub register: Option<u32>,
}

/// What is true of one word of the variable on every path to an instruction.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Holders {
    /// The range that last gave it a new value.
    pub range: Option<usize>,
    registers: [u64; 4],
}

impl Holders {
    pub fn contains(&self, register: u32) -> bool {
        self.registers[register as usize / 64] >> (register % 64) & 1 == 1
    }

    pub fn registers(self) -> impl Iterator<Item = u32> {
        let words = (0..4).filter(move |&word| self.registers[word as usize] != 0);
        words
            .flat_map(|word| 64 * word..64 * word + 64)
            .filter(move |&register| self.contains(register))
    }

    fn set(&mut self, register: u32, holds: bool) {
        let word = &mut self.registers[register as usize / 64];
        *word = *word & !(1 << (register % 64)) | u64::from(holds) << (register % 64);
    }

    fn common_with(self, other: Self) -> Self {
        let registers = std::array::from_fn(|word| self.registers[word] & other.registers[word]);
        let range = if self.range == other.range { self.range } else { None };
        Self { range, registers }
    }
}

impl Body<'_> {
    fn successors(&self, index: usize) -> Vec<usize> {
        let instruction = self.code[index];
        let at = |address: u64| (address / SIZE) as usize;
        let mut next = match instruction.flow(index as u64 * SIZE) {
            Flow::Jump(target) => vec![at(target)],
            Flow::Branch(target) => vec![at(target), index + 1],
            Flow::Return | Flow::Exit if !instruction.may_be_skipped() => Vec::new(),
            // The cases of a `switch` each start after a jump.
            Flow::Indirect => (1..self.code.len())
                .filter(|&start| self.code[start - 1].flow(0) != Flow::Next)
                .collect(),
            _ => vec![index + 1],
        };
        next.retain(|&index| index < self.code.len());
        next
    }

    /// Whether the map has some PTX register in this one both before and after an instruction.
    fn outlasts(&self, register: u32, at: u64) -> bool {
        self.map.all().any(|it| {
            it.general_register() == Some(register) && *it.code.start() < at && at < *it.code.end()
        })
    }

    fn after(&self, index: usize, before: Holders) -> Holders {
        let instruction = self.code[index];
        let at = index as u64 * SIZE;
        let mut after = before;
        if let Some((destination, source)) = instruction.copy() {
            after.set(destination, before.contains(source));
            return after;
        }
        let (known, possible) = if matches!(instruction.flow(at), Flow::Call(_)) {
            (0..0, 0..256)
        } else {
            instruction.written()
        };
        for register in before.registers().filter(|register| possible.contains(register)) {
            after.set(register, !known.contains(&register) && self.outlasts(register, at));
        }
        after
    }

    /// The state before the instruction at `pc`. `assignments` are sorted.
    pub fn follow(&self, assignments: &[Assignment], pc: u64) -> Holders {
        let assigned = |index: usize, mut holders: Holders| {
            let from = assignments.partition_point(|it| it.at < index as u64 * SIZE);
            for assignment in
                assignments[from..].iter().take_while(|it| it.at == index as u64 * SIZE)
            {
                // A copy of the value that it has leaves the earlier holders good.
                if !assignment.register.is_some_and(|register| holders.contains(register)) {
                    holders = Holders { range: Some(assignment.range), ..Holders::default() };
                }
                assignment.register.into_iter().for_each(|register| holders.set(register, true));
            }
            holders
        };
        let mut states: Vec<Option<Holders>> = vec![None; self.code.len()];
        let mut waiting = vec![(0, Holders::default())];
        while let Some((index, arriving)) = waiting.pop() {
            let Some(state) = states.get_mut(index) else { continue };
            let arriving = assigned(index, arriving);
            let merged = state.map_or(arriving, |known| known.common_with(arriving));
            if state.replace(merged) != Some(merged) {
                let leaving = self.after(index, merged);
                waiting.extend(self.successors(index).into_iter().map(|next| (next, leaving)));
            }
        }
        states.get((pc / SIZE) as usize).copied().flatten().unwrap_or_default()
    }
}
