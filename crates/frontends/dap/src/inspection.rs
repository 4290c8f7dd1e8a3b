//! Threads, stacks, modules, memory and instructions.

use crate::{Adapter, Handler, Json, Reply, number, text};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use wb_commands::Result;
use wb_commands::style::{Style, plain};
use wb_engine::Scope;
use wb_symbols::SourcePosition;
use wb_target::Address;

pub const REQUESTS: &[(&str, Handler)] = &[
    ("threads", threads),
    ("stackTrace", stack_trace),
    ("source", source_text),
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

fn threads(adapter: &mut Adapter, _: &Json) -> Reply {
    adapter.debugger.session.refresh_waves()?;
    let (engine, selected) =
        (&adapter.debugger.session.engine(), adapter.debugger.session.selection().thread);
    let mut room = LISTED_WAVES;
    let listed = engine.threads().filter(|thread| {
        !thread.is_wave()
            || Some(thread.key) == selected
            || room.checked_sub(1).map(|left| room = left).is_some()
    });
    let listed: Vec<_> = listed.collect();
    let unlisted = engine.threads().count() - listed.len();
    let last_wave = listed.iter().rfind(|thread| thread.is_wave()).map(|thread| thread.key);
    let rows = listed.into_iter().map(|thread| {
        let name = format!("{} {}", engine.thread_name(thread).unwrap_or_default(), thread.lane_label(thread.lane));
        let more = if Some(thread.key) == last_wave && unlisted > 0 { format!(" (and {unlisted} more waves)") } else { String::new() };
        json!({ "id": thread.global, "name": plain(&Style::Plain.of(name.trim()).to_string()) + &more })
    });
    Ok(json!({ "threads": rows.collect::<Vec<_>>() }))
}

impl Adapter {
    /// A kernel that was compiled while the program ran has no file, so the client asks us for its text.
    fn source(&mut self, position: &SourcePosition) -> Json {
        let path = self.debugger.session.sources().find(&position.file);
        let name = path.file_name().map(|name| name.to_string_lossy());
        if path.exists() || position.file.unsaved_text().is_none() {
            return json!({ "name": name, "path": path.to_string_lossy() });
        }
        let index = self.sources.iter().position(|it| *it == position.file).unwrap_or_else(|| {
            self.sources.push(position.file.clone());
            self.sources.len() - 1
        });
        json!({ "name": name, "path": path.to_string_lossy(), "sourceReference": index + 1 })
    }

    fn unsaved_source(&self, source: &Json) -> Option<&wb_symbols::SourceFile> {
        self.sources.get((source["sourceReference"].as_u64()? as usize).checked_sub(1)?)
    }

    pub fn source_path(&self, source: &Json) -> Result<String> {
        match self.unsaved_source(source) {
            Some(file) => Ok(wb_sys::text::from_os(file.path())),
            None => text(source, "path").map(str::to_owned),
        }
    }
}

fn source_text(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let Some(file) = adapter.unsaved_source(arguments) else { bail!("There is no such source.") };
    Ok(json!({ "content": adapter.debugger.session.sources().text(file)?.lines.join("\n") }))
}

fn stack_trace(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let scope = adapter.thread_scope(arguments)?;
    let first = arguments["startFrame"].as_u64().unwrap_or(0) as usize;
    let count = arguments["levels"]
        .as_u64()
        .filter(|&levels| levels > 0)
        .map_or(usize::MAX, |levels| levels as usize);
    adapter.debugger.session.engine().frame(scope)?;
    let mut frames = Vec::new();
    for level in (first..usize::MAX).take(count) {
        let scope = Scope { frame: level, ..scope };
        let Ok(frame) = adapter.debugger.session.frame_info(scope) else { break };
        adapter.frames.push(scope);
        frames.push(json!({
            "id": adapter.frames.len(),
            "name": frame.function.as_deref().unwrap_or("??"),
            "source": frame.position.as_ref().map(|position| adapter.source(position)),
            "line": frame.position.as_ref().map_or(0, |position| position.line),
            "column": u32::from(frame.position.is_some()),
            "instructionPointerReference": format!("{:#x}", frame.pc),
        }));
    }
    Ok(json!({ "stackFrames": frames }))
}

fn modules(adapter: &mut Adapter, _: &Json) -> Reply {
    let rows =
        adapter.debugger.inferior().libraries().map(
            |library| json!({ "id": library.name, "name": library.name.rsplit('/').next(), "path": library.name }),
        );
    Ok(json!({ "modules": rows.collect::<Vec<_>>() }))
}

fn completions(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let line: String = text(arguments, "text")?
        .chars()
        .take((number(arguments, "column")? as usize).saturating_sub(1))
        .collect();
    let found = adapter
        .debugger
        .with_scope(adapter.frame_scope(arguments)?, |debugger| Ok(debugger.complete(&line)))?;
    let length = line[found.start..].chars().count();
    Ok(
        json!({ "targets": found.candidates.iter().map(|label| json!({ "label": label, "length": length })).collect::<Vec<_>>() }),
    )
}

/// A reference is an address as the expression language writes it, with its space.
fn referenced(adapter: &mut Adapter, arguments: &Json) -> Result<Address> {
    let context = adapter.debugger.session.evaluation(adapter.debugger.session.selection());
    let start =
        wb_expr::evaluate(text(arguments, "memoryReference")?, &context)?.to_address(&context)?;
    Ok(start.plus(arguments["offset"].as_i64().unwrap_or(0) as u64))
}

fn read_memory(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let (start, count) = (referenced(adapter, arguments)?, number(arguments, "count")?);
    let bytes = adapter
        .debugger
        .session
        .read_memory(start, count.min(MAX_BYTES) as usize)
        .unwrap_or_default();
    Ok(
        json!({ "address": format!("{:#x}", start.offset), "data": BASE64_STANDARD.encode(&bytes), "unreadableBytes": count - bytes.len() as u64 }),
    )
}

fn write_memory(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let (start, bytes) = (
        referenced(adapter, arguments)?,
        BASE64_STANDARD.decode(text(arguments, "data")?).map_err(wb_commands::Error::new)?,
    );
    adapter.debugger.session.write_memory(start, &bytes)?;
    Ok(json!({ "bytesWritten": bytes.len() }))
}

fn disassemble(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let (start, count) = (
        referenced(adapter, arguments)?.offset,
        number(arguments, "instructionCount")?.min(MAX_INSTRUCTIONS) as usize,
    );
    let (debugger, offset) = (
        &adapter.debugger,
        arguments["instructionOffset"].as_i64().unwrap_or(0).clamp(-(1 << 16), 1 << 16),
    );
    let following = |address: &u64| {
        Some(address.wrapping_add(
            debugger.session.instruction_at(*address).map_or(1, |it| it.bytes.len() as u64),
        ))
    };
    let earlier =
        debugger.session.preceding_instructions(start, offset.min(0).unsigned_abs() as usize);
    let entry = earlier.first().copied().unwrap_or(start);
    let padding = (1..=(-offset - earlier.len() as i64).max(0) as u64)
        .rev()
        .map(|back| (entry.wrapping_sub(back), false));
    let known = earlier
        .iter()
        .copied()
        .chain(std::iter::successors(Some(start), following))
        .skip((earlier.len() as i64 + offset).max(0) as usize);
    let addresses: Vec<_> =
        padding.chain(known.map(|address| (address, true))).take(count).collect();
    let rows = addresses.into_iter().map(|(address, is_known)| { let (Ok(instruction), true) = (adapter.debugger.session.instruction_at(address), is_known) else {
            return json!({ "address": format!("{address:#x}"), "instruction": "??", "presentationHint": "invalid" });
        };
        let position = adapter.debugger.program().line_at(address).filter(|line| line.line > 0).map(|line| line.position());
        json!({
            "address": format!("{address:#x}"),
            "instruction": plain(&wb_commands::disassembly::instruction_text(&instruction)),
            "instructionBytes": instruction.bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "),
            "location": position.as_ref().map(|position| adapter.source(position)),
            "line": position.map(|position| position.line),
        })
    });
    Ok(json!({ "instructions": rows.collect::<Vec<_>>() }))
}
