//! Runs work-groups.

use std::collections::HashMap;
use std::ptr::NonNull;

use wb_target::ResumeMode;

use crate::check::{self, Checking, Knowledge};
use crate::debug::Watching;
use crate::exec::simd::Level;
use crate::exec::{Block, Context, Cursor, Exit, Op, Reason};
use crate::lower::{self, Purpose, Variant, mode, watched};
use crate::registers::slot;
use crate::wave::Progress;
use crate::{Event, MemoryMap, Observers, Outcome, Wave, WorkGroup};

/// How many instructions a wave runs before the next has its turn, so that one that spins holds up nobody for long.
const TURN_LENGTH: i64 = 4096;
const RECENT_BLOCKS: usize = 1024;
/// Past this many blocks, all are dropped.
const MAX_BLOCKS: usize = 1 << 15;

/// What running waves see of the world.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub memory: &'a MemoryMap,
    pub observers: &'a Observers,
    /// Change it after code has been loaded or written to, and the executor drops what it has decoded.
    pub code_version: u64,
}

/// A pc and [`Variant::bits`].
type BlockKey = (u64, u64);
type Entry = (BlockKey, NonNull<Op>);

struct CodeCache {
    level: Level,
    /// The versions of the code and of the breakpoints that the blocks were made from.
    versions: (u64, u64),
    blocks: HashMap<BlockKey, Block>,
    /// The starts of blocks in `blocks`, by the low bits of their addresses.
    recent: Box<[Option<Entry>; RECENT_BLOCKS]>,
}

// SAFETY: the pointers lead only into the blocks that the cache owns.
unsafe impl Send for CodeCache {}

impl CodeCache {
    fn clear(&mut self) {
        self.recent.fill(None);
        self.blocks.clear();
    }

    #[inline(always)]
    fn start_of(&mut self, pc: u64, variant: Variant, environment: &Environment<'_>) -> Cursor<'_> {
        let key = (pc, variant.bits());
        let index = (key.0 as usize / 4) % RECENT_BLOCKS;
        let start = match self.recent[index] {
            Some((known, start)) if known == key => start,
            _ => {
                let start = self.find_or_lower(pc, variant, environment);
                self.recent[index] = Some((key, start));
                start
            }
        };
        // SAFETY: a block's operations stay where they are until `clear`, which also forgets this pointer.
        unsafe { Cursor::from_raw(start) }
    }

    #[cold]
    fn find_or_lower(&mut self, pc: u64, variant: Variant, environment: &Environment<'_>) -> NonNull<Op> {
        if self.blocks.len() >= MAX_BLOCKS {
            self.clear();
        }
        let lower = || lower::block(environment.memory, environment.observers, self.level, variant, pc);
        self.blocks.entry((pc, variant.bits())).or_insert_with(lower).start()
    }
}

/// Why a wave's turn ended.
enum Pause {
    /// Its turn is over, or it has reached a barrier or its end.
    Yield,
    Sleep,
    Event(Box<Event>),
}

/// One thread's means of running work-groups. It keeps the code that it has decoded.
pub struct Executor {
    code: CodeCache,
    watching: Watching,
}

impl Default for Executor {
    fn default() -> Executor {
        Executor::new(Level::best())
    }
}

impl Executor {
    pub fn new(level: Level) -> Executor {
        let code =
            CodeCache { level, versions: (0, 0), blocks: HashMap::new(), recent: Box::new([None; RECENT_BLOCKS]) };
        Executor { code, watching: Watching::default() }
    }

    /// Runs the group's waves in turn for about `*budget` wave instructions, and subtracts those that ran.
    pub fn run(&mut self, group: &mut WorkGroup, environment: &Environment<'_>, budget: &mut i64) -> Outcome {
        let versions = (environment.code_version, environment.observers.breakpoints_version);
        if std::mem::replace(&mut self.code.versions, versions) != versions {
            self.code.clear();
        }
        let mut knowledge = environment.observers.checker.as_ref().map(|checker| checker.lock());
        match &mut knowledge {
            Some(knowledge) => {
                knowledge.abandon_instruction();
                check::begin(group, knowledge);
            }
            None => group.checks.invalidate(),
        }
        group.has_run = true;
        // How many waves in a row have slept or could not run, and whether any of them slept.
        let (mut idle, mut slept) = (0, false);
        loop {
            if idle >= group.wave_count {
                if !group.barrier_can_open() {
                    return match slept {
                        true => Outcome::Sleeping,
                        false if group.is_finished() => Outcome::Finished,
                        false => Outcome::Blocked,
                    };
                }
                let finding = knowledge.as_mut().and_then(|knowledge| check::pass_barrier(group, knowledge));
                group.open_barrier();
                (idle, group.turn) = (0, 0);
                if let Some((index, finding)) = finding {
                    let wave = &mut group.waves[index];
                    wave.show_completed(finding.pc, wave.pc);
                    wave.halt();
                    return Outcome::Event { wave: index, event: Event::Finding(finding) };
                }
            }
            let index = group.turn;
            idle += 1;
            if group.waves[index].can_run() {
                if *budget <= 0 {
                    return Outcome::Preempted;
                }
                match self.take_turn(group, index, environment, knowledge.as_deref_mut(), budget) {
                    Pause::Yield if group.waves[index].can_run() => (idle, slept) = (0, false),
                    Pause::Yield => {}
                    Pause::Sleep => slept = true,
                    Pause::Event(event) => {
                        if !matches!(*event, Event::Message(_) | Event::Ended) {
                            group.waves[index].halt();
                        }
                        return Outcome::Event { wave: index, event: *event };
                    }
                }
            }
            group.turn = if index + 1 < group.wave_count { index + 1 } else { 0 };
        }
    }

    #[inline(always)]
    fn take_turn(
        &mut self,
        group: &mut WorkGroup,
        index: usize,
        environment: &Environment<'_>,
        mut knowledge: Option<&mut Knowledge>,
        budget: &mut i64,
    ) -> Pause {
        let watched = self.watching.prepare(environment.observers, group, index)
            | if knowledge.is_some() { watched::CHECKS } else { 0 };
        let start = (*budget).min(TURN_LENGTH);
        let mut left = start;
        let pause = loop {
            let wave = &mut group.waves[index];
            let is_stepping = !matches!(wave.mode, Some(ResumeMode::Continue));
            if is_stepping && wave.stepped && step_has_ended(wave) {
                break Pause::Event(Box::new(Event::Stepped));
            }
            if left <= 0 {
                break Pause::Yield;
            }
            let purpose = match (std::mem::take(&mut wave.step_over), is_stepping) {
                (true, _) => Purpose::StepOver,
                (false, true) => Purpose::Step,
                (false, false) => Purpose::Run,
            };
            wave.stepped = true;
            let variant = Variant { mode: 0, arch: wave.arch, wave_size: wave.size, purpose, watched };
            if let Some(pause) =
                self.run_blocks(group, index, variant, environment, knowledge.as_deref_mut(), &mut left)
            {
                break pause;
            }
        };
        *budget -= start - left;
        pause
    }

    /// Runs one instruction, or for [`Purpose::Run`] as many as are left. `None` if the wave could go on.
    #[inline(always)]
    fn run_blocks(
        &mut self,
        group: &mut WorkGroup,
        index: usize,
        mut variant: Variant,
        environment: &Environment<'_>,
        knowledge: Option<&mut Knowledge>,
        left: &mut i64,
    ) -> Option<Pause> {
        let wave = &mut group.waves[index];
        let mut context = Context {
            memory: environment.memory,
            dispatch: &group.dispatch,
            local: &mut group.local,
            scratch: &mut wave.scratch,
            watching: &mut self.watching,
            level: self.code.level,
            lanes: variant.wave_size.lanes(),
            wave: (wave.id, index),
            position: group.position,
            target: wave.pc,
            event: None,
            checking: knowledge.map(|knowledge| Checking {
                knowledge,
                group: &mut group.checks,
                wave: &mut wave.checks,
                group_index: group.index,
            }),
        };
        let registers = &mut *wave.registers;
        let Exit { at, reason } = loop {
            variant.mode = registers.scalars[slot::MODE] & mode::SIGNIFICANT | registers.scalars[slot::HOLDS_UNDEFINED];
            let exit = self.code.start_of(context.target, variant, environment).run(registers, &mut context);
            *left -= i64::from(exit.at.instructions);
            if exit.reason != Reason::Jump || *left <= 0 || variant.purpose != Purpose::Run {
                break exit;
            }
        };
        let (pc, pause) = match reason {
            Reason::Barrier => {
                wave.progress = Progress::AtBarrier;
                (at.next_pc(), Some(Pause::Yield))
            }
            Reason::End => {
                wave.progress = Progress::Ended;
                (at.pc, Some(if wave.followed { Pause::Event(Box::new(Event::Ended)) } else { Pause::Yield }))
            }
            Reason::Jump => (context.target, None),
            Reason::Sleep => (at.next_pc(), Some(Pause::Sleep)),
            Reason::Retry => {
                (wave.step_over, wave.stepped) = (true, false);
                (at.pc, Some(Pause::Sleep))
            }
            Reason::Finding => {
                wave.completed = Some((at.pc, at.next_pc()));
                (at.pc, context.event.take().map(Pause::Event))
            }
            Reason::EventBefore => (at.pc, context.event.take().map(Pause::Event)),
            Reason::EventAfter => (at.next_pc(), context.event.take().map(Pause::Event)),
        };
        wave.pc = pc;
        pause
    }
}

fn step_has_ended(wave: &Wave) -> bool {
    let Some(ResumeMode::StepWhile { range, lane }) = &wave.mode else { return true };
    let lane_is_inactive = lane.is_some_and(|lane| {
        wave.registers.is_spilling(wave.size.lanes()) || wave.exec().checked_shr(lane).unwrap_or(1) & 1 == 0
    });
    !range.contains(&wave.pc) && !lane_is_inactive
}
