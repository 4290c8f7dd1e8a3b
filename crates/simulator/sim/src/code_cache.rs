//! The blocks of code that one executor has lowered.

use std::collections::HashMap;
use std::ptr::NonNull;

use crate::Environment;
use crate::exec::simd::Level;
use crate::exec::{Block, Context, Cursor, Exit, Op, Reason};
use crate::lower::{self, Purpose, Variant, mode};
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
    blocks: HashMap<BlockKey, Block>,
    /// The starts of blocks in `blocks`, by the low bits of their addresses.
    recent: Box<[Option<Entry>; RECENT_BLOCKS]>,
}

// SAFETY: the pointers lead only into the blocks that the cache owns.
unsafe impl Send for CodeCache {}

impl CodeCache {
    pub fn new(level: Level) -> CodeCache {
        CodeCache {
            level,
            versions: (0, 0),
            blocks: HashMap::new(),
            recent: Box::new([None; RECENT_BLOCKS]),
        }
    }

    /// Runs from [`Context::target`]: one instruction, or for [`Purpose::Run`] about as many as are
    /// left.
    #[inline(always)]
    pub fn run_blocks(
        &mut self,
        registers: &mut Registers,
        context: &mut Context<'_>,
        mut variant: Variant,
        environment: &Environment<'_>,
        left: &mut i64,
    ) -> Exit<'_> {
        loop {
            variant.mode = registers.scalars[slot::MODE] & mode::SIGNIFICANT
                | registers.scalars[slot::EXTRA_MODE]
                | registers.scalars[slot::HOLDS_UNDEFINED];
            // SAFETY: a block's operations stay where they are until `clear`, which also forgets
            // where they start. Only the last exit leaves this loop, and it keeps the cache
            // borrowed.
            let start =
                unsafe { Cursor::from_raw(self.start_of(context.target, variant, environment)) };
            let exit = start.run(registers, context);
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
        self.recent.fill(None);
        self.blocks.clear();
    }

    #[inline(always)]
    pub fn bring_up_to_date(&mut self, environment: &Environment<'_>) {
        let versions = (environment.code_version, environment.observers.breakpoints_version);
        if std::mem::replace(&mut self.versions, versions) != versions {
            self.clear();
        }
    }

    #[inline(always)]
    fn start_of(
        &mut self,
        pc: u64,
        variant: Variant,
        environment: &Environment<'_>,
    ) -> NonNull<Op> {
        let key = (pc, variant.bits());
        let index = (key.0 as usize / 4) % RECENT_BLOCKS;
        match self.recent[index] {
            Some((known, start)) if known == key => start,
            _ => {
                let start = self.find_or_lower(pc, variant, environment);
                self.recent[index] = Some((key, start));
                start
            }
        }
    }

    #[cold]
    fn find_or_lower(
        &mut self,
        pc: u64,
        variant: Variant,
        environment: &Environment<'_>,
    ) -> NonNull<Op> {
        if self.blocks.len() >= MAX_BLOCKS {
            self.clear();
        }
        let lower =
            || lower::block(environment.memory, environment.observers, self.level, variant, pc);
        self.blocks.entry((pc, variant.bits())).or_insert_with(lower).start()
    }
}
