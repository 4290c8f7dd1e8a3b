//! One state machine for each command that moves a thread. After every stop it says "done" or how
//! to go on.

mod back;
mod escape;
mod step;

use crate::breakpoint::Hits;
use crate::thread::Pending;
use crate::{Cause, Change, Engine, Error, Motion, Result, Selection, StepKind, ThreadKey};
pub(crate) use back::Destination;
use step::Step;
use wb_symbols::{Frame, FrameId, FrameKind, Function, Program};
use wb_target::{ResumeMode, StopReason};

/// An address at which the command wants to look again.
#[derive(Clone)]
pub(crate) struct Waypoint {
    pub address: u64,
    /// A deeper call of the same function does not count.
    frame: Option<FrameId>,
    /// How many inlined calls are to show as not yet entered there, if not all that start there.
    unentered: Option<usize>,
}

impl Waypoint {
    fn anywhere(address: u64) -> Self {
        Self { address, frame: None, unentered: None }
    }

    /// Where a frame goes on once the calls that it has made return.
    fn back_in(frame: &Frame) -> Self {
        Self { frame: Some(frame.id()), ..Self::anywhere(frame.pc()) }
    }
}

pub(crate) enum Plan {
    Step(Box<Step>),
    /// With the frame that it started in, and whether a call is run to its end.
    Instruction {
        frame: Option<FrameId>,
        over_calls: bool,
    },
    /// Runs to one of its waypoints.
    Reach {
        waypoints: Vec<Waypoint>,
        then: Option<Cause>,
    },
    /// Steps until the pc is out of an inlined call.
    LeaveInlined {
        function: Function,
        frame: FrameId,
    },
}

enum Next {
    Go(ResumeMode),
    RunTo(Vec<Waypoint>),
    /// With the number of inlined calls to show as not yet entered, where that is not the usual
    /// one.
    Done(Cause, Option<usize>),
}

/// A plan, and how its thread is moving for it at present.
pub(crate) struct Activity {
    plan: Plan,
    pub mode: ResumeMode,
    pub waypoints: Vec<Waypoint>,
    /// How to go on at the waypoint, when that only ends a signal handler's interruption.
    interrupted: Option<ResumeMode>,
    /// The stop that is filed on the thread ended an earlier command's move, and is no progress.
    follows_earlier_move: bool,
}

/// Where a stopped thread is.
struct Position<'a> {
    engine: &'a Engine,
    selection: Selection,
    program: &'a Program,
    pc: u64,
    /// The selected lane of a wave, when commands follow it through divergence.
    lane: Option<u32>,
    lane_is_active: bool,
}

impl<'a> Position<'a> {
    fn of(engine: &'a Engine, selection: Selection) -> Result<Self> {
        let view = engine.view(Selection { frame: 0, ..selection })?;
        let wave = view.thread.filter(|thread| thread.is_wave() && engine.settings.lane_divergence);
        Ok(Self {
            engine,
            selection,
            program: &view.inferior.program,
            pc: view.pc()?,
            lane: wave.map(|_| selection.lane),
            lane_is_active: wave
                .is_none_or(|wave| engine.active_lanes(wave) >> selection.lane & 1 == 1),
        })
    }

    /// The real frames, without the inlined ones, innermost first.
    fn real_frames(&self) -> impl Iterator<Item = Frame> {
        self.engine.frames_from(Selection { frame: 0, ..self.selection }).filter(Frame::is_real)
    }

    fn real_frame(&self) -> Result<Frame> {
        self.real_frames()
            .next()
            .ok_or_else(|| Error::of_kind(crate::ErrorKind::NotRunning, "No stack."))
    }

    fn step_while(&self, range: std::ops::Range<u64>) -> Next {
        Next::Go(ResumeMode::StepWhile { range, lane: self.lane })
    }

    fn has_reached(&self, waypoint: &Waypoint) -> bool {
        let is_deeper = |target: &FrameId| {
            self.real_frame().is_ok_and(|frame| frame.id().is_inner_than(target))
        };
        // What a call by the debugger returns to is no real frame, and has no id to compare.
        let is_call_return = self
            .engine
            .process(self.selection.inferior)
            .is_ok_and(|process| process.loader.entry == self.pc);
        waypoint.address == self.pc
            && (is_call_return || !waypoint.frame.as_ref().is_some_and(is_deeper))
    }
}

impl Plan {
    pub fn for_motion(
        engine: &Engine,
        selection: Selection,
        motion: Motion,
    ) -> Result<Option<Self>> {
        let position = Position::of(engine, selection)?;
        Ok(Some(match motion {
            Motion::Continue | Motion::Jumped => return Ok(None),
            Motion::Step(kind @ (StepKind::Instruction | StepKind::InstructionOver)) => {
                Self::Instruction {
                    frame: position.real_frame().ok().map(|frame| frame.id()),
                    over_calls: kind == StepKind::InstructionOver,
                }
            }
            Motion::Step(kind) => Self::Step(Box::new(Step::new(&position, kind)?)),
            Motion::Finish => {
                let frame = engine.frame(selection)?;
                // A frame that a tail call has ended returns when the one that took its place does.
                let mut outer = frame
                    .is_gone()
                    .then(|| frame.clone())
                    .into_iter()
                    .chain(engine.frames_from(selection).filter(Frame::is_real));
                match (frame.kind(), frame.function().cloned(), outer.next(), outer.next()) {
                    (FrameKind::Inlined, Some(function), Some(real), _) if !frame.is_gone() => {
                        Self::LeaveInlined { function, frame: real.id() }
                    }
                    (_, function, _, Some(caller)) => Self::Reach {
                        waypoints: vec![Waypoint::back_in(&caller)],
                        then: Some(Cause::Finished(function)),
                    },
                    _ => {
                        return Err(Error::new(
                            "\"finish\" not meaningful in the outermost frame.",
                        ));
                    }
                }
            }
            Motion::Reach { addresses, this_frame } => {
                let mut outer = engine.frames_from(selection).filter(Frame::is_real);
                let own = outer.next().map(|frame| frame.id());
                let frame = if this_frame { own } else { None };
                let targets = addresses.into_iter().map(|(address, calls)| Waypoint {
                    address,
                    frame,
                    unentered: Some(calls),
                });
                let waypoints =
                    targets.chain(outer.next().as_ref().map(Waypoint::back_in)).collect();
                Self::Reach { waypoints, then: Some(Cause::Arrived) }
            }
        }))
    }

    pub fn call_ending_at(addresses: &[u64]) -> Self {
        Self::Reach {
            waypoints: addresses.iter().copied().map(Waypoint::anywhere).collect(),
            then: Some(Cause::CallReturned),
        }
    }

    fn first(&mut self, position: &Position) -> Result<Next> {
        Ok(match self {
            Self::Step(step) => position.step_while(step.range.clone()),
            Self::Instruction { .. } => Next::Go(ResumeMode::Step),
            Self::Reach { waypoints, .. } => Next::RunTo(waypoints.clone()),
            Self::LeaveInlined { .. } => self.next(position)?,
        })
    }

    fn next(&mut self, position: &Position) -> Result<Next> {
        match self {
            Self::Instruction { frame, over_calls } => {
                let mut frames = position.real_frames();
                let same_frame = frames.next().map(|frame| frame.id()) == *frame;
                Ok(
                    match frames
                        .next()
                        .filter(|caller| *over_calls && !same_frame && Some(caller.id()) == *frame)
                    {
                        Some(caller) => Next::RunTo(vec![Waypoint::back_in(&caller)]),
                        None => Next::Done(Cause::Stepped { same_frame }, None),
                    },
                )
            }
            Self::Reach { waypoints, then: Some(Cause::Arrived) } if !position.lane_is_active => {
                Ok(Next::RunTo(waypoints.clone()))
            }
            _ if !position.lane_is_active => Ok(position.step_while(0..0)),
            Self::Step(step) => step.next(position),
            Self::Reach { waypoints, then } => {
                let unentered = waypoints
                    .iter()
                    .find(|it| it.address == position.pc)
                    .and_then(|it| it.unentered);
                Ok(Next::Done(then.take().unwrap_or(Cause::Arrived), unentered))
            }
            Self::LeaveInlined { function, frame } => {
                let depth =
                    position.real_frames().enumerate().find(|(_, real)| real.id() == *frame);
                Ok(
                    match (
                        depth,
                        function.ranges().into_iter().find(|range| range.contains(&position.pc)),
                    ) {
                        (Some((1.., real)), _) => Next::RunTo(vec![Waypoint::back_in(&real)]),
                        (Some(_), Some(range)) => position.step_while(range),
                        _ => Next::Done(Cause::Finished(None), None),
                    },
                )
            }
        }
    }
}

fn has_unexamined_move(engine: &Engine, selection: Selection) -> bool {
    let Ok(view) = engine.view(Selection { frame: 0, ..selection }) else { return false };
    let Some(Pending::Stop(stop)) = view.thread.and_then(|it| it.pending.as_ref()) else {
        return false;
    };
    matches!(stop.reason, StopReason::Stepped | StopReason::Watchpoints { .. })
        && view.pc() == Ok(stop.pc)
}

impl Activity {
    pub fn begin(engine: &Engine, selection: Selection, mut plan: Plan) -> Result<Self> {
        let position = Position::of(engine, selection)?;
        let first = plan.first(&position)?;
        let mut activity = Self {
            plan,
            mode: ResumeMode::Step,
            waypoints: Vec::new(),
            interrupted: None,
            follows_earlier_move: has_unexamined_move(engine, selection),
        };
        activity.follow(&position, first);
        Ok(activity)
    }

    fn follow(&mut self, position: &Position, next: Next) -> Option<(Cause, Option<usize>)> {
        (self.mode, self.waypoints) = match next {
            Next::Done(cause, unentered) => return Some((cause, unentered)),
            Next::Go(mode) => (mode, Vec::new()),
            Next::RunTo(mut waypoints) => {
                if !matches!(self.plan, Plan::Reach { then: Some(Cause::CallReturned), .. }) {
                    waypoints.extend(escape::waypoints(position));
                }
                (ResumeMode::Continue, waypoints)
            }
        };
        None
    }

    fn advance(
        &mut self,
        position: &Position,
        executed: bool,
    ) -> Result<Option<(Cause, Option<usize>)>> {
        if self.mode != ResumeMode::Continue {
            // A breakpoint that stops the thread before an instruction has not moved it.
            let next = if executed { self.plan.next(position)? } else { return Ok(None) };
            return Ok(self.follow(position, next));
        }
        if !self.waypoints.iter().any(|waypoint| position.has_reached(waypoint)) {
            return Ok(None);
        }
        if let Some(mode) = self.interrupted.take() {
            return Ok(self.follow(position, Next::Go(mode)));
        }
        if let Some(landing) = escape::landing(position) {
            // It only matters if the frame that we wait to be back in is the one it lands in, or is
            // unwound.
            let frame = self.waypoints.iter().filter_map(|waypoint| waypoint.frame).next_back();
            self.waypoints.extend(frame.zip(landing).map(|(frame, address)| Waypoint {
                frame: Some(frame),
                ..Waypoint::anywhere(address)
            }));
            return Ok(None);
        }
        let next = self.plan.next(position)?;
        Ok(self.follow(position, next))
    }
}

impl Engine {
    /// Lets the thread's command see where it now is. A breakpoint that stops it there takes the
    /// credit.
    pub(crate) fn advance_activity(
        &mut self,
        key: ThreadKey,
        executed: bool,
        hits: &mut Hits,
    ) -> Result {
        if let Some(thread) = self
            .threads
            .get(&key)
            .filter(|it| it.activity.is_some() && self.lane_has_ended(it, it.lane))
        {
            hits.lane = hits.lane.or(Some(self.active_lanes(thread).trailing_zeros() % 64));
            hits.fail(Error::new(format!("The thread of lane {} has ended.", thread.lane)));
            return Ok(());
        }
        let Some(mut activity) =
            self.threads.get_mut(&key).and_then(|thread| thread.activity.take())
        else {
            return Ok(());
        };
        let executed = !std::mem::take(&mut activity.follows_earlier_move) && executed;
        let had_waypoints = !activity.waypoints.is_empty();
        let outcome = Position::of(self, self.selection_of(key))
            .and_then(|position| activity.advance(&position, executed));
        let has_waypoints = !activity.waypoints.is_empty();
        self.threads.entry(key).and_modify(|thread| thread.activity = Some(activity));
        match outcome? {
            Some((cause @ (Cause::Finished(_) | Cause::CallReturned), _)) => {
                hits.causes.push(cause)
            }
            Some(_) if hits.stop => {}
            Some((cause, unentered)) => {
                hits.causes.push(cause);
                hits.unentered_calls = unentered;
            }
            None if had_waypoints || has_waypoints => return self.update_sites(key.inferior),
            None => return Ok(()),
        }
        hits.stop = true;
        Ok(())
    }

    /// A step does not go into the handler of a signal that the user has not stopped for.
    pub(crate) fn step_around_handler(&mut self, key: ThreadKey) -> Result {
        let here = Position::of(self, self.selection_of(key))?
            .real_frame()
            .map(|frame| Waypoint::back_in(&frame));
        let thread = self.thread_mut(key)?;
        let has_signal = thread.signal.is_some() && !thread.is_wave();
        if let Some(activity) =
            thread.activity.as_mut().filter(|it| has_signal && it.mode != ResumeMode::Continue)
        {
            activity.interrupted =
                Some(std::mem::replace(&mut activity.mode, ResumeMode::Continue));
            activity.waypoints = vec![here?];
            return self.update_sites(key.inferior);
        }
        Ok(())
    }

    /// `step` at the call of an inlined function only changes the point of view. Says whether that
    /// was all.
    pub(crate) fn enter_inlined_call(&mut self, selection: Selection) -> Result<bool> {
        let key = self.stopped_thread(selection)?;
        let position = Position::of(self, selection)?;
        let Some(remaining) = self.thread(key)?.unentered_calls.checked_sub(1) else {
            return Ok(false);
        };
        let callee = position.program.functions_at(position.pc).into_iter().nth(remaining);
        if !position.lane_is_active || callee.is_none_or(|callee| self.skips.covers(&callee)) {
            return Ok(false);
        }
        self.thread_mut(key)?.unentered_calls = remaining;
        self.tell(Change::Resumed(key));
        self.report(crate::StopReport::new(key, Cause::Stepped { same_frame: false }));
        self.work_left = true;
        Ok(true)
    }
}
