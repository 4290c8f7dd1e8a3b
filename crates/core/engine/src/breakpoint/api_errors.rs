//! Failed calls of a GPU runtime. The thread is stopped once it is back in the code that made the
//! call.

use super::{ApiError, Caught, Hits};
use crate::{Engine, Inferior, Selection, ThreadKey};
use wb_arch::{Failures, HOST, RUNTIMES, ReportedErrors, ReturnedErrors};
use wb_symbols::{Frame, Function};
use wb_target::{Address, Machine};

const MOST_FRAMES: usize = 64;

enum Outcome {
    /// The result will tell.
    Unknown(&'static ReturnedErrors),
    /// The driver has told already.
    Failed(ApiError),
}

struct ApiCall {
    thread: ThreadKey,
    return_address: u64,
    outcome: Outcome,
}

/// The calls whose return is awaited.
#[derive(Default)]
pub(crate) struct ApiCalls(Vec<ApiCall>);

impl ApiCalls {
    pub fn return_addresses(&self) -> impl Iterator<Item = (ThreadKey, u64)> {
        self.0.iter().map(|call| (call.thread, call.return_address))
    }
}

fn symbol(inferior: &Inferior, library: &str, name: &str) -> Option<u64> {
    inferior.process.as_ref()?.loader.named(library).find_map(|library| library.symbol(name))
}

fn functions_that_can_fail(inferior: &Inferior, errors: &ReturnedErrors) -> Vec<u64> {
    let libraries = inferior.process.iter().flat_map(|it| it.loader.named(errors.library));
    let symbols = libraries
        .flat_map(|it| it.loaded.module.symbols().map(|symbol| it.loaded.relocate(symbol)));
    symbols
        .filter(|it| it.global && it.is_code() && (errors.can_fail)(&it.linkage_name))
        .map(|it| it.address)
        .collect()
}

pub(super) fn locate(inferior: &Inferior) -> Vec<u64> {
    let addresses = RUNTIMES.iter().flat_map(|runtime| match runtime.failures() {
        Failures::Unseen => Vec::new(),
        Failures::Returned(errors) => functions_that_can_fail(inferior, errors),
        Failures::Reported(errors) => {
            Vec::from_iter(symbol(inferior, errors.library, errors.reporter))
        }
    });
    addresses.collect()
}

impl Engine {
    pub(super) fn on_api_site(&mut self, key: ThreadKey, hits: &mut Hits) {
        let Ok(view) = self.view(Selection::of_lane(key, 0)) else { return };
        let module = view.pc().ok().and_then(|pc| view.inferior.program.module_at(pc));
        let library = module.map_or("", |loaded| loaded.module.name());
        let failures =
            RUNTIMES.iter().map(|runtime| runtime.failures()).find(|failures| match failures {
                Failures::Unseen => false,
                Failures::Returned(errors) => library.contains(errors.library),
                Failures::Reported(errors) => library.contains(errors.library),
            });
        match failures {
            Some(Failures::Returned(errors)) => self.on_api_entered(key, errors),
            Some(Failures::Reported(errors)) => self.on_failure_reported(key, errors, hits),
            Some(Failures::Unseen) | None => {}
        }
    }

    fn await_api_return(&mut self, call: ApiCall) {
        let id = call.thread.inferior;
        if let Ok(process) = self.process_mut(id) {
            process.api_calls.0.push(call);
            self.refresh_sites(id);
        }
    }

    fn on_api_entered(&mut self, thread: ThreadKey, errors: &'static ReturnedErrors) {
        let Ok(process) = self.process(thread.inferior) else { return };
        // The runtime calls its own entry points too, and only the outermost result is the
        // program's.
        if process.api_calls.0.iter().all(|call| call.thread != thread)
            && let Ok(view) = self.view(self.selection_of(thread))
            && let Ok(return_address) = HOST.return_address(&view)
        {
            self.await_api_return(ApiCall {
                thread,
                return_address,
                outcome: Outcome::Unknown(errors),
            });
        }
    }

    fn reported_error(&self, key: ThreadKey, errors: &ReportedErrors) -> Option<ApiError> {
        let view = self.view(Selection::of_lane(key, 0)).ok()?;
        let word = |name: &str| {
            view.read_u64(Address::global(symbol(view.inferior, errors.library, name)?)).ok()
        };
        let text = |name: &str| word(name).map(|at| view.read_c_string(at)).unwrap_or_default();
        let code = word(errors.code_variable)? as u32;
        (errors.is_failure)(code).then(|| ApiError {
            code,
            function: Some(text(errors.function_variable)),
            name: text(errors.name_variable),
            text: text(errors.text_variable),
        })
    }

    /// The thread is deep in the driver.
    fn on_failure_reported(&mut self, thread: ThreadKey, errors: &ReportedErrors, hits: &mut Hits) {
        let Some(error) = self.reported_error(thread, errors) else { return };
        let frames: Vec<Frame> =
            self.backtrace(Selection::of_lane(thread, 0)).take(MOST_FRAMES).collect();
        // Our library asks the driver questions that may fail.
        let outside = frames.iter().find(|frame| !crate::gpu::is_in_runtime(frame));
        if outside.and_then(Frame::module).is_some_and(|it| crate::loader::is_ours(&it.module)) {
            return;
        }
        let is_callee = |frame: &Frame| {
            let is_named = |function: &Function| Some(function.name()) == error.function;
            frame.module().is_some_and(|loaded| loaded.module.name().contains(errors.library))
                || frame.function().is_some_and(|it| is_named(it) || it.is_kernel_stub())
        };
        let caller = frames.iter().rposition(is_callee).and_then(|last| frames.get(last + 1));
        // A call of the runtime fails after the driver's call in it has.
        if let Ok(process) = self.process_mut(thread.inferior) {
            process.api_calls.0.retain(|call| {
                call.thread != thread || matches!(call.outcome, Outcome::Unknown(_))
            });
        }
        match caller.map(Frame::pc) {
            Some(return_address) => self.await_api_return(ApiCall {
                thread,
                return_address,
                outcome: Outcome::Failed(error),
            }),
            None => self.stop_for_reported_error(thread, error, hits),
        }
    }

    fn stop_for_reported_error(&mut self, key: ThreadKey, error: ApiError, hits: &mut Hits) {
        self.set_integer("_hiperr", Some(error.code.into()));
        self.gather_catches(key, Caught::ApiError(error), hits);
    }

    /// Looks at the result, if the thread has just come back from the runtime.
    pub(crate) fn gather_api_result(&mut self, key: ThreadKey, pc: u64, hits: &mut Hits) {
        let Ok(process) = self.process_mut(key.inferior) else { return };
        let Some(index) = process.api_calls.return_addresses().position(|call| call == (key, pc))
        else {
            return;
        };
        let call = process.api_calls.0.remove(index);
        self.refresh_sites(key.inferior);
        match call.outcome {
            Outcome::Failed(error) => self.stop_for_reported_error(key, error, hits),
            Outcome::Unknown(errors) => self.examine_api_result(key, errors, hits),
        }
    }

    fn examine_api_result(&mut self, key: ThreadKey, errors: &ReturnedErrors, hits: &mut Hits) {
        let selection = Selection::of_lane(key, 0);
        let code =
            self.view(selection).ok().and_then(|view| HOST.result(&view).ok()).unwrap_or(0) as u32;
        if !(errors.is_failure)(code) {
            return;
        }
        self.set_integer("_hiperr", Some(code.into()));
        _ = self
            .evaluate_for_effect(selection, &format!("$_hiperr = ({}) {code}", errors.type_name));
        let [name, text] = [errors.name_function, errors.text_function].map(|function| {
            let address =
                self.evaluate_address(selection, &format!("((char *(*)(int)) {function})({code})"));
            address
                .and_then(|address| Ok(self.view(selection)?.read_c_string(address)))
                .unwrap_or_else(|_| "?".into())
        });
        self.gather_catches(
            key,
            Caught::ApiError(ApiError { function: None, code, name, text }),
            hits,
        );
    }
}
