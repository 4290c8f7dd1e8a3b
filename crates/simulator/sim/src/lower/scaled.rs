//! gfx950's conversions to and from floats of 4, 6 and 8 bits, which are scaled by a power of two.

use wb_amdgpu_isa::{Instruction, Value};

use super::builder::Builder;
use super::mode;
use crate::exec::lanewise::Type;
use crate::exec::repack::{Conversion, repack};
use crate::exec::{Detail, Op, OperandWord};
use crate::registers::row;
use crate::semantics::integer::step;
use crate::semantics::narrow::Format;

impl Builder {
    /// For a name such as `cvt_scalef32_sr_pk32_fp6_bf16`.
    pub fn scaled_conversion(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let words: Vec<&str> = name.split('_').collect();
        let [.., to, from] = words[..] else { return None };
        let to = Format::named(to)?;
        let from = Format::named(from)?;
        let is_stochastic = words.contains(&"sr");
        let count = match words.iter().find(|word| word.contains("pk")) {
            None => 1,
            Some(&"pk") => 2,
            Some(_) => 32,
        };
        let mut operands = Vec::new();
        for (index, operand) in (0..3).filter_map(|index| Some((index, instruction.source(index)?)))
        {
            let is_half = index == 0 && from.bits() == 16;
            let place = self.source(
                operand,
                if is_half && from == Format::Half { Type::F16 } else { Type::F32 },
            )?[0];
            if operand.dwords > 1 && (operand.absolute || operand.negate) {
                return None;
            }
            let signs = if is_half { 0x8000_8000 } else { 0x8000_0000 };
            operands.push(self.change_sign(place, signs, operand.absolute, operand.negate));
        }
        let scale = operands.pop()?;
        let seed = if is_stochastic { operands.pop()? } else { OperandWord::ZERO };
        // Where all the narrow elements take less than a register, `op_sel` says which part.
        let op_sel = usize::from(instruction.modifiers.op_sel);
        let result_bit = match count * to.bits() {
            8 => 8 * (op_sel >> 2),
            16 => 16 * (op_sel >> 3),
            _ => 0,
        };
        let source_bit = match count * from.bits() {
            8 => 8 * (op_sel & 3),
            16 => 16 * (op_sel & 1),
            _ => 0,
        };
        let is_interleaved = operands.len() == 2;
        let saturates = self.variant.mode & mode::SATURATE_NARROW_FLOATS != 0;
        let conversion = Conversion {
            from,
            to,
            count,
            source_bit,
            result_bit,
            is_interleaved,
            is_stochastic,
            saturates,
        };
        let destination = instruction.destination()?;
        let op = Op::new(repack)
            .reading(&[operands[0], *operands.last()?, seed, scale])
            .writing(&[self.target(destination).filter(|target| target[0].is_row())?[0]]);
        self.push_wide(
            op.with_detail(Detail::Conversion(Box::new(conversion))),
            destination.dwords,
        );
        Some(())
    }

    /// The first half of a scaled matrix product, which picks a byte of exponents for A and one for
    /// B.
    pub fn load_scales(&mut self, instruction: &Instruction) -> Option<()> {
        for index in 0..2 {
            let operand = instruction.source(index)?;
            let modifiers = &instruction.modifiers;
            let byte = (modifiers.op_sel >> index & 1) + 2 * (modifiers.op_sel_hi >> index & 1);
            let low =
                if matches!(operand.value, Value::Float(_)) { 23 } else { 8 * u32::from(byte) };
            let arguments = [
                self.source(operand, Type::F32)?[0],
                OperandWord::constant(low),
                OperandWord::constant(8),
            ];
            self.compute_into(
                step::extract_unsigned(),
                &arguments,
                OperandWord::row(row::SCALES + usize::from(index)),
            );
        }
        Some(())
    }
}
