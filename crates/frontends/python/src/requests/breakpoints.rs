//! Making, reading and changing breakpoints. A script may do so wherever it was called, so these go
//! to the engine.

use crate::datum::{Datum, FromDatum};
use crate::host::Host;
use wb_commands::Result;
use wb_commands::breakpoints::{location_text, watch_title};
use wb_engine::ThreadKey;
use wb_engine::breakpoint::{Breakpoint, Disposition, Kind};
use wb_engine::location::Spec;
use wb_target::WatchKind;

requests![
    add_breakpoint,
    breakpoint_numbers,
    breakpoint_facts,
    change_breakpoint,
    enable_location,
    delete_breakpoint
];

fn location(host: &mut Host, text: &str) -> Result<Spec> {
    let selection = host.selection();
    let (spec, rest) = match host.debugger() {
        Ok(debugger) => debugger.session.parse_location(text)?,
        Err(_) => {
            let (spec, rest) = host.engine_mut()?.parse_location(selection, text)?;
            (host.engine().anchor_location(selection, spec, None)?, rest)
        }
    };
    if !rest.trim().is_empty() {
        bail!("Garbage '{}' follows the location.", rest.trim());
    }
    Ok(spec)
}

fn add_breakpoint(
    host: &mut Host,
    kind: String,
    text: String,
    is_internal: bool,
    is_temporary: bool,
    thread: Option<ThreadKey>,
) -> Result<u32> {
    let selection = host.selection();
    let watched = match kind.as_str() {
        "write" => Some(WatchKind::Write),
        "read" => Some(WatchKind::Read),
        "access" => Some(WatchKind::Access),
        _ => None,
    };
    let mut breakpoint = Breakpoint::new(match watched {
        Some(kind) => Kind::Watch(Box::new(
            host.engine_mut()?.draft_watchpoint(selection, &text, kind, false)?,
        )),
        None => Kind::Code { spec: location(host, &text)?, hardware: kind == "hardware" },
    });
    breakpoint.is_internal = is_internal;
    breakpoint.thread = thread;
    if is_temporary {
        breakpoint.disposition = Disposition::Delete;
    }
    let draft = host.engine_mut()?.draft_breakpoint(selection, breakpoint, false)?;
    let not_found = draft.not_found().cloned();
    let number = match watched {
        Some(_) => host.engine_mut()?.add_watchpoint(draft.breakpoint)?,
        None => host.engine_mut()?.add_breakpoint(draft.breakpoint),
    };
    if !is_internal && let Ok(debugger) = host.debugger() {
        if let Some(error) = not_found {
            complain!(debugger, "{error}");
        }
        match &debugger.session.engine().breakpoint(number)?.kind {
            Kind::Watch(it) => {
                say!(debugger, "{} {number}: {}", watch_title(it.kind, it.single_steps), it.text)
            }
            _ => debugger.announce_breakpoint(number)?,
        }
    }
    Ok(number)
}

fn breakpoint_numbers(host: &mut Host) -> Result<Vec<u32>> {
    Ok(host.engine().all_breakpoints().map(|it| it.number).collect())
}

fn breakpoint_facts(host: &mut Host, number: u32) -> Result<Option<Datum>> {
    let engine = host.engine();
    let Ok(breakpoint) = engine.breakpoint(number) else { return Ok(None) };
    let (kind, expression) = match &breakpoint.kind {
        Kind::Code { hardware: true, .. } => ("HARDWARE_BREAKPOINT", None),
        Kind::Code { .. } | Kind::Print { .. } | Kind::Autostep { .. } => ("BREAKPOINT", None),
        Kind::Catch(_) => ("CATCHPOINT", None),
        Kind::Watch(watchpoint) => {
            let kind = match watchpoint.kind {
                WatchKind::Write if watchpoint.single_steps => "WATCHPOINT",
                WatchKind::Write => "HARDWARE_WATCHPOINT",
                WatchKind::Read => "READ_WATCHPOINT",
                WatchKind::Access => "ACCESS_WATCHPOINT",
            };
            (kind, Some(watchpoint.text.as_str()))
        }
    };
    let locations = breakpoint.locations.iter().map(|site| {
        let position = site.place.position.as_ref();
        record! {
            "address": site.place.address,
            "enabled": site.enabled && site.condition_error.is_none(),
            "source": position.map(|it| (it.file.name(), it.line)),
            "fullname": position.map(|it| wb_sys::text::from_os(it.file.path())),
            "function": site.place.function.as_ref().map(|it| it.signature()),
            "inferior": site.inferior,
        }
    });
    Ok(Some(record! {
        "type": kind,
        "expression": expression,
        "location": breakpoint.spec().map(|_| location_text(breakpoint)),
        "enabled": breakpoint.enabled,
        "temporary": breakpoint.is_temporary(),
        "enable_count": if let Disposition::Disable(count) = breakpoint.disposition { count } else { 0 },
        "pending": breakpoint.spec().is_some() && breakpoint.locations.is_empty(),
        "visible": !breakpoint.is_internal,
        "condition": breakpoint.condition.as_deref(),
        "ignore_count": breakpoint.ignore_count,
        "hit_count": breakpoint.hits,
        "thread": breakpoint.thread.and_then(|key| Some(engine.thread(key).ok()?.global)),
        "inferior": breakpoint.inferior,
        "commands": breakpoint.commands.clone(),
        "locations": locations.collect::<Vec<_>>(),
    }))
}

fn change_breakpoint(host: &mut Host, number: u32, property: String, value: Datum) -> Result {
    fn edit<T: FromDatum>(
        host: &mut Host,
        number: u32,
        value: Datum,
        field: fn(&mut Breakpoint) -> &mut T,
    ) -> Result {
        let value = T::from_datum(value)?;
        Ok(host.engine_mut()?.edit_breakpoint(number, |it| *field(it) = value)?)
    }
    match property.as_str() {
        "enabled" => edit(host, number, value, |it| &mut it.enabled),
        "ignore_count" => edit(host, number, value, |it| &mut it.ignore_count),
        "hit_count" => edit(host, number, value, |it| &mut it.hits),
        "thread" => edit(host, number, value, |it| &mut it.thread),
        "inferior" => edit(host, number, value, |it| &mut it.inferior),
        "commands" => edit(host, number, value, |it| &mut it.commands),
        "asks_script" => edit(host, number, value, |it| &mut it.asks_script),
        "condition" => {
            let text: Option<String> = FromDatum::from_datum(value)?;
            let selection = host.selection();
            Ok(host.engine_mut()?.set_condition(selection, number, text.as_deref(), false)?)
        }
        _ => bail!("A breakpoint has no {property}."),
    }
}

fn enable_location(host: &mut Host, number: u32, index: usize, enabled: bool) -> Result {
    let change = wb_session::BreakpointChange::EnableLocation { location: index + 1, enabled };
    Ok(host.debugger()?.session.change_breakpoint(number, change)?)
}

fn delete_breakpoint(host: &mut Host, number: u32) -> Result {
    Ok(host.engine_mut()?.delete_breakpoint(number)?)
}
