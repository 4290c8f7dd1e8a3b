//! Translates the paths that waves take most often to x86-64 code.
//!
//! An *anchor* is an operation at which waves often enter the interpreter. Once enough has been
//! interpreted from there, one wave's path is recorded, through branches and calls, and becomes a
//! *trace*. A trace ends before anything that could stop a wave, and leaves it exactly as the
//! interpreter would have, with as much of its turn used.

mod accesses;
mod assembler;
mod batch;
mod direct;
mod emit;
mod frame;
pub mod graph;
mod loads;
mod pages;
mod plan;
mod record;
mod shapes;
mod table;
mod trace;
mod translate;
mod uniform;

use crate::exec::{Context, Cursor, Op, Role};
use crate::registers::{Mapped, Registers};
use frame::Frame;
use pages::Pages;
use plan::Sequel;
use record::{Ending, Position, Recording};
use trace::Trace;

/// Translating takes about as long as interpreting the same path a hundred times, and then some.
const HOT_ENTRIES: u32 = 128;
const HOT_INSTRUCTIONS: u32 = 50_000;
/// So it waits until this many entries have come or can be foreseen, lest a short kernel lose by it.
const PAYING_ENTRIES: u64 = 1500;
/// How many traces an anchor may have, and how many of them assume all that they can.
const VERSIONS: usize = 6;
const BOLD_VERSIONS: usize = 4;
/// Entering and leaving a trace costs about as much as interpreting this many operations.
const FEWEST_OPERATIONS: usize = 24;
/// In place of an anchor's number: it has got no trace, and never will.
const GIVEN_UP: u32 = u32::MAX;
const RETRIES: usize = 3;
/// The least of a turn that is worth a short trace of its own.
const SHORT_TRACE: i64 = 150;
/// Nothing more is translated once there are this many bytes of code.
const MAX_CODE: usize = 16 << 20;

/// When waves' code is translated to the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Translation {
    Never,
    WhenHot,
    /// The first time that it runs, which is slow, and meant for tests.
    Always,
}

impl Translation {
    /// The stack that a thread needs for it: chains of values are followed by recursion.
    pub const STACK_SIZE: usize = 64 << 20;
}

#[derive(Default)]
struct Anchor {
    traces: Vec<Trace>,
    /// How many recordings have been made here.
    attempts: usize,
    /// Since the last of them.
    entries: u32,
    interpreted: u32,
    /// The packet that launched the latest of those, and how many it has brought.
    launch: (u64, u32),
    begins_loop: bool,
    /// How many recordings have been thrown away because the wave was just leaving the loop.
    retries: usize,
    /// Whether one has been made for the end of a turn.
    has_short_trace: bool,
}

impl Anchor {
    /// Counts an entry that has no trace, and says whether it is time to make one.
    #[inline(always)]
    fn enter(&mut self, context: &Context<'_>) -> bool {
        let dispatch = context.dispatch;
        let packet = dispatch.launch().packet_id;
        let earlier = if self.launch.0 == packet { self.launch.1 } else { 0 };
        self.launch = (packet, earlier.saturating_add(1));
        self.entries = self.entries.saturating_add(1);
        if self.entries < HOT_ENTRIES || self.interpreted < HOT_INSTRUCTIONS {
            return false;
        }
        // The groups that are to come will do as those before them did.
        let [x, y, z] = context.position.map(u64::from);
        let [across, down, _] = dispatch.groups().map(u64::from);
        let begun = (z * down + y) * across + x + 1;
        let foreseen =
            (dispatch.group_count() - begun).saturating_mul(self.launch.1.into()) / begun;
        foreseen >= PAYING_ENTRIES.saturating_sub(self.entries.into())
    }
}

/// Where the interpreter is to go on, and the anchor that its instructions count towards.
pub struct Handover {
    pub at: Cursor<'static>,
    pub payer: Option<usize>,
}

pub struct Traces {
    translation: Translation,
    anchors: Vec<Anchor>,
    pages: Pages,
    frame: Option<Mapped<Frame>>,
    /// How many have been made, counting those that have been dropped.
    pub count: usize,
}

impl Traces {
    pub fn new(translation: Translation) -> Traces {
        Traces { translation, anchors: Vec::new(), pages: Pages::default(), frame: None, count: 0 }
    }

    #[inline(always)]
    pub fn are_wanted(&self) -> bool {
        self.translation != Translation::Never
    }

    /// Whether [`Traces::run`] should be given this operation.
    #[inline(always)]
    pub fn may_start_at(op: &Op, wants_anchor: bool) -> bool {
        op.anchor.get() != GIVEN_UP && (wants_anchor || op.anchor.get() != 0)
    }

    /// To be called whenever blocks are dropped.
    pub fn clear(&mut self) {
        self.anchors.clear();
        self.pages = Pages::default();
    }

    #[inline(always)]
    pub fn charge(&mut self, anchor: usize, instructions: u16) {
        if let Some(anchor) = self.anchors.get_mut(anchor) {
            anchor.interpreted = anchor.interpreted.saturating_add(instructions.into());
        }
    }

    #[inline(always)]
    fn anchor_at(&mut self, op: &Op) -> usize {
        if op.anchor.get() == 0 || op.anchor.get() == GIVEN_UP {
            self.anchors.push(Anchor::default());
            op.anchor.set(self.anchors.len() as u32);
        }
        op.anchor.get() as usize - 1
    }

    /// Runs traces from an operation on, for as long as there are any, and takes the blocks that
    /// they finish from what is `left` of the turn. Some of it always remains.
    ///
    /// # Safety
    ///
    /// The processor must have AVX2. `at`, and what `block_at` gives, must stay alive until
    /// [`Traces::clear`] is called.
    #[inline(always)]
    pub unsafe fn run(
        &mut self,
        mut at: Cursor<'static>,
        registers: &mut Registers,
        context: &mut Context<'_>,
        left: &mut i64,
        mut block_at: impl FnMut(u64) -> Cursor<'static>,
    ) -> Handover {
        loop {
            if at.anchor.get() == GIVEN_UP {
                return Handover { at, payer: None };
            }
            let number = self.anchor_at(&at);
            let anchor = &mut self.anchors[number];
            let mut reached = None;
            let mut has_room = true;
            for trace in &mut anchor.traces {
                let Some(frame) = &mut self.frame else { break };
                has_room &= i64::from(trace.instructions) < *left;
                if i64::from(trace.instructions) < *left {
                    // SAFETY: the caller vouches for the processor and the blocks.
                    reached =
                        unsafe { trace.run(registers, context, frame.pointer(), &mut self.pages) };
                    reached.take_if(|(_, sequel)| *sequel == Sequel::Mismatch);
                    if reached.is_some() {
                        break;
                    }
                }
            }
            let (position, sequel) = match reached {
                Some(reached) => reached,
                None if anchor.attempts >= VERSIONS
                    || !has_room && (anchor.has_short_trace || *left < SHORT_TRACE) =>
                {
                    return Handover { at, payer: None };
                }
                None => {
                    if !anchor.enter(context) && self.translation != Translation::Always {
                        return Handover { at, payer: Some(number) };
                    }
                    anchor.has_short_trace |= !has_room;
                    self.record(at, registers, context, (*left, has_room), &mut block_at)
                }
            };
            *left -= i64::from(position.finished);
            context.tape.iter_mut().for_each(|tape| tape.executed += position.finished);
            at = position.op;
            if sequel == Sequel::Interpreter {
                return Handover { at, payer: None };
            }
        }
    }

    #[cold]
    fn record(
        &mut self,
        at: Cursor<'static>,
        registers: &mut Registers,
        context: &mut Context<'_>,
        (left, may_unroll): (i64, bool),
        block_at: &mut dyn FnMut(u64) -> Cursor<'static>,
    ) -> (Position, Sequel) {
        let number = self.anchor_at(&at);
        let recording = Recording::make(at, registers, context, left, may_unroll, |pc| {
            let start = block_at(pc);
            let anchor = start.anchor.get().checked_sub(1);
            (
                start,
                anchor
                    .and_then(|number| self.anchors.get(number as usize))
                    .is_some_and(|it| it.begins_loop),
            )
        });
        if recording.ending == Ending::Loop {
            let head = self.anchor_at(&recording.end.op);
            self.anchors[head].begins_loop = true;
        }
        let anchor = &mut self.anchors[number];
        if anchor.begins_loop && recording.ending != Ending::Loop && anchor.retries < RETRIES {
            anchor.retries += 1;
            return (recording.reached, Sequel::Interpreter);
        }
        let is_cautious = anchor.attempts >= BOLD_VERSIONS;
        anchor.attempts += 1;
        anchor.entries = 0;
        anchor.interpreted = 0;
        anchor.launch.1 = 0;
        // A wave that ends has no registers to write back.
        let pays = recording.path.len() >= FEWEST_OPERATIONS
            || recording.ending == Ending::Loop
            || matches!(recording.end.op.role, Role::End)
                && recording.path.len() >= FEWEST_OPERATIONS / 3
            || self.translation == Translation::Always;
        if !pays
            && anchor.traces.is_empty()
            && anchor.attempts >= BOLD_VERSIONS
            && !anchor.begins_loop
        {
            at.anchor.set(GIVEN_UP);
        }
        if pays
            && self.pages.size() < MAX_CODE
            && let Some(plan) = translate::translate(&recording, context, is_cautious)
        {
            if self.translation != Translation::Always && plan.is_mostly_calls(recording.path.len())
            {
                anchor.attempts = VERSIONS;
                return (recording.reached, Sequel::Interpreter);
            }
            self.frame.get_or_insert_with(Mapped::zeroed);
            match Trace::new(plan, &mut self.pages) {
                Some(trace) => {
                    anchor.traces.push(trace);
                    self.count += 1;
                }
                None => {
                    self.translation = Translation::Never;
                    self.anchors.iter_mut().for_each(|anchor| anchor.traces.clear());
                }
            }
        }
        (recording.reached, Sequel::Interpreter)
    }
}
