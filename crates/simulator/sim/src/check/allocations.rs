//! The blocks that the program has allocated.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::lock;
use super::pages::{PAGE_BYTES, Page};
use crate::MemoryMap;
use crate::exec::footprint::Footprint;
use crate::registers::lanes_of;
use wb_target::{Access, Bounds, BoundsOf, Finding};

/// Memory outside the program's blocks is followed in pieces of at most this size.
const PIECE_OF_THE_REST: u64 = 64 << 20;
/// The bits that all poison has.
const POISON_MARK: u32 = 0xffc1_0101;
/// In [`PageSlot::scanned`]: nothing in the page is unwritten.
const ALL_WRITTEN: u32 = u32::MAX;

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

struct PageSlot {
    page: OnceLock<Box<Mutex<Page>>>,
    /// [`ALL_WRITTEN`], or the last dispatch in which something unwritten was found there.
    scanned: AtomicU32,
}

pub struct Block {
    /// For a piece of the rest of memory, which has no bounds to keep to, the id is 0.
    pub allocation: Allocation,
    pub is_poisoned: bool,
    is_freed: AtomicBool,
    /// The latest dispatch that has written to it.
    pub last_writer: AtomicU32,
    pages: Vec<PageSlot>,
    /// How many pages are not known to be all written.
    doubtful_pages: AtomicUsize,
}

/// Blocks by the start of what they reserve.
#[derive(Default)]
pub struct Allocations(BTreeMap<u64, Arc<Block>>);

/// What an unwritten dword holds. It is a NaN, and depends on the address so that no copy of it
/// passes for unwritten.
pub fn poison(address: u64) -> u32 {
    POISON_MARK | (address as u32 >> 2).wrapping_mul(0x9e37_79b1) >> 11
}

impl Allocations {
    pub fn add(&mut self, memory: &MemoryMap, allocation: Allocation, fresh: bool) {
        const PIECE: u64 = 1 << 16;
        let Range { start, end } = allocation.reserved;
        let overlapping = self
            .0
            .range(..end)
            .rev()
            .take_while(|(_, block)| block.allocation.reserved.end > start);
        for key in overlapping.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.0.remove(&key);
        }
        let filled_end =
            allocation.start.saturating_add(allocation.size).next_multiple_of(4).min(end);
        let fill = |piece: u64| {
            let addresses = (piece..filled_end.min(piece + PIECE)).step_by(4);
            let dwords: Vec<[u8; 4]> =
                addresses.map(|address| poison(address).to_le_bytes()).collect();
            memory.write(piece, dwords.as_flattened()).is_ok()
        };
        let is_poisoned = fresh
            && allocation.start.is_multiple_of(4)
            && (allocation.start..filled_end).step_by(PIECE as usize).all(fill);
        self.0.insert(start, Block::new(allocation, is_poisoned));
    }

    fn key_of(&self, start: u64) -> Option<u64> {
        self.0
            .range(..=start)
            .next_back()
            .filter(|(_, block)| block.allocation.start == start)
            .map(|(key, _)| *key)
    }

    /// The last block whose reservation starts at or before an address.
    fn last_from(&self, address: u64) -> Option<&Arc<Block>> {
        self.0.range(..=address).next_back().map(|(_, block)| block)
    }

    /// Whether an address is in one of the program's blocks or their margins.
    pub fn is_reserved(&self, address: u64) -> bool {
        self.last_from(address).is_some_and(|block| {
            block.allocation.id != 0 && block.allocation.reserved.contains(&address)
        })
    }

    pub fn free(&mut self, start: u64) {
        if let Some(block) = self.key_of(start).and_then(|key| self.0.get(&key)) {
            // Its pages are of no more use, and an executor may hold the old block for a little
            // longer.
            block.is_freed.store(true, SeqCst);
            let freed = Block {
                is_freed: AtomicBool::new(true),
                ..Block::without_pages(block.allocation.clone())
            };
            self.0.insert(freed.allocation.reserved.start, Arc::new(freed));
        }
    }

    pub fn remove(&mut self, start: u64) {
        self.key_of(start).and_then(|key| self.0.remove(&key));
    }

    /// The block that reserves an address, or a piece of the mapped memory between blocks.
    pub fn at(&mut self, address: u64, memory: &MemoryMap) -> Option<Arc<Block>> {
        let before = self.last_from(address);
        if let Some(block) = before.filter(|block| block.allocation.reserved.contains(&address)) {
            return Some(Arc::clone(block));
        }
        let (region, piece) = (memory.region(address)?, address - address % PIECE_OF_THE_REST);
        let start =
            before.map_or(0, |block| block.allocation.reserved.end).max(region.start).max(piece);
        let next = self.0.range(address..).next().map_or(u64::MAX, |(key, _)| *key);
        let end = next
            .min(region.start.saturating_add(region.length))
            .min(piece.saturating_add(PIECE_OF_THE_REST));
        let block =
            Block::new(Allocation { start, size: end - start, reserved: start..end, id: 0 }, false);
        Some(Arc::clone(self.0.entry(start).or_insert(block)))
    }

    /// What is wrong with an access in what `block` reserves, and the block that it was probably
    /// meant for.
    pub fn explain(&self, block: &Block, address: u64, access: Access) -> (Finding, u64) {
        let bounds =
            |it: &Allocation| Bounds { of: BoundsOf::Block, start: it.start, size: it.size };
        let own = &block.allocation;
        let end = own.start + own.size;
        let next = self.0.range(address..).next().map(|(_, next)| &next.allocation);
        match next.filter(|it| it.id != 0 && address >= end && it.start - address < address - end) {
            Some(next) => (Finding::OutOfBounds { access, bounds: bounds(next) }, next.id),
            None if block.is_freed.load(SeqCst) && (own.start..end).contains(&address) => {
                (Finding::UseAfterFree { access, bounds: bounds(own) }, own.id)
            }
            None => (Finding::OutOfBounds { access, bounds: bounds(own) }, own.id),
        }
    }
}

impl Block {
    fn new(allocation: Allocation, is_poisoned: bool) -> Arc<Block> {
        let count = ((allocation.start + allocation.size).div_ceil(PAGE_BYTES)
            - allocation.start / PAGE_BYTES) as usize;
        let slot = || PageSlot {
            page: OnceLock::new(),
            scanned: AtomicU32::new(if is_poisoned { 0 } else { ALL_WRITTEN }),
        };
        Arc::new(Block {
            is_poisoned,
            pages: std::iter::repeat_with(slot).take(count).collect(),
            doubtful_pages: AtomicUsize::new(if is_poisoned { count } else { 0 }),
            ..Block::without_pages(allocation)
        })
    }

    fn without_pages(allocation: Allocation) -> Block {
        let (is_freed, last_writer, pages, doubtful_pages) = Default::default();
        Block { allocation, is_poisoned: false, is_freed, last_writer, pages, doubtful_pages }
    }

    /// The addresses that may be used.
    #[inline(always)]
    pub fn usable(&self) -> Range<u64> {
        match self.allocation {
            Allocation { id: 0, .. } => 0..u64::MAX,
            Allocation { start, size, .. } => {
                start..start + if self.is_freed.load(SeqCst) { 0 } else { size }
            }
        }
    }

    #[inline(always)]
    fn slot(&self, page: u64) -> &PageSlot {
        &self.pages[(page - self.allocation.start / PAGE_BYTES) as usize]
    }

    /// By its address divided by its size.
    #[inline(always)]
    pub fn page(&self, number: u64, dispatch: u32) -> MutexGuard<'_, Page> {
        let mut page =
            lock(self.slot(number).page.get_or_init(|| Box::new(Mutex::new(Page::new()))));
        page.enter(dispatch);
        page
    }

    /// To be called when a store leaves something in the page unwritten.
    pub fn doubt(&self, page: u64, dispatch: u32) {
        if self.slot(page).scanned.swap(dispatch, SeqCst) == ALL_WRITTEN {
            self.doubtful_pages.fetch_add(1, SeqCst);
        }
    }

    /// A page is looked through at most once in a dispatch.
    #[inline(always)]
    pub fn is_page_written(&self, page: u64, dispatch: u32, memory: &MemoryMap) -> bool {
        match self.slot(page).scanned.load(SeqCst) {
            ALL_WRITTEN => true,
            last => last < dispatch && self.scan(page, last, dispatch, memory),
        }
    }

    #[inline(never)]
    fn scan(&self, page: u64, last: u32, dispatch: u32, memory: &MemoryMap) -> bool {
        let (slot, Allocation { start, size, .. }) = (self.slot(page), self.allocation.clone());
        let (start, end) = (
            start.max(page * PAGE_BYTES),
            (start + size).next_multiple_of(4).min((page + 1) * PAGE_BYTES),
        );
        let bytes = &mut [0; PAGE_BYTES as usize][..(end - start) as usize];
        let is_readable = memory.read(start, bytes).is_ok();
        let dwords = || bytes.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword));
        let is_poisoned = self.is_poisoned
            && dwords().fold(false, |any, dword| any | (dword & POISON_MARK == POISON_MARK))
            && dwords().zip((start..).step_by(4)).any(|(dword, address)| dword == poison(address));
        let is_written = is_readable
            && !is_poisoned
            && !slot.page.get().is_some_and(|page| lock(page).hides_unwritten());
        let verdict = if is_written { ALL_WRITTEN } else { dispatch };
        if slot.scanned.compare_exchange(last, verdict, SeqCst, SeqCst).is_ok() && is_written {
            self.doubtful_pages.fetch_sub(1, SeqCst);
        }
        is_written
    }

    /// Whether all is written in the pages that an access touches.
    #[inline(always)]
    pub fn is_all_written(&self, footprint: &Footprint, dispatch: u32, memory: &MemoryMap) -> bool {
        let are_written = |start: u64, end: u64| {
            (start / PAGE_BYTES..end.div_ceil(PAGE_BYTES))
                .all(|page| self.is_page_written(page, dispatch, memory))
        };
        let span = footprint.span();
        let mut starts =
            lanes_of(footprint.lanes).map(|lane| span.start + u64::from(footprint.offsets[lane]));
        match span.end - span.start {
            _ if self.doubtful_pages.load(SeqCst) == 0 => true,
            ..=PAGE_BYTES => are_written(span.start, span.end),
            _ => starts.all(|start| are_written(start, start + u64::from(footprint.bytes))),
        }
    }
}
