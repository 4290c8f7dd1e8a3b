//! A large array at a glance: its extremes, a heat map, or a file for NumPy.

use crate::arguments::expand_home;
use crate::scale::Scale;
use crate::style::Style;
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_session::gpu::{ArraySummary, HeatMap};
use wb_session::numbers::{Number, Numeric};

pub fn register(table: &mut Table) {
    table
        .add(
            "dump npy",
            save,
            "Save an array of numbers, with its shape and type, for NumPy's load.\nUsage: dump \
             npy FILE ARRAY",
        )
        .complete(Complete::File)
        .once();
}

impl Debugger {
    pub(super) fn show_summary(&mut self, expression: &str) -> Result {
        let summary = self.session.summarise_array(expression)?;
        self.describe_array(&summary);
        Ok(())
    }

    fn describe_array(&self, summary: &ArraySummary) {
        let shape = summary.extents();
        say!(self, "{} {shape}", Style::Plain.of(&summary.element_name));
        for (name, extreme) in [("minimum", summary.least), ("maximum", summary.greatest)] {
            if let Some((number, index)) = extreme {
                say!(
                    self,
                    "{name:10} {} at {}",
                    summary.element.text(number),
                    summary.subscripts(index)
                );
            }
        }
        if let Some(mean) = summary.mean() {
            let precision =
                if summary.element.size() == 8 { Numeric::Double } else { Numeric::Single };
            say!(self, "{:10} {}", "mean", precision.text(Number::Real(mean)));
        }
        let mut tallies = vec![("zeros", summary.zeros)];
        if !matches!(summary.element, Numeric::Bool | Numeric::Integer { .. }) {
            tallies.extend([("NaNs", summary.nans), ("infinities", summary.infinities)]);
        }
        for (name, tally) in tallies {
            match tally.count {
                0 => say!(self, "{name:10} 0"),
                count => say!(
                    self,
                    "{name:10} {count}, the first at {}",
                    summary.subscripts(tally.first)
                ),
            }
        }
    }

    pub(super) fn show_heat_map(&mut self, expression: &str) -> Result {
        let HeatMap { summary, rows, cell } = self.session.heat_map(expression)?;
        let scale = Scale::of(rows.iter().flat_map(|(_, means)| means).copied());
        let width =
            rows.iter().map(|(first, _)| summary.subscripts(*first).len()).max().unwrap_or(0);
        for (first, means) in &rows {
            let mark = |mean: &f64| match scale.mark(*mean) {
                (bar, Some(level)) => Style::Heat(level).of(bar).to_string(),
                (letter, None) => Style::Title.of(letter).to_string(),
            };
            say!(
                self,
                "{:>width$} {}",
                summary.subscripts(*first),
                means.iter().map(mark).collect::<String>()
            );
        }
        if scale.least <= scale.greatest {
            let ramp: String = (0..Scale::LEVELS)
                .map(|it| Style::Heat(it).of(Scale::bar(it)).to_string())
                .collect();
            let [least, greatest] =
                [scale.least, scale.greatest].map(|end| Numeric::Single.text(Number::Real(end)));
            let each = match cell {
                (1, 1) => String::new(),
                (1, across) => format!("; a cell is the mean of {across}"),
                (down, across) => format!("; a cell is the mean of {down} by {across}"),
            };
            say!(self, "{:width$} {least} {ramp} {greatest}{each}", "");
        }
        self.describe_array(&summary);
        Ok(())
    }
}

fn save(debugger: &mut Debugger, arguments: &str) -> Result {
    let (name, expression) = crate::arguments::next_file_name(arguments);
    if expression.is_empty() {
        bail!("Usage: dump npy FILE ARRAY");
    }
    Ok(debugger.session.save_npy(expression, &expand_home(&name))?)
}
