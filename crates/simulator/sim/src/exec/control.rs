//! Branches, stops, and the state of the wave itself.

use std::sync::OnceLock;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use super::{Context, Cursor, Detail, Exit, Reason};
use crate::registers::{EXEC, M0, Registers, slot};
use crate::{Event, Fault, condition};

/// Declares handlers without repeating their signature.
macro_rules! handlers {
    ($($(#[$doc:meta])* $visibility:vis fn $name:ident($registers:pat, $op:pat, $context:pat) $body:block)*) => {$(
        $(#[$doc])*
        $visibility fn $name<'a>($registers: &mut Registers, $op: Cursor<'a>, $context: &mut Context<'_>) -> Exit<'a> $body
    )*};
}
pub(crate) use handlers;

/// The SSE control register's usual value: all exceptions masked, rounding to nearest, denormals
/// kept.
pub const USUAL_FLOAT_CONTROL: u32 = 0x1f80;

/// The SSE control register for a rounding mode and a denormal mode, as the GPU's mode register
/// encodes them.
pub fn float_control(rounding: u32, denormals: u32) -> u32 {
    const DENORMALS_ARE_ZERO: u32 = 1 << 6;
    const FLUSH_TO_ZERO: u32 = 1 << 15;
    let flush = [DENORMALS_ARE_ZERO | FLUSH_TO_ZERO, FLUSH_TO_ZERO, DENORMALS_ARE_ZERO, 0];
    USUAL_FLOAT_CONTROL | [0, 2, 1, 3][rounding as usize & 3] << 13 | flush[denormals as usize & 3]
}

handlers! {
    pub fn jump(_, op, context) {
        context.target = op.immediate;
        op.exit(Reason::Jump)
    }

    pub fn jump_indirect(registers, op, context) {
        context.target = registers.get_pair(op.sources[0], op.sources[1]) & !3;
        op.exit(Reason::Jump)
    }

    pub fn jump_if_zero(registers, op, context) {
        let is_zero = registers.get(op.sources[0]) | registers.get(op.sources[1]) == 0;
        if is_zero { jump(registers, op, context) } else { op.proceed(registers, context) }
    }

    pub fn jump_unless_zero(registers, op, context) {
        let is_zero = registers.get(op.sources[0]) | registers.get(op.sources[1]) == 0;
        if is_zero { op.proceed(registers, context) } else { jump(registers, op, context) }
    }

    /// `s_and_saveexec`, which opens nearly every `if`.
    pub fn narrow_exec(registers, op, context) {
        let old = [registers.scalars[EXEC], registers.scalars[EXEC + 1]];
        let new = [registers.get(op.sources[0]) & old[0], registers.get(op.sources[1]) & old[1]];
        registers.set(op.results[0], old[0]);
        registers.set(op.results[1], old[1]);
        registers.scalars[EXEC] = new[0];
        registers.scalars[EXEC + 1] = new[1];
        registers.scalars[slot::SCC] = u32::from(new[0] | new[1] != 0);
        op.proceed(registers, context)
    }

    pub fn end(_, op, _) {
        op.exit(Reason::End)
    }

    pub fn barrier(registers, op, _) {
        registers.scalars[slot::MAY_BE_AHEAD] = 1;
        op.exit(Reason::Barrier)
    }

    /// Precedes a store to shared memory. On a card the waves leave a barrier together, and
    /// libraries count on that: all read a shared value, and some then replace it, with no
    /// second barrier. So before the first such store, the other waves get their turn.
    pub fn give_way(registers, op, context) {
        if registers.exec() != 0 && std::mem::take(&mut registers.scalars[slot::MAY_BE_AHEAD]) != 0 {
            return op.exit(Reason::GiveWay);
        }
        op.proceed(registers, context)
    }

    pub fn end_turn(_, op, _) {
        op.exit(Reason::Yield)
    }

    pub fn sleep(_, op, _) {
        op.exit(Reason::Sleep)
    }

    pub fn breakpoint(registers, op, context) {
        let Detail::Site(site) = &op.detail else { unreachable!("a breakpoint is made with its triggers") };
        if site.is_ruled_out(context) || !condition::admits(&site.triggers, registers, context, op.pc) {
            return op.proceed(registers, context);
        }
        context.event = Some(Box::new(Event::Breakpoint));
        op.exit(Reason::EventBefore)
    }

    pub fn trap(_, op, context) {
        const DEBUG_TRAP: u64 = 3;
        context.event = Some(Box::new(Event::Trap(op.immediate as u8)));
        op.exit(if op.immediate == DEBUG_TRAP { Reason::EventAfter } else { Reason::EventBefore })
    }

    pub fn interrupt(registers, op, context) {
        context.event = Some(Box::new(Event::Message(registers.scalars[M0])));
        op.exit(Reason::EventAfter)
    }

    /// Stands for an instruction that cannot run.
    pub fn fail(registers, op, context) {
        let Detail::Fault(fault) = &op.detail else { unreachable!("a failing operation is made with its fault") };
        op.fault(context, Box::new(Fault { lanes: registers.exec(), ..(**fault).clone() }))
    }

    /// Follows every memory instruction that a watchpoint could see.
    pub fn stop_if_watched(registers, op, context) {
        if !context.watching.has_hits() {
            return op.proceed(registers, context);
        }
        context.event = Some(context.watching.take_hits());
        op.exit(Reason::EventAfter)
    }

    /// There are no caches, but the host's stores and loads may still pass each other.
    pub fn memory_fence(registers, op, context) {
        fence(Ordering::SeqCst);
        op.proceed(registers, context)
    }

    /// Stands before and after each float operation in a mode other than the usual one.
    pub fn set_float_control(registers, op, context) {
        // SAFETY: Rust leaves it undefined to run its code under another value, and this is the one
        // place that does so, knowingly: rounding each lane in software would be many times slower.
        // It is confined to one lane function, after which the usual value is restored. That is
        // reached through a pointer and gets its operands from memory, so the compiler cannot move
        // or fold its arithmetic, and `float_modes.hip` tests what comes of it. The low half of the
        // immediate is the value.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const op.immediate, options(nostack)) };
        op.proceed(registers, context)
    }

    /// Counts a tick every `immediate` nanoseconds.
    pub fn read_clock(registers, op, context) {
        let ticks = nanoseconds() / op.immediate;
        registers.set(op.results[0], ticks as u32);
        registers.set(op.results[1], (ticks >> 32) as u32);
        op.proceed(registers, context)
    }

    pub fn read_status(registers, op, context) {
        registers.set(op.results[0], registers.status(context.lanes));
        op.proceed(registers, context)
    }

    /// Reads the scalar register that is the second source beyond the one that the immediate
    /// numbers.
    pub fn read_scalar_relative(registers, op, context) {
        let index = op.immediate as usize + registers.get(op.sources[0]) as usize;
        registers.set(op.results[0], registers.scalars[if index < M0 { index } else { 0 }]);
        op.proceed(registers, context)
    }

    pub fn write_scalar_relative(registers, op, context) {
        let index = op.immediate as usize + registers.get(op.sources[0]) as usize;
        registers.scalars[if index < M0 { index } else { slot::DISCARD }] = registers.get(op.sources[1]);
        op.proceed(registers, context)
    }

    /// The device-wide barrier of a cooperative launch. The first source is the number of waves
    /// that take part, less one; the immediate says which barrier.
    pub fn global_barrier(registers, op, context) {
        let others = registers.lane(op.sources[0], registers.exec().trailing_zeros() as usize);
        let ticket = &mut registers.scalars[slot::BARRIER_TICKET];
        let now = || context.checking.as_ref().map_or(0, |checking| checking.checker.tick());
        let Some(opened) = context.dispatch.global_barriers.pass(op.immediate as usize, others, ticket, now) else {
            return op.exit(Reason::Retry);
        };
        context.checking.iter_mut().for_each(|checking| checking.wave.catch_up_to(opened));
        op.proceed(registers, context)
    }
}

#[inline(never)]
fn nanoseconds() -> u64 {
    static START: OnceLock<Instant> = OnceLock::new();
    START.get_or_init(Instant::now).elapsed().as_nanos() as u64
}
