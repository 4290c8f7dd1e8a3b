//! The blocks that the program has allocated.

use std::collections::BTreeMap;
use std::ops::Range;

use super::FindingKind;
use crate::MemoryMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub start: u64,
    /// What the program asked for.
    pub size: u64,
    /// The block and the margins around it, which nothing else uses.
    pub reserved: Range<u64>,
    /// The caller's name for it.
    pub id: u64,
}

#[derive(Clone)]
pub struct Block {
    pub allocation: Allocation,
    pub is_poisoned: bool,
    is_freed: bool,
}

/// Blocks by the start of what they reserve.
#[derive(Default)]
pub struct Allocations(BTreeMap<u64, Block>);

/// What an unwritten dword holds. It is a NaN, and depends on the address so that no copy of it passes for unwritten.
pub fn poison(address: u64) -> u32 {
    0xffc0_0000 | (address as u32 >> 2).wrapping_mul(0x9e37_79b1) >> 11 | 0x0001_0101
}

impl Allocations {
    pub fn add(&mut self, memory: &MemoryMap, allocation: Allocation, fresh: bool) {
        const PIECE: u64 = 1 << 16;
        let Range { start, end } = allocation.reserved;
        let overlapping = self.0.range(..end).rev().take_while(|(_, block)| block.allocation.reserved.end > start);
        for key in overlapping.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.0.remove(&key);
        }
        let filled_end = allocation.start.saturating_add(allocation.size).next_multiple_of(4).min(end);
        let fill = |piece: u64| {
            let addresses = (piece..filled_end.min(piece + PIECE)).step_by(4);
            let dwords: Vec<[u8; 4]> = addresses.map(|address| poison(address).to_le_bytes()).collect();
            memory.write(piece, dwords.as_flattened()).is_ok()
        };
        let is_poisoned = fresh
            && allocation.start.is_multiple_of(4)
            && (allocation.start..filled_end).step_by(PIECE as usize).all(fill);
        self.0.insert(start, Block { allocation, is_poisoned, is_freed: false });
    }

    fn key_of(&self, start: u64) -> Option<u64> {
        self.0.range(..=start).next_back().filter(|(_, block)| block.allocation.start == start).map(|(key, _)| *key)
    }

    pub fn free(&mut self, start: u64) {
        if let Some(block) = self.key_of(start).and_then(|key| self.0.get_mut(&key)) {
            block.is_freed = true;
        }
    }

    pub fn remove(&mut self, start: u64) -> Option<Range<u64>> {
        self.0.remove(&self.key_of(start)?).map(|block| block.allocation.reserved)
    }

    /// The block that reserves an address, and the range of addresses around it for which the answer is the same.
    pub fn around(&self, address: u64) -> (Option<&Block>, Range<u64>) {
        let before = self.0.range(..=address).next_back().map(|(_, block)| block);
        match before {
            Some(block) if block.allocation.reserved.contains(&address) => (before, block.allocation.reserved.clone()),
            _ => {
                let next = self.0.range(address..).next().map_or(u64::MAX, |(key, _)| *key);
                (None, before.map_or(0, |block| block.allocation.reserved.end)..next)
            }
        }
    }

    /// What is wrong with an access in what `block` reserves, and the block that it was probably meant for.
    pub fn explain(&self, block: &Block, address: u64, length: u64) -> (FindingKind, u64, String) {
        let Allocation { start, size, id, .. } = block.allocation;
        let (end, bytes) = (start + size, |count: u64| format!("{count} byte{}", if count == 1 { "" } else { "s" }));
        let next = self.0.range(address..).next().map(|(_, next)| &next.allocation);
        let (id, place) = match next.filter(|next| address >= end && next.start - address < address - end) {
            Some(next) => (next.id, format!("{} before a block of {}", bytes(next.start - address), bytes(next.size))),
            None if block.is_freed && (start..end).contains(&address) => {
                return (
                    FindingKind::UseAfterFree,
                    id,
                    format!("{} into a freed block of {}", bytes(address - start), bytes(size)),
                );
            }
            None if address < start => (id, format!("{} before a block of {}", bytes(start - address), bytes(size))),
            None if address < end => {
                (id, format!("which ends {} after a block of {}", bytes(address + length - end), bytes(size)))
            }
            None => (id, format!("{} after a block of {}", bytes(address - end), bytes(size))),
        };
        (FindingKind::OutOfBounds, id, place)
    }
}

impl Block {
    /// The addresses that may be used.
    pub fn usable(&self) -> Range<u64> {
        self.allocation.start..self.allocation.start + if self.is_freed { 0 } else { self.allocation.size }
    }
}
