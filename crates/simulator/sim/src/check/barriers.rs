//! Barriers that only part of a work-group reaches.
//!
//! Work-items that have ended do no harm there, but those that go round the barrier and on do. A
//! wave cannot tell which its inactive lanes are, so that is settled by what they do later.

use wb_target::{Finding, FindingKind, PlaceRole};

use super::races::Clock;
use super::{Checking, Knowledge, Site};
use crate::{CheckFailure, Wave, WorkGroup};

/// A barrier that has opened without some work-items.
#[derive(Clone, Copy)]
pub struct Shortfall {
    barrier: Site,
    arrived: u32,
    all: u32,
    /// The last store of a wave that had ended. If the others come to it too, it was past the
    /// barrier.
    store: Option<Site>,
}

/// Looks at a barrier that is about to open. A finding comes with the wave to show it in.
pub(crate) fn pass_barrier(
    group: &mut WorkGroup,
    knowledge: &mut Knowledge,
) -> Option<(usize, Box<CheckFailure>)> {
    let phase = group.checks.phase.wrapping_add(1);
    group.checks.begin_phase(knowledge.checker.tick(), phase, group.dispatch.local_size());
    let clock =
        group.waves().iter().fold(Clock::default(), |clock, wave| clock.joined(wave.checks.clock));
    let mut store = None;
    for wave in group.waves_mut() {
        wave.checks.clock = clock;
        let last_store = wave.checks.last_store.take();
        if wave.has_ended() {
            store = store.or(last_store);
        }
    }

    let is_present = |wave: &&Wave| wave.is_at_barrier() && wave.exec() != 0;
    let site = |wave: &Wave| Site { pc: wave.pc - 4, callers: wave.checks.calls.innermost.callers };
    let index = group.waves().iter().position(|wave| is_present(&wave))?;
    let barrier = site(&group.waves[index]);
    let lanes = group.waves[index].exec();
    let present = || group.waves().iter().filter(is_present);
    let here = present().filter(|wave| site(wave) == barrier);
    let arrived: u32 = here.map(|wave| wave.exec().count_ones()).sum();
    let all: u32 = group.dispatch.clipped_size(group.position).iter().product();
    if arrived == all || group.dispatch.facts().has_own_barrier_rules {
        return None;
    }
    let is_astray = |wave: &Wave| site(wave) != barrier || wave.exec() & wave.checks.absent != 0;
    let finding = if present().any(is_astray) {
        Finding::PartialBarrier { arrived, all }
    } else {
        for wave in group.waves_mut() {
            wave.checks.absent = !wave.exec();
        }
        group.checks.shortfall = Some(Shortfall { barrier, arrived, all, store });
        Finding::EarlyExit { arrived, all }
    };
    knowledge.report(finding.kind(), [barrier; 2], || {
        CheckFailure::new(barrier.pc, lanes, None, finding)
    });
    knowledge.pending.take().map(|failure| (index, failure))
}

impl Checking<'_> {
    /// To be called for each access of shared or global memory that lanes make.
    #[inline(always)]
    pub(super) fn note_activity(&mut self, pc: u64, lanes: u64, writes: bool) {
        if writes {
            self.wave.last_store = Some(self.site(pc));
        }
        if self.group.shortfall.is_some() {
            self.look_for_absentees(pc, lanes);
        }
    }

    #[inline(never)]
    fn look_for_absentees(&mut self, pc: u64, lanes: u64) {
        let site = self.site(pc);
        let absent = lanes & self.wave.absent;
        let has_come = |it: &mut Shortfall| absent != 0 || it.store == Some(site);
        let Some(Shortfall { barrier, arrived, all, .. }) = self.group.shortfall.take_if(has_come)
        else {
            return;
        };
        let checker = self.checker;
        self.knowledge.report(FindingKind::PartialBarrier, [barrier; 2], || {
            let lanes = if absent == 0 { lanes } else { absent };
            CheckFailure::new(pc, lanes, None, Finding::PartialBarrier { arrived, all })
                .with_place(PlaceRole::Barrier, checker.backtrace(barrier))
        });
    }
}
