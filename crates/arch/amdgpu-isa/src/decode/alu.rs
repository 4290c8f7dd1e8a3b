//! Operands and modifiers of scalar and vector ALU instructions.

use super::Decoder;
use crate::format::Field;
use crate::table::{RegisterFile, Slot};
use crate::{
    Arch, Dpp, DppControl, Encoding, Generation, Half, Operand, Role, Sdwa, Select, Value,
    WaveSize, scalar,
};

/// Codes of the first source that announce an extension word.
const DPP8: u32 = 0xe9;
const DPP8_FETCH_INACTIVE: u32 = 0xea;
const SDWA: u32 = 0xf9;
const DPP16: u32 = 0xfa;

/// What the encoding says of the three source fields, once any extension word is taken into
/// account.
#[derive(Default)]
struct Sources {
    codes: [u32; 3],
    negate: u32,
    absolute: u32,
    sign_extend: u32,
    /// Where an SDWA comparison puts its result, if not in vcc.
    mask_destination: Option<u32>,
}

fn bits(word: u32, low: u32, width: u32) -> u32 {
    word >> low & ((1 << width) - 1)
}

impl Decoder {
    pub(super) fn alu(&mut self) -> Option<()> {
        let mut sources = Sources::default();
        let second = if self.format.width(Field::Vsrc1) > 0 {
            256 + self.get(Field::Vsrc1)
        } else {
            self.get(Field::Src1)
        };
        sources.codes = [self.get(Field::Src0), second, self.get(Field::Src2)];
        match self.format.encoding {
            Encoding::Vop3 => self.vop3_modifiers(&mut sources),
            Encoding::Vop3p => self.packed_modifiers(&mut sources),
            _ => {}
        }
        self.extension_word(&mut sources)?;

        let mut count = 0;
        for &slot in &self.opcode.slots {
            let mut operand = self.operand(slot, &sources, count)?;
            if let Role::Source(_) = operand.role {
                operand.role = Role::Source(count);
                count += 1;
            }
            self.operands.push(operand);
        }
        Some(())
    }

    fn vop3_modifiers(&mut self, sources: &mut Sources) {
        self.modifiers.clamp = self.flag(Field::Clamp);
        self.modifiers.omod = self.get(Field::Omod) as u8;
        sources.negate = self.get(Field::Neg);
        // A carry's destination takes the place of these two.
        if !self.opcode.slots.contains(&Slot::Mask(Field::Sdst)) {
            sources.absolute = self.get(Field::Abs);
            self.modifiers.op_sel = self.get(Field::OpSel) as u8;
        }
        if self.opcode.name.starts_with("v_bitop3") {
            self.modifiers.neg_lo = std::mem::take(&mut sources.negate) as u8;
            self.modifiers.neg_hi = std::mem::take(&mut sources.absolute) as u8;
        }
    }

    fn is_matrix(&self) -> bool {
        crate::instruction::is_matrix(self.opcode.name)
    }

    fn packed_modifiers(&mut self, sources: &mut Sources) {
        let [neg_hi, op_sel, op_sel_hi, op_sel_hi2, neg] =
            [Field::Abs, Field::OpSel, Field::OpSelHi, Field::OpSelHi2, Field::Neg]
                .map(|field| self.get(field) as u8);
        if self.is_matrix() {
            self.modifiers.cbsz = neg_hi;
            self.modifiers.abid = op_sel | op_sel_hi2 << 3;
            self.modifiers.blgp = neg;
        } else {
            self.modifiers.clamp = self.flag(Field::Clamp);
            self.modifiers.op_sel = op_sel;
            self.modifiers.op_sel_hi = op_sel_hi | op_sel_hi2 << 2;
            if self.opcode.name.contains("_mix") {
                sources.negate = neg.into();
                sources.absolute = neg_hi.into();
            } else {
                self.modifiers.neg_lo = neg;
                self.modifiers.neg_hi = neg_hi;
            }
        }
    }

    fn extension_word(&mut self, sources: &mut Sources) -> Option<()> {
        let generation = self.arch.generation();
        let short =
            matches!(self.format.encoding, Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc);
        let long = matches!(self.format.encoding, Encoding::Vop3 | Encoding::Vop3p)
            && generation >= Generation::Gfx11;
        match sources.codes[0] {
            SDWA if short && generation < Generation::Gfx11 => self.sdwa(sources)?,
            DPP16 if short || long => {
                let word = self.extension();
                sources.codes[0] = 256 + bits(word, 0, 8);
                if short {
                    sources.negate = bits(word, 20, 1) | bits(word, 22, 1) << 1;
                    sources.absolute = bits(word, 21, 1) | bits(word, 23, 1) << 1;
                }
                self.modifiers.dpp = Some(Dpp {
                    control: dpp_control(self.arch, bits(word, 8, 9))?,
                    row_mask: bits(word, 28, 4) as u8,
                    bank_mask: bits(word, 24, 4) as u8,
                    bound_control: bits(word, 19, 1) != 0,
                    fetch_inactive: generation > Generation::Gfx9 && bits(word, 18, 1) != 0,
                });
            }
            code @ (DPP8 | DPP8_FETCH_INACTIVE)
                if (short || long) && generation > Generation::Gfx9 =>
            {
                let word = self.extension();
                sources.codes[0] = 256 + bits(word, 0, 8);
                self.modifiers.dpp = Some(Dpp {
                    control: DppControl::Permute8(word >> 8),
                    row_mask: 0xf,
                    bank_mask: 0xf,
                    bound_control: true,
                    fetch_inactive: code == DPP8_FETCH_INACTIVE,
                });
            }
            _ => {}
        }
        Some(())
    }

    fn sdwa(&mut self, sources: &mut Sources) -> Option<()> {
        let word = self.extension();
        let select = |low: u32| match bits(word, low, 3) as u8 {
            byte @ 0..4 => Some(Select::Byte(byte)),
            word @ 4..6 => Some(Select::Word(word - 4)),
            6 => Some(Select::Dword),
            _ => None,
        };
        let pair = |low: u32| bits(word, low, 1) | bits(word, low + 8, 1) << 1;
        let file = |is_scalar_bit: u32| if bits(word, is_scalar_bit, 1) == 0 { 256 } else { 0 };
        sources.codes = [bits(word, 0, 8) + file(23), self.get(Field::Vsrc1) + file(31), 0];
        sources.sign_extend = pair(19);
        sources.negate = pair(20);
        sources.absolute = pair(21);
        let mut sdwa =
            Sdwa { destination: Select::Dword, unused: 0, sources: [select(16)?, select(24)?] };
        if self.format.encoding == Encoding::Vopc {
            sources.mask_destination = (bits(word, 15, 1) != 0).then_some(bits(word, 8, 7));
        } else {
            sdwa.destination = select(8)?;
            sdwa.unused = Some(bits(word, 11, 2) as u8).filter(|&unused| unused < 3)?;
            self.modifiers.clamp = bits(word, 13, 1) != 0;
            self.modifiers.omod = bits(word, 14, 2) as u8;
        }
        self.modifiers.sdwa = Some(sdwa);
        Some(())
    }

    fn operand(&mut self, slot: Slot, sources: &Sources, sources_so_far: u8) -> Option<Operand> {
        let mask_dwords = (self.wave_size.lanes() / 32) as u8;
        let source = Role::Source(0);
        Some(match slot {
            Slot::Literal => Operand::new(source, Value::Literal(self.extension()), 1),
            Slot::Immediate(field) => Operand::new(source, Value::Immediate(self.get(field)), 1),
            Slot::Vcc if sources_so_far > 0 => {
                Operand::new(source, Value::Scalar(scalar::VCC), mask_dwords)
            }
            Slot::Vcc => {
                let value = self.source(sources.mask_destination.unwrap_or(scalar::VCC.into()))?;
                Operand::new(Role::MaskDestination, value, mask_dwords)
            }
            Slot::Mask(Field::Src2) => {
                Operand::new(source, self.source(sources.codes[2])?, mask_dwords)
            }
            Slot::Mask(field) => {
                Operand::new(Role::MaskDestination, self.source(self.get(field))?, mask_dwords)
            }
            Slot::Register { field, file, dwords, half, integer } => {
                let mut operand =
                    self.register_operand(field, file, self.width(field, dwords), sources)?;
                operand.is_short_integer = integer;
                if half {
                    self.choose_half(&mut operand, source_index(field));
                }
                operand
            }
        })
    }

    /// The tables give a WMMA operand's width in wave32. In wave64 twice the lanes share it, unless
    /// they all repeat it.
    fn width(&self, field: Field, dwords: u8) -> u8 {
        if self.opcode.name.ends_with("f8f6f4") && matches!(field, Field::Src0 | Field::Src1) {
            // Here the modifiers say whether the elements have eight, six or four bits.
            let format =
                if field == Field::Src0 { self.modifiers.cbsz } else { self.modifiers.blgp };
            return [8, 8, 6, 6, 4, 8, 8, 8][usize::from(format)];
        }
        let is_repeated = self.arch.generation() == Generation::Gfx11
            && matches!(field, Field::Src0 | Field::Src1);
        let is_wmma =
            self.opcode.name.starts_with("v_wmma") || self.opcode.name.starts_with("v_swmmac");
        if is_wmma && self.wave_size == WaveSize::Wave64 && !is_repeated {
            dwords.div_ceil(2)
        } else {
            dwords
        }
    }

    fn register_operand(
        &mut self,
        field: Field,
        file: RegisterFile,
        dwords: u8,
        sources: &Sources,
    ) -> Option<Operand> {
        let index = source_index(field);
        let code = match index {
            Some(index) => sources.codes[index],
            None if file == RegisterFile::Scalar => self.get(field),
            None => 256 + self.get(field),
        };
        let accumulation = match index {
            _ if !self.is_matrix() => file == RegisterFile::Accumulation,
            Some(index @ (0 | 1)) => self.get(Field::OpSelHi) >> index & 1 != 0,
            Some(_) if self.opcode.name.starts_with("v_smfmac") => false,
            _ => self.arch == Arch::Gfx908 || self.flag(Field::Clamp),
        };
        let value = match self.source(code)? {
            Value::Vector(register) if accumulation => Value::Accumulation(register),
            value => value,
        };
        let Some(index) = index else {
            let is_register =
                matches!(value, Value::Scalar(_) | Value::Vector(_) | Value::Accumulation(_));
            let role = if self.opcode.name == "s_setreg_b32" {
                Role::Source(0)
            } else {
                Role::Destination
            };
            return is_register.then(|| Operand::new(role, value, dwords));
        };
        let mut operand = Operand::new(Role::Source(0), value, dwords);
        operand.negate = sources.negate >> index & 1 != 0;
        operand.absolute = sources.absolute >> index & 1 != 0;
        operand.sign_extend = sources.sign_extend >> index & 1 != 0;
        Some(operand)
    }

    /// Short encodings keep the choice in the register number's top bit, long ones in `op_sel`.
    fn choose_half(&self, operand: &mut Operand, source_index: Option<usize>) {
        let Value::Vector(register) = &mut operand.value else { return };
        let high = if self.format.dwords == 1 {
            let high = *register >= 128;
            *register &= 127;
            high
        } else {
            self.modifiers.op_sel >> source_index.unwrap_or(3) & 1 != 0
        };
        operand.half = Some(if high { Half::High } else { Half::Low });
    }
}

fn source_index(field: Field) -> Option<usize> {
    match field {
        Field::Src0 => Some(0),
        Field::Src1 | Field::Vsrc1 => Some(1),
        Field::Src2 => Some(2),
        _ => None,
    }
}

fn dpp_control(arch: Arch, code: u32) -> Option<DppControl> {
    let gfx9 = arch.generation() == Generation::Gfx9;
    let amount = (code & 0xf) as u8;
    Some(match code {
        0..=0xff => DppControl::QuadPermute(code as u8),
        0x101..=0x10f => DppControl::RowShiftLeft(amount),
        0x111..=0x11f => DppControl::RowShiftRight(amount),
        0x121..=0x12f => DppControl::RowRotateRight(amount),
        0x130 if gfx9 => DppControl::WaveShiftLeft,
        0x134 if gfx9 => DppControl::WaveRotateLeft,
        0x138 if gfx9 => DppControl::WaveShiftRight,
        0x13c if gfx9 => DppControl::WaveRotateRight,
        0x140 => DppControl::RowMirror,
        0x141 => DppControl::RowHalfMirror,
        0x142 if gfx9 => DppControl::RowBroadcast15,
        0x143 if gfx9 => DppControl::RowBroadcast31,
        0x150..=0x15f if !gfx9 || arch.has_unified_registers() => DppControl::RowShare(amount),
        0x160..=0x16f if !gfx9 => DppControl::RowXor(amount),
        _ => return None,
    })
}
