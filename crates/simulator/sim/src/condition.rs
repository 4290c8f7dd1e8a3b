//! Evaluates a breakpoint's condition for all the lanes of a wave at once.
//!
//! It agrees with [`Condition::evaluate`]. A value that all lanes share is computed once.

use wb_target::{Address, AddressSpace, BinaryOp, Builtin, Condition, Trigger, UnaryOp};

use crate::Wave;
use crate::exec::Context;
use crate::exec::simd::Level;
use crate::group::read_as_lane;
use crate::registers::{Registers, lanes_of};
use crate::wave::scalar_register;

type Column = [u64; 64];

/// Where a node's value is: in the column that it was given, or the same in every lane.
#[derive(Clone, Copy)]
enum Shape {
    Uniform(u64),
    Varying,
}

struct Evaluator<'a, 'c> {
    level: Level,
    registers: &'a Registers,
    context: &'a Context<'c>,
    pc: u64,
    /// Lanes in which the condition could not be evaluated.
    failed: u64,
    /// The shared loads so far, since each use of an array's descriptor repeats the way to it.
    loaded: [Option<(Address, usize, u64)>; 16],
}

/// Whether any trigger admits the wave.
#[inline(never)]
pub fn admits(triggers: &[Trigger], registers: &Registers, context: &Context<'_>, pc: u64) -> bool {
    let exec = registers.active_lanes(context.lanes);
    let may_hold = |condition: &Condition| {
        let mut evaluator = Evaluator {
            level: context.level,
            registers,
            context,
            pc,
            failed: 0,
            loaded: [None; 16],
        };
        (evaluator.test(condition, exec, &mut [0; 64]) | evaluator.failed) & exec != 0
    };
    triggers
        .iter()
        .filter(|trigger| trigger.thread.is_none_or(|thread| thread == context.wave.0))
        .any(|trigger| {
            if exec == 0 {
                trigger.without_lanes
            } else {
                trigger.condition.as_ref().is_none_or(may_hold)
            }
        })
}

/// Expands to a match in which each arm knows its operator, so that its loop compiles to SIMD.
macro_rules! specialise {
    ($value:expr, $type:ident [$($variant:ident)*], |$op:ident| $body:expr) => {
        match $value {
            $($type::$variant => {
                let $op = $type::$variant;
                $body
            })*
            $op => $body,
        }
    };
}

impl Evaluator<'_, '_> {
    /// The lanes in which the condition is not zero.
    fn test(&mut self, condition: &Condition, lanes: u64, column: &mut Column) -> u64 {
        match self.evaluate(condition, lanes, column) {
            Shape::Uniform(0) => 0,
            Shape::Uniform(_) => lanes,
            Shape::Varying => self.level.vectorise(
                #[inline(always)]
                || match column.iter().fold(0, |any, value| any | value) {
                    0 => 0,
                    _ => {
                        (0..64).fold(0, |mask, lane| mask | u64::from(column[lane] != 0) << lane)
                            & lanes
                    }
                },
            ),
        }
    }

    fn uniform(&mut self, value: Option<u64>, lanes: u64) -> Shape {
        self.failed |= if value.is_none() { lanes } else { 0 };
        Shape::Uniform(value.unwrap_or(0))
    }

    fn widen(&self, dwords: &[u32; 64], column: &mut Column) -> Shape {
        self.level.vectorise(
            #[inline(always)]
            || column.iter_mut().zip(dwords).for_each(|(value, &dword)| *value = dword.into()),
        );
        Shape::Varying
    }

    /// The value, if the lanes agree, as they do on an array's bounds and on most pointers.
    fn shared(&self, dwords: &[u32; 64], lanes: u64) -> Option<u64> {
        let first = dwords[lanes.trailing_zeros() as usize % 64];

        let agree = lanes.is_power_of_two()
            || self.level.vectorise(
                #[inline(always)]
                || (0..64).fold(0, |mask, lane| mask | u64::from(dwords[lane] != first) << lane),
            ) & lanes
                == 0;
        agree.then_some(first.into())
    }

    fn dwords(&self, dwords: &[u32; 64], lanes: u64, column: &mut Column) -> Shape {
        self.shared(dwords, lanes).map_or_else(|| self.widen(dwords, column), Shape::Uniform)
    }

    fn evaluate(&mut self, condition: &Condition, lanes: u64, column: &mut Column) -> Shape {
        match condition {
            Condition::Constant(value) => Shape::Uniform(*value),
            Condition::WaveSize => Shape::Uniform(self.context.lanes as u64),
            Condition::Lane => self.widen(&std::array::from_fn(|lane| lane as u32), column),
            Condition::Register(id) => {
                let first_lanes = |row: usize| self.registers.rows[row].0;
                let value = Wave::row_of(*id)
                    .map(first_lanes)
                    .map(|row| u64::from(row[0]) | u64::from(row[1]) << 32);
                self.uniform(
                    value.or(scalar_register(
                        self.registers,
                        self.pc,
                        (self.context.dispatch.arch(), self.context.lanes),
                        *id,
                    )
                    .map(|register| register.0)),
                    lanes,
                )
            }
            Condition::LaneRegister(id) => match Wave::row_of(*id) {
                Some(row) => self.dwords(&self.registers.rows[row].0, lanes, column),
                None => self.uniform(None, lanes),
            },
            Condition::Builtin(builtin, axis) => {
                self.builtin(*builtin, usize::from(*axis), lanes, column)
            }
            Condition::Load { space, size, address } => {
                let shape = self.evaluate(address, lanes, column);
                self.load(*space, usize::from(*size), shape, lanes, column)
            }
            Condition::Unary(op, operand) => match self.evaluate(operand, lanes, column) {
                Shape::Uniform(value) => Shape::Uniform(op.apply(value)),
                Shape::Varying => self.unary(*op, column),
            },
            Condition::Binary(op, a, b) => self.binary(*op, a, b, lanes, column),
            Condition::Select { test, then, otherwise } => {
                let chosen = self.test(test, lanes, column);
                if chosen == lanes || chosen == 0 {
                    return self.evaluate(
                        if chosen == 0 { otherwise } else { then },
                        lanes,
                        column,
                    );
                }
                let mut other = [0; 64];
                for (arm, lanes, column) in
                    [(then, chosen, &mut other), (otherwise, lanes & !chosen, &mut *column)]
                {
                    if let Shape::Uniform(value) = self.evaluate(arm, lanes, column) {
                        column.fill(value);
                    }
                }
                lanes_of(chosen).for_each(|lane| column[lane] = other[lane]);
                Shape::Varying
            }
        }
    }

    fn unary(&self, op: UnaryOp, column: &mut Column) -> Shape {
        self.level.vectorise(
            #[inline(always)]
            || match op {
                UnaryOp::ZeroExtend(bits) => column.iter_mut().for_each(|value| *value = UnaryOp::ZeroExtend(bits).apply(*value)),
                UnaryOp::SignExtend(bits) => column.iter_mut().for_each(|value| *value = UnaryOp::SignExtend(bits).apply(*value)),
                _ => specialise!(op, UnaryOp[WidenSingle RoundToSingle], |op| column.iter_mut().for_each(|value| *value = op.apply(*value))),
            },
        );
        Shape::Varying
    }

    fn binary(
        &mut self,
        op: BinaryOp,
        a: &Condition,
        b: &Condition,
        lanes: u64,
        column: &mut Column,
    ) -> Shape {
        let Shape::Uniform(left) = self.evaluate(a, lanes, column) else {
            return self.with_varying(op, b, lanes, column);
        };
        match self.evaluate(b, lanes, column) {
            Shape::Uniform(right) => self.uniform(op.apply(left, right), lanes),
            Shape::Varying => self.with_uniform(op, left, lanes, column),
        }
    }

    /// `column` has the left operand. These two keep their large frames out of `evaluate`.
    #[inline(never)]
    fn with_varying(
        &mut self,
        op: BinaryOp,
        right: &Condition,
        lanes: u64,
        column: &mut Column,
    ) -> Shape {
        let mut other = [0; 64];
        if let Shape::Uniform(value) = self.evaluate(right, lanes, &mut other) {
            other.fill(value);
        }
        self.combine(op, lanes, column, &other)
    }

    /// `column` has the right operand.
    #[inline(never)]
    fn with_uniform(&mut self, op: BinaryOp, left: u64, lanes: u64, column: &mut Column) -> Shape {
        let right = std::mem::replace(column, [left; 64]);
        self.combine(op, lanes, column, &right)
    }

    fn combine(&mut self, op: BinaryOp, lanes: u64, column: &mut Column, other: &Column) -> Shape {
        let undefined = self.level.vectorise(
            #[inline(always)]
            || {
                specialise!(
                    op,
                    BinaryOp[Add Subtract Multiply And Or Xor Equal NotEqual SignedLess SignedLessOrEqual UnsignedLess UnsignedLessOrEqual FloatEqual FloatLess FloatLessOrEqual],
                    |op| {
                        let mut undefined = 0;
                        for lane in 0..64 {
                            let value = op.apply(column[lane], other[lane]);
                            undefined |= u64::from(value.is_none()) << lane;
                            column[lane] = value.unwrap_or(0);
                        }
                        undefined
                    }
                )
            },
        );
        self.failed |= undefined & lanes;
        Shape::Varying
    }

    fn builtin(&mut self, builtin: Builtin, axis: usize, lanes: u64, column: &mut Column) -> Shape {
        let dispatch = self.context.dispatch;
        let vector = match builtin {
            Builtin::ThreadIndex if axis < 3 => {
                return self.widen(
                    &dispatch.work_item_ids(self.context.position, self.context.wave.1, axis),
                    column,
                );
            }
            Builtin::ThreadIndex | Builtin::BlockIndex => self.context.position,
            Builtin::BlockSize => dispatch.launch().group_size,
            Builtin::GridSize => dispatch.groups(),
        };
        self.uniform(vector.get(axis).map(|&value| value.into()), lanes)
    }

    fn load(
        &mut self,
        space: AddressSpace,
        size: usize,
        address: Shape,
        lanes: u64,
        column: &mut Column,
    ) -> Shape {
        let context = self.context;
        let read = |lane: usize, offset: u64| {
            let mut bytes = [0; 8];
            let address = Address::new(space, offset).plus(0);
            read_as_lane(
                context.memory,
                context.local,
                context.scratch,
                (lane, context.lanes),
                address,
                bytes.get_mut(..size)?,
            )?;
            Some(u64::from_le_bytes(bytes))
        };
        if let Shape::Uniform(offset) = address {
            let resolved = crate::APERTURES.resolve(Address::new(space, offset).plus(0));
            if resolved.space != AddressSpace::PrivateLane {
                let slot = &mut self.loaded[(offset >> 3) as usize % 16];
                let known = slot.filter(|&(at, bytes, _)| (at, bytes) == (resolved, size));
                let value = known.map(|(.., value)| value).or_else(|| read(0, offset));
                *slot = value.map(|value| (resolved, size, value));
                return self.uniform(value, lanes);
            }
            // A variable on the stack, in the usual case of whole dwords.
            match (
                size,
                context.scratch.row_at(resolved.offset),
                context.scratch.row_at(resolved.offset + 4),
            ) {
                (4, Some(row), _) => return self.dwords(&row.0, lanes, column),
                (8, Some(low), Some(high))
                    if let (Some(low), Some(high)) =
                        (self.shared(&low.0, lanes), self.shared(&high.0, lanes)) =>
                {
                    return Shape::Uniform(low | high << 32);
                }
                (8, Some(low), Some(high)) => {
                    *column = std::array::from_fn(|lane| {
                        u64::from(low.0[lane]) | u64::from(high.0[lane]) << 32
                    });
                    return Shape::Varying;
                }
                _ => column.fill(offset),
            }
        }
        let mut failed = 0;
        for lane in lanes_of(lanes) {
            let value = read(lane, column[lane]);
            failed |= u64::from(value.is_none()) << lane;
            column[lane] = value.unwrap_or(0);
        }
        self.failed |= failed;
        Shape::Varying
    }
}
