//! Writes the code for values that are computed together, and chooses their registers.
//!
//! Uniform floats use the same instructions as varying ones, without the loop.

use super::assembler::{Address, Avx, Operand, RDX};
use super::emit::{Emitter, number};
use super::graph::{Node, Place, Primitive, Value, ZERO};
use super::table::Table;

/// The vector registers that hold values. The other two are for single instructions.
const REGISTERS: usize = 14;
const SPARE: [u8; 2] = [14, 15];

/// Where a result goes.
#[derive(Clone, Copy)]
pub enum Sink {
    /// Nowhere but its own home.
    Home,
    /// A row, and the place that this is, if it is the wave's.
    Row(Address, Option<Place>),
    Mask(Address),
}

enum Action {
    Compute(Value),
    Store(Sink, Value),
}

pub struct Batch<'e, 'a> {
    emitter: &'e mut Emitter<'a>,
    varies: bool,
    registers: [Option<Value>; REGISTERS],
    /// A bit for each register that the current action needs.
    locked: u16,
    /// For each value, the actions that are yet to use it, the next one last.
    uses: Table<Value, Vec<usize>>,
    /// The rows of the wave that have been written, and what was in them.
    lost: Table<Value, ()>,
}

impl<'e, 'a> Batch<'e, 'a> {
    /// Each output comes with how much of `order` it needs.
    pub fn write(
        emitter: &'e mut Emitter<'a>,
        order: &[Value],
        outputs: impl Iterator<Item = ((Sink, Value), usize)>,
        varies: bool,
    ) {
        let graph = &emitter.plan.graph;
        let mut actions = Vec::new();
        let mut done = 0;
        let mut mask = None;
        for ((sink, value), end) in outputs {
            actions.extend(order[done..end].iter().copied().map(Action::Compute));
            actions.push(Action::Store(sink, value));
            done = end;
            if let Sink::Mask(address) = sink {
                mask = Some(address);
            }
        }
        let mut uses: Table<Value, Vec<usize>> = Table::default();
        for (index, action) in actions.iter().enumerate().rev() {
            let mut note = |value: &Value| uses.entry(*value).or_default().push(index);
            match action {
                Action::Compute(value) => {
                    graph.node(*value).iter().flat_map(Node::operands).for_each(note)
                }
                Action::Store(_, value) => note(value),
            }
        }

        if mask.is_some() {
            emitter.code.set(RDX, 0);
        }
        let body = varies.then(|| emitter.code.begin_loop());
        let registers = [None; REGISTERS];
        let mut batch =
            Batch { emitter, varies, registers, locked: 0, uses, lost: Table::default() };
        for action in actions {
            batch.locked = 0;
            match action {
                Action::Compute(value) => batch.compute(value),
                Action::Store(sink, value) => batch.store(sink, value),
            }
        }
        body.into_iter().for_each(|body| emitter.code.end_loop(body, graph.lanes));
        mask.into_iter().for_each(|address| emitter.code.store_signs(address, graph.lanes));
    }

    fn next_use(&self, value: Value) -> Option<usize> {
        self.uses.get(&value)?.last().copied()
    }

    fn holder(&self, value: Value) -> Option<u8> {
        self.registers.iter().position(|&held| held == Some(value)).map(|index| index as u8)
    }

    /// Counts one use of a value, whose register may then be taken for the result.
    fn release(&mut self, value: Value) {
        self.uses.get_mut(&value).and_then(Vec::pop);
        if let (Some(register), None) = (self.holder(value), self.next_use(value)) {
            self.registers[usize::from(register)] = None;
        }
    }

    fn save(&mut self, value: Value, register: u8) {
        let home = self.emitter.new_home(value);
        if self.varies {
            self.emitter.code.avx(Avx::STORE, register, 0, Operand::InLoop(home));
        } else {
            self.emitter.code.store_first_lane(home, register);
        }
    }

    /// A register for a value: a free one, or else the one that is not needed for longest.
    fn allocate(&mut self, value: Value) -> u8 {
        let register = (0..REGISTERS)
            .filter(|&index| self.locked >> index & 1 == 0)
            .max_by_key(|&index| {
                let next = self.registers[index].and_then(|held| self.next_use(held));
                (next.unwrap_or(usize::MAX), REGISTERS - index)
            })
            .expect("an instruction has few operands");
        if let Some(held @ Value::Node(_)) = self.registers[register]
            && (self.lost.remove(&held).is_some() || self.emitter.home(held).is_none())
        {
            self.save(held, register as u8);
        }
        self.registers[register] = Some(value);
        self.locked |= 1 << register;
        register as u8
    }

    /// A value as an instruction's last operand, which may be in memory.
    fn operand(&mut self, value: Value) -> Operand {
        let is_last_use = self.uses.get(&value).is_none_or(|uses| uses.len() <= 1);
        match (value, self.holder(value)) {
            (Value::Constant(constant), None) => Operand::constant(constant),
            (_, None) if is_last_use && self.emitter.plan.graph.varies(value) => {
                Operand::InLoop(self.emitter.home(value).expect("operands come first"))
            }
            _ => Operand::Register(self.register(value)),
        }
    }

    fn register(&mut self, value: Value) -> u8 {
        if let Some(register) = self.holder(value) {
            self.locked |= 1 << register;
            return register;
        }
        let register = self.allocate(value);
        self.load(register, value);
        register
    }

    fn load(&mut self, register: u8, value: Value) {
        let (instruction, first, from) = match (value, self.emitter.home(value)) {
            (ZERO, _) => (Avx::XOR, register, Operand::Register(register)),
            (Value::Constant(constant), _) => (Avx::LOAD, 0, Operand::constant(constant)),
            (_, Some(home)) if self.emitter.plan.graph.varies(value) => {
                (Avx::LOAD, 0, Operand::InLoop(home))
            }
            (_, home) => (Avx::BROADCAST, 0, Operand::Memory(home.expect("operands come first"))),
        };
        self.emitter.code.avx(instruction, register, first, from);
    }

    /// The result's register, which may be that of an operand that is not needed again.
    fn result(&mut self, value: Value, operands: &[Value]) -> u8 {
        operands.iter().for_each(|&operand| self.release(operand));
        let is_held = |index: usize| u16::from(self.registers[index].is_some()) << index;
        self.locked &= (0..REGISTERS).map(is_held).sum::<u16>();
        self.allocate(value)
    }

    fn compute(&mut self, value: Value) {
        let node = self.emitter.plan.graph.node(value).expect("constants need no computing");
        let result = match node {
            Node::Binary(primitive, [a, b]) => {
                let first = self.register(a);
                let second = self.operand(b);
                let result = self.result(value, &[a, b]);
                self.binary(primitive, result, first, second);
                result
            }
            Node::Select([flag, chosen, other]) => {
                let mask = self.register(flag);
                let first = self.register(other);
                let second = self.operand(chosen);
                let result = self.result(value, node.operands());
                self.emitter.code.avx_with(Avx::SELECT, result, first, second, mask << 4);
                result
            }
            Node::MultiplyAdd([a, b, c]) => {
                let first = self.register(a);
                let second = self.operand(b);
                let addend = self.register(c);
                node.operands().iter().for_each(|&operand| self.release(operand));
                let mut result = addend;
                if self.next_use(c).is_some() {
                    result = self.allocate(value);
                    self.emitter.code.avx(Avx::LOAD, result, 0, Operand::Register(addend));
                }
                self.registers[usize::from(result)] = Some(value);
                self.emitter.code.avx(Avx::MULTIPLY_ADD, result, first, second);
                result
            }
            _ => unreachable!("a batch has only lanewise nodes"),
        };
        if self.emitter.is_kept[number(value)] {
            self.save(value, result);
        }
    }

    fn binary(&mut self, primitive: Primitive, result: u8, first: u8, second: Operand) {
        const ODD_TO_EVEN: u8 = 0xf5;
        let code = &mut self.emitter.code;
        let mut compare =
            |relation: u8| code.avx_with(Avx::FLOAT_COMPARE, result, first, second, relation);
        let instruction = match primitive {
            Primitive::FloatEqual => return compare(0),
            Primitive::FloatLess => return compare(1),
            Primitive::FloatLessOrEqual => return compare(2),
            Primitive::MultiplyHigh => {
                let [odd, even] = SPARE;
                code.avx_with(Avx::SHUFFLE, odd, 0, Operand::Register(first), ODD_TO_EVEN);
                code.avx_with(Avx::SHUFFLE, even, 0, second, ODD_TO_EVEN);
                code.avx(Avx::MULTIPLY_EVEN, odd, odd, Operand::Register(even));
                code.avx(Avx::MULTIPLY_EVEN, even, first, second);
                code.avx_with(Avx::SHUFFLE, even, 0, Operand::Register(even), ODD_TO_EVEN);
                return code.avx_with(Avx::BLEND, result, even, Operand::Register(odd), 0xaa);
            }
            Primitive::Add => Avx::ADD,
            Primitive::Subtract => Avx::SUBTRACT,
            Primitive::Multiply => Avx::MULTIPLY,
            Primitive::And => Avx::AND,
            Primitive::Or => Avx::OR,
            Primitive::Xor => Avx::XOR,
            Primitive::ShiftLeft => Avx::SHIFT_LEFT,
            Primitive::ShiftRight => Avx::SHIFT_RIGHT,
            Primitive::ShiftRightSigned => Avx::SHIFT_RIGHT_SIGNED,
            Primitive::Equal => Avx::EQUAL,
            Primitive::GreaterSigned => Avx::GREATER,
            Primitive::FloatAdd => Avx::FLOAT_ADD,
            Primitive::FloatSubtract => Avx::FLOAT_SUBTRACT,
            Primitive::FloatMultiply => Avx::FLOAT_MULTIPLY,
        };
        code.avx(instruction, result, first, second);
    }

    fn store(&mut self, sink: Sink, value: Value) {
        match sink {
            Sink::Home => {}
            Sink::Mask(_) => {
                let register = self.register(value);
                self.emitter.code.collect_signs(register);
            }
            Sink::Row(address, place) => {
                let register = self.register(value);
                let input =
                    place.and_then(|place| self.emitter.plan.graph.find(Node::Input(place)));
                if let Some(old) = input.filter(|&old| self.next_use(old).is_some()) {
                    self.register(old);
                    self.lost.insert(old, ());
                }
                self.emitter.code.avx(Avx::STORE, register, 0, Operand::InLoop(address));
            }
        }
        self.release(value);
    }
}
