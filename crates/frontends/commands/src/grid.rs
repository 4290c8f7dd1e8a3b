//! Tables whose columns grow to fit their cells.

use crate::style::plain;
use std::fmt;

pub struct Grid {
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
}

impl Grid {
    /// Each column is its heading and its least width.
    pub fn new(columns: &[(&str, usize)]) -> Self {
        let mut grid =
            Self { widths: columns.iter().map(|(_, width)| *width).collect(), rows: Vec::new() };
        grid.row(columns.iter().map(|(heading, _)| (*heading).to_owned()).collect());
        grid
    }

    pub fn row(&mut self, cells: Vec<String>) {
        let last = self.widths.len().saturating_sub(1);
        for (width, cell) in self.widths[..last].iter_mut().zip(&cells) {
            *width = (*width).max(plain(cell).chars().count());
        }
        self.rows.push(cells);
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }
}

/// The cell that marks the selected row.
pub fn marker(selected: bool) -> String {
    if selected { "*" } else { "" }.to_owned()
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, row) in self.rows.iter().enumerate() {
            for (index, (cell, width)) in row.iter().zip(&self.widths).enumerate() {
                // GDB ends a line of headings with a space, and scripts have come to match it.
                let gap = usize::from(number == 0 || index + 1 < row.len());
                let padding = if gap == 0 {
                    0
                } else {
                    width.saturating_sub(plain(cell).chars().count()) + gap
                };
                write!(f, "{cell}{:padding$}", "")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
