//! `wavebreak run`: a program on the simulator, with no debugger.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use wb_sim_device::Settings;

use crate::gpu_choice::GpuChoice;

const USAGE: &str = "Usage: wavebreak run [--gpu=sim:ARCH,...] [--seed N] [--core=FILE] PROGRAM \
                     [ARGUMENT...]
Runs PROGRAM with no debugger, and exits as it does: HIP on a simulated AMD GPU, CUDA on the card.
A seed shuffles the order of the waves, the same way for the same N.
If a kernel faults, its source line and backtrace are shown, and with --core a core file is left.
With --core, the same is done for a crash in host code.
Under a launcher of several ranks, the file is FILE.RANK.";

// As a shell reports them.
const BAD_USAGE: u8 = 2;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn main(mut arguments: &[OsString]) -> ExitCode {
    let mut option = None;
    let mut seed = None;
    let mut core = None;
    while let Some(argument) =
        arguments.first().and_then(|first| first.to_str()).filter(|text| text.starts_with('-'))
    {
        arguments = &arguments[1..];
        match (argument, argument.strip_prefix("--gpu=")) {
            (_, Some(value)) => option = Some(value),
            _ if let Some(value) = take_seed(argument, &mut arguments) => match value {
                Ok(value) => seed = Some(value),
                Err(reason) => return fail(BAD_USAGE, &reason),
            },
            _ if let Some(Ok(path)) = argument.strip_prefix("--core=").map(std::path::absolute) => {
                core = Some(path)
            }
            ("--", _) => break,
            ("-h" | "--help", _) => return crate::print(&format!("{USAGE}\n")),
            _ => return fail(BAD_USAGE, &format!("unrecognized option {argument:?}.\n{USAGE}")),
        }
    }
    let Some((program, arguments)) = arguments.split_first() else {
        return fail(BAD_USAGE, &format!("which program?\n{USAGE}"));
    };
    let settings = match GpuChoice::new(option) {
        Ok(GpuChoice::Auto) => Some(Settings { announce: true, seed, ..Settings::default() }),
        Ok(GpuChoice::Sim(cards)) => Some(Settings { cards, seed, ..Settings::default() }),
        Ok(GpuChoice::AmdOnSim(cards)) => {
            Some(Settings { cards, seed, like_linux: true, ..Settings::default() })
        }
        Ok(_) => None,
        Err(reason) => return fail(BAD_USAGE, &reason),
    };
    let mut environment: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    environment.extend(core.map(|path| (crate::fault_report::CORE_VARIABLE.into(), path.into())));
    if let Some(Err(error)) = settings.map(|settings| settings.apply(&mut environment)) {
        return fail(CANNOT_EXECUTE, &format!("cannot set up the simulator: {error}."));
    }
    if let Err(error) = wb_sim_preload::note_launches(&mut environment) {
        complain!("a fault will not say where its kernel was launched: {error}.");
    }
    if let Err(error) = crate::crash_report::arrange(&mut environment) {
        complain!("a crash in host code will leave no core file: {error}.");
    }
    if wb_gpu_nvidia::has_device()
        && let Err(error) = crate::dump_report::arrange(&mut environment)
    {
        complain!("a fault in a CUDA kernel will not be shown: {error}.");
    }
    let exec = |path: &OsString| {
        Command::new(path).arg0(program).args(arguments).envs(&environment).exec()
    };
    // Like the debugger, and unlike a shell, look in the current directory too.
    let mut error = exec(program);
    if error.kind() == ErrorKind::NotFound {
        error = exec(&std::path::Path::new(".").join(program).into());
    }
    let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE };
    fail(status, &format!("cannot run {program:?}: {error}."))
}

/// The value of `--seed=N` or of `--seed N`, if `option` is one of them. `rest` follows it.
fn take_seed(option: &str, rest: &mut &[OsString]) -> Option<Result<u64, String>> {
    let text = match option.strip_prefix("--seed")? {
        "" => rest.split_off_first().map(|next| next.to_string_lossy()).unwrap_or_default(),
        attached => attached.strip_prefix('=')?.into(),
    };
    Some(wb_simulated::parse_seed(&text).map_err(|reason| reason + "."))
}

fn fail(status: u8, message: &str) -> ExitCode {
    complain!("{message}");
    ExitCode::from(status)
}
