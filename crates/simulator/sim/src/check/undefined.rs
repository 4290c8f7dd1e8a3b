//! Follows unwritten bits through a wave's registers, to the instruction that computes with them.

use super::{Checking, EarlierAccess};
use crate::CheckFailure;
use crate::exec::control::handlers;
use crate::exec::lanewise::{Function, Type};
use crate::exec::{Context, Cursor, Detail, Exit, Op, Place};
use crate::registers::{RegisterFile, Registers, lanes_of};
use crate::scratch::Scratch;
use wb_target::{Address, Finding, FindingKind, PlaceRole, Usage};

/// A bit is set wherever the wave's own registers or private memory hold an unwritten bit.
pub struct Shadow {
    pub registers: RegisterFile,
    pub scratch: Scratch,
    /// For each lane, the last unwritten memory that it loaded.
    pub origins: Vec<Option<(Address, EarlierAccess)>>,
}

impl Shadow {
    pub fn new(private_limit: u32) -> Shadow {
        let mut scratch = Scratch::default();
        scratch.reset(private_limit);
        Shadow { registers: RegisterFile::zeroed(), scratch, origins: vec![None; 64] }
    }

    pub fn get(&self, place: Place, lane: usize) -> u32 {
        if place.as_constant().is_some() { 0 } else { self.registers.lane(place, lane) }
    }

    fn is_clean(&self, place: Place) -> bool {
        place.as_constant().is_some()
            || self.registers.all_lanes(place).iter().fold(0, |any, bits| any | bits) == 0
    }

    fn clear(&mut self, place: Place, lanes: u64) {
        if !self.is_clean(place) {
            lanes_of(if place.is_row() { lanes } else { 1 })
                .for_each(|lane| self.registers.set_lane(place, lane, 0));
        }
    }
}

impl Checking<'_> {
    pub fn report_undefined(&mut self, pc: u64, lane: usize, lanes: u64, usage: Usage) {
        let origins = self.wave.shadow.as_ref().map(|shadow| &shadow.origins);
        let origin =
            origins.and_then(|origins| origins[lane].as_ref().or(origins.iter().flatten().next()));
        self.knowledge.report(FindingKind::Uninitialised, (pc, pc), || {
            let address = origin.map(|origin| origin.0);
            let failure = CheckFailure::new(pc, lanes, address, Finding::Uninitialised { usage });
            match origin {
                Some((_, load)) => failure.with_place(PlaceRole::Loaded, vec![load.pc]),
                None => failure,
            }
        });
    }
}

/// The bits of one lane's result that depend on unwritten ones, found by trying other values in
/// their place.
fn dependent_bits(
    registers: &Registers,
    shadow: &Shadow,
    op: &Op,
    function: &Function,
    lane: usize,
) -> [u32; 2] {
    let unwritten = |index: usize, dword: usize| match function.arguments[index] {
        Type::None | Type::Flag => 0,
        kind => {
            shadow.get(op.sources[2 * index + dword], lane)
                & if kind.is_half() { 0xffff } else { u32::MAX }
        }
    };
    let unwritten: [[u32; 2]; 4] =
        std::array::from_fn(|index| [unwritten(index, 0), unwritten(index, 1)]);
    if unwritten == [[0; 2]; 4] {
        return [0; 2];
    }
    if function.result == Type::None {
        return [u32::MAX; 2];
    }
    let with = |filling: u32| {
        let dword = |index: usize, dword: usize| {
            registers.lane(op.sources[2 * index + dword], lane) & !unwritten[index][dword]
                | filling & unwritten[index][dword]
        };
        let argument = |index: usize| match function.arguments[index] {
            Type::Flag => [
                (registers.get_pair(op.sources[2 * index], op.sources[2 * index + 1]) >> lane & 1)
                    as u32,
                0,
            ],
            _ => [dword(index, 0), dword(index, 1)],
        };
        (function.one_lane)(std::array::from_fn(argument)).0
    };
    let (zeros, ones, large) = (with(0), with(u32::MAX), with(0x7e7e_7e7e));
    [0, 1].map(|dword| zeros[dword] ^ ones[dword] | zeros[dword] ^ large[dword])
}

#[inline(never)]
fn follow(registers: &Registers, op: &Op, checking: &mut Checking<'_>) {
    let (Detail::Followed(function), Some(shadow)) = (&op.detail, &mut checking.wave.shadow) else {
        return;
    };
    let exec = registers.exec();
    if op.sources.iter().all(|&place| shadow.is_clean(place)) {
        return op.results.iter().for_each(|&place| shadow.clear(place, exec));
    }
    let mut first_use = None;
    for lane in lanes_of(if function.is_vector { exec } else { 1 }) {
        let mut bits = dependent_bits(registers, shadow, op, function, lane);
        // A compiler may add a byte or a short together with the padding above it, and then drop
        // the upper bits.
        let is_narrow = || {
            let low_words = op.sources.iter().step_by(2).map(|&place| shadow.get(place, lane));
            matches!(function.result, Type::U16 | Type::U32)
                && low_words.fold(bits[0], |any, word| any | word) & 0xff == 0
        };
        if function.computes && bits != [0; 2] && !is_narrow() {
            (first_use, bits) = (first_use.or(Some(lane)), [0; 2]);
        }
        shadow.registers.set_lane(op.results[0], lane, bits[0]);
        shadow.registers.set_lane(op.results[1], lane, bits[1]);
    }
    op.results[2..].iter().for_each(|&place| shadow.clear(place, exec));
    if let Some(lane) = first_use {
        let usage =
            if function.result == Type::None { Usage::Comparison } else { Usage::Arithmetic };
        checking.report_undefined(
            op.pc,
            lane,
            if function.is_vector { 1 << lane } else { exec },
            usage,
        );
    }
}

#[inline(never)]
fn forget(registers: &Registers, op: &Op, checking: &mut Checking<'_>) {
    let Some(shadow) = &mut checking.wave.shadow else { return };
    op.results.iter().for_each(|&place| shadow.clear(place, registers.exec()));
    (1..op.immediate as usize).for_each(|dword| shadow.clear(op.results[0].plus(dword), u64::MAX));
}

handlers! {
    /// Comes before a lane function, with the same operands.
    pub(crate) fn follow_function(registers, op, context) {
        if let Some(checking) = &mut context.checking {
            follow(registers, &op, checking);
        }
        op.proceed(registers, context)
    }

    /// Comes before any other operation, whose results count as written. The immediate is their
    /// number, if that is more than two.
    pub(crate) fn forget_results(registers, op, context) {
        if let Some(checking) = &mut context.checking {
            forget(registers, &op, checking);
        }
        op.proceed(registers, context)
    }
}
