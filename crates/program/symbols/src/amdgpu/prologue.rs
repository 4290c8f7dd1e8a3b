//! Where a device function keeps its caller's registers, found by following every path through its
//! code.
//!
//! Optimised code mixes its saves in with its body and restores in several places, so there is no
//! prologue to match. Instead each register, lane and stack slot is given a value in terms of the
//! registers on entry.

use std::collections::{BTreeMap, BTreeSet};

use wb_amdgpu_isa::{Arch, ControlFlow, Instruction, Operand, WaveSize, scalar};

use super::code::{self, FRAME_POINTER, RETURN_ADDRESS, Register, STACK_POINTER};

/// What a scalar value is counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// What this scalar register held on entry.
    Entry(u8),
    /// The start of a frame that was aligned beyond the stack's own alignment.
    AlignedFrame,
    Zero,
    /// The address at which the file is loaded.
    Code,
    /// An exec mask of just the lanes that were inactive.
    InactiveLanes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub origin: Origin,
    pub plus: i32,
}

/// Something with a dword for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vector {
    /// At this many bytes of a lane from a stack address.
    Stack(Origin, i32),
    Register(Register),
}

/// Where the value is that a vector register had on entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorCopy {
    pub of: Register,
    /// False if only the lanes that were active were copied. The others are still in the register.
    pub all_lanes: bool,
}

/// Where a scalar value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeper {
    Register(u8),
    Lane(Vector, u8),
}

/// What is known before one instruction.
#[derive(Clone, PartialEq)]
pub struct State {
    scalars: [Option<Scalar>; 128],
    /// Scalars in the lanes of vectors.
    lanes: BTreeMap<(Vector, u8), Scalar>,
    copies: BTreeMap<Vector, VectorCopy>,
    /// The vector registers that no longer hold their own value, as bits: the accumulation
    /// registers come second.
    changed: [u64; 8],
}

fn bit_of(register: Register) -> Option<(usize, u64)> {
    let number = match register {
        Register::Scalar(_) => return None,
        Register::Vector(number) => usize::from(number),
        Register::Accumulation(number) => 256 + usize::from(number),
    };
    Some((number / 64, 1 << (number % 64)))
}

impl State {
    fn on_entry() -> Self {
        let scalars = std::array::from_fn(|number| {
            Some(Scalar { origin: Origin::Entry(number as u8), plus: 0 })
        });
        Self { scalars, lanes: BTreeMap::new(), copies: BTreeMap::new(), changed: [0; 8] }
    }

    pub fn scalar(&self, number: u8) -> Option<Scalar> {
        *self.scalars.get(usize::from(number))?
    }

    /// The best place that holds a value counted from `origin`, and how much has been added to it
    /// there.
    pub fn keeper(&self, origin: Origin) -> Option<(Keeper, i32)> {
        let registers = (0..)
            .zip(&self.scalars)
            .filter_map(|(number, value)| Some((Keeper::Register(number), (*value)?)));
        let lanes =
            self.lanes.iter().map(|(&(vector, lane), &value)| (Keeper::Lane(vector, lane), value));
        let keepers = registers.chain(lanes).filter(|(_, value)| value.origin == origin);
        // A register that calls need not preserve is the last resort.
        let best = keepers.min_by_key(
            |(at, _)| matches!(at, Keeper::Register(number) if *number < RETURN_ADDRESS),
        );
        best.map(|(at, value)| (at, value.plus))
    }

    pub fn is_unchanged(&self, register: Register) -> bool {
        bit_of(register).is_some_and(|(word, bit)| self.changed[word] & bit == 0)
    }

    /// The best copy of what a vector register held on entry.
    pub fn copy_of(&self, register: Register) -> Option<(Vector, VectorCopy)> {
        let copies = self.copies.iter().filter(|(_, copy)| copy.of == register);
        copies.min_by_key(|(_, copy)| !copy.all_lanes).map(|(&at, &copy)| (at, copy))
    }

    /// Keeps what both paths agree on, and says whether anything was lost.
    fn merge(&mut self, other: &Self) -> bool {
        let before = (self.scalars, self.lanes.len(), self.copies.len(), self.changed);
        self.scalars
            .iter_mut()
            .zip(&other.scalars)
            .filter(|(ours, theirs)| ours != theirs)
            .for_each(|(ours, _)| *ours = None);
        self.lanes.retain(|at, value| other.lanes.get(at) == Some(value));
        self.copies.retain(|at, copy| other.copies.get(at) == Some(copy));
        self.changed.iter_mut().zip(other.changed).for_each(|(ours, theirs)| *ours |= theirs);
        before != (self.scalars, self.lanes.len(), self.copies.len(), self.changed)
    }

    fn read(&self, operand: &Operand, dword: u8) -> Option<Scalar> {
        match Register::of(operand, dword) {
            Some(Register::Scalar(number)) => self.scalar(number),
            _ => code::constant(operand, dword)
                .map(|bits| Scalar { origin: Origin::Zero, plus: bits as i32 }),
        }
    }

    fn set(&mut self, number: u8, value: Option<Scalar>) {
        self.scalars.get_mut(usize::from(number)).into_iter().for_each(|slot| *slot = value);
    }

    fn lanes_of(&self, vector: Vector) -> Vec<(u8, Scalar)> {
        self.lanes
            .range((vector, 0)..=(vector, u8::MAX))
            .map(|(&(_, lane), &value)| (lane, value))
            .collect()
    }

    fn forget_contents(&mut self, vector: Vector) {
        self.copies.remove(&vector);
        if let Vector::Register(register) = vector {
            bit_of(register).into_iter().for_each(|(word, bit)| self.changed[word] |= bit);
        }
    }

    fn overwrite(&mut self, vector: Vector) {
        self.forget_contents(vector);
        self.lanes_of(vector)
            .into_iter()
            .for_each(|(lane, _)| _ = self.lanes.remove(&(vector, lane)));
    }

    fn clobber(&mut self, register: Register) {
        match register {
            Register::Scalar(number) => self.set(number, None),
            _ => self.overwrite(Vector::Register(register)),
        }
    }

    fn copy_vector(&mut self, from: Vector, to: Vector) {
        let exec = self.scalar(scalar::EXEC);
        let all_lanes = exec == Some(Scalar { origin: Origin::Zero, plus: -1 });
        let contents = match from {
            _ if exec.is_some_and(|exec| exec.origin == Origin::InactiveLanes) => None,
            Vector::Register(register) if self.is_unchanged(register) => {
                Some(VectorCopy { of: register, all_lanes })
            }
            _ => self
                .copies
                .get(&from)
                .map(|copy| VectorCopy { all_lanes: all_lanes && copy.all_lanes, ..*copy }),
        };
        // With no vector register to spare, scalars go to the stack under a constant mask.
        let mask = exec.filter(|exec| exec.origin == Origin::Zero).map(|exec| i64::from(exec.plus));
        let lanes = mask.map_or(Vec::new(), |mask| {
            let is_copied = |&(lane, _): &(u8, Scalar)| mask >> (lane % 64) & 1 == 1;
            let kept = self.lanes_of(to).into_iter().filter(|lane| !is_copied(lane));
            kept.chain(self.lanes_of(from).into_iter().filter(is_copied)).collect()
        });
        self.overwrite(to);
        self.lanes.extend(lanes.into_iter().map(|(lane, value)| ((to, lane), value)));
        match (contents, to) {
            (Some(copy), Vector::Register(register)) if copy.of == register => {
                bit_of(register).into_iter().for_each(|(word, bit)| self.changed[word] &= !bit);
            }
            (Some(copy), _) => _ = self.copies.insert(to, copy),
            (None, _) => {}
        }
    }

    /// Vector registers are taken to survive: the compiler keeps values in any that it knows a
    /// callee to leave alone.
    fn call(&mut self) {
        for number in (0..STACK_POINTER).chain(scalar::VCC..scalar::EXEC) {
            let value = if (RETURN_ADDRESS..STACK_POINTER).contains(&number) {
                None
            } else {
                self.scalar(number)
            };
            // The links between frames, ours or a caller's, must have survived if any code goes on
            // to use them.
            let is_link = |value: &Scalar| {
                matches!(value.origin, Origin::Entry(RETURN_ADDRESS..=FRAME_POINTER))
                    || value.origin == Origin::Entry(number)
            };
            self.set(number, value.filter(is_link));
        }
    }

    /// The new values of a scalar destination, for the instructions that frames are made with.
    fn scalar_results(&self, instruction: &Instruction, address: u64) -> [Option<Scalar>; 2] {
        let source = |index: u8, dword: u8| self.read(instruction.source(index)?, dword);
        let sum = || {
            let (first, second, subtracts) = code::scalar_sum(instruction)?;
            let first = self.read(first, 0)?;
            let second = self.read(second, 0)?;
            let amount = if subtracts { second.plus.wrapping_neg() } else { second.plus };
            let origin = if second.origin == Origin::Zero { first.origin } else { second.origin };
            let is_offset =
                second.origin == Origin::Zero || first.origin == Origin::Zero && !subtracts;
            is_offset.then_some(Scalar { origin, plus: first.plus.wrapping_add(amount) })
        };
        let lane = || {
            let vector = Vector::Register(Register::of(instruction.source(0)?, 0)?);
            let lane = source(1, 0).filter(|lane| lane.origin == Origin::Zero)?;
            self.lanes.get(&(vector, lane.plus as u8)).copied()
        };
        // No lane becomes active that was not on entry, so adding any lanes to those gives those.
        let rejoined = |half: u8| {
            let on_entry = Some(Scalar { origin: Origin::Entry(scalar::EXEC + half), plus: 0 });
            let is_exec = |index: u8| {
                instruction.source(index).and_then(|from| Register::of(from, 0))
                    == Some(Register::Scalar(scalar::EXEC))
            };
            let adds_to_entry = is_exec(0) && source(1, half) == on_entry
                || is_exec(1) && source(0, half) == on_entry;
            if adds_to_entry { on_entry } else { None }
        };
        let sets_frame = instruction.destination().and_then(|to| Register::of(to, 0))
            == Some(Register::Scalar(FRAME_POINTER));
        match instruction.name {
            _ if code::is_move(instruction) => [source(0, 0), source(0, 1)],
            name if name.contains("saveexec") => {
                [self.scalar(scalar::EXEC), self.scalar(scalar::EXEC + 1)]
            }
            "s_getpc_b64" => {
                [Some(Scalar { origin: Origin::Code, plus: (address + 4) as i32 }), None]
            }
            "s_and_b32" if sets_frame => {
                [Some(Scalar { origin: Origin::AlignedFrame, plus: 0 }), None]
            }
            "s_or_b64" | "s_or_b32" => [0, 1].map(rejoined),
            "v_readlane_b32" => [lane(), None],
            _ => [sum(), None],
        }
    }

    /// `None` if the instruction is no copy of a vector or into a lane.
    fn execute_vector(&mut self, instruction: &Instruction, stack_unit: i32) -> Option<()> {
        let register = |operand: &Operand, dword: u8| {
            Register::of(operand, dword)
                .filter(|register| !matches!(register, Register::Scalar(_)))
                .map(Vector::Register)
        };
        if let Some(access) = code::stack_access(instruction) {
            let base = self.read(access.base?, 0)?;
            for dword in 0..access.data.dwords {
                let slot = Vector::Stack(
                    base.origin,
                    base.plus / stack_unit + access.offset + 4 * i32::from(dword),
                );
                let data = register(access.data, dword)?;
                if access.stores {
                    self.copy_vector(data, slot)
                } else {
                    self.copy_vector(slot, data)
                }
            }
            return Some(());
        }
        let destination = instruction.destination()?;
        let source = instruction.source(0)?;
        if instruction.name == "v_writelane_b32" {
            let lane =
                self.read(instruction.source(1)?, 0).filter(|lane| lane.origin == Origin::Zero)?;
            let at = (register(destination, 0)?, lane.plus as u8);
            self.forget_contents(at.0);
            // Unoptimised code keeps thousands of constants in lanes, and none of them matters
            // here.
            match self
                .read(source, 0)
                .filter(|value| matches!(value.origin, Origin::Entry(_) | Origin::AlignedFrame))
            {
                Some(value) => self.lanes.insert(at, value),
                None => self.lanes.remove(&at),
            };
            return Some(());
        }
        (code::is_move(instruction) && destination.dwords == 1).then_some(())?;
        self.copy_vector(register(source, 0)?, register(destination, 0)?);
        Some(())
    }

    fn execute(&mut self, instruction: &Instruction, address: u64, stack_unit: i32) {
        if let Some(second) = &instruction.dual {
            // Both halves read before either writes, so neither is followed as a copy.
            code::written(instruction)
                .chain(code::written(second))
                .for_each(|register| self.clobber(register));
            return;
        }
        if self.execute_vector(instruction, stack_unit).is_some() {
            return;
        }
        let results = self.scalar_results(instruction, address);
        let with_all_lanes =
            instruction.source(0).and_then(|source| code::constant(source, 0)) == Some(u32::MAX);
        code::written(instruction).for_each(|register| self.clobber(register));
        if let Some(destination) = instruction.destination() {
            for (dword, value) in (0..destination.dwords).zip(results) {
                if let (Some(Register::Scalar(number)), Some(_)) =
                    (Register::of(destination, dword), value)
                {
                    self.set(number, value);
                }
            }
        }
        if with_all_lanes && instruction.name.starts_with("s_or_saveexec") {
            self.set(scalar::EXEC, Some(Scalar { origin: Origin::Zero, plus: -1 }));
        } else if with_all_lanes && instruction.name.starts_with("s_xor_saveexec") {
            self.set(scalar::EXEC, Some(Scalar { origin: Origin::InactiveLanes, plus: 0 }));
        }
        if matches!(
            instruction.control_flow(address),
            ControlFlow::Call { .. } | ControlFlow::IndirectCall { .. }
        ) {
            self.call();
        }
    }
}

/// The analysis of one function that is not a kernel.
pub struct Analysis {
    instructions: Vec<(u64, Instruction)>,
    /// How much the stack pointer changes for one byte of a lane.
    pub stack_unit: i32,
    /// By the index of each instruction that a jump leads to, and of a few between.
    states: BTreeMap<usize, State>,
}

/// A query replays at most this many instructions.
const CHECKPOINT_DISTANCE: usize = 256;

impl Analysis {
    pub fn new(arch: Arch, wave_size: WaveSize, start: u64, bytes: &[u8]) -> Self {
        let stack_unit = if arch.has_architected_scratch() { 1 } else { wave_size.lanes() as i32 };
        let instructions = code::instructions(arch, wave_size, start, bytes);
        let mut analysis =
            Self { instructions, stack_unit, states: [(0, State::on_entry())].into() };
        let mut leaders: BTreeSet<usize> =
            (0..analysis.instructions.len()).step_by(CHECKPOINT_DISTANCE).collect();
        for (address, instruction) in &analysis.instructions {
            if let ControlFlow::Jump { target } | ControlFlow::ConditionalJump { target } =
                instruction.control_flow(*address)
            {
                leaders.extend(analysis.index_of(target));
            }
        }
        let mut pending = BTreeSet::from([0]);
        while let Some(first) = pending.pop_first() {
            for (next, state) in analysis.follow(first, &leaders) {
                let known = analysis.states.get_mut(&next).map(|known| known.merge(&state));
                if known.unwrap_or_else(|| analysis.states.insert(next, state).is_none()) {
                    pending.insert(next);
                }
                // The target of a long jump is found only now; the code that falls into it is
                // followed again.
                if leaders.insert(next) {
                    pending.extend(
                        analysis.states.range(..next).next_back().map(|(&before, _)| before),
                    );
                }
            }
        }
        analysis
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |(at, _)| *at).ok()
    }

    /// Runs from one leader to the next, and gives the states that it passes on.
    fn follow(&self, first: usize, leaders: &BTreeSet<usize>) -> Vec<(usize, State)> {
        let mut state = self.states[&first].clone();
        let mut successors = Vec::new();
        for (index, (address, instruction)) in self.instructions.iter().enumerate().skip(first) {
            if index != first && leaders.contains(&index) {
                successors.push((index, state));
                break;
            }
            state.execute(instruction, *address, self.stack_unit);
            let (target, goes_on) = match instruction.control_flow(*address) {
                ControlFlow::Jump { target } => (Some(target), false),
                ControlFlow::ConditionalJump { target } => (Some(target), true),
                ControlFlow::IndirectJump | ControlFlow::Return => {
                    let target = instruction.source(0).and_then(|pair| state.read(pair, 0));
                    (
                        target
                            .filter(|target| target.origin == Origin::Code)
                            .map(|target| u64::from(target.plus as u32)),
                        false,
                    )
                }
                ControlFlow::End => (None, false),
                _ => (None, true),
            };
            // A jump to the function's own start is a tail call.
            let target = target
                .and_then(|target| self.index_of(target))
                .filter(|&next| next != 0 || !is_indirect(instruction));
            successors.extend(target.map(|next| (next, state.clone())));
            if !goes_on {
                break;
            }
        }
        successors
    }

    /// What is known before the instruction at `address`.
    pub fn before(&self, address: u64) -> Option<State> {
        let index = self.index_of(address)?;
        let (&first, state) = self.states.range(..=index).next_back()?;
        let mut state = state.clone();
        for (address, instruction) in &self.instructions[first..index] {
            state.execute(instruction, *address, self.stack_unit);
        }
        Some(state)
    }

    /// What is known while the call runs that returns to `address`.
    pub fn during_call(&self, address: u64) -> Option<State> {
        let index = self.instructions.partition_point(|(at, _)| *at < address).checked_sub(1)?;
        let mut state = self.before(self.instructions[index].0)?;
        state.call();
        Some(state)
    }
}

fn is_indirect(instruction: &Instruction) -> bool {
    instruction.name == "s_setpc_b64"
}
