//! `print -tile`: the result of a matrix instruction, as the matrix that it is.

use crate::arguments::next_word;
use crate::{Debugger, Result};
use wb_session::gpu::Tile;

impl Debugger {
    pub(super) fn show_tile(&mut self, text: &str) -> Result {
        let (shape, rest) = next_word(text);
        let stated = [4, 16, 32].into_iter().find(|side| shape == format!("{side}x{side}"));
        let expression = if stated.is_some() { rest } else { text };
        let Tile { element, side, cells, has_inactive_lanes } =
            self.session.tile(expression, stated)?;
        if has_inactive_lanes {
            warning!(self, "Some lanes are inactive, so their part of the tile may be stale.");
        }
        let cells: Vec<String> = cells.into_iter().map(|number| element.text(number)).collect();
        let width = cells.iter().map(|text| text.len()).max().unwrap_or(0);
        for (block, rows) in cells.chunks(side * side).enumerate() {
            let label =
                if cells.len() > rows.len() { format!(", block {block}") } else { String::new() };
            say!(self, "{side}x{side}{label}, as a matrix instruction leaves its result:");
            for (row, texts) in rows.chunks(side).enumerate() {
                let texts: String = texts.iter().map(|text| format!(" {text:>width$}")).collect();
                say!(self, "{:>4}{texts}", format!("[{row}]"));
            }
        }
        Ok(())
    }
}
