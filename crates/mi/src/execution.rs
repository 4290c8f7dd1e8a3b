//! `-exec-*` and `-target-*`. Each is the command line's own command; the records come from the events.

use crate::{Handler, Reply, Request, Session, Tuple};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("exec-run", |it, request| {
        resume(it, if request.options(&["--start"], &[])?.has("--start") { "start" } else { "run" }, "")
    }),
    ("exec-continue", |it, request| {
        let all = (request.all || request.group.is_some()) && it.debugger.engine.is_non_stop();
        forward(it, request, if all { "continue -a" } else { "continue" })
    }),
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
    ("target-detach", detach),
    ("target-disconnect", detach),
];

fn resume(session: &mut Session, command: &str, arguments: &str) -> Reply {
    let background = if session.asynchronous.get() { "&" } else { "" };
    let line = format!("{command} {arguments}{background}");
    session.debugger.run_lines(vec![line]).map_err(|(_, error)| error)?;
    Ok(Tuple::default())
}

fn forward(session: &mut Session, request: &Request, command: &str) -> Reply {
    if request.arguments.first().is_some_and(|first| first == "--reverse") {
        bail!("Target does not support reverse execution.");
    }
    resume(session, command, &request.arguments.join(" "))
}

fn pop_frame(session: &mut Session, request: &Request) -> Reply {
    session.quietly(&format!("return {}", request.arguments.join(" ")))?;
    let scope = session.debugger.scope;
    Ok(tuple! { "frame" => crate::stack::frame(&mut session.debugger, scope, true, true) })
}

fn interrupt(session: &mut Session, request: &Request) -> Reply {
    session.debugger.engine.interrupt(session.debugger.scope, request.all || request.group.is_some());
    Ok(Tuple::default())
}

fn attach(session: &mut Session, request: &Request) -> Reply {
    session.quietly(&format!("attach {}", request.raw))?;
    let (scope, id) = (session.debugger.scope, session.debugger.thread().map(|thread| thread.global));
    let frame = crate::stack::frame(&mut session.debugger, scope, false, true);
    session.wire.send(&tuple! { "frame" => frame, "thread-id" => id, "stopped-threads" => "all" }.record("*stopped"));
    Ok(Tuple::default())
}

fn detach(session: &mut Session, request: &Request) -> Reply {
    let id = match request.arguments.first() {
        None => session.debugger.scope.inferior,
        Some(group) if group.starts_with('i') => session.inferior_named(group)?,
        Some(pid) => {
            match session.debugger.engine.inferiors().find(|it| it.pid().is_some_and(|own| own.to_string() == *pid)) {
                Some(inferior) => inferior.id,
                None => bail!("Thread group is empty"),
            }
        }
    };
    session.quietly(&format!("detach inferiors {id}"))
}
