//! Operands and modifiers of memory instructions, whose shape depends on their flags.

use super::Decoder;
use crate::format::Field;
use crate::{Encoding, Generation, Operand, Role, Value, WaveSize, scalar};

impl Decoder {
    pub(super) fn push(&mut self, role: Role, value: Value, dwords: u8) {
        self.operands.push(Operand::new(role, value, dwords));
    }

    fn signed_offset(&self) -> i32 {
        let unused = 32 - self.format.width(Field::Offset);
        (self.get(Field::Offset) as i32) << unused >> unused
    }

    pub(super) fn cache_policy(&mut self) {
        self.modifiers.glc = self.flag(Field::Glc);
        self.modifiers.slc = self.flag(Field::Slc);
        self.modifiers.dlc = self.flag(Field::Dlc);
        self.modifiers.scc = self.flag(Field::Scc) && self.arch.has_unified_registers();
        self.modifiers.temporal_hint = self.get(Field::TemporalHint) as u8;
        self.modifiers.scope = self.get(Field::Scope) as u8;
    }

    /// Adds the data operand in `field`, if this opcode has one.
    fn push_data(&mut self, role: Role, field: Field) {
        let Some(mut dwords) = self.opcode.dwords(field) else { return };
        // A transposing load spreads one tile over however many lanes there are.
        if self.opcode.name.starts_with("global_load_tr") && self.wave_size == WaveSize::Wave64 {
            dwords /= 2;
        }
        let register = self.get(field) as u8;
        let accumulation = self.arch.has_unified_registers() && self.flag(Field::Acc);
        self.push(
            role,
            if accumulation { Value::Accumulation(register) } else { Value::Vector(register) },
            dwords,
        );
    }

    /// Adds a vector address of so many dwords, which may be none.
    fn push_address(&mut self, dwords: u8) {
        let value =
            if dwords == 0 { Value::Off } else { Value::Vector(self.get(Field::Vaddr) as u8) };
        self.push(Role::Address, value, dwords);
    }

    fn data_role(&self) -> Role {
        if self.opcode.name.contains("store") || self.opcode.name.contains("atomic") {
            Role::Data(0)
        } else {
            Role::Destination
        }
    }

    pub(super) fn scalar_memory(&mut self) -> Option<()> {
        self.cache_policy();
        if let Some(dwords) = self.opcode.dwords(Field::Sdata) {
            let value = self.source(self.get(Field::Sdata))?;
            self.push(self.data_role(), value, dwords);
        } else if self.opcode.name.contains("probe") {
            self.push(Role::Source(0), Value::Immediate(self.get(Field::Sdata)), 1);
        }
        let is_prefetch = self.opcode.name.contains("prefetch");
        if let Some(dwords) = self.opcode.dwords(Field::Sbase) {
            let base = self.source(self.get(Field::Sbase) * 2)?;
            self.push(Role::Base, base, dwords);
        } else if !is_prefetch {
            return Some(());
        }

        let gfx9 = self.arch.generation() == Generation::Gfx9;
        let has_immediate = !gfx9 || self.flag(Field::OffsetIsImmediate);
        let register = if !gfx9 || self.flag(Field::SoffsetEnable) {
            self.source(self.get(Field::Soffset))?
        } else if has_immediate {
            Value::Off
        } else {
            self.source(self.get(Field::Offset) & 0x7f)?
        };
        self.push(Role::ScalarOffset, register, 1);
        if is_prefetch {
            self.push(Role::Source(0), Value::Immediate(self.get(Field::Sdata)), 1);
        }
        if has_immediate {
            self.modifiers.offset = self.signed_offset();
        }
        Some(())
    }

    pub(super) fn local_memory(&mut self) {
        self.modifiers.offset = self.get(Field::Offset) as i32;
        self.modifiers.gds = self.flag(Field::Gds);
        self.push_data(Role::Destination, Field::Vdst);
        if let Some(dwords) = self.opcode.dwords(Field::Vaddr) {
            self.push_address(dwords);
        }
        self.push_data(Role::Data(0), Field::Vdata);
        self.push_data(Role::Data(1), Field::Vdata1);
    }

    pub(super) fn flat_memory(&mut self) -> Option<()> {
        self.cache_policy();
        let name = self.opcode.name;
        let encoding = self.format.encoding;
        let generation = self.arch.generation();
        if ["global_inv", "global_wb", "global_wbinv"].contains(&name) {
            return Some(());
        }
        self.modifiers.offset = self.signed_offset();
        if encoding == Encoding::Flat && generation < Generation::Gfx12 {
            self.modifiers.offset = self.get(Field::Offset) as i32;
        }
        self.modifiers.lds = self.flag(Field::Lds) && !self.arch.is_gfx94x();
        let returns = self.modifiers.glc || self.modifiers.temporal_hint & 1 != 0;
        if (returns || !name.contains("atomic")) && !self.modifiers.lds {
            self.push_data(Role::Destination, Field::Vdst);
        }

        let code = self.get(Field::Saddr);
        let base = match self.source(code)? {
            _ if code == 0x7f && generation < Generation::Gfx11 => Value::Off,
            Value::Scalar(scalar::NULL) => Value::Off,
            register => register,
        };
        let address_dwords = match encoding {
            Encoding::Flat => 2,
            Encoding::Global => 1 + u8::from(base == Value::Off),
            _ if self.arch.is_gfx94x() => self.get(Field::Lds) as u8,
            _ if generation >= Generation::Gfx11 => self.get(Field::VaddrEnable) as u8,
            // gfx10.3 has a form with no register at all, marked by the older code for "off".
            _ => u8::from(base == Value::Off && !(generation == Generation::Gfx10 && code == 0x7f)),
        };
        if !name.contains("addtid") {
            self.push_address(address_dwords);
        }
        self.push_data(Role::Data(0), Field::Vdata);
        if encoding != Encoding::Flat {
            self.push(Role::Base, base, if encoding == Encoding::Global { 2 } else { 1 });
        }
        Some(())
    }

    pub(super) fn buffer_memory(&mut self) -> Option<()> {
        self.cache_policy();
        if !["load", "store", "atomic"].iter().any(|kind| self.opcode.name.contains(kind)) {
            return Some(());
        }
        self.modifiers.offset = self.get(Field::Offset) as i32;
        self.modifiers.offen = self.flag(Field::Offen);
        self.modifiers.idxen = self.flag(Field::Idxen);
        self.modifiers.lds = self.flag(Field::Lds);
        self.modifiers.tfe = self.flag(Field::Tfe) && !self.arch.has_unified_registers();
        self.modifiers.data_format = self.get(Field::DataFormat) as u8;
        if !self.modifiers.lds {
            self.push_data(self.data_role(), Field::Vdata);
        }
        if let Some(data) = self.operands.first_mut() {
            data.dwords += u8::from(self.modifiers.tfe);
        }
        if self.opcode.name != "buffer_store_lds_dword" {
            self.push_address(u8::from(self.modifiers.offen) + u8::from(self.modifiers.idxen));
        }
        let descriptor = self.source(self.get(Field::Srsrc) * 4)?;
        self.push(Role::Base, descriptor, 4);
        let offset = self.source(self.get(Field::Soffset))?;
        if self.extended {
            return None;
        }
        self.push(Role::ScalarOffset, offset, 1);
        Some(())
    }
}
