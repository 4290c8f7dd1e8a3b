//! A failed `assert` ends in a routine of the driver, which prints the message and overwrites the
//! registers. Code built with `-G` gets there through a function of its own, so the warp is stopped
//! at that and its state is kept.

use std::collections::HashMap;

use wb_target::nvidia::general;
use wb_target::{Lane, RegisterId, TargetResult, ThreadId, lanes_of};

use crate::card::Card;
use crate::faults::ASSERT;
use crate::warps::Warp;

pub const SECTION: &[u8] = b".text.__assert_fail";

pub struct FailedAssert {
    pub id: ThreadId,
    pub warp: Warp,
    pub registers: HashMap<(Lane, RegisterId), Vec<u8>>,
}

impl Card {
    /// If a warp is about to fail an assertion, lets it print the message, and from then on shows
    /// it as it was.
    pub fn catch_assert(&mut self) -> TargetResult<()> {
        let is_failing = |&id: &ThreadId| {
            self.warp(id).is_ok_and(|(_, warp)| self.sites.guards.contains(&warp.pc()))
        };
        let Some(id) = self.slots.keys().copied().find(is_failing) else { return Ok(()) };
        let (slot, warp) = self
            .warp(id)
            .map(|(slot, warp)| (slot, Warp { exception: Some(ASSERT), ..warp.clone() }))?;
        let (_, count) = self.api.resources(slot)?;
        let lanes = lanes_of(warp.active).map(|index| Lane { thread: id, index });
        let all =
            lanes.flat_map(|lane| (0..count.min(255)).map(move |number| (lane, general(number))));
        let registers = all
            .filter_map(|(lane, it)| Some(((lane, it), self.read_register(lane, it).ok()?)))
            .collect();
        self.run_warps(&[id], &[])?;
        self.slots.insert(id, slot);
        self.failed_assert = Some(FailedAssert { id, warp, registers });
        Ok(())
    }
}
