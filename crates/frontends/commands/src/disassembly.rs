//! Instructions as text, for the host and for GPUs.

use crate::settings::Field;
use crate::style::Style;
use crate::support::{AUTO_ON_OFF, auto_index, auto_value};
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::ops::Range;
use wb_session::{CodeLabel, Instruction};
use wb_symbols::{Function, Program, SourcePosition};

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table
        .add(
            "disassemble",
            disassemble,
            "Show the instructions of a function, or of a range.\nUsage: disassemble [/s] [/r] \
             [ADDRESS | START,END | START,+LENGTH]\n/s (or /m) puts in the source lines, /r (or \
             /b) the bytes.",
        )
        .complete(Complete::Location);
    table.setting(
        "disassemble-next-line",
        Field::Choice {
            words: AUTO_ON_OFF,
            get: |it| auto_index(it.options.disassemble_next_line),
            set: |it, index| {
                it.options.disassemble_next_line = auto_value(index);
                Ok(())
            },
        },
        "Debugger's willingness to use disassemble-next-line is {}.",
        "whether a stop shows the instructions of its line; auto means only where there is no \
         source.",
    );
}

fn label_text(label: Option<&CodeLabel>) -> String {
    match label {
        Some(CodeLabel { name, offset: 0 }) => format!(" <{}>", Style::Function.of(name)),
        Some(CodeLabel { name, offset }) => format!(" <{}+{offset}>", Style::Function.of(name)),
        None => String::new(),
    }
}

/// ` <name+offset>`, or nothing where there is no symbol.
pub fn symbolic(program: &Program, address: u64) -> String {
    label_text(
        program.describe_address(address).map(|(name, offset)| CodeLabel { name, offset }).as_ref(),
    )
}

pub fn instruction_text(instruction: &Instruction) -> String {
    instruction.text.clone() + &label_text(instruction.label.as_ref())
}

impl Debugger {
    /// `=> ` at the selected frame's pc, and otherwise blanks.
    fn pc_marker(&self, address: u64) -> &'static str {
        if self
            .session
            .engine()
            .frame(self.session.selection())
            .is_ok_and(|frame| frame.pc() == address)
        {
            "=> "
        } else {
            "   "
        }
    }

    /// A line for `x/i`, and the instruction's length.
    pub fn instruction_line(&self, address: u64) -> Result<(String, u64)> {
        let instruction = self.session.instruction_at(address)?;
        let bytes = &instruction.bytes;
        let text = instruction_text(&instruction);
        let shown = Style::Address.of(format!("{address:#x}"));
        Ok((
            format!(
                "{}{shown}{}:\t{text}",
                self.pc_marker(address),
                label_text(self.session.code_label(address).as_ref())
            ),
            bytes.len() as u64,
        ))
    }

    pub fn show_next_instructions(&self) -> Result {
        let frame = self.session.engine().frame(self.session.selection())?;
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
        let mut address = range.start;
        let mut shown = None::<SourcePosition>;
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
            let label = function.map_or_else(
                || label_text(self.session.code_label(address).as_ref()),
                |it| format!(" <{:+}>", address.wrapping_sub(it.entry()) as i64),
            );
            let shown = Style::Address.of(format!("{address:#018x}"));
            // An error then says which instruction it is about.
            out!(self, "{}{shown}{label}:\t", self.pc_marker(address));
            let instruction = self.session.instruction_at(address)?;
            let bytes = &instruction.bytes;
            let hex: Vec<String> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let raw = if modifiers.contains(['r', 'b']) {
                format!("{:20}\t", hex.join(" "))
            } else {
                String::new()
            };
            say!(self, "{raw}{}", instruction_text(&instruction));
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
    if let Some((start, end)) = comma.map(|at| (&text[..at], text[at + 1..].trim()))
        && !text.starts_with('\'')
    {
        let start = debugger.session.evaluate_address(start)?;
        let end = match end.strip_prefix('+') {
            Some(length) => start.wrapping_add(debugger.session.evaluate_address(length)?),
            None => debugger.session.evaluate_address(end)?,
        };
        say!(debugger, "Dump of assembler code from {start:#x} to {end:#x}:");
        debugger.show_instructions(start..end, None, modifiers)?;
    } else {
        let address = if text.is_empty() {
            debugger.session.selected_frame("No frame selected.")?.lookup_pc()
        } else {
            debugger.session.evaluate_address(text)?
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
