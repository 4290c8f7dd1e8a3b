//! `-exec-*` and `-target-*`. The records come from the events.

use crate::{Exchange, Handler, Reply, Request, Tuple, done};
use wb_commands::{Debugger, Result};
use wb_engine::{Selection, StepKind};
use wb_session::{Movement, Resume, Start, StopAt, Wait};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("exec-run", run),
    ("exec-continue", go_on),
    ("exec-next", |it, request| step(it, request, StepKind::Over)),
    ("exec-step", |it, request| step(it, request, StepKind::Into)),
    ("exec-next-instruction", |it, request| step(it, request, StepKind::InstructionOver)),
    ("exec-step-instruction", |it, request| step(it, request, StepKind::Instruction)),
    ("exec-finish", |it, request| resume(it, request, Movement::Finish)),
    ("exec-until", until),
    ("exec-jump", jump),
    ("exec-return", pop_frame),
    ("exec-interrupt", interrupt),
    ("exec-abort", abort),
    ("exec-arguments", |it, request| it.debugger.set_setting("args", &request.raw).and(done())),
    ("target-attach", attach),
    ("target-select", select_target),
    ("target-detach", detach),
    ("target-disconnect", detach),
];

fn wait_mode(debugger: &Debugger) -> Wait {
    if debugger.interfaces.asynchronous { Wait::Background } else { Wait::Foreground }
}

/// Whether `--reverse` is given, and the other arguments.
fn split_reverse(request: &Request) -> (bool, String) {
    match &request.arguments[..] {
        [first, rest @ ..] if first == "--reverse" => (true, rest.join(" ")),
        all => (false, all.join(" ")),
    }
}

fn resume(exchange: &mut Exchange, request: &Request, movement: Movement) -> Reply {
    let (in_reverse, _) = split_reverse(request);
    exchange.debugger.resume(Resume {
        movement,
        in_reverse,
        wait: wait_mode(exchange.debugger),
    })?;
    exchange.debugger.run_due_commands()?;
    done()
}

fn start(debugger: &mut Debugger, stop_at: Option<StopAt>, wait: Wait) -> Result {
    let prepared = debugger.session.prepare_start(Start { stop_at, record: false, wait })?;
    debugger.show_events();
    if let Some(number) = prepared.main_breakpoint() {
        debugger.announce_breakpoint(number)?;
    }
    debugger.session.start(prepared)?;
    debugger.wait_for_stop()
}

fn run(exchange: &mut Exchange, request: &Request) -> Reply {
    let debugger = &mut *exchange.debugger;
    let stop_at = request.options(&["--start"], &[])?.has("--start").then_some(StopAt::Main);
    let selected = debugger.session.selection().inferior;
    let others = debugger
        .session
        .engine()
        .inferiors()
        .filter(|it| request.all && it.id != selected && it.executable.is_some());
    for id in others.map(|inferior| inferior.id).collect::<Vec<_>>() {
        debugger.with_selection(Selection::of_inferior(id), |it| {
            start(it, stop_at, Wait::Background)
        })?;
    }
    start(debugger, stop_at, wait_mode(debugger))?;
    debugger.run_due_commands()?;
    done()
}

/// The threads of the group that a request names, if in this mode they run and stop one by one.
fn threads_of_group(
    debugger: &mut Debugger,
    request: &Request,
    running: bool,
) -> Result<Option<Vec<Selection>>> {
    let live = debugger.session.engine().inferiors().filter(|it| it.is_live()).count();
    if request.group.is_none() || !debugger.session.engine().is_non_stop() || live < 2 {
        return Ok(None);
    }
    debugger.session.refresh_waves()?;
    let engine = debugger.session.engine();
    let threads = engine
        .threads_of(debugger.session.selection().inferior)
        .filter(|it| it.is_running() == running);
    Ok(Some(threads.map(|it| engine.selection_of(it.key)).collect()))
}

fn go_on(exchange: &mut Exchange, request: &Request) -> Reply {
    if let Some(stopped) = threads_of_group(exchange.debugger, request, false)? {
        for selection in stopped {
            let request = Resume::new(Movement::Continue, Wait::Background);
            exchange
                .debugger
                .with_selection(selection, |debugger| Ok(debugger.session.resume(request)?))?;
        }
        return done();
    }
    let all = (request.all || request.group.is_some())
        && exchange.debugger.session.engine().is_non_stop();
    resume(exchange, request, if all { Movement::ContinueAll } else { Movement::Continue })
}

fn step(exchange: &mut Exchange, request: &Request, kind: StepKind) -> Reply {
    let count = match split_reverse(request).1.as_str() {
        "" => 1,
        count => exchange.debugger.session.evaluate_integer(count)?.max(0) as u64,
    };
    resume(exchange, request, Movement::Step { kind, count })
}

fn until(exchange: &mut Exchange, request: &Request) -> Reply {
    let movement = match request.arguments.join(" ").as_str() {
        "" => Movement::Step { kind: StepKind::Forward, count: 1 },
        text => Movement::Reach {
            location: exchange.debugger.parse_destination(text)?,
            this_frame: true,
        },
    };
    resume(exchange, request, movement)
}

fn jump(exchange: &mut Exchange, request: &Request) -> Reply {
    if request.arguments.is_empty() {
        bail!("Argument required (starting address).");
    }
    let location = exchange.debugger.parse_destination(&request.arguments.join(" "))?;
    let address = exchange.debugger.session.jump_target(&location)?.address;
    resume(exchange, request, Movement::Jump { address })
}

fn selected_frame(debugger: &mut Debugger) -> Reply {
    Ok(tuple!["frame" = crate::stack::frame(debugger, debugger.session.selection(), true, true)])
}

fn pop_frame(exchange: &mut Exchange, request: &Request) -> Reply {
    let prepared = exchange.debugger.session.prepare_return(&request.arguments.join(" "))?;
    exchange.debugger.session.force_return(prepared)?;
    selected_frame(exchange.debugger)
}

fn interrupt(exchange: &mut Exchange, request: &Request) -> Reply {
    let Some(running) = threads_of_group(exchange.debugger, request, true)? else {
        exchange.debugger.session.interrupt(request.all || request.group.is_some());
        return done();
    };
    for selection in running {
        exchange.debugger.with_selection(selection, |debugger| {
            debugger.session.interrupt(false);
            Ok(())
        })?;
    }
    done()
}

fn abort(exchange: &mut Exchange, _: &Request) -> Reply {
    if !exchange.debugger.inferior().is_live() {
        return Err(wb_session::Error::not_running().into());
    }
    exchange.debugger.session.give_up_process()?;
    done()
}

fn select_target(exchange: &mut Exchange, request: &Request) -> Reply {
    // The arguments are those of the user's own `target` command.
    exchange.quietly(|debugger| debugger.execute(&format!("target {}", request.raw)))?;
    selected_frame(exchange.debugger)
}

fn attach(exchange: &mut Exchange, request: &Request) -> Reply {
    let debugger = &mut *exchange.debugger;
    let (pid, in_background) =
        request.raw.strip_suffix('&').map_or((&*request.raw, false), |pid| (pid.trim(), true));
    debugger.attach(wb_commands::parse_pid(pid)?)?;
    if in_background {
        return debugger
            .resume(Resume::new(Movement::ContinueProcess, Wait::Background))
            .and(done());
    }
    debugger.report_attached_threads();
    let id = debugger.thread().map(|thread| thread.global);
    let stop = tuple![
        "frame" = crate::stack::frame(debugger, debugger.session.selection(), false, true),
        "thread-id" = id
    ];
    let stop: Tuple = if debugger.session.engine().is_non_stop() {
        stop.with("stopped-threads", crate::record::list(id))
    } else {
        stop.with("stopped-threads", "all")
    };
    exchange.wire.send(&stop.record("*stopped"));
    done()
}

fn detach(exchange: &mut Exchange, request: &Request) -> Reply {
    let id = match request.arguments.first() {
        None => exchange.debugger.session.selection().inferior,
        Some(group) if group.starts_with('i') => exchange.inferior_named(group)?,
        Some(pid) => {
            match exchange
                .debugger
                .session
                .engine()
                .inferiors()
                .find(|it| it.pid().is_some_and(|own| own.to_string() == *pid))
            {
                Some(inferior) => inferior.id,
                None => bail!("Thread group is empty"),
            }
        }
    };
    exchange.debugger.session.detach(id)?;
    exchange.debugger.session.select(Selection::of_inferior(id));
    done()
}
