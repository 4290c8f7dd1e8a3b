//! Keeps each access within the array that its place in the source names.
//!
//! Machine code does not say which variable an address was made from, and an optimiser may give one
//! instruction the place of another. So an instruction is held to its array only once it has been
//! seen within it, or right beside it.

use std::collections::HashMap;
use std::ops::Range;

use wb_target::{Address, AddressSpace, Bounds, BoundsOf};

use super::{Checking, Site};
use crate::exec::access::{Kind, Space, access_of};
use crate::exec::{Context, Op};
use crate::registers::Registers;

/// In an operation's hint: it names no array, whatever runs it.
const NAMELESS: u32 = u32::MAX;

/// What the program's debug information and source say of its instructions.
pub trait SourceLookup: Send + Sync {
    /// The array that the instruction's expression subscripts.
    fn array_at(&self, place: &WaveAt<'_>) -> Subscript;
    /// Whether the expression reads a number, rather than copying something that may have padding.
    fn reads_number_at(&self, pc: u64) -> bool;
}

/// A wave that is about to run an instruction.
pub struct WaveAt<'a> {
    /// The instruction, then its callers.
    pub stack: &'a [u64],
    pub kernel: u64,
    pub lanes: u32,
    pub scalars: &'a [u32],
    /// For each caller in `stack`, the scalars that had other values there.
    pub callers_scalars: &'a [[(usize, u32); 2]],
    pub is_atomic: bool,
}

pub enum Subscript {
    /// The expression is no subscript of an array.
    None,
    /// It is, but the array's place is not known in this kernel or for this caller.
    Unplaced,
    Array {
        start: Address,
        /// `None` for the shared array that the launch gives a size.
        size: Option<u64>,
        has_numbers: bool,
        /// The instruction does not just have the place of the one before it.
        has_own_place: bool,
    },
}

/// The kernel, the callers and the stack pointer: all that an array's place depends on.
type Circumstances = (u64, u16, u32);

struct Entry {
    circumstances: Circumstances,
    /// `None` once the instruction is not to be held to anything.
    array: Option<(AddressSpace, Range<u64>)>,
    is_trusted: bool,
    /// How near to the array it must come to be trusted.
    margin: u64,
}

/// What one executor knows. An operation's hint is the index of its latest entry, plus one.
#[derive(Default)]
pub struct Subscripts {
    entries: Vec<Entry>,
    /// By an operation's pc and offset, since an instruction may make two accesses.
    indices: HashMap<(u64, u64, Circumstances), u32>,
}

impl Checking<'_> {
    #[inline(always)]
    fn circumstances(&self) -> Circumstances {
        let frame = &self.wave.calls.innermost;
        (self.group.kernel, frame.callers, frame.stack_pointer)
    }

    /// The entry that the operation's hint names, if it still applies.
    #[inline(always)]
    fn latest_entry(&self, op: &Op) -> Option<&Entry> {
        let entry =
            self.knowledge.subscripts.entries.get(op.region_hint.get().wrapping_sub(1) as usize)?;
        (entry.circumstances == self.circumstances()).then_some(entry)
    }

    #[inline(always)]
    fn subscript(
        &mut self,
        registers: &Registers,
        op: &Op,
        context: &Context<'_>,
    ) -> Option<&mut Entry> {
        if op.region_hint.get() == NAMELESS {
            return None;
        }
        if self.latest_entry(op).is_none() {
            op.region_hint.set(self.look_up_subscript(
                registers,
                op,
                context,
                self.circumstances(),
            ));
        }
        self.knowledge.subscripts.entries.get_mut(op.region_hint.get() as usize - 1)
    }

    #[cold]
    fn look_up_subscript(
        &mut self,
        registers: &Registers,
        op: &Op,
        context: &Context<'_>,
        circumstances: Circumstances,
    ) -> u32 {
        let key = (op.pc, op.immediate, circumstances);
        let access = access_of(op);
        if let Some(&index) = self.knowledge.subscripts.indices.get(&key) {
            return index;
        }
        let Some(source) = &self.checker.source else { return NAMELESS };
        let place = WaveAt {
            stack: &self.checker.backtrace(Site { pc: op.pc, callers: circumstances.1 }),
            kernel: self.group.kernel,
            lanes: context.lanes as u32,
            scalars: &registers.scalars[..128],
            callers_scalars: &self.wave.calls.callers_registers(),
            is_atomic: matches!(access.kind, Kind::Atomic(_)),
        };
        let mut entry = Entry { circumstances, array: None, is_trusted: false, margin: 0 };
        match source.array_at(&place) {
            Subscript::None => return NAMELESS,
            Subscript::Unplaced => {}
            Subscript::Array { start, size, has_numbers, has_own_place } => {
                let end = start.offset + size.unwrap_or(u32::MAX.into());
                entry.array = Some((start.space, start.offset..end));
                let is_merged = || {
                    super::dataflow::fetch(context, op.pc).is_none_or(|it| it.has_two_addresses())
                };
                entry.margin = match access.space {
                    _ if !has_numbers => 0,
                    // Unoptimised code has true places.
                    Space::Generic => size.unwrap_or(0),
                    _ if !has_own_place || is_merged() => 0,
                    _ => access.bytes.into(),
                };
            }
        }
        let subscripts = &mut self.knowledge.subscripts;
        subscripts.entries.push(entry);
        subscripts.indices.insert(key, subscripts.entries.len() as u32);
        subscripts.entries.len() as u32
    }

    /// The part of shared memory within which an access needs no closer look.
    #[inline(always)]
    pub(super) fn shared_range_for(&self, op: &Op) -> Range<u64> {
        if op.region_hint.get() == NAMELESS {
            return 0..u64::MAX;
        }
        match self.latest_entry(op) {
            Some(Entry { array: Some((_, range)), is_trusted: true, .. }) => range.clone(),
            Some(Entry { array: None, .. }) => 0..u64::MAX,
            _ => 0..0,
        }
    }

    /// The array that an access, which stretches from the start of `span` to its end, has left.
    #[inline(always)]
    pub(super) fn array_overrun(
        &mut self,
        registers: &Registers,
        op: &Op,
        context: &Context<'_>,
        (space, span): (AddressSpace, Range<u64>),
    ) -> Option<Bounds> {
        let entry = self.subscript(registers, op, context)?;
        let (array_space, mut array) = entry.array.clone()?;
        if array_space == AddressSpace::Local {
            array.end = array.end.min(context.dispatch.local_size().into()).max(array.start);
        }
        let size = array.end - array.start;
        let is_within =
            |margin: u64| span.start < array.end + margin && array.start < span.end + margin;
        entry.is_trusted |= is_within(entry.margin);
        let has_left = span.start < array.start || span.end > array.end;
        // The optimiser may join the accesses of two small arrays that are neighbours.
        let access = access_of(op);
        let may_be_joined = has_left
            && access.space == Space::Local
            && access.bytes > 4
            && span.end - span.start == access.bytes.into()
            && is_within(0);
        if space != array_space || !entry.is_trusted || may_be_joined {
            entry.array = None;
            return None;
        }
        has_left.then_some(Bounds { of: BoundsOf::Variable, start: array.start, size })
    }
}
