//! What AMD GPU code needs beyond standard DWARF.

mod calling;
mod code;
mod extern_shared;
mod inlined_statics;
mod lds_layout;
mod lds_uses;
mod processor;
mod prologue;
mod shared;
mod stray_lines;
mod stray_statics;
mod unwind;

use crate::dwarf::clang::llvm_version;
pub use calling::{PassedArgument, PassedKind};
pub(crate) use code::{DeviceCode, barriers_in};
use gimli::constants::*;
pub(crate) use processor::Amdgpu;
pub(crate) use shared::{SharedClaim, shared_variable_location};
pub(crate) use stray_lines::mend_stray_lines;
pub(crate) use stray_statics::stray_static;
pub(crate) use unwind::unwind_without_cfi;
use wb_target::amdgpu::{self as gpu, Register, classify, sgpr};
use wb_target::{Address, AddressSpace, Arch, Machine, RegisterId};

use crate::dwarf::Die;
use crate::location::Object;
use crate::location::operation::Operation;
use crate::{Absence, Error, Location, Result, Storage};

const DW_AT_LLVM_ADDRESS_SPACE: DwAt = DwAt(0x3e10);

/// `EF_AMDGPU_MACH` and the processor that it names. Generic targets stand for their first member.
#[rustfmt::skip]
const PROCESSORS: &[(u32, u16)] = &[
    (0x2a, 0x803), (0x2c, 0x900), (0x2d, 0x902), (0x2e, 0x904), (0x2f, 0x906), (0x30, 0x908), (0x31, 0x909),
    (0x32, 0x90c), (0x33, 0x1010), (0x34, 0x1011), (0x35, 0x1012), (0x36, 0x1030), (0x37, 0x1031), (0x38, 0x1032),
    (0x39, 0x1033), (0x3d, 0x1035), (0x3e, 0x1034), (0x3f, 0x90a), (0x40, 0x940), (0x41, 0x1100), (0x42, 0x1013),
    (0x43, 0x1150), (0x44, 0x1103), (0x45, 0x1036), (0x46, 0x1101), (0x47, 0x1102), (0x48, 0x1200), (0x49, 0x1250),
    (0x4a, 0x1151), (0x4b, 0x941), (0x4c, 0x942), (0x4e, 0x1201), (0x4f, 0x950), (0x51, 0x900), (0x52, 0x1010),
    (0x53, 0x1030), (0x54, 0x1100), (0x55, 0x1152), (0x58, 0x1153), (0x59, 0x1200), (0x5f, 0x942),
];

pub(crate) fn arch_from_flags(flags: u32) -> Arch {
    Arch::Amdgpu(
        PROCESSORS.iter().find(|&&(machine, _)| machine == flags & 0xff).map_or(0, |&(_, gfx)| gfx),
    )
}

pub(crate) fn address_space(number: u64) -> Result<AddressSpace> {
    match number {
        0 => Ok(AddressSpace::Global),
        1 => Ok(AddressSpace::Generic),
        3 => Ok(AddressSpace::Local),
        5 => Ok(AddressSpace::PrivateLane),
        6 => Ok(AddressSpace::PrivateWave),
        _ => Err(Error::Absent(Absence::because(&format!(
            "it is in the unknown address space {number}"
        )))),
    }
}

pub(crate) fn pointer_space(die: &Die) -> AddressSpace {
    let stated =
        die.constant(DW_AT_LLVM_ADDRESS_SPACE).and_then(|number| address_space(number).ok());
    // Before version 22, LLVM numbered address classes in its own way: 1 private and 2 local.
    let has_old_numbers = || {
        let is_amds = die.root().string(DW_AT_producer).is_some_and(|it| it.starts_with("AMD "));
        die.constant(DW_AT_byte_size) == Some(4)
            || !is_amds && llvm_version(die).is_some_and(|version| version < 22)
    };
    let by_class = || match die.constant(DW_AT_address_class) {
        Some(1) if has_old_numbers() => AddressSpace::PrivateLane,
        Some(5) => AddressSpace::PrivateLane,
        Some(2 | 3) => AddressSpace::Local,
        _ => AddressSpace::Generic,
    };
    stated.unwrap_or_else(by_class)
}

/// Before clang 22, a C++ pointer declared with `address_space` is null at 0, though the first
/// variable of its space lies there too.
pub(crate) fn has_zero_for_null(pointer: &Die) -> bool {
    pointer.language().is_cpp() && llvm_version(pointer).is_some_and(|version| version < 22)
}

pub(crate) fn is_vector_register(id: RegisterId) -> bool {
    matches!(classify(id), Register::Vector(_) | Register::Accumulation(_))
}

pub(crate) fn is_frame_register(id: RegisterId) -> bool {
    id == sgpr(32) || id == sgpr(33)
}

/// Whether the stack and frame pointers count the bytes of one lane, rather than of the whole wave.
pub(crate) fn stack_counts_lane_bytes(arch: Arch) -> bool {
    matches!(arch, Arch::Amdgpu(0x940..0x1000 | 0x1100..))
}

/// The private address that a stack or frame pointer stands for.
fn frame_address(arch: Arch, wave_size: u32, register: u64) -> Address {
    let unit = if stack_counts_lane_bytes(arch) { 1 } else { wave_size.max(1) };
    Address::new(AddressSpace::PrivateLane, register / u64::from(unit))
}

/// Whether the code at a file address runs straight to a return without setting the frame pointer,
/// which must then be the caller's already.
pub(crate) fn returns_with_frame_pointer_as_is(module: &crate::Module, address: u64) -> bool {
    const LONGEST_EPILOGUE: usize = 4096;
    let Some((arch, bytes)) = code::arch_of(module).zip(module.bytes_from(address)) else {
        return true;
    };
    let ahead = code::instructions(
        arch,
        arch.default_wave_size(),
        address,
        &bytes[..bytes.len().min(LONGEST_EPILOGUE)],
    );
    let sets_it = |instruction| {
        code::written(instruction)
            .any(|written| written == code::Register::Scalar(code::FRAME_POINTER))
    };
    let mut straight = ahead.iter().take_while(|(_, instruction)| !sets_it(instruction));
    let end = straight.find(|(at, instruction)| {
        instruction.control_flow(*at) != wb_amdgpu_isa::ControlFlow::Next
    });
    end.is_some_and(|(at, instruction)| {
        instruction.control_flow(*at) == wb_amdgpu_isa::ControlFlow::Return
    })
}

/// Call frame information may read eight bytes of `exec` even in a wave of 32 lanes.
pub(crate) fn readable_size(location: &Location, size: u8, machine: &dyn Machine) -> u8 {
    let is_exec = matches!(location.storage, Storage::Register(wb_target::amdgpu::EXEC))
        && machine.arch().is_gpu();
    if is_exec { size.min((machine.wave_size() / 8) as u8) } else { size }
}

/// The space that upstream LLVM names with a trailing `litN swap xderef`, if one starts at `index`.
fn space_marker(operations: &[(usize, Operation)], index: usize) -> Option<u64> {
    match operations.get(index..index + 3)? {
        [
            (_, Operation::Constant(space)),
            (_, Operation::Swap),
            (_, Operation::LoadFromSpace { .. }),
        ] => Some(*space),
        _ => None,
    }
}

/// Upstream LLVM's `litN swap xderef` is a remark, not a load. Removes it, and turns the `bregx`
/// that it puts in front of it for a value in a register into what it means.
pub(crate) fn rewrite_upstream(
    operations: &mut [(usize, Operation)],
    object: Option<Object>,
) -> Result<()> {
    for index in 0..operations.len() {
        if space_marker(operations, index).is_none() {
            continue;
        }
        operations[index..index + 3]
            .iter_mut()
            .for_each(|(_, operation)| *operation = Operation::Nop);
        let size = match operations.get(index + 3) {
            None => object.map(|object| object.size),
            Some((_, Operation::Piece { bits, .. })) => Some(bits / 8),
            Some(_) => continue,
        };
        let Some((_, before)) = operations[..index].last_mut() else { continue };
        let Operation::RegisterOffset(number, 0) = *before else { continue };
        match size {
            _ if is_frame_register(wb_target::amdgpu::from_dwarf(number)) => {}
            Some(..=4) => *before = Operation::Register(number),
            // Only an aggregate too large for registers is passed by its private address.
            _ if object.is_some_and(|object| object.aggregate && object.size > 8) => {}
            _ => {
                return Err(Error::Absent(Absence::because(
                    "the compiler describes only one of its registers",
                )));
            }
        }
    }
    Ok(())
}

/// A truth value is kept as a mask with a bit for each lane, but described as if the first lane's
/// were the value.
pub(crate) fn rewrite_lane_mask(operations: &mut [(usize, Operation)], object: Option<Object>) {
    use Operation::*;
    let is_scalar = |number| {
        matches!(
            classify(wb_target::amdgpu::from_dwarf(number)),
            gpu::Register::Scalar(_) | gpu::Register::Special(gpu::VCC)
        )
    };
    let (bit, length) = match *operations {
        [
            (_, Register(low)),
            (_, Piece { bits: 32, .. }),
            (_, Register(high)),
            (_, Piece { bits: 32, .. }),
            ..,
        ] if is_scalar(low) => (
            LaneBit(low, Some(high)),
            4 + usize::from(matches!(operations.get(4), Some((_, PieceEnd)))),
        ),
        [(_, Register(only)), ..] if is_scalar(only) => (LaneBit(only, None), 1),
        _ => return,
    };
    let is_one_bit = matches!(
        operations[length..],
        [(_, Load { size: 1, .. }), (_, Constant(1)), (_, Binary(DW_OP_and)), ..]
    );
    if is_one_bit || object.is_some_and(|object| object.truth) {
        operations[..length].iter_mut().for_each(|(_, operation)| *operation = Nop);
        operations[0].1 = bit;
    }
}

/// What a location expression claims about a `__shared__` variable, if it is about one.
pub(crate) fn shared_claim(operations: &[(usize, Operation)]) -> Option<SharedClaim> {
    let is_address = matches!(
        operations.first(),
        Some((_, Operation::Address(_) | Operation::IndexedAddress(_)))
    );
    if is_address && matches!(space_marker(operations, 1), Some(2 | 3)) {
        return Some(SharedClaim::NoAddress);
    }
    let mut offsets = Vec::new();
    let mut stack = Vec::<u64>::new();
    for (_, operation) in operations {
        match *operation {
            Operation::Constant(value) => stack.push(value),
            Operation::PlusConstant(addend) => {
                *stack.last_mut()? = stack.last()?.wrapping_add(addend)
            }
            Operation::Binary(DW_OP_plus) => {
                let addend = stack.pop()?;
                *stack.last_mut()? = stack.last()?.wrapping_add(addend);
            }
            Operation::FormSpaceAddress if stack.pop()? == 3 => offsets.push(stack.pop()?),
            _ => return None,
        }
    }
    (!offsets.is_empty()).then_some(SharedClaim::Offsets(offsets))
}

#[cfg(test)]
mod tests {
    use super::Operation::{self, *};
    use super::{Object, Result, rewrite_lane_mask, rewrite_upstream};

    fn rewritten(
        operations: &[Operation<'static>],
        size: u64,
        truth: bool,
    ) -> Result<Vec<Operation<'static>>> {
        let mut numbered: Vec<_> = operations.iter().copied().enumerate().collect();
        let object = Some(Object { size, aggregate: size > 8, truth });
        rewrite_upstream(&mut numbered, object)?;
        rewrite_lane_mask(&mut numbered, object);
        Ok(numbered
            .into_iter()
            .map(|(_, operation)| operation)
            .filter(|operation| *operation != Nop)
            .collect())
    }

    #[test]
    fn a_truth_value_in_scalar_registers_is_a_mask() {
        let word = Piece { bits: 32, offset: 0 };
        let pair = [Register(38), word, Register(39), word];
        assert_eq!(rewritten(&pair, 1, true), Ok(vec![LaneBit(38, Some(39))]));
        assert_eq!(rewritten(&pair, 8, false), Ok(pair.to_vec()));
    }

    #[test]
    fn the_address_space_remark_is_no_load() {
        let in_v1 = [RegisterOffset(2561, 0), Constant(1), Swap, LoadFromSpace { size: 8 }];
        assert_eq!(rewritten(&in_v1, 4, false), Ok(vec![Register(2561)]));
        assert_eq!(rewritten(&in_v1, 80, false), Ok(vec![RegisterOffset(2561, 0)]));
        assert!(rewritten(&in_v1, 8, false).is_err());
    }
}
