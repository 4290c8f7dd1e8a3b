//! A device function's instructions, and what the analyses of them have in common.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use wb_amdgpu_isa::{Arch, Instruction, Operand, Role, Value, WaveSize, decode, scalar};
use wb_target::Machine;

use super::lds_uses::Uses;
use super::prologue::Analysis;
use super::shared::KernelLayout;
use super::unwind::Plan;
use crate::{Module, Symbol};

pub const STACK_POINTER: u8 = 32;
pub const FRAME_POINTER: u8 = 33;
pub const RETURN_ADDRESS: u8 = 30;

type Cache<K, V> = Mutex<HashMap<K, V>>;

/// What has been worked out from a module's code, by addresses in its file.
#[derive(Default)]
pub(crate) struct DeviceCode {
    pub(super) analyses: Cache<u64, Arc<Analysis>>,
    /// By pc, and whether that is a return address.
    pub(super) plans: Cache<(u64, bool), Option<Arc<Plan>>>,
    pub(super) uses: Cache<u64, Arc<Uses>>,
    barriers: Cache<u64, Arc<[u64]>>,
    pub(super) layouts: Cache<u64, Arc<KernelLayout>>,
    /// By linkage name.
    pub(super) kernels:
        std::sync::OnceLock<std::collections::HashMap<String, super::calling::KernelArguments>>,
}

pub fn arch_of(module: &Module) -> Option<Arch> {
    Arch::from_elf_flags(module.elf.flags)
}

pub fn wave_size_of(machine: &dyn Machine) -> WaveSize {
    if machine.wave_size() == 32 { WaveSize::Wave32 } else { WaveSize::Wave64 }
}

pub fn bytes_of<'m>(module: &'m Module, function: &Symbol) -> Option<&'m [u8]> {
    module.bytes_from(function.address)?.get(..function.size as usize)
}

/// The addresses at which a function waits for the rest of its work-group.
pub fn barriers_in(module: &Module, function: &Symbol) -> Arc<[u64]> {
    crate::dwarf::cached(&module.caches.amdgpu.barriers, function.address, || {
        let Some((arch, bytes)) = arch_of(module).zip(bytes_of(module, function)) else {
            return Arc::default();
        };
        instructions(arch, arch.default_wave_size(), function.address, bytes)
            .into_iter()
            .filter(|(_, instruction)| matches!(instruction.name, "s_barrier" | "s_barrier_wait"))
            .map(|(address, _)| address)
            .collect()
    })
}

/// A register as an operand names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Register {
    Scalar(u8),
    Vector(u8),
    Accumulation(u8),
}

impl Register {
    /// One dword of an operand.
    pub fn of(operand: &Operand, dword: u8) -> Option<Self> {
        match operand.value {
            Value::Scalar(first) => first.checked_add(dword).map(Self::Scalar),
            Value::Vector(first) => first.checked_add(dword).map(Self::Vector),
            Value::Accumulation(first) => first.checked_add(dword).map(Self::Accumulation),
            _ => None,
        }
    }
}

/// One dword of an operand that is an integer constant.
pub fn constant(operand: &Operand, dword: u8) -> Option<u32> {
    match (operand.value, dword) {
        (Value::Integer(number), _) => Some((i64::from(number) >> (32 * dword.min(1))) as u32),
        (Value::Immediate(bits), 0) => Some(bits as i16 as u32),
        (Value::Literal(bits), 0) => Some(bits),
        _ => None,
    }
}

/// The instructions of `bytes`, which lie at `start`, up to the first that is not one.
pub fn instructions(
    arch: Arch,
    wave_size: WaveSize,
    start: u64,
    bytes: &[u8],
) -> Vec<(u64, Instruction)> {
    let mut offset = 0;
    std::iter::from_fn(|| {
        let instruction = decode(arch, wave_size, bytes.get(offset..)?).ok()?;
        let address = start + offset as u64;
        offset += usize::from(instruction.size);
        Some((address, instruction))
    })
    .collect()
}

/// Every register that one operation may change; a dual-issue instruction has a second.
pub fn written(instruction: &Instruction) -> impl Iterator<Item = Register> {
    let name = instruction.name;
    let only_reads =
        ["s_cmpk", "s_setreg", "s_waitcnt"].iter().any(|prefix| name.starts_with(prefix));
    let results = instruction.operands.iter().filter(move |operand| match operand.role {
        Role::Destination | Role::MaskDestination => !only_reads,
        Role::Data(0) => name.starts_with("buffer_atomic"),
        Role::Source(0) => name.starts_with("v_swap"),
        _ => false,
    });
    let changes_exec =
        name.starts_with("v_cmpx") || name.contains("saveexec") || name.contains("wrexec");
    let exec = [scalar::EXEC, scalar::EXEC + 1]
        .map(Register::Scalar)
        .into_iter()
        .filter(move |_| changes_exec);
    results
        .flat_map(|operand| (0..operand.dwords).filter_map(|dword| Register::of(operand, dword)))
        .chain(exec)
}

/// Whether it copies its first source to its destination, dword for dword.
pub fn is_move(instruction: &Instruction) -> bool {
    let plain = instruction.modifiers.dpp.is_none() && instruction.modifiers.sdwa.is_none();
    let modified = instruction.source(0).is_some_and(|source| source.negate || source.absolute);
    let moves = matches!(
        instruction.name,
        "s_mov_b32" | "s_mov_b64" | "s_movk_i32" | "v_mov_b32" | "v_mov_b64" | "v_dual_mov_b32"
    );
    plain && !modified && (moves || instruction.name.starts_with("v_accvgpr_"))
}

/// The operands of a scalar 32-bit addition, and whether the second is subtracted.
pub fn scalar_sum(instruction: &Instruction) -> Option<(&Operand, &Operand, bool)> {
    match instruction.name {
        "s_addk_i32" | "s_addk_co_i32" => {
            Some((instruction.destination()?, instruction.source(0)?, false))
        }
        "s_add_i32" | "s_add_u32" | "s_add_co_i32" | "s_add_co_u32" => {
            Some((instruction.source(0)?, instruction.source(1)?, false))
        }
        "s_sub_i32" | "s_sub_u32" | "s_sub_co_i32" | "s_sub_co_u32" => {
            Some((instruction.source(0)?, instruction.source(1)?, true))
        }
        _ => None,
    }
}

/// A load or store of whole dwords at a place in the stack that is the same for every lane.
pub struct StackAccess<'a> {
    pub data: &'a Operand,
    pub stores: bool,
    /// The scalar that the address is counted from, unless it is absolute.
    pub base: Option<&'a Operand>,
    /// In bytes of a lane.
    pub offset: i32,
}

pub fn stack_access(instruction: &Instruction) -> Option<StackAccess<'_>> {
    let (family, operation) = instruction.name.split_once('_')?;
    let (direction, width) = operation.split_once('_')?;
    let used = |role| instruction.operand(role).filter(|operand| operand.value != Value::Off);
    let whole_dwords =
        width.starts_with("dword") || matches!(width, "b32" | "b64" | "b96" | "b128");
    let base = match family {
        "buffer" => used(Role::ScalarOffset).filter(|operand| constant(operand, 0) != Some(0)),
        "scratch" => used(Role::Base),
        _ => return None,
    };
    let (data, stores) = match direction {
        "store" => (used(Role::Data(0))?, true),
        "load" => (instruction.destination()?, false),
        _ => return None,
    };
    let access = StackAccess { data, stores, base, offset: instruction.modifiers.offset };
    (whole_dwords && used(Role::Address).is_none()).then_some(access)
}
