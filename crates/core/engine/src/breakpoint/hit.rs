//! Deciding which breakpoints a stop counts for.

use super::arrival::{Arrival, Purpose};
use super::{Disposition, Kind};
use crate::stops::Sequel;
use crate::{Cause, Engine, ThreadKey};
use wb_target::{LaneMask, lanes_of};

/// The breakpoints that stop a thread, gathered for one report.
#[derive(Default)]
pub(crate) struct Hits {
    /// True also when all of them are silent.
    pub stop: bool,
    pub causes: Vec<Cause>,
    pub commands: Vec<Vec<String>>,
    pub breakpoints: Vec<u32>,
    /// The lane to select.
    pub lane: Option<u32>,
    /// The function that the first breakpoint was set in, which may be inlined here.
    pub function: Option<wb_symbols::Function>,
    /// A step's own word on how many inlined calls are yet to be entered.
    pub unentered_calls: Option<usize>,
    /// Whether the stop can wait for a front end to run scripts.
    may_ask: bool,
    /// The arrivals that wait for that, and what is still to be examined after them.
    pub(super) undecided: Vec<Arrival>,
    pub sequel: Option<Sequel>,
}

impl Hits {
    pub fn new(may_ask: bool) -> Self {
        Self { may_ask, ..Self::default() }
    }

    pub fn stopping_for(causes: Vec<Cause>) -> Self {
        Self { stop: true, causes, ..Self::default() }
    }

    /// The thread stops, for this.
    pub fn fail(&mut self, error: crate::Error) {
        self.stop = true;
        self.causes.push(Cause::Failed(error));
    }

    pub fn may_ask(&self) -> bool {
        self.may_ask
    }

    pub fn is_undecided(&self) -> bool {
        !self.undecided.is_empty()
    }
}

impl Engine {
    /// Whether some breakpoint of the user's is armed at an address.
    pub(crate) fn has_breakpoint_at(&self, thread: ThreadKey, pc: u64) -> bool {
        self.breakpoints
            .at(thread.inferior, pc)
            .any(|it| it.armed(thread.inferior).any(|(_, site)| site.place.address == pc))
    }

    pub(crate) fn gather_code_hits(
        &mut self,
        key: ThreadKey,
        pc: u64,
        active: LaneMask,
        hits: &mut Hits,
    ) {
        let here = self.breakpoints.at(key.inferior, pc).filter_map(|breakpoint| {
            let (index, site) =
                breakpoint.armed(key.inferior).find(|(_, site)| site.place.address == pc)?;
            Some((
                breakpoint.number,
                (breakpoint.locations.len() > 1).then_some(index + 1),
                site.clone(),
            ))
        });
        for (number, location, site) in here.collect::<Vec<_>>() {
            if site.place.function.as_ref().is_some_and(wb_symbols::Function::is_indirect) {
                self.await_resolver(key, pc);
                continue;
            }
            let Ok(breakpoint) = self.breakpoint(number) else { continue };
            if matches!(breakpoint.kind, Kind::Autostep { .. }) {
                continue;
            }
            if let Kind::Catch(catch) = breakpoint.kind.clone() {
                self.on_catch_site(key, number, &catch, hits);
                continue;
            }
            let lanes = match breakpoint.lane {
                Some(lane) if site.place.on_gpu => active & 1 << (lane % 64),
                _ => active,
            };
            let purpose = match &breakpoint.kind {
                Kind::Print { arguments, .. } => Purpose::Print(arguments.clone()),
                _ => Purpose::Stop { location, function: site.place.function },
            };
            self.arrive(key, Arrival { number, lanes, test: site.test, purpose }, hits);
        }
    }

    /// Adds an admitted hit to the report, and lets the breakpoint delete or disable itself.
    pub(super) fn record_hit(
        &mut self,
        number: u32,
        lanes: LaneMask,
        cause: Cause,
        hits: &mut Hits,
    ) {
        let Ok(breakpoint) = self.breakpoint(number) else { return };
        let silent = breakpoint.commands.first().is_some_and(|line| line == "silent");
        hits.breakpoints.push(number);
        hits.stop = true;
        hits.lane = hits.lane.or(lanes_of(lanes).next());
        hits.causes.extend((!silent).then_some(cause));
        hits.commands.extend(
            Some(breakpoint.commands[usize::from(silent)..].to_vec())
                .filter(|lines| !lines.is_empty()),
        );
        _ = match breakpoint.disposition {
            Disposition::Keep => Ok(()),
            Disposition::Delete => self.delete_breakpoint(number),
            Disposition::Disable(left) => self.edit_breakpoint(number, |breakpoint| {
                breakpoint.disposition = Disposition::Disable(left.saturating_sub(1));
                breakpoint.enabled = left > 1;
            }),
        };
    }
}
