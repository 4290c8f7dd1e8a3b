//! The debugger proper: the one place where back ends and front ends meet.

use std::ffi::OsString;
use wb_session::Session;

use std::process::ExitCode;
use wb_cli::{Options, Request};
use wb_commands::Debugger;
use wb_engine::Engine;

/// Scripts, expressions and types all nest, within stated limits. Pages that are not used cost
/// nothing.
const STACK_SIZE: usize = 512 << 20;

pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let text = match wb_cli::parse_options(arguments) {
        Ok(Request::Debug(options)) => return on_large_stack(move || debug(*options)),
        Ok(Request::Help) => wb_cli::USAGE.to_owned(),
        Ok(Request::Version) => {
            format!(
                "{}\nIts commands and MI follow gdb {}\n",
                wb_commands::VERSION,
                wb_commands::GDB_LEVEL
            )
        }
        Ok(Request::Configuration) => wb_dialects::CONFIGURATION.to_owned(),
        Err(reason) => {
            return fail(&format!(
                "{reason}\nUse `wavebreak --help' for a complete list of options."
            ));
        }
    };
    crate::print(&text)
}

fn fail(reason: &str) -> ExitCode {
    complain!("{reason}");
    ExitCode::FAILURE
}

pub fn on_large_stack(
    work: impl FnOnce() -> Result<ExitCode, String> + Send + 'static,
) -> ExitCode {
    let thread = std::thread::Builder::new().name("debugger".into()).stack_size(STACK_SIZE);
    let outcome = thread.spawn(move || work().unwrap_or_else(|reason| fail(&reason)));
    outcome
        .map_or_else(|error| fail(&error.to_string()), |it| it.join().unwrap_or(ExitCode::FAILURE))
}

pub fn session(gpu: Option<&str>) -> Result<Session, String> {
    session_with(gpu, crate::gpu_choice::tracer(gpu)?)
}

pub fn session_with(gpu: Option<&str>, tracer: wb_host::Tracer) -> Result<Session, String> {
    let gpus = crate::gpu_choice::backends(gpu)?;
    let engine = wb_host::PtraceBackend::new(tracer)
        .and_then(|host| Engine::new(Box::new(wb_remote::WithRemote::new(host)), gpus));
    Ok(Session::new(engine.map_err(|error| error.to_string())?, wb_spin::find_spin))
}

pub fn command_table() -> wb_commands::table::Table {
    let mut table = wb_dialects::command_table();
    wb_python::offer(&mut table);
    table
}

fn debug(mut options: Options) -> Result<ExitCode, String> {
    let plan = crate::job::plan(&mut options)?;
    let options = &options;
    let session = session(options.gpu.as_deref())?;
    let table = command_table();
    let status = match options.interpreter.as_deref() {
        None | Some("console" | "tui") => {
            let mut debugger = Debugger::new(session, table, wb_cli::console_for(options));
            debugger.screen.painter =
                wb_cli::can_edit(options).then(|| Box::<wb_tui::FullScreen>::default() as _);
            wb_mi::offer(&mut debugger);
            if let Some(plan) = plan {
                wb_job::lead(&mut debugger, plan, crate::job::gpu_for_agents(options));
            }
            wb_cli::run(debugger, options)
        }
        Some("dap") if plan.is_some() => {
            return Err("in DAP, a job is named by the request: \"launcher\" in launch, or \
                        \"job\" or \"slurmJob\" in attach"
                .into());
        }
        Some("mi" | "mi2" | "mi3" | "mi4") if plan.is_some() => {
            return Err("MI cannot be spoken for a job; use the console, -tui or DAP".into());
        }
        Some(name @ ("mi" | "mi2" | "mi3" | "mi4")) => {
            let prepare = |debugger: &mut Debugger| {
                wb_cli::prepare(debugger, options).map(|_| !options.batch)
            };
            wb_mi::run(session, table, name, prepare).map_err(|error| error.to_string())?
        }
        Some("dap") => wb_dap::run(session, table, crate::job::gpu_for_agents(options))
            .map_err(|error| error.to_string())?,
        Some(other) => return Err(format!("Interpreter `{other}' unrecognized")),
    };
    Ok(ExitCode::from(status as u8))
}
