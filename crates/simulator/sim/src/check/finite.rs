//! Finds NaNs and infinities that arithmetic makes.
//!
//! Compiled division, the maths library and `a ? b : c` all make them in passing and then throw
//! them away. So one is only noted where it is made, and reported if its lane goes on to store it.

use wb_target::{Finding, FindingKind, PlaceRole, Usage};

use super::{Checking, Site};
use crate::CheckFailure;
use crate::exec::access::{Access, Kind, access_of};
use crate::exec::control::handlers;
use crate::exec::lanewise::{Function, Type};
use crate::exec::{Context, Cursor, Detail, Exit, Op, OperandWord};
use crate::registers::{Registers, lanes_of, row};

/// How many different values each lane remembers.
const REMEMBERED: usize = 4;

/// A float that is not finite, without its sign.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Special {
    kind: Type,
    bits: u64,
}

impl Special {
    fn infinity(kind: Type) -> Option<u64> {
        match kind {
            Type::F16 => Some(0x7c00),
            Type::F32 => Some(0x7f80_0000),
            Type::F64 => Some(0x7ff << 52),
            _ => None,
        }
    }

    #[inline(always)]
    fn of(kind: Type, bits: u64) -> Option<Special> {
        let infinity = Self::infinity(kind)?;
        (bits & infinity == infinity)
            .then(|| Special { kind, bits: bits & u64::MAX >> infinity.leading_zeros() })
    }

    fn in_lane(
        registers: &Registers,
        kind: Type,
        pair: &[OperandWord],
        lane: usize,
    ) -> Option<Special> {
        Self::of(
            kind,
            u64::from(registers.lane(pair[0], lane))
                | u64::from(registers.lane(pair[1], lane)) << 32,
        )
    }

    fn is_nan(self) -> bool {
        Some(self.bits) != Self::infinity(self.kind)
    }
}

#[derive(Clone, Copy)]
struct Made {
    value: Special,
    /// The instruction that made the first of the values that this one comes from, and whether that
    /// was a NaN.
    pc: u64,
    began_as_nan: bool,
    /// How deep in calls the wave is that holds it, and the last call that has returned it.
    depth: usize,
    caller: Option<u64>,
}

#[derive(Default)]
struct LaneSpecials {
    /// Latest first.
    made: Vec<Made>,
    /// Such a value is no news when it is stored, even if the lane has made one like it too.
    loaded: Vec<Special>,
}

pub struct Specials([LaneSpecials; 64]);

impl Specials {
    fn new() -> Box<Specials> {
        Box::new(Specials(std::array::from_fn(|_| LaneSpecials::default())))
    }
}

fn remember<T>(list: &mut Vec<T>, entry: T, is_like_it: impl Fn(&T) -> bool) {
    list.retain(|other| !is_like_it(other));
    list.insert(0, entry);
    list.truncate(REMEMBERED);
}

/// What a lane's data, in registers from `first` on, holds if it is taken as floats of one kind.
fn specials_in(
    registers: &Registers,
    first: OperandWord,
    lane: usize,
    bytes: u8,
    kind: Type,
) -> impl Iterator<Item = Special> {
    let dword = move |index: usize| u64::from(registers.lane(first.plus(index), lane));
    let part = move |index: usize| match kind {
        Type::F16 => dword(index / 2) >> (16 * (index % 2)),
        Type::F32 => dword(index),
        _ => dword(2 * index) | dword(2 * index + 1) << 32,
    };
    let size = if kind == Type::F16 { 2 } else { 4 * kind.dwords() };
    (0..usize::from(bytes) / size).filter_map(move |index| Special::of(kind, part(index)))
}

#[inline(never)]
fn note_loaded(registers: &Registers, op: &Op, checking: &mut Checking<'_>) {
    let first = op.results[0];
    let bytes = access_of(op).bytes;
    let mask = if bytes == 2 { 0x7c00 } else { 0x7f80_0000 };
    let has_any = |dword: usize| {
        registers
            .all_lanes(first.plus(dword))
            .iter()
            .fold(false, |any, it| any | (it & mask == mask))
    };
    if !(0..usize::from(bytes).div_ceil(4)).any(has_any) {
        return;
    }
    let specials = checking.wave.specials.get_or_insert_with(Specials::new);
    for (lane, kind) in lanes_of(registers.exec())
        .flat_map(|lane| [Type::F16, Type::F64, Type::F32].map(|kind| (lane, kind)))
    {
        for value in specials_in(registers, first, lane, bytes, kind) {
            remember(&mut specials.0[lane].loaded, value, |other| *other == value);
        }
    }
}

#[cold]
fn note(registers: &Registers, op: &Op, function: &Function, checking: &mut Checking<'_>) {
    let specials = checking.wave.specials.get_or_insert_with(Specials::new);
    for lane in lanes_of(registers.exec()) {
        let Some(value) = Special::in_lane(registers, function.result, &op.results, lane) else {
            continue;
        };
        let argument = |index: usize| {
            Special::in_lane(registers, function.arguments[index], &op.sources[2 * index..], lane)
        };
        let made = &mut specials.0[lane].made;
        let mut inputs = (op.immediate as usize..4).filter_map(argument);
        let inherited =
            inputs.clone().find_map(|input| made.iter().find(|made| made.value == input).copied());
        let depth = checking.wave.calls.depth();
        let entry = match inherited {
            Some(origin) => Made { value, ..origin },
            None if inputs.any(|input| input.is_nan() || !value.is_nan()) => continue,
            None => Made { value, pc: op.pc, began_as_nan: value.is_nan(), depth, caller: None },
        };
        remember(made, entry, |other| other.value == value);
    }
}

/// Reports a store, or an atomic operation, of a value that was noted.
#[cold]
pub fn check_stored(registers: &Registers, op: &Op, access: Access, checking: &mut Checking<'_>) {
    let (Some(specials), true) = (&checking.wave.specials, op.sources[4].is_row()) else { return };
    for lane in lanes_of(registers.exec()) {
        let LaneSpecials { made, loaded } = &specials.0[lane];
        let is_stored = |value: Special| {
            specials_in(registers, op.sources[4], lane, access.bytes, value.kind)
                .any(|it| it == value)
        };
        let Some(made) =
            made.iter().find(|made| !loaded.contains(&made.value) && is_stored(made.value))
        else {
            continue;
        };
        let caller = made.caller;
        checking.knowledge.report(
            FindingKind::NotFinite,
            [made.pc, caller.unwrap_or(made.pc)].map(|pc| Site { pc, callers: 0 }),
            || {
                let finding = Finding::NotFinite {
                    is_nan: made.value.is_nan(),
                    began_as_nan: made.began_as_nan,
                    usage: if access.kind == Kind::Store { Usage::Store } else { Usage::Atomic },
                };
                let stack = std::iter::once(made.pc).chain(caller).collect();
                CheckFailure::new(op.pc, 1 << lane, None, finding)
                    .with_place(PlaceRole::Produced, stack)
            },
        );
    }
}

impl Specials {
    /// What a function has made and does not return has been thrown away.
    #[inline(never)]
    pub fn leave_function(&mut self, registers: &Registers, return_address: u64, depth: usize) {
        const RESULT_BYTES: u8 = 16;
        for lane in lanes_of(registers.exec()) {
            self.0[lane].made.retain_mut(|made| {
                if made.depth <= depth {
                    return true;
                }
                made.depth = depth;
                made.caller = Some(return_address.wrapping_sub(4));
                specials_in(
                    registers,
                    OperandWord::row(row::VECTOR),
                    lane,
                    RESULT_BYTES,
                    made.value.kind,
                )
                .any(|it| it == made.value)
            });
        }
    }
}

handlers! {
    /// Follows a load, with the same operands.
    pub(crate) fn note_loaded_specials(registers, op, context) {
        if let Some(checking) = &mut context.checking
            && !super::accesses::is_on_stack(registers, &op)
        {
            note_loaded(registers, &op, checking);
        }
        op.proceed(registers, context)
    }

    /// Follows a trial run of a function, with the same operands. The immediate is the first
    /// argument that counts.
    pub(crate) fn note_specials(registers, op, context) {
        if let (Detail::Followed(function), Some(checking)) = (&op.detail, &mut context.checking) {
            let infinity = Special::infinity(function.result).unwrap_or(0);
            let (top, exponent) = if infinity >> 32 != 0 { (1, (infinity >> 32) as u32) } else { (0, infinity as u32) };
            let dwords = &registers.rows[op.results[top].index()].0;
            if dwords.iter().fold(false, |any, dword| any | (dword & exponent == exponent)) {
                note(registers, &op, function, checking);
            }
        }
        op.proceed(registers, context)
    }
}
