//! Where a command that goes back ends. That is read off the instructions that its wave has
//! executed.

use crate::{Cause, Engine, Error, Motion, Result, Selection, StepKind};
use std::collections::HashMap;
use wb_symbols::{FrameKind, Function, Program, SourcePosition};
use wb_target::{Executed, Flow, Moment};

pub(crate) struct Destination {
    /// `None` if the wave is to stay where it is.
    pub moment: Option<Moment>,
    pub cause: Cause,
    pub unentered_calls: Option<usize>,
}

impl Destination {
    pub fn nowhere() -> Self {
        Self { moment: None, cause: Cause::NoHistory, unentered_calls: None }
    }

    fn at(executed: &Executed, cause: Cause, unentered_calls: Option<usize>) -> Self {
        Self { moment: Some(executed.moment), cause, unentered_calls }
    }
}

/// The start of a statement.
#[derive(Clone)]
struct Statement {
    line: Option<SourcePosition>,
    /// The function that it is shown in, and those that this is inlined into.
    functions: Vec<Function>,
    unentered_calls: usize,
}

/// The earliest start so far of the line that is being gone back over.
struct Candidate {
    executed: Executed,
    depth: i64,
    statement: Statement,
    /// It is only where the line goes on after a call.
    follows_call: bool,
}

/// `reverse-step` and `reverse-next`: back to the start of this line, or if that is here, of the
/// one before.
struct LineSearch {
    enters_calls: bool,
    /// The frame that was started in, or the one that it has been left for, as its depth and its
    /// functions.
    floor: i64,
    own: Vec<Function>,
    started_in: Option<Function>,
    statements: HashMap<(u64, bool), Option<Statement>>,
    candidate: Option<Candidate>,
}

impl LineSearch {
    fn statement_at(
        &self,
        engine: &Engine,
        program: &Program,
        pc: u64,
        is_own_frame: bool,
    ) -> Option<Statement> {
        let row = program.line_at(pc).filter(|row| row.line != 0)?;
        let mut functions = program.functions_at(pc);
        if functions
            .last()
            .is_some_and(|outer| (outer.entry()..outer.after_prologue()).contains(&pc))
        {
            return None;
        }
        let ours =
            functions.iter().position(|function| is_own_frame && self.own.contains(function));
        let called = &functions[..ours.unwrap_or(functions.len())];
        let hidden =
            called.iter().rposition(|callee| !self.enters_calls || engine.skips.covers(callee));
        let (line, is_start) = match hidden {
            None => (Some(row.position()), row.is_statement && row.range.start == pc),
            Some(callee) => {
                (functions[callee].call_site(), program.inlined_entries_at(pc) > callee)
            }
        };
        let unentered_calls = hidden.map_or(0, |callee| callee + 1);
        functions.drain(..unentered_calls);
        (is_start && !functions.is_empty()).then_some(Statement {
            line,
            functions,
            unentered_calls,
        })
    }

    /// Looks at an instruction of any lane, and at the address that followed it.
    fn note_flow(&mut self, program: &Program, executed: &Executed, depth: i64, next_pc: u64) {
        if depth < self.floor {
            self.floor = depth;
            self.own = program.functions_at(executed.pc);
            self.statements.clear();
        }
        if let Some(candidate) = self
            .candidate
            .as_mut()
            .filter(|it| executed.flow == Flow::Return && it.depth + 1 == depth)
        {
            candidate.follows_call =
                program.line_at(next_pc - 1).map(|row| row.position()) == candidate.statement.line;
        }
    }

    /// Looks at an instruction that the lane executed, and says whether the search is over.
    fn is_over(
        &mut self,
        engine: &Engine,
        program: &Program,
        executed: &Executed,
        depth: i64,
    ) -> bool {
        let key = (executed.pc, depth == self.floor);
        if !key.1 && !self.enters_calls {
            return false;
        }
        if !self.statements.contains_key(&key) {
            self.statements.insert(key, self.statement_at(engine, program, key.0, key.1));
        }
        let Some(statement) = self.statements[&key].clone() else { return false };
        if let Some(later) = &self.candidate {
            let function = &later.statement.functions[0];
            let line = &later.statement.line;
            let is_inlined_there =
                |pair: &[Function]| pair[1] == *function && pair[0].call_site() == *line;
            let is_part_of_it = match depth.cmp(&later.depth) {
                std::cmp::Ordering::Less => false,
                std::cmp::Ordering::Greater => later.follows_call,
                std::cmp::Ordering::Equal => {
                    statement.functions[0] == *function && statement.line == *line
                        || statement.functions.windows(2).any(is_inlined_there)
                }
            };
            if !is_part_of_it {
                return true;
            }
        }
        self.candidate =
            Some(Candidate { executed: *executed, depth, statement, follows_call: false });
        false
    }

    fn destination(self) -> Option<Destination> {
        let Candidate { executed, depth, statement, .. } = self.candidate?;
        let same_frame = depth == 0 && statement.functions.first() == self.started_in.as_ref();
        Some(Destination::at(
            &executed,
            Cause::Stepped { same_frame },
            Some(statement.unentered_calls),
        ))
    }
}

impl Engine {
    /// Shows `look` what the selected wave executed, latest first, with how much deeper in calls it
    /// then was, until that returns true. Gives the last that it was shown, and its answer.
    fn look_back(
        &mut self,
        selection: Selection,
        mut look: impl FnMut(&Engine, &Executed, i64) -> bool,
    ) -> Result<Option<(Executed, i64, bool)>> {
        let wave = self.thread(self.stopped_thread(selection)?)?.id;
        let (mut last, mut depth): (Option<Executed>, i64) = (None, 0);
        loop {
            let trace = self
                .recorder(selection.inferior)?
                .trace(wave, last.map(|executed| executed.moment))?;
            if trace.is_empty() {
                return Ok(last.map(|executed| (executed, depth, false)));
            }
            for executed in trace {
                depth += i64::from(executed.flow == Flow::Return)
                    - i64::from(executed.flow == Flow::Call);
                if look(self, &executed, depth) {
                    return Ok(Some((executed, depth, true)));
                }
                last = Some(executed);
            }
            if self.take_interrupt() {
                return Err(Error::interrupted());
            }
        }
    }

    pub(crate) fn destination_of(
        &mut self,
        selection: Selection,
        motion: &Motion,
    ) -> Result<Destination> {
        let program = self.inferior(selection.inferior)?.program.clone();
        let lanes = if self.settings.lane_divergence { 1 << selection.lane } else { 0 };
        let is_lanes = |executed: &Executed| executed.active_lanes & lanes == lanes;
        let innermost = Selection { frame: 0, ..selection };
        let end = match *motion {
            Motion::Step(StepKind::Instruction) => self.look_back(selection, |_, _, _| true)?,
            Motion::Step(StepKind::InstructionOver) => {
                self.look_back(selection, |_, _, depth| depth <= 0)?
            }
            Motion::Step(kind @ (StepKind::Into | StepKind::Over)) => {
                let mut next_pc = self.view(innermost)?.pc()?;
                let started_in = self.frame(innermost)?.function().cloned();
                let own = program
                    .functions_at(next_pc)
                    .into_iter()
                    .skip_while(|it| Some(it) != started_in.as_ref())
                    .collect();
                let enters_calls = kind == StepKind::Into;
                let statements = HashMap::new();
                let mut search = LineSearch {
                    enters_calls,
                    floor: 0,
                    own,
                    started_in,
                    statements,
                    candidate: None,
                };
                let end = self.look_back(selection, |engine, executed, depth| {
                    search.note_flow(
                        &program,
                        executed,
                        depth,
                        std::mem::replace(&mut next_pc, executed.pc),
                    );
                    is_lanes(executed) && search.is_over(engine, &program, executed, depth)
                })?;
                match search.destination() {
                    Some(destination) => return Ok(destination),
                    None => end,
                }
            }
            Motion::Finish => {
                let frame = self.frame(selection)?;
                let inner = self.frames_from(innermost).take(selection.frame);
                let own_depth =
                    -(inner.filter(|frame| frame.kind() != FrameKind::Inlined).count() as i64);
                let inlined =
                    if frame.kind() == FrameKind::Inlined { frame.function() } else { None };
                self.look_back(selection, |_, executed, depth| {
                    let has_left =
                        |function: &Function| is_lanes(executed) && !function.contains(executed.pc);
                    depth < own_depth || depth == own_depth && inlined.is_some_and(has_left)
                })?
            }
            _ => return Err(Error::new("This command cannot be run in reverse.")),
        };
        Ok(match end {
            None => Destination::nowhere(),
            Some((executed, _, false)) => Destination::at(&executed, Cause::NoHistory, None),
            Some((executed, ..)) if *motion == Motion::Finish => {
                Destination::at(&executed, Cause::Finished(None), None)
            }
            Some((executed, depth, _)) => {
                Destination::at(&executed, Cause::Stepped { same_frame: depth == 0 }, None)
            }
        })
    }
}
