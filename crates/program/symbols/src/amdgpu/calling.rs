//! How device functions and kernels get their arguments, beyond what their types say.

use std::collections::HashMap;
use std::ops::Range;

use rmpv::Value;
use wb_target::{Address, Machine};

use crate::{Function, Location, Module, Variable};

/// The type of the note that describes a code object's kernels.
const NT_AMDGPU_METADATA: u32 = 32;

/// The layout of the block of memory in which a dispatch passes a kernel's arguments.
#[derive(Default)]
pub(super) struct KernelArguments {
    declared: Vec<Range<u64>>,
    /// Where those begin that the runtime adds.
    hidden: Option<u64>,
}

fn read_arguments(kernel: &Value) -> Option<KernelArguments> {
    let mut arguments = KernelArguments::default();
    for argument in kernel[".args"].as_array()? {
        let offset = argument[".offset"].as_u64()?;
        if argument[".value_kind"].as_str()?.starts_with("hidden_") {
            arguments.hidden.get_or_insert(offset);
        } else {
            arguments.declared.push(offset..offset.checked_add(argument[".size"].as_u64()?)?);
        }
    }
    Some(arguments)
}

fn read_kernels(module: &Module) -> Option<HashMap<String, KernelArguments>> {
    let metadata =
        rmpv::decode::read_value(&mut module.note("AMDGPU", NT_AMDGPU_METADATA)?).ok()?;
    let named =
        |kernel: &Value| Some((kernel[".name"].as_str()?.to_owned(), read_arguments(kernel)?));
    Some(metadata["amdhsa.kernels"].as_array()?.iter().filter_map(named).collect())
}

impl Function {
    /// The major version of the clang that compiled it.
    pub fn llvm_version(&self) -> Option<u32> {
        super::shared::llvm_version(self.die()?)
    }

    fn kernel_arguments(&self) -> Option<&KernelArguments> {
        let module = &self.module().module;
        module
            .device_code
            .kernels
            .get_or_init(|| read_kernels(module).unwrap_or_default())
            .get(&self.linkage_name())
    }

    /// How far into a kernel's arguments those begin that the runtime adds.
    pub fn hidden_arguments_offset(&self) -> Option<u64> {
        self.kernel_arguments()?.hidden
    }
}

impl Variable {
    /// The bytes that the dispatch passed for this parameter of its kernel. They stay there until
    /// the kernel ends.
    pub fn passed_to_kernel(&self, machine: &dyn Machine) -> Option<Location> {
        let block = machine.kernel_arguments().filter(|_| self.is_parameter())?;
        let kernel =
            self.function().filter(|function| Some(function.entry()) == machine.kernel_entry())?;
        let (declared, parameters) =
            (&kernel.kernel_arguments()?.declared, kernel.parameter_entries());
        let place = &declared.get(parameters.iter().position(|entry| *entry == self.die)?)?;
        if declared.len() != parameters.len() || place.end - place.start != self.ty().size() {
            return None;
        }
        let mut bytes = vec![0; usize::from(u16::try_from(self.ty().size()).ok()?)];
        machine.read_memory(Address::global(block.wrapping_add(place.start)), &mut bytes).ok()?;
        Some(Location::value(&bytes))
    }
}
