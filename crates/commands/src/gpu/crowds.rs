//! Many waves at a glance: where they are, how they got there, and what they wait for.

use crate::grid::Grid;
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use std::collections::BTreeMap;
use wb_engine::{Scope, Thread, ThreadKey};
use wb_symbols::Frame;
use wb_target::{Machine, amdgpu};

/// How many runs of ids are spelled out.
const MAX_RUNS: usize = 6;
/// The bit of a wave's status register that says it waits at a barrier.
const IN_BARRIER: u64 = 1 << 12;

pub fn register(table: &mut Table) {
    table.add("info waves", info_waves, "Count the resident waves, grouped by where they are.");
    table.add(
        "explain",
        explain,
        "Say who waits for whom: which waves stand at a barrier and which have not come,\n\
         where the others are, and which host calls are waiting for which kernels.",
    );
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn place_of(frame: &Frame) -> String {
    let name = Style::Function.of(frame.function().map_or("??".into(), |function| function.name()));
    match frame.position() {
        Some(position) => format!("{name} at {}:{}", Style::File.of(position.file.name()), position.line),
        None => format!("{name} at {:#x}", frame.pc()),
    }
}

/// Stacks with the same outer frames share a branch.
#[derive(Default)]
struct Branch {
    threads: Vec<ThreadKey>,
    callees: BTreeMap<String, Branch>,
}

impl Debugger {
    /// As `5-20 23`.
    fn id_runs(&self, keys: &[ThreadKey]) -> String {
        let runs: Vec<&[ThreadKey]> =
            keys.chunk_by(|a, b| a.inferior == b.inferior && a.number + 1 == b.number).collect();
        let texts = runs.iter().take(MAX_RUNS).map(|run| match run {
            [first, .., last] => format!("{}-{}", self.engine.thread_id_text(*first), last.number),
            _ => self.engine.thread_id_text(run[0]),
        });
        texts.chain((runs.len() > MAX_RUNS).then(|| "...".into())).collect::<Vec<_>>().join(" ")
    }

    fn stopped_waves(&mut self) -> Result<Vec<ThreadKey>> {
        self.engine.refresh_waves()?;
        let keys: Vec<ThreadKey> =
            self.engine.threads().filter(|it| it.is_wave() && !it.is_running()).map(|it| it.key).collect();
        self.engine.prefetch_frames(&keys);
        Ok(keys)
    }

    /// The innermost frame that is the user's own code, not the toolkit's.
    fn own_place(&self, key: ThreadKey) -> String {
        let mut frames = self.engine.backtrace(Scope::of_lane(key, 0)).peekable();
        let innermost = frames.peek().cloned();
        let own = frames.find(|frame| {
            frame.function().is_some_and(|it| it.has_debug_info() && !wb_engine::skip::is_in_toolkit(it))
        });
        own.or(innermost).as_ref().map_or("??".into(), place_of)
    }

    /// The biggest crowd first.
    fn by_place(&self, keys: impl IntoIterator<Item = ThreadKey>) -> Vec<(String, Vec<ThreadKey>)> {
        let mut places: BTreeMap<String, Vec<ThreadKey>> = BTreeMap::new();
        keys.into_iter().for_each(|key| places.entry(self.own_place(key)).or_default().push(key));
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_key(|(_, keys)| std::cmp::Reverse(keys.len()));
        places
    }

    /// `backtrace -merged`: one tree for every stopped wave.
    pub fn show_merged_backtrace(&mut self) -> Result {
        let mut root = Branch::default();
        for key in self.stopped_waves()? {
            self.check_interrupt()?;
            let places: Vec<String> =
                self.engine.backtrace(Scope::of_lane(key, 0)).map(|frame| place_of(&frame)).collect();
            places.into_iter().rev().fold(&mut root, |branch, place| {
                let callee = branch.callees.entry(place).or_default();
                callee.threads.push(key);
                callee
            });
        }
        if root.callees.is_empty() {
            bail!("No waves are stopped.");
        }
        self.show_branch(&root, 0);
        Ok(())
    }

    fn show_branch(&self, branch: &Branch, indent: usize) {
        for (place, callee) in &branch.callees {
            say!(
                self,
                "{:indent$}{place}: {} [{}]",
                "",
                counted(callee.threads.len(), "wave"),
                self.id_runs(&callee.threads)
            );
            self.show_branch(callee, indent + 2);
        }
    }

    fn is_at_barrier(&self, key: ThreadKey) -> bool {
        let status =
            self.engine.view(Scope::of_lane(key, 0)).ok().and_then(|view| view.read_register_u64(amdgpu::STATUS).ok());
        status.is_some_and(|status| status & IN_BARRIER != 0)
    }

    fn crowd(&self, keys: &[ThreadKey]) -> String {
        format!("{} [{}]", counted(keys.len(), "wave"), self.id_runs(keys))
    }

    /// The call of the GPU runtime that a host thread is in, and where the program made it.
    fn runtime_call(&self, thread: &Thread) -> Option<(String, String)> {
        let frames: Vec<Frame> = self.engine.backtrace(Scope::of_lane(thread.key, 0)).collect();
        let is_runtime = |frame: &Frame| {
            frame
                .module()
                .is_some_and(|it| ["libamdhip64", "libcuda"].iter().any(|name| it.module.name().contains(name)))
        };
        let outermost = frames.iter().rposition(is_runtime)?;
        let name = frames[outermost].function()?.name();
        (name.starts_with("hip") || name.starts_with("cu")).then_some((name, place_of(frames.get(outermost + 1)?)))
    }
}

fn info_waves(debugger: &mut Debugger, _: &str) -> Result {
    let stopped = debugger.stopped_waves()?;
    let running: Vec<&Thread> =
        debugger.engine.threads().filter(|thread| thread.is_wave() && thread.is_running()).collect();
    let stepping = running.iter().filter(|thread| debugger.engine.has_command(thread.key)).count();
    let total = counted(running.len() + stopped.len(), "wave");
    say!(
        debugger,
        "{total} ({} running, {stepping} single-stepping, {} stopped)",
        running.len() - stepping,
        stopped.len()
    );
    let mut grid = Grid::new(&[("Waves", 5), ("Threads", 7), ("Where", 0)]);
    for (place, keys) in debugger.by_place(stopped) {
        grid.row(vec![keys.len().to_string(), debugger.id_runs(&keys), place]);
    }
    if !grid.is_empty() {
        out!(debugger, "{grid}");
    }
    Ok(())
}

fn explain(debugger: &mut Debugger, _: &str) -> Result {
    if debugger.engine.is_anything_running() {
        bail!("The program is running; stop it first, with Ctrl-C or \"interrupt -a\".");
    }
    let waves = debugger.stopped_waves()?;
    let group_of = |key: ThreadKey| {
        debugger.engine.thread(key).ok()?.wave.as_ref()?.place.map(|place| (key.inferior, place.dispatch, place.group))
    };
    let (waiting, others): (Vec<ThreadKey>, Vec<ThreadKey>) =
        waves.iter().partition(|&&key| debugger.is_at_barrier(key));
    let mut awaited = std::collections::BTreeSet::new();
    for (place, keys) in debugger.by_place(waiting) {
        let groups: std::collections::BTreeSet<_> = keys.iter().map(|&key| group_of(key)).collect();
        say!(
            debugger,
            "At the barrier in {place}: {} of {}.",
            debugger.crowd(&keys),
            counted(groups.len(), "work-group")
        );
        for (place, late) in debugger.by_place(others.iter().copied().filter(|&key| groups.contains(&group_of(key)))) {
            say!(debugger, "  Not there yet: {}, in {place}.", debugger.crowd(&late));
            awaited.extend(late);
        }
    }
    for (place, keys) in debugger.by_place(others.iter().copied().filter(|key| !awaited.contains(key))) {
        say!(debugger, "In {place}: {}.", debugger.crowd(&keys));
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
        say!(
            debugger,
            "Thread {} is in {}, called from {place}. {work}.",
            debugger.engine.thread_id_text(thread.key),
            Style::Function.of(call)
        );
    }
    if waves.is_empty() {
        say!(debugger, "No waves are resident.");
    }
    Ok(())
}
