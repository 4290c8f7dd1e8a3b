//! Calling a device function: how clang passes arguments on AMD GPUs.

use wb_symbols::{Function, Location, Storage, Type, TypeKind};
use wb_target::amdgpu::{self, Register};
use wb_target::{Address, AddressSpace, DeviceCall};

use super::results::{
    MAX_AGGREGATE_REGISTERS, estimated_registers, is_returned_in_memory, result_location,
};
use crate::builtin::Classify;
use crate::call::leaves;
use crate::evaluate::convert::convert;
use crate::{Context, Result, Value};

/// The next one holds the work-item's ids.
const ARGUMENT_REGISTERS: usize = 31;
/// From this version on, clang passes the address of a large aggregate, and before it a copy on the
/// stack.
const FIRST_TO_PASS_ADDRESSES: u32 = 18;
/// From this version on, the address for a large result is a private one, and before it a generic
/// one.
const FIRST_WITH_PRIVATE_RESULTS: u32 = 21;
const STACK_ALIGNMENT: usize = 256;

struct Arguments<'a> {
    cx: &'a dyn Context,
    /// The private address of `temporaries`.
    area: u64,
    temporaries: Vec<u8>,
    vectors: Vec<u32>,
    stack: Vec<u8>,
    /// Clang's count of the registers that aggregates may still take.
    registers_left: u64,
}

fn append_aligned(buffer: &mut Vec<u8>, bytes: &[u8], alignment: u64) -> u64 {
    buffer.resize(buffer.len().next_multiple_of(alignment.max(4) as usize), 0);
    buffer.extend_from_slice(bytes);
    (buffer.len() - bytes.len()) as u64
}

impl Arguments<'_> {
    /// Gives the private address of a copy.
    fn temporary(&mut self, bytes: &[u8], ty: &Type) -> u64 {
        self.area + append_aligned(&mut self.temporaries, bytes, ty.alignment())
    }

    fn add_dword(&mut self, dword: u32) {
        if self.vectors.len() < ARGUMENT_REGISTERS {
            self.vectors.push(dword);
        } else {
            append_aligned(&mut self.stack, &dword.to_le_bytes(), 4);
        }
    }

    /// Passes the address of a value, or of a copy of one that is not in memory, as the pointer or
    /// reference `parameter` holds it.
    fn add_address_of(&mut self, value: &Value, parameter: &Type) -> Result<()> {
        let address = match value.address() {
            Some(address) => address,
            None => Address::new(
                AddressSpace::PrivateLane,
                self.temporary(value.bytes(self.cx)?, value.ty()),
            ),
        };
        self.registers_left = self.registers_left.saturating_sub(parameter.size() / 4);
        match parameter.bare_kind() {
            &(TypeKind::Pointer { space, .. } | TypeKind::Reference { space, .. })
                if space.address_bits() == 32 =>
            {
                if address.space != space {
                    bail!("The function wants an address in the {} space.", space.name());
                }
                self.add_dword(address.offset as u32);
                Ok(())
            }
            _ => self.add_generic(address),
        }
    }

    fn add_generic(&mut self, address: Address) -> Result<()> {
        let generic =
            self.cx.machine().apertures().and_then(|apertures| apertures.to_generic(address));
        let generic =
            generic.ok_or_else(|| error!("There is no generic address for {address}."))?;
        self.add_dword(generic as u32);
        self.add_dword((generic >> 32) as u32);
        Ok(())
    }

    fn add(&mut self, argument: &Value, parameter: &Type, function: &Function) -> Result<()> {
        let cx = self.cx;
        if parameter.is_reference() {
            let referent = argument.referent(cx)?;
            let target = parameter.referent();
            let object = if target.is_same(referent.ty()) {
                referent
            } else {
                convert(&referent, target, cx)?
            };
            return self.add_address_of(&object, parameter);
        }
        if parameter.is_pointer()
            && matches!(argument.ty().bare_kind(), TypeKind::Array { vector: false, .. })
        {
            return self.add_address_of(argument, parameter);
        }
        let value = convert(argument, parameter, cx)?;
        let ty = value.ty();
        let bytes = value.bytes(cx)?;
        let members = leaves(ty, 1).map(|leaves| leaves.len());
        if ty.is_record() && ty.is_passed_by_reference() {
            bail!(
                "A device function cannot be given a copy of a class that has its own copy \
                 constructor or destructor."
            );
        }
        let wanted =
            if ty.size() <= 8 { ty.size().div_ceil(4) } else { estimated_registers(ty, 0) };
        match members {
            Some(0) => return Ok(()),
            // A record of one member is passed as that, and not counted.
            Some(_) if ty.is_record() => {}
            _ if ty.is_record()
                && ty.size() > 8
                && (wanted > self.registers_left || self.registers_left == 0) =>
            {
                if function.llvm_version().is_none_or(|version| version >= FIRST_TO_PASS_ADDRESSES)
                {
                    let address = self.temporary(bytes, ty);
                    self.add_dword(address as u32);
                } else {
                    append_aligned(&mut self.stack, bytes, ty.alignment());
                }
                return Ok(());
            }
            _ => self.registers_left = self.registers_left.saturating_sub(wanted),
        }
        if !ty.is_record() && ty.size() < 4 && ty.float_format().is_none() && !ty.is_vector() {
            self.add_dword(value.to_integer(cx)? as u32);
            return Ok(());
        }
        let layout = result_location(ty, 0)
            .ok_or_else(|| error!("How such an argument is passed is not known."))?;
        let mut done = 0;
        for piece in layout.pieces(ty.size() * 8) {
            if matches!(piece.location.storage, Storage::Register(_)) {
                let mut dword = [0; 4];
                wb_symbols::copy_bits(bytes, done, &mut dword, 0, piece.bits);
                self.add_dword(u32::from_le_bytes(dword));
            }
            done += piece.bits;
        }
        Ok(())
    }
}

pub(crate) fn call(
    address: u64,
    values: &[Value],
    parameters: &[Type],
    result: &Type,
    cx: &dyn Context,
) -> Result<Value> {
    let area = cx.device_call_area()?;
    let function = cx
        .program()
        .outer_function_at(address)
        .filter(|function| function.module().module.arch().is_gpu());
    let Some(function) = function else {
        bail!("A wave cannot call host code: select a host thread.")
    };
    if function.is_kernel() {
        bail!("{} is a kernel, which only the host can launch.", function.name());
    }
    if function.is_from_gcc() {
        bail!(
            "Cannot call {}: calls of GPU code that GCC compiled are not supported.",
            function.name()
        );
    }
    if !function.follows_calling_convention() {
        bail!(
            "Cannot call the function '{}' which does not follow the target calling convention.",
            function.name()
        );
    }
    let temporaries = Vec::new();
    let vectors = Vec::new();
    let stack = Vec::new();
    let mut arguments = Arguments {
        cx,
        area,
        temporaries,
        vectors,
        stack,
        registers_left: MAX_AGGREGATE_REGISTERS,
    };
    let in_registers = match result_location(result, 0) {
        _ if result.is_void() => Some(Location::value(&[0])),
        None if is_returned_in_memory(result) => {
            let address = arguments.temporary(&vec![0; result.size() as usize], result);
            if function.llvm_version().is_none_or(|version| version >= FIRST_WITH_PRIVATE_RESULTS) {
                arguments.add_dword(address as u32);
            } else {
                arguments.add_generic(Address::new(AddressSpace::PrivateLane, address))?;
            }
            None
        }
        None => bail!("How {} returns its result is not known.", function.name()),
        location => location,
    };
    for (index, value) in values.iter().enumerate() {
        arguments.add(value, parameters.get(index).unwrap_or(value.ty()), &function)?;
    }
    let Arguments { temporaries: mut memory, vectors, stack, .. } = arguments;
    let stack_offset = append_aligned(&mut memory, &stack, STACK_ALIGNMENT as u64);
    let kernel =
        cx.machine().kernel_entry().and_then(|entry| cx.program().outer_function_at(entry));
    let hidden_arguments = kernel.and_then(|kernel| kernel.hidden_arguments_offset());
    let (vectors, memory) =
        cx.call_device(&DeviceCall { address, vectors, memory, stack_offset, hidden_arguments })?;

    let location = in_registers.map_or(Location::value(&memory), |location| {
        let mut pieces = location.pieces(result.size() * 8);
        for piece in &mut pieces {
            if let Storage::Register(register) = piece.location.storage
                && let Register::Vector(number) = amdgpu::classify(register)
            {
                piece.location = Location::value(&vectors[number as usize].to_le_bytes());
            }
        }
        Location::composite(pieces)
    });
    Value::located(result.clone(), location).detached(cx)
}
