//! Starting, moving and ending the program.

use crate::{Handler, Json, Reply, Session, events, items, text};
use serde_json::json;
use std::path::Path;
use wb_commands::{Error, Result};
use wb_engine::{Motion, Scope, StepKind};

pub const REQUESTS: &[(&str, Handler)] = &[
    ("initialize", initialize),
    ("launch", launch),
    ("attach", attach),
    ("configurationDone", |session, _| {
        session.configured = true;
        begin(session).map(|()| Json::Null)
    }),
    ("continue", |session, arguments| {
        resume(session, arguments, Motion::Continue).map(|_| json!({ "allThreadsContinued": true }))
    }),
    ("next", |session, arguments| {
        step(session, arguments, StepKind::Over, StepKind::InstructionOver)
    }),
    ("stepIn", |session, arguments| {
        step(session, arguments, StepKind::Into, StepKind::Instruction)
    }),
    ("stepOut", |session, arguments| resume(session, arguments, Motion::Finish)),
    ("stepBack", |session, arguments| {
        let kind = if arguments["granularity"] == "instruction" {
            StepKind::InstructionOver
        } else {
            StepKind::Over
        };
        go_back(session, arguments, Motion::Step(kind))
    }),
    ("reverseContinue", |session, arguments| go_back(session, arguments, Motion::Continue)),
    ("pause", |session, _| {
        session.debugger.engine.interrupt(session.debugger.scope, true);
        Ok(Json::Null)
    }),
    ("exceptionInfo", |session, _| match session.exception.borrow().clone() {
        Json::Null => bail!("The program did not stop for an exception."),
        exception => Ok(exception),
    }),
    ("gotoTargets", goto_targets),
    ("goto", goto),
    ("terminate", terminate),
    ("disconnect", disconnect),
];

pub enum Start {
    Run {
        stop_in_main: bool,
        record: bool,
    },
    /// The process or core file is there already, stopped.
    Show,
}

fn initialize(session: &mut Session, arguments: &Json) -> Reply {
    crate::wire::set_origins(arguments);
    session.afterwards.push(("initialized", Json::Null));
    let filters = crate::breakpoints::EXCEPTION_FILTERS
        .map(|(filter, label)| json!({ "filter": filter, "label": label }));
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

fn load(session: &mut Session, arguments: &Json) -> Result {
    if let Some(program) = arguments["program"].as_str() {
        session.debugger.load_program(Path::new(program))?;
    }
    items(arguments, "setupCommands")
        .iter()
        .filter_map(Json::as_str)
        .try_for_each(|line| session.command(line).map(drop))
}

fn launch(session: &mut Session, arguments: &Json) -> Reply {
    text(arguments, "program")?;
    load(session, arguments)?;
    session.debugger.set_program_arguments(
        &items(arguments, "args")
            .iter()
            .filter_map(Json::as_str)
            .map(Into::into)
            .collect::<Vec<_>>(),
        false,
    );
    let setup = &mut session.debugger.inferior_mut().setup;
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
    session.start = Some(Start::Run { stop_in_main, record: arguments["record"] == true });
    begin(session).map(|()| Json::Null)
}

fn attach(session: &mut Session, arguments: &Json) -> Reply {
    load(session, arguments)?;
    match (arguments["coreFile"].as_str(), &arguments["pid"]) {
        (Some(core), _) => session.debugger.open_core(Path::new(core))?,
        (None, Json::Null) => bail!("The request needs a \"pid\" or a \"coreFile\"."),
        (None, pid) => {
            _ = session.command(&format!("attach {}", pid.to_string().trim_matches('"')))?
        }
    }
    session.start = Some(Start::Show);
    begin(session).map(|()| Json::Null)
}

/// Clients send the launch before or after their breakpoints, so the program starts when both have
/// come.
fn begin(session: &mut Session) -> Result {
    match session.start.take_if(|_| session.configured) {
        Some(Start::Run { stop_in_main, record }) => {
            if stop_in_main || record {
                session.command("tbreak -qualified main")?;
            }
            if record {
                let lines: &[&str] =
                    if stop_in_main { &["record"] } else { &["silent", "record", "continue &"] };
                let (engine, lines) =
                    (&mut session.debugger.engine, lines.iter().map(|line| (*line).into()));
                engine.edit_breakpoint(engine.last_breakpoint_number(), |it| {
                    it.commands = lines.collect()
                })?;
            }
            let (engine, id) = (&mut session.debugger.engine, session.debugger.scope.inferior);
            session.debugger.scope = Scope::of_lane(engine.launch(id)?, 0);
            engine.resume_process(id)?;
        }
        Some(Start::Show) => {
            session.afterwards.push(("stopped", events::stopped(&session.debugger, "pause")))
        }
        None => {}
    }
    Ok(())
}

fn resume(session: &mut Session, arguments: &Json, motion: Motion) -> Reply {
    let scope = session.thread_scope(arguments).or_else(|error| {
        if motion == Motion::Continue { Ok(session.debugger.scope) } else { Err(error) }
    })?;
    session.debugger.engine.resume(scope, motion)?;
    session.debugger.scope = scope;
    session.forget_handles();
    Ok(Json::Null)
}

fn go_back(session: &mut Session, arguments: &Json, motion: Motion) -> Reply {
    let scope = session.thread_scope(arguments)?;
    if !session.debugger.engine.is_recording(scope.inferior) {
        bail!(
            "Nothing is being recorded. Launch with \"record\": true, or type \"record\" in the debug console."
        );
    }
    session.debugger.engine.resume_backward(scope, motion)?;
    session.debugger.scope = scope;
    session.forget_handles();
    Ok(Json::Null)
}

fn step(
    session: &mut Session,
    arguments: &Json,
    by_line: StepKind,
    by_instruction: StepKind,
) -> Reply {
    resume(
        session,
        arguments,
        Motion::Step(if arguments["granularity"] == "instruction" {
            by_instruction
        } else {
            by_line
        }),
    )
}

/// A target's id is its line, as the thread can only be moved within its own file.
fn goto_targets(session: &mut Session, arguments: &Json) -> Reply {
    let (path, line) =
        (text(&arguments["source"], "path")?, crate::number(arguments, "line")?.try_into()?);
    let frame = session.debugger.engine.frame(Scope { frame: 0, ..session.debugger.scope })?;
    let places = session.debugger.program().resolve_line(path, line).locations.into_iter();
    let mut reachable =
        places.filter(|place| frame.outer_function().is_some_and(|it| it.contains(place.address)));
    let target = reachable.next().and_then(|place| place.position).map(
        |position| json!({ "id": position.line, "label": format!("line {}", position.line), "line": position.line }),
    );
    Ok(json!({ "targets": target.as_slice() }))
}

fn goto(session: &mut Session, arguments: &Json) -> Reply {
    let (scope, line) =
        (session.thread_scope(arguments)?, crate::number(arguments, "targetId")?.try_into()?);
    let frame = session.debugger.engine.frame(scope)?;
    let code = frame
        .position()
        .map(|at| frame.program().code_of_line(&wb_symbols::SourcePosition { line, ..at }));
    let starts = code.into_iter().flatten().map(|(_, row)| row.range.start);
    let Some(address) =
        starts.filter(|&at| frame.outer_function().is_some_and(|it| it.contains(at))).min()
    else {
        bail!("Line {line} is not in the thread's function.")
    };
    session.debugger.scope = scope;
    session.command(&format!("set var $pc = {address:#x}"))?;
    session.forget_handles();
    session.afterwards.push(("stopped", events::stopped(&session.debugger, "goto")));
    Ok(Json::Null)
}

fn live_inferiors(session: &Session) -> Vec<wb_engine::InferiorId> {
    session
        .debugger
        .engine
        .inferiors()
        .filter(|inferior| inferior.is_live())
        .map(|inferior| inferior.id)
        .collect()
}

fn terminate(session: &mut Session, _: &Json) -> Reply {
    live_inferiors(session).into_iter().try_for_each(|id| session.debugger.engine.kill(id))?;
    session.afterwards.push(("terminated", json!({})));
    Ok(Json::Null)
}

fn disconnect(session: &mut Session, arguments: &Json) -> Reply {
    for id in live_inferiors(session) {
        match arguments["terminateDebuggee"].as_bool() {
            Some(true) => session.debugger.engine.kill(id)?,
            Some(false) => session.debugger.engine.detach(id)?,
            None => {}
        }
    }
    Err(Error::Exit(0))
}
