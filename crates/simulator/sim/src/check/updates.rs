//! Clears atomic operations on dwords whose results are not used, as in a histogram.
//!
//! The lanes are noted in order, for as long as they are no fault. Those that are left are given
//! back, to be inspected.

use wb_target::{AccessKind, AddressSpace};

use super::Checking;
use super::counts::Count;
use super::pages::PAGE_BYTES;
use super::races::{Cell, Observer, Stamp, flag};
use crate::exec::footprint::Footprint;
use crate::exec::{Context, Op};
use crate::registers::{Registers, lanes_of};

pub struct Update<'a, 'c> {
    pub registers: &'a Registers,
    pub op: &'a Op,
    pub context: &'a Context<'c>,
    pub observer: &'a Observer,
}

impl Update<'_, '_> {
    /// Says whether the lane was no fault, and has been noted in its page's cells.
    #[inline(always)]
    fn note(&self, cells: &mut [Cell], lane: usize, address: u64) -> bool {
        let cell = &mut cells[(address % PAGE_BYTES / 4) as usize];
        let is_clear = cell.written == flag::BYTES && cell.rival_of_write(self.observer).is_none();
        if is_clear {
            cell.note_write(Stamp { lane: lane as u8, ..self.observer.stamp });
        }
        is_clear
    }

    pub fn clear_shared(&self, checking: &mut Checking<'_>) -> u64 {
        let lanes = self.registers.exec();
        let size = u64::from(self.context.dispatch.local_size());
        let common = self.registers.get(self.op.sources[2]).wrapping_add(self.op.immediate as u32);
        let mut addresses = self.registers.all_lanes(self.op.sources[0]);
        addresses.iter_mut().for_each(|address| *address = address.wrapping_add(common));
        let count = Count { stamp: self.observer.stamp, lanes, addresses };
        if self.context.level.vectorise(
            #[inline(always)]
            || checking.group.list_count(count, size as u32),
        ) {
            return 0;
        }
        checking.group.settle_counts();
        let mut left = lanes;
        for lane in lanes_of(lanes) {
            let address = u64::from(addresses[lane]);
            if address % 4 != 0 || address + 4 > size {
                break;
            }
            checking.group.begin_writing(0);
            let page = &mut checking.group.local[(address / PAGE_BYTES) as usize];
            if !self.note(page.cells(true), lane, address) {
                break;
            }
            left &= left - 1;
        }
        left
    }

    /// `None` unless all the lanes are in one block, and no other stream's work is in their way.
    pub fn clear_global(&self, checking: &mut Checking<'_>) -> Option<u64> {
        let footprint = Footprint::of(self.registers, self.op, self.context)
            .filter(|it| it.space == AddressSpace::Global && it.is_aligned())?;
        let address = |lane: usize| footprint.base + u64::from(footprint.offsets[lane]);
        let span = footprint.span();
        let index = checking.knowledge.find_block(span.start, self.context.memory)?;
        let usable = &checking.knowledge.blocks[index].block.usable;
        (usable.start <= span.start && span.end <= usable.end).then_some(())?;

        if let Some(operation) = &self.context.dispatch.facts().operation {
            let site = checking.site(self.op.pc);
            let mut is_free = |range| {
                checking
                    .knowledge
                    .note_use(index, operation, (range, AccessKind::Atomic), site)
                    .is_none()
            };
            let is_free = match footprint.is_dense {
                true => is_free(span),
                false => lanes_of(footprint.lanes).map(address).all(|at| is_free(at..at + 4)),
            };
            is_free.then_some(())?;
        }

        let block = &*checking.knowledge.blocks[index].block;
        let dispatch = checking.group.dispatch;
        checking.checker.begin_writing(block, dispatch);
        let mut left = footprint.lanes;
        while let Some(first) = lanes_of(left).next() {
            let number = address(first) / PAGE_BYTES;
            let mut page = block.page(number, dispatch);
            let cells = page.cells(false);
            for lane in lanes_of(left).take_while(|&lane| address(lane) / PAGE_BYTES == number) {
                if !self.note(cells, lane, address(lane)) {
                    return Some(left);
                }
                left &= left - 1;
            }
        }
        Some(left)
    }
}
