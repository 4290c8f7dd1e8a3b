//! Who has touched each dword of a page, in two degrees of detail.
//!
//! A page starts with a tag for each dword, which can only prove that an access conflicts with none
//! before it, and a log of the accesses that changed a tag. The first access that the tags cannot
//! clear turns the log into [`Cell`]s, which know who did what and when.

use super::races::{Cell, Stamp, flag};

pub const PAGE_BYTES: u64 = 4096;
const DWORDS: usize = PAGE_BYTES as usize / 4;
const LONGEST_LOG: usize = 4 * DWORDS;

/// The fields of a tag. One of zero means untouched, and a field of all ones means several.
mod tag {
    pub const WRITTEN: u32 = 1;
    /// Since the last barrier.
    pub const JUST_WRITTEN: u32 = 2;
    pub const WAVE: u32 = 63 << 2;
    /// How many barriers the group had passed.
    pub const PHASE: u32 = 0xff << 8;
    pub const GROUP: u32 = 0xffff << 16;
}

/// A wave between two barriers. Distant groups share a number, which can only hide a race between
/// them.
#[derive(Clone, Copy)]
pub struct Actor(u32);

impl Actor {
    #[inline(always)]
    pub fn new(group: u64, phase: u32, wave: usize) -> Actor {
        Actor(((group % 0xfffe) as u32 + 1) << 16 | phase << 8 & tag::PHASE | (wave as u32) << 2)
    }
}

/// What neighbouring lanes did to neighbouring bytes. The stamp is the first lane's.
#[derive(Clone, Copy)]
pub struct Run {
    pub stamp: Stamp,
    /// From the start of the page. It may begin in the one before.
    pub offset: i16,
    pub lanes: u8,
    pub bytes: u8,
    pub writes: bool,
}

impl Run {
    /// Its bytes, less those outside the page.
    #[inline(always)]
    fn clipped(&self, first_lane: u8, lanes: u8) -> (usize, usize) {
        let at = |lane: u8| i32::from(self.offset) + i32::from(lane) * i32::from(self.bytes);
        (
            at(first_lane).clamp(0, PAGE_BYTES as i32) as usize,
            at(first_lane + lanes).clamp(0, PAGE_BYTES as i32) as usize,
        )
    }
}

#[derive(PartialEq, Eq)]
pub enum Clearance {
    /// The cells must judge it.
    Refused,
    Granted,
    /// It conflicts with nothing, but reads something that no wave is known to have written.
    Unwritten,
}

pub struct Page {
    tags: [u32; DWORDS],
    /// How many of them are in use.
    dwords: usize,
    log: Vec<Run>,
    /// How many dwords have [`tag::WRITTEN`].
    written: usize,
    cells: Option<Box<[Cell]>>,
    /// The dispatch that the tags are for.
    dispatch: u32,
}

impl Page {
    pub fn new() -> Page {
        Page {
            tags: [0; DWORDS],
            dwords: DWORDS,
            log: Vec::new(),
            written: 0,
            cells: None,
            dispatch: 0,
        }
    }

    /// For shared memory, as is the next. It may be written without the tags knowing.
    #[inline(always)]
    pub fn is_tagged_as_written(&self, offset: u64) -> bool {
        self.cells.is_none() && self.tags[offset as usize / 4 % DWORDS] & tag::WRITTEN != 0
    }

    pub fn has_cells(&self) -> bool {
        self.cells.is_some()
    }

    pub fn dwords_tagged_as_written(&self) -> usize {
        if self.cells.is_none() { self.written } else { 0 }
    }

    /// Whether only the cells know that something is unwritten.
    pub fn hides_unwritten(&self) -> bool {
        self.cells
            .iter()
            .flat_map(|cells| cells.iter())
            .any(|cell| cell.is_known && cell.written != flag::BYTES)
    }

    /// For shared memory, of which the first so many bytes are in use, when another group gets it.
    pub fn reset(&mut self, bytes: usize) {
        self.dwords = bytes.div_ceil(4).min(DWORDS);
        self.tags[..self.dwords].fill(0);
        self.log.clear();
        self.written = 0;
        self.cells = None;
    }

    /// For shared memory, at a barrier.
    pub fn forget_accesses(&mut self) {
        self.log.clear();
    }

    /// For global memory. Tags cannot serve two dispatches that run at once, but cells can.
    #[inline(always)]
    pub fn enter(&mut self, dispatch: u32) {
        if dispatch > self.dispatch {
            self.begin(dispatch);
        } else if dispatch < self.dispatch {
            self.cells(false);
        }
    }

    fn begin(&mut self, dispatch: u32) {
        if self.dispatch != 0 && !self.hides_unwritten() {
            self.reset(PAGE_BYTES as usize);
        }
        self.dispatch = dispatch;
    }

    /// Notes an access, if the tags can tell that it is no race.
    #[inline(always)]
    pub fn clear(&mut self, run: Run, Actor(own): Actor) -> Clearance {
        let (start, end) = run.clipped(0, run.lanes);
        // A tag cannot say that only part of its dword has been written.
        let splits_unwritten =
            |at: usize| !at.is_multiple_of(4) && self.tags[at / 4 % DWORDS] & tag::WRITTEN == 0;
        if self.cells.is_some()
            || run.writes && (splits_unwritten(start) || splits_unwritten(end))
            || self.log.len() >= LONGEST_LOG
        {
            return Clearance::Refused;
        }
        let mut refused = false;
        let mut changed = 0;
        let mut unwritten = 0;
        let tags = &mut self.tags[start / 4..end.div_ceil(4)];
        if run.writes {
            for tag in tags {
                let differs = |field: u32| (*tag ^ own) & field != 0;
                refused |=
                    (*tag != 0) & (differs(tag::GROUP) | !differs(tag::PHASE) & differs(tag::WAVE));
                let new = own | tag::WRITTEN | tag::JUST_WRITTEN;
                changed |= *tag ^ new;
                unwritten += !*tag & tag::WRITTEN;
                *tag = new;
            }
            self.written += std::mem::take(&mut unwritten) as usize;
        } else {
            for tag in tags {
                let old = *tag;
                let written = *tag & tag::WRITTEN;
                let differs = |field: u32| (old ^ own) & field != 0;
                let is_fresh_rival =
                    !differs(tag::PHASE) & differs(tag::WAVE) & (old & tag::JUST_WRITTEN != 0);
                refused |= differs(tag::GROUP) & (written != 0) | is_fresh_rival;
                let within_phase = if differs(tag::WAVE) { old | tag::WAVE } else { old };
                let within_group = if differs(tag::PHASE) { own | written } else { within_phase };
                let among_groups =
                    if differs(tag::GROUP) { tag::GROUP | written } else { within_group };
                *tag = if old == 0 { own } else { among_groups };
                changed |= old ^ *tag;
                unwritten |= written ^ tag::WRITTEN;
            }
        }
        if refused {
            return Clearance::Refused;
        }
        if changed != 0 {
            self.log.push(run);
        }
        if unwritten == 0 { Clearance::Granted } else { Clearance::Unwritten }
    }

    /// Notes a read that was checked before the page heard of it.
    pub fn add_read(&mut self, run: Run, actor: Actor, is_shared: bool) {
        if self.clear(run, actor) == Clearance::Refused {
            apply(self.cells(is_shared), &run);
        }
    }

    /// In shared memory, the tags say all about what has been written.
    #[inline(always)]
    pub fn cells(&mut self, is_shared: bool) -> &mut [Cell] {
        let tags = &self.tags[..self.dwords];
        let log = &mut self.log;
        self.cells.get_or_insert_with(|| make_cells(tags, log, is_shared))
    }
}

#[cold]
fn make_cells(tags: &[u32], log: &mut Vec<Run>, is_shared: bool) -> Box<[Cell]> {
    let mut cells: Box<[Cell]> = vec![Cell::default(); tags.len()].into();
    if is_shared {
        cells
            .iter_mut()
            .zip(tags)
            .for_each(|(cell, tag)| *cell = Cell::new(tag & tag::WRITTEN != 0));
    }
    log.drain(..).for_each(|run| apply(&mut cells, &run));
    cells
}

fn apply(cells: &mut [Cell], run: &Run) {
    for lane in 0..run.lanes {
        let (start, end) = run.clipped(lane, 1);
        for dword in start / 4..end.div_ceil(4) {
            let bytes = (0..4)
                .map(|byte| u8::from((start..end).contains(&(4 * dword + byte))) << byte)
                .sum::<u8>();
            let cell = &mut cells[dword];
            let stamp =
                Stamp { lane: run.stamp.lane + lane, flags: run.stamp.flags | bytes, ..run.stamp };
            if run.writes {
                cell.write = stamp;
                cell.written = flag::BYTES;
                cell.is_known = true;
            } else {
                cell.note_read(stamp);
            }
        }
    }
}
