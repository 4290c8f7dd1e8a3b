//! `print -tile`: the result of a matrix instruction, which is spread over a wave's lanes, as the
//! matrix that it is.

use crate::arguments::next_word;
use crate::numbers::Numeric;
use crate::{Debugger, Result};
use std::collections::BTreeSet;
use wb_engine::Scope;
use wb_target::{Arch, Machine};

/// How AMD's matrix instructions deal out their results.
#[derive(Clone, Copy)]
enum Layout {
    /// MFMA: runs of four rows, with as many square blocks as the registers hold.
    Mfma { side: usize },
    /// MFMA on doubles, and WMMA on RDNA 3: rows in turn to each sixteen lanes.
    Interleaved,
    /// WMMA on RDNA 4: eight rows to each sixteen lanes, which a wave of 64 halves again.
    Halves,
}

impl Layout {
    fn side(self) -> usize {
        if let Self::Mfma { side } = self { side } else { 16 }
    }

    /// The block, row and column of a lane's element.
    fn place(self, lane: usize, element: usize, lanes: usize) -> (usize, usize, usize) {
        let (side, group) = (self.side(), lane / self.side());
        let (block, row) = match self {
            Self::Mfma { side: 4 } => (group, element),
            Self::Mfma { .. } => {
                let per_block = side * side / lanes;
                let within = element % per_block;
                (element / per_block, within / 4 * (4 * lanes / side) + 4 * group + within % 4)
            }
            Self::Interleaved => (0, element * (lanes / side) + group),
            Self::Halves => (0, 8 * (group % 2) + 4 * (group / 2) + element),
        };
        (block, row, lane % side)
    }
}

/// The side of the tile, and the number of registers, that an instruction's text gives its result.
fn result_shape(instruction: &str) -> Option<(usize, usize)> {
    let (name, operands) = next_word(instruction);
    let shape = name.strip_prefix("v_mfma_").or(name.strip_prefix("v_smfmac_"))?;
    let side = shape.split('_').find_map(|part| part.split_once('x')?.0.parse().ok())?;
    let (first, last) = operands.split_once('[')?.1.split_once(']')?.0.split_once(':')?;
    Some((side, last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)? + 1))
}

impl Debugger {
    /// The sides of the tiles that the selected function makes in this many registers.
    fn tile_sides(&self, registers: usize) -> Result<BTreeSet<usize>> {
        let frame = self.engine.frame(self.scope)?;
        let mut sides = BTreeSet::new();
        for mut range in frame.outer_function().map(|it| it.ranges()).unwrap_or_default() {
            while !range.is_empty() {
                let instruction = self.instruction_at(range.start)?;
                let shape = result_shape(&instruction.text).filter(|(_, size)| *size == registers);
                sides.extend(shape.map(|(side, _)| side));
                range.start += (instruction.bytes.len() as u64).max(4);
            }
        }
        Ok(sides)
    }

    fn tile_layout(&self, stated: Option<usize>, element: Numeric, count: usize) -> Result<Layout> {
        let view = self.engine.view(self.scope)?;
        let Arch::Amdgpu(gfx) = view.arch() else {
            bail!("Only the matrix instructions of AMD GPUs have a known layout.")
        };
        let is_one_tile = count * view.wave_size() as usize == 256;
        let side = match (gfx, element.size()) {
            (0x1100..0x1200, 4) if is_one_tile => return Ok(Layout::Interleaved),
            (0x1200.., 4) if is_one_tile => return Ok(Layout::Halves),
            (0x908..0x1000, 8) if is_one_tile => return Ok(Layout::Interleaved),
            (0x908..0x1000, 4) if stated.is_some() => stated,
            (0x908..0x1000, 4) => match Vec::from_iter(self.tile_sides(count)?)[..] {
                [] => Some(if is_one_tile { 16 } else { 32 }),
                [side] => Some(side),
                _ => bail!(
                    "This function makes tiles of several shapes. Say which, as in \
                     \"print -tile 16x16 NAME\"."
                ),
            },
            _ => None,
        };
        match (side, count) {
            (Some(side @ 4), 4) | (Some(side @ 16), 4 | 16) | (Some(side @ 32), 16 | 32) => {
                Ok(Layout::Mfma { side })
            }
            _ => bail!("No matrix instruction of this GPU leaves such a result in each lane."),
        }
    }

    /// The kind of number in an array or vector, and its elements in each lane.
    fn elements_by_lane(&mut self, expression: &str) -> Result<(Numeric, Vec<Vec<String>>)> {
        let (mut kind, mut lanes) = (Numeric::Single, Vec::new());
        for lane in 0..self.engine.view(self.scope)?.wave_size() {
            let context = self.engine.evaluation(Scope { lane, ..self.scope });
            let value = wb_expr::evaluate(expression, &context)?.referent(&context)?;
            let element = value.ty().array_length().and(value.ty().target()).and_then(Numeric::of);
            kind = element.ok_or_else(|| error!("A tile is an array or a vector of numbers."))?;
            let numbers = value.bytes(&context)?.chunks_exact(kind.size());
            lanes.push(numbers.map(|bytes| kind.text(kind.decode(bytes))).collect());
        }
        Ok((kind, lanes))
    }

    pub(super) fn show_tile(&mut self, text: &str) -> Result {
        let (shape, rest) = next_word(text);
        let stated = [4, 16, 32].into_iter().find(|side| shape == format!("{side}x{side}"));
        let wave = self.thread().filter(|thread| thread.is_wave());
        let wave = wave.ok_or_else(|| error!("The selected thread is not a GPU wave."))?;
        if self.engine.active_lanes(wave).count_ones() != self.engine.view(self.scope)?.wave_size()
        {
            warning!(self, "Some lanes are inactive, so their part of the tile may be stale.");
        }
        let (element, lanes) = self.elements_by_lane(if stated.is_some() { rest } else { text })?;
        let layout = self.tile_layout(stated, element, lanes[0].len())?;
        let side = layout.side();
        let mut cells = vec![""; lanes.len() * lanes[0].len()];
        for (lane, elements) in lanes.iter().enumerate() {
            for (index, text) in elements.iter().enumerate() {
                let (block, row, column) = layout.place(lane, index, lanes.len());
                cells[(block * side + row) * side + column] = text;
            }
        }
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
