//! Numbers as bars of different heights.

/// The least and the greatest of some finite numbers, and where others lie between them.
#[derive(Clone, Copy)]
pub struct Scale {
    pub least: f64,
    pub greatest: f64,
}

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

impl Scale {
    pub const LEVELS: u8 = BARS.len() as u8;

    pub fn of(numbers: impl IntoIterator<Item = f64>) -> Self {
        let empty = Self { least: f64::INFINITY, greatest: f64::NEG_INFINITY };
        let widen = |it: Self, number: f64| Self {
            least: it.least.min(number),
            greatest: it.greatest.max(number),
        };
        numbers.into_iter().filter(|number| number.is_finite()).fold(empty, widen)
    }

    /// A bar for a finite number and its level, or else `N` or `I`.
    pub fn mark(self, number: f64) -> (char, Option<u8>) {
        if !number.is_finite() {
            return (if number.is_nan() { 'N' } else { 'I' }, None);
        }
        // Halving first keeps the widest range finite.
        let share = (number / 2.0 - self.least / 2.0) / (self.greatest / 2.0 - self.least / 2.0);
        let level = ((share * f64::from(Self::LEVELS)) as u8).min(Self::LEVELS - 1);
        (Self::bar(level), Some(level))
    }

    pub fn bar(level: u8) -> char {
        BARS[usize::from(level)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_ignores_what_is_not_finite() {
        let scale = Scale::of([0.0, f64::NAN, 8.0, f64::INFINITY]);
        assert_eq!(
            [0.0, 4.0, 8.0, f64::NAN, -1.0 / 0.0].map(|it| scale.mark(it).0),
            ['▁', '▅', '█', 'N', 'I']
        );
    }
}
