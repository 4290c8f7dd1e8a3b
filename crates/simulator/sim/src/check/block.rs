//! What the checks know of one block's bytes.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Mutex, MutexGuard, Once, OnceLock};

use wb_target::PlaceRole;

use super::allocations::{Allocation, Owner};
use super::lock;
use super::pages::{PAGE_BYTES, Page};
use super::streams::Uses;
use crate::exec::footprint::Footprint;
use crate::registers::lanes_of;
use crate::{CheckFailure, MemoryMap};

/// The bits that all poison has.
const POISON_MARK: u32 = 0xffc1_0101;
/// In [`PageSlot::scanned`]: nothing in the page is unwritten.
const ALL_WRITTEN: u32 = u32::MAX;
const CHUNK_PAGES: u64 = 512;

/// What an unwritten dword holds. It is a NaN, and depends on the address so that no copy of it
/// passes for unwritten.
fn poison(address: u64) -> u32 {
    POISON_MARK | (address as u32 >> 2).wrapping_mul(0x9e37_79b1) >> 11
}

/// What to fill a range of whole dwords with.
pub fn poison_for(range: Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    for (index, dword) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
        *dword = poison(range.start + 4 * index as u64).to_le_bytes();
    }
    bytes
}

pub enum Contents {
    /// Or at least not known to be unwritten.
    Written,
    /// It holds [`poison_for`] its range, by which its bytes are known to be unwritten until
    /// anything at all, the host included, writes them.
    Poisoned,
    /// The same, once this has been called for the block's part of a page. That spares the pages
    /// that are never used.
    PoisonedOnDemand(Box<dyn Fn(Range<u64>) + Send + Sync>),
    /// Any access is a finding. It has the backtrace of the freeing.
    Freed(Vec<u64>),
}

struct PageSlot {
    page: OnceLock<Box<Mutex<Page>>>,
    /// [`ALL_WRITTEN`], or the last dispatch in which something unwritten was found there.
    scanned: AtomicU32,
    prepared: Once,
}

pub struct Block {
    pub allocation: Allocation,
    pub freed_at: Option<Vec<u64>>,
    pub uses: Uses,
    pub(super) is_poisoned: bool,
    poisoner: Option<Box<dyn Fn(Range<u64>) + Send + Sync>>,
    /// The addresses that may be used.
    pub(super) usable: Range<u64>,
    /// The latest dispatch that has written to it.
    pub(super) last_writer: AtomicU32,
    /// The latest dispatch in which nothing was found written, or [`ALL_WRITTEN`] once something was.
    blank_in: AtomicU32,
    /// Made as they are touched.
    chunks: Box<[OnceLock<Box<[PageSlot]>>]>,
    page_count: u64,
    /// How many pages are not known to be all written.
    doubtful_pages: AtomicUsize,
}

impl Block {
    pub(super) fn new(allocation: Allocation, contents: Contents) -> Block {
        let (is_poisoned, poisoner, freed_at) = match contents {
            Contents::Written => (false, None, None),
            Contents::Poisoned => (true, None, None),
            Contents::PoisonedOnDemand(poisoner) => (true, Some(poisoner), None),
            Contents::Freed(stack) => (false, None, Some(stack)),
        };
        let range = allocation.range();
        let page_count = range.end.div_ceil(PAGE_BYTES) - range.start / PAGE_BYTES;
        Block {
            usable: match allocation.owner {
                Owner::Unknown => 0..u64::MAX,
                _ if freed_at.is_some() => 0..0,
                _ => range,
            },
            allocation,
            freed_at,
            uses: Uses::default(),
            is_poisoned,
            poisoner,
            last_writer: AtomicU32::new(0),
            blank_in: AtomicU32::new(0),
            chunks: (0..page_count.div_ceil(CHUNK_PAGES)).map(|_| OnceLock::new()).collect(),
            page_count,
            doubtful_pages: AtomicUsize::new(if is_poisoned { page_count as usize } else { 0 }),
        }
    }

    pub fn add_history(&self, failure: CheckFailure) -> CheckFailure {
        failure
            .with_place(PlaceRole::Allocated, self.allocation.allocated_at.clone())
            .with_place(PlaceRole::Freed, self.freed_at.clone().unwrap_or_default())
    }

    #[inline(always)]
    fn slot(&self, page: u64) -> &PageSlot {
        let index = page - self.allocation.start / PAGE_BYTES;
        let chunk = self.chunks[(index / CHUNK_PAGES) as usize].get_or_init(|| {
            let slot = |_| PageSlot {
                page: OnceLock::new(),
                scanned: AtomicU32::new(if self.is_poisoned { 0 } else { ALL_WRITTEN }),
                prepared: Once::new(),
            };
            (0..self.page_count.min(CHUNK_PAGES)).map(slot).collect()
        });
        &chunk[(index % CHUNK_PAGES) as usize]
    }

    /// The block's dwords in a page.
    fn part_in(&self, page: u64) -> Range<u64> {
        let Range { start, end } = self.allocation.range();
        start.max(page * PAGE_BYTES)..end.next_multiple_of(4).min((page + 1) * PAGE_BYTES)
    }

    /// To be called before anything reads the page with this address, or writes part of it.
    pub fn prepare(&self, address: u64) {
        if let Some(poisoner) = &self.poisoner {
            let page = address / PAGE_BYTES;
            self.slot(page).prepared.call_once(|| poisoner(self.part_in(page)));
        }
    }

    /// By its address divided by its size.
    #[inline(always)]
    pub(super) fn page(&self, number: u64, dispatch: u32) -> MutexGuard<'_, Page> {
        let mut page = lock(self.slot(number).page.get_or_init(|| {
            self.prepare(number * PAGE_BYTES);
            Box::new(Mutex::new(Page::new()))
        }));
        page.enter(dispatch);
        page
    }

    /// To be called when a store leaves something in the page unwritten.
    pub(super) fn doubt(&self, page: u64, dispatch: u32) {
        if self.slot(page).scanned.swap(dispatch, SeqCst) == ALL_WRITTEN {
            self.doubtful_pages.fetch_add(1, SeqCst);
        }
    }

    /// The bits of a dword that no longer hold its poison, if the block was poisoned.
    pub(super) fn changed_bits(&self, address: u64, memory: &MemoryMap) -> Option<u32> {
        let mut bytes = [0; 4];
        let is_known = self.is_poisoned && memory.read(address, &mut bytes).is_ok();
        is_known.then(|| u32::from_le_bytes(bytes) ^ poison(address))
    }

    /// The first whole dword of a range that still holds its poison.
    pub fn first_unwritten(&self, range: Range<u64>, memory: &MemoryMap) -> Option<u64> {
        if !self.is_poisoned {
            return None;
        }
        let start = range.start.next_multiple_of(4);
        let end = range.end & !3;
        let mut buffer = [0; PAGE_BYTES as usize];
        (start / PAGE_BYTES..end.div_ceil(PAGE_BYTES)).find_map(|page| {
            self.prepare(page * PAGE_BYTES);
            let start = start.max(page * PAGE_BYTES);
            let end = end.min((page + 1) * PAGE_BYTES);
            let bytes = &mut buffer[..end.saturating_sub(start) as usize];
            memory.read(start, bytes).ok()?;
            let dwords = || bytes.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword));
            if !dwords().fold(false, |any, dword| any | (dword & POISON_MARK == POISON_MARK)) {
                return None;
            }
            let mut placed = (start..).step_by(4).zip(dwords());
            placed.find(|&(address, dword)| dword == poison(address)).map(|(address, _)| address)
        })
    }

    /// To be called when the runtime is asked to write any of it.
    pub fn note_transfer_into(&self) {
        self.blank_in.store(ALL_WRITTEN, SeqCst);
    }

    /// Whether nothing at all has been written to it. For what the host has written directly, some
    /// of its pages stand for all.
    pub(super) fn is_blank(&self, dispatch: u32, memory: &MemoryMap) -> bool {
        const SAMPLES: u64 = 64;
        let last = self.blank_in.load(SeqCst);
        if last == ALL_WRITTEN || !self.is_poisoned || self.last_writer.load(SeqCst) != 0 {
            return false;
        }
        let is_page_blank = |index: u64| {
            let part = self.part_in(self.allocation.start / PAGE_BYTES + index);
            self.prepare(part.start);
            part.step_by(4).all(|address| self.changed_bits(address, memory) == Some(0))
        };
        let step = self.page_count.div_ceil(SAMPLES) as usize;
        let is_blank = last == dispatch || (0..self.page_count).step_by(step).all(is_page_blank);
        self.blank_in.fetch_max(if is_blank { dispatch } else { ALL_WRITTEN }, SeqCst);
        is_blank
    }

    /// A page is looked through at most once in a dispatch.
    #[inline(always)]
    pub(super) fn is_page_written(&self, page: u64, dispatch: u32, memory: &MemoryMap) -> bool {
        match self.slot(page).scanned.load(SeqCst) {
            ALL_WRITTEN => true,
            last => last < dispatch && self.scan(page, last, dispatch, memory),
        }
    }

    #[inline(never)]
    fn scan(&self, page: u64, last: u32, dispatch: u32, memory: &MemoryMap) -> bool {
        let slot = self.slot(page);
        let is_written = self.first_unwritten(self.part_in(page), memory).is_none()
            && !slot.page.get().is_some_and(|page| lock(page).hides_unwritten());
        let verdict = if is_written { ALL_WRITTEN } else { dispatch };
        if slot.scanned.compare_exchange(last, verdict, SeqCst, SeqCst).is_ok() && is_written {
            self.doubtful_pages.fetch_sub(1, SeqCst);
        }
        is_written
    }

    /// Whether all is written in the pages that an access touches.
    #[inline(always)]
    pub(super) fn is_all_written(
        &self,
        footprint: &Footprint,
        dispatch: u32,
        memory: &MemoryMap,
    ) -> bool {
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
