//! Finds where a seek through the history ends, and what a wave has executed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use wb_amdgpu_isa::{Arch, ControlFlow, decode};
use wb_target::{
    AddressSpace, Executed, Flow, LaneMask, Moment, ResumeMode, Route, Seek, StopReason, ThreadId,
    WatchId, WatchKind,
};

use super::{Groups, History, moment, slice_and_step};
use crate::{Environment, Event, MemoryMap, Observers, Wave};

/// A search pauses this often, so that the user can interrupt it.
const PATIENCE: Duration = Duration::from_millis(100);

/// How a seek has ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Found {
    Stop(ThreadId, StopReason),
    WaveEnded,
    Start(ThreadId),
    Present { moved: bool },
    Underway(Moment),
}

/// An instruction that may end a seek.
struct Mark {
    wave: ThreadId,
    has_breakpoint: bool,
    /// The wave's step has come far enough.
    ends_step: bool,
    watched: Option<(Vec<WatchId>, LaneMask)>,
    ends_wave: bool,
}

fn control_flow(memory: &MemoryMap, arch: Arch, pc: u64) -> Option<ControlFlow> {
    let mut bytes = [0; 4];
    memory.read(pc, &mut bytes).ok()?;
    Some(decode(arch, arch.default_wave_size(), &bytes).ok()?.control_flow(pc))
}

fn is_call(memory: &MemoryMap, arch: Arch, pc: u64) -> bool {
    matches!(
        control_flow(memory, arch, pc),
        Some(ControlFlow::Call { .. } | ControlFlow::IndirectCall { .. })
    )
}

/// What the instruction that a wave has just executed did to its calls.
fn flow(memory: &MemoryMap, wave: &Wave, from: u64) -> Flow {
    let is_return = || {
        matches!(
            control_flow(memory, wave.arch, from),
            Some(ControlFlow::Return | ControlFlow::IndirectJump)
        ) && is_call(memory, wave.arch, wave.pc.wrapping_sub(4))
    };
    match wave.pc.wrapping_sub(from) {
        4..=12 => Flow::Plain,
        _ if is_call(memory, wave.arch, from) => Flow::Call,
        _ if is_return() => Flow::Return,
        _ => Flow::Plain,
    }
}

impl History {
    /// The wave's first instruction from a moment on.
    fn next_of(&self, wave: ThreadId, from: Moment) -> Option<Moment> {
        let mut slices = slice_and_step(from).0..self.slices.end();
        slices
            .find(|&index| self.wave_of(&self.slices[index]) == wave)
            .map(|index| moment(index, 0).max(from))
    }

    fn after(&self, instruction: Moment) -> Moment {
        let (slice, step) = slice_and_step(instruction);
        if step + 1 < self.slices[slice].length {
            moment(slice, step + 1)
        } else {
            moment(slice + 1, 0)
        }
    }

    /// What the wave executed before a moment, back to the start of an episode, latest first.
    pub fn trace(
        &mut self,
        wave: ThreadId,
        before: Moment,
        memory: &MemoryMap,
        code_version: u64,
    ) -> Vec<Executed> {
        let (slice, step) = slice_and_step(before);
        let slices =
            (self.start..slice + u64::from(step > 0)).rev().map(|index| self.slices[index]);
        let Some(last) = slices.into_iter().find(|slice| self.wave_of(slice) == wave) else {
            return Vec::new();
        };
        let observers = Observers::default();
        let mut executor = self.past.searcher.take().unwrap_or_default();
        let environment = Environment { memory, observers: &observers, code_version };
        let start = moment(self.start, 0);
        let mut trace = Vec::new();
        let group = self.replay(last.episode, before, |group, index, moment, tape| {
            let pc = group.waves[index].pc;
            let active_lanes = group.waves[index].lanes_for_stepping();
            executor.replay_instruction(group, index, &environment, memory, tape);
            if group.waves[index].id == wave && moment >= start {
                trace.push(Executed {
                    moment,
                    pc,
                    active_lanes,
                    flow: flow(memory, &group.waves[index], pc),
                });
            }
        });
        self.past.spare.push(group);
        self.past.searcher = Some(executor);
        trace.reverse();
        trace
    }

    fn stores_of(&self, slice: u64) -> impl Iterator<Item = Range<u64>> {
        let end = if slice + 1 < self.slices.end() {
            self.slices[slice + 1].stores
        } else {
            self.tape.stores.end()
        };
        let stores = (self.slices[slice].stores..end).map(|index| self.tape.stores[index]);
        stores.map(|store| store.address..store.address + u64::from(store.length))
    }

    /// An episode is searched apart from the others, so its conditions must not read what any of
    /// them changes. Where they try to, they count as true, and the debugger has the last word.
    fn constant_memory(&self, memory: &MemoryMap) -> MemoryMap {
        let mut changed: HashMap<usize, Range<u64>> = HashMap::new();
        for store in (self.start..self.slices.end()).flat_map(|slice| self.stores_of(slice)) {
            let Some(region) = memory.index_of(store.start) else { continue };
            let range = changed.entry(region).or_insert(store.clone());
            *range = range.start.min(store.start)..range.end.max(store.end);
        }
        let mut constant = memory.clone();
        changed
            .into_values()
            .for_each(|range| constant.remove(range.start, range.end - range.start));
        constant
    }

    /// Whether a slice has to be run again to know that nothing in it ends the seek.
    fn may_end(&self, index: u64, seek: &Seek, observers: &Observers) -> bool {
        let is_own = Some(self.wave_of(&self.slices[index])) == seek.wave;
        let may_fire = |watch: &wb_target::Watch| {
            let start = watch.address.offset;
            let end = watch.address.offset.saturating_add(watch.length);
            match watch.address.space {
                AddressSpace::Global if watch.kind == WatchKind::Write => {
                    self.stores_of(index).any(|store| store.start < end && start < store.end)
                }
                AddressSpace::Global => true,
                _ => watch.owner.is_none_or(|owner| {
                    let first = self.episode(self.slices[index].episode).first_wave;
                    owner.thread.0.wrapping_sub(first.0) < self.dispatch.waves_per_group() as u64
                }),
            }
        };
        is_own && seek.alone && matches!(seek.route, Route::Forward(_))
            || (is_own || !seek.alone) && !observers.breakpoints.is_empty()
            || observers.watches.iter().any(|(_, watch)| may_fire(watch))
    }

    /// Adds the marks of an episode that lie in `span`.
    fn mark(
        &mut self,
        episode: u64,
        span: &Range<Moment>,
        seek: &Seek,
        environment: &Environment<'_>,
        marks: &mut BTreeMap<Moment, Mark>,
    ) {
        let constant = self
            .past
            .constant_memory
            .take()
            .unwrap_or_else(|| self.constant_memory(environment.memory));
        let mut executor = self.past.searcher.take().unwrap_or_default();
        let step = if let Route::Forward(mode) = &seek.route { Some(mode) } else { None };
        let group = self.replay(episode, span.end, |group, index, moment, tape| {
            let wave = group.waves[index].id;
            let own_step = if Some(wave) == seek.wave { step } else { None };
            let ends_step = own_step.is_some_and(|mode| {
                *mode != ResumeMode::Continue && group.waves[index].ends_step(mode)
            });
            let (has_breakpoint, event) =
                executor.replay_instruction(group, index, environment, &constant, tape);
            let mark = Mark {
                wave,
                has_breakpoint: has_breakpoint && (!seek.alone || Some(wave) == seek.wave),
                ends_step,
                watched: event.and_then(|event| match *event {
                    Event::Watchpoint { hits, lanes } => Some((hits, lanes)),
                    _ => None,
                }),
                ends_wave: seek.alone && own_step.is_some() && group.waves[index].has_ended(),
            };
            if span.contains(&moment)
                && (mark.has_breakpoint || ends_step || mark.watched.is_some() || mark.ends_wave)
            {
                marks.insert(moment, mark);
            }
        });
        self.past.spare.push(group);
        self.past.constant_memory = Some(constant);
        self.past.searcher = Some(executor);
    }

    /// Where a seek ends for a mark, if it does.
    fn judge(&self, at: Moment, mark: &Mark, route: &Route) -> Option<(Moment, Found)> {
        let stop =
            |moment: Moment, reason: StopReason| Some((moment, Found::Stop(mark.wave, reason)));
        let watched =
            mark.watched.clone().map(|(hits, lanes)| StopReason::Watchpoints { hits, lanes });
        let is_news = !self.past.seen.contains(&at);
        match (route, watched) {
            (Route::Back { .. }, Some(reason)) => stop(at, reason),
            (Route::Back { .. }, None) => stop(at, StopReason::Breakpoint),
            _ if mark.ends_step && is_news => stop(at, StopReason::Stepped),
            _ if mark.has_breakpoint && is_news => stop(at, StopReason::Breakpoint),
            (_, Some(reason)) => stop(self.after(at), reason),
            _ => mark.ends_wave.then(|| (self.after(at), Found::WaveEnded)),
        }
    }

    /// The first stop in `span`, in the seek's direction.
    fn search(
        &mut self,
        span: Range<Moment>,
        seek: &Seek,
        environment: &Environment<'_>,
    ) -> Option<(Moment, Found)> {
        let began = Instant::now();
        let is_back = matches!(seek.route, Route::Back { .. });
        let mut marks = BTreeMap::new();
        let mut searched = HashSet::new();
        let (last, step) = slice_and_step(span.end);
        let mut slices = slice_and_step(span.start).0..last + u64::from(step > 0);
        while let Some(index) = if is_back { slices.next_back() } else { slices.next() } {
            let episode = self.slices[index].episode;
            let own = moment(index, 0)..moment(index + 1, 0);
            if !searched.contains(&episode) && self.may_end(index, seek, environment.observers) {
                if began.elapsed() > PATIENCE && !searched.is_empty() && marks.is_empty() {
                    return Some((
                        self.now(),
                        Found::Underway(if is_back { own.end } else { own.start }),
                    ));
                }
                searched.insert(episode);
                self.mark(episode, &span, seek, environment, &mut marks);
            }
            while let Some(entry) = if is_back { marks.last_entry() } else { marks.first_entry() }
                .filter(|entry| own.contains(entry.key()))
            {
                let (at, mark) = entry.remove_entry();
                if let Some(end) = self.judge(at, &mark, &seek.route) {
                    return Some(end);
                }
            }
        }
        None
    }

    /// Moves `groups` and global memory to where a seek ends. The history must not be empty.
    pub fn travel(
        &mut self,
        seek: &Seek,
        groups: &mut Groups,
        environment: &Environment<'_>,
    ) -> Found {
        let now = self.now();
        let start = moment(self.start, 0);
        let wave_at =
            |history: &Self, at: Moment| history.wave_of(&history.slices[slice_and_step(at).0]);
        let (span, otherwise) = match seek.route {
            Route::Back { until } => {
                let end = until.map_or(start, |until| until.clamp(start, now));
                let found = if until.is_some() && end < now {
                    Found::Stop(wave_at(self, end), StopReason::Stepped)
                } else {
                    Found::Start(wave_at(self, start))
                };
                (end..seek.searched.unwrap_or(now), (end, found))
            }
            Route::Forward(_) => {
                let own_next = seek.wave.and_then(|wave| self.next_of(wave, now));
                if seek.step_over {
                    self.past.seen.extend(own_next);
                }
                (
                    seek.searched.unwrap_or(now)..self.present(),
                    (self.present(), Found::Present { moved: own_next.is_some() }),
                )
            }
        };
        let early = if seek.direct { None } else { self.search(span, seek, environment) };
        let (end, found) = early.unwrap_or(otherwise);
        if matches!(found, Found::Underway(_)) {
            return found;
        }
        self.past.seen.retain(|&seen| seen >= end && end >= now);
        if let Found::Stop(wave, _) = found {
            self.past.seen.extend(self.next_of(wave, end));
        }
        self.go_to(end, groups, environment.memory, environment.code_version);
        found
    }
}
