//! Each request gives the whole of one set of breakpoints. Those that are as before stay, with
//! their hit counts.

use crate::{Handler, Json, Reply, Session, items, number, text};
use serde_json::json;
use wb_commands::{Debugger, Result, inspect};
use wb_engine::Scope;
use wb_engine::breakpoint::{Breakpoint, Kind};
use wb_engine::location::{Line, Place, Spec};
use wb_target::WatchKind;

pub const REQUESTS: &[(&str, Handler)] = &[
    ("setBreakpoints", at_lines),
    ("setFunctionBreakpoints", |session, arguments| {
        replace(session, "functions", items(arguments, "breakpoints"), |session, wanted| {
            let (spec, _) = session.debugger.parse_location(text(wanted, "name")?)?;
            add_code(session, spec, wanted)
        })
    }),
    ("setInstructionBreakpoints", |session, arguments| {
        replace(session, "instructions", items(arguments, "breakpoints"), |session, wanted| {
            let address = format!(
                "{} + {}",
                text(wanted, "instructionReference")?,
                wanted["offset"].as_i64().unwrap_or(0)
            );
            add_code(session, Spec::Address(address), wanted)
        })
    }),
    ("setExceptionBreakpoints", |session, arguments| {
        replace(session, "exceptions", items(arguments, "filters"), add_catch)
    }),
    ("dataBreakpointInfo", data_info),
    ("setDataBreakpoints", |session, arguments| {
        replace(session, "data", items(arguments, "breakpoints"), add_watch)
    }),
];

/// The word after `catch`, and the editor's label for it.
pub const EXCEPTION_FILTERS: [(&str, &str); 4] = [
    ("launch", "Kernel launches"),
    ("hiperr", "HIP errors"),
    ("throw", "C++ throw"),
    ("catch", "C++ catch"),
];

pub fn describe(debugger: &Debugger, number: u32) -> Json {
    let Ok(breakpoint) = debugger.engine.breakpoint(number) else {
        return json!({ "verified": false });
    };
    let site = breakpoint.spec().and(breakpoint.locations.first());
    let verified = site.is_some() || breakpoint.spec().is_none();
    let inferior = debugger.scope.inferior;
    let displacement = breakpoint.spec().and_then(|it| debugger.engine.displacement(inferior, &it));
    json!({
        "id": number,
        "verified": verified,
        "reason": (!verified).then_some("pending"),
        "message": displacement.or((!verified).then(|| "Its code has not been loaded yet.".into())),
        "line": site.and_then(|site| site.place.position.as_ref()).map(|position| position.line),
        "instructionReference": site.map(|site| format!("{:#x}", site.place.address)),
    })
}

fn replace(
    session: &mut Session,
    set: &str,
    wanted: &[Json],
    add: impl Fn(&mut Session, &Json) -> Result<u32>,
) -> Reply {
    let (kept, gone): (Vec<_>, Vec<_>) = session
        .breakpoints
        .remove(set)
        .unwrap_or_default()
        .into_iter()
        .partition(|(old, _)| wanted.contains(old));
    gone.into_iter().for_each(|(_, number)| _ = session.debugger.engine.delete_breakpoint(number));
    let mut answers = Vec::new();
    for wanted in wanted {
        let existing = kept.iter().find(|(old, number)| {
            old == wanted && session.debugger.engine.breakpoint(*number).is_ok()
        });
        answers.push(
            match existing.map_or_else(|| add(session, wanted), |(_, number)| Ok(*number)) {
                Ok(number) => {
                    session
                        .breakpoints
                        .entry(set.into())
                        .or_default()
                        .push((wanted.clone(), number));
                    describe(&session.debugger, number)
                }
                Err(error) => {
                    json!({ "verified": false, "reason": "failed", "message": error.to_string() })
                }
            },
        );
    }
    Ok(json!({ "breakpoints": answers }))
}

fn qualified(kind: Kind, wanted: &Json) -> Result<Breakpoint> {
    let mut breakpoint = Breakpoint::new(kind);
    breakpoint.condition =
        wanted["condition"].as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned);
    if let Some(hit) = wanted["hitCondition"].as_str().filter(|text| !text.trim().is_empty()) {
        let (relation, count) = hit.split_at(hit.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let (relation @ ("" | ">=" | ">" | "=" | "=="), Ok(count)) =
            (relation.trim(), count.trim().parse::<u64>())
        else {
            bail!("The hit count must be N, >= N, > N or == N.")
        };
        breakpoint.ignore_count = count.saturating_sub((relation != ">").into());
        if relation.starts_with('=') {
            breakpoint.disposition = wb_engine::breakpoint::Disposition::Disable(1);
        }
    }
    Ok(breakpoint)
}

/// `a is {a}` as the arguments of `printf`.
fn log_arguments(message: &str) -> String {
    let (mut format, mut values) = (String::new(), String::new());
    for piece in message.split_inclusive('}') {
        let (literal, expression) =
            piece.strip_suffix('}').and_then(|piece| piece.split_once('{')).unwrap_or((piece, ""));
        format += &literal.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
        if !expression.is_empty() {
            format += "%V";
            values += &format!(", ({expression})");
        }
    }
    format!("\"{format}\\n\"{values}")
}

fn add_code(session: &mut Session, spec: Spec, wanted: &Json) -> Result<u32> {
    let kind = match wanted["logMessage"].as_str().filter(|message| !message.is_empty()) {
        Some(message) => Kind::Print { spec, arguments: log_arguments(message) },
        None => Kind::Code { spec, hardware: false },
    };
    let draft = session.debugger.engine.draft_breakpoint(
        session.debugger.scope,
        qualified(kind, wanted)?,
        false,
    )?;
    Ok(session.debugger.engine.add_breakpoint(draft.breakpoint))
}

fn at_lines(session: &mut Session, arguments: &Json) -> Reply {
    let path = text(&arguments["source"], "path")?;
    replace(session, &format!("file {path}"), items(arguments, "breakpoints"), |session, wanted| {
        let line = Some(Line::Number(number(wanted, "line")?.try_into()?));
        add_code(
            session,
            Spec::Place(Place {
                file: Some(path.into()),
                line,
                explicit: true,
                ..Place::default()
            }),
            wanted,
        )
    })
}

fn add_catch(session: &mut Session, filter: &Json) -> Result<u32> {
    let Some((kind, _)) = EXCEPTION_FILTERS.iter().find(|(kind, _)| filter == kind) else {
        bail!("There is no filter {filter}.")
    };
    session.command(&format!("catch {kind}"))?;
    Ok(session.debugger.engine.last_breakpoint_number())
}

/// The id names the frame as well as the expression, since private memory is a lane's own.
fn data_info(session: &mut Session, arguments: &Json) -> Reply {
    let impossible = |why: String| Ok(json!({ "dataId": null, "description": why }));
    let (scope, expression) = match arguments["variablesReference"].as_u64() {
        Some(1..) => match session.child_expression(arguments) {
            Ok(found) => found,
            Err(error) => return impossible(error.to_string()),
        },
        _ => (session.frame_scope(arguments)?, text(arguments, "name")?.to_owned()),
    };
    let context = session.debugger.engine.evaluation(scope);
    let value = match wb_expr::evaluate(&expression, &context) {
        Ok(value) if value.extent().is_some() => value,
        Ok(_) => {
            return impossible(format!("{expression} is not in memory, so it cannot be watched."));
        }
        Err(error) => return impossible(error.to_string()),
    };
    let description = if inspect::is_aggregate(value.ty()) {
        format!("all of {expression}")
    } else {
        expression.clone()
    };
    session.frames.push(scope);
    let id = format!("{} {expression}", session.frames.len());
    Ok(
        json!({ "dataId": id, "description": description, "accessTypes": ["write", "read", "readWrite"], "canPersist": false }),
    )
}

fn add_watch(session: &mut Session, wanted: &Json) -> Result<u32> {
    let (frame, expression) = text(wanted, "dataId")?.split_once(' ').unwrap_or_default();
    let scope: Scope = session.frame_scope(&json!({ "frameId": frame.parse::<u64>()? }))?;
    let kind = match wanted["accessType"].as_str() {
        Some("read") => WatchKind::Read,
        Some("readWrite") => WatchKind::Access,
        _ => WatchKind::Write,
    };
    let watchpoint = session.debugger.engine.draft_watchpoint(scope, expression, kind, true)?;
    Ok(session
        .debugger
        .engine
        .add_watchpoint(qualified(Kind::Watch(Box::new(watchpoint)), wanted)?)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_log_message_is_text_apart_from_its_braces() {
        assert_eq!(super::log_arguments("100% \"{a, b}\" }"), r#""100%% \"%V\" }\n", (a, b)"#);
    }
}
