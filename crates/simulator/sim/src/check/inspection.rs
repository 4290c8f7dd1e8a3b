//! Checks a memory operation lane by lane.

use std::ops::Range;
use std::time::Duration;

use wb_target::{
    AccessKind, Address, AddressSpace, Bounds, BoundsOf, Finding, FindingKind, PlaceRole, Usage,
};

use super::accesses::{data_registers, is_on_stack, scalar_lane, stamp};
use super::block::Block;
use super::pages::PAGE_BYTES;
use super::races::{Cell, Observer, Stamp, flag};
use super::streams::habit;
use super::undefined::{Mark, Origin};
use super::updates::Update;
use super::{Checking, Owner, Site, dataflow, lock};
use crate::CheckFailure;
use crate::exec::access::{self, Access, Kind, Space, Target, access_of};
use crate::exec::atomic::Atomic;
use crate::exec::{Context, Op, OperandWord};
use crate::registers::{Registers, lanes_of};

/// One lane's access, as a bit for each of its up to 64 bytes.
type ByteMask = u64;

/// Tensile, which generates rocBLAS's kernels, loads from this shared address to get zeros.
const TENSILE_ZERO_ADDRESS: u64 = 0xf0_0000;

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
    /// What it says of the launch, if it is of global memory.
    habits: u8,
}

/// What checking one dword's cell turned up.
#[derive(Default)]
struct Verdict {
    rival: Option<(Stamp, bool)>,
    unwritten: ByteMask,
    /// The wave's load of the place that this lane and an earlier one store the same value to.
    reread: Option<Stamp>,
    /// The bytes of this store that differ from what its rival seems to have stored.
    disputed: Option<Range<usize>>,
}

impl Inspection<'_, '_> {
    fn reported_lanes(&self, lane: usize) -> u64 {
        if self.access.is_scalar { self.registers.exec() } else { 1 << lane }
    }

    fn failure(&self, lane: usize, address: Address, finding: Finding) -> CheckFailure {
        CheckFailure::new(self.op.pc, self.reported_lanes(lane), Some(address), finding)
    }

    fn site_of(&self, stamp: Stamp) -> Site {
        let pc = self.context.dispatch.entry().wrapping_add_signed(stamp.pc.into());
        Site { pc, callers: stamp.callers }
    }

    fn report(&self, checking: &mut Checking<'_>, lane: usize, address: Address, finding: Finding) {
        let site = checking.site(self.op.pc);
        checking
            .knowledge
            .report(finding.kind(), [site; 2], || self.failure(lane, address, finding));
    }

    fn data_byte(&self, lane: usize, byte: usize) -> u8 {
        self.registers.lane(self.op.sources[4].plus(byte / 4), lane).to_le_bytes()[byte % 4]
    }

    /// Whether a store leaves these of its bytes as they are.
    #[cold]
    fn changes_nothing(&self, lane: usize, address: Address, part: Range<usize>) -> bool {
        let old = &mut [0; 64][..self.access.bytes.into()];
        access::read(self.context, lane, address, old).is_some()
            && part
                .take_while(|&byte| byte < old.len())
                .all(|byte| old[byte] == self.data_byte(lane, byte))
    }

    /// Whether a lane stores something else than an earlier lane of the same instruction did at the
    /// same address.
    #[cold]
    fn contradicts(&self, lane: usize, other: usize, address: Address) -> bool {
        access::target(self.registers, self.op, self.context, other).address == address
            && (0..self.access.bytes.into())
                .any(|byte| self.data_byte(lane, byte) != self.data_byte(other, byte))
    }

    /// `part` is the access's bytes in the cell. `bytes` are the cell's that are touched, and
    /// `stored` those of them that get a written value.
    #[inline(always)]
    fn touch(
        &mut self,
        cell: &mut Cell,
        lane: usize,
        address: Address,
        part: Range<usize>,
        (bytes, stored): (u8, u8),
    ) -> Verdict {
        let stamp = &mut self.observer.stamp;
        stamp.lane = if self.access.is_scalar { scalar_lane(self.registers) } else { lane } as u8;
        stamp.flags = stamp.flags & !flag::BYTES | bytes;
        let mut stamp = *stamp;
        let previous = cell.write;
        let mut verdict =
            Verdict { unwritten: (bytes & !cell.written).into(), ..Verdict::default() };
        if !self.access.writes() {
            verdict.rival = cell.read(&self.observer).map(|write| (write, true));
        } else {
            verdict.rival = cell.rival_of_write(&self.observer);
            if self.access.kind == Kind::Store {
                if verdict.rival.is_some()
                    && verdict.unwritten == 0
                    && self.changes_nothing(lane, address, part.clone())
                {
                    stamp.flags |= if verdict.rival.take().is_some_and(|rival| rival.1) {
                        flag::HARMLESS
                    } else {
                        0
                    };
                }
                if verdict.rival.is_some_and(|(_, writes)| writes) {
                    verdict.disputed = Some(part);
                }
                if previous.moment == stamp.moment
                    && stamp.flags & flag::HARMLESS == 0
                    && self.contradicts(lane, previous.lane.into(), address)
                {
                    verdict.rival = Some((previous, true));
                } else if previous.moment == stamp.moment && previous.flags & bytes != 0 {
                    verdict.reread = cell.own_read(&self.observer);
                }
            }
            cell.note_write(stamp);
            cell.written = cell.written & !bytes | stored;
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
        let first = (address.offset - base) as usize / 4;
        let skew = address.offset as usize % 4;
        if self.access.bytes == 4 && skew == 0 {
            return self.touch(
                &mut cells[first],
                lane,
                address,
                0..4,
                (flag::BYTES, !undefined as u8 & flag::BYTES),
            );
        }
        let all = u128::from(u64::MAX >> (64 - self.access.bytes)) << skew;
        let stored = all & !(u128::from(undefined) << skew);
        let mut result = Verdict::default();
        let count = (skew + usize::from(self.access.bytes)).div_ceil(4);
        for (index, cell) in cells[first..].iter_mut().take(count).enumerate() {
            let part = |mask: u128| (mask >> (4 * index)) as u8 & flag::BYTES;
            let verdict = self.touch(
                cell,
                lane,
                address,
                (4 * index).saturating_sub(skew)..4 * index + 4 - skew,
                (part(all), part(stored)),
            );
            if result.rival.is_none() {
                result.rival = verdict.rival;
                result.disputed = verdict.disputed;
            }
            result.reread = result.reread.or(verdict.reread);
            result.unwritten |= (u128::from(verdict.unwritten) << (4 * index) >> skew) as u64;
        }
        result
    }

    /// Adds where the block that a finding is in was allocated.
    fn with_history(&self, checking: &Checking<'_>, failure: CheckFailure) -> CheckFailure {
        let address = failure.fault.address.filter(|it| it.space == AddressSpace::Global);
        match address.and_then(|it| checking.checker.block_at(it.offset)) {
            Some(block) => block.add_history(failure),
            None => failure,
        }
    }

    /// Reports a race with an access at another site. `describe` is called only if that is news.
    fn report_between(
        &self,
        checking: &mut Checking<'_>,
        (kind, other): (FindingKind, Site),
        describe: impl FnOnce() -> CheckFailure,
    ) {
        let site = checking.site(self.op.pc);
        let was_free = checking.knowledge.pending.is_none();
        checking.knowledge.report(kind, [site, other], describe);
        if was_free && let Some(failure) = checking.knowledge.pending.take() {
            checking.knowledge.pending = Some(Box::new(self.with_history(checking, *failure)));
        }
    }

    #[cold]
    fn report_race(
        &self,
        checking: &mut Checking<'_>,
        lane: usize,
        address: Address,
        (stamp, writes): (Stamp, bool),
    ) {
        let site = self.site_of(stamp);
        let checker = checking.checker;
        let dispatch = self.context.dispatch;
        let is_runtimes = |pc: u64| dispatch.facts().runtime_code.iter().any(|it| it.contains(&pc));
        if is_runtimes(site.pc) && is_runtimes(self.op.pc) {
            return;
        }
        self.report_between(checking, (FindingKind::Race, site), || {
            let other = match writes {
                _ if stamp.is_atomic() => AccessKind::Atomic,
                true => AccessKind::Store,
                false => AccessKind::Load,
            };
            let block = dispatch.group_position(stamp.group().into());
            let place = dispatch.place(block, stamp.wave as usize & 31);
            let thread = place.work_item(self.context.lanes as u32, stamp.lane.into()).thread_index;
            let finding = Finding::Race { access: self.access.describe(), other, block, thread };
            self.failure(lane, address, finding)
                .with_place(PlaceRole::OtherAccess, checker.backtrace(site))
        });
    }

    /// Another thread notes a store just before it makes it, so that value may be yet to come.
    #[cold]
    fn comes_to_agree(
        &self,
        checking: &Checking<'_>,
        lane: usize,
        address: Address,
        (rival, part): (Stamp, Range<usize>),
    ) -> bool {
        let is_of_other_group = rival.group() != self.observer.stamp.group();
        let sites = [checking.site(self.op.pc), self.site_of(rival)];
        is_of_other_group
            && checking.knowledge.would_report(FindingKind::Race, sites)
            && (0..10).any(|_| {
                std::thread::sleep(Duration::from_millis(1));
                self.changes_nothing(lane, address, part.clone())
            })
    }

    /// The lane stores what an earlier lane does, where the wave has read with `load`.
    #[cold]
    fn look_for_lost_update(
        &self,
        checking: &mut Checking<'_>,
        lane: usize,
        address: Address,
        load: Stamp,
    ) {
        let load = self.site_of(load);
        let checker = checking.checker;
        let sites = [load, checking.site(self.op.pc)];
        if checking.knowledge.traced.contains(&sites) || self.changes_nothing(lane, address, 0..64)
        {
            return;
        }
        checking.knowledge.traced.insert(sites);
        if dataflow::reaches(self.context, load.pc, self.op.pc) {
            let is_here = |&other: &usize| {
                access::target(self.registers, self.op, self.context, other).address == address
            };
            let lanes = lanes_of(self.registers.exec()).filter(is_here).count() as u32;
            let finding = Finding::LostUpdate { access: self.access.describe(), lanes };
            self.report_between(checking, (finding.kind(), load), || {
                self.failure(lane, address, finding)
                    .with_place(PlaceRole::Loaded, checker.backtrace(load))
            });
        }
    }

    #[cold]
    fn report_stray(&self, checking: &mut Checking<'_>, lane: usize, address: Address) {
        let access = self.access.describe();
        if address.space == AddressSpace::Local {
            if address.offset == TENSILE_ZERO_ADDRESS && !self.access.writes() {
                return;
            }
            let size = self.context.dispatch.local_size().into();
            let bounds = Bounds { of: BoundsOf::SharedMemory, start: 0, size };
            return self.report(checking, lane, address, Finding::OutOfBounds { access, bounds });
        }
        if checking.knowledge.pending.is_none()
            && let Some(mut failure) = checking.checker.explain_stray(address.offset, access)
            && let Some(kind) = failure.fault.finding().map(Finding::kind)
        {
            failure.pc = self.op.pc;
            failure.fault.lanes = self.reported_lanes(lane);
            let site = checking.site(self.op.pc);
            checking.knowledge.report(kind, [site; 2], || failure);
        }
    }

    /// Looks for a race with another stream's use of the block with this index.
    fn touch_use(&self, checking: &mut Checking<'_>, index: usize, lane: usize, address: Address) {
        let Some(operation) = &self.context.dispatch.facts().operation else { return };
        let access = self.access.describe();
        let site = checking.site(self.op.pc);
        let range = address.offset..address.offset + access.bytes;
        if self.access.is_coherent && access.kind != AccessKind::Atomic {
            return;
        }
        let rival = checking.knowledge.note_use(index, operation, (range, access.kind), site);
        let (Some(rival), None) = (rival, &checking.knowledge.pending) else { return };
        checking.knowledge.blocks[index].open_use.iter_mut().for_each(|open| open.dismiss(&rival));
        let hosts =
            Site { pc: rival.operation.stack.iter().fold(0, |all, pc| all ^ pc), callers: 0 };
        let checker = checking.checker;
        self.report_between(
            checking,
            (FindingKind::StreamRace, rival.site.unwrap_or(hosts)),
            || {
                let finding = Finding::StreamRace { access, other: rival.kind };
                rival.add_places(self.failure(lane, address, finding), checker)
            },
        );
    }

    /// The first look at a dword of a poisoned block settles whether something other than a wave
    /// has written it. So does every later look while it seems unwritten.
    fn settle(&self, cell: &mut Cell, address: u64, block: &Block) {
        if !cell.is_known {
            cell.written = 0;
            cell.is_known = true;
        }
        let changed = block.changed_bits(address, self.context.memory);
        if changed.is_none_or(|bits| bits & !spread(cell.written.into()) != 0) {
            cell.written = flag::BYTES;
        }
    }

    /// Where the part of the access that must be within the block ends.
    fn end_in(&self, block: &Block, address: u64) -> u64 {
        let end = address.saturating_add(self.access.bytes.into());
        // A compiler widens a scalar load to a dword, and that of a variable as far as its
        // alignment.
        let is_widened = self.access.is_scalar
            && address < block.usable.end
            && (block.allocation.owner == Owner::Variable
                || end <= block.usable.end.saturating_add(3));
        if is_widened { end.min(block.usable.end) } else { end }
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
        let (index, end) = loop {
            // An unmapped address is about to fault.
            let Some(index) = checking.knowledge.find_block(address.offset, self.context.memory)
            else {
                return Some(Verdict::default());
            };
            let block = &checking.knowledge.blocks[index].block;
            let end = self.end_in(block, address.offset);
            if block.usable.start <= address.offset && end <= block.usable.end {
                break (index, end);
            }
            // A kernel may have allocated it meanwhile.
            if !checking.knowledge.forget_blocks() {
                return None;
            }
        };
        let bytes = u64::from(self.access.bytes);
        if end == address.offset + bytes {
            self.touch_use(checking, index, lane, address);
        }
        let block = &*checking.knowledge.blocks[index].block;
        let dispatch = checking.group.dispatch;
        if self.access.writes() {
            checking.checker.begin_writing(block, dispatch);
        }
        block.prepare(end - 1);
        let number = address.offset / PAGE_BYTES;
        let base = address.offset - address.offset % PAGE_BYTES;
        let mut page = block.page(number, dispatch);
        let cells = page.cells(false);
        let touched = (address.offset - base) as usize / 4
            ..(address.offset + bytes - base).min(PAGE_BYTES).div_ceil(4) as usize;
        for (cell, dword) in
            cells[touched.clone()].iter_mut().zip((address.offset & !3..).step_by(4))
        {
            if cell.written != flag::BYTES && (self.access.reads() || bytes < 4) {
                self.settle(cell, dword, block);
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
        checking.group.settle_counts();
        if self.access.writes() {
            checking.group.begin_writing(0);
        }
        let number = address.offset / PAGE_BYTES;
        let end = address.offset + u64::from(self.access.bytes);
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

    /// Private memory has no races. It keeps the marks of what is stored there.
    fn touch_private(&mut self, checking: &mut Checking<'_>, lane: usize, address: Address) {
        let op = self.op;
        let bytes = usize::from(self.access.bytes);
        checking.grow_stack(op, self.context, 1 << lane, address.offset + bytes as u64);
        let is_written = checking.wave.stack.touch(
            address.offset,
            self.access.bytes,
            1 << lane,
            self.access.writes(),
        ) || self.registers.is_spilling(self.context.lanes)
            || !checking.checker.kinds.contains(FindingKind::Uninitialised);
        if is_written && checking.wave.shadow.is_none() {
            return;
        }
        let site = checking.site(op.pc);
        for (register, at) in data_registers(op).zip((address.offset..).step_by(4)) {
            let is_fresh = !is_written && checking.wave.stack.writers(at) >> lane & 1 == 0;
            let shadow = checking.shadow(self.registers, self.context.scratch.limit());
            if self.access.writes() {
                shadow.write_private(lane, at, bytes.min(4), shadow.get(register, lane));
            } else if is_fresh {
                let address = Some(Address::new(AddressSpace::PrivateLane, at));
                let origin = shadow.add_origin(Origin { address, site, first_use: None }, lane);
                shadow.set(register, lane, Mark { bits: spread((1 << bytes.min(4)) - 1), origin });
            } else {
                shadow.set(register, lane, shadow.read_private(lane, at, bytes.min(4)));
            }
        }
    }

    /// Whether putting an undefined value in shared or global memory is a fault. Copying unwritten
    /// bytes is none, since they may be padding, unless they are a variable's number or their whole
    /// block is unwritten. What is stored in shared memory is followed on.
    fn is_bad_to_store(&self, checking: &Checking<'_>, origin: Origin, target: Address) -> bool {
        if matches!(self.access.kind, Kind::Atomic(atomic) if atomic != Atomic::Swap) {
            return true;
        }
        if target.space == AddressSpace::Local && self.access.kind == Kind::Store {
            return false;
        }
        let is_no_padding = |from: Address| {
            let checker = checking.checker;
            if from.space != AddressSpace::Global {
                return checker
                    .source
                    .as_ref()
                    .is_some_and(|it| it.reads_number_at(origin.site.pc));
            }
            let mut known = checking.knowledge.blocks.iter().map(|known| &known.block);
            let block = known.find(|block| block.usable.contains(&from.offset));
            block.is_some_and(|it| it.is_blank(checking.group.dispatch, self.context.memory))
        };
        origin.first_use.is_some() || origin.address.is_none_or(is_no_padding)
    }

    /// Reports undefined operands, and gives the bytes that the lane leaves unwritten by copying.
    fn check_operands(
        &self,
        checking: &mut Checking<'_>,
        lane: usize,
        Target { address, length }: Target,
    ) -> ByteMask {
        let op = self.op;
        let lanes = self.reported_lanes(lane);
        let Some(shadow) = &checking.wave.shadow else { return 0 };
        if let Some(origin) = shadow.origin_in(op.sources[..4].iter().copied(), lane) {
            checking.report_undefined(op.pc, lanes, origin, Usage::Address);
            return 0;
        }
        // A store that a buffer's range drops has no effect.
        if !self.access.writes() || address.space == AddressSpace::PrivateLane || length == 0 {
            return 0;
        }
        let mut undefined = 0;
        let stored = spread((1 << self.access.bytes.min(4)) - 1);
        for (register, first_byte) in data_registers(op).zip((0..).step_by(4)) {
            let mark = shadow.get(register, lane);
            if mark.bits & stored != 0
                && self.is_bad_to_store(checking, shadow.origin(mark), address)
            {
                let usage =
                    if self.access.kind == Kind::Store { Usage::Store } else { Usage::Atomic };
                checking.report_undefined(op.pc, lanes, shadow.origin(mark), usage);
                return 0;
            }
            for (byte, bits) in (first_byte..).zip((mark.bits & stored).to_le_bytes()) {
                undefined |= u64::from(bits == 0xff) << byte;
            }
            if address.space == AddressSpace::Local && mark.bits & stored != 0 {
                let dword = (address.offset + first_byte) / 4;
                checking.group.origins.insert(dword, shadow.origin(mark));
            }
        }
        if self.access.kind == Kind::Store { undefined } else { 0 }
    }

    fn inspect_lane(&mut self, checking: &mut Checking<'_>, lane: usize) {
        let Target { address, length } =
            access::target(self.registers, self.op, self.context, lane);
        let access = self.access.describe();
        let local_size = self.context.dispatch.local_size();
        let undefined = self.check_operands(checking, lane, Target { address, length });
        let verdict = match address.space {
            AddressSpace::PrivateLane => return self.touch_private(checking, lane, address),
            AddressSpace::Local
                if address.offset.saturating_add(access.bytes) <= local_size.into() =>
            {
                Some(self.touch_shared(checking, lane, address, undefined))
            }
            // A buffer's own bounds have made this access harmless.
            AddressSpace::Global if (length as u64) < access.bytes => {
                self.report(checking, lane, address, Finding::Clamped { access });
                Some(Verdict::default())
            }
            AddressSpace::Global => self.touch_global(checking, lane, address, undefined),
            _ => None,
        };
        if !self.access.is_scalar {
            checking.note_activity(self.op.pc, 1 << lane, self.access.writes());
            if access.bytes.is_power_of_two() && !address.offset.is_multiple_of(access.bytes) {
                self.report(checking, lane, address, Finding::Misaligned { access });
            }
        }
        if address.space == AddressSpace::Global && self.habits != 0 {
            self.context
                .dispatch
                .facts()
                .operation
                .iter()
                .for_each(|it| it.note_habit(self.habits));
        }
        let verdict = verdict.unwrap_or_else(|| {
            self.report_stray(checking, lane, address);
            Verdict::default()
        });
        if let Some(rival) = verdict.rival {
            if !verdict
                .disputed
                .is_some_and(|part| self.comes_to_agree(checking, lane, address, (rival.0, part)))
            {
                self.report_race(checking, lane, address, rival);
            }
        } else if let Some(load) = verdict.reread {
            self.look_for_lost_update(checking, lane, address, load);
        }
        let unwritten = if checking.checker.kinds.contains(FindingKind::Uninitialised) {
            verdict.unwritten
        } else {
            0
        };
        if self.access.reads() && (unwritten != 0 || checking.wave.shadow.is_some()) {
            self.follow_load(checking, lane, address, unwritten);
        }
    }

    /// Marks the registers that a lane loads into.
    #[cold]
    fn follow_load(
        &mut self,
        checking: &mut Checking<'_>,
        lane: usize,
        address: Address,
        mut unwritten: ByteMask,
    ) {
        let first = address.plus(u64::from(unwritten.trailing_zeros() % 64));
        let fresh =
            Origin { address: Some(first), site: checking.site(self.op.pc), first_use: None };
        let origin = match checking.group.origins.get(&(first.offset / 4)) {
            Some(&stored) if address.space == AddressSpace::Local => stored,
            _ => fresh,
        };
        if unwritten != 0
            && matches!(self.access.kind, Kind::Atomic(atomic) if atomic != Atomic::Swap)
        {
            unwritten = 0;
            checking.report_undefined(self.op.pc, self.reported_lanes(lane), origin, Usage::Atomic);
        }
        let shadow = checking.shadow(self.registers, self.context.scratch.limit());
        let origin = if unwritten == 0 { 0 } else { shadow.add_origin(origin, lane) };
        for dword in 0..usize::from(self.access.bytes).div_ceil(4) {
            let mark = Mark { bits: spread(unwritten >> (4 * dword)), origin };
            shadow.set(self.op.results[0].plus(dword), lane, mark);
        }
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
pub fn inspect<'c>(
    registers: &mut Registers,
    op: &Op,
    context: &Context<'c>,
    checking: &mut Checking<'c>,
) {
    let access = access_of(op);
    if access.space != Space::Local && !is_on_stack(registers, op) && checking.order.is_none() {
        checking.order = Some(lock(&checking.checker.order.0));
    }
    let is_atomic = matches!(access.kind, Kind::Atomic(_));
    let clock = checking.wave.clock;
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
        op.results[0] != OperandWord::DISCARD
    } else {
        access.is_coherent && access.reads()
    };
    stamp.flags |= flag::BYTES;
    let observer = Observer {
        stamp,
        clock,
        barrier_time: checking.group.barrier_time,
        writes: access.writes(),
    };
    let habits = [
        (acquires, habit::LISTENS),
        (access.is_coherent && access.kind == Kind::Store, habit::VOLATILE_STORES),
        (access.kind == Kind::Atomic(Atomic::CompareSwap), habit::COMPARES_AND_SWAPS),
    ];
    let habits = habits.into_iter().filter(|habit| habit.0).map(|habit| habit.1).sum();
    let mut lanes = if access.is_scalar { 1 } else { registers.exec() };

    let is_count = is_atomic && !acquires && access.bytes == 4 && !access.is_scalar;
    let is_calm = checking.wave.shadow.is_none() && checking.group.shortfall.is_none();
    if is_count && is_calm {
        let update = Update { registers, op, context, observer: &observer };
        let left = match access.space {
            Space::Local => update.clear_shared(checking),
            _ if habits == 0 => update.clear_global(checking).unwrap_or(lanes),
            _ => lanes,
        };
        if left != lanes {
            checking.note_activity(op.pc, lanes & !left, true);
        }
        lanes = left;
    }
    let mut inspection = Inspection { registers, op, context, access, observer, acquires, habits };
    lanes_of(lanes).for_each(|lane| inspection.inspect_lane(checking, lane));
    checking.wave.clock = inspection.observer.clock;
}
