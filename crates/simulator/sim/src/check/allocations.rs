//! The blocks that the program has allocated, and the memory between them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use wb_target::{Access, Address, Bounds, BoundsOf, Finding};

use super::block::{Block, Contents};
use crate::{CheckFailure, MemoryMap};

/// Memory outside the program's blocks is followed in pieces of at most this size.
const PIECE_OF_THE_REST: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Device,
    /// It is pinned or managed, so the host may use it too.
    Host,
    /// It is from a kernel's `malloc`.
    Kernel,
    Variable,
    /// It is the part of a pool between two pieces.
    Nobody,
    /// It is outside the blocks that are known, and has no bounds to keep to.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub start: u64,
    /// What the program asked for.
    pub size: u64,
    /// The block and the margins around it, which nothing else uses.
    pub reserved: Range<u64>,
    pub owner: Owner,
    /// A backtrace, innermost first. It may be empty.
    pub allocated_at: Vec<u64>,
}

impl Allocation {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.size
    }

    pub fn bounds(&self) -> Bounds {
        let of = if self.owner == Owner::Variable { BoundsOf::Variable } else { BoundsOf::Block };
        Bounds { of, start: self.start, size: self.size }
    }

    pub(super) fn is_programs(&self) -> bool {
        !matches!(self.owner, Owner::Nobody | Owner::Unknown)
    }
}

#[derive(Default)]
pub struct Allocations {
    /// By the start of what they reserve.
    blocks: BTreeMap<u64, Arc<Block>>,
    /// The ends of the ranges in which only blocks may be used, by their starts.
    pools: BTreeMap<u64, u64>,
}

impl Allocations {
    /// In place of whatever it overlaps.
    pub fn add(&mut self, allocation: Allocation, contents: Contents) {
        self.remove_blocks(allocation.reserved.clone());
        self.blocks.insert(allocation.reserved.start, Arc::new(Block::new(allocation, contents)));
    }

    fn remove_blocks(&mut self, range: Range<u64>) {
        let first =
            self.reserving(range.start).map_or(range.start, |it| it.allocation.reserved.start);
        self.blocks.extract_if(first..range.end, |_, _| true).for_each(drop);
    }

    /// Removes the blocks that overlap a range, and the pools that start in it.
    pub fn remove(&mut self, range: Range<u64>) {
        self.remove_blocks(range.clone());
        self.pools.extract_if(range, |_, _| true).for_each(drop);
    }

    pub fn add_pool(&mut self, range: Range<u64>) {
        self.remove(range.clone());
        self.pools.insert(range.start, range.end);
    }

    pub fn pool_at(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.pools.range(..=address).next_back()?;
        (address < end).then_some(start..end)
    }

    pub fn reserving(&self, address: u64) -> Option<&Arc<Block>> {
        let (_, block) = self.blocks.range(..=address).next_back()?;
        block.allocation.reserved.contains(&address).then_some(block)
    }

    /// The block that reserves an address, or a piece of the mapped memory between blocks.
    pub fn at(&mut self, address: u64, memory: &MemoryMap) -> Option<Arc<Block>> {
        if let Some(block) = self.reserving(address) {
            return Some(Arc::clone(block));
        }
        let region = memory.region(address)?;
        let piece = address - address % PIECE_OF_THE_REST;
        let (owner, around) = match self.pool_at(address) {
            Some(pool) => (Owner::Nobody, pool),
            None => {
                let start = self.pools.range(..address).next_back().map_or(0, |(_, end)| *end);
                let end = self.pools.range(address..).next().map_or(u64::MAX, |(start, _)| *start);
                (Owner::Unknown, start..end)
            }
        };
        let before = self.blocks.range(..address).next_back();
        let start = before.map_or(0, |(_, block)| block.allocation.reserved.end);
        let start = start.max(region.start).max(piece).max(around.start);
        let end = self.blocks.range(address..).next().map_or(u64::MAX, |(next, _)| *next);
        let end = end.min(region.start.saturating_add(region.length)).min(around.end);
        let end = end.min(piece.saturating_add(PIECE_OF_THE_REST));
        let size = if owner == Owner::Nobody { 0 } else { end - start };
        let allocation =
            Allocation { start, size, reserved: start..end, owner, allocated_at: Vec::new() };
        self.add(allocation, Contents::Written);
        self.reserving(address).cloned()
    }

    /// Says what is wrong with an access that is in no live block, and which it was probably meant
    /// for. The failure's pc and lanes are left to the caller.
    pub fn explain(&self, address: u64, access: Access) -> Option<CheckFailure> {
        const NEIGHBOURS: usize = 4;
        let is_programs = |block: &&Arc<Block>| block.allocation.is_programs();
        let before = self.blocks.range(..=address).rev().map(|(_, block)| block);
        let after = self.blocks.range(address.saturating_add(1)..).map(|(_, block)| block);
        let neighbours =
            [before.take(NEIGHBOURS).find(is_programs), after.take(NEIGHBOURS).find(is_programs)];
        let block = neighbours.into_iter().flatten().min_by_key(|block| {
            let Range { start, end } = block.allocation.range();
            address.saturating_sub(end).max(start.saturating_sub(address))
        })?;
        let bounds = block.allocation.bounds();
        let finding = if block.freed_at.is_some() && block.allocation.range().contains(&address) {
            Finding::UseAfterFree { access, bounds }
        } else {
            Finding::OutOfBounds { access, bounds }
        };
        Some(block.add_history(CheckFailure::new(0, 0, Some(Address::global(address)), finding)))
    }
}
