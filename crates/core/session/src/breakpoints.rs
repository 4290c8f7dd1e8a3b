//! Making and changing breakpoints, watchpoints and catchpoints.

use crate::{Error, ErrorKind, Result, Session};
use serde::{Deserialize, Serialize};
use wb_engine::breakpoint::{Breakpoint, Catch, Disposition, Draft, Kind};
use wb_engine::location::{Found, Line, SourceSpec, Spec};
use wb_engine::{InferiorId, Selection, ThreadKey};
use wb_target::WatchKind;

/// What sets a breakpoint off.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Trigger {
    Code {
        spec: Spec,
        hardware: bool,
    },
    /// It prints, with these arguments of `printf`, and does not stop.
    Print {
        spec: Spec,
        arguments: String,
    },
    /// With `by_location`, it is the memory that the expression names now that is watched.
    Watch {
        expression: String,
        kind: WatchKind,
        by_location: bool,
    },
    Catch(Catch),
    /// A bad access in so many lines of a kernel stops at the very instruction.
    Autostep {
        spec: Spec,
        lines: u32,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewBreakpoint {
    pub trigger: Trigger,
    pub enabled: bool,
    pub disposition: Disposition,
    pub condition: Option<String>,
    /// The condition is kept even if it makes sense at no location.
    pub force_condition: bool,
    pub ignore_count: u64,
    pub thread: Option<ThreadKey>,
    pub lane: Option<u32>,
    pub inferior: Option<InferiorId>,
}

impl NewBreakpoint {
    pub fn new(trigger: Trigger) -> Self {
        Self {
            trigger,
            enabled: true,
            disposition: Disposition::Keep,
            condition: None,
            force_condition: false,
            ignore_count: 0,
            thread: None,
            lane: None,
            inferior: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum BreakpointChange {
    Enable(bool),
    /// For so many hits.
    EnableWith(Disposition),
    /// Locations count from 1.
    EnableLocation {
        location: usize,
        enabled: bool,
    },
    IgnoreCount(u64),
    /// For hits that another session has counted.
    Hits(u64),
    Condition {
        text: Option<String>,
        force: bool,
    },
    Commands(Vec<String>),
    Delete,
}

impl Session {
    /// Takes a location off the front of `text`, as it is written.
    pub fn parse_relative_location<'a>(&mut self, text: &'a str) -> Result<(Spec, &'a str)> {
        self.engine.parse_location(self.selection, text)
    }

    /// Makes a location independent of where the user is.
    pub fn anchor_location(&self, mut spec: Spec) -> Result<Spec> {
        if let Spec::Source(SourceSpec { file: Some(file), .. }) = &mut spec
            && let Some(original) = self.sources.original_of(file)
        {
            *file = original;
        }
        let needs_position = matches!(&spec, Spec::Source(place) if place.line.is_some());
        let current = if needs_position { self.current_position() } else { None };
        self.engine.anchor_location(self.selection, spec, current.as_ref())
    }

    /// Both of those.
    pub fn parse_location<'a>(&mut self, text: &'a str) -> Result<(Spec, &'a str)> {
        let (spec, rest) = self.parse_relative_location(text)?;
        Ok((self.anchor_location(spec)?, rest))
    }

    pub fn resolve_location(&mut self, spec: &Spec) -> Result<Vec<Found>> {
        Ok(self.engine.resolve_location(self.selection, spec)?)
    }

    /// Looks a breakpoint up, so that the user can be asked before it is made.
    pub fn draft_breakpoint(
        &mut self,
        selection: Selection,
        request: NewBreakpoint,
    ) -> Result<Draft> {
        // A catchpoint's condition is about an event, so there is no place to check it at.
        let force = request.force_condition || matches!(request.trigger, Trigger::Catch(_));
        let mut breakpoint = Breakpoint::new(match request.trigger {
            Trigger::Code { spec, hardware } => Kind::Code { spec, hardware },
            Trigger::Print { spec, arguments } => Kind::Print { spec, arguments },
            Trigger::Watch { expression, kind, by_location } => Kind::Watch(Box::new(
                self.engine.draft_watchpoint(selection, &expression, kind, by_location)?,
            )),
            Trigger::Catch(catch) => Kind::Catch(catch),
            Trigger::Autostep { spec, lines } => Kind::Autostep { spec, lines },
        });
        breakpoint.enabled = request.enabled;
        breakpoint.disposition = request.disposition;
        breakpoint.condition = request.condition;
        breakpoint.ignore_count = request.ignore_count;
        breakpoint.thread = request.thread;
        breakpoint.lane = request.lane;
        breakpoint.inferior = request.inferior;
        self.engine.draft_breakpoint(selection, breakpoint, force)
    }

    pub fn add_drafted(&mut self, Draft { breakpoint, .. }: Draft) -> Result<u32> {
        match breakpoint.kind {
            Kind::Watch(_) => self.engine.add_watchpoint(breakpoint),
            Kind::Autostep { .. } => {
                let number = self.engine.add_breakpoint(breakpoint);
                self.apply_gpu_settings();
                Ok(number)
            }
            _ => Ok(self.engine.add_breakpoint(breakpoint)),
        }
    }

    /// One whose location is not found is pending.
    pub fn add_breakpoint(&mut self, selection: Selection, request: NewBreakpoint) -> Result<u32> {
        let draft = self.draft_breakpoint(selection, request)?;
        self.add_drafted(draft)
    }

    pub fn set_last_breakpoint_number(&mut self, number: u32) {
        self.engine.set_last_breakpoint_number(number);
    }

    pub fn fix_watched_memory(&mut self, number: u32, text: &str, memory: wb_expr::Value) {
        self.engine.fix_watched_memory(number, text, memory);
    }

    pub fn change_breakpoint(&mut self, number: u32, change: BreakpointChange) -> Result {
        let engine = &mut self.engine;
        match change {
            BreakpointChange::Enable(enabled) => {
                engine.edit_breakpoint(number, |it| it.enabled = enabled)
            }
            BreakpointChange::EnableWith(disposition) => engine.edit_breakpoint(number, |it| {
                it.enabled = true;
                it.disposition = disposition;
            }),
            BreakpointChange::EnableLocation { location, enabled } => {
                self.enable_location(number, location, enabled)
            }
            BreakpointChange::IgnoreCount(count) => {
                engine.edit_breakpoint(number, |it| it.ignore_count = count)
            }
            BreakpointChange::Hits(hits) => engine.edit_breakpoint(number, |it| it.hits = hits),
            BreakpointChange::Condition { text, force } => {
                engine.set_condition(self.selection, number, text.as_deref(), force)
            }
            BreakpointChange::Commands(lines) => {
                engine.edit_breakpoint(number, |it| it.commands = lines)
            }
            BreakpointChange::Delete => engine.delete_breakpoint(number),
        }
    }

    fn enable_location(&mut self, number: u32, location: usize, enabled: bool) -> Result {
        let missing = |message: String| Error::of_kind(ErrorKind::NotFound, message);
        let breakpoint = self
            .engine
            .breakpoint(number)
            .map_err(|_| missing(format!("Bad breakpoint number '{number}'")))?;
        let index = location.wrapping_sub(1);
        let site = breakpoint
            .locations
            .get(index)
            .ok_or_else(|| missing(format!("Bad breakpoint location number '{location}'")))?;
        if enabled && site.condition_error.is_some() {
            bail!(
                "Breakpoint {number}'s condition is invalid at location {location}, cannot enable."
            );
        }
        self.engine.edit_breakpoint(number, |it| it.locations[index].enabled = enabled)
    }

    /// The breakpoints at a location. With `whole_line`, any address of its line will do.
    pub fn breakpoints_at(&mut self, spec: &Spec, whole_line: bool) -> Result<Vec<u32>> {
        let is_pending_there = self.engine.breakpoints().any(|it| it.spec().as_ref() == Some(spec));
        let places = match self.resolve_location(spec) {
            Err(_) if is_pending_there => Vec::new(),
            found => found?,
        };
        let by_line = whole_line
            || matches!(spec, Spec::Source(SourceSpec { line: Some(Line::Number(_)), .. }));
        let is_there = |own: &Found| {
            places.iter().any(|place| {
                own.address == place.address
                    || by_line && own.position.is_some() && own.position == place.position
            })
        };
        let matching = self.engine.breakpoints().filter(|it| {
            it.spec().is_some_and(|own| {
                own == *spec || it.locations.iter().any(|site| is_there(&site.place))
            })
        });
        Ok(matching.map(|breakpoint| breakpoint.number).collect())
    }
}
