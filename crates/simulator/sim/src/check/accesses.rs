//! Checks one memory operation, just before it takes effect.

use std::sync::Arc;

use wb_target::{
    AccessKind, Address, AddressSpace, Bounds, BoundsOf, Finding, FindingKind, PlaceRole, Usage,
};

use super::allocations::{Block, poison};
use super::pages::PAGE_BYTES;
use super::races::{Cell, Observer, Stamp, flag};
use super::undefined::Shadow;
use super::{Checking, EarlierAccess, lock};
use crate::CheckFailure;
use crate::exec::access::{self, Access, Kind, Space, access_of};
use crate::exec::atomic::Atomic;
use crate::exec::control::handlers;
use crate::exec::footprint::Footprint;
use crate::exec::{Context, Cursor, Exit, Op, Place};
use crate::lower::mode;
use crate::registers::{Registers, lanes_of, slot};

/// One lane's access, as a bit for each of its up to 64 bytes.
type ByteMask = u64;

/// Each byte of a dword as all ones or all zeros, by the low four bits of `bytes`.
fn spread(bytes: ByteMask) -> u32 {
    u32::from_le_bytes([0, 1, 2, 3].map(|byte| if bytes >> byte & 1 != 0 { 0xff } else { 0 }))
}

struct Inspection<'a, 'c> {
    registers: &'a mut Registers,
    op: &'a Op,
    context: &'a Context<'c>,
    access: Access,
    observer: Observer,
    /// Whether a value that it reads may be another wave's signal.
    acquires: bool,
}

/// What checking one dword's cell turned up.
#[derive(Default)]
struct Verdict {
    rival: Option<(Stamp, bool)>,
    unwritten: ByteMask,
}

impl Inspection<'_, '_> {
    fn reported_lanes(&self, lane: usize) -> u64 {
        if self.access.is_scalar { self.registers.exec() } else { 1 << lane }
    }

    fn failure(&self, lane: usize, address: Address, finding: Finding) -> CheckFailure {
        CheckFailure::new(self.op.pc, self.reported_lanes(lane), Some(address), finding)
    }

    fn earlier(&self, stamp: Stamp) -> EarlierAccess {
        let dispatch = self.context.dispatch;
        let block = dispatch.group_position((stamp.wave >> 5).into());
        let item = dispatch
            .place(block, stamp.wave as usize & 31)
            .work_item(self.context.lanes as u32, stamp.lane.into());
        EarlierAccess {
            pc: dispatch.entry().wrapping_add_signed(stamp.pc.into()),
            block,
            thread: item.thread_index,
        }
    }

    fn data_byte(&self, lane: usize, byte: usize) -> u8 {
        self.registers.lane(self.op.sources[4].plus(byte / 4), lane).to_le_bytes()[byte % 4]
    }

    /// Whether a store leaves memory as it is.
    #[cold]
    fn changes_nothing(&self, lane: usize, address: Address) -> bool {
        let old = &mut [0; 64][..self.access.bytes.into()];
        access::read(self.context, lane, address, old).is_some()
            && (0..old.len()).all(|byte| old[byte] == self.data_byte(lane, byte))
    }

    /// Whether a lane stores something else than an earlier lane of the same instruction did at the
    /// same address.
    #[cold]
    fn contradicts(&self, lane: usize, other: usize, address: Address) -> bool {
        access::target(self.registers, self.op, self.context, other).address == address
            && (0..self.access.bytes.into())
                .any(|byte| self.data_byte(lane, byte) != self.data_byte(other, byte))
    }

    /// `bytes` are those of the cell that are touched, and `stored` those of them that get a
    /// written value.
    #[inline(always)]
    fn touch(
        &mut self,
        cell: &mut Cell,
        lane: usize,
        address: Address,
        bytes: u8,
        stored: u8,
    ) -> Verdict {
        let stamp = &mut self.observer.stamp;
        (stamp.lane, stamp.flags) = (lane as u8, stamp.flags & !flag::BYTES | bytes);
        let (mut stamp, previous) = (*stamp, cell.write);
        let mut verdict = Verdict { rival: None, unwritten: (bytes & !cell.written).into() };
        if !self.access.writes() {
            verdict.rival = cell.read(&self.observer).map(|write| (write, true));
        } else {
            verdict.rival = cell.rival_of_write(&self.observer);
            if self.access.kind == Kind::Store {
                if verdict.rival.is_some()
                    && verdict.unwritten == 0
                    && self.changes_nothing(lane, address)
                {
                    stamp.flags |= if verdict.rival.take().is_some_and(|rival| rival.1) {
                        flag::HARMLESS
                    } else {
                        0
                    };
                }
                if previous.moment == stamp.moment
                    && stamp.flags & flag::HARMLESS == 0
                    && self.contradicts(lane, previous.lane.into(), address)
                {
                    verdict.rival = Some((previous, true));
                }
            }
            (cell.write, cell.written) = (stamp, cell.written & !bytes | stored);
        }
        if self.acquires && previous.wave != stamp.wave {
            self.observer.clock.acquire(&previous);
        }
        verdict
    }

    /// Checks an access as far as it lies within `cells`, which begin at the dword of address
    /// `base`.
    #[inline(always)]
    fn touch_all(
        &mut self,
        cells: &mut [Cell],
        base: u64,
        lane: usize,
        address: Address,
        undefined: ByteMask,
    ) -> Verdict {
        let (first, skew) = ((address.offset - base) as usize / 4, address.offset as usize % 4);
        if self.access.bytes == 4 && skew == 0 {
            return self.touch(
                &mut cells[first],
                lane,
                address,
                flag::BYTES,
                !undefined as u8 & flag::BYTES,
            );
        }
        let all = u128::from(u64::MAX >> (64 - self.access.bytes)) << skew;
        let (stored, mut result) = (all & !(u128::from(undefined) << skew), Verdict::default());
        let count = (skew + usize::from(self.access.bytes)).div_ceil(4);
        for (index, cell) in cells[first..].iter_mut().take(count).enumerate() {
            let part = |mask: u128| (mask >> (4 * index)) as u8 & flag::BYTES;
            let verdict = self.touch(cell, lane, address, part(all), part(stored));
            result.rival = result.rival.or(verdict.rival);
            result.unwritten |= (u128::from(verdict.unwritten) << (4 * index) >> skew) as u64;
        }
        result
    }

    fn block_at(&self, checking: &mut Checking<'_>, address: Address) -> Option<Arc<Block>> {
        let is_global = address.space == AddressSpace::Global;
        let index = is_global
            .then(|| checking.knowledge.find_block(address.offset, self.context.memory))??;
        Some(Arc::clone(&checking.knowledge.blocks[index]))
    }

    #[cold]
    fn report_race(
        &self,
        checking: &mut Checking<'_>,
        lane: usize,
        address: Address,
        (stamp, writes): (Stamp, bool),
    ) {
        let earlier = self.earlier(stamp);
        let allocation = self.block_at(checking, address).map(|block| block.allocation.id);
        checking.knowledge.report(FindingKind::Race, (self.op.pc, earlier.pc), || {
            let other = match writes {
                _ if stamp.flags & flag::ATOMIC != 0 => AccessKind::Atomic,
                true => AccessKind::Store,
                false => AccessKind::Load,
            };
            let EarlierAccess { pc, block, thread } = earlier;
            let finding = Finding::Race { access: self.access.describe(), other, block, thread };
            let failure = self.failure(lane, address, finding);
            CheckFailure { allocation, ..failure.with_place(PlaceRole::OtherAccess, vec![pc]) }
        });
    }

    #[cold]
    fn report_stray(&self, checking: &mut Checking<'_>, lane: usize, address: Address) {
        let access = self.access.describe();
        let (finding, allocation) = match self.block_at(checking, address) {
            Some(block) => {
                let allocations = lock(&checking.checker.allocations);
                let (finding, id) = allocations.explain(&block, address.offset, access);
                (finding, Some(id))
            }
            None => {
                let size = self.context.dispatch.local_size().into();
                let bounds = Bounds { of: BoundsOf::SharedMemory, start: 0, size };
                (Finding::OutOfBounds { access, bounds }, None)
            }
        };
        let kind = finding.kind();
        let failure = || CheckFailure { allocation, ..self.failure(lane, address, finding) };
        checking.knowledge.report(kind, (self.op.pc, self.op.pc), failure);
    }

    /// Which of the bytes that a lane stores were themselves never written.
    fn undefined_data(&self, shadow: &Shadow, lane: usize) -> ByteMask {
        let is_undefined = |byte: &usize| {
            shadow.get(self.op.sources[4].plus(byte / 4), lane).to_le_bytes()[byte % 4] == 0xff
        };
        (0..self.access.bytes.into()).filter(is_undefined).map(|byte| 1 << byte).sum()
    }

    /// Marks the registers that a lane loads into.
    fn mark_result(&self, shadow: &mut Shadow, lane: usize, unwritten: ByteMask) {
        for dword in 0..usize::from(self.access.bytes).div_ceil(4) {
            shadow.registers.set_lane(
                self.op.results[0].plus(dword),
                lane,
                spread(unwritten >> (4 * dword)),
            );
        }
    }

    /// Private memory only keeps the marks of what is stored there. Returns those that a load
    /// brings back.
    fn mirror_private(
        &self,
        shadow: &mut Shadow,
        lane: usize,
        address: u64,
        undefined: ByteMask,
    ) -> ByteMask {
        let marks = &mut [0; 64][..self.access.bytes.into()];
        if self.access.writes() {
            marks
                .iter_mut()
                .zip(0..)
                .for_each(|(mark, byte)| *mark = (undefined >> byte & 1) as u8);
            shadow.scratch.write(lane, address, marks);
            return 0;
        }
        shadow.scratch.read(lane, address, marks);
        marks.iter().zip(0..).map(|(&mark, byte)| u64::from(mark) << byte).sum()
    }

    /// The first look at a dword of a poisoned block settles whether something other than a wave
    /// has written it. So does every later look while it seems unwritten.
    fn settle(&self, cell: &mut Cell, address: u64, is_poisoned: bool) {
        let mut bytes = [0; 4];
        let readable = is_poisoned && self.context.memory.read(address, &mut bytes).is_ok();
        if !cell.is_known {
            (cell.written, cell.is_known) = (0, true);
        }
        if !readable
            || (u32::from_le_bytes(bytes) ^ poison(address)) & !spread(cell.written.into()) != 0
        {
            cell.written = flag::BYTES;
        }
    }

    /// `None` if the access is outside its block.
    #[inline(always)]
    fn touch_global(
        &mut self,
        checking: &mut Checking<'_>,
        lane: usize,
        address: Address,
        undefined: ByteMask,
    ) -> Option<Verdict> {
        // An unmapped address is about to fault.
        let Some(index) = checking.knowledge.find_block(address.offset, self.context.memory) else {
            return Some(Verdict::default());
        };
        let (block, dispatch, bytes) = (
            &*checking.knowledge.blocks[index],
            checking.group.dispatch,
            u64::from(self.access.bytes),
        );
        let (usable, end) = (block.usable(), address.offset.saturating_add(bytes));
        if address.offset < usable.start || end > usable.end {
            return None;
        }
        if self.access.writes() {
            checking.checker.begin_writing(block, dispatch);
        }
        let (number, base) =
            (address.offset / PAGE_BYTES, address.offset - address.offset % PAGE_BYTES);
        let mut page = block.page(number, dispatch);
        let cells = page.cells(false);
        let touched =
            (address.offset - base) as usize / 4..(end - base).min(PAGE_BYTES).div_ceil(4) as usize;
        for (cell, dword) in
            cells[touched.clone()].iter_mut().zip((address.offset & !3..).step_by(4))
        {
            if cell.written != flag::BYTES && (self.access.reads() || bytes < 4) {
                self.settle(cell, dword, block.is_poisoned);
            }
            cell.is_known = true;
        }
        let verdict = self.touch_all(cells, base, lane, address, undefined);
        if self.access.writes() && cells[touched].iter().any(|cell| cell.written != flag::BYTES) {
            block.doubt(number, dispatch);
        }
        Some(verdict)
    }

    #[inline(always)]
    fn touch_shared(
        &mut self,
        checking: &mut Checking<'_>,
        lane: usize,
        address: Address,
        undefined: ByteMask,
    ) -> Verdict {
        if self.access.writes() {
            checking.group.begin_writing();
        }
        let (number, end) =
            (address.offset / PAGE_BYTES, address.offset + u64::from(self.access.bytes));
        let pages = &mut checking.group.local[number as usize..];
        // Of an access that straddles two pages, the second learns only that it has been written.
        if let (Some(beyond @ 1..), true) =
            (end.checked_sub((number + 1) * PAGE_BYTES), self.access.writes())
        {
            pages[1].cells(true)[..beyond.div_ceil(4) as usize]
                .iter_mut()
                .for_each(|cell| cell.written = flag::BYTES);
        }
        self.touch_all(pages[0].cells(true), number * PAGE_BYTES, lane, address, undefined)
    }

    fn inspect(&mut self, checking: &mut Checking<'_>) {
        let (op, context, bytes) = (self.op, self.context, u64::from(self.access.bytes));
        let local_size = u64::from(context.dispatch.local_size());
        for lane in lanes_of(if self.access.is_scalar { 1 } else { self.registers.exec() }) {
            let target = access::target(self.registers, op, context, lane);
            let (address, mut undefined) = (target.address, 0);
            if let Some(shadow) = &checking.wave.shadow {
                undefined = if self.access.kind == Kind::Store {
                    self.undefined_data(shadow, lane)
                } else {
                    0
                };
                if op.sources[..4].iter().any(|&place| shadow.get(place, lane) != 0) {
                    checking.report_undefined(
                        op.pc,
                        lane,
                        self.reported_lanes(lane),
                        Usage::Address,
                    );
                }
            }
            let verdict = match address.space {
                AddressSpace::Local if address.offset.saturating_add(bytes) <= local_size => {
                    Some(self.touch_shared(checking, lane, address, undefined))
                }
                // A buffer's own bounds have made this access harmless.
                AddressSpace::Global if target.length < bytes as usize => Some(Verdict::default()),
                AddressSpace::Global => self.touch_global(checking, lane, address, undefined),
                AddressSpace::PrivateLane => {
                    let shadow = checking.wave.shadow.as_mut();
                    let unwritten = shadow.map_or(0, |shadow| {
                        self.mirror_private(shadow, lane, address.offset, undefined)
                    });
                    Some(Verdict { rival: None, unwritten })
                }
                _ => None,
            };
            let verdict = verdict.unwrap_or_else(|| {
                self.report_stray(checking, lane, address);
                Verdict::default()
            });
            if let Some(rival) = verdict.rival {
                self.report_race(checking, lane, address, rival);
            }
            if self.access.reads() && (verdict.unwritten != 0 || checking.wave.shadow.is_some()) {
                self.follow_load(checking, lane, address, verdict.unwritten);
            }
        }
    }

    #[cold]
    fn follow_load(
        &mut self,
        checking: &mut Checking<'_>,
        lane: usize,
        address: Address,
        mut unwritten: ByteMask,
    ) {
        self.registers.scalars[slot::HOLDS_UNDEFINED] = mode::HOLDS_UNDEFINED;
        let shadow = checking
            .wave
            .shadow
            .get_or_insert_with(|| Box::new(Shadow::new(self.context.scratch.limit())));
        if unwritten != 0 && address.space != AddressSpace::PrivateLane {
            shadow.origins[lane] = Some((address, self.earlier(self.observer.stamp)));
        }
        let computes = matches!(self.access.kind, Kind::Atomic(atomic) if atomic != Atomic::Swap);
        let is_used = computes && std::mem::take(&mut unwritten) != 0;
        self.mark_result(shadow, lane, unwritten);
        if is_used {
            checking.report_undefined(self.op.pc, lane, self.reported_lanes(lane), Usage::Atomic);
        }
    }
}

#[inline(always)]
pub fn stamp(op: &Op, context: &Context<'_>, checking: &Checking<'_>, time: u64) -> Stamp {
    Stamp {
        moment: time << 16 | u64::from(checking.group.dispatch as u16),
        wave: (checking.group_index as u32) << 5 | context.wave.1 as u32,
        pc: op.pc.wrapping_sub(context.dispatch.entry()) as i32,
        lane: 0,
        flags: if checking.wave.clock.has_fenced { flag::FENCED } else { 0 },
    }
}

/// Whether the lanes touch different places of shared memory. If that is volatile, it is data that
/// counts on lock-step, as in a reduction, rather than a signal to another wave.
fn is_of_shared_array(registers: &Registers, op: &Op, context: &Context<'_>) -> bool {
    let mut shared = lanes_of(registers.exec())
        .map(|lane| access::target(registers, op, context, lane).address)
        .take_while(|address| address.space == AddressSpace::Local);
    shared.next().is_some_and(|first| shared.any(|address| address != first))
}

#[inline(never)]
fn inspect<'c>(
    registers: &mut Registers,
    op: &Op,
    context: &Context<'c>,
    checking: &mut Checking<'c>,
) {
    let access = access_of(op);
    if access.space != Space::Local && checking.order.is_none() {
        checking.order = Some(lock(&checking.checker.order.0));
    }
    let (is_atomic, clock) = (matches!(access.kind, Kind::Atomic(_)), checking.wave.clock);
    let marks = [
        (is_atomic, flag::ATOMIC),
        (access.kind == Kind::Atomic(Atomic::CompareSwap), flag::COMPARES),
        (
            access.is_coherent && !is_atomic && !is_of_shared_array(registers, op, context),
            flag::HARMLESS,
        ),
    ];
    let mut stamp = stamp(op, context, checking, checking.checker.tick());
    stamp.flags |= marks.into_iter().filter(|mark| mark.0).map(|mark| mark.1).sum::<u8>();
    let acquires = if is_atomic {
        op.results[0] != Place::DISCARD
    } else {
        access.is_coherent && access.reads()
    };
    let observer = Observer {
        stamp,
        clock,
        barrier_time: checking.group.barrier_time,
        writes: access.writes(),
    };
    let mut inspection = Inspection { registers, op, context, access, observer, acquires };
    inspection.inspect(checking);
    checking.wave.clock = inspection.observer.clock;
}

/// Whether an access is known to be no fault without a look at each lane.
#[inline(always)]
fn is_cleared(
    registers: &Registers,
    op: &Op,
    context: &Context<'_>,
    checking: &mut Checking<'_>,
) -> bool {
    const KERNEL_ARGUMENTS: u64 = 4096;
    let access = access_of(op);
    let footprint = match access.space {
        _ if checking.wave.shadow.is_some() => return false,
        Space::Global if access.is_scalar => {
            let address = access::target(registers, op, context, 0).address.offset;
            if address.wrapping_sub(context.dispatch.launch().kernel_arguments) < KERNEL_ARGUMENTS
                && !access.writes()
            {
                return true;
            }
            Footprint::of_scalar(address, access.bytes.into())
        }
        _ if registers.exec() == 0 && !access.is_scalar => return true,
        _ => Footprint::measure(registers, op),
    };
    let Some(footprint) = &footprint else { return false };
    if footprint.space == AddressSpace::PrivateLane {
        return true;
    }
    // After a fence, any store may be a signal.
    let time = if checking.wave.clock.has_fenced && access.writes() {
        checking.checker.tick()
    } else {
        checking.checker.now()
    };
    let stamp = stamp(op, context, checking, time);
    let is_plain = !access.is_coherent && !matches!(access.kind, Kind::Atomic(_));
    is_plain && checking.clear_quickly(footprint, access.writes(), stamp, context)
}

/// Whether it is known without looking at the lanes that an access is of private memory.
#[inline(always)]
pub fn is_on_stack(registers: &Registers, op: &Op) -> bool {
    match access_of(op).space {
        Space::Private => true,
        Space::Buffer(_) => crate::exec::buffer::scratch_offset(registers, op).is_some(),
        _ => false,
    }
}

#[inline(never)]
fn check(registers: &mut Registers, op: &Op, context: &mut Context<'_>) {
    let access = access_of(op);
    let is_stack = is_on_stack(registers, op);
    let Some(mut checking) =
        context.checking.take_if(|checking| !is_stack || checking.wave.shadow.is_some())
    else {
        return;
    };
    if !context.level.vectorise(
        #[inline(always)]
        || is_cleared(registers, op, context, &mut checking),
    ) {
        inspect(registers, op, context, &mut checking);
    }
    if checking.wave.specials.is_some() && access.writes() && !is_stack {
        super::finite::check_stored(registers, op, access, &mut checking);
    }
    context.checking = Some(checking);
}

handlers! {
    /// Comes before a memory operation, with the same operands.
    pub(crate) fn check_access(registers, op, context) {
        check(registers, &op, context);
        op.proceed(registers, context)
    }

    pub(crate) fn note_fence(registers, op, context) {
        if let Some(checking) = &mut context.checking {
            checking.wave.clock.fence();
        }
        op.proceed(registers, context)
    }
}
