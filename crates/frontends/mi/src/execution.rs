//! `-exec-*` and `-target-*`. Each is the command line's own command; the records come from the
//! events.

use crate::{Handler, Reply, Request, Session, Tuple};
use wb_commands::Result;
use wb_engine::{Motion, Scope};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("exec-run", run),
    ("exec-continue", go_on),
    ("exec-next", |it, request| forward(it, request, "next")),
    ("exec-step", |it, request| forward(it, request, "step")),
    ("exec-next-instruction", |it, request| forward(it, request, "nexti")),
    ("exec-step-instruction", |it, request| forward(it, request, "stepi")),
    ("exec-finish", |it, request| forward(it, request, "finish")),
    ("exec-until", |it, request| forward(it, request, "until")),
    ("exec-jump", |it, request| forward(it, request, "jump")),
    ("exec-return", pop_frame),
    ("exec-interrupt", interrupt),
    ("exec-abort", |it, _| it.quietly("kill")),
    ("exec-arguments", |it, request| it.quietly(&format!("set args {}", request.raw))),
    ("target-attach", attach),
    ("target-select", select_target),
    ("target-detach", detach),
    ("target-disconnect", detach),
];

fn resume(session: &mut Session, command: &str, arguments: &str) -> Reply {
    let background = if session.debugger.interfaces.asynchronous { "&" } else { "" };
    let line = format!("{command} {arguments}{background}");
    session.debugger.run_lines(vec![line]).map_err(|(_, error)| error)?;
    Ok(Tuple::default())
}

fn run(session: &mut Session, request: &Request) -> Reply {
    let command = if request.options(&["--start"], &[])?.has("--start") { "start" } else { "run" };
    let selected = session.debugger.scope.inferior;
    let others = session
        .debugger
        .engine
        .inferiors()
        .filter(|it| request.all && it.id != selected && it.executable.is_some());
    for id in others.map(|inferior| inferior.id).collect::<Vec<_>>() {
        session.debugger.with_scope(Scope::of_inferior(id), |debugger| {
            debugger.execute(&format!("{command} &"))
        })?;
    }
    resume(session, command, "")
}

/// The threads of the group that a request names, if in this mode they run and stop one by one.
fn threads_of_group(
    session: &mut Session,
    request: &Request,
    running: bool,
) -> Result<Option<Vec<Scope>>> {
    let (engine, id) = (&mut session.debugger.engine, session.debugger.scope.inferior);
    if request.group.is_none()
        || !engine.is_non_stop()
        || engine.inferiors().filter(|it| it.is_live()).count() < 2
    {
        return Ok(None);
    }
    engine.refresh_waves()?;
    Ok(Some(
        engine
            .threads_of(id)
            .filter(|it| it.is_running() == running)
            .map(|it| engine.scope_of(it.key))
            .collect(),
    ))
}

fn go_on(session: &mut Session, request: &Request) -> Reply {
    if let Some(stopped) = threads_of_group(session, request, false)? {
        stopped
            .into_iter()
            .try_for_each(|scope| session.debugger.engine.resume(scope, Motion::Continue))?;
        return Ok(Tuple::default());
    }
    let all = (request.all || request.group.is_some()) && session.debugger.engine.is_non_stop();
    forward(session, request, if all { "continue -a" } else { "continue" })
}

fn select_target(session: &mut Session, request: &Request) -> Reply {
    session.quietly(&format!("target {}", request.raw))?;
    let scope = session.debugger.scope;
    Ok(tuple! { "frame" => crate::stack::frame(session.debugger, scope, true, true) })
}

fn forward(session: &mut Session, request: &Request, command: &str) -> Reply {
    match &request.arguments[..] {
        [first, rest @ ..] if first == "--reverse" => {
            resume(session, &format!("reverse-{command}"), &rest.join(" "))
        }
        all => resume(session, command, &all.join(" ")),
    }
}

fn pop_frame(session: &mut Session, request: &Request) -> Reply {
    session.quietly(&format!("return {}", request.arguments.join(" ")))?;
    let scope = session.debugger.scope;
    Ok(tuple! { "frame" => crate::stack::frame(session.debugger, scope, true, true) })
}

fn interrupt(session: &mut Session, request: &Request) -> Reply {
    match threads_of_group(session, request, true)? {
        Some(running) => {
            running.into_iter().for_each(|scope| session.debugger.engine.interrupt(scope, false))
        }
        None => session
            .debugger
            .engine
            .interrupt(session.debugger.scope, request.all || request.group.is_some()),
    }
    Ok(Tuple::default())
}

fn attach(session: &mut Session, request: &Request) -> Reply {
    session.quietly(&format!("attach {}", request.raw))?;
    let (scope, id) =
        (session.debugger.scope, session.debugger.thread().map(|thread| thread.global));
    let frame = crate::stack::frame(session.debugger, scope, false, true);
    let stop = tuple! { "frame" => frame, "thread-id" => id };
    let stop = if session.debugger.engine.is_non_stop() {
        stop.with("stopped-threads", crate::record::list(id))
    } else {
        stop.with("stopped-threads", "all")
    };
    session.wire.send(&stop.record("*stopped"));
    Ok(Tuple::default())
}

fn detach(session: &mut Session, request: &Request) -> Reply {
    let id = match request.arguments.first() {
        None => session.debugger.scope.inferior,
        Some(group) if group.starts_with('i') => session.inferior_named(group)?,
        Some(pid) => {
            match session
                .debugger
                .engine
                .inferiors()
                .find(|it| it.pid().is_some_and(|own| own.to_string() == *pid))
            {
                Some(inferior) => inferior.id,
                None => bail!("Thread group is empty"),
            }
        }
    };
    session.debugger.scope = if id == session.debugger.scope.inferior {
        session.debugger.scope
    } else {
        Scope::of_inferior(id)
    };
    session.quietly("detach")
}
