//! Packed, mixed-precision and dot product instructions, made of the plain functions for their
//! elements.

use wb_amdgpu_isa::{Encoding, Value};

use super::builder::{Builder, narrow};
use super::vector::Operation;
use crate::exec::OperandWord;
use crate::exec::lanewise::{Type, plain, simd};
use crate::semantics::integer::{dot, dot_option, step};
use crate::semantics::narrow::Fp8;
use crate::semantics::real;

fn bit(bits: u8, index: u8) -> bool {
    bits >> index & 1 != 0
}

#[inline(always)]
fn flush_halves(pair: u32) -> u32 {
    let flush = |half: u32| if half & 0x7c00 == 0 { half & 0x8000 } else { half & 0xffff };
    flush(pair) | flush(pair >> 16) << 16
}

impl Operation<'_> {
    /// Whether the low or the high result takes the high element of a source, and whether it
    /// negates it.
    fn element_modifiers(&self, index: u8, high: bool) -> (bool, bool) {
        let modifiers = &self.instruction.modifiers;
        match (self.instruction.encoding, high) {
            (Encoding::Vop3p, false) => {
                (bit(modifiers.op_sel, index), bit(modifiers.neg_lo, index))
            }
            (Encoding::Vop3p, true) => {
                (bit(modifiers.op_sel_hi, index), bit(modifiers.neg_hi, index))
            }
            _ => (high, self.instruction.source(index).is_some_and(|operand| operand.negate)),
        }
    }
}

impl Builder {
    pub fn packed(&mut self, operation: Operation<'_>) -> Option<()> {
        match operation.name.strip_prefix("pk_") {
            Some(element) if element.ends_with("32") => self.packed_dwords(operation, element),
            Some(element) => self.packed_halves(operation, element),
            None if operation.name.contains("_mix") => self.mixed_precision(operation),
            None => self.dot_product(operation),
        }
    }

    /// The 16-bit element of a source that the low or the high result reads.
    fn half_element(
        &mut self,
        operation: Operation<'_>,
        index: u8,
        kind: Type,
        high: bool,
    ) -> Option<OperandWord> {
        let (takes_high, negate) = operation.element_modifiers(index, high);
        let (operand, [mut place, _]) = self.unmodified_source(operation, index, kind)?;
        if takes_high {
            place = self.high_half(place);
        }
        Some(self.change_sign(place, 1 << 15, operand.absolute, negate))
    }

    fn packed_halves(&mut self, operation: Operation<'_>, element: &str) -> Option<()> {
        let instruction = operation.instruction;
        let function = self.function(element, instruction.modifiers.clamp)?;
        let results = [self.temporary_row(), self.temporary_row()];
        for (result, high) in results.into_iter().zip([false, true]) {
            let kinds =
                function.arguments.into_iter().take_while(|&kind| kind != Type::None).zip(0..);
            let elements =
                kinds.map(|(kind, index)| self.half_element(operation, index, kind, high));
            let elements: Vec<OperandWord> = elements.collect::<Option<_>>()?;
            self.compute_into(function, &elements, result);
            self.scale_and_clamp(instruction, function.result, narrow(result));
        }
        self.compute_into(step::pack(), &results, self.target(instruction.destination()?)?[0]);
        Some(())
    }

    fn packed_dwords(&mut self, operation: Operation<'_>, element: &str) -> Option<()> {
        let instruction = operation.instruction;
        let function = self.function(element, false)?;
        let mut arguments = [Vec::new(), Vec::new()];
        for index in 0..instruction.source_count() {
            let operand = instruction.source(index)?;
            let pair = self.source(
                operand,
                if matches!(operand.value, Value::Float(_)) { Type::F32 } else { Type::U64 },
            )?;
            if element == "mov_b32" {
                arguments
                    .get_mut(usize::from(index))?
                    .push(pair[usize::from(bit(instruction.modifiers.op_sel, index))]);
                continue;
            }
            for (arguments, high) in arguments.iter_mut().zip([false, true]) {
                let (takes_high, negate) = operation.element_modifiers(index, high);
                arguments.push(self.change_sign(
                    pair[usize::from(takes_high)],
                    1 << 31,
                    false,
                    negate,
                ));
            }
        }
        let target = self.target(instruction.destination()?)?;
        let low = if arguments[1].contains(&target[0]) { self.temporary_row() } else { target[0] };
        for (arguments, result) in arguments.iter().zip([low, target[1]]) {
            self.compute_into(function, arguments, result);
            self.scale_and_clamp(instruction, function.result, narrow(result));
        }
        self.copy(low, target[0]);
        Some(())
    }

    /// Each source is a single, or a half if its bit of `op_sel_hi` is set.
    fn mixed_precision(&mut self, operation: Operation<'_>) -> Option<()> {
        let instruction = operation.instruction;
        let modifiers = &operation.instruction.modifiers;
        let mut arguments = Vec::new();
        for index in 0..3 {
            let is_half = bit(modifiers.op_sel_hi, index);
            let (operand, [mut place, _]) = self.unmodified_source(
                operation,
                index,
                if is_half { Type::F16 } else { Type::F32 },
            )?;
            if is_half {
                if bit(modifiers.op_sel, index) {
                    place = self.high_half(place);
                }
                place = self.compute(real::find("cvt_f32_f16")?, &[place]);
            }
            arguments.push(self.change_sign(place, 1 << 31, operand.absolute, operand.negate));
        }
        let function = self.function(
            if operation.name.starts_with("fma") { "fma_f32" } else { "mad_f32" },
            false,
        )?;
        let target = self.target(instruction.destination()?)?[0];
        let result = if operation.name.ends_with("f32") { target } else { self.temporary_row() };
        self.compute_into(function, &arguments, result);
        self.scale_and_clamp(instruction, Type::F32, narrow(result));
        if result != target {
            let half = self.compute(real::find("cvt_f16_f32")?, &[result]);
            self.insert(target, half, if operation.name.contains("mixhi") { 16 } else { 0 }, 16);
        }
        Some(())
    }

    fn dot_product(&mut self, operation: Operation<'_>) -> Option<()> {
        let name = operation.name;
        let modifiers = &operation.instruction.modifiers;
        let element = name.rsplit('_').next()?;
        if name == "dot2_f16_f16" || name == "dot2_bf16_bf16" {
            return self.lanewise(operation, real::find(name)?, &[]);
        }
        let mut arguments = Vec::new();
        for index in 0..2 {
            let kind = if element == "f16" { Type::F16 } else { Type::U32 };
            let (operand, [mut place, _]) = self.unmodified_source(operation, index, kind)?;
            let as_it_is = [false, true].map(|high| operation.element_modifiers(index, high))
                == [(false, false), (true, false)];
            if let (Value::Float(inline), "bf16") = (operand.value, element) {
                place = OperandWord::constant((inline.value() as f32).to_bits() >> 16);
            } else if element.ends_with("16") && (!as_it_is || operand.absolute) {
                let halves = [
                    self.half_element(operation, index, kind, false)?,
                    self.half_element(operation, index, kind, true)?,
                ];
                place = self.compute(step::pack(), &halves);
            }
            if element == "f16" && self.variant.arch.flushes_narrow_products() {
                place = self.compute(simd(flush_halves), &[place]);
            }
            arguments.push(narrow(place));
        }
        let mut sum = self.unmodified_source(operation, 2, Type::U32)?.1[0];
        if name.contains("_f32_") {
            sum =
                self.change_sign(sum, 1 << 31, bit(modifiers.neg_hi, 2), bit(modifiers.neg_lo, 2));
        }
        arguments.push(narrow(sum));

        let signs = match element.trim_end_matches(char::is_numeric) {
            "i" => dot_option::FIRST_SIGNED | dot_option::SECOND_SIGNED | dot_option::SUM_SIGNED,
            "iu" => u32::from(modifiers.neg_lo & 3) | dot_option::SUM_SIGNED,
            _ => 0,
        };
        let mut options = signs | if modifiers.clamp { dot_option::SATURATE } else { 0 };
        let function = match element {
            "i16" | "u16" => plain(dot::<16>),
            "i8" | "u8" | "iu8" => plain(dot::<8>),
            "i4" | "u4" | "iu4" => plain(dot::<4>),
            "fp8" | "bf8" => {
                options = self.eight_bit_format(name.rsplit('_').nth(1)?).code()
                    | self.eight_bit_format(element).code() << 8;
                plain(|a: u32, b: u32, c: f32, formats: u32| {
                    let value = |bits: u32, format: u32| {
                        f64::from(Fp8::from_code(format & 0xff).decode(bits as u8))
                    };
                    let products = [0, 8, 16, 24]
                        .map(|low| value(a >> low, formats) * value(b >> low, formats >> 8));
                    (products.iter().sum::<f64>() + f64::from(c)) as f32
                })
            }
            _ => real::find(name)?,
        };
        arguments.push(narrow(OperandWord::constant(options)));
        self.write_result(operation, function.computing(), &arguments)
    }
}
