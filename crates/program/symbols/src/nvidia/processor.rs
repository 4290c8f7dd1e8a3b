use wb_target::{AddressSpace, Arch, Machine};

use super::{NvccStorage, call_of_early_row, real_pc, storage_of};
use crate::dwarf::Die;
use crate::elf::Elf;
use crate::frame::{Site, Unwound};
use crate::location::{Evaluator, Formula};
use crate::processor::{OwnLocations, Processor};
use crate::{
    Frame, Function, LineInfo, LoadedModule, Location, Module, Result, SourcePosition, Symbol,
    Variable,
};

pub(crate) struct Nvidia;

impl Processor for Nvidia {
    fn prepare(&self, elf: &mut Elf) -> Arch {
        super::prepare(elf);
        // The newer ABI keeps the compute capability in the second byte of the flags.
        let capability = if elf.data[7] == 0x41 { elf.flags >> 8 } else { elf.flags };
        Arch::Nvidia((capability as u8).into())
    }

    fn places_sections_singly(&self) -> bool {
        true
    }

    fn unwind(&self, site: &Site, machine: &dyn Machine) -> Result<Unwound> {
        let pc = real_pc(site.pc, site.after_call, site.function.as_ref(), machine)?;
        super::unwind(site.row_at(pc)?.as_deref(), site, machine)
    }

    fn is_kernel(&self, function: &Function) -> bool {
        function.module().module.is_cuda_kernel(function.entry())
    }

    fn prologue_end(&self, function: &Function, second_row: Option<u64>) -> Option<u64> {
        Some(super::after_prologue(function, second_row))
    }

    fn frame_setup_length(&self, function: &Function, _: &[u8]) -> u64 {
        super::stack_setup_length(function)
    }

    fn call_of_early_row(&self, module: &LoadedModule, row: &LineInfo) -> Option<SourcePosition> {
        call_of_early_row(module, row)
    }

    fn stop_for_row(
        &self,
        module: &LoadedModule,
        address: u64,
        position: &SourcePosition,
    ) -> (u64, usize) {
        let is_early = |row: &LineInfo| {
            row.position() == *position && call_of_early_row(module, row).is_some()
        };
        let address = module.row_at(address).filter(is_early).map_or(address, |row| row.range.end);
        (address, super::callees_of_row(module, address, position))
    }

    fn outlying_variable(&self, module: &Module, address: u64) -> Option<Symbol> {
        module.cuda_variable_at(address)
    }

    fn own_locations(&self) -> Option<&'static dyn OwnLocations> {
        Some(&Nvidia)
    }
}

impl OwnLocations for Nvidia {
    fn needs_frame(&self, variable: &Variable) -> bool {
        variable.located().is_some() && storage_of(variable, None).needs_frame()
    }

    fn location(&self, variable: &Variable, evaluator: &Evaluator) -> Result<Location> {
        let machine = evaluator.machine;
        let pc_of = |frame: &Frame| {
            real_pc(frame.pc(), frame.lookup_pc() != frame.pc(), frame.outer_function(), machine)
        };
        let pc = match evaluator.frame.map(pc_of).transpose() {
            Err(_) if !variable.needs_frame() => None,
            pc => pc?,
        };
        storage_of(variable, pc).location(evaluator.frame, machine)
    }

    fn formula(&self, variable: &Variable, pc: u64) -> Option<Formula> {
        storage_of(variable, Some(pc)).formula(variable, pc)
    }

    fn static_address(&self, variable: &Variable) -> Option<u64> {
        variable.located()?;
        match storage_of(variable, None) {
            NvccStorage::Fixed(address) if address.space == AddressSpace::Global => {
                Some(address.offset)
            }
            _ => None,
        }
    }

    fn describe(&self, die: &Die, expression: &[u8]) -> Option<String> {
        super::describe(die, expression)
    }
}
