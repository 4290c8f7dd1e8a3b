//! The program's own memory that it has pinned with `hipHostRegister`.

use wb_sim::{Allocation, Contents, Owner};

use super::{Exchange, Host};
use crate::checks::blocks::Held;
use crate::memory::PAGE_SIZE;

impl Host {
    /// It has no margin, since its neighbours are the program's.
    pub(super) fn add_registered(&mut self, exchange: &Exchange<'_>) {
        let [start, size, ..] = exchange.message.arguments;
        if size == 0 || self.blocks.at(start).is_some() {
            return;
        }
        let reserved = start..start.saturating_add(size);
        let allocated_at = exchange.stack();
        let allocation = Allocation { start, size, reserved, owner: Owner::Host, allocated_at };
        self.blocks.add(Held::unpadded(allocation), None);
        self.registered.insert(start);
    }

    /// The runtime waits for the device first.
    pub(super) fn remove_registered(&mut self, start: u64) {
        if !self.registered.remove(&start) {
            return;
        }
        self.streams.wait_for_all();
        self.guards.drop_block(start);
        if let Some(range) = self.blocks.at(start).map(|held| held.allocation.range()) {
            self.blocks.forget(&range);
        }
    }

    /// The library is about to copy those pages.
    pub(super) fn lift_guards_of_registered(&mut self) {
        self.registered.iter().for_each(|&start| self.guards.drop_block(start));
    }

    /// Where kernels reach it at another address, the rest of those pages is its margin.
    pub(super) fn add_alias(&mut self, alias: u64, host: u64) {
        let Some(held) = self.blocks.at(host) else { return };
        let own = &held.allocation;
        let start = alias.wrapping_sub(host - own.start);
        let is_new = self.checker.block_at(alias).is_none();
        let Some(end) = start.checked_add(own.size) else { return };
        if is_new && self.registered.contains(&own.start) {
            self.checker.add_pool(start / PAGE_SIZE * PAGE_SIZE..end.next_multiple_of(PAGE_SIZE));
            let owner = Owner::Device;
            let allocation = Allocation { start, reserved: start..end, owner, ..own.clone() };
            self.checker.add(allocation, Contents::Written);
        }
    }
}
