//! Text in the manner of GNU objdump, which is what GDB's users and their scripts know.

use iced_x86::{
    Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, IntelFormatter,
    MemorySizeOptions, Mnemonic, OpKind, Register,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disassembled {
    pub length: usize,
    pub text: String,
    /// Where a direct branch goes. The text ends with this address, so that a symbol can follow it.
    pub branch_target: Option<u64>,
    /// What a `%rip`-relative operand refers to.
    pub data_address: Option<u64>,
    pub is_illegal: bool,
}

pub fn disassemble(bytes: &[u8], address: u64, syntax: Syntax) -> Disassembled {
    let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    if instruction.is_invalid() {
        return Disassembled {
            length: 1,
            text: "(bad)".into(),
            branch_target: None,
            data_address: None,
            is_illegal: true,
        };
    }
    let mut formatter: Box<dyn Formatter> = match syntax {
        Syntax::Att => Box::new(GasFormatter::new()),
        Syntax::Intel => Box::new(IntelFormatter::new()),
    };
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    options.set_always_show_scale(instruction.memory_index() != Register::None);
    options.set_show_zero_displacements(true);
    options.set_first_operand_char_index(7);
    if syntax == Syntax::Intel {
        options.set_uppercase_keywords(true);
        options.set_memory_size_options(MemorySizeOptions::Always);
    }
    let mut text = String::new();
    formatter.format(&instruction, &mut text);
    if syntax == Syntax::Att {
        text = without_default_suffix(&instruction, text);
    }
    Disassembled {
        is_illegal: false,
        length: instruction.len(),
        text,
        branch_target: (instruction.op0_kind() == OpKind::NearBranch64)
            .then(|| instruction.near_branch_target()),
        data_address: (instruction.memory_base() == Register::RIP)
            .then(|| instruction.ip_rel_memory_address()),
    }
}

/// objdump writes no `q` on instructions that can only be 64 bits wide.
fn without_default_suffix(instruction: &Instruction, text: String) -> String {
    let name = match instruction.mnemonic() {
        Mnemonic::Call => "call",
        Mnemonic::Jmp => "jmp",
        Mnemonic::Push => "push",
        Mnemonic::Pop => "pop",
        _ => return text,
    };
    text.replacen(&format!("{name}q"), &format!("{name} "), 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_like_objdump() {
        let text = |bytes: &[u8], syntax| disassemble(bytes, 0x1000, syntax).text;
        assert_eq!(text(&[0x48, 0x89, 0xe5], Syntax::Att), "mov    %rsp,%rbp");
        assert_eq!(text(&[0xff, 0x50, 0x08], Syntax::Att), "call   *0x8(%rax)");
        assert_eq!(text(&[0xe8, 0x0b, 0, 0, 0], Syntax::Att), "call   0x1010");
        assert_eq!(text(&[0x8b, 0x45, 0xfc], Syntax::Intel), "mov    eax,DWORD PTR [rbp-0x4]");
        assert_eq!(text(&[0x8b, 0x05, 0x10, 0, 0, 0], Syntax::Att), "mov    0x10(%rip),%eax");
        assert_eq!(text(&[0x8b, 0x04, 0x08], Syntax::Att), "mov    (%rax,%rcx,1),%eax");
        assert_eq!(text(&[0x06], Syntax::Att), "(bad)");
    }
}
