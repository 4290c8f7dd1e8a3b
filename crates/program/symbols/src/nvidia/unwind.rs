//! Unwinding CUDA code, whose return addresses take two registers.

use wb_target::nvidia::{self, RETURN_ADDRESSES, STACK_POINTER, STOP_PC, general, return_address};
use wb_target::{Address, AddressSpace, Machine, RegisterId};

use crate::frame::cfi::{CfaRule, Row, Rule};
use crate::frame::{Site, Unwound};
use crate::location::operation::{Operation, decode};
use crate::{Absence, Error, Function, Location, Piece, Result};

/// The pc that the registers belong to. A warp runs on after a fault, and is shown at the faulting
/// instruction.
pub(crate) fn real_pc(
    pc: u64,
    after_call: bool,
    function: Option<&Function>,
    machine: &dyn Machine,
) -> Result<u64> {
    if after_call {
        return Ok(pc.wrapping_sub(1));
    }
    match machine.read_register_u64(STOP_PC)? {
        real if real == pc || function.is_some_and(|function| function.contains(real)) => Ok(real),
        _ => Err(Error::Absent(Absence::because(
            "the warp left this function before the fault was reported",
        ))),
    }
}

fn operations(expression: &[u8]) -> Vec<Operation<'_>> {
    let encoding = crate::dwarf::form::Encoding { version: 3, address_size: 8, offset_size: 4 };
    decode(expression, encoding)
        .unwrap_or_default()
        .into_iter()
        .map(|(_, operation)| operation)
        .collect()
}

pub(crate) fn unwind(row: Option<&Row>, site: &Site, machine: &dyn Machine) -> Result<Unwound> {
    let private = |offset| Address::new(AddressSpace::PrivateLane, offset);
    let read =
        |register: u32| site.registers.location(RegisterId(register)).read_number(machine, 4);
    let has_stack = read(STACK_POINTER.0).is_ok();
    let row = match row {
        Some(row) if has_stack => row,
        _ => return by_drivers_word(site, has_stack, machine),
    };
    let CfaRule::Register { register, offset, .. } = row.cfa else {
        return Err(Error::malformed("a frame has no address"));
    };
    let cfa = private(read(register)?).plus(offset as u64);
    if row.return_register == u32::MAX || site.function.as_ref().is_some_and(Function::is_kernel) {
        return Ok(Unwound::outermost(cfa));
    }
    let in_caller = |register: u32| match row.rules.get(&register) {
        None | Some(Rule::SameValue) => site.registers.location(RegisterId(register)),
        Some(Rule::Offset(offset)) => Location::memory(cfa.plus(*offset as u64)),
        Some(Rule::Register(other)) => site.registers.location(RegisterId(*other)),
        Some(Rule::Expression(expression))
            if let [Operation::RegisterOffset(base, offset)] = operations(expression)[..]
                && let Ok(base) = read(base) =>
        {
            Location::memory(private(base).plus(offset as u64))
        }
        Some(_) => Location::absent(Absence::NotSaved),
    };
    let changed = row.rules.iter().filter(|(_, rule)| !matches!(rule, Rule::SameValue));
    let mut saved: Vec<_> =
        changed.map(|(&register, _)| (RegisterId(register), in_caller(register))).collect();
    saved.push((STACK_POINTER, Location::value(&cfa.offset.to_le_bytes())));
    let return_address = match row.rules.get(&row.return_register) {
        // A function that lies inside its kernel is given an offset in that kernel to return to.
        Some(Rule::ValueExpression(expression)) => match operations(expression)[..] {
            [Operation::Address(kernel), Operation::RegisterOffset(register, 0), _] => {
                Location::value(
                    &kernel
                        .wrapping_add(in_caller(register).read_number(machine, 4)?)
                        .to_le_bytes(),
                )
            }
            _ => Location::absent(Absence::NotSaved),
        },
        _ => {
            let word = |index| Piece { location: in_caller(row.return_register + index), bits: 32 };
            Location::composite(vec![word(0), word(1)])
        }
    };
    Ok(Unwound { return_address: Some(return_address), saved, ..Unwound::outermost(cfa) })
}

/// The driver's own routines, such as `printf`, describe nothing. It knows where the calls return
/// to, and no more, so these frames get the address 0.
fn by_drivers_word(site: &Site, has_stack: bool, machine: &dyn Machine) -> Result<Unwound> {
    let unknown = Unwound::outermost(Address::new(AddressSpace::PrivateLane, 0));
    let caller = |depth| site.registers.location(return_address(depth));
    if site.function.as_ref().is_some_and(Function::is_kernel) {
        return Ok(unknown);
    }
    if site.after_call && has_stack || caller(0).read_number(machine, 8)? == 0 {
        return Err(Error::Unwind("this device function has no call frame information".to_owned()));
    }
    let registers = (0..255)
        .map(general)
        .chain((0..63).map(nvidia::uniform))
        .chain((0..7).map(nvidia::predicate));
    let lost = registers
        .chain([return_address(RETURN_ADDRESSES - 1)])
        .map(|id| (id, Location::absent(Absence::NotSaved)));
    let outer = (1..RETURN_ADDRESSES).map(|depth| (return_address(depth - 1), caller(depth)));
    Ok(Unwound { return_address: Some(caller(0)), saved: lost.chain(outer).collect(), ..unknown })
}
