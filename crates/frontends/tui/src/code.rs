//! The source and assembly windows.

use crate::highlight::Highlighter;
use crate::text::{BLUE, DIM, PLAIN, Pane, RED, REVERSE, Row, Size, YELLOW};
use wb_commands::Debugger;
use wb_engine::breakpoint::{Breakpoint, Kind};
use wb_engine::location::{Line, Spec};
use wb_symbols::{SourceFile, SourcePosition};

/// The line of interest is kept this far from the window's edges, where there is room.
const MARGIN: usize = 2;

fn code_breakpoints(debugger: &Debugger) -> impl Iterator<Item = &Breakpoint> {
    debugger
        .session
        .engine()
        .breakpoints()
        .filter(|breakpoint| matches!(breakpoint.kind, Kind::Code { .. } | Kind::Print { .. }))
}

/// The lines of a file that have a breakpoint, also one whose GPU code has yet to load, and whether
/// it is enabled.
fn marked_lines(debugger: &Debugger, file: &SourceFile) -> Vec<(u32, bool)> {
    let mut marks = Vec::new();
    for breakpoint in code_breakpoints(debugger) {
        for site in &breakpoint.locations {
            let position =
                site.place.position.as_ref().filter(|position| position.file.path() == file.path());
            marks.extend(
                position.map(|position| (position.line, breakpoint.enabled && site.enabled)),
            );
        }
        if let (Some(Spec::Source(place)), []) = (breakpoint.spec(), &breakpoint.locations[..])
            && let Some(Line::Number(line)) = place.line
            && place.file.iter().any(|name| file.matches(name))
        {
            marks.push((line, breakpoint.enabled));
        }
    }
    marks
}

/// `enabled` has an entry for each breakpoint at the place.
fn gutter(enabled: impl Iterator<Item = bool>, is_current: bool) -> Row {
    let mark = enabled.max().map_or(" ", |enabled| if enabled { "●" } else { "○" });
    Row::of(RED, mark).with(YELLOW, if is_current { "▶" } else { " " })
}

#[derive(Default)]
pub struct SourceWindow {
    /// What the window last moved to. Scrolling holds until that changes.
    anchor: Option<(SourcePosition, Option<u64>)>,
    /// The index of the first line shown.
    top: usize,
}

impl SourceWindow {
    pub fn draw(&mut self, debugger: &Debugger, size: Size, scrolled: i64) -> Pane {
        let frame = crate::stopped_frame(debugger);
        let job = debugger.rank_map();
        let in_job = job.as_ref().and_then(|job| job.position.clone());
        let current = in_job.or_else(|| frame.as_ref()?.position());
        let listed =
            debugger.session.sources().listed().zip(debugger.session.sources().position().cloned());
        let listed =
            listed.map(|((first, last), it)| SourcePosition { line: first.midpoint(last), ..it });
        let wanted = listed
            .or(current.clone())
            .or_else(|| if frame.is_none() { debugger.session.current_position() } else { None });
        let Some(wanted) = wanted else {
            let why = if frame.is_some() {
                "No source here; \"layout asm\" shows instructions."
            } else {
                "No source."
            };
            return Pane::message("Source", why);
        };
        let text = match debugger.session.sources().text(&wanted.file) {
            Ok(text) => text,
            Err(error) => return Pane::message(wanted.file.name(), &wb_sys::describe(&error)),
        };
        let height = size.height.saturating_sub(1);
        let index = (wanted.line as usize).saturating_sub(1);
        let anchor = Some((wanted.clone(), frame.map(|frame| frame.pc())));
        let before = std::mem::replace(&mut self.anchor, anchor);
        let margin = MARGIN.min(height / 4);
        let is_in_view = before.as_ref().is_some_and(|(before, _)| before.file == wanted.file)
            && (self.top + margin..(self.top + height).saturating_sub(margin)).contains(&index);
        if before != self.anchor && !is_in_view {
            self.top = index.saturating_sub(height / 2);
        }
        self.top = self
            .top
            .saturating_add_signed(scrolled as isize)
            .min(text.lines.len().saturating_sub(height));

        let mut highlighter = Highlighter::for_file(wanted.file.name());
        text.lines[..self.top].iter().for_each(|line| highlighter.pass(line));
        // While a job runs its breakpoints are the ranks', and this session's are out of date.
        let marks = if job.is_some() { Vec::new() } else { marked_lines(debugger, &wanted.file) };
        let digits = text.lines.len().to_string().len();
        let rows = (1..).zip(&text.lines).skip(self.top).take(height).map(|(number, line)| {
            let is_current =
                current.as_ref().is_some_and(|it| it.line == number && it.file == wanted.file);
            let code = highlighter.row(line);
            gutter(
                marks.iter().filter(|(line, _)| *line == number).map(|(_, enabled)| *enabled),
                is_current,
            )
            .with(DIM, &format!("{number:digits$} "))
            .then(if is_current { code.coloured(REVERSE) } else { code })
        });
        // The end of a long path says the most.
        let name = wanted.file.name();
        let title = if name.len() + 4 > size.width {
            name.rsplit('/').next().unwrap_or(name)
        } else {
            name
        };
        Pane { title: title.into(), rows: rows.collect() }
    }

    /// The next drawing brings the line of interest into view.
    pub fn forget_place(&mut self) {
        self.anchor = None;
    }
}

#[derive(Default)]
pub struct AssemblyWindow {
    anchor: Option<u64>,
    /// The addresses last shown.
    shown: Vec<u64>,
}

impl AssemblyWindow {
    pub fn draw(&mut self, debugger: &Debugger, size: Size, scrolled: i64) -> Pane {
        let pc = crate::stopped_frame(debugger).map(|frame| frame.pc());
        let last = debugger.thread().and(self.anchor);
        let Some(wanted) =
            pc.or(last).or_else(|| Some(debugger.program().main_function()?.entry()))
        else {
            return Pane::message("Assembly", "No instructions.");
        };
        let height = size.height.saturating_sub(1);
        let back = |from: u64, count: usize| {
            debugger.session.preceding_instructions(from, count).first().map_or(from, |at| *at)
        };
        let is_in_view =
            self.shown[..self.shown.len().min(height).saturating_sub(MARGIN)].contains(&wanted);
        let has_moved = self.anchor.replace(wanted) != Some(wanted) && !is_in_view;
        let top = match self.shown.first() {
            Some(&top) if !has_moved => top,
            _ => back(wanted, height / 3),
        };
        let mut address = back(top, scrolled.min(0).unsigned_abs() as usize);
        let instructions = std::iter::from_fn(|| {
            let instruction = debugger.session.instruction_at(address).ok()?;
            let next = address.checked_add(instruction.bytes.len() as u64)?;
            Some((
                std::mem::replace(&mut address, next),
                wb_commands::disassembly::instruction_text(&instruction),
            ))
        });
        let instructions: Vec<_> =
            instructions.skip(scrolled.max(0) as usize).take(height).collect();
        self.shown = instructions.iter().map(|(address, _)| *address).collect();
        let Some(&first) = self.shown.first() else {
            return Pane::message("Assembly", &format!("No instructions can be read at {top:#x}."));
        };
        let sites: Vec<(u64, bool)> = code_breakpoints(debugger)
            .flat_map(|it| {
                it.locations.iter().map(|site| (site.place.address, it.enabled && site.enabled))
            })
            .collect();
        let rows = instructions.iter().map(|(address, text)| {
            let offset = debugger
                .program()
                .describe_address(*address)
                .map(|(_, offset)| format!("<+{offset}>"));
            let (mnemonic, operands) = text.split_at(text.find(' ').unwrap_or(text.len()));
            let code = Row::of(BLUE, mnemonic).with(PLAIN, operands);
            gutter(
                sites.iter().filter(|(at, _)| at == address).map(|(_, enabled)| *enabled),
                pc == Some(*address),
            )
            .with(DIM, &format!("{address:#x} {:8} ", offset.unwrap_or_default()))
            .then(if pc == Some(*address) { code.coloured(REVERSE) } else { code })
        });
        let named = debugger.program().describe_address(if self.shown.contains(&wanted) {
            wanted
        } else {
            first
        });
        Pane { title: named.map_or("Assembly".into(), |(name, _)| name), rows: rows.collect() }
    }

    pub fn forget_place(&mut self) {
        *self = Self::default();
    }
}
