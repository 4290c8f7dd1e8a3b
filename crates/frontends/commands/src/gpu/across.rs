//! One expression in many lanes.

use crate::arguments::next_word;

use crate::style::plain;
use crate::{Debugger, Result};
use wb_session::gpu::LaneValue;
use wb_session::numbers::Number;

/// Fewer equal steps than this are shown one by one, and so are fewer unrelated values.
const SHORTEST_RUN: usize = 4;
const LONGEST_PERIOD: usize = 8;
/// Unrelated values share a line while it is no wider than this.
const LINE_WIDTH: usize = 100;

/// The difference between the first two, if it is exact.
fn step(values: &[LaneValue]) -> Option<Number> {
    match (values.first()?.number?, values.get(1)?.number?) {
        (Number::Integer(first), Number::Integer(second)) => Some(Number::Integer(second - first)),
        (Number::Real(first), Number::Real(second)) => Some(second - first)
            .filter(|step| step.is_finite() && first + step == second)
            .map(Number::Real),
        _ => None,
    }
}

fn listed(values: &[LaneValue]) -> String {
    values.iter().map(|value| value.text.as_str()).collect::<Vec<_>>().join(", ")
}

/// How many values from the first follow one rule, and that rule: equal, rising or falling evenly,
/// or repeating.
fn pattern(values: &[LaneValue]) -> Option<(usize, String)> {
    let repeating = |period: usize| {
        period
            + values
                .iter()
                .zip(values.iter().skip(period))
                .take_while(|(a, b)| a.text == b.text)
                .count()
    };
    let equal =
        Some(repeating(1)).filter(|&count| count > 1).map(|count| (count, values[0].text.clone()));
    let even = 1 + values
        .windows(2)
        .take_while(|pair| step(pair).is_some() && step(pair) == step(values))
        .count();
    let stride = if equal.is_none() && even >= SHORTEST_RUN { step(values) } else { None };
    let progression = stride.map(|step| {
        let step = match step {
            Number::Integer(step) => step.to_string(),
            Number::Real(step) => step.to_string(),
        };
        (even, format!("{} ... {} (step {step})", listed(&values[..2]), values[even - 1].text))
    });
    let periodic = (2..=LONGEST_PERIOD).find_map(|period| {
        let times = Some(repeating(period) / period).filter(|&times| times >= SHORTEST_RUN)?;
        (repeating(1) < period)
            .then(|| (times * period, format!("{} ({times} times)", listed(&values[..period]))))
    });
    periodic.or(equal).or(progression)
}

/// One line for each pattern or outlier. Many unrelated values are listed several to a line.
fn compact(values: &[LaneValue]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut start = 0;
    while start < values.len() {
        let rest = &values[start..];
        let long_pattern =
            |at: usize| pattern(&rest[at..]).filter(|(count, _)| *count >= SHORTEST_RUN);
        let (count, text) = long_pattern(0).unwrap_or_else(|| {
            let unrelated =
                (0..rest.len().min(16)).take_while(|&at| long_pattern(at).is_none()).count();
            let fits = |&count: &usize| listed(&rest[..count]).len() <= LINE_WIDTH;
            match [16, 8, 4].into_iter().map(|most| most.min(unrelated)).find(fits) {
                Some(count @ SHORTEST_RUN..) => (count, listed(&rest[..count])),
                _ => pattern(rest).unwrap_or_else(|| (1, rest[0].text.clone())),
            }
        });
        let is_same = |block: &&[LaneValue]| block.iter().zip(rest).all(|(a, b)| a.text == b.text);
        let (count, text) = match rest.chunks_exact(count).take_while(is_same).count() {
            times @ 2.. if count > 1 => (times * count, format!("{text} ({times} times)")),
            _ => (count, text),
        };
        let last = if count == 1 { String::new() } else { format!("-{}", start + count - 1) };
        lines.push(format!("[{start}{last}] = {text}"));
        start += count;
    }
    lines
}

impl Debugger {
    /// The forms of `print` that show many values at once. Says whether the arguments were for one
    /// of those.
    pub fn print_across(&mut self, arguments: &str) -> Result<bool> {
        let (flag, text) = next_word(arguments);
        // With nothing after it, or an operator, it is a variable that is being negated.
        let is_operand = |text: &str| {
            text.is_empty() || ["+ ", "- ", "* ", "/ "].iter().any(|it| text.starts_with(it))
        };
        if !matches!(flag, "-lanes" | "-workgroup" | "-summary" | "-heatmap" | "-tile")
            || is_operand(text)
        {
            return Ok(false);
        }
        let text = text.strip_prefix("-- ").unwrap_or(text);
        match flag {
            "-summary" => self.show_summary(text)?,
            "-tile" => self.show_tile(text)?,
            "-heatmap" => self.show_heat_map(text)?,
            _ => self.show_in_lanes(text, flag == "-workgroup")?,
        }
        Ok(true)
    }

    fn show_in_lanes(&mut self, text: &str, whole_group: bool) -> Result {
        let (format, expression) = text
            .strip_prefix('/')
            .map(next_word)
            .map_or((None, text), |(letter, rest)| (letter.chars().next(), rest));
        let values = self.session.values_across(expression, format, whole_group)?;
        compact(&values).iter().for_each(|line| say!(self, "{}", plain(line)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn integers(numbers: impl IntoIterator<Item = i128>) -> Vec<String> {
        let value = |number: i128| LaneValue {
            text: number.to_string(),
            number: Some(Number::Integer(number)),
            is_inactive: false,
        };
        compact(&numbers.into_iter().map(value).collect::<Vec<_>>())
    }

    #[test]
    fn runs_progressions_and_outliers_each_take_a_line() {
        let lines = integers([7, 7, 7, 10, 13, 16, 19, 99, 1, 2]);
        assert_eq!(
            lines,
            ["[0-2] = 7", "[3-6] = 10, 13 ... 19 (step 3)", "[7] = 99", "[8] = 1", "[9] = 2"]
        );
    }

    #[test]
    fn repeats_are_counted_and_unrelated_values_share_lines() {
        assert_eq!(integers((0..64).map(|lane| lane % 4)), ["[0-63] = 0, 1, 2, 3 (16 times)"]);
        assert_eq!(integers((0..6).map(|lane| lane * lane)), ["[0-5] = 0, 1, 4, 9, 16, 25"]);
        assert_eq!(
            integers((0..64).map(|lane| lane % 16)),
            ["[0-63] = 0, 1 ... 15 (step 1) (4 times)"]
        );
        assert_eq!(integers([5; 64]), ["[0-63] = 5"]);
    }

    #[test]
    fn reals_make_a_progression_only_if_it_is_exact() {
        let reals = |step: f32| {
            let value = |real: f32| LaneValue {
                text: real.to_string(),
                number: Some(Number::Real(real.into())),
                is_inactive: false,
            };
            compact(&(0..8).map(|lane| value(lane as f32 * step)).collect::<Vec<_>>())
        };
        assert_eq!(reals(0.5), ["[0-7] = 0, 0.5 ... 3.5 (step 0.5)"]);
        assert!(reals(0.1).iter().all(|line| !line.contains("step")));
    }
}
