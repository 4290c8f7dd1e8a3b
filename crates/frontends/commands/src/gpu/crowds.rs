//! Many waves at a glance: where they are, and how they got there.

use crate::grid::Grid;
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use std::collections::BTreeMap;
use wb_engine::skip::is_library_source;
use wb_engine::{Scope, Thread, ThreadKey};
use wb_symbols::{Frame, SourcePosition};

/// How many runs of ids are spelled out.
const MAX_RUNS: usize = 6;

pub fn register(table: &mut Table) {
    table.add("info waves", info_waves, "Count the resident waves, grouped by where they are.");
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn place_text(function: &str, position: &SourcePosition) -> String {
    format!(
        "{} at {}:{}",
        Style::Function.of(function),
        Style::File.of(position.file.name()),
        position.line
    )
}

pub(super) fn place_of(frame: &Frame) -> String {
    let name = frame.function().map_or("??".into(), |function| function.name());
    match frame.position() {
        Some(position) => place_text(&name, &position),
        None => format!("{} at {:#x}", Style::Function.of(name), frame.pc()),
    }
}

/// Whether a frame is in the user's own source, not the toolkit's.
pub(super) fn is_own(frame: &Frame) -> bool {
    frame.position().is_some_and(|position| !is_library_source(position.file.path()))
}

/// The biggest crowd first.
pub(super) fn crowds_by(
    keys: impl IntoIterator<Item = ThreadKey>,
    mut place: impl FnMut(ThreadKey) -> String,
) -> Vec<(String, Vec<ThreadKey>)> {
    let mut places: BTreeMap<String, Vec<ThreadKey>> = BTreeMap::new();
    keys.into_iter().for_each(|key| places.entry(place(key)).or_default().push(key));
    let mut places: Vec<_> = places.into_iter().collect();
    places.sort_by_key(|(_, keys)| std::cmp::Reverse(keys.len()));
    places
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

    pub(super) fn stopped_waves(&mut self) -> Result<Vec<ThreadKey>> {
        self.engine.refresh_waves()?;
        let keys: Vec<ThreadKey> = self
            .engine
            .threads()
            .filter(|it| it.is_wave() && !it.is_running())
            .map(|it| it.key)
            .collect();
        self.engine.prefetch_frames(&keys);
        Ok(keys)
    }

    /// The innermost frame of the user's own, if there is one.
    pub(super) fn own_place(&self, key: ThreadKey) -> String {
        let mut frames = self.engine.backtrace(Scope::of_lane(key, 0)).peekable();
        let innermost = frames.peek().cloned();
        frames.find(is_own).or(innermost).as_ref().map_or("??".into(), place_of)
    }

    pub(super) fn by_place(
        &self,
        keys: impl IntoIterator<Item = ThreadKey>,
    ) -> Vec<(String, Vec<ThreadKey>)> {
        crowds_by(keys, |key| self.own_place(key))
    }

    /// `backtrace -merged`: one tree for every stopped wave.
    pub fn show_merged_backtrace(&mut self) -> Result {
        let mut root = Branch::default();
        for key in self.stopped_waves()? {
            self.check_interrupt()?;
            let places: Vec<String> = self
                .engine
                .backtrace(Scope::of_lane(key, 0))
                .map(|frame| place_of(&frame))
                .collect();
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

    pub(super) fn crowd(&self, keys: &[ThreadKey]) -> String {
        format!("{} [{}]", counted(keys.len(), "wave"), self.id_runs(keys))
    }
}

fn info_waves(debugger: &mut Debugger, _: &str) -> Result {
    let stopped = debugger.stopped_waves()?;
    let running: Vec<&Thread> = debugger
        .engine
        .threads()
        .filter(|thread| thread.is_wave() && thread.is_running())
        .collect();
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
    debugger.show_unstarted_groups();
    Ok(())
}
