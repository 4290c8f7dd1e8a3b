//! What the host's code needs beyond standard DWARF.

use wb_target::{Address, AddressSpace, Arch, Condition, Machine, RegisterId, RegisterInfo, x86};

use crate::dwarf::Die;
use crate::elf::Elf;
use crate::frame::cfi::{CfaRule, Row};
use crate::frame::{Site, Unwound, apply_row, canonical_frame_address};
use crate::processor::Processor;
use crate::{Function, LoadedModule, Location, Result};

pub(crate) struct X86;

impl Processor for X86 {
    fn prepare(&self, file: &mut Elf) -> Arch {
        if file.kind == object::elf::ET_REL {
            crate::elf::object_file::link(file);
        }
        Arch::X86_64
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        x86::registers()
    }

    fn unwind(&self, site: &Site, machine: &dyn Machine) -> Result<Unwound> {
        let Some(row) = site.row_at(site.lookup_pc())? else { return guess_frame(site, machine) };
        Ok(apply_row(&row, canonical_frame_address(&row, site, machine)?, site, machine))
    }

    fn end_of_padding(&self, module: &LoadedModule, address: u64) -> Option<u64> {
        let bytes = module.module.bytes_from(module.to_file(address))?;
        let opcode = bytes.iter().position(|byte| !matches!(byte, 0x66 | 0x2e))?;
        matches!(bytes[opcode..], [0x90, ..] | [0x0f, 0x1f, ..]).then_some(())?;
        let row = module.row_at(address)?.range;
        (row.start < address && row.end % 16 == 0).then_some(row.end)
    }

    fn caller_stack_pointer(&self, cfa: Address, _: &dyn Machine) -> Option<(RegisterId, u64)> {
        Some((x86::RSP, cfa.offset))
    }

    fn is_scratch_register(&self, register: RegisterId) -> bool {
        !matches!(register, x86::RBX | x86::RBP | x86::RSP | x86::RIP | RegisterId(12..=15))
    }

    fn frame_pointer(&self) -> Option<(RegisterId, usize)> {
        Some((x86::RBP, 8))
    }

    fn frame_pointer_in_body(&self, cfa: u64, current: u64, _: &dyn Machine) -> Option<u64> {
        let own = cfa.wrapping_sub(16);
        (current != own).then_some(own)
    }

    fn has_callers_frame_pointer(&self, module: &LoadedModule, pc: u64, is_base: bool) -> bool {
        let by_stack = |row: &Row| match row.cfa {
            CfaRule::Register { register, .. } => register == x86::RSP.0,
            _ => false,
        };
        let row = || module.module.call_frames().row_at(module.to_file(pc)).ok().flatten();
        is_base && row().is_none_or(|row| by_stack(&row))
    }

    /// `push %rbp; mov %rsp,%rbp`.
    fn frame_setup_length(&self, _: &Function, code: &[u8]) -> u64 {
        const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
        let skipped = if code.starts_with(END_BRANCH) { END_BRANCH.len() } else { 0 };
        match code[skipped..] {
            [0x55, 0x48, 0x89, 0xe5, ..] | [0x55, 0x48, 0x8b, 0xec, ..] => skipped as u64 + 4,
            _ => 0,
        }
    }

    fn pointer_space(&self, _: &Die) -> AddressSpace {
        AddressSpace::Global
    }

    fn register_in_condition(&self, register: RegisterId) -> Option<Condition> {
        (register.0 <= x86::xmm(15).0).then_some(Condition::Register(register))
    }
}

/// With no rules: the return address is on top of the stack at a function's entry and after a call
/// to nowhere, and otherwise the frame pointer is all there is to go by.
fn guess_frame(site: &Site, machine: &dyn Machine) -> Result<Unwound> {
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
