use std::sync::Arc;

use wb_target::{Address, AddressSpace, Arch, Machine, RegisterId, RegisterInfo, amdgpu as gpu};

use super::{SharedClaim, shared_claim, stack_counts_lane_bytes};
use crate::dwarf::{Die, lines::Row};
use crate::elf::Elf;
use crate::frame::{Site, Unwound, apply_row, canonical_frame_address};
use crate::location::{Evaluator, Object};
use crate::processor::{Operations, Processor};
use crate::{Function, LoadedModule, Location, Module, Result, Symbol, Variable};

pub(crate) struct Amdgpu;

/// Only GCC keeps a wave's stack in global memory.
fn is_from_gcc(cfa: Address) -> bool {
    cfa.space == AddressSpace::Global
}

/// What a stack pointer counts for a place in the wave's private memory.
fn as_stack_pointer(offset: u64, machine: &dyn Machine) -> u64 {
    if stack_counts_lane_bytes(machine.arch()) {
        offset / u64::from(machine.wave_size().max(1))
    } else {
        offset
    }
}

impl Processor for Amdgpu {
    fn prepare(&self, elf: &mut Elf) -> Arch {
        super::arch_from_flags(elf.flags)
    }

    fn register_id(&self, dwarf_number: u32) -> RegisterId {
        gpu::from_dwarf(dwarf_number)
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        gpu::registers(64, 106, 256, 256)
    }

    fn unwind(&self, site: &Site, machine: &dyn Machine) -> Result<Unwound> {
        let Some(row) = site.row_at(site.lookup_pc())? else {
            return super::unwind_without_cfi(site, machine);
        };
        let cfa = canonical_frame_address(&row, site, machine)?;
        if is_from_gcc(cfa) && site.function.as_ref().is_some_and(Function::is_kernel) {
            return Ok(Unwound::outermost(cfa));
        }
        let mut unwound = apply_row(&row, cfa, site, machine);
        if is_from_gcc(cfa) {
            for (number, half) in [(16, cfa.offset as u32), (17, (cfa.offset >> 32) as u32)] {
                unwound.saved.push((gpu::sgpr(number), Location::value(&half.to_le_bytes())));
            }
        }
        Ok(unwound)
    }

    fn frame_address_in(
        &self,
        register: &Location,
        space: Option<u64>,
        machine: &dyn Machine,
    ) -> Result<Address> {
        let mut base = register.read_number(machine, 4)?;
        let space = space.map_or(Ok(AddressSpace::PrivateWave), super::address_space)?;
        // Upstream LLVM names the wave's memory even where the register counts the bytes of a lane.
        if space == AddressSpace::PrivateWave && stack_counts_lane_bytes(machine.arch()) {
            base *= u64::from(machine.wave_size());
        }
        Ok(Address::new(space, base))
    }

    fn caller_stack_pointer(
        &self,
        cfa: Address,
        machine: &dyn Machine,
    ) -> Option<(RegisterId, u64)> {
        (!is_from_gcc(cfa)).then(|| (gpu::sgpr(32), as_stack_pointer(cfa.offset, machine)))
    }

    fn lane_mask(&self) -> Option<RegisterId> {
        Some(gpu::EXEC)
    }

    fn computes_return_address(&self, cfa: Address) -> bool {
        is_from_gcc(cfa)
    }

    fn stack_grows_upwards(&self) -> bool {
        true
    }

    fn frame_pointer(&self) -> Option<(RegisterId, usize)> {
        Some((gpu::sgpr(33), 4))
    }

    fn frame_pointer_in_body(&self, cfa: u64, current: u64, machine: &dyn Machine) -> Option<u64> {
        let own = as_stack_pointer(cfa, machine);
        (current < own).then_some(own)
    }

    fn has_callers_frame_pointer(&self, module: &LoadedModule, pc: u64, _: bool) -> bool {
        module.functions_at(pc).pop().is_some_and(|function| pc < function.after_prologue())
            || super::returns_with_frame_pointer_as_is(&module.module, module.to_file(pc))
    }

    fn is_kernel(&self, function: &Function) -> bool {
        let module = function.module();
        module
            .symbol_at(function.entry())
            .is_some_and(|it| module.symbol(&(it.linkage_name + ".kd")).is_some())
    }

    fn mend_lines(&self, elf: &Elf, rows: &mut [Row]) {
        super::mend_stray_lines(elf, rows);
    }

    fn barriers_in(&self, module: &Module, function: &Symbol) -> Arc<[u64]> {
        super::barriers_in(module, function)
    }

    fn pointer_space(&self, pointer: &Die) -> AddressSpace {
        super::pointer_space(pointer)
    }

    fn has_zero_for_null(&self, pointer: &Die) -> bool {
        super::has_zero_for_null(pointer)
    }

    fn address_space(&self, number: u64) -> Result<AddressSpace> {
        super::address_space(number)
    }

    fn rewrite(&self, operations: &mut Operations, object: Option<Object>) -> Result<bool> {
        let implicit = !operations.iter().any(|(_, operation)| operation.is_heterogeneous());
        if implicit {
            super::rewrite_upstream(operations, object)?;
        }
        super::rewrite_lane_mask(operations, object);
        Ok(implicit)
    }

    fn claims_shared_memory(&self, operations: &Operations) -> bool {
        shared_claim(operations).is_some()
    }

    fn find_in_shared_memory(
        &self,
        variable: &Variable,
        operations: Option<&Operations>,
        evaluator: &Evaluator,
    ) -> Option<Location> {
        let claim = match operations {
            Some(operations) => shared_claim(operations)?,
            None if variable.is_parameter() => return None,
            None => SharedClaim::NoLocation,
        };
        Some(super::shared_variable_location(variable, &claim, evaluator.frame, evaluator.machine))
    }

    fn stray_static(&self, module: &LoadedModule, function: &Die, name: &str) -> Option<Variable> {
        super::stray_static(module, function, name)
    }

    fn is_vector_register(&self, register: RegisterId) -> bool {
        super::is_vector_register(register)
    }

    fn is_condition_mask(&self, register: RegisterId) -> bool {
        register == gpu::VCC
    }

    fn counts_lane_bytes(&self, arch: Arch, register: RegisterId) -> Option<bool> {
        super::is_frame_register(register).then(|| stack_counts_lane_bytes(arch))
    }

    fn readable_size(&self, location: &Location, size: u8, machine: &dyn Machine) -> u8 {
        super::readable_size(location, size, machine)
    }
}
