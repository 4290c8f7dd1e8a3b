//! Clears a plain access for all its lanes at once, where that takes no close look.
//!
//! Most reads are of memory that nothing is writing. Those are only listed, and the pages hear of
//! them when the first write comes: to the block in this dispatch, or to shared memory since the
//! last barrier.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;

use wb_target::{AccessKind, AddressSpace};

use super::accesses::stamp;
use super::block::Block;
use super::pages::{Actor, Clearance, PAGE_BYTES, Run};
use super::races::Stamp;
use super::{Checker, Checking, GroupChecks, Owner, lock};
use crate::exec::access::access_of;
use crate::exec::footprint::Footprint;
use crate::exec::simd::{Kernel, Simd};
use crate::exec::{Context, Cursor, Exit};
use crate::registers::{Registers, lanes_of};

/// How many reads are listed before the oldest are forgotten, and how many of those that are
/// scattered.
const LISTED: usize = 1 << 15;
const LISTED_SCATTERED: usize = 1 << 11;

/// An access, less the offsets of its lanes.
#[derive(Clone, Copy)]
pub struct Outline {
    stamp: Stamp,
    actor: Actor,
    base: u64,
    lanes: u64,
    bytes: u8,
    is_dense: bool,
    writes: bool,
}

/// The lanes whose offset is above that of the lane before by an amount that passes the test.
#[inline(always)]
fn by_neighbour(offsets: &[u32; 64], test: impl Fn(u32) -> bool) -> u64 {
    let mut before = [0; 64];
    let mut halves = [0u32; 2];
    before[1..].copy_from_slice(&offsets[..63]);
    for half in 0..2 {
        for lane in 0..32 {
            let gap = offsets[32 * half + lane].wrapping_sub(before[32 * half + lane]);
            halves[half] |= if test(gap) { 1 << lane } else { 0 };
        }
    }
    u64::from(halves[0]) | u64::from(halves[1]) << 32
}

impl Outline {
    #[inline(always)]
    fn wave_bit(&self) -> u32 {
        1 << (self.stamp.wave & 31)
    }

    /// Gives `visit` each run with the number of its page, until that returns false. Says whether
    /// it never did.
    #[inline(always)]
    fn all_runs(&self, offsets: &[u32; 64], mut visit: impl FnMut(u64, Run) -> bool) -> bool {
        let bytes = u32::from(self.bytes);
        let mut left = self.lanes;
        let (follows, repeats) = match self.is_dense {
            true => (left, 0),
            false => (
                by_neighbour(offsets, |gap| gap == bytes) & left,
                by_neighbour(offsets, |gap| gap == 0) & left,
            ),
        };
        while left != 0 {
            let first = left.trailing_zeros() as usize & 63;
            let offset = if self.is_dense { 0 } else { offsets[first] };
            let lanes = 1 + (follows >> first >> 1).trailing_ones() as usize;
            // Lanes that read the same bytes as their neighbour tell nothing new.
            let covered = lanes + (repeats >> (first + lanes - 1) >> 1).trailing_ones() as usize;
            left &= (u64::MAX << (first + covered - 1)) << 1;
            let start = self.base + u64::from(offset);
            for page in
                start / PAGE_BYTES..(start + lanes as u64 * u64::from(bytes)).div_ceil(PAGE_BYTES)
            {
                let stamp = Stamp { lane: first as u8, ..self.stamp };
                let offset = start.wrapping_sub(page * PAGE_BYTES) as i16;
                if !visit(
                    page,
                    Run {
                        stamp,
                        offset,
                        lanes: lanes as u8,
                        bytes: self.bytes,
                        writes: self.writes,
                    },
                ) {
                    return false;
                }
            }
        }
        true
    }
}

/// Reads that no page has heard of.
#[derive(Default)]
pub struct Reads {
    dispatch: u32,
    /// Each with the number of its offsets, unless it is dense.
    outlines: VecDeque<(Outline, usize)>,
    offsets: VecDeque<[u32; 64]>,
    /// The number of the first of `offsets`. A read whose offsets have gone is forgotten.
    first_offsets: usize,
    /// A bit for each wave's place in its group.
    waves: u32,
}

impl Reads {
    #[inline(always)]
    fn push(&mut self, outline: &Outline, offsets: &[u32; 64]) {
        let number = if outline.is_dense { 0 } else { self.keep(offsets) };
        self.push_numbered(outline, number);
    }

    #[inline(always)]
    fn push_numbered(&mut self, outline: &Outline, offsets_number: usize) {
        if self.outlines.len() >= LISTED {
            self.outlines.pop_front();
        }
        self.waves |= outline.wave_bit();
        self.outlines.push_back((*outline, offsets_number));
    }

    #[inline(always)]
    fn keep(&mut self, offsets: &[u32; 64]) -> usize {
        if self.offsets.len() >= LISTED_SCATTERED {
            self.offsets.pop_front();
            self.first_offsets += 1;
        }
        self.offsets.push_back(*offsets);
        self.first_offsets + self.offsets.len() - 1
    }

    /// For a loop over two tiles, which loads from each through one register, at many distances.
    #[inline(always)]
    fn push_repeating(&mut self, outline: &Outline, offsets: &[u32; 64]) {
        let count = self.offsets.len();
        for index in (count.saturating_sub(2)..count).rev() {
            let kept = &self.offsets[index];
            let mut difference = kept[63] ^ offsets[63];
            if difference == 0 {
                for lane in 0..64 {
                    difference |= kept[lane] ^ offsets[lane];
                }
            }
            if difference == 0 {
                return self.push_numbered(outline, self.first_offsets + index);
            }
        }
        self.push(outline, offsets);
    }

    pub fn is_empty(&self) -> bool {
        self.outlines.is_empty()
    }

    pub fn clear(&mut self) {
        self.outlines.clear();
        self.offsets.clear();
        self.waves = 0;
    }

    fn for_each_run(&self, wanted: impl Fn(u64) -> bool, mut visit: impl FnMut(u64, Run, Actor)) {
        for (outline, number) in self.outlines.iter().filter(|(it, _)| wanted(it.base)) {
            let scattered = self.offsets.get(number.wrapping_sub(self.first_offsets));
            let Some(offsets) = (if outline.is_dense { Some(&[0; 64]) } else { scattered }) else {
                continue;
            };
            outline.all_runs(offsets, |page, run| {
                visit(page, run, outline.actor);
                true
            });
        }
    }
}

impl GroupChecks {
    /// To be called before shared memory is written. The reads of the waves in `own` cannot race with
    /// that, and may stay listed.
    #[inline(always)]
    pub(super) fn begin_writing(&mut self, own: u32) {
        self.is_being_written = true;
        if self.reads.waves & !own != 0 {
            self.hand_reads_to_pages();
        }
    }

    #[inline(never)]
    fn hand_reads_to_pages(&mut self) {
        self.reads.for_each_run(
            |_| true,
            |page, run, actor| self.local[page as usize].add_read(run, actor, true),
        );
        self.reads.clear();
    }
}

impl Checker {
    /// To be called before a block is written.
    #[inline(always)]
    pub(super) fn begin_writing(&self, block: &Block, dispatch: u32) {
        if block.last_writer.load(SeqCst) < dispatch
            && block.last_writer.fetch_max(dispatch, SeqCst) < dispatch
        {
            self.hand_reads_to_pages(block, dispatch);
        }
    }

    #[inline(never)]
    fn hand_reads_to_pages(&self, block: &Block, dispatch: u32) {
        for reads in lock(&self.reads).iter() {
            let reads = lock(reads);
            let is_wanted = |address: u64| {
                reads.dispatch == dispatch && block.allocation.reserved.contains(&address)
            };
            reads.for_each_run(is_wanted, |page, run, actor| {
                block.page(page, dispatch).add_read(run, actor, false)
            });
        }
    }
}

/// Whether two lanes touch the same byte.
#[inline(always)]
fn overlaps_itself(footprint: &Footprint) -> bool {
    let Footprint { offsets, lanes, bytes, .. } = footprint;
    let later = lanes & (lanes - 1);
    let rises = |gap: u32| gap as i32 >= *bytes as i32;
    let is_one_stretch = (lanes >> lanes.trailing_zeros()).wrapping_add(1).count_ones() <= 1;
    if footprint.is_dense || is_one_stretch && by_neighbour(offsets, rises) & later == later {
        return false;
    }
    // Inactive lanes are put far from the others.
    let active = crate::exec::footprint::lane_masks(*lanes);
    let placed: [u32; 64] = std::array::from_fn(|lane| offsets[lane] | !active[lane]);
    let near =
        |own: u32| placed.iter().map(|other| u32::from(other.abs_diff(own) < *bytes)).sum::<u32>();
    lanes_of(*lanes).any(|lane| near(placed[lane]) > 1)
}

impl Checking<'_> {
    /// Whether the access has been noted and is no fault. If not, it is to be inspected lane by
    /// lane.
    #[inline(always)]
    pub(super) fn clear_quickly(
        &mut self,
        footprint: &Footprint,
        writes: bool,
        stamp: Stamp,
        context: &Context<'_>,
    ) -> bool {
        let Footprint { base, lanes, bytes, is_dense, .. } = *footprint;
        let actor = Actor::new(self.group_index, self.group.phase, context.wave.1);
        let outline = Outline { stamp, actor, base, lanes, bytes: bytes as u8, is_dense, writes };
        match footprint.space {
            _ if writes && overlaps_itself(footprint) => false,
            AddressSpace::Local => {
                self.clear_shared(&outline, footprint, context.dispatch.local_size().into())
            }
            _ => self.clear_global(&outline, footprint, context),
        }
    }

    #[inline(always)]
    fn clear_shared(&mut self, outline: &Outline, footprint: &Footprint, size: u64) -> bool {
        let group = &mut *self.group;
        group.settle_counts();
        let span = footprint.span();
        if span.end > size {
            return false;
        }
        let is_written = |lane: usize| {
            let start = span.start + u64::from(footprint.offsets[lane]);
            let mut dwords = (start & !3..start + u64::from(footprint.bytes)).step_by(4);
            dwords.all(|at| {
                group.local[(at / PAGE_BYTES) as usize].is_tagged_as_written(at % PAGE_BYTES)
            })
        };
        if outline.writes {
            group.begin_writing(outline.wave_bit());
        } else if !group.is_being_written
            && (group.is_all_written || lanes_of(footprint.lanes).all(is_written))
        {
            group.reads.push(outline, &footprint.offsets);
            return true;
        }
        outline.all_runs(
            &footprint.offsets,
            #[inline(always)]
            |page, run| group.local[page as usize].clear(run, outline.actor) == Clearance::Granted,
        )
    }

    #[inline(always)]
    fn clear_global(
        &mut self,
        outline: &Outline,
        footprint: &Footprint,
        context: &Context<'_>,
    ) -> bool {
        let span = footprint.span();
        let dispatch = self.group.dispatch;
        let memory = context.memory;
        let Some(index) = self.knowledge.find_block(span.start, memory) else { return false };
        let block = &*self.knowledge.blocks[index].block;
        let usable = &block.usable;
        if span.start < usable.start || span.end > usable.end.min(block.allocation.reserved.end) {
            return false;
        }
        let is_hosts = block.allocation.owner == Owner::Host;
        if let Some(operation) = &context.dispatch.facts().operation
            && (outline.is_dense || outline.writes || operation.has_company || is_hosts)
        {
            let kind = if outline.writes { AccessKind::Store } else { AccessKind::Load };
            let site =
                self.site(context.dispatch.entry().wrapping_add_signed(outline.stamp.pc.into()));
            let is_alone = outline.all_runs(
                &footprint.offsets,
                #[inline(always)]
                |page, run| {
                    let start = (page * PAGE_BYTES).wrapping_add_signed(run.offset.into());
                    let range = start..start + u64::from(run.lanes) * u64::from(run.bytes);
                    self.knowledge.note_use(index, operation, (range, kind), site).is_none()
                },
            );
            if !is_alone {
                return false;
            }
        }
        let block = &*self.knowledge.blocks[index].block;
        if outline.writes {
            self.checker.begin_writing(block, dispatch);
        } else if block.last_writer.load(SeqCst) < dispatch
            && block.is_all_written(footprint, dispatch, memory)
        {
            let mut reads = lock(&self.knowledge.reads);
            if std::mem::replace(&mut reads.dispatch, dispatch) != dispatch {
                reads.clear();
            }
            // A first writer on another thread may have come and looked at the list meanwhile.
            if block.last_writer.load(SeqCst) < dispatch {
                reads.push(outline, &footprint.offsets);
                return true;
            }
        }
        outline.all_runs(
            &footprint.offsets,
            #[inline(always)]
            |page, run| {
                let clearance = block.page(page, dispatch).clear(run, outline.actor);
                clearance == Clearance::Granted
                    || clearance == Clearance::Unwritten
                        && block.is_page_written(page, dispatch, memory)
            },
        )
    }
}

/// Stands for [`super::check_access`] before a plain load from shared memory, which is what tiled
/// kernels mostly do.
pub(crate) struct CheckSharedLoad;

impl Kernel for CheckSharedLoad {
    #[inline(always)]
    fn run<'a>(
        simd: impl Simd,
        registers: &mut Registers,
        op: Cursor<'a>,
        context: &mut Context<'_>,
    ) -> Exit<'a> {
        let bytes = access_of(&op).bytes;
        let lanes = registers.exec();
        let base = registers.get_pair(op.sources[2], op.sources[3]).wrapping_add(op.immediate);
        let (Some(checking), true) = (&mut context.checking, op.sources[0].is_row()) else {
            return super::check_access(registers, op, context);
        };
        let group = &checking.group;
        let allowed = checking.shared_range_for(&op);
        // The lowest offset that a lane may have, and how far above that it may be.
        let lowest = allowed.start.saturating_sub(base);
        let end = allowed.end.min(context.dispatch.local_size().into());
        let Some(limit) = end.checked_sub(base.saturating_add(lowest + u64::from(bytes))) else {
            return super::check_access(registers, op, context);
        };
        let offsets = &registers.rows[op.sources[0].index()].0;
        // Not a closure, which would be compiled without the level's features unless it were
        // inlined.
        let halves = offsets.as_chunks().0;
        let low = simd.rebase(halves[0], lowest as u32, limit as u32).1;
        let high = simd.rebase(halves[1], lowest as u32, limit as u32).1;
        let beyond = u64::from(low) | u64::from(high) << 32;
        if group.is_being_written || !group.is_all_written || beyond & lanes != 0 {
            return super::check_access(registers, op, context);
        }
        let actor = Actor::new(checking.group_index, group.phase, context.wave.1);
        checking.note_activity(op.pc, lanes, false);
        let stamp = context.checking.as_ref().map(|it| stamp(&op, context, it, it.checker.now()));
        if let (Some(checking), Some(stamp)) = (&mut context.checking, stamp) {
            let outline =
                Outline { stamp, actor, base, lanes, bytes, is_dense: false, writes: false };
            checking.group.reads.push_repeating(&outline, offsets);
        }
        op.proceed(registers, context)
    }
}
