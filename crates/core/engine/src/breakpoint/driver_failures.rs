//! Failed calls of a GPU runtime whose driver tells debuggers of them, by calling an empty function.

use super::Hits;
use super::catch::ApiCall;
use crate::{Engine, Inferior, Scope, ThreadKey};
use wb_symbols::{Frame, Function};
use wb_target::{Address, Machine};

const DRIVER: &str = "libcuda.so";
const REPORTER: &str = "cudbgReportDriverApiError";
const VARIABLES: &str = "cudbgReportedDriverApiError";
/// It answers a question; it is no failure.
const NOT_READY: u32 = 600;
const MOST_FRAMES: usize = 64;

pub(crate) struct ApiFailure {
    pub code: u32,
    pub function: String,
    pub name: String,
    pub text: String,
}

fn driver_symbol(inferior: &Inferior, name: &str) -> Option<u64> {
    inferior.process.as_ref()?.loader.named(DRIVER).find_map(|library| library.symbol(name))
}

/// The function that the driver calls.
pub(super) fn reporter(inferior: &Inferior) -> Option<u64> {
    driver_symbol(inferior, REPORTER)
}

impl Engine {
    fn reported_failure(&self, key: ThreadKey) -> Option<ApiFailure> {
        let view = self.view(Scope::of_lane(key, 0)).ok()?;
        let word = |name: &str| {
            let address = driver_symbol(view.inferior, &format!("{VARIABLES}{name}"))?;
            view.read_u64(Address::global(address)).ok()
        };
        let text = |name: &str| word(name).map(|at| view.read_c_string(at)).unwrap_or_default();
        Some(ApiFailure {
            code: Some(word("Code")? as u32).filter(|&code| code != NOT_READY)?,
            function: text("FuncNameAddr"),
            name: text("NameAddr"),
            text: text("StringAddr"),
        })
    }

    /// The thread is deep in the driver. It is stopped once it is back in the code that made the call.
    pub(super) fn on_failure_reported(&mut self, key: ThreadKey, hits: &mut Hits) {
        let Some(failure) = self.reported_failure(key) else { return };
        let frames: Vec<Frame> = self.backtrace(Scope::of_lane(key, 0)).take(MOST_FRAMES).collect();
        let is_callee = |frame: &Frame| {
            let is_named = |function: &Function| function.name() == failure.function;
            frame.module().is_some_and(|loaded| loaded.module.name().contains(DRIVER))
                || frame.function().is_some_and(|it| is_named(it) || it.is_kernel_stub())
        };
        let caller = frames.iter().rposition(is_callee).and_then(|last| frames.get(last + 1));
        // A call of the runtime fails after the driver's call in it has.
        self.control.api_calls.retain(|call| call.thread != key || call.failure.is_none());
        match caller.map(Frame::pc) {
            Some(return_address) => {
                let failure = Some(failure);
                self.control.api_calls.push(ApiCall { thread: key, return_address, failure });
                self.refresh_sites(key.inferior);
            }
            None => self.stop_for_failure(key, failure, hits),
        }
    }

    pub(super) fn stop_for_failure(&mut self, key: ThreadKey, it: ApiFailure, hits: &mut Hits) {
        let ApiFailure { code, function, name, text } = it;
        self.set_integer("_hiperr", Some(code.into()));
        let detail = format!("{function} failed with error {name} ({code}): {text}");
        let cause = crate::Cause::HipError { code, name, text };
        self.hit_error_catchpoints(key, "API error", &detail, cause, hits);
    }
}
