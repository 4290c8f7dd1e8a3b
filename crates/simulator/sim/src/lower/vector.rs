//! Vector ALU instructions: their sources, their results, and the modifiers of both.

use wb_amdgpu_isa::{
    Arch, Encoding, Generation, Half, Instruction, Modifiers, Operand, Role, Select, Value,
};

use super::builder::{Builder, M0, NOWHERE, Pair, constant, narrow};
use super::mode;
use crate::exec::lanewise::{Function, Type, plain, scalar, simd};
use crate::exec::{Op, OperandWord, cross_lane};
use crate::registers::{EXEC, VCC, row};
use crate::semantics::float::{F16, pick, saturate};
use crate::semantics::integer::{self, step};
use crate::semantics::narrow::Fp8;
use crate::semantics::{self, canonical, compare, real};

/// The lowest bit and the width of a selection.
fn bit_range(select: Select) -> (u32, u32) {
    match select {
        Select::Byte(index) => (8 * u32::from(index), 8),
        Select::Word(index) => (16 * u32::from(index), 16),
        Select::Dword => (0, 32),
    }
}

/// The bit of `op_sel`, and of the indexing mode, that is for the result.
const RESULT: u8 = 3;

impl Builder {
    pub fn vector(&mut self, instruction: &Instruction) -> Option<()> {
        let Some(dpp) = instruction.modifiers.dpp else {
            return self.vector_operation(instruction, None);
        };
        let saved_exec = [self.temporary_scalar(), self.temporary_scalar()];
        self.copy_scalars(self.mask(EXEC), saved_exec);
        let moved = self.move_lanes(instruction.source(0)?, dpp)?;
        self.vector_operation(instruction, Some(moved))?;
        if !instruction.name.starts_with("v_cmpx") {
            self.copy_scalars(saved_exec, self.mask_target(EXEC));
        }
        Some(())
    }

    /// Lowers the two halves of a 64-bit addition as one operation, if that is what these are.
    pub fn wide_addition(&mut self, low: &Instruction, high: &Instruction) -> Option<()> {
        let is_plain = |instruction: &Instruction| {
            instruction.modifiers == Modifiers::default()
                && !instruction.operands.iter().any(|operand| operand.negate || operand.absolute)
        };
        let carry = low.operand(Role::MaskDestination)?.value;
        let is_chained = ["v_addc_co_u32", "v_add_co_ci_u32"].contains(&high.name)
            && high.source(2)?.value == carry
            && high.operand(Role::MaskDestination)?.value == carry
            && carry != Value::Scalar(wb_amdgpu_isa::scalar::NULL);
        if !is_chained
            || !is_plain(low)
            || !is_plain(high)
            || self.variant.mode & mode::INDEX_REGISTERS != 0
        {
            return None;
        }
        let result = [self.target(low.destination()?)?[0], self.target(high.destination()?)?[0]];
        let carry = self.mask_destination(high)?;
        let mut arguments = Vec::new();
        for index in 0..2 {
            let pair = [
                self.source(low.source(index)?, Type::U32)?[0],
                self.source(high.source(index)?, Type::U32)?[0],
            ];
            // The second instruction must not read what the first writes.
            arguments
                .push(Some(pair).filter(|pair| pair[1] != result[0] && !carry.contains(&pair[1]))?);
        }
        self.apply_with_flag(integer::add_with_both_carries(), &arguments, result, carry, false);
        (self.ops.len() == 1 && !carry.contains(&OperandWord::scalar(EXEC))).then_some(())
    }

    /// Both operations read their sources before either writes.
    pub fn dual(&mut self, first: &Instruction) -> Option<()> {
        let second = first.dual.as_deref()?;
        let destination = first.destination()?;
        if !second.operands.iter().any(|operand| operand.value == destination.value) {
            self.vector_operation(first, None)?;
            return self.vector_operation(second, None);
        }
        let target = self.target(destination)?[0];
        let old = self.temporary_row();
        let new = self.temporary_row();
        self.copy(target, old);
        self.vector_operation(first, None)?;
        self.copy(target, new);
        self.copy(old, target);
        self.vector_operation(second, None)?;
        self.copy(new, target);
        Some(())
    }

    /// `moved` holds the first source if it has come from other lanes.
    fn vector_operation(&mut self, instruction: &Instruction, moved: Option<Pair>) -> Option<()> {
        let name = &*canonical(instruction);
        let operation = Operation { instruction, name, moved };
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match name {
            "nop" | "pipeflush" => Some(()),
            "clrexcp" => {
                self.clear_exceptions();
                Some(())
            }
            _ if starts(&["cmp"]) => self.comparison(operation),
            "mfma_ld_scale_b32" => self.load_scales(instruction),
            _ if starts(&["cvt_scalef32"]) => self.scaled_conversion(instruction, name),
            _ if starts(&["mfma", "wmma", "smfmac", "swmmac"]) => self.matrix(instruction, name),
            _ if starts(&["read", "writelane", "permlane", "swap", "movrel"]) => {
                self.cross_lane(instruction, name)
            }
            _ if starts(&["pk_", "dot", "fma_mix", "mad_mix"]) => self.packed(operation),
            _ if starts(&["s_"]) => self.scalar_transcendental(operation),
            _ if name.contains("fp8") || name.contains("bf8") => {
                self.eight_bit_conversion(operation)
            }
            "mbcnt_lo_u32_b32" | "mbcnt_hi_u32_b32" => {
                let below = OperandWord::row(row::LANES_BELOW + usize::from(name.contains("hi")));
                self.lanewise(operation, semantics::vector(name)?, &[below])
            }
            "bitop3_b32" | "bitop3_b16" => self.lanewise(
                operation,
                semantics::vector(name)?,
                &[OperandWord::constant(instruction.truth_table().into())],
            ),
            _ => self.lanewise(operation, self.function(name, instruction.modifiers.clamp)?, &[]),
        }
    }

    /// The function for a name. On integers, `clamp` selects another one.
    pub fn function(&self, name: &str, clamp: bool) -> Option<Function> {
        if let Some(function) = self.number_first(name) {
            return Some(semantics::classify(name, function));
        }
        let function = self.limited_function(name).or_else(|| semantics::vector(name))?;
        let ignores_clamp =
            function.result.is_float() || name.starts_with("cvt") || name.starts_with("frexp");
        if clamp && !ignores_clamp {
            integer::saturating(name).map(Function::computing)
        } else {
            Some(function)
        }
    }

    /// Only in IEEE mode, which gfx12 lacks, does a signalling NaN win a minimum or a maximum.
    pub fn number_first(&self, name: &str) -> Option<Function> {
        let is_ieee = self.generation() < Generation::Gfx12 && self.variant.mode & mode::IEEE != 0;
        if is_ieee { None } else { real::number_first(name) }
    }

    /// How far `s_set_gpr_idx_on` moves an operand, if it may.
    fn index_distance(&mut self, operand: &Operand, position: u8) -> Option<OperandWord> {
        let applies = self.variant.mode & mode::INDEX_REGISTERS != 0
            && matches!(operand.value, Value::Vector(_));
        let distance =
            scalar(|m0: u32, position: u32| pick(m0 >> 12 >> position & 1 != 0, m0 & 0xff, 0));
        (applies && self.generation() == Generation::Gfx9)
            .then(|| self.compute(distance, &[M0, OperandWord::constant(position.into())]))
    }

    /// A source after any movement between lanes or registers. Past the printed ones comes the
    /// destination.
    pub fn unmodified_source<'a>(
        &mut self,
        operation: Operation<'a>,
        index: u8,
        kind: Type,
    ) -> Option<(&'a Operand, Pair)> {
        let operand =
            operation.instruction.source(index).or(operation.instruction.destination())?;
        if let (0, Some(moved)) = (index, operation.moved) {
            return Some((operand, moved));
        }
        let mut pair = self.source(operand, kind)?;
        if let Some(distance) = self.index_distance(operand, index) {
            for place in pair.iter_mut().filter(|place| place.is_row()) {
                let read = Op::new(cross_lane::read_relative).reading(&[*place, distance]);
                *place = self.temporary_row();
                self.push(read.writing(&[*place]));
            }
        }
        Some((operand, pair))
    }

    fn modified_source(&mut self, operation: Operation<'_>, index: u8, kind: Type) -> Option<Pair> {
        let instruction = operation.instruction;
        if kind == Type::Flag {
            let mask = instruction
                .source(index)
                .map_or(Some(self.mask(VCC)), |operand| self.source(operand, kind));
            return mask.filter(|mask| !mask[0].is_row());
        }
        let (operand, mut pair) = self.unmodified_source(operation, index, kind)?;
        let select = instruction
            .modifiers
            .sdwa
            .and_then(|sdwa| sdwa.sources.get(usize::from(index)).copied());
        if let Some((low, width @ ..32)) = select.map(bit_range) {
            let extract =
                if operand.sign_extend { step::extract_signed() } else { step::extract_unsigned() };
            pair[0] = self.compute(
                extract,
                &[pair[0], OperandWord::constant(low), OperandWord::constant(width)],
            );
        }
        let position = if operand.role == Role::Destination { RESULT } else { index };
        if operation.is_high_half(operand, position, kind) {
            pair[0] = self.high_half(pair[0]);
        }
        let dword = kind.dwords() - 1;
        let sign = if kind.is_half() { 1 << 15 } else { 1 << 31 };
        pair[dword] = self.change_sign(pair[dword], sign, operand.absolute, operand.negate);
        Some(pair)
    }

    fn arguments(
        &mut self,
        operation: Operation<'_>,
        function: &Function,
        extra: &[OperandWord],
    ) -> Option<Vec<Pair>> {
        let count =
            function.arguments.iter().filter(|&&kind| kind != Type::None).count() - extra.len();
        let own = (0..count)
            .map(|index| self.modified_source(operation, index as u8, function.arguments[index]));
        own.chain(extra.iter().map(|&place| Some(narrow(place)))).collect()
    }

    fn mask_destination(&self, instruction: &Instruction) -> Option<Pair> {
        instruction
            .operand(Role::MaskDestination)
            .map_or(Some(NOWHERE), |operand| self.target(operand))
    }

    fn comparison(&mut self, operation: Operation<'_>) -> Option<()> {
        let (prefix, test) = operation.name.split_once('_')?;
        let comparison = compare::vector(test)?;
        let mut arguments = self.arguments(operation, &comparison.function, &[])?;
        if comparison.swapped {
            arguments.swap(0, 1);
        }
        let named = self.mask_destination(operation.instruction)?;
        let target = if prefix == "cmpx" { self.mask_target(EXEC) } else { named };
        self.apply_with_flag(
            comparison.function.computing(),
            &arguments,
            NOWHERE,
            target,
            comparison.inverted,
        );
        if target != named && named != NOWHERE {
            self.copy_scalars(self.mask(EXEC), named);
        }
        Some(())
    }

    /// Applies an instruction's function, whose last operands are `extra`, with all its modifiers.
    pub fn lanewise(
        &mut self,
        operation: Operation<'_>,
        function: Function,
        extra: &[OperandWord],
    ) -> Option<()> {
        let arguments = self.arguments(operation, &function, extra)?;
        self.write_result(operation, function, &arguments)
    }

    pub fn write_result(
        &mut self,
        operation: Operation<'_>,
        function: Function,
        arguments: &[Pair],
    ) -> Option<()> {
        let instruction = operation.instruction;
        let kind = function.result;
        let destination = instruction.destination()?;
        let target = self
            .target(destination)
            .filter(|target| target[..kind.dwords()].iter().all(|place| place.is_row()))?;
        let distance = self.index_distance(destination, RESULT);
        // The bits that the result takes, and whether the others are zeroed, sign-extended or kept.
        let (low, width, others) = match instruction.modifiers.sdwa {
            Some(sdwa) => {
                (bit_range(sdwa.destination).0, bit_range(sdwa.destination).1, sdwa.unused)
            }
            None if operation.is_high_half(destination, RESULT, kind) => (16, 16, 2),
            None if kind.is_half() && operation.keeps_high_half() => (0, 16, 2),
            None => (0, 32, 0),
        };
        let result = if width == 32 && distance.is_none() {
            target
        } else {
            self.temporary_rows(kind.dwords())
        };
        self.apply_with_flag(
            function,
            arguments,
            result,
            self.mask_destination(instruction)?,
            false,
        );
        self.scale_and_clamp(instruction, kind, result);

        if let Some(distance) = distance {
            for dword in 0..kind.dwords() {
                self.push(
                    Op::new(cross_lane::write_relative)
                        .reading(&[result[dword], distance])
                        .writing(&[target[dword]]),
                );
            }
        } else if width < 32 && others == 2 {
            self.insert(target[0], result[0], low, width);
        } else if width < 32 {
            let extend =
                if others == 1 { step::extract_signed() } else { step::extract_unsigned() };
            let extended =
                self.compute(extend, &[result[0], OperandWord::ZERO, OperandWord::constant(width)]);
            self.compute_into(
                step::shift_left(),
                &[OperandWord::constant(low), extended],
                target[0],
            );
        }
        Some(())
    }

    /// Applies the output modifier and the clamp to a float, in place.
    pub fn scale_and_clamp(&mut self, instruction: &Instruction, kind: Type, value: Pair) {
        let modifiers = &instruction.modifiers;
        let gfx12 = self.generation() == Generation::Gfx12;
        let keeps_denormals = self.variant.mode >> if kind == Type::F32 { 5 } else { 7 } & 1 != 0;
        // Before gfx12 the hardware ignores the output modifier in these modes.
        if modifiers.omod != 0 && (gfx12 || self.variant.mode & mode::IEEE == 0 && !keeps_denormals)
        {
            let factor = constant([1f64, 2.0, 4.0, 0.5][usize::from(modifiers.omod)].to_bits());
            match kind {
                Type::F16 => self.apply(
                    plain(|a: F16, factor: f64| F16(a.0 * factor)),
                    &[value, factor],
                    value,
                ),
                Type::F32 => self.apply(
                    plain(|a: f32, factor: f64| a * factor as f32),
                    &[value, factor],
                    value,
                ),
                Type::F64 => {
                    self.apply(plain(|a: f64, factor: f64| a * factor), &[value, factor], value)
                }
                _ => {}
            }
        }
        if modifiers.clamp {
            let keeps_nan = constant((!gfx12 && self.variant.mode & mode::DX10_CLAMP == 0).into());
            let function = match kind {
                Type::F16 => plain(|a: F16, keep: u32| {
                    F16(pick(a.0.is_nan() & (keep != 0), a.0, saturate(a.0)))
                }),
                Type::F32 => {
                    simd(|a: f32, keep: u32| pick(a.is_nan() & (keep != 0), a, saturate(a)))
                }
                Type::F64 => {
                    plain(|a: f64, keep: u32| pick(a.is_nan() & (keep != 0), a, saturate(a)))
                }
                _ => return,
            };
            self.apply(function, &[value, keeps_nan], value);
        }
    }

    /// gfx12's `v_s_rcp_f32` and its kin, which run whatever exec says.
    fn scalar_transcendental(&mut self, operation: Operation<'_>) -> Option<()> {
        let instruction = operation.instruction;
        let function = semantics::vector(&operation.name[2..])?.on_scalar_unit();
        let operand = instruction.source(0)?;
        let kind = function.arguments[0];
        let value = self.source(operand, kind)?[0];
        let sign = if kind.is_half() { 1 << 15 } else { 1 << 31 };
        let [and, xor] = [pick(operand.absolute, !sign, u32::MAX), pick(operand.negate, sign, 0)]
            .map(OperandWord::constant);
        let value = self.compute(step::and_xor().on_scalar_unit(), &[value, and, xor]);
        let target = self.target(instruction.destination()?)?[0];
        self.compute_into(function, &[value], target);
        if instruction.modifiers.clamp {
            let clamp = if kind.is_half() {
                plain(|a: F16| F16(saturate(a.0)))
            } else {
                plain(saturate::<f32>)
            };
            self.compute_into(clamp.on_scalar_unit(), &[target], target);
        }
        (instruction.modifiers.omod == 0).then_some(())
    }

    pub fn eight_bit_format(&self, name: &str) -> Fp8 {
        Fp8::new(name.contains("bf8"), self.variant.arch == Arch::Gfx942)
    }

    fn eight_bit_conversion(&mut self, operation: Operation<'_>) -> Option<()> {
        const SATURATE: u32 = 1 << 8;
        fn decode(bits: u32, format: u32) -> f32 {
            Fp8::from_code(format).decode(bits as u8)
        }
        fn encode(value: f32, random: Option<u32>, options: u32) -> u32 {
            Fp8::from_code(options & !SATURATE)
                .encode(value, random, options & SATURATE != 0)
                .into()
        }
        let op_sel = u32::from(operation.instruction.modifiers.op_sel);
        let format = self.eight_bit_format(operation.name).code();
        let options = OperandWord::constant(
            format | pick(self.variant.mode & mode::SATURATE_NARROW_FLOATS != 0, SATURATE, 0),
        );
        match &*operation.name.replace("bf8", "fp8") {
            "cvt_f32_fp8" => {
                let function =
                    plain(|bits: u32, low: u32, format: u32| decode(bits >> low, format));
                let byte = op_sel << 1 & 2 | op_sel >> 1 & 1;
                self.lanewise(
                    operation,
                    function,
                    &[OperandWord::constant(8 * byte), OperandWord::constant(format)],
                )
            }
            "cvt_pk_f32_fp8" => {
                let function = plain(|bits: u16, format: u32| {
                    let [low, high] = bits
                        .to_le_bytes()
                        .map(|byte| u64::from(decode(byte.into(), format).to_bits()));
                    low | high << 32
                });
                self.lanewise(operation, function, &[OperandWord::constant(format)])
            }
            "cvt_pk_fp8_f32" => {
                let function = plain(|a: f32, b: f32, options: u32| {
                    (encode(a, None, options) | encode(b, None, options) << 8) as u16
                });
                self.lanewise(operation, function, &[options])
            }
            "cvt_sr_fp8_f32" => {
                let function =
                    plain(|a: f32, random: u32, options: u32| encode(a, Some(random), options));
                let arguments = self.arguments(operation, &function, &[options])?;
                let byte = self.temporary_row();
                self.apply(function, &arguments, narrow(byte));
                self.insert(
                    self.target(operation.instruction.destination()?)?[0],
                    byte,
                    8 * (op_sel >> 2),
                    8,
                );
                Some(())
            }
            _ => None,
        }
    }
}

/// A vector instruction on its way to being lowered.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub instruction: &'a Instruction,
    pub name: &'a str,
    moved: Option<Pair>,
}

impl Operation<'_> {
    fn is_high_half(&self, operand: &Operand, position: u8, kind: Type) -> bool {
        let selected = self.instruction.encoding == Encoding::Vop3
            && self.instruction.modifiers.op_sel >> position & 1 != 0;
        operand.half == Some(Half::High) || selected && kind.is_half()
    }

    /// Whether a 16-bit result leaves the rest of its register alone. On gfx9 the older
    /// instructions zero it.
    fn keeps_high_half(&self) -> bool {
        const NEWER: &[&str] = &[
            "mad",
            "mac",
            "fma",
            "div_fixup",
            "min3",
            "max3",
            "med3",
            "add_i16",
            "sub_i16",
            "cvt_pk",
            "cvt_sr",
            "ashr_pk",
            "bitop3",
        ];
        self.instruction.arch.generation() > Generation::Gfx9
            || NEWER.iter().any(|prefix| self.name.starts_with(prefix))
                && !self.name.contains("legacy")
    }
}
