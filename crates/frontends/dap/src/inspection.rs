//! Threads, stacks, modules, memory and instructions.

use crate::{Handler, Json, Reply, Session, number, text};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use wb_commands::style::{Style, plain};
use wb_commands::{Debugger, Result};
use wb_engine::Scope;
use wb_symbols::SourcePosition;
use wb_target::{Address, Machine, TargetError};

pub const REQUESTS: &[(&str, Handler)] = &[
    ("threads", threads),
    ("stackTrace", stack_trace),
    ("modules", modules),
    ("completions", completions),
    ("readMemory", read_memory),
    ("writeMemory", write_memory),
    ("disassemble", disassemble),
];

/// Beside the selected wave, so that thousands do not flood the list. `thread N` in the console
/// reaches the others.
const LISTED_WAVES: usize = 32;
const MAX_BYTES: u64 = 64 << 20;
const MAX_INSTRUCTIONS: u64 = 1 << 16;

fn threads(session: &mut Session, _: &Json) -> Reply {
    let (engine, selected) = (&mut session.debugger.engine, session.debugger.scope.thread);
    engine.refresh_waves()?;
    let mut room = LISTED_WAVES;
    let listed = engine.threads().filter(|thread| {
        !thread.is_wave()
            || Some(thread.key) == selected
            || room.checked_sub(1).map(|left| room = left).is_some()
    });
    let listed: Vec<_> = listed.collect();
    let unlisted = engine.threads().count() - listed.len();
    let last_wave = listed
        .iter()
        .rfind(|thread| thread.is_wave())
        .map(|thread| thread.key)
        .filter(|_| unlisted > 0);
    let rows = listed.into_iter().map(|thread| {
        let name = format!("{} {}", engine.thread_name(thread).unwrap_or_default(), thread.lane_label(thread.lane));
        let more = if Some(thread.key) == last_wave { format!(" (and {unlisted} more waves)") } else { String::new() };
        json!({ "id": thread.global, "name": plain(&Style::Plain.of(name.trim()).to_string()) + &more })
    });
    Ok(json!({ "threads": rows.collect::<Vec<_>>() }))
}

fn source(debugger: &Debugger, position: &SourcePosition) -> Json {
    let path = debugger.sources.find(&position.file);
    json!({ "name": path.file_name().map(|name| name.to_string_lossy()), "path": path.to_string_lossy() })
}

fn stack_trace(session: &mut Session, arguments: &Json) -> Reply {
    let scope = session.thread_scope(arguments)?;
    let first = arguments["startFrame"].as_u64().unwrap_or(0) as usize;
    let count = arguments["levels"]
        .as_u64()
        .filter(|&levels| levels > 0)
        .map_or(usize::MAX, |levels| levels as usize);
    session.debugger.engine.frame(scope)?;
    let frames = session.debugger.engine.backtrace(scope).enumerate().skip(first).take(count).map(
        |(level, frame)| {
            session.frames.push(Scope { frame: level, ..scope });
            let position = frame.position();
            json!({
                "id": session.frames.len(),
                "name": frame.function().map_or("??".into(), |function| function.name()),
                "source": position.as_ref().map(|position| source(&session.debugger, position)),
                "line": position.as_ref().map_or(0, |position| position.line),
                "column": u32::from(position.is_some()),
                "instructionPointerReference": format!("{:#x}", frame.pc()),
            })
        },
    );
    Ok(json!({ "stackFrames": frames.collect::<Vec<_>>() }))
}

fn modules(session: &mut Session, _: &Json) -> Reply {
    let rows =
        session.debugger.inferior().libraries().map(
            |library| json!({ "id": library.name, "name": library.name.rsplit('/').next(), "path": library.name }),
        );
    Ok(json!({ "modules": rows.collect::<Vec<_>>() }))
}

fn completions(session: &mut Session, arguments: &Json) -> Reply {
    let line: String = text(arguments, "text")?
        .chars()
        .take((number(arguments, "column")? as usize).saturating_sub(1))
        .collect();
    let found = session
        .debugger
        .with_scope(session.frame_scope(arguments)?, |debugger| Ok(debugger.complete(&line)))?;
    let length = line[found.start..].chars().count();
    Ok(
        json!({ "targets": found.candidates.iter().map(|label| json!({ "label": label, "length": length })).collect::<Vec<_>>() }),
    )
}

/// A reference is an address as the expression language writes it, with its space.
fn referenced(session: &mut Session, arguments: &Json) -> Result<Address> {
    let context = session.debugger.engine.evaluation(session.debugger.scope);
    let start =
        wb_expr::evaluate(text(arguments, "memoryReference")?, &context)?.to_address(&context)?;
    Ok(start.plus(arguments["offset"].as_i64().unwrap_or(0) as u64))
}

fn read_memory(session: &mut Session, arguments: &Json) -> Reply {
    let (start, count) = (referenced(session, arguments)?, number(arguments, "count")?);
    let (view, mut bytes) = (
        session.debugger.engine.view(session.debugger.scope)?,
        vec![0; count.min(MAX_BYTES) as usize],
    );
    if let Err(error) = view.read_memory(start, &mut bytes) {
        bytes.truncate(if let TargetError::Memory(end) = error {
            end.offset.saturating_sub(start.offset) as usize
        } else {
            0
        });
        view.read_memory(start, &mut bytes).unwrap_or_else(|_| bytes.clear());
    }
    Ok(
        json!({ "address": format!("{:#x}", start.offset), "data": BASE64_STANDARD.encode(&bytes), "unreadableBytes": count - bytes.len() as u64 }),
    )
}

fn write_memory(session: &mut Session, arguments: &Json) -> Reply {
    let (start, bytes) =
        (referenced(session, arguments)?, BASE64_STANDARD.decode(text(arguments, "data")?)?);
    session.debugger.engine.write_memory(session.debugger.scope, start, &bytes)?;
    Ok(json!({ "bytesWritten": bytes.len() }))
}

fn disassemble(session: &mut Session, arguments: &Json) -> Reply {
    let (start, count) = (
        referenced(session, arguments)?.offset,
        number(arguments, "instructionCount")?.min(MAX_INSTRUCTIONS) as usize,
    );
    let (debugger, offset) = (
        &session.debugger,
        arguments["instructionOffset"].as_i64().unwrap_or(0).clamp(-(1 << 16), 1 << 16),
    );
    let following =
        |address: &u64| {
            Some(address.wrapping_add(
                debugger.instruction_at(*address).map_or(1, |it| it.bytes.len() as u64),
            ))
        };
    let earlier = debugger.preceding_instructions(start, offset.min(0).unsigned_abs() as usize);
    let entry = earlier.first().copied().unwrap_or(start);
    let padding = (1..=(-offset - earlier.len() as i64).max(0) as u64)
        .rev()
        .map(|back| (entry.wrapping_sub(back), false));
    let known = earlier
        .iter()
        .copied()
        .chain(std::iter::successors(Some(start), following))
        .skip((earlier.len() as i64 + offset).max(0) as usize);
    let rows = padding.chain(known.map(|address| (address, true))).take(count).map(|(address, is_known)| {
        let Some(instruction) = debugger.instruction_at(address).ok().filter(|_| is_known) else {
            return json!({ "address": format!("{address:#x}"), "instruction": "??", "presentationHint": "invalid" });
        };
        let position = debugger.program().line_at(address).filter(|line| line.line > 0).map(|line| line.position());
        json!({
            "address": format!("{address:#x}"),
            "instruction": plain(&instruction.text),
            "instructionBytes": instruction.bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "),
            "location": position.as_ref().map(|position| source(debugger, position)),
            "line": position.map(|position| position.line),
        })
    });
    Ok(json!({ "instructions": rows.collect::<Vec<_>>() }))
}
