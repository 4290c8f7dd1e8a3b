//! Rules a breakpoint out for whole groups, by their places in the grid.

use std::cell::Cell;

use wb_target::{BinaryOp, Builtin, Condition, Trigger, UnaryOp};

use crate::exec::Context;

/// The triggers of the breakpoints at one instruction.
#[derive(Clone)]
pub struct Site {
    pub triggers: Vec<Trigger>,
    ruled_out: Cell<Stretch>,
}

/// The neighbouring groups that a site was last ruled out for.
#[derive(Clone, Copy, Default)]
struct Stretch {
    /// Their y and z, their size and that of their grid.
    shared: [u32; 8],
    first: u32,
    count: u32,
}

impl Site {
    pub fn new(triggers: Vec<Trigger>) -> Site {
        Site { triggers, ruled_out: Cell::default() }
    }

    /// Whether the wave's place in the grid shows that no trigger admits it, whatever its lanes hold.
    #[inline(always)]
    pub fn is_ruled_out(&self, context: &Context<'_>) -> bool {
        let [first, y, z] = context.position;
        let [width, height, depth] = context.dispatch.launch().group_size;
        let [across, down, deep] = context.dispatch.groups();
        let shared = [y, z, width, height, depth, across, down, deep];
        let known = self.ruled_out.get();
        first.wrapping_sub(known.first) < known.count
            && (0..8).all(|it| known.shared[it] == shared[it])
            || self.rule_out(context, shared)
    }

    #[inline(never)]
    fn rule_out(&self, context: &Context<'_>, shared: [u32; 8]) -> bool {
        const FURTHER: u32 = 63;
        if !is_ruled_out_along(&self.triggers, context, 0) {
            return false;
        }
        if self.triggers.iter().all(|trigger| trigger.thread.is_none()) {
            let further =
                if is_ruled_out_along(&self.triggers, context, FURTHER) { FURTHER } else { 0 };
            self.ruled_out.set(Stretch { shared, first: context.position[0], count: 1 + further });
        }
        true
    }
}

/// For the wave's group, and so many `further` ones along x.
fn is_ruled_out_along(triggers: &[Trigger], context: &Context<'_>, further: u32) -> bool {
    triggers.iter().all(|trigger| {
        let is_false = |condition| range_of(condition, context, further) == Some([0; 2]);
        trigger.thread.is_some_and(|thread| thread != context.wave.0)
            || !trigger.without_lanes && trigger.condition.as_ref().is_some_and(is_false)
    })
}

/// The least and the most that a condition can be in those groups, if that is plain to see.
/// Both are below 2^31, where signs and widths make no difference.
fn range_of(condition: &Condition, context: &Context<'_>, further: u32) -> Option<[u64; 2]> {
    let of_part = |part| range_of(part, context, further);
    let exactly = |value: u64| [value; 2];
    let size = &context.dispatch.launch().group_size;
    let range = match condition {
        Condition::Constant(value) => exactly(*value),
        Condition::WaveSize => exactly(context.lanes as u64),
        Condition::Lane => [0, 63],
        Condition::Builtin(builtin, axis @ 0..3) => {
            let of = |vector: &[u32; 3]| u64::from(vector[usize::from(*axis)]);
            match builtin {
                Builtin::ThreadIndex => [0, of(size) - 1],
                Builtin::BlockIndex if *axis == 0 => {
                    [of(&context.position), of(&context.position) + u64::from(further)]
                }
                Builtin::BlockIndex => exactly(of(&context.position)),
                Builtin::BlockSize => exactly(of(size)),
                Builtin::GridSize => exactly(of(&context.dispatch.groups())),
            }
        }
        Condition::Unary(op, operand) => match (op, of_part(operand)?) {
            (UnaryOp::ZeroExtend(32..) | UnaryOp::SignExtend(32..), range) => range,
            (_, [least, most]) if least == most => exactly(op.apply(least)),
            _ => return None,
        },
        Condition::Binary(op, a, b) => range_of_binary(*op, of_part(a)?, of_part(b)?)?,
        Condition::Select { test, then, otherwise } => match of_part(test)? {
            [0, 0] => of_part(otherwise)?,
            [least, _] if least > 0 => of_part(then)?,
            _ => {
                let [a, b] = [of_part(then)?, of_part(otherwise)?];
                [a[0].min(b[0]), a[1].max(b[1])]
            }
        },
        _ => return None,
    };
    (range[1] < 1 << 31).then_some(range)
}

fn range_of_binary(op: BinaryOp, a: [u64; 2], b: [u64; 2]) -> Option<[u64; 2]> {
    use BinaryOp::*;
    let are_apart = a[1] < b[0] || b[1] < a[0];
    Some(match op {
        _ if a[0] == a[1] && b[0] == b[1] => [op.apply(a[0], b[0])?; 2],
        Add | Multiply => [op.apply(a[0], b[0])?, op.apply(a[1], b[1])?],
        SignedLess | SignedLessOrEqual | UnsignedLess | UnsignedLessOrEqual => {
            [op.apply(a[1], b[0])?, op.apply(a[0], b[1])?]
        }
        Equal => [0, u64::from(!are_apart)],
        NotEqual => [u64::from(are_apart), 1],
        And => [0, a[1].min(b[1])],
        _ => return None,
    })
}
