//! Lets one declaration of an instruction serve the interpreter and the translator.
//!
//! [`formula`] compiles a closure's body twice: on numbers, and on [`Term`]s, which add what is done
//! to them to a trace's graph. Such a body may use only what both have.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Sub};

use super::split::Split;
use crate::native::graph::{self, Graph, Node, Primitive, Value};

/// From each argument's dwords to the result's, and its flag.
pub type Formula = fn(&RefCell<Graph>, [[Value; 2]; 4]) -> ([Value; 2], Value);

/// A function for `simd` or `scalar` that native code can compute without a call.
macro_rules! formula {
    ($unit:ident, |$($argument:ident: $kind:ty),*| $body:expr) => {
        $crate::exec::lanewise::Function {
            formula: Some(|graph, arguments| {
                let [$($argument,)* ..] = arguments;
                $(let $argument = <$kind as $crate::semantics::formula::Argument>::term(graph, $argument);)*
                $crate::semantics::formula::Results::values($body)
            }),
            ..$unit(|$($argument: $kind),*| $body)
        }
    };
}
pub(crate) use formula;

pub trait Bits:
    Copy + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
}

impl Bits for u32 {}
impl Bits for bool {}
impl Bits for Term<'_> {}

/// A dword as an integer. Distances of shifts count modulo 32.
pub trait Word: Bits + From<u32> {
    type Flag: Bits;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn times_high(self, other: Self) -> Self;
    fn shifted_left(self, by: Self) -> Self;
    fn shifted_right(self, by: Self) -> Self;
    fn shifted_right_signed(self, by: Self) -> Self;
    fn equals(self, other: Self) -> Self::Flag;
    fn is_less_signed(self, other: Self) -> Self::Flag;
    fn is_below(self, other: Self) -> Self::Flag;
    /// `other` where the flag is set.
    fn unless(self, flag: Self::Flag, other: Self) -> Self;
    /// One or zero.
    fn of_flag(flag: Self::Flag) -> Self;

    #[inline(always)]
    fn masked(self, mask: u32) -> Self {
        self & mask.into()
    }

    #[inline(always)]
    fn is_nonzero(self) -> Self::Flag {
        !self.equals(0.into())
    }
}

/// A dword as a float, beyond what its operators do.
pub trait Single: Copy {
    type Flag;
    fn is_less(self, other: Self) -> Self::Flag;
    fn is_at_most(self, other: Self) -> Self::Flag;
    fn is_same(self, other: Self) -> Self::Flag;
}

macro_rules! methods {
    ($($name:ident($a:ident, $b:ident) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $b: Self) -> $result {
            let $a = self;
            $body
        }
    )*};
}

impl Word for u32 {
    type Flag = bool;

    methods! {
        plus(a, b) -> u32 = a.wrapping_add(b);
        minus(a, b) -> u32 = a.wrapping_sub(b);
        times(a, b) -> u32 = a.wrapping_mul(b);
        times_high(a, b) -> u32 = ((u64::from(a) * u64::from(b)) >> 32) as u32;
        shifted_left(a, by) -> u32 = a.wrapping_shl(by);
        shifted_right(a, by) -> u32 = a.wrapping_shr(by);
        shifted_right_signed(a, by) -> u32 = (a as i32).wrapping_shr(by) as u32;
        equals(a, b) -> bool = a == b;
        is_less_signed(a, b) -> bool = (a as i32) < b as i32;
        is_below(a, b) -> bool = a < b;
    }

    #[inline(always)]
    fn unless(self, flag: bool, other: u32) -> u32 {
        super::float::pick(flag, other, self)
    }

    #[inline(always)]
    fn of_flag(flag: bool) -> u32 {
        flag.into()
    }
}

impl Single for f32 {
    type Flag = bool;

    methods! {
        is_less(a, b) -> bool = a < b;
        is_at_most(a, b) -> bool = a <= b;
        is_same(a, b) -> bool = a == b;
    }
}

/// Stands for a word, a single or a flag. A constant needs no graph.
#[derive(Clone, Copy)]
pub struct Term<'g>(Option<&'g RefCell<Graph>>, Value);

impl<'g> Term<'g> {
    fn with(operands: &[Self], make: impl FnOnce(&mut Graph) -> Value) -> Self {
        let graph = operands.iter().find_map(|operand| operand.0);
        Term(graph, make(&mut graph.expect("a formula uses its arguments").borrow_mut()))
    }

    fn apply(self, primitive: Primitive, other: Self) -> Self {
        if let (Value::Constant(a), Value::Constant(b)) = (self.1, other.1)
            && let Some(folded) = primitive.fold(a, b)
        {
            return Term(self.0.or(other.0), Value::Constant(folded));
        }
        Self::with(&[self, other], |graph| graph.binary(primitive, self.1, other.1))
    }

    pub fn mul_add(self, b: Self, c: Self) -> Self {
        Self::with(&[self, b, c], |graph| graph.add(Node::MultiplyAdd([self.1, b.1, c.1])))
    }
}

impl From<u32> for Term<'_> {
    fn from(constant: u32) -> Self {
        Term(None, Value::Constant(constant))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $primitive:ident;)*) => {$(
        impl $operator for Term<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.apply(Primitive::$primitive, other)
            }
        }
    )*};
}

operators! {
    BitAnd bitand And;
    BitOr bitor Or;
    BitXor bitxor Xor;
    Add add FloatAdd;
    Sub sub FloatSubtract;
    Mul mul FloatMultiply;
}

impl Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ u32::MAX.into()
    }
}

impl Word for Term<'_> {
    type Flag = Self;

    methods! {
        plus(a, b) -> Self = a.apply(Primitive::Add, b);
        minus(a, b) -> Self = a.apply(Primitive::Subtract, b);
        times(a, b) -> Self = a.apply(Primitive::Multiply, b);
        times_high(a, b) -> Self = a.apply(Primitive::MultiplyHigh, b);
        shifted_left(a, by) -> Self = a.apply(Primitive::ShiftLeft, by.masked(31));
        shifted_right(a, by) -> Self = a.apply(Primitive::ShiftRight, by.masked(31));
        shifted_right_signed(a, by) -> Self = a.apply(Primitive::ShiftRightSigned, by.masked(31));
        equals(a, b) -> Self = a.apply(Primitive::Equal, b);
        is_less_signed(a, b) -> Self = b.apply(Primitive::GreaterSigned, a);
    }

    fn is_below(self, other: Self) -> Self {
        let sign = Term::from(1 << 31);
        if other.1 == graph::ZERO { other } else { (self ^ sign).is_less_signed(other ^ sign) }
    }

    fn unless(self, flag: Self, other: Self) -> Self {
        Self::with(&[self, flag, other], |graph| graph.select(flag.1, other.1, self.1))
    }

    fn of_flag(flag: Self) -> Self {
        flag.masked(1)
    }
}

impl Single for Term<'_> {
    type Flag = Self;

    methods! {
        is_less(a, b) -> Self = a.apply(Primitive::FloatLess, b);
        is_at_most(a, b) -> Self = a.apply(Primitive::FloatLessOrEqual, b);
        is_same(a, b) -> Self = a.apply(Primitive::FloatEqual, b);
    }
}

/// A type that a formula can take.
pub trait Argument {
    type Term<'g>;
    fn term(graph: &RefCell<Graph>, dwords: [Value; 2]) -> Self::Term<'_>;
}

macro_rules! arguments {
    ($($kind:ty),*) => {$(
        impl Argument for $kind {
            type Term<'g> = Term<'g>;

            fn term(graph: &RefCell<Graph>, dwords: [Value; 2]) -> Term<'_> {
                Term(Some(graph), dwords[0])
            }
        }
    )*};
}

arguments!(u32, f32, bool);

impl Argument for Split {
    type Term<'g> = Split<Term<'g>>;

    fn term(graph: &RefCell<Graph>, [low, high]: [Value; 2]) -> Split<Term<'_>> {
        Split { low: Term(Some(graph), low), high: Term(Some(graph), high) }
    }
}

/// What a formula can give. The function's type says which parts count.
pub trait Results {
    fn values(self) -> ([Value; 2], Value);
}

impl Results for Term<'_> {
    fn values(self) -> ([Value; 2], Value) {
        ([self.1, graph::ZERO], self.1)
    }
}

impl Split<Term<'_>> {
    pub fn dwords(self) -> [Value; 2] {
        [self.low.1, self.high.1]
    }
}

impl Results for Split<Term<'_>> {
    fn values(self) -> ([Value; 2], Value) {
        (self.dwords(), graph::ZERO)
    }
}

impl<T: Results> Results for (T, Term<'_>) {
    fn values(self) -> ([Value; 2], Value) {
        (self.0.values().0, self.1.1)
    }
}
