//! Starting, moving and ending the program.

use crate::{Adapter, Handler, Json, Reply, events, items, text};
use serde_json::json;
use std::path::Path;
use wb_commands::{Error, Result};
use wb_engine::{Scope, StepKind};
use wb_session::{Movement, Resume, StopAt, Wait};

pub const REQUESTS: &[(&str, Handler)] = &[
    ("initialize", initialize),
    ("launch", launch),
    ("attach", attach),
    ("configurationDone", |adapter, _| {
        adapter.configured = true;
        begin(adapter).map(|()| Json::Null)
    }),
    ("continue", |adapter, arguments| {
        resume(adapter, arguments, Movement::Continue)
            .map(|_| json!({ "allThreadsContinued": true }))
    }),
    ("next", |adapter, arguments| {
        step(adapter, arguments, StepKind::Over, StepKind::InstructionOver)
    }),
    ("stepIn", |adapter, arguments| {
        step(adapter, arguments, StepKind::Into, StepKind::Instruction)
    }),
    ("stepOut", |adapter, arguments| resume(adapter, arguments, Movement::Finish)),
    ("stepBack", |adapter, arguments| {
        let kind = if arguments["granularity"] == "instruction" {
            StepKind::InstructionOver
        } else {
            StepKind::Over
        };
        go_back(adapter, arguments, Movement::Step { kind, count: 1 })
    }),
    ("reverseContinue", |adapter, arguments| go_back(adapter, arguments, Movement::Continue)),
    ("pause", |adapter, _| {
        adapter.debugger.session.interrupt(true);
        Ok(Json::Null)
    }),
    ("exceptionInfo", |adapter, _| match adapter.exception.borrow().clone() {
        Json::Null => bail!("The program did not stop for an exception."),
        exception => Ok(exception),
    }),
    ("gotoTargets", goto_targets),
    ("goto", goto),
    ("terminate", terminate),
    ("disconnect", disconnect),
];

pub enum Start {
    Run(wb_session::Start),
    /// The process or core file is there already, stopped.
    Show,
}

fn initialize(adapter: &mut Adapter, arguments: &Json) -> Reply {
    crate::wire::set_origins(arguments);
    adapter.afterwards.push(("initialized", Json::Null));
    let filters = crate::breakpoints::EXCEPTION_FILTERS
        .map(|(filter, label, _)| json!({ "filter": filter, "label": label }));
    let mut capabilities =
        json!({ "exceptionBreakpointFilters": filters, "supportTerminateDebuggee": true });
    let supported = "ConfigurationDoneRequest FunctionBreakpoints ConditionalBreakpoints HitConditionalBreakpoints LogPoints \
        InstructionBreakpoints DataBreakpoints EvaluateForHovers SetVariable SetExpression CompletionsRequest ReadMemoryRequest \
        WriteMemoryRequest DisassembleRequest SteppingGranularity TerminateRequest DelayedStackTraceLoading ValueFormattingOptions \
        ModulesRequest ExceptionInfoRequest GotoTargetsRequest StepBack";
    supported
        .split_whitespace()
        .for_each(|name| capabilities[format!("supports{name}")] = true.into());
    Ok(capabilities)
}

fn load(adapter: &mut Adapter, arguments: &Json) -> Result {
    if let Some(program) = arguments["program"].as_str() {
        adapter.debugger.load_program(Path::new(program))?;
    }
    items(arguments, "setupCommands")
        .iter()
        .filter_map(Json::as_str)
        .try_for_each(|line| adapter.command(line).map(drop))
}

fn launch(adapter: &mut Adapter, arguments: &Json) -> Reply {
    text(arguments, "program")?;
    load(adapter, arguments)?;
    adapter.debugger.set_program_arguments(
        &items(arguments, "args")
            .iter()
            .filter_map(Json::as_str)
            .map(Into::into)
            .collect::<Vec<_>>(),
        false,
    );
    let setup = &mut adapter.debugger.session.setup_mut();
    setup.directory = arguments["cwd"].as_str().unwrap_or_default().into();
    let variables = arguments["env"].as_object().into_iter().flatten();
    for (name, value) in variables {
        _ = match value.as_str() {
            Some(value) => setup.environment.insert(name.into(), value.into()),
            None => setup.environment.remove(std::ffi::OsStr::new(name)),
        };
    }
    let stop_in_main = ["stopOnEntry", "stopAtBeginningOfMainSubprogram"]
        .iter()
        .any(|name| arguments[name] == true);
    adapter.start = Some(Start::Run(wb_session::Start {
        stop_at: stop_in_main.then_some(StopAt::Main),
        record: arguments["record"] == true,
        wait: Wait::Background,
    }));
    begin(adapter).map(|()| Json::Null)
}

fn attach(adapter: &mut Adapter, arguments: &Json) -> Reply {
    load(adapter, arguments)?;
    match (arguments["coreFile"].as_str(), &arguments["pid"]) {
        (Some(core), _) => adapter.debugger.open_core(Path::new(core))?,
        (None, Json::Null) => bail!("The request needs a \"pid\" or a \"coreFile\"."),
        (None, pid) => {
            _ = adapter
                .debugger
                .attach(wb_commands::parse_pid(pid.to_string().trim_matches('"'))?)?
        }
    }
    adapter.start = Some(Start::Show);
    begin(adapter).map(|()| Json::Null)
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
        Some(Start::Show) => {
            adapter.afterwards.push(("stopped", events::stopped(&adapter.debugger, "pause")))
        }
        None => {}
    }
    Ok(())
}

fn resume(adapter: &mut Adapter, arguments: &Json, movement: Movement) -> Reply {
    match adapter.thread_scope(arguments) {
        Ok(scope) => adapter.debugger.session.select(scope),
        // The thread that the editor last saw may have ended.
        Err(_) if matches!(movement, Movement::Continue) => {}
        Err(error) => return Err(error),
    }
    set_off(adapter, Resume::new(movement, Wait::Background))
}

fn go_back(adapter: &mut Adapter, arguments: &Json, movement: Movement) -> Reply {
    let scope = adapter.thread_scope(arguments)?;
    if !adapter.debugger.session.engine().is_recording(scope.inferior) {
        bail!(
            "Nothing is being recorded. Launch with \"record\": true, or type \"record\" in the debug console."
        );
    }
    adapter.debugger.session.select(scope);
    set_off(adapter, Resume { movement, in_reverse: true, wait: Wait::Background })
}

fn set_off(adapter: &mut Adapter, request: Resume) -> Reply {
    adapter.debugger.session.resume(request)?;
    adapter.forget_handles();
    Ok(Json::Null)
}

fn step(
    adapter: &mut Adapter,
    arguments: &Json,
    by_line: StepKind,
    by_instruction: StepKind,
) -> Reply {
    let kind = if arguments["granularity"] == "instruction" { by_instruction } else { by_line };
    resume(adapter, arguments, Movement::Step { kind, count: 1 })
}

/// A target's id is its line, as the thread can only be moved within its own file.
fn goto_targets(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let (path, line) =
        (text(&arguments["source"], "path")?, crate::number(arguments, "line")?.try_into()?);
    let frame = adapter
        .debugger
        .session
        .engine()
        .frame(Scope { frame: 0, ..adapter.debugger.session.selection() })?;
    let places = adapter.debugger.program().resolve_line(path, line).locations.into_iter();
    let mut reachable =
        places.filter(|place| frame.outer_function().is_some_and(|it| it.contains(place.address)));
    let target = reachable.next().and_then(|place| place.position).map(
        |position| json!({ "id": position.line, "label": format!("line {}", position.line), "line": position.line }),
    );
    Ok(json!({ "targets": target.as_slice() }))
}

fn goto(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let (scope, line) =
        (adapter.thread_scope(arguments)?, crate::number(arguments, "targetId")?.try_into()?);
    let frame = adapter.debugger.session.engine().frame(scope)?;
    let code = frame
        .position()
        .map(|at| frame.program().code_of_line(&wb_symbols::SourcePosition { line, ..at }));
    let starts = code.into_iter().flatten().map(|(_, row)| row.range.start);
    let Some(address) =
        starts.filter(|&at| frame.outer_function().is_some_and(|it| it.contains(at))).min()
    else {
        bail!("Line {line} is not in the thread's function.")
    };
    adapter.debugger.session.select(scope);
    adapter.debugger.session.set_pc(address)?;
    adapter.forget_handles();
    adapter.afterwards.push(("stopped", events::stopped(&adapter.debugger, "goto")));
    Ok(Json::Null)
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

fn terminate(adapter: &mut Adapter, _: &Json) -> Reply {
    live_inferiors(adapter)
        .into_iter()
        .try_for_each(|id| adapter.debugger.session.kill(id).map(drop))?;
    adapter.afterwards.push(("terminated", json!({})));
    Ok(Json::Null)
}

fn disconnect(adapter: &mut Adapter, arguments: &Json) -> Reply {
    for id in live_inferiors(adapter) {
        match arguments["terminateDebuggee"].as_bool() {
            Some(true) => _ = adapter.debugger.session.kill(id)?,
            Some(false) => _ = adapter.debugger.session.detach(id)?,
            None => {}
        }
    }
    Err(Error::Exit(0))
}
