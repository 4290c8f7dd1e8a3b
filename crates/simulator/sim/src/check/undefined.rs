//! Follows undefined bits through a wave's registers, to where they come to matter.
//!
//! Code often computes with such a value and then drops the result, as the upper lanes of a
//! reduction do. So arithmetic only leaves a mark, and the finding comes when the result is stored,
//! compared or used as an address.

use std::collections::HashMap;

use wb_target::{Address, Finding, FindingKind, PlaceRole, Usage};

use super::{Checking, Site};
use crate::CheckFailure;
use crate::exec::control::handlers;
use crate::exec::lanewise::{Function, Type};
use crate::exec::{Context, Cursor, Detail, Exit, Op, OperandWord};
use crate::lower::mode;
use crate::registers::{RegisterFile, Registers, lanes_of, slot};
use crate::scratch::Scratch;

/// Where an undefined value comes from.
#[derive(Clone, Copy)]
pub struct Origin {
    /// `None` for an inactive lane.
    pub address: Option<Address>,
    /// The load or the shuffle.
    pub site: Site,
    pub first_use: Option<Site>,
}

/// Which bits of a dword are undefined and, if any is, the index of their origin.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub bits: u32,
    pub origin: u32,
}

/// The marks of a wave's registers and private memory: first their bits, then their origins.
pub struct Shadow {
    registers: [RegisterFile; 2],
    scratch: [Scratch; 2],
    origins: Vec<Origin>,
    /// A lane's later origin at the same places replaces its earlier one.
    indices: HashMap<(Site, Option<Site>, usize), u32>,
}

impl Shadow {
    fn new(private_limit: u32) -> Shadow {
        let mut scratch = Scratch::default();
        scratch.reset(private_limit);
        Shadow {
            registers: [RegisterFile::zeroed(), RegisterFile::zeroed()],
            scratch: [scratch.clone(), scratch],
            origins: Vec::new(),
            indices: HashMap::new(),
        }
    }

    pub fn get(&self, place: OperandWord, lane: usize) -> Mark {
        if place.as_constant().is_some() {
            return Mark::default();
        }
        Mark {
            bits: self.registers[0].lane(place, lane),
            origin: self.registers[1].lane(place, lane),
        }
    }

    pub fn set(&mut self, place: OperandWord, lane: usize, mark: Mark) {
        self.registers[0].set_lane(place, lane, mark.bits);
        self.registers[1].set_lane(place, lane, mark.origin);
    }

    /// The origin of the first of these places that has an undefined bit.
    pub fn origin_in(
        &self,
        places: impl IntoIterator<Item = OperandWord>,
        lane: usize,
    ) -> Option<Origin> {
        let mut marks = places.into_iter().map(|place| self.get(place, lane));
        marks.find(|mark| mark.bits != 0).map(|mark| self.origin(mark))
    }

    pub fn origin(&self, mark: Mark) -> Origin {
        self.origins[mark.origin as usize]
    }

    pub fn add_origin(&mut self, origin: Origin, lane: usize) -> u32 {
        let next = self.origins.len() as u32;
        let index = *self.indices.entry((origin.site, origin.first_use, lane)).or_insert(next);
        if index == next {
            self.origins.push(origin);
        }
        self.origins[index as usize] = origin;
        index
    }

    #[inline(always)]
    pub fn is_clean(&self, place: OperandWord) -> bool {
        if place.is_row() {
            return self.registers[0].rows[place.index()].0.iter().fold(0, |any, it| any | it) == 0;
        }
        self.get(place, 0).bits == 0
    }

    #[inline(always)]
    pub fn clear(&mut self, place: OperandWord, lanes: u64) {
        if !self.is_clean(place) {
            for lane in lanes_of(if place.is_row() { lanes } else { 1 }) {
                self.registers[0].set_lane(place, lane, 0);
            }
        }
    }

    /// The marks of up to a dword of private memory.
    pub fn read_private(&self, lane: usize, address: u64, bytes: usize) -> Mark {
        let mut bits = [0; 4];
        let mut origin = [0; 4];
        self.scratch[0].read(lane, address, &mut bits[..bytes]);
        self.scratch[1].read(lane, address & !3, &mut origin);
        Mark { bits: u32::from_le_bytes(bits), origin: u32::from_le_bytes(origin) }
    }

    pub fn write_private(&mut self, lane: usize, address: u64, bytes: usize, mark: Mark) {
        self.scratch[0].write(lane, address, &mark.bits.to_le_bytes()[..bytes]);
        if mark.bits != 0 {
            self.scratch[1].write(lane, address & !3, &mark.origin.to_le_bytes());
        }
    }

    /// Moves the marks of one aligned dword for lanes that have one address.
    #[inline(always)]
    pub fn move_private(
        &mut self,
        register: OperandWord,
        address: u64,
        lanes: u64,
        is_store: bool,
    ) {
        let row = self.scratch[0].row_at(address);
        if row.is_none_or(|row| row.0.iter().fold(0, |any, it| any | it) == 0)
            && self.is_clean(register)
        {
            return;
        }
        for (registers, scratch) in self.registers.iter_mut().zip(&mut self.scratch) {
            let Some(rows) = scratch.rows_up_to(address + 4) else { return };
            let kept = &mut rows[address as usize / 4].0;
            let held = &mut registers.rows[register.index()].0;
            let (from, to) = if is_store { (held, kept) } else { (kept, held) };
            lanes_of(lanes).for_each(|lane| to[lane] = from[lane]);
        }
    }
}

impl Checking<'_> {
    /// From the next instruction on, the wave runs code that follows its marks.
    pub(super) fn shadow(&mut self, registers: &mut Registers, private_limit: u32) -> &mut Shadow {
        registers.scalars[slot::HOLDS_UNDEFINED] = mode::HOLDS_UNDEFINED;
        self.wave.shadow.get_or_insert_with(|| Box::new(Shadow::new(private_limit)))
    }

    pub(super) fn report_undefined(&mut self, pc: u64, lanes: u64, origin: Origin, usage: Usage) {
        let (finding, role) = match origin.address {
            Some(_) if origin.first_use.is_some() => {
                (Finding::Uninitialised { usage: Usage::Arithmetic }, PlaceRole::Loaded)
            }
            Some(_) => (Finding::Uninitialised { usage }, PlaceRole::Loaded),
            None => (Finding::InactiveLane { usage }, PlaceRole::Shuffled),
        };
        let site = self.site(pc);
        let checker = self.checker;
        let first_use = origin.first_use.filter(|it| *it != site);
        let key = if origin.address.is_none() { origin.site } else { first_use.unwrap_or(site) };
        self.knowledge.report(finding.kind(), [key; 2], || {
            CheckFailure::new(pc, lanes, origin.address, finding)
                .with_place(role, checker.backtrace(origin.site))
                .with_place(
                    PlaceRole::FirstUsed,
                    first_use.map_or_else(Vec::new, |it| checker.backtrace(it)),
                )
        });
    }
}

/// The bits of one lane's result that depend on undefined ones, found by trying other values in
/// their place. Says too whether they have left their places in their bytes, which no repacking does.
fn dependent_bits(
    registers: &Registers,
    shadow: &Shadow,
    op: &Op,
    function: &Function,
    lane: usize,
) -> ([u32; 2], bool) {
    let unwritten = |index: usize, dword: usize| match function.arguments[index] {
        Type::None | Type::Flag => 0,
        kind => {
            shadow.get(op.sources[2 * index + dword], lane).bits
                & if kind.is_half() { 0xffff } else { u32::MAX }
        }
    };
    let unwritten: [[u32; 2]; 4] =
        std::array::from_fn(|index| [unwritten(index, 0), unwritten(index, 1)]);
    if unwritten == [[0; 2]; 4] {
        return ([0; 2], false);
    }
    if function.result == Type::None {
        return ([u32::MAX; 2], false);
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
    let zeros = with(0);
    let ones = with(u32::MAX);
    const LARGE: u32 = 0x7e7e_7e7e;
    let large = with(LARGE);
    let bits = [0, 1].map(|dword| zeros[dword] ^ ones[dword] | zeros[dword] ^ large[dword]);
    (bits, (large[0] ^ LARGE) & bits[0] != 0)
}

/// Gives the marks of one lane's result, or the origin of an unwritten value that it compares.
fn follow_lane(
    registers: &Registers,
    shadow: &mut Shadow,
    (op, function, site): (&Op, &Function, Site),
    lane: usize,
) -> Result<[Mark; 2], Origin> {
    let (mut bits, have_moved) = dependent_bits(registers, shadow, op, function, lane);
    let marks = op.sources.map(|place| shadow.get(place, lane));
    // Of the two sides of a selection, the one that is no fault yet gets the benefit of the doubt.
    let undefined = marks.iter().filter(|mark| mark.bits != 0);
    let is_used = |mark: &&Mark| shadow.origin(**mark).first_use.is_some();
    let source = undefined.max_by_key(|mark| is_used(mark) == function.computes);
    let (Some(&source), true) = (source, bits != [0; 2]) else { return Ok([Mark::default(); 2]) };
    let origin = shadow.origin(source);
    let mut index = source.origin;
    // A compiler may add a byte or a short together with the padding above it, and then drop the
    // upper bits.
    let low_words = marks.iter().step_by(2).fold(bits[0], |any, mark| any | mark.bits);
    let is_narrow = matches!(function.result, Type::U16 | Type::U32) && low_words & 0xff == 0;
    if function.computes && !is_narrow {
        if function.result == Type::None {
            // Inactive lanes read as zero, so only the choice of such a value does harm.
            return if origin.address.is_some() { Err(origin) } else { Ok([Mark::default(); 2]) };
        }
        bits = [u32::MAX; 2];
    }
    // A product with 2 becomes a shift.
    let is_arithmetic =
        if function.computes { !is_narrow } else { have_moved && source.bits == u32::MAX };
    if is_arithmetic && origin.first_use.is_none() && origin.address.is_some() {
        index = shadow.add_origin(Origin { first_use: Some(site), ..origin }, lane);
    }
    Ok(bits.map(|bits| Mark { bits, origin: index }))
}

#[inline(never)]
fn follow(registers: &Registers, op: &Op, checking: &mut Checking<'_>) {
    let site = checking.site(op.pc);
    let (Detail::Followed(function), Some(shadow)) = (&op.detail, &mut checking.wave.shadow) else {
        return;
    };
    let exec = registers.exec();
    if op.sources.iter().all(|&place| shadow.is_clean(place)) {
        return op.results.iter().for_each(|&place| shadow.clear(place, exec));
    }
    let mut compared = None;
    for lane in lanes_of(if function.is_vector { exec } else { 1 }) {
        let marks =
            follow_lane(registers, shadow, (op, function, site), lane).unwrap_or_else(|origin| {
                compared.get_or_insert((lane, origin));
                [Mark::default(); 2]
            });
        shadow.set(op.results[0], lane, marks[0]);
        shadow.set(op.results[1], lane, marks[1]);
    }
    op.results[2..].iter().for_each(|&place| shadow.clear(place, exec));
    if let Some((lane, origin)) = compared {
        let lanes = if function.is_vector { 1 << lane } else { exec };
        checking.report_undefined(op.pc, lanes, origin, Usage::Comparison);
    }
}

/// The trail ends here, so what has been computed from unwritten memory is reported now.
#[inline(never)]
fn forget(registers: &Registers, op: &Op, checking: &mut Checking<'_>) {
    let Some(shadow) = &mut checking.wave.shadow else { return };
    let mut computed = None;
    if !shadow.is_clean(op.sources[0]) {
        computed = lanes_of(registers.exec()).find_map(|lane| {
            let origin = shadow.origin_in([op.sources[0]], lane)?;
            origin.first_use.map(|_| (lane, origin))
        });
    }
    op.results.iter().for_each(|&place| shadow.clear(place, registers.exec()));
    (1..op.immediate as usize).for_each(|dword| shadow.clear(op.results[0].plus(dword), u64::MAX));
    if let Some((lane, origin)) = computed {
        checking.report_undefined(op.pc, 1 << lane, origin, Usage::Arithmetic);
    }
}

#[inline(never)]
fn shuffle(registers: &mut Registers, op: &Op, context: &mut Context<'_>) {
    let Some(checking) = &mut context.checking else { return };
    let exec = registers.exec();
    let offset = registers.get(op.sources[2]);
    let reach = op.immediate as u32;
    let addresses = registers.all_lanes(op.sources[1]);
    let source = |lane: usize| {
        (addresses[lane].wrapping_add(offset) >> 2 & reach | lane as u32 & !reach) as usize
    };
    let reads_all = registers.get(op.sources[3]) != 0
        || !checking.checker.kinds.contains(FindingKind::InactiveLane);
    let is_inactive = |lane: usize| !reads_all && exec >> source(lane) & 1 == 0;
    if checking.wave.shadow.is_none() && !lanes_of(exec).any(is_inactive) {
        return;
    }
    let origin = Origin { address: None, site: checking.site(op.pc), first_use: None };
    let shadow = checking.shadow(registers, context.scratch.limit());
    let undefined = Mark { bits: u32::MAX, origin: shadow.add_origin(origin, 0) };
    let offered: [Mark; 64] = std::array::from_fn(|lane| shadow.get(op.sources[0], lane));
    for lane in lanes_of(exec) {
        let mark = if is_inactive(lane) { undefined } else { offered[source(lane)] };
        shadow.set(op.results[0], lane, mark);
    }
}

handlers! {
    /// Comes before a `Pull`, with the same operands.
    pub(crate) fn follow_shuffle(registers, op, context) {
        let is_whole = registers.exec().count_ones() as usize == context.lanes;
        if !is_whole || registers.scalars[slot::HOLDS_UNDEFINED] != 0 {
            shuffle(registers, &op, context);
        }
        op.proceed(registers, context)
    }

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
