//! One finding, and the forms that it is written in.

use std::fmt;

use serde_json::{Value, json};
use wb_commands::check::{Call, Explanation, is_library_code};
use wb_engine::{Engine, Inferior, Scope, ThreadKey};
use wb_symbols::SourcePosition;
use wb_target::{Fault, Machine, Signal, WorkItem};

use super::coverage::{Coverage, Gap};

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

#[derive(Clone)]
pub struct Process {
    pub pid: u32,
    name: String,
    /// In a job that a launcher has started.
    rank: Option<u32>,
}

pub struct Report {
    kind: String,
    message: String,
    process: Process,
    /// `None` on the host.
    item: Option<WorkItem>,
    /// Innermost first, and never empty.
    frames: Vec<Place>,
    related: Vec<Place>,
}

impl Process {
    pub fn of(inferior: &Inferior) -> Option<Self> {
        const RANKS: [&str; 5] =
            ["RANK=", "OMPI_COMM_WORLD_RANK=", "PMIX_RANK=", "PMI_RANK=", "SLURM_PROCID="];
        let pid = inferior.pid()?;
        let name = inferior.executable.as_ref()?.file_name()?.to_string_lossy().into_owned();
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment);
        let rank = RANKS.into_iter().find_map(|prefix| {
            environment.split('\0').find_map(|entry| entry.strip_prefix(prefix)?.parse().ok())
        });
        Some(Self { pid, name, rank })
    }

    pub fn to_json(&self) -> Value {
        json!({ "pid": self.pid, "name": self.name, "rank": self.rank })
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rank = self.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        write!(f, "process {} ({}{rank})", self.pid, self.name.escape_debug())
    }
}

impl Report {
    pub fn of_signal(
        engine: &Engine,
        thread: ThreadKey,
        process: Process,
        signal: Signal,
        fault: Option<&Fault>,
    ) -> Report {
        let scope = fault.map_or(engine.scope_of(thread), |fault| {
            Scope::of_lane(thread, fault.lanes.trailing_zeros() % 64)
        });
        let view = engine.view(scope).ok();
        let frames = engine.backtrace(scope).take(MAX_FRAMES).map(|frame| Place {
            label: frame.function().map_or("??".into(), |function| function.name()),
            address: frame.pc(),
            position: frame.position().filter(|position| position.line > 0),
        });
        let mut frames: Vec<Place> = frames.collect();
        if frames.is_empty() {
            frames.push(Place { label: "??".into(), address: 0, position: None });
        }
        let is_wave = engine.thread(thread).is_ok_and(|thread| thread.is_wave());
        let (kind, message) = if is_wave {
            ("trap", "the kernel trapped, as a failed assert does".into())
        } else {
            ("crash", format!("the process was ended by {}", wb_engine::signals::name(signal)))
        };
        let item = view.as_ref().and_then(|view| view.work_item());
        let mut report =
            Report { kind: kind.into(), message, process, item, frames, related: Vec::new() };
        if let Some(fault) = fault {
            report.explain(Explanation::new(fault, engine, scope));
            let more = wb_commands::check::describe_stray_address(engine, scope, signal, fault);
            report.message.extend(more.map(|more| format!(". {more}")));
        }
        report
    }

    fn explain(&mut self, explanation: Explanation) {
        self.kind = explanation.kind.unwrap_or("fault").into();
        self.message = explanation.message;
        self.related.extend(explanation.related.iter().map(|it| {
            let call = Call::best_of(&it.calls);
            Place {
                label: it.what().into(),
                address: call.address,
                position: call.position.clone(),
            }
        }));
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
        self.kind == other.kind
            && self.process.name == other.process.name
            && ends(self) == ends(other)
    }

    fn culprit(&self) -> String {
        let triple = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
        let item = self.item.as_ref().map(|item| {
            format!("block {}, thread {} of ", triple(item.block_index), triple(item.thread_index))
        });
        format!("{}{}", item.unwrap_or_default(), self.process)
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
            "block": self.item.as_ref().map(|item| item.block_index),
            "thread": self.item.as_ref().map(|item| item.thread_index),
            "process": self.process.to_json(),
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
            "message": { "text": format!("{}, in {}", self.message, self.culprit()) },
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
            self.culprit()
        )?;
        (0..).zip(&self.frames).try_for_each(|(level, frame)| {
            writeln!(f, "    #{level} {} at {frame}", frame.label)
        })?;
        self.related.iter().try_for_each(|place| writeln!(f, "    {} at {place}", place.label))
    }
}

impl Format {
    /// What is written once the program has ended.
    pub fn conclusion(self, reports: &[Report], coverage: &Coverage) -> String {
        match self {
            Format::Text => last_lines(reports.len(), coverage),
            Format::Json => {
                let faults: Value = reports.iter().map(Report::to_json).collect();
                format!("{:#}\n", json!({ "faults": faults, "coverage": coverage.to_json() }))
            }
            Format::Sarif => {
                let notice =
                    |gap: &Gap| json!({ "level": "error", "message": { "text": gap.to_string() } });
                let run = json!({
                    "tool": { "driver": { "name": "wavebreak", "version": env!("CARGO_PKG_VERSION") } },
                    "results": reports.iter().map(Report::to_sarif).collect::<Value>(),
                    "invocations": [{
                        "executionSuccessful": coverage.gaps.is_empty(),
                        "toolExecutionNotifications": coverage.gaps.iter().map(notice).collect::<Value>(),
                    }],
                    "properties": { "coverage": coverage.to_json() },
                });
                format!("{:#}\n", json!({ "version": "2.1.0", "runs": [run] }))
            }
        }
    }
}

fn last_lines(faults: usize, coverage: &Coverage) -> String {
    let left = coverage.left_running.iter();
    let left: String =
        left.map(|it| format!("wavebreak: {it} still runs, and is no longer checked.\n")).collect();
    let gaps: Vec<String> = coverage.gaps.iter().map(Gap::to_string).collect();
    let found = match faults {
        0 if gaps.is_empty() => "no faults found in".into(),
        0 => "saw".into(),
        1 => "1 fault found in".into(),
        count => format!("{count} faults found in"),
    };
    let mut text = format!("{left}wavebreak: {found} {coverage}");
    if !gaps.is_empty() {
        text += &format!(", but the check is incomplete: {}", gaps.join("; "));
    }
    text + ".\n"
}
