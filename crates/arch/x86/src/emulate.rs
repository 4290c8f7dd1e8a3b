//! The moves that lines and functions usually start with, worked out here so that passing a
//! breakpoint on one takes no second stop. None of them changes the flags or writes to memory.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effect {
    pub length: usize,
    /// A register, by its number in the encoding, and its new value.
    pub assignment: Option<(usize, u64)>,
}

fn truncated(value: u64, size: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * size)
}

fn address(instruction: &Instruction, registers: &[u64; 16]) -> Option<u64> {
    instruction.virtual_address(1, 0, |register, _, _| match register {
        _ if register.is_gpr64() => Some(registers[register.number()]),
        Register::DS | Register::SS => Some(0),
        _ => None,
    })
}

/// `registers` are in the encoding's order. `None` if the instruction has to be executed, as when
/// `load` fails.
pub fn emulate(
    bytes: &[u8],
    pc: u64,
    registers: &[u64; 16],
    load: impl FnOnce(u64, usize) -> Option<u64>,
) -> Option<Effect> {
    let instruction = Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE).decode();
    let length = instruction.len();
    let target = instruction.op0_register();
    let value = match (instruction.mnemonic(), instruction.op1_kind()) {
        (Mnemonic::Endbr64 | Mnemonic::Nop, _) => return Some(Effect { length, assignment: None }),
        _ if instruction.op0_kind() != OpKind::Register
            || !(target.is_gpr32() || target.is_gpr64()) =>
        {
            return None;
        }
        (Mnemonic::Lea, _) => address(&instruction, registers)?,
        (Mnemonic::Mov, OpKind::Memory) => load(address(&instruction, registers)?, target.size())?,
        (Mnemonic::Mov, OpKind::Register) if instruction.op1_register().is_gpr() => {
            registers[instruction.op1_register().number()]
        }
        (Mnemonic::Mov, _) => instruction.try_immediate(1).ok()?,
        _ => return None,
    };
    Some(Effect { length, assignment: Some((target.number(), truncated(value, target.size()))) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assignment(bytes: &[u8]) -> Option<(usize, u64)> {
        let registers = std::array::from_fn(|number| 0xa_0000_0000 + 0x100 * number as u64);
        emulate(bytes, 0x1000, &registers, |address, _| Some(address))?.assignment
    }

    #[test]
    fn moves_have_the_processors_results() {
        assert_eq!(
            assignment(&[0x89, 0xf8]),
            Some((0, 0x700)),
            "mov %edi,%eax clears the upper half"
        );
        assert_eq!(
            assignment(&[0x48, 0x8b, 0x55, 0xf8]),
            Some((2, 0xa_0000_04f8)),
            "mov -0x8(%rbp),%rdx"
        );
        assert_eq!(
            assignment(&[0x4c, 0x8d, 0x05, 0x10, 0, 0, 0]),
            Some((8, 0x1017)),
            "lea 0x10(%rip),%r8"
        );
        assert_eq!(
            assignment(&[0x48, 0xc7, 0xc1, 0xff, 0xff, 0xff, 0xff]),
            Some((1, u64::MAX)),
            "mov $-1,%rcx"
        );
    }

    #[test]
    fn the_rest_is_left_to_the_processor() {
        for bytes in [
            &[0x89, 0x45, 0xfc][..],
            &[0x64, 0x48, 0x8b, 0x04, 0x25, 0x28, 0, 0, 0],
            &[0x88, 0xd8],
            &[0x01, 0xd8],
        ] {
            assert_eq!(assignment(bytes), None, "{bytes:x?}");
        }
    }
}
