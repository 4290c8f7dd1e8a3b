//! The blocks that the runtime has handed out.
//!
//! Margins are added, and freed blocks are held back, beneath HIP: in its own calls of HSA. So HIP
//! knows each block's true size and life, and refuses just what it would have refused anyway.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use wb_sim::{Allocation, Checker, Contents, poison_for};
use wb_target::FindingKind;

use crate::memory::{Memory, PAGE_SIZE};

/// Freed blocks are kept out of use until they add up to this many bytes.
const QUARANTINE_BYTES: u64 = 256 << 20;
/// A larger block is poisoned a page at a time, as kernels come to it.
const POISONED_AT_ONCE: u64 = 1 << 20;

/// What is really allocated for a block: whole pages, with a margin that an index rarely leaps over.
/// Its pages are never touched, so they take no memory.
pub fn reserved_size(size: u64) -> u64 {
    const MARGINS: RangeInclusive<u64> = PAGE_SIZE..=1 << 20;
    let margin = size.clamp(*MARGINS.start(), *MARGINS.end());
    size.saturating_add(margin + PAGE_SIZE - 1) & !(PAGE_SIZE - 1)
}

pub struct Held {
    pub allocation: Allocation,
    /// It is one allocation of HSA's, whose freeing can be put off.
    pub is_from_hsa: bool,
    /// HIP was asked for the margin too.
    pub is_padded: bool,
    pub is_from_hip: bool,
    pub is_managed: bool,
    /// The backtrace of its freeing.
    pub freed_at: Option<Vec<u64>>,
}

impl Held {
    /// A live block that none of HIP's allocators has made.
    pub fn unpadded(allocation: Allocation) -> Self {
        Self {
            allocation,
            is_from_hsa: false,
            is_padded: false,
            is_from_hip: false,
            is_managed: false,
            freed_at: None,
        }
    }
}

pub struct Blocks {
    checker: Arc<Checker>,
    held: BTreeMap<u64, Held>,
    /// What each padded allocation of HSA's reserves, by its start.
    from_hsa: BTreeMap<u64, Range<u64>>,
    quarantine: VecDeque<Range<u64>>,
    quarantined_bytes: u64,
    /// The blocks of HIP's pool that the program has freed and HIP has not, oldest first.
    withheld: VecDeque<Range<u64>>,
}

impl Blocks {
    pub fn new(checker: &Arc<Checker>) -> Self {
        Self {
            checker: Arc::clone(checker),
            held: BTreeMap::new(),
            from_hsa: BTreeMap::new(),
            quarantine: VecDeque::new(),
            quarantined_bytes: 0,
            withheld: VecDeque::new(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Held> {
        self.held.values()
    }

    /// The block that has this address in it or in its margin.
    pub fn at(&self, address: u64) -> Option<&Held> {
        let (_, held) = self.held.range(..=address).next_back()?;
        held.allocation.reserved.contains(&address).then_some(held)
    }

    pub fn note_from_hsa(&mut self, reserved: Range<u64>) {
        self.from_hsa.insert(reserved.start, reserved);
    }

    pub fn reserved_from_hsa(&self, start: u64) -> Option<Range<u64>> {
        self.from_hsa.get(&start).cloned()
    }

    /// With `memory`, its bytes are marked as unwritten.
    pub fn add(&mut self, held: Held, memory: Option<&'static Memory>) {
        let allocation = held.allocation.clone();
        self.remove_held(&allocation.reserved);
        self.held.insert(allocation.start, held);
        let kinds = self.checker.kinds;
        let is_wanted = kinds.contains(FindingKind::Uninitialised)
            || kinds.contains(FindingKind::UnwrittenCopy);
        let dwords = allocation.start..allocation.range().end.next_multiple_of(4);
        let contents = match memory {
            Some(_) if !is_wanted => Contents::Written,
            Some(memory) if allocation.size > POISONED_AT_ONCE => {
                Contents::PoisonedOnDemand(Box::new(|part| {
                    memory.fill_if_untouched(part.start, || poison_for(part))
                }))
            }
            Some(memory) if memory.write(dwords.start, &poison_for(dwords)).is_ok() => {
                Contents::Poisoned
            }
            _ => Contents::Written,
        };
        self.checker.forget(allocation.reserved.clone());
        self.checker.add(allocation, contents);
    }

    fn remove_held(&mut self, range: &Range<u64>) {
        let first = self.at(range.start).map_or(range.start, |held| held.allocation.start);
        self.held.extract_if(first..range.end, |_, _| true).for_each(drop);
    }

    /// From now on any access to the block is a finding.
    pub fn mark_freed(&mut self, start: u64, stack: &[u64]) {
        if let Some(held) = self.held.get_mut(&start).filter(|held| held.freed_at.is_none()) {
            held.freed_at = Some(stack.to_vec());
            self.checker.forget(held.allocation.reserved.clone());
            self.checker.add(held.allocation.clone(), Contents::Freed(stack.to_vec()));
        }
    }

    /// The memory may now be used for something else.
    pub fn forget(&mut self, range: &Range<u64>) {
        self.remove_held(range);
        self.checker.forget(range.clone());
    }

    /// HSA itself has let go of this memory.
    pub fn note_unmapped(&mut self, range: &Range<u64>) {
        self.remove_held(range);
        for (start, reserved) in self.from_hsa.extract_if(range.clone(), |_, _| true) {
            if let Some(index) = self.quarantine.iter().position(|it| it.start == start) {
                self.quarantine.remove(index);
                self.quarantined_bytes -= reserved.end - start;
            }
        }
    }

    /// HIP keeps these for itself, and may hand them to a graph.
    pub fn forget_freed_of_pools(&mut self) {
        let is_pooled = |held: &&Held| held.freed_at.is_some() && held.is_padded;
        let freed: Vec<_> =
            self.all().filter(is_pooled).map(|it| it.allocation.reserved.clone()).collect();
        freed.iter().for_each(|range| self.forget(range));
    }

    pub fn is_withheld(&self, start: u64) -> bool {
        self.withheld.iter().any(|it| it.start == start)
    }

    /// Keeps a block of HIP's pool from being given out again at once. Gives the one to free instead.
    pub fn withhold(&mut self, reserved: Range<u64>) -> Option<u64> {
        const MOST_BLOCKS: usize = 64;
        const MOST_BYTES: u64 = 64 << 20;
        let start = reserved.start;
        let bytes: u64 = self.withheld.iter().map(|it| it.end - it.start).sum();
        if reserved.end - start > MOST_BYTES / 4 {
            return Some(start);
        }
        self.withheld.push_back(reserved);
        if self.withheld.len() <= MOST_BLOCKS && bytes <= MOST_BYTES {
            return None;
        }
        self.withheld.pop_front().map(|oldest| oldest.start)
    }

    /// HIP may have let go of its pool.
    pub fn forget_withheld(&mut self) {
        self.withheld.clear();
    }

    pub fn is_quarantined(&self, start: u64) -> bool {
        self.held.get(&start).is_some_and(|held| held.freed_at.is_some())
            && self.quarantine.iter().any(|it| it.start == start)
    }

    /// Takes over the freeing of an allocation of HSA's, if it is one of the program's blocks.
    pub fn quarantine(&mut self, start: u64, stack: &[u64]) -> bool {
        let Some(reserved) = self.reserved_from_hsa(start) else { return false };
        if !self.held.contains_key(&start) || reserved.end - start > QUARANTINE_BYTES {
            self.release(reserved);
            return false;
        }
        self.mark_freed(start, stack);
        self.quarantined_bytes += reserved.end - start;
        self.quarantine.push_back(reserved);
        true
    }

    /// A block that is to be really freed now, since too many are held back.
    pub fn evict(&mut self) -> Option<u64> {
        if self.quarantined_bytes <= QUARANTINE_BYTES {
            return None;
        }
        let reserved = self.quarantine.pop_front()?;
        self.quarantined_bytes -= reserved.end - reserved.start;
        self.release(reserved.clone());
        Some(reserved.start)
    }

    fn release(&mut self, reserved: Range<u64>) {
        self.from_hsa.remove(&reserved.start);
        self.forget(&reserved);
    }
}
