//! `explain`: who waits for whom.

use super::crowds::{counted, place_of};
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use std::collections::{BTreeMap, BTreeSet};
use wb_engine::{Scope, Thread, ThreadKey};
use wb_symbols::Frame;
use wb_target::{Address, AddressSpace, Arch, Dispatch, Machine, Polling, amdgpu};

/// How many waves at one place are examined for a spin. Each takes a millisecond or so.
const MOST_REHEARSED: usize = 256;
/// How many different things that waves wait for are listed for one place, and addresses for one wave.
const MOST_LISTED: usize = 4;

pub fn register(table: &mut Table) {
    table.add(
        "explain",
        explain,
        "Say who waits for whom: which waves stand at a barrier and which have not come,\n\
         which spin on which address, and which host calls are waiting for which kernels.",
    );
}

impl Debugger {
    /// A wave's status takes a round trip to read, so only those that stand at a barrier instruction are asked.
    pub(super) fn waves_at_barriers(&self, keys: &[ThreadKey]) -> BTreeSet<ThreadKey> {
        let is_barrier = |at: u64| self.instruction_at(at).is_ok_and(|it| it.text.starts_with("s_barrier"));
        let mut known = BTreeMap::new();
        let mut is_near_one = |key: &ThreadKey| {
            let wave = self.engine.thread(*key).ok().filter(|it| !it.is_running()).and_then(|it| it.wave.as_ref());
            let pc = wave.filter(|wave| matches!(wave.arch, Arch::Amdgpu(_))).and_then(|wave| wave.position);
            pc.is_some_and(|(pc, _)| {
                *known.entry(pc).or_insert_with(|| is_barrier(pc.wrapping_sub(4)) || is_barrier(pc))
            })
        };
        let near: Vec<ThreadKey> = keys.iter().copied().filter(|key| is_near_one(key)).collect();
        self.engine.prefetch_frames(&near);
        let status =
            |key: ThreadKey| self.engine.view(Scope::of_lane(key, 0)).ok()?.read_register_u64(amdgpu::STATUS).ok();
        let warp_waits = |key: &ThreadKey| {
            let view = self.engine.view(Scope::of_lane(*key, 0)).ok().filter(|it| matches!(it.arch(), Arch::Nvidia(_)));
            view.is_some_and(|view| view.read_register_u64(wb_target::nvidia::AT_BARRIER) == Ok(1))
        };
        let waves =
            near.into_iter().filter(|&key| status(key).is_some_and(|status| amdgpu::is_in_barrier(status as u32)));
        waves.chain(keys.iter().copied().filter(warp_waits)).collect()
    }

    /// The call of the GPU runtime that a host thread is in, and where the program made it.
    fn runtime_call(&self, thread: &Thread) -> Option<(String, String)> {
        let frames: Vec<Frame> = self.engine.backtrace(Scope::of_lane(thread.key, 0)).collect();
        let is_runtime = |frame: &Frame| {
            let is_in = |name: &&str| frame.module().is_some_and(|it| it.module.name().contains(name));
            // CUDA's runtime is most often linked into the program.
            let is_cuda = |it: &wb_symbols::Function| !it.has_debug_info() && it.name().starts_with("cuda");
            ["libamdhip64", "libcuda"].iter().any(is_in) || frame.function().is_some_and(is_cuda)
        };
        let outermost = frames.iter().rposition(is_runtime)?;
        let name = frames[outermost].function()?.name();
        (name.starts_with("hip") || name.starts_with("cu")).then_some((name, place_of(frames.get(outermost + 1)?)))
    }

    /// The program's name for an address: a variable that holds it, or else the nearest pointer at or below it.
    fn name_of(&mut self, key: ThreadKey, address: Address) -> Option<String> {
        /// An argument that lies further below is more likely to point at something else.
        const REACH: u64 = 1 << 16;
        let lane = self.engine.active_lanes(self.engine.thread(key).ok()?).trailing_zeros() % 64;
        let scope = Scope::of_lane(key, lane);
        let frames: Vec<Frame> = self.engine.backtrace(scope).collect();
        let mut names = Vec::new();
        for (level, frame) in frames.iter().enumerate().rev() {
            let context = self.engine.evaluation(Scope { frame: level, ..scope });
            let resolve = |at: Address| context.apertures().map_or(at, |apertures| apertures.resolve(at));
            for name in frame.arguments().iter().chain(&frame.locals()).map(|variable| variable.name()) {
                let Ok(value) = wb_expr::evaluate(&name, &context) else { continue };
                let is_pointer = matches!(value.ty().bare_kind(), wb_symbols::TypeKind::Pointer { .. });
                let (start, reach) = match is_pointer {
                    true => (value.to_address(&context).ok(), REACH),
                    false => (value.address(), value.ty().size()),
                };
                let Some(start) = start.map(resolve).filter(|start| start.space == address.space) else { continue };
                let Some(offset) = address.offset.checked_sub(start.offset).filter(|&it| it < reach) else { continue };
                let text = match value.ty().bare().target().map(|element| element.size()) {
                    _ if is_pointer && offset == 0 => format!("*{name}"),
                    Some(size @ 1..) => format!("{name}[{}]", offset / size),
                    _ => name,
                };
                names.push((if is_pointer { offset + 1 } else { 0 }, text));
            }
        }
        let global = self.program().describe_address(address.offset).filter(|_| address.space == AddressSpace::Global);
        let global = global.map(|(name, offset)| if offset == 0 { name } else { format!("{name}+{offset}") });
        global.or(names.into_iter().min_by_key(|(distance, _)| *distance).map(|(_, name)| name))
    }

    fn polling_text(&mut self, key: ThreadKey, Polling { reads, repeats_exactly, has_begun }: &Polling) -> String {
        let mut places = Vec::new();
        for &(address, size) in reads.iter().take(MOST_LISTED) {
            let (name, mut bytes) = (self.name_of(key, address), vec![0; size]);
            let read = self.engine.view(Scope::of_lane(key, 0)).map(|view| view.read_memory(address, &mut bytes));
            let value = matches!((read, size), (Ok(Ok(())), ..=8)).then(|| wb_target::little_endian(&bytes));
            places.push(format!(
                "{}{}{}",
                Style::Address.of(address),
                name.map(|name| format!(" ({})", Style::Variable.of(name))).unwrap_or_default(),
                value.map(|value| format!(", which holds {value}")).unwrap_or_default(),
            ));
        }
        places.extend((reads.len() > MOST_LISTED).then(|| counted(reads.len() - MOST_LISTED, "other place")));
        let (now, later, object) = match (places.is_empty(), repeats_exactly) {
            (true, _) => ("Looping", "loop", "for ever, whatever other waves do".into()),
            (false, true) => ("Spinning", "spin", format!("on {}", places.join("; "))),
            (false, false) => ("Reading", "read", format!("over and over {}", places.join("; "))),
        };
        if *has_begun { format!("{now} {object}") } else { format!("Going to {later} {object}") }
    }

    /// For waves at one place, what those of them that are going round and round wait for.
    fn show_spins(&mut self, keys: &[ThreadKey], dispatches: &[Dispatch], indent: &str) -> Result {
        let mut spins: Vec<(Polling, Vec<ThreadKey>)> = Vec::new();
        for (examined, &key) in keys.iter().enumerate().take(MOST_REHEARSED) {
            self.check_interrupt()?;
            // Where the first few get on, the crowd is at work.
            if examined == 4 * MOST_LISTED && spins.is_empty() {
                return Ok(());
            }
            let view = self.engine.view(Scope::of_lane(key, 0))?;
            let Some(place) = view.thread.and_then(|thread| thread.wave.as_ref()?.place) else { continue };
            let dispatch = dispatches.iter().find(|dispatch| dispatch.id == place.dispatch);
            let is_code = |at: u64| view.inferior.program.section_at(at).is_some_and(|(_, it)| it.name == ".text");
            let polling = dispatch.and_then(|dispatch| (self.engine.rehearse)(&view, dispatch, place, &is_code));
            let Some(polling) = polling else { continue };
            match spins.iter_mut().find(|(known, _)| *known == polling) {
                Some((_, keys)) => keys.push(key),
                None => spins.push((polling, vec![key])),
            }
        }
        for (polling, keys) in spins.iter().take(MOST_LISTED) {
            let text = self.polling_text(keys[0], polling);
            say!(self, "{indent}{text}: {}.", self.crowd(keys));
        }
        let unlisted: Vec<ThreadKey> = spins.iter().skip(MOST_LISTED).flat_map(|(_, keys)| keys).copied().collect();
        if !unlisted.is_empty() {
            say!(self, "{indent}Spinning on other addresses: {}.", self.crowd(&unlisted));
        }
        if let Some(rest @ [_, ..]) = keys.get(MOST_REHEARSED..).filter(|_| !spins.is_empty()) {
            say!(self, "{indent}Not examined: {}.", self.crowd(rest));
        }
        Ok(())
    }

    fn show_waiting_waves(&mut self, waves: &[ThreadKey], dispatches: &[Dispatch]) -> Result {
        let groups: BTreeMap<ThreadKey, _> = (self.engine.threads())
            .filter_map(|it| Some((it.key, it.wave.as_ref()?.place.map(|at| (at.dispatch, at.group)))))
            .collect();
        let waiting = self.waves_at_barriers(waves);
        let mut others: Vec<ThreadKey> = waves.iter().copied().filter(|key| !waiting.contains(key)).collect();
        for (place, keys) in self.by_place(waiting) {
            let held: BTreeSet<_> = keys.iter().map(|key| groups.get(key)).collect();
            say!(self, "At the barrier in {place}: {} of {}.", self.crowd(&keys), counted(held.len(), "work-group"));
            let late: Vec<ThreadKey> = others.extract_if(.., |key| held.contains(&groups.get(key))).collect();
            for (place, late) in self.by_place(late) {
                say!(self, "  Not there yet: {}, in {place}.", self.crowd(&late));
                self.show_spins(&late, dispatches, "    ")?;
            }
        }
        for (place, keys) in self.by_place(others) {
            say!(self, "In {place}: {}.", self.crowd(&keys));
            self.show_spins(&keys, dispatches, "  ")?;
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
    let dispatches: Vec<Dispatch> = dispatches.into_iter().map(|(_, dispatch)| dispatch).collect();
    debugger.show_waiting_waves(&waves, &dispatches)?;
    if let Some(map) = debugger.group_map()?.filter(|map| map.count_in(super::GroupState::NotStarted) > 0) {
        let waiting = counted(map.count_in(super::GroupState::NotStarted) as usize, "work-group");
        let standing = if map.is_inferred { "Not started, or ended" } else { "Not started" };
        say!(debugger, "{standing}: {waiting} of the {} in dispatch {}.", map.count(), map.place.dispatch);
    }
    for thread in debugger.engine.threads().filter(|thread| !thread.is_wave()) {
        let Some((call, place)) = debugger.runtime_call(thread) else { continue };
        let inferior = debugger.engine.inferior(thread.key.inferior)?;
        let dispatches = inferior.gpu().map(|gpu| gpu.dispatches()).transpose()?.unwrap_or_default();
        let kernels: Vec<String> = dispatches
            .iter()
            .map(|it| format!("{} (dispatch {})", super::listings::kernel_name(inferior, it), it.id))
            .collect();
        let work = if kernels.is_empty() {
            "No kernel is running".into()
        } else {
            format!("Unfinished: {}", Style::Function.of(kernels.join(", ")))
        };
        let id = debugger.engine.thread_id_text(thread.key);
        say!(debugger, "Thread {id} is in {}, called from {place}. {work}.", Style::Function.of(call));
    }
    if waves.is_empty() {
        say!(debugger, "No waves are resident.");
    }
    Ok(())
}
