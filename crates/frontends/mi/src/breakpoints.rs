//! `-break-*`, `-dprintf-insert` and `-catch-*`.

use crate::console::Wire;
use crate::record::{Field, address, list, quoted};
use crate::{Handler, Reply, Request, Session, Tuple, threads};

use wb_commands::breakpoints::{disposition_name, location_text, shown_sites, type_name, what};
use wb_commands::{Debugger, Result};
use wb_engine::breakpoint::{Breakpoint, Catch, Disposition, Kind, Site};
use wb_target::WatchKind;

pub const COMMANDS: &[(&str, Handler)] = &[
    ("break-insert", |it, request| insert(it, request, false)),
    ("dprintf-insert", |it, request| insert(it, request, true)),
    ("break-watch", watch),
    ("break-list", |it, _| table(it, None)),
    ("break-info", |it, request| {
        table(it, request.arguments.first().and_then(|number| number.parse().ok()))
    }),
    ("break-delete", |it, request| change(it, &format!("delete {}", request.raw))),
    ("break-enable", |it, request| change(it, &format!("enable {}", request.raw))),
    ("break-disable", |it, request| change(it, &format!("disable {}", request.raw))),
    ("break-after", |it, request| change(it, &format!("ignore {}", request.raw))),
    ("break-condition", condition),
    ("break-commands", commands),
    ("fix-multi-location-breakpoint-output", |it, _| mend(it, |wire| &wire.nests_locations)),
    ("fix-breakpoint-script-output", |it, _| mend(it, |wire| &wire.lists_scripts)),
    ("catch-load", |it, request| catch(it, request, "load")),
    ("catch-unload", |it, request| catch(it, request, "unload")),
    ("catch-throw", |it, request| catch(it, request, "throw")),
    ("catch-rethrow", |it, request| catch(it, request, "rethrow")),
    ("catch-catch", |it, request| catch(it, request, "catch")),
    ("catch-hiperr", |it, request| catch(it, request, "hiperr")),
];

fn yes_no(flag: bool) -> &'static str {
    if flag { "y" } else { "n" }
}

fn place(debugger: &Debugger, site: &Site) -> Tuple {
    let (function, position) = (site.place.function.as_ref(), site.place.position.as_ref());
    let symbol = debugger.engine.inferior(site.inferior).ok().filter(|_| position.is_none());
    let symbol = symbol.map(|it| {
        wb_commands::disassembly::symbolic(&it.program, site.place.address).trim().to_owned()
    });
    tuple! { "addr" => address(site.place.address), "func" => function.filter(|_| position.is_some()).map(|it| it.signature()), "at" => symbol }
        .and(crate::stack::source_fields(debugger, position))
        .with("thread-groups", list([format!("i{}", site.inferior)]))
}

/// A breakpoint as `bkpt={...}`. Version 2 puts its locations after that, and later ones inside.
fn record(wire: &Wire, debugger: &Debugger, breakpoint: &Breakpoint) -> Tuple {
    let disposition = disposition_name(breakpoint);
    let (what, number) = (what(breakpoint), breakpoint.number);
    let (sites, lists_sites) = shown_sites(breakpoint);
    let (original, script) = match &breakpoint.kind {
        Kind::Watch(watchpoint) => (Some(watchpoint.text.clone()), breakpoint.commands.clone()),
        Kind::Catch(Catch::ApiError) => {
            (Some("-function __hipOnError".into()), breakpoint.commands.clone())
        }
        Kind::Catch(_) => (None, breakpoint.commands.clone()),
        Kind::Print { arguments, .. } => {
            (Some(location_text(breakpoint)), vec![format!("printf {arguments}")])
        }
        Kind::Code { .. } | Kind::Autostep { .. } => {
            (Some(location_text(breakpoint)), breakpoint.commands.clone())
        }
    };
    let location = match (&breakpoint.kind, sites) {
        (Kind::Catch(catch), _) => {
            let words = wb_commands::breakpoints::command_words(catch);
            let (kind, pattern) =
                words.split_once(' ').map_or((&*words, None), |(kind, rest)| (kind, Some(rest)));
            let fields = tuple! { "what" => what.as_ref().and_then(|it| it.lines().next()), "catch-type" => kind };
            match catch {
                Catch::Exception { .. } => fields.with("regexp", pattern),
                Catch::ApiError => fields,
                _ => fields.with("thread-groups", list([format!("i{}", debugger.scope.inferior)])),
            }
        }
        (Kind::Watch(watchpoint), _) => {
            tuple! { "what" => what, "thread-groups" => list([format!("i{}", watchpoint.inferior)]) }
        }
        (_, []) => tuple! { "addr" => "<PENDING>", "pending" => location_text(breakpoint) },
        (_, [site]) if !lists_sites => place(debugger, site),
        _ => tuple! { "addr" => "<MULTIPLE>" },
    };
    let thread = breakpoint
        .thread
        .and_then(|key| debugger.engine.thread(key).ok())
        .map(|thread| thread.global);
    let restriction = tuple! { "thread" => thread, "lane" => breakpoint.lane, "inferior" => breakpoint.inferior.map(|id| id.0) };
    let script = (!script.is_empty()).then(|| match wire.lists_scripts.get() {
        true => list(script),
        false => {
            Field::Tuple(script.iter().fold(Tuple::default(), |lines, line| lines.with("", line)))
        }
    });
    let mut fields = tuple! { "number" => number, "type" => type_name(breakpoint), "disp" => disposition, "enabled" => yes_no(breakpoint.enabled) }
        .and(location)
        .with("cond", breakpoint.condition.as_ref())
        .and(restriction.clone())
        .and(tuple! {
            "times" => breakpoint.hits,
            "ignore" => Some(breakpoint.ignore_count).filter(|&count| count > 0),
            "script" => script,
            "original-location" => original,
        });
    let locations = sites.iter().enumerate().filter(|_| lists_sites).map(|(index, site)| {
        let enabled = if site.condition_error.is_some() { "N" } else { yes_no(site.enabled) };
        tuple! { "number" => format!("{number}.{}", index + 1), "enabled" => enabled }
            .and(place(debugger, site))
            .and(restriction.clone())
    });
    if !wire.nests_locations.get() {
        return locations.fold(tuple! { "bkpt" => fields }, |all, location| all.with("", location));
    }
    if lists_sites {
        fields = fields.with("locations", list(locations));
    }
    tuple! { "bkpt" => fields }
}

/// Notes the breakpoints as they are now. Gives each that has changed since they were last noted,
/// as it was and as it is.
pub fn note_changes(wire: &Wire, debugger: &Debugger) -> Vec<(u32, Option<Tuple>, Option<Tuple>)> {
    let (engine, mut noted) = (&debugger.engine, wire.breakpoints.borrow_mut());
    let revision = wire.breakpoint_revision.replace(engine.breakpoint_revision());
    let changes = engine.breakpoints_changed_since(revision).into_iter().filter_map(|number| {
        let now = engine.breakpoint(number).ok().map(|it| record(wire, debugger, it));
        let before = match &now {
            Some(now) => noted.insert(number, now.clone()),
            None => noted.remove(&number),
        };
        (before != now).then_some((number, before, now))
    });
    changes.collect()
}

/// The client knows what it asked for, so there are no notifications.
fn change(session: &mut Session, line: &str) -> Reply {
    let reply = session.quietly(line);
    note_changes(&session.wire, session.debugger);
    reply
}

fn mend(session: &mut Session, form: fn(&Wire) -> &std::cell::Cell<bool>) -> Reply {
    form(&session.wire).set(true);
    session.wire.breakpoint_revision.set(0);
    change(session, "")
}

/// Runs a command that makes one breakpoint, and gives its number.
fn create(session: &mut Session, line: &str) -> Result<u32> {
    let before = session.debugger.engine.last_breakpoint_number();
    change(session, line)?;
    let number = session.debugger.engine.last_breakpoint_number();
    if number == before { bail!("No breakpoint was made.") } else { Ok(number) }
}

fn edited(session: &mut Session, number: u32, edit: impl FnOnce(&mut Breakpoint)) -> Reply {
    session.debugger.engine.edit_breakpoint(number, edit)?;
    change(session, "")?;
    Ok(session.wire.breakpoints.borrow().get(&number).cloned().unwrap_or_default())
}

fn insert(session: &mut Session, request: &Request, prints: bool) -> Reply {
    let explicit = ["--source", "--function", "--label", "--line"];
    let options = request.options(
        &["-t", "-h", "-f", "-d", "--qualified", "--force-condition"],
        &[&explicit[..], &["-c", "-i", "-p", "-g"]].concat(),
    )?;
    let parts = explicit.iter().filter_map(|option| {
        Some(format!("{} {} ", &option[1..], wb_engine::location::quoted(options.value(option)?)))
    });
    let (mut location, mut rest) = (parts.collect::<String>(), options.rest);
    if location.is_empty() {
        let [first, after @ ..] = rest else { bail!("-{}: Missing <location>", request.name) };
        (location, rest) = (first.clone(), after);
    } else if explicit[1..].iter().all(|option| !options.has(option)) {
        bail!("-{}: --source option requires --function, --label, or --line", request.name);
    } else if !prints && !rest.is_empty() {
        bail!("-break-insert: Garbage following explicit location");
    }
    let location =
        format!("{}{location}", if options.has("--qualified") { "-qualified " } else { "" });
    let (spec, garbage) = session.debugger.parse_location(&location)?;
    if !garbage.trim().is_empty() {
        bail!("Garbage '{}' at end of location", garbage.trim());
    }
    let mut breakpoint = Breakpoint::new(match rest {
        [format, values @ ..] if prints => Kind::Print {
            spec,
            arguments: [quoted(format)].iter().chain(values).cloned().collect::<Vec<_>>().join(","),
        },
        [] if prints => bail!("-dprintf-insert: Missing <format>"),
        [] => Kind::Code { spec, hardware: options.has("-h") },
        _ => bail!("-break-insert: Garbage following <location>"),
    });
    if let Some(id) = options.value("-p") {
        let Ok(key) = threads::by_global_id(session.debugger, id) else {
            bail!("Unknown thread {id}.")
        };
        breakpoint.thread = Some(key);
    }
    breakpoint.inferior =
        options.value("-g").map(|group| session.inferior_named(group)).transpose()?;
    breakpoint.ignore_count = options.value("-i").map(str::parse).transpose()?.unwrap_or(0);
    (breakpoint.condition, breakpoint.enabled) =
        (options.value("-c").map(str::to_owned), !options.has("-d"));
    if options.has("-t") {
        breakpoint.disposition = Disposition::Delete;
    }
    let pending = session.debugger.options.pending_breakpoints.replace(options.has("-f"));
    let force = options.has("--force-condition");
    let (_, placed) =
        session.debugger.capture(|debugger| debugger.place_breakpoint(breakpoint, force).map(drop));
    session.debugger.options.pending_breakpoints = pending;
    placed?;
    edited(session, session.debugger.engine.last_breakpoint_number(), |_| {})
}

fn watch(session: &mut Session, request: &Request) -> Reply {
    let options = request.options(&["-r", "-a"], &[])?;
    let [expression] = options.rest else { bail!("-break-watch: Missing <expression>") };
    let (command, name) = match (options.has("-r"), options.has("-a")) {
        (true, _) => (WatchKind::Read, "hw-rwpt"),
        (_, true) => (WatchKind::Access, "hw-awpt"),
        _ => (WatchKind::Write, "wpt"),
    };
    let number =
        create(session, &format!("{}watch {expression}", ["", "r", "a"][command as usize]))?;
    Ok(Tuple::default().with(name, tuple! { "number" => number, "exp" => expression }))
}

fn catch(session: &mut Session, request: &Request, kind: &str) -> Reply {
    let options = request.options(&["-t", "-d"], &["-r", "-c"])?;
    let pattern =
        options.value("-r").or(options.rest.first().map(String::as_str)).unwrap_or_default();
    let condition =
        options.value("-c").map(|condition| format!(" if {condition}")).unwrap_or_default();
    let number = create(
        session,
        &format!("{}catch {kind} {pattern}{condition}", if options.has("-t") { "t" } else { "" }),
    )?;
    edited(session, number, |breakpoint| breakpoint.enabled = !options.has("-d"))
}

fn condition(session: &mut Session, request: &Request) -> Reply {
    let options = request.options(&["--force"], &[])?;
    if options.rest.is_empty() {
        bail!("-break-condition: Missing the <number> argument");
    }
    let force = if options.has("--force") { "-force" } else { "" };
    let line = format!("condition {force} {}", options.rest.join(" "));
    // What it has to say of each location is for the user to see.
    let result = session.debugger.run_lines(vec![line]);
    change(session, "")?;
    result.map(|()| Tuple::default()).map_err(|(_, error)| error)
}

fn commands(session: &mut Session, request: &Request) -> Reply {
    let [number, lines @ ..] = &request.arguments[..] else {
        return request.usage("NUMBER [COMMAND...]");
    };
    edited(session, number.parse()?, |breakpoint| breakpoint.commands = lines.to_vec())
        .map(|_| Tuple::default())
}

fn table(session: &mut Session, only: Option<u32>) -> Reply {
    let rows = session
        .debugger
        .engine
        .breakpoints()
        .map(|it| (it.number, record(&session.wire, session.debugger, it)))
        .filter(|(number, _)| only.is_none_or(|only| only == *number));
    let rows: Vec<Tuple> = rows.map(|(_, row)| row).collect();
    let columns = [
        (7, "number", "Num"),
        (14, "type", "Type"),
        (4, "disp", "Disp"),
        (3, "enabled", "Enb"),
        (18, "addr", "Address"),
        (40, "what", "What"),
    ];
    let header = columns.map(|(width, name, heading)| {
        tuple! { "width" => width, "alignment" => if name == "what" { 2 } else { -1 }, "col_name" => name, "colhdr" => heading }
    });
    let table = tuple! { "nr_rows" => rows.len(), "nr_cols" => columns.len(), "hdr" => list(header), "body" => Field::Results(rows.iter().cloned().fold(Tuple::default(), Tuple::and)) };
    Ok(tuple! { "BreakpointTable" => table })
}
