//! Breakpoints, watchpoints and catchpoints as the user knows them. `sites` turns them into what
//! back ends plant.

mod api_errors;
mod arrival;
mod autostep;
mod catch;
mod caught;
mod exception;
mod hit;
pub(crate) mod launch;
mod libraries;
mod pattern;
mod scripted;
mod sites;
mod store;
mod watch;

pub(crate) use api_errors::ApiCalls;
pub use catch::{Catch, ExceptionEvent, syscall_name, syscall_number};
pub use caught::{ApiError, Caught, KernelLaunch};
pub(crate) use hit::Hits;
pub(crate) use launch::{Launches, is_launcher};
pub use pattern::Pattern;
pub(crate) use scripted::Question;
pub use scripted::answer_question;
use serde::{Deserialize, Serialize};
pub(crate) use sites::Sites;
pub(crate) use store::Breakpoints;
pub use watch::{WatchReport, Watchpoint};

use crate::evaluate::Test;
use crate::location::{Found, Spec, Unresolved};
use crate::{Change, Engine, Error, InferiorId, Result, Selection, ThreadKey};
use std::collections::BTreeSet;
use wb_symbols::CodeLocation;

#[derive(Clone)]
pub enum Kind {
    Code {
        spec: Spec,
        hardware: bool,
    },
    /// Prints, with these arguments of `printf`, and goes on.
    Print {
        spec: Spec,
        arguments: String,
    },
    /// Never stops by itself, but makes faults in this many lines exact.
    Autostep {
        spec: Spec,
        lines: u32,
    },
    Watch(Box<Watchpoint>),
    Catch(Catch),
}

/// What becomes of a breakpoint when it is hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Disposition {
    Keep,
    Delete,
    /// After this many more hits.
    Disable(u32),
}

#[derive(Clone)]
pub struct Site {
    pub inferior: InferiorId,
    pub place: Found,
    pub enabled: bool,
    /// Why the condition means nothing here, which disables the location.
    pub condition_error: Option<Error>,
    test: Option<Test>,
}

#[derive(Clone)]
pub struct Breakpoint {
    pub number: u32,
    pub kind: Kind,
    pub enabled: bool,
    pub disposition: Disposition,
    pub condition: Option<String>,
    pub ignore_count: u64,
    pub hits: u64,
    pub thread: Option<ThreadKey>,
    pub lane: Option<u32>,
    pub inferior: Option<InferiorId>,
    pub commands: Vec<String>,
    /// A script says whether it stops.
    pub asks_script: bool,
    /// A script's own, which the user does not see. Its number is negative as an `i32`.
    pub is_internal: bool,
    pub locations: Vec<Site>,
    /// What a catchpoint last caught.
    pub last_caught: Option<Caught>,
    /// A watchpoint's condition, with its names as they were where it was given.
    bound_condition: Option<wb_expr::Expression>,
}

impl Breakpoint {
    pub fn new(kind: Kind) -> Self {
        Self {
            number: 0,
            kind,
            enabled: true,
            disposition: Disposition::Keep,
            condition: None,
            ignore_count: 0,
            hits: 0,
            thread: None,
            lane: None,
            inferior: None,
            commands: Vec::new(),
            asks_script: false,
            is_internal: false,
            locations: Vec::new(),
            last_caught: None,
            bound_condition: None,
        }
    }

    pub fn spec(&self) -> Option<Spec> {
        match &self.kind {
            Kind::Code { spec, .. } | Kind::Print { spec, .. } | Kind::Autostep { spec, .. } => {
                Some(spec.clone())
            }
            Kind::Catch(_) | Kind::Watch(_) => None,
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.disposition == Disposition::Delete
    }

    fn applies_to(&self, inferior: InferiorId) -> bool {
        self.inferior
            .or(self.thread.map(|thread| thread.inferior))
            .is_none_or(|only| only == inferior)
    }

    /// The locations that can stop a thread of this inferior, with their indices.
    fn armed(&self, inferior: InferiorId) -> impl Iterator<Item = (usize, &Site)> {
        let locations = self.locations.iter().enumerate();
        locations.filter(move |(_, it)| {
            self.enabled && it.enabled && it.condition_error.is_none() && it.inferior == inferior
        })
    }
}

/// A breakpoint that has been looked up but not yet made.
pub struct Draft {
    pub breakpoint: Breakpoint,
    /// Why it has no location, if it has none.
    pub unresolved: Option<Unresolved>,
}

impl Draft {
    /// Why it would be pending, unless that is only for GPU code that has yet to load.
    pub fn not_found(&self) -> Option<&Error> {
        if let Some(Unresolved::NotFound(error)) = &self.unresolved { Some(error) } else { None }
    }

    /// Where it will be once its GPU code has loaded.
    pub fn awaited(&self) -> Option<&CodeLocation> {
        if let Some(Unresolved::AwaitsGpu(location)) = &self.unresolved {
            Some(location)
        } else {
            None
        }
    }
}

fn no_such_breakpoint(number: u32) -> Error {
    Error::of_kind(crate::ErrorKind::NotFound, format!("No breakpoint number {number}."))
}

impl Engine {
    /// The user's.
    pub fn breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.all().filter(|it| !it.is_internal)
    }

    /// With those that scripts keep to themselves.
    pub fn all_breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.all()
    }

    /// Those that have a location at an address, armed or not.
    pub fn breakpoints_at(
        &self,
        id: InferiorId,
        address: u64,
    ) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.at(id, address)
    }

    /// Counts up with every change to any breakpoint.
    pub fn breakpoint_revision(&self) -> u64 {
        self.breakpoints.revision()
    }

    /// The numbers of those that may have come, gone or changed after a revision.
    pub fn breakpoints_changed_since(&self, revision: u64) -> BTreeSet<u32> {
        self.breakpoints.changed_since(revision)
    }

    pub fn breakpoint(&self, number: u32) -> Result<&Breakpoint> {
        self.breakpoints.get(number).ok_or_else(|| no_such_breakpoint(number))
    }

    pub fn last_breakpoint_number(&self) -> u32 {
        self.breakpoints.last_number
    }

    /// The next breakpoint gets the number after this one, or after the highest in use.
    pub fn set_last_breakpoint_number(&mut self, number: u32) {
        self.breakpoints.last_number =
            self.breakpoints().map(|it| it.number).fold(number, u32::max);
    }

    /// Finds a breakpoint's locations in every inferior. Unless `force`, its condition must make
    /// sense at one.
    pub fn draft_breakpoint(
        &mut self,
        selection: Selection,
        mut breakpoint: Breakpoint,
        force: bool,
    ) -> Result<Draft> {
        let mut unresolved = None;
        self.bind_condition(selection, &mut breakpoint);
        let is_address = matches!(breakpoint.spec(), Some(Spec::Address(_)));
        for id in
            self.inferior_ids().into_iter().filter(|&id| !is_address || id == selection.inferior)
        {
            match self.locate(
                if id == selection.inferior { selection } else { Selection::of_inferior(id) },
                &breakpoint,
            ) {
                Ok(locations) => breakpoint.locations.extend(locations),
                Err(Unresolved::Invalid(error)) => return Err(error),
                Err(why) if id == selection.inferior || matches!(why, Unresolved::AwaitsGpu(_)) => {
                    unresolved = Some(why)
                }
                Err(_) => {}
            }
        }
        if !breakpoint.locations.is_empty() {
            unresolved = None;
        }
        let draft = Draft { unresolved, breakpoint };
        if !force && let Some(condition) = &draft.breakpoint.condition {
            self.vet_condition(selection, &draft.breakpoint, condition)?;
        }
        Ok(draft)
    }

    /// A condition must make sense at some location, counting those in GPU code that is not loaded
    /// yet.
    fn vet_condition(
        &mut self,
        selection: Selection,
        breakpoint: &Breakpoint,
        condition: &str,
    ) -> Result {
        let mut verdicts: Vec<Result> = Vec::new();
        for site in &breakpoint.locations {
            verdicts.push(
                self.compile_condition(site.inferior, site.place.address, condition).map(drop),
            );
        }
        match (&breakpoint.kind, breakpoint.spec()) {
            (Kind::Watch(_), _) => verdicts.push(self.check_expression(selection, condition)),
            (_, Some(spec)) if verdicts.iter().all(Result::is_err) => {
                for location in self.unloaded_gpu_locations(selection.inferior, &spec) {
                    verdicts.push(self.check_in_unloaded_code(
                        selection.inferior,
                        &location,
                        condition,
                    ));
                }
            }
            _ => {}
        }
        if verdicts.iter().any(Result::is_ok) { Ok(()) } else { verdicts.pop().unwrap_or(Ok(())) }
    }

    fn locate(
        &mut self,
        selection: Selection,
        breakpoint: &Breakpoint,
    ) -> std::result::Result<Vec<Site>, Unresolved> {
        let id = selection.inferior;
        let places = match (&breakpoint.kind, breakpoint.spec()) {
            _ if !breakpoint.applies_to(id) => Vec::new(),
            (Kind::Catch(catch), _) => catch.locate(self.inferior(id)?),
            (&Kind::Autostep { lines, .. }, Some(spec)) => {
                let starts = self.resolve_location(selection, &spec)?;
                autostep::locate(&self.inferior(id)?.program, starts, lines)
            }
            (_, Some(spec)) => self.resolve_location(selection, &spec)?,
            (_, None) => Vec::new(),
        };
        Ok(self.sites_at(id, places, breakpoint))
    }

    fn sites_at(
        &mut self,
        inferior: InferiorId,
        places: Vec<Found>,
        breakpoint: &Breakpoint,
    ) -> Vec<Site> {
        let site =
            |place| Site { inferior, place, enabled: true, condition_error: None, test: None };
        let mut sites: Vec<Site> = places.into_iter().map(site).collect();
        sites.iter_mut().for_each(|site| self.fit_condition(site, breakpoint));
        sites
    }

    fn bind_condition(&mut self, selection: Selection, breakpoint: &mut Breakpoint) {
        if !matches!(breakpoint.kind, Kind::Watch(_)) {
            return;
        }
        let text = breakpoint.condition.as_ref();
        let parsed = text
            .and_then(|text| wb_expr::Expression::parse(text, &self.evaluation(selection)).ok());
        breakpoint.bound_condition = parsed.filter(|expression| expression.needs_frame());
    }

    fn fit_condition(&mut self, site: &mut Site, breakpoint: &Breakpoint) {
        // A catchpoint's condition is about the event, not about the code that we catch it in.
        let condition = match breakpoint.kind {
            Kind::Catch(Catch::Launch(_)) if site.place.on_gpu => Some(launch::FIRST_WORK_ITEM),
            Kind::Catch(_) => None,
            _ => breakpoint.condition.as_deref(),
        };
        let result = condition
            .map(|text| self.compile_condition(site.inferior, site.place.address, text))
            .transpose();
        site.test = result.clone().ok().flatten();
        site.condition_error = result.err();
    }

    pub fn add_breakpoint(&mut self, mut breakpoint: Breakpoint) -> u32 {
        let number = if breakpoint.is_internal {
            self.breakpoints.internal_count += 1;
            self.breakpoints.internal_count.wrapping_neg()
        } else {
            self.breakpoints.last_number += 1;
            self.set_integer("bpnum", Some(self.breakpoints.last_number.into()));
            self.breakpoints.last_number
        };
        breakpoint.number = number;
        if let Some(thread) = breakpoint.thread.and_then(|key| self.threads.get_mut(&key)) {
            thread.noticed = true;
        }
        self.breakpoints.insert(breakpoint);

        self.breakpoints_changed();
        number
    }

    /// For every change but those of the location and the condition.
    pub fn edit_breakpoint(&mut self, number: u32, edit: impl FnOnce(&mut Breakpoint)) -> Result {
        let mut breakpoint =
            self.breakpoints.remove(number).ok_or_else(|| no_such_breakpoint(number))?;
        let was_enabled = breakpoint.enabled;
        edit(&mut breakpoint);
        let is_enabled = breakpoint.enabled;
        self.breakpoints.insert(breakpoint);
        if is_enabled != was_enabled {
            self.rearm_watchpoint(number);
        }
        self.breakpoints_changed();
        Ok(())
    }

    pub fn set_condition(
        &mut self,
        selection: Selection,
        number: u32,
        condition: Option<&str>,
        force: bool,
    ) -> Result {
        let mut breakpoint = self.breakpoint(number)?.clone();
        if let Some(condition) = condition
            && !force
            && !matches!(breakpoint.kind, Kind::Catch(_))
        {
            self.vet_condition(selection, &breakpoint, condition)?;
        }
        breakpoint.condition = condition.map(str::to_owned);
        let mut locations = std::mem::take(&mut breakpoint.locations);
        locations.iter_mut().for_each(|site| self.fit_condition(site, &breakpoint));
        self.bind_condition(selection, &mut breakpoint);
        self.edit_breakpoint(number, |it| *it = Breakpoint { locations, ..breakpoint })
    }

    pub fn delete_breakpoint(&mut self, number: u32) -> Result {
        let breakpoint =
            self.breakpoints.remove(number).ok_or_else(|| no_such_breakpoint(number))?;
        if let Kind::Watch(watchpoint) = breakpoint.kind {
            self.disarm(&watchpoint);
        }
        self.breakpoints_changed();
        Ok(())
    }

    fn breakpoints_changed(&mut self) {
        for id in self.inferior_ids() {
            self.apply_host_settings(id);
            // A place that cannot be written to is refused when the program is next resumed.
            _ = self.update_sites(id);
        }
    }

    /// Code has come or gone, so every location is looked for again.
    pub(crate) fn on_program_changed(&mut self, id: InferiorId) {
        for number in self.breakpoints.numbers() {
            self.relocate(id, number);
        }
        self.rearm_watchpoints(id);
        _ = self.update_sites(id);
    }

    fn relocate(&mut self, id: InferiorId, number: u32) {
        let Some(mut breakpoint) = self.breakpoints.remove(number) else { return };
        let (old, mut all): (Vec<Site>, Vec<Site>) =
            std::mem::take(&mut breakpoint.locations).into_iter().partition(|it| it.inferior == id);
        let is_address = matches!(breakpoint.spec(), Some(Spec::Address(_)));
        let mut new = match self.locate(Selection::of_inferior(id), &breakpoint) {
            // An address belongs to its own inferior, and one that came from a frame stays what it
            // was.
            _ if is_address && old.is_empty() && !self.is_fork_child(id) => Vec::new(),
            Err(_) if is_address => old.clone(),
            result => result.unwrap_or_default(),
        };
        let same_place = |a: &Site, b: &Site| {
            let identity = |site: &Site| {
                site.place
                    .function
                    .as_ref()
                    .map(|it| (it.signature(), it.module().to_file(site.place.address)))
            };
            a.place.address == b.place.address
                || identity(a).is_some_and(|it| Some(it) == identity(b))
        };
        let disabled: Vec<&Site> = old.iter().filter(|old| !old.enabled).collect();
        let is_new = old.iter().all(|old| old.condition_error.is_none());
        for site in &mut new {
            site.enabled = !disabled.iter().any(|old| same_place(old, site));
            if let Some(error) = &site.condition_error
                && is_new
                && site.place.on_gpu
            {
                self.warn(format!(
                    "failed to validate condition at breakpoint {number}, disabling that \
                     location:\n  {error}"
                ));
            }
        }
        if !new.iter().map(|site| site.place.address).eq(old.iter().map(|site| site.place.address))
        {
            self.tell(Change::BreakpointChanged(number));
        }
        all.extend(new);
        all.sort_by_key(|site| (site.inferior, site.place.address));
        breakpoint.locations = all;
        self.breakpoints.insert(breakpoint);
    }

    fn is_fork_child(&self, id: InferiorId) -> bool {
        self.process(id).is_ok_and(|process| process.sites.inherited)
    }

    pub(crate) fn on_process_gone(&mut self, id: InferiorId) {
        self.drop_watchpoints_of_process(id);
        self.calls.take_abandoned_of(id);
        // The libraries go, but the program keeps its addresses, so that what the user has noted
        // still holds.
        if let Ok(inferior) = self.inferior_mut(id) {
            inferior.program = wb_symbols::Program::new(
                inferior.program.executable().into_iter().chain(&inferior.added_symbols).cloned(),
            );
        }
        self.on_program_changed(id);
    }

    pub(crate) fn reset_hit_counts(&mut self) {
        for number in self.breakpoints.numbers() {
            if let Some(breakpoint) = self.breakpoints.get_mut(number) {
                breakpoint.hits = 0;
            }
        }
    }

    pub(crate) fn delete_breakpoints_of_thread(&mut self, thread: ThreadKey) {
        for number in self.breakpoints.of_thread(thread) {
            if self.breakpoint(number).is_ok_and(|it| !it.is_internal) {
                let id = self.thread_id_text(thread);
                self.notice(format!(
                    "Thread-specific breakpoint {number} deleted - thread {id} no longer in the \
                 thread list."
                ));
            }
            _ = self.delete_breakpoint(number);
            self.tell(Change::BreakpointChanged(number));
        }
        self.drop_watchpoints_of_thread(thread);
    }

    /// They are found again if the inferior is run.
    pub(crate) fn drop_locations_of(&mut self, id: InferiorId) {
        for number in self.breakpoints.numbers() {
            if let Some(mut breakpoint) = self.breakpoints.remove(number) {
                breakpoint.locations.retain(|site| site.inferior != id);
                self.breakpoints.insert(breakpoint);
            }
        }
    }

    pub(crate) fn forget_inferior_in_breakpoints(&mut self, id: InferiorId) {
        self.drop_locations_of(id);
        for number in self
            .all_breakpoints()
            .filter(|it| it.inferior == Some(id))
            .map(|it| it.number)
            .collect::<Vec<_>>()
        {
            self.notice(format!(
                "Inferior-specific breakpoint {number} deleted - inferior {id} has been removed."
            ));
            _ = self.delete_breakpoint(number);
        }
    }
}
