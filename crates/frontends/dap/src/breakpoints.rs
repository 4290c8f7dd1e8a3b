//! Each request gives the whole of one set of breakpoints. Those that are as before stay, with
//! their hit counts.

use crate::{Adapter, Handler, Json, Reply, items, number, text};
use serde_json::json;
use wb_commands::{Debugger, Result};
use wb_engine::Scope;
use wb_engine::breakpoint::{Catch, ExceptionEvent};
use wb_engine::location::{Line, Place, Spec};
use wb_session::variables as tree;
use wb_session::{BreakpointChange, NewBreakpoint, Trigger};
use wb_target::WatchKind;

pub const REQUESTS: &[(&str, Handler)] = &[
    ("setBreakpoints", at_lines),
    ("setFunctionBreakpoints", |adapter, arguments| {
        replace(adapter, "functions", items(arguments, "breakpoints"), |adapter, wanted| {
            let (spec, _) = adapter.debugger.session.parse_location(text(wanted, "name")?)?;
            add_code(adapter, spec, wanted)
        })
    }),
    ("setInstructionBreakpoints", |adapter, arguments| {
        replace(adapter, "instructions", items(arguments, "breakpoints"), |adapter, wanted| {
            let address = format!(
                "{} + {}",
                text(wanted, "instructionReference")?,
                wanted["offset"].as_i64().unwrap_or(0)
            );
            add_code(adapter, Spec::Address(address), wanted)
        })
    }),
    ("setExceptionBreakpoints", |adapter, arguments| {
        replace(adapter, "exceptions", items(arguments, "filters"), add_catch)
    }),
    ("dataBreakpointInfo", data_info),
    ("setDataBreakpoints", |adapter, arguments| {
        replace(adapter, "data", items(arguments, "breakpoints"), add_watch)
    }),
];

/// The word after `catch`, the editor's label for it, and what it catches.
pub const EXCEPTION_FILTERS: [(&str, &str, Catch); 4] = [
    ("launch", "Kernel launches", Catch::Launch(None)),
    ("hiperr", "HIP errors", Catch::ApiError),
    ("throw", "C++ throw", Catch::Exception { event: ExceptionEvent::Throw, pattern: None }),
    ("catch", "C++ catch", Catch::Exception { event: ExceptionEvent::Catch, pattern: None }),
];

pub fn describe(debugger: &Debugger, number: u32) -> Json {
    let Ok(breakpoint) = debugger.session.engine().breakpoint(number) else {
        return json!({ "verified": false });
    };
    let site = breakpoint.spec().and(breakpoint.locations.first());
    let verified = site.is_some() || breakpoint.spec().is_none();
    let inferior = debugger.session.selection().inferior;
    let displacement =
        breakpoint.spec().and_then(|it| debugger.session.engine().displacement(inferior, &it));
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
    adapter: &mut Adapter,
    set: &str,
    wanted: &[Json],
    add: impl Fn(&mut Adapter, &Json) -> Result<u32>,
) -> Reply {
    let (kept, gone): (Vec<_>, Vec<_>) = adapter
        .breakpoints
        .remove(set)
        .unwrap_or_default()
        .into_iter()
        .partition(|(old, _)| wanted.contains(old));
    gone.into_iter().for_each(|(_, number)| {
        _ = adapter.debugger.session.change_breakpoint(number, BreakpointChange::Delete)
    });
    let mut answers = Vec::new();
    for wanted in wanted {
        let existing = kept.iter().find(|(old, number)| {
            old == wanted && adapter.debugger.session.engine().breakpoint(*number).is_ok()
        });
        answers.push(
            match existing.map_or_else(|| add(adapter, wanted), |(_, number)| Ok(*number)) {
                Ok(number) => {
                    adapter
                        .breakpoints
                        .entry(set.into())
                        .or_default()
                        .push((wanted.clone(), number));
                    describe(&adapter.debugger, number)
                }
                Err(error) => {
                    json!({ "verified": false, "reason": "failed", "message": error.to_string() })
                }
            },
        );
    }
    Ok(json!({ "breakpoints": answers }))
}

fn qualified(trigger: Trigger, wanted: &Json) -> Result<NewBreakpoint> {
    let mut breakpoint = NewBreakpoint::new(trigger);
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

fn add_code(adapter: &mut Adapter, spec: Spec, wanted: &Json) -> Result<u32> {
    let trigger = match wanted["logMessage"].as_str().filter(|message| !message.is_empty()) {
        Some(message) => Trigger::Print { spec, arguments: log_arguments(message) },
        None => Trigger::Code { spec, hardware: false },
    };
    Ok(adapter
        .debugger
        .session
        .add_breakpoint(adapter.debugger.session.selection(), qualified(trigger, wanted)?)?)
}

fn at_lines(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let path = &adapter.source_path(&arguments["source"])?;
    replace(adapter, &format!("file {path}"), items(arguments, "breakpoints"), |adapter, wanted| {
        let line = Some(Line::Number(number(wanted, "line")?.try_into()?));
        add_code(
            adapter,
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

fn add_catch(adapter: &mut Adapter, filter: &Json) -> Result<u32> {
    let Some((.., catch)) = EXCEPTION_FILTERS.into_iter().find(|(word, ..)| filter == word) else {
        bail!("There is no filter {filter}.")
    };
    Ok(adapter.debugger.session.add_breakpoint(
        adapter.debugger.session.selection(),
        NewBreakpoint::new(Trigger::Catch(catch)),
    )?)
}

/// The id names the frame as well as the expression, since private memory is a lane's own.
fn data_info(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let impossible = |why: String| Ok(json!({ "dataId": null, "description": why }));
    let (scope, expression) = match arguments["variablesReference"].as_u64() {
        Some(1..) => match adapter.child_expression(arguments) {
            Ok(found) => found,
            Err(error) => return impossible(error.to_string()),
        },
        _ => (adapter.frame_scope(arguments)?, text(arguments, "name")?.to_owned()),
    };
    let context = adapter.debugger.session.evaluation(scope);
    let value = match wb_expr::evaluate(&expression, &context) {
        Ok(value) if value.extent().is_some() => value,
        Ok(_) => {
            return impossible(format!("{expression} is not in memory, so it cannot be watched."));
        }
        Err(error) => return impossible(error.to_string()),
    };
    let description = if tree::is_aggregate(value.ty()) {
        format!("all of {expression}")
    } else {
        expression.clone()
    };
    adapter.frames.push(scope);
    let id = format!("{} {expression}", adapter.frames.len());
    Ok(
        json!({ "dataId": id, "description": description, "accessTypes": ["write", "read", "readWrite"], "canPersist": false }),
    )
}

fn add_watch(adapter: &mut Adapter, wanted: &Json) -> Result<u32> {
    let (frame, expression) = text(wanted, "dataId")?.split_once(' ').unwrap_or_default();
    let scope: Scope = adapter.frame_scope(&json!({ "frameId": frame.parse::<u64>()? }))?;
    let kind = match wanted["accessType"].as_str() {
        Some("read") => WatchKind::Read,
        Some("readWrite") => WatchKind::Access,
        _ => WatchKind::Write,
    };
    let trigger = Trigger::Watch { expression: expression.into(), kind, by_location: true };
    Ok(adapter.debugger.session.add_breakpoint(scope, qualified(trigger, wanted)?)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_log_message_is_text_apart_from_its_braces() {
        assert_eq!(super::log_arguments("100% \"{a, b}\" }"), r#""100%% \"%V\" }\n", (a, b)"#);
    }
}
