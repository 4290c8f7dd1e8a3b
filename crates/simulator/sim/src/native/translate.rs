//! Turns a recording into a plan, by running its operations on values that stand for the wave's.
//!
//! The plan assumes that the next wave does much as the recorded one did: it takes the same
//! branches, has all its lanes on where that had, and has its variables at the same private
//! addresses. A guard checks each assumption.

use std::cell::RefCell;

use super::frame::{self, Callee, MAX_NODES};
use super::graph::{Graph, Node, ONES, Place, Primitive, Value, ZERO};
use super::plan::{Exit, Plan, Sequel, Step};
use super::record::{Ending, Observation, Position, Recording, Seen};
use super::shapes::{Sample, Shape};
use super::table::Table;
use crate::exec::lanewise::{Signature, Type};
use crate::exec::{Block, Context, Detail, Op, OperandWord, Role};
use crate::registers::{EXEC, row, slot};

/// A place, or one lane of it, and what it must hold when the trace starts.
type Pin = (Place, Option<u8>, u32);

pub(super) struct Translator<'a> {
    pub recording: &'a Recording,
    pub context: &'a Context<'a>,
    pub samples: Table<Value, Option<Sample>>,
    /// The shapes that guards have shown values to have.
    pub shapes: Table<Value, Shape>,
    /// Earlier traces from here have often not applied, so this one assumes less.
    pub is_cautious: bool,
    pub graph: RefCell<Graph>,
    pub steps: Vec<Step>,
    writes: Vec<(Place, Value)>,
    exits: Vec<Exit>,
    state: Table<Place, Value>,
    /// Values that guards have shown to be constants, and not to be.
    known: Table<Value, Value>,
    excluded: Table<(Value, u32), ()>,
    /// The inputs that would make private addresses constants.
    wanted: Vec<Pin>,
    /// Where the current operation's exits lead, and the first write of its instruction.
    pub at: Position,
    instruction: usize,
    pub private_rows: usize,
    produced_rows: usize,
    produced_scalars: u32,
}

/// `None` if not even the first operation can be translated.
pub fn translate<'a>(
    recording: &'a Recording,
    context: &'a Context<'a>,
    is_cautious: bool,
) -> Option<Plan> {
    let (plan, wanted) = Translator::run(recording, context, is_cautious, &[])?;
    if wanted.is_empty() {
        return Some(plan);
    }
    Some(Translator::run(recording, context, is_cautious, &wanted)?.0)
}

impl<'a> Translator<'a> {
    fn run(
        recording: &'a Recording,
        context: &'a Context<'a>,
        is_cautious: bool,
        pins: &[Pin],
    ) -> Option<(Plan, Vec<Pin>)> {
        let first = recording.path.first()?;
        let mut translator = Translator {
            recording,
            context,
            samples: Table::default(),
            shapes: Table::default(),
            is_cautious,
            graph: RefCell::new(Graph::new(context.lanes)),
            steps: Vec::new(),
            writes: Vec::new(),
            exits: Vec::new(),
            state: Table::default(),
            known: Table::default(),
            excluded: Table::default(),
            wanted: Vec::new(),
            at: first.at,
            instruction: 0,
            private_rows: 0,
            produced_rows: frame::PRODUCED_ROWS.start,
            produced_scalars: 0,
        };
        translator.guard_entry(first.exec, pins);
        let pinned = translator.state.clone();
        let sequel = translator.follow_path();
        if translator.is_at_start() {
            return None;
        }
        let last = translator.exit(sequel);
        if matches!(translator.at.op.role, Role::End) {
            // Nothing can look at a wave that has ended.
            translator.exits[last].writes = 0;
            translator.exits[last].private_rows = 0;
        }
        let Translator { graph, steps, writes, exits, wanted, private_rows, .. } = translator;
        Some((
            Plan { graph: graph.into_inner(), steps, writes, pinned, exits, private_rows },
            wanted,
        ))
    }

    fn is_at_start(&self) -> bool {
        self.at.finished == 0 && std::ptr::eq(&*self.at.op, &*self.recording.path[0].at.op)
    }

    fn guard_entry(&mut self, exec: u64, pins: &[Pin]) {
        if !self.assume_exec(exec) && !self.is_cautious {
            // Otherwise a wave with all its lanes would never get a trace of its own.
            let value = self.lanes_in_both_halves();
            self.guard(value, u32::MAX, false);
        }
        let mut difference = ZERO;
        for &(place, lane, constant) in pins {
            let input = self.read(place);
            match (place, lane) {
                (Place::Scalar(_), _) => self.guard(input, constant, true),
                (_, Some(lane)) => {
                    let value = self.graph.get_mut().lane(input, lane);
                    self.guard(value, constant, true);
                    continue;
                }
                _ => {
                    let own = self.binary(Primitive::Xor, input, Value::Constant(constant));
                    difference = self.binary(Primitive::Or, difference, own);
                }
            }
            self.state.insert(place, Value::Constant(constant));
        }
        let all = self.full_exec();
        self.guard_zero_in(difference, all);
    }

    fn follow_path(&mut self) -> Sequel {
        let mut path = &self.recording.path[..];
        while let [seen, rest @ ..] = path {
            if !std::ptr::eq(&*self.at.op, &*seen.at.op) || self.at.finished != seen.at.finished {
                self.move_to(seen.at);
            }
            if self.graph.get_mut().size() > MAX_NODES
                || self.produced_rows + 16 > frame::PRODUCED_ROWS.end
            {
                return Sequel::Anchor;
            }
            let translated = match (&seen.at.op.role, rest) {
                (Role::BeforeLogged, [access, after, rest @ ..])
                    if matches!(access.at.op.role, Role::Access) =>
                {
                    self.access(access, Some([&seen.at.op, &after.at.op])).map(|()| rest)
                }
                _ => self.operation(seen).map(|()| rest),
            };
            let Some(rest) = translated else { return Sequel::Interpreter };
            path = rest;
        }
        self.move_to(self.recording.end);
        match self.recording.ending {
            Ending::Interpreter => Sequel::Interpreter,
            Ending::Anywhere | Ending::Loop => Sequel::Anchor,
        }
    }

    fn move_to(&mut self, next: Position) {
        if next.op.pc != self.at.op.pc || next.finished != self.at.finished {
            self.instruction = self.writes.len();
        }
        self.at = next;
    }

    /// An exit to before the current operation.
    pub fn exit(&mut self, sequel: Sequel) -> usize {
        let is_mismatch = sequel == Sequel::Anchor && self.is_at_start();
        self.exits.push(Exit {
            at: self.at,
            sequel: if is_mismatch { Sequel::Mismatch } else { sequel },
            writes: self.writes.len(),
            instruction: self.instruction,
            private_rows: self.private_rows,
        });
        self.exits.len() - 1
    }

    pub fn guard(&mut self, value: Value, constant: u32, is_equal: bool) {
        let value = self.resolved(value);
        if let Value::Constant(own) = value {
            if (own == constant) == is_equal {
                return;
            }
        } else if is_equal {
            self.known.insert(value, Value::Constant(constant));
        } else if self.excluded.insert((value, constant), ()).is_some() {
            return;
        }
        let exit = self.exit(Sequel::Anchor);
        self.steps.push(Step::Guard { value, constant, is_equal, exit });
    }

    /// Guards that a value is zero in these lanes, of which there are some.
    pub fn guard_zero_in(&mut self, value: Value, lanes: [Value; 2]) {
        if !self.graph.get_mut().varies(value) {
            return self.guard(value, 0, true);
        }
        let is_zero = self.binary(Primitive::Equal, value, ZERO);
        let mask = self.graph.get_mut().mask(is_zero);
        let [low, high] = [0, 1].map(|half| {
            let others = self.graph.get_mut().not(mask[half]);
            self.binary(Primitive::And, others, lanes[half])
        });
        let strays = self.binary(Primitive::Or, low, high);
        self.guard(strays, 0, true);
    }

    /// Notes the inputs that a value is made of, to be checked once at the start. Says whether the
    /// value may be taken for a constant.
    pub fn pin(&mut self, value: Value) -> bool {
        const STACK_REGISTERS: [u32; 6] = [0, 1, 2, 3, 32, 33];
        let graph = self.graph.get_mut();
        let mut pins = Vec::new();
        let mut pending = vec![value];
        for _ in 0..24 {
            let Some(value) = pending.pop() else {
                pins.retain(|pin| !self.wanted.contains(pin));
                self.wanted.extend(pins);
                return true;
            };
            let (place, lane) = match graph.node(value) {
                None => continue,
                Some(Node::Binary(_, operands)) => {
                    pending.extend(operands);
                    continue;
                }
                Some(Node::Input(place)) => (place, None),
                Some(Node::Lane(row, lane)) if let Some(Node::Input(place)) = graph.node(row) => {
                    (place, Some(lane))
                }
                _ => break,
            };
            let is_of_stack = lane.is_some()
                || matches!(place, Place::Scalar(index) if STACK_REGISTERS.contains(&index));
            let constant = self.recording.initial(place).and_then(|row| match lane {
                Some(lane) => Some(row[usize::from(lane)]),
                None => row[..graph.lanes].iter().all(|&it| it == row[0]).then_some(row[0]),
            });
            match constant {
                Some(constant) if is_of_stack || !self.is_cautious => {
                    pins.push((place, lane, constant))
                }
                _ => break,
            }
        }
        !self.is_cautious
    }

    fn resolved(&self, value: Value) -> Value {
        self.known.get(&value).copied().unwrap_or(value)
    }

    pub fn binary(&mut self, primitive: Primitive, a: Value, b: Value) -> Value {
        let value = self.graph.get_mut().binary(primitive, a, b);
        self.resolved(value)
    }

    pub fn lanes(&self) -> usize {
        self.graph.borrow().lanes
    }

    pub fn read(&mut self, place: Place) -> Value {
        let value = match self.state.get(&place) {
            Some(&value) => value,
            None if place == Place::Scalar(EXEC as u32 + 1) && self.lanes() == 32 => ZERO,
            None => self.graph.get_mut().add(Node::Input(place)),
        };
        self.resolved(value)
    }

    pub fn write(&mut self, place: Place, value: Value) {
        let discarded = slot::DISCARD as u32..slot::TEMPORARY as u32;
        if !matches!(place, Place::Scalar(index) if discarded.contains(&index)) {
            self.state.insert(place, value);
            self.writes.push((place, value));
        }
    }

    pub fn exec(&mut self) -> [Value; 2] {
        [0, 1].map(|half| self.read(Place::Scalar(EXEC as u32 + half)))
    }

    pub fn full_exec(&self) -> [Value; 2] {
        [ONES, if self.lanes() == 64 { ONES } else { ZERO }]
    }

    fn lanes_in_both_halves(&mut self) -> Value {
        let [low, high] = self.exec();
        if self.lanes() == 64 { self.binary(Primitive::And, low, high) } else { low }
    }

    pub fn guard_lanes(&mut self, has_any: bool) {
        let exec = self.exec();
        let any = self.binary(Primitive::Or, exec[0], exec[1]);
        self.guard(any, 0, !has_any);
        if !has_any {
            self.learn(exec, [ZERO; 2]);
        }
    }

    fn learn(&mut self, values: [Value; 2], constants: [Value; 2]) {
        self.known.extend(
            values.into_iter().zip(constants).filter(|(it, _)| matches!(it, Value::Node(_))),
        );
    }

    /// Guards that all lanes are on, or none, if that was so. Says whether it did.
    pub fn assume_exec(&mut self, seen: u64) -> bool {
        let exec = self.exec();
        if self.is_cautious {
            return false;
        } else if seen == 0 {
            self.guard_lanes(false);
        } else if seen.count_ones() as usize == self.lanes() {
            let both = self.lanes_in_both_halves();
            self.guard(both, u32::MAX, true);
            self.learn(exec, self.full_exec());
        } else {
            return false;
        }
        true
    }

    /// What a value is in the active lanes.
    pub fn active_part(&mut self, mut value: Value) -> Value {
        let exec = self.exec();
        let graph = self.graph.get_mut();
        while let Some(Node::Select([flag, chosen, _])) = graph.node(value)
            && let Some(Node::Spread(mask)) = graph.node(flag)
            && (0..2).all(|half| graph.is_within(exec[half], mask[half]))
        {
            value = chosen;
        }
        value
    }

    /// Writes the active lanes of a row.
    pub fn write_lanes(&mut self, place: Place, value: Value) {
        let exec = self.exec();
        let mut old = self.read(place);
        let graph = self.graph.get_mut();
        while let Some(Node::Select([flag, _, other])) = graph.node(old)
            && let Some(Node::Spread(mask)) = graph.node(flag)
            && (0..2).all(|half| graph.is_within(mask[half], exec[half]))
        {
            old = other;
        }
        let flag = graph.spread(exec);
        let blended = graph.select(flag, value, old);
        self.write(place, blended);
    }

    /// An operand, in all lanes.
    pub fn whole(&mut self, word: OperandWord) -> Value {
        word.as_constant().map_or_else(|| self.read(place_of(word)), Value::Constant)
    }

    /// An operand, in the active lanes.
    pub fn active(&mut self, word: OperandWord) -> Value {
        let value = self.whole(word);
        self.active_part(value)
    }

    /// An operand as the scalar unit reads it.
    pub fn scalar(&mut self, word: OperandWord) -> Value {
        self.lane(word, 0)
    }

    fn lane(&mut self, word: OperandWord, lane: u8) -> Value {
        let row = self.whole(word);
        let value = self.graph.get_mut().lane(row, lane);
        self.resolved(value)
    }

    /// Whether a scalar result can go there.
    pub fn takes_scalar(&self, word: OperandWord) -> bool {
        !word.is_row()
            && word.index() != slot::ZERO
            && (self.lanes() == 64 || word.index() != EXEC + 1)
    }

    /// `None`, with nothing written, if it cannot be translated.
    fn operation(&mut self, observation: &Observation) -> Option<()> {
        let op = &*observation.at.op;
        let Observation { exec, seen, .. } = *observation;
        match (&op.role, seen) {
            (Role::Function(function), _) => self.function(observation, function)?,
            (Role::Access, _) => self.access(observation, None)?,
            (Role::Jump, _) => {}
            (Role::IndirectJump, Seen::Jumped(target)) => {
                let [low, high] = [0, 1].map(|half| self.scalar(op.sources[half]));
                if self.is_cautious && matches!(low, Value::Node(_)) && self.is_at_start() {
                    return None;
                }
                let low = self.binary(Primitive::And, low, Value::Constant(!3));
                self.guard(low, target as u32, true);
                self.guard(high, (target >> 32) as u32, true);
            }
            (&Role::Branch { if_zero }, _) => {
                let is_zero = if_zero == matches!(seen, Seen::Jumped(_));
                if op.sources[0] == OperandWord::scalar(EXEC) {
                    self.assume_exec(exec);
                }
                let tested = [0, 1].map(|half| self.scalar(op.sources[half]));
                let any = self.binary(Primitive::Or, tested[0], tested[1]);
                self.guard(any, 0, is_zero);
                if is_zero {
                    self.learn(tested, [ZERO; 2]);
                }
            }
            (Role::GiveWay, _) if exec == 0 => self.guard_lanes(false),
            (Role::GiveWay, _) => {
                let is_ahead = self.read(Place::Scalar(slot::MAY_BE_AHEAD as u32));
                self.guard(is_ahead, 0, true);
            }
            (Role::StopIfWatched, _) => self.call_to_ask(Callee::Watchpoints),
            (Role::Breakpoint, _) if let Detail::Site(site) = &op.detail => {
                self.call_to_ask(Callee::Breakpoint(site.clone()))
            }
            (Role::NarrowExec, _) => self.narrow_exec(op)?,
            (Role::ReadLane | Role::ReadFirstLane | Role::WriteLane, _) => {
                self.single_lane(op, exec)?
            }
            _ => return None,
        }
        Some(())
    }

    fn call_to_ask(&mut self, callee: Callee) {
        let exit = Some(self.exit(Sequel::Interpreter));
        let callee = Box::new(callee);
        self.steps.push(Step::Call { arguments: Vec::new(), callee, results: Vec::new(), exit });
    }

    fn narrow_exec(&mut self, op: &Op) -> Option<()> {
        op.results.iter().all(|&word| self.takes_scalar(word)).then_some(())?;
        let old = self.exec();
        let new = [0, 1].map(|half| {
            let source = self.scalar(op.sources[half]);
            self.binary(Primitive::And, source, old[half])
        });
        for half in 0..2 {
            self.write(place_of(op.results[half]), old[half]);
        }
        for half in 0..2 {
            self.write(Place::Scalar((EXEC + half) as u32), new[half]);
        }
        let any = self.binary(Primitive::Or, new[0], new[1]);
        let flag = self.is_nonzero(any);
        let bit = self.binary(Primitive::And, flag, Value::Constant(1));
        self.write(Place::Scalar(slot::SCC as u32), bit);
        Some(())
    }

    fn is_nonzero(&mut self, value: Value) -> Value {
        let is_zero = self.binary(Primitive::Equal, value, ZERO);
        self.graph.get_mut().not(is_zero)
    }

    fn single_lane(&mut self, op: &Op, exec: u64) -> Option<()> {
        let lane = if matches!(op.role, Role::ReadFirstLane) {
            self.assume_exec(exec);
            matches!(self.exec(), [ONES, _] | [ZERO, ZERO]).then_some(0)?
        } else {
            let Value::Constant(lane) = self.scalar(op.sources[1]) else { return None };
            (lane as usize & (self.lanes() - 1)) as u8
        };
        let result = op.results[0];
        let value = if matches!(op.role, Role::WriteLane) {
            result.is_row().then_some(())?;
            let operands = [self.whole(result), self.scalar(op.sources[0])];
            if self.lane(result, lane) == operands[1] {
                return Some(());
            }
            self.graph.get_mut().add(Node::WithLane(operands, lane))
        } else {
            self.takes_scalar(result).then_some(())?;
            self.lane(op.sources[0], lane)
        };
        self.write(place_of(result), value);
        Some(())
    }

    /// The flags that a mask operand holds for the active lanes.
    fn flags_of(&mut self, mut mask: [Value; 2]) -> Value {
        let exec = self.exec();
        let graph = self.graph.get_mut();
        let mut inverse = ZERO;
        let halves = graph.lanes / 32;
        for (primitive, other) in [(Primitive::And, exec), (Primitive::Xor, [ONES; 2])] {
            let rest = |half: usize| {
                let [a, b] = graph.operands_of(primitive, mask[half])?;
                if b == other[half] { Some(a) } else { (a == other[half]).then_some(b) }
            };
            if let (Some(low), Some(high)) = (rest(0), rest(halves - 1)) {
                mask = [low, high];
                inverse = if primitive == Primitive::Xor { ONES } else { ZERO };
            }
        }
        let flags = graph.flag_of_mask(mask).unwrap_or_else(|| graph.spread(mask));
        graph.binary(Primitive::Xor, flags, inverse)
    }

    fn function(&mut self, observation: &Observation, function: &Signature) -> Option<()> {
        let op = &*observation.at.op;
        let scalar_results = if function.is_vector { &op.results[2..] } else { &op.results[..] };
        scalar_results.iter().all(|&word| self.takes_scalar(word)).then_some(())?;
        if function.is_vector {
            self.assume_exec(observation.exec);
        }
        let exec = self.exec();
        let operands: [[Value; 2]; 4] = std::array::from_fn(|index| {
            let kind = function.arguments[index];
            [0, 1].map(|half| match op.sources[2 * index + half] {
                word if kind == Type::Flag => self.scalar(word),
                _ if half >= kind.dwords() => ZERO,
                word if function.is_vector => self.active(word),
                word => self.scalar(word),
            })
        });
        let (values, flags) = match self.computed(op, function, operands) {
            _ if function.is_vector && exec == [ZERO; 2] => ([ZERO; 2], [ZERO; 2]),
            Some((values, flag)) => (values, self.flag_words(op, function, flag)),
            None => self.call_function(observation, function, operands),
        };
        for dword in 0..function.result.dwords() {
            let value = self.resolved(values[dword]);
            if function.is_vector {
                self.write_lanes(place_of(op.results[dword]), value);
            } else {
                self.write(place_of(op.results[dword]), value);
            }
        }
        if function.has_flag {
            for half in 0..1 + usize::from(function.is_vector) {
                self.write(place_of(op.results[2 + half]), flags[half]);
            }
        }
        Some(())
    }

    /// A function's result and flag, if they need no call.
    fn computed(
        &mut self,
        op: &Op,
        function: &Signature,
        mut operands: [[Value; 2]; 4],
    ) -> Option<([Value; 2], Value)> {
        for (operand, _) in
            operands.iter_mut().zip(function.arguments).filter(|it| it.1 == Type::Flag)
        {
            let flag = if function.is_vector {
                self.flags_of(*operand)
            } else {
                self.is_nonzero(operand[0])
            };
            *operand = [flag, ZERO];
        }
        if let Some(formula) = function.formula {
            return Some(formula(&self.graph, operands));
        }
        if function.result.is_float() || function.arguments.iter().any(|kind| kind.is_float()) {
            return None;
        }
        let mut constants = [[0; 2]; 4];
        for (constant, operand) in
            constants.as_flattened_mut().iter_mut().zip(operands.as_flattened())
        {
            let Value::Constant(value) = *operand else { return None };
            *constant = value;
        }
        let Detail::Function(one_lane) = op.detail else { return None };
        let (values, flag) = one_lane(constants);
        Some((values.map(Value::Constant), if flag { ONES } else { ZERO }))
    }

    /// A flag as the mask, or the bit, that is written for it.
    fn flag_words(&mut self, op: &Op, function: &Signature, flag: Value) -> [Value; 2] {
        if !function.has_flag {
            return [ZERO; 2];
        }
        let (mask, allowed) = match function.is_vector {
            true => (self.graph.get_mut().mask(flag), self.exec()),
            false => ([flag, ZERO], [Value::Constant(1), ZERO]),
        };
        [0, 1].map(|half| {
            let bits =
                self.binary(Primitive::Xor, mask[half], Value::Constant(op.immediate as u32));
            self.binary(Primitive::And, bits, allowed[half])
        })
    }

    fn call_function(
        &mut self,
        observation: &Observation,
        function: &Signature,
        operands: [[Value; 2]; 4],
    ) -> ([Value; 2], [Value; 2]) {
        let mut call = self.begin_call();
        let mut renamed = observation.at.op.detached();
        for (index, &value) in operands.as_flattened().iter().enumerate() {
            renamed.sources[index] = self.pass(&mut call, index, value);
        }
        let mut results = [ZERO; 4];
        for index in 0..4 {
            let is_value = index < function.result.dwords();
            let is_flag = function.has_flag && (index == 2 || index == 3 && function.is_vector);
            (renamed.results[index], results[index]) = match () {
                () if is_value && function.is_vector => self.take_row(),
                () if is_value || is_flag => self.take_scalar(&mut call),
                () => (OperandWord::DISCARD, ZERO),
            };
            self.note_result(observation, index, results[index]);
        }
        self.finish_call(call, vec![renamed], None);
        ([results[0], results[1]], [results[2], results[3]])
    }

    pub fn begin_call(&mut self) -> Call {
        let exec = self.exec();
        let arguments = (0..2).map(|half| (Place::Scalar((EXEC + half) as u32), exec[half]));
        Call { arguments: arguments.collect(), results: Vec::new() }
    }

    /// Where a call finds the operand with this number.
    pub fn pass(&mut self, call: &mut Call, number: usize, value: Value) -> OperandWord {
        let word = match (value, self.graph.get_mut().node(value)) {
            (Value::Constant(constant), _) => return OperandWord::constant(constant),
            (_, Some(Node::ProducedRow(index))) => return OperandWord::row(index as usize),
            _ if self.graph.get_mut().varies(value) => {
                OperandWord::row(frame::ARGUMENT_ROWS + number)
            }
            _ => OperandWord::scalar(number),
        };
        call.arguments.push((place_of(word), value));
        word
    }

    /// Where a call is to put a result, and what stands for that. Those of one call are neighbours.
    pub fn take_row(&mut self) -> (OperandWord, Value) {
        let index = self.produced_rows;
        self.produced_rows += 1;
        const { assert!(frame::PRODUCED_ROWS.end <= row::COUNT) };
        (OperandWord::row(index), self.graph.get_mut().add(Node::ProducedRow(index as u32)))
    }

    pub fn take_scalar(&mut self, call: &mut Call) -> (OperandWord, Value) {
        const FIRST_RESULT: usize = 16;
        let word = OperandWord::scalar(FIRST_RESULT + call.results.len());
        let value = self.new_scalar();
        call.results.push((place_of(word), value));
        (word, value)
    }

    pub fn new_scalar(&mut self) -> Value {
        self.produced_scalars += 1;
        self.graph.get_mut().add(Node::ProducedScalar(self.produced_scalars))
    }

    /// Notes what a load or a call gave the recorded wave, if that is known for every lane.
    pub fn note_result(&mut self, observation: &Observation, index: usize, value: Value) {
        let varies = self.graph.get_mut().varies(value);
        let Some(mut sample) = observation.results.get(index).copied() else { return };
        if !varies {
            sample = [sample[observation.exec.trailing_zeros() as usize % 64]; 64];
        }
        // A register that is discarded, or lanes that are off, hold something else.
        let is_whole = observation.exec.count_ones() as usize == self.lanes();
        let is_kept = observation.at.op.results[index.min(3)] != OperandWord::DISCARD
            || matches!(observation.at.op.role, Role::Access);
        if is_kept && (is_whole || !varies) {
            self.samples.insert(value, Some(sample));
        }
    }

    pub fn finish_call(&mut self, call: Call, ops: Vec<Op>, exit: Option<usize>) {
        self.push_call(call, Callee::Operations(Block::new(ops, 0, 0)), exit);
    }

    pub fn push_call(&mut self, call: Call, callee: Callee, exit: Option<usize>) {
        let callee = Box::new(callee);
        self.steps.push(Step::Call {
            arguments: call.arguments,
            callee,
            results: call.results,
            exit,
        });
    }
}

/// The places of the frame that a call reads, and its scalar results.
pub(super) struct Call {
    pub arguments: Vec<(Place, Value)>,
    results: Vec<(Place, Value)>,
}

pub fn place_of(word: OperandWord) -> Place {
    let index = word.index() as u32;
    if word.is_row() { Place::Row(index) } else { Place::Scalar(index) }
}
