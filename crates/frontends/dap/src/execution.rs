//! Starting, moving and ending the program.

use crate::arguments::{self, Environment, Granularity, Move, Pid};
use crate::bodies::{Event, Exception, Field, GotoTarget, field};
use crate::{Adapter, events};
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};
use std::path::Path;
use wb_commands::{Error, Result};
use wb_engine::{Selection, StepKind};
use wb_job::Plan;
use wb_session::{Movement, Resume, StopAt, Wait};

pub enum Start {
    Run(wb_session::Start),
    /// The process or core file is there already, stopped.
    Show,
    /// With the command that starts its ranks, unless they are to be attached to.
    Job(Option<&'static str>),
}

pub fn initialize(adapter: &mut Adapter, arguments: arguments::Initialize) -> Result<Json> {
    crate::wire::set_origins(&arguments);
    adapter.afterwards.push(Event::Initialized);
    let filters = crate::breakpoints::EXCEPTION_FILTERS
        .map(|(filter, label, _)| json!({ "filter": filter, "label": label }));
    let mut capabilities =
        json!({ "exceptionBreakpointFilters": filters, "supportTerminateDebuggee": true });
    let supported = "ConfigurationDoneRequest FunctionBreakpoints ConditionalBreakpoints \
                     HitConditionalBreakpoints LogPoints InstructionBreakpoints DataBreakpoints \
                     EvaluateForHovers SetVariable SetExpression CompletionsRequest \
                     ReadMemoryRequest WriteMemoryRequest DisassembleRequest SteppingGranularity \
                     TerminateRequest DelayedStackTraceLoading ValueFormattingOptions \
                     ModulesRequest ExceptionInfoRequest GotoTargetsRequest StepBack";
    supported
        .split_whitespace()
        .for_each(|name| capabilities[format!("supports{name}")] = true.into());
    Ok(capabilities)
}

fn load(adapter: &mut Adapter, program: Option<&Path>, setup_commands: &[String]) -> Result {
    if let Some(program) = program {
        adapter.debugger.load_program(program)?;
    }
    setup_commands.iter().try_for_each(|line| adapter.command(line).map(drop))
}

pub fn launch(adapter: &mut Adapter, launch: arguments::Launch) -> Result {
    if launch.launcher.is_some() {
        return launch_job(adapter, launch);
    }
    load(adapter, Some(&launch.program), &launch.setup_commands)?;
    let words: Vec<_> = launch.args.into_iter().map(Into::into).collect();
    adapter.debugger.set_program_arguments(&words, false);
    let setup = adapter.debugger.session.setup_mut();
    setup.directory = launch.cwd;
    if let Some(Environment::Variables(variables)) = launch.env {
        for (name, value) in variables {
            match value {
                Some(value) => setup.environment.insert(name.into(), value.into()),
                None => setup.environment.remove(std::ffi::OsStr::new(&name)),
            };
        }
    }
    let stop_in_main = launch.stop_on_entry || launch.stop_at_beginning_of_main_subprogram;
    adapter.start = Some(Start::Run(wb_session::Start {
        stop_at: stop_in_main.then_some(StopAt::Main),
        record: launch.record,
        wait: Wait::Background,
    }));
    begin(adapter)
}

fn launch_job(adapter: &mut Adapter, launch: arguments::Launch) -> Result {
    if launch.record {
        bail!("A job cannot be launched with \"record\".");
    }
    let mut program = Some(launch.program);
    let plan = Plan::of_launcher(&launch.launcher.unwrap_or_default(), &mut program);
    crate::job::lead(adapter, plan.map_err(Error::new)?);
    load(adapter, program.as_deref(), &launch.setup_commands)?;
    let words: Vec<_> = launch.args.into_iter().map(Into::into).collect();
    adapter.debugger.set_program_arguments(&words, false);
    // As commands, these reach the agents.
    adapter.command(&format!("set cwd {}", launch.cwd))?;
    if let Some(Environment::Variables(variables)) = launch.env {
        for (name, value) in variables {
            adapter.command(&match value {
                Some(value) => format!("set environment {name}={value}"),
                None => format!("unset environment {name}"),
            })?;
        }
    }
    let stop_in_main = launch.stop_on_entry || launch.stop_at_beginning_of_main_subprogram;
    adapter.start = Some(Start::Job(Some(if stop_in_main { "start" } else { "run" })));
    begin(adapter)
}

pub fn attach(adapter: &mut Adapter, attach: arguments::Attach) -> Result {
    let plan = match attach.job {
        Some(Pid::Number(pid)) => Some(Plan::AttachToLauncher(pid)),
        Some(Pid::Text(text)) => {
            Some(Plan::of_running(&text.split(' ').map(String::from).collect::<Vec<_>>())?)
        }
        None => attach.slurm_job.map(Plan::AttachToSlurm),
    };
    if let Some(plan) = plan {
        crate::job::lead(adapter, plan);
        load(adapter, attach.program.as_deref(), &attach.setup_commands)?;
        adapter.start = Some(Start::Job(None));
        return begin(adapter);
    }
    load(adapter, attach.program.as_deref(), &attach.setup_commands)?;
    let debugger = &mut adapter.debugger;
    match (attach.core_file, attach.pid) {
        (Some(core), _) => debugger.open_core(&core)?,
        (None, Some(Pid::Number(pid))) => _ = debugger.attach(pid)?,
        (None, Some(Pid::Text(pid))) => _ = debugger.attach(wb_commands::parse_pid(&pid)?)?,
        (None, None) => bail!("The request needs a \"pid\" or a \"coreFile\"."),
    }
    adapter.start = Some(Start::Show);
    begin(adapter)
}

pub fn configuration_done(adapter: &mut Adapter, _: IgnoredAny) -> Result {
    adapter.configured = true;
    begin(adapter)
}

/// Clients send the launch before or after their breakpoints, so the program starts when both have
/// come.
fn begin(adapter: &mut Adapter) -> Result {
    if !adapter.configured {
        return Ok(());
    }
    match adapter.start.take() {
        Some(Start::Run(request)) => {
            let prepared = adapter.debugger.session.prepare_start(request)?;
            adapter.debugger.session.start(prepared)?;
        }
        Some(Start::Job(command)) => crate::job::begin(adapter, command)?,
        Some(Start::Show) => {
            adapter.afterwards.push(Event::Stopped(events::stopped(&adapter.debugger, "pause")))
        }
        None => {}
    }
    Ok(())
}

pub fn go_on(adapter: &mut Adapter, request: Move) -> Result<Field<bool>> {
    resume(adapter, &request, Movement::Continue)?;
    Ok(field("allThreadsContinued", true))
}

pub fn next(adapter: &mut Adapter, request: Move) -> Result {
    resume(adapter, &request, step(&request, StepKind::Over, StepKind::InstructionOver))
}

pub fn step_in(adapter: &mut Adapter, request: Move) -> Result {
    resume(adapter, &request, step(&request, StepKind::Into, StepKind::Instruction))
}

pub fn step_out(adapter: &mut Adapter, request: Move) -> Result {
    resume(adapter, &request, Movement::Finish)
}

pub fn step_back(adapter: &mut Adapter, request: Move) -> Result {
    go_back(adapter, &request, step(&request, StepKind::Over, StepKind::InstructionOver))
}

pub fn reverse_continue(adapter: &mut Adapter, request: Move) -> Result {
    go_back(adapter, &request, Movement::Continue)
}

pub fn pause(adapter: &mut Adapter, _: IgnoredAny) -> Result {
    adapter.debugger.session.interrupt(true);
    Ok(())
}

pub fn exception_info(adapter: &mut Adapter, _: IgnoredAny) -> Result<Exception> {
    let Some(exception) = adapter.exception.borrow().clone() else {
        bail!("The program did not stop for an exception.")
    };
    Ok(exception)
}

fn resume(adapter: &mut Adapter, request: &Move, movement: Movement) -> Result {
    match adapter.thread_selection(request.thread_id) {
        Ok(selection) => adapter.debugger.session.select(selection),
        // The thread that the editor last saw may have ended.
        Err(_) if matches!(movement, Movement::Continue) => {}
        Err(error) => return Err(error),
    }
    set_off(adapter, Resume::new(movement, Wait::Background))
}

fn go_back(adapter: &mut Adapter, request: &Move, movement: Movement) -> Result {
    let selection = adapter.thread_selection(request.thread_id)?;
    if !adapter.debugger.session.engine().is_recording(selection.inferior) {
        bail!(
            "Nothing is being recorded. Launch with \"record\": true, or type \"record\" in the \
             debug console."
        );
    }
    adapter.debugger.session.select(selection);
    set_off(adapter, Resume { movement, in_reverse: true, wait: Wait::Background })
}

fn set_off(adapter: &mut Adapter, request: Resume) -> Result {
    adapter.debugger.session.resume(request)?;
    adapter.forget_handles();
    Ok(())
}

fn step(request: &Move, by_line: StepKind, by_instruction: StepKind) -> Movement {
    let is_instruction = request.granularity == Some(Granularity::Instruction);
    Movement::Step { kind: if is_instruction { by_instruction } else { by_line }, count: 1 }
}

/// A target's id is its line, as the thread can only be moved within its own file.
pub fn goto_targets(
    adapter: &mut Adapter,
    arguments::GotoTargets { source, line }: arguments::GotoTargets,
) -> Result<Field<Vec<GotoTarget>>> {
    let path = &adapter.source_path(&source)?;
    let frame = adapter
        .debugger
        .session
        .engine()
        .frame(Selection { frame: 0, ..adapter.debugger.session.selection() })?;
    let places = adapter.debugger.program().resolve_line(path, line).locations.into_iter();
    let mut reachable =
        places.filter(|place| frame.outer_function().is_some_and(|it| it.contains(place.address)));
    let line = reachable.next().and_then(|place| place.position).map(|position| position.line);
    let target = line.map(|line| GotoTarget { id: line, label: format!("line {line}"), line });
    Ok(field("targets", target.into_iter().collect()))
}

pub fn goto(adapter: &mut Adapter, request: arguments::Goto) -> Result {
    let selection = adapter.thread_selection(request.thread_id)?;
    let line = request.target_id;
    let frame = adapter.debugger.session.engine().frame(selection)?;
    let code = frame
        .position()
        .map(|at| frame.program().code_of_line(&wb_symbols::SourcePosition { line, ..at }));
    let starts = code.into_iter().flatten().map(|(_, row)| row.range.start);
    let Some(address) =
        starts.filter(|&at| frame.outer_function().is_some_and(|it| it.contains(at))).min()
    else {
        bail!("Line {line} is not in the thread's function.")
    };
    adapter.debugger.session.select(selection);
    adapter.debugger.session.set_pc(address)?;
    adapter.forget_handles();
    adapter.afterwards.push(Event::Stopped(events::stopped(&adapter.debugger, "goto")));
    Ok(())
}

fn live_inferiors(adapter: &Adapter) -> Vec<wb_engine::InferiorId> {
    adapter
        .debugger
        .session
        .engine()
        .inferiors()
        .filter(|inferior| inferior.is_live())
        .map(|inferior| inferior.id)
        .collect()
}

pub fn terminate(adapter: &mut Adapter, _: IgnoredAny) -> Result {
    live_inferiors(adapter)
        .into_iter()
        .try_for_each(|id| adapter.debugger.session.kill(id).map(drop))?;
    adapter.afterwards.push(Event::Terminated {});
    Ok(())
}

pub fn disconnect(adapter: &mut Adapter, request: arguments::Disconnect) -> Result {
    for id in live_inferiors(adapter) {
        match request.terminate_debuggee {
            Some(true) => _ = adapter.debugger.session.kill(id)?,
            Some(false) => _ = adapter.debugger.session.detach(id)?,
            None => {}
        }
    }
    Err(Error::Exit(0))
}
