//! Turns a function of one lane's operands into handlers for a whole wave, or for the scalar unit.
//!
//! The function's signature says all that lowering needs: how wide each operand is, whether it is a
//! float, and whether a flag is read or written. A `bool` is the lane's bit of a mask, or SCC on
//! the scalar unit.

use std::marker::PhantomData;

use super::exceptions::Raises;
use super::simd::{Kernel, Lanes, Level, Simd};
use super::{Context, Cursor, Detail, Exit, Handler, OperandWord};
use crate::registers::{EXEC, Registers, lanes_of, row};
use crate::semantics::formula::Formula;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    None,
    Flag,
    U16,
    F16,
    U32,
    F32,
    U64,
    I64,
    F64,
}

impl Type {
    pub const fn dwords(self) -> usize {
        match self {
            Type::None | Type::Flag => 0,
            Type::U16 | Type::F16 | Type::U32 | Type::F32 => 1,
            Type::U64 | Type::I64 | Type::F64 => 2,
        }
    }

    pub fn is_half(self) -> bool {
        matches!(self, Type::U16 | Type::F16)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::F32 | Type::F64)
    }
}

/// A type that a lane function can take or return.
pub trait Value: Copy {
    const TYPE: Type;
    fn from_dwords(dwords: [u32; 2]) -> Self;
    fn to_dwords(self) -> [u32; 2];
}

macro_rules! values {
    ($($rust:ty: $kind:ident, |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Value for $rust {
            const TYPE: Type = Type::$kind;

            #[inline(always)]
            fn from_dwords($bits: [u32; 2]) -> Self {
                $from
            }

            #[inline(always)]
            fn to_dwords(self) -> [u32; 2] {
                let $value = self;
                $to
            }
        }
    )*};
}
pub(crate) use values;

values! {
    u16: U16, |bits| bits[0] as u16, |value| [value.into(), 0];
    i16: U16, |bits| bits[0] as i16, |value| [(value as u16).into(), 0];
    u32: U32, |bits| bits[0], |value| [value, 0];
    i32: U32, |bits| bits[0] as i32, |value| [value as u32, 0];
    f32: F32, |bits| f32::from_bits(bits[0]), |value| [value.to_bits(), 0];
    u64: U64, |bits| u64::from(bits[0]) | u64::from(bits[1]) << 32, |value| [value as u32, (value >> 32) as u32];
    i64: I64, |bits| u64::from_dwords(bits) as i64, |value| (value as u64).to_dwords();
    f64: F64, |bits| f64::from_bits(u64::from_dwords(bits)), |value| value.to_bits().to_dwords();
    bool: Flag, |bits| bits[0] != 0, |value| [value.into(), 0];
}

/// A value, a flag, or both.
pub trait Output {
    const VALUE: Type;
    const HAS_FLAG: bool;
    fn split(self) -> ([u32; 2], bool);
}

impl<T: Value> Output for T {
    const VALUE: Type = if Self::HAS_FLAG { Type::None } else { T::TYPE };
    const HAS_FLAG: bool = matches!(T::TYPE, Type::Flag);

    #[inline(always)]
    fn split(self) -> ([u32; 2], bool) {
        let dwords = self.to_dwords();
        (dwords, Self::HAS_FLAG && dwords[0] != 0)
    }
}

impl<T: Value> Output for (T, bool) {
    const VALUE: Type = T::TYPE;
    const HAS_FLAG: bool = true;

    #[inline(always)]
    fn split(self) -> ([u32; 2], bool) {
        (self.0.to_dwords(), self.1)
    }
}

pub type Arguments = [[u32; 2]; 4];
pub type OneLane = fn(Arguments) -> ([u32; 2], bool);

/// A function item, or a closure that captures nothing. `Signature` only tells the implementations
/// apart.
pub trait LaneFn<Signature>: Copy {
    const ARGUMENTS: [Type; 4];
    /// Whether it works on numbers of 64 bits, as it does for halves too.
    const IS_WIDE: bool;
    type Output: Output;
    fn call(arguments: Arguments) -> ([u32; 2], bool);
}

macro_rules! lane_fn {
    ($($argument:ident $index:literal),*; $($unused:ident)*) => {
        impl<F: Fn($($argument),*) -> R + Copy, R: Output, $($argument: Value),*> LaneFn<($($argument,)*)> for F {
            const ARGUMENTS: [Type; 4] = [$($argument::TYPE,)* $(Type::$unused),*];
            const IS_WIDE: bool = align_of::<(R, $($argument),*)>() == 8;
            type Output = R;

            #[inline(always)]
            fn call(arguments: Arguments) -> ([u32; 2], bool) {
                const { assert!(size_of::<F>() == 0) };
                // SAFETY: the type has no bytes and is `Copy`, and a value of it was given to make
                // the `Function`.
                let function: F = unsafe { std::mem::zeroed() };
                function($($argument::from_dwords(arguments[$index])),*).split()
            }
        }
    };
}

lane_fn!(A 0; None None None);
lane_fn!(A 0, B 1; None None);
lane_fn!(A 0, B 1, C 2; None);
lane_fn!(A 0, B 1, C 2, D 3;);

/// What an instruction computes.
#[derive(Clone, Copy)]
pub struct Function {
    pub arguments: [Type; 4],
    pub result: Type,
    pub has_flag: bool,
    pub is_vector: bool,
    /// It does arithmetic or compares, rather than only moving bits about.
    pub computes: bool,
    /// For the check of NaNs and infinities: the first argument that may explain one. `None` if
    /// they are no news.
    pub makes_specials_from: Option<u8>,
    pub raises: Raises,
    pub one_lane: OneLane,
    pub handler: fn(Level) -> Handler,
    /// Without one, native code calls the handler.
    pub formula: Option<Formula>,
}

/// What the translator needs of a [`Function`], which is little enough for each operation to hold.
#[derive(Clone, Copy)]
pub struct Signature {
    pub arguments: [Type; 4],
    pub result: Type,
    pub has_flag: bool,
    pub is_vector: bool,
    pub formula: Option<Formula>,
}

impl From<Function> for Signature {
    fn from(Function { arguments, result, has_flag, is_vector, formula, .. }: Function) -> Self {
        Signature { arguments, result, has_flag, is_vector, formula }
    }
}

fn describe<S, F: LaneFn<S>>(handler: fn(Level) -> Handler) -> Function {
    Function {
        arguments: F::ARGUMENTS,
        result: F::Output::VALUE,
        has_flag: F::Output::HAS_FLAG,
        is_vector: true,
        computes: false,
        makes_specials_from: Some(0),
        raises: Raises::Nothing,
        one_lane: F::call,
        handler,
        formula: None,
    }
}

/// A vector instruction that is common enough to compile as SIMD.
pub fn simd<S, F: LaneFn<S>>(_: F) -> Function {
    describe::<S, F>(|level| level.vector_handler::<AllLanes<S, F>>().unwrap_or(lane_by_lane))
}

/// A vector instruction that runs one lane at a time.
pub fn plain<S, F: LaneFn<S>>(_: F) -> Function {
    describe::<S, F>(|_| lane_by_lane)
}

/// A scalar instruction.
pub fn scalar<S, F: LaneFn<S>>(_: F) -> Function {
    Function { is_vector: false, ..describe::<S, F>(|_| scalar_unit::<S, F>) }
}

impl Function {
    pub fn computing(self) -> Function {
        Function { computes: true, ..self }
    }

    /// The same computation on the scalar unit.
    pub fn on_scalar_unit(self) -> Function {
        // Its handler may choose another of two NaNs than a vector instruction does.
        Function { handler: |_| scalar_by_pointer, is_vector: false, formula: None, ..self }
    }
}

/// Where the lanes of one dword of an operand are, for each half of the wave.
#[derive(Clone, Copy)]
pub struct Source {
    first: *const Lanes,
    step: usize,
}

impl Source {
    /// A scalar is copied to the lanes of broadcast row `spare`.
    ///
    /// # Safety
    ///
    /// `registers` must be the running wave's, and outlive the result. `spare` must be below 8.
    #[inline(always)]
    pub unsafe fn new(registers: *mut Registers, place: OperandWord, spare: usize) -> Source {
        // SAFETY: callers pass the running wave's registers, and the row is in bounds.
        unsafe {
            if place.is_row() {
                return Source { first: registers.byte_add(place.at as usize).cast(), step: 1 };
            }
            let first = (&raw mut (*registers).rows[row::BROADCAST + spare]).cast::<Lanes>();
            first.write([(*registers).get(place); 32]);
            Source { first, step: 0 }
        }
    }

    #[inline(always)]
    pub fn lane(self, half: usize, lane: usize) -> u32 {
        // SAFETY: a row has two halves, and sources are dropped before their handler returns.
        unsafe { self.first.add((half & 1) * self.step).cast::<u32>().add(lane & 31).read() }
    }

    /// An even lane, or the odd one after it, read as part of one word that holds both.
    #[inline(always)]
    fn of_pair(self, half: usize, pair: usize, is_odd: bool) -> u32 {
        // SAFETY: as above.
        let both = unsafe {
            self.first.add((half & 1) * self.step).cast::<u64>().add(pair & 15).read_unaligned()
        };
        (both >> (32 * u32::from(is_odd))) as u32
    }

    #[inline(always)]
    pub fn half(self, half: usize) -> Lanes {
        // SAFETY: as above.
        unsafe { self.first.add((half & 1) * self.step).read() }
    }
}

/// Writes the lanes in `mask` of one half of a row.
///
/// # Safety
///
/// `registers` must be the running wave's, and `place` a row.
#[inline(always)]
pub unsafe fn write_half(
    simd: impl Simd,
    registers: *mut Registers,
    place: OperandWord,
    half: usize,
    mask: u32,
    new: Lanes,
) {
    // SAFETY: a row has two halves.
    unsafe {
        let lanes = registers.byte_add(place.at as usize).cast::<Lanes>().add(half & 1);
        simd.update(&mut *lanes, mask, new);
    }
}

/// Its results are rows, as `Builder::apply` makes sure. The flag is inverted where `Op::immediate`
/// has ones.
struct AllLanes<S, F>(PhantomData<(S, F)>);

impl<S, F: LaneFn<S>> Kernel for AllLanes<S, F> {
    #[inline(always)]
    fn run<'a>(
        simd: impl Simd,
        registers: &mut Registers,
        op: Cursor<'a>,
        context: &mut Context<'_>,
    ) -> Exit<'a> {
        let exec = [registers.scalars[EXEC], registers.scalars[EXEC + 1]];
        let mut mask = [0; 2];
        let file = std::ptr::from_mut(registers);
        let mut sources = [Source { first: std::ptr::null(), step: 0 }; 8];
        macro_rules! prepare {
            ($($index:literal)*) => {$(
                if const { F::ARGUMENTS[$index].dwords() > 0 } {
                    // SAFETY: `file` is the running wave's, and there are four arguments at most.
                    sources[2 * $index] = unsafe { Source::new(file, op.sources[2 * $index], 2 * $index) };
                }
                if const { F::ARGUMENTS[$index].dwords() > 1 } {
                    // SAFETY: as above.
                    sources[2 * $index + 1] = unsafe { Source::new(file, op.sources[2 * $index + 1], 2 * $index + 1) };
                }
                if const { matches!(F::ARGUMENTS[$index], Type::Flag) } {
                    // SAFETY: `file` is the running wave's.
                    mask = unsafe { [(*file).get(op.sources[2 * $index]), (*file).get(op.sources[2 * $index + 1])] };
                }
            )*};
        }
        prepare!(0 1 2 3);

        let mut flags = [0; 2];
        for half in 0..2 {
            if exec[half] == 0 {
                continue;
            }
            let flags_in = simd.select(mask[half], [1; 32], [0; 32]);
            let mut low = [0; 32];
            let mut high = [0; 32];
            let mut flags_out = [0; 32];
            let flags_in = Source { first: &raw const flags_in, step: 0 };
            // The low and the high dword of one lane's result, and its flag.
            macro_rules! compute {
                ($read:ident($($at:expr),*)) => {{
                    let (value, flag) = F::call([
                        compute!(0, $read($($at),*)),
                        compute!(1, $read($($at),*)),
                        compute!(2, $read($($at),*)),
                        compute!(3, $read($($at),*)),
                    ]);
                    [value[0], value[1], if flag { u32::MAX } else { 0 }]
                }};
                ($index:literal, $read:ident($($at:expr),*)) => {
                    if const { F::ARGUMENTS[$index].dwords() == 2 } {
                        [sources[2 * $index].$read($($at),*), sources[2 * $index + 1].$read($($at),*)]
                    } else if const { F::ARGUMENTS[$index].dwords() == 1 } {
                        [sources[2 * $index].$read($($at),*), 0]
                    } else {
                        [flags_in.$read($($at),*), 0]
                    }
                };
            }
            if F::IS_WIDE {
                // Even and odd lanes become wide numbers by shifts alone. Widening them in order
                // takes slow shuffles.
                let mut words = [[0u64; 16]; 3];
                for pair in 0..16 {
                    let even = compute!(of_pair(half, pair, false));
                    let odd = compute!(of_pair(half, pair, true));
                    for part in 0..3 {
                        words[part][pair] = u64::from(even[part]) | u64::from(odd[part]) << 32;
                    }
                }
                // SAFETY: the sizes agree, and any bits are valid.
                [low, high, flags_out] =
                    unsafe { std::mem::transmute::<[[u64; 16]; 3], [Lanes; 3]>(words) };
            } else {
                for lane in 0..32 {
                    [low[lane], high[lane], flags_out[lane]] = compute!(lane(half, lane));
                }
            }
            if const { F::Output::VALUE.dwords() > 0 } {
                // SAFETY: the result is a row of the running wave.
                unsafe { write_half(simd, file, op.results[0], half, exec[half], low) };
            }
            if const { F::Output::VALUE.dwords() > 1 } {
                // SAFETY: as above.
                unsafe { write_half(simd, file, op.results[1], half, exec[half], high) };
            }
            if F::Output::HAS_FLAG {
                flags[half] = (simd.mask_of(flags_out) ^ op.immediate as u32) & exec[half];
            }
        }
        if F::Output::HAS_FLAG {
            registers.set(op.results[2], flags[0]);
            registers.set(op.results[3], flags[1]);
        }
        op.proceed(registers, context)
    }
}

/// `Op::immediate` marks, from bit 32, which arguments are masks.
#[inline(always)]
pub fn lane_arguments(registers: &Registers, op: Cursor<'_>, lane: usize) -> Arguments {
    let argument = |index: usize| {
        let low = op.sources[2 * index];
        let high = op.sources[2 * index + 1];
        if op.immediate >> (32 + index) & 1 != 0 {
            [(registers.get_pair(low, high) >> lane & 1) as u32, 0]
        } else {
            [registers.lane(low, lane), registers.lane(high, lane)]
        }
    };
    [argument(0), argument(1), argument(2), argument(3)]
}

fn lane_by_lane<'a>(
    registers: &mut Registers,
    op: Cursor<'a>,
    context: &mut Context<'_>,
) -> Exit<'a> {
    #[inline(never)]
    fn compute(registers: &mut Registers, op: Cursor<'_>, function: OneLane) {
        let exec = registers.exec();
        let mut flags = 0;
        for lane in lanes_of(exec) {
            let (value, flag) = function(lane_arguments(registers, op, lane));
            registers.set_lane(op.results[0], lane, value[0]);
            registers.set_lane(op.results[1], lane, value[1]);
            flags |= u64::from(flag != (op.immediate & 1 != 0)) << lane;
        }
        registers.set(op.results[2], flags as u32);
        registers.set(op.results[3], (flags >> 32) as u32);
    }
    if let Detail::Function(function) = op.detail {
        compute(registers, op, function);
    }
    op.proceed(registers, context)
}

#[inline(always)]
fn scalar_arguments(registers: &Registers, op: Cursor<'_>) -> Arguments {
    let argument = |index: usize| {
        [registers.get(op.sources[2 * index]), registers.get(op.sources[2 * index + 1])]
    };
    [argument(0), argument(1), argument(2), argument(3)]
}

fn scalar_unit<'a, S, F: LaneFn<S>>(
    registers: &mut Registers,
    op: Cursor<'a>,
    context: &mut Context<'_>,
) -> Exit<'a> {
    let (value, flag) = F::call(scalar_arguments(registers, op));
    for dword in 0..F::Output::VALUE.dwords() {
        registers.set(op.results[dword], value[dword]);
    }
    if F::Output::HAS_FLAG {
        registers.set(op.results[2], u32::from(flag) ^ op.immediate as u32 & 1);
    }
    op.proceed(registers, context)
}

fn scalar_by_pointer<'a>(
    registers: &mut Registers,
    op: Cursor<'a>,
    context: &mut Context<'_>,
) -> Exit<'a> {
    #[inline(never)]
    fn compute(registers: &mut Registers, op: Cursor<'_>, function: OneLane) {
        let (value, flag) = function(scalar_arguments(registers, op));
        registers.set(op.results[0], value[0]);
        registers.set(op.results[1], value[1]);
        registers.set(op.results[2], u32::from(flag) ^ op.immediate as u32 & 1);
    }
    if let Detail::Function(function) = op.detail {
        compute(registers, op, function);
    }
    op.proceed(registers, context)
}
