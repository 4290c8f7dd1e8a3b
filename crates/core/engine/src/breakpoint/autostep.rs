//! `autostep`: some lines of a kernel, in which a bad access stops at the very instruction. A GPU
//! that cannot check single accesses reports all of them precisely instead.

use super::Kind;
use crate::location::Found;
use crate::{Engine, InferiorId};
use std::collections::BTreeSet;
use wb_symbols::{Program, SourcePosition};
use wb_target::Trigger;

/// The start of each piece of GPU code that `lines` lines have, from each of `starts` on.
pub(super) fn locate(program: &Program, starts: Vec<Found>, lines: u32) -> Vec<Found> {
    let mut addresses = BTreeSet::new();
    for start in starts.into_iter().filter(|start| start.on_gpu) {
        let Some(SourcePosition { file, line: first }) = start.position else {
            addresses.insert(start.address);
            continue;
        };
        let code = program
            .symbol_at(start.address)
            .map(|it| it.address..it.address + it.size)
            .unwrap_or_default();
        let mut address = code.start;
        while address < code.end {
            let Some(piece) = program.line_at(address) else {
                address += 1;
                continue;
            };
            if piece.file == file && piece.line.checked_sub(first).is_some_and(|it| it < lines) {
                addresses.insert(address);
            }
            address = piece.range.end.max(address + 1);
        }
    }
    let places = addresses.into_iter().map(|address| Found::at(program, address));
    places.filter(|place| place.on_gpu).collect()
}

impl Engine {
    pub(crate) fn has_autostep(&self) -> bool {
        self.breakpoints().any(|it| it.enabled && matches!(it.kind, Kind::Autostep { .. }))
    }

    /// For one of the addresses that [`locate`] gave. Code with no lines is checked to its
    /// function's end.
    pub(super) fn autostep_trigger(&self, id: InferiorId, address: u64) -> Option<Trigger> {
        let inferior = self.inferior(id).ok()?;
        if !inferior.gpu()?.capabilities().checks_accesses {
            return None;
        }
        let end = inferior.program.line_at(address).map_or(u64::MAX, |line| line.range.end);
        Some(Trigger { checks_accesses_until: Some(end), ..Trigger::default() })
    }
}
