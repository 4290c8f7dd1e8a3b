//! A kernel has faulted under `wavebreak run`. Its device starts this, which attaches for long
//! enough to say where.

use crate::rank_cores;
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use wb_commands::style::Style;
use wb_commands::{Debugger, Error, Result};
use wb_engine::{Engine, LaunchOrigins};
use wb_faults::Detail;
use wb_session::gpu::WorkItemSearch;

/// Names the core file to leave, for the program and all that it starts.
pub const CORE_VARIABLE: &str = "WAVEBREAK_SIM_CORE";

pub fn main(arguments: &[OsString]) -> ExitCode {
    let numbers: Option<Vec<u32>> =
        arguments.iter().map(|word| word.to_str()?.parse().ok()).collect();
    with_quiet_debugger("sim", move |debugger| match numbers.as_deref() {
        Some(&[pid, signal, bx, by, bz, x, y, z]) => {
            report(debugger, pid, signal.cast_signed(), [bx, by, bz], [x, y, z])
        }
        _ => Err(Error::new("that is for the simulated GPU's own use.")),
    })
}

pub fn with_quiet_debugger(
    gpu: &'static str,
    report: impl FnOnce(&mut Debugger) -> Result + Send + 'static,
) -> ExitCode {
    crate::debug::on_large_stack(move || {
        let options = wb_cli::Options { batch: true, silent: true, ..Default::default() };
        let mut debugger = Debugger::new(
            crate::debug::session(Some(gpu))?,
            wb_commands::command_table(),
            wb_cli::console_for(&options),
        );
        debugger.options.batch = true;
        let outcome = wb_commands::guarded(&mut debugger, report);
        debugger.shut_down(0);
        outcome
            .map(|()| ExitCode::SUCCESS)
            .map_err(|error| format!("cannot show where the fault was: {error}"))
    })
}

pub fn launch_text(origins: &LaunchOrigins, engine: &Engine) -> String {
    let text = wb_faults::origins_text(origins, engine, Detail::Brief).unwrap_or_default();
    text.lines().map(|line| format!("{}\n", Style::Plain.of(line))).collect()
}

fn report(
    debugger: &mut Debugger,
    pid: u32,
    signal: i32,
    block: [u32; 3],
    thread: [u32; 3],
) -> Result {
    let rank = rank_cores::rank_of(pid);
    let _saving = rank_cores::Saving::begin(rank);
    debugger.session.attach(pid)?;
    debugger.show_events();
    let search = debugger.session.find_work_item(Some(block), Some(thread))?;
    let WorkItemSearch::Found(selection) = search else {
        return Err(Error::new("the work-item has not started."));
    };
    debugger.session.select_lane(selection)?;
    let wave = selection.thread.ok_or(Error::Interrupted)?;
    let thread = debugger.session.engine().thread(wave)?;
    let in_rank = rank.map(|it| format!(", in rank {it}")).unwrap_or_default();
    let mut text = format!("In lane {} of {}{in_rank}:\n", selection.lane, thread.label());
    let positions: Vec<_> = debugger
        .session
        .engine()
        .backtrace(selection)
        .filter_map(|frame| frame.position())
        .collect();
    let own = positions
        .iter()
        .find(|position| !wb_faults::is_library_code(position))
        .or(positions.first());
    text.extend(own.map(|position| debugger.source_line(position) + "\n"));
    text += &debugger.capture(Debugger::show_whole_backtrace).0;
    let origins = debugger.session.engine().launch_origins(wave);
    text += &launch_text(&origins, debugger.session.engine());
    _ = std::io::stderr().write_all(wb_commands::style::plain(&text).as_bytes());
    save_core(debugger, rank_cores::core_path(rank), signal);
    Ok(())
}

/// If one is wanted.
pub fn save_core(debugger: &Debugger, path: Option<PathBuf>, signal: i32) {
    if let Some(path) = path {
        let outcome = debugger.session.write_core(&path, Some(signal));
        let news = outcome
            .map_or_else(|error| error.to_string(), |_| format!("saved {}.", path.display()));
        _ = writeln!(std::io::stderr(), "wavebreak: {news}");
    }
}
