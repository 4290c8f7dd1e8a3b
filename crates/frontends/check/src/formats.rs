//! The forms that a check's outcome is written in.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use wb_faults::Call;
use wb_target::{FindingKind, Severity};

use super::coverage::{Coverage, Gap};
use super::report::{Process, Report};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Sarif,
    /// Text, marked as CTest expects it from a `CudaSanitizer`.
    CTest,
}

const CTEST_MARK: &str = "=========";

impl Format {
    pub fn from_name(name: &str) -> Result<Self, String> {
        match name {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            "sarif" => Ok(Self::Sarif),
            _ => Err(format!("the format {name:?} is not text, json or sarif.")),
        }
    }

    /// `shown` of the faults have been written already, as text.
    pub fn document(self, reports: &[Report], shown: usize, coverage: &Coverage) -> String {
        let (faults, others): (Vec<&Report>, Vec<&Report>) =
            reports.iter().partition(|report| report.severity == Severity::Error);
        match self {
            Self::Text => {
                let rest =
                    faults[shown..].iter().chain(&others).map(|report| format!("{report}\n"));
                rest.collect::<String>() + &last_lines(faults.len(), others.len(), coverage)
            }
            Self::Json => {
                let list =
                    |reports: &[&Report]| reports.iter().map(|it| to_json(it)).collect::<Value>();
                let all = json!({ "faults": list(&faults), "warnings": list(&others), "coverage": coverage.to_json() });
                format!("{all:#}\n")
            }
            Self::Sarif => format!("{:#}\n", sarif_log(reports, coverage)),
            Self::CTest => {
                // It counts each line that starts with a capital as a defect of that name.
                let indent = |text: String| -> String {
                    text.lines().map(|line| format!("{CTEST_MARK}     {line}\n")).collect()
                };
                let mut text = String::new();
                for report in reports {
                    if report.severity == Severity::Error {
                        text += &format!(
                            "{CTEST_MARK} {}{}\n",
                            report.kind[..1].to_uppercase(),
                            &report.kind[1..]
                        );
                    }
                    text += &indent(report.to_string());
                }
                text + &indent(last_lines(faults.len(), others.len(), coverage))
            }
        }
    }
}

pub fn process_json(process: &Process) -> Value {
    json!({ "pid": process.pid, "name": process.name(), "rank": process.rank })
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

fn to_json(report: &Report) -> Value {
    let place = |call: &Call, key: &str, label: &str| {
        let position = call.position.as_ref();
        let (file, line) = position.map(|at| (at.file.path().to_string_lossy(), at.line)).unzip();
        json!({ key: label, "file": file, "line": line, "address": format!("{:#x}", call.address) })
    };
    let backtrace =
        |calls: &[Call]| calls.iter().map(|it| place(it, "function", it.name())).collect::<Value>();
    let related = report.related.iter().map(|related| {
        let mut value = place(Call::best_of(&related.calls), "what", related.what());
        value["backtrace"] = backtrace(&related.calls);
        value
    });
    let main = place(report.place(), "function", "");
    json!({
        "kind": report.kind,
        "level": level(report.severity),
        "message": report.message,
        "file": main["file"],
        "line": main["line"],
        "block": report.item.as_ref().map(|item| item.block_index),
        "thread": report.item.as_ref().map(|item| item.thread_index),
        "process": process_json(&report.process),
        "backtrace": backtrace(&report.frames),
        "related": related.collect::<Value>(),
        "launch": backtrace(&report.launch),
        "capture": backtrace(&report.capture),
    })
}

fn sarif_result(report: &Report) -> Value {
    // GitHub refuses a location with no file, so code with no line stands at the top of its binary.
    let location = |call: &Call, text: &str| {
        let physical = match &call.position {
            Some(at) => {
                json!({ "artifactLocation": { "uri": file_uri(at.file.path()) }, "region": { "startLine": at.line } })
            }
            None => {
                let binary = call.library.as_deref().map_or(&*report.process.executable, Path::new);
                json!({
                    "artifactLocation": { "uri": file_uri(binary) },
                    "region": { "startLine": 1 },
                    "address": { "absoluteAddress": call.address },
                })
            }
        };
        json!({ "physicalLocation": physical, "message": { "text": text } })
    };
    let others: Vec<(&str, &[Call])> = report.other_stacks().collect();
    let related = others.iter().zip(1..).map(|((what, calls), id)| {
        let mut value = location(Call::best_of(calls), what);
        value["id"] = json!(id);
        value
    });
    let stacks = [("it was found", &report.frames[..])]
        .into_iter()
        .chain(others.iter().copied())
        .map(|(what, calls)| {
            let frames =
                calls.iter().map(|call| json!({ "location": location(call, call.name()) }));
            json!({ "message": { "text": what }, "frames": frames.collect::<Value>() })
        });
    json!({
        "ruleId": report.kind,
        "level": level(report.severity),
        "message": { "text": format!("{}, in {}", report.message, report.culprit()) },
        "locations": [location(report.place(), report.place().name())],
        "relatedLocations": related.collect::<Value>(),
        "stacks": stacks.collect::<Value>(),
    })
}

fn sarif_log(reports: &[Report], coverage: &Coverage) -> Value {
    let notice = |gap: &Gap| json!({ "level": "error", "message": { "text": gap.to_string() } });
    let kinds: BTreeSet<&str> = reports.iter().map(|report| report.kind).collect();
    let rule = |kind: &str| {
        let severity = FindingKind::from_name(kind).map_or(Severity::Error, FindingKind::severity);
        json!({ "id": kind, "shortDescription": { "text": kind }, "defaultConfiguration": { "level": level(severity) } })
    };
    let rules: Value = kinds.into_iter().map(rule).collect();
    let run = json!({
        "tool": { "driver": { "name": "wavebreak", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
        "results": reports.iter().map(sarif_result).collect::<Value>(),
        "invocations": [{
            "executionSuccessful": coverage.gaps.is_empty(),
            "toolExecutionNotifications": coverage.gaps.iter().map(notice).collect::<Value>(),
        }],
        "properties": { "coverage": coverage.to_json() },
    });
    json!({ "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run] })
}

fn file_uri(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b'/' | b'.' | b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    let path: String = path.as_os_str().as_encoded_bytes().iter().map(escape).collect();
    if path.starts_with('/') { format!("file://{path}") } else { path }
}

fn last_lines(faults: usize, warnings: usize, coverage: &Coverage) -> String {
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
    let mut asides = Vec::new();
    if warnings > 0 {
        asides.push(format!(
            "{warnings} {}",
            if warnings == 1 { "warning or note" } else { "warnings or notes" }
        ));
    }
    if coverage.suppressed > 0 {
        asides.push(format!("{} suppressed", coverage.suppressed));
    }
    if !coverage.disabled.is_empty() {
        asides.push(format!("not looked for: {}", coverage.disabled.join(", ")));
    }
    if !coverage.omissions.is_empty() {
        asides.push(format!("not checked: {}", coverage.omitted().join(", ")));
    }
    if !asides.is_empty() {
        text += &format!(" [{}]", asides.join("; "));
    }
    if !gaps.is_empty() {
        text += &format!(", but the check is incomplete: {}", gaps.join("; "));
    }
    text + ".\n"
}
