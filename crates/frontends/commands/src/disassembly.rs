//! Instructions as text, for x86-64 and GPUs.

use crate::settings::Field;
use crate::style::Style;
use crate::support::{AUTO_ON_OFF, auto_index, auto_value};
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::ops::Range;
use wb_amdgpu_isa::{ControlFlow, WaveSize};
use wb_sass::Flow;
use wb_symbols::{Function, Program, SourcePosition};
use wb_target::{Address, Arch, Machine, TargetError};

/// Longer than any instruction of either architecture.
const LONGEST: usize = 32;
/// How many bytes are decoded to find the instruction before another.
const FARTHEST_BACK: u64 = 1 << 16;

pub struct Instruction {
    pub bytes: Vec<u8>,
    pub text: String,
}

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table
        .add(
            "disassemble",
            disassemble,
            "Show the instructions of a function, or of a range.\n\
             Usage: disassemble [/s] [/r] [ADDRESS | START,END | START,+LENGTH]\n\
             /s (or /m) puts in the source lines, /r (or /b) the bytes.",
        )
        .complete(Complete::Location);
    table.setting(
        "disassemble-next-line",
        Field::Choice {
            words: AUTO_ON_OFF,
            get: |it| auto_index(it.options.disassemble_next_line),
            set: |it, index| Ok(it.options.disassemble_next_line = auto_value(index)),
        },
        "Debugger's willingness to use disassemble-next-line is {}.",
        "whether a stop shows the instructions of its line; auto means only where there is no source.",
    );
    table.setting(
        "disassembly-flavor",
        Field::Choice {
            words: &["att", "intel"],
            get: |it| it.options.intel_syntax.into(),
            set: |it, index| Ok(it.options.intel_syntax = index == 1),
        },
        "The disassembly flavor is \"{}\".",
        "the syntax of x86 instructions: att or intel.",
    );
}

/// ` <name+offset>`, or nothing where there is no symbol.
pub fn symbolic(program: &Program, address: u64) -> String {
    match program.describe_address(address) {
        Some((name, 0)) => format!(" <{}>", Style::Function.of(name)),
        Some((name, offset)) => format!(" <{}+{offset}>", Style::Function.of(name)),
        None => String::new(),
    }
}

impl Debugger {
    /// Among instructions a name is the linker's, unless `print asm-demangle` is on.
    fn code_label(&self, address: u64) -> String {
        let mangled = self.program().symbol_at(address).filter(|it| {
            !self.engine.values.options.demangle_code && it.linkage_name.starts_with("_Z")
        });
        match mangled
            .map(|symbol| (Style::Function.of(symbol.linkage_name), address - symbol.address))
        {
            Some((name, 0)) => format!(" <{name}>"),
            Some((name, offset)) => format!(" <{name}+{offset}>"),
            None => symbolic(self.program(), address),
        }
    }

    /// In the architecture of the code that holds the address, or else of the selected thread.
    pub fn instruction_at(&self, address: u64) -> Result<Instruction> {
        let view = self.engine.view(self.scope)?;
        let mut bytes = [0; LONGEST];
        let available = match view.read_memory(Address::global(address), &mut bytes) {
            Ok(()) => LONGEST,
            Err(TargetError::Memory(end)) if end.offset > address => {
                let count = (end.offset - address).min(LONGEST as u64) as usize;
                view.read_memory(Address::global(address), &mut bytes[..count]).map(|()| count)?
            }
            Err(error) => return Err(error.into()),
        };
        let (bytes, program) = (&bytes[..available], self.program());
        let (length, text) =
            match program.module_at(address).map_or(view.arch(), |loaded| loaded.module.arch()) {
                Arch::X86_64 => {
                    let syntax = if self.options.intel_syntax {
                        wb_x86::Syntax::Intel
                    } else {
                        wb_x86::Syntax::Att
                    };
                    let decoded = wb_x86::disassemble(bytes, address, syntax);
                    let target = decoded.branch_target.map(|target| self.code_label(target));
                    let data = decoded
                        .data_address
                        .map(|data| format!("        # {data:#x}{}", self.code_label(data)));
                    (decoded.length, decoded.text + &target.or(data).unwrap_or_default())
                }
                Arch::Amdgpu(gfx) => {
                    let arch = wb_amdgpu_isa::Arch::from_name(&format!("gfx{gfx:x}"))
                        .ok_or_else(|| error!("Cannot disassemble code for gfx{gfx:x}."))?;
                    let wave_size = match view.wave_size() {
                        32 => WaveSize::Wave32,
                        64 => WaveSize::Wave64,
                        _ => arch.default_wave_size(),
                    };
                    match wb_amdgpu_isa::decode(arch, wave_size, bytes) {
                        Ok(decoded) => {
                            let note = match decoded.control_flow(address) {
                                ControlFlow::Jump { target }
                                | ControlFlow::ConditionalJump { target }
                                | ControlFlow::Call { target, .. } => {
                                    format!("  # {target:#x}{}", self.code_label(target))
                                }
                                _ => String::new(),
                            };
                            (decoded.size.into(), format!("{decoded}{note}"))
                        }
                        Err(_) => (4.min(available), "<illegal instruction>".into()),
                    }
                }
                Arch::Nvidia(sm) => (
                    available.min(wb_sass::SIZE as usize),
                    self.cuda_instruction(sm, address, bytes)?,
                ),
            };
        Ok(Instruction { bytes: bytes[..length].to_vec(), text })
    }

    /// The addresses of up to `count` instructions before one. They can only be told apart going
    /// forwards, so this starts from a function's entry or a line's start, and may give fewer.
    pub fn preceding_instructions(&self, address: u64, count: usize) -> Vec<u64> {
        let (program, mut found) = (self.program(), Vec::new());
        while found.len() < count {
            let end = found.first().copied().unwrap_or(address);
            // Padding between functions belongs to neither.
            let start =
                (1..=LONGEST as u64).filter_map(|back| end.checked_sub(back)).find_map(|inside| {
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

    /// Starting nvdisasm takes half a second, so it is given the whole function.
    fn cuda_instruction(&self, sm: u16, address: u64, bytes: &[u8]) -> Result<String> {
        let instruction = wb_sass::Instruction::decode(sm, bytes)
            .filter(|_| address.is_multiple_of(wb_sass::SIZE));
        let instruction =
            instruction.ok_or_else(|| error!("No instruction starts at {address:#x}."))?;
        let section = self.program().section_at(address).map(|(_, section)| section.range());
        let range = section.unwrap_or(address..address + wb_sass::SIZE);
        let mut code = vec![0; (range.end - range.start) as usize];
        self.engine.view(self.scope)?.read_memory(Address::global(range.start), &mut code)?;
        let text = self
            .cuda_listings
            .line(sm, code, address - range.start)
            .map_err(|reason| error!("{reason}"))?;
        Ok(match instruction.flow(address) {
            Flow::Jump(target) | Flow::Branch(target) | Flow::Call(Some(target)) => {
                format!("{text}  # {target:#x}{}", self.code_label(target))
            }
            _ => text,
        })
    }

    /// `=> ` at the selected frame's pc, and otherwise blanks.
    fn pc_marker(&self, address: u64) -> &'static str {
        if self.engine.frame(self.scope).is_ok_and(|frame| frame.pc() == address) {
            "=> "
        } else {
            "   "
        }
    }

    /// A line for `x/i`, and the instruction's length.
    pub fn instruction_line(&self, address: u64) -> Result<(String, u64)> {
        let Instruction { bytes, text } = self.instruction_at(address)?;
        let shown = Style::Address.of(format!("{address:#x}"));
        Ok((
            format!("{}{shown}{}:\t{text}", self.pc_marker(address), self.code_label(address)),
            bytes.len() as u64,
        ))
    }

    pub fn show_next_instructions(&self) -> Result {
        let frame = self.engine.frame(self.scope)?;
        match (self.options.disassemble_next_line, frame.line_info()) {
            (Some(true), Some(line)) => self.show_instructions(line.range, None, "r"),
            (Some(true) | None, None) => {
                self.show_instructions(frame.pc()..frame.pc() + 1, None, "r")
            }
            _ => Ok(()),
        }
    }

    fn show_instructions(
        &self,
        range: Range<u64>,
        function: Option<&Function>,
        modifiers: &str,
    ) -> Result {
        let (mut address, mut shown) = (range.start, None::<SourcePosition>);
        while address < range.end {
            self.check_interrupt()?;
            let position = self
                .program()
                .line_at(address)
                .filter(|line| line.line != 0)
                .map(|line| line.position());
            if let Some(position) =
                position.filter(|it| modifiers.contains(['s', 'm']) && shown.as_ref() != Some(it))
            {
                out!(self, "{}", if shown.is_some() { "\n" } else { "" });
                let previous = shown
                    .replace(position.clone())
                    .filter(|previous| previous.file == position.file);
                if previous.is_none() && modifiers.contains('s') {
                    say!(self, "{}:", Style::File.of(position.file.name()));
                }
                say!(self, "{}", self.source_line(&position));
            }
            let Instruction { bytes, text } = self.instruction_at(address)?;
            let label = function.map_or_else(
                || self.code_label(address),
                |it| format!(" <{:+}>", address.wrapping_sub(it.entry()) as i64),
            );
            let hex: Vec<String> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let raw = if modifiers.contains(['r', 'b']) {
                format!("{:20}\t", hex.join(" "))
            } else {
                String::new()
            };
            say!(
                self,
                "{}{}{label}:\t{raw}{text}",
                self.pc_marker(address),
                Style::Address.of(format!("{address:#018x}"))
            );
            address = address.saturating_add(bytes.len() as u64);
        }
        Ok(())
    }
}

fn disassemble(debugger: &mut Debugger, arguments: &str) -> Result {
    let (modifiers, text) =
        arguments.strip_prefix('/').map_or(("", arguments), crate::arguments::next_word);
    if arguments.starts_with('/')
        && (modifiers.is_empty() || modifiers.contains(|c| !"smrb".contains(c)))
    {
        bail!("Invalid disassembly modifier.");
    }
    let mut depth = 0;
    let comma = text.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    if let Some((start, end)) =
        comma.filter(|_| !text.starts_with('\'')).map(|at| (&text[..at], text[at + 1..].trim()))
    {
        let start = debugger.evaluate_address(start)?;
        let end = match end.strip_prefix('+') {
            Some(length) => start.wrapping_add(debugger.evaluate_address(length)?),
            None => debugger.evaluate_address(end)?,
        };
        say!(debugger, "Dump of assembler code from {start:#x} to {end:#x}:");
        debugger.show_instructions(start..end, None, modifiers)?;
    } else {
        let address = if text.is_empty() {
            debugger.selected_frame("No frame selected.")?.lookup_pc()
        } else {
            debugger.evaluate_address(text)?
        };
        let absent = if text.is_empty() {
            "program counter for selected frame"
        } else {
            "specified address"
        };
        let function = debugger
            .program()
            .outer_function_at(address)
            .ok_or_else(|| error!("No function contains {absent}."))?;
        say!(
            debugger,
            "Dump of assembler code for function {}:",
            Style::Function.of(function.signature())
        );
        let ranges = function.ranges();
        for range in &ranges {
            if ranges.len() > 1 {
                say!(debugger, "Address range {:#x} to {:#x}:", range.start, range.end);
            }
            debugger.show_instructions(range.clone(), Some(&function), modifiers)?;
        }
    }
    say!(debugger, "End of assembler dump.");
    Ok(())
}
