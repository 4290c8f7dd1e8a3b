//! Asks `llvm-mc` what byte strings mean.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use wb_amdgpu_isa::{Arch, WaveSize};

const LLVM_MC: &str = "llvm-mc-22";
/// `s_nop 0x7abc`, which separates the answers.
const SEPARATOR: &str = "[0xbc 0x7a 0x80 0xbf]\n";

/// The first instruction of each byte string, or `None` where LLVM finds it, or one of its
/// operands, invalid.
pub fn disassemble(
    arch: Arch,
    wave_size: WaveSize,
    instructions: &[Vec<u8>],
) -> Vec<Option<String>> {
    let mut input = String::new();
    for bytes in instructions {
        input.push('[');
        bytes.iter().for_each(|byte| write!(input, "{byte:#x} ").unwrap());
        input += "]\n";
        input += SEPARATOR;
    }
    // gfx1012 has all the instructions of its relatives.
    let processor = if arch == Arch::Gfx1010 { "gfx1012" } else { arch.name() };
    let halves = if arch >= Arch::Gfx1100 { ",+real-true16" } else { "" };
    let mut child = Command::new(LLVM_MC)
        .args(["--disassemble", "--triple=amdgcn-amd-amdhsa", &format!("--mcpu={processor}")])
        .arg(format!("--mattr=+wavefrontsize{}{halves}", wave_size.lanes()))
        .env("LLVM_DISABLE_SYMBOLIZATION", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {LLVM_MC}, from the package llvm-22: {error}"));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    if output.status.code().is_none() {
        // Some malformed instructions crash it.
        if instructions.len() == 1 {
            return vec![None];
        }
        let halves = instructions.chunks(instructions.len().div_ceil(2));
        return halves.flat_map(|half| disassemble(arch, wave_size, half)).collect();
    }
    let text = String::from_utf8(output.stdout).unwrap();
    let first_line = |answer: &str| {
        let line = answer
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty() && !line.starts_with('.'))?;
        (!line.contains("/*") && !line.contains(';')).then(|| line.to_string())
    };
    let answers: Vec<_> =
        text.split("s_nop 0x7abc").take(instructions.len()).map(first_line).collect();
    assert_eq!(answers.len(), instructions.len(), "{LLVM_MC} lost a separator");
    answers
}
