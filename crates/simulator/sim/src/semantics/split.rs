//! Integers of 64 bits kept as their two dwords, as registers hold them. Joining those costs more
//! than most operations.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::formula::Word;
use crate::exec::lanewise::{Type, Value, values};

#[derive(Clone, Copy)]
pub struct Split<W = u32> {
    pub low: W,
    pub high: W,
}

values! {
    Split: U64, |bits| Split { low: bits[0], high: bits[1] }, |value| [value.low, value.high];
}

#[inline(always)]
pub fn add_with_carry<W: Word>(a: W, b: W, carry: W::Flag) -> (W, W::Flag) {
    let partial = a.plus(b);
    let sum = partial.plus(W::of_flag(carry));
    (sum, partial.is_below(a) | sum.is_below(partial))
}

#[inline(always)]
pub fn subtract_with_borrow<W: Word>(a: W, b: W, borrow: W::Flag) -> (W, W::Flag) {
    let partial = a.minus(b);
    (partial.minus(W::of_flag(borrow)), a.is_below(b) | partial.is_below(W::of_flag(borrow)))
}

impl<W: Word> Split<W> {
    #[inline(always)]
    pub fn product(a: W, b: W) -> Self {
        Split { low: a.times(b), high: a.times_high(b) }
    }

    #[inline(always)]
    pub fn plus_with_carry(self, other: Self) -> (Self, W::Flag) {
        let low = self.low.plus(other.low);
        let (high, carry) = add_with_carry(self.high, other.high, low.is_below(self.low));
        (Split { low, high }, carry)
    }

    /// Distances count modulo 64.
    #[inline(always)]
    pub fn shifted_left(self, by: W) -> Self {
        let low = self.low.shifted_left(by);
        let high = self.high.shifted_left(by) | self.low.shifted_right(1.into()).shifted_right(!by);
        Split { low, high }.unless(by.masked(32).is_nonzero(), Split { low: 0.into(), high: low })
    }

    #[inline(always)]
    pub fn shifted_right(self, by: W) -> Self {
        self.moved_right(by, self.high.shifted_right(by), 0.into())
    }

    #[inline(always)]
    pub fn shifted_right_signed(self, by: W) -> Self {
        let sign = self.high.shifted_right_signed(31.into());
        self.moved_right(by, self.high.shifted_right_signed(by), sign)
    }

    #[inline(always)]
    fn moved_right(self, by: W, high: W, filling: W) -> Self {
        let low = self.low.shifted_right(by) | self.high.shifted_left(1.into()).shifted_left(!by);
        Split { low, high }.unless(by.masked(32).is_nonzero(), Split { low: high, high: filling })
    }

    #[inline(always)]
    pub fn unless(self, flag: W::Flag, other: Self) -> Self {
        Split { low: self.low.unless(flag, other.low), high: self.high.unless(flag, other.high) }
    }

    #[inline(always)]
    pub fn equals(self, other: Self) -> W::Flag {
        self.high.equals(other.high) & self.low.equals(other.low)
    }

    #[inline(always)]
    pub fn is_below(self, other: Self) -> W::Flag {
        self.high.is_below(other.high) | self.high.equals(other.high) & self.low.is_below(other.low)
    }

    #[inline(always)]
    pub fn is_nonzero(self) -> W::Flag {
        (self.low | self.high).is_nonzero()
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident;)*) => {$(
        impl<W: Word> $operator for Split<W> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Split { low: self.low.$method(other.low), high: self.high.$method(other.high) }
            }
        }
    )*};
}

operators! {
    BitAnd bitand;
    BitOr bitor;
    BitXor bitxor;
}

impl<W: Word> Not for Split<W> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Split { low: !self.low, high: !self.high }
    }
}
