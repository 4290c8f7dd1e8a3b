//! Many waves at a glance: where they are, and how they got there.

use crate::{Result, Session};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wb_engine::skip::is_library_source;
use wb_engine::{Selection, ThreadKey};
use wb_symbols::{Frame, SourcePosition};

/// Waves at one of these count as being at the same place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WavePosition {
    Unknown,
    Line { function: String, file: String, line: u32 },
    Address { function: String, pc: u64 },
}

impl WavePosition {
    pub(super) fn at(function: String, position: &SourcePosition) -> Self {
        Self::Line { function, file: position.file.name().into(), line: position.line }
    }

    pub(super) fn of(frame: &Frame) -> Self {
        let function = frame.name().unwrap_or("??".into());
        match frame.position() {
            Some(position) => Self::at(function, &position),
            None => Self::Address { function, pc: frame.pc() },
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crowd {
    pub position: WavePosition,
    pub waves: Vec<ThreadKey>,
}

/// Stacks with the same outer frames share a branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Branch {
    pub crowd: Crowd,
    pub callees: Vec<Branch>,
}

/// Whether a frame is in the user's own source, not the toolkit's.
pub(super) fn is_own(frame: &Frame) -> bool {
    frame.position().is_some_and(|position| !is_library_source(position.file.path()))
}

/// The biggest crowd first.
pub(super) fn crowds_by(
    keys: impl IntoIterator<Item = ThreadKey>,
    mut position: impl FnMut(ThreadKey) -> WavePosition,
) -> Vec<Crowd> {
    let mut positions: BTreeMap<WavePosition, Vec<ThreadKey>> = BTreeMap::new();
    keys.into_iter().for_each(|key| positions.entry(position(key)).or_default().push(key));
    let mut crowds: Vec<Crowd> =
        positions.into_iter().map(|(position, waves)| Crowd { position, waves }).collect();
    crowds.sort_by_key(|crowd| std::cmp::Reverse(crowd.waves.len()));
    crowds
}

/// `stack` runs from the outermost frame.
fn add_stack(
    mut branches: &mut Vec<Branch>,
    key: ThreadKey,
    stack: impl Iterator<Item = WavePosition>,
) {
    for position in stack {
        let index = branches
            .binary_search_by(|it| it.crowd.position.cmp(&position))
            .unwrap_or_else(|index| {
                branches.insert(
                    index,
                    Branch { crowd: Crowd { position, waves: Vec::new() }, callees: Vec::new() },
                );
                index
            });
        branches[index].crowd.waves.push(key);
        branches = &mut branches[index].callees;
    }
}

impl Session {
    pub fn stopped_waves(&mut self) -> Result<Vec<ThreadKey>> {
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

    pub(super) fn own_position(&self, key: ThreadKey) -> WavePosition {
        self.position_of_lane(key, 0)
    }

    /// The innermost frame of the user's own, if there is one.
    pub(super) fn position_of_lane(&self, key: ThreadKey, lane: u32) -> WavePosition {
        let mut frames = self.engine.backtrace(Selection::of_lane(key, lane)).peekable();
        let innermost = frames.peek().cloned();
        frames.find(is_own).or(innermost).as_ref().map_or(WavePosition::Unknown, WavePosition::of)
    }

    pub fn crowds(&self, waves: Vec<ThreadKey>) -> Vec<Crowd> {
        crowds_by(waves, |key| self.own_position(key))
    }

    /// One tree for the stacks of every stopped wave.
    pub fn merged_backtrace(&mut self) -> Result<Vec<Branch>> {
        let mut roots = Vec::new();
        for key in self.stopped_waves()? {
            self.check_interrupt()?;
            let frames: Vec<Frame> = self.engine.backtrace(Selection::of_lane(key, 0)).collect();
            add_stack(&mut roots, key, frames.iter().rev().map(WavePosition::of));
        }
        Ok(roots)
    }
}
