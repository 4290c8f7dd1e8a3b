//! Collects one instruction's operations, and finds the places of its operands.

use wb_amdgpu_isa::{Generation, Operand, Special, Value, WaveSize, scalar};

use super::Variant;
use crate::exec::control::{self, USUAL_FLOAT_CONTROL};
use crate::exec::lanewise::{Function, Type, scalar};
use crate::exec::simd::Level;
use crate::exec::{Detail, Op, OperandWord, Role};
use crate::registers::{self, row, slot};
use crate::semantics::float::F16;
use crate::semantics::formula::formula;
use crate::semantics::integer::step;
use crate::semantics::split::Split;
use crate::{APERTURES, check};

/// The low and the high dword of a value or a mask.
pub type Pair = [OperandWord; 2];

pub const NOWHERE: Pair = [OperandWord::DISCARD; 2];
pub const SCC: OperandWord = OperandWord::scalar(slot::SCC);
pub const M0: OperandWord = OperandWord::scalar(registers::M0);
pub const MODE: OperandWord = OperandWord::scalar(slot::MODE);
pub const LANE: OperandWord = OperandWord::row(row::LANE);

pub fn narrow(place: OperandWord) -> Pair {
    [place, OperandWord::ZERO]
}

pub fn constant(value: u64) -> Pair {
    [OperandWord::constant(value as u32), OperandWord::constant((value >> 32) as u32)]
}

pub struct Builder {
    pub ops: Vec<Op>,
    pub level: Level,
    pub variant: Variant,
    pub next_pc: u64,
    /// Set by an instruction after which the same variant may no longer apply.
    pub ends_block: bool,
    /// Whether a check is among the operations.
    pub may_find: bool,
    /// Whether one of them may raise an exception that traps.
    pub may_trap: bool,
    /// Whether a shuffled wave's turn may end after them.
    pub may_yield: bool,
    rows_used: usize,
    scalars_used: usize,
}

impl Builder {
    /// Its operations are to follow those given.
    pub fn new(ops: Vec<Op>, level: Level, variant: Variant, next_pc: u64) -> Builder {
        Builder {
            ops,
            level,
            variant,
            next_pc,
            ends_block: false,
            may_find: false,
            may_trap: false,
            may_yield: false,
            rows_used: 0,
            scalars_used: 0,
        }
    }

    pub fn generation(&self) -> Generation {
        self.variant.arch.generation()
    }

    pub fn is_wave32(&self) -> bool {
        self.variant.wave_size == WaveSize::Wave32
    }

    /// Temporaries are handed out in order, so several in a row are neighbours.
    pub fn temporary_row(&mut self) -> OperandWord {
        self.rows_used += 1;
        assert!(
            row::TEMPORARY + self.rows_used <= row::VECTOR,
            "an instruction needs too many temporaries"
        );
        OperandWord::row(row::TEMPORARY + self.rows_used - 1)
    }

    pub fn temporary_scalar(&mut self) -> OperandWord {
        self.scalars_used += 1;
        OperandWord::scalar(slot::TEMPORARY + self.scalars_used - 1)
    }

    pub fn temporary_rows(&mut self, dwords: usize) -> Pair {
        [self.temporary_row(), if dwords > 1 { self.temporary_row() } else { OperandWord::DISCARD }]
    }

    /// The places that a lane mask in the register pair at `first` is read from.
    pub fn mask(&self, first: usize) -> Pair {
        [
            OperandWord::scalar(first),
            if self.is_wave32() { OperandWord::ZERO } else { OperandWord::scalar(first + 1) },
        ]
    }

    /// The places that such a mask is written to.
    pub fn mask_target(&self, first: usize) -> Pair {
        [
            OperandWord::scalar(first),
            if self.is_wave32() { OperandWord::DISCARD } else { OperandWord::scalar(first + 1) },
        ]
    }

    /// Where one dword of a register operand is written.
    pub fn target_dword(&self, operand: &Operand, dword: usize) -> Option<OperandWord> {
        Some(match operand.value {
            _ if dword >= operand.dwords.into() => OperandWord::DISCARD,
            Value::Scalar(scalar::NULL) => OperandWord::DISCARD,
            Value::Scalar(first)
                if self.is_wave32() && usize::from(first) + dword == registers::EXEC + 1 =>
            {
                OperandWord::DISCARD
            }
            Value::Scalar(first) if usize::from(first) + dword == scalar::NULL.into() => {
                OperandWord::DISCARD
            }
            Value::Scalar(first) => OperandWord::scalar(usize::from(first) + dword),
            Value::Vector(first) => OperandWord::row(row::VECTOR + usize::from(first) + dword),
            Value::Accumulation(first) => {
                OperandWord::row(row::ACCUMULATION + usize::from(first) + dword)
            }
            _ => return None,
        })
    }

    pub fn target(&self, operand: &Operand) -> Option<Pair> {
        Some([self.target_dword(operand, 0)?, self.target_dword(operand, 1)?])
    }

    /// Where an operand is read from, before any modifier. The type decides the bits of a constant.
    pub fn source(&mut self, operand: &Operand, kind: Type) -> Option<Pair> {
        let wide = kind.dwords() == 2 || kind == Type::Flag && !self.is_wave32();
        let pair = match operand.value {
            Value::Scalar(_) | Value::Vector(_) | Value::Accumulation(_) => self
                .target(operand)?
                .map(|place| if place == OperandWord::DISCARD { OperandWord::ZERO } else { place }),
            Value::Integer(value) => constant(i64::from(value) as u64),
            Value::Float(inline) if wide => constant(inline.value().to_bits()),
            Value::Float(inline) if kind == Type::F16 => {
                constant(F16(inline.value()).to_bits().into())
            }
            Value::Float(inline) => constant((inline.value() as f32).to_bits().into()),
            Value::Literal(bits) if kind == Type::F64 => constant(u64::from(bits) << 32),
            Value::Literal(bits) if kind == Type::I64 => constant(i64::from(bits as i32) as u64),
            Value::Literal(bits) | Value::Immediate(bits) => constant(bits.into()),
            Value::Special(special) => self.special(special)?,
            Value::Off => constant(0),
        };
        Some(if wide { pair } else { narrow(pair[0]) })
    }

    fn special(&mut self, special: Special) -> Option<Pair> {
        let mut is_zero = |first: usize| {
            let result = self.temporary_scalar();
            self.apply(
                scalar(|mask: u64| u32::from(mask == 0)),
                &[self.mask(first)],
                narrow(result),
            );
            narrow(result)
        };
        Some(match special {
            Special::SharedBase => constant(APERTURES.local_base),
            Special::SharedLimit => constant(APERTURES.local_base + APERTURES.size - 1),
            Special::PrivateBase => constant(APERTURES.private_base),
            Special::PrivateLimit => constant(APERTURES.private_base + APERTURES.size - 1),
            Special::VccIsZero => is_zero(registers::VCC),
            Special::ExecIsZero => is_zero(registers::EXEC),
            Special::Scc => narrow(SCC),
            Special::PopsExitingWaveId | Special::LdsDirect => return None,
        })
    }

    /// The SSE control register that the mode register asks for, for a function of these types.
    fn float_control(&self, function: &Function) -> u32 {
        let uses = |kind: Type| function.result == kind || function.arguments.contains(&kind);
        if ![Type::F16, Type::F32, Type::F64].into_iter().any(uses) {
            return USUAL_FLOAT_CONTROL;
        }
        // Singles have their own fields. The result's type decides the rounding, and the narrowest
        // type has the denormals that matter.
        let rounding = self.variant.mode
            >> if matches!(function.result, Type::F16 | Type::F64) { 2 } else { 0 };
        let denormals =
            self.variant.mode >> if uses(Type::F32) && !uses(Type::F16) { 4 } else { 6 };
        control::float_control(rounding, denormals)
    }

    /// Applies a function. A vector function's result must go to rows.
    pub fn apply_with_flag(
        &mut self,
        function: Function,
        arguments: &[Pair],
        result: Pair,
        flag: Pair,
        inverted: bool,
    ) {
        let dwords = function.result.dwords();
        let result: Pair =
            std::array::from_fn(
                |dword| if dword < dwords { result[dword] } else { OperandWord::DISCARD },
            );
        assert!(!function.is_vector || result[..dwords].iter().all(|place| place.is_row()));
        let masks: u64 = (0..4)
            .map(|index| u64::from(function.arguments[index] == Type::Flag) << (32 + index))
            .sum();
        let op = Op::new((function.handler)(self.level))
            .reading(arguments.as_flattened())
            .writing([result, if function.has_flag { flag } else { NOWHERE }].as_flattened())
            .with_immediate(masks | if inverted { u32::MAX.into() } else { 0 })
            .with_detail(Detail::Function(function.one_lane))
            .with_role(Role::Function(function.into()));
        let mut infinities = None;
        if function.result == Type::F16 && self.limits_halves() && result[0] != OperandWord::DISCARD
        {
            let notes =
                if function.is_vector { self.temporary_row() } else { self.temporary_scalar() };
            self.note_infinities(&function, arguments, notes);
            infinities = Some(notes);
        }
        if self.follows_undefined() {
            self.push_check(check::follow_function, &op, Detail::Followed(Box::new(function)));
        }
        self.try_for_specials(function, &op);
        self.try_for_exceptions(function, &op, self.float_control(&function));
        let set_control =
            |value: u32| Op::new(control::set_float_control).with_immediate(value.into());
        match self.float_control(&function) {
            USUAL_FLOAT_CONTROL => self.push(op),
            special => {
                self.ops.extend([set_control(special), op, set_control(USUAL_FLOAT_CONTROL)])
            }
        }
        if let Some(notes) = infinities {
            self.limit_half(&function, result[0], notes);
        }
    }

    pub fn apply(&mut self, function: Function, arguments: &[Pair], result: Pair) {
        self.apply_with_flag(function, arguments, result, NOWHERE, false);
    }

    /// Applies a function of dwords, and puts its result in `result`.
    pub fn compute_into(
        &mut self,
        function: Function,
        arguments: &[OperandWord],
        result: OperandWord,
    ) {
        let arguments: Vec<Pair> = arguments.iter().copied().map(narrow).collect();
        self.apply(function, &arguments, narrow(result));
    }

    /// Applies a function of dwords, and returns where its result is. Constants are folded.
    pub fn compute(&mut self, function: Function, arguments: &[OperandWord]) -> OperandWord {
        let mut constants = [[0; 2]; 4];
        let mut known = arguments
            .iter()
            .zip(&mut constants)
            .map(|(place, value)| place.as_constant().map(|bits| value[0] = bits));
        if known.all(|known| known.is_some()) {
            return OperandWord::constant((function.one_lane)(constants).0[0]);
        }
        let result =
            if function.is_vector { self.temporary_row() } else { self.temporary_scalar() };
        self.compute_into(function, arguments, result);
        result
    }

    pub fn copy(&mut self, from: OperandWord, to: OperandWord) {
        if from != to {
            self.compute_into(
                if to.is_row() { step::copy() } else { formula!(scalar, |a: u32| a) },
                &[from],
                to,
            );
        }
    }

    pub fn copy_scalars(&mut self, from: Pair, to: Pair) {
        self.apply(formula!(scalar, |a: Split| a), &[from], to);
    }

    pub fn high_half(&mut self, place: OperandWord) -> OperandWord {
        self.compute(step::shift_right(), &[OperandWord::constant(16), place])
    }

    /// Replaces `width` bits of `target`, from bit `low`, with the low bits of `value`.
    pub fn insert(&mut self, target: OperandWord, value: OperandWord, low: u32, width: u32) {
        let mask = OperandWord::constant((u32::MAX >> (32 - width)) << low);
        self.compute_into(
            step::insert(),
            &[target, value, OperandWord::constant(low), mask],
            target,
        );
    }

    /// Applies the `abs` and `neg` modifiers to the sign bits in `sign`.
    pub fn change_sign(
        &mut self,
        place: OperandWord,
        sign: u32,
        absolute: bool,
        negate: bool,
    ) -> OperandWord {
        if !absolute && !negate {
            return place;
        }
        let [and, xor] = [if absolute { !sign } else { u32::MAX }, if negate { sign } else { 0 }]
            .map(OperandWord::constant);
        self.compute(step::and_xor(), &[place, and, xor])
    }
}
