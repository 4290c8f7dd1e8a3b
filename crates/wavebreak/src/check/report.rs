//! One finding, and the forms that it is written in.

use std::fmt;

use serde_json::{Value, json};
use wb_commands::check::{Explanation, is_library_code};
use wb_engine::{Cause, Engine, Scope, StopReport};
use wb_symbols::SourcePosition;
use wb_target::{Machine, WorkItem};

const MAX_FRAMES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Sarif,
}

/// A frame, or another place that has to do with a finding.
struct Place {
    /// The function, or what happened there.
    label: String,
    address: u64,
    position: Option<SourcePosition>,
}

pub struct Report {
    kind: String,
    message: String,
    item: WorkItem,
    /// Innermost first, and never empty.
    frames: Vec<Place>,
    related: Vec<Place>,
}

impl Report {
    pub fn of_stop(engine: &Engine, stop: &StopReport) -> Option<Report> {
        let (signal, fault) = stop.causes.iter().find_map(|cause| match cause {
            Cause::Signal { signal, fault } => Some(*signal).zip(fault.as_ref()),
            _ => None,
        })?;
        let scope = Scope::of_lane(stop.thread?, fault.lanes.trailing_zeros() % 64);
        let view = engine.view(scope).ok()?;
        let explanation = Explanation::new(&fault.description, &view.inferior.program);
        let (kind, message) = explanation.finding().unwrap_or(("fault", explanation.summary));
        let frames = engine.backtrace(scope).take(MAX_FRAMES).map(|frame| Place {
            label: frame.function().map_or("??".into(), |function| function.name()),
            address: frame.pc(),
            position: frame.position().filter(|position| position.line > 0),
        });
        let related = explanation.related.into_iter().map(|it| Place {
            label: it.what.into(),
            address: it.address,
            position: it.position,
        });
        let frames = Some(frames.collect::<Vec<_>>()).filter(|frames| !frames.is_empty())?;
        Some(Report {
            kind: kind.into(),
            message: match wb_commands::check::describe_stray_address(engine, scope, signal, fault)
            {
                Some(more) => format!("{message}. {more}"),
                None => message.into(),
            },
            item: view.work_item()?,
            frames,
            related: related.collect(),
        })
    }

    /// The innermost frame in the user's own code.
    fn place(&self) -> &Place {
        let is_users = |frame: &&Place| {
            frame.position.as_ref().is_some_and(|position| !is_library_code(position))
        };
        self.frames.iter().find(is_users).unwrap_or(&self.frames[0])
    }

    /// One line is many instructions, and a race is the same from either end.
    pub fn is_same_fault(&self, other: &Report) -> bool {
        let ends = |report: &Report| {
            let other_end = report.related.first().filter(|_| report.kind == "race");
            let mut ends =
                [report.place(), other_end.unwrap_or(report.place())].map(Place::to_string);
            ends.sort();
            ends
        };
        self.kind == other.kind && ends(self) == ends(other)
    }

    fn work_item(&self) -> String {
        let triple = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
        format!(
            "block {}, thread {}",
            triple(self.item.block_index),
            triple(self.item.thread_index)
        )
    }

    fn to_json(&self) -> Value {
        let place = |place: &Place, label: &str| {
            let (file, line) = place
                .position
                .as_ref()
                .map(|at| (at.file.path().to_string_lossy(), at.line))
                .unzip();
            json!({ label: place.label, "file": file, "line": line, "address": format!("{:#x}", place.address) })
        };
        let main = place(self.place(), "function");
        json!({
            "kind": self.kind,
            "message": self.message,
            "file": main["file"],
            "line": main["line"],
            "block": self.item.block_index,
            "thread": self.item.thread_index,
            "backtrace": self.frames.iter().map(|frame| place(frame, "function")).collect::<Value>(),
            "related": self.related.iter().map(|related| place(related, "what")).collect::<Value>(),
        })
    }

    fn to_sarif(&self) -> Value {
        let location = |place: &Place| {
            let physical = match &place.position {
                Some(at) => {
                    json!({ "artifactLocation": { "uri": file_uri(at) }, "region": { "startLine": at.line } })
                }
                None => json!({ "address": { "absoluteAddress": place.address } }),
            };
            json!({ "physicalLocation": physical, "message": { "text": place.label } })
        };
        json!({
            "ruleId": self.kind,
            "level": "error",
            "message": { "text": format!("{}, in {}", self.message, self.work_item()) },
            "locations": [location(self.place())],
            "relatedLocations": self.related.iter().map(location).collect::<Value>(),
            "stacks": [{ "frames": self.frames.iter().map(|frame| json!({ "location": location(frame) })).collect::<Value>() }],
        })
    }
}

fn file_uri(position: &SourcePosition) -> String {
    let escape = |&byte: &u8| match byte {
        b'/' | b'.' | b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    let path: String =
        position.file.path().as_os_str().as_encoded_bytes().iter().map(escape).collect();
    if path.starts_with('/') { format!("file://{path}") } else { path }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.position {
            Some(position) => {
                write!(f, "{}:{}", position.file.name().escape_debug(), position.line)
            }
            None => write!(f, "{:#x}", self.address),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}: {}: {}\n    in {}",
            self.place(),
            self.kind,
            self.message,
            self.work_item()
        )?;
        (0..).zip(&self.frames).try_for_each(|(level, frame)| {
            writeln!(f, "    #{level} {} at {frame}", frame.label)
        })?;
        self.related.iter().try_for_each(|place| writeln!(f, "    {} at {place}", place.label))
    }
}

impl Format {
    /// What is written once the program has ended.
    pub fn conclusion(self, reports: &[Report]) -> String {
        match (self, reports.len()) {
            (Format::Text, 0) => "wavebreak: no faults found.\n".into(),
            (Format::Text, 1) => "wavebreak: 1 fault found.\n".into(),
            (Format::Text, count) => format!("wavebreak: {count} faults found.\n"),
            (Format::Json, _) => {
                format!(
                    "{:#}\n",
                    json!({ "faults": reports.iter().map(Report::to_json).collect::<Value>() })
                )
            }
            (Format::Sarif, _) => {
                let tool = json!({ "driver": { "name": "wavebreak", "version": env!("CARGO_PKG_VERSION") } });
                let results: Value = reports.iter().map(Report::to_sarif).collect();
                format!(
                    "{:#}\n",
                    json!({ "version": "2.1.0", "runs": [{ "tool": tool, "results": results }] })
                )
            }
        }
    }
}
