//! Whether a thread's arrival at one breakpoint counts: its condition, script and ignore count.

use super::Hits;
use crate::evaluate::{Owned, Test};
use crate::{Cause, Change, EngineOwner, Evaluation, Result, Selection, ThreadKey};
use wb_expr::{Context, Expression};
use wb_target::{LaneMask, lanes_of};

pub(super) struct Arrival {
    pub number: u32,
    pub lanes: LaneMask,
    /// The condition as it is understood here, if the breakpoint has a place.
    pub test: Option<Test>,
    pub purpose: Purpose,
}

/// What is done if it counts.
pub(super) enum Purpose {
    Stop {
        location: Option<usize>,
        function: Option<wb_symbols::Function>,
    },
    /// With a `dprintf`'s arguments.
    Print(String),
    /// For a watchpoint or a catchpoint.
    Report(Cause),
}

/// It evaluates through the engine's owner, which scripts borrow.
pub(super) struct Decider<'a> {
    engine: Owned<'a>,
    key: ThreadKey,
}

impl<'a> Decider<'a> {
    pub fn new(owner: &'a mut dyn EngineOwner, key: ThreadKey) -> Self {
        Self { engine: Owned(owner), key }
    }

    fn evaluation(&mut self, selection: Selection) -> Evaluation<'_> {
        Evaluation::through(self.engine.0, selection)
    }

    pub fn decide(&mut self, arrival: Arrival, hits: &mut Hits) {
        let Arrival { number, lanes, test, purpose } = arrival;
        let Ok(breakpoint) = self.engine.breakpoint(number) else { return };
        let temporary = breakpoint.is_temporary();
        let asks_script = breakpoint.asks_script;
        let lanes = match breakpoint.condition.clone() {
            Some(condition) => self.lanes_where(number, lanes, &condition, test.as_ref()),
            None => lanes,
        };
        let lanes = if asks_script { self.lanes_by_script(number, lanes) } else { lanes };
        if lanes == 0 || !self.count_hit(number) {
            return;
        }
        let cause = match purpose {
            Purpose::Print(arguments) => return self.print(lanes, &arguments),
            Purpose::Report(cause) => cause,
            Purpose::Stop { location, function } => {
                self.engine.set_integer("_hit_bpnum", Some(number.into()));
                self.engine.set_integer("_hit_locno", Some(location.unwrap_or(1) as i64));
                hits.function = hits.function.take().or(function);
                // A wave stays with the lane that it follows, if that is among those that hit.
                let followed = Some(self.engine.selection_of(self.key).lane);
                hits.lane = hits.lane.or(followed.filter(|lane| lanes >> lane & 1 == 1));
                Cause::Breakpoint { number, location, temporary, lanes }
            }
        };
        self.engine.record_hit(number, lanes, cause, hits);
    }

    /// False if the hit is to be ignored.
    fn count_hit(&mut self, number: u32) -> bool {
        let Some(breakpoint) = self.engine.breakpoints.get_mut(number) else { return false };
        breakpoint.hits += 1;
        let ignored = breakpoint.ignore_count > 0;
        breakpoint.ignore_count -= u64::from(ignored);
        self.engine.tell(Change::BreakpointChanged(number));
        !ignored
    }

    fn lanes_by_script(&mut self, number: u32, candidates: LaneMask) -> LaneMask {
        let stops = |&lane: &u32| {
            let context = self.evaluation(Selection::of_lane(self.key, lane));
            context.store().extension().is_none_or(|it| it.should_stop(number, &context))
        };
        lanes_of(candidates).filter(stops).fold(0, |all, lane| all | 1 << lane)
    }

    fn lanes_where(
        &mut self,
        number: u32,
        candidates: LaneMask,
        text: &str,
        test: Option<&Test>,
    ) -> LaneMask {
        let mut lanes = 0;
        let compiled = test.and_then(|test| test.compiled.as_ref());
        for lane in lanes_of(candidates) {
            let selection = Selection::of_lane(self.key, lane);
            if compiled
                .zip(self.engine.view(selection).ok())
                .is_some_and(|(condition, view)| !condition.may_hold(&view))
            {
                continue;
            }
            let pc = self.engine.view(selection).and_then(|view| view.pc()).ok();
            let abandoned = self.engine.calls.abandoned().count();
            let verdict = match test {
                Some(test) => {
                    test.expression.holds(&self.evaluation(selection)).map_err(crate::Error::from)
                }
                None => self.test_unplaced_condition(number, selection, text),
            };
            match verdict {
                Ok(holds) => lanes |= LaneMask::from(holds) << lane,
                Err(error) => {
                    let engine = &mut *self.engine;
                    let sites = engine.breakpoint(number).map_or(&[][..], |it| &it.locations);
                    let index = sites.iter().position(|site| Some(site.place.address) == pc);
                    let location = match index {
                        Some(index) if sites.len() > 1 => format!(".{}", index + 1),
                        _ => String::new(),
                    };
                    let message = format!(
                        "Error in testing condition for breakpoint {number}{location}:\n{error}"
                    );
                    let is_in_call = engine.calls.abandoned().count() > abandoned;
                    match engine.calls.broken_condition() {
                        Some(causes) if is_in_call => {
                            causes.push(Cause::ConditionAbandoned(message))
                        }
                        _ => engine.notice(message),
                    }
                    return lanes | 1 << lane;
                }
            }
        }
        lanes
    }

    /// For a condition with no place of its own. Its locals are those of the innermost call of
    /// their function.
    fn test_unplaced_condition(
        &mut self,
        number: u32,
        selection: Selection,
        text: &str,
    ) -> Result<bool> {
        let Some(bound) = self.engine.breakpoint(number)?.bound_condition.clone() else {
            let context = self.evaluation(selection);
            return Ok(Expression::parse(text, &context)?.holds(&context)?);
        };
        let function = bound.function();
        let is_its = |frame: wb_symbols::Frame| frame.function() == function.as_ref();
        let Some(frame) = self.engine.frames_from(selection).position(is_its) else {
            self.engine.warn("watchpoint condition cannot be tested in the current scope");
            return Ok(true);
        };
        Ok(bound.holds(&self.evaluation(Selection { frame, ..selection }))?)
    }

    fn print(&mut self, lanes: LaneMask, arguments: &str) {
        let on_host = self.engine.thread(self.key).is_ok_and(|thread| !thread.is_wave());
        let call = self.engine.settings.dprintf_call.as_ref().filter(|_| on_host);
        let call = call.map(|(function, channel)| {
            let comma = if channel.is_empty() { "" } else { "," };
            format!("(void) {function} ({channel}{comma}{arguments})")
        });
        for lane in lanes_of(lanes) {
            let context = self.evaluation(Selection::of_lane(self.key, lane));
            let text = match &call {
                Some(call) => wb_expr::evaluate(call, &context).map(|_| None),
                None => wb_expr::format_printf(arguments, &context).map(Some),
            };
            drop(context);
            match text {
                Ok(Some(text)) => self.engine.print(text),
                Ok(None) => {}
                Err(error) => return self.engine.warn(error),
            }
        }
    }
}
