//! How device functions and kernels get their arguments, beyond what their types say.

use std::collections::HashMap;
use std::ops::Range;

use rmpv::Value;
use wb_target::{Address, Machine};

use crate::{Function, Location, Module, Variable};

/// The type of the note that describes a code object's kernels.
const NT_AMDGPU_METADATA: u32 = 32;

/// Cards that preload a kernel's arguments into registers start it this far past its symbol.
const PRELOAD_HEADER_SIZE: u64 = 256;

/// What a code object says of an argument's bytes. Compilers say only which are pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassedKind {
    Pointer,
    Signed,
    Unsigned,
    Float,
    Unknown,
}

/// An argument of a kernel whose parameters have no debug information.
pub struct PassedArgument {
    pub name: Option<String>,
    pub kind: PassedKind,
    /// `None` if they cannot be read.
    pub bytes: Option<Vec<u8>>,
}

struct Declared {
    storage: Range<u64>,
    name: Option<String>,
    kind: PassedKind,
}

/// The layout of the block of memory in which a dispatch passes a kernel's arguments.
#[derive(Default)]
pub(super) struct KernelArguments {
    declared: Vec<Declared>,
    /// Where those begin that the runtime adds.
    hidden: Option<u64>,
    /// Each of those, without the `hidden_` that its kind starts with.
    added: HashMap<String, Range<u64>>,
}

fn kind_of(argument: &Value) -> PassedKind {
    let stated = argument[".value_type"].as_str().or(argument[".type_name"].as_str());
    match stated {
        _ if argument[".value_kind"].as_str() == Some("global_buffer") => PassedKind::Pointer,
        Some("i8" | "i16" | "i32" | "i64" | "char" | "short" | "int" | "long") => {
            PassedKind::Signed
        }
        Some("u8" | "u16" | "u32" | "u64" | "uchar" | "ushort" | "uint" | "ulong") => {
            PassedKind::Unsigned
        }
        Some("f32" | "f64" | "float" | "double") => PassedKind::Float,
        _ => PassedKind::Unknown,
    }
}

fn read_arguments(kernel: &Value) -> Option<KernelArguments> {
    let mut arguments = KernelArguments::default();
    for argument in kernel[".args"].as_array()? {
        let offset = argument[".offset"].as_u64()?;
        if let Some(name) = argument[".value_kind"].as_str()?.strip_prefix("hidden_") {
            arguments.hidden.get_or_insert(offset);
            let end = offset.checked_add(argument[".size"].as_u64()?)?;
            arguments.added.insert(name.to_owned(), offset..end);
        } else {
            arguments.declared.push(Declared {
                storage: offset..offset.checked_add(argument[".size"].as_u64()?)?,
                name: argument[".name"].as_str().map(str::to_owned),
                kind: kind_of(argument),
            });
        }
    }
    Some(arguments)
}

/// A library that was linked from many kernels has a note for each.
fn read_kernels(module: &Module) -> HashMap<String, KernelArguments> {
    let named =
        |kernel: &Value| Some((kernel[".name"].as_str()?.to_owned(), read_arguments(kernel)?));
    let mut kernels = HashMap::new();
    for mut note in module.elf.notes(b"AMDGPU", NT_AMDGPU_METADATA) {
        if let Ok(metadata) = rmpv::decode::read_value(&mut note) {
            kernels.extend(
                metadata["amdhsa.kernels"].as_array().into_iter().flatten().filter_map(named),
            );
        }
    }
    kernels
}

impl Function {
    /// The major version of the clang that compiled it.
    pub fn llvm_version(&self) -> Option<u32> {
        crate::dwarf::clang::llvm_version(self.die()?)
    }

    fn kernel_arguments(&self) -> Option<&KernelArguments> {
        let module = &self.module().module;
        module.caches.amdgpu.kernels.get_or_init(|| read_kernels(module)).get(&self.linkage_name())
    }

    /// Where in a kernel's arguments each declared one is.
    pub fn kernel_argument_layout(&self) -> Vec<Range<u64>> {
        let declared = self.kernel_arguments().into_iter().flat_map(|it| &it.declared);
        declared.map(|argument| argument.storage.clone()).collect()
    }

    /// How far into a kernel's arguments those begin that the runtime adds.
    pub fn hidden_arguments_offset(&self) -> Option<u64> {
        self.kernel_arguments()?.hidden
    }

    /// One of those, such as `global_offset_x`, as the dispatch passed it to this kernel.
    pub fn hidden_argument(&self, name: &str, machine: &dyn Machine) -> Option<u64> {
        let bytes = self.kernel_arguments()?.added.get(name)?;
        let address = Address::global(machine.kernel_arguments()?).plus(bytes.start);
        Location::memory(address).read_number(machine, (bytes.end - bytes.start) as usize).ok()
    }

    /// Where the waves of a kernel with preloaded arguments start. Nothing before it runs.
    pub(crate) fn entry_after_preload(&self) -> Option<u64> {
        const PRELOAD_LENGTH_AT: usize = 58;
        let module = self.module();
        super::code::arch_of(&module.module).filter(|arch| arch.has_unified_registers())?;
        let symbol = module.symbol_at(self.entry()).filter(|it| it.address == self.entry())?;
        let descriptor = module.module.symbol(&(symbol.linkage_name + ".kd"))?;
        let length = module.module.bytes_from(descriptor.address)?.get(PRELOAD_LENGTH_AT)? & 0x7f;
        (length > 0).then(|| symbol.address.wrapping_add(PRELOAD_HEADER_SIZE))
    }

    /// What the dispatch passed to this kernel, if only its code object describes the parameters.
    pub fn passed_arguments(&self, machine: &dyn Machine) -> Vec<PassedArgument> {
        let is_undescribed_kernel = Some(self.entry()) == machine.kernel_entry()
            && !self.is_inlined()
            && self.parameters().is_empty();
        if !is_undescribed_kernel {
            return Vec::new();
        }
        let Some(block) = machine.kernel_arguments() else { return Vec::new() };
        let Some(arguments) = self.kernel_arguments() else {
            return Vec::new();
        };
        let read = |storage: &Range<u64>| {
            let mut bytes = vec![0; usize::from(u16::try_from(storage.end - storage.start).ok()?)];
            machine
                .read_memory(Address::global(block.wrapping_add(storage.start)), &mut bytes)
                .ok()?;
            Some(bytes)
        };
        let passed = |it: &Declared| PassedArgument {
            name: it.name.clone(),
            kind: it.kind,
            bytes: read(&it.storage),
        };
        arguments.declared.iter().map(passed).collect()
    }
}

impl Variable {
    /// The bytes that the dispatch passed for this parameter of its kernel. They stay there until
    /// the kernel ends.
    pub fn passed_to_kernel(&self, machine: &dyn Machine) -> Option<Location> {
        if !self.is_parameter() {
            return None;
        }
        let block = machine.kernel_arguments()?;
        let kernel =
            self.function().filter(|function| Some(function.entry()) == machine.kernel_entry())?;
        let declared = &kernel.kernel_arguments()?.declared;
        let parameters = kernel.parameter_entries();
        let storage =
            &declared.get(parameters.iter().position(|entry| *entry == self.die)?)?.storage;
        if declared.len() != parameters.len() || storage.end - storage.start != self.ty().size() {
            return None;
        }
        let mut bytes = vec![0; usize::from(u16::try_from(self.ty().size()).ok()?)];
        machine.read_memory(Address::global(block.wrapping_add(storage.start)), &mut bytes).ok()?;
        Some(Location::value(&bytes))
    }
}
