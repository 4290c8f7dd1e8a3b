//! Catchpoints: stops for events rather than places.

use super::arrival::{Arrival, Purpose};
use super::{Caught, Hits, Kind, Pattern};
use crate::location::Found;
use crate::{Cause, Engine, Inferior, ThreadKey, signals};
use serde::{Deserialize, Serialize};
use wb_target::Signal;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Catch {
    Fork,
    Vfork,
    Exec,
    /// With no list, every signal that is not the debugger's own; with `all`, those too.
    Signals {
        listed: Vec<Signal>,
        all: bool,
    },
    /// With no list, all.
    Syscalls(Vec<u64>),
    Library {
        loaded: bool,
        pattern: Option<Pattern>,
    },
    /// The pattern is for the exception's type.
    Exception {
        event: ExceptionEvent,
        pattern: Option<Pattern>,
    },
    /// A call of a GPU runtime fails.
    ApiError,
    /// A kernel of this name, or any, starts.
    Launch(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExceptionEvent {
    Throw,
    Rethrow,
    Catch,
}

impl ExceptionEvent {
    fn function(self) -> &'static str {
        match self {
            Self::Throw => "__cxa_throw",
            Self::Rethrow => "__cxa_rethrow",
            Self::Catch => "__cxa_begin_catch",
        }
    }
}

pub fn syscall_name(number: u64) -> String {
    syscalls::Sysno::new(number as usize)
        .map_or_else(|| number.to_string(), |known| known.name().to_owned())
}

pub fn syscall_number(name: &str) -> Option<u64> {
    name.parse::<syscalls::Sysno>().ok().map(|known| known.id() as u64)
}

impl Catch {
    /// The functions whose entry shows the event.
    pub(super) fn locate(&self, inferior: &Inferior) -> Vec<Found> {
        let Some(process) = &inferior.process else { return Vec::new() };
        let addresses: Vec<u64> = match self {
            Self::Launch(kernel) => return super::launch::locate(inferior, kernel.as_deref()),
            Self::Exception { event, .. } => {
                let name = event.function();
                process.loader.named("").filter_map(|library| library.symbol(name)).collect()
            }
            Self::ApiError => super::api_errors::locate(inferior),
            _ => Vec::new(),
        };
        addresses
            .into_iter()
            .map(|address| Found { address, function: None, position: None, on_gpu: false })
            .collect()
    }

    /// Whether [`Self::locate`] may find something in a host library.
    pub(super) fn may_be_in(&self, library: &wb_symbols::LoadedModule) -> bool {
        match self {
            Self::Exception { event, .. } => library.symbol(event.function()).is_some(),
            Self::ApiError | Self::Launch(_) => super::launch::is_runtime(library),
            _ => false,
        }
    }

    /// For the events that no pattern or place of its own decides.
    fn takes(&self, caught: &Caught) -> bool {
        match (self, caught) {
            (Self::Fork, Caught::Fork { vfork, .. }) => !vfork,
            (Self::Vfork, Caught::Fork { vfork, .. }) => *vfork,
            (Self::Exec, Caught::Exec { .. }) | (Self::ApiError, Caught::ApiError(_)) => true,
            (Self::Syscalls(listed), Caught::Syscall { number, .. }) => {
                listed.is_empty() || listed.contains(number)
            }
            (_, Caught::Signal(signal)) => self.takes_signal(*signal),
            _ => false,
        }
    }

    fn takes_signal(&self, signal: Signal) -> bool {
        let Self::Signals { listed, all } = self else { return false };
        if listed.is_empty() { *all || !signals::is_ours(signal) } else { listed.contains(&signal) }
    }
}

impl Engine {
    pub(super) fn catchpoints(&self) -> impl Iterator<Item = (u32, &Catch)> {
        self.breakpoints.catchpoints().filter_map(|it| {
            if let (Kind::Catch(catch), true) = (&it.kind, it.enabled) {
                Some((it.number, catch))
            } else {
                None
            }
        })
    }

    pub(crate) fn catches_signal(&self, signal: Signal) -> bool {
        self.catchpoints().any(|(_, catch)| catch.takes_signal(signal))
    }

    pub(crate) fn catches_syscalls(&self) -> bool {
        self.catchpoints().any(|(_, catch)| matches!(catch, Catch::Syscalls(_)))
    }

    pub(super) fn hit_catchpoint(
        &mut self,
        key: ThreadKey,
        number: u32,
        caught: Caught,
        hits: &mut Hits,
    ) {
        let Some(breakpoint) = self.breakpoints.get_mut(number) else { return };
        let temporary = breakpoint.is_temporary();
        breakpoint.last_caught = Some(caught.clone());
        let lanes = 1 << self.selection_of(key).lane;
        let purpose = Purpose::Report(Cause::Catchpoint { number, temporary, caught });
        self.arrive(key, Arrival { number, lanes, test: None, purpose }, hits);
    }

    pub(crate) fn gather_catches(&mut self, key: ThreadKey, caught: Caught, hits: &mut Hits) {
        let taking = self.catchpoints().filter(|(_, catch)| catch.takes(&caught));
        for number in taking.map(|(number, _)| number).collect::<Vec<_>>() {
            self.hit_catchpoint(key, number, caught.clone(), hits);
        }
    }

    pub(crate) fn gather_library_catches(
        &mut self,
        key: ThreadKey,
        changes: &[(String, bool)],
        hits: &mut Hits,
    ) {
        let matching = self.catchpoints().filter_map(|(number, catch)| {
            let Catch::Library { loaded, pattern } = catch else { return None };
            let names: Vec<String> = changes
                .iter()
                .filter(|(_, came)| came == loaded)
                .map(|(name, _)| name.clone())
                .collect();
            let is_wanted = names
                .iter()
                .any(|name| pattern.as_ref().is_none_or(|pattern| pattern.is_match(name)));
            is_wanted.then_some((number, Caught::Libraries { loaded: *loaded, names }))
        });
        for (number, caught) in matching.collect::<Vec<_>>() {
            self.hit_catchpoint(key, number, caught, hits);
        }
        if self.settings.stop_on_library_events && !hits.stop {
            hits.causes.push(Cause::LibraryEvent);
            hits.stop = true;
        }
    }

    pub(super) fn on_catch_site(
        &mut self,
        key: ThreadKey,
        number: u32,
        catch: &Catch,
        hits: &mut Hits,
    ) {
        match catch {
            Catch::Launch(_) => self.on_launch_site(key, number, hits),
            Catch::Exception { event, pattern } => {
                let is_wanted = |pattern: &Pattern| {
                    self.exception(key, *event).is_none_or(|(name, _)| pattern.is_match(&name))
                };
                if pattern.as_ref().is_none_or(is_wanted) {
                    self.hit_catchpoint(key, number, Caught::Exception(*event), hits);
                }
            }
            Catch::ApiError => self.on_api_site(key, hits),
            _ => {}
        }
    }
}
