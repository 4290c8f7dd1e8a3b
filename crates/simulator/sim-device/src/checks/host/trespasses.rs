//! The host's accesses of guarded memory.

use std::ops::Range;

use wb_sim::CheckFailure;
use wb_sim_preload::calls::CallMessage;
use wb_target::{Address, Finding, HostSignal};

use super::{Exchange, Host};
use crate::checks::guards::{Protection, Trespass};

/// How often an access may fault where a guard has just been lifted.
const RETRIES: u32 = 3;

impl Host {
    pub(super) fn next_guard(&mut self, message: &mut CallMessage) {
        let answer = match self.guards.next_change() {
            Some((protection, pages)) => {
                [pages.start, pages.end - pages.start, protection.bits() as u64, 0]
            }
            None => [self.guards.span().start, 0, 0, self.guards.span().end],
        };
        message.arguments[..4].copy_from_slice(&answer);
    }

    /// The finding that an access is, unless it is an old one or the runtime makes it.
    fn judge(&mut self, thread: u32, range: &Range<u64>, is_store: bool) -> Option<CheckFailure> {
        if self.outer_call(thread).is_some() {
            return None;
        }
        let at = |address: u64, finding| {
            CheckFailure::new(0, 0, Some(Address::global(address)), finding)
        };
        let (failure, stack) = match self.guards.trespass(range, is_store)? {
            Trespass::Race { block, rival, is_store } => {
                let failure = at(rival.address, Finding::HostRace { is_store, other: rival.kind });
                let failure = block.add_history(rival.add_places(failure, &self.checker));
                (failure, rival.operation.stack.clone())
            }
            Trespass::DeviceMemory(block) => {
                let failure =
                    at(range.start, Finding::HostAccess { bounds: block.allocation.bounds() });
                (block.add_history(failure), block.allocation.allocated_at.clone())
            }
        };
        self.is_news(&failure, &stack).then_some(failure)
    }

    /// Whether a fault at this address may be a guard's. Another thread may have lifted that.
    fn is_guards_doing(&self, address: u64) -> bool {
        let (last, count) = self.unguarded_hits;
        self.guards.protection_at(address) != Protection::Open
            || self.blocks.at(address).is_some_and(|held| held.freed_at.is_none())
                && self.guards.has_been_used()
                && (last != address || count < RETRIES)
    }

    pub fn examine_signal(&mut self, thread: u32, address: Option<u64>) -> HostSignal {
        let Some(address) = address else {
            // In a container, the debugger has other numbers for the threads.
            let own = self.announced.iter().position(|(it, _)| *it == thread);
            return match own.or((!self.announced.is_empty()).then_some(0)) {
                Some(index) => HostSignal::Finding(self.announced.remove(index).1),
                None => HostSignal::Foreign,
            };
        };
        if !self.is_guards_doing(address) {
            return HostSignal::Foreign;
        }
        let is_store = self.guards.protection_at(address) == Protection::ReadOnly;
        match self.judge(thread, &(address..address + 1), is_store) {
            Some(failure) => HostSignal::Finding(failure.fault),
            None => HostSignal::Internal,
        }
    }

    pub(super) fn guard_hit(&mut self, exchange: &mut Exchange<'_>) {
        let thread = exchange.message.thread;
        let address = exchange.message.arguments[0];
        if !self.is_guards_doing(address) {
            return;
        }
        exchange.message.status = 1;
        match self.guards.protection_at(address) {
            Protection::Open => {
                let (last, count) = self.unguarded_hits;
                self.unguarded_hits = (address, if last == address { count + 1 } else { 1 });
            }
            protection => {
                self.unguarded_hits = (0, 0);
                self.admit(thread, address..address + 1, protection == Protection::ReadOnly);
            }
        }
    }

    pub(super) fn system_call(&mut self, exchange: &Exchange<'_>) {
        let [start, size, is_store, ..] = exchange.message.arguments;
        let end = start.saturating_add(size).min(1 << 47);
        self.admit(exchange.message.thread, start..end, is_store != 0);
    }

    fn admit(&mut self, thread: u32, range: Range<u64>, is_store: bool) {
        if self.outer_call(thread).is_some() {
            self.guards.is_suspended |= self.guards.protection_at(range.start) != Protection::Open;
            return;
        }
        let failure = self.judge(thread, &range, is_store);
        self.fresh.extend(failure.map(|failure| failure.fault));
        self.guards.admit(&range, is_store);
    }
}
