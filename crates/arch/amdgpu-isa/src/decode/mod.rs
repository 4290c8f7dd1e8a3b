//! Turns bytes into an [`Instruction`].

mod alu;
mod image;
mod memory;

use crate::format::{Field, Format, VOPD_FIRST};
use crate::table::{self, Opcode};
use crate::{
    Arch, Encoding, Generation, InlineFloat, Instruction, Modifiers, Operand, Special, Value,
    WaveSize, scalar,
};

/// No instruction is longer than this many bytes.
pub const MAX_INSTRUCTION_SIZE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the instruction is cut short")]
    Truncated,
    /// Holds the first dword.
    #[error("illegal instruction {0:#010x}")]
    Illegal(u32),
}

/// Decodes the instruction at the start of `bytes`. The wave size sets the width of lane masks.
pub fn decode(arch: Arch, wave_size: WaveSize, bytes: &[u8]) -> Result<Instruction, DecodeError> {
    let mut padded = [0; 16];
    let known = bytes.len().min(padded.len());
    padded[..known].copy_from_slice(&bytes[..known]);
    let bits = u128::from_le_bytes(padded);
    let instruction = decode_bits(arch, wave_size, bits);
    if bytes.len() < instruction.as_ref().map_or(4, |instruction| instruction.size.into()) {
        return Err(DecodeError::Truncated);
    }
    instruction.ok_or(DecodeError::Illegal(bits as u32))
}

fn decode_bits(arch: Arch, wave_size: WaveSize, bits: u128) -> Option<Instruction> {
    let format = Format::of(arch.generation(), bits as u32)?;
    if format.encoding != Encoding::Vopd {
        return Decoder::new(arch, wave_size, format, bits)?.finish();
    }
    let mut first = Decoder::new(arch, wave_size, &VOPD_FIRST, bits)?.finish()?;
    let mut second = Decoder::new(arch, wave_size, format, bits)?.finish()?;
    // The two results go to registers of opposite parity, so the second's low bit is not stored.
    let parity = !VOPD_FIRST.get(bits, Field::Vdst) & 1;
    second.operands[0].value = Value::Vector((format.get(bits, Field::Vdst) << 1 | parity) as u8);
    first.size = first.size.max(second.size);
    first.dual = Some(Box::new(second));
    Some(first)
}

struct Decoder {
    arch: Arch,
    wave_size: WaveSize,
    format: &'static Format,
    opcode: &'static Opcode,
    bits: u128,
    /// Whether a literal or an extension word follows.
    extended: bool,
    operands: Vec<Operand>,
    modifiers: Modifiers,
}

impl Decoder {
    fn new(
        arch: Arch,
        wave_size: WaveSize,
        format: &'static Format,
        bits: u128,
    ) -> Option<Decoder> {
        let opcode = table::opcodes(arch).get(&(format.encoding, format.opcode(bits)))?;
        let operands = Vec::with_capacity(5);
        Some(Decoder {
            arch,
            wave_size,
            format,
            opcode,
            bits,
            extended: false,
            operands,
            modifiers: Modifiers::default(),
        })
    }

    fn finish(mut self) -> Option<Instruction> {
        match self.format.encoding {
            Encoding::Smem => self.scalar_memory()?,
            Encoding::Ds => self.local_memory(),
            Encoding::Flat | Encoding::Global | Encoding::Scratch => self.flat_memory()?,
            Encoding::Mubuf | Encoding::Mtbuf => self.buffer_memory()?,
            Encoding::Image | Encoding::Sample => self.image()?,
            encoding if encoding.is_graphics() => {}
            _ => self.alu()?,
        }
        if !self.operands.iter().all(fits_its_file) {
            return None;
        }
        let dwords =
            self.format.dwords + u8::from(self.extended) + self.get(Field::ExtraDwords) as u8;
        Some(Instruction {
            arch: self.arch,
            name: self.opcode.name,
            encoding: self.format.encoding,
            size: dwords * 4,
            operands: self.operands,
            modifiers: self.modifiers,
            dual: None,
            suffix: self.opcode.suffix,
            prints_op_sel: self.opcode.takes_op_sel,
        })
    }

    fn get(&self, field: Field) -> u32 {
        self.format.get(self.bits, field)
    }

    fn flag(&self, field: Field) -> bool {
        self.get(field) != 0
    }

    /// Takes the dword after the instruction.
    fn extension(&mut self) -> u32 {
        self.extended = true;
        (self.bits >> (32 * self.format.dwords)) as u32
    }

    /// What an operand code of up to nine bits stands for.
    fn source(&mut self, code: u32) -> Option<Value> {
        let swapped = self.arch.generation() >= Generation::Gfx11;
        Some(match code {
            124 if swapped => Value::Scalar(scalar::NULL),
            125 if swapped => Value::Scalar(scalar::M0),
            0..=127 => Value::Scalar(code as u8),
            128..=192 => Value::Integer((code - 128) as i8),
            193..=208 => Value::Integer(-((code - 192) as i8)),
            235 => Value::Special(Special::SharedBase),
            236 => Value::Special(Special::SharedLimit),
            237 => Value::Special(Special::PrivateBase),
            238 => Value::Special(Special::PrivateLimit),
            239 => Value::Special(Special::PopsExitingWaveId),
            240..=248 => Value::Float(InlineFloat((code - 240) as u8)),
            251 => Value::Special(Special::VccIsZero),
            252 => Value::Special(Special::ExecIsZero),
            253 => Value::Special(Special::Scc),
            254 => Value::Special(Special::LdsDirect),
            255 => Value::Literal(self.extension()),
            256.. => Value::Vector(code as u8),
            _ => return None,
        })
    }
}

fn fits_its_file(operand: &Operand) -> bool {
    let end = |first: u8| usize::from(first) + usize::from(operand.dwords);
    match operand.value {
        Value::Scalar(scalar::NULL) => true,
        Value::Scalar(first) => end(first) <= 128,
        Value::Vector(first) | Value::Accumulation(first) => end(first) <= 256,
        _ => true,
    }
}
