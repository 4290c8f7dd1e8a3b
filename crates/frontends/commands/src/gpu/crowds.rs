//! Many waves at a glance: where they are, and how they got there.

use crate::grid::Grid;
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::{Thread, ThreadKey};
use wb_session::gpu::{Branch, Crowd, WavePosition};

/// How many runs of ids are spelled out.
const MAX_RUNS: usize = 6;

pub fn register(table: &mut Table) {
    table.add("info waves", info_waves, "Count the resident waves, grouped by where they are.");
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn position_text(position: &WavePosition) -> String {
    match position {
        WavePosition::Line { function, file, line } => {
            format!("{} at {}:{line}", Style::Function.of(function), Style::File.of(file))
        }
        WavePosition::Address { function, pc } => {
            format!("{} at {pc:#x}", Style::Function.of(function))
        }
        WavePosition::Unknown => "??".into(),
    }
}

impl Debugger {
    /// As `5-20 23`.
    fn id_runs(&self, keys: &[ThreadKey]) -> String {
        let runs: Vec<&[ThreadKey]> =
            keys.chunk_by(|a, b| a.inferior == b.inferior && a.number + 1 == b.number).collect();
        let texts = runs.iter().take(MAX_RUNS).map(|run| match run {
            [first, .., last] => {
                format!("{}-{}", self.session.engine().thread_id_text(*first), last.number)
            }
            _ => self.session.engine().thread_id_text(run[0]),
        });
        texts.chain((runs.len() > MAX_RUNS).then(|| "...".into())).collect::<Vec<_>>().join(" ")
    }

    /// `backtrace -merged`: one tree for every stopped wave.
    pub fn show_merged_backtrace(&mut self) -> Result {
        let roots = self.session.merged_backtrace()?;
        if roots.is_empty() {
            bail!("No waves are stopped.");
        }
        self.show_branches(&roots, 0);
        Ok(())
    }

    fn show_branches(&self, branches: &[Branch], indent: usize) {
        for Branch { crowd, callees } in branches {
            say!(
                self,
                "{:indent$}{}: {}",
                "",
                position_text(&crowd.position),
                self.crowd(&crowd.waves)
            );
            self.show_branches(callees, indent + 2);
        }
    }

    pub(super) fn crowd(&self, keys: &[ThreadKey]) -> String {
        format!("{} [{}]", counted(keys.len(), "wave"), self.id_runs(keys))
    }
}

fn info_waves(debugger: &mut Debugger, _: &str) -> Result {
    let stopped = debugger.session.stopped_waves()?;
    let running: Vec<&Thread> = debugger
        .session
        .engine()
        .threads()
        .filter(|thread| thread.is_wave() && thread.is_running())
        .collect();
    let stepping =
        running.iter().filter(|thread| debugger.session.engine().has_command(thread.key)).count();
    let total = counted(running.len() + stopped.len(), "wave");
    say!(
        debugger,
        "{total} ({} running, {stepping} single-stepping, {} stopped)",
        running.len() - stepping,
        stopped.len()
    );
    let mut grid = Grid::new(&[("Waves", 5), ("Threads", 7), ("Where", 0)]);
    for Crowd { position, waves } in debugger.session.crowds(stopped) {
        grid.row(vec![waves.len().to_string(), debugger.id_runs(&waves), position_text(&position)]);
    }
    if !grid.is_empty() {
        out!(debugger, "{grid}");
    }
    debugger.show_unstarted_groups();
    Ok(())
}
