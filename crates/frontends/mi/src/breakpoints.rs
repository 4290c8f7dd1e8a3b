//! `-break-*`, `-dprintf-insert` and `-catch-*`.

use crate::console::Wire;
use crate::record::{Field, address, list, quoted};
use crate::{Exchange, Handler, Reply, Request, Tuple, done, threads};

use wb_commands::Debugger;
use wb_commands::breakpoints::{
    disposition_name, location_text, pattern, shown_sites, type_name, what,
};
use wb_engine::breakpoint::{Breakpoint, Catch, Disposition, ExceptionEvent, Kind, Site};
use wb_session::{BreakpointChange, NewBreakpoint, Trigger};
use wb_target::WatchKind;

pub const COMMANDS: &[(&str, Handler)] = &[
    ("break-insert", |it, request| insert(it, request, false)),
    ("dprintf-insert", |it, request| insert(it, request, true)),
    ("break-watch", watch),
    ("break-list", |it, _| table(it, None)),
    ("break-info", |it, request| {
        table(it, request.arguments.first().and_then(|number| number.parse().ok()))
    }),
    ("break-delete", |it, request| change_each(it, request, BreakpointChange::Delete)),
    ("break-enable", |it, request| change_each(it, request, BreakpointChange::Enable(true))),
    ("break-disable", |it, request| change_each(it, request, BreakpointChange::Enable(false))),
    ("break-after", ignore),
    ("break-condition", condition),
    ("break-commands", commands),
    ("fix-multi-location-breakpoint-output", |it, _| mend(it, |wire| &wire.nests_locations)),
    ("fix-breakpoint-script-output", |it, _| mend(it, |wire| &wire.lists_scripts)),
    ("catch-load", |it, request| {
        catch(it, request, |pattern| Catch::Library { loaded: true, pattern })
    }),
    ("catch-unload", |it, request| {
        catch(it, request, |pattern| Catch::Library { loaded: false, pattern })
    }),
    ("catch-throw", |it, request| catch_exception(it, request, ExceptionEvent::Throw)),
    ("catch-rethrow", |it, request| catch_exception(it, request, ExceptionEvent::Rethrow)),
    ("catch-catch", |it, request| catch_exception(it, request, ExceptionEvent::Catch)),
    ("catch-hiperr", |it, request| catch(it, request, |_| Catch::ApiError)),
];

fn yes_no(flag: bool) -> &'static str {
    if flag { "y" } else { "n" }
}

fn place(debugger: &Debugger, site: &Site) -> Tuple {
    let function = site.place.function.as_ref();
    let position = site.place.position.as_ref();
    let symbol = if position.is_none() {
        debugger.session.engine().inferior(site.inferior).ok()
    } else {
        None
    };
    let symbol = symbol.map(|it| {
        wb_commands::disassembly::symbolic(&it.program, site.place.address).trim().to_owned()
    });
    tuple![
        "addr" = address(site.place.address),
        "func" = position.and(function).map(|it| it.signature()),
        "at" = symbol
    ]
    .and(crate::stack::source_fields(debugger, position))
    .with("thread-groups", list([format!("i{}", site.inferior)]))
}

/// A breakpoint as `bkpt={...}`. Version 2 puts its locations after that, and later ones inside.
fn record(wire: &Wire, debugger: &Debugger, breakpoint: &Breakpoint) -> Tuple {
    let disposition = disposition_name(breakpoint);
    let what = what(breakpoint);
    let number = breakpoint.number;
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
            let fields = tuple![
                "what" = what.as_ref().and_then(|it| it.lines().next()),
                "catch-type" = kind
            ];
            match catch {
                Catch::Exception { .. } => fields.with("regexp", pattern),
                Catch::ApiError => fields,
                _ => fields.with(
                    "thread-groups",
                    list([format!("i{}", debugger.session.selection().inferior)]),
                ),
            }
        }
        (Kind::Watch(watchpoint), _) => {
            tuple!["what" = what, "thread-groups" = list([format!("i{}", watchpoint.inferior)])]
        }
        (_, []) => tuple!["addr" = "<PENDING>", "pending" = location_text(breakpoint)],
        (_, [site]) if !lists_sites => place(debugger, site),
        _ => tuple!["addr" = "<MULTIPLE>"],
    };
    let thread = breakpoint
        .thread
        .and_then(|key| debugger.session.engine().thread(key).ok())
        .map(|thread| thread.global);
    let restriction = tuple![
        "thread" = thread,
        "lane" = breakpoint.lane,
        "inferior" = breakpoint.inferior.map(|id| id.0)
    ];
    let script = (!script.is_empty()).then(|| match wire.lists_scripts.get() {
        true => list(script),
        false => {
            Field::Tuple(script.iter().fold(Tuple::default(), |lines, line| lines.with("", line)))
        }
    });
    let mut fields = tuple![
        "number" = number,
        "type" = type_name(breakpoint),
        "disp" = disposition,
        "enabled" = yes_no(breakpoint.enabled)
    ]
    .and(location)
    .with("cond", breakpoint.condition.as_ref())
    .and(restriction.clone())
    .and(tuple![
        "times" = breakpoint.hits,
        "ignore" = Some(breakpoint.ignore_count).filter(|&count| count > 0),
        "script" = script,
        "original-location" = original
    ]);
    let listed = if lists_sites { sites } else { &[] };
    let locations = listed.iter().enumerate().map(|(index, site)| {
        let enabled = if site.condition_error.is_some() { "N" } else { yes_no(site.enabled) };
        tuple!["number" = format!("{number}.{}", index + 1), "enabled" = enabled]
            .and(place(debugger, site))
            .and(restriction.clone())
    });
    if !wire.nests_locations.get() {
        return locations.fold(tuple!["bkpt" = fields], |all, location| all.with("", location));
    }
    if lists_sites {
        fields = fields.with("locations", list(locations));
    }
    tuple!["bkpt" = fields]
}

/// Notes the breakpoints as they are now. Gives each that has changed since they were last noted,
/// as it was and as it is.
pub fn note_changes(wire: &Wire, debugger: &Debugger) -> Vec<(u32, Option<Tuple>, Option<Tuple>)> {
    let engine = debugger.session.engine();
    let mut noted = wire.breakpoints.borrow_mut();
    let revision = wire.breakpoint_revision.replace(engine.breakpoint_revision());
    let changes = engine.breakpoints_changed_since(revision).into_iter().filter_map(|number| {
        let now = engine
            .breakpoint(number)
            .ok()
            .filter(|it| !it.is_internal)
            .map(|it| record(wire, debugger, it));
        let before = match &now {
            Some(now) => noted.insert(number, now.clone()),
            None => noted.remove(&number),
        };
        (before != now).then_some((number, before, now))
    });
    changes.collect()
}

fn mend(exchange: &mut Exchange, form: fn(&Wire) -> &std::cell::Cell<bool>) -> Reply {
    form(&exchange.wire).set(true);
    exchange.wire.breakpoint_revision.set(0);
    note_changes(&exchange.wire, exchange.debugger);
    done()
}

fn insert(exchange: &mut Exchange, request: &Request, prints: bool) -> Reply {
    let explicit = ["--source", "--function", "--label", "--line"];
    let options = request.options(
        &["-t", "-h", "-f", "-d", "--qualified", "--force-condition"],
        &[&explicit[..], &["-c", "-i", "-p", "-g"]].concat(),
    )?;
    let parts = explicit.iter().filter_map(|option| {
        Some(format!("{} {} ", &option[1..], wb_engine::location::quoted(options.value(option)?)))
    });
    let mut location = parts.collect::<String>();
    let mut rest = options.rest;
    if location.is_empty() {
        let [first, after @ ..] = rest else { bail!("-{}: Missing <location>", request.name) };
        location = first.clone();
        rest = after;
    } else if explicit[1..].iter().all(|option| !options.has(option)) {
        bail!("-{}: --source option requires --function, --label, or --line", request.name);
    } else if !prints && !rest.is_empty() {
        bail!("-break-insert: Garbage following explicit location");
    }
    let location =
        format!("{}{location}", if options.has("--qualified") { "-qualified " } else { "" });
    let (spec, garbage) = exchange.debugger.session.parse_location(&location)?;
    if !garbage.trim().is_empty() {
        bail!("Garbage '{}' at end of location", garbage.trim());
    }
    let mut breakpoint = NewBreakpoint::new(match rest {
        [format, values @ ..] if prints => Trigger::Print {
            spec,
            arguments: [quoted(format)].iter().chain(values).cloned().collect::<Vec<_>>().join(","),
        },
        [] if prints => bail!("-dprintf-insert: Missing <format>"),
        [] => Trigger::Code { spec, hardware: options.has("-h") },
        _ => bail!("-break-insert: Garbage following <location>"),
    });
    if let Some(id) = options.value("-p") {
        let Ok(key) = threads::by_global_id(exchange.debugger, id) else {
            bail!("Unknown thread {id}.")
        };
        breakpoint.thread = Some(key);
    }
    breakpoint.inferior =
        options.value("-g").map(|group| exchange.inferior_named(group)).transpose()?;
    breakpoint.ignore_count = options.value("-i").map(str::parse).transpose()?.unwrap_or(0);
    breakpoint.condition = options.value("-c").map(str::to_owned);
    breakpoint.enabled = !options.has("-d");
    breakpoint.force_condition = options.has("--force-condition");
    if options.has("-t") {
        breakpoint.disposition = Disposition::Delete;
    }
    let debugger = &mut *exchange.debugger;
    let draft = debugger.session.draft_breakpoint(debugger.session.selection(), breakpoint)?;
    match draft.not_found() {
        Some(error) if options.has("-f") => exchange.wire.complain(&format!("{error}\n")),
        Some(error) => return Err(error.clone().into()),
        None => {}
    }
    let number = debugger.session.add_drafted(draft)?;
    debugger.warn_about_breakpoint(debugger.session.engine().breakpoint(number)?);
    Ok(noted(exchange, number))
}

/// A breakpoint's record. The client knows what it asked for, so it gets no notification of that.
fn noted(exchange: &Exchange, number: u32) -> Tuple {
    note_changes(&exchange.wire, exchange.debugger);
    exchange.wire.breakpoints.borrow().get(&number).cloned().unwrap_or_default()
}

fn change(exchange: &mut Exchange, number: u32, change: BreakpointChange) -> Reply {
    exchange.debugger.session.change_breakpoint(number, change)?;
    note_changes(&exchange.wire, exchange.debugger);
    done()
}

/// For `N`, `N-M` and `N.LOCATION`, or with none of those all. Numbers that are no breakpoint's are
/// passed over.
fn change_each(exchange: &mut Exchange, request: &Request, wanted: BreakpointChange) -> Reply {
    let (locations, whole): (Vec<&str>, Vec<&str>) =
        request.raw.split_whitespace().partition(|word| word.contains('.'));
    for (number, location) in locations.iter().filter_map(|word| word.split_once('.')) {
        let BreakpointChange::Enable(enabled) = wanted else {
            bail!("Arguments must be numbers or '$' variables.")
        };
        for location in exchange.debugger.parse_range(location)? {
            change(
                exchange,
                number.parse()?,
                BreakpointChange::EnableLocation { location: location as usize, enabled },
            )?;
        }
    }
    if whole.is_empty() && !locations.is_empty() {
        return done();
    }
    let numbers = exchange.debugger.parse_numbers(&whole.join(" "))?;
    let existing: Vec<u32> = match numbers.0[..] {
        [ref only] if only.start() == only.end() => Vec::from_iter(
            u32::try_from(*only.start())
                .ok()
                .filter(|&it| exchange.debugger.session.engine().breakpoint(it).is_ok()),
        ),
        _ => exchange
            .debugger
            .session
            .engine()
            .breakpoints()
            .map(|it| it.number)
            .filter(|&it| numbers.admits(it.into()))
            .collect(),
    };
    for number in existing {
        change(exchange, number, wanted.clone())?;
    }
    done()
}

fn ignore(exchange: &mut Exchange, request: &Request) -> Reply {
    let [number, count @ ..] = &request.arguments[..] else { return request.usage("NUMBER COUNT") };
    let number = exchange.debugger.parse_number(number)?.try_into()?;
    let count = exchange.debugger.session.evaluate_integer(&count.join(" "))?.max(0) as u64;
    change(exchange, number, BreakpointChange::IgnoreCount(count))
}

fn watch(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&["-r", "-a"], &[])?;
    let [expression] = options.rest else { bail!("-break-watch: Missing <expression>") };
    let (kind, name) = match (options.has("-r"), options.has("-a")) {
        (true, _) => (WatchKind::Read, "hw-rwpt"),
        (_, true) => (WatchKind::Access, "hw-awpt"),
        _ => (WatchKind::Write, "wpt"),
    };
    let watchpoint = exchange.debugger.parse_watchpoint(expression, kind)?;
    let number = exchange
        .debugger
        .session
        .add_breakpoint(exchange.debugger.session.selection(), watchpoint)?;
    note_changes(&exchange.wire, exchange.debugger);
    Ok(Tuple::default().with(name, tuple!["number" = number, "exp" = expression]))
}

fn catch_exception(exchange: &mut Exchange, request: &Request, event: ExceptionEvent) -> Reply {
    catch(exchange, request, |pattern| Catch::Exception { event, pattern })
}

fn catch(
    exchange: &mut Exchange,
    request: &Request,
    make: impl FnOnce(Option<wb_engine::breakpoint::Pattern>) -> Catch,
) -> Reply {
    let options = request.options(&["-t", "-d"], &["-r", "-c"])?;
    let text = options.value("-r").or(options.rest.first().map(String::as_str)).unwrap_or_default();
    let catchpoint = NewBreakpoint {
        enabled: !options.has("-d"),
        disposition: if options.has("-t") { Disposition::Delete } else { Disposition::Keep },
        condition: options.value("-c").map(str::to_owned),
        ..NewBreakpoint::new(Trigger::Catch(make(pattern(text)?)))
    };
    let number = exchange
        .debugger
        .session
        .add_breakpoint(exchange.debugger.session.selection(), catchpoint)?;
    Ok(noted(exchange, number))
}

fn condition(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&["--force"], &[])?;
    let [number, expression @ ..] = options.rest else {
        bail!("-break-condition: Missing the <number> argument")
    };
    let number = exchange.debugger.parse_number(number)?.try_into()?;
    exchange.debugger.set_condition(number, expression.join(" ").trim(), options.has("--force"))?;
    note_changes(&exchange.wire, exchange.debugger);
    done()
}

fn commands(exchange: &mut Exchange, request: &Request) -> Reply {
    let [number, lines @ ..] = &request.arguments[..] else {
        return request.usage("NUMBER [COMMAND...]");
    };
    change(exchange, number.parse()?, BreakpointChange::Commands(lines.to_vec()))
}

fn table(exchange: &mut Exchange, only: Option<u32>) -> Reply {
    let rows = exchange
        .debugger
        .session
        .engine()
        .breakpoints()
        .map(|it| (it.number, record(&exchange.wire, exchange.debugger, it)))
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
        tuple![
            "width" = width,
            "alignment" = if name == "what" { 2 } else { -1 },
            "col_name" = name,
            "colhdr" = heading
        ]
    });
    let table = tuple![
        "nr_rows" = rows.len(),
        "nr_cols" = columns.len(),
        "hdr" = list(header),
        "body" = Field::Results(rows.iter().cloned().fold(Tuple::default(), Tuple::and))
    ];
    Ok(tuple!["BreakpointTable" = table])
}
