//! Starting, moving and ending the program.

use crate::{Handler, Json, Reply, Session, events, items, text, wire};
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
    ("next", |session, arguments| step(session, arguments, StepKind::Over, StepKind::InstructionOver)),
    ("stepIn", |session, arguments| step(session, arguments, StepKind::Into, StepKind::Instruction)),
    ("stepOut", |session, arguments| resume(session, arguments, Motion::Finish)),
    ("pause", |session, _| {
        session.debugger.engine.interrupt(session.debugger.scope, true);
        Ok(Json::Null)
    }),
    ("terminate", terminate),
    ("disconnect", disconnect),
];

pub enum Start {
    Run {
        stop_in_main: bool,
    },
    /// The process or core file is there already, stopped.
    Show,
}

fn initialize(session: &mut Session, _: &Json) -> Reply {
    session.afterwards.push(("initialized", Json::Null));
    let filters =
        crate::breakpoints::EXCEPTION_FILTERS.map(|(filter, label)| json!({ "filter": filter, "label": label }));
    let mut capabilities = json!({ "exceptionBreakpointFilters": filters, "supportTerminateDebuggee": true });
    let supported = "ConfigurationDoneRequest FunctionBreakpoints ConditionalBreakpoints HitConditionalBreakpoints LogPoints \
        InstructionBreakpoints DataBreakpoints EvaluateForHovers SetVariable SetExpression CompletionsRequest ReadMemoryRequest \
        WriteMemoryRequest DisassembleRequest SteppingGranularity TerminateRequest DelayedStackTraceLoading ValueFormattingOptions \
        ModulesRequest";
    supported.split_whitespace().for_each(|name| capabilities[format!("supports{name}")] = true.into());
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
        &items(arguments, "args").iter().filter_map(Json::as_str).map(Into::into).collect::<Vec<_>>(),
    );
    let setup = &mut session.debugger.inferior_mut().setup;
    (setup.directory, setup.terminal) =
        (arguments["cwd"].as_str().unwrap_or_default().into(), wire::open_program_terminal()?);
    let variables = arguments["env"].as_object().into_iter().flatten();
    setup.environment.extend(variables.filter_map(|(name, value)| Some((name.into(), value.as_str()?.into()))));
    let stop_in_main = ["stopOnEntry", "stopAtBeginningOfMainSubprogram"].iter().any(|name| arguments[name] == true);
    session.start = Some(Start::Run { stop_in_main });
    begin(session).map(|()| Json::Null)
}

fn attach(session: &mut Session, arguments: &Json) -> Reply {
    load(session, arguments)?;
    match (arguments["coreFile"].as_str(), &arguments["pid"]) {
        (Some(core), _) => session.debugger.open_core(Path::new(core))?,
        (None, Json::Null) => bail!("The request needs a \"pid\" or a \"coreFile\"."),
        (None, pid) => _ = session.command(&format!("attach {}", pid.to_string().trim_matches('"')))?,
    }
    session.start = Some(Start::Show);
    begin(session).map(|()| Json::Null)
}

/// Clients send the launch before or after their breakpoints, so the program starts when both have come.
fn begin(session: &mut Session) -> Result {
    match session.start.take_if(|_| session.configured) {
        Some(Start::Run { stop_in_main }) => {
            if stop_in_main {
                session.command("tbreak -qualified main")?;
            }
            let (engine, id) = (&mut session.debugger.engine, session.debugger.scope.inferior);
            session.debugger.scope = Scope::of_lane(engine.launch(id)?, 0);
            engine.resume_process(id)?;
        }
        Some(Start::Show) => session.afterwards.push(("stopped", events::stopped(&session.debugger, "pause"))),
        None => {}
    }
    Ok(())
}

fn resume(session: &mut Session, arguments: &Json, motion: Motion) -> Reply {
    let scope = session
        .thread_scope(arguments)
        .or_else(|error| if motion == Motion::Continue { Ok(session.debugger.scope) } else { Err(error) })?;
    session.debugger.engine.resume(scope, motion)?;
    session.debugger.scope = scope;
    session.forget_handles();
    Ok(Json::Null)
}

fn step(session: &mut Session, arguments: &Json, by_line: StepKind, by_instruction: StepKind) -> Reply {
    resume(
        session,
        arguments,
        Motion::Step(if arguments["granularity"] == "instruction" { by_instruction } else { by_line }),
    )
}

fn live_inferiors(session: &Session) -> Vec<wb_engine::InferiorId> {
    session.debugger.engine.inferiors().filter(|inferior| inferior.is_live()).map(|inferior| inferior.id).collect()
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
