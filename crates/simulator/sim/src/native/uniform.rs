//! Writes the code for uniform integers, in the general registers. Guards and addresses wait for
//! these, and would wait several times as long for a vector register.

use super::assembler::{Arithmetic, Condition, Jump, Operand, RAX, RDX, Shift};
use super::emit::{Emitter, number};
use super::graph::{Node, Primitive, Value};
use super::table::Table;

/// Results take these in turn. A call changes them.
const REGISTERS: [u8; 6] = [6, 7, 8, 9, 10, 11];

/// The latest results, which are still in their registers.
#[derive(Default)]
pub struct Recent {
    values: [Option<Value>; REGISTERS.len()],
    count: usize,
}

impl Recent {
    fn find(&self, value: Value) -> Option<u8> {
        self.values.iter().position(|&held| held == Some(value)).map(|index| REGISTERS[index])
    }

    fn add(&mut self, value: Value) -> u8 {
        let index = self.count % REGISTERS.len();
        self.count += 1;
        self.values[index] = Some(value);
        REGISTERS[index]
    }
}

pub fn is_integer(node: Node) -> bool {
    match node {
        Node::Binary(primitive, _) => primitive.fold(0, 0).is_some(),
        _ => matches!(node, Node::Select(_)),
    }
}

impl Emitter<'_> {
    /// Computes uniform values, and gives where each is soonest read.
    pub fn integers<const N: usize>(&mut self, values: [Value; N]) -> [Operand; N] {
        values.into_iter().for_each(|value| _ = self.dword(value));
        values.map(|value| self.integer(value))
    }

    fn integer(&self, value: Value) -> Operand {
        match (value, self.recent.find(value)) {
            (Value::Constant(bits), _) => Operand::constant(bits),
            (_, Some(register)) => Operand::Register(register),
            _ => Operand::Memory(self.home(value).expect("operands come first")),
        }
    }

    /// Each comes after its operands.
    pub fn compute_integers(&mut self, order: &[Value]) {
        let graph = &self.plan.graph;
        let node = |value: Value| graph.node(value).expect("constants need no computing");
        let mut last_uses = Table::default();
        for (index, &value) in order.iter().enumerate() {
            last_uses.extend(node(value).operands().iter().map(|&operand| (operand, index)));
        }
        for (index, &value) in order.iter().enumerate() {
            let register = self.recent.add(value);
            self.compute_integer(node(value), register);
            let outlasts_register =
                last_uses.get(&value).is_some_and(|last| last - index >= REGISTERS.len());
            if self.is_kept[number(value)] || outlasts_register {
                let home = self.new_home(value);
                self.code.store(home, register);
            }
        }
    }

    fn compute_integer(&mut self, node: Node, result: u8) {
        let operands: Vec<Operand> = node.operands().iter().map(|&it| self.integer(it)).collect();
        let code = &mut self.code;
        let Node::Binary(primitive, _) = node else {
            code.load(result, operands[2]);
            code.compare([operands[0], Operand::constant(0)]);
            return code.load_if(Condition::Less, result, operands[1]);
        };
        let pair @ [first, second] = [operands[0], operands[1]];
        let mut flag = |condition: Condition| {
            code.set(result, 0);
            code.compare(pair);
            code.load_if(condition, result, Operand::constant(u32::MAX));
        };
        match primitive {
            Primitive::Equal => return flag(Condition::Equal),
            Primitive::GreaterSigned => return flag(Condition::Greater),
            Primitive::Multiply => return code.multiply(result, pair, RAX),
            Primitive::MultiplyHigh => return code.multiply(result, pair, RDX),
            _ => code.load(result, first),
        }
        match primitive {
            Primitive::Add => code.arithmetic(Arithmetic::Add, result, second),
            Primitive::Subtract => code.arithmetic(Arithmetic::Subtract, result, second),
            Primitive::And => code.arithmetic(Arithmetic::And, result, second),
            Primitive::Or => code.arithmetic(Arithmetic::Or, result, second),
            Primitive::Xor => code.arithmetic(Arithmetic::Xor, result, second),
            Primitive::ShiftLeft => code.shift(Shift::Left, result, second),
            Primitive::ShiftRight => code.shift(Shift::Right, result, second),
            Primitive::ShiftRightSigned => code.shift(Shift::RightSigned, result, second),
            _ => unreachable!("floats are computed in vector registers"),
        }
    }

    /// Jumps unless a uniform value is this constant, or with `is_equal` false, if it is.
    pub fn guard(&mut self, value: Value, constant: u32, is_equal: bool) -> Jump {
        const EQUALITY: [Condition; 2] = [Condition::Equal, Condition::NotEqual];
        // A comparison that is only tested needs no flag made of it.
        let tested =
            self.plan.graph.node(value).filter(|_| constant == 0 && self.home(value).is_none());
        let (pair, [if_same, if_not]) = match tested {
            Some(Node::Binary(Primitive::Xor, pair)) => (pair, EQUALITY),
            Some(Node::Binary(Primitive::Equal, pair)) => {
                (pair, [Condition::NotEqual, Condition::Equal])
            }
            Some(Node::Binary(Primitive::GreaterSigned, pair)) => {
                (pair, [Condition::NotGreater, Condition::Greater])
            }
            _ => ([value, Value::Constant(constant)], EQUALITY),
        };
        let operands = self.integers(pair);
        self.code.compare(operands);
        self.code.jump_if(if is_equal { if_not } else { if_same })
    }
}
