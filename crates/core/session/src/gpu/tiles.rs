//! The result of a matrix instruction, which is spread over a wave's lanes, as the matrix that it
//! is.

use crate::disassembly::with_code;
use crate::numbers::{Number, Numeric};
use crate::{Error, Result, Session};
use serde::{Deserialize, Serialize};
use wb_arch::TileShape;
use wb_engine::Selection;
use wb_target::Machine;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tile {
    pub element: Numeric,
    pub side: usize,
    /// Square blocks, one after another and each by rows.
    pub cells: Vec<Number>,
    /// Their part may be stale.
    pub has_inactive_lanes: bool,
}

impl Session {
    pub fn tile(&mut self, expression: &str, stated_side: Option<usize>) -> Result<Tile> {
        let wave = self.selected_wave()?;
        let architecture = wave.architecture();
        let active = self.engine.active_lanes(wave);
        let (element, lanes) = self.elements_by_lane(expression)?;
        let shape = TileShape { stated_side, element_size: element.size(), count: lanes[0].len() };
        let frame = self.engine.frame(self.selection)?;
        let function = frame.outer_function().map(|it| it.ranges()).unwrap_or_default();
        let layout = with_code(&self.engine, self.selection, frame.pc(), |code| {
            architecture.tile_layout(code, &function, shape).map_err(Error::new)
        })?;
        let side = layout.side();
        let mut cells = vec![Number::Integer(0); lanes.len() * shape.count];
        for (lane, elements) in lanes.iter().enumerate() {
            for (index, &number) in elements.iter().enumerate() {
                let (block, row, column) = layout.place(lane, index, lanes.len());
                cells[(block * side + row) * side + column] = number;
            }
        }
        Ok(Tile {
            element,
            side,
            cells,
            has_inactive_lanes: active.count_ones() as usize != lanes.len(),
        })
    }

    /// The kind of number in an array or vector, and its elements in each lane.
    fn elements_by_lane(&mut self, expression: &str) -> Result<(Numeric, Vec<Vec<Number>>)> {
        let mut kind = Numeric::Single;
        let mut lanes = Vec::new();
        for lane in 0..self.engine.view(self.selection)?.wave_size() {
            let context = self.engine.evaluation(Selection { lane, ..self.selection });
            let value = wb_expr::evaluate(expression, &context)?.referent(&context)?;
            let element = value.ty().array_length().and(value.ty().target()).and_then(Numeric::of);
            kind =
                element.ok_or_else(|| Error::new("A tile is an array or a vector of numbers."))?;
            let numbers = value.bytes(&context)?.chunks_exact(kind.size());
            lanes.push(numbers.map(|bytes| kind.decode(bytes)).collect());
        }
        Ok((kind, lanes))
    }
}
