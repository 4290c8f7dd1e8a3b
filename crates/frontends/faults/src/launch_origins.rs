//! Says where a kernel was launched.

use std::fmt::Write;

use wb_engine::{CodePosition, Engine, LaunchOrigin, LaunchOrigins, LaunchThread};

/// How many of the calls that cannot be told apart are shown.
const MOST_CALLS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Of the frames with no line, only the innermost that has a name.
    Brief,
    Full,
}

/// The frames that [`Detail::Brief`] shows.
pub fn brief_frames(origin: &LaunchOrigin) -> impl Iterator<Item = &CodePosition> {
    let has_lines = origin.frames.iter().any(|frame| frame.position.is_some());
    let first_named = origin.frames.iter().position(|frame| frame.function.is_some());
    let is_shown = move |(level, frame): &(usize, &CodePosition)| {
        !has_lines || frame.position.is_some() || Some(*level) == first_named
    };
    origin.frames.iter().enumerate().filter(is_shown).map(|(_, frame)| frame)
}

/// A symbol's name has its parameters and template arguments, which can fill a screen.
fn short_name(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let end = name.find(['(', '<']).filter(|&end| end > 0 && !name[..end].ends_with("operator"));
    name[..end.unwrap_or(name.len())].to_owned()
}

fn frame_line(level: usize, frame: &CodePosition, detail: Detail) -> String {
    let mut name = frame.function.clone().unwrap_or("??".into());
    if detail == Detail::Brief && frame.position.is_none() {
        name = short_name(&name);
    }
    match (&frame.position, &frame.module) {
        (Some(at), _) => format!("#{level:<2} {name} at {}:{}", at.file.name(), at.line),
        (None, Some(module)) => format!("#{level:<2} {name} from {module}"),
        (None, None) if frame.function.is_some() => format!("#{level:<2} {name}"),
        (None, None) => format!("#{level:<2} {:#x}", frame.address),
    }
}

/// `verb` is such as "Launched".
pub fn origin_text(verb: &str, origin: &LaunchOrigin, engine: &Engine, detail: Detail) -> String {
    let mut text = match origin.thread {
        LaunchThread::Known(key) => {
            format!("{verb} by thread {} from:", engine.thread_id_text(key))
        }
        LaunchThread::Unknown(number) => format!("{verb} by LWP {number} from:"),
    };
    let frames: Vec<&CodePosition> = match detail {
        Detail::Brief => brief_frames(origin).collect(),
        Detail::Full => origin.frames.iter().collect(),
    };
    for (level, frame) in frames.into_iter().enumerate() {
        _ = write!(text, "\n  {}", frame_line(level, frame, detail));
    }
    if origin.is_cut {
        text += "\n  (The outer frames were not noted.)";
    }
    text
}

/// `None` if nothing is known.
pub fn origins_text(origins: &LaunchOrigins, engine: &Engine, detail: Detail) -> Option<String> {
    let launched = if origins.is_in_graph { "Launched in a graph" } else { "Launched" };
    let mut parts = Vec::new();
    for (verb, calls) in [(launched, &origins.launches), ("Captured", &origins.captures)] {
        if calls.len() > 1 {
            let shown = if calls.len() > MOST_CALLS { "The latest are" } else { "They are" };
            parts.push(format!(
                "{verb} by one of {} calls, which cannot be told apart. {shown}:",
                calls.len()
            ));
        }
        parts.extend(calls.iter().take(MOST_CALLS).map(|it| origin_text(verb, it, engine, detail)));
    }
    (!parts.is_empty()).then(|| parts.join("\n"))
}
