//! Choosing among the functions that a breakpoint's name may mean, under `set multiple-symbols`.

use crate::{Debugger, Result};
use wb_engine::breakpoint::Breakpoint;
use wb_engine::location::{SourceSpec, Spec};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ambiguity {
    #[default]
    All,
    Ask,
    Cancel,
}

impl Debugger {
    /// The locations that the user wants breakpoints of their own for, or `None` for one breakpoint
    /// on them all.
    pub(super) fn choose_meanings(&mut self, breakpoint: &Breakpoint) -> Result<Option<Vec<Spec>>> {
        if self.options.ambiguity == Ambiguity::All {
            return Ok(None);
        }
        let Some(Spec::Source(place)) = breakpoint.spec() else { return Ok(None) };
        let described = breakpoint.locations.iter().filter_map(|site| {
            Some((
                wb_sys::text::from_os(site.place.position.as_ref()?.file.path()),
                site.place.function.as_ref()?.signature(),
            ))
        });
        let meanings: Vec<(String, String)> =
            described.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        if meanings.len() < 2 || place.function.is_none() || place.label.is_some() {
            return Ok(None);
        }
        if self.options.ambiguity == Ambiguity::Cancel || !self.is_typed() {
            bail!("canceled because the command is ambiguous\nSee set/show multiple-symbol.");
        }
        say!(self, "[0] cancel\n[1] all");
        (2..)
            .zip(&meanings)
            .for_each(|(number, (file, function))| say!(self, "[{number}] {file}:{function}"));
        let answer = self.read_line("> ", false)?.unwrap_or_default();
        let numbers = self.parse_numbers(&answer)?;
        let mut chosen = Vec::new();
        for number in numbers.iter().take(1 << 16) {
            let (file, function) = match number {
                0 => bail!("canceled"),
                1 => return Ok(None),
                _ => meanings
                    .get(number as usize - 2)
                    .cloned()
                    .ok_or_else(|| error!("No choice number {number}."))?,
            };
            chosen.push(Spec::Source(SourceSpec {
                file: Some(file),
                function: Some(function),
                qualified: true,
                ..SourceSpec::default()
            }));
        }
        if chosen.is_empty() {
            bail!("Argument required (one or more choice numbers).")
        } else {
            Ok(Some(chosen))
        }
    }
}
