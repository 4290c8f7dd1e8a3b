//! Buffer accesses that convert between registers and the format in a descriptor, as
//! one-dimensional textures do.

use wb_amdgpu_isa::Generation;

use super::access::{self, Access, Kind, access_of};
use super::control::{self, handlers};
use super::texel_format::Format;
use super::{Context, Cursor, Detail, Exit, Op, OperandWord};
use crate::registers::{Registers, lanes_of, row};
use crate::{Fault, FaultKind};

/// The operation's `bytes` say how many registers it has. An element passes through the first four
/// temporary rows.
#[inline(never)]
fn convert_and_access(
    registers: &mut Registers,
    op: &Op,
    context: &mut Context<'_>,
) -> Result<(), Box<Fault>> {
    let flags = registers.get(op.sources[2].plus(3));
    let generation = context.dispatch.arch().generation();
    let code = flags >> 12 & if generation >= Generation::Gfx11 { 0x3f } else { 0x7f };
    let Some(format) = Format::decode(generation, code) else {
        let problem = wb_target::Problem::NotSimulated(format!("buffer format {code}"));
        return Err(Box::new(Fault {
            kind: FaultKind::Unimplemented,
            pc: op.pc,
            lanes: registers.exec(),
            address: None,
            problem,
        }));
    };
    let access = access_of(op);
    let raw = OperandWord::row(row::TEMPORARY);
    let dwords = usize::from(access.bytes / 4);
    let position = |component: usize| {
        let (dword, low) = format.position(component);
        (raw.plus(dword), low)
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
    let bytes = format.bytes() as u8;
    let mut plain =
        Op::new(control::end).reading(&op.sources).writing(&[raw]).with_immediate(op.immediate);
    plain.sources[4] = raw;
    plain.pc = op.pc;
    plain.detail = Detail::Access(Access { bytes, ..access });
    access::access_active_lanes(registers, &plain, context)?;

    if !access.reads() {
        return Ok(());
    }
    for dword in 0..dwords {
        for lane in lanes_of(registers.exec()) {
            let value = format.select(flags >> (3 * dword), |component| {
                let (place, low) = position(component);
                format.widen(registers.lane(place, lane) >> low)
            });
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
