//! Keeping breakpoints' locations up to date as libraries come and go, without searching the whole
//! program again for each.

use super::{Breakpoint, Kind, Site};
use crate::location::{Found, Line, SourceSpec, Spec};
use crate::{Change, Engine, InferiorId};
use wb_symbols::{Function, LoadedModule, Program};

/// What a change of the libraries means for one breakpoint.
enum Effect {
    /// It has these locations too, if any.
    Gains(Vec<Found>),
    /// Only a search of the whole program can tell.
    Unknown,
}

fn is_stub(place: &Found) -> bool {
    place.function.as_ref().is_some_and(|function| function.linkage_name().ends_with("@plt"))
}

fn line_of(place: &Found) -> Option<u32> {
    place.position.as_ref().map(|position| position.line)
}

/// `known` is a location that the breakpoint has already.
fn effect_on_place(place: &SourceSpec, known: Option<&Found>, came: &Program) -> Effect {
    // The rest of a C++ name may be spelled with types that are declared elsewhere.
    let has_function = |name: &String| {
        let parts = wb_symbols::names::split_name(name).components;
        let bare = wb_symbols::names::base_name(parts.last().unwrap_or(&""));
        let is_found = |name: &str| !came.find_functions(name, false).is_empty();
        is_found(name) || bare != name.as_str() && is_found(bare)
    };
    let has_file = |file: &String| !came.find_source_files(file).is_empty() || has_function(file);
    if !place.file.as_ref().map_or_else(|| place.function.iter().any(has_function), has_file) {
        return Effect::Gains(Vec::new());
    }
    let Some(known) = known.filter(|known| !is_stub(known)) else { return Effect::Unknown };
    let resolution = match place {
        SourceSpec { function: Some(name), label: None, file, .. } => {
            came.resolve_function(name, place.qualified, file.as_deref())
        }
        SourceSpec { function: None, file: Some(file), line: Some(Line::Number(line)), .. } => {
            came.resolve_line(file, *line)
        }
        _ => return Effect::Unknown,
    };
    let found: Vec<Found> = resolution.locations.into_iter().map(Found::from).collect();
    // Only the nearest line that has code counts, in whichever library that is.
    let is_like_known = |new: &Found| {
        !new.function.as_ref().is_some_and(Function::is_indirect)
            && (place.function.is_some() || line_of(new) == line_of(known))
    };
    if found.is_empty() || !found.iter().all(is_like_known) {
        return Effect::Unknown;
    }
    Effect::Gains(found.into_iter().filter(|new| !is_stub(new)).collect())
}

impl Breakpoint {
    fn effect(&self, id: InferiorId, came: &Program, went: &[LoadedModule]) -> Effect {
        let sites = || self.locations.iter().filter(|site| site.inferior == id);
        let is_gone = |site: &Site| went.iter().any(|gone| gone.contains(site.place.address));
        // A condition may name a library's variables.
        let condition_changes = self.condition.is_some()
            && sites().any(|site| !went.is_empty() || site.condition_error.is_some());
        if condition_changes || !went.is_empty() && sites().any(is_gone) {
            return Effect::Unknown;
        }
        match (&self.kind, self.spec()) {
            (Kind::Catch(catch), _) if came.modules().iter().any(|it| catch.may_be_in(it)) => {
                Effect::Unknown
            }
            (_, Some(Spec::Source(place))) if self.applies_to(id) => {
                effect_on_place(&place, sites().next().map(|site| &site.place), came)
            }
            _ => Effect::Gains(Vec::new()),
        }
    }
}

impl Engine {
    pub(crate) fn on_libraries_changed(
        &mut self,
        id: InferiorId,
        came: &Program,
        went: &[LoadedModule],
    ) {
        for number in self.breakpoints.numbers() {
            let Some(breakpoint) = self.breakpoints.get(number) else { continue };
            match breakpoint.effect(id, came, went) {
                Effect::Unknown => self.relocate(id, number),
                Effect::Gains(places) if places.is_empty() => {}
                Effect::Gains(places) => {
                    let condition = breakpoint.condition.clone();
                    let bare = Breakpoint { condition, ..Breakpoint::new(breakpoint.kind.clone()) };
                    let sites = self.sites_at(id, places, &bare);
                    self.breakpoints.add_locations(number, sites);
                    self.tell(Change::BreakpointChanged(number));
                }
            }
        }
        self.rearm_watchpoints(id);
        _ = self.update_sites(id);
    }
}
