//! Follows the host's calls from their beginning to their end, and keeps what they turn up until
//! the debugger has stopped for it.

mod memory;
mod registered;
mod trespasses;
mod work;

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::io::Errno;
use wb_sim::{CheckFailure, Checker, Operation};
use wb_sim_preload::calls::{CallMessage, about, next};
use wb_target::{CallPurpose, Fault, Finding, FindingKind, Omission};

use super::Checks;
use super::blocks::Blocks;
use super::calls::{self, Call, StreamName};
use super::graphs::{Graph, GraphTransfers, Holder};
use super::guards::Guards;
use super::streams::Streams;
use crate::Device;

/// How many milliseconds the host is held for the GPU to finish: usually, and if a kernel that is
/// running may itself be waiting for the host.
const PATIENCE: u32 = 10_000;
const PATIENCE_WITH_LISTENERS: u32 = 200;

/// A call that has begun.
struct OpenCall {
    call: Call,
    name: &'static str,
    /// Innermost first.
    stack: Vec<u64>,
    /// As the program gave them.
    arguments: [u64; 2],
    operation: Option<Arc<Operation>>,
    /// Those of a graph's kernels.
    parts: Vec<Arc<Operation>>,
    /// That of its copies and fills.
    transfers: Option<Arc<Operation>>,
    /// A margin has been added to what it allocates.
    is_padded: bool,
    /// How many of its results have been kept as margins.
    retries: u32,
    /// Its failure would be no news.
    is_reported: bool,
    /// Whether a launch may reach memory that the host can, once it has been enqueued.
    shares_memory: Option<bool>,
}

/// One message, and what answering it may use.
struct Exchange<'a> {
    device: &'static Device,
    checks: &'a Checks,
    message: &'a mut CallMessage,
}

impl Exchange<'_> {
    fn stack(&self) -> Vec<u64> {
        let callers = self.message.callers.iter().take_while(|&&address| address != 0);
        callers.map(|returns_to| returns_to - 1).collect()
    }

    /// 0 if it cannot be read.
    fn word(&self, address: u64) -> u64 {
        let mut bytes = [0; 8];
        _ = self.device.memory.program().read_exact_at(&mut bytes, address);
        u64::from_le_bytes(bytes)
    }
}

enum Progress {
    Idle,
    /// The message is to come again.
    Busy,
    /// It may never finish unless the host goes on.
    Stuck,
}

pub struct Host {
    checker: Arc<Checker>,
    blocks: Blocks,
    streams: Streams,
    guards: Guards,
    /// By the handles of their executables.
    graphs: HashMap<u64, Graph>,
    graph_transfers: GraphTransfers,
    /// The starts of the blocks that the program has registered.
    registered: HashSet<u64>,
    /// Where the program keeps the address of each `__managed__` variable that is no block yet, and its size.
    unmapped_variables: Vec<(u64, u64)>,
    /// For each thread, outermost first.
    open: HashMap<u32, Vec<OpenCall>>,
    /// What the message in hand has turned up.
    fresh: Vec<Fault>,
    /// With the threads that are about to stop for them.
    announced: Vec<(u32, Fault)>,
    reported: HashSet<(FindingKind, Vec<u64>)>,
    /// Whether order can be told from the calls.
    knows_order: bool,
    /// Waiting for the GPU has been in vain, since the host last did so of its own accord.
    is_impatient: bool,
    /// HIP's pool may hand out memory that kernels still use.
    has_lost_pools: bool,
    /// The program makes or tunes pools, and would see that a block has not gone back to one.
    minds_pools: bool,
    /// The last address that faulted with no guard on it, and how often in a row.
    unguarded_hits: (u64, u32),
}

impl Host {
    pub fn new(checker: &Arc<Checker>) -> Self {
        Self {
            checker: Arc::clone(checker),
            blocks: Blocks::new(checker),
            streams: Streams::default(),
            guards: Guards::default(),
            graphs: HashMap::new(),
            graph_transfers: GraphTransfers::default(),
            registered: HashSet::new(),
            unmapped_variables: Vec::new(),
            open: HashMap::new(),
            fresh: Vec::new(),
            announced: Vec::new(),
            reported: HashSet::new(),
            // Without this, another thread writes the packets, after the call has returned.
            knows_order: std::env::var_os("AMD_DIRECT_DISPATCH").is_none_or(|value| value != "0"),
            is_impatient: false,
            has_lost_pools: false,
            minds_pools: false,
            unguarded_hits: (0, 0),
        }
    }

    pub fn serve(
        &mut self,
        device: &'static Device,
        checks: &Checks,
        number: u8,
        message: &mut CallMessage,
    ) -> Result<(), Errno> {
        let exchange = &mut Exchange { device, checks, message };
        match number {
            about::CALL_BEGINS => self.begin_call(exchange),
            about::CALL_ENDS => self.end_call(exchange),
            about::NEXT_GUARD => {
                self.next_guard(exchange.message);
                return Ok(());
            }
            about::GUARD_HIT => self.guard_hit(exchange),
            about::SYSTEM_CALL => self.system_call(exchange),
            // Kernels that nobody waits for are to be checked too.
            about::EXIT => match self.wait_for_gpu(exchange) {
                Progress::Busy => {}
                Progress::Idle | Progress::Stuck => self.report_leaks(),
            },
            about::POOL_BEGINS..=about::PIECE_FREED => self.change_pool(exchange, number),
            about::GRAPH_NODE => self.add_node(exchange),
            about::GRAPH_EDGES => self.add_edges(exchange),
            about::REGISTERED => self.add_registered(exchange),
            about::UNREGISTERING => self.remove_registered(exchange.message.arguments[0]),
            about::FORKING => self.lift_guards_of_registered(),
            _ => return Err(Errno::NOTTY),
        }
        if !self.knows_order {
            self.checker.note_omission(Omission::OrderOfLaunches);
        }
        self.guards.drop_uses(|usage| usage.operation.is_within(&self.streams.host));
        message.guards_changed = self.guards.reconcile().into();
        for fault in std::mem::take(&mut self.fresh) {
            // A handler is past the place where a debugger would have stopped.
            if number != about::GUARD_HIT && device.lock().has_own_debugger() {
                message.findings += 1;
                self.announced.push((message.thread, fault));
            } else {
                crate::say(&format!(
                    "the checks have found a fault of the host's: {}.",
                    fault.problem
                ));
            }
        }
        Ok(())
    }

    pub fn forget(&mut self, range: &std::ops::Range<u64>) {
        self.blocks.note_unmapped(range);
    }

    /// Each kind is reported once for a stack.
    fn is_news(&mut self, failure: &CheckFailure, stack: &[u64]) -> bool {
        let kind = failure.fault.finding().map(Finding::kind);
        kind.is_some_and(|kind| {
            self.checker.kinds.contains(kind) && self.reported.insert((kind, stack.to_vec()))
        })
    }

    fn report(&mut self, failure: CheckFailure, stack: &[u64]) {
        if self.is_news(&failure, stack) {
            self.fresh.push(failure.fault);
        }
    }

    /// Holds the thread until the GPU has done all that it has been given.
    fn wait_for_gpu(&mut self, exchange: &mut Exchange<'_>) -> Progress {
        let state = exchange.device.lock();
        if state.is_idle(&exchange.device.memory) {
            return Progress::Idle;
        }
        let mut operations = state.runs().filter_map(|run| run.dispatch.facts().operation.as_ref());
        let patience =
            if operations.any(|it| it.listens()) { PATIENCE_WITH_LISTENERS } else { PATIENCE };
        self.is_impatient |= exchange.message.waited > patience;
        if self.is_impatient || self.streams.has_callbacks() {
            return Progress::Stuck;
        }
        exchange.message.next = next::WAIT;
        Progress::Busy
    }

    fn begin_call(&mut self, exchange: &mut Exchange<'_>) {
        let message = &*exchange.message;
        let mut open = OpenCall {
            call: calls::decode(message, &|address| exchange.word(address)),
            name: calls::name_of(message),
            stack: exchange.stack(),
            arguments: [message.arguments[0], message.arguments[1]],
            operation: None,
            parts: Vec::new(),
            transfers: None,
            is_padded: false,
            retries: 0,
            is_reported: false,
            shares_memory: None,
        };
        let thread = message.thread;
        self.add_managed_variables(exchange);
        match open.call {
            Call::AllocateFromHsa { .. } => self.begin_hsa_allocation(exchange, &mut open),
            Call::FreeToHsa => self.begin_hsa_free(exchange, &mut open),
            Call::ExportFromHsa => self.widen_export(exchange),
            // The runtime calls some of its own functions.
            _ if self.outer_call(thread).is_some() => {
                open.call = Call::Other;
                open.is_reported = true;
            }
            Call::Allocate(request) => self.begin_allocation(exchange, &mut open, request),
            Call::Free { stream } => self.begin_free(exchange, &mut open, stream),
            Call::Transfer(transfer) => self.begin_transfer(exchange, &mut open, transfer),
            Call::Launch { stream, graph, .. } => {
                self.begin_launch(exchange, &mut open, stream, graph)
            }
            Call::Callback(stream) => {
                // It may touch what work that comes after it will use.
                self.guards.drop_uses(|_| true);
                self.streams.add_callback(stream);
            }
            Call::Unload => _ = self.wait_for_gpu(exchange),
            Call::OrderByValue => {
                self.guards.drop_uses(|_| true);
                self.knows_order = false;
                self.is_impatient = true;
            }
            _ => {}
        }
        if exchange.message.next == next::GO_ON {
            self.open.entry(thread).or_default().push(open);
        }
    }

    /// The call that the program itself has made.
    fn outer_call(&self, thread: u32) -> Option<&OpenCall> {
        self.open.get(&thread)?.first()
    }

    fn end_call(&mut self, exchange: &mut Exchange<'_>) {
        let thread = exchange.message.thread;
        let status = exchange.message.status;
        let Some(mut open) = self.open.get_mut(&thread).and_then(Vec::pop) else { return };
        match open.call {
            Call::FreeToHsa => self.end_hsa_free(exchange, &open),
            Call::Launch { stream, event, .. } => {
                self.end_launch(exchange, &mut open, stream, event)
            }
            Call::Free { stream } => self.end_free(exchange, &mut open, stream),
            Call::EndCapture { stream, result } => self.end_capture(stream, exchange.word(result)),
            // It returns no status.
            Call::AllocateVariable { result, size } => {
                self.unmapped_variables.push((result, size));
                self.add_managed_variables(exchange)
            }
            _ if status != 0 => {}
            Call::AllocateFromHsa { result } => {
                self.end_hsa_allocation(exchange, &mut open, result)
            }
            Call::Allocate(request) => self.end_allocation(exchange, &mut open, request),
            Call::GetDevicePointer { result, host } => self.add_alias(exchange.word(result), host),
            Call::Instantiate { result, graph } => {
                let executable = Holder::Executable(exchange.word(result));
                self.graph_transfers.copy(Holder::Graph(graph), executable);
                exchange.message.arguments[0] = exchange.word(result);
                exchange.message.next = next::DESCRIBE_GRAPH;
                self.graphs.remove(&exchange.word(result));
            }
            Call::GetAddressRange => self.hide_margin(exchange),
            Call::Transfer(transfer) => self.end_transfer(&open, transfer),
            call => self.follow_order(exchange, call),
        }
        if matches!(exchange.message.next, next::WAIT | next::CALL_AGAIN) {
            self.open.entry(thread).or_default().push(open);
            return;
        }
        if self.outer_call(thread).is_none() {
            self.open.remove(&thread);
            self.guards.is_suspended &= !self.open.is_empty();
        }
        if let Some(number) = self.streams.settled() {
            self.checker.settle(number);
            self.is_impatient &= !self.knows_order;
        }
        if status != 0
            && status != calls::NOT_READY
            && !open.is_reported
            && open.name.starts_with("hip")
        {
            let purpose = match open.call {
                Call::Launch { .. } => CallPurpose::Launch,
                Call::Transfer(_) => CallPurpose::Copy,
                _ => CallPurpose::Other,
            };
            let finding = Finding::FailedCall {
                function: open.name.into(),
                error: calls::error_name(status),
                purpose,
            };
            self.report(CheckFailure::new(0, 0, None, finding), &open.stack);
        }
    }

    fn follow_order(&mut self, exchange: &Exchange<'_>, call: Call) {
        let streams = &mut self.streams;
        match call {
            Call::CreateStream { result, is_blocking } => {
                streams.create(StreamName::Handle(exchange.word(result)), is_blocking);
            }
            Call::DestroyStream(stream) => streams.destroy(stream),
            Call::WaitForStream(stream) => streams.wait_for_stream(stream),
            Call::WaitForEvents(events) => {
                events.into_iter().for_each(|it| streams.wait_for_event(it))
            }
            Call::WaitForDevice => streams.wait_for_all(),
            Call::ResetDevice => {
                streams.wait_for_all();
                self.blocks.forget_withheld();
            }
            Call::UsePool => self.minds_pools = true,
            Call::Record { event, stream } => streams.record(event, stream),
            Call::DestroyEvent(event) => streams.destroy_event(event),
            Call::StreamWaits { stream, event } => streams.make_wait(stream, event),
            Call::DestroyExecutable(handle) => {
                streams.destroy_branches(handle);
                self.graphs.remove(&handle);
                self.graph_transfers.remove(Holder::Executable(handle));
            }
            Call::DestroyGraph(handle) => self.graph_transfers.remove(Holder::Graph(handle)),
            Call::AddTransferNode { graph, transfer } => {
                self.graph_transfers.add(Holder::Graph(graph), transfer);
            }
            Call::ChangeGraph => self.graph_transfers = GraphTransfers::default(),
            Call::BeginCapture(stream) => streams.begin_capture(stream),
            _ => {}
        }
    }
}
