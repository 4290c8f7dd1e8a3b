//! The blocks of code that one executor has lowered.

use std::collections::HashMap;
use std::ptr::NonNull;

use crate::Environment;
use crate::exec::simd::Level;
use crate::exec::{Block, Context, Cursor, Exit, Op, Reason, Role};
use crate::lower::{self, Purpose, Variant, mode, watched};
use crate::native::{Traces, Translation};
use crate::registers::{Registers, slot};

const RECENT_BLOCKS: usize = 4096;
/// Past this many blocks, all are dropped.
const MAX_BLOCKS: usize = 1 << 15;

/// A pc and [`Variant::bits`].
type BlockKey = (u64, u64);
type Entry = (BlockKey, NonNull<Op>);

pub struct CodeCache {
    pub level: Level,
    /// The versions of the code and of the breakpoints that the blocks were made from.
    versions: (u64, u64),
    blocks: Blocks,
    traces: Traces,
}

// SAFETY: the pointers lead only into the blocks and the machine code that the cache owns.
unsafe impl Send for CodeCache {}

struct Blocks {
    level: Level,
    all: HashMap<BlockKey, Block>,
    /// The starts of blocks in `all`, by the low bits of their addresses.
    recent: Box<[Option<Entry>; RECENT_BLOCKS]>,
}

impl CodeCache {
    pub fn new(level: Level, translation: Translation) -> CodeCache {
        CodeCache {
            level,
            versions: (0, 0),
            blocks: Blocks { level, all: HashMap::new(), recent: Box::new([None; RECENT_BLOCKS]) },
            traces: Traces::new(if level.has_avx2() { translation } else { Translation::Never }),
        }
    }

    pub fn translated_traces(&self) -> usize {
        self.traces.count
    }

    /// Runs from [`Context::target`]: one instruction, or for [`Purpose::Run`] about as many as are
    /// left.
    #[inline(always)]
    pub fn run_blocks(
        &mut self,
        registers: &mut Registers,
        context: &mut Context<'_>,
        variant: Variant,
        environment: &Environment<'_>,
        left: &mut i64,
    ) -> Exit<'_> {
        const TRANSLATED: u8 = watched::READS | watched::WRITES | watched::RECORDING;
        if self.blocks.all.len() >= MAX_BLOCKS {
            self.clear();
        }
        let may_translate = self.traces.are_wanted()
            && variant.purpose == Purpose::Run
            && variant.watched & !TRANSLATED == 0
            && context.watching.is_all_global();
        // The anchor that the interpreter is working for, and whether the next block is to be one.
        let mut payer = None;
        let mut wants_anchor = true;
        loop {
            let mode = registers.scalars[slot::MODE] & mode::SIGNIFICANT
                | registers.scalars[slot::EXTRA_MODE]
                | registers.scalars[slot::HOLDS_UNDEFINED];
            let blocks = &mut self.blocks;
            // SAFETY: a block's operations stay where they are until `clear`, which also forgets
            // where they start. Only the last exit leaves this loop, and it keeps the cache
            // borrowed.
            let mut start =
                unsafe { blocks.start_of(context.target, (mode, variant), environment) };
            if may_translate && Traces::may_start_at(&start, wants_anchor) {
                // SAFETY: as above.
                let block_at =
                    move |pc| unsafe { blocks.start_of(pc, (mode, variant), environment) };
                // SAFETY: traces are wanted only with AVX2, and `clear` drops them too.
                let handover =
                    unsafe { self.traces.run(start, registers, context, left, block_at) };
                start = handover.at;
                payer = handover.payer;
            }
            let exit = match start.role {
                Role::End => start.exit(Reason::End),
                _ => start.run(registers, context),
            };
            payer.into_iter().for_each(|anchor| self.traces.charge(anchor, exit.at.instructions));
            wants_anchor = payer.is_none()
                || context.target < exit.at.pc && !matches!(exit.at.role, Role::IndirectJump);
            *left -= i64::from(exit.at.instructions);
            if let Some(tape) = &mut context.tape {
                let is_unfinished =
                    matches!(exit.reason, Reason::EventBefore | Reason::Retry | Reason::GiveWay);
                tape.executed += u32::from(exit.at.instructions) - u32::from(is_unfinished);
            }
            if exit.reason != Reason::Jump || *left <= 0 || variant.purpose != Purpose::Run {
                *left += i64::from(exit.reason == Reason::GiveWay);
                return exit;
            }
        }
    }

    fn clear(&mut self) {
        self.traces.clear();
        self.blocks.recent.fill(None);
        self.blocks.all.clear();
    }

    #[inline(always)]
    pub fn bring_up_to_date(&mut self, environment: &Environment<'_>) {
        let versions = (environment.code_version, environment.observers.breakpoints_version);
        if std::mem::replace(&mut self.versions, versions) != versions {
            self.clear();
        }
    }
}

impl Blocks {
    /// The variant is given apart from its mode, since joining them in memory would stall.
    ///
    /// # Safety
    ///
    /// The result must not be used once the blocks have been dropped.
    #[inline(always)]
    unsafe fn start_of(
        &mut self,
        pc: u64,
        (mode, rest): (u32, Variant),
        environment: &Environment<'_>,
    ) -> Cursor<'static> {
        let key = (pc, Variant { mode, ..rest }.bits());
        let index = (key.0 as usize / 4) % RECENT_BLOCKS;
        let start = match self.recent[index] {
            Some((known, start)) if known == key => start,
            _ => {
                let start = self.find_or_lower(pc, Variant { mode, ..rest }, environment);
                self.recent[index] = Some((key, start));
                start
            }
        };
        // SAFETY: it is a block's start, and the caller vouches for how long it is used.
        unsafe { Cursor::from_raw(start) }
    }

    #[cold]
    fn find_or_lower(
        &mut self,
        pc: u64,
        variant: Variant,
        environment: &Environment<'_>,
    ) -> NonNull<Op> {
        let lower =
            || lower::block(environment.memory, environment.observers, self.level, variant, pc);
        self.all.entry((pc, variant.bits())).or_insert_with(lower).start()
    }
}
