//! Catchpoints: stops for events rather than places.

use super::driver_failures::{self, ApiFailure};
use super::{Hits, Kind};
use crate::location::Found;
use crate::{Cause, Engine, Inferior, Scope, ThreadKey, signals};
use regex_lite::Regex;
use wb_target::{Address, Machine, Signal, x86};

#[derive(Clone, Debug)]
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
        pattern: Option<Regex>,
    },
    /// The pattern is for the exception's type.
    Exception {
        event: ExceptionEvent,
        pattern: Option<Regex>,
    },
    /// A call of the HIP runtime fails.
    HipError,
    /// A kernel of this name, or any, starts.
    Launch(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// A call into the HIP runtime whose result is awaited.
pub(crate) struct ApiCall {
    pub thread: ThreadKey,
    pub(super) return_address: u64,
    /// If the driver has told of one already.
    pub(super) failure: Option<ApiFailure>,
}

/// The runtime's functions whose result is not a new `hipError_t`.
const HIP_NON_ERRORS: [&str; 11] = [
    "hipGetLastError",
    "hipExtGetLastError",
    "hipPeekAtLastError",
    "hipGetErrorName",
    "hipGetErrorString",
    "hipGetCmdName",
    "hipApiName",
    "hipKernelNameRef",
    "hipGetStreamDeviceId",
    "hipCreateChannelDesc",
    "hipRegisterTracerCallback",
];
/// `hipErrorNotReady` answers a question; it is no failure.
const HIP_NOT_READY: u32 = 600;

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
            Self::HipError => {
                let fails = |name: &str| {
                    name.strip_prefix("hip")
                        .is_some_and(|rest| rest.starts_with(char::is_uppercase))
                        && !HIP_NON_ERRORS.iter().any(|other| name.starts_with(other))
                };
                let runtime = process.loader.named("libamdhip64").map(|library| &library.loaded);
                let symbols = runtime.flat_map(|loaded| {
                    loaded.module.symbols().map(|symbol| loaded.relocate(symbol))
                });
                symbols
                    .filter(|it| it.global && it.is_code() && fails(&it.linkage_name))
                    .map(|it| it.address)
                    .chain(driver_failures::reporter(inferior))
                    .collect()
            }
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
            Self::HipError | Self::Launch(_) => super::launch::is_runtime(library),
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
        what: &str,
        detail: Option<String>,
        hits: &mut Hits,
    ) {
        let temporary = self.breakpoint(number).is_ok_and(|breakpoint| breakpoint.is_temporary());
        if let Some(breakpoint) = self.breakpoints.get_mut(number) {
            breakpoint.last_event = Some(what.into());
        }
        let lane = 1 << self.scope_of(key).lane;
        if self.admit(key, number, lane, None) != 0 {
            self.record_hit(
                number,
                lane,
                Cause::Catchpoint { number, temporary, what: what.into(), detail },
                hits,
            );
        }
    }

    pub(crate) fn gather_catches(
        &mut self,
        key: ThreadKey,
        what: &str,
        wanted: impl Fn(&Catch) -> bool,
        hits: &mut Hits,
    ) {
        for number in self
            .catchpoints()
            .filter(|(_, catch)| wanted(catch))
            .map(|(number, _)| number)
            .collect::<Vec<_>>()
        {
            self.hit_catchpoint(key, number, what, None, hits);
        }
    }

    pub(crate) fn gather_signal_catches(
        &mut self,
        key: ThreadKey,
        signal: Signal,
        hits: &mut Hits,
    ) {
        self.gather_catches(
            key,
            &format!("signal {}", signals::name(signal)),
            |catch| catch.takes_signal(signal),
            hits,
        );
    }

    pub(crate) fn gather_library_catches(
        &mut self,
        key: ThreadKey,
        changes: &[(String, bool)],
        hits: &mut Hits,
    ) {
        let matching = self.catchpoints().filter_map(|(number, catch)| {
            let Catch::Library { loaded, pattern } = catch else { return None };
            let names: Vec<&str> = changes
                .iter()
                .filter(|(_, came)| came == loaded)
                .map(|(name, _)| name.as_str())
                .collect();
            let detail = format!(
                "  Inferior {} {}",
                if *loaded { "loaded" } else { "unloaded" },
                names.join("\n    ")
            );
            names
                .iter()
                .any(|name| pattern.as_ref().is_none_or(|pattern| pattern.is_match(name)))
                .then_some((number, detail))
        });
        for (number, detail) in matching.collect::<Vec<_>>() {
            self.hit_catchpoint(key, number, "", Some(detail), hits);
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
                let name = pattern
                    .as_ref()
                    .and_then(|_| self.exception(key, *event))
                    .map(|(name, _)| name);
                if pattern.as_ref().zip(name).is_none_or(|(pattern, name)| pattern.is_match(&name))
                {
                    let verb = match event {
                        ExceptionEvent::Throw => "thrown",
                        ExceptionEvent::Rethrow => "rethrown",
                        ExceptionEvent::Catch => "caught",
                    };
                    self.hit_catchpoint(key, number, &format!("exception {verb}"), None, hits);
                }
            }
            Catch::HipError if self.is_at_failure_reporter(key) => {
                self.on_failure_reported(key, hits)
            }
            // The runtime calls its own entry points too, and only the outermost result is the
            // program's.
            Catch::HipError if self.control.api_calls.iter().all(|call| call.thread != key) => {
                let Ok(view) = self.view(self.scope_of(key)) else { return };
                let top = view
                    .read_register_u64(x86::RSP)
                    .and_then(|sp| view.read_u64(Address::global(sp)));
                self.control.api_calls.extend(top.map(|return_address| ApiCall {
                    thread: key,
                    return_address,
                    failure: None,
                }));
                self.refresh_sites(key.inferior);
            }
            _ => {}
        }
    }

    fn is_at_failure_reporter(&self, key: ThreadKey) -> bool {
        let view = self.view(self.scope_of(key));
        view.is_ok_and(|view| view.pc().ok() == driver_failures::reporter(view.inferior))
    }

    pub(super) fn api_returns(&self) -> impl Iterator<Item = (ThreadKey, u64)> {
        self.control.api_calls.iter().map(|call| (call.thread, call.return_address))
    }

    /// Looks at the result, if the thread has just come back from the HIP runtime.
    pub(crate) fn gather_api_result(&mut self, key: ThreadKey, pc: u64, hits: &mut Hits) {
        let Some(index) = self.api_returns().position(|call| call == (key, pc)) else { return };
        let call = self.control.api_calls.remove(index);
        self.refresh_sites(key.inferior);
        if let Some(failure) = call.failure {
            return self.stop_for_failure(key, failure, hits);
        }
        let scope = Scope::of_lane(key, 0);
        let code = self
            .view(scope)
            .ok()
            .and_then(|view| view.read_register_u64(x86::RAX).ok())
            .unwrap_or(0) as u32;
        if code == 0 || code == HIP_NOT_READY {
            return;
        }
        self.set_integer("_hiperr", Some(code.into()));
        _ = self.evaluate_for_effect(scope, &format!("$_hiperr = (hipError_t) {code}"));
        let [name, text] = ["hipGetErrorName", "hipGetErrorString"].map(|function| {
            let address =
                self.evaluate_address(scope, &format!("((char *(*)(int)) {function})({code})"));
            address
                .and_then(|address| Ok(self.view(scope)?.read_c_string(address)))
                .unwrap_or_else(|_| "?".into())
        });
        let detail = format!("HIP API call failed with error {name} ({code}): {text}");
        let cause = crate::Cause::HipError { code, name, text };
        self.hit_error_catchpoints(key, "HIP error", &detail, cause, hits);
    }

    pub(super) fn hit_error_catchpoints(
        &mut self,
        key: ThreadKey,
        what: &str,
        detail: &str,
        cause: Cause,
        hits: &mut Hits,
    ) {
        let earlier = hits.causes.len();
        for number in self
            .catchpoints()
            .filter(|(_, it)| matches!(it, Catch::HipError))
            .map(|(number, _)| number)
            .collect::<Vec<_>>()
        {
            self.hit_catchpoint(key, number, what, Some(detail.into()), hits);
        }
        if hits.causes.len() > earlier {
            hits.causes.push(cause);
        }
    }
}
