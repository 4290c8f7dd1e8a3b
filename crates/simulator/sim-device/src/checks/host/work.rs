//! The calls that launch, copy and fill.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use wb_sim::{Block, CheckFailure, Operation, Owner, Rows};
use wb_sim_preload::calls::{next, node};
use wb_target::{Access, AccessKind, Address, Finding, FindingKind, Omission};

use super::{Exchange, Host, OpenCall, Progress};
use crate::checks::blocks::{Held, reserved_size};
use crate::checks::calls::{StreamName, Transfer};
use crate::checks::graphs::{Holder, KernelCall};
use crate::checks::launches::Launch;
use crate::memory::PAGE_SIZE;
use crate::queue::aql;

impl Transfer {
    fn sides(self) -> impl Iterator<Item = (Rows, AccessKind)> {
        let written = if self.is_fill { AccessKind::Fill } else { AccessKind::CopyTo };
        let sides = [self.from.zip(Some(AccessKind::CopyFrom)), self.to.zip(Some(written))];
        sides.into_iter().flatten().filter(|(rows, _)| rows.width > 0 && rows.count > 0)
    }
}

fn access_of(rows: Rows, kind: AccessKind) -> Access {
    let span = rows.span();
    Access { kind, bytes: span.end - span.start }
}

impl Host {
    fn owner_at(&self, rows: Option<Rows>) -> Option<Owner> {
        Some(self.checker.block_at(rows?.start)?.allocation.owner)
    }

    fn is_to_host(&self, transfer: Transfer) -> bool {
        transfer.to.is_some() && self.owner_at(transfer.to).is_none_or(|it| it == Owner::Host)
    }

    pub(super) fn begin_transfer(
        &mut self,
        exchange: &mut Exchange<'_>,
        open: &mut OpenCall,
        transfer: Transfer,
    ) {
        if let Some(symbol) = transfer.symbol.filter(|&it| self.checker.block_at(it).is_none()) {
            // No kernel of the variable's code object has run yet.
            let loader_state = exchange.device.lock().loader_state;
            exchange.checks.code.facts_of(exchange.device, &self.checker, loader_state, symbol);
        }
        let is_captured = self.streams.is_capturing(transfer.stream);
        if self.checker.kinds.contains(FindingKind::UnwrittenCopy)
            && self.is_to_host(transfer)
            && !is_captured
        {
            match self.wait_for_gpu(exchange) {
                Progress::Busy => return,
                Progress::Idle => self.look_for_unwritten(exchange, open, transfer),
                Progress::Stuck => {}
            }
        }
        open.operation = self.streams.enqueue(transfer.stream, &open.stack);
        for (rows, kind) in transfer.sides() {
            let Some(block) = self.checker.block_at(rows.start) else { continue };
            if self.is_within(&block, rows.span()) {
                prepare(&block, rows, kind);
                self.check_order(open, rows, kind);
                continue;
            }
            if let Some(failure) = self.checker.explain_stray(rows.start, access_of(rows, kind)) {
                open.is_reported = true;
                self.report(failure, &open.stack);
            }
            // HIP takes the margin for part of the block, and must still refuse.
            if self.blocks.at(rows.start).is_some_and(|held| held.is_padded)
                && block.freed_at.is_none()
                && let Some(count_at) = transfer.count_at
            {
                let count = &mut exchange.message.arguments[count_at];
                *count = count.saturating_add(reserved_size(block.allocation.size));
            }
        }
    }

    fn is_within(&self, block: &Block, span: Range<u64>) -> bool {
        // A pool may be cleared or copied as a whole.
        let is_of_pool = block.allocation.owner != Owner::Variable
            && self.checker.pool_at(span.start).is_some_and(|pool| pool == span);
        let own = block.allocation.range();
        is_of_pool || block.freed_at.is_none() && own.start <= span.start && span.end <= own.end
    }

    /// Looks for a race between the call and other streams' use of a block.
    pub(super) fn check_order(&mut self, open: &OpenCall, rows: Rows, kind: AccessKind) {
        if self.knows_order
            && let Some(operation) = &open.operation
            && let Some(block) = self.checker.block_at(rows.start)
            && let Some(rival) = self.checker.add_transfer(operation, &block, (rows, kind))
        {
            let finding = Finding::StreamRace { access: access_of(rows, kind), other: rival.kind };
            let failure = CheckFailure::new(0, 0, Some(Address::global(rows.start)), finding);
            self.report(block.add_history(rival.add_places(failure, &self.checker)), &open.stack);
        }
    }

    fn look_for_unwritten(&mut self, exchange: &Exchange<'_>, open: &OpenCall, transfer: Transfer) {
        let Some(rows) = transfer.from else { return };
        let Some(block) = self.checker.block_at(rows.start) else { return };
        let memory = exchange.device.memory.snapshot();
        let mut each_row = rows.within(block.allocation.range());
        if let Some(address) = each_row.find_map(|row| block.first_unwritten(row, &memory)) {
            let access = access_of(rows, AccessKind::CopyFrom);
            let finding = Finding::UnwrittenCopy { access, bounds: block.allocation.bounds() };
            let failure = CheckFailure::new(0, 0, Some(Address::global(address)), finding);
            self.report(block.add_history(failure), &open.stack);
        }
    }

    pub(super) fn end_transfer(&mut self, open: &OpenCall, transfer: Transfer) {
        if let Some(capture) = self.streams.capture_of(transfer.stream) {
            self.graph_transfers.add(Holder::Capture(capture), transfer);
        }
        let Some(operation) = &open.operation else { return };
        // HIP makes a copy into memory that is not pinned, or within the host, before it returns.
        let [to, from] = [transfer.to, transfer.from].map(|side| self.owner_at(side));
        let is_made_at_once = transfer.to.is_some() && to.is_none() && !transfer.is_fill
            || to == Some(Owner::Host)
                && transfer.from.is_some()
                && from.is_none_or(|it| it == Owner::Host);
        if transfer.is_synchronous || is_made_at_once {
            return self.streams.wait_for_stream(transfer.stream);
        }
        transfer.sides().for_each(|(rows, _)| self.guard(rows.start, operation));
    }

    fn wants_guards(&mut self) -> bool {
        self.knows_order
            && self.checker.kinds.contains(FindingKind::HostRace)
            && !self.streams.has_callbacks()
    }

    /// Keeps the host off what an operation uses of the block at an address.
    fn guard(&mut self, address: u64, operation: &Arc<Operation>) {
        let block = self.checker.block_at(address).filter(|it| it.allocation.owner == Owner::Host);
        let Some(block) = block else { return };
        for usage in block.uses.all() {
            if !Arc::ptr_eq(&usage.operation, operation) {
                continue;
            }
            if self.wants_guards() {
                self.guards.add_use(&block, usage);
            } else {
                self.checker.note_omission(Omission::RacesWithHost);
            }
        }
    }

    fn guard_all_blocks(&mut self, operation: &Arc<Operation>) {
        let hosts = self.blocks.all().filter(|held| held.allocation.owner == Owner::Host);
        let starts: Vec<u64> = hosts.map(|held| held.allocation.start).collect();
        starts.into_iter().for_each(|start| self.guard(start, operation));
    }

    pub(super) fn end_capture(&mut self, stream: StreamName, graph: u64) {
        if let Some(capture) = self.streams.capture_of(stream) {
            self.graph_transfers.copy(Holder::Capture(capture), Holder::Graph(graph));
            self.graph_transfers.remove(Holder::Capture(capture));
        }
        self.streams.end_capture(stream);
    }

    /// They count as one operation, ahead of the graph's kernels.
    fn begin_graph_transfers(&mut self, open: &mut OpenCall, stream: StreamName, graph: u64) {
        let transfers = self.graph_transfers.of(Holder::Executable(graph));
        if self.graphs.get(&graph).is_none_or(|graph| graph.transfer_nodes > transfers.len()) {
            self.checker.note_omission(Omission::TransfersOfGraphs);
        }
        if transfers.is_empty() {
            return;
        }
        open.operation = self.streams.enqueue(stream, &open.stack);
        for (rows, kind) in transfers.into_iter().flat_map(Transfer::sides) {
            let Some(block) = self.checker.block_at(rows.start) else { continue };
            if self.is_within(&block, rows.span()) {
                prepare(&block, rows, kind);
                self.check_order(open, rows, kind);
            } else if let Some(failure) =
                self.checker.explain_stray(rows.start, access_of(rows, kind))
            {
                self.report(failure, &open.stack);
            }
        }
        open.transfers = open.operation.take();
    }

    pub(super) fn begin_launch(
        &mut self,
        exchange: &mut Exchange<'_>,
        open: &mut OpenCall,
        stream: StreamName,
        graph: Option<u64>,
    ) {
        if exchange.checks.launches.lock().is_open() {
            // The other thread's launch may be waiting for something that this one will do.
            if exchange.message.waited < super::PATIENCE {
                exchange.message.next = next::WAIT;
                return;
            }
            self.knows_order = false;
            return;
        }
        if !self.knows_order {
            // It then seems to come after everything.
            self.streams.wait_for_all();
        }
        if let Some(handle) = graph {
            self.blocks.forget_freed_of_pools();
            self.begin_graph_transfers(open, stream, handle);
        }
        let mut nodes = Vec::new();
        if let Some((handle, graph)) = graph.and_then(|it| self.graphs.get_key_value(&it)) {
            nodes = graph.launch(*handle, &mut self.streams, stream, &open.stack);
        }
        open.parts = nodes.iter().map(|(_, operation)| Arc::clone(operation)).collect();
        open.operation = self.streams.enqueue(stream, &open.stack);
        let Some(operation) = open.operation.clone() else { return };
        if let Some(handle) = graph {
            self.streams.note_graph(&operation);
            if self.graphs.get(&handle).is_none_or(|graph| graph.calls_host) {
                self.guards.drop_uses(|_| true);
                self.streams.add_callback(stream);
            }
        }
        let positions = exchange.device.lock().write_positions(&exchange.device.memory);
        exchange
            .checks
            .launches
            .lock()
            .open(Arc::new(Launch { operation, nodes: nodes.into() }), positions);
    }

    pub(super) fn end_launch(
        &mut self,
        exchange: &mut Exchange<'_>,
        open: &mut OpenCall,
        stream: StreamName,
        event: u64,
    ) {
        let Some(operation) = open.operation.clone() else { return };
        if open.shares_memory.is_none() {
            // Managed blocks often point to each other, and variables are no arguments.
            let is_live_and_managed = |held: &Held| held.is_managed && held.freed_at.is_none();
            let is_passed = self.close_launch(exchange);
            open.shares_memory = Some(is_passed || self.blocks.all().any(is_live_and_managed));
            if event != 0 {
                self.streams.record(event, stream);
            }
        }
        if let Some(transfers) = open.transfers.take() {
            self.guard_all_blocks(&transfers);
        }
        if open.shares_memory != Some(true) {
            return;
        }
        if !self.wants_guards() {
            return self.checker.note_omission(Omission::RacesWithHost);
        }
        // What it touches is known only once it has run.
        let all = || open.parts.iter().chain([&operation]);
        let (is_known, is_whole) = match self.wait_for_gpu(exchange) {
            Progress::Busy => return,
            Progress::Idle => (true, true),
            Progress::Stuck => (!all().any(|it| it.listens()), false),
        };
        let is_guarded = is_known && !all().any(|it| it.signals());
        if is_guarded {
            // A structure among the arguments may lead to any other.
            all().for_each(|operation| self.guard_all_blocks(operation));
        }
        if !is_guarded || !is_whole {
            self.checker.note_omission(Omission::RacesWithHost);
        }
    }

    pub(super) fn add_node(&mut self, exchange: &Exchange<'_>) {
        const ARGUMENTS_IN_PARAMETERS: u64 = 48;
        let [graph, handle, kind, name, parameters, ..] = exchange.message.arguments;
        let read = |address, buffer: &mut [u8]| {
            Ok(exchange.device.memory.program().read_exact_at(buffer, address)?)
        };
        let pointers = exchange.word(parameters + ARGUMENTS_IN_PARAMETERS);
        let argument =
            |index: usize| exchange.word(exchange.word(pointers.wrapping_add(8 * index as u64)));
        let name = crate::loader::text(&read, name).ok();
        let kernel = name.map(|name| KernelCall { name, arguments: std::array::from_fn(argument) });
        let graph = self.graphs.entry(graph).or_default();
        graph.calls_host |= kind == node::MAY_CALL_HOST;
        graph.transfer_nodes += usize::from(kind == node::TRANSFER);
        graph.add_node(handle, kernel);
    }

    pub(super) fn add_edges(&mut self, exchange: &Exchange<'_>) {
        let [graph, from, to, count, ..] = exchange.message.arguments;
        let edge = |index: u64| (exchange.word(from + 8 * index), exchange.word(to + 8 * index));
        self.graphs.entry(graph).or_default().connect(&(0..count).map(edge).collect::<Vec<_>>());
    }

    /// Says whether the launch's arguments have a pointer to a pinned or managed block.
    fn close_launch(&self, exchange: &Exchange<'_>) -> bool {
        let state = exchange.device.lock();
        let memory = &exchange.device.memory;
        let written = exchange.checks.launches.lock().close(&state.write_positions(memory));
        let mut pointers = Vec::new();
        for (queue, packets) in written {
            let ring = &state.queues[&queue].ring;
            let arguments = packets.filter_map(|index| aql::kernel_arguments(memory, ring, index));
            for bytes in arguments {
                pointers.extend(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
            }
        }
        pointers
            .into_iter()
            .any(|it| self.blocks.at(it).is_some_and(|held| held.allocation.owner == Owner::Host))
    }
}

/// The pages that a transfer covers in part must get their poison before it.
fn prepare(block: &Block, rows: Rows, kind: AccessKind) {
    if kind.writes() {
        block.note_transfer_into();
    }
    let own = block.allocation.range();
    let is_solid = rows.count == 1 || rows.pitch == rows.width;
    let span = rows.span();
    let whole = Rows { width: span.end - span.start, count: 1, ..rows };
    for row in if is_solid { whole } else { rows }.within(own) {
        for (edge, within) in [(row.start, row.start), (row.end, row.end - 1)] {
            if !edge.is_multiple_of(PAGE_SIZE) {
                block.prepare(within);
            }
        }
    }
}
