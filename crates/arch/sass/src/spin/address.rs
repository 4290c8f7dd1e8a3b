//! The address of a load that has overwritten it, worked out again by a copy of the lane.

use std::collections::BTreeSet;
use std::ops::Range;

use wb_target::Machine;
use wb_target::nvidia::{self, general};

use super::code::Code;
use super::lane::Lane;
use super::syntax::Operand;
use crate::SIZE;

/// The general registers that the instructions may have changed.
fn changed_by(code: &Code, instructions: Range<u64>) -> Option<BTreeSet<u32>> {
    let mut changed = BTreeSet::new();
    for pc in instructions.step_by(SIZE as usize) {
        changed.extend(code.at(pc)?.instruction.may_change());
    }
    Some(changed)
}

/// The lane must have come straight from `start`, through the load at `load`, to where it is.
/// `None` if what the address was made from has gone too.
pub fn address_of_load(machine: &dyn Machine, code: &Code, start: u64, load: u64) -> Option<u64> {
    let access = code.at(load)?.instruction.memory_access()?;
    let mut lane = Lane::copy(machine)?;
    let stop = machine.read_register_u64(nvidia::STOP_PC).ok()?;
    for pc in (start..load).step_by(SIZE as usize) {
        lane.own.pc = pc;
        lane.changed_since = Some(changed_by(code, pc..stop)?);
        if lane.step(code).is_none() {
            lane.forget(&changed_by(code, pc..pc + SIZE)?);
        }
    }
    let changed = changed_by(code, load..stop)?;
    lane.changed_since = Some(changed.clone());
    let mut half = |number: u32| {
        let word = u64::from(lane.word(&Operand::Register(Some(general(number))))?);
        // A half that is still there shows whether memory has changed meanwhile.
        let is_same = || machine.read_register_u64(general(number)).is_ok_and(|it| it == word);
        (changed.contains(&number) || is_same()).then_some(word)
    };
    let address = half(access.low_register)? | half(access.low_register + 1)? << 32;
    Some(address.wrapping_add(access.offset as u64))
}
