//! Works out the shape and layout of a matrix instruction from its name.

use wb_amdgpu_isa::{Generation, Instruction};

use super::builder::Builder;
use crate::exec::lanewise::Type;
use crate::exec::matrix::{Element, Matrix, Product};
use crate::exec::{Detail, Op};
use crate::semantics::narrow::Format;

/// What a name such as `mfma_f32_32x32x4_2b_f16` or `mfma_f32_32x32x4bf16_1k` says.
struct Shape<'a> {
    result: &'a str,
    inputs: [&'a str; 2],
    /// The result is square.
    size: usize,
    steps: usize,
}

fn parse(name: &str) -> Option<Shape<'_>> {
    let (result, rest) = name.split_once('_')?.1.split_once('_')?;
    let (size, rest) = rest.split_once('x')?;
    let rest = rest.split_once('x')?.1;
    let (steps, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let mut types = rest.split('_').filter(|word| word.starts_with(char::is_alphabetic));
    let first = types.next()?;
    Some(Shape {
        result,
        inputs: [first, types.next().unwrap_or(first)],
        size: size.parse().ok()?,
        steps: steps.parse().ok()?,
    })
}

/// The block and the row of the result that a lane holds as its element `item`.
fn mfma_position(size: usize, is_double: bool, item: usize, lane: usize) -> (usize, usize) {
    match (size, is_double) {
        (4, true) => (lane / 4 % 4, lane / 16),
        (4, false) => (lane / 4, item),
        (_, true) => (0, item * 4 + lane / 16),
        _ => {
            // Rows come in fours, which are dealt to the groups of lanes in turn.
            let row = (item / 4 * (64 / size) + lane / size) * 4 + item % 4;
            (row / size, row % size)
        }
    }
}

impl Builder {
    fn element(&self, name: &str, signed: bool) -> Option<Element> {
        let narrow = |format: Format| Element::Narrow {
            bits: format.bits(),
            values: Box::new(std::array::from_fn(|bits| format.decode(bits as u32))),
        };
        Some(match name {
            "f64" => Element::F64,
            "f32" => Element::F32,
            "xf32" => Element::Xf32,
            "f16" => Element::F16,
            "bf16" => Element::Bf16,
            "fp8" | "bf8" => narrow(Format::Eight(self.eight_bit_format(name))),
            "fp6" | "bf6" | "fp4" => narrow(Format::named(name)?),
            "i32" => Element::Integer { bits: 32, signed: true },
            "i8" => Element::Integer { bits: 8, signed: true },
            "iu8" => Element::Integer { bits: 8, signed },
            "iu4" => Element::Integer { bits: 4, signed },
            _ => return None,
        })
    }

    pub fn matrix(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let mut shape = parse(name)?;
        let modifiers = &instruction.modifiers;
        let is_wmma = name.contains("wmma");
        let is_double = shape.result == "f64";
        let is_sparse = name.starts_with('s');
        // Here the modifiers that otherwise move lanes name the formats.
        let is_mixed = shape.inputs[0] == "f8f6f4";
        if is_mixed {
            let format =
                |code: u8| ["fp8", "bf8", "fp6", "bf6", "fp4"].get(usize::from(code)).copied();
            shape.inputs = [format(modifiers.cbsz)?, format(modifiers.blgp)?];
        }
        let size = shape.size;
        let lanes = self.variant.wave_size.lanes();
        let destination = instruction.destination()?;
        let negated = if is_double && self.variant.arch.is_gfx94x() {
            modifiers.blgp
        } else {
            modifiers.neg_lo
        };

        let matrix = |index: usize, type_name: &str| {
            let low = u32::from(negated >> index & 1);
            let high = u32::from(modifiers.neg_hi >> index & 1);
            let element = self.element(type_name, low != 0)?;
            let signs = if element.bits() == 16 { 0x8000_8000 } else { 0x8000_0000 };
            let (clear, flip) = match element {
                Element::Integer { .. } | Element::Narrow { .. } => (0, 0),
                _ if index == 2 || is_double => (high * signs, low * signs),
                _ => (0, low << 15 | high << 31),
            };
            let is_in_halves =
                !is_wmma && index < 2 && instruction.source(index as u8)?.dwords == 8;
            let flushed_exponent = match element {
                _ if !self.variant.arch.flushes_narrow_products() => None,
                Element::F16 => Some(0x7c00),
                Element::Bf16 => Some(0x7f80),
                _ => None,
            };
            Some(Matrix { element, lanes: None, clear, flip, is_in_halves, flushed_exponent })
        };
        let mut matrices =
            [matrix(0, shape.inputs[0])?, matrix(1, shape.inputs[1])?, matrix(2, shape.result)?];

        let result_width = matrices[2].element.bits();
        // gfx11 gives each 16-bit result a register of its own.
        let spacing = if self.generation() == Generation::Gfx11 { 32 } else { result_width };
        let first_bit =
            if spacing > result_width { usize::from(modifiers.op_sel >> 2 & 1) * 16 } else { 0 };
        let items = usize::from(destination.dwords) * 32 / spacing;
        let blocks = items * lanes / (size * size);
        let group_lanes = size * blocks;
        if modifiers.cbsz > 0 && !is_mixed && !is_double && !is_sparse {
            let shared = (1 << modifiers.cbsz) - 1;
            let block = |lane: usize| {
                ((lane % group_lanes / size) & !shared | usize::from(modifiers.abid) & shared)
                    % blocks
            };
            matrices[0].lanes = Some(std::array::from_fn(|lane| {
                (lane - lane % group_lanes + block(lane) * size + lane % size) as u8
            }));
        }
        if modifiers.blgp > 0 && !is_mixed && !is_double && !is_sparse {
            matrices[1].lanes = Some(std::array::from_fn(|lane| match modifiers.blgp {
                1 | 2 => lane as u8 % 32 + 32 * (modifiers.blgp - 1),
                3 => (lane as u8 + 16) % 64,
                group => lane as u8 % 16 + 16 * (group - 4),
            }));
        }

        let position = |item: usize, lane: usize| match self.generation() {
            _ if !is_wmma => mfma_position(size, is_double, item, lane),
            Generation::Gfx11 => (0, item * (lanes / 16) + lane / 16),
            _ => (0, lane / 16 % 2 * 8 + lane / 32 * 4 + item),
        };
        let run = if size == 4 || is_double { 4 } else { 16 };
        // The result may start within C, whose elements must be read before they are replaced.
        let mut order: Vec<usize> = (0..items).collect();
        if self
            .target(instruction.source(2)?)
            .zip(self.target(destination))
            .is_some_and(|(start, result)| start[0].index() < result[0].index())
        {
            order.reverse();
        }
        let runs = order
            .iter()
            .flat_map(|&item| (0..lanes).step_by(run).map(move |lane| (item, lane)))
            .map(|(item, lane)| {
                let (block, row) = position(item, lane);
                ((block * size + row) as u8, (block * size + lane % size) as u8)
            });
        let input_bits = usize::from(instruction.source(0)?.dwords) * 32;
        let steps_per_lane =
            ((input_bits / matrices[0].element.bits()) << u8::from(is_sparse)).min(shape.steps);
        // A register holds several sets of positions, a bit for each step.
        let set = if is_wmma {
            modifiers.op_sel
        } else if modifiers.cbsz & 3 == 0 {
            modifiers.abid
        } else {
            0
        };
        let product = Product {
            sparse_positions: is_sparse.then_some(usize::from(set) * steps_per_lane % 32),
            is_scaled: is_mixed && modifiers.abid & 1 != 0,
            saturates: modifiers.clamp,
            steps: shape.steps,
            steps_per_lane,
            matrices,
            group_lanes,
            result_bits: order.iter().map(|item| item * spacing + first_bit).collect(),
            run,
            runs: runs.collect(),
        };

        let kind = match result_width {
            16 if shape.result == "f16" => Type::F16,
            64 => Type::F64,
            _ => Type::F32,
        };
        let mut sources = Vec::new();
        let mut operands =
            vec![instruction.source(0)?, instruction.source(1)?, instruction.source(2)?];
        if is_sparse {
            operands.insert(2, destination);
        }
        for operand in operands {
            sources.extend(self.source(operand, kind)?);
        }
        if let (Some(single), "bf16") = (sources[4].as_constant(), shape.result) {
            sources[4] = crate::exec::OperandWord::constant(single >> 16);
        }
        let op = Op::new(product.handler(self.level, sources[4]))
            .reading(&sources)
            .writing(&self.target(destination)?);
        self.push_wide(op.with_detail(Detail::Matrix(Box::new(product))), destination.dwords);
        self.ends_block = true;
        Some(())
    }
}
