//! Moving a stopped program on, in either direction, and stopping it.

use crate::waiting::Steps;
use crate::{Error, Event, Result, Session, Stop};
use serde::{Deserialize, Serialize};
use wb_engine::location::{Found, Spec};
use wb_engine::{ForcedReturn, Motion, Selection, StepKind, ThreadKey};
use wb_symbols::FrameKind;
use wb_target::{Machine, Recording, Signal};

/// A request to move the selected thread, and the others that the mode and the settings allow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resume {
    pub movement: Movement,
    /// As `reverse-next` is to `next`. Without it the direction is the session's.
    pub in_reverse: bool,
    pub wait: Wait,
}

impl Resume {
    pub fn new(movement: Movement, wait: Wait) -> Self {
        Self { movement, in_reverse: false, wait }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Movement {
    Continue,
    /// Every stopped thread of every inferior, in non-stop mode.
    ContinueAll,
    /// Every thread of the selected inferior, whatever the scheduler settings.
    ContinueProcess,
    Step {
        kind: StepKind,
        count: u64,
    },
    Finish,
    /// To a location or out of the frame. With `this_frame`, deeper calls do not count.
    Reach {
        location: Spec,
        this_frame: bool,
    },
    Jump {
        address: u64,
    },
    ToStartOfHistory,
    ToEndOfHistory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    /// [`Session::is_waiting`] holds until the stop has come.
    Foreground,
    Background,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Forward,
    Backward,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JumpTarget {
    pub address: u64,
    pub line: u32,
    /// The thread's function, if the target is outside it.
    pub leaves: Option<String>,
}

impl Session {
    /// How many requests have set the program running.
    pub fn resumptions(&self) -> u64 {
        self.resumptions
    }

    /// Refuses what cannot even be tried, for a front end that announces a request before making
    /// it. Gives the way that it will go.
    pub fn check_resume(&self, request: &Resume) -> Result<Direction> {
        let direction = match (request.in_reverse, self.direction) {
            (true, Direction::Backward) => bail!(
                "Already in reverse mode. Use the forward command, or 'set exec-dir forward'."
            ),
            (true, Direction::Forward) => Direction::Backward,
            (false, direction) => direction,
        };
        let engine = &self.engine;
        let selection = self.selection;
        match request.movement {
            Movement::ContinueAll if !engine.is_non_stop() => {
                bail!("`-a' is meaningless in all-stop mode.")
            }
            Movement::ContinueAll if !engine.inferiors().any(|it| it.is_live()) => {
                return Err(Error::not_running());
            }
            Movement::ContinueAll => {}
            _ if !self.inferior().is_live() => return Err(Error::not_running()),
            // With its thread gone, an all-stop program can still be continued.
            Movement::Continue if self.thread().is_none() && !engine.is_non_stop() => {}
            Movement::ContinueProcess | Movement::ToStartOfHistory | Movement::ToEndOfHistory => {}
            _ => _ = engine.stopped_thread(selection)?,
        }
        match request.movement {
            Movement::Finish | Movement::Reach { .. }
                if engine.frame(selection).is_ok_and(|it| it.interpreted().is_some()) =>
            {
                bail!(
                    "A Python frame cannot be run to its end. Select a compiled function's frame."
                )
            }
            Movement::Finish
                if engine.frame_at(selection, selection.frame + 1).ok().flatten().is_none() =>
            {
                bail!("\"finish\" not meaningful in the outermost frame.")
            }
            Movement::Jump { .. } if direction == Direction::Backward => {
                bail!("This command cannot be run in reverse.")
            }
            _ => Ok(direction),
        }
    }

    pub fn resume(&mut self, request: Resume) -> Result {
        let direction = self.check_resume(&request)?;
        let selection = self.selection;
        match &request.movement {
            Movement::Continue => self.set_moving(selection, Motion::Continue, direction)?,
            Movement::ContinueAll => self.engine.resume_all()?,
            Movement::ContinueProcess => self.engine.resume_process(selection.inferior)?,
            Movement::Step { count: 0, .. } => return Ok(()),
            &Movement::Step { kind, count } => {
                self.step(selection, Steps { kind, direction, left: count })?
            }
            Movement::Finish => self.set_moving(selection, Motion::Finish, direction)?,
            Movement::Reach { location, this_frame } => {
                let key = self.engine.stopped_thread(selection)?;
                let places = self.places_for_thread(location)?;
                let unentered = |it: &Found| {
                    self.engine.unentered_calls_at(key, it.address, it.function.as_ref())
                };
                let addresses = places.iter().map(|it| (it.address, unentered(it))).collect();
                self.set_moving(
                    selection,
                    Motion::Reach { addresses, this_frame: *this_frame },
                    direction,
                )?;
            }
            &Movement::Jump { address } => {
                self.set_pc(address)?;
                self.set_moving(selection, Motion::Jumped, direction)?;
            }
            Movement::ToStartOfHistory => self.engine.go_to_end_of_history(selection, true)?,
            Movement::ToEndOfHistory => self.engine.go_to_end_of_history(selection, false)?,
        }
        self.resumptions += 1;
        self.last_stop.shown = selection.thread.map(|key| (key, selection.lane));
        self.selection.frame = 0;
        if request.wait == Wait::Foreground {
            self.waiting.begin(selection, matches!(request.movement, Movement::ContinueAll));
        }
        Ok(())
    }

    /// Lets every stopped thread of every inferior go on, with no wait, whatever the mode.
    pub fn resume_everything(&mut self) -> Result {
        self.engine.resume_all()
    }

    fn set_moving(&mut self, selection: Selection, motion: Motion, direction: Direction) -> Result {
        match direction {
            Direction::Forward => self.engine.resume(selection, motion),
            Direction::Backward => self.engine.resume_backward(selection, motion),
        }
    }

    /// Makes the first of some steps.
    fn step(&mut self, selection: Selection, steps: Steps) -> Result {
        let key = self.engine.stopped_thread(selection)?;
        if matches!(steps.kind, StepKind::Into | StepKind::Over)
            && !self.engine.settings.step_without_lines
        {
            let frame = self.engine.frame(Selection { frame: 0, ..selection })?;
            if let (Some(function), None) = (frame.function(), frame.position()) {
                self.events.push_back(Event::SteppingOut(function.name()));
            }
        }
        self.set_moving(selection, Motion::Step(steps.kind), steps.direction)?;
        self.waiting.plan_steps(key, Steps { left: steps.left - 1, ..steps });
        Ok(())
    }

    /// Makes the next step of a count, if there is one. If that fails, the wait ends.
    pub fn go_on_after(&mut self, stop: &Stop) -> Result {
        let Some(key) = stop.place.and_then(|place| place.thread) else { return Ok(()) };
        if stop.is_final {
            return Ok(());
        }
        let result = match self.waiting.take_steps(key) {
            Some(steps) => self.step(self.engine.selection_of(key), steps),
            None => Ok(()),
        };
        if stop.was_awaited
            && !self.engine.thread(key).is_ok_and(|it| it.is_running())
            && !self.engine.is_stop_due()
        {
            self.end_wait();
        }
        result
    }

    /// Stops the selected thread, or with `all` or in all-stop mode, everything.
    pub fn interrupt(&mut self, all: bool) {
        match self.selection.thread {
            Some(key) if self.engine.is_non_stop() && !all => _ = self.waiting.take_steps(key),
            _ => self.waiting.cancel_steps(),
        }
        self.engine.interrupt(self.selection, all);
    }

    /// Ctrl-C during a wait. In non-stop mode the selected thread may have ended, and then no stop
    /// will come.
    pub fn interrupt_wait(&mut self) -> Result {
        if self.engine.is_non_stop()
            && !self.engine.is_stop_due()
            && !self.thread().is_some_and(|thread| thread.is_running())
        {
            self.end_wait();
            return Err(Error::interrupted());
        }
        self.interrupt(false);
        Ok(())
    }

    /// The places that a location means for the selected thread: on the GPU for a wave, and
    /// otherwise on the host.
    fn places_for_thread(&mut self, location: &Spec) -> Result<Vec<Found>> {
        if let Some(displacement) = self.engine.displacement(self.selection.inferior, location) {
            self.warn(displacement);
        }
        let on_gpu = self.thread().is_some_and(|thread| thread.is_wave());
        let mut places = self.resolve_location(location)?;
        places.retain(|place| place.on_gpu == on_gpu);
        if places.is_empty() {
            bail!(
                "That location is in {} code, which this thread does not run.",
                if on_gpu { "host" } else { "GPU" }
            );
        }
        Ok(places)
    }

    pub fn jump_target(&mut self, location: &Spec) -> Result<JumpTarget> {
        self.engine.stopped_thread(self.selection)?;
        let mut places = self.places_for_thread(location)?;
        let current =
            self.engine.frame(Selection { frame: 0, ..self.selection })?.function().cloned();
        let is_here = |place: &Found| {
            current.as_ref().is_none_or(|function| function.contains(place.address))
        };
        if places.iter().any(is_here) {
            places.retain(is_here);
        }
        let [place] = &places[..] else { bail!("Unreasonable jump request") };
        Ok(JumpTarget {
            address: place.address,
            line: place.position.as_ref().map_or(0, |position| position.line),
            leaves: if is_here(place) { None } else { current.as_ref().map(|it| it.signature()) },
        })
    }

    pub fn set_pc(&mut self, address: u64) -> Result {
        let view = self.engine.view(self.selection)?;
        view.write_register(view.arch().pc_register(), &address.to_le_bytes())?;
        self.engine.state_changed(self.selection);
        Ok(())
    }

    /// Checks and works out all that leaving the selected frame needs, and changes nothing. `value`
    /// is an expression, or empty.
    pub fn prepare_return(&mut self, value: &str) -> Result<ForcedReturn> {
        if self.selected_frame("No selected thread.")?.kind() == FrameKind::Inlined {
            bail!("Can not force return from an inlined function.");
        }
        self.engine.prepare_return(self.selection, value)
    }

    pub fn force_return(&mut self, prepared: ForcedReturn) -> Result {
        self.engine.pop_frame(self.selection, prepared)?;
        self.selection.frame = 0;
        Ok(())
    }

    /// The signal that a thread gets when it goes on.
    pub fn queue_signal(&mut self, key: ThreadKey, signal: Option<Signal>) -> Result {
        self.engine.queue_signal(key, signal)
    }

    pub fn set_recording(&mut self, on: bool) -> Result {
        self.engine.set_recording(self.selection.inferior, on)?;
        self.direction = Direction::Forward;
        Ok(())
    }

    pub fn recording(&mut self) -> Result<Option<Recording>> {
        self.engine.recording(self.selection)
    }
}
