//! Threads, stacks, modules, memory and instructions.

use crate::bodies::{
    Completion, Field, Instruction, Memory, Module, Source, StackFrame, Thread, field,
};
use crate::filters::filtered_stack;
use crate::{Adapter, arguments};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::IgnoredAny;
use wb_commands::Result;
use wb_commands::style::{Style, plain};
use wb_engine::Selection;
use wb_symbols::SourcePosition;
use wb_target::Address;

/// Beside the selected wave, so that thousands do not flood the list. `thread N` in the console
/// reaches the others.
const LISTED_WAVES: usize = 32;
const MAX_BYTES: u64 = 64 << 20;
const MAX_INSTRUCTIONS: u64 = 1 << 16;

pub fn threads(adapter: &mut Adapter, _: IgnoredAny) -> Result<Field<Vec<Thread>>> {
    adapter.debugger.session.refresh_waves()?;
    let engine = &adapter.debugger.session.engine();
    let selected = adapter.debugger.session.selection().thread;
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
        let name = format!(
            "{} {}",
            engine.thread_name(thread).unwrap_or_default(),
            thread.lane_label(thread.lane)
        );
        let more = if Some(thread.key) == last_wave && unlisted > 0 {
            format!(" (and {unlisted} more waves)")
        } else {
            String::new()
        };
        Thread { id: thread.global, name: plain(&Style::Plain.of(name.trim()).to_string()) + &more }
    });
    Ok(field("threads", rows.collect()))
}

impl Adapter {
    /// A kernel that was compiled while the program ran has no file, so the client asks us for its
    /// text.
    pub fn source(&mut self, position: &SourcePosition) -> Source {
        let path = self.debugger.session.sources().find(&position.file);
        let mut source = Source {
            name: path.file_name().map(|name| name.to_string_lossy().into()),
            path: path.to_string_lossy().into(),
            source_reference: None,
        };
        if !path.exists() && position.file.unsaved_text().is_some() {
            let index =
                self.sources.iter().position(|it| *it == position.file).unwrap_or_else(|| {
                    self.sources.push(position.file.clone());
                    self.sources.len() - 1
                });
            source.source_reference = Some(index + 1);
        }
        source
    }

    fn unsaved_source(&self, source: &arguments::Source) -> Option<&wb_symbols::SourceFile> {
        self.sources.get(source.source_reference.checked_sub(1)?)
    }

    pub fn source_path(&self, source: &arguments::Source) -> Result<String> {
        match (self.unsaved_source(source), &source.path) {
            (Some(file), _) => Ok(wb_sys::text::from_os(file.path())),
            (None, Some(path)) => Ok(path.clone()),
            (None, None) => bail!("The source needs a \"path\"."),
        }
    }
}

pub fn source_text(adapter: &mut Adapter, source: arguments::Source) -> Result<Field<String>> {
    let Some(file) = adapter.unsaved_source(&source) else { bail!("There is no such source.") };
    Ok(field("content", adapter.debugger.session.sources().text(file)?.lines.join("\n")))
}

pub fn stack_trace(
    adapter: &mut Adapter,
    request: arguments::StackTrace,
) -> Result<Field<Vec<StackFrame>>> {
    let selection = adapter.thread_selection(request.thread_id)?;
    let count = if request.levels == 0 { usize::MAX } else { request.levels };
    adapter.debugger.session.engine().frame(selection)?;
    let filtered = filtered_stack(adapter, selection, request.start_frame.saturating_add(count))?;
    let is_hidden = adapter.debugger.session.engine().interpreter_frames(selection);
    let mut frames = Vec::new();
    for index in (request.start_frame..usize::MAX).take(count) {
        let view = match filtered.as_ref().map(|all| all.get(index)) {
            Some(None) => break,
            view => view.flatten(),
        };
        let level = view.map_or(index, |it| it.frame.level);
        let selection = Selection { frame: level, ..selection };
        let Ok(frame) = adapter.debugger.session.frame_info(selection) else { break };
        let is_subtle = is_hidden(level, &adapter.debugger.session.engine().frame(selection)?);
        adapter.frames.push(selection);
        let mut shown = StackFrame {
            id: adapter.frames.len(),
            name: frame.function.unwrap_or_else(|| "??".into()),
            source: frame.position.as_ref().map(|position| adapter.source(position)),
            line: frame.position.as_ref().map_or(0, |position| position.line),
            column: frame.position.is_some().into(),
            instruction_pointer_reference: Some(format!("{:#x}", frame.pc)),
            presentation_hint: is_subtle.then_some("subtle"),
        };
        if let Some(view) = view {
            view.apply(&mut shown, frame.position.as_ref().map(|position| position.file.name()));
        }
        frames.push(shown);
    }
    Ok(field("stackFrames", frames))
}

pub fn modules(adapter: &mut Adapter, _: IgnoredAny) -> Result<Field<Vec<Module>>> {
    let rows = adapter.debugger.inferior().libraries().map(|library| Module {
        id: library.name.clone(),
        name: library.name.rsplit('/').next().unwrap_or_default().into(),
        path: library.name.clone(),
    });
    Ok(field("modules", rows.collect()))
}

pub fn completions(
    adapter: &mut Adapter,
    request: arguments::Completions,
) -> Result<Field<Vec<Completion>>> {
    let line: String = request.text.chars().take(request.column.saturating_sub(1)).collect();
    let selection = adapter.frame_selection(request.frame_id)?;
    let found =
        adapter.debugger.with_selection(selection, |debugger| Ok(debugger.complete(&line)))?;
    let length = line[found.start..].chars().count();
    let targets = found.candidates.into_iter().map(|label| Completion { label, length });
    Ok(field("targets", targets.collect()))
}

/// A reference is an address as the expression language writes it, with its space.
fn referenced(adapter: &mut Adapter, memory: &arguments::Memory) -> Result<Address> {
    let context = adapter.debugger.session.evaluation(adapter.debugger.session.selection());
    let start = wb_expr::evaluate(&memory.memory_reference, &context)?.to_address(&context)?;
    Ok(start.plus(memory.offset as u64))
}

pub fn read_memory(adapter: &mut Adapter, request: arguments::ReadMemory) -> Result<Memory> {
    let start = referenced(adapter, &request.start)?;
    let count = request.count.min(MAX_BYTES);
    let bytes = adapter.debugger.session.read_memory(start, count as usize).unwrap_or_default();
    Ok(Memory {
        address: format!("{:#x}", start.offset),
        data: BASE64_STANDARD.encode(&bytes),
        unreadable_bytes: count - bytes.len() as u64,
    })
}

pub fn write_memory(
    adapter: &mut Adapter,
    request: arguments::WriteMemory,
) -> Result<Field<usize>> {
    let start = referenced(adapter, &request.start)?;
    let bytes = BASE64_STANDARD.decode(request.data).map_err(wb_commands::Error::new)?;
    adapter.debugger.session.write_memory(start, &bytes)?;
    Ok(field("bytesWritten", bytes.len()))
}

pub fn disassemble(
    adapter: &mut Adapter,
    request: arguments::Disassemble,
) -> Result<Field<Vec<Instruction>>> {
    let start = referenced(adapter, &request.start)?.offset;
    let count = request.instruction_count.min(MAX_INSTRUCTIONS) as usize;
    let offset = request.instruction_offset.clamp(-(1 << 16), 1 << 16);
    let debugger = &adapter.debugger;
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
    let row = |(address, is_known)| {
        if is_known { instruction_at(adapter, address) } else { invalid_instruction(address) }
    };
    Ok(field("instructions", addresses.into_iter().map(row).collect()))
}

fn invalid_instruction(address: u64) -> Instruction {
    Instruction {
        address: format!("{address:#x}"),
        instruction: "??".into(),
        presentation_hint: Some("invalid"),
        ..Instruction::default()
    }
}

fn instruction_at(adapter: &mut Adapter, address: u64) -> Instruction {
    let Ok(instruction) = adapter.debugger.session.instruction_at(address) else {
        return invalid_instruction(address);
    };
    let line = adapter.debugger.program().line_at(address).filter(|line| line.line > 0);
    let position = line.map(|line| line.position());
    let bytes: Vec<_> = instruction.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Instruction {
        address: format!("{address:#x}"),
        instruction: plain(&wb_commands::disassembly::instruction_text(&instruction)),
        instruction_bytes: Some(bytes.join(" ")),
        location: position.as_ref().map(|position| adapter.source(position)),
        line: position.map(|position| position.line),
        presentation_hint: None,
    }
}
