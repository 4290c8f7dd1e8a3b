//! What NVIDIA GPU code needs beyond standard DWARF.

mod arguments;
mod fatbin;
mod image;
mod inlined_rows;
mod line_units;
mod processor;
mod ptx;
mod register_map;
mod rows;
mod storage;
mod tracking;
mod unwind;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) use fatbin::parse_fatbins;
use gimli::constants::*;
pub use image::cubin_kernel_entries;
pub(crate) use image::{prepare, unmanaged_variables, with_all_code_placed};
pub(crate) use inlined_rows::{call_of_early_row, callees_of_row};
pub(crate) use processor::Nvidia;
use register_map::RegisterMap;
pub use rows::{cubin_line_starts, cubin_ptx_statement};
pub(crate) use storage::{NvccStorage, describe, storage_of};
pub(crate) use unwind::{real_pc, unwind};
use wb_sass::Instruction;
use wb_target::Arch;

use crate::{Function, Module, Symbol};

pub(crate) const MACHINE: object::elf::Machine = object::elf::Machine(190);

/// A variable's unit and offset there, and a pc.
type VariableAt = (u32, u32, u64);

/// What is worked out once for a module.
#[derive(Default)]
pub(crate) struct CudaCode {
    kernels: OnceLock<HashSet<u64>>,
    variables: OnceLock<Vec<Symbol>>,
    registers: OnceLock<HashMap<String, Arc<RegisterMap>>>,
    storage: Mutex<HashMap<VariableAt, NvccStorage>>,
}

impl Module {
    pub(crate) fn is_cuda_kernel(&self, entry: u64) -> bool {
        self.caches
            .nvidia
            .kernels
            .get_or_init(|| cubin_kernel_entries(&self.elf.data))
            .contains(&entry)
    }

    pub(crate) fn cuda_variable_at(&self, address: u64) -> Option<Symbol> {
        let is_cuda = matches!(self.arch(), Arch::Nvidia(_));
        let all = is_cuda
            .then(|| self.caches.nvidia.variables.get_or_init(|| image::variables(&self.elf)))?;
        let before = &all[..all.partition_point(|variable| variable.address <= address)];
        before.last().filter(|variable| address - variable.address < variable.size).cloned()
    }

    fn register_map(&self, function: &str) -> Option<Arc<RegisterMap>> {
        let load =
            || register_map::parse(&self.elf.contents(register_map::SECTION).unwrap_or_default());
        self.caches.nvidia.registers.get_or_init(load).get(function).cloned()
    }

    fn cuda_instruction(&self, address: u64) -> Option<Instruction> {
        let Arch::Nvidia(sm) = self.arch() else { return None };
        Instruction::decode(sm, self.bytes_from(address)?)
    }
}

/// Whether this is a host function that nvcc made in the name of a kernel, to launch it, or of a
/// device function.
pub(crate) fn is_host_stand_in(function: &Function) -> bool {
    let module = &function.module().module;
    if module.section(".nvFatBinSegment").is_none() {
        return false;
    }
    // The stand-in of a template is static: only its symbol has a mangled name, and that may have
    // an `L` more.
    let symbol =
        if function.is_inlined() { None } else { function.module().symbol_at(function.entry()) };
    let name = symbol.map_or_else(|| function.linkage_name(), |it| it.linkage_name);
    let unmarked = name.match_indices('L').map(|(at, _)| [&name[..at], &name[at + 1..]].concat());
    let names: Vec<String> = unmarked.chain([name.clone()]).collect();
    let is_kernel_in = |device: &Arc<Module>| {
        names
            .iter()
            .any(|name| device.symbol(name).is_some_and(|it| device.is_cuda_kernel(it.address)))
    };
    // The body of a device function's stand-in only exits, with the value of this variable.
    let only_exits = |die: &crate::dwarf::Die| {
        let variables =
            die.tree().descendants(die.offset).iter().filter(|node| node.tag == DW_TAG_variable);
        variables.take(1).any(|node| die.at(node.offset).name().as_deref() == Some("___"))
    };
    function.die().is_some_and(only_exits)
        || module.has_packed_code_for_user() && module.device_modules().iter().any(is_kernel_in)
}

/// A kernel starts by loading its stack pointer. Its entry is also where new blocks are held while
/// warps are moved, which a breakpoint there would get in the way of.
fn stack_setup_length(function: &Function) -> u64 {
    if function.is_kernel() { wb_sass::SIZE } else { 0 }
}

/// Where a device function's arguments have all arrived in their places.
pub(crate) fn after_prologue(function: &Function, second_row: Option<u64>) -> u64 {
    let entry = function.entry();
    let Some(map) = function.module().module.register_map(&function.linkage_name()) else {
        return entry + stack_setup_length(function);
    };
    let parameters = function.parameters();
    let arrivals = parameters.iter().filter_map(|it| map.first_use(&storage::first_register(it)?));
    second_row.unwrap_or_else(|| entry + arrivals.max().map_or(0, |offset| offset + wb_sass::SIZE))
}
