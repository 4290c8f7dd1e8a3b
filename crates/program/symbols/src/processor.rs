//! What debug information and unwinding mean on each kind of processor. The defaults are plain
//! DWARF's.

use std::sync::Arc;

use wb_target::{Address, AddressSpace, Arch, Condition, Machine, RegisterId, RegisterInfo};

use crate::dwarf::{Die, lines::Row};
use crate::elf::Elf;
use crate::frame::{Site, Unwound};
use crate::location::operation::Operation;
use crate::location::{Evaluator, Formula, Object};
use crate::{
    Error, Function, LineInfo, LoadedModule, Location, Module, Result, SourcePosition, Symbol,
    Variable,
};
use crate::{amdgpu, nvidia, x86};

pub(crate) fn of(arch: Arch) -> &'static dyn Processor {
    match arch {
        Arch::X86_64 => &x86::X86,
        Arch::Amdgpu(_) => &amdgpu::Amdgpu,
        Arch::Nvidia(_) => &nvidia::Nvidia,
    }
}

pub(crate) fn of_file(elf: &Elf) -> Option<&'static dyn Processor> {
    match elf.machine {
        object::elf::EM_X86_64 => Some(&x86::X86),
        object::elf::EM_AMDGPU => Some(&amdgpu::Amdgpu),
        nvidia::MACHINE => Some(&nvidia::Nvidia),
        _ => None,
    }
}

/// What each has worked out about a module.
#[derive(Default)]
pub(crate) struct Caches {
    pub amdgpu: amdgpu::DeviceCode,
    pub nvidia: nvidia::CudaCode,
}

pub(crate) type Operations<'a> = [(usize, Operation<'a>)];

pub(crate) trait Processor {
    // Files.

    /// Makes a file that has just been read fit for use, and says which model it is for.
    fn prepare(&self, elf: &mut Elf) -> Arch;

    /// Its loader places each section by itself. Units then give no addresses, only functions do,
    /// and call frame entries need not name their common entry rightly.
    fn places_sections_singly(&self) -> bool {
        false
    }

    /// A variable that lies outside the module's own addresses.
    fn outlying_variable(&self, _module: &Module, _address: u64) -> Option<Symbol> {
        None
    }

    // Registers and frames.

    fn register_id(&self, dwarf_number: u32) -> RegisterId {
        RegisterId(dwarf_number)
    }

    /// All that debug information may name.
    fn registers(&self) -> Vec<RegisterInfo> {
        Vec::new()
    }

    fn unwind(&self, site: &Site, machine: &dyn Machine) -> Result<Unwound>;

    /// For a call frame rule that names a register, and perhaps an address space.
    fn frame_address_in(
        &self,
        register: &Location,
        _space: Option<u64>,
        machine: &dyn Machine,
    ) -> Result<Address> {
        Ok(Address::global(register.read_number(machine, 8)?))
    }

    /// The caller's stack pointer and its value, unless a rule says otherwise.
    fn caller_stack_pointer(
        &self,
        _cfa: Address,
        _machine: &dyn Machine,
    ) -> Option<(RegisterId, u64)> {
        None
    }

    /// The register whose value on entry the rules for the others depend on.
    fn lane_mask(&self) -> Option<RegisterId> {
        None
    }

    /// Whether the rule for the return address computes it, and calls that the place where it is.
    fn computes_return_address(&self, _cfa: Address) -> bool {
        false
    }

    fn stack_grows_upwards(&self) -> bool {
        false
    }

    /// Whether a call is known to be free to overwrite it.
    fn is_scratch_register(&self, _register: RegisterId) -> bool {
        false
    }

    /// With its size.
    fn frame_pointer(&self) -> Option<(RegisterId, usize)> {
        None
    }

    /// What the frame pointer holds in the function's body, if `current` is the caller's.
    fn frame_pointer_in_body(
        &self,
        _cfa: u64,
        _current: u64,
        _machine: &dyn Machine,
    ) -> Option<u64> {
        None
    }

    /// Whether the frame pointer is the caller's at `pc`, with no thread to ask. `is_base` says
    /// that the function's variables are found from it.
    fn has_callers_frame_pointer(&self, _module: &LoadedModule, _pc: u64, _is_base: bool) -> bool {
        false
    }

    // Functions and lines.

    fn is_kernel(&self, _function: &Function) -> bool {
        false
    }

    /// Where the line table does not tell.
    fn prologue_end(&self, _function: &Function, _second_row: Option<u64>) -> Option<u64> {
        None
    }

    /// The length of the instructions that set up the frame pointer, if `code` starts with them.
    fn frame_setup_length(&self, _function: &Function, _code: &[u8]) -> u64 {
        0
    }

    fn mend_lines(&self, _elf: &Elf, _rows: &mut [Row]) {}

    /// The inlined call that a row belongs to, if its compiler has given it the callee's line.
    fn call_of_early_row(&self, _module: &LoadedModule, _row: &LineInfo) -> Option<SourcePosition> {
        None
    }

    /// Where to stop for a row, and how many inlined calls there are not yet the line's own.
    fn stop_for_row(
        &self,
        _module: &LoadedModule,
        address: u64,
        _position: &SourcePosition,
    ) -> (u64, usize) {
        (address, 0)
    }

    /// The end of the padding that aligns a loop, if such padding starts at an address.
    fn end_of_padding(&self, _module: &LoadedModule, _address: u64) -> Option<u64> {
        None
    }

    /// The file addresses of a function's barriers, where the compiler may move code across them.
    fn barriers_in(&self, _module: &Module, _function: &Symbol) -> Arc<[u64]> {
        Arc::default()
    }

    // Locations.

    /// For a compiler whose locations are not read as DWARF expressions.
    fn own_locations(&self) -> Option<&'static dyn OwnLocations> {
        None
    }

    /// A pointer in GPU code is generic unless it says otherwise.
    fn pointer_space(&self, _pointer: &Die) -> AddressSpace {
        AddressSpace::Generic
    }

    /// Whether it is null at 0, whatever its space.
    fn has_zero_for_null(&self, _pointer: &Die) -> bool {
        false
    }

    fn address_space(&self, number: u64) -> Result<AddressSpace> {
        match number {
            0 => Ok(AddressSpace::Global),
            _ => Err(Error::malformed("an expression names an unknown address space")),
        }
    }

    /// Rewrites a variable's expression into what its compiler meant. Says whether it leaves lanes
    /// and address spaces implicit.
    fn rewrite(&self, _operations: &mut Operations, _object: Option<Object>) -> Result<bool> {
        Ok(false)
    }

    /// Whether an expression says only that its variable is somewhere in shared memory.
    fn claims_shared_memory(&self, _operations: &Operations) -> bool {
        false
    }

    /// For such a variable, or with `None` for one that has no location at all.
    fn find_in_shared_memory(
        &self,
        _variable: &Variable,
        _operations: Option<&Operations>,
        _evaluator: &Evaluator,
    ) -> Option<Location> {
        None
    }

    /// A static variable of a function, which its compiler has described as its file's.
    fn stray_static(
        &self,
        _module: &LoadedModule,
        _function: &Die,
        _name: &str,
    ) -> Option<Variable> {
        None
    }

    /// Whether each lane has a part of it.
    fn is_vector_register(&self, _register: RegisterId) -> bool {
        false
    }

    /// Whether it has a bit for each lane, and so the size of the wave.
    fn is_condition_mask(&self, _register: RegisterId) -> bool {
        false
    }

    /// For a register that points into private memory: whether it counts the bytes of one lane,
    /// rather than of the whole wave.
    fn counts_lane_bytes(&self, _arch: Arch, _register: RegisterId) -> Option<bool> {
        None
    }

    /// How much can be read of what an expression asks for.
    fn readable_size(&self, _location: &Location, size: u8, _machine: &dyn Machine) -> u8 {
        size
    }

    /// A register in a compiled condition.
    fn register_in_condition(&self, register: RegisterId) -> Option<Condition> {
        Some(Condition::Register(register))
    }
}

pub(crate) trait OwnLocations {
    fn needs_frame(&self, variable: &Variable) -> bool;
    fn location(&self, variable: &Variable, evaluator: &Evaluator) -> Result<Location>;
    fn formula(&self, variable: &Variable, pc: u64) -> Option<Formula>;
    fn static_address(&self, variable: &Variable) -> Option<u64>;
    fn describe(&self, die: &Die, expression: &[u8]) -> Option<String>;
}
