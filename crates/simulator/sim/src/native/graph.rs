//! The values that a trace computes, as a graph of a few primitives on dwords.
//!
//! A value is uniform, or varies from lane to lane. Equal nodes are one node, and what can be
//! worked out while translating is. A flag is a dword of all ones or all zeros.

use super::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    Node(u32),
    Constant(u32),
}

pub const ZERO: Value = Value::Constant(0);
pub const ONES: Value = Value::Constant(u32::MAX);

/// A part of a wave's state, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    Scalar(u32),
    Row(u32),
    /// A dword of each lane's private memory.
    Private(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    Add,
    Subtract,
    Multiply,
    MultiplyHigh,
    And,
    Or,
    Xor,
    /// Each shift is by less than 32.
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Equal,
    GreaterSigned,
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatEqual,
    FloatLess,
    FloatLessOrEqual,
}

impl Primitive {
    /// Floats are left to the processor, which decides the bits of a NaN.
    pub fn fold(self, a: u32, b: u32) -> Option<u32> {
        let flag = |holds: bool| u32::from(holds).wrapping_neg();
        Some(match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::MultiplyHigh => ((u64::from(a) * u64::from(b)) >> 32) as u32,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a << b,
            Self::ShiftRight => a >> b,
            Self::ShiftRightSigned => (a as i32 >> b) as u32,
            Self::Equal => flag(a == b),
            Self::GreaterSigned => flag(a as i32 > b as i32),
            _ => return None,
        })
    }

    fn commutes(self) -> bool {
        use Primitive::*;
        matches!(self, Add | Multiply | MultiplyHigh | And | Or | Xor | Equal)
    }

    fn compares(self) -> bool {
        use Primitive::*;
        matches!(self, Equal | GreaterSigned | FloatEqual | FloatLess | FloatLessOrEqual)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// What a place held when the trace began.
    Input(Place),
    /// What a call left in this row of the frame.
    ProducedRow(u32),
    /// The scalar with this number, of those that calls gave.
    ProducedScalar(u32),
    Binary(Primitive, [Value; 2]),
    MultiplyAdd([Value; 3]),
    /// A flag, what is chosen where it is set, and what elsewhere.
    Select([Value; 3]),
    /// For each lane, the flag that is its bit of a mask.
    Spread([Value; 2]),
    /// The mask of a varying flag. It has two dwords, and only `Half` reads it.
    Mask(Value),
    Half(Value, u8),
    /// Of the items that fill some produced rows, from this one on: how many dwords each has, and
    /// which of those each lane takes from its own item.
    Column(Value, u8, u8),
    Lane(Value, u8),
    /// The first value, with the second in one of its lanes.
    WithLane([Value; 2], u8),
}

impl Node {
    pub fn operands(&self) -> &[Value] {
        match self {
            Node::Input(_) | Node::ProducedRow(_) | Node::ProducedScalar(_) => &[],
            Node::Binary(_, pair) | Node::Spread(pair) | Node::WithLane(pair, _) => pair,
            Node::MultiplyAdd(three) | Node::Select(three) => three,
            Node::Mask(one) | Node::Half(one, _) | Node::Column(one, ..) | Node::Lane(one, _) => {
                std::slice::from_ref(one)
            }
        }
    }

    /// Whether each lane of it needs only the same lane of its operands.
    pub fn is_lanewise(&self) -> bool {
        matches!(self, Node::Binary(..) | Node::MultiplyAdd(_) | Node::Select(_))
    }
}

struct Entry {
    node: Node,
    varies: bool,
    is_flag: bool,
}

pub struct Graph {
    entries: Vec<Entry>,
    numbers: Table<Node, u32>,
    pub lanes: usize,
}

impl Graph {
    pub fn new(lanes: usize) -> Graph {
        Graph { entries: Vec::new(), numbers: Table::default(), lanes }
    }

    pub fn size(&self) -> usize {
        self.entries.len()
    }

    pub fn node(&self, value: Value) -> Option<Node> {
        let Value::Node(number) = value else { return None };
        Some(self.entries[number as usize].node)
    }

    pub fn varies(&self, value: Value) -> bool {
        matches!(value, Value::Node(number) if self.entries[number as usize].varies)
    }

    fn is_flag(&self, value: Value) -> bool {
        match value {
            Value::Node(number) => self.entries[number as usize].is_flag,
            constant => constant == ZERO || constant == ONES,
        }
    }

    pub fn find(&self, node: Node) -> Option<Value> {
        self.numbers.get(&node).copied().map(Value::Node)
    }

    pub fn add(&mut self, node: Node) -> Value {
        if let Some(value) = self.find(node) {
            return value;
        }
        let varies = match node {
            Node::Input(place) => !matches!(place, Place::Scalar(_)),
            Node::ProducedRow(_) | Node::Column(..) | Node::Spread(_) | Node::WithLane(..) => true,
            _ => node.is_lanewise() && node.operands().iter().any(|&it| self.varies(it)),
        };
        let is_flag = match node {
            Node::Binary(Primitive::And | Primitive::Or | Primitive::Xor, [a, b]) => {
                self.is_flag(a) && self.is_flag(b)
            }
            Node::Binary(primitive, _) => primitive.compares(),
            _ => matches!(node, Node::Spread(_)),
        };
        let number = self.entries.len() as u32;
        self.entries.push(Entry { node, varies, is_flag });
        self.numbers.insert(node, number);
        Value::Node(number)
    }

    /// The operands of a value, if this primitive makes it.
    pub fn operands_of(&self, primitive: Primitive, value: Value) -> Option<[Value; 2]> {
        match self.node(value)? {
            Node::Binary(own, operands) if own == primitive => Some(operands),
            _ => None,
        }
    }

    pub fn binary(&mut self, primitive: Primitive, a: Value, b: Value) -> Value {
        if let (Value::Constant(a), Value::Constant(b)) = (a, b)
            && let Some(folded) = primitive.fold(a, b)
        {
            return Value::Constant(folded);
        }
        // A constant comes last.
        let (a, b) = if primitive.commutes() && b < a { (b, a) } else { (a, b) };
        self.simplified(primitive, a, b)
            .unwrap_or_else(|| self.add(Node::Binary(primitive, [a, b])))
    }

    fn simplified(&mut self, primitive: Primitive, a: Value, b: Value) -> Option<Value> {
        use Primitive::*;
        let inner = self.operands_of(primitive, a);
        Some(match (primitive, b) {
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight | ShiftRightSigned, ZERO) => a,
            (And | Multiply | MultiplyHigh, ZERO) | (Or, ONES) => b,
            (ShiftLeft | ShiftRight | ShiftRightSigned, _) if a == ZERO => ZERO,
            (And, ONES) | (Multiply, Value::Constant(1)) => a,
            (Subtract | Xor | GreaterSigned, _) if a == b => ZERO,
            (Equal, _) if a == b => ONES,
            (And | Or, _) if self.is_within(a, b) => [b, a][usize::from(primitive == And)],
            (And | Or, _) if self.is_within(b, a) => [a, b][usize::from(primitive == And)],
            (Add | And | Or | Xor, Value::Constant(_))
                if let Some([rest, earlier @ Value::Constant(_)]) = inner =>
            {
                let both = self.binary(primitive, earlier, b);
                self.binary(primitive, rest, both)
            }
            (ShiftLeft | ShiftRight, Value::Constant(by))
                if let Some([rest, Value::Constant(earlier)]) = inner =>
            {
                match by + earlier {
                    32.. => ZERO,
                    both => self.binary(primitive, rest, Value::Constant(both)),
                }
            }
            (Equal, ZERO) if let Some(flag) = self.flag_of_bit(a) => self.not(flag),
            (Add, _) if let Some(flag) = self.flag_of_bit(b) => self.binary(Subtract, a, flag),
            // The two sides of an `if` meet again.
            (Or, _) => return self.rejoined(a, b).or_else(|| self.rejoined(b, a)),
            _ => return None,
        })
    }

    fn flag_of_bit(&self, value: Value) -> Option<Value> {
        let [flag, one] = self.operands_of(Primitive::And, value)?;
        (one == Value::Constant(1) && self.is_flag(flag)).then_some(flag)
    }

    fn rejoined(&self, part: Value, rest: Value) -> Option<Value> {
        let [a, b] = self.operands_of(Primitive::Xor, rest)?;
        let whole = if a == part { b } else { Some(a).filter(|_| b == part)? };
        self.is_within(part, whole).then_some(whole)
    }

    /// Whether the bits of `part` are known to be among those of `whole`.
    pub fn is_within(&self, part: Value, whole: Value) -> bool {
        self.is_within_by(part, whole, 4)
    }

    fn is_within_by(&self, part: Value, whole: Value, depth: u32) -> bool {
        if part == whole || part == ZERO || whole == ONES {
            return true;
        }
        let is_within = |&operand: &Value| self.is_within_by(operand, whole, depth - 1);
        match self.node(part) {
            _ if depth == 0 => false,
            Some(Node::Binary(Primitive::And, pair)) => pair.iter().any(is_within),
            Some(Node::Binary(Primitive::Or | Primitive::Xor, pair)) => pair.iter().all(is_within),
            _ => false,
        }
    }

    pub fn not(&mut self, value: Value) -> Value {
        self.binary(Primitive::Xor, value, ONES)
    }

    pub fn select(&mut self, flag: Value, chosen: Value, other: Value) -> Value {
        match flag {
            ZERO => other,
            _ if flag == ONES || chosen == other => chosen,
            _ if let Some([inverse, ONES]) = self.operands_of(Primitive::Xor, flag)
                && self.is_flag(inverse) =>
            {
                self.select(inverse, other, chosen)
            }
            _ => self.add(Node::Select([flag, chosen, other])),
        }
    }

    /// The flags of a mask's lanes.
    pub fn spread(&mut self, [low, high]: [Value; 2]) -> Value {
        if self.is_flag(low) && (low == high || self.lanes == 32) {
            return low;
        }
        self.add(Node::Spread([low, high]))
    }

    /// The mask of the lanes whose flag is set.
    pub fn mask(&mut self, flag: Value) -> [Value; 2] {
        let is_wide = self.lanes == 64;
        if !self.varies(flag) {
            return [flag, if is_wide { flag } else { ZERO }];
        }
        let mask = self.add(Node::Mask(flag));
        [self.add(Node::Half(mask, 0)), if is_wide { self.add(Node::Half(mask, 1)) } else { ZERO }]
    }

    /// The flag that a mask was made of.
    pub fn flag_of_mask(&self, [low, high]: [Value; 2]) -> Option<Value> {
        let Node::Half(mask, 0) = self.node(low)? else { return None };
        let Node::Mask(flag) = self.node(mask)? else { return None };
        (self.lanes == 32 || self.node(high) == Some(Node::Half(mask, 1))).then_some(flag)
    }

    pub fn lane(&mut self, mut row: Value, lane: u8) -> Value {
        while let Some(Node::WithLane([rest, value], written)) = self.node(row) {
            if written == lane {
                return value;
            }
            row = rest;
        }
        if self.varies(row) { self.add(Node::Lane(row, lane)) } else { row }
    }
}
