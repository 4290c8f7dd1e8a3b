//! Finds NaNs and infinities that arithmetic makes.
//!
//! Compiled division, the maths library and `a ? b : c` all make them in passing and then throw them away. So one is
//! only noted where it is made, and reported if its lane goes on to store it.

use super::{Checking, EarlierAccess, Finding, FindingKind};
use crate::exec::access::{Access, Kind};
use crate::exec::control::handlers;
use crate::exec::lanewise::{Function, Type};
use crate::exec::{Context, Cursor, Detail, Exit, Op, Place};
use crate::registers::{Registers, lanes_of};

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
        (bits & infinity == infinity).then(|| Special { kind, bits: bits & u64::MAX >> infinity.leading_zeros() })
    }

    fn in_lane(registers: &Registers, kind: Type, pair: &[Place], lane: usize) -> Option<Special> {
        Self::of(kind, u64::from(registers.lane(pair[0], lane)) | u64::from(registers.lane(pair[1], lane)) << 32)
    }

    fn is_nan(self) -> bool {
        Some(self.bits) != Self::infinity(self.kind)
    }
}

#[derive(Clone, Copy)]
struct Made {
    value: Special,
    /// The instruction that made the first of the values that this one comes from, and whether that was a NaN.
    pc: u64,
    began_as_nan: bool,
}

/// For each lane, what it has made, latest first.
pub struct Specials([Vec<Made>; 64]);

#[cold]
fn note(registers: &Registers, op: &Op, function: &Function, checking: &mut Checking<'_>) {
    let specials =
        checking.wave.specials.get_or_insert_with(|| Box::new(Specials(std::array::from_fn(|_| Vec::new()))));
    for lane in lanes_of(registers.exec()) {
        let Some(value) = Special::in_lane(registers, function.result, &op.results, lane) else { continue };
        let argument =
            |index: usize| Special::in_lane(registers, function.arguments[index], &op.sources[2 * index..], lane);
        let (made, mut inputs) = (&mut specials.0[lane], (op.immediate as usize..4).filter_map(argument));
        let inherited = inputs.clone().find_map(|input| made.iter().find(|made| made.value == input).copied());
        let entry = match inherited {
            Some(origin) => Made { value, ..origin },
            None if inputs.any(|input| input.is_nan() || !value.is_nan()) => continue,
            None => Made { value, pc: op.pc, began_as_nan: value.is_nan() },
        };
        made.retain(|other| other.value != value);
        made.insert(0, entry);
        made.truncate(REMEMBERED);
    }
}

/// Reports a store, or an atomic operation, of a value that was noted.
#[cold]
pub fn check_stored(registers: &Registers, op: &Op, access: Access, checking: &mut Checking<'_>) {
    let (Some(specials), true) = (&checking.wave.specials, op.sources[4].is_row()) else { return };
    for lane in lanes_of(registers.exec()).filter(|&lane| !specials.0[lane].is_empty()) {
        let dword = |index: usize| u64::from(registers.lane(op.sources[4].plus(index), lane));
        let holds = |made: &&Made| {
            let part = |index: usize| match made.value.kind {
                Type::F16 => dword(index / 2) >> (16 * (index % 2)),
                Type::F32 => dword(index),
                _ => dword(2 * index) | dword(2 * index + 1) << 32,
            };
            let size = if made.value.kind == Type::F16 { 2 } else { 4 * made.value.kind.dwords() };
            (0..usize::from(access.bytes) / size)
                .any(|index| Special::of(made.value.kind, part(index)) == Some(made.value))
        };
        let Some(made) = specials.0[lane].iter().find(holds) else { continue };
        let name = |is_nan: bool| if is_nan { "a NaN" } else { "an infinity" };
        checking.knowledge.report(FindingKind::NotFinite, (made.pc, made.pc), || {
            let usage = if access.kind == Kind::Store { "is stored" } else { "goes into an atomic operation" };
            let descent = if made.began_as_nan == made.value.is_nan() {
                String::new()
            } else {
                format!(" that comes from {}", name(made.began_as_nan))
            };
            Finding {
                kind: FindingKind::NotFinite,
                pc: op.pc,
                lanes: 1 << lane,
                address: None,
                description: format!("{}{descent} {usage}", name(made.value.is_nan())),
                allocation: None,
                earlier: Some(EarlierAccess { pc: made.pc, block: [0; 3], thread: [0; 3], writes: false }),
            }
        });
    }
}

handlers! {
    /// Follows a trial run of a function, with the same operands. The immediate is the first argument that counts.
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
