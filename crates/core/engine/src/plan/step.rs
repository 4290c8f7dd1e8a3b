//! `step`, `next` and `until`: on to the start of another line.

use super::{Next, Position, Waypoint};
use crate::{Cause, Error, Result, StepKind};
use std::ops::Range;
use wb_symbols::{Frame, FrameId, FrameKind, Function, LineInfo, SourcePosition, SymbolKind};
use wb_target::ResumeMode;

pub(crate) struct Step {
    kind: StepKind,
    /// The code that is certainly still part of this step.
    pub range: Range<u64>,
    /// The line being left, and the real frame and the (perhaps inlined) function that it is in.
    line: Option<SourcePosition>,
    frame: FrameId,
    function: Option<Function>,
    started_in: (FrameId, Option<Function>),
    /// Where the body of a function that is being entered starts.
    body: Option<u64>,
}

impl Step {
    pub(super) fn new(position: &Position, kind: StepKind) -> Result<Self> {
        let shown = position.engine.frame(crate::Selection { frame: 0, ..position.selection })?;
        let frame = position.real_frame()?.id();
        let function = shown.function().cloned();
        let outer = position.program.outer_function_at(position.pc);
        let range = match (row_at(position), outer) {
            (Some(line), Some(outer)) if kind == StepKind::Forward => {
                outer.entry().min(line.range.start)..line.range.end
            }
            (Some(line), _) => line.range,
            (None, _)
                if position.engine.settings.step_without_lines
                    || shown.kind() == FrameKind::Signal =>
            {
                0..0
            }
            (None, Some(outer)) if kind == StepKind::Forward => outer.entry()..position.pc + 1,
            (None, Some(outer)) => outer
                .ranges()
                .into_iter()
                .find(|range| range.contains(&position.pc))
                .unwrap_or(0..0),
            (None, None) => return Err(Error::new("Cannot find bounds of current function")),
        };
        Ok(Self {
            kind,
            range,
            line: shown.position(),
            frame,
            started_in: (frame, function.clone()),
            function,
            body: None,
        })
    }

    fn done(&self, position: &Position, frame: FrameId, unentered: Option<usize>) -> Next {
        let hidden = unentered.unwrap_or_else(|| position.program.inlined_entries_at(position.pc));
        let function = position.program.functions_at(position.pc).into_iter().nth(hidden);
        Next::Done(Cause::Stepped { same_frame: (frame, function) == self.started_in }, unentered)
    }

    pub(super) fn next(&mut self, position: &Position) -> Result<Next> {
        let mut frames = position.real_frames();
        let frame = frames
            .next()
            .ok_or_else(|| Error::of_kind(crate::ErrorKind::NotRunning, "No stack."))?;
        if self.body.take() == Some(position.pc) {
            return Ok(self.done(position, frame.id(), None));
        }
        if frame.kind() == FrameKind::Signal {
            return Ok(Next::Go(ResumeMode::Step));
        }
        if frame.id() == self.frame && self.range.contains(&position.pc) {
            return Ok(position.step_while(self.range.clone()));
        }
        let line = row_at(position);
        if frame.id() != self.frame {
            let caller = frames.next();
            let is_entry = frame.function().is_none_or(|function| function.entry() == position.pc);
            // A jump to the start of another function is a tail call, which returns to our own
            // caller.
            let entered = |caller: &Frame| {
                caller.id() == self.frame || is_entry && line.is_none() && self.line.is_some()
            };
            if let Some(caller) = caller.filter(entered) {
                return Ok(self.entered(position, &frame, &caller));
            }
        }
        match line {
            Some(line) if line.line == 0 => Ok(position.step_while(line.range)),
            Some(line) => Ok(self.at_line(position, frame.id(), line)),
            None if frame.function().is_some_and(|function| function.has_debug_info()) => {
                Ok(position.step_while(0..0))
            }
            None => Ok(self.done(position, frame.id(), None)),
        }
    }

    /// The thread is at the start of a function that the line called.
    fn entered(&mut self, position: &Position, frame: &Frame, caller: &Frame) -> Next {
        let mut waypoints = vec![Waypoint::back_in(caller)];
        // What a skipped inlined function calls is skipped with it.
        let callers = position.program.functions_at(caller.lookup_pc());
        let mut inlined =
            callers.iter().take_while(|function| Some(*function) != self.function.as_ref());
        if self.kind != StepKind::Into
            || inlined.any(|it| it.is_inlined() && position.engine.skips.covers(it))
        {
            return Next::RunTo(waypoints);
        }
        let has_lines = |function: &Function| position.program.line_at(function.entry()).is_some();
        match callee(position).filter(|function| !position.engine.skips.covers(function)) {
            Some(function) if has_lines(&function) => {
                let body = function.after_prologue();
                if function.contains(position.pc) && position.pc >= body {
                    return self.done(position, frame.id(), None);
                }
                self.body = Some(body);
                waypoints.insert(0, Waypoint::anywhere(body));
            }
            Some(_) if position.engine.settings.step_without_lines => {
                return self.done(position, frame.id(), None);
            }
            _ => {}
        }
        Next::RunTo(waypoints)
    }

    fn at_line(&mut self, position: &Position, frame: FrameId, line: LineInfo) -> Next {
        let functions = position.program.functions_at(position.pc);
        let ours = functions
            .iter()
            .position(|function| frame == self.frame && Some(function) == self.function.as_ref());
        let unentered =
            position.program.inlined_entries_at(position.pc).min(ours.unwrap_or(usize::MAX));
        let enters = |callee: &Function| {
            self.kind == StepKind::Into && !position.engine.skips.covers(callee)
        };
        if let Some(ours) = ours.filter(|&ours| ours > unentered) {
            // Optimised code can come to the middle of an inlined call without passing its start.
            let stops = line.is_statement && functions[unentered..ours].iter().all(enters);
            return if stops {
                self.done(position, frame, None)
            } else {
                position.step_while(line.range)
            };
        }
        if let Some(callee) = unentered.checked_sub(1).and_then(|index| functions.get(index)) {
            if callee.call_site() != self.line {
                return self.done(position, frame, Some(unentered));
            }
            if enters(callee) {
                return self.done(position, frame, Some(unentered - 1));
            }
            return position.step_while(line.range);
        }
        let skipped = functions
            .first()
            .is_some_and(|function| ours.is_none() && position.engine.skips.covers(function));
        if skipped && self.kind == StepKind::Into && functions[0].is_inlined() {
            return position.step_while(line.range);
        }
        let merges_loop_rows = functions
            .first()
            .is_some_and(|it| wb_arch::architecture(it.module().module.arch()).merges_loop_rows());
        let goes_round = merges_loop_rows && ours.is_some() && position.pc < self.range.start;
        let starts_another =
            (position.pc == line.range.start || goes_round) && Some(line.position()) != self.line;
        if starts_another && line.is_statement && !skipped {
            return self.done(position, frame, Some(0));
        }
        // After the middle of a line, the start of the next one counts; after a line that is no
        // statement, ours stays.
        if !starts_another || ours.is_none() {
            self.line = Some(line.position());
            self.frame = frame;
            self.function = functions.into_iter().next();
        }
        self.range = line.range;
        position.step_while(self.range.clone())
    }
}

/// The row at the pc, cut off where an inlined call ends: two calls of a one-line function in a row
/// share one.
fn row_at(position: &Position) -> Option<LineInfo> {
    let mut line = position.program.line_at(position.pc)?;
    let inlined = position.program.function_at(position.pc).filter(Function::is_inlined);
    if let Some(own) = inlined.and_then(|function| {
        function.ranges().into_iter().find(|range| range.contains(&position.pc))
    }) {
        line.range.end = line.range.end.min(own.end);
    }
    Some(line)
}

/// The function that the thread has entered, or that the stub it has entered leads to.
fn callee(position: &Position) -> Option<Function> {
    let program = position.program;
    let Some(stub) =
        program.symbol_at(position.pc).filter(|symbol| symbol.kind == SymbolKind::PltStub)
    else {
        return program.outer_function_at(position.pc);
    };
    let name = stub.linkage_name.trim_end_matches("@plt");
    let definition = program.symbol(name)?;
    match definition.kind {
        SymbolKind::Function => program.outer_function_at(definition.address),
        SymbolKind::Indirect => {
            let resolver =
                Function::from_symbol(program.module_at(definition.address)?, definition);
            position.engine.inferior(position.selection.inferior).ok()?.chosen_by(&resolver)
        }
        _ => None,
    }
}
