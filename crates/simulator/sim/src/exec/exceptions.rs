//! Arithmetic exceptions: recorded in `trapsts`, and trapped where the mode asks.
//!
//! A function is first run as SIMD with its result thrown away. The host's own flags then show
//! whether any lane may have raised something new, and only then are the lanes looked at.

use super::control::handlers;
use super::lanewise::{Arguments, Function, Type, lane_arguments};
use super::{Context, Cursor, Detail, Exit, Reason};
use crate::lower::mode;
use crate::registers::{Registers, lanes_of, slot};
use crate::{Event, Fault, FaultKind};

// The first six have the same places among the host's flags.
const INVALID: u32 = 1;
const INPUT_DENORMAL: u32 = 1 << 1;
const DIVISION_BY_ZERO: u32 = 1 << 2;
const OVERFLOW: u32 = 1 << 3;
const UNDERFLOW: u32 = 1 << 4;
const INEXACT: u32 = 1 << 5;
const INTEGER_DIVISION_BY_ZERO: u32 = 1 << 6;
const HOST_FLAGS: u32 = 0x3f;
const HOST_DENORMALS_ARE_ZERO: u32 = 1 << 6;

const NAMES: [&str; 7] = [
    "invalid operation",
    "denormal operand",
    "division by zero",
    "overflow",
    "underflow",
    "inexact result",
    "integer division by zero",
];

/// Which exceptions a function can raise.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Raises {
    Nothing,
    Usual,
    /// An operand of zero is a division by zero.
    WithPoleAtZero,
    /// The same, in the first step of an integer division.
    ForIntegerReciprocal,
    /// The last step of a division, whose operands are a quotient, the divisor and the dividend.
    ForQuotient,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Zero,
    Denormal,
    Normal,
    Infinite,
    QuietNan,
    SignallingNan,
}

/// It uses no float arithmetic, which would raise flags of its own.
fn class(kind: Type, [low, high]: [u32; 2]) -> Option<Class> {
    let (mantissa_bits, exponent_bits) = match kind {
        Type::F16 => (10, 5),
        Type::F32 => (23, 8),
        Type::F64 => (52, 11),
        _ => return None,
    };
    let bits = u64::from(low) | u64::from(high) << 32;
    let largest = (1 << exponent_bits) - 1;
    let mantissa = bits & ((1 << mantissa_bits) - 1);
    Some(match (bits >> mantissa_bits & largest, mantissa) {
        (0, 0) => Class::Zero,
        (0, _) => Class::Denormal,
        (exponent, _) if exponent < largest => Class::Normal,
        (_, 0) => Class::Infinite,
        _ if mantissa >> (mantissa_bits - 1) != 0 => Class::QuietNan,
        _ => Class::SignallingNan,
    })
}

fn host_status() -> u32 {
    let mut status = 0u32;
    // SAFETY: it stores four bytes, in a variable of that size.
    unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut status, options(nostack)) };
    status
}

fn clear_host_flags() {
    let status = host_status() & !HOST_FLAGS;
    // SAFETY: only the sticky flags change.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const status, options(nostack)) };
}

fn raised_by_lane(function: &Function, arguments: Arguments) -> u32 {
    clear_host_flags();
    let (value, _) = (function.one_lane)(arguments);
    let status = host_status();
    let classes: [Option<Class>; 4] =
        std::array::from_fn(|index| class(function.arguments[index], arguments[index]));
    let operands = if function.raises == Raises::ForQuotient { &classes[1..] } else { &classes };
    let any = |wanted: Class| operands.contains(&Some(wanted));
    let has_pole = function.raises != Raises::Usual && operands[0] == Some(Class::Zero);
    let mut raised = match class(function.result, value) {
        _ if any(Class::SignallingNan) => INVALID,
        _ if any(Class::QuietNan) => 0,
        Some(Class::QuietNan | Class::SignallingNan) => INVALID,
        _ if any(Class::Infinite) => 0,
        _ if has_pole && function.raises == Raises::ForIntegerReciprocal => {
            INTEGER_DIVISION_BY_ZERO
        }
        _ if has_pole => DIVISION_BY_ZERO,
        Some(Class::Infinite) => OVERFLOW | INEXACT,
        _ if status & INEXACT == 0 => 0,
        Some(Class::Zero | Class::Denormal) => UNDERFLOW | INEXACT,
        _ => INEXACT,
    };
    if any(Class::Denormal) && status & HOST_DENORMALS_ARE_ZERO == 0 {
        raised |= INPUT_DENORMAL;
    }
    raised
}

#[inline(never)]
fn record(registers: &mut Registers, op: Cursor<'_>, context: &mut Context<'_>) {
    let Detail::Followed(function) = &op.detail else {
        unreachable!("exceptions are recorded for a function")
    };
    let enabled =
        (registers.scalars[slot::MODE] | registers.scalars[slot::EXTRA_MODE]) & mode::TRAPS;
    let traps = enabled >> mode::TRAPS.trailing_zeros();
    let no_news = registers.scalars[slot::TRAPSTS] & !traps & INEXACT;
    if function.raises == Raises::Usual && host_status() & HOST_FLAGS & !no_news == 0 {
        return;
    }
    let mut trapped = 0;
    let mut lanes = 0;
    for lane in lanes_of(if function.is_vector { registers.exec() } else { 1 }) {
        let raised = raised_by_lane(function, lane_arguments(registers, op, lane));
        registers.scalars[slot::TRAPSTS] |= raised;
        if raised & traps != 0 {
            trapped |= raised & traps;
            lanes |= if function.is_vector { 1 << lane } else { registers.exec() };
        }
    }
    if trapped != 0 {
        let names = lanes_of(trapped.into()).map(|bit| NAMES[bit].to_owned());
        let problem = wb_target::Problem::Arithmetic(names.collect());
        let fault = Fault { kind: FaultKind::Arithmetic, pc: op.pc, lanes, address: None, problem };
        context.event = Some(Box::new(Event::Fault(Box::new(fault))));
    }
}

handlers! {
    /// Stands between a function's trial run and its real one.
    pub fn record_raised(registers, op, context) {
        record(registers, op, context);
        op.proceed(registers, context)
    }

    /// Ends an instruction that may trap.
    pub fn stop_if_trapped(registers, op, context) {
        if context.event.is_some() { op.exit(Reason::Finding) } else { op.proceed(registers, context) }
    }
}
