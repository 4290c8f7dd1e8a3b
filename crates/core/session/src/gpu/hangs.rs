//! Who waits for whom.

use super::crowds::{crowds_by, is_own};
use super::{Crowd, Unstarted, WavePosition, kernel_name};
use crate::disassembly::with_code;
use crate::{Result, Session};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use wb_arch::{RUNTIMES, Spin, SpinCache, StoppedWave};
use wb_engine::skip::is_library_source;
use wb_engine::{Selection, Thread, ThreadKey};
use wb_symbols::{Frame, Function};
use wb_target::{Address, AddressSpace, Dispatch, LaneMask, Machine, Polling, WavePlace};

/// How many waves at one place are examined for a spin. Each takes a millisecond or so.
const MOST_EXAMINED: usize = 256;

/// How many different things that waves wait for are listed for one place, and addresses for one
/// wave.
const MOST_LISTED: usize = 4;

/// Runs a copy of a wave, to find what it spins on and which lanes are past that. Its last argument
/// says whether an address holds code. Only the binary knows of the simulator that can.
pub type SimulateSpin =
    fn(&dyn Machine, &Dispatch, WavePlace, &dyn Fn(u64) -> bool) -> Option<(Polling, LaneMask)>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HangReport {
    pub barriers: Vec<BarrierWait>,
    /// The waves of the groups in which none waits at a barrier.
    pub others: Vec<WavesAtWork>,
    /// Why some waves could not be examined for a spin.
    pub trouble: Option<String>,
    pub unstarted: Vec<Unstarted>,
    pub host_waits: Vec<HostWait>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BarrierWait {
    pub crowd: Crowd,
    pub groups: usize,
    /// The waves of those groups that have not come.
    pub late: Vec<WavesAtWork>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WavesAtWork {
    pub crowd: Crowd,
    pub spins: Vec<SpinningWaves>,
    /// Those that spin on yet other addresses.
    pub unlisted: Vec<ThreadKey>,
    pub unexamined: Vec<ThreadKey>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpinningWaves {
    pub waves: Vec<ThreadKey>,
    pub polling: Polling,
    /// The first few of the places that they read.
    pub places: Vec<PolledPlace>,
    /// A few waves, each with an inactive lane that has got through the loop.
    pub past_lock: Vec<(ThreadKey, u32)>,
    /// A lane of the first wave that spins elsewhere than the wave is said to be, and where.
    pub apart: Option<(u32, WavePosition)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolledPlace {
    pub address: Address,
    pub name: Option<String>,
    pub value: Option<u64>,
}

/// A host thread in a call of the GPU runtime.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostWait {
    pub thread: ThreadKey,
    pub function: String,
    pub caller: WavePosition,
    /// Each kernel that has not finished, with its dispatch.
    pub kernels: Vec<(String, u64)>,
}

/// What one report has learnt so far.
#[derive(Default)]
struct Findings {
    dispatches: Vec<Dispatch>,
    cache: SpinCache,
    trouble: Option<String>,
}

struct ExaminedWave<'a> {
    session: &'a Session,
    key: ThreadKey,
    dispatches: &'a [Dispatch],
}

impl StoppedWave for ExaminedWave<'_> {
    fn lane(&self, lane: u32) -> std::result::Result<Box<dyn Machine + '_>, String> {
        let view = self.session.engine.view(Selection::of_lane(self.key, lane));
        Ok(Box::new(view.map_err(|error| error.to_string())?))
    }

    fn call_stack(&self, lane: u32) -> Vec<u64> {
        self.session
            .engine
            .backtrace(Selection::of_lane(self.key, lane))
            .map(|frame| frame.pc())
            .collect()
    }

    fn section_at(&self, address: u64) -> Option<Range<u64>> {
        let program = &self.session.engine.inferior(self.key.inferior).ok()?.program;
        program.section_at(address).map(|(_, section)| section.range())
    }

    fn simulate(&self) -> Option<Spin> {
        let view = self.session.engine.view(Selection::of_lane(self.key, 0)).ok()?;
        let (place, _) = view.thread?.placed()?;
        let dispatch = self.dispatches.iter().find(|dispatch| dispatch.id == place.dispatch)?;
        let is_code = |at: u64| {
            view.inferior.program.section_at(at).is_some_and(|(_, it)| it.name == ".text")
        };
        let (polling, past_lock) = (self.session.simulate_spin)(&view, dispatch, place, &is_code)?;
        Some(Spin { polling, past_lock, lane: None })
    }
}

impl Session {
    pub fn explain(&mut self) -> Result<HangReport> {
        if self.engine.is_anything_running() {
            bail!("The program is running; stop it first, with Ctrl-C or \"interrupt -a\".");
        }
        let mut others = self.stopped_waves()?;
        let dispatches =
            self.gpu_items(|gpu| gpu.dispatches())?.into_iter().map(|(_, it)| it).collect();
        let mut findings = Findings { dispatches, ..Findings::default() };
        let groups: BTreeMap<ThreadKey, _> = self
            .engine
            .threads()
            .filter_map(|it| Some((it.key, it.placed().map(|(at, _)| (at.dispatch, at.group))?)))
            .collect();
        let waiting = self.waves_at_barriers(&others);
        others.retain(|key| !waiting.contains_key(key));
        let mut known = BTreeMap::new();
        let position = |key: ThreadKey| {
            let entry = known.entry((key.inferior, waiting[&key]));
            entry
                .or_insert_with(|| self.barrier_position(key, waiting[&key]))
                .clone()
                .unwrap_or_else(|| self.own_position(key))
        };
        let mut barriers = Vec::new();
        for crowd in crowds_by(waiting.keys().copied(), position) {
            let held: BTreeSet<_> = crowd.waves.iter().map(|key| groups.get(key)).collect();
            let late = others.extract_if(.., |key| held.contains(&groups.get(key))).collect();
            let late = self.examine_waves(late, &mut findings)?;
            barriers.push(BarrierWait { crowd, groups: held.len(), late });
        }
        Ok(HangReport {
            barriers,
            others: self.examine_waves(others, &mut findings)?,
            trouble: findings.trouble,
            unstarted: self.unstarted_groups(),
            host_waits: self.host_waits()?,
        })
    }

    /// The waves that wait at a barrier, with its address.
    pub(super) fn waves_at_barriers(&self, keys: &[ThreadKey]) -> BTreeMap<ThreadKey, u64> {
        let threads = keys
            .iter()
            .filter_map(|&key| self.engine.thread(key).ok())
            .filter(|it| !it.is_running());
        let mut known = BTreeMap::new();
        let with_nearby = |thread: &'_ Thread| {
            let (pc, _) = thread.wave.as_ref()?.position?;
            *known.entry((thread.key.inferior, pc)).or_insert_with(|| {
                let look = |code: &wb_arch::Code| Ok(thread.architecture().barrier_near(code, pc));
                with_code(&self.engine, Selection::of_lane(thread.key, 0), pc, look).ok()?
            })
        };
        let nearby: Vec<(&Thread, Option<u64>)> =
            threads.clone().zip(threads.map(with_nearby)).collect();
        let candidates =
            nearby.iter().filter(|(_, near)| near.is_some()).map(|(thread, _)| thread.key);
        self.engine.prefetch_frames(&candidates.collect::<Vec<_>>());
        let awaited = nearby.into_iter().filter_map(|(thread, near)| {
            let view = self.engine.view(Selection::of_lane(thread.key, 0)).ok()?;
            Some((thread.key, thread.architecture().awaited_barrier(&view, near)?))
        });
        awaited.collect()
    }

    /// A waiting wave's pc may already be on the next line, so the barrier's own address is looked
    /// up.
    fn barrier_position(&self, key: ThreadKey, barrier: u64) -> Option<WavePosition> {
        let program = &self.engine.inferior(key.inferior).ok()?.program;
        let mut position = program.line_at(barrier)?.position();
        for function in program.functions_at(barrier) {
            if !is_library_source(position.file.path()) {
                return Some(WavePosition::at(function.name(), &position));
            }
            position = function.call_site()?;
        }
        None
    }

    fn host_waits(&self) -> Result<Vec<HostWait>> {
        let mut waits = Vec::new();
        for thread in self.engine.threads().filter(|thread| !thread.is_wave()) {
            let Some((function, caller)) = self.runtime_call(thread) else { continue };
            let inferior = self.engine.inferior(thread.key.inferior)?;
            let dispatches =
                inferior.gpu().map(|gpu| gpu.dispatches()).transpose()?.unwrap_or_default();
            let kernels = dispatches.iter().map(|it| (kernel_name(inferior, it), it.id)).collect();
            waits.push(HostWait { thread: thread.key, function, caller, kernels });
        }
        Ok(waits)
    }

    /// The call of the GPU runtime that a host thread is in, and where the program made it.
    fn runtime_call(&self, thread: &Thread) -> Option<(String, WavePosition)> {
        let selection = Selection::of_lane(thread.key, 0);
        let frames: Vec<Frame> = self.engine.backtrace(selection).collect();
        let is_linked_in = |function: &Function| {
            !function.has_debug_info()
                && RUNTIMES.iter().any(|it| it.is_linked_in(&function.name()))
        };
        let is_runtime = |frame: &Frame| {
            frame.module().is_some_and(|it| wb_arch::is_api_library(it.module.name()))
                || frame.function().is_some_and(is_linked_in)
        };
        let outermost = frames.iter().rposition(is_runtime)?;
        let callers = &frames[outermost + 1..];
        let called = || self.function_called_at(selection, callers.first()?.pc());
        let name = frames[outermost].function().map(Function::name).or_else(called)?;
        // Where Python's glue has made the call, the line that matters is Python's.
        let has_line = |frame: &&Frame| frame.position().is_some();
        let python = callers.iter().find(|frame| frame.interpreted().is_some());
        let caller =
            WavePosition::of(callers.first().filter(has_line).or(python).or(callers.first())?);
        RUNTIMES.iter().any(|it| it.is_api_function(&name)).then_some((name, caller))
    }

    fn examine_waves(
        &mut self,
        waves: Vec<ThreadKey>,
        findings: &mut Findings,
    ) -> Result<Vec<WavesAtWork>> {
        self.crowds(waves).into_iter().map(|crowd| self.examine_crowd(crowd, findings)).collect()
    }

    /// For waves at one place, what those of them that are going round and round wait for.
    fn examine_crowd(&mut self, crowd: Crowd, findings: &mut Findings) -> Result<WavesAtWork> {
        let mut spins: Vec<SpinningWaves> = Vec::new();
        for (examined, &key) in crowd.waves.iter().enumerate().take(MOST_EXAMINED) {
            self.check_interrupt()?;
            // Where the first few get on, the crowd is at work.
            if examined == 4 * MOST_LISTED && spins.is_empty() {
                break;
            }
            let Some(Spin { polling, past_lock, lane }) = self.find_spin(key, findings) else {
                continue;
            };
            let index =
                spins.iter().position(|known| known.polling == polling).unwrap_or_else(|| {
                    spins.push(SpinningWaves {
                        waves: Vec::new(),
                        polling,
                        places: Vec::new(),
                        past_lock: Vec::new(),
                        apart: lane
                            .map(|lane| (lane, self.position_of_lane(key, lane)))
                            .filter(|(_, position)| *position != crowd.position),
                    });
                    spins.len() - 1
                });
            let spin = &mut spins[index];
            spin.waves.push(key);
            if past_lock != 0 && spin.past_lock.len() < MOST_LISTED {
                spin.past_lock.push((key, past_lock.trailing_zeros()));
            }
        }
        let unlisted =
            spins.drain(MOST_LISTED.min(spins.len())..).flat_map(|it| it.waves).collect();
        for spin in &mut spins {
            let reads = spin.polling.reads.iter().take(MOST_LISTED);
            spin.places = reads
                .map(|&(address, size)| self.polled_place(spin.waves[0], address, size))
                .collect();
        }
        let mut unexamined = Vec::new();
        if !spins.is_empty() {
            unexamined.extend(crowd.waves.iter().skip(MOST_EXAMINED));
        }
        Ok(WavesAtWork { crowd, spins, unlisted, unexamined })
    }

    fn find_spin(&self, key: ThreadKey, findings: &mut Findings) -> Option<Spin> {
        let wave = ExaminedWave { session: self, key, dispatches: &findings.dispatches };
        let found =
            self.engine.thread(key).ok()?.architecture().find_spin(&wave, &mut findings.cache);
        found.map_err(|trouble| findings.trouble = Some(trouble)).ok()?
    }

    fn polled_place(&mut self, key: ThreadKey, address: Address, size: usize) -> PolledPlace {
        let name = self.name_of(key, address);
        let mut bytes = vec![0; size];
        let view = self.engine.view(Selection::of_lane(key, 0));
        let is_read = view.is_ok_and(|view| view.read_memory(address, &mut bytes).is_ok());
        PolledPlace {
            address,
            name,
            value: (is_read && size <= 8).then(|| wb_target::little_endian(&bytes)),
        }
    }

    /// The program's name for an address: a variable that holds it, or else the nearest pointer at
    /// or below it.
    fn name_of(&mut self, key: ThreadKey, address: Address) -> Option<String> {
        /// An argument that lies further below is more likely to point at something else.
        const REACH: u64 = 1 << 16;
        let lane = self.engine.active_lanes(self.engine.thread(key).ok()?).trailing_zeros() % 64;
        let selection = Selection::of_lane(key, lane);
        let frames: Vec<Frame> = self.engine.backtrace(selection).collect();
        let mut names = Vec::new();
        for (level, frame) in frames.iter().enumerate().rev().filter(|(_, frame)| is_own(frame)) {
            let context = self.engine.evaluation(Selection { frame: level, ..selection });
            let resolve =
                |at: Address| context.apertures().map_or(at, |apertures| apertures.resolve(at));
            for name in
                frame.arguments().iter().chain(&frame.locals()).map(|variable| variable.name())
            {
                let Ok(value) = wb_expr::evaluate(&name, &context) else { continue };
                let is_pointer =
                    matches!(value.ty().bare_kind(), wb_symbols::TypeKind::Pointer { .. });
                let (start, reach) = match is_pointer {
                    true => (value.to_address(&context).ok(), REACH),
                    false => (value.address(), value.ty().size()),
                };
                let Some(start) = start.map(resolve).filter(|start| start.space == address.space)
                else {
                    continue;
                };
                let Some(offset) =
                    address.offset.checked_sub(start.offset).filter(|&it| it < reach)
                else {
                    continue;
                };
                let text = match value.ty().bare().target().map(|element| element.size()) {
                    _ if is_pointer && offset == 0 => format!("*{name}"),
                    Some(size @ 1..) => format!("{name}[{}]", offset / size),
                    _ => name,
                };
                names.push((if is_pointer { offset + 1 } else { 0 }, text));
            }
        }
        let is_global = address.space == AddressSpace::Global;
        let global = if is_global { self.program().describe_address(address.offset) } else { None };
        let global = global
            .map(|(name, offset)| if offset == 0 { name } else { format!("{name}+{offset}") });
        global.or(names.into_iter().min_by_key(|(distance, _)| *distance).map(|(_, name)| name))
    }
}
