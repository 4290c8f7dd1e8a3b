//! One finding, with all that is known of it.

use std::fmt;
use std::path::PathBuf;

use wb_engine::{Engine, Inferior, LaunchOrigin, Selection, ThreadKey};
use wb_faults::{Call, ExplainedPlace, Explanation};
use wb_target::{Fault, FindingKind, Machine, PlaceRole, Problem, Severity, Signal, WorkItem};

const MAX_FRAMES: usize = 32;

#[derive(Clone)]
pub struct Process {
    pub pid: u32,
    pub executable: PathBuf,
    /// In a job that a launcher has started.
    pub rank: Option<u32>,
}

#[derive(Clone)]
pub struct Report {
    /// A [`FindingKind`]'s name, or for what ends a process `fault`, `trap` or `crash`.
    pub kind: &'static str,
    pub severity: Severity,
    pub message: String,
    pub process: Process,
    /// `None` on the host.
    pub item: Option<WorkItem>,
    /// Innermost first, and never empty.
    pub frames: Vec<Call>,
    pub related: Vec<ExplainedPlace>,
    /// The host's calls that launched the kernel, if they are known.
    pub launch: Vec<Call>,
    /// Those that put it in a graph, if they are known.
    pub capture: Vec<Call>,
}

impl Process {
    pub fn of(inferior: &Inferior) -> Option<Self> {
        const RANKS: [&str; 5] =
            ["RANK=", "OMPI_COMM_WORLD_RANK=", "PMIX_RANK=", "PMI_RANK=", "SLURM_PROCID="];
        let pid = inferior.pid()?;
        let executable = inferior.executable.clone()?;
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment);
        let rank = RANKS.into_iter().find_map(|prefix| {
            environment.split('\0').find_map(|entry| entry.strip_prefix(prefix)?.parse().ok())
        });
        Some(Self { pid, executable, rank })
    }

    pub fn name(&self) -> std::borrow::Cow<'_, str> {
        self.executable.file_name().unwrap_or_default().to_string_lossy()
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rank = self.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        write!(f, "process {} ({}{rank})", self.pid, self.name().escape_debug())
    }
}

/// Empty unless it is known which call it was.
fn only_stack(origins: &[LaunchOrigin]) -> Vec<Call> {
    match origins {
        [only] => wb_faults::brief_frames(only).map(Call::of_position).collect(),
        _ => Vec::new(),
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
        let is_wave = engine.thread(thread).is_ok_and(|thread| thread.is_wave());
        let selection = match fault {
            Some(fault) if is_wave => Selection::of_lane(thread, fault.lanes.trailing_zeros() % 64),
            _ => engine.selection_of(thread),
        };
        let frames =
            engine.backtrace(selection).take(MAX_FRAMES).map(|frame| Call::of_frame(&frame));
        let mut frames: Vec<Call> = frames.filter(|call| !call.is_debuggers()).collect();
        if frames.is_empty() {
            frames.push(Call::default());
        }
        let (kind, message) = if is_wave {
            ("trap", "the kernel trapped, as a failed assert does".into())
        } else {
            ("crash", format!("the process was ended by {}", wb_engine::signals::name(signal)))
        };
        let origins = engine.launch_origins_of_signal(thread, fault);
        let mut report = Report {
            kind,
            severity: Severity::Error,
            message,
            process,
            item: engine.view(selection).ok().and_then(|view| view.work_item()),
            frames,
            related: Vec::new(),
            launch: only_stack(&origins.launches),
            capture: only_stack(&origins.captures),
        };
        if let Some(fault) = fault {
            report.explain(fault, Explanation::new(fault, engine, selection));
            let more = wb_faults::describe_stray_address(engine, selection, signal, fault);
            report.message.extend(more.map(|more| format!(". {more}")));
        }
        report
    }

    fn explain(&mut self, fault: &Fault, explanation: Explanation) {
        if fault.problem != Problem::Unexplained {
            self.kind = explanation.kind.unwrap_or("fault");
            self.message = explanation.message;
        }
        self.severity = fault.finding().map_or(Severity::Error, |it| it.kind().severity());
        for place in explanation.related {
            match place.role {
                // The process's last moments say nothing of a leak.
                PlaceRole::Allocated if self.is(FindingKind::Leak) => self.frames = place.calls,
                _ => self.related.push(place),
            }
        }
    }

    /// Whether it is what ends a process, rather than a check's finding.
    pub fn is_fatal(&self) -> bool {
        FindingKind::from_name(self.kind).is_none()
    }

    pub fn is(&self, kind: FindingKind) -> bool {
        self.kind == kind.name()
    }

    fn calls_of(&self, roles: &[PlaceRole]) -> Option<&[Call]> {
        self.related.iter().find(|place| roles.contains(&place.role)).map(|place| &place.calls[..])
    }

    /// The backtrace of what is wrong, which some findings only come to light after.
    fn cause(&self) -> &[Call] {
        self.calls_of(&[PlaceRole::FirstUsed, PlaceRole::Barrier, PlaceRole::Shuffled])
            .unwrap_or(&self.frames)
    }

    /// Every other stack that has to do with it, after words that fit before " at FILE:LINE".
    pub fn other_stacks(&self) -> impl Iterator<Item = (&'static str, &[Call])> {
        let related = self.related.iter().map(|place| (place.what(), &place.calls[..]));
        let host = [
            ("the kernel was launched", &self.launch[..]),
            ("the kernel was captured", &self.capture[..]),
        ];
        related.chain(host).filter(|(_, calls)| !calls.is_empty())
    }

    /// The frames that a suppression may match.
    pub fn own_frames(&self) -> impl Iterator<Item = &Call> {
        self.cause().iter().chain(&self.frames).chain(&self.launch)
    }

    /// The innermost frame in the user's own code, on the side that it was found.
    pub fn own_place(&self) -> &Call {
        Call::best_of(self.cause())
    }

    /// The same, or for a library's kernel the user's line that launched it.
    pub fn place(&self) -> &Call {
        self.cause()
            .iter()
            .chain(&self.launch)
            .find(|call| call.is_users())
            .unwrap_or(self.own_place())
    }

    pub fn is_at_same_place(&self, other: &Report) -> bool {
        self.process.name() == other.process.name() && self.ends() == other.ends()
    }

    /// One line is many instructions, and a race is the same from either end.
    fn ends(&self) -> [String; 2] {
        let other_end = self.calls_of(&[PlaceRole::OtherAccess, PlaceRole::OtherEnqueued]);
        let mut ends =
            [self.own_place(), other_end.map_or(self.own_place(), Call::best_of)].map(|call| {
                match (&call.position, &call.function) {
                    // Addresses differ from one process to the next.
                    (None, Some(function)) => format!("{function} {:#x}", call.address % 4096),
                    _ => call.to_string(),
                }
            });
        ends.sort();
        ends
    }

    pub fn is_same_fault(&self, other: &Report) -> bool {
        self.kind == other.kind && self.is_at_same_place(other)
    }

    pub fn culprit(&self) -> String {
        let triple = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
        let item = self.item.as_ref().map(|item| {
            format!("block {}, thread {} of ", triple(item.block_index), triple(item.thread_index))
        });
        format!("{}{}", item.unwrap_or_default(), self.process)
    }
}

fn write_frames(f: &mut fmt::Formatter<'_>, indent: &str, frames: &[Call]) -> fmt::Result {
    for (level, frame) in frames.iter().enumerate() {
        writeln!(f, "{indent}#{level} {} at {frame}", frame.name())?;
    }
    Ok(())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "",
            Severity::Warning => "warning: ",
            Severity::Note => "note: ",
        };
        writeln!(f, "{}: {severity}{}: {}", self.place(), self.kind, self.message)?;
        writeln!(f, "    in {}", self.culprit())?;
        write_frames(f, "    ", &self.frames)?;
        for (what, calls) in self.other_stacks() {
            writeln!(f, "    {what} at {}", Call::best_of(calls))?;
            if calls.len() > 1 {
                write_frames(f, "        ", calls)?;
            }
        }
        Ok(())
    }
}
