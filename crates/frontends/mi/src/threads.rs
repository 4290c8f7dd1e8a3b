//! Threads and thread groups. MI knows a thread by its global number.

use crate::record::list;
use crate::{Handler, Reply, Request, Session, Tuple, stack};
use wb_commands::{Debugger, Result};
use wb_engine::{Scope, ThreadKey};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("thread-info", info),
    ("thread-list-ids", list_ids),
    ("thread-select", select),
    ("list-thread-groups", groups),
    ("add-inferior", add_inferior),
    ("remove-inferior", remove_inferior),
];

pub fn by_global_id(debugger: &mut Debugger, text: &str) -> Result<ThreadKey> {
    let find = |debugger: &Debugger| {
        debugger
            .engine
            .threads()
            .find(|thread| text.parse() == Ok(thread.global))
            .map(|thread| thread.key)
    };
    if find(debugger).is_none() {
        debugger.engine.refresh_waves()?;
    }
    match find(debugger) {
        Some(key) => Ok(key),
        None => bail!("Invalid thread id: {text}"),
    }
}

/// The selected lane, on a wave, and the selected frame.
pub fn selection(debugger: &mut Debugger) -> Tuple {
    let scope = debugger.scope;
    let lane = debugger.thread().filter(|thread| thread.is_wave()).map(|_| scope.lane);
    let is_stopped = debugger.thread().is_some_and(|thread| !thread.is_running());
    tuple! { "lane-id" => lane, "frame" => stack::frame(debugger, scope, true, true).filter(|_| is_stopped) }
}

fn describe(
    debugger: &mut Debugger,
    wanted: impl Fn(&wb_engine::Thread) -> bool,
) -> Result<crate::record::Field> {
    debugger.engine.refresh_waves()?;
    let keys: Vec<ThreadKey> = debugger
        .engine
        .threads()
        .filter(|thread| wanted(thread))
        .map(|thread| thread.key)
        .collect();
    debugger.engine.prefetch_frames(&keys);
    Ok(list(keys.into_iter().map(|key| {
        let thread = debugger.engine.thread(key).ok()?;
        let head = tuple! { "id" => thread.global, "target-id" => thread.label(), "name" => debugger.engine.thread_name(thread) };
        let (running, scope) = (thread.is_running(), debugger.engine.scope_of(key));
        let frame = if running { None } else { stack::frame(debugger, scope, true, true) };
        Some(head.and(tuple! { "frame" => frame, "state" => if running { "running" } else { "stopped" } }))
    })))
}

fn info(session: &mut Session, request: &Request) -> Reply {
    let only = request.arguments.first();
    let threads =
        describe(session.debugger, |thread| only.is_none_or(|id| id.parse() == Ok(thread.global)))?;
    let current = session.debugger.thread().filter(|_| only.is_none()).map(|thread| thread.global);
    Ok(tuple! { "threads" => threads, "current-thread-id" => current })
}

fn list_ids(session: &mut Session, _: &Request) -> Reply {
    session.debugger.engine.refresh_waves()?;
    let ids = session
        .debugger
        .engine
        .threads()
        .fold(Tuple::default(), |ids, thread| ids.with("thread-id", thread.global));
    let (current, count) = (session.debugger.thread().map(|thread| thread.global), ids.0.len());
    Ok(tuple! { "thread-ids" => ids, "current-thread-id" => current, "number-of-threads" => count })
}

fn select(session: &mut Session, request: &Request) -> Reply {
    let (options, debugger) = (request.options(&[], &["-l"])?, &mut *session.debugger);
    let [id] = options.rest else { bail!("-thread-select: USAGE: threadnum.") };
    let Ok(key) = by_global_id(debugger, id) else { bail!("Thread ID {id} not known.") };
    let lane = options.value("-l").map(|lane| debugger.parse_lane(key, lane)).transpose()?;
    let kept = if debugger.scope.thread == Some(key) {
        debugger.scope
    } else {
        debugger.engine.scope_of(key)
    };
    debugger.scope = lane.map_or(kept, |lane| Scope::of_lane(key, lane));
    debugger.engine.thread_mut(key)?.lane = debugger.scope.lane;
    Ok(tuple! { "new-thread-id" => id }.and(selection(debugger)))
}

fn groups(session: &mut Session, request: &Request) -> Reply {
    let options = request.options(&["--available"], &["--recurse"])?;
    if options.has("--available") {
        return crate::processes::available(options.rest);
    }
    if let [group] = options.rest {
        let id = session.inferior_named(group)?;
        return Ok(
            tuple! { "threads" => describe(session.debugger, |thread| thread.key.inferior == id)? },
        );
    }
    let mut groups = Vec::new();
    let mut ids = options
        .rest
        .iter()
        .map(|group| session.inferior_named(group))
        .collect::<Result<Vec<_>>>()?;
    ids.extend(
        session
            .debugger
            .engine
            .inferiors()
            .map(|inferior| inferior.id)
            .filter(|_| options.rest.is_empty()),
    );
    for id in ids {
        let code =
            session.wire.inferiors.borrow().get(&id).copied().flatten().map(crate::events::octal);
        let inferior = session.debugger.engine.inferior(id)?;
        let executable = inferior.executable.as_ref().map(wb_sys::text::from_os);
        let group = tuple! { "id" => format!("i{id}"), "type" => "process", "pid" => inferior.pid(), "exit-code" => code, "executable" => executable };
        let threads = (options.value("--recurse") == Some("1"))
            .then(|| describe(session.debugger, |it| it.key.inferior == id));
        groups.push(group.with("threads", threads.transpose()?));
    }
    Ok(tuple! { "groups" => list(groups) })
}

fn add_inferior(session: &mut Session, request: &Request) -> Reply {
    let is_connected = !request.options(&["--no-connection"], &[])?.has("--no-connection")
        && session.debugger.inferior().is_live();
    let line = if is_connected { "add-inferior" } else { "add-inferior -no-connection" };
    let (text, result) = session.debugger.capture(|debugger| debugger.execute(line));
    crate::events::announce_inferiors(&session.wire, session.debugger);
    session.debugger.output.write(wb_commands::console::Stream::Output, &text);
    let group =
        session.debugger.engine.inferiors().last().map(|inferior| format!("i{}", inferior.id));
    let connection = is_connected.then(|| tuple! { "number" => 1, "name" => "native" });
    result.map(|()| tuple! { "inferior" => group, "connection" => connection })
}

fn remove_inferior(session: &mut Session, request: &Request) -> Reply {
    let [group] = &request.arguments[..] else { return request.usage("THREAD-GROUP") };
    let id = session.inferior_named(group)?;
    let Some(other) =
        session.debugger.engine.inferiors().map(|it| it.id).find(|&other| other != id)
    else {
        bail!("Cannot remove last inferior")
    };
    session.debugger.engine.remove_inferior(id)?;
    if session.debugger.scope.inferior == id {
        session.debugger.scope = Scope::of_inferior(other);
    }
    Ok(Tuple::default())
}
