//! Buffer accesses that convert between registers and the format in a descriptor, as
//! one-dimensional textures do.

use wb_amdgpu_isa::Generation;

use super::access::{self, Access, Kind, access_of};
use super::control::{self, handlers};
use super::{Context, Cursor, Detail, Exit, Op, Place};
use crate::registers::{Registers, lanes_of, row};
use crate::semantics::float::F16;
use crate::{Fault, FaultKind};

/// How a component's bits stand for a number, in the order of the hardware's codes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    UnsignedNormalised,
    SignedNormalised,
    UnsignedScaled,
    SignedScaled,
    Unsigned,
    Signed,
    Float,
}

const NUMBERS: [Number; 7] = {
    use Number::*;
    [UnsignedNormalised, SignedNormalised, UnsignedScaled, SignedScaled, Unsigned, Signed, Float]
};

/// A format whose components all have the same width. Those with ten or eleven bits are for
/// graphics only.
#[derive(Clone, Copy)]
struct Format {
    bits: u32,
    components: usize,
    number: Number,
}

impl Format {
    fn decode(generation: Generation, code: u32) -> Option<Format> {
        /// Each layout's code on gfx9, its first code on gfx10 and on gfx11, its width and its
        /// components.
        const LAYOUTS: [(u32, u32, u32, u32, usize); 10] = [
            (1, 1, 1, 8, 1),
            (2, 7, 7, 16, 1),
            (3, 14, 14, 8, 2),
            (4, 20, 20, 32, 1),
            (5, 23, 23, 16, 2),
            (10, 56, 42, 8, 4),
            (11, 62, 48, 32, 2),
            (12, 65, 51, 16, 4),
            (13, 72, 58, 32, 3),
            (14, 75, 61, 32, 4),
        ];
        LAYOUTS.into_iter().find_map(|(gfx9, gfx10, gfx11, bits, components)| {
            let numbers =
                if bits == 32 { &NUMBERS[4..] } else { &NUMBERS[..5 + bits as usize / 8] };
            let number = match generation {
                Generation::Gfx9 if code >> 3 != gfx9 => return None,
                Generation::Gfx9 if code & 7 == 7 => &Number::Float,
                Generation::Gfx9 => NUMBERS[..6].get(code as usize & 7)?,
                Generation::Gfx10 => numbers.get(code.checked_sub(gfx10)? as usize)?,
                _ => numbers.get((code & 63).checked_sub(gfx11)? as usize)?,
            };
            Some(Format { bits, components, number: *number })
        })
    }

    fn largest(self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }

    /// The low bits of `stored`, as a register holds them.
    fn widen(self, stored: u32) -> u32 {
        let (unsigned, signed) =
            (stored & self.largest(), (stored << (32 - self.bits)) as i32 >> (32 - self.bits));
        match self.number {
            Number::UnsignedNormalised => (unsigned as f32 / self.largest() as f32).to_bits(),
            Number::SignedNormalised => {
                (signed as f32 / (self.largest() / 2) as f32).max(-1.0).to_bits()
            }
            Number::UnsignedScaled => (unsigned as f32).to_bits(),
            Number::SignedScaled => (signed as f32).to_bits(),
            Number::Float if self.bits == 16 => (F16::from_bits(stored as u16).0 as f32).to_bits(),
            Number::Unsigned | Number::Float => unsigned,
            Number::Signed => signed as u32,
        }
    }

    fn narrow(self, register: u32) -> u32 {
        let (real, largest, half) =
            (f32::from_bits(register), self.largest(), (self.largest() / 2) as i32);
        let signed = |value: i32| value.clamp(-half - 1, half) as u32 & largest;
        match self.number {
            Number::UnsignedNormalised => {
                ((real * largest as f32).round_ties_even() as u32).min(largest)
            }
            Number::SignedNormalised => {
                signed((real.max(-1.0) * half as f32).round_ties_even() as i32)
            }
            Number::UnsignedScaled => (real as u32).min(largest),
            Number::SignedScaled => signed(real as i32),
            Number::Float if self.bits == 16 => F16(real.into()).to_bits().into(),
            Number::Unsigned | Number::Float => register.min(largest),
            Number::Signed => signed(register as i32),
        }
    }
}

/// The operation's `bytes` say how many registers it has. An element passes through the first four
/// temporary rows.
#[inline(never)]
fn convert_and_access(
    registers: &mut Registers,
    op: &Op,
    context: &mut Context<'_>,
) -> Result<(), Box<Fault>> {
    let flags = registers.get(op.sources[2].plus(3));
    let Some(format) = Format::decode(context.dispatch.arch().generation(), flags >> 12 & 0x7f)
    else {
        let description =
            format!("the simulator does not implement buffer format {}", flags >> 12 & 0x7f);
        return Err(Box::new(Fault {
            kind: FaultKind::Unimplemented,
            pc: op.pc,
            lanes: registers.exec(),
            address: None,
            description,
        }));
    };
    let (access, raw) = (access_of(op), Place::row(row::TEMPORARY));
    let dwords = usize::from(access.bytes / 4);
    let position = |component: usize| {
        (raw.plus(component * format.bits as usize / 32), component as u32 * format.bits % 32)
    };
    if access.kind == Kind::Store {
        registers.rows[row::TEMPORARY..][..4].iter_mut().for_each(|row| row.0 = [0; 64]);
        for (component, lane) in (0..dwords.min(format.components))
            .flat_map(|component| (0..64).map(move |lane| (component, lane)))
        {
            let (place, low) = position(component);
            let bits = format.narrow(registers.lane(op.sources[4].plus(component), lane));
            registers.set_lane(place, lane, registers.lane(place, lane) | bits << low);
        }
    }
    let bytes = (format.bits as usize / 8 * format.components) as u8;
    let mut plain =
        Op::new(control::end).reading(&op.sources).writing(&[raw]).with_immediate(op.immediate);
    (plain.sources[4], plain.pc, plain.detail) =
        (raw, op.pc, Detail::Access(Access { bytes, ..access }));
    access::access_active_lanes(registers, &plain, context)?;

    let one =
        if matches!(format.number, Number::Unsigned | Number::Signed) { 1 } else { 1f32.to_bits() };
    for dword in (0..dwords).filter(|_| access.reads()) {
        for lane in lanes_of(registers.exec()) {
            let value = match (flags >> (3 * dword) & 7) as usize {
                choice @ 4.. if choice - 4 < format.components => {
                    let (place, low) = position(choice - 4);
                    format.widen(registers.lane(place, lane) >> low)
                }
                1 | 7 => one,
                _ => 0,
            };
            registers.set_lane(op.results[0].plus(dword), lane, value);
        }
    }
    Ok(())
}

handlers! {
    pub fn transfer(registers, op, context) {
        match convert_and_access(registers, &op, context) {
            Ok(()) => op.proceed(registers, context),
            Err(fault) => op.fault(context, fault),
        }
    }
}
