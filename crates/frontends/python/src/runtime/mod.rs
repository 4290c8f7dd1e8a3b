//! Starting CPython, calling it, and being called by it.
//!
//! A call into Python is lent a [`Host`], and each request that the script makes borrows that in
//! turn. A request that calls Python again lends on what it has borrowed, so there is one user of
//! the debugger at any time.

// It calls a foreign library.
#![allow(unsafe_code)]

mod foreground;
mod interrupts;
mod library;
mod objects;

pub use foreground::interruptibly;
pub use interrupts::is_debuggers_thread;
pub use library::describe_library;
pub use objects::Object;

use crate::datum::{Datum, FromDatum, IntoDatum};
use crate::host::Host;
use crate::requests::Request;
use library::{Method, Raw, Status, api};
use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, CString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use wb_commands::{Error, Result};
use wb_engine::ErrorKind;

static HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// The address of `_wavebreak.fail`, which raises an exception of a kind.
static FAIL: OnceLock<usize> = OnceLock::new();

thread_local! {
    /// Empty while a request has it.
    static LENT: Cell<Option<NonNull<Host<'static>>>> = const { Cell::new(None) };
    static REQUESTS: OnceCell<&'static [Request]> = const { OnceCell::new() };
    /// `gdb._hooks.call`, or why Python could not be started.
    static ENTRY: OnceCell<Result<&'static Object>> = const { OnceCell::new() };
}

fn has_ended() -> bool {
    HAS_ENDED.load(Ordering::Relaxed)
}

fn with_lock<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: Python has started, and the calls are paired.
    unsafe {
        let state = (api().PyGILState_Ensure)();
        let result = work();
        (api().PyGILState_Release)(state);
        result
    }
}

/// For a request that may wait. Scripts' threads run meanwhile, and Ctrl-C is the debugger's.
pub fn unlocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a request is made with the lock held, and it is taken again whatever `work` does.
    unsafe {
        let thread = (api().PyEval_SaveThread)();
        let result = interrupts::directed(false, || catch_unwind(AssertUnwindSafe(work)));
        (api().PyEval_RestoreThread)(thread);
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn lending<T>(host: &mut Host, work: impl FnOnce() -> T) -> T {
    let before = LENT.replace(Some(NonNull::from(host).cast()));
    let result = work();
    LENT.set(before);
    result
}

pub fn start(host: &mut Host, requests: Vec<Request>, ignores_environment: bool) -> Result {
    let entry = ENTRY.with(|entry| {
        entry.get_or_init(|| start_once(host, requests, ignores_environment)).clone()
    });
    entry.map(drop)
}

fn start_once(
    host: &mut Host,
    requests: Vec<Request>,
    ignores_environment: bool,
) -> Result<&'static Object> {
    let found = library::library().map_err(Error::new)?;
    let requests = REQUESTS.with(|all| *all.get_or_init(|| requests.leak()));
    interrupts::install()?;
    interrupts::keeping_handlers(|| {
        initialise(found, ignores_environment)
            .map_err(|why| error!("Python {} did not start: {why}.", found.version))?;
        let entry = lending(host, || import_modules(requests));
        // SAFETY: starting has left this thread with the lock.
        unsafe {
            if entry.is_none() {
                (api().PyErr_Print)();
            }
            (api().PyEval_SaveThread)();
        }
        let entry = entry.ok_or_else(|| error!("Python could not load the gdb module."))?;
        Ok(&*Box::leak(Box::new(entry)))
    })
}

/// Unlike `Py_Initialize`, these calls survive a broken installation.
fn initialise(
    found: &library::Found,
    ignores_environment: bool,
) -> std::result::Result<(), String> {
    /// The place of `coerce_c_locale` in `PyPreConfig`. With it on, programs would be given another
    /// locale.
    const COERCE_LOCALE: usize = 5;
    /// The places of `use_environment` in `PyPreConfig` and in `PyConfig`, counted in `int`s.
    const USE_ENVIRONMENT: (usize, usize) = (3, 2);
    let check = |status: Status| match status.kind {
        0 => Ok(()),
        _ if status.message.is_null() => Err(format!("it ended with status {}", status.exit_code)),
        // SAFETY: a message is a static string.
        _ => Err(unsafe { CStr::from_ptr(status.message) }.to_string_lossy().into_owned()),
    };
    let api = &found.api;
    let mut early: [c_int; 64] = [0; 64];
    let mut configuration = [0u64; 512];
    // SAFETY: both arrays are several times larger than the structures of any version.
    unsafe {
        (api.PyPreConfig_InitPythonConfig)(early.as_mut_ptr());
        early[COERCE_LOCALE] = 0;
        early[USE_ENVIRONMENT.0] = (!ignores_environment).into();
        check((api.Py_PreInitialize)(early.as_ptr()))?;
        let program = found.program().map(|path| CString::new(path.into_os_string().into_vec()));
        if let Some(Ok(program)) = program {
            (api.Py_SetProgramName)((api.Py_DecodeLocale)(program.as_ptr(), std::ptr::null_mut()));
        }
        (api.PyConfig_InitPythonConfig)(configuration.as_mut_ptr());
        *configuration.as_mut_ptr().cast::<c_int>().add(USE_ENVIRONMENT.1) =
            early[USE_ENVIRONMENT.0];
        check((api.Py_InitializeFromConfig)(configuration.as_ptr()))
    }
}

/// Makes `_wavebreak`, with a function for each request, and has it import the rest.
fn import_modules(requests: &[Request]) -> Option<Object> {
    const FILE_INPUT: c_int = 257;
    const TAKES_TUPLE: c_int = 1;
    let api = api();
    let source = CString::new(crate::modules::BOOTSTRAP).ok()?;
    // SAFETY: the strings are terminated, and each method is leaked, since Python keeps its address.
    let module = unsafe {
        let name = c"<wavebreak>/_wavebreak.py".as_ptr();
        let code = Object::new((api.Py_CompileString)(source.as_ptr(), name, FILE_INPUT))?;
        let module =
            Object::new((api.PyImport_ExecCodeModule)(c"_wavebreak".as_ptr(), code.raw()))?;
        for (index, request) in requests.iter().enumerate() {
            let name = CString::new(request.name).ok()?.into_raw().cast_const();
            let method = Method {
                name,
                function: serve,
                flags: TAKES_TUPLE,
                documentation: std::ptr::null(),
            };
            let index = Object::of(index.into_datum())?;
            let method = Box::leak(Box::new(method));
            let function =
                Object::new((api.PyCFunction_NewEx)(method, index.raw(), std::ptr::null_mut()))?;
            (api.PyObject_SetAttrString)(module.raw(), name, function.raw());
        }
        module
    };
    FAIL.set(module.attribute(c"fail")?.into_raw() as usize).ok()?;
    module.attribute(c"start")?.call(vec![crate::modules::sources().into_datum()])
}

/// What Python calls for every request.
unsafe extern "C" fn serve(index: Raw, arguments: Raw) -> Raw {
    let Some(mut lent) = LENT.take() else {
        return raise("thread", "Only the debugger's own thread can do that. Use gdb.post_event.");
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        // SAFETY: Python's arguments are live. The host is too, since the call that lent it has not
        // returned, and nothing else uses it while `LENT` is empty.
        let (index, arguments, host) =
            unsafe { (Object::shared(index), Object::shared(arguments), lent.as_mut()) };
        let index = usize::from_datum(index.to_datum()?).ok()?;
        let request = REQUESTS.with(|all| all.get().copied())?.get(index)?;
        Some((request.run)(host, arguments.to_datum()?))
    }));
    LENT.set(Some(lent));
    match outcome {
        Ok(Some(Ok(result))) => Object::of(result).map_or(std::ptr::null_mut(), Object::into_raw),
        Ok(Some(Err(Error::Interrupted))) => raise("interrupt", ""),
        Ok(Some(Err(Error::Exit(status)))) => raise("exit", &status.to_string()),
        Ok(Some(Err(Error::Failed(error)))) if error.kind() == ErrorKind::Memory => {
            raise("memory", &error.to_string())
        }
        Ok(Some(Err(error))) => raise("error", &error.to_string()),
        // Converting an argument has raised its own exception.
        Ok(None) => std::ptr::null_mut(),
        Err(_) => raise("error", "That was a bug in wavebreak; please report it."),
    }
}

fn raise(kind: &str, message: &str) -> Raw {
    if let Some(&fail) = FAIL.get() {
        // SAFETY: that function's reference is never given up.
        unsafe { Object::shared(fail as Raw) }.call(vec![kind.into_datum(), message.into_datum()]);
    }
    std::ptr::null_mut()
}

/// Calls a function of `gdb._hooks`, which has shown the user any exception already.
pub fn call<T: FromDatum>(host: &mut Host, hook: &str, arguments: impl IntoDatum) -> Result<T> {
    let entry = ENTRY.with(|entry| entry.get().cloned()).filter(|_| !has_ended());
    let entry = entry.unwrap_or_else(|| bail!("Python is not running."))?;
    objects::drop_orphans();
    let arguments = vec![hook.into_datum(), arguments.into_datum()];
    let reply = lending(host, || {
        with_lock(|| {
            let reply = interrupts::directed(true, || entry.call(arguments));
            let reply = reply.and_then(|reply| reply.to_datum());
            // SAFETY: the lock is held. A Ctrl-C that came late is for this call, not the next.
            unsafe {
                (api().PyErr_Clear)();
                let is_interrupted = (api().PyErr_CheckSignals)() != 0;
                (api().PyErr_Clear)();
                reply.filter(|_| !is_interrupted)
            }
        })
    });
    let (outcome, result): (String, Datum) =
        FromDatum::from_datum(reply.ok_or(Error::Interrupted)?)?;
    match outcome.as_str() {
        "done" => T::from_datum(result),
        "interrupt" => Err(Error::Interrupted),
        "exit" => Err(Error::Exit(i32::from_datum(result)?)),
        "memory" => {
            Err(wb_engine::Error::of_kind(ErrorKind::Memory, String::from_datum(result)?).into())
        }
        _ => Err(Error::new(String::from_datum(result)?)),
    }
}

/// Runs what scripts have left for the end, and closes their files.
pub fn shut_down(host: &mut Host) {
    lending(host, || {
        interrupts::keeping_handlers(|| {
            // SAFETY: Python has started. The lock ends with it, so it is not given back.
            interrupts::directed(true, || unsafe {
                (api().PyGILState_Ensure)();
                (api().Py_FinalizeEx)();
            });
        });
    });
    HAS_ENDED.store(true, Ordering::Relaxed);
}
