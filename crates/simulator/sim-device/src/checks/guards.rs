//! Which pages the host must keep off until it has waited for the GPU.
//!
//! The program's own mapping of them is protected, which the device's is not affected by.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use wb_sim::{Block, Rival, Use};

use crate::memory::PAGE_SIZE;

/// Each range of pages costs the program a mapping, of which it can have only so many.
const MAX_RANGES: usize = 64;
const MAX_USES: usize = 64;

/// The strictest is last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    Open,
    ReadOnly,
    Closed,
}

impl Protection {
    pub fn bits(self) -> i32 {
        match self {
            Self::Open => libc::PROT_READ | libc::PROT_WRITE,
            Self::ReadOnly => libc::PROT_READ,
            Self::Closed => libc::PROT_NONE,
        }
    }
}

type Pages = (Protection, Range<u64>);

struct Guard {
    block: Arc<Block>,
    /// `None` for the device's own memory, which is guarded for good.
    usage: Option<Arc<Use>>,
    pages: Vec<Pages>,
}

/// What an access has run into.
pub enum Trespass {
    /// It is known to be a store only if the page could be read.
    Race {
        block: Arc<Block>,
        rival: Rival,
        is_store: bool,
    },
    DeviceMemory(Arc<Block>),
}

#[derive(Default)]
pub struct Guards {
    guards: Vec<Guard>,
    /// While the runtime itself needs the pages.
    pub is_suspended: bool,
    /// What the program has, once it has made the changes.
    applied: Vec<Pages>,
    changes: VecDeque<Pages>,
    has_been_used: bool,
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

fn pages_of(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE_SIZE * PAGE_SIZE..range.end.next_multiple_of(PAGE_SIZE)
}

/// Adds pages to a list that is in order.
fn extend(list: &mut Vec<Pages>, (protection, range): Pages) {
    match list.last_mut() {
        Some((last, pages)) if *last == protection && pages.end >= range.start => {
            pages.end = pages.end.max(range.end);
        }
        _ => list.push((protection, range)),
    }
}

impl Guards {
    /// A page is left open unless the use spans it, since a system call on the rest of it would fail.
    /// A use of less than a page spans none, and has its pages all the same.
    pub fn add_use(&mut self, block: &Arc<Block>, usage: Arc<Use>) {
        const PIECE: u64 = 64;
        let whole = block.allocation.range();
        let touches = |range: Range<u64>| usage.find(&range, |_| true).is_some();
        let used_pages = || {
            let all = pages_of(&usage.span()).step_by(PAGE_SIZE as usize);
            all.filter(|&page| touches(page..page + PAGE_SIZE))
        };
        let pieces = used_pages().flat_map(|page| (page..page + PAGE_SIZE).step_by(PIECE as usize));
        let mut used_pieces = pieces.filter(|&start| touches(start..start + PIECE));
        let is_small = used_pieces.nth((PAGE_SIZE / PIECE) as usize).is_none();
        let mut pages = Vec::new();
        for page in used_pages() {
            let part = page.max(whole.start)..(page + PAGE_SIZE).min(whole.end);
            let is_spanned =
                touches(part.start..part.start + PIECE) && touches(part.end - PIECE..part.end);
            // Registered memory shares its first and last pages with anything at all.
            let reserved = &block.allocation.reserved;
            let is_own = reserved.start <= page && page + PAGE_SIZE <= reserved.end;
            if (is_small || is_spanned) && is_own && pages.len() < MAX_RANGES {
                let writes = usage.find(&part, |kind| kind.writes()).is_some();
                let protection = if writes { Protection::Closed } else { Protection::ReadOnly };
                extend(&mut pages, (protection, page..page + PAGE_SIZE));
            }
        }
        if self.guards.iter().filter(|guard| guard.usage.is_some()).count() >= MAX_USES
            && let Some(oldest) = self.guards.iter().position(|guard| guard.usage.is_some())
        {
            self.guards.remove(oldest);
        }
        self.guards.push(Guard { block: Arc::clone(block), usage: Some(usage), pages });
    }

    pub fn add_device_memory(&mut self, block: Arc<Block>) {
        let pages = vec![(Protection::Closed, pages_of(&block.allocation.range()))];
        self.guards.push(Guard { block, usage: None, pages });
    }

    /// Drops the guards of the uses that `is_over` accepts.
    pub fn drop_uses(&mut self, is_over: impl Fn(&Use) -> bool) {
        self.guards.retain(|guard| !guard.usage.as_deref().is_some_and(&is_over));
    }

    pub fn drop_block(&mut self, address: u64) {
        self.guards.retain(|guard| !guard.block.allocation.reserved.contains(&address));
    }

    fn trespass_on(guard: &Guard, range: &Range<u64>, is_store: bool) -> Option<Trespass> {
        let block = Arc::clone(&guard.block);
        match &guard.usage {
            _ if !guard.pages.iter().any(|(_, pages)| overlap(pages, range)) => None,
            Some(usage) => {
                let rival = usage.find(range, |kind| is_store || kind.writes())?;
                Some(Trespass::Race { block, rival, is_store })
            }
            None => Some(Trespass::DeviceMemory(block)),
        }
    }

    pub fn protection_at(&self, address: u64) -> Protection {
        let here = self.applied.iter().filter(|(_, pages)| pages.contains(&address));
        here.map(|(protection, _)| *protection).max().unwrap_or(Protection::Open)
    }

    pub fn trespass(&self, range: &Range<u64>, is_store: bool) -> Option<Trespass> {
        self.guards.iter().rev().find_map(|guard| Self::trespass_on(guard, range, is_store))
    }

    /// Lets an access through. A guard that it offends has done its job.
    pub fn admit(&mut self, range: &Range<u64>, is_store: bool) {
        self.guards.retain(|guard| Self::trespass_on(guard, range, is_store).is_none());
        let open = pages_of(range);
        for guard in &mut self.guards {
            let around = |(protection, pages): &Pages| {
                [pages.start..pages.end.min(open.start), pages.start.max(open.end)..pages.end]
                    .map(|part| (*protection, part))
            };
            guard.pages =
                guard.pages.iter().flat_map(around).filter(|it| !it.1.is_empty()).collect();
        }
    }

    /// Works out what the program has to change, and says whether there is anything.
    pub fn reconcile(&mut self) -> bool {
        let mut all: Vec<Pages> = Vec::new();
        if !self.is_suspended {
            all.extend(self.guards.iter().flat_map(|guard| guard.pages.iter().cloned()));
        }
        all.sort_by_key(|(protection, pages)| (*protection, pages.start));
        let mut wanted = Vec::new();
        all.into_iter().for_each(|pages| extend(&mut wanted, pages));
        if wanted != self.applied {
            let gone = self.applied.iter().filter(|old| !wanted.contains(old));
            let mut changes: Vec<Pages> =
                gone.map(|(_, pages)| (Protection::Open, pages.clone())).collect();
            for pages in &wanted {
                if !self.applied.contains(pages)
                    || changes.iter().any(|it| overlap(&it.1, &pages.1))
                {
                    changes.push(pages.clone());
                }
            }
            self.changes.extend(changes);
            self.applied = wanted;
            self.has_been_used = true;
        }
        !self.changes.is_empty()
    }

    pub fn has_been_used(&self) -> bool {
        self.has_been_used
    }

    pub fn next_change(&mut self) -> Option<Pages> {
        self.changes.pop_front()
    }

    /// From the first guarded page to the last.
    pub fn span(&self) -> Range<u64> {
        let all = || self.applied.iter().map(|(_, pages)| pages);
        all().map(|it| it.start).min().unwrap_or(0)..all().map(|it| it.end).max().unwrap_or(0)
    }
}
