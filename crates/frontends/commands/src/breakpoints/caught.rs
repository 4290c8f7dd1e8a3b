//! The words for what a catchpoint has caught.

use wb_engine::breakpoint::{ApiError, Caught, ExceptionEvent, KernelLaunch, syscall_name};
use wb_engine::{Engine, signals};

/// What stands in parentheses after the catchpoint's number, if anything.
pub fn caught_summary(caught: &Caught) -> Option<String> {
    let sizes = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
    Some(match caught {
        Caught::Fork { pid, vfork: false } => format!("forked process {pid}"),
        Caught::Fork { pid, vfork: true } => format!("vforked process {pid}"),
        Caught::Exec { program } => format!("exec'd {program}"),
        Caught::Signal(signal) => format!("signal {}", signals::name(*signal)),
        Caught::Syscall { number, entering } => {
            let verb = if *entering { "call to" } else { "returned from" };
            format!("{verb} syscall {}", syscall_name(*number))
        }
        Caught::Libraries { .. } => return None,
        Caught::Exception(ExceptionEvent::Throw) => "exception thrown".into(),
        Caught::Exception(ExceptionEvent::Rethrow) => "exception rethrown".into(),
        Caught::Exception(ExceptionEvent::Catch) => "exception caught".into(),
        Caught::ApiError(ApiError { function: None, .. }) => "HIP error".into(),
        Caught::ApiError(_) => "API error".into(),
        Caught::Launch(KernelLaunch { kernel, grid_size, group_size, .. }) => {
            format!("launch of {kernel}<<<{}, {}>>>", sizes(*grid_size), sizes(*group_size))
        }
    })
}

/// The lines that follow the summary, if any.
pub fn caught_details(caught: &Caught, engine: &Engine) -> Option<String> {
    Some(match caught {
        Caught::Libraries { loaded, names } => {
            let verb = if *loaded { "loaded" } else { "unloaded" };
            format!("  Inferior {verb} {}", names.join("\n    "))
        }
        Caught::ApiError(ApiError { function, code, name, text }) => {
            let call = function.as_deref().unwrap_or("HIP API call");
            format!("{call} failed with error {name} ({code}): {text}")
        }
        Caught::Launch(KernelLaunch { origin: Some(origin), .. }) => {
            wb_faults::origin_text("Launched", origin, engine, wb_faults::Detail::Full)
        }
        Caught::Launch(_) => {
            "The host's call was not seen; it may have come before the catchpoint.".into()
        }
        _ => return None,
    })
}
