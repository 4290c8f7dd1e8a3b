//! x86-64 on Linux.

use crate::{Abi, Architecture, Code, Decoded, Disassembler};
use wb_target::{Address, Arch, Machine, RegisterId, RegisterInfo, TargetResult, x86};

/// A function may use this much below the stack pointer without moving it.
const RED_ZONE: u64 = 128;

pub struct X86;

impl Architecture for X86 {
    fn disassemble(
        &self,
        _: &Code,
        address: u64,
        bytes: &[u8],
        disassembler: &Disassembler,
    ) -> Result<Decoded, String> {
        let decoded = wb_x86::disassemble(bytes, address, disassembler.syntax);
        let mut text = decoded.text;
        if let (None, Some(data)) = (decoded.branch_target, decoded.data_address) {
            text += &format!("        # {data:#x}");
        }
        let reference = decoded.branch_target.or(decoded.data_address);
        Ok(Decoded { length: decoded.length, text, reference, is_illegal: decoded.is_illegal })
    }
}

pub struct SystemV;

impl Abi for SystemV {
    fn arch(&self) -> Arch {
        Arch::X86_64
    }

    fn file_format(&self) -> &'static str {
        "elf64-x86-64"
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        x86::registers()
    }

    fn general_registers(&self) -> Vec<RegisterId> {
        (0..=x86::RIP.0).map(RegisterId).collect()
    }

    fn stack_pointer(&self) -> RegisterId {
        x86::RSP
    }

    fn frame_pointer(&self) -> RegisterId {
        x86::RBP
    }

    fn thread_pointer(&self) -> RegisterId {
        x86::FS_BASE
    }

    fn argument_registers(&self) -> [RegisterId; 6] {
        [x86::RDI, x86::RSI, x86::RDX, x86::RCX, x86::R8, x86::R9]
    }

    fn result_register(&self) -> RegisterId {
        x86::RAX
    }

    fn frame_base(&self, cfa: u64) -> u64 {
        cfa.wrapping_sub(16)
    }

    fn return_address(&self, thread: &dyn Machine) -> TargetResult<u64> {
        thread.read_u64(Address::global(thread.read_register_u64(x86::RSP)?))
    }

    fn call_target(&self, thread: &dyn Machine, return_address: u64) -> Option<u64> {
        let before = thread.read_u64(Address::global(return_address.checked_sub(8)?)).ok()?;
        let named = return_address.wrapping_add_signed(before.cast_signed() >> 32);
        match before.to_le_bytes()[2..4] {
            [_, 0xe8] => Some(named),
            // Through the table of offsets, as with `-fno-plt`.
            [0xff, 0x15] => thread.read_u64(Address::global(named)).ok(),
            _ => None,
        }
    }

    fn long_jump_target(&self, thread: &dyn Machine) -> TargetResult<u64> {
        let word = |register, offset| {
            thread.read_u64(Address::global(thread.read_register_u64(register)?).plus(offset))
        };
        // glibc keeps the pc in the buffer's eighth word, scrambled with a guard from the thread's
        // control block.
        Ok(word(x86::RDI, 56)?.rotate_right(17) ^ word(x86::FS_BASE, 0x30)?)
    }

    fn free_stack(&self, thread: &dyn Machine, room: u64) -> TargetResult<u64> {
        Ok(thread.read_register_u64(x86::RSP)?.wrapping_sub(RED_ZONE + room) & !15)
    }

    fn enter_call(
        &self,
        thread: &dyn Machine,
        entry: u64,
        stack_pointer: u64,
        return_address: u64,
    ) -> TargetResult<()> {
        let top = stack_pointer.wrapping_sub(8);
        thread.write_memory(Address::global(top), &return_address.to_le_bytes())?;
        thread.write_register(x86::RSP, &top.to_le_bytes())?;
        thread.write_register(x86::RIP, &entry.to_le_bytes())
    }
}
