//! What each launch and copy has touched, and whether the program has ordered them.
//!
//! Order is a matter of what was asked for, so it does not matter which of two runs first.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use wb_target::{AccessKind, PlaceRole};

use super::{Checker, Site, lock};
use crate::CheckFailure;

/// The bytes that a word of bits covers, with one bit for each dword.
const WORD_BYTES: u64 = 256;
const CHUNK_WORDS: u64 = 1024;
/// How many of a stream's latest launches a block remembers. Each takes a sixth of what it touches,
/// so a larger block has fewer: as many as fit in the number of bytes.
const LAUNCHES_KEPT: RangeInclusive<u64> = 8..=64;
const LAUNCH_BYTES_KEPT: u64 = 8 << 20;
const TRANSFERS_KEPT: u64 = 64;
const KERNEL_KINDS: [AccessKind; 3] = [AccessKind::Store, AccessKind::Atomic, AccessKind::Load];

/// What a kernel has done that may synchronise it with something that runs beside it.
pub(super) mod habit {
    /// For more than its own work-group.
    pub const FENCES: u8 = 1;
    /// It has read with an atomic or a volatile access.
    pub const LISTENS: u8 = 2;
    pub const VOLATILE_STORES: u8 = 4;
    pub const COMPARES_AND_SWAPS: u8 = 8;
}

/// One thing that the program has put in a stream.
#[derive(Default)]
pub struct Operation {
    pub stream: usize,
    /// Counts the operations of all streams, from 1.
    pub number: u64,
    /// For each stream, the number of the last operation that ends before this one begins. For its
    /// own stream, its own number.
    pub follows: Vec<u64>,
    /// The host's calls that asked for it, innermost first.
    pub stack: Vec<u64>,
    /// Without other streams, scattered loads from device memory are not worth noting.
    pub has_company: bool,
    pub habits: AtomicU8,
}

impl Operation {
    pub fn is_within(&self, clock: &[u64]) -> bool {
        clock.get(self.stream).is_some_and(|&known| known >= self.number)
    }

    #[inline(always)]
    pub(super) fn note_habit(&self, habits: u8) {
        if self.habits.load(Relaxed) & habits != habits {
            self.habits.fetch_or(habits, SeqCst);
        }
    }

    fn has_habit(&self, any: u8) -> bool {
        self.habits.load(SeqCst) & any != 0
    }

    /// Whether it may be waiting for the host, or for another kernel.
    pub fn listens(&self) -> bool {
        self.has_habit(habit::LISTENS)
    }

    /// Whether it may have told others, through memory, how far it has come.
    pub fn signals(&self) -> bool {
        self.has_habit(habit::VOLATILE_STORES | habit::FENCES)
    }

    fn is_concurrent_with(&self, other: &Operation) -> bool {
        !self.is_within(&other.follows) && !other.is_within(&self.follows)
    }
}

/// What a copy or a fill covers: rows of one width, at even distances.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub start: u64,
    pub width: u64,
    pub pitch: u64,
    pub count: u64,
}

impl Rows {
    pub fn span(&self) -> Range<u64> {
        let before_last = self.pitch.saturating_mul(self.count.saturating_sub(1));
        self.start..self.start.saturating_add(before_last).saturating_add(self.width)
    }

    /// Those of them that reach into `range`, clipped to it.
    pub fn within(self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = range.start.saturating_sub(self.start) / self.pitch.max(1);
        let starts = (first.min(self.count.saturating_sub(1))..self.count)
            .map(move |row| self.start.saturating_add(row.saturating_mul(self.pitch)));
        let rows = starts.take_while(move |&start| start < range.end);
        rows.map(move |start| {
            start.max(range.start)..start.saturating_add(self.width).min(range.end)
        })
        .filter(|row| !row.is_empty())
    }
}

#[derive(Default)]
struct Word {
    /// In the order of [`KERNEL_KINDS`].
    dwords: [AtomicU64; 3],
    /// The latest site that has written here, and that has read: a pc below its callers.
    sites: [AtomicU64; 2],
}

enum Extent {
    Transfer(Rows, AccessKind),
    /// Made as they are touched.
    Launch(Box<[OnceLock<Box<[Word]>>]>),
}

/// What one operation does to one block.
pub struct Use {
    pub operation: Arc<Operation>,
    block: Range<u64>,
    extent: Extent,
}

/// The other side of a race.
pub struct Rival {
    pub operation: Arc<Operation>,
    pub kind: AccessKind,
    pub address: u64,
    pub(super) site: Option<Site>,
}

impl Rival {
    pub fn add_places(&self, mut failure: CheckFailure, checker: &Checker) -> CheckFailure {
        if let Some(site) = self.site {
            failure = failure.with_place(PlaceRole::OtherAccess, checker.backtrace(site));
        }
        failure.with_place(PlaceRole::OtherEnqueued, self.operation.stack.clone())
    }
}

/// Each word that a range of dwords reaches into, with the bits that it has there.
#[inline(always)]
fn words(dwords: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    let count = if dwords.is_empty() { 0 } else { dwords.end.div_ceil(64) };
    (dwords.start / 64..count).map(move |word| {
        let low = dwords.start.saturating_sub(64 * word);
        let high = (dwords.end - 64 * word).min(64);
        (word, u64::MAX >> (64 - (high - low)) << low)
    })
}

impl Use {
    /// Offsets count from here.
    fn base(&self) -> u64 {
        self.block.start & !(WORD_BYTES - 1)
    }

    /// Notes the dwords that a kernel's access covers whole, since two streams may share the
    /// others.
    #[inline(always)]
    fn mark(&self, range: &Range<u64>, kind: AccessKind, site: Site) {
        let Extent::Launch(chunks) = &self.extent else { return };
        let class = KERNEL_KINDS.iter().position(|it| *it == kind).unwrap_or(0);
        let base = self.base();
        for (index, bits) in words((range.start - base).div_ceil(4)..(range.end - base) / 4) {
            let chunk = chunks[(index / CHUNK_WORDS) as usize].get_or_init(|| {
                let count = (self.block.end - base).div_ceil(WORD_BYTES).min(CHUNK_WORDS);
                (0..count).map(|_| Word::default()).collect()
            });
            let word = &chunk[(index % CHUNK_WORDS) as usize];
            if word.dwords[class].load(Relaxed) & bits != bits {
                word.sites[class / 2].store(site.pc | u64::from(site.callers) << 48, Relaxed);
                word.dwords[class].fetch_or(bits, SeqCst);
            }
        }
    }

    /// The first of its accesses in a range that `conflicts` accepts.
    pub fn find(
        &self,
        range: &Range<u64>,
        conflicts: impl Fn(AccessKind) -> bool,
    ) -> Option<Rival> {
        let range = range.start.max(self.block.start)..range.end.min(self.block.end);
        let rival = |kind, address, site| Rival {
            operation: Arc::clone(&self.operation),
            kind,
            address,
            site,
        };
        let chunks = match &self.extent {
            _ if range.is_empty() => return None,
            Extent::Transfer(rows, kind) if conflicts(*kind) => {
                return rows.within(range).next().map(|row| rival(*kind, row.start, None));
            }
            Extent::Transfer(..) => return None,
            Extent::Launch(chunks) => chunks,
        };
        let base = self.base();
        for (index, bits) in words((range.start - base) / 4..(range.end - base).div_ceil(4)) {
            let Some(chunk) = chunks[(index / CHUNK_WORDS) as usize].get() else { continue };
            let word = &chunk[(index % CHUNK_WORDS) as usize];
            for (class, kind) in KERNEL_KINDS.into_iter().enumerate() {
                let common = word.dwords[class].load(SeqCst) & bits;
                if common != 0 && conflicts(kind) {
                    let site = word.sites[class / 2].load(Relaxed);
                    let site = Site { pc: site << 16 >> 16, callers: (site >> 48) as u16 };
                    let first = base + index * WORD_BYTES + 4 * u64::from(common.trailing_zeros());
                    return Some(rival(kind, first.max(range.start), Some(site)));
                }
            }
        }
        None
    }

    /// From the first byte that it may have touched to the last.
    pub fn span(&self) -> Range<u64> {
        let span = match &self.extent {
            Extent::Transfer(rows, _) => rows.span(),
            Extent::Launch(chunks) => {
                let at = |chunk: usize| self.base() + chunk as u64 * CHUNK_WORDS * WORD_BYTES;
                let first = chunks.iter().position(|chunk| chunk.get().is_some());
                let last = chunks.iter().rposition(|chunk| chunk.get().is_some());
                first.map_or(0, at)..last.map_or(0, |last| at(last + 1))
            }
        };
        span.start.max(self.block.start)..span.end.min(self.block.end)
    }

    fn races_with(
        &self,
        operation: &Operation,
        range: &Range<u64>,
        kind: AccessKind,
    ) -> Option<Rival> {
        let other = &*self.operation;
        if other.signals() && operation.listens() || operation.signals() && other.listens() {
            return None;
        }
        self.find(range, |other_kind| match (kind, other_kind) {
            (AccessKind::Atomic, AccessKind::Atomic) => false,
            // A loop around a compare-and-swap starts with a plain load.
            (AccessKind::Load, AccessKind::Atomic) => !other.has_habit(habit::COMPARES_AND_SWAPS),
            (AccessKind::Atomic, AccessKind::Load) => {
                !operation.has_habit(habit::COMPARES_AND_SWAPS)
            }
            _ => kind.writes() || other_kind.writes(),
        })
    }
}

/// The uses of one block.
#[derive(Default)]
pub struct Uses {
    list: Mutex<Vec<Arc<Use>>>,
    version: AtomicU64,
    /// For each stream, the latest operation that has been dropped from the list for want of room.
    forgotten: Mutex<Vec<Arc<Operation>>>,
}

impl Uses {
    pub(super) fn has_forgotten_rival_of(&self, operation: &Operation) -> bool {
        lock(&self.forgotten).iter().any(|old| old.is_concurrent_with(operation))
    }

    fn forget(&self, operation: &Arc<Operation>) {
        let mut forgotten = lock(&self.forgotten);
        match forgotten.iter_mut().find(|old| old.stream == operation.stream) {
            Some(old) if old.number < operation.number => *old = Arc::clone(operation),
            Some(_) => {}
            None => forgotten.push(Arc::clone(operation)),
        }
    }

    pub fn all(&self) -> Vec<Arc<Use>> {
        lock(&self.list).clone()
    }

    /// Operations up to the number `settled` can race with nothing any more.
    fn add(&self, list: &mut Vec<Arc<Use>>, new: Use, settled: u64) -> Arc<Use> {
        list.retain(|old| old.operation.number > settled);
        let is_launch = |it: &Use| matches!(it.extent, Extent::Launch(_));
        let is_alike = |old: &Arc<Use>| {
            old.operation.stream == new.operation.stream && is_launch(old) == is_launch(&new)
        };
        let kept = match is_launch(&new) {
            true if new.operation.has_company => {
                let fitting = LAUNCH_BYTES_KEPT / (new.block.end - new.block.start).max(1);
                fitting.clamp(*LAUNCHES_KEPT.start(), *LAUNCHES_KEPT.end())
            }
            true => 2,
            false => TRANSFERS_KEPT,
        };
        if list.iter().filter(|old| is_alike(old)).count() as u64 >= kept
            && let Some(oldest) = list.iter().position(is_alike)
        {
            self.forget(&list.remove(oldest).operation);
        }
        let new = Arc::new(new);
        list.push(Arc::clone(&new));
        self.version.fetch_add(1, SeqCst);
        new
    }

    /// Notes a copy, a fill or a free, and gives what it races with.
    pub(super) fn add_transfer(
        &self,
        operation: &Arc<Operation>,
        block: Range<u64>,
        (rows, kind): (Rows, AccessKind),
        settled: u64,
    ) -> Option<Rival> {
        let extent = Extent::Transfer(rows, kind);
        let new = Use { operation: Arc::clone(operation), block: block.clone(), extent };
        self.add(&mut lock(&self.list), new, settled);
        self.rivals_of(operation).iter().find_map(|rival| {
            rows.within(block.clone()).find_map(|row| rival.races_with(operation, &row, kind))
        })
    }

    fn rivals_of(&self, operation: &Operation) -> Vec<Arc<Use>> {
        let list = lock(&self.list);
        list.iter().filter(|it| it.operation.is_concurrent_with(operation)).cloned().collect()
    }

    #[cold]
    pub(super) fn open(
        &self,
        operation: &Arc<Operation>,
        block: Range<u64>,
        settled: u64,
    ) -> OpenUse {
        let mut list = lock(&self.list);
        let own = list.iter().find(|it| Arc::ptr_eq(&it.operation, operation)).cloned();
        let own = own.unwrap_or_else(|| {
            let chunks = (block.end - block.start + WORD_BYTES).div_ceil(CHUNK_WORDS * WORD_BYTES);
            let extent = Extent::Launch((0..chunks).map(|_| OnceLock::new()).collect());
            self.add(&mut list, Use { operation: Arc::clone(operation), block, extent }, settled)
        });
        OpenUse { own, version: 0, rivals: Vec::new(), reported: Vec::new() }
    }
}

/// An executor's hold on the use that it is adding to.
pub(super) struct OpenUse {
    own: Arc<Use>,
    /// The uses that it may race with, as of this version of the block's list.
    rivals: Vec<Arc<Use>>,
    version: u64,
    /// The numbers of the operations that it is already known to race with.
    reported: Vec<u64>,
}

impl OpenUse {
    #[inline(always)]
    pub fn is_of(&self, operation: &Arc<Operation>) -> bool {
        Arc::ptr_eq(&self.own.operation, operation)
    }

    /// Marks first and looks second, so that of two at once at least one sees the other.
    #[inline(always)]
    pub fn touch(
        &mut self,
        uses: &Uses,
        range: Range<u64>,
        kind: AccessKind,
        site: Site,
    ) -> Option<Rival> {
        self.own.mark(&range, kind, site);
        let version = uses.version.load(SeqCst);
        if version != self.version {
            self.version = version;
            self.refresh(uses);
        }
        self.rivals.iter().find_map(|rival| rival.races_with(&self.own.operation, &range, kind))
    }

    #[cold]
    fn refresh(&mut self, uses: &Uses) {
        self.rivals = uses.rivals_of(&self.own.operation);
        self.rivals.retain(|rival| !self.reported.contains(&rival.operation.number));
    }

    pub fn dismiss(&mut self, rival: &Rival) {
        self.reported.push(rival.operation.number);
        self.version = 0;
    }
}
