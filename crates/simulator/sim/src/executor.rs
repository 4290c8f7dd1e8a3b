//! Runs work-groups.

use std::sync::Arc;

use wb_target::{FindingKind, ResumeMode, ThreadId};

use crate::check::{self, Checking, Knowledge};
use crate::code_cache::CodeCache;
use crate::debug::Watching;
use crate::exec::simd::Level;
use crate::exec::{Context, Exit, Reason};
use crate::history::tape::Tape;
use crate::history::turns::Turns;
use crate::lower::{Purpose, Variant, watched};
use crate::registers::lanes_of;
use crate::scratch::Scratch;
use crate::wave::Progress;
use crate::{Event, History, MemoryMap, Observers, Outcome, Translation, Wave, WorkGroup};

/// How many instructions a wave runs before the next has its turn, so that one that spins holds up
/// nobody for long.
const TURN_LENGTH: i64 = 4096;

/// What running waves see of the world.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub memory: &'a MemoryMap,
    pub observers: &'a Observers,
    /// Change it after code has been loaded or written to, and the executor drops what it has
    /// decoded.
    pub code_version: u64,
}

/// Why a wave's turn ended.
enum Pause {
    /// Its turn is over, or it has reached a barrier or its end.
    Yield,
    Sleep,
    Event(Box<Event>),
}

/// What the turns of one call of [`Executor::run`] share.
struct SharedByTurns<'a> {
    environment: &'a Environment<'a>,
    knowledge: Option<&'a mut Knowledge>,
    history: Option<&'a mut History>,
    /// Bits of [`watched`], less those for watchpoints.
    watched: u8,
    budget: &'a mut i64,
}

/// What a wave's operations can reach outside its group.
struct Reach<'a> {
    memory: &'a MemoryMap,
    knowledge: Option<&'a mut Knowledge>,
    tape: Option<&'a mut Tape>,
}

/// One thread's means of running work-groups. It keeps the code that it has decoded.
pub struct Executor {
    code: CodeCache,
    watching: Watching,
    knowledge: Option<Box<Knowledge>>,
}

impl Default for Executor {
    fn default() -> Executor {
        Executor::new(Level::best())
    }
}

impl Executor {
    /// One that only interprets.
    pub fn new(level: Level) -> Executor {
        Executor::with_translation(level, Translation::Never)
    }

    pub fn with_translation(level: Level, translation: Translation) -> Executor {
        let code = CodeCache::new(level, translation);
        Executor { code, watching: Watching::default(), knowledge: None }
    }

    /// How many traces it has translated to native code.
    pub fn translated_traces(&self) -> usize {
        self.code.translated_traces()
    }

    /// Runs the group's waves in turn for about `*budget` wave instructions, and subtracts those
    /// that ran.
    pub fn run(
        &mut self,
        group: &mut WorkGroup,
        environment: &Environment<'_>,
        budget: &mut i64,
    ) -> Outcome {
        self.run_recording(group, environment, None, budget)
    }

    /// The same, adding to a history that is in the present, if one is given.
    pub fn run_recording(
        &mut self,
        group: &mut WorkGroup,
        environment: &Environment<'_>,
        mut history: Option<&mut History>,
        budget: &mut i64,
    ) -> Outcome {
        self.code.bring_up_to_date(environment);
        match &mut history {
            Some(history) => history.enter(group),
            None => group.link = None,
        }
        group.has_run = true;
        let observers = environment.observers;
        let is_unobserved = observers.checker.is_none()
            && group.shuffle.is_none()
            && observers.watches.is_empty()
            && !self.watching.is_active();
        if is_unobserved {
            let outcome = match &mut history {
                Some(history) => self.record_unobserved(group, environment, history, budget),
                None => self.run_unobserved(group, environment, None, budget),
            };
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
        self.run_observed(group, environment, history, budget)
    }

    #[inline(never)]
    fn run_observed(
        &mut self,
        group: &mut WorkGroup,
        environment: &Environment<'_>,
        history: Option<&mut History>,
        budget: &mut i64,
    ) -> Outcome {
        let checker = environment.observers.checker.as_ref();
        let mut knowledge = checker.map(|checker| {
            let kept =
                self.knowledge.take().filter(|knowledge| Arc::ptr_eq(&knowledge.checker, checker));
            let mut knowledge = kept.unwrap_or_else(|| Box::new(Knowledge::new(checker)));
            check::begin(group, &mut knowledge);
            knowledge
        });
        let kinds = [
            (checker.is_some(), watched::CHECKS),
            (
                checker.is_some_and(|checker| checker.kinds.contains(FindingKind::NotFinite)),
                watched::SPECIALS,
            ),
            (history.is_some(), watched::RECORDING),
            (group.shuffle.is_some(), watched::SHUFFLING),
        ];
        let watched = kinds.into_iter().map(|(is_on, kind)| u8::from(is_on) * kind).sum();
        let mut session = SharedByTurns {
            environment,
            knowledge: knowledge.as_deref_mut(),
            history,
            watched,
            budget,
        };
        let outcome = match group.shuffle {
            Some(_) => self.run_shuffled(group, &mut session),
            None => self.run_in_order(group, &mut session),
        };
        self.knowledge = knowledge;
        outcome
    }

    #[inline(always)]
    fn run_in_order(&mut self, group: &mut WorkGroup, session: &mut SharedByTurns<'_>) -> Outcome {
        // How many waves in a row have slept or could not run, and whether any of them slept.
        let mut idle = 0;
        let mut slept = false;
        loop {
            if idle >= group.wave_count {
                if !group.barrier_can_open() {
                    return if slept { Outcome::Sleeping } else { standstill(group) };
                }
                idle = 0;
                group.turn = 0;
                if let Some(finding) = pass_barrier(group, session) {
                    return finding;
                }
            }
            let index = group.turn;
            idle += 1;
            if group.waves[index].can_run() {
                if *session.budget <= 0 {
                    return Outcome::Preempted;
                }
                match self.give_turn(group, index, session) {
                    Pause::Yield if group.waves[index].can_run() => (idle, slept) = (0, false),
                    Pause::Yield => {}
                    Pause::Sleep => slept = true,
                    Pause::Event(event) => return stop_for(*event, group, index),
                }
            }
            group.turn = if index + 1 < group.wave_count { index + 1 } else { 0 };
        }
    }

    #[inline(never)]
    fn record_unobserved(
        &mut self,
        group: &mut WorkGroup,
        environment: &Environment<'_>,
        history: &mut History,
        budget: &mut i64,
    ) -> Option<Outcome> {
        let (mut turns, tape) = history.turns_of(group);
        let outcome = self.run_unobserved(group, environment, Some((&mut turns, tape)), budget);
        turns.leave(group);
        outcome
    }

    /// Does the same as [`Executor::run_in_order`], for as long as each wave's turn takes it to a
    /// barrier or to its end. Such turns are often a few instructions long, so this spares them all
    /// that only other turns need.
    #[inline(always)]
    fn run_unobserved(
        &mut self,
        group: &mut WorkGroup,
        environment: &Environment<'_>,
        recording: Option<(&mut Turns<'_>, &mut Tape)>,
        whole_budget: &mut i64,
    ) -> Option<Outcome> {
        let is_free = |wave: &Wave| {
            wave.can_run() && matches!(wave.mode, Some(ResumeMode::Continue)) && !wave.step_over
        };
        if group.turn != 0 || !group.waves().iter().all(is_free) {
            return None;
        }
        let arch = group.dispatch.arch();
        let wave_size = group.dispatch.wave_size();
        let (mut turns, mut tape) = recording.unzip();
        let watched = if turns.is_some() { watched::RECORDING } else { 0 };
        let variant = Variant { mode: 0, arch, wave_size, purpose: Purpose::Run, watched };
        let mut budget = *whole_budget;
        // A bit for each wave that has reached the barrier, and for each that is on its way.
        let mut waiting = 0u64;
        let mut running = (1u64 << group.wave_count) - 1;
        let (index, pause) = 'rounds: loop {
            let mut no_scratch = Scratch::default();
            let mut context = Context {
                memory: environment.memory,
                tape: tape.as_deref_mut(),
                dispatch: &group.dispatch,
                local: &mut group.local,
                scratch: &mut no_scratch,
                watching: &mut self.watching,
                level: self.code.level,
                lanes: wave_size.lanes(),
                wave: (ThreadId(0), 0),
                position: group.position,
                target: 0,
                event: None,
                checking: None,
            };
            for (index, wave) in group.waves[..group.wave_count].iter_mut().enumerate() {
                let bit = 1 << index;
                if running & bit == 0 {
                    continue;
                }
                context.scratch = &mut wave.scratch;
                context.wave = (wave.id, index);
                context.target = wave.pc;
                let mut left = TURN_LENGTH;
                if let (Some(turns), Some(tape)) = (&mut turns, &mut context.tape) {
                    turns.begin(tape, index, wave.pc);
                }
                let exit = self.code.run_blocks(
                    &mut wave.registers,
                    &mut context,
                    variant,
                    environment,
                    &mut left,
                );
                if let (Some(turns), Some(tape)) = (&mut turns, &context.tape) {
                    turns.end(tape);
                }
                budget -= TURN_LENGTH - left;
                match exit.reason {
                    Reason::Barrier if budget > 0 => {
                        wave.pc = exit.at.next_pc();
                        waiting |= bit;
                    }
                    Reason::GiveWay => {
                        wave.pc = exit.at.pc;
                        continue;
                    }
                    Reason::End if !wave.followed => {
                        wave.pc = exit.at.pc;
                        wave.progress = Progress::Ended;
                    }
                    _ => {
                        let target = context.target;
                        let event = context.event.take();
                        drop(context);
                        break 'rounds (
                            index,
                            settle(&mut group.waves[index], exit, target, event),
                        );
                    }
                }
                running &= !bit;
            }
            if running == 0 {
                running = std::mem::take(&mut waiting);
            }
            if running == 0 {
                *whole_budget = budget;
                return Some(Outcome::Finished);
            }
        };
        *whole_budget = budget;
        for earlier in lanes_of(waiting) {
            group.waves[earlier].progress = Progress::AtBarrier;
        }
        if let Some(Pause::Event(event)) = pause {
            group.turn = index;
            return Some(stop_for(*event, group, index));
        }
        group.turn = (index + 1) % group.wave_count;
        None
    }

    #[inline(never)]
    fn run_shuffled(&mut self, group: &mut WorkGroup, session: &mut SharedByTurns<'_>) -> Outcome {
        if group.unfinished_turn().is_none()
            && group.barrier_can_open()
            && let Some(finding) = pass_barrier(group, session)
        {
            return finding;
        }
        let Some(index) = group.draw_wave() else { return standstill(group) };
        let mut outcome = Outcome::Switched;
        while !group.has_used_its_turn(index) && outcome == Outcome::Switched {
            if *session.budget <= 0 {
                return Outcome::Preempted;
            }
            match self.give_turn(group, index, session) {
                Pause::Yield => {}
                Pause::Sleep => outcome = Outcome::Sleeping,
                Pause::Event(event) => return stop_for(*event, group, index),
            }
        }
        group.shuffle.iter_mut().for_each(|shuffle| shuffle.turn = None);
        if group.is_finished() { Outcome::Finished } else { outcome }
    }

    #[inline(always)]
    fn give_turn(
        &mut self,
        group: &mut WorkGroup,
        index: usize,
        session: &mut SharedByTurns<'_>,
    ) -> Pause {
        let Some(history) = session.history.take() else {
            return self.take_turn(group, index, session, None);
        };
        let (mut turns, tape) = history.turns_of(group);
        turns.begin(tape, index, group.waves[index].pc);
        let pause = self.take_turn(group, index, session, Some(tape));
        turns.end(tape);
        turns.leave(group);
        session.history = Some(history);
        pause
    }

    #[inline(always)]
    fn take_turn(
        &mut self,
        group: &mut WorkGroup,
        index: usize,
        session: &mut SharedByTurns<'_>,
        mut tape: Option<&mut Tape>,
    ) -> Pause {
        let environment = session.environment;
        let watched = self.watching.prepare(environment.observers, group, index) | session.watched;
        let start = (*session.budget).min(TURN_LENGTH);
        let mut left = start;
        let pause = loop {
            let wave = &mut group.waves[index];
            let is_stepping = !matches!(wave.mode, Some(ResumeMode::Continue));
            if is_stepping
                && wave.stepped
                && wave.mode.as_ref().is_none_or(|mode| wave.ends_step(mode))
            {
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
            let variant =
                Variant { mode: 0, arch: wave.arch, wave_size: wave.size, purpose, watched };
            let reach = Reach {
                memory: environment.memory,
                knowledge: session.knowledge.as_deref_mut(),
                tape: tape.as_deref_mut(),
            };
            if let Some(pause) = self.run_wave(group, index, variant, environment, reach, &mut left)
            {
                break pause;
            }
        };
        *session.budget -= start - left;
        pause
    }

    /// Runs one instruction of a recording again. Says whether a breakpoint before it admits the
    /// wave, and gives any event that it raises. Conditions read from `memory`.
    pub(crate) fn replay_instruction(
        &mut self,
        group: &mut WorkGroup,
        index: usize,
        environment: &Environment<'_>,
        memory: &MemoryMap,
        tape: &mut Tape,
    ) -> (bool, Option<Box<Event>>) {
        self.code.bring_up_to_date(environment);
        let watched = self.watching.prepare(environment.observers, group, index) | watched::REPLAY;
        let arch = group.waves[index].arch;
        let wave_size = group.waves[index].size;
        let mut run = |purpose: Purpose| {
            tape.executed = 0;
            let variant = Variant { mode: 0, arch, wave_size, purpose, watched };
            let reach = Reach { memory, knowledge: None, tape: Some(&mut *tape) };
            match self.run_wave(group, index, variant, environment, reach, &mut 1) {
                Some(Pause::Event(event)) => Some(event),
                _ => None,
            }
        };
        match run(Purpose::Step) {
            Some(event) if *event == Event::Breakpoint => (true, run(Purpose::StepOver)),
            event => (false, event),
        }
    }

    /// Runs one instruction, or for [`Purpose::Run`] as many as are left. `None` if the wave could
    /// go on.
    #[inline(always)]
    fn run_wave(
        &mut self,
        group: &mut WorkGroup,
        index: usize,
        variant: Variant,
        environment: &Environment<'_>,
        Reach { memory, knowledge, tape }: Reach<'_>,
        left: &mut i64,
    ) -> Option<Pause> {
        let wave = &mut group.waves[index];
        let mut context = Context {
            memory,
            tape,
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
            checking: knowledge.zip(environment.observers.checker.as_deref()).map(
                |(knowledge, checker)| Checking {
                    checker,
                    order: None,
                    knowledge,
                    group: &mut group.checks,
                    wave: &mut wave.checks,
                    group_index: group.index,
                },
            ),
        };
        let exit =
            self.code.run_blocks(&mut wave.registers, &mut context, variant, environment, left);
        let target = context.target;
        let event = context.event.take();
        drop(context);
        settle(wave, exit, target, event)
    }
}

/// Leaves a wave as the exit from its last block says. `None` if it could go on.
#[inline(always)]
fn settle(
    wave: &mut Wave,
    Exit { at, reason }: Exit<'_>,
    target: u64,
    event: Option<Box<Event>>,
) -> Option<Pause> {
    let (pc, pause) = match reason {
        Reason::Barrier => {
            wave.progress = Progress::AtBarrier;
            (at.next_pc(), Some(Pause::Yield))
        }
        Reason::End => {
            wave.progress = Progress::Ended;
            (
                at.pc,
                Some(if wave.followed {
                    Pause::Event(Box::new(Event::Ended))
                } else {
                    Pause::Yield
                }),
            )
        }
        Reason::Jump => (target, None),
        Reason::Sleep => (at.next_pc(), Some(Pause::Sleep)),
        Reason::Yield => (at.next_pc(), Some(Pause::Yield)),
        Reason::GiveWay => (at.pc, Some(Pause::Yield)),
        Reason::Retry => {
            wave.step_over = true;
            wave.stepped = false;
            (at.pc, Some(Pause::Sleep))
        }
        Reason::Finding => {
            wave.completed = Some((at.pc, at.next_pc()));
            (at.pc, event.map(Pause::Event))
        }
        Reason::EventBefore => (at.pc, event.map(Pause::Event)),
        Reason::EventAfter => (at.next_pc(), event.map(Pause::Event)),
    };
    wave.pc = pc;
    pause
}

/// Why a group in which no wave can run stands still.
fn standstill(group: &WorkGroup) -> Outcome {
    if group.is_finished() { Outcome::Finished } else { Outcome::Blocked }
}

fn stop_for(event: Event, group: &mut WorkGroup, index: usize) -> Outcome {
    if !matches!(event, Event::Message(_) | Event::Ended) {
        group.waves[index].halt();
    }
    Outcome::Event { wave: index, event }
}

/// Opens the barrier that all the waves have reached, and gives what the checks have to say about
/// it.
#[inline(always)]
fn pass_barrier(group: &mut WorkGroup, session: &mut SharedByTurns<'_>) -> Option<Outcome> {
    let finding =
        session.knowledge.as_mut().and_then(|knowledge| check::pass_barrier(group, knowledge));
    group.open_barrier();
    let (index, finding) = finding?;
    let wave = &mut group.waves[index];
    wave.show_completed(finding.pc, wave.pc);
    Some(stop_for(Event::Finding(finding), group, index))
}
