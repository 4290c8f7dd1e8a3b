//! Instructions, in the architecture of the code that holds them.

use crate::{Error, Result, Session};
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use wb_arch::{Code, Decoded, Disassembler, LONGEST_INSTRUCTION};
use wb_engine::{Engine, Selection};
use wb_target::{Arch, Machine};

/// How many bytes are decoded to find the instruction before another.
const FARTHEST_BACK: u64 = 1 << 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instruction {
    pub bytes: Vec<u8>,
    pub text: String,
    /// The name of the address that the text ends with.
    pub label: Option<CodeLabel>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CodeLabel {
    pub name: String,
    pub offset: u64,
}

/// The built-in disassembler, as a script has it for one instruction.
pub struct Decoder {
    pub arch: Arch,
    pub address: u64,
    selection: Selection,
    disassembler: Disassembler,
}

impl Decoder {
    /// The instruction, if it begins with these bytes and needs no more.
    pub fn decode(&self, engine: &Engine, start: &[u8]) -> Result<Option<Decoded>> {
        with_code(engine, self.selection, self.address, |code| {
            let real = code.bytes_at(self.address)?;
            let mut bytes = [start, real.get(start.len()..).unwrap_or_default()].concat();
            bytes.resize(LONGEST_INSTRUCTION, 0);
            let decoded = wb_arch::architecture(code.arch)
                .disassemble(code, self.address, &bytes, &self.disassembler)
                .map_err(Error::new)?;
            let may_become_legal =
                decoded.is_illegal && !real.starts_with(start) && start.len() < bytes.len();
            Ok((decoded.length <= start.len() && !may_become_legal).then_some(decoded))
        })
    }
}

/// Lends the code at an address. Where no module holds that, it is in the thread's architecture.
pub(crate) fn with_code<T>(
    engine: &Engine,
    selection: Selection,
    address: u64,
    look: impl FnOnce(&Code) -> Result<T>,
) -> Result<T> {
    let view = engine.view(selection)?;
    let program = &view.inferior.program;
    look(&Code {
        arch: program.module_at(address).map_or(view.arch(), |loaded| loaded.module.arch()),
        machine: &view,
        section_at: &|at| program.section_at(at).map(|(_, section)| section.range()),
    })
}

impl Session {
    /// Among instructions a name is the linker's, unless `print asm-demangle` is on.
    pub fn code_label(&self, address: u64) -> Option<CodeLabel> {
        if !self.engine.values.options.demangle_code
            && let Some(symbol) = self.program().symbol_at(address)
            && symbol.linkage_name.starts_with("_Z")
        {
            return Some(CodeLabel { offset: address - symbol.address, name: symbol.linkage_name });
        }
        self.program().describe_address(address).map(|(name, offset)| CodeLabel { name, offset })
    }

    pub fn instruction_at(&self, address: u64) -> Result<Instruction> {
        with_code(&self.engine, self.selection, address, |code| {
            let mut bytes = code.bytes_at(address)?;
            if let Some((length, text)) = self.scripted_instruction(code.arch, address)? {
                if length > bytes.len() {
                    bail!(
                        "A script gave the instruction at {address:#x} {length} bytes: too many."
                    );
                }
                bytes.truncate(length);
                return Ok(Instruction { bytes, text, label: None });
            }
            let decoded = wb_arch::architecture(code.arch)
                .disassemble(code, address, &bytes, &self.disassembler)
                .map_err(Error::new)?;
            bytes.truncate(decoded.length);
            let label = decoded.reference.and_then(|target| self.code_label(target));
            Ok(Instruction { bytes, text: decoded.text, label })
        })
    }

    fn scripted_instruction(&self, arch: Arch, address: u64) -> Result<Option<(usize, String)>> {
        let scripts = self.engine.values.store.extension().filter(|it| it.has_disassemblers());
        let Some(scripts) = scripts else { return Ok(None) };
        let disassembler = self.disassembler.clone();
        let built_in = Rc::new(Decoder { arch, address, selection: self.selection, disassembler });
        Ok(scripts.disassemble(built_in, &self.engine.read_only_evaluation(self.selection))?)
    }

    /// The addresses of up to `count` instructions before one. They can only be told apart going
    /// forwards, so this starts from a function's entry or a line's start, and may give fewer.
    pub fn preceding_instructions(&self, address: u64, count: usize) -> Vec<u64> {
        let program = self.program();
        let mut found = Vec::new();
        while found.len() < count {
            let end = found.first().copied().unwrap_or(address);
            // Padding between functions belongs to neither.
            let start = (1..=LONGEST_INSTRUCTION as u64)
                .filter_map(|back| end.checked_sub(back))
                .find_map(|inside| {
                    program
                        .line_at(inside)
                        .map(|line| line.range.start)
                        .or_else(|| Some(program.symbol_at(inside)?.address))
                });
            let next = |at: &u64| Some(at + self.instruction_at(*at).ok()?.bytes.len() as u64);
            let start = start.filter(|&start| start < end && end - start <= FARTHEST_BACK);
            let earlier: Vec<u64> =
                std::iter::successors(start, next).take_while(|&at| at < end).collect();
            if earlier.is_empty() {
                break;
            }
            found.splice(..0, earlier);
        }
        found.split_off(found.len().saturating_sub(count))
    }
}
