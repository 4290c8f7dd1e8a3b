//! Jobs of many ranks: the options that ask for one, and the processes that it adds.

use std::ffi::OsString;
use std::process::ExitCode;
use wb_cli::Options;
use wb_job::Plan;

pub fn plan(options: &mut Options) -> Result<Option<Plan>, String> {
    let mut plans = Vec::new();
    if let Some(launcher) = &options.launcher {
        plans.push(Plan::of_launcher(launcher, &mut options.program)?);
    }
    if !options.jobs.is_empty() {
        plans.push(Plan::of_running(&options.jobs).map_err(|error| format!("--job: {error}"))?);
    }
    plans.extend(options.slurm_job.clone().map(Plan::AttachToSlurm));
    if !options.cores.is_empty() {
        plans.push(Plan::Cores(options.cores.clone()));
    }
    let has_process =
        options.pid.is_some() || options.core.is_some() || options.core_or_pid.is_some();
    if plans.len() + usize::from(has_process) > 1 {
        return Err(
            "give only one of --launcher, --job, --slurm-job, a process and core files".into()
        );
    }
    Ok(plans.pop())
}

/// A launcher may not pass the variable on.
pub fn gpu_for_agents(options: &Options) -> Option<String> {
    options.gpu.clone().or_else(|| std::env::var("WAVEBREAK_GPU").ok())
}

pub fn play_part(arguments: &[OsString]) -> ExitCode {
    let arguments = arguments.to_vec();
    crate::debug::on_large_stack(move || {
        let equip =
            |gpu: Option<&str>| Ok((crate::debug::session(gpu)?, crate::debug::command_table()));
        wb_job::main(&arguments, equip).map(ExitCode::from)
    })
}
