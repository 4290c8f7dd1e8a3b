//! One expression in many lanes, and a work-item by its coordinates.

use crate::arguments::next_word;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::{Scope, ThreadKey};
use wb_expr::Context;
use wb_symbols::TypeKind;

/// Fewer equal steps than this are shown one by one.
const SHORTEST_PROGRESSION: usize = 4;

pub fn register(table: &mut Table) {
    table.add(
        "focus",
        focus,
        "Select a work-item by its coordinates, running until it has started if need be.\n\
         Usage: focus [block X[,Y[,Z]]] [thread X[,Y[,Z]]]\nWhat is left out stays as it is.",
    );
    table.add(
        "cuda",
        focus,
        "The same as \"focus\", in cuda-gdb's spelling.\nUsage: cuda [block X[,Y[,Z]]] [thread X[,Y[,Z]]]",
    );
}

/// A lane's value as text, and as a number if it is an integer.
#[derive(Clone, Debug, PartialEq)]
pub struct LaneValue {
    pub text: String,
    integer: Option<i128>,
}

/// One line for each run of equal values, or of integers that go up or down evenly.
fn compact(values: &[LaneValue]) -> Vec<String> {
    let (mut lines, mut start) = (Vec::new(), 0);
    while let Some(first) = values.get(start) {
        let rest = &values[start..];
        let equal = rest.iter().take_while(|value| *value == first).count();
        let step = |pair: &[LaneValue]| pair.get(1)?.integer?.checked_sub(pair[0].integer?);
        let even = 1 + rest.windows(2).take_while(|pair| step(pair).is_some() && step(pair) == step(rest)).count();
        let (count, text) = match step(rest).filter(|_| equal == 1 && even >= SHORTEST_PROGRESSION) {
            Some(step) => (even, format!("{}, {} ... {} (step {step})", first.text, rest[1].text, rest[even - 1].text)),
            None => (equal, first.text.clone()),
        };
        lines.push(if count == 1 {
            format!("[{start}] = {text}")
        } else {
            format!("[{start}-{}] = {text}", start + count - 1)
        });
        start += count;
    }
    lines
}

impl Debugger {
    /// An expression in each used lane of a wave, in the call that `frame` is, if the wave is in it.
    pub fn values_in_lanes(
        &mut self,
        key: ThreadKey,
        frame: usize,
        expression: &str,
        format: Option<char>,
    ) -> Result<Vec<LaneValue>> {
        let thread = self.engine.thread(key)?;
        let (count, active) = (thread.used_lanes(), self.engine.active_lanes(thread));
        let parsed =
            wb_expr::Expression::parse(expression, &self.engine.evaluation(Scope { frame, ..Scope::of_lane(key, 0) }))?;
        let values = (0..count).map(|lane| {
            let mut context = self.engine.evaluation(Scope { frame, ..Scope::of_lane(key, lane) });
            context.options.format = format;
            // What an inactive lane holds for the code that the others are in means nothing.
            if active >> lane & 1 == 0 && parsed.needs_frame() {
                return LaneValue { text: "<inactive>".into(), integer: None };
            }
            let seen = parsed.evaluate(&context).and_then(|value| {
                let is_integer =
                    matches!(value.ty().bare_kind(), TypeKind::Integer { .. }) && context.options().format.is_none();
                Ok(LaneValue {
                    text: wb_expr::format_plain(&value, &context)?,
                    integer: value.to_integer(&context).ok().filter(|_| is_integer),
                })
            });
            seen.unwrap_or_else(|error| LaneValue { text: format!("<error: {error}>"), integer: None })
        });
        Ok(values.collect())
    }

    /// `print -lanes` and `print -workgroup`. Says whether the arguments were for one of those.
    pub fn print_across(&mut self, arguments: &str) -> Result<bool> {
        let (flag, text) = next_word(arguments);
        if !matches!(flag, "-lanes" | "-workgroup") || text.is_empty() {
            return Ok(false);
        }
        let text = text.strip_prefix("-- ").unwrap_or(text);
        let (format, expression) =
            text.strip_prefix('/').map(next_word).map_or((None, text), |(letter, rest)| (letter.chars().next(), rest));
        let wave = self.thread().and_then(|thread| Some((thread.key, thread.wave.as_ref()?.place)));
        let (key, place) = wave.ok_or_else(|| error!("The selected thread is not a GPU wave."))?;
        let mut values = self.values_in_lanes(key, self.scope.frame, expression, format)?;
        if flag == "-workgroup" {
            let place = place.ok_or_else(|| error!("This wave's work-group is not known."))?;
            let (own, function) = (std::mem::take(&mut values), self.engine.frame(self.scope)?.function().cloned());
            let size = self.engine.thread(key)?.wave.as_ref().map_or(1, |wave| wave.size);
            self.engine.refresh_waves()?;
            for mate in (0..)
                .map(|index_in_group| wb_target::WavePlace { index_in_group, ..place })
                .take_while(|mate| mate.used_lanes(size) > 0)
            {
                let other = self
                    .engine
                    .threads_of(key.inferior)
                    .find(|it| it.wave.as_ref().is_some_and(|wave| wave.place == Some(mate)))
                    .map(|it| it.key);
                let frame = other.and_then(|other| {
                    self.engine.backtrace(Scope::of_lane(other, 0)).position(|it| it.function() == function.as_ref())
                });
                let absent = |why: String| {
                    vec![LaneValue { text: format!("<{why}>"), integer: None }; mate.used_lanes(size) as usize]
                };
                values.extend(match (other, frame) {
                    (Some(other), _) if other == key => own.clone(),
                    (Some(other), Some(frame)) => self
                        .values_in_lanes(other, frame, expression, format)
                        .unwrap_or_else(|_| absent("not in scope".into())),
                    (Some(_), None) => absent("elsewhere".into()),
                    (None, _) => absent("ended".into()),
                });
            }
        }
        compact(&values).iter().for_each(|line| say!(self, "{line}"));
        Ok(true)
    }

    fn find_work_item(&mut self, dispatch: Option<u64>, block: [u32; 3], item: [u32; 3]) -> Result<Option<Scope>> {
        self.engine.refresh_waves()?;
        Ok(self.engine.threads_of(self.scope.inferior).find_map(|thread| {
            let (size, place) = thread.wave.as_ref().and_then(|wave| Some((wave.size, wave.place?)))?;
            let lanes = 0..if place.group == block && dispatch.is_none_or(|id| id == place.dispatch) {
                thread.used_lanes()
            } else {
                0
            };
            lanes
                .into_iter()
                .find(|&lane| place.work_item(size, lane).thread_index == item)
                .map(|lane| Scope::of_lane(thread.key, lane))
        }))
    }
}

fn coordinates(text: &str) -> Result<[u32; 3]> {
    let numbers = text
        .trim_matches(['(', ')', '[', ']'])
        .split(',')
        .map(|number| number.parse().ok())
        .collect::<Option<Vec<u32>>>();
    let numbers = numbers
        .filter(|numbers| numbers.len() <= 3)
        .ok_or_else(|| error!("Invalid coordinates \"{text}\": give X, X,Y or X,Y,Z."))?;
    Ok(std::array::from_fn(|axis| numbers.get(axis).copied().unwrap_or(0)))
}

fn focus(debugger: &mut Debugger, arguments: &str) -> Result {
    debugger.engine.refresh_waves()?;
    let placed = |thread: &wb_engine::Thread| thread.wave.as_ref().and_then(|wave| Some((wave.size, wave.place?)));
    let selected = debugger.thread().and_then(placed);
    let (size, place) = selected
        .or_else(|| debugger.engine.threads_of(debugger.scope.inferior).find_map(placed))
        .ok_or_else(|| error!("No kernel is running."))?;
    let current = place.work_item(size, if selected.is_some() { debugger.scope.lane } else { 0 });
    let (mut block, mut item) = (current.block_index, current.thread_index);
    for pair in arguments.replace(", ", ",").split_whitespace().collect::<Vec<_>>().chunks(2) {
        match pair {
            ["block", position] => block = coordinates(position)?,
            ["thread", position] => item = coordinates(position)?,
            _ => bail!("Usage: focus [block X,Y,Z] [thread X,Y,Z]"),
        }
    }
    if (0..3).any(|axis| block[axis] >= current.grid_size[axis] || item[axis] >= current.block_size[axis]) {
        bail!(
            "The launch has {:?} blocks of {:?} threads, so there is no such work-item.",
            current.grid_size,
            current.block_size
        );
    }
    if let Some(scope) = debugger.find_work_item(Some(place.dispatch), block, item)? {
        return debugger.switch_to(scope);
    }
    // Groups start in order, so one before a resident group has been and gone.
    let wanted = wb_target::WavePlace { group: block, index_in_group: 0, ..place }.rank(size).0;
    let resident = debugger
        .engine
        .threads_of(debugger.scope.inferior)
        .filter_map(placed)
        .filter(|(_, it)| it.dispatch == place.dispatch);
    if resident.map(|(_, it)| it.rank(size).0).max().is_some_and(|last| last >= wanted) {
        bail!("That work-item has ended.");
    }
    let axes = |name: &str, position: [u32; 3]| {
        ["x", "y", "z"].iter().zip(position).map(|(axis, at)| format!("{name}.{axis} == {at}")).collect::<Vec<_>>()
    };
    let start = debugger
        .program()
        .outer_function_at(place.kernel_entry)
        .map_or(place.kernel_entry, |kernel| kernel.after_prologue());
    say!(debugger, "That work-item has not started; running until it has.");
    debugger.set_temporary_breakpoint(&format!(
        "*{start:#x} if {}",
        [axes("blockIdx", block), axes("threadIdx", item)].concat().join(" && ")
    ))?;
    debugger.move_thread(wb_engine::Motion::Continue, false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_progressions_and_outliers_each_take_a_line() {
        let values = [7, 7, 7, 10, 13, 16, 19, 99, 1, 2]
            .map(|number| LaneValue { text: number.to_string(), integer: Some(number) });
        assert_eq!(compact(&values), ["[0-2] = 7", "[3-6] = 10, 13 ... 19 (step 3)", "[7] = 99", "[8] = 1", "[9] = 2"]);
    }
}
