//! Threads and thread groups. MI knows a thread by its global number.

use crate::record::list;
use crate::{Exchange, Handler, Reply, Request, Tuple, stack};
use wb_commands::{Debugger, Result};
use wb_engine::{Selection, ThreadKey};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("thread-info", info),
    ("thread-list-ids", list_ids),
    ("thread-select", select),
    ("list-thread-groups", groups),
    ("add-inferior", add_inferior),
    ("remove-inferior", remove_inferior),
];

pub fn by_global_id(debugger: &mut Debugger, text: &str) -> Result<ThreadKey> {
    let found = match text.parse() {
        Ok(global) => debugger.session.find_thread(global)?,
        Err(_) => None,
    };
    match found {
        Some(key) => Ok(key),
        None => bail!("Invalid thread id: {text}"),
    }
}

/// The selected lane, on a wave, and the selected frame.
pub fn selection(debugger: &mut Debugger) -> Tuple {
    let selection = debugger.session.selection();
    let lane = debugger.thread().filter(|thread| thread.is_wave()).map(|_| selection.lane);
    let is_stopped = debugger.thread().is_some_and(|thread| !thread.is_running());
    tuple![
        "lane-id" = lane,
        "frame" = is_stopped.then(|| stack::frame(debugger, selection, true, true))
    ]
}

fn describe(
    debugger: &mut Debugger,
    wanted: impl Fn(&wb_engine::Thread) -> bool,
) -> Result<crate::record::Field> {
    debugger.session.refresh_waves()?;
    let keys: Vec<ThreadKey> = debugger
        .session
        .engine()
        .threads()
        .filter(|thread| wanted(thread))
        .map(|thread| thread.key)
        .collect();
    debugger.session.engine().prefetch_frames(&keys);
    Ok(list(keys.into_iter().map(|key| {
        let thread = debugger.session.engine().thread(key).ok()?;
        let head = tuple![
            "id" = thread.global,
            "target-id" = thread.label(),
            "name" = debugger.session.engine().thread_name(thread)
        ];
        let running = thread.is_running();
        let selection = debugger.session.engine().selection_of(key);
        let frame = if running { None } else { stack::frame(debugger, selection, true, true) };
        Some(
            head.and(tuple![
                "frame" = frame,
                "state" = if running { "running" } else { "stopped" }
            ]),
        )
    })))
}

fn info(exchange: &mut Exchange, request: &Request) -> Reply {
    let only = request.arguments.first();
    let threads = describe(exchange.debugger, |thread| {
        only.is_none_or(|id| id.parse() == Ok(thread.global))
    })?;
    let current =
        if only.is_none() { exchange.debugger.thread().map(|thread| thread.global) } else { None };
    Ok(tuple!["threads" = threads, "current-thread-id" = current])
}

fn list_ids(exchange: &mut Exchange, _: &Request) -> Reply {
    exchange.debugger.session.refresh_waves()?;
    let ids = exchange
        .debugger
        .session
        .engine()
        .threads()
        .fold(Tuple::default(), |ids, thread| ids.with("thread-id", thread.global));
    let current = exchange.debugger.thread().map(|thread| thread.global);
    let count = ids.0.len();
    Ok(tuple!["thread-ids" = ids, "current-thread-id" = current, "number-of-threads" = count])
}

fn select(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&[], &["-l"])?;
    let debugger = &mut *exchange.debugger;
    let [id] = options.rest else { bail!("-thread-select: USAGE: threadnum.") };
    let Ok(key) = by_global_id(debugger, id) else { bail!("Thread ID {id} not known.") };
    let lane =
        options.value("-l").map(|lane| debugger.session.evaluate_lane(key, lane)).transpose()?;
    let kept = if debugger.session.selection().thread == Some(key) {
        debugger.session.selection()
    } else {
        debugger.session.engine().selection_of(key)
    };
    debugger.session.select_lane(lane.map_or(kept, |lane| Selection::of_lane(key, lane)))?;
    Ok(tuple!["new-thread-id" = id].and(selection(debugger)))
}

fn groups(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&["--available"], &["--recurse"])?;
    if options.has("--available") {
        return crate::processes::available(options.rest);
    }
    if let [group] = options.rest {
        let id = exchange.inferior_named(group)?;
        return Ok(tuple![
            "threads" = describe(exchange.debugger, |thread| thread.key.inferior == id)?
        ]);
    }
    let mut groups = Vec::new();
    let mut ids = options
        .rest
        .iter()
        .map(|group| exchange.inferior_named(group))
        .collect::<Result<Vec<_>>>()?;
    if ids.is_empty() {
        ids.extend(exchange.debugger.session.engine().inferiors().map(|inferior| inferior.id));
    }
    for id in ids {
        let inferior = exchange.debugger.session.engine().inferior(id)?;
        let code = match inferior.last_exit {
            Some(wb_target::Exit::Code(code)) => Some(crate::events::octal(code)),
            _ => None,
        };
        let executable = inferior.executable.as_ref().map(wb_sys::text::from_os);
        let group = tuple![
            "id" = format!("i{id}"),
            "type" = "process",
            "pid" = inferior.pid(),
            "exit-code" = code,
            "executable" = executable
        ];
        let threads = (options.value("--recurse") == Some("1"))
            .then(|| describe(exchange.debugger, |it| it.key.inferior == id));
        groups.push(group.with("threads", threads.transpose()?));
    }
    Ok(tuple!["groups" = list(groups)])
}

fn add_inferior(exchange: &mut Exchange, request: &Request) -> Reply {
    let is_connected = !request.options(&["--no-connection"], &[])?.has("--no-connection")
        && exchange.debugger.inferior().is_live();
    let id = exchange.debugger.session.add_inferior();
    exchange.debugger.announce_inferior(id, is_connected);
    let connection = is_connected.then(|| tuple!["number" = 1, "name" = "native"]);
    Ok(tuple!["inferior" = format!("i{id}"), "connection" = connection])
}

fn remove_inferior(exchange: &mut Exchange, request: &Request) -> Reply {
    let [group] = &request.arguments[..] else { return request.usage("THREAD-GROUP") };
    let id = exchange.inferior_named(group)?;
    exchange.debugger.session.remove_inferior(id)?;
    crate::done()
}
