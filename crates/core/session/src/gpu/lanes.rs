//! The lanes of a wave, and one expression in many of them.

use crate::numbers::Number;
use crate::{Error, ErrorKind, Result, Session};
use serde::{Deserialize, Serialize};
use wb_engine::{Selection, Thread, ThreadKey};
use wb_target::WavePlace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaneState {
    Active,
    Inactive,
    Running,
    /// It has no work-item.
    Unused,
}

impl LaneState {
    pub fn letter(self) -> char {
        match self {
            Self::Active => 'A',
            Self::Inactive => 'I',
            Self::Running => 'R',
            Self::Unused => 'U',
        }
    }
}

/// A lane's value as text, and as a number if it is one. Where there is none, the text says why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaneValue {
    pub text: String,
    pub number: Option<Number>,
    pub is_inactive: bool,
}

impl LaneValue {
    fn absent(why: &str) -> Self {
        Self { text: format!("<{why}>"), number: None, is_inactive: false }
    }
}

impl Session {
    pub fn lane_state(&self, thread: &Thread, lane: u32) -> LaneState {
        if lane >= thread.used_lanes() {
            LaneState::Unused
        } else if thread.is_running() {
            LaneState::Running
        } else if self.engine.active_lanes(thread) >> lane & 1 == 1 {
            LaneState::Active
        } else {
            LaneState::Inactive
        }
    }

    /// The lane of a thread that an expression gives the number of.
    pub fn evaluate_lane(&mut self, key: ThreadKey, text: &str) -> Result<u32> {
        let lane = self.evaluate_integer(text)?;
        let count = self.engine.thread(key)?.wave.as_ref().map_or(1, |wave| wave.size);
        u32::try_from(lane).ok().filter(|&lane| lane < count).ok_or_else(|| {
            Error::of_kind(
                ErrorKind::NotFound,
                format!("Lane {lane} does not exist on this thread."),
            )
        })
    }

    pub(crate) fn selected_wave(&self) -> Result<&Thread> {
        self.thread()
            .filter(|thread| thread.is_wave())
            .ok_or_else(|| Error::new("The selected thread is not a GPU wave."))
    }

    /// An expression in each lane of the selected wave, or with `whole_group` of its work-group.
    pub fn values_across(
        &mut self,
        expression: &str,
        format: Option<char>,
        whole_group: bool,
    ) -> Result<Vec<LaneValue>> {
        let thread = self.selected_wave()?;
        let key = thread.key;
        let placed = thread.placed();
        self.engine.frame(self.selection)?;
        match (whole_group, placed) {
            (false, _) => self.values_in_lanes(key, self.selection.frame, expression, format),
            (true, Some((place, size))) => self.values_in_group(place, size, expression, format),
            (true, None) => bail!("This wave's work-group is not known."),
        }
    }

    /// An expression in each used lane of a wave, in the call that `frame` is, if the wave is in
    /// it.
    pub fn values_in_lanes(
        &mut self,
        key: ThreadKey,
        frame: usize,
        expression: &str,
        format: Option<char>,
    ) -> Result<Vec<LaneValue>> {
        let thread = self.engine.thread(key)?;
        let count = thread.used_lanes();
        let active = self.engine.active_lanes(thread);
        let parsed = wb_expr::Expression::parse(
            expression,
            &self.engine.evaluation(Selection { frame, ..Selection::of_lane(key, 0) }),
        )?;
        let values = (0..count).map(|lane| {
            let mut context =
                self.engine.evaluation(Selection { frame, ..Selection::of_lane(key, lane) });
            context.options.format = format;
            // What an inactive lane holds for the code that the others are in means nothing.
            if active >> lane & 1 == 0 && parsed.needs_frame() {
                return LaneValue { is_inactive: true, ..LaneValue::absent("inactive") };
            }
            let seen = parsed.evaluate(&context).and_then(|value| {
                let text = wb_expr::format_plain(&value, &context)?;
                // A string or a symbol after an address says more than the address does.
                let number =
                    if text.contains(['"', '<']) { None } else { Number::of(&value, &context) };
                Ok(LaneValue { text, number, is_inactive: false })
            });
            seen.unwrap_or_else(|error| LaneValue::absent(&format!("error: {error}")))
        });
        Ok(values.collect())
    }

    /// The same for every work-item of a wave's group, in their order.
    fn values_in_group(
        &mut self,
        own: WavePlace,
        size: u32,
        text: &str,
        format: Option<char>,
    ) -> Result<Vec<LaneValue>> {
        let selected = self.selection;
        let function = self.engine.frame(self.selection)?.function().cloned();
        self.engine.refresh_waves()?;
        let mut values = Vec::new();
        let places = (0..).map(|index_in_group| WavePlace { index_in_group, ..own });
        for place in places.take_while(|place| place.used_lanes(size) > 0) {
            let is_there = |it: &&wb_engine::Thread| {
                it.wave.as_ref().is_some_and(|wave| wave.place == Some(place))
            };
            let mate = self
                .engine
                .threads_of(selected.inferior)
                .find(is_there)
                .map(|it| (it.key, it.is_running()));
            let seen = match mate {
                None => Err("ended"),
                Some((_, true)) => Err("running"),
                Some((key, _)) if place == own => {
                    Ok(self.values_in_lanes(key, selected.frame, text, format)?)
                }
                Some((key, _)) => {
                    let mut frames = self.engine.backtrace(Selection::of_lane(key, 0));
                    let frame = frames.position(|frame| frame.function() == function.as_ref());
                    drop(frames);
                    let evaluate = |frame| {
                        self.values_in_lanes(key, frame, text, format).or(Err("not in scope"))
                    };
                    frame.ok_or("elsewhere").and_then(evaluate)
                }
            };
            values.extend(seen.unwrap_or_else(|why| {
                vec![LaneValue::absent(why); place.used_lanes(size) as usize]
            }));
        }
        Ok(values)
    }
}
