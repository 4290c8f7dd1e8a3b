//! Preparing a copy of an instruction, so that a thread can pass a breakpoint that stays in place
//! for the others.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpKind, Register,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Displaced {
    /// As long as the original.
    pub bytes: Vec<u8>,
    /// The register (by its number in the encoding: rax, rcx, rdx, rbx...) that stands in for
    /// `%rip`. It must hold the address after the original while the copy runs.
    pub rip_substitute: Option<usize>,
    /// The pc afterwards is relative to the copy, and has to be moved back.
    pub relative_pc: bool,
    /// The return address that it pushes has to be moved back.
    pub is_call: bool,
    /// It enters the kernel, and may stay there.
    pub is_syscall: bool,
    /// A step executes one round of it.
    pub repeats: bool,
}

/// `None` if the bytes are no instruction.
pub fn displace(bytes: &[u8]) -> Option<Displaced> {
    let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
    let instruction = decoder.decode();
    if instruction.is_invalid() {
        return None;
    }
    let mut copy = bytes[..instruction.len()].to_vec();
    let mut rip_substitute = None;
    if instruction.memory_base() == Register::RIP {
        let modrm = decoder.get_constant_offsets(&instruction).displacement_offset() - 1;
        let mut factory = InstructionInfoFactory::new();
        let used = factory.info(&instruction).used_registers();
        // A prefix may move the choice to r8-r15, so decode each candidate to see which register it
        // names.
        let base = [6, 7, 3, 1, 2].into_iter().find_map(|field| {
            copy[modrm] = copy[modrm] & 0b0011_1000 | 0b1000_0000 | field;
            let base = Decoder::new(64, &copy, DecoderOptions::NONE).decode().memory_base();
            used.iter().all(|other| other.register().full_register() != base).then_some(base)
        })?;
        rip_substitute = Some(base.number());
    }
    let is_syscall = instruction.mnemonic() == Mnemonic::Syscall
        || instruction.mnemonic() == Mnemonic::Int && instruction.immediate8() == 0x80;
    let flow = instruction.flow_control();
    Some(Displaced {
        bytes: copy,
        rip_substitute,
        relative_pc: !matches!(
            flow,
            FlowControl::IndirectBranch | FlowControl::IndirectCall | FlowControl::Return
        ),
        is_call: flow == FlowControl::IndirectCall
            || flow == FlowControl::Call && instruction.op0_kind() == OpKind::NearBranch64,
        is_syscall,
        repeats: instruction.is_string_instruction()
            && (instruction.has_rep_prefix() || instruction.has_repne_prefix()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rip_gives_way_to_a_register_that_the_instruction_leaves_alone() {
        // lea 0x10(%rip),%rsi becomes lea 0x10(%rdi),%rsi
        let displaced = displace(&[0x48, 0x8d, 0x35, 0x10, 0, 0, 0]).unwrap();
        assert_eq!(displaced.bytes, [0x48, 0x8d, 0xb7, 0x10, 0, 0, 0]);
        assert_eq!(displaced.rip_substitute, Some(7));
    }

    #[test]
    fn an_indirect_call_lands_at_an_absolute_address() {
        let displaced = displace(&[0xff, 0xd0]).unwrap();
        assert!(displaced.is_call && !displaced.relative_pc);
    }
}
