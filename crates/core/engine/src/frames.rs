//! Threads' call stacks, unwound only as far as they are asked for.

use crate::python_frames::PythonCalls;
use crate::{Engine, Error, Result, Selection, View};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use wb_symbols::{Frame, FrameId, SourcePosition};

/// A corrupt stack can run in a circle.
const MAX_FRAMES: usize = 2_000_000;

/// Where a frame is, as plain data that outlasts it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CodePosition {
    pub address: u64,
    pub function: Option<String>,
    pub position: Option<SourcePosition>,
    pub module: Option<String>,
}

impl CodePosition {
    pub fn of(frame: &Frame) -> Self {
        Self {
            address: frame.pc(),
            function: frame.name(),
            position: frame.position(),
            module: frame.module().map(|loaded| loaded.module.name().to_owned()),
        }
    }
}

#[derive(Default)]
pub(crate) struct Stack {
    /// Each frame, and how many unfinished calls by the debugger lie between it and the innermost.
    frames: Vec<(Frame, usize)>,
    /// Set once the last frame is known.
    end: Option<Result>,
    main: Option<usize>,
    unentered_calls: usize,
    /// The lane that it is of, where lanes do not share one.
    lane: Option<u32>,
    python: PythonCalls,
    /// Scripts are being asked about the last frame, so there are none beyond it yet.
    is_pending: bool,
    /// The frames that scripts have unwound, which may lead anywhere, and so in a circle.
    claimed: HashSet<FrameId>,
    /// Ctrl-C has ended a script, so the stack is to be unwound afresh when it is next wanted.
    is_spoilt: bool,
}

impl Engine {
    /// Unwinds to `level` if the stack is that deep, and lets `look` see what is known.
    fn with_stack<T>(
        &self,
        selection: Selection,
        level: usize,
        look: impl FnOnce(&Stack) -> T,
    ) -> Result<T> {
        let view = self.view(Selection { frame: 0, ..selection })?;
        let thread =
            view.thread.ok_or_else(|| Error::of_kind(crate::ErrorKind::NotRunning, "No stack."))?;
        if thread.is_running() && !thread.state.is_held() {
            return Err(Error::of_kind(crate::ErrorKind::Running, "Selected thread is running."));
        }
        let lane = thread.has_own_lanes().then_some(selection.lane);
        let unentered_calls = thread.unentered_calls;
        let cached = thread.stack.take();
        let mut stack = cached
            .filter(|stack| (stack.unentered_calls, stack.lane) == (unentered_calls, lane))
            .unwrap_or_else(|| Stack { unentered_calls, lane, ..Stack::default() });
        if stack.frames.is_empty() {
            let first = Frame::innermost(&view.inferior.program, &view, unentered_calls)?;
            let first = self.ask_unwinders(selection, view, &mut stack, (first, 0));
            stack.main = first.is_main().then_some(0);
            stack.frames.push((first, 0));
        }
        while stack.frames.len() <= level && stack.end.is_none() && !stack.is_pending {
            self.unwind_once(selection, view, &mut stack);
        }
        let seen = look(&stack);
        thread.stack.replace(Some(stack).filter(|stack| !stack.is_spoilt));
        Ok(seen)
    }

    /// Gives a host thread's next frame as the scripts have it. While they are asked, it is the
    /// last of the thread's stack.
    fn ask_unwinders(
        &self,
        selection: Selection,
        view: View,
        stack: &mut Stack,
        (frame, calls): (Frame, usize),
    ) -> Frame {
        let scripts = self.values.store.extension().filter(|it| it.has_unwinders());
        let (Some(scripts), Some(thread)) = (scripts, view.thread) else { return frame };
        if thread.is_wave() || self.is_call_frame(selection, &frame) {
            return frame;
        }
        let known = stack.frames.len();
        let outer = |it: &Frame| it.is_inlined().then(|| it.caller(&view).ok()?)?;
        stack
            .frames
            .extend(std::iter::successors(Some(frame.clone()), outer).map(|it| (it, calls)));
        stack.is_pending = true;
        let place = Selection { frame: stack.frames.len() - 1, ..selection };
        thread.stack.replace(Some(std::mem::take(stack)));
        let claim = scripts.unwind(&self.read_only_evaluation(place));
        *stack = thread.stack.take().expect("a script that only reads leaves the frames alone");
        stack.is_pending = false;
        stack.frames.truncate(known);
        match claim {
            Ok(None) => frame,
            Ok(Some(claim)) => {
                let frame = frame.claimed(&claim, &view);
                if !stack.claimed.insert(frame.id().physical()) {
                    let circle = "previous frame identical to this frame (corrupt stack?)";
                    stack.end = Some(Err(Error::new(circle)));
                }
                frame
            }
            Err(error) => {
                stack.is_spoilt = error == wb_expr::Error::Interrupted;
                stack.end = Some(Err(error.into()));
                frame
            }
        }
    }

    fn unwind_once(&self, selection: Selection, view: View, stack: &mut Stack) {
        let Some((last, calls)) = stack.frames.last().cloned() else { return };
        let interpreted = stack.python.following(&last, &view);
        if !interpreted.is_empty() {
            return stack.frames.extend(interpreted.into_iter().map(|frame| (frame, calls)));
        }
        let saved = |calls: usize| self.abandoned_call(selection, calls.checked_sub(1)?);
        let next = match saved(calls + 1) {
            Some(state) if self.is_call_frame(selection, &last) => {
                let calls = calls + 1;
                Frame::innermost(last.program(), &View { saved: Some(state), ..view }, 0).map(
                    |it| Some((self.ask_unwinders(selection, view, stack, (it, calls)), calls)),
                )
            }
            _ => last
                .revised_caller(&View { saved: saved(calls), ..view }, |caller| {
                    self.ask_unwinders(selection, view, stack, (caller, calls))
                })
                .map(|caller| caller.map(|it| (it, calls))),
        };
        match next {
            _ if stack.end.is_some() => {}
            Ok(Some(_)) if stack.frames.len() >= MAX_FRAMES => {
                stack.end = Some(Err(Error::new("too many frames")))
            }
            Ok(Some(next)) => {
                stack.main = stack.main.or(next.0.is_main().then_some(stack.frames.len()));
                stack.frames.push(next);
            }
            Ok(None) => stack.end = Some(Ok(())),
            Err(error) => stack.end = Some(Err(error.into())),
        }
    }

    /// For when the way that frames are unwound has changed.
    pub fn forget_frames(&mut self) {
        self.threads.values().for_each(crate::Thread::forget_frames);
    }

    /// Whether this is where a function that the debugger called will return to.
    pub fn is_call_frame(&self, selection: Selection, frame: &Frame) -> bool {
        (self.calls.is_active() || self.abandoned_call(selection, 0).is_some())
            && self.process(selection.inferior).is_ok_and(|it| it.loader.entry == frame.pc())
    }

    /// The registers to see a frame with, if it is outside a call that the debugger made.
    pub(crate) fn saved_state_for(&self, selection: Selection) -> Option<&crate::call::SavedState> {
        if selection.frame == 0 {
            return None;
        }
        self.abandoned_call(selection, 0)?;
        let calls = self.with_stack(selection, selection.frame, |stack| {
            stack.frames.get(selection.frame).map(|(_, calls)| *calls)
        });
        self.abandoned_call(selection, calls.ok()??.checked_sub(1)?)
    }

    /// A frame of the selected thread, as far as a backtrace goes.
    pub fn frame_at(&self, selection: Selection, level: usize) -> Result<Option<Frame>> {
        let beyond_main = |stack: &Stack| {
            !self.settings.backtrace_past_main && stack.main.is_some_and(|main| level > main)
        };
        if self.settings.backtrace_limit.is_some_and(|limit| level >= limit.max(1))
            || level > 0 && self.with_stack(selection, level - 1, beyond_main)?
        {
            return Ok(None);
        }
        self.with_stack(selection, level, |stack| {
            stack.frames.get(level).map(|(frame, _)| frame.clone())
        })
    }

    pub fn frame(&self, selection: Selection) -> Result<Frame> {
        self.frame_at(selection, selection.frame)?.ok_or_else(|| {
            Error::of_kind(
                crate::ErrorKind::NotFound,
                format!("No frame at level {}.", selection.frame),
            )
        })
    }

    /// The frames of a backtrace, innermost first.
    pub fn backtrace(&self, selection: Selection) -> impl Iterator<Item = Frame> {
        (0..).map_while(move |level| self.frame_at(selection, level).ok().flatten())
    }

    /// Why a backtrace that has been followed to its end stopped short, if it did.
    pub fn unwind_error(&self, selection: Selection) -> Option<Error> {
        let cut_at_main =
            |stack: &Stack| stack.main.is_some() && !self.settings.backtrace_past_main;
        self.with_stack(selection, 0, |stack| {
            if cut_at_main(stack) { None } else { stack.end.clone()?.err() }
        })
        .ok()
        .flatten()
    }

    /// From the selected frame outwards, past `main` too.
    pub(crate) fn frames_from(&self, selection: Selection) -> impl Iterator<Item = Frame> {
        (selection.frame..).map_while(move |level| {
            self.with_stack(selection, level, |it| Some(it.frames.get(level)?.0.clone())).ok()?
        })
    }

    /// The level of a call that is still in progress.
    pub fn find_frame(&self, selection: Selection, id: FrameId) -> Option<usize> {
        let mut frames = self
            .frames_from(Selection { frame: 0, ..selection })
            .take_while(|it| !id.physical().is_inner_than(&it.id().physical()));
        frames.position(|frame| frame.id() == id)
    }
}
