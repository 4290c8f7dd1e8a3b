//! The calls that allocate and free.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;

use wb_sim::{Allocation, CheckFailure, Contents, Owner, Rows};
use wb_sim_preload::calls::{about, next};
use wb_target::{AccessKind, Address, Finding, FindingKind, Omission, PlaceRole};

use super::{Exchange, Host, OpenCall, Progress};
use crate::checks::blocks::{Held, reserved_size};
use crate::checks::calls::{self, Call, Request, Size, StreamName};
use crate::memory::PAGE_SIZE;

/// The runtime packs blocks up to this size beside its own. A larger one is mapped alone.
const LARGEST_PACKED: u64 = 2 << 20;
const MAX_RETRIES: u32 = 2;
/// An address that no runtime can free.
const NO_BLOCK: u64 = 1;

impl Host {
    /// What HIP allocates for itself is left alone.
    pub(super) fn begin_hsa_allocation(
        &mut self,
        exchange: &mut Exchange<'_>,
        open: &mut OpenCall,
    ) {
        let size = open.arguments[1];
        open.is_padded = size > 0
            && match self.outer_call(exchange.message.thread).map(|outer| outer.call) {
                Some(Call::Allocate(Request { size: Size::Bytes(wanted), .. })) => size >= wanted,
                Some(Call::Allocate(_)) => true,
                Some(_) => false,
                None => exchange.message.is_from_runtime == 0,
            };
        if open.is_padded {
            exchange.message.arguments[1] = reserved_size(size);
        }
    }

    pub(super) fn end_hsa_allocation(
        &mut self,
        exchange: &mut Exchange<'_>,
        open: &mut OpenCall,
        result: u64,
    ) {
        if !open.is_padded {
            return;
        }
        let start = exchange.word(result);
        let size = open.arguments[1];
        let reserved = start..start.saturating_add(reserved_size(size));
        // Memory in use ends right before it, where an index of -1 would go unseen. So it stays
        // unused, as a margin for the next.
        if open.retries < MAX_RETRIES
            && size <= LARGEST_PACKED
            && self.checker.follows_unchecked(&exchange.device.memory.snapshot(), start)
        {
            open.retries += 1;
            self.checker.add_pool(reserved);
            exchange.message.next = next::CALL_AGAIN;
            return;
        }
        self.blocks.note_from_hsa(reserved.clone());
        if self.outer_call(exchange.message.thread).is_none() {
            let allocated_at = open.stack.clone();
            let allocation =
                Allocation { start, size, reserved, owner: Owner::Device, allocated_at };
            // A runtime may count on fresh memory being zero.
            self.blocks.add(Held { is_from_hsa: true, ..Held::unpadded(allocation) }, None);
        }
    }

    pub(super) fn begin_hsa_free(&mut self, exchange: &mut Exchange<'_>, open: &mut OpenCall) {
        let message = &mut *exchange.message;
        let start = open.arguments[0];
        if self.blocks.is_quarantined(start) {
            self.report_invalid_free(open);
            // HSA is to refuse it, as it would have.
            message.arguments[0] = NO_BLOCK;
            return;
        }
        let stack =
            self.outer_call(message.thread).map_or(&open.stack, |outer| &outer.stack).clone();
        if self.blocks.quarantine(start, &stack) {
            match self.blocks.evict() {
                Some(older) => message.arguments[0] = older,
                None => message.next = next::SKIP,
            }
        }
    }

    pub(super) fn end_hsa_free(&mut self, exchange: &mut Exchange<'_>, open: &OpenCall) {
        if !open.is_reported
            && let Some(older) = self.blocks.evict()
        {
            exchange.message.arguments[0] = older;
            exchange.message.next = next::CALL_AGAIN;
        }
    }

    /// HSA exports only whole allocations.
    pub(super) fn widen_export(&self, exchange: &mut Exchange<'_>) {
        if let Some(reserved) = self.blocks.reserved_from_hsa(exchange.message.arguments[0]) {
            exchange.message.arguments[1] = reserved.end - reserved.start;
        }
    }

    pub(super) fn begin_allocation(
        &mut self,
        exchange: &mut Exchange<'_>,
        open: &mut OpenCall,
        request: Request,
    ) {
        if request
            .stream
            .is_some_and(|stream| self.has_lost_pools || self.streams.is_capturing(stream))
        {
            open.call = Call::Other;
        } else if let (Size::Bytes(size @ 1..), true) = (request.size, request.is_padded) {
            open.is_padded = true;
            exchange.message.arguments[1] = reserved_size(size);
        }
    }

    pub(super) fn end_allocation(
        &mut self,
        exchange: &Exchange<'_>,
        open: &mut OpenCall,
        request: Request,
    ) {
        let start = exchange.word(request.result);
        let size = match request.size {
            Size::Bytes(size) => size,
            Size::Pitched { rows, pitch_at } => rows.saturating_mul(exchange.word(pitch_at)),
        };
        let from_hsa = self.blocks.reserved_from_hsa(start);
        let is_from_hsa = from_hsa.is_some();
        // HIP's pool may have made one allocation of HSA's into several blocks.
        let reserved =
            if open.is_padded { Some(start..start + reserved_size(size)) } else { from_hsa };
        let Some(reserved) = reserved.filter(|it| size > 0 && size <= it.end - start) else {
            return;
        };
        let allocated_at = open.stack.clone();
        let allocation = Allocation { start, size, reserved, owner: request.owner, allocated_at };
        let held = Held {
            allocation,
            is_from_hsa,
            is_padded: open.is_padded,
            is_from_hip: true,
            is_managed: request.owner == Owner::Host && request.is_padded,
            freed_at: None,
        };
        self.blocks.add(held, request.is_poisoned.then_some(&exchange.device.memory));
        if let Some(stream) = request.stream {
            open.operation = self.streams.enqueue(stream, &open.stack);
            let rows = Rows { start, width: size, pitch: 0, count: 1 };
            self.check_order(open, rows, AccessKind::Allocate);
        }
        if request.owner == Owner::Device
            && self.checker.kinds.contains(FindingKind::HostAccess)
            && start.is_multiple_of(PAGE_SIZE)
            && let Some(block) = self.checker.block_at(start)
        {
            self.guards.add_device_memory(block);
        }
    }

    /// The margin of each is the rest of its last page. A runtime may put off mapping one until a
    /// kernel of its module is launched.
    pub(super) fn add_managed_variables(&mut self, exchange: &Exchange<'_>) {
        let is_mapped = |&mut (pointer, _): &mut (u64, u64)| {
            exchange.device.memory.snapshot().region(exchange.word(pointer)).is_some()
        };
        for (pointer, size) in self.unmapped_variables.extract_if(.., is_mapped) {
            let start = exchange.word(pointer);
            if size > 0 && start.is_multiple_of(PAGE_SIZE) {
                let reserved = start..(start + size).next_multiple_of(PAGE_SIZE);
                let owner = Owner::Host;
                let allocation =
                    Allocation { start, size, reserved, owner, allocated_at: Vec::new() };
                self.blocks.add(Held { is_managed: true, ..Held::unpadded(allocation) }, None);
            }
        }
    }

    pub(super) fn hide_margin(&self, exchange: &Exchange<'_>) {
        let [_, size_at, address, ..] = exchange.message.arguments;
        if let Some(held) = self.blocks.at(address).filter(|held| held.is_padded) {
            _ = exchange
                .device
                .memory
                .program()
                .write_all_at(&held.allocation.size.to_le_bytes(), size_at);
        }
    }

    fn report_invalid_free(&mut self, open: &mut OpenCall) {
        let held = self.blocks.at(open.arguments[0]);
        let freed_at = held.and_then(|held| held.freed_at.clone());
        let finding = Finding::InvalidFree {
            function: open.name.into(),
            bounds: held.map(|held| held.allocation.bounds()),
            was_freed: freed_at.is_some(),
        };
        let allocated_at = held.map(|held| held.allocation.allocated_at.clone());
        let failure = CheckFailure::new(0, 0, Some(Address::global(open.arguments[0])), finding)
            .with_place(PlaceRole::Allocated, allocated_at.unwrap_or_default())
            .with_place(PlaceRole::Freed, freed_at.unwrap_or_default());
        open.is_reported = true;
        self.report(failure, &open.stack);
    }

    pub(super) fn begin_free(
        &mut self,
        exchange: &mut Exchange<'_>,
        open: &mut OpenCall,
        stream: Option<StreamName>,
    ) {
        let address = open.arguments[0];
        if stream.is_some_and(|stream| self.streams.is_capturing(stream)) {
            open.call = Call::Other;
            if let Some(reserved) =
                self.blocks.at(address).map(|held| held.allocation.reserved.clone())
            {
                self.guards.drop_block(address);
                self.blocks.forget(&reserved);
            }
            return;
        }
        self.guards.drop_block(address);
        let Some(held) = self.blocks.at(address) else { return };
        let allocation = held.allocation.clone();
        let is_pooled = held.is_padded && !held.is_managed;
        if self.blocks.is_quarantined(allocation.start) || self.blocks.is_withheld(allocation.start)
        {
            // HSA still knows the block, so HIP might accept it.
            exchange.message.arguments[0] = NO_BLOCK;
        }
        if held.freed_at.is_some() || allocation.start != address {
            return self.report_invalid_free(open);
        }
        let Some(stream) = stream else { return };
        // Kernels that were enqueued before this must not find the block freed, or given out again.
        match self.wait_for_gpu(exchange) {
            Progress::Busy => {}
            Progress::Stuck => {
                self.has_lost_pools = true;
                self.checker.note_omission(Omission::BlocksOfPools);
                self.blocks.forget(&allocation.reserved);
                self.blocks.forget_freed_of_pools();
            }
            Progress::Idle => {
                open.operation = self.streams.enqueue(stream, &open.stack);
                let rows = Rows { start: address, width: allocation.size, pitch: 0, count: 1 };
                self.check_order(open, rows, AccessKind::Free);
                if is_pooled && !self.minds_pools {
                    self.blocks.mark_freed(address, &open.stack);
                    match self.blocks.withhold(allocation.reserved) {
                        Some(older) => exchange.message.arguments[0] = older,
                        None => exchange.message.next = next::SKIP,
                    }
                }
            }
        }
    }

    pub(super) fn end_free(
        &mut self,
        exchange: &Exchange<'_>,
        open: &mut OpenCall,
        stream: Option<StreamName>,
    ) {
        let status = exchange.message.status;
        let address = open.arguments[0];
        if matches!(status, calls::INVALID_VALUE | calls::INVALID_DEVICE_POINTER)
            && !open.is_reported
        {
            self.report_invalid_free(open);
        }
        if status != 0 || address == 0 {
            return;
        }
        if stream.is_none() {
            self.streams.wait_for_all();
        }
        let Some(held) = self.blocks.at(address).filter(|held| held.allocation.start == address)
        else {
            return;
        };
        if held.is_from_hsa || held.allocation.owner == Owner::Device {
            self.blocks.mark_freed(address, &open.stack);
        } else {
            // It has been unmapped, and anything may come in its place.
            self.blocks.forget(&held.allocation.reserved.clone());
        }
    }

    pub(super) fn report_leaks(&mut self) {
        let mut by_stack: BTreeMap<Vec<u64>, (u64, u64)> = BTreeMap::new();
        for held in self.blocks.all().filter(|held| held.is_from_hip && held.freed_at.is_none()) {
            let (blocks, bytes) = by_stack.entry(held.allocation.allocated_at.clone()).or_default();
            *blocks += 1;
            *bytes += held.allocation.size;
        }
        for (stack, (blocks, bytes)) in by_stack {
            let failure = CheckFailure::new(0, 0, None, Finding::Leak { blocks, bytes });
            self.report(failure.with_place(PlaceRole::Allocated, stack.clone()), &stack);
        }
    }

    /// Serves `wavebreak.h`.
    pub(super) fn change_pool(&mut self, exchange: &mut Exchange<'_>, number: u8) {
        let [start, size, ..] = exchange.message.arguments;
        let range = start..start.saturating_add(size);
        let pool = self.checker.pool_at(start);
        // A pool may take a piece back while kernels that use it are still in a stream.
        if number != about::PIECE_ALLOCATED {
            match self.wait_for_gpu(exchange) {
                Progress::Idle => {}
                Progress::Busy => return,
                Progress::Stuck => {
                    self.checker.note_omission(Omission::BlocksOfPools);
                    return pool.into_iter().for_each(|pool| self.checker.forget(pool));
                }
            }
        }
        let parent = self
            .blocks
            .at(start)
            .filter(|held| held.freed_at.is_none())
            .map(|it| it.allocation.clone());
        match (number, pool) {
            (about::POOL_BEGINS, _) if size > 0 => {
                self.checker.add_pool(range.clone());
                if let Some(parent) = parent.filter(|parent| parent.range().end == range.end) {
                    self.checker.add_pool(range.end..parent.reserved.end);
                }
            }
            (about::POOL_ENDS, Some(pool)) => {
                self.checker.forget(pool.clone());
                if let Some(parent) = parent.filter(|parent| parent.range() == pool) {
                    self.checker.add(parent, Contents::Written);
                }
            }
            (about::PIECE_ALLOCATED, Some(pool)) if size > 0 && range.end <= pool.end => {
                let allocated_at = exchange.stack();
                let piece =
                    Allocation { start, size, reserved: range, owner: Owner::Device, allocated_at };
                self.checker.add(piece, Contents::Written);
            }
            (about::PIECE_FREED, Some(_)) => self.free_piece(start, exchange.stack()),
            _ => {}
        }
    }

    fn free_piece(&mut self, start: u64, stack: Vec<u64>) {
        let piece = self.checker.block_at(start);
        if let Some(piece) =
            piece.as_ref().filter(|it| it.allocation.start == start && it.freed_at.is_none())
        {
            return self.checker.add(piece.allocation.clone(), Contents::Freed(stack));
        }
        let finding = Finding::InvalidFree {
            function: "wavebreak_pool_free".into(),
            bounds: piece.as_ref().map(|piece| piece.allocation.bounds()),
            was_freed: piece.as_ref().is_some_and(|piece| piece.freed_at.is_some()),
        };
        let mut failure = CheckFailure::new(0, 0, Some(Address::global(start)), finding);
        if let Some(piece) = piece {
            failure = piece.add_history(failure);
        }
        self.report(failure, &stack);
    }
}
