//! Deciding which breakpoints a stop counts for.

use super::{Disposition, Kind};
use crate::evaluate::Test;
use crate::{Cause, Change, Engine, Selection, ThreadKey};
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
            let candidates = match breakpoint.lane {
                Some(lane) if site.place.on_gpu => active & 1 << (lane % 64),
                _ => active,
            };
            let print = if let Kind::Print { arguments, .. } = &breakpoint.kind {
                Some(arguments.clone())
            } else {
                None
            };
            let temporary = breakpoint.is_temporary();
            let lanes = self.admit(key, number, candidates, site.test.as_ref());
            match print {
                _ if lanes == 0 => {}
                Some(arguments) => self.run_dprintf(key, lanes, &arguments),
                None => {
                    self.set_integer("_hit_bpnum", Some(number.into()));
                    self.set_integer("_hit_locno", Some(location.unwrap_or(1) as i64));
                    hits.function = hits.function.take().or(site.place.function);
                    // A wave stays with the lane that it follows, if that is among those that hit.
                    let followed = Some(self.selection_of(key).lane);
                    hits.lane = hits.lane.or(followed.filter(|lane| lanes >> lane & 1 == 1));
                    self.record_hit(
                        number,
                        lanes,
                        Cause::Breakpoint { number, location, temporary, lanes },
                        hits,
                    );
                }
            }
        }
    }

    /// Applies a breakpoint's thread, condition and ignore count, and gives the lanes that it stops
    /// for.
    pub(super) fn admit(
        &mut self,
        key: ThreadKey,
        number: u32,
        candidates: LaneMask,
        test: Option<&Test>,
    ) -> LaneMask {
        let Ok(breakpoint) = self.breakpoint(number) else { return 0 };
        if breakpoint.thread.is_some_and(|only| only != key) || !breakpoint.applies_to(key.inferior)
        {
            return 0;
        }
        let asks_script = breakpoint.asks_script;
        let lanes = match breakpoint.condition.clone() {
            Some(condition) => self.lanes_where(key, number, candidates, &condition, test),
            None => candidates,
        };
        let lanes = if asks_script { self.lanes_by_script(key, number, lanes) } else { lanes };
        if lanes == 0 {
            return 0;
        }
        let Some(breakpoint) = self.breakpoints.get_mut(number) else { return 0 };
        breakpoint.hits += 1;
        let ignored = breakpoint.ignore_count > 0;
        breakpoint.ignore_count -= u64::from(ignored);
        self.tell(Change::BreakpointChanged(number));
        if ignored { 0 } else { lanes }
    }

    fn lanes_where(
        &mut self,
        key: ThreadKey,
        number: u32,
        candidates: LaneMask,
        text: &str,
        test: Option<&Test>,
    ) -> LaneMask {
        let mut lanes = 0;
        let compiled = test.and_then(|test| test.compiled.as_ref());
        for lane in lanes_of(candidates) {
            let selection = Selection::of_lane(key, lane);
            if compiled
                .zip(self.view(selection).ok())
                .is_some_and(|(condition, view)| !condition.may_hold(&view))
            {
                continue;
            }
            let pc = self.view(selection).and_then(|view| view.pc()).ok();
            let abandoned = self.calls.abandoned().count();
            let verdict = match test {
                _ if let Some(verdict) = self.questions.take_verdict(key, number, lane) => verdict,
                Some(test) => {
                    test.expression.holds(&self.evaluation(selection)).map_err(crate::Error::from)
                }
                None => self.test_unplaced_condition(number, selection, text),
            };
            match verdict {
                Ok(holds) => lanes |= LaneMask::from(holds) << lane,
                Err(error) => {
                    let sites = self.breakpoint(number).map_or(&[][..], |it| &it.locations);
                    let index = sites.iter().position(|site| Some(site.place.address) == pc);
                    let location = match index {
                        Some(index) if sites.len() > 1 => format!(".{}", index + 1),
                        _ => String::new(),
                    };
                    let message = format!(
                        "Error in testing condition for breakpoint {number}{location}:\n{error}"
                    );
                    let is_in_call = self.calls.abandoned().count() > abandoned;
                    match self.calls.broken_condition() {
                        Some(causes) if is_in_call => {
                            causes.push(Cause::ConditionAbandoned(message))
                        }
                        _ => self.notice(message),
                    }
                    return lanes | 1 << lane;
                }
            }
        }
        lanes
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

    fn run_dprintf(&mut self, key: ThreadKey, lanes: LaneMask, arguments: &str) {
        let on_host = self.thread(key).is_ok_and(|thread| !thread.is_wave());
        for lane in lanes_of(lanes) {
            let selection = Selection::of_lane(key, lane);
            let result = match self.settings.dprintf_call.clone() {
                Some((function, channel)) if on_host => {
                    let comma = if channel.is_empty() { "" } else { "," };
                    self.evaluate_for_effect(
                        selection,
                        &format!("(void) {function} ({channel}{comma}{arguments})"),
                    )
                }
                _ => self
                    .format_printf(selection, arguments)
                    .map(|text| self.tell(Change::Printed(text))),
            };
            if let Err(error) = result {
                return self.warn(error);
            }
        }
    }
}
