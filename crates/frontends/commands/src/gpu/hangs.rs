//! `explain`: who waits for whom.

use super::crowds::{counted, crowds_by, is_own, place_of, place_text};
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use std::collections::{BTreeMap, BTreeSet};
use wb_engine::skip::is_library_source;
use wb_engine::{Scope, Thread, ThreadKey};
use wb_symbols::Frame;
use wb_target::{
    Address, AddressSpace, Arch, Dispatch, Machine, Polling, amdgpu, lanes_of, nvidia,
};

/// How many waves at one place are examined for a spin. Each takes a millisecond or so.
const MOST_REHEARSED: usize = 256;
/// How many different things that waves wait for are listed for one place, and addresses for one
/// wave.
const MOST_LISTED: usize = 4;

/// What one `explain` has learnt so far.
#[derive(Default)]
struct Survey {
    dispatches: Vec<Dispatch>,
    cuda_code: wb_sass::Code,
    trouble: Option<String>,
    /// The lanes of each wave that have got through the loop in which the others spin on a lock.
    past_lock: BTreeMap<ThreadKey, wb_target::LaneMask>,
}

pub fn register(table: &mut Table) {
    table.add(
        "explain",
        explain,
        "Say who waits for whom: which waves stand at a barrier and which have not come,\n\
         which spin on which address, and which host calls are waiting for which kernels.",
    );
}

impl Debugger {
    /// The waves that wait at a barrier, with its address. A wave's status takes a round trip to
    /// read, so only those that stand next to a barrier instruction are asked.
    pub(super) fn waves_at_barriers(&self, keys: &[ThreadKey]) -> BTreeMap<ThreadKey, u64> {
        let is_barrier =
            |at: &u64| self.instruction_at(*at).is_ok_and(|it| it.text.starts_with("s_barrier"));
        let mut known = BTreeMap::new();
        let nearby = |&key: &ThreadKey| {
            let wave = self.engine.thread(key).ok().filter(|it| !it.is_running())?.wave.as_ref()?;
            let (pc, _) = wave.position.filter(|_| matches!(wave.arch, Arch::Amdgpu(_)))?;
            Some(key).zip(
                *known
                    .entry(pc)
                    .or_insert_with(|| [pc.wrapping_sub(4), pc].into_iter().find(is_barrier)),
            )
        };
        let mut waiting: BTreeMap<ThreadKey, u64> = keys.iter().filter_map(nearby).collect();
        self.engine.prefetch_frames(&waiting.keys().copied().collect::<Vec<_>>());
        let view = |key: ThreadKey| self.engine.view(Scope::of_lane(key, 0)).ok();
        let status = |key: ThreadKey| view(key)?.read_register_u64(amdgpu::STATUS).ok();
        waiting.retain(|&key, _| {
            status(key).is_some_and(|status| amdgpu::is_in_barrier(status as u32))
        });
        waiting.extend(keys.iter().filter_map(|&key| {
            let warp = view(key).filter(|it| matches!(it.arch(), Arch::Nvidia(_)))?;
            Some(key).zip(warp.read_register_u64(nvidia::BARRIER).ok().filter(|&at| at != 0))
        }));
        waiting
    }

    /// A waiting wave's pc may already be on the next line, so the barrier's own address is looked
    /// up.
    fn barrier_place(&self, key: ThreadKey, barrier: u64) -> Option<String> {
        let program = &self.engine.inferior(key.inferior).ok()?.program;
        let mut position = program.line_at(barrier)?.position();
        for function in program.functions_at(barrier) {
            if !is_library_source(position.file.path()) {
                return Some(place_text(&function.name(), &position));
            }
            position = function.call_site()?;
        }
        None
    }

    /// The call of the GPU runtime that a host thread is in, and where the program made it.
    fn runtime_call(&self, thread: &Thread) -> Option<(String, String)> {
        let frames: Vec<Frame> = self.engine.backtrace(Scope::of_lane(thread.key, 0)).collect();
        let is_runtime = |frame: &Frame| {
            let is_in =
                |name: &&str| frame.module().is_some_and(|it| it.module.name().contains(name));
            // CUDA's runtime is most often linked into the program.
            let is_cuda =
                |it: &wb_symbols::Function| !it.has_debug_info() && it.name().starts_with("cuda");
            ["libamdhip64", "libcuda"].iter().any(is_in) || frame.function().is_some_and(is_cuda)
        };
        let outermost = frames.iter().rposition(is_runtime)?;
        let name = frames[outermost].function()?.name();
        (name.starts_with("hip") || name.starts_with("cu"))
            .then_some((name, place_of(frames.get(outermost + 1)?)))
    }

    /// The program's name for an address: a variable that holds it, or else the nearest pointer at
    /// or below it.
    fn name_of(&mut self, key: ThreadKey, address: Address) -> Option<String> {
        /// An argument that lies further below is more likely to point at something else.
        const REACH: u64 = 1 << 16;
        let lane = self.engine.active_lanes(self.engine.thread(key).ok()?).trailing_zeros() % 64;
        let scope = Scope::of_lane(key, lane);
        let frames: Vec<Frame> = self.engine.backtrace(scope).collect();
        let mut names = Vec::new();
        for (level, frame) in frames.iter().enumerate().rev().filter(|(_, frame)| is_own(frame)) {
            let context = self.engine.evaluation(Scope { frame: level, ..scope });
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
        let global = self
            .program()
            .describe_address(address.offset)
            .filter(|_| address.space == AddressSpace::Global);
        let global = global
            .map(|(name, offset)| if offset == 0 { name } else { format!("{name}+{offset}") });
        global.or(names.into_iter().min_by_key(|(distance, _)| *distance).map(|(_, name)| name))
    }

    fn polling_text(
        &mut self,
        key: ThreadKey,
        Polling { reads, repeats_exactly, has_begun }: &Polling,
    ) -> String {
        let mut places = Vec::new();
        for &(address, size) in reads.iter().take(MOST_LISTED) {
            let (name, mut bytes) = (self.name_of(key, address), vec![0; size]);
            let read = self
                .engine
                .view(Scope::of_lane(key, 0))
                .map(|view| view.read_memory(address, &mut bytes));
            let value = matches!((read, size), (Ok(Ok(())), ..=8))
                .then(|| wb_target::little_endian(&bytes));
            places.push(format!(
                "{}{}{}",
                Style::Address.of(address),
                name.map(|name| format!(" ({})", Style::Variable.of(name))).unwrap_or_default(),
                value.map(|value| format!(", which holds {value}")).unwrap_or_default(),
            ));
        }
        places.extend(
            (reads.len() > MOST_LISTED).then(|| counted(reads.len() - MOST_LISTED, "other place")),
        );
        let (now, later, object) = match (places.is_empty(), repeats_exactly) {
            (true, _) => ("Looping", "loop", "for ever, whatever other waves do".into()),
            (false, true) => ("Spinning", "spin", format!("on {}", places.join("; "))),
            (false, false) => ("Reading", "read", format!("over and over {}", places.join("; "))),
        };
        if *has_begun { format!("{now} {object}") } else { format!("Going to {later} {object}") }
    }

    /// A warp's lanes may each be somewhere else. The first at each place is tried, the active one
    /// before the others.
    fn warp_polling(&self, key: ThreadKey, code: &mut wb_sass::Code) -> Result<Option<Polling>> {
        let view = self.engine.view(Scope::of_lane(key, 0))?;
        let (active, live) =
            (view.read_register_u64(nvidia::EXEC)?, view.read_register_u64(nvidia::LIVE)?);
        let function_at =
            |at: u64| view.inferior.program.section_at(at).map(|(_, section)| section.range());
        let mut tried = BTreeSet::new();
        for scope in lanes_of(active).chain(lanes_of(live)).map(|lane| Scope::of_lane(key, lane)) {
            let lane = self.engine.view(scope)?;
            if tried.insert(lane.read_register_u64(nvidia::STOP_PC)?) {
                let places = self.engine.backtrace(scope).map(|frame| frame.pc()).collect();
                let read = || code.extend(&wb_sass::disassembler()?, &lane, places, &function_at);
                read().map_err(|message| error!("{message}"))?;
                if let polling @ Some(_) = wb_sass::find_spin(&lane, code) {
                    return Ok(polling);
                }
            }
        }
        Ok(None)
    }

    fn polling(&self, key: ThreadKey, survey: &mut Survey) -> Option<Polling> {
        let view = self.engine.view(Scope::of_lane(key, 0)).ok()?;
        if let Arch::Nvidia(_) = view.arch() {
            let found = self.warp_polling(key, &mut survey.cuda_code);
            return found.map_err(|error| survey.trouble = Some(error.to_string())).ok()?;
        }
        let place = view.thread?.wave.as_ref()?.place?;
        let dispatch = survey.dispatches.iter().find(|dispatch| dispatch.id == place.dispatch)?;
        let is_code = |at: u64| {
            view.inferior.program.section_at(at).is_some_and(|(_, it)| it.name == ".text")
        };
        let (polling, past_lock) = (self.engine.rehearse)(&view, dispatch, place, &is_code)?;
        survey.past_lock.extend((past_lock != 0).then_some((key, past_lock)));
        Some(polling)
    }

    /// For waves at one place, what those of them that are going round and round wait for.
    fn show_spins(&mut self, keys: &[ThreadKey], survey: &mut Survey, indent: &str) -> Result {
        let mut spins: Vec<(Polling, Vec<ThreadKey>)> = Vec::new();
        for (examined, &key) in keys.iter().enumerate().take(MOST_REHEARSED) {
            self.check_interrupt()?;
            // Where the first few get on, the crowd is at work.
            if examined == 4 * MOST_LISTED && spins.is_empty() {
                return Ok(());
            }
            let Some(polling) = self.polling(key, survey) else { continue };
            match spins.iter_mut().find(|(known, _)| *known == polling) {
                Some((_, keys)) => keys.push(key),
                None => spins.push((polling, vec![key])),
            }
        }
        for (polling, keys) in spins.iter().take(MOST_LISTED) {
            let text = self.polling_text(keys[0], polling);
            say!(self, "{indent}{text}: {}.", self.crowd(keys));
            let holders = keys.iter().filter_map(|key| survey.past_lock.get_key_value(key));
            for (&key, &lanes) in holders.take(MOST_LISTED) {
                say!(
                    self,
                    "{indent}  In thread {}, inactive lane {} got through this loop, and is masked \
                     off until the wave's other lanes do. If it holds the lock, it cannot \
                     release it.",
                    self.engine.thread_id_text(key),
                    lanes.trailing_zeros()
                );
            }
        }
        let unlisted: Vec<ThreadKey> =
            spins.iter().skip(MOST_LISTED).flat_map(|(_, keys)| keys).copied().collect();
        if !unlisted.is_empty() {
            say!(self, "{indent}Spinning on other addresses: {}.", self.crowd(&unlisted));
        }
        if let Some(rest @ [_, ..]) = keys.get(MOST_REHEARSED..).filter(|_| !spins.is_empty()) {
            say!(self, "{indent}Not examined: {}.", self.crowd(rest));
        }
        Ok(())
    }

    fn show_waiting_waves(&mut self, waves: &[ThreadKey], survey: &mut Survey) -> Result {
        let groups: BTreeMap<ThreadKey, _> = (self.engine.threads())
            .filter_map(|it| {
                Some((it.key, it.wave.as_ref()?.place.map(|at| (at.dispatch, at.group))))
            })
            .collect();
        let waiting = self.waves_at_barriers(waves);
        let mut others: Vec<ThreadKey> =
            waves.iter().copied().filter(|key| !waiting.contains_key(key)).collect();
        let mut barriers = BTreeMap::new();
        let place = |key: ThreadKey| {
            let known = barriers.entry((key.inferior, waiting[&key]));
            known
                .or_insert_with(|| self.barrier_place(key, waiting[&key]))
                .clone()
                .unwrap_or_else(|| self.own_place(key))
        };
        for (place, keys) in crowds_by(waiting.keys().copied(), place) {
            let held: BTreeSet<_> = keys.iter().map(|key| groups.get(key)).collect();
            say!(
                self,
                "At the barrier in {place}: {} of {}.",
                self.crowd(&keys),
                counted(held.len(), "work-group")
            );
            let late: Vec<ThreadKey> =
                others.extract_if(.., |key| held.contains(&groups.get(key))).collect();
            for (place, late) in self.by_place(late) {
                say!(self, "  Not there yet: {}, in {place}.", self.crowd(&late));
                self.show_spins(&late, survey, "    ")?;
            }
        }
        for (place, keys) in self.by_place(others) {
            say!(self, "In {place}: {}.", self.crowd(&keys));
            self.show_spins(&keys, survey, "  ")?;
        }
        Ok(())
    }
}

fn explain(debugger: &mut Debugger, _: &str) -> Result {
    if debugger.engine.is_anything_running() {
        bail!("The program is running; stop it first, with Ctrl-C or \"interrupt -a\".");
    }
    let waves = debugger.stopped_waves()?;
    let dispatches = debugger.gpu_items(|gpu| gpu.dispatches())?;
    let mut survey = Survey {
        dispatches: dispatches.into_iter().map(|(_, it)| it).collect(),
        ..Survey::default()
    };
    debugger.show_waiting_waves(&waves, &mut survey)?;
    if let Some(trouble) = survey.trouble {
        say!(debugger, "Some warps could not be examined for a spin: {trouble}");
    }
    debugger.show_unstarted_groups();
    for thread in debugger.engine.threads().filter(|thread| !thread.is_wave()) {
        let Some((call, place)) = debugger.runtime_call(thread) else { continue };
        let inferior = debugger.engine.inferior(thread.key.inferior)?;
        let dispatches =
            inferior.gpu().map(|gpu| gpu.dispatches()).transpose()?.unwrap_or_default();
        let kernels: Vec<String> = dispatches
            .iter()
            .map(|it| {
                format!("{} (dispatch {})", super::listings::kernel_name(inferior, it), it.id)
            })
            .collect();
        let work = if kernels.is_empty() {
            "No kernel is running".into()
        } else {
            format!("Unfinished: {}", Style::Function.of(kernels.join(", ")))
        };
        let id = debugger.engine.thread_id_text(thread.key);
        say!(
            debugger,
            "Thread {id} is in {}, called from {place}. {work}.",
            Style::Function.of(call)
        );
    }
    if waves.is_empty() {
        say!(debugger, "No waves are resident.");
    }
    Ok(())
}
