//! The result of a matrix instruction, which is spread over a wave's lanes.

/// What each lane holds of it.
#[derive(Clone, Copy)]
pub struct TileShape {
    /// The side of the tile, if the user has given it.
    pub stated_side: Option<usize>,
    pub element_size: usize,
    pub count: usize,
}

/// How AMD's matrix instructions deal out their results.
#[derive(Clone, Copy)]
pub enum TileLayout {
    /// MFMA: runs of four rows, with as many square blocks as the registers hold.
    Mfma { side: usize },
    /// MFMA on doubles, and WMMA on RDNA 3: rows in turn to each sixteen lanes.
    Interleaved,
    /// WMMA on RDNA 4: eight rows to each sixteen lanes, which a wave of 64 halves again.
    Halves,
}

impl TileLayout {
    pub fn side(self) -> usize {
        if let Self::Mfma { side } = self { side } else { 16 }
    }

    /// The block, row and column of a lane's element.
    pub fn place(self, lane: usize, element: usize, lanes: usize) -> (usize, usize, usize) {
        let side = self.side();
        let group = lane / self.side();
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
pub fn result_shape(instruction: &str) -> Option<(usize, usize)> {
    let (name, operands) = instruction.split_once(' ')?;
    let shape = name.strip_prefix("v_mfma_").or(name.strip_prefix("v_smfmac_"))?;
    let side = shape.split('_').find_map(|part| part.split_once('x')?.0.parse().ok())?;
    let (first, last) = operands.split_once('[')?.1.split_once(']')?.0.split_once(':')?;
    Some((side, last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)? + 1))
}
