//! One step of unwinding: from a frame's registers to its caller's.

use std::collections::BTreeMap;

use wb_target::{Address, AddressSpace, Arch, Machine, RegisterId, amdgpu as gpu, x86};

use super::cfi::{CfaRule, Row, Rule};
use crate::location::Evaluator;
use crate::{Absence, Error, Function, LoadedModule, Location, Result, amdgpu};

pub(crate) fn register_id(arch: Arch, dwarf_number: u32) -> RegisterId {
    if matches!(arch, Arch::Amdgpu(_)) {
        gpu::from_dwarf(dwarf_number)
    } else {
        RegisterId(dwarf_number)
    }
}

/// Where a frame's registers are now. Those that no callee has touched are in the thread's own.
#[derive(Clone, Default)]
pub(crate) struct Registers {
    moved: BTreeMap<RegisterId, Location>,
    /// While a row is being applied: the registers as they were on entry, as far as that is known.
    on_entry: BTreeMap<RegisterId, Location>,
    /// See [`Unwound::alternatives`].
    alternatives: BTreeMap<RegisterId, Vec<Location>>,
}

impl Registers {
    pub fn location(&self, id: RegisterId) -> Location {
        self.moved.get(&id).cloned().unwrap_or_else(|| Location::register(id))
    }

    pub fn on_entry(&self, id: RegisterId) -> Location {
        self.on_entry.get(&id).cloned().unwrap_or_else(|| self.location(id))
    }

    pub fn alternatives(&self, id: RegisterId) -> &[Location] {
        self.alternatives.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn of_caller(&self, unwound: &Unwound, arch: Arch) -> Self {
        let mut moved = self.moved.clone();
        moved.extend(unwound.saved.iter().cloned());
        moved.extend(unwound.return_address.clone().map(|location| (arch.pc_register(), location)));
        let mut alternatives = self.alternatives.clone();
        alternatives.retain(|id, _| unwound.saved.iter().all(|(saved, _)| saved != id));
        alternatives.extend(unwound.alternatives.iter().cloned());
        Self { moved, on_entry: BTreeMap::new(), alternatives }
    }
}

/// A frame that is to be unwound.
pub(crate) struct Site<'a> {
    pub pc: u64,
    /// Whether `pc` is a return address, rather than where the thread stopped.
    pub after_call: bool,
    pub module: Option<&'a LoadedModule>,
    /// The function around `pc`, not an inlined one.
    pub function: Option<Function>,
    pub registers: &'a Registers,
}

impl Site<'_> {
    /// An address inside the instruction being executed.
    pub fn lookup_pc(&self) -> u64 {
        self.pc.wrapping_sub(self.after_call.into())
    }
}

pub(crate) struct Unwound {
    /// The canonical frame address, which stays the same all through a call. On AMDGPU it is the
    /// bottom of the frame in the wave's private memory.
    pub cfa: Address,
    /// `None` in the outermost frame.
    pub return_address: Option<Location>,
    /// The caller's registers that are not where this frame has them.
    pub saved: Vec<(RegisterId, Location)>,
    /// Other places where lanes of a vector register may be, when it is not known which of its
    /// lanes were saved.
    pub alternatives: Vec<(RegisterId, Vec<Location>)>,
    pub is_signal_frame: bool,
}

impl Unwound {
    pub fn outermost(cfa: Address) -> Self {
        Self {
            cfa,
            return_address: None,
            saved: Vec::new(),
            alternatives: Vec::new(),
            is_signal_frame: false,
        }
    }
}

pub(super) fn unwind(site: &Site, machine: &dyn Machine) -> Result<Unwound> {
    let pc = match machine.arch() {
        Arch::Nvidia(_) => {
            crate::nvidia::real_pc(site.pc, site.after_call, site.function.as_ref(), machine)?
        }
        _ => site.lookup_pc(),
    };
    let row = site.module.map(|loaded| loaded.module.call_frames().row_at(loaded.to_file(pc)));
    match (row.transpose()?.flatten(), machine.arch()) {
        (row, Arch::Nvidia(_)) => crate::nvidia::unwind(row.as_deref(), site, machine),
        (Some(row), _) => apply_row(&row, site, machine),
        (None, Arch::X86_64) => guess_x86_frame(site, machine),
        (None, Arch::Amdgpu(_)) => amdgpu::unwind_without_cfi(site, machine),
    }
}

fn canonical_frame_address(row: &Row, site: &Site, evaluator: &Evaluator) -> Result<Address> {
    let machine = evaluator.machine;
    let arch = evaluator.machine.arch();
    match row.cfa {
        CfaRule::Register { register, offset, space } => {
            let location = site.registers.location(register_id(arch, register));
            let mut base = location.read_number(machine, if arch.is_gpu() { 4 } else { 8 })?;
            let space = if arch.is_gpu() {
                amdgpu::address_space(space.unwrap_or(6))?
            } else {
                AddressSpace::Global
            };
            // Upstream LLVM names the wave's memory even where the register counts the bytes of a
            // lane.
            if space == AddressSpace::PrivateWave && amdgpu::stack_counts_lane_bytes(arch) {
                base *= u64::from(machine.wave_size());
            }
            Ok(Address::new(space, base).plus(offset as u64))
        }
        CfaRule::Expression(ref expression) => evaluator
            .location(expression, None)?
            .address()
            .ok_or_else(|| Error::malformed("a frame is not in memory")),
        CfaRule::Undefined => Err(Error::malformed("a frame has no address")),
    }
}

fn apply_row(row: &Row, site: &Site, machine: &dyn Machine) -> Result<Unwound> {
    let arch = machine.arch();
    let evaluator = Evaluator {
        module: site.module,
        registers: Some(site.registers),
        ..Evaluator::new(machine)
    };
    let cfa = canonical_frame_address(row, site, &evaluator)?;
    // Only GCC keeps a wave's stack in global memory.
    let is_from_gcc = matches!(arch, Arch::Amdgpu(_)) && cfa.space == AddressSpace::Global;
    if is_from_gcc && site.function.as_ref().is_some_and(Function::is_kernel) {
        return Ok(Unwound::outermost(cfa));
    }
    let locate = |evaluator: &Evaluator, id: RegisterId, rule: &Rule| {
        let located = match rule {
            // It computes the return address, and calls that the place where it is.
            Rule::Expression(expression) if is_from_gcc && id == arch.pc_register() => evaluator
                .number(expression, None)
                .map(|value| Location::value(&value.to_le_bytes())),
            Rule::Undefined => Ok(Location::absent(Absence::NotSaved)),
            Rule::SameValue => Ok(site.registers.location(id)),
            Rule::Offset(offset) => Ok(Location::memory(cfa.plus(*offset as u64))),
            Rule::ValueOffset(offset) => {
                Ok(Location::value(&cfa.plus(*offset as u64).offset.to_le_bytes()))
            }
            Rule::Register(other) => Ok(site.registers.location(register_id(arch, *other))),
            Rule::Expression(expression) => {
                evaluator.location(expression, Some(Location::memory(cfa)))
            }
            Rule::ValueExpression(expression) => evaluator
                .number(expression, Some(Location::memory(cfa)))
                .map(|value| Location::value(&value.to_le_bytes())),
        };
        located.unwrap_or_else(|_| Location::absent(Absence::NotSaved))
    };
    let rules = || row.rules.iter().map(|(&number, rule)| (register_id(arch, number), rule));

    // The rules for vector registers depend on which lanes were active on entry.
    let with_exec =
        rules().find(|&(id, _)| arch.is_gpu() && id == gpu::EXEC).map(|(id, rule)| Registers {
            on_entry: [(id, locate(&evaluator, id, rule))].into(),
            ..site.registers.clone()
        });
    let evaluator =
        Evaluator { registers: with_exec.as_ref().or(evaluator.registers), ..evaluator };
    let mut saved: Vec<_> = rules().map(|(id, rule)| (id, locate(&evaluator, id, rule))).collect();
    if is_from_gcc {
        let halves = [cfa.offset as u32, (cfa.offset >> 32) as u32];
        let stack_pointer = [16, 17].map(gpu::sgpr).into_iter().zip(halves);
        saved.extend(stack_pointer.map(|(id, half)| (id, Location::value(&half.to_le_bytes()))));
    } else if let Some((id, value)) = caller_stack_pointer(cfa, machine)
        .filter(|(id, _)| saved.iter().all(|(other, _)| other != id))
    {
        saved.push((id, Location::value(&value.to_le_bytes())));
    }

    let return_id = register_id(arch, row.return_register);
    let return_address = match row.rules.get(&row.return_register) {
        Some(Rule::Undefined) => None,
        Some(_) => {
            saved.iter().find(|(id, _)| *id == return_id).map(|(_, location)| location.clone())
        }
        None => (return_id != arch.pc_register()).then(|| site.registers.location(return_id)),
    };
    Ok(Unwound {
        cfa,
        return_address,
        saved,
        alternatives: Vec::new(),
        is_signal_frame: row.is_signal_frame,
    })
}

/// The caller's stack pointer is the frame address, unless a rule says otherwise.
fn caller_stack_pointer(cfa: Address, machine: &dyn Machine) -> Option<(RegisterId, u64)> {
    match machine.arch() {
        Arch::X86_64 => Some((x86::RSP, cfa.offset)),
        arch if amdgpu::stack_counts_lane_bytes(arch) => {
            Some((gpu::sgpr(32), cfa.offset / u64::from(machine.wave_size().max(1))))
        }
        Arch::Amdgpu(_) => Some((gpu::sgpr(32), cfa.offset)),
        Arch::Nvidia(_) => None,
    }
}

/// With no rules: the return address is on top of the stack at a function's entry and after a call
/// to nowhere, and otherwise the frame pointer is all there is to go by.
fn guess_x86_frame(site: &Site, machine: &dyn Machine) -> Result<Unwound> {
    const PUSH_RBP: u8 = 0x55;
    const RETURN: u8 = 0xc3;
    let byte_at = |address: u64| {
        Location::memory(Address::global(address)).read_number(machine, 1).ok().map(|b| b as u8)
    };
    let register = |id| site.registers.location(id).read_number(machine, 8);
    let entry = site.function.as_ref().map(Function::entry);
    let has_frame_setup =
        site.function.as_ref().is_some_and(|function| function.after_prologue() > function.entry());
    let (cfa, pushed_rbp) = match byte_at(site.pc) {
        None | Some(RETURN) if !site.after_call => (register(x86::RSP)?.wrapping_add(8), false),
        _ if entry.is_some_and(|entry| {
            site.pc.wrapping_sub(entry) == 1 && byte_at(entry) == Some(PUSH_RBP)
        }) =>
        {
            (register(x86::RSP)?.wrapping_add(16), true)
        }
        _ if entry == Some(site.pc) || entry.is_some() && !has_frame_setup && !site.after_call => {
            (register(x86::RSP)?.wrapping_add(8), false)
        }
        _ => match register(x86::RBP)? {
            0 => return Ok(Unwound::outermost(Address::global(register(x86::RSP)?))),
            rbp => (rbp.wrapping_add(16), true),
        },
    };
    let below = |bytes| Location::memory(Address::global(cfa.wrapping_sub(bytes)));
    let mut saved = vec![(x86::RSP, Location::value(&cfa.to_le_bytes()))];
    saved.extend(pushed_rbp.then(|| (x86::RBP, below(16))));
    Ok(Unwound {
        cfa: Address::global(cfa),
        return_address: Some(below(8)),
        saved,
        alternatives: Vec::new(),
        is_signal_frame: false,
    })
}
