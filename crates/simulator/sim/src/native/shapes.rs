//! Finds the addresses that are a uniform base and a fixed offset for each lane.
//!
//! The offsets are those of the recorded wave. Where they follow from an operand's by arithmetic,
//! only that operand needs a guard, and the arithmetic is done once for the whole wave.

use super::graph::{Node, Primitive, Value};
use super::plan::{Sequel, Step};
use super::translate::Translator;

/// A value in each lane of the recorded wave.
pub type Sample = [u32; 64];

/// Lanes that lie further apart than this have no shape.
const MAX_SPAN: u32 = 1 << 22;
const MAX_DEPTH: u32 = 24;

/// Each lane holds the base plus its offset, modulo 2^32.
#[derive(Clone, Copy)]
pub struct Shape {
    pub base: Value,
    /// The least is 0.
    pub offsets: [u32; 64],
}

impl Shape {
    fn uniform(base: Value) -> Shape {
        Shape { base, offsets: [0; 64] }
    }

    pub fn span(&self) -> u32 {
        self.offsets.into_iter().max().unwrap_or(0)
    }
}

/// What a shape counts on.
pub enum Premise {
    Zero(Value),
    /// A shape that only a look at each lane shows.
    Seen(Value, Box<Shape>),
    /// A shape that others need not work out again.
    Known(Value, Box<Shape>),
}

impl Translator<'_> {
    /// What a value was for the recorded wave, if that is known.
    pub fn sample(&mut self, value: Value) -> Option<Sample> {
        let node = match value {
            Value::Constant(constant) => return Some([constant; 64]),
            _ if let Some(&known) = self.samples.get(&value) => return known,
            _ => self.graph.get_mut().node(value)?,
        };
        let sample = self.sample_of(node);
        self.samples.insert(value, sample);
        sample
    }

    fn sample_of(&mut self, node: Node) -> Option<Sample> {
        let lanes = self.lanes();
        let operands: Vec<Sample> =
            node.operands().iter().map(|&it| self.sample(it)).collect::<Option<_>>()?;
        let mut sample = [0; 64];
        for lane in 0..lanes {
            let operand = |index: usize| operands[index][lane];
            sample[lane] = match node {
                Node::Input(place) => return self.recording.initial(place),
                Node::Binary(primitive, _) => primitive.fold(operand(0), operand(1))?,
                Node::Select(_) => operand(if operand(0) != 0 { 1 } else { 2 }),
                Node::Spread(_) => (operand(lane / 32) >> (lane % 32) & 1).wrapping_neg(),
                Node::Mask(_) => operand(0),
                Node::Half(_, half) => {
                    let flags = &operands[0][32 * usize::from(half)..][..32];
                    flags.iter().rev().fold(0, |mask, flag| mask << 1 | flag & 1)
                }
                Node::Lane(_, chosen) => operands[0][usize::from(chosen)],
                Node::WithLane(_, written) => operand(usize::from(lane == usize::from(written))),
                _ => return None,
            };
        }
        Some(sample)
    }

    /// Emits the guards for shapes that are to be used.
    pub fn accept(&mut self, premises: Vec<Premise>) {
        for premise in premises {
            match premise {
                Premise::Zero(value) => {
                    let all = self.full_exec();
                    self.guard_zero_in(value, all);
                }
                Premise::Seen(value, shape) => {
                    let exit = self.exit(Sequel::Anchor);
                    self.steps.push(Step::GuardShape { value, shape, exit });
                }
                Premise::Known(value, shape) => _ = self.shapes.insert(value, *shape),
            }
        }
    }

    /// Adds the premise that a value is zero, if it was for the recorded wave.
    pub fn premise(&mut self, value: Value, premises: &mut Vec<Premise>) -> Option<()> {
        let lanes = self.lanes();
        self.sample(value).filter(|sample| sample[..lanes].iter().all(|&it| it == 0))?;
        premises.push(Premise::Zero(value));
        Some(())
    }

    pub fn shape(&mut self, value: Value, premises: &mut Vec<Premise>) -> Option<Shape> {
        self.shape_within(value, premises, MAX_DEPTH)
    }

    fn shape_within(
        &mut self,
        value: Value,
        premises: &mut Vec<Premise>,
        depth: u32,
    ) -> Option<Shape> {
        if !self.graph.get_mut().varies(value) {
            return Some(Shape::uniform(value));
        }
        let pending = premises.iter().find_map(|premise| match premise {
            Premise::Known(known, shape) if *known == value => Some(&**shape),
            _ => None,
        });
        if let Some(&shape) = self.shapes.get(&value).or(pending) {
            return Some(shape);
        }
        let sample = self.sample(value)?;
        let (first, offsets) = regular_offsets(&sample[..self.lanes()])?;
        let before = premises.len();
        let derived =
            depth.checked_sub(1).and_then(|depth| self.derived_base(value, premises, depth));
        let base = match derived {
            Some(shape) if shape.offsets == offsets => shape.base,
            _ => {
                premises.truncate(before);
                let base = self.graph.get_mut().lane(value, first as u8);
                premises.push(Premise::Seen(value, Box::new(Shape { base, offsets })));
                base
            }
        };
        premises.push(Premise::Known(value, Box::new(Shape { base, offsets })));
        Some(Shape { base, offsets })
    }

    /// The shape that follows from those of a value's operands.
    fn derived_base(
        &mut self,
        value: Value,
        premises: &mut Vec<Premise>,
        depth: u32,
    ) -> Option<Shape> {
        use Primitive::*;
        const SIGN: Value = Value::Constant(1 << 31);
        let Node::Binary(primitive, [a, b]) = self.graph.get_mut().node(value)? else {
            return None;
        };
        let a = self.shape_within(a, premises, depth)?;
        let b = self.shape_within(b, premises, depth)?;
        let offsets = match (primitive, b.base) {
            _ if a.span() == 0 && b.span() == 0 => [0; 64],
            (Add, _) => std::array::from_fn(|lane| a.offsets[lane] + b.offsets[lane]),
            (Subtract, _) | (Xor, SIGN) if b.span() == 0 => a.offsets,
            (ShiftLeft | Multiply, Value::Constant(by)) if b.span() == 0 => {
                a.offsets.map(|offset| primitive.fold(offset, by).unwrap_or(0))
            }
            // All lanes have the same top bits if the two ends have.
            (ShiftRight | ShiftRightSigned, Value::Constant(24..)) if b.span() == 0 => {
                let last = self.last(&a);
                let ends = [a.base, last].map(|end| self.binary(primitive, end, b.base));
                let difference = self.binary(Xor, ends[0], ends[1]);
                self.premise(difference, premises)?;
                [0; 64]
            }
            (GreaterSigned, _) => {
                self.premise_no_overflow(&a, premises)?;
                self.premise_no_overflow(&b, premises)?;
                if a.offsets != b.offsets {
                    let lasts = [self.last(&a), self.last(&b)];
                    let always = self.binary(GreaterSigned, a.base, lasts[1]);
                    let ever = self.binary(GreaterSigned, lasts[0], b.base);
                    let difference = self.binary(Xor, always, ever);
                    self.premise(difference, premises)?;
                }
                [0; 64]
            }
            _ => return None,
        };
        Some(Shape { base: self.binary(primitive, a.base, b.base), offsets })
    }

    /// What the lane with the greatest offset holds.
    fn last(&mut self, shape: &Shape) -> Value {
        self.binary(Primitive::Add, shape.base, Value::Constant(shape.span()))
    }

    /// Adds the premise that no lane's value has wrapped round past zero.
    pub fn premise_no_wrap(&mut self, shape: &Shape, premises: &mut Vec<Premise>) -> Option<()> {
        let base = self.binary(Primitive::Xor, shape.base, Value::Constant(1 << 31));
        self.premise_no_overflow(&Shape { base, ..*shape }, premises)
    }

    /// The same, past the greatest signed number.
    fn premise_no_overflow(&mut self, shape: &Shape, premises: &mut Vec<Premise>) -> Option<()> {
        if shape.span() == 0 {
            return Some(());
        }
        let highest_base = Value::Constant(i32::MAX as u32 - shape.span());
        let overflows = self.binary(Primitive::GreaterSigned, shape.base, highest_base);
        self.premise(overflows, premises)
    }
}

/// The lane that is lowest, and how far above it each is, if neighbours are apart by only a few
/// different amounts, as in rows and tiles.
fn regular_offsets(sample: &[u32]) -> Option<(usize, [u32; 64])> {
    let mut gaps: Vec<u32> = sample.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
    gaps.sort_unstable();
    gaps.dedup();
    let first =
        (0..sample.len()).min_by_key(|&lane| sample[lane].wrapping_sub(sample[0]) as i32)?;
    let offset = |lane: usize| sample.get(lane).map_or(0, |it| it.wrapping_sub(sample[first]));
    let offsets: [u32; 64] = std::array::from_fn(offset);
    (gaps.len() <= 3 && offsets.iter().all(|&it| it < MAX_SPAN)).then_some((first, offsets))
}
